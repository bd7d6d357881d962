/* The columns of a small robot's log: a knee with limits, a wheel with none, an IMU and one motor. */
#ifndef LOG_COLUMNS_H
#define LOG_COLUMNS_H

#include <stdlib.h>
#include <string.h>

#include "common/log.h"

enum {
    KNEE,
    KNEE_SPEED,
    WHEEL,
    WHEEL_SPEED,
    IMU,
    MOTOR = IMU + 4,
    COLUMNS
};

static inline trial_log sample_columns(void)
{
    static const log_column columns[COLUMNS] = {
        {"knee", LOG_ANGLE, -1, 2, .speed = KNEE_SPEED},
        {"knee.speed", LOG_ANGLE_SPEED, .speed = -1},
        {"wheel", LOG_ANGLE, .speed = WHEEL_SPEED, .is_wheel = true},
        {"wheel.speed", LOG_ANGLE_SPEED, .speed = -1},
        {"imu[0]", LOG_QUATERNION, .start = {1}, .speed = -1},
        {"imu[1]", .speed = -1},
        {"imu[2]", .speed = -1},
        {"imu[3]", .speed = -1},
        {"motor", LOG_OTHER, -3, 3, .speed = -1},
    };
    trial_log log;
    fault why;
    if (!log_create(&log, MOTOR, 1, 0.02, &why))
        abort();
    memcpy(log.columns, columns, sizeof columns);
    log_name_columns(&log);
    return log;
}

#endif
