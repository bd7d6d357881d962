#include "pipeline/comparison.h"

#include <stdlib.h>
#include <string.h>

#include "common/number.h"

static const int early_stages[SEARCH_MAX_STAGES - 1] = {3, 5, 10};

/* Search k of every method has the same seed, and all are judged on the same fresh starts. */
static bool add_method(comparison *c, test_system *s, const table *returns, uint64_t seed,
                       progress *bar, fault *why)
{
    gpbo_method method = (gpbo_method)c->method_count++;
    compared_method *m = &c->methods[method];
    m->name = method_names[method];
    m->returns = fault_alloc((size_t)c->searches * c->trials, sizeof(double), why);
    m->jump_starts = fault_alloc((size_t)c->searches * c->stages, sizeof(double), why);

    search_plan plan;
    bool ok = search_plan_make(&plan, s->task, method, returns, c->trials, why) && m->returns &&
              m->jump_starts;
    plan.stages = c->stages;
    memcpy(plan.stage_trials, c->stage_trials, sizeof plan.stage_trials);
    snprintf(m->note, sizeof m->note, "%s", plan.filter.note);

    for (int k = 0; ok && k < c->searches; k++) {
        search_result result;
        ok = search_run(&plan, s, (search_seeds){seed + (uint64_t)k, seed, 0}, &result, why);
        for (int i = 0; ok && i < c->trials; i++)
            m->returns[k * c->trials + i] = search_value(&result.trials[i]);
        for (int i = 0; i < c->stages; i++)
            m->jump_starts[k * c->stages + i] = search_jump_start(&result.stages[i]);
        if (k == 0)
            c->found = result.stages[c->stages - 1];
        search_result_free(&result);
        progress_update(bar, bar->done + 1, m->name);
    }
    search_plan_free(&plan);
    return ok;
}

static bool add_reference(comparison *c, test_system *s, const char *name, const double *setting,
                          uint64_t seed, fault *why)
{
    score fresh;
    if (!s->score(s, setting, JUMP_START_EPISODES, seed, &fresh, why))
        return false;
    c->references[c->reference_count++] = (compared_reference){name, fresh.mean};
    return true;
}

/* The other methods need no fit, so a robot that cannot be fitted costs only a note. */
static void add_logged_trial(comparison *c, test_system *s, const table *returns, uint64_t seed)
{
    search_plan plan;
    fault why;
    c->logged_trace = (trace){"the first trial", .log = &c->logged.log};
    bool ok = search_plan_make(&plan, s->task, SEARCH_FIT, returns, 1, &why) &&
              search_run(&plan, s, (search_seeds){seed, seed, 0}, &c->logged, &why) &&
              (!c->logged.fit || trace_predict(&c->logged_trace, c->logged.fit, &why));
    search_plan_free(&plan);
    if (ok)
        return;
    host_note(s->host, "`fit` is left out: %s", why.message);
    search_result_free(&c->logged);
    c->logged = (search_result){0};
}

bool comparison_run(comparison *c, test_system *s, const table *returns, int searches, int trials,
                    uint64_t seed, fault *why)
{
    *c = (comparison){searches, trials, .measure = s->task->jump_start};
    for (; c->stages < SEARCH_MAX_STAGES - 1 && early_stages[c->stages] < trials; c->stages++)
        c->stage_trials[c->stages] = early_stages[c->stages];
    c->stage_trials[c->stages++] = trials;

    bool ok = true;
    progress bar = progress_start(s->host, "searching", 0, METHODS * searches);
    while (ok && c->method_count < METHODS)
        ok = add_method(c, s, returns, seed, &bar, why);

    if (ok && !s->task->game)
        add_logged_trial(c, s, returns, seed);

    // What one gets with no search. A learned latent has no true value.
    double truth[ENVS_MAX_PARAMS], middle[ENVS_MAX_PARAMS];
    reality_true_setting(s->real, s->task, truth);
    ranges_middle(&s->task->knobs, middle);
    ok = ok &&
         (task_has_latent(s->task) || add_reference(c, s, "true parameters", truth, seed, why)) &&
         add_reference(c, s, "middle of each range", middle, seed, why);
    progress_finish(&bar);
    return ok;
}

void comparison_free(comparison *c)
{
    for (int m = 0; m < c->method_count; m++) {
        free(c->methods[m].returns);
        free(c->methods[m].jump_starts);
    }
    search_result_free(&c->logged);
    trace_free(&c->logged_trace);
}

spread comparison_jump_start(const comparison *c, int method, int stage)
{
    return spread_of(c->methods[method].jump_starts + stage, c->searches, (size_t)c->stages);
}

int comparison_crashes(const comparison *c, int method, int trials)
{
    int crashes = 0;
    for (size_t k = 0; k < (size_t)c->searches; k++)
        for (int i = 0; i < trials; i++)
            crashes += !number_is_finite(c->methods[method].returns[k * c->trials + i]);
    return crashes;
}
