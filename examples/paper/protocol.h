/* What the studies share: the searches, their length and their seeds. A failure exits. */
#ifndef PAPER_PROTOCOL_H
#define PAPER_PROTOCOL_H

#include "common/program.h"
#include "paper/record.h"
#include "pipeline/prior.h"
#include "pipeline/search.h"
#include "pipeline/train.h"
#include "report/plot.h"

#define TRIALS 20    /* in a search */
#define MILESTONES 3 /* a search is judged after 5, 10 and 20 trials */
#define SEEDS 5      /* of a search */
#define TRAININGS 3  /* seeds of each learner */

extern const int milestones[MILESTONES];
extern const uint64_t paper_seeds[SEEDS];

/* What the studies' random streams are for. */
enum {
    FOR_REAL_WORLDS = FOR_STUDIES + 1,
    FOR_TUNING_WORLDS,
    FOR_SIMULATED_WORLDS,
    FOR_WRONG_THETAS,
    FOR_RANDOM_SEARCH,
    FOR_TRAJECTORIES,
    FOR_MINITAUR_WORLDS,
    FOR_LOGGED_CASES,
    FOR_FRESH_TRUTHS
};

typedef enum {
    SEARCH_NO_PRIOR, /* the paper's own baseline: `paper` with no rows */
    SEARCH_PAPER,
    SEARCH_UNFILTERED,
    SEARCH_BEST_READING, /* `paper` with the prior of readings_best, which the caller adds */
    SEARCH_NONE,
    SEARCH_WORLDS,
    SEARCH_ONE_LOG, /* one logged trial, which `worlds` chooses */
    SEARCH_RANDOM,
    SEARCH_CEILING, /* `none` for many trials, in the paper's cases only */
    SEARCHES
} search_kind;

extern const char *const search_names[SEARCHES];

/* Those that are run again with each later seed of training, ending in SEARCHES; and whether a
 * record has them all. */
extern const search_kind repeated_searches[];
bool protocol_has_repeated(const record *r);

/* A fresh score, which must have a sound episode. */
score protocol_score(test_system *s, const double *setting, int episodes, uint64_t seed);

/* Trains a policy and saves it; and loads one. Of `recorded`, only the choices may be read. */
void protocol_train(const task *t, long long steps, const char *path, training *out);
agent protocol_load(const char *path, task *recorded);

/* Reads the table that lies beside a record, building it first unless that stage is done. */
void protocol_prior(record *r, const char *stage, const char *ending, agent a, const task *t,
                    prior_size size, table *returns);

/* A plan that is judged at the milestones. It points into `constants`, the task and the table. */
void protocol_plan(search_plan *p, gpbo_constants *constants, const task *t, const table *returns,
                   search_kind kind);

/* Runs a search, and adds its "jump_start" and "steps" at each stage to a result. With `trials`, it
 * also adds each trial's return, where a crash counts as worse than any other. */
void protocol_search(const search_plan *p, test_system *s, search_seeds seeds, bool trials,
                     json_t *result);

/* The best value so far: its mean over some searches, and a standard error each way. */
typedef struct {
    double mean[TRIALS], low[TRIALS], high[TRIALS];
} search_curve;

/* Reads that from a record's first `searches` cases, and fills in a band and a line to plot. The
 * kind is at most SEARCH_WORLDS. */
void protocol_trace(const record *r, int searches, search_kind kind, search_curve *curve,
                    plot_series *band, plot_series *line);

/* Ends the heading of a table in Markdown, which has this many columns after the first. */
void protocol_print_rule(int columns);

/* A page is drawn on the stream that the first gives, and saved by the second. */
FILE *protocol_begin_page(file_draft *draft);
void protocol_save_page(file_draft *draft, const char *path);

/* Opens a figure's section of a page, with room for about `columns` panels to a row. */
void protocol_begin_figure(FILE *out, int number, const char *title, const char *caption,
                           int columns);
void protocol_end_figure(FILE *out);

/* Exits if a measurement has no sound episode: no number could stand for it in a record. */
void protocol_require_sound(int episodes);

#endif
