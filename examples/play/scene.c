#include "play/scene.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "pipeline/shapes.h"

/* In radii of the view. */
#define DISTANCE 3 /* of the camera, at first */
#define MIST_FROM 6
#define MIST_TO 22
#define FARTHEST 200

#define CUBE_PIXELS 2 /* across the details that are merged, where the processor draws */
#define TILES 10      /* on a plain floor, to each side of the view */
#define OWN_GEOMS (PLAYBACK_MAX_STROKES + 2 * TILES * TILES + 8)

static const float mist[4] = {0.93f, 0.94f, 0.96f, 1}, green[4] = {0.05f, 0.7f, 0.42f, 1},
                   clear_green[4] = {0.05f, 0.7f, 0.42f, 0.55f}, red[4] = {0.9f, 0.2f, 0.25f, 1};

/* ---- Opening ---- */

// MuJoCo's distances are in extents of the model, which a large floor inflates. Ours go by the view.
static void dress_model(mjModel *model, double radius, const graphics *g, int width, int height)
{
    model->stat.extent = radius;
    model->vis.map.znear = 0.05f;
    model->vis.map.zfar = FARTHEST;
    model->vis.map.shadowclip = 2.5f;
    model->vis.map.fogstart = MIST_FROM;
    model->vis.map.fogend = MIST_TO;
    memcpy(model->vis.rgba.fog, mist, sizeof mist);
    model->vis.global.fovy = 45;
    model->vis.headlight.active = 1;
    model->vis.global.offwidth = width;
    model->vis.global.offheight = height;
    if (g->is_software) {
        model->vis.quality.shadowsize = 1024;
        model->vis.quality.numquads = 1;
        model->vis.quality.numstacks = 8;
        model->vis.quality.numslices = 16;
    }
}

// A processor takes long over each face, and most of a robot's are smaller than a pixel. So it is
// given a copy of the model in which those are merged.
static void make_context(scene *s, const graphics *g, int height)
{
    const playback *p = s->playback;
    mjModel *thin = g->is_software && p->model->nmesh > 0 ? mj_copyModel(NULL, p->model) : NULL;
    if (thin)
        shapes_thin_out(thin, CUBE_PIXELS * SCENE_SPAN * s->camera.distance / height);
    mjr_defaultContext(&s->context);
    mjr_makeContext(thin ? thin : p->model, &s->context,
                    height >= 900 ? mjFONTSCALE_150 : mjFONTSCALE_100);
    mj_deleteModel(thin);
}

void scene_open(scene *s, playback *p, const graphics *g, int width, int height)
{
    *s = (scene){.playback = p};
    mjModel *model = p->model;
    dress_model(model, p->view.radius, g, width, height);
    for (int t = 0; t < model->ntex; t++)
        s->has_sky |= model->tex_type[t] == mjTEXTURE_SKYBOX;

    mjv_defaultCamera(&s->camera);
    s->camera.azimuth = p->view.azimuth;
    s->camera.elevation = p->view.elevation;
    s->camera.distance = DISTANCE * p->view.radius;
    mjv_defaultOption(&s->options);
    s->options.flags[mjVIS_RANGEFINDER] = 0;

    // Tendons and the like take geoms too.
    mjv_defaultScene(&s->geoms);
    mjv_makeScene(model, &s->geoms, (int)(model->ngeom + model->nsite) + OWN_GEOMS + 5000);
    s->geoms.flags[mjRND_FOG] = !s->has_sky;
    s->geoms.flags[mjRND_REFLECTION] = !g->is_software;
    make_context(s, g, height);
}

void scene_close(scene *s)
{
    mjr_freeContext(&s->context);
    mjv_freeScene(&s->geoms);
}

/* ---- What we add to the model ---- */

// It casts no shadow. With no `turn` it lies along the world's axes.
static void add_geom(scene *s, int type, const double size[3], const double place[3],
                     const double turn[9], const float rgba[4])
{
    if (s->geoms.ngeom == s->geoms.maxgeom)
        return;
    mjvGeom *geom = &s->geoms.geoms[s->geoms.ngeom++];
    mjv_initGeom(geom, type, NULL, place, turn, rgba);
    mju_n2f(geom->size, size, 3);
    geom->category = mjCAT_DECOR;
    geom->objtype = mjOBJ_UNKNOWN;
    geom->segid = -1;
}

// A geom that lies along its z axis from one point to another.
static void add_between(scene *s, int type, const stroke *line, const float rgba[4])
{
    double along[3], middle[3], quat[4], turn[9];
    mju_sub3(along, line->to, line->from);
    mju_addScl3(middle, line->from, along, 0.5);
    mju_quatZ2Vec(quat, along);
    mju_quat2Mat(turn, quat);
    add_geom(s, type, (double[]){line->radius, line->radius, mju_norm3(along) / 2}, middle, turn,
             rgba);
}

