/* Fitting the simulator to logs. Most logs are of a pendulum that is integrated right here. */
#include "envs.h"

#include "envs/rig.h"

#define PI 3.14159265358979323846
#define ROWS 400
#define MOST 16 /* readings or controls */

typedef struct {
    int rows;
    double time[ROWS], readings[ROWS * MOST], controls[ROWS * MOST];
} record;

static envs_log view(const record *r)
{
    envs_log log = {r->rows, r->time, r->readings, r->controls};
    return log;
}

static double uniform(uint64_t *state)
{
    *state = *state * 6364136223846793005u + 1442695040888963407u;
    return (double)(*state >> 11) / 9007199254740992.0;
}

static double normal(uint64_t *state)
{
    double sum = -6;
    for (int i = 0; i < 12; i++)
        sum += uniform(state);
    return sum;
}

/* ---- A pendulum: a point mass on a rod of half a metre, with a rotor of 0.02 kg m^2 ---- */

static envs_config pendulum(void)
{
    envs_config config = envs_default_config();
    config.xml = "<mujoco><option timestep='0.01' integrator='RK4'/><worldbody><body name='bob'>"
                 "<joint name='pivot' axis='0 1 0' armature='0.02'/>"
                 "<inertial pos='0 0 -0.5' mass='1' diaginertia='1e-9 1e-9 1e-9'/>"
                 "<geom name='bob' size='0.05' contype='0' conaffinity='0'/></body></worldbody>"
                 "<actuator><motor name='motor' joint='pivot' ctrllimited='true' ctrlrange='-9 9'/>"
                 "</actuator></mujoco>";
    config.frame_skip = 2;
    const envs_param params[] = {{"mass", ENVS_MASS, "bob", 0.5, 1.5, ENVS_SET},
                                 {"damping", ENVS_DAMPING, "pivot", 0, 0.4, ENVS_SET},
                                 {"grip", ENVS_FRICTION, NULL, 0.2, 1, ENVS_SET}};
    memcpy(config.params, params, sizeof params);
    config.param_count = 3;
    return config;
}

typedef struct {
    double mass, damping;
    int late_rows;        /* of its torque */
    double ripple;        /* a torque that varies with the angle, which no effect can express */
    double start, offset; /* its first angle, and what its encoder adds */
    double drive;         /* a steady torque */
} swing;

static const swing usual = {1.3, 0.1, 0, 0, 0.3, 0, 0};

static double acceleration(const swing *s, double angle, double speed, double torque)
{
    torque += s->ripple * sin(9 * angle) - s->damping * speed - s->mass * 9.81 * 0.5 * sin(angle);
    return torque / (s->mass * 0.25 + 0.02);
}

/* Advances by one row, of 20 ms, by the midpoint rule. */
static void advance(const swing *s, double *angle, double *speed, double torque)
{
    const double h = 2e-4;
    for (int i = 0; i < 100; i++) {
        double half = *speed + h / 2 * acceleration(s, *angle, *speed, torque);
        *speed += h * acceleration(s, *angle + h / 2 * *speed, half, torque);
        *angle += h * half;
    }
}

/* Its angle has a noise of 0.002 after the first row, and its speed one of 0.05. */
static void log_swing(record *r, swing s, int rows, uint64_t seed)
{
    double angle = s.start, speed = 0;
    r->rows = rows;
    for (int row = 0; row < rows; row++) {
        r->time[row] = 0.02 * row;
        r->readings[2 * row] = angle + s.offset + (row > 0) * 0.002 * normal(&seed);
        r->readings[2 * row + 1] = speed + 0.05 * normal(&seed);
        r->controls[row] = row % 8 ? r->controls[row - 1] : s.drive + 6 * uniform(&seed) - 3;
        advance(&s, &angle, &speed, row < s.late_rows ? 0 : r->controls[row - s.late_rows]);
    }
}

