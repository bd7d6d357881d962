/* The report's sections, results first. A caption says how to read its figure, and leaves the
   conclusion to the data. */
#include "report/report.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/number.h"
#include "report/plot.h"
#include "report/reasons.h"

/* ---- Small helpers ---- */

// Hands out the next `count` numbers of a block.
static double *take(double **block, size_t count)
{
    *block += count;
    return *block - count;
}

static double *allocate(size_t count)
{
    return calloc(count + 1, sizeof(double));
}

// A return, or its spread, to the precision that suits a return as large as `size`.
static page_digits rounded(double value, double size)
{
    double steps = fabs(size) >= 100 ? 1 : fabs(size) >= 1 ? 100 : fabs(size) >= 0.01 ? 1000 : 0;
    return page_number(steps > 0 ? round(value * steps) / steps : value);
}

static page_digits duration(double seconds)
{
    page_digits time;
    if (seconds <= 0)
        time.text[0] = '\0';
    else if (seconds < 120)
        snprintf(time.text, sizeof time.text, "in %.*f s", seconds < 10, seconds);
    else if (seconds < 7200)
        snprintf(time.text, sizeof time.text, "in %.1f min", seconds / 60);
    else
        snprintf(time.text, sizeof time.text, "in %.1f h", seconds / 3600);
    return time;
}

static void end_figure(FILE *out, const char *caption)
{
    page_printf(out, "<figcaption>%s</figcaption></figure>\n", caption);
}

static int count_verdict(const ksp_table *played, ksp_verdict verdict)
{
    int count = 0;
    for (int n = 0; n < played->rows; n++)
        count += played->stats[n].verdict == verdict;
    return count;
}

static int has_search(const comparison *search)
{
    return search->method_count > 0 && search->searches > 0 && search->trials > 0;
}

/* ---- The summary ---- */

static void write_tiles(FILE *out, const report *run)
{
    char value[64], detail[96];
    const ksp_table *played = &run->prior.table;
    fputs("<div class='tiles'>\n", out);
    page_tile(out, "Unknown parameters", page_number(run->dim).text,
              run->latent_names ? "the search sets a learned latent" : "which the search sets");
    if (run->training.steps > 0)
        page_tile(out, run->training.of_loss ? "Training attempts" : "Training steps",
                  page_number(run->training.steps).text, duration(run->training.seconds).text);
    if (played->rows > 0) {
        snprintf(value, sizeof value, "%d × %d", played->rows, played->worlds);
        snprintf(detail, sizeof detail, "settings × worlds%s%s", run->prior.seconds > 0 ? ", " : "",
                 duration(run->prior.seconds).text);
        page_tile(out, "Prior", value, detail);
    }
    if (has_search(&run->search)) {
        snprintf(detail, sizeof detail, "in each of %d searches", run->search.searches);
        page_tile(out, "Real trials", page_number(run->search.trials).text,
                  run->search.searches > 1 ? detail : "in one search");
    }
    fputs("</div>\n", out);
}

static void write_parameters(FILE *out, const report *run)
{
    fputs("<figure><table><tr><th>Parameter<th>Low<th>High<th>Real world<th>\n", out);
    for (int a = 0; a < run->dim; a++) {
        const report_parameter *p = &run->parameters[a];
        double along = p->high > p->low ? (p->truth - p->low) / (p->high - p->low) : 0.5;
        page_printf(out,
                    "<tr><td>%s<td>%s<td>%s<td><b>%s</b><td style='width:24%%;padding-right:5px'>"
                    "<svg width='100%%' height='10' style='overflow:visible'>"
                    "<rect y='3' width='100%%' height='4' rx='2' style='fill:var(--rule)'/>"
                    "<circle cx='%.1f%%' cy='5' r='4.5' style='fill:var(--c6)'/></svg>\n",
                    p->name, page_number(p->low).text, page_number(p->high).text,
                    page_number(p->truth).text, 100 * fmin(1, fmax(0, along)));
    }
    fputs("</table><figcaption>Training draws each parameter from its range. The “real world” is a "
          "second simulation, with values that the searches are not told.",
          out);
    if (run->real_world)
        page_printf(out, " It also differs in a way that no parameter covers: %s.",
                    run->real_world);
    fputs("</figcaption></figure>\n", out);
}

