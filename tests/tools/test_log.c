/* Logs as robots write them. Each test spoils a known motion in one way, and reads it back. */
#include <math.h>

#include "check.h"
#include "log_columns.h"

#define ROWS 200
#define TURN (2 * M_PI)
#define HEADING "time,knee,knee.speed,wheel,wheel.speed,imu[0],imu[1],imu[2],imu[3],motor.control\n"
#define STILL "0,0,0,0,1,0,0,0" // the readings of a robot at rest

static char warnings[4096];
static trial_log got;
static fault why;

static void keep_warning(const char *text)
{
    snprintf(warnings + strlen(warnings), sizeof warnings - strlen(warnings), "%s\n", text);
}

static bool parse_with(const char *text, const cli_pairs *headings)
{
    log_free(&got);
    got = sample_columns();
    warnings[0] = why.message[0] = '\0';
    return log_parse(text, strlen(text), "a.csv", headings, &(host){.note = keep_warning}, &got,
                     &why);
}

static void require_read(const char *text, const cli_pairs *headings)
{
    if (!parse_with(text, headings))
        fail_msg("%s", why.message);
}

static void require_refused(const char *text, const char *words)
{
    assert_false(parse_with(text, NULL));
    assert_contains(why.message, words);
}

/* ---- A known motion, and ways to spoil it ---- */

typedef struct {
    double step, wheel_speed, swing;
} motion;

static const motion USUAL = {0.02, 5, 0.9};

static void truth_at(motion m, double t, double *row)
{
    row[KNEE] = 0.5 + m.swing * sin(6 * t);
    row[KNEE_SPEED] = 6 * m.swing * cos(6 * t);
    row[WHEEL] = m.wheel_speed * (t + 0.1 * sin(3 * t));
    row[WHEEL_SPEED] = m.wheel_speed * (1 + 0.3 * cos(3 * t));
    row[IMU] = cos(t), row[IMU + 1] = row[IMU + 2] = 0, row[IMU + 3] = sin(t);
    row[MOTOR] = 2 * sin(9 * t);
}

typedef struct {
    double origin, clock;    // the time is origin + clock * t, where a clock of 0 stands for 1
    double factors[COLUMNS]; // 0 stands for 1
    double wrap_from;        // if it is not 0, angles are wrapped into the turn that starts there
    double noise;
    bool flips; // the quaternion's sign, now and then
} spoiling;

static const char *written(motion m, spoiling how)
{
    static char text[ROWS * 300];
    upn_rng rng = {7};
    int used = sprintf(text, HEADING);
    for (int i = 0; i < ROWS; i++) {
        double row[COLUMNS], sign = how.flips && upn_rng_uniform(&rng) < 0.5 ? -1 : 1;
        truth_at(m, i * m.step, row);
        used +=
            sprintf(text + used, "%.17g", how.origin + (how.clock ? how.clock : 1) * i * m.step);
        for (int c = 0; c < COLUMNS; c++) {
            double value = row[c] + (c < IMU ? how.noise * upn_rng_normal(&rng) : 0);
            if (how.wrap_from && (c == KNEE || c == WHEEL))
                value -= TURN * floor((value - how.wrap_from) / TURN);
            value *= (c >= IMU && c < MOTOR ? sign : 1) * (how.factors[c] ? how.factors[c] : 1);
            used += sprintf(text + used, ",%.17g", value);
        }
        used += sprintf(text + used, "\n");
    }
    return text;
}

static void require_truth(motion m, double tolerance)
{
    assert_int_equal(got.rows, ROWS);
    assert_string_equal(warnings, "");
    for (int i = 0; i < ROWS; i++) {
        double row[COLUMNS];
        truth_at(m, i * m.step, row);
        assert_near(got.time[i], i * m.step, 1e-6);
        for (int c = 0; c < COLUMNS; c++)
            assert_near(*log_at(&got, i, c), row[c], tolerance);
    }
}

static void test_a_clock_may_start_anywhere(void **state)
{
    (void)state;
    require_read(written(USUAL, (spoiling){.origin = 1.7e9}), NULL);
    require_truth(USUAL, 1e-12);
    require_read(written(USUAL, (spoiling){.origin = -3}), NULL);
    require_truth(USUAL, 1e-12);
}

