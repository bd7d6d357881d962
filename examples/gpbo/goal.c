/* gpbo goal: which way is better, and noticing when the trials say that it is the other way. */
#include <math.h>
#include <string.h>

#include "gpbo/describe.h"

/* ---- Noticing ---- */

// The least and the greatest of the table's values, as the search expects them to be told.
static void expected_span(const study *s, double *low, double *high)
{
    double sign = method_sign(&s->prior, s->minimize);
    *low = *high = sign * s->prior.returns[0];
    for (int i = 1; i < s->prior.rows * s->prior.worlds; i++) {
        *low = fmin(*low, sign * s->prior.returns[i]);
        *high = fmax(*high, sign * s->prior.returns[i]);
    }
}

// Whether the value is not like the table's, while its negative is. In a table of penalties alone,
// which a real system may measure in any units, the sign is enough to go by.
static bool is_mirrored(const study *s, double value, double low, double high)
{
    bool of_penalties = s->minimize ? low >= 0 : high <= 0;
    if (low == high || (value >= low && value <= high))
        return false;
    if (of_penalties)
        return s->minimize ? value < 0 : value > 0;
    return -value >= low && -value <= high && (value < 0 ? low > 0 : high < 0);
}

// A score may honestly be shifted, as 100 less a cost is. So this is a doubt, and refuses nothing.
static bool goal_is_doubtful(const study *s)
{
    if (s->goal_confirmed || s->prior.rows * s->prior.worlds == 0)
        return false;
    double low, high;
    bool any = false;
    expected_span(s, &low, &high);
    for (const trial *t = s->trials; t < s->trials + s->count; t++) {
        if (t->outcome == TRIAL_VALUE && !is_mirrored(s, t->value, low, high))
            return false;
        any |= t->outcome == TRIAL_VALUE;
    }
    return any;
}

void query_table_goal(const char *path, const study *s)
{
    if (!s->minimize || s->prior.facts.goal != GOAL_UNSTATED || s->prior.rows == 0)
        return;
    double low, high;
    expected_span(s, &low, &high);
    if (high < 0)
        cli_note("the table states no direction, so its values count as costs, though all are "
                 "negative. If higher is better there: gpbo goal %s lowest --table highest",
                 path);
}

void query_goal(const char *path, const study *s)
{
    if (!goal_is_doubtful(s))
        return;
    double low, high;
    expected_span(s, &low, &high);
    const trial *first = s->trials;
    while (first->outcome != TRIAL_VALUE)
        first++;

    // A table that states its direction is right. One that does not is likely of returns if it
    // is negative beside positive values, and of costs the other way round.
    bool stated = s->prior.facts.goal != GOAL_UNSTATED;
    bool minimize = stated ? !s->minimize : first->value > 0;
    cli_note("warning: the direction may be wrong. The study seeks the %s value, and by its table "
             "expects %g to %g, but %g has the opposite sign.\n"
             "  If the values are %s: gpbo goal %s %s%s\n"
             "  If all is as you meant: gpbo goal %s %s\n"
             "  Either keeps every trial.",
             s->minimize ? "lowest" : "highest", low, high, first->value,
             minimize ? "costs, as under --minimize" : "scores, as without --minimize", path,
             minimize ? "lowest" : "highest",
             stated     ? ""
             : minimize ? " --table highest"
                        : " --table lowest",
             path, s->minimize ? "lowest" : "highest");
}

/* ---- The command ---- */

void command_goal(int argc, char **argv)
{
    static study s;
    const char *path = NULL;
    int goal = 0, table_choice = -1;
    cli_arg args[] = {
        study_argument(&path),
        {"GOAL", NULL, "the best value is the highest, or the lowest", .choice = &goal,
         .choices = goal_names, .required = true},
        {"--table", NULL, "the same for the table (default: what it states, or else as GOAL)",
         .choice = &table_choice, .choices = goal_names},
        {0},
    };
    cli_parse(argc, argv, args);

    file_hold hold;
    lock_study(path, &hold, &s);
    if (table_choice >= 0 && s.prior.rows == 0)
        cli_misuse("--table: the study has no table");
    bool minimized = s.minimize, table_minimized = method_table_minimizes(&s.prior, s.minimize);
    s.minimize = goal_of(goal) == GOAL_LOWEST;
    s.goal_confirmed = true;
    if (table_choice >= 0)
        s.prior.facts.goal = goal_of(table_choice);

    // What was learned from the table, and what was proposed, may rest on the old direction.
    bool table_turned =
        s.prior.rows > 0 && table_minimized != method_table_minimizes(&s.prior, s.minimize);
    bool stale = table_turned || (minimized != s.minimize && s.count > 0);
    proposal withdrawn = stale ? study_withdraw(&s, 0) : (proposal){0};
    if (table_turned)
        forget_constants(&s);
    method_filter filter;
    learn_constants(&s, &filter);
    save_study(&hold, &s);

    describe_plan(stdout, print_fact, &s, &filter);
    note_withdrawn(&s, &withdrawn);
    study_free(&s);
}
