#include "pipeline/rehearsal.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/spread.h"

enum {
    ROUND = 16,         // settings in a round
    OPENING_ROUNDS = 4, // whose settings are random
    FIRST_ROUNDS = 10,  // in the first fit's worlds,
    LATER_ROUNDS = 4,   // and in each later fit's
    KEPT_ROUNDS = 16,
    KEPT = KEPT_ROUNDS * ROUND,
    POOL = 24,   // proposals for each place in a round,
    CENTRES = 8, // most of them near one of this many favourites

    RUNNERS = 16,    // favourites that race
    HEAT_CELLS = 64, // episodes in one heat, at most
    GP_WORTH = 2,    // in a race the GP's opinion counts as this many worlds

    COLUMNS = 50 // of its table: `worlds` distrusts one that has few
};

struct rehearsal {
    ranges knobs;
    uint64_t seed;
    upn_rng rng;
    int rounds; // played, kept or not

    double typical, reach; // the first round's median return, and how far above that its best was

    // The episodes that are kept. A value is a softened return, less the luck of its round's world.
    int count;
    double thetas[KEPT * ENVS_MAX_PARAMS], values[KEPT];
    double luck_squares; // the sum, over the rounds, of that luck squared

    gpbo_gp *gp;
    double smoothed[KEPT]; // its mean at each

    double table_points[KEPT * ENVS_MAX_PARAMS], table_returns[KEPT * COLUMNS];
    gpbo_constants constants;
};

rehearsal *rehearsal_create(const ranges *knobs, uint64_t seed, fault *why)
{
    rehearsal *r = fault_alloc(1, sizeof *r, why);
    if (r) {
        r->knobs = *knobs;
        r->seed = seed;
        r->rng.state = seed_for(seed, FOR_REHEARSAL_SETTINGS, 0);
    }
    return r;
}

void rehearsal_destroy(rehearsal *r)
{
    if (r)
        gpbo_gp_destroy(r->gp);
    free(r);
}

bool rehearsal_play_cells(test_system *simulation, const double *thetas, int settings, int worlds,
                          uint64_t seed, upn_result *results, fault *why)
{
    // An episode's seed picks its fitted world, so these physics change nothing.
    double *physics = fault_alloc((size_t)worlds, ENVS_MAX_PARAMS * sizeof(double), why);
    upn_table design = {settings, worlds, thetas, physics, seed};
    bool ok =
        physics && simulation->play_cells(simulation, &design, 0, settings * worlds, results, why);
    free(physics);
    return ok;
}

/* Writes returns[settings][worlds]. */
static bool play(const rehearsal *r, test_system *s, const double *thetas, int settings, int worlds,
                 uint64_t seed, double *returns, fault *why)
{
    upn_result results[HEAT_CELLS];
    if (!rehearsal_play_cells(s, thetas, settings, worlds, seed, results, why))
        return false;
    int cells = settings * worlds;
    if (upn_score_table(results, settings, worlds, returns) < cells)
        return true;

    // One world in which every setting diverges favours none. But a race needs a winner.
    double least = 0;
    for (int i = 0; i < r->count; i++)
        least = fmin(least, rehearsal_harden(r, r->values[i]));
    for (int i = 0; i < cells; i++)
        returns[i] = least;
    return worlds == 1 || FAULT(why, "the simulation diverges at every setting in the fitted "
                                     "worlds; a shorter time step may help");
}

/* ---- Softening ---- */

static int by_value(const void *first, const void *second)
{
    double a = *(const double *)first, b = *(const double *)second;
    return (a > b) - (a < b);
}

static void find_typical(rehearsal *r, const double *returns)
{
    double sorted[ROUND];
    memcpy(sorted, returns, sizeof sorted);
    qsort(sorted, ROUND, sizeof *sorted, by_value);
    r->typical = sorted[ROUND / 2];
    r->reach = sorted[ROUND - 1] - r->typical;
}

