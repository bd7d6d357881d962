/* Reading a table takes three scans: for the header and separator, for the decimal mark, and for
 * the numbers. */
#include "common/table.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "common/file.h"
#include "common/name.h"
#include "common/number.h"
#include "common/sheet.h"

typedef struct {
    enum {
        UNNAMED,
        IGNORED,
        NOTES,
        EXTRA,
        PARAMETER,
        WORLD
    } kind;
    int index;
} column;

typedef struct {
    table *out;
    const char *const *wanted; // the candidates' columns, or NULL for a prior table
    int wanted_count;
    const table_visitor *visitor; // or NULL
    int extras[TABLE_MAX_EXTRAS]; // where its columns are

    int rows_searched;
    int missing; // the index of a wanted name that a near miss for the header lacked
    int header_line, width;
    column *columns;

    int rows;
    sheet_decimals decimals;
} reader;

static bool out_of_memory(fault *why)
{
    return FAULT(why, "out of memory");
}

/* ---- The header ---- */

// N for "world_N", "World N" and the like, else -1.
static int world_number(const char *cell)
{
    if (strncasecmp(cell, "world", 5) != 0)
        return -1;
    const char *digits = cell + 5 + strspn(cell + 5, "_ -");
    size_t length = strspn(digits, "0123456789");
    return length > 0 && length < 10 && !digits[length] ? (int)strtol(digits, NULL, 10) : -1;
}

static bool is_header(reader *r, const sheet_row *row)
{
    bool found[TABLE_MAX_PARAMS] = {false}, any = false;
    for (int c = 0; c < row->width; c++) {
        if (!r->wanted && row->width > 1 && world_number(row->cells[c]) >= 0)
            return true;
        int index = name_find(sheet_heading(row, c), r->wanted, r->wanted_count);
        if (index >= 0)
            any = found[index] = true;
    }
    for (int i = 0; any && i < r->wanted_count; i++)
        if (!found[i]) {
            r->missing = i;
            return false;
        }
    return any;
}

static bool add_parameter(table *t, int index, const char *name, fault *why)
{
    if (t->dims == TABLE_MAX_PARAMS)
        return FAULT(why, "there are more than %d parameters", TABLE_MAX_PARAMS);
    if (!name_check(name, why))
        return false;
    t->dims++;
    t->names[index] = strdup(name);
    return t->names[index] || out_of_memory(why);
}

// Decides what the column with this heading holds. `seen` marks the worlds so far.
static bool classify(reader *r, const char *name, bool *seen, column *out, fault *why)
{
    static const char *const notes[] = {"note",     "notes",  "comment",
                                        "comments", "remark", "remarks"};
    table *t = r->out;
    int world = world_number(name);
    bool repeated = false;
    if (!*name || strcmp(name, "Unnamed: 0") == 0) { // the latter is pandas' row numbers
        *out = (column){UNNAMED, 0};
    } else if (r->wanted) {
        int index = name_find(name, r->wanted, r->wanted_count);
        *out = (column){index < 0 ? IGNORED : PARAMETER, index};
        repeated = index >= 0 && t->names[index];
        int extra =
            index < 0 && r->visitor ? name_find(name, r->visitor->names, r->visitor->count) : -1;
        if (extra >= 0) {
            *out = (column){EXTRA, extra};
            repeated = r->extras[extra] >= 0;
            r->extras[extra] = (int)(out - r->columns);
        }
    } else if (name_find(name, notes, sizeof notes / sizeof *notes) >= 0) {
        *out = (column){NOTES, 0};
    } else if (world < 0) {
        *out = (column){PARAMETER, t->dims};
        repeated = name_find(name, t->names, t->dims) >= 0;
    } else if (world >= 1 && world <= TABLE_MAX_WORLDS) {
        *out = (column){WORLD, world - 1};
        repeated = seen[world - 1];
        seen[world - 1] = true;
        t->worlds++;
    } else {
        return FAULT(why, "'%s': worlds are numbered from 1 to at most %d", name, TABLE_MAX_WORLDS);
    }
    if (repeated)
        return FAULT(why, "the name '%.127s' is a duplicate", name);
    return out->kind != PARAMETER || add_parameter(t, out->index, name, why);
}

