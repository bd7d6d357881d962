/* Writing an episode's physics into a model's text. MuJoCo can copy a model's numbers back by
 * itself, but not all of them: it leaves out a mass that came from geoms, and contacts' pairs. */
#include <limits.h>
#include <math.h>
#include <stddef.h>
#include <string.h>

#include <mujoco/mujoco.h>

#include "pipeline/mjcf.h"
#include "pipeline/tag.h"

#define HAS_EXACT_FILTER (mjVERSION_HEADER >= 300)
#define HAS_DELAY (mjVERSION_HEADER >= 3005000)
#define DEEPEST 1024 // body in a chain, which is more than MuJoCo's reader takes

/* ---- The numbers that an episode can change ---- */

typedef struct {
    mjtObj type;
    const char *attribute;
    size_t array;      // its place in an mjModel
    int stride, count; // of an object's numbers there; a stride of 0 means a joint's first dof
} field;

#define IN(array) offsetof(mjModel, array)

// Those of a body are written as its <inertial>. Places and sizes never change, and only show that
// each object is the one that it is taken for.
static const field fields[] = {
    {mjOBJ_BODY, "mass", IN(body_mass), 1, 1},
    {mjOBJ_BODY, "inertia", IN(body_inertia), 3, 3},
    {mjOBJ_BODY, "centre of mass", IN(body_ipos), 3, 3},
    {mjOBJ_BODY, "pos", IN(body_pos), 3, 3},
    {mjOBJ_JOINT, "axis", IN(jnt_axis), 3, 3},
    {mjOBJ_JOINT, "damping", IN(dof_damping), 0, 1},
    {mjOBJ_JOINT, "armature", IN(dof_armature), 0, 1},
    {mjOBJ_JOINT, "frictionloss", IN(dof_frictionloss), 0, 1},
    {mjOBJ_JOINT, "stiffness", IN(jnt_stiffness), 1, 1},
#if mjVERSION_HEADER >= 300
    {mjOBJ_JOINT, "actuatorfrcrange", IN(jnt_actfrcrange), 2, 2},
    {mjOBJ_FLEX, "friction", IN(flex_friction), 3, 3},
    {mjOBJ_FLEX, "solref", IN(flex_solref), mjNREF, mjNREF},
#endif
#if mjVERSION_HEADER >= 331
    {mjOBJ_TENDON, "actuatorfrcrange", IN(tendon_actfrcrange), 2, 2},
#endif
    {mjOBJ_GEOM, "size", IN(geom_size), 3, 1},
    {mjOBJ_GEOM, "friction", IN(geom_friction), 3, 3},
    {mjOBJ_GEOM, "solref", IN(geom_solref), mjNREF, mjNREF},
    {mjOBJ_PAIR, "friction", IN(pair_friction), 5, 5},
    {mjOBJ_PAIR, "solref", IN(pair_solref), mjNREF, mjNREF},
    {mjOBJ_TENDON, "damping", IN(tendon_damping), 1, 1},
    {mjOBJ_TENDON, "frictionloss", IN(tendon_frictionloss), 1, 1},
    {mjOBJ_TENDON, "stiffness", IN(tendon_stiffness), 1, 1},
    {mjOBJ_ACTUATOR, "gainprm", IN(actuator_gainprm), mjNGAIN, mjNGAIN},
    {mjOBJ_ACTUATOR, "biasprm", IN(actuator_biasprm), mjNBIAS, mjNBIAS},
    {mjOBJ_ACTUATOR, "dynprm", IN(actuator_dynprm), mjNDYN, mjNDYN},
    {mjOBJ_ACTUATOR, "forcerange", IN(actuator_forcerange), 2, 2},
};

#define FIELDS_END (fields + sizeof fields / sizeof *fields)

static const mjtNum *numbers_of(const mjModel *model, const field *f, int id)
{
    const mjtNum *array = *(mjtNum *const *)((const char *)model + f->array);
    return array + (f->stride ? f->stride * id : model->jnt_dofadr[id]);
}

static int count_of(const mjModel *model, mjtObj type)
{
    switch (type) {
    case mjOBJ_BODY: return (int)model->nbody;
    case mjOBJ_JOINT: return (int)model->njnt;
    case mjOBJ_GEOM: return (int)model->ngeom;
    case mjOBJ_PAIR: return (int)model->npair;
    case mjOBJ_TENDON: return (int)model->ntendon;
    case mjOBJ_KEY: return (int)model->nkey;
#if mjVERSION_HEADER >= 300
    case mjOBJ_FLEX: return (int)model->nflex;
#endif
#if mjVERSION_HEADER >= 3011000
    default: return (int)model->nactuator;
#else
    default: return (int)model->nu;
#endif
    }
}

