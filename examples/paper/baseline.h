/* The baselines that do not search: the paper's two, and DR with a memory. Each trains one policy
 * that is not told its physics, and then trains on in the real world. */
#ifndef PAPER_BASELINE_H
#define PAPER_BASELINE_H

#include "pipeline/agent.h"

#define BASELINE_RECIPES 4

/* What tuning chooses. */
typedef struct {
    double learning_rate; /* in simulation */
    double entropy_gain;  /* on the weight that the robot's universal policy has */
    double adapt_rate;    /* in one world: Adam's for DR, and the inner step for MAML */
    int history;          /* the earlier steps that the policy sees */
} recipe;

typedef struct {
    const char *name;
    recipe recipes[BASELINE_RECIPES];

    /* Trains in simulation, and returns a trainer's knowledge for the caller to free. It carries
     * on from PATH.checkpoint, and leaves that file. */
    float *(*train)(const upn_ppo_config *config, double adapt_rate, const simprior_env *simulator,
                    const char *path);

    /* Trains on from that knowledge for at most `budget` steps, and returns the trainer. */
    upn_ppo *(*adapt)(const upn_ppo_config *config, double adapt_rate, const float *knowledge,
                      const simprior_env *real, int64_t budget);
} baseline;

extern const baseline baseline_dr, baseline_memory, baseline_maml;

/* These exit on failure. `knowledge` may be NULL, for new nets. */
upn_ppo *baseline_trainer(const upn_ppo_config *config, const simprior_env *env,
                          const float *knowledge);
float *baseline_knowledge(const upn_ppo *ppo);

/* A trainer's own policy, which must not be destroyed. */
agent baseline_agent(upn_ppo *ppo);

/* There is one real robot. This spends nearly all of a budget on it, in equal rollouts of at most
 * `rollout` steps. Its `steps / horizon` is their number. */
upn_ppo_config baseline_on_one_robot(upn_ppo_config config, int64_t budget, int rollout);

#endif
