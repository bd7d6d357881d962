/* A robot's logs: the columns that its task calls for, reading a real trial's, and recording a
 * simulated one's. The caller frees a log with log_free, even after a failure. */
#ifndef PIPELINE_LOGS_H
#define PIPELINE_LOGS_H

#include "common/log.h"
#include "pipeline/system.h"

/* A log with its columns and no rows. The readings are the observation's inputs that a robot
 * measures, and the controls are those of envs_action_label, each in their own order. */
bool logs_describe(envs_task *simulator, trial_log *out, fault *why);

/* log_read, for those columns. */
bool logs_read(const char *path, envs_task *simulator, const cli_pairs *headings, const host *h,
               trial_log *out, fault *why);

/* Plays the episode that s->trial does, and logs what the policy was given and what it sent. A last
 * row has the final readings. The log's readings then get `noise` times a usual sensor's noise,
 * which the policy did not see. */
bool logs_record(test_system *s, const double *setting, uint64_t start, double noise,
                 trial_log *out, upn_result *result, fault *why);

/* The same for the first episode of s->score. */
bool logs_record_fresh(test_system *s, const double *setting, uint64_t seed, double noise,
                       trial_log *out, upn_result *result, fault *why);

#endif
