/* What the public API of gp_bo.h cannot show: its algebra, the mathematics of `worlds`, and what it
 * does when memory runs out. This is the only test that compiles the implementation itself. */
#include <stdlib.h>
#include <string.h>

static int allocations, doomed, live;

/* Fresh memory is filled with NaN, so that reading it would show in the results. */
static void *flaky_malloc(size_t size)
{
    void *block = ++allocations == doomed ? NULL : malloc(size);
    live += block != NULL;
    return block ? memset(block, 0xff, size) : NULL;
}

static void counting_free(void *block)
{
    live--;
    free(block);
}

#define GP_BO_MALLOC flaky_malloc
#define GP_BO_FREE counting_free
#define GP_BO_IMPLEMENTATION
#include "reference_gp.h"
#include "worlds_toy.h"

#define KSPRIOR_IMPLEMENTATION
#include "ksprior.h"

#include "fixtures/paper_posterior.h"

/* ---- The algebra under a GP ---- */

static void factor_layout(void *object, gpbo__arena *arena)
{
    gpbo__factor *f = (gpbo__factor *)object;
    gpbo__factor_layout(f, f->count, arena);
}

static double test_matrix(int i, int j)
{
    return 1.0 / (1 + abs(i - j)) + (i == j) * (i % 5) + sin(i) * sin(j);
}

/* U and V, entry by entry, against the plain versions'. Both refuse a negative pivot. */
static void check_against_plain(const gpbo__factor *f)
{
    int n = f->count;
    double *u = (double *)test_calloc(2 * n * n, sizeof *u), *v = u + n * n;
    for (int i = 0; i < n; i++)
        for (int j = i; j < n; j++)
            u[i * n + j] = test_matrix(i, j);
    assert_true(gpbo__cholesky_plain(u, n));
    gpbo__invert_plain(u, v, n);
    for (int i = 0; i < n; i++) {
        for (int j = 0; j < n; j++) {
            assert_near(f->upper[i * f->stride + j], u[i * n + j], 1e-12);
            assert_near(f->inverse[i * f->stride + j], v[i * n + j], 1e-11);
        }
    }
    u[n * n - 1] = -1;
    assert_false(gpbo__cholesky_plain(u, n));
    test_free(u);
}

static void check_factor(int count, const gpbo__loops *loops)
{
    gpbo__factor f = {.count = count};
    void *block = gpbo__allocate(factor_layout, &f);
    assert_non_null(block);
    f.loops = loops;
    for (int i = 0; i < count; i++)
        for (int j = i; j < count; j++)
            f.upper[i * f.stride + j] = test_matrix(i, j);
    assert_true(gpbo__factorize(&f));
    check_against_plain(&f);
    for (int i = 0; i < count; i++) {
        for (int j = 0; j < count; j++) {
            double product = 0, identity = 0;
            for (int k = 0; k < count; k++) {
                product += f.upper[k * f.stride + i] * f.upper[k * f.stride + j];
                identity += f.inverse[i * f.stride + k] * f.upper[j * f.stride + k];
            }
            assert_near(product, test_matrix(i, j), 1e-11);
            assert_near(identity, i == j, 1e-11);
        }
    }
    f.upper[(count - 1) * (f.stride + 1)] = -1;
    assert_false(gpbo__factorize(&f));
    GP_BO_FREE(block);
}

static void factors_are_right_at_every_block_boundary(void **state)
{
    (void)state;
    const int counts[] = {1, 3, 4, 8, 9, 31, 32, 33, 70, 139};
    for (int i = 0; i < COUNT(counts); i++) {
        check_factor(counts[i], &gpbo__plain_loops);
        check_factor(counts[i], gpbo__best_loops());
    }
}

static void fast_kernels_equal_plain_ones(void **state)
{
    (void)state;
    double axes[2 * 64], point[] = {0.25, -0.5}, fast[2][64], plain[2][64];
    uint64_t random = 5;
    for (int i = 0; i < COUNT(axes); i++)
        axes[i] = point[i / 64] + (i % 64) * (i % 64) * 0.01 * draw_uniform(&random);
    for (int rbf = 0; rbf < 2; rbf++) {
        gpbo_kernel kernel = rbf ? GPBO_KERNEL_RBF : GPBO_KERNEL_MATERN52;
        gpbo__best_loops()->correlate(kernel, point, axes, 2, 64, 64, fast[0], fast[1]);
        gpbo__correlate_plain(kernel, point, axes, 2, 64, 64, plain[0], plain[1]);
        for (int j = 0; j < 2 * 64; j++)
            assert_near(fast[j / 64][j % 64] / plain[j / 64][j % 64], 1, 1e-12);
    }
}

