/* The work that an instance saves changes no result, and its copy of the model is its own. */
#include "envs.h"

#include "envs/rig.h"

/* Plays the same actions on a watched instance, which takes whole steps with every sensor, and on
   one that nobody watches. */
static void expect_same_episodes(const envs_config *config)
{
    rig watched = rig_open(config);
    void *thrifty = watched.env.open(watched.env.user);
    for (uint64_t seed = 0; seed < 3; seed++) {
        float obs[64], reward;
        rig_reset(&watched, mid_range, seed);
        watched.env.reset(thrifty, mid_range, seed, obs);
        for (int t = 0; t < 40; t++) {
            assert_int_equal(rig_step(&watched, kicking(t)), SIMPRIOR_RUNNING);
            assert_int_equal(watched.env.step(thrifty, kicking(t), obs, &reward), SIMPRIOR_RUNNING);
            assert_memory_equal(obs, watched.obs, watched.env.obs_dim * sizeof *obs);
            assert_memory_equal(&reward, &watched.reward, sizeof reward);
        }
    }
    watched.env.close(thrifty);
    rig_close(&watched);
}

static void set_integrator(void *user, mjModel *model)
{
    model->opt.integrator = *(const int *)user;
}

static void saved_work_changes_no_bit(void **state)
{
    (void)state;
    static const char *const readings[] = {"trunk.pos", "imu.vel", "gyro", "felt"};
    int integrators[] = {mjINT_EULER, mjINT_RK4, mjINT_IMPLICIT};
    for (int i = 0; i < 4 * 3 * 4; i++) {
        envs_config config = biped();
        config.frame_skip = i % 5 ? 3 : 1;
        config.callbacks.edit = set_integrator;
        config.callbacks.user = &integrators[i / 4 % 3];
        observe(&config, readings[i % 4]);
        observe(&config, "speeds");
        pay(&config, "left_foot.touching + encoder + forces", 1);
        vary(&config, ENVS_PUSH, "trunk", 0, 1, ENVS_SET);
        if (i / 12 & 1)
            fix(&config, ENVS_DELAY, NULL, 0.009);
        if (i / 12 & 2)
            fix(&config, ENVS_LAG, NULL, 0.01), fix(&config, ENVS_TOP_SPEED, NULL, 8);
        expect_same_episodes(&config);
    }
}

/* A robot with geoms that touch nothing: some only for show, and some that are needed all the same.
   With an `affinity` of 1, its two feet can touch each other. */
static envs_config dressed(int affinity)
{
    static char xml[2048];
    snprintf(
        xml, sizeof xml,
        "<mujoco><option viscosity='0.1'/><default><geom size='0.05' contype='0' conaffinity='0'/>"
        "<default class='foot'><geom pos='0 0 -0.3' contype='1' conaffinity='%d'/></default>"
        "</default><worldbody><geom name='floor' type='plane' size='0 0 1' conaffinity='1'/>"
        "<body pos='0 0 0.4'><freejoint/><geom name='hat' pos='0 0 0.2'/>"
        "<geom name='tail' pos='0.1 0 -0.3'/><geom name='pulley' pos='0 0 -0.1'/>"
        "<site name='eye' pos='0 0 0.1'/><site name='top' pos='0.01 0 0'/>"
        "<body pos='0.06 0 0'><joint name='a' axis='0 1 0' frictionloss='0.1'/>"
        "<geom name='sock'/><geom class='foot'/><geom name='badge' pos='0 0.1 0'/>"
        "<site name='end' pos='-0.05 0 -0.3'/></body>"
        "<body pos='-0.06 0 0'><joint name='b' axis='0 1 0'/><geom class='foot'/>"
        "<geom type='box' size='0.01 0.1 0.2' pos='0 0 -0.1' %s/></body></body></worldbody>"
        "<contact><pair geom1='floor' geom2='tail'/></contact><tendon><spatial stiffness='50'>"
        "<site site='top'/><geom geom='pulley'/><site site='end'/></spatial></tendon>"
        "<actuator><motor joint='a' gear='3'/><motor joint='b' gear='3'/></actuator><sensor>"
        "<rangefinder name='range' site='eye'/><framepos name='where' objtype='geom' "
        "objname='sock'/></sensor></mujoco>",
        affinity, CURRENT_MUJOCO ? "fluidshape='ellipsoid'" : "");
    envs_config config = quiet(xml);
    config.frame_skip = 5;
    config.reset_noise = 0.05;
    return config;
}

