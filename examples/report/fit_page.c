#include "report/fit_page.h"

#include <math.h>
#include <string.h>

#include "common/number.h"
#include "report/plot.h"

#define MOST_CHARTS 6   // for one log
#define MOST_SHOWN 8    // logs with charts
#define SHOWN_SECONDS 2 // of a log, so that each window of prediction can be seen
#define MOST_POINTS 600 // in a line
#define WRAPS "style='white-space:normal'" // for a cell, on a phone

/* ---- Numbers in words ---- */

static page_digits three_digits(double x)
{
    double unit = x == 0 || !number_is_finite(x) ? 1 : pow(10, floor(log10(fabs(x))) - 2);
    return page_number(round(x / unit) * unit);
}

// A value to the second digit of its standard deviation.
static page_digits as_known(double value, double sd)
{
    page_digits digits;
    int decimals = sd > 1e-9 && sd < 1e9 ? 1 - (int)floor(log10(sd)) : 4;
    double unit = pow(10, -decimals);
    snprintf(digits.text, sizeof digits.text, "%.*f", decimals > 0 ? decimals : 0,
             fabs(value) < unit / 2 ? 0 : round(value / unit) * unit);
    return digits;
}

static const char *plural(int count)
{
    return count == 1 ? "" : "s";
}

/* ---- The verdict ---- */

static bool is_told(const envs_estimate *e)
{
    return !e->is_effect && e->is_told;
}

static bool is_untold(const envs_estimate *e)
{
    return !e->is_effect && !e->is_told;
}

static bool is_outside(const envs_estimate *e)
{
    return !e->is_effect &&
           (e->mean + 2 * e->sd < e->param.lo || e->mean - 2 * e->sd > e->param.hi);
}

static bool is_needed(const envs_estimate *e)
{
    return e->is_effect && e->is_needed;
}

static bool is_spare(const envs_estimate *e)
{
    return e->is_effect && !e->is_needed;
}

static int count_of(const envs_fit_result *result, bool (*is_one)(const envs_estimate *))
{
    int count = 0;
    for (int i = 0; i < result->estimate_count; i++)
        count += is_one(&result->estimates[i]);
    return count;
}

// A paragraph that names them, if there are any.
static void write_names(FILE *out, const envs_fit_result *result,
                        bool (*is_one)(const envs_estimate *), const char *start, const char *end)
{
    int written = 0;
    for (const envs_estimate *e = result->estimates; e < result->estimates + result->estimate_count;
         e++) {
        if (!is_one(e))
            continue;
        if (written++ == 0)
            page_printf(out, "<p><b>%s</b> ", start);
        page_printf(out, "%s<code>%s</code>", written > 1 ? ", " : "", e->param.name);
    }
    if (written > 0)
        page_printf(out, ". %s</p>\n", end);
}

// Logs that were not fitted are the better test, so the tile is of those if there are any.
static void write_error_tile(FILE *out, const fit_report *fit)
{
    bool held_out = false;
    double before = 0, after = 0, count = 0;
    for (int k = 0; k < fit->trace_count; k++)
        held_out |= fit->traces[k].is_held_out;
    for (const trace *t = fit->traces; t < fit->traces + fit->trace_count; t++)
        if (t->is_held_out == held_out && t->error.windows > 0)
            before += t->error.before, after += t->error.after, count++;
    if (count == 0)
        return;
    char label[64], detail[96];
    snprintf(label, sizeof label, "Error %g s ahead", ENVS_JUDGE_SECONDS);
    snprintf(detail, sizeof detail, "from %s, on %s", three_digits(before / count).text,
             held_out ? "logs not fitted" : "what was fitted");
    page_tile(out, label, three_digits(after / count).text, detail);
}

static void write_tiles(FILE *out, const fit_report *fit)
{
    const envs_fit_result *result = &fit->result;
    int told = count_of(result, is_told), untold = count_of(result, is_untold);
    char value[64], detail[64];
    fputs("<div class='tiles'>\n", out);
    snprintf(value, sizeof value, "%s%%", three_digits(100 * result->misfit).text);
    snprintf(detail, sizeof detail, "up to %g%% counts as explained", 100 * ENVS_MISFIT_LIMIT);
    page_tile(out, "Misfit", value, detail);
    write_error_tile(out, fit);
    snprintf(value, sizeof value, "%d of %d", told, told + untold);
    if (told + untold > 0)
        page_tile(out, "Parameters told", value, "at least twice as well known");
    page_tile(out, "Extra effects", page_number(count_of(result, is_needed)).text,
              "that the task lacked");
    fputs("</div>\n", out);
}

