/* Testing a Minitaur policy in one world: each draw of its physics is a job of its own. */
#include <string.h>

#include "paper/mso.h"

#define MAX_KNOBS 8
#define FINE_SKIP 5 /* physics steps to an action, as in PyBullet */

typedef struct {
    const mso_run *run;
    int world;
    reality real, fine; /* the second has shorter physics steps */
    gpbo_constants constants;
    search_plan plans[ADAPTATIONS];
    test_system robots[MSO_MAX_DRAWS], fine_robots[MSO_MAX_DRAWS];
} test;

/* The last recommendation is the `setting`, and `lasted` is its share of episodes with no fall. */
typedef struct {
    double metres[ADAPTATIONS][MSO_JUDGED];
    double lasted, setting[MAX_KNOBS];
} findings;

void mso_draw(int number, double *truth)
{
    upn_rng rng = {seed_for(1, FOR_MINITAUR_WORLDS, number)};
    for (int i = 0; i < MAX_KNOBS; i++)
        truth[i] = upn_rng_uniform(&rng);
}

static bool has(const test *t, mso_adaptation how)
{
    mso_arm arm = t->run->arm;
    switch (how) {
    case ADAPT_NOT: return true;
    case ADAPT_RANDOM: return mso_arms[arm].algo != ALGO_DR;
    case ADAPT_WIDE: return arm == REPLICATED_MSO;
    case ADAPT_TRUTH: return arm == FAIR_UPN;
    case ADAPT_FINE: return arm >= FAIR_DR && t->world == 0;
    default: return arm > FAIR_DR;
    }
}

/* The episodes of a fresh score, each with a random setting of its own. */
static score score_unadapted(test_system *robot, int episodes, uint64_t seed)
{
    upn_rng rng = {seed_for(seed, FOR_WRONG_THETAS, 0)};
    upn_result *results = cli_alloc((size_t)episodes, sizeof *results);
    for (int k = 0; k < episodes; k++) {
        double guess[MAX_KNOBS] = {0};
        for (int i = 0; i < robot->agent.theta_dim; i++)
            guess[i] = upn_rng_uniform(&rng);
        ranges_from_unit(&robot->task->knobs, guess, guess);
        OR_EXIT(robot->trial(robot, guess, seed_for(seed, FOR_FRESH_STARTS, k), &results[k], &why));
    }
    score fresh = score_of(results, episodes, envs_episodic(robot->simulator).max_steps);
    free(results);
    return fresh;
}

/* Notes a score at one point of judgement, and at those after it. */
static void note_score(findings *out, mso_adaptation how, int judged, score fresh)
{
    protocol_require_sound(fresh.count - fresh.diverged);
    for (int j = judged; j < MSO_JUDGED; j++)
        out->metres[how][j] = fresh.mean;
    if (how != ADAPT_WIDE && how < ADAPT_TRUTH)
        out->lasted = (double)fresh.lasted / fresh.count;
}

static void adapt(const test *t, test_system *robot, mso_adaptation how, uint64_t seed,
                  findings *out)
{
    search_result found;
    search_seeds seeds = {seed, seed, seed_for(seed, FOR_RANDOM_SEARCH, 0)};
    OR_EXIT(search_run(&t->plans[how], robot, seeds, &found, &why));
    for (int j = 0; j < MSO_JUDGED; j++)
        note_score(out, how, j, found.stages[j].fresh);
    if (how != ADAPT_WIDE)
        memcpy(out->setting, found.stages[MSO_LAST].best.params, sizeof out->setting);
    search_result_free(&found);
}

static void test_draw(void *context, int draw, void *result)
{
    test *t = context;
    findings *out = result;
    test_system *robot = &t->robots[draw];
    int episodes = t->run->plan->episodes;
    int number = t->world * t->run->plan->draws + draw;
    uint64_t seed = seed_for(t->run->task.seed, FOR_REAL_WORLDS, number);

    note_score(out, ADAPT_NOT, 0, score_unadapted(robot, episodes, seed));
    for (mso_adaptation how = ADAPT_RANDOM; how <= ADAPT_WORLDS; how++)
        if (has(t, how))
            adapt(t, robot, how, seed, out);
    if (has(t, ADAPT_TRUTH)) {
        double physical[MAX_KNOBS];
        ranges_from_unit(&t->real.physics, robot->physics, physical);
        note_score(out, ADAPT_TRUTH, 0, protocol_score(robot, physical, episodes, seed));
    }
    if (has(t, ADAPT_FINE))
        note_score(out, ADAPT_FINE, 0,
                   protocol_score(&t->fine_robots[draw], out->setting, episodes, seed));
}

/* Trial k has a start of its own, the same for every kind of search. */
static void plan_search(test *t, mso_adaptation how, const table *returns)
{
    search_plan *p = &t->plans[how];
    protocol_plan(p, &t->constants, &t->run->task, returns,
                  how == ADAPT_WORLDS ? SEARCH_WORLDS : SEARCH_NONE);
    p->random_width = how == ADAPT_WIDE ? 2 : how == ADAPT_RANDOM;
    p->stages = MSO_JUDGED;
    memcpy(p->stage_trials, t->run->plan->trials, sizeof t->run->plan->trials);
    p->episodes = t->run->plan->episodes;
    p->varied_starts = true;
}

json_t *mso_test(const mso_run *run, agent a, const table *returns, int world)
{
    static const host alone = {.workers = {.threads = 1, .ranks = 1}};
    test *t = cli_alloc(1, sizeof *t);
    t->run = run;
    t->world = world;
    for (mso_adaptation how = ADAPT_RANDOM; how <= ADAPT_WORLDS; how++)
        if (has(t, how))
            plan_search(t, how, returns);

    // Each draw gets robots of its own, which use only the thread that runs it.
    int draws = run->plan->draws;
    double truths[MSO_MAX_DRAWS][MAX_KNOBS];
    OR_EXIT(reality_describe(&t->real, &run->task, envs_minitaur_world(world).name, NULL, 0, &why));
    t->fine = t->real;
    t->fine.config.frame_skip = FINE_SKIP;
    for (int draw = 0; draw < draws; draw++) {
        OR_EXIT(system_open(&t->robots[draw], &run->task, a, &t->real, &alone, &why));
        t->fine.config.max_timestep = envs_step_seconds(t->robots[draw].simulator) / FINE_SKIP;
        OR_EXIT(system_open(&t->fine_robots[draw], &run->task, a, &t->fine, &alone, &why));
        mso_draw(world * draws + draw, truths[draw]);
        t->robots[draw].physics = t->fine_robots[draw].physics = truths[draw];
    }
    findings found[MSO_MAX_DRAWS] = {0};
    OR_EXIT(host_share(&program, test_draw, t, draws, found, sizeof *found, &why));

    json_t *result = json_object();
    for (int draw = 0; draw < draws; draw++) {
        double theta[MAX_KNOBS];
        ranges_to_unit(&run->task.knobs, found[draw].setting, theta);
        for (mso_adaptation how = ADAPT_NOT; how < ADAPTATIONS; how++)
            if (has(t, how))
                record_append(result, mso_adaptation_names[how], found[draw].metres[how],
                              MSO_JUDGED);
        record_append(result, "lasted", &found[draw].lasted, 1);
        record_append(result, "theta", theta, a.theta_dim);
        t->robots[draw].close(&t->robots[draw]);
        t->fine_robots[draw].close(&t->fine_robots[draw]);
    }
    free(t);
    return result;
}
