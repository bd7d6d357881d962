/* Why something failed, in words for the user. A function that takes a fault returns false when
 * it has filled it in, and never prints or exits. */
#ifndef COMMON_FAULT_H
#define COMMON_FAULT_H

#include <stdbool.h>

#define PRINTF_LIKE(position) __attribute__((format(printf, position, (position) + 1)))

typedef struct {
    char message[1024];
} fault;

void fault_write(fault *why, const char *format, ...) PRINTF_LIKE(2);

/* For `return FAULT(why, "...", ...);`. */
#define FAULT(...) (fault_write(__VA_ARGS__), false)

/* Puts "PLACE: " before the message, and returns false. */
bool fault_in(fault *why, const char *place);

#endif
