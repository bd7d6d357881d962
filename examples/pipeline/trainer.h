/* The settings of PPO that people choose, as JSON: {"layers": [128, 128], "rate": 0.001}. Each goes by
 * the name of its flag. An "activation" is a name, and a "mirror" is as mirror.h says, or false. */
#ifndef PIPELINE_TRAINER_H
#define PIPELINE_TRAINER_H

#include <stdbool.h>

#include <jansson.h>

#include "upn.h"

/* One that is a single number, and the field that it sets. */
typedef struct {
    const char *flag, *help;
    double low, high;
    size_t offset;
    bool is_count;
} trainer_setting;

#define TRAINER_SETTINGS 10
extern const trainer_setting trainer_settings[TRAINER_SETTINGS];

/* In the order of upn_activation, and then NULL. */
extern const char *const trainer_activations[];

/* Puts the chosen settings over a config's. A batch is rounded up to whole steps of every env. */
void trainer_configure(const json_t *chosen, upn_ppo_config *config);

/* All of a config's settings, but for its mirror. */
json_t *trainer_json(const upn_ppo_config *config);

#endif
