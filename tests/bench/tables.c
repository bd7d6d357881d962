/* How many real trials each method needs, on tables of returns. tables/README.md defines the
 * figures.
 *
 *     make bench-search
 *     make bench-table-size
 *     build/tests/bench/tables [sizes] [SEEDS [FOLDER]] */
#include "common/cli.h"
#include "common/method.h"
#include "pipeline/prior.h"
#include "support/numbers.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define TRIALS 20
#define MAX_REAL_WORLDS 256

typedef struct {
    const char *name;
    double regret_share;            /* of each baseline's regret, that `worlds` may have */
    double none_after, paper_after; /* the jump starts of independent prototypes after 20 trials */
    table sim, real, fresh;
    int trials;
    prior_size size; /* of the part of `sim` that a search is given; all of it if 0 */
} robot;

typedef enum {
    RANDOM,
    NONE,
    PAPER,
    WORLDS,
    PERMUTED, /* `worlds`, given a table whose returns are shuffled among the rows */
    NEGATED,  /* and one whose returns have the wrong sign */
    CONTENDERS
} contender;

static const char *const contender_names[] = {
    "random", "none", "paper", "worlds", "worlds, permuted", "worlds, negated"};

/* A figure in each real world, averaged over the seeds. */
typedef struct {
    double in_world[MAX_REAL_WORLDS];
} figure;

/* Indexed by the number of trials. Only 3, 5, 8 and TRIALS are reported. */
typedef struct {
    figure regret[TRIALS + 1], jump_start[TRIALS + 1];
    figure fell_back[TRIALS + 1], within_one_sd[TRIALS + 1], within_two_sd[TRIALS + 1];
} record;

static void require(bool ok, const char *message)
{
    if (ok)
        return;
    fprintf(stderr, "tables: %s\n", message);
    exit(1);
}

/* ---- Searching ---- */

static double cell(const table *t, int row, int world)
{
    return t->returns[row * t->worlds + world];
}

static int row_of(const table *t, const double *params)
{
    int row = 0;
    while (row < t->rows &&
           memcmp(params, t->settings + row * t->dims, t->dims * sizeof *params) != 0)
        row++;
    require(row < t->rows, "a search chose a setting that is no candidate");
    return row;
}

static double regret(const table *real, int world, int row)
{
    double best = cell(real, 0, world), mean = 0;
    for (int i = 0; i < real->rows; i++) {
        best = fmax(best, cell(real, i, world));
        mean += cell(real, i, world) / real->rows;
    }
    return (best - cell(real, row, world)) / (best - mean);
}

/* Fisher and Yates. */
static void shuffle(int *order, int count, uint64_t seed)
{
    for (int i = 0; i < count; i++) {
        int j = (int)(draw_bits(&seed) % (i + 1));
        order[i] = j < i ? order[j] : i;
        order[j] = i;
    }
}

static void search_at_random(const robot *r, int world, uint64_t seed, double share, record *out)
{
    int order[GPBO_MAX_ROWS] = {0}, best = -1;
    shuffle(order, r->real.rows, seed);
    for (int k = 1; k <= TRIALS; k++) {
        if (best < 0 || cell(&r->real, order[k - 1], world) > cell(&r->real, best, world))
            best = order[k - 1];
        out->regret[k].in_world[world] += share * regret(&r->real, world, best);
        out->jump_start[k].in_world[world] += share * cell(&r->fresh, best, world);
    }
}

static void search_by_model(const robot *r, int world, const gpbo_config *config, double share,
                            record *out)
{
    gpbo_search *search;
    gpbo_error error;
    require(gpbo_create(config, &search, &error) == GPBO_OK, error.message);
    for (int k = 1; k <= r->trials; k++) {
        double params[GPBO_MAX_DIMS];
        gpbo_result best;
        require(gpbo_ask(search, params, &error) == GPBO_OK, error.message);
        double value = cell(&r->real, row_of(&r->real, params), world);
        require(gpbo_tell(search, params, value, &error) == GPBO_OK, error.message);
        if (k != 3 && k != 5 && k != 8 && k != TRIALS)
            continue;
        require(gpbo_best(search, &best, &error) == GPBO_OK, error.message);

        double fresh = cell(&r->fresh, row_of(&r->real, best.params), world);
        int luckiest = row_of(&r->real, best.observed_params);
        out->regret[k].in_world[world] += share * regret(&r->real, world, luckiest);
        out->jump_start[k].in_world[world] += share * fresh;
        out->fell_back[k].in_world[world] += share * best.fell_back;
        out->within_one_sd[k].in_world[world] += share * (fabs(fresh - best.predicted) <= best.sd);
        out->within_two_sd[k].in_world[world] +=
            share * (fabs(fresh - best.predicted) <= 2 * best.sd);
    }
    gpbo_destroy(search);
}

