/* From the terms of a graph's action back to a plain net. Each gain and offset on the way is
 * multiplied into a layer's weights, so the net gives what the graph gives. */
#include <float.h>
#include <math.h>

#include "onnx/trace.h"

static const char *const curve_names[] = {
    [CURVE_TANH] = "tanh",   [CURVE_RELU] = "ReLU",       [CURVE_ELU] = "ELU",
    [CURVE_SWISH] = "swish", [CURVE_SIGMOID] = "Sigmoid", [CURVE_NONE] = "no activation"};

/* The units of one layer that the next one uses, in its order. */
typedef struct {
    const term *terms;
    int count;
} stage;

static bool is_clipped(const term *t)
{
    return t->low > -INFINITY || t->high < INFINITY;
}

/* ---- The chain of layers ---- */

static void check_stage(scratch *s, stage now)
{
    if (now.count > UPN_MAX_WIDTH)
        scratch_fail(s, "it has a layer of %d units, past the limit of %d", now.count,
                     UPN_MAX_WIDTH);
    for (const term *t = now.terms; t < now.terms + now.count; t++)
        if (t->refusal)
            scratch_fail(s, "%s", t->refusal);
    for (const term *t = now.terms; t < now.terms + now.count; t++)
        if (t->source != now.terms->source || t->curve != now.terms->curve)
            scratch_fail(s, "a Concat node joins what comes from different layers or activations; "
                            "only one chain of dense layers is read");
}

/* Fills stages[0] with the action, and so on back to the inputs. Returns the number of layers. */
static int find_stages(scratch *s, const tensor *action, stage *stages)
{
    if (!action->terms || action->count == 0)
        scratch_fail(s, "its action does not depend on its input");
    size_t width = action->count / (action->rank > 1 ? (size_t)action->dims[0] : 1);
    for (size_t i = 0; i < action->count; i++)
        if (!term_equal(&action->terms[i], &action->terms[i % width]))
            scratch_fail(s, "its action's first axis is not a batch");

    stages[0] = (stage){action->terms, (int)width};
    for (int layers = 0;; layers++) {
        check_stage(s, stages[layers]);
        const layer *source = stages[layers].terms->source;
        if (!source && layers == 0)
            scratch_fail(s, "it has no dense layer");
        if (!source)
            return layers;
        if (layers > UPN_MAX_HIDDEN)
            scratch_fail(s, "it has over %d hidden layers, which is the limit", UPN_MAX_HIDDEN);
        stages[layers + 1] = (stage){source->from, source->inputs};
    }
}

static upn_activation find_activation(scratch *s, const stage *stages, int layers)
{
    curve first = stages[layers].terms->curve, last = stages[0].terms->curve;
    if (first != CURVE_NONE)
        scratch_fail(s, "it applies %s to its input, where only a normaliser is read",
                     curve_names[first]);
    if (last != CURVE_NONE && last != CURVE_TANH)
        scratch_fail(s, "it applies %s to its action, where only tanh is read", curve_names[last]);

    curve kind = layers > 1 ? stages[1].terms->curve : CURVE_TANH;
    for (int l = 1; l < layers; l++) {
        curve here = stages[l].terms->curve;
        if (here == CURVE_NONE || here == CURVE_SIGMOID)
            scratch_fail(s, "it has %s between two layers, where tanh, ReLU, ELU or swish is read",
                         curve_names[here]);
        if (here != kind)
            scratch_fail(
                s, "it has both %s and %s between its layers, and a policy has one activation",
                curve_names[here], curve_names[kind]);
        for (int i = 0; i < stages[l].count; i++)
            if (is_clipped(&stages[l].terms[i]))
                scratch_fail(s, "a Clip, Min or Max node limits a hidden layer, which is not read");
    }
    return (upn_activation)kind;
}

/* ---- The normaliser ---- */

/* Sets the net's normaliser, and rewrites the terms as what the first layer makes of its results.
 * A term that is clipped to any range is one clipped about 0, and then stretched and moved. */
