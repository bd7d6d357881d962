#include "onnx/scratch.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* What comes before each piece of memory. The second member aligns the piece for any use. */
typedef union piece {
    union piece *earlier;
    long double alignment;
} piece;

struct scratch {
    piece *last;
    size_t allowance; /* that is left */
    fault *why;
    jmp_buf way_out;
};

static bool attempt(scratch *s, void (*job)(scratch *, void *), void *context)
{
    if (setjmp(s->way_out))
        return false;
    job(s, context);
    return true;
}

bool scratch_run(void (*job)(scratch *, void *), void *context, size_t allowance, fault *why)
{
    scratch s = {.allowance = allowance, .why = why};
    bool finished = attempt(&s, job, context);
    for (piece *earlier; s.last; s.last = earlier) {
        earlier = s.last->earlier;
        free(s.last);
    }
    return finished;
}

void scratch_allow(scratch *s, size_t more)
{
    s->allowance += more;
}

void scratch_fail(scratch *s, const char *format, ...)
{
    char message[sizeof s->why->message];
    va_list values;
    va_start(values, format);
    vsnprintf(message, sizeof message, format, values);
    va_end(values);

    // A name from a file must not steer the terminal.
    for (char *c = message; *c; c++)
        if ((unsigned char)*c < ' ' || *c == '\x7f')
            *c = '?';
    fault_write(s->why, "%s", message);
    longjmp(s->way_out, 1);
}

void *scratch_take(scratch *s, size_t count, size_t size)
{
    if (s->allowance < sizeof(piece) || count > (s->allowance - sizeof(piece)) / size)
        scratch_fail(s, "its graph needs far more memory than any plain net of its size");
    s->allowance -= sizeof(piece) + count * size;
    piece *taken = calloc(1, sizeof(piece) + count * size);
    if (!taken)
        scratch_fail(s, "out of memory");
    taken->earlier = s->last;
    s->last = taken;
    return taken + 1;
}

void *scratch_copy(scratch *s, const void *from, size_t count, size_t size)
{
    void *copy = scratch_take(s, count, size);
    return count ? memcpy(copy, from, count * size) : copy;
}

char *scratch_text(scratch *s, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    size_t size = (size_t)vsnprintf(NULL, 0, format, values) + 1;
    va_end(values);

    char *text = TAKE(s, char, size);
    va_start(values, format);
    vsnprintf(text, size, format, values);
    va_end(values);
    return text;
}
