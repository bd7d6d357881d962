#include "pipeline/probe.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <mujoco/mujoco.h>

#include "pipeline/audit.h"
#include "pipeline/breakdown.h"

#define STYLES 6       /* ways to act at random */
#define RETRIES 5      /* times as many episodes, before a parameter is said to change nothing */
#define CORNERS 64     /* at most */
#define NOTHING 1e-6   /* a relative change that is only rounding */
#define FIRST_PUSH 1.0 /* seconds, at the earliest */
#define EPISODE_WORK                                                                               \
    2e5 /* physics steps times joints and geoms, past which an episode is cut short */

/* Each step's observation, and then its reward. */
typedef struct {
    float *rows;
    int steps;
    const char *failure;
} trace;

typedef struct {
    const task *task;
    const envs_task *simulator;
    simprior_env env;
    void *robot;
    int steps, width;
    trace traces[2];
    double least_reward, most_reward;
    breakdown *sum;
    double *tally; /* of the last episode */
    probe_findings found;
} prober;

/* An action is held for 1, 8 or 64 steps, and is either anywhere in its range or at one end. */
static void act(int episode, int step, int count, upn_rng *rng, float *action)
{
    if (step % (1 << 3 * (episode % 3)) != 0)
        return;
    for (int i = 0; i < count; i++) {
        action[i] = (float)(2 * upn_rng_uniform(rng) - 1);
        action[i] = episode % STYLES < 3 ? action[i] : copysignf(1, action[i]);
    }
}

/* An instance's counts of warnings start at 1. */
static bool has_full_buffer(const mjData *data)
{
    return data->warning[mjWARN_CONTACTFULL].number > 1 ||
           data->warning[mjWARN_CNSTRFULL].number > 1;
}

/* A failure in the command line's words, which last. It may be NULL. */
static const char *explain(const prober *p, const char *failure)
{
    if (!failure || !p->task->model)
        return failure ? task_keep(p->task, failure) : NULL;
    char text[1024];
    int used = snprintf(text, sizeof text, "%.400s", failure);
    if (envs_is_too_fast(p->robot))
        used = snprintf(text, sizeof text,
                        "a joint is faster than %g; if the real one can be, raise --max-speed",
                        p->task->config.max_speed);

    // A URDF, and many a model made from one, leaves out the motors' own inertia.
    envs_label bare = audit_bare_joint(p->simulator, envs_model(p->robot));
    if (*bare.name && !has_full_buffer(envs_data(p->robot)))
        snprintf(text + used, sizeof text - (size_t)used,
                 "\n  Joint %s has no armature, the inertia of its motor's rotor times the gear "
                 "ratio squared. --set armature=V gives it to every driven joint",
                 bare.name);
    else if (p->task->config.bound_count == 0 && envs_model(p->robot)->jnt_type[0] == mjJNT_FREE)
        snprintf(
            text + used, sizeof text - (size_t)used,
            "\n  If it has tumbled out of control, an --alive range would end the episode first");
    return task_keep(p->task, text);
}

/* The episode's number fixes its start and its actions. */
static void play(prober *p, const double *theta, int episode, trace *out)
{
    upn_rng rng = {seed_for(p->task->seed, FOR_CHECKS, episode)};
    float action[UPN_MAX_WIDTH];
    double total = 0;
    simprior_outcome outcome = SIMPRIOR_RUNNING;
    memset(p->tally, 0, (size_t)breakdown_tally_size(p->sum) * sizeof *p->tally);
    p->env.reset(p->robot, theta, upn_rng_next(&rng), out->rows);
    for (out->steps = 0; out->steps < p->steps && outcome == SIMPRIOR_RUNNING; out->steps++) {
        float *obs = out->rows + (size_t)out->steps * p->width, *reward = obs + p->env.obs_dim;
        act(episode, out->steps, p->env.action_dim, &rng, action);
        outcome = p->env.step(p->robot, action, obs, reward);
        total += *reward;
        breakdown_note_step(p->sum, p->tally, p->robot, action, outcome);
        if (outcome != SIMPRIOR_DIVERGED) {
            p->least_reward = fmin(p->least_reward, *reward);
            p->most_reward = fmax(p->most_reward, *reward);
        }
    }
    out->failure = explain(p, envs_failure(p->robot));
    if (out->failure)
        return;
    probe_findings *found = &p->found;
    found->episodes++;
    found->longest = out->steps > found->longest ? out->steps : found->longest;
    found->least_return = fmin(found->least_return, total);
    found->most_return = fmax(found->most_return, total);
}

