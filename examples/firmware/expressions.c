/* A task's observed expressions as C, in doubles and in the simulator's order of operations. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/number.h"
#include "firmware/parts.h"

#define MOST_IN_A_LINE 6 /* operators, past which a value gets a name of its own */

/* How tightly a piece of C binds. */
typedef enum {
    LOOSE,
    SUM,
    PRODUCT,
    SIGN,
    WHOLE
} binding;

/* Each operator is `before`, its first operand, `between`, its second, and `after`. */
static const struct {
    const char *before, *between, *after;
    binding binds, operands; /* the whole, and the least that an operand may without brackets */
} spellings[] = {
    [ENVS_OP_ADD] = {"", " + ", "", SUM, SUM},
    [ENVS_OP_SUBTRACT] = {"", " - ", "", SUM, SUM},
    [ENVS_OP_MULTIPLY] = {"", " * ", "", PRODUCT, PRODUCT},
    [ENVS_OP_DIVIDE] = {"", " / ", "", PRODUCT, PRODUCT},
    [ENVS_OP_POWER] = {"pow(", ", ", ")", WHOLE, LOOSE},
    [ENVS_OP_LESS] = {"(", " < ", " ? 1.0 : 0.0)", WHOLE, LOOSE},
    [ENVS_OP_AT_MOST] = {"(", " <= ", " ? 1.0 : 0.0)", WHOLE, LOOSE},
    [ENVS_OP_EQUAL] = {"(", " == ", " ? 1.0 : 0.0)", WHOLE, LOOSE},
    [ENVS_OP_UNEQUAL] = {"(", " != ", " ? 1.0 : 0.0)", WHOLE, LOOSE},
    [ENVS_OP_MIN] = {"fmin(", ", ", ")", WHOLE, LOOSE},
    [ENVS_OP_MAX] = {"fmax(", ", ", ")", WHOLE, LOOSE},
    [ENVS_OP_NEGATE] = {"-", NULL, "", SIGN, WHOLE},
    [ENVS_OP_ABS] = {"fabs(", NULL, ")", WHOLE, LOOSE},
    [ENVS_OP_SQRT] = {"sqrt(", NULL, ")", WHOLE, LOOSE},
    [ENVS_OP_EXP] = {"exp(", NULL, ")", WHOLE, LOOSE},
    [ENVS_OP_SIN] = {"sin(", NULL, ")", WHOLE, LOOSE},
    [ENVS_OP_COS] = {"cos(", NULL, ")", WHOLE, LOOSE},
};

/* What is known of each operation's value. */
typedef struct {
    int uses;      /* by the frame, and by the operations that it needs */
    int operators; /* that are written out wherever it is used */
    bool is_named; /* it is worked out once, as a variable */
} value;

/* ---- Which values are needed ---- */

/* Passes the need for each value, from `last` down, on to its operands. */
static void count_uses(const observation *seen, int last, value *values)
{
    for (int i = last; i >= 0; i--) {
        const observation_operation *o = &seen->operations[i];
        int operands = values[i].uses > 0 ? observation_operand_count(o->op) : 0;
        if (operands > 0)
            values[o->a].uses++;
        if (operands > 1)
            values[o->b].uses++;
    }
}

/* A value gets a name if it is used twice, or would make a line too long. */
static void choose_names(const observation *seen, value *values)
{
    for (int k = 0; k < seen->frame_size; k++)
        values[seen->frame[k]].uses++;
    count_uses(seen, seen->operation_count - 1, values);
    for (int i = 0; i < seen->operation_count; i++) {
        const observation_operation *o = &seen->operations[i];
        int operands = observation_operand_count(o->op);
        if (operands == 0 || values[i].uses == 0)
            continue;
        int operators = 1 + values[o->a].operators + (operands > 1 ? values[o->b].operators : 0);
        values[i].is_named = values[i].uses > 1 || operators >= MOST_IN_A_LINE;
        values[i].operators = values[i].is_named ? 0 : operators;
    }
}

/* ---- Writing a value ---- */

/* With a point, so that C does not take it for an integer. */
static void write_constant(FILE *out, double number)
{
    number_text shown = number_format(number);
    fprintf(out, "%s%s", shown.text, strpbrk(shown.text, ".e") ? "" : ".0");
}

static void write_input(const header *h, const observation_operation *o)
{
    if (o->role == ENVS_ROLE_TIME) {
        fputs("((double)state->steps * ", h->out);
        write_constant(h->out, h->seen->seconds);
        fputc(')', h->out);
    } else if (o->role == ENVS_ROLE_LAST_ACTION) {
        fprintf(h->out, "(double)state->last_action[%d]", o->a);
    } else {
        fprintf(h->out, "in[%d]", o->a);
    }
}