static bool read_header(reader *r, const sheet_row *row, fault *why)
{
    r->header_line = row->line;
    r->width = row->width;
    r->columns = calloc(row->width, sizeof *r->columns);
    if (!r->columns)
        return out_of_memory(why);

    bool seen[TABLE_MAX_WORLDS] = {false};
    fault cause;
    for (int c = 0; c < row->width; c++)
        if (!classify(r, sheet_heading(row, c), seen, &r->columns[c], &cause))
            return FAULT(why, "line %d, column %d: %s", row->line, c + 1, cause.message);

    // A gap is often a misspelt world, which would pass for a parameter.
    for (int e = 0; e < r->out->worlds; e++)
        if (!seen[e])
            return FAULT(why, "line %d: world_%d is missing; number the worlds from 1 with no gaps",
                         row->line, e + 1);
    return r->out->dims > 0 || FAULT(why, "line %d: there is no column for a parameter", row->line);
}

static sheet_step seek_header(const sheet_row *row, void *context, fault *why)
{
    reader *r = context;
    if (is_header(r, row))
        return read_header(r, row, why) ? SHEET_STOP : SHEET_FAILED;
    return ++r->rows_searched > SHEET_MAX_TITLE_ROWS ? SHEET_STOP : SHEET_NEXT;
}

// The separator is the one under which some row is a header. A lone column gets the semicolon,
// which leaves its decimal commas whole.
static bool find_header(reader *r, const char *text, size_t size, char *separator, fault *why)
{
    for (const char *next = SHEET_SEPARATORS; *next; next++) {
        *separator = *next;
        r->rows_searched = 0;
        bool ok = sheet_scan(text, size, *separator, seek_header, r, why);
        if (r->header_line || (!ok && *separator == ','))
            return ok;
    }
    if (r->wanted && r->missing >= 0)
        return FAULT(why, "the header has no column named '%s'", r->wanted[r->missing]);
    if (r->wanted)
        return FAULT(why, "there is no header with the columns %s",
                     name_list(r->wanted, r->wanted_count).text);
    return FAULT(why, "there is no header such as 'friction,mass,world_1,world_2', with commas, "
                      "semicolons or tabs between the names");
}

/* ---- The decimal mark ---- */

static bool holds_numbers(const reader *r, int c)
{
    return c < r->width && (r->columns[c].kind == PARAMETER || r->columns[c].kind == WORLD);
}

// Sorting a sheet can move its header down among the rows.
static bool is_stray_data(const reader *r, const sheet_row *row)
{
    for (int c = 0; c < row->width; c++)
        if (holds_numbers(r, c) && !sheet_is_number(row->cells[c]))
            return false;
    return row->width == r->width;
}

static sheet_step survey_row(const sheet_row *row, void *context, fault *why)
{
    reader *r = context;
    if (row->line < r->header_line && is_stray_data(r, row)) {
        fault_write(why, "line %d holds numbers, but the header is below it, on line %d", row->line,
                    r->header_line);
        return SHEET_FAILED;
    }
    if (row->line <= r->header_line)
        return SHEET_NEXT;
    if (++r->rows > TABLE_MAX_ROWS || r->rows * (r->out->dims + r->out->worlds) > TABLE_MAX_CELLS) {
        fault_write(why, "line %d: a table may have at most %d rows and %d numbers", row->line,
                    TABLE_MAX_ROWS, TABLE_MAX_CELLS);
        return SHEET_FAILED;
    }
    for (int c = 0; c < row->width; c++)
        if (holds_numbers(r, c) || (c < r->width && r->columns[c].kind == EXTRA))
            sheet_weigh_mark(&r->decimals, row, c);
    return SHEET_NEXT;
}

/* ---- The numbers ---- */

static bool reject_cell(const reader *r, const sheet_row *row, int c, fault *why)
{
    column at = r->columns[c];
    if (at.kind == WORLD)
        return sheet_reject_cell(&r->decimals, row, c, facts_world_name(at.index).text, why);
    return sheet_reject_cell(&r->decimals, row, c, r->out->names[at.index], why);
}

// A column with no name may be empty or, if it is the first, number the rows as pandas and R do.
static bool may_be_unnamed(const char *cell, int c)
{
    return !*cell || (c == 0 && !cell[strspn(cell, "0123456789")]);
}

