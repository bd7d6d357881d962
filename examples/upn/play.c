/* upn play: watch a policy, in a window, a video or a page. */
#include <string.h>
#include <strings.h>

#include "play/scene.h"
#include "play/video.h"
#include "play/window.h"
#include "report/animation.h"
#include "report/page.h"
#include "upn/commands.h"
#include "upn/viewpoint.h"

typedef enum {
    TO_WINDOW,
    TO_PAGE,
    TO_MP4,
    TO_GIF
} medium;

typedef struct {
    viewpoint view;
    const char *output, *size;
    cli_pairs goals;
    double seconds;
    int episode; /* from 1 */
    uint64_t seed;

    medium to;
    int width, height;
} request;

/* ---- The flags ---- */

static medium medium_of(const char *output)
{
    static const char *const endings[] = {[TO_PAGE] = ".html", ".mp4", ".gif"};
    if (!output)
        return TO_WINDOW;
    const char *ending = strrchr(output, '.');
    for (int m = TO_PAGE; ending && m <= TO_GIF; m++)
        if (strcasecmp(ending, endings[m]) == 0)
            return (medium)m;
    cli_misuse("-o %s: the name must end in .mp4, .gif or .html", output);
}

static void choose_size(request *r)
{
    r->width = r->to == TO_WINDOW ? 1280 : r->to == TO_MP4 ? 960 : 480;
    r->height = r->width * 9 / 16;
    if (!r->size)
        return;
    char *by, *end = "?";
    long width = strtol(r->size, &by, 10), height = *by == 'x' ? strtol(by + 1, &end, 10) : 0;
    if (*end || width < 16 || height < 16 || width > SCENE_MAX_SIDE || height > SCENE_MAX_SIDE)
        cli_misuse("--size is a width and a height from 16 to %d, as in 640x360, not '%s'",
                   SCENE_MAX_SIDE, r->size);
    if (r->to == TO_MP4 && (width % 2 || height % 2))
        cli_misuse("--size: the sides of an MP4 must be even numbers, not %s", r->size);
    r->width = (int)width;
    r->height = (int)height;
}

static void parse(request *r, int argc, char **argv)
{
    cli_arg args[] = {
        POLICY_ARG(&r->view.path),
        {"--output", "FILE", "clip.mp4, clip.gif or page.html, in place of a window",
         .text = &r->output, .letter = 'o'},
        VIEWPOINT_FLAGS(&r->view),
        {"--episode", "N", "which of `eval`'s episodes to show (default 1)", .integer = &r->episode,
         .low = 1, .high = 1e7},
        {"--seconds", "S", "how much of it a file shows (default 30, or all)", .real = &r->seconds,
         .low = 0.001, .high = 600},
        {"--size", "WxH", "in pixels (default: a window 1280x720, MP4 960x540, GIF 480x270)",
         .text = &r->size},
        {"--goal", "EXPR", "also mark this place", .words = &r->goals},
        EPISODE_FLAGS(&r->view.described),
        SEED_FLAG(&r->seed),
        {0},
    };
    cli_parse(argc, argv, args);
    r->to = medium_of(r->output);
    if (r->to == TO_WINDOW && cli_given(args, "--seconds"))
        cli_misuse("--seconds is for a file; a window plays until it is closed");
    if (r->to == TO_PAGE && r->size)
        cli_misuse("--size is for a window or a video; a page fits itself to the browser");
    choose_size(r);
}

/* ---- Pages ---- */

static void write_page(FILE *out, const request *r, recording film)
{
    const task *t = &r->view.task;
    const reality *real = r->view.system.real;
    char title[256], detail[256], what[64] = "The first attempt at the first test task";
    snprintf(title, sizeof title, "A policy on %.200s", t->model ? model_name(t->model) : t->env);
    if (!real)
        snprintf(detail, sizeof detail, t->fitted ? "in a fitted world" : "in simulation");
    else if (!real->description)
        snprintf(detail, sizeof detail, "in simulation, at fixed physics");
    else
        snprintf(detail, sizeof detail, "in the stand-in real world: %.200s", real->description);
    if (!t->game)
        snprintf(what, sizeof what, "Episode %d of seed %llu", r->episode,
                 (unsigned long long)r->seed);

    const char *slash = strrchr(r->view.path, '/');
    page_begin(out, title, NULL);
    animation_write(out, &(animation_clip){slash ? slash + 1 : r->view.path, detail, film}, 1,
                    what);
    page_end(out);
    recording_free(&film);
}

