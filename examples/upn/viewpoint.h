/* Which world a policy is tried in, and what it is told there. `eval` and `play` share these flags,
 * so one shows the very episodes that the other scores. The functions exit on failure. */
#ifndef UPN_VIEWPOINT_H
#define UPN_VIEWPOINT_H

#include "pipeline/system.h"
#include "upn/describe.h"
#include "upn/flags.h"

/* Zero it first. */
typedef struct {
    /* From the flags. */
    const char *path, *other_model;
    reality_flags flags;
    cli_pairs at;
    model_flags described;

    /* From viewpoint_load. */
    task task;
    agent agent;

    /* From viewpoint_open. */
    reality real;
    double setting[ENVS_MAX_PARAMS];
    const double *told; /* that setting; or NULL, for each episode's own physics */
    bool is_chosen;     /* the setting is not simply the truth */
    test_system system;
} viewpoint;

// clang-format off
#define VIEWPOINT_FLAGS(v)                                                                         \
    REALITY_FLAGS(&(v)->flags),                                                                    \
    OTHER_MODEL_FLAG(&(v)->other_model),                                                           \
    {"--at", "NAME=V", "what to tell the policy, in physical units", .pairs = &(v)->at}
// clang-format on

/* The caller may add to the task's config between these two. */
void viewpoint_load(viewpoint *v);
void viewpoint_open(viewpoint *v);
void viewpoint_close(viewpoint *v);

/* A line or two on stdout. */
void viewpoint_print(const viewpoint *v);

#endif
