/* The operators that make constants, or move numbers about. They treat numbers and terms alike. */
#include <math.h>
#include <string.h>

#include "onnx/trace.h"

#define FAR 1e15 /* past any size; a slice's end is often the largest integer there is */

/* ---- Lists of whole numbers ---- */

typedef struct {
    int count; /* -1 if it was not given */
    int64_t at[MAX_RANK];
} list;

static int64_t whole(double number)
{
    return (int64_t)fmax(-FAR, fmin(FAR, number));
}

/* Older versions of ONNX have as an attribute what newer ones have as an input. */
static list list_of(const call *c, const char *attribute, size_t input)
{
    const Onnx__AttributeProto *old = call_attribute(c, attribute, ATTRIBUTE(INTS));
    const tensor *given = call_constant(c, input);
    size_t count = given ? given->count : old ? old->n_ints : 0;
    if (count > MAX_RANK || (given && old))
        call_refuse(c, "has a list that is too long, or is given twice");
    list out = {given || old ? (int)count : -1, {0}};
    for (size_t i = 0; i < count; i++)
        out.at[i] = whole(given ? given->numbers[i] : (double)old->ints[i]);
    return out;
}

/* A place among `count`, which counts from the end if it is negative. */
static int place_of(const call *c, int64_t place, int64_t count)
{
    if (place < -count || place >= count)
        call_refuse(c, "has an axis or an index that is out of range");
    return (int)(place < 0 ? place + count : place);
}

static void mark_axes(const call *c, const list *axes, int rank, bool *is_listed)
{
    for (int i = 0; i < axes->count; i++) {
        int axis = place_of(c, axes->at[i], rank);
        if (is_listed[axis])
            call_refuse(c, "names an axis twice");
        is_listed[axis] = true;
    }
}

static int64_t product(const int64_t *dims, int first, int end)
{
    int64_t all = 1;
    for (int d = first; d < end; d++)
        all *= dims[d];
    return all;
}

/* ---- Constants ---- */

static void run_constant(const call *c)
{
    const Onnx__AttributeProto *a = c->node->n_attribute == 1 ? c->node->attribute[0] : NULL;
    if (a && a->type == ATTRIBUTE(TENSOR) && a->t) {
        c->out[0] = load_tensor(c->s, a->t, c->path);
        return;
    }
    bool is_list = a && (a->type == ATTRIBUTE(INTS) || a->type == ATTRIBUTE(FLOATS));
    if (!a || (!is_list && a->type != ATTRIBUTE(INT) && a->type != ATTRIBUTE(FLOAT)))
        call_refuse(c, "has no value");
    bool is_integer = a->type == ATTRIBUTE(INT) || a->type == ATTRIBUTE(INTS);
    int64_t count = (int64_t)(is_integer ? a->n_ints : a->n_floats);
    tensor *t = tensor_make(c->s, is_list, &count, false);
    t->is_integer = is_integer;
    for (size_t i = 0; i < t->count; i++)
        t->numbers[i] = is_integer ? (double)(is_list ? a->ints[i] : a->i)
                        : is_list  ? a->floats[i]
                                   : a->f;
    c->out[0] = t;
}

static void run_constant_of_shape(const call *c)
{
    const Onnx__AttributeProto *a = call_attribute(c, "value", ATTRIBUTE(TENSOR));
    const tensor *fill =
        a && a->t ? load_tensor(c->s, a->t, c->path) : tensor_make(c->s, 0, NULL, false);
    list shape = list_of(c, "", 0);
    if (fill->count != 1)
        call_refuse(c, "must be given one number");
    c->out[0] = tensor_view(c->s, fill, shape.count, shape.at, (int64_t[MAX_RANK]){0}, 0);
}

/* An end of a range, which counts from the far end if it is negative, held between two limits. */
static int64_t end_of(int64_t end, int64_t size, int64_t low, int64_t high)
{
    end += end < 0 ? size : 0;
    return end < low ? low : end > high ? high : end;
}

static void run_shape(const call *c)
{
    const tensor *x = c->in[0];
    int64_t first = end_of(call_integer(c, "start", 0), x->rank, 0, x->rank);
    int64_t count = end_of(call_integer(c, "end", x->rank), x->rank, first, x->rank) - first;
    tensor *t = tensor_make(c->s, 1, &count, false);
    t->is_integer = true;
    for (int64_t i = 0; i < count; i++)
        t->numbers[i] = (double)x->dims[first + i];
    c->out[0] = t;
}

/* ---- The same numbers in another shape ---- */

static void give_shape(const call *c, int rank, const int64_t *dims)
{
    tensor *t = tensor_make(c->s, rank, dims, c->in[0]->terms);
    if (t->count != c->in[0]->count)
        call_refuse(c, "asks for a shape that does not fit one observation at a time");
    for (size_t i = 0; i < t->count; i++)
        tensor_copy_element(t, i, c->in[0], i);
    c->out[0] = t;
}

