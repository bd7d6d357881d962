/* Paper 2's Figures 2 and 3 for both runs, and each gait, on one page. */
#include <math.h>
#include <stdlib.h>

#include "paper/mso.h"
#include "report/animation.h"

#define MOST_BARS 4

/* Training curves: the mean over the seeds, and a standard deviation each way. */
static void draw_curves(FILE *out, const mso_study *s, const char *title, int first, int end)
{
    double x[MSO_CURVE], mean[ARMS][MSO_CURVE], low[ARMS][MSO_CURVE], high[ARMS][MSO_CURVE];
    double steps = (double)(first < FAIR_DR ? s->plan->replication_steps : s->plan->fair_steps);
    plot_series series[2 * ARMS];
    for (int arm = first; arm < end; arm++) {
        double curves[MSO_MAX_SEEDS][MSO_CURVE];
        int seeds = mso_seeds(s->plan, (mso_arm)arm);
        for (int seed = 0; seed < seeds; seed++) {
            const record *r = &s->runs[arm][seed].record;
            record_reals(r, json_object_get(record_get(r, "learning"), "curve"), curves[seed],
                         MSO_CURVE);
        }
        for (int k = 0; k < MSO_CURVE; k++) {
            spread at = spread_of(&curves[0][k], seeds, MSO_CURVE);
            x[k] = steps * (k + 1) / MSO_CURVE;
            mean[arm][k] = at.mean;
            low[arm][k] = at.mean - at.sd;
            high[arm][k] = at.mean + at.sd;
        }
        plot_series *band = &series[arm - first], *line = band + (end - first);
        *band = (plot_series){
            PLOT_BAND, mso_arms[arm].colour, NULL, MSO_CURVE, x, mean[arm], low[arm], high[arm]};
        *line = *band;
        line->kind = PLOT_LINE;
        line->label = mso_arms[arm].title;
    }
    plot_frame frame = {
        {first < FAIR_DR ? "Samples, searches left out" : "Samples, searches included", 0, steps,
         0},
        {.label = "Metres in a training episode"},
        .height = 220};
    page_printf(out, "<figure><b>%s</b>", title);
    plot_chart(out, &frame, series, 2 * (end - first));
    fputs("</figure>\n", out);
}

typedef struct {
    const char *label;
    page_colour colour;
    mso_source source;
} bar;

/* A bar for each method's mean, and a dot for each seed's. `most` metres fill the width. */
static void draw_bars(FILE *out, const mso_study *s, const bar *bars, int count, int world,
                      double most)
{
    page_printf(out, "<figure><b>%s</b><table>\n", envs_minitaur_world(world).name);
    for (const bar *b = bars; b < bars + count; b++) {
        spread metres = mso_over_seeds(s, b->source, world);
        page_printf(
            out,
            "<tr><td style='width:9em'>%s<td style='width:55%%'><svg width='100%%' height='16' "
            "style='overflow:visible;display:block'><rect width='%.1f%%' height='16' rx='3' "
            "opacity='.55' style='fill:var(--c%d)'/>",
            b->label, 100 * fmax(0, metres.mean) / most, (int)b->colour);
        for (int seed = 0; seed < metres.count; seed++)
            fprintf(out, "<circle cx='%.1f%%' cy='8' r='2.5' style='fill:var(--c6)'/>",
                    100 * fmax(0, mso_seed_mean(s, b->source, world, seed)) / most);
        fprintf(out, "</svg><td>%.1f\n", metres.mean);
    }
    fputs("</table></figure>\n", out);
}

static void draw_tests(FILE *out, const mso_study *s, const bar *bars, int count, int worlds)
{
    double most = 0.01;
    for (int i = 0; i < count * worlds; i++)
        for (int seed = 0; seed < mso_seeds(s->plan, bars->source.arm); seed++)
            most = fmax(most, mso_seed_mean(s, bars[i % count].source, i / count, seed));
    for (int world = 0; world < worlds; world++)
        draw_bars(out, s, bars, count, world, most);
    protocol_end_figure(out);
}

