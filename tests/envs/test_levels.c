/* Coarse models: which are found, and that what is in seconds stays so in them. */
#include "envs.h"

#include "envs/rig.h"

/* A cart of 1 kg on a rail, with an action of 20 ms in 20 physics steps. */
static envs_config cart(const char *integrator, const char *joint, const char *actuator)
{
    static char xml[1024];
    snprintf(xml, sizeof xml,
             "<mujoco><option timestep='0.001' integrator='%s'/><worldbody><body name='cart'>"
             "<joint name='x' type='slide' axis='1 0 0' %s/><geom size='0.1' mass='1'/></body>"
             "</worldbody><actuator><%s joint='x' ctrllimited='true' ctrlrange='-1 1'/></actuator>"
             "</mujoco>",
             integrator, joint, actuator);
    envs_config config = with_one_param(xml, (envs_param){"mass", ENVS_MASS, "cart", 0.5, 1.5, 0});
    config.frame_skip = 20;
    return config;
}

static envs_level coarsest(const envs_config *config)
{
    rig r = rig_open(config);
    int levels = envs_find_coarse(r.task);
    assert_int_equal(envs_describe_level(r.task, levels + 1).frame_skip, 0);
    envs_level level = envs_describe_level(r.task, levels);
    assert_near(level.frame_skip * level.timestep, envs_step_seconds(r.task), 1e-12);
    rig_close(&r);
    return level;
}

static void no_op(void *user, mjModel *model, mjData *data)
{
    (void)user, (void)model, (void)data;
}

static void the_step_is_as_long_as_the_model_bears(void **state)
{
    (void)state;
    envs_config config = cart("RK4", "", "motor");
    assert_int_equal(coarsest(&config).frame_skip, 1);
    assert_string_equal(coarsest(&config).integrator, "Euler");

    // Code that runs at each physics step keeps its steps.
    config.callbacks.substep = no_op;
    assert_int_equal(coarsest(&config).frame_skip, 20);

    // Euler's method would blow up on this servo's damping, at any longer step.
    config = cart("Euler", "", "velocity kv='800'");
    assert_contains(coarsest(&config).integrator, "implicit");

    // A spring that is too fast for a long step, and that no world changes.
    config = cart("Euler", "", "motor");
    config.xml = "<mujoco><option timestep='0.001'/><worldbody><body name='cart'>"
                 "<joint name='x' type='slide'/><geom size='0.1' mass='1'/></body></worldbody>"
                 "<tendon><fixed stiffness='1e5'><joint joint='x' coef='1'/></fixed></tendon>"
                 "<actuator><motor joint='x'/></actuator></mujoco>";
    assert_true(coarsest(&config).timestep < 2 / sqrt(1e5 / 0.5));
}

static void a_change_that_fails_is_passed_over(void **state)
{
    // A fast spring rings out of tune under any method of one evaluation. RK4 bears longer steps.
    (void)state;
    envs_config config =
        quiet("<mujoco><option timestep='0.001' integrator='RK4'/><worldbody><body>"
              "<joint name='x' type='slide' axis='1 0 0'/><geom size='0.1' mass='1'/>"
              "</body></worldbody><tendon><fixed stiffness='2e5'>"
              "<joint joint='x' coef='1'/></fixed></tendon>"
              "<actuator><motor joint='x'/></actuator></mujoco>");
    config.frame_skip = 20;
    envs_level level = coarsest(&config);
    assert_string_equal(level.integrator, "RK4");
    assert_true(level.frame_skip < 20 && level.light_solver);

    // Friction that holds the cart still cannot be a force that lets it creep.
    config = cart("Euler", "frictionloss='0.1'", "motor");
    assert_true(coarsest(&config).plain_friction);
    config = cart("Euler", "frictionloss='2'", "motor");
    assert_true(!coarsest(&config).plain_friction);
}

static void a_jolt_at_the_reset_does_not_count(void **state)
{
    (void)state;
    envs_config config = cart("RK4", "limited='true' range='0.5 9' damping='20'", "motor");
    assert_int_equal(coarsest(&config).frame_skip, 1);
}

/* The coarsest level of a task, after some actions. It must have one step to each. */
static rig coarse_after(const envs_config *config, int steps, const float *action)
{
    rig r = rig_open(config);
    envs_coarsen(r.instance, envs_find_coarse(r.task));
    for (int episode = 0; episode < 2; episode++) {
        rig_reset(&r, mid_range, 0);
        for (int t = 0; t < steps; t++)
            assert_int_equal(rig_step(&r, action), SIMPRIOR_RUNNING);
    }
    assert_near(r.model->opt.timestep, envs_step_seconds(r.task), 1e-12);
    return r;
}

static void long_steps_obey_the_laws_of_motion(void **state)
{
    // In place of RK4, a steady force gives x = a t^2 / 2. Euler's method would be a fifth over.
    (void)state;
    envs_config config = cart("RK4", "", "motor");
    rig r = coarse_after(&config, 5, full_power);
    assert_near(r.obs[0], 0.1 * 0.1 / 2, 1e-7);
    rig_close(&r);

    // The top speed is that at which damping takes all that the friction has left.
    config = cart("Euler", "damping='10' frictionloss='0.1'", "motor");
    r = coarse_after(&config, 100, full_power);
    assert_near(r.obs[1], (1 - 0.1) / 10, 1e-5);
    assert_int_equal(r.data->nefc, 0);
    rig_close(&r);

    // A damper that stands on a light foot lets its load sink at m g / b.
    config.xml = "<mujoco><option timestep='0.001'/><worldbody><geom type='plane' size='0 0 1'/>"
                 "<body name='cart' pos='0 0 1'><joint type='slide'/><geom size='0.1' mass='1'/>"
                 "<body pos='0 0 -0.9'><joint name='leg' type='slide' damping='50'/>"
                 "<geom size='0.1' mass='0.1'/></body></body></worldbody>"
                 "<actuator><motor joint='leg'/></actuator></mujoco>";
    r = coarse_after(&config, 30, motors_off);
    assert_near(r.data->qvel[0], -9.81 / 50, 1e-3);
    assert_near(r.data->qpos[0] + r.data->qpos[1], 0, 0.005);
    rig_close(&r);
}

