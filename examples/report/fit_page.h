/* What a fit found, for people: its verdict, each parameter's range narrowing, and each log against
   the model before and after. Nothing is copied or kept. */
#ifndef REPORT_FIT_PAGE_H
#define REPORT_FIT_PAGE_H

#include <stdio.h>

#include "pipeline/ranges.h"
#include "pipeline/trace.h"

typedef struct {
    const char *robot; /* "hopper", or a model's file */
    envs_fit_result result;
    const trace *traces;
    int trace_count;

    /* Each of these may be NULL. */
    const ranges *knobs;
    const double *setting; /* of those, to use */
    const double *truth; /* a stand-in's physical value of each of the task's parameters, or NaN */
} fit_report;

/* A whole page; and the same as a section of a page that page_begin has opened. Write errors are
   left in the stream. */
void fit_page_write(FILE *out, const fit_report *fit);
void fit_section_write(FILE *out, const fit_report *fit);

#endif