/* The prior that a contender is given. A smaller one has rows and worlds drawn at random. */
static table prior_for(const robot *r, contender who, uint64_t seed)
{
    bool whole = r->size.points == 0;
    table given = {.rows = whole ? r->sim.rows : r->size.points,
                   .dims = r->sim.dims,
                   .worlds = whole ? r->sim.worlds : r->size.worlds};
    require(given.rows <= r->sim.rows && given.worlds <= r->sim.worlds &&
                r->sim.worlds <= GPBO_MAX_WORLDS,
            "a table is too small or too large");
    int rows[GPBO_MAX_ROWS] = {0}, worlds[GPBO_MAX_WORLDS] = {0};
    shuffle(rows, r->sim.rows, seed);
    shuffle(worlds, r->sim.worlds, ~seed);
    given.settings = cli_alloc((size_t)given.rows * given.dims, sizeof *given.settings);
    given.returns = cli_alloc((size_t)given.rows * given.worlds, sizeof *given.returns);

    for (int i = 0; i < given.rows; i++) {
        int row = whole ? i : rows[i];
        memcpy(given.settings + i * given.dims, r->sim.settings + row * given.dims,
               sizeof *given.settings * given.dims);
        for (int e = 0; e < given.worlds; e++)
            given.returns[i * given.worlds + e] =
                (who == NEGATED ? -1 : 1) *
                cell(&r->sim, who == PERMUTED ? rows[i] : row, whole ? e : worlds[e]);
    }
    return given;
}

static gpbo_constants learn_constants(const gpbo_config *config)
{
    gpbo_search *search;
    gpbo_error error;
    require(gpbo_create(config, &search, &error) == GPBO_OK, error.message);
    gpbo_constants constants = gpbo_get_constants(search);
    gpbo_destroy(search);
    return constants;
}

/* One search in each real world. Every contender gets the same seeds. */
static void run_seed(const robot *r, contender who, int seed, double share, record *out)
{
    double low[GPBO_MAX_DIMS] = {0}, high[GPBO_MAX_DIMS];
    for (int k = 0; k < GPBO_MAX_DIMS; k++)
        high[k] = 1;
    gpbo_config config = gpbo_default_config(r->sim.dims, low, high);
    config.candidates = r->real.settings;
    config.candidate_count = r->real.rows;

    table given = prior_for(r, who, seed);
    gpbo_method method = who >= WORLDS  ? GPBO_METHOD_WORLDS
                         : who == PAPER ? GPBO_METHOD_PAPER
                                        : GPBO_METHOD_NONE;
    method_filter filter;
    fault why;
    require(method_configure(&config, method, &given, &filter, &why), why.message);
    gpbo_constants constants = learn_constants(&config);
    config.table.constants = method == GPBO_METHOD_WORLDS ? &constants : NULL;

    for (int world = 0; world < r->real.worlds; world++) {
        config.seed = (uint64_t)seed * MAX_REAL_WORLDS + world;
        if (who == RANDOM)
            search_at_random(r, world, config.seed, share, out);
        else
            search_by_model(r, world, &config, share, out);
    }
    method_release(&filter);
    table_free(&given);
}

/* ---- Reporting ---- */

static double mean_of(const robot *r, const figure *f)
{
    double sum = 0;
    for (int w = 0; w < r->real.worlds; w++)
        sum += f->in_world[w];
    return sum / r->real.worlds;
}

/* The real worlds are the sample. More seeds would not make them more numerous. */
static double standard_error(const robot *r, const figure *f)
{
    double mean = mean_of(r, f), variance = 0;
    for (int w = 0; w < r->real.worlds; w++)
        variance += square(f->in_world[w] - mean) / r->real.worlds;
    return sqrt(variance / (r->real.worlds - 1));
}

static void print_cell(const robot *r, const figure *f, int decimals)
{
    printf(" %.*f ± %.*f |", decimals, mean_of(r, f), decimals, standard_error(r, f));
}

