#include "pipeline/import.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "pipeline/simulator.h"
#include "pipeline/widen.h"

enum {
    SAMPLE_EPISODES = 8, /* that show how large each input gets */
    SAMPLE_STEPS = 250
};

static bool is_near(double a, double b)
{
    return fabs(a - b) <= 1e-6 * fmax(1, fabs(b));
}

static upn_policy *create(const upn_policy_info *info, fault *why)
{
    upn_policy *policy;
    upn_error error;
    if (upn_policy_create(info, &policy, &error) != UPN_OK)
        fault_write(why, "the net's %s", error.message);
    return policy;
}

upn_policy *import_as_it_is(const network *net, int theta_dim, int64_t steps, const char *record,
                            fault *why)
{
    // A number that a float cannot hold becomes one that upn.h refuses.
    float mean[UPN_MAX_WIDTH], scale[UPN_MAX_WIDTH];
    const upn_mlp *shape = &net->shape;
    for (int i = 0; i < shape->width[0]; i++) {
        mean[i] = fabs(net->mean[i]) < UPN_NO_LIMIT ? (float)net->mean[i] : NAN;
        scale[i] = net->scale[i] < UPN_NO_LIMIT ? (float)net->scale[i] : NAN;
    }
    upn_policy_info info = {.obs_dim = shape->width[0] - theta_dim,
                            .action_dim = shape->width[shape->layers],
                            .theta_dim = theta_dim,
                            .hidden_layers = shape->layers - 1,
                            .steps = steps,
                            .environment = record,
                            .mean = mean,
                            .scale = scale,
                            .layers = net->layers,
                            .activation = net->activation,
                            .output = net->squashes ? UPN_OUTPUT_SQUASHED : UPN_OUTPUT_CLIPPED,
                            .input_limit = (float)fmin(net->input_limit, UPN_NO_LIMIT)};
    for (int l = 0; l < info.hidden_layers; l++)
        info.hidden[l] = shape->width[l + 1];
    return create(&info, why);
}

/* ---- The task ---- */

/* A net that takes only the observation is not told its physics. Sets `*theta_dim`. */
static bool fit_task(int inputs, int outputs, const simprior_env *env, task *t, int *theta_dim,
                     fault *why)
{
    *theta_dim = inputs - env->obs_dim;
    if (outputs != env->action_dim)
        return FAULT(why, "the net gives %d numbers, and the task has %d controls", outputs,
                     env->action_dim);
    if (*theta_dim != 0 && *theta_dim != t->physics.count)
        return FAULT(why,
                     "the net takes %d numbers, and the task observes %d, with %d parameters "
                     "besides; `upn check` with the same task lists them",
                     inputs, env->obs_dim, t->physics.count);
    t->algo.kind = *theta_dim < t->physics.count ? ALGO_DR : ALGO_UPN;

    // What a task file says of the net's shape is for a net that is trained here.
    json_object_del(t->trainer, "layers");
    json_object_del(t->trainer, "activation");
    json_object_del(t->trainer, "mirror");
    return true;
}

/* ---- The net's outputs ---- */

/* The least and the most that an output can be. */
static void find_bounds(const network *net, int j, double *low, double *high)
{
    const network_output *o = &net->outputs[j];
    double reach = net->squashes ? fabs(o->gain) : INFINITY;
    *low = fmax(o->low, o->offset - reach);
    *high = fmin(o->high, o->offset + reach);
}

/* The outputs may be actions or controls. A graph that bounds them shows which. Otherwise it makes
 * no difference only if each control runs from -1 to 1, with nothing to gain past that. */
