#include "play/encoder.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/output.h"

extern char **environ;

// A GIF's colours are chosen from its first second, so that ffmpeg need not hold every frame. Two
// patches keep a place among them for the green of a goal that comes later.
#define GIF_FILTERS                                                                                \
    "vflip,split[all][first];[first]trim=end_frame=25,drawbox=0:0:8:8:0x10b070:fill,"              \
    "drawbox=8:0:8:8:0x087848:fill,palettegen=max_colors=96[colours];"                             \
    "[all][colours]paletteuse=dither=none"

// Its output is a file with no name. An MP4 cannot go down a pipe, since its start is written last.
static int spawn(encoder *e, int pictures)
{
    char size[32], rate[32];
    snprintf(size, sizeof size, "%dx%d", e->format.width, e->format.height);
    snprintf(rate, sizeof rate, "%.6g", 1 / e->format.frame_seconds);
    // clang-format off
    char *words[] = {"ffmpeg", "-loglevel", "error", "-y",
                     "-f", "rawvideo", "-pixel_format", "rgb24", "-video_size", size,
                     "-framerate", rate, "-i", "pipe:0",
                     "-vf", e->format.is_gif ? GIF_FILTERS : "vflip,format=yuv420p",
                     "-f", e->format.is_gif ? "gif" : "mp4", "file:/dev/fd/1", NULL};
    // clang-format on
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_adddup2(&files, pictures, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&files, fileno(e->video), STDOUT_FILENO);
    int error = posix_spawnp(&e->process, words[0], &files, NULL, words, environ);
    posix_spawn_file_actions_destroy(&files);
    return error;
}

bool encoder_open(encoder *e, video_format format, fault *why)
{
    int ends[2];
    *e = (encoder){format, .video = tmpfile()};
    if (!e->video || pipe(ends) != 0)
        return FAULT(why, "cannot make a temporary file: %s", strerror(errno));

    // ffmpeg must not hold our end of the pipe, or it would never see the last picture.
    fcntl(ends[1], F_SETFD, FD_CLOEXEC);
    e->pictures = fdopen(ends[1], "w");
    int error = e->pictures ? spawn(e, ends[0]) : errno;
    close(ends[0]);
    signal(SIGPIPE, SIG_IGN); // so that if ffmpeg stops, a write only fails
    if (error == ENOENT)
        return FAULT(why,
                     "a video needs the program ffmpeg: install it; -o page.html needs nothing");
    return !error || FAULT(why, "cannot run ffmpeg: %s", strerror(error));
}

bool encoder_add(encoder *e, const unsigned char *rgb)
{
    size_t pixels = (size_t)e->format.width * (size_t)e->format.height;
    return fwrite(rgb, 3, pixels, e->pictures) == pixels;
}

// Players skip the mark: in a GIF it is a comment before the last byte, and in an MP4 a free box.
static void copy_marked(const encoder *e, long size, FILE *out)
{
    int length = (int)strlen(OUTPUT_VIDEO_MARK);
    rewind(e->video);
    for (long i = 0; i < size - e->format.is_gif; i++)
        fputc(fgetc(e->video), out);
    if (e->format.is_gif)
        fprintf(out, "\x21\xfe%c", length);
    else
        fprintf(out, "%c%c%c%cfree", 0, 0, 0, 8 + length + 2);
    fprintf(out, "%s%c;", OUTPUT_VIDEO_MARK, 0);
}

bool encoder_finish(encoder *e, FILE *out, fault *why)
{
    int status = -1;
    bool ok = !ferror(e->pictures);
    ok = fclose(e->pictures) == 0 && ok;
    ok = waitpid(e->process, &status, 0) > 0 && status == 0 && ok;
    long size = ok && fseek(e->video, 0, SEEK_END) == 0 ? ftell(e->video) : 0;
    if (size > 0)
        copy_marked(e, size, out);
    ok = size > 0 && !ferror(e->video);
    fclose(e->video);
    return ok || FAULT(why, "ffmpeg could not encode the video, so nothing was saved");
}
