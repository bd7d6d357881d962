#include "upn/court.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/spread.h"
#include "upn/progress.h"
#include "upn/team.h"

/* Bowling's truth is PHYRE's own physics. */
static const game_terms games[] = {{"bowling", 20, {0.5, 0.2}}, {"basketball", 5, {0.5, 0.75}}};

const game_terms *court_terms(const char *name)
{
    for (size_t i = 0; i < sizeof games / sizeof *games; i++)
        if (strcmp(name, games[i].name) == 0)
            return &games[i];
    return NULL;
}

envs_game *court_game(const char *name, double damping)
{
    envs_game_config config = envs_game_default_config(name);
    envs_game *game;
    envs_error error;
    config.damping = damping;

    fflush(stdout);
    int own = dup(STDOUT_FILENO), nowhere = open("/dev/null", O_WRONLY);
    dup2(nowhere, STDOUT_FILENO);
    envs_status status = envs_game_create(&config, &game, &error);
    fflush(stdout);
    dup2(own, STDOUT_FILENO);
    close(nowhere);
    close(own);
    if (status != ENVS_OK)
        cli_fail("%s", error.message);
    return game;
}

void court_each(void (*job)(void *context, int item, void *result), void *context, int items,
                void *results, size_t result_bytes)
{
    upn_error error;
    if (upn_parallel(team_workers(), job, context, items, results, result_bytes, &error) != UPN_OK)
        cli_fail("%s", error.message);
}

/* ---- Rankings ---- */

typedef struct page {
    struct page *next;
    double theta[2];
    upn_choice ranking[];
} page;

struct playbook {
    envs_game *game;
    simprior_bandit bandit;
    upn_scorer *scorer;
    page *pages;
};

playbook *playbook_open(const upn_ranker *ranker, const char *game, envs_fold fold)
{
    playbook *book = cli_alloc(1, sizeof *book);
    upn_error error;
    book->game = court_game(game, 1);
    book->bandit = envs_bandit(book->game, fold);
    if (upn_scorer_create(ranker, &book->bandit, team_workers(), &book->scorer, &error) != UPN_OK)
        cli_fail("%s", error.message);
    return book;
}

void playbook_close(playbook *book)
{
    for (page *p = book->pages, *next; p; p = next) {
        next = p->next;
        free(p);
    }
    upn_scorer_destroy(book->scorer);
    envs_game_destroy(book->game);
    free(book);
}

const upn_choice *playbook_ranking(playbook *book, const double *theta)
{
    for (const page *p = book->pages; p; p = p->next)
        if (p->theta[0] == theta[0] && p->theta[1] == theta[1])
            return p->ranking;
    page *p = cli_alloc(1, sizeof *p + sizeof(upn_choice) * COURT_ATTEMPTS * book->bandit.tasks);
    p->next = book->pages;
    book->pages = p;
    memcpy(p->theta, theta, sizeof p->theta);
    upn_rank(book->scorer, theta, 0, COURT_ATTEMPTS, p->ranking);
    return p->ranking;
}

/* ---- Playing ---- */

venue venue_open(const char *game, double damping, envs_fold fold, const double *world)
{
    venue v = {court_game(game, damping), .world = {world[0], world[1]}};
    v.bandit = envs_bandit(v.game, fold);
    v.known = cli_alloc((size_t)v.bandit.tasks, (size_t)v.bandit.actions);
    return v;
}

void venue_close(venue *v)
{
    free(v->known);
    envs_game_destroy(v->game);
}

static simprior_verdict attempt_once(const void *user, int task, int action, const double *ignored)
{
    const venue *v = user;
    (void)ignored;
    if (action < 0)
        return SIMPRIOR_INVALID;
    unsigned char *known = &v->known[task * v->bandit.actions + action];
    if (!*known)
        *known = (unsigned char)(1 + v->bandit.attempt(v->bandit.user, task, action, v->world));
    return (simprior_verdict)(*known - 1);
}

static void draw_task(const void *user, int task, float *picture)
{
    const venue *v = user;
    v->bandit.draw(v->bandit.user, task, picture);
}

