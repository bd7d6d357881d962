/* What a model looks like, as plain numbers that are few enough for a page. */
#ifndef PIPELINE_SHAPES_H
#define PIPELINE_SHAPES_H

#include "pipeline/mesh.h"

#define SHAPES_MAX_FACES 60000 /* in all of a model's meshes, once they are coarsened */

typedef struct {
    const char *kind;       /* plane, box, ellipsoid, cylinder, capsule or mesh */
    int body, mesh;         /* that it is fixed to; and a mesh's index */
    double size[3];         /* half of each side; a capsule's third leaves out its round ends */
    double pos[3], quat[4]; /* in that body's frame */
    float rgba[4];
} shape;

typedef struct {
    int count, mesh_count;
    shape *list;
    mesh *meshes; /* one that no shape uses is empty */
} shapes;

struct mjModel_;

/* The geoms and sites that MuJoCo's own viewer shows at first. A texture becomes its mean colour, and
 * a height field a mesh. The caller frees the result, even after a failure. */
bool shapes_of(const struct mjModel_ *model, shapes *out, fault *why);
void shapes_free(shapes *s);

/* A geom's colour, as those shapes have it. */
void shapes_colour(const struct mjModel_ *model, int geom, float rgba[4]);

/* Gives a colour to each geom that has been left in MuJoCo's default grey. */
void shapes_brighten(struct mjModel_ *model);

/* Coarsens a model's own meshes, as mesh_coarsen does. It is then fit only to be drawn. */
void shapes_thin_out(struct mjModel_ *model, double cube);

/* The texture that gives a material its colours, or -1. The material may be -1 too. */
int shapes_texture(const struct mjModel_ *model, int material);

#endif
