/* upn search: the paper's Algorithm 2, or one of its rivals, on the stand-in real world. */
#include "pipeline/origin.h"
#include "pipeline/search.h"
#include "upn/commands.h"
#include "upn/findings.h"

/* One method's search, which has one stage. */
typedef struct {
    int method;
    search_plan plan;
    search_result result;
} outcome;

static void conduct(outcome *o, test_system *s, int method, const table *returns, int trials,
                    uint64_t seed)
{
    o->method = method;
    OR_EXIT(search_plan_make(&o->plan, s->task, method, returns, trials, &why));
    o->plan.label = search_method_names[method];
    OR_EXIT(search_run(&o->plan, s, (search_seeds){seed, seed, 0}, &o->result, &why));
    search_plan_free(&o->plan);
    if (*o->plan.filter.note)
        host_note(&program, "paper: %s", o->plan.filter.note);
}

/* The task as the search's last fit left it. The caller frees it. */
static task fitted_task(const task *t, const outcome *o)
{
    task fitted_copy = task_copy(t);
    OR_EXIT(task_enter_fit(&fitted_copy, o->result.stages->fit, &why));
    return fitted_copy;
}

static json_t *trial_json(const task *t, const search_trial *tried)
{
    return json_pack("{so so sb}", "params", ranges_point_json(&t->knobs, tried->setting), "return",
                     cli_json_real(search_value(tried)), "crashed", tried->result.diverged);
}

static json_t *best_json(const task *t, const gpbo_result *best)
{
    return json_pack("{so sf so so}", "params", ranges_point_json(&t->knobs, best->params),
                     "predicted", best->predicted, "sd", method_json(best->sd), "expected_gain",
                     method_json(best->expected_gain));
}

static json_t *outcome_json(const task *t, const outcome *o)
{
    const search_stage *end = o->result.stages;
    json_t *trials = json_array();
    for (int i = 0; i < o->plan.stage_trials[0]; i++)
        json_array_append_new(trials, trial_json(t, &o->result.trials[i]));
    json_t *result = json_pack(
        "{ss so so? so si}", "method", search_method_names[o->method], "trials", trials, "best",
        end->has_best ? best_json(t, &end->best) : NULL, "jump_start",
        cli_json_real(search_jump_start(end)), "diverged", end->has_best ? end->fresh.diverged : 0);
    if (o->method == GPBO_METHOD_PAPER)
        json_object_set_new(result, "dropped", json_integer(o->plan.filter.dropped));
    if (o->method >= GPBO_METHOD_WORLDS)
        json_object_set_new(result, "fell_back", json_boolean(end->best.fell_back));
    if (end->fit) {
        task fitted_copy = fitted_task(t, o);
        json_object_set_new(result, "fit", findings_json(&fitted_copy));
        json_object_set_new(result, "overruled", json_boolean(end->is_overruled));
        task_free(&fitted_copy);
    }
    return result;
}

static void print_json(const task *t, const outcome *outcomes, int count)
{
    json_t *result = outcome_json(t, &outcomes[0]), *others = json_object();
    for (int i = 1; i < count; i++)
        json_object_set_new(others, search_method_names[outcomes[i].method],
                            outcome_json(t, &outcomes[i]));
    json_object_set_new(result, "others", others);
    cli_print_json(result);
}

static void print_best(const task *t, const gpbo_result *best)
{
    int digits = t->decimals;
    printf("\nBest: ");
    summary_print_point(&t->knobs, best->params);
    printf("Predicted %.*f", digits, best->predicted);
    if (method_can_tell(best->sd) && method_can_tell(best->expected_gain))
        printf(", give or take %.*f; one more trial is expected to gain %.*f.\n", digits, best->sd,
               digits, best->expected_gain);
    else
        puts("; cannot tell yet how far off that may be, or what one more trial would gain.");
    if (best->fell_back)
        puts("No simulated world fits the trials, so the search went by the trials alone.");
}

static void print_fit(const task *t, const outcome *o)
{
    task fitted_copy = fitted_task(t, o);
    putchar('\n');
    findings_print(&fitted_copy);
    if (o->result.stages->is_overruled)
        puts("But the real scores speak for a setting that was tried.");
    task_free(&fitted_copy);
}

