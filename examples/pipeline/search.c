#include "pipeline/search.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "pipeline/fit.h"

/* How far reality may be from the fitted worlds, as in gpbo_constants. The trials can change it. */
#define EXPLAINED_GAP 0.15
#define UNEXPLAINED_GAP 0.4

const char *const search_method_names[] = {"none", "paper", "worlds", "fit", NULL};

bool search_plan_make(search_plan *p, const task *t, int method, const table *returns, int trials,
                      fault *why)
{
    *p = (search_plan){.stages = 1, .stage_trials = {trials}, .episodes = JUMP_START_EPISODES};
    p->config = gpbo_default_config(t->knobs.count, t->knobs.low, t->knobs.high);
    p->config.names = t->knobs.names;
    p->fits = method == SEARCH_FIT;
    if (p->fits && t->game)
        return MISUSE(why, "a fit is for robots, and %s is a game", t->env);
    if (p->fits)
        method = method_default(returns && returns->rows > 0 ? returns : NULL);
    return method_configure(&p->config, (gpbo_method)method, returns, &p->filter, why);
}

void search_plan_free(search_plan *p)
{
    method_release(&p->filter);
}

double search_value(const search_trial *trial)
{
    return trial->result.diverged ? NAN : trial->result.total_reward;
}

double search_jump_start(const search_stage *stage)
{
    return stage->has_best ? stage->fresh.mean : NAN;
}

void search_result_free(search_result *r)
{
    free(r->trials);
    envs_fit_destroy(r->fit);
    log_free(&r->log);
    for (int k = 0; k < SEARCH_MAX_STAGES; k++)
        json_decref(r->stages[k].fit);
}

/* A search under way. */
typedef struct {
    const search_plan *plan;
    test_system *system;
    search_seeds seeds;
    gpbo_search *model; /* NULL in a random search, */
    upn_rng rng;        /* which draws from this */
    search_result *result;
    int count; /* of its trials so far */

    /* If it fits: the task as its logs have shown it so far, and the policy's rehearsal there. */
    task fitted;
    rehearsal *rehearsal;
} searcher;

static bool make_model(searcher *s, gpbo_config config, fault *why)
{
    gpbo_error error;
    config.seed = s->seeds.search;
    gpbo_destroy(s->model);
    s->model = NULL;
    return gpbo_create(&config, &s->model, &error) == GPBO_OK || FAULT(why, "%s", error.message);
}

/* A model that comes from a fit takes returns as the rehearsal's table has them. */
static bool tell(const searcher *s, const search_trial *trial, fault *why)
{
    gpbo_error error;
    double value = trial->result.total_reward;
    value = s->result->fit ? rehearsal_soften(s->rehearsal, value) : value;
    gpbo_status status = trial->result.diverged
                             ? gpbo_tell_crashed(s->model, trial->setting, &error)
                             : gpbo_tell(s->model, trial->setting, value, &error);
    return status == GPBO_OK || FAULT(why, "%s", error.message);
}

/* ---- Learning from a trial's log ---- */

/* Fits the latest log, and makes a new model from the fitted worlds. Every trial so far counts in it. */
static bool refit(searcher *s, fault *why)
{
    const test_system *real = s->system;
    char name[32];
    snprintf(name, sizeof name, "trial %d", s->count + 1);
    envs_fit_destroy(s->result->fit);
    s->result->fit = NULL;
    if (!fit_logs(&s->fitted, &s->result->log, (const char *[]){name}, 1, s->seeds.search,
                  real->host, &s->result->fit, why) ||
        !fit_rehearse(&s->fitted, real->agent, s->rehearsal, real->host, why))
        return false;

    const envs_fit_result *fit = &s->fitted.fitted->result;
    const ranges *knobs = &real->task->knobs;
    gpbo_config config = gpbo_default_config(knobs->count, knobs->low, knobs->high);
    config.method = GPBO_METHOD_WORLDS;
    config.table =
        rehearsal_table(s->rehearsal, fit->is_explained ? EXPLAINED_GAP : UNEXPLAINED_GAP);
    bool ok = make_model(s, config, why);
    for (int i = 0; ok && i < s->count; i++)
        ok = tell(s, &s->result->trials[i], why);
    return ok;
}

/* The trial, with its log. A simulation that diverged, or a few rows, would tell a fit nothing. */
static bool try_with_log(searcher *s, search_trial *trial, uint64_t start, fault *why)
{
    trial_log log;
    bool ok = logs_record(s->system, trial->setting, start, 1, &log, &trial->result, why);
    if (!ok || trial->result.diverged || log.rows < FIT_FEWEST_ROWS) {
        log_free(&log);
        return ok;
    }
    log_free(&s->result->log);
    s->result->log = log;
    return refit(s, why);
}

/* The setting that does best in the fitted worlds, as `upn fit` would give it. */
static bool ask_fit(const searcher *s, double *setting, fault *why)
{
    const fitted *f = s->fitted.fitted;
    if (!f->has_setting &&
        !fit_recommend(&s->fitted, s->system->agent, s->rehearsal, s->system->host, why))
        return false;
    task_usual_setting(&s->fitted, setting);
    return true;
}

/* The fit's own setting takes the place of the best one that was tried, unless the model, which
 * knows the real scores, expects less of it. */
