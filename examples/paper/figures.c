/* The paper's Figures 3, 4 and 9, on one page. */
#include "common/spread.h"
#include "paper/locomotion.h"

static void write_panel(FILE *out, const setting *s, const plot_frame *frame,
                        const plot_series *series, int count)
{
    page_printf(out, "<figure><b>%s, %d parameters</b>", s->task.env, s->task.param_count);
    plot_chart(out, frame, series, count);
    fputs("</figure>\n", out);
}

/* The first `contenders` kinds of search, of which the first two are the paper's. */
static void write_search(FILE *out, const setting *s, int contenders)
{
    search_curve curves[SEARCHES];
    plot_series series[2 * SEARCHES + 1];
    for (int kind = 0; kind < contenders; kind++)
        protocol_trace(&s->record, s->plan->seeds, (search_kind)kind, &curves[kind], &series[kind],
                       &series[contenders + kind]);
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

void figures_write(FILE *out, const setting *settings, int count)
{
    const setting *end = settings + count;
    page_begin(out, "The locomotion study", "Paper 1's figures, made again on MuJoCo");

    protocol_begin_figure(
        out, 3, "the policy prior, with five parameters",
        "The best trial so far at the paper's true θ: the mean over the seeds, and its "
        "standard error. The dashed line is DR's jump start after training on. "
        "Where the KS filter keeps no row, the two searches are one.",
        3);
    for (const setting *s = settings; s < end; s++)
        if (s->task.param_count == 5)
            write_search(out, s, 2);
    protocol_end_figure(out);

    protocol_begin_figure(
        out, 4, "the searches, in every setting",
        "As in Figure 3. The best of many trials is partly luck, so it can exceed the "
        "jump start on fresh episodes.",
        2);
    for (const setting *s = settings; s < end; s++)
        write_search(out, s, SEARCH_WORLDS + 1);
    protocol_end_figure(out);

    protocol_begin_figure(out, 9, "training the universal policies",
                          "The mean return of training episodes, which have exploration noise.", 2);
    for (const setting *s = settings; s < end; s++)
        write_training(out, s);
    protocol_end_figure(out);
    page_end(out);
}