static bool differ(const mjtNum *a, const mjtNum *b, int count, double tolerance)
{
    for (int i = 0; i < count; i++)
        if (fabs(a[i] - b[i]) > tolerance * (mju_norm(a, count) + 1e-4))
            return true;
    return false;
}

// Sets each attribute that the episode has changed, less the zeros that both end with.
static void set_fields(tag *t, const mjcf_world *w, mjtObj type, int id)
{
    for (const field *f = fields; f < FIELDS_END; f++) {
        if (f->type != type)
            continue;
        const mjtNum *own = numbers_of(w->own, f, id), *changed = numbers_of(w->changed, f, id);
        int count = f->count;
        while (count > 5 && own[count - 1] == 0 && changed[count - 1] == 0)
            count--;
        if (differ(own, changed, count, 0))
            tag_set_numbers(t, f->attribute, changed, count);
    }
}

/* ---- New tags ---- */

static tag new_tag(const char *lead, const char *name)
{
    tag t = {lead, (int)strlen(lead), .opens = true, .closes = true, .attributes = json_object()};
    snprintf(t.name, sizeof t.name, "%s", name);
    return t;
}

static void finish_tag(FILE *out, tag *t)
{
    tag_write(out, t);
    json_decref(t->attributes);
}

// MuJoCo refuses an inertia whose largest part is more than the others' sum, even by rounding.
static void write_inertial(FILE *out, const tag *body, const mjModel *model, int id)
{
    mjtNum inertia[3];
    const mjtNum *own = model->body_inertia + 3 * id;
    for (int i = 0; i < 3; i++)
        inertia[i] = fmin(own[i], own[(i + 1) % 3] + own[(i + 2) % 3]);
    tag t = new_tag("  ", "inertial");
    tag_set_numbers(&t, "pos", model->body_ipos + 3 * id, 3);
    tag_set_numbers(&t, "quat", model->body_iquat + 4 * id, 4);
    tag_set_numbers(&t, "mass", model->body_mass + id, 1);
    tag_set_numbers(&t, "diaginertia", inertia, 3);
    fprintf(out, "%.*s", body->lead_length, body->lead);
    finish_tag(out, &t);
}

// Whether one of the episode's pairs is there only to give its geoms a changed property.
static bool is_extra(const mjModel *own, const mjModel *pairs, int pair)
{
    for (int i = 0; i < own->npair; i++)
        if (own->pair_geom1[i] == pairs->pair_geom1[pair] &&
            own->pair_geom2[i] == pairs->pair_geom2[pair])
            return false;
    return true;
}

// A pair can only be of geoms with names.
static void name_geom(tag *t, const char *attribute, const mjModel *own, int geom)
{
    char given[32];
    const char *name = mj_id2name(own, mjOBJ_GEOM, geom);
    snprintf(given, sizeof given, "geom#%d", geom);
    tag_set(t, attribute, name && *name ? name : given);
}

static void write_pair(FILE *out, const mjModel *own, const mjModel *pairs, int pair)
{
    tag t = new_tag("\n    ", "pair");
    name_geom(&t, "geom1", own, pairs->pair_geom1[pair]);
    name_geom(&t, "geom2", own, pairs->pair_geom2[pair]);
    tag_set_numbers(&t, "condim", &(double){pairs->pair_dim[pair]}, 1);
    tag_set_numbers(&t, "friction", pairs->pair_friction + 5 * pair, 5);
    tag_set_numbers(&t, "solref", pairs->pair_solref + mjNREF * pair, mjNREF);
    tag_set_numbers(&t, "solimp", pairs->pair_solimp + mjNIMP * pair, mjNIMP);
    tag_set_numbers(&t, "margin", pairs->pair_margin + pair, 1);
    tag_set_numbers(&t, "gap", pairs->pair_gap + pair, 1);
#if mjVERSION_HEADER >= 3011000
    if (pairs->pair_adhesion[pair] != 0)
        tag_set_numbers(&t, "adhesion", pairs->pair_adhesion + pair, 1);
#endif
    finish_tag(out, &t);
}

// The last sections: the time step, what a slope has turned, and the extra pairs.
static void write_additions(FILE *out, const mjcf_world *w)
{
    const mjOption *options = &w->changed->opt;
    tag t = new_tag("\n\n  ", "option");
    tag_set_numbers(&t, "timestep", &options->timestep, 1);
    tag_set_numbers(&t, "gravity", options->gravity, 3);
    if (differ(options->wind, w->own->opt.wind, 3, 0))
        tag_set_numbers(&t, "wind", options->wind, 3);
    if (differ(options->magnetic, w->own->opt.magnetic, 3, 0))
        tag_set_numbers(&t, "magnetic", options->magnetic, 3);
    finish_tag(out, &t);

    const mjModel *pairs = envs_episode_pairs(w->instance);
    if (pairs->npair == w->own->npair)
        return;
    fputs("\n\n  <contact>", out);
    for (int pair = 0; pair < pairs->npair; pair++)
        if (is_extra(w->own, pairs, pair))
            write_pair(out, w->own, pairs, pair);
    fputs("\n  </contact>", out);
}

