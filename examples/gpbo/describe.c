#include "gpbo/describe.h"

#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <string.h>

/* ---- Words ---- */

#define FALL_BACK_WORDS "no simulated world fits the real trials, so the search goes by them alone"

void describe_add(setting_text *to, const char *format, ...)
{
    size_t used = strlen(to->text);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(to->text + used, sizeof to->text - used, format, arguments);
    va_end(arguments);
}

// Significant digits enough to show `value` to a hundredth of `scale`, and never fewer than 6.
static int digits_for(double value, double scale)
{
    if (scale <= 0 || value == 0)
        return 15;
    return (int)fmin(15, fmax(6, log10(fabs(value)) - log10(scale) + 4));
}

number_text describe_param(const study *s, int d, double value)
{
    number_text out;
    int digits = s->kinds[d] & GPBO_INTEGER ? 15 : digits_for(value, s->high[d] - s->low[d]);
    snprintf(out.text, sizeof out.text, "%.*g", digits, value);
    return out;
}

setting_text describe_setting(const study *s, const double *params)
{
    setting_text out = {""};
    for (int i = 0; i < s->dims; i++) {
        int d = s->shown[i];
        describe_add(&out, "%s%s=%s", i ? " " : "", s->names[d],
                     describe_param(s, d, params[d]).text);
    }
    return out;
}

outcome_text describe_outcome(const trial *t)
{
    outcome_text out;
    if (t->outcome != TRIAL_VALUE)
        snprintf(out.text, sizeof out.text, "%s", outcome_names[t->outcome]);
    else if (t->has_sd)
        snprintf(out.text, sizeof out.text, "%.12g (sd %g)", t->value, t->sd);
    else
        snprintf(out.text, sizeof out.text, "%.12g", t->value);
    return out;
}

// `value` to the second digit of its uncertainty.
static number_text rounded(double value, double sd)
{
    number_text out;
    if (sd >= 1e-4 && sd < 1e9 && fabs(value) < 1e12)
        snprintf(out.text, sizeof out.text, "%.*f", (int)fmax(0, 1 - floor(log10(sd))), value);
    else
        snprintf(out.text, sizeof out.text, "%.*g", value > sd ? digits_for(value, sd) : 6, value);
    return out;
}

void print_fact(FILE *out, const char *label, const char *text)
{
    fprintf(out, "%-16s%s\n", label, text);
}

void describe_plan(FILE *out, fact_sink *sink, const study *s, const method_filter *filter)
{
    sink(out, "Goal", s->minimize ? "the lowest value" : "the highest value");
    for (int i = 0; i < s->dims; i++) {
        int d = s->shown[i];
        setting_text range = {""};
        describe_add(&range, "%s %s %s", s->names[d], s->low[d] < s->high[d] ? "from" : "fixed at",
                     describe_param(s, d, s->low[d]).text);
        if (s->low[d] < s->high[d])
            describe_add(&range, " to %s", describe_param(s, d, s->high[d]).text);
        describe_add(&range, "%s%s", s->kinds[d] & GPBO_INTEGER ? ", in whole numbers" : "",
                     s->kinds[d] & GPBO_LOG ? ", on a log scale" : "");
        sink(out, i ? "" : "Parameters", range.text);
    }

    setting_text method = {""}, limits = {""};
    describe_add(&method, "%s, seed %" PRIu64, method_names[s->method], s->seed);
    if (s->prior.rows)
        describe_add(&method, ", with a table of %d settings in %d worlds", s->prior.rows,
                     s->prior.worlds);
    sink(out, "Method", method.text);
    if (s->steady)
        sink(out, "", "the system is taken to be steady, so no trend is looked for");
    if (s->prior.rows && method_sign(&s->prior, s->minimize) < 0)
        sink(out, "",
             s->minimize
                 ? "higher is better in the table, so its values are negated to give costs"
                 : "lower is better in the table, so its values are negated to give scores");
    if (*filter->note)
        sink(out, "", filter->note);

    if (s->candidates.rows)
        describe_add(&limits, "from a list of %d candidates", s->candidates.rows);
    if (s->max_step < 1)
        describe_add(&limits, "%swithin %g%% of each range of a setting that has run safely",
                     *limits.text ? ", " : "", 100 * s->max_step);
    if (*limits.text)
        sink(out, "Proposals", limits.text);
}

static void add_physics(setting_text *to, json_t *physics)
{
    const char *name;
    json_t *value;
    json_object_foreach (physics, name, value)
        describe_add(to, " %s=%.4g", name, json_number_value(value));
}

// A line for each world where the table gave their physics, and otherwise one line for all.
static void describe_worlds(FILE *out, fact_sink *sink, const study *s, const gpbo_result *best)
{
    if (best->fell_back) {
        sink(out, "Most like", FALL_BACK_WORDS);
        return;
    }
    const char *label = "Most like";
    setting_text line = {""};
    for (int i = 0; i < best->similar_count; i++) {
        int world = best->similar_worlds[i];
        describe_add(&line, "%s%s (%.0f%%)", *line.text ? ", " : "", facts_world_name(world).text,
                     100 * best->similar_weights[i]);
        add_physics(&line, facts_physics(&s->prior.facts, world));
        if (s->prior.facts.physics || i == best->similar_count - 1) {
            sink(out, label, line.text);
            label = "";
            *line.text = '\0';
        }
    }
}

