/* Whole files, read within a limit and saved atomically. Each message names the file. */
#ifndef COMMON_FILE_H
#define COMMON_FILE_H

#include <stddef.h>
#include <stdio.h>

#include "common/fault.h"

/* Reads a file or pipe of at most `limit` bytes. A zero follows the bytes, which the caller frees. */
bool file_read(const char *path, size_t limit, char **bytes, size_t *size, fault *why);

/* After a kill, a power cut or a failure, `path` holds the old contents or the new, whole. A file
 * that was there keeps its permissions, and a symbolic link is followed. */
bool file_save(const char *path, const void *bytes, size_t size, fault *why);

/* The same, but fails if `path` exists. */
bool file_create(const char *path, const void *bytes, size_t size, fault *why);

/* Saving through a stream. Nothing touches the disk before file_commit, which also ends the draft.
 *
 *     file_draft draft;
 *     if (file_begin(&draft, &why)) {
 *         fprintf(draft.stream, ...);
 *         ok = file_commit(&draft, path, &why);
 *     } */
typedef struct {
    FILE *stream;
    char *bytes;
    size_t size;
} file_draft;
bool file_begin(file_draft *draft, fault *why);
bool file_commit(file_draft *draft, const char *path, fault *why);

/* Changing a file that others may be changing. file_lock waits its turn and reads the file. The
 * lock ends with file_unlock or with the process, however that ends; in between, do not open the
 * file by other means. file_save_locked saves as file_save does, once. */
typedef struct {
    const char *path;
    int descriptor;
} file_hold;
bool file_lock(file_hold *hold, const char *path, size_t limit, char **bytes, size_t *size,
               fault *why);
bool file_save_locked(const file_hold *hold, const void *bytes, size_t size, fault *why);
void file_unlock(file_hold *hold);

/* Whether `path` could be saved now. Call it before long work; it changes nothing. */
bool file_check_writable(const char *path, fault *why);

/* Whether `path` is written to and never replaced, as a device, a pipe or /dev/stdout is. */
bool file_is_stream(const char *path);

/* Up to `limit` bytes from the start, or the end, of the file that saving `path` would replace.
 * There are none if it is missing, or is a stream such as /dev/stdout. */
bool file_peek(const char *path, char *bytes, size_t limit, size_t *size, fault *why);
bool file_peek_end(const char *path, char *bytes, size_t limit, size_t *size, fault *why);

/* Makes a folder and its parents, where they are missing. */
bool file_make_folder(const char *path, fault *why);

#endif
