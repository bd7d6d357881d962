/* The study file: a line with the version and checksum, a line of JSON, and then the tables as raw
 * doubles, which load much faster than decimals. */
#include "gpbo/study.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <jansson.h>

#include "common/hash.h"
#include "common/method.h"
#include "common/name.h"
#include "common/number.h"

enum {
    VERSION = 2,
    MOST_NUMBER = 1000000000 // of a trial
};

const char *const outcome_names[] = {"value", "crashed", "void"};
const char *const goal_names[] = {"highest", "lowest", NULL};

table_goal goal_of(int index)
{
    return (table_goal)(GOAL_HIGHEST + index);
}

void study_free(study *s)
{
    for (int d = 0; d < s->dims; d++)
        free((char *)s->names[d]);
    table_free(&s->prior);
    table_free(&s->candidates);
    free(s->smoothing);
    free(s->trials);
    *s = (study){0};
}

/* ---- The first line ---- */

// The line that belongs to this file, with the hash of all that follows it.
static void first_line(const char *bytes, size_t size, int version, char line[STUDY_SEAL_SIZE + 1])
{
    size_t start = size < STUDY_SEAL_SIZE ? size : STUDY_SEAL_SIZE;
    snprintf(line, STUDY_SEAL_SIZE + 1, STUDY_SIGNATURE "%c %016" PRIx64 "\n", '0' + version,
             hash_more(HASH_START, bytes + start, size - start));
}

void study_seal(char *bytes, size_t size, int version)
{
    char line[STUDY_SEAL_SIZE + 1];
    first_line(bytes, size, version, line);
    memcpy(bytes, line, STUDY_SEAL_SIZE);
}

static bool check_seal(const char *bytes, size_t size, fault *why)
{
    char found[STUDY_SEAL_SIZE + 1] = "", expected[STUDY_SEAL_SIZE + 1];
    memcpy(found, bytes, size < STUDY_SEAL_SIZE ? size : STUDY_SEAL_SIZE);
    if (strncmp(found, STUDY_SIGNATURE, strlen(STUDY_SIGNATURE)) != 0)
        return FAULT(why, "%s; 'gpbo new' makes one",
                     size ? "this is not a study" : "the file is empty, not a study");
    long version = strtol(found + strlen(STUDY_SIGNATURE), NULL, 10);
    if (version > VERSION)
        return FAULT(why, "the study is in format %ld, from a newer gpbo; this one reads format %d",
                     version, VERSION);
    first_line(bytes, size, version < 1 ? 1 : (int)version, expected);
    if (strcmp(found, expected) != 0)
        return FAULT(why, "the study is truncated, damaged or edited: its checksum is wrong");
    return true;
}

/* ---- Writing ---- */

// Appends, or gives NULL. jansson passes a NULL on, so one check at the end covers every call.
static json_t *append(json_t *array, json_t *item)
{
    if (json_array_append_new(array, item) == 0)
        return array;
    json_decref(array);
    return NULL;
}

static json_t *pack_reals(const double *values, int count)
{
    json_t *array = json_array();
    for (int i = 0; i < count; i++)
        array = append(array, json_real(values[i]));
    return array;
}

static json_t *pack_proposal(const proposal *p, int dims)
{
    return p->exists ? pack_reals(p->params, dims) : json_null();
}

// Format 2 only adds keys. Each is left out while it has its usual value.
static json_t *pack_flag(bool flag)
{
    return flag ? json_true() : NULL;
}

static json_t *pack_trial(const trial *t, int index, int dims)
{
    // clang-format off
    return json_pack("{s:o, s:s, s:o, s:o, s:o, s:o*, s:o*, s:o*}",
                     "params", pack_reals(t->params, dims), "outcome", outcome_names[t->outcome],
                     "value", t->outcome == TRIAL_VALUE ? json_real(t->value) : json_null(),
                     "sd", t->has_sd ? json_real(t->sd) : json_null(),
                     "asked", pack_proposal(&t->asked, dims),
                     "number", t->number != index + 1 ? json_integer(t->number) : NULL,
                     "shared", pack_flag(t->asked.shared), "joined", pack_flag(t->joined));
    // clang-format on
}