static void geoms_that_nothing_needs_change_no_bit(void **state)
{
    (void)state;
    static const char *const readings[] = {"speeds", "badge.pos", "range", "where"};
    for (int i = 0; i < 2 * 4; i++) {
        envs_config config = dressed(i % 2);
        observe(&config, readings[i / 2]);
        expect_same_episodes(&config);
    }
}

static void a_caller_finds_every_geom_in_its_place(void **state)
{
    (void)state;
    envs_config config = dressed(0);
    rig r = rig_after(&config, 5, full_power);
    void *thrifty = r.env.open(r.env.user);
    r.env.reset(thrifty, NULL, 1, r.obs);
    for (int t = 0; t < 5; t++)
        r.env.step(thrifty, full_power, r.obs, &r.reward);
    assert_int_equal(envs_model(thrifty)->ngeom, 9);
    assert_memory_equal(envs_model(thrifty)->body_geomnum, r.model->body_geomnum, 4 * sizeof(int));
    assert_memory_equal(envs_data(thrifty)->geom_xpos, r.data->geom_xpos, 9 * 3 * sizeof(mjtNum));
    r.env.close(thrifty);
    rig_close(&r);
}

/* MuJoCo reads its clock, if it has one, at each stage that it times. So the counts tell its work. */
static mjtNum no_time(void)
{
    return 0;
}

static void an_action_works_out_each_position_once(void **state)
{
    (void)state;
    envs_config config = biped();
    observe(&config, "felt");
    rig r = rig_open(&config);
    void *thrifty = r.env.open(r.env.user);
    mjcb_time = no_time;
    r.env.reset(thrifty, NULL, 0, r.obs);
    for (int t = 0; t < 10; t++)
        r.env.step(thrifty, kicking(t), r.obs, &r.reward);
    mjcb_time = NULL;

    // The gyro comes first, and nothing reads it.
    const mjData *data = envs_data(thrifty);
    assert_int_equal(data->timer[mjTIMER_POSITION].number, 1 + 10 * config.frame_skip);
    assert_true(mju_norm3(data->sensordata) == 0 && mju_norm3(data->sensordata + 6) > 0);
    r.env.close(thrifty);
    rig_close(&r);
}

static void an_edit_between_steps_takes_effect_at_once(void **state)
{
    (void)state;
    envs_config config = biped();
    config.frame_skip = 1;
    observe(&config, "trunk.vel");
    rig r = rig_open(&config);
    void *thrifty = r.env.open(r.env.user);
    r.env.reset(thrifty, NULL, 0, r.obs);
    r.env.step(thrifty, motors_off, r.obs, &r.reward);
    double falling = envs_data(thrifty)->qvel[2];
    envs_model(thrifty)->opt.gravity[2] = 0;
    r.env.step(thrifty, motors_off, r.obs, &r.reward);
    assert_near(envs_data(thrifty)->qvel[2], falling, 0.01);
    r.env.close(thrifty);
    rig_close(&r);
}

static void instances_share_meshes_and_keep_their_own_physics(void **state)
{
    (void)state;
    envs_config config = with_one_param(
        "<mujoco><asset><mesh name='m' vertex='0 0 0  1 0 0  0 1 0  0 0 1'/></asset><worldbody>"
        "<body name='b'><joint/><geom type='mesh' mesh='m'/></body></worldbody></mujoco>",
        (envs_param){"mass", ENVS_MASS, "b", 1, 3, ENVS_SET});
    rig r = rig_after(&config, 1, motors_off);
    assert_ptr_equal(r.model->mesh_vert, envs_nominal(r.task)->mesh_vert);
    assert_near(r.model->body_mass[1], 2, 0);
    assert_true(envs_nominal(r.task)->body_mass[1] > 100);

    // To MuJoCo it is a model like any other.
    mjModel *copy = mj_copyModel(NULL, r.model);
    assert_near(copy->body_mass[1], 2, 0);
    assert_memory_equal(copy->mesh_vert, r.model->mesh_vert, 12 * sizeof(float));
    mj_deleteModel(copy);
    rig_close(&r);
}

