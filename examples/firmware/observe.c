/* The part of an exported header that turns readings, commands and memory into the net's input. */
#include <ctype.h>
#include <string.h>

#include "firmware/parts.h"

/* ---- The inputs' places ---- */

typedef struct {
    char text[48];
} macro_name;

/* "trunk.spin[0]" becomes TRUNK_SPIN_0. */
static macro_name macro_for(const char *name)
{
    macro_name macro = {""};
    size_t length = 0;
    for (const char *c = name; *c && length + 2 < sizeof macro.text; c++) {
        if (!isalnum((unsigned char)*c))
            continue;
        if (length > 0 && !isalnum((unsigned char)c[-1]))
            macro.text[length++] = '_';
        macro.text[length++] = (char)toupper((unsigned char)*c);
    }
    return macro;
}

/* Inputs whose macros would be the same get none, so that no macro can be taken for another's. */
void write_places(const header *h)
{
    const observation *seen = h->seen;
    write_template(h, "[inputs]\n[inputs]/* Where each input goes in obs. */\n");
    for (int i = 0; i < seen->input_count; i++) {
        macro_name macro = macro_for(seen->inputs[i].name);
        int uses = 0;
        for (int j = 0; j < seen->input_count; j++)
            uses += strcmp(macro.text, macro_for(seen->inputs[j].name).text) == 0;
        if (uses == 1 && *macro.text) {
            write_template(h, "#define @_AT_");
            fprintf(h->out, "%s %d\n", macro.text, i);
        }
    }
}

/* ---- The state ---- */

static const char STATE[] =
    "\n"
    "/* What the policy remembers. All zeros is the same as a reset. */\n"
    "typedef struct {\n"
    "    uint64_t steps; /* since the reset; a sum of seconds would drift */\n"
    "[last]    float last_action[@_CONTROLS];\n"
    "[history]    float past[@_HISTORY][@_FRAME + @_CONTROLS]; /* newest first */\n"
    "} $_state;\n\n"
    "static inline void $_reset($_state *state)\n"
    "{\n"
    "    state->steps = 0;\n"
    "[last]    for (int i = 0; i < @_CONTROLS; i++)\n"
    "[last]        state->last_action[i] = 0;\n"
    "[history]    for (int k = 0; k < @_HISTORY; k++)\n"
    "[history]        for (int i = 0; i < @_FRAME + @_CONTROLS; i++)\n"
    "[history]            state->past[k][i] = 0;\n"
    "}\n";

static const char REMEMBER[] =
    "/* Moves the state on by a step. Only finite numbers ever reach it. */\n"
    "static inline void $_remember($_state *state, const float *frame, const float *action)\n"
    "{\n"
    "    state->steps++;\n"
    "[last]    for (int i = 0; i < @_CONTROLS; i++)\n"
    "[last]        state->last_action[i] = action[i];\n"
    "[history]    for (int i = 0; i < @_FRAME + @_CONTROLS; i++) {\n"
    "[history]        for (int k = @_HISTORY - 1; k > 0; k--)\n"
    "[history]            state->past[k][i] = state->past[k - 1][i];\n"
    "[history]        state->past[0][i] = i < @_FRAME ? frame[i] : action[i - @_FRAME];\n"
    "[history]    }\n";

void write_state(const header *h)
{
    fputs("\n/* The net sees a frame of numbers, and then any earlier frames and actions. */\n",
          h->out);
    write_define(h, "FRAME", h->seen->frame_size);
    write_define(h, "HISTORY", h->seen->history);
    write_define(h, "SEEN", h->net.obs_dim);
    write_template(h, observation_has_memory(h->seen) ? STATE : "");
}

/* ---- The commands ---- */

static const char HOLD[] =
    "\n"
    "/* Holds a command's numbers to their trained ranges, and counts those that were not in "
    "them.\n"
    "   For NaN it gives a command of zeros, if that was trained on, or else the middle. */\n"
    "static inline int $_hold(float *command, int count, const float *low, const float *high,\n"
    "    int may_be_zero)\n"
    "{\n"
    "    int unknown = 0, zeros = 0, bad = 0;\n"
    "    for (int i = 0; i < count; i++) {\n"
    "        unknown += !$_is_finite(command[i]);\n"
    "        zeros += !(command[i] < 0 || command[i] > 0);\n"
    "    }\n"
    "    if (may_be_zero && (unknown > 0 || zeros == count)) {\n"
    "        for (int i = 0; i < count; i++)\n"
    "            command[i] = 0;\n"
    "        return unknown;\n"
    "    }\n"
    "    for (int i = 0; i < count; i++) {\n"
    "        float slack = @_THETA_SLACK * (high[i] - low[i]);\n"
    "        float value = $_is_finite(command[i]) ? command[i] : (low[i] + high[i]) / 2;\n"
    "        bad += value < low[i] - slack || value > high[i] + slack;\n"
    "        command[i] = $_clamp(value, low[i], high[i]);\n"
    "    }\n"
    "    return unknown + bad;\n"
    "}\n\n";

