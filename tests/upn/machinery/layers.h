/* The ranker's layers against finite differences, and the whole net against PyTorch. Part of
 * test_machinery.c. */
#include <stdbool.h>

#include "support/check.h"
#include "fixtures/upn_ranker.h"

#define ROOM 8192

/* A few layers over an input that is not first on the tape, since that one gets no gradient. */
static struct {
    upn__resnet net;
    upn__tensor x;
    float params[ROOM], input[ROOM], slopes[ROOM];
    float tape[ROOM], d_tape[ROOM], gradient[ROOM], patches[UPN__PATCHES * 512];
} rig;

static upn__tensor begin(int size, int channels)
{
    upn_rng rng = {7};
    memset(&rig, 0, sizeof rig);
    for (int i = 0; i < ROOM; i++) {
        rig.params[i] = 0.5f * upn_rng_normal(&rng);
        rig.input[i] = upn_rng_normal(&rng);
        rig.slopes[i] = upn_rng_normal(&rng);
    }
    rig.x = (upn__tensor){16, size, channels};
    rig.net.tape_floats = 16 + upn__floats(rig.x);
    return rig.x;
}

static upn__pass pass(void)
{
    return (upn__pass){upn_best_kernel(), rig.params, rig.tape,
                       rig.patches,       rig.d_tape, rig.gradient};
}

static double weighted_sum(const float *y, int64_t count)
{
    double sum = 0;
    for (int i = 0; i < count; i++)
        sum += (double)rig.slopes[i] * y[i];
    return sum;
}

static double layers_loss(void)
{
    upn__pass p = pass();
    upn__tensor y = rig.net.layers[rig.net.layer_count - 1].out;
    memcpy(rig.tape + rig.x.at, rig.input, sizeof(float) * (size_t)upn__floats(rig.x));
    upn__forward(rig.net.layers, 0, rig.net.layer_count, &p);
    return weighted_sum(rig.tape + y.at, upn__floats(y));
}

/* Compares up to about 60 of the values' gradients. A step across a kink, where the slopes on the
 * two sides differ, says nothing; most must be clear of one. */
static void compare(double (*loss)(void), float *values, const float *gradient, int64_t count)
{
    const float step = 1.0f / 512;
    int tried = 0, smooth = 0;
    double middle = loss();
    for (int64_t i = 0; i < count; i += count / 60 | 1, tried++) {
        float own = values[i];
        values[i] = own + step;
        double right = (loss() - middle) / step;
        values[i] = own - step;
        double left = (middle - loss()) / step, tolerance = 0.02 + 0.01 * fabs(left);
        values[i] = own;
        if (fabs(right - left) < tolerance) {
            assert_near(gradient[i], (left + right) / 2, tolerance);
            smooth++;
        }
    }
    assert_true(smooth >= 0.8 * tried);
}

static void check_layers(void)
{
    upn__pass p = pass();
    upn__tensor y = rig.net.layers[rig.net.layer_count - 1].out;
    assert_true(rig.net.tape_floats <= ROOM && rig.net.parameters <= ROOM);
    layers_loss();
    memcpy(rig.d_tape + y.at, rig.slopes, sizeof(float) * (size_t)upn__floats(y));
    upn__backward(rig.net.layers, 0, rig.net.layer_count, &p);
    compare(layers_loss, rig.input, rig.d_tape + rig.x.at, upn__floats(rig.x));
    compare(layers_loss, rig.params, rig.gradient, rig.net.parameters);
}

static void convolution(void **state)
{
    // size, window and stride; the first has more pixels than are convolved together
    static const int cases[][3] = {{11, 3, 1}, {7, 3, 2}, {6, 1, 2}, {8, 7, 2}, {1, 3, 1}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        upn__append_convolution(&rig.net, begin(cases[i][0], 3), 8, cases[i][1], cases[i][2], -1,
                                0);
        rig.net.parameters = rig.net.layers[--rig.net.layer_count].params_at;
        check_layers();
    }
    (void)state;
}

