/* The flags that several commands take, and what they describe. These functions exit on failure. */
#ifndef UPN_FLAGS_H
#define UPN_FLAGS_H

#include "gp_bo.h"

#include "common/program.h"
#include "pipeline/reality.h"

typedef struct {
    const char *truth, *effect; /* NULL for the defaults */
} reality_flags;

// clang-format off
#define POLICY_ARG(variable)                                                                       \
    {"POLICY", NULL, "a file from `upn train`", .text = (variable), .required = true}
#define SEED_FLAG(variable) {"--seed", "N", "the random seed (default 1)", .seed = (variable)}
#define JSON_FLAG(variable)                                                                        \
    {"--json", NULL, "print the result as one JSON object", .on = (variable)}

#define OTHER_MODEL_FLAG(variable)                                                                 \
    {"--model", "FILE", "your model, if it has moved or you mean it to differ", .text = (variable)}

#define PRIOR_FLAGS(size)                                                                          \
    {"--points", "N",                                                                              \
     "settings of the policy in the prior (default 150; in Bowling, a grid of 100)",               \
     .integer = &(size)->points, .low = 1, .high = GPBO_MAX_ROWS},                                 \
    {"--worlds", "E",                                                                              \
     "simulated worlds in the prior (default 75; fitted, 50; a game, 50 or the paper's 9)",       \
     .integer = &(size)->worlds, .low = 1, .high = GPBO_MAX_WORLDS}

#define REALITY_FLAGS(f)                                                                           \
    {"--truth", "U,U,..",                                                                          \
     "the real physics, each from 0 to 1 in its range (a robot's default is the paper's)",         \
     .text = &(f)->truth},                                                                         \
    {"--real", "EFFECT|KIND:NAME=V,..",                                                            \
     "what simulation lacks: damped, weak, heavy, springy, sticky, none; what no fit can\n"        \
     "express: backlash, soft, drag, short, cogging, fading, bent, lanky, warped, heaving;\n"      \
     "for the Minitaur training, extended, slope, weak; or changes, as in --set",                  \
     .text = &(f)->effect}
// clang-format on

/* Each also sets the default. */
cli_arg flags_trials(int *trials);
cli_arg flags_searches(int *searches);

void flags_reality(reality *real, const task *t, const reality_flags *flags);

#endif
