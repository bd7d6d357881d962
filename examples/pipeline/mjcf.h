/* A fitted task's best world as one file of MJCF, for plain MuJoCo. */
#ifndef PIPELINE_MJCF_H
#define PIPELINE_MJCF_H

#include "pipeline/task.h"

/* Saves it at `path`, and appends to the array `lost` a phrase for each thing in that world which
 * the file lacks. It replaces only an earlier export that is unedited, and is not the task's model. */
bool mjcf_save(const task *t, const char *path, json_t *lost, fault *why);

/* ---- mjcf_edit.c ---- */

/* One episode's physics, to be written over the model's own. */
typedef struct {
    const struct mjModel_ *own, *changed;
    const void *instance;
    const char *asset_folder; /* the model's, from the new file's: "" or "../robot/" */
    bool holds_lag, holds_delay;
} mjcf_world;

/* Which of the last two this MuJoCo can say of a simulator's actuators. */
void mjcf_choose(mjcf_world *world, const envs_config *config);

/* Copies the model's text, as MuJoCo wrote it, with the world's numbers in it. */
void mjcf_edit(FILE *out, const char *text, const mjcf_world *world);

/* Appends to `lost` whatever a model that was loaded from that has otherwise than the world. */
void mjcf_compare(const struct mjModel_ *loaded, const mjcf_world *world, json_t *lost);

#endif
