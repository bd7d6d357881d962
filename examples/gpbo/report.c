/* gpbo report: a page with the findings, the history and slices of the posterior. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/output.h"
#include "report/plot.h"
#include "gpbo/describe.h"

enum {
    SLICE_POINTS = 61
};

// The trials of one outcome, as arrays to plot.
typedef struct {
    int count;
    double x[GPBO_MAX_TRIALS], y[GPBO_MAX_TRIALS];
} marks;

// Where a value of parameter `d` lies along its chart.
static double along(const study *s, int d, double value)
{
    return s->kinds[d] & GPBO_LOG ? log10(value) : value;
}

// x is parameter `d`, or the trial's place in the order told if `d` is negative. y is its value,
// carried on to the next trial by `trend`.
static void gather(const study *s, trial_outcome outcome, int d, double trend, marks *out)
{
    out->count = 0;
    for (int i = 0; i < s->count; i++)
        if (s->trials[i].outcome == outcome) {
            out->x[out->count] = d < 0 ? i + 1 : along(s, d, s->trials[i].params[d]);
            out->y[out->count++] = s->trials[i].value + trend * (s->count - i);
        }
}

static plot_series series_of(const marks *m, plot_kind kind, page_colour colour, const char *label)
{
    return (plot_series){kind, colour, m->count ? label : NULL, m->count, .x = m->x, .y = m->y};
}

static int ascending(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

// The span of the values, less any wild ones on the bad side, which would flatten the rest.
// Returns whether there were some.
static bool tame_span(const study *s, double trend, double *low, double *high)
{
    static marks values;
    gather(s, TRIAL_VALUE, -1, trend, &values);
    qsort(values.y, values.count, sizeof *values.y, ascending);
    const double *first = values.y, *last = values.y + values.count - 1;
    double median = values.y[(values.count - s->minimize) / 2];
    double reach = 50 * (s->minimize ? median - *first : *last - median);
    while (reach > 0 && !s->minimize && *first < median - reach)
        first++;
    while (reach > 0 && s->minimize && *last > median + reach)
        last--;
    *low = *first;
    *high = *last;
    return last - first + 1 < values.count;
}

static plot_axis value_axis(double low, double high)
{
    double margin = (high - low) / 15;
    return (plot_axis){.label = "Value", .low = low - margin, .high = high + margin};
}

static void write_history(FILE *out, const study *s)
{
    static marks values, crashes, record;
    gather(s, TRIAL_VALUE, -1, 0, &values);
    gather(s, TRIAL_CRASHED, -1, 0, &crashes);
    record = values;
    for (int i = 1; i < record.count; i++)
        record.y[i] = (s->minimize ? fmin : fmax)(record.y[i], record.y[i - 1]);

    double low, high;
    bool wild = tame_span(s, 0, &low, &high);
    plot_frame frame = {
        .x = {.label = "Trial, in the order told", .low = 0.5, .high = s->count + 0.5, .whole = 1},
        .y = value_axis(low, high)};
    plot_series series[] = {
        series_of(&crashes, PLOT_MARK, PAGE_RED, "Crashed"),
        series_of(&record, PLOT_LINE, PAGE_GREY, "Best so far"),
        series_of(&values, PLOT_POINTS, PAGE_BLUE, "Trial"),
    };
    fputs("<h2>History</h2>\n<figure>\n", out);
    plot_chart(out, &frame, series, sizeof series / sizeof *series);
    if (wild)
        fputs("<figcaption>Values far worse than the rest are drawn at the edge.</figcaption>\n",
              out);
    fputs("</figure>\n", out);
}

// The posterior along one parameter, with the others at the recommended setting.
typedef struct {
    double x[SLICE_POINTS], mean[SLICE_POINTS], low[SLICE_POINTS], high[SLICE_POINTS];
} slice;

static void cut_slice(const study *s, const analysis *a, int d, slice *out)
{
    double params[STUDY_MAX_DIMS], sd;
    double low = along(s, d, s->low[d]), high = along(s, d, s->high[d]);
    memcpy(params, a->best.params, sizeof params);
    for (int i = 0; i < SLICE_POINTS; i++) {
        gpbo_error error;
        out->x[i] = low + (high - low) * i / (SLICE_POINTS - 1);
        params[d] = s->kinds[d] & GPBO_LOG ? pow(10, out->x[i]) : out->x[i];
        if (gpbo_predict(a->search, params, &out->mean[i], &sd, &error) != GPBO_OK)
            cli_fail("%s", error.message);
        double reach = method_can_tell(sd) ? 2 * sd : 0;
        out->low[i] = out->mean[i] - reach;
        out->high[i] = out->mean[i] + reach;
    }
}

static void write_slice(FILE *out, const study *s, int d, const slice *cut, const analysis *a,
                        plot_axis values_axis)
{
    static marks values, crashes;
    gather(s, TRIAL_VALUE, d, a->best.trend, &values);
    gather(s, TRIAL_CRASHED, d, 0, &crashes);
    for (int i = 0; i < crashes.count; i++)
        crashes.y[i] = s->minimize ? values_axis.high : values_axis.low;

    setting_text label = {""};
    describe_add(&label, "%s%s", s->kinds[d] & GPBO_LOG ? "log₁₀ of " : "", s->names[d]);
    double recommended = along(s, d, a->best.params[d]);
    plot_frame frame = {.x = {label.text, cut->x[0], cut->x[SLICE_POINTS - 1],
                              .whole = s->kinds[d] == GPBO_INTEGER},
                        .y = values_axis,
                        .height = 170};
    plot_series series[] = {
        {PLOT_BAND, PAGE_BLUE, NULL, SLICE_POINTS, .x = cut->x, .low = cut->low, .high = cut->high},
        {PLOT_LINE, PAGE_BLUE, NULL, SLICE_POINTS, .x = cut->x, .y = cut->mean},
        {PLOT_MARK, PAGE_GREEN, NULL, 1, .x = &recommended},
        series_of(&values, PLOT_RINGS, PAGE_INK, NULL),
        series_of(&crashes, PLOT_POINTS, PAGE_RED, NULL),
    };
    fputs("<figure>\n", out);
    plot_chart(out, &frame, series, sizeof series / sizeof *series);
    fputs("</figure>\n", out);
}

// All on one scale, so that a parameter that matters looks steep.
static void write_slices(FILE *out, const study *s, const analysis *a)
{
    static slice cuts[STUDY_MAX_DIMS];
    double low, high;
    tame_span(s, a->best.trend, &low, &high);
    for (int d = 0; d < s->dims; d++) {
        cut_slice(s, a, d, &cuts[d]);
        for (int i = 0; i < SLICE_POINTS; i++) {
            low = fmin(low, cuts[d].low[i]);
            high = fmax(high, cuts[d].high[i]);
        }
    }

    page_printf(
        out,
        "<h2>The model, one parameter at a time</h2>\n<p class=\"note\">Each chart varies one "
        "parameter and holds the others at the recommended setting (green). The line is the "
        "predicted value, %s. Rings are trials and "
        "red dots are crashes; they may have run at other values of the other parameters.%s</p>\n"
        "<div class=\"grid\" style=\"margin-top:14px\">\n",
        method_can_tell(a->best.sd)
            ? "and the band two standard deviations each way"
            : "and there are too few values yet to tell how far off it may be",
        a->best.trend != 0 ? " Each ring is moved by the trend, to what it would return now." : "");
    for (int i = 0; i < s->dims; i++) {
        int d = s->shown[i];
        if (s->low[d] < s->high[d])
            write_slice(out, s, d, &cuts[d], a, value_axis(low, high));
    }
    fputs("</div>\n", out);
}

static void write_row(FILE *out, const study *s, int number, const double *params,
                      const char *outcome)
{
    page_printf(out, "<tr><td>%d", number);
    for (int i = 0; i < s->dims; i++)
        page_printf(out, "<td>%s", describe_param(s, s->shown[i], params[s->shown[i]]).text);
    page_printf(out, "<td>%s\n", outcome);
}

static void write_trials(FILE *out, const study *s)
{
    fputs("<h2>Trials</h2>\n<div class=\"card\"><table>\n<tr><th>Trial", out);
    for (int i = 0; i < s->dims; i++)
        page_printf(out, "<th>%s", s->names[s->shown[i]]);
    fputs("<th>Value\n", out);
    for (int i = 0; i < s->count; i++)
        write_row(out, s, s->trials[i].number, s->trials[i].params,
                  describe_outcome(&s->trials[i]).text);
    for (int i = 0; i < s->pending_count; i++)
        write_row(out, s, s->pending[i].number, s->pending[i].params, "pending");
    fputs("</table></div>\n", out);
}

static void write_fact(FILE *out, const char *label, const char *text)
{
    page_printf(out,
                "<div style=\"display:flex;flex-wrap:wrap;margin:.3em 0\">"
                "<span class=\"note\" style=\"flex:0 0 9em;margin:0\">%s</span>"
                "<span style=\"flex:1 1 16em\">%s</span></div>\n",
                label, text);
}

static void write_page(FILE *out, const char *title, const study *s, const analysis *a)
{
    page_begin(out, title, "A search on a real system");
    fputs("<div class=\"card\">\n", out);
    describe_findings(out, write_fact, s, a);
    fputs("</div>\n", out);
    if (a->has_best) {
        write_history(out, s);
        write_slices(out, s, a);
    }
    write_trials(out, s);
    fputs("<h2>The study</h2>\n<div class=\"card\">\n", out);
    describe_plan(out, write_fact, s, &a->filter);
    fputs("</div>\n", out);
    page_end(out);
}

void command_report(int argc, char **argv)
{
    static study s;
    const char *path = NULL, *output = NULL;
    cli_arg args[] = {
        study_argument(&path),
        {"--output", "PAGE.html", "default: STUDY.html", .text = &output, .letter = 'o'},
        {0},
    };
    cli_parse(argc, argv, args);
    load_study(path, &s);
    char beside[8192];
    snprintf(beside, sizeof beside, "%s.html", path);
    const char *page = output ? output : beside;
    fault why;
    cli_check(file_check_writable(page, &why) && output_may_replace(page, OUTPUT_PAGE, &why), &why);

    analysis a;
    file_draft draft;
    const char *slash = strrchr(path, '/');
    analyse(&s, &a);
    cli_check(file_begin(&draft, &why), &why);
    write_page(draft.stream, slash ? slash + 1 : path, &s, &a);
    gpbo_destroy(a.search);
    cli_check(output_commit(&draft, page, OUTPUT_PAGE, &why), &why);
    if (!output)
        puts(beside);
    query_goal(path, &s);
    study_free(&s);
}
