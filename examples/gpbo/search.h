/* From a study to gp_bo.h's search. Every process rebuilds it by telling the trials again. */
#ifndef GPBO_SEARCH_H
#define GPBO_SEARCH_H

#include "common/method.h"
#include "gpbo/study.h"

/* The caller destroys `*out`. `filter` gets the counts and the note of the method `paper`. */
bool search_open(const study *s, gpbo_search **out, method_filter *filter, fault *why);

/* Whether a search of this study would accept the trial. It fits no model. */
bool search_accepts(const study *s, const trial *t, fault *why);

#endif
