/* Paper 1's locomotion study. docs/locomotion.md gives the protocol and the results. */
#ifndef PAPER_LOCOMOTION_H
#define PAPER_LOCOMOTION_H

#include <stdio.h>

#include "paper/baseline.h"
#include "paper/protocol.h"
#include "paper/readings.h"
#include "paper/record.h"

#define SETTINGS 6    /* three robots, each with 2 and with 5 parameters */
#define MAX_CASES 200 /* the most values that are ever averaged */

/* The size of each part of the study. */
typedef struct {
    long long steps, tuning_steps, long_steps; /* of training */
    int episode_steps;
    prior_size small_prior, large_prior; /* with 2 parameters, and with 5 */
    int seeds, seed_episodes;            /* searches at the paper's theta; episodes to judge one */
    int worlds, world_episodes;          /* the same at random thetas */
    int tuning_worlds, simulated_episodes, ceiling_trials;
    int first_milestone; /* at which a baseline is trained on and judged */
    int held_out_worlds; /* of the table, in which the readings of the paper are tried */
} plan;

/* A robot with 2 or 5 parameters, and its results so far. */
typedef struct setting {
    char name[32]; /* such as "hopper5" */
    const plan *plan;
    task task;
    record record;

    /* The same with the other seeds of training; and, if not NULL, after the paper's long training.
     * These repeats have only the main searches, and only at the random thetas. The seeds have the
     * baselines too. */
    struct setting *reseeded[TRAININGS - 1], *longer;
} setting;

void command_locomotion(int argc, char **argv);

/* ---- locomotion_rivals.c ---- */

/* A baseline's stages, with the setting's seed. It is tuned once, on Hopper with five parameters,
 * as upn.h's defaults were. */
void locomotion_run_rival(setting *s, setting *hopper5, const baseline *b);

/* ---- transfer.c: methods in the real world ----
 *
 * A case is a true theta and a seed. The first `seeds` cases are the paper's, and the next `worlds`
 * are random. A result holds arrays with an element for each case: "jump_start" and "steps" at the
 * milestones (or just at the end), and for the paper's cases the return of each of the "trials". */

json_t *transfer_search(const setting *s, agent a, const table *returns, search_kind kind);

/* The policy as it is, told the true theta if it takes one. */
json_t *transfer_directly(const setting *s, agent a);

/* A baseline after its training in simulation. */
typedef struct {
    const baseline *baseline;
    upn_ppo_config config;
    double adapt_rate;
    float *knowledge;
} trained_baseline;

/* It trains on for as many steps as `paper` took in the same case. */
json_t *transfer_baseline(const setting *s, const trained_baseline *p);

/* Its mean return after adapting to worlds, and an unmodelled effect, that no result uses. */
double transfer_for_tuning(const setting *s, const trained_baseline *p);

/* Not a transfer: the return of each of many episodes in simulation, each with new physics. */
json_t *simulate(const setting *s, agent a, bool wrong_theta);

/* ---- findings.c: reading the results ---- */

typedef enum {
    PAPER_CASES,
    RANDOM_CASES
} case_set;

typedef struct {
    int count;
    double values[MAX_CASES];
} sample;

/* A field of a method's result in each case. An index past the end gives the last element. */
sample findings(const setting *s, const char *method, const char *field, case_set cases, int index);

/* The returns from `simulate`. */
sample findings_in_simulation(const setting *s, const char *stage);

/* ---- tables.c and figures.c ---- */

void tables_print(const setting *settings, int count);
void figures_write(FILE *out, const setting *settings, int count);

#endif
