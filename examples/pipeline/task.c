#include "pipeline/task.h"

#include <stdlib.h>
#include <string.h>

#include "common/name.h"
#include "pipeline/from_c.h"

task task_default(void)
{
    task t = {.param_count = TASK_USUAL_PARAMS, .algo = ALGORITHM_UNSET, .seed = 1};
    t.kept = json_pack("[o]", t.trainer = json_object());
    return t;
}

void task_free(task *t)
{
    json_decref(t->kept);
}

task task_copy(const task *t)
{
    task copy = *t;
    copy.kept = json_pack("[O]", t->kept);
    return copy;
}

static json_t *keep(const task *t, json_t *value)
{
    json_array_append_new(t->kept, value);
    return value;
}

char *task_keep(const task *t, const char *text)
{
    return (char *)json_string_value(keep(t, json_string_nocheck(text)));
}

bool task_has_latent(const task *t)
{
    return algorithm_latent_size(&t->algo) > 0;
}

bool task_has_reward(const task *t)
{
    return !t->model || t->config.term_count + t->config.bound_count > 0;
}

bool task_check_theta(const task *t, const char *path, fault *why)
{
    if (algorithm_is_blind(&t->algo))
        return FAULT(why, "%s has no parameters to set, being trained with --algo %s", path,
                     algorithm_names[t->algo.kind]);
    return t->knobs.count > 0 ||
           FAULT(why, "%s has no parameters to set, being trained with no --param", path);
}

/* ---- Fitted worlds ---- */

bool task_enter_fit(task *t, json_t *record, fault *why)
{
    t->fit = record;
    t->fitted = record ? fitted_read(record, &t->physics, &t->knobs, t->kept, why) : NULL;
    t->config.worlds = t->fitted ? t->fitted->result.worlds : (envs_worlds){0};
    return !record || t->fitted;
}

void task_usual_setting(const task *t, double *setting)
{
    if (t->fitted)
        fitted_setting(t->fitted, &t->knobs, task_has_latent(t), setting);
    else
        ranges_middle(&t->knobs, setting);
}

bool task_check_trained(const task *t, const char *path, fault *why)
{
    return !t->fitted || !t->fitted->is_untrained ||
           FAULT(why, "%s is a fitted task, and has no policy; `upn train --from %s` trains one",
                 path, path);
}

/* ---- Completing a task ---- */

static bool adopt_game(task *t, fault *why)
{
    t->env = t->game->name;
    t->param_count = t->param_count == TASK_USUAL_PARAMS ? 2 : t->param_count;
    t->physics = (ranges){2, {"friction", "restitution"}, {0, 0}, {1, 1}};
    t->decimals = 3;
    snprintf(t->jump_start, sizeof t->jump_start, "AUCCESS on the test tasks");
    const char *for_robots = t->speed_limit > 0                 ? "--speed-limit"
                             : t->history > 0                   ? "--history"
                             : t->from.policy                   ? "--from"
                             : json_object_size(t->trainer) > 0 ? "a flag of the trainer"
                             : t->algo.kind > ALGO_DR           ? algorithm_names[t->algo.kind]
                                                                : NULL;
    if (for_robots)
        return FAULT(why, "%s is for robots, and %s is a game", for_robots, t->env);
    return t->param_count == 2 || FAULT(why, "%s has 2 latents, not %d", t->env, t->param_count);
}

/* The words for a robot's results. A return that has a unit is earned "in" its episodes. */
static void adopt_words(task *t)
{
    const char *name = t->robot->return_name;
    t->decimals = t->robot->return_decimals;
    snprintf(t->jump_start, sizeof t->jump_start, "mean %s %s %d fresh episodes", name,
             strcmp(name, "return") == 0 ? "of" : "in", JUMP_START_EPISODES);
}

static bool adopt_robot(task *t, fault *why)
{
    envs_error error;
    t->robot = envs_find_robot(t->env);
    if (t->robot && t->param_count == TASK_USUAL_PARAMS)
        t->param_count = t->robot->default_latents;
    if (envs_robot(t->env, t->param_count, &t->config, &error) != ENVS_OK || !t->robot)
        return FAULT(why, "%s%s", error.message,
                     t->robot ? "" : "; or a game: bowling, basketball") ||
               fault_blame(why, t->robot ? "--latents" : "--env", NULL);
    t->env = t->robot->name;
    t->physics = ranges_of(&t->config);
    t->config.history = t->history;
    if (t->speed_limit > 0)
        t->config.forward_limit = t->speed_limit;
    adopt_words(t);
    return true;
}