static void vary_task(const void *user, int task, uint64_t seed, float *picture, float *scale,
                      float *shift)
{
    const venue *v = user;
    v->bandit.vary(v->bandit.user, task, seed, picture, scale, shift);
}

simprior_bandit venue_bandit(const venue *v)
{
    simprior_bandit bandit = v->bandit;
    bandit.user = v;
    bandit.draw = draw_task;
    bandit.vary = vary_task;
    bandit.allows = NULL;
    bandit.attempt = attempt_once;
    return bandit;
}

static int solve(const simprior_bandit *bandit, int task, const upn_choice *choices, int attempts,
                 const double *world)
{
    int actions[COURT_ATTEMPTS];
    for (int i = 0; i < COURT_ATTEMPTS; i++)
        actions[i] = choices[i].action;
    return envs_play(bandit, task, actions, COURT_ATTEMPTS, attempts, world);
}

int venue_solve(const venue *v, int task, const upn_choice *actions, int attempts)
{
    simprior_bandit remembering = venue_bandit(v);
    return solve(&remembering, task, actions, attempts, v->world);
}

static score tally(const int *solved_at, int count, int attempts)
{
    double *values = cli_alloc((size_t)count, sizeof *values), made = 0;
    for (int i = 0; i < count; i++) {
        values[i] = envs_auccess(solved_at[i], attempts);
        made += solved_at[i] ? solved_at[i] : attempts;
    }
    spread s = spread_of(values, count, 1);
    free(values);
    return (score){s.mean, s.sd, made / count, .count = count};
}

typedef struct {
    const venue *venue;
    const upn_choice *ranking;
    int attempts;
} match;

static void play_task(void *context, int task, void *solved_at)
{
    const match *m = context;
    *(int *)solved_at =
        venue_solve(m->venue, task, m->ranking + task * COURT_ATTEMPTS, m->attempts);
}

score venue_play(const venue *v, const upn_choice *ranking, int attempts)
{
    match m = {v, ranking, attempts};
    int *solved_at = cli_alloc((size_t)v->bandit.tasks, sizeof *solved_at);
    court_each(play_task, &m, v->bandit.tasks, solved_at, sizeof *solved_at);
    score result = tally(solved_at, v->bandit.tasks, attempts);
    free(solved_at);
    return result;
}

typedef struct {
    const simprior_bandit *bandit;
    upn_choice *ranking;
    double *worlds; /* [tasks][2] */
} rehearsal;

static void rehearse_task(void *context, int task, void *solved_at)
{
    const rehearsal *r = context;
    *(int *)solved_at = solve(r->bandit, task, r->ranking + task * COURT_ATTEMPTS, COURT_ATTEMPTS,
                              r->worlds + 2 * task);
}

score court_simulate(const upn_ranker *ranker, const char *game, envs_fold fold, int count,
                     uint64_t seed)
{
    playbook *book = playbook_open(ranker, game, fold);
    int tasks = book->bandit.tasks, done = 0;
    int *solved_at = cli_alloc((size_t)count + tasks, sizeof *solved_at);
    rehearsal r = {&book->bandit, cli_alloc((size_t)tasks * COURT_ATTEMPTS, sizeof(upn_choice)),
                   cli_alloc((size_t)tasks * 2, sizeof(double))};
    upn_rng rng = {arena_seed(seed, FOR_FRESH_WORLDS, 0)};
    progress bar = progress_start("playing", 0, count);
    for (; done < count; done += tasks) {
        for (int i = 0; i < 2 * tasks; i++)
            r.worlds[i] = upn_rng_uniform(&rng);
        upn_rank(book->scorer, r.worlds, 2, COURT_ATTEMPTS, r.ranking);
        court_each(rehearse_task, &r, tasks, solved_at + done, sizeof *solved_at);
        progress_update(&bar, done, "");
    }
    progress_finish(&bar);

    score result = tally(solved_at, done, COURT_ATTEMPTS);
    free(r.worlds);
    free(r.ranking);
    free(solved_at);
    playbook_close(book);
    return result;
}
