/* An exported header's first comment: how to call it, and what each number is. */
#include <string.h>

#include "firmware/parts.h"

static const char USAGE[] =
    "[stateless]       int $_act(const float *obs, const double *theta, float *control);\n"
    "[state]       int $_act($_state *state, const float *obs, const double *theta, float "
    "*control);\n"
    "\n"
    "[state]   Before the first call, and whenever the robot starts afresh, call\n"
    "[state]\n"
    "[state]       void $_reset($_state *state);\n"
    "[state]\n"
    "[state]   Keep one $_state for each robot. From it the header works out\n"
    "[clock]     - the time since the reset, by counting the calls. So miss none.\n"
    "[last]     - the last action.\n"
    "[history]     - the last @_HISTORY observations and actions.\n"
    "[state]\n"
    "[stateless]   It keeps no state and uses no heap. It returns the number of bad inputs; stop "
    "the "
    "robot if\n"
    "[state]   The header uses no heap. $_act returns the number of bad inputs; stop the robot if\n"
    "   that is not 0. The controls stay within their limits all the same. These are bad:\n"
    "     - an input that is NaN or infinite. Its mean in training stands in for it.\n"
    "     - a theta outside its trained range. It is held to the nearer end.\n"
    "[commands]     - a command outside its trained range, which is held likewise. One that is not "
    "finite\n"
    "[commands]       becomes all zeros, if it was trained on those.\n"
    "     - an observation over @_INPUT_ABSURD standard deviations from its mean in training,\n"
    "       as one in the wrong units may be.\n"
    "   $_act_unit is the same, but gives each control from -1 to 1, as upn_act does.\n";

static const char LOGGING[] =
    "\n"
    "   To log a trial for `upn fit`, write the heading once, and then a row after each $_act:\n"
    "\n"
    "       size_t $_log_heading(char *buffer, size_t size);\n"
    "       size_t $_log_row(char *buffer, size_t size, uint64_t microseconds, const float *obs,\n"
    "                        const float *control);\n"
    "\n"
    "   Each writes one line of text, and returns its length. If size is under @_LOG_SIZE, the\n"
    "   line is empty. Give the time at which obs was read, and the controls that were really "
    "sent.\n"
    "   A number that is NaN, or an array that is NULL, leaves its cells empty.\n";

static void begin_row(const header *h, int index, const char *name)
{
    fprintf(h->out, "   %5d  ", index);
    write_name(h->out, name);
}

/* ---- The inputs ---- */

static void write_measured(const header *h)
{
    for (int i = 0; i < h->seen->measured_count; i++) {
        const observation_input *input = &h->seen->inputs[i];
        begin_row(h, i, input->name);
        if (input->meaning) {
            fputs(": ", h->out);
            write_text(h->out, input->meaning);
            fputc('.', h->out);
        }
        fputc('\n', h->out);
    }
}

static void write_commands(const header *h)
{
    for (int c = 0; c < h->seen->command_count; c++) {
        const observation_command *command = &h->seen->commands[c];
        for (int i = command->first; i < command->first + command->count; i++) {
            const observation_input *input = &h->seen->inputs[i];
            begin_row(h, i, input->name);
            fprintf(h->out, ": a command, trained from %g to %g%s.\n", input->low, input->high,
                    command->may_be_zero ? ", and with all its numbers 0" : "");
        }
    }
}

/* An older record has no meanings, and only the name tells. */
static bool is_of_a_quaternion(const observation_input *input)
{
    return input->meaning ? strstr(input->meaning, "quaternion") != NULL
                          : input->name && strstr(input->name, ".attitude[");
}