static void adopt_model(task *t)
{
    const char *name;
    json_t *range;
    t->env = "model";
    t->robot = envs_own_robot();
    json_object_foreach (json_object_get(t->model, "param"), name, range)
        if (t->physics.count < ENVS_MAX_PARAMS)
            ranges_add(&t->physics, name, json_number_value(json_array_get(range, 0)),
                       json_number_value(json_array_get(range, 1)));
    t->param_count = t->physics.count;
    adopt_words(t);
}

/* All that follows from the choices, short of reading a user's model. */
static bool find_environment(task *t, fault *why)
{
    t->game = t->model ? NULL : game_find(t->env);
    if (t->model)
        adopt_model(t);
    else if (!(t->game ? adopt_game : adopt_robot)(t, why))
        return false;

    // As in the papers, a learned latent runs from -1 to 1.
    t->knobs = task_has_latent(t) ? (ranges){0} : t->physics;
    for (int i = 0; i < algorithm_latent_size(&t->algo); i++)
        ranges_add(&t->knobs, json_string_value(keep(t, json_sprintf("z%d", i + 1))), -1, 1);
    return true;
}

bool task_complete(task *t, fault *why)
{
    keep(t, t->model);
    if (t->from.policy)
        t->from_hash = task_keep(t, agent_hash(t->from).text);
    if (!algorithm_check(&t->algo, why) || !find_environment(t, why)) {
        why->misuse = true;
        return false;
    }
    return (!t->model || model_compile(t->model, &t->config, t->kept, why)) &&
           mirror_find(&t->config, json_object_get(t->trainer, "mirror"), &t->mirror, why) &&
           task_enter_fit(t, t->fit, why);
}

void task_adopt(task *t, const task *loaded)
{
    char path[PATH_MAX];
    json_array_extend(t->kept, loaded->kept);
    json_object_update_missing(t->trainer, loaded->trainer);
    t->fit = loaded->fit;
    json_object_del(t->fit, "untrained");
    if (loaded->model) {
        t->model = model_reopen(loaded->model,
                                realpath(loaded->config.path, path) ? path : loaded->config.path);
        return;
    }
    t->env = loaded->env;
    t->param_count = t->param_count == TASK_USUAL_PARAMS ? loaded->param_count : t->param_count;
    t->speed_limit = t->speed_limit > 0 ? t->speed_limit : loaded->speed_limit;
    t->history = loaded->history;
}

bool task_amend(task *t, json_t *changes, fault *why)
{
    const char *path = t->config.path;
    envs_task *bare = model_open(path, why);
    if (!bare)
        return false;
    t->model = keep(t, json_deep_copy(t->model));
    model_amend(t->model, changes);
    json_t *found = model_configure(t->model, bare, path, &t->config, t->kept, why);
    bool ok = found && (model_inputs_fit(t->model, found) ||
                        MISUSE(why, "those flags would change what the policy sees: a --command "
                                    "must be one of its own, and of the same length"));
    json_decref(found);
    envs_destroy(bare);
    return ok && task_enter_fit(t, t->fit, why);
}

/* ---- The record in a policy's file ---- */

json_t *task_to_json(const task *t)
{
    int latent_size = algorithm_latent_size(&t->algo);
    return json_pack(
        "{ss si ss sI so so* so* so* sO* sO* ss* sO*}", "env", t->env, "latents", t->param_count,
        "algo", algorithm_names[t->algo.kind], "seed", (json_int_t)t->seed, "params",
        ranges_json(&t->physics), "latent_size", latent_size ? json_integer(latent_size) : NULL,
        "speed_limit", t->speed_limit > 0 ? json_real(t->speed_limit) : NULL, "history",
        t->history > 0 ? json_integer(t->history) : NULL, "model", t->model, "trainer",
        json_object_size(t->trainer) ? t->trainer : NULL, "from", t->from_hash, "fit", t->fit);
}

/* Takes over the value. */
static const char *keep_as_text(const task *t, json_t *value, size_t flags)
{
    char *text = json_dumps(value, flags);
    const char *kept = task_keep(t, text ? text : "");
    free(text);
    json_decref(value);
    return kept;
}