static envs_fit *fit_with(const envs_config *config, const record *records, int count,
                          envs_fit_config options)
{
    envs_log logs[2] = {view(records), view(records + count - 1)};
    envs_fit *fit = NULL;
    envs_error error;
    if (envs_fit_create(config, logs, count, &options, &fit, &error) != ENVS_OK) {
        fail_msg("%s", error.message);
        abort(); /* not reached, which the static analyser cannot tell */
    }
    return fit;
}

static envs_fit *fit_pendulum(const record *r)
{
    envs_config config = pendulum();
    return fit_with(&config, r, 1, envs_fit_default_config());
}

/* All zeros if the fit has no estimate of that name. */
static envs_estimate estimate(const envs_fit *fit, const char *name)
{
    envs_fit_result result = envs_fit_get(fit);
    envs_estimate found = {0};
    for (int i = 0; i < result.estimate_count; i++)
        if (strcmp(result.estimates[i].param.name, name) == 0)
            found = result.estimates[i];
    return found;
}

static void assert_same_worlds(const envs_fit *one, const envs_fit *other)
{
    envs_worlds a = envs_fit_get(one).worlds, b = envs_fit_get(other).worlds;
    assert_int_equal(a.width, b.width);
    assert_memory_equal(a.values, b.values, sizeof(double) * (size_t)(a.count * a.width));
}

static record first, second;

static void a_log_tells_the_parameters_and_the_noise(void **state)
{
    (void)state;
    log_swing(&first, usual, 200, 1);
    envs_fit *fit = fit_pendulum(&first);
    envs_fit_result result = envs_fit_get(fit);
    assert_near(estimate(fit, "mass").mean, 1.3, 0.02);
    assert_near(estimate(fit, "damping").mean, 0.1, 0.01);
    assert_true(estimate(fit, "mass").is_told && result.is_explained);
    assert_near(result.widening, 1, 0);
    assert_near(result.noise[0], 0.002, 0.001);
    assert_near(result.noise[1], 0.05, 0.025);
    assert_true(result.cost > 50 && result.cost <= 300);

    /* Nothing touches, so the grip keeps its range. No effect is needed. */
    assert_false(estimate(fit, "grip").is_told);
    assert_near(estimate(fit, "grip").sd, 0.8 / sqrt(12), 0.001);
    assert_int_equal(result.worlds.width, 3);

    /* The first world is the best, and the others spread as the sd says. */
    double squares = 0;
    for (int w = 0; w < result.worlds.count; w++) {
        const double *world = result.worlds.values + 3 * w;
        squares += pow(world[0] - result.worlds.values[0], 2) / result.worlds.count;
        assert_true(world[2] >= 0.2 - 1e-9 && world[2] <= 1 + 1e-9);
    }
    assert_near(result.worlds.values[0], estimate(fit, "mass").mean, 0);
    assert_near(sqrt(squares) / estimate(fit, "mass").sd, 1, 0.25);
    envs_fit_destroy(fit);
}

static void the_truth_is_mostly_within_two_sds_of_angles_alone(void **state)
{
    (void)state;
    int covered = 0;
    for (uint64_t seed = 1, random = 7; seed <= 6; seed++) {
        swing s = usual;
        s.mass = 0.5 + uniform(&random);
        s.damping = 0.4 * uniform(&random);
        log_swing(&first, s, 100, seed);
        for (int row = 0; row < first.rows; row++)
            first.readings[2 * row + 1] = not_a_number();
        envs_fit *fit = fit_pendulum(&first);
        envs_estimate mass = estimate(fit, "mass"), damping = estimate(fit, "damping");
        covered += fabs(mass.mean - s.mass) < 2 * mass.sd;
        covered += fabs(damping.mean - s.damping) < 2 * damping.sd;
        assert_true(mass.is_told && damping.is_told);
        assert_false(is_finite(envs_fit_get(fit).noise[1]));
        envs_fit_destroy(fit);
    }
    assert_true(covered >= 11);
}

