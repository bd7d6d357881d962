/* A playback as MuJoCo's own renderer draws it, with its goals and its score. */
#ifndef PLAY_SCENE_H
#define PLAY_SCENE_H

#include <mujoco/mujoco.h>

#include "pipeline/playback.h"
#include "play/graphics.h"

#define SCENE_MAX_SIDE 4096 /* pixels */
#define SCENE_SPAN 0.83     /* the height of the view, at a distance of 1 */

typedef struct {
    playback *playback;
    mjvCamera camera;
    double offset[3]; /* of the point that it looks at, from the view's centre */
    mjvOption options;
    mjvScene geoms;
    mjrContext context;
    bool has_sky; /* of the model's own */
} scene;

/* The playback must have started, and the graphics be open. The size is of MuJoCo's own buffer,
 * which the caller may choose over the window's. */
void scene_open(scene *s, playback *p, const graphics *g, int width, int height);
void scene_close(scene *s);

/* The caller may add more text. `pull` may be NULL. */
void scene_draw(scene *s, mjrRect area, const stroke *pull);

#endif