static bool settle_outputs(const network *net, const task *t, const envs_task *simulator,
                           import_options *options, fault *why)
{
    bool like_actions = true, like_controls = true,
         same = !json_object_get(t->model, "action_scale");
    if (options->gives_controls || options->action_limit > 0)
        return true;
    for (int j = 0; j < net->shape.width[net->shape.layers]; j++) {
        envs_label control = envs_action_label(simulator, j);
        double low, high;
        find_bounds(net, j, &low, &high);
        like_actions &= is_near(low, -1) && is_near(high, 1);
        like_controls &= is_near(low, control.lo) && is_near(high, control.hi);
        same &= control.lo == -1 && control.hi == 1;
    }
    options->action_limit = like_actions || same;
    options->gives_controls = !options->action_limit && like_controls;
    return like_actions || like_controls || same ||
           FAULT(why,
                 "the net does not show what its outputs are. If they are controls in the "
                 "actuators' own units, as from Stable-Baselines3's PPO, add --gives-controls. "
                 "If they are actions, add --clip-actions X, where its trainer clipped them at "
                 "X; rsl_rl does not unless it is told to, so give more than the net ever does");
}

/* Changes the last layer so that output j, less `middle` and over `half`, is the net's new output. */
static bool make_action(network *net, int j, double middle, double half, envs_label control,
                        fault *why)
{
    // All that the policy can do to an action is squash it, and keep it within the control's limits.
    const network_output *o = &net->outputs[j];
    double low, high, span = (control.hi - control.lo) / 2, centre = (control.hi + control.lo) / 2;
    double least = middle + half * fmax(-1, (control.least - centre) / span);
    double most = middle + half * fmin(1, (control.most - centre) / span);
    find_bounds(net, j, &low, &high);
    if ((low > least && !is_near(low, least)) || (high < most && !is_near(high, most)) ||
        (net->squashes && !(is_near(fabs(o->gain), half) && is_near(o->offset, middle))))
        return FAULT(why,
                     "the net's output %d runs from %g to %g, and for %s the task needs %g to %g; "
                     "see --control and --clip-actions",
                     j, low, high, control.name, middle - half, middle + half);

    const upn_mlp *shape = &net->shape;
    int inputs = shape->width[shape->layers - 1], outputs = shape->width[shape->layers];
    float *biases = net->layers + upn_mlp_parameters(shape) - outputs;
    float *row = biases - (size_t)(outputs - j) * (size_t)inputs;
    double gain = net->squashes ? copysign(1, o->gain) : 1 / half;
    for (int i = 0; i < inputs; i++)
        row[i] = (float)(gain * row[i]);
    biases[j] = (float)(gain * (biases[j] - (net->squashes ? 0 : middle)));
    return true;
}

static bool make_actions(network *net, const envs_task *simulator, const import_options *options,
                         fault *why)
{
    for (int j = 0; j < net->shape.width[net->shape.layers]; j++) {
        envs_label control = envs_action_label(simulator, j);
        double middle = options->gives_controls ? (control.hi + control.lo) / 2 : 0;
        double half =
            options->gives_controls ? (control.hi - control.lo) / 2 : options->action_limit;
        if (!make_action(net, j, middle, half, control, why))
            return false;
    }
    return true;
}

/* ---- The net's inputs ---- */

/* Makes input i take u, where it took first + span * u. The first layer takes in a change of sign. */
static void change_unit(network *net, int i, double first, double span)
{
    net->mean[i] = (net->mean[i] - first) / span;
    net->scale[i] *= fabs(span);
    for (int j = 0; span < 0 && j < net->shape.width[1]; j++)
        net->layers[(size_t)j * (size_t)net->shape.width[0] + (size_t)i] *= -1;
}

static void swap_with_next(network *net, int i)
{
    double mean = net->mean[i], scale = net->scale[i];
    net->mean[i] = net->mean[i + 1], net->mean[i + 1] = mean;
    net->scale[i] = net->scale[i + 1], net->scale[i + 1] = scale;
    for (int j = 0; j < net->shape.width[1]; j++) {
        float *pair = net->layers + (size_t)j * (size_t)net->shape.width[0] + i, weight = pair[0];
        pair[0] = pair[1], pair[1] = weight;
    }
}

