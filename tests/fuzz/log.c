/* A libFuzzer target for the log reader. What it accepts must keep a log's promises, and survive
   writing and reading. */
#include <stdint.h>
#include <stdlib.h>

#include "common/number.h"
#include "log_columns.h"

static void require(bool ok)
{
    if (!ok)
        abort();
}

static void check_promises(const trial_log *log)
{
    require(log->rows >= 2 && log->time[0] == 0);
    for (int row = 1; row < log->rows; row++)
        require(number_is_finite(log->time[row]) && log->time[row] > log->time[row - 1]);
    for (int i = 0; i < log->rows * log->controls; i++)
        require(number_is_finite(log->control[i]));
}

// Joining an angle up may have made it look like other units, so the second reading may refuse it.
static void check_round_trip(const trial_log *log)
{
    char *text;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    log_write(out, log);
    fclose(out);

    trial_log back = sample_columns();
    fault why;
    if (log_parse(text, size, "again", NULL, &(host){0}, &back, &why)) {
        require(back.rows == log->rows);
        for (int row = 0; row < log->rows; row++)
            require(back.time[row] == log->time[row] && back.control[row] == log->control[row]);
    }
    log_free(&back);
    free(text);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const cli_pairs renamed = {2, {"time", "imu[0]"}, {"time*0.001", ""}};
    for (int pass = 0; pass < 2; pass++) {
        trial_log log = sample_columns();
        fault why;
        if (log_parse((const char *)data, size, "log", pass ? &renamed : NULL, &(host){0}, &log,
                      &why)) {
            check_promises(&log);
            check_round_trip(&log);
        }
        log_free(&log);
    }
    return 0;
}
