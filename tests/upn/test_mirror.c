/* Tied weights, for a task whose left and right are alike; and a narrower box of theta. */
#include "upn.h"

#include "support/upn_toy.h"

/* One step, in which two hands must each copy what their own eye sees, and a neck must turn against a
   lean. The left eye always sees more than the right, so only a mirror can teach the reverse. */
typedef struct {
    float obs[3]; /* left, right, lean */
} body;

static void *body_open(void *user)
{
    (void)user;
    return malloc(sizeof(body));
}

static void body_reset(void *instance, const double *theta, uint64_t seed, float *obs)
{
    upn_rng rng = {seed};
    obs[0] = (float)(0.3 + 0.5 * upn_rng_uniform(&rng));
    obs[1] = -0.5f;
    obs[2] = (float)(0.5 * upn_rng_uniform(&rng));
    memcpy(instance, obs, sizeof(body));
    (void)theta;
}

static float miss(const float *obs, const float *action)
{
    float left = action[0] - obs[0], right = action[1] - obs[1], neck = action[2] + obs[2];
    return left * left + right * right + neck * neck;
}

static simprior_outcome body_step(void *instance, const float *action, float *obs, float *reward)
{
    *reward = -miss(((body *)instance)->obs, action);
    (void)obs;
    return SIMPRIOR_TERMINATED;
}

static void body_reveal(void *instance, float *values)
{
    memcpy(values, instance, sizeof(body));
}

static const simprior_env env = {3, 3, 1, 1, NULL, body_open, free, body_reset, body_step};
static const upn_twin twins[] = {{1, 1}, {0, 1}, {2, -1}};

static upn_ppo_config mirrored(int iterations)
{
    upn_ppo_config config = toy_config(iterations);
    config.hidden[1] = 17; // one unit has no pair
    config.critic_inputs = 3;
    config.critic_observe = body_reveal;
    config.mirror = (upn_mirror){twins, twins, twins};
    return config;
}

static upn_policy *trained(upn_ppo_config config)
{
    upn_policy *policy;
    if (upn_train(&config, &env, &policy, NULL) != UPN_OK)
        abort();
    return policy;
}

static void assert_symmetric(const upn_policy *policy)
{
    upn_rng rng = {1};
    for (int n = 0; n < 50; n++) {
        float obs[3], action[3], image[3];
        const double middle = 0.5;
        for (int i = 0; i < 3; i++)
            obs[i] = upn_rng_normal(&rng) / 2;
        upn_act(policy, obs, &middle, action);
        upn_act(policy, (float[]){obs[1], obs[0], -obs[2]}, &middle, image);
        assert_near(image[0], action[1], 1e-4);
        assert_near(image[1], action[0], 1e-4);
        assert_near(image[2], -action[2], 1e-4);
    }
}

static double miss_on_the_side_never_seen(const upn_policy *policy)
{
    float obs[] = {-0.5f, 0.6f, -0.3f}, action[3];
    upn_act(policy, obs, &(double){0.5}, action);
    return miss(obs, action);
}

static void what_one_side_learns_the_other_knows(void **state)
{
    for (int activation = UPN_TANH; activation <= UPN_SWISH; activation++) {
        upn_ppo_config config = mirrored(30);
        config.activation = (upn_activation)activation;
        upn_policy *tied = trained(config);
        assert_symmetric(tied);
        assert_near(miss_on_the_side_never_seen(tied), 0, 0.03);
        upn_policy_destroy(tied);
    }
    upn_ppo_config config = mirrored(30);
    config.mirror = (upn_mirror){0};
    upn_policy *plain = trained(config);
    assert_true(miss_on_the_side_never_seen(plain) > 0.3);
    upn_policy_destroy(plain);
    (void)state;
}

static void assert_refused(upn_ppo_config config, upn_ppo *earlier, const char *cause)
{
    upn_ppo *ppo;
    upn_error error;
    size_t size;
    const void *bytes = earlier ? upn_ppo_bytes(earlier, &size) : NULL;
    assert_int_equal(bytes ? upn_ppo_resume(bytes, size, &config, &env, &ppo, &error)
                           : upn_ppo_create(&config, &env, &ppo, &error),
                     UPN_ERROR_ARGUMENT);
    assert_contains(error.message, cause);
}