static void print_jump_start(const task *t, const outcome *o)
{
    score s = o->result.stages->fresh;
    printf("  %-7s ", search_method_names[o->method]);
    if (!o->result.stages->has_best) {
        puts("none: every trial crashed");
    } else if (s.diverged == s.count) {
        puts("none: every episode diverged");
    } else {
        printf("%5.*f  (sd of %s %.*f", t->decimals, s.mean, t->game ? "a task" : "an episode",
               t->decimals, s.sd);
        if (s.diverged > 0)
            printf("; %d diverged, and count as worse than any other", s.diverged);
        puts(")");
    }
}

static void print_text(const task *t, const reality *real, const outcome *outcomes, int count)
{
    const outcome *o = &outcomes[0];
    int crashes = 0;
    summary_print_reality(real);
    printf("\ntrial  return  setting chosen by `%s`\n", search_method_names[o->method]);
    for (int i = 0; i < o->plan.stage_trials[0]; i++) {
        const search_trial *tried = &o->result.trials[i];
        if (tried->result.diverged)
            printf("%5d crashed  ", i + 1);
        else
            printf("%5d %7.*f  ", i + 1, t->decimals, search_value(tried));
        summary_print_point(&t->knobs, tried->setting);
        crashes += tried->result.diverged;
    }

    if (crashes > 0)
        printf("\nThe simulation diverged in %d of the %d trials, which count as crashes.\n",
               crashes, o->plan.stage_trials[0]);
    if (o->result.stages->fit)
        print_fit(t, o);
    if (o->result.stages->has_best)
        print_best(t, &o->result.stages->best);
    else
        puts("There is no setting to recommend.");

    printf("\nJump start, the %s at the best setting:\n", t->jump_start);
    for (int i = 0; i < count; i++)
        print_jump_start(t, &outcomes[i]);
}

void command_search(int argc, char **argv)
{
    const char *policy_path = NULL, *table_path = NULL, *other_model = NULL;
    int method = -1, trials;
    reality_flags flags = {0};
    uint64_t seed = 1;
    bool json = false;
    cli_arg args[] = {
        POLICY_ARG(&policy_path),
        {"--prior", "TABLE.csv", "a table from `upn prior`", .text = &table_path},
        {"--method", NULL,
         "default: worlds with a table, and none without. `fit` also fits the\n"
         "simulator to each trial's log, and needs no table",
         .choice = &method, .choices = search_method_names},
        flags_trials(&trials),
        REALITY_FLAGS(&flags),
        OTHER_MODEL_FLAG(&other_model),
        SEED_FLAG(&seed),
        program_threads_flag(),
        JSON_FLAG(&json),
        {0},
    };
    cli_parse(argc, argv, args);
    if (method > GPBO_METHOD_NONE && method != SEARCH_FIT && !table_path)
        cli_misuse("--method %s needs --prior", search_method_names[method]);

    task t;
    agent policy;
    reality real;
    table returns = {0};
    test_system s;
    OR_EXIT(task_load(policy_path, other_model, &program, &policy, &t, &why));
    OR_EXIT(task_check_theta(&t, policy_path, &why));
    flags_reality(&real, &t, &flags);
    OR_EXIT(!table_path || origin_read_table(table_path, policy, &t, &returns, &why));
    OR_EXIT(system_open(&s, &t, policy, &real, &program, &why));

    // The method asked for; or the default, and then each simpler one for comparison.
    outcome outcomes[SEARCH_FIT] = {0};
    int first = method >= 0 ? method : (int)method_default(table_path ? &returns : NULL);
    int count = method >= 0 ? 1 : first + 1;
    for (int i = 0; i < count; i++)
        conduct(&outcomes[i], &s, first - i, &returns, trials, seed);
    if (json)
        print_json(&t, outcomes, count);
    else
        print_text(&t, &real, outcomes, count);

    for (int i = 0; i < count; i++)
        search_result_free(&outcomes[i].result);
    table_free(&returns);
    s.close(&s);
    agent_destroy(policy);
    task_free(&t);
}