// Whether the one trial that comes next is pending, as "pending" says. Any others are "running".
static bool next_is_pending(const study *s)
{
    return s->pending_count == 1 && !s->pending->shared && s->pending->number == s->count + 1;
}

static json_t *pack_running(const study *s)
{
    if (s->pending_count == 0 || next_is_pending(s))
        return NULL;
    json_t *running = json_array();
    for (const proposal *p = s->pending; p < s->pending + s->pending_count; p++)
        running = append(running, json_pack("{s:i, s:o, s:b}", "number", p->number, "params",
                                            pack_reals(p->params, s->dims), "shared", p->shared));
    return running;
}

// A study that uses nothing of format 2 is still one of format 1.
static int version_of(const study *s)
{
    bool more = s->prior.facts.goal || s->goal_confirmed || s->steady || s->smoothing ||
                (s->pending_count > 0 && !next_is_pending(s));
    for (int d = 0; d < s->dims; d++)
        more |= s->kinds[d] != GPBO_LINEAR;
    for (int i = 0; i < s->count; i++)
        more |= s->trials[i].number != i + 1 || s->trials[i].asked.shared || s->trials[i].joined;
    return more ? VERSION : 1;
}

static json_t *pack_constants(const gpbo_constants *c, int dims)
{
    if (c->gap == 0)
        return json_null();
    return json_pack("{s:o, s:f, s:f, s:f}", "lengths", pack_reals(c->lengths, dims), "table_noise",
                     c->table_noise, "gap", c->gap, "trial_noise", c->trial_noise);
}

static json_t *pack_study(const study *s)
{
    const table_facts *facts = &s->prior.facts;
    json_t *params = json_array(), *shown = json_array(), *trials = json_array();
    for (int d = 0; d < s->dims; d++) {
        params = append(params, json_pack("{s:s, s:f, s:f, s:o*, s:o*}", "name", s->names[d], "low",
                                          s->low[d], "high", s->high[d], "log",
                                          pack_flag(s->kinds[d] & GPBO_LOG), "int",
                                          pack_flag(s->kinds[d] & GPBO_INTEGER)));
        shown = append(shown, json_integer(s->shown[d]));
    }
    for (int i = 0; i < s->count; i++)
        trials = append(trials, pack_trial(&s->trials[i], i, s->dims));

    // clang-format off
    return json_pack("{s:o, s:o, s:s, s:b, s:o, s:f, s:i, s:i, s:i, s:o, s:o, s:o, "
                     "s:s*, s:O*, s:o*, s:s*, s:o*, s:o*, s:o*}",
                     "params", params, "shown", shown,
                     "method", method_names[s->method], "minimize", s->minimize,
                     "seed", json_sprintf("%" PRIu64, s->seed), "max_step", s->max_step,
                     "rows", s->prior.rows, "worlds", s->prior.worlds,
                     "candidates", s->candidates.rows,
                     "constants", pack_constants(&s->constants, s->dims),
                     "trials", trials,
                     "pending", next_is_pending(s) ? pack_reals(s->pending->params, s->dims)
                                                   : json_null(),
                     "table_goal", facts->goal ? goal_names[facts->goal - GOAL_HIGHEST] : NULL,
                     "physics", facts->physics,
                     "goal_confirmed", pack_flag(s->goal_confirmed),
                     "policy", *facts->policy ? facts->policy : NULL,
                     "steady", pack_flag(s->steady), "smoothed", pack_flag(s->smoothing != NULL),
                     "running", pack_running(s));
    // clang-format on
}

static size_t table_bytes(const table *t)
{
    return (size_t)t->rows * (t->dims + t->worlds) * sizeof(double);
}

