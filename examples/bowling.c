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

/* Tries each task's actions in turn. The sooner one works, the nearer the result is to 1. */
static double auccess(const simprior_bandit *tasks, const upn_choice *ranking, const double *world)
{
    double sum = 0;
    for (int task = 0; task < TASKS; task++) {
        int actions[ATTEMPTS];
        for (int i = 0; i < ATTEMPTS; i++)
            actions[i] = ranking[task * ATTEMPTS + i].action;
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

    // The list of actions is in random order, so taking it as it comes is guessing.
    static upn_choice guesses[TASKS * ATTEMPTS], best[TASKS * ATTEMPTS];
    for (int i = 0; i < TASKS * ATTEMPTS; i++)
        guesses[i].action = i;

    // One ranker serves any physics, on tasks that it has never seen.
    upn_scorer *scorer;
    CHECK(upn_scorer_create(ranker, &unseen, &config.workers, &scorer, &why), why);
    printf("restitution   AUCCESS: guessing   ranked\n");
    for (int i = 0; i < 3; i++) {
        const double theta[2] = {0.5, 0.2 * i}; // friction and restitution
        upn_rank(scorer, theta, 0, ATTEMPTS, best);
        printf("%11.1f %19.2f %8.2f\n", theta[1], auccess(&unseen, guesses, theta),
               auccess(&unseen, best, theta));
    }

    upn_scorer_destroy(scorer);
    upn_ranker_destroy(ranker);
    envs_game_destroy(game);
    return 0;
}