static void write_verdict(FILE *out, const fit_report *fit)
{
    const envs_fit_result *result = &fit->result;
    page_printf(out,
                "<div class='card' style='border-left:4px solid var(--c%d);padding-block:4px'>\n",
                (int)(result->is_explained ? PAGE_GREEN : PAGE_RED));
    if (result->is_explained)
        fputs("<p><b>The fitted model explains what was logged.</b></p>\n", out);
    else
        page_printf(out,
                    "<p><b>The model cannot explain what was logged.</b> The robot has something "
                    "that the fit cannot express, or a column has the wrong sign or units. The "
                    "worlds are %.2g times wider for that. Trust real scores over them.</p>\n",
                    result->widening);
    write_names(out, result, is_untold, "It could not tell",
                "The fitted worlds still span much of the range.");
    write_names(out, result, is_needed, "It also needed", "The task had no such parameter.");
    write_names(out, result, is_outside, "Outside the range that was given is",
                "A policy was never trained there.");
    if (fit->setting && fit->knobs && fit->knobs->count > 0) {
        fputs("<p><b>The setting to use</b> is", out);
        for (int i = 0; i < fit->knobs->count; i++)
            page_printf(out, " <code>%s=%.4g</code>", fit->knobs->names[i], fit->setting[i]);
        fputs(".</p>\n", out);
    }
    fputs("</div>\n", out);
}

/* ---- The ranges ---- */

// The range before as a pale bar, two standard deviations after as a dark one, and any truth.
static void write_bar(FILE *out, const envs_estimate *e, double truth)
{
    double from = e->mean - 2 * e->sd, to = e->mean + 2 * e->sd;
    double low = fmin(e->param.lo, from), high = fmax(e->param.hi, to);
    if (number_is_finite(truth))
        low = fmin(low, truth), high = fmax(high, truth);
    double percent = high > low ? 100 / (high - low) : 0;
    page_printf(out,
                "<svg role='img' aria-label='%s before and after' width='100%%' height='16' "
                "style='display:block;overflow:visible'>"
                "<rect x='%.2f%%' width='%.2f%%' y='1' height='14' rx='3' fill='var(--c5)' "
                "opacity='.25'/>"
                "<line x1='%.2f%%' x2='%.2f%%' y1='8' y2='8' stroke='var(--c0)' stroke-width='8'/>"
                "<circle cx='%.2f%%' cy='8' r='4' fill='var(--c0)'/>",
                e->param.name, percent * (e->param.lo - low), percent * (e->param.hi - e->param.lo),
                percent * (from - low), percent * (to - low), percent * (e->mean - low));
    if (number_is_finite(truth))
        page_printf(out,
                    "<line x1='%.2f%%' x2='%.2f%%' y1='-2' y2='18' stroke='var(--c1)' "
                    "stroke-width='2'/>",
                    percent * (truth - low), percent * (truth - low));
    fputs("</svg>", out);
}

static void write_estimate(FILE *out, const envs_estimate *e, double truth)
{
    const envs_param *p = &e->param;
    page_printf(out, "<tr><td>%s <span class='note'>%s%s</span>", p->name,
                p->mode == ENVS_ADD ? "added, " : "",
                p->mode == ENVS_SCALE ? "a factor" : envs_describe_kind(p->kind).unit);
    page_printf(
        out, "<td " WRAPS ">%s to %s<td style='width:34%%;min-width:70px;vertical-align:middle'>",
        three_digits(p->lo).text, three_digits(p->hi).text);
    if (e->mean >= ENVS_UNBOUNDED) {
        fputs("<td>none\n", out);
        return;
    }
    write_bar(out, e, truth);
    page_printf(out, "<td " WRAPS ">%s ±&nbsp;%s\n", as_known(e->mean, e->sd).text,
                as_known(e->sd, e->sd).text);
}

