#include "pipeline/trace.h"

#include <stdlib.h>

bool trace_predict(trace *t, envs_fit *fit, fault *why)
{
    const trial_log *log = t->log;
    size_t count = (size_t)log->rows * log->readings;
    t->before = fault_alloc(count, sizeof(double), why);
    t->after = fault_alloc(count, sizeof(double), why);
    if (!t->before || !t->after)
        return false;

    envs_log view = {log->rows, log->time, log->measured, log->control};
    envs_error error;
    return envs_fit_judge(fit, &view, ENVS_JUDGE_SECONDS, &t->error, t->before, t->after, &error) ==
               ENVS_OK ||
           FAULT(why, "%s: %s", t->name, error.message);
}

void trace_free(trace *t)
{
    free(t->before);
    free(t->after);
    t->before = t->after = NULL;
}