static void only_a_tied_policy_trains_on_tied(void **state)
{
    upn_ppo_config config = mirrored(5), untied = config;
    untied.mirror = (upn_mirror){0};
    upn_policy *tied = trained(config), *plain = trained(untied);
    upn_ppo_start_from(&config, tied);
    upn_policy *later = trained(config);
    assert_symmetric(later);
    config.from = plain;
    assert_refused(config, NULL, "from: was not trained with this mirror");
    upn_policy_destroy(tied);
    upn_policy_destroy(plain);
    upn_policy_destroy(later);
    (void)state;
}

static void a_checkpoint_resumes_on_any_threads_but_only_with_its_mirror(void **state)
{
    upn_ppo_config config = mirrored(4);
    upn_ppo *whole = toy_trainer(&config, &env, 4), *half = toy_trainer(&config, &env, 2), *resumed;
    size_t size;
    const void *bytes = upn_ppo_bytes(half, &size);
    config.workers.threads = 3;
    assert_int_equal(upn_ppo_resume(bytes, size, &config, &env, &resumed, NULL), UPN_OK);
    while (upn_ppo_iterate(resumed))
        continue;
    assert_true(same_checkpoint(whole, resumed));

    config.mirror.action = (upn_twin[]){{1, 1}, {0, 1}, {2, 1}};
    assert_refused(config, half, "mirror: differs");
    upn_ppo_destroy(whole);
    upn_ppo_destroy(half);
    upn_ppo_destroy(resumed);
    (void)state;
}

static void twins_that_make_no_sense_are_refused(void **state)
{
    const upn_twin wrong[][3] = {{{1, 1}, {2, 1}, {0, 1}},  {{1, 1}, {0, -1}, {2, 1}},
                                 {{0, 1}, {1, 1}, {3, 1}},  {{0, 2}, {1, 1}, {2, 1}},
                                 {{-1, 1}, {1, 1}, {2, 1}}, {{0, 0}, {1, 1}, {2, 1}}};
    upn_ppo_config config = mirrored(1);
    for (int i = 0; i < 6; i++) {
        config.mirror = (upn_mirror){twins, wrong[i], NULL};
        assert_refused(config, NULL, "mirror.action");
    }
    config.mirror = (upn_mirror){wrong[0], twins, NULL};
    assert_refused(config, NULL, "mirror.obs");
    config.mirror = (upn_mirror){twins, twins, wrong[0]};
    assert_refused(config, NULL, "mirror.critic");
    config.mirror = (upn_mirror){twins, NULL, NULL};
    assert_refused(config, NULL, "needs both");
    (void)state;
}

/* ---- A narrower box ---- */

static double lowest = 1, highest = 0;

static void noting_reset(void *instance, const double *theta, uint64_t seed, float *obs)
{
    lowest = fmin(lowest, *theta);
    highest = fmax(highest, *theta);
    body_reset(instance, theta, seed, obs);
}

static void theta_is_drawn_about_its_centre_and_within_its_range(void **state)
{
    simprior_env noting = env;
    noting.reset = noting_reset;
    upn_ppo_config config = toy_config(1);
    config.theta_spread = 0.2;
    assert_refused(config, NULL, "theta_spread");
    config.theta_centre = &(double){0.9};
    upn_ppo *ppo = toy_trainer(&config, &noting, 1);
    assert_near(lowest, 0.7, 0.005);
    assert_near(highest, 1, 0);
    config.theta_spread = 0.1;
    assert_refused(config, ppo, "theta_spread: differs");
    upn_ppo_destroy(ppo);
    (void)state;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_one_side_learns_the_other_knows),
        cmocka_unit_test(only_a_tied_policy_trains_on_tied),
        cmocka_unit_test(a_checkpoint_resumes_on_any_threads_but_only_with_its_mirror),
        cmocka_unit_test(twins_that_make_no_sense_are_refused),
        cmocka_unit_test(theta_is_drawn_about_its_centre_and_within_its_range),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
