/* What a fit leaves in a task's record, under "fit". docs/fitted.md gives its fields.
 *
 *     {"format": 1, "logs": [{"name": .., "hash": .., "rows": .., "seconds": ..}, ..],
 *      "misfit": .., "explained": true, "widening": 1, "estimates": [{"name": .., ..}, ..],
 *      "worlds": [[..], ..], "setting": {"friction": .., ..}, "expected": ..} */
#ifndef PIPELINE_FITTED_H
#define PIPELINE_FITTED_H

#include "common/fault.h"
#include "pipeline/ranges.h"

#define FITTED_FORMAT 1

typedef struct {
    json_t *record;
    envs_fit_result result; /* as the fit gave it, but for its noise and its cost */

    bool has_setting;                /* false if the policy has no theta, or there is no policy */
    double setting[ENVS_MAX_PARAMS]; /* the one to use, */
    double expected;                 /* and about what it returns in the fitted worlds */

    bool is_untrained; /* a task was fitted, so the file's net is only a placeholder */
} fitted;

/* The record of a fit to these logs, with no setting yet. It takes over `logs`. */
json_t *fitted_describe(const envs_fit_result *result, json_t *logs);

/* Reads a record, which must be of these parameters and knobs. The result, or NULL, lasts as long
 * as the array `kept`. */
fitted *fitted_read(json_t *record, const ranges *physics, const ranges *knobs, json_t *kept,
                    fault *why);

/* Notes the setting to use, in the record too. */
void fitted_recommend(fitted *f, const ranges *knobs, const double *setting, double expected);

/* The setting to use. Failing that, the fitted values within the policy's ranges, or the middle of
 * a learned latent. */
void fitted_setting(const fitted *f, const ranges *knobs, bool is_latent, double *setting);

/* {"params": {..}, "predicted": ..}, as a search's best is printed; or NULL if it has no setting. */
json_t *fitted_best_json(const fitted *f, const ranges *knobs);

#endif
