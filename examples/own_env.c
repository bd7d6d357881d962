/* A universal policy for an environment written right here, with no physics engine.

       cc -O2 -I. examples/own_env.c -lm -pthread -o own_env && ./own_env

   A puck must be shoved so that it slides to a stop on a mark. The right shove depends on the
   puck's mass and the floor's friction, and nothing that the policy sees beforehand gives them
   away. Told both, one network serves every floor; without them it can only hedge. */
#define UPN_IMPLEMENTATION
#include "upn.h"

#include <stdio.h>
#include <stdlib.h>

typedef struct {
    double mass, friction, mark; /* kg, a ratio, metres */
} puck;

static void *open_puck(void *user)
{
    (void)user;
    return malloc(sizeof(puck));
}

/* theta runs from 0 to 1, and the environment says what that means. */
static void reset(void *instance, const double *theta, uint64_t seed, float *obs)
{
    puck *p = instance;
    upn_rng rng = upn_rng_stream(seed, 0, 0);
    p->mass = 1 + theta[0];
    p->friction = 0.1 + 0.3 * theta[1];
    p->mark = 1 + upn_rng_uniform(&rng);
    obs[0] = (float)p->mark;
}

/* The action is an impulse of 0 to 8 N s, and the reward is minus the miss. */
static simprior_outcome step(void *instance, const float *action, float *obs, float *reward)
{
    const puck *p = instance;
    double speed = 4 * (action[0] + 1) / p->mass;
    obs[0] = (float)(p->mark - speed * speed / (2 * p->friction * 9.81));
    *reward = -fabsf(obs[0]);
    return SIMPRIOR_TERMINATED;
}

static const simprior_env env = {
    .obs_dim = 1,
    .action_dim = 1,
    .theta_dim = 2,
    .max_steps = 1,
    .open = open_puck,
    .close = free,
    .reset = reset,
    .step = step,
};

static upn_policy *train(int hide_theta)
{
    upn_ppo_config config = upn_ppo_default_config();
    config.steps = 200000;
    config.initial_log_std = -1.5;
    config.hide_theta = hide_theta;

    upn_policy *policy;
    upn_error error;
    if (upn_train(&config, &env, &policy, &error) != UPN_OK) {
        fprintf(stderr, "%s\n", error.message);
        exit(1);
    }
    return policy;
}

/* The mean miss in centimetres, over 100 marks. */
static double miss(const upn_policy *policy, const double *theta)
{
    double total = 0;
    for (uint64_t seed = 0; seed < 100; seed++) {
        puck p;
        float obs, action = 0, reward;
        reset(&p, theta, seed, &obs);
        upn_act(policy, &obs, theta, &action);
        step(&p, &action, &obs, &reward);
        total -= reward;
    }
    return total;
}

int main(void)
{
    upn_policy *universal = train(0), *randomised = train(1);
    const double floors[3][2] = {{0.1, 0.1}, {0.5, 0.5}, {0.9, 0.9}};
    const char *names[3] = {"light, slippery", "middling", "heavy, rough"};

    printf("mean miss, cm     told theta   domain randomisation\n");
    for (int i = 0; i < 3; i++)
        printf("%-16s %11.0f %22.0f\n", names[i], miss(universal, floors[i]),
               miss(randomised, floors[i]));

    upn_policy_destroy(universal);
    upn_policy_destroy(randomised);
    return 0;
}
