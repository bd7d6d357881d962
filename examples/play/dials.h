/* What the keys can set while a robot plays: each number of each command, and then each element of
 * theta. A dial that has been turned holds its value, across episodes too. */
#ifndef PLAY_DIALS_H
#define PLAY_DIALS_H

#include <stdio.h>

#include "pipeline/playback.h"

#define DIALS_MAX (ENVS_MAX_COMMANDS * ENVS_MAX_COMMAND_SIZE + ENVS_MAX_PARAMS)

typedef struct {
    const char *name;
    int command, index; /* a command, or -1 for theta; and which of its numbers */
    double low, high;
    bool is_held;
    double value; /* while it is held, in physical units */
} dial;

typedef struct {
    playback *playback;
    int count, commanded; /* in all; and of commands, which come first */
    int chosen;
    dial list[DIALS_MAX];
} dials;

void dials_open(dials *d, playback *p);

/* By so many twentieths of its range. Turning one number of a command holds the others too. */
void dials_turn(dials *d, int index, int notches);

/* Holds every command at zero, or as near as its range allows. */
void dials_centre(dials *d);

/* Lets all of them go. The task then draws its commands again, and the policy is told `theta`. */
void dials_release(dials *d, const double *theta);

/* Gives the playback the values that are held. Call it after each start. */
void dials_apply(const dials *d);

/* The dials around the chosen one, as a column of names and one of values. */
typedef struct {
    char names[480], values[480];
} dials_columns;
dials_columns dials_describe(const dials *d);

/* The flags that say what is held, on a line; or nothing. */
void dials_print(FILE *out, const dials *d);

#endif
