/* The searches, in every case of a game. */
#include <stdlib.h>

#include "paper/bandits.h"

typedef struct {
    const fixture *fixture;
    playbook *trials, *test;
    search_plan plan;
} searcher;

static void check(gpbo_status status, const gpbo_error *error)
{
    if (status != GPBO_OK)
        cli_fail("%s", error->message);
}

static void search_once(const searcher *s, const venue *real, int truth, uint64_t seed,
                        json_t *result)
{
    const fixture *f = s->fixture;
    gpbo_search *model = protocol_start(&s->plan, seed);
    gpbo_error error;
    double values[TRIALS], steps[MILESTONES], jump_starts[MILESTONES], made = 0, theta[2];
    for (int m = 0, trial = 0; m < MILESTONES; m++) {
        for (; trial < milestones[m]; trial++) {
            check(gpbo_ask(model, theta, &error), &error);
            score tried =
                venue_play(real, playbook_ranking(s->trials, theta), f->task.game->trial_attempts);
            values[trial] = tried.mean;
            made += tried.steps * tried.count;
            check(gpbo_tell(model, theta, tried.mean, &error), &error);
        }
        gpbo_result best;
        check(gpbo_best(model, &best, &error), &error);
        steps[m] = made;
        jump_starts[m] = venue_play(&f->test_venues[truth], playbook_ranking(s->test, best.params),
                                    COURT_ATTEMPTS)
                             .mean;
    }
    record_append(result, "jump_start", jump_starts, MILESTONES);
    record_append(result, "steps", steps, MILESTONES);
    record_append(result, "trials", values, TRIALS);
    gpbo_destroy(model);
}

json_t *bandits_search(const fixture *f, playbook *trials, playbook *test, const table *returns,
                       search_kind kind)
{
    const bandit_plan *p = f->plan;
    searcher s = {.fixture = f, trials, test};
    protocol_plan(&s.plan, &f->task, returns, kind);

    // The searches choose among a fine grid, so that they can share their rankings.
    int count = p->levels * p->levels;
    double *candidates = cli_alloc((size_t)count * 2, sizeof *candidates);
    ksp_grid(2, NULL, NULL, count, (int[]){p->levels, p->levels}, candidates, NULL);
    s.plan.config.candidates = candidates;
    s.plan.config.candidate_count = count;

    json_t *result = json_object();
    progress bar = progress_start("real worlds", 0, p->truths);
    for (int truth = 0; truth < p->truths; truth++) {
        venue real = venue_open(f->task.env, ENVS_REAL_DAMPING, ENVS_VALIDATION,
                                f->test_venues[truth].world);
        for (int k = 0; k < p->seeds; k++)
            search_once(&s, &real, truth, paper_seeds[k], result);
        venue_close(&real);
        progress_update(&bar, truth + 1, "");
    }
    progress_finish(&bar);
    json_object_set_new(result, "kept", json_integer(s.plan.filter.kept));
    method_release(&s.plan.filter);
    free(candidates);
    return result;
}