static bar bar_of(int arm)
{
    return (bar){mso_arms[arm].title, mso_arms[arm].colour, mso_final((mso_arm)arm)};
}

/* The draw of the training world in which the fair DR's first seed is at its median. */
static int typical_draw(const mso_study *s)
{
    int draws = s->plan->draws;
    for (int draw = 0; draw < draws; draw++) {
        int worse = 0;
        for (int other = 0; other < draws; other++)
            worse += mso_value(s, mso_final(FAIR_DR), 0, 0, other) <
                     mso_value(s, mso_final(FAIR_DR), 0, 0, draw);
        if (worse == draws / 2)
            return draw;
    }
    return 0;
}

static animation_clip film(const mso_run *run, int draw)
{
    reality real;
    test_system robot;
    agent a = mso_policy(run);
    OR_EXIT(reality_describe(&real, &run->task, NULL, NULL, 0, &why));
    mso_draw(draw, real.truth);
    OR_EXIT(system_open(&robot, &run->task, a, &real, &program, &why));

    double setting[ENVS_MAX_PARAMS] = {0};
    for (int i = 0; i < a.theta_dim; i++)
        setting[i] = record_element(&run->record, "training", "theta", draw, i);
    ranges_from_unit(&run->task.knobs, setting, setting);
    animation_clip clip = {mso_arms[run->arm].title, .detail = run->name};
    OR_EXIT(robot.film(&robot, setting, 1, &clip.film, &why));
    robot.close(&robot);
    agent_destroy(a);
    return clip;
}

static void draw_gaits(FILE *out, const mso_study *s, const char *title, int first, int end)
{
    animation_clip clips[ARMS] = {0};
    for (int arm = first; arm < end; arm++)
        clips[arm - first] = film(&s->runs[arm][0], typical_draw(s));
    page_printf(out, "<section><h2>%s</h2>\n", title);
    animation_write(
        out, clips, end - first,
        "Each method's first seed, after its search, in one middling draw of the training world");
    fputs("</section>\n", out);
    for (int i = 0; i < end - first; i++)
        recording_free(&clips[i].film);
}

void mso_draw_page(FILE *out, const mso_study *s)
{
    page_begin(out, "Meta Strategy Optimization on a Minitaur",
               "Paper 2's figures, made again on MuJoCo, and the same for a fair comparison");
    protocol_begin_figure(out, 2, "training",
                          "The mean over the seeds, and a standard deviation each way. Training "
                          "episodes have exploration noise.",
                          2);
    draw_curves(out, s, "The replication", REPLICATED_DR, FAIR_DR);
    draw_curves(out, s, "The fair run", FAIR_DR, ARMS);
    protocol_end_figure(out);

    bar replicated[] = {
        bar_of(REPLICATED_DR),
        bar_of(REPLICATED_MSO),
        {"MSO, [-2, 2]", PAGE_RED, {REPLICATED_MSO, mso_adaptation_names[ADAPT_WIDE], MSO_LAST}}};
    protocol_begin_figure(
        out, 3, "the replication's tests",
        "Metres in 5 s, after random search. A bar is the mean, and a dot is one seed.", 2);
    draw_tests(out, s, replicated, 3, mso_worlds(REPLICATED_DR));

    bar fair[MOST_BARS];
    for (int arm = FAIR_DR; arm < ARMS; arm++)
        fair[arm - FAIR_DR] = bar_of(arm);
    protocol_begin_figure(out, 3, "the fair run's tests",
                          "The same, with equal samples for all, after a search by worlds.", 2);
    draw_tests(out, s, fair, MOST_BARS, MSO_WORLDS);

    draw_gaits(out, s, "The fair run's gaits", FAIR_DR, ARMS);
    draw_gaits(out, s, "The replication's gaits", REPLICATED_DR, FAIR_DR);
    page_end(out);
}
