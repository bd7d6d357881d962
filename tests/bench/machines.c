/* The search on a system whose values fall with time, and on several systems at once.
 *
 *     make bench-machines */
#include "support/gp_families.h"

#include <stdio.h>

#define SEEDS 10

/* One way to run a search. Noise and fall are in signals. */
typedef struct {
    int trials, at_once;
    double noise, fall;
    bool steady;
    bool rest_at_random; /* of each round's trials, only the first is the search's choice */
} routine;

/* Means over the searches. */
typedef struct {
    double noticed, regret, squared_error, covered;
} outcome;

static void require(gpbo_status status)
{
    if (status != GPBO_OK)
        abort();
}

static void search_once(const family *f, routine r, uint64_t seed, double share, outcome *sum)
{
    static const double low[FAMILY_DIMS] = {0}, high[FAMILY_DIMS] = {1, 1, 1, 1, 1, 1};
    gpbo_config config = gpbo_default_config(f->dims, low, high);
    config.seed = seed;
    config.steady = r.steady;
    gpbo_search *search;
    require(gpbo_create(&config, &search, NULL));

    // Ask for a round of trials, and tell them all.
    uint64_t random = ~seed, picks = seed;
    double top[FAMILY_DIMS], x[GPBO_MAX_RUNNING * FAMILY_DIMS];
    draw_point(&random, f->dims, 0.1, top);
    double signal = signal_of(f, top, 1);
    for (int t = 0; t < r.trials;) {
        draw_point(&picks, r.at_once * f->dims, 0, x);
        require(gpbo_ask_many(search, 0, r.rest_at_random ? 1 : r.at_once, x, NULL));
        for (const double *at = x; at < x + r.at_once * f->dims; at += f->dims, t++) {
            double value = family_value(f, top, 1, at) / signal - r.fall * t;
            require(gpbo_tell(search, at, value + r.noise * draw_gaussian(&random), NULL));
        }
    }

    // Hold the result to what the next trial would return.
    gpbo_result best;
    require(gpbo_best(search, &best, NULL));
    double height = family_value(f, top, 1, best.params);
    double error = best.predicted - (height / signal - r.fall * r.trials);
    sum->noticed += share * (best.trend != 0);
    sum->regret += share * (1 - height) / signal;
    sum->squared_error += share * error * error;
    sum->covered += share * (fabs(error) <= 2 * best.sd);
    gpbo_destroy(search);
}

static outcome search_all(routine r)
{
    outcome sum = {0};
    double share = 1.0 / (SEEDS * (COUNT(held_out_families) - 1));
    for (const family *f = held_out_families; f->name; f++)
        for (int seed = 0; seed < SEEDS; seed++)
            search_once(f, r, 1000 + seed, share, &sum);
    return sum;
}

int main(void)
{
    static const double cases[][2] = {{0, 0},    {0, 0.3},    {0.01, 0},  {0.01, 0.1},
                                      {0.04, 0}, {0.04, 0.1}, {0.04, 0.3}};
    puts("| Fall | Noise | Noticed | Regret (if `steady`) | Rms error of `predicted` | Within 2 "
         "sds |\n"
         "|---|---|---|---|---|---|");
    for (int i = 0; i < COUNT(cases); i++) {
        routine r = {25, 1, .fall = cases[i][0], .noise = cases[i][1]};
        outcome usual = search_all(r);
        r.steady = true;
        outcome steady = search_all(r);
        printf("| %g | %g | %.0f%% | %.3f (%.3f) | %.3f (%.3f) | %.0f%% (%.0f%%) |\n", r.fall,
               r.noise, 100 * usual.noticed, usual.regret, steady.regret, sqrt(usual.squared_error),
               sqrt(steady.squared_error), 100 * usual.covered, 100 * steady.covered);
    }

    puts("\n| Noise | 8 trials, one by one | 8 rounds of 3 | The same, with 2 of the 3 at random | "
         "24, one by one |\n"
         "|---|---|---|---|---|");
    for (int tenths = 0; tenths <= 1; tenths++) {
        double noise = tenths / 10.0;
        printf("| %g | %.3f | %.3f | %.3f | %.3f |\n", noise,
               search_all((routine){8, 1, .noise = noise}).regret,
               search_all((routine){24, 3, .noise = noise}).regret,
               search_all((routine){24, 3, .noise = noise, .rest_at_random = true}).regret,
               search_all((routine){24, 1, .noise = noise}).regret);
    }
    return 0;
}
