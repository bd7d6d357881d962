/* What a policy is for: a robot or a game, and the parameters that vary. A policy's file records it as JSON,
 *
 *     {"env": "hopper", "latents": 2, "algo": "upn", "seed": 1,
 *      "params": [{"name": "friction", "low": 0.2, "high": 1.0}, ...]} */
#ifndef UPN_TASK_H
#define UPN_TASK_H

#include "common/cli.h"
#include "upn/court.h"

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

    const game_terms *game; /* NULL for a robot, */
    envs_config config;     /* which this describes */
    int decimals;           /* that a return is worth printing to */

    /* The parameters, in physical units. */
    const char *names[ENVS_MAX_PARAMS];
    double low[ENVS_MAX_PARAMS], high[ENVS_MAX_PARAMS];
} task;

/* A task as the flags describe it: start from the default, parse, then complete it. */
task task_default(void);
cli_arg task_env_flag(task *t);
cli_arg task_latents_flag(task *t);
void task_complete(task *t);

json_t *task_to_json(const task *t);

/* What a policy's file holds: one of these is NULL. */
typedef struct {
    upn_policy *policy; /* for a robot */
    upn_ranker *ranker; /* for a game */
} agent;

/* Loads a policy and its task, or exits. */
agent task_load(const char *path, task *t);
void agent_destroy(agent a);

/* Exits unless the policy has a theta to tune. */
void task_require_theta(const task *t, const char *path);

/* A setting of the parameters, in physical units: as theta, as JSON, and as text on stdout. */
void task_to_unit(const task *t, const double *setting, double *theta);
json_t *task_setting_json(const task *t, const double *setting);
void task_print_setting(const task *t, const double *setting);

#endif
