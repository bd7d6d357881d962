/* A task as the tool understands it, for people to read. */
#ifndef UPN_SUMMARY_H
#define UPN_SUMMARY_H

#include <stdio.h>

#include "pipeline/reality.h"

void summary_print(FILE *out, const task *t);
void summary_print_ranges(FILE *out, const char *title, const ranges *r);

/* Settings as trainer.h holds them. With none it prints nothing. */
void summary_print_trainer(FILE *out, json_t *settings);

/* The names of a log's columns. */
void summary_print_log(FILE *out, const json_t *columns);

/* A line on stdout: "friction=0.53 ...", and "Real world (damped): friction=0.53 ...". */
void summary_print_point(const ranges *r, const double *point);
void summary_print_reality(const reality *real);

/* Prints both kinds of finding on stderr, and releases them. Exits if there is a fault. */
void summary_conclude(json_t *faults, json_t *warnings);

/* Before the long work, shows a user's own task on stderr, and concludes its audit. */
void summary_announce(const task *t);

#endif
