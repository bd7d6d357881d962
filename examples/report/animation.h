/* Recorded episodes on a page: a robot in three dimensions, or attempts at a game. */
#ifndef REPORT_ANIMATION_H
#define REPORT_ANIMATION_H

#include <stdio.h>

#include "pipeline/recording.h"

typedef struct {
    const char *title;  /* "Before the search" */
    const char *detail; /* "the middle of each range", or NULL */
    recording film;
} animation_clip;

/* The clips are all of one robot, or all of one game, and share a clock and a camera. The caption
 * begins with `what`. */
void animation_write(FILE *out, const animation_clip *clips, int count, const char *what);

#endif
