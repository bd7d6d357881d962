/* Stand-in real worlds that no kind of parameter can express, so that a fit cannot match them. */
#ifndef PIPELINE_GAPS_H
#define PIPELINE_GAPS_H

#include <stdbool.h>

#include "envs.h"

typedef struct {
    const char *name, *effect; /* the effect is in a few words */
    const char *needs;         /* what a model must have, for the effect to change anything */
    bool (*suits)(const struct mjModel_ *model);
    envs_callbacks callbacks;
} gap;

/* Results are reported on the first GAPS_REPORTED. The others are for tuning a method. */
#define GAPS 10
#define GAPS_REPORTED 4

/* By its index, or by its name. NULL if there is none. */
const gap *gap_at(int index);
const gap *gap_find(const char *name);

#endif