/* What is observed of the cart's speed after 0.1 s of full force, on one level. */
static double speed_on(const envs_config *config, int level)
{
    rig r = rig_open(config);
    assert_true(envs_find_coarse(r.task) > 1);
    envs_coarsen(r.instance, level);
    rig_reset(&r, mid_range, 0);
    for (int t = 0; t < 5; t++)
        assert_int_equal(rig_step(&r, full_power), SIMPRIOR_RUNNING);
    assert_near(r.data->time, 0.1, 1e-12);
    assert_near(r.model->opt.timestep, level ? 0.02 : 0.001, 1e-12);
    double speed = r.obs[1];
    rig_close(&r);
    return speed;
}

static void delays_and_lags_keep_their_seconds(void **state)
{
    (void)state;
    static const envs_kind kinds[] = {ENVS_DELAY, ENVS_ACTION_DELAY, ENVS_LAG};
    for (int k = 0; k < 3; k++)
        for (int ms = 3; ms < 50; ms += 11) {
            envs_config config = cart("Euler", "", "motor");
            double late = ms / 1000.0;
            fix(&config, kinds[k], NULL, late);
            double lost = kinds[k] == ENVS_LAG ? late * (1 - exp(-0.1 / late)) : late;
            assert_near(speed_on(&config, 99), 0.1 - lost, 6e-4);
            assert_near(speed_on(&config, 99), speed_on(&config, 0), 1e-6);
        }
}

/* A bounce is a contact's spring, which a long step must not turn into a source of energy. */
static void a_ball_never_bounces_higher_than_it_fell(void **state)
{
    (void)state;
    envs_config config = with_one_param(
        "<mujoco><option timestep='0.001'/><worldbody><geom type='plane' size='0 0 1'/>"
        "<body name='ball' pos='0 0 0.3'><joint name='z' type='slide'/><geom size='0.1' mass='1' "
        "solref='-40000 -100'/></body></worldbody><actuator><motor joint='z'/></actuator></mujoco>",
        (envs_param){"bounce", ENVS_RESTITUTION, NULL, 0, 0.8, ENVS_SET});
    config.frame_skip = 8;
    config.reset_noise = 0.02;
    rig r = rig_open(&config);
    assert_true(envs_find_coarse(r.task) > 1);
    for (int level = 0; level <= envs_find_coarse(r.task); level++)
        for (uint64_t seed = 0; seed < 10; seed++) {
            double theta = (double)seed / 9;
            envs_coarsen(r.instance, level);
            rig_reset(&r, &theta, seed);
            double start = r.data->qpos[0];
            for (int t = 0; t < 100; t++) {
                rig_step(&r, motors_off);
                assert_true(r.data->qpos[0] < start + 1e-3 && r.data->qpos[0] > -0.25);
            }
        }
    rig_close(&r);
}

static void a_level_leaves_no_trace(void **state)
{
    (void)state;
    envs_config config = envs_hopper(5);
    add_joint_params(&config);
    rig r = rig_open(&config);
    trace exact = rig_trace(&r, mid_range, 1);
    envs_coarsen(r.instance, envs_find_coarse(r.task));
    assert_non_null(envs_failure(r.instance));

    // Neither on the next episode there, nor on the true model.
    trace coarse = rig_trace(&r, mid_range, 1), again = rig_trace(&r, mid_range, 1);
    assert_true(trace_gap(&coarse, &exact) > 0 && trace_gap(&coarse, &again) == 0);
    envs_coarsen(r.instance, 0);
    again = rig_trace(&r, mid_range, 1);
    assert_true(trace_gap(&exact, &again) == 0);
    rig_close(&r);
}

static void a_longer_step_keeps_contacts_firm_and_chains_closed(void **state)
{
    // Cheetah's actions last 50 ms. The Minitaur's knees are springs of 200 rad/s.
    (void)state;
    const char *const robots[] = {"hopper", "walker", "cheetah", "minitaur"};
    const double steps[] = {0.008, 0.008, 0.05 / 3, 0.005};
    for (int i = 0; i < 4; i++) {
        envs_config config;
        assert_int_equal(
            envs_robot(robots[i], envs_find_robot(robots[i])->default_latents, &config, NULL),
            ENVS_OK);
        envs_level level = coarsest(&config);
        assert_near(level.timestep, steps[i], 1e-12);
        assert_true(level.light_solver);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_step_is_as_long_as_the_model_bears),
        cmocka_unit_test(a_change_that_fails_is_passed_over),
        cmocka_unit_test(a_jolt_at_the_reset_does_not_count),
        cmocka_unit_test(long_steps_obey_the_laws_of_motion),
        cmocka_unit_test(delays_and_lags_keep_their_seconds),
        cmocka_unit_test(a_ball_never_bounces_higher_than_it_fell),
        cmocka_unit_test(a_level_leaves_no_trace),
        cmocka_unit_test(a_longer_step_keeps_contacts_firm_and_chains_closed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
