/* A window in which a robot plays one episode after another, while the user steers and pushes it. */
#ifndef PLAY_WINDOW_H
#define PLAY_WINDOW_H

#include "pipeline/playback.h"
#include "pipeline/system.h"

typedef struct {
    const char *title;
    int width, height;
    const test_system *system; /* whose fresh episodes it plays, */
    const double *theta;       /* as system_fresh_episode takes these three */
    uint64_t seed;
    int first;
} window_plan;

/* Returns when the user closes it. Each episode's outcome is printed on stdout. */
bool window_show(playback *p, const window_plan *plan, fault *why);

#endif
