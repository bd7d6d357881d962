/* The page that `upn run` and `upn report` write: one HTML file that needs no network.

   Zero a `report`, and fill what you have; a part whose count is 0 is left out. Physics values are
   in physical units. Nothing is copied or kept. */
#ifndef REPORT_REPORT_H
#define REPORT_REPORT_H

#include <stdio.h>

#include "ksprior.h"

#include "pipeline/comparison.h"
#include "report/animation.h"
#include "report/fit_page.h"

typedef struct {
    const char *name;
    double low, high;
    double truth; /* its value in the real world */
} report_parameter;

typedef struct {
    double steps, seconds; /* in all; 0 seconds if that is not known */
    int count;             /* points on the curve */
    const double *at;      /* count: steps so far; NULL if the curve is not known */
    const double *returns; /* count: mean return of recent episodes; NaN before any has ended */
    int of_loss;           /* those two are updates and a ranker's loss, instead */
} report_training;

typedef struct {
    ksp_table table; /* from ksp_get_table */
    double threshold;
    double seconds; /* 0 if that is not known */
} report_prior;

typedef struct {
    const char *environment; /* "hopper" */
    const char *real_world;  /* what the simulator leaves out: "joint damping 3"; or NULL */
    int dim;
    const report_parameter *parameters;
    const char *const *latent_names; /* of the table's columns, unless those are the parameters */
    report_training training;
    report_prior prior;
    comparison search;            /* its first reference is also drawn on the chart */
    animation_clip before, after; /* in the real world; one with no title is left out */
    json_t *reasons; /* for the setting that was found, as breakdown_json gives them; or NULL */
    fit_report fit;  /* of the search's logged trial; left out if it has no trace */
} report;

/* Returns 0, or -1 with errno set if memory ran out or a write failed. */
int report_write(FILE *out, const report *run);

#endif
