/* One fixed world with a counter on it. Every method meets the real world through one of these,
 * so all are charged alike: a step is a step, whether it tests a setting or trains a net. */
#ifndef PAPER_METER_H
#define PAPER_METER_H

#include "envs.h"

typedef struct {
    simprior_env simulator;
    double world[ENVS_MAX_PARAMS]; /* the physics of every episode, whatever `reset` is given */
    int64_t steps;                 /* taken so far, by all instances */
} meter;

/* The meter as an environment. It must outlive the instances. */
simprior_env meter_env(meter *m);

#endif
