/* What real machines have: gains over many decades, whole numbers, drift, and several at once. */
#include "gp_bo/gp_support.h"
#include "support/gp_families.h"

static const int LOG[] = {GPBO_LOG, GPBO_LOG}, WHOLE[] = {GPBO_INTEGER, GPBO_INTEGER};

/* A table of two parameters, in worlds whose hills lie around the real one. */
enum {
    ROWS = 49,
    WORLDS = 20
};
typedef struct {
    double points[ROWS * 2], returns[ROWS * WORLDS], mean[ROWS], variance[ROWS];
} hill_table;

/* Gives a search of the unit square the prior that its method takes. */
static gpbo_config hill_config(gpbo_method method, uint64_t seed, hill_table *t)
{
    uint64_t random = 1;
    for (int e = 0; e < WORLDS; e++) {
        double shift[2];
        draw_point(&random, 2, 0.3, shift);
        for (int i = 0; i < ROWS; i++) {
            int column = i % 7, row = i / 7;
            double *x = t->points + 2 * i;
            x[0] = column / 6.0;
            x[1] = row / 6.0;
            t->returns[i * WORLDS + e] =
                hill((double[]){x[0] + shift[0] - 0.5, x[1] + shift[1] - 0.5});
            t->mean[i] = t->returns[i * WORLDS];
            t->variance[i] = 0.02;
        }
    }
    gpbo_config config = unit_config(2, seed);
    config.method = method;
    if (method == GPBO_METHOD_WORLDS)
        config.table = (gpbo_table){ROWS, WORLDS, t->points, t->returns, NULL};
    if (method == GPBO_METHOD_PAPER)
        config.prior = (gpbo_prior){ROWS, t->points, t->mean, t->variance, 1, GPBO_UNKNOWN_NOISE};
    return config;
}

static void refused(gpbo_config config, const char *saying)
{
    gpbo_search *search;
    gpbo_error error;
    assert_int_equal(gpbo_create(&config, &search, &error), GPBO_ERROR_ARGUMENT);
    assert_non_null(strstr(error.message, saying));
}

/* ---- Log scales ---- */

static void a_gain_over_five_decades(void **state)
{
    (void)state;
    double low = 1e-4, high = 10;
    for (int seed = 0; seed < 8; seed++) {
        gpbo_config config = gpbo_default_config(1, &low, &high);
        config.kinds = LOG;
        config.seed = seed;
        gpbo_search *search = create(config);
        for (int t = 0; t < 20; t++) {
            double gain = ask_1d(search);
            assert_true(gain >= low && gain <= high);
            tell_1d(search, gain, -square(log(gain / 0.003)));
        }
        assert_near(log(best_of(search).params[0] / 0.003), 0, log(1.5));
        gpbo_destroy(search);
    }
}

/* The same search by hand, over the logarithms, is the independent answer. */
static void a_log_scale_is_a_search_of_the_logarithm(void **state)
{
    (void)state;
    static hill_table plain, raised;
    for (gpbo_method method = GPBO_METHOD_NONE; method <= GPBO_METHOD_WORLDS; method++) {
        gpbo_config config = hill_config(method, 3, &raised);
        for (int i = 0; i < 2 * ROWS; i++)
            raised.points[i] = pow(1e4, raised.points[i]);
        config.low = ONES;
        config.high = (double[]){1e4, 1e4};
        config.kinds = LOG;
        gpbo_search *logs = create(config), *by_hand = create(hill_config(method, 3, &plain));
        for (int t = 0; t < 6; t++) {
            double x[2], gains[2];
            assert_ok(gpbo_ask(by_hand, x, NULL));
            assert_ok(gpbo_ask(logs, gains, NULL));
            for (int k = 0; k < 2; k++) {
                assert_near(log10(gains[k]) / 4, x[k], 2e-3);
                gains[k] = pow(1e4, x[k]);
            }
            assert_ok(gpbo_tell(by_hand, x, hill(x), NULL));
            assert_ok(gpbo_tell(logs, gains, hill(x), NULL));
        }
        gpbo_destroy(logs);
        gpbo_destroy(by_hand);
    }
}

