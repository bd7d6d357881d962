/* The part of an exported header that writes a trial's log, in the form that `upn fit` reads. */
#include <stdlib.h>

#include "common/file.h"
#include "common/log.h"
#include "firmware/parts.h"

#define TIME_BYTES 21   /* 14 digits, a point and 6 more */
#define NUMBER_BYTES 16 /* a comma, and -1.23456789e-38 */

static const char NUMBERS[] =
    "\n/* Writes a whole number, in at least so many digits. Returns where it ends. */\n"
    "static inline char *$_log_digits(char *at, uint64_t number, int least)\n"
    "{\n"
    "    int count = 1;\n"
    "    for (uint64_t rest = number / 10; rest > 0 || count < least; rest /= 10)\n"
    "        count++;\n"
    "    for (int i = count - 1; i >= 0; i--, number /= 10)\n"
    "        at[i] = (char)('0' + number % 10);\n"
    "    return at + count;\n"
    "}\n\n"
    "/* Writes nine digits, which give back any float; or nothing, for one that is not finite. */\n"
    "static inline char *$_log_number(char *at, float value)\n"
    "{\n"
    "    if (!$_is_finite(value))\n"
    "        return at;\n"
    "    double x = (double)(value < 0 ? -value : value);\n"
    "    if (!(x > 0))\n"
    "        return $_log_digits(at, 0, 1);\n"
    "    int exponent = 8;\n"
    "    for (; x < 100000000; exponent--)\n"
    "        x *= 10;\n"
    "    for (; x >= 1000000000; exponent++)\n"
    "        x /= 10;\n"
    "    uint32_t digits = ((uint32_t)(2 * x) + 1) / 2;\n"
    "    if (digits == 1000000000)\n"
    "        digits /= 10, exponent++;\n"
    "\n"
    "    /* As in -1.25e-3, with no zeros at the end. */\n"
    "    if (value < 0)\n"
    "        *at++ = '-';\n"
    "    at = $_log_digits(at, digits / 100000000, 1);\n"
    "    *at++ = '.';\n"
    "    at = $_log_digits(at, digits % 100000000, 8);\n"
    "    while (at[-1] == '0')\n"
    "        at--;\n"
    "    at -= at[-1] == '.';\n"
    "    if (exponent == 0)\n"
    "        return at;\n"
    "    *at++ = 'e';\n"
    "    if (exponent < 0)\n"
    "        *at++ = '-';\n"
    "    return $_log_digits(at, (uint64_t)(exponent < 0 ? -exponent : exponent), 1);\n"
    "}\n\n";

static const char ROW[] =
    "static inline size_t $_log_row(char *buffer, size_t size, uint64_t microseconds,\n"
    "    const float *obs, const float *control)\n"
    "{\n"
    "    char *at = buffer;\n"
    "    if (size >= @_LOG_SIZE) {\n"
    "        at = $_log_digits(at, microseconds / 1000000, 1);\n"
    "        *at++ = '.';\n"
    "        at = $_log_digits(at, microseconds % 1000000, 6);\n"
    "        for (int i = 0; i < @_LOG_READINGS; i++) {\n"
    "            *at++ = ',';\n"
    "            at = obs ? $_log_number(at, obs[i]) : at;\n"
    "        }\n"
    "        for (int i = 0; i < @_CONTROLS; i++) {\n"
    "            *at++ = ',';\n"
    "            at = control ? $_log_number(at, control[i]) : at;\n"
    "        }\n"
    "        *at++ = '\\n';\n"
    "    }\n"
    "    if (size > 0)\n"
    "        *at = 0;\n"
    "    return size > 0 ? (size_t)(at - buffer) : 0;\n"
    "}\n\n";

static const char HEADING[] = "\nstatic inline size_t $_log_heading(char *buffer, size_t size)\n"
                              "{\n"
                              "    size_t length = size >= @_LOG_SIZE ? sizeof $_log_names : 0;\n"
                              "    for (size_t i = 0; i < length; i++)\n"
                              "        buffer[i] = (char)$_log_names[i];\n"
                              "    if (size > 0)\n"
                              "        buffer[length] = 0;\n"
                              "    return length;\n"
                              "}\n\n";

bool header_can_log(const header *h)
{
    bool has_names = h->seen->measured_count > 0 && h->task->source != TASK_UNKNOWN;
    for (int i = 0; i < h->seen->measured_count; i++)
        has_names &= h->seen->inputs[i].name != NULL;
    for (int i = 0; i < h->net.action_dim; i++)
        has_names &= h->seen->controls[i].name != NULL;
    return has_names;
}

/* The heading that `upn eval --log` writes, in a draft that the caller frees. */
static bool draft_heading(const header *h, file_draft *draft, fault *why)
{
    trial_log log;
    int readings = h->seen->measured_count;
    bool ok =
        log_create(&log, readings, h->net.action_dim, h->period, why) && file_begin(draft, why);
    for (int c = 0; ok && c < readings + log.controls; c++)
        snprintf(log.columns[c].name, NAME_SIZE, "%s",
                 c < readings ? h->seen->inputs[c].name : h->seen->controls[c - readings].name);
    if (ok) {
        log_name_columns(&log);
        log_write_heading(draft->stream, &log);
        ok = fclose(draft->stream) == 0 || FAULT(why, "out of memory");
    }
    log_free(&log);
    return ok;
}

/* As bytes, so that no name can be taken for C, however long or strange it is. */
static void write_names(const header *h, const file_draft *heading)
{
    write_template(h, "/* The heading: time, each reading's name, and each control's. */\n"
                      "static const unsigned char $_log_names[] = {");
    for (size_t i = 0; i < heading->size; i++)
        fprintf(h->out, "%s%d,", i % 19 ? " " : "\n    ", (unsigned char)heading->bytes[i]);
    fputs("\n};\n", h->out);
}

bool write_logging(const header *h, fault *why)
{
    file_draft heading = {0};
    bool ok = !header_can_log(h) || draft_heading(h, &heading, why);
    if (ok && heading.bytes) {
        int row = TIME_BYTES + NUMBER_BYTES * (h->seen->measured_count + h->net.action_dim) + 1;
        fputs("/* The log. A buffer of this size holds its heading, or any row. */\n", h->out);
        write_define(h, "LOG_SIZE", 1 + (row > (int)heading.size ? row : (int)heading.size));
        write_define(h, "LOG_READINGS", h->seen->measured_count);
        write_template(h, NUMBERS);
        write_template(h, ROW);
        write_names(h, &heading);
        write_template(h, HEADING);
    }
    free(heading.bytes);
    return ok;
}
