#include "pipeline/playback.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <mujoco/mujoco.h>

#include "pipeline/breakdown.h"
#include "pipeline/shapes.h"

#define FRAME_SECONDS 0.04
#define LAG_SECONDS 0.25 /* of a camera that follows, so that it does not shake with each step */
#define LEAST_VIEW 0.2   /* metres around a robot that travels, to show where a tiny one is going */

/* ---- Opening and closing ---- */

// The robot is the heaviest tree of bodies that can move.
static int find_root(const mjModel *model)
{
    int root = 0;
    for (int joint = 0; joint < model->njnt; joint++) {
        int other = model->body_rootid[model->jnt_bodyid[joint]];
        if (!root || model->body_subtreemass[other] > model->body_subtreemass[root])
            root = other;
    }
    return root;
}

// Whether the robot has a joint of this type that has no limit.
static bool is_free_to(const playback *p, mjtJoint type)
{
    for (int joint = 0; joint < p->model->njnt; joint++)
        if (p->model->body_rootid[p->model->jnt_bodyid[joint]] == p->root &&
            p->model->jnt_type[joint] == (int)type && !p->model->jnt_limited[joint])
            return true;
    return false;
}

playback *playback_open(const task *t, const envs_config *config, const envs_task *known,
                        const upn_policy *policy, const goals *places, fault *why)
{
    playback *p = fault_alloc(1, sizeof *p, why);
    if (!p)
        return NULL;
    *p = (playback){.task = t, .config = config, .policy = policy};
    if (places)
        p->goals = *places;
    goals_find(&p->goals, config, known);

    // The first measures are the commands, and the goals' come after.
    envs_config shown = *config;
    for (shown.measure_count = 0; shown.measure_count < config->command_count;
         shown.measure_count++)
        shown.measures[shown.measure_count] = config->commands[shown.measure_count].name;
    p->simulator = goals_create_simulator(&p->goals, &shown, why);
    if (p->simulator) {
        p->env = envs_episodic(p->simulator);
        p->robot = p->env.open(p->env.user);
        p->model = p->robot ? mj_copyModel(NULL, envs_nominal(p->simulator)) : NULL;
        p->data = p->model ? mj_makeData(p->model) : NULL;
        fault_write(why, "out of memory");
    }
    if (!p->data) {
        playback_close(p);
        return NULL;
    }

    // The copy only shows poses, so it need not look for contacts.
    p->model->opt.disableflags |= mjDSBL_CONSTRAINT | mjDSBL_CONTACT;
    mj_fwdPosition(p->model, p->data);
    shapes_brighten(p->model);
    p->root = find_root(p->model);
    return p;
}

void playback_close(playback *p)
{
    if (!p)
        return;
    mj_deleteData(p->data);
    mj_deleteModel(p->model);
    if (p->robot)
        p->env.close(p->robot);
    envs_destroy(p->simulator);
    free(p);
}

/* ---- Playing ---- */

static void reset(playback *p, const upn_episode *episode)
{
    memmove(p->theta, episode->theta, p->task->knobs.count * sizeof *p->theta);
    p->env.reset(p->robot, episode->world, episode->seed, p->obs);
    p->steps = 0;
    p->total = 0;
    p->outcome = SIMPRIOR_RUNNING;
}

bool playback_step(playback *p)
{
    if (p->outcome != SIMPRIOR_RUNNING || p->steps == p->env.max_steps)
        return false;

    // A push adds to the task's own for this step.
    double *applied = envs_data(p->robot)->xfrc_applied + 6 * p->push.body, own[3], both[3];
    mju_copy3(own, applied);
    mju_add3(both, own, p->push.force);
    if (p->push.body)
        mju_copy3(applied, both);

    float action[UPN_MAX_WIDTH], reward;
    upn_act(p->policy, p->obs, p->theta, action);
    p->outcome = p->env.step(p->robot, action, p->obs, &reward);
    p->total += reward;
    p->steps++;

    // Take the push away, but leave any force that the task has written since.
    for (int i = 0; p->push.body && i < 3; i++)
        if (applied[i] == both[i])
            applied[i] = own[i];
    return true;
}

double playback_seconds(const playback *p)
{
    return p->steps * envs_step_seconds(p->simulator);
}

/* ---- Frames ---- */

// The steps to a frame.
static int stride(const playback *p)
{
    return (int)fmax(1, floor(FRAME_SECONDS / envs_step_seconds(p->simulator) + 0.01));
}

// The steps that a clip shows, if the episode lasts.
static int shown_steps(const playback *p, double seconds)
{
    return (int)fmin(ceil(seconds / envs_step_seconds(p->simulator) - 0.01), p->env.max_steps);
}

double playback_frame_seconds(const playback *p)
{
    return stride(p) * envs_step_seconds(p->simulator);
}

int playback_frames(const playback *p, double seconds)
{
    return 1 + (shown_steps(p, seconds) + stride(p) - 1) / stride(p);
}

bool playback_next_frame(playback *p, double seconds)
{
    int before = p->steps, last = shown_steps(p, seconds);
    while (p->steps < before + stride(p) && p->steps < last && playback_step(p))
        continue;
    if (p->steps > before && p->outcome != SIMPRIOR_DIVERGED) {
        playback_pose(p);
        return true;
    }
    while (playback_step(p))
        continue;
    return false;
}