/* The largest difference in any one number, as a share of that number's size. */
static double difference(const prober *p)
{
    const trace *a = &p->traces[0], *b = &p->traces[1];
    double largest = a->steps != b->steps;
    for (int i = 0; a->steps == b->steps && i < p->width; i++) {
        double gap = 0, size = 1e-3;
        for (size_t at = (size_t)i; at < (size_t)a->steps * p->width; at += (size_t)p->width) {
            gap = fmax(gap, fabsf(a->rows[at] - b->rows[at]));
            size = fmax(size, fabsf(a->rows[at]) + fabsf(b->rows[at]));
        }
        largest = fmax(largest, gap / size);
    }
    return largest;
}

static void centre(double *theta)
{
    for (int i = 0; i < ENVS_MAX_PARAMS; i++)
        theta[i] = 0.5;
}

#define BLAME(p, ...) json_array_append_new((p)->found.faults, json_sprintf(__VA_ARGS__))

/* These all return whether the simulation held. */

static bool probe_middle(prober *p)
{
    double theta[ENVS_MAX_PARAMS];
    centre(theta);
    for (int episode = 0; episode < 2 * STYLES; episode++) {
        play(p, theta, episode, p->traces);
        breakdown_add(p->sum, p->tally);
        if (p->traces->failure) {
            BLAME(p, "the simulation diverges at step %d%s: %s", p->traces->steps,
                  p->env.theta_dim ? ", in the middle of every range" : "", p->traces->failure);
            return false;
        }
    }
    return true;
}

/* A parameter or a --vary, by its index among its own kind. */
typedef struct {
    const char *flag; /* to put before its name */
    const envs_param *range;
    const char *name;
    int param, varied; /* one of these is -1 */
} probed_range;

/* Plays the same actions at both ends of one range, and finds how far that moves anything. */
static bool probe_range(prober *p, probed_range r, double *effect)
{
    double theta[ENVS_MAX_PARAMS];
    centre(theta);
    for (int episode = 0; episode < (*effect > NOTHING ? 1 : RETRIES) * STYLES; episode++) {
        for (int end = 0; end < 2; end++) {
            if (r.param >= 0)
                theta[r.param] = end;
            envs_hold_varied(p->robot, r.varied, end);
            play(p, theta, episode, &p->traces[end]);
            envs_hold_varied(p->robot, -1, 0);
            if (p->traces[end].failure) {
                BLAME(p, "the range of %s%s diverges at %g: %s", r.flag, r.name,
                      end ? r.range->hi : r.range->lo, p->traces[end].failure);
                return false;
            }
        }

        // How far a --vary moves things is not reported, so one sign of life will do.
        *effect = fmax(*effect, difference(p));
        if (r.varied >= 0 && *effect > NOTHING)
            return true;
    }

    // Random actions may never last until a push, though a trained robot will.
    bool may_come_later = r.range->kind == ENVS_PUSH &&
                          p->env.max_steps * envs_step_seconds(p->simulator) > FIRST_PUSH;
    if (*effect <= NOTHING && !may_come_later)
        BLAME(p,
              "%s%s changes nothing: at %g and at %g, %d episodes of random actions saw and earned "
              "the same",
              r.flag, r.name, r.range->lo, r.range->hi, RETRIES * STYLES);
    return true;
}

static bool probe_parameter(prober *p, int i)
{
    probed_range r = {"", &p->task->config.params[i], p->task->physics.names[i], i, -1};
    return probe_range(p, r, &p->found.effects[i]);
}

/* A range that is one point is only a setting. */
static bool probe_varied(prober *p, int i)
{
    const envs_param *range = &p->task->config.varied[i];
    double effect = 0;
    return range->lo == range->hi ||
           probe_range(p, (probed_range){"--vary ", range, range->name, -1, i}, &effect);
}

