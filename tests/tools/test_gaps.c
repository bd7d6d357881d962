/* The stand-in worlds that no parameter can express, each against what its words promise. */
#include <mujoco/mujoco.h>

#include "check.h"
#include "pipeline/gaps.h"

/* A wheel of inertia 1 on a motor of 2 N m; and a ball on a link, on a base that can fall. */
static const char wheel[] =
    "<mujoco><option timestep='1e-3' gravity='0 0 0'/><worldbody><body><joint name='axle'/>"
    "<inertial pos='0 0 0' mass='1' diaginertia='1 1 1'/></body></worldbody><actuator>"
    "<motor joint='axle' ctrllimited='true' ctrlrange='-2 2'/></actuator></mujoco>";
static const char leg[] =
    "<mujoco><option timestep='1e-3'/><worldbody><geom type='plane' size='0 0 1'/>"
    "<body pos='0 0 3'><joint name='z' type='slide'/><geom size='1e-1'/><body pos='0 0 -1'>"
    "<geom size='1e-1'/></body></body></worldbody><actuator>"
    "<motor joint='z' ctrllimited='true' ctrlrange='-1 1'/></actuator></mujoco>";

/* The same with a second link, and with its ball half a metre in front of that. */
static const char footed[] =
    "<mujoco><option timestep='1e-3'/><worldbody><geom type='plane' size='0 0 1'/>"
    "<body pos='0 0 3'><joint name='z' type='slide'/><geom size='1e-1'/><body pos='0 0 -1'>"
    "<geom size='1e-1'/><body pos='0 0 -1'><geom size='1e-1' pos='5e-1 0 0'/></body></body></body>"
    "</worldbody><actuator><motor joint='z' ctrllimited='true' ctrlrange='-1 1'/></actuator>"
    "</mujoco>";

typedef struct {
    double place, speed;
} motion;

/* The first joint's motion after so many milliseconds of one action, in the second of two episodes. */
static motion run(const char *xml, const char *world, float action, int milliseconds)
{
    envs_config config = envs_default_config();
    config.xml = xml;
    config.frame_skip = 1;
    config.reset_noise = 0;
    if (world)
        config.callbacks = gap_find(world)->callbacks;
    envs_task *task;
    assert_int_equal(envs_create(&config, &task, NULL), ENVS_OK);
    simprior_env env = envs_episodic(task);
    void *robot = env.open(env.user);
    float obs[2], reward;
    for (int episode = 0; episode < 2; episode++) {
        env.reset(robot, NULL, 1, obs);
        for (int step = 0; step < milliseconds; step++)
            env.step(robot, &action, obs, &reward);
    }
    motion end = {envs_data(robot)->qpos[0], envs_data(robot)->qvel[0]};
    env.close(robot);
    envs_destroy(task);
    return end;
}

static void a_rotor_crosses_its_play_before_it_pushes(void **state)
{
    // At 20 rad/s^2 it takes sqrt(2 * 0.0262 / 20) = 51 ms to cross 1.5 degrees.
    assert_near(run(wheel, "backlash", 1, 49).speed, 0, 0);
    assert_near(run(wheel, "backlash", 1, 151).speed, 2 * 0.1, 0.005);
    assert_near(run(wheel, "backlash", -1, 151).speed, -2 * 0.1, 0.005);
    (void)state;
}

static void torque_fades_with_time_and_ripples_with_the_angle(void **state)
{
    assert_near(run(wheel, "fading", 1, 3000).speed, 2 * (0.65 * 3 + 1.05 * (1 - exp(-1))), 0.005);

    // The work that the torque has done is the wheel's energy.
    motion m = run(wheel, "cogging", 1, 700);
    assert_near(m.speed * m.speed / 2, 2 * (0.8 * m.place + 0.2 * (1 - cos(8 * m.place)) / 8),
                0.005);
    (void)state;
}

static void the_floor_the_air_and_the_link_change(void **state)
{
    double rest = run(leg, NULL, 0, 3000).place, sunk = rest - run(leg, "soft", 0, 3000).place;
    assert_near(rest, -1.9, 0.002);
    assert_true(sunk > 0.005 && sunk < 0.05);
    assert_near(run(leg, "short", 0, 3000).place, rest - 0.1, 0.002);

    // After half a second it falls at 4.9 m/s in no air.
    assert_near(run(leg, NULL, 0, 500).speed, -4.905, 1e-6);
    assert_true(run(leg, "drag", 0, 500).speed > -4.7);
    (void)state;
}

static void the_upper_link_the_tip_and_the_ground_change(void **state)
{
    double rest = run(footed, NULL, 0, 3000).place;
    assert_near(run(footed, "lanky", 0, 3000).place, rest + 0.12, 0.002);
    assert_near(run(footed, "warped", 0, 3000).place, rest + 0.5 * sin(mjPI / 18), 0.002);
    assert_near(run(leg, "heaving", 0, 500).speed, -4.905 + 2.5 * (1 - cos(4)) / 8, 0.005);
    (void)state;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_rotor_crosses_its_play_before_it_pushes),
        cmocka_unit_test(torque_fades_with_time_and_ripples_with_the_angle),
        cmocka_unit_test(the_floor_the_air_and_the_link_change),
        cmocka_unit_test(the_upper_link_the_tip_and_the_ground_change),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
