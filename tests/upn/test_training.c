/* Training and evaluation through the public API: learning, repeatability and awkward input. */
#include "upn.h"

#include <pthread.h>

#include "support/upn_toy.h"

/* The mean of the toy's four kinds of episode. At best, x^2 sums to (9 + 4 + 1) / 16 = 0.875. */
static double toy_return(const upn_policy *policy, const simprior_env *env, int diverged)
{
    static const double weak = 0.2, strong = 0.8;
    const upn_episode episodes[] = {
        {&weak, &weak, 0}, {&weak, &weak, 1}, {&strong, &strong, 0}, {&strong, &strong, 1}};
    upn_result results[4] = {{0}};
    upn_workers workers = upn_default_workers();
    upn_evaluator *evaluator;
    workers.threads = 3;
    assert_int_equal(upn_evaluator_create(policy, env, &workers, &evaluator, NULL), UPN_OK);
    if (evaluator)
        upn_evaluate(evaluator, episodes, 4, results);
    upn_evaluator_destroy(evaluator);

    double mean = 0;
    for (int i = 0; i < 4; i++) {
        assert_int_equal(results[i].diverged, diverged);
        mean += results[i].total_reward / 4;
    }
    return mean;
}

static double learned_return(toy_rules rules, int hide_theta)
{
    simprior_env env = toy_env(&rules);
    upn_ppo_config config = upn_ppo_default_config();
    config.steps = 150000;
    config.hidden[0] = config.hidden[1] = 16;
    config.hide_theta = hide_theta;
    upn_policy *policy;
    assert_int_equal(upn_train(&config, &env, &policy, NULL), UPN_OK);
    assert_int_equal(upn_policy_describe(policy).theta_dim, !hide_theta);
    double result = toy_return(policy, &env, 0);
    upn_policy_destroy(policy);
    assert_int_equal(rules.instances, 0);
    return result;
}

static void assert_all_finite(upn_ppo *ppo, const upn_ppo_config *config, const simprior_env *env)
{
    size_t size;
    const upn_policy *checked;
    const void *bytes = upn_policy_bytes(upn_ppo_policy(ppo), &size);
    assert_int_equal(upn_policy_view(bytes, size, &checked, NULL), UPN_OK);
    assert_true(is_finite(upn_ppo_stats(ppo).recent_return));

    // resuming checks every number in the trainer
    upn_ppo *resumed;
    bytes = upn_ppo_bytes(ppo, &size);
    assert_int_equal(upn_ppo_resume(bytes, size, config, env, &resumed, NULL), UPN_OK);
    upn_ppo_destroy(resumed);
}

/* ---- Learning ---- */

static void the_policy_nears_the_optimum_only_if_told_theta(void **state)
{
    toy_rules rules = TOY_RULES;
    assert_near(learned_return(rules, 0), -0.875, 0.05);
    assert_true(learned_return(rules, 1) < -3);
    (void)state;
}

static void the_units_of_observations_and_rewards_do_not_matter(void **state)
{
    toy_rules rules = TOY_RULES;
    rules.offset = 1000, rules.spread = 5, rules.cost = 1e9;
    assert_near(learned_return(rules, 0) / 1e9, -0.875, 0.05);
    rules.offset = 0, rules.spread = 0.01, rules.cost = 1e-9;
    assert_near(learned_return(rules, 0) / 1e-9, -0.875, 0.05);
    (void)state;
}

static void the_statistics_count_what_happened(void **state)
{
    toy_rules rules = TOY_RULES;
    rules.cost = 0, rules.bonus = 2;
    simprior_env env = toy_env(&rules);
    upn_ppo_config config = toy_config(3);
    config.steps -= 5;
    upn_ppo *ppo = toy_trainer(&config, &env, 3);
    assert_false(upn_ppo_iterate(ppo));

    upn_stats stats = upn_ppo_stats(ppo);
    assert_int_equal(stats.steps, 3 * 540);
    assert_int_equal(stats.total_steps, 3 * 540);
    assert_int_equal(stats.episodes, 20 * 8);
    assert_near(stats.recent_return, 20, 1e-9);
    double steps[UPN_CURVE_POINTS] = {0}, returns[UPN_CURVE_POINTS] = {0};
    assert_int_equal(upn_ppo_curve(ppo, steps, returns), 3);
    for (int i = 0; i < 3; i++) {
        assert_near(steps[i], 540 * (i + 1), 0);
        assert_near(returns[i], 20, 1e-9);
    }
    upn_ppo_destroy(ppo);
    (void)state;
}

/* ---- Repeatability ---- */

