/* upn info: what a policy's file says about it. */
#include <stdio.h>

#include "upn/commands.h"
#include "upn/findings.h"

static json_t *widths_json(const int *widths, int count)
{
    json_t *array = json_array();
    for (int l = 0; l < count; l++)
        json_array_append_new(array, json_integer(widths[l]));
    return array;
}

static json_t *net_json(agent a)
{
    if (a.policy) {
        upn_policy_info info = upn_policy_describe(a.policy);
        return json_pack("{sI si si so}", "steps", (json_int_t)info.steps, "observations",
                         info.obs_dim, "actions", info.action_dim, "hidden",
                         widths_json(info.hidden, info.hidden_layers));
    }
    upn_ranker_info info = upn_ranker_describe(a.ranker);
    return json_pack("{sI sI si so si so si}", "steps", (json_int_t)info.attempts, "updates",
                     (json_int_t)info.updates, "picture", info.size, "stages",
                     widths_json(info.shape.width, info.shape.stages), "actions", info.action_dim,
                     "hidden", widths_json(info.shape.hidden, info.shape.hidden_layers), "weights",
                     info.parameters);
}

static void print_policy(const upn_policy *policy)
{
    upn_policy_info info = upn_policy_describe(policy);
    printf("%lld steps\nNetwork      %d observations + %d parameters", (long long)info.steps,
           info.obs_dim, info.theta_dim);
    for (int l = 0; l < info.hidden_layers; l++)
        printf(" -> %d", info.hidden[l]);
    printf(" -> %d actions\n", info.action_dim);
}

static void print_ranker(const upn_ranker *ranker)
{
    upn_ranker_info info = upn_ranker_describe(ranker);
    printf("%lld attempts, %lld updates\nNetwork      %d x %d picture", (long long)info.attempts,
           (long long)info.updates, info.size, info.size);
    for (int l = 0; l < info.shape.stages; l++)
        printf(" -> %d", (int)info.shape.width[l]);
    printf(", with an action and %d parameters", info.theta_dim);
    for (int l = 0; l < info.shape.hidden_layers; l++)
        printf(" -> %d", (int)info.shape.hidden[l]);
    printf(" -> a score; %d weights\n", info.parameters);
}

static void info_print(const task *t, agent a)
{
    summary_print(stdout, t);
    if (t->fitted && t->fitted->is_untrained) {
        puts("Training     none: this is a fitted task\n");
        findings_print(t);
        return;
    }
    printf("Training     %s, seed %llu, ", algorithm_names[t->algo.kind],
           (unsigned long long)t->seed);
    if (a.policy)
        print_policy(a.policy);
    else
        print_ranker(a.ranker);
    if (t->from_hash)
        printf("Began as     policy %s\n", t->from_hash);
    summary_print_trainer(stdout, t->trainer);
    if (task_has_latent(t))
        summary_print_ranges(stdout, "Latent", &t->knobs);
    if (t->fitted) {
        putchar('\n');
        findings_print(t);
    }
}

void command_info(int argc, char **argv)
{
    const char *path = NULL;
    bool json = false;
    cli_arg args[] = {POLICY_ARG(&path), JSON_FLAG(&json), {0}};
    cli_parse(argc, argv, args);

    task t;
    agent a;
    OR_EXIT(task_read(path, &program, &a, &t, &why));
    if (json) {
        json_t *result = task_to_json(&t);
        json_object_update_new(result, net_json(a));
        if (t.fitted)
            json_object_set_new(result, "fit", findings_json(&t));
        cli_print_json(result);
    } else {
        info_print(&t, a);
    }
    agent_destroy(a);
    task_free(&t);
}
