/* A study in words, for people, and in JSON, for programs. */
#ifndef GPBO_DESCRIBE_H
#define GPBO_DESCRIBE_H

#include <stdio.h>

#include "common/name.h"
#include "common/number.h"
#include "gpbo/commands.h"

#define FALL_BACK_WORDS "no simulated world fits the real trials, so the search goes by them alone"

/* A value of parameter `d`, to six digits, or more if its range is narrow. */
number_text describe_param(const study *s, int d, double value);

/* "friction=0.41 mass=5.2" */
typedef struct {
    char text[STUDY_MAX_DIMS * (NAME_SIZE + 32)];
} setting_text;
setting_text describe_setting(const study *s, const double *params);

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

json_t *json_setting(const study *s, const double *params);
json_t *json_trial(const study *s, int index);
json_t *json_pending(const study *s);
json_t *json_best(const study *s, const gpbo_result *best);

#endif
