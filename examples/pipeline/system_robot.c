/* A robot as the system under test. Its state is an evaluator, which plays on every core. */
#include <stdlib.h>

#include "pipeline/breakdown.h"
#include "pipeline/system.h"

#define BATCH 256            /* episodes between reports of progress */
#define EPISODES_A_THREAD 64 /* of a table, between chances to stop */

const envs_config *system_config(const test_system *s)
{
    return s->real ? &s->real->config : &s->task->config;
}

static bool trial(test_system *s, const double *setting, uint64_t start, upn_result *out,
                  fault *why)
{
    double theta[ENVS_MAX_PARAMS];
    ranges_to_unit(&s->task->knobs, setting, theta);
    upn_evaluate(s->state, &(upn_episode){theta, s->physics, start}, 1, out);
    (void)why;
    return true;
}

/* ---- Fresh episodes, watched step by step ---- */

/* A batch, dealt out in turn to as many hands as there are threads. */
typedef struct {
    const test_system *system;
    breakdown *sum;
    json_t *each;
    const upn_episode *episodes;
    int count, hands;
} watched;

/* What is kept of an episode. Its steps are 0 if there was no memory to play it. */
typedef struct {
    upn_result result;
    double tally[];
} sighting;

static size_t sighting_size(const watched *w)
{
    return sizeof(sighting) + (size_t)breakdown_tally_size(w->sum) * sizeof(double);
}

static void watch_episode(const watched *w, const simprior_env *env, void *robot,
                          const upn_episode *episode, sighting *out)
{
    float obs[UPN_MAX_WIDTH], action[UPN_MAX_WIDTH], reward;
    simprior_outcome outcome = SIMPRIOR_RUNNING;
    env->reset(robot, episode->world, episode->seed, obs);
    for (; out->result.steps < env->max_steps && outcome == SIMPRIOR_RUNNING; out->result.steps++) {
        upn_act(w->system->agent.policy, obs, episode->theta, action);
        outcome = env->step(robot, action, obs, &reward);
        out->result.total_reward += reward;
        breakdown_note_step(w->sum, out->tally, robot, action, outcome);
    }
    out->result.diverged = outcome == SIMPRIOR_DIVERGED;
    if (out->result.diverged)
        out->result.total_reward = UPN_DIVERGED_RETURN;
}

static void watch_hand(void *context, int hand, void *sightings)
{
    const watched *w = context;
    simprior_env env = envs_episodic(w->system->simulator);
    void *robot = env.open(env.user);
    if (!robot)
        return;
    for (int i = hand; i < w->count; i += w->hands)
        watch_episode(w, &env, robot, &w->episodes[i],
                      (sighting *)((char *)sightings + (size_t)(i / w->hands) * sighting_size(w)));
    env.close(robot);
}

/* As upn_evaluate. The episodes join the sum in their own order, whoever played them. */
static bool watch(watched batch, const upn_episode *episodes, int count, upn_result *results,
                  fault *why)
{
    watched *w = &batch;
    int threads = host_threads(w->system->host);
    w->episodes = episodes;
    w->count = count;
    w->hands = threads < count ? threads : count;
    size_t hand_size = (size_t)((count - 1) / w->hands + 1) * sighting_size(w);
    char *all = fault_alloc((size_t)w->hands, hand_size, why);
    bool ok = all && host_share(w->system->host, watch_hand, w, w->hands, all, hand_size, why);
    for (int i = 0; ok && i < count; i++) {
        const sighting *seen = (sighting *)(all + (size_t)(i % w->hands) * hand_size +
                                            (size_t)(i / w->hands) * sighting_size(w));
        ok = seen->result.steps > 0 || FAULT(why, "out of memory");
        results[i] = seen->result;
        breakdown_add(w->sum, seen->tally);
        if (w->each)
            json_array_append_new(w->each, breakdown_episode_json(w->sum, seen->tally));
    }
    free(all);
    return ok;
}

/* ---- Scores ---- */