static void condition_number_and_loss_gradient_are_right(void **state)
{
    (void)state;
    for (int rbf = 0; rbf < 2; rbf++) {
        data_set data;
        gpbo_gp *gp = fit(reference_config(&data, rbf ? GPBO_KERNEL_RBF : GPBO_KERNEL_MATERN52));
        assert_near(gpbo__condition_number(gp) / (rbf ? GP_RBF : GP_MATERN)[7], 1, 0.1);
        const double theta[] = {0.4, -3, -1.2, 0.1, -0.5};
        check_gradient(gpbo__fit_loss, gp, theta, COUNT(theta));
        gpbo_gp_destroy(gp);
    }
}

static void a_model_learns_from_500_trials_at_most(void **state)
{
    (void)state;
    gpbo_search *search = create(unit_config(2, 0));
    uint64_t random = 1;
    for (int t = 0; t < GPBO_MAX_TRIALS; t++) {
        double x[2];
        draw_top(&random, x);
        assert_ok(gpbo_tell(search, x, hill(x) + 0.05 * draw_normal(&random), NULL));
    }
    assert_ok(gpbo__fit(search, GPBO__TO_REPORT, NULL));
    assert_int_equal(search->likeliest.gp->count, 500);
    gpbo_destroy(search);
}

/* ---- `paper`, against scikit-learn and SciPy ---- */

static void the_policy_prior_has_the_posterior_of_scikit_learn(void **state)
{
    (void)state;

    // Go from the table to a search, and tell it the trials.
    ksp_config filter = ksp_default_config(5, PAPER_ROWS, PAPER_WORLDS);
    ksp_prior *prior;
    assert_ok((gpbo_status)ksp_create(&filter, PAPER_POINTS, PAPER_RETURNS, &prior, NULL));
    ksp_kept kept = ksp_get_kept(prior);
    assert_int_equal(kept.count, PAPER_KEPT);
    gpbo_config config = unit_config(5, 1);
    gpbo_prior rows = {kept.count, kept.points, kept.means, kept.variances, 1, PAPER_TRIAL_NOISE};
    config.method = GPBO_METHOD_PAPER;
    config.prior = rows;
    gpbo_search *s;
    assert_ok(gpbo_create(&config, &s, NULL));
    for (int i = 0; i < COUNT(PAPER_VALUES); i++)
        assert_ok(gpbo_tell(s, PAPER_TRIED + 5 * i, PAPER_VALUES[i], NULL));

    // Let it fit its GP, and then give that the hyperparameters which scikit-learn chose.
    assert_ok(gpbo__fit(s, GPBO__TO_REPORT, NULL));
    gpbo_gp *gp = s->likeliest.gp;
    gp->hyper.mean = gp->jitter = 0;
    gp->hyper.signal_variance = PAPER_HYPER[0];
    gpbo__copy(gp->hyper.lengths, PAPER_HYPER + 1, 5);
    assert_true(gpbo__factor_covariance(gp));
    gpbo__solve_alpha(gp);

    // The tolerance is in the units of the returns, which are about 1,000.
    assert_near(gp->log_likelihood, PAPER_LOG_LIKELIHOOD[0], 1e-6);
    for (int i = 0; i < COUNT(PAPER_MEANS); i++) {
        double mean, sd;
        assert_ok(gpbo_predict(s, PAPER_QUERIES + 5 * i, &mean, &sd, NULL));
        assert_near(mean, PAPER_MEANS[i], 1e-6);
        assert_near(sd, PAPER_SDS[i], 1e-6);
        assert_near(gpbo__gp_acquisition(s, PAPER_QUERIES + 5 * i, NULL), log(PAPER_EIS[i]), 1e-6);
    }
    gpbo_destroy(s);
    ksp_destroy(prior);
}

/* ---- `worlds`, against brute force and finite differences ---- */

static void smoothing_recovers_the_worlds(void **state)
{
    (void)state;
    toy t;
    make_toy(&t, 40);
    gpbo_search *search = create(t.config);
    gpbo__worlds *w = search->worlds;
    gpbo__mixture *m = search->likeliest.mixture;

    // Between the rows, the error is well under the noise of one cell.
    uint64_t random = 2;
    double squares = 0, x[2];
    for (int i = 0; i < 50; i++) {
        draw_top(&random, x);
        assert_ok(gpbo__place_trials(m, x, 1, NULL));
        for (int e = 0; e < TOY_WORLDS; e++) {
            double smoothed = w->origin + w->unit * gpbo__column(&m->trials, e)[0];
            squares += square(smoothed - toy_value(t.tops[e], x)) / (50 * TOY_WORLDS);
        }
    }
    assert_true(sqrt(squares) < 28);
    assert_near(w->unit * sqrt(w->constants.trial_noise), 25, 10);
    gpbo_destroy(search);
}

