/* Each method in each real world. All get the same cases and the same fresh episodes, and are
 * charged for every step. */
#include <stdlib.h>
#include <string.h>

#include "paper/fixed_world.h"
#include "paper/locomotion.h"

#define MAX_PARAMS 5

/* A true theta, and how a method is seeded and judged there. */
typedef struct {
    double truth[MAX_PARAMS];
    uint64_t seed;
    int episodes;
} real_case;

static void draw_theta(int purpose, int item, double *theta)
{
    upn_rng rng = {seed_for(1, purpose, item)};
    for (int d = 0; d < MAX_PARAMS; d++)
        theta[d] = upn_rng_uniform(&rng);
}

static real_case random_case(const plan *p, int purpose, int item)
{
    real_case c = {.seed = (uint64_t)item + 1, p->world_episodes};
    draw_theta(purpose, item, c.truth);
    return c;
}

static real_case case_at(const plan *p, int index)
{
    if (index >= p->seeds)
        return random_case(p, FOR_REAL_WORLDS, index - p->seeds);
    real_case c = {.seed = paper_seeds[index], p->seed_episodes};
    memcpy(c.truth, paper_truth, sizeof c.truth);
    return c;
}

static json_t *empty_result(void)
{
    return json_pack("{s[] s[] s[]}", "jump_start", "steps", "trials");
}

json_t *transfer_search(const setting *s, agent a, const table *returns, search_kind kind)
{
    search_plan how;
    gpbo_constants constants;
    bool ceiling = kind == SEARCH_CEILING, keeps_trials = !ceiling && kind != SEARCH_ONE_LOG;
    protocol_plan(&how, &constants, &s->task, returns, kind);
    double *rows = kind == SEARCH_BEST_READING
                       ? reading_make_prior(readings_best(&s->record), returns, &how.config.prior)
                       : NULL;
    if (ceiling) {
        how.stages = 1;
        how.stage_trials[0] = s->plan->ceiling_trials;
    }

    // Search once in each case. Only the paper's cases keep their trials.
    reality real;
    test_system robot;
    OR_EXIT(reality_describe(&real, &s->task, "damped", NULL, 0, &why));
    OR_EXIT(system_open(&robot, &s->task, a, &real, &program, &why));
    json_t *result = empty_result();
    int cases = s->plan->seeds + (ceiling ? 0 : s->plan->worlds);
    progress bar = progress_start(&program, "real worlds", 0, cases);
    for (int index = 0; index < cases; index++) {
        real_case c = case_at(s->plan, index);
        search_seeds seeds = {c.seed, c.seed, seed_for(c.seed, FOR_RANDOM_SEARCH, index)};
        memcpy(real.truth, c.truth, sizeof c.truth);
        how.episodes = c.episodes;
        protocol_search(&how, &robot, seeds, keeps_trials && index < s->plan->seeds, result);
        progress_update(&bar, index + 1, "");
    }
    progress_finish(&bar);
    robot.close(&robot);

    if (kind == SEARCH_PAPER)
        json_object_set_new(result, "kept", json_integer(how.filter.kept));
    search_plan_free(&how);
    free(rows);
    return result;
}

/* ---- Methods that do not search ---- */

/* Judging is ours and not the method's, so its steps are not counted. */
static double jump_start(const setting *s, const reality *real, const real_case *c, agent a)
{
    test_system robot;
    OR_EXIT(system_open(&robot, &s->task, a, real, &program, &why));
    robot.physics = c->truth;
    double mean = protocol_score(&robot, NULL, c->episodes, c->seed).mean;
    robot.close(&robot);
    return mean;
}

json_t *transfer_directly(const setting *s, agent a)
{
    reality real;
    OR_EXIT(reality_describe(&real, &s->task, "damped", NULL, 0, &why));
    json_t *result = empty_result();
    for (int index = 0; index < s->plan->seeds + s->plan->worlds; index++) {
        real_case c = case_at(s->plan, index);
        record_append(result, "jump_start", (double[]){jump_start(s, &real, &c, a)}, 1);
        record_append(result, "steps", (double[]){0}, 1);
    }
    return result;
}

