/* Training: PPO for a robot, and a ranker for a game. Each carries on from PATH.checkpoint if there
 * is one. Saving the agent at PATH, and then forgetting the checkpoint, is left to the caller. */
#ifndef PIPELINE_TRAIN_H
#define PIPELINE_TRAIN_H

#include "pipeline/checkpoint.h"
#include "pipeline/curve.h"

/* How a policy that trained in fitted worlds did in others of them, beside the one it began as. */
typedef struct {
    int worlds;           /* that judged it; 0 if the task is not fitted */
    bool has_rival;       /* false if it began as no policy, and then `before` is 0 */
    double before, after; /* mean returns, */
    double error;         /* and the standard error of their difference */
    double needed;        /* the lead past which the new one is kept */
    bool is_kept;         /* if not, the result is the policy that it began as */
} training_verdict;

typedef struct {
    char text[160];
} train_words;

/* In a game a step is an attempt, the return is the AUCCESS on the validation fold in simulation,
 * and the curve is of loss against updates. */
typedef struct {
    agent agent; /* the caller destroys it */
    upn_stats stats;
    double seconds; /* in this process */
    int64_t resumed_at;
    int points;
    double curve_steps[UPN_CURVE_POINTS], curve_returns[UPN_CURVE_POINTS];
    training_verdict verdict;

    /* If any steps were coarse: the model that they began on, and the one that was trusted to the
     * end. That is empty if none was. */
    train_words first_level, trusted_level;
} training;

bool train(const task *t, long long steps, const char *path, const host *h, training *out,
           fault *why);

/* Whether saving at `path` loses no policy, as there is none or it is this very one. Before
 * training only its record and steps can tell; afterwards its weights do. */
bool train_would_repeat(const task *t, long long steps, const char *path, const host *h);
bool train_has_repeated(agent a, const char *path);

/* ---- train_robot.c ---- */

/* A robot's usual config, and training with that or any other. */
upn_ppo_config train_robot_config(const task *t, long long steps, const host *h);
bool train_robot(const task *t, upn_ppo_config config, const char *path, const host *h,
                 training *out, fault *why);

/* Gives the trainer the simulator's help: the forfeit; for the critic, what a user's own task hides
 * from the policy; and unless the task is to be exact, its coarse models. */
void train_add_aids(const task *t, envs_task *simulator, upn_ppo_config *config);

/* How one of those models differs from the true one. */
train_words train_describe_level(const envs_task *simulator, int level);

/* The middle of that, for any environment. It leaves the agent alone, and gives the trainer, which
 * the caller destroys even after a failure. */
bool train_ppo(const upn_ppo_config *config, const simprior_env *env, const char *path,
               const host *h, curve_log *curve, upn_ppo **ppo, training *out, fault *why);

/* If PATH.checkpoint is of this task as an earlier format understood it, makes that the task. */
void train_follow_checkpoint(task *t, long long steps, const char *path, const host *h);

/* ---- train_fitted.c ---- */

#define TRAIN_FITTED_STEPS 1000000 /* the usual number, from a policy that has been fitted */

/* train_robot, for a task that has a fit. */
bool train_fitted(const task *t, upn_ppo_config config, const char *path, const host *h,
                  training *out, fault *why);

/* ---- train_game.c ---- */

upn_dqn_config train_game_config(const task *t, long long attempts, const host *h);
bool train_game(const task *t, long long attempts, const char *path, const host *h, training *out,
                fault *why);

#endif
