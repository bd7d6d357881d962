/* The operators that work on numbers. On constants they do so at once. On terms they give the new
 * terms, or a refusal where a plain net has no such thing. */
#include <math.h>
#include <string.h>

#include "onnx/trace.h"

#define TYPE(name) ONNX__TENSOR_PROTO__DATA_TYPE__##name

static const char ODD[] = "does what no plain net does: only dense layers with tanh, ReLU, ELU or "
                          "swish between them are read, and a normaliser before them";

static bool is(const call *c, const char *type)
{
    return strcmp(c->node->op_type, type) == 0;
}

static tensor *copy_of(const call *c, const tensor *x)
{
    return tensor_spread(c, x, 0, NULL);
}

/* ---- What can be done to a term. Each returns false if it cannot. ---- */

/* The limits move with it, and change places if the gain is negative. */
static bool term_scale(term *t, double gain, double offset)
{
    double ends[] = {gain * t->low + offset, gain * t->high + offset};
    t->gain *= gain;
    t->offset = gain * t->offset + offset;
    t->low = gain == 0 ? -INFINITY : ends[gain < 0];
    t->high = gain == 0 ? INFINITY : ends[gain > 0];
    return isfinite(t->gain) && isfinite(t->offset);
}

/* Exporters write the largest float for no limit. */
static bool term_clip(term *t, double low, double high)
{
    low = low < -3e38 ? -INFINITY : low;
    high = high > 3e38 ? INFINITY : high;
    t->low = fmin(fmax(t->low, low), high);
    t->high = fmin(fmax(t->high, low), high);
    return !isnan(low) && !isnan(high);
}

static bool term_bend(term *t, curve kind)
{
    if (t->curve != CURVE_NONE || t->low > -INFINITY || t->high < INFINITY)
        return false;
    *t = (term){t->source, t->unit, kind, t->gain, t->offset, 1, 0, -INFINITY, INFINITY, NULL};
    return true;
}

/* swish(x) = x * sigmoid(x), which is the only product of two terms that a plain net has. */
static bool term_multiply(term *t, const term *other)
{
    term x = t->curve == CURVE_NONE ? *t : *other, sigmoid = x;
    if (!term_bend(&sigmoid, CURVE_SIGMOID) ||
        !term_equal(&sigmoid, t->curve == CURVE_NONE ? other : t))
        return false;
    *t = x;
    return term_bend(t, CURVE_SWISH);
}

/* ---- Operators on two values ---- */

static double on_numbers(const call *c, double x, double y, bool is_integer)
{
    if (is(c, "Mod"))
        return call_integer(c, "fmod", 0) ? fmod(x, y) : x - y * floor(x / y);
    double result = is(c, "Add")   ? x + y
                    : is(c, "Sub") ? x - y
                    : is(c, "Mul") ? x * y
                    : is(c, "Div") ? x / y
                    : is(c, "Pow") ? pow(x, y)
                    : is(c, "Min") ? (x < y || isnan(x) ? x : y)
                                   : (x > y || isnan(x) ? x : y);
    return is_integer ? trunc(result) : result;
}

static bool on_term_and_number(const call *c, term *t, double k, bool term_is_first)
{
    return is(c, "Add")   ? term_scale(t, 1, k)
           : is(c, "Sub") ? (term_is_first ? term_scale(t, 1, -k) : term_scale(t, -1, k))
           : is(c, "Mul") ? term_scale(t, k, 0)
           : is(c, "Div") ? term_is_first && term_scale(t, 1 / k, 0)
           : is(c, "Min") ? term_clip(t, -INFINITY, k)
                          : is(c, "Max") && term_clip(t, k, INFINITY);
}

static void run_pair(const call *c)
{
    tensor *x = tensor_spread(c, c->in[0], c->in[1]->rank, c->in[1]->dims);
    tensor *y = tensor_spread(c, c->in[1], x->rank, x->dims), *out = x->terms || !y->terms ? x : y;
    const char *odd = call_words(c, ODD);
    for (size_t i = 0; !out->terms && i < out->count; i++)
        out->numbers[i] = on_numbers(c, x->numbers[i], y->numbers[i], x->is_integer);
    for (size_t i = 0; out->terms && i < out->count; i++) {
        term *t = &out->terms[i];
        if (!t->refusal && y->terms)
            t->refusal = y->terms[i].refusal;
        if (t->refusal)
            continue;
        bool is_plain = x->terms && y->terms
                            ? is(c, "Mul") && term_multiply(t, &y->terms[i])
                            : on_term_and_number(c, t, (x->terms ? y : x)->numbers[i], x->terms);
        t->refusal = is_plain ? NULL : odd;
    }
    c->out[0] = out;
}

