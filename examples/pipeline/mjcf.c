#include "pipeline/mjcf.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include <mujoco/mujoco.h>

#include "common/hash.h"
#include "common/output.h"
#include "pipeline/simulator.h"

#define LARGEST_MODEL ((size_t)256 << 20)
#define CHECKSUM "Checksum of what follows: "
#define CHECKSUM_LENGTH 16

/* ---- What MJCF cannot hold ---- */

static bool has_opaque_actuator(const mjModel *model)
{
    // A plugin keeps its gains to itself, and a control that is a force is scaled as it is sent.
#if mjVERSION_HEADER >= 3011000
    if (model->nu != model->nactuator)
        return true;
#endif
#if mjVERSION_HEADER >= 300
    for (int i = 0; i < model->nu; i++)
        if (model->actuator_plugin[i] >= 0)
            return true;
#endif
    (void)model;
    return false;
}

static bool is_held(envs_kind kind, const envs_config *config, const mjcf_world *world)
{
    switch (kind) {
    case ENVS_LAG: return world->holds_lag;
    case ENVS_ACTION_DELAY: return world->holds_delay;
    case ENVS_GAIN: return !has_opaque_actuator(world->own);
    case ENVS_KP:
    case ENVS_KD: return !config->motor;
    case ENVS_MASS:
    case ENVS_INERTIA:
    case ENVS_COM:
    case ENVS_FRICTION:
    case ENVS_RESTITUTION:
    case ENVS_DAMPING:
    case ENVS_ARMATURE:
    case ENVS_STIFFNESS:
    case ENVS_FRICTIONLOSS:
    case ENVS_SLOPE:
    case ENVS_TORQUE_LIMIT: return true;
    default: return false;
    }
}

// In the words of --set, which gives it to a task on the new model.
static void note_if_lost(const envs_config *config, const mjcf_world *world, envs_setting change,
                         json_t *lost)
{
    bool is_a_factor = change.mode == ENVS_SCALE || (change.kind == ENVS_GAIN && !change.mode);
    if (is_held(change.kind, config, world) || change.value == (is_a_factor ? 1 : 0) ||
        change.value >= ENVS_UNBOUNDED)
        return;
    const char *mode = change_mode_word(change.mode);
    json_array_append_new(lost,
                          json_sprintf("%s%s%s = %s%s%.4g", envs_describe_kind(change.kind).name,
                                       change.target ? ":" : "", change.target ? change.target : "",
                                       mode, *mode ? " " : "", change.value));
}

static void list_lost(const envs_config *config, const mjcf_world *world, json_t *lost)
{
    if (config->motor)
        json_array_append_new(lost, json_string("the motors and their position loops, so each "
                                                "control is a torque"));
    for (int i = 0; i < config->worlds.width; i++) {
        const envs_param *p =
            i < config->param_count ? &config->params[i] : &config->worlds.params[i];
        note_if_lost(config, world,
                     (envs_setting){p->kind, p->target, config->worlds.values[i], p->mode}, lost);
    }
    for (int i = 0; i < config->setting_count; i++)
        note_if_lost(config, world, config->settings[i], lost);
    for (const envs_param *p = config->varied; p < config->varied + config->varied_count; p++)
        note_if_lost(config, world, (envs_setting){p->kind, p->target, p->lo, p->mode}, lost);
}

/* ---- The file ---- */

// The best world alone, with whatever varies untold at its middle, and the model as it was written.
static envs_config best_world(const task *t, const char *scratch)
{
    envs_config config = t->config;
    config.worlds.count = 1;
    config.lean = 0;
    config.save_path = scratch;
    for (envs_param *p = config.varied; p < config.varied + config.varied_count; p++)
        p->lo = p->hi = (p->lo + p->hi) / 2;
    return config;
}

// A muscle with no stated force takes one from the masses that it moves, which a fit must not change.
static void state_muscle_forces(mjModel *model)
{
    for (int i = 0; !has_opaque_actuator(model) && i < model->nu; i++) {
        mjtNum *gain = model->actuator_gainprm + mjNGAIN * i,
               *bias = model->actuator_biasprm + mjNBIAS * i;
        double per_scale = 1 / fmax(model->actuator_acc0[i], mjMINVAL);
        if (model->actuator_gaintype[i] == mjGAIN_MUSCLE && gain[2] < 0)
            gain[2] = gain[3] * per_scale;
        if (model->actuator_biastype[i] == mjBIAS_MUSCLE && bias[2] < 0)
            bias[2] = bias[3] * per_scale;
    }
}

// The way from the new file's folder to the model's. It lasts as long as the task.
static const char *asset_folder(const task *t, const char *path)
{
    json_t *place = json_pack("{ss*}", "path", t->config.path);
    if (json_object_size(place) > 0)
        model_remember_place(place, path);
    const char *way = json_string_value(json_object_get(place, "from_policy"));
    char *folder = task_keep(t, way ? way : ""), *slash = strrchr(folder, '/');
    *(slash ? slash + 1 : folder) = '\0';
    json_decref(place);
    return folder;
}