static void what_does_not_suit_a_kind_is_refused(void **state)
{
    (void)state;
    static hill_table t;
    gpbo_config config = hill_config(GPBO_METHOD_WORLDS, 0, &t);
    config.kinds = LOG;
    refused(config, "low bound must be above 0");
    config.low = (double[]){0.1, 0.1};
    refused(config, "every row of the prior");
    config.kinds = WHOLE;
    refused(config, "bounds must be whole");
    config.kinds = (int[]){0, 4};
    refused(config, "parameter 1: its kind");

    config = gpbo_default_config(2, ONES, (double[]){5, 1000});
    config.kinds = (int[]){GPBO_INTEGER, GPBO_LOG};
    config.max_step = 0.2;
    refused(config, "a max_step of 25%");
    config.max_step = 0.25;
    gpbo_search *search = create(config);
    config.candidates = (double[]){1.5, 2};
    config.candidate_count = 1;
    refused(config, "whole number in every candidate");

    // A tenth of three decades is a factor of 2.
    assert_ok(gpbo_tell(search, (double[]){2, 0.51}, 0, NULL));
    assert_ok(gpbo_tell(search, (double[]){2, 1990}, 0, NULL));
    static const double wrong[][2] = {{2.5, 10}, {2, 0}, {2, -1}, {2, 0.49}, {2, 2010}};
    for (int i = 0; i < COUNT(wrong); i++)
        assert_int_equal(gpbo_tell(search, wrong[i], 0, NULL), GPBO_ERROR_ARGUMENT);
    gpbo_destroy(search);
}

/* ---- Whole numbers ---- */

static gpbo_config registers(uint64_t seed)
{
    static const double top[] = {7, 5};
    gpbo_config config = gpbo_default_config(2, ZEROS, top);
    config.kinds = WHOLE;
    config.seed = seed;
    return config;
}

static double register_value(const double *x)
{
    return -square(x[0] - 5) - 2 * square(x[1] - 2);
}

static void two_registers_are_whole_and_never_repeated(void **state)
{
    (void)state;
    for (int seed = 0; seed < 8; seed++) {
        gpbo_search *search = create(registers(seed));
        int tries[8][6] = {{0}};
        for (int t = 1; t <= (seed == 0 ? 48 : 20); t++) {
            double x[2];
            assert_ok(gpbo_ask(search, x, NULL));
            assert_true(x[0] == (int)x[0] && x[1] == (int)x[1]);
            assert_int_equal(tries[(int)x[0]][(int)x[1]]++, 0);
            assert_ok(gpbo_tell(search, x, register_value(x), NULL));
            assert_true(t < 20 || tries[5][2]);
        }
        assert_true(register_value(best_of(search).params) == 0);
        gpbo_destroy(search);
    }
}

static void noisy_registers_are_repeated(void **state)
{
    (void)state;
    gpbo_search *search = create(registers(1));
    uint64_t random = 1;
    int tries[8][6] = {{0}}, repeats = 0;
    for (int t = 0; t < 30; t++) {
        double x[2];
        assert_ok(gpbo_ask(search, x, NULL));
        repeats += tries[(int)x[0]][(int)x[1]]++ > 0;
        assert_ok(gpbo_tell_sd(search, x, register_value(x) + 2 * draw_gaussian(&random), 2, NULL));
    }
    assert_true(repeats >= 5);
    gpbo_destroy(search);
}

static void a_spent_grid_repeats_but_never_a_crash(void **state)
{
    (void)state;
    gpbo_config config = unit_config(1, 0);
    config.kinds = WHOLE;
    gpbo_search *search = create(config);
    double both[2];
    assert_ok(gpbo_tell_crashed(search, ZEROS, NULL));
    for (int t = 0; t < 8; t++) {
        assert_true(ask_1d(search) == 1);
        tell_1d(search, 1, t % 2);
    }
    assert_int_equal(gpbo_ask_many(search, 0, 2, both, NULL), GPBO_ERROR_STUCK);
    assert_ok(gpbo_tell_crashed(search, ONES, NULL));
    assert_int_equal(gpbo_ask(search, both, NULL), GPBO_ERROR_STUCK);
    gpbo_destroy(search);
}

/* A large grid, a mixture of kinds, and a whole number on a log scale. */
static void whole_numbers_keep_within_max_step(void **state)
{
    (void)state;
    static const int kinds[][2] = {{GPBO_INTEGER, GPBO_INTEGER},
                                   {GPBO_INTEGER, GPBO_LINEAR},
                                   {GPBO_INTEGER, GPBO_INTEGER | GPBO_LOG}};
    for (int i = 0; i < COUNT(kinds); i++) {
        gpbo_config config = gpbo_default_config(2, (double[]){0, 8}, (double[]){10, 128});
        config.kinds = kinds[i];
        config.max_step = 0.17;
        gpbo_search *search = create(config);
        double x[25][2] = {{1, 100}};
        for (int t = 0; t < 25; t++) {
            bool in_reach = t == 0;
            if (t > 0)
                assert_ok(gpbo_ask(search, x[t], NULL));
            for (int u = 0; u < t; u++) {
                double apart =
                    i == 2 ? log(x[t][1] / x[u][1]) / log(16) : (x[t][1] - x[u][1]) / 120;
                in_reach |= fabs(x[t][0] - x[u][0]) <= 1 && fabs(apart) <= 0.17;
                assert_false(x[t][0] == x[u][0] && x[t][1] == x[u][1]);
            }
            assert_true(in_reach);
            assert_ok(
                gpbo_tell(search, x[t], -square(x[t][0] - 7) - square(x[t][1] / 10 - 4), NULL));
        }
        gpbo_result best = best_of(search);
        assert_true(best.params[0] == 7);
        assert_near(best.params[1], 40, 2);
        gpbo_destroy(search);
    }
}

