/* Fitting a task to a robot's logs. Afterwards its simulators play in the fitted worlds. */
#ifndef PIPELINE_FIT_H
#define PIPELINE_FIT_H

#include "pipeline/logs.h"
#include "pipeline/rehearsal.h"

#define FIT_FEWEST_ROWS 10

/* A log as the headers take it. */
envs_log fit_view(const trial_log *log);

/* Whether two logs have the same numbers; and whether a task's worlds were fitted to this one. */
bool fit_is_same_log(const trial_log *a, const trial_log *b);
bool fit_has_seen(const task *t, const trial_log *log);

/* Fits the task to the logs, which have these names. If it is fitted already, this goes on from
 * there, unless they contradict that. The caller also gets the header's own fit, to judge logs by and to destroy; the host must outlive that. */
bool fit_logs(task *t, const trial_log *logs, const char *const *names, int count, uint64_t seed,
              const host *h, envs_fit **fit, fault *why);

/* Rehearses a policy in its task's fitted worlds; and notes the winner as the setting to use. */
bool fit_rehearse(const task *t, agent a, rehearsal *r, const host *h, fault *why);
bool fit_recommend(const task *t, agent a, const rehearsal *r, const host *h, fault *why);

/* Both of those, with a rehearsal of its own. */
bool fit_choose_setting(const task *t, agent a, uint64_t seed, const host *h, fault *why);

#endif
