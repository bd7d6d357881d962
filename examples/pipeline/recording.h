/* One episode, kept to be shown on a page: a robot's poses, or a game's first attempt. */
#ifndef PIPELINE_RECORDING_H
#define PIPELINE_RECORDING_H

#include "pipeline/playback.h"
#include "pipeline/shapes.h"

typedef struct {
    double pos[3], quat[4];
} body_pose;

typedef struct {
    double seconds, total; /* since the start, and the rewards in that time */
    double centre[3];      /* of the view */
    playback_words commands;
    stroke strokes[PLAYBACK_MAX_STROKES];
} moment;

typedef struct {
    shapes looks;
    framing view;
    int frames, bodies, strokes;
    moment *moments;  /* [frames] */
    body_pose *poses; /* [frames][bodies] */
    int decimals;     /* that a return is worth */

    envs_film *attempt;     /* a game has this, and no frames */
    playback_words outcome; /* of the whole episode: "return 612", or "solved at attempt 12" */
} recording;

/* Plays an episode to its end, and keeps so many seconds from its start. The caller frees the
 * result, even after a failure. */
bool recording_make(playback *p, const upn_episode *episode, double seconds, recording *out,
                    fault *why);
void recording_free(recording *r);

#endif
