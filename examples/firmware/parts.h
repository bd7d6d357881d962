/* The parts of an exported header, which header.c puts in order. */
#ifndef FIRMWARE_PARTS_H
#define FIRMWARE_PARTS_H

#include "firmware/header.h"

/* The file that is being written, and the parts of the policy that it is written from. */
typedef struct {
    FILE *out;
    const char *prefix;
    const task *task;
    upn_policy_info net;
    const observation *seen;
    const json_t *seen_names; /* of the numbers that the net sees */
    double period;            /* or 0, if it is not known */
    float absurd;
} header;

/* ---- comment.c: how to call it ---- */

void write_comment(const header *h);

/* ---- observe.c: from the robot's inputs to what the net sees, unless those are the same ---- */

void write_places(const header *h);
void write_state(const header *h);
bool write_observe(const header *h, fault *why);

/* ---- expressions.c: the part of that which is the task's own ---- */

bool write_expressions(const header *h, fault *why);

/* ---- logging.c: a trial's log, unless the policy has no names for its columns ---- */

bool header_can_log(const header *h);
bool write_logging(const header *h, fault *why);

/* ---- text.c: pieces of C ---- */

/* In a template, $ is the prefix and @ the same in capitals. A line may start with a condition, and
 * is left out unless the policy meets that:
 *
 *     [plain], [derived]     the net sees the inputs as they are, or does not
 *     [state], [stateless]   it has memory, or has none
 *     [clock], [last], [history]     it has that kind of memory
 *     [inputs], [commands], [turns]  it is given any inputs, any commands, any quaternions
 *     [tanh], [relu], [elu], [swish] that lies between its net's layers
 *     [squashed]                     and tanh after the last */
void write_template(const header *h, const char *text);

/* Someone's text, so that it cannot end a comment, open one, or join two lines. A name is quoted. */
void write_text(FILE *out, const char *text);
void write_name(FILE *out, const char *name);

void write_define(const header *h, const char *name, int value);
void write_ints(const header *h, const char *name, const int *values, int count);
void write_floats(const header *h, const char *name, const float *values, int count);
void write_doubles(const header *h, const char *name, const double *values, int count);

#endif
