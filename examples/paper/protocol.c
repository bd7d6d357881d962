#include "paper/protocol.h"

#include <math.h>
#include <string.h>

#include "common/spread.h"

const int milestones[MILESTONES] = {5, 10, TRIALS};
const uint64_t paper_seeds[SEEDS] = {50, 100, 150, 500, 1000};
const char *const search_names[] = {"no_prior", "paper", "unfiltered", "best_reading", "none",
                                    "worlds",   "fit",   "random",     "ceiling"};
const search_kind repeated_searches[] = {SEARCH_NO_PRIOR, SEARCH_PAPER, SEARCH_UNFILTERED,
                                         SEARCH_WORLDS, SEARCHES};

bool protocol_has_repeated(const record *r)
{
    const search_kind *kind = repeated_searches;
    while (*kind != SEARCHES && record_get(r, search_names[*kind]))
        kind++;
    return *kind == SEARCHES;
}

score protocol_score(test_system *s, const double *setting, int episodes, uint64_t seed)
{
    score fresh;
    OR_EXIT(s->score(s, setting, episodes, seed, &fresh, &why));
    protocol_require_sound(fresh.count - fresh.diverged);
    return fresh;
}

void protocol_train(const task *t, long long steps, const char *path, training *out)
{
    OR_EXIT(train(t, steps, path, &program, out, &why) &&
            agent_save(out->agent, path, &program, &why));
    agent_destroy(out->agent);
}

agent protocol_load(const char *path, task *recorded)
{
    agent a;
    OR_EXIT(task_load(path, NULL, &program, &a, recorded, &why));
    task_free(recorded);
    return a;
}

void protocol_prior(record *r, const char *stage, const char *ending, agent a, const task *t,
                    prior_size size, table *returns)
{
    record_path file = record_beside(r, ending);
    if (record_begin(r, stage)) {
        prior built;
        OR_EXIT(prior_build(a, t, size, 1, file.text, &program, &built, &why));
        record_put(r, stage,
                   json_pack("{si si si ss}", "points", size.points, "worlds", size.worlds,
                             "diverged", built.diverged, "ending", ending));
        prior_forget(file.text, &program);
        prior_free(&built);
    }
    OR_EXIT(table_read(file.text, returns, &why));
}

void protocol_require_sound(int episodes)
{
    if (episodes == 0)
        cli_fail(
            "the simulation diverged in every episode of a measurement, which so has no value");
}

void protocol_plan(search_plan *p, gpbo_constants *constants, const task *t, const table *returns,
                   search_kind kind)
{
    bool has_worlds = kind == SEARCH_WORLDS || kind == SEARCH_ONE_LOG;
    gpbo_method method = kind == SEARCH_PAPER ? GPBO_METHOD_PAPER
                         : has_worlds         ? GPBO_METHOD_WORLDS
                                              : GPBO_METHOD_NONE;
    OR_EXIT(search_plan_make(p, t, method, returns, TRIALS, &why));
    p->stages = MILESTONES;
    memcpy(p->stage_trials, milestones, sizeof milestones);
    if (kind == SEARCH_ONE_LOG) {
        p->fits = true;
        p->stages = p->stage_trials[0] = 1;
    }
    p->random_width = kind == SEARCH_RANDOM;
    if (kind == SEARCH_NO_PRIOR || kind == SEARCH_UNFILTERED || kind == SEARCH_BEST_READING)
        p->config.method = GPBO_METHOD_PAPER;
    if (kind == SEARCH_UNFILTERED)
        OR_EXIT(method_filter_rows(&p->config.prior, returns, 0, &p->filter, &why));

    // What `worlds` learns from the table is the same in every case.
    if (has_worlds) {
        gpbo_search *first;
        gpbo_error error;
        p->config.seed = 0;
        if (gpbo_create(&p->config, &first, &error) != GPBO_OK)
            cli_fail("%s", error.message);
        *constants = gpbo_get_constants(first);
        p->config.table.constants = constants;
        gpbo_destroy(first);
    }
}

void protocol_search(const search_plan *p, test_system *s, search_seeds seeds, bool trials,
                     json_t *result)
{
    search_result found;
    double jump_starts[MILESTONES], steps[MILESTONES], returns[TRIALS];
    OR_EXIT(search_run(p, s, seeds, &found, &why));
    for (int m = 0; m < p->stages; m++) {
        protocol_require_sound(found.stages[m].fresh.count - found.stages[m].fresh.diverged);
        jump_starts[m] = found.stages[m].fresh.mean;
        steps[m] = found.stages[m].steps;
    }
    record_append(result, "jump_start", jump_starts, p->stages);
    record_append(result, "steps", steps, p->stages);

    if (trials) {
        upn_result results[TRIALS];
        for (int i = 0; i < TRIALS; i++)
            results[i] = found.trials[i].result;
        protocol_require_sound(upn_score_diverged(results, TRIALS));
        for (int i = 0; i < TRIALS; i++)
            returns[i] = results[i].total_reward;
        record_append(result, "trials", returns, TRIALS);
    }
    search_result_free(&found);
}

void protocol_trace(const record *r, int searches, search_kind kind, search_curve *curve,
                    plot_series *band, plot_series *line)
{
    static const char *const labels[] = {"No Prior",     "Policy Prior", "no KS filter",
                                         "best reading", "none",         "worlds"};
    static const page_colour colours[] = {PAGE_ORANGE, PAGE_GREEN, PAGE_PURPLE,
                                          PAGE_RED,    PAGE_GREY,  PAGE_BLUE};
    double *so_far = cli_alloc((size_t)searches, sizeof *so_far);
    for (int t = 0; t < TRIALS; t++) {
        for (int i = 0; i < searches; i++) {
            double value = record_element(r, search_names[kind], "trials", i, t);
            so_far[i] = t == 0 ? value : fmax(so_far[i], value);
        }
        spread best = spread_of(so_far, searches, 1);
        curve->mean[t] = best.mean;
        curve->low[t] = best.mean - best.sd / sqrt(searches);
        curve->high[t] = best.mean + best.sd / sqrt(searches);
    }
    free(so_far);
    *band = (plot_series){PLOT_BAND, colours[kind],     NULL,
                          TRIALS,    .low = curve->low, .high = curve->high};
    *line = (plot_series){PLOT_LINE, colours[kind], labels[kind], TRIALS, .y = curve->mean};
}

void protocol_print_rule(int columns)
{
    printf("\n|---|");
    for (int i = 0; i < columns; i++)
        printf("---|");
}

FILE *protocol_begin_page(file_draft *draft)
{
    fflush(stdout);
    OR_EXIT(file_begin(draft, &why));
    return draft->stream;
}

void protocol_save_page(file_draft *draft, const char *path)
{
    OR_EXIT(output_commit(draft, path, OUTPUT_PAGE, &why));
    cli_note("wrote %s", path);
}

void protocol_begin_figure(FILE *out, int number, const char *title, const char *caption,
                           int columns)
{
    page_printf(out,
                "<section id='figure%d'><h2>Figure %d: %s</h2><p class='note'>%s</p>"
                "<div class='grid' style='margin-top:12px;grid-template-columns:"
                "repeat(auto-fill,minmax(min(100%%,%dpx),1fr))'>\n",
                number, number, title, caption, 840 / columns);
}

void protocol_end_figure(FILE *out)
{
    fputs("</div></section>\n", out);
}
