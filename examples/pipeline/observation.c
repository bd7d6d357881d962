/* Writing the record of an observation, from a simulator. */
#include "pipeline/observation.h"

#include <string.h>

#include <mujoco/mujoco.h>

/* ---- What an input means ---- */

static const char *sensor_meaning(const mjModel *model, int sensor)
{
    switch (model->sensor_type[sensor]) {
    case mjSENS_GYRO: return "a gyro, in rad/s about its own axis";
    case mjSENS_ACCELEROMETER: return "an accelerometer, in m/s^2; at rest it reads g upwards";
    case mjSENS_BALLQUAT:
    case mjSENS_FRAMEQUAT: return "a sensor's quaternion";
    default: return "the model's sensor, in its units";
    }
}

/* A free joint's first three numbers are of its place, and the rest are as a ball joint's. */
static const char *joint_meaning(const mjModel *model, envs_reading reading)
{
    static const char *const meanings[][2] = {
        [mjJNT_FREE] = {"its place in the world, in m", "its velocity in the world, in m/s"},
        [mjJNT_BALL] = {"its quaternion", "its turning rate in its own frame, in rad/s"},
        [mjJNT_SLIDE] = {"the joint's position, in m", "the joint's speed, in m/s"},
        [mjJNT_HINGE] = {"the joint's angle, in rad", "the joint's speed, in rad/s"}};
    int type = model->jnt_type[reading.id];
    type = type == mjJNT_FREE && reading.first >= 3 ? mjJNT_BALL : type;
    return meanings[type][reading.source == ENVS_SPEED];
}

static const char *meaning_of(const envs_task *simulator, const char *name)
{
    envs_reading reading = envs_find_reading(simulator, name);
    if (reading.count == 0)
        return NULL;
    switch (reading.source) {
    case ENVS_SENSOR: return sensor_meaning(envs_nominal(simulator), reading.id);
    case ENVS_POSITION:
    case ENVS_SPEED: return joint_meaning(envs_nominal(simulator), reading);
    case ENVS_ATTITUDE: return "its body's quaternion in the world";
    case ENVS_UPRIGHT: return "the cosine of its body's tilt";
    case ENVS_CONTROL: return "the control that the actuator has received";
    case ENVS_FORCE: return "what the actuators apply to the joint, in N m or N";
    case ENVS_POS: return "its place in the world, in m";
    case ENVS_VEL: return "its velocity in its own frame, in m/s";
    case ENVS_SPIN: return "its turning rate in its own frame, in rad/s";
    case ENVS_GRAVITY: return "the unit vector down, in its own frame";
    case ENVS_TOUCHING: return "1 in contact, and otherwise 0";
    case ENVS_AIR_TIME: return "the seconds since it was in contact";
    default: return NULL;
    }
}

/* ---- The inputs ---- */

json_t *label_json(envs_label label)
{
    json_t *name = json_string(label.name);
    for (char *c = label.name; !name && *c; c++)
        *c = (char)(*c & 0x80 ? '?' : *c);
    return name ? name : json_string(label.name);
}

/* The lists that are being filled. */
typedef struct {
    json_t *inputs, *quaternions, *commands, *operations;
} lists;

/* Lists input i of the program as the next that the robot gives. */
static void add_input(const lists *to, int i, envs_input input, const char *meaning)
{
    int place = (int)json_array_size(to->inputs);
    const float *q = input.label.reference;
    json_array_set_new(to->operations, (size_t)i, json_pack("[si]", "input", place));
    json_array_append_new(to->inputs,
                          json_pack("{so ss* ss* so*}", "name", label_json(input.label), "meaning",
                                    meaning, "unmeasurable", input.label.unmeasurable, "clip",
                                    input.clip < ENVS_UNBOUNDED ? json_real(input.clip) : NULL));
    if (input.label.quaternion)
        json_array_append_new(to->quaternions, json_pack("{si s[ffff]}", "index", place,
                                                         "reference", q[0], q[1], q[2], q[3]));
}

/* Whether a label is NAME or NAME[INDEX]. */
static bool is_number_of(const char *label, const char *name)
{
    size_t length = strcspn(label, "[");
    return strlen(name) == length && strncmp(label, name, length) == 0;
}

/* Those of a command's numbers that the policy sees go together, in their own order. */
static void add_command(const lists *to, const envs_task *simulator, const envs_command *command)
{
    json_t *ranges = json_array();
    int input_count = envs_observation_program(simulator).input_count;
    for (int k = 0; k < command->count; k++)
        for (int i = 0; i < input_count; i++) {
            envs_input input = envs_observation_input(simulator, i);
            if (input.role != ENVS_ROLE_COMMAND || input.index != k ||
                !is_number_of(input.label.name, command->name))
                continue;
            add_input(to, i, input, NULL);
            json_array_append_new(ranges, json_pack("[ff]", command->lo[k], command->hi[k]));
        }
    if (json_array_size(ranges) > 0)
        json_array_append_new(to->commands, json_pack("{ss sb sO}", "name", command->name, "zero",
                                                      command->zero_share > 0, "ranges", ranges));
    json_decref(ranges);
}

static void add_inputs(const lists *to, const envs_task *simulator, const envs_config *config)
{
    for (int i = 0; i < envs_observation_program(simulator).input_count; i++) {
        envs_input input = envs_observation_input(simulator, i);
        json_array_append_new(to->operations, input.role == ENVS_ROLE_TIME
                                                  ? json_pack("[s]", "time")
                                                  : json_pack("[si]", "last_action", input.index));
        if (input.role == ENVS_ROLE_MEASURED)
            add_input(to, i, input, meaning_of(simulator, input.label.name));
    }
    for (int c = 0; c < config->command_count; c++)
        add_command(to, simulator, &config->commands[c]);
}

/* ---- The whole record ---- */

static json_t *operation_json(envs_operation o)
{
    const char *name = observation_operator_name(o.op);
    if (o.op != ENVS_OP_CONSTANT)
        return json_pack(observation_operand_count(o.op) == 2 ? "[sii]" : "[si]", name, o.a, o.b);
    return json_pack("[sf]", name, o.value);
}

json_t *observation_record(envs_task *simulator, const envs_config *config)
{
    if (config->callbacks.observe)
        return NULL;
    envs_program program = envs_observation_program(simulator);
    lists to = {json_array(), json_array(), json_array(), json_array()};
    add_inputs(&to, simulator, config);
    for (int i = program.input_count; i < program.operation_count; i++)
        json_array_append_new(to.operations, operation_json(program.operations[i]));

    json_t *frame = json_array(), *controls = json_array();
    for (int k = 0; k < program.output_count; k++)
        json_array_append_new(frame, json_integer(program.outputs[k]));
    for (int i = 0; i < envs_episodic(simulator).action_dim; i++) {
        envs_label label = envs_action_label(simulator, i);
        json_array_append_new(controls,
                              json_pack("[ffff]", label.lo, label.hi, label.least, label.most));
    }
    return json_pack("{so so so so so si sf so}", "inputs", to.inputs, "quaternions",
                     to.quaternions, "commands", to.commands, "operations", to.operations, "frame",
                     frame, "history", program.history, "seconds", envs_step_seconds(simulator),
                     "controls", controls);
}
