/* A study's results so far: one JSON file with a line for each finished stage. A stage that is
 * there is not run again; delete its line to repeat it. These functions exit on failure. */
#ifndef PAPER_RECORD_H
#define PAPER_RECORD_H

#include <limits.h>
#include <stdbool.h>

#include <jansson.h>

typedef struct {
    char path[PATH_MAX];
    json_t *stages;
} record;

/* Opens the file, or starts one. It is refused unless it was made under this `plan`, which the
 * call takes over. */
void record_open(record *r, const char *path, json_t *plan);
void record_close(record *r);

/* NULL if the stage has not finished. */
const json_t *record_get(const record *r, const char *stage);

/* Takes over `result` and saves it. From then on it has the file's six digits, as it will have in
 * any later run. */
void record_put(record *r, const char *stage, json_t *result);

/* An array of numbers, and back. `record_reals` fails unless there are `count` of them. */
json_t *record_array(const double *values, int count);
void record_reals(const record *r, const json_t *array, double *values, int count);

#endif