// Low byte first, on every machine.
static char *put_doubles(char *at, const double *values, int count)
{
    for (int i = 0; i < count; i++) {
        uint64_t bits;
        memcpy(&bits, &values[i], sizeof bits);
#pragma GCC unroll 8
        for (int shift = 0; shift < 64; shift += 8)
            *at++ = (char)(bits >> shift);
    }
    return at;
}

static char *put_table(char *at, const table *t)
{
    at = put_doubles(at, t->settings, t->rows * t->dims);
    return put_doubles(at, t->returns, t->rows * t->worlds);
}

bool study_encode(const study *s, char **bytes, size_t *size, fault *why)
{
    json_t *root = pack_study(s);
    char *text = json_dumps(root, JSON_COMPACT);
    json_decref(root);
    if (!text)
        return FAULT(why, "out of memory");

    size_t head = STUDY_SEAL_SIZE + strlen(text) + 1;
    int weights = s->smoothing ? s->prior.rows * s->prior.worlds : 0;
    *size = head + table_bytes(&s->prior) + table_bytes(&s->candidates) + weights * sizeof(double);
    *bytes = malloc(*size + 1);
    if (*bytes) {
        sprintf(*bytes + STUDY_SEAL_SIZE, "%s\n", text);
        char *at = put_table(put_table(*bytes + head, &s->prior), &s->candidates);
        put_doubles(at, s->smoothing, weights);
        study_seal(*bytes, *size, version_of(s));
    }
    free(text);
    return *bytes || FAULT(why, "out of memory");
}

/* ---- Reading. The checksum has passed, but nothing that follows it is trusted. ---- */

static bool invalid(const char *part, fault *why)
{
    fault_write(why, "the study is damaged in its %s", part);
    return false;
}

static bool unpack_reals(json_t *array, double *values, int count)
{
    for (int i = 0; i < count; i++)
        if (json_unpack(json_array_get(array, i), "f", &values[i]) != 0)
            return false;
    return json_array_size(array) == (size_t)count;
}

static bool unpack_proposal(json_t *item, proposal *p, int dims)
{
    p->exists = !json_is_null(item);
    return !p->exists || unpack_reals(item, p->params, dims);
}

static bool is_trial_number(int number)
{
    return number >= 1 && number <= MOST_NUMBER;
}

static bool unpack_trial(json_t *item, trial *t, int dims)
{
    json_t *params, *value, *sd, *asked;
    const char *outcome;
    int shared = false, joined = false;
    if (json_unpack(item, "{s:o, s:s, s:o, s:o, s:o, s?i, s?b, s?b}", "params", &params, "outcome",
                    &outcome, "value", &value, "sd", &sd, "asked", &asked, "number", &t->number,
                    "shared", &shared, "joined", &joined) != 0 ||
        !is_trial_number(t->number))
        return false;
    t->asked.number = t->number;
    t->asked.shared = shared;
    t->joined = joined;
    int index = name_find(outcome, outcome_names, TRIAL_VOID + 1);
    t->outcome = (trial_outcome)index;
    t->value = json_real_value(value);
    t->sd = json_real_value(sd);
    t->has_sd = json_is_real(sd);
    return index >= 0 && (index == TRIAL_VALUE) == json_is_real(value) &&
           unpack_reals(params, t->params, dims) && unpack_proposal(asked, &t->asked, dims);
}

static bool unpack_trials(json_t *trials, study *s, fault *why)
{
    if (!json_is_array(trials) || json_array_size(trials) > GPBO_MAX_TRIALS)
        return invalid("trials", why);
    s->count = (int)json_array_size(trials);
    s->trials = calloc(s->count + 1, sizeof *s->trials);
    if (!s->trials)
        return FAULT(why, "out of memory");
    for (int i = 0; i < s->count; i++) {
        s->trials[i].number = i + 1;
        if (!unpack_trial(json_array_get(trials, i), &s->trials[i], s->dims))
            return invalid("trials", why);
    }
    return true;
}

