/* Coarsening meshes, on boxes of seeded sizes, whose true surface is known. */
#include <math.h>

#include "check.h"
#include "pipeline/mesh.h"
#include "upn.h"

enum {
    SIDE = 30, /* squares along each edge */
    POINTS = (SIDE + 1) * (SIDE + 1)
};

// Six grids, each with vertices of its own, as in an STL file.
static mesh make_box(const double half[3])
{
    static float vertices[6 * POINTS][3];
    static int faces[6 * SIDE * SIDE][6];
    int squares = 0;
    for (int v = 0; v < 6 * POINTS; v++) {
        int side = v / POINTS, row = v % POINTS / (SIDE + 1), column = v % (SIDE + 1);
        double unit[3] = {side < 3 ? -1 : 1, 2.0 * row / SIDE - 1, 2.0 * column / SIDE - 1};
        for (int i = 0; i < 3; i++)
            vertices[v][(side + i) % 3] = (float)(unit[i] * half[(side + i) % 3]);
        if (row > 0 && column > 0)
            memcpy(faces[squares++],
                   (int[]){v, v - 1, v - SIDE - 1, v - SIDE - 1, v - 1, v - SIDE - 2},
                   sizeof *faces);
    }
    return (mesh){6 * POINTS, 2 * squares, *vertices, *faces, NULL};
}

static void a_box_keeps_its_area_and_its_sharp_edges(void **state)
{
    (void)state;
    upn_rng rng = {1};
    for (int trial = 0; trial < 20; trial++) {
        double half[3], cube = 0.2 + 0.2 * upn_rng_uniform(&rng);
        for (int i = 0; i < 3; i++)
            half[i] = 0.5 + upn_rng_uniform(&rng);
        mesh fine = make_box(half), coarse;
        fault why;
        assert_true(mesh_coarsen(&fine, cube, &coarse, &why));
        assert_in_range(coarse.face_count, 12, fine.face_count / 4);

        // The mean of a cube's vertices would cut each edge off, by a good share of the cube.
        double area = 8 * (half[0] * half[1] + half[1] * half[2] + half[2] * half[0]);
        assert_near(mesh_area(&fine), area, 1e-4);
        assert_near(mesh_area(&coarse), area, 0.005 * area);
        for (const float *v = coarse.vertices; v < coarse.vertices + 3 * coarse.vertex_count;
             v += 3)
            assert_near(
                fmax(fabsf(v[0]) - half[0], fmax(fabsf(v[1]) - half[1], fabsf(v[2]) - half[2])), 0,
                0.02 * cube);

        // Each corner of a face is still in the cube where it was.
        for (int i = 0; i < 9 * coarse.face_count; i++)
            assert_near(
                coarse.vertices[3 * coarse.faces[i / 3] + i % 3],
                fine.vertices[3 * fine.faces[3 * coarse.origins[i / 9] + i / 3 % 3] + i % 3],
                cube + 1e-6);
        mesh_free(&coarse);
    }
}

static void a_fine_grid_loses_no_face(void **state)
{
    (void)state;
    mesh fine = make_box((double[]){1, 1, 1}), coarse;
    fault why;
    assert_true(mesh_coarsen(&fine, 1e-3, &coarse, &why));
    assert_int_equal(coarse.face_count, fine.face_count);
    assert_int_equal(coarse.vertex_count, 6 * SIDE * SIDE + 2);
    mesh_free(&coarse);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_box_keeps_its_area_and_its_sharp_edges),
        cmocka_unit_test(a_fine_grid_loses_no_face),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