static bool read_cells(reader *r, const sheet_row *row, fault *why)
{
    table *t = r->out;
    if (row->count < r->width || row->width > r->width)
        return FAULT(why, "line %d has %d cells, but the header has %d", row->line,
                     row->count < r->width ? row->count : row->width, r->width);
    for (int c = 0; c < r->width; c++) {
        column at = r->columns[c];
        if (at.kind == UNNAMED && !may_be_unnamed(row->cells[c], c))
            return FAULT(why, "line %d, column %d: '%.40s' is in a column with no name", row->line,
                         c + 1, row->cells[c]);
        fault cause;
        if (at.kind == NOTES && !facts_read_note(&t->facts, row->cells[c], t->worlds, &cause))
            return FAULT(why, "line %d, column %d: %s", row->line, c + 1, cause.message);
        if (!holds_numbers(r, c))
            continue;
        double *value = at.kind == WORLD ? &t->returns[t->rows * t->worlds + at.index]
                                         : &t->settings[t->rows * t->dims + at.index];
        if (!number_parse_local(row->cells[c], r->decimals.mark, value))
            return reject_cell(r, row, c, why);
    }
    table_row read = {t->settings + t->rows++ * t->dims, row, r->extras, &r->decimals};
    return !r->visitor || r->visitor->take(r->visitor->context, &read, why);
}

static sheet_step read_row(const sheet_row *row, void *context, fault *why)
{
    reader *r = context;
    return row->line <= r->header_line || read_cells(r, row, why) ? SHEET_NEXT : SHEET_FAILED;
}

static bool read_table(reader *r, const char *text, size_t size, fault *why)
{
    table *t = r->out;
    char separator;
    if (!sheet_begin(&text, &size, why) || !find_header(r, text, size, &separator, why) ||
        !sheet_scan(text, size, separator, survey_row, r, why) ||
        !sheet_settle_mark(&r->decimals, separator == ',' || r->width == 1, why))
        return false;
    if (r->rows == 0)
        return FAULT(why, "there are no rows below the header on line %d", r->header_line);

    t->settings = calloc(r->rows * t->dims, sizeof(double));
    t->returns = t->worlds ? calloc(r->rows * t->worlds, sizeof(double)) : NULL;
    if (!t->settings || (t->worlds && !t->returns))
        return out_of_memory(why);
    return sheet_scan(text, size, separator, read_row, r, why);
}

static bool parse(const char *text, size_t size, const char *const *names, int dims,
                  const table_visitor *visitor, table *out, fault *why)
{
    *out = (table){0};
    reader r = {
        .out = out, .wanted = names, .wanted_count = dims, .visitor = visitor, .missing = -1};
    for (int i = 0; i < TABLE_MAX_EXTRAS; i++)
        r.extras[i] = -1;
    bool ok = read_table(&r, text, size, why);
    free(r.columns);
    if (!ok)
        table_free(out);
    return ok;
}

bool table_parse_candidates(const char *text, size_t size, const char *const *names, int dims,
                            table *out, fault *why)
{
    return parse(text, size, names, dims, NULL, out, why);
}

bool table_parse(const char *text, size_t size, table *out, fault *why)
{
    return table_parse_candidates(text, size, NULL, 0, out, why);
}

static bool read_file(const char *path, const char *const *names, int dims,
                      const table_visitor *visitor, table *out, fault *why)
{
    char *text;
    size_t size;
    *out = (table){0};
    if (!file_read(path, TABLE_MAX_BYTES, &text, &size, why))
        return false;
    bool ok = parse(text, size, names, dims, visitor, out, why) || fault_in(why, path);
    free(text);
    return ok;
}

bool table_read_candidates(const char *path, const char *const *names, int dims, table *out,
                           fault *why)
{
    return read_file(path, names, dims, NULL, out, why);
}

bool table_visit(const char *path, const char *const *names, int dims, const table_visitor *visitor,
                 fault *why)
{
    table settings;
    bool ok = read_file(path, names, dims, visitor, &settings, why);
    table_free(&settings);
    return ok;
}

bool table_read(const char *path, table *out, fault *why)
{
    return table_read_candidates(path, NULL, 0, out, why);
}