static void a_delay_that_the_task_lacks_is_found(void **state)
{
    (void)state;
    swing s = usual;
    s.late_rows = 3;
    log_swing(&first, s, 200, 2);
    envs_fit *fit = fit_pendulum(&first);
    assert_true(estimate(fit, "action_delay").is_needed);
    assert_near(estimate(fit, "action_delay").mean, 0.06, 0.003);
    assert_near(estimate(fit, "mass").mean, 1.3, 0.03);
    assert_false(estimate(fit, "gain").is_needed);

    /* The first window starts only when the logged controls have arrived. */
    envs_log log = view(&first);
    envs_judgement judged;
    assert_int_equal(envs_fit_judge(fit, &log, 0.25, &judged, NULL, NULL, NULL), ENVS_OK);
    assert_true(judged.after < 0.02 && judged.before > 0.05);
    envs_fit_destroy(fit);
}

static void a_delay_that_the_task_has_may_be_longer_or_shorter(void **state)
{
    (void)state;
    envs_config config = pendulum();
    config.settings[config.setting_count++] = (envs_setting){ENVS_DELAY, NULL, 0.04, ENVS_SET};
    swing s = usual;
    for (s.late_rows = 1; s.late_rows <= 3; s.late_rows += 2) {
        log_swing(&first, s, 150, 2);
        envs_fit *fit = fit_with(&config, &first, 1, envs_fit_default_config());
        assert_near(estimate(fit, "delay").mean, 0.02 * s.late_rows - 0.04, 0.003);
        envs_config fitted = config;
        fitted.worlds = envs_fit_get(fit).worlds;
        rig r = rig_open(&fitted);
        rig_close(&r);
        envs_fit_destroy(fit);
    }
}

static void a_wrong_model_is_said_to_be_so_and_gets_wider_worlds(void **state)
{
    (void)state;
    swing s = usual;
    log_swing(&first, s, 150, 3);
    s.ripple = 1.5;
    log_swing(&second, s, 150, 3);
    envs_fit *right = fit_pendulum(&first), *wrong = fit_pendulum(&second);
    assert_true(envs_fit_get(right).is_explained);
    assert_false(envs_fit_get(wrong).is_explained);
    assert_true(envs_fit_get(wrong).widening > 1);
    assert_true(estimate(wrong, "mass").sd > 3 * estimate(right, "mass").sd);
    envs_fit_destroy(right), envs_fit_destroy(wrong);

    /* Nor may a reading in the wrong units pass for noise. */
    for (int row = 0; row < first.rows; row++)
        first.readings[2 * row + 1] *= 180 / PI;
    wrong = fit_pendulum(&first);
    assert_false(envs_fit_get(wrong).is_explained);
    envs_fit_destroy(wrong);
}

static void a_wrong_models_worlds_have_a_little_of_each_effect(void **state)
{
    (void)state;
    swing s = usual;
    s.ripple = 1.5;
    log_swing(&first, s, 150, 3);
    envs_fit *wrong = fit_pendulum(&first);
    envs_fit_result result = envs_fit_get(wrong);
    assert_int_equal(result.worlds.width, result.estimate_count);
    assert_near(estimate(wrong, "mass").mean, 1.3, 2 * estimate(wrong, "mass").sd);

    /* The best world has none of an effect that was not needed, and a good share of the others do. */
    int unneeded = 0;
    for (int i = 0; i < result.worlds.width; i++) {
        const envs_estimate *e = &result.estimates[i];
        if (!e->is_effect || e->is_needed)
            continue;
        int having = 0;
        for (int w = 0; w < result.worlds.count; w++)
            having += result.worlds.values[w * result.worlds.width + i] != e->prior_mean;
        assert_true(result.worlds.values[i] == e->prior_mean && having > result.worlds.count / 4);
        unneeded++;
    }
    assert_true(unneeded >= 3);

    /* A fit that goes on from those worlds does not take them to be there. */
    envs_config config = pendulum();
    config.worlds = result.worlds;
    log_swing(&second, usual, 150, 4);
    envs_fit *later = fit_with(&config, &second, 1, envs_fit_default_config());
    assert_int_equal(envs_fit_get(later).worlds.width, result.worlds.width - unneeded);
    assert_near(estimate(later, "mass").mean, 1.3, 2 * estimate(later, "mass").sd);
    envs_fit_destroy(wrong), envs_fit_destroy(later);
}

