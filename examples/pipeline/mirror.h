/* The symmetry between a robot's left and right, which lets one sample teach both sides. A task
 * declares it with the signs that the mirror gives its commands and clocks,
 *
 *     {"stick": [1, -1, -1], "clock": [-1]}
 *
 * and the rest is worked out: the joints from the model's geometry, and then the actions and inputs
 * by playing the task beside its mirror image. */
#ifndef PIPELINE_MIRROR_H
#define PIPELINE_MIRROR_H

#include <jansson.h>

#include "pipeline/simulator.h"

typedef struct {
    bool is_used, knows_critic;
    upn_twin obs[UPN_MAX_WIDTH], action[UPN_MAX_WIDTH], critic[UPN_MAX_WIDTH];
} mirror;

/* Fails, naming the joint, action, input or reward, if the task is not nearly symmetric. Signs that
 * are NULL or false ask for no mirror. */
bool mirror_find(const envs_config *config, const json_t *signs, mirror *out, fault *why);

/* What a trainer's config takes. It points into the mirror. */
upn_mirror mirror_for_trainer(const mirror *m);

/* ---- mirror_joints.c ---- */

/* Writes reflection[nv, nv], which turns the joints' speeds, or their offsets from the reference pose,
 * into those of the image in a mirror across this axis of the world. */
bool mirror_joints(const envs_task *simulator, int axis, double *reflection, fault *why);

#endif
