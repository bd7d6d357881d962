/* The fit's page, on a made-up fit whose every figure is known. */
#include "log_columns.h"
#include "page_check.h"
#include "report/fit_page.h"

#define ROWS 3000

static trial_log made_up;
static double before[ROWS * MOTOR], after[ROWS * MOTOR];

static const envs_estimate estimates[] = {
    {{"mass:<b>", ENVS_MASS, NULL, 0, 2, ENVS_SET}, 1.5432, 0.0125, 1, 0.58, 0, 1, 0},
    {{"friction", ENVS_FRICTION, NULL, 0.2, 1, ENVS_SET}, 0.6, 0.2, 0.6, 0.23, 0, 0, 0},
    {{"frictionloss:knee", ENVS_FRICTIONLOSS, "knee", 0, 0.3, ENVS_ADD},
     0.4,
     0.03,
     0,
     0.1,
     1,
     1,
     1},
    {{"gain", ENVS_GAIN, NULL, 0.8, 1.2, ENVS_SCALE}, 1, 0, 1, 0.1, 1, 1, 0},
};

// The knee and its speed swing, and are predicted 0.3 and then 0.02 too high. Nothing else is logged.
static trace made_up_trace(void)
{
    fault why;
    log_free(&made_up);
    made_up = sample_columns();
    assert_true(log_reserve(&made_up, ROWS, &why));
    made_up.rows = ROWS;
    for (int row = 0; row < ROWS; row++) {
        made_up.time[row] = 0.002 * row;
        for (int c = 0; c < MOTOR; c++) {
            int at = row * MOTOR + c;
            made_up.measured[at] = c <= KNEE_SPEED && row % 7 ? sin(0.012 * row + c) : NAN;
            before[at] = made_up.measured[at] + 0.3;
            after[at] = made_up.measured[at] + 0.02;
        }
    }
    return (trace){"a&b.csv", &made_up, false, {0.4, 0.05, 24}, before, after};
}

static void write_page(const fit_report *fit)
{
    FILE *out = capture();
    fit_page_write(out, fit);
    fclose(out);
    assert_all_finite();
}

static void test_it_gives_the_verdict_the_ranges_and_the_errors(void **state)
{
    (void)state;
    trace traces[] = {made_up_trace(), made_up_trace()};
    traces[1].is_held_out = true;
    traces[1].error.after = 0.07;
    fit_report fit = {"<arm>",
                      {.estimates = estimates, .estimate_count = 4, .is_explained = 1},
                      traces,
                      .trace_count = 2};
    write_page(&fit);
    assert_contains(html, "The fitted model explains");
    assert_contains(html, "could not tell</b> <code>friction</code>.");
    assert_contains(html, "also needed</b> <code>frictionloss:knee</code>.");
    assert_contains(html, "<b>0.07</b>from 0.4, on logs not fitted");
    assert_contains(html, "<td>knee<td>0.705<td>0.3<td>0.02\n");
    assert_int_equal(occurrences("class='plot'"), 4);
    assert_int_equal(occurrences("mass:<b>") + occurrences("<arm>") + occurrences("a&b"), 0);

    // The mass's bar spans 1.5432 give or take 0.025, in a range of 0 to 2.
    assert_contains(html, "x1='75.91%' x2='78.41%'");
    assert_contains(html, "1.543 ±&nbsp;0.013");

    fit.result.is_explained = 0;
    fit.result.widening = 3.5;
    fit.truth = (double[]){1.6, NAN};
    write_page(&fit);
    assert_contains(html, "cannot explain");
    assert_contains(html, "3.5 times wider");
    assert_int_equal(occurrences("stroke='var(--c1)'"), 1);
    assert_contains(html, "x1='80.00%' x2='80.00%'");
}

static void test_a_fit_with_nothing_to_show(void **state)
{
    (void)state;
    trace none = made_up_trace();
    none.error = (envs_judgement){NAN, NAN, 0};
    for (int i = 0; i < ROWS * MOTOR; i++)
        before[i] = after[i] = NAN;
    write_page(&(fit_report){"arm", .traces = &none, .trace_count = 1});
    assert_int_equal(occurrences("class='plot'") + occurrences("s ahead"), 0);
    log_free(&made_up);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_it_gives_the_verdict_the_ranges_and_the_errors),
        cmocka_unit_test(test_a_fit_with_nothing_to_show),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
