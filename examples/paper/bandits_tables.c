/* The study's tables, in Markdown. The seeds of one true theta are averaged first, so an interval
 * is over the true thetas. */
#include <math.h>

#include "common/spread.h"
#include "paper/bandits.h"

#define LAST (MILESTONES - 1)

/* Where a row or a column of jump starts comes from. */
typedef struct {
    const char *title, *stage, *field;
    int milestone;
} source;

static const source methods[] = {
    {"DR", "dr", "jump_start", LAST},
    {"Estimated", "estimated", "jump_start", LAST},
    {"No Prior", "no_prior", "jump_start", LAST},
    {"Policy Prior", "paper", "jump_start", LAST},
    {"Policy Prior, no KS filter", "unfiltered", "jump_start", LAST},
    {"Policy Prior, best reading", "best_reading", "jump_start", LAST},
    {"`none`", "none", "jump_start", LAST},
    {"`worlds`", "worlds", "jump_start", LAST},
    {"`worlds`, wider prior", "wider_worlds", "jump_start", LAST},
    {0},
};
enum {
    DR,
    ESTIMATED,
    NO_PRIOR,
    POLICY_PRIOR,
    UNFILTERED,
    BEST_READING,
    NONE,
    WORLDS,
    WIDER
};

static const source references[] = {
    {"A random ranking", "random", "jump_start", 0},
    {"The simulator's own ranking, at its best θ", "simulator", "jump_start", 0},
    {"The universal ranker at the true θ", "truth", "jump_start", 0},
    {"DR, not trained on", "dr", "unadapted", 0},
    {"Estimated, not trained on", "estimated", "unadapted", 0},
    {0},
};

static source after(int method, int milestone)
{
    source s = methods[method];
    s.milestone = milestone;
    return s;
}

/* Of `a`, less `b` if that has a stage. Each true theta's mean is also added to `totals`. */
static spread summarise_into(double *totals, const game_study *gs, source a, source b)
{
    double means[MAX_TRUTHS] = {0};
    for (int i = 0; i < gs->plan->truths * gs->plan->seeds; i++) {
        double lead = record_element(&gs->record, a.stage, a.field, i, a.milestone) -
                      (b.stage ? record_element(&gs->record, b.stage, b.field, i, b.milestone) : 0);
        means[i / gs->plan->seeds] += lead / gs->plan->seeds;
    }
    for (int truth = 0; truth < gs->plan->truths; truth++)
        totals[truth] += means[truth];
    return spread_of(means, gs->plan->truths, 1);
}

static spread summary(const game_study *gs, source a, source b)
{
    return summarise_into((double[MAX_TRUTHS]){0}, gs, a, b);
}

static const source nothing = {0};

static void print_spread(spread s, bool is_lead)
{
    printf(is_lead ? " %+.3f ± %.3f |" : " %.3f ± %.3f |", s.mean, spread_interval(s));
}

static void print_cell(const game_study *gs, source a, source b)
{
    print_spread(summary(gs, a, b), b.stage != NULL);
}

static void print_share(spread part, spread whole)
{
    if (whole.mean > 0)
        printf(" %.1f%%", 100 * part.mean / whole.mean);
    printf(" |");
}

/* Most tables have a column for each game. */
typedef struct {
    const game_study *first, *end;
} games;

static void print_heading(const char *corner, games g)
{
    printf("\n\n| %s |", corner);
    for (const game_study *gs = g.first; gs < g.end; gs++)
        printf(" %s |", gs->task.env);
    protocol_print_rule((int)(g.end - g.first));
}

static void print_row(const char *title, games g, source a, source b)
{
    printf("\n| %s |", title);
    for (const game_study *gs = g.first; gs < g.end; gs++)
        print_cell(gs, a, b);
}

/* The interval has two parts, which add as variances: over the true thetas, and over the trainings. */
static void print_lead_over_trainings(games g, int method, int milestone, int other)
{
    printf("\n| %s after %d, less %s |", methods[method].title, milestones[milestone],
           methods[other].title);
    for (const game_study *gs = g.first; gs < g.end; gs++) {
        double totals[MAX_TRUTHS] = {0}, by_training[TRAININGS];
        for (int t = 0; t < TRAININGS; t++)
            by_training[t] = summarise_into(totals, gs->trainings[t], after(method, milestone),
                                            after(other, milestone))
                                 .mean;
        spread over_trainings = spread_of(by_training, TRAININGS, 1);
        double over_truths = spread_interval(spread_of(totals, gs->plan->truths, 1)) / TRAININGS;
        for (int t = 0; t < TRAININGS; t++)
            printf(t ? ", %+.2f" : " %+.2f", by_training[t]);
        printf(": %+.3f ± %.3f |", over_trainings.mean,
               hypot(spread_interval(over_trainings), over_truths));
    }
}

