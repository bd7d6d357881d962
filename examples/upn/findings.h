/* What a task's fit found, for `fit` and `info` to print. */
#ifndef UPN_FINDINGS_H
#define UPN_FINDINGS_H

#include "pipeline/task.h"

/* In plain words, on stdout. */
void findings_print(const task *t);

json_t *findings_json(const task *t);

#endif
