#include "upn/summary.h"

#include <stdlib.h>
#include <string.h>

#include "common/program.h"
#include "pipeline/audit.h"
#include "pipeline/breakdown.h"

#define INDENT 13
#define WIDTH 100
#define NAME_WIDTH 12    /* at least, in a column of names */
#define LONGEST_LISTED 7 /* vector, whose numbers are each named */

/* A title, and then items that wrap under one another. */
typedef struct {
    FILE *out;
    int column, items;
} paragraph;

static paragraph begin(FILE *out, const char *title)
{
    return (paragraph){out, fprintf(out, "%-*s", INDENT, title), 0};
}

static void add(paragraph *p, const char *separator, json_t *item)
{
    const char *text = item ? json_string_value(item) : "?";
    if (p->items++ > 0) {
        bool wraps = p->column + strlen(text) + 2 > WIDTH;
        p->column +=
            fprintf(p->out, "%s%s%*s", separator, wraps ? "\n" : "", wraps ? INDENT : 1, "");
        p->column = wraps ? INDENT : p->column;
    }
    p->column += fprintf(p->out, "%s", text);
    json_decref(item);
}

static void end(const paragraph *p, const char *if_empty)
{
    fprintf(p->out, "%s\n", p->items ? "" : if_empty);
}

static const json_t *field(const task *t, const char *name)
{
    return json_object_get(t->model, name);
}

static double number_at(const json_t *array, size_t index)
{
    return json_number_value(json_array_get(array, index));
}

static int wider(int width, const char *name)
{
    return (int)strlen(name) > width ? (int)strlen(name) : width;
}

void summary_print_ranges(FILE *out, const char *title, const ranges *r)
{
    int width = NAME_WIDTH;
    for (int i = 0; i < r->count; i++)
        width = wider(width, r->names[i]);
    for (int i = 0; i < r->count; i++)
        fprintf(out, "%-*s%-*s %g to %g\n", INDENT, i ? "" : title, width, r->names[i], r->low[i],
                r->high[i]);
    if (r->count == 0)
        fprintf(out, "%-*snone\n", INDENT, title);
}

/* "0.9 to 1.1", "times 0.9 to 1.1", or one number. */
static json_t *range_words(const json_t *value)
{
    change_range r = model_range(value);
    const char *word = change_mode_word(r.mode), *space = *word ? " " : "";
    return r.low == r.high ? json_sprintf("%s%s%g", word, space, r.low)
                           : json_sprintf("%s%s%g to %g", word, space, r.low, r.high);
}

/* A line for each name in one of the description's fields. */
static void print_field(FILE *out, const char *title, const json_t *map)
{
    const char *name;
    json_t *value;
    json_object_foreach ((json_t *)map, name, value) {
        json_t *words = json_is_string(value) ? json_incref(value) : range_words(value);
        fprintf(out, "%-*s%s = %s\n", INDENT, title, name, json_string_value(words));
        json_decref(words);
        title = "";
    }
}

/* A change's unit, and what it acts on: "kg, for body payload". `said` is the mode that was given. */
static void print_meaning(FILE *out, const envs_param *param, envs_mode said, bool draws_each)
{
    envs_kind_info kind = envs_describe_kind(param->kind);
    bool is_factor = param->kind == ENVS_MASS && param->mode == ENVS_SCALE;
    fprintf(out, "  (%s, for ",
            said == ENVS_SCALE ? "the model's"
            : is_factor        ? "times the mass"
                               : kind.unit);
    if (!param->target)
        fprintf(out, "%s)", kind.everything);
    else if (strchr(param->target, '*'))
        fprintf(out, "%s)", draws_each ? "each match by itself" : "all that match");
    else
        fprintf(out, "%s%s%s)", kind.target, *kind.target ? " " : "", param->target);
}

/* The field "param" or "vary". Only a task that has its model can tell what they mean. */
static void print_changes(FILE *out, const char *title, const task *t, const char *key)
{
    bool is_varied = strcmp(key, "vary") == 0;
    const envs_param *param = is_varied ? t->config.varied : t->config.params;
    const char *name;
    json_t *value;
    int width = NAME_WIDTH;
    json_object_foreach ((json_t *)field(t, key), name, value)
        width = wider(width, name);
    json_object_foreach ((json_t *)field(t, key), name, value) {
        json_t *words = range_words(value);
        fprintf(out, "%-*s%-*s %s", INDENT, title, width, name, json_string_value(words));
        if (t->config.path)
            print_meaning(out, param++, model_range(value).mode, is_varied);
        fputc('\n', out);
        json_decref(words);
        title = "";
    }
    if (*title && !is_varied)
        fprintf(out, "%-*snone\n", INDENT, title);
}

