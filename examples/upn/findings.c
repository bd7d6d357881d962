#include "upn/findings.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "common/cli.h"
#include "upn/summary.h"

static json_t *logs_of(const task *t)
{
    return json_object_get(t->fit, "logs");
}

/* Whether the robot is surely outside the range that the policy was trained on. */
static bool is_outside(const task *t, int i)
{
    const envs_estimate *e = &t->fitted->result.estimates[i];
    return e->mean + 2 * e->sd < t->physics.low[i] || e->mean - 2 * e->sd > t->physics.high[i];
}

/* ---- In words ---- */

/* "  damping:knee  plus 2.03 +- 0.11   force or torque per speed", to two digits of the sd. */
static void print_estimate(const envs_estimate *e, int name_width)
{
    const envs_param *p = &e->param;
    double finest = fmax(e->sd, 1e-3 * fmax(fabs(e->mean), e->prior_sd));
    int digits = finest > 0 ? (int)fmin(fmax(1 - floor(log10(finest)), 0), 9) : 0;
    const char *word = change_mode_word(p->mode), *unit = envs_describe_kind(p->kind).unit;
    char value[64];
    snprintf(value, sizeof value, "%s%s%.*f +- %.*f", word, *word ? " " : "", digits, e->mean,
             digits, e->sd);
    printf("  %-*s  %-24s  %s", name_width, p->name, value,
           p->mode == ENVS_SCALE ? "the model's own" : unit);
}

static int widest_name(const envs_fit_result *fit)
{
    size_t widest = 0;
    for (const envs_estimate *e = fit->estimates; e < fit->estimates + fit->estimate_count; e++)
        if ((!e->is_effect || e->is_needed) && strlen(e->param.name) > widest)
            widest = strlen(e->param.name);
    return (int)widest;
}

static void print_parameters(const task *t, const char *logs)
{
    const envs_fit_result *fit = &t->fitted->result;
    if (t->physics.count > 0)
        puts("What the robot is like:");
    for (int i = 0; i < t->physics.count; i++) {
        print_estimate(&fit->estimates[i], widest_name(fit));
        if (is_outside(t, i))
            printf("; outside its range, %g to %g", t->physics.low[i], t->physics.high[i]);
        else if (!fit->estimates[i].is_told)
            printf("; the %s could not tell this", logs);
        putchar('\n');
    }
}

static void print_effects(const envs_fit_result *fit)
{
    int needed = 0;
    for (const envs_estimate *e = fit->estimates; e < fit->estimates + fit->estimate_count; e++) {
        if (!e->is_effect || !e->is_needed)
            continue;
        if (needed++ == 0)
            puts("Effects that the model lacked:");
        print_estimate(e, widest_name(fit));
        putchar('\n');
    }
    if (needed == 0)
        puts("The model needed no extra effect.");
}

static void print_verdict(const envs_fit_result *fit, const char *logs)
{
    if (fit->is_explained) {
        printf("The fitted model explains the %s: its misfit is %.2g%%.\n", logs,
               100 * fit->misfit);
        if (fit->misfit > ENVS_MISFIT_SLIGHT)
            puts("That is more than noise would leave, so the fitted worlds allow for a little\n"
                 "that the model lacks.");
        return;
    }
    printf("The model cannot explain the %s: its misfit is %.3g%%, and should be under %g%%.\n"
           "Check each column's sign and units. If those are right, the robot has something that\n"
           "the model lacks, and the values above may only stand in for that.\n",
           logs, 100 * fit->misfit, 100 * ENVS_MISFIT_LIMIT);
    if (fit->widening >= 1.05)
        printf("So the fitted worlds are %.1f times as wide. ", fit->widening);
    puts("Trust real trials over them.");
}

void findings_print(const task *t)
{
    const fitted *f = t->fitted;
    size_t count = json_array_size(logs_of(t));
    const char *logs = count == 1 ? "log" : "logs";
    double seconds = 0;
    for (size_t i = 0; i < count; i++)
        seconds += json_number_value(json_object_get(json_array_get(logs_of(t), i), "seconds"));
    printf("Fitted to %zu %s of %.3g s%s, as %d worlds.\n", count, logs, seconds,
           count == 1 ? "" : " in all", f->result.worlds.count);

    print_parameters(t, logs);
    print_effects(&f->result);
    print_verdict(&f->result, logs);
    if (f->has_setting) {
        printf("The setting to use: ");
        summary_print_point(&t->knobs, f->setting);
        printf("In the fitted worlds that returns about %.*f.\n", t->decimals, f->expected);
    }
}

/* ---- As JSON ---- */

json_t *findings_json(const task *t)
{
    const envs_fit_result *fit = &t->fitted->result;
    json_t *params = json_object(), *effects = json_object();
    for (int i = 0; i < fit->estimate_count; i++) {
        const envs_estimate *e = &fit->estimates[i];
        json_t *value = json_pack("{sf sf}", "mean", e->mean, "sd", e->sd);
        if (e->is_effect)
            json_object_set_new(value, "mode", json_string(change_mode_word(e->param.mode)));
        else
            json_object_update_new(
                value, json_pack("{sb sb}", "told", e->is_told, "outside", is_outside(t, i)));
        if (!e->is_effect || e->is_needed)
            json_object_set(e->is_effect ? effects : params, e->param.name, value);
        json_decref(value);
    }
    return json_pack("{so so so? sf sb sf si sO}", "params", params, "effects", effects, "best",
                     fitted_best_json(t->fitted, &t->knobs), "misfit", fit->misfit, "explained",
                     fit->is_explained, "widening", fit->widening, "worlds", fit->worlds.count,
                     "logs", logs_of(t));
}
