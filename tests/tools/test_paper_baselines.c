/* DR and MAML, and the pieces of PPO that they are made from, on a motor of unknown polarity.
 * A policy that is not told the polarity can do no better than to stay put, for a return of -10. */
#include <stdio.h>
#include <unistd.h>

#include "paper/bandits.h"
#include "paper/baseline.h"
#include "paper/fixed_world.h"

#include "support/upn_toy.h"

static toy_rules rules = TOY_RULES;
static char path[64];

static double return_in(const upn_policy *policy, double world)
{
    simprior_env env = toy_env(&rules);
    const upn_episode episodes[] = {{NULL, &world, 0}, {NULL, &world, 1}};
    upn_result results[2] = {{0}};
    upn_evaluator *evaluator;
    assert_int_equal(upn_evaluator_create(policy, &env, &program.workers, &evaluator, NULL),
                     UPN_OK);
    upn_evaluate(evaluator, episodes, 2, results);
    upn_evaluator_destroy(evaluator);
    return (results[0].total_reward + results[1].total_reward) / 2;
}

static upn_ppo_config blind_config(int iterations)
{
    upn_ppo_config config = toy_config(iterations);
    config.hide_theta = 1;
    return config;
}

static void knowledge_carries_a_policy_to_another_trainer(void **state)
{
    simprior_env env = toy_env(&rules);
    upn_ppo_config config = toy_config(20);
    upn_ppo *teacher = toy_trainer(&config, &env, 20);
    float *knowledge = baseline_knowledge(teacher);
    config.seed = 2;
    config.envs = 3;
    upn_ppo *learner = baseline_trainer(&config, &env, knowledge);
    for (int i = 0; i < 10; i++) {
        float obs[] = {0.2f * (float)i - 1, 1800}, taught, learned;
        double theta = 0.1 * i;
        upn_act(upn_ppo_policy(teacher), obs, &theta, &taught);
        upn_act(upn_ppo_policy(learner), obs, &theta, &learned);
        assert_near(learned, taught, 1e-5);
    }
    free(knowledge);
    upn_ppo_destroy(teacher);
    upn_ppo_destroy(learner);
    (void)state;
}

static void a_gradient_is_a_sum_over_samples_at_the_given_weights(void **state)
{
    simprior_env env = toy_env(&rules);
    upn_ppo_config config = toy_config(2);
    upn_ppo *ppo = toy_trainer(&config, &env, 1);
    int weights = upn_ppo_knowledge_size(ppo).weights;
    float *before = baseline_knowledge(ppo), *moved = baseline_knowledge(ppo);
    float *both = baseline_knowledge(ppo), *first = baseline_knowledge(ppo);
    upn_ppo_collect(ppo, 7);

    for (int i = 0; i < weights; i++)
        moved[i] *= 1.01f;
    memcpy(both, upn_ppo_gradient(ppo, moved, (int[]){3, 40}, 2), sizeof *both * weights);
    memcpy(first, upn_ppo_gradient(ppo, moved, (int[]){3}, 1), sizeof *first * weights);
    const float *second = upn_ppo_gradient(ppo, moved, (int[]){40}, 1);
    for (int i = 0; i < weights; i++)
        assert_near(both[i], first[i] + second[i], 1e-4);
    assert_memory_not_equal(upn_ppo_gradient(ppo, before, (int[]){3}, 1), first,
                            sizeof *first * weights);

    // None of that has changed the trainer's own weights.
    upn_ppo_get_knowledge(ppo, moved);
    assert_memory_equal(moved, before, sizeof *moved * weights);
    free(before), free(moved), free(both), free(first);
    upn_ppo_destroy(ppo);
    (void)state;
}

static void a_fixed_world_ignores_theta_and_counts_steps(void **state)
{
    fixed_world m = {toy_env(&rules), {0.9}, 0};
    simprior_env env = fixed_world_env(&m);
    void *robot = env.open(env.user);
    float obs[2], reward;
    env.reset(robot, (double[]){0.1}, 1, obs);
    for (int i = 0; i < 3; i++)
        env.step(robot, (float[]){1}, obs, &reward);
    assert_near(obs[0], 1.75, 0);
    assert_int_equal(m.steps, 3);
    env.close(robot);
    (void)state;
}

static void each_baseline_adapts_to_either_world_within_its_budget(void **state)
{
    const struct {
        const baseline *baseline;
        double rate;
        int64_t budget;
    } cases[] = {{&baseline_dr, 1e-2, 7001}, {&baseline_maml, 0.1, 1013}};
    simprior_env env = toy_env(&rules);
    for (int k = 0; k < 2; k++) {
        const baseline *b = cases[k].baseline;
        upn_ppo_config config = blind_config(10);
        config.learning_rate = 1e-3;
        float *knowledge = b->train(&config, cases[k].rate, &env, path);
        checkpoint_forget(path, &program);
        for (int polarity = 0; polarity < 2; polarity++) {
            fixed_world m = {env, {polarity}, 0};
            simprior_env real = fixed_world_env(&m);
            upn_ppo *adapted = b->adapt(&config, cases[k].rate, knowledge, &real, cases[k].budget);
            assert_in_range(m.steps, cases[k].budget * 0.95, cases[k].budget);
            assert_true(return_in(upn_ppo_policy(adapted), polarity) > -5);
            assert_true(return_in(upn_ppo_policy(adapted), 1 - polarity) < -10);
            upn_ppo_destroy(adapted);
        }
        free(knowledge);
    }
    (void)state;
}

