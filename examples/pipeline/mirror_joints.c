/* Which joint is which in a mirror, by where each lies in the model's reference pose. */
#include "pipeline/mirror.h"

#include <math.h>
#include <stdlib.h>

#include <mujoco/mujoco.h>

#define MOST_OFFSET 0.05     /* of a twin from the exact image, as a share of the robot's size */
#define LEAST_ALIGNMENT 0.98 /* the cosine between its axis and the image's */

typedef struct {
    const mjModel *model;
    const mjData *data;
    int axis;
    double middle; /* where the mirror crosses that axis */
    int *twins;    /* [njnt], or -1 while unknown */
} pairing;

/* The dot product of b with the reflection of a. The elements of each lie `stride` apart. */
static double reflected_dot(const pairing *p, const double *a, const double *b, ptrdiff_t stride)
{
    double sum = 0;
    for (int i = 0; i < 3; i++)
        sum += (i == p->axis ? -1 : 1) * a[i * stride] * b[i * stride];
    return sum;
}

static bool has_axis(const mjModel *model, int joint)
{
    return model->jnt_type[joint] == mjJNT_HINGE || model->jnt_type[joint] == mjJNT_SLIDE;
}

static double alignment(const pairing *p, ptrdiff_t j, ptrdiff_t k)
{
    return reflected_dot(p, p->data->xaxis + 3 * j, p->data->xaxis + 3 * k, 1);
}

/* The joint that this one hangs from, or -1. */
static int joint_above(const mjModel *model, int joint)
{
    int dof = model->dof_parentid[model->jnt_dofadr[joint]];
    return dof < 0 ? -1 : model->dof_jntid[dof];
}

/* How far joint k lies from the image of joint j; or HUGE_VAL if it could not be that. */
static double offset_from_image(const pairing *p, ptrdiff_t j, ptrdiff_t k)
{
    int above = joint_above(p->model, (int)j);
    if (p->twins[k] >= 0 || p->model->jnt_type[k] != p->model->jnt_type[j] ||
        joint_above(p->model, (int)k) != (above < 0 ? -1 : p->twins[above]) ||
        (has_axis(p->model, (int)j) && fabs(alignment(p, j, k)) < LEAST_ALIGNMENT))
        return HUGE_VAL;
    double image[3];
    mju_copy3(image, p->data->xanchor + 3 * j);
    image[p->axis] = 2 * p->middle - image[p->axis];
    return mju_dist3(image, p->data->xanchor + 3 * k);
}

/* Pairs the joints from the root outwards. Returns one that has no twin, or -1. */
static int pair_joints(const pairing *p)
{
    double size = 1e-6;
    for (ptrdiff_t j = 0; j < p->model->njnt; j++) {
        p->twins[j] = -1;
        size = fmax(size, mju_dist3(p->data->xanchor + 3 * j, p->data->xanchor));
    }
    for (int j = 0; j < p->model->njnt; j++) {
        if (p->twins[j] >= 0)
            continue;

        // Take the nearest. A flat robot's two legs lie in one place, so a tie goes to the other.
        int twin = -1;
        double least = MOST_OFFSET * size;
        for (int k = j; k < p->model->njnt; k++)
            if (offset_from_image(p, j, k) <= least) {
                least = offset_from_image(p, j, k);
                twin = k;
            }
        if (twin < 0)
            return j;
        p->twins[j] = twin;
        p->twins[twin] = j;
    }
    return -1;
}

/* Writes how joint j's motion shows in its twin. A mirror reflects a shift, but also reverses a turn. */
static void reflect_joint(const pairing *p, int j, double *reflection)
{
    const mjModel *model = p->model;
    int k = p->twins[j];
    ptrdiff_t nv = model->nv;
    double *corner = reflection + model->jnt_dofadr[k] * nv + model->jnt_dofadr[j];
    if (has_axis(model, j)) {
        *corner = (alignment(p, j, k) > 0) == (model->jnt_type[j] == mjJNT_SLIDE) ? 1 : -1;
        return;
    }

    // A free joint first shifts along the world's axes.
    for (int i = 0; i < 3 && model->jnt_type[j] == mjJNT_FREE; i++, corner += nv + 1)
        *corner = i == p->axis ? -1 : 1;

    // Then, like a ball joint, it turns about its body's own.
    const double *own = p->data->xmat + 9 * (ptrdiff_t)model->jnt_bodyid[j];
    const double *other = p->data->xmat + 9 * (ptrdiff_t)model->jnt_bodyid[k];
    for (int row = 0; row < 3; row++)
        for (int column = 0; column < 3; column++)
            corner[row * nv + column] = -reflected_dot(p, own + column, other + row, 3);
}

bool mirror_joints(const envs_task *simulator, int axis, double *reflection, fault *why)
{
    // Put the model in its reference pose.
    const mjModel *model = envs_nominal(simulator);
    int *twins = fault_alloc((size_t)model->njnt + 1, sizeof *twins, why);
    if (!twins)
        return false;
    mjData *data = mj_makeData(model);
    mj_kinematics(model, data);

    // The mirror goes through the first joint, or else through the origin, as between two arms.
    pairing p = {model, data, axis, model->njnt ? data->xanchor[axis] : 0, twins};
    int lone = pair_joints(&p);
    p.middle = 0;
    bool paired = lone < 0 || pair_joints(&p) < 0;

    mju_zero(reflection, (int)(model->nv * model->nv));
    for (int j = 0; paired && j < model->njnt; j++)
        reflect_joint(&p, j, reflection);
    mj_deleteData(data);
    free(twins);
    return paired || FAULT(why, "the robot is not symmetric: no joint is the mirror image of %s",
                           envs_name(simulator, mjOBJ_JOINT, lone).name);
}
