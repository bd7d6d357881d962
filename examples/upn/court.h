/* A ranker at Bowling or Basketball: its rankings, and the worlds that they are tried in. The
 * functions exit on failure. */
#ifndef UPN_COURT_H
#define UPN_COURT_H

#include "upn/arena.h"

#define COURT_ATTEMPTS 100 /* at a task, for a jump start */

/* How the paper and this tool use a game. */
typedef struct {
    const char *name;
    int trial_attempts; /* at each validation task: the paper's low fidelity */
    double truth[2];    /* the default real world */
} game_terms;

/* NULL unless `name` is a game's. */
const game_terms *court_terms(const char *name);

/* envs_game_create, with Chipmunk's banner kept off stdout. */
envs_game *court_game(const char *name, double damping);

/* A ranking is [tasks][COURT_ATTEMPTS]: each task's best actions, in order. A playbook makes them
 * for one fold, and keeps each for as long as it is open. */
typedef struct playbook playbook;

playbook *playbook_open(const upn_ranker *ranker, const char *game, envs_fold fold);
void playbook_close(playbook *book);
const upn_choice *playbook_ranking(playbook *book, const double *theta);

/* One fold in one world. It remembers each verdict, since like rankings share most actions. */
typedef struct {
    envs_game *game;
    simprior_bandit bandit;
    double world[2];
    unsigned char *known; /* [tasks][actions]: 0, or 1 + the verdict */
} venue;

venue venue_open(const char *game, double damping, envs_fold fold, const double *world);
void venue_close(venue *v);

/* The venue as a bandit, which is in its world at any theta. No two threads may make the very
 * same attempt at once. */
simprior_bandit venue_bandit(const venue *v);

/* The number of the attempt that solves a task, or 0. */
int venue_solve(const venue *v, int task, const upn_choice *actions, int attempts);

/* Plays a ranking at every task. The mean is the AUCCESS, and `steps` the attempts at a task. */
score venue_play(const venue *v, const upn_choice *ranking, int attempts);

/* The same in simulation, over at least `count` tasks of a fold. Each has physics of its own, which
 * the ranker is told. */
score court_simulate(const upn_ranker *ranker, const char *game, envs_fold fold, int count,
                     uint64_t seed);

/* upn_parallel, on the team's workers. */
void court_each(void (*job)(void *context, int item, void *result), void *context, int items,
                void *results, size_t result_bytes);

#endif
