/* The stand-in for a real system: the simulator at fixed physics that the search is not told,
 * plus an effect that no parameter covers. */
#ifndef UPN_REALITY_H
#define UPN_REALITY_H

#include "upn/animation.h"
#include "upn/arena.h"
#include "upn/task.h"

#define JUMP_START_EPISODES 100

/* The paper's true parameters: NumPy's first uniform numbers from seed 1. */
extern const double paper_truth[5];

typedef struct {
    const char *truth, *effect; /* NULL for the defaults */
} reality_flags;

cli_arg reality_truth_flag(reality_flags *flags);
cli_arg reality_effect_flag(reality_flags *flags);

typedef struct {
    const task *task;
    const char *effect;
    envs_config config;
    double truth[ENVS_MAX_PARAMS];    /* from 0 to 1 within each range */
    double physical[ENVS_MAX_PARAMS]; /* the same in physical units */
    arena arena;
} reality;

/* Checks the flags, or exits. It is apart from reality_open so that it can come before training. */
void reality_describe(reality *real, const task *t, const reality_flags *flags);
void reality_open(reality *real, const upn_policy *policy);
void reality_close(reality *real);

/* Settings are in physical units. */

/* One real trial. As in the paper, all the trials of a search begin from the same state. */
upn_result reality_trial(const reality *real, const double *setting, uint64_t seed);

/* Episodes from starts that no trial has seen. The mean of 100 is the paper's "jump start". */
score reality_score(const reality *real, const double *setting, int episodes, uint64_t seed);

/* The first of those episodes, for an animation. The caller frees `shapes`. */
animation_clip reality_film(const reality *real, const double *setting, uint64_t seed,
                            double *total_reward);

#endif