static void check_thread_counts(upn_ppo_config config)
{
    toy_rules rules = TOY_RULES;
    simprior_env env = toy_env(&rules);
    upn_ppo *one = toy_trainer(&config, &env, 4);
    for (config.workers.threads = 2; config.workers.threads <= 8; config.workers.threads += 3) {
        upn_ppo *many = toy_trainer(&config, &env, 4);
        assert_true(same_checkpoint(one, many));
        upn_ppo_destroy(many);
    }

    config.seed++;
    upn_ppo *other = toy_trainer(&config, &env, 4);
    assert_memory_not_equal(upn_policy_describe(upn_ppo_policy(one)).layers,
                            upn_policy_describe(upn_ppo_policy(other)).layers, 16 * sizeof(float));
    upn_ppo_destroy(other);
    upn_ppo_destroy(one);
}

static void a_seed_gives_the_same_bytes_at_any_thread_count(void **state)
{
    for (int kind = 0; kind <= UPN_LATENT_PROJECTED; kind++)
        check_thread_counts(toy_latent_config((upn_latent_kind)kind, 5));
    (void)state;
}

/* With more threads than shards, they share each shard by strips of samples and slices of weights. */
static void so_does_any_shape_on_many_threads(void **state)
{
    const int widths[] = {1, 3, 17, 70}, minibatches[] = {3, 45, 128, 270, 4500};
    const upn_twin twins[] = {{0, -1}, {1, 1}};
    toy_rules rules = TOY_RULES;
    simprior_env env = toy_env(&rules);
    upn_rng rng = {1};
    for (int trial = 0; trial < 20; trial++) {
        upn_ppo_config config = toy_critic_config(1);
        config.epochs = 1;
        config.minibatch = minibatches[trial % 5];
        config.horizon = (config.minibatch - 1) / config.envs + 1;
        config.activation = (upn_activation)(trial % 4);
        config.critic_activation = (upn_activation)(trial / 5);
        config.hidden_layers = trial < 2 ? trial : 2;
        for (int l = 0; l < 2; l++)
            config.hidden[l] = widths[upn_rng_next(&rng) % 4];
        if (trial % 3 == 0)
            config.mirror = (upn_mirror){twins, twins, NULL};
        config.steps = 1000000;

        upn_ppo *one = toy_trainer(&config, &env, 2);
        config.workers.threads = config.minibatch > 4096 ? 33 : 3 + (int)(upn_rng_next(&rng) % 14);
        upn_ppo *many = toy_trainer(&config, &env, 2);
        assert_true(same_checkpoint(one, many));
        upn_ppo_destroy(one);
        upn_ppo_destroy(many);
    }
    (void)state;
}

/* Ranks as threads, with a reduction through shared memory. */
enum {
    RANKS = 3
};
static pthread_barrier_t meeting;
static uint32_t *offers[RANKS];

typedef struct {
    int rank;
    upn_ppo_config config;
    toy_rules rules;
    upn_ppo *ppo;
} process;

static void sum_words(void *user, uint32_t *words, size_t count)
{
    int rank = ((process *)user)->rank;
    offers[rank] = words;
    pthread_barrier_wait(&meeting);
    for (size_t i = 0; i < count && rank == 0; i++)
        offers[0][i] = offers[1][i] = offers[2][i] = offers[0][i] + offers[1][i] + offers[2][i];
    pthread_barrier_wait(&meeting);
}

static void *be_a_rank(void *argument)
{
    process *me = argument;
    simprior_env env = toy_env(&me->rules);
    upn_ppo_config config = me->config;
    config.workers = (upn_workers){1 + me->rank, me->rank, RANKS, sum_words, me};
    me->ppo = toy_trainer(&config, &env, 4);
    return NULL;
}

static void check_ranks(upn_ppo_config config)
{
    toy_rules rules = TOY_RULES;
    simprior_env env = toy_env(&rules);
    upn_ppo *alone = toy_trainer(&config, &env, 4);

    process ranks[RANKS];
    pthread_t threads[RANKS];
    pthread_barrier_init(&meeting, NULL, RANKS);
    for (int r = 0; r < RANKS; r++) {
        ranks[r] = (process){r, config, TOY_RULES, NULL};
        pthread_create(&threads[r], NULL, be_a_rank, &ranks[r]);
    }
    for (int r = 0; r < RANKS; r++) {
        pthread_join(threads[r], NULL);
        int searchers = config.latent.kind == UPN_LATENT_SEARCHED ? 1 + r : 0;
        assert_in_range(ranks[r].rules.instances - searchers, 6, 7);
        assert_true(same_checkpoint(alone, ranks[r].ppo));
        upn_ppo_destroy(ranks[r].ppo);
    }
    pthread_barrier_destroy(&meeting);
    upn_ppo_destroy(alone);
}

