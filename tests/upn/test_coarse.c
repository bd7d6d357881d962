/* Training on coarse models: what is trusted, what is not, and that the run stays repeatable. */
#include "upn.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "support/check.h"

/* A dial that pays 1 - (a - best)^2. Its true best is -0.5, and each level has a best of its own.
   Every step on the true model also pays `mark`, which tells its returns from the others'. */
typedef struct {
    float best[4], mark;
    long steps[4]; /* taken on each level; right only on one thread */
    int counts;
} dial_rules;

typedef struct {
    dial_rules *rules;
    int level, needs_reset;
} dial;

static void *open_dial(void *user)
{
    dial *d = calloc(1, sizeof *d);
    d->rules = user;
    return d;
}

static void reset_dial(void *instance, const double *theta, uint64_t seed, float *obs)
{
    ((dial *)instance)->needs_reset = 0;
    obs[0] = (float)(seed % 7) + (float)theta[0];
}

static simprior_outcome step_dial(void *instance, const float *action, float *obs, float *reward)
{
    const dial *d = instance;
    float miss = *action - d->rules->best[d->level];
    *reward = 1 - miss * miss + (d->level == 0 ? d->rules->mark : 0);
    obs[0] = obs[0] / 2 + (float)d->level / 100;
    if (d->rules->counts)
        d->rules->steps[d->level]++;
    return d->needs_reset ? SIMPRIOR_DIVERGED : SIMPRIOR_RUNNING;
}

static void coarsen_dial(void *instance, int level)
{
    dial *d = instance;
    d->needs_reset |= level != d->level;
    d->level = level;
}

static simprior_env dial_env(dial_rules *rules)
{
    return (simprior_env){1, 1, 1, 20, rules, open_dial, free, reset_dial, step_dial};
}

/* 100 iterations of 256 steps. */
static upn_ppo_config small_config(void)
{
    upn_ppo_config config = upn_ppo_default_config();
    config.hidden_layers = 1, config.hidden[0] = 8;
    config.envs = 16, config.horizon = 16, config.minibatch = 128;
    config.gamma = 0.5;
    config.learning_rate = 1e-2;
    config.steps = 25600;
    config.workers.threads = 1;
    config.coarse_levels = 3, config.coarsen = coarsen_dial;
    return config;
}

static upn_ppo *trained(const upn_ppo_config *config, dial_rules *rules, int iterations)
{
    simprior_env env = dial_env(rules);
    upn_ppo *ppo;
    assert_int_equal(upn_ppo_create(config, &env, &ppo, NULL), UPN_OK);
    for (int i = 0; i < iterations && upn_ppo_iterate(ppo); i++)
        continue;
    return ppo;
}

static float action_of(const upn_ppo *ppo)
{
    float obs = 0.5f, action;
    double theta = 0.5;
    upn_act(upn_ppo_policy(ppo), &obs, &theta, &action);
    return action;
}

static void a_faithful_level_takes_all_but_a_twentieth_of_the_steps(void **state)
{
    (void)state;
    dial_rules rules = {{-0.5f, -0.5f, -0.5f, -0.5f}, .counts = 1};
    upn_ppo_config config = small_config();
    upn_ppo *ppo = trained(&config, &rules, 1000);
    upn_stats stats = upn_ppo_stats(ppo);
    assert_int_equal(stats.level, 0);
    assert_int_equal(stats.trusted_level, 3);
    assert_int_equal(stats.coarse_steps, 95 * 256);
    assert_int_equal(stats.diverged, 0);

    // Each of the three checks plays 8 episodes on both.
    assert_int_equal(rules.steps[3], 95 * 256 + 3 * 8 * 20);
    assert_int_equal(rules.steps[0], 5 * 256 + 3 * 8 * 20);
    assert_near(action_of(ppo), -0.5, 0.1);
    upn_ppo_destroy(ppo);
}

/* The policy stays as it began, so it has gained nothing and ends every episode alike. */
static void a_slight_gap_is_not_held_against_a_policy_that_has_yet_to_learn(void **state)
{
    (void)state;
    const struct {
        float mark;
        int iterations, trusted;
    } cases[] = {{0.005f, 11, 3}, {0.05f, 11, 0}, {0.005f, 31, 0}};
    upn_ppo_config config = small_config();
    config.learning_rate = 1e-9, config.initial_log_std = -10;
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        dial_rules rules = {{-0.5f, -0.5f, -0.5f, -0.5f}, .mark = cases[i].mark};
        upn_ppo *ppo = trained(&config, &rules, cases[i].iterations);
        assert_int_equal(upn_ppo_stats(ppo).trusted_level, cases[i].trusted);
        upn_ppo_destroy(ppo);
    }
}