/* ---- Operators on one value ---- */

/* These serve to work out a normaliser, and the deviation of a policy's noise. */
static void run_function(const call *c)
{
    tensor *x = copy_of(c, c->in[0]);
    const char *odd = call_words(c, ODD);
    for (size_t i = 0; i < x->count; i++) {
        double k = x->terms ? 0 : x->numbers[i];
        if (!x->terms)
            x->numbers[i] = is(c, "Neg")    ? -k
                            : is(c, "Sqrt") ? sqrt(k)
                            : is(c, "Exp")  ? exp(k)
                                            : 1 / k;
        else if (!x->terms[i].refusal && !(is(c, "Neg") && term_scale(&x->terms[i], -1, 0)))
            x->terms[i].refusal = odd;
    }
    c->out[0] = x;
}

static void run_activation(const call *c)
{
    static const char *const types[] = {[CURVE_TANH] = "Tanh",
                                        [CURVE_RELU] = "Relu",
                                        [CURVE_ELU] = "Elu",
                                        [CURVE_SWISH] = "Swish",
                                        [CURVE_SIGMOID] = "Sigmoid"};
    curve kind = CURVE_TANH;
    while (kind < CURVE_SIGMOID && !is(c, types[kind]))
        kind++;
    if (call_real(c, "alpha", 1) != 1)
        call_refuse(c, "has an alpha that is not 1");
    if (!c->in[0]->terms)
        call_refuse(c, "is given a constant");

    tensor *x = copy_of(c, c->in[0]);
    const char *odd = call_words(c, ODD);
    for (size_t i = 0; i < x->count; i++)
        if (!x->terms[i].refusal && !term_bend(&x->terms[i], kind))
            x->terms[i].refusal = odd;
    c->out[0] = x;
}

static double limit_of(const call *c, const char *attribute, size_t input, double usual)
{
    const tensor *given = call_constant(c, input);
    double limit =
        given ? (given->count == 1 ? given->numbers[0] : NAN) : call_real(c, attribute, usual);
    if (isnan(limit))
        call_refuse(c, "must have one number for each limit");
    return limit;
}

static void run_clip(const call *c)
{
    double low = limit_of(c, "min", 1, -INFINITY), high = limit_of(c, "max", 2, INFINITY);
    tensor *x = copy_of(c, c->in[0]);
    for (size_t i = 0; i < x->count; i++)
        if (x->terms)
            term_clip(&x->terms[i], low, high);
        else if (!isnan(x->numbers[i]))
            x->numbers[i] = fmin(fmax(x->numbers[i], low), high);
    c->out[0] = x;
}

static void run_cast(const call *c)
{
    int64_t type = call_integer(c, "to", 0);
    tensor *x = copy_of(c, c->in[0]);
    x->is_integer = type == TYPE(INT32) || type == TYPE(INT64);
    if (type != TYPE(FLOAT) && type != TYPE(DOUBLE) && (x->terms || !x->is_integer))
        call_refuse(c, "rounds to something other than a 32-bit or 64-bit float");
    for (size_t i = 0; x->is_integer && i < x->count; i++)
        x->numbers[i] = trunc(x->numbers[i]);
    c->out[0] = x;
}

/* After training it is a normaliser: (x - mean) / sqrt(variance + epsilon) * scale + bias. */
static void run_batch_normalisation(const call *c)
{
    const tensor *scale = call_constant(c, 1), *bias = call_constant(c, 2);
    const tensor *mean = call_constant(c, 3), *variance = call_constant(c, 4);
    tensor *x = copy_of(c, c->in[0]);
    size_t width = (size_t)x->dims[1];
    if (!x->terms || x->rank != 2 || call_integer(c, "training_mode", 0) || scale->count != width ||
        bias->count != width || mean->count != width || variance->count != width)
        call_refuse(c, "is still in training, or is not over one row of numbers");

    const char *odd = call_words(c, ODD);
    for (size_t i = 0; i < x->count; i++) {
        size_t k = i % width;
        double gain =
            scale->numbers[k] / sqrt(variance->numbers[k] + call_real(c, "epsilon", 1e-5));
        if (!term_scale(&x->terms[i], gain, bias->numbers[k] - gain * mean->numbers[k]))
            x->terms[i].refusal = odd;
    }
    c->out[0] = x;
}