static void run_identity(const call *c)
{
    c->out[0] = c->in[0];
}

/* A 0 keeps the old size, and a -1 takes what is left. */
static void run_reshape(const call *c)
{
    const tensor *x = c->in[0];
    list shape = list_of(c, "", 1);
    double known = 1;
    for (int d = 0; d < shape.count; d++) {
        if (shape.at[d] == 0 && d < x->rank && !call_integer(c, "allowzero", 0))
            shape.at[d] = x->dims[d];
        known *= shape.at[d] == -1 ? 1 : (double)shape.at[d];
    }
    for (int d = 0; d < shape.count && known > 0; d++)
        if (shape.at[d] == -1) {
            shape.at[d] = whole((double)x->count / known);
            break;
        }
    give_shape(c, shape.count, shape.at);
}

static void run_flatten(const call *c)
{
    const tensor *x = c->in[0];
    int64_t given = call_integer(c, "axis", 1);
    int axis = given == x->rank ? x->rank : place_of(c, given, x->rank);
    give_shape(c, 2, (int64_t[]){product(x->dims, 0, axis), product(x->dims, axis, x->rank)});
}

static void run_squeeze(const call *c)
{
    const tensor *x = c->in[0];
    list axes = list_of(c, "axes", 1), shape = {0, {0}};
    bool is_listed[MAX_RANK] = {false};
    mark_axes(c, &axes, x->rank, is_listed);
    for (int d = 0; d < x->rank; d++)
        if (axes.count > 0 ? !is_listed[d] : x->dims[d] != 1)
            shape.at[shape.count++] = x->dims[d];
    give_shape(c, shape.count, shape.at);
}

static void run_unsqueeze(const call *c)
{
    const tensor *x = c->in[0];
    list axes = list_of(c, "axes", 1);
    int rank = x->rank + axes.count;
    bool is_listed[2 * MAX_RANK] = {false};
    int64_t dims[2 * MAX_RANK];
    if (axes.count < 0)
        call_refuse(c, "names no axis");
    mark_axes(c, &axes, rank, is_listed);
    for (int d = 0, old = 0; d < rank; d++)
        dims[d] = is_listed[d] ? 1 : x->dims[old++];
    give_shape(c, rank, dims);
}

/* ---- Some of the numbers, or in another order ---- */

static void run_transpose(const call *c)
{
    const tensor *x = c->in[0];
    list order = list_of(c, "perm", 1);
    int64_t own[MAX_RANK], dims[MAX_RANK], strides[MAX_RANK];
    if (order.count >= 0 && order.count != x->rank)
        call_refuse(c, "does not name every axis");
    mark_axes(c, &order, x->rank, (bool[MAX_RANK]){false});
    tensor_strides(x, own);
    for (int d = 0; d < x->rank; d++) {
        int from = order.count < 0 ? x->rank - 1 - d : place_of(c, order.at[d], x->rank);
        dims[d] = x->dims[from];
        strides[d] = own[from];
    }
    c->out[0] = tensor_view(c->s, x, x->rank, dims, strides, 0);
}

static void run_expand(const call *c)
{
    list shape = list_of(c, "", 1);
    c->out[0] = tensor_spread(c, c->in[0], shape.count, shape.at);
}

static void run_slice(const call *c)
{
    const tensor *x = c->in[0];
    list starts = list_of(c, "starts", 1), ends = list_of(c, "ends", 2);
    list axes = list_of(c, "axes", 3), steps = list_of(c, "", 4);
    if (starts.count < 0 || ends.count != starts.count ||
        (axes.count >= 0 && axes.count != starts.count) ||
        (steps.count >= 0 && steps.count != starts.count))
        call_refuse(c, "has lists of different lengths");
    mark_axes(c, &axes, x->rank, (bool[MAX_RANK]){false});

    int64_t dims[MAX_RANK], strides[MAX_RANK], first = 0;
    memcpy(dims, x->dims, sizeof dims);
    tensor_strides(x, strides);
    for (int i = 0; i < starts.count; i++) {
        int axis = place_of(c, axes.count < 0 ? i : axes.at[i], x->rank);
        int64_t size = dims[axis], step = steps.count < 0 ? 1 : steps.at[i], back = step < 0;
        if (step == 0)
            call_refuse(c, "has a step of 0");
        int64_t start = end_of(starts.at[i], size, 0, size - back);
        int64_t end = end_of(ends.at[i], size, -back, size - back);
        dims[axis] = size > 0 ? whole(fmax(0, ceil((double)(end - start) / (double)step))) : 0;
        first += start * strides[axis];
        strides[axis] *= dims[axis] > 1 ? step : 0;
    }
    c->out[0] = tensor_view(c->s, x, x->rank, dims, strides, first);
}

