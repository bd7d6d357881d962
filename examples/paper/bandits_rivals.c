/* The paper's two baselines for the games. DR is a ranker that was never told theta. Estimated is
 * the universal ranker, told the theta at which simulated trajectories best match real ones. Both
 * then train on, from real attempts at the training tasks. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "paper/bandits.h"

/* ---- Estimating theta ---- */

#define ROUNDS 20
#define GUESSES 5                    /* in a round: the estimate, and a step each way */
#define FRAMES (4 * ENVS_FRAME_RATE) /* of a trajectory: the first bounces, before chaos sets in */

typedef struct {
    simprior_bandit real, simulated;
    const double *world;
    double guesses[GUESSES][2];
    int first; /* the round's first trajectory */
} fitting;

/* The mean distance between the balls of two films, while both last. */
static double distance(const envs_film *a, const envs_film *b)
{
    int frames = a->frames < b->frames ? a->frames : b->frames;
    double sum = 0;
    for (int frame = 0; frame < frames; frame++)
        for (int ball = 0; ball < a->scene.ball_count; ball++)
            sum += hypotf(a->path[frame][ball][0] - b->path[frame][ball][0],
                          a->path[frame][ball][1] - b->path[frame][ball][1]);
    return frames > 0 ? sum / frames : 0;
}

static void compare_trajectory(void *context, int item, void *distances)
{
    const fitting *fit = context;
    upn_rng rng = {seed_for(1, FOR_TRAJECTORIES, fit->first + item)};
    int puzzle = (fit->first + item) % fit->real.tasks, action;
    envs_film seen, guessed;
    do
        action = (int)(upn_rng_uniform(&rng) * fit->real.actions);
    while (envs_record(&fit->real, puzzle, action, fit->world, FRAMES, &seen) == SIMPRIOR_INVALID);
    for (int g = 0; g < GUESSES; g++) {
        envs_record(&fit->simulated, puzzle, action, fit->guesses[g], FRAMES, &guessed);
        ((double *)distances)[g] = distance(&seen, &guessed);
    }
}

/* A compass search, on new trajectories in each round. */
void rivals_estimate(const char *game, double damping, const double *world, int count,
                     double *theta)
{
    static const double compass[GUESSES][2] = {{0, 0}, {1, 0}, {-1, 0}, {0, 1}, {0, -1}};
    envs_game *real, *simulator;
    OR_EXIT(real = simulator_create_game(game, damping, &why));
    OR_EXIT(simulator = simulator_create_game(game, 1, &why));
    fitting fit = {envs_bandit(real, ENVS_TRAINING), envs_bandit(simulator, ENVS_TRAINING),
                   .world = world};
    int each = count / ROUNDS;
    double step = 0.25, (*distances)[GUESSES] = cli_alloc((size_t)each, sizeof *distances);
    theta[0] = theta[1] = 0.5;
    for (int round = 0; round < ROUNDS; round++, fit.first += each) {
        double totals[GUESSES] = {0};
        for (int i = 0; i < 2 * GUESSES; i++)
            fit.guesses[i / 2][i % 2] =
                fmin(fmax(theta[i % 2] + step * compass[i / 2][i % 2], 0), 1);
        OR_EXIT(host_share(&program, compare_trajectory, &fit, each, distances, sizeof *distances,
                           &why));

        int best = 0;
        for (int g = 0; g < GUESSES; g++) {
            for (int i = 0; i < each; i++)
                totals[g] += distances[i][g];
            best = totals[g] < totals[best] ? g : best;
        }
        memcpy(theta, fit.guesses[best], sizeof fit.guesses[best]);
        step = best == 0 ? fmax(step / 2, 0.01) : step;
    }
    free(distances);
    envs_game_destroy(simulator);
    envs_game_destroy(real);
}

/* ---- Training on ---- */

/* Real attempts go down the ranker's own ranking of each task, `stride` places at a time. */
typedef struct {
    double learning_rate;
    int stride;
} recipe;

#define RECIPES 6
#define LONGEST_STRIDE 4
static const recipe recipes[RECIPES] = {{1e-5, 1}, {1e-4, 1}, {1e-3, 1},
                                        {1e-5, 4}, {1e-4, 4}, {1e-3, 4}};

/* A rival in one real world, before it trains on. */
typedef struct {
    const game_study *study;
    const upn_ranker *ranker;
    double theta[2]; /* what it is told */
    game_world real; /* the training tasks */
    int depth;
    upn_choice *ranking; /* [tasks][depth] */
} deployed_rival;

static int most_attempts(const game_study *gs)
{
    return TRIALS * gs->test_worlds[0].bandit.tasks * gs->task.game->trial_attempts;
}

/* `estimate` is one that has been made in this world before, or NULL. */
static deployed_rival deploy(const game_study *gs, rival r, const double *world,
                             const json_t *estimate)
{
    deployed_rival a = {gs, r.ranker, .real = bandits_open_world(gs, ENVS_TRAINING, world)};
    if (r.estimates && estimate)
        record_reals(&gs->trainings[0]->record, estimate, a.theta, 2);
    else if (r.estimates)
        rivals_estimate(gs->task.env, ENVS_REAL_DAMPING, world, gs->plan->trajectories[gs->game],
                        a.theta);

    upn_scorer *scorer;
    upn_error error;
    a.depth = LONGEST_STRIDE * (most_attempts(gs) / a.real.bandit.tasks + 1);
    a.ranking = cli_alloc((size_t)a.real.bandit.tasks * a.depth, sizeof *a.ranking);
    if (upn_scorer_create(r.ranker, &a.real.bandit, &program.workers, &scorer, &error) != UPN_OK)
        cli_fail("%s", error.message);
    upn_rank(scorer, a.theta, 0, a.depth, a.ranking);
    upn_scorer_destroy(scorer);
    return a;
}