static void write_group(FILE *out, const fit_report *fit, bool (*is_one)(const envs_estimate *),
                        const char *title)
{
    if (count_of(&fit->result, is_one) > 0)
        page_printf(out, "<tr><th style='padding-top:14px'>%s<th>Before<th><th>After\n", title);
    for (int i = 0; i < fit->result.estimate_count; i++) {
        const envs_estimate *e = &fit->result.estimates[i];
        if (is_one(e))
            write_estimate(out, e, fit->truth && !e->is_effect ? fit->truth[i] : NAN);
    }
}

static void write_ranges(FILE *out, const fit_report *fit)
{
    if (fit->result.estimate_count == 0)
        return;
    fputs("<figure style='padding-top:4px'><table>\n", out);
    write_group(out, fit, is_told, "Parameters that were told");
    write_group(out, fit, is_untold, "Parameters that were not");
    write_group(out, fit, is_needed, "Effects that were needed");
    fputs("</table>\n", out);
    if (count_of(&fit->result, is_spare) > 0) {
        page_printf(out, "<details><summary class='note'>%d more were tried</summary><table>\n",
                    count_of(&fit->result, is_spare));
        write_group(out, fit, is_spare, "Effects that were not needed");
        fputs("</table></details>\n", out);
    }
    page_printf(
        out,
        "<figcaption>Grey is the range before the fit. Blue is two standard deviations each "
        "way from the mean after it, and the numbers give one.%s</figcaption></figure>\n",
        fit->truth ? " Orange is the truth, which the fit was not told." : "");
}

/* ---- A log against the model ---- */

// The root mean square of a prediction's error in one reading; NaN if nothing can be compared.
static double error_of(const trace *t, const double *predicted, int c)
{
    double squares = 0, count = 0;
    for (int row = 0; row < t->log->rows; row++) {
        double error = predicted[(size_t)row * t->log->readings + c] - *log_at(t->log, row, c);
        if (number_is_finite(error))
            squares += error * error, count++;
    }
    return count > 0 ? sqrt(squares / count) : NAN;
}

// Hinges show a motion best. Of those, and then of the rest, the worst predicted come first.
static int choose_readings(const trace *t, int *chosen)
{
    double merits[MOST_CHARTS + 1];
    int count = 0;
    for (int c = 0; c < t->log->readings; c++) {
        double error = error_of(t, t->after, c), spread = log_deviation(t->log, c);
        if (!number_is_finite(error) || spread <= 0)
            continue;
        double merit = (t->log->columns[c].kind == LOG_ANGLE) + error / (error + spread);
        int place = count;
        for (; place > 0 && merits[place - 1] < merit; place--)
            merits[place] = merits[place - 1], chosen[place] = chosen[place - 1];
        merits[place] = merit, chosen[place] = c;
        count += count < MOST_CHARTS;
    }
    return count;
}

// Some rows of a log.
typedef struct {
    int first, count;
} stretch;

// Of the log cut into stretches, the one in which a reading spans the most.
static stretch busiest_stretch(const trial_log *log, int c)
{
    stretch best = {0, 0};
    double widest = -1;
    for (int first = 0, end = 0; first < log->rows; first = end) {
        double low = 0, high = 0;
        for (int seen = 0; end < log->rows && log->time[end] - log->time[first] <= SHOWN_SECONDS;
             end++) {
            double value = *log_at(log, end, c);
            if (!number_is_finite(value))
                continue;
            low = seen ? fmin(low, value) : value;
            high = seen++ ? fmax(high, value) : value;
        }
        double span = (high - low) * (log->time[end - 1] - log->time[first]);
        if (span > widest)
            widest = span, best = (stretch){first, end - first};
    }
    return best;
}

static void write_chart(FILE *out, const trace *t, int c, stretch shown, bool has_legend)
{
    // Take at most so many of the rows that have this reading.
    const trial_log *log = t->log;
    double time[MOST_POINTS], logged[MOST_POINTS], before[MOST_POINTS], after[MOST_POINTS];
    int count = 0, stride = shown.count / MOST_POINTS + 1;
    for (int i = 0; i < shown.count; i++) {
        size_t at = (size_t)(shown.first + i) * log->readings + c;
        if (i < count * stride || !number_is_finite(log->measured[at]))
            continue;
        time[count] = log->time[shown.first + i];
        logged[count] = log->measured[at];
        before[count] = t->before[at];
        after[count++] = t->after[at];
    }

    // The log sets the scale, since a poor model may run far off.
    double low = count ? logged[0] : 0, high = low;
    for (int i = 0; i < count; i++)
        low = fmin(low, logged[i]), high = fmax(high, logged[i]);
    double room = 0.2 * (high - low);
    plot_frame frame = {
        {.label = "Seconds"}, {log->columns[c].name, low - room, high + room, 0}, .height = 150};
    plot_series series[] = {
        {PLOT_POINTS, PAGE_GREY, has_legend ? "Logged" : NULL, count, time, .y = logged},
        {PLOT_LINE, PAGE_ORANGE, has_legend ? "Before" : NULL, count, time, .y = before},
        {PLOT_LINE, PAGE_BLUE, has_legend ? "After" : NULL, count, time, .y = after},
    };
    plot_chart(out, &frame, series, 3);
}

