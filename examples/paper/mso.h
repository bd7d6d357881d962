/* Paper 2's study of the Minitaur: the replication as published, and a fair comparison. */
#ifndef PAPER_MSO_H
#define PAPER_MSO_H

#include "common/spread.h"
#include "paper/protocol.h"

#define MSO_MAX_SEEDS 8
#define MSO_MAX_DRAWS 30
#define MSO_MAX_TRIALS 25
#define MSO_CURVE 50 /* points that a training curve keeps */
#define MSO_WORLDS 4 /* envs_minitaur_world's; the replication has the first three */
#define MSO_JUDGED 2 /* a search is judged early, and at its end */

typedef struct {
    long long replication_steps, fair_steps;
    int replication_seeds, fair_seeds;
    int search_episodes; /* while MSO trains; -1 for each preset's own */
    prior_size prior;
    int draws, trials[MSO_JUDGED], episodes; /* of each world; in a search; to judge by */
} mso_plan;

/* A way to train. */
typedef enum {
    REPLICATED_DR,
    REPLICATED_MSO,
    FAIR_DR,
    FAIR_UPN,
    FAIR_PUP,
    FAIR_MSO,
    ARMS
} mso_arm;

typedef struct {
    const char *name, *title;
    algorithm_kind algo;
    page_colour colour;
} mso_arm_terms;

extern const mso_arm_terms mso_arms[ARMS];

/* One trained policy, and its results. */
typedef struct {
    const mso_plan *plan;
    mso_arm arm;
    char name[32];
    task task;
    record record;
} mso_run;

typedef struct {
    const mso_plan *plan;
    mso_run runs[ARMS][MSO_MAX_SEEDS];
} mso_study;

void command_mso(int argc, char **argv);

/* ---- mso_test.c ---- */

/* A way to choose the policy's setting in a test world. */
typedef enum {
    ADAPT_NOT,    /* a new random setting for each episode; all there is to DR */
    ADAPT_RANDOM, /* random search */
    ADAPT_WIDE,   /* the same over [-2, 2], as the replication also tried */
    ADAPT_NONE,
    ADAPT_WORLDS,
    ADAPT_TRUTH, /* the true physics, which only the plain universal policy can be told */
    ADAPT_FINE,  /* the last recommendation again, on physics steps of 2 ms */
    ADAPTATIONS
} mso_adaptation;

extern const char *const mso_adaptation_names[ADAPTATIONS];

/* For each adaptation that the run has, a field with metres[draw][MSO_JUDGED]. "lasted" is the share of
 * the last recommendation's episodes that did not fall, and "theta" is that recommendation. */
json_t *mso_test(const mso_run *run, agent a, const table *returns, int world);

/* A test world's physics, from 0 to 1 in each range. Draws are numbered through all the worlds, the
 * training world's first. All runs meet the same ones. */
void mso_draw(int number, double *truth);

/* ---- mso_results.c ---- */

int mso_seeds(const mso_plan *p, mso_arm arm);
int mso_worlds(mso_arm arm);
agent mso_policy(const mso_run *run);

/* One figure for each seed and draw. */
typedef struct {
    mso_arm arm;
    const char *field;
    int judged;
} mso_source;

#define MSO_LAST (MSO_JUDGED - 1)

/* DR as it is, or an adaptive policy after its arm's best-informed search. */
mso_source mso_final(mso_arm arm);
double mso_value(const mso_study *s, mso_source source, int world, int seed, int draw);
double mso_seed_mean(const mso_study *s, mso_source source, int world, int seed);

spread mso_over_seeds(const mso_study *s, mso_source source, int world);

/* The seed that does best, or the fair adaptive arm that does, over all the worlds. */
int mso_best_seed(const mso_study *s, mso_arm arm);
mso_arm mso_best_arm(const mso_study *s);

/* ---- mso_tables.c, mso_figures.c ---- */

void mso_print(const mso_study *s);
void mso_draw_page(FILE *out, const mso_study *s);

#endif
