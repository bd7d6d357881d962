/* An angle and that angle plus a turn are one pose, and so are the quaternions q and -q. A robot may
 * log either. A simulator's numbers never jump, so the log's are joined up to match. */
#include "common/log.h"

#include <math.h>

#include "common/number.h"

#define TURN (2 * M_PI)

// The same angle, within half a turn of `near`.
static double nearest(double angle, double near)
{
    return angle - TURN * round((angle - near) / TURN);
}

// Whether an angle stays within one turn, and leaps across that somewhere.
static bool is_wrapped(const trial_log *log, int c)
{
    double low = 0, high = 0, last = 0, leap = 0;
    for (int row = 0, count = 0; row < log->rows; row++) {
        double angle = *log_at(log, row, c);
        if (!number_is_finite(angle))
            continue;
        if (count++ == 0)
            low = high = last = angle;
        low = fmin(low, angle);
        high = fmax(high, angle);
        leap = fmax(leap, fabs(angle - last));
        last = angle;
    }
    return leap > TURN / 2 && high - low < TURN + 0.1;
}

// Each angle becomes the one nearest to where the joint was heading. Between close rows its speed
// tells that, which matters for a wheel that makes over half a turn from one row to the next.
static void unwrap(trial_log *log, int c)
{
    const log_column *column = &log->columns[c];
    double expected = column->start[0], close = 3 * log_usual_step(log);
    for (int row = 0, last = -1; row < log->rows; row++) {
        double *angle = log_at(log, row, c);
        if (!number_is_finite(*angle))
            continue;
        if (last >= 0 && column->speed >= 0 && log->time[row] - log->time[last] < close) {
            double speed =
                (*log_at(log, last, column->speed) + *log_at(log, row, column->speed)) / 2;
            expected += number_is_finite(speed) ? speed * (log->time[row] - log->time[last]) : 0;
        }
        expected = *angle = nearest(*angle, expected);
        last = row;
    }
}

// A joint whose limits are well within a turn leaves no doubt.
static void join_angles(trial_log *log, int c)
{
    const log_column *column = &log->columns[c];
    double width = column->high - column->low;
    if (width > 0 && width < TURN - 1)
        for (int row = 0; row < log->rows; row++)
            *log_at(log, row, c) = nearest(*log_at(log, row, c), column->low + width / 2);
    else if (is_wrapped(log, c))
        unwrap(log, c);
}

// Each quaternion takes the sign that is nearer the one before. Four zeros are no reading.
static void join_quaternions(trial_log *log, int c)
{
    const double *last = log->columns[c].start;
    for (int row = 0; row < log->rows; row++) {
        double *q = log_at(log, row, c), side = 0, square = 0;
        for (int i = 0; i < 4; i++) {
            side += q[i] * last[i];
            square += q[i] * q[i];
        }
        bool is_known = number_is_finite(square) && square > 0;
        for (int i = 0; i < 4; i++)
            q[i] = !is_known ? NAN : side < 0 ? -q[i] : q[i];
        last = is_known ? q : last;
    }
}

void log_join_turns(trial_log *log)
{
    for (int c = 0; c < log->readings; c++) {
        if (log->columns[c].kind == LOG_ANGLE)
            join_angles(log, c);
        if (log->columns[c].kind == LOG_QUATERNION)
            join_quaternions(log, c);
    }
}