static void write_command_ranges(const header *h)
{
    const observation *seen = h->seen;
    float low[UPN_MAX_WIDTH], high[UPN_MAX_WIDTH];
    int count = seen->input_count - seen->measured_count;
    for (int i = 0; i < count; i++) {
        low[i] = (float)seen->inputs[seen->measured_count + i].low;
        high[i] = (float)seen->inputs[seen->measured_count + i].high;
    }
    write_floats(h, "command_low", low, count);
    write_floats(h, "command_high", high, count);
    write_template(h, HOLD);
}

static void write_holds(const header *h)
{
    for (int c = 0; c < h->seen->command_count; c++) {
        const observation_command *command = &h->seen->commands[c];
        int range = command->first - h->seen->measured_count;
        fprintf(h->out,
                "    held += %s_hold(given + %d, %d, %s_command_low + %d, %s_command_high + %d, "
                "%d);\n",
                h->prefix, command->first, command->count, h->prefix, range, h->prefix, range,
                command->may_be_zero);
    }
}

/* ---- Observing ---- */

static const char OBSERVE_START[] =
    "/* Makes the frame, and from it x, which is the net's input. Counts the bad inputs. */\n"
    "[stateless]static inline int $_observe(const float *obs, float *frame, float *x)\n"
    "[state]static inline int $_observe($_state *state, const float *obs, float *frame, float *x)\n"
    "{\n"
    "    int held = 0, bad_inputs = 0, bad_in_frame = 0;\n"
    "[inputs]    float given[@_OBSERVATIONS];\n"
    "[inputs]    double in[@_OBSERVATIONS];\n"
    "[inputs]    for (int i = 0; i < @_OBSERVATIONS; i++)\n"
    "[inputs]        given[i] = obs[i];\n"
    "[turns]    for (int q = 0; q < @_QUATERNIONS; q++)\n"
    "[turns]        $_choose_sign(given + $_quaternion_at[q], $_quaternion_reference + 4 * q);\n";

static const char OBSERVE_INPUTS[] =
    "\n"
    "    /* An expression could hide a bad input. No simulation gives a number past 1e10. */\n"
    "    for (int i = 0; i < @_OBSERVATIONS; i++) {\n"
    "        int finite = $_is_finite(given[i]);\n"
    "        bad_inputs += !finite || given[i] > 1e10f || given[i] < -1e10f;\n"
    "        in[i] = finite ? (double)given[i] : 0;\n"
    "    }\n"
    "[stateless]    $_work_out(in, frame);\n"
    "[state]    $_work_out(state, in, frame);\n"
    "\n"
    "    /* Its mean in training stands in for whatever cannot be worked out. */\n"
    "    for (int i = 0; i < @_USES; i++)\n"
    "        if (!$_is_finite(given[$_used_input[i]]))\n"
    "            frame[$_used_by[i]] = $_mean[$_used_by[i]];\n";

static const char OBSERVE_NOTHING[] = "    (void)obs;\n"
                                      "[stateless]    $_work_out(0, frame);\n"
                                      "[state]    $_work_out(state, 0, frame);\n";

static const char OBSERVE_END[] =
    "    for (int i = 0; i < @_FRAME; i++) {\n"
    "        x[i] = $_input(i, frame[i], &bad_in_frame);\n"
    "        frame[i] = $_is_finite(frame[i]) ? frame[i] : $_mean[i];\n"
    "    }\n"
    "[history]\n"
    "[history]    /* The first frame stands for those before it. The past is not counted again. "
    "*/\n"
    "[history]    for (int k = 0, at = @_FRAME, counted = 0; k < @_HISTORY; k++)\n"
    "[history]        for (int i = 0; i < @_FRAME + @_CONTROLS; i++, at++) {\n"
    "[history]            if (state->steps == 0 && i < @_FRAME)\n"
    "[history]                state->past[k][i] = frame[i];\n"
    "[history]            x[at] = $_input(at, state->past[k][i], &counted);\n"
    "[history]        }\n"
    "    return held + (bad_inputs > bad_in_frame ? bad_inputs : bad_in_frame);\n"
    "}\n\n";

bool write_observe(const header *h, fault *why)
{
    if (!write_expressions(h, why))
        return false;
    if (h->seen->command_count > 0)
        write_command_ranges(h);
    write_template(h, OBSERVE_START);
    write_holds(h);
    write_template(h, h->seen->input_count > 0 ? OBSERVE_INPUTS : OBSERVE_NOTHING);
    write_template(h, OBSERVE_END);
    if (observation_has_memory(h->seen)) {
        write_template(h, REMEMBER);
        fputs(h->seen->history > 0 ? "}\n\n" : "    (void)frame, (void)action;\n}\n\n", h->out);
    }
    return true;
}
