#include "common/sheet.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include <csv.h>

#include "common/name.h"
#include "common/number.h"

#define FORMULA_STARTS "=+-@#'" // a name that starts with one is written after an apostrophe

/* ---- Rows ---- */

bool sheet_begin(const char **text, size_t *size, fault *why)
{
    if (*size >= 3 && memcmp(*text, "\xef\xbb\xbf", 3) == 0)
        *text += 3, *size -= 3;
    if (*size == 0)
        return FAULT(why, "the file is empty");
    if (memchr(*text, '\0', *size))
        return FAULT(why, "this is not UTF-8 text (in a spreadsheet, save as \"CSV UTF-8\")");
    return true;
}

typedef struct {
    sheet_visitor *visit;
    void *context;
    fault *why;
    sheet_step step;
    sheet_row row;
    char *store, *end; // the row's cells, one after another
    const char **cells;
} scanner;

static int is_blank(unsigned char c)
{
    return c == ' '; // not a tab, which may be the separator
}

// The bytes in the white space or no-break space at `text`.
static size_t space_length(const char *text, size_t size)
{
    if (size >= 2 && memcmp(text, "\xc2\xa0", 2) == 0)
        return 2;
    return isspace((unsigned char)*text) ? 1 : 0;
}

static void take_cell(void *bytes, size_t size, void *context)
{
    scanner *scan = context;
    const char *text = bytes;
    if (scan->step != SHEET_NEXT)
        return;
    if (scan->row.count == SHEET_MAX_COLUMNS) {
        fault_write(scan->why, "line %d has more than %d cells", scan->row.line, SHEET_MAX_COLUMNS);
        scan->step = SHEET_FAILED;
        return;
    }

    // Copy it, tidying the white space.
    char *cell = scan->end;
    bool gap = false;
    for (size_t i = 0; i < size;) {
        size_t space = space_length(text + i, size - i);
        if (!space && gap && scan->end != cell)
            *scan->end++ = ' ';
        if (!space)
            *scan->end++ = text[i++];
        gap = space > 0;
        i += space;
    }
    *scan->end++ = '\0';
    scan->cells[scan->row.count++] = cell;
    if (*cell)
        scan->row.width = scan->row.count;
}

static void take_row(int terminator, void *context)
{
    scanner *scan = context;
    (void)terminator;
    if (scan->step == SHEET_NEXT && scan->row.width > 0)
        scan->step = scan->visit(&scan->row, scan->context, scan->why);
    scan->row.count = scan->row.width = 0;
    scan->end = scan->store;
}

// The bytes in the first line, with its end: LF, CR LF or CR.
static size_t line_length(const char *text, size_t size)
{
    for (size_t i = 0; i < size; i++)
        if (text[i] == '\n' || (text[i] == '\r' && (i + 1 == size || text[i + 1] != '\n')))
            return i + 1;
    return size;
}

// A line at a time, so that we know where we are.
static bool feed(struct csv_parser *parser, scanner *scan, const char *text, size_t size)
{
    for (size_t length; size > 0 && scan->step == SHEET_NEXT; text += length, size -= length) {
        length = line_length(text, size);
        scan->row.line++;
        if (csv_parse(parser, text, length, take_cell, take_row, scan) != length)
            return FAULT(scan->why, "out of memory");
    }
    csv_set_opts(parser, CSV_STRICT | CSV_STRICT_FINI);
    if (scan->step == SHEET_NEXT && csv_fini(parser, take_cell, take_row, scan) != 0)
        return FAULT(scan->why, "line %d: the file ends inside quotes", scan->row.line);
    return scan->step != SHEET_FAILED;
}

bool sheet_scan(const char *text, size_t size, char separator, sheet_visitor *visit, void *context,
                fault *why)
{
    scanner scan = {.visit = visit, .context = context, .why = why};
    scan.store = scan.end = malloc(size + 1);
    size_t most_cells = size < SHEET_MAX_COLUMNS ? size + 1 : SHEET_MAX_COLUMNS;
    scan.row.cells = scan.cells = malloc(most_cells * sizeof *scan.cells);

    struct csv_parser parser;
    csv_init(&parser, 0);
    csv_set_delim(&parser, separator);
    csv_set_space_func(&parser, is_blank);
    csv_set_blk_size(&parser, size / 16 + 128); // it grows by steps of this size
    bool ok =
        scan.store && scan.cells ? feed(&parser, &scan, text, size) : FAULT(why, "out of memory");
    csv_free(&parser);
    free(scan.store);
    free(scan.cells);
    return ok;
}

/* ---- Headings ---- */

const char *sheet_heading(const sheet_row *row, int c)
{
    const char *cell = row->cells[c];
    if (c == 0 && strncmp(cell, "# ", 2) == 0)
        return cell + 2;
    return cell + (cell[0] == '\'' && strspn(cell + 1, FORMULA_STARTS) > 0);
}

void sheet_write_heading(FILE *out, const char *name)
{
    char cell[2 * NAME_SIZE];
    snprintf(cell, sizeof cell, "%s%s", strspn(name, FORMULA_STARTS) ? "'" : "", name);
    if (strpbrk(cell, SHEET_SEPARATORS "\"\r\n"))
        csv_fwrite(out, cell, strlen(cell));
    else
        fputs(cell, out);
}

/* ---- The decimal mark ---- */

static bool reads_with(const char *cell, char mark)
{
    double value;
    return number_parse_local(cell, mark, &value);
}

bool sheet_is_number(const char *cell)
{
    return reads_with(cell, '.') || reads_with(cell, ',');
}

// The first cell that reads only one way settles it: 0.5 does, and 1.234 does not.
void sheet_weigh_mark(sheet_decimals *d, const sheet_row *row, int c)
{
    const char *cell = row->cells[c];
    if (d->mark || !strpbrk(cell, ".,"))
        return;
    bool point = reads_with(cell, '.'), comma = reads_with(cell, ',');
    d->has_commas |= comma && strchr(cell, ',');
    if (point != comma) {
        d->mark = point ? '.' : ',';
        d->line = row->line;
    } else if (point && !*d->doubt.message) {
        fault_write(&d->doubt,
                    "line %d, column %d: '%s' is ambiguous, since no cell shows whether that "
                    "mark is for decimals or thousands; save the file with commas between "
                    "cells, decimal points and no thousands separators",
                    row->line, c + 1, cell);
    }
}

// In plain CSV, 1.234 is what it seems. Beside semicolons, and for 1,234, we do not guess.
bool sheet_settle_mark(sheet_decimals *d, bool is_plain_csv, fault *why)
{
    if (d->mark)
        return true;
    d->mark = '.';
    if (*d->doubt.message && (!is_plain_csv || d->has_commas))
        return FAULT(why, "%s", d->doubt.message);
    return true;
}

bool sheet_reject_cell(const sheet_decimals *d, const sheet_row *row, int c, const char *name,
                       fault *why)
{
    const char *cell = row->cells[c];
    char place[2 * NAME_SIZE + 64];
    snprintf(place, sizeof place, "line %d, column %d (%s)", row->line, c + 1, name);
    if (!*cell)
        return FAULT(why, "%s: the value is missing", place);
    if (sheet_is_number(cell))
        return FAULT(why, "%s: '%.40s' does not have the decimal %s of line %d", place, cell,
                     d->mark == '.' ? "point" : "comma", d->line);
    return FAULT(why, "%s: '%.40s' is not a finite number", place, cell);
}
