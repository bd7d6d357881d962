/* Finding a policy's model again, and noticing whether it has changed. */
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <mujoco/mujoco.h>

#include "pipeline/fingerprint.h"
#include "pipeline/model.h"

const char *model_name(const json_t *description)
{
    const char *path = json_string_value(json_object_get(description, "path"));
    const char *slash = path ? strrchr(path, '/') : NULL;
    return slash ? slash + 1 : "the model";
}

/* A file's folder, as an absolute path that ends with a slash. */
static bool folder_of(const char *file, char folder[PATH_MAX + 1])
{
    char given[PATH_MAX];
    const char *slash = strrchr(file, '/');
    snprintf(given, sizeof given, "%.*s.", slash ? (int)(slash - file + 1) : 0, file);
    if (!realpath(given, folder))
        return false;
    size_t length = strlen(folder);
    memcpy(folder + (length > 1 ? length : 0), "/", 2);
    return true;
}

void model_remember_place(json_t *description, const char *policy)
{
    const char *path = json_string_value(json_object_get(description, "path"));
    char folder[PATH_MAX + 1], relative[3 * PATH_MAX];
    if (!folder_of(policy, folder))
        return;

    // Up from the policy's folder to the last that the two share, and then down.
    size_t shared = 0, used = 0;
    for (size_t i = 0; folder[i] && folder[i] == path[i]; i++)
        shared = folder[i] == '/' ? i + 1 : shared;
    for (const char *c = folder + shared; *c; c++)
        used += *c == '/' ? (size_t)sprintf(relative + used, "../") : 0;
    snprintf(relative + used, sizeof relative - used, "%s", path + shared);
    json_object_set_new(description, "from_policy", json_string(relative));
}

/* The parts of a model that have been edited since training, and those that differ but may not
 * have been, since another version of MuJoCo has compiled them. */
typedef struct {
    name_text edited, unsure;
} changes;

static changes changes_in(const json_t *description, const char *path, const mjModel *model)
{
    const json_t *then = json_object_get(description, "fingerprint");
    int version = (int)json_integer_value(json_object_get(description, "mujoco"));
    json_t *now, *sure = json_object();
    if (model_format(description) == 1) {
        now = fingerprint_v1(model, version, sure);
    } else {
        now = fingerprint_of(model, description);
        json_t *files = version == mj_version() ? NULL : fingerprint_files(path);
        if (!json_equal(files, json_object_get(description, "files")))
            json_object_update(sure, now);
        json_decref(files);
    }
    changes found = {fingerprint_compare(then, sure), fingerprint_compare(then, now)};
    json_decref(now);
    json_decref(sure);
    return found;
}

/* Whether the model has the policy's controls, in order, and allows their ranges. Format 1 had
 * other names for unnamed actuators, and wrong ones after an actuator with several controls. */
static bool outputs_fit(const json_t *description, const envs_task *bare)
{
    const json_t *outputs = json_object_get(json_object_get(description, "interface"), "outputs");
    const mjModel *model = envs_nominal(bare);
    bool fits = json_array_size(outputs) == (size_t)model->nu, numbered_alike = true;
    for (int i = 0; fits && i < model->nu; i++) {
        const char *name = "";
        double low = 0, high = 0;
        json_unpack(json_array_get(outputs, (size_t)i), "{ss sF sF}", "name", &name, "low", &low,
                    "high", &high);
        envs_label now = envs_action_label(bare, i);
        numbered_alike &= now.actuator == i;
        fits = strcmp(name, now.name) == 0 || strchr(name, '?') ||
               envs_find(bare, mjOBJ_ACTUATOR, name) == now.actuator ||
               (model_format(description) == 1 && !numbered_alike);
        fits &= !model->actuator_ctrllimited[i] || (low >= now.lo && high <= now.hi) ||
                json_object_get(description, "action_scale");
    }
    return fits;
}

