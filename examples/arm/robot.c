/* Stands in for the real arm and its firmware. It runs one trial of the exported policy, and prints
   the score. It can also log the trial, for `upn fit`. Nothing here comes from simprior but
   policy.h.

       cc -O2 robot.c -lmujoco -lm -o robot && ./robot PAYLOAD DAMPING [LOG.csv]

   The two numbers are the policy's setting. The arm's own payload is 1.6 kg, whatever they say. Its
   joints have dry friction, which the model lacks, and its sensors lag by 50 ms, not 40. */
#include <stdio.h>
#include <stdlib.h>

#include <mujoco/mujoco.h>

#include "policy.h"

#define PERIODS 150 /* in a trial */
#define TICKS 4     /* physics steps in a period */
#define LAG 10      /* physics steps */

static mjModel *model;
static mjData *data;
static float past[PERIODS * TICKS + 1][POLICY_OBSERVATIONS];
static int tick;

/* ---- The hardware ---- */

static void record_sensors(void)
{
    for (int joint = 0; joint < 2; joint++) {
        past[tick][joint] = (float)data->qpos[joint];
        past[tick][2 + joint] = (float)data->qvel[joint];
    }
}

static void switch_on(void)
{
    char error[256];
    model = mj_loadXML("arm.xml", NULL, error, sizeof error);
    if (!model) {
        fprintf(stderr, "arm.xml: %s\n", error);
        exit(1);
    }
    int payload = mj_name2id(model, mjOBJ_BODY, "payload");
    mjtNum *inertia = model->body_inertia + 3 * payload;
    mju_scl3(inertia, inertia, 1.6 / model->body_mass[payload]);
    model->body_mass[payload] = 1.6;
    model->dof_frictionloss[0] = model->dof_frictionloss[1] = 0.4;
    data = mj_makeData(model);
    mj_setConst(model, data);
    mj_resetDataKeyframe(model, data, 0);
    record_sensors();
}

static const float *read_sensors(void)
{
    return past[tick > LAG ? tick - LAG : 0];
}

static uint64_t microseconds(void)
{
    return (uint64_t)llround(1e6 * data->time);
}

static void drive_for_one_period(const float *torque)
{
    data->ctrl[0] = torque[0];
    data->ctrl[1] = torque[1];
    for (int i = 0; i < TICKS; i++) {
        mj_step(model, data);
        tick++;
        record_sensors();
    }
}

static double squared_tip_error(void)
{
    mj_forward(model, data);
    return mju_dot3(data->sensordata, data->sensordata);
}

static void save(const char *path, const char *text)
{
    FILE *file = fopen(path, "w");
    if (!file || fputs(text, file) < 0 || fclose(file) != 0) {
        perror(path);
        exit(1);
    }
}

/* ---- The firmware ---- */

int main(int argc, char **argv)
{
    if (argc != 3 && argc != 4) {
        fputs("usage: robot PAYLOAD DAMPING [LOG.csv]\n", stderr);
        return 2;
    }
    const double theta[POLICY_PARAMETERS] = {strtod(argv[1], NULL), strtod(argv[2], NULL)};
    static char log[(PERIODS + 1) * POLICY_LOG_SIZE];
    size_t used = policy_log_heading(log, sizeof log);
    double score = 0;
    int bad = 0;

    // The log stays in memory until the trial is over, since writing a file could delay a period.
    switch_on();
    for (int period = 0; period < PERIODS; period++) {
        float torque[POLICY_CONTROLS];
        const float *obs = read_sensors();
        bad = policy_act(obs, theta, torque);
        if (bad > 0)
            break;
        used += policy_log_row(log + used, sizeof log - used, microseconds(), obs, torque);
        drive_for_one_period(torque);
        score -= 100 * squared_tip_error();
    }

    // A trial that was stopped has no score, but its log is as good as any.
    if (argc == 4)
        save(argv[3], log);
    if (bad > 0)
        fputs("stopped: a setting or a reading is outside what the policy knows\n", stderr);
    else
        printf("%.2f\n", score);
    return bad > 0;
}
