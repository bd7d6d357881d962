#include "gpbo/commands.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "gpbo/describe.h"

enum {
    QUICKLY_SMOOTHED_ROWS = 400 // with no more, smoothing again is as quick as reading the result
};

cli_arg study_argument(const char **path)
{
    return (cli_arg){"STUDY", NULL, "the study's file", .text = path, .required = true};
}

static void parse_and_free(const char *path, char *bytes, size_t size, study *s)
{
    fault why;
    bool ok = study_parse(bytes, size, s, &why) || fault_in(&why, path);
    free(bytes);
    cli_check(ok, &why);
}

void load_study(const char *path, study *s)
{
    char *bytes;
    size_t size;
    fault why;
    cli_check(file_read(path, STUDY_MAX_BYTES, &bytes, &size, &why), &why);
    parse_and_free(path, bytes, size, s);
}

void lock_study(const char *path, file_hold *hold, study *s)
{
    char *bytes;
    size_t size;
    fault why;
    cli_check(file_lock(hold, path, STUDY_MAX_BYTES, &bytes, &size, &why), &why);
    parse_and_free(path, bytes, size, s);
}

void save_study(file_hold *hold, const study *s)
{
    char *bytes = NULL;
    size_t size;
    fault why;
    bool ok = study_encode(s, &bytes, &size, &why) && file_save_locked(hold, bytes, size, &why);
    free(bytes);
    file_unlock(hold);
    if (!ok)
        cli_fail("%s; the study is unchanged", why.message);
}

// A caller who sees a failure may try again, so say when the change has been made all the same.
void acknowledge(json_t *result)
{
    cli_print_json(result);
    if (fflush(stdout) != 0)
        cli_fail("the study is saved, but cannot write to standard output: %s", strerror(errno));
}

void note_withdrawn(const study *s, const proposal *p)
{
    if (p->exists)
        cli_note(
            "trial %d, which was pending at %s, is withdrawn; if it has run, tell it with --at",
            p->number, describe_setting(s, p->params).text);
}

bool lacks_smoothing(const study *s)
{
    return s->method == GPBO_METHOD_WORLDS && s->prior.rows > QUICKLY_SMOOTHED_ROWS &&
           !s->smoothing;
}

void forget_constants(study *s)
{
    s->constants = (gpbo_constants){.gap = 0};
    free(s->smoothing);
    s->smoothing = NULL;
}

void learn_constants(study *s, method_filter *filter)
{
    gpbo_search *search;
    fault why;
    cli_check(search_open(s, &search, filter, &why), &why);
    s->constants = gpbo_get_constants(search);
    if (lacks_smoothing(s)) {
        gpbo_error error;
        s->smoothing = cli_alloc((size_t)s->prior.rows * s->prior.worlds, sizeof(double));
        if (gpbo_get_smoothing(search, s->smoothing, &error) != GPBO_OK)
            cli_fail("%s", error.message);
    }
    gpbo_destroy(search);
}

void analyse(const study *s, analysis *out)
{
    fault why;
    cli_check(search_open(s, &out->search, &out->filter, &why), &why);

    gpbo_status status = gpbo_best(out->search, &out->best, &out->no_best);
    if (status != GPBO_OK && status != GPBO_ERROR_NO_DATA)
        cli_fail("%s", out->no_best.message);
    out->has_best = status == GPBO_OK;
}