static void smoothing_loss_has_the_right_gradient(void **state)
{
    (void)state;
    toy t;
    make_toy(&t, 40);
    gpbo_search *search = create(t.config);
    double theta[] = {0, -2.5, -0.7, -1.3}, gradient[4], unused[4], h = 1e-5;
    gpbo__smoothing_loss(theta, gradient, &search->worlds->table);
    for (int k = GPBO__NOISE; k < 4; k++) {
        theta[k] += h;
        double above = gpbo__smoothing_loss(theta, unused, &search->worlds->table);
        theta[k] -= 2 * h;
        double below = gpbo__smoothing_loss(theta, unused, &search->worlds->table);
        theta[k] += h;
        assert_near(gradient[k], (above - below) / (2 * h), 1e-6);
    }
    gpbo_destroy(search);
}

static double gap_covariance(const gpbo__worlds *w, const gpbo__gap_model *r, const double *a,
                             const double *b)
{
    const double *lengths = w->constants.lengths;
    double d = sqrt(5.0) * hypot((a[0] - b[0]) / lengths[0], (a[1] - b[1]) / lengths[1]);
    return r->level + r->gap * (1 + d + d * d / 3) * exp(-d);
}

/* Two trials and a third point. Sum equation (1) over the worlds, and over a grid of gains and of
 * log sigma^2, with the 2 x 2 algebra written out. */
static void closed_form_matches_integration(void **state)
{
    (void)state;
    toy t;
    make_toy(&t, 10);
    gpbo_search *search = create(t.config);
    gpbo__worlds *w = search->worlds;
    gpbo__mixture *m = search->likeliest.mixture;
    double x[] = {0.3, 0.4, 0.5, 0.7, 0.6, 0.5}, y[] = {0.9, 0.5}, s[TOY_WORLDS][3];
    assert_ok(gpbo__place_trials(m, x, 3, NULL));
    for (int e = 0; e < TOY_WORLDS; e++)
        gpbo__copy(s[e], gpbo__column(&m->trials, e), 3);

    gpbo__gap_model r = {0, 1, 0.1, 0.6, 0.2, 1, 0, 0};
    double a = r.level + r.gap + r.noise, b = gap_covariance(w, &r, x, x + 2), det = a * a - b * b;
    double k[] = {gap_covariance(w, &r, x, x + 4), gap_covariance(w, &r, x + 2, x + 4)};
    double pull[] = {(a * k[0] - b * k[1]) / det, (a * k[1] - b * k[0]) / det};
    double unknown = r.level + r.gap - dot(pull, k, 2), pi = acos(-1.0);
    double mass = 0, first = 0, second = 0, half_nu = GPBO__SIGMA_PRIOR_TRIALS / 2, step = 0.2;
    for (int i = 0; i < TOY_WORLDS * 60 * 60; i++) {
        int e = i / 3600, at_sigma = i / 60 % 60 - 20, at_gain = i % 60 - 30;
        double sigma2 = exp(step * at_sigma), z = step * at_gain;
        double gain = 1 + GPBO__GAIN_SD * sqrt(sigma2) * z;
        double d[] = {y[0] - gain * s[e][0], y[1] - gain * s[e][1]};
        double misfit = (a * dot(d, d, 2) - 2 * b * d[0] * d[1]) / det;
        double prior = pow(half_nu / sigma2, half_nu) * exp(-half_nu / sigma2) / tgamma(half_nu) *
                       exp(-z * z / 2) / sqrt(2 * pi) * step * step / TOY_WORLDS;
        double p = prior * exp(-misfit / (2 * sigma2)) / (2 * pi * sigma2 * sqrt(det));
        double mean = gain * s[e][2] + dot(pull, d, 2);
        mass += p;
        first += p * mean;
        second += p * (mean * mean + sigma2 * unknown);
    }

    double sd;
    assert_ok(gpbo__place_trials(m, x, 2, NULL));
    assert_near(gpbo__fit_mixture(m, &r, y, NULL, -1), log(mass), 1e-4);
    gpbo__look_up(w, x + 4);
    assert_near(gpbo__mixture_predict(m, x + 4, &sd), first / mass, 2e-3);
    assert_near(sd, sqrt(second / mass - square(first / mass)), 5e-3);
    gpbo_destroy(search);
}