const char *task_record(const task *t, const char *path)
{
    if (t->model)
        model_remember_place(t->model, path);
    return keep_as_text(t, task_to_json(t), 0);
}

const char *task_identity(const task *t, const char *record)
{
    json_t *value = json_loads(record, 0, NULL), *model = json_object_get(value, "model");
    json_object_del(model, "path");
    json_object_del(model, "from_policy");
    json_object_del(model, "files"); // the fingerprint tells whether an edit matters
    json_object_del(json_object_get(value, "fit"), "expected");
    json_object_del(json_object_get(value, "fit"), "setting");
    return keep_as_text(t, value, JSON_SORT_KEYS);
}

static bool read_record(agent a, json_t *record, task *t, fault *why)
{
    const char *algo;
    json_int_t seed;
    json_t *recorded;
    if (json_unpack(record, "{ss si ss sI so s?i s?F s?i s?o s?o s?s s?o}", "env", &t->env,
                    "latents", &t->param_count, "algo", &algo, "seed", &seed, "params", &recorded,
                    "latent_size", &t->algo.latent_size, "speed_limit", &t->speed_limit, "history",
                    &t->history, "model", &t->model, "trainer", &t->trainer, "from", &t->from_hash,
                    "fit", &t->fit) != 0 ||
        t->algo.latent_size > UPN_MAX_LATENT)
        return FAULT(why, "it does not record one of this tool's environments");
    if (t->model && model_format(t->model) > MODEL_FORMAT)
        return FAULT(why,
                     "its task is of format %d, from a newer simprior; this one reads up to %d",
                     model_format(t->model), MODEL_FORMAT);
    t->seed = (uint64_t)seed;
    t->algo.kind = name_find(algo, algorithm_names, ALGORITHMS);
    if (t->algo.kind < 0)
        return FAULT(why, "it was trained by '%s', which this version does not know", algo);
    if (!find_environment(t, why))
        return false;

    // The record must agree with this version, and with its own net.
    json_t *ours = ranges_json(&t->physics);
    bool same = json_equal(ours, recorded);
    json_decref(ours);
    if (!same)
        return FAULT(why, "its parameters are not those of this version's %s", t->env);
    if (a.theta_dim != (algorithm_is_blind(&t->algo) ? 0 : t->knobs.count) || !t->game != !a.ranker)
        return FAULT(why, "its net does not fit the environment that it records");
    return task_enter_fit(t, t->fit, why);
}

bool task_of(agent a, task *t, fault *why)
{
    *t = task_default();
    json_t *record = keep(t, json_loads(a.record, 0, NULL));
    if (a.ranker || (json_object_get(record, "algo") && json_object_get(record, "latents")))
        return read_record(a, record, t, why);
    return from_c_describe(a.policy, t, why) &&
           (t->source == TASK_UNKNOWN || find_environment(t, why));
}

static bool open_policy(const char *path, agent *a, task *t, fault *why)
{
    *t = (task){0};
    return agent_load(path, a, why) && (task_of(*a, t, why) || fault_in(why, path));
}

bool task_load_worlds(const char *path, const char *other_model, const host *h, agent *a, task *t,
                      fault *why)
{
    if (!open_policy(path, a, t, why))
        return false;
    if (t->source == TASK_UNKNOWN)
        return FAULT(
            why,
            "%s was trained by a program of its own, and records no task to run it in. If "
            "its environment is a built-in robot or a MuJoCo model, give it one: `upn import %s "
            "--env NAME -o NEW.upn`, or with --task or --model. `info` and `export` need none",
            path, path);
    if (t->source == TASK_RECOGNISED)
        host_note(h, "%s records no task, and is taken to be for the built-in %s", path, t->env);
    if (t->model)
        return model_find(t->model, path, other_model, &t->config, t->kept, h, why) &&
               task_enter_fit(t, t->fit, why);
    return !other_model ||
           FAULT(why, "%s: it was trained on %s, so it takes no --model", path, t->env);
}

bool task_load(const char *path, const char *other_model, const host *h, agent *a, task *t,
               fault *why)
{
    return task_load_worlds(path, other_model, h, a, t, why) && task_check_trained(t, path, why);
}

bool task_read(const char *path, const host *h, agent *a, task *t, fault *why)
{
    if (!open_policy(path, a, t, why))
        return false;
    if (t->model)
        model_warn_if_changed(t->model, path, h);
    return true;
}
