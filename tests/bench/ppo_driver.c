/* Our side of the Python benchmarks, on one thread and the untuned Hopper. Each answer is JSON.
 *
 *     ppo_driver settings            the model, and the trainer's defaults
 *     ppo_driver train STEPS WIDTH   steps a second, from the first step on
 *     ppo_driver act                 seconds for one action */
#include <jansson.h>
#include <mujoco/mujoco.h>
#include <string.h>

#include "envs.h"
#include "timing.h"
#include "upn.h"

static json_t *settings(const envs_config *robot, const upn_ppo_config *c)
{
    return json_pack("{ss ss si si si si si sf sf sf sf sf sf}", "xml", robot->xml, "mujoco",
                     mj_versionString(), "width", c->hidden[0], "envs", c->envs, "horizon",
                     c->horizon, "epochs", c->epochs, "minibatch", c->minibatch, "learning_rate",
                     c->learning_rate, "gamma", c->gamma, "lambda", c->lambda, "clip", c->clip,
                     "log_std", c->initial_log_std, "entropy", c->entropy_weight);
}

static json_t *train(upn_ppo *ppo)
{
    double start = now();
    while (upn_ppo_iterate(ppo))
        continue;
    return json_real((double)upn_ppo_stats(ppo).steps / (now() - start));
}

/* Each action feeds the next observation, so that calls cannot overlap. */
static json_t *act(const upn_policy *policy)
{
    enum {
        CALLS = 500000
    };
    float obs[11] = {1}, action[3];
    const double theta[5] = {0.1, 0.3, 0.5, 0.7, 0.9};
    double start = now();
    for (int i = 0; i < CALLS; i++) {
        upn_act(policy, obs, theta, action);
        obs[1] = action[0];
    }
    return json_real((now() - start) / CALLS);
}

int main(int argc, char **argv)
{
    envs_config robot = envs_hopper(5);
    upn_ppo_config config = upn_ppo_default_config();
    robot.lean = 0;
    config.workers.threads = 1;
    if (argc == 4) {
        config.steps = strtol(argv[2], NULL, 10);
        config.hidden[0] = config.hidden[1] = (int)strtol(argv[3], NULL, 10);
    }

    envs_task *task;
    envs_error why;
    upn_ppo *ppo;
    upn_error error;
    MUST(envs_create(&robot, &task, &why), why);
    simprior_env env = envs_episodic(task);
    MUST(upn_ppo_create(&config, &env, &ppo, &error), error);
    json_t *answer = argc == 4                                  ? train(ppo)
                     : argc == 2 && strcmp(argv[1], "act") == 0 ? act(upn_ppo_policy(ppo))
                                                                : settings(&robot, &config);
    return json_dumpf(answer, stdout, JSON_ENCODE_ANY) != 0;
}