static void write_operation(const header *h, const value *values, int i);

/* In brackets, if it binds less tightly than its place needs. */
static void write_value(const header *h, const value *values, int i, binding needed)
{
    const observation_operation *o = &h->seen->operations[i];
    if (values[i].is_named) {
        fprintf(h->out, "v%d", i);
    } else if (o->op == ENVS_OP_INPUT) {
        write_input(h, o);
    } else {
        bool is_constant = o->op == ENVS_OP_CONSTANT;
        binding binds = !is_constant ? spellings[o->op].binds : signbit(o->value) ? LOOSE : WHOLE;
        fputs(binds < needed ? "(" : "", h->out);
        if (is_constant)
            write_constant(h->out, o->value);
        else
            write_operation(h, values, i);
        fputs(binds < needed ? ")" : "", h->out);
    }
}

/* C works from the left, so a right operand of the same kind keeps its brackets. */
static void write_operation(const header *h, const value *values, int i)
{
    const observation_operation *o = &h->seen->operations[i];
    binding needed = spellings[o->op].operands;
    fputs(spellings[o->op].before, h->out);
    write_value(h, values, o->a, needed);
    if (spellings[o->op].between) {
        fputs(spellings[o->op].between, h->out);
        write_value(h, values, o->b, needed == LOOSE ? LOOSE : needed + 1);
    }
    fputs(spellings[o->op].after, h->out);
}

/* ---- The function ---- */

static void write_work_out(const header *h, const value *values)
{
    const observation *seen = h->seen;
    write_template(h, "/* The task's observed expressions. `in` is obs, made safe. */\n"
                      "[stateless]static inline void $_work_out(const double *in, float *frame)\n"
                      "[state]static inline void $_work_out(const $_state *state, const double "
                      "*in, float *frame)\n"
                      "{\n");
    for (int i = 0; i < seen->operation_count; i++)
        if (values[i].is_named) {
            fprintf(h->out, "    const double v%d = ", i);
            write_operation(h, values, i);
            fputs(";\n", h->out);
        }
    for (int k = 0; k < seen->frame_size; k++) {
        const observation_operation *o = &seen->operations[seen->frame[k]];
        if (o->role == ENVS_ROLE_LAST_ACTION) {
            fprintf(h->out, "    frame[%d] = state->last_action[%d]", k, o->a);
        } else {
            fprintf(h->out, "    frame[%d] = (float)", k);
            write_value(h, values, seen->frame[k], WHOLE);
        }
        fputs("; /* ", h->out);
        write_name(h->out, json_string_value(json_array_get(h->seen_names, (size_t)k)));
        fputs(" */\n", h->out);
    }
    write_template(h, "[state]    (void)state;\n    (void)in;\n}\n\n");
}

/* ---- What depends on each input ---- */

/* Lists each pair of an input and a number of the frame that uses it, and returns their count. */
static int list_uses(const observation *seen, bool *is_needed, int *inputs, int *users)
{
    int count = 0;
    for (int k = 0; k < seen->frame_size; k++) {
        bool is_used[UPN_MAX_WIDTH];
        observation_find_uses(seen, k, is_needed, is_used);
        for (int i = 0; i < seen->input_count; i++)
            if (is_used[i]) {
                inputs[count] = i;
                users[count++] = k;
            }
    }
    return count;
}

/* A table, since NaN itself would not survive a comparison, or -ffast-math. */
static bool write_uses(const header *h, fault *why)
{
    size_t most = (size_t)h->seen->input_count * (size_t)h->seen->frame_size;
    bool *is_needed = fault_alloc((size_t)h->seen->operation_count, sizeof *is_needed, why);
    int *inputs = is_needed ? fault_alloc(2 * most, sizeof *inputs, why) : NULL;
    if (!inputs) {
        free(is_needed);
        return false;
    }
    int *users = inputs + most, count = list_uses(h->seen, is_needed, inputs, users);
    fputs("/* Each pair of an input and a number of the frame that is made from it. */\n", h->out);
    write_define(h, "USES", count);
    write_ints(h, "used_input", inputs, count > 0 ? count : 1);
    write_ints(h, "used_by", users, count > 0 ? count : 1);
    fputc('\n', h->out);
    free(inputs);
    free(is_needed);
    return true;
}

bool write_expressions(const header *h, fault *why)
{
    value *values = fault_alloc((size_t)h->seen->operation_count, sizeof *values, why);
    if (!values)
        return false;
    choose_names(h->seen, values);
    write_work_out(h, values);
    free(values);
    return h->seen->input_count == 0 || write_uses(h, why);
}
