/* Finding each action's and input's twin, by playing a task beside its mirror image. */
#include "pipeline/mirror.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include <mujoco/mujoco.h>

#include "common/name.h"

#define STARTS 128      /* that both sides play from, */
#define STEPS 4         /* for so few steps that a small asymmetry cannot grow */
#define WANDER 24       /* steps at most of random actions, to reach a start */
#define NUDGED_STARTS 4 /* from which each action is tried alone */
#define MOST_ERROR 0.25 /* of a twin, as a share of how much it varies. A stranger's is near 1.4 */

/* The task, or its image. */
typedef struct {
    envs_task *simulator;
    simprior_env env;
    void *instance;
    double *offset, *speed; /* [nv]: where its next episode starts, from the reference pose, */
    bool is_placed;         /* unless that is left to the task */
} side;

typedef struct {
    side sides[2]; /* the task, and then its image */
    const envs_config *config;
    const json_t *signs;
    int nv, frame, critic_inputs, terms;
    double *reflection; /* [nv, nv] */
    upn_rng rng;
} rehearsal;

/* Some numbers, each sampled on both sides. */
typedef struct {
    int count, samples, room;
    double *values; /* [2 sides, count, room] */
} traces;

/* ---- Matching ---- */

typedef enum {
    ACTION,
    INPUT,
    REWARD
} kind_of_number;

static bool traces_create(traces *t, int count, int room, fault *why)
{
    *t = (traces){count, 0, room, fault_alloc(2 * (size_t)count * room + 1, sizeof(double), why)};
    return t->values != NULL;
}

static double *trace(const traces *t, int in_image, int i)
{
    return t->values + ((size_t)in_image * t->count + i) * t->room;
}

/* The sum of a number's distances from its mean. */
static double spread(const traces *t, int i)
{
    const double *x = trace(t, 0, i);
    double mean = 0, sum = 0;
    for (int n = 0; n < t->samples; n++)
        mean += (x[n] - x[0]) / t->samples;
    for (int n = 0; n < t->samples; n++)
        sum += fabs(x[n] - x[0] - mean);
    return sum;
}

/* How far number i of the image is from its twin in the task, and the reverse. No sample counts for
 * more than `most`, since a foot may just touch on one side and just miss on the other. */
static double mismatch(const traces *t, int i, upn_twin twin, double most)
{
    double sum = 0;
    for (int in_image = 0; in_image < 2; in_image++) {
        const double *own = trace(t, in_image, i), *other = trace(t, !in_image, twin.index);
        for (int n = 0; n < t->samples; n++)
            sum += fmin(fabs(own[n] - twin.sign * other[n]), most) / 2;
    }
    return sum;
}

/* Gives each number the twin that fits it best, or a sign of 0 if none is near enough. Returns the
 * first that has none, or -1. */
static int match(const traces *t, kind_of_number kind, upn_twin *twins)
{
    // A reward cannot change its sign, but may be constant. Only an action's samples all count in full.
    int lone = -1, least_sign = kind == REWARD ? 1 : -1;
    double slack = kind == REWARD ? 1e-9 : 0, rare = kind == ACTION ? 1 : 0.05;
    for (int i = 0; i < t->count; i++)
        twins[i] = (upn_twin){i, 0};
    for (int i = 0; i < t->count; i++) {
        if (twins[i].sign)
            continue;

        // Try itself first, so that it wins a tie, and then each later one that is free.
        double size = spread(t, i) + slack, least = MOST_ERROR * size;
        for (int j = i; j < t->count && size > 0; j++)
            for (int sign = 1; sign >= least_sign && (j == i || !twins[j].sign); sign -= 2) {
                double error = mismatch(t, i, (upn_twin){j, sign}, rare * size);
                if (error < least) {
                    least = error;
                    twins[i] = (upn_twin){j, sign};
                }
            }
        twins[twins[i].index] = (upn_twin){i, twins[i].sign};
        lone = lone < 0 && !twins[i].sign ? i : lone;
    }
    return lone;
}

/* ---- The two sides ---- */