static void a_level_that_can_be_exploited_is_left_at_the_first_check(void **state)
{
    (void)state;
    dial_rules rules = {{-0.5f, -0.5f, 0.5f, 0.5f}, .counts = 1};
    upn_ppo_config config = small_config();
    upn_ppo *ppo = trained(&config, &rules, 1000);
    assert_int_equal(upn_ppo_stats(ppo).trusted_level, 1);
    assert_int_equal(rules.steps[3], 10 * 256 + 8 * 20);
    assert_int_equal(rules.steps[2], 8 * 20);
    assert_near(action_of(ppo), -0.5, 0.1);
    upn_ppo_destroy(ppo);

    // If none agrees, the rest is on the true model.
    rules.best[1] = 0.5f;
    ppo = trained(&config, &rules, 1000);
    assert_int_equal(upn_ppo_stats(ppo).coarse_steps, 10 * 256);
    assert_near(action_of(ppo), -0.5, 0.1);
    upn_ppo_destroy(ppo);
}

/* Fewer episodes end on the true model than the recent return would like. */
static void the_last_return_is_of_the_true_model_alone(void **state)
{
    (void)state;
    dial_rules rules = {{-0.5f, -0.5f, -0.5f, -0.5f}, .mark = 0};
    upn_ppo_config config = small_config();
    upn_ppo *ppo = trained(&config, &rules, 95);
    rules.mark = 100;
    while (upn_ppo_iterate(ppo))
        continue;
    assert_near(upn_ppo_stats(ppo).recent_return, 20 * 101, 10);
    upn_ppo_destroy(ppo);
}

static void a_short_run_is_all_on_the_true_model(void **state)
{
    (void)state;
    dial_rules rules = {{-0.5f, 0, 0, 0}, .counts = 1};
    upn_ppo_config config = small_config();
    config.steps = 10 * 256;
    upn_ppo_destroy(trained(&config, &rules, 1000));
    assert_int_equal(rules.steps[0], config.steps);
    assert_int_equal(rules.steps[3], 0);
}

static void expect_same_policy(const upn_ppo *one, const upn_ppo *other)
{
    size_t size;
    const void *bytes = upn_policy_bytes(upn_ppo_policy(one), &size);
    assert_memory_equal(bytes, upn_policy_bytes(upn_ppo_policy(other), &size), size);
}

/* Finishes a run from its checkpoint after some iterations. */
static upn_ppo *resumed(const upn_ppo_config *first, const upn_ppo_config *then, dial_rules *rules,
                        int iterations)
{
    simprior_env env = dial_env(rules);
    upn_ppo *before = trained(first, rules, iterations), *after;
    size_t size;
    const void *bytes = upn_ppo_bytes(before, &size);
    assert_int_equal(upn_ppo_resume(bytes, size, then, &env, &after, NULL), UPN_OK);
    upn_ppo_destroy(before);
    while (upn_ppo_iterate(after))
        continue;
    return after;
}

static void threads_and_interruptions_change_no_byte(void **state)
{
    (void)state;
    static const int stops[] = {0, 3, 10, 11, 95, 97};
    dial_rules rules = {{-0.5f, -0.5f, 0.5f, 0.5f}, .mark = 0};
    for (int kind = UPN_LATENT_NONE; kind <= UPN_LATENT_PROJECTED; kind++) {
        upn_ppo_config config = small_config();
        config.epochs = 1;
        config.latent.kind = (upn_latent_kind)kind;
        config.latent.free_searches = kind == UPN_LATENT_SEARCHED;
        upn_ppo_config threaded = config;
        threaded.workers.threads = 2;
        upn_ppo *whole = trained(&config, &rules, 1000);
        assert_int_equal(upn_ppo_stats(whole).diverged, 0);
        for (size_t i = 0; i < sizeof stops / sizeof *stops; i++) {
            upn_ppo *ppo = resumed(&config, i == 1 ? &threaded : &config, &rules, stops[i]);
            expect_same_policy(whole, ppo);
            upn_ppo_destroy(ppo);
        }
        upn_ppo_destroy(whole);
    }
}

static void a_run_that_began_without_coarse_models_ends_without(void **state)
{
    (void)state;
    dial_rules rules = {{-0.5f, 0, 0, 0}, .mark = 0};
    upn_ppo_config coarse = small_config(), exact = coarse;
    exact.coarse_levels = 0;
    upn_ppo *whole = trained(&exact, &rules, 1000), *ppo = resumed(&exact, &coarse, &rules, 5);
    expect_same_policy(whole, ppo);
    upn_ppo_destroy(whole), upn_ppo_destroy(ppo);

    upn_error error;
    simprior_env env = dial_env(&rules);
    coarse.coarsen = NULL;
    assert_int_equal(upn_ppo_create(&coarse, &env, &ppo, &error), UPN_ERROR_ARGUMENT);
    assert_contains(error.message, "coarsen");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_faithful_level_takes_all_but_a_twentieth_of_the_steps),
        cmocka_unit_test(a_slight_gap_is_not_held_against_a_policy_that_has_yet_to_learn),
        cmocka_unit_test(a_level_that_can_be_exploited_is_left_at_the_first_check),
        cmocka_unit_test(the_last_return_is_of_the_true_model_alone),
        cmocka_unit_test(a_short_run_is_all_on_the_true_model),
        cmocka_unit_test(threads_and_interruptions_change_no_byte),
        cmocka_unit_test(a_run_that_began_without_coarse_models_ends_without),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
