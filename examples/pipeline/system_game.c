/* A game as the system under test. Its ranges run from 0 to 1, so a setting is also a theta. */
#include <math.h>
#include <stdlib.h>

#include "pipeline/system.h"

#define OPEN_WORLDS 64 /* of each fold, with the verdicts that they have seen */

/* The state is two of these: the validation fold's, and the test fold's. */
typedef struct {
    game_rankings rankings;
    game_world worlds[OPEN_WORLDS];
    int opened; /* so far; the newest takes the place of the oldest */
} fold_state;

/* Finds the world at these physics, and the ranking at this setting. Each is made on first use. */
static bool look_up(test_system *s, envs_fold fold, const double *physics, const double *setting,
                    game_world **world, const upn_choice **ranking, fault *why)
{
    fold_state *f = (fold_state *)s->state + (fold == ENVS_TEST);
    if (!f->rankings.game &&
        !game_rankings_open(&f->rankings, s->agent.ranker, s->task->env, fold, s->host, why))
        return false;
    *ranking = game_ranking(&f->rankings, setting, why);
    if (!*ranking)
        return false;

    for (*world = f->worlds; *world < f->worlds + OPEN_WORLDS; ++*world)
        if ((*world)->known && (*world)->physics[0] == physics[0] &&
            (*world)->physics[1] == physics[1])
            return true;
    *world = &f->worlds[f->opened++ % OPEN_WORLDS];
    game_world_close(*world);
    return game_world_open(*world, s->task->env, s->real ? s->real->damping : 1, fold, physics,
                           why);
}

static bool try_in(test_system *s, const double *physics, const double *setting, upn_result *out,
                   fault *why)
{
    game_world *world;
    const upn_choice *ranking;
    score played;
    if (!look_up(s, ENVS_VALIDATION, physics, setting, &world, &ranking, why) ||
        !game_play(world, ranking, s->task->game->trial_attempts, s->host, &played, why))
        return false;
    *out = (upn_result){played.mean, (int32_t)lround(played.steps * played.count), 0};
    return true;
}

static bool trial(test_system *s, const double *setting, uint64_t start, upn_result *out,
                  fault *why)
{
    (void)start;
    return try_in(s, s->physics, setting, out, why);
}

static bool play_cells(test_system *s, const upn_table *design, int first, int count,
                       upn_result *out, fault *why)
{
    for (int cell = first; cell < first + count; cell++)
        if (!try_in(s, design->physics + 2 * (cell % design->worlds),
                    design->thetas + 2 * (cell / design->worlds), out++, why))
            return false;
    return true;
}

/* In one world there is nothing random, so it plays each test task once. */
static bool fresh_score(test_system *s, const double *setting, int count, uint64_t seed, score *out,
                        fault *why)
{
    game_world *world;
    const upn_choice *ranking;
    if (!s->physics)
        return game_simulate(s->agent.ranker, s->task->env, ENVS_TEST, count, seed, s->host, out,
                             why);
    return look_up(s, ENVS_TEST, s->physics, setting ? setting : s->physics, &world, &ranking,
                   why) &&
           game_play(world, ranking, GAME_ATTEMPTS, s->host, out, why);
}

/* The first attempt at the first test task. */
static bool film(test_system *s, const double *setting, uint64_t seed, recording *out, fault *why)
{
    game_world *world;
    const upn_choice *ranking;
    envs_film *attempt = fault_alloc(1, sizeof *attempt, why);
    *out = (recording){.attempt = attempt};
    if (!attempt || !look_up(s, ENVS_TEST, s->physics, setting, &world, &ranking, why))
        return false;
    envs_record(&world->bandit, 0, ranking[0].action, s->physics, ENVS_MAX_FRAMES, attempt);
    int solved_at = game_solve(world, 0, ranking, GAME_ATTEMPTS);
    snprintf(out->outcome.text, sizeof out->outcome.text,
             solved_at ? "solved at attempt %d" : "unsolved after %d attempts",
             solved_at ? solved_at : GAME_ATTEMPTS);
    (void)seed;
    return true;
}

static void close_game(test_system *s)
{
    fold_state *folds = s->state;
    for (int k = 0; folds && k < 2; k++) {
        game_rankings_close(&folds[k].rankings);
        for (int i = 0; i < OPEN_WORLDS; i++)
            game_world_close(&folds[k].worlds[i]);
    }
    free(folds);
}

bool system_open_game(test_system *s, fault *why)
{
    s->trial = trial;
    s->score = fresh_score;
    s->film = film;
    s->play_cells = play_cells;
    s->close = close_game;
    s->cells_at_once = 1;
    s->worlds_at_once = OPEN_WORLDS;
    s->state = fault_alloc(2, sizeof(fold_state), why);
    return s->state != NULL;
}
