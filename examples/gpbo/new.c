/* gpbo new gathers the parameters, the table and the candidates, and checks them together.
 * gpbo prior gives a study another table. */
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "gpbo/describe.h"

typedef struct {
    const char *name;
    double low, high;
    int place; // in the user's order
    int kind;
} parameter;

typedef struct {
    int count;
    parameter items[STUDY_MAX_DIMS];
} parameters;

#define MANY_DECADES 1000 // a high bound this many times the low one calls for a log scale

// LO:HI, and then :log, :int or both.
static void parse_range(parameter *p, const char *text)
{
    size_t size = strlen(text) + 1;
    char *range = memcpy(cli_alloc(size, 1), text, size), *colon = strchr(range, ':');
    for (char *last; (last = strrchr(range, ':')) != colon; *last = '\0') {
        int kind = name_find(last + 1, (const char *[]){"log", "int"}, 2);
        if (kind < 0)
            cli_misuse("%s: in '%s', only :log or :int may follow the range", p->name, text);
        p->kind |= kind == 0 ? GPBO_LOG : GPBO_INTEGER;
    }
    cli_range(p->name, range, &p->low, &p->high);
    free(range);
}

static parameters parse_parameters(const cli_pairs *pairs)
{
    if (pairs->count > STUDY_MAX_DIMS)
        cli_misuse("a study has at most %d parameters", STUDY_MAX_DIMS);
    parameters given = {.count = pairs->count};
    for (int i = 0; i < pairs->count; i++) {
        parameter *p = &given.items[i];
        fault why;
        *p = (parameter){.name = pairs->names[i], .place = i};
        if (!name_check(p->name, &why))
            cli_misuse("--param: %s", why.message);
        if (strchr(p->name, '='))
            cli_misuse("--param: put a space between one NAME=LO:HI and the next");
        parse_range(p, pairs->values[i]);
    }
    return given;
}

// Each of the table's parameters, over the range that the policy was trained on. Where that is not
// stated, or the rows have since left it, the range is the one that they span.
static parameters table_parameters(const table *t, const char *path)
{
    parameters all = {.count = t->dims};
    for (int d = 0; d < t->dims; d++) {
        parameter spanned = {t->names[d], .place = d}, trained = spanned;
        table_span(t, d, &spanned.low, &spanned.high);
        bool stated = facts_range(&t->facts, t->names[d], &trained.low, &trained.high);
        double margin = (trained.high - trained.low) / 10;
        bool fits = spanned.low >= trained.low - margin && spanned.high <= trained.high + margin;
        all.items[d] = stated && fits ? trained : spanned;
        if (stated && !fits)
            cli_note("in %s, %s runs from %g to %g, though the policy was trained from %g to %g; "
                     "are the units the same?",
                     path, t->names[d], spanned.low, spanned.high, trained.low, trained.high);
    }
    return all;
}

// A range far from the table's usually means other units, and then the table would mislead.
static void compare_ranges(const parameter *given, const parameter *listed, const char *path)
{
    double overlap = fmin(given->high, listed->high) - fmax(given->low, listed->low);
    if (overlap < 0 || (overlap == 0 && given->low < given->high && listed->low < listed->high))
        cli_fail("%s is to range from %g to %g, but in %s it runs from %g to %g; use the same "
                 "units in both",
                 given->name, given->low, given->high, path, listed->low, listed->high);
    if (overlap < (given->high - given->low) / 2)
        cli_note("%s covers less than half the range of %s (%g to %g); are the units the same?",
                 path, given->name, listed->low, listed->high);
}

// The table's parameters, with --param overriding the ranges that it gives.
static parameters merge_parameters(const parameters *given, const table *t, const char *path)
{
    parameters all = table_parameters(t, path);
    for (int i = 0; i < given->count; i++) {
        const parameter *p = &given->items[i];
        int d = name_find(p->name, t->names, t->dims);
        if (d < 0)
            cli_fail("%s has no column '%s'; its parameters are: %s", path, p->name,
                     name_list(t->names, t->dims).text);
        compare_ranges(p, &all.items[d], path);
        all.items[d] =
            (parameter){p->name, p->low, p->high, given->count == t->dims ? i : d, p->kind};
    }
    return all;
}

