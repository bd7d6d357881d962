/* upn eval: a policy's mean return, in simulation or in the stand-in real world. */
#include <math.h>
#include <stdio.h>

#include "common/output.h"
#include "pipeline/logs.h"
#include "upn/commands.h"
#include "upn/viewpoint.h"

static void add_measures(task *t, const cli_pairs *measures, bool each)
{
    if (t->game && (measures->count > 0 || each))
        cli_misuse("--measure and --each are for robots, and %s is a game", t->env);
    if (measures->count > ENVS_MAX_MEASURES)
        cli_misuse("--measure takes at most %d values", ENVS_MAX_MEASURES);
    for (int i = 0; i < measures->count; i++)
        t->config.measures[t->config.measure_count++] = measures->names[i];
}

static void print_score(const task *t, score result)
{
    double error = result.sd / sqrt(result.count);
    if (result.diverged == result.count)
        printf("No return: the simulation diverged in all %d episodes.\n", result.count);
    else if (t->game)
        printf("AUCCESS %.3f, with a standard error of %.3f, over %d test tasks of %.1f attempts "
               "on average\n",
               result.mean, error, result.count, result.steps);
    else if (result.count == 1)
        printf("Return %.*f, in one episode of %.0f steps\n", t->decimals, result.mean,
               result.steps);
    else
        printf("Return %.*f, with a standard error of %.*f, over %d episodes of %.0f steps on "
               "average\n",
               t->decimals, result.mean, t->decimals, error, result.count, result.steps);
    if (result.diverged > 0 && result.diverged < result.count)
        printf("The simulation diverged in %d episodes, which count as worse than any other.\n",
               result.diverged);
}

static json_t *score_json(score result, const reality *real)
{
    return json_pack("{so so si sf si ss?}", "return", cli_json_real(result.mean), "sd",
                     cli_json_real(result.sd), "episodes", result.count, "length", result.steps,
                     "diverged", result.diverged, "real", real ? real->effect : NULL);
}

/* Logs the first episode of the score, and returns how many rows that took. */
static int write_log(viewpoint *v, const char *path, uint64_t seed, double noise)
{
    trial_log log;
    upn_result result;
    OR_EXIT(logs_record_fresh(&v->system, v->told, seed, noise, &log, &result, &why));
    if (host_is_leader(&program))
        OR_EXIT(log_save(path, &log, &why));
    int rows = log.rows;
    log_free(&log);
    return rows;
}

void command_eval(int argc, char **argv)
{
    static viewpoint v;
    int episodes = JUMP_START_EPISODES;
    cli_pairs measures = {0};
    const char *log = NULL;
    double noise = 1;
    uint64_t seed = 1;
    bool json = false, each = false;
    cli_arg args[] = {
        POLICY_ARG(&v.path),
        {"--episodes", "N", "episodes to average (default 100; with --log, 1)",
         .integer = &episodes, .low = 1, .high = 1e7},
        VIEWPOINT_FLAGS(&v),
        {"--measure", "EXPR", "also give its mean over all steps", .words = &measures,
         .several = true},
        {"--each", NULL, "with --json, also give each episode's own figures", .on = &each},
        {"--log", "FILE.csv", "write the first episode's log, as a robot would", .text = &log},
        {"--log-noise", "X", "add X times a usual sensor's noise to it (default 1)", .real = &noise,
         .low = 0, .high = 1000},
        EPISODE_FLAGS(&v.described),
        SEED_FLAG(&seed),
        program_threads_flag(),
        JSON_FLAG(&json),
        {0},
    };
    cli_parse(argc, argv, args);
    if (each && !json)
        cli_misuse("--each is for --json");
    if (!log && cli_given(args, "--log-noise"))
        cli_misuse("--log-noise is for --log");
    if (log)
        output_require(log, OUTPUT_LOG);
    if (log && !cli_given(args, "--episodes"))
        episodes = 1;

    viewpoint_load(&v);
    if (log && v.task.game)
        cli_misuse("--log is for robots, and %s is a game", v.task.env);
    add_measures(&v.task, &measures, each);
    viewpoint_open(&v);

    test_system *s = &v.system;
    score result;
    json_t *reasons = NULL, *list = each ? json_array() : NULL;
    OR_EXIT(s->explain ? s->explain(s, v.told, episodes, seed, &result, &reasons, list, &why)
                       : s->score(s, v.told, episodes, seed, &result, &why));
    int rows = log ? write_log(&v, log, seed, noise) : 0;

    if (json) {
        json_t *all = score_json(result, s->real);
        json_object_update(all, reasons);
        json_object_set_new(all, "each", list);
        if (log)
            json_object_set_new(all, "log_rows", json_integer(rows));
        cli_print_json(all);
    } else {
        viewpoint_print(&v);
        print_score(&v.task, result);
        reasons_print(reasons);
        if (log)
            printf("Wrote %s, with %d rows\n", log, rows);
    }
    json_decref(reasons);
    viewpoint_close(&v);
}