/* With no sizes the parts are equal, but for a shorter last one. */
static void run_split(const call *c)
{
    const tensor *x = c->in[0];
    list sizes = list_of(c, "split", 1);
    int axis = place_of(c, call_integer(c, "axis", 0), x->rank);
    int64_t parts = (int64_t)c->node->n_output, left = x->dims[axis];
    int64_t dims[MAX_RANK], strides[MAX_RANK], even = (left + parts - 1) / parts;
    if ((sizes.count >= 0 && sizes.count != parts) ||
        call_integer(c, "num_outputs", parts) != parts)
        call_refuse(c, "has more or fewer sizes than outputs");
    memcpy(dims, x->dims, sizeof dims);
    tensor_strides(x, strides);
    for (int64_t part = 0; part < parts; left -= dims[axis], part++) {
        dims[axis] = sizes.count >= 0 ? sizes.at[part] : even < left ? even : left;
        if (dims[axis] > left || (part == parts - 1 && dims[axis] != left))
            call_refuse(c, "has sizes that do not add up");
        c->out[part] =
            tensor_view(c->s, x, x->rank, dims, strides, (x->dims[axis] - left) * strides[axis]);
    }
}

/* The shape of the indices takes the place of the axis. */
static void run_gather(const call *c)
{
    const tensor *x = c->in[0], *indices = call_constant(c, 1);
    int axis = place_of(c, call_integer(c, "axis", 0), x->rank), rank = x->rank - 1 + indices->rank;
    int64_t dims[2 * MAX_RANK];
    for (int d = 0; d < rank; d++)
        dims[d] = d < axis                   ? x->dims[d]
                  : d < axis + indices->rank ? indices->dims[d - axis]
                                             : x->dims[d - indices->rank + 1];
    tensor *t = tensor_make(c->s, rank, dims, x->terms);
    size_t inner = (size_t)product(x->dims, axis + 1, x->rank), size = (size_t)x->dims[axis];
    for (size_t at = 0; at < t->count; at++) {
        size_t outer = at / inner / indices->count, which = at / inner % indices->count;
        size_t place = (size_t)place_of(c, whole(indices->numbers[which]), x->dims[axis]);
        tensor_copy_element(t, at, x, (outer * size + place) * inner + at % inner);
    }
    c->out[0] = t;
}

static void run_concat(const call *c)
{
    // The parts must be alike, but along the axis.
    const tensor *x = c->in[0];
    int axis = place_of(c, call_integer(c, "axis", MAX_RANK), x->rank);
    int64_t dims[MAX_RANK], total = 0;
    memcpy(dims, x->dims, sizeof dims);
    for (size_t i = 0; i < c->node->n_input; i++) {
        const tensor *part = c->in[i];
        if (!part || !part->terms != !x->terms)
            call_refuse(c, "joins constants to what depends on the input");
        total += dims[axis] = part->dims[axis];
        if (part->rank != x->rank || memcmp(dims, part->dims, sizeof dims) != 0)
            call_refuse(c, "has inputs whose shapes do not fit");
    }

    // Each gives one run of numbers in turn.
    dims[axis] = total;
    tensor *t = tensor_make(c->s, x->rank, dims, x->terms);
    size_t whole_run = (size_t)product(dims, axis, x->rank), before = 0;
    for (size_t i = 0; i < c->node->n_input; i++) {
        size_t run = (size_t)product(c->in[i]->dims, axis, x->rank);
        for (size_t k = 0; k < c->in[i]->count; k++)
            tensor_copy_element(t, k / run * whole_run + before + k % run, c->in[i], k);
        before += run;
    }
    c->out[0] = t;
}

const operator_kind shape_operators[] = {
    {"Constant", run_constant, 0, 0, " value value_float value_floats value_int value_ints "},
    {"ConstantOfShape", run_constant_of_shape, 1, 1, " value "},
    {"Shape", run_shape, 1, 1, " start end "},
    {"Identity", run_identity, 1, 1, ""},
    {"Reshape", run_reshape, 2, 2, " allowzero "},
    {"Flatten", run_flatten, 1, 1, " axis "},
    {"Squeeze", run_squeeze, 1, 2, " axes "},
    {"Unsqueeze", run_unsqueeze, 1, 2, " axes "},
    {"Transpose", run_transpose, 1, 1, " perm "},
    {"Expand", run_expand, 2, 2, ""},
    {"Slice", run_slice, 1, 5, " starts ends axes "},
    {"Split", run_split, 1, 2, " axis split num_outputs "},
    {"Gather", run_gather, 2, 2, " axis "},
    {"Concat", run_concat, 1, UPN_MAX_WIDTH, " axis "},
    {0},
};
