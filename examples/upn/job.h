/* What `check`, `train` and `run` are asked to do. They have one table of flags, so that one task
 * file serves all three, and `fit` and `import` too. */
#ifndef UPN_JOB_H
#define UPN_JOB_H

#include "pipeline/prior.h"
#include "upn/flags.h"

/* Each takes the task's flags of the one before it, and more. */
typedef enum {
    JOB_IMPORT,
    JOB_FIT,
    JOB_CHECK,
    JOB_TRAIN,
    JOB_RUN
} job_kind;

typedef struct {
    task task; /* complete */
    long long steps;
    const char *output;
    bool json;

    /* For `fit` and `import`, whose flags may give only a model that has moved, or nothing. */
    const char *model;
    bool has_task;

    /* For `run`. */
    prior_size size;
    int trials, searches;
    reality_flags real;
    bool replace;
} job;

/* Reads the command line and any task file, or exits. */
void job_parse(job *j, job_kind kind, int argc, char **argv);

/* The same in two halves. The first also reads a command's `own` flags, which may be NULL. */
void job_read_flags(job *j, job_kind kind, const cli_arg *own, int argc, char **argv);
void job_make_task(job *j, job_kind kind);

void job_free(job *j);

#endif
