/* Noticing a log in other units than seconds, radians and metres. Only what no honest robot could
 * have logged is refused. What is merely unlikely gets a warning. */
#include "common/log.h"

#include <math.h>
#include <stdlib.h>

#include "common/number.h"

#define DEGREE (M_PI / 180)
#define SAMPLES 1001       // of a column are enough to judge it by
#define FASTEST_GYRO 35    // rad/s, which is the usual 2000 degrees a second
#define FASTEST_SWING 80   // rad/s, or 13 turns a second, at which no link swings back and forth
#define LEAST_PAIRS 20     // of rows, to compare a position with its speed
#define LEAST_AGREEMENT .7 // between those two, as a squared correlation

typedef struct {
    const trial_log *log;
    const log_source *sources;
    const char *name;
    const host *host;
    fault *why;
} checker;

/* ---- What a column's numbers are like ---- */

// Where most of them lie, so that one glitch decides nothing. All are 0 for an empty column.
typedef struct {
    double low, median, high;
} bulk;

static int compare_numbers(const void *a, const void *b)
{
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

static bulk bulk_of(double *samples, int count)
{
    if (count == 0)
        return (bulk){0};
    qsort(samples, (size_t)count, sizeof *samples, compare_numbers);
    return (bulk){samples[count / 50], samples[count / 2], samples[count - 1 - count / 50]};
}

static bulk column_bulk(const trial_log *log, int c)
{
    double samples[SAMPLES];
    int count = 0, stride = log->rows / SAMPLES + 1;
    for (int row = 0; row < log->rows; row++)
        if (row >= count * stride && number_is_finite(*log_at(log, row, c)))
            samples[count++] = *log_at(log, row, c);
    return bulk_of(samples, count);
}

double log_usual_step(const trial_log *log)
{
    double samples[SAMPLES];
    int count = 0;
    for (int row = 1; row < log->rows; row += log->rows / SAMPLES + 1)
        samples[count++] = log->time[row] - log->time[row - 1];
    return bulk_of(samples, count).median;
}

// The same of its rate of change.
static bulk rate_bulk(const trial_log *log, int c)
{
    double samples[SAMPLES];
    int count = 0, stride = log->rows / SAMPLES + 1;
    for (int row = 0, last = -1; row < log->rows; row++) {
        if (!number_is_finite(*log_at(log, row, c)) || (last >= 0 && row < last + stride))
            continue;
        if (last >= 0)
            samples[count++] =
                (*log_at(log, row, c) - *log_at(log, last, c)) / (log->time[row] - log->time[last]);
        last = row;
    }
    return bulk_of(samples, count);
}

static double largest(bulk b)
{
    return fmax(fabs(b.low), fabs(b.high));
}

// How many times faster a position changes than its speed says. That is 1 if the units agree, and
// here 0 if the two have too little in common to tell, as when the joint stands still.
static double speed_ratio(const trial_log *log, int c)
{
    // Regress the one on the other, over the rows that have both. A wrap is no motion.
    int speed = log->columns[c].speed, before = -1;
    double n = 0, x = 0, y = 0, xx = 0, xy = 0, yy = 0;
    for (int row = 0; speed >= 0 && row < log->rows; row++) {
        if (!number_is_finite(*log_at(log, row, c) + *log_at(log, row, speed)))
            continue;
        int last = before;
        before = row;
        if (last < 0)
            continue;
        double moved = *log_at(log, row, c) - *log_at(log, last, c);
        if (log->columns[c].kind == LOG_ANGLE &&
            (fabs(fabs(moved) - 2 * M_PI) < M_PI / 2 || fabs(moved) > 180))
            continue;
        double said = (*log_at(log, row, speed) + *log_at(log, last, speed)) / 2;
        double seen = moved / (log->time[row] - log->time[last]);
        n++, x += said, y += seen, xx += said * said, xy += said * seen, yy += seen * seen;
    }
    if (n < LEAST_PAIRS)
        return 0;
    xx -= x * x / n, xy -= x * y / n, yy -= y * y / n;
    return xx > 0 && yy > 0 && xy * xy > LEAST_AGREEMENT * xx * yy ? xy / xx : 0;
}

static bool is_about(double ratio, double expected)
{
    return ratio > expected / 1.5 && ratio < expected * 1.5;
}

/* ---- The checks ---- */

// Column -1 is the time.
static bool is_doubted(const checker *k, int c)
{
    return !k->sources[c + 1].has_factor;
}

// Refuses a column, on the evidence that the fault already holds, and shows how to convert it.
static bool refuse(const checker *k, int c, const char *unit, double factor)
{
    fault evidence = *k->why;
    const char *name = c < 0 ? "time" : k->log->columns[c].name;
    bool is_degrees = factor == DEGREE;
    return FAULT(k->why, "%s looks like %s: %.400s. To convert it, give --column '%s=%s*%.9g'%s",
                 name, unit, evidence.message, name, k->sources[c + 1].heading, factor,
                 is_degrees ? "; or 'hinges=*0.0174532925' for every angle, speed and target" : "");
}

// Rows that are half a second or more apart cannot follow a robot that acts twenty times as often.
static bool check_time(const checker *k)
{
    static const char *const units[] = {"milliseconds", "microseconds", "nanoseconds"};
    double step = log_usual_step(k->log), period = k->log->period;
    if (!is_doubted(k, -1) || step < 0.5 || step < 20 * period)
        return true;
    int unit = step < 2e4 * period ? 0 : step < 2e7 * period ? 1 : 2;
    fault_write(k->why, "its rows are %g apart, and the policy acts every %g s", step, period);
    return refuse(k, -1, units[unit], pow(1e-3, unit + 1));
}

// With no limits, the sign of degrees is a swing of several turns. A wheel may well do that.
static bool check_free_angle(const checker *k, int c, bulk b)
{
    const log_column *column = &k->log->columns[c];
    if (b.high - b.low <= 6 * M_PI || largest(b) > 720)
        return true;
    bulk rate = rate_bulk(k->log, c);
    if (fmin(-rate.low, rate.high) < FASTEST_SWING)
        return true;
    if (column->is_wheel) {
        host_note(k->host, "warning: %s: %s swings from %.4g to %.4g; it must not be in degrees",
                  k->name, column->name, b.low, b.high);
        return true;
    }
    fault_write(k->why, "it swings between %.4g and %.4g, at up to %.4g a second", b.low, b.high,
                largest(rate));
    return refuse(k, c, "degrees", DEGREE);
}

// A joint with limits stays near them. An angle may also be wrapped, or be out by a turn or two.
static bool check_angle(const checker *k, int c)
{
    const log_column *column = &k->log->columns[c];
    bulk b = column_bulk(k->log, c);
    double width = column->high - column->low, middle = (column->low + column->high) / 2;
    if (width <= 0)
        return check_free_angle(k, c, b);
    if (b.high - b.low <= fmax(2 * M_PI + 0.5, 1.5 * width + 1) &&
        fabs(b.median - middle) <= width / 2 + 4 * M_PI)
        return true;

    fault_write(k->why, "it runs from %.4g to %.4g, and its limits are %.4g and %.4g radians",
                b.low, b.high, column->low, column->high);
    if (largest(b) * DEGREE <= fmax(fabs(middle) + width, 2 * M_PI))
        return refuse(k, c, "degrees", DEGREE);
    fault evidence = *k->why;
    return FAULT(k->why,
                 "%s is not in radians: %.400s. To convert it, give --column '%s=%s*FACTOR'",
                 column->name, evidence.message, column->name, k->sources[c + 1].heading);
}

static bool check_place(const checker *k, int c)
{
    const log_column *column = &k->log->columns[c];
    bulk b = column_bulk(k->log, c);
    double width = column->high - column->low;
    if (width <= 0 || b.high - b.low <= 5 * width)
        return true;
    fault_write(k->why, "it runs from %.4g to %.4g, and its limits are %.4g and %.4g metres", b.low,
                b.high, column->low, column->high);
    return refuse(k, c, "millimetres, or some such unit", 1e-3);
}

// A position and its speed must tell one story.
static bool check_speed(const checker *k, int c)
{
    const log_column *column = &k->log->columns[c];
    int speed = column->speed;
    bool is_angle = column->kind == LOG_ANGLE;
    const struct {
        bool applies;
        int column;
        const char *unit;
        double factor;
    } slips[] = {
        {is_angle, c, "degrees", DEGREE},
        {is_angle, speed, "degrees a second", DEGREE},
        {is_angle, speed, "turns a minute", 2 * M_PI / 60},
        {!is_angle, c, "millimetres", 1e-3},
        {log_usual_step(k->log) > k->log->period, -1, "milliseconds", 1e-3},
        {!is_angle, speed, "millimetres a second", 1e-3},
    };
    double ratio = speed_ratio(k->log, c);
    if (is_about(-ratio, 1))
        host_note(k->host, "warning: %s: %s rises when %s is negative; one has the wrong sign",
                  k->name, column->name, k->log->columns[speed].name);
    for (size_t i = 0; ratio > 0 && i < sizeof slips / sizeof *slips; i++) {
        double expected = slips[i].column == c ? 1 / slips[i].factor : slips[i].factor;
        if (!slips[i].applies || !is_doubted(k, slips[i].column) || !is_about(ratio, expected))
            continue;
        fault_write(k->why, "%s changes %.3g times as fast as %s says", column->name, ratio,
                    k->log->columns[speed].name);
        return refuse(k, slips[i].column, slips[i].unit, slips[i].factor);
    }
    return true;
}

static bool check_quaternion(const checker *k, int c)
{
    // Count those of length 1. An IMU that is still starting gives zeros.
    const log_column *column = &k->log->columns[c];
    const double *first = NULL, *start = column->start;
    int sound = 0, unsound = 0;
    for (int row = 0; row < k->log->rows; row++) {
        const double *q = log_at(k->log, row, c);
        double square = q[0] * q[0] + q[1] * q[1] + q[2] * q[2] + q[3] * q[3];
        if (!number_is_finite(square) || square == 0)
            continue;
        first = first ? first : q;
        *(is_about(sqrt(square), 1) ? &sound : &unsound) += 1;
    }
    if (unsound > sound)
        return FAULT(k->why, "%s and the next three must be a quaternion of length 1: w, x, y, z",
                     column->name);

    // ROS, SciPy and Eigen put w last.
    double as_given = 0, with_w_last = 0;
    for (int i = 0; first && i < 4; i++) {
        as_given += first[i] * start[i];
        with_w_last += first[(i + 3) % 4] * start[i];
    }
    if (fabs(as_given) < 0.5 && fabs(with_w_last) > 0.9)
        host_note(
            k->host,
            "warning: %s: %s and the next three look like x, y, z, w; they must be w, x, y, z",
            k->name, column->name);
    return true;
}

// A controller may ask for more than an actuator gives, and a body may spin fast.
static void doubt_size(const checker *k, int c)
{
    const log_column *column = &k->log->columns[c];
    bulk b = column_bulk(k->log, c);
    double width = column->high - column->low;
    if (column->kind == LOG_SPIN && largest(b) > FASTEST_GYRO)
        host_note(k->host, "warning: %s: %s reaches %.4g; it must be in radians a second", k->name,
                  column->name, largest(b));
    if (c >= k->log->readings && width > 0 &&
        (b.low < column->low - width || b.high > column->high + width))
        host_note(k->host,
                  "warning: %s: %s runs from %.4g to %.4g, but its range is %.4g to %.4g; it must "
                  "be in the model's units",
                  k->name, column->name, b.low, b.high, column->low, column->high);
}

static bool check_column(const checker *k, int c)
{
    switch (k->log->columns[c].kind) {
    case LOG_ANGLE:
    case LOG_TARGET_ANGLE: return check_angle(k, c);
    case LOG_PLACE: return check_place(k, c);
    case LOG_QUATERNION: return check_quaternion(k, c);
    default: doubt_size(k, c); return true;
    }
}

bool log_check_units(const trial_log *log, const log_source *sources, const char *name,
                     const host *h, fault *why)
{
    checker k = {log, sources, name, h, why};
    bool ok = check_time(&k);
    for (int c = 0; ok && c < log->readings + log->controls; c++)
        ok = (!is_doubted(&k, c) || check_column(&k, c)) && check_speed(&k, c);
    return ok;
}