static void a_log_as_robots_write_it_gives_the_same_answer(void **state)
{
    (void)state;
    swing s = usual;
    s.drive = 3, s.mass = 0.6, s.damping = 0.3; /* it goes round and round */
    log_swing(&first, s, 300, 4);
    assert_true(first.readings[2 * 299] > 4 * PI);

    /* A late and jittery clock, dropped rows, a pause, a wrapped angle, a slow sensor, a glitch. */
    uint64_t random = 5;
    second.rows = 0;
    for (int row = 0; row < first.rows; row++) {
        if (row > 0 && uniform(&random) < 0.05)
            continue;
        int kept = second.rows++;
        second.time[kept] = 1.7e9 + first.time[row] + 0.002 * uniform(&random) + 600 * (row > 150);
        second.readings[2 * kept] = remainder(first.readings[2 * row], 2 * PI) + (row == 70);
        second.readings[2 * kept + 1] = row % 3 ? not_a_number() : first.readings[2 * row + 1];
        second.controls[kept] = row % 8 == 5 ? not_a_number() : first.controls[row];
    }
    envs_fit *fit = fit_pendulum(&second);
    assert_near(estimate(fit, "mass").mean, 0.6, 0.02);
    assert_near(estimate(fit, "damping").mean, 0.3, 0.01);
    assert_true(envs_fit_get(fit).is_explained);
    envs_fit_destroy(fit);
}

static void an_offset_is_kept_unless_the_encoder_was_zeroed_for_that_log(void **state)
{
    (void)state;
    swing s = usual;
    s.offset = -0.1;
    log_swing(&first, s, 150, 6);
    s.start = 0.1;
    log_swing(&second, s, 150, 6);
    envs_fit *lasting = fit_pendulum(&first), *zeroed = fit_pendulum(&second);

    /* On one link, an offset is the same as a centre of mass that is turned as far. */
    double turned = asin(estimate(lasting, "com:bob[0]").mean / 0.5);
    assert_near(estimate(lasting, "encoder_offset:pivot").mean + turned, -0.1, 0.005);
    for (int i = 0; i < envs_fit_get(zeroed).estimate_count; i++)
        assert_false(envs_fit_get(zeroed).estimates[i].is_needed);
    assert_true(estimate(zeroed, "mass").is_told);
    assert_near(estimate(zeroed, "mass").mean, 1.3, 2 * estimate(zeroed, "mass").sd);

    /* That log is still judged with its own offset. */
    envs_log log = view(&second);
    envs_judgement judged;
    assert_int_equal(envs_fit_judge(zeroed, &log, 0.25, &judged, NULL, NULL, NULL), ENVS_OK);
    assert_true(judged.after < 0.02);
    envs_fit_destroy(lasting), envs_fit_destroy(zeroed);
}

static void a_second_log_adds_to_the_first_at_once_or_later(void **state)
{
    (void)state;
    static record both[2];
    log_swing(&both[0], usual, 40, 7);
    log_swing(&both[1], usual, 40, 8);
    envs_config config = pendulum();
    envs_fit_config options = envs_fit_default_config();
    envs_fit *one = fit_with(&config, both, 1, options), *two = fit_with(&config, both, 2, options);
    envs_fit *alone = fit_with(&config, both + 1, 1, options);
    config.worlds = envs_fit_get(one).worlds;
    envs_fit *later = fit_with(&config, both + 1, 1, options);
    assert_true(estimate(two, "damping").sd < 0.9 * estimate(one, "damping").sd);
    assert_true(estimate(later, "damping").sd < 0.95 * estimate(alone, "damping").sd);
    assert_near(estimate(two, "mass").mean, 1.3, 0.05);
    assert_near(estimate(later, "mass").mean, 1.3, 0.05);
    envs_fit_destroy(one), envs_fit_destroy(two), envs_fit_destroy(alone), envs_fit_destroy(later);
}

