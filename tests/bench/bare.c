/* The floors that policy_time.py and commands.py set the tools beside. Each answer is JSON.
 *
 *     bare steps POLICY N   CPU seconds for an action: of training on from the policy for N steps on
 *                           the true model, and of mj_step alone from the same states
 *     bare play POLICY N    the same of mj_step alone, over N episodes that the policy plays
 *     bare attempt GAME N   CPU seconds for an attempt, over N random ones
 *     bare load MODEL       loads one copy of a model, and gives its bytes */
#include <mujoco/mujoco.h>
#include <string.h>

#include "pipeline/train.h"
#include "timing.h"

static const host one_thread = {.workers = {.threads = 1, .ranks = 1}};
static envs_task *simulator;
static simprior_env robot;
static int frame_skip;
static mjData *spare;
static double bare_seconds;

static double cpu_clock(void)
{
    return read_clock(CLOCK_PROCESS_CPUTIME_ID);
}

/* Takes an action, and then takes it again in the spare data with nothing but mj_step. */
static simprior_outcome step_twice(void *instance, const float *action, float *obs, float *reward)
{
    const mjModel *model = envs_model(instance);
    const mjData *data = envs_data(instance);
    mju_copy(spare->qpos, data->qpos, (int)model->nq);
    mju_copy(spare->qvel, data->qvel, (int)model->nv);
    mju_copy(spare->act, data->act, (int)model->na);
    mju_copy(spare->qacc_warmstart, data->qacc_warmstart, (int)model->nv);
    simprior_outcome outcome = robot.step(instance, action, obs, reward);
    mju_copy(spare->ctrl, data->ctrl, (int)model->nu);

    // Reading the clock takes time too, which is taken off.
    double before = cpu_clock(), start = cpu_clock();
    for (int step = 0; step < frame_skip; step++)
        mj_step(model, spare);
    bare_seconds += cpu_clock() - start - (start - before);
    return outcome;
}

/* Trains to the end, and returns the CPU seconds that this took and the steps. */
static double train_for(const upn_ppo_config *config, const simprior_env *env, double *steps)
{
    upn_ppo *ppo;
    upn_error error;
    MUST(upn_ppo_create(config, env, &ppo, &error), error);
    double start = cpu_clock();
    while (upn_ppo_iterate(ppo))
        continue;
    double seconds = cpu_clock() - start;
    *steps = (double)upn_ppo_stats(ppo).steps;
    upn_ppo_destroy(ppo);
    return seconds;
}

/* Loads a policy and its simulator, and returns the robot that takes each step twice. */
static simprior_env open_twice(const char *path, agent *trained, task *t)
{
    fault why;
    MUST(!task_load(path, NULL, &one_thread, trained, t, &why), why);
    MUST(!(simulator = simulator_create(&t->config, &why)), why);
    frame_skip = t->config.frame_skip;
    spare = mj_makeData(envs_nominal(simulator));
    simprior_env timed = robot = envs_episodic(simulator);
    timed.step = step_twice;
    return timed;
}

static void time_steps(const char *path, long long budget)
{
    agent trained;
    task t;
    simprior_env timed = open_twice(path, &trained, &t);

    // A new run, but for the weights: a robot that walks costs more than one that has fallen.
    upn_ppo_config config = train_robot_config(&t, budget, &one_thread);
    json_object_set_new(t.trainer, "exact", json_true());
    train_add_aids(&t, simulator, &config);
    config.from = trained.policy;

    // The same run twice, which gives the same states.
    double steps, seconds = train_for(&config, &robot, &steps);
    train_for(&config, &timed, &steps);
    printf("{\"training\": %.4g, \"bare\": %.4g}\n", seconds / steps, bare_seconds / steps);
}

static void time_play(const char *path, int episodes)
{
    agent trained;
    task t;
    upn_evaluator *evaluator;
    upn_error error;
    simprior_env timed = open_twice(path, &trained, &t);
    MUST(upn_evaluator_create(trained.policy, &timed, &one_thread.workers, &evaluator, &error),
         error);

    // Each episode is in a world of its own, which the policy is told.
    upn_rng rng = {1};
    double steps = 0, theta[ENVS_MAX_PARAMS];
    for (int episode = 0; episode < episodes; episode++) {
        upn_result result;
        for (int i = 0; i < timed.theta_dim; i++)
            theta[i] = upn_rng_uniform(&rng);
        upn_evaluate(evaluator, &(upn_episode){theta, theta, upn_rng_next(&rng)}, 1, &result);
        steps += result.steps;
    }
    printf("{\"bare\": %.4g, \"length\": %g}\n", bare_seconds / steps, steps / episodes);
}

static void time_attempts(const char *name, int count)
{
    fault why;
    envs_game *game = simulator_create_game(name, 1, &why);
    MUST(!game, why);
    simprior_bandit bandit = envs_bandit(game, ENVS_TEST);
    upn_rng rng = {1};
    double start = cpu_clock();
    for (int made = 0; made < count;) {
        int action = (int)(upn_rng_uniform(&rng) * bandit.actions);
        double physics[] = {upn_rng_uniform(&rng), upn_rng_uniform(&rng)};
        made +=
            bandit.attempt(bandit.user, made % bandit.tasks, action, physics) != SIMPRIOR_INVALID;
    }
    printf("{\"bare\": %.4g}\n", (cpu_clock() - start) / count);
}

static void load(const char *path)
{
    char message[400];
    mjModel *model = mj_loadXML(path, NULL, message, sizeof message);
    if (!model || !mj_makeData(model)) {
        fprintf(stderr, "%s\n", message);
        exit(1);
    }
    printf("{\"bytes\": %lld}\n", (long long)model->nbuffer);
}

int main(int argc, char **argv)
{
    if (argc == 4 && strcmp(argv[1], "steps") == 0)
        time_steps(argv[2], (long long)strtod(argv[3], NULL));
    else if (argc == 4 && strcmp(argv[1], "play") == 0)
        time_play(argv[2], (int)strtod(argv[3], NULL));
    else if (argc == 4 && strcmp(argv[1], "attempt") == 0)
        time_attempts(argv[2], (int)strtod(argv[3], NULL));
    else if (argc == 3 && strcmp(argv[1], "load") == 0)
        load(argv[2]);
    else
        return fputs("usage: bare steps|play POLICY N, bare attempt GAME N, or bare load MODEL\n",
                     stderr),
               2;
    return 0;
}
