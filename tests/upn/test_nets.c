/* Each activation, and policies that are made of layers from elsewhere. */
#include "upn.h"

#include "support/upn_toy.h"

/* ---- A net in doubles, straight from the definitions ---- */

static double activated(upn_activation activation, double x)
{
    return activation == UPN_TANH   ? tanh(x)
           : activation == UPN_RELU ? fmax(x, 0)
           : activation == UPN_ELU  ? (x > 0 ? x : expm1(x))
                                    : x / (1 + exp(-x));
}

/* Replaces x by the net's output. */
static void run(const upn_mlp *net, const float *params, double *x)
{
    for (int l = 0; l < net->layers; l++) {
        int in = net->width[l], out = net->width[l + 1];
        double y[64];
        for (int j = 0; j < out; j++) {
            y[j] = params[in * out + j];
            for (int i = 0; i < in; i++)
                y[j] += params[j * in + i] * x[i];
            y[j] = l < net->layers - 1 ? activated(net->activation, y[j]) : y[j];
        }
        memcpy(x, y, out * sizeof *x);
        params += out * (in + 1);
    }
}

static void fill(float *values, int count, float size, uint64_t seed)
{
    upn_rng rng = upn_rng_stream(seed, 0, 0);
    for (int i = 0; i < count; i++)
        values[i] = size * upn_rng_normal(&rng);
}

/* ---- Gradients ---- */

enum {
    ROWS = 29,
    MOST = 400 /* parameters */
};

static double half_squares(const upn_mlp *net, const float *params, const float *inputs)
{
    double loss = 0;
    for (const float *row = inputs; row < inputs + 3 * ROWS; row += 3) {
        double x[64] = {row[0], row[1], row[2]};
        run(net, params, x);
        loss += (x[0] * x[0] + x[1] * x[1]) / 2;
    }
    return loss;
}

static void check_gradient(const upn_mlp *net)
{
    // that loss's gradient by the output is the output, which is already in place
    float params[MOST], gradient[MOST] = {0}, x[3 * ROWS], tape[64 * ROWS], scratch[64 * ROWS];
    assert_in_range(upn_mlp_units(net), 1, 64);
    fill(params, MOST, 0.5f, 1);
    fill(x, 3 * ROWS, 2, 2);
    upn_matrix rows = {x, 3, 1};
    assert_ptr_equal(upn_mlp_forward(net, params, rows, ROWS, tape) + 2 * ROWS,
                     tape + upn_mlp_units(net) * ROWS);
    upn_mlp_backward(net, params, rows, ROWS, tape, scratch, gradient);

    for (int i = 0; i < upn_mlp_parameters(net); i++) {
        float weight = params[i], up = weight + 1e-6f, down = weight - 1e-6f;
        params[i] = up;
        double above = half_squares(net, params, x);
        params[i] = down;
        double slope = (above - half_squares(net, params, x)) / (up - down);
        params[i] = weight;
        assert_near(gradient[i], slope, 1e-3 * (1 + fabs(slope)));
    }
}

static void each_activations_gradient_matches_finite_differences(void **state)
{
    upn_mlp net = upn_mlp_shape(3, 2, (int[]){11, 16}, 2);
    for (int kernel = 0; kernel < UPN_KERNEL_COUNT; kernel++)
        for (int activation = UPN_TANH; activation <= UPN_SWISH; activation++) {
            net.kernel = (upn_kernel)kernel;
            net.activation = (upn_activation)activation;
            check_gradient(&net);
        }
    (void)state;
}

static void each_activation_is_right_however_large_its_input(void **state)
{
    const float identity[] = {1, 0, 1, 0};
    upn_mlp net = upn_mlp_shape(1, 1, (int[]){1}, 1);
    for (int activation = UPN_TANH; activation <= UPN_SWISH; activation++)
        for (int i = -400; i <= 400; i++) {
            float x = (float)sinh(i / 30.0), tape[3];
            net.activation = (upn_activation)activation;
            double y = *upn_mlp_forward(&net, identity, (upn_matrix){&x, 1, 1}, 1, tape);
            assert_near(y, activated(net.activation, x), 5e-6 * (1 + fabs(y)));
        }
    (void)state;
}

