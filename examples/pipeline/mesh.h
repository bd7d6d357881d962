/* A mesh of triangles, and a coarser one that looks much like it. */
#ifndef PIPELINE_MESH_H
#define PIPELINE_MESH_H

#include "common/fault.h"

typedef struct {
    int vertex_count, face_count;
    float *vertices; /* [vertex_count][3] */
    int *faces;      /* [face_count][3] */
    int *origins;    /* [face_count]: in a coarser mesh, which face of the fine one each was */
} mesh;

/* Merges all the vertices in each cube of a grid, and drops the faces that this leaves with no area
 * (Lindstrom 2000, "Out-of-core simplification of large polygonal models"). No vertex moves further
 * than its cube's diagonal. The caller frees the result, even after a failure. */
bool mesh_coarsen(const mesh *fine, double cube, mesh *out, fault *why);
void mesh_free(mesh *m);

double mesh_area(const mesh *m);

#endif
