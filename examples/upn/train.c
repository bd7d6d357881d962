/* upn train: one policy for a whole range of physics. */
#include <string.h>

#include "upn/commands.h"

static void print_verdict(const task *t, const training_verdict *v, const char *path)
{
    int digits = t->decimals;
    printf("In %d fitted worlds that it did not train in, it returns %.*f", v->worlds, digits,
           v->after);
    if (v->has_rival)
        printf(" against the starting policy's %.*f, give or take %.*f", digits, v->before,
               v->error < 1 ? digits + 1 : digits, v->error);
    if (v->is_kept)
        printf(".\n%s holds the new policy.\n", path);
    else if (v->after - v->before > 2 * v->error)
        printf(".\nThe model could not explain the log, so a gain under %.*f may not be real.\n"
               "%s holds the starting policy, unchanged.\n",
               digits, v->needed, path);
    else
        printf(".\nThat is no clear gain, so %s holds the starting policy, unchanged.\n", path);
    if (v->is_kept && v->has_rival && !t->fitted->result.is_explained)
        puts("The model could not explain the log, so the gain may not be real. Keep the starting\n"
             "policy until a real trial has shown that this one is better.");
    if (t->fitted->has_setting) {
        printf("The setting to use: ");
        summary_print_point(&t->knobs, t->fitted->setting);
    }
}

static void print_levels(const training *result)
{
    const char *first = result->first_level.text, *trusted = result->trusted_level.text;
    printf("The first %.0f%% were on a coarse model, with %s.\n",
           100 * (double)result->stats.coarse_steps / (double)result->stats.steps, first);
    if (strcmp(first, trusted) != 0)
        printf("Its returns disagreed with the true model's, so training fell back to %s.\n",
               *trusted ? trusted : "that");
}

void train_print(const task *t, const training *result, const char *path)
{
    const upn_stats *stats = &result->stats;
    if (t->game) {
        printf("Trained on %lld attempts in %.0f s; over all physics, the validation tasks' "
               "AUCCESS is %.3f. Wrote %s\n",
               (long long)stats->steps, result->seconds, stats->recent_return, path);
        return;
    }
    printf("Trained %lld steps", (long long)stats->simulated_steps);
    if (stats->search_steps > 0)
        printf(" (%lld of them in searches)", (long long)stats->search_steps);
    if (result->resumed_at > 0)
        printf(", the last %lld", (long long)(stats->simulated_steps - result->resumed_at));
    printf(" in %.0f s; ", result->seconds);
    if (stats->episodes > 0)
        printf("recent episodes return %.*f", t->decimals, stats->recent_return);
    else
        printf("no episode has ended yet, so there is no return to report");
    printf(". Wrote %s\n", path);
    if (stats->coarse_steps > 0)
        print_levels(result);
    if (stats->diverged > 0)
        printf("The simulation diverged in %lld of %lld episodes, each counted as the worst "
               "possible.\n",
               (long long)stats->diverged, (long long)stats->episodes);
    if (t->fitted)
        print_verdict(t, &result->verdict, path);
}

static json_t *verdict_json(const task *t, const training_verdict *v)
{
    return json_pack("{sb si so? sf sf sf so?}", "kept", v->is_kept, "judging_worlds", v->worlds,
                     "before", v->has_rival ? json_real(v->before) : NULL, "after", v->after,
                     "error", v->error, "needed", v->needed, "best",
                     fitted_best_json(t->fitted, &t->knobs));
}

/* NULL if every step was on the true model. */
static json_t *levels_json(const training *result)
{
    const char *trusted = result->trusted_level.text;
    if (result->stats.coarse_steps == 0)
        return NULL;
    return json_pack("{sI ss ss?}", "steps", (json_int_t)result->stats.coarse_steps, "first",
                     result->first_level.text, "trusted", *trusted ? trusted : NULL);
}

json_t *train_json(const training *result)
{
    const upn_stats *stats = &result->stats;
    return json_pack("{sI sI sf so sI sI sI so?}", "steps", (json_int_t)stats->simulated_steps,
                     "search_steps", (json_int_t)stats->search_steps, "seconds", result->seconds,
                     "return", stats->episodes > 0 ? json_real(stats->recent_return) : json_null(),
                     "episodes", (json_int_t)stats->episodes, "diverged",
                     (json_int_t)stats->diverged, "resumed_at", (json_int_t)result->resumed_at,
                     "coarse", levels_json(result));
}

void command_train(int argc, char **argv)
{
    job j;
    job_parse(&j, JOB_TRAIN, argc, argv);
    train_follow_checkpoint(&j.task, j.steps, j.output, &program);
    summary_announce(&j.task);

    training result;
    OR_EXIT(train(&j.task, j.steps, j.output, &program, &result, &why) &&
            agent_save(result.agent, j.output, &program, &why));
    checkpoint_forget(j.output, &program);
    if (j.json) {
        json_t *all = train_json(&result);
        if (j.task.fitted)
            json_object_update_new(all, verdict_json(&j.task, &result.verdict));
        cli_print_json(all);
    } else {
        train_print(&j.task, &result, j.output);
    }
    agent_destroy(result.agent);
    job_free(&j);
}
