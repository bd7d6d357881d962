/* Reading a log takes three scans, as a table does: for the header and separator, for the size and
 * decimal mark, and for the numbers. */
#include "common/log.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "common/file.h"
#include "common/number.h"
#include "common/sheet.h"

#define LARGEST 1e30 // number that a column may hold; no sum of their squares overflows

typedef struct {
    trial_log *log;
    int count;           // of what is read: the time, and then the log's columns
    log_source *sources; // [count]
    double *values;      // [count], of the row in hand
    bool *is_filled;     // [count]: some row has had a number there

    // The best row for a header so far.
    char separator, trying;
    int rows_searched, header_line, width, merit;

    sheet_decimals decimals;
    int rows, last_line;   // below the header
    double first, latest;  // times, as the file has them
    int latest_line;       // where that was
    int clashes;           // rows with new numbers, but the time of the row before
    int messages, message; // lines of words among the rows, and the first of those
    bool is_cut_short;
} reader;

static const char *name_of(const reader *r, int i)
{
    return i == 0 ? "time" : r->log->columns[i - 1].name;
}

static bool is_a_reading(const reader *r, int i)
{
    return i >= 1 && i <= r->log->readings;
}

/* ---- What each column is called ---- */

// Gives one factor to every hinge's angle, speed and target that has none of its own.
static void scale_hinges(reader *r, double factor)
{
    for (int i = 1; i < r->count; i++) {
        log_kind kind = r->log->columns[i - 1].kind;
        log_source *source = &r->sources[i];
        if (!source->has_factor &&
            (kind == LOG_ANGLE || kind == LOG_ANGLE_SPEED || kind == LOG_TARGET_ANGLE))
            source->factor = factor;
    }
}

// Takes one --column NAME=HEADING, whose heading may end in *FACTOR.
static bool rename_column(reader *r, const char *const *names, const char *name,
                          const char *heading, fault *why)
{
    int i = 0;
    while (i < r->count && strcmp(name, names[i]) != 0)
        i++;
    if (i == r->count)
        i = name_find(name, names, r->count);
    double factor;
    if (i < 0 && strcmp(name, "hinges") == 0) {
        if (*heading != '*' || !number_parse(heading + 1, &factor) || factor == 0)
            return MISUSE(why, "--column hinges takes only a factor, as in 'hinges=*0.0174532925'");
        scale_hinges(r, factor);
        return true;
    }
    if (i < 0) {
        name_text near = name_list_near(name, names, r->count);
        return MISUSE(why, "--column: a log of this task has no '%s'; %s %s%s", name,
                      *near.text ? "did you mean" : "it has",
                      *near.text ? near.text : name_list(names, r->count).text,
                      *near.text ? "?" : "");
    }

    log_source *source = &r->sources[i];
    const char *star = strrchr(heading, '*');
    source->has_factor = star && number_parse(star + 1, &source->factor);
    snprintf(source->heading, sizeof source->heading, "%.*s",
             (int)(source->has_factor ? (size_t)(star - heading) : strlen(heading)), heading);
    if (source->factor == 0 || (i == 0 && source->factor < 0))
        return MISUSE(why, "--column %s: the factor cannot be %g", name, source->factor);
    if (!*source->heading && (source->has_factor || !is_a_reading(r, i)))
        return MISUSE(why, "--column %s needs a heading; only a reading may be left out", name);
    return true;
}

static bool name_sources(reader *r, const cli_pairs *headings, fault *why)
{
    const char **names = fault_alloc((size_t)r->count, sizeof *names, why);
    for (int i = 0; names && i < r->count; i++) {
        names[i] = name_of(r, i);
        r->sources[i] = (log_source){.factor = 1, .cell = -1};
        snprintf(r->sources[i].heading, sizeof r->sources[i].heading, "%s", names[i]);
    }
    bool ok = names != NULL;
    for (int k = 0; ok && headings && k < headings->count; k++)
        ok = rename_column(r, names, headings->names[k], headings->values[k], why);
    free((void *)names);
    return ok;
}

/* ---- The header ---- */

static bool is_wanted_exactly(const reader *r, const char *heading)
{
    for (int i = 0; i < r->count; i++)
        if (strcmp(heading, r->sources[i].heading) == 0)
            return true;
    return false;
}

// The first cell from `c` on with this heading, or -1. Case and the like count only where they must,
// to tell two columns apart.
static int find_cell(const reader *r, const sheet_row *row, const char *wanted, int c)
{
    for (; *wanted && c < row->width; c++) {
        const char *heading = sheet_heading(row, c);
        if (name_compare(heading, wanted) == 0 &&
            (strcmp(heading, wanted) == 0 || !is_wanted_exactly(r, heading)))
            return c;
    }
    return -1;
}