upn_episode system_fresh_episode(const test_system *s, const double *theta, uint64_t seed,
                                 int number, double *physics)
{
    upn_rng rng = {seed_for(seed, FOR_FRESH_WORLDS, number)};
    for (int d = 0; d < system_config(s)->param_count; d++)
        physics[d] = s->physics ? s->physics[d] : upn_rng_uniform(&rng);
    return (upn_episode){theta ? theta : physics, physics,
                         seed_for(seed, FOR_FRESH_STARTS, number)};
}

/* `w` may be NULL. */
static bool play_fresh(test_system *s, const double *setting, int count, uint64_t seed,
                       const watched *w, score *out, fault *why)
{
    simprior_env env = envs_episodic(s->simulator);
    double theta[ENVS_MAX_PARAMS], physics[BATCH][ENVS_MAX_PARAMS];
    upn_episode episodes[BATCH];
    upn_result *results = fault_alloc((size_t)count, sizeof *results, why);
    if (!results)
        return false;
    if (setting)
        ranges_to_unit(&s->task->knobs, setting, theta);

    progress bar = progress_start(s->host, count > BATCH ? "playing" : NULL, 0, count);
    bool ok = true;
    for (int first = 0; ok && first < count; first += BATCH) {
        int batch = count - first < BATCH ? count - first : BATCH;
        for (int i = 0; i < batch; i++)
            episodes[i] =
                system_fresh_episode(s, setting ? theta : NULL, seed, first + i, physics[i]);
        if (w)
            ok = watch(*w, episodes, batch, results + first, why);
        else
            upn_evaluate(s->state, episodes, batch, results + first);
        progress_update(&bar, first + batch, "");
    }
    progress_finish(&bar);
    *out = score_of(results, count, env.max_steps);
    free(results);
    return ok;
}

static bool fresh_score(test_system *s, const double *setting, int count, uint64_t seed, score *out,
                        fault *why)
{
    return play_fresh(s, setting, count, seed, NULL, out, why);
}

static bool explain(test_system *s, const double *setting, int count, uint64_t seed, score *out,
                    json_t **reasons, json_t *each, fault *why)
{
    watched w = {s, breakdown_create(system_config(s), s->simulator, why), .each = each};
    bool ok = w.sum && play_fresh(s, setting, count, seed, &w, out, why);
    *reasons = ok ? breakdown_json(w.sum) : NULL;
    breakdown_destroy(w.sum);
    return ok;
}

/* ---- The other calls ---- */

static bool film(test_system *s, const double *setting, uint64_t seed, recording *out, fault *why)
{
    double theta[ENVS_MAX_PARAMS], physics[ENVS_MAX_PARAMS];
    if (setting)
        ranges_to_unit(&s->task->knobs, setting, theta);
    upn_episode episode = system_fresh_episode(s, setting ? theta : NULL, seed, 0, physics);
    *out = (recording){0};
    playback *p =
        playback_open(s->task, system_config(s), s->simulator, s->agent.policy, NULL, why);
    bool ok = p && recording_make(p, &episode, PLAYBACK_SECONDS, out, why);
    playback_close(p);
    return ok;
}

static bool play_cells(test_system *s, const upn_table *design, int first, int count,
                       upn_result *out, fault *why)
{
    upn_play_cells(s->state, design, first, count, out);
    (void)why;
    return true;
}

static void close_robot(test_system *s)
{
    upn_evaluator_destroy(s->state);
    envs_destroy(s->simulator);
}

bool system_open_robot(test_system *s, fault *why)
{
    s->trial = trial;
    s->score = fresh_score;
    s->explain = explain;
    s->film = film;
    s->play_cells = play_cells;
    s->close = close_robot;
    s->cells_at_once = EPISODES_A_THREAD * host_threads(s->host);
    s->worlds_at_once = INT_MAX;

    s->simulator = simulator_create(system_config(s), why);
    if (!s->simulator)
        return false;
    simprior_env env = envs_episodic(s->simulator);
    upn_evaluator *evaluator;
    upn_error error;
    if (upn_evaluator_create(s->agent.policy, &env, &s->host->workers, &evaluator, &error) !=
        UPN_OK)
        return FAULT(why, "%s", error.message);
    s->state = evaluator;
    return true;
}
