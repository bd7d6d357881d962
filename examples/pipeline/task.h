/* What a policy is for: a robot or a game, and the parameters that vary. A policy's file records
 * it as JSON,
 *
 *     {"env": "hopper", "latents": 2, "algo": "upn", "seed": 1,
 *      "params": [{"name": "friction", "low": 0.2, "high": 1.0}, ...]}
 *
 * with "latent_size", "speed_limit", "history", "model", "trainer", "from" and "fit" where they
 * apply. */
#ifndef PIPELINE_TASK_H
#define PIPELINE_TASK_H

#include <limits.h>

#include "pipeline/agent.h"
#include "pipeline/algorithm.h"
#include "pipeline/fitted.h"
#include "pipeline/game.h"
#include "pipeline/mirror.h"
#include "pipeline/model.h"
#include "pipeline/ranges.h"
#include "pipeline/trainer.h"

#define TASK_USUAL_PARAMS INT_MIN
#define JUMP_START_EPISODES 100

/* How a policy's task is known. One that a program of one's own has trained records none. */
typedef enum {
    TASK_RECORDED,
    TASK_RECOGNISED, /* as a built-in robot */
    TASK_UNKNOWN     /* but for theta's ranges, so it cannot be simulated */
} task_source;

typedef struct {
    /* What the caller chooses. */
    const char *env;    /* a built-in robot or game; it becomes "model" for a user's own, */
    json_t *model;      /* which this describes */
    int param_count;    /* which set of a built-in robot's parameters: the record's "latents" */
    double speed_limit; /* or 0 */
    int history;        /* a built-in robot's; a model's is in its description */
    algorithm algo;
    json_t *trainer; /* the settings of PPO that are not left to the defaults; see trainer.h */
    agent from;      /* a policy to train on from, which the caller keeps; or all zero */
    json_t *fit;     /* the record of a fit, whose worlds replace the ranges'; or NULL */
    uint64_t seed;
    const char *curve; /* where training writes its curve, or NULL; no record keeps this */

    /* What follows from that. */
    task_source source;
    const game_terms *game; /* one of these two is NULL */
    const envs_robot_info *robot;
    const char *from_hash; /* of the policy that it was trained on from, or NULL */
    envs_config config;    /* a robot's */
    mirror mirror;         /* if its trainer asks for one; only task_complete finds it */
    fitted *fitted;        /* what `fit` says, or NULL. The config has its worlds */
    ranges physics;        /* that vary between worlds */
    ranges knobs; /* that the policy is told, and a search sets: those, or a learned latent */

    /* How its results are put in words. */
    int decimals;        /* that a return is worth printing to */
    char jump_start[64]; /* "mean return of 100 fresh episodes" */

    json_t *kept; /* all that it points into. Copies share this, so free only one */
} task;

/* Start from the default, make the choices, and complete it. It takes over `model`. */
task task_default(void);
bool task_complete(task *t, fault *why);
void task_free(task *t);

/* A copy that is freed by itself, and that may be given a fit of its own. */
task task_copy(const task *t);

/* Puts the task in the worlds of a fit's record, in place of any that it had. */
bool task_enter_fit(task *t, json_t *record, fault *why);

/* What to tell the policy for want of a search: what its fit chose, or the middle of each range. */
void task_usual_setting(const task *t, double *setting);

/* Makes the choices those of a task that has been loaded, so that training can go on in it. */
void task_adopt(task *t, const task *loaded);

/* Changes a loaded task's description, as model_amend does, but not what its policy sees. */
bool task_amend(task *t, json_t *changes, fault *why);

/* A copy of some text that lasts as long as the task. */
char *task_keep(const task *t, const char *text);

bool task_has_latent(const task *t);
bool task_has_reward(const task *t); /* only `check` takes a model without one */

/* Fails unless the policy, which `path` names, has a theta to tune. */
bool task_check_theta(const task *t, const char *path, fault *why);

/* Fails if the file, which `path` names, is of a task that was fitted with no policy. */
bool task_check_trained(const task *t, const char *path, fault *why);

json_t *task_to_json(const task *t);

/* The text that a policy saved at `path` keeps. It lasts as long as the task. */
const char *task_record(const task *t, const char *path);

/* A record without the places of its files, since a run is the same run wherever it is moved. It
 * is empty if the text is no record. */
const char *task_identity(const task *t, const char *record);

/* All three load a policy and its task, which the caller frees even after a failure. task_load must
 * find a user's model as it was, unless `other_model` names one in its place. task_load_worlds is
 * the same, but also takes a fitted task that has no policy. task_read only warns if the model has
 * changed, and gives a task that cannot be simulated. */
bool task_load(const char *path, const char *other_model, const host *h, agent *a, task *t,
               fault *why);
bool task_load_worlds(const char *path, const char *other_model, const host *h, agent *a, task *t,
                      fault *why);
bool task_read(const char *path, const host *h, agent *a, task *t, fault *why);

/* As task_read, for a policy in memory. */
bool task_of(agent a, task *t, fault *why);

/* ---- task_attach.c ---- */

/* The same net with this task's record, as it would be at `path`. If there is no policy, as when a
 * task was fitted, the net is a placeholder. The caller destroys the result. */
bool task_attach(const task *t, agent a, const char *path, agent *out, fault *why);

#endif