static void write_errors(FILE *out, const trace *t)
{
    fputs("<details><summary class='note'>The error in each reading</summary><table>\n"
          "<tr><th>Reading<th>Its own spread<th>Error before<th>Error after\n",
          out);
    for (int c = 0; c < t->log->readings; c++)
        if (number_is_finite(error_of(t, t->after, c)))
            page_printf(out, "<tr><td>%s<td>%s<td>%s<td>%s\n", t->log->columns[c].name,
                        three_digits(log_deviation(t->log, c)).text,
                        three_digits(error_of(t, t->before, c)).text,
                        three_digits(error_of(t, t->after, c)).text);
    fputs("</table></details>\n", out);
}

static void write_trace(FILE *out, const trace *t, bool is_open)
{
    int chosen[MOST_CHARTS + 1], count = choose_readings(t, chosen);
    const char *slash = strrchr(t->name, '/');
    page_printf(out,
                "<details class='card'%s><summary><b>%s</b>, %s: %s s in %s row%s. "
                "Error %s before, and %s after</summary>\n",
                is_open ? " open" : "", slash ? slash + 1 : t->name,
                t->is_held_out ? "not fitted" : "fitted",
                three_digits(t->log->time[t->log->rows - 1]).text, page_number(t->log->rows).text,
                plural(t->log->rows), three_digits(t->error.before).text,
                three_digits(t->error.after).text);
    fputs("<div class='grid' style='--least:400px;margin-top:14px'>", out);
    stretch shown = count > 0 ? busiest_stretch(t->log, chosen[0]) : (stretch){0, 0};
    for (int k = 0; k < count; k++)
        write_chart(out, t, chosen[k], shown, k == 0);
    fputs("</div>\n", out);
    write_errors(out, t);
    fputs("</details>\n", out);
}

// The first fitted log is open, and so is the first that was held out.
static void write_traces(FILE *out, const fit_report *fit)
{
    int shown[2] = {0, 0};
    for (const trace *t = fit->traces; t < fit->traces + fit->trace_count; t++)
        if (shown[t->is_held_out]++ < MOST_SHOWN)
            write_trace(out, t, shown[t->is_held_out] == 1);
    if (fit->trace_count > 0)
        page_printf(
            out,
            "<p class='note'>Every %g s the model starts again from the logged state, and "
            "runs on the logged controls with no feedback. Before is the middle of each "
            "range. The charts show the busiest %d s, and the readings that are now "
            "predicted worst, hinges first. Errors are root mean squares; a log's is of its "
            "angles as each run ends.%s</p>\n",
            ENVS_JUDGE_SECONDS, SHOWN_SECONDS,
            shown[0] > MOST_SHOWN || shown[1] > MOST_SHOWN ? " Later logs are left out." : "");
}

/* ---- The whole ---- */

void fit_section_write(FILE *out, const fit_report *fit)
{
    fputs("<h2>The simulator, fitted to a trial's log</h2>\n", out);
    write_tiles(out, fit);
    write_verdict(out, fit);
    write_ranges(out, fit);
    write_traces(out, fit);
}

void fit_page_write(FILE *out, const fit_report *fit)
{
    char title[256];
    snprintf(title, sizeof title, "The fit of %.200s", fit->robot);
    page_begin(out, title, "What the robot is like, from what it measured and was told.");
    write_tiles(out, fit);
    write_verdict(out, fit);
    fputs(fit->result.estimate_count > 0 ? "<h2>How the ranges narrowed</h2>\n" : "", out);
    write_ranges(out, fit);
    fputs(fit->trace_count > 0 ? "<h2>The log against the model</h2>\n" : "", out);
    write_traces(out, fit);
    page_end(out);
}
