#include "pipeline/logs.h"

#include <math.h>
#include <string.h>

#include <mujoco/mujoco.h>

#include "pipeline/observation.h"

// The standard deviations of usual sensors.
#define POSITION_NOISE 0.002 // in radians or metres, and in each number of a quaternion
#define SPEED_NOISE 0.05     // the same a second
#define OTHER_NOISE 0.01     // of any other reading's own standard deviation

/* ---- The columns ---- */

// What a reading is, if it is the position or the speed of one hinge or slide. The joint is else -1.
typedef struct {
    int joint;
    bool is_speed;
} encoder;

static encoder encoder_of(const mjModel *model, envs_reading reading)
{
    int sensor = reading.source == ENVS_SENSOR ? model->sensor_type[reading.id] : -1;
    if (sensor == mjSENS_JOINTPOS || sensor == mjSENS_JOINTVEL)
        return (encoder){model->sensor_objid[reading.id], sensor == mjSENS_JOINTVEL};
    bool is_joint = reading.source == ENVS_POSITION || reading.source == ENVS_SPEED;
    if (is_joint &&
        (model->jnt_type[reading.id] == mjJNT_HINGE || model->jnt_type[reading.id] == mjJNT_SLIDE))
        return (encoder){reading.id, reading.source == ENVS_SPEED};
    return (encoder){-1, false};
}

// The kind of a reading that is not an encoder's.
static log_kind kind_of(const mjModel *model, envs_reading reading)
{
    bool is_linear = reading.first < 3 && reading.source != ENVS_SENSOR &&
                     reading.id < model->njnt && model->jnt_type[reading.id] == mjJNT_FREE;
    switch (reading.source) {
    case ENVS_POSITION: return is_linear ? LOG_PLACE : LOG_OTHER;
    case ENVS_SPEED: return is_linear ? LOG_PLACE_SPEED : LOG_SPIN;
    case ENVS_POS: return LOG_PLACE;
    case ENVS_VEL: return LOG_PLACE_SPEED;
    case ENVS_SPIN: return LOG_SPIN;
    case ENVS_TOUCHING: return LOG_SWITCH;
    case ENVS_SENSOR: break;
    default: return LOG_OTHER;
    }
    switch (model->sensor_type[reading.id]) {
    case mjSENS_FRAMEPOS: return LOG_PLACE;
    case mjSENS_VELOCIMETER:
    case mjSENS_FRAMELINVEL: return LOG_PLACE_SPEED;
    case mjSENS_GYRO:
    case mjSENS_BALLANGVEL:
    case mjSENS_FRAMEANGVEL: return LOG_SPIN;
    default: return LOG_OTHER;
    }
}

// By the name that the policy's record has, and so an exported header.
static void name_column(log_column *column, envs_label label)
{
    json_t *name = label_json(label);
    snprintf(column->name, sizeof column->name, "%s", name ? json_string_value(name) : "");
    json_decref(name);
}

// Whether a hinge turns one body alone, whose mass lies around its axis.
static bool is_a_wheel(const mjModel *model, int joint)
{
    int body = model->jnt_bodyid[joint];
    mjtNum centre[3], lever[3];
    mju_sub3(centre, model->body_ipos + 3 * body, model->jnt_pos + 3 * joint);
    mju_cross(lever, centre, model->jnt_axis + 3 * joint);
    bool is_balanced = model->body_mass[body] * mju_dot3(lever, lever) <=
                       0.1 * mju_norm3(model->body_inertia + 3 * body);
    for (int other = 0; other < model->njnt; other++)
        is_balanced &= model->body_weldid[model->body_parentid[model->jnt_bodyid[other]]] != body;
    return is_balanced;
}

static void describe_encoder(const mjModel *model, encoder e, log_column *column)
{
    bool is_hinge = model->jnt_type[e.joint] == mjJNT_HINGE;
    if (e.is_speed) {
        column->kind = is_hinge ? LOG_ANGLE_SPEED : LOG_PLACE_SPEED;
        return;
    }
    column->kind = is_hinge ? LOG_ANGLE : LOG_PLACE;
    column->is_wheel = is_a_wheel(model, e.joint);
    column->start[0] = (model->nkey ? model->key_qpos : model->qpos0)[model->jnt_qposadr[e.joint]];
    if (model->jnt_limited[e.joint]) {
        column->low = model->jnt_range[2 * e.joint];
        column->high = model->jnt_range[2 * e.joint + 1];
    }
}

// `encoders` gets each reading's.
static void describe_readings(const envs_task *simulator, trial_log *log, encoder *encoders)
{
    const mjModel *model = envs_nominal(simulator);
    for (int i = 0, c = 0; c < log->readings; i++) {
        envs_input input = envs_observation_input(simulator, i);
        if (input.role != ENVS_ROLE_MEASURED)
            continue;
        log_column *column = &log->columns[c];
        name_column(column, input.label);
        envs_reading reading = envs_find_reading(simulator, input.label.name);
        encoder e = encoders[c++] =
            reading.count ? encoder_of(model, reading) : (encoder){-1, false};
        if (e.joint >= 0)
            describe_encoder(model, e, column);
        else if (input.label.quaternion)
            column->kind = LOG_QUATERNION;
        else if (reading.count)
            column->kind = kind_of(model, reading);
        for (int k = 0; column->kind == LOG_QUATERNION && k < 4; k++)
            column->start[k] = input.label.reference[k];
    }

    // Pair each joint's position with its speed.
    for (int c = 0; c < log->readings; c++)
        for (int other = 0; encoders[c].joint >= 0 && other < log->readings; other++)
            if (encoders[other].joint == encoders[c].joint && encoders[other].is_speed &&
                !encoders[c].is_speed)
                log->columns[c].speed = other;
}

