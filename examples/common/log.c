/* Making a log, and writing it. */
#include "common/log.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/number.h"
#include "common/output.h"
#include "common/sheet.h"

bool log_create(trial_log *log, int readings, int controls, double period, fault *why)
{
    *log = (trial_log){.readings = readings, .controls = controls, .period = period};
    log->columns = fault_alloc((size_t)readings + controls, sizeof *log->columns, why);
    for (int c = 0; log->columns && c < readings + controls; c++)
        log->columns[c].speed = -1;
    return log->columns != NULL;
}

bool log_reserve(trial_log *log, int rows, fault *why)
{
    log->time = fault_alloc((size_t)rows, sizeof(double), why);
    log->measured = fault_alloc((size_t)rows * log->readings, sizeof(double), why);
    log->control = fault_alloc((size_t)rows * log->controls, sizeof(double), why);
    return log->time && log->measured && log->control;
}

void log_free(trial_log *log)
{
    free(log->columns);
    free(log->time);
    free(log->measured);
    free(log->control);
    *log = (trial_log){0};
}

static void add_ending(log_column *column, const char *ending)
{
    size_t length = strlen(column->name);
    snprintf(column->name + length, sizeof column->name - length, "%s", ending);
}

void log_name_columns(trial_log *log)
{
    log_column *controls = log->columns + log->readings;
    for (int k = 0; k < log->controls; k++)
        add_ending(&controls[k], ".control");

    // A policy may observe ACTUATOR.control, which is what the drive reports, and not what was sent.
    for (log_column *reading = log->columns; reading < controls; reading++) {
        bool is_taken = strcmp(reading->name, "time") == 0;
        for (int k = 0; k < log->controls; k++)
            is_taken |= strcmp(reading->name, controls[k].name) == 0;
        if (is_taken)
            add_ending(reading, ".measured");
    }
}

double log_deviation(const trial_log *log, int column)
{
    // Welford's running sums.
    double count = 0, mean = 0, squares = 0;
    for (int row = 0; row < log->rows; row++) {
        double value = *log_at(log, row, column), step = value - mean;
        if (!number_is_finite(value))
            continue;
        mean += step / ++count;
        squares += step * (value - mean);
    }
    return count > 0 ? sqrt(squares / count) : 0;
}

void log_write_heading(FILE *out, const trial_log *log)
{
    fputs("time", out);
    for (int c = 0; c < log->readings + log->controls; c++) {
        fputc(',', out);
        sheet_write_heading(out, log->columns[c].name);
    }
    fputc('\n', out);
}

void log_write(FILE *out, const trial_log *log)
{
    log_write_heading(out, log);
    for (int row = 0; row < log->rows; row++) {
        fputs(log->time[row] == 0 ? OUTPUT_LOG_ZERO : number_format(log->time[row]).text, out);
        for (int c = 0; c < log->readings + log->controls; c++) {
            double value = *log_at(log, row, c);
            fprintf(out, ",%s", number_is_finite(value) ? number_format(value).text : "");
        }
        fputc('\n', out);
    }
}

bool log_save(const char *path, const trial_log *log, fault *why)
{
    file_draft draft;
    if (!file_begin(&draft, why))
        return false;
    log_write(draft.stream, log);
    return output_commit(&draft, path, OUTPUT_LOG, why);
}
