/* A figure carries its robot's shapes and each clip's frames as numbers, and animation.js draws them.
   Lengths are in radii of the view, and the long lists hold whole numbers of small parts of one. */
#include "report/animation.h"

#include <math.h>
#include <string.h>

#include "report/page.h"
#include "report/replay.h"

#define PARTS 2000 /* of a radius, or of a quaternion's 1 */

extern const char animation_script[]; /* animation.js, which the Makefile compiles in */

/* ---- The data ---- */

// Each number is followed by a comma, which a script's lists allow even after the last.
static void write_parts(FILE *out, const double *values, int count, double unit)
{
    for (int i = 0; i < count; i++)
        fprintf(out, "%ld,", lround(fmax(-1e9, fmin(PARTS * values[i] / unit, 1e9))));
}

static void write_shape(FILE *out, const shape *s, double radius)
{
    fprintf(out,
            "{kind:'%s',body:%d,mesh:%d,size:[%.4g,%.4g,%.4g],rgba:[%.2f,%.2f,%.2f,%.2f],pose:[",
            s->kind, s->body, s->mesh, s->size[0] / radius, s->size[1] / radius,
            s->size[2] / radius, s->rgba[0], s->rgba[1], s->rgba[2], s->rgba[3]);
    write_parts(out, s->pos, 3, radius);
    write_parts(out, s->quat, 4, 1);
    fputs("]},\n", out);
}

static void write_mesh(FILE *out, const mesh *m, double radius)
{
    fputs("{vertices:[", out);
    for (int i = 0; i < 3 * m->vertex_count; i++)
        write_parts(out, &(double){m->vertices[i]}, 1, radius);
    fputs("],\nfaces:[", out);
    for (int i = 0; i < 3 * m->face_count; i++)
        fprintf(out, "%d,", m->faces[i]);
    fputs("]},\n", out);
}

// The time and the return so far; then the view's centre, each body's pose, and each stroke.
static void write_frame(FILE *out, const recording *film, int frame, double radius)
{
    const moment *now = &film->moments[frame];
    fprintf(out, "[%.6g,%.*f,", now->seconds, film->decimals, now->total);
    write_parts(out, now->centre, 3, radius);
    for (int b = 0; b < film->bodies; b++) {
        const body_pose *pose = &film->poses[(size_t)frame * (size_t)film->bodies + (size_t)b];
        write_parts(out, pose->pos, 3, radius);
        write_parts(out, pose->quat, 4, 1);
    }
    for (const stroke *s = now->strokes; s < now->strokes + film->strokes; s++) {
        write_parts(out, s->from, 3, radius);
        write_parts(out, s->to, 3, radius);
        write_parts(out, &s->radius, 1, radius);
    }
    fputs("],\n", out);
}

// Only numbers go into the script. A user's own words stay in the page, as text.
static void write_data(FILE *out, const animation_clip *clips, int count)
{
    const recording *first = &clips->film;
    double radius = 0;
    for (int i = 0; i < count; i++)
        radius = fmax(radius, clips[i].film.view.radius);
    fprintf(out, "{parts:%d,radius:%.6g,azimuth:%g,elevation:%g,decimals:%d,bodies:%d,\nshapes:[\n",
            PARTS, radius, first->view.azimuth, first->view.elevation, first->decimals,
            first->bodies);
    for (int i = 0; i < first->looks.count; i++)
        write_shape(out, &first->looks.list[i], radius);
    fputs("],meshes:[\n", out);
    for (int i = 0; i < first->looks.mesh_count; i++)
        write_mesh(out, &first->looks.meshes[i], radius);
    fputs("],clips:[", out);
    for (int i = 0; i < count; i++) {
        fputs("[\n", out);
        for (int frame = 0; frame < clips[i].film.frames; frame++)
            write_frame(out, &clips[i].film, frame, radius);
        fputs("],", out);
    }
    fputs("]}", out);
}

/* ---- The figure ---- */

// The commands at each frame where they change. The script shows one of these at a time.
static void write_commands(FILE *out, const recording *film)
{
    for (const moment *now = film->moments; now < film->moments + film->frames; now++)
        if (strcmp(now->commands.text, now > film->moments ? now[-1].commands.text : "") != 0)
            page_printf(out, "<span data-from='%.6g' hidden>%s</span>", now->seconds,
                        now->commands.text);
}

static void write_panel(FILE *out, const animation_clip *clip)
{
    page_printf(
        out,
        "<div class='clip'><div class='legend'><b style='font-size:15px'>%s</b>"
        "<span class='score' style='color:var(--quiet)'></span></div>\n"
        "<div style='position:relative;margin:8px 0'><canvas role='img' aria-label='%s' "
        "style='display:block;width:100%%;aspect-ratio:16/9;border-radius:8px;cursor:grab;"
        "touch-action:pan-y;background:var(--page)'></canvas><code style='position:absolute;"
        "top:8px;left:12px;white-space:pre;pointer-events:none;color:var(--c2)'>",
        clip->title, clip->title);
    write_commands(out, &clip->film);
    page_printf(out, "</code></div><p class='note' style='margin:6px 0 10px'>%s%s%s</p></div>\n",
                clip->detail, clip->detail ? "; " : "", clip->film.outcome.text);
}

void animation_write(FILE *out, const animation_clip *clips, int count, const char *what)
{
    if (clips->film.attempt) {
        replay_write(out, clips, count, what);
        return;
    }
    fputs("<figure style='font-variant-numeric:tabular-nums'>\n"
          "<div class='pair' style='column-gap:22px'>\n",
          out);
    for (int i = 0; i < count; i++)
        write_panel(out, &clips[i]);
    page_printf(out,
                "</div>\n<div style='display:none;gap:12px;font-size:13.5px'><button></button>"
                "<input type='range' aria-label='Time' max='1' step='any' value='0' "
                "style='flex:1;min-width:0;accent-color:var(--c0)'></div>\n"
                "<figcaption>%s.%s <span class='help'>The picture needs JavaScript and WebGL 2."
                "</span></figcaption>\n",
                what, clips->film.strokes > 0 ? " The goal is drawn in green." : "");
    fprintf(out, "<script>{\n%s\nanimate(document.currentScript.parentNode, ", animation_script);
    write_data(out, clips, count);
    fputs(");\n}</script>\n</figure>\n", out);
}
