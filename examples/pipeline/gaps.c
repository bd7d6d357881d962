#include "pipeline/gaps.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include <mujoco/mujoco.h>

/* ---- Motors that give less than they are asked for ---- */

/* Whether an actuator turns a hinge, with a force that follows at once from its one control. */
static bool is_geared(const mjModel *model, int i)
{
    return model->actuator_trntype[i] == mjTRN_JOINT &&
           model->jnt_type[model->actuator_trnid[2 * i]] == mjJNT_HINGE &&
           model->actuator_dyntype[i] == mjDYN_NONE &&
           model->actuator_gaintype[i] == mjGAIN_FIXED &&
           model->actuator_biastype[i] <= mjBIAS_AFFINE &&
           model->actuator_gainprm[mjNGAIN * i] != 0;
}

static bool has_gears(const mjModel *model)
{
    bool all = model->nu > 0 && model->nu <= ENVS_MAX_RANGES;
    for (int i = 0; all && i < model->nu; i++)
        all = is_geared(model, i);
    return all;
}

/* A geared actuator, as it is now. */
typedef struct {
    int dof;
    double angle, speed, torque;
    double idle; /* the control at which it would give no torque: 0, or a servo's own position */
} drive;

static drive drive_of(const mjModel *model, const mjData *data, int i)
{
    int joint = model->actuator_trnid[2 * i], dof = model->jnt_dofadr[joint];
    drive d = {dof, data->qpos[model->jnt_qposadr[joint]], data->qvel[dof], 0, 0};

    // force = gain * control + bias
    const mjtNum *bias = model->actuator_biasprm + mjNBIAS * i;
    double gear = model->actuator_gear[6 * i], gain = model->actuator_gainprm[mjNGAIN * i];
    if (model->actuator_biastype[i] == mjBIAS_AFFINE)
        d.idle = -(bias[0] + gear * (bias[1] * d.angle + bias[2] * d.speed)) / gain;
    d.torque = gear * gain * (data->ctrl[i] - d.idle);
    return d;
}

static void scale_torque(mjData *data, int i, drive d, double share)
{
    data->ctrl[i] = d.idle + share * (data->ctrl[i] - d.idle);
}

static void cog(void *unused, mjModel *model, mjData *data)
{
    for (int i = 0; i < model->nu; i++) {
        drive d = drive_of(model, data, i);
        scale_torque(data, i, d, 0.8 + 0.2 * sin(8 * d.angle));
    }
    (void)unused;
}

static void fade(void *unused, mjModel *model, mjData *data)
{
    for (int i = 0; i < model->nu; i++)
        scale_torque(data, i, drive_of(model, data, i), 0.65 + 0.35 * exp(-data->time / 3));
    (void)unused;
}

/* ---- Backlash ---- */

#define PLAY (1.5 * mjPI / 180) /* each way */
#define ROTOR_SHARE 0.1         /* a rotor's inertia, over what its joint feels */

/* Where a motor's rotor is within its gears' play, and how fast it turns. */
typedef struct {
    double place, speed;
} rotor;

static void *open_rotors(void *unused)
{
    (void)unused;
    return calloc(ENVS_MAX_RANGES, sizeof(rotor));
}

static void centre_rotors(void *rotors, mjModel *model, mjData *data, uint64_t seed)
{
    memset(rotors, 0, (size_t)model->nu * sizeof(rotor));
    (void)data;
    (void)seed;
}

static void turn_rotors(void *rotors, mjModel *model, mjData *data)
{
    for (int i = 0; i < model->nu; i++) {
        // Let the rotor run free for one step.
        rotor *r = (rotor *)rotors + i;
        drive d = drive_of(model, data, i);
        r->speed += model->opt.timestep * d.torque * model->dof_invweight0[d.dof] / ROTOR_SHARE;
        r->place += model->opt.timestep * (r->speed - d.speed);

        // At either end of the play it turns with the joint. Only there can it push.
        bool is_touching = fabs(r->place) >= PLAY;
        if (is_touching)
            *r = (rotor){copysign(PLAY, r->place), d.speed};
        scale_torque(data, i, d, is_touching && d.torque * r->place > 0);
    }
}

/* ---- Changes of the model ---- */

static bool has_contacts(const mjModel *model)
{
    bool any = model->npair > 0;
    for (int geom = 0; geom < model->ngeom; geom++)
        any |= model->geom_contype[geom] != 0;
    return any && model->ngeom > 1;
}

