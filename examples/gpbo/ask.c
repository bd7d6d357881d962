/* gpbo ask: gives out pending trials, and proposes new ones where there are too few. */
#include <string.h>

#include "gpbo/describe.h"

// Adds `count` pending trials, which differ from each other and from those pending already.
static void propose(study *s, int count)
{
    if (s->count + s->pending_count + count > GPBO_MAX_TRIALS)
        cli_fail("the study is full, at %d trials", GPBO_MAX_TRIALS);
    if (s->pending_count + count > GPBO_MAX_RUNNING)
        cli_fail("at most %d trials can be pending; tell some first", GPBO_MAX_RUNNING);
    analysis a;
    if (lacks_smoothing(s))
        learn_constants(s, &a.filter);

    // The search writes the new settings after those that are running.
    double params[GPBO_MAX_RUNNING * STUDY_MAX_DIMS], *next = params;
    size_t size = s->dims * sizeof *params;
    for (int i = 0; i < s->pending_count; i++, next += s->dims)
        memcpy(next, s->pending[i].params, size);
    gpbo_error error;
    analyse(s, &a);
    gpbo_status status = gpbo_ask_many(a.search, s->pending_count, count, params, &error);
    gpbo_destroy(a.search);
    if (status != GPBO_OK)
        cli_fail("%s", error.message);
    note_findings(&a);

    // Number them.
    for (int i = 0; i < count; i++, next += s->dims) {
        fault why;
        proposal p = {.exists = true, .number = study_next_number(s)};
        memcpy(p.params, next, size);
        cli_check(study_add_pending(s, &p, &why), &why);
    }
}

void command_ask(int argc, char **argv)
{
    static study s;
    const char *path = NULL;
    int count = 1;
    bool another = false;
    cli_arg args[] = {
        study_argument(&path),
        {"--count", "N", "a list of N different trials, for N systems at once", .integer = &count,
         .low = 1, .high = GPBO_MAX_RUNNING},
        {"--another", NULL, "always a new trial, beside any that are pending", .on = &another},
        {0},
    };
    cli_parse(argc, argv, args);

    // Pending trials are given out again, unless new ones are wanted.
    file_hold hold;
    lock_study(path, &hold, &s);
    int first = another ? s.pending_count : 0, missing = first + count - s.pending_count;
    if (missing > 0) {
        propose(&s, missing);
        for (int i = 0; i < s.pending_count; i++)
            s.pending[i].shared |= another || s.pending_count > 1;
        save_study(&hold, &s);
    } else {
        file_unlock(&hold);
    }

    cli_print_json(cli_given(args, "--count") ? json_proposals(&s, first, count)
                                              : json_proposal(&s, &s.pending[first]));
    query_goal(path, &s);
    study_free(&s);
}