/* ---- Looks ---- */

void playback_pose(playback *p)
{
    if (envs_failure(p->robot))
        return;
    mju_copy(p->data->qpos, envs_data(p->robot)->qpos, (int)p->model->nq);
    mj_fwdPosition(p->model, p->data);

    p->stroke_count = 0;
    for (const goal *g = p->goals.list; g < p->goals.list + p->goals.count; g++)
        p->stroke_count +=
            goal_draw(g, p->robot, p->data, p->view.radius, p->lift, p->strokes + p->stroke_count);

    // The camera trails the robot's centre of mass, but never by so much that it leaves the view.
    double gap[3], waited = playback_seconds(p) - p->posed_at;
    mju_sub3(gap, p->data->subtree_com + 3 * p->root, p->view.centre);
    double share = fmax(1 - exp(-waited / LAG_SECONDS),
                        1 - 0.3 * p->view.radius / fmax(mju_norm3(gap), mjMINVAL));
    if (p->view.follows)
        mju_addToScl3(p->view.centre, gap, p->steps > 0 ? share : 1);
    p->posed_at = playback_seconds(p);
}

typedef struct {
    double low[3], high[3];
} box;

static void enclose(box *b, const double centre[3], double radius)
{
    for (int i = 0; i < 3; i++) {
        b->low[i] = fmin(b->low[i], centre[i] - radius);
        b->high[i] = fmax(b->high[i], centre[i] + radius);
    }
}

// The robot's radius about its centre of mass. Its geoms are also put in the box.
static double measure_robot(const playback *p, box *b)
{
    const double *centre = p->data->subtree_com + 3 * p->root;
    double radius = 0;
    enclose(b, centre, 0);
    for (int g = 0; g < p->model->ngeom; g++)
        if (p->model->body_rootid[p->model->geom_bodyid[g]] == p->root) {
            const double *place = p->data->geom_xpos + 3 * g;
            radius = fmax(radius, mju_dist3(place, centre) + p->model->geom_rbound[g]);
            enclose(b, place, p->model->geom_rbound[g]);
        }
    return radius > 0 ? radius : p->model->stat.extent;
}

// A robot that travels is followed. Any other is seen from where all of a rehearsal is in view.
static void frame_view(playback *p, const upn_episode *episode)
{
    box all = {{mjMAXVAL, mjMAXVAL, mjMAXVAL}, {-mjMAXVAL, -mjMAXVAL, -mjMAXVAL}};
    reset(p, episode);
    playback_pose(p);
    p->size = measure_robot(p, &all);
    bool slides = is_free_to(p, mjJNT_SLIDE);
    p->view = (framing){.radius = fmax(p->size, LEAST_VIEW),
                        .azimuth = slides ? 100 : 125,
                        .elevation = slides ? -12 : -22,
                        .follows = slides || is_free_to(p, mjJNT_FREE)};
    if (p->view.follows) {
        p->lift = all.high[2] - p->data->xpos[3 * p->root + 2] - 0.15 * p->size;
        return;
    }

    while (playback_seconds(p) < PLAYBACK_SECONDS && playback_next_frame(p, PLAYBACK_SECONDS)) {
        measure_robot(p, &all);
        for (const stroke *s = p->strokes; s < p->strokes + p->stroke_count; s++)
            if (mju_dist3(s->to, p->data->subtree_com + 3 * p->root) < 5 * p->size)
                enclose(&all, s->to, s->radius);
    }
    mju_add3(p->view.centre, all.low, all.high);
    mju_scl3(p->view.centre, p->view.centre, 0.5);
    p->view.radius = fmax(0.42 * mju_dist3(all.low, all.high), 0.5 * p->size);
}

void playback_start(playback *p, const upn_episode *episode)
{
    if (p->size == 0)
        frame_view(p, episode);
    reset(p, episode);
    playback_pose(p);
}

/* ---- Words ---- */

void playback_command(const playback *p, int command, double values[ENVS_MAX_COMMAND_SIZE])
{
    envs_measure(p->robot, command, values, ENVS_MAX_COMMAND_SIZE);
}

playback_words playback_commands(const playback *p)
{
    playback_words words = {""};
    for (int c = 0; c < p->config->command_count; c++) {
        double values[ENVS_MAX_COMMAND_SIZE];
        playback_command(p, c, values);
        size_t used = strlen(words.text);
        snprintf(words.text + used, sizeof words.text - used, "%s%.40s", c ? "\n" : "",
                 p->config->commands[c].name);
        for (int i = 0; i < p->config->commands[c].count; i++) {
            used = strlen(words.text);
            snprintf(words.text + used, sizeof words.text - used, " %.2f", values[i]);
        }
    }
    return words;
}

playback_words playback_outcome(const playback *p)
{
    playback_words words;
    const char *ending = envs_ending(p->robot);
    int used = snprintf(words.text, sizeof words.text, "return %.*f", p->task->decimals, p->total);
    if (p->outcome == SIMPRIOR_DIVERGED)
        snprintf(words.text, sizeof words.text, "diverged at %.3g s", playback_seconds(p));
    else if (ending)
        snprintf(words.text + used, sizeof words.text - used, ", ended at %.3g s: %s%.120s",
                 playback_seconds(p), breakdown_ending_words(ending), ending);
    return words;
}
