/* A task's observed expressions as a graph, in doubles as the simulator has them.
 *
 * The task's operations are on single numbers, and a node for each would be slow. So every value
 * worked out so far is a column of one pool. Operations that are alike, and equally far from the
 * inputs, make one node, whose results join the pool. */
#include <math.h>
#include <stdlib.h>

#include "onnx/writing.h"

typedef struct {
    value all;
    int width;
    int *column; /* of each operation */
} pool;

/* An operation, and the longest way to it from an input. */
typedef struct {
    int index, depth;
    envs_operator op;
} placed;

static int compare_placed(const void *first, const void *second)
{
    const placed *x = first, *y = second;
    return x->depth != y->depth ? x->depth - y->depth
           : x->op != y->op     ? (int)x->op - (int)y->op
                                : x->index - y->index;
}

/* Returns the first of the new columns. */
static int add_columns(builder *b, pool *p, value columns, int count)
{
    p->all = join(b, p->all, columns);
    p->width += count;
    return p->width - count;
}

static value seconds_of(builder *b, value count, double period)
{
    value steps = op2(b, "Add", cast(b, slice(b, count, 0, 1), DOUBLE),
                      op2(b, "Mul", cast(b, slice(b, count, 1, 1), DOUBLE),
                          doubles(b, (double[]){COUNT_BASE}, 1)));
    return op2(b, "Mul", steps, doubles(b, &period, 1));
}

/* The pool starts with the inputs, the last action, the time and the constants. */
static pool start_pool(builder *b, const observation *seen, int action_count, value obs,
                       value inputs, const memory *kept)
{
    pool p = {.column = TAKE(b->s, int, seen->operation_count)};
    int last_action = 0, time = 0, constant_count = 0;
    if (inputs)
        add_columns(b, &p, cast(b, inputs, DOUBLE), seen->input_count);
    if (seen->has_last_action)
        last_action = add_columns(b, &p, cast(b, kept->last_action, DOUBLE), action_count);
    if (seen->has_clock)
        time = add_columns(b, &p, seconds_of(b, kept->count, seen->seconds), 1);

    double *constants = TAKE(b->s, double, seen->operation_count);
    for (int i = 0; i < seen->operation_count; i++) {
        const observation_operation *o = &seen->operations[i];
        if (o->op == ENVS_OP_CONSTANT) {
            p.column[i] = p.width + constant_count;
            constants[constant_count++] = o->value;
        } else if (o->op == ENVS_OP_INPUT) {
            p.column[i] = o->role == ENVS_ROLE_TIME          ? time
                          : o->role == ENVS_ROLE_LAST_ACTION ? last_action + o->a
                                                             : o->a;
        }
    }
    if (constant_count > 0) {
        value for_each_row =
            op2(b, "Add", cast(b, zeros(b, obs, 1), DOUBLE), doubles(b, constants, constant_count));
        add_columns(b, &p, for_each_row, constant_count);
    }
    return p;
}

/* y is NULL for an operator that takes one value. */
static value apply(builder *b, envs_operator op, value x, value y)
{
    static const char *const types[] = {
        [ENVS_OP_ADD] = "Add",    [ENVS_OP_SUBTRACT] = "Sub", [ENVS_OP_MULTIPLY] = "Mul",
        [ENVS_OP_DIVIDE] = "Div", [ENVS_OP_POWER] = "Pow",    [ENVS_OP_MIN] = "Min",
        [ENVS_OP_MAX] = "Max",    [ENVS_OP_NEGATE] = "Neg",   [ENVS_OP_ABS] = "Abs",
        [ENVS_OP_SQRT] = "Sqrt",  [ENVS_OP_EXP] = "Exp",      [ENVS_OP_SIN] = "Sin",
        [ENVS_OP_LESS] = "Less",  [ENVS_OP_EQUAL] = "Equal",  [ENVS_OP_AT_MOST] = "LessOrEqual"};
    switch (op) {
    case ENVS_OP_LESS:
    case ENVS_OP_AT_MOST:
    case ENVS_OP_EQUAL: return cast(b, op2(b, types[op], x, y), DOUBLE);
    case ENVS_OP_UNEQUAL: return cast(b, op1(b, "Not", op2(b, "Equal", x, y)), DOUBLE);
    case ENVS_OP_COS: // ONNX Runtime had Sin for doubles years before it had Cos
        return op1(b, "Sin", op2(b, "Add", x, doubles(b, (double[]){M_PI / 2}, 1)));
    default: return op2(b, types[op], x, y);
    }
}

static void add_group(builder *b, const observation *seen, pool *p, const placed *group, int count)
{
    int *firsts = TAKE(b->s, int, count), *seconds = TAKE(b->s, int, count);
    for (int k = 0; k < count; k++) {
        const observation_operation *o = &seen->operations[group[k].index];
        firsts[k] = p->column[o->a];
        seconds[k] = p->column[o->b];
        p->column[group[k].index] = p->width + k;
    }
    value x = pick(b, p->all, firsts, count);
    value y = observation_operand_count(group->op) > 1 ? pick(b, p->all, seconds, count) : NULL;
    add_columns(b, p, apply(b, group->op, x, y), count);
}

value write_operations(builder *b, const observation *seen, int action_count, value obs,
                       value inputs, const memory *kept)
{
    // Put the operations in order of depth, and then of kind.
    placed *order = TAKE(b->s, placed, seen->operation_count);
    for (int i = 0; i < seen->operation_count; i++) {
        const observation_operation *o = &seen->operations[i];
        order[i] = (placed){i, 0, o->op};
        if (observation_operand_count(o->op) > 0)
            order[i].depth = 1 + (int)fmax(order[o->a].depth, order[o->b].depth);
    }
    qsort(order, (size_t)seen->operation_count, sizeof *order, compare_placed);

    // Work out each run of like ones together.
    pool p = start_pool(b, seen, action_count, obs, inputs, kept);
    for (int first = 0, end = 0; first < seen->operation_count; first = end) {
        while (end < seen->operation_count && order[end].depth == order[first].depth &&
               order[end].op == order[first].op)
            end++;
        if (order[first].depth > 0)
            add_group(b, seen, &p, order + first, end - first);
    }

    int *columns = TAKE(b->s, int, seen->frame_size);
    for (int k = 0; k < seen->frame_size; k++)
        columns[k] = p.column[seen->frame[k]];
    return cast(b, pick(b, p.all, columns, seen->frame_size), FLOAT);
}
