/* upn fit: fits the simulator to a robot's logs, and finds the policy's best setting there. */
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "pipeline/fit.h"
#include "report/fit_page.h"
#include "upn/commands.h"
#include "upn/findings.h"

/* What is asked for, and all that comes of it. */
typedef struct {
    job job;
    cli_pairs files, judged, headings;
    const char *policy_path; /* NULL if a task was given in its place */
    const char *page;
    uint64_t seed;

    agent policy;
    task *task;

    /* The logs to fit come first, and then those that only judge. */
    int fitted, count;
    const char *names[2 * CLI_MAX_PAIRS];
    trial_log logs[2 * CLI_MAX_PAIRS];
    trace traces[2 * CLI_MAX_PAIRS];
    envs_fit *fit;
} fitting;

/* ---- The flags ---- */

static bool ends_with(const char *text, const char *ending)
{
    size_t length = strlen(text), tail = strlen(ending);
    return length >= tail && strcasecmp(text + length - tail, ending) == 0;
}

/* A task's file may stand where a policy would, so it gets the flag that it would otherwise have. */
static void flag_task_file(int argc, char **argv)
{
    static char flagged[PATH_MAX + 8];
    for (int i = 1; i < argc; i++) {
        if ((ends_with(argv[i], ".yaml") || ends_with(argv[i], ".yml")) && *argv[i] != '-' &&
            strcmp(argv[i - 1], "--task") != 0 && strlen(argv[i]) < PATH_MAX) {
            snprintf(flagged, sizeof flagged, "--task=%s", argv[i]);
            argv[i] = flagged;
            return;
        }
    }
}

static bool holds_a_policy(const char *path)
{
    agent a;
    fault ignored;
    bool loads = !file_is_stream(path) && agent_load(path, &a, &ignored);
    if (loads)
        agent_destroy(a);
    return loads;
}

static void read_flags(fitting *f, int argc, char **argv)
{
    // clang-format off
    cli_arg own[] = {
        {"POLICY LOG.csv ..", NULL, "a policy, or a task's file or flags in its place; and the logs to fit",
         .words = &f->files, .several = true, .is_path = true, .required = true},
        {"--column", "NAME=HEADING[*X]", "where a log names a column otherwise, or has other units",
         .pairs = &f->headings, .defines = true, .exact = true},
        {"--judge", "LOG.csv", "also give the error on these logs, which are not fitted",
         .words = &f->judged, .several = true, .is_path = true},
        {"--page", "PAGE.html", "the page to write (default: the output, ending in .html)",
         .text = &f->page},
        {0}};
    // clang-format on
    flag_task_file(argc, argv);
    job_read_flags(&f->job, JOB_FIT, own, argc, argv);

    // A lone --model is a task, unless it is where a policy's model has moved to.
    const char *first = f->files.names[0];
    if (f->job.has_task && holds_a_policy(first))
        cli_misuse("give a policy or a task, not both: %s has a task of its own", first);
    if (!f->job.has_task && (!f->job.model || holds_a_policy(first)))
        f->policy_path = first;
    if (f->policy_path && f->files.count == 1)
        cli_misuse("give a policy or a task, and then at least one log; `upn eval POLICY --log "
                   "trial.csv` shows what a log looks like");
}

static void load_task(fitting *f)
{
    f->seed = f->job.task.seed;
    f->task = &f->job.task;
    if (f->policy_path) {
        task_free(f->task);
        OR_EXIT(
            task_load_worlds(f->policy_path, f->job.model, &program, &f->policy, f->task, &why));
    } else {
        job_make_task(&f->job, JOB_FIT);
    }
    if (f->task->game)
        cli_misuse("a fit is for robots, and %s is a game", f->task->env);

    // A task that was fitted before has only a placeholder.
    if (f->task->fitted && f->task->fitted->is_untrained) {
        agent_destroy(f->policy);
        f->policy = (agent){0};
    }
}

/* A fit is quick to make again, and a trained net is not. So it replaces only its own net. */
static void check_output(const fitting *f, const char *path)
{
    task t;
    agent old;
    fault ignored;
    static const host silent = {.workers = {.threads = 1, .ranks = 1}};
    output_require(path, OUTPUT_POLICY);
    if (!holds_a_policy(path))
        return;
    bool is_read = task_read(path, &silent, &old, &t, &ignored);
    bool is_fitted = is_read && t.fitted;
    bool is_same =
        f->policy.policy && strcmp(agent_hash(old).text, agent_hash(f->policy).text) == 0;
    if (!is_fitted || !(is_same || t.fitted->is_untrained))
        cli_misuse("%s holds %s, which would be lost; choose another name", path,
                   is_same ? "the policy with its own ranges of physics" : "another policy");
    agent_destroy(old);
    task_free(&t);
}

static void check_outputs(fitting *f)
{
    const char *path = f->job.output;
    if (path)
        check_output(f, path);
    if (path && !f->page && !file_is_stream(path)) {
        static char page[PATH_MAX + 8];
        int stem = (int)strlen(path) - (ends_with(path, ".upn") ? 4 : 0);
        snprintf(page, sizeof page, "%.*s.html", stem, path);
        f->page = page;
    }
    if (f->page)
        output_require(f->page, OUTPUT_PAGE);
    if (f->page && path && strcmp(f->page, path) == 0)
        cli_misuse("--page and --output name the same file");
}

/* ---- The logs ---- */

