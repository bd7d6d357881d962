#include "upn/task.h"

#include <stdio.h>
#include <string.h>

#include "common/name.h"

const char *const algorithm_names[] = {[ALGO_UPN] = "upn", [ALGO_DR] = "dr", NULL};

task task_default(void)
{
    return (task){.latents = 5, .algo = ALGO_UPN, .seed = 1};
}

cli_arg task_env_flag(task *t)
{
    return (cli_arg){"--env", "NAME", "the robot: hopper, walker or cheetah", .text = &t->env,
                     .required = true};
}

cli_arg task_latents_flag(task *t)
{
    return (cli_arg){"--latents", "2|5", "how many physics parameters vary (default 5)",
                     .integer = &t->latents};
}

static bool find_robot(task *t, envs_error *error)
{
    if (envs_robot(t->env, t->latents, &t->config, error) != ENVS_OK)
        return false;

    // From here on the name is envs.h's own, which lasts.
    for (int i = 0; envs_robot_name(i); i++)
        if (strcmp(t->env, envs_robot_name(i)) == 0)
            t->env = envs_robot_name(i);
    for (int i = 0; i < t->latents; i++) {
        t->names[i] = t->config.params[i].name;
        t->low[i] = t->config.params[i].lo;
        t->high[i] = t->config.params[i].hi;
    }
    return true;
}

void task_complete(task *t)
{
    envs_error error;
    if (!find_robot(t, &error))
        cli_misuse("%s", error.message);
}

static json_t *ranges_json(const task *t)
{
    json_t *ranges = json_array();
    for (int i = 0; i < t->latents; i++)
        json_array_append_new(ranges, json_pack("{ss sf sf}", "name", t->names[i], "low", t->low[i],
                                                "high", t->high[i]));
    return ranges;
}

json_t *task_to_json(const task *t)
{
    return json_pack("{ss si ss sI so}", "env", t->env, "latents", t->latents, "algo",
                     algorithm_names[t->algo], "seed", (json_int_t)t->seed, "params",
                     ranges_json(t));
}

static bool read_record(json_t *record, task *t, fault *why)
{
    const char *algo;
    json_int_t seed;
    json_t *recorded;
    envs_error error;
    if (json_unpack(record, "{ss si ss sI so}", "env", &t->env, "latents", &t->latents, "algo",
                    &algo, "seed", &seed, "params", &recorded) != 0)
        return FAULT(why, "it does not record one of this tool's environments");
    t->seed = (uint64_t)seed;
    t->algo = name_find(algo, algorithm_names, ALGO_DR + 1);
    if (t->algo < 0)
        return FAULT(why, "it was trained by '%s', which this version does not know", algo);
    if (!find_robot(t, &error))
        return FAULT(why, "%s", error.message);

    json_t *ranges = ranges_json(t);
    bool same = json_equal(ranges, recorded);
    json_decref(ranges);
    return same || FAULT(why, "its parameters are not those of this version's %s", t->env);
}

upn_policy *task_load(const char *path, task *t)
{
    upn_policy *policy;
    upn_error error;
    if (upn_policy_load(path, &policy, &error) != UPN_OK)
        cli_fail("%s", error.message);

    fault why;
    upn_policy_info info = upn_policy_describe(policy);
    json_t *record = json_loads(info.environment, 0, NULL);
    bool ok = read_record(record, t, &why);
    json_decref(record);
    if (ok && info.theta_dim != (t->algo == ALGO_DR ? 0 : t->latents))
        ok = FAULT(&why, "its net does not fit the environment that it records");
    if (!ok) {
        upn_policy_destroy(policy);
        cli_fail("%s: %s", path, why.message);
    }
    return policy;
}

void task_require_theta(const task *t, const char *path)
{
    if (t->algo == ALGO_DR)
        cli_fail("%s was trained with --algo dr, so it has no parameters to set", path);
}

void task_to_unit(const task *t, const double *setting, double *theta)
{
    for (int i = 0; i < t->latents; i++)
        theta[i] = envs_to_unit(&t->config.params[i], setting[i]);
}

json_t *task_setting_json(const task *t, const double *setting)
{
    json_t *object = json_object();
    for (int i = 0; i < t->latents; i++)
        json_object_set_new(object, t->names[i], json_real(setting[i]));
    return object;
}

void task_print_setting(const task *t, const double *setting)
{
    for (int i = 0; i < t->latents; i++)
        printf("%s%s=%.4g", i ? " " : "", t->names[i], setting[i]);
    putchar('\n');
}