static void test_wrapped_angles_and_flipped_quaternions_are_joined_up(void **state)
{
    // At 200 rad/s the wheel makes over half a turn between rows.
    (void)state;
    const double speeds[] = {5, -5, 200, -400};
    for (size_t i = 0; i < sizeof speeds / sizeof *speeds; i++) {
        motion m = {0.02, speeds[i], 0.9};
        require_read(written(m, (spoiling){.wrap_from = -M_PI, .flips = true}), NULL);
        require_truth(m, 1e-9);
        require_read(written(m, (spoiling){.wrap_from = 1e-9}), NULL);
        require_truth(m, 1e-9);
    }
}

static void test_honest_logs_are_never_refused(void **state)
{
    (void)state;
    upn_rng rng = {1};
    for (int i = 0; i < 150; i++) {
        double wheel = (i % 2 ? 1 : -1) * pow(10, 6 * upn_rng_uniform(&rng) - 3);
        motion m = {pow(10, 3.5 * upn_rng_uniform(&rng) - 4), wheel, i % 3 ? 1.6 : 1e-3};
        spoiling how = {.origin = i % 5 ? 0 : 1.7e9, .wrap_from = i % 4 ? 0 : -M_PI};
        how.noise = i % 7 ? 0.05 * upn_rng_uniform(&rng) : 0;
        require_read(written(m, how), NULL);
        assert_string_equal(warnings, "");
    }
}

static void test_other_units_are_named_and_the_advice_converts_them(void **state)
{
    (void)state;
    const double degrees = 180 / M_PI;
    const motion fast = {2e-4, 5, 0.9}, small = {0.02, 0.5, 0.04};
    const struct {
        motion m;
        spoiling how;
        const char *says, *name;
    } slips[] = {
        {USUAL, {.clock = 1e3}, "time looks like milliseconds", "time"},
        {fast, {.clock = 1e3}, "time looks like milliseconds", "time"},
        {USUAL, {.clock = 1e6}, "time looks like microseconds", "time"},
        {USUAL, {.origin = 1.7e18, .clock = 1e9}, "time looks like nanoseconds", "time"},
        {USUAL, {.factors[KNEE] = degrees}, "knee looks like degrees", "knee"},
        {small, {.factors[KNEE] = degrees}, "knee looks like degrees", "knee"},
        {USUAL, {.factors[WHEEL] = degrees}, "wheel looks like degrees", "wheel"},
        {USUAL, {.factors[KNEE_SPEED] = degrees}, "like degrees a second", "knee.speed"},
        {USUAL, {.factors[WHEEL_SPEED] = 60 / TURN}, "like turns a minute", "wheel.speed"},
    };
    for (size_t i = 0; i < sizeof slips / sizeof *slips; i++) {
        const char *text = written(slips[i].m, slips[i].how);
        require_refused(text, slips[i].says);
        char heading[100];
        assert_int_equal(sscanf(strchr(why.message, '='), "=%99[^']", heading), 1);
        require_read(text, &(cli_pairs){1, {slips[i].name}, {heading}});
        require_truth(slips[i].m, 1e-6);
    }
    require_refused(written(USUAL, (spoiling){.factors[KNEE] = 4096 / TURN}), "not in radians");
    require_refused(written(USUAL, (spoiling){.factors = {[IMU] = 16384, [IMU + 3] = 16384}}),
                    "imu[0] and the next three must be a quaternion");
    require_read(written(USUAL, (spoiling){.factors[KNEE_SPEED] = -1}), NULL);
    assert_contains(warnings, "knee rises when knee.speed is negative");
    require_read(written(USUAL, (spoiling){.factors[MOTOR] = 1000}), NULL);
    assert_contains(warnings, "motor.control runs from -");
    require_read(HEADING "0,0,0,0,0,0,0,0,1,0\n0.02,0,0,0,0,0,0,0,1,0\n", NULL);
    assert_contains(warnings, "look like x, y, z, w");
}

static void test_a_link_with_no_limits_cannot_swing_through_many_turns_at_speed(void **state)
{
    (void)state;
    const double degrees = 180 / M_PI;
    const char *text = written((motion){0.02, 1, 0.9},
                               (spoiling){.factors = {degrees, degrees, degrees, degrees}});
    const cli_pairs converted = {1, {"hinges"}, {"*0.017453292519943"}};
    for (int way = 0; way < 3; way++) {
        log_free(&got);
        got = sample_columns();
        got.columns[KNEE].low = got.columns[KNEE].high = 0;
        got.columns[KNEE].is_wheel = way == 1;
        warnings[0] = '\0';
        bool ok = log_parse(text, strlen(text), "a.csv", way == 2 ? &converted : NULL,
                            &(host){.note = keep_warning}, &got, &why);
        assert_int_equal(ok, way > 0);
        if (way < 2)
            assert_contains(ok ? warnings : why.message,
                            ok ? "knee swings" : "knee looks like degrees");
    }
    require_truth((motion){0.02, 1, 0.9}, 1e-9);
}

