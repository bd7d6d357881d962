/* The mean of a sample, and how far to trust it. */
#ifndef COMMON_SPREAD_H
#define COMMON_SPREAD_H

#include <stddef.h>

typedef struct {
    int count;
    double mean;
    double sd; /* the sample's standard deviation; 0 for one value */
} spread;

/* Of `count` values that lie `stride` apart. */
spread spread_of(const double *values, int count, size_t stride);

/* The standard errors in half a 95% interval, with so many degrees of freedom. */
double spread_student(int dof);

/* Half the width of the mean's 95% confidence interval, by Student's t. 0 for one value. */
double spread_interval(spread s);

#endif
