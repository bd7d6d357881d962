#include "pipeline/fitted.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/name.h"

static const char *const mode_names[] = {
    [ENVS_SET] = "set", [ENVS_SCALE] = "times", [ENVS_ADD] = "plus"};

/* ---- Writing ---- */

static json_t *estimate_json(const envs_estimate *e)
{
    const envs_param *p = &e->param;
    return json_pack("{ss ss ss* ss sf sf sf sf sf sf sb sb}", "name", p->name, "kind",
                     envs_describe_kind(p->kind).name, "target", p->target, "mode",
                     mode_names[p->mode], "low", p->lo, "high", p->hi, "mean", e->mean, "sd", e->sd,
                     "prior_mean", e->prior_mean, "prior_sd", e->prior_sd, "told", e->is_told,
                     "needed", e->is_needed);
}

json_t *fitted_describe(const envs_fit_result *result, json_t *logs)
{
    const envs_worlds *set = &result->worlds;
    json_t *estimates = json_array(), *worlds = json_array();
    for (int i = 0; i < result->estimate_count; i++)
        json_array_append_new(estimates, estimate_json(&result->estimates[i]));
    for (int w = 0; w < set->count; w++) {
        json_t *world = json_array();
        for (int i = 0; i < set->width; i++)
            json_array_append_new(world, json_real(set->values[w * set->width + i]));
        json_array_append_new(worlds, world);
    }
    return json_pack("{si so sf sb sf so so}", "format", FITTED_FORMAT, "logs", logs, "misfit",
                     result->misfit, "explained", result->is_explained, "widening",
                     result->widening, "estimates", estimates, "worlds", worlds);
}

void fitted_recommend(fitted *f, const ranges *knobs, const double *setting, double expected)
{
    f->has_setting = true;
    f->expected = expected;
    memmove(f->setting, setting, (size_t)knobs->count * sizeof *setting);
    json_object_set_new(f->record, "setting", ranges_point_json(knobs, setting));
    json_object_set_new(f->record, "expected", json_real(expected));
}

json_t *fitted_best_json(const fitted *f, const ranges *knobs)
{
    if (!f->has_setting)
        return NULL;
    return json_pack("{so sf}", "params", ranges_point_json(knobs, f->setting), "predicted",
                     f->expected);
}

/* ---- Reading ---- */

/* Zeroed memory that lasts as long as `kept`, which holds it as a string. */
static void *keep_room(json_t *kept, size_t count, size_t size)
{
    char *zeros = calloc(count + 1, size);
    json_t *room = zeros ? json_stringn_nocheck(zeros, count * size) : NULL;
    free(zeros);
    return json_array_append_new(kept, room) == 0 ? (void *)json_string_value(room) : NULL;
}

static int kind_named(const char *name)
{
    for (int kind = 0; envs_describe_kind(kind).name; kind++)
        if (strcmp(name, envs_describe_kind(kind).name) == 0)
            return kind;
    return -1;
}

static bool read_estimate(json_t *value, envs_estimate *e)
{
    const char *kind, *mode;
    envs_param *p = &e->param;
    if (json_unpack(value, "{ss ss s?s ss sF sF sF sF sF sF sb sb}", "name", &p->name, "kind",
                    &kind, "target", &p->target, "mode", &mode, "low", &p->lo, "high", &p->hi,
                    "mean", &e->mean, "sd", &e->sd, "prior_mean", &e->prior_mean, "prior_sd",
                    &e->prior_sd, "told", &e->is_told, "needed", &e->is_needed) != 0 ||
        kind_named(kind) < 0 || name_find(mode, mode_names, 3) < 0)
        return false;
    p->kind = (envs_kind)kind_named(kind);
    p->mode = (envs_mode)name_find(mode, mode_names, 3);
    return true;
}

