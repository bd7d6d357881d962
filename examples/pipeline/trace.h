/* A log beside what the model predicts of it, before a fit and after. */
#ifndef PIPELINE_TRACE_H
#define PIPELINE_TRACE_H

#include "common/log.h"
#include "envs.h"

typedef struct {
    const char *name;
    const trial_log *log;
    bool is_held_out; /* of the fit */

    /* From trace_predict. The arrays are laid out as the log's readings, with NaN for no prediction. */
    envs_judgement error;
    double *before, *after;
} trace;

/* The caller fills in the first three fields, and frees the trace even after a failure. */
bool trace_predict(trace *t, envs_fit *fit, fault *why);
void trace_free(trace *t);

#endif
