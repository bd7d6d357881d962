/* Pictures in, and the bytes of a video out, through the program ffmpeg. No shell runs, and ffmpeg
 * never hears of a file's name, so the caller saves the bytes as it would any others. */
#ifndef PLAY_ENCODER_H
#define PLAY_ENCODER_H

#include <stdio.h>
#include <sys/types.h>

#include "common/fault.h"

typedef struct {
    bool is_gif; /* or else MP4, whose sides must be even */
    int width, height;
    double frame_seconds;
} video_format;

typedef struct {
    video_format format;
    pid_t process;
    FILE *pictures, *video;
} encoder;

bool encoder_open(encoder *e, video_format format, fault *why);

/* Three bytes to a pixel, from the bottom row up. After a failure, encoder_finish tells why. */
bool encoder_add(encoder *e, const unsigned char *rgb);

/* Ends it, and writes the video to `out`, with the mark that the output guard knows. */
bool encoder_finish(encoder *e, FILE *out, fault *why);

#endif
