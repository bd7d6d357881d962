/* The part of an exported graph that turns readings and commands into the frame that a net sees. */
#include <float.h>

#include "onnx/writing.h"

static value finite_or_zero(builder *b, value x)
{
    return op3(b, "Where", is_finite(b, x), x, scalar(b, 0));
}

/* q and -q are one attitude. This keeps the one nearer the reference; or in a tie, the one whose
 * first number that is not 0 is positive. Falling weights make one sum of those five signs. */
static value choose_signs(builder *b, const observation *seen, value given)
{
    int inputs = seen->input_count, count = seen->turns.count;
    float *references = TAKE(b->s, float, inputs *count);
    float *weights = TAKE(b->s, float, inputs *count), *flips = TAKE(b->s, float, count *inputs);
    for (int q = 0; q < count; q++)
        for (int k = 0, i = seen->turns.first[q]; k < 4; k++, i++) {
            references[i * count + q] = seen->turns.references[4 * q + k];
            weights[i * count + q] = 0.5f / (float)(1 << k);
            flips[q * inputs + i] = -2;
        }

    value known = finite_or_zero(b, given);
    value nearer =
        op1(b, "Sign", op2(b, "MatMul", known, floats(b, NULL, references, inputs, count)));
    value tie = op2(b, "MatMul", op1(b, "Sign", known), floats(b, NULL, weights, inputs, count));
    value is_far = cast(b, op2(b, "Less", op2(b, "Add", nearer, tie), scalar(b, 0)), FLOAT);
    value change = op2(b, "MatMul", is_far, floats(b, NULL, flips, count, inputs));
    return op2(b, "Mul", given, op2(b, "Add", change, scalar(b, 1)));
}

/* A built-in robot's simulator clips the speeds that it shows. */
static value clip_readings(builder *b, const observation *seen, value given)
{
    float limits[UPN_MAX_WIDTH];
    bool is_needed = false;
    for (int i = 0; i < seen->input_count; i++) {
        limits[i] = seen->inputs[i].clip > 0 ? (float)seen->inputs[i].clip : FLT_MAX;
        is_needed |= limits[i] < FLT_MAX;
    }
    if (!is_needed)
        return given;
    value high = floats(b, NULL, limits, 0, seen->input_count);
    value clipped = clamp(b, given, op1(b, "Neg", high), high);
    return op3(b, "Where", is_finite(b, given), clipped, given);
}

/* Holds a command's numbers to their trained ranges, and adds those that were not in them to `bad`.
 * For NaN it gives a command of zeros, if that was trained on, or else the middle. */
static value hold(builder *b, const observation *seen, const observation_command *command,
                  value given, value *bad)
{
    float ends[2][UPN_MAX_WIDTH], middle[UPN_MAX_WIDTH], slack[UPN_MAX_WIDTH];
    int count = command->count;
    for (int k = 0; k < count; k++) {
        ends[0][k] = (float)seen->inputs[command->first + k].low;
        ends[1][k] = (float)seen->inputs[command->first + k].high;
        middle[k] = (ends[0][k] + ends[1][k]) / 2;
        slack[k] = (float)UPN_THETA_SLACK * (ends[1][k] - ends[0][k]);
    }
    value x = slice(b, given, command->first, count), is_known = is_finite(b, x);
    value unknown = count_true(b, op1(b, "Not", is_known));
    value known = op3(b, "Where", is_known, x, floats(b, NULL, middle, 0, count));
    value low = floats(b, NULL, ends[0], 0, count), high = floats(b, NULL, ends[1], 0, count);
    value held = clamp(b, known, low, high), moved = op1(b, "Abs", op2(b, "Sub", known, held));
    value outside = count_true(b, op2(b, "Greater", moved, floats(b, NULL, slack, 0, count)));

    if (command->may_be_zero) {
        value zero = scalar(b, 0);
        value not_zero = count_true(b, op2(b, "Greater", op1(b, "Abs", x), zero));
        value is_whole = op2(b, "Equal", unknown, zero);
        value is_given = op2(b, "And", is_whole, op2(b, "Greater", not_zero, zero));
        held = op3(b, "Where", is_given, held, zero);
        outside = op3(b, "Where", is_given, outside, zero);
    }
    value counted = op2(b, "Add", unknown, outside);
    *bad = *bad ? op2(b, "Add", *bad, counted) : counted;
    return held;
}

static value hold_commands(builder *b, const observation *seen, value given, value *bad)
{
    value all = seen->measured_count > 0 ? slice(b, given, 0, seen->measured_count) : NULL;
    for (int c = 0; c < seen->command_count; c++)
        all = join(b, all, hold(b, seen, &seen->commands[c], given, bad));
    return all;
}

/* Its mean in training stands in for each number that is made from an input that is not finite. */
static value replace_spoilt(builder *b, const portable *p, value given, value frame)
{
    const observation *seen = p->seen;
    float *uses = TAKE(b->s, float, seen->input_count * seen->frame_size);
    bool *is_needed = TAKE(b->s, bool, seen->operation_count), is_used[UPN_MAX_WIDTH];
    for (int k = 0; k < seen->frame_size; k++) {
        observation_find_uses(seen, k, is_needed, is_used);
        for (int i = 0; i < seen->input_count; i++)
            uses[i * seen->frame_size + k] = is_used[i];
    }
    value unknown = cast(b, op1(b, "Not", is_finite(b, given)), FLOAT);
    value spoilt =
        op2(b, "MatMul", unknown, floats(b, NULL, uses, seen->input_count, seen->frame_size));
    value is_spoilt = op2(b, "Greater", spoilt, scalar(b, 0));
    return op3(b, "Where", is_spoilt, floats(b, NULL, p->net.mean, 0, seen->frame_size), frame);
}

observed write_frame(builder *b, const portable *p, value obs, const memory *kept)
{
    // Make the inputs what the simulator would have given.
    const observation *seen = p->seen;
    observed out = {0};
    value given = clip_readings(b, seen, obs);
    if (seen->turns.count > 0)
        given = choose_signs(b, seen, given);
    if (seen->command_count > 0)
        given = hold_commands(b, seen, given, &out.bad_commands);
    if (seen->is_plain || seen->input_count == 0) {
        out.frame =
            seen->is_plain ? given : write_operations(b, seen, p->net.action_dim, obs, NULL, kept);
        return out;
    }

    // An expression could hide a bad input. No simulation gives a number past 1e10.
    value is_sane = op2(b, "LessOrEqual", op1(b, "Abs", given), scalar(b, 1e10f));
    out.bad_readings = count_true(b, op1(b, "Not", is_sane));
    value frame = write_operations(b, seen, p->net.action_dim, obs, finite_or_zero(b, given), kept);
    out.frame = replace_spoilt(b, p, given, frame);
    return out;
}
