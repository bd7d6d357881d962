/* The report of `upn run`, on a run small enough to work out by hand. */
#include "report/report.c" // NOLINT(bugprone-suspicious-include): for its curves

#include "page_check.h"

// Two searches of four trials, with jump starts after two and four.
static double TRIALS[2 * 4] = {100, 300, 200, 250, 300, 100, 500, 400};
static double JUMP_STARTS[2 * 2] = {1000, 1500, 1200, 1500};

// A stick, in a view with a radius of 2 m, that moves 1.5 m in a frame.
static shape STICK = {"capsule", 0, -1, {0.1, 0.1, 0.5}, {0}, {1, 0, 0, 0}, {1, 0, 0, 1}};
static body_pose POSES[2] = {{{10, 0, 1}, {1, 0, 0, 0}}, {{11.5, 0, 1}, {0, 0, -1, 0}}};
static moment MOMENTS[2] = {{.seconds = 0, .commands = {"<i> 1"}},
                            {.seconds = 0.5, .total = 7, .commands = {"<i> 1"}}};

static recording film_of_stick(void)
{
    return (recording){{1, 0, &STICK, NULL},           {.radius = 2}, 2, 1, 0, MOMENTS, POSES,
                       .outcome = {"return 7, by <i>"}};
}

static void write_page(const report *run)
{
    FILE *out = capture();
    assert_int_equal(report_write(out, run), 0);
    fclose(out);
    assert_all_finite();
    assert_contains(html, "</html>");
    assert_int_equal(occurrences("<figure"), occurrences("</figcaption>"));
    assert_int_equal(occurrences("<div"), occurrences("</div>"));
}

static void a_whole_run_is_one_file_with_its_figures(void **state)
{
    (void)state;
    const char *name = "<i>'";
    const double points[3] = {0.2, 0.5, 0.8};
    const double returns[3 * 9] = {1, 2, 3, 4, 5, 6, 7, 8, 9, 1}; // normal, lopsided, constant
    ksp_config config = ksp_default_config(1, 3, 9);
    ksp_prior *prior;
    if (ksp_create(&config, points, returns, &prior, NULL))
        abort();
    report_parameter parameter = {name, 0.2, 1, 0.84};
    comparison searched = {2, 4, 2, {2, 4}, "mean return", 2, 1, .references = {{name, 912.4}}};
    searched.methods[0] = (compared_method){"paper", "<i>'", TRIALS, JUMP_STARTS};
    searched.methods[1] = (compared_method){name, "", TRIALS, JUMP_STARTS};
    report run = {name,
                  name,
                  1,
                  &parameter,
                  NULL,
                  {4e6, 150, 2, JUMP_STARTS, TRIALS, 0},
                  {ksp_get_table(prior), 0.1, 20},
                  searched,
                  {name, name, film_of_stick()},
                  .after = {name, name, film_of_stick()}};
    write_page(&run);
    ksp_destroy(prior);

    assert_int_equal(occurrences("<figure"), 9);
    assert_int_equal(occurrences("<i>"), 0);
    assert_int_equal(occurrences("src=") + occurrences("href=") + occurrences("http"), 0);
    assert_contains(html, "<b>4,000,000</b>in 2.5 min");
    assert_contains(html, "<td>1,100 <span class='note'>± 141</span><td>1,500 ");
    assert_contains(html, "<td>912<");
    assert_contains(html, "kept 1 of 3, and dropped 1 (not normal), and dropped 1 (constant)");
    assert_int_equal(occurrences("{kind:'capsule',body:0,mesh:-1,size:[0.05,0.05,0.25]"), 1);
    assert_int_equal(occurrences("[0.5,7,0,0,0,11500,0,1000,0,0,-2000,0,]"), 2);
    assert_int_equal(occurrences("hidden>&#60;i&#62; 1<"), 2);
}

static void the_curve_is_the_mean_of_each_searchs_best(void **state)
{
    (void)state;
    comparison search = {
        .searches = 2, .trials = 4, .method_count = 1, .methods = {{"none", "", TRIALS, NULL}}};
    const double means[4] = {200, 300, 400, 400}, variances[4] = {20000, 0, 20000, 20000};
    double x[4], mean[4], low[4], high[4], best[2];
    curve c = {4, x, mean, low, high};
    trace_best_so_far(&search, 0, &c, best);
    for (int t = 0; t < 4; t++) {
        assert_near(x[t], t + 1, 0);
        assert_near(mean[t], means[t], 1e-9);
        assert_near(high[t] - low[t], 2 * sqrt(variances[t]), 1e-9);
    }
}

static void missing_parts_are_left_out(void **state)
{
    (void)state;
    report run = {.environment = "hopper"};
    write_page(&run);
    assert_int_equal(occurrences("<figure"), 0);

    // One search has no spread to show.
    run.search = (comparison){
        1, 4, 2, {2, 4}, "mean return", 1, .methods = {{"none", "", TRIALS, JUMP_STARTS}}};
    write_page(&run);
    assert_int_equal(occurrences("±"), 0);
    assert_contains(html, "may be chance");
}

static void a_failed_write_is_reported(void **state)
{
    (void)state;
    char small[64];
    report run = {.environment = "hopper"};
    FILE *out = fmemopen(small, sizeof small, "w");
    assert_int_equal(report_write(out, &run), -1);
    fclose(out);
}

static void an_attempt_plays_from_its_start_and_rests_at_its_end(void **state)
{
    static envs_film film = {{1, 0, {{{10, 90}, {10, 90}, 5, ENVS_RED}}, {{{0}, {0}, 0, ENVS_RED}}},
                             3,
                             {{{11, 80}}, {{12, 70}}, {{13, 60}}}};
    report run = {.environment = "bowling",
                  .before = {"<i>", "<i>", {.attempt = &film}},
                  .after = {"After", NULL, {.attempt = &film}}};
    write_page(&run);
    assert_int_equal(occurrences("<i>"), 0);
    assert_int_equal(occurrences("values='10.0,90.0;12.0,70.0;13.0,60.0;13.0,60.0;"), 2);
    assert_int_equal(occurrences("translate(13.0,60.0)"), 2);
    (void)state;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_whole_run_is_one_file_with_its_figures),
        cmocka_unit_test(the_curve_is_the_mean_of_each_searchs_best),
        cmocka_unit_test(missing_parts_are_left_out),
        cmocka_unit_test(an_attempt_plays_from_its_start_and_rests_at_its_end),
        cmocka_unit_test(a_failed_write_is_reported),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
