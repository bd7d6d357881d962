/* Tuning each baseline, and its stages in a setting's record. */
#include <stdlib.h>

#include "paper/locomotion.h"

#define ADAPT_GAINS 3
static const double adapt_gains[ADAPT_GAINS] = {0.3, 1, 3}; /* on a recipe's adapt_rate */

typedef struct {
    char text[64];
} stage_name;

static stage_name stage_of(const baseline *b, const char *part, int number)
{
    stage_name name;
    snprintf(name.text, sizeof name.text, number ? "%s_%s_%d" : "%s_%s", b->name, part, number);
    return name;
}

static record_path file_of(const setting *s, const char *stage)
{
    char ending[80];
    snprintf(ending, sizeof ending, "-%s", stage);
    return record_beside(&s->record, ending);
}

/* The setting as a recipe's policy sees it. This copy lasts only until the record next changes. */
static setting with_history(const setting *s, const recipe *r)
{
    setting seen = *s;
    seen.task.history = seen.task.config.history = r->history;
    return seen;
}

static trained_baseline train_baseline(const setting *s, const baseline *b, const recipe *r,
                                       long long steps, uint64_t seed, const char *stage)
{
    trained_baseline p = {b, train_robot_config(&s->task, steps, &program), r->adapt_rate, NULL};
    p.config.seed = seed;
    p.config.hide_theta = 1;
    p.config.learning_rate = r->learning_rate;
    p.config.entropy_weight *= r->entropy_gain;

    envs_task *simulator;
    OR_EXIT(simulator = simulator_create(&s->task.config, &why));
    simprior_env env = envs_episodic(simulator);
    upn_ppo_config in_simulation = p.config;
    train_add_aids(&s->task, simulator, &in_simulation);
    p.knowledge = b->train(&in_simulation, r->adapt_rate, &env, file_of(s, stage).text);
    envs_destroy(simulator);
    return p;
}

/* Trains each recipe briefly, on a seed of its own, and scores it at each rate of adaptation. */
static void tune(setting *s, const baseline *b)
{
    for (int i = 0; i < BASELINE_RECIPES; i++) {
        const recipe *r = &b->recipes[i];
        stage_name stage = stage_of(b, "tuning", i + 1);
        if (!record_begin(&s->record, stage.text))
            continue;
        setting seen = with_history(s, r);
        trained_baseline p = train_baseline(&seen, b, r, s->plan->tuning_steps, 101, stage.text);
        double rates[ADAPT_GAINS], scores[ADAPT_GAINS];
        for (int g = 0; g < ADAPT_GAINS; g++) {
            p.adapt_rate = rates[g] = r->adapt_rate * adapt_gains[g];
            scores[g] = transfer_for_tuning(&seen, &p);
        }
        record_put(&s->record, stage.text,
                   json_pack("{sf sf si so so}", "learning_rate", r->learning_rate, "entropy_gain",
                             r->entropy_gain, "history", r->history, "adapt_rates",
                             record_array(rates, ADAPT_GAINS), "returns",
                             record_array(scores, ADAPT_GAINS)));
        checkpoint_forget(file_of(s, stage.text).text, &program);
        free(p.knowledge);
    }
}

/* The best recipe, and the best rate of adaptation for it. */
static const recipe *best_recipe(const setting *tuned, const baseline *b, double *adapt_rate)
{
    double scores[BASELINE_RECIPES * ADAPT_GAINS];
    int best = 0;
    for (int i = 0; i < BASELINE_RECIPES; i++) {
        const json_t *stage = record_get(&tuned->record, stage_of(b, "tuning", i + 1).text);
        record_reals(&tuned->record, json_object_get(stage, "returns"), scores + i * ADAPT_GAINS,
                     ADAPT_GAINS);
    }
    for (int i = 1; i < BASELINE_RECIPES * ADAPT_GAINS; i++)
        best = scores[i] > scores[best] ? i : best;
    const recipe *r = &b->recipes[best / ADAPT_GAINS];
    *adapt_rate = r->adapt_rate * adapt_gains[best % ADAPT_GAINS];
    return r;
}

void locomotion_run_rival(setting *s, setting *hopper5, const baseline *b)
{
    tune(hopper5, b);
    if (!record_begin(&s->record, b->name))
        return;
    double adapt_rate;
    const recipe *r = best_recipe(hopper5, b, &adapt_rate);
    setting seen = with_history(s, r);
    trained_baseline p = train_baseline(&seen, b, r, s->plan->steps, s->task.seed, b->name);
    p.adapt_rate = adapt_rate;

    // Measure it as it is, and then trained on in each real world.
    envs_task *simulator;
    OR_EXIT(simulator = simulator_create(&seen.task.config, &why));
    simprior_env env = envs_episodic(simulator);
    upn_ppo *trained = baseline_trainer(&p.config, &env, p.knowledge);
    json_t *simulated = simulate(&seen, baseline_agent(trained), false);
    json_t *unadapted = transfer_directly(&seen, baseline_agent(trained));
    upn_ppo_destroy(trained);
    envs_destroy(simulator);
    json_t *result = transfer_baseline(&seen, &p);
    json_object_set_new(result, "recipe",
                        json_pack("{sf sf sf si}", "learning_rate", r->learning_rate,
                                  "entropy_gain", r->entropy_gain, "adapt_rate", adapt_rate,
                                  "history", r->history));

    record_put(&s->record, stage_of(b, "simulated", 0).text, simulated);
    record_put(&s->record, stage_of(b, "unadapted", 0).text, unadapted);
    record_put(&s->record, b->name, result);
    checkpoint_forget(file_of(s, b->name).text, &program);
    free(p.knowledge);
}
