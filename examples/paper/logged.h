/* The study of logged trials: what one or five give with `fit`, beside searches on scores alone. */
#ifndef PAPER_LOGGED_H
#define PAPER_LOGGED_H

#include "paper/protocol.h"

#define LOGGED_CASES 30 /* true thetas in a row */
#define LOGGED_MOST_CASES 1000

/* What is measured in a case. Each is a stage of the row's record, such as "worlds 7". */
typedef enum {
    LOGGED_RIVAL,  /* a long search on scores: `paper` after 20 trials, or `none` after 25 */
    LOGGED_WORLDS, /* `worlds` after five trials */
    LOGGED_FIRST,  /* `fit` after one trial, or the Minitaur's two */
    LOGGED_FIFTH,  /* `fit` after five */
    LOGGED_TUNED,  /* training on in the worlds of the first fit */
    LOGGED_COLUMNS
} logged_column;

extern const char *const logged_column_names[];

typedef enum {
    ROW_DAMPED,
    ROW_GAPS, /* its cases take the worlds of pipeline/gaps.h in turn */
    ROW_MINITAUR,
    ROW_ROBOT /* of examples/robots, on the stand-in that its task names */
} logged_kind;

/* One policy in one kind of real world. */
typedef struct {
    const char *name, *robot;
    const char *policy, *table; /* under the folder of examples */
    logged_kind kind;
    const char *world;
} logged_row;

#define LOGGED_ROWS 11
extern const logged_row logged_rows[LOGGED_ROWS];

/* Hopper, Walker and Cheetah have every column. The others have `fit` and its one rival. */
bool logged_has_column(const logged_row *row, logged_column column);

/* A row's real world in one case, or NULL for a robot's own. */
const char *logged_world(const logged_row *row, int index, bool tuning);

/* The stage of one column in one case; and its result, or NULL if it has not been run. */
typedef struct {
    char text[32];
} logged_stage_name;
logged_stage_name logged_stage(logged_column column, int index);
const json_t *logged_result(const record *r, logged_column column, int index);

/* Prints the tables in Markdown, from a record for each row. */
void logged_print(const record *records, bool tuning);

void command_logged(int argc, char **argv);

#endif