/* ---- Dense layers ---- */

static const tensor *transposed(const call *c, const tensor *x)
{
    if (x->rank != 2)
        call_refuse(c, "is not given a matrix");
    return tensor_view(c->s, x, 2, (int64_t[]){x->dims[1], x->dims[0]}, (int64_t[]){1, x->dims[1]},
                       0);
}

/* x times weights[outputs, inputs], as the units of a new layer. Rows of x are a batch. */
static tensor *multiply(const call *c, const tensor *x, const tensor *weights)
{
    if (!x->terms || weights->terms || weights->rank != 2 || x->rank == 0)
        call_refuse(c, "is not a dense layer: the input, times a constant matrix");
    if (x->dims[x->rank - 1] != weights->dims[1] || x->count == 0 || weights->count == 0)
        call_refuse(c, "has inputs whose shapes do not fit");
    layer *made = TAKE(c->s, layer, 1);
    *made = (layer){(int)weights->dims[1], (int)weights->dims[0], x->terms, weights->numbers};
    for (size_t i = 0; i < x->count; i++)
        if (!term_equal(&x->terms[i], &x->terms[i % (size_t)made->inputs]))
            call_refuse(c, "is applied to several parts of one observation");

    int64_t dims[MAX_RANK];
    memcpy(dims, x->dims, sizeof dims);
    dims[x->rank - 1] = made->outputs;
    tensor *out = tensor_make(c->s, x->rank, dims, true);
    for (size_t i = 0; i < out->count; i++)
        out->terms[i] = term_of(made, (int)(i % (size_t)made->outputs));
    return out;
}

static void run_matmul(const call *c)
{
    c->out[0] = multiply(c, c->in[0], transposed(c, c->in[1]));
}

/* alpha * A B + beta * C */
static void run_gemm(const call *c)
{
    const tensor *x = call_integer(c, "transA", 0) ? transposed(c, c->in[0]) : c->in[0];
    tensor *out = multiply(c, x, call_integer(c, "transB", 0) ? c->in[1] : transposed(c, c->in[1]));
    const tensor *bias = call_constant(c, 2);
    bias = tensor_spread(c, bias ? bias : tensor_make(c->s, 0, NULL, false), out->rank, out->dims);
    if (out->rank != 2 || bias->count != out->count)
        call_refuse(c, "has inputs whose shapes do not fit");
    double alpha = call_real(c, "alpha", 1), beta = call_real(c, "beta", 1);
    for (size_t i = 0; i < out->count; i++)
        if (!term_scale(&out->terms[i], alpha, beta * bias->numbers[i]))
            call_refuse(c, "has a bias that is not finite");
    c->out[0] = out;
}

const operator_kind sum_operators[] = {
    {"Gemm", run_gemm, 2, 3, " alpha beta transA transB "},
    {"MatMul", run_matmul, 2, 2, ""},
    {"Tanh", run_activation, 1, 1, ""},
    {"Relu", run_activation, 1, 1, ""},
    {"Elu", run_activation, 1, 1, " alpha "},
    {"Swish", run_activation, 1, 1, " alpha "},
    {"Sigmoid", run_activation, 1, 1, ""},
    {"Add", run_pair, 2, 2, ""},
    {"Sub", run_pair, 2, 2, ""},
    {"Mul", run_pair, 2, 2, ""},
    {"Div", run_pair, 2, 2, ""},
    {"Pow", run_pair, 2, 2, ""},
    {"Mod", run_pair, 2, 2, " fmod "},
    {"Min", run_pair, 2, 2, ""},
    {"Max", run_pair, 2, 2, ""},
    {"Neg", run_function, 1, 1, ""},
    {"Sqrt", run_function, 1, 1, ""},
    {"Exp", run_function, 1, 1, ""},
    {"Reciprocal", run_function, 1, 1, ""},
    {"Clip", run_clip, 1, 3, " min max "},
    {"Cast", run_cast, 1, 1, " to saturate "},
    {"BatchNormalization", run_batch_normalisation, 5, 5, " epsilon momentum training_mode "},
    {0},
};