/* ---- A trend ---- */

/* 25 trials of the hill, with a little noise and this slope. With `sign` -1 they are costs. */
static gpbo_result drift(gpbo_config config, double slope, double sign, double *last)
{
    config.minimize = sign < 0;
    gpbo_search *search = create(config);
    uint64_t random = config.seed;
    for (int t = 0; t < 25; t++) {
        assert_ok(gpbo_ask(search, last, NULL));
        double value = hill(last) + slope * t + 0.02 * draw_gaussian(&random);
        assert_ok(gpbo_tell(search, last, sign * value, NULL));
    }
    gpbo_result best = best_of(search);
    gpbo_destroy(search);
    return best;
}

static void a_battery_is_noticed_and_allowed_for(void **state)
{
    (void)state;
    static hill_table t;
    double last[2];
    for (gpbo_method method = GPBO_METHOD_NONE; method <= GPBO_METHOD_WORLDS; method++) {
        for (int seed = 0; seed < 3; seed++) {
            double sign = method == GPBO_METHOD_NONE && seed == 1 ? -1 : 1;
            gpbo_result best = drift(hill_config(method, seed, &t), -0.04, sign, last);
            assert_near(sign * best.trend, -0.04, 0.004);
            assert_near(sign * best.predicted, hill(best.params) - 1, fmin(3 * best.sd, 0.06));
            assert_true(hill(best.params) > 0.95);

            // The best observed is an early trial, as it was told.
            assert_near(sign * best.observed,
                        hill(best.observed_params) - 0.04 * best.observed_trial, 0.08);
        }
    }
    assert_near(drift(unit_config(2, 0), 0.04, 1, last).trend, 0.04, 0.004);
    gpbo_config steady = unit_config(2, 0);
    steady.steady = 1;
    assert_true(drift(steady, -0.04, 1, last).trend == 0);
}

static void without_a_trend_nothing_changes(void **state)
{
    (void)state;
    static hill_table t;
    for (gpbo_method method = GPBO_METHOD_NONE; method <= GPBO_METHOD_WORLDS; method++) {
        double last[2], steady_last[2];
        gpbo_config config = hill_config(method, 5, &t);
        gpbo_result best = drift(config, 0, 1, last);
        config.steady = 1;
        gpbo_result steady = drift(config, 0, 1, steady_last);
        assert_memory_equal(last, steady_last, sizeof last);
        assert_true(best.trend == 0 && best.predicted == steady.predicted && best.sd == steady.sd);
    }
}

static void a_sweep_or_a_few_failures_are_no_trend(void **state)
{
    (void)state;
    gpbo_search *sweep = create(unit_config(1, 0)), *failing = create(unit_config(1, 0));
    uint64_t random = 2;
    for (int t = 0; t < 20; t++) {
        double x = draw_uniform(&random);
        tell_1d(sweep, t / 19.0, 1 - t / 19.0);
        tell_1d(failing, x, t < 17 ? x + 0.05 * draw_gaussian(&random) : -1000);
    }
    assert_true(best_of(sweep).trend == 0 && best_of(failing).trend == 0);
    assert_near(best_of(sweep).predicted, 1, 0.01);
    gpbo_destroy(sweep);
    gpbo_destroy(failing);
}

/* Crashes and void trials drain a battery too. There are more trials here than the test samples. */
static void time_passes_in_every_trial(void **state)
{
    (void)state;
    gpbo_search *search = create(unit_config(1, 0));
    uint64_t random = 3;
    for (int t = 0; t < 300; t++) {
        double x = 0.8 * draw_uniform(&random), mean, sd;
        assert_ok(t % 50 == 9 ? gpbo_tell_crashed(search, ONES, NULL)
                  : t % 3 == 2
                      ? gpbo_tell_void(search, &x, NULL)
                      : gpbo_tell(search, &x, t == 30 ? -1e6 : sin(3 * x) - 0.01 * t, NULL));
        if (t == 299) {
            assert_ok(gpbo_predict(search, &x, &mean, &sd, NULL));
            assert_near(mean, sin(3 * x) - 3, 0.1);
        }
    }
    assert_near(best_of(search).trend, -0.01, 1e-4);
    gpbo_destroy(search);
}

/* ---- Several at once ---- */

