#include "play/dials.h"

#include <math.h>
#include <string.h>

#define NOTCHES 20
#define SHOWN 10 /* at once */

void dials_open(dials *d, playback *p)
{
    *d = (dials){.playback = p};
    for (int c = 0; c < p->config->command_count; c++) {
        const envs_command *command = &p->config->commands[c];
        for (int i = 0; i < command->count; i++)
            d->list[d->count++] =
                (dial){command->name, c, i, command->lo[i], .high = command->hi[i]};
    }
    d->commanded = d->count;
    const ranges *knobs = &p->task->knobs;
    for (int i = 0; i < p->task->knobs.count && upn_policy_describe(p->policy).theta_dim > 0; i++)
        d->list[d->count++] = (dial){knobs->names[i], -1, i, knobs->low[i], .high = knobs->high[i]};
}

static double value_of(const dials *d, const dial *one)
{
    double values[ENVS_MAX_COMMAND_SIZE];
    if (one->is_held)
        return one->value;
    if (one->command < 0)
        return one->low + d->playback->theta[one->index] * (one->high - one->low);
    playback_command(d->playback, one->command, values);
    return values[one->index];
}

void dials_apply(const dials *d)
{
    // A command is handed over whole, at its last number.
    double values[ENVS_MAX_COMMAND_SIZE];
    for (const dial *one = d->list; one < d->list + d->commanded; one++) {
        values[one->index] = one->value;
        if (one->index == d->playback->config->commands[one->command].count - 1)
            envs_set_command(d->playback->robot, one->name, one->is_held ? values : NULL);
    }
    for (const dial *one = d->list + d->commanded; one < d->list + d->count; one++)
        if (one->is_held && one->high > one->low)
            d->playback->theta[one->index] = (one->value - one->low) / (one->high - one->low);
}

static void hold(dial *one, double value)
{
    one->value = value;
    one->is_held = true;
}

void dials_turn(dials *d, int index, int notches)
{
    if (index >= d->count)
        return;
    dial *turned = &d->list[index];
    for (dial *one = d->list; one < d->list + d->commanded; one++)
        if (one->command == turned->command)
            hold(one, value_of(d, one));

    // The notches are counted from zero, so that a command can come back to exactly that.
    double notch = (turned->high - turned->low) / NOTCHES;
    double value = notch > 0 ? notch * (round(value_of(d, turned) / notch) + notches) : 0;
    hold(turned, fmin(fmax(value, turned->low), turned->high));
    dials_apply(d);
}

void dials_centre(dials *d)
{
    for (dial *one = d->list; one < d->list + d->commanded; one++)
        hold(one, fmin(fmax(0, one->low), one->high));
    dials_apply(d);
}

void dials_release(dials *d, const double *theta)
{
    for (dial *one = d->list; one < d->list + d->count; one++) {
        one->is_held = false;
        if (one->command < 0)
            d->playback->theta[one->index] = theta[one->index];
    }
    dials_apply(d);
}

dials_columns dials_describe(const dials *d)
{
    dials_columns text = {"", ""};
    int first = d->chosen / SHOWN * SHOWN;
    for (const dial *one = d->list + first;
         one < d->list + d->count && one < d->list + first + SHOWN; one++) {
        const char *start = one > d->list + first ? "\n" : "";
        char *name = text.names + strlen(text.names), *value = text.values + strlen(text.values);
        int length =
            snprintf(name, 40, "%s%s %s%.28s", start, one == d->list + d->chosen ? ">" : "  ",
                     one->command < 0 ? "told " : "", one->name);
        if (one->command >= 0)
            snprintf(name + length, 8, "[%d]", one->index);
        snprintf(value, 40, "%s%.3g%s", start, value_of(d, one), one->is_held ? "  held" : "");
    }
    return text;
}

void dials_print(FILE *out, const dials *d)
{
    bool any = false;
    for (const dial *one = d->list; one < d->list + d->count; one++) {
        if (!one->is_held)
            continue;
        fputs(any ? "" : "Held at the end:", out);
        any = true;
        if (one->command >= 0 && one->index > 0)
            fprintf(out, ",%.6g", one->value);
        else
            fprintf(out, " %s %s=%.6g", one->command < 0 ? "--at" : "--command", one->name,
                    one->value);
    }
    fputs(any ? "\n" : "", out);
}