static void print_figures(const robot *r, const record *records)
{
    printf("| %s | Regret after 3 | 5 | 20 | Jump start after 3 | 5 | 8 | 20 |\n", r->name);
    puts("|---|---|---|---|---|---|---|---|");
    for (int who = 0; who < CONTENDERS; who++) {
        const record *c = &records[who];
        printf("| %s |", contender_names[who]);
        print_cell(r, &c->regret[3], 3);
        print_cell(r, &c->regret[5], 3);
        print_cell(r, &c->regret[TRIALS], 3);
        print_cell(r, &c->jump_start[3], 0);
        print_cell(r, &c->jump_start[5], 0);
        print_cell(r, &c->jump_start[8], 0);
        print_cell(r, &c->jump_start[TRIALS], 0);
        putchar('\n');
    }
}

static void print_honesty(const robot *r, const record *records)
{
    printf("\n| %s | Fresh return within 1 sd after 5, 20 | Within 2 sd | Fell back |\n", r->name);
    puts("|---|---|---|---|");
    for (int who = NONE; who < CONTENDERS; who++) {
        const record *c = &records[who];
        const figure *shares[] = {c->within_one_sd, c->within_two_sd, c->fell_back};
        printf("| %s |", contender_names[who]);
        for (int i = 0; i < 3; i++)
            printf(" %.0f%%, %.0f%% |", 100 * mean_of(r, &shares[i][5]),
                   100 * mean_of(r, &shares[i][TRIALS]));
        putchar('\n');
    }
}

typedef enum {
    AT_MOST = -1,
    AT_LEAST = 1
} side;

/* Holds `got` to factor * other + offset, world by world, so that the margin's error is paired. */
static void print_target(const robot *r, const char *what, const figure *got, side must_be,
                         double factor, const figure *other, double offset)
{
    figure margin = {{0}};
    for (int e = 0; e < r->real.worlds; e++)
        margin.in_world[e] = must_be * (got->in_world[e] - factor * other->in_world[e] - offset);
    double bound = factor * mean_of(r, other) + offset;
    int decimals = fabs(bound) < 10 ? 3 : 0;
    printf("| %s | %.*f | %.*f |", what, decimals, mean_of(r, got), decimals, bound);
    print_cell(r, &margin, decimals);
    puts(mean_of(r, &margin) >= 0 ? " met |" : " MISSED |");
}

static void print_targets(const robot *r, const record *records)
{
    const record *none = &records[NONE], *paper = &records[PAPER], *worlds = &records[WORLDS];
    const figure *none_end = &none->jump_start[TRIALS], *paper_end = &paper->jump_start[TRIALS];
    const figure *better = mean_of(r, none_end) > mean_of(r, paper_end) ? none_end : paper_end;
    printf("\n| %s: target | Measured | Bound | Margin | |\n|---|---|---|---|---|\n", r->name);
    print_target(r, "Regret after 5, against none", &worlds->regret[5], AT_MOST, r->regret_share,
                 &none->regret[5], 0);
    print_target(r, "Regret after 5, against paper", &worlds->regret[5], AT_MOST, r->regret_share,
                 &paper->regret[5], 0);
    print_target(r, "Jump start after 8: 99% of the better baseline's after 20",
                 &worlds->jump_start[8], AT_LEAST, 0.99, better, 0);
    print_target(r, "Permuted table: regret after 20 within 0.05 of none's",
                 &records[PERMUTED].regret[TRIALS], AT_MOST, 1, &none->regret[TRIALS], 0.05);
    print_target(r, "Negated table: the same", &records[NEGATED].regret[TRIALS], AT_MOST, 1,
                 &none->regret[TRIALS], 0.05);
    print_target(r, "Jump start after 5: 98% of paper's after 20", &worlds->jump_start[5], AT_LEAST,
                 0.98, paper_end, 0);
    print_target(r, "The goal beyond: after 3, paper's jump start after 20", &worlds->jump_start[3],
                 AT_LEAST, 1, paper_end, 0);
    print_target(r, "none is strong: 99% of its prototype's jump start after 20", none_end,
                 AT_LEAST, 0, none_end, 0.99 * r->none_after);
    print_target(r, "paper is strong: the same", paper_end, AT_LEAST, 0, paper_end,
                 0.99 * r->paper_after);
}

/* ---- The tables ---- */

static table read_table(const char *folder, const char *name, const char *kind)
{
    char path[4096];
    snprintf(path, sizeof path, "%s/%s_%s.csv", folder, name, kind);
    table t;
    fault why;
    require(table_read(path, &t, &why), why.message);
    return t;
}