/* A policy takes theta last, and from 0 to 1. */
static bool make_theta(network *net, const task *t, int theta_dim, const import_options *options,
                       fault *why)
{
    int inputs = net->shape.width[0], obs_dim = inputs - theta_dim;
    bool is_physical = options->theta_low == options->theta_high;
    if (theta_dim == 0 && (options->after_theta > 0 || !is_physical))
        return FAULT(why,
                     "--after-theta and --theta-as are for a net that takes parameters, and "
                     "this one takes only the %d observations",
                     obs_dim);
    if (options->after_theta > obs_dim)
        return FAULT(why, "--after-theta: there are only %d observations", obs_dim);

    for (int k = theta_dim - 1; k >= 0; k--) {
        for (int i = obs_dim - options->after_theta + k; i < obs_dim + k; i++)
            swap_with_next(net, i);
        double low = is_physical ? t->physics.low[k] : options->theta_low;
        double high = is_physical ? t->physics.high[k] : options->theta_high;
        change_unit(net, obs_dim + k, low, high - low);
    }
    return true;
}

/* The actions in a history are no expression, so their new unit goes into the normaliser. */
static void widen_history(network *net, const envs_task *simulator, double limit)
{
    envs_program program = envs_observation_program(simulator);
    int actions = net->shape.width[net->shape.layers], step = program.output_count + actions;
    for (int k = 1; k <= program.history; k++)
        for (int j = 0; j < actions; j++)
            change_unit(net, program.output_count + k * step - actions + j, 0, limit);
}

/* The most that each standardised input reaches in one episode, if that is more than `largest`. */
static void sample_episode(const upn_policy *policy, const simprior_env *env, void *instance,
                           int episode, double *largest)
{
    upn_policy_info net = upn_policy_describe(policy);
    upn_rng rng = upn_rng_stream(1, FOR_CHECKS, (uint64_t)episode);
    float obs[UPN_MAX_WIDTH], action[UPN_MAX_WIDTH], reward;
    double theta[ENVS_MAX_PARAMS] = {0};
    for (int k = 0; k < env->theta_dim; k++)
        theta[k] = upn_rng_uniform(&rng);

    env->reset(instance, theta, (uint64_t)episode, obs);
    for (int step = 0; step < SAMPLE_STEPS && step < env->max_steps; step++) {
        for (int i = 0; i < net.obs_dim + net.theta_dim; i++) {
            double value = i < net.obs_dim ? obs[i] : theta[i - net.obs_dim];
            largest[i] = fmax(largest[i], fabs(value - net.mean[i]) * net.scale[i]);
        }
        upn_act(policy, obs, theta, action);
        if (env->step(instance, action, obs, &reward) != SIMPRIOR_RUNNING)
            break;
    }
}

/* An input far from its mean counts as bad, and stops a robot. In a net with no normaliser an
 * ordinary force of 200 N would. So the scale of an input that gets large in simulation is cut, and
 * its weights grow to match. The factor is a power of two, which changes no action by one bit. */
static bool tame_inputs(network *net, envs_task *simulator, int theta_dim, fault *why)
{
    double largest[UPN_MAX_WIDTH] = {0};
    simprior_env env = envs_episodic(simulator);
    upn_policy *policy = import_as_it_is(net, theta_dim, 0, "", why);
    void *instance = policy ? env.open(env.user) : NULL;
    for (int episode = 0; instance && episode < SAMPLE_EPISODES; episode++)
        sample_episode(policy, &env, instance, episode, largest);
    if (instance)
        env.close(instance);
    upn_policy_destroy(policy);

    for (int i = 0; i < net->shape.width[0]; i++) {
        double factor = exp2(ceil(log2(fmax(1, fmin(1e6, largest[i] / UPN_INPUT_LIMIT)))));
        net->scale[i] /= factor;
        for (int j = 0; j < net->shape.width[1]; j++)
            net->layers[(size_t)j * (size_t)net->shape.width[0] + (size_t)i] *= (float)factor;
    }
    return instance || (policy && FAULT(why, "out of memory"));
}