static bool unpack_pending(json_t *next, json_t *running, study *s)
{
    // The one trial that comes next.
    if (!running) {
        s->pending_count = !json_is_null(next);
        s->pending->number = s->count + 1;
        return unpack_proposal(next, s->pending, s->dims);
    }

    // Or a list of them.
    if (!json_is_null(next) || !json_is_array(running) ||
        json_array_size(running) > GPBO_MAX_RUNNING)
        return false;
    for (; s->pending_count < (int)json_array_size(running); s->pending_count++) {
        proposal *p = &s->pending[s->pending_count];
        json_t *params;
        int shared;
        if (json_unpack(json_array_get(running, s->pending_count), "{s:i, s:o, s:b}", "number",
                        &p->number, "params", &params, "shared", &shared) != 0 ||
            !is_trial_number(p->number) || !unpack_reals(params, p->params, s->dims))
            return false;
        p->exists = true;
        p->shared = shared;
    }
    return true;
}

static bool unpack_params(json_t *params, json_t *shown, study *s, fault *why)
{
    size_t dims = json_array_size(params);
    if (dims < 1 || dims > STUDY_MAX_DIMS)
        return invalid("parameters", why);
    bool seen[STUDY_MAX_DIMS] = {false};
    for (int d = 0; d < (int)dims; d++) {
        const char *name;
        int *index = &s->shown[d], is_log = false, is_int = false;
        if (json_unpack(json_array_get(params, d), "{s:s, s:f, s:f, s?b, s?b}", "name", &name,
                        "low", &s->low[d], "high", &s->high[d], "log", &is_log, "int",
                        &is_int) != 0 ||
            !name_check(name, why) || name_find(name, s->names, d) >= 0 ||
            json_unpack(json_array_get(shown, d), "i", index) != 0 || *index < 0 ||
            *index >= (int)dims || seen[*index])
            return invalid("parameters", why);
        seen[*index] = true;
        s->kinds[d] = (is_log ? GPBO_LOG : 0) | (is_int ? GPBO_INTEGER : 0);
        s->names[s->dims++] = strdup(name);
        if (!s->names[d])
            return FAULT(why, "out of memory");
    }
    return true;
}

static bool unpack_constants(json_t *item, gpbo_constants *c, int dims)
{
    json_t *lengths;
    return json_is_null(item) ||
           (json_unpack(item, "{s:o, s:f, s:f, s:f}", "lengths", &lengths, "table_noise",
                        &c->table_noise, "gap", &c->gap, "trial_noise", &c->trial_noise) == 0 &&
            unpack_reals(lengths, c->lengths, dims));
}

// {"world_5": {"mass": 1.62, ..}, ..}
static bool is_physics(json_t *physics)
{
    const char *world, *name;
    json_t *values, *value;
    bool ok = json_is_object(physics);
    json_object_foreach (physics, world, values)
        json_object_foreach (values, name, value)
            ok &= json_is_number(value);
    return ok;
}

static bool unpack_facts(json_t *root, study *s, fault *why)
{
    const char *goal = NULL, *policy = "";
    json_t *physics = NULL;
    int confirmed = false;
    if (json_unpack(root, "{s?s, s?o, s?b, s?s}", "table_goal", &goal, "physics", &physics,
                    "goal_confirmed", &confirmed, "policy", &policy) != 0 ||
        strlen(policy) >= FACTS_POLICY_SIZE || (goal && name_find(goal, goal_names, 2) < 0) ||
        (physics && !is_physics(physics)))
        return invalid("table's facts", why);
    s->goal_confirmed = confirmed;
    memcpy(s->prior.facts.policy, policy, strlen(policy));
    s->prior.facts.goal = goal ? goal_of(name_find(goal, goal_names, 2)) : GOAL_UNSTATED;
    s->prior.facts.physics = json_incref(physics);
    return true;
}

