/* What a robot is asked to do, in a form that can be drawn.
 *
 * A command is only numbers. What they mean shows where the task subtracts them from a reading:
 *
 *     tip.pos - goal                   a place for the tip: a ball, and a line to it
 *     trunk.vel[0:2] - stick[0:2]      a velocity for the trunk: an arrow
 *     trunk.spin[2] - stick[2]         a turning rate: a curved arrow
 *
 * A place that no command moves is a goal too, if the reward depends on the way to it. */
#ifndef PIPELINE_GOALS_H
#define PIPELINE_GOALS_H

#include "common/fault.h"
#include "envs.h"

#define GOALS_MAX 6
#define GOAL_STROKES 9 /* the most that one takes to draw */

/* All that lies within `radius` of a line, in the world. A ball's line has no length. */
typedef struct {
    double from[3], to[3], radius;
} stroke;

typedef struct {
    envs_source source; /* ENVS_POS, ENVS_VEL or ENVS_SPIN, */
    int type, id;       /* of this body, site or geom; or a place for no part, with a type of 0 */

    /* Two expressions: which of the reading's three numbers are asked for, and their values. */
    char axes[64], wanted[ENVS_MAX_EXPRESSION];
    int measure; /* the first of those, among the config's measures */
} goal;

typedef struct {
    int count;
    goal list[GOALS_MAX];
} goals;

/* Adds a place that the user names. It fails if there is no room. */
bool goals_add_place(goals *g, const char *expression, fault *why);

/* Adds those that the task's own expressions show, while there is room. */
void goals_find(goals *g, const envs_config *config, const envs_task *simulator);

/* Makes a simulator that also measures the goals. A goal that was found, and then turns out to be
 * something else, is dropped. NULL on failure. */
envs_task *goals_create_simulator(goals *g, const envs_config *config, fault *why);

/* Draws one as it stands in an instance of that simulator, beside a robot of this radius. `data`
 * holds the parts' poses, and an arrow is drawn `lift` above its part.
 * Returns the number of strokes, which is the same at every step. */
int goal_draw(const goal *g, const void *robot, const struct mjData_ *data, double radius,
              double lift, stroke *out);

#endif
