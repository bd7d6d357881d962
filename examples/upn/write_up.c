#include "upn/write_up.h"

#include <errno.h>
#include <string.h>

#include "common/program.h"
#include "report/report.h"

static animation_clip film(test_system *s, const double *setting, uint64_t seed, const char *title,
                           const char *detail)
{
    animation_clip clip = {title, .detail = detail};
    OR_EXIT(s->film(s, setting, seed, &clip.film, &why));
    return clip;
}

/* The reasons for the score of a setting, or NULL if there are none. */
static json_t *explain(test_system *s, const double *setting, uint64_t seed)
{
    score fresh;
    json_t *reasons = NULL;
    if (s->explain)
        OR_EXIT(s->explain(s, setting, JUMP_START_EPISODES, seed, &fresh, &reasons, NULL, &why));
    return reasons;
}

/* The animation shows a setting before the search, and after it. */
static void show_search(report *page, test_system *s, const comparison *searched, uint64_t seed)
{
    static char after[64] = "still the middle, as every trial crashed";
    double middle[ENVS_MAX_PARAMS];
    ranges_middle(&s->task->knobs, middle);
    if (searched->found.has_best) {
        snprintf(after, sizeof after, "as found by worlds in %d trials", searched->trials);
        page->reasons = explain(s, searched->found.best.params, seed);
    }
    if (searched->logged.fit)
        page->fit = (fit_report){
            page->environment, envs_fit_get(searched->logged.fit),   &searched->logged_trace, 1,
            &s->task->knobs,   searched->logged.stages->best.params, s->real->physical};
    page->search = *searched;
    page->before = film(s, middle, seed, "Before the search", "the middle of each range");
    page->after = film(s, searched->found.best.params, seed, "After the search", after);
}

/* With no search, it shows the policy as `eval` would have it in that world. */
static void show_policy(report *page, test_system *s, uint64_t seed)
{
    double setting[ENVS_MAX_PARAMS];
    if (s->task->fitted)
        task_usual_setting(s->task, setting);
    else
        reality_true_setting(s->real, s->task, setting);
    page->reasons = explain(s, setting, seed);
    page->before = film(s, setting, seed, "The policy",
                        s->agent.theta_dim == 0    ? NULL
                        : s->task->fitted          ? "told the setting that its fit chose"
                        : task_has_latent(s->task) ? "told the middle of its latent"
                                                   : "told the true physics");
}

void write_up(const char *path, test_system *s, stage_results found, uint64_t seed)
{
    const task *t = s->task;
    const reality *real = s->real;
    report_parameter parameters[ENVS_MAX_PARAMS];
    const ranges *physics = &real->physics;
    for (int i = 0; i < physics->count; i++)
        parameters[i] = (report_parameter){physics->names[i], physics->low[i], physics->high[i],
                                           real->physical[i]};
    report page = {
        .environment = t->model ? model_name(t->model) : t->env,
        .real_world = real->description,
        .dim = physics->count,
        .parameters = parameters,
        .latent_names = task_has_latent(t) ? t->knobs.names : NULL,
        .training = {.steps = (double)s->agent.steps, .of_loss = t->game != NULL},
    };

    // Add each stage that there is.
    const training *trained = found.trained;
    if (trained)
        page.training = (report_training){(double)trained->stats.steps,
                                          trained->resumed_at ? 0 : trained->seconds,
                                          trained->points,
                                          trained->curve_steps,
                                          trained->curve_returns,
                                          t->game != NULL};
    if (found.built)
        page.prior = (report_prior){ksp_get_table(found.built->filtered),
                                    ksp_default_config(1, 1, 1).threshold,
                                    found.built->resumed_at ? 0 : found.built->seconds};
    if (found.searched)
        show_search(&page, s, found.searched, seed);
    else
        show_policy(&page, s, seed);

    if (host_is_leader(&program)) {
        file_draft draft;
        OR_EXIT(file_begin(&draft, &why));
        if (report_write(draft.stream, &page) != 0)
            cli_fail("cannot write %s: %s", path, strerror(errno));
        OR_EXIT(output_commit(&draft, path, OUTPUT_PAGE, &why));
    }
    json_decref(page.reasons);
    recording_free(&page.before.film);
    recording_free(&page.after.film);
}
