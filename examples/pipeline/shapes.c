#include "pipeline/shapes.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include <mujoco/mujoco.h>

#define SHOWN_GROUPS 3 /* by custom, the later ones are for collisions */

/* ---- Colours ---- */

int shapes_texture(const mjModel *model, int material)
{
#if mjVERSION_HEADER >= 321
    return material < 0 ? -1 : model->mat_texid[material * mjNTEXROLE + mjTEXROLE_RGB];
#else
    return material < 0 ? -1 : model->mat_texid[material];
#endif
}

// Multiplies a colour by the mean of a thousand or so of a texture's pixels.
static void tint(const mjModel *model, int texture, float rgba[4])
{
#if mjVERSION_HEADER >= 321
    const mjtByte *bytes = model->tex_data + model->tex_adr[texture];
    size_t channels = (size_t)model->tex_nchannel[texture];
#else
    const mjtByte *bytes = model->tex_rgb + model->tex_adr[texture];
    size_t channels = 3;
#endif
    size_t pixels = (size_t)model->tex_width[texture] * (size_t)model->tex_height[texture];
    for (size_t c = 0; c < 3; c++) {
        float sum = 0, count = 0;
        for (size_t i = 0; i < pixels; i += pixels / 997 + 1, count++)
            sum += (float)bytes[i * channels + (channels < 3 ? 0 : c)];
        rgba[c] *= sum / (255 * count);
    }
}

static bool is_default(const float rgba[4])
{
    return rgba[0] == 0.5f && rgba[1] == 0.5f && rgba[2] == 0.5f && rgba[3] == 1;
}

// A thing's own colour counts over its material's, unless it is still the default grey.
static void paint(const mjModel *model, const float own[4], int material, float rgba[4])
{
    memcpy(rgba, material >= 0 && is_default(own) ? model->mat_rgba + 4 * material : own,
           4 * sizeof *rgba);
    if (shapes_texture(model, material) >= 0)
        tint(model, shapes_texture(model, material), rgba);
}

void shapes_colour(const mjModel *model, int geom, float rgba[4])
{
    paint(model, model->geom_rgba + 4 * geom, model->geom_matid[geom], rgba);
}

// What stands still is pale, and what moves is orange and slate, body by body.
void shapes_brighten(mjModel *model)
{
    static const float colours[3][4] = {
        {0.85f, 0.85f, 0.85f, 1}, {0.9f, 0.55f, 0.15f, 1}, {0.35f, 0.4f, 0.5f, 1}};
    for (int g = 0; g < model->ngeom; g++) {
        int body = model->body_weldid[model->geom_bodyid[g]], depth = 0;
        for (; body > 0; body = model->body_weldid[model->body_parentid[body]])
            depth++;
        if (model->geom_matid[g] < 0 && is_default(model->geom_rgba + 4 * g))
            memcpy(model->geom_rgba + 4 * g, colours[depth ? 2 - depth % 2 : 0], sizeof *colours);
    }
}

/* ---- Shapes ---- */

// MuJoCo gives a round shape its radius once, and then any half length.
static void set_size(shape *s, int type, const double size[3])
{
    bool is_long = type == mjGEOM_CAPSULE || type == mjGEOM_CYLINDER;
    s->kind = type == mjGEOM_PLANE                                ? "plane"
              : type == mjGEOM_BOX                                ? "box"
              : type == mjGEOM_SPHERE || type == mjGEOM_ELLIPSOID ? "ellipsoid"
              : type == mjGEOM_CYLINDER                           ? "cylinder"
              : type == mjGEOM_CAPSULE                            ? "capsule"
                                                                  : "mesh";
    s->size[0] = size[0];
    s->size[1] = is_long || type == mjGEOM_SPHERE ? size[0] : size[1];
    s->size[2] = is_long ? size[1] : type == mjGEOM_SPHERE ? size[0] : size[2];
}

