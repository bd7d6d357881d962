/* A slip after -o must not cost a study, a model or someone's notes. So an output replaces only an
 * empty file or an earlier output of its own kind. Content decides that, and never the name. */
#ifndef COMMON_OUTPUT_H
#define COMMON_OUTPUT_H

#include "common/file.h"
#include "common/table.h"

typedef enum {
    OUTPUT_POLICY,     /* or a game's ranker */
    OUTPUT_CHECKPOINT, /* of training */
    OUTPUT_HEADER,
    OUTPUT_ONNX, /* from `upn export`, and never a net from elsewhere */
    OUTPUT_TABLE,
    OUTPUT_TABLE_CHECKPOINT,
    OUTPUT_LOG,   /* of a simulated trial, and never a real one */
    OUTPUT_MODEL, /* from `upn export`, and never the user's own */
    OUTPUT_CURVE, /* of training */
    OUTPUT_VIDEO,
    OUTPUT_PAGE
} output_kind;

/* How a table's checkpoint starts. */
#define OUTPUT_PRIOR_CHECKPOINT "upn-prior-checkpoint "

/* How a simulated log spells its first time. No robot does, so a real trial's log is safe. */
#define OUTPUT_LOG_ZERO "0e0"

/* How an exported model starts. */
#define OUTPUT_MODEL_START "<!-- Written by simprior's `upn export`"

/* How a robot's curve and a game's start; and the text with which a video ends, but for two bytes. */
#define OUTPUT_ROBOT_CURVE "steps,return,episodes,diverged,action_std,reward,"
#define OUTPUT_GAME_CURVE "updates,loss,attempts,solved,"
#define OUTPUT_VIDEO_MARK "written by simprior's `upn play`"

/* Whether saving this kind at `path` would lose no file of another kind. */
bool output_may_replace(const char *path, output_kind kind, fault *why);

/* Call one before long work. It is a fault if `path` cannot be written, and misuse if it holds
 * another kind of file. The second exits on either. They change nothing. */
bool output_check(const char *path, output_kind kind, fault *why);
void output_require(const char *path, output_kind kind);

/* file_save and file_commit behind the same guard, since a file can appear during the work. */
bool output_save(const char *path, output_kind kind, const void *bytes, size_t size, fault *why);
bool output_commit(file_draft *draft, const char *path, output_kind kind, fault *why);
bool output_save_table(const char *path, const table *t, fault *why);

#endif