/* When every world is the same, the outer loop alone must solve it. */
static void maml_learns_and_carries_on_from_its_checkpoint(void **state)
{
    fixed_world m = {toy_env(&rules), {1}, 0};
    simprior_env env = fixed_world_env(&m);
    upn_ppo_config config = blind_config(30);
    float *knowledge = baseline_maml.train(&config, 0.01, &env, path);
    assert_in_range(m.steps, config.steps, config.steps + 160);
    upn_ppo *ppo = baseline_trainer(&config, &env, knowledge);
    assert_true(return_in(upn_ppo_policy(ppo), 1) > -1.5);

    m.steps = 0;
    float *again = baseline_maml.train(&config, 0.01, &env, path);
    assert_int_equal(m.steps, 0);
    assert_memory_equal(again, knowledge, sizeof *again * upn_ppo_knowledge_size(ppo).floats);
    checkpoint_forget(path, &program);
    free(knowledge), free(again);
    upn_ppo_destroy(ppo);
    (void)state;
}

static void estimation_finds_the_truth_when_only_theta_differs(void **state)
{
    const double world[2] = {0.15, 0.7};
    double theta[2];
    rivals_estimate("basketball", 1, world, 400, theta);
    assert_near(theta[0], world[0], 0.03);
    assert_near(theta[1], world[1], 0.03);
    (void)state;
}

/* ---- The readings of the paper's prior ---- */

static void a_reading_chooses_the_rows_and_their_noise(void **state)
{
    // One row is bell-shaped, one is constant, and one has a p between 0.01 and 0.1.
    double settings[] = {0.1, 0.2, 0.3};
    double returns[] = {4, 8, 8, 10, 10, 10, 12, 12, 16, 7, 7, 7, 7, 7,
                        7, 7, 7, 7,  0,  0,  0,  0,  0,  0, 6, 6, 6};
    const table t = {.rows = 3, .dims = 1, .worlds = 9, .settings = settings, .returns = returns};
    const struct {
        reading how;
        int rows;
        double point, mean, noise; // of the last row
    } cases[] = {{{0.1, 0, 0, 1, 0}, 1, 0.1, 10, 11},
                 {{0.1, 1, 0, 2, 0}, 2, 0.2, 7, 0},
                 {{0.01, 0, 0, 3, 0.5}, 2, 0.3, 2, 9},
                 {{0, 0, 1, 4, GPBO_UNKNOWN_NOISE}, 3, 0.3, 2, 3}};
    for (int i = 0; i < 4; i++) {
        gpbo_prior rows;
        double *block = reading_make_prior(cases[i].how, &t, &rows);
        int last = cases[i].rows - 1;
        assert_int_equal(rows.rows, cases[i].rows);
        assert_near(rows.points[last], cases[i].point, 0);
        assert_near(rows.mean[last], cases[i].mean, 1e-12);
        assert_near(rows.variance[last], cases[i].noise, 1e-12);
        assert_near(rows.gap_variance, cases[i].how.epsilon, 0);
        assert_near(rows.trial_variance, cases[i].how.trial_variance, 0);
        free(block);
    }
    (void)state;
}

static double least_regret(const table *returns, const table *worlds)
{
    json_t *result = readings_try(returns, worlds, 1);
    double regret = json_number_value(json_object_get(result, "regret"));
    json_decref(result);
    return regret;
}

static void a_held_out_world_is_no_part_of_its_prior(void **state)
{
    // The first world is flat, and so is passed over. The second has a peak that no other has.
    enum {
        ROWS = 40
    };
    double settings[ROWS], returns[ROWS][4];
    for (int n = 0; n < ROWS; n++) {
        settings[n] = n;
        returns[n][0] = 0;
        returns[n][1] = n == 7 ? 10000 : n == 6 || n == 8 ? 5000 : 0;
        returns[n][2] = returns[n][3] = -abs(n - 30) / 10.0;
    }
    const table t = {
        .rows = ROWS, .dims = 1, .worlds = 4, .settings = settings, .returns = returns[0]};
    const table same_cells = t;
    assert_near(least_regret(&same_cells, &t), 0, 1e-12);
    assert_true(least_regret(&t, &t) > 0.1);
    (void)state;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(knowledge_carries_a_policy_to_another_trainer),
        cmocka_unit_test(a_gradient_is_a_sum_over_samples_at_the_given_weights),
        cmocka_unit_test(a_fixed_world_ignores_theta_and_counts_steps),
        cmocka_unit_test(each_baseline_adapts_to_either_world_within_its_budget),
        cmocka_unit_test(maml_learns_and_carries_on_from_its_checkpoint),
        cmocka_unit_test(estimation_finds_the_truth_when_only_theta_differs),
        cmocka_unit_test(a_reading_chooses_the_rows_and_their_noise),
        cmocka_unit_test(a_held_out_world_is_no_part_of_its_prior),
    };

    snprintf(path, sizeof path, "/tmp/simprior-baseline-%d", (int)getpid());
    return cmocka_run_group_tests(tests, NULL, NULL);
}
