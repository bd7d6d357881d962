#include "paper/meter.h"

#include <stdlib.h>

typedef struct {
    meter *meter;
    void *robot;
} metered;

static void *open_metered(void *user)
{
    meter *m = user;
    metered *instance = malloc(sizeof *instance);
    if (!instance)
        return NULL;
    *instance = (metered){m, m->simulator.open(m->simulator.user)};
    if (instance->robot)
        return instance;
    free(instance);
    return NULL;
}

static void close_metered(void *handle)
{
    metered *instance = handle;
    instance->meter->simulator.close(instance->robot);
    free(instance);
}

static void reset_metered(void *handle, const double *theta, uint64_t seed, float *obs)
{
    metered *instance = handle;
    instance->meter->simulator.reset(instance->robot, instance->meter->world, seed, obs);
    (void)theta;
}

static simprior_outcome step_metered(void *handle, const float *action, float *obs, float *reward)
{
    metered *instance = handle;
    __atomic_fetch_add(&instance->meter->steps, 1, __ATOMIC_RELAXED);
    return instance->meter->simulator.step(instance->robot, action, obs, reward);
}

simprior_env meter_env(meter *m)
{
    simprior_env env = m->simulator;
    env.user = m;
    env.open = open_metered;
    env.close = close_metered;
    env.reset = reset_metered;
    env.step = step_metered;
    return env;
}