static void place(void *user, mjModel *model, mjData *data, uint64_t seed)
{
    const side *s = user;
    if (s->is_placed) {
        mju_copy(data->qpos, model->qpos0, (int)model->nq);
        mj_integratePos(model, data->qpos, s->offset, 1);
        mju_copy(data->qvel, s->speed, (int)model->nv);
    }
    (void)seed;
}

/* The sign of element i of a command or a let. One sign serves for all, and none is 1. */
static int sign_of(const json_t *signs, const char *name, int i)
{
    const json_t *list = json_object_get(signs, name);
    return json_integer_value(json_array_get(list, json_array_size(list) > 1 ? i : 0)) < 0 ? -1 : 1;
}

/* Noise and pushes all but vanish. They stay in the task, so that its critic has the same inputs. */
static double calmed(envs_kind kind, double value)
{
    return kind == ENVS_NOISE || kind == ENVS_ACTION_NOISE || kind == ENVS_PUSH ? 1e-9 : value;
}

static void calm(envs_param *params, int count)
{
    for (envs_param *p = params; p < params + count; p++)
        p->lo = p->hi = calmed(p->kind, (p->lo + p->hi) / 2);
}

/* In the image, a let that has signs is multiplied by them. `kept` holds the new expressions. */
static void reverse_lets(const json_t *signs, envs_config *config, json_t *kept)
{
    for (envs_let *let = config->lets; let < config->lets + config->let_count; let++) {
        char *list = json_dumps(json_object_get(signs, let->name), 0);
        if (list) {
            json_t *expression = json_sprintf("%s * (%s)", list, let->expression);
            let->expression = json_string_value(expression);
            json_array_append_new(kept, expression);
        }
        free(list);
    }
}

/* Opens a side, in the middle of all its physics. */
static bool open_side(rehearsal *r, int in_image, json_t *kept, fault *why)
{
    const char *advice = "give a let one sign, or one for each of its numbers";
    side *s = &r->sides[in_image];
    envs_config config = *r->config;
    config.worlds = (envs_worlds){0};
    calm(config.params, config.param_count);
    calm(config.varied, config.varied_count);
    for (envs_setting *set = config.settings; set < config.settings + config.setting_count; set++)
        set->value = calmed(set->kind, set->value);
    if (in_image)
        reverse_lets(r->signs, &config, kept);
    config.callbacks = (envs_callbacks){.user = s, .reset = place};
    if (!(s->simulator = simulator_create(&config, why)))
        return in_image && fault_in(why, advice);

    // A single number spreads over several signs, and so would make more inputs.
    s->env = envs_episodic(s->simulator);
    if (s->env.obs_dim != r->sides[0].env.obs_dim)
        return FAULT(why, "%s", advice);
    r->nv = (int)envs_nominal(s->simulator)->nv;
    if (!(s->offset = fault_alloc(2 * (size_t)r->nv + 1, sizeof(double), why)))
        return false;
    s->speed = s->offset + r->nv;
    s->instance = s->env.open(s->env.user);
    return s->instance || FAULT(why, "out of memory");
}

static void close_side(side *s)
{
    if (s->instance)
        s->env.close(s->instance);
    envs_destroy(s->simulator);
    free(s->offset);
}

static void reset(side *s, uint64_t seed, float *obs)
{
    const double theta[ENVS_MAX_PARAMS] = {0};
    s->env.reset(s->instance, theta, seed, obs);
}

static double draw(rehearsal *r, double size)
{
    return size * (2 * upn_rng_uniform(&r->rng) - 1);
}

static void draw_action(rehearsal *r, float *action)
{
    for (int i = 0; i < r->sides[0].env.action_dim; i++)
        action[i] = (float)draw(r, 0.6);
}

/* Gives the task new commands, and its image their images. */
static void choose_commands(rehearsal *r)
{
    for (int c = 0; c < r->config->command_count; c++) {
        const envs_command *command = &r->config->commands[c];
        double values[2][ENVS_MAX_COMMAND_SIZE];
        for (int i = 0; i < command->count; i++) {
            double half = (command->hi[i] - command->lo[i]) / 2;
            values[0][i] = command->lo[i] + half + draw(r, half);
            values[1][i] = sign_of(r->signs, command->name, i) * values[0][i];
        }
        for (int s = 0; s < 2; s++)
            envs_set_command(r->sides[s].instance, command->name, values[s]);
    }
}