/* ---- Rows and cells ---- */

static void test_empty_cells_are_no_reading_and_a_control_holds(void **state)
{
    (void)state;
    require_read(HEADING "9.9," STILL ",\n"
                         "10,0.1,,0,0,0,0,0,0,1.5\n"
                         "10.03,nan,2,0,0,1,0,0,0,\n"
                         "10.03,0.3,,,,,,,,\n"
                         "10.5,0.4,NA,0,0,1,0,,0,-1\n",
                 NULL);
    const double times[] = {0, 0.03, 0.5}, knees[] = {0.1, 0.3, 0.4}, motors[] = {1.5, 1.5, -1};
    assert_int_equal(got.rows, 3);
    for (int i = 0; i < 3; i++) {
        assert_near(got.time[i], times[i], 1e-12);
        assert_near(*log_at(&got, i, KNEE), knees[i], 0);
        assert_near(*log_at(&got, i, MOTOR), motors[i], 0);
        assert_int_equal(is_finite(*log_at(&got, i, KNEE_SPEED)), i == 1);
        assert_int_equal(is_finite(*log_at(&got, i, IMU)), i == 1);
    }
}

static void test_a_file_may_hold_much_besides_the_log(void **state)
{
    (void)state;
    const char *const files[] = {
        "\xef\xbb\xbf"
        "Robot 7, left leg\r\n\r\nmode;Motor.Control;imu[3];imu[2];imu[1];imu[0];wheel.speed;wheel;"
        "knee.speed;KNEE;Time\r\nwalk;1,5;0;0;0;1;0;0;0;0,25;0\r\nwalk;1;0;0;0;1;0;0;0;0,5;0,"
        "02\r\n",
        "booting\n# " HEADING "0,0.25,0,0,0,1,0,0,0,1.5\n# 1,2,3\nWARN low battery, 11 V\n"
        "0.02,0.5,0,0,0,1,0,0,0,1\n0.04,0.",
        "time,knee,knee.speed,wheel,wheel.speed,imu[0],imu[1],imu[2],imu[3],motor.control,note\n"
        "0,0.25,0,0,0,1,0,0,0,1.5,slipped, then stood\n0.02,0.5,0,0,0,1,0,0,0,1,\n",
    };
    for (size_t i = 0; i < sizeof files / sizeof *files; i++) {
        require_read(files[i], NULL);
        assert_int_equal(got.rows, 2);
        assert_true(got.time[1] == 0.02 && got.control[0] == 1.5 && got.measured[KNEE] == 0.25);
        assert_int_equal(strstr(warnings, "line 7, which is cut short") != NULL, i == 1);
        assert_int_equal(strstr(warnings, "1 line with no numbers, from line 5") != NULL, i == 1);
    }
}

static void test_a_fault_is_named_with_its_place(void **state)
{
    (void)state;
    require_refused("", "a.csv: the file is empty");
    require_refused("0,1,2\n3,4,5\n", "no header such as 'time,knee,...'");
    require_refused(HEADING, "no rows of numbers below the header on line 1");
    require_refused(HEADING "0," STILL ",0\n", "covers no time");
    require_refused(HEADING "1," STILL ",0\n2," STILL ",0\n" HEADING "0," STILL ",0\n",
                    "line 5: the time runs backwards, to 0 from 2 on line 3");
    require_refused(HEADING "#N/A," STILL ",0\n", "'#N/A' is not a finite number");
    require_refused(HEADING "13:00:01," STILL ",0\n", "line 2: the time is '13:00:01'");
    require_refused(HEADING "," STILL ",0\n", "line 2, column 1 (time): the value is missing");
    require_refused(HEADING "0," STILL ",inf\n",
                    "column 10 (motor.control): 'inf' is not a finite");
    require_refused(HEADING "0," STILL ",1e200\n", "'1e200' is too large");
    require_refused(HEADING "0," STILL "\n1," STILL ",0\n",
                    "line 2 has 9 cells, but the header has");
    require_refused(HEADING "0," STILL ",0,5\n", "line 2 has 11 cells");
    require_refused(HEADING "0," STILL ",\n0.02," STILL ",\n", "'motor.control' is empty");
    require_refused("knee," HEADING, "columns 1 and 3 are both named 'knee'");
    require_refused(HEADING "1.7e+09," STILL ",0\n1.7e+09,1,0,0,0,1,0,0,0,0\n", "too coarse");
}