static void check_acquisition_gradient(gpbo_search *search, int plain)
{
    uint64_t random = 3;
    if (plain)
        climb_hill(search, 3);
    for (int trial = 0; trial < 10; trial++) {
        double x[2], gradient[2], top[] = {0.4, 0.7}, h = 1e-6;
        assert_ok(gpbo__fit(search, GPBO__TO_PROPOSE, NULL));
        assert_int_equal(search->likeliest.gp != NULL, plain);
        draw_top(&random, x);
        gpbo__acquisition(search, x, gradient);
        for (int k = 0; k < 2; k++) {
            x[k] += h;
            double above = gpbo__acquisition(search, x, NULL);
            x[k] -= 2 * h;
            double below = gpbo__acquisition(search, x, NULL);
            x[k] += h;
            assert_near(gradient[k], (above - below) / (2 * h), 1e-4 * (1 + fabs(gradient[k])));
        }
        assert_ok(gpbo_tell(search, x, plain ? hill(x) : toy_value(top, x), NULL));
    }
    gpbo_destroy(search);
}

static void acquisition_has_the_right_gradient(void **state)
{
    (void)state;
    toy t;
    make_toy(&t, 20);
    check_acquisition_gradient(create(t.config), 0);
    check_acquisition_gradient(create(unit_config(2, 0)), 1);
}

/* ---- Each allocation fails in turn: the call says so, nothing leaks, and a retry works ---- */

static int failures;
static gpbo_error error;

static int ran_out(gpbo_status status)
{
    if (status == GPBO_OK)
        return 0;
    assert_int_equal(status, GPBO_ERROR_MEMORY);
    assert_contains(error.message, "out of memory");
    failures++;
    return 1;
}

#define PERSIST(call) assert_ok(ran_out(call) ? (call) : GPBO_OK)

static double use_search(gpbo_method method)
{
    gpbo_config config = unit_config(2, 0);
    config.method = method;
    double points[] = {0, 0, 1, 0, 0.5, 1}, returns[] = {0, 0.1, 0.4, 0.3, 0.1, 0};
    if (method == GPBO_METHOD_PAPER)
        config.prior = (gpbo_prior){1, ONES, ONES, ONES, 1, GPBO_UNKNOWN_NOISE};
    if (method == GPBO_METHOD_WORLDS)
        config.table = (gpbo_table){3, 2, points, returns, NULL};
    gpbo_search *search;
    PERSIST(gpbo_create(&config, &search, &error));
    double x[2], mean, sd;
    gpbo_result best;
    for (int t = 0; t < 5; t++) {
        PERSIST(gpbo_ask(search, x, &error));
        assert_ok(gpbo_tell(search, x, hill(x), &error));
        if (t == 0)
            PERSIST(gpbo_predict(search, x, &mean, &sd, &error));
    }
    PERSIST(gpbo_best(search, &best, &error));
    gpbo_destroy(search);
    return best.predicted + best.expected_gain + best.sd + mean;
}

static double posterior_mean(const double *x, double *gradient, void *gp)
{
    double mean, variance;
    gpbo_gp_predict((gpbo_gp *)gp, x, &mean, &variance, gradient, NULL);
    return mean;
}

static double use_parts(void)
{
    double xs[] = {0, 0.5, 1}, ys[] = {1, 0, 2}, x = 0.7;
    gpbo_gp_config data = gpbo_gp_default_config(1, 3, xs, ys);
    gpbo_gp *gp;
    PERSIST(gpbo_gp_create(&data, &gp, &error));
    gpbo_lbfgsb_config problem = gpbo_lbfgsb_default_config(1, posterior_mean, gp);
    gpbo_lbfgsb_result result;
    PERSIST(gpbo_lbfgsb(&problem, &x, &result, &error));
    gpbo_gp_destroy(gp);
    return x;
}

static double use_everything(void)
{
    allocations = failures = 0;
    return use_search(GPBO_METHOD_NONE) + use_search(GPBO_METHOD_PAPER) +
           use_search(GPBO_METHOD_WORLDS) + use_parts();
}

static void every_allocation_may_fail(void **state)
{
    (void)state;
    live = 0;
    double undisturbed = use_everything();
    int total = allocations;
    assert_true(total > 10);
    for (doomed = 1; doomed <= total; doomed++) {
        assert_near(use_everything(), undisturbed, 1e-12);
        assert_int_equal(failures, 1);
        assert_int_equal(live, 0);
    }
    doomed = 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(factors_are_right_at_every_block_boundary),
        cmocka_unit_test(fast_kernels_equal_plain_ones),
        cmocka_unit_test(condition_number_and_loss_gradient_are_right),
        cmocka_unit_test(a_model_learns_from_500_trials_at_most),
        cmocka_unit_test(the_policy_prior_has_the_posterior_of_scikit_learn),
        cmocka_unit_test(smoothing_recovers_the_worlds),
        cmocka_unit_test(smoothing_loss_has_the_right_gradient),
        cmocka_unit_test(closed_form_matches_integration),
        cmocka_unit_test(acquisition_has_the_right_gradient),
        cmocka_unit_test(every_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
