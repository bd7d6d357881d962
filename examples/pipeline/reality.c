#include "pipeline/reality.h"

#include <math.h>
#include <string.h>

#include "common/name.h"
#include "common/number.h"
#include "pipeline/change.h"
#include "pipeline/gaps.h"

const double paper_truth[] = {0.417022, 0.720324, 0.000114, 0.302333, 0.146756, 0.092339, 0.186260};

/* Adds one KIND:NAME=V, which it cuts in two. */
static bool add_change(reality *real, const envs_task *simulator, char *change, fault *why)
{
    double value;
    char *equals = strrchr(change, '=');
    if (!equals)
        return MISUSE(why, "--real: '%s' is not KIND:NAME=V", change);
    *equals = '\0';
    if (!change_check("--real", change, why))
        return false;
    const char *number = equals + 1;
    envs_mode mode = change_read_mode(&number);
    if (!number_parse(number, &value))
        return MISUSE(why, "%s: '%s' is not a finite number", change, number);
    return change_add_setting(&real->config, simulator, change, value, mode, why);
}

static bool add_changes(reality *real, const task *t, fault *why)
{
    envs_task *simulator = simulator_create(&t->config, why);
    bool ok = simulator != NULL;
    char *rest, *change = strtok_r(task_keep(t, real->effect), ",", &rest);
    for (; ok && change; change = strtok_r(NULL, ",", &rest))
        ok = add_change(real, simulator, change + strspn(change, " "), why);
    envs_destroy(simulator);
    real->description = real->effect;
    return ok;
}

static bool enter_gap(reality *real, const gap *g, fault *why)
{
    envs_task *simulator = simulator_create(&real->config, why);
    bool ok = simulator && (!g->suits || g->suits(envs_nominal(simulator)) ||
                            MISUSE(why, "--real %s needs %s", g->name, g->needs));
    envs_destroy(simulator);
    real->config.callbacks = g->callbacks;
    real->description = g->effect;
    return ok;
}

static bool enter_world(reality *real, const task *t, fault *why)
{
    if (gap_find(real->effect))
        return enter_gap(real, gap_find(real->effect), why);

    envs_error error;
    const char *others[GAPS];
    for (int i = 0; i < GAPS; i++)
        others[i] = gap_at(i)->name;
    if (envs_enter_world(&real->config, t->robot, real->effect, &error) != ENVS_OK)
        return MISUSE(why, "--real: %s; or %s", error.message, name_list(others, GAPS).text);
    real->description = envs_find_world(t->robot, real->effect)->effect;
    return true;
}

/* Puts the user's truth over the default. A parameter that only the real world has, such as the
 * slope, may be left at its middle. */
static bool set_truth(reality *real, const task *t, const double *truth, int count, fault *why)
{
    if (count > 0 && count != t->physics.count && count != real->physics.count)
        return MISUSE(why, "--truth needs %d values, one for each parameter, but has %d",
                      t->physics.count, count) ||
               fault_blame(why, "--truth", NULL);
    for (int i = 0; i < count; i++) {
        real->truth[i] = truth[i];
        if (truth[i] < 0 || truth[i] > 1)
            return MISUSE(why,
                          "--truth places %s within its range, so it must be from 0 to 1, not %g",
                          real->physics.names[i], truth[i]) ||
                   fault_blame(why, "--truth", NULL);
    }
    return true;
}

static bool describe_robot(reality *real, const task *t, const char *effect, const double *truth,
                           int count, fault *why)
{
    *real = (reality){effect ? effect : t->robot->usual_world, .config = t->config};
    real->config.worlds = (envs_worlds){0}; // a fit changes the simulator, and not the real world
    if (!(strchr(real->effect, '=') ? add_changes : enter_world)(real, t, why))
        return false;
    real->physics = ranges_of(&real->config);
    for (int i = 0; i < real->physics.count; i++)
        real->truth[i] = i < t->physics.count ? paper_truth[i % PAPER_TRUTHS] : 0.5;

    // The effect may override a parameter, so ask the simulator what each really is.
    envs_task *simulator = simulator_create(&real->config, why);
    bool ok = simulator && set_truth(real, t, truth, count, why);
    for (int i = 0; ok && i < real->physics.count; i++)
        real->physical[i] = envs_param_value(simulator, i, real->truth[i]);
    envs_destroy(simulator);
    return ok;
}

static bool describe_game(reality *real, const task *t, const char *effect, const double *truth,
                          int count, fault *why)
{
    *real = (reality){effect ? effect : "damped", .damping = 1, .physics = t->physics};
    if (strcmp(real->effect, "damped") == 0) {
        real->damping = ENVS_REAL_DAMPING;
        real->description = "balls lose a fifth of their speed each second";
    } else if (strcmp(real->effect, "none") != 0) {
        return MISUSE(why, "--real: a game's real world is damped or none, not \"%s\"", effect);
    }
    memcpy(real->truth, t->game->truth, sizeof t->game->truth);
    bool ok = set_truth(real, t, truth, count, why);
    ranges_from_unit(&real->physics, real->truth, real->physical);
    return ok;
}

bool reality_describe(reality *real, const task *t, const char *effect, const double *truth,
                      int count, fault *why)
{
    return (t->game ? describe_game : describe_robot)(real, t, effect, truth, count, why);
}

void reality_true_setting(const reality *real, const task *t, double *setting)
{
    ranges_middle(&t->knobs, setting);
    for (int i = 0; i < t->knobs.count && !task_has_latent(t); i++)
        setting[i] = fmin(fmax(real->physical[i], t->knobs.low[i]), t->knobs.high[i]);
}