/* Gives the task a start that it might really meet, and its image the image of that. */
static void choose_start(rehearsal *r)
{
    side *task = &r->sides[0], *image = &r->sides[1];
    const mjModel *model = envs_nominal(task->simulator);
    float obs[UPN_MAX_WIDTH], action[UPN_MAX_WIDTH], reward;
    choose_commands(r);

    // Wander from one of the task's own starts, and stop short of any fall.
    task->is_placed = false;
    reset(task, upn_rng_next(&r->rng), obs);
    int steps = (int)(upn_rng_next(&r->rng) % WANDER);
    do {
        const mjData *data = envs_data(task->instance);
        mj_differentiatePos(model, task->offset, 1, model->qpos0, data->qpos);
        mju_copy(task->speed, data->qvel, r->nv);
        draw_action(r, action);
    } while (steps-- > 0 &&
             task->env.step(task->instance, action, obs, &reward) == SIMPRIOR_RUNNING);

    // Stir what the actions have not reached, and reflect it all.
    for (int i = 0; i < r->nv; i++) {
        task->offset[i] += draw(r, 0.005);
        task->speed[i] += draw(r, 0.1);
    }
    mju_mulMatVec(image->offset, r->reflection, task->offset, r->nv, r->nv);
    mju_mulMatVec(image->speed, r->reflection, task->speed, r->nv, r->nv);
    task->is_placed = image->is_placed = true;
}

/* ---- Actions ---- */

/* Adds to change[nv] the joints' speeds after one action has been held at `value`, times its sign. */
static void nudge(const rehearsal *r, side *s, int index, float value, double *change)
{
    float obs[UPN_MAX_WIDTH], action[UPN_MAX_WIDTH] = {0}, reward;
    action[index] = value;
    reset(s, 0, obs);
    for (int step = 0; step < STEPS; step++) {
        s->env.step(s->instance, action, obs, &reward);
        mju_addToScl(change, envs_data(s->instance)->qvel, value > 0 ? 1 : -1, r->nv);
    }
}

/* Two actions are twins if what one does to the joints is the image of what the other does. */
static bool match_actions(rehearsal *r, upn_twin *twins, fault *why)
{
    traces t;
    if (!traces_create(&t, r->sides[0].env.action_dim, (NUDGED_STARTS + 1) * r->nv, why))
        return false;
    for (; t.samples < NUDGED_STARTS * r->nv; t.samples += r->nv) {
        choose_start(r);
        for (int i = 0; i < t.count; i++) {
            // The image's change is reflected back, by way of the room at the end of its trace.
            double *change = trace(&t, 1, i) + t.room - r->nv;
            mju_zero(change, r->nv);
            for (int sign = -1; sign <= 1; sign += 2) {
                nudge(r, &r->sides[0], i, 0.3f * (float)sign, trace(&t, 0, i) + t.samples);
                nudge(r, &r->sides[1], i, 0.3f * (float)sign, change);
            }
            mju_mulMatVec(trace(&t, 1, i) + t.samples, r->reflection, change, r->nv, r->nv);
        }
    }
    int lone = match(&t, ACTION, twins);
    free(t.values);
    return lone < 0 ||
           FAULT(why, "the robot is not symmetric: no action does the mirror image of what %s does",
                 envs_action_label(r->sides[0].simulator, lone).name);
}

/* ---- Inputs and rewards ---- */

typedef struct {
    traces frame, critic;
    traces terms; /* how each term of the reward has changed since the step before */
    double shares[2][UPN_MAX_WIDTH]; /* and what each side's terms then were */
    int lopsided;                    /* episodes that ended on one side alone, */
    const char *ending;              /* and the rule that ended the last of them */
} play;

