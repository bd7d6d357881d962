#include "common/file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "upn.h"

static bool cannot(const char *verb, const char *path, fault *why)
{
    fault_write(why, "cannot %s %s: %s", verb, path, strerror(errno));
    return false;
}

static bool same_node(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

bool file_make_folder(const char *path, fault *why)
{
    char folder[PATH_MAX];
    if (snprintf(folder, sizeof folder, "%s/", path) >= (int)sizeof folder)
        return FAULT(why, "the folder's name is too long");
    for (char *slash = strchr(folder + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (mkdir(folder, 0777) != 0 && errno != EEXIST)
            return FAULT(why, "cannot make the folder %s: %s", folder, strerror(errno));
        *slash = '/';
    }
    return true;
}

/* ---- Reading ---- */

// Reads to the end, or to one byte past `limit`, into a buffer that starts at `capacity`.
static char *read_all(int descriptor, size_t capacity, size_t limit, size_t *size)
{
    char *bytes = NULL;
    for (*size = 0;; capacity = capacity < limit / 2 ? 2 * capacity : limit + 1) {
        char *grown = realloc(bytes, capacity + 1);
        if (!grown)
            break;
        bytes = grown;
        ssize_t got = 1;
        while (*size < capacity && (got = read(descriptor, bytes + *size, capacity - *size)) > 0)
            *size += got;
        if (got < 0)
            break;
        if (got == 0 || *size > limit) {
            bytes[*size] = '\0';
            return bytes;
        }
    }
    free(bytes);
    return NULL;
}

static bool read_open(int descriptor, const char *path, size_t limit, char **bytes, size_t *size,
                      fault *why)
{
    struct stat status;
    if (fstat(descriptor, &status) != 0)
        return cannot("read", path, why);
    if ((unsigned long long)status.st_size <= limit) {
        *bytes = read_all(descriptor, status.st_size + 1, limit, size);
        if (!*bytes)
            return cannot("read", path, why);
        if (*size <= limit)
            return true;
        free(*bytes);
    }
    *bytes = NULL;
    return FAULT(why, "%s is larger than the limit of %g MB", path, limit / 1048576.0);
}

bool file_read(const char *path, size_t limit, char **bytes, size_t *size, fault *why)
{
    *bytes = NULL;
    int descriptor = open(path, O_RDONLY);
    if (descriptor < 0)
        return cannot("read", path, why);
    bool ok = read_open(descriptor, path, limit, bytes, size, why);
    close(descriptor);
    return ok;
}

/* ---- Saving ---- */

static bool is_open_as(int descriptor, const struct stat *file)
{
    struct stat opened;
    return fstat(descriptor, &opened) == 0 && same_node(&opened, file);
}

bool file_is_stream(const char *path)
{
    struct stat file;
    return stat(path, &file) == 0 && (!S_ISREG(file.st_mode) || is_open_as(STDOUT_FILENO, &file) ||
                                      is_open_as(STDERR_FILENO, &file));
}

static bool save(const char *path, upn_save_mode mode, const void *bytes, size_t size, fault *why)
{
    // Ctrl-C waits until the temporary file is gone. A pipe has none, and may block for ever.
    sigset_t held, before;
    sigfillset(&held);
    pthread_sigmask(SIG_BLOCK, file_is_stream(path) ? NULL : &held, &before);
    errno = ENOENT; // the cause when the path is empty
    bool ok =
        upn_save(path, bytes, size, mode, NULL) == UPN_OK ||
        (errno == EEXIST ? FAULT(why, "%s already exists", path) : cannot("write", path, why));
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return ok;
}

bool file_save(const char *path, const void *bytes, size_t size, fault *why)
{
    return save(path, UPN_SAVE_REPLACE, bytes, size, why);
}

bool file_create(const char *path, const void *bytes, size_t size, fault *why)
{
    return save(path, UPN_SAVE_NEW, bytes, size, why);
}

bool file_check_writable(const char *path, fault *why)
{
    return save(path, UPN_SAVE_REHEARSE, NULL, 0, why);
}

static bool peek(const char *path, bool at_end, char *bytes, size_t limit, size_t *size, fault *why)
{
    struct stat status;
    *size = 0;
    if (stat(path, &status) != 0 || file_is_stream(path) || status.st_size == 0)
        return true;
    off_t from = at_end && status.st_size > (off_t)limit ? status.st_size - (off_t)limit : 0;
    int descriptor = open(path, O_RDONLY);
    ssize_t got = descriptor < 0 ? -1 : pread(descriptor, bytes, limit, from);
    bool ok = got >= 0 || cannot("read", path, why);
    if (descriptor >= 0)
        close(descriptor);
    *size = ok ? (size_t)got : 0;
    return ok;
}

bool file_peek(const char *path, char *bytes, size_t limit, size_t *size, fault *why)
{
    return peek(path, false, bytes, limit, size, why);
}

bool file_peek_end(const char *path, char *bytes, size_t limit, size_t *size, fault *why)
{
    return peek(path, true, bytes, limit, size, why);
}

bool file_begin(file_draft *draft, fault *why)
{
    draft->bytes = NULL;
    draft->stream = open_memstream(&draft->bytes, &draft->size);
    return draft->stream || FAULT(why, "out of memory");
}

bool file_commit(file_draft *draft, const char *path, fault *why)
{
    bool whole = !ferror(draft->stream);
    whole = fclose(draft->stream) == 0 && whole && draft->bytes;
    bool ok = whole ? file_save(path, draft->bytes, draft->size, why)
                    : FAULT(why, "cannot write %s: out of memory", path);
    free(draft->bytes);
    return ok;
}

/* ---- Locking ---- */

bool file_lock(file_hold *hold, const char *path, size_t limit, char **bytes, size_t *size,
               fault *why)
{
    *bytes = NULL;
    hold->path = path;

    // The holder before us replaces the file, so go round until we hold the one that has the name.
    for (bool current = false; !current;) {
        hold->descriptor = open(path, O_RDWR);
        if (hold->descriptor < 0)
            return cannot("open", path, why);
        struct flock whole = {.l_type = F_WRLCK, .l_whence = SEEK_SET};
        struct stat held, named;
        bool ok = fcntl(hold->descriptor, F_SETLKW, &whole) == 0 &&
                  fstat(hold->descriptor, &held) == 0 && stat(path, &named) == 0;
        ok = ok ? S_ISREG(held.st_mode) || FAULT(why, "%s is not an ordinary file", path)
                : cannot("lock", path, why);
        current = ok && same_node(&held, &named);
        if (current)
            ok = read_open(hold->descriptor, path, limit, bytes, size, why);
        if (!ok || !current)
            file_unlock(hold);
        if (!ok)
            return false;
    }
    return true;
}

bool file_save_locked(const file_hold *hold, const void *bytes, size_t size, fault *why)
{
    return save(hold->path, UPN_SAVE_LOCKED, bytes, size, why);
}

void file_unlock(file_hold *hold)
{
    close(hold->descriptor);
    hold->descriptor = -1;
}