static void judging_gives_the_open_loop_error(void **state)
{
    (void)state;
    log_swing(&first, usual, 100, 9);
    log_swing(&second, usual, 95, 10);
    envs_fit *fit = fit_pendulum(&first);
    static double before[2 * ROWS], after[2 * ROWS];
    envs_log log = view(&second);
    envs_judgement judged;
    assert_int_equal(envs_fit_judge(fit, &log, 0.2, &judged, before, after, NULL), ENVS_OK);
    assert_int_equal(judged.windows, 9);

    /* Work out both figures here: ten rows on from each logged state. */
    swing models[2] = {usual, usual};
    models[0].mass = 1, models[0].damping = 0.2;
    models[1].mass = estimate(fit, "mass").mean, models[1].damping = estimate(fit, "damping").mean;
    for (int is_after = 0; is_after < 2; is_after++) {
        double squares = 0;
        for (int start = 0; start < 90; start += 10) {
            double angle = second.readings[2 * start], speed = second.readings[2 * start + 1];
            for (int row = start; row < start + 10; row++) {
                advance(&models[is_after], &angle, &speed, second.controls[row]);
                assert_near((is_after ? after : before)[2 * row + 2], angle, 1e-4);
            }
            squares += pow(angle - second.readings[2 * start + 20], 2);
        }
        assert_near(is_after ? judged.after : judged.before, sqrt(squares / 9), 1e-4);
    }
    envs_fit_destroy(fit);
}

/* ---- Robots that roam ---- */

/* Logs a config's robot under smooth actions of this size. What no sensor can tell is left out. */
static void log_robot(record *r, const envs_config *config, const double *theta, int rows,
                      double size)
{
    rig robot = rig_open(config);
    int readings = envs_reading_count(robot.task), controls = robot.env.action_dim;
    uint64_t random = 11;
    rig_reset(&robot, theta, 1);
    for (r->rows = 0; r->rows < rows; r->rows++) {
        float action[MOST];
        double *row = r->readings + r->rows * readings;
        for (int i = 0; i < controls; i++)
            action[i] = (float)(size * sin((0.2 + 0.07 * i) * r->rows + i));
        r->time[r->rows] = r->rows * envs_step_seconds(robot.task);
        envs_log_row(robot.instance, action, row, r->controls + r->rows * controls);
        for (int i = 0; i < readings; i++)
            row[i] = envs_observation_input(robot.task, i).label.unmeasurable
                         ? not_a_number()
                         : row[i] + 0.002 * normal(&random);
        assert_int_not_equal(rig_step(&robot, action), SIMPRIOR_DIVERGED);
    }
    rig_close(&robot);
}

/* Runs the items last first, as some pool of threads might. */
static void backwards(void *calls, void (*job)(void *, int, void *), void *context, int items)
{
    ++*(int *)calls;
    while (items-- > 0)
        job(context, items, NULL);
}

static void hopper_shows_its_weak_knee_at_any_number_of_threads(void **state)
{
    (void)state;
    envs_config config = envs_hopper(2), real = config;
    envs_setting weak = {ENVS_GAIN, "knee", 0.6, ENVS_SET};
    real.settings[real.setting_count++] = weak;
    log_robot(&first, &real, (const double[]){0.7, 0.3}, 80, 0.4);
    int calls = 0;
    envs_fit_config options = envs_fit_default_config();
    envs_fit *one = fit_with(&config, &first, 1, options);
    options.threads = 3, options.parallel = backwards, options.user = &calls;
    envs_fit *three = fit_with(&config, &first, 1, options);
    assert_true(calls > 0);
    assert_same_worlds(one, three);
    assert_near(estimate(one, "gain:knee").mean, 0.6, 0.05);
    assert_near(estimate(one, "foot_mass").mean, 2 + 0.3 * 13, 0.6);
    assert_true(envs_fit_get(one).cost <= 300);

    /* The fit has let go of the caller's threads. */
    envs_log log = view(&first);
    envs_judgement judged;
    calls = 0;
    assert_int_equal(envs_fit_judge(three, &log, 0.1, &judged, NULL, NULL, NULL), ENVS_OK);
    assert_int_equal(calls, 0);
    assert_true(judged.after < judged.before / 2);
    envs_fit_destroy(one), envs_fit_destroy(three);
}

