/* Each kernel that this processor has, against the naive product, libm and Adam's definition. */
#include "upn.h"

#include <stdlib.h>

#include "support/check.h"

#define FOR_EACH_KERNEL(k)                                                                         \
    for (upn_kernel k = UPN_KERNEL_PORTABLE; (k) < UPN_KERNEL_COUNT; (k)++)                        \
        if (upn_kernel_name(k))

static int below(upn_rng *rng, int limit)
{
    return (int)(upn_rng_next(rng) % (uint64_t)limit);
}

/* Exactly as large as asked, so that AddressSanitizer sees a step past the end. */
static float *noise(upn_rng *rng, size_t count)
{
    float *values = calloc(count ? count : 1, sizeof *values);
    for (size_t i = 0; i < count; i++)
        values[i] = (float)(2 * upn_rng_uniform(rng) - 1);
    return values;
}

/* Stored by rows or by columns, with or without a gap between them. */
static upn_matrix random_matrix(upn_rng *rng, int rows, int cols)
{
    int gap = below(rng, 3), by_rows = below(rng, 2);
    upn_matrix a = {NULL, by_rows ? cols + gap : 1, by_rows ? 1 : rows + gap};
    a.data = noise(rng, rows && cols ? (rows - 1) * a.row + (cols - 1) * a.col + 1 : 0);
    return a;
}

static void check_product(upn_kernel kernel, upn_rng *rng, int m, int n, int k)
{
    upn_product fast = {.m = m, .n = n, .k = k, .c_row = n + below(rng, 3)};
    size_t size = (m - 1) * fast.c_row + n;
    fast.a = random_matrix(rng, m, k);
    fast.b = random_matrix(rng, k, n);
    float *bias = noise(rng, (size_t)n), *c = noise(rng, size), *want = noise(rng, size);
    memcpy(want, c, size * sizeof *c);

    // D is nothing, a bias, or C itself
    int addend = below(rng, 3);
    fast.d = addend == 0 ? NULL : addend == 1 ? bias : c;
    fast.d_row = addend == 2 ? fast.c_row : 0;
    fast.c = c;
    upn_product naive = fast;
    naive.c = want;
    upn_gemm_naive(&naive);
    upn_gemm(kernel, &fast);

    // the gaps between C's rows are compared too, since they must be left alone
    for (size_t i = 0; i < size; i++)
        assert_near(c[i], want[i], 1e-6 + 3e-7 * k);
    free((void *)fast.a.data), free((void *)fast.b.data), free(bias), free(c), free(want);
}

static void the_naive_product_is_right(void **state)
{
    const float a[] = {1, 2, 3, 4, 5, 6}, b_transposed[] = {1, 0, -1, 2, 1, 0}, bias[] = {10, 20};
    const float want[] = {8, 24, 8, 33};
    float c[4];
    upn_product p = {2, 2, 3, {a, 3, 1}, {b_transposed, 1, 3}, bias, 0, c, 2};
    upn_gemm_naive(&p);
    assert_memory_equal(c, want, sizeof want);
    (void)state;
}

static void products_of_every_small_shape(void **state)
{
    upn_rng rng = {1};
    FOR_EACH_KERNEL (kernel) {
        print_message("%s\n", upn_kernel_name(kernel));
        for (int m = 1; m <= 13; m++)
            for (int n = 1; n <= 70; n++)
                check_product(kernel, &rng, m, n, below(&rng, 20));
    }
    (void)state;
}

static void products_that_span_several_blocks(void **state)
{
    static const int shapes[][3] = {{128, 64, 64}, {530, 19, 9}, {7, 33, 600}, {1, 700, 8},
                                    {1, 64, 130},  {130, 1, 67}, {3, 130, 70}};
    upn_rng rng = {2};
    FOR_EACH_KERNEL (kernel) {
        for (int i = 0; i < 7 * 6; i++)
            check_product(kernel, &rng, shapes[i % 7][0], shapes[i % 7][1], shapes[i % 7][2]);
    }
    (void)state;
}

