#include "gpbo/search.h"

static bool succeeded(gpbo_status status, const gpbo_error *error, fault *why)
{
    return status == GPBO_OK || FAULT(why, "%s", error->message);
}

static gpbo_config plain_config(const study *s)
{
    gpbo_config config = gpbo_default_config(s->dims, s->low, s->high);
    config.names = s->names;
    config.kinds = s->kinds;
    config.steady = s->steady;
    config.minimize = s->minimize;
    config.seed = s->seed;
    config.max_step = s->max_step;
    return config;
}

static gpbo_status tell(gpbo_search *search, const trial *t, gpbo_error *error)
{
    if (t->outcome == TRIAL_CRASHED)
        return gpbo_tell_crashed(search, t->params, error);
    if (t->outcome == TRIAL_VOID)
        return gpbo_tell_void(search, t->params, error);
    if (t->has_sd)
        return gpbo_tell_sd(search, t->params, t->value, t->sd, error);
    return gpbo_tell(search, t->params, t->value, error);
}

bool search_open(const study *s, gpbo_search **out, method_filter *filter, fault *why)
{
    gpbo_config config = plain_config(s);
    config.candidate_count = s->candidates.rows;
    config.candidates = s->candidates.rows > 0 ? s->candidates.settings : NULL;
    config.table.constants = s->constants.gap != 0 ? &s->constants : NULL;
    gpbo_error error;
    *out = NULL;
    bool ok =
        method_configure(&config, s->method, &s->prior, filter, why) &&
        succeeded(gpbo_create(&config, out, &error), &error, why) &&
        (!s->smoothing || succeeded(gpbo_set_smoothing(*out, s->smoothing, &error), &error, why));
    method_release(filter);

    for (int i = 0; ok && i < s->count; i++)
        ok = succeeded(tell(*out, &s->trials[i], &error), &error, why);
    if (!ok) {
        gpbo_destroy(*out);
        *out = NULL;
    }
    return ok;
}

bool search_accepts(const study *s, const trial *t, fault *why)
{
    gpbo_config config = plain_config(s);
    gpbo_search *search = NULL;
    gpbo_error error;
    bool ok = succeeded(gpbo_create(&config, &search, &error), &error, why) &&
              succeeded(tell(search, t, &error), &error, why);
    gpbo_destroy(search);
    return ok;
}
