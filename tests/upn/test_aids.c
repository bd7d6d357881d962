/* Aids to training: defaults that suit a robot, a critic that sees more, and training on. */
#include "upn.h"

#include "support/upn_toy.h"

#define REFUSED(call, cause)                                                                       \
    do {                                                                                           \
        upn_error error;                                                                           \
        assert_int_equal(call, UPN_ERROR_ARGUMENT);                                                \
        assert_null(ppo);                                                                          \
        assert_contains(error.message, cause);                                                     \
    } while (0)

/* ---- Defaults ---- */

static void the_discount_looks_as_far_ahead_at_any_control_rate(void **state)
{
    toy_rules rules = TOY_RULES;
    simprior_env env = toy_env(&rules);
    for (env.action_dim = 1; env.action_dim <= 18; env.action_dim++) {
        upn_ppo_config slow = upn_ppo_config_for(&env, 0.02),
                       fast = upn_ppo_config_for(&env, 0.005);
        assert_near(pow(fast.gamma, 4), slow.gamma, 1e-3);
        assert_near(pow(fast.lambda, 4), slow.lambda, 1e-2);
    }
    (void)state;
}

static void any_robot_and_period_get_settings_that_are_accepted(void **state)
{
    const double periods[] = {-1, 0, 1e-6, 0.02, 5, 1e300};
    toy_rules rules = TOY_RULES;
    simprior_env env = toy_env(&rules);
    for (int i = 0; i < 6; i++)
        for (env.action_dim = 1; env.action_dim <= UPN_MAX_WIDTH; env.action_dim *= 8) {
            upn_ppo_config config = upn_ppo_config_for(&env, periods[i]);
            assert_true(config.gamma < 1 && config.lambda > 0);
            assert_int_equal(config.activation, env.action_dim > 6 ? UPN_ELU : UPN_TANH);
            upn_ppo_destroy(toy_trainer(&config, &env, 0));
        }
    (void)state;
}

/* ---- The critic ---- */

/* A lottery of one step. It pays 10 * luck - (a - 1/2)^2, where the luck, from -1 to 1, is drawn
   from the seed or is theta. The actor sees neither. */
typedef struct {
    int luck_is_theta;
    double luck;
} lottery;

static void *lottery_open(void *user)
{
    lottery *l = malloc(sizeof *l);
    return l ? memcpy(l, user, sizeof *l) : NULL;
}

static void lottery_reset(void *instance, const double *theta, uint64_t seed, float *obs)
{
    lottery *l = instance;
    l->luck = 2 * (l->luck_is_theta ? *theta : (double)(seed % 1000) / 999) - 1;
    obs[0] = 0;
}

static simprior_outcome lottery_step(void *instance, const float *a, float *obs, float *reward)
{
    *reward = (float)(10 * ((lottery *)instance)->luck - (*a - 0.5) * (*a - 0.5));
    obs[0] = 0;
    return SIMPRIOR_TERMINATED;
}

/* The luck in awkward units, unless it is theta; and a sensor that is broken. */
static void lottery_reveal(void *instance, float *values)
{
    const lottery *l = instance;
    values[0] = l->luck_is_theta ? 0 : (float)(5000 + 300 * l->luck);
    set_bits(values + 1, 0x7fc00000);
}

/* The critic's mean squared error after training, as a share of the returns' variance. The loss's
   gradient by the last bias is V - R on each sample, where a typical return is 1, or 8 if privileged. */
static double unexplained(lottery rules, upn_ppo_config config, int privileged)
{
    simprior_env env = {1, 1, 1, 1, &rules, lottery_open, free, lottery_reset, lottery_step};
    config.hide_theta = !config.latent.kind;
    config.critic_inputs = privileged ? 2 : 0;
    config.critic_observe = privileged ? lottery_reveal : NULL;
    upn_ppo *ppo = toy_trainer(&config, &env, 0);
    while (upn_ppo_iterate(ppo))
        continue;

    // the policy is no larger for it
    upn_policy_info info = upn_policy_describe(upn_ppo_policy(ppo));
    assert_int_equal(info.obs_dim + info.theta_dim, config.latent.kind ? 3 : 1);

    float knowledge[2000];
    upn_knowledge_size size = upn_ppo_knowledge_size(ppo);
    assert_in_range(size.floats, 1, 2000);
    upn_ppo_collect(ppo, 7);
    upn_ppo_get_knowledge(ppo, knowledge);
    double squares = 0;
    for (int i = 0; i < 540; i++)
        squares += pow(upn_ppo_gradient(ppo, knowledge, &i, 1)[size.weights - 2], 2);
    upn_ppo_destroy(ppo);
    return squares / 540 / (privileged ? 64 : 1);
}

static void the_critic_foresees_luck_only_if_it_is_shown(void **state)
{
    lottery rules = {0, 0};
    assert_near(unexplained(rules, toy_config(20), 0), 1, 0.15);
    assert_near(unexplained(rules, toy_config(20), 1), 0, 0.01);
    (void)state;
}