static void write_training(FILE *out, const report_training *training)
{
    plot_frame frame = {.x = {.label = "Simulated steps", .high = training->steps},
                        .y = {.label = "Training return"},
                        .height = 200};
    plot_series curve = {.kind = PLOT_LINE,
                         .colour = PAGE_BLUE,
                         .count = training->count,
                         .x = training->at,
                         .y = training->returns};
    if (training->of_loss)
        frame = (plot_frame){{.label = "Updates"}, {.label = "Training loss"}, .height = 200};
    fputs("<figure>", out);
    plot_chart(out, &frame, &curve, 1);
    end_figure(
        out, training->of_loss
                 ? "Cross-entropy on batches of simulated attempts, half of which solved their "
                   "task. A guess scores 0.69."
                 : "The mean return of recent training episodes, each in a freshly drawn world and "
                   "with exploration noise.");
}

/* ---- The search ---- */

typedef struct {
    const char *name, *meaning;
    page_colour colour;
} method_look;

static method_look look_of(const compared_method *method)
{
    static const method_look LOOKS[] = {
        {"none", "Bayesian optimisation with no prior", PAGE_GREEN},
        {"paper", "each kept row’s mean and variance as a prior", PAGE_ORANGE},
        {"worlds", "the whole table, each world a hypothesis", PAGE_BLUE},
    };
    for (size_t i = 0; i < sizeof LOOKS / sizeof *LOOKS; i++)
        if (strcmp(method->name, LOOKS[i].name) == 0)
            return LOOKS[i];
    return (method_look){method->name, NULL, PAGE_PURPLE};
}

// What one chart shows of one method: at each x, the mean and sd over the searches.
typedef struct {
    int count;
    double *x, *mean, *low, *high;
} curve;

static void set_point(curve *c, int i, double x, spread s)
{
    c->x[i] = x;
    c->mean[i] = s.mean;
    c->low[i] = s.mean - s.sd;
    c->high[i] = s.mean + s.sd;
}

// `best` has room for a value from each search.
static void trace_best_so_far(const comparison *search, int method, curve *c, double *best)
{
    for (int t = 0; t < search->trials; t++) {
        for (int s = 0; s < search->searches; s++) {
            double value = search->methods[method].returns[(size_t)s * search->trials + t];
            if (t == 0 || !number_is_finite(best[s]) ||
                (number_is_finite(value) && value > best[s]))
                best[s] = value;
        }
        set_point(c, t, t + 1, spread_of(best, search->searches, 1));
    }
}

// The methods stand a little apart, so that their whiskers do not hide one another.
static void trace_jump_starts(const comparison *search, int method, curve *c)
{
    double shift = 0.012 * search->trials * (method - (search->method_count - 1) / 2.0);
    for (int k = 0; k < search->stages; k++)
        set_point(c, k, search->stage_trials[k] + shift, comparison_jump_start(search, method, k));
}

typedef enum {
    BEST_SO_FAR,
    JUMP_START
} search_chart;

// A method is three series: its spread, its mean, and dots on the mean where it has few points.
static void add_curve(plot_series *series, int stride, const curve *c, method_look look,
                      search_chart chart)
{
    plot_series s = {PLOT_LINE, look.colour, NULL, c->count, c->x, c->mean, c->low, c->high};
    series[0] = series[stride] = series[2 * stride] = s;
    series[0].kind = chart == BEST_SO_FAR ? PLOT_BAND : PLOT_WHISKERS;
    series[stride].label = look.name;
    if (chart == JUMP_START || c->count == 1)
        series[2 * stride].kind = PLOT_POINTS;
    else
        series[2 * stride].count = 0;
}

