#include "report/replay.h"

#include "report/page.h"

#define STRIDE 2 /* frames between those that are written */
#define REST 120 /* frames for which the end is held */

static const page_colour colours[] = {[ENVS_GREEN] = PAGE_GREEN,
                                      [ENVS_BLUE] = PAGE_BLUE,
                                      [ENVS_BLACK] = PAGE_INK,
                                      [ENVS_RED] = PAGE_RED};

// Where a ball is after some frames. Once the film has ended it stays there.
static void write_place(FILE *out, const envs_film *film, int ball, int frames)
{
    const double *start = film->scene.balls[ball].from;
    frames = frames < film->frames ? frames : film->frames;
    if (frames == 0)
        fprintf(out, "%.1f,%.1f", start[0], start[1]);
    else
        fprintf(out, "%.1f,%.1f", film->path[frames - 1][ball][0], film->path[frames - 1][ball][1]);
}

static void write_places(FILE *out, const envs_film *film, int ball, int frames, char separator)
{
    for (int frame = 0; frame < frames + STRIDE; frame += STRIDE) {
        if (frame > 0)
            fputc(separator, out);
        write_place(out, film, ball, frame);
    }
}

// A ring where it starts, its path, and the ball itself.
static void draw_ball(FILE *out, const envs_film *film, int ball, int frames)
{
    const envs_shape *body = &film->scene.balls[ball];
    fprintf(out,
            "<g style='color:var(--c%d)'><g opacity='.45' stroke-width='.8'>"
            "<circle cx='%.1f' cy='%.1f' r='%g'/><polyline points='",
            (int)colours[body->colour], body->from[0], body->from[1], body->radius);
    write_places(out, film, ball, film->frames, ' ');
    fprintf(out, "'/></g>\n<circle r='%g' fill='currentColor' stroke='none' transform='translate(",
            body->radius);
    write_place(out, film, ball, film->frames);
    fprintf(out,
            ")'><animateTransform attributeName='transform' type='translate' dur='%.2fs' "
            "repeatCount='indefinite' values='",
            (double)frames / ENVS_FRAME_RATE);
    write_places(out, film, ball, frames, ';');
    fputs("'/></circle></g>\n", out);
}

static void write_scene(FILE *out, const animation_clip *clip, int frames)
{
    const envs_scene *scene = &clip->film.attempt->scene;
    page_printf(out,
                "<div><b>%s</b><svg role='img' aria-label='%s' viewBox='0 0 %d %d' style='display:"
                "block;margin:8px 0;max-height:400px;border-radius:8px;background:var(--page)'>\n"
                "<g transform='matrix(1 0 0 -1 0 %d)' fill='none' stroke='currentColor' "
                "stroke-linecap='round'>\n",
                clip->title, clip->title, ENVS_SCENE, ENVS_SCENE, ENVS_SCENE);
    for (const envs_shape *bar = scene->bars; bar < scene->bars + scene->bar_count; bar++)
        fprintf(out,
                "<path style='color:var(--c%d)' stroke-width='%g' d='M%.1f,%.1f %.1f,%.1f'/>\n",
                (int)colours[bar->colour], 2 * bar->radius, bar->from[0], bar->from[1], bar->to[0],
                bar->to[1]);
    for (int ball = 0; ball < scene->ball_count; ball++)
        draw_ball(out, clip->film.attempt, ball, frames);
    page_printf(out, "</g></svg><p class='note' style='margin:6px 0 10px'>%s%s%s</p></div>\n",
                clip->detail, clip->detail ? "; " : "", clip->film.outcome.text);
}

void replay_write(FILE *out, const animation_clip *clips, int count, const char *what)
{
    int longest = 0;
    for (int i = 0; i < count; i++)
        if (clips[i].film.attempt->frames > longest)
            longest = clips[i].film.attempt->frames;
    fputs("<figure><div class='pair' style='column-gap:22px'>\n", out);
    for (int i = 0; i < count; i++)
        write_scene(out, &clips[i], longest + REST);
    page_printf(out,
                "</div><figcaption>%s. The action places what is red, and the rings show where the "
                "balls start.</figcaption></figure>\n",
                what);
}
