/* Building an ONNX graph. A value is known by its name, and is [batch, width] unless it is a
 * constant. So a formula reads as nested calls: op2(b, "Mul", op2(b, "Sub", x, mean), scale). */
#ifndef ONNX_BUILDER_H
#define ONNX_BUILDER_H

#include "onnx.pb-c.h"
#include "onnx/scratch.h"

enum {
    FLOAT = ONNX__TENSOR_PROTO__DATA_TYPE__FLOAT,
    DOUBLE = ONNX__TENSOR_PROTO__DATA_TYPE__DOUBLE,
    INT64 = ONNX__TENSOR_PROTO__DATA_TYPE__INT64
};

typedef char *value;

typedef struct {
    scratch *s;
    Onnx__GraphProto graph;
} builder;

/* The graph's inputs and outputs, which are floats. */
value add_input(builder *b, const char *name, int width, const char *meaning);
void add_output(builder *b, const char *name, value x, int width, const char *meaning);

/* ---- Constants ---- */

/* [rows, columns], or a vector if `rows` is 0. With no name, one is made up. */
value floats(builder *b, const char *name, const float *numbers, int rows, int columns);
value doubles(builder *b, const double *numbers, int count);
value scalar(builder *b, float number);

/* ---- Operators ---- */

value op1(builder *b, const char *type, value x);
value op2(builder *b, const char *type, value x, value y);
value op3(builder *b, const char *type, value x, value y, value z);

/* Gives the last operator an attribute, and returns its result. */
value with(builder *b, value result, const char *attribute, int number);

value named(builder *b, const char *name, value x);
value cast(builder *b, value x, int type);
value clamp(builder *b, value x, value low, value high);

/* Side by side; either may be NULL. Then some of the columns, by a list or as a run. */
value join(builder *b, value left, value right);
value pick(builder *b, value x, const int *columns, int count);
value slice(builder *b, value x, int first, int count);

/* [batch, width] of 0, with the batch of `like`. */
value zeros(builder *b, value like, int width);

/* Where x is neither NaN nor infinite; and how many of each row are true, as a float. */
value is_finite(builder *b, value x);
value count_true(builder *b, value truths);

#endif
