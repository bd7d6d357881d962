/* Giving a net another record, as a fit does. */
#include <stdlib.h>

#include "pipeline/simulator.h"
#include "pipeline/task.h"

/* A net of the task's sizes, with no hidden layer, whose every action is 0. */
static bool describe_placeholder(const task *t, upn_policy_info *net, fault *why)
{
    envs_task *simulator = simulator_create(&t->config, why);
    if (!simulator)
        return false;
    simprior_env env = envs_episodic(simulator);
    int theta_dim = algorithm_is_blind(&t->algo) ? 0 : t->knobs.count;
    *net =
        (upn_policy_info){env.obs_dim, env.action_dim, theta_dim, .input_limit = UPN_INPUT_LIMIT};
    net->layers =
        fault_alloc((size_t)(env.obs_dim + theta_dim + 1) * env.action_dim, sizeof(float), why);
    envs_destroy(simulator);
    json_object_set_new(t->fitted->record, "untrained", json_true());
    return net->layers != NULL;
}

bool task_attach(const task *t, agent a, const char *path, agent *out, fault *why)
{
    upn_policy_info net = {0};
    if (a.policy)
        net = upn_policy_describe(a.policy);
    else if (!describe_placeholder(t, &net, why))
        return false;

    // The model may have been found somewhere else than the old record says.
    char found[PATH_MAX];
    if (t->model && realpath(t->config.path, found) &&
        json_array_append(t->kept, json_object_get(t->model, "path")) == 0)
        json_object_set_new(t->model, "path", json_string(found));

    upn_policy *policy;
    upn_error error;
    net.environment = task_record(t, path);
    bool ok = upn_policy_create(&net, &policy, &error) == UPN_OK || FAULT(why, "%s", error.message);
    if (!a.policy)
        free((void *)net.layers);
    *out = ok ? agent_of_policy(policy) : (agent){0};
    return ok;
}
