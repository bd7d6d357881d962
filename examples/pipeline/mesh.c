#include "pipeline/mesh.h"

#include <math.h>
#include <stdint.h>
#include <stdlib.h>

#include <mujoco/mujoco.h>

#define PULL 0.003 /* towards the mean, beside the planes' own, where those leave a vertex free */

// Sets the face's first corner, and its normal, which is twice as long as its area.
static void measure_face(const mesh *m, int face, double corner[3], double normal[3])
{
    double sides[2][3];
    const int *at = m->faces + 3 * face;
    for (int i = 0; i < 3; i++) {
        corner[i] = m->vertices[3 * at[0] + i];
        sides[0][i] = m->vertices[3 * at[1] + i] - corner[i];
        sides[1][i] = m->vertices[3 * at[2] + i] - corner[i];
    }
    mju_cross(normal, sides[0], sides[1]);
}

double mesh_area(const mesh *m)
{
    double area = 0, corner[3], normal[3];
    for (int face = 0; face < m->face_count; face++) {
        measure_face(m, face, corner, normal);
        area += mju_norm3(normal) / 2;
    }
    return area;
}

/* ---- Numbering triples ---- */

// A hash table, which gives each new triple of integers the next number.
typedef struct {
    int count;
    size_t slots;
    int (*entries)[4]; /* a triple and its number plus 1, or all zero */
} numbering;

static bool numbering_open(numbering *n, int most, fault *why)
{
    *n = (numbering){.slots = 2 * (size_t)most + 1};
    n->entries = fault_alloc(n->slots, sizeof *n->entries, why);
    return n->entries != NULL;
}

static int number_of(numbering *n, int a, int b, int c)
{
    size_t slot =
        ((uint64_t)a * 73856093 ^ (uint64_t)b * 19349663 ^ (uint64_t)c * 83492791) % n->slots;
    int *e = n->entries[slot];
    while (e[3] && (e[0] != a || e[1] != b || e[2] != c))
        e = n->entries[slot = (slot + 1) % n->slots];
    if (!e[3]) {
        e[0] = a;
        e[1] = b;
        e[2] = c;
        e[3] = ++n->count;
    }
    return e[3] - 1;
}

/* ---- Coarsening ---- */

// The vertices in one cube. A point x is off their faces' planes by x'Ax - 2b'x and a constant.
typedef struct {
    double a[9], b[3];
    double sum[3], count;
    double low[3]; /* the cube's corner */
} cluster;

static void add_plane(cluster *c, const double corner[3], const double normal[3], double area)
{
    for (int i = 0; i < 3; i++) {
        mju_addToScl3(c->a + 3 * i, normal, area * normal[i]);
        c->b[i] += area * normal[i] * mju_dot3(normal, corner);
    }
}

// The point of its cube that is nearest to those planes, which keeps edges and corners sharp.
static void place_cluster(cluster *c, double cube, float *vertex)
{
    double scale = 1 / fmax(c->a[0] + c->a[4] + c->a[8], mjMINVAL), x[3];
    mju_scl(c->a, c->a, scale, 9);
    for (int i = 0; i < 3; i++) {
        c->a[4 * i] += PULL;
        c->b[i] = scale * c->b[i] + PULL * c->sum[i] / c->count;
    }
    mju_cholFactor(c->a, 3, 0);
    mju_cholSolve(x, c->a, c->b, 3);
    for (int i = 0; i < 3; i++)
        vertex[i] = (float)fmin(fmax(x[i], c->low[i]), c->low[i] + cube);
}

static void place_vertices(const mesh *fine, const int *merged, double cube, cluster *clusters,
                           mesh *out)
{
    for (int v = 0; v < fine->vertex_count; v++) {
        cluster *c = &clusters[merged[v]];
        c->count++;
        for (int i = 0; i < 3; i++) {
            c->sum[i] += fine->vertices[3 * v + i];
            c->low[i] = cube * floor(fine->vertices[3 * v + i] / cube);
        }
    }
    for (int face = 0; face < fine->face_count; face++) {
        double corner[3], normal[3];
        measure_face(fine, face, corner, normal);
        double area = mju_normalize3(normal);
        for (int i = 0; i < 3; i++)
            add_plane(&clusters[merged[fine->faces[3 * face + i]]], corner, normal, area);
    }
    for (int c = 0; c < out->vertex_count; c++)
        place_cluster(&clusters[c], cube, out->vertices + 3 * c);
}

// Keeps each face that still has three corners, and only once.
static void keep_faces(const mesh *fine, const int *merged, numbering *seen, mesh *out)
{
    for (int face = 0; face < fine->face_count; face++) {
        int *kept = out->faces + 3 * out->face_count, first = 0;
        for (int i = 0; i < 3; i++) {
            kept[i] = merged[fine->faces[3 * face + i]];
            first = kept[i] < kept[first] ? i : first;
        }
        int a = kept[first], b = kept[(first + 1) % 3], c = kept[(first + 2) % 3];
        if (a != b && b != c && c != a && number_of(seen, a, b, c) == out->face_count)
            out->origins[out->face_count++] = face;
    }
}

bool mesh_coarsen(const mesh *fine, double cube, mesh *out, fault *why)
{
    // Number the cubes that have a vertex.
    *out = (mesh){0};
    numbering cubes = {0}, faces = {0};
    int *merged = fault_alloc((size_t)fine->vertex_count, sizeof *merged, why);
    bool ok = merged && numbering_open(&cubes, fine->vertex_count, why) &&
              numbering_open(&faces, fine->face_count, why);
    for (int v = 0; ok && v < fine->vertex_count; v++) {
        int at[3];
        for (int i = 0; i < 3; i++)
            at[i] = (int)fmax(-1e9, fmin(floor(fine->vertices[3 * v + i] / cube), 1e9));
        merged[v] = number_of(&cubes, at[0], at[1], at[2]);
    }

    // Each of those becomes one vertex.
    cluster *clusters = ok ? fault_alloc((size_t)cubes.count, sizeof *clusters, why) : NULL;
    out->vertices = fault_alloc((size_t)cubes.count, 3 * sizeof(float), why);
    out->faces = fault_alloc((size_t)fine->face_count, 3 * sizeof(int), why);
    out->origins = fault_alloc((size_t)fine->face_count, sizeof(int), why);
    ok = clusters && out->vertices && out->faces && out->origins;
    if (ok) {
        out->vertex_count = cubes.count;
        place_vertices(fine, merged, cube, clusters, out);
        keep_faces(fine, merged, &faces, out);
    }
    free(clusters);
    free(faces.entries);
    free(cubes.entries);
    free(merged);
    return ok;
}

void mesh_free(mesh *m)
{
    free(m->vertices);
    free(m->faces);
    free(m->origins);
    *m = (mesh){0};
}
