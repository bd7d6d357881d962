/* The study of logged trials. It goes case by case through all rows, so that a run that is cut
 * short has as many cases of each. */
#include "paper/logged.h"

#include <math.h>
#include <string.h>

#include "pipeline/origin.h"

#define EPISODES 30 /* that judge a setting */

/* What the command was asked for. */
typedef struct {
    const char *examples;
    bool tuning;
    int last_column;
} request;

/* A row that is being run. All but the record is loaded when it is first needed. */
typedef struct {
    const logged_row *row;
    const request *asked;
    record *record;
    agent policy;
    task task;
    table returns;
    char own_world[256];
    gpbo_constants constants;
    search_plan rival, worlds;
} running_row;

static bool is_due(const running_row *r, logged_column column, int index)
{
    return (int)column <= r->asked->last_column && logged_has_column(r->row, column) &&
           !logged_result(r->record, column, index);
}

/* ---- Loading a row ---- */

static record_path example_path(const running_row *r, const char *file)
{
    record_path path;
    snprintf(path.text, sizeof path.text, "%s/%s", r->asked->examples, file);
    return path;
}

/* The stand-in of a robot of examples/robots is the line of its task that starts with "real:". */
static void read_own_world(running_row *r)
{
    char file[64], *text;
    size_t size;
    snprintf(file, sizeof file, "robots/%s/task.yaml", r->row->name);
    OR_EXIT(file_read(example_path(r, file).text, 1 << 20, &text, &size, &why));
    const char *line = strstr(text, "\nreal:");
    if (!line || sscanf(line, "\nreal: %255[^\n]", r->own_world) != 1)
        cli_fail("%s names no real world", example_path(r, file).text);
    free(text);
}

static void plan_search(running_row *r, search_plan *p, search_kind kind, int trials)
{
    protocol_plan(p, &r->constants, &r->task, &r->returns, kind);
    p->stages = 1;
    p->stage_trials[0] = trials;
    p->episodes = EPISODES;
    p->varied_starts = r->row->kind >= ROW_MINITAUR;
}

static void load_row(running_row *r)
{
    record_path policy = example_path(r, r->row->policy), rows = example_path(r, r->row->table);
    OR_EXIT(task_load(policy.text, NULL, &program, &r->policy, &r->task, &why));
    OR_EXIT(origin_read_table(rows.text, r->policy, &r->task, &r->returns, &why));
    if (r->row->kind == ROW_ROBOT)
        read_own_world(r);

    // Results of two policies must not meet in one record.
    policy_hash hash = agent_hash(r->policy);
    if (!record_get(r->record, "policy"))
        record_put(r->record, "policy", json_string(hash.text));
    const char *recorded = json_string_value(record_get(r->record, "policy"));
    if (!recorded || strcmp(recorded, hash.text) != 0)
        cli_fail("%s is of another policy than %s; delete it to start again", r->record->path,
                 policy.text);

    bool is_minitaur = r->row->kind == ROW_MINITAUR;
    plan_search(r, &r->rival, is_minitaur ? SEARCH_NONE : SEARCH_PAPER, is_minitaur ? 25 : TRIALS);
    plan_search(r, &r->worlds, SEARCH_WORLDS, 5);
}

static void unload_row(running_row *r)
{
    search_plan_free(&r->rival);
    search_plan_free(&r->worlds);
    table_free(&r->returns);
    agent_destroy(r->policy);
    task_free(&r->task);
}

/* ---- One case ---- */

/* A real robot. Every column has its seed, and so the same starts and the same fresh episodes. */
typedef struct {
    int index;
    uint64_t seed;
    reality real;
    test_system robot;
} real_case;

static void open_case(real_case *c, const running_row *r, int index)
{
    const char *world = logged_world(r->row, index, r->asked->tuning);
    c->index = index;
    c->seed = seed_for(r->asked->tuning ? 2 : 1, FOR_LOGGED_CASES,
                       (int)(r->row - logged_rows) * LOGGED_MOST_CASES + index);
    OR_EXIT(reality_describe(&c->real, &r->task, world ? world : r->own_world, NULL, 0, &why));

    double truth[ENVS_MAX_PARAMS];
    upn_rng rng = {c->seed};
    int count = c->real.physics.count;
    for (int i = 0; i < count; i++)
        truth[i] = upn_rng_uniform(&rng);
    OR_EXIT(reality_describe(&c->real, &r->task, c->real.effect, truth, count, &why));
    OR_EXIT(system_open(&c->robot, &r->task, r->policy, &c->real, &program, &why));
}

static json_t *return_json(score fresh)
{
    protocol_require_sound(fresh.count - fresh.diverged);
    return json_pack("{sf}", "return", fresh.mean);
}

static void search_on_scores(running_row *r, real_case *c, logged_column column,
                             const search_plan *plan)
{
    if (!is_due(r, column, c->index))
        return;
    search_result found;
    OR_EXIT(search_run(plan, &c->robot, (search_seeds){c->seed, c->seed, 0}, &found, &why));
    record_put(r->record, logged_stage(column, c->index).text, return_json(found.stages[0].fresh));
    search_result_free(&found);
}

/* A fit's findings: its misfit, and each parameter's error in sds. */
static json_t *accuracy_json(const real_case *c, const task *fitted_task)
{
    const envs_fit_result *fit = &fitted_task->fitted->result;
    json_t *errors = json_array();
    for (int i = 0; i < fitted_task->physics.count; i++) {
        const envs_estimate *e = &fit->estimates[i];
        json_array_append_new(errors,
                              json_real((e->mean - c->real.physical[i]) / fmax(e->sd, 1e-12)));
    }
    return json_pack("{sf sb so}", "misfit", fit->misfit, "explained", fit->is_explained, "errors",
                     errors);
}