/* Takes one step on one side, and samples all that came of it. Returns whether the episode goes on. */
static bool sample_step(rehearsal *r, int in_image, int step, const float *action, play *p)
{
    side *s = &r->sides[in_image];
    float values[UPN_MAX_WIDTH], reward;
    int n = p->frame.samples;
    bool goes_on = s->env.step(s->instance, action, values, &reward) == SIMPRIOR_RUNNING;
    for (int i = 0; i < p->frame.count; i++)
        trace(&p->frame, in_image, i)[n] = values[i];
    for (int i = 0; i < p->terms.count; i++) {
        double share = envs_share(s->instance, i);
        trace(&p->terms, in_image, i)[n] = step > 0 ? share - p->shares[in_image][i] : 0;
        p->shares[in_image][i] = share;
    }
    if (p->critic.count > 0)
        envs_critic_observe(s->instance, values);
    for (int i = 0; i < p->critic.count; i++)
        trace(&p->critic, in_image, i)[n] = values[i];
    return goes_on;
}

/* Plays a few random actions from a new start, and their images from its image. */
static void play_both(rehearsal *r, const upn_twin *twins, play *p)
{
    float obs[UPN_MAX_WIDTH], action[UPN_MAX_WIDTH], image[UPN_MAX_WIDTH];
    choose_start(r);
    reset(&r->sides[0], 0, obs);
    reset(&r->sides[1], 0, obs);
    for (int step = 0; step < STEPS; step++) {
        draw_action(r, action);
        for (int i = 0; i < r->sides[0].env.action_dim; i++)
            image[i] = (float)twins[i].sign * action[twins[i].index];

        // A step counts only if both sides go on.
        bool task_goes_on = sample_step(r, 0, step, action, p),
             image_goes_on = sample_step(r, 1, step, image, p);
        const char *ending = envs_ending(r->sides[task_goes_on].instance);
        if (task_goes_on != image_goes_on && ending) {
            p->lopsided++;
            p->ending = ending;
        }
        if (!task_goes_on || !image_goes_on)
            return;
        p->critic.samples = p->terms.samples = ++p->frame.samples;
    }
}

#define ADVICE ". Give the signs of each command and clock that the mirror reverses"

/* An input that never moved, as a bumper that met nothing, is left with no twin: the net may then
 * use it as it likes. */
static bool match_frame(const rehearsal *r, const traces *t, upn_twin *twins, fault *why)
{
    match(t, INPUT, twins);
    for (int i = 0; i < t->count; i++)
        if (!twins[i].sign && spread(t, i) > 1e-6 * t->samples)
            return FAULT(why,
                         "the task is not symmetric: no input is the mirror image of %s" ADVICE,
                         envs_observation_label(r->sides[0].simulator, i).name);
    return true;
}

/* Each term must change alike in the image, or else its twin must. The terms themselves would not
 * tell, since a far goal swamps what the robot does. */
static bool match_rewards(const rehearsal *r, const play *p, fault *why)
{
    upn_twin twins[UPN_MAX_WIDTH];
    int lone = match(&p->terms, REWARD, twins);
    if (lone >= 0)
        return FAULT(why, "the task is not symmetric: the reward %s differs in the mirror" ADVICE,
                     envs_share_name(r->sides[0].simulator, lone));
    return p->lopsided <= STARTS / 16 ||
           FAULT(why, "the task is not symmetric: %s ends episodes whose mirror images go on",
                 p->ending);
}

/* Each earlier frame of a history, and the action after it, has the same twins further along. */
static void extend_history(const rehearsal *r, mirror *m)
{
    int actions = r->sides[0].env.action_dim;
    for (int at = r->frame; at < r->sides[0].env.obs_dim; at += r->frame + actions)
        for (int i = 0; i < r->frame + actions; i++) {
            m->obs[at + i] = i < r->frame ? m->obs[i] : m->action[i - r->frame];
            m->obs[at + i].index += i < r->frame ? at : at + r->frame;
        }
}

static bool match_inputs(rehearsal *r, mirror *m, fault *why)
{
    play p = {0};
    bool ok = traces_create(&p.frame, r->frame, STARTS * STEPS, why) &&
              traces_create(&p.critic, r->critic_inputs, STARTS * STEPS, why) &&
              traces_create(&p.terms, r->terms, STARTS * STEPS, why);
    for (int start = 0; ok && start < STARTS; start++)
        play_both(r, m->action, &p);
    ok = ok &&
         (p.frame.samples >= STARTS / 4 ||
          FAULT(why, "the task's episodes, or their mirror images, end too soon to compare")) &&
         match_frame(r, &p.frame, m->obs, why) && match_rewards(r, &p, why);

    // The critic's own inputs may do without.
    if (ok) {
        match(&p.critic, INPUT, m->critic);
        extend_history(r, m);
    }
    free(p.frame.values);
    free(p.critic.values);
    free(p.terms.values);
    return ok;
}

