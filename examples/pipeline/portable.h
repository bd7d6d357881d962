/* A policy with all that a robot needs to run it, which each kind of export writes out. */
#ifndef PIPELINE_PORTABLE_H
#define PIPELINE_PORTABLE_H

#include "pipeline/observation.h"
#include "pipeline/task.h"

typedef struct {
    const task *task;
    upn_policy_info net;
    observation *seen;
    json_t *interface; /* as model_interface gives it */
    double period;     /* or 0, if the task is not known */
    float absurd;      /* standard deviations, past which an input is bad */
} portable;

/* It points into the task and the policy. A user's model is not needed, since the policy has
 * recorded its inputs and outputs. Close it even after a failure. */
bool portable_open(const task *t, const upn_policy *policy, portable *out, fault *why);
void portable_close(portable *p);

/* Each is a list of {"name": .., "low": .., "high": ..}. After a fit, each parameter also has the
 * value that the fit chose, as "fitted". */
json_t *portable_params_json(const portable *p);
json_t *portable_controls_json(const portable *p);

/* A limit as a float, rounded towards the other so that it is never passed. */
float portable_limit(double limit, double other);

/* A copy of a policy that lay at `from`, which finds its model from `to`. NULL on failure. */
upn_policy *portable_move(const upn_policy *policy, const char *from, const char *to, fault *why);

#endif
