/* The one loop of trials, on a system whose answers are known: a hill with its top at x = 7, and a
 * cliff past which every trial crashes. */
#include "check.h"
#include "pipeline/search.h"

#define STEPS 10 /* in each trial */

static const host quiet = {.workers = {.threads = 1, .ranks = 1}};
static const task hill = {.knobs = {1, {"x"}, {2}, {12}}};
static double cliff;
static int trials_made, failing_trial;

static double height(double x)
{
    return 100 - (x - 7) * (x - 7);
}

static bool try_hill(test_system *s, const double *setting, uint64_t start, upn_result *out,
                     fault *why)
{
    bool crashed = *setting > cliff;
    *out = (upn_result){crashed ? UPN_DIVERGED_RETURN : height(*setting), STEPS, crashed};
    (void)s, (void)start;
    return ++trials_made != failing_trial || FAULT(why, "the cable came loose");
}

static bool score_hill(test_system *s, const double *setting, int episodes, uint64_t seed,
                       score *out, fault *why)
{
    *out = (score){height(*setting), .count = episodes};
    (void)s, (void)seed, (void)why;
    return true;
}

/* By the model, or at random; judged after 4 trials and after 16. */
static bool climb(bool at_random, uint64_t seed, search_result *found, fault *why)
{
    test_system s = {try_hill, score_hill, .task = &hill, .host = &quiet};
    search_plan plan;
    assert_true(search_plan_make(&plan, &hill, GPBO_METHOD_NONE, NULL, 4, why));
    plan.stage_trials[plan.stages++] = 16;
    plan.random_width = at_random;
    trials_made = 0;
    bool ok = search_run(&plan, &s, (search_seeds){seed, seed, seed}, found, why);
    search_plan_free(&plan);
    return ok;
}

static void every_search_pays_for_its_trials_and_recommends_a_sound_one(void **state)
{
    cliff = 9;
    for (int run = 0; run < 10; run++) {
        fault why;
        search_result found;
        bool at_random = run % 2;
        assert_true(climb(at_random, (uint64_t)run, &found, &why));
        assert_int_equal(trials_made, 16);
        assert_near(found.stages[0].steps, 4 * STEPS, 0);
        assert_near(found.stages[1].steps, 16 * STEPS, 0);

        double best = 0;
        for (int i = 0; i < 16; i++) {
            assert_true(found.trials[i].setting[0] >= 2 && found.trials[i].setting[0] <= 12);
            best = fmax(best, search_value(&found.trials[i]));
        }
        assert_true(found.stages[1].has_best && found.stages[1].best.params[0] <= cliff);
        assert_near(search_jump_start(&found.stages[1]), at_random ? best : 100,
                    at_random ? 0 : 0.25);
        search_result_free(&found);
    }
    (void)state;
}

static void with_only_crashes_there_is_no_recommendation(void **state)
{
    cliff = 0;
    for (int at_random = 0; at_random < 2; at_random++) {
        fault why;
        search_result found;
        assert_true(climb(at_random, 1, &found, &why));
        assert_false(found.stages[1].has_best);
        assert_true(isnan(search_jump_start(&found.stages[1])));
        assert_near(found.stages[1].best.params[0], 7, 0);
        search_result_free(&found);
    }
    (void)state;
}

static void a_fault_of_the_system_ends_the_search(void **state)
{
    fault why;
    search_result found;
    failing_trial = 3;
    assert_false(climb(false, 1, &found, &why));
    assert_string_equal(why.message, "the cable came loose");
    assert_int_equal(trials_made, 3);
    failing_trial = 0;
    search_result_free(&found);
    (void)state;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_search_pays_for_its_trials_and_recommends_a_sound_one),
        cmocka_unit_test(with_only_crashes_there_is_no_recommendation),
        cmocka_unit_test(a_fault_of_the_system_ends_the_search),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
