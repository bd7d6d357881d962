/* Finds what a robot is like from the log of one trial.

       cc -O2 -I. examples/fit_log.c -lmujoco -lm -o fit_log && ./fit_log

   A two-link arm waves for four seconds, and logs its encoders. Its payload is unknown, and the
   task says so. Its elbow is also weak and its commands are late, which nobody thought of. */
#define ENVS_IMPLEMENTATION
#define ENVS_NO_CHIPMUNK
#include "envs.h"

#include <math.h>
#include <stdio.h>

#define ROWS 200

static const char arm[] =
    "<mujoco><option timestep='0.005'/>"
    "<default><joint axis='0 1 0' damping='0.3' armature='0.02'/>"
    "<geom type='capsule' size='0.02' fromto='0 0 0 0 0 -0.3' contype='0' conaffinity='0'/>"
    "<motor ctrllimited='true' ctrlrange='-3 3'/></default>"
    "<worldbody><body name='upper'><joint name='shoulder'/><geom/>"
    "<body name='lower' pos='0 0 -0.3'><joint name='elbow'/><geom/>"
    "<body name='payload' pos='0 0 -0.3'><inertial pos='0 0 0' mass='1' diaginertia='1e-4 1e-4 "
    "1e-4'/>"
    "</body></body></body></worldbody><actuator>"
    "<motor name='shoulder' joint='shoulder'/><motor name='elbow' "
    "joint='elbow'/></actuator></mujoco>";

static envs_error error;
static double times[ROWS], readings[ROWS][2], controls[ROWS][2];

/* Stands in for the real arm, and fills in the log. On a robot, your own loop does that. */
static int run_trial(envs_config config)
{
    const envs_setting truth[] = {{ENVS_MASS, "payload", 0.35, ENVS_SET},
                                  {ENVS_GAIN, "elbow", 0.7, ENVS_SET},
                                  {ENVS_ACTION_DELAY, NULL, 0.015, ENVS_SET},
                                  {ENVS_NOISE, NULL, 0.001, ENVS_SET}};
    for (int i = 0; i < 4; i++)
        config.settings[config.setting_count++] = truth[i];
    envs_task *task;
    if (envs_create(&config, &task, &error) != ENVS_OK)
        return 0;
    simprior_env env = envs_episodic(task);
    void *robot = env.open(env.user);

    // Any controller will do. Each row holds what was measured, and the controls from then on.
    float obs[2], reward;
    env.reset(robot, (const double[]){0}, 1, obs);
    for (int row = 0; row < ROWS; row++) {
        float action[2] = {sin(0.13 * row) > 0 ? 0.8f : -0.8f, sin(0.31 * row) > 0 ? 0.5f : -0.5f};
        times[row] = row * envs_step_seconds(task);
        envs_log_row(robot, action, readings[row], controls[row]);
        env.step(robot, action, obs, &reward);
    }
    env.close(robot);
    envs_destroy(task);
    return 1;
}

int main(void)
{
    // 1. Describe the robot as well as you know it.
    envs_config config = envs_default_config();
    config.xml = arm;
    config.frame_skip = 4;
    config.observe_joints = 0;
    config.observed[config.observed_count++] = "angles";
    config.params[config.param_count++] =
        (envs_param){"payload", ENVS_MASS, "payload", 0.1, 1, ENVS_SET};

    // 2. Log one trial, fit the simulator to it, and see how well that predicts.
    envs_log log = {ROWS, times, &readings[0][0], &controls[0][0]};
    envs_fit_config options = envs_fit_default_config();
    envs_fit *fit;
    envs_judgement judged;
    if (!run_trial(config) || envs_fit_create(&config, &log, 1, &options, &fit, &error) ||
        envs_fit_judge(fit, &log, ENVS_JUDGE_SECONDS, &judged, NULL, NULL, &error)) {
        fprintf(stderr, "%s\n", error.message);
        return 1;
    }

    // 3. Read the result. With config.worlds = result.worlds, a task plays in the fitted worlds.
    envs_fit_result result = envs_fit_get(fit);
    for (int i = 0; i < result.estimate_count; i++) {
        envs_estimate e = result.estimates[i];
        if (!e.is_effect || e.is_needed)
            printf("%-14s %.3f +- %.3f%s\n", e.param.name, e.mean, e.sd,
                   e.is_effect ? "  (not in the task)" : "");
    }
    printf("the model %s the log; its error after %g s falls from %.3f to %.3f rad\n",
           result.is_explained ? "explains" : "cannot explain", ENVS_JUDGE_SECONDS, judged.before,
           judged.after);
    envs_fit_destroy(fit);
    return 0;
}
