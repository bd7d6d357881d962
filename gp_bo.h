/* gp_bo.h: Bayesian optimisation for when every trial is dear, with priors from simulation.
   MIT licence; see LICENSE in simprior.

   You ask for a setting, try it, and tell the search how it went. A Gaussian process (GP) models
   the results, and the next setting is the one with the greatest expected improvement. The GP,
   expected improvement and L-BFGS-B can also be used alone. It needs C99 or C++, libc and libm.

   The papers:
       Semage, Karimpanal, Rana and Venkatesh 2022, "Fast Model-based Policy Search for Universal
       Policy Networks", https://arxiv.org/abs/2202.05843. "The paper" below is this one.
       Coholich 2021, "Generalizing Learned Policies to Unseen Environments using Meta Strategy
       Optimization", https://jeremiahcoholich.com/publication/dl_proj/
       It replicates MSO, which searches a policy's latent input by Bayesian optimisation.

   To learn how it works, search for [kernel] and read on to the end of [paper].

   QUICK START

   Define GP_BO_IMPLEMENTATION in one source file before including this header, and link with -lm.

   ```c
   #define GP_BO_IMPLEMENTATION
   #include "gp_bo.h"
   #include <stdio.h>

   int main(void)
   {
       double low[] = {0, 10}, high[] = {1, 50}, x[2];
       gpbo_config config = gpbo_default_config(2, low, high);
       gpbo_search *search;
       gpbo_error error;
       gpbo_status status = gpbo_create(&config, &search, &error);

       for (int trial = 0; trial < 20 && status == GPBO_OK; trial++) {
           status = gpbo_ask(search, x, &error);
           if (status == GPBO_OK)
               status = gpbo_tell(search, x, x[0] * (1 - x[0]) * x[1] * (60 - x[1]), &error);
       }

       gpbo_result best;
       if (status == GPBO_OK)
           status = gpbo_best(search, &best, &error);
       if (status == GPBO_OK)
           printf("%.2f, %.0f gives %.0f\n", best.params[0], best.params[1], best.predicted);
       else
           puts(error.message);
       gpbo_destroy(search);
       return status != GPBO_OK;
   }
   ```

   METHODS

   GPBO_METHOD_NONE starts from three random settings, then fits a Matern 5/2 GP with a length for
   each axis, and learns the noise. What it reports is averaged over every noise and scale that
   the trials allow. It recommends the tried setting that it trusts most, just as it ran.

   GPBO_METHOD_PAPER is the paper's Algorithm 2. Give it config.prior: a mean and a variance for
   each simulated setting, such as ksprior.h makes. Each is one more noisy observation for an RBF
   GP. It recommends the best value observed.

   GPBO_METHOD_WORLDS needs the fewest trials. Give it config.table: the return of some settings in
   each of several simulated worlds. Each trial reweights the worlds, and a GP absorbs what none
   explains. There is nothing to tune. It recommends as GPBO_METHOD_NONE does, and names the worlds
   most like the real one.
   Letting the trials choose among simulated priors is due to Pautrat, Chatzilygeroudis and Mouret
   2018, "Bayesian Optimization with Automatic Prior Selection for Data-Efficient Direct Policy
   Search", https://arxiv.org/abs/1709.06919. They pick one prior for each trial; this averages.

   - Real values may be shifted or scaled from the table's. If no world fits them, the search is a
     plain one for as long as that holds, and result.fell_back says so.
   - So it is from the start, if no world prefers any setting (one row, or constant columns). One
     world is enough, but the fewer there are, the less they are trusted. Rows at one setting count
     as repeated episodes.
   - Rows need not be candidates, or within the bounds. A huge penalty among them is drawn in.
   - gpbo_create learns a few constants from the table. To restore a search quickly, keep
     gpbo_get_constants and give them back in config.table.constants. With thousands of rows, keep
     gpbo_get_smoothing too.

   ```c
   #define GP_BO_IMPLEMENTATION
   #include "gp_bo.h"
   #include <stdio.h>

   static double throw_ball(double speed, double drag)
   {
       double miss = 10 * speed * (1 - drag) - 4;
       return 1 / (1 + miss * miss);
   }

   int main(void)
   {
       enum { ROWS = 21, WORLDS = 6 };
       double low = 0, high = 1, speeds[ROWS], returns[ROWS * WORLDS], x[1];
       for (int i = 0; i < ROWS; i++) {
           speeds[i] = i / 20.0;
           for (int e = 0; e < WORLDS; e++)
               returns[i * WORLDS + e] = throw_ball(speeds[i], 0.1 * e);
       }
       gpbo_table table = {ROWS, WORLDS, speeds, returns, NULL};
       gpbo_config config = gpbo_default_config(1, &low, &high);
       config.method = GPBO_METHOD_WORLDS;
       config.table = table;
       gpbo_search *search;
       if (gpbo_create(&config, &search, NULL) != GPBO_OK)
           return 1;

       for (int trial = 0; trial < 3 && gpbo_ask(search, x, NULL) == GPBO_OK; trial++)
           gpbo_tell(search, x, throw_ball(x[0], 0.42), NULL);
       gpbo_result best;
       gpbo_status status = gpbo_best(search, &best, NULL);
       if (status == GPBO_OK)
           printf("throw at %.2f; most like world %d\n", best.params[0], best.similar_worlds[0]);
       gpbo_destroy(search);
       return status != GPBO_OK;
   }
   ```

   TRIALS ON A REAL SYSTEM

   - Tell the setting that really ran. You need not ask first, so earlier trials can be entered.
   - To save a search, save its config and trials. Telling them again restores it exactly.
   - Proposals treat a crash as a value below all others, and its setting is never recommended.
     Predictions leave crashes out: they are of the value if the trial does not crash.
   - A wild value, such as a huge penalty, is drawn in to just beyond the others, so that it does
     not flatten them. The setting that returned it answers for it in full.
   - After five trials in one spot, the search looks somewhere new before it goes back.
   - config.max_step keeps proposals near settings that have returned a value. It has nothing to go
     by before the first, so begin by telling a setting that you know to be safe.
   - config.candidates limits proposals to a list. None is tried twice while an untried one is in
     reach. A trial within 1% of each range of a candidate has tried it, and only such trials are
     recommended.
   - config.kinds says which parameters span decades (GPBO_LOG) or are whole (GPBO_INTEGER).
   - If values fall or rise steadily from trial to trial, as when a battery drains, the search
     notices and allows for it, and result.trend says so. So tell trials in the order that they ran.
   - With several systems, gpbo_ask_many gives each its own setting.
   - When result.expected_gain is no longer worth a trial, stop.
   - Before four values, result.sd and result.expected_gain may be GPBO_CANNOT_TELL.

   THE PARTS ALONE

   This fits a GP to five points, then finds the minimum of its mean with L-BFGS-B.

   ```c
   #define GP_BO_IMPLEMENTATION
   #include "gp_bo.h"
   #include <stdio.h>

   static double posterior_mean(const double *x, double *gradient, void *gp)
   {
       double mean, variance;
       gpbo_gp_predict((gpbo_gp *)gp, x, &mean, &variance, gradient, NULL);
       return mean;
   }

   int main(void)
   {
       double xs[] = {0, 0.25, 0.5, 0.75, 1}, ys[] = {4, 1, 0.5, 2, 6};
       gpbo_gp_config data = gpbo_gp_default_config(1, 5, xs, ys);
       gpbo_gp *gp;
       if (gpbo_gp_create(&data, &gp, NULL) != GPBO_OK)
           return 1;

       double low = 0, high = 1, x = 0.9;
       gpbo_lbfgsb_config problem = gpbo_lbfgsb_default_config(1, posterior_mean, gp);
       problem.low = &low;
       problem.high = &high;
       gpbo_lbfgsb_result result;
       gpbo_status status = gpbo_lbfgsb(&problem, &x, &result, NULL);
       if (status == GPBO_OK)
           printf("the mean is least, %.2f, at %.2f\n", result.value, x);
       gpbo_gp_destroy(gp);
       return status != GPBO_OK;
   }
   ```

   MACROS

   GP_BO_IMPLEMENTATION                     compile the implementation here
   GP_BO_STATIC                             make every function static
   GP_BO_MALLOC(size), GP_BO_FREE(pointer)  replace malloc and free
   GP_BO_NO_SIMD                            leave out the AVX2 loops, which are chosen at run time

   LIMITS

   The GPBO_MAX_ macros below are checked before anything is allocated. Fitting n points (trials and
   prior rows) takes time in proportion to n^3, and 16 n^2 bytes. Past 500 trials, a model learns
   from the 250 nearest the best and an even sample of the rest. A table of n rows and E worlds is
   smoothed once, in time n^2 (n + E) and 16 n (n + E) bytes; then scoring a setting takes time n E.
   A search or a GP serves one thread at a time; separate ones share nothing. Results repeat bit for
   bit with one build on one kind of processor.

   SECTIONS

       [api]         declarations

     The method
       [helpers]     the few helpers that it uses
       [kernel]      how alike two settings are
       [posterior]   what a GP believes, given its data
       [ei]          expected improvement
       [state]       what a search holds
       [search]      ask and tell: plain Bayesian optimisation
       [paper]       the paper's prior

     Under the GP
       [base]        errors, numbers and memory
       [simd]        the inner loops, plain and in AVX2
       [cholesky]    the Cholesky factor and its inverse, plain and fast
       [lbfgsb]      L-BFGS-B
       [gradient]    derivatives of a GP's predictions and of its likelihood
       [hyper]       learning a GP's hyperparameters
       [guard]       keeping its matrix well conditioned
       [gp]          creating a GP, and checking its config

     Real trials
       [trials]      units, distances, and checking a trial
       [candidates]  which candidates have been tried, and which settings are safe
       [wild]        what models see of crashes and wild values
       [columns]     one GP with many columns of data
       [trend]       values that drift from trial to trial

     The method `worlds`
       [smooth]      smoothing a table of returns
       [worlds]      a mixture of simulated worlds
       [holdout]     learning its constants from held-out worlds
       [overrule]    letting the trials overrule the table
       [table]       where the table joins a search

     Choosing and reporting
       [models]      a GP or a mixture, and when to fit it again
       [ensemble]    averaging over the plausible models
       [running]     asking while other trials run
       [score]       scoring a setting as the next trial
       [reach]       keeping within max_step
       [whole]       parameters that are whole numbers
       [maximise]    finding the setting with the best score
       [explore]     when not to follow the model
       [recommend]   the best setting so far, and predictions

     Setting up
       [config]      defaults, and checking a search's config
       [create]      creating and destroying a search
*/
#ifndef GP_BO_H
#define GP_BO_H

#include <stdint.h>

#ifndef GP_BO_STATIC
#define GPBO_API extern
#elif defined(__GNUC__)
#define GPBO_API static __attribute__((unused))
#else
#define GPBO_API static
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* ==== [api] Declarations ==== */

#define GPBO_MAX_DIMS 64           /* parameters of a search, or inputs of a GP */
#define GPBO_MAX_TRIALS 5000       /* trials of a search */
#define GPBO_MAX_MODELLED 500      /* of those, the most that a model learns from */
#define GPBO_MAX_RUNNING 64        /* trials that run at once */
#define GPBO_MAX_ROWS 5000         /* rows of a prior or a table */
#define GPBO_MAX_WORLDS 5000       /* columns of a table */
#define GPBO_MAX_CELLS 10000000    /* rows x worlds of a table */
#define GPBO_MAX_CANDIDATES 100000 /* settings in a list of candidates */
#define GPBO_MAX_POINTS 10000      /* observations of a GP */
#define GPBO_MAX_VARIABLES 1000000 /* variables of L-BFGS-B */
#define GPBO_MAX_HISTORY 32        /* correction pairs of L-BFGS-B */
#define GPBO_MAX_MAGNITUDE 1e100   /* of any number given, so that squares stay finite */
#define GPBO_MAX_SIMILAR 5         /* worlds named in a result */

#define GPBO_UNKNOWN_NOISE (-1.0) /* in place of a variance: learn it from the data */

/* In place of an sd or an expected gain that too few values have been told to know. It is huge, so
   a program that waits for either to be small goes on. */
#define GPBO_CANNOT_TELL GPBO_MAX_MAGNITUDE
#define GPBO_VALUES_TO_TELL 4 /* from this many values on, both are always known */

typedef enum {
    GPBO_OK = 0,
    GPBO_ERROR_ARGUMENT, /* a bad field or argument, which the message names */
    GPBO_ERROR_MEMORY,
    GPBO_ERROR_NUMERIC, /* a matrix would not factor, or an objective was not finite */
    GPBO_ERROR_NO_DATA, /* no trial has returned a value yet */
    GPBO_ERROR_STUCK    /* every allowed setting has crashed, is running or is beyond max_step */
} gpbo_status;

/* The last argument of whatever can fail. It may be NULL. */
typedef struct {
    gpbo_status status;
    char message[256];
} gpbo_error;

/* ---- The search ---- */

typedef enum {
    GPBO_METHOD_NONE,  /* plain Bayesian optimisation */
    GPBO_METHOD_PAPER, /* each row of `prior` is one noisy observation */
    GPBO_METHOD_WORLDS /* each column of `table` is a hypothesis about the real system */
} gpbo_method;

/* The kinds of parameter. GPBO_LOG | GPBO_INTEGER is both. */
enum {
    GPBO_LINEAR = 0,
    GPBO_LOG = 1,    /* ratios count, not differences; so do shares of its range. It is above 0 */
    GPBO_INTEGER = 2 /* whole numbers only. If all are, exact values are not asked for twice */
};

/* The prior of GPBO_METHOD_PAPER. With no rows and no arrays the search runs without one. A prior
   or a table runs in the trials' direction: to minimise costs with a table of returns, negate the
   returns. */
typedef struct {
    int rows;
    const double *points;   /* [rows][dims], in the units of the bounds */
    const double *mean;     /* [rows] return over the worlds */
    const double *variance; /* [rows] its variance */
    double gap_variance; /* the paper's epsilon, over the variance of means and values; default 1 */
    double trial_variance; /* its sigma_r^2 likewise, for trials told without an sd. The default,
                               GPBO_UNKNOWN_NOISE, learns it */
} gpbo_prior;

/* What GPBO_METHOD_WORLDS learns from its table. Each is positive. */
typedef struct {
    double lengths[GPBO_MAX_DIMS]; /* over which returns change, as shares of each range */
    double table_noise;            /* a cell's noise, as a share of its world's smooth variance */
    double gap;                    /* how far reality is from the nearest world, and */
    double trial_noise;            /* how noisy a trial is, as shares of a world's variance */
} gpbo_constants;

/* The table of GPBO_METHOD_WORLDS. */
typedef struct {
    int rows, worlds;
    const double *points;            /* [rows][dims], in the units of the bounds */
    const double *returns;           /* [rows][worlds] */
    const gpbo_constants *constants; /* from gpbo_get_constants; the default, NULL, learns them */
} gpbo_table;

/* gpbo_create copies what it needs, so the arrays need not outlive that call. Setting a field
   that would be ignored, such as `table` under GPBO_METHOD_NONE, is an error. */
typedef struct {
    int dims;
    const double *low, *high; /* [dims] in your own units; low == high fixes a parameter */
    const char *const *names; /* [dims] for messages, or NULL */
    gpbo_method method;       /* default GPBO_METHOD_NONE */
    int minimize;             /* default 0: higher values are better */
    uint64_t seed;
    double max_step;          /* in (0, 1]: a proposal is within this share of each range of a
                                 setting that has returned a value. The default, 1, is no limit */
    int candidate_count;      /* default 0: search the whole box */
    const double *candidates; /* [candidate_count][dims]; rows outside the bounds are skipped */
    gpbo_prior prior;
    gpbo_table table;
    const int *kinds; /* [dims] each GPBO_LINEAR, GPBO_LOG or GPBO_INTEGER; NULL: all linear */
    int steady;       /* default 0. 1: look for no trend, as when trials are told out of order */
} gpbo_config;

/* Trials are numbered from 0 in the order told, crashed and void ones included. Before four values,
   expected_gain is GPBO_CANNOT_TELL. So is sd, unless each value was told with its own. */
typedef struct {
    double params[GPBO_MAX_DIMS]; /* the recommended setting, as it was told */
    int trial;                    /* a trial that ran it; -1 for an untried candidate */
    double predicted, sd;         /* its value by the model, and how unsure that is */
    double expected_gain;         /* the improvement to expect from one more trial */

    double observed_params[GPBO_MAX_DIMS]; /* the trial with the best value, lucky or not */
    int observed_trial;
    double observed;

    /* GPBO_METHOD_WORLDS only; otherwise zero. */
    int similar_count;                        /* the worlds most like the real one, best first */
    int similar_worlds[GPBO_MAX_SIMILAR];     /* columns of the table, from 0 */
    double similar_weights[GPBO_MAX_SIMILAR]; /* their probabilities */
    int fell_back;                            /* no world fits, so the search is a plain one */

    /* By how much every value changes with each trial told, and its sd; 0 unless the trials clearly
       show it. Predictions are then for the next trial. */
    double trend, trend_sd;
} gpbo_result;

typedef struct gpbo_search gpbo_search;

GPBO_API gpbo_config gpbo_default_config(int dims, const double *low, const double *high);
GPBO_API gpbo_status gpbo_create(const gpbo_config *config, gpbo_search **out, gpbo_error *error);
GPBO_API void gpbo_destroy(gpbo_search *search);

/* Write the setting to try next to params[dims]. It depends on the config and the trials told, and
   on nothing else: asking twice, or in another process, gives the same bits. */
GPBO_API gpbo_status gpbo_ask(gpbo_search *search, double *params, gpbo_error *error);

/* For trials that run at once. The first `running` rows of params[running + count][dims] are the
   settings that are being tried now, and it writes `count` more after them, which all differ.
   Tell each when it ends, in any order. The search itself keeps no note of them. */
GPBO_API gpbo_status gpbo_ask_many(gpbo_search *search, int running, int count, double *params,
                                   gpbo_error *error);

/* Record a trial at the setting that really ran, asked for or not. It may lie outside the bounds
   by a tenth of the range. These calls fit nothing, and on an error they change nothing.
     gpbo_tell          a value, whose noise the model estimates
     gpbo_tell_sd       a value and the standard deviation of its noise (0: exact)
     gpbo_tell_crashed  no value, and the setting is to blame: steer away from it
     gpbo_tell_void     no value, and the setting is not to blame: the next ask is unchanged */
GPBO_API gpbo_status gpbo_tell(gpbo_search *search, const double *params, double value,
                               gpbo_error *error);
GPBO_API gpbo_status gpbo_tell_sd(gpbo_search *search, const double *params, double value,
                                  double sd, gpbo_error *error);
GPBO_API gpbo_status gpbo_tell_crashed(gpbo_search *search, const double *params,
                                       gpbo_error *error);
GPBO_API gpbo_status gpbo_tell_void(gpbo_search *search, const double *params, gpbo_error *error);

/* The recommendation so far. GPBO_ERROR_NO_DATA until a trial has returned a value. */
GPBO_API gpbo_status gpbo_best(gpbo_search *search, gpbo_result *result, gpbo_error *error);

/* The model's mean and standard deviation for the noiseless value of any setting. The sd may be
   GPBO_CANNOT_TELL, as a result's. GPBO_ERROR_NO_DATA while there is no value and no prior. */
GPBO_API gpbo_status gpbo_predict(gpbo_search *search, const double *params, double *mean,
                                  double *sd, gpbo_error *error);

/* What a search by GPBO_METHOD_WORLDS learned from its table. Given back with the same table,
   bounds and `minimize`, they spare gpbo_create its slowest work, and change no result. */
GPBO_API gpbo_constants gpbo_get_constants(const gpbo_search *search);

/* The smoothed table, as weights[rows x worlds]. Finding them takes time in proportion to rows^3.
   Set on a search with the same table, constants, bounds, kinds and `minimize`, they spare it that,
   and change no result. */
GPBO_API gpbo_status gpbo_get_smoothing(gpbo_search *search, double *weights, gpbo_error *error);
GPBO_API gpbo_status gpbo_set_smoothing(gpbo_search *search, const double *weights,
                                        gpbo_error *error);

/* ---- A Gaussian process, alone ---- */

typedef enum {
    GPBO_KERNEL_MATERN52,
    GPBO_KERNEL_RBF
} gpbo_kernel;

typedef struct {
    double mean;                   /* the constant prior mean */
    double signal_variance;        /* the prior variance */
    double noise_variance;         /* of each observation whose own is not known */
    double lengths[GPBO_MAX_DIMS]; /* the kernel's length along each axis */
} gpbo_hyper;

typedef struct {
    int dims, count;
    const double *x;      /* [count][dims] */
    const double *y;      /* [count] */
    const double *noise;  /* [count] variances, each maybe GPBO_UNKNOWN_NOISE; NULL: all unknown */
    gpbo_kernel kernel;   /* default GPBO_KERNEL_MATERN52 */
    int learn;            /* default 1: fit `hyper`, expecting x to span about the unit cube */
    gpbo_hyper hyper;     /* used as it stands when learn is 0; else leave it be */
    double max_condition; /* add to the diagonal until the condition number is at most this.
                             The default, GPBO_MAX_MAGNITUDE, adds only what factoring needs */
} gpbo_gp_config;

/* What a GP settled on, in the units of its data. */
typedef struct {
    gpbo_hyper hyper;
    double jitter;         /* the variance that the conditioning guard added */
    double log_likelihood; /* the log marginal likelihood */
} gpbo_gp_summary;

typedef struct gpbo_gp gpbo_gp;

GPBO_API gpbo_gp_config gpbo_gp_default_config(int dims, int count, const double *x,
                                               const double *y);
GPBO_API gpbo_status gpbo_gp_create(const gpbo_gp_config *config, gpbo_gp **out, gpbo_error *error);
GPBO_API void gpbo_gp_destroy(gpbo_gp *gp);
GPBO_API gpbo_gp_summary gpbo_gp_summarize(const gpbo_gp *gp);

/* The posterior of the noiseless function at x[dims]. The gradients, [dims] each, may be NULL.
   It allocates nothing but uses the GP's scratch space, so a GP serves one thread at a time. */
GPBO_API void gpbo_gp_predict(gpbo_gp *gp, const double *x, double *mean, double *variance,
                              double *mean_gradient, double *variance_gradient);

/* ---- Expected improvement, alone ---- */

/* log E[max(f - best, 0)] for f ~ N(mean, sd^2), accurate far into the tail, and its derivatives
   (either may be NULL). Where improvement is impossible it is -GPBO_MAX_MAGNITUDE. */
GPBO_API double gpbo_log_ei(double mean, double sd, double best, double *by_mean, double *by_sd);

/* ---- L-BFGS-B, alone ---- */

/* Return the value at x and write its gradient. A value that is not finite shortens the step. */
typedef double (*gpbo_objective)(const double *x, double *gradient, void *user);

typedef struct {
    int dims;
    gpbo_objective objective;
    void *user;
    const double *low, *high;  /* [dims]; NULL, or an infinite entry, for no bound */
    int history;               /* correction pairs kept; default 10 */
    int max_iterations;        /* default 15000 */
    double gradient_tolerance; /* stop when no projected gradient exceeds it; default 1e-5 */
    double value_tolerance;    /* or when a step gains less than this share; default 2.2e-9 */
} gpbo_lbfgsb_config;

typedef struct {
    double value;
    int iterations, evaluations;
    int converged; /* 0 if the iterations ran out or no step led downhill */
} gpbo_lbfgsb_result;

GPBO_API gpbo_lbfgsb_config gpbo_lbfgsb_default_config(int dims, gpbo_objective objective,
                                                       void *user);

/* Minimise from x[dims], which is first moved into the bounds, and leave the answer there. */
GPBO_API gpbo_status gpbo_lbfgsb(const gpbo_lbfgsb_config *config, double *x,
                                 gpbo_lbfgsb_result *result, gpbo_error *error);

#ifdef __cplusplus
}
#endif

#endif /* GP_BO_H */

#if defined(GP_BO_IMPLEMENTATION) && !defined(GP_BO__IMPLEMENTED)
#define GP_BO__IMPLEMENTED

/* ==== [helpers] The few helpers that the method uses ====
   The method is told first, from [kernel] to [paper]. The machinery that it calls is only declared
   there, under a comment that names the section where it is defined. */

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define GPBO__HUGE GPBO_MAX_MAGNITUDE // stands in for infinity, which -ffast-math assumes away
#define GPBO__LOG_SQRT_2PI 0.91893853320467274178

// Return early if a call fails.
#define GPBO__TRY(call)                                                                            \
    do {                                                                                           \
        gpbo_status tried = (call);                                                                \
        if (tried != GPBO_OK)                                                                      \
            return tried;                                                                          \
    } while (0)

// Fail, or fail unless a condition holds. Both describe why in the calling function's `error`.
#define GPBO__FAIL(status, ...) (gpbo__describe(error, status, __VA_ARGS__), status)
#define GPBO__REQUIRE(condition, ...)                                                              \
    do {                                                                                           \
        if (!(condition))                                                                          \
            return GPBO__FAIL(GPBO_ERROR_ARGUMENT, __VA_ARGS__);                                   \
    } while (0)

// From [base].
static void gpbo__describe(gpbo_error *error, gpbo_status status, const char *format, ...);
static double gpbo__min(double a, double b);
static double gpbo__max(double a, double b);
static double gpbo__square(double x);
static void gpbo__copy(double *to, const double *from, int count);
static double gpbo__moments(const double *values, int count, double *variance); // returns the mean

/* ==== [kernel] How alike two settings are ====
   A Gaussian process (GP) assumes that nearby settings have similar values. Its kernel says how
   similar: 1 at the same setting, falling to 0 far away. With r the distance between two settings,
   once each axis is divided by a length of its own,

       RBF           k = exp(-r^2 / 2)
       Matern 5/2    k = (1 + a + a^2 / 3) exp(-a), where a = sqrt(5) r.

   RBF expects a perfectly smooth function. Matern allows the rougher ones of real systems. */

// Kernels decay no further than exp(-60), which keeps slow subnormal numbers out of the matrices.
#define GPBO__MOST_DECAY 60.0

// The kernel at a squared distance r2. Its *slope is -2 dk / d(r^2), from which gradients follow.
static double gpbo__kernel(gpbo_kernel kernel, double r2, double *slope)
{
    // RBF is its own slope.
    if (kernel == GPBO_KERNEL_RBF)
        return *slope = exp(-gpbo__min(r2 / 2, GPBO__MOST_DECAY));

    // Matern 5/2.
    double a = gpbo__min(sqrt(5 * r2), GPBO__MOST_DECAY), decay = exp(-a);
    *slope = 5.0 / 3 * (1 + a) * decay;
    return (1 + a + a * a / 3) * decay;
}

/* The kernel between point[dims] and `count` others, which are the columns of axes[dims][stride].
   All are already divided by the lengths. [simd] has a faster twin, tested against this one. */
static void gpbo__correlate_plain(gpbo_kernel kernel, const double *point, const double *axes,
                                  int dims, int stride, int count, double *value, double *slope)
{
    for (int j = 0; j < count; j++) {
        // Sum the squared distance over the axes, and apply the kernel.
        double r2 = 0;
        for (int k = 0; k < dims; k++)
            r2 += gpbo__square(axes[k * stride + j] - point[k]);
        value[j] = gpbo__kernel(kernel, r2, &slope[j]);
    }
}

/* ==== [posterior] What a GP believes, given its data ====
   Rasmussen and Williams (2006), Algorithm 2.1. Before any data, the value at each setting is
   normal with mean m and variance s^2, and two values have covariance s^2 times the kernel. Let K
   be the covariance of the n observed values y, with their noise on its diagonal, and k be their
   covariance with a new setting. Given y, the value there is normal, with

       mean     = m + k' alpha,       where alpha = K^-1 (y - m)
       variance = s^2 - k' K^-1 k.

   So the mean follows the values nearby, and the variance shrinks where there are data. K is
   factored once, as U'U. With V the inverse of U', K^-1 = V'V, and k' K^-1 k = |V k|^2. */

typedef struct gpbo__loops gpbo__loops;   // see [simd]
typedef struct gpbo__solver gpbo__solver; // see [lbfgsb]

// K in factored form. Rows and vectors are padded from `count` entries to `size`, for speed.
typedef struct {
    int count, size, stride; // rows in use; rows with the padding; doubles from row to row
    double *upper;           // the upper triangle of K, which factoring turns into U
    double *inverse;         // V, which is lower triangular
    const gpbo__loops *loops;
} gpbo__factor;

// One of a factor's two matrices.
typedef enum {
    GPBO__U,
    GPBO__V
} gpbo__triangle;

// The indices from `from` up to, but not including, `to`.
typedef struct {
    int from, to;
} gpbo__range;

// A GP and its data. It works on standardised values, so that one prior suits data of any scale.
struct gpbo_gp {
    int dims, count;
    gpbo_kernel kernel;
    double center, scale;  // a value is center + scale * y
    gpbo_hyper hyper;      // m, s^2, the noise and the lengths
    double level_variance; // added to all covariances, if m is to be unsure and not fitted
    double jitter;         // added to K's diagonal, so that it factors
    double log_likelihood; // log p(y)
    double *x;             // [count][dims] the settings
    double *y, *noise;     // [size] their values; their noise's variance, or GPBO_UNKNOWN_NOISE
    double *axes;          // [dims][size] x over the lengths, transposed
    double *alpha;         // [size] K^-1 (y - m)
    double *value, *slope; // [size] the kernel between one point and the data
    double *solved, *work; // [size] V times some vector; scratch space
    gpbo__factor factor;
    gpbo__solver *solver; // learns the hyperparameters
    void *block;          // the allocation that holds the arrays
};

// From [cholesky]: factoring, and arithmetic on padded rows.
static int gpbo__factorize(const gpbo__factor *f);
static double gpbo__half_log_det(const gpbo__factor *f);
static void gpbo__times(const gpbo__factor *f, gpbo__triangle m, const double *x, double *out);
static void gpbo__transposed_times(const gpbo__factor *f, gpbo__triangle m, const double *x,
                                   double *out);
static double gpbo__inner(const gpbo__factor *f, const double *a, const double *b);
static gpbo__range gpbo__row_columns(const gpbo__factor *f, gpbo__triangle m, int i);
static void gpbo__add_to_row(const gpbo__factor *f, double *row, double scale, const double *from,
                             gpbo__range js);

// From [simd]: set gp->value to the kernel between x and the data, and `scaled` to x / lengths.
static void gpbo__correlate(gpbo_gp *gp, const double *x, gpbo__range js, double *scaled);

// From [gradient], [hyper], [guard] and [gp].
static void gpbo__predict_gradients(gpbo_gp *gp, const double *scaled, double *of_mean,
                                    double *of_variance);
static void gpbo__learn_hyper(gpbo_gp *gp);
static double gpbo__learn_mean(gpbo_gp *gp);
static int gpbo__factor_guarded(gpbo_gp *gp, double max_condition);
static gpbo_status gpbo__gp_open(const gpbo_gp_config *c, gpbo_gp **out, gpbo_error *error);

// What observation i adds to the diagonal of K: its own noise if known, or else the learned one.
static double gpbo__diagonal_noise(const gpbo_gp *gp, int i)
{
    return (gp->noise[i] < 0 ? gp->hyper.noise_variance : gp->noise[i]) + gp->jitter;
}

// Divide each axis of the data by its length.
static void gpbo__scale_axes(gpbo_gp *gp)
{
    const gpbo__factor *f = &gp->factor;
    for (int k = 0; k < gp->dims; k++)
        for (int i = 0; i < f->size; i++)
            gp->axes[k * f->size + i] =
                i < gp->count ? gp->x[i * gp->dims + k] / gp->hyper.lengths[k] : 0;
}

// Build K for the current hyperparameters, and factor it. Returns 0 if it will not factor.
static int gpbo__factor_covariance(gpbo_gp *gp)
{
    const gpbo__factor *f = &gp->factor;
    gpbo__scale_axes(gp);

    // Fill the upper triangle: K[i][j] = level + s^2 k(x_i, x_j), plus the noise where i = j.
    for (int i = 0; i < gp->count; i++) {
        double scaled[GPBO_MAX_DIMS], *row = f->upper + i * f->stride;
        gpbo__range js = gpbo__row_columns(f, GPBO__U, i);
        gpbo__correlate(gp, gp->x + i * gp->dims, js, scaled);
        for (int j = js.from; j < js.to; j++)
            row[j] = gp->level_variance;
        gpbo__add_to_row(f, row, gp->hyper.signal_variance, gp->value, js);
        row[i] += gpbo__diagonal_noise(gp, i);
    }
    return gpbo__factorize(f);
}

