/* The loop that asks, tries and judges: the paper's Algorithm 2, its rivals, random search, and a
 * search that fits the simulator to each trial's log. */
#ifndef PIPELINE_SEARCH_H
#define PIPELINE_SEARCH_H

#include "common/log.h"
#include "common/method.h"
#include "pipeline/system.h"

#define SEARCH_MAX_STAGES 4

/* The methods of gp_bo.h, and then `fit`. Their names end with NULL. */
#define SEARCH_FIT (GPBO_METHOD_WORLDS + 1)
extern const char *const search_method_names[];

/* How to search, for any seed. */
typedef struct {
    gpbo_config config; /* points into the task, the table and the filter */
    method_filter filter;
    double
        random_width; /* above 0, there is no model: it draws from ranges this many times as wide */

    /* Each trial is logged and fitted. The config's model then only chooses the first, and after
     * that `worlds` goes by a table from the fitted worlds. */
    bool fits;

    /* The recommendation is judged after each of these numbers of trials, by so many episodes. */
    int stages, stage_trials[SEARCH_MAX_STAGES], episodes;

    bool varied_starts; /* as in the paper, all trials otherwise begin from the same state */
    const char *label;  /* for its progress, or NULL */
} search_plan;

/* A plan with one stage, judged by the paper's jump start. Free it even after a failure. `fit`
 * needs no table, but can use one. */
bool search_plan_make(search_plan *p, const task *t, int method, const table *returns, int trials,
                      fault *why);
void search_plan_free(search_plan *p);

typedef struct {
    uint64_t search;  /* of the model, and of the trials' starts */
    uint64_t judging; /* of the fresh episodes */
    uint64_t draws;   /* of a random search */
} search_seeds;

typedef struct {
    double setting[ENVS_MAX_PARAMS];
    upn_result result;
} search_trial;

typedef struct {
    bool has_best;    /* false while every trial has crashed, */
    gpbo_result best; /* and then `params` is the middle. A random search gives only that field */
    double steps;     /* that the trials have used */
    score fresh;      /* of `best.params` */

    /* If the search fits: the record of its fit, and whether the trials have overruled its setting. */
    json_t *fit;
    bool is_overruled;
} search_stage;

typedef struct {
    search_trial *trials;
    search_stage stages[SEARCH_MAX_STAGES];

    /* If the search fits: its last fit, or NULL if no log was of use; and the log that went in last. */
    envs_fit *fit;
    trial_log log;
} search_result;

/* Free the result even after a failure. */
bool search_run(const search_plan *p, test_system *s, search_seeds seeds, search_result *out,
                fault *why);
void search_result_free(search_result *r);

/* A trial's return, or NaN for a crash; and a stage's jump start, or NaN if it has no best. */
double search_value(const search_trial *trial);
double search_jump_start(const search_stage *stage);

#endif
