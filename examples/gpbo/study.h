/* A study: everything about one search, as it is kept in one file. docs/gpbo.md has the format. */
#ifndef GPBO_STUDY_H
#define GPBO_STUDY_H

#include <stddef.h>
#include <stdint.h>

#include "gp_bo.h"

#include "common/fault.h"
#include "common/table.h"

#define STUDY_SIGNATURE "gpbo-study "
#define STUDY_MAX_BYTES ((size_t)256 << 20)
#define STUDY_MAX_DIMS TABLE_MAX_PARAMS

typedef enum {
    TRIAL_VALUE,
    TRIAL_CRASHED,
    TRIAL_VOID
} trial_outcome;

extern const char *const outcome_names[];

/* "highest" and "lowest", ended by NULL, and the goal at each index. */
extern const char *const goal_names[];
table_goal goal_of(int index);

/* A setting that `ask` gave out. */
typedef struct {
    bool exists;
    int number;  /* of its trial, from 1 */
    bool shared; /* it was given out beside others, so several systems are at work */
    double params[STUDY_MAX_DIMS];
} proposal;

/* Trials are kept in the order told, which need not be that of their numbers. */
typedef struct {
    int number;
    double params[STUDY_MAX_DIMS]; /* what really ran */
    trial_outcome outcome;
    double value, sd;
    bool has_sd;
    proposal asked; /* the pending trial that it closed, for `undo` to bring back */
    bool joined;    /* it came from the same file as the trial before it */
} trial;

/* The parameters are sorted by name, so that the order of a table's columns cannot change the
 * search. Every array follows that order; `shown` lists the indices in the user's own. */
typedef struct {
    int dims;
    const char *names[STUDY_MAX_DIMS];
    double low[STUDY_MAX_DIMS], high[STUDY_MAX_DIMS];
    int kinds[STUDY_MAX_DIMS]; /* as in gpbo_config */
    int shown[STUDY_MAX_DIMS];

    gpbo_method method;
    bool minimize;
    bool goal_confirmed; /* by `gpbo goal`, so that values of the other sign raise no doubt */
    bool steady;         /* look for no trend */
    uint64_t seed;
    double max_step;
    table prior, candidates;  /* with no rows if there is none. A table's ranges are not kept */
    gpbo_constants constants; /* what `worlds` learned from the prior; all zero until then */
    double *smoothing;        /* and from a large one, [rows x worlds]; or NULL */

    int count;
    trial *trials;
    int pending_count;
    proposal pending[GPBO_MAX_RUNNING]; /* in order of number */
} study;

/* The number for a new trial, which follows all those told or pending. */
int study_next_number(const study *s);

/* The trial told under that number, or NULL. */
trial *study_find(const study *s, int number);

/* Records a trial. It closes any pending one in `t->asked`, and takes its number. */
bool study_add(study *s, const trial *t, fault *why);

/* Makes a trial pending. */
bool study_add_pending(study *s, const proposal *p, fault *why);

/* Withdraws a pending trial whose number is above `after`, and returns it. Shared ones stay, since
 * other systems are running them. */
proposal study_withdraw(study *s, int after);

/* How far apart two values of parameter `d` are, as a share of its range. */
double study_apart(const study *s, int d, double a, double b);

/* The pending trial that is clearly the nearest to a setting, and within `reach` of each range; or
 * NULL. */
const proposal *study_match(const study *s, const double *params, double reach);

void study_free(study *s);

/* To and from the bytes of a file. The caller frees `bytes`. A failed parse leaves nothing to free. */
bool study_encode(const study *s, char **bytes, size_t *size, fault *why);
bool study_parse(const char *bytes, size_t size, study *out, fault *why);

/* Writes the first line, which holds the checksum of the rest, over the start of a file's bytes. */
#define STUDY_SEAL_SIZE (sizeof STUDY_SIGNATURE "1 0123456789abcdef\n" - 1)
void study_seal(char *bytes, size_t size, int version);

#endif