// Edits what MuJoCo has written at `scratch`, and loads the result from there as a user would.
static bool edit_and_check(const char *scratch, const mjcf_world *world, file_draft *edited,
                           json_t *lost, fault *why)
{
    char *text, message[1000] = "";
    size_t size;
    if (!file_read(scratch, LARGEST_MODEL, &text, &size, why))
        return false;
    bool ok =
        (size > 0 || FAULT(why, "MuJoCo cannot write this model out")) && file_begin(edited, why);
    if (ok) {
        mjcf_edit(edited->stream, text, world);
        ok = (fclose(edited->stream) == 0 || FAULT(why, "out of memory")) &&
             file_save(scratch, edited->bytes, edited->size, why);
    }
    free(text);
    mjModel *loaded = ok ? mj_loadXML(scratch, NULL, message, sizeof message) : NULL;
    if (ok && !loaded)
        return FAULT(why, "MuJoCo cannot load this model as it writes it out: %s", message);
    if (ok)
        mjcf_compare(loaded, world, lost);
    mj_deleteModel(loaded);
    return ok;
}

static bool draft_model(const task *t, const char *path, const char *scratch, file_draft *edited,
                        json_t *lost, fault *why)
{
    envs_config config = best_world(t, scratch);
    envs_task *simulator = simulator_create(&config, why);
    if (!simulator)
        return false;
    simprior_env env = envs_episodic(simulator);
    void *robot = env.open(env.user);
    bool ok = robot || FAULT(why, "out of memory");
    if (robot) {
        float obs[UPN_MAX_WIDTH];
        env.reset(robot, (double[ENVS_MAX_PARAMS]){0}, 0, obs);
        state_muscle_forces(envs_model(robot));
        mjcf_world world = {envs_nominal(simulator), envs_model(robot), robot,
                            .asset_folder = asset_folder(t, path)};
        mjcf_choose(&world, &config);
        list_lost(&config, &world, lost);
        ok = edit_and_check(scratch, &world, edited, lost, why);
        env.close(robot);
    }
    envs_destroy(simulator);
    return ok;
}

// A comment may not hold two hyphens in a row.
static void write_comment(FILE *out, const json_t *lost, const file_draft *edited)
{
    fputs(OUTPUT_MODEL_START ": the model at its fitted values.\n", out);
    for (size_t i = 0; i < json_array_size(lost); i++) {
        fputs("     It lacks ", out);
        for (const char *c = json_string_value(json_array_get(lost, i)); *c; c++)
            fprintf(out, "%c%s", *c, c[0] == '-' && c[1] == '-' ? " " : "");
        fputs(".\n", out);
    }
    fprintf(out, "     " CHECKSUM "%016" PRIx64 " -->\n",
            hash_more(HASH_START, edited->bytes, edited->size));
}

/* ---- Keeping the user's models safe ---- */

// An export becomes the user's own once it is edited, or once a task is built on it.
static bool check_replaceable(const task *t, const char *path, fault *why)
{
    struct stat there, own;
    if (!output_check(path, OUTPUT_MODEL, why))
        return false;
    if (stat(path, &there) != 0 || there.st_size == 0)
        return true;
    if (t->config.path && stat(t->config.path, &own) == 0 && own.st_dev == there.st_dev &&
        own.st_ino == there.st_ino)
        return MISUSE(why, "%s is the task's own model; choose another name", path);

    char *text, checksum[sizeof CHECKSUM + CHECKSUM_LENGTH];
    size_t size;
    if (!file_read(path, LARGEST_MODEL, &text, &size, why))
        return false;
    const char *end = strstr(text, "-->\n"), *rest = end ? end + strlen("-->\n") : text;
    snprintf(checksum, sizeof checksum, CHECKSUM "%016" PRIx64,
             hash_more(HASH_START, rest, size - (size_t)(rest - text)));
    bool is_as_written = strstr(text, checksum) != NULL;
    free(text);
    return is_as_written ||
           MISUSE(why,
                  "%s has been edited since it was exported; choose another name, or move that "
                  "file away",
                  path);
}

bool mjcf_save(const task *t, const char *path, json_t *lost, fault *why)
{
    if (!check_replaceable(t, path, why))
        return false;

    // MuJoCo writes and reads only files. One beside the output finds its meshes as that will.
    char scratch[PATH_MAX + 16];
    snprintf(scratch, sizeof scratch, "%s.XXXXXX.xml", path);
    int descriptor = mkstemps(scratch, (int)strlen(".xml"));
    if (descriptor < 0)
        return FAULT(why, "cannot write beside %s: %s", path, strerror(errno));
    close(descriptor);
    file_draft edited = {0}, whole;
    bool ok = draft_model(t, path, scratch, &edited, lost, why) && file_begin(&whole, why);
    unlink(scratch);

    if (ok) {
        write_comment(whole.stream, lost, &edited);
        fwrite(edited.bytes, 1, edited.size, whole.stream);
        ok = output_commit(&whole, path, OUTPUT_MODEL, why);
    }
    free(edited.bytes);
    return ok;
}
