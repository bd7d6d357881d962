/* Making a policy of a net that was trained elsewhere, with a task that says what its numbers are.
 * Each function returns a policy for upn_policy_destroy, or NULL on failure. */
#ifndef PIPELINE_IMPORT_H
#define PIPELINE_IMPORT_H

#include "pipeline/network.h"
#include "pipeline/task.h"

/* What a task does not say. Zero it for the usual. */
typedef struct {
    /* The net gives controls in their own units; or actions, which its trainer clipped at this. With
     * neither, the import fails unless the net or the task leaves no doubt. */
    bool gives_controls;
    double action_limit;

    /* Theta is the net's last inputs, unless this many follow it. It is in physical units, unless
     * the net sees each range as running between these two. */
    int after_theta;
    double theta_low, theta_high;
} import_options;

/* The policy records the task, for a file at `path`. The task and the net are changed to suit. */
upn_policy *import_network(network *net, task *t, const import_options *options, const char *path,
                           fault *why);

/* The same for what is a policy already, such as one that was trained from C. */
upn_policy *import_policy(agent old, task *t, const char *path, fault *why);

/* For a net whose numbers mean what a policy's do. */
upn_policy *import_as_it_is(const network *net, int theta_dim, int64_t steps, const char *record,
                            fault *why);

#endif