static int plot_search(FILE *out, const comparison *search, search_chart chart)
{
    int methods = search->method_count,
        count = chart == JUMP_START ? search->stages : search->trials;
    double *block = allocate((size_t)4 * methods * count + search->searches), *next = block;
    plot_series *series = calloc(3 * methods + 1, sizeof *series);
    int status = block && series ? 0 : -1;
    for (int m = 0; status == 0 && m < methods; m++) {
        double *x = take(&next, (size_t)4 * count);
        curve c = {count, x, x + count, x + 2 * count, x + 3 * count};
        if (chart == JUMP_START)
            trace_jump_starts(search, m, &c);
        else
            trace_best_so_far(search, m, &c, next);
        add_curve(&series[m], methods, &c, look_of(&search->methods[m]), chart);
    }

    if (status == 0) {
        plot_frame frame = {.x = {"Real trials", 0, search->trials * 1.03, 1}, .height = 240};
        frame.y.label = chart == JUMP_START ? "Jump start" : "Best return so far";
        if (search->reference_count > 0)
            series[3 * methods] = (plot_series){.kind = PLOT_LEVEL,
                                                .colour = PAGE_INK,
                                                .label = search->references[0].name,
                                                .count = 1,
                                                .y = &search->references[0].jump_start};
        plot_chart(out, &frame, series, 3 * methods + 1);
    }
    free(series);
    free(block);
    return status;
}

static void write_jump_start(FILE *out, spread s)
{
    bool exists = number_is_finite(s.mean);
    page_printf(out, "<td>%s", exists ? rounded(s.mean, s.mean).text : "crashed");
    if (exists && s.count > 1)
        page_printf(out, " <span class='note'>± %s</span>", rounded(s.sd, s.mean).text);
}

static void write_method_row(FILE *out, const comparison *search, int m)
{
    method_look look = look_of(&search->methods[m]);
    const char *note = search->methods[m].note;
    page_printf(out,
                "<tr><td><b style='color:var(--c%d)'>%s</b> "
                "<span class='note'>%s%s%s</span>",
                (int)look.colour, look.name, look.meaning, look.meaning && *note ? "; " : "", note);
    int crashes = comparison_crashes(search, m, search->trials);
    if (crashes > 0)
        page_printf(out,
                    "<br><span style='color:var(--c%d)'>%d of %d trials crashed: the "
                    "simulation diverged</span>",
                    (int)PAGE_RED, crashes, search->searches * search->trials);
    for (int k = 0; k < search->stages; k++)
        write_jump_start(out, comparison_jump_start(search, m, k));
    fputc('\n', out);
}

static void write_jump_starts(FILE *out, const comparison *search)
{
    fputs("<figure><table><tr><th>Jump start after", out);
    for (int k = 0; k < search->stages; k++)
        page_printf(out, "<th>%d trial%s", search->stage_trials[k],
                    search->stage_trials[k] == 1 ? "" : "s");
    for (int m = 0; m < search->method_count; m++)
        write_method_row(out, search, m);
    if (search->logged.fit) {
        double value = search_jump_start(search->logged.stages);
        fputs("<tr><td>fit <span class='note'>one search, of one logged trial</span>", out);
        for (int k = 0; k < search->stages; k++)
            write_jump_start(out, spread_of(&value, 1, 1));
    }
    for (int r = 0; r < search->reference_count; r++) {
        double value = search->references[r].jump_start;
        page_printf(out, "<tr><td>%s <span class='note'>no search</span>",
                    search->references[r].name);
        for (int k = 0; k < search->stages; k++)
            write_jump_start(out, spread_of(&value, 1, 1));
    }
    fputs("</table>", out);
    int crashes = 0;
    for (int m = 0; m < search->method_count; m++)
        crashes += comparison_crashes(search, m, search->trials);
    if (crashes > 0)
        fputs("<p class='note'>A crashed trial is never recommended. Where any of a method’s "
              "searches "
              "has only crashes, here and in the charts, the method has no figure.</p>",
              out);
    end_figure(out, search->searches > 1
                        ? "The mean and standard deviation over the searches, all in one real "
                          "world. Another real world may rank the methods differently."
                        : "One search for each method, so a difference may be chance.");
}

