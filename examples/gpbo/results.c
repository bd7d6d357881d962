/* gpbo best and show: the commands that print what a study has found. */
#include <string.h>

#include "gpbo/describe.h"

void command_best(int argc, char **argv)
{
    static study s;
    const char *path = NULL;
    cli_arg args[] = {study_argument(&path), {0}};
    cli_parse(argc, argv, args);

    analysis a;
    load_study(path, &s);
    analyse(&s, &a);
    gpbo_destroy(a.search);
    if (!a.has_best)
        cli_fail("%s", a.no_best.message);
    cli_print_json(json_best(&s, &a.best));
    note_findings(&a);
    query_goal(path, &s);
    study_free(&s);
}

// Characters, not bytes.
static int text_width(const char *text)
{
    int width = 0;
    for (; *text; text++)
        width += (*text & 0xc0) != 0x80;
    return width;
}

static void print_cell(const char *text, const char *heading)
{
    int column = text_width(heading) > 11 ? text_width(heading) : 11;
    int padding = column - text_width(text);
    printf("%s%*s", text, 2 + (padding > 0 ? padding : 0), "");
}

static void print_row(const study *s, int number, const double *params, const char *outcome)
{
    printf("%5d  ", number);
    for (int i = 0; i < s->dims; i++) {
        int d = s->shown[i];
        print_cell(describe_param(s, d, params[d]).text, s->names[d]);
    }
    puts(outcome);
}

static void print_trials(const study *s)
{
    printf("trial  ");
    for (int i = 0; i < s->dims; i++)
        print_cell(s->names[s->shown[i]], s->names[s->shown[i]]);
    puts("value");
    for (int i = 0; i < s->count; i++)
        print_row(s, s->trials[i].number, s->trials[i].params,
                  describe_outcome(&s->trials[i]).text);
    for (int i = 0; i < s->pending_count; i++)
        print_row(s, s->pending[i].number, s->pending[i].params, "pending");
}

// The trials come first, so that they can be had even if the model fails.
static void show_words(const study *s)
{
    analysis a;
    print_trials(s);
    analyse(s, &a);
    gpbo_destroy(a.search);
    putchar('\n');
    describe_plan(stdout, print_fact, s, &a.filter);
    putchar('\n');
    describe_findings(stdout, print_fact, s, &a);
}

static void show_json(const study *s)
{
    json_t *trials = json_array();
    for (int i = 0; i < s->count; i++)
        if (json_array_append_new(trials, json_trial(s, &s->trials[i])) != 0)
            cli_fail("out of memory");
    cli_print_json(json_pack("{s:o, s:o, s:o*}", "trials", trials, "pending", json_pending(s),
                             "all_pending",
                             s->pending_count > 1 ? json_proposals(s, 0, s->pending_count) : NULL));
}

void command_show(int argc, char **argv)
{
    static study s;
    const char *path = NULL;
    bool json = false;
    cli_arg args[] = {
        study_argument(&path),
        {"--json", NULL, "print only the trials, exactly, as one JSON object", .on = &json},
        {0},
    };
    cli_parse(argc, argv, args);

    load_study(path, &s);
    if (json)
        show_json(&s);
    else
        show_words(&s);
    query_goal(path, &s);
    study_free(&s);
}
