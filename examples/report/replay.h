/* Recorded attempts at a game, played side by side on a page. The pictures need no script, and
   where nothing moves, as on paper, they show each ball's path and where it ended. */
#ifndef REPORT_REPLAY_H
#define REPORT_REPLAY_H

#include "report/animation.h"

/* The half of animation_write that is for games. */
void replay_write(FILE *out, const animation_clip *clips, int count, const char *what);

#endif
