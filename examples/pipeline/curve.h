/* The course of training as CSV, with a row for each iteration. docs/play.md gives the columns.
 *
 * A row is added in one write, so the file can be read at any time. No row depends on where a run
 * was interrupted, and keeping the curve changes nothing that is learned. */
#ifndef PIPELINE_CURVE_H
#define PIPELINE_CURVE_H

#include <stdio.h>

#include "pipeline/task.h"

typedef struct curve_tap curve_tap;

/* Set the first two, and zero the rest. With no path, each call does nothing. */
typedef struct {
    const char *path;
    const host *host;

    FILE *file; /* only the leader's is open */

    json_t *terms;      /* a robot's, as keys */
    simprior_env inner; /* its own environment and callbacks, */
    upn_ppo_config callbacks;
    curve_tap *taps; /* and the instances that are open */
} curve_log;

/* Puts a tap on each instance that a trainer will open, to add up the reward's terms. Call it last,
 * once the config has all of its callbacks. The simulator must outlast the log. */
bool curve_tap_robot(curve_log *log, const envs_config *task_config, envs_task *simulator,
                     simprior_env *env, upn_ppo_config *config, fault *why);

/* Starts the file, for a trainer that has done so many steps, or updates of a game. The rows up to
 * there are kept, and any later ones dropped, since they will come again. It fails if the file
 * would stand in the way of the policy or its checkpoint. */
bool curve_begin(curve_log *log, int64_t done, const char *policy_path, fault *why);

/* After each iteration, on every rank. A full disk stops the curve, but not the training. */
void curve_add_ppo(curve_log *log, const upn_ppo *ppo);
void curve_add_dqn(curve_log *log, upn_dqn *dqn, bool is_last);

/* After the trainer has been destroyed. */
void curve_end(curve_log *log);

/* Reads the first two columns of a finished curve, thinned to UPN_CURVE_POINTS. It fails unless the
 * curve ends at this very policy. */
bool curve_read(const char *path, agent a, double *at, double *values, int *count, fault *why);

#endif