/* As `upn train --from FITTED.upn`, with its defaults. */
static json_t *train_on(const running_row *r, const real_case *c, const task *fitted_task)
{
    task t = *fitted_task;
    t.from = r->policy;
    t.seed = c->seed;
    training trained;
    record_path path = record_beside(r->record, ".upn");
    checkpoint_forget(path.text, &program);
    OR_EXIT(train(&t, TRAIN_FITTED_STEPS, path.text, &program, &trained, &why));
    checkpoint_forget(path.text, &program);

    test_system robot;
    OR_EXIT(system_open(&robot, &r->task, trained.agent, &c->real, &program, &why));
    json_t *result = return_json(protocol_score(&robot, t.fitted->setting, EPISODES, c->seed));
    json_object_update_new(result,
                           json_pack("{sb sf sf}", "kept", trained.verdict.is_kept, "before",
                                     trained.verdict.before, "after", trained.verdict.after));
    robot.close(&robot);
    agent_destroy(trained.agent);
    return result;
}

/* One search serves three columns: its first stage, its last, and training on from the first. */
static void search_on_logs(running_row *r, real_case *c)
{
    bool first = is_due(r, LOGGED_FIRST, c->index), fifth = is_due(r, LOGGED_FIFTH, c->index);
    bool tuned = is_due(r, LOGGED_TUNED, c->index);
    if (!first && !fifth && !tuned)
        return;
    search_plan plan = r->worlds;
    plan.fits = true;
    plan.stages = fifth ? 2 : 1;
    plan.stage_trials[0] = r->row->kind == ROW_MINITAUR ? 2 : 1;
    plan.stage_trials[1] = 5;
    search_result found;
    OR_EXIT(search_run(&plan, &c->robot, (search_seeds){c->seed, c->seed, 0}, &found, &why));

    // A trial that crashed, or ended at once, leaves no fit.
    task fitted_task = task_copy(&r->task);
    OR_EXIT(task_enter_fit(&fitted_task, found.stages[0].fit, &why));
    for (int k = first ? 0 : 1; k < plan.stages; k++) {
        json_t *result = return_json(found.stages[k].fresh);
        json_object_set_new(result, "overruled", json_boolean(found.stages[k].is_overruled));
        if (k == 0 && fitted_task.fitted)
            json_object_update_new(result, accuracy_json(c, &fitted_task));
        record_put(r->record, logged_stage(LOGGED_FIRST + k, c->index).text, result);
    }
    if (tuned)
        record_put(r->record, logged_stage(LOGGED_TUNED, c->index).text,
                   fitted_task.fitted ? train_on(r, c, &fitted_task)
                                      : return_json(found.stages[0].fresh));
    task_free(&fitted_task);
    search_result_free(&found);
}

static void run_case(running_row *r, int index)
{
    bool any = false;
    for (logged_column column = 0; column < LOGGED_COLUMNS; column++)
        any |= is_due(r, column, index);
    if (!any)
        return;
    if (!r->policy.policy)
        load_row(r);

    real_case *c = cli_alloc(1, sizeof *c);
    cli_note("%s: case %d", r->row->name, index + 1);
    open_case(c, r, index);
    search_on_scores(r, c, LOGGED_RIVAL, &r->rival);
    search_on_scores(r, c, LOGGED_WORLDS, &r->worlds);
    search_on_logs(r, c);
    c->robot.close(&c->robot);
    free(c);
}

/* ---- The command ---- */

static bool is_chosen(const logged_row *row, const cli_pairs *only)
{
    bool chosen = only->count == 0;
    for (int i = 0; i < only->count; i++)
        chosen |= strstr(row->name, only->names[i]) != NULL;
    return chosen;
}

void command_logged(int argc, char **argv)
{
    static record records[LOGGED_ROWS];
    static running_row rows[LOGGED_ROWS];
    request asked = {"examples", .last_column = LOGGED_COLUMNS};
    record_places places = {0};
    int cases = LOGGED_CASES;
    cli_pairs only = {0};
    cli_arg args[] = {
        {"DIR", NULL, "where the results are kept", .text = &places.folder, .required = true},
        {"--examples", "DIR", "the folder that holds trained/ and robots/ (default examples)",
         .text = &asked.examples},
        {"--only", "WORD", "run the rows whose names hold one of these words", .words = &only},
        {"--cases", "N", "stop after this many true thetas (default 30)", .integer = &cases,
         .high = LOGGED_MOST_CASES},
        {"--up-to", NULL, "leave out the later columns", .choice = &asked.last_column,
         .choices = logged_column_names},
        {"--tuning", NULL, "use other thetas and worlds than those that are reported",
         .on = &asked.tuning},
        program_threads_flag(),
        {0},
    };
    cli_parse(argc, argv, args);
    int chosen = 0;
    for (int i = 0; i < LOGGED_ROWS; i++)
        chosen += is_chosen(&logged_rows[i], &only);
    if (chosen == 0)
        cli_misuse("--only matches no row; their names are like hopper-damped and quadruped");

    record_prepare_places(places);
    for (int i = 0; i < LOGGED_ROWS; i++) {
        rows[i] = (running_row){&logged_rows[i], &asked, .record = &records[i]};
        record_open(&records[i], places, logged_rows[i].name,
                    json_pack("{sb si}", "tuning", asked.tuning, "episodes", EPISODES));
    }
    for (int index = 0; index < cases; index++)
        for (int i = 0; i < LOGGED_ROWS; i++)
            if (is_chosen(&logged_rows[i], &only))
                run_case(&rows[i], index);

    logged_print(records, asked.tuning);
    for (int i = 0; i < LOGGED_ROWS; i++) {
        if (rows[i].policy.policy)
            unload_row(&rows[i]);
        record_close(&records[i]);
    }
}
