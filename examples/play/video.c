#include "play/video.h"

#include <stdlib.h>

#include "play/scene.h"

static void film(playback *p, const graphics *g, encoder *e, double seconds, unsigned char *rgb,
                 const host *h)
{
    scene s;
    mjrRect area = {0, 0, e->format.width, e->format.height};
    scene_open(&s, p, g, area.width, area.height);
    mjr_setBuffer(mjFB_OFFSCREEN, &s.context);
    progress bar = progress_start(h, "drawing", 0, playback_frames(p, seconds));
    do {
        scene_draw(&s, area, NULL);
        mjr_readPixels(rgb, NULL, area, &s.context);
        progress_update(&bar, bar.done + 1, "");
    } while (encoder_add(e, rgb) && playback_next_frame(p, seconds));
    progress_finish(&bar);
    scene_close(&s);
}

bool video_write(FILE *out, playback *p, const upn_episode *episode, double seconds,
                 video_format format, const host *h, fault *why)
{
    graphics g;
    encoder e;
    format.frame_seconds = playback_frame_seconds(p);

    unsigned char *rgb = fault_alloc((size_t)format.height, 3 * (size_t)format.width, why);
    if (!rgb)
        return false;
    bool ok = graphics_open_hidden(&g, why) && encoder_open(&e, format, why);
    if (ok) {
        playback_start(p, episode);
        film(p, &g, &e, seconds, rgb, h);
        ok = encoder_finish(&e, out, why);
    }
    graphics_close(&g);
    free(rgb);
    return ok;
}