// The header is the row with the most of our headings; or if none has any, with the most words.
static sheet_step weigh_header(const sheet_row *row, void *context, fault *why)
{
    reader *r = context;
    int merit = 0, missing = 0;
    for (int c = 0; c < row->width; c++)
        merit += *row->cells[c] && !sheet_is_number(row->cells[c]);
    for (int i = 0; merit > 0 && i < r->count; i++) {
        bool is_there = find_cell(r, row, r->sources[i].heading, 0) >= 0;
        merit += is_there ? SHEET_MAX_COLUMNS : 0;
        missing += !is_there && *r->sources[i].heading;
    }
    if (merit > r->merit) {
        r->merit = merit;
        r->separator = r->trying;
        r->header_line = row->line;
    }
    (void)why;
    bool is_whole = merit > 0 && missing == 0;
    return is_whole || ++r->rows_searched > SHEET_MAX_TITLE_ROWS ? SHEET_STOP : SHEET_NEXT;
}

// Names the missing columns, and what the file has that may be meant for the first of them.
static bool refuse_missing(const reader *r, const sheet_row *row, fault *why)
{
    const char **missing = fault_alloc((size_t)r->count + row->width, sizeof *missing, why);
    if (!missing)
        return false;
    const char **spare = missing + r->count;
    int missing_count = 0, spare_count = 0, first = 0;
    for (int i = r->count - 1; i >= 0; i--)
        if (r->sources[i].cell < 0 && *r->sources[i].heading)
            first = i;
    for (int i = first; i < r->count; i++)
        if (r->sources[i].cell < 0 && *r->sources[i].heading)
            missing[missing_count++] = r->sources[i].heading;
    for (int c = 0; c < row->width; c++) {
        bool is_spare = *row->cells[c];
        for (int i = 0; i < r->count; i++)
            is_spare &= r->sources[i].cell != c;
        if (is_spare)
            spare[spare_count++] = sheet_heading(row, c);
    }

    name_text near = name_list_near(missing[0], spare, spare_count);
    fault_write(why, "line %d: there is no column named %.300s. %s%.300s%s", row->line,
                name_list(missing, missing_count).text,
                *near.text    ? "Did you mean "
                : spare_count ? "Not used are "
                              : "",
                *near.text ? near.text : name_list(spare, spare_count).text,
                *near.text    ? "? "
                : spare_count ? ". "
                              : "");
    size_t used = strlen(why->message);
    snprintf(why->message + used, sizeof why->message - used,
             "If it has another name, give --column '%s=HEADING'%s", name_of(r, first),
             is_a_reading(r, first) ? "; if it was not logged, leave out the HEADING" : "");
    free((void *)missing);
    return false;
}

static bool read_header(reader *r, const sheet_row *row, fault *why)
{
    bool is_whole = true;
    r->width = row->width;
    for (log_source *s = r->sources; s < r->sources + r->count; s++) {
        s->cell = find_cell(r, row, s->heading, 0);
        is_whole &= s->cell >= 0 || !*s->heading;
        int again = find_cell(r, row, s->heading, s->cell + 1);
        if (again >= 0)
            return FAULT(why, "line %d: columns %d and %d are both named '%s'", row->line,
                         s->cell + 1, again + 1, s->heading);
    }
    return is_whole || refuse_missing(r, row, why);
}

static bool find_header(reader *r, const char *text, size_t size, fault *why)
{
    // Under the wrong separator, a scan may well fail.
    for (const char *next = SHEET_SEPARATORS; *next; next++) {
        r->trying = *next;
        r->rows_searched = 0;
        if (!sheet_scan(text, size, *next, weigh_header, r, why) && *next == ',' && r->merit < 2)
            return false;
    }
    return r->merit >= 2 ||
           FAULT(why,
                 "there is no header such as 'time,%s,...', with commas, semicolons or tabs "
                 "between the names",
                 name_of(r, r->count > 1));
}

/* ---- The size and the decimal mark ---- */

// A spreadsheet's errors also start with #, as in #N/A and #DIV/0!.
static bool is_comment(const sheet_row *row)
{
    const char *cell = row->cells[0];
    bool is_error = !strchr(cell, ' ') && strpbrk(cell, "/!?");
    return cell[0] == '#' && !is_error;
}

// Whether a row has a number in any column that we read. A robot may print messages between rows.
static bool has_numbers(const reader *r, const sheet_row *row)
{
    if (is_comment(row))
        return false;
    for (const log_source *s = r->sources; s < r->sources + r->count; s++)
        if (s->cell >= 0 && s->cell < row->width && sheet_is_number(row->cells[s->cell]))
            return true;
    return false;
}