static int by_name(const void *a, const void *b)
{
    return name_compare(((const parameter *)a)->name, ((const parameter *)b)->name);
}

static void set_parameters(study *s, parameters *all)
{
    qsort(all->items, all->count, sizeof *all->items, by_name);
    s->dims = all->count;
    for (int d = 0; d < s->dims; d++) {
        const parameter *p = &all->items[d];
        size_t size = strlen(p->name) + 1;
        s->names[d] = memcpy(cli_alloc(size, 1), p->name, size);
        s->low[d] = p->low;
        s->high[d] = p->high;
        s->kinds[d] = p->kind;
        s->shown[p->place] = d;
    }
}

static void read_prior(study *s, const parameters *given, const char *path)
{
    fault why;
    cli_check(table_read(path, &s->prior, &why), &why);
    parameters all = merge_parameters(given, &s->prior, path);
    set_parameters(s, &all);
    cli_check(table_arrange(&s->prior, s->names, s->dims, &why), &why);
    if (s->method == GPBO_METHOD_NONE)
        table_free(&s->prior);
}

static bool within_ranges(const study *s, const double *params)
{
    for (int d = 0; d < s->dims; d++)
        if (params[d] < s->low[d] || params[d] > s->high[d])
            return false;
    return true;
}

static void read_candidates(study *s, const char *path)
{
    fault why;
    table *t = &s->candidates;
    cli_check(table_read_candidates(path, s->names, s->dims, t, &why), &why);
    int kept = 0;
    for (int i = 0; i < t->rows; i++)
        if (within_ranges(s, t->settings + i * t->dims))
            memmove(t->settings + kept++ * t->dims, t->settings + i * t->dims,
                    t->dims * sizeof(double));
    if (kept == 0)
        cli_fail("no row of %s lies within the parameters' ranges", path);
    if (kept < t->rows)
        cli_note("left out %d of the %d rows of %s, which lie outside the parameters' ranges",
                 t->rows - kept, t->rows, path);
    t->rows = kept;
}

static void create_file(const char *path, const study *s)
{
    char *bytes = NULL;
    size_t size;
    fault why;
    bool ok = study_encode(s, &bytes, &size, &why) && file_create(path, bytes, size, &why);
    free(bytes);
    cli_check(ok, &why);
}

// On a linear scale, nine tenths of such a range lie in its top decade.
static void suggest_log_scales(const study *s)
{
    for (int d = 0; d < s->dims; d++)
        if (!(s->kinds[d] & GPBO_LOG) && s->low[d] > 0 && s->high[d] >= MANY_DECADES * s->low[d])
            cli_note("%s spans %.0f decades, and the search will hardly try the lower ones. If "
                     "they matter, start again with --param %s=%s:%s:log%s",
                     s->names[d], log10(s->high[d] / s->low[d]), s->names[d],
                     number_format(s->low[d]).text, number_format(s->high[d]).text,
                     s->kinds[d] & GPBO_INTEGER ? ":int" : "");
}

static void start_study(const char *path, study *s)
{
    method_filter filter;
    learn_constants(s, &filter);
    create_file(path, s);

    describe_plan(stdout, print_fact, s, &filter);
    query_table_goal(path, s);
    suggest_log_scales(s);
    if (filter.dropped && !filter.kept)
        cli_note("%s", filter.note);
    if (s->max_step < 1)
        cli_note("--max-step binds once a trial has returned a value. To start from a setting "
                 "that you trust, run it and 'tell' it with --at before the first 'ask'");
}

