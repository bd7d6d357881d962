/* The three methods on scores side by side, on the same system, seeds and budget; and beside them,
 * what `fit` makes of one trial. */
#ifndef PIPELINE_COMPARISON_H
#define PIPELINE_COMPARISON_H

#include "common/spread.h"
#include "pipeline/search.h"
#include "pipeline/trace.h"

#define METHODS (GPBO_METHOD_WORLDS + 1)

/* A jump start is NaN where there was nothing to recommend, or where every episode diverged. */
typedef struct {
    const char *name;    /* "none", "paper" or "worlds" */
    char note[160];      /* what the KS filter did, or empty */
    double *returns;     /* searches x trials: what each real trial gave, or NaN for a crash */
    double *jump_starts; /* searches x stages: of the setting recommended at each stage */
} compared_method;

/* A setting that no search chose, measured as the jump starts are. */
typedef struct {
    const char *name; /* "true parameters", "middle of each range" */
    double jump_start;
} compared_reference;

typedef struct {
    int searches, trials;                        /* the same for every method */
    int stages, stage_trials[SEARCH_MAX_STAGES]; /* after 3, 5 and 10 trials, and at the end */
    const char *measure; /* what a jump start is: "mean return of 100 fresh episodes" */
    int method_count, reference_count;
    compared_method methods[METHODS];
    compared_reference references[2];
    search_stage found; /* where the first search by `worlds` ended */

    /* One logged trial, from the first search's start. It has no `fit` in a game, or if none can be made. */
    search_result logged;
    trace logged_trace;
} comparison;

/* The system must be a real one. Free the result even after a failure. */
bool comparison_run(comparison *c, test_system *s, const table *returns, int searches, int trials,
                    uint64_t seed, fault *why);
void comparison_free(comparison *c);

/* A method's jump starts at one stage, over its searches. */
spread comparison_jump_start(const comparison *c, int method, int stage);

/* How many of a method's trials crashed, among the first `trials` of each search. */
int comparison_crashes(const comparison *c, int method, int trials);

#endif