static void print_commands(FILE *out, const task *t)
{
    const char *name, *title = "Commands";
    json_t *command;
    json_object_foreach ((json_t *)field(t, "command"), name, command) {
        const json_t *numbers = json_object_get(command, "ranges");
        const json_t *seconds = json_object_get(command, "seconds");
        double zero_share = json_number_value(json_object_get(field(t, "zero_share"), name));
        paragraph p = begin(out, title);
        add(&p, "", json_sprintf("%s =", name));
        for (size_t i = 0; i < json_array_size(numbers); i++)
            add(&p, i ? "," : "", range_words(json_array_get(numbers, i)));
        add(&p, ";",
            seconds ? json_sprintf("drawn every %g s", json_number_value(seconds))
                    : json_string("drawn at each reset"));
        if (zero_share > 0)
            add(&p, ",", json_sprintf("and all zero in %g%% of draws", 100 * zero_share));
        end(&p, "");
        title = "";
    }
}

/* The bytes of a name that come before its last [index], and that index; or all of them, and -1. */
static size_t split_index(const char *name, long *index)
{
    const char *bracket = strrchr(name, '[');
    char *rest = NULL;
    *index = bracket ? strtol(bracket + 1, &rest, 10) : -1;
    if (!bracket || strcmp(rest, "]") != 0)
        *index = -1;
    return *index < 0 ? strlen(name) : (size_t)(bracket - name);
}

/* Adds the inputs from `first` on that count up one vector, as "speeds[0:12]" if there are many of
 * them, or else the first alone. Returns how many it took. */
static size_t add_inputs(paragraph *p, const json_t *inputs, size_t first, size_t count)
{
    const char *name = json_string_value(json_array_get(inputs, first));
    long start = -1, index;
    size_t length = name ? split_index(name, &start) : 0, run = 1;
    for (; start >= 0 && first + run < count; run++) {
        const char *next = json_string_value(json_array_get(inputs, first + run));
        if (!next || split_index(next, &index) != length || strncmp(name, next, length) != 0 ||
            index != start + (long)run)
            break;
    }
    if (run <= LONGEST_LISTED) {
        add(p, ",", json_copy(json_array_get(inputs, first)));
        return 1;
    }
    add(p, ",", json_sprintf("%.*s[%ld:%ld]", (int)length, name, start, start + (long)run));
    return run;
}

static void print_interface(FILE *out, const task *t)
{
    const json_t *inputs = json_object_get(field(t, "interface"), "inputs");
    const json_t *outputs = json_object_get(field(t, "interface"), "outputs");
    char title[32];
    snprintf(title, sizeof title, "Observes %zu", json_array_size(inputs));
    paragraph p = begin(out, title);

    // With a history, one frame stands for them all.
    size_t history = (size_t)json_integer_value(field(t, "history"));
    size_t frame = (json_array_size(inputs) - history * json_array_size(outputs)) / (history + 1);
    for (size_t i = 0; i < frame && i < json_array_size(inputs);)
        i += add_inputs(&p, inputs, i, frame);
    if (history > 0)
        add(&p, ";",
            json_sprintf("and a history of %zu: those %zu and the action, for each step", history,
                         frame));
    end(&p, "");

    snprintf(title, sizeof title, "Controls %zu", json_array_size(outputs));
    p = begin(out, title);
    for (size_t i = 0; i < json_array_size(outputs); i++) {
        const char *name = "";
        double low = 0, high = 0;
        json_unpack(json_array_get(outputs, i), "{ss sF sF}", "name", &name, "low", &low, "high",
                    &high);
        add(&p, ",", json_sprintf("%s from %.4g to %.4g", name, low, high));
    }
    if (field(t, "action_scale"))
        add(&p, ";",
            json_sprintf("a servo's are its home, give or take %g, within its limits",
                         json_number_value(field(t, "action_scale"))));
    end(&p, "");
}