/* ---- Policies from elsewhere ---- */

static const float means[] = {0.3f, 1799, 0.1f}, scales[] = {4, 0.5f, 2};

/* One for the toy. fixtures/toy-v2.upn is that with ELU, a squashed output and a limit of 10. */
static upn_policy_info described(int activation, int output, float limit)
{
    static float layers[MOST];
    for (int i = 0; i < MOST; i++)
        layers[i] = (float)(i * 37 % 17 - 8) / 16;
    return (upn_policy_info){.obs_dim = 2,
                             .theta_dim = 1,
                             .action_dim = 1,
                             .hidden_layers = 2,
                             .hidden = {16, 9},
                             .steps = 7,
                             .environment = "toy",
                             .mean = means,
                             .scale = scales,
                             .layers = layers,
                             .activation = (upn_activation)activation,
                             .output = (upn_output)output,
                             .input_limit = limit};
}

static upn_policy *created(upn_policy_info info)
{
    upn_policy *policy;
    if (upn_policy_create(&info, &policy, NULL) != UPN_OK)
        abort();
    return policy;
}

static void assert_acts_as(const upn_policy *policy, upn_policy_info info, double tolerance)
{
    upn_mlp net = upn_mlp_shape(3, info.hidden_layers, info.hidden, 1);
    net.activation = info.activation;
    for (int i = -20; i <= 20; i++) {
        float obs[] = {(float)i / 5, 1800}, action;
        double theta = (i + 20) / 40.0, x[64] = {obs[0], obs[1], theta};
        assert_true(upn_act(policy, obs, &theta, &action) >= 0);
        for (int j = 0; j < 3; j++)
            x[j] = fmin(fmax((x[j] - means[j]) * scales[j], -info.input_limit), info.input_limit);
        run(&net, info.layers, x);
        double bounded[] = {fmin(fmax(*x, -1), 1), tanh(*x), *x};
        assert_near(action, bounded[info.output], tolerance);
    }
}

static void a_policy_acts_as_it_was_described_and_keeps_format_1_if_it_can(void **state)
{
    const float limits[] = {UPN_INPUT_LIMIT, 10, UPN_NO_LIMIT};
    for (int kind = 0; kind < 4 * 3 * 3; kind++) {
        upn_policy_info info = described(kind % 4, kind / 4 % 3, limits[kind / 12]);
        upn_policy *policy = created(info), *again = created(upn_policy_describe(policy));
        size_t size;
        const unsigned char *bytes = upn_policy_bytes(policy, &size);
        assert_int_equal(bytes[8], kind == 0 ? 1 : 2);
        assert_memory_equal(bytes, upn_policy_bytes(again, &size), size);

        const upn_policy *view;
        assert_int_equal(upn_policy_view(bytes, size, &view, NULL), UPN_OK);
        assert_acts_as(view, info, 2e-5);
        upn_policy_destroy(policy);
        upn_policy_destroy(again);
    }
    (void)state;
}

static void the_sample_of_format_2_acts_as_it_always_has(void **state)
{
    upn_policy *policy;
    assert_int_equal(upn_policy_load("tests/fixtures/toy-v2.upn", &policy, NULL), UPN_OK);
    assert_acts_as(policy, described(UPN_ELU, UPN_OUTPUT_SQUASHED, 10), 2e-5);
    upn_policy_destroy(policy);
    (void)state;
}

static void an_output_that_overflows_is_0_and_counts_as_bad(void **state)
{
    const float layers[] = {1e15f, 0, 1e15f, 0}, obs = 1e12f;
    upn_policy *policy = created((upn_policy_info){
        1, 1, 0, 1, {1}, 0, "", NULL, NULL, layers, UPN_RELU, UPN_OUTPUT_UNBOUNDED, UPN_NO_LIMIT});
    float action = 1;
    assert_int_equal(upn_act(policy, &obs, NULL, &action), 1);
    assert_near(action, 0, 0);
    upn_policy_destroy(policy);
    (void)state;
}

