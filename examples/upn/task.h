/* What a policy is for: a robot and the parameters that vary. A policy's file records it as JSON,
 *
 *     {"env": "hopper", "latents": 2, "algo": "upn", "seed": 1,
 *      "params": [{"name": "friction", "low": 0.2, "high": 1.0}, ...]} */
#ifndef UPN_TASK_H
#define UPN_TASK_H

#include "common/cli.h"
#include "envs.h"
#include "upn.h"

typedef enum {
    ALGO_UPN,
    ALGO_DR
} algorithm;
extern const char *const algorithm_names[];

typedef struct {
    const char *env;
    int latents;
    int algo; /* an algorithm */
    uint64_t seed;

    /* The robot, and its parameters in physical units. */
    envs_config config;
    const char *names[ENVS_MAX_PARAMS];
    double low[ENVS_MAX_PARAMS], high[ENVS_MAX_PARAMS];
} task;

/* A task as the flags describe it: start from the default, parse, then complete it. */
task task_default(void);
cli_arg task_env_flag(task *t);
cli_arg task_latents_flag(task *t);
void task_complete(task *t);

json_t *task_to_json(const task *t);

/* Loads a policy and its task, or exits. */
upn_policy *task_load(const char *path, task *t);

/* Exits unless the policy has a theta to tune. */
void task_require_theta(const task *t, const char *path);

/* A setting of the parameters, in physical units: as theta, as JSON, and as text on stdout. */
void task_to_unit(const task *t, const double *setting, double *theta);
json_t *task_setting_json(const task *t, const double *setting);
void task_print_setting(const task *t, const double *setting);

#endif