static void print_trainings(games g)
{
    static const int repeated[] = {DR, ESTIMATED, NO_PRIOR, POLICY_PRIOR, UNFILTERED, WORLDS};
    printf("### %d seeds of training\n\nA cell has a figure for each seed. A lead ends with their "
           "mean, ± a 95%% interval over both seeds and worlds.",
           TRAININGS);
    print_heading("AUCCESS after 20 trials", g);
    for (size_t i = 0; i < sizeof repeated / sizeof *repeated; i++) {
        printf("\n| %s |", methods[repeated[i]].title);
        for (const game_study *gs = g.first; gs < g.end; gs++) {
            for (int t = 0; t < TRAININGS; t++)
                printf(t ? ", %.3f" : " %.3f",
                       summary(gs->trainings[t], methods[repeated[i]], nothing).mean);
            printf(" |");
        }
    }
    printf("\n| Rows that pass the filter |");
    for (const game_study *gs = g.first; gs < g.end; gs++) {
        for (int t = 0; t < TRAININGS; t++)
            printf(t ? ", %.0f" : " %.0f",
                   record_number(&gs->trainings[t]->record, "paper", "kept"));
        printf(" |");
    }

    static const int with_priors[] = {POLICY_PRIOR, UNFILTERED, WORLDS};
    print_heading("Leads", g);
    for (size_t i = 0; i < sizeof with_priors / sizeof *with_priors; i++) {
        print_lead_over_trainings(g, with_priors[i], 0, NO_PRIOR);
        print_lead_over_trainings(g, with_priors[i], LAST, NO_PRIOR);
    }
    print_lead_over_trainings(g, POLICY_PRIOR, LAST, UNFILTERED);
    print_lead_over_trainings(g, POLICY_PRIOR, LAST, DR);
    print_lead_over_trainings(g, POLICY_PRIOR, LAST, ESTIMATED);
}

static void print_table_1b(games g)
{
    const bandit_plan *p = g.first->plan;
    printf("\n\n### Table Ib\n\nAUCCESS on the test tasks after %d trials, over %d true θ and %d "
           "seeds, ± the 95%% interval.\n\n| |",
           TRIALS, p->truths, p->seeds);
    for (const source *m = methods; m->stage; m++)
        printf(" %s |", m->title);
    protocol_print_rule(WIDER + 1);
    for (const game_study *gs = g.first; gs < g.end; gs++) {
        printf("\n| %s |", gs->task.env);
        for (const source *m = methods; m->stage; m++)
            print_cell(gs, *m, nothing);
    }

    print_heading("For reference", g);
    for (const source *r = references; r->stage; r++)
        print_row(r->title, g, *r, nothing);
    printf("\n| The best ranking that ignores θ |");
    for (const game_study *gs = g.first; gs < g.end; gs++) {
        double values[GAME_ATTEMPTS];
        int tasks = gs->test_worlds[0].bandit.tasks;
        const json_t *blind = record_get(&gs->record, "blind");
        if (blind) {
            record_reals(&gs->record, blind, values, tasks);
            printf(" %.3f", spread_of(values, tasks, 1).mean);
        }
        printf(" |");
    }
}

