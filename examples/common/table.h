/* The prior table and lists of candidates, as CSV. docs/gpbo.md describes the format.
 *
 * A prior table has a column per parameter, the columns world_1 to world_E, and a row per setting
 * of the policy. One from `upn prior` also has notes, which facts.h reads. A list of candidates is a table with no worlds. */
#ifndef COMMON_TABLE_H
#define COMMON_TABLE_H

#include <stddef.h>
#include <stdio.h>

#include "common/facts.h"
#include "common/fault.h"
#include "common/sheet.h"

#define TABLE_MAX_PARAMS 64
#define TABLE_MAX_EXTRAS 128
#define TABLE_MAX_WORLDS 10000
#define TABLE_MAX_ROWS 100000
#define TABLE_MAX_CELLS 10000000
#define TABLE_MAX_BYTES ((size_t)256 << 20)

typedef struct {
    int rows, dims, worlds;
    const char *names[TABLE_MAX_PARAMS];
    double *settings; /* [rows][dims], in physical units */
    double *returns;  /* [rows][worlds] */
    table_facts facts;
} table;

/* The readers leave an empty table when they fail, and name the line and column. */
bool table_read(const char *path, table *out, fault *why);
bool table_parse(const char *text, size_t size, table *out, fault *why);

/* Only the columns that have these names, in this order. */
bool table_read_candidates(const char *path, const char *const *names, int dims, table *out,
                           fault *why);
bool table_parse_candidates(const char *text, size_t size, const char *const *names, int dims,
                            table *out, fault *why);

/* One row of such a list, for a caller who reads further columns itself. */
typedef struct {
    const double *setting;
    const sheet_row *cells;
    const int *columns; /* where each further column is among the cells, or -1 */
    const sheet_decimals *decimals;
} table_row;

typedef struct {
    const char *const *names; /* of the further columns, which the file need not have */
    int count;                /* up to TABLE_MAX_EXTRAS */
    bool (*take)(void *context, const table_row *row, fault *why);
    void *context;
} table_visitor;

/* Reads a list of candidates, and hands each row to the visitor. */
bool table_visit(const char *path, const char *const *names, int dims, const table_visitor *visitor,
                 fault *why);

/* Puts the parameters in the order of `names`. Fails unless they are the same parameters. */
bool table_arrange(table *t, const char *const *names, int dims, fault *why);

/* The least and the greatest of the rows' values of one parameter. */
void table_span(const table *t, int d, double *low, double *high);

/* Releases what a reader made. */
void table_free(table *t);

/* Every number reads back exactly. `t` may point at the caller's own names and arrays. */
void table_write(FILE *out, const table *t);

#endif