/* ---- The whole ---- */

static bool check_command(const envs_command *command, const json_t *signs, fault *why)
{
    int given = (int)json_array_size(json_object_get(signs, command->name));
    if (given > 1 && given != command->count)
        return FAULT(why, "%s has %d numbers, but is given %d signs", command->name, command->count,
                     given);
    for (int i = 0; i < command->count; i++)
        if (sign_of(signs, command->name, i) < 0 && command->lo[i] != -command->hi[i])
            return FAULT(why,
                         "the task is not symmetric: %s[%d] is reversed, but runs from %g to %g",
                         command->name, i, command->lo[i], command->hi[i]);
    return true;
}

static bool check_signs(const envs_config *config, const json_t *signs, fault *why)
{
    const char *name, *names[ENVS_MAX_COMMANDS + ENVS_MAX_LETS];
    int count = 0;
    for (int c = 0; c < config->command_count; c++) {
        names[count++] = config->commands[c].name;
        if (!check_command(&config->commands[c], signs, why))
            return false;
    }
    for (int l = 0; l < config->let_count; l++)
        names[count++] = config->lets[l].name;

    json_t *list;
    json_object_foreach ((json_t *)signs, name, list) {
        int found = name_find(name, names, count);
        if (found < 0 || strcmp(names[found], name) != 0)
            return FAULT(why, "no command or let is named '%s'; there are: %s", name,
                         count ? name_list(names, count).text : "none");
    }
    return true;
}

/* Most robots face along x, so that the mirror lies across y. Some face along y. */
static bool try_mirrors(rehearsal *r, mirror *m, fault *why)
{
    envs_task *simulator = r->sides[0].simulator;
    r->frame = envs_observation_program(simulator).output_count;
    r->terms = envs_share_count(simulator);
    r->critic_inputs = envs_critic_inputs(simulator);
    if (r->critic_inputs > UPN_MAX_WIDTH) // the trainer will say so
        r->critic_inputs = 0;
    if (!(r->reflection = fault_alloc((size_t)r->nv * r->nv + 1, sizeof(double), why)))
        return false;

    // If both fail, tell of the one that came further.
    int furthest = -1;
    for (int axis = 1; axis >= 0; axis--) {
        fault cause = {0};
        int passed = !mirror_joints(simulator, axis, r->reflection, &cause) ? 0
                     : !match_actions(r, m->action, &cause)                 ? 1
                     : !match_inputs(r, m, &cause)                          ? 2
                                                                            : 3;
        if (passed == 3)
            return true;
        if (passed > furthest) {
            furthest = passed;
            *why = cause;
        }
    }
    return false;
}

bool mirror_find(const envs_config *config, const json_t *signs, mirror *out, fault *why)
{
    out->is_used = json_is_object(signs);
    if (!out->is_used)
        return true;

    // Fitted worlds are left out of the rehearsal, and their effects may give the critic more inputs.
    out->knows_critic = config->worlds.count == 0;
    json_t *kept = json_array();
    rehearsal r = {.config = config, .signs = signs, .rng = upn_rng_stream(0, FOR_CHECKS, 0)};
    bool ok = check_signs(config, signs, why) && open_side(&r, 0, kept, why) &&
              open_side(&r, 1, kept, why) && try_mirrors(&r, out, why);
    close_side(&r.sides[0]);
    close_side(&r.sides[1]);
    free(r.reflection);
    json_decref(kept);
    return ok || fault_in(why, "--mirror") || fault_blame(why, "--mirror", NULL);
}

upn_mirror mirror_for_trainer(const mirror *m)
{
    return m->is_used ? (upn_mirror){m->obs, m->action, m->knows_critic ? m->critic : NULL}
                      : (upn_mirror){0};
}
