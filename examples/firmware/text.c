/* Pieces of C: templates, users' text and arrays. */
#include <ctype.h>
#include <string.h>

#include "common/number.h"
#include "firmware/parts.h"

/* ---- Templates ---- */

/* Steps over the conditions that start a line. Returns whether the policy meets them all. */
static bool meets_conditions(const header *h, const char **line)
{
    const observation *seen = h->seen;
    const struct {
        const char *mark;
        bool holds;
    } conditions[] = {
        {"[state]", observation_has_memory(h->seen)},
        {"[stateless]", !observation_has_memory(h->seen)},
        {"[clock]", seen->has_clock},
        {"[last]", seen->has_last_action},
        {"[history]", seen->history > 0},
        {"[inputs]", seen->input_count > 0},
        {"[turns]", seen->turns.count > 0},
        {"[commands]", seen->command_count > 0},
        {"[plain]", seen->is_plain},
        {"[derived]", !seen->is_plain},
        {"[tanh]", h->net.activation == UPN_TANH},
        {"[relu]", h->net.activation == UPN_RELU},
        {"[elu]", h->net.activation == UPN_ELU},
        {"[swish]", h->net.activation == UPN_SWISH},
        {"[squashed]", h->net.output == UPN_OUTPUT_SQUASHED},
    };
    for (size_t i = 0; i < sizeof conditions / sizeof *conditions; i++)
        if (strncmp(*line, conditions[i].mark, strlen(conditions[i].mark)) == 0) {
            *line += strlen(conditions[i].mark);
            return meets_conditions(h, line) && conditions[i].holds;
        }
    return true;
}

static void write_character(const header *h, char character)
{
    if (character != '$' && character != '@')
        fputc(character, h->out);
    else
        for (const char *c = h->prefix; *c; c++)
            fputc(character == '@' ? toupper((unsigned char)*c) : *c, h->out);
}

void write_template(const header *h, const char *text)
{
    while (*text) {
        bool is_wanted = meets_conditions(h, &text);
        const char *end = strchr(text, '\n');
        end = end ? end + 1 : text + strlen(text);
        for (; text < end; text++)
            if (is_wanted)
                write_character(h, *text);
    }
}

/* ---- Users' text ---- */

void write_text(FILE *out, const char *text)
{
    for (const char *c = text ? text : ""; *c; c++) {
        bool pairs = c > text && strchr("*/?", c[-1]) && strchr("*/?", *c);
        if (iscntrl((unsigned char)*c))
            fprintf(out, "\\%03o", *c);
        else
            fprintf(out, "%s%c", pairs || *c == '"' || *c == '\\' ? "\\" : "", *c);
    }
}

void write_name(FILE *out, const char *name)
{
    fputc('"', out);
    write_text(out, name);
    fputc('"', out);
}

/* ---- Numbers ---- */

void write_define(const header *h, const char *name, int value)
{
    write_template(h, "#define @_");
    fprintf(h->out, "%s %d\n", name, value);
}

static void begin_array(const header *h, const char *type, const char *name, int count)
{
    fprintf(h->out, "static const %s %s_%s[%d] = {", type, h->prefix, name, count);
}

void write_ints(const header *h, const char *name, const int *values, int count)
{
    begin_array(h, "int", name, count);
    for (int i = 0; i < count; i++)
        fprintf(h->out, "%s%d", i == 0 ? "" : i % 16 ? ", " : ",\n    ", values[i]);
    fputs("};\n", h->out);
}

/* Nine digits give back any float. */
void write_floats(const header *h, const char *name, const float *values, int count)
{
    begin_array(h, "float", name, count);
    for (int i = 0; i < count; i++)
        fprintf(h->out, "%s%.8ef,", i % 6 ? " " : "\n    ", values[i]);
    fputs("\n};\n", h->out);
}

void write_doubles(const header *h, const char *name, const double *values, int count)
{
    begin_array(h, "double", name, count);
    for (int i = 0; i < count; i++)
        fprintf(h->out, "%s%s", i ? ", " : "", number_format(values[i]).text);
    fputs("};\n", h->out);
}
