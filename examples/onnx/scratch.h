/* Memory for one job on a graph, and a way out of that job. A graph is thousands of small pieces,
 * any of which may be at fault. So all are freed together, and a failure ends the job at once. */
#ifndef ONNX_SCRATCH_H
#define ONNX_SCRATCH_H

#include "common/fault.h"

typedef struct scratch scratch;

/* Runs the job, and frees all that it took. It may take `allowance` bytes. */
bool scratch_run(void (*job)(scratch *, void *), void *context, size_t allowance, fault *why);
void scratch_allow(scratch *s, size_t more);

/* Ends the job, with this as its fault. */
__attribute__((noreturn)) void scratch_fail(scratch *s, const char *format, ...) PRINTF_LIKE(2);

/* Zeroed memory, a copy, and printed text. None returns NULL. */
void *scratch_take(scratch *s, size_t count, size_t size);
void *scratch_copy(scratch *s, const void *from, size_t count, size_t size);
char *scratch_text(scratch *s, const char *format, ...) PRINTF_LIKE(2);

#define TAKE(s, type, count) ((type *)scratch_take(s, (size_t)(count), sizeof(type)))

#endif
