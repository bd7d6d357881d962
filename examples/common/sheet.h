/* CSV text as people and spreadsheets save it, through libcsv. Tables and logs are read with this. */
#ifndef COMMON_SHEET_H
#define COMMON_SHEET_H

#include <stddef.h>
#include <stdio.h>

#include "common/fault.h"

#define SHEET_MAX_COLUMNS 16384
#define SHEET_MAX_TITLE_ROWS 100 /* above the header */
#define SHEET_SEPARATORS ";,\t|" /* in the order to try them */

/* ---- Rows ---- */

/* Steps over a byte-order mark. Fails if what is left is empty, or is not text. */
bool sheet_begin(const char **text, size_t *size, fault *why);

typedef struct {
    int line;                 /* where the row ends, from 1 */
    int count;                /* of cells */
    int width;                /* of cells, without the empty ones at the end */
    const char *const *cells; /* trimmed, with each run of white space as one space */
} sheet_row;

typedef enum {
    SHEET_NEXT,
    SHEET_STOP,
    SHEET_FAILED
} sheet_step;
typedef sheet_step sheet_visitor(const sheet_row *row, void *context, fault *why);

/* Visits each row that is not empty, until the visitor stops or fails. */
bool sheet_scan(const char *text, size_t size, char separator, sheet_visitor *visit, void *context,
                fault *why);

/* ---- Headings ---- */

/* A cell as a column's name: without the "# " that NumPy puts before a header, or the apostrophe
 * that keeps a spreadsheet from running a name as a formula. The second writes such a cell. */
const char *sheet_heading(const sheet_row *row, int c);
void sheet_write_heading(FILE *out, const char *name);

/* ---- The decimal mark ---- */

/* Zero this, show it each cell that should hold a number, and then settle it. */
typedef struct {
    char mark; /* before the decimals; 0 while no cell has settled it */
    int line;  /* of the cell that did */
    bool has_commas;
    fault doubt; /* about the first cell that reads both ways */
} sheet_decimals;

void sheet_weigh_mark(sheet_decimals *d, const sheet_row *row, int c);
bool sheet_settle_mark(sheet_decimals *d, bool is_plain_csv, fault *why);

/* Whether a cell is a number with either mark. */
bool sheet_is_number(const char *cell);

/* Says why a cell of the column `name` did not read as a number, and returns false. */
bool sheet_reject_cell(const sheet_decimals *d, const sheet_row *row, int c, const char *name,
                       fault *why);

#endif
