#include "pipeline/trainer.h"

#include <stddef.h>
#include <string.h>

#define COUNT(field) offsetof(upn_ppo_config, field), true
#define REAL(field) offsetof(upn_ppo_config, field), false

/* A config holds the batch as a horizon: the batch divided by the envs. */
const trainer_setting trainer_settings[TRAINER_SETTINGS] = {
    {"--discount", "what a reward is worth, for each step that it lies ahead", 0, 1, REAL(gamma)},
    {"--gae", "the decay of the advantages' estimate", 0, 1, REAL(lambda)},
    {"--rate", "Adam's learning rate at the start", 1e-9, 1, REAL(learning_rate)},
    {"--envs", "episodes that run side by side", 1, UPN_MAX_ENVS, COUNT(envs)},
    {"--batch", "steps between updates, over all of those", 1, UPN_MAX_STEPS, COUNT(horizon)},
    {"--minibatch", "steps in one gradient", 1, UPN_MAX_STEPS, COUNT(minibatch)},
    {"--epochs", "passes over a batch", 1, 1000, COUNT(epochs)},
    {"--clip", "how far an update may move an action's probability", 1e-6, 1e6, REAL(clip)},
    {"--entropy", "the weight of the bonus for exploring", 0, 1e6, REAL(entropy_weight)},
    {"--log-std", "the log of the exploration noise at the start", -10, 2, REAL(initial_log_std)},
};

const char *const trainer_activations[] = {"tanh", "relu", "elu", "swish", NULL};

static void choose_activation(const json_t *name, upn_activation *field)
{
    for (int a = 0; json_is_string(name) && trainer_activations[a]; a++)
        if (strcmp(json_string_value(name), trainer_activations[a]) == 0)
            *field = (upn_activation)a;
}

void trainer_configure(const json_t *chosen, upn_ppo_config *config)
{
    const json_t *layers = json_object_get(chosen, "layers");
    if (layers && json_array_size(layers) <= UPN_MAX_HIDDEN) {
        config->hidden_layers = (int)json_array_size(layers);
        for (int l = 0; l < UPN_MAX_HIDDEN; l++)
            config->hidden[l] = (int)json_integer_value(json_array_get(layers, (size_t)l));
    }
    choose_activation(json_object_get(chosen, "activation"), &config->activation);
    choose_activation(json_object_get(chosen, "critic-activation"), &config->critic_activation);

    // Other envs share the same batch, and another rate falls by the same factor.
    double fall = config->final_learning_rate / config->learning_rate;
    config->horizon *= config->envs;
    for (const trainer_setting *s = trainer_settings; s < trainer_settings + TRAINER_SETTINGS;
         s++) {
        const json_t *value = json_object_get(chosen, s->flag + 2);
        void *field = (char *)config + s->offset;
        if (value && s->is_count)
            *(int *)field = (int)json_integer_value(value);
        else if (value)
            *(double *)field = json_number_value(value);
    }
    config->horizon = config->envs > 0 ? (config->horizon - 1) / config->envs + 1 : 0;
    if (json_object_get(chosen, "rate"))
        config->final_learning_rate = fall * config->learning_rate;
}

json_t *trainer_json(const upn_ppo_config *config)
{
    json_t *layers = json_array();
    json_t *all = json_pack("{so ss ss}", "layers", layers, "activation",
                            trainer_activations[config->activation], "critic-activation",
                            trainer_activations[config->critic_activation]);
    for (int l = 0; l < config->hidden_layers; l++)
        json_array_append_new(layers, json_integer(config->hidden[l]));
    for (const trainer_setting *s = trainer_settings; s < trainer_settings + TRAINER_SETTINGS;
         s++) {
        const void *field = (const char *)config + s->offset;
        json_object_set_new(all, s->flag + 2,
                            s->is_count ? json_integer(*(const int *)field)
                                        : json_real(*(const double *)field));
    }
    json_object_set_new(all, "batch", json_integer((json_int_t)config->envs * config->horizon));
    return all;
}
