/* An exported header from top to bottom, with its net. */
#include <stdlib.h>
#include <string.h>

#include "firmware/parts.h"

#define BLOCK 8 /* outputs of a layer that MULTIPLY sums side by side */

/* ---- The numbers ---- */

/* Whether an action of -1 or 1 stands for a control that is past its limits. */
static bool has_narrower_limits(const header *h)
{
    bool narrower = false;
    for (const observation_control *c = h->seen->controls;
         c < h->seen->controls + h->net.action_dim; c++)
        narrower |= c->least > c->low || c->most < c->high;
    return narrower;
}

static void write_control_ranges(const header *h)
{
    float low[UPN_MAX_WIDTH], high[UPN_MAX_WIDTH], least[UPN_MAX_WIDTH], most[UPN_MAX_WIDTH];
    for (int i = 0; i < h->net.action_dim; i++) {
        const observation_control *c = &h->seen->controls[i];
        low[i] = portable_limit(c->low, c->high);
        high[i] = portable_limit(c->high, c->low);
        least[i] = portable_limit(c->least, c->most);
        most[i] = portable_limit(c->most, c->least);
    }
    write_floats(h, "control_low", low, h->net.action_dim);
    write_floats(h, "control_high", high, h->net.action_dim);
    if (has_narrower_limits(h)) {
        write_floats(h, "control_least", least, h->net.action_dim);
        write_floats(h, "control_most", most, h->net.action_dim);
    }
}

static void write_macros(const header *h, const upn_mlp *shape)
{
    if (h->period > 0) {
        write_template(h, "#define @_PERIOD ");
        fprintf(h->out, "%#.9g /* seconds */\n", h->period);
    }
    write_template(h, "#define @_INPUT_LIMIT ");
    fprintf(h->out, "%#.9gf\n", (double)h->net.input_limit);
    write_template(h, "#define @_INPUT_ABSURD ");
    fprintf(h->out, "%#.9gf\n", (double)h->absurd);
    write_template(h, "#define @_THETA_SLACK ");
    fprintf(h->out, "%.0ef /* of a range, for rounding */\n", UPN_THETA_SLACK);

    int widest = 0;
    for (int l = 0; l <= shape->layers; l++)
        widest = shape->width[l] > widest ? shape->width[l] : widest;
    write_define(h, "QUATERNIONS", h->seen->turns.count);
    write_define(h, "OBSERVATIONS", h->seen->input_count);
    write_define(h, "PARAMETERS", h->net.theta_dim);
    write_define(h, "CONTROLS", h->net.action_dim);
    write_define(h, "LAYERS", shape->layers);
    write_define(h, "WIDEST", widest);
}

/* Writes the layers in the order that MULTIPLY reads them. */
static bool write_weights(const header *h, const upn_mlp *shape, fault *why)
{
    int count = upn_mlp_parameters(shape);
    float *weights = malloc((size_t)count * sizeof *weights), *to = weights;
    if (!weights)
        return FAULT(why, "out of memory");
    const float *from = h->net.layers;
    memcpy(weights, from, (size_t)count * sizeof *weights);

    // Each whole block is transposed. The rows that are left over, and the biases, stay as they are.
    for (int l = 0; l < shape->layers; l++) {
        int in = shape->width[l], out = shape->width[l + 1];
        for (int j = 0; j < out - out % BLOCK; j++)
            for (int i = 0; i < in; i++)
                to[(j - j % BLOCK) * in + i * BLOCK + j % BLOCK] = from[j * in + i];
        to += (in + 1) * out, from += (in + 1) * out;
    }
    fprintf(h->out,
            "/* For each layer: weight[in][%d] for each %d outputs, then weight[in] for each that "
            "is left\n   over, and then bias[out]. */\n",
            BLOCK, BLOCK);
    write_floats(h, "weights", weights, count);
    free(weights);
    return true;
}

static void write_arrays(const header *h, const upn_mlp *shape)
{
    const upn_policy_info *net = &h->net;
    const quaternions *turns = &h->seen->turns;
    fputc('\n', h->out);
    write_ints(h, "widths", shape->width, shape->layers + 1);
    if (turns->count > 0) {
        write_ints(h, "quaternion_at", turns->first, turns->count);
        write_floats(h, "quaternion_reference", turns->references, 4 * turns->count);
    }
    if (net->theta_dim > 0) {
        write_doubles(h, "theta_low", h->task->knobs.low, net->theta_dim);
        write_doubles(h, "theta_high", h->task->knobs.high, net->theta_dim);
    }
    write_control_ranges(h);
    write_floats(h, "mean", net->mean, shape->width[0]);
    write_floats(h, "scale", net->scale, shape->width[0]);
}

/* ---- The code ---- */

