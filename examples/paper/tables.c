/* The study's tables, in Markdown. */
#include <string.h>

#include "common/spread.h"
#include "paper/locomotion.h"

#define LAST (MILESTONES - 1)

typedef struct {
    const char *stage, *title;
} column;

static const column methods[] = {
    {"maml", "MAML"},
    {"dr", "DR"},
    {"no_prior", "No Prior"},
    {"paper", "Policy Prior"},
    {"unfiltered", "Policy Prior, no KS filter"},
    {"best_reading", "Policy Prior, best reading"},
    {"none", "`none`"},
    {"worlds", "`worlds`"},
    {"random", "Random search"},
    {0},
};

static const column references[] = {
    {"truth", "True θ"},
    {"dr_unadapted", "DR, not trained on"},
    {"maml_unadapted", "MAML, not trained on"},
    {0},
};

/* ---- Cells ---- */

static spread summary(sample s)
{
    return spread_of(s.values, s.count, 1);
}

static spread paired_difference(sample a, sample b)
{
    for (int i = 0; i < a.count; i++)
        a.values[i] -= b.values[i];
    return summary(a);
}

static sample jump_starts(const setting *s, const char *method, case_set cases, int milestone)
{
    return findings(s, method, "jump_start", cases, milestone);
}

static void print_difference(sample a, sample b)
{
    spread d = paired_difference(a, b);
    printf(" %+.0f ± %.0f |", d.mean, spread_interval(d));
}

/* These tables have a column for each setting. */
static void print_names(const char *corner, const setting *settings, int count)
{
    printf("| %s |", corner);
    for (int i = 0; i < count; i++)
        printf(" %s |", settings[i].name);
}

static void print_heading(const char *corner, const setting *settings, int count)
{
    print_names(corner, settings, count);
    protocol_print_rule(count);
}

/* A table of leads has one more, for all the settings together. */
static void print_heading_of_leads(const char *corner, const setting *settings, int count)
{
    print_names(corner, settings, count);
    printf(" All |");
    protocol_print_rule(count + 1);
}

/* ---- Tables ---- */

static void print_paper_row(const char *title, const char *stage, int milestone,
                            const setting *settings, int count)
{
    printf("\n| %s |", title);
    for (int i = 0; i < count; i++) {
        spread s = summary(jump_starts(&settings[i], stage, PAPER_CASES, milestone));
        printf(" %.0f ± %.0f |", s.mean, s.sd);
    }
}

static void print_table_1a(const setting *settings, int count)
{
    const plan *p = settings->plan;
    printf("### Table Ia: the paper's true θ\n\nJump start over %d fresh episodes after %d trials: "
           "the mean ± the standard deviation of %d seeds.\n\n| |",
           p->seed_episodes, TRIALS, p->seeds);
    for (const column *c = methods; c->stage; c++)
        printf(" %s |", c->title);
    protocol_print_rule((int)(sizeof methods / sizeof *methods) - 1);
    for (const setting *s = settings; s < settings + count; s++) {
        printf("\n| %s |", s->name);
        for (const column *c = methods; c->stage; c++) {
            spread cell = summary(jump_starts(s, c->stage, PAPER_CASES, LAST));
            printf(" %.0f ± %.0f |", cell.mean, cell.sd);
        }
    }

    char ceiling[64];
    snprintf(ceiling, sizeof ceiling, "Ceiling: `none` after %d trials", p->ceiling_trials);
    printf("\n\n");
    print_heading("For reference", settings, count);
    print_paper_row(ceiling, "ceiling", LAST, settings, count);
    print_paper_row("`worlds` after 5 trials", "worlds", 0, settings, count);
    for (const column *c = references; c->stage; c++)
        print_paper_row(c->title, c->stage, LAST, settings, count);
    printf("\n\n");
}

/* One method's lead over another, world by world, each at its own milestone. The last cell is the
 * mean over the settings, as a share of the rival's jump start. The settings draw their worlds from
 * the same random numbers, so each world is averaged over them first. */
static void print_lead_cells(const char *method, int milestone, const char *rival,
                             int rivals_milestone, const setting *settings, int count)
{
    sample shares = {settings->plan->worlds, {0}};
    for (const setting *s = settings; s < settings + count; s++) {
        sample ours = jump_starts(s, method, RANDOM_CASES, milestone);
        sample theirs = jump_starts(s, rival, RANDOM_CASES, rivals_milestone);
        double whole = summary(theirs).mean;
        print_difference(ours, theirs);
        for (int i = 0; i < shares.count; i++)
            shares.values[i] += 100 * (ours.values[i] - theirs.values[i]) / whole / count;
    }
    printf(" %+.1f ± %.1f%% |", summary(shares).mean, spread_interval(summary(shares)));
}

