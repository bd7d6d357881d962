/* The commands, and what they share. Everything here exits with a message when it fails. */
#ifndef GPBO_COMMANDS_H
#define GPBO_COMMANDS_H

#include "common/cli.h"
#include "common/file.h"
#include "gpbo/search.h"

void command_new(int argc, char **argv);    /* new.c */
void command_prior(int argc, char **argv);  /* new.c */
void command_ask(int argc, char **argv);    /* ask.c */
void command_tell(int argc, char **argv);   /* tell.c */
void command_undo(int argc, char **argv);   /* undo.c */
void command_goal(int argc, char **argv);   /* goal.c */
void command_best(int argc, char **argv);   /* results.c */
void command_show(int argc, char **argv);   /* results.c */
void command_report(int argc, char **argv); /* report.c */

/* `tell --from`, in import.c. `heading` names the column of values, or is NULL. */
void import_trials(const char *path, const char *file, const char *heading, bool again);

/* The first argument of every command but `new`. */
cli_arg study_argument(const char **path);

/* To look at a study, load it. To change it, lock it and then save it, which ends the lock. */
void load_study(const char *path, study *s);
void lock_study(const char *path, file_hold *hold, study *s);
void save_study(file_hold *hold, const study *s);

/* Prints the result of a change that has been saved. */
void acknowledge(json_t *result);

/* Notes a trial that was withdrawn, if it exists. */
void note_withdrawn(const study *s, const proposal *p);

/* Checks that a search can be made of the study, and keeps what it learned from the table. After a
 * change to that table or its direction, forget the old first. */
void learn_constants(study *s, method_filter *filter);
void forget_constants(study *s);

/* Whether the table is slow to smooth, and the study does not hold the result yet. */
bool lacks_smoothing(const study *s);

/* Notes a new study whose table of costs looks like one of returns, before that costs a trial. */
void query_table_goal(const char *path, const study *s);

/* Warns on stderr while the values told look like the negatives of what the table expects. */
void query_goal(const char *path, const study *s);

/* A study with its model. */
typedef struct {
    gpbo_search *search;
    method_filter filter;
    bool has_best; /* false until a trial has returned a value */
    gpbo_result best;
    gpbo_error no_best;
} analysis;
void analyse(const study *s, analysis *out);

#endif