static sheet_step survey_row(const sheet_row *row, void *context, fault *why)
{
    reader *r = context;
    if (row->line == r->header_line)
        return read_header(r, row, why) ? SHEET_NEXT : SHEET_FAILED;
    if (row->line < r->header_line)
        return SHEET_NEXT;
    if (!log_has_room(r->log, ++r->rows)) {
        fault_write(why, "line %d: " LOG_LIMITS "; keep only the part in which the robot moves",
                    row->line, LOG_MAX_ROWS, LOG_MAX_NUMBERS);
        return SHEET_FAILED;
    }
    r->last_line = row->line;
    for (const log_source *s = r->sources; s < r->sources + r->count; s++)
        if (s->cell >= 0 && s->cell < row->width && !is_comment(row))
            sheet_weigh_mark(&r->decimals, row, s->cell);
    return SHEET_NEXT;
}

/* ---- The numbers ---- */

// What programs write in a cell, besides digits. NaN stands for no reading.
static bool read_word(const char *cell, double *value)
{
    static const char *const nothing[] = {"",    "nan",  "-nan", "-nan(ind)", "na",
                                          "n/a", "#n/a", "null", "none",      "-"};
    *value = strcasecmp(cell, "true") == 0 ? 1 : strcasecmp(cell, "false") == 0 ? 0 : NAN;
    for (size_t i = 0; i < sizeof nothing / sizeof *nothing; i++)
        if (strcasecmp(cell, nothing[i]) == 0)
            return true;
    return number_is_finite(*value);
}

// A row has as many cells as the header, though a last cell of free text may hold separators.
static bool check_width(const reader *r, const sheet_row *row, fault *why)
{
    bool ends_in_text = row->width > r->width && *row->cells[r->width - 1] &&
                        !sheet_is_number(row->cells[r->width - 1]) &&
                        !sheet_is_number(row->cells[row->width - 1]);
    if (row->count >= r->width && (row->width <= r->width || ends_in_text))
        return true;
    return FAULT(why, "line %d has %d cells, but the header has %d", row->line,
                 row->count < r->width ? row->count : row->width, r->width);
}

static bool read_cells(reader *r, const sheet_row *row, fault *why)
{
    if (!check_width(r, row, why))
        return false;
    for (int i = 0; i < r->count; i++) {
        const log_source *s = &r->sources[i];
        const char *cell = s->cell < 0 ? "" : row->cells[s->cell];
        double *value = &r->values[i];
        if (!number_parse_local(cell, r->decimals.mark, value) &&
            (i == 0 || !read_word(cell, value))) {
            if (i == 0 && strchr(cell, ':'))
                return FAULT(why, "line %d: the time is '%.40s', but must be a number of seconds",
                             row->line, cell);
            return sheet_reject_cell(&r->decimals, row, s->cell, s->heading, why);
        }
        if (number_is_finite(*value) && fabs(*value * s->factor) > LARGEST)
            return FAULT(why, "line %d, column %d (%s): '%.40s' is too large to be a reading",
                         row->line, s->cell + 1, s->heading, cell);
    }
    return true;
}

// Starts a row with no readings, in which the controls of the row before still hold.
static void add_row(trial_log *log, double time)
{
    int row = log->rows++;
    log->time[row] = time;
    for (int c = 0; c < log->readings + log->controls; c++)
        *log_at(log, row, c) = c < log->readings || row == 0 ? NAN : *log_at(log, row - 1, c);
}

// Puts the row in hand into the log. Rows with one time, such as two sensors', become one row.
static bool keep_row(reader *r, int line, fault *why)
{
    trial_log *log = r->log;
    if (log->rows == 0)
        r->first = r->latest = r->values[0];
    if (r->values[0] < r->latest)
        return FAULT(why,
                     "line %d: the time runs backwards, to %s from %s on line %d. Give each trial "
                     "a file of its own, with its rows in order, from a clock that is never set",
                     line, number_format(r->values[0]).text, number_format(r->latest).text,
                     r->latest_line);
    r->latest = r->values[0];
    r->latest_line = line;

    double time = (r->latest - r->first) * r->sources[0].factor;
    if (log->rows == 0 || time > log->time[log->rows - 1])
        add_row(log, time);
    bool clashes = false;
    for (int i = 1; i < r->count; i++) {
        if (!number_is_finite(r->values[i]))
            continue;
        double *kept = log_at(log, log->rows - 1, i - 1),
               value = r->values[i] * r->sources[i].factor;
        clashes |= is_a_reading(r, i) && number_is_finite(*kept) && *kept != value;
        *kept = value;
        r->is_filled[i] = true;
    }
    r->clashes += clashes;
    return true;
}

