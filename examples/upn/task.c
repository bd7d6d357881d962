#include "upn/task.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "common/name.h"

#define UNSET INT_MIN

const char *const algorithm_names[] = {[ALGO_UPN] = "upn", [ALGO_DR] = "dr", NULL};

task task_default(void)
{
    return (task){.latents = UNSET, .algo = ALGO_UPN, .seed = 1};
}

cli_arg task_env_flag(task *t)
{
    return (cli_arg){"--env", "NAME",
                     "a robot (hopper, walker, cheetah) or a game (bowling, basketball)",
                     .text = &t->env, .required = true};
}

cli_arg task_latents_flag(task *t)
{
    return (cli_arg){"--latents", "2|5",
                     "how many physics parameters vary (default 5; a game has 2)",
                     .integer = &t->latents};
}

static bool find_game(task *t, fault *why)
{
    static const char *const names[] = {"friction", "restitution"};
    t->env = t->game->name;
    t->decimals = 3;
    t->latents = t->latents == UNSET ? 2 : t->latents;
    for (int i = 0; i < 2; i++) {
        t->names[i] = names[i];
        t->low[i] = 0;
        t->high[i] = 1;
    }
    return t->latents == 2 || FAULT(why, "%s has 2 latents, not %d", t->env, t->latents);
}

/* From here on the name is one that lasts. */
static bool find_environment(task *t, fault *why)
{
    t->decimals = 0;
    t->game = court_terms(t->env);
    if (t->game)
        return find_game(t, why);

    int robot = 0;
    while (envs_robot_name(robot) && strcmp(t->env, envs_robot_name(robot)) != 0)
        robot++;
    envs_error error;
    t->latents = t->latents == UNSET ? 5 : t->latents;
    if (envs_robot(t->env, t->latents, &t->config, &error) != ENVS_OK)
        return FAULT(why, "%s%s", error.message,
                     envs_robot_name(robot) ? "" : "; or a game: bowling, basketball");
    t->env = envs_robot_name(robot);
    for (int i = 0; i < t->latents; i++) {
        t->names[i] = t->config.params[i].name;
        t->low[i] = t->config.params[i].lo;
        t->high[i] = t->config.params[i].hi;
    }
    return true;
}

void task_complete(task *t)
{
    fault why;
    if (!find_environment(t, &why))
        cli_misuse("%s", why.message);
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
    if (json_unpack(record, "{ss si ss sI so}", "env", &t->env, "latents", &t->latents, "algo",
                    &algo, "seed", &seed, "params", &recorded) != 0)
        return FAULT(why, "it does not record one of this tool's environments");
    t->seed = (uint64_t)seed;
    t->algo = name_find(algo, algorithm_names, ALGO_DR + 1);
    if (t->algo < 0)
        return FAULT(why, "it was trained by '%s', which this version does not know", algo);
    if (!find_environment(t, why))
        return false;

    json_t *ranges = ranges_json(t);
    bool same = json_equal(ranges, recorded);
    json_decref(ranges);
    return same || FAULT(why, "its parameters are not those of this version's %s", t->env);
}

static bool holds_a_ranker(const char *path)
{
    char magic[9] = "";
    FILE *file = fopen(path, "rb");
    bool ranker = file && fread(magic, 8, 1, file) == 1 && strcmp(magic, "UPN-RANK") == 0;
    if (file)
        fclose(file);
    return ranker;
}

agent task_load(const char *path, task *t)
{
    agent a = {0};
    upn_error error;
    if (holds_a_ranker(path) ? upn_ranker_load(path, &a.ranker, &error)
                             : upn_policy_load(path, &a.policy, &error))
        cli_fail("%s", error.message);
    const char *text = a.ranker ? upn_ranker_describe(a.ranker).environment
                                : upn_policy_describe(a.policy).environment;
    int theta_dim = a.ranker ? upn_ranker_describe(a.ranker).theta_dim
                             : upn_policy_describe(a.policy).theta_dim;

    fault why;
    json_t *record = json_loads(text, 0, NULL);
    bool ok = read_record(record, t, &why);
    json_decref(record);
    if (ok && (theta_dim != (t->algo == ALGO_DR ? 0 : t->latents) || !t->game != !a.ranker))
        ok = FAULT(&why, "its net does not fit the environment that it records");
    if (!ok) {
        agent_destroy(a);
        cli_fail("%s: %s", path, why.message);
    }
    return a;
}

void agent_destroy(agent a)
{
    upn_policy_destroy(a.policy);
    upn_ranker_destroy(a.ranker);
}

void task_require_theta(const task *t, const char *path)
{
    if (t->algo == ALGO_DR)
        cli_fail("%s was trained with --algo dr, so it has no parameters to set", path);
}

void task_to_unit(const task *t, const double *setting, double *theta)
{
    for (int i = 0; i < t->latents; i++)
        theta[i] = (setting[i] - t->low[i]) / (t->high[i] - t->low[i]);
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
