#include "paper/readings.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "paper/protocol.h"

/* ---- A reading's prior ---- */

double *reading_make_prior(reading how, const table *returns, gpbo_prior *out)
{
    method_filter filter = {0};
    OR_EXIT(method_filter_rows(out, returns, how.threshold, &filter, &why));
    const ksp_row *stats = ksp_get_table(filter.filtered).stats;

    // Copy out the rows that this reading keeps.
    size_t rows = (size_t)returns->rows, dims = (size_t)returns->dims, kept = 0;
    double *means = cli_alloc(rows * (2 + dims), sizeof *means);
    double *noises = means + rows, *points = noises + rows;
    for (size_t n = 0; n < rows; n++) {
        ksp_verdict verdict = stats[n].verdict;
        if (verdict != KSP_KEPT && !(verdict == KSP_CONSTANT && how.keeps_constant))
            continue;
        means[kept] = stats[n].mean;
        noises[kept] = how.adds_sd ? sqrt(stats[n].variance) : stats[n].variance;
        memcpy(points + dims * kept++, returns->settings + dims * n, dims * sizeof *points);
    }
    method_release(&filter);

    *out = (gpbo_prior){.gap_variance = how.epsilon, .trial_variance = how.trial_variance};
    if (kept > 0)
        *out = (gpbo_prior){(int)kept, points, means, noises, how.epsilon, how.trial_variance};
    return means;
}

static int rows_kept(reading how, const table *returns)
{
    gpbo_prior rows;
    free(reading_make_prior(how, returns, &rows));
    return rows.rows;
}

/* ---- Searching in a table's own worlds ---- */

typedef struct {
    const table *returns, *worlds;
    int count;
} holdout;

/* The table less one of its worlds. Only its returns are its own, for the caller to free. */
static table without_world(const table *t, int world)
{
    table rest = *t;
    double *next = rest.returns = cli_alloc((size_t)t->rows * t->worlds, sizeof *next);
    for (int cell = 0; cell < t->rows * t->worlds; cell++)
        if (cell % t->worlds != world)
            *next++ = t->returns[cell];
    rest.worlds--;
    return rest;
}

/* Searches among a table's settings, where a trial returns that world's cell. Gives the best value
 * so far, averaged over the milestones. */
static double search_in_world(const table *t, int world, const gpbo_prior *rows)
{
    double low[TABLE_MAX_PARAMS], high[TABLE_MAX_PARAMS], setting[TABLE_MAX_PARAMS];
    for (int d = 0; d < t->dims; d++)
        table_span(t, d, &low[d], &high[d]);
    gpbo_config config = gpbo_default_config(t->dims, low, high);
    config.method = GPBO_METHOD_PAPER;
    config.seed = (uint64_t)world;
    config.candidates = t->settings;
    config.candidate_count = t->rows;
    config.prior = rows ? *rows : config.prior;

    gpbo_search *search;
    gpbo_error error;
    if (gpbo_create(&config, &search, &error) != GPBO_OK)
        cli_fail("%s", error.message);
    double best = -HUGE_VAL, mean = 0;
    for (int trial = 1, m = 0; trial <= TRIALS; trial++) {
        if (gpbo_ask(search, setting, &error) != GPBO_OK)
            cli_fail("%s", error.message);
        int row = 0;
        while (memcmp(setting, t->settings + row * t->dims, t->dims * sizeof *setting) != 0)
            row++;
        double value = t->returns[row * t->worlds + world];
        if (gpbo_tell(search, setting, value, &error) != GPBO_OK)
            cli_fail("%s", error.message);
        best = fmax(best, value);
        if (trial == milestones[m]) {
            mean += best / MILESTONES;
            m++;
        }
    }
    gpbo_destroy(search);
    return mean;
}

/* The mean regret of a reading, or with NULL of no prior: 0 is a world's best row, and 1 its mean. */
static double regret_of(const reading *how, const holdout *h)
{
    const table *t = h->worlds;
    double sum = 0;
    int searched = 0;
    for (int world = 0; world < t->worlds && searched < h->count; world++) {
        // A world in which every setting does alike has nothing to find.
        double most = -HUGE_VAL, shortfall = 0;
        for (int n = 0; n < t->rows; n++)
            most = fmax(most, t->returns[n * t->worlds + world]);
        for (int n = 0; n < t->rows; n++)
            shortfall += (most - t->returns[n * t->worlds + world]) / t->rows;
        if (shortfall == 0)
            continue;

        gpbo_prior rows;
        table others = without_world(t, world);
        double *block =
            how ? reading_make_prior(*how, h->returns == t ? &others : h->returns, &rows) : NULL;
        sum += (most - search_in_world(t, world, how ? &rows : NULL)) / shortfall;
        searched++;
        free(block);
        free(others.returns);
    }
    return searched > 0 ? sum / searched : 0;
}