static void print_early_trials(games g)
{
    printf("\n\n### Fewer trials, and paired differences");
    for (int m = 0; m < LAST; m++) {
        char corner[32];
        snprintf(corner, sizeof corner, "After %d trials", milestones[m]);
        print_heading(corner, g);
        for (int method = NO_PRIOR; method <= WIDER; method++)
            print_row(methods[method].title, g, after(method, m), nothing);
    }

    // The paper's claim, under each reading of its prior.
    print_heading("Lead over No Prior", g);
    for (int method = POLICY_PRIOR; method <= BEST_READING; method++)
        for (int m = 0; m < MILESTONES; m++) {
            char title[64];
            snprintf(title, sizeof title, "%s, after %d", methods[method].title, milestones[m]);
            print_row(title, g, after(method, m), after(NO_PRIOR, m));
        }

    print_heading("Head to head", g);
    print_row("`worlds` after 10 trials, less Policy Prior after 20", g, after(WORLDS, 1),
              methods[POLICY_PRIOR]);
    printf("\n| The same, as a share of Policy Prior's |");
    for (const game_study *gs = g.first; gs < g.end; gs++)
        print_share(summary(gs, after(WORLDS, 1), nothing),
                    summary(gs, methods[POLICY_PRIOR], nothing));
    print_row("`worlds` after 10 trials, less DR", g, after(WORLDS, 1), methods[DR]);
    print_row("`worlds` after 10 trials, less `none` after 10", g, after(WORLDS, 1),
              after(NONE, 1));
    print_row("Policy Prior, less `none`", g, methods[POLICY_PRIOR], methods[NONE]);
    print_row("Policy Prior, less the same with no KS filter", g, methods[POLICY_PRIOR],
              methods[UNFILTERED]);

    print_heading("Real attempts by the end", g);
    for (const source *m = methods; m->stage; m++) {
        printf("\n| %s |", m->title);
        for (const game_study *gs = g.first; gs < g.end; gs++)
            printf(" %.0f |", summary(gs, (source){NULL, m->stage, "steps", LAST}, nothing).mean);
    }
}

static void print_readings(games g)
{
    const record *records[GAMES];
    for (const game_study *gs = g.first; gs < g.end; gs++)
        records[gs - g.first] = &gs->record;
    printf("\n\n### The filter, and the best reading");
    print_heading("", g);
    readings_print(records, (int)(g.end - g.first));
}

/* Of one stage's jump starts in the fresh worlds, less another's if that is not NULL. */
static spread fresh_summary(const game_study *gs, const char *stage, const char *less)
{
    double values[MAX_FRESH_TRUTHS];
    for (int i = 0; i < gs->plan->fresh_truths; i++)
        values[i] = record_element(&gs->record, stage, "jump_start", i, 0) -
                    (less ? record_element(&gs->record, less, "jump_start", i, 0) : 0);
    return spread_of(values, gs->plan->fresh_truths, 1);
}

static void print_fresh_row(const char *title, games g, const char *stage, const char *less)
{
    printf("\n| %s |", title);
    for (const game_study *gs = g.first; gs < g.end; gs++)
        print_spread(fresh_summary(gs, stage, less), less != NULL);
}

static void print_fresh(games g)
{
    printf("\n\n### %d fresh true θ", g.first->plan->fresh_truths);
    print_heading("", g);
    print_fresh_row("Policy Prior after 20 trials", g, "fresh_paper", NULL);
    print_fresh_row("`worlds`, wider prior, after 10", g, "fresh_worlds", NULL);
    print_fresh_row("The second, less the first", g, "fresh_worlds", "fresh_paper");
    printf("\n| The second, as a share of the first |");
    for (const game_study *gs = g.first; gs < g.end; gs++)
        print_share(fresh_summary(gs, "fresh_worlds", NULL),
                    fresh_summary(gs, "fresh_paper", NULL));
}

static void print_solvable(games g)
{
    printf("\n\n### The share of test tasks that any action solves\n\n| Restitution |");
    for (int e = 0; e < SURVEY_RESTITUTIONS; e++)
        printf(" %g |", survey_restitutions[e]);
    protocol_print_rule(SURVEY_RESTITUTIONS);
    for (const game_study *gs = g.first; gs < g.end; gs++)
        for (int row = 0; row < 2 * SURVEY_FRICTIONS; row++) {
            double shares[SURVEY_FRICTIONS * SURVEY_RESTITUTIONS];
            int real = row / SURVEY_FRICTIONS, friction = row % SURVEY_FRICTIONS;
            record_reals(&gs->record,
                         record_get(&gs->record, real ? "solvable_real" : "solvable_simulated"),
                         shares, SURVEY_FRICTIONS * SURVEY_RESTITUTIONS);
            printf("\n| %s, %s, friction %g |", gs->task.env, real ? "real" : "simulated",
                   survey_frictions[friction]);
            for (int e = 0; e < SURVEY_RESTITUTIONS; e++)
                printf(" %.0f%% |", 100 * shares[friction * SURVEY_RESTITUTIONS + e]);
        }
    putchar('\n');
}

void bandits_print(const game_study *studies, int count)
{
    games g = {studies, studies + count};
    print_trainings(g);
    print_table_1b(g);
    print_early_trials(g);
    print_fresh(g);
    print_readings(g);
    print_solvable(g);
}
