#include "common/sheet.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include <csv.h>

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