static void withdraw(deployed_rival *a)
{
    free(a->ranking);
    game_world_close(&a->real);
}

static double judge(const deployed_rival *a, const upn_ranker *ranker, envs_fold fold,
                    const game_world *where)
{
    game_rankings rankings;
    OR_EXIT(game_rankings_open(&rankings, ranker, a->study->task.env, fold, &program, &why));
    const upn_choice *ranking;
    OR_EXIT(ranking = game_ranking(&rankings, a->theta, &why));
    double auccess = bandits_auccess(where, ranking);
    game_rankings_close(&rankings);
    return auccess;
}

/* Returns the AUCCESS afterwards, and changes `budget` to the real attempts that were made. */
static double train_on(const deployed_rival *a, recipe how, uint64_t seed, double *budget,
                       envs_fold fold, const game_world *where)
{
    simprior_bandit real = game_world_bandit(&a->real);
    upn_dqn_config config = train_game_config(
        &a->study->task, (long long)fmin(fmax(*budget, 1), most_attempts(a->study)), &program);
    upn_choice *choices = cli_alloc((size_t)config.attempts, sizeof *choices);
    for (int i = 0; i < config.attempts; i++)
        choices[i] = a->ranking[i % real.tasks * a->depth + i / real.tasks * how.stride];
    config.start = a->ranker;
    config.hide_theta = upn_ranker_describe(a->ranker).theta_dim == 0;
    config.theta = a->theta;
    config.theta_noise = 0;
    config.choices = choices;
    config.updates = a->study->plan->updates;
    config.learning_rate = how.learning_rate;
    config.seed = seed;

    upn_dqn *dqn;
    upn_error error;
    if (upn_dqn_create(&config, &real, &dqn, &error) != UPN_OK)
        cli_fail("%s", error.message);
    while (upn_dqn_iterate(dqn))
        continue;
    upn_dqn_stats stats = upn_dqn_progress(dqn);
    *budget = (double)(stats.attempts - stats.invalid);
    double auccess = judge(a, upn_dqn_ranker(dqn), fold, where);
    upn_dqn_destroy(dqn);
    free(choices);
    return auccess;
}

json_t *rivals_tune(const game_study *gs, rival r)
{
    const bandit_plan *p = gs->plan;
    double scores[RECIPES] = {0}, world[2];
    for (int i = 0; i < p->tuning_truths; i++) {
        bandits_world(gs, i, p->tuning_truths, world);
        deployed_rival a = deploy(gs, r, world, NULL);
        game_world validation = bandits_open_world(gs, ENVS_VALIDATION, world);
        for (int k = 0; k < p->recipes; k++) {
            double budget = record_element(&gs->record, "paper", "steps",
                                           i * p->truths / p->tuning_truths * p->seeds, MILESTONES);
            scores[k] += train_on(&a, recipes[k], 101, &budget, ENVS_VALIDATION, &validation) /
                         p->tuning_truths;
        }
        game_world_close(&validation);
        withdraw(&a);
    }
    return record_array(scores, p->recipes);
}

json_t *rivals_transfer(const game_study *gs, rival r, const json_t *tuning)
{
    const bandit_plan *p = gs->plan;
    double scores[RECIPES];
    int best = 0;
    record_reals(&gs->record, tuning, scores, p->recipes);
    for (int k = 1; k < p->recipes; k++)
        best = scores[k] > scores[best] ? k : best;

    json_t *result = json_pack("{sf si}", "learning_rate", recipes[best].learning_rate, "stride",
                               recipes[best].stride);
    const json_t *estimates =
        json_object_get(record_get(&gs->trainings[0]->record, "estimated"), "estimate");
    progress bar = progress_start(&program, "real worlds", 0, p->truths);
    for (int truth = 0; truth < p->truths; truth++) {
        const game_world *test = &gs->test_worlds[truth];
        deployed_rival a = deploy(gs, r, test->physics, json_array_get(estimates, truth));
        double unadapted = judge(&a, r.ranker, ENVS_TEST, test);
        if (r.estimates)
            record_append(result, "estimate", a.theta, 2);
        for (int k = 0; k < p->seeds; k++) {
            double made =
                record_element(&gs->record, "paper", "steps", truth * p->seeds + k, MILESTONES);
            double jump_start = train_on(&a, recipes[best], paper_seeds[k], &made, ENVS_TEST, test);
            made += r.estimates ? gs->plan->trajectories[gs->game] : 0;
            record_append(result, "jump_start", &jump_start, 1);
            record_append(result, "steps", &made, 1);
            record_append(result, "unadapted", &unadapted, 1);
        }
        withdraw(&a);
        progress_update(&bar, truth + 1, "");
    }
    progress_finish(&bar);
    return result;
}