/* ---- A net from another tool ---- */

/* Wider actions make another task, and so another simulator. */
static bool widen(network *net, task *t, envs_task **simulator, double limit, fault *why)
{
    if (limit == 0 || limit == 1)
        return true;
    envs_destroy(*simulator);
    *simulator = widen_actions(t, limit, why) ? simulator_create(&t->config, why) : NULL;
    if (*simulator)
        widen_history(net, *simulator, limit);
    return *simulator;
}

upn_policy *import_network(network *net, task *t, const import_options *options, const char *path,
                           fault *why)
{
    envs_task *simulator = simulator_create(&t->config, why);
    if (!simulator)
        return NULL;
    simprior_env env = envs_episodic(simulator);
    import_options settled = *options;
    int theta_dim;
    bool ok = fit_task(net->shape.width[0], net->shape.width[net->shape.layers], &env, t,
                       &theta_dim, why) &&
              make_theta(net, t, theta_dim, &settled, why) &&
              settle_outputs(net, t, simulator, &settled, why) &&
              widen(net, t, &simulator, settled.action_limit, why) &&
              make_actions(net, simulator, &settled, why) &&
              (isfinite(net->input_limit) || tame_inputs(net, simulator, theta_dim, why));
    envs_destroy(simulator);
    return ok ? import_as_it_is(net, theta_dim, 0, task_record(t, path), why) : NULL;
}

/* ---- A policy ---- */

/* A policy's names may be its author's own, but a name that the task has must be in its place. */
static bool check_ranges(const ranges *had, const ranges *now, fault *why)
{
    for (int i = 0; i < now->count; i++) {
        bool fits = is_near(had->low[i], now->low[i]) && is_near(had->high[i], now->high[i]);
        for (int k = 0; k < now->count; k++)
            fits &= k == i || strcmp(had->names[i], now->names[k]) != 0;
        if (!fits)
            return FAULT(why,
                         "the policy's parameter %d is %s, from %g to %g, and the task's is %s, "
                         "from %g to %g",
                         i, had->names[i], had->low[i], had->high[i], now->names[i], now->low[i],
                         now->high[i]);
    }
    return true;
}

/* Whatever the policy records of its own task must hold in the new one. */
static bool check_old_task(agent old, const task *t, fault *why)
{
    task had;
    upn_range given[ENVS_MAX_PARAMS];
    bool ok = task_of(old, &had, why);
    if (ok && old.theta_dim > 0 &&
        upn_policy_ranges(old.policy, given, ENVS_MAX_PARAMS, NULL) == UPN_OK)
        ok = check_ranges(&had.knobs, &t->physics, why);
    if (ok && had.model && t->model &&
        !(model_inputs_fit(had.model, t->model) && model_ranges_fit(had.model, t->model)))
        ok = FAULT(why, "the policy records other inputs or controls than the task has; with no "
                        "task it keeps its own");
    task_free(&had);
    return ok;
}

upn_policy *import_policy(agent old, task *t, const char *path, fault *why)
{
    envs_task *simulator = simulator_create(&t->config, why);
    if (!simulator)
        return NULL;
    simprior_env env = envs_episodic(simulator);
    envs_destroy(simulator);

    upn_policy_info net = upn_policy_describe(old.policy);
    int theta_dim;
    if (!fit_task(net.obs_dim + net.theta_dim, net.action_dim, &env, t, &theta_dim, why))
        return NULL;
    if (theta_dim != net.theta_dim) {
        fault_write(why, "the policy observes %d numbers, and the task %d", net.obs_dim,
                    env.obs_dim);
        return NULL;
    }
    if (!check_old_task(old, t, why))
        return NULL;
    net.environment = task_record(t, path);
    return create(&net, why);
}
