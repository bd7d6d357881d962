/* The task of a policy that a program of one's own trained with upn.h, and that records none. */
#ifndef PIPELINE_FROM_C_H
#define PIPELINE_FROM_C_H

#include "pipeline/task.h"

/* Sets the task's `source` and `algo`. For a built-in robot that it knows again, it sets `env` and
 * `param_count`. For any other, it sets all that there is: theta's names and ranges. */
bool from_c_describe(const upn_policy *policy, task *t, fault *why);

/* The text that the program gave as `config.environment`, as JSON; or null, if it is not UTF-8. */
json_t *from_c_text(const upn_policy *policy);

#endif
