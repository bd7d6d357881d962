#include "upn/reality.h"

#include <stdlib.h>
#include <string.h>

const double paper_truth[5] = {0.417022, 0.720324, 0.000114, 0.302333, 0.146756};

cli_arg reality_truth_flag(reality_flags *flags)
{
    return (cli_arg){
        "--truth", "U,U,..",
        "the real physics, each from 0 to 1 in its range (a robot's default is the paper's)",
        .text = &flags->truth};
}

cli_arg reality_effect_flag(reality_flags *flags)
{
    return (cli_arg){"--real", "EFFECT",
                     "what simulation lacks: damped (default), weak, heavy, springy, sticky, none",
                     .text = &flags->effect};
}

static void describe_robot(reality *real)
{
    envs_error error;
    real->config = real->task->config;
    if (envs_apply_world(&real->config, real->effect, &error) != ENVS_OK)
        cli_misuse("--real: %s", error.message);
    real->description = envs_world_effect(real->effect);
    memcpy(real->truth, paper_truth, sizeof paper_truth);
}

static void describe_game(reality *real)
{
    bool damped = strcmp(real->effect, "damped") == 0;
    if (!damped && strcmp(real->effect, "none") != 0)
        cli_misuse("--real: a game's real world is damped or none, not \"%s\"", real->effect);
    real->damping = damped ? ENVS_REAL_DAMPING : 1;
    real->description = damped ? "balls lose a fifth of their speed each second" : NULL;
    memcpy(real->truth, real->task->game->truth, sizeof real->task->game->truth);
}

void reality_describe(reality *real, const task *t, const reality_flags *flags)
{
    *real = (reality){.task = t, .effect = flags->effect ? flags->effect : envs_world_name(0)};
    (t->game ? describe_game : describe_robot)(real);
    if (flags->truth) {
        int count = cli_reals("--truth", flags->truth, real->truth, ENVS_MAX_PARAMS);
        if (count != t->latents)
            cli_misuse("--truth needs %d values, one for each parameter, but has %d", t->latents,
                       count);
    }
    for (int i = 0; i < t->latents; i++) {
        if (real->truth[i] < 0 || real->truth[i] > 1)
            cli_misuse("--truth places %s within its range, so it must be from 0 to 1, not %g",
                       t->names[i], real->truth[i]);
        real->physical[i] =
            t->game ? real->truth[i] : envs_to_physical(&t->config.params[i], real->truth[i]);
    }
}

void reality_open(reality *real, agent a)
{
    const char *name = real->task->env;
    if (a.policy) {
        real->arena = arena_open(a.policy, &real->config);
        return;
    }
    real->trial_book = playbook_open(a.ranker, name, ENVS_VALIDATION);
    real->test_book = playbook_open(a.ranker, name, ENVS_TEST);
    real->trial_venue = venue_open(name, real->damping, ENVS_VALIDATION, real->truth);
    real->test_venue = venue_open(name, real->damping, ENVS_TEST, real->truth);
}

void reality_close(reality *real)
{
    if (!real->task->game) {
        arena_close(&real->arena);
        return;
    }
    playbook_close(real->trial_book);
    playbook_close(real->test_book);
    venue_close(&real->trial_venue);
    venue_close(&real->test_venue);
}

double reality_trial(const reality *real, const double *setting, uint64_t seed)
{
    if (real->task->game)
        return venue_play(&real->trial_venue, playbook_ranking(real->trial_book, setting),
                          real->task->game->trial_attempts)
            .mean;
    double theta[ENVS_MAX_PARAMS];
    task_to_unit(real->task, setting, theta);
    upn_episode episode = {theta, real->truth, arena_seed(seed, FOR_TRIAL_START, 0)};
    upn_result result;
    upn_evaluate(real->arena.evaluator, &episode, 1, &result);
    return result.total_reward;
}

score reality_score(const reality *real, const double *setting, int episodes, uint64_t seed)
{
    if (real->task->game)
        return venue_play(&real->test_venue, playbook_ranking(real->test_book, setting),
                          COURT_ATTEMPTS);
    double theta[ENVS_MAX_PARAMS];
    task_to_unit(real->task, setting, theta);
    return arena_score(&real->arena, theta, real->truth, episodes, seed);
}

const char *reality_jump_start(const task *t)
{
    return t->game ? "AUCCESS on the test tasks" : "mean return of 100 fresh episodes";
}

static void sketch(void *robot, envs_capsule *solid, int count, animation_capsule *flat)
{
    envs_capsules(robot, solid, count);
    for (int i = 0; i < count; i++)
        flat[i] = (animation_capsule){solid[i].from[0], solid[i].from[2], solid[i].to[0],
                                      solid[i].to[2], solid[i].radius};
}

animation_clip reality_film(const reality *real, const double *setting, uint64_t seed,
                            double *total_reward)
{
    const simprior_env *env = &real->arena.env;
    void *robot = env->open(env->user);
    if (!robot)
        cli_fail("out of memory");
    double theta[ENVS_MAX_PARAMS];
    float obs[UPN_MAX_WIDTH], action[UPN_MAX_WIDTH], reward;
    task_to_unit(real->task, setting, theta);
    env->reset(robot, real->truth, arena_seed(seed, FOR_FRESH_STARTS, 0), obs);

    int count = envs_capsules(robot, NULL, 0), steps = 0;
    envs_capsule *solid = cli_alloc((size_t)count, sizeof *solid);
    animation_capsule *shapes = cli_alloc((size_t)env->max_steps * count, sizeof *shapes);
    simprior_outcome outcome = SIMPRIOR_RUNNING;
    for (*total_reward = 0; steps < env->max_steps && outcome == SIMPRIOR_RUNNING; steps++) {
        sketch(robot, solid, count, shapes + steps * count);
        upn_act(real->arena.policy, obs, theta, action);
        outcome = env->step(robot, action, obs, &reward);
        *total_reward += reward;
    }
    free(solid);
    env->close(robot);
    return (animation_clip){.frames = steps,
                            .capsules = count,
                            .shapes = shapes,
                            .frame_seconds = envs_step_seconds(real->arena.simulator),
                            .fell = outcome != SIMPRIOR_RUNNING};
}

int reality_film_attempt(const reality *real, const double *setting, envs_film *film)
{
    const upn_choice *ranking = playbook_ranking(real->test_book, setting);
    envs_record(&real->test_venue.bandit, 0, ranking[0].action, real->truth, ENVS_MAX_FRAMES, film);
    return venue_solve(&real->test_venue, 0, ranking, COURT_ATTEMPTS);
}