static void ranks_share_the_work_and_reach_the_same_bytes(void **state)
{
    for (int kind = 0; kind <= UPN_LATENT_PROJECTED; kind++)
        check_ranks(toy_latent_config((upn_latent_kind)kind, 5));
    check_ranks(toy_critic_config(5));
    (void)state;
}

/* ---- Awkward input ---- */

static void odd_batches_and_flat_rewards_stay_finite(void **state)
{
    static const int shapes[][3] = {{1, 65, 64}, {1, 1, 64}, {3, 300, 1000000}, {2, 3, 1}};
    for (int i = 0; i < 8; i++) {
        toy_rules rules = TOY_RULES;
        rules.cost = i % 2;
        simprior_env env = toy_env(&rules);
        upn_ppo_config config = toy_config(10);
        config.envs = shapes[i / 2][0];
        config.horizon = shapes[i / 2][1];
        config.minibatch = shapes[i / 2][2];
        upn_ppo *ppo = toy_trainer(&config, &env, 4);
        assert_all_finite(ppo, &config, &env);
        upn_ppo_destroy(ppo);
    }
    (void)state;
}

static void a_bad_number_ends_the_episode_and_is_counted(void **state)
{
    for (toy_fault fault = NAN_REWARD; fault <= NAN_AT_RESET; fault++) {
        toy_rules rules = TOY_RULES;
        rules.fault = fault, rules.fault_step = 37, rules.bonus = 1000;
        simprior_env env = toy_env(&rules);
        env.max_steps = 50;
        upn_ppo_config config = toy_config(4);
        upn_ppo *ppo = toy_trainer(&config, &env, 3);

        upn_stats stats = upn_ppo_stats(ppo);
        assert_int_equal(stats.episodes, fault == NAN_AT_RESET ? 20 * 81 : 20 * 2);
        assert_int_equal(stats.diverged, stats.episodes);
        assert_near(stats.recent_return, 0, 0);
        assert_all_finite(ppo, &config, &env);
        assert_near(toy_return(upn_ppo_policy(ppo), &env, 1), UPN_DIVERGED_RETURN, 1e30);
        upn_ppo_destroy(ppo);
    }
    (void)state;
}

static void wild_inputs_give_actions_within_limits(void **state)
{
    toy_rules rules = TOY_RULES;
    simprior_env env = toy_env(&rules);
    upn_ppo_config config = toy_config(10);
    upn_ppo *ppo = toy_trainer(&config, &env, 10);
    const upn_policy *policy = upn_ppo_policy(ppo);

    double theta = 0.9;
    float obs[2] = {1e6f, -3e38f}, action = 9, at_mean = 9;
    assert_int_equal(upn_act(policy, obs, &theta, &action), 2);
    assert_near(action, 0, 1);

    upn_act(policy, upn_policy_describe(policy).mean, &theta, &at_mean);
    set_bits(&obs[0], 0x7fc00000), set_bits(&obs[1], 0x7f800000);
    assert_int_equal(upn_act(policy, obs, &theta, &action), 2);
    assert_near(action, at_mean, 0);
    upn_ppo_destroy(ppo);
    (void)state;
}

static void theta_is_held_to_its_range_and_counted(void **state)
{
    toy_rules rules = TOY_RULES;
    simprior_env env = toy_env(&rules);
    upn_ppo_config config = toy_config(3);
    upn_ppo *ppo = toy_trainer(&config, &env, 3);
    const upn_policy *policy = upn_ppo_policy(ppo);
    const float obs[2] = {0.1f, 1800};

    static const struct {
        double given, held;
        int bad;
    } cases[] = {{800, 1, 1}, {1.01, 1, 1}, {1e300, 1, 1}, {-3, 0, 1}, {1 + 1e-9, 1, 0}};
    float got = 9, want = 9, inside = 9;
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        assert_int_equal(upn_act(policy, obs, &cases[i].given, &got), cases[i].bad);
        assert_int_equal(upn_act(policy, obs, &cases[i].held, &want), 0);
        assert_near(got, want, 0);
    }

    // a missing theta is the middle, which this policy tells from an end
    const double middle = 0.5;
    upn_act(policy, obs, &middle, &inside);
    assert_true(fabsf(inside - want) > 1e-3f);
    assert_int_equal(upn_act(policy, obs, NULL, &got), 1);
    assert_near(got, inside, 0);
    assert_int_equal(upn_act(policy, NULL, NULL, &got), 3);
    assert_int_equal(upn_act(NULL, obs, &middle, &got), -1);
    assert_int_equal(upn_act(policy, obs, &middle, NULL), -1);
    upn_ppo_destroy(ppo);
    (void)state;
}

