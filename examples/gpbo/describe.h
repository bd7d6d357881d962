/* A study in words, for people, and in JSON, for programs. */
#ifndef GPBO_DESCRIBE_H
#define GPBO_DESCRIBE_H

#include <stdio.h>

#include "common/name.h"
#include "common/number.h"
#include "gpbo/commands.h"

/* A value of parameter `d`, to six digits, or more if its range is narrow. */
number_text describe_param(const study *s, int d, double value);

/* "friction=0.41 mass=5.2" */
typedef struct {
    char text[STUDY_MAX_DIMS * (NAME_SIZE + 32)];
} setting_text;
setting_text describe_setting(const study *s, const double *params);

/* Adds to a setting_text, which is also room enough for any sentence here. */
void describe_add(setting_text *to, const char *format, ...) PRINTF_LIKE(2);

/* "912.5", "912.5 (sd 20)", "crashed" or "void" */
typedef struct {
    char text[80];
} outcome_text;
outcome_text describe_outcome(const trial *t);

/* Facts, each a label and a sentence, which a sink lays out for the terminal or for a page. */
typedef void fact_sink(FILE *out, const char *label, const char *text);
void describe_plan(FILE *out, fact_sink *sink, const study *s, const method_filter *filter);
void describe_findings(FILE *out, fact_sink *sink, const study *s, const analysis *a);
fact_sink print_fact;

/* Says on stderr if no world fits, or if the values have a trend. */
void note_findings(const analysis *a);

json_t *json_setting(const study *s, const double *params);
json_t *json_trial(const study *s, const trial *t);
json_t *json_proposal(const study *s, const proposal *p);
json_t *json_proposals(const study *s, int first, int count); /* of the pending ones, as a list */
json_t *json_pending(const study *s);                         /* the oldest, or null */
json_t *json_best(const study *s, const gpbo_result *best);

#endif
