/* Domain randomisation (Tobin et al. 2017): PPO with new physics in each episode, which the policy
 * is not told. In the real world it is the same PPO, at a small and steady rate. */
#include "common/program.h"
#include "paper/baseline.h"
#include "pipeline/train.h"

#define REAL_ROLLOUT 2500 /* steps between updates: five whole episodes */

static float *train_dr(const upn_ppo_config *config, double adapt_rate,
                       const simprior_env *simulator, const char *path)
{
    training unused;
    upn_ppo *ppo;
    OR_EXIT(train_ppo(config, simulator, path, &program, &(curve_log){0}, &ppo, &unused, &why));
    float *knowledge = baseline_knowledge(ppo);
    upn_ppo_destroy(ppo);
    (void)adapt_rate;
    return knowledge;
}

static upn_ppo *adapt_dr(const upn_ppo_config *config, double adapt_rate, const float *knowledge,
                         const simprior_env *real, int64_t budget)
{
    upn_ppo_config gentle = baseline_on_one_robot(*config, budget, REAL_ROLLOUT);
    gentle.learning_rate = gentle.final_learning_rate = adapt_rate;
    upn_ppo *ppo = baseline_trainer(&gentle, real, knowledge);
    while (upn_ppo_iterate(ppo))
        continue;
    return ppo;
}

const baseline baseline_dr = {
    "dr",
    {{3e-3, 1, 1e-4, 0}, {3e-3, 0.2, 1e-4, 0}, {1e-3, 1, 1e-4, 0}, {1e-3, 0.2, 1e-4, 0}},
    train_dr,
    adapt_dr,
};

/* The same, seeing its last few observations and actions, from which it can infer the physics. */
const baseline baseline_memory = {
    "memory",
    {{1e-3, 1, 1e-4, 1}, {1e-3, 1, 1e-4, 2}, {1e-3, 1, 1e-4, 4}, {1e-3, 1, 1e-4, 8}},
    train_dr,
    adapt_dr,
};
