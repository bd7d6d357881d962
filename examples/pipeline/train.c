#include "pipeline/train.h"

#include <string.h>

bool train(const task *t, long long steps, const char *path, const host *h, training *out,
           fault *why)
{
    *out = (training){0};
    if (!output_check(path, OUTPUT_POLICY, why) ||
        (t->curve && !output_check(t->curve, OUTPUT_CURVE, why)))
        return false;
    if (t->game)
        return train_game(t, steps, path, h, out, why);
    upn_ppo_config config = train_robot_config(t, steps, h);
    return (t->fitted ? train_fitted : train_robot)(t, config, path, h, out, why);
}

static bool is_vacant(const char *path)
{
    char first;
    size_t size;
    fault ignored;
    return file_peek(path, &first, 1, &size, &ignored) && size == 0;
}

/* Training rounds its steps up to whole iterations. MSO's searches add a number that only
 * training can tell. */
static bool steps_fit(const task *t, long long steps, agent a, const host *h)
{
    if (t->game)
        return a.steps == steps;
    upn_ppo_config config = train_robot_config(t, steps, h);
    steps += t->from.steps;
    return a.steps >= steps &&
           (t->algo.kind == ALGO_MSO || a.steps - steps < config.envs * config.horizon);
}

bool train_would_repeat(const task *t, long long steps, const char *path, const host *h)
{
    agent old;
    fault ignored;
    if (is_vacant(path))
        return true;
    bool same = agent_load(path, &old, &ignored) &&
                strcmp(task_identity(t, task_record(t, path)), task_identity(t, old.record)) == 0 &&
                steps_fit(t, steps, old, h);
    agent_destroy(old);
    return same;
}

bool train_has_repeated(agent a, const char *path)
{
    agent old;
    fault ignored;
    if (is_vacant(path))
        return true;
    bool same =
        agent_load(path, &old, &ignored) && strcmp(agent_hash(a).text, agent_hash(old).text) == 0;
    agent_destroy(old);
    return same;
}
