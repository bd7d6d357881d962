/* What paper 1 leaves open about its prior, and which reading of it suits a table best. The choice
 * is made in simulated worlds whose returns are in a table already, so it needs no simulator and
 * sees no world that a study reports. These functions exit on failure. */
#ifndef PAPER_READINGS_H
#define PAPER_READINGS_H

#include "common/method.h"
#include "paper/record.h"

typedef struct {
    double threshold;   /* of the KS filter. The paper gives 0.1, but only for Basketball */
    int keeps_constant; /* SciPy's p for a row of equal returns is NaN, which is below nothing */
    int adds_sd;        /* a row's noise is its sd, as in equation 2, and not its variance */
    double epsilon, trial_variance; /* as gap_variance and trial_variance in gpbo_prior */
} reading;

/* Algorithm 1, read that way. `out` points into the block that is returned, for the caller to free. */
double *reading_make_prior(reading how, const table *returns, gpbo_prior *out);

/* Searches in up to `count` worlds of `worlds` under each reading, and gives their regrets. The two
 * tables have the same settings. If they are one table, each world is left out of its own prior. */
json_t *readings_try(const table *returns, const table *worlds, int count);

/* The reading of least regret in a record's stage "readings". */
reading readings_best(const record *r);

/* The rows of a table in Markdown, with a column for each record. */
void readings_print(const record *const *records, int count);

#endif
