#include "common/fault.h"

#include <stdarg.h>
#include <stdio.h>

void fault_write(fault *why, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(why->message, sizeof why->message, format, arguments);
    va_end(arguments);

    // A message may quote a file, whose bytes must not drive the terminal.
    for (char *c = why->message; *c; c++)
        if ((unsigned char)*c < ' ' || *c == 0x7f)
            *c = ' ';
}

bool fault_in(fault *why, const char *place)
{
    fault cause = *why;
    return FAULT(why, "%s: %s", place, cause.message);
}