static void a_description_that_makes_no_sense_is_refused(void **state)
{
    const char *fields[] = {"activation", "output", "input_limit", "scale", "layers", "hidden"};
    for (int i = 0; i < 6; i++) {
        upn_policy_info info = described(i == 0 ? 4 : 0, i == 1 ? 3 : 0, i == 2 ? 0 : 5);
        const float flat[] = {1, 0, 1};
        info.scale = i == 3 ? flat : info.scale;
        info.layers = i == 4 ? NULL : info.layers;
        info.hidden[1] = i == 5 ? UPN_MAX_WIDTH + 1 : info.hidden[1];
        upn_policy *policy;
        upn_error error;
        assert_int_equal(upn_policy_create(&info, &policy, &error), UPN_ERROR_ARGUMENT);
        assert_null(policy);
        assert_contains(error.message, fields[i]);
    }
    (void)state;
}

/* ---- Training on ---- */

/* The toy, whose motor takes any action and holds it to its own limits. */
static simprior_outcome limited_step(void *instance, const float *action, float *obs, float *reward)
{
    float held = fminf(fmaxf(*action, -1), 1);
    return toy_step(instance, &held, obs, reward);
}

static double mean_return(const upn_policy *policy, const simprior_env *env)
{
    const double thetas[] = {0.1, 0.9};
    upn_episode episodes[4];
    upn_result results[4];
    upn_evaluator *evaluator;
    for (int i = 0; i < 4; i++)
        episodes[i] = (upn_episode){thetas + i / 2, thetas + i / 2, (uint64_t)i};
    if (upn_evaluator_create(policy, env, &(upn_workers){1, 0, 1, NULL, NULL}, &evaluator, NULL))
        abort();
    upn_evaluate(evaluator, episodes, 4, results);
    upn_evaluator_destroy(evaluator);
    double sum = 0;
    for (int i = 0; i < 4; i++)
        sum += results[i].total_reward;
    return sum / 4;
}

static void each_kind_trains_on_from_just_how_it_acted(void **state)
{
    toy_rules rules = TOY_RULES;
    simprior_env env = toy_env(&rules);
    env.step = limited_step;
    for (int kind = 0; kind < 4; kind++) {
        upn_policy_info info = described(kind, kind % 3, UPN_NO_LIMIT);
        upn_policy *from = created(info);
        upn_ppo_config config = toy_config(80), own = config;
        upn_ppo_start_from(&config, from);
        config.learning_rate = own.learning_rate;
        config.initial_log_std = own.initial_log_std;

        // while the actor waits, the normaliser moves and no action does
        upn_ppo *ppo = toy_trainer(&config, &env, 5), *resumed;
        assert_acts_as(upn_ppo_policy(ppo), info, 1e-3);
        size_t size;
        const void *bytes = upn_ppo_bytes(ppo, &size);
        assert_int_equal(upn_ppo_resume(bytes, size, &config, &env, &resumed, NULL), UPN_OK);

        // it then goes most of the way to the best that can be done, which is -0.875
        while (upn_ppo_iterate(resumed))
            continue;
        double gap = -0.875 - mean_return(from, &env);
        assert_near(mean_return(upn_ppo_policy(resumed), &env), -0.875, gap / 3);
        upn_ppo_destroy(ppo);
        upn_ppo_destroy(resumed);
        upn_policy_destroy(from);
    }
    (void)state;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_activations_gradient_matches_finite_differences),
        cmocka_unit_test(each_activation_is_right_however_large_its_input),
        cmocka_unit_test(a_policy_acts_as_it_was_described_and_keeps_format_1_if_it_can),
        cmocka_unit_test(the_sample_of_format_2_acts_as_it_always_has),
        cmocka_unit_test(an_output_that_overflows_is_0_and_counts_as_bad),
        cmocka_unit_test(a_description_that_makes_no_sense_is_refused),
        cmocka_unit_test(each_kind_trains_on_from_just_how_it_acted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
