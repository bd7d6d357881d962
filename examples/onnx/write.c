/* A policy as an ONNX graph, from its inputs, through its memory and its net, to its controls. */
#include <stdint.h>

#include "common/version.h"
#include "onnx/onnx.h"
#include "onnx/own.h"
#include "onnx/writing.h"

/* Both date from 2020, so runtimes on old boards take them. */
#define IR_VERSION 7
#define OPSET 13

bool onnx_is_built(fault *why)
{
    (void)why;
    return true;
}

/* ---- The memory ---- */

static int past_width(const portable *p)
{
    return p->net.obs_dim - p->seen->frame_size;
}

static int memory_width(const portable *p)
{
    return 2 + (p->seen->has_last_action ? p->net.action_dim : 0) + past_width(p);
}

static memory recall(builder *b, const portable *p)
{
    value all = add_input(b, "memory", memory_width(p),
                          "zeros whenever the robot starts afresh, and then each next_memory");
    memory kept = {.count = slice(b, all, 0, 2)};
    if (p->seen->has_last_action)
        kept.last_action = slice(b, all, 2, p->net.action_dim);
    if (p->seen->history > 0)
        kept.past = slice(b, all, memory_width(p) - past_width(p), past_width(p));
    return kept;
}

/* At the start, the first frame stands for those before it, with actions of 0. */
static value fill_past(builder *b, const portable *p, const memory *kept, value frame)
{
    int size = p->seen->frame_size, columns[UPN_MAX_WIDTH];
    for (int i = 0; i < past_width(p); i++) {
        int place = i % (size + p->net.action_dim);
        columns[i] = place < size ? place : size;
    }
    value fresh = pick(b, join(b, frame, zeros(b, frame, 1)), columns, past_width(p));
    value zero = scalar(b, 0), counted = count_true(b, op2(b, "Greater", kept->count, zero));
    return op3(b, "Where", op2(b, "Equal", counted, zero), fresh, kept->past);
}

static void remember(builder *b, const portable *p, const memory *kept, value frame, value action)
{
    // Count the call, with a carry.
    value added = op2(b, "Add", kept->count, floats(b, NULL, (float[]){1, 0}, 0, 2));
    value is_full = op2(b, "Equal", slice(b, added, 0, 1), scalar(b, COUNT_BASE));
    value carried = op2(b, "Add", added, floats(b, NULL, (float[]){-COUNT_BASE, 1}, 0, 2));
    value next = op3(b, "Where", is_full, carried, added);

    // The oldest frame gives way to this one.
    next = join(b, next, kept->last_action ? action : NULL);
    if (kept->past)
        next =
            join(b, next, slice(b, join(b, join(b, frame, action), kept->past), 0, past_width(p)));
    add_output(b, "next_memory", next, memory_width(p), "the memory to give to the next call");
}

/* ---- The net's input ---- */

static value add_counts(builder *b, value count, value more)
{
    return more ? op2(b, "Add", count, more) : count;
}

/* How many of the frame's numbers are not finite, or are absurdly far from their means. */
static value count_absurd(builder *b, const portable *p, value frame, value mean)
{
    value centred = op2(b, "Sub", frame, mean);
    value z = op2(b, "Mul", centred, floats(b, NULL, p->net.scale, 0, p->seen->frame_size));
    value is_sane = op2(b, "LessOrEqual", op1(b, "Abs", z), scalar(b, p->absurd));
    return count_true(b, op1(b, "Not", is_sane));
}

/* Theta's place in its trained range, from 0 to 1. It adds to `bad` those that had none. */
static value place_theta(builder *b, const portable *p, value *bad)
{
    float low[ENVS_MAX_PARAMS], width[ENVS_MAX_PARAMS];
    int count = p->net.theta_dim;
    for (int i = 0; i < count; i++) {
        low[i] = (float)p->task->knobs.low[i];
        width[i] = (float)p->task->knobs.high[i] - low[i];
    }
    value theta = add_input(b, "theta", count, "the setting, as `gpbo` gives it; see the metadata");
    value from_low = op2(b, "Sub", theta, floats(b, NULL, low, 0, count));
    value place = op2(b, "Div", from_low, floats(b, NULL, width, 0, count));

    value middle = scalar(b, 0.5f), from_middle = op1(b, "Abs", op2(b, "Sub", place, middle));
    value is_inside = op2(b, "LessOrEqual", from_middle, scalar(b, 0.5f + (float)UPN_THETA_SLACK));
    *bad = add_counts(b, *bad, count_true(b, op1(b, "Not", is_inside)));
    value known = op3(b, "Where", is_finite(b, place), place, middle), zero = scalar(b, 0);
    return op3(b, "Clip", known, zero, scalar(b, 1));
}

/* ---- The net ---- */

static value clip_to(builder *b, value x, float limit)
{
    value low = scalar(b, -limit);
    return op3(b, "Clip", x, low, scalar(b, limit));
}

static value activate(builder *b, upn_activation kind, value x)
{
    return kind == UPN_SWISH ? op2(b, "Mul", x, op1(b, "Sigmoid", x))
                             : op1(b,
                                   kind == UPN_RELU  ? "Relu"
                                   : kind == UPN_ELU ? "Elu"
                                                     : "Tanh",
                                   x);
}