static const char HELPERS[] = "\nstatic inline float $_clamp(float x, float low, float high)\n"
                              "{\n"
                              "    return x < low ? low : x > high ? high : x;\n"
                              "}\n\n"
                              "/* By the exponent's bits, since -ffast-math removes isfinite. */\n"
                              "static inline int $_is_finite(float value)\n"
                              "{\n"
                              "    union { float value; uint32_t bits; } x;\n"
                              "    x.value = value;\n"
                              "    return (x.bits >> 23 & 0xff) != 0xff;\n"
                              "}\n\n"
                              "/* Standardises input i, and counts it if it is bad. */\n"
                              "static inline float $_input(int i, float value, int *bad)\n"
                              "{\n"
                              "    int finite = $_is_finite(value);\n"
                              "    float z = finite ? (value - $_mean[i]) * $_scale[i] : 0;\n"
                              "    *bad += !finite || z > @_INPUT_ABSURD || z < -@_INPUT_ABSURD;\n"
                              "    return $_clamp(z, -@_INPUT_LIMIT, @_INPUT_LIMIT);\n"
                              "}\n\n";

static const char ACTIVATE[] = "static inline float $_activate(float x)\n"
                               "{\n"
                               "[tanh]    return tanhf(x);\n"
                               "[relu]    return x > 0 ? x : 0;\n"
                               "[elu]    return x > 0 ? x : expm1f(x);\n"
                               "[swish]    return x > -80 ? x / (1 + expf(-x)) : 0;\n"
                               "}\n\n";

static const char MULTIPLY[] =
    "/* y = weight times x. Each addition waits for the last, so eight sums go side by side. They\n"
    "   fit in a small processor's registers, and on a large one they become vectors. */\n"
    "static inline void $_multiply(const float *weight, int out, int in, const float *x, "
    "float *y)\n"
    "{\n"
    "    int j = 0;\n"
    "    for (; j + 8 <= out; j += 8) {\n"
    "        float a = 0, b = 0, c = 0, d = 0, e = 0, f = 0, g = 0, h = 0;\n"
    "        for (int i = 0; i < in; i++, weight += 8) {\n"
    "            a += weight[0] * x[i];\n"
    "            b += weight[1] * x[i];\n"
    "            c += weight[2] * x[i];\n"
    "            d += weight[3] * x[i];\n"
    "            e += weight[4] * x[i];\n"
    "            f += weight[5] * x[i];\n"
    "            g += weight[6] * x[i];\n"
    "            h += weight[7] * x[i];\n"
    "        }\n"
    "        y[j] = a, y[j + 1] = b, y[j + 2] = c, y[j + 3] = d;\n"
    "        y[j + 4] = e, y[j + 5] = f, y[j + 6] = g, y[j + 7] = h;\n"
    "    }\n"
    "    for (; j < out; j++, weight += in) {\n"
    "        float sum = 0;\n"
    "        for (int i = 0; i < in; i++)\n"
    "            sum += weight[i] * x[i];\n"
    "        y[j] = sum;\n"
    "    }\n"
    "}\n\n";

static const char CHOOSE_SIGN[] =
    "/* q and -q are one attitude. This keeps the one nearer the reference; or in a tie, the one\n"
    "   whose first number that is not 0 is positive. */\n"
    "static inline void $_choose_sign(float *q, const float *reference)\n"
    "{\n"
    "    float dot = 0;\n"
    "    for (int i = 0; i < 4; i++)\n"
    "        dot += $_is_finite(q[i]) ? q[i] * reference[i] : 0;\n"
    "    for (int i = 0; i < 4 && !(dot < 0 || dot > 0); i++)\n"
    "        dot = $_is_finite(q[i]) ? q[i] : 0;\n"
    "    for (int i = 0; i < 4 && dot < 0; i++)\n"
    "        q[i] = -q[i];\n"
    "}\n\n";

/* How $_act_unit starts, for a net that sees its inputs as they are. */
static const char PLAIN_START[] =
    "static inline int $_act_unit(const float *obs, const double *theta, float *action)\n"
    "{\n"
    "    float buffers[2][@_WIDEST], *x = buffers[0], *y = buffers[1];\n"
    "    const float *weight = $_weights;\n"
    "    int bad = 0;\n"
    "    for (int i = 0; i < @_OBSERVATIONS; i++)\n"
    "        x[i] = obs[i];\n"
    "[turns]    for (int q = 0; q < @_QUATERNIONS; q++)\n"
    "[turns]        $_choose_sign(x + $_quaternion_at[q], $_quaternion_reference + 4 * q);\n"
    "    for (int i = 0; i < @_OBSERVATIONS; i++)\n"
    "        x[i] = $_input(i, x[i], &bad);\n";

/* And for any other. */
static const char START[] =
    "[stateless]static inline int $_act_unit(const float *obs, const double *theta, float "
    "*action)\n"
    "[state]static inline int $_act_unit($_state *state, const float *obs, const double *theta,\n"
    "[state]    float *action)\n"
    "{\n"
    "    float frame[@_FRAME], buffers[2][@_WIDEST], *x = buffers[0], *y = buffers[1];\n"
    "    const float *weight = $_weights;\n"
    "[stateless]    int bad = $_observe(obs, frame, x);\n"
    "[state]    int bad = $_observe(state, obs, frame, x);\n";

