/* The rows of CSV text, one at a time, through libcsv. */
#ifndef COMMON_SHEET_H
#define COMMON_SHEET_H

#include <stddef.h>

#include "common/fault.h"

#define SHEET_MAX_COLUMNS 16384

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

#endif