/* ---- Choosing a reading ---- */

static const double epsilons[] = {0, 1, 10, 100};
static const double trial_variances[] = {GPBO_UNKNOWN_NOISE, 0.01};

/* The filters, each as a threshold and whether constant rows stay. */
static const reading filters[] = {{.threshold = 0.1},
                                  {.threshold = 0.1, .keeps_constant = 1},
                                  {.threshold = 0.01},
                                  {.threshold = 0}};

#define EPSILONS (int)(sizeof epsilons / sizeof *epsilons)
#define FILTERS (int)(sizeof filters / sizeof *filters)

/* The readings that have been tried, and the best of them. */
typedef struct {
    json_t *all;
    reading best;
    double least_regret;
} tally;

static json_t *reading_json(reading how)
{
    return json_pack("{sf sb sb sf sf}", "threshold", how.threshold, "keeps_constant",
                     how.keeps_constant, "adds_sd", how.adds_sd, "epsilon", how.epsilon,
                     "trial_variance", how.trial_variance);
}

static void try_reading(reading how, const holdout *h, tally *so_far)
{
    double regret = regret_of(&how, h);
    json_array_append_new(so_far->all,
                          json_pack("{so sf}", "reading", reading_json(how), "regret", regret));
    if (regret < so_far->least_regret)
        *so_far = (tally){so_far->all, how, regret};
}

json_t *readings_try(const table *returns, const table *worlds, int count)
{
    holdout h = {returns, worlds, count};
    tally so_far = {json_array(), .least_regret = HUGE_VAL};

    // First every choice of noises, with no filter.
    for (int adds_sd = 0; adds_sd < 2; adds_sd++)
        for (int e = 0; e < EPSILONS; e++)
            for (int v = 0; v < 2; v++)
                try_reading((reading){0, 0, adds_sd, epsilons[e], trial_variances[v]}, &h, &so_far);

    // Then each filter that differs from the others, with the best of those. One that leaves under a
    // quarter of the rows would not test the prior.
    double kept[FILTERS];
    for (int f = 0; f < FILTERS; f++) {
        reading how = so_far.best;
        how.threshold = filters[f].threshold;
        how.keeps_constant = filters[f].keeps_constant;
        kept[f] = rows_kept(how, returns);
        bool is_new = kept[f] < returns->rows && (f == 0 || kept[f] != kept[0]);
        if (is_new && 4 * kept[f] >= returns->rows)
            try_reading(how, &h, &so_far);
    }
    return json_pack("{so sf si sf so so}", "best", reading_json(so_far.best), "regret",
                     so_far.least_regret, "best_keeps", rows_kept(so_far.best, returns), "no_prior",
                     regret_of(NULL, &h), "kept", record_array(kept, FILTERS), "tried", so_far.all);
}

reading readings_best(const record *r)
{
    reading best;
    if (json_unpack(json_object_get(record_get(r, "readings"), "best"), "{sf sb sb sf sf}",
                    "threshold", &best.threshold, "keeps_constant", &best.keeps_constant, "adds_sd",
                    &best.adds_sd, "epsilon", &best.epsilon, "trial_variance",
                    &best.trial_variance) != 0)
        cli_fail("%s is damaged: its best reading lacks some of its numbers", r->path);
    return best;
}

/* ---- Printing ---- */

static void print_numbers(const char *title, const char *field, int decimals,
                          const record *const *records, int count)
{
    printf("\n| %s |", title);
    for (int i = 0; i < count; i++)
        printf(" %.*f |", decimals, record_number(records[i], "readings", field));
}

void readings_print(const record *const *records, int count)
{
    for (int f = 0; f < FILTERS; f++) {
        printf("\n| Rows kept at γ = %g%s |", filters[f].threshold,
               filters[f].keeps_constant ? ", constant rows too" : "");
        for (int i = 0; i < count; i++) {
            double kept[FILTERS];
            record_reals(records[i], json_object_get(record_get(records[i], "readings"), "kept"),
                         kept, FILTERS);
            printf(" %.0f |", kept[f]);
        }
    }

    printf("\n| The best reading: a row's noise, ε, a trial's noise |");
    for (int i = 0; i < count; i++) {
        reading best = readings_best(records[i]);
        printf(" %s, %g, ", best.adds_sd ? "σ" : "σ²", best.epsilon);
        printf(best.trial_variance < 0 ? "learned |" : "%g |", best.trial_variance);
    }
    print_numbers("The rows that it keeps", "best_keeps", 0, records, count);
    print_numbers("Its regret in the held-out worlds", "regret", 2, records, count);
    print_numbers("No Prior's", "no_prior", 2, records, count);
}
