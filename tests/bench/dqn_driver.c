/* Times upn.h's ranker for dqn_speed.py, and prints JSON: dqn_driver default|resnet18 THREADS
 *
 * The bandit is Basketball's, but with verdicts that take no simulating. An update is timed whole,
 * with drawing its pictures and picking its attempts. */
#include <stdbool.h>
#include <string.h>

#include "envs.h"
#include "timing.h"
#include "upn.h"

static simprior_verdict by_parity(const void *user, int task, int action, const double *theta)
{
    (void)user, (void)task, (void)theta;
    return (simprior_verdict)(action % 2);
}

static void print_widths(const char *name, const int32_t *widths, int count)
{
    printf(", \"%s\": [", name);
    for (int i = 0; i < count; i++)
        printf("%s%d", i ? ", " : "", (int)widths[i]);
    printf("]");
}

/* The seconds to rank one task's 40,000 actions, on one thread. */
static double time_ranking(const upn_ranker *ranker, simprior_bandit bandit)
{
    upn_workers alone = {1, 0, 1, NULL, NULL};
    upn_choice best[100];
    upn_scorer *scorer;
    upn_error error;
    bandit.tasks = 1;
    double start = now();
    MUST(upn_scorer_create(ranker, &bandit, &alone, &scorer, &error), error);
    upn_rank(scorer, (double[]){0.5, 0.5}, 0, 100, best);
    upn_scorer_destroy(scorer);
    return now() - start;
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    bool large = strcmp(argv[1], "resnet18") == 0;
    envs_game_config rules = envs_game_default_config("basketball");
    upn_dqn_config config = upn_dqn_default_config();
    config.attempts = 4096;
    config.updates = large ? 2 : 200;
    config.workers.threads = (int)strtol(argv[2], NULL, 10);
    if (large) {
        rules.picture_size = 256;
        config.shape = upn_resnet18();
        config.scenes = 32;
        config.samples = 1;
    }

    envs_game *game;
    envs_error envs_why;
    MUST(envs_game_create(&rules, &game, &envs_why), envs_why);
    simprior_bandit bandit = envs_bandit(game, ENVS_TRAINING);
    bandit.attempt = by_parity;
    upn_dqn *dqn;
    upn_error error;
    MUST(upn_dqn_create(&config, &bandit, &dqn, &error), error);
    upn_dqn_iterate(dqn);
    clockid_t clock = config.workers.threads == 1 ? CLOCK_PROCESS_CPUTIME_ID : CLOCK_MONOTONIC;
    double start = read_clock(clock);
    while (upn_dqn_iterate(dqn))
        continue;
    double update = (read_clock(clock) - start) / (double)config.updates;

    const upn_ranker_shape *s = &config.shape;
    const upn_ranker *ranker = upn_dqn_ranker(dqn);
    printf("{\"update\": %g, \"ranking\": %g, \"weights\": %d, \"size\": %d, \"scenes\": %d, "
           "\"samples\": %d, "
           "\"shape\": {\"channels\": %d, \"blocks\": %d, \"max_pool\": %d, \"encoder\": %d, "
           "\"film_early\": %d",
           update, large ? 0 : time_ranking(ranker, bandit), upn_ranker_describe(ranker).parameters,
           bandit.size, config.scenes, config.samples, bandit.channels, (int)s->blocks,
           (int)s->max_pool, (int)s->encoder, (int)s->film_early);
    print_widths("widths", s->width, s->stages);
    print_widths("hidden", s->hidden, s->hidden_layers);
    puts("}}");
    upn_dqn_destroy(dqn);
    envs_game_destroy(game);
    return 0;
}
