/* From what the stages have found to the report's page. `run` and `report` both end here. */
#ifndef UPN_WRITE_UP_H
#define UPN_WRITE_UP_H

#include "pipeline/comparison.h"
#include "pipeline/prior.h"
#include "pipeline/train.h"

/* Each may be NULL, for a stage that has not been run. */
typedef struct {
    const training *trained;
    const prior *built;
    const comparison *searched;
} stage_results;

/* The system must be a real one. Every rank calls this, and it exits on failure. */
void write_up(const char *path, test_system *s, stage_results found, uint64_t seed);

#endif