static void write_quaternions(const header *h)
{
    const quaternions *turns = &h->seen->turns;
    for (int q = 0; q < turns->count; q++)
        fprintf(h->out,
                "   Inputs %d to %d are a unit quaternion, in the order w, x, y, z. Either sign "
                "will do.\n",
                turns->first[q], turns->first[q] + 3);

    // One number does not show which sign its quaternion had.
    for (int i = 0, q = 0; i < h->seen->measured_count; i++) {
        if (q < turns->count && i == turns->first[q])
            i += 3, q++;
        else if (is_of_a_quaternion(&h->seen->inputs[i]))
            fprintf(h->out,
                    "   Input %d is only part of a quaternion (w, x, y, z), so its sign matters: "
                    "give the one that\n   follows on from the model's starting pose.\n",
                    i);
    }
    if (turns->count > 0 && turns->inferred)
        fputs("   This policy was trained on the simulator's own signs. It acts as it did there "
              "within half\n   a turn of its mean attitude; for a robot that turns further, train "
              "it again.\n",
              h->out);
}

static void write_unmeasurable(const header *h)
{
    const char *heading = "\n   No sensor on a robot gives these, so they must be estimated, or "
                          "measured from outside:\n";
    for (int i = 0; i < h->seen->measured_count; i++) {
        const observation_input *input = &h->seen->inputs[i];
        if (!input->unmeasurable)
            continue;
        fputs(heading, h->out);
        heading = "";
        begin_row(h, i, input->name);
        fputs(": ", h->out);
        write_text(h->out, input->unmeasurable);
        fputs(".\n", h->out);
    }
}

static void write_obs(const header *h)
{
    fputs(h->seen->input_count == 0 ? "\n   obs is not used, and may be NULL.\n"
          : h->task->source == TASK_UNKNOWN
              ? "\n   obs, as the environment gave it in training:\n"
              : "\n   obs, in the model's units (radians for an angle):\n",
          h->out);
    write_measured(h);
    write_commands(h);
    if (!h->seen->is_plain)
        write_template(
            h, "[inputs]   Give each as it is: the header works out the task's expressions. "
               "The macros that start\n"
               "[inputs]   with @_AT_ give these places by name.\n");
    write_quaternions(h);
    if (h->task->config.speed_clip < ENVS_UNBOUNDED && !h->task->model)
        fprintf(h->out, "   Clip each speed to %g first, as the simulator did.\n",
                h->task->config.speed_clip);
    write_unmeasurable(h);
}

/* ---- The rest ---- */

static void write_theta(const header *h)
{
    const ranges *knobs = &h->task->knobs;
    fputs(h->net.theta_dim == 0             ? "\n   theta is not used, and may be NULL.\n"
          : h->task->source == TASK_UNKNOWN ? "\n   theta, within these ranges:\n"
          : task_has_latent(h->task)        ? "\n   theta, the learned latent:\n"
                                     : "\n   theta, in physical units, as `gpbo` gives it:\n",
          h->out);
    for (int i = 0; i < h->net.theta_dim; i++) {
        begin_row(h, i, knobs->names[i]);
        fprintf(h->out, ", trained from %g to %g", knobs->low[i], knobs->high[i]);
        if (h->task->fitted && h->task->fitted->has_setting)
            fprintf(h->out, "; its fit chose %.9g", h->task->fitted->setting[i]);
        fputc('\n', h->out);
    }
}

static void write_controls(const header *h)
{
    fputs("\n   control, always within these limits:\n", h->out);
    for (int i = 0; i < h->net.action_dim; i++) {
        const observation_control *control = &h->seen->controls[i];
        begin_row(h, i, control->name);
        fprintf(h->out, ", from %g to %g\n", control->least, control->most);
    }
}

void write_comment(const header *h)
{
    fputs("/* A policy for ", h->out);
    if (h->task->source == TASK_UNKNOWN)
        fputs("a task of its author's own", h->out);
    else
        write_name(h->out, h->task->model ? model_name(h->task->model) : h->task->env);
    fputs(", written by simprior's `upn export`. It needs only libm.\n\n", h->out);
    if (h->period > 0)
        fprintf(h->out, "   Every %g ms, call\n\n", 1000 * h->period);
    else
        fputs("   As often as it acted in training, call\n\n", h->out);
    write_template(h, USAGE);
    write_obs(h);
    write_theta(h);
    write_controls(h);
    write_template(h, header_can_log(h) ? LOGGING : "");
    fputs("*/\n", h->out);
}