/* Runs one convolution forward and back, on random numbers that depend only on their places. */
static float *convolved(upn__layer l, const upn__resnet *net)
{
    int64_t tape = net->tape_floats, all = 2 * tape + 2 * net->parameters;
    float *memory = upn__alloc(sizeof(float) * (size_t)(all + net->patch_floats));
    upn_rng rng = {3};
    for (int64_t i = 0; i < all; i++)
        memory[i] = (float)upn_rng_uniform(&rng) - 0.5f;
    upn__pass p = {upn_best_kernel(), memory + 2 * tape, memory,
                   memory + all,      memory + tape,     memory + 2 * tape + net->parameters};
    upn__forward(&l, 0, 1, &p);
    upn__backward(&l, 0, 1, &p);
    return memory;
}

static void winograds_route_gives_the_plain_convolution_and_its_gradients(void **state)
{
    // there are more tiles than go together
    upn__append_convolution(&rig.net, begin(18, 64), 72, 3, 1, -1, 0);
    upn__layer l = rig.net.layers[0];
    assert_int_equal(l.kind, UPN__WINOGRAD);
    float *fast = convolved(l, &rig.net);
    l.kind = UPN__CONVOLVE;
    float *plain = convolved(l, &rig.net);
    for (int64_t i = 0; i < 2 * (rig.net.tape_floats + rig.net.parameters); i++)
        assert_near(fast[i], plain[i], 1e-4);
    upn__free(fast);
    upn__free(plain);
    (void)state;
}

static void normalisation(void **state)
{
    for (int relu = 0; relu < 2; relu++) {
        upn__append(&rig.net, UPN__NORMALISE, begin(3, 16), 3, 16, 2)->relu = relu;
        rig.net.parameters = 2 * 16;
        check_layers();
    }
    (void)state;
}

static void pooling(void **state)
{
    upn__append_max_pool(&rig.net, begin(5, 8), 3, 2, 1);
    check_layers();
    upn__append_max_pool(&rig.net, begin(3, 16), 3, 1, 0);
    check_layers();
    upn__append(&rig.net, UPN__MEAN_POOL, begin(3, 16), 1, 16, 0);
    check_layers();
    (void)state;
}

static void residual_blocks(void **state)
{
    for (int stride = 1; stride <= 2; stride++) {
        upn__append_block(&rig.net, begin(4, 8), 8 * stride, stride);
        check_layers();
    }
    (void)state;
}

static double film_loss(void)
{
    upn__film(rig.x, rig.input, rig.params, rig.tape);
    return weighted_sum(rig.tape, upn__floats(rig.x));
}

static void film(void **state)
{
    upn__film_back(begin(3, 16), rig.input, rig.params, rig.slopes, rig.d_tape, rig.gradient,
                   rig.gradient + 16);
    compare(film_loss, rig.input, rig.d_tape, upn__floats(rig.x));
    compare(film_loss, rig.params, rig.gradient, 2 * 16);
    (void)state;
}

/* ---- The whole net ---- */

static void wave(int64_t count, int phase, int first, double gain, float *out)
{
    for (int64_t i = first; i < first + count; i++)
        *out++ = (float)gain * (float)sin((double)(phase + i * i % 1009));
}

/* A net, its parameters and their gradient, in one block. */
typedef struct {
    upn__resnet net;
    upn__net_workspace bench;
    float *params;
} whole;

static whole *open_whole(int size, int channels, upn_ranker_shape shape)
{
    upn_ranker head = {.size = size, channels, 3, 2, shape};
    whole plan, *w = NULL;
    upn__plan_resnet(&head, &plan.net);
    for (int round = 0; round < 2; round++) {
        upn__arena arena = {(char *)w, upn__whole_lines(sizeof plan)};
        plan.bench = upn__take_workspace(&arena, &plan.net, 1);
        plan.bench.pass.params = plan.params = UPN__TAKE(&arena, float, plan.net.parameters);
        plan.bench.pass.gradient = UPN__TAKE(&arena, float, plan.net.parameters);
        w = w ? w : upn__alloc((size_t)arena.used);
        if (!w)
            abort();
    }
    *w = plan;
    return w;
}

