/* Two recorded attempts at a game, played side by side on a page. The pictures need no script, and
   where nothing moves, as on paper, they show each ball's path and where it ended. */
#ifndef UPN_REPLAY_H
#define UPN_REPLAY_H

#include <stdio.h>

#include "envs.h"

typedef struct {
    const char *title;  /* "Before the search" */
    const char *detail; /* "the middle of each range; solved at attempt 12" */
    const envs_film *film;
} replay_clip;

void replay_write(FILE *out, const replay_clip *before, const replay_clip *after);

#endif