static setting_text describe_trend(const gpbo_result *best)
{
    setting_text words = {""};
    describe_add(&words,
                 "values %s by %.3g a trial (give or take %.2g), whatever the setting; the search "
                 "allows for that, and predicts for the next trial",
                 best->trend < 0 ? "fall" : "rise", fabs(best->trend), best->trend_sd);
    return words;
}

void note_findings(const analysis *a)
{
    if (a->has_best && a->best.fell_back)
        cli_note(FALL_BACK_WORDS);
    if (a->has_best && a->best.trend != 0)
        cli_note("there is a trend: %s", describe_trend(&a->best).text);
}

void describe_findings(FILE *out, fact_sink *sink, const study *s, const analysis *a)
{
    if (!a->has_best) {
        sink(out, "Recommended", a->no_best.message);
        return;
    }
    const gpbo_result *best = &a->best;
    setting_text setting = describe_setting(s, best->params);
    if (best->trial >= 0)
        describe_add(&setting, " (trial %d)", s->trials[best->trial].number);
    sink(out, "Recommended", setting.text);

    setting_text predicted = {""}, observed = {""}, gain = {""};
    if (method_can_tell(best->sd))
        describe_add(&predicted, "%s, give or take %s (one standard deviation)",
                     rounded(best->predicted, best->sd).text, rounded(best->sd, best->sd).text);
    else
        describe_add(&predicted, "%.6g; cannot tell yet how far off that may be", best->predicted);
    describe_add(&observed, "%.12g, in trial %d", best->observed,
                 s->trials[best->observed_trial].number);
    if (method_can_tell(best->expected_gain))
        describe_add(&gain, "is expected to gain %s; stop when that is not worth a trial",
                     rounded(best->expected_gain, fmax(best->expected_gain, best->sd / 10)).text);
    else
        describe_add(&gain, "cannot tell yet what it would gain; that takes %d values",
                     GPBO_VALUES_TO_TELL);
    sink(out, "Predicted", predicted.text);
    if (best->trend != 0)
        sink(out, "Trend", describe_trend(best).text);
    sink(out, "Best observed", observed.text);
    sink(out, "One more trial", gain.text);
    describe_worlds(out, sink, s, best);
}

/* ---- JSON ---- */

static void put(json_t *object, const char *key, json_t *value)
{
    if (json_object_set_new(object, key, value) != 0)
        cli_fail("cannot put '%s' in JSON", key);
}

json_t *json_setting(const study *s, const double *params)
{
    json_t *setting = json_object();
    for (int i = 0; i < s->dims; i++) {
        int d = s->shown[i];
        bool whole = s->kinds[d] & GPBO_INTEGER && fabs(params[d]) < 1e15;
        put(setting, s->names[d], whole ? json_integer(llround(params[d])) : json_real(params[d]));
    }
    return setting;
}

static json_t *json_numbered(const study *s, int number, const double *params)
{
    return json_pack("{s:i, s:o}", "trial", number, "params", json_setting(s, params));
}

json_t *json_trial(const study *s, const trial *t)
{
    json_t *out = json_numbered(s, t->number, t->params);
    put(out, outcome_names[t->outcome],
        t->outcome == TRIAL_VALUE ? json_real(t->value) : json_true());
    if (t->has_sd)
        put(out, "sd", json_real(t->sd));
    return out;
}

json_t *json_proposal(const study *s, const proposal *p)
{
    return json_numbered(s, p->number, p->params);
}

json_t *json_proposals(const study *s, int first, int count)
{
    json_t *list = json_array();
    for (int i = first; i < first + count; i++)
        if (json_array_append_new(list, json_proposal(s, &s->pending[i])) != 0)
            cli_fail("out of memory");
    return list;
}

json_t *json_pending(const study *s)
{
    return s->pending_count ? json_proposal(s, s->pending) : json_null();
}

json_t *json_best(const study *s, const gpbo_result *best)
{
    json_t *out = json_object();
    put(out, "params", json_setting(s, best->params));
    put(out, "predicted", json_real(best->predicted));
    put(out, "sd", method_json(best->sd));
    put(out, "observed", json_trial(s, &s->trials[best->observed_trial]));

    // Never null, which jq would take for a gain so small that a script should stop.
    put(out, "expected_gain", json_real(best->expected_gain));
    if (best->trend != 0)
        put(out, "trend", json_pack("{s:f, s:f}", "per_trial", best->trend, "sd", best->trend_sd));
    if (s->method != GPBO_METHOD_WORLDS)
        return out;

    json_t *worlds = json_object(), *physics = json_object();
    for (int i = 0; i < best->similar_count; i++) {
        world_name name = facts_world_name(best->similar_worlds[i]);
        json_t *known = facts_physics(&s->prior.facts, best->similar_worlds[i]);
        put(worlds, name.text, json_real(best->similar_weights[i]));
        if (known)
            put(physics, name.text, json_incref(known));
    }
    put(out, "similar_worlds", worlds);
    if (s->prior.facts.physics)
        put(out, "world_physics", json_incref(physics));
    json_decref(physics);
    put(out, "fell_back", json_boolean(best->fell_back));
    return out;
}