static void an_untracked_robot_gets_wider_worlds(void **state)
{
    (void)state;
    envs_config config = envs_hopper(5);
    log_robot(&first, &config, (const double[]){0.7, 0.3, 0.5, 0.5, 0.5}, 40, 0.4);
    envs_fit *untracked = fit_with(&config, &first, 1, envs_fit_default_config());

    /* A height in its last row tells next to nothing, but makes it count as tracked. */
    const int readings = 11;
    first.readings[(size_t)(first.rows - 1) * readings] = 1.2;
    envs_fit *tracked = fit_with(&config, &first, 1, envs_fit_default_config());
    envs_estimate wide = estimate(untracked, "thigh_mass");
    assert_true(wide.sd > 1.25 * estimate(tracked, "thigh_mass").sd);
    assert_near(wide.mean, (wide.param.lo + wide.param.hi) / 2, 2 * wide.sd);
    envs_fit_destroy(untracked), envs_fit_destroy(tracked);
}

static void a_quaternion_may_have_either_sign(void **state)
{
    (void)state;
    envs_config config = envs_default_config();
    config.xml = "<mujoco><option timestep='0.01' gravity='0 0 0'/><worldbody><body name='craft'>"
                 "<freejoint name='root'/><site name='hub'/><inertial pos='0 0 0.01' mass='1' "
                 "diaginertia='0.1 0.2 0.25'/></body></worldbody><actuator><motor site='hub' "
                 "gear='0 0 0 1 0 0'/><motor site='hub' gear='0 0 0 0 1 1'/></actuator></mujoco>";
    config.frame_skip = 2;
    config.observe_joints = 0;
    config.observed[config.observed_count++] = "root.attitude";
    config.params[config.param_count++] = (envs_param){"mass", ENVS_MASS, "craft", 1, 3, ENVS_SET};
    log_robot(&first, &config, (const double[]){0.2}, 60, 1);
    second = first;
    for (int i = 0; i < 4 * second.rows; i++)
        second.readings[i] *= i / 4 % 3 ? -1 : 1;
    envs_fit *plain = fit_with(&config, &first, 1, envs_fit_default_config());
    envs_fit *flipped = fit_with(&config, &second, 1, envs_fit_default_config());
    assert_near(estimate(plain, "mass").mean, 1.4, 0.1);
    assert_near(estimate(flipped, "mass").mean, estimate(plain, "mass").mean, 0.02);
    envs_fit_destroy(plain), envs_fit_destroy(flipped);
}

/* ---- Worlds, and bad input ---- */

static void an_episode_is_in_the_world_of_its_seed(void **state)
{
    (void)state;
    envs_config config = pendulum();
    envs_param params[4] = {config.params[0],
                            config.params[1],
                            config.params[2],
                            {"armature", ENVS_ARMATURE, NULL, 0, 0, ENVS_SCALE}};
    double values[8] = {0.7, 0.1, 0.5, 2, 1.9, 0.3, 0.5, 3};
    config.worlds = (envs_worlds){2, 4, params, values};
    rig r = rig_open(&config);
    for (uint64_t seed = 4; seed < 8; seed++) {
        rig_reset(&r, mid_range, seed);
        assert_near(r.model->body_mass[1], seed % 2 ? 1.9 : 0.7, 0);
        assert_near(r.model->dof_armature[0], seed % 2 ? 0.06 : 0.04, 1e-12);
    }
    rig_close(&r);

    envs_task *task;
    envs_error error;
    values[5] = not_a_number();
    assert_int_equal(envs_create(&config, &task, &error), ENVS_ERROR_ARGUMENT);
    assert_contains(error.message, "worlds must have finite values");
    config.worlds.width = 2;
    assert_int_equal(envs_create(&config, &task, &error), ENVS_ERROR_ARGUMENT);
    assert_contains(error.message, "need each parameter");
}

