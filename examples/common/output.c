#include "common/output.h"

#include <stdlib.h>
#include <string.h>

#include "common/cli.h"

enum {
    // What a file can be, besides one of the outputs.
    A_STUDY = OUTPUT_PAGE + 1,
    A_MODEL,
    A_LOG,
    UNKNOWN,

    TELLING_BYTES = 16384 // at its start, which are enough to tell
};

static const char *const kind_names[] = {[OUTPUT_POLICY] = "policy",
                                         [OUTPUT_CHECKPOINT] = "checkpoint",
                                         [OUTPUT_HEADER] = "header",
                                         [OUTPUT_ONNX] = "graph",
                                         [OUTPUT_TABLE] = "table",
                                         [OUTPUT_TABLE_CHECKPOINT] = "partial table",
                                         [OUTPUT_LOG] = "simulated log",
                                         [OUTPUT_MODEL] = "fitted model",
                                         [OUTPUT_CURVE] = "training curve",
                                         [OUTPUT_VIDEO] = "video",
                                         [OUTPUT_PAGE] = "page",
                                         [A_STUDY] = "study",
                                         [A_MODEL] = "model",
                                         [A_LOG] = "log",
                                         [UNKNOWN] = "file"};

// How each kind starts, and what else it holds where a user's own file could start the same way.
static const struct {
    int kind;
    const char *starts, *holds;
} signatures[] = {
    {OUTPUT_POLICY, "UPN-POLI", ""},
    {OUTPUT_POLICY, "UPN-RANK", ""},
    {OUTPUT_CHECKPOINT, "UPN-CKPT", ""},
    {OUTPUT_CHECKPOINT, "UPN-DQNC", ""},
    {OUTPUT_CHECKPOINT, "maml 1: ", ""},
    {OUTPUT_TABLE_CHECKPOINT, OUTPUT_PRIOR_CHECKPOINT, ""},
    {OUTPUT_HEADER, "/* A policy for ", "written by simprior's `upn export`"},
    {OUTPUT_ONNX, "\x08\x07\x12\x08simprior", ""}, // its IR version, and its producer
    {OUTPUT_PAGE, "<!doctype html>", "<style>\n:root{color-scheme:light dark;--page:"},
    {OUTPUT_LOG, "time,", "\n" OUTPUT_LOG_ZERO ","},
    {OUTPUT_MODEL, OUTPUT_MODEL_START, ""},
    {A_LOG, "time,", ".control"},
    {OUTPUT_CURVE, OUTPUT_ROBOT_CURVE, ""},
    {OUTPUT_CURVE, OUTPUT_GAME_CURVE, ""},
    {A_STUDY, "gpbo-study ", ""},
    {A_MODEL, "<", "<mujoco"},
    {A_MODEL, "<", "<robot"},
};

// `start` is the file's first bytes, and then a zero.
static int kind_of(const char *path, const char *start)
{
    for (size_t i = 0; i < sizeof signatures / sizeof *signatures; i++)
        if (strncmp(start, signatures[i].starts, strlen(signatures[i].starts)) == 0 &&
            strstr(start, signatures[i].holds))
            return signatures[i].kind;

    // A video's start is the encoder's, so its mark is at its end.
    char end[sizeof OUTPUT_VIDEO_MARK + 1];
    size_t size;
    fault ignored;
    if (file_peek_end(path, end, sizeof end, &size, &ignored) && size == sizeof end &&
        memcmp(end, OUTPUT_VIDEO_MARK, sizeof OUTPUT_VIDEO_MARK) == 0)
        return OUTPUT_VIDEO;

    // A table has no signature: it is whatever reads as one.
    table t;
    bool is_table = table_read(path, &t, &ignored);
    table_free(&t);
    return is_table ? OUTPUT_TABLE : UNKNOWN;
}

bool output_may_replace(const char *path, output_kind kind, fault *why)
{
    char start[TELLING_BYTES + 1];
    size_t size;
    if (!file_peek(path, start, TELLING_BYTES, &size, why))
        return false;
    start[size] = '\0';
    int found = size ? kind_of(path, start) : (int)kind;
    return found == (int)kind ||
           FAULT(why,
                 "the %s would replace the %s %s, which is not a %s that these tools wrote; "
                 "choose another name, or move that file away",
                 kind_names[kind], kind_names[found], path, kind_names[kind]);
}

bool output_check(const char *path, output_kind kind, fault *why)
{
    if (!file_check_writable(path, why))
        return false;
    why->misuse = !output_may_replace(path, kind, why);
    return !why->misuse;
}

void output_require(const char *path, output_kind kind)
{
    fault why;
    cli_check(output_check(path, kind, &why), &why);
}

bool output_save(const char *path, output_kind kind, const void *bytes, size_t size, fault *why)
{
    return output_may_replace(path, kind, why) && file_save(path, bytes, size, why);
}

bool output_commit(file_draft *draft, const char *path, output_kind kind, fault *why)
{
    if (output_may_replace(path, kind, why))
        return file_commit(draft, path, why);
    fclose(draft->stream);
    free(draft->bytes);
    return false;
}

bool output_save_table(const char *path, const table *t, fault *why)
{
    file_draft draft;
    if (!file_begin(&draft, why))
        return false;
    table_write(draft.stream, t);
    return output_commit(&draft, path, OUTPUT_TABLE, why);
}
