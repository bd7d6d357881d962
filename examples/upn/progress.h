/* Progress and time left, on stderr. Work that ends within a second shows nothing. */
#ifndef UPN_PROGRESS_H
#define UPN_PROGRESS_H

#include <stdbool.h>

typedef struct {
    const char *label;
    double first, total; /* units of work: done before this process started, and in all */
    double started, due;
    bool shown;
} progress;

progress progress_start(const char *label, double first, double total);
void progress_update(progress *bar, double done, const char *detail);

/* Returns the seconds since the start. */
double progress_finish(progress *bar);

/* Seconds from some fixed moment. */
double progress_clock(void);

#endif
