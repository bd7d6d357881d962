/* The paper's Figures 3, 4 and 9, on one page. */
#include <math.h>

#include "common/plot.h"
#include "common/spread.h"
#include "paper/locomotion.h"

typedef struct {
    const char *stage, *label;
    page_colour colour;
} contender;

/* Figure 3 shows the first two, which are the paper's. */
static const contender searches[] = {
    {"none", "No Prior", PAGE_ORANGE},
    {"paper", "Policy Prior", PAGE_GREEN},
    {"unfiltered", "no KS filter", PAGE_PURPLE},
    {"random", "random", PAGE_GREY},
    {"worlds", "worlds", PAGE_BLUE},
};
#define CONTENDERS ((int)(sizeof searches / sizeof *searches))

typedef struct {
    double mean[TRIALS], low[TRIALS], high[TRIALS];
} curve;

/* The best return so far: its mean over the paper's seeds, and a standard error each way. */
static curve best_so_far(const setting *s, const char *stage)
{
    curve c;
    sample best = findings(s, stage, "trials", PAPER_CASES, 0);
    for (int t = 0; t < TRIALS; t++) {
        sample now = findings(s, stage, "trials", PAPER_CASES, t);
        for (int i = 0; i < best.count; i++)
            best.values[i] = fmax(best.values[i], now.values[i]);
        spread over_seeds = spread_of(best.values, best.count, 1);
        c.mean[t] = over_seeds.mean;
        c.low[t] = over_seeds.mean - over_seeds.sd / sqrt(best.count);
        c.high[t] = over_seeds.mean + over_seeds.sd / sqrt(best.count);
    }
    return c;
}

static void write_panel(FILE *out, const setting *s, const plot_frame *frame,
                        const plot_series *series, int count)
{
    page_printf(out, "<figure><b>%s, %d parameters</b>", s->task.env, s->task.latents);
    plot_chart(out, frame, series, count);
    fputs("</figure>\n", out);
}

static void write_search(FILE *out, const setting *s, int contenders)
{
    curve curves[CONTENDERS];
    plot_series series[2 * CONTENDERS + 1];
    for (int i = 0; i < contenders; i++) {
        const contender *c = &searches[i];
        curves[i] = best_so_far(s, c->stage);
        series[i] = (plot_series){
            PLOT_BAND, c->colour, NULL, TRIALS, .low = curves[i].low, .high = curves[i].high};
        series[contenders + i] =
            (plot_series){PLOT_LINE, c->colour, c->label, TRIALS, .y = curves[i].mean};
    }
    sample dr = findings(s, "dr", "jump_start", PAPER_CASES, MILESTONES - 1);
    double level = spread_of(dr.values, dr.count, 1).mean;
    series[2 * contenders] = (plot_series){PLOT_LEVEL, PAGE_INK, "DR", 1, .y = &level};

    plot_frame frame = {.x = {"Real trials", 1, TRIALS, 1}, .y = {"Best return"}, .height = 190};
    write_panel(out, s, &frame, series, 2 * contenders + 1);
}

static void write_training(FILE *out, const setting *s)
{
    const json_t *stage = record_get(&s->record, "training");
    size_t size = json_array_size(json_object_get(stage, "curve_steps"));
    int count = size < UPN_CURVE_POINTS ? (int)size : UPN_CURVE_POINTS;
    double steps[UPN_CURVE_POINTS], returns[UPN_CURVE_POINTS];
    record_reals(&s->record, json_object_get(stage, "curve_steps"), steps, count);
    record_reals(&s->record, json_object_get(stage, "curve_returns"), returns, count);

    plot_frame frame = {.x = {"Simulated steps", 0, (double)s->plan->steps},
                        .y = {"Training return"},
                        .height = 130};
    plot_series line = {PLOT_LINE, PAGE_BLUE, NULL, count, .x = steps, .y = returns};
    write_panel(out, s, &frame, &line, 1);
}

static void begin_figure(FILE *out, int number, const char *title, const char *caption, int columns)
{
    page_printf(out,
                "<section id='figure%d'><h2>Figure %d: %s</h2><p class='note'>%s</p>"
                "<div class='grid' style='margin-top:12px;grid-template-columns:"
                "repeat(auto-fill,minmax(min(100%%,%dpx),1fr))'>\n",
                number, number, title, caption, 840 / columns);
}

void figures_write(FILE *out, const setting *settings, int count)
{
    const setting *end = settings + count;
    page_begin(out, "The locomotion study", "Paper 1's figures, made again on MuJoCo");

    begin_figure(out, 3, "the policy prior, with five parameters",
                 "The best trial so far at the paper's true θ: the mean over the seeds, and its "
                 "standard error. The dashed line is DR's jump start after training on.",
                 3);
    for (const setting *s = settings; s < end; s++)
        if (s->task.latents == 5)
            write_search(out, s, 2);
    fputs("</div></section>\n", out);

    begin_figure(out, 4, "every search, in every setting",
                 "As in Figure 3. The best of many trials is partly luck, so it can exceed the "
                 "jump start on fresh episodes.",
                 2);
    for (const setting *s = settings; s < end; s++)
        write_search(out, s, CONTENDERS);
    fputs("</div></section>\n", out);

    begin_figure(out, 9, "training the universal policies",
                 "The mean return of training episodes, which have exploration noise.", 2);
    for (const setting *s = settings; s < end; s++)
        write_training(out, s);
    fputs("</div></section>\n", out);
    page_end(out);
}