// MuJoCo's sky is black where a model has none. So a wall stands deep in the mist.
static void add_backdrop(scene *s)
{
    const mjvGLCamera *eye = s->geoms.camera;
    double far = 0.8 * FARTHEST * s->playback->view.radius;
    stroke wall = {.radius = 10 * far};
    for (int i = 0; i < 3; i++) {
        wall.from[i] = eye->pos[i] + far * eye->forward[i];
        wall.to[i] = eye->pos[i] + 1.1 * far * eye->forward[i];
    }
    add_between(s, mjGEOM_BOX, &wall, mist);
}

// Darker squares on a level floor that has no pattern, so that motion over it shows.
static void add_tiles(scene *s, int plane)
{
    const playback *p = s->playback;
    const double *origin = p->data->geom_xpos + 3 * plane, *size = p->model->geom_size + 3 * plane;
    double side = exp2(round(log2(p->view.radius))), *middle = s->camera.lookat;
    for (int i = 0; i < 4 * TILES * TILES; i++) {
        // Take every other square, and cut it to the floor's edge.
        int column = i % (2 * TILES) - TILES, row = i / (2 * TILES) - TILES;
        double at[2] = {round(middle[0] / side) + column, round(middle[1] / side) + row};
        double place[3] = {0, 0, origin[2]}, half[3] = {0, 0, 0.001 * side};
        for (int a = 0; a < 2; a++) {
            double reach = size[a] > 0 ? size[a] : mjMAXVAL;
            double low = fmax(at[a] * side, origin[a] - reach);
            double high = fmin((at[a] + 1) * side, origin[a] + reach);
            place[a] = (low + high) / 2;
            half[a] = (high - low) / 2;
        }
        double fade = hypot(place[0] - middle[0], place[1] - middle[1]) / (side * (TILES - 1));
        if (fmod(at[0] + at[1], 2) == 0 || half[0] <= 0 || half[1] <= 0 || fade >= 1)
            continue;

        // They fade with distance, so that none is seen to come or go.
        float rgba[4];
        shapes_colour(p->model, plane, rgba);
        for (int c = 0; c < 3; c++)
            rgba[c] *= (float)(1 - 0.11 * fmin(1, 1.5 * (1 - fade)));
        add_geom(s, mjGEOM_BOX, half, place, NULL, rgba);
    }
}

// One sun casts the shadows, and moves with the camera. A model's own lights may be left behind by
// the robot, and each of their shadows costs another pass over every mesh.
static void set_lights(scene *s)
{
    const float down[3] = {-0.2f, 0.3f, -0.93f};
    mjvLight *headlight = s->geoms.lights, *sun = headlight + 1;
    *sun = (mjvLight){.attenuation = {1}, .cutoff = 180, .castshadow = 1};
#if mjVERSION_HEADER >= 333
    sun->type = mjLIGHT_DIRECTIONAL;
#else
    sun->directional = 1;
#endif
    for (int i = 0; i < 3; i++) {
        sun->dir[i] = down[i];
        sun->pos[i] = (float)(s->camera.lookat[i] - 6 * s->playback->view.radius * down[i]);
        sun->diffuse[i] = 0.45f;
        sun->specular[i] = 0.15f;
        headlight->ambient[i] = 0.42f;
        headlight->diffuse[i] = 0.42f;
        headlight->specular[i] = 0.1f;
    }
    s->geoms.nlight = 2;
}

/* ---- Drawing ---- */

void scene_draw(scene *s, mjrRect area, const stroke *pull)
{
    playback *p = s->playback;
    mju_add3(s->camera.lookat, p->view.centre, s->offset);
    mjv_updateScene(p->model, p->data, &s->options, NULL, &s->camera, mjCAT_ALL, &s->geoms);
    set_lights(s);
    if (!s->has_sky)
        add_backdrop(s);
    for (int g = 0; g < p->model->ngeom; g++)
        if (p->model->geom_type[g] == mjGEOM_PLANE && p->data->geom_xmat[9 * g + 8] == 1 &&
            shapes_texture(p->model, p->model->geom_matid[g]) < 0)
            add_tiles(s, g);
    for (const stroke *one = p->strokes; one < p->strokes + p->stroke_count; one++)
        if (mju_dist3(one->from, one->to) > 0)
            add_between(s, mjGEOM_CAPSULE, one, green);
        else if (one->radius > 0)
            add_geom(s, mjGEOM_SPHERE, (double[]){one->radius, one->radius, one->radius}, one->to,
                     NULL, clear_green);
    if (pull)
        add_between(s, mjGEOM_CAPSULE, pull, red);
    mjr_render(area, &s->geoms, &s->context);

    char words[400];
    playback_words commands = playback_commands(p);
    snprintf(words, sizeof words, "%.1f s, return %.*f%s%s", playback_seconds(p), p->task->decimals,
             p->total, *commands.text ? "\n" : "", commands.text);
    mjr_overlay(mjFONT_NORMAL, mjGRID_TOPLEFT, area, words, NULL, &s->context);
}
