#include "pipeline/game.h"

#include <stdlib.h>
#include <string.h>

#include "common/spread.h"

/* Bowling's truth is PHYRE's own physics. */
static const game_terms games[] = {{"bowling", 20, {0.5, 0.2}, 100},
                                   {"basketball", 5, {0.5, 0.75}, 150}};

const game_terms *game_find(const char *name)
{
    for (size_t i = 0; i < sizeof games / sizeof *games; i++)
        if (strcmp(name, games[i].name) == 0)
            return &games[i];
    return NULL;
}

/* ---- Rankings ---- */

typedef struct kept_ranking {
    struct kept_ranking *next;
    double theta[2];
    upn_choice ranking[];
} kept_ranking;

bool game_rankings_open(game_rankings *r, const upn_ranker *ranker, const char *game,
                        envs_fold fold, const host *h, fault *why)
{
    upn_error error;
    *r = (game_rankings){.game = simulator_create_game(game, 1, why)};
    if (!r->game)
        return false;
    r->bandit = envs_bandit(r->game, fold);
    return upn_scorer_create(ranker, &r->bandit, &h->workers, &r->scorer, &error) == UPN_OK ||
           FAULT(why, "%s", error.message);
}

void game_rankings_close(game_rankings *r)
{
    for (kept_ranking *k = r->kept, *next; k; k = next) {
        next = k->next;
        free(k);
    }
    upn_scorer_destroy(r->scorer);
    envs_game_destroy(r->game);
}

const upn_choice *game_ranking(game_rankings *r, const double *theta, fault *why)
{
    for (const kept_ranking *k = r->kept; k; k = k->next)
        if (k->theta[0] == theta[0] && k->theta[1] == theta[1])
            return k->ranking;
    kept_ranking *k =
        fault_alloc(1, sizeof *k + sizeof(upn_choice) * GAME_ATTEMPTS * r->bandit.tasks, why);
    if (!k)
        return NULL;
    k->next = r->kept;
    r->kept = k;
    memcpy(k->theta, theta, sizeof k->theta);
    upn_rank(r->scorer, theta, 0, GAME_ATTEMPTS, k->ranking);
    return k->ranking;
}

/* ---- Playing ---- */

bool game_world_open(game_world *w, const char *game, double damping, envs_fold fold,
                     const double *physics, fault *why)
{
    *w = (game_world){simulator_create_game(game, damping, why),
                      .physics = {physics[0], physics[1]}};
    if (!w->game)
        return false;
    w->bandit = envs_bandit(w->game, fold);
    w->known = fault_alloc((size_t)w->bandit.tasks, (size_t)w->bandit.actions, why);
    return w->known != NULL;
}

void game_world_close(game_world *w)
{
    free(w->known);
    envs_game_destroy(w->game);
}

static simprior_verdict attempt_once(const void *user, int task, int action, const double *ignored)
{
    const game_world *w = user;
    (void)ignored;
    if (action < 0)
        return SIMPRIOR_INVALID;
    unsigned char *known = &w->known[task * w->bandit.actions + action];
    if (!*known)
        *known = (unsigned char)(1 + w->bandit.attempt(w->bandit.user, task, action, w->physics));
    return (simprior_verdict)(*known - 1);
}

static void draw_task(const void *user, int task, float *picture)
{
    const game_world *w = user;
    w->bandit.draw(w->bandit.user, task, picture);
}

static void vary_task(const void *user, int task, uint64_t seed, float *picture, float *scale,
                      float *shift)
{
    const game_world *w = user;
    w->bandit.vary(w->bandit.user, task, seed, picture, scale, shift);
}

simprior_bandit game_world_bandit(const game_world *w)
{
    simprior_bandit bandit = w->bandit;
    bandit.user = w;
    bandit.draw = draw_task;
    bandit.vary = vary_task;
    bandit.allows = NULL;
    bandit.attempt = attempt_once;
    return bandit;
}

