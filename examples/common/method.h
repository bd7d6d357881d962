/* From a method and a prior table to the config of a search. */
#ifndef COMMON_METHOD_H
#define COMMON_METHOD_H

#include "gp_bo.h"
#include "ksprior.h"

#include "common/fault.h"
#include "common/table.h"

/* Indexed by gpbo_method and ended by NULL, so it serves as the choices of --method. */
extern const char *const method_names[];

/* `worlds` with a table, and `none` when `prior` is NULL. */
gpbo_method method_default(const table *prior);

/* What the KS filter of `paper` did. Under the other methods it is all zero. */
typedef struct {
    ksp_prior *filtered; /* each row's statistics and verdict */
    int kept, dropped;
    char note[160]; /* the same for the user, in a sentence */
} method_filter;

/* Sets the method of `config` and the prior that it takes. The table's parameters must be those of
 * the config, in order. `config` points into `prior` and `filter` until gpbo_create has copied it;
 * call method_release after that. When `paper` keeps no row, its search has no prior. */
bool method_configure(gpbo_config *config, gpbo_method method, const table *prior,
                      method_filter *filter, fault *why);

/* The prior of `paper` alone, at any threshold of the KS test. 0 keeps every row. */
bool method_filter_rows(gpbo_prior *out, const table *prior, double threshold,
                        method_filter *filter, fault *why);

/* Releases `filtered`, and leaves the counts and the note. */
void method_release(method_filter *filter);

#endif