double rehearsal_soften(const rehearsal *r, double value)
{
    double below = r->typical - value;
    return below > 0 && r->reach > 0 ? r->typical - r->reach * log1p(below / r->reach) : value;
}

double rehearsal_harden(const rehearsal *r, double softened)
{
    double below = r->typical - softened;
    return below > 0 && r->reach > 0 ? r->typical - r->reach * expm1(fmin(below / r->reach, 50))
                                     : softened;
}

/* ---- The GP ---- */

static double mean_at(const rehearsal *r, const double *theta, double *sd)
{
    double mean, variance;
    gpbo_gp_predict(r->gp, theta, &mean, &variance, NULL, NULL);
    if (sd)
        *sd = sqrt(fmax(variance, 0));
    return mean;
}

/* Fits it again. Learning its lengths and noise is the slow part, so most rounds keep those. */
static bool smooth(rehearsal *r, bool learn, fault *why)
{
    int dims = r->knobs.count;
    gpbo_gp_config config = gpbo_gp_default_config(dims, r->count, r->thetas, r->values);
    config.learn = learn;
    if (!learn)
        config.hyper = gpbo_gp_summarize(r->gp).hyper;

    gpbo_error error;
    gpbo_gp_destroy(r->gp);
    r->gp = NULL;
    if (gpbo_gp_create(&config, &r->gp, &error) != GPBO_OK)
        return FAULT(why, "%s", error.message);
    for (int i = 0; i < r->count; i++)
        r->smoothed[i] = mean_at(r, r->thetas + i * dims, NULL);
    return true;
}

static double distance(const double *a, const double *b, int dims)
{
    double squares = 0;
    for (int d = 0; d < dims; d++)
        squares += (a[d] - b[d]) * (a[d] - b[d]);
    return sqrt(squares / dims);
}

/* The GP's favourites among the settings that were played, best first. Each is kept from those
 * before it, and the later ones by more, so that they do not all stand at the edge of one cliff. */
static void find_favourites(const rehearsal *r, int count, int *favourites)
{
    int dims = r->knobs.count, crowding[KEPT] = {0};
    for (int k = 0; k < count; k++) {
        int best = 0;
        for (int i = 1; i < r->count; i++)
            if (crowding[i] < crowding[best] ||
                (crowding[i] == crowding[best] && r->smoothed[i] > r->smoothed[best]))
                best = i;
        favourites[k] = best;
        for (int i = 0; i < r->count; i++)
            crowding[i] +=
                distance(r->thetas + i * dims, r->thetas + best * dims, dims) < 0.05 + 0.01 * k;
    }
}

/* ---- A round ---- */

/* Evenly within `reach` of a centre. What falls outside a range goes to its end, which is often
 * where the best setting is. */
static void draw_near(rehearsal *r, const double *centre, double reach, double *theta)
{
    for (int d = 0; d < r->knobs.count; d++) {
        double drawn = (centre ? centre[d] : 0.5) + reach * (2 * upn_rng_uniform(&r->rng) - 1);
        theta[d] = fmin(fmax(drawn, 0), 1);
    }
}

/* The most promising of a few draws near a centre, or from anywhere: by mean + sd. */
static void propose(rehearsal *r, const double *centre, double *theta)
{
    double best = -HUGE_VAL, drawn[ENVS_MAX_PARAMS], sd;
    for (int i = 0; i < POOL; i++) {
        draw_near(r, centre, centre ? 0.1 + 0.1 * (i % 4) : 0.6, drawn);
        double promise = mean_at(r, drawn, &sd);
        if (promise + sd > best) {
            best = promise + sd;
            memcpy(theta, drawn, (size_t)r->knobs.count * sizeof *theta);
        }
    }
}

