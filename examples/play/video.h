/* An episode as a video, made with no display. */
#ifndef PLAY_VIDEO_H
#define PLAY_VIDEO_H

#include "pipeline/playback.h"
#include "play/encoder.h"

/* Plays the episode to its end, and writes a video of so many seconds from its start to `out`. The
 * playback sets the format's time between frames. */
bool video_write(FILE *out, playback *p, const upn_episode *episode, double seconds,
                 video_format format, const host *h, fault *why);

#endif
