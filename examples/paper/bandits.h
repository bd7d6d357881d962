/* Paper 1's study of Bowling and Basketball. docs/bandits.md gives the protocol and the results.
 *
 * A result holds arrays with an element for each case, seeds varying fastest: "jump_start" and
 * "steps" at the milestones or just at the end, and for a search the value of each of its "trials". */
#ifndef PAPER_BANDITS_H
#define PAPER_BANDITS_H

#include <stdio.h>

#include "paper/protocol.h"
#include "paper/readings.h"
#include "paper/record.h"

#define MAX_TRUTHS 10
#define MAX_FRESH_TRUTHS 30

enum {
    BOWLING,
    BASKETBALL,
    GAMES
};

/* The size of each part of the study. */
typedef struct {
    long long attempts;                  /* of training */
    prior_size prior, wider_prior;       /* the paper's, and the `upn` tool's default */
    int levels;                          /* of each parameter, among a search's candidates */
    int truths, seeds;                   /* a case is one of each */
    int fresh_truths;                    /* random ones, each searched once */
    int held_out_worlds;                 /* to try the readings in */
    int tuning_truths, recipes, updates; /* of training on */
    int trajectories[GAMES];             /* that Estimated sees */
    int actions;      /* the most that a reference may simulate at each task and theta */
    int blind_worlds; /* at most 64 */
} bandit_plan;

/* A game, and its results so far. */
typedef struct game_study {
    const bandit_plan *plan;
    task task;
    char name[32]; /* such as "bowling-seed2" */
    record record;
    int game;                                /* BOWLING or BASKETBALL */
    const char *prior_ending, *wider_ending; /* of the two tables' files */
    game_world test_worlds[MAX_TRUTHS];

    /* The game with each seed of training, the first being this one. The later ones have only the
     * main methods, and point only to the first. */
    struct game_study *trainings[TRAININGS];
} game_study;

void command_bandits(int argc, char **argv);

/* ---- bandits_cases.c ---- */

/* World i of `count`, which cover the game's true frictions and restitutions evenly. */
void bandits_world(const game_study *gs, int i, int count, double *world);

/* A fold in the real world at these physics; and a ranking's AUCCESS there. */
game_world bandits_open_world(const game_study *gs, envs_fold fold, const double *physics);
double bandits_auccess(const game_world *world, const upn_choice *ranking);

/* The universal ranker in every case: told the truth, or searched. The system is its real one. */
json_t *bandits_tell_truth(const game_study *gs, test_system *real);
json_t *bandits_search(const game_study *gs, test_system *real, const table *returns,
                       search_kind kind);

/* One search of so many trials in each fresh world, judged at its end. */
json_t *bandits_search_fresh(const game_study *gs, test_system *real, const table *returns,
                             search_kind kind, int trials);

/* ---- bandits_rivals.c: DR and Estimated ---- */

/* Fits theta to `count` trajectories of the training tasks, filmed in a world with this damping. */
void rivals_estimate(const char *game, double damping, const double *world, int count,
                     double *theta);

/* A ranker, and whether it is told an estimate of theta. */
typedef struct {
    const upn_ranker *ranker;
    bool estimates;
} rival;

/* The validation fold's AUCCESS after each way of training on, in worlds that no result uses. */
json_t *rivals_tune(const game_study *gs, rival r);

/* Trains on in the best of those ways, for as many real attempts as `paper` made in the same case.
 * The result also has the "unadapted" jump starts, and each truth's "estimate". An estimate does
 * not depend on the ranker, so a later seed of training reads the first one's. */
json_t *rivals_transfer(const game_study *gs, rival r, const json_t *tuning);

/* ---- bandits_references.c: what the games allow, with no net ---- */

#define SURVEY_FRICTIONS 2
#define SURVEY_RESTITUTIONS 8
extern const double survey_frictions[SURVEY_FRICTIONS], survey_restitutions[SURVEY_RESTITUTIONS];

/* The share of the test tasks that any action solves, at each friction and restitution above. */
json_t *references_solvable(const game_study *gs, double damping);

json_t *references_random(const game_study *gs);

/* Rankings by the simulator's own smoothed outcomes. Each truth gets the best of them. */
json_t *references_simulator(const game_study *gs);

/* Each test task's AUCCESS over many real worlds, by the ranking that suits them all best. */
json_t *references_blind(const game_study *gs);

/* ---- bandits_tables.c and bandits_figures.c ---- */

void bandits_print(const game_study *studies, int count);
void bandits_draw(FILE *out, const game_study *studies, const table *priors, int count);

#endif