static void it_sees_the_theta_that_the_actor_is_not_told(void **state)
{
    lottery rules = {1, 0};
    assert_near(unexplained(rules, toy_config(20), 0), 1, 0.15);
    assert_near(unexplained(rules, toy_config(20), 1), 0, 0.01);
    assert_near(unexplained(rules, toy_latent_config(UPN_LATENT_SEARCHED, 30), 1), 0, 0.02);
    (void)state;
}

static void a_critic_that_makes_no_sense_is_refused(void **state)
{
    toy_rules rules = TOY_RULES;
    simprior_env env = toy_env(&rules);
    upn_ppo_config config = toy_config(1);
    upn_ppo *ppo;
    config.critic_inputs = 2;
    REFUSED(upn_ppo_create(&config, &env, &ppo, &error), "critic_observe");
    config.critic_observe = toy_reveal;
    config.critic_inputs = 0;
    REFUSED(upn_ppo_create(&config, &env, &ppo, &error), "critic_observe");
    config.critic_inputs = -1;
    REFUSED(upn_ppo_create(&config, &env, &ppo, &error), "critic_inputs");
    config.critic_inputs = UPN_MAX_WIDTH - 2;
    REFUSED(upn_ppo_create(&config, &env, &ppo, &error), "+ critic_inputs");
    (void)state;
}

/* ---- Training on ---- */

/* Enough to bring the toy near its best. */
static upn_ppo_config thorough_config(void)
{
    upn_ppo_config config = upn_ppo_default_config();
    config.steps = (int64_t)40 * 4096;
    config.hidden[0] = config.hidden[1] = 16;
    config.workers.threads = 1;
    return config;
}

static upn_policy *trained(upn_ppo_config config, const simprior_env *env)
{
    upn_policy *policy;
    assert_int_equal(upn_train(&config, env, &policy, NULL), UPN_OK);
    return policy;
}

/* The mean over the toy's four kinds of episode. At best it is -0.875. */
static double toy_return(const upn_policy *policy, toy_rules rules)
{
    double total = 0;
    for (int i = 0; i < 4; i++) {
        toy t = {&rules, 0, 0, 0};
        double theta = i < 2 ? 0.2 : 0.8;
        float obs[2], action, reward;
        toy_reset(&t, &theta, (uint64_t)i, obs);
        while (t.steps < 10) {
            upn_act(policy, obs, &theta, &action);
            toy_step(&t, &action, obs, &reward);
            total += reward / 4;
        }
    }
    return total;
}

static void a_new_critic_never_wrecks_the_actor(void **state)
{
    toy_rules rules = TOY_RULES;
    rules.offset = 40, rules.spread = 7;
    simprior_env env = toy_env(&rules);
    upn_policy *from = trained(thorough_config(), &env);
    double before = toy_return(from, rules);
    assert_near(before, -0.875, 0.05);

    // at over ten times the rate that trained it, and with a discount that its old critic never had
    upn_ppo_config config = toy_config(50);
    config.from = from;
    config.learning_rate = 0.05;
    config.gamma = 0.9;
    upn_ppo *ppo = toy_trainer(&config, &env, 0);
    upn_policy_destroy(from);
    assert_near(toy_return(upn_ppo_policy(ppo), rules), before, 1e-5);
    for (int i = 1; upn_ppo_iterate(ppo); i++)
        assert_near(toy_return(upn_ppo_policy(ppo), rules), before, i <= 10 ? 1e-3 : 0.15);
    assert_int_equal(upn_policy_describe(upn_ppo_policy(ppo)).steps, 40 * 4096 + 50 * 540);
    upn_ppo_destroy(ppo);
    (void)state;
}

static void training_on_learns_a_changed_task(void **state)
{
    toy_rules old_rules = TOY_RULES, rules = TOY_RULES;
    rules.offset = 0.6; // the sensor has slipped
    simprior_env old_env = toy_env(&old_rules), env = toy_env(&rules);
    upn_ppo_config config = thorough_config();
    upn_policy *from = trained(config, &old_env);
    config.from = from;
    upn_policy *policy = trained(config, &env);
    assert_true(toy_return(from, rules) < -2);
    assert_near(toy_return(policy, rules), -0.875, 0.05);
    upn_policy_destroy(from);
    upn_policy_destroy(policy);
    (void)state;
}

static void other_ranges_keep_the_answer_to_each_physical_setting(void **state)
{
    toy_rules rules = TOY_RULES;
    simprior_env env = toy_env(&rules);
    upn_range old = {"gain", 2, 4}, wider = {"gain", 1, 9}, other = {"mass", 2, 4};
    upn_ppo_config config = toy_config(10);
    config.ranges = &old;
    upn_policy *from = trained(config, &env);
    config.from = from;
    config.ranges = &wider;
    upn_ppo *ppo = toy_trainer(&config, &env, 0);

    for (int i = 0; i <= 8; i++) {
        // the second observation never varied, so it must not matter if it now does
        double gain = 2 + i / 4.0, was = (gain - 2) / 2, is = (gain - 1) / 8;
        float obs[] = {0.1f, 1800}, moved[] = {0.1f, 1801}, want, got;
        upn_act(from, obs, &was, &want);
        upn_act(upn_ppo_policy(ppo), moved, &is, &got);
        assert_near(got, want, 1e-5);
    }
    upn_ppo_destroy(ppo);
    config.ranges = &other;
    REFUSED(upn_ppo_create(&config, &env, &ppo, &error), "mass: `from` was told another");
    upn_policy_destroy(from);
    (void)state;
}