static void choose_round(rehearsal *r, double *thetas)
{
    int dims = r->knobs.count, favourites[CENTRES];
    if (r->gp)
        find_favourites(r, CENTRES, favourites);
    for (int i = 0; i < ROUND; i++) {
        if (!r->gp)
            draw_near(r, NULL, 0.6, thetas + i * dims);
        else
            propose(r, i < ROUND / 4 ? NULL : r->thetas + favourites[i % CENTRES] * dims,
                    thetas + i * dims);
    }
}

/* How much more a round's world pays than others do. Its settings' mean surprise is that plus
 * noise, so it counts only as far as the rounds have differed by more than noise would. */
static double luck_of(rehearsal *r, const double *surprises)
{
    spread surprise = spread_of(surprises, ROUND, 1);
    r->luck_squares += surprise.mean * surprise.mean;
    double between = r->luck_squares / (r->rounds + 1), noise = surprise.sd * surprise.sd / ROUND;
    return between > noise ? surprise.mean * (1 - noise / between) : 0;
}

/* Keeps a round, in place of the oldest after the opening if there is no room. */
static void keep_round(rehearsal *r, const double *thetas, double *returns)
{
    if (r->rounds == 0)
        find_typical(r, returns);
    for (int i = 0; i < ROUND; i++)
        returns[i] = rehearsal_soften(r, returns[i]);

    int dims = r->knobs.count, later = KEPT_ROUNDS - OPENING_ROUNDS;
    int place =
        r->rounds < KEPT_ROUNDS ? r->rounds : OPENING_ROUNDS + (r->rounds - OPENING_ROUNDS) % later;
    double level = spread_of(r->count ? r->values : returns, r->count ? r->count : ROUND, 1).mean;
    double surprises[ROUND];
    for (int i = 0; i < ROUND; i++)
        surprises[i] = returns[i] - (r->gp ? mean_at(r, thetas + i * dims, NULL) : level);

    double luck = luck_of(r, surprises);
    memcpy(r->thetas + place * ROUND * dims, thetas, (size_t)ROUND * dims * sizeof *thetas);
    for (int i = 0; i < ROUND; i++)
        r->values[place * ROUND + i] = returns[i] - luck;
    r->count += r->count < KEPT ? ROUND : 0;
    r->rounds++;
}

static void hold_to_unit(const ranges *knobs, const double *setting, double *theta)
{
    ranges_to_unit(knobs, setting, theta);
    for (int d = 0; d < knobs->count; d++)
        theta[d] = fmin(fmax(theta[d], 0), 1);
}

/* Whether a round's returns are three times as far from the GP as noise and luck would put them. */
static bool is_news(const rehearsal *r, const double *thetas, const double *returns)
{
    double noise = gpbo_gp_summarize(r->gp).hyper.noise_variance + r->luck_squares / r->rounds;
    double squares = 0, sd;
    for (int i = 0; i < ROUND; i++) {
        double surprise =
            rehearsal_soften(r, returns[i]) - mean_at(r, thetas + i * r->knobs.count, &sd);
        squares += surprise * surprise / (noise + sd * sd);
    }
    return squares > 3 * 3 * ROUND;
}

static void forget(rehearsal *r)
{
    gpbo_gp_destroy(r->gp);
    r->gp = NULL;
    r->rounds = r->count = 0;
    r->luck_squares = 0;
}

bool rehearsal_play(rehearsal *r, test_system *simulation, const double *guess, fault *why)
{
    int first = r->rounds;
    while (r->rounds < (first > 0 ? first + LATER_ROUNDS : FIRST_ROUNDS)) {
        // Choose the settings, and play them in a world of their own.
        double thetas[ROUND * ENVS_MAX_PARAMS], returns[ROUND];
        choose_round(r, thetas);
        if (r->rounds < first + 2)
            hold_to_unit(&r->knobs, guess, thetas);
        uint64_t seed = seed_for(r->seed, FOR_REHEARSAL_WORLDS, r->rounds);
        if (!play(r, simulation, thetas, ROUND, 1, seed, returns, why))
            return false;

        // If the new worlds are unlike the old, what it learned there would only mislead.
        if (first > 0 && is_news(r, thetas, returns)) {
            forget(r);
            first = 0;
            continue;
        }

        // Learn from them.
        keep_round(r, thetas, returns);
        if (r->rounds >= OPENING_ROUNDS && !smooth(r, r->rounds % OPENING_ROUNDS == 0, why))
            return false;
    }
    return true;
}