static trial_log *read_log(fitting *f, envs_task *simulator, const char *path)
{
    trial_log *log = &f->logs[f->count];
    f->names[f->count] = path;
    OR_EXIT(logs_read(path, simulator, &f->headings, &program, log, &why));
    return log;
}

/* A log that counted twice would make the fit surer than it should be. */
static bool is_repeated(const fitting *f, const trial_log *log)
{
    bool repeated = fit_has_seen(f->task, log);
    for (int i = 0; i < f->fitted; i++)
        repeated |= fit_is_same_log(&f->logs[i], log);
    return repeated;
}

static void read_logs(fitting *f)
{
    envs_task *simulator;
    OR_EXIT(simulator = simulator_create(&f->task->config, &why));
    for (int i = f->policy_path ? 1 : 0; i < f->files.count; i++) {
        trial_log *log = read_log(f, simulator, f->files.names[i]);
        if (is_repeated(f, log)) {
            cli_note("%s is in the fit already, and counts once", f->files.names[i]);
            log_free(log);
        } else {
            f->fitted = ++f->count;
        }
    }
    if (f->fitted == 0)
        cli_fail("there is no new log to fit; `upn info %s` shows what its fit found",
                 f->policy_path);

    for (int i = 0; i < f->judged.count; i++, f->count++)
        if (is_repeated(f, read_log(f, simulator, f->judged.names[i])))
            cli_note("%s is fitted too, so its error is no test of the fit", f->judged.names[i]);
    envs_destroy(simulator);
}

static void judge_logs(fitting *f)
{
    for (int i = 0; i < f->count; i++) {
        f->traces[i] = (trace){f->names[i], &f->logs[i], .is_held_out = i >= f->fitted};
        OR_EXIT(trace_predict(&f->traces[i], f->fit, &why));
    }
}

/* ---- The results ---- */

static void choose_setting(const fitting *f)
{
    fault ignored;
    if (f->policy.policy && task_check_theta(f->task, "", &ignored) && task_has_reward(f->task))
        OR_EXIT(fit_choose_setting(f->task, f->policy, f->seed, &program, &why));
}

static void save(const fitting *f)
{
    agent fitted_policy;
    const char *path = f->job.output;
    if (!path)
        return;
    OR_EXIT(task_attach(f->task, f->policy, path, &fitted_policy, &why) &&
            agent_save(fitted_policy, path, &program, &why));
    agent_destroy(fitted_policy);
}

static void write_page(const fitting *f)
{
    if (!f->page || !host_is_leader(&program))
        return;
    const task *t = f->task;
    fit_report page = {t->model ? model_name(t->model) : t->env,
                       envs_fit_get(f->fit),
                       f->traces,
                       f->count,
                       .knobs = &t->knobs,
                       .setting = t->fitted->has_setting ? t->fitted->setting : NULL};
    file_draft draft;
    OR_EXIT(file_begin(&draft, &why));
    fit_page_write(draft.stream, &page);
    OR_EXIT(output_commit(&draft, f->page, OUTPUT_PAGE, &why));
}

static json_t *errors_json(const fitting *f, int first, int end)
{
    json_t *list = json_array();
    for (int i = first; i < end; i++)
        json_array_append_new(list, json_pack("{so? so so si}", "log", json_string(f->names[i]),
                                              "before", cli_json_real(f->traces[i].error.before),
                                              "after", cli_json_real(f->traces[i].error.after),
                                              "windows", f->traces[i].error.windows));
    return list;
}

static void print_json(const fitting *f)
{
    json_t *all = findings_json(f->task);
    json_object_update_new(
        all, json_pack("{so so sf so? so?}", "fitted", errors_json(f, 0, f->fitted), "judged",
                       errors_json(f, f->fitted, f->count), "cost", envs_fit_get(f->fit).cost,
                       "output", json_string(f->job.output), "page", json_string(f->page)));
    cli_print_json(all);
}

static void print_words(const fitting *f)
{
    int width = 0;
    for (int i = 0; i < f->count; i++)
        width = (int)strlen(f->names[i]) > width ? (int)strlen(f->names[i]) : width;

    findings_print(f->task);
    printf("\nThe error of predicting %g s ahead, before and after:\n", ENVS_JUDGE_SECONDS);
    for (int i = 0; i < f->count; i++) {
        printf("  %-*s  ", width, f->names[i]);
        if (f->traces[i].error.windows > 0)
            printf("%8.3g  %8.3g", f->traces[i].error.before, f->traces[i].error.after);
        else
            printf("too short to tell");
        puts(i < f->fitted ? "" : "  (not fitted)");
    }
    if (f->job.output || f->page)
        printf("Wrote %s%s%s\n", f->job.output ? f->job.output : "",
               f->job.output && f->page ? " and " : "", f->page ? f->page : "");
    if (!f->job.output)
        puts("To keep the fitted worlds, give -o FITTED.upn.");
}

void command_fit(int argc, char **argv)
{
    // Whatever can be refused is refused before the long work.
    static fitting f;
    read_flags(&f, argc, argv);
    load_task(&f);
    check_outputs(&f);
    read_logs(&f);

    OR_EXIT(fit_logs(f.task, f.logs, f.names, f.fitted, f.seed, &program, &f.fit, &why));
    judge_logs(&f);
    choose_setting(&f);
    save(&f);
    write_page(&f);
    (f.job.json ? print_json : print_words)(&f);

    envs_fit_destroy(f.fit);
    for (int i = 0; i < f.count; i++) {
        trace_free(&f.traces[i]);
        log_free(&f.logs[i]);
    }
    agent_destroy(f.policy);
    job_free(&f.job);
}
