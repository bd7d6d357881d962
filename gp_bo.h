/* gp_bo.h: Bayesian optimisation with priors from simulation. MIT licence; see LICENSE in simprior. */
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
#define GPBO_MAX_ROWS 5000         /* rows of a prior or a table */
#define GPBO_MAX_WORLDS 5000       /* columns of a table */
#define GPBO_MAX_CANDIDATES 100000 /* settings in a list of candidates */
#define GPBO_MAX_POINTS 10000      /* observations of a GP */
#define GPBO_MAX_VARIABLES 1000000 /* variables of L-BFGS-B */
#define GPBO_MAX_HISTORY 32        /* correction pairs of L-BFGS-B */
#define GPBO_MAX_MAGNITUDE 1e100   /* of any number given, so that squares stay finite */
#define GPBO_MAX_SIMILAR 5         /* worlds named in a result */

typedef enum {
    GPBO_OK = 0,
    GPBO_ERROR_ARGUMENT, /* a bad field or argument, which the message names */
    GPBO_ERROR_MEMORY,
    GPBO_ERROR_NUMERIC, /* a matrix would not factor, or an objective was not finite */
    GPBO_ERROR_NO_DATA, /* no trial has returned a value yet */
    GPBO_ERROR_STUCK    /* every candidate has crashed or is further off than max_step */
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

/* The prior of GPBO_METHOD_PAPER. With no rows the search runs without one. */
typedef struct {
    int rows;
    const double *points;   /* [rows][dims], in the units of the bounds */
    const double *mean;     /* [rows] return over the worlds */
    const double *variance; /* [rows] its variance */
    double gap_variance;    /* the paper's epsilon, as a share of the returns' variance */
    double trial_variance;  /* the paper's sigma_r^2, likewise; for trials told without an sd */
} gpbo_prior;

/* The table of GPBO_METHOD_WORLDS. */
typedef struct {
    int rows, worlds;
    const double *points;  /* [rows][dims], in the units of the bounds */
    const double *returns; /* [rows][worlds] */
} gpbo_table;

/* gpbo_create copies what it needs, so the arrays need not outlive that call. */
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
} gpbo_config;

/* Trials are numbered from 0 in the order told, crashed and void ones included. */
typedef struct {
    double params[GPBO_MAX_DIMS]; /* the recommended setting */
    int trial;                    /* a trial that ran it, or -1 */
    double predicted, sd;         /* its value by the model, and how unsure that is */
    double expected_gain;         /* the expected improvement of the next proposal; never < 0 */

    double observed_params[GPBO_MAX_DIMS]; /* the trial with the best value, lucky or not */
    int observed_trial;
    double observed;

    /* GPBO_METHOD_WORLDS only; otherwise zero. */
    int similar_count;                        /* the worlds most like the real one, best first */
    int similar_worlds[GPBO_MAX_SIMILAR];     /* columns of the table, from 0 */
    double similar_weights[GPBO_MAX_SIMILAR]; /* their probabilities */
    int fell_back;                            /* no world fits, so the search is a plain one */
} gpbo_result;

typedef struct gpbo_search gpbo_search;

GPBO_API gpbo_config gpbo_default_config(int dims, const double *low, const double *high);
GPBO_API gpbo_status gpbo_create(const gpbo_config *config, gpbo_search **out, gpbo_error *error);
GPBO_API void gpbo_destroy(gpbo_search *search);

/* Write the setting to try next to params[dims]. It depends on the config and the trials told, and
   on nothing else: asking twice, or in another process, gives the same bits. */
GPBO_API gpbo_status gpbo_ask(gpbo_search *search, double *params, gpbo_error *error);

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

/* The model's mean and standard deviation for the noiseless value of any setting.
   GPBO_ERROR_NO_DATA while there is neither a value nor a prior to go by. */
GPBO_API gpbo_status gpbo_predict(gpbo_search *search, const double *params, double *mean,
                                  double *sd, gpbo_error *error);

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

#define GPBO_UNKNOWN_NOISE (-1.0)

typedef struct {
    int dims, count;
    const double *x;      /* [count][dims] */
    const double *y;      /* [count] */
    const double *noise;  /* [count] variances, each maybe GPBO_UNKNOWN_NOISE; NULL: all unknown */
    gpbo_kernel kernel;   /* default GPBO_KERNEL_MATERN52 */
    int learn;            /* default 1: fit `hyper`, expecting x to span about the unit cube */
    gpbo_hyper hyper;     /* used as it stands when learn is 0 */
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