static void read_robot(robot *r, const char *folder)
{
    r->sim = read_table(folder, r->name, "sim");
    r->real = read_table(folder, r->name, "real");
    r->fresh = read_table(folder, r->name, "fresh");
    require(r->real.rows == r->sim.rows && r->fresh.rows == r->sim.rows &&
                r->real.dims == r->sim.dims && r->fresh.worlds == r->real.worlds,
            "a robot's three tables do not match");
    require(r->sim.rows >= TRIALS && r->sim.rows <= GPBO_MAX_ROWS && r->real.worlds > 1 &&
                r->real.worlds <= MAX_REAL_WORLDS,
            "a table is too small or too large");
}

static void free_robot(robot *r)
{
    table_free(&r->sim);
    table_free(&r->real);
    table_free(&r->fresh);
}

/* ---- The benchmarks ---- */

static void compare_methods(robot *r, int seeds)
{
    r->trials = TRIALS;
    record *records = calloc(CONTENDERS, sizeof *records);
    require(records, "out of memory");
    for (int who = 0; who < CONTENDERS; who++) {
        fprintf(stderr, "%s: %s\n", r->name, contender_names[who]);
        for (int seed = 0; seed < seeds; seed++)
            run_seed(r, (contender)who, seed, 1.0 / seeds, &records[who]);
    }
    print_figures(r, records);
    print_honesty(r, records);
    print_targets(r, records);
    putchar('\n');
    free(records);
}

/* A row of jump starts with r->size, as shares of those with the whole table, paired by world. */
static void print_shares(const robot *r, contender who, const record *part, const record *whole)
{
    printf("| %s | %s | %d x %d | %.1f |", r->name, contender_names[who], r->size.points,
           r->size.worlds, (double)r->sim.rows * r->sim.worlds / (r->size.points * r->size.worlds));
    static const int after[] = {3, 5, 8};
    for (int i = 0; i < COUNT(after); i++) {
        const figure *full = &whole->jump_start[after[i]];
        figure share = {{0}};
        for (int w = 0; w < r->real.worlds; w++)
            share.in_world[w] =
                100 + 100 * (part->jump_start[after[i]].in_world[w] - full->in_world[w]) /
                          mean_of(r, full);
        print_cell(r, &share, 1);
    }
    putchar('\n');
}

/* The default table, and one with half its rows, against the whole. That is a single draw, which may
 * be lucky, so nearly whole tables show what chance alone does. */
static void compare_sizes(robot *r, int seeds)
{
    prior_size usual = PRIOR_USUAL_SIZE;
    prior_size sizes[] = {
        {0, 0}, {r->sim.rows - 10, r->sim.worlds - 5}, usual, {usual.points / 2, usual.worlds}};
    r->trials = 8;
    for (contender who = PAPER; who <= WORLDS; who++) {
        record *records = calloc(COUNT(sizes), sizeof *records);
        require(records, "out of memory");
        for (int i = 0; i < COUNT(sizes); i++) {
            r->size = sizes[i];
            for (int seed = 0; seed < seeds; seed++)
                run_seed(r, who, seed, 1.0 / seeds, &records[i]);
            if (i > 0)
                print_shares(r, who, &records[i], &records[0]);
        }
        free(records);
    }
}

int main(int argc, char **argv)
{
    robot robots[] = {
        {.name = "hopper", .regret_share = 1.0 / 2, .none_after = 1293, .paper_after = 1280},
        {.name = "cheetah", .regret_share = 2.0 / 3, .none_after = 2932, .paper_after = 2899}};
    bool sizes = argc > 1 && strcmp(argv[1], "sizes") == 0;
    argc -= sizes;
    argv += sizes;
    long seeds = argc > 1 ? strtol(argv[1], NULL, 10) : 10;
    require(seeds >= 1 && seeds <= 1000 && argc <= 3, "usage: tables [sizes] [SEEDS [FOLDER]]");
    printf("%ld seeds; ± is the standard error over the real worlds.\n\n", seeds);
    if (sizes)
        puts("| | Method | Table | Times cheaper | Jump start after 3, in % | 5 | 8 |\n"
             "|---|---|---|---|---|---|---|");
    for (robot *r = robots; r < robots + COUNT(robots); r++) {
        read_robot(r, argc > 2 ? argv[2] : "tests/bench/tables");
        (sizes ? compare_sizes : compare_methods)(r, (int)seeds);
        free_robot(r);
    }
    return 0;
}