// Whether an actuator's control is the angle that it holds a hinge at.
static bool is_a_hinges_servo(const mjModel *model, int actuator)
{
    return actuator >= 0 && model->actuator_trntype[actuator] == mjTRN_JOINT &&
           model->jnt_type[model->actuator_trnid[2 * actuator]] == mjJNT_HINGE &&
           model->actuator_biastype[actuator] == mjBIAS_AFFINE &&
           model->actuator_biasprm[mjNBIAS * actuator + 1] ==
               -model->actuator_gainprm[mjNGAIN * actuator];
}

bool logs_describe(envs_task *simulator, trial_log *out, fault *why)
{
    int readings = envs_reading_count(simulator), controls = envs_episodic(simulator).action_dim;
    encoder *encoders = fault_alloc((size_t)readings, sizeof *encoders, why);
    bool ok = log_create(out, readings, controls, envs_step_seconds(simulator), why) && encoders;
    if (ok)
        describe_readings(simulator, out, encoders);
    free(encoders);
    if (!ok)
        return false;

    for (int k = 0; k < controls; k++) {
        envs_label label = envs_action_label(simulator, k);
        log_column *column = &out->columns[readings + k];
        name_column(column, label);
        column->low = label.least;
        column->high = label.most;
        if (is_a_hinges_servo(envs_nominal(simulator), label.actuator))
            column->kind = LOG_TARGET_ANGLE;
    }
    log_name_columns(out);
    return true;
}

bool logs_read(const char *path, envs_task *simulator, const cli_pairs *headings, const host *h,
               trial_log *out, fault *why)
{
    return logs_describe(simulator, out, why) && log_read(path, headings, h, out, why);
}

/* ---- Recording ---- */

static double usual_noise(const trial_log *log, int c)
{
    for (int w = c; w >= 0 && w > c - 4; w--)
        if (log->columns[w].kind == LOG_QUATERNION)
            return POSITION_NOISE;
    switch (log->columns[c].kind) {
    case LOG_ANGLE:
    case LOG_PLACE: return POSITION_NOISE;
    case LOG_ANGLE_SPEED:
    case LOG_PLACE_SPEED:
    case LOG_SPIN: return SPEED_NOISE;
    case LOG_SWITCH: return 0;
    default: return OTHER_NOISE * log_deviation(log, c);
    }
}

static void add_noise(trial_log *log, double times, uint64_t seed)
{
    for (int c = 0; c < log->readings; c++) {
        upn_rng rng = {seed_for(seed, FOR_LOG_NOISE, c)};
        double deviation = times * usual_noise(log, c);
        for (int row = 0; row < log->rows; row++)
            *log_at(log, row, c) += deviation * upn_rng_normal(&rng);
    }
}

static void play(const test_system *s, void *robot, const upn_episode *episode, trial_log *log,
                 upn_result *result)
{
    simprior_env env = envs_episodic(s->simulator);
    float obs[UPN_MAX_WIDTH], action[UPN_MAX_WIDTH] = {0}, reward;
    simprior_outcome outcome = SIMPRIOR_RUNNING;
    env.reset(robot, episode->world, episode->seed, obs);

    // A row is what the policy was given, and what it sent. The last keeps the controls before it.
    while (outcome != SIMPRIOR_DIVERGED) {
        bool is_over = outcome != SIMPRIOR_RUNNING || result->steps == env.max_steps;
        if (!is_over)
            upn_act(s->agent.policy, obs, episode->theta, action);
        int row = log->rows++;
        log->time[row] = round(1e9 * row * log->period) / 1e9;
        envs_log_row(robot, action, log->measured + (size_t)row * log->readings,
                     log->control + (size_t)row * log->controls);
        if (is_over)
            return;
        outcome = env.step(robot, action, obs, &reward);
        result->total_reward += reward;
        result->steps++;
    }
    result->diverged = 1;
    result->total_reward = UPN_DIVERGED_RETURN;
}

static bool record(test_system *s, const upn_episode *episode, double noise, trial_log *out,
                   upn_result *result, fault *why)
{
    simprior_env env = envs_episodic(s->simulator);
    *result = (upn_result){0};
    if (!logs_describe(s->simulator, out, why))
        return false;
    if (!log_has_room(out, env.max_steps + 1.0))
        return FAULT(why, "an episode of %d steps is too long to log: " LOG_LIMITS, env.max_steps,
                     LOG_MAX_ROWS, LOG_MAX_NUMBERS);
    if (!log_reserve(out, env.max_steps + 1, why))
        return false;
    void *robot = env.open(env.user);
    if (!robot)
        return FAULT(why, "out of memory");
    play(s, robot, episode, out, result);
    env.close(robot);
    add_noise(out, noise, episode->seed);
    return true;
}

bool logs_record(test_system *s, const double *setting, uint64_t start, double noise,
                 trial_log *out, upn_result *result, fault *why)
{
    double theta[ENVS_MAX_PARAMS];
    ranges_to_unit(&s->task->knobs, setting, theta);
    return record(s, &(upn_episode){theta, s->physics, start}, noise, out, result, why);
}

bool logs_record_fresh(test_system *s, const double *setting, uint64_t seed, double noise,
                       trial_log *out, upn_result *result, fault *why)
{
    double theta[ENVS_MAX_PARAMS], physics[ENVS_MAX_PARAMS];
    if (setting)
        ranges_to_unit(&s->task->knobs, setting, theta);
    upn_episode episode = system_fresh_episode(s, setting ? theta : NULL, seed, 0, physics);
    return record(s, &episode, noise, out, result, why);
}