/* ---- The race ---- */

typedef struct {
    int index;           // among the kept settings
    double sum, opinion; // of its returns in the race; and what the GP adds to that
} runner;

static int by_standing(const void *first, const void *second)
{
    const runner *a = first, *b = second;
    double lead = a->sum + a->opinion - b->sum - b->opinion;
    return lead > 0 ? -1 : lead < 0 ? 1 : a->index - b->index;
}

/* Plays the first `count` runners in the same new worlds, and sorts them. */
static bool race(const rehearsal *r, test_system *s, runner *runners, int count, int worlds,
                 fault *why)
{
    int dims = r->knobs.count;
    double thetas[RUNNERS * ENVS_MAX_PARAMS], returns[HEAT_CELLS];
    for (int k = 0; k < count; k++)
        memcpy(thetas + k * dims, r->thetas + runners[k].index * dims, dims * sizeof *thetas);
    uint64_t seed = seed_for(r->seed, FOR_REHEARSAL_RACES, r->rounds * RUNNERS + count);
    if (!play(r, s, thetas, count, worlds, seed, returns, why))
        return false;
    for (int i = 0; i < count * worlds; i++)
        runners[i / worlds].sum += returns[i];
    qsort(runners, (size_t)count, sizeof *runners, by_standing);
    return true;
}

bool rehearsal_choose(const rehearsal *r, test_system *simulation, double *setting,
                      double *expected, fault *why)
{
    int favourites[RUNNERS];
    runner runners[RUNNERS];
    find_favourites(r, RUNNERS, favourites);
    for (int k = 0; k < RUNNERS; k++)
        runners[k] =
            (runner){favourites[k], 0, GP_WORTH * rehearsal_harden(r, r->smoothed[favourites[k]])};

    // Ever fewer go on, to ever more worlds.
    static const struct {
        int runners, worlds;
    } heats[] = {{RUNNERS, 4}, {7, 6}, {3, 12}};
    int worlds = 0;
    for (int i = 0; i < 3; worlds += heats[i++].worlds)
        if (!race(r, simulation, runners, heats[i].runners, heats[i].worlds, why))
            return false;
    ranges_from_unit(&r->knobs, r->thetas + runners[0].index * r->knobs.count, setting);
    *expected = runners[0].sum / worlds;
    return true;
}

/* ---- As a table ---- */

gpbo_table rehearsal_table(rehearsal *r, double gap)
{
    // Fitted worlds differ by little more than chance, so each column is the GP's mean.
    int dims = r->knobs.count;
    for (int i = 0; i < r->count; i++) {
        ranges_from_unit(&r->knobs, r->thetas + i * dims, r->table_points + i * dims);
        for (int e = 0; e < COLUMNS; e++)
            r->table_returns[i * COLUMNS + e] = r->smoothed[i];
    }

    // That is smooth already. A real trial is as noisy as an episode was here.
    gpbo_hyper hyper = gpbo_gp_summarize(r->gp).hyper;
    double sd = spread_of(r->smoothed, r->count, 1).sd;
    double noise = sd > 0 ? hyper.noise_variance / (sd * sd) : 1;
    r->constants = (gpbo_constants){
        .table_noise = 1e-3, .gap = gap, .trial_noise = fmin(fmax(noise, 3e-3), 3)};
    for (int d = 0; d < dims; d++)
        r->constants.lengths[d] = hyper.lengths[d];
    return (gpbo_table){r->count, COLUMNS, r->table_points, r->table_returns, &r->constants};
}