/* A ranking, to be played at every task of a bandit. */
typedef struct {
    simprior_bandit bandit;
    const upn_choice *ranking;
    int attempts;
    const double *physics; /* [tasks][2], or NULL for a bandit that has its own */
} round_of_tasks;

static int solve(const simprior_bandit *bandit, int task, const upn_choice *choices, int attempts,
                 const double *physics)
{
    int actions[GAME_ATTEMPTS];
    for (int i = 0; i < GAME_ATTEMPTS; i++)
        actions[i] = choices[i].action;
    return envs_play(bandit, task, actions, GAME_ATTEMPTS, attempts, physics);
}

int game_solve(const game_world *w, int task, const upn_choice *actions, int attempts)
{
    simprior_bandit remembering = game_world_bandit(w);
    return solve(&remembering, task, actions, attempts, w->physics);
}

/* The job that threads share. It gives the number of the attempt that solved the task, or 0. */
static void play_task(void *context, int task, void *solved_at)
{
    const round_of_tasks *r = context;
    *(double *)solved_at = solve(&r->bandit, task, r->ranking + task * GAME_ATTEMPTS, r->attempts,
                                 r->physics ? r->physics + 2 * task : NULL);
}

/* Turns those numbers into each task's AUCCESS, and sums them up. */
static score tally(double *values, int count, int attempts)
{
    double made = 0;
    for (int i = 0; i < count; i++) {
        made += values[i] > 0 ? values[i] : attempts;
        values[i] = envs_auccess((int)values[i], attempts);
    }
    spread s = spread_of(values, count, 1);
    return (score){s.mean, s.sd, made / count, .count = count};
}

bool game_play(const game_world *w, const upn_choice *ranking, int attempts, const host *h,
               score *out, fault *why)
{
    round_of_tasks all = {game_world_bandit(w), ranking, attempts, NULL};
    int tasks = w->bandit.tasks;
    double *solved_at = fault_alloc((size_t)tasks, sizeof *solved_at, why);
    bool ok = solved_at && host_share(h, play_task, &all, tasks, solved_at, sizeof *solved_at, why);
    if (ok)
        *out = tally(solved_at, tasks, attempts);
    free(solved_at);
    return ok;
}

bool game_simulate(const upn_ranker *ranker, const char *game, envs_fold fold, int count,
                   uint64_t seed, const host *h, score *out, fault *why)
{
    game_rankings r;
    bool ok = game_rankings_open(&r, ranker, game, fold, h, why);
    int tasks = r.bandit.tasks, done = 0;
    double *solved_at = fault_alloc((size_t)count + tasks, sizeof *solved_at, why);
    double *physics = fault_alloc((size_t)tasks * 2, sizeof *physics, why);
    upn_choice *ranking = fault_alloc((size_t)tasks * GAME_ATTEMPTS, sizeof *ranking, why);
    ok = ok && solved_at && physics && ranking;

    // Go through the fold again and again, each time with new physics for every task.
    round_of_tasks all = {r.bandit, ranking, GAME_ATTEMPTS, physics};
    upn_rng rng = {seed_for(seed, FOR_FRESH_WORLDS, 0)};
    progress bar = progress_start(h, "playing", 0, count);
    for (; ok && done < count; done += tasks) {
        for (int i = 0; i < 2 * tasks; i++)
            physics[i] = upn_rng_uniform(&rng);
        upn_rank(r.scorer, physics, 2, GAME_ATTEMPTS, ranking);
        ok = host_share(h, play_task, &all, tasks, solved_at + done, sizeof *solved_at, why);
        progress_update(&bar, done, "");
    }
    progress_finish(&bar);

    if (ok)
        *out = tally(solved_at, done, GAME_ATTEMPTS);
    free(ranking);
    free(physics);
    free(solved_at);
    game_rankings_close(&r);
    return ok;
}