static int write_search(FILE *out, const comparison *search)
{
    const char *spreads = search->searches > 1 ? " Mean ± one standard deviation." : "";
    fputs("<div class='pair'><figure>", out);
    if (plot_search(out, search, BEST_SO_FAR))
        return -1;
    page_printf(out,
                "<figcaption>The best return that a search has seen. The best of many noisy trials "
                "is partly luck.%s</figcaption></figure>\n",
                spreads);
    if (search->stages > 0) {
        fputs("<figure>", out);
        if (plot_search(out, search, JUMP_START))
            return -1;
        page_printf(out,
                    "<figcaption>The setting that a search would recommend by then, judged by the "
                    "%s.%s</figcaption></figure>\n",
                    search->measure, spreads);
    }
    fputs("</div>\n", out);
    if (search->stages > 0)
        write_jump_starts(out, search);
    return 0;
}

/* ---- The prior ---- */

typedef struct {
    double mean;
    int index;
} rank;

static int by_mean(const void *left, const void *right)
{
    const rank *a = left, *b = right;
    return a->mean != b->mean ? (a->mean > b->mean) - (a->mean < b->mean) : a->index - b->index;
}

// Ranks `count` lines of the table. Each starts `step` after the last, and has `length` values that
// lie `stride` apart. Returns NULL if memory ran out.
static rank *rank_lines(const double *returns, int count, size_t step, int length, size_t stride)
{
    rank *ranks = malloc(count * sizeof *ranks);
    if (!ranks)
        return NULL;
    for (int i = 0; i < count; i++)
        ranks[i] = (rank){spread_of(returns + i * step, length, stride).mean, i};
    qsort(ranks, count, sizeof *ranks, by_mean);
    return ranks;
}

static int write_table_map(FILE *out, const ksp_table *played)
{
    rank *rows = rank_lines(played->returns, played->rows, played->worlds, played->worlds, 1);
    rank *worlds = rank_lines(played->returns, played->worlds, 1, played->rows, played->worlds);
    double *sorted = allocate((size_t)played->rows * played->worlds), *cell = sorted;
    int status = rows && worlds && sorted ? 0 : -1;
    if (status == 0) {
        for (int n = 0; n < played->rows; n++)
            for (int e = 0; e < played->worlds; e++)
                *cell++ = played->returns[rows[n].index * played->worlds + worlds[e].index];
        plot_frame frame = {.x = {.label = "Worlds, from hardest to easiest"},
                            .y = {.label = "Settings, best on top"}};
        fputs("<figure>", out);
        plot_heat_map(out, &frame, sorted, played->rows, played->worlds, "return");
        end_figure(out, "The policy’s return at each setting (a row) in each simulated world (a "
                        "column). Both are sorted by their means.");
    }
    free(sorted);
    free(worlds);
    free(rows);
    return status;
}

// Plots each row at (x, y): hollow if it was dropped, and solid if kept. `work` holds 2 x rows.
static void plot_rows(FILE *out, const plot_frame *frame, const ksp_table *played, const double *x,
                      const double *y, double *work)
{
    // Gather the kept rows at the front, and the dropped ones at the back.
    int kept = 0, back = played->rows;
    double *xs = take(&work, played->rows), *ys = work;
    for (int n = 0; n < played->rows; n++) {
        int to = played->stats[n].verdict == KSP_KEPT ? kept++ : --back;
        xs[to] = x[n];
        ys[to] = y[n];
    }
    int large = !frame->narrow;
    plot_series series[2] = {
        {PLOT_RINGS, PAGE_GREY, large ? "dropped" : NULL, played->rows - kept, xs + kept, ys + kept,
         NULL, NULL},
        {PLOT_POINTS, PAGE_ORANGE, large ? "kept" : NULL, kept, xs, ys, NULL, NULL},
    };
    plot_chart(out, frame, series, 2);
}