/* ---- Actuators that are late ---- */

void mjcf_choose(mjcf_world *world, const envs_config *config)
{
    // A lag becomes an actuator's own dynamics, so it must have none yet.
    const mjModel *own = world->own;
    bool is_plain = !config->motor && own->nu == count_of(own, mjOBJ_ACTUATOR);
    world->holds_delay = is_plain && HAS_DELAY;
    world->holds_lag = is_plain && HAS_EXACT_FILTER && own->na == 0;
#if HAS_EXACT_FILTER
    for (int i = 0; is_plain && i < own->nu; i++)
        world->holds_lag &=
            own->actuator_plugin[i] < 0 && own->actuator_gaintype[i] <= mjGAIN_AFFINE;
#endif
}

static double lag_of(const mjcf_world *w, int actuator)
{
    return w->holds_lag ? envs_episode_lateness(w->instance, ENVS_LAG, actuator) : 0;
}

static void edit_actuator(tag *t, const mjcf_world *w, int id)
{
    if (w->changed->actuator_forcelimited[id] && !w->own->actuator_forcelimited[id])
        tag_set(t, "forcelimited", "true");
    double lag = lag_of(w, id);
    if (lag > 0) {
        tag_set(t, "dyntype", "filterexact");
        tag_set_numbers(t, "dynprm", &lag, 1);
        tag_set(t, "actearly", "true");
    }
#if HAS_DELAY
    double delay = w->holds_delay ? envs_episode_lateness(w->instance, ENVS_ACTION_DELAY, id) : 0;
    if (delay == 0)
        return;
    delay += w->own->actuator_delay[id];
    tag_set_numbers(t, "delay", &delay, 1);
    tag_set_numbers(t, "nsample", &(double){ceil(delay / w->own->opt.timestep) + 2}, 1);
    if (w->own->actuator_history[2 * id] == 0)
        tag_set(t, "interp", "linear");
#endif
}

// In a keyframe, each lag has caught up with its control.
static void edit_key(tag *t, const mjcf_world *w, int key)
{
    double states[UPN_MAX_WIDTH];
    int count = 0;
    for (int i = 0; i < w->own->nu && count < UPN_MAX_WIDTH; i++)
        if (lag_of(w, i) > 0)
            states[count++] = w->own->key_ctrl[key * w->own->nu + i];
    if (count > 0)
        tag_set_numbers(t, "act", states, count);
}

/* ---- The walk through the text ---- */

// A body whose tag is open, and how many of its joints and geoms have gone by.
typedef struct {
    int id, joints, geoms;
} open_body;

typedef struct {
    const mjcf_world *world;
    bool has_assets;
    int depth;
    char section[64];
    int in_section; // the objects that have gone by
    open_body bodies[DEEPEST];
    int level; // of the innermost of those
} walk;

// The object that a tag stands for: by its name, or else by its place. It is -1 if there is none.
static int identify(const tag *t, const mjModel *own, mjtObj type, int place)
{
    json_t *name = tag_get(t, "name");
    int id = name ? mj_name2id(own, (int)type, json_string_value(name)) : place;
    json_decref(name);
    return id < count_of(own, type) ? id : -1;
}

static bool is(const tag *t, const char *name)
{
    return strcmp(t->name, name) == 0;
}

// Meshes and textures stay where they are, so the way to them changes.
static void edit_compiler(tag *t, const char *asset_folder)
{
    const char *const attributes[] = {"meshdir", "texturedir"};
    for (int i = 0; *asset_folder && i < 2; i++) {
        char path[4 * PATH_MAX];
        json_t *own = tag_get(t, attributes[i]);
        const char *folder = own ? json_string_value(own) : "";
        snprintf(path, sizeof path, "%s%s", *folder == '/' ? "" : asset_folder, folder);
        tag_set(t, attributes[i], path);
        json_decref(own);
    }
}

// Every body is given its inertia outright.
static void copy_body(FILE *out, walk *at, tag *t)
{
    bool is_empty = t->opens && t->closes;
    int id = t->opens ? identify(t, at->world->own, mjOBJ_BODY, ++at->in_section) : -1;
    t->closes = !t->opens;
    tag_write(out, t);
    if (id >= 0)
        write_inertial(out, t, at->world->changed, id);
    if (is_empty)
        fprintf(out, "%.*s</body>", t->lead_length, t->lead);
    else if (!t->opens)
        at->level -= at->level > 0;
    else if (at->level + 1 < DEEPEST)
        at->bodies[++at->level] = (open_body){id < 0 ? 0 : id, 0, 0};
}

