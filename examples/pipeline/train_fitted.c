/* Training in fitted worlds. The policy learns in most of them, at the setting that the fit chose.
 * The rest judge whether that has made it better. */
#include <math.h>

#include "common/spread.h"
#include "pipeline/fit.h"
#include "pipeline/train.h"

#define HELD_OUT 4        /* one world in so many only judges */
#define EPISODES 64       /* by which each policy is judged */
#define THETA_SPREAD 0.15 /* about the setting, as a share of each range */

/* The task in the worlds that teach, or in those that judge. Only the original is freed. */
static task in_some_worlds(const task *t, bool judging)
{
    task some = *t;
    envs_worlds *worlds = &some.config.worlds;
    int judges = (worlds->count + HELD_OUT - 1) / HELD_OUT, teachers = worlds->count - judges;
    if (teachers > 0) {
        worlds->count = judging ? judges : teachers;
        worlds->values += judging ? (size_t)teachers * worlds->width : 0;
    }
    return some;
}

/* Any policy meets the same worlds and starts. */
static bool play(const task *judges, agent a, const double *setting, const host *h,
                 upn_result results[EPISODES], fault *why)
{
    test_system simulation;
    double theta[ENVS_MAX_PARAMS];
    ranges_to_unit(&judges->knobs, setting, theta);
    bool ok = system_open(&simulation, judges, a, NULL, h, why) &&
              rehearsal_play_cells(&simulation, theta, 1, EPISODES,
                                   seed_for(judges->seed, FOR_JUDGING_TRAINING, 0), results, why);
    simulation.close(&simulation);
    return ok;
}

/* The new policy wins if it leads by more than twice the lead's standard error. Worlds that cannot
 * explain the log may also flatter it, so it must then lead by twice their misfit besides. */
static bool judge(const task *t, const double *old_setting, const double *new_setting,
                  const host *h, training *out, fault *why)
{
    task judges = in_some_worlds(t, true);
    upn_result results[2 * EPISODES], *after = results, *before = results + EPISODES;
    bool has_rival = t->from.policy != NULL;
    if (!play(&judges, out->agent, new_setting, h, after, why) ||
        (has_rival && !play(&judges, t->from, old_setting, h, before, why)))
        return false;
    if (upn_score_diverged(results, has_rival ? 2 * EPISODES : EPISODES) == 0)
        return FAULT(why, "the simulation diverges in all the fitted worlds that judge training");

    double leads[EPISODES];
    training_verdict *v = &out->verdict;
    *v = (training_verdict){.worlds = judges.config.worlds.count, .has_rival = has_rival};
    for (int i = 0; i < EPISODES; i++) {
        v->after += after[i].total_reward / EPISODES;
        v->before += has_rival ? before[i].total_reward / EPISODES : 0;
        leads[i] = has_rival ? after[i].total_reward - before[i].total_reward : 0;
    }
    v->error = spread_of(leads, EPISODES, 1).sd / sqrt(EPISODES);
    const envs_fit_result *fit = &t->fitted->result;
    v->needed = 2 * v->error + (fit->is_explained ? 0 : 2 * fit->misfit * fabs(v->before));
    v->is_kept = !has_rival || v->after - v->before > v->needed;
    return true;
}

bool train_fitted(const task *t, upn_ppo_config config, const char *path, const host *h,
                  training *out, fault *why)
{
    if (task_has_latent(t))
        return MISUSE(why,
                      "--algo %s learns a latent for each world's physics, and fitted worlds "
                      "are all alike; train in them with upn or dr",
                      algorithm_names[t->algo.kind]);

    // Learn, with the policy told about the same thing in every world.
    double old_setting[ENVS_MAX_PARAMS], new_setting[ENVS_MAX_PARAMS], centre[ENVS_MAX_PARAMS];
    bool has_theta = t->knobs.count > 0 && !algorithm_is_blind(&t->algo);
    task_usual_setting(t, old_setting);
    ranges_to_unit(&t->knobs, old_setting, centre);
    config.theta_centre = has_theta ? centre : NULL;
    config.theta_spread = has_theta ? THETA_SPREAD : config.theta_spread;
    task teachers = in_some_worlds(t, false);
    if (!train_robot(&teachers, config, path, h, out, why))
        return false;

    // PPO learns what is best under its own noise. The best setting without that is a new one.
    if (has_theta && t->from.policy && !fit_choose_setting(&teachers, out->agent, t->seed, h, why))
        return false;
    task_usual_setting(t, new_setting);
    if (!judge(t, old_setting, new_setting, h, out, why))
        return false;

    // The winner's record says what to tell it, and what to expect.
    const training_verdict *v = &out->verdict;
    agent trained = out->agent;
    if (has_theta)
        fitted_recommend(t->fitted, &t->knobs, v->is_kept ? new_setting : old_setting,
                         v->is_kept ? v->after : v->before);
    bool ok = task_attach(t, v->is_kept ? trained : t->from, path, &out->agent, why);
    agent_destroy(trained);
    return ok;
}
