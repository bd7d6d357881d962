/* upn check: the task as understood, what training will cost, and what is wrong with it. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "pipeline/audit.h"
#include "pipeline/logs.h"
#include "pipeline/probe.h"
#include "upn/commands.h"

#define TIMING_SECONDS 0.1
#define COARSE_SHARE 0.9 /* of the steps, if the coarse model stays trusted */

/* Steps a second, from a short run of the trainer itself, in iterations that a slow model can end. */
static double measure_rate(upn_ppo_config config, simprior_env env, int level)
{
    config.steps = 1000000000;
    config.coarse_levels = level;
    double rate = 0;
    for (config.horizon = 2; config.horizon <= 128; config.horizon *= 8) {
        upn_ppo *ppo;
        upn_error error;
        if (upn_ppo_create(&config, &env, &ppo, &error) != UPN_OK)
            cli_fail("%s", error.message);
        double started = progress_clock(), seconds;
        do {
            upn_ppo_iterate(ppo);
            seconds = progress_clock() - started;
        } while (host_any(&program, config.horizon == 128 && seconds < TIMING_SECONDS));
        rate = (double)upn_ppo_stats(ppo).steps / seconds;
        upn_ppo_destroy(ppo);
        if (host_any(&program, seconds > TIMING_SECONDS / 2))
            break;
    }
    return rate;
}

/* The coarse level that training would start on, or 0. */
static int first_level(const upn_ppo_config *config, simprior_env env)
{
    upn_ppo *ppo;
    upn_error error;
    if (upn_ppo_create(config, &env, &ppo, &error) != UPN_OK)
        cli_fail("%s", error.message);
    int level = upn_ppo_stats(ppo).trusted_level;
    upn_ppo_destroy(ppo);
    return level;
}

static void print_duration(const char *what, double seconds)
{
    if (seconds < 100)
        printf("%s about %.0f s", what, ceil(seconds));
    else if (seconds < 6000)
        printf("%s about %.0f min", what, seconds / 60);
    else
        printf("%s about %.1f h", what, seconds / 3600);
}

static void print_cost(const task *t, double rate, double true_rate, long long steps,
                       int episode_steps)
{
    prior_size size = {0};
    OR_EXIT(prior_complete_size(&size, t, &why));
    int workers = program.workers.threads * program.workers.ranks;
    printf("Speed        %.0f steps a second, on %d core%s\n", rate, workers,
           workers == 1 ? "" : "s");
    printf("Expect       to train %lld steps", steps);
    print_duration(" in", (double)steps / rate);
    if (t->physics.count > 0 && !algorithm_is_blind(&t->algo)) {
        printf(", and a prior of %d x %d", size.points, size.worlds);
        print_duration(" in up to", (double)size.points * size.worlds * episode_steps / true_rate);
    }
    putchar('\n');
}

static void print_findings(const task *t, const probe_findings *found)
{
    if (found->episodes == 0)
        return;
    printf(
        "Tested       %d episodes of random actions, with %d corners of the ranges: returns from "
        "%.4g to %.4g\n",
        found->episodes, found->corners, found->least_return, found->most_return);
    for (int i = 0; i < t->physics.count; i++)
        if (found->effects[i] > 0)
            printf("             %s moves an observation or the reward by up to %.2g%%\n",
                   t->physics.names[i], fmin(99, 100 * found->effects[i]));
    printf("\nUnder those actions, in the middle of the ranges");
    if (found->steps < t->config.max_steps)
        printf(", and with a time limit of only %d steps", found->steps);
    puts(":");
    reasons_print(found->reasons);
    putchar('\n');
}

static json_t *log_columns(envs_task *simulator)
{
    trial_log log;
    OR_EXIT(logs_describe(simulator, &log, &why));
    json_t *names = json_pack("[s]", "time");
    for (int c = 0; c < log.readings + log.controls; c++)
        json_array_append_new(names, json_string(log.columns[c].name));
    log_free(&log);
    return names;
}

/* A task file may also hold the real world of `run`, which is better refused now. */
static void check_reality(const job *j)
{
    reality real;
    if (j->real.truth || j->real.effect)
        flags_reality(&real, &j->task, &j->real);
}

void command_check(int argc, char **argv)
{
    job j;
    const task *t = &j.task;
    job_parse(&j, JOB_CHECK, argc, argv);
    if (t->game)
        cli_misuse("%s is a game, and only a robot can be checked", t->env);
    check_reality(&j);
    upn_ppo_config config = train_robot_config(t, j.steps, &program);
    json_t *trainer = trainer_json(&config);
    envs_task *simulator;
    if (!j.json)
        summary_print(stdout, t);
    fflush(stdout);
    OR_EXIT(simulator = simulator_create(&t->config, &why));
    json_t *columns = log_columns(simulator);
    if (!j.json) {
        summary_print_log(stdout, columns);
        summary_print_trainer(stdout, trainer);
    }
    fflush(stdout);

    // Time the trainer.
    simprior_env env = envs_episodic(simulator);
    train_add_aids(t, simulator, &config);
    int level = first_level(&config, env);
    double true_rate = measure_rate(config, env, 0), rate = true_rate;
    if (level > 0)
        rate = 1 / (COARSE_SHARE / measure_rate(config, env, level) + (1 - COARSE_SHARE) / rate);
    if (level > 0 && !j.json)
        printf("Coarse model %s\n", train_describe_level(simulator, level).text);
    if (!j.json)
        print_cost(t, rate, true_rate, j.steps, env.max_steps);
    fflush(stdout);

    // Look for faults, by playing and by reading the model.
    probe_findings found;
    OR_EXIT(probe_task(t, simulator, &program, &found, &why));
    json_t *faults = json_array(), *warnings = json_array();
    audit_task(t, simulator, faults, warnings);
    if (t->model)
        audit_observation(simulator, warnings);
    json_array_extend(faults, found.faults);
    json_decref(found.faults);
    envs_destroy(simulator);

    bool ok = json_array_size(faults) == 0;
    if (j.json)
        cli_print_json(json_pack("{sb sO sO so sf sf so sO sO sO}", "ok", ok, "faults", faults,
                                 "warnings", warnings, "task", task_to_json(t), "steps_per_second",
                                 rate, "seconds", (double)j.steps / rate, "effects",
                                 ranges_point_json(&t->physics, found.effects), "trainer", trainer,
                                 "random_actions", found.reasons, "log_columns", columns));
    else
        print_findings(t, &found);
    json_decref(found.reasons);
    json_decref(trainer);
    json_decref(columns);
    fflush(stdout);
    summary_conclude(faults, warnings);
    if (!j.json)
        puts(task_has_reward(t)
                 ? "The task is ready to train."
                 : "The model runs. To train it, add --reward, --penalty or --alive.");
    job_free(&j);
}
