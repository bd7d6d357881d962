/* Reading a net out of an ONNX graph.
 *
 * Exporters spell one net in many ways, with reshapes, casts and sums on shapes between its layers.
 * So no pattern is matched. The graph is run, on one row of unknown inputs. A constant stays
 * numbers, and each number that depends on the inputs is a term, which says how. An operator either
 * gives exact terms or is refused. The net is then read back from the terms of the action. */
#ifndef ONNX_TRACE_H
#define ONNX_TRACE_H

#include "onnx.pb-c.h"
#include "onnx/scratch.h"
#include "pipeline/network.h"

#define MAX_RANK 8

/* ---- Values ---- */

/* The first four are those of upn_activation. A sigmoid is only a step towards a swish. */
typedef enum {
    CURVE_TANH = UPN_TANH,
    CURVE_RELU = UPN_RELU,
    CURVE_ELU = UPN_ELU,
    CURVE_SWISH = UPN_SWISH,
    CURVE_SIGMOID,
    CURVE_NONE
} curve;

typedef struct layer layer;

/* With z as one unit of a dense layer, or one of the graph's inputs,
 *
 *     term = clip(gain * curve(inner_gain * z + inner_offset) + offset, low, high)
 *
 * With no curve, the inner pair stays 1 and 0. */
typedef struct {
    const layer *source; /* NULL for the inputs */
    int unit;
    curve curve;
    double inner_gain, inner_offset, gain, offset, low, high;

    /* Why it has no such form, or NULL. That matters only if more than its shape is used. */
    const char *refusal;
} term;

struct layer {
    int inputs, outputs;
    const term *from; /* [inputs] */
    double *weights;  /* [outputs, inputs] */
};

/* One of `numbers` and `terms` is NULL. */
typedef struct {
    int rank;
    int64_t dims[MAX_RANK];
    size_t count;
    bool is_integer;
    double *numbers;
    term *terms;
} tensor;

/* A node while it runs. An input that it was not given is NULL. */
typedef struct {
    scratch *s;
    const Onnx__NodeProto *node;
    const char *path; /* of the file */
    const tensor **in, **out;
} call;

/* ---- load.c: from bytes to messages and numbers ---- */

Onnx__ModelProto *load_model(scratch *s, const void *bytes, size_t size);
tensor *load_tensor(scratch *s, const Onnx__TensorProto *stored, const char *path);

/* ---- tensor.c: what the operators share ---- */

tensor *tensor_make(scratch *s, int rank, const int64_t *dims, bool has_terms);

/* Its element at each index is the one of `from` at `first` plus the index times the strides. */
tensor *tensor_view(scratch *s, const tensor *from, int rank, const int64_t *dims,
                    const int64_t *strides, int64_t first);
void tensor_strides(const tensor *t, int64_t *strides);
void tensor_copy_element(tensor *to, size_t at, const tensor *from, size_t index);

/* `from`, repeated as ONNX repeats it beside a tensor of this shape. */
tensor *tensor_spread(const call *c, const tensor *from, int rank, const int64_t *dims);

term term_of(const layer *source, int unit);
bool term_equal(const term *a, const term *b);

/* "its Gemm node NAME ", and then the cause. */
const char *call_words(const call *c, const char *cause);
__attribute__((noreturn)) void call_refuse(const call *c, const char *cause);

const Onnx__AttributeProto *call_attribute(const call *c, const char *name, int type);
int64_t call_integer(const call *c, const char *name, int64_t usual);
double call_real(const call *c, const char *name, double usual);

/* An input that must be constant; or NULL if it is optional and absent. */
const tensor *call_constant(const call *c, size_t index);

#define ATTRIBUTE(type) ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__##type

/* ---- The operators, in lists that end with {0} ---- */

typedef struct {
    const char *type;
    void (*run)(const call *c);
    size_t least, most;     /* inputs */
    const char *attributes; /* all that it understands, each between spaces */
} operator_kind;

extern const operator_kind shape_operators[]; /* shapes.c: those that move numbers about */
extern const operator_kind sum_operators[];   /* arithmetic.c: those that work on them */

/* ---- trace.c: running a graph ---- */

/* Returns the value that is named `end`. With a `start`, that value is the only input, and is
 * `*inputs` wide. Otherwise the graph's own inputs are numbered in turn, and `*inputs` is set. */
const tensor *trace(scratch *s, const Onnx__GraphProto *graph, const char *path, const char *start,
                    const char *end, int *inputs);

/* ---- layers.c: from the action's terms to a net ---- */

/* The result lies in scratch memory, and is `*size` bytes. */
network *layers_read(scratch *s, const tensor *action, int inputs, size_t *size);

#endif