static void test_columns_may_have_other_names_or_be_left_out(void **state)
{
    (void)state;
    const char *text = "time,knee_speed,q,wheel,wheel.speed,imu[0],imu[1],imu[2],imu[3],u\n"
                       "0,3,0.5,0,0,1,0,0,0,2\n0.02,3,0.56,0,0,1,0,0,0,2\n";
    require_refused(text,
                    "no column named knee, knee.speed, motor.control. Did you mean knee_speed?");
    cli_pairs names = {3, {"knee", "knee.speed", "motor.control"}, {"q*-1", "", "u"}};
    require_read(text, &names);
    assert_true(got.measured[KNEE] == -0.5 && got.control[0] == 2);
    assert_false(is_finite(got.measured[KNEE_SPEED]));

    assert_false(parse_with(text, &(cli_pairs){1, {"whel"}, {"q"}}));
    assert_true(why.misuse);
    assert_contains(why.message, "has no 'whel'; did you mean wheel?");
    assert_false(parse_with(text, &(cli_pairs){1, {"motor.control"}, {""}}));
    assert_contains(why.message, "only a reading may be left out");
}

static void test_names_that_clash_or_hold_separators_are_written_and_read(void **state)
{
    (void)state;
    const char *const names[] = {"time", "=a,\"b\"", "Hip", "hip", "m.control", "m"};
    trial_log logs[2];
    for (int k = 0; k < 2; k++) {
        assert_true(log_create(&logs[k], 5, 1, 0.02, &why));
        for (int c = 0; c < 6; c++)
            snprintf(logs[k].columns[c].name, NAME_SIZE, "%s", names[c]);
        log_name_columns(&logs[k]);
    }
    assert_true(log_reserve(&logs[0], 2, &why));
    logs[0].rows = 2;
    logs[0].time[1] = 0.02;
    for (int c = 0; c < 6; c++)
        *log_at(&logs[0], 1, c) = (c + 1) / 7.0;

    char *text;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    log_write(out, &logs[0]);
    fclose(out);
    assert_contains(text,
                    "time,time.measured,\"'=a,\"\"b\"\"\",Hip,hip,m.control.measured,m.control\n");
    assert_true(log_parse(text, size, "a.csv", NULL, &(host){0}, &logs[1], &why));
    for (int c = 0; c < 6; c++)
        assert_near(*log_at(&logs[1], 1, c), (c + 1) / 7.0, 0);
    free(text);
    log_free(&logs[0]);
    log_free(&logs[1]);
}

static void test_a_log_past_the_limit_is_refused_before_its_numbers_are_read(void **state)
{
    (void)state;
    size_t start = strlen(HEADING), rows = LOG_MAX_ROWS + 1;
    char *text = calloc(start + 2 * rows + 1, 1);
    sprintf(text, HEADING);
    for (size_t i = 0; i < 2 * rows; i++)
        text[start + i] = i % 2 ? '\n' : '1';
    require_refused(text, "line 1000002: a log may have at most 1000000 rows");
    free(text);
    log_free(&got);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_clock_may_start_anywhere),
        cmocka_unit_test(test_wrapped_angles_and_flipped_quaternions_are_joined_up),
        cmocka_unit_test(test_honest_logs_are_never_refused),
        cmocka_unit_test(test_other_units_are_named_and_the_advice_converts_them),
        cmocka_unit_test(test_a_link_with_no_limits_cannot_swing_through_many_turns_at_speed),
        cmocka_unit_test(test_empty_cells_are_no_reading_and_a_control_holds),
        cmocka_unit_test(test_a_file_may_hold_much_besides_the_log),
        cmocka_unit_test(test_a_fault_is_named_with_its_place),
        cmocka_unit_test(test_columns_may_have_other_names_or_be_left_out),
        cmocka_unit_test(test_names_that_clash_or_hold_separators_are_written_and_read),
        cmocka_unit_test(test_a_log_past_the_limit_is_refused_before_its_numbers_are_read),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