/* Every corner; or where there are too many, the lowest, the highest and some at random. */
static bool probe_corner(prober *p, int corner)
{
    const ranges *physics = &p->task->physics;
    uint64_t bits = physics->count <= 6 || corner == 0 ? (uint64_t)corner
                    : corner == 1                      ? UINT64_MAX
                                  : seed_for(p->task->seed, FOR_CHECKS + 1, corner);
    double theta[ENVS_MAX_PARAMS];
    char place[512] = "";
    for (int i = 0; i < physics->count; i++) {
        theta[i] = (double)(bits >> i & 1);
        size_t used = strlen(place);
        snprintf(place + used, sizeof place - used, " %s=%g", physics->names[i],
                 bits >> i & 1 ? physics->high[i] : physics->low[i]);
    }
    for (int k = 0; k < 2; k++) {
        play(p, theta, corner + 3 * k, p->traces);
        if (p->traces->failure) {
            BLAME(p, "the ranges diverge at the corner%s: %s", place, p->traces->failure);
            return false;
        }
    }
    return true;
}

static void judge_rules(prober *p)
{
    const probe_findings *found = &p->found;
    if (found->longest <= 2 && p->steps > 2)
        BLAME(p, "episodes always end within two steps: the robot starts outside an --alive range, "
                 "or leaves it at once");
    else if (found->longest <= 2)
        BLAME(p, "episodes always end within two steps, which is all that --episode-steps allows");
    else if (task_has_reward(p->task) &&
             p->most_reward - p->least_reward <= NOTHING * fabs(p->most_reward) &&
             found->most_return - found->least_return <= NOTHING * fabs(found->most_return))
        BLAME(p, "the reward never varies: it is %g at every step, whatever the robot does",
              p->most_reward);
}

/* The cost goes by the model's size and not by a clock, so that every run finds the same. */
static int affordable_steps(const task *t, const envs_task *simulator)
{
    const mjModel *m = envs_nominal(simulator);
    double work = (double)t->config.frame_skip * (double)(m->nv + m->ngeom + 1);
    return (int)fmin(t->config.max_steps, fmax(25, EPISODE_WORK / work));
}

bool probe_task(const task *t, envs_task *simulator, const host *h, probe_findings *out, fault *why)
{
    int steps = affordable_steps(t, simulator);
    prober p = {
        t,
        simulator,
        envs_episodic(simulator),
        .steps = steps,
        .least_reward = 1e300,
        .most_reward = -1e300,
        .found = {json_array(), .steps = steps, .least_return = 1e300, .most_return = -1e300}};
    p.width = p.env.obs_dim + 1;
    p.robot = p.env.open(p.env.user);
    for (int i = 0; i < 2; i++)
        p.traces[i].rows = calloc((size_t)steps * p.width, sizeof(float));
    p.sum = breakdown_create(&t->config, simulator, why);
    p.tally = p.sum ? calloc((size_t)breakdown_tally_size(p.sum), sizeof *p.tally) : NULL;
    bool ok =
        (p.robot && p.tally && p.traces[0].rows && p.traces[1].rows) || FAULT(why, "out of memory");

    // Try the middle of the ranges, then the ends of each, and then their corners.
    int count = p.env.theta_dim, corners = count < 2 ? 0 : count <= 6 ? 1 << count : CORNERS;
    progress bar = progress_start(h, "checking", 0, STYLES * count + corners);
    bool middle_holds = ok && probe_middle(&p), holds = middle_holds;
    for (int i = 0; middle_holds && i < count; i++) {
        holds &= probe_parameter(&p, i);
        progress_update(&bar, STYLES * (i + 1), "");
    }
    for (int i = 0; middle_holds && i < t->config.varied_count; i++)
        holds &= probe_varied(&p, i);
    for (; holds && p.found.corners < corners; p.found.corners++) {
        holds = probe_corner(&p, p.found.corners);
        progress_update(&bar, STYLES * count + p.found.corners + 1, "");
    }
    progress_finish(&bar);
    if (middle_holds)
        judge_rules(&p);

    p.found.reasons = ok ? breakdown_json(p.sum) : NULL;
    breakdown_destroy(p.sum);
    free(p.tally);
    free(p.traces[0].rows);
    free(p.traces[1].rows);
    if (p.robot)
        p.env.close(p.robot);
    *out = p.found;
    return ok;
}