static sheet_step read_row(const sheet_row *row, void *context, fault *why)
{
    reader *r = context;
    if (row->line <= r->header_line)
        return SHEET_NEXT;
    if (!has_numbers(r, row)) {
        if (!is_comment(row) && r->messages++ == 0)
            r->message = row->line;
        return SHEET_NEXT;
    }

    // A robot that is switched off stops in the middle of a line.
    r->is_cut_short = row->line == r->last_line && row->count < r->width && r->log->rows > 0;
    return r->is_cut_short || (read_cells(r, row, why) && keep_row(r, row->line, why))
               ? SHEET_NEXT
               : SHEET_FAILED;
}

/* ---- The log as a whole ---- */

static bool check_filled(const reader *r, fault *why)
{
    bool has_readings = false;
    if (r->log->rows == 0)
        return FAULT(why, "there are no rows of numbers below the header on line %d",
                     r->header_line);
    for (int i = 1; i < r->count; i++) {
        has_readings |= is_a_reading(r, i) && r->is_filled[i];
        if (r->is_filled[i] || r->sources[i].cell < 0)
            continue;
        if (!is_a_reading(r, i))
            return FAULT(why, "the column '%s' is empty", r->sources[i].heading);
        return FAULT(why, "the column '%s' is empty; to go on without it, give --column '%s='",
                     r->sources[i].heading, name_of(r, i));
    }
    return has_readings || FAULT(why, "there is nothing in it that the robot measured");
}

// A float, or printf's %g, keeps about seven digits, and so a clock near 1.7e9 stands still.
static bool check_clock(const reader *r, fault *why)
{
    const trial_log *log = r->log;
    if (r->clashes > log->rows / 10 && (log->rows < 2 || log_usual_step(log) > 1.5 * log->period))
        return FAULT(why,
                     "%d rows have new readings but the time of the row before, so the clock is "
                     "too coarse. Keep the time in a double, and write all of its digits",
                     r->clashes);
    return true;
}

// Nothing can be simulated until every control is known, so the log starts there.
static void drop_rows_before_controls(trial_log *log)
{
    int first = 0;
    for (int c = log->readings; c < log->readings + log->controls; c++)
        while (!number_is_finite(*log_at(log, first, c)))
            first++;
    double start = log->time[first];
    log->rows -= first;
    for (int row = 0; first > 0 && row < log->rows; row++) {
        log->time[row] = log->time[first + row] - start;
        for (int c = 0; c < log->readings + log->controls; c++)
            *log_at(log, row, c) = *log_at(log, first + row, c);
    }
}

static bool read_log(reader *r, const char *text, size_t size, const char *name, const host *h,
                     fault *why)
{
    trial_log *log = r->log;
    if (!sheet_begin(&text, &size, why) || !find_header(r, text, size, why) ||
        !sheet_scan(text, size, r->separator, survey_row, r, why) ||
        !sheet_settle_mark(&r->decimals, r->separator == ',', why) ||
        !log_reserve(log, r->rows, why) ||
        !sheet_scan(text, size, r->separator, read_row, r, why) || !check_filled(r, why) ||
        !check_clock(r, why))
        return false;
    drop_rows_before_controls(log);
    if (log->rows < 2)
        return FAULT(why,
                     "it covers no time: a log needs two rows or more with every control known");

    if (r->messages > 0)
        host_note(h, "warning: %s: left out %d line%s with no numbers, from line %d", name,
                  r->messages, r->messages == 1 ? "" : "s", r->message);
    if (r->is_cut_short)
        host_note(h, "warning: %s: left out line %d, which is cut short", name, r->last_line);
    if (!log_check_units(log, r->sources, name, h, why))
        return false;
    log_join_turns(log);
    return true;
}

bool log_parse(const char *text, size_t size, const char *name, const cli_pairs *headings,
               const host *h, trial_log *log, fault *why)
{
    reader r = {.log = log, .count = 1 + log->readings + log->controls};
    r.sources = fault_alloc((size_t)r.count, sizeof *r.sources, why);
    r.values = fault_alloc((size_t)r.count, sizeof *r.values, why);
    r.is_filled = fault_alloc((size_t)r.count, sizeof *r.is_filled, why);
    bool ok = r.sources && r.values && r.is_filled && name_sources(&r, headings, why) &&
              (read_log(&r, text, size, name, h, why) || fault_in(why, name));
    free(r.sources);
    free(r.values);
    free(r.is_filled);
    return ok;
}

bool log_read(const char *path, const cli_pairs *headings, const host *h, trial_log *log,
              fault *why)
{
    char *text;
    size_t size;
    if (!file_read(path, LOG_MAX_BYTES, &text, &size, why))
        return false;
    bool ok = log_parse(text, size, path, headings, h, log, why);
    free(text);
    return ok;
}
