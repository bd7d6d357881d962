/* Reading the record of an observation. Firmware is written from it, so nothing is taken on trust. */
#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "pipeline/observation.h"

static const char *const operator_names[ENVS_OP_COS + 1] = {[ENVS_OP_INPUT] = "input",
                                                            [ENVS_OP_CONSTANT] = "constant",
                                                            [ENVS_OP_ADD] = "add",
                                                            [ENVS_OP_SUBTRACT] = "subtract",
                                                            [ENVS_OP_MULTIPLY] = "multiply",
                                                            [ENVS_OP_DIVIDE] = "divide",
                                                            [ENVS_OP_POWER] = "power",
                                                            [ENVS_OP_LESS] = "less",
                                                            [ENVS_OP_AT_MOST] = "at_most",
                                                            [ENVS_OP_EQUAL] = "equal",
                                                            [ENVS_OP_UNEQUAL] = "unequal",
                                                            [ENVS_OP_MIN] = "min",
                                                            [ENVS_OP_MAX] = "max",
                                                            [ENVS_OP_NEGATE] = "negate",
                                                            [ENVS_OP_ABS] = "abs",
                                                            [ENVS_OP_SQRT] = "sqrt",
                                                            [ENVS_OP_EXP] = "exp",
                                                            [ENVS_OP_SIN] = "sin",
                                                            [ENVS_OP_COS] = "cos"};

const char *observation_operator_name(envs_operator op)
{
    return operator_names[op];
}

int observation_operand_count(envs_operator op)
{
    return op <= ENVS_OP_CONSTANT ? 0 : op < ENVS_OP_NEGATE ? 2 : 1;
}

bool observation_has_memory(const observation *o)
{
    return o->history > 0 || o->has_clock || o->has_last_action;
}

/* An operation's operands come before it, so one pass back from the frame's number finds all. */
void observation_find_uses(const observation *o, int k, bool *is_needed, bool *is_used)
{
    memset(is_used, 0, (size_t)o->input_count * sizeof *is_used);
    memset(is_needed, 0, (size_t)o->frame[k] * sizeof *is_needed);
    is_needed[o->frame[k]] = true;
    for (int i = o->frame[k]; i >= 0; i--) {
        const observation_operation *step = &o->operations[i];
        if (is_needed[i] && observation_operand_count(step->op) > 0)
            is_needed[step->a] = is_needed[step->b] = true;
        if (is_needed[i] && step->op == ENVS_OP_INPUT && step->role == ENVS_ROLE_MEASURED)
            is_used[step->a] = true;
    }
}

/* ---- The parts of a record ---- */

static bool read_index(const json_t *array, int at, int count, int *index)
{
    const json_t *value = json_array_get(array, (size_t)at);
    *index = (int)json_integer_value(value);
    return json_is_integer(value) && json_integer_value(value) >= 0 &&
           json_integer_value(value) < count;
}

/* The header holds ranges as floats. */
static bool is_range(double low, double high)
{
    return -FLT_MAX <= low && low <= high && high <= FLT_MAX;
}

static bool read_inputs(const json_t *inputs, observation *o)
{
    for (; o->input_count < (int)json_array_size(inputs); o->input_count++) {
        observation_input *input = &o->inputs[o->input_count];
        if (json_unpack(json_array_get(inputs, (size_t)o->input_count), "{ss s?s s?s s?F}", "name",
                        &input->name, "meaning", &input->meaning, "unmeasurable",
                        &input->unmeasurable, "clip", &input->clip) != 0 ||
            !is_range(0, input->clip))
            return false;
    }
    return json_is_array(inputs);
}

/* The commands' numbers end the inputs, so they are found from the last. */
static bool read_commands(const json_t *commands, observation *o)
{
    if (!json_is_array(commands) || json_array_size(commands) > ENVS_MAX_COMMANDS)
        return false;
    o->command_count = (int)json_array_size(commands);
    o->measured_count = o->input_count;
    for (int c = o->command_count - 1; c >= 0; c--) {
        const char *name;
        int zero;
        json_t *ranges;
        if (json_unpack(json_array_get(commands, (size_t)c), "{ss sb so}", "name", &name, "zero",
                        &zero, "ranges", &ranges) != 0)
            return false;
        int count = (int)json_array_size(ranges);
        if (count == 0 || count > o->measured_count)
            return false;
        o->measured_count -= count;
        o->commands[c] = (observation_command){name, o->measured_count, count, zero};
        for (int k = 0; k < count; k++) {
            observation_input *input = &o->inputs[o->measured_count + k];
            if (json_unpack(json_array_get(ranges, (size_t)k), "[FF!]", &input->low,
                            &input->high) != 0 ||
                !is_range(input->low, input->high))
                return false;
        }
    }
    return true;
}

static bool read_operation(const json_t *listed, int action_count, observation *o)
{
    int i = o->operation_count, size = (int)json_array_size(listed);
    observation_operation *to = &o->operations[i];
    const char *name = json_string_value(json_array_get(listed, 0));
    if (!name)
        return false;

    // Two inputs are the policy's own memory.
    if (strcmp(name, "time") == 0) {
        to->role = ENVS_ROLE_TIME;
        o->has_clock = true;
        return size == 1;
    }
    if (strcmp(name, "last_action") == 0) {
        to->role = ENVS_ROLE_LAST_ACTION;
        o->has_last_action = true;
        return size == 2 && read_index(listed, 1, action_count, &to->a);
    }

    // Any other is an input from the robot, a constant, or is worked out from earlier ones.
    while (to->op < ENVS_OP_COS && strcmp(name, operator_names[to->op]) != 0)
        to->op++;
    if (strcmp(name, operator_names[to->op]) != 0)
        return false;
    if (to->op == ENVS_OP_INPUT)
        return size == 2 && read_index(listed, 1, o->input_count, &to->a);
    if (to->op == ENVS_OP_CONSTANT)
        return json_unpack((json_t *)listed, "[sF!]", &name, &to->value) == 0;
    return size == 1 + observation_operand_count(to->op) && read_index(listed, 1, i, &to->a) &&
           read_index(listed, size - 1, i, &to->b);
}

