/* Making simulators, seeding their episodes, and summing those up. */
#ifndef PIPELINE_SIMULATOR_H
#define PIPELINE_SIMULATOR_H

#include "common/fault.h"
#include "envs.h"
#include "upn.h"

/* What the random streams are for, so that no two uses share one. */
enum {
    FOR_PRIOR_SETTINGS = 100,
    FOR_PRIOR_WORLDS,
    FOR_TRIAL_START = 103, /* upn_play_cells takes 102 for its starts */
    FOR_FRESH_STARTS,
    FOR_FRESH_WORLDS,
    FOR_STUDIES, /* and on, for examples/paper */
    FOR_LOG_NOISE = 190,
    FOR_REHEARSAL_SETTINGS,
    FOR_REHEARSAL_WORLDS,
    FOR_REHEARSAL_RACES,
    FOR_JUDGING_TRAINING,
    FOR_CHECKS = 200
};

uint64_t seed_for(uint64_t seed, int purpose, int item);

/* envs_create, with errors in the words of a task's flags. NULL on failure. */
envs_task *simulator_create(const envs_config *config, fault *why);

/* envs_game_create, with Chipmunk's banner kept off stdout. NULL on failure. */
envs_game *simulator_create_game(const char *name, double damping, fault *why);

/* Many episodes in sum. One that diverged counts as worse than any sound one. */
typedef struct {
    double mean, sd; /* of the return; NaN if all diverged */
    double steps;    /* the mean length */
    int count, diverged;
    int lasted; /* soundly, for all of `max_steps` */
} score;

/* It rewrites the returns that diverged, by upn_score_diverged. */
score score_of(upn_result *results, int count, int max_steps);

#endif
