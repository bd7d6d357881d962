/* How a robot's readings and commands become what its policy sees, and the policy's actions its
 * controls. A policy records this, so that it can be exported when its model has gone:
 *
 *     {"inputs": [{"name": .., "meaning": .., "unmeasurable": .., "clip": ..}, ...],
 *      "quaternions": [{"index": .., "reference": [w, x, y, z]}, ...],
 *      "commands": [{"name": .., "zero": true, "ranges": [[lo, hi], ...]}, ...],
 *      "operations": [["input", 0], ["last_action", 2], ["time"], ["constant", 0.5],
 *                     ["add", 0, 3], ["sin", 4], ...],
 *      "frame": [5, ...], "history": 2, "seconds": 0.02,
 *      "controls": [[lo, hi, least, most], ...]}
 *
 * The inputs are what the robot measures, and then the commands' numbers. An operation's operands
 * and the frame count from 0 among the operations. envs_program says what history adds. */
#ifndef PIPELINE_OBSERVATION_H
#define PIPELINE_OBSERVATION_H

#include "common/fault.h"
#include "envs.h"
#include "pipeline/quaternions.h"

/* That record, or NULL if a callback makes part of the observation. */
json_t *observation_record(envs_task *simulator, const envs_config *config);

/* A name as JSON. One that is not UTF-8 has ? for each byte past ASCII. */
json_t *label_json(envs_label label);

/* ---- observation_read.c ---- */

typedef struct {
    const char *name;
    const char *meaning, *unmeasurable; /* or NULL */
    double low, high;                   /* of a command's number, in training */
    double clip;                        /* the most that the simulator shows of it; or 0 */
} observation_input;

typedef struct {
    const char *name;
    int first, count; /* among the inputs */
    bool may_be_zero; /* all zeros were trained on, whatever the ranges */
} observation_command;

typedef struct {
    envs_operator op;
    envs_role role; /* of an ENVS_OP_INPUT, whose `a` is an index in the inputs or the action */
    int a, b;
    double value;
} observation_operation;

/* control = clip(low + (action + 1) / 2 * (high - low), least, most) */
typedef struct {
    const char *name;
    double low, high, least, most;
} observation_control;

typedef struct {
    int input_count, measured_count, command_count, operation_count, frame_size, history;
    observation_input inputs[UPN_MAX_WIDTH];
    quaternions turns;
    observation_command commands[ENVS_MAX_COMMANDS];
    observation_operation *operations;
    int frame[UPN_MAX_WIDTH];
    observation_control controls[UPN_MAX_WIDTH];
    double seconds; /* of a step */

    bool is_plain; /* the net sees the inputs as they are, and none is a command */
    bool has_clock, has_last_action;
} observation;

/* Reads the record in a model_interface, and checks it against the net. Without one, the net sees
 * the inputs that the interface lists. The result points into that, and is NULL on failure. */
observation *observation_read(const json_t *interface, const upn_policy_info *net, fault *why);
void observation_free(observation *o);

/* Whether the policy keeps anything between steps. */
bool observation_has_memory(const observation *o);

/* Sets is_used[input_count] for the inputs that number k of the frame is made from. It works in
 * is_needed[operation_count]. */
void observation_find_uses(const observation *o, int k, bool *is_needed, bool *is_used);

/* How an operator is spelt in a record, and how many earlier values it takes. */
const char *observation_operator_name(envs_operator op);
int observation_operand_count(envs_operator op);

#endif
