/* A study's results so far: one JSON file with a line for each finished stage. A stage that is
 * there is not run again; delete its line to repeat it. These functions exit on failure. */
#ifndef PAPER_RECORD_H
#define PAPER_RECORD_H

#include <limits.h>
#include <stdbool.h>

#include <jansson.h>

#include "common/cli.h"
#include "common/output.h"

/* Where a study keeps its files. */
typedef struct {
    const char *folder;
    const char
        *policies; /* for NAME.upn and NAME.csv, which a user would try; or NULL for `folder` */
} record_places;

/* What a command takes to fill them in. */
cli_arg record_folder_argument(record_places *places);
cli_arg record_policies_flag(record_places *places);

typedef struct {
    record_places places;
    const char *name;
    char path[PATH_MAX];
    json_t *stages;
} record;

typedef struct {
    char text[PATH_MAX];
} record_path;

/* Both make a study's folders. The second returns where its figures go: to `page`, or else to
 * FOLDER/`usual`. */
void record_prepare_places(record_places places);
record_path record_prepare(record_places places, const char *page, const char *usual);

/* Opens FOLDER/NAME.json, or starts it. It is refused unless it was made under this `plan`, which
 * the call takes over. A new one is refused if it would replace a policy. */
void record_open(record *r, record_places places, const char *name, json_t *plan);

/* NAME with another ending, in the folder for its kind. */
record_path record_beside(const record *r, const char *ending);

/* Exits if that file is there and of another kind, so that a study learns it before its first
 * stage. record_open does so for NAME.upn and NAME.csv. */
void record_reserve(const record *r, const char *ending, output_kind kind);

/* Whether a stage has yet to run. If so, says that it is starting. */
bool record_begin(const record *r, const char *stage);
void record_close(record *r);

/* NULL if the stage has not finished. */
const json_t *record_get(const record *r, const char *stage);

/* Takes over `result` and saves it. From then on it has the file's six digits, as it will have in
 * any later run. */
void record_put(record *r, const char *stage, json_t *result);

/* Both together: `result` is worked out only if the stage has yet to run. */
#define RECORD_STAGE(r, stage, result)                                                             \
    (record_begin(r, stage) ? record_put(r, stage, result) : (void)0)

/* One number of a stage. */
double record_number(const record *r, const char *stage, const char *field);

/* An array of numbers, and back. `record_reals` fails unless there are `count` of them. */
json_t *record_array(const double *values, int count);
void record_reals(const record *r, const json_t *array, double *values, int count);

/* A result's field holds such an array for each case. An index past the end gives the last number. */
void record_append(json_t *result, const char *field, const double *values, int count);
double record_element(const record *r, const char *stage, const char *field, int which, int index);

#endif
