/* What the operators share: making and rearranging tensors, and reading a node's arguments. */
#include <math.h>
#include <string.h>

#include "onnx/trace.h"

#define MAX_COUNT (2.0 * UPN_MAX_WIDTH * UPN_MAX_WIDTH) /* a last layer may give deviations too */

/* ---- Tensors ---- */

tensor *tensor_make(scratch *s, int rank, const int64_t *dims, bool has_terms)
{
    tensor *t = TAKE(s, tensor, 1);
    double bound = 1; // which passes over axes of 0, so that no stride can overflow
    if (rank > MAX_RANK)
        scratch_fail(s, "it has a value of over %d axes", MAX_RANK);
    t->rank = rank;
    t->count = 1;
    for (int d = 0; d < rank; d++) {
        bound *= fmax((double)dims[d], 1);
        if (dims[d] < 0 || bound > MAX_COUNT)
            scratch_fail(s, "it has a value of a negative size, or of over %.0f numbers",
                         MAX_COUNT);
        t->dims[d] = dims[d];
        t->count *= (size_t)dims[d];
    }
    if (has_terms)
        t->terms = TAKE(s, term, t->count);
    else
        t->numbers = TAKE(s, double, t->count);
    return t;
}

void tensor_strides(const tensor *t, int64_t *strides)
{
    for (int d = t->rank - 1; d >= 0; d--)
        strides[d] = d == t->rank - 1 ? 1 : strides[d + 1] * t->dims[d + 1];
}

void tensor_copy_element(tensor *to, size_t at, const tensor *from, size_t index)
{
    to->is_integer = from->is_integer;
    if (from->terms)
        to->terms[at] = from->terms[index];
    else
        to->numbers[at] = from->numbers[index];
}

tensor *tensor_view(scratch *s, const tensor *from, int rank, const int64_t *dims,
                    const int64_t *strides, int64_t first)
{
    tensor *t = tensor_make(s, rank, dims, from->terms);
    t->is_integer = from->is_integer;
    for (size_t at = 0; at < t->count; at++) {
        int64_t index = first, rest = (int64_t)at;
        for (int d = rank - 1; d >= 0; rest /= dims[d--])
            index += rest % dims[d] * strides[d];
        tensor_copy_element(t, at, from, (size_t)index);
    }
    return t;
}

/* The shapes line up from their last axes, and an axis of 1 repeats. */
tensor *tensor_spread(const call *c, const tensor *from, int rank, const int64_t *dims)
{
    int64_t own[MAX_RANK], strides[MAX_RANK], both[MAX_RANK];
    int most = rank > from->rank ? rank : from->rank;
    tensor_strides(from, own);
    for (int d = 0; d < most; d++) {
        int mine = d - (most - from->rank), theirs = d - (most - rank);
        int64_t have = mine < 0 ? 1 : from->dims[mine], want = theirs < 0 ? 1 : dims[theirs];
        if (have != want && have != 1 && want != 1)
            call_refuse(c, "has inputs whose shapes do not fit");
        both[d] = have == 1 ? want : have;
        strides[d] = have == 1 ? 0 : own[mine];
    }
    return tensor_view(c->s, from, most, both, strides, 0);
}

/* ---- Terms ---- */

term term_of(const layer *source, int unit)
{
    return (term){source, unit, CURVE_NONE, 1, 0, 1, 0, -INFINITY, INFINITY, NULL};
}

bool term_equal(const term *a, const term *b)
{
    return a->source == b->source && a->unit == b->unit && a->curve == b->curve &&
           a->inner_gain == b->inner_gain && a->inner_offset == b->inner_offset &&
           a->gain == b->gain && a->offset == b->offset && a->low == b->low && a->high == b->high &&
           a->refusal == b->refusal;
}

/* ---- A node's arguments ---- */

const char *call_words(const call *c, const char *cause)
{
    const char *name = c->node->name && *c->node->name ? c->node->name : c->node->output[0];
    return scratch_text(c->s, "its %.80s node \"%.200s\" %s", c->node->op_type, name, cause);
}

void call_refuse(const call *c, const char *cause)
{
    scratch_fail(c->s, "%s", call_words(c, cause));
}

const Onnx__AttributeProto *call_attribute(const call *c, const char *name, int type)
{
    const Onnx__AttributeProto *found = NULL;
    for (size_t i = 0; i < c->node->n_attribute; i++) {
        if (strcmp(c->node->attribute[i]->name, name) != 0)
            continue;
        if (found || (int)c->node->attribute[i]->type != type)
            call_refuse(c, scratch_text(c->s, "has a damaged attribute %s", name));
        found = c->node->attribute[i];
    }
    return found;
}

int64_t call_integer(const call *c, const char *name, int64_t usual)
{
    const Onnx__AttributeProto *found = call_attribute(c, name, ATTRIBUTE(INT));
    return found ? found->i : usual;
}

double call_real(const call *c, const char *name, double usual)
{
    const Onnx__AttributeProto *found = call_attribute(c, name, ATTRIBUTE(FLOAT));
    return found ? found->f : usual;
}

const tensor *call_constant(const call *c, size_t index)
{
    const tensor *t = index < c->node->n_input ? c->in[index] : NULL;
    if (t && t->terms)
        call_refuse(c, "needs a constant, and is given something that depends on the input");
    return t;
}