/* A contact starts with almost no impedance, and has all of it only at a depth of 5 cm. */
static void soften(void *unused, mjModel *model)
{
    static const mjtNum soft[3] = {0.02, 0.6, 0.05};
    for (int geom = 0; geom < model->ngeom; geom++)
        mju_copy3(model->geom_solimp + mjNIMP * geom, soft);
    for (int pair = 0; pair < model->npair; pair++)
        mju_copy3(model->pair_solimp + mjNIMP * pair, soft);
    (void)unused;
}

static void thicken_air(void *unused, mjModel *model)
{
    model->opt.density = 40; // kg/m^3
    (void)unused;
}

/* Whether a body is the end of a limb: it hangs at a distance from a link, and nothing from it. */
static bool is_tip(const mjModel *model, int body)
{
    bool tip = model->body_parentid[body] > 0 && mju_norm3(model->body_pos + 3 * body) > 0;
    for (int other = body + 1; other < model->nbody; other++)
        tip &= model->body_parentid[other] != body;
    return tip;
}

static bool has_limbs(const mjModel *model)
{
    bool any = false;
    for (int body = 1; body < model->nbody; body++)
        any |= is_tip(model, body);
    return any && model->neq == 0; // a closed chain would no longer close
}

static void shorten(void *unused, mjModel *model)
{
    for (int body = 1; body < model->nbody; body++)
        if (is_tip(model, body))
            mju_scl3(model->body_pos + 3 * body, model->body_pos + 3 * body, 0.9);
    (void)unused;
}

static void bend(void *unused, mjModel *model)
{
    for (int body = 1; body < model->nbody; body++)
        if (is_tip(model, body))
            model->body_pos[3 * body] += 0.1 * mju_norm3(model->body_pos + 3 * body);
    (void)unused;
}

/* Each joint of a limb but its last is farther from the one before it. */
static void lengthen(void *unused, mjModel *model)
{
    for (int body = 1; body < model->nbody; body++)
        if (model->body_parentid[body] > 0 && !is_tip(model, body))
            mju_scl3(model->body_pos + 3 * body, model->body_pos + 3 * body, 1.12);
    (void)unused;
}

/* The shapes at each tip are turned about its joint, but not its mass. */
static void warp(void *unused, mjModel *model)
{
    mjtNum turn[4], place[3], attitude[4];
    mju_axisAngle2Quat(turn, (mjtNum[]){0, 1, 0}, 10 * mjPI / 180);
    for (int geom = 0; geom < model->ngeom; geom++) {
        if (!is_tip(model, model->geom_bodyid[geom]))
            continue;
        mju_rotVecQuat(place, model->geom_pos + 3 * geom, turn);
        mju_mulQuat(attitude, turn, model->geom_quat + 4 * geom);
        mju_copy3(model->geom_pos + 3 * geom, place);
        mju_copy4(model->geom_quat + 4 * geom, attitude);
        model->geom_sameframe[geom] = 0;
    }
    (void)unused;
}

/* The ground rises and falls, so all things are heavier and lighter by turns. */
static void heave(void *unused, mjModel *model, mjData *data)
{
    for (int body = 1; body < model->nbody; body++)
        data->xfrc_applied[6 * body + 2] = 2.5 * sin(8 * data->time) * model->body_mass[body];
    (void)unused;
}

/* ---- The list ---- */

#define GEARS "every actuator to be a plain motor or servo on a hinge", has_gears
#define LIMBS "limbs of two links or more, and no closed chain", has_limbs

static const gap gaps[GAPS] = {
    {"backlash",
     "3 degrees of play in each gear",
     GEARS,
     {.open = open_rotors, .close = free, .reset = centre_rotors, .substep = turn_rotors}},
    {"soft", "a floor that gives way by centimetres", "contacts", has_contacts, {.edit = soften}},
    {"drag", "air that is 33 times as dense", NULL, NULL, {.edit = thicken_air}},
    {"short", "the link above each limb's tip is 10% shorter", LIMBS, {.edit = shorten}},
    {"cogging", "torque that ripples from 60 to 100% with the angle", GEARS, {.substep = cog}},
    {"fading", "torque that fades to 65% within seconds", GEARS, {.substep = fade}},
    {"bent", "each limb's tip is forward by 10% of its link", LIMBS, {.edit = bend}},
    {"lanky", "the links nearer the body are 12% longer", LIMBS, {.edit = lengthen}},
    {"warped", "each limb's tip is turned by 10 degrees", LIMBS, {.edit = warp}},
    {"heaving", "ground that rises and falls by 4 cm", NULL, NULL, {.substep = heave}},
};

const gap *gap_at(int index)
{
    return index >= 0 && index < GAPS ? &gaps[index] : NULL;
}

const gap *gap_find(const char *name)
{
    for (int i = 0; i < GAPS; i++)
        if (strcmp(name, gaps[i].name) == 0)
            return &gaps[i];
    return NULL;
}