static bool read_operations(const json_t *operations, int action_count, observation *o)
{
    for (; o->operation_count < (int)json_array_size(operations); o->operation_count++)
        if (!read_operation(json_array_get(operations, (size_t)o->operation_count), action_count,
                            o))
            return false;
    return true;
}

/* The frame and its history must fill the net's observation. */
static bool read_frame(const json_t *record, const upn_policy_info *net, observation *o)
{
    const json_t *frame = json_object_get(record, "frame");
    if (json_unpack((json_t *)record, "{si sF}", "history", &o->history, "seconds", &o->seconds) ||
        o->history < 0 || o->history > ENVS_MAX_HISTORY || o->seconds <= 0 ||
        json_array_size(frame) == 0 || json_array_size(frame) > UPN_MAX_WIDTH)
        return false;
    o->frame_size = (int)json_array_size(frame);
    for (int k = 0; k < o->frame_size; k++)
        if (!read_index(frame, k, o->operation_count, &o->frame[k]))
            return false;
    return o->frame_size + o->history * (o->frame_size + net->action_dim) == net->obs_dim;
}

static bool read_controls(const json_t *controls, int count, observation *o)
{
    for (int i = 0; i < count; i++) {
        observation_control *c = &o->controls[i];
        if (json_unpack(json_array_get(controls, (size_t)i), "[FFFF!]", &c->low, &c->high,
                        &c->least, &c->most) != 0 ||
            !is_range(c->low, c->high) || !is_range(fmax(c->low, c->least), fmin(c->high, c->most)))
            return false;
        c->least = fmax(c->low, c->least);
        c->most = fmin(c->high, c->most);
    }
    return (int)json_array_size(controls) == count;
}

static bool is_plain(const observation *o)
{
    bool plain = o->history == 0 && o->command_count == 0 && o->frame_size == o->input_count;
    for (int k = 0; plain && k < o->frame_size; k++) {
        const observation_operation *seen = &o->operations[o->frame[k]];
        plain = seen->op == ENVS_OP_INPUT && seen->role == ENVS_ROLE_MEASURED && seen->a == k;
    }
    return plain && !o->has_clock && !o->has_last_action;
}

/* Returns the part that is damaged, or NULL. */
static const char *read_record(const json_t *record, const upn_policy_info *net, observation *o)
{
    if (!read_inputs(json_object_get(record, "inputs"), o))
        return "inputs";
    if (!read_commands(json_object_get(record, "commands"), o))
        return "commands";
    const json_t *turns = json_object_get(record, "quaternions");
    if (!json_is_array(turns) || !quaternions_read(turns, o->measured_count, &o->turns))
        return "observed quaternions";
    if (!read_operations(json_object_get(record, "operations"), net->action_dim, o))
        return "observed expressions";
    if (!read_frame(record, net, o))
        return "observation";
    if (!read_controls(json_object_get(record, "controls"), net->action_dim, o))
        return "controls";
    o->is_plain = is_plain(o);
    return NULL;
}

/* ---- A policy that has only an interface ---- */

static const char *read_interface(const json_t *interface, const upn_policy_info *net,
                                  observation *o)
{
    const json_t *inputs = json_object_get(interface, "inputs");
    o->input_count = o->measured_count = o->frame_size = net->obs_dim;
    o->is_plain = true;
    for (int i = 0; i < net->obs_dim; i++)
        o->inputs[i].name = json_string_value(json_array_get(inputs, (size_t)i));
    return quaternions_find(interface, net, &o->turns) ? NULL : "observed quaternions";
}

/* Every interface names the controls, and gives their ranges. */
static void read_outputs(const json_t *outputs, observation *o)
{
    for (size_t i = 0; i < json_array_size(outputs); i++) {
        const json_t *output = json_array_get(outputs, i);
        double low = json_number_value(json_object_get(output, "low"));
        double high = json_number_value(json_object_get(output, "high"));
        o->controls[i] = (observation_control){json_string_value(json_object_get(output, "name")),
                                               low, high, low, high};
    }
}

/* ---- Either ---- */

static bool read_either(const json_t *interface, const upn_policy_info *net, observation *o,
                        fault *why)
{
    const json_t *outputs = json_object_get(interface, "outputs");
    const json_t *record = json_object_get(interface, "program");
    if ((int)json_array_size(json_object_get(interface, "inputs")) != net->obs_dim ||
        (int)json_array_size(outputs) != net->action_dim)
        return FAULT(why, "its net does not fit the environment that it records");
    if (json_array_size(json_object_get(record, "inputs")) > UPN_MAX_WIDTH)
        return FAULT(why, "its observation reads over %d numbers, which is too many to export",
                     UPN_MAX_WIDTH);
    o->operations = fault_alloc(json_array_size(json_object_get(record, "operations")) + 1,
                                sizeof *o->operations, why);
    if (!o->operations)
        return false;
    read_outputs(outputs, o);
    const char *damaged = record ? read_record(record, net, o) : read_interface(interface, net, o);
    return !damaged || FAULT(why, "its record of the %s is damaged", damaged);
}

observation *observation_read(const json_t *interface, const upn_policy_info *net, fault *why)
{
    observation *o = fault_alloc(1, sizeof *o, why);
    if (o && read_either(interface, net, o, why))
        return o;
    observation_free(o);
    return NULL;
}

void observation_free(observation *o)
{
    if (o)
        free(o->operations);
    free(o);
}