// Find alpha, and how probable the data are under these hyperparameters.
static void gpbo__solve_alpha(gpbo_gp *gp)
{
    // alpha = V'V (y - m).
    const gpbo__factor *f = &gp->factor;
    for (int i = 0; i < f->size; i++)
        gp->work[i] = i < gp->count ? gp->y[i] - gp->hyper.mean : 0;
    gpbo__times(f, GPBO__V, gp->work, gp->solved);
    gpbo__transposed_times(f, GPBO__V, gp->solved, gp->alpha);

    // log p(y) = -|V (y - m)|^2 / 2 - log det K / 2 - n log(2 pi) / 2. The first term rewards a
    // close fit, and the second a simple model.
    gp->log_likelihood = -gpbo__inner(f, gp->solved, gp->solved) / 2 - gpbo__half_log_det(f) -
                         gp->count * GPBO__LOG_SQRT_2PI;
}

// Fit a GP to the data of a config that is known to be sound.
static gpbo_status gpbo__gp_fit(const gpbo_gp_config *c, gpbo_gp **out, gpbo_error *error)
{
    // Copy and standardise the data, and choose the hyperparameters that make them most probable.
    gpbo_gp *gp;
    GPBO__TRY(gpbo__gp_open(c, &gp, error));
    if (c->learn)
        gpbo__learn_hyper(gp);

    // Build and factor K, by gpbo__factor_covariance, with more jitter until that is sound.
    if (!gpbo__factor_guarded(gp, c->max_condition)) {
        gpbo_gp_destroy(gp);
        return GPBO__FAIL(GPBO_ERROR_NUMERIC, "the covariance matrix is not positive definite");
    }

    // Find m, and then alpha.
    if (c->learn)
        gpbo__learn_mean(gp);
    gpbo__solve_alpha(gp);
    *out = gp;
    return GPBO_OK;
}

// The posterior mean at x. It leaves k / s^2 in gp->value, and x over the lengths in `scaled`.
static double gpbo__gp_mean(gpbo_gp *gp, const double *x, double *scaled)
{
    // Find the covariance of x with each observation.
    const gpbo__factor *f = &gp->factor;
    gpbo__range all = {0, f->size};
    gpbo__correlate(gp, x, all, scaled);
    for (int i = 0; gp->level_variance > 0 && i < f->size; i++)
        gp->value[i] += gp->level_variance / gp->hyper.signal_variance;

    // mean = m + k' alpha, back in the values' own units.
    double shift = gp->hyper.signal_variance * gpbo__inner(f, gp->value, gp->alpha);
    return gp->center + gp->scale * (gp->hyper.mean + shift);
}

// The posterior mean and variance at x.
GPBO_API void gpbo_gp_predict(gpbo_gp *gp, const double *x, double *mean, double *variance,
                              double *mean_gradient, double *variance_gradient)
{
    // The mean, which also leaves k in gp->value.
    const gpbo__factor *f = &gp->factor;
    double scaled[GPBO_MAX_DIMS], signal = gp->hyper.signal_variance;
    *mean = gpbo__gp_mean(gp, x, scaled);

    // variance = s^2 - |V k|^2, kept just above zero against rounding.
    gpbo__times(f, GPBO__V, gp->value, gp->solved);
    double explained = signal * gpbo__inner(f, gp->solved, gp->solved);
    double prior_variance = gp->scale * gp->scale * signal;
    *variance = prior_variance * gpbo__max(1 + gp->level_variance / signal - explained, 1e-14);

    // A search climbs by the gradients of both.
    gpbo__predict_gradients(gp, scaled, mean_gradient, variance_gradient);
}

/* ==== [ei] Expected improvement ====
   Which setting should be tried next? One with a high mean may beat the best value so far, and so
   may one with a wide spread. The expected improvement (EI) weighs both. For a normal value f,

       EI = E[max(f - best, 0)] = sd h(z),   where z = (mean - best) / sd, h(z) = pdf(z) + z cdf(z).

   Far below the best, h underflows and leaves an optimiser nothing to climb. So this returns the
   log of EI (Ament et al. 2023), and its derivatives by the mean and by the sd. */

GPBO_API double gpbo_log_ei(double mean, double sd, double best, double *by_mean, double *by_sd)
{
    double gain = mean - best, value, d_mean, d_sd;
    if (sd <= fabs(gain) * 1e-40) {
        // The outcome is certain: EI is the gain, or nothing.
        value = gain > 0 ? log(gain) : -GPBO__HUGE;
        d_mean = gain > 0 ? 1 / gain : 0;
        d_sd = 0;
    } else if (gain > -20 * sd) {
        // The usual case. EI's derivative is cdf(z) by the mean, and pdf(z) by the sd.
        double z = gain / sd;
        double pdf = exp(-z * z / 2 - GPBO__LOG_SQRT_2PI), cdf = erfc(-z * sqrt(0.5)) / 2;
        double improvement = sd * (pdf + z * cdf);
        value = log(improvement);
        d_mean = cdf / improvement;
        d_sd = pdf / improvement;
    } else {
        // In the far tail, sum the series h / pdf = 1/z^2 - 3/z^4 + 15/z^6 - ...
        double z = gain / sd, ratio = 0;
        for (int odd = 19; odd > 0; odd -= 2)
            ratio = odd / (z * z) * (1 - ratio);
        value = log(sd) - z * z / 2 - GPBO__LOG_SQRT_2PI + log(ratio);
        d_mean = (ratio - 1) / (gain * ratio);
        d_sd = 1 / (sd * ratio);
    }

    // Hand back the derivatives that were asked for.
    if (by_mean)
        *by_mean = d_mean;
    if (by_sd)
        *by_sd = d_sd;
    return value;
}

/* ==== [state] What a search holds ====
   Inside a search, settings lie in the unit cube, where they are called points, and higher values
   are better. The fields that name a later section can be skipped on a first reading. */

#define GPBO__NAME_SIZE 64
#define GPBO__MEMBERS 16 // the most models in the ensemble

typedef struct gpbo__ranked gpbo__ranked;   // see [base]
typedef struct gpbo__worlds gpbo__worlds;   // see [worlds]
typedef struct gpbo__mixture gpbo__mixture; // see [worlds]

// A trial that returned a value or crashed. Void trials are only counted.
typedef struct {
    int number; // its place among all trials told
    int crashed;
    double value, noise; // noise is a variance, or GPBO_UNKNOWN_NOISE
    double observed;     // [trend] the value as told, while `value` has any trend taken out
    int candidate;       // [candidates] the one that it tried, or -1
    int safe;            // [candidates] it returned a value, and its setting has never crashed
    int wild;            // [wild] its value is far from all the others
    int rare_failure;    // [wild] its value is far below the others of its own setting
} gpbo__trial;

// A model that is fitted to the trials.
typedef struct {
    gpbo_gp *gp;
    double incumbent;       // the value that a trial has to improve on
    gpbo__mixture *mixture; // [worlds] is the model when gp is NULL
    double weight;          // [ensemble] its probability
} gpbo__model;

// What a model was fitted for. The two fits differ in how they see crashes; see [wild].
typedef enum {
    GPBO__STALE, // a trial has been told since
    GPBO__TO_PROPOSE,
    GPBO__TO_REPORT
} gpbo__purpose;

struct gpbo_search {
    // The problem.
    gpbo_config config; // its counts and numbers only: the arrays are copied below
    double sign;        // -1 when minimising
    double low[GPBO_MAX_DIMS], high[GPBO_MAX_DIMS];
    double width[GPBO_MAX_DIMS]; // the unit of each axis
    double top[GPBO_MAX_DIMS];   // the unit cube's upper bounds: 1, or 0 for a fixed parameter
    int kinds[GPBO_MAX_DIMS];
    char names[GPBO_MAX_DIMS][GPBO__NAME_SIZE];

    // The trials so far.
    int told, count, returned; // trials: all; those that are not void; those with a value
    int varied;                // whether their values are not all equal
    double last_value;         // the latest of them
    gpbo__trial *trials;       // [count]
    double *params, *points;   // [count][dims] as told; in the unit cube

    // What a model learns from: the prior's rows, then the trials that are modelled.
    int rows, modelled;
    int *chosen;                    // [modelled] which trials those are
    double *x, *y, *noise;          // [rows + modelled], and x has [dims] for each
    double prior_worst, prior_best; // the range of values that the prior expects

    // The most probable model, which proposes the trials. It is fitted when it is first needed.
    gpbo__model likeliest;
    gpbo__purpose fitted;

    // [paper] The noise that its GP sees, [rows + modelled].
    double *paper_noise;

    // [candidates] The list that proposals come from, if there is one.
    double *candidates, *candidate_points; // [candidate_count][dims] as given; in the unit cube
    unsigned char *candidate_states;       // [candidate_count] each a gpbo__candidate_state

    // [trend] The change in value with each trial, its sd, and the mean of the trials' numbers.
    double trend, trend_sd, mean_time;

    // [running] The points of trials under way, [running][dims], while one more is chosen.
    int running;
    double *running_points;

    // [worlds] The table, and the log prior of a plain GP beside it.
    gpbo__worlds *worlds;
    double plain_log_prior;

    // [ensemble] The plausible models, which predict and recommend.
    gpbo__model ensemble[GPBO__MEMBERS];
    int member_count;                    // 0 until they are needed
    double plain_lengths[GPBO_MAX_DIMS]; // the most probable lengths of a plain GP

    // Scratch space, and memory.
    gpbo__solver *solver;  // climbs the expected improvement
    double start_score;    // of the climb under way
    gpbo__ranked *ranking; // room to sort the trials, the rows or the worlds
    int *anchors;          // [GPBO_MAX_TRIALS] see [reach]
    void *block;           // the allocation that holds the arrays
};

/* ==== [search] Ask and tell: plain Bayesian optimisation ====
   The caller repeats two steps.

       ask     fit a GP to the trials so far, and return the setting of greatest EI
       tell    record what a trial there returned

   Nothing is carried from one fit to the next, so a proposal depends on the trials alone. */

// The derivatives of the log of EI: by the mean, by the variance, and directly by the point.
typedef struct {
    double mean, variance, point[GPBO_MAX_DIMS];
} gpbo__ei_slopes;

// From [trials], [candidates] and [wild].
static void gpbo__to_unit(const gpbo_search *s, const double *params, double *point);
static gpbo_status gpbo__check_trial(const gpbo_search *s, const double *params, double value,
                                     gpbo_error *error);
static int gpbo__mark_candidate(gpbo_search *s, const double *point, int crashed);
static void gpbo__mark_unsafe(gpbo_search *s, const double *point, gpbo__trial *trial);
static gpbo_status gpbo__prepare_values(gpbo_search *s, gpbo__purpose purpose, gpbo_error *error);

// From [paper], [table] and [models].
static gpbo_status gpbo__fit_paper(gpbo_search *s, gpbo_error *error);
static gpbo_status gpbo__fit_worlds(gpbo_search *s, gpbo_error *error);
static int gpbo__has_worlds(const gpbo_search *s);
static int gpbo__fit_is_current(const gpbo_search *s, gpbo__purpose purpose);
static void gpbo__forget_models(gpbo_search *s);

// From [score]: gpbo_log_ei, with the sd counting for less near the edges of the box.
static double gpbo__discounted_log_ei(const gpbo_search *s, const double *point, double mean,
                                      double variance, double best, gpbo__ei_slopes *by);

// From [explore].
static int gpbo__should_model(const gpbo_search *s);
static int gpbo__sees_flat_function(const gpbo_search *s);
static int gpbo__maximize_acquisition(gpbo_search *s, double *params);
static int gpbo__repeats_last_trials(const gpbo_search *s, const double *params);
static gpbo_status gpbo__explore(gpbo_search *s, double *params, gpbo_error *error);

// The greatest posterior mean at any of x[count][dims].
static double gpbo__best_mean(gpbo_gp *gp, const double *x, int count)
{
    double best = -GPBO__HUGE, scaled[GPBO_MAX_DIMS];
    for (int i = 0; i < count; i++)
        best = gpbo__max(best, gpbo__gp_mean(gp, x + i * gp->dims, scaled));
    return best;
}

// The config of a plain GP: a Matern kernel, and only the trials for data.
static gpbo_gp_config gpbo__plain_config(const gpbo_search *s)
{
    gpbo_gp_config config = gpbo_gp_default_config(s->config.dims, s->modelled, s->x, s->y);
    config.noise = s->noise;
    return config;
}

// The method `none`: fit a GP to the trials alone.
static gpbo_status gpbo__fit_none(gpbo_search *s, gpbo_error *error)
{
    // Learn the GP, and keep its lengths for [ensemble].
    gpbo__model *model = &s->likeliest;
    gpbo_gp_config config = gpbo__plain_config(s);
    GPBO__TRY(gpbo__gp_fit(&config, &model->gp, error));
    gpbo__copy(s->plain_lengths, model->gp->hyper.lengths, s->config.dims);

    // The best value may be luck, so a new trial has to improve on the best mean at a trial.
    model->incumbent = gpbo__best_mean(model->gp, s->x, s->modelled);
    return GPBO_OK;
}

// Bring the likeliest model up to date with the trials. It needs a prior, or a trial with a value.
static gpbo_status gpbo__fit(gpbo_search *s, gpbo__purpose purpose, gpbo_error *error)
{
    if (gpbo__fit_is_current(s, purpose))
        return GPBO_OK;

    // Start afresh, with the trials copied to s->x, s->y and s->noise.
    gpbo__forget_models(s);
    GPBO__TRY(gpbo__prepare_values(s, purpose, error));

    // Each method has its own model.
    GPBO__TRY(gpbo__has_worlds(s)                     ? gpbo__fit_worlds(s, error)
              : s->config.method == GPBO_METHOD_PAPER ? gpbo__fit_paper(s, error)
                                                      : gpbo__fit_none(s, error));
    s->fitted = purpose;
    return GPBO_OK;
}

/* The acquisition function, which the next trial maximises: the log of EI at a point, by the GP.
   Its gradient is written too, unless that is NULL. */
static double gpbo__gp_acquisition(gpbo_search *s, const double *point, double *gradient)
{
    // Predict the value there. `gradient` holds the mean's for now.
    double mean, variance, variance_gradient[GPBO_MAX_DIMS] = {0};
    gpbo_gp_predict(s->likeliest.gp, point, &mean, &variance, gradient,
                    gradient ? variance_gradient : NULL);

    // Find by how much it can be expected to beat the incumbent.
    gpbo__ei_slopes by;
    double log_ei = gpbo__discounted_log_ei(s, point, mean, variance, s->likeliest.incumbent, &by);

    // Apply the chain rule.
    for (int k = 0; gradient && k < s->config.dims; k++)
        gradient[k] = by.mean * gradient[k] + by.variance * variance_gradient[k] + by.point[k];
    return log_ei;
}

// Ask: choose the next trial.
GPBO_API gpbo_status gpbo_ask(gpbo_search *search, double *params, gpbo_error *error)
{
    GPBO__REQUIRE(search && params, "search or params is NULL");

    // With a prior or a few values to go by, fit the model and take the setting of greatest EI.
    // [maximise] finds it, by scoring random points and climbing from the best with L-BFGS-B.
    if (gpbo__should_model(search)) {
        GPBO__TRY(gpbo__fit(search, GPBO__TO_PROPOSE, error));
        if (!gpbo__sees_flat_function(search) && gpbo__maximize_acquisition(search, params) &&
            !gpbo__repeats_last_trials(search, params))
            return GPBO_OK;
    }

    // Before that, or if the model has nothing new to offer, try somewhere at random.
    return gpbo__explore(search, params, error);
}

// Record a trial of any kind but void. Nothing is fitted until it is next needed.
static gpbo_status gpbo__add_trial(gpbo_search *s, const double *params, int crashed, double value,
                                   double noise, gpbo_error *error)
{
    GPBO__TRY(gpbo__check_trial(s, params, value, error));

    // Keep the setting both as it was told and in the unit cube.
    double *point = s->points + s->count * s->config.dims;
    gpbo__copy(s->params + s->count * s->config.dims, params, s->config.dims);
    gpbo__to_unit(s, params, point);

    // Note which candidate it tried, and whether its setting is still safe.
    value *= s->sign;
    gpbo__trial trial = {s->told++, crashed, value, noise, value, -1, !crashed, 0, 0};
    trial.candidate = gpbo__mark_candidate(s, point, crashed);
    gpbo__mark_unsafe(s, point, &trial);

    // Note whether the values differ yet, and add the trial.
    if (!crashed) {
        s->varied |= s->returned > 0 && trial.value != s->last_value;
        s->last_value = trial.value;
    }
    s->trials[s->count++] = trial;
    s->returned += !crashed;
    s->fitted = GPBO__STALE;
    return GPBO_OK;
}

// Tell: record a value, whose noise the model will estimate.
GPBO_API gpbo_status gpbo_tell(gpbo_search *search, const double *params, double value,
                               gpbo_error *error)
{
    return gpbo__add_trial(search, params, 0, value, GPBO_UNKNOWN_NOISE, error);
}

/* ==== [paper] The paper's prior ====
   Plain Bayesian optimisation starts from nothing. The paper's Algorithm 2 starts from simulation.
   Each row of its prior is a setting, with the mean and variance of its return over many simulated
   worlds (Algorithm 1, in ksprior.h). The GP takes that mean as one more observation. What tells a
   simulated observation from a real one is its noise, on the diagonal of K (equation 2):

       a row of the prior    its variance over the worlds + epsilon
       a real trial          sigma_r^2

   So the rows guide the first trials, and a precise trial outweighs the vague rows around it.
   Asking and telling are as above. */

// Make the prior's rows the first observations, ahead of the trials.
static void gpbo__load_prior(gpbo_search *s, const gpbo_prior *prior)
{
    int dims = s->config.dims;
    for (int i = 0; i < s->rows; i++) {
        gpbo__to_unit(s, prior->points + i * dims, s->x + i * dims);
        s->y[i] = s->sign * prior->mean[i];
        s->noise[i] = prior->variance[i];

        // Note the range of values that they expect, which [wild] goes by.
        double sd = sqrt(s->noise[i]);
        s->prior_worst = gpbo__min(s->y[i] - sd, i > 0 ? s->prior_worst : GPBO__HUGE);
        s->prior_best = gpbo__max(s->y[i] + sd, i > 0 ? s->prior_best : -GPBO__HUGE);
    }
}

// The method `paper`: fit one GP to the prior's rows and the trials together.
static gpbo_status gpbo__fit_paper(gpbo_search *s, gpbo_error *error)
{
    // Epsilon and sigma_r^2 are given as shares of the variance of all the GP's values.
    const gpbo_prior *prior = &s->config.prior;
    int count = s->rows + s->modelled;
    double variance, *noise = s->paper_noise;
    gpbo__moments(s->y, count, &variance);

    // Set the noises. A trial keeps an sd that it was told with. Any left unknown is learned.
    for (int i = 0; i < s->rows; i++)
        noise[i] = s->noise[i] + prior->gap_variance * variance;
    for (int i = s->rows; i < count; i++)
        noise[i] = s->noise[i] < 0 && prior->trial_variance >= 0 ? prior->trial_variance * variance
                                                                 : s->noise[i];

    // The paper uses the RBF kernel, and adds to K's diagonal when it is badly conditioned.
    gpbo_gp_config config = gpbo_gp_default_config(s->config.dims, count, s->x, s->y);
    config.noise = noise;
    config.kernel = GPBO_KERNEL_RBF;
    config.max_condition = 25000;
    GPBO__TRY(gpbo__gp_fit(&config, &s->likeliest.gp, error));

    // Improve on the best real value, or until there is one, on the best mean at a row.
    s->likeliest.incumbent = gpbo__best_mean(s->likeliest.gp, s->x, s->returned > 0 ? 0 : s->rows);
    for (int i = 0; i < s->modelled; i++)
        if (!s->trials[s->chosen[i]].crashed)
            s->likeliest.incumbent = gpbo__max(s->likeliest.incumbent, s->y[s->rows + i]);
    return GPBO_OK;
}

/* ==== [base] Errors, numbers and memory ====
   The method ends above. From here on, each section builds on those before it. */

#if defined(GP_BO_MALLOC) != defined(GP_BO_FREE)
#error "define both GP_BO_MALLOC and GP_BO_FREE, or neither"
#elif !defined(GP_BO_MALLOC)
#define GP_BO_MALLOC(size) malloc(size)
#define GP_BO_FREE(pointer) free(pointer)
#endif

#define GPBO__COUNT(array) ((int)(sizeof(array) / sizeof *(array)))
#define GPBO__EPSILON 2.220446049250313e-16
// Fail unless a count is within its limits.
#define GPBO__REQUIRE_COUNT(name, value, least, most)                                              \
    GPBO__REQUIRE((value) >= (least) && (value) <= (most), "%s is %d; it must be from %d to %d",   \
                  name, value, least, most)

// Fill in an error as printf would, unless the caller passed none.
static void gpbo__describe(gpbo_error *error, gpbo_status status, const char *format, ...)
{
    if (!error)
        return;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
    error->status = status;
}

// Without the sign, a double's bits sort as its magnitude does, then infinity, then NaN.
#define GPBO__INFINITY_BITS UINT64_C(0x7ff0000000000000)
static uint64_t gpbo__magnitude_bits(double x)
{
    uint64_t bits;
    memcpy(&bits, &x, sizeof bits);
    return bits & (UINT64_MAX >> 1);
}

// Neither infinite nor NaN. Going by the bits keeps this true under -ffast-math.
static int gpbo__is_finite(double x)
{
    return gpbo__magnitude_bits(x) < GPBO__INFINITY_BITS;
}

// Finite, and small enough to square.
static int gpbo__is_usable(double x)
{
    return gpbo__magnitude_bits(x) <= gpbo__magnitude_bits(GPBO_MAX_MAGNITUDE);
}
#define GPBO__USABLE "a finite number of size at most 1e100"

// Usable, and from `least` to `most`.
static int gpbo__is_within(double x, double least, double most)
{
    return gpbo__is_usable(x) && x >= least && x <= most;
}

// Check that array[rows][columns] is there and usable, or name the first entry that is not.
static gpbo_status gpbo__check_array(const char *name, const double *array, int rows, int columns,
                                     gpbo_error *error)
{
    GPBO__REQUIRE(array || rows == 0, "%s is NULL", name);
    for (int i = 0; i < rows * columns; i++)
        GPBO__REQUIRE(gpbo__is_usable(array[i]), "%s: row %d, column %d (from 0) is not %s", name,
                      i / columns, i % columns, GPBO__USABLE);
    return GPBO_OK;
}

// The smaller and the larger of two numbers. Unlike fmin and fmax, these compile to no call.
static double gpbo__min(double a, double b)
{
    return a < b ? a : b;
}

static double gpbo__max(double a, double b)
{
    return a > b ? a : b;
}

static int gpbo__min_int(int a, int b)
{
    return a < b ? a : b;
}

// x, held between two limits.
static double gpbo__clamp(double x, double low, double high)
{
    return gpbo__min(gpbo__max(x, low), high);
}

static double gpbo__square(double x)
{
    return x * x;
}

// Copy or clear `count` doubles.
static void gpbo__copy(double *to, const double *from, int count)
{
    memcpy(to, from, count * sizeof *to);
}

static void gpbo__zero(double *to, int count)
{
    memset(to, 0, count * sizeof *to);
}

// a'b, for vectors of any length.
static double gpbo__dot(const double *a, const double *b, int count)
{
    double sum = 0;
    for (int i = 0; i < count; i++)
        sum += a[i] * b[i];
    return sum;
}

// to += scale * from, likewise.
static void gpbo__add_scaled(double *to, double scale, const double *from, int count)
{
    for (int i = 0; i < count; i++)
        to[i] += scale * from[i];
}

// The mean and the variance. Measuring from the first value gives equal values a variance of 0.
static double gpbo__moments(const double *values, int count, double *variance)
{
    // One pass finds the mean, and a second the squares about it.
    double offset = 0, squares = 0;
    for (int i = 0; i < count; i++)
        offset += (values[i] - values[0]) / count;
    for (int i = 0; i < count; i++)
        squares += gpbo__square(values[i] - values[0] - offset);
    *variance = squares / count;
    return values[0] + offset;
}

// For sorting by key, smallest first. The index breaks ties, so every qsort gives one order.
struct gpbo__ranked {
    double key;
    int index;
};

// The comparison to give qsort.
static int gpbo__by_key(const void *left, const void *right)
{
    const gpbo__ranked *a = (const gpbo__ranked *)left, *b = (const gpbo__ranked *)right;
    return a->key < b->key ? -1 : a->key > b->key ? 1 : a->index - b->index;
}

