/* The parts of an exported graph, which write.c puts in order. Each does what the same part of an
 * exported C header does. */
#ifndef ONNX_WRITING_H
#define ONNX_WRITING_H

#include "onnx/builder.h"
#include "pipeline/portable.h"

/* What the policy remembers. A part that it does not keep is NULL. */
typedef struct {
    value count; /* of the calls: its remainder and its quotient by COUNT_BASE */
    value last_action;
    value past; /* frames, newest first, each with the action that was taken on it */
} memory;

/* One float would stop counting at 2^24, which a loop at 1 kHz reaches within five hours. */
#define COUNT_BASE 1048576.0f

/* ---- write_observe.c: from the robot's inputs to the frame ---- */

typedef struct {
    value frame;        /* it may hold numbers that are not finite */
    value bad_commands; /* how many were held to their ranges; or NULL */
    value bad_readings; /* how many an expression could hide; or NULL */
} observed;

observed write_frame(builder *b, const portable *p, value obs, const memory *kept);

/* ---- write_expressions.c: the part of that which is the task's own ---- */

/* `inputs` are finite, and NULL if there are none. `obs` gives the batch. */
value write_operations(builder *b, const observation *seen, int action_count, value obs,
                       value inputs, const memory *kept);

/* ---- write_metadata.c ---- */

/* What each input and output is, and all that `upn import` needs besides the net. */
void write_metadata(builder *b, const portable *p, Onnx__ModelProto *model);

#endif
