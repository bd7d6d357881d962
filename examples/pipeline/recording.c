#include "pipeline/recording.h"

#include <stdlib.h>
#include <string.h>

#include <mujoco/mujoco.h>

static void keep_frame(const playback *p, recording *r)
{
    moment *now = &r->moments[r->frames];
    body_pose *poses = r->poses + (size_t)r->frames++ * (size_t)r->bodies;
    *now = (moment){playback_seconds(p), p->total, .commands = playback_commands(p)};
    mju_copy3(now->centre, p->view.centre);
    memcpy(now->strokes, p->strokes, sizeof now->strokes);
    for (int b = 0; b < r->bodies; b++) {
        mju_copy3(poses[b].pos, p->data->xpos + 3 * b);
        mju_copy4(poses[b].quat, p->data->xquat + 4 * b);
    }
}

bool recording_make(playback *p, const upn_episode *episode, double seconds, recording *out,
                    fault *why)
{
    playback_start(p, episode);
    *out = (recording){.view = p->view,
                       .bodies = (int)p->model->nbody,
                       .strokes = p->stroke_count,
                       .decimals = p->task->decimals};
    size_t most = (size_t)playback_frames(p, seconds);
    out->moments = fault_alloc(most, sizeof *out->moments, why);
    out->poses = fault_alloc(most * (size_t)out->bodies, sizeof *out->poses, why);
    if (!out->moments || !out->poses || !shapes_of(p->model, &out->looks, why))
        return false;

    do
        keep_frame(p, out);
    while (playback_next_frame(p, seconds));
    out->outcome = playback_outcome(p);
    return true;
}

void recording_free(recording *r)
{
    shapes_free(&r->looks);
    free(r->moments);
    free(r->poses);
    free(r->attempt);
}