static void a_bad_field_is_named(void **state)
{
    toy_rules rules = TOY_RULES;
    const uint64_t nan = UINT64_C(0x7ff8000000000000);
#define REFUSED(change, words)                                                                     \
    do {                                                                                           \
        upn_ppo_config c = toy_config(1);                                                          \
        simprior_env env = toy_env(&rules);                                                        \
        upn_ppo *ppo;                                                                              \
        upn_error error;                                                                           \
        change;                                                                                    \
        assert_int_equal(upn_ppo_create(&c, &env, &ppo, &error), UPN_ERROR_ARGUMENT);              \
        assert_null(ppo);                                                                          \
        assert_contains(error.message, words);                                                     \
    } while (0)

    REFUSED(c.steps = 0, "steps: must be from 1");
    REFUSED(c.envs = UPN_MAX_ENVS + 1, "envs: must be from 1 to 65536");
    REFUSED(c.horizon = -1, "horizon");
    REFUSED(c.epochs = 0, "epochs");
    REFUSED(c.minibatch = 0, "minibatch");
    REFUSED(c.hidden_layers = UPN_MAX_HIDDEN + 1, "hidden_layers");
    REFUSED(c.hidden_layers = 3, "hidden: must be from 1");
    REFUSED(c.gamma = 1.01, "gamma");
    REFUSED(c.clip = 0, "clip");
    REFUSED(memcpy(&c.learning_rate, &nan, sizeof nan), "learning_rate");
    REFUSED(c.latent.kind = (upn_latent_kind)7, "latent.kind");
    REFUSED(c.latent.kind = UPN_LATENT_SEARCHED, "latent.dim");
    REFUSED((c = upn_mso_original_config(), c.hide_theta = 1), "hide_theta");
    REFUSED((c = upn_mso_original_config(), c.envs = 4), "latent.worlds: must be from 1 to envs");
    REFUSED((c = upn_mso_original_config(), c.latent.search_every = 0), "search_every");
    REFUSED((c = upn_mso_original_config(), c.latent.search_episodes = 0), "search_episodes");
    REFUSED((c = toy_latent_config(UPN_LATENT_PROJECTED, 1), env.theta_dim = 0), "to project");
    REFUSED(c.environment = NULL, "environment");
    REFUSED(c.workers.threads = 0, "threads");
    REFUSED(c.workers.ranks = 2, "reduce");
    REFUSED(c.workers.rank = 1, "rank");
    REFUSED(env.step = NULL, "env: needs");
    REFUSED(env.obs_dim = 0, "obs_dim");
    REFUSED(env.obs_dim = UPN_MAX_WIDTH, "obs_dim + theta_dim");
    REFUSED(env.max_steps = 0, "max_steps");
    REFUSED((c.envs = UPN_MAX_ENVS, c.horizon = UPN_MAX_STEPS), "envs * horizon");
    REFUSED((c.envs = UPN_MAX_ENVS, env.max_steps = UPN_MAX_STEPS), "more than 2000 MB");
    (void)state;
}

static void an_evaluator_refuses_another_robot(void **state)
{
    toy_rules rules = TOY_RULES;
    simprior_env env = toy_env(&rules);
    upn_ppo_config config = toy_config(1);
    upn_ppo *ppo = toy_trainer(&config, &env, 0);
    upn_evaluator *evaluator;
    upn_error error;
    env.action_dim = 2;
    assert_int_equal(
        upn_evaluator_create(upn_ppo_policy(ppo), &env, &config.workers, &evaluator, &error),
        UPN_ERROR_ARGUMENT);
    assert_contains(error.message, "action_dim");
    upn_ppo_destroy(ppo);
    (void)state;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_policy_nears_the_optimum_only_if_told_theta),
        cmocka_unit_test(the_units_of_observations_and_rewards_do_not_matter),
        cmocka_unit_test(the_statistics_count_what_happened),
        cmocka_unit_test(a_seed_gives_the_same_bytes_at_any_thread_count),
        cmocka_unit_test(so_does_any_shape_on_many_threads),
        cmocka_unit_test(ranks_share_the_work_and_reach_the_same_bytes),
        cmocka_unit_test(odd_batches_and_flat_rewards_stay_finite),
        cmocka_unit_test(a_bad_number_ends_the_episode_and_is_counted),
        cmocka_unit_test(wild_inputs_give_actions_within_limits),
        cmocka_unit_test(theta_is_held_to_its_range_and_counted),
        cmocka_unit_test(a_bad_field_is_named),
        cmocka_unit_test(an_evaluator_refuses_another_robot),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