/* The estimates, and the worlds, whose columns are the first of those. */
static bool read_worlds(json_t *estimates, json_t *worlds, json_t *kept, envs_fit_result *out)
{
    size_t listed = json_array_size(estimates), count = json_array_size(worlds);
    size_t width = json_array_size(json_array_get(worlds, 0));
    bool whole = count > 0 && width <= listed;
    for (size_t w = 0; whole && w < count; w++)
        whole = json_array_size(json_array_get(worlds, w)) == width;
    if (!whole)
        return false;

    envs_estimate *all = keep_room(kept, listed, sizeof *all);
    envs_param *columns = keep_room(kept, listed, sizeof *columns);
    double *values = keep_room(kept, count * width, sizeof *values);
    whole = all && columns && values;
    for (size_t i = 0; whole && i < listed; i++) {
        whole = read_estimate(json_array_get(estimates, i), &all[i]);
        columns[i] = all[i].param;
    }
    for (size_t i = 0; whole && i < count * width; i++) {
        const json_t *value = json_array_get(json_array_get(worlds, i / width), i % width);
        whole = json_is_number(value);
        values[i] = json_number_value(value);
    }
    out->estimates = all;
    out->estimate_count = (int)listed;
    out->worlds = (envs_worlds){(int)count, (int)width, columns, values};
    return whole;
}

static bool read_setting(const json_t *setting, const ranges *knobs, fitted *f)
{
    f->has_setting = setting != NULL;
    for (int i = 0; setting && i < knobs->count; i++) {
        const json_t *value = json_object_get(setting, knobs->names[i]);
        if (!json_is_number(value))
            return false;
        f->setting[i] = fmin(fmax(json_number_value(value), knobs->low[i]), knobs->high[i]);
    }
    return true;
}

static bool read_all(fitted *f, const ranges *physics, const ranges *knobs, json_t *kept,
                     fault *why)
{
    json_t *logs, *estimates, *worlds, *setting = NULL;
    envs_fit_result *result = &f->result;
    int format = (int)json_integer_value(json_object_get(f->record, "format")), untrained = 0;
    if (format > FITTED_FORMAT)
        return FAULT(why, "its fit is of format %d, from a newer simprior; this one reads up to %d",
                     format, FITTED_FORMAT);
    if (json_unpack(f->record, "{so sF sb sF so so s?o s?F s?b}", "logs", &logs, "misfit",
                    &result->misfit, "explained", &result->is_explained, "widening",
                    &result->widening, "estimates", &estimates, "worlds", &worlds, "setting",
                    &setting, "expected", &f->expected, "untrained", &untrained) != 0 ||
        format < 1 || !json_is_array(logs) || !read_worlds(estimates, worlds, kept, result))
        return FAULT(why, "the record of its fit is damaged");
    f->is_untrained = untrained;

    // The first columns must be the task's parameters, and no later one may be.
    envs_estimate *all = (envs_estimate *)result->estimates;
    bool same = result->worlds.width >= physics->count && read_setting(setting, knobs, f);
    for (int i = 0; same && i < result->estimate_count; i++) {
        all[i].is_effect = i >= physics->count;
        same = all[i].is_effect ? all[i].param.mode != ENVS_SET
                                : strcmp(all[i].param.name, physics->names[i]) == 0;
    }
    return same || MISUSE(why, "the fit is of other parameters than the task's; fit this task to "
                               "the logs, or keep to the fitted one");
}

fitted *fitted_read(json_t *record, const ranges *physics, const ranges *knobs, json_t *kept,
                    fault *why)
{
    fitted *f = keep_room(kept, 1, sizeof *f);
    if (!f || json_array_append(kept, record) != 0) {
        fault_write(why, "out of memory");
        return NULL;
    }
    f->record = record;
    return read_all(f, physics, knobs, kept, why) ? f : NULL;
}

void fitted_setting(const fitted *f, const ranges *knobs, bool is_latent, double *setting)
{
    ranges_middle(knobs, setting);
    for (int i = 0; i < knobs->count; i++) {
        if (f->has_setting)
            setting[i] = f->setting[i];
        else if (!is_latent)
            setting[i] = fmin(fmax(f->result.estimates[i].mean, knobs->low[i]), knobs->high[i]);
    }
}