void command_new(int argc, char **argv)
{
    static study s = {.max_step = 1};
    const char *path = NULL, *prior = NULL, *candidates = NULL;
    int method = -1;
    cli_pairs ranges = {0};
    cli_arg args[] = {
        {"STUDY", NULL, "the file to create", .text = &path, .required = true},
        {"--param", "NAME=LO:HI",
         "a parameter and its range (default: the table's); add :log or :int", .pairs = &ranges},
        {"--prior", "TABLE.csv", "simulated returns: the parameters, then world_1, world_2, ..",
         .text = &prior},
        {"--method", NULL, "default: worlds with a table, none without", .choice = &method,
         .choices = method_names},
        {"--candidates", "FILE.csv", "propose and recommend only these rows", .text = &candidates},
        {"--max-step", "F", "stay within this share of each range of a safe trial",
         .real = &s.max_step, .high = 1},
        {"--minimize", NULL,
         "lower values are better; in the table too, unless it is from `upn prior`",
         .on = &s.minimize},
        {"--steady", NULL, "look for no trend: the system does not change from trial to trial",
         .on = &s.steady},
        {"--seed", "N", "default 0", .seed = &s.seed},
        {0},
    };
    cli_parse(argc, argv, args);
    parameters given = parse_parameters(&ranges);
    s.method = method < 0 ? method_default(prior ? &s.prior : NULL) : (gpbo_method)method;
    if (!prior && s.method != GPBO_METHOD_NONE)
        cli_misuse("--method %s needs --prior TABLE.csv", method_names[s.method]);
    if (!prior && !given.count)
        cli_misuse("give the parameters with --param NAME=LO:HI, or a table with --prior");
    if (s.max_step == 0)
        cli_misuse("--max-step must be above 0");

    fault why;
    if (access(path, F_OK) == 0)
        cli_fail("%s already exists; go on with 'gpbo ask', or choose another name", path);
    cli_check(file_check_writable(path, &why), &why);
    if (prior)
        read_prior(&s, &given, prior);
    else
        set_parameters(&s, &given);
    if (candidates)
        read_candidates(&s, candidates);
    start_study(path, &s);
    study_free(&s);
}

/* ---- gpbo prior ---- */

// The trials hold only for the policy that ran them, and in the study's units.
static void check_new_table(const study *s, table *t, const char *path)
{
    fault why;
    const char *old = s->prior.facts.policy, *found = t->facts.policy;
    if (*old && *found && strcmp(old, found) != 0)
        cli_fail("%s was made with policy %s, but the study's trials are of policy %s; start a new "
                 "study for it",
                 path, found, old);
    cli_check(table_arrange(t, s->names, s->dims, &why) || fault_in(&why, path), &why);
    parameters listed = table_parameters(t, path);
    for (int d = 0; d < s->dims; d++)
        compare_ranges(&(parameter){s->names[d], s->low[d], s->high[d], d, s->kinds[d]},
                       &listed.items[d], path);
}

void command_prior(int argc, char **argv)
{
    static study s;
    const char *path = NULL, *table_path = NULL;
    cli_arg args[] = {
        study_argument(&path),
        {"TABLE.csv", NULL, "simulated returns, over the study's parameters", .text = &table_path,
         .required = true},
        {0},
    };
    cli_parse(argc, argv, args);

    static table t;
    file_hold hold;
    fault why;
    cli_check(table_read(table_path, &t, &why), &why);
    lock_study(path, &hold, &s);
    check_new_table(&s, &t, table_path);

    // Swap the tables, and drop all that rested on the old one.
    table_free(&s.prior);
    s.prior = t;
    s.method = s.method == GPBO_METHOD_NONE ? method_default(&t) : s.method;
    s.goal_confirmed = false;
    proposal withdrawn = study_withdraw(&s, 0);
    method_filter filter;
    forget_constants(&s);
    learn_constants(&s, &filter);
    save_study(&hold, &s);

    describe_plan(stdout, print_fact, &s, &filter);
    note_withdrawn(&s, &withdrawn);
    query_table_goal(path, &s);
    query_goal(path, &s);
    study_free(&s);
}
