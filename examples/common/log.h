/* A trial's log, as CSV: the time, what the robot measured, and the controls that it was given.
 * docs/logs.md describes the format. */
#ifndef COMMON_LOG_H
#define COMMON_LOG_H

#include <stdio.h>

#include "common/cli.h"
#include "common/host.h"
#include "common/name.h"

#define LOG_MAX_ROWS 1000000
#define LOG_MAX_NUMBERS 20000000 /* in the columns that are read */
#define LOG_MAX_BYTES ((size_t)256 << 20)
#define LOG_LIMITS "a log may have at most %d rows and %d numbers" /* for those two */

/* What a column holds, which tells what its numbers may look like. */
typedef enum {
    LOG_OTHER,
    LOG_ANGLE,        /* of a hinge, in radians */
    LOG_TARGET_ANGLE, /* the control of a servo on a hinge */
    LOG_ANGLE_SPEED,  /* of a hinge */
    LOG_SPIN,         /* a body's turning rate, as from a gyro */
    LOG_PLACE,        /* in metres */
    LOG_PLACE_SPEED,
    LOG_SWITCH,    /* 0 or 1 */
    LOG_QUATERNION /* its w; the next three columns are x, y and z */
} log_kind;

typedef struct {
    char name[NAME_SIZE + 32];
    log_kind kind;
    double low, high; /* the limits of a joint or a control; equal if it has none */
    double start[4];  /* an angle, or a quaternion, in the starting pose */
    int speed;        /* the column that holds this position's speed, or -1 */
    bool is_wheel;    /* a hinge that turns nothing lopsided, and so may spin fast */
} log_column;

typedef struct {
    int rows, readings, controls;
    log_column *columns; /* [readings + controls] */
    double period;       /* the seconds between a policy's actions; the rows need not keep to it */

    double *time;     /* [rows], in seconds from the first row, and rising */
    double *measured; /* [rows][readings]; NaN where a sensor gave nothing */
    double *control;  /* [rows][controls], each of which acts from its row on */
} trial_log;

/* ---- log.c ---- */

/* A log with no rows, whose columns the caller then describes; and room for so many rows. */
bool log_create(trial_log *log, int readings, int controls, double period, fault *why);
bool log_reserve(trial_log *log, int rows, fault *why);
void log_free(trial_log *log);

/* Turns the names of the readings and the actuators into those of their columns. A control's is
 * ACTUATOR.control. A reading whose name is then taken becomes NAME.measured. */
void log_name_columns(trial_log *log);

/* One number. The controls' columns follow the readings'. */
static inline double *log_at(const trial_log *log, int row, int column)
{
    return column < log->readings
               ? &log->measured[(size_t)row * log->readings + column]
               : &log->control[(size_t)row * log->controls + column - log->readings];
}

static inline bool log_has_room(const trial_log *log, double rows)
{
    return rows <= LOG_MAX_ROWS && rows * (1 + log->readings + log->controls) <= LOG_MAX_NUMBERS;
}

/* The standard deviation of the numbers that a column has. */
double log_deviation(const trial_log *log, int column);

/* Every number reads back exactly. log_save replaces only an earlier log that it saved. */
void log_write_heading(FILE *out, const trial_log *log);
void log_write(FILE *out, const trial_log *log);
bool log_save(const char *path, const trial_log *log, fault *why);

/* ---- log_read.c ---- */

/* Gives rows to a log that has its columns. `headings` may be NULL. Each of its pairs is
 * NAME=HEADING; or NAME=HEADING*FACTOR, for other units; or NAME= for a reading that was not
 * logged; or hinges=*FACTOR. Doubts go to the host as warnings, after `name`. */
bool log_read(const char *path, const cli_pairs *headings, const host *h, trial_log *log,
              fault *why);
bool log_parse(const char *text, size_t size, const char *name, const cli_pairs *headings,
               const host *h, trial_log *log, fault *why);

/* ---- log_units.c and log_turns.c: the last steps of reading ---- */

/* Where the time or a column was found in a file. */
typedef struct {
    char heading[2 * NAME_SIZE]; /* empty if it was not logged */
    double factor;
    bool has_factor; /* the user has given its units, so they are not doubted */
    int cell;        /* its place in a row, or -1 */
} log_source;

/* The median of the seconds between rows. */
double log_usual_step(const trial_log *log);

/* Refuses numbers that are plainly in other units. `sources` has the time's, then each column's. */
bool log_check_units(const trial_log *log, const log_source *sources, const char *name,
                     const host *h, fault *why);

/* Takes the jumps out of wrapped angles, and out of quaternions that change sign. */
void log_join_turns(trial_log *log);

#endif