static bool unpack_study(json_t *root, study *s, fault *why)
{
    json_t *params, *shown, *constants, *trials, *pending;
    const char *method, *seed;
    int minimize;
    // clang-format off
    if (json_unpack(root, "{s:o, s:o, s:s, s:b, s:s, s:f, s:i, s:i, s:i, s:o, s:o, s:o}",
                    "params", &params, "shown", &shown,
                    "method", &method, "minimize", &minimize,
                    "seed", &seed, "max_step", &s->max_step,
                    "rows", &s->prior.rows, "worlds", &s->prior.worlds,
                    "candidates", &s->candidates.rows, "constants", &constants,
                    "trials", &trials, "pending", &pending) != 0)
        return invalid("settings", why);
    // clang-format on
    int index = name_find(method, method_names, GPBO_METHOD_WORLDS + 1);
    if (index < 0)
        return invalid("method", why);
    s->method = (gpbo_method)index;
    s->minimize = minimize;
    s->steady = json_is_true(json_object_get(root, "steady"));
    s->seed = strtoull(seed, NULL, 10);
    return unpack_params(params, shown, s, why) && unpack_trials(trials, s, why) &&
           unpack_facts(root, s, why) &&
           (unpack_constants(constants, &s->constants, s->dims) || invalid("constants", why)) &&
           (unpack_pending(pending, json_object_get(root, "running"), s) ||
            invalid("pending trial", why));
}

static bool take_doubles(const char **at, double **values, int count, fault *why)
{
    *values = calloc(count + 1, sizeof **values);
    if (!*values)
        return FAULT(why, "out of memory");
    for (int i = 0; i < count; i++, *at += 8) {
        uint64_t bits = 0;
#pragma GCC unroll 8
        for (int byte = 0; byte < 8; byte++)
            bits |= (uint64_t)(unsigned char)(*at)[byte] << 8 * byte;
        memcpy(&(*values)[i], &bits, sizeof bits);
        if (!number_is_finite((*values)[i]))
            return invalid("tables", why);
    }
    return true;
}

static bool take_table(const char **at, const char *end, table *t, int dims, fault *why)
{
    t->dims = dims;
    if (t->rows < 0 || t->rows > TABLE_MAX_ROWS || t->worlds < 0 || t->worlds > TABLE_MAX_WORLDS ||
        t->rows * (dims + t->worlds) > TABLE_MAX_CELLS || table_bytes(t) > (size_t)(end - *at))
        return invalid("tables", why);
    return take_doubles(at, &t->settings, t->rows * dims, why) &&
           take_doubles(at, &t->returns, t->rows * t->worlds, why);
}

static bool take_smoothing(const char **at, const char *end, study *s, fault *why)
{
    int weights = s->prior.rows * s->prior.worlds;
    if (weights * sizeof(double) > (size_t)(end - *at))
        return invalid("tables", why);
    return take_doubles(at, &s->smoothing, weights, why);
}

bool study_parse(const char *bytes, size_t size, study *out, fault *why)
{
    *out = (study){0};
    if (!check_seal(bytes, size, why))
        return false;
    const char *text = bytes + STUDY_SEAL_SIZE, *end = bytes + size;
    const char *line_end = memchr(text, '\n', end - text);
    if (!line_end)
        return invalid("settings", why);

    json_t *root = json_loadb(text, line_end - text, 0, NULL);
    const char *at = line_end + 1;
    bool smoothed = json_is_true(json_object_get(root, "smoothed"));
    bool ok = unpack_study(root, out, why) && take_table(&at, end, &out->prior, out->dims, why) &&
              take_table(&at, end, &out->candidates, out->dims, why) &&
              (!smoothed || take_smoothing(&at, end, out, why)) &&
              (at == end || invalid("tables", why));
    json_decref(root);
    if (!ok)
        study_free(out);
    return ok;
}
