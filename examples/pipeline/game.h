/* A ranker at Bowling or Basketball: its rankings, and the worlds that they are tried in. */
#ifndef PIPELINE_GAME_H
#define PIPELINE_GAME_H

#include "common/host.h"
#include "pipeline/simulator.h"

#define GAME_ATTEMPTS 100 /* at a task, for a jump start */

/* How the paper and this tool use a game. */
typedef struct {
    const char *name;
    int trial_attempts; /* at each validation task: the paper's low fidelity */
    double truth[2];    /* the default real world */

    /* The default settings in a table. The paper's 100 are a grid with only ten restitutions, which
     * Basketball's narrow bands of success fall between. */
    int points;
} game_terms;

/* NULL unless `name` is a game's. */
const game_terms *game_find(const char *name);

/* A ranking is [tasks][GAME_ATTEMPTS]: each task's best actions, in order. This makes them for one
 * fold, and keeps each for as long as it is open. Close it even if it fails to open. */
typedef struct {
    envs_game *game;
    simprior_bandit bandit;
    upn_scorer *scorer;
    struct kept_ranking *kept;
} game_rankings;

bool game_rankings_open(game_rankings *r, const upn_ranker *ranker, const char *game,
                        envs_fold fold, const host *h, fault *why);
void game_rankings_close(game_rankings *r);

/* NULL on failure. */
const upn_choice *game_ranking(game_rankings *r, const double *theta, fault *why);

/* One fold in one world. It remembers each verdict, since like rankings share most actions. Close
 * it even if it fails to open. */
typedef struct {
    envs_game *game;
    simprior_bandit bandit;
    double physics[2];
    unsigned char *known; /* [tasks][actions]: 0, or 1 + the verdict */
} game_world;

bool game_world_open(game_world *w, const char *game, double damping, envs_fold fold,
                     const double *physics, fault *why);
void game_world_close(game_world *w);

/* That world as a bandit, which ignores theta. No two threads may make the very same attempt at
 * once. */
simprior_bandit game_world_bandit(const game_world *w);

/* The number of the attempt that solves a task, or 0. */
int game_solve(const game_world *w, int task, const upn_choice *actions, int attempts);

/* Plays a ranking at every task. The mean is the AUCCESS, and `steps` the attempts at a task. */
bool game_play(const game_world *w, const upn_choice *ranking, int attempts, const host *h,
               score *out, fault *why);

/* The same in simulation, over at least `count` tasks of a fold. Each has physics of its own, which
 * the ranker is told. */
bool game_simulate(const upn_ranker *ranker, const char *game, envs_fold fold, int count,
                   uint64_t seed, const host *h, score *out, fault *why);

#endif
