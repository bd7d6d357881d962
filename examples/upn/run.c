/* upn run: every stage in turn, and then the report. */
#include <stdlib.h>
#include <string.h>

#include "common/number.h"
#include "upn/commands.h"
#include "upn/write_up.h"

typedef struct {
    char policy[PATH_MAX], table[PATH_MAX], report[PATH_MAX];
} outputs;

static void name_outputs(const char *folder, outputs *paths)
{
    if (!*folder || strlen(folder) > PATH_MAX - 32)
        cli_misuse("the folder's name is empty or too long");
    snprintf(paths->policy, PATH_MAX, "%s/policy.upn", folder);
    snprintf(paths->table, PATH_MAX, "%s/prior.csv", folder);
    snprintf(paths->report, PATH_MAX, "%s/report.html", folder);
}

/* Makes the folder and its parents, and finds out now if a file could not be written later. */
static void prepare(const char *folder, const outputs *paths)
{
    OR_EXIT(file_make_folder(folder, &why));
    output_require(paths->policy, OUTPUT_POLICY);
    OR_EXIT(prior_check_output(paths->table, &why));
    output_require(paths->report, OUTPUT_PAGE);
}

/* A folder's policy may be on a robot, with a study that depends on it. So only the same policy
 * replaces it, unless the user says otherwise. */
static void train_in_folder(const task *t, long long steps, const char *path, bool replace,
                            training *out)
{
    // A checkpoint is of a run that was allowed to start, and refuses other flags by itself.
    bool resuming = checkpoint_exists(path, &program);
    if (host_any(&program, !replace && !resuming && !train_would_repeat(t, steps, path, &program)))
        cli_misuse("%s is another run's policy; choose another folder, or give --replace", path);

    summary_announce(t);
    OR_EXIT(train(t, steps, path, &program, out, &why));
    if (host_any(&program, !replace && !train_has_repeated(out->agent, path)))
        cli_fail("%s is another run's policy, and is kept. This run's training waits in its "
                 "checkpoint: move that policy away, or give --replace, and run this again",
                 path);
    OR_EXIT(agent_save(out->agent, path, &program, &why));
}

static void print_lone_figure(const char *name, double jump_start, int decimals)
{
    int width = decimals ? 9 + decimals : 8;
    printf("\n  %-20s", name);
    if (number_is_finite(jump_start))
        printf("%*.*f", width, decimals, jump_start);
    else
        printf("%*s", width, "crashed");
}

static void print_comparison(const comparison *c, int decimals)
{
    printf("\nJump start in the real world: mean (sd) over %d searches\n%-22s", c->searches, "");
    for (int stage = 0; stage < c->stages; stage++)
        printf("%*d trials", 7 + 2 * decimals, c->stage_trials[stage]);
    for (int m = 0; m < c->method_count; m++) {
        printf("\n  %-20s", c->methods[m].name);
        for (int stage = 0; stage < c->stages; stage++) {
            spread s = comparison_jump_start(c, m, stage);
            char cell[80] = "crashed";
            if (number_is_finite(s.mean))
                snprintf(cell, sizeof cell, "%.*f (%3.*f)", decimals, s.mean, decimals, s.sd);
            printf(" %*s", 13 + 2 * decimals, cell);
        }
    }
    if (c->logged.fit)
        print_lone_figure("fit, after 1 trial", search_jump_start(c->logged.stages), decimals);
    for (int i = 0; i < c->reference_count; i++)
        print_lone_figure(c->references[i].name, c->references[i].jump_start, decimals);
    puts("\n");

    for (int m = 0; m < c->method_count; m++)
        if (comparison_crashes(c, m, c->trials) > 0)
            printf("Under `%s`, %d of %d trials crashed: the simulation diverged.\n",
                   c->methods[m].name, comparison_crashes(c, m, c->trials),
                   c->searches * c->trials);
}

static json_t *comparison_json(const comparison *c)
{
    json_t *methods = json_object();
    for (int m = 0; m < c->method_count; m++) {
        json_t *stages = json_array();
        for (int stage = 0; stage < c->stages; stage++) {
            spread s = comparison_jump_start(c, m, stage);
            json_array_append_new(
                stages, json_pack("{si so so si}", "trials", c->stage_trials[stage], "jump_start",
                                  cli_json_real(s.mean), "sd", cli_json_real(s.sd), "crashed",
                                  comparison_crashes(c, m, c->stage_trials[stage])));
        }
        json_object_set_new(methods, c->methods[m].name, stages);
    }
    return json_pack("{si so so? so? so}", "searches", c->searches, "methods", methods, "fit",
                     c->logged.fit ? cli_json_real(search_jump_start(c->logged.stages)) : NULL,
                     "at_truth",
                     c->reference_count > 1 ? cli_json_real(c->references[0].jump_start) : NULL,
                     "at_middle", cli_json_real(c->references[c->reference_count - 1].jump_start));
}

void command_run(int argc, char **argv)
{
    job j;
    task *t = &j.task;
    job_parse(&j, JOB_RUN, argc, argv);

    // Whatever can be refused is refused before the long work.
    reality real;
    outputs paths;
    name_outputs(j.output, &paths);
    train_follow_checkpoint(t, j.steps, paths.policy, &program);
    OR_EXIT(task_check_theta(t, "the policy", &why));
    OR_EXIT(prior_complete_size(&j.size, t, &why));
    flags_reality(&real, t, &j.real);
    prepare(j.output, &paths);

    training trained;
    train_in_folder(t, j.steps, paths.policy, j.replace, &trained);
    if (!j.json)
        train_print(t, &trained, paths.policy);
    fflush(stdout);

    prior built;
    OR_EXIT(prior_build(trained.agent, t, j.size, t->seed, paths.table, &program, &built, &why));
    if (!j.json)
        prior_print(&built, paths.table);
    fflush(stdout);

    test_system s;
    comparison searched;
    OR_EXIT(system_open(&s, t, trained.agent, &real, &program, &why));
    OR_EXIT(comparison_run(&searched, &s, &built.table, j.searches, j.trials, t->seed, &why));
    write_up(paths.report, &s, (stage_results){&trained, &built, &searched}, t->seed);
    checkpoint_forget(paths.policy, &program);
    prior_forget(paths.table, &program);

    if (j.json) {
        cli_print_json(json_pack("{so so so ss}", "train", train_json(&trained), "prior",
                                 prior_json(&built), "search", comparison_json(&searched), "report",
                                 paths.report));
    } else {
        print_comparison(&searched, t->decimals);
        printf("Wrote %s\n", paths.report);
    }
    comparison_free(&searched);
    s.close(&s);
    prior_free(&built);
    agent_destroy(trained.agent);
    job_free(&j);
}
