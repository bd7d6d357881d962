/* How near a fit comes to the truth, how honest its sds are, and what it costs.
 *
 *     fit_coverage POLICY WORLD FITS [all|onboard [FIRST_SEED]]
 *
 * Each fit is of one trial at the middle setting, in the stand-in real world at a random theta, with
 * usual sensor noise. `onboard` leaves out what no sensor on a robot can measure. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "pipeline/logs.h"

typedef struct {
    int fits, params, covered, explained;
    double error, sd, misfit, steps, seconds, simulated;
} tally;

static fault why;

static void require(bool ok, const char *message)
{
    if (!ok) {
        fprintf(stderr, "%s\n", message);
        exit(1);
    }
}

static double cpu_seconds(void)
{
    return (double)clock() / CLOCKS_PER_SEC;
}

static void hide_unmeasurable(const envs_task *simulator, trial_log *log)
{
    for (int i = 0, c = 0; c < log->readings; i++) {
        envs_input input = envs_observation_input(simulator, i);
        for (int row = 0; input.label.unmeasurable && row < log->rows; row++)
            *log_at(log, row, c) = NAN;
        c += input.role == ENVS_ROLE_MEASURED;
    }
}

/* Errors and sds are in shares of each parameter's range. */
static void add_fit(tally *sum, const envs_fit_result *result, const reality *real, bool is_verbose)
{
    for (int i = 0; i < result->worlds.width; i++) {
        const envs_estimate *e = &result->estimates[i];
        if (e->is_effect) {
            if (is_verbose && e->is_needed)
                printf(" %s=%.3g", e->param.name, e->mean);
            continue;
        }
        double range = e->param.hi - e->param.lo, error = (e->mean - real->physical[i]) / range;
        sum->params++;
        sum->covered += fabs(error) <= 2 * e->sd / range;
        sum->error += fabs(error);
        sum->sd += e->sd / range;
        if (is_verbose)
            printf(" %+.3f/%.3f", error, e->sd / range);
    }
    sum->fits++;
    sum->explained += result->is_explained;
    sum->misfit += log(result->misfit);
    sum->steps = fmax(sum->steps, result->cost);
    if (is_verbose)
        printf("  misfit %.4f\n", result->misfit);
}

static void fit_one(const task *t, agent a, const char *world, bool is_onboard, uint64_t seed,
                    tally *sum)
{
    // Draw the truth.
    double truth[ENVS_MAX_PARAMS], setting[ENVS_MAX_PARAMS];
    upn_rng rng = upn_rng_stream(seed, 0, 0);
    for (int i = 0; i < t->physics.count; i++)
        truth[i] = upn_rng_uniform(&rng);
    static reality real;
    host h = {.workers = {.threads = 1, .ranks = 1}};
    test_system s;
    require(reality_describe(&real, t, world, truth, t->physics.count, &why) &&
                system_open(&s, t, a, &real, &h, &why),
            why.message);

    // Log a trial, and time it with no log.
    trial_log log;
    upn_result outcome;
    ranges_middle(&t->knobs, setting);
    require(logs_record(&s, setting, seed, 1, &log, &outcome, &why), why.message);
    double start = cpu_seconds();
    require(s.trial(&s, setting, seed, &outcome, &why), why.message);
    sum->simulated += cpu_seconds() - start;
    if (is_onboard)
        hide_unmeasurable(s.simulator, &log);

    // Fit it.
    envs_fit *fit;
    envs_error error;
    envs_fit_config options = envs_fit_default_config();
    envs_log logged = {log.rows, log.time, log.measured, log.control};
    start = cpu_seconds();
    require(!envs_fit_create(&t->config, &logged, 1, &options, &fit, &error), error.message);
    sum->seconds += cpu_seconds() - start;
    envs_fit_result result = envs_fit_get(fit);
    bool is_verbose = getenv("VERBOSE") != NULL;
    if (is_verbose)
        printf("%4d rows:", log.rows);
    add_fit(sum, &result, &real, is_verbose);
    envs_fit_destroy(fit);
    log_free(&log);
    s.close(&s);
}

int main(int argc, char **argv)
{
    require(argc >= 4, "usage: fit_coverage POLICY WORLD FITS [all|onboard [FIRST_SEED]]");
    static task t;
    agent a;
    host h = {.workers = {.threads = 1, .ranks = 1}};
    require(task_load(argv[1], NULL, &h, &a, &t, &why), why.message);
    bool is_onboard = argc > 4 && strcmp(argv[4], "onboard") == 0;
    uint64_t first = argc > 5 ? strtoull(argv[5], NULL, 10) : 1;
    tally sum = {0};
    for (uint64_t i = 0; i < strtoull(argv[3], NULL, 10); i++)
        fit_one(&t, a, argv[2], is_onboard, first + i, &sum);
    printf("%s, %s, %s: within 2 sds %d/%d, error %.1f%%, sd %.1f%%, explained %d/%d, misfit %.4f, "
           "cost %.0f in steps and %.0f in CPU time, %.1f s a fit\n",
           argv[1], argv[2], is_onboard ? "onboard" : "all", sum.covered, sum.params,
           100 * sum.error / sum.params, 100 * sum.sd / sum.params, sum.explained, sum.fits,
           exp(sum.misfit / sum.fits), sum.steps, sum.seconds / sum.simulated,
           sum.seconds / sum.fits);
    agent_destroy(a);
    task_free(&t);
    return 0;
}