static bool weigh_fit(const searcher *s, search_stage *stage, fault *why)
{
    gpbo_error error;
    gpbo_result *best = &stage->best;
    double setting[ENVS_MAX_PARAMS], mean, sd;
    if (!ask_fit(s, setting, why))
        return false;
    if (gpbo_predict(s->model, setting, &mean, &sd, &error) != GPBO_OK)
        return FAULT(why, "%s", error.message);

    // As in the model's own choice, what is less sure counts for less.
    double doubt = method_can_tell(sd) && method_can_tell(best->sd) ? (sd - best->sd) / 2 : 0;
    stage->fit = json_incref(s->fitted.fitted->record);
    stage->is_overruled = stage->has_best && mean - doubt < best->predicted;
    if (!stage->is_overruled) {
        memcpy(best->params, setting, (size_t)s->fitted.knobs.count * sizeof *setting);
        best->trial = -1;
        best->predicted = mean;
        best->sd = sd;
        stage->has_best = true;
    }

    // Put the model's figures back in the units of a return.
    double softened = best->predicted;
    best->predicted = rehearsal_harden(s->rehearsal, softened);
    if (method_can_tell(best->sd))
        best->sd = rehearsal_harden(s->rehearsal, softened + best->sd) - best->predicted;
    if (method_can_tell(best->expected_gain))
        best->expected_gain =
            rehearsal_harden(s->rehearsal, softened + best->expected_gain) - best->predicted;
    return true;
}

/* ---- The loop ---- */

static bool ask(searcher *s, double *setting, fault *why)
{
    const task *t = s->system->task;
    gpbo_error error;
    if (!s->model) {
        for (int i = 0; i < t->knobs.count; i++)
            setting[i] = 0.5 + s->plan->random_width * (upn_rng_uniform(&s->rng) - 0.5);
        ranges_from_unit(&t->knobs, setting, setting);
        return true;
    }

    // A search that fits needs no table to begin. Its second trial tests the first fit's advice.
    if (s->plan->fits && s->count == 0 && s->plan->config.method == GPBO_METHOD_NONE) {
        task_usual_setting(t, setting);
        return true;
    }
    if (s->count == 1 && s->result->fit)
        return ask_fit(s, setting, why);
    return gpbo_ask(s->model, setting, &error) == GPBO_OK || FAULT(why, "%s", error.message);
}

/* Asks for a setting, tries it, and tells the model what came of it. */
static bool try_once(searcher *s, fault *why)
{
    search_trial *trial = &s->result->trials[s->count];
    uint64_t start =
        seed_for(s->seeds.search, FOR_TRIAL_START, s->plan->varied_starts ? s->count : 0);
    if (!ask(s, trial->setting, why) ||
        !(s->plan->fits ? try_with_log(s, trial, start, why)
                        : s->system->trial(s->system, trial->setting, start, &trial->result, why)))
        return false;
    s->count++;
    return !s->model || tell(s, trial, why);
}

/* The model's choice; or with no model, the best trial. */
static bool recommend(const searcher *s, search_stage *stage, fault *why)
{
    const search_trial *best = s->result->trials;
    for (const search_trial *trial = s->result->trials; trial < s->result->trials + s->count;
         trial++) {
        stage->steps += trial->result.steps;
        best = trial->result.total_reward > best->result.total_reward ? trial : best;
    }

    if (s->model) {
        gpbo_error error;
        gpbo_status status = gpbo_best(s->model, &stage->best, &error);
        if (status != GPBO_OK && status != GPBO_ERROR_NO_DATA)
            return FAULT(why, "%s", error.message);
        stage->has_best = status == GPBO_OK;
    } else {
        memcpy(stage->best.params, best->setting, sizeof best->setting);
        stage->has_best = !best->result.diverged;
    }
    if (!stage->has_best)
        ranges_middle(&s->system->task->knobs, stage->best.params);
    return !s->result->fit || weigh_fit(s, stage, why);
}

/* Scores a recommendation. One that has not changed would only play the same episodes again. */
static bool judge(const searcher *s, search_stage *stage, const search_stage *before, fault *why)
{
    size_t size = sizeof(double) * s->system->task->knobs.count;
    if (!before || memcmp(stage->best.params, before->best.params, size) != 0)
        return s->system->score(s->system, stage->best.params, s->plan->episodes, s->seeds.judging,
                                &stage->fresh, why);
    stage->fresh = before->fresh;
    return true;
}

bool search_run(const search_plan *p, test_system *s, search_seeds seeds, search_result *out,
                fault *why)
{
    int trials = p->stage_trials[p->stages - 1];
    *out = (search_result){.trials = fault_alloc((size_t)trials, sizeof *out->trials, why)};
    if (!out->trials)
        return false;

    // Make the model. Fits change a copy of the task, and not the one that the real world has.
    searcher run = {p, s, seeds, NULL, {seeds.draws}, out, .fitted = task_copy(s->task)};
    if (p->fits)
        run.rehearsal = rehearsal_create(&s->task->knobs, seeds.search, why);
    bool ok =
        (!p->fits || run.rehearsal) && (p->random_width > 0 || make_model(&run, p->config, why));

    // Try until each stage ends, and judge what would be recommended then.
    progress bar = progress_start(s->host, p->label, 0, trials);
    for (int k = 0; ok && k < p->stages; k++) {
        while (ok && run.count < p->stage_trials[k]) {
            ok = try_once(&run, why);
            progress_update(&bar, run.count, "");
        }
        search_stage *stage = &out->stages[k];
        ok = ok && recommend(&run, stage, why) && judge(&run, stage, k > 0 ? stage - 1 : NULL, why);
    }
    progress_finish(&bar);
    gpbo_destroy(run.model);
    rehearsal_destroy(run.rehearsal);
    task_free(&run.fitted);
    return ok;
}