static void edit_part(walk *at, tag *t)
{
    const mjcf_world *w = at->world;
    open_body *body = &at->bodies[at->level];
    bool is_geom = is(t, "geom");
    int place = is_geom ? w->own->body_geomadr[body->id] + body->geoms++
                        : w->own->body_jntadr[body->id] + body->joints++;
    int id = identify(t, w->own, is_geom ? mjOBJ_GEOM : mjOBJ_JOINT, place);
    if (id < 0)
        return;
    set_fields(t, w, is_geom ? mjOBJ_GEOM : mjOBJ_JOINT, id);
    const mjModel *pairs = envs_episode_pairs(w->instance);
    for (int pair = 0; is_geom && pair < pairs->npair; pair++)
        if (pairs->pair_geom1[pair] == id || pairs->pair_geom2[pair] == id)
            name_geom(t, "name", w->own, id);
}

// An object that is listed in a section of its own kind.
static void edit_listed(walk *at, tag *t)
{
    const mjcf_world *w = at->world;
    mjtObj type = strcmp(at->section, "actuator") == 0 ? mjOBJ_ACTUATOR
                  : strcmp(at->section, "tendon") == 0 ? mjOBJ_TENDON
                  : is(t, "pair")                      ? mjOBJ_PAIR
                  : is(t, "key")                       ? mjOBJ_KEY
                                                       : mjOBJ_UNKNOWN;
    int id = type == mjOBJ_UNKNOWN ? -1 : identify(t, w->own, type, at->in_section++);
    if (id < 0)
        return;
    set_fields(t, w, type, id);
    if (type == mjOBJ_ACTUATOR)
        edit_actuator(t, w, id);
    if (type == mjOBJ_KEY)
        edit_key(t, w, id);
}

static void copy_tag(FILE *out, walk *at, tag *t, int depth)
{
    bool in_world = depth > 1 && strcmp(at->section, "worldbody") == 0;
    if (in_world && is(t, "body")) {
        copy_body(out, at, t);
        return;
    }
    if (in_world && is(t, "inertial"))
        return;

    if (depth == 0 && t->closes)
        write_additions(out, at->world);
    else if (depth == 1 && is(t, "compiler") && at->has_assets)
        edit_compiler(t, at->world->asset_folder);
    else if (t->opens && in_world && (is(t, "geom") || is(t, "joint")))
        edit_part(at, t);
    else if (t->opens && depth == 2 && strcmp(at->section, "default") != 0)
        edit_listed(at, t);
    tag_write(out, t);
}

void mjcf_edit(FILE *out, const char *text, const mjcf_world *world)
{
    walk at = {.world = world, .has_assets = strstr(text, "<asset>") && strstr(text, " file")};
    for (tag t; tag_read(&text, &t); json_decref(t.attributes)) {
        int depth = t.opens ? at.depth : at.depth - 1;
        at.depth += t.opens - t.closes;
        if (depth == 1 && t.opens) {
            memcpy(at.section, t.name, sizeof at.section);
            at.in_section = 0;
        }
        copy_tag(out, &at, &t, depth);
    }
    fputc('\n', out);
}

/* ---- The check ---- */

// MuJoCo writes the numbers that were not edited to six digits.
static void compare_field(const mjModel *loaded, const mjcf_world *w, const field *f, json_t *lost)
{
    for (int id = 0; id < count_of(w->own, f->type); id++) {
        const char *name = mj_id2name(w->own, (int)f->type, id);
        int there = name && *name ? mj_name2id(loaded, (int)f->type, name) : id;
        if (there >= 0 && there < count_of(loaded, f->type) &&
            !differ(numbers_of(w->changed, f, id), numbers_of(loaded, f, there), f->count, 1e-4))
            continue;
        json_array_append_new(lost, json_sprintf("the %s of %s #%d, which did not read back alike",
                                                 f->attribute, mju_type2Str((int)f->type), id));
        return;
    }
}

void mjcf_compare(const mjModel *loaded, const mjcf_world *world, json_t *lost)
{
    // Extra pairs renumber the others, and a lag takes over dynprm.
    for (const field *f = fields; f < FIELDS_END; f++)
        if ((f->type != mjOBJ_PAIR || loaded->npair == world->own->npair) &&
            (f->array != IN(actuator_dynprm) || !world->holds_lag))
            compare_field(loaded, world, f, lost);

    bool is_in_order = loaded->njnt == world->own->njnt;
    for (int id = 0; is_in_order && id < loaded->njnt; id++) {
        const char *name = mj_id2name(loaded, mjOBJ_JOINT, id);
        is_in_order = !name || !*name || mj_name2id(world->own, mjOBJ_JOINT, name) == id;
    }
    if (!is_in_order)
        json_array_append_new(lost, json_string("the order of the joints, which MuJoCo changed"));
}
