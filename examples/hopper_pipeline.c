/* The whole method on Hopper: train, build a prior, and search a stand-in for the real world.

       cc -O2 -I. examples/hopper_pipeline.c -lmujoco -lm -pthread -o pipeline && ./pipeline

   It takes about a minute. An argument sets the training steps, as in ./pipeline 4e6. */
#define ENVS_IMPLEMENTATION
#define ENVS_NO_CHIPMUNK
#define GP_BO_IMPLEMENTATION
#define KSPRIOR_IMPLEMENTATION
#define UPN_IMPLEMENTATION
#include "envs.h"
#include "gp_bo.h"
#include "ksprior.h"
#include "upn.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    DIM = 5,
    SETTINGS = 100,
    WORLDS = 30,
    TRIALS = 5,
    FRESH = 50
};

/* Every header reports failure alike: a status that is not 0, and a message. */
#define CHECK(call, error) ((call) ? (fprintf(stderr, "%s\n", (error).message), exit(1)) : (void)0)

static envs_error envs_why;
static upn_error upn_why;
static ksp_error ksp_why;
static gpbo_error gpbo_why;

/* Each parameter's name and physical range, as the policy records them. */
static upn_range ranges[DIM];

/* The mean return in `world` of the policy at a physical setting, over n starts from `seed` on. */
static double play(upn_evaluator *arena, const double *setting, const double *world, int seed,
                   int n)
{
    upn_episode episodes[FRESH];
    upn_result results[FRESH] = {0};
    double theta[DIM], mean = 0;
    upn_to_theta(ranges, DIM, setting, theta);
    for (int i = 0; i < n; i++)
        episodes[i] = (upn_episode){theta, world, (uint64_t)seed + i};
    upn_evaluate(arena, episodes, n, results);

    // Hopper's rewards are earnings, so an episode that diverged can count as earning nothing.
    for (int i = 0; i < n; i++)
        mean += results[i].diverged ? 0 : results[i].total_reward / n;
    return mean;
}

int main(int argc, char **argv)
{
    // The simulator, and a "real" robot whose joints have a damping that the simulator lacks.
    static const double truth[DIM] = {0.42, 0.72, 0.0, 0.30, 0.15};
    envs_task *simulator, *reality;
    envs_config robot = envs_hopper(DIM);
    CHECK(envs_create(&robot, &simulator, &envs_why), envs_why);
    CHECK(envs_apply_world(&robot, "damped", &envs_why), envs_why);
    CHECK(envs_create(&robot, &reality, &envs_why), envs_why);
    simprior_env sim_env = envs_episodic(simulator), real_env = envs_episodic(reality);

    // 1. Train one policy for every theta, and have it keep their names and ranges.
    upn_range given[DIM];
    for (int i = 0; i < DIM; i++) {
        given[i] = (upn_range){"", robot.params[i].lo, robot.params[i].hi};
        snprintf(given[i].name, sizeof given[i].name, "%s", robot.params[i].name);
    }
    upn_policy *policy;
    upn_evaluator *sim, *real;
    upn_ppo_config ppo = upn_ppo_default_config();
    ppo.steps = argc > 1 ? (int64_t)strtod(argv[1], NULL) : 2000000;
    ppo.ranges = given;
    ENVS_AID_TRAINING(&ppo, simulator); // most steps are then on a cheaper model
    printf("training for %lld steps\n", (long long)ppo.steps);
    CHECK(upn_train(&ppo, &sim_env, &policy, &upn_why), upn_why);
    CHECK(upn_evaluator_create(policy, &sim_env, &ppo.workers, &sim, &upn_why), upn_why);
    CHECK(upn_evaluator_create(policy, &real_env, &ppo.workers, &real, &upn_why), upn_why);

    // From here on the policy alone says what can be set. One from `upn train` would do as well.
    double low[DIM], high[DIM];
    CHECK(upn_policy_ranges(policy, ranges, DIM, &upn_why), upn_why);
    for (int i = 0; i < DIM; i++)
        low[i] = ranges[i].low, high[i] = ranges[i].high;

    // 2. Play each setting of the policy in each simulated world, and filter the rows (Algorithm 1).
    static double settings[SETTINGS * DIM], thetas[SETTINGS * DIM];
    static double worlds[WORLDS * DIM], returns[SETTINGS * WORLDS];
    CHECK(ksp_uniform(DIM, low, high, SETTINGS, 1, settings, &ksp_why), ksp_why);
    CHECK(ksp_uniform(DIM, NULL, NULL, WORLDS, 2, worlds, &ksp_why), ksp_why);
    for (int n = 0; n < SETTINGS; n++)
        upn_to_theta(ranges, DIM, settings + n * DIM, thetas + n * DIM);
    upn_table table = {SETTINGS, WORLDS, thetas, worlds, 1};
    CHECK(upn_fill_table(sim, &table, returns, &upn_why), upn_why);
    ksp_prior *prior;
    ksp_config filter = ksp_default_config(DIM, SETTINGS, WORLDS);
    CHECK(ksp_create(&filter, settings, returns, &prior, &ksp_why), ksp_why);
    ksp_kept kept = ksp_get_kept(prior);
    printf("the KS filter dropped %d of %d settings\n", kept.dropped, SETTINGS);

    // 3. Search the real world by each method (Algorithm 2), and judge it on fresh episodes.
    static const char *const names[] = {"none", "paper", "worlds"};
    for (gpbo_method method = GPBO_METHOD_NONE; method <= GPBO_METHOD_WORLDS; method++) {
        gpbo_config config = gpbo_default_config(DIM, low, high);
        config.method = method;
        if (method == GPBO_METHOD_PAPER) {
            config.prior.rows = kept.count, config.prior.points = kept.points;
            config.prior.mean = kept.means, config.prior.variance = kept.variances;
        } else if (method == GPBO_METHOD_WORLDS) {
            config.table = (gpbo_table){SETTINGS, WORLDS, settings, returns, NULL};
        }
        gpbo_search *search;
        gpbo_result best;
        CHECK(gpbo_create(&config, &search, &gpbo_why), gpbo_why);
        for (int trial = 0; trial < TRIALS; trial++) {
            double setting[DIM];
            CHECK(gpbo_ask(search, setting, &gpbo_why), gpbo_why);
            double score = play(real, setting, truth, 1000, 1);
            CHECK(gpbo_tell(search, setting, score, &gpbo_why), gpbo_why);
        }
        CHECK(gpbo_best(search, &best, &gpbo_why), gpbo_why);
        printf("%-6s after %d real trials: return %.0f at", names[config.method], TRIALS,
               play(real, best.params, truth, 2000, FRESH));
        for (int i = 0; i < DIM; i++)
            printf(" %s=%.3g", ranges[i].name, best.params[i]);
        printf("\n");
        gpbo_destroy(search);
    }

    ksp_destroy(prior);
    upn_evaluator_destroy(sim), upn_evaluator_destroy(real);
    upn_policy_destroy(policy);
    envs_destroy(simulator), envs_destroy(reality);
    return 0;
}