static void three_at_once_differ_and_find_the_hill(void **state)
{
    (void)state;
    static hill_table t;
    for (gpbo_method method = GPBO_METHOD_NONE; method <= GPBO_METHOD_WORLDS; method++) {
        gpbo_search *search = create(hill_config(method, 1, &t));
        for (int round = 0; round < 6; round++) {
            // The first is what gpbo_ask gives, and asking in parts changes nothing.
            double x[3][2], parts[3][2];
            assert_ok(gpbo_ask_many(search, 0, 3, x[0], NULL));
            assert_ok(gpbo_ask(search, parts[0], NULL));
            assert_ok(gpbo_ask_many(search, 1, 2, parts[0], NULL));
            assert_memory_equal(x, parts, sizeof x);
            for (int i = 2; i >= 0; i--) {
                const double *other = x[(i + 1) % 3];
                assert_true(hypot(x[i][0] - other[0], x[i][1] - other[1]) > 0.01);
                assert_ok(gpbo_tell(search, x[i], hill(x[i]), NULL));
            }
        }

        // The best of 18 random settings reaches this one time in fourteen.
        assert_true(hill(best_of(search).params) > 0.993);
        gpbo_destroy(search);
    }
}

static void each_running_trial_has_its_own_candidate(void **state)
{
    (void)state;
    gpbo_config config = unit_config(1, 0);
    config.candidates = (double[]){0.1, 0.2, 0.4, 0.8};
    config.candidate_count = 4;
    gpbo_search *search = create(config);
    double x[GPBO_MAX_RUNNING + 1] = {0.4};
    assert_ok(gpbo_ask_many(search, 1, 3, x, NULL));
    assert_near(x[1] + x[2] + x[3], 1.1, 1e-12);
    assert_int_equal(gpbo_ask_many(search, 4, 1, x, NULL), GPBO_ERROR_STUCK);
    assert_ok(gpbo_ask(search, x, NULL));

    assert_int_equal(gpbo_ask_many(search, 0, 0, x, NULL), GPBO_ERROR_ARGUMENT);
    assert_int_equal(gpbo_ask_many(search, 1, GPBO_MAX_RUNNING, x, NULL), GPBO_ERROR_ARGUMENT);
    x[0] = NOT_A_NUMBER;
    assert_int_equal(gpbo_ask_many(search, 1, 1, x, NULL), GPBO_ERROR_ARGUMENT);
    gpbo_destroy(search);
}

/* ---- Restoring a search ---- */

static void a_kept_smoothing_changes_no_result(void **state)
{
    (void)state;
    static hill_table t;
    static double weights[ROWS * WORLDS];
    gpbo_config config = hill_config(GPBO_METHOD_WORLDS, 0, &t);
    gpbo_search *first = create(config), *plain = create(unit_config(2, 0));
    gpbo_constants constants = gpbo_get_constants(first);
    config.table.constants = &constants;
    gpbo_search *restored = create(config);
    assert_ok(gpbo_get_smoothing(first, weights, NULL));
    assert_ok(gpbo_set_smoothing(restored, weights, NULL));
    climb_hill(first, 5);
    climb_hill(restored, 5);
    gpbo_result a = best_of(first), b = best_of(restored);
    assert_true(a.predicted == b.predicted && a.params[0] == b.params[0]);

    // The weights are really used, and are checked.
    memset(weights, 0, sizeof weights);
    assert_ok(gpbo_set_smoothing(restored, weights, NULL));
    assert_true(best_of(restored).predicted != a.predicted);
    assert_int_equal(gpbo_set_smoothing(plain, weights, NULL), GPBO_ERROR_ARGUMENT);
    weights[7] = NOT_A_NUMBER;
    assert_int_equal(gpbo_set_smoothing(restored, weights, NULL), GPBO_ERROR_ARGUMENT);
    gpbo_destroy(first);
    gpbo_destroy(restored);
    gpbo_destroy(plain);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_gain_over_five_decades),
        cmocka_unit_test(a_log_scale_is_a_search_of_the_logarithm),
        cmocka_unit_test(what_does_not_suit_a_kind_is_refused),
        cmocka_unit_test(two_registers_are_whole_and_never_repeated),
        cmocka_unit_test(noisy_registers_are_repeated),
        cmocka_unit_test(a_spent_grid_repeats_but_never_a_crash),
        cmocka_unit_test(whole_numbers_keep_within_max_step),
        cmocka_unit_test(a_battery_is_noticed_and_allowed_for),
        cmocka_unit_test(without_a_trend_nothing_changes),
        cmocka_unit_test(a_sweep_or_a_few_failures_are_no_trend),
        cmocka_unit_test(time_passes_in_every_trial),
        cmocka_unit_test(three_at_once_differ_and_find_the_hill),
        cmocka_unit_test(each_running_trial_has_its_own_candidate),
        cmocka_unit_test(a_kept_smoothing_changes_no_result),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