static void a_policy_that_does_not_fit_is_refused(void **state)
{
    toy_rules rules = TOY_RULES;
    const simprior_env fitting = toy_env(&rules);
    upn_policy *from = trained(toy_config(1), &fitting);
    static const char *const causes[] = {"observations", "actions", "another size", "would not be",
                                         "layers",       "layers",  "projection"};
    for (int i = 0; i < 7; i++) {
        simprior_env env = fitting;
        upn_ppo_config config = i == 6 ? toy_latent_config(UPN_LATENT_PROJECTED, 1) : toy_config(1);
        upn_ppo *ppo;
        config.from = from;
        env.obs_dim += i == 0, env.action_dim += i == 1, env.theta_dim += i == 2;
        config.hide_theta = i == 3, config.hidden[1] += i == 4, config.hidden_layers -= i == 5;
        REFUSED(upn_ppo_create(&config, &env, &ppo, &error), causes[i]);
    }
    assert_int_equal(rules.instances, 0);
    upn_policy_destroy(from);
    (void)state;
}

/* ---- Checkpoints ---- */

static void either_aid_resumes_to_the_same_bytes_on_other_threads(void **state)
{
    toy_rules rules = TOY_RULES;
    simprior_env env = toy_env(&rules);
    for (int i = 0; i < 6; i++) {
        // each kind of latent with the critic; and all but the projected one from a policy, too
        upn_ppo_config config = toy_latent_config((upn_latent_kind)(i % 3), 15);
        config.hide_theta = i == 0;
        if (i == 5)
            config.latent.kind = UPN_LATENT_NONE;
        upn_policy *from = i >= 3 ? trained(config, &env) : NULL;
        config.from = from;
        config.critic_inputs = i < 5 ? 2 : 0;
        config.critic_observe = i < 5 ? toy_reveal : NULL;
        upn_ppo *whole = toy_trainer(&config, &env, 6), *part = toy_trainer(&config, &env, 2), *ppo;

        size_t size;
        const void *bytes = upn_ppo_bytes(part, &size);
        config.workers.threads = 3;
        assert_int_equal(upn_ppo_resume(bytes, size, &config, &env, &ppo, NULL), UPN_OK);
        for (int more = 0; more < 4; more++)
            upn_ppo_iterate(ppo);
        assert_true(same_checkpoint(whole, ppo));
        upn_ppo_destroy(ppo);
        upn_ppo_destroy(whole);
        upn_ppo_destroy(part);
        upn_policy_destroy(from);
    }
    (void)state;
}

static void a_checkpoint_knows_its_aids(void **state)
{
    toy_rules rules = TOY_RULES;
    simprior_env env = toy_env(&rules);
    upn_policy *one = trained(toy_config(1), &env), *two = trained(toy_config(2), &env);
    upn_ppo_config configs[] = {toy_config(4), toy_config(4), toy_config(4), toy_config(4)};
    configs[1].from = one, configs[2].from = two;
    configs[3].critic_inputs = 2, configs[3].critic_observe = toy_reveal;

    for (int wrote = 0; wrote < 4; wrote++) {
        size_t size;
        upn_ppo *first = toy_trainer(&configs[wrote], &env, 1), *ppo;
        const void *bytes = upn_ppo_bytes(first, &size);
        for (int reads = 0; reads < 4; reads++)
            if (reads != wrote)
                REFUSED(upn_ppo_resume(bytes, size, &configs[reads], &env, &ppo, &error),
                        reads == 3 || wrote == 3 ? "critic_inputs: differs" : "from: differs");
        upn_ppo_destroy(first);
    }
    upn_policy_destroy(one);
    upn_policy_destroy(two);
    (void)state;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_discount_looks_as_far_ahead_at_any_control_rate),
        cmocka_unit_test(any_robot_and_period_get_settings_that_are_accepted),
        cmocka_unit_test(the_critic_foresees_luck_only_if_it_is_shown),
        cmocka_unit_test(it_sees_the_theta_that_the_actor_is_not_told),
        cmocka_unit_test(a_critic_that_makes_no_sense_is_refused),
        cmocka_unit_test(a_new_critic_never_wrecks_the_actor),
        cmocka_unit_test(training_on_learns_a_changed_task),
        cmocka_unit_test(other_ranges_keep_the_answer_to_each_physical_setting),
        cmocka_unit_test(a_policy_that_does_not_fit_is_refused),
        cmocka_unit_test(either_aid_resumes_to_the_same_bytes_on_other_threads),
        cmocka_unit_test(a_checkpoint_knows_its_aids),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