// Geoms and sites have arrays of the same names. `i` indexes those.
#define ADD_SHAPE(out, model, what, i)                                                             \
    add_shape(out, model, (model)->what##_type[i], (model)->what##_bodyid[i],                      \
              (model)->what##_size + 3 * (i), (model)->what##_pos + 3 * (i),                       \
              (model)->what##_quat + 4 * (i), (model)->what##_rgba + 4 * (i),                      \
              (model)->what##_matid[i])

// Returns NULL for one that is wholly clear.
static shape *add_shape(shapes *out, const mjModel *model, int type, int body, const double *size,
                        const double *pos, const double *quat, const float *rgba, int material)
{
    shape *s = &out->list[out->count];
    *s = (shape){.body = body, .mesh = -1};
    set_size(s, type, size);
    mju_copy3(s->pos, pos);
    mju_copy4(s->quat, quat);
    paint(model, rgba, material, s->rgba);
    out->count += s->rgba[3] > 0;
    return s->rgba[3] > 0 ? s : NULL;
}

/* ---- Meshes ---- */

// It points into the model.
static mesh mesh_in(const mjModel *model, int m)
{
    return (mesh){model->mesh_vertnum[m], model->mesh_facenum[m],
                  model->mesh_vert + 3 * model->mesh_vertadr[m],
                  model->mesh_face + 3 * model->mesh_faceadr[m], NULL};
}

// Moves a face to an earlier place in its mesh, with its own normals and texture coordinates.
static void move_face(mjModel *model, int to, int from)
{
    memmove(model->mesh_face + 3 * to, model->mesh_face + 3 * from, 3 * sizeof(int));
#if mjVERSION_HEADER >= 233
    memmove(model->mesh_facenormal + 3 * to, model->mesh_facenormal + 3 * from, 3 * sizeof(int));
    memmove(model->mesh_facetexcoord + 3 * to, model->mesh_facetexcoord + 3 * from,
            3 * sizeof(int));
#endif
}

void shapes_thin_out(mjModel *model, double cube)
{
    for (int m = 0; m < model->nmesh; m++) {
        fault ignored; // without the memory, it only stays as it is
        mesh fine = mesh_in(model, m), coarse;
        if (mesh_coarsen(&fine, cube, &coarse, &ignored)) {
            for (int f = 0; f < coarse.face_count; f++)
                move_face(model, model->mesh_faceadr[m] + f,
                          model->mesh_faceadr[m] + coarse.origins[f]);
            for (int i = 0; i < 3 * coarse.face_count; i++)
                memcpy(fine.vertices + 3 * fine.faces[i], coarse.vertices + 3 * coarse.faces[i],
                       3 * sizeof(float));
            model->mesh_facenum[m] = coarse.face_count;
        }
        mesh_free(&coarse);
    }
}

// The top of a height field, as two faces to each square of its grid.
static bool mesh_of_field(const mjModel *model, int field, mesh *out, fault *why)
{
    int rows = model->hfield_nrow[field], columns = model->hfield_ncol[field];
    const double *size = model->hfield_size + 4 * field;
    out->vertices = fault_alloc((size_t)rows * columns, 3 * sizeof(float), why);
    out->faces = fault_alloc((size_t)rows * columns, 6 * sizeof(int), why);
    for (int v = 0; out->vertices && out->faces && v < rows * columns; v++) {
        int row = v / columns, column = v % columns;
        float *vertex = out->vertices + 3 * out->vertex_count++;
        vertex[0] = (float)(size[0] * (2 * column / fmax(columns - 1, 1) - 1));
        vertex[1] = (float)(size[1] * (2 * row / fmax(rows - 1, 1) - 1));
        vertex[2] = (float)size[2] * model->hfield_data[model->hfield_adr[field] + v];
        if (row == 0 || column == 0)
            continue;
        int square[6] = {v, v - 1, v - columns, v - columns, v - 1, v - columns - 1};
        memcpy(out->faces + 3 * out->face_count, square, sizeof square);
        out->face_count += 2;
    }
    return out->vertices && out->faces;
}

// The model's own arrays for each mesh in use, and then a new mesh for each such field.
static bool gather_meshes(const mjModel *model, const shapes *s, mesh *fine, fault *why)
{
    for (const shape *one = s->list; one < s->list + s->count; one++) {
        int m = one->mesh;
        if (m >= 0 && m < model->nmesh)
            fine[m] = mesh_in(model, m);
        else if (m >= 0 && !fine[m].faces &&
                 !mesh_of_field(model, m - (int)model->nmesh, &fine[m], why))
            return false;
    }
    return true;
}

// One size of cube serves all of these meshes, so they keep the same detail. It grows until they fit.
static bool coarsen_all(const mesh *fine, int count, int most, mesh *out, fault *why)
{
    double area = 0, faces = 0;
    for (int m = 0; m < count; m++) {
        area += mesh_area(&fine[m]);
        faces += fine[m].face_count;
    }

    // A surface keeps at most about two faces in each cube that it passes through.
    double cube = fmax(sqrt(area / most) * (faces > most ? 0.5 : 0.01), 1e-9);
    do {
        faces = 0;
        for (int m = 0; m < count; m++) {
            mesh_free(&out[m]);
            if (!mesh_coarsen(&fine[m], cube, &out[m], why))
                return false;
            faces += out[m].face_count;
        }
        cube *= fmax(1.1, pow(faces / most, 0.7));
    } while (faces > most);
    return true;
}

// The ground is far larger than a robot, so it has its own share of the faces.
static bool add_meshes(const mjModel *model, shapes *out, fault *why)
{
    int meshes = (int)model->nmesh, fields = (int)model->nhfield;
    int for_fields = fields > 0 ? SHAPES_MAX_FACES / 3 : 0;
    mesh *fine = fault_alloc((size_t)meshes + fields, sizeof *fine, why);
    out->meshes = fault_alloc((size_t)meshes + fields, sizeof *fine, why);
    out->mesh_count = out->meshes ? meshes + fields : 0;
    bool ok =
        fine && out->meshes && gather_meshes(model, out, fine, why) &&
        coarsen_all(fine, meshes, SHAPES_MAX_FACES - for_fields, out->meshes, why) &&
        (!fields || coarsen_all(fine + meshes, fields, for_fields, out->meshes + meshes, why));
    for (int m = meshes; fine && m < meshes + fields; m++)
        mesh_free(&fine[m]);
    free(fine);
    return ok;
}

bool shapes_of(const mjModel *model, shapes *out, fault *why)
{
    *out = (shapes){0};
    out->list = fault_alloc((size_t)(model->ngeom + model->nsite), sizeof *out->list, why);
    if (!out->list)
        return false;
    for (int g = 0; g < model->ngeom; g++) {
        shape *s = model->geom_group[g] < SHOWN_GROUPS ? ADD_SHAPE(out, model, geom, g) : NULL;
        if (s && strcmp(s->kind, "mesh") == 0)
            s->mesh = model->geom_dataid[g] +
                      (model->geom_type[g] == mjGEOM_HFIELD ? (int)model->nmesh : 0);
    }
    for (int i = 0; i < model->nsite; i++)
        if (model->site_group[i] < SHOWN_GROUPS)
            ADD_SHAPE(out, model, site, i);
    return add_meshes(model, out, why);
}

void shapes_free(shapes *s)
{
    for (int m = 0; m < s->mesh_count; m++)
        mesh_free(&s->meshes[m]);
    free(s->meshes);
    free(s->list);
    *s = (shapes){0};
}
