/* A task on a user's own MuJoCo model. The flags become a description in JSON, which the policy's
 * file keeps, and the description becomes a config. docs/own-robot.md gives its fields. */
#ifndef PIPELINE_MODEL_H
#define PIPELINE_MODEL_H

#include <jansson.h>

#include "common/host.h"
#include "envs.h"
#include "pipeline/change.h"

#define MODEL_FORMAT 3 /* of a description; one that does not say is of format 1 */

/* A config points into its description, and into strings that are added to the array `kept`. A
 * function that returns a pointer fails with NULL. */

/* Adds to a description what the model makes of it: the inputs, the outputs and a fingerprint. */
bool model_compile(json_t *description, envs_config *config, json_t *kept, fault *why);

int model_format(const json_t *description);

/* A description with no model and no rule, and the usual value of all else. */
json_t *model_default(void);

/* Puts the fields of `changes` over a description's. Those that hold names change name by name. */
void model_amend(json_t *description, json_t *changes);

/* A copy of a compiled description, of today's format but with the meaning that it had, for
 * model_compile to compile again on the model at `path`. */
json_t *model_reopen(const json_t *description, const char *path);

/* A range, [low, high], or a value, alone or as [value]. A last element may be "times" or "plus". */
change_range model_range(const json_t *value);

/* The model alone, with no task: the config for that, and its simulator. */
envs_config model_bare(const char *path);
envs_task *model_open(const char *path, fault *why);

/* The middle of model_compile, which returns the additions but for the fingerprint. A description
 * that has been compiled before keeps its control ranges and the meaning of its readings. */
json_t *model_configure(const json_t *description, const envs_task *bare, const char *path,
                        envs_config *config, json_t *kept, fault *why);

/* For any robot: {"inputs": ["name", ...], "outputs": [{"name": .., "low": .., "high": ..}, ...],
 * "quaternions": [{"index": .., "reference": [w, x, y, z]}, ...], "program": observation_record}.
 * Format 1 lacks the last two, and format 2 may lack the last. */
json_t *model_interface(envs_task *simulator, const envs_config *config);

/* Whether the inputs, or the outputs' ranges, that model_configure has found are the description's. */
bool model_inputs_fit(const json_t *description, const json_t *found);
bool model_ranges_fit(const json_t *description, const json_t *found);

/* ---- model_place.c ---- */

/* Whether a policy that sees the joints must see the first one's x and y. */
bool model_place_matters(const envs_config *config, const envs_task *bare);

/* ---- model_older.c ---- */

/* A compiled description as format 1 or 2 would have had it, which is added to `kept`. */
json_t *model_as_format(int format, const json_t *description, envs_config *config, json_t *kept,
                        fault *why);

/* ---- model_find.c ---- */

/* Notes where the model lies from a policy, so that the two can move together. */
void model_remember_place(json_t *description, const char *policy);

/* The same for a description that was in the file `from`, unless its model is lost. */
void model_move(json_t *description, const char *from, const char *to);

/* Finds a policy's model again and makes its config, or says why not. It refuses a model that has
 * changed, unless that is `other`: a file that the user has named in its place. */
bool model_find(const json_t *description, const char *policy, const char *other,
                envs_config *config, json_t *kept, const host *h, fault *why);

/* For commands that do not need the model. */
void model_warn_if_changed(const json_t *description, const char *policy, const host *h);

/* The file's name, without its folder. */
const char *model_name(const json_t *description);

#endif
