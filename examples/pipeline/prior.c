#include "pipeline/prior.h"

#include <stdlib.h>
#include <string.h>

#include "pipeline/cells.h"
#include "pipeline/checkpoint.h"

#define FITTED_WORLDS 50 // are enough, since a fit's worlds are much alike

bool prior_complete_size(prior_size *size, const task *t, fault *why)
{
    prior_size usual = t->game ? (prior_size){t->game->points, 50} : PRIOR_USUAL_SIZE;
    if (t->fitted)
        usual.worlds = FITTED_WORLDS;
    size->points = size->points ? size->points : usual.points;
    size->worlds = size->worlds ? size->worlds : usual.worlds;
    if (size->points * (size->worlds + TABLE_MAX_PARAMS) > TABLE_MAX_CELLS)
        return MISUSE(why, "--points %d and --worlds %d make a table past the limit of %d cells",
                      size->points, size->worlds, TABLE_MAX_CELLS);
    return true;
}

bool prior_check_output(const char *path, fault *why)
{
    return output_check(path, OUTPUT_TABLE, why) &&
           (file_is_stream(path) ||
            output_check(checkpoint_of(path).text, OUTPUT_TABLE_CHECKPOINT, why));
}

/* Six digits keep a table short. */
static void round_all(double *values, int count)
{
    for (int i = 0; i < count; i++) {
        char text[32];
        snprintf(text, sizeof text, "%.6g", values[i]);
        values[i] = strtod(text, NULL);
    }
}

static ksp_status grid(int levels, double low, double high, double *points, ksp_error *error)
{
    return ksp_grid(2, (double[]){low, low}, (double[]){high, high}, levels * levels,
                    (int[]){levels, levels}, points, error);
}

/* Draws the settings and the worlds' physics. Both are uniform over the ranges; but in a game, 100
 * settings and 9 worlds are the paper's grids. */
static bool draw(const task *t, uint64_t seed, table *y, double *thetas, double *physics,
                 fault *why)
{
    ksp_error error;
    const ranges *knobs = &t->knobs;
    if (t->game && y->rows == 100
            ? grid(10, 0, 1, y->settings, &error)
            : ksp_uniform(y->dims, knobs->low, knobs->high, y->rows,
                          seed_for(seed, FOR_PRIOR_SETTINGS, 0), y->settings, &error))
        return FAULT(why, "%s", error.message);
    if (t->game && y->worlds == 9
            ? grid(3, 0.2, 0.8, physics, &error)
            : ksp_uniform(t->physics.count, NULL, NULL, y->worlds,
                          seed_for(seed, FOR_PRIOR_WORLDS, 0), physics, &error))
        return FAULT(why, "%s", error.message);

    // The setting that a fit chose must be among them.
    if (t->fitted)
        task_usual_setting(t, y->settings);

    // What is played is the rounded setting, so the file is exact.
    round_all(y->settings, y->rows * y->dims);
    for (int n = 0; n < y->rows; n++)
        ranges_to_unit(knobs, y->settings + n * y->dims, thetas + n * y->dims);
    return true;
}

/* What the table says about itself: its policy, that policy's ranges, and each world's physics. */
static table_facts facts_of(agent a, const task *t, const upn_table *design)
{
    table_facts facts = {GOAL_HIGHEST, .ranges = json_object(), .physics = json_object()};
    memcpy(facts.policy, agent_hash(a).text, sizeof facts.policy);
    for (int d = 0; d < t->knobs.count; d++)
        json_object_set_new(facts.ranges, t->knobs.names[d],
                            json_pack("[ff]", t->knobs.low[d], t->knobs.high[d]));

    // After a fit, an episode's seed picks its world, and the design's physics are not used.
    for (int e = 0; e < design->worlds && t->physics.count > 0 && !t->fitted; e++) {
        double world[ENVS_MAX_PARAMS];
        ranges_from_unit(&t->physics, design->physics + e * t->physics.count, world);
        round_all(world, t->physics.count);
        json_object_set_new(facts.physics, facts_world_name(e).text,
                            ranges_point_json(&t->physics, world));
    }
    return facts;
}

/* Y[n, e] is the return of setting n in world e. */
static bool fill(agent a, const task *t, const upn_table *design, const char *path, const host *h,
                 prior *out, fault *why)
{
    test_system simulation;
    int cells = design->settings * design->worlds;
    double started = progress_clock();
    upn_result *results = fault_alloc((size_t)cells, sizeof *results, why);
    bool ok = system_open(&simulation, t, a, NULL, h, why) && results &&
              cells_play(&simulation, design, file_is_stream(path) ? NULL : path, results,
                         &out->resumed_at, why);
    simulation.close(&simulation);
    out->seconds = progress_clock() - started;
    if (ok) {
        out->diverged =
            upn_score_table(results, design->settings, design->worlds, out->table.returns);
        round_all(out->table.returns, cells);
        out->table.facts = facts_of(a, t, design);
    }
    free(results);
    if (out->diverged < cells)
        return ok;
    prior_forget(path, h);
    return FAULT(why,
                 "the simulation diverged in all %d episodes, so there is no table to write; "
                 "`upn check` tests a model over its ranges",
                 cells);
}

bool prior_build(agent a, const task *t, prior_size size, uint64_t seed, const char *path,
                 const host *h, prior *out, fault *why)
{
    *out = (prior){.table = {.rows = size.points, .dims = t->knobs.count, .worlds = size.worlds}};
    table *y = &out->table;
    memcpy(y->names, t->knobs.names, y->dims * sizeof *y->names);
    y->settings = fault_alloc((size_t)y->rows * y->dims, sizeof(double), why);
    y->returns = fault_alloc((size_t)y->rows * y->worlds, sizeof(double), why);
    double *thetas = fault_alloc((size_t)y->rows * y->dims, sizeof *thetas, why);
    double *physics = fault_alloc((size_t)y->worlds * t->physics.count, sizeof *physics, why);

    // Draw, play and save.
    upn_table design = {y->rows, y->worlds, thetas, physics, seed};
    bool ok = y->settings && y->returns && thetas && physics && prior_check_output(path, why) &&
              draw(t, seed, y, thetas, physics, why) && fill(a, t, &design, path, h, out, why) &&
              (!host_is_leader(h) || output_save_table(path, y, why));
    free(thetas);
    free(physics);

    // The file keeps every row; the filter's verdicts are for the user to see.
    ksp_config config = ksp_default_config(y->dims, y->rows, y->worlds);
    ksp_error error;
    return ok && (ksp_create(&config, y->settings, y->returns, &out->filtered, &error) == KSP_OK ||
                  FAULT(why, "%s", error.message));
}

void prior_forget(const char *path, const host *h)
{
    if (!file_is_stream(path))
        checkpoint_forget(path, h);
}

void prior_free(prior *p)
{
    ksp_destroy(p->filtered);
    free(p->table.settings);
    free(p->table.returns);
    facts_free(&p->table.facts);
}