static void print_rules(FILE *out, const task *t)
{
    const char *name;
    json_t *value;
    paragraph p = begin(out, "Reward");
    json_object_foreach ((json_t *)field(t, "reward"), name, value)
        add(&p, "",
            json_sprintf(breakdown_is_compound(name) ? "%+g * (%s)" : "%+g * %s",
                         json_number_value(value), name));
    json_object_foreach ((json_t *)field(t, "penalty"), name, value)
        add(&p, "",
            json_sprintf(breakdown_is_compound(name) ? "%+g * (%s)^2" : "%+g * %s^2",
                         -json_number_value(value), name));
    json_object_foreach ((json_t *)field(t, "alive"), name, value)
        add(&p, "",
            json_sprintf("+1 while %s is from %g to %g", name, number_at(value, 0),
                         number_at(value, 1)));
    end(&p, "none");

    double period = json_number_value(field(t, "period"));
    int steps = (int)json_integer_value(field(t, "steps"));
    int skip = (int)json_integer_value(field(t, "frame_skip"));
    fprintf(out, "%-*s%d steps of %g ms (%g s), each %d physics step%s%s\n", INDENT, "Episode",
            steps, 1000 * period, steps * period, skip, skip == 1 ? "" : "s",
            json_object_size(field(t, "alive")) ? "; it ends on leaving those ranges" : "");
    double worst = json_number_value(field(t, "worst_reward"));
    if (worst < 0)
        fprintf(
            out,
            "%-*sthat costs %.4g, or the episode's worst step, for each step left and %d more\n",
            INDENT, "", -worst, ENVS_FORFEIT_STEPS);
    if (field(t, "max_speed"))
        fprintf(out, "%-*sa joint's speed passes %g\n", INDENT, "Diverges if",
                json_number_value(field(t, "max_speed")));
    const char *start = json_string_value(field(t, "start"));
    fprintf(out, "%-*s%s%s, give or take %g\n", INDENT, "Starts at",
            start ? "keyframe " : "the model's own pose", start ? start : "",
            json_number_value(field(t, "reset_noise")));
    print_field(out, "", field(t, "starts"));
}

void summary_print(FILE *out, const task *t)
{
    if (!t->model) {
        fprintf(out, "%-*s%s\n", INDENT, "Environment", t->env);
        if (t->speed_limit > 0)
            fprintf(out, "%-*s%g m/s\n", INDENT, "Speed limit", t->speed_limit);
        if (t->history > 0)
            fprintf(out, "%-*s%d steps\n", INDENT, "History", t->history);
        summary_print_ranges(out, "Parameters", &t->physics);
        return;
    }
    fprintf(out, "%-*s%s\n", INDENT, "Model", model_name(t->model));
    print_changes(out, "Parameters", t, "param");
    print_changes(out, "Hidden", t, "vary");
    print_field(out, "Fixed", field(t, "set"));
    print_commands(out, t);
    print_field(out, "Names", field(t, "let"));
    print_interface(out, t);
    print_rules(out, t);
}

void summary_print_trainer(FILE *out, json_t *settings)
{
    if (json_object_size(settings) == 0)
        return;
    const char *name;
    json_t *value;
    paragraph p = begin(out, "Trainer");
    json_object_foreach (settings, name, value) {
        if (!json_is_number(value) && !json_is_array(value)) {
            add(&p, ",",
                json_sprintf("%s %s", name,
                             json_is_string(value)  ? json_string_value(value)
                             : json_is_false(value) ? "no"
                                                    : "yes"));
            continue;
        }
        add(&p, ",",
            json_sprintf("%s %g", name,
                         json_is_array(value) ? number_at(value, 0) : json_number_value(value)));
        for (size_t i = 1; i < json_array_size(value); i++)
            p.column += fprintf(out, ",%g", number_at(value, i));
    }
    end(&p, "");
}

void summary_print_log(FILE *out, const json_t *columns)
{
    size_t count = json_array_size(columns);
    paragraph p = begin(out, "A log needs");
    for (size_t i = 0; i < count;)
        i += add_inputs(&p, columns, i, count);
    end(&p, "");
}

void summary_print_point(const ranges *r, const double *point)
{
    for (int i = 0; i < r->count; i++)
        printf("%s%s=%.4g", i ? " " : "", r->names[i], point[i]);
    putchar('\n');
}

void summary_print_reality(const reality *real)
{
    printf("Real world (%s)%s", real->effect, real->physics.count ? ": " : "");
    summary_print_point(&real->physics, real->physical);
}

void summary_conclude(json_t *faults, json_t *warnings)
{
    size_t count = json_array_size(faults);
    for (size_t i = 0; i < json_array_size(warnings); i++)
        host_note(&program, "warning: %s", json_string_value(json_array_get(warnings, i)));
    for (size_t i = 0; i < count; i++)
        host_note(&program, "%s", json_string_value(json_array_get(faults, i)));
    json_decref(faults);
    json_decref(warnings);
    if (count > 0)
        exit(1);
}

void summary_announce(const task *t)
{
    if (!t->model)
        return;
    if (host_is_leader(&program))
        summary_print(stderr, t);
    envs_task *simulator;
    OR_EXIT(simulator = simulator_create(&t->config, &why));

    // A run of format 1 is already under way, and nothing could correct it now.
    json_t *faults = json_array(), *warnings = json_array();
    audit_task(t, simulator, model_format(t->model) == 1 ? warnings : faults, warnings);
    envs_destroy(simulator);
    summary_conclude(faults, warnings);
}