// A game has no episodes, and is drawn flat. So it plays in one world, and only on a page.
static void play_game(FILE *out, request *r, playback_words *outcome)
{
    viewpoint *v = &r->view;
    if (r->to != TO_PAGE)
        cli_misuse("%s is a game, which plays only on a page: give -o page.html", v->task.env);
    if (r->goals.count > 0 || r->episode > 1 || r->seconds != PLAYBACK_SECONDS)
        cli_misuse("--goal, --episode and --seconds are for robots, and %s is a game", v->task.env);
    if (!v->flags.effect && !v->flags.truth && v->at.count == 0)
        v->flags.effect = "none";
    viewpoint_open(v);

    recording film;
    OR_EXIT(v->system.film(&v->system, v->setting, r->seed, &film, &why));
    *outcome = film.outcome;
    write_page(out, r, film);
}

/* ---- Robots ---- */

static playback *open_robot(request *r)
{
    viewpoint *v = &r->view;
    goals places = {0};
    for (int i = 0; i < r->goals.count; i++)
        OR_EXIT(goals_add_place(&places, r->goals.names[i], &why));
    viewpoint_open(v);
    playback *p;
    OR_EXIT((p = playback_open(&v->task, system_config(&v->system), v->system.simulator,
                               v->agent.policy, &places, &why)));
    return p;
}

// Only a window has no `out`.
static void play_robot(FILE *out, request *r, playback_words *outcome)
{
    playback *p = open_robot(r);
    const viewpoint *v = &r->view;
    double told[ENVS_MAX_PARAMS], physics[ENVS_MAX_PARAMS], *theta = v->told ? told : NULL;
    if (theta)
        ranges_to_unit(&v->task.knobs, v->told, theta);
    upn_episode episode = system_fresh_episode(&v->system, theta, r->seed, r->episode - 1, physics);

    if (r->to == TO_WINDOW) {
        window_plan plan = {v->path, r->width, r->height,     &v->system,
                            theta,   r->seed,  r->episode - 1};
        OR_EXIT(window_show(p, &plan, &why));
    } else if (r->to == TO_PAGE) {
        recording film;
        OR_EXIT(recording_make(p, &episode, r->seconds, &film, &why));
        write_page(out, r, film);
    } else {
        video_format format = {r->to == TO_GIF, r->width, .height = r->height};
        OR_EXIT(video_write(out, p, &episode, r->seconds, format, &program, &why));
    }
    if (out && r->seconds == PLAYBACK_SECONDS && playback_seconds(p) > r->seconds + 0.1)
        cli_note("this shows the first %g s of %g; --seconds shows more", r->seconds,
                 playback_seconds(p));
    *outcome = playback_outcome(p);
    playback_close(p);
}

void command_play(int argc, char **argv)
{
    static request r = {.seconds = PLAYBACK_SECONDS, .episode = 1, .seed = 1};
    parse(&r, argc, argv);
    if (program.workers.ranks > 1)
        cli_misuse("it plays in one process: run it without mpirun");
    output_kind kind = r.to == TO_PAGE ? OUTPUT_PAGE : OUTPUT_VIDEO;
    file_draft draft = {0};
    if (r.output) {
        output_require(r.output, kind);
        OR_EXIT(file_begin(&draft, &why));
    }

    playback_words outcome;
    viewpoint_load(&r.view);
    (r.view.task.game ? play_game : play_robot)(draft.stream, &r, &outcome);
    if (r.output) {
        OR_EXIT(output_commit(&draft, r.output, kind, &why));
        viewpoint_print(&r.view);
        printf("Wrote %s: %s\n", r.output, outcome.text);
    }
    viewpoint_close(&r.view);
}