static void write_filter_caption(FILE *out, const report_prior *prior)
{
    const ksp_table *played = &prior->table;
    page_printf(out,
                "<figcaption>The <b>paper</b> method keeps a setting if its returns pass a "
                "Kolmogorov–Smirnov test of normality (p&nbsp;≥&nbsp;%g). It kept %d of %d",
                prior->threshold, count_verdict(played, KSP_KEPT), played->rows);
    for (int verdict = KSP_NOT_NORMAL; verdict <= KSP_TOO_FEW; verdict++) {
        int count = count_verdict(played, (ksp_verdict)verdict);
        if (count > 0)
            page_printf(out, ", and dropped %d (%s)", count,
                        ksp_verdict_name((ksp_verdict)verdict));
    }
    fputs(".</figcaption></figure>\n", out);
}

static int write_prior(FILE *out, const report *run)
{
    const ksp_table *played = &run->prior.table;
    fputs("<h2>The prior</h2>\n<div class='pair'>", out);
    double *block = write_table_map(out, played) ? NULL : allocate((size_t)4 * played->rows);
    if (!block)
        return -1;
    double *work = block, *means = take(&work, played->rows), *other = take(&work, played->rows);

    // What the filter dropped.
    for (int n = 0; n < played->rows; n++) {
        means[n] = played->stats[n].mean;
        other[n] = sqrt(played->stats[n].variance);
    }
    plot_frame frame = {.x = {.label = "Standard deviation over the worlds"},
                        .y = {.label = "Mean return"}};
    fputs("<figure>", out);
    plot_rows(out, &frame, played, other, means, work);
    write_filter_caption(out, &run->prior);

    // The same means, along each parameter.
    fputs("</div>\n<figure><div class='grid' style='--least:175px'>", out);
    frame.height = 130;
    frame.narrow = 1;
    for (int a = 0; (run->latent_names || a < run->dim) && a < played->dim; a++) {
        for (int n = 0; n < played->rows; n++)
            other[n] = played->points[n * played->dim + a];
        frame.x.label = run->latent_names ? run->latent_names[a] : run->parameters[a].name;
        plot_rows(out, &frame, played, other, means, work);
    }
    fputs("</div>", out);
    end_figure(out, "Each setting’s mean return over the worlds, against one parameter as the "
                    "policy is told it. Solid dots were kept, and hollow ones dropped.");
    free(block);
    return 0;
}

/* ---- The page ---- */

int report_write(FILE *out, const report *run)
{
    char title[256];
    bool is_tuned = has_search(&run->search);
    snprintf(title, sizeof title, "%s on %.200s", is_tuned ? "Policy search" : "A policy",
             run->environment);
    page_begin(out, title,
               is_tuned ? "One policy, trained in simulation for a range of physics, and tuned by "
                          "trials in a stand-in real world."
                        : "One policy, trained in simulation, and tried in a stand-in real world.");
    write_tiles(out, run);
    if (run->before.title)
        animation_write(out, (animation_clip[]){run->before, run->after}, run->after.title ? 2 : 1,
                        run->before.film.attempt
                            ? "The first attempt at the first test task, in the real world"
                            : "One episode in the real world");
    if (has_search(&run->search) && write_search(out, &run->search))
        return -1;
    reasons_write(out, run->reasons);
    if (run->fit.trace_count > 0)
        fit_section_write(out, &run->fit);

    if (run->training.at || run->dim > 0)
        fputs("<h2>The policy and its worlds</h2>\n", out);
    fputs("<div class='pair'>", out);
    if (run->training.count > 0)
        write_training(out, &run->training);
    else if (run->training.at)
        fputs("<p>No episode ended during training, so there is no return to plot.</p>\n", out);
    if (run->dim > 0)
        write_parameters(out, run);
    fputs("</div>\n", out);

    if (run->prior.table.rows > 0 && write_prior(out, run))
        return -1;
    page_end(out);
    return fflush(out) || ferror(out) ? -1 : 0;
}