static void note_differences(const json_t *description, const char *path, const changes *found,
                             const host *h)
{
    if (*found->edited.text || model_format(description) == 1)
        host_note(h, "%s differs from the model in training, in its %s%s", path, found->unsure.text,
                  *found->edited.text ? "" : "; another version of MuJoCo may be why");
    else
        host_note(
            h,
            "%s is as it was in training, but this version of MuJoCo compiles its %s differently",
            path, found->unsure.text);
}

/* A project that has moved as a whole has its own model; a policy that moved alone does not. The
 * result is the description's own path, or `beside`, or NULL if the model is lost. */
static const char *locate(const json_t *description, const char *policy, char beside[2 * PATH_MAX])
{
    const char *path = json_string_value(json_object_get(description, "path"));
    const char *relative = json_string_value(json_object_get(description, "from_policy"));
    char folder[PATH_MAX + 1];
    if (relative && folder_of(policy, folder)) {
        snprintf(beside, (size_t)2 * PATH_MAX, "%s%s", folder, relative);
        if (access(beside, R_OK) == 0)
            return beside;
    }
    return path && access(path, R_OK) == 0 ? path : NULL;
}

void model_move(json_t *description, const char *from, const char *to)
{
    char beside[2 * PATH_MAX], full[PATH_MAX];
    const char *found = locate(description, from, beside);
    if (found && realpath(found, full) &&
        json_object_set_new(description, "path", json_string(full)) == 0)
        model_remember_place(description, to);
}

void model_warn_if_changed(const json_t *description, const char *policy, const host *h)
{
    char beside[2 * PATH_MAX];
    envs_config config = model_bare(locate(description, policy, beside));
    envs_task *bare;
    if (!config.path)
        return;
    name_text changed = {""};
    if (envs_create(&config, &bare, NULL) == ENVS_OK) {
        changed = changes_in(description, config.path, envs_nominal(bare)).edited;
        envs_destroy(bare);
    } else if (json_integer_value(json_object_get(description, "mujoco")) == mj_version()) {
        changed = (name_text){"file, which does not load"};
    }
    if (*changed.text)
        host_note(h, "warning: %s has changed since training, in its %s", config.path,
                  changed.text);
}

bool model_find(const json_t *description, const char *policy, const char *other,
                envs_config *config, json_t *kept, const host *h, fault *why)
{
    // Find the file.
    char beside[2 * PATH_MAX];
    if (other && access(other, R_OK) != 0)
        return FAULT(why, "%s: cannot read %s: %s", policy, other, strerror(errno));
    json_t *place = json_string_nocheck(other ? other : locate(description, policy, beside));
    if (json_array_append_new(kept, place) != 0)
        return FAULT(why, "%s: its model, %s, is no longer where it was; name it with --model",
                     policy, model_name(description));

    // Compile the task on it again.
    const char *path = json_string_value(place);
    envs_task *bare = model_open(path, why);
    if (!bare)
        return false;
    changes changed = changes_in(description, path, envs_nominal(bare));
    bool has_outputs = outputs_fit(description, bare);
    json_t *found =
        has_outputs ? model_configure(description, bare, path, config, kept, why) : NULL;
    envs_destroy(bare);
    if (has_outputs && !found)
        return false;

    // With an action scale the ranges lie about the model's own home, which must not have moved.
    bool fits =
        found && model_inputs_fit(description, found) &&
        (!json_object_get(description, "action_scale") || model_ranges_fit(description, found));
    json_decref(found);

    // Judge what has changed.
    if (!fits)
        return FAULT(
            why, "%s: %s has changed since training: its inputs or outputs are not the policy's",
            policy, path);
    if (*changed.edited.text && !other)
        return FAULT(
            why,
            "%s: %s has changed since training, in its %s. Train again; or to try the policy on "
            "it as it is now, name it with --model",
            policy, path, changed.edited.text);
    if (*changed.unsure.text)
        note_differences(description, path, &changed, h);
    return true;
}
