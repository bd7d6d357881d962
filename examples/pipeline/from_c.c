#include "pipeline/from_c.h"

#include <string.h>

#include "common/name.h"

/* With ranges, upn.h wraps the text in JSON of its own. */
json_t *from_c_text(const upn_policy *policy)
{
    const char *text = upn_policy_describe(policy).environment;
    json_t *wrapper = json_loads(text, 0, NULL);
    json_t *about = json_object_get(wrapper, "params") ? json_object_get(wrapper, "about") : NULL;
    json_t *found = about ? json_incref(about) : json_string(text);
    json_decref(wrapper);
    return found ? found : json_null();
}

/* With no ranges, each of theta's numbers runs from 0 to 1, as upn_act takes it. */
static ranges find_ranges(const upn_policy *policy, json_t *kept)
{
    upn_range given[ENVS_MAX_PARAMS];
    ranges found = {0};
    bool has_ranges = upn_policy_ranges(policy, given, ENVS_MAX_PARAMS, NULL) == UPN_OK;
    for (int i = 0; i < upn_policy_describe(policy).theta_dim; i++) {
        json_t *name = has_ranges ? json_string(given[i].name) : NULL;
        json_array_append_new(kept, name = name ? name : json_sprintf("theta[%d]", i));
        ranges_add(&found, json_string_value(name), has_ranges ? given[i].low : 0,
                   has_ranges ? given[i].high : 1);
    }
    return found;
}

static bool are_the_same(const ranges *a, const ranges *b)
{
    json_t *first = ranges_json(a), *second = ranges_json(b);
    bool same = json_equal(first, second);
    json_decref(first);
    json_decref(second);
    return same;
}

static bool sizes_fit(const envs_config *config, const upn_policy_info *net)
{
    envs_task *simulator;
    if (envs_create(config, &simulator, NULL) != ENVS_OK)
        return false;
    simprior_env env = envs_episodic(simulator);
    envs_destroy(simulator);
    return env.obs_dim == net->obs_dim && env.action_dim == net->action_dim;
}

/* A policy is a built-in robot's if it has that robot's sizes, and its parameters with their names
 * and ranges. One with no theta must have the robot's name as its text. */
static bool is_for(const envs_robot_info *robot, const upn_policy_info *net, const char *text,
                   task *t)
{
    envs_config config;
    t->param_count = net->theta_dim > 0 ? net->theta_dim : robot->default_latents;
    if (envs_robot(robot->name, t->param_count, &config, NULL) != ENVS_OK)
        return false;
    ranges own = ranges_of(&config);
    bool is_named = text && name_compare(text, robot->name) == 0;
    return (net->theta_dim > 0 ? are_the_same(&own, &t->knobs) : is_named) &&
           sizes_fit(&config, net);
}

bool from_c_describe(const upn_policy *policy, task *t, fault *why)
{
    upn_policy_info net = upn_policy_describe(policy);
    if (net.theta_dim > ENVS_MAX_PARAMS)
        return FAULT(why, "it has %d parameters, and this tool takes at most %d", net.theta_dim,
                     ENVS_MAX_PARAMS);
    json_t *text = from_c_text(policy);
    json_array_append_new(t->kept, text);
    t->algo.kind = net.theta_dim > 0 ? ALGO_UPN : ALGO_DR;
    t->physics = t->knobs = find_ranges(policy, t->kept);

    t->source = TASK_RECOGNISED;
    for (int i = 0; (t->env = envs_robot_name(i)); i++)
        if (is_for(envs_find_robot(t->env), &net, json_string_value(text), t))
            return true;
    t->source = TASK_UNKNOWN;
    t->env = "unknown";
    t->robot = envs_own_robot();
    t->param_count = net.theta_dim;
    return true;
}