static const char THETA[] =
    "\n    /* Theta's place in its trained range, from 0 to 1. */\n"
    "    for (int i = 0; i < @_PARAMETERS; i++) {\n"
    "        double width = $_theta_high[i] - $_theta_low[i];\n"
    "        float place = theta ? (float)((theta[i] - $_theta_low[i]) / width) : 0;\n"
    "        int known = theta && $_is_finite(place);\n"
    "        bad += !known || place < -@_THETA_SLACK || place > 1 + @_THETA_SLACK;\n"
    "        place = known ? $_clamp(place, 0, 1) : 0.5f;\n"
    "[plain]        x[@_OBSERVATIONS + i] = $_input(@_OBSERVATIONS + i, place, &bad);\n"
    "[derived]        x[@_SEEN + i] = $_input(@_SEEN + i, place, &bad);\n"
    "    }\n";

static const char LAYERS[] =
    "\n    for (int layer = 0; layer < @_LAYERS; layer++) {\n"
    "        int in = $_widths[layer], out = $_widths[layer + 1];\n"
    "        const float *bias = weight + (long)in * out;\n"
    "        $_multiply(weight, out, in, x, y);\n"
    "        for (int j = 0; j < out; j++)\n"
    "            y[j] = layer < @_LAYERS - 1 ? $_activate(y[j] + bias[j]) : y[j] + bias[j];\n"
    "        weight = bias + out;\n"
    "        x = y;\n"
    "        y = buffers[layer % 2];\n"
    "    }\n"
    "[squashed]    for (int i = 0; i < @_CONTROLS; i++)\n"
    "[squashed]        x[i] = tanhf(x[i]);\n"
    "\n    /* A wild input can overflow a net that does not clip its inputs. */\n"
    "    for (int i = 0; i < @_CONTROLS; i++) {\n"
    "        bad += !$_is_finite(x[i]);\n"
    "        action[i] = $_is_finite(x[i]) ? $_clamp(x[i], -1, 1) : 0;\n"
    "    }\n"
    "[state]    $_remember(state, frame, action);\n"
    "    return bad;\n"
    "}\n\n";

static const char ACT[] =
    "[stateless]static inline int $_act(const float *obs, const double *theta, float *control)\n"
    "[state]static inline int $_act($_state *state, const float *obs, const double *theta,\n"
    "[state]    float *control)\n"
    "{\n"
    "[stateless]    int bad = $_act_unit(obs, theta, control);\n"
    "[state]    int bad = $_act_unit(state, obs, theta, control);\n"
    "    for (int i = 0; i < @_CONTROLS; i++) {\n"
    "        float low = $_control_low[i], high = $_control_high[i];\n"
    "        control[i] = $_clamp((low + high + control[i] * (high - low)) / 2, low, high);\n";

static const char LIMITS[] =
    "        control[i] = $_clamp(control[i], $_control_least[i], $_control_most[i]);\n";

bool header_write(const portable *p, const char *prefix, FILE *out, fault *why)
{
    const header *h = &(header){out,       prefix,   p->task,
                                p->net,    p->seen,  json_object_get(p->interface, "inputs"),
                                p->period, p->absurd};
    const upn_policy_info *net = &h->net;
    upn_mlp shape = upn_mlp_shape(net->obs_dim + net->theta_dim, net->hidden_layers, net->hidden,
                                  net->action_dim);

    // What a user reads comes first.
    write_comment(h);
    write_template(h, "#ifndef @_EXPORTED_H\n#define @_EXPORTED_H\n\n#include <math.h>\n"
                      "#include <stddef.h>\n#include <stdint.h>\n\n");
    write_macros(h, &shape);
    if (!h->seen->is_plain) {
        write_places(h);
        write_state(h);
    }
    write_arrays(h, &shape);
    if (!write_weights(h, &shape, why))
        return false;

    // From the inputs, through the net, to the controls.
    write_template(h, HELPERS);
    write_template(h, ACTIVATE);
    write_template(h, MULTIPLY);
    write_template(h, h->seen->turns.count > 0 ? CHOOSE_SIGN : "");
    if (!h->seen->is_plain && !write_observe(h, why))
        return false;
    write_template(h, h->seen->is_plain ? PLAIN_START : START);
    write_template(h, net->theta_dim > 0 ? THETA : "    (void)theta;\n");
    write_template(h, LAYERS);
    write_template(h, ACT);
    write_template(h, has_narrower_limits(h) ? LIMITS : "");
    write_template(h, "    }\n    return bad;\n}\n\n");
    if (!write_logging(h, why))
        return false;
    fputs("#endif\n", h->out);
    return true;
}