// 64 random bits, by the generator SplitMix64. Any state is a good seed.
static uint64_t gpbo__random_bits(uint64_t *state)
{
    // Step the state by a constant, and scramble a copy of it.
    uint64_t z = *state += UINT64_C(0x9e3779b97f4a7c15);
    z = (z ^ z >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    z = (z ^ z >> 27) * UINT64_C(0x94d049bb133111eb);
    return z ^ z >> 31;
}

// A random number from 0 up to 1, made of 53 of those bits.
static double gpbo__uniform(uint64_t *state)
{
    return (double)(int64_t)(gpbo__random_bits(state) >> 11) / 9007199254740992.0;
}

/* An object's arrays share one allocation. Its layout function takes them from an arena, and runs
   twice: to measure, then to hand out. Arrays start on cache lines, and are not cleared. */
typedef struct {
    char *base;
    size_t used;
} gpbo__arena;

#define GPBO__TAKE(arena, type, count) ((type *)gpbo__take(arena, sizeof(type) * (count)))
static void *gpbo__take(gpbo__arena *arena, size_t bytes)
{
    // While measuring there is no memory, so only count the bytes.
    void *start = arena->base ? arena->base + arena->used : NULL;
    arena->used += (bytes + 63) / 64 * 64;
    return start;
}

// Allocate all that `layout` takes for an object. Returns the block to free, or NULL.
static void *gpbo__allocate(void (*layout)(void *object, gpbo__arena *arena), void *object)
{
    // Measure.
    gpbo__arena arena = {NULL, 0};
    layout(object, &arena);

    // Allocate, move up to a cache line, and hand out the arrays.
    char *block = (char *)GP_BO_MALLOC(arena.used + 64);
    if (block) {
        arena.base = block + (64 - (uintptr_t)block % 64);
        arena.used = 0;
        layout(object, &arena);
    }
    return block;
}

/* ==== [simd] The inner loops, plain and in AVX2 ====
   Nearly all the time goes into four loops. Each has a plain version, and one that works on four
   doubles at once, which is chosen at run time if the processor has AVX2. */

#define GPBO__LANES 8 // rows are padded to a multiple of this, and a tile has this many columns
#define GPBO__TILE 4  // rows of a tile

// One version of the four loops. Every count is a multiple of GPBO__LANES.
struct gpbo__loops {
    double (*dot)(const double *a, const double *b, int count);
    void (*add_scaled)(double *to, double scale, const double *from, int count);
    // c[i][j] -= sum over k < depth of a[k][i] b[k][j], for one tile
    void (*subtract_tile)(double *c, const double *a, const double *b, int depth, int stride);
    // The kernel between a point and many others, as gpbo__correlate_plain has it
    void (*correlate)(gpbo_kernel kernel, const double *point, const double *axes, int dims,
                      int stride, int count, double *value, double *slope);
};

// a'b, in four separate sums, so that each addition need not wait for the last.
static double gpbo__dot_plain(const double *a, const double *b, int count)
{
    double sums[4] = {0, 0, 0, 0};
    for (int i = 0; i < count; i += 4)
        for (int lane = 0; lane < 4; lane++)
            sums[lane] += a[i + lane] * b[i + lane];
    return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

// One tile of C -= A'B, in two halves of four columns.
static void gpbo__subtract_tile_plain(double *c, const double *a, const double *b, int depth,
                                      int stride)
{
    for (int j = 0; j < GPBO__LANES; j += 4) {
        // Sum the products in sixteen local variables.
        double sums[GPBO__TILE][4] = {{0}};
        for (int k = 0; k < depth * stride; k += stride) {
            for (int lane = 0; lane < 4; lane++) {
                sums[0][lane] += a[k] * b[k + j + lane];
                sums[1][lane] += a[k + 1] * b[k + j + lane];
                sums[2][lane] += a[k + 2] * b[k + j + lane];
                sums[3][lane] += a[k + 3] * b[k + j + lane];
            }
        }

        // Then take them from C.
        for (int i = 0; i < GPBO__TILE; i++)
            gpbo__add_scaled(c + i * stride + j, -1, sums[i], 4);
    }
}

static const gpbo__loops gpbo__plain_loops = {gpbo__dot_plain, gpbo__add_scaled,
                                              gpbo__subtract_tile_plain, gpbo__correlate_plain};

// The same loops in AVX2. Not on Windows, where gcc does not align the stack for it.
#if !defined(GP_BO_NO_SIMD) && defined(__GNUC__) && defined(__x86_64__) && !defined(_WIN32)
#include <immintrin.h>
#define GPBO__AVX2 __attribute__((target("avx2,fma")))

// a'b, eight terms at a time.
GPBO__AVX2 static double gpbo__dot_avx2(const double *a, const double *b, int count)
{
    __m256d left = _mm256_setzero_pd(), right = left;
    for (int i = 0; i < count; i += 8) {
        left = _mm256_fmadd_pd(_mm256_loadu_pd(a + i), _mm256_loadu_pd(b + i), left);
        right = _mm256_fmadd_pd(_mm256_loadu_pd(a + i + 4), _mm256_loadu_pd(b + i + 4), right);
    }

    // Add the eight partial sums together.
    __m256d four = left + right;
    __m128d two = _mm256_castpd256_pd128(four) + _mm256_extractf128_pd(four, 1);
    return two[0] + two[1];
}

// to += scale * from, four entries at a time.
GPBO__AVX2 static void gpbo__add_scaled_avx2(double *to, double scale, const double *from,
                                             int count)
{
    __m256d factor = _mm256_set1_pd(scale);
    for (int i = 0; i < count; i += 4)
        _mm256_storeu_pd(
            to + i, _mm256_fmadd_pd(factor, _mm256_loadu_pd(from + i), _mm256_loadu_pd(to + i)));
}

// The tile stays in eight registers, which is enough to keep both multipliers busy.
GPBO__AVX2 static void gpbo__subtract_tile_avx2(double *c, const double *a, const double *b,
                                                int depth, int stride)
{
    // Load the tile, as the left and right halves of four rows.
    __m256d left[GPBO__TILE], right[GPBO__TILE];
#pragma GCC unroll 4
    for (int i = 0; i < GPBO__TILE; i++) {
        left[i] = _mm256_loadu_pd(c + i * stride);
        right[i] = _mm256_loadu_pd(c + i * stride + 4);
    }

    // For each k, take b's row from each row of the tile, times that row's entry of a.
    for (int k = 0; k < depth; k++) {
        __m256d b_left = _mm256_loadu_pd(b + k * stride),
                b_right = _mm256_loadu_pd(b + k * stride + 4);
#pragma GCC unroll 4
        for (int i = 0; i < GPBO__TILE; i++) {
            __m256d factor = _mm256_set1_pd(a[k * stride + i]);
            left[i] = _mm256_fnmadd_pd(factor, b_left, left[i]);
            right[i] = _mm256_fnmadd_pd(factor, b_right, right[i]);
        }
    }

    // Store the tile.
#pragma GCC unroll 4
    for (int i = 0; i < GPBO__TILE; i++) {
        _mm256_storeu_pd(c + i * stride, left[i]);
        _mm256_storeu_pd(c + i * stride + 4, right[i]);
    }
}

// exp(-a) = 2^n exp(r), with n whole and |r| at most log(2) / 2, where Taylor's series is quick.
GPBO__AVX2 static inline __m256d gpbo__decay_avx2(__m256d a)
{
    static const double inverse_factorials[] = {1.0 / 479001600,
                                                1.0 / 39916800,
                                                1.0 / 3628800,
                                                1.0 / 362880,
                                                1.0 / 40320,
                                                1.0 / 5040,
                                                1.0 / 720,
                                                1.0 / 120,
                                                1.0 / 24,
                                                1.0 / 6,
                                                1.0 / 2,
                                                1,
                                                1};

    // Split -a into n log(2) + r.
    __m128i n = _mm256_cvtpd_epi32(a * -1.44269504088896340736);
    __m256d r = _mm256_fmsub_pd(_mm256_cvtepi32_pd(n), _mm256_set1_pd(-0.69314718055994530942), a);

    // Sum the series for exp(r) by Horner's rule.
    __m256d sum = _mm256_set1_pd(inverse_factorials[0]);
#pragma GCC unroll 12
    for (int term = 1; term <= 12; term++)
        sum = _mm256_fmadd_pd(sum, r, _mm256_set1_pd(inverse_factorials[term]));

    // Multiply by 2^n, by adding n to the bits of the exponent.
    __m256i exponent = _mm256_slli_epi64(_mm256_cvtepi32_epi64(n), 52);
    return _mm256_castsi256_pd(_mm256_add_epi64(_mm256_castpd_si256(sum), exponent));
}

/* The fast twin of gpbo__correlate_plain. It makes two passes, since short loops overlap their
   iterations better than one long one. */
GPBO__AVX2 static void gpbo__correlate_avx2(gpbo_kernel kernel, const double *point,
                                            const double *axes, int dims, int stride, int count,
                                            double *value, double *slope)
{
    // First find each exponent a from the distance, and keep it in `value`.
    int rbf = kernel == GPBO_KERNEL_RBF;
    for (int j = 0; j < count; j += 4) {
        __m256d r2 = _mm256_setzero_pd();
        for (int k = 0; k < dims; k++) {
            __m256d gap = _mm256_loadu_pd(axes + k * stride + j) - point[k];
            r2 = _mm256_fmadd_pd(gap, gap, r2);
        }
        __m256d a = rbf ? _mm256_mul_pd(r2, _mm256_set1_pd(0.5)) : _mm256_sqrt_pd(r2 * 5.0);
        _mm256_storeu_pd(value + j, _mm256_min_pd(a, _mm256_set1_pd(GPBO__MOST_DECAY)));
    }

    // Then turn each into the kernel and its slope.
    for (int j = 0; j < count; j += 4) {
        __m256d a = _mm256_loadu_pd(value + j), decay = gpbo__decay_avx2(a);
        __m256d matern = (a + 1.0 + a * a * (1.0 / 3)) * decay;
        __m256d matern_slope = (a + 1.0) * (5.0 / 3) * decay;
        _mm256_storeu_pd(value + j, rbf ? decay : matern);
        _mm256_storeu_pd(slope + j, rbf ? decay : matern_slope);
    }
}

static const gpbo__loops gpbo__avx2_loops = {gpbo__dot_avx2, gpbo__add_scaled_avx2,
                                             gpbo__subtract_tile_avx2, gpbo__correlate_avx2};
#endif

// The fastest loops that this processor can run.
static const gpbo__loops *gpbo__best_loops(void)
{
#ifdef GPBO__AVX2
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        return &gpbo__avx2_loops;
#endif
    return &gpbo__plain_loops;
}

// Fill `value` and `slope` for x against the data in js, and leave x over the lengths in `scaled`.
static void gpbo__correlate(gpbo_gp *gp, const double *x, gpbo__range js, double *scaled)
{
    // Scale x as the data's axes were, and run this processor's version of the kernel.
    for (int k = 0; k < gp->dims; k++)
        scaled[k] = x[k] / gp->hyper.lengths[k];
    gp->factor.loops->correlate(gp->kernel, scaled, gp->axes + js.from, gp->dims, gp->factor.size,
                                js.to - js.from, gp->value + js.from, gp->slope + js.from);
}

/* ==== [cholesky] The Cholesky factor and its inverse, plain and fast ====
   Cholesky's method writes a positive definite K as U'U, with U upper triangular. Reading that
   product one row at a time gives U, and reading U'V = I in the same way gives V:

       U[i] = (K[i] - sum over k < i of U[k][i] U[k]) / U[i][i]
       V[i] = (I[i] - sum over k < i of U[k][i] V[k]) / U[i][i]

   In the first, U[i][i] is the square root of the pivot, which is the numerator's entry i. The two
   plain functions do just this. They are here to be read, and to test the fast ones against. */

#ifdef __GNUC__
#define GPBO__REFERENCE static __attribute__((unused))
#else
#define GPBO__REFERENCE static inline
#endif

// Turn the upper triangle of K[n][n] into U, in place. Returns 0 unless K is positive definite.
GPBO__REFERENCE int gpbo__cholesky_plain(double *u, int n)
{
    for (int i = 0; i < n; i++) {
        // Take away what the earlier rows account for.
        for (int k = 0; k < i; k++)
            for (int j = i; j < n; j++)
                u[i * n + j] -= u[k * n + i] * u[k * n + j];

        // Divide by the square root of the pivot.
        double pivot = u[i * n + i];
        if (!gpbo__is_finite(pivot) || pivot <= 0)
            return 0;
        for (int j = i; j < n; j++)
            u[i * n + j] /= sqrt(pivot);
    }
    return 1;
}

// Find V[n][n] from U[n][n].
GPBO__REFERENCE void gpbo__invert_plain(const double *u, double *v, int n)
{
    for (int i = 0; i < n; i++) {
        for (int j = 0; j < n; j++) {
            // Start from the identity, take away the earlier rows, and divide.
            double rest = i == j;
            for (int k = 0; k < i; k++)
                rest -= u[k * n + i] * v[k * n + j];
            v[i * n + j] = rest / u[i * n + i];
        }
    }
}

/* The fast versions do the same sums in another order, so that nearly all the work is one
   operation, C -= A'B, on tiles that fit in registers. Matrices are padded with the identity to a
   multiple of GPBO__LANES, so no loop has a ragged end. */

#define GPBO__BLOCK 32 // rows that are brought up to date together
#define GPBO__DEPTH 96 // terms of a product that are summed in one pass, to stay in the cache

// The next multiple of GPBO__LANES, upwards and downwards.
static int gpbo__round_up(int count)
{
    return (count + GPBO__LANES - 1) / GPBO__LANES * GPBO__LANES;
}

static int gpbo__round_down(int count)
{
    return count / GPBO__LANES * GPBO__LANES;
}

// Size a factor for `count` rows, and take its two matrices from an arena.
static void gpbo__factor_layout(gpbo__factor *f, int count, gpbo__arena *arena)
{
    f->loops = gpbo__best_loops();
    f->count = count;
    f->size = gpbo__round_up(count);
    f->stride = f->size | GPBO__LANES; // an odd number of cache lines, so rows do not collide
    f->upper = GPBO__TAKE(arena, double, f->size * f->stride);
    f->inverse = GPBO__TAKE(arena, double, f->size * f->stride);
}

// Make a range.
static gpbo__range gpbo__make_range(int from, int to)
{
    gpbo__range range = {from, to};
    return range;
}

// The entries of U or of V.
static double *gpbo__matrix(const gpbo__factor *f, gpbo__triangle m)
{
    return m == GPBO__U ? f->upper : f->inverse;
}

// The columns that can be other than zero in these rows of U or V, rounded out to whole tiles.
static gpbo__range gpbo__columns(const gpbo__factor *f, gpbo__triangle m, gpbo__range rows)
{
    return m == GPBO__U ? gpbo__make_range(gpbo__round_down(rows.from), f->size)
                        : gpbo__make_range(0, gpbo__round_up(rows.to));
}

// Likewise for row i alone.
static gpbo__range gpbo__row_columns(const gpbo__factor *f, gpbo__triangle m, int i)
{
    return gpbo__columns(f, m, gpbo__make_range(i, i + 1));
}

// a'b, for vectors of f->size entries.
static double gpbo__inner(const gpbo__factor *f, const double *a, const double *b)
{
    return f->loops->dot(a, b, f->size);
}

// row[j] += scale * from[j], in the columns js.
static void gpbo__add_to_row(const gpbo__factor *f, double *row, double scale, const double *from,
                             gpbo__range js)
{
    f->loops->add_scaled(row + js.from, scale, from + js.from, js.to - js.from);
}

// c[i][j] -= sum over k of a[k][i] b[k][j], where b is the factor's matrix m.
static void gpbo__subtract_product(const gpbo__factor *f, double *c, const double *a,
                                   gpbo__triangle m, gpbo__range is, gpbo__range js, gpbo__range ks)
{
    const double *b = gpbo__matrix(f, m);
    int stride = f->stride;

    // Sum over k in passes, so that the rows of a and b in use stay in the cache.
    for (int pass = ks.from; pass < ks.to; pass += GPBO__DEPTH) {
        int end = gpbo__min_int(pass + GPBO__DEPTH, ks.to);
        for (int j = js.from; j < js.to; j += GPBO__LANES) {
            // Go down a column of tiles. V is zero above its diagonal, so skip those terms.
            int k = m == GPBO__V && j > pass ? j : pass;
            for (int i = is.from; i < is.to && k < end; i += GPBO__TILE)
                f->loops->subtract_tile(c + i * stride + j, a + k * stride + i, b + k * stride + j,
                                        end - k, stride);
        }
    }
}

// M[i] -= sum over k < i of U[k][i] M[k], where M is U or V. Call it for each row in turn.
static void gpbo__subtract_earlier_rows(const gpbo__factor *f, gpbo__triangle m, int i)
{
    const double *u = f->upper;
    double *matrix = gpbo__matrix(f, m);
    int block = i - i % GPBO__BLOCK, tile = i - i % GPBO__TILE;

    // On entering a block of rows, take the earlier blocks from all of it.
    if (i == block) {
        gpbo__range rows = gpbo__make_range(block, gpbo__min_int(block + GPBO__BLOCK, f->size));
        gpbo__subtract_product(f, matrix, u, m, rows, gpbo__columns(f, m, rows),
                               gpbo__make_range(0, i));
    }

    // On entering a tile's rows, take the block's earlier tiles from all of them.
    gpbo__range js = gpbo__row_columns(f, m, i);
    if (i == tile)
        gpbo__subtract_product(f, matrix, u, m, gpbo__make_range(tile, tile + GPBO__TILE), js,
                               gpbo__make_range(block, i));

    // That leaves the tile's own earlier rows.
    for (int k = tile; k < i; k++)
        gpbo__add_to_row(f, matrix + i * f->stride, -u[k * f->stride + i], matrix + k * f->stride,
                         js);
}

// Multiply row i of U or V by a number. The inner loop's fixed length lets compilers vectorise it.
static void gpbo__scale_row(const gpbo__factor *f, gpbo__triangle m, int i, double scale)
{
    double *row = gpbo__matrix(f, m) + i * f->stride;
    gpbo__range js = gpbo__row_columns(f, m, i);
    for (int j = js.from; j < js.to; j += GPBO__LANES)
        for (int lane = 0; lane < GPBO__LANES; lane++)
            row[j + lane] *= scale;
}

// The fast twin of gpbo__cholesky_plain.
static int gpbo__cholesky(const gpbo__factor *f)
{
    // Find U row by row.
    for (int i = 0; i < f->size; i++) {
        gpbo__subtract_earlier_rows(f, GPBO__U, i);
        double pivot = f->upper[i * f->stride + i];
        if (!gpbo__is_finite(pivot) || pivot <= 0)
            return 0;
        gpbo__scale_row(f, GPBO__U, i, 1 / sqrt(pivot));
    }

    // Tiles that straddle the diagonal wrote below it too. Clear that.
    for (int i = 0; i < f->size; i++)
        for (int j = i - i % GPBO__BLOCK; j < i; j++)
            f->upper[i * f->stride + j] = 0;
    return 1;
}

// The fast twin of gpbo__invert_plain. V must start as the identity.
static void gpbo__invert(const gpbo__factor *f)
{
    for (int i = 0; i < f->size; i++) {
        gpbo__subtract_earlier_rows(f, GPBO__V, i);
        gpbo__scale_row(f, GPBO__V, i, 1 / f->upper[i * f->stride + i]);
    }
}

/* Given K[i][j] in f->upper for i <= j < count, find U and V. Returns 0 unless K is positive
   definite. */
static int gpbo__factorize(const gpbo__factor *f)
{
    // Clear K below its diagonal and pad it with the identity. Start V as the identity.
    for (int i = 0; i < f->size; i++) {
        double *k = f->upper + i * f->stride, *v = f->inverse + i * f->stride;
        gpbo__zero(k, i);
        gpbo__zero(k + f->count, f->size - f->count);
        k[i] = i < f->count ? k[i] : 1;
        gpbo__zero(v, f->size);
        v[i] = 1;
    }

    // Factor, then invert.
    if (!gpbo__cholesky(f))
        return 0;
    gpbo__invert(f);
    return 1;
}

// out = M x, where M is U or V. Vectors have f->size entries; any padding must be finite.
static void gpbo__times(const gpbo__factor *f, gpbo__triangle m, const double *x, double *out)
{
    // Each entry is a row's product with x. The padding is left at zero.
    const double *matrix = gpbo__matrix(f, m);
    for (int i = 0; i < f->count; i++) {
        gpbo__range js = gpbo__row_columns(f, m, i);
        out[i] = f->loops->dot(matrix + i * f->stride + js.from, x + js.from, js.to - js.from);
    }
    gpbo__zero(out + f->count, f->size - f->count);
}

// out = M'x, likewise.
static void gpbo__transposed_times(const gpbo__factor *f, gpbo__triangle m, const double *x,
                                   double *out)
{
    // Add up the rows, each times its entry of x.
    const double *matrix = gpbo__matrix(f, m);
    gpbo__zero(out, f->size);
    for (int i = 0; i < f->count; i++)
        gpbo__add_to_row(f, out, x[i], matrix + i * f->stride, gpbo__row_columns(f, m, i));
}

// Half the log of K's determinant, which is the log of the product of U's diagonal.
static double gpbo__half_log_det(const gpbo__factor *f)
{
    double sum = 0;
    for (int i = 0; i < f->count; i++)
        sum += log(f->upper[i * f->stride + i]);
    return sum;
}

/* ==== [lbfgsb] L-BFGS-B ====
   Byrd, Lu, Nocedal and Zhu (1995). Each iteration models the objective as a quadratic, finds the
   model's first minimum along the projected gradient (which settles what rests on a bound),
   minimises the model over the other variables, and searches the line to that target.

   The model's Hessian is kept unrolled, as B = theta I + sum_j sign_j w_j w_j', with two vectors w
   for each BFGS update. This is their compact form with a diagonal middle matrix. */

// The state of one minimisation. The caller sets `low` and `high`.
struct gpbo__solver {
    gpbo_lbfgsb_config config;
    gpbo_lbfgsb_result result;
    int pairs;            // how many steps are remembered
    double theta;         // the curvature assumed in directions that they say nothing about
    double *low, *high;   // [dims]
    double *x, *gradient; // [dims] the iterate
    double *origin, *origin_gradient;      // [dims] the iterate before it
    double *probe, *probe_gradient;        // [dims] the line search's latest try
    double *target, *direction, *residual; // [dims]
    double *s, *y;                         // [history][dims] steps, and changes of gradient
    double *w, *free_w;                    // [2 history][dims]; the same for free variables only
    double *system;                        // [2 history][2 history + 1]
    gpbo__ranked *order;                   // [dims] breakpoints, and later the free variables
};

// Take a solver's arrays from an arena.
static void gpbo__solver_layout(void *object, gpbo__arena *arena)
{
    gpbo__solver *o = (gpbo__solver *)object;
    int n = o->config.dims, m = o->config.history;

    // The vectors with one entry for each variable.
    double **vectors[] = {
        &o->low,   &o->high,           &o->x,      &o->gradient,  &o->origin,  &o->origin_gradient,
        &o->probe, &o->probe_gradient, &o->target, &o->direction, &o->residual};
    for (size_t i = 0; i < sizeof vectors / sizeof *vectors; i++)
        *vectors[i] = GPBO__TAKE(arena, double, n);

    // The remembered steps, and the Hessian that they make.
    o->s = GPBO__TAKE(arena, double, m *n);
    o->y = GPBO__TAKE(arena, double, m *n);
    o->w = GPBO__TAKE(arena, double, 2 * m * n);
    o->free_w = GPBO__TAKE(arena, double, 2 * m * n);
    o->system = GPBO__TAKE(arena, double, 2 * m * (2 * m + 1));
    o->order = GPBO__TAKE(arena, gpbo__ranked, n);
}

// Take a solver and its arrays from another object's arena.
static gpbo__solver *gpbo__take_solver(gpbo__arena *arena, gpbo_lbfgsb_config config)
{
    // While the arena is only measuring there is no place for it, so build it here first.
    gpbo__solver solver, *place = GPBO__TAKE(arena, gpbo__solver, 1);
    memset(&solver, 0, sizeof solver);
    solver.config = config;
    gpbo__solver_layout(&solver, arena);
    if (place)
        *place = solver;
    return place;
}

// sign_j in B: each update adds one term and removes another.
static double gpbo__term_sign(int j)
{
    return j % 2 ? -1 : 1;
}

// out = B v, with the first `terms` of B's vectors.
static void gpbo__hessian_times(const gpbo__solver *o, int terms, const double *v, double *out)
{
    int n = o->config.dims;
    for (int i = 0; i < n; i++)
        out[i] = o->theta * v[i];
    for (int j = 0; j < terms; j++)
        gpbo__add_scaled(out, gpbo__term_sign(j) * gpbo__dot(o->w + j * n, v, n), o->w + j * n, n);
}

// Forget all steps, so that B = I and the next step is steepest descent.
static void gpbo__reset_hessian(gpbo__solver *o)
{
    o->pairs = 0;
    o->theta = 1;
}

// Replay the updates B += y y' / y's - (B s)(B s)' / s'B s, oldest first.
static void gpbo__unroll_hessian(gpbo__solver *o)
{
    int n = o->config.dims;
    for (int p = 0; p < o->pairs; p++) {
        // The term to remove needs B s, with B as it stood before this update.
        const double *s = o->s + p * n, *y = o->y + p * n;
        double *added = o->w + 2 * p * n, *removed = added + n;
        gpbo__hessian_times(o, 2 * p, s, removed);

        // Start again if rounding has cost B its positive curvature.
        double curvature = gpbo__dot(s, removed, n);
        if (!gpbo__is_finite(curvature) || curvature <= 0) {
            gpbo__reset_hessian(o);
            return;
        }

        // Scale both vectors, so that each term is w w'.
        double add = 1 / sqrt(gpbo__dot(s, y, n)), remove = 1 / sqrt(curvature);
        for (int i = 0; i < n; i++) {
            added[i] = add * y[i];
            removed[i] *= remove;
        }
    }
}

// Learn from the step just taken, unless it showed no positive curvature.
static void gpbo__remember_step(gpbo__solver *o)
{
    // Find the step s, and the change y that it made in the gradient.
    int n = o->config.dims;
    double *s = o->direction, *y = o->residual;
    for (int i = 0; i < n; i++) {
        s[i] = o->x[i] - o->origin[i];
        y[i] = o->gradient[i] - o->origin_gradient[i];
    }
    double curvature = gpbo__dot(s, y, n);
    if (curvature <= GPBO__EPSILON * fabs(gpbo__dot(s, o->origin_gradient, n)))
        return;

    // Store the pair, dropping the oldest if there is no room.
    if (o->pairs == o->config.history) {
        o->pairs--;
        memmove(o->s, o->s + n, o->pairs * n * sizeof *s);
        memmove(o->y, o->y + n, o->pairs * n * sizeof *y);
    }
    gpbo__copy(o->s + o->pairs * n, s, n);
    gpbo__copy(o->y + o->pairs * n, y, n);
    o->pairs++;

    // Rebuild B around the latest curvature.
    o->theta = gpbo__dot(y, y, n) / curvature;
    gpbo__unroll_hessian(o);
}

// How far variable i can go from `from` at this speed before it meets a bound.
static double gpbo__time_to_bound(const gpbo__solver *o, int i, double from, double speed)
{
    // Compare before dividing, since the speed may be 0.
    double room = speed > 0 ? o->high[i] - from : from - o->low[i];
    return room < fabs(speed) * GPBO__HUGE ? room / fabs(speed) : GPBO__HUGE;
}

// Set the direction to steepest descent, and list when each variable that moves meets its bound.
static int gpbo__breakpoints(gpbo__solver *o)
{
    int count = 0;
    for (int i = 0; i < o->config.dims; i++) {
        // A variable that already presses on its bound does not move.
        gpbo__ranked stop = {gpbo__time_to_bound(o, i, o->x[i], -o->gradient[i]), i};
        o->direction[i] = stop.key > 0 ? -o->gradient[i] : 0;
        if (o->direction[i] != 0)
            o->order[count++] = stop;
    }

    // Put the earliest first.
    qsort(o->order, count, sizeof *o->order, gpbo__by_key);
    return count;
}

/* Follow steepest descent, bending along each bound that it meets, and set the target to the
   model's first minimum on that path. This is the generalised Cauchy point (their Algorithm CP). */
static void gpbo__cauchy_point(gpbo__solver *o)
{
    // Keep each w's product with the direction and with the distance moved, so that a piece of the
    // path costs no pass over the variables.
    int n = o->config.dims, terms = 2 * o->pairs, stops = gpbo__breakpoints(o);
    double *d = o->direction, time = 0, speed2 = gpbo__dot(d, d, n);
    double w_direction[2 * GPBO_MAX_HISTORY], w_moved[2 * GPBO_MAX_HISTORY] = {0};
    for (int j = 0; j < terms; j++)
        w_direction[j] = gpbo__dot(o->w + j * n, d, n);
    gpbo__copy(o->target, o->x, n);

    // Walk the path, one straight piece at a time.
    for (int stop = 0; stop < stops; stop++) {
        // Between breakpoints the model is a parabola in time. Its minimum may lie on this piece.
        double slope = (o->theta * time - 1) * speed2, curvature = o->theta * speed2;
        for (int j = 0; j < terms; j++) {
            slope += gpbo__term_sign(j) * w_direction[j] * w_moved[j];
            curvature += gpbo__term_sign(j) * w_direction[j] * w_direction[j];
        }
        if (slope >= 0 || speed2 <= 0)
            break;
        curvature = gpbo__max(curvature, GPBO__EPSILON * o->theta * speed2);
        double piece = o->order[stop].key - time;
        if (-slope < piece * curvature) {
            time -= slope / curvature;
            break;
        }

        // It does not: one more variable comes to rest on its bound.
        int i = o->order[stop].index;
        time += piece;
        for (int j = 0; j < terms; j++) {
            w_moved[j] += piece * w_direction[j];
            w_direction[j] -= o->w[j * n + i] * d[i];
        }
        o->target[i] = d[i] > 0 ? o->high[i] : o->low[i];
        speed2 -= d[i] * d[i];
        d[i] = 0;
    }

    // Move the variables that are still free, for the time that was found.
    for (int i = 0; i < n; i++)
        o->target[i] = gpbo__clamp(o->target[i] + time * d[i], o->low[i], o->high[i]);
}

/* Overwrite r[count] with the solution of (theta I + W S W') r, for the free variables' W and the
   signs S. By Woodbury's identity that is (r - W u) / theta, where (theta S + W'W) u = W'r. This
   small system needs no pivoting, since each pivot has its sign in S. Returns 0 if one has not. */
static int gpbo__solve_reduced(gpbo__solver *o, double *r, int count)
{
    // Build the upper triangle of the small system, with W'r as its last column.
    int terms = 2 * o->pairs, width = terms + 1;
    double u[2 * GPBO_MAX_HISTORY];
    for (int j = 0; j < terms; j++) {
        double *row = o->system + j * width;
        for (int k = j; k < terms; k++)
            row[k] = gpbo__dot(o->free_w + j * count, o->free_w + k * count, count);
        row[j] += o->theta * gpbo__term_sign(j);
        row[terms] = gpbo__dot(o->free_w + j * count, r, count);
    }

    // Eliminate, within the upper triangle.
    for (int j = 0; j < terms; j++) {
        const double *row = o->system + j * width;
        if (!gpbo__is_finite(row[j]) || row[j] * gpbo__term_sign(j) <= 0)
            return 0;
        for (int k = j + 1; k < terms; k++)
            gpbo__add_scaled(o->system + k * width + k, -row[k] / row[j], row + k, width - k);
    }

    // Substitute back for u, taking W u from r on the way.
    for (int j = terms - 1; j >= 0; j--) {
        const double *row = o->system + j * width;
        u[j] = (row[terms] - gpbo__dot(row + j + 1, u + j + 1, terms - j - 1)) / row[j];
        gpbo__add_scaled(r, -u[j], o->free_w + j * count, count);
    }

    // Finish with the division by theta.
    for (int f = 0; f < count; f++)
        r[f] /= o->theta;
    return 1;
}

// Move the target to the model's minimum over the variables that are not on a bound there.
static void gpbo__subspace_minimum(gpbo__solver *o)
{
    int n = o->config.dims, count = 0;
    double *step = o->residual;

    // Gather the free variables' part of W, and of the model's downhill gradient at the target.
    for (int i = 0; i < n; i++)
        o->direction[i] = o->target[i] - o->x[i];
    gpbo__hessian_times(o, 2 * o->pairs, o->direction, step);
    for (int i = 0; i < n; i++) {
        if (o->target[i] > o->low[i] && o->target[i] < o->high[i]) {
            step[count] = -step[i] - o->gradient[i];
            o->order[count++].index = i;
        }
    }
    for (int j = 0; j < 2 * o->pairs; j++)
        for (int f = 0; f < count; f++)
            o->free_w[j * count + f] = o->w[j * n + o->order[f].index];

    // Solve for the Newton step. If that fails, the Cauchy point stays the target.
    if (!gpbo__solve_reduced(o, step, count))
        return;

    // Project the Newton step onto the box if that leads downhill (Morales and Nocedal 2011).
    // Otherwise stop it at the first bound.
    double slope = gpbo__dot(o->gradient, o->direction, n), reach = 1;
    for (int f = 0; f < count; f++) {
        int i = o->order[f].index;
        double projected = gpbo__clamp(o->target[i] + step[f], o->low[i], o->high[i]);
        slope += o->gradient[i] * (projected - o->target[i]);
        reach = gpbo__min(reach, gpbo__time_to_bound(o, i, o->target[i], step[f]));
    }

    // Take the step.
    for (int f = 0; f < count; f++) {
        int i = o->order[f].index;
        double moved = o->target[i] + (slope < 0 ? 1 : reach) * step[f];
        o->target[i] = gpbo__clamp(moved, o->low[i], o->high[i]);
    }
}

// A point on the line from the origin through the target.
typedef struct {
    double step, value, slope;
    int finite;
} gpbo__probe;

// Evaluate the objective at this step along the line. A step of 1 is exactly the target.
static gpbo__probe gpbo__probe_line(gpbo__solver *o, double step)
{
    int n = o->config.dims;
    for (int i = 0; i < n; i++) {
        double along = step == 1 ? o->target[i] : o->origin[i] + step * o->direction[i];
        o->probe[i] = gpbo__clamp(along, o->low[i], o->high[i]);
    }
    gpbo__probe p = {step, o->config.objective(o->probe, o->probe_gradient, o->config.user), 0, 0};
    o->result.evaluations++;

    // Find the slope along the line, if the objective gave finite numbers.
    p.finite = gpbo__is_finite(p.value);
    for (int i = 0; i < n; i++)
        p.finite &= gpbo__is_finite(o->probe_gradient[i]);
    p.slope = p.finite ? gpbo__dot(o->probe_gradient, o->direction, n) : 0;
    return p;
}

// Make the latest probe the iterate.
static void gpbo__accept_probe(gpbo__solver *o, gpbo__probe p)
{
    gpbo__copy(o->x, o->probe, o->config.dims);
    gpbo__copy(o->gradient, o->probe_gradient, o->config.dims);
    o->result.value = p.value;
}

// The minimum of the cubic through two probes, kept off their ends.
static double gpbo__interpolate(gpbo__probe best, gpbo__probe other)
{
    // With no value at the far end, go a quarter of the way.
    double width = other.step - best.step, share = 0.25;
    if (other.finite) {
        double a = best.slope * width, b = other.slope * width;
        double bend = a + b - 3 * (other.value - best.value);
        double root = sqrt(gpbo__max(bend * bend - a * b, 0));
        double minimum = 1 - (b + root - bend) / (b - a + 2 * root);
        share = gpbo__is_finite(minimum) ? gpbo__clamp(minimum, 0.01, 0.9) : share;
    }
    return best.step + share * width;
}

/* Move x along the direction until the value has fallen enough and the slope has flattened enough:
   the strong Wolfe conditions. Returns whether it moved. */
static int gpbo__line_search(gpbo__solver *o, double step, double longest)
{
    // Start at the origin, where the line must lead downhill.
    double slope = gpbo__dot(o->gradient, o->direction, o->config.dims);
    gpbo__probe start = {0, o->result.value, slope, 1}, best = start, other = start;
    int bracketed = 0; // whether a minimum is known to lie between `best` and `other`
    for (int tries = 0; tries < 20 && slope < 0; tries++) {
        gpbo__probe p = gpbo__probe_line(o, step);
        if (!p.finite || p.value > start.value + 1e-3 * step * slope || p.value >= best.value) {
            // The value did not fall enough, so this step is too long.
            other = p;
            bracketed = 1;
        } else {
            // The best so far. If the slope has turned uphill, the minimum has been passed.
            gpbo__accept_probe(o, p);
            if (p.slope * (step - best.step) > 0) {
                other = best;
                bracketed = 1;
            }
            best = p;

            // Stop if the slope is flat enough, or the bounds allow no more.
            if (fabs(p.slope) <= -0.9 * slope || (!bracketed && step >= longest))
                break;
        }

        // Close in on a bracketed minimum, or else stride further.
        step = bracketed ? gpbo__interpolate(best, other) : gpbo__min(5 * step, longest);
    }
    return best.step > 0;
}

// One iteration. Returns whether x moved.
static int gpbo__descend(gpbo__solver *o)
{
    // Choose a target: settle which variables rest on a bound, then minimise over the others.
    int n = o->config.dims, boxed = 1;
    gpbo__cauchy_point(o);
    if (o->pairs > 0)
        gpbo__subspace_minimum(o);

    // Aim at it, and find the longest step that the bounds allow.
    double longest = 1e10;
    for (int i = 0; i < n; i++) {
        o->direction[i] = o->target[i] - o->x[i];
        longest = gpbo__min(longest, gpbo__time_to_bound(o, i, o->x[i], o->direction[i]));
        boxed &= o->high[i] - o->low[i] < GPBO__HUGE / 2;
    }

    // Remember where this step begins.
    gpbo__copy(o->origin, o->x, n);
    gpbo__copy(o->origin_gradient, o->gradient, n);

    // With no curvature known and no box to give a scale, try a step of unit length.
    double step = o->pairs > 0 || boxed ? 1 : 1 / sqrt(gpbo__dot(o->direction, o->direction, n));
    return gpbo__line_search(o, gpbo__min(step, longest), longest);
}

// Whether the gradient is about zero, but for what presses against a bound.
static int gpbo__is_stationary(const gpbo__solver *o)
{
    for (int i = 0; i < o->config.dims; i++) {
        double projected = gpbo__clamp(-o->gradient[i], o->low[i] - o->x[i], o->high[i] - o->x[i]);
        if (fabs(projected) > o->config.gradient_tolerance)
            return 0;
    }
    return 1;
}

// Minimise from x, within o->low and o->high. Returns 0 if the objective is not finite at x.
static int gpbo__minimize(gpbo__solver *o, double *x)
{
    // Start afresh, and evaluate x as the target of an empty step.
    gpbo_lbfgsb_result *result = &o->result;
    memset(result, 0, sizeof *result);
    gpbo__reset_hessian(o);
    gpbo__copy(o->target, x, o->config.dims);
    gpbo__zero(o->direction, o->config.dims);
    gpbo__probe first = gpbo__probe_line(o, 1);
    if (!first.finite)
        return 0;
    gpbo__accept_probe(o, first);

    // Descend until the gradient vanishes, a step gains too little, or no step leads downhill.
    result->converged = gpbo__is_stationary(o);
    while (!result->converged && result->iterations < o->config.max_iterations) {
        double before = result->value;
        if (gpbo__descend(o)) {
            // It moved: test for convergence, and learn from the step.
            double size = gpbo__max(gpbo__max(fabs(before), fabs(result->value)), 1);
            result->iterations++;
            result->converged = gpbo__is_stationary(o) ||
                                before - result->value <= o->config.value_tolerance * size;
            gpbo__remember_step(o);
        } else if (o->pairs > 0) {
            gpbo__reset_hessian(o); // the model misled: try steepest descent
        } else {
            break;
        }
    }
    gpbo__copy(x, o->x, o->config.dims);
    return 1;
}

// The defaults, with no bounds.
GPBO_API gpbo_lbfgsb_config gpbo_lbfgsb_default_config(int dims, gpbo_objective objective,
                                                       void *user)
{
    gpbo_lbfgsb_config config = {dims, objective, user, NULL, NULL, 10, 15000, 1e-5, 2.2e-9};
    return config;
}

// A missing or infinite bound becomes `none`.
static double gpbo__bound(const double *bounds, int i, double none)
{
    return bounds && gpbo__is_usable(bounds[i]) ? bounds[i] : none;
}

// Check the config and the starting point, or name what is wrong.
static gpbo_status gpbo__check_lbfgsb(const gpbo_lbfgsb_config *c, const double *x,
                                      gpbo_error *error)
{
    GPBO__REQUIRE_COUNT("dims", c->dims, 1, GPBO_MAX_VARIABLES);
    GPBO__REQUIRE_COUNT("history", c->history, 1, GPBO_MAX_HISTORY);
    GPBO__REQUIRE(c->objective, "objective is NULL");
    GPBO__REQUIRE(c->max_iterations >= 0, "max_iterations is negative");
    GPBO__REQUIRE(gpbo__is_usable(c->gradient_tolerance) && c->gradient_tolerance >= 0,
                  "gradient_tolerance must be finite and not negative");
    GPBO__REQUIRE(gpbo__is_usable(c->value_tolerance) && c->value_tolerance >= 0,
                  "value_tolerance must be finite and not negative");

    // A bound may be infinite, but not NaN, and the two must be in order.
    for (int i = 0; i < c->dims; i++) {
        GPBO__REQUIRE(!c->low || gpbo__magnitude_bits(c->low[i]) <= GPBO__INFINITY_BITS,
                      "low[%d] is not a number", i);
        GPBO__REQUIRE(!c->high || gpbo__magnitude_bits(c->high[i]) <= GPBO__INFINITY_BITS,
                      "high[%d] is not a number", i);
        GPBO__REQUIRE(gpbo__bound(c->low, i, -GPBO__HUGE) <= gpbo__bound(c->high, i, GPBO__HUGE),
                      "low[%d] is above high[%d]", i, i);
    }
    return gpbo__check_array("x", x, c->dims, 1, error);
}

// L-BFGS-B for a caller's own objective.
GPBO_API gpbo_status gpbo_lbfgsb(const gpbo_lbfgsb_config *config, double *x,
                                 gpbo_lbfgsb_result *result, gpbo_error *error)
{
    GPBO__REQUIRE(config && result, "config or result is NULL");
    GPBO__TRY(gpbo__check_lbfgsb(config, x, error));

    // Make a solver for this one problem.
    gpbo__solver solver;
    solver.config = *config;
    void *block = gpbo__allocate(gpbo__solver_layout, &solver);
    if (!block)
        return GPBO__FAIL(GPBO_ERROR_MEMORY, "out of memory for L-BFGS-B");

    // Give it the bounds, and run it.
    for (int i = 0; i < config->dims; i++) {
        solver.low[i] = gpbo__bound(config->low, i, -GPBO__HUGE);
        solver.high[i] = gpbo__bound(config->high, i, GPBO__HUGE);
    }
    int started = gpbo__minimize(&solver, x);
    *result = solver.result;
    GP_BO_FREE(block);
    if (!started)
        return GPBO__FAIL(GPBO_ERROR_NUMERIC, "the objective or its gradient is not finite at x");
    return GPBO_OK;
}

/* ==== [gradient] Derivatives of a GP's predictions and of its likelihood ====
   The first let a search climb EI. The second let a GP learn its hyperparameters, by Rasmussen and
   Williams' equation 5.9. Both go through the kernel's slope, -2 dk / d(r^2). */

// The gradient at a point of sum_j weights_j value_j, just after gpbo__correlate for that point.
static void gpbo__kernel_gradient(gpbo_gp *gp, const double *scaled, const double *weights,
                                  double factor, double *gradient)
{
    // Along an axis, each observation pulls by its weight, its slope and how far off it lies.
    const gpbo__factor *f = &gp->factor;
    double total = gpbo__inner(f, weights, gp->slope), *pull = gp->solved;
    for (int j = 0; j < f->size; j++)
        pull[j] = weights[j] * gp->slope[j];
    for (int k = 0; k < gp->dims; k++) {
        double towards = gpbo__inner(f, pull, gp->axes + k * f->size) - scaled[k] * total;
        gradient[k] = factor * towards / gp->hyper.lengths[k];
    }
}

// The gradients of the prediction just made, at the point `scaled`. Either may be NULL.
static void gpbo__predict_gradients(gpbo_gp *gp, const double *scaled, double *of_mean,
                                    double *of_variance)
{
    // d variance = -2 (K^-1 k)' dk, and the prediction left V k in gp->solved.
    double signal = gp->hyper.signal_variance, prior_variance = gp->scale * gp->scale * signal;
    if (of_variance) {
        gpbo__transposed_times(&gp->factor, GPBO__V, gp->solved, gp->work);
        gpbo__kernel_gradient(gp, scaled, gp->work, -2 * prior_variance * signal, of_variance);
    }

    // d mean = alpha' dk.
    if (of_mean)
        gpbo__kernel_gradient(gp, scaled, gp->alpha, gp->scale * signal, of_mean);
}

// Overwrite U with the lower triangle of W = alpha alpha' - K^-1. Then d log p(y) = tr(W dK) / 2.
static void gpbo__likelihood_by_covariance(gpbo_gp *gp)
{
    const gpbo__factor *f = &gp->factor;

    // For each block of rows, write alpha alpha', and then take away V'V.
    for (int block = 0; block < f->size; block += GPBO__BLOCK) {
        int end = gpbo__min_int(block + GPBO__BLOCK, f->size);
        for (int i = block; i < end; i++) {
            gpbo__zero(f->upper + i * f->stride, end);
            f->loops->add_scaled(f->upper + i * f->stride, gp->alpha[i], gp->alpha, end);
        }
        gpbo__subtract_product(f, f->upper, f->inverse, GPBO__V, gpbo__make_range(block, end),
                               gpbo__make_range(0, end), gpbo__make_range(block, f->size));
    }
}

/* d log p(y) / d log length_k = signal_variance * sum over j < i of W_ij slope_ij (x_ik - x_jk)^2.
   Expanding the square leaves dot products, and each point's total weight times its x_ik^2. */
static void gpbo__length_gradient(gpbo_gp *gp, double *gradient)
{
    const gpbo__factor *f = &gp->factor;

    // Borrow scratch space, and clear the sums.
    double scaled[GPBO_MAX_DIMS], *weights = gp->slope, *totals = gp->work, *ones = gp->solved;
    gpbo__zero(gradient, gp->dims);
    gpbo__zero(totals, f->size);
    for (int i = 0; i < f->size; i++)
        ones[i] = 1;

    // Weigh each pair by W and the slope. Add up the cross terms, and each point's total weight.
    for (int i = 1; i < gp->count; i++) {
        int width = gpbo__round_up(i);
        gpbo__correlate(gp, gp->x + i * gp->dims, gpbo__make_range(0, width), scaled);
        for (int j = 0; j < width; j++)
            weights[j] *= j < i ? f->upper[i * f->stride + j] : 0;
        f->loops->add_scaled(totals, 1, weights, width);
        totals[i] += f->loops->dot(weights, ones, width);
        for (int k = 0; k < gp->dims; k++)
            gradient[k] -= 2 * scaled[k] * f->loops->dot(weights, gp->axes + k * f->size, width);
    }

    // Add the squared terms.
    for (int k = 0; k < gp->dims; k++) {
        for (int i = 0; i < gp->count; i++)
            gradient[k] += totals[i] * gpbo__square(gp->axes[k * f->size + i]);
        gradient[k] *= gp->hyper.signal_variance;
    }
}

// The fit's variables are theta = (log signal variance, log noise variance, log lengths).
enum {
    GPBO__SIGNAL,
    GPBO__NOISE,
    GPBO__LENGTHS
};

// The gradient of log p(y) by theta. It overwrites U, so K must be factored again afterwards.
static void gpbo__likelihood_gradient(gpbo_gp *gp, double *gradient)
{
    const gpbo__factor *f = &gp->factor;
    gpbo__likelihood_by_covariance(gp);

    // The signal is K less its diagonal noise, and tr(W K) = alpha'(y - mean) - n.
    gradient[GPBO__SIGNAL] = gradient[GPBO__NOISE] = 0;
    for (int i = 0; i < gp->count; i++) {
        double w = f->upper[i * f->stride + i], fit = gp->alpha[i] * (gp->y[i] - gp->hyper.mean);
        gradient[GPBO__SIGNAL] += (fit - 1 - w * gpbo__diagonal_noise(gp, i)) / 2;
        gradient[GPBO__NOISE] += gp->noise[i] < 0 ? w * gp->hyper.noise_variance / 2 : 0;
    }

    // The lengths come last in theta.
    gpbo__length_gradient(gp, gradient + GPBO__LENGTHS);
}

/* ==== [hyper] Learning a GP's hyperparameters ====
   The lengths, the signal's variance and the noise are those that make the data most probable. With
   few data that alone is erratic, so each also has a prior. L-BFGS-B maximises the product. */

// The log of a normal density, up to a constant. Its derivative is added to *gradient.
static double gpbo__log_normal(double x, double mean, double sd, double *gradient)
{
    *gradient -= (x - mean) / (sd * sd);
    return -gpbo__square((x - mean) / sd) / 2;
}

// Distances in the unit cube grow as the root of its dimension, and so should lengths.
static double gpbo__usual_log_length(int dims)
{
    return log(0.25 * sqrt((double)dims));
}

/* A few trials cannot settle a length for every axis. So the lengths are drawn towards their
   common mean, and that mean towards the usual length. */
static double gpbo__log_prior(const double *theta, int dims, double *gradient)
{
    // The common mean of the log lengths has its own prior.
    double common = 0, by_common = 0;
    for (int k = 0; k < dims; k++)
        common += theta[GPBO__LENGTHS + k] / dims;
    double sum = gpbo__log_normal(common, gpbo__usual_log_length(dims), 0.5, &by_common);

    // Each log length is normal about that mean.
    for (int k = GPBO__LENGTHS; k < GPBO__LENGTHS + dims; k++) {
        sum += gpbo__log_normal(theta[k], common, 0.5, &gradient[k]);
        gradient[k] += by_common / dims;
    }

    // The signal is about as large as the values' spread. The noise is likely small, but may be
    // large.
    sum += gpbo__log_normal(theta[GPBO__SIGNAL], 0.5, 1, &gradient[GPBO__SIGNAL]);
    return sum + gpbo__log_normal(theta[GPBO__NOISE], -5, 3, &gradient[GPBO__NOISE]);
}

// The most probable constant mean given K, under a unit normal prior. Returns that prior's log.
static double gpbo__learn_mean(gpbo_gp *gp)
{
    // m = 1'K^-1 y / (1'K^-1 1 + 1), where 1 is a vector of ones.
    const gpbo__factor *f = &gp->factor;
    double *solved_ones = gp->alpha;
    for (int i = 0; i < f->size; i++)
        gp->work[i] = 1;
    gpbo__times(f, GPBO__V, gp->work, solved_ones);
    gpbo__times(f, GPBO__V, gp->y, gp->solved);
    gp->hyper.mean =
        gpbo__inner(f, solved_ones, gp->solved) / (gpbo__inner(f, solved_ones, solved_ones) + 1);
    return -gpbo__square(gp->hyper.mean) / 2;
}

// Set the hyperparameters from their logs.
static void gpbo__set_hyper(gpbo_gp *gp, const double *theta)
{
    gp->hyper.signal_variance = exp(theta[GPBO__SIGNAL]);
    gp->hyper.noise_variance = exp(theta[GPBO__NOISE]);
    for (int k = 0; k < gp->dims; k++)
        gp->hyper.lengths[k] = exp(theta[GPBO__LENGTHS + k]);
}

// Turn a log posterior and its gradient into a loss per observation, so the first step is modest.
static double gpbo__loss_per_observation(const gpbo_gp *gp, double log_posterior, double *gradient)
{
    for (int k = 0; k < GPBO__LENGTHS + gp->dims; k++)
        gradient[k] /= -gp->count;
    return -log_posterior / gp->count;
}

// What L-BFGS-B minimises to learn a GP: -log p(y, theta), per observation.
static double gpbo__fit_loss(const double *theta, double *gradient, void *user)
{
    // Factor K for this theta. If it will not factor, theta is as bad as can be.
    gpbo_gp *gp = (gpbo_gp *)user;
    gpbo__set_hyper(gp, theta);
    gpbo__zero(gradient, GPBO__LENGTHS + gp->dims);
    if (!gpbo__factor_covariance(gp))
        return GPBO__HUGE;

    // Add up the logs of the likelihood and the priors, and their gradients.
    double log_posterior = gpbo__learn_mean(gp);
    gpbo__solve_alpha(gp);
    gpbo__likelihood_gradient(gp, gradient);
    log_posterior += gp->log_likelihood + gpbo__log_prior(theta, gp->dims, gradient);
    return gpbo__loss_per_observation(gp, log_posterior, gradient);
}

#define GPBO__LEAST_NOISE 1e-7 // a learned GP's jitter, as a share of y's variance

// Set the GP's hyperparameters to the most probable ones.
static void gpbo__learn_hyper(gpbo_gp *gp)
{
    // Start from usual lengths and a little noise, within wide bounds.
    gpbo__solver *solver = gp->solver;
    double theta[GPBO__LENGTHS + GPBO_MAX_DIMS] = {0};
    for (int k = 0; k < GPBO__LENGTHS + gp->dims; k++) {
        theta[k] = gpbo__usual_log_length(gp->dims);
        solver->low[k] = log(1e-3);
        solver->high[k] = log(1e3);
    }
    theta[GPBO__SIGNAL] = 0;
    theta[GPBO__NOISE] = -4;
    solver->low[GPBO__NOISE] = log(GPBO__LEAST_NOISE);
    gp->jitter = GPBO__LEAST_NOISE;

    // Climb from there, and keep what was found.
    gpbo__minimize(solver, theta);
    gpbo__set_hyper(gp, theta);
}

/* ==== [guard] Keeping a GP's matrix well conditioned ====
   Two observations at nearly one setting give K two nearly equal rows, and then rounding errors
   swamp its inverse. A little more noise on the diagonal, called jitter, prevents that. */

// The largest eigenvalue of M'M, by power iteration: K's if M is U, and K^-1's if M is V.
static double gpbo__top_eigenvalue(const gpbo__factor *f, gpbo__triangle m, double *x,
                                   double *image)
{
    // Start from a random vector, always the same one.
    uint64_t random = 0;
    for (int i = 0; i < f->size; i++)
        x[i] = i < f->count ? gpbo__uniform(&random) : 0;

    // Each product with M'M turns it towards the top eigenvector, and stretches it by about that
    // eigenvalue.
    double norm = 1;
    for (int round = 0; round < 20; round++) {
        gpbo__times(f, m, x, image);
        gpbo__transposed_times(f, m, image, x);
        norm = sqrt(gpbo__inner(f, x, x));
        for (int i = 0; i < f->count; i++)
            x[i] /= norm;
    }
    return norm;
}

// K's largest eigenvalue over its smallest. Rounding errors grow by about this factor.
static double gpbo__condition_number(gpbo_gp *gp)
{
    const gpbo__factor *f = &gp->factor;
    return gpbo__top_eigenvalue(f, GPBO__U, gp->work, gp->solved) *
           gpbo__top_eigenvalue(f, GPBO__V, gp->work, gp->solved);
}

// A repeated exact observation can slip through factoring, with a pivot made of rounding error.
static int gpbo__pivots_are_sound(const gpbo_gp *gp)
{
    for (int i = 0; i < gp->count; i++)
        if (gpbo__square(gp->factor.upper[i * gp->factor.stride + i]) < 1e-11)
            return 0;
    return 1;
}

/* The conditioning guard: add to K's diagonal, tenfold each time and 0.1 at most, until it factors
   with a small enough condition number. The paper draws the amount at random from 1e-5 to 0.1. */
static int gpbo__factor_guarded(gpbo_gp *gp, double max_condition)
{
    int guarded = max_condition < GPBO__HUGE / 2;
    for (;;) {
        // Accept K if it is sound, or if the jitter has reached its limit.
        int factored = gpbo__factor_covariance(gp);
        if (gp->jitter > 0.05)
            return factored;
        if (factored && gpbo__pivots_are_sound(gp) &&
            (!guarded || gpbo__condition_number(gp) <= max_condition))
            return 1;

        // Otherwise climb to the next jitter.
        gp->jitter = gpbo__max(10 * gp->jitter, guarded ? 1e-5 : 1e-10);
    }
}

/* ==== [gp] Creating a GP, and checking its config ==== */

// Take a GP's factor, arrays and solver from an arena.
static void gpbo__gp_layout(void *object, gpbo__arena *arena)
{
    // The factor comes first, since it sets the padded size of every vector.
    gpbo_gp *gp = (gpbo_gp *)object;
    gpbo__factor_layout(&gp->factor, gp->count, arena);
    double **vectors[] = {&gp->y,     &gp->noise,  &gp->alpha, &gp->value,
                          &gp->slope, &gp->solved, &gp->work};
    for (size_t i = 0; i < sizeof vectors / sizeof *vectors; i++)
        *vectors[i] = GPBO__TAKE(arena, double, gp->factor.size);
    gp->x = GPBO__TAKE(arena, double, gp->count * gp->dims);
    gp->axes = GPBO__TAKE(arena, double, gp->dims * gp->factor.size);

    // Rough hyperparameters are enough, so their solver stops early.
    gpbo_lbfgsb_config learning =
        gpbo_lbfgsb_default_config(GPBO__LENGTHS + gp->dims, gpbo__fit_loss, gp);
    learning.max_iterations = 50;
    learning.value_tolerance = 1e-4;
    gp->solver = gpbo__take_solver(arena, learning);
}

// The variance that every value is known to have at least; 0 if any one's is unknown.
static double gpbo__least_known_noise(const double *noise, int count)
{
    double least = noise && count > 0 ? noise[0] : 0;
    for (int i = 1; noise && i < count; i++)
        least = gpbo__min(least, noise[i]);
    return gpbo__max(least, 0);
}

// Choose the centre and scale of y. If every value is known to be noisy, the scale is no finer.
static void gpbo__choose_scale(gpbo_gp *gp, const gpbo_gp_config *c)
{
    // Given hyperparameters set the scale themselves. Otherwise the values do.
    double variance = c->hyper.signal_variance;
    gp->center = c->hyper.mean;
    if (c->learn) {
        gp->center = gpbo__moments(c->y, c->count, &variance);
        variance = gpbo__max(variance, gpbo__least_known_noise(c->noise, c->count));
    }

    // Values that are all equal have no spread, so their size stands in for it.
    gp->scale = variance > 1e-250 ? sqrt(variance) : gpbo__max(fabs(gp->center), 1);
}

// Copy a config's data into the GP, standardised.
static void gpbo__load_data(gpbo_gp *gp, const gpbo_gp_config *c)
{
    // Scale the values and their known noises alike. A vast noise is capped, to stay finite.
    gpbo__choose_scale(gp, c);
    double variance = gp->scale * gp->scale;
    gpbo__copy(gp->x, c->x, c->count * c->dims);
    gpbo__zero(gp->y, gp->factor.size);
    for (int i = 0; i < c->count; i++) {
        int known = c->noise && c->noise[i] >= 0;
        gp->y[i] = (c->y[i] - gp->center) / gp->scale;
        gp->noise[i] =
            known ? gpbo__min(c->noise[i], 1e30 * variance) / variance : GPBO_UNKNOWN_NOISE;
    }

    // Hyperparameters that were given are standardised likewise.
    if (!c->learn) {
        gpbo__copy(gp->hyper.lengths, c->hyper.lengths, c->dims);
        gp->hyper.signal_variance = 1;
        gp->hyper.noise_variance = c->hyper.noise_variance / variance;
    }
}

// Make a GP that holds the data of a sound config, and is yet to be fitted.
static gpbo_status gpbo__gp_open(const gpbo_gp_config *c, gpbo_gp **out, gpbo_error *error)
{
    // Allocate the GP, and then its arrays.
    gpbo_gp *gp = (gpbo_gp *)GP_BO_MALLOC(sizeof *gp);
    if (gp) {
        memset(gp, 0, sizeof *gp);
        gp->dims = c->dims;
        gp->count = c->count;
        gp->kernel = c->kernel;
        gp->block = gpbo__allocate(gpbo__gp_layout, gp);
    }

    // If either failed, free the other.
    if (!gp || !gp->block) {
        gpbo_gp_destroy(gp);
        return GPBO__FAIL(GPBO_ERROR_MEMORY, "out of memory for a GP of %d points", c->count);
    }

    gpbo__load_data(gp, c);
    *out = gp;
    return GPBO_OK;
}

// The defaults: a Matern kernel whose hyperparameters are learned.
GPBO_API gpbo_gp_config gpbo_gp_default_config(int dims, int count, const double *x,
                                               const double *y)
{
    gpbo_gp_config config = {dims, count,          x,         y, NULL, GPBO_KERNEL_MATERN52,
                             1,    {0, 1, 0, {0}}, GPBO__HUGE};
    for (int k = 0; k < GPBO_MAX_DIMS; k++)
        config.hyper.lengths[k] = 1;
    return config;
}

// Check hyperparameters that are to be used as given.
static gpbo_status gpbo__check_hyper(const gpbo_hyper *h, int dims, gpbo_error *error)
{
    GPBO__REQUIRE(gpbo__is_usable(h->mean), "hyper.mean is not %s", GPBO__USABLE);
    GPBO__REQUIRE(gpbo__is_usable(h->signal_variance) && h->signal_variance >= 1 / GPBO__HUGE,
                  "hyper.signal_variance must be finite and positive");
    GPBO__REQUIRE(gpbo__is_usable(h->noise_variance) && h->noise_variance >= 0,
                  "hyper.noise_variance must be finite and not negative");
    for (int k = 0; k < dims; k++)
        GPBO__REQUIRE(gpbo__is_usable(h->lengths[k]) && h->lengths[k] >= 1 / GPBO__HUGE,
                      "hyper.lengths[%d] must be finite and positive", k);
    return GPBO_OK;
}

// Learning would ignore hyperparameters that were given.
static gpbo_status gpbo__check_hyper_is_unset(const gpbo_hyper *h, int dims, gpbo_error *error)
{
    const char *field = !gpbo__is_within(h->mean, 0, 0)              ? "mean"
                        : !gpbo__is_within(h->signal_variance, 1, 1) ? "signal_variance"
                        : !gpbo__is_within(h->noise_variance, 0, 0)  ? "noise_variance"
                                                                     : NULL;
    for (int k = 0; k < dims && !field; k++)
        field = gpbo__is_within(h->lengths[k], 1, 1) ? NULL : "lengths";
    GPBO__REQUIRE(!field, "hyper.%s is set, but learn is not 0", field);
    return GPBO_OK;
}

// A GP for a caller's own data.
GPBO_API gpbo_status gpbo_gp_create(const gpbo_gp_config *config, gpbo_gp **out, gpbo_error *error)
{
    const gpbo_gp_config *c = config;
    GPBO__REQUIRE(out, "out is NULL");
    *out = NULL;
    GPBO__REQUIRE(c, "config is NULL");

    // Check the sizes and the options.
    GPBO__REQUIRE_COUNT("dims", c->dims, 1, GPBO_MAX_DIMS);
    GPBO__REQUIRE_COUNT("count", c->count, 1, GPBO_MAX_POINTS);
    GPBO__REQUIRE(c->kernel == GPBO_KERNEL_MATERN52 || c->kernel == GPBO_KERNEL_RBF,
                  "kernel is not a gpbo_kernel");
    GPBO__REQUIRE(gpbo__is_usable(c->max_condition) && c->max_condition >= 1,
                  "max_condition must be from 1 to 1e100");

    // Check the data.
    GPBO__TRY(gpbo__check_array("x", c->x, c->count, c->dims, error));
    GPBO__TRY(gpbo__check_array("y", c->y, c->count, 1, error));
    for (int i = 0; c->noise && i < c->count; i++)
        GPBO__REQUIRE(gpbo__is_usable(c->noise[i]) &&
                          (c->noise[i] >= 0 || c->noise[i] == GPBO_UNKNOWN_NOISE),
                      "noise[%d] is neither a variance nor GPBO_UNKNOWN_NOISE", i);

    // Hyperparameters must be sound if they will be used, and untouched if not.
    GPBO__TRY(c->learn ? gpbo__check_hyper_is_unset(&c->hyper, c->dims, error)
                       : gpbo__check_hyper(&c->hyper, c->dims, error));
    return gpbo__gp_fit(c, out, error);
}

// Free a GP, even one that is only half made.
GPBO_API void gpbo_gp_destroy(gpbo_gp *gp)
{
    if (gp && gp->block)
        GP_BO_FREE(gp->block);
    if (gp)
        GP_BO_FREE(gp);
}

// Undo the standardising, to report the hyperparameters in the units of the data.
GPBO_API gpbo_gp_summary gpbo_gp_summarize(const gpbo_gp *gp)
{
    double variance = gp->scale * gp->scale;
    gpbo_gp_summary summary = {gp->hyper, gp->jitter * variance,
                               gp->log_likelihood - gp->count * log(gp->scale)};
    summary.hyper.mean = gp->center + gp->scale * gp->hyper.mean;
    summary.hyper.signal_variance *= variance;
    summary.hyper.noise_variance *= variance;
    return summary;
}

/* ==== [trials] Units, distances, and checking a trial ====
   Distances are in the unit cube, so each is a share of the parameters' ranges. A parameter of the
   kind GPBO_LOG lies along its axis by its logarithm. */

#define GPBO__MARGIN 0.1          // how far outside the bounds a trial may lie
#define GPBO__NEAR_CANDIDATE 0.01 // a trial this near to a candidate has tried it
#define GPBO__SAME_POINT 1e-4     // settings this near are the same
#define GPBO__SAME_SPOT 0.01      // and this near, as a share of max_step, about the same

// Where trial t ran.
static double *gpbo__trial_point(const gpbo_search *s, int t)
{
    return s->points + t * s->config.dims;
}

// Where the i-th of the modelled trials ran.
static double *gpbo__modelled_point(const gpbo_search *s, int i)
{
    return s->x + (s->rows + i) * s->config.dims;
}

// A value of parameter k, or its logarithm if that is what its axis goes by.
static double gpbo__warp(const gpbo_search *s, int k, double param)
{
    return s->kinds[k] & GPBO_LOG ? log(gpbo__max(param, 1e-300)) : param;
}

// Where a value of parameter k lies along its axis of the unit cube. A prior's may fall outside it.
static double gpbo__coordinate(const gpbo_search *s, int k, double param)
{
    double from_low = gpbo__warp(s, k, param) - gpbo__warp(s, k, s->low[k]);
    return gpbo__clamp(from_low / s->width[k], -1e6, 1e6);
}

// The value there. Rounding must neither step outside the bounds nor stop short of them.
static double gpbo__param(const gpbo_search *s, int k, double coordinate)
{
    double from_low = coordinate * s->width[k];
    double param = s->kinds[k] & GPBO_LOG ? s->low[k] * exp(from_low) : s->low[k] + from_low;
    param = s->kinds[k] & GPBO_INTEGER ? floor(param + 0.5) : param;
    return coordinate >= 1 ? s->high[k] : gpbo__clamp(param, s->low[k], s->high[k]);
}

// Scale a whole setting from the user's units to the unit cube, and back.
static void gpbo__to_unit(const gpbo_search *s, const double *params, double *point)
{
    for (int k = 0; k < s->config.dims; k++)
        point[k] = gpbo__coordinate(s, k, params[k]);
}

static void gpbo__from_unit(const gpbo_search *s, const double *point, double *params)
{
    for (int k = 0; k < s->config.dims; k++)
        params[k] = gpbo__param(s, k, point[k]);
}

// The largest difference along any axis.
static double gpbo__distance(const gpbo_search *s, const double *a, const double *b)
{
    double distance = 0;
    for (int k = 0; k < s->config.dims; k++)
        distance = gpbo__max(distance, fabs(a[k] - b[k]));
    return distance;
}

// Whether trial t ran so near the point that it counts as a repeat.
static int gpbo__is_same_spot(const gpbo_search *s, const double *point, int t)
{
    double distance = gpbo__distance(s, point, gpbo__trial_point(s, t));
    return distance <= GPBO__SAME_SPOT * s->config.max_step;
}

// The trial with the best value as told, among those that are safe if `safe_only`; or -1.
static int gpbo__best_observed(const gpbo_search *s, int safe_only)
{
    int best = -1;
    for (int t = 0; t < s->count; t++)
        if ((safe_only ? s->trials[t].safe : !s->trials[t].crashed) &&
            (best < 0 || s->trials[t].observed > s->trials[best].observed))
            best = t;
    return best;
}

// Whether the search has anything from simulation to go by.
static int gpbo__has_prior(const gpbo_search *s)
{
    return s->rows > 0 || gpbo__has_worlds(s);
}

// Check that a setting is there, and is made of usable numbers.
static gpbo_status gpbo__check_params(const gpbo_search *s, const double *params, gpbo_error *error)
{
    GPBO__REQUIRE(s && params, "search or params is NULL");
    for (int k = 0; k < s->config.dims; k++) {
        GPBO__REQUIRE(gpbo__is_usable(params[k]), "%s is not %s", s->names[k], GPBO__USABLE);
        GPBO__REQUIRE(params[k] > 0 || !(s->kinds[k] & GPBO_LOG),
                      "%s is on a log scale, so it must be above 0", s->names[k]);
    }
    return GPBO_OK;
}

// Check that there is room for a trial, and that its setting and value make sense.
static gpbo_status gpbo__check_trial(const gpbo_search *s, const double *params, double value,
                                     gpbo_error *error)
{
    GPBO__TRY(gpbo__check_params(s, params, error));
    GPBO__REQUIRE(s->told < GPBO_MAX_TRIALS, "a search holds at most %d trials", GPBO_MAX_TRIALS);

    // A setting a little outside the bounds is an operator's rounding. One far outside is a
    // mistake.
    for (int k = 0; k < s->config.dims; k++) {
        double low = gpbo__warp(s, k, s->low[k]), high = gpbo__warp(s, k, s->high[k]);
        double margin = GPBO__MARGIN * (high - low), at = gpbo__warp(s, k, params[k]);
        GPBO__REQUIRE(at >= low - margin && at <= high + margin,
                      "%s is outside its bounds by more than a tenth of their range", s->names[k]);
        GPBO__REQUIRE(params[k] == floor(params[k]) || !(s->kinds[k] & GPBO_INTEGER),
                      "%s must be a whole number", s->names[k]);
    }
    GPBO__REQUIRE(gpbo__is_usable(value), "the value is not %s", GPBO__USABLE);
    return GPBO_OK;
}

// The other ways to tell a trial. First, a value whose noise is known.
GPBO_API gpbo_status gpbo_tell_sd(gpbo_search *search, const double *params, double value,
                                  double sd, gpbo_error *error)
{
    GPBO__REQUIRE(gpbo__is_usable(sd) && sd >= 0, "sd must be finite and not negative");
    return gpbo__add_trial(search, params, 0, value, sd * sd, error);
}

// A crash has a setting but no value.
GPBO_API gpbo_status gpbo_tell_crashed(gpbo_search *search, const double *params, gpbo_error *error)
{
    return gpbo__add_trial(search, params, 1, 0, GPBO_UNKNOWN_NOISE, error);
}

// A void trial only takes up a number.
GPBO_API gpbo_status gpbo_tell_void(gpbo_search *search, const double *params, gpbo_error *error)
{
    GPBO__TRY(gpbo__check_trial(search, params, 0, error));
    search->told++;
    return GPBO_OK;
}

/* ==== [candidates] Which candidates have been tried, and which settings are safe ==== */

// A candidate's state only ever moves down this list.
typedef enum {
    GPBO__UNTRIED,
    GPBO__RETURNED,
    GPBO__CRASHED,
    GPBO__OUTSIDE // of a candidate that is not within the bounds
} gpbo__candidate_state;

// Mark the candidate that a trial tried, and any copies of it. Returns it, or -1.
static int gpbo__mark_candidate(gpbo_search *s, const double *point, int crashed)
{
    // Find the nearest candidate within the bounds, if one is near enough.
    unsigned char state = crashed ? GPBO__CRASHED : GPBO__RETURNED;
    int dims = s->config.dims, nearest = -1;
    double least = GPBO__NEAR_CANDIDATE;
    for (int c = 0; c < s->config.candidate_count; c++) {
        double distance = gpbo__distance(s, point, s->candidate_points + c * dims);
        if (distance < least && s->candidate_states[c] != GPBO__OUTSIDE) {
            least = distance;
            nearest = c;
        }
    }

    // Move it to its new state, along with any later candidate at the very same point.
    for (int c = nearest; c >= 0 && c < s->config.candidate_count; c++) {
        const double *points = s->candidate_points;
        if (s->candidate_states[c] < state &&
            gpbo__distance(s, points + nearest * dims, points + c * dims) == 0)
            s->candidate_states[c] = state;
    }
    return nearest;
}

// One crash makes a setting unsafe, whatever it returned before or returns later.
static void gpbo__mark_unsafe(gpbo_search *s, const double *point, gpbo__trial *trial)
{
    // Look for earlier trials at the new one's setting that had the other outcome.
    int unlike = trial->crashed ? s->returned : s->count - s->returned;
    for (int t = 0; unlike > 0 && t < s->count; t++) {
        gpbo__trial *other = &s->trials[t];
        if (other->crashed != trial->crashed &&
            ((trial->candidate >= 0 && other->candidate == trial->candidate) ||
             gpbo__distance(s, point, gpbo__trial_point(s, t)) < GPBO__SAME_POINT))
            other->safe = trial->safe = 0;
    }
}

/* ==== [wild] What models see of crashes and wild values ====
   A GP takes noise to be normal, so one huge penalty would flatten all its other values. Such a
   wild value is therefore moved in, to just beyond the others.

   To steer proposals away from a crash, it counts as a low value. But that cliff would drag down
   the safe settings beside it, so the fit that predicts and recommends leaves crashes out. */

// From [trend] and [table].
static gpbo_status gpbo__take_out_trend(gpbo_search *s, gpbo_error *error);
static void gpbo__expect_table_values(gpbo_search *s);

// Put the distinct values, but for rare failures, in s->ranking, lowest first, and count them.
static int gpbo__rank_values(gpbo_search *s)
{
    // Sort the values.
    int count = 0, distinct = 0;
    for (int t = 0; t < s->count; t++) {
        gpbo__ranked entry = {s->trials[t].value, t};
        if (!s->trials[t].crashed && !s->trials[t].rare_failure)
            s->ranking[count++] = entry;
    }
    qsort(s->ranking, count, sizeof *s->ranking, gpbo__by_key);

    // Drop the duplicates.
    for (int i = 0; i < count; i++)
        if (i == 0 || s->ranking[i].key > s->ranking[distinct - 1].key)
            s->ranking[distinct++] = s->ranking[i];
    return distinct;
}

// The spread of the ranked values from `first` to `last`, or the prior's if that is wider.
static double gpbo__spread(const gpbo_search *s, int first, int last)
{
    return gpbo__max(s->ranking[last].key - s->ranking[first].key, s->prior_best - s->prior_worst);
}

// The gap that sets a value apart from `count` others. The fewer, the wider a gap can be by chance.
static double gpbo__wild_gap(double spread, int count)
{
    return spread * gpbo__max(3, 100 / gpbo__square(count - 1));
}

/* The ranked values that are not wild. Up to a quarter of them may be wild at the bottom. At the
   top only one may, and by a far wider gap, since an outstanding value is what we are after. */
static gpbo__range gpbo__ordinary_values(const gpbo_search *s, int distinct)
{
    // At the bottom, cut at the last gap that is wide beside the spread of the values above it.
    const gpbo__ranked *r = s->ranking;
    int first = 0, last = distinct - 1;
    for (int i = 1; i < last && i <= (distinct + 3) / 4; i++)
        if (r[i].key - r[i - 1].key > gpbo__wild_gap(gpbo__spread(s, i, last), last - i + 1))
            first = i;

    // At the top, cut off the best value if it is wildly far above the second.
    if (last - first > 1 && r[last].key - r[last - 1].key >
                                30 * gpbo__wild_gap(gpbo__spread(s, first, last - 1), last - first))
        last--;
    return gpbo__make_range(first, last + 1);
}

/* Choose the trials that models learn from: all, unless there are too many to fit quickly. Then
   half are those nearest the best, and half are spread evenly over the rest. Choosing them by
   place, and not by value, keeps their noise fair. */
static void gpbo__choose_modelled(gpbo_search *s)
{
    // Take them all if they fit.
    s->modelled = gpbo__min_int(s->count, GPBO_MAX_MODELLED);
    for (int i = 0; i < s->modelled; i++)
        s->chosen[i] = i;
    if (s->modelled == s->count)
        return;

    // Rank the trials by their distance from the best, which itself comes first.
    int best = gpbo__best_observed(s, 1);
    best = best >= 0 ? best : gpbo__best_observed(s, 0);
    const double *center = gpbo__trial_point(s, best >= 0 ? best : 0);
    for (int t = 0; t < s->count; t++) {
        s->ranking[t].key = t == best ? -1 : gpbo__distance(s, center, gpbo__trial_point(s, t));
        s->ranking[t].index = t;
    }
    qsort(s->ranking, s->count, sizeof *s->ranking, gpbo__by_key);

    // Take the nearest half, and then every so many of the others.
    int half = s->modelled / 2;
    for (int i = 0; i < s->modelled; i++) {
        int rank = i < half ? i : half + (i - half) * (s->count - half) / (s->modelled - half);
        s->chosen[i] = s->ranking[rank].index;
    }
}

/* Whether trial t fell far below the better values of its own setting: by twice the range of all
   the other settings; or by a tenth of that range, and by far more than those better values
   differ. */
static int gpbo__is_far_below_repeats(const gpbo_search *s, int t)
{
    // Find the range of the other settings' values, and the better values of this setting.
    double value = s->trials[t].value, next = GPBO__HUGE, top = value;
    double least = GPBO__HUGE, most = -GPBO__HUGE;
    int better = 0;
    for (int i = 0; i < s->modelled; i++) {
        const gpbo__trial *other = &s->trials[s->chosen[i]];
        if (other->crashed)
            continue;

        // Sort each trial into one of the two groups.
        if (!gpbo__is_same_spot(s, gpbo__trial_point(s, t), s->chosen[i])) {
            least = gpbo__min(least, other->value);
            most = gpbo__max(most, other->value);
        } else if (other->value > value) {
            next = gpbo__min(next, other->value);
            top = gpbo__max(top, other->value);
            better++;
        }
    }

    // Measure the fall from the nearest better value. One within five told sds is only noise.
    double fall = next - value, range = gpbo__max(most, top) - gpbo__min(least, top);
    int explained = fall * fall < 25 * s->trials[t].noise; // by the sd that it was told with
    return better > 0 && !explained &&
           ((range > 0 && fall > 2 * range) ||
            (top > next && fall > range / 10 && fall > gpbo__wild_gap(top - next, better)));
}

/* A setting that mostly works and sometimes fails is not one with a lot of noise: taking it for one
   would blur every other setting. So mark such rare failures. The paper's method does not. */
static void gpbo__mark_rare_failures(gpbo_search *s)
{
    // Look for values that fell far below their repeats.
    for (int i = 0; i < s->modelled && s->config.method != GPBO_METHOD_PAPER; i++) {
        int t = s->chosen[i];
        const gpbo__trial *fallen = &s->trials[t];
        if (fallen->crashed || fallen->rare_failure || !gpbo__is_far_below_repeats(s, t))
            continue;

        // Mark that trial, and each repeat that did as badly or worse.
        for (int u = 0; u < s->count; u++) {
            gpbo__trial *other = &s->trials[u];
            other->rare_failure |= !other->crashed && other->value <= fallen->value &&
                                   gpbo__is_same_spot(s, gpbo__trial_point(s, t), u);
        }
    }
}

// Give each modelled trial the point, value and noise that models see, in s->x, s->y and s->noise.
static gpbo_status gpbo__prepare_values(gpbo_search *s, gpbo__purpose purpose, gpbo_error *error)
{
    // Start from the trials as they were told.
    for (gpbo__trial *trial = s->trials; trial < s->trials + s->count; trial++) {
        trial->value = trial->observed;
        trial->rare_failure = 0;
    }

    // Choose those to learn from, and see what a table, time or their own repeats say of them.
    if (gpbo__has_worlds(s))
        gpbo__expect_table_values(s);
    gpbo__choose_modelled(s);
    GPBO__TRY(gpbo__take_out_trend(s, error));
    gpbo__mark_rare_failures(s);

    // Find the range of the ordinary values, or of the prior's while there are none.
    double worst = s->prior_worst, best = s->prior_best, spread = best - worst;
    if (s->returned > 0) {
        gpbo__range ordinary = gpbo__ordinary_values(s, gpbo__rank_values(s));
        worst = s->ranking[ordinary.from].key;
        best = s->ranking[ordinary.to - 1].key;
        spread = gpbo__spread(s, ordinary.from, ordinary.to - 1);
    }
    spread = spread > 0 ? spread : gpbo__max(fabs(worst), 1);

    // Choose stand-ins just below and just above that range, and mark the trials outside it.
    double below =
        (s->prior_best > s->prior_worst ? gpbo__min(worst, s->prior_worst) : worst) - spread / 10;
    double above = best + spread / 2;
    for (gpbo__trial *trial = s->trials; trial < s->trials + s->count; trial++)
        trial->wild =
            !trial->crashed && (trial->rare_failure || trial->value < worst || trial->value > best);

    // Write the data. To leave a trial out of a report, give it overwhelming noise.
    for (int i = 0; i < s->modelled; i++) {
        const gpbo__trial *trial = &s->trials[s->chosen[i]];
        int left_out = (trial->crashed || trial->rare_failure) && purpose == GPBO__TO_REPORT;
        double value = trial->value > best ? above : trial->value;
        gpbo__copy(gpbo__modelled_point(s, i), gpbo__trial_point(s, s->chosen[i]), s->config.dims);
        s->y[s->rows + i] = trial->crashed || trial->value < worst ? below : value;
        s->noise[s->rows + i] = left_out ? 1e8 * spread * spread : trial->noise;
    }
    return GPBO_OK;
}

/* ==== [columns] One GP with many columns of data ====
   Columns that are observed at the same settings, and share a kernel, also share K. So one factor
   serves them all, and each column costs only its own alpha. */

// The GP holds the settings and the factor. Its own y and alpha are free for one more column.
typedef struct {
    gpbo_gp gp;
    int columns;
    double *data, *alpha; // [columns][size] each column, and K^-1 times it
} gpbo__multi_gp;

// Take the GP's arrays and the columns from an arena.
static void gpbo__multi_layout(void *object, gpbo__arena *arena)
{
    gpbo__multi_gp *b = (gpbo__multi_gp *)object;
    gpbo__gp_layout(&b->gp, arena);
    b->data = GPBO__TAKE(arena, double, b->gp.factor.size * b->columns);
    b->alpha = GPBO__TAKE(arena, double, b->gp.factor.size * b->columns);
}

// Free the arrays, and leave it empty. It may be empty already.
static void gpbo__multi_close(gpbo__multi_gp *b)
{
    void *block = b->gp.block;
    memset(b, 0, sizeof *b);
    b->gp.block = NULL; // C does not promise that NULL is all zero bits
    if (block)
        GP_BO_FREE(block);
}

// Make room for `count` points, in place of what it held. The data start at zero.
static gpbo_status gpbo__multi_open(gpbo__multi_gp *b, int dims, int count, int columns,
                                    gpbo_error *error)
{
    // Allocate a Matern GP whose signal has variance 1.
    gpbo__multi_close(b);
    b->columns = columns;
    b->gp.dims = dims;
    b->gp.count = count;
    b->gp.kernel = GPBO_KERNEL_MATERN52;
    b->gp.hyper.signal_variance = 1;
    b->gp.block = gpbo__allocate(gpbo__multi_layout, b);
    if (!b->gp.block)
        return GPBO__FAIL(GPBO_ERROR_MEMORY, "out of memory for %d columns at %d settings", columns,
                          count);

    // Clear the data. No observation has a noise of its own yet.
    gpbo__zero(b->data, b->gp.factor.size * columns);
    gpbo__zero(b->gp.y, b->gp.factor.size);
    for (int i = 0; i < count; i++)
        b->gp.noise[i] = GPBO_UNKNOWN_NOISE;
    return GPBO_OK;
}

// Column e's values, and its alpha.
static double *gpbo__column(const gpbo__multi_gp *b, int e)
{
    return b->data + e * b->gp.factor.size;
}

static double *gpbo__column_alpha(const gpbo__multi_gp *b, int e)
{
    return b->alpha + e * b->gp.factor.size;
}

// Factor K, and find alpha = V'V column. A row of V serves several columns while it is in cache.
static int gpbo__multi_solve(gpbo__multi_gp *b)
{
    const gpbo__factor *f = &b->gp.factor;
    if (!gpbo__factor_covariance(&b->gp))
        return 0;

    // For a few columns at a time, add each row v of V to alpha, times v'column.
    gpbo__zero(b->alpha, f->size * b->columns);
    for (int first = 0; first < b->columns; first += GPBO__LANES) {
        for (int i = 0; i < f->count; i++) {
            const double *v = f->inverse + i * f->stride;
            int width = gpbo__round_up(i + 1);
            for (int e = first; e < gpbo__min_int(first + GPBO__LANES, b->columns); e++)
                f->loops->add_scaled(gpbo__column_alpha(b, e),
                                     f->loops->dot(v, gpbo__column(b, e), width), v, width);
        }
    }
    return 1;
}

// vector' K^-1 column_e. For the kernel at a point, that is the column's posterior mean there.
static double gpbo__multi_dot(const gpbo__multi_gp *b, int e, const double *vector)
{
    return gpbo__inner(&b->gp.factor, gpbo__column_alpha(b, e), vector);
}

// The most likely factor on K, given all the columns: the mean of y'K^-1 y / n.
static double gpbo__multi_signal(const gpbo__multi_gp *b)
{
    double signal = GPBO__EPSILON;
    for (int e = 0; e < b->columns; e++)
        signal += gpbo__multi_dot(b, e, gpbo__column(b, e)) / (b->columns * b->gp.count);
    return signal;
}

/* ==== [trend] Values that drift from trial to trial ====
   A battery drains and a motor warms, so the same setting returns less and less. A GP would take
   that for noise, or blame the settings that came late. So compare two explanations,

       y = f(x) + noise        and        y = f(x) + slope t + noise,

   where t is the trial's number and f is a GP. Only if the second is far more probable is the slope
   taken out of the values, before any method sees them. Reports put it back. */

#define GPBO__TREND_LEAST_VALUES 6
#define GPBO__TREND_MOST_VALUES 128 // an even sample of them is enough to find one slope
#define GPBO__TREND_SD 2.0          // the prior on the change over all trials, in sds of the values
#define GPBO__TREND_LEAST 0.3       // a change that is too small to matter, likewise

/* The log of the Bayes factor that a trend must show. Chance reaches a factor of 200 in at most one
   search in 200, however often it is tested. A rise needs more, since a search's own progress on
   a rough function looks like one. */
#define GPBO__FALL_EVIDENCE 5.3
#define GPBO__RISE_EVIDENCE 8.0

// The columns of the GP that tests for a trend.
enum {
    GPBO__VALUES,
    GPBO__TIMES,
    GPBO__TREND_COLUMNS
};

// Both explanations, under one kernel or averaged over several.
typedef struct {
    double log_steady, log_drifting; // the log probability of the values under each
    double slope, variance;          // the posterior of the slope, under the second
} gpbo__trend_fit;

// List in s->ranking the trials whose values are not wild, in order, and count them.
static int gpbo__list_tame_trials(gpbo_search *s)
{
    gpbo__range ordinary = gpbo__ordinary_values(s, gpbo__rank_values(s));
    double worst = s->ranking[ordinary.from].key, best = s->ranking[ordinary.to - 1].key;
    int count = 0;
    for (int t = 0; t < s->count && best > worst; t++)
        if (!s->trials[t].crashed && s->trials[t].value >= worst && s->trials[t].value <= best)
            s->ranking[count++].index = t;
    return count;
}

// Shift and scale a column to a mean of 0 and an sd of 1. Returns the sd that it had.
static double gpbo__standardize(double *column, int count, double *mean)
{
    double variance;
    *mean = gpbo__moments(column, count, &variance);
    for (int i = 0; i < count && variance > 0; i++)
        column[i] = (column[i] - *mean) / sqrt(variance);
    return sqrt(variance);
}

// Whether a parameter was swept from one end to the other, so that time cannot be told from it.
static int gpbo__is_sweep(gpbo__multi_gp *b)
{
    int count = b->gp.count, dims = b->gp.dims;
    for (int k = 0; k < dims; k++) {
        // Find the correlation of this parameter with time.
        double mean, *axis = b->gp.work;
        for (int i = 0; i < count; i++)
            axis[i] = b->gp.x[i * dims + k];
        if (gpbo__standardize(axis, count, &mean) > 0 &&
            fabs(gpbo__dot(axis, gpbo__column(b, GPBO__TIMES), count)) > 0.85 * count)
            return 1;
    }
    return 0;
}

/* Regress the values y on the times t, under the GP's kernel K. With K's scale integrated out, n
   values have a probability in proportion to misfit^(-n / 2) / sqrt(det K), where
       misfit = y'K^-1 y with no trend, and (t'K^-1 y)^2 / t'K^-1 t less with the best slope.
   The trend also pays for how finely its slope had to be chosen from its prior. */
static gpbo__trend_fit gpbo__regress_on_time(gpbo__multi_gp *b, double log_prior)
{
    gpbo__trend_fit fit = {-GPBO__HUGE, -GPBO__HUGE, 0, 0};
    if (!gpbo__multi_solve(b))
        return fit;

    // Find the best slope, and the misfit that it leaves.
    const double *y = gpbo__column(b, GPBO__VALUES), *t = gpbo__column(b, GPBO__TIMES);
    double n = b->gp.count, yy = gpbo__multi_dot(b, GPBO__VALUES, y);
    double ty = gpbo__multi_dot(b, GPBO__TIMES, y), tt = gpbo__multi_dot(b, GPBO__TIMES, t);
    double misfit = gpbo__max(yy - ty * ty / tt, 1e-10 * yy);
    fit.slope = ty / tt;
    fit.variance = misfit / (n - 3) / tt;

    // Evenly spread times span the root of 12 of their sds, which scales the slope's prior.
    double prior = gpbo__square(GPBO__TREND_SD) / 12;
    double shared = log_prior - gpbo__half_log_det(&b->gp.factor);
    fit.log_steady = shared - n * log(yy) / 2;
    fit.log_drifting = shared - n * log(misfit) / 2 - log1p(prior / fit.variance) / 2 -
                       gpbo__square(fit.slope) / (prior + fit.variance) / 2;
    return fit;
}

// log(exp(a) + exp(b)), without overflow.
static double gpbo__log_add(double a, double b)
{
    return gpbo__max(a, b) + log1p(exp(-gpbo__min(fabs(a - b), 100)));
}

// Add one kernel's fit to the average of those before it, by Bayes' rule.
static void gpbo__add_trend_fit(gpbo__trend_fit *all, gpbo__trend_fit one)
{
    all->log_steady = gpbo__log_add(all->log_steady, one.log_steady);
    all->log_drifting = gpbo__log_add(all->log_drifting, one.log_drifting);

    // The slope moves by the newcomer's share of the probability. Disagreement is variance too.
    double share = exp(gpbo__max(one.log_drifting - all->log_drifting, -100));
    double apart = one.slope - all->slope;
    all->slope += share * apart;
    all->variance = (1 - share) * (all->variance + share * apart * apart) + share * one.variance;
}

// Average over a grid of lengths and noises. gp.y holds each value's told noise, or 0.
static gpbo__trend_fit gpbo__weigh_trend(gpbo__multi_gp *b)
{
    static const double stretches[] = {0.25, 0.5, 1, 2, 4};
    static const double noises[] = {1e-6, 3e-4, 0.01, 0.1, 0.5, 4};
    gpbo__trend_fit all = {-GPBO__HUGE, -GPBO__HUGE, 0, 0};
    gpbo_gp *gp = &b->gp;
    for (int l = 0; l < GPBO__COUNT(stretches); l++) {
        for (int k = 0; k < gp->dims; k++)
            gp->hyper.lengths[k] = stretches[l] * exp(gpbo__usual_log_length(gp->dims));
        for (int j = 0; j < GPBO__COUNT(noises); j++) {
            // Set the noise, leave the values' level free, and favour the usual length.
            for (int i = 0; i < gp->count; i++)
                gp->noise[i] = noises[j] + gp->y[i];
            gp->level_variance = 4 * (1 + noises[j]);
            gpbo__add_trend_fit(&all, gpbo__regress_on_time(b, -gpbo__square(log(stretches[l]))));
        }
    }
    return all;
}

// Test the `tame` trials listed in s->ranking, in the room that `b` has. Keep a trend that passes.
static void gpbo__find_trend(gpbo_search *s, int tame, gpbo__multi_gp *b)
{
    // Copy in an even sample of them, from the first to the last.
    gpbo_gp *gp = &b->gp;
    double *values = gpbo__column(b, GPBO__VALUES), *times = gpbo__column(b, GPBO__TIMES), mean;
    for (int i = 0; i < gp->count; i++) {
        int t = s->ranking[i * (tame - 1) / (gp->count - 1)].index;
        gpbo__copy(gp->x + i * gp->dims, gpbo__trial_point(s, t), gp->dims);
        values[i] = s->trials[t].value;
        times[i] = s->trials[t].number;
        gp->y[i] = gpbo__max(s->trials[t].noise, 0);
    }

    // Standardise them, and their told noises.
    double value_sd = gpbo__standardize(values, gp->count, &mean);
    double time_sd = gpbo__standardize(times, gp->count, &s->mean_time);
    if (value_sd < 1 / GPBO__HUGE || gpbo__is_sweep(b))
        return;
    for (int i = 0; i < gp->count; i++)
        gp->y[i] = gpbo__square(gpbo__min(sqrt(gp->y[i]) / value_sd, 1e6));

    // A trend must be both clear and large enough to matter.
    gpbo__trend_fit fit = gpbo__weigh_trend(b);
    double needed = fit.slope < 0 ? GPBO__FALL_EVIDENCE : GPBO__RISE_EVIDENCE;
    if (fit.log_drifting - fit.log_steady > needed &&
        fabs(fit.slope) * sqrt(12.0) > GPBO__TREND_LEAST) {
        s->trend = fit.slope * value_sd / time_sd;
        s->trend_sd = sqrt(fit.variance) * value_sd / time_sd;
    }
}

// If there is a trend, make each value what its setting would have returned in the first trial.
static gpbo_status gpbo__take_out_trend(gpbo_search *s, gpbo_error *error)
{
    s->trend = s->trend_sd = 0;
    int tame = s->config.steady || s->returned == 0 ? 0 : gpbo__list_tame_trials(s);
    if (tame < GPBO__TREND_LEAST_VALUES)
        return GPBO_OK;

    // Look for one, with a GP of its own.
    gpbo__multi_gp b;
    memset(&b, 0, sizeof b);
    GPBO__TRY(gpbo__multi_open(&b, s->config.dims, gpbo__min_int(tame, GPBO__TREND_MOST_VALUES),
                               GPBO__TREND_COLUMNS, error));
    gpbo__find_trend(s, tame, &b);
    gpbo__multi_close(&b);

    for (gpbo__trial *trial = s->trials; trial < s->trials + s->count; trial++)
        trial->value -= s->trend * trial->number;
    return GPBO_OK;
}

/* ==== [smooth] Smoothing a table ====
   A table gives each world's returns at a few settings, each from as little as one episode. A GP
   through a column removes that noise and fills in the settings between the rows:
       S_e(x) = level_e + k(x)' K^-1 (column_e - level_e).
   All columns share the kernel, so one factor of K serves them all. */

#define GPBO__SAMPLE_ROWS 400  // the most rows that the kernel is learned from
#define GPBO__SAMPLE_WORLDS 64 // and the most worlds
#define GPBO__SMOOTHING 0.5    // the share of the noise to smooth for; all of it blunts the peaks

/* A simulator's penalty for failure, such as -1e9, would flatten the rest of its table. So raise
   any cell that is far below the top three quarters. A random sample finds where those begin. */
static void gpbo__raise_penalties(gpbo__multi_gp *table, gpbo__ranked *sample)
{
    // Sort a sample of the cells.
    int rows = table->gp.count, count = 256;
    uint64_t random = 0;
    for (int i = 0; i < count; i++) {
        const double *column = gpbo__column(table, gpbo__random_bits(&random) % table->columns);
        sample[i].key = column[gpbo__random_bits(&random) % rows];
        sample[i].index = i;
    }
    qsort(sample, count, sizeof *sample, gpbo__by_key);

    // Let no cell be more than three spreads below the lower quartile.
    double quartile = sample[count / 4].key, spread = sample[count - 1].key - quartile;
    for (int e = 0; e < table->columns && spread > 0; e++)
        for (double *cell = gpbo__column(table, e); cell < gpbo__column(table, e) + rows; cell++)
            *cell = gpbo__max(*cell, quartile - 3 * spread);
}

// As gpbo__fit_loss, averaged over the columns. Here theta's noise is relative to the signal.
static double gpbo__smoothing_loss(const double *theta, double *gradient, void *user)
{
    // Solve every column for this theta.
    gpbo__multi_gp *b = (gpbo__multi_gp *)user;
    gpbo_gp *gp = &b->gp;
    const gpbo__factor *f = &gp->factor;
    gpbo__set_hyper(gp, theta);
    gpbo__zero(gradient, GPBO__LENGTHS + gp->dims);
    if (!gpbo__multi_solve(b))
        return GPBO__HUGE;

    // With the signal at its most likely size, only these two terms of log p(y) depend on theta.
    double signal = gpbo__multi_signal(b);
    double log_posterior = -gp->count * log(signal) / 2 - gpbo__half_log_det(f);

    // For the gradient, form W = mean(alpha alpha') / signal - K^-1 over the columns.
    gpbo__zero(gp->alpha, f->size);
    gpbo__likelihood_by_covariance(gp);
    for (int i = 0; i < gp->count; i++) {
        double *row = f->upper + i * f->stride;
        for (int e = 0; e < b->columns; e++) {
            const double *alpha = gpbo__column_alpha(b, e);
            f->loops->add_scaled(row, alpha[i] / (signal * b->columns), alpha,
                                 gpbo__round_up(i + 1));
        }
        gradient[GPBO__NOISE] += row[i] * gp->hyper.noise_variance / 2;
    }

    // The lengths' gradient follows from W, as it does for one column.
    gpbo__length_gradient(gp, gradient + GPBO__LENGTHS);

    return gpbo__loss_per_observation(
        gp, log_posterior + gpbo__log_prior(theta, gp->dims, gradient), gradient);
}

/* Draw rows at different settings into order[], and count them. A copy of a row would pass for a
   second episode with the very same return. */
static int gpbo__sample_rows(const gpbo_gp *table, gpbo__ranked *order)
{
    // Shuffle the rows.
    uint64_t random = 0;
    for (int i = 0; i < table->count; i++) {
        order[i].key = gpbo__uniform(&random);
        order[i].index = i;
    }
    qsort(order, table->count, sizeof *order, gpbo__by_key);

    // Take them in that order, skipping any whose setting is already taken.
    int count = 0, dims = table->dims;
    for (int i = 0; i < table->count && count < GPBO__SAMPLE_ROWS; i++) {
        const double *x = table->x + order[i].index * dims;
        int j = 0;
        while (j < count && memcmp(x, table->x + order[j].index * dims, dims * sizeof *x) != 0)
            j++;
        if (j == count)
            order[count++] = order[i];
    }
    return count;
}

// Divide axis k by the extent of the points along it, and return that.
static double gpbo__normalize_axis(gpbo_gp *gp, int k)
{
    // Find the extent. Points that do not vary along this axis are only shifted.
    double low = GPBO__HUGE, high = -GPBO__HUGE;
    for (int i = 0; i < gp->count; i++) {
        low = gpbo__min(low, gp->x[i * gp->dims + k]);
        high = gpbo__max(high, gp->x[i * gp->dims + k]);
    }
    double extent = high - low > 1e-6 ? high - low : 1;
    for (int i = 0; i < gp->count; i++)
        gp->x[i * gp->dims + k] = (gp->x[i * gp->dims + k] - low) / extent;
    return extent;
}

// Learn the lengths and the table's noise from a sample of it. `order` has room for every row.
static gpbo_status gpbo__learn_smoothing(const gpbo__multi_gp *table, gpbo__ranked *order,
                                         gpbo_constants *constants, gpbo_error *error)
{
    // Copy some rows of some worlds, evenly spaced, into a smaller table.
    int dims = table->gp.dims, rows = gpbo__sample_rows(&table->gp, order);
    int worlds = gpbo__min_int(table->columns, GPBO__SAMPLE_WORLDS);
    gpbo__multi_gp sample;
    memset(&sample, 0, sizeof sample);
    GPBO__TRY(gpbo__multi_open(&sample, dims, rows, worlds, error));
    for (int i = 0; i < rows; i++) {
        gpbo__copy(sample.gp.x + i * dims, table->gp.x + order[i].index * dims, dims);
        for (int e = 0; e < worlds; e++)
            gpbo__column(&sample, e)[i] =
                gpbo__column(table, e * table->columns / worlds)[order[i].index];
    }

    // The table may span more than the bounds, or less. The fit expects it to span the unit cube.
    gpbo__solver *solver = sample.gp.solver;
    double theta[GPBO__LENGTHS + GPBO_MAX_DIMS] = {0, -2};
    for (int k = 0; k < dims; k++) {
        constants->lengths[k] = gpbo__normalize_axis(&sample.gp, k);
        theta[GPBO__LENGTHS + k] = gpbo__usual_log_length(dims);
        solver->low[GPBO__LENGTHS + k] = log(1e-2);
        solver->high[GPBO__LENGTHS + k] = log(1e2);
    }

    // Hold the signal at 1, so that the noise is relative to it, and minimise.
    solver->low[GPBO__SIGNAL] = solver->high[GPBO__SIGNAL] = 0;
    solver->low[GPBO__NOISE] = log(1e-6);
    solver->high[GPBO__NOISE] = log(10.0);
    solver->config.objective = gpbo__smoothing_loss;
    solver->config.user = &sample;
    solver->config.value_tolerance = 1e-6;
    gpbo__minimize(solver, theta);

    // Convert the lengths back to the search's units.
    for (int k = 0; k < dims; k++)
        constants->lengths[k] *= exp(theta[GPBO__LENGTHS + k]);
    constants->table_noise = exp(theta[GPBO__NOISE]);
    gpbo__multi_close(&sample);
    return GPBO_OK;
}

/* ==== [worlds] A mixture of simulated worlds ====
   The paper's prior keeps only each row's mean and variance. This method keeps the columns, as
   Pautrat et al. (2018) keep several priors. So a trial says which worlds to believe, and through
   them it says something about every other setting.

   Each smoothed column S_e is a hypothesis about the real system. Under it, a trial at x returns
       y = gain S_e(x) + sigma (gap(x) + noise).                                              (1)
   The gap is what the simulator gets wrong: a GP with a constant term and the table's lengths. The
   gain is normal about 1, and sigma^2 is inverse gamma about 1. Both integrate out, leaving each
   world's evidence in closed form, and the gap's covariance K at the trials is the same for all.
   Values are measured from the table's mean, in units of a typical world's spread. */

#define GPBO__GAIN_SD 0.3    // of the gain's prior
#define GPBO__LEAST_GAIN 0.5 // a world that fits only when flattened or upside down does not fit
#define GPBO__SIGMA_PRIOR_TRIALS 4.0 // sigma's prior is worth this many trials
#define GPBO__LEVEL_VARIANCE 0.03    // the variance of the gap's constant term
#define GPBO__NEGLIGIBLE_WEIGHT 0.03 // a weight, over the average one, that is not worth the time

// The table, smoothed.
struct gpbo__worlds {
    int count;           // of worlds; 0 if the search has no table, or ignores it
    double origin, unit; // the table's mean return, and a typical world's sd
    double best_row;     // the best mean return of a row
    gpbo_constants constants;
    int smoothed;         // whether `table` has been solved yet
    gpbo__multi_gp table; // column e is world e at the rows, less its level
    double *levels;       // [count] the mean of each column
    double *values;       // [count] S_e at the point last looked up
};

// What the trials say about one world.
typedef struct {
    double weight;                      // its probability
    double gain, gain_variance, sigma2; // their posterior
    double residual;                    // u_e in (4), at the point last predicted
} gpbo__world;

/* A gap model says how real values relate to simulated ones: their origin and unit, and the sizes
   of the gap and the noise. y in (1) is (value - origin) / unit. */
typedef struct {
    double origin, unit;
    double level, gap, noise; // variances: the gap's constant term, the rest of it, the noise
    double stretch;           // the gap's lengths, over the table's
    double log_prior, log_posterior;
} gpbo__gap_model;

// The worlds, weighed by the trials under one gap model.
struct gpbo__mixture {
    gpbo__worlds *worlds;
    gpbo__world *each;     // [worlds->count]
    gpbo__multi_gp trials; // column e is S_e at the trials, and the GP is the gap's
    gpbo__gap_model gap_model;
};

// Measure each column from its level, in the table's unit. Returns 0 if every column is constant.
static int gpbo__standardize_table(gpbo__worlds *w)
{
    // Find each world's level. The origin is their mean, and the unit a typical sd about them.
    int rows = w->table.gp.count;
    double variance = 0, within;
    for (int e = 0; e < w->count; e++) {
        w->levels[e] = gpbo__moments(gpbo__column(&w->table, e), rows, &within);
        w->origin += w->levels[e] / w->count;
        variance += within / w->count;
    }
    w->unit = variance > 0 ? sqrt(variance) : 1;

    // Standardise the cells, noting the best row's mean on the way.
    w->best_row = -GPBO__HUGE;
    for (int i = 0; i < rows; i++) {
        double mean = 0;
        for (int e = 0; e < w->count; e++) {
            double *cell = gpbo__column(&w->table, e) + i;
            mean += *cell / w->count;
            *cell = (*cell - w->levels[e]) / w->unit;
        }
        w->best_row = gpbo__max(w->best_row, mean);
    }

    // Standardise the levels too.
    for (int e = 0; e < w->count; e++)
        w->levels[e] = (w->levels[e] - w->origin) / w->unit;
    return variance > 0;
}

// Give the smoothing GP the table's constants.
static void gpbo__apply_constants(gpbo__worlds *w)
{
    gpbo_gp *gp = &w->table.gp;
    gpbo__copy(gp->hyper.lengths, w->constants.lengths, gp->dims);
    gp->hyper.noise_variance = GPBO__SMOOTHING * w->constants.table_noise;
}

// Solve that GP, unless that is done already.
static gpbo_status gpbo__smooth_table(gpbo__worlds *w, gpbo_error *error)
{
    gpbo__apply_constants(w);
    w->smoothed = w->smoothed || gpbo__multi_solve(&w->table);
    return w->smoothed ? GPBO_OK : GPBO__FAIL(GPBO_ERROR_NUMERIC, "the table cannot be smoothed");
}

// Take the table's kernel at x, and forget what the worlds returned at the point before.
static void gpbo__look_up(gpbo__worlds *w, const double *x)
{
    double scaled[GPBO_MAX_DIMS];
    gpbo__correlate(&w->table.gp, x, gpbo__make_range(0, w->table.gp.factor.size), scaled);
    for (int e = 0; e < w->count; e++)
        w->values[e] = -GPBO__HUGE;
}

// S_e at the point last looked up. It is worked out once, and only if it is wanted.
static double gpbo__world_value(gpbo__worlds *w, int e)
{
    if (w->values[e] <= -GPBO__HUGE)
        w->values[e] = w->levels[e] + gpbo__multi_dot(&w->table, e, w->table.gp.value);
    return w->values[e];
}

// Note the settings of the trials, and what each world would have returned there.
static gpbo_status gpbo__place_trials(gpbo__mixture *m, const double *x, int count,
                                      gpbo_error *error)
{
    // Make a GP at the trials' settings, with a column for each world.
    gpbo__worlds *w = m->worlds;
    int dims = w->table.gp.dims;
    GPBO__TRY(gpbo__multi_open(&m->trials, dims, count, w->count, error));
    gpbo__copy(m->trials.gp.x, x, count * dims);

    // Fill the columns from the smoothed table.
    for (int t = 0; t < count; t++) {
        gpbo__look_up(w, x + t * dims);
        for (int e = 0; e < w->count; e++)
            gpbo__column(&m->trials, e)[t] = gpbo__world_value(w, e);
    }
    return GPBO_OK;
}

/* Regress the trials y on world e's values s. With n trials and nu the confidence,
       precision = s'K^-1 s + 1 / sd^2,    gain = (s'K^-1 y + 1 / sd^2) / precision,
       misfit = (y - gain s)' K^-1 (y - gain s) + (gain - 1)^2 / sd^2,                         (2)
       p(y | e) is in proportion to (1 + misfit / nu)^(-(nu + n) / 2) / sqrt(precision sd^2).  (3)
   Returns the log of (3). `yy` is y'K^-1 y. */
static double gpbo__fit_world(gpbo__mixture *m, int e, double yy)
{
    // Find the gain, no lower than GPBO__LEAST_GAIN, and the misfit (2) that it leaves.
    gpbo__world *world = &m->each[e];
    double prior = 1 / gpbo__square(GPBO__GAIN_SD),
           dof = GPBO__SIGMA_PRIOR_TRIALS + m->trials.gp.count;
    double precision = gpbo__multi_dot(&m->trials, e, gpbo__column(&m->trials, e)) + prior;
    double agreement = gpbo__multi_dot(&m->trials, e, m->trials.gp.y) + prior;
    double gain = gpbo__max(agreement / precision, GPBO__LEAST_GAIN);
    double misfit = gpbo__max(yy + prior - gain * (2 * agreement - gain * precision), 0);

    // Keep the posterior of the gain and of sigma^2, which predictions need.
    world->gain = gain;
    world->sigma2 = (GPBO__SIGMA_PRIOR_TRIALS + misfit) / (dof - 2);
    world->gain_variance = world->sigma2 / precision;

    // The evidence falls with the misfit, and with how finely the gain had to be tuned.
    return -(dof * log1p(misfit / GPBO__SIGMA_PRIOR_TRIALS) + log(precision / prior)) / 2;
}

// Set the weights by Bayes' rule, leaving out one world or -1. Returns the log of the mean of (3).
static double gpbo__weigh_worlds(gpbo__mixture *m, int held_out)
{
    // Find each world's log evidence, and the greatest of them.
    const gpbo_gp *gp = &m->trials.gp;
    double yy = gpbo__dot(gp->y, gp->alpha, gp->count), top = -GPBO__HUGE, total = 0;
    for (int e = 0; e < m->worlds->count; e++) {
        m->each[e].weight = e == held_out ? -GPBO__HUGE : gpbo__fit_world(m, e, yy);
        top = gpbo__max(top, m->each[e].weight);
    }

    // Exponentiate relative to that, so that nothing overflows, and make the weights sum to 1.
    for (int e = 0; e < m->worlds->count; e++)
        total += m->each[e].weight = exp(gpbo__max(m->each[e].weight - top, -100));
    for (int e = 0; e < m->worlds->count; e++)
        m->each[e].weight /= total;
    return top + log(total / m->worlds->count);
}

// log(Gamma((nu + n) / 2) / Gamma(nu / 2) / (nu pi)^(n / 2)), without lgamma's global sign.
static double gpbo__log_student_constant(int n)
{
    // Gamma(x + 1) = x Gamma(x), so the ratio is a product, with a half step if n is odd.
    double nu = GPBO__SIGMA_PRIOR_TRIALS,
           sum = n % 2 ? log(tgamma((nu + 1) / 2) / tgamma(nu / 2)) : 0;
    for (int i = n % 2; i < n; i += 2)
        sum += log((nu + i) / 2);
    return sum - n * (GPBO__LOG_SQRT_2PI + log(nu / 2) / 2);
}

// Fit the mixture to the placed trials under a gap model. Returns the log density of their values.
static double gpbo__fit_mixture(gpbo__mixture *m, const gpbo__gap_model *r, const double *values,
                                const double *noise, int held_out)
{
    gpbo_gp *gp = &m->trials.gp;
    int n = gp->count;

    // Set up the gap's GP.
    m->gap_model = *r;
    for (int k = 0; k < gp->dims; k++)
        gp->hyper.lengths[k] = r->stretch * m->worlds->constants.lengths[k];
    gp->level_variance = r->level;
    gp->hyper.signal_variance = r->gap;
    gp->hyper.noise_variance = r->noise;
    gp->jitter = 1e-8 * (r->level + r->gap);

    // Convert the values, and any noises that were told, to the gap model's units.
    for (int t = 0; t < n; t++) {
        gp->y[t] = gpbo__clamp((values[t] - r->origin) / r->unit, -1e30, 1e30);
        if (noise && noise[t] >= 0)
            gp->noise[t] = gpbo__square(gpbo__min(sqrt(noise[t]) / r->unit, 1e15));
    }

    // Factor K, and solve for each world and for the values.
    if (!gpbo__multi_solve(&m->trials))
        return -GPBO__HUGE;
    gpbo__solve_alpha(gp);

    // Weigh the worlds, and add what (3) leaves out: the constant of a Student t density, K's
    // determinant and the change of units.
    return gpbo__weigh_worlds(m, held_out) + gpbo__log_student_constant(n) -
           gpbo__half_log_det(&gp->factor) - n * log(r->unit);
}

/* The mixture's mean and variance at x, for y in (1). With k the gap's covariance between x and the
   trials, let u_e = S_e(x) - k'K^-1 s_e. This residual is what world e says about x beyond what the
   trials show. With expectations over the worlds' weights,
       mean     = k'K^-1 y + E[gain u],                                                        (4)
       variance = E[sigma^2] (k(x, x) - k'K^-1 k) + Var[gain u].                               (5)
   The last term is large where plausible worlds disagree, so EI sends trials there. */
typedef struct {
    double mean, variance;
    double residual, sigma2;      // E[gain u] and E[sigma^2]
    double scaled[GPBO_MAX_DIMS]; // x over the lengths
} gpbo__forecast;

// Whether world e has enough weight to be worth including in a forecast.
static int gpbo__is_plausible(const gpbo__mixture *m, int e)
{
    return m->each[e].weight * m->worlds->count > GPBO__NEGLIGIBLE_WEIGHT;
}

// Work out (4) and (5) at x, which must be the point last looked up.
static void gpbo__forecast_at(gpbo__mixture *m, const double *x, gpbo__forecast *out)
{
    // Find k, the gap's covariance between x and the trials.
    gpbo_gp *gp = &m->trials.gp;
    const gpbo__factor *f = &gp->factor;
    gpbo__correlate(gp, x, gpbo__make_range(0, f->size), out->scaled);
    double *k = gp->value, square = 0;
    for (int t = 0; t < f->size; t++)
        k[t] = m->gap_model.level + m->gap_model.gap * k[t];

    // Average gain u, its square and sigma^2 over the plausible worlds.
    out->residual = out->sigma2 = 0;
    for (int e = 0; e < m->worlds->count; e++) {
        gpbo__world *world = &m->each[e];
        if (!gpbo__is_plausible(m, e))
            continue;
        double u = world->residual =
            gpbo__world_value(m->worlds, e) - gpbo__multi_dot(&m->trials, e, k);
        out->residual += world->weight * world->gain * u;
        square += world->weight * (gpbo__square(world->gain) + world->gain_variance) * u * u;
        out->sigma2 += world->weight * world->sigma2;
    }

    // Add the gap's own posterior mean and variance.
    gpbo__times(f, GPBO__V, k, gp->solved);
    double unknown =
        m->gap_model.level + m->gap_model.gap - gpbo__dot(gp->solved, gp->solved, f->size);
    out->mean = gpbo__dot(k, gp->alpha, f->size) + out->residual;
    out->variance = out->sigma2 * gpbo__max(unknown, 1e-14) +
                    gpbo__max(square - gpbo__square(out->residual), 0);
}

/* Just after a forecast, the gradient of by_mean (4) + by_variance (5). The point enters only by
   the two kernels, so gather the weight on each of their entries, and differentiate each once.
   The gap model's stretch must be 1. */
static void gpbo__forecast_gradient(gpbo__mixture *m, const gpbo__forecast *at, double by_mean,
                                    double by_variance, double *gradient)
{
    gpbo_gp *table = &m->worlds->table.gp, *gp = &m->trials.gp;
    const gpbo__factor *f = &gp->factor;
    double *on_rows = table->work, *on_trials = gp->work, through_gap[GPBO_MAX_DIMS];

    // Start with the weights that come from k'K^-1 y and from k'K^-1 k.
    gpbo__zero(on_rows, table->factor.size);
    gpbo__transposed_times(f, GPBO__V, gp->solved, on_trials);
    for (int t = 0; t < f->size; t++)
        on_trials[t] = by_mean * gp->alpha[t] - 2 * by_variance * at->sigma2 * on_trials[t];

    // Each world's residual adds weight to the table's rows, and takes it from the trials.
    for (int e = 0; e < m->worlds->count; e++) {
        const gpbo__world *world = &m->each[e];
        if (!gpbo__is_plausible(m, e))
            continue;
        double apart = world->gain * (world->gain * world->residual - at->residual) +
                       world->gain_variance * world->residual;
        double by_residual = world->weight * (by_mean * world->gain + 2 * by_variance * apart);
        f->loops->add_scaled(on_rows, by_residual, gpbo__column_alpha(&m->worlds->table, e),
                             table->factor.size);
        f->loops->add_scaled(on_trials, -by_residual, gpbo__column_alpha(&m->trials, e), f->size);
    }

    // Differentiate both kernels, and add the two gradients.
    gpbo__kernel_gradient(table, at->scaled, on_rows, 1, gradient);
    gpbo__kernel_gradient(gp, at->scaled, on_trials, m->gap_model.gap, through_gap);
    gpbo__add_scaled(gradient, 1, through_gap, gp->dims);
}

// The mean value at x, the point last looked up, and its standard deviation.
static double gpbo__mixture_predict(gpbo__mixture *m, const double *x, double *sd)
{
    gpbo__forecast at;
    gpbo__forecast_at(m, x, &at);
    *sd = m->gap_model.unit * sqrt(at.variance);
    return m->gap_model.origin + m->gap_model.unit * at.mean;
}

/* ==== [holdout] Learning from held-out worlds ====
   How far is a new world from those in the table? Let each world play the real system for a few
   trials, with the others as its table, and choose the gap that makes them most probable. */

#define GPBO__HELD_OUT_TRIALS 8
#define GPBO__GAPS_TO_TRY 10   // the gaps tried are 2, 1, 1/2, ...
#define GPBO__REALITY_GAP 0.05 // is added, since reality is further off than any simulated world
#define GPBO__NOISE_SHARE 0.5  // good settings, where trials go, are steadier than the average

// The i-th of the gap variances to try.
static double gpbo__gap_to_try(int i)
{
    return ldexp(2, -i);
}

// A search tries settings that do well elsewhere. So rank the rows, each in another random world.
static void gpbo__rank_likely_rows(const gpbo__worlds *w, int held_out, uint64_t *random,
                                   gpbo__ranked *order)
{
    // Score each row in a world other than the held-out one, and sort the best first.
    for (int i = 0; i < w->table.gp.count; i++) {
        int other = (held_out + 1 + (int)(gpbo__random_bits(random) % (w->count - 1))) % w->count;
        order[i].key = -gpbo__column(&w->table, other)[i];
        order[i].index = i;
    }
    qsort(order, w->table.gp.count, sizeof *order, gpbo__by_key);
}

// Play world e at the first rows of `order`, and add to the evidence for each gap.
static gpbo_status gpbo__hold_out(gpbo__mixture *m, int e, const gpbo__ranked *order,
                                  double *evidence, gpbo_error *error)
{
    const gpbo__worlds *w = m->worlds;
    int dims = w->table.gp.dims, count = gpbo__min_int(GPBO__HELD_OUT_TRIALS, w->table.gp.count);

    // The trials' values are the world's own cells, noise and all.
    double x[GPBO__HELD_OUT_TRIALS * GPBO_MAX_DIMS], values[GPBO__HELD_OUT_TRIALS];
    for (int t = 0; t < count; t++) {
        gpbo__copy(x + t * dims, w->table.gp.x + order[t].index * dims, dims);
        values[t] = w->levels[e] + gpbo__column(&w->table, e)[order[t].index];
    }

    // See how probable the other worlds make those values, under each gap.
    GPBO__TRY(gpbo__place_trials(m, x, count, error));
    for (int i = 0; i < GPBO__GAPS_TO_TRY; i++) {
        gpbo__gap_model plain = {
            0, 1, GPBO__LEVEL_VARIANCE, gpbo__gap_to_try(i), w->constants.trial_noise, 1, 0, 0};
        evidence[i] += gpbo__fit_mixture(m, &plain, values, NULL, e);
    }
    return GPBO_OK;
}

// Learn all the constants. `order` has room for every row.
static gpbo_status gpbo__learn_constants(gpbo__mixture *m, gpbo__ranked *order, gpbo_error *error)
{
    // Smooth the table. A trial's noise follows from how noisy its cells turn out to be.
    gpbo__worlds *w = m->worlds;
    GPBO__TRY(gpbo__learn_smoothing(&w->table, order, &w->constants, error));
    GPBO__TRY(gpbo__smooth_table(w, error));
    double cell_noise = w->table.gp.hyper.noise_variance * gpbo__multi_signal(&w->table);
    w->constants.trial_noise = GPBO__NOISE_SHARE * cell_noise + 0.003;

    // A weak preference for a middling gap decides when there is no other world to go by.
    double evidence[GPBO__GAPS_TO_TRY];
    for (int i = 0; i < GPBO__GAPS_TO_TRY; i++)
        evidence[i] = -abs(i - 3);

    // Hold out worlds in turn. With few worlds, each has several turns at different rows.
    uint64_t random = 0;
    for (int round = 0; round < GPBO__SAMPLE_WORLDS && w->count > 1; round++) {
        int e = round * w->count / GPBO__SAMPLE_WORLDS;
        gpbo__rank_likely_rows(w, e, &random, order);
        GPBO__TRY(gpbo__hold_out(m, e, order, evidence, error));
    }

    // Keep the gap with the most evidence, and widen it for reality.
    int best = 0;
    for (int i = 1; i < GPBO__GAPS_TO_TRY; i++)
        best = evidence[i] > evidence[best] ? i : best;
    w->constants.gap = gpbo__gap_to_try(best) + GPBO__REALITY_GAP;
    return GPBO_OK;
}

/* ==== [overrule] Letting the trials overrule the table ====
   Real values may be on the table's scale, or shifted and scaled far from it. Each is a gap model,
   and a plain GP that ignores the table is a third explanation. Each pays a cost in log probability
   for what it is free to fit, and the most probable one is used. */

#define GPBO__RESCALE_COST 3.0      // for shifting and scaling the values
#define GPBO__IGNORE_TABLE_COST 2.0 // on top of the cost of rescaling
#define GPBO__ADAPT_COST 1.0        // for each step of change in the gap or the noise
#define GPBO__SHIFTED_LEVEL 1.0     // the constant term's variance, when the origin is an estimate

/* The least gap to believe in. A few worlds can agree by chance, and then rule out the very
   settings that the real one likes. So under ten worlds the gap is about as large as a world's own
   variance, and by fifty this bound hardly matters. */
static double gpbo__least_gap(const gpbo__worlds *w)
{
    return 1.6 / (1 + gpbo__square(w->count / 10.0));
}

// The gap model that takes the table at its word: its scale, its gap and its noise.
static gpbo__gap_model gpbo__table_gap_model(const gpbo__worlds *w)
{
    gpbo__gap_model r = {
        w->origin, w->unit, GPBO__LEVEL_VARIANCE, w->constants.gap, w->constants.trial_noise, 1,
        0,         0};
    return r;
}

/* Fit the mixture under a gap model, and find how probable that is. People do not search with
   trials that are nearly all noise, so told sds far above the model's unit count against it. */
static gpbo__gap_model gpbo__weigh_gap_model(gpbo__mixture *m, gpbo__gap_model r,
                                             const double *values, const double *noise)
{
    double noise_ratio = gpbo__least_known_noise(noise, m->trials.gp.count) / r.unit / r.unit / 4;
    r.log_posterior = r.log_prior - 2 * log1p(gpbo__min(noise_ratio, GPBO__HUGE)) +
                      gpbo__fit_mixture(m, &r, values, noise, -1);
    return r;
}

// The log prior of a shift and a scale. It has long tails, so any units will do.
static double gpbo__log_rescale_prior(const gpbo__worlds *w, double origin, double unit)
{
    // Both terms fall slowly, as the shift grows and as the scale moves from 1.
    double log_scale = log(unit) - log(w->unit), shift = fabs(origin - w->origin);
    return log(unit) - log(w->unit + unit + shift) - log1p(log_scale * log_scale) -
           GPBO__RESCALE_COST;
}

// The gap model that gives the trials the mean and variance that the probable worlds have at them.
static gpbo__gap_model gpbo__rescale(const gpbo__mixture *m, gpbo__gap_model r,
                                     const double *values, const double *noise)
{
    // Find the mean and variance of the worlds at the trials, averaged by their weights.
    const gpbo__worlds *w = m->worlds;
    int count = m->trials.gp.count;
    double simulated_mean = 0, simulated_variance = r.gap + r.noise, variance;
    for (int e = 0; e < w->count; e++) {
        double weight = m->each[e].weight;
        simulated_mean += gpbo__moments(gpbo__column(&m->trials, e), count, &variance) * weight;
        simulated_variance += variance * weight;
    }

    // Choose the unit and the origin that map those onto the real ones.
    double mean = gpbo__moments(values, count, &variance);
    variance = gpbo__max(variance, gpbo__least_known_noise(noise, count));
    r.unit = variance > 0 ? sqrt(variance) / sqrt(simulated_variance) : w->unit;
    r.origin = mean - r.unit * simulated_mean;

    // The origin is now only an estimate, and the freedom to choose it has a cost.
    r.level = GPBO__SHIFTED_LEVEL + r.noise;
    r.log_prior += gpbo__log_rescale_prior(w, r.origin, r.unit);
    return r;
}

/* Just after `r` was weighed, weigh it shifted and scaled. The scale depends on the worlds' weights
   and they on it, so do this twice and keep the more probable result. */
static gpbo__gap_model gpbo__weigh_rescaled(gpbo__mixture *m, gpbo__gap_model r,
                                            const double *values, const double *noise)
{
    gpbo__gap_model first =
        gpbo__weigh_gap_model(m, gpbo__rescale(m, r, values, noise), values, noise);
    gpbo__gap_model second =
        gpbo__weigh_gap_model(m, gpbo__rescale(m, r, values, noise), values, noise);
    return second.log_posterior > first.log_posterior ? second : first;
}

/* Real trials may differ from the table more or less than its worlds do from each other, and be
   more or less noisy. So adjust the gap and the noise for as long as that makes the trials more
   probable. */
static gpbo__gap_model gpbo__adapt_gap_model(gpbo__mixture *m, gpbo__gap_model best,
                                             const double *values, const double *noise)
{
    // Each step is a factor on the gap and one on the noise. Each may be taken five times.
    static const double steps[][2] = {{1, 8}, {4, 1}, {1, 0.125}, {0.25, 1}};
    for (int i = 0; i < GPBO__COUNT(steps); i++) {
        for (int taken = 0; taken < 5; taken++) {
            // Take the step, at its cost.
            gpbo__gap_model next = best;
            next.gap *= steps[i][0];
            next.noise *= steps[i][1];
            next.log_prior -= GPBO__ADAPT_COST;
            next = gpbo__weigh_gap_model(m, next, values, noise);

            // Keep it only if it helped. Otherwise move on to the next kind of step.
            if (next.log_posterior <= best.log_posterior)
                break;
            best = next;
        }
    }
    return best;
}

/* Leave the mixture fitted under the best gap model of the placed trials, and find the log prior of
   a plain GP. Without `any_value`, the trials are crashes and set no scale. */
static void gpbo__choose_gap_model(gpbo__mixture *m, const double *values, const double *noise,
                                   int any_value, double *plain_log_prior)
{
    // Start on the table's own scale.
    const gpbo__worlds *w = m->worlds;
    gpbo__gap_model best = gpbo__weigh_gap_model(m, gpbo__table_gap_model(w), values, noise);

    // See whether rescaling does better, then adjust the gap and the noise of the winner.
    if (any_value) {
        gpbo__gap_model rescaled = gpbo__weigh_rescaled(m, best, values, noise);
        *plain_log_prior = rescaled.log_prior - GPBO__IGNORE_TABLE_COST;
        best = rescaled.log_posterior > best.log_posterior ? rescaled : best;
        best = gpbo__adapt_gap_model(m, best, values, noise);
    }

    // A thin table that has been right so far may still be wrong where no trial has been.
    best.gap = gpbo__max(best.gap, gpbo__least_gap(w));
    gpbo__fit_mixture(m, &best, values, noise, -1);
}

/* Whether the gap had to grow larger than the worlds themselves. Then no world fits, however well
   the gap explains the trials. */
static int gpbo__gap_exceeds_worlds(const gpbo__mixture *m)
{
    return m->gap_model.gap > gpbo__max(m->worlds->constants.gap, 2);
}

// The log likelihood of a GP that was learned, plus the log prior of its hyperparameters.
static double gpbo__plain_log_posterior(const gpbo_gp *gp)
{
    return -gp->count * (gp->solver->result.value + log(gp->scale));
}

/* ==== [table] Where the table joins a search ==== */

#define GPBO__OPENING_TRIALS 3 // values that a plain GP needs before it has anything to say

// Whether the search has a table that it can use.
static int gpbo__has_worlds(const gpbo_search *s)
{
    return s->worlds->count > 0;
}

// Take in the table when a search is created.
static gpbo_status gpbo__load_table(gpbo_search *s, const gpbo_table *t, gpbo_error *error)
{
    gpbo__worlds *w = s->worlds;
    int dims = s->config.dims;

    // Copy it, a world to a column, in the unit cube and with higher values better.
    GPBO__TRY(gpbo__multi_open(&w->table, dims, t->rows, t->worlds, error));
    for (int i = 0; i < t->rows; i++) {
        gpbo__to_unit(s, t->points + i * dims, w->table.gp.x + i * dims);
        for (int e = 0; e < t->worlds; e++)
            gpbo__column(&w->table, e)[i] = s->sign * t->returns[i * t->worlds + e];
    }

    // Bring it to a standard scale, and learn its constants unless they were given.
    gpbo__raise_penalties(&w->table, s->ranking);
    int has_shape = gpbo__standardize_table(w);
    if (t->constants)
        w->constants = *t->constants;
    else
        GPBO__TRY(gpbo__learn_constants(s->likeliest.mixture, s->ranking, error));

    // A table in which no world prefers any setting is no prior.
    w->count = has_shape ? w->count : 0;
    return GPBO_OK;
}

// Set the range of values that the table expects, by which [wild] judges wild values and crashes.
static void gpbo__expect_table_values(gpbo_search *s)
{
    // The trials are in the table's units if any one is near its returns.
    const gpbo__worlds *w = s->worlds;
    int same_units = s->returned == 0;
    for (int t = 0; t < s->count; t++) {
        double above_mean = s->trials[t].value - w->origin;
        same_units |=
            !s->trials[t].crashed && above_mean > -2 * w->unit && above_mean < 6 * w->unit;
    }

    // In other units, the table says nothing of their range.
    s->prior_worst = same_units ? w->origin - 2 * w->unit : 0;
    s->prior_best = same_units ? w->origin + 2 * w->unit : 0;
}

// The mixture's greatest mean at any of the modelled trials.
static double gpbo__best_mixture_mean(const gpbo_search *s, gpbo__mixture *m)
{
    double best = -GPBO__HUGE, sd;
    for (int i = 0; i < s->modelled; i++) {
        const double *point = gpbo__modelled_point(s, i);
        gpbo__look_up(m->worlds, point);
        best = gpbo__max(best, gpbo__mixture_predict(m, point, &sd));
    }
    return best;
}

/* The method `worlds`: fit the mixture, unless the plain GP of `none` explains the trials clearly
   better. */
static gpbo_status gpbo__fit_worlds(gpbo_search *s, gpbo_error *error)
{
    // Weigh the worlds, under the gap model that suits the trials best.
    gpbo__model *likeliest = &s->likeliest;
    gpbo__mixture *m = likeliest->mixture;
    GPBO__TRY(gpbo__smooth_table(s->worlds, error));
    GPBO__TRY(gpbo__place_trials(m, s->x, s->modelled, error));
    gpbo__choose_gap_model(m, s->y, s->noise, s->returned > 0, &s->plain_log_prior);

    // Once there are enough values, fit a plain GP too, and keep it only if it wins.
    if (s->returned >= GPBO__OPENING_TRIALS) {
        GPBO__TRY(gpbo__fit_none(s, error));
        double plain = s->plain_log_prior + gpbo__plain_log_posterior(likeliest->gp);
        if (plain > m->gap_model.log_posterior || gpbo__gap_exceeds_worlds(m))
            return GPBO_OK;
        gpbo_gp_destroy(likeliest->gp);
        likeliest->gp = NULL;
    }

    // Improve on the best mean at a trial, or until there is one, on the table's best row.
    likeliest->incumbent = gpbo__best_mixture_mean(s, m);
    if (s->returned == 0)
        likeliest->incumbent = gpbo__max(likeliest->incumbent, s->worlds->best_row);
    return GPBO_OK;
}

// As gpbo__gp_acquisition, for the mixture. It counts as the normal with its mean and variance.
static double gpbo__mixture_acquisition(gpbo_search *s, const double *point, double *gradient)
{
    // Predict the value there.
    gpbo__mixture *m = s->likeliest.mixture;
    gpbo__forecast at;
    gpbo__look_up(s->worlds, point);
    gpbo__forecast_at(m, point, &at);

    // Compare it with the incumbent, in the mixture's units.
    gpbo__ei_slopes by;
    double best = (s->likeliest.incumbent - m->gap_model.origin) / m->gap_model.unit;
    double log_ei = gpbo__discounted_log_ei(s, point, at.mean, at.variance, best, &by);

    // Apply the chain rule.
    if (gradient) {
        gpbo__forecast_gradient(m, &at, by.mean, by.variance, gradient);
        gpbo__add_scaled(gradient, 1, by.point, s->config.dims);
    }
    return log_ei;
}

// Name the most probable worlds, or say that none fits.
static void gpbo__name_similar_worlds(gpbo_search *s, gpbo_result *result)
{
    // If a plain GP is the likeliest model, there are no worlds to name.
    const gpbo__worlds *w = s->worlds;
    result->fell_back = s->likeliest.gp != NULL;
    if (result->fell_back)
        return;

    // Sort the worlds by weight, greatest first, and report the top few.
    for (int e = 0; e < w->count; e++) {
        s->ranking[e].key = -s->likeliest.mixture->each[e].weight;
        s->ranking[e].index = e;
    }
    qsort(s->ranking, w->count, sizeof *s->ranking, gpbo__by_key);
    result->similar_count = gpbo__min_int(w->count, GPBO_MAX_SIMILAR);
    for (int i = 0; i < result->similar_count; i++) {
        result->similar_worlds[i] = s->ranking[i].index;
        result->similar_weights[i] = -s->ranking[i].key;
    }
}

/* ==== [models] A GP or a mixture, and when to fit it again ==== */

// A model's mean value at a point, and its sd. A mixture needs the point to be looked up first.
static double gpbo__model_predict(gpbo__model *model, const double *point, double *sd)
{
    if (!model->gp)
        return gpbo__mixture_predict(model->mixture, point, sd);
    double mean, variance;
    gpbo_gp_predict(model->gp, point, &mean, &variance, NULL, NULL);
    *sd = sqrt(variance);
    return mean;
}

// The likeliest model's acquisition function, whichever kind it is.
static double gpbo__acquisition(gpbo_search *s, const double *point, double *gradient)
{
    return s->likeliest.gp ? gpbo__gp_acquisition(s, point, gradient)
                           : gpbo__mixture_acquisition(s, point, gradient);
}

// Whether the last fit will do for this purpose.
static int gpbo__fit_is_current(const gpbo_search *s, gpbo__purpose purpose)
{
    if (s->fitted == purpose || s->fitted == GPBO__STALE)
        return s->fitted == purpose;

    // Without a crash or a rare failure, one fit serves both to propose and to report.
    for (int t = 0; t < s->count; t++)
        if (s->trials[t].crashed || s->trials[t].rare_failure)
            return 0;
    return 1;
}

// Free what a model holds.
static void gpbo__forget_model(gpbo__model *model)
{
    gpbo_gp_destroy(model->gp);
    model->gp = NULL;
    gpbo__multi_close(&model->mixture->trials);
}

// Free every model, so that the next use fits them again.
static void gpbo__forget_models(gpbo_search *s)
{
    s->fitted = GPBO__STALE;
    s->member_count = 0;
    gpbo__forget_model(&s->likeliest);
    for (int i = 0; i < GPBO__MEMBERS; i++)
        gpbo__forget_model(&s->ensemble[i]);
}

/* ==== [ensemble] Averaging over the plausible models ====
   A few trials are explained about equally well by a rough function with no noise, and by a smooth
   one with much. The likeliest model takes one view and is too sure of it. So whatever is reported
   comes from an ensemble: weigh a grid of variants by Bayes' rule, keep a sample of them as its
   members, and average what those predict. */

// With more trials than this, the likeliest model is sure enough to use alone.
#define GPBO__ENSEMBLE_TRIALS 64

#define GPBO__SD_WIDENING 1.15 // the factor on the ensemble's sd, since no member is quite right

/* The larger factor for the expected gain. The incumbent's true value is unsure too, which adds as
   much variance again; and a search that stops too soon loses more than one that goes on a
   trial. */
#define GPBO__GAIN_WIDENING 1.5

// The noise variances to consider, as shares of the signal's, and the prior probability of each.
static const struct {
    double share, prior;
} gpbo__noises[] = {{1e-7, 0.03}, {1e-5, 0.02}, {3e-4, 0.02}, {0.003, 0.03}, {0.015, 0.05},
                    {0.06, 0.1},  {0.25, 0.15}, {1, 0.25},    {4, 0.25},     {16, 0.1}};

// The factors to consider on the most probable lengths, and on the values' variance.
static const double gpbo__stretches[] = {0.5, 1, 2};
static const double gpbo__variances[] = {0.5, 1.25, 3, 8, 20, 50};

// Likewise on the size and lengths of a table's gap. A short one holds detail that the table lacks.
static const struct {
    double size, stretch, prior;
} gpbo__gaps[] = {{0.0625, 1, 0.1}, {0.25, 1, 0.3},    {1, 1, 0.6},
                  {4, 1, 0.3},      {0.25, 0.33, 0.3}, {1, 0.33, 0.3}};

/* A variant is a model that may join the ensemble: a plain GP with these hyperparameters, or the
   mixture under this gap model. */
typedef struct {
    int plain;
    double stretch, signal, noise;
    gpbo__gap_model gap_model;
    double log_posterior;
} gpbo__variant;

// How many variants the grids above make.
#define GPBO__VARIANTS                                                                             \
    (GPBO__COUNT(gpbo__noises) *                                                                   \
     (GPBO__COUNT(gpbo__stretches) * GPBO__COUNT(gpbo__variances) + 2 * GPBO__COUNT(gpbo__gaps)))

// Fit a plain GP with a variant's hyperparameters, and return the log density of the values.
static double gpbo__fit_plain(gpbo_gp *gp, const gpbo__variant *variant, const double *lengths)
{
    // Set them. The constant term stands in for a mean that is not fitted.
    for (int k = 0; k < gp->dims; k++)
        gp->hyper.lengths[k] = variant->stretch * lengths[k];
    gp->hyper.signal_variance = variant->signal;
    gp->hyper.noise_variance = variant->noise;
    gp->level_variance = variant->signal + variant->noise;
    gp->jitter = GPBO__LEAST_NOISE;

    // Solve, and convert the likelihood to the values' own units.
    if (!gpbo__factor_covariance(gp))
        return -GPBO__HUGE;
    gpbo__solve_alpha(gp);
    return gp->log_likelihood - gp->count * log(gp->scale);
}

// Add plain GPs to the list, fitting each in `gp`. Returns the list's new end.
static gpbo__variant *gpbo__list_plain_variants(gpbo_gp *gp, const double *lengths,
                                                double log_prior, gpbo__variant *variant)
{
    // The prior on the lengths goes by the mean of their logs.
    double log_length = 0, unused = 0;
    for (int k = 0; k < gp->dims; k++)
        log_length += log(lengths[k]) / gp->dims;

    // Weigh each combination of length, variance and noise: its priors times its likelihood.
    for (int l = 0; l < GPBO__COUNT(gpbo__stretches); l++) {
        double by_length = gpbo__log_normal(log_length + log(gpbo__stretches[l]),
                                            gpbo__usual_log_length(gp->dims), 0.6, &unused);
        for (int v = 0; v < GPBO__COUNT(gpbo__variances); v++) {
            double by_variance = gpbo__log_normal(log(gpbo__variances[v]), 1, 1.5, &unused);
            for (int i = 0; i < GPBO__COUNT(gpbo__noises); i++, variant++) {
                // Split the variance between the signal and the noise.
                variant->plain = 1;
                variant->stretch = gpbo__stretches[l];
                variant->signal = gpbo__variances[v] / (1 + gpbo__noises[i].share);
                variant->noise = variant->signal * gpbo__noises[i].share;
                variant->log_posterior = log_prior + by_length + by_variance +
                                         log(gpbo__noises[i].prior) +
                                         gpbo__fit_plain(gp, variant, lengths);
            }
        }
    }
    return variant;
}

// Add gap models to the list likewise, fitting each in `m`.
static gpbo__variant *gpbo__list_mixture_variants(const gpbo_search *s, gpbo__mixture *m,
                                                  gpbo__variant *variant)
{
    for (int g = 0; g < GPBO__COUNT(gpbo__gaps); g++) {
        for (int i = 0; i < GPBO__COUNT(gpbo__noises); i++, variant += 2) {
            // Take one combination of gap and noise.
            gpbo__gap_model r = gpbo__table_gap_model(m->worlds);
            r.gap = gpbo__max(r.gap * gpbo__gaps[g].size, gpbo__least_gap(m->worlds));
            r.noise = gpbo__noises[i].share;
            r.stretch = gpbo__gaps[g].stretch;
            r.log_prior = log(gpbo__noises[i].prior * gpbo__gaps[g].prior);

            // Weigh it twice: on the table's scale, and rescaled.
            variant[0].gap_model = gpbo__weigh_gap_model(m, r, s->y, s->noise);
            variant[1].gap_model = gpbo__weigh_rescaled(m, r, s->y, s->noise);
            for (int k = 0; k < 2; k++) {
                variant[k].plain = 0;
                variant[k].log_posterior = variant[k].gap_model.log_posterior;
            }
        }
    }
    return variant;
}

// Make a model ready for a plain GP or for a mixture, in place of what it held.
static gpbo_status gpbo__open_model(gpbo_search *s, gpbo__model *model, int plain,
                                    gpbo_error *error)
{
    gpbo_gp_config config = gpbo__plain_config(s);
    gpbo__forget_model(model);
    return plain ? gpbo__gp_open(&config, &model->gp, error)
                 : gpbo__place_trials(model->mixture, s->x, s->modelled, error);
}

/* Choose the members by systematic resampling. Lay the variants' probabilities end to end, and set
   GPBO__MEMBERS evenly spaced marks along them. Each variant under a mark becomes a member, and its
   weight is its share of the marks. */
static gpbo_status gpbo__choose_members(gpbo_search *s, const gpbo__variant *list, int count,
                                        const double *lengths, gpbo_error *error)
{
    // Find the total probability, relative to the greatest so that nothing overflows.
    double top = -GPBO__HUGE, total = 0, reached = 0;
    for (int i = 0; i < count; i++)
        top = gpbo__max(top, list[i].log_posterior);
    for (int i = 0; i < count; i++)
        total += exp(gpbo__max(list[i].log_posterior - top, -100));

    // Walk along the variants.
    int chosen = 0, marks = 0;
    for (const gpbo__variant *variant = list; variant < list + count; variant++) {
        // Count the marks that fall on this variant.
        reached += exp(gpbo__max(variant->log_posterior - top, -100)) / total;
        int own_marks = (int)(reached * GPBO__MEMBERS + 0.5) - marks;
        if (own_marks == 0)
            continue;

        // Fit it as the next member, with an incumbent of its own.
        gpbo__model *model = &s->ensemble[chosen++];
        GPBO__TRY(gpbo__open_model(s, model, variant->plain, error));
        if (variant->plain) {
            gpbo__fit_plain(model->gp, variant, lengths);
            model->incumbent = gpbo__best_mean(model->gp, s->x, s->modelled);
        } else {
            gpbo__fit_mixture(model->mixture, &variant->gap_model, s->y, s->noise, -1);
            model->incumbent = gpbo__best_mixture_mean(s, model->mixture);
        }
        model->weight = (double)own_marks / GPBO__MEMBERS;
        marks += own_marks;
    }
    s->member_count = chosen;
    return GPBO_OK;
}

// Whether there are values, but too few to tell their noise from the differences between settings.
static int gpbo__noise_is_unknown(const gpbo_search *s)
{
    int unknown = 0;
    for (int t = 0; t < s->count; t++)
        unknown |= !s->trials[t].crashed && s->trials[t].noise < 0;
    return unknown && s->config.prior.trial_variance < 0 && s->returned < GPBO_VALUES_TO_TELL;
}

// Bring the likeliest model and the ensemble up to date with the trials.
static gpbo_status gpbo__fit_ensemble(gpbo_search *s, gpbo__purpose purpose, gpbo_error *error)
{
    GPBO__TRY(gpbo__fit(s, purpose, error));

    // The paper's method has no ensemble. Nor has a search with too few values to weigh one, or so
    // many that it needs none.
    if (s->member_count > 0 || s->config.method == GPBO_METHOD_PAPER ||
        s->returned < GPBO__OPENING_TRIALS || gpbo__noise_is_unknown(s) ||
        s->modelled > GPBO__ENSEMBLE_TRIALS)
        return GPBO_OK;

    // List the variants of the mixture, weighing each in the first member's memory.
    gpbo__variant list[GPBO__VARIANTS], *end = list;
    gpbo__model *scratch = &s->ensemble[0];
    if (gpbo__has_worlds(s)) {
        GPBO__TRY(gpbo__open_model(s, scratch, 0, error));
        end = gpbo__list_mixture_variants(s, scratch->mixture, end);
    }

    // List the plain GPs, and choose from both lists. Doubting the table in a report wastes no
    // trial, so here a plain GP is refunded the cost of ignoring it.
    GPBO__TRY(gpbo__open_model(s, scratch, 1, error));
    end = gpbo__list_plain_variants(scratch->gp, s->plain_lengths,
                                    s->plain_log_prior + GPBO__IGNORE_TABLE_COST, end);
    return gpbo__choose_members(s, list, (int)(end - list), s->plain_lengths, error);
}

// What the ensemble expects of a setting.
typedef struct {
    double mean, sd; // of its value
    double gain;     // the improvement to expect from a trial there
} gpbo__estimate;

// Average the members' predictions at a point. With no ensemble, use the likeliest model alone.
static gpbo__estimate gpbo__ensemble_predict(gpbo_search *s, const double *point)
{
    gpbo__model *members = s->member_count > 0 ? s->ensemble : &s->likeliest;
    int count = s->member_count > 0 ? s->member_count : 1;
    double means[GPBO__MEMBERS], variance = 0,
                                 widening = s->member_count > 0 ? GPBO__GAIN_WIDENING : 1;
    gpbo__estimate estimate = {0, 0, 0};

    // Add up each member's mean, EI and variance, by its weight.
    if (gpbo__has_worlds(s))
        gpbo__look_up(s->worlds, point);
    for (int i = 0; i < count; i++) {
        double sd, weight = members[i].weight;
        means[i] = gpbo__model_predict(&members[i], point, &sd);
        estimate.mean += weight * means[i];
        estimate.gain +=
            weight * exp(gpbo_log_ei(means[i], widening * sd, members[i].incumbent, NULL, NULL));
        variance += weight * sd * sd;
    }

    // Where the members disagree, that is variance too.
    for (int i = 0; i < count; i++)
        variance += members[i].weight * gpbo__square(means[i] - estimate.mean);
    estimate.sd = sqrt(variance) * (s->member_count > 0 ? GPBO__SD_WIDENING : 1);
    return estimate;
}

/* ==== [running] Asking while other trials run ====
   A trial that has not ended will tell most of what there is to learn around it. Where the kernel
   with its point is k, it will leave sqrt(1 - k^2) of a GP's sd. So EI is scaled by that factor for
   each such trial: to nothing at the point itself, and not at all a few lengths away. */

// The distance from a point to the nearest running trial; 2 if there is none.
static double gpbo__distance_to_running(const gpbo_search *s, const double *point)
{
    double least = 2;
    for (int i = 0; i < s->running; i++)
        least = gpbo__min(least, gpbo__distance(s, point, s->running_points + i * s->config.dims));
    return least;
}

// Whether a trial at about this point is running.
static int gpbo__is_running(const gpbo_search *s, const double *point)
{
    return gpbo__distance_to_running(s, point) <= GPBO__SAME_SPOT * s->config.max_step;
}

// The acquisition function, plus the log of that factor for each running trial.
static double gpbo__acquisition_beside_running(gpbo_search *s, const double *point,
                                               double *gradient)
{
    double score = gpbo__acquisition(s, point, gradient);
    const gpbo_gp *gp = s->likeliest.gp ? s->likeliest.gp : &s->likeliest.mixture->trials.gp;
    for (int i = 0; i < s->running; i++) {
        // Find the kernel between the two points, by the model's own lengths.
        double apart[GPBO_MAX_DIMS], slope;
        for (int k = 0; k < gp->dims; k++)
            apart[k] = (point[k] - s->running_points[i * gp->dims + k]) / gp->hyper.lengths[k];
        double alike = gpbo__kernel(gp->kernel, gpbo__dot(apart, apart, gp->dims), &slope);

        // Add the factor's log, and the gradient of that.
        double left = 1 + 1e-9 - alike * alike;
        score += log(left) / 2;
        for (int k = 0; gradient && k < gp->dims; k++)
            gradient[k] += alike * slope * apart[k] / gp->hyper.lengths[k] / left;
    }
    return score;
}

// Ask for each setting in turn, with all those before it counted as running.
GPBO_API gpbo_status gpbo_ask_many(gpbo_search *search, int running, int count, double *params,
                                   gpbo_error *error)
{
    GPBO__REQUIRE(search && params, "search or params is NULL");
    GPBO__REQUIRE_COUNT("running", running, 0, GPBO_MAX_RUNNING - 1);
    GPBO__REQUIRE_COUNT("count", count, 1, GPBO_MAX_RUNNING - running);

    gpbo_status status = GPBO_OK;
    for (int i = 0; i < running + count && status == GPBO_OK; i++) {
        double *setting = params + i * search->config.dims;
        status = i < running ? gpbo__check_params(search, setting, error)
                             : gpbo_ask(search, setting, error);
        if (status == GPBO_OK)
            gpbo__to_unit(search, setting,
                          search->running_points + search->running++ * search->config.dims);
    }
    search->running = 0;
    return status;
}

/* ==== [score] Scoring a setting as the next trial ==== */

// What scores the settings: chance, or the EI of one model or of the ensemble.
typedef enum {
    GPBO__BY_CHANCE,
    GPBO__BY_LIKELIEST,
    GPBO__BY_ENSEMBLE
} gpbo__chooser;

/* A GP is least sure on the edges of the box, which would draw most of the early trials, though
   people put their bounds where they expect little beyond. So doubt counts for less near an edge,
   and a trial goes there for a good mean. The discount fades after about two trials for each
   parameter. A list of candidates has none, since the user chose each one. Returns the factor on
   the sd, and writes the gradient of its log. */
static double gpbo__edge_discount(const gpbo_search *s, const double *point, double *gradient)
{
    // The discount's depth falls as trials come in.
    double log_factor = 0, depth = 2 / (1 + gpbo__square(s->count / (2.0 * s->config.dims)));
    if (s->config.method == GPBO_METHOD_PAPER || s->config.candidate_count > 0)
        depth = 0;

    // Along each axis, the log of the factor is -depth out^6, which is flat until near an edge.
    for (int k = 0; k < s->config.dims; k++) {
        // `out` runs from -1 at one edge to 1 at the other. Whole numbers stop half a step short.
        double steps = s->high[k] - s->low[k];
        double extent = s->kinds[k] & GPBO_INTEGER ? steps / (steps + 1) : s->top[k];
        double out = extent * (2 * point[k] - 1), fifth = out * gpbo__square(out * out);
        log_factor -= depth * fifth * out;
        gradient[k] = -12 * depth * fifth * extent;
    }
    return exp(log_factor);
}

// The log of EI at a point with this mean and variance, with the edges discounted.
static double gpbo__discounted_log_ei(const gpbo_search *s, const double *point, double mean,
                                      double variance, double best, gpbo__ei_slopes *by)
{
    double by_sd, sd = sqrt(variance) * gpbo__edge_discount(s, point, by->point);
    double log_ei = gpbo_log_ei(mean, sd, best, &by->mean, &by_sd);

    // The sd depends on the variance, and through the discount on the point.
    by->variance = by_sd * sd / (2 * variance);
    for (int k = 0; k < s->config.dims; k++)
        by->point[k] *= by_sd * sd;
    return log_ei;
}

// The distance from a point to the nearest trial, or the nearest crash; 2 if there is none.
static double gpbo__distance_to_trials(const gpbo_search *s, const double *point, int crashes_only)
{
    double least = 2;
    for (int t = 0; t < s->count; t++)
        if (s->trials[t].crashed || !crashes_only)
            least = gpbo__min(least, gpbo__distance(s, point, gpbo__trial_point(s, t)));
    return least;
}

// One choice of a setting, while it is being made.
typedef struct {
    gpbo__chooser chooser;
    uint64_t random; // the state of its random stream
    int anchors;     // how many trials are listed in s->anchors; see [reach]
    int may_repeat;  // a setting that has returned a value; see [whole]
} gpbo__choice;

// How good a next trial a point is. Higher is better.
static double gpbo__score(gpbo_search *s, gpbo__choice *choice, const double *point)
{
    if (choice->chooser == GPBO__BY_LIKELIEST)
        return gpbo__acquisition_beside_running(s, point, NULL);
    if (choice->chooser == GPBO__BY_ENSEMBLE)
        return gpbo__ensemble_predict(s, point).gain;

    // A random score favours points far from crashes and from other trials. For the first few
    // trials a small distance from the others is enough; after them, the further the better.
    int opening = s->returned + s->running < GPBO__OPENING_TRIALS && !gpbo__has_prior(s);
    double nearest =
        gpbo__min(gpbo__distance_to_trials(s, point, 0), gpbo__distance_to_running(s, point));
    double novelty = gpbo__min(nearest, opening ? 0.05 : 1);
    return gpbo__uniform(&choice->random) + 4 * (gpbo__distance_to_trials(s, point, 1) + novelty);
}

/* ==== [reach] Keeping within max_step ====
   With config.max_step, each proposal stays within a step of an anchor: a trial that ran safely. */

// Whether max_step applies. Before the first value there is nothing to step from.
static int gpbo__steps_are_limited(const gpbo_search *s)
{
    return s->config.max_step < 1 && s->returned > 0;
}

/* List the anchors, the trials that a step may start from: those that are safe, and within a step
   of the bounds. If each setting with a value has also crashed, those settings have to do. */
static int gpbo__list_anchors(gpbo_search *s)
{
    int count = 0, any_safe = gpbo__best_observed(s, 1) >= 0;
    for (int t = 0; t < s->count; t++) {
        // A trial may lie a little outside the bounds, and so be too far from any proposal.
        const double *point = gpbo__trial_point(s, t);
        int usable = any_safe ? s->trials[t].safe : !s->trials[t].crashed;
        for (int k = 0; k < s->config.dims; k++)
            usable &= point[k] >= -s->config.max_step && point[k] <= s->top[k] + s->config.max_step;
        if (usable)
            s->anchors[count++] = t;
    }
    return count;
}

// Whether a distance is at most a step. Despite rounding, a grid's neighbour is one step, not more.
static int gpbo__is_within_step(const gpbo_search *s, double distance)
{
    return distance <= s->config.max_step * (1 + 1e-12);
}

// A trial that is within a step of the point, or -1.
static int gpbo__anchor_near(const gpbo_search *s, int anchors, const double *point)
{
    for (int a = 0; a < anchors; a++)
        if (gpbo__is_within_step(s, gpbo__distance(s, point, gpbo__trial_point(s, s->anchors[a]))))
            return s->anchors[a];
    return -1;
}

// The anchor with the best value, or -1.
static int gpbo__best_anchor(const gpbo_search *s, int anchors)
{
    int best = -1;
    for (int a = 0; a < anchors; a++)
        if (best < 0 || s->trials[s->anchors[a]].value > s->trials[best].value)
            best = s->anchors[a];
    return best;
}

// Set the solver's bounds to where an option with this anchor may go.
static void gpbo__set_reach(gpbo_search *s, int anchor)
{
    // With no anchor that is the whole box. With one, it is the part within a step.
    double step = s->config.max_step * (1 - 1e-9); // leave room for rounding
    for (int k = 0; k < s->config.dims; k++) {
        double from = anchor < 0 ? 0 : gpbo__trial_point(s, anchor)[k];
        s->solver->low[k] = anchor < 0 ? 0 : gpbo__clamp(from - step, 0, s->top[k]);
        s->solver->high[k] = anchor < 0 ? s->top[k] : gpbo__clamp(from + step, 0, s->top[k]);
    }
}

/* ==== [whole] Parameters that are whole numbers ====
   Models take them as real numbers, but a point is rounded before it is scored, so that the score
   is that of the setting which would run. If every parameter is whole, the settings form a grid.
   None of them is then tried twice, unless values are known to be noisy or no other is left. */

#define GPBO__SMALL_GRID 1024 // up to this many settings, each one is scored

// Round a point's whole parameters, without leaving the reach of its anchor, if it has one.
static void gpbo__round_point(const gpbo_search *s, int anchor, double *point)
{
    for (int k = 0; k < s->config.dims; k++) {
        if (!(s->kinds[k] & GPBO_INTEGER))
            continue;

        // If the nearest whole number is too far, take the next one back.
        double whole = gpbo__param(s, k, point[k]);
        point[k] = gpbo__coordinate(s, k, whole);
        double moved = anchor < 0 ? 0 : point[k] - gpbo__trial_point(s, anchor)[k];
        if (!gpbo__is_within_step(s, fabs(moved)))
            point[k] = gpbo__coordinate(s, k, moved > 0 ? whole - 1 : whole + 1);
    }
}

// How many settings the grid has, up to GPBO__HUGE; or 0 if they form none.
static double gpbo__grid_size(const gpbo_search *s)
{
    double size = 1;
    int any_whole = 0;
    for (int k = 0; k < s->config.dims; k++) {
        int whole = s->kinds[k] & GPBO_INTEGER;
        if (!whole && s->top[k] > 0)
            return 0;
        size = gpbo__min(size * (s->high[k] - s->low[k] + 1), GPBO__HUGE);
        any_whole |= whole;
    }
    return any_whole ? size : 0;
}

// Point i of a small grid. Read i as digits, where each axis has its number of values for a base.
static void gpbo__grid_point(const gpbo_search *s, int i, double *point)
{
    for (int k = 0; k < s->config.dims; k++) {
        int values = (int)(s->high[k] - s->low[k]) + 1;
        point[k] = gpbo__coordinate(s, k, s->low[k] + i % values);
        i /= values;
    }
}

// Whether a recent trial was told with an sd, or gave another value than its setting had.
static int gpbo__is_known_noisy(const gpbo_search *s)
{
    int first = s->count - gpbo__min_int(s->count, GPBO_MAX_MODELLED);
    for (int t = first; t < s->count; t++) {
        if (s->trials[t].noise > 0)
            return 1;
        for (int u = first; u < t && !s->trials[t].crashed; u++)
            if (!s->trials[u].crashed && s->trials[u].observed != s->trials[t].observed &&
                gpbo__distance(s, gpbo__trial_point(s, t), gpbo__trial_point(s, u)) == 0)
                return 1;
    }
    return 0;
}

/* ==== [maximise] Finding the setting with the best score ====
   With a list of candidates, score each one. Otherwise search the box. EI has many peaks with flat
   ground between them, so score random points, and climb from the best few with L-BFGS-B. */

#define GPBO__WIDE_SAMPLES 288 // points scored all over the box
#define GPBO__LOCAL_SAMPLES 96 // and around the best trial
#define GPBO__WIDE_STARTS 5    // the best of each, from which L-BFGS-B climbs
#define GPBO__LOCAL_STARTS 2
#define GPBO__STARTS (GPBO__WIDE_STARTS + GPBO__LOCAL_STARTS)

// The best candidate in reach that is in this state, or -1.
static int gpbo__best_candidate(gpbo_search *s, gpbo__choice *choice, gpbo__candidate_state state)
{
    int best = -1;
    double best_score = 0;
    for (int c = 0; c < s->config.candidate_count; c++) {
        // Skip those in another state, running or out of reach, and score the rest.
        const double *point = s->candidate_points + c * s->config.dims;
        if (s->candidate_states[c] != state || gpbo__is_running(s, point) ||
            (gpbo__steps_are_limited(s) && gpbo__anchor_near(s, choice->anchors, point) < 0))
            continue;
        double score = gpbo__score(s, choice, point);
        if (best < 0 || score > best_score) {
            best = c;
            best_score = score;
        }
    }
    return best;
}

/* Choose an untried candidate, or failing that, one that has returned a value. Returns 0 if there
   is neither. */
static int gpbo__choose_candidate(gpbo_search *s, gpbo__choice *choice, double *params)
{
    int c = gpbo__best_candidate(s, choice, GPBO__UNTRIED);
    if (c < 0)
        c = gpbo__best_candidate(s, choice, GPBO__RETURNED);
    if (c >= 0)
        gpbo__copy(params, s->candidates + c * s->config.dims, s->config.dims);
    return c >= 0;
}

// A point of the box that could be proposed.
typedef struct {
    double point[GPBO_MAX_DIMS], score;
    int anchor; // the trial that it must stay within a step of, or -1
} gpbo__option;

// Draw a point in reach: uniformly, or if `around` is a trial, near it at a random scale.
static void gpbo__draw_option(gpbo_search *s, gpbo__choice *choice, int around, gpbo__option *o)
{
    // If steps are limited, pick the anchor to stay near.
    o->anchor = -1;
    if (gpbo__steps_are_limited(s))
        o->anchor =
            around >= 0 ? around : s->anchors[gpbo__random_bits(&choice->random) % choice->anchors];
    gpbo__set_reach(s, o->anchor);

    // Draw from a box that is all of the reach, or a part of it around the trial.
    double size = around >= 0 ? 0.02 + gpbo__square(gpbo__uniform(&choice->random)) : 1;
    for (int k = 0; k < s->config.dims; k++) {
        double low = s->solver->low[k], high = s->solver->high[k];
        double middle = around >= 0 ? gpbo__trial_point(s, around)[k] : (low + high) / 2;
        double offset = size * (high - low) * (gpbo__uniform(&choice->random) - 0.5);
        o->point[k] = gpbo__clamp(middle + offset, low, high);
    }
    gpbo__round_point(s, o->anchor, o->point);
}

// Give the lowest score to a setting that has run or is running, so that it is the last resort.
static void gpbo__penalize_repeat(const gpbo_search *s, const gpbo__choice *choice, gpbo__option *o)
{
    double nearest = gpbo__distance_to_trials(s, o->point, choice->may_repeat);
    if (nearest < GPBO__SAME_POINT * s->config.max_step || gpbo__is_running(s, o->point))
        o->score = -GPBO__HUGE;
}

// Let an option displace the worst of the best `count` so far, which are kept best first.
static void gpbo__shortlist(const gpbo_search *s, const gpbo__choice *choice, gpbo__option *list,
                            int count, gpbo__option *o)
{
    // Checking for a repeat is slow, so do it only for an option that would make the list.
    if (o->score > list[count - 1].score)
        gpbo__penalize_repeat(s, choice, o);

    // Find its place, and move the worse ones down.
    int place = count;
    while (place > 0 && o->score > list[place - 1].score)
        place--;
    if (place < count) {
        memmove(list + place + 1, list + place, (count - place - 1) * sizeof *list);
        list[place] = *o;
    }
}

/* What L-BFGS-B minimises. Measuring from the start's score frees its tolerance from y's units,
   and a tenth of the gradient makes a first step that stays in the neighbourhood. */
static double gpbo__climb_loss(const double *point, double *gradient, void *user)
{
    gpbo_search *s = (gpbo_search *)user;
    double score = gpbo__acquisition_beside_running(s, point, gradient);
    for (int k = 0; k < s->config.dims; k++)
        gradient[k] /= -10;
    return (s->start_score - score) / 10;
}

// Move an option uphill to the nearest peak of the acquisition function, within its reach.
static void gpbo__climb(gpbo_search *s, gpbo__option *o)
{
    // Minimise the loss from the option's point.
    gpbo__set_reach(s, o->anchor);
    s->start_score = o->score;
    gpbo__minimize(s->solver, o->point);

    // Round any whole parameters, and climb again with those held. Score where that ends.
    int held = 0;
    gpbo__round_point(s, o->anchor, o->point);
    for (int k = 0; k < s->config.dims; k++) {
        if (s->kinds[k] & GPBO_INTEGER) {
            s->solver->low[k] = s->solver->high[k] = o->point[k];
            held++;
        }
    }
    if (held > 0 && held < s->config.dims)
        gpbo__minimize(s->solver, o->point);
    o->score = gpbo__acquisition_beside_running(s, o->point, NULL);
}

// Whether a point may be proposed. If so, make an option of it.
static int gpbo__make_option(const gpbo_search *s, int anchors, const double *point,
                             gpbo__option *o)
{
    // Move it into the box, and find it an anchor if it needs one.
    for (int k = 0; k < s->config.dims; k++)
        o->point[k] = gpbo__clamp(point[k], 0, s->top[k]);
    gpbo__round_point(s, -1, o->point);
    o->anchor = gpbo__steps_are_limited(s) ? gpbo__anchor_near(s, anchors, o->point) : -1;
    return o->anchor >= 0 || !gpbo__steps_are_limited(s);
}

// Score random points in reach and the prior's rows, and keep the best as starts for a climb.
static void gpbo__choose_starts(gpbo_search *s, gpbo__choice *choice, gpbo__option *starts)
{
    // Score points from all over.
    gpbo__option option, *local_starts = starts + GPBO__WIDE_STARTS;
    for (int i = 0; i < GPBO__WIDE_SAMPLES; i++) {
        gpbo__draw_option(s, choice, -1, &option);
        option.score = gpbo__score(s, choice, option.point);
        gpbo__shortlist(s, choice, starts, GPBO__WIDE_STARTS, &option);
    }

    // A prior's rows are likely places too.
    for (int i = 0; i < s->rows; i++) {
        if (gpbo__make_option(s, choice->anchors, s->x + i * s->config.dims, &option)) {
            option.score = gpbo__score(s, choice, option.point);
            gpbo__shortlist(s, choice, starts, GPBO__WIDE_STARTS, &option);
        }
    }

    // The acquisition's peaks near the best trial are too narrow for uniform points to find.
    int best = choice->chooser == GPBO__BY_CHANCE ? -1 : gpbo__best_anchor(s, choice->anchors);
    for (int i = 0; i < GPBO__LOCAL_SAMPLES && best >= 0; i++) {
        gpbo__draw_option(s, choice, best, &option);
        option.score = gpbo__score(s, choice, option.point);
        gpbo__shortlist(s, choice, local_starts, GPBO__LOCAL_STARTS, &option);
    }
}

// The best of the starts and of the peaks above them.
static gpbo__option gpbo__best_in_box(gpbo_search *s, gpbo__choice *choice)
{
    // Shortlist the starts.
    gpbo__option best = {{0}, -2 * GPBO__HUGE, -1}, starts[GPBO__STARTS];
    for (int i = 0; i < GPBO__STARTS; i++)
        starts[i] = best;
    gpbo__choose_starts(s, choice, starts);

    // Climb from each, if the score has a gradient. The start counts too, since its peak may be a
    // repeat.
    for (int i = 0; i < GPBO__STARTS; i++) {
        gpbo__shortlist(s, choice, &best, 1, &starts[i]);
        if (choice->chooser == GPBO__BY_LIKELIEST && starts[i].score > -GPBO__HUGE) {
            gpbo__climb(s, &starts[i]);
            gpbo__shortlist(s, choice, &best, 1, &starts[i]);
        }
    }
    return best;
}

// The best setting of a grid. A large one is searched as a box is.
static gpbo__option gpbo__best_on_grid(gpbo_search *s, gpbo__choice *choice, double size)
{
    if (size > GPBO__SMALL_GRID)
        return gpbo__best_in_box(s, choice);

    // Score each setting that is in reach.
    gpbo__option best = {{0}, -2 * GPBO__HUGE, -1}, option;
    for (int i = 0; i < size; i++) {
        double point[GPBO_MAX_DIMS] = {0};
        gpbo__grid_point(s, i, point);
        if (gpbo__make_option(s, choice->anchors, point, &option)) {
            option.score = gpbo__score(s, choice, option.point);
            gpbo__shortlist(s, choice, &best, 1, &option);
        }
    }
    return best;
}

// Choose a setting of a grid. Returns 0 if each one in reach has crashed or is running.
static int gpbo__choose_on_grid(gpbo_search *s, gpbo__choice *choice, double size, double *params)
{
    // A repeat is worth a trial only under noise, or as the last resort.
    choice->may_repeat = choice->chooser != GPBO__BY_CHANCE && gpbo__is_known_noisy(s);
    gpbo__option best = gpbo__best_on_grid(s, choice, size);
    if (best.score <= -GPBO__HUGE && !choice->may_repeat) {
        choice->may_repeat = 1;
        best = gpbo__best_on_grid(s, choice, size);
    }
    if (best.score <= -GPBO__HUGE)
        return 0;
    gpbo__from_unit(s, best.point, params);
    return 1;
}

// Choose a setting. Returns 0 if none is in reach.
static int gpbo__choose(gpbo_search *s, gpbo__chooser chooser, double *params)
{
    // The random stream depends on the seed and the number of trials, not on earlier calls.
    uint64_t seed = s->config.seed, stream = gpbo__random_bits(&seed) + s->count + s->running;
    gpbo__choice choice = {chooser, gpbo__random_bits(&stream), gpbo__list_anchors(s), 0};
    if (gpbo__steps_are_limited(s) && choice.anchors == 0)
        return 0;

    // The settings to choose from are a list, a grid or the whole box.
    if (s->config.candidate_count > 0)
        return gpbo__choose_candidate(s, &choice, params);
    if (gpbo__grid_size(s) > 0)
        return gpbo__choose_on_grid(s, &choice, gpbo__grid_size(s), params);
    gpbo__option best = gpbo__best_in_box(s, &choice);
    gpbo__from_unit(s, best.point, params);
    return 1;
}

/* ==== [explore] When not to follow the model ====
   A trial is drawn at random, away from the others, in four cases: before there are a few values,
   if there is no prior; as a check on a thin table; while all values are equal; and when the model
   keeps to one spot. A thin table is one of so few worlds that they may agree by chance. */

/* Whether this is the fourth trial with a thin table. It is random, so that the table cannot bias
   it. */
static int gpbo__is_spot_check(const gpbo_search *s)
{
    return gpbo__has_worlds(s) && gpbo__least_gap(s->worlds) > 0.5 &&
           s->count + s->running == GPBO__OPENING_TRIALS;
}

// Whether there is enough to fit a model to, and this trial is the model's to choose.
static int gpbo__should_model(const gpbo_search *s)
{
    int enough_values = s->returned >= GPBO__OPENING_TRIALS && s->varied;
    return (gpbo__has_prior(s) || enough_values) && !gpbo__is_spot_check(s);
}

// A GP takes values that are all equal for a flat function, and would try only the corners.
static int gpbo__sees_flat_function(const gpbo_search *s)
{
    return s->likeliest.gp && s->returned >= GPBO__OPENING_TRIALS && !s->varied;
}

/* Whether the last five trials were all at about this setting: a model that is too sure of itself
   can stay on a local peak for ever. With a table, fewer count if they are all the trials so far,
   since at one spot a table that is wrong looks just like one that is shifted. */
static int gpbo__repeats_last_trials(const gpbo_search *s, const double *params)
{
    double point[GPBO_MAX_DIMS] = {0};
    gpbo__to_unit(s, params, point);

    // Compare it with each of the last trials. Too few trials are no repeat.
    int trials = gpbo__has_worlds(s) && s->count > 0 ? gpbo__min_int(s->count, 5) : 5;
    for (int t = s->count - trials; t < s->count; t++)
        if (t < 0 || !gpbo__is_same_spot(s, point, t))
            return 0;
    return 1;
}

// Choose the setting of greatest EI by the likeliest model. Returns 0 if none is in reach.
static int gpbo__maximize_acquisition(gpbo_search *s, double *params)
{
    int found = gpbo__choose(s, GPBO__BY_LIKELIEST, params);
    if (!found || !gpbo__has_worlds(s) || (s->count + s->running) % 2 == 0)
        return found;

    // A thin table has led all the trials so far, and may have hidden something better. So on every
    // other trial, see how much this choice promises, as a share of a world's spread.
    double point[GPBO_MAX_DIMS] = {0}, spread = s->likeliest.mixture->gap_model.unit;
    gpbo__to_unit(s, params, point);
    double promise = exp(gpbo__acquisition(s, point, NULL)) / (s->likeliest.gp ? spread : 1);

    // If that is little, choose again with the incumbent raised by the whole spread, which favours
    // settings that are unsure.
    if (promise < 0.1 * gpbo__least_gap(s->worlds)) {
        double incumbent = s->likeliest.incumbent;
        s->likeliest.incumbent += spread;
        found = gpbo__choose(s, GPBO__BY_LIKELIEST, params);
        s->likeliest.incumbent = incumbent;
    }
    return found;
}

// Choose a setting at random, or say why none is left.
static gpbo_status gpbo__explore(gpbo_search *s, double *params, gpbo_error *error)
{
    if (gpbo__choose(s, GPBO__BY_CHANCE, params))
        return GPBO_OK;
    return GPBO__FAIL(GPBO_ERROR_STUCK, "nothing is left to try: %s",
                      s->running > 0 ? "every allowed setting is running or has crashed"
                      : gpbo__steps_are_limited(s)
                          ? "no allowed setting is within max_step of one that ran safely"
                      : s->config.candidate_count > 0 ? "every candidate has crashed"
                                                      : "every setting has crashed");
}

/* ==== [recommend] The best setting so far, and predictions ==== */

// The improvement that the ensemble expects from one more trial.
static gpbo_status gpbo__expected_gain(gpbo_search *s, double *gain, gpbo_error *error)
{
    double params[GPBO_MAX_DIMS] = {0}, point[GPBO_MAX_DIMS] = {0};
    GPBO__TRY(gpbo__fit_ensemble(s, GPBO__TO_PROPOSE, error));

    // Try the setting that would be proposed, and the ensemble's own choice. Keep the greater gain.
    *gain = 0;
    for (int own = 0; own <= 1; own++) {
        if (gpbo__choose(s, own ? GPBO__BY_ENSEMBLE : GPBO__BY_LIKELIEST, params)) {
            gpbo__to_unit(s, params, point);
            *gain = gpbo__max(*gain, gpbo__ensemble_predict(s, point).gain);
        }
    }
    return GPBO_OK;
}

// The values that a setting has itself returned.
typedef struct {
    int count, wild;
    double mean, squares; // and the sum of squares about that mean
} gpbo__own_values;

// Gather the values of the trials at about this point.
static gpbo__own_values gpbo__gather_own_values(const gpbo_search *s, const double *point)
{
    gpbo__own_values own = {0, 0, 0, 0};
    for (int t = 0; t < s->count; t++) {
        const gpbo__trial *trial = &s->trials[t];
        if (trial->crashed || !gpbo__is_same_spot(s, point, t))
            continue;

        // Update the mean and the squares in one pass, by Welford's method.
        double step = trial->value - own.mean;
        own.mean += step / ++own.count;
        own.squares += step * (trial->value - own.mean);
        own.wild |= trial->wild;
    }
    return own;
}

/* What to expect of a setting. Models see a wild value drawn in, so that it does not flatten the
   rest. But the setting that returned it is judged by the plain mean of its own values. */
static gpbo__estimate gpbo__estimate_setting(gpbo_search *s, const double *point)
{
    // Ask the models, and then look at the setting's own values.
    gpbo__estimate estimate = gpbo__ensemble_predict(s, point);
    gpbo__own_values own = gpbo__gather_own_values(s, point);
    if (own.wild) {
        // The sd is that mean's standard error. With one value, it is how far off the models put
        // it.
        double sd = own.count > 1 ? sqrt(own.squares / (own.count - 1) / own.count)
                                  : fabs(own.mean - estimate.mean);
        estimate.sd = gpbo__max(estimate.sd, sd);
        estimate.mean = own.mean;
    }
    return estimate;
}

/* What a setting can be counted on for: its mean less half its standard deviation. By the mean
   alone, one vague lucky value would beat a setting that has proved itself many times. */
static double gpbo__cautious_value(gpbo_search *s, const double *point)
{
    gpbo__estimate estimate = gpbo__estimate_setting(s, point);
    return estimate.mean - 0.5 * estimate.sd;
}

// The safe trial to recommend, or -1. The paper goes by the observed value, not by the model.
static int gpbo__best_trial(gpbo_search *s)
{
    int best = -1;
    double best_merit = 0;
    for (int i = 0; i < s->modelled; i++) {
        // Only safe trials count, and with a list of candidates, only those that tried one.
        int t = s->chosen[i];
        const gpbo__trial *trial = &s->trials[t];
        if (!trial->safe || (s->config.candidate_count > 0 && trial->candidate < 0))
            continue;

        // Keep the one with the greatest merit.
        double merit = s->config.method == GPBO_METHOD_PAPER
                           ? trial->value
                           : gpbo__cautious_value(s, gpbo__trial_point(s, t));
        if (best < 0 || merit > best_merit) {
            best = t;
            best_merit = merit;
        }
    }
    return best;
}

// The untried candidate to recommend when no trial will do, or -1.
static int gpbo__best_untried(gpbo_search *s)
{
    int best = -1;
    double best_merit = 0;

    // Judge each by its cautious value, as a trial would be.
    for (int c = 0; c < s->config.candidate_count; c++) {
        if (s->candidate_states[c] != GPBO__UNTRIED)
            continue;
        double merit = gpbo__cautious_value(s, s->candidate_points + c * s->config.dims);
        if (best < 0 || merit > best_merit) {
            best = c;
            best_merit = merit;
        }
    }
    return best;
}

// A setting's mean value in the user's direction, and its sd if that can be told.
static double gpbo__report(gpbo_search *s, const double *params, double *sd)
{
    double point[GPBO_MAX_DIMS] = {0};
    gpbo__to_unit(s, params, point);
    gpbo__estimate estimate = gpbo__estimate_setting(s, point);

    // Carry any trend on to the next trial. Its slope is unsure too.
    if (s->trend != 0) {
        estimate.mean += s->trend * s->told;
        estimate.sd = hypot(estimate.sd, s->trend_sd * (s->told - s->mean_time));
    }
    *sd = gpbo__noise_is_unknown(s) ? GPBO_CANNOT_TELL : estimate.sd;
    return s->sign * estimate.mean;
}

// Fill in the recommended setting, just as it ran, and what to expect. Returns 0 if there is none.
static int gpbo__recommend(gpbo_search *s, gpbo_result *result)
{
    // Prefer a setting that has been tried.
    int dims = s->config.dims, t = gpbo__best_trial(s), c = t < 0 ? gpbo__best_untried(s) : -1;
    if (t < 0 && c < 0)
        return 0;

    // Report the setting in the user's own numbers, which scaling would have rounded.
    gpbo__copy(result->params, t >= 0 ? s->params + t * dims : s->candidates + c * dims, dims);
    result->trial = t >= 0 ? s->trials[t].number : -1;
    result->predicted = gpbo__report(s, result->params, &result->sd);
    return 1;
}

// Report on the search so far.
GPBO_API gpbo_status gpbo_best(gpbo_search *search, gpbo_result *result, gpbo_error *error)
{
    GPBO__REQUIRE(search && result, "search or result is NULL");
    memset(result, 0, sizeof *result);

    // The best value observed needs no model.
    int dims = search->config.dims, observed = gpbo__best_observed(search, 0);
    if (observed < 0)
        return GPBO__FAIL(GPBO_ERROR_NO_DATA, "no trial has returned a value yet");
    gpbo__copy(result->observed_params, search->params + observed * dims, dims);
    result->observed_trial = search->trials[observed].number;
    result->observed = search->sign * search->trials[observed].observed;

    // Whether to go on, once there are enough values to tell.
    result->expected_gain = GPBO_CANNOT_TELL;
    if (search->returned >= GPBO_VALUES_TO_TELL)
        GPBO__TRY(gpbo__expected_gain(search, &result->expected_gain, error));

    // The setting to use, and the simulated worlds that are most like the real one.
    GPBO__TRY(gpbo__fit_ensemble(search, GPBO__TO_REPORT, error));
    if (!gpbo__recommend(search, result))
        return GPBO__FAIL(GPBO_ERROR_NO_DATA,
                          "every setting that could be recommended has crashed");
    if (search->config.method == GPBO_METHOD_WORLDS)
        gpbo__name_similar_worlds(search, result);
    result->trend = search->trend != 0 ? search->sign * search->trend : 0;
    result->trend_sd = search->trend_sd;
    return GPBO_OK;
}

// Report on any one setting.
GPBO_API gpbo_status gpbo_predict(gpbo_search *search, const double *params, double *mean,
                                  double *sd, gpbo_error *error)
{
    GPBO__TRY(gpbo__check_params(search, params, error));
    GPBO__REQUIRE(mean && sd, "mean or sd is NULL");
    if (search->returned == 0 && !gpbo__has_prior(search))
        return GPBO__FAIL(GPBO_ERROR_NO_DATA, "no trial has returned a value yet");

    // Fit the models if need be, and ask them.
    GPBO__TRY(gpbo__fit_ensemble(search, GPBO__TO_REPORT, error));
    *mean = gpbo__report(search, params, sd);
    return GPBO_OK;
}

/* ==== [config] Defaults, and checking a search's config ==== */

// The defaults: plain Bayesian optimisation over the whole box, maximising.
GPBO_API gpbo_config gpbo_default_config(int dims, const double *low, const double *high)
{
    gpbo_config config;
    memset(&config, 0, sizeof config);
    config.dims = dims;
    config.low = low;
    config.high = high;
    config.max_step = 1;
    config.prior.gap_variance = 1;
    config.prior.trial_variance = GPBO_UNKNOWN_NOISE;
    return config;
}

// What messages call parameter k: the user's name for it, or its number.
static void gpbo__name_parameter(const gpbo_config *c, int k, char *name)
{
    if (c->names && c->names[k])
        snprintf(name, GPBO__NAME_SIZE, "%s", c->names[k]);
    else
        snprintf(name, GPBO__NAME_SIZE, "parameter %d", k);
}

// Check that each parameter has two usable bounds, in order.
static gpbo_status gpbo__check_bounds(const gpbo_config *c, gpbo_error *error)
{
    GPBO__REQUIRE_COUNT("dims", c->dims, 1, GPBO_MAX_DIMS);
    GPBO__REQUIRE(c->low && c->high, "low or high is NULL");
    for (int k = 0; k < c->dims; k++) {
        char name[GPBO__NAME_SIZE];
        gpbo__name_parameter(c, k, name);
        GPBO__REQUIRE(gpbo__is_usable(c->low[k]) && gpbo__is_usable(c->high[k]),
                      "%s: each bound must be %s", name, GPBO__USABLE);
        GPBO__REQUIRE(c->low[k] <= c->high[k], "%s: the low bound is above the high one", name);
    }
    return GPBO_OK;
}

// Check a parameter that goes by its logarithm, which only positive numbers have.
static gpbo_status gpbo__check_log(const gpbo_config *c, int k, const char *name, gpbo_error *error)
{
    GPBO__REQUIRE(c->low[k] >= 1 / GPBO__HUGE, "%s: on a log scale, the low bound must be above 0",
                  name);
    const double *points = c->table.rows > 0 ? c->table.points : c->prior.points;
    for (int i = 0; i < c->table.rows + c->prior.rows; i++)
        GPBO__REQUIRE(points[i * c->dims + k] > 0,
                      "%s is on a log scale, so it must be above 0 in every row of the prior",
                      name);
    return GPBO_OK;
}

// Check a parameter that is whole.
static gpbo_status gpbo__check_whole(const gpbo_config *c, int k, const char *name,
                                     gpbo_error *error)
{
    double low = c->low[k], high = c->high[k];
    GPBO__REQUIRE(low == floor(low) && high == floor(high) && low >= -1e12 && high <= 1e12,
                  "%s: an integer's bounds must be whole numbers of size at most 1e12", name);
    for (int i = 0; i < c->candidate_count; i++)
        GPBO__REQUIRE(c->candidates[i * c->dims + k] == floor(c->candidates[i * c->dims + k]),
                      "%s must be a whole number in every candidate", name);

    // It could never move if max_step were less than the way from one value to the next.
    if (high > low) {
        double step = c->kinds[k] & GPBO_LOG ? log1p(1 / low) / log(high / low) : 1 / (high - low);
        GPBO__REQUIRE(step <= c->max_step * (1 + 1e-13),
                      "%s could never change by 1: that takes a max_step of %d%% or more", name,
                      (int)ceil(100 * step - 1e-9));
    }
    return GPBO_OK;
}

// Check each parameter against its kind. The rest of the config is known to be sound.
static gpbo_status gpbo__check_kinds(const gpbo_config *c, gpbo_error *error)
{
    for (int k = 0; c->kinds && k < c->dims; k++) {
        char name[GPBO__NAME_SIZE];
        gpbo__name_parameter(c, k, name);
        GPBO__REQUIRE(c->kinds[k] >= 0 && c->kinds[k] <= (GPBO_LOG | GPBO_INTEGER),
                      "%s: its kind is not GPBO_LINEAR, GPBO_LOG or GPBO_INTEGER", name);
        if (c->kinds[k] & GPBO_LOG)
            GPBO__TRY(gpbo__check_log(c, k, name, error));
        if (c->kinds[k] & GPBO_INTEGER)
            GPBO__TRY(gpbo__check_whole(c, k, name, error));
    }
    return GPBO_OK;
}

// Whether a setting is within the bounds.
static int gpbo__is_inside(const gpbo_config *c, const double *params)
{
    for (int k = 0; k < c->dims; k++)
        if (params[k] < c->low[k] || params[k] > c->high[k])
            return 0;
    return 1;
}

// Check the list of candidates, if there is one.
static gpbo_status gpbo__check_candidates(const gpbo_config *c, gpbo_error *error)
{
    GPBO__REQUIRE_COUNT("candidate_count", c->candidate_count, 0, GPBO_MAX_CANDIDATES);
    GPBO__REQUIRE(c->candidate_count > 0 || !c->candidates,
                  "candidates is set, but candidate_count is 0");
    GPBO__TRY(gpbo__check_array("candidates", c->candidates, c->candidate_count, c->dims, error));

    // Some may lie outside the bounds, but not all.
    int inside = 0;
    for (int i = 0; i < c->candidate_count; i++)
        inside += gpbo__is_inside(c, c->candidates + i * c->dims);
    GPBO__REQUIRE(inside > 0 || c->candidate_count == 0, "candidates: none is within the bounds");
    return GPBO_OK;
}

// Check the prior of the method `paper`.
static gpbo_status gpbo__check_prior(const gpbo_prior *p, int dims, gpbo_error *error)
{
    GPBO__REQUIRE_COUNT("prior.rows", p->rows, 0, GPBO_MAX_ROWS);
    GPBO__REQUIRE(p->rows > 0 || !(p->points || p->mean || p->variance),
                  "prior.points, prior.mean or prior.variance is set, but prior.rows is 0");
    GPBO__TRY(gpbo__check_array("prior.points", p->points, p->rows, dims, error));
    GPBO__TRY(gpbo__check_array("prior.mean", p->mean, p->rows, 1, error));
    GPBO__TRY(gpbo__check_array("prior.variance", p->variance, p->rows, 1, error));

    // No variance may be negative.
    for (int i = 0; i < p->rows; i++)
        GPBO__REQUIRE(p->variance[i] >= 0, "prior.variance[%d] is negative", i);
    GPBO__REQUIRE(gpbo__is_usable(p->gap_variance) && p->gap_variance >= 0,
                  "prior.gap_variance must be finite and not negative");
    GPBO__REQUIRE(gpbo__is_usable(p->trial_variance) &&
                      (p->trial_variance >= 0 || p->trial_variance == GPBO_UNKNOWN_NOISE),
                  "prior.trial_variance is neither a variance nor GPBO_UNKNOWN_NOISE");
    return GPBO_OK;
}

// Check the table of the method `worlds`.
static gpbo_status gpbo__check_table(const gpbo_table *t, int dims, gpbo_error *error)
{
    GPBO__REQUIRE_COUNT("table.rows", t->rows, 1, GPBO_MAX_ROWS);
    GPBO__REQUIRE_COUNT("table.worlds", t->worlds, 1, GPBO_MAX_WORLDS);
    GPBO__REQUIRE_COUNT("table.rows x table.worlds", t->rows * t->worlds, 1, GPBO_MAX_CELLS);
    GPBO__TRY(gpbo__check_array("table.points", t->points, t->rows, dims, error));
    GPBO__TRY(gpbo__check_array("table.returns", t->returns, t->rows, t->worlds, error));

    // Check its constants, if they were given.
    const gpbo_constants *c = t->constants;
    if (!c)
        return GPBO_OK;
    for (int k = 0; k < dims; k++)
        GPBO__REQUIRE(gpbo__is_within(c->lengths[k], 1e-9, 1e9),
                      "table.constants: lengths[%d] must be from 1e-9 to 1e9", k);
    GPBO__REQUIRE(gpbo__is_within(c->table_noise, 1e-9, 1e9) &&
                      gpbo__is_within(c->gap, 1e-9, 1e9) &&
                      gpbo__is_within(c->trial_noise, 1e-9, 1e9),
                  "table.constants: table_noise, gap and trial_noise must be from 1e-9 to 1e9");
    return GPBO_OK;
}

// The first field of the prior that is not at its default, or NULL.
static const char *gpbo__prior_field_in_use(const gpbo_prior *p)
{
    return p->rows                                   ? "rows"
           : p->points                               ? "points"
           : p->mean                                 ? "mean"
           : p->variance                             ? "variance"
           : !gpbo__is_within(p->gap_variance, 1, 1) ? "gap_variance"
           : !gpbo__is_within(p->trial_variance, GPBO_UNKNOWN_NOISE, GPBO_UNKNOWN_NOISE)
               ? "trial_variance"
               : NULL;
}

// Likewise for the table.
static const char *gpbo__table_field_in_use(const gpbo_table *t)
{
    return t->rows        ? "rows"
           : t->worlds    ? "worlds"
           : t->points    ? "points"
           : t->returns   ? "returns"
           : t->constants ? "constants"
                          : NULL;
}

// Check a whole config, or name the first field that is wrong.
static gpbo_status gpbo__check_config(const gpbo_config *c, gpbo_error *error)
{
    // Check what every method uses.
    GPBO__REQUIRE(c, "config is NULL");
    GPBO__TRY(gpbo__check_bounds(c, error));
    GPBO__REQUIRE(gpbo__is_usable(c->max_step) && c->max_step > 0 && c->max_step <= 1,
                  "max_step must be above 0 and at most 1");
    GPBO__TRY(gpbo__check_candidates(c, error));

    // A field that the method would ignore is a mistake.
    int paper = c->method == GPBO_METHOD_PAPER, worlds = c->method == GPBO_METHOD_WORLDS;
    const char *of_prior = gpbo__prior_field_in_use(&c->prior);
    const char *of_table = gpbo__table_field_in_use(&c->table);
    GPBO__REQUIRE(paper || worlds || c->method == GPBO_METHOD_NONE, "method is not a gpbo_method");
    GPBO__REQUIRE(paper || !of_prior, "prior.%s is set, but method is not GPBO_METHOD_PAPER",
                  of_prior);
    GPBO__REQUIRE(worlds || !of_table, "table.%s is set, but method is not GPBO_METHOD_WORLDS",
                  of_table);

    // Check what the method does use.
    GPBO__TRY(paper    ? gpbo__check_prior(&c->prior, c->dims, error)
              : worlds ? gpbo__check_table(&c->table, c->dims, error)
                       : GPBO_OK);
    return gpbo__check_kinds(c, error);
}

/* ==== [create] Creating and destroying a search ==== */

// Take an empty table of `count` worlds from the search's arena. It is NULL while that measures.
static gpbo__worlds *gpbo__take_worlds(gpbo__arena *arena, int count)
{
    gpbo__worlds *w = GPBO__TAKE(arena, gpbo__worlds, 1);
    double *levels = GPBO__TAKE(arena, double, count), *values = GPBO__TAKE(arena, double, count);
    if (w) {
        memset(w, 0, sizeof *w);
        w->count = count;
        w->levels = levels;
        w->values = values;
    }
    return w;
}

// Likewise a mixture of those worlds, which has seen no trials.
static gpbo__mixture *gpbo__take_mixture(gpbo__arena *arena, gpbo__worlds *w, int count)
{
    gpbo__mixture *m = GPBO__TAKE(arena, gpbo__mixture, 1);
    gpbo__world *each = GPBO__TAKE(arena, gpbo__world, count);
    if (m) {
        memset(m, 0, sizeof *m);
        m->worlds = w;
        m->each = each;
    }
    return m;
}

// Take all of a search's arrays from an arena, each at its greatest size.
static void gpbo__search_layout(void *object, gpbo__arena *arena)
{
    gpbo_search *s = (gpbo_search *)object;
    int dims = s->config.dims, candidates = s->config.candidate_count;
    int points = s->rows + GPBO_MAX_MODELLED;

    // The candidates and the trials.
    s->candidates = GPBO__TAKE(arena, double, candidates *dims);
    s->candidate_points = GPBO__TAKE(arena, double, candidates *dims);
    s->candidate_states = GPBO__TAKE(arena, unsigned char, candidates);
    s->trials = GPBO__TAKE(arena, gpbo__trial, GPBO_MAX_TRIALS);
    s->params = GPBO__TAKE(arena, double, GPBO_MAX_TRIALS *dims);
    s->points = GPBO__TAKE(arena, double, GPBO_MAX_TRIALS *dims);
    s->running_points = GPBO__TAKE(arena, double, GPBO_MAX_RUNNING *dims);

    // What a model learns from.
    s->chosen = GPBO__TAKE(arena, int, GPBO_MAX_MODELLED);
    s->x = GPBO__TAKE(arena, double, points *dims);
    s->y = GPBO__TAKE(arena, double, points);
    s->noise = GPBO__TAKE(arena, double, points);
    s->paper_noise = GPBO__TAKE(arena, double, points);

    // The table, and a mixture for each model.
    s->worlds = gpbo__take_worlds(arena, s->config.table.worlds);
    for (int i = 0; i <= GPBO__MEMBERS; i++) {
        gpbo__model *model = i < GPBO__MEMBERS ? &s->ensemble[i] : &s->likeliest;
        model->weight = 1;
        model->mixture = gpbo__take_mixture(arena, s->worlds, s->config.table.worlds);
    }

    // Scratch space, and a solver for short climbs.
    s->ranking = GPBO__TAKE(arena, gpbo__ranked, GPBO_MAX_TRIALS + GPBO_MAX_ROWS + GPBO_MAX_WORLDS);
    s->anchors = GPBO__TAKE(arena, int, GPBO_MAX_TRIALS);
    gpbo_lbfgsb_config climbing = gpbo_lbfgsb_default_config(dims, gpbo__climb_loss, s);
    climbing.history = 5;
    climbing.max_iterations = 50;
    climbing.value_tolerance = 1e-5;
    s->solver = gpbo__take_solver(arena, climbing);
}

// Copy the names, kinds and bounds, and choose the unit of each axis.
static void gpbo__load_bounds(gpbo_search *s, const gpbo_config *c)
{
    int rows = gpbo__has_worlds(s) ? c->table.rows : s->rows;
    const double *points = gpbo__has_worlds(s) ? c->table.points : c->prior.points;
    for (int k = 0; k < c->dims; k++) {
        gpbo__name_parameter(c, k, s->names[k]);
        s->kinds[k] = c->kinds ? c->kinds[k] : GPBO_LINEAR;
        s->low[k] = c->low[k];
        s->high[k] = c->high[k];
        s->top[k] = c->high[k] > c->low[k];

        // The unit is the range. A fixed parameter has none, so it takes the reach of the prior's
        // points.
        double low = gpbo__warp(s, k, c->low[k]), width = gpbo__warp(s, k, c->high[k]) - low;
        for (int i = 0; i < rows && s->top[k] == 0; i++)
            width = gpbo__max(width, fabs(gpbo__warp(s, k, points[i * c->dims + k]) - low));
        s->width[k] = width > 0 ? width : 1;
    }
}

// Copy the candidates, both as given and in the unit cube, and mark those outside the bounds.
static void gpbo__load_candidates(gpbo_search *s, const gpbo_config *c)
{
    for (int i = 0; i < c->candidate_count; i++) {
        const double *params = c->candidates + i * c->dims;
        gpbo__copy(s->candidates + i * c->dims, params, c->dims);
        gpbo__to_unit(s, params, s->candidate_points + i * c->dims);
        s->candidate_states[i] = gpbo__is_inside(c, params) ? GPBO__UNTRIED : GPBO__OUTSIDE;
    }
}

// Make a search that has seen no trials.
GPBO_API gpbo_status gpbo_create(const gpbo_config *config, gpbo_search **out, gpbo_error *error)
{
    GPBO__REQUIRE(out, "out is NULL");
    *out = NULL;
    GPBO__TRY(gpbo__check_config(config, error));

    // Allocate the search, and then its arrays.
    gpbo_search *s = (gpbo_search *)GP_BO_MALLOC(sizeof *s);
    if (s) {
        memset(s, 0, sizeof *s);
        s->config = *config;
        s->sign = config->minimize ? -1 : 1;
        s->rows = config->method == GPBO_METHOD_PAPER ? config->prior.rows : 0;
        s->block = gpbo__allocate(gpbo__search_layout, s);
    }
    if (!s || !s->block) {
        gpbo_destroy(s);
        return GPBO__FAIL(GPBO_ERROR_MEMORY, "out of memory for a search");
    }

    // Copy in all that the config points to.
    gpbo__load_bounds(s, config);
    gpbo__load_candidates(s, config);
    gpbo__load_prior(s, &config->prior);
    gpbo_status status = gpbo__has_worlds(s) ? gpbo__load_table(s, &config->table, error) : GPBO_OK;
    if (status == GPBO_OK)
        *out = s;
    else
        gpbo_destroy(s);
    return status;
}

// The table's constants. Without a table they are zero.
GPBO_API gpbo_constants gpbo_get_constants(const gpbo_search *search)
{
    return search->worlds->constants;
}

// The smoothing's weights are each column's alpha, one column after another.
GPBO_API gpbo_status gpbo_get_smoothing(gpbo_search *search, double *weights, gpbo_error *error)
{
    GPBO__REQUIRE(search && weights, "search or weights is NULL");
    GPBO__REQUIRE(search->config.table.rows > 0, "the search has no table");
    GPBO__TRY(gpbo__smooth_table(search->worlds, error));
    const gpbo__multi_gp *table = &search->worlds->table;
    for (int e = 0; e < table->columns; e++)
        gpbo__copy(weights + e * table->gp.count, gpbo__column_alpha(table, e), table->gp.count);
    return GPBO_OK;
}

// With them and the lengths, the table can be looked up without factoring its K.
GPBO_API gpbo_status gpbo_set_smoothing(gpbo_search *search, const double *weights,
                                        gpbo_error *error)
{
    GPBO__REQUIRE(search, "search is NULL");
    GPBO__REQUIRE(search->config.table.rows > 0, "the search has no table");
    gpbo__multi_gp *table = &search->worlds->table;
    GPBO__TRY(gpbo__check_array("weights", weights, table->columns, table->gp.count, error));

    // Copy them in, with the padding clear.
    gpbo__zero(table->alpha, table->gp.factor.size * table->columns);
    for (int e = 0; e < table->columns; e++)
        gpbo__copy(gpbo__column_alpha(table, e), weights + e * table->gp.count, table->gp.count);
    gpbo__apply_constants(search->worlds);
    gpbo__scale_axes(&table->gp);
    search->worlds->smoothed = 1;
    search->fitted = GPBO__STALE;
    return GPBO_OK;
}

// Free a search, even one that is only half made.
GPBO_API void gpbo_destroy(gpbo_search *search)
{
    if (!search)
        return;

    // The models and the table live in the block, so there are none without it.
    if (search->block) {
        gpbo__forget_models(search);
        gpbo__multi_close(&search->worlds->table);
        GP_BO_FREE(search->block);
    }
    GP_BO_FREE(search);
}

#endif /* GP_BO_IMPLEMENTATION */
