/* Actions that go past -1 and 1. rsl_rl's policies give such, and a simulator here takes none. */
#ifndef PIPELINE_WIDEN_H
#define PIPELINE_WIDEN_H

#include "pipeline/task.h"

/* Rewrites a complete task in which actions run from -limit to limit, as the same task in which they
 * run from -1 to 1. Its action scale grows by the limit, and so does each action in an expression. */
bool widen_actions(task *t, double limit, fault *why);

#endif