static void assert_refused(envs_log log, int count, envs_fit_config options, const char *words)
{
    envs_config config = pendulum();
    envs_fit *fit;
    envs_error error;
    assert_int_equal(envs_fit_create(&config, &log, count, &options, &fit, &error),
                     ENVS_ERROR_ARGUMENT);
    assert_null(fit);
    assert_contains(error.message, words);
}

static void bad_input_is_named(void **state)
{
    (void)state;
    envs_fit_config options = envs_fit_default_config(), bad = options;
    log_swing(&first, usual, 50, 1);
    assert_refused(view(&first), 0, options, "logs must number from 1 to 32");
    bad.threads = 2;
    assert_refused(view(&first), 1, bad, "threads must be 1, or more with");
    bad = options, bad.effort = 0;
    assert_refused(view(&first), 1, bad, "effort must be");

    second = first, second.rows = 3;
    assert_refused(view(&second), 1, options, "logs[0] is too short");
    second = first, second.time[20] = 0.1;
    assert_refused(view(&second), 1, options, "a time that does not rise, in row 20");
    second = first, second.readings[15] = 1e300;
    assert_refused(view(&second), 1, options, "far too large, in row 7");
    second = first;
    for (int row = 0; row < 50; row++)
        second.time[row] *= 1e6;
    assert_refused(view(&second), 1, options, "is too long");
    second = first;
    for (int i = 0; i < 100; i++)
        second.readings[i] = not_a_number();
    assert_refused(view(&second), 1, options, "none of the task's readings");
    for (int row = 0; row < 50; row++)
        first.controls[row] = not_a_number();
    assert_refused(view(&first), 1, options, "no control for \"motor\"");
}

static void nonsense_gives_worlds_that_a_task_can_use(void **state)
{
    (void)state;
    for (uint64_t seed = 1; seed <= 6; seed++) {
        uint64_t random = seed;
        double size = seed == 1 ? 0 : pow(10, (double)seed - 3);
        first.rows = 40;
        for (int row = 0; row < first.rows; row++) {
            first.time[row] = (row ? first.time[row - 1] : 0) + 0.001 + 0.04 * uniform(&random);
            first.readings[2 * row] = size * normal(&random);
            first.readings[2 * row + 1] = size * normal(&random);
            first.controls[row] = size * normal(&random);
        }
        envs_fit *fit = fit_pendulum(&first);
        envs_fit_result result = envs_fit_get(fit);
        for (int i = 0; i < result.estimate_count; i++)
            assert_true(is_finite(result.estimates[i].mean) && is_finite(result.estimates[i].sd));
        assert_true(is_finite(result.misfit));
        assert_false(size > 0 && result.is_explained && estimate(fit, "mass").is_told);
        envs_config config = pendulum();
        config.worlds = result.worlds;
        rig r = rig_open(&config);
        rig_close(&r);
        envs_fit_destroy(fit);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_log_tells_the_parameters_and_the_noise),
        cmocka_unit_test(the_truth_is_mostly_within_two_sds_of_angles_alone),
        cmocka_unit_test(a_delay_that_the_task_lacks_is_found),
        cmocka_unit_test(a_delay_that_the_task_has_may_be_longer_or_shorter),
        cmocka_unit_test(a_wrong_model_is_said_to_be_so_and_gets_wider_worlds),
        cmocka_unit_test(a_wrong_models_worlds_have_a_little_of_each_effect),
        cmocka_unit_test(a_log_as_robots_write_it_gives_the_same_answer),
        cmocka_unit_test(an_offset_is_kept_unless_the_encoder_was_zeroed_for_that_log),
        cmocka_unit_test(a_second_log_adds_to_the_first_at_once_or_later),
        cmocka_unit_test(judging_gives_the_open_loop_error),
        cmocka_unit_test(hopper_shows_its_weak_knee_at_any_number_of_threads),
        cmocka_unit_test(an_untracked_robot_gets_wider_worlds),
        cmocka_unit_test(a_quaternion_may_have_either_sign),
        cmocka_unit_test(an_episode_is_in_the_world_of_its_seed),
        cmocka_unit_test(bad_input_is_named),
        cmocka_unit_test(nonsense_gives_worlds_that_a_task_can_use),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
