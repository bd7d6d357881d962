/* The paper's Algorithm 1: a table of each of many settings' return in each of many worlds. */
#ifndef PIPELINE_PRIOR_H
#define PIPELINE_PRIOR_H

#include "ksprior.h"

#include "common/table.h"
#include "pipeline/task.h"

typedef struct {
    int points, worlds;
} prior_size;

/* The default for a robot. A larger table hardly helps a search, and neither does spending the same
 * episodes on the better settings: the bad ones show where not to look. */
#define PRIOR_USUAL_SIZE ((prior_size){150, 75})

/* Gives a size that is still 0 its default, and fails if the table would be too large. */
bool prior_complete_size(prior_size *size, const task *t, fault *why);

/* Whether a table and its checkpoint may be saved there. */
bool prior_check_output(const char *path, fault *why);

typedef struct {
    table table;
    ksp_prior *filtered;
    double seconds;           /* in this process */
    int diverged, resumed_at; /* in cells */
} prior;

/* Builds and saves the table, which the caller frees even after a failure. As in training, it
 * carries on from PATH.checkpoint, and that file stays until prior_forget. */
bool prior_build(agent a, const task *t, prior_size size, uint64_t seed, const char *path,
                 const host *h, prior *out, fault *why);
void prior_forget(const char *path, const host *h);
void prior_free(prior *p);

#endif
