/* A universal ranker for Bowling: learn to pick the red ball from a picture and the physics.

       cc -O2 -I. examples/bowling.c -lchipmunk -lm -pthread -o bowling && ./bowling

   It takes about a minute, which is a tenth of the default training. */
#define ENVS_IMPLEMENTATION
#define ENVS_NO_MUJOCO
#define UPN_IMPLEMENTATION
#include "envs.h"
#include "upn.h"

#include <stdio.h>
#include <stdlib.h>

#define CHECK(call, why) ((call) ? (fprintf(stderr, "%s\n", (why).message), exit(1)) : (void)0)

enum {
    TASKS = 20,
    ATTEMPTS = 100
};

/* Tries each task's best actions in turn, in a world. The sooner one works, the nearer this is to 1. */
static double auccess(upn_scorer *scorer, const simprior_bandit *tasks, const double *told,
                      const double *world)
{
    static upn_choice best[TASKS * ATTEMPTS];
    double sum = 0;
    upn_rank(scorer, told, 0, ATTEMPTS, best);
    for (int task = 0; task < TASKS; task++) {
        int actions[ATTEMPTS];
        for (int i = 0; i < ATTEMPTS; i++)
            actions[i] = best[task * ATTEMPTS + i].action;
        sum += envs_auccess(envs_play(tasks, task, actions, ATTEMPTS, ATTEMPTS, world), ATTEMPTS);
    }
    return sum / TASKS;
}

int main(void)
{
    envs_game_config rules = envs_game_default_config("bowling");
    envs_game *game;
    envs_error envs_why;
    CHECK(envs_game_create(&rules, &game, &envs_why), envs_why);
    simprior_bandit training = envs_bandit(game, ENVS_TRAINING),
                    unseen = envs_bandit(game, ENVS_VALIDATION);

    // Simulate random actions under random physics, and learn which of them solve their task.
    upn_dqn_config config = upn_dqn_default_config();
    config.attempts /= 10;
    config.updates /= 10;
    upn_ranker *ranker;
    upn_error why;
    CHECK(upn_train_ranker(&config, &training, &ranker, &why), why);

    // On tasks that it has never seen, what it is told of the physics matters.
    upn_scorer *scorer;
    CHECK(upn_scorer_create(ranker, &unseen, &config.workers, &scorer, &why), why);
    const double dull[2] = {0.5, 0.05}, lively[2] = {0.5, 0.45}; // friction and restitution
    printf("AUCCESS        told dull   told lively\n");
    printf("dull balls   %11.2f %13.2f\n", auccess(scorer, &unseen, dull, dull),
           auccess(scorer, &unseen, lively, dull));
    printf("lively balls %11.2f %13.2f\n", auccess(scorer, &unseen, dull, lively),
           auccess(scorer, &unseen, lively, lively));

    upn_scorer_destroy(scorer);
    upn_ranker_destroy(ranker);
    envs_game_destroy(game);
    return 0;
}