static void tanh_and_its_slope_match_libm(void **state)
{
    enum {
        COUNT = 20013
    };
    static float x[COUNT], tape[2 * COUNT], slope[2 * COUNT];
    const float *y = tape;
    for (int i = 0; i < COUNT; i++)
        x[i] = i < 2 ? (i ? 1e30f : -1e30f) : (float)(i - 10000) / 900;
    FOR_EACH_KERNEL (kernel) {
        // through a net that is one tanh, whose output is then given a gradient of 2
        const float weights[] = {1, 0, 1, 0};
        float gradient[4] = {0};
        upn_mlp net = {kernel, 2, {1, 1, 1}, 0};
        float *output = upn_mlp_forward(&net, weights, (upn_matrix){x, 1, 1}, COUNT, tape);
        for (int i = 0; i < COUNT; i++)
            output[i] = 2;
        upn_mlp_backward(&net, weights, (upn_matrix){x, 1, 1}, COUNT, tape, slope, gradient);
        for (int i = 0; i < COUNT; i++) {
            double want = tanh((double)x[i]);
            assert_near(y[i], want, 6e-7 * fabs(want));
            assert_near(slope[i], 2 * (1 - want * want), 3e-6);
        }
    }
    (void)state;
}

static void elu_matches_libm(void **state)
{
    enum {
        COUNT = 2013
    };
    static float x[COUNT], tape[2 * COUNT];
    for (int i = 0; i < COUNT; i++)
        x[i] = i < 2 ? (i ? 1e30f : -1e30f) : (float)(i % 2 ? i : -i) / 90;
    FOR_EACH_KERNEL (kernel) {
        // through a net that is one ELU
        const float weights[] = {1, 0, 1, 0};
        upn_mlp net = {kernel, 2, {1, 1, 1}, UPN_ELU};
        const float *y = upn_mlp_forward(&net, weights, (upn_matrix){x, 1, 1}, COUNT, tape);
        for (int i = 0; i < COUNT; i++) {
            double want = x[i] > 0 ? x[i] : expm1((double)x[i]);
            assert_near(y[i], want, x[i] > 0 ? 0 : -6e-7 * want);
        }
    }
    (void)state;
}

static void adam_follows_its_definition(void **state)
{
    enum {
        COUNT = 37
    };
    FOR_EACH_KERNEL (kernel) {
        upn_rng rng = {3};
        float w[COUNT] = {0}, moments[2 * COUNT] = {0};
        double want[COUNT] = {0}, m[COUNT] = {0}, v[COUNT] = {0};
        for (int t = 1; t <= 30; t++) {
            float *gradient = noise(&rng, COUNT);
            upn_adam(kernel, COUNT, w, gradient, 1e-4f, moments, 0.01, t);
            for (int i = 0; i < COUNT; i++) {
                double g = 1e-4 * gradient[i];
                m[i] = 0.9 * m[i] + 0.1 * g;
                v[i] = 0.999 * v[i] + 0.001 * g * g;
                want[i] -=
                    0.01 * m[i] / (1 - pow(0.9, t)) / (sqrt(v[i] / (1 - pow(0.999, t))) + 1e-5);
                assert_near(w[i], want[i], 1e-6);
            }
            free(gradient);
        }
    }
    (void)state;
}

static void the_best_kernel_is_the_widest_there_is(void **state)
{
    assert_non_null(upn_kernel_name(upn_best_kernel()));
    for (int kernel = (int)upn_best_kernel() + 1; kernel < UPN_KERNEL_COUNT; kernel++)
        assert_null(upn_kernel_name((upn_kernel)kernel));
#ifdef UPN__EMULATE
    for (int kernel = 0; kernel < UPN_KERNEL_COUNT; kernel++)
        assert_non_null(upn_kernel_name((upn_kernel)kernel));
#elif defined(__aarch64__)
    assert_int_equal(upn_best_kernel(), UPN_KERNEL_NEON);
#endif
    (void)state;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_naive_product_is_right),
        cmocka_unit_test(products_of_every_small_shape),
        cmocka_unit_test(products_that_span_several_blocks),
        cmocka_unit_test(tanh_and_its_slope_match_libm),
        cmocka_unit_test(elu_matches_libm),
        cmocka_unit_test(adam_follows_its_definition),
        cmocka_unit_test(the_best_kernel_is_the_widest_there_is),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