static void read_normaliser(scratch *s, term *terms, int count, network *net)
{
    bool is_used[UPN_MAX_WIDTH] = {false};
    for (int i = 0; i < net->shape.width[0]; i++)
        net->scale[i] = 1;
    net->input_limit = INFINITY;
    for (const term *t = terms; t < terms + count && isinf(net->input_limit); t++)
        net->input_limit = t->high > t->low ? (t->high - t->low) / 2 : INFINITY;

    for (term *t = terms; t < terms + count; t++) {
        if (is_used[t->unit])
            scratch_fail(s, "its first layer is given input %d twice", t->unit);
        is_used[t->unit] = true;
        if (t->gain == 0 || t->low == t->high) {
            t->offset = fmin(fmax(t->offset, t->low), t->high);
            t->gain = 0;
            continue;
        }
        if (isfinite(net->input_limit) ? !isfinite(t->high - t->low) : is_clipped(t))
            scratch_fail(s,
                         "a Clip, Min or Max node limits only some of its inputs, or only one way");
        double middle = is_clipped(t) ? (t->low + t->high) / 2 : 0;
        double stretch = is_clipped(t) ? (t->high - t->low) / 2 / net->input_limit : 1;
        net->mean[t->unit] = (middle - t->offset) / t->gain;
        net->scale[t->unit] = fabs(t->gain) / stretch;
        t->gain = copysign(stretch, t->gain);
        t->offset = middle;
    }
}

/* ---- The weights ---- */

static float narrowed(scratch *s, double weight)
{
    if (!(fabs(weight) <= FLT_MAX))
        scratch_fail(s, "it has a weight that is not finite");
    return (float)weight;
}

/* Writes weight[to.count, width] and bias[to.count]. The first layer's columns go by the inputs. */
static void read_layer(scratch *s, stage from, stage to, int width, float *weights)
{
    float *biases = weights + (size_t)to.count * (size_t)width;
    for (int j = 0; j < to.count; j++) {
        const term *unit = &to.terms[j];
        const double *row = unit->source->weights + (size_t)unit->unit * (size_t)from.count;
        double gain = unit->curve == CURVE_NONE ? unit->gain : unit->inner_gain;
        double bias = unit->curve == CURVE_NONE ? unit->offset : unit->inner_offset;
        for (int i = 0; i < from.count; i++) {
            const term *input = &from.terms[i];
            size_t column = (size_t)(input->source ? i : input->unit);
            weights[(size_t)j * (size_t)width + column] = narrowed(s, gain * row[i] * input->gain);
            bias += gain * row[i] * input->offset;
        }
        biases[j] = narrowed(s, bias);
    }
}

network *layers_read(scratch *s, const tensor *action, int inputs, size_t *size)
{
    // The stages give the shape.
    stage stages[UPN_MAX_HIDDEN + 2];
    int layers = find_stages(s, action, stages), hidden[UPN_MAX_HIDDEN] = {0};
    for (int l = 1; l < layers; l++)
        hidden[l - 1] = stages[layers - l].count;
    upn_mlp shape = upn_mlp_shape(inputs, layers - 1, hidden, stages[0].count);
    *size = sizeof(network) + (size_t)upn_mlp_parameters(&shape) * sizeof(float);
    network *net = scratch_take(s, *size, 1);
    net->shape = shape;
    net->activation = find_activation(s, stages, layers);

    // From the inputs on.
    term *first = scratch_copy(s, stages[layers].terms, (size_t)stages[layers].count, sizeof(term));
    read_normaliser(s, first, stages[layers].count, net);
    stages[layers].terms = first;
    float *weights = net->layers;
    for (int l = 0; l < layers; l++) {
        read_layer(s, stages[layers - l], stages[layers - l - 1], shape.width[l], weights);
        weights += (size_t)shape.width[l + 1] * (size_t)(shape.width[l] + 1);
    }

    // With no tanh, the last layer has taken in the gain and the offset.
    net->squashes = stages[0].terms->curve == CURVE_TANH;
    for (int j = 0; j < stages[0].count; j++) {
        const term *t = &stages[0].terms[j];
        net->outputs[j] = (network_output){net->squashes ? t->gain : 1,
                                           net->squashes ? t->offset : 0, t->low, t->high};
    }
    return net;
}