/* The loss on a picture and some attempts, of which every second one solved it. */
static double run_whole(whole *w, int samples, bool back, float *scores)
{
    const upn__resnet *net = &w->net;
    const upn__pass *p = &w->bench.pass;
    double loss = 0;
    wave(upn__floats(net->picture), 1, 0, 1, p->tape);
    upn__forward(net->layers, 0, net->film_after, p);
    for (int first = 0, rows = UPN__MIN(net->rows, samples); first < samples; first += rows) {
        wave(3 * rows, 2, 3 * first, 1, w->bench.actions);
        wave(2 * rows, 3, 2 * first, 1, w->bench.thetas);
        float *z = upn__score(net, &w->bench, p->tape + net->scene.at, rows, rows);
        for (int row = 0; row < rows; row++) {
            scores[first + row] = z[row];
            loss += upn__cross_entropy(z + row, (first + row) % 2);
        }
        if (back)
            upn__score_back(net, &w->bench, rows);
    }
    if (back)
        upn__backward(net->layers, 0, net->film_after, p);
    return loss;
}

static void both_placements_of_film_match_pytorch(void **state)
{
    const upn_ranker_shape shapes[] = {{2, 1, {8, 16}, 0, 12, 0, 2, {10, 9}},
                                       {3, 2, {8, 16, 24}, 1, 12, 1, 0, {0}}};
    for (int k = 0; k < 2; k++) {
        whole *w = open_whole(FIXTURE_SIZE, 2, shapes[k]);
        float scores[FIXTURE_SAMPLES] = {0};
        assert_int_equal(w->net.parameters, from_pytorch[k].parameters);
        wave(w->net.parameters, 0, 0, 0.5, w->params);
        assert_near(run_whole(w, FIXTURE_SAMPLES, true, scores), from_pytorch[k].loss,
                    1e-4 * from_pytorch[k].loss);
        for (int i = 0; i < FIXTURE_SAMPLES; i++)
            assert_near(scores[i], from_pytorch[k].scores[i], 1e-4);
        for (int i = 0; i < w->net.parameters; i += FIXTURE_STRIDE) {
            double want = from_pytorch[k].gradient[i / FIXTURE_STRIDE];
            assert_near(w->bench.pass.gradient[i], want, 2e-5 + 1e-3 * fabs(want));
        }
        upn__free(w);
    }
    (void)state;
}

static void resnet18_at_256_descends_as_its_gradient_says(void **state)
{
    whole *w = open_whole(256, 3, upn_resnet18());
    assert_int_equal(w->net.action_at, 11176512); // ResNet-18's published size, less its classifier
    assert_int_equal(w->net.scene.size, 16);
    assert_int_equal(w->net.scene.channels, 256);

    upn_rng rng = {1};
    float score;
    upn__init_resnet(&w->net, &rng, w->params);
    double before = run_whole(w, 1, true, &score), squares = 0;
    for (int i = 0; i < w->net.parameters; i++)
        squares += (double)w->bench.pass.gradient[i] * w->bench.pass.gradient[i];
    for (int i = 0; i < w->net.parameters; i++)
        w->params[i] -= (float)(0.003 / squares) * w->bench.pass.gradient[i];
    assert_near(before - run_whole(w, 1, false, &score), 0.003, 0.0001);
    upn__free(w);
    (void)state;
}

static int test_layers(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(convolution),
        cmocka_unit_test(winograds_route_gives_the_plain_convolution_and_its_gradients),
        cmocka_unit_test(normalisation),
        cmocka_unit_test(pooling),
        cmocka_unit_test(residual_blocks),
        cmocka_unit_test(film),
        cmocka_unit_test(both_placements_of_film_match_pytorch),
        cmocka_unit_test(resnet18_at_256_descends_as_its_gradient_says),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