static value write_net(builder *b, const upn_policy_info *net, value x)
{
    // Standardise the input.
    int inputs = net->obs_dim + net->theta_dim;
    x = named(b, OWN_INPUT, x);
    x = op2(b, "Sub", x, floats(b, OWN_NET "mean", net->mean, 0, inputs));
    x = op2(b, "Mul", x, floats(b, OWN_NET "scale", net->scale, 0, inputs));
    if (net->input_limit < UPN_NO_LIMIT)
        x = clip_to(b, x, net->input_limit);

    // Each layer is weight[out, in] and then bias[out].
    const float *numbers = net->layers;
    for (int l = 0; l <= net->hidden_layers; l++) {
        int outputs = l < net->hidden_layers ? net->hidden[l] : net->action_dim;
        value weight =
            floats(b, scratch_text(b->s, OWN_NET "weight%d", l), numbers, outputs, inputs);
        numbers += (size_t)outputs * (size_t)inputs;
        value bias = floats(b, scratch_text(b->s, OWN_NET "bias%d", l), numbers, 0, outputs);
        numbers += outputs;
        x = with(b, op3(b, "Gemm", x, weight, bias), "transB", 1);
        x = l < net->hidden_layers ? activate(b, net->activation, x) : x;
        inputs = outputs;
    }
    return named(b, OWN_OUTPUT, net->output == UPN_OUTPUT_SQUASHED ? op1(b, "Tanh", x) : x);
}

/* An action from -1 to 1 spans a control's range, and the control keeps within its limits. */
static value write_controls(builder *b, const portable *p, value action)
{
    float middle[UPN_MAX_WIDTH], half[UPN_MAX_WIDTH], least[UPN_MAX_WIDTH], most[UPN_MAX_WIDTH];
    int count = p->net.action_dim;
    for (int i = 0; i < count; i++) {
        const observation_control *c = &p->seen->controls[i];
        middle[i] = (float)((c->low + c->high) / 2);
        half[i] = (float)((c->high - c->low) / 2);
        least[i] = portable_limit(c->least, c->most);
        most[i] = portable_limit(c->most, c->least);
    }
    value scaled = op2(b, "Mul", action, floats(b, NULL, half, 0, count));
    value control = op2(b, "Add", scaled, floats(b, NULL, middle, 0, count));
    value low = floats(b, NULL, least, 0, count);
    return clamp(b, control, low, floats(b, NULL, most, 0, count));
}

/* ---- The whole ---- */

static void write_graph(builder *b, const portable *p)
{
    // Observe. Only finite numbers reach the net and the memory.
    const observation *seen = p->seen;
    value obs =
        add_input(b, "obs", seen->input_count, "the readings, then the commands; see the metadata");
    value bad = zeros(b, obs, 1), theta = p->net.theta_dim > 0 ? place_theta(b, p, &bad) : NULL;
    memory kept = observation_has_memory(seen) ? recall(b, p) : (memory){0};
    observed now = write_frame(b, p, obs, &kept);
    value mean = floats(b, NULL, p->net.mean, 0, seen->frame_size);
    value frame = op3(b, "Where", is_finite(b, now.frame), now.frame, mean);
    if (kept.past)
        kept.past = fill_past(b, p, &kept, frame);

    // Act. A wild input can overflow a net that does not clip its inputs, and then it does nothing.
    value given = write_net(b, &p->net, join(b, join(b, frame, kept.past), theta));
    value is_sound = is_finite(b, given);
    value action = clip_to(b, op3(b, "Where", is_sound, given, scalar(b, 0)), 1);
    bad = add_counts(b, bad, count_true(b, op1(b, "Not", is_sound)));
    add_output(b, "control", write_controls(b, p, action), p->net.action_dim,
               "each in its actuator's units and limits; see the metadata");
    if (kept.count)
        remember(b, p, &kept, frame, action);

    // A bad reading and the numbers that it spoils count once.
    value absurd = count_absurd(b, p, now.frame, mean);
    bad = add_counts(b, bad, now.bad_readings ? op2(b, "Max", absurd, now.bad_readings) : absurd);
    add_output(
        b, "bad_inputs", add_counts(b, bad, now.bad_commands), 1,
        "how many inputs were not finite or far out of range; stop the robot unless it is 0");
}

typedef struct {
    const portable *policy;
    FILE *out;
} request;

static void write_model(scratch *s, void *context)
{
    const request *r = context;
    builder b = {s, ONNX__GRAPH_PROTO__INIT};
    b.graph.name = "policy";
    write_graph(&b, r->policy);

    Onnx__OperatorSetIdProto opset = ONNX__OPERATOR_SET_ID_PROTO__INIT, *opsets[] = {&opset};
    opset.domain = "";
    opset.has_version = true;
    opset.version = OPSET;
    Onnx__ModelProto model = ONNX__MODEL_PROTO__INIT;
    model.has_ir_version = true;
    model.ir_version = IR_VERSION;
    model.producer_name = "simprior"; // common/output.c knows a file by these two
    model.producer_version = SIMPRIOR_VERSION;
    model.n_opset_import = 1;
    model.opset_import = opsets;
    model.graph = &b.graph;
    write_metadata(&b, r->policy, &model);

    uint8_t *packed = TAKE(s, uint8_t, onnx__model_proto__get_packed_size(&model));
    fwrite(packed, 1, onnx__model_proto__pack(&model, packed), r->out);
}

bool onnx_write(const portable *p, FILE *out, fault *why)
{
    return scratch_run(write_model, &(request){p, out}, SIZE_MAX, why);
}