/* The least that can be added to one of the biped's numbers is minus its own. */
static void an_addition_may_take_away_what_is_there(void **state)
{
    (void)state;
    static const envs_setting owns[] = {{ENVS_KP, "left", 20, ENVS_ADD},
                                        {ENVS_FRICTION, NULL, 1, ENVS_ADD},
                                        {ENVS_FRICTION, "left_foot", 1, ENVS_ADD},
                                        {ENVS_DAMPING, NULL, 0.2, ENVS_ADD},
                                        {ENVS_ARMATURE, NULL, 0.01, ENVS_ADD},
                                        {ENVS_TORQUE_LIMIT, NULL, 4, ENVS_ADD},
                                        {ENVS_GAIN, NULL, 1, ENVS_ADD},
                                        {ENVS_MASS, "trunk", 3, ENVS_ADD}};
    for (const envs_setting *own = owns; own < owns + sizeof owns / sizeof *owns; own++) {
        envs_config added = biped(), scaled = biped();
        vary(&added, own->kind, own->target, -0.75 * own->value, -0.75 * own->value, ENVS_ADD);
        vary(&scaled, own->kind, own->target, 0.25, 0.25, ENVS_SCALE);
        rig one = rig_after(&added, 12, full_power), other = rig_after(&scaled, 12, full_power);
        for (int i = 0; i < one.env.obs_dim; i++)
            assert_near(one.obs[i], other.obs[i], 1e-4);
        rig_close(&one), rig_close(&other);

        added.varied[0].lo = -1.01 * own->value;
        expect_error(&added, "it could leave");
    }

    // What is set or scaled counts at its lowest.
    envs_config config = biped();
    vary(&config, ENVS_LAG, NULL, -0.01, 0, ENVS_ADD);
    expect_error(&config, "it could leave a negative lag");
    vary(&config, ENVS_LAG, NULL, 0.01, 0.05, ENVS_SET);
    rig r = rig_open(&config);
    rig_close(&r);
}

static void held_physics_stay_at_one_place_in_their_range(void **state)
{
    (void)state;
    envs_config config = biped();
    vary(&config, ENVS_MASS, "trunk", 2, 4, ENVS_SET);
    vary(&config, ENVS_MASS, "*_leg", 0.5, 1.5, ENVS_SET);
    rig r = rig_after(&config, 0, NULL);
    double trunk = r.model->body_mass[1], leg = r.model->body_mass[2];
    envs_hold_varied(r.instance, 1, 0.25);
    rig_reset(&r, NULL, 1);
    assert_near(r.model->body_mass[1], trunk, 0);
    assert_near(r.model->body_mass[2] + r.model->body_mass[3], 2 * 0.75, 0);
    envs_hold_varied(r.instance, -1, 0);
    rig_reset(&r, NULL, 1);
    assert_near(r.model->body_mass[2], leg, 0);
    rig_close(&r);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(saved_work_changes_no_bit),
        cmocka_unit_test(geoms_that_nothing_needs_change_no_bit),
        cmocka_unit_test(a_caller_finds_every_geom_in_its_place),
        cmocka_unit_test(an_action_works_out_each_position_once),
        cmocka_unit_test(an_edit_between_steps_takes_effect_at_once),
        cmocka_unit_test(instances_share_meshes_and_keep_their_own_physics),
        cmocka_unit_test(an_addition_may_take_away_what_is_there),
        cmocka_unit_test(held_physics_stay_at_one_place_in_their_range),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