static void print_leads(const column *c, int milestone, const setting *settings, int count)
{
    printf("\n| %s |", c->title);
    print_lead_cells(c->stage, milestone, "no_prior", milestone, settings, count);
}

static void print_random_worlds(const setting *settings, int count)
{
    printf("### %d random true θ\n\nNo Prior's mean jump start over %d fresh episodes, and each "
           "other method's lead over it, ± the paired 95%% interval. *All* is the mean of those "
           "leads, each as a share of its rival's jump start.\n\n",
           settings->plan->worlds, settings->plan->world_episodes);
    for (int m = 0; m < MILESTONES; m++) {
        char corner[32];
        snprintf(corner, sizeof corner, "After %d trials", milestones[m]);
        print_heading_of_leads(corner, settings, count);
        printf("\n| No Prior |");
        for (const setting *s = settings; s < settings + count; s++)
            printf(" %.0f |", summary(jump_starts(s, "no_prior", RANDOM_CASES, m)).mean);
        printf(" |");
        for (const column *c = methods; c->stage; c++)
            if (strcmp(c->stage, "no_prior") != 0)
                print_leads(c, m, settings, count);
        for (const column *c = references; c->stage && m == LAST; c++)
            print_leads(c, m, settings, count);
        printf("\n\n");
    }
}

static const char *title_of(const char *stage)
{
    const column *c = methods;
    while (strcmp(c->stage, stage) != 0)
        c++;
    return c->title;
}

static void print_match(const char *method, int milestone, const char *rival, int rivals_milestone,
                        const setting *settings, int count)
{
    printf("\n| %s after %d trials, less %s after %d |", title_of(method), milestones[milestone],
           title_of(rival), milestones[rivals_milestone]);
    print_lead_cells(method, milestone, rival, rivals_milestone, settings, count);
}

static void print_head_to_head(const setting *settings, int count)
{
    print_heading_of_leads("Head to head", settings, count);
    print_match("worlds", 0, "paper", LAST, settings, count);
    printf("\n| The same, as a share of Policy Prior's |");
    for (const setting *s = settings; s < settings + count; s++)
        printf(" %.1f%% |", 100 * summary(jump_starts(s, "worlds", RANDOM_CASES, 0)).mean /
                                summary(jump_starts(s, "paper", RANDOM_CASES, LAST)).mean);
    printf(" |");
    print_match("worlds", LAST, "paper", LAST, settings, count);
    print_match("worlds", 0, "best_reading", 0, settings, count);
    print_match("worlds", 0, "none", 0, settings, count);
    print_match("worlds", LAST, "none", LAST, settings, count);
    print_match("worlds", LAST, "dr", LAST, settings, count);
    print_match("paper", LAST, "none", LAST, settings, count);
    print_match("paper", LAST, "dr", LAST, settings, count);
    printf("\n\n");

    print_heading("Real steps by the end", settings, count);
    for (const column *c = methods; c->stage; c++) {
        printf("\n| %s |", c->title);
        for (const setting *s = settings; s < settings + count; s++)
            printf(" %.0f |", summary(findings(s, c->stage, "steps", RANDOM_CASES, LAST)).mean);
    }
    printf("\n\n");
}

static void print_readings(const setting *settings, int count)
{
    const record *records[SETTINGS];
    for (int i = 0; i < count; i++)
        records[i] = &settings[i].record;
    printf("### The filter, and the best reading\n\n");
    print_heading("", settings, count);
    readings_print(records, count);
    printf("\n\n");
}

static void print_simulation(const setting *settings, int count)
{
    static const column others[] = {
        {"simulated_wrong", "Told a wrong θ"}, {"dr_simulated", "DR"}, {"maml_simulated", "MAML"}};
    printf(
        "### In simulation\n\nThe universal policy after %.0f steps. Then its mean return over %d "
        "episodes with new physics, and the others' lead over that, ± the paired 95%% "
        "interval.\n\n",
        record_number(&settings->record, "training", "steps"), settings->plan->simulated_episodes);
    print_heading("", settings, count);
    printf("\n| Training return |");
    for (const setting *s = settings; s < settings + count; s++)
        printf(" %.0f |", record_number(&s->record, "training", "return"));
    printf("\n| Told the true θ |");
    for (const setting *s = settings; s < settings + count; s++)
        printf(" %.0f |", summary(findings_in_simulation(s, "simulated_truth")).mean);
    for (const column *c = others; c < others + sizeof others / sizeof *others; c++) {
        printf("\n| %s |", c->title);
        for (const setting *s = settings; s < settings + count; s++)
            print_difference(findings_in_simulation(s, c->stage),
                             findings_in_simulation(s, "simulated_truth"));
    }
    putchar('\n');
}

void tables_print(const setting *settings, int count)
{
    print_table_1a(settings, count);
    print_random_worlds(settings, count);
    print_head_to_head(settings, count);
    print_readings(settings, count);
    print_simulation(settings, count);
}
