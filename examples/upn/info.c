/* upn info: what a policy's file says about it. */
#include <stdio.h>
#include <stdlib.h>

#include "pipeline/from_c.h"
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
        return json_pack("{sI si si so ss sb}", "steps", (json_int_t)info.steps, "observations",
                         info.obs_dim, "actions", info.action_dim, "hidden",
                         widths_json(info.hidden, info.hidden_layers), "activation",
                         trainer_activations[info.activation], "squashed",
                         info.output == UPN_OUTPUT_SQUASHED);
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
    printf("Network      %d observations + %d parameters", info.obs_dim, info.theta_dim);
    for (int l = 0; l < info.hidden_layers; l++)
        printf(" -> %d", info.hidden[l]);
    printf(" -> %d actions", info.action_dim);
    if (info.activation != UPN_TANH && info.hidden_layers > 0)
        printf("; %s between the layers", trainer_activations[info.activation]);
    puts(info.output == UPN_OUTPUT_SQUASHED ? "; tanh after the last" : "");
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

/* A policy that has had no step here came from another tool. */
static void print_training(const task *t, agent a)
{
    json_t *text = t->source == TASK_RECORDED ? NULL : from_c_text(a.policy);
    char *quoted = json_string_length(text) ? json_dumps(text, JSON_ENCODE_ANY) : NULL;
    if (quoted)
        printf("About        %s\n", quoted);
    if (text)
        printf("Training     by a program of its own, %lld steps\n", (long long)a.steps);
    else if (a.policy && a.steps == 0)
        printf("Training     by another tool%s\n",
               algorithm_is_blind(&t->algo) ? "; it is not told its parameters" : "");
    else if (a.policy)
        printf("Training     %s, seed %llu, %lld steps\n", algorithm_names[t->algo.kind],
               (unsigned long long)t->seed, (long long)a.steps);
    else
        printf("Training     %s, seed %llu, ", algorithm_names[t->algo.kind],
               (unsigned long long)t->seed);
    free(quoted);
    json_decref(text);
}

void info_print(const task *t, agent a)
{
    summary_print(stdout, t);
    if (t->fitted && t->fitted->is_untrained) {
        puts("Training     none: this is a fitted task\n");
        findings_print(t);
        return;
    }
    print_training(t, a);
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

json_t *info_json(const task *t, agent a)
{
    json_t *result = task_to_json(t);
    json_object_update_new(result, net_json(a));
    if (t->fitted)
        json_object_set_new(result, "fit", findings_json(t));
    if (t->source != TASK_RECORDED) {
        json_object_del(result, "seed");
        json_object_set_new(result, "about", from_c_text(a.policy));
    }
    return result;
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
    if (json)
        cli_print_json(info_json(&t, a));
    else
        info_print(&t, a);
    agent_destroy(a);
    task_free(&t);
}
