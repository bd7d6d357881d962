#include "upn/progress.h"

#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "upn/team.h"

double progress_clock(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

progress progress_start(const char *label, double first, double total)
{
    double now = progress_clock();
    return (progress){label, first, total, now, now + 1, false};
}

void progress_update(progress *bar, double done, const char *detail)
{
    double now = progress_clock();
    if (now < bar->due || done <= bar->first || !team_is_leader())
        return;

    // A terminal's line is redrawn; a log gets a new line, and less often.
    bool terminal = isatty(STDERR_FILENO);
    long left = (long)((now - bar->started) * (bar->total - done) / (done - bar->first) + 0.5);
    fprintf(stderr, "%s%s %3.0f%%, %ld:%02ld left%s%s%s", terminal ? "\r" : "", bar->label,
            100 * done / bar->total, left / 60, left % 60, *detail ? ", " : "", detail,
            terminal ? "\033[K" : "\n");
    bar->due = now + (terminal ? 0.25 : 10);
    bar->shown = terminal;
}

double progress_finish(progress *bar)
{
    if (bar->shown)
        fputs("\r\033[K", stderr);
    return progress_clock() - bar->started;
}
