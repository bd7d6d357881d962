#include "pipeline/widen.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include <mujoco/mujoco.h>

#include "common/number.h"
#include "pipeline/train.h"

static const char *const words[] = {"action", "last_action"};

/* ---- Expressions ---- */

/* The length of the quoted name, the word or the one other character that starts the text. */
static size_t piece_length(const char *text)
{
    const char *close = *text == '\'' || *text == '"' ? strchr(text + 1, *text) : NULL;
    size_t length = close ? (size_t)(close - text + 1) : 0;
    while (!close &&
           (isalnum((unsigned char)text[length]) || (text[length] && strchr("_.#", text[length]))))
        length++;
    return length ? length : 1;
}

/* With a limit of 4, `action - last_action` becomes `(4*action) - (4*last_action)`. */
static json_t *widened(const char *text, double limit)
{
    json_t *done = json_string("");
    for (size_t length; *text; text += length) {
        length = piece_length(text);
        bool is_action = false;
        for (int w = 0; w < 2; w++)
            is_action |= length == strlen(words[w]) && strncmp(text, words[w], length) == 0;
        if (!is_action && (unsigned char)*text > 127) // keep a character's bytes together
            while ((unsigned char)text[length] > 127)
                length++;
        const char *before = json_string_value(done);
        json_t *longer = is_action ? json_sprintf("%s(%s*%.*s)", before, number_format(limit).text,
                                                  (int)length, text)
                                   : json_sprintf("%s%.*s", before, (int)length, text);
        json_decref(done);
        done = longer;
    }
    return done;
}

static void widen_expressions(json_t *description, double limit)
{
    static const char *const rules[] = {"reward", "penalty", "alive"};
    const char *name;
    json_t *value, *observed = json_object_get(description, "observe");
    for (size_t i = 0; i < json_array_size(observed); i++)
        json_array_set_new(observed, i,
                           widened(json_string_value(json_array_get(observed, i)), limit));
    json_object_foreach (json_object_get(description, "let"), name, value)
        json_object_set_new(json_object_get(description, "let"), name,
                            widened(json_string_value(value), limit));

    // A rule's expression is its key.
    for (int r = 0; r < 3; r++) {
        json_t *renamed = json_object();
        json_object_foreach (json_object_get(description, rules[r]), name, value) {
            json_t *key = widened(name, limit);
            json_object_set(renamed, json_string_value(key), value);
            json_decref(key);
        }
        json_object_set_new(description, rules[r], renamed);
    }
}

/* A joint or a sensor of such a name would be widened too. */
static bool check_names(const task *t, fault *why)
{
    envs_task *bare = model_open(t->config.path, why);
    bool ok = bare != NULL;
    for (int w = 0; ok && w < 2; w++)
        ok = (envs_find(bare, mjOBJ_JOINT, words[w]) < 0 &&
              envs_find(bare, mjOBJ_SENSOR, words[w]) < 0) ||
             FAULT(why, "--clip-actions needs the word %s, which is a name in the model", words[w]);
    envs_destroy(bare);
    return ok;
}

/* ---- The task ---- */

static double span_of(const json_t *interface, size_t control)
{
    const json_t *output = json_array_get(json_object_get(interface, "outputs"), control);
    return json_number_value(json_object_get(output, "high")) -
           json_number_value(json_object_get(output, "low"));
}

/* Training on explores and learns at a tenth of the usual size. Wide actions would multiply that. */
static void calm_trainer(task *t, double limit)
{
    upn_ppo_config usual = train_robot_config(t, 1, &(host){0});
    json_object_set_new(t->trainer, "log-std",
                        json_real(fmax(-10, usual.initial_log_std - log(limit))));
    json_object_set_new(t->trainer, "rate", json_real(usual.learning_rate / limit));
}

bool widen_actions(task *t, double limit, fault *why)
{
    double scale = json_number_value(json_object_get(t->model, "action_scale"));
    if (scale == 0)
        return FAULT(why, "--clip-actions other than 1 is for servos with an --action-scale; for a "
                          "net whose actions are the controls themselves, give --gives-controls");
    if (!check_names(t, why))
        return false;

    // Compile the task again, with the wider actions.
    json_t *before = json_incref(json_object_get(t->model, "interface"));
    json_array_append_new(t->kept, before);
    json_object_del(t->model, "interface");
    json_object_del(t->model, "worst_reward");
    json_object_set_new(t->model, "action_scale", json_real(scale * limit));
    widen_expressions(t->model, limit);
    if (!model_compile(t->model, &t->config, t->kept, why))
        return false;

    // An action scale leaves all but position servos as they were.
    const json_t *after = json_object_get(t->model, "interface");
    for (size_t i = 0; i < json_array_size(json_object_get(after, "outputs")); i++)
        if (fabs(span_of(after, i) / span_of(before, i) / limit - 1) > 1e-6)
            return FAULT(
                why,
                "--clip-actions other than 1 is for position servos, and control %zu is not one's",
                i);
    if (limit > 10)
        calm_trainer(t, limit);
    return true;
}
