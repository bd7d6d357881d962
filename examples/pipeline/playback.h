/* A policy on a robot, one step at a time, with all that it takes to show it. A window, a video and
 * a page are three ways to watch one of these. */
#ifndef PIPELINE_PLAYBACK_H
#define PIPELINE_PLAYBACK_H

#include "pipeline/goals.h"
#include "pipeline/task.h"

#define PLAYBACK_SECONDS 30 /* of an episode that a clip shows, unless it is asked for more */
#define PLAYBACK_MAX_STROKES (GOALS_MAX * GOAL_STROKES)

/* Where a camera should look, in the angles of MuJoCo's own. */
typedef struct {
    double centre[3], radius;  /* of a ball that holds what there is to see */
    double azimuth, elevation; /* in degrees */
    bool follows;              /* the robot travels, and that centre with it */
} framing;

typedef struct {
    const task *task;
    const envs_config *config;
    const upn_policy *policy;
    envs_task *simulator; /* which also measures the commands and the goals */
    simprior_env env;
    void *robot;
    goals goals;

    /* The episode so far. The caller may change these two between steps. */
    double theta[ENVS_MAX_PARAMS]; /* what the policy is told, each from 0 to 1 */
    struct {
        int body; /* or 0 for no push */
        double force[3];
    } push;
    float obs[UPN_MAX_WIDTH];
    int steps;
    double total; /* of the rewards */
    simprior_outcome outcome;

    /* How it looks, as of playback_pose. The model is a copy, which a viewer may dress up. */
    struct mjModel_ *model;
    struct mjData_ *data;
    framing view;
    int stroke_count;
    stroke strokes[PLAYBACK_MAX_STROKES];

    int root;              /* the robot's first body */
    double lift;           /* of an arrow, to be clear of a robot that travels */
    double size, posed_at; /* the robot's radius at the start; and the time of that pose */
} playback;

/* `known` is any simulator of that config, and `places` are more goals to draw, or NULL. It keeps
 * the task, the config and the policy, which are the caller's. NULL on failure. */
playback *playback_open(const task *t, const envs_config *config, const envs_task *known,
                        const upn_policy *policy, const goals *places, fault *why);
void playback_close(playback *p);

/* Starts an episode, with the camera where it was. The first call also frames the view. */
void playback_start(playback *p, const upn_episode *episode);

/* Takes a step and returns true, unless the episode is over. */
bool playback_step(playback *p);
double playback_seconds(const playback *p);

/* Brings the looks up to date. They stay as they were if the simulation has diverged. */
void playback_pose(playback *p);

/* For a clip of an episode's first seconds, at about 25 frames a second: the time between its frames,
 * and the most that it can have, with the one at the start. */
double playback_frame_seconds(const playback *p);
int playback_frames(const playback *p, double seconds);

/* Plays on to that clip's next frame, and poses it. If there is none, it plays the episode to its
 * end, and returns false. */
bool playback_next_frame(playback *p, double seconds);

/* A command's numbers, as the last step was paid for them. */
void playback_command(const playback *p, int command, double values[ENVS_MAX_COMMAND_SIZE]);

/* "stick 1.00 0.00 -0.50", with a line for each command; and "return 612", with why it ended. */
typedef struct {
    char text[256];
} playback_words;
playback_words playback_commands(const playback *p);
playback_words playback_outcome(const playback *p);

#endif
