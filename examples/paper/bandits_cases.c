/* A game's real worlds, and the universal ranker in each case. */
#include <math.h>
#include <stdlib.h>

#include "paper/bandits.h"

/* The true restitution that lies `part` of `whole` of the way through a game's span of them. */
static double true_restitution(const game_study *gs, double part, double whole)
{
    static const double spans[GAMES][2] = {{0, 0.3}, {0.55, 1}};
    double least = spans[gs->game][0], most = spans[gs->game][1];
    return least + (most - least) * part / whole;
}

/* Restitutions are evenly spaced, and frictions follow the golden ratio. */
void bandits_world(const game_study *gs, int i, int count, double *world)
{
    world[0] = fmod(0.5 + 0.618034 * i, 1);
    world[1] = true_restitution(gs, i + 0.5, count);
}

game_world bandits_open_world(const game_study *gs, envs_fold fold, const double *physics)
{
    game_world world;
    OR_EXIT(game_world_open(&world, gs->task.env, ENVS_REAL_DAMPING, fold, physics, &why));
    return world;
}

double bandits_auccess(const game_world *world, const upn_choice *ranking)
{
    score played;
    OR_EXIT(game_play(world, ranking, GAME_ATTEMPTS, &program, &played, &why));
    return played.mean;
}

json_t *bandits_tell_truth(const game_study *gs, test_system *real)
{
    json_t *result = json_object();
    for (int which = 0; which < gs->plan->truths * gs->plan->seeds; which++) {
        real->physics = gs->test_worlds[which / gs->plan->seeds].physics;
        record_append(result, "jump_start", (double[]){protocol_score(real, NULL, 0, 0).mean}, 1);
    }
    return result;
}

/* A plan, and what it points into. */
typedef struct {
    search_plan how;
    gpbo_constants constants;
    double *candidates, *rows;
} game_search;

static void open_search(game_search *s, const game_study *gs, const table *returns,
                        search_kind kind)
{
    protocol_plan(&s->how, &s->constants, &gs->task, returns, kind);
    s->rows = kind == SEARCH_BEST_READING
                  ? reading_make_prior(readings_best(&gs->record), returns, &s->how.config.prior)
                  : NULL;

    // The searches choose among a fine grid, so that they can share their rankings.
    int levels = gs->plan->levels, count = levels * levels;
    s->candidates = cli_alloc((size_t)count * 2, sizeof *s->candidates);
    ksp_grid(2, NULL, NULL, count, (int[]){levels, levels}, s->candidates, NULL);
    s->how.config.candidates = s->candidates;
    s->how.config.candidate_count = count;
}

static void close_search(game_search *s)
{
    search_plan_free(&s->how);
    free(s->candidates);
    free(s->rows);
}

json_t *bandits_search(const game_study *gs, test_system *real, const table *returns,
                       search_kind kind)
{
    const bandit_plan *p = gs->plan;
    game_search s;
    open_search(&s, gs, returns, kind);
    json_t *result = json_object();
    progress bar = progress_start(&program, "real worlds", 0, p->truths);
    for (int truth = 0; truth < p->truths; truth++) {
        real->physics = gs->test_worlds[truth].physics;
        for (int k = 0; k < p->seeds; k++)
            protocol_search(&s.how, real, (search_seeds){.search = paper_seeds[k]}, true, result);
        progress_update(&bar, truth + 1, "");
    }
    progress_finish(&bar);
    if (kind == SEARCH_PAPER)
        json_object_set_new(result, "kept", json_integer(s.how.filter.kept));
    close_search(&s);
    return result;
}

json_t *bandits_search_fresh(const game_study *gs, test_system *real, const table *returns,
                             search_kind kind, int trials)
{
    game_search s;
    open_search(&s, gs, returns, kind);
    s.how.stages = 1;
    s.how.stage_trials[0] = trials;

    // Each world is uniform over the same spans as the study's own.
    double world[2];
    real->physics = world;
    json_t *result = json_object();
    progress bar = progress_start(&program, "real worlds", 0, gs->plan->fresh_truths);
    for (int i = 0; i < gs->plan->fresh_truths; i++) {
        upn_rng rng = {seed_for(1, FOR_FRESH_TRUTHS, i)};
        world[0] = upn_rng_uniform(&rng);
        world[1] = true_restitution(gs, upn_rng_uniform(&rng), 1);
        protocol_search(&s.how, real, (search_seeds){.search = (uint64_t)i + 1}, false, result);
        progress_update(&bar, i + 1, "");
    }
    progress_finish(&bar);
    real->physics = NULL;
    close_search(&s);
    return result;
}
