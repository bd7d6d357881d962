/* upn info: what a policy's file says about it. */
#include <stdio.h>

#include "upn/commands.h"

static json_t *info_json(const task *t, const upn_policy_info *info)
{
    json_t *result = task_to_json(t), *hidden = json_array();
    for (int l = 0; l < info->hidden_layers; l++)
        json_array_append_new(hidden, json_integer(info->hidden[l]));
    json_object_update_new(result, json_pack("{sI si si so}", "steps", (json_int_t)info->steps,
                                             "observations", info->obs_dim, "actions",
                                             info->action_dim, "hidden", hidden));
    return result;
}

static void info_print(const task *t, const upn_policy_info *info)
{
    printf("Environment  %s\n", t->env);
    printf("Training     %s, %lld steps, seed %llu\n", algorithm_names[t->algo],
           (long long)info->steps, (unsigned long long)t->seed);
    printf("Network      %d observations + %d parameters", info->obs_dim, info->theta_dim);
    for (int l = 0; l < info->hidden_layers; l++)
        printf(" -> %d", info->hidden[l]);
    printf(" -> %d actions\n", info->action_dim);
    for (int i = 0; i < t->latents; i++)
        printf("%-12s %-12s %g to %g\n", i ? "" : "Parameters", t->names[i], t->low[i], t->high[i]);
}

void command_info(int argc, char **argv)
{
    const char *path = NULL;
    bool json = false;
    cli_arg args[] = {POLICY_ARG(&path), JSON_FLAG(&json), {0}};
    cli_parse(argc, argv, args);

    task t;
    upn_policy *policy = task_load(path, &t);
    upn_policy_info info = upn_policy_describe(policy);
    if (json)
        cli_print_json(info_json(&t, &info));
    else
        info_print(&t, &info);
    upn_policy_destroy(policy);
}
