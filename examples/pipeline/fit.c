#include "pipeline/fit.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "common/hash.h"

/* ---- Logs ---- */

envs_log fit_view(const trial_log *log)
{
    return (envs_log){log->rows, log->time, log->measured, log->control};
}

/* Of its numbers, so a log is the same one under any name. */
static uint64_t hash_of(const trial_log *log)
{
    size_t column = (size_t)log->rows * sizeof(double);
    uint64_t hash = hash_more(HASH_START, log->time, column);
    hash = hash_more(hash, log->measured, column * (size_t)log->readings);
    return hash_more(hash, log->control, column * (size_t)log->controls);
}

static json_t *hash_json(const trial_log *log)
{
    return json_sprintf("%016" PRIx64, hash_of(log));
}

bool fit_is_same_log(const trial_log *a, const trial_log *b)
{
    return hash_of(a) == hash_of(b);
}

/* The time that it covers, without its pauses. */
static double seconds_of(const trial_log *log)
{
    double seconds = 0, longest = 20 * log_usual_step(log);
    for (int row = 1; row < log->rows; row++)
        if (log->time[row] - log->time[row - 1] <= longest)
            seconds += log->time[row] - log->time[row - 1];
    return seconds;
}

static json_t *log_json(const trial_log *log, const char *name)
{
    // A name that is not UTF-8 is left out.
    const char *slash = strrchr(name, '/');
    return json_pack("{so* so si sf}", "name", json_string(slash ? slash + 1 : name), "hash",
                     hash_json(log), "rows", log->rows, "seconds", seconds_of(log));
}

static json_t *earlier_logs(const task *t)
{
    return t->fitted ? json_object_get(t->fitted->record, "logs") : NULL;
}

bool fit_has_seen(const task *t, const trial_log *log)
{
    json_t *hash = hash_json(log), *logs = earlier_logs(t);
    bool seen = false;
    for (size_t i = 0; i < json_array_size(logs); i++)
        seen |= json_equal(hash, json_object_get(json_array_get(logs, i), "hash")) != 0;
    json_decref(hash);
    return seen;
}

/* ---- The fit ---- */

/* On this process's threads. With several ranks, each does all of a fit. */
static void share_out(void *h, void (*job)(void *context, int item, void *result), void *context,
                      int items)
{
    upn_workers workers = {.threads = ((const host *)h)->workers.threads, .ranks = 1};
    if (upn_parallel(&workers, job, context, items, NULL, 0, NULL) != UPN_OK)
        for (int item = 0; item < items; item++)
            job(context, item, NULL);
}

static envs_fit *run_fit(const envs_config *config, const trial_log *logs, const char *const *names,
                         int count, uint64_t seed, const host *h, fault *why)
{
    envs_log views[ENVS_MAX_LOGS];
    for (int i = 0; i < count; i++)
        views[i] = fit_view(&logs[i]);

    envs_fit_config options = envs_fit_default_config();
    options.seed = seed;
    options.threads = h->workers.threads;
    options.parallel = share_out;
    options.user = (void *)h;

    envs_fit *fit;
    envs_error error;
    if (envs_fit_create(config, views, count, &options, &fit, &error) == ENVS_OK)
        return fit;
    if (error.field && strcmp(error.field, "logs") == 0 && error.index >= 0)
        fault_write(why, "%s %s", names[error.index], error.cause);
    else
        fault_write(why, "%s", error.message);
    return NULL;
}

/* New logs may contradict an earlier fit, because it was wrong or because the robot has changed.
 * Returns a fit of those logs alone, if that explains them far better; or else NULL. */
static envs_fit *start_afresh(const task *t, envs_fit_result gone_on, const trial_log *logs,
                              const char *const *names, int count, uint64_t seed, const host *h)
{
    if (!t->fitted || gone_on.is_explained || gone_on.misfit < 2 * t->fitted->result.misfit)
        return NULL;
    fault ignored;
    envs_config unfitted = t->config;
    unfitted.worlds = (envs_worlds){0};
    envs_fit *fresh = run_fit(&unfitted, logs, names, count, seed, h, &ignored);
    if (fresh && envs_fit_get(fresh).misfit < gone_on.misfit / 2)
        return fresh;
    envs_fit_destroy(fresh);
    return NULL;
}

bool fit_logs(task *t, const trial_log *logs, const char *const *names, int count, uint64_t seed,
              const host *h, envs_fit **fit, fault *why)
{
    if (count > ENVS_MAX_LOGS)
        return MISUSE(why, "one fit takes at most %d logs; fit the rest to its result",
                      ENVS_MAX_LOGS);
    envs_fit *made = run_fit(&t->config, logs, names, count, seed, h, why);
    if (!made)
        return false;
    envs_fit *fresh = start_afresh(t, envs_fit_get(made), logs, names, count, seed, h);
    if (fresh) {
        host_note(h, "%s contradicts the earlier fit, which is set aside; has the robot changed?",
                  count == 1 ? names[0] : "what these logs show");
        envs_fit_destroy(made);
        made = fresh;
    }

    // The record lists every log that has gone into the worlds.
    json_t *listed = json_array();
    json_array_extend(listed, fresh ? NULL : earlier_logs(t));
    for (int i = 0; i < count; i++)
        json_array_append_new(listed, log_json(&logs[i], names[i]));

    envs_fit_result result = envs_fit_get(made);
    json_t *record = fitted_describe(&result, listed);
    bool ok = record ? task_enter_fit(t, record, why)
                     : FAULT(why, "the fit gave a number that is not finite");
    json_decref(record);
    if (ok)
        *fit = made;
    else
        envs_fit_destroy(made);
    return ok;
}

/* ---- The setting to use ---- */

bool fit_rehearse(const task *t, agent a, rehearsal *r, const host *h, fault *why)
{
    test_system simulation;
    double guess[ENVS_MAX_PARAMS];
    task_usual_setting(t, guess);
    bool ok =
        system_open(&simulation, t, a, NULL, h, why) && rehearsal_play(r, &simulation, guess, why);
    simulation.close(&simulation);
    return ok;
}

bool fit_recommend(const task *t, agent a, const rehearsal *r, const host *h, fault *why)
{
    test_system simulation;
    double setting[ENVS_MAX_PARAMS], expected;
    bool ok = system_open(&simulation, t, a, NULL, h, why) &&
              rehearsal_choose(r, &simulation, setting, &expected, why);
    simulation.close(&simulation);
    if (ok)
        fitted_recommend(t->fitted, &t->knobs, setting, expected);
    return ok;
}

bool fit_choose_setting(const task *t, agent a, uint64_t seed, const host *h, fault *why)
{
    rehearsal *r = rehearsal_create(&t->knobs, seed, why);
    bool ok = r && fit_rehearse(t, a, r, h, why) && fit_recommend(t, a, r, h, why);
    rehearsal_destroy(r);
    return ok;
}