/* Returns the jump start afterwards, and changes `budget` to the real steps that were taken. */
static double train_on(const setting *s, const reality *real, const real_case *c,
                       const trained_baseline *b, double *budget)
{
    envs_task *simulator;
    OR_EXIT(simulator = simulator_create(&real->config, &why));
    fixed_world world = {.simulator = envs_episodic(simulator)};
    memcpy(world.physics, c->truth, sizeof c->truth);
    simprior_env env = fixed_world_env(&world);

    upn_ppo_config config = b->config;
    config.seed = c->seed;
    upn_ppo *adapted =
        b->baseline->adapt(&config, b->adapt_rate, b->knowledge, &env, (int64_t)*budget);
    double mean = jump_start(s, real, c, baseline_agent(adapted));
    *budget = (double)world.steps;
    upn_ppo_destroy(adapted);
    envs_destroy(simulator);
    return mean;
}

json_t *transfer_baseline(const setting *s, const trained_baseline *b)
{
    reality real;
    OR_EXIT(reality_describe(&real, &s->task, "damped", NULL, 0, &why));
    const json_t *used =
        json_object_get(record_get(&s->record, search_names[SEARCH_PAPER]), "steps");
    json_t *result = empty_result();
    int cases = s->plan->seeds + s->plan->worlds, first = s->plan->first_milestone;
    progress bar = progress_start(&program, "real worlds", 0, cases);
    for (int index = 0; index < cases; index++) {
        real_case c = case_at(s->plan, index);
        double steps[MILESTONES], jump_starts[MILESTONES];
        record_reals(&s->record, json_array_get(used, index), steps, MILESTONES);
        for (int m = first; m < MILESTONES; m++)
            jump_starts[m] = train_on(s, &real, &c, b, &steps[m]);
        record_append(result, "jump_start", jump_starts + first, MILESTONES - first);
        record_append(result, "steps", steps + first, MILESTONES - first);
        progress_update(&bar, index + 1, "");
    }
    progress_finish(&bar);
    return result;
}

double transfer_for_tuning(const setting *s, const trained_baseline *b)
{
    reality real;
    OR_EXIT(reality_describe(&real, &s->task, "weak", NULL, 0, &why));
    double mean = 0;
    for (int i = 0; i < s->plan->tuning_worlds; i++) {
        real_case c = random_case(s->plan, FOR_TUNING_WORLDS, i);
        double budget = TRIALS * s->plan->episode_steps;
        c.episodes = (c.episodes + 1) / 2;
        mean += train_on(s, &real, &c, b, &budget) / s->plan->tuning_worlds;
    }
    return mean;
}

json_t *simulate(const setting *s, agent a, bool wrong_theta)
{
    test_system robot;
    int count = s->plan->simulated_episodes;
    double physics[MAX_PARAMS], told[MAX_PARAMS], returns[MAX_CASES];
    upn_result results[MAX_CASES];
    OR_EXIT(system_open(&robot, &s->task, a, NULL, &program, &why));
    robot.physics = physics;
    for (int i = 0; i < count; i++) {
        draw_theta(FOR_SIMULATED_WORLDS, i, physics);
        draw_theta(wrong_theta ? FOR_WRONG_THETAS : FOR_SIMULATED_WORLDS, i, told);
        ranges_from_unit(&s->task.knobs, told, told);
        OR_EXIT(robot.trial(&robot, told, (uint64_t)i, &results[i], &why));
    }
    robot.close(&robot);
    protocol_require_sound(upn_score_diverged(results, count));
    for (int i = 0; i < count; i++)
        returns[i] = results[i].total_reward;
    return record_array(returns, count);
}
