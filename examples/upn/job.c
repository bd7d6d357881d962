#include "upn/job.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/name.h"
#include "pipeline/train.h"
#include "upn/describe.h"
#include "upn/task_file.h"

/* The flags that are not yet in the form that the task holds. */
typedef struct {
    cli_arg args[CLI_MAX_ARGS + 1];
    int count;
    const char *file, *model, *from, *layers, *mirror;
    int activation, critic_activation;
    bool exact;
    model_flags described;
    double trainer_reals[TRAINER_SETTINGS];
    int trainer_counts[TRAINER_SETTINGS];
} given;

static given flags_given;

/* ---- The table of flags ---- */

/* Appends flags that end with {0}. Those of another command can be given only by a file. */
static void add(given *g, bool is_mine, const cli_arg *more)
{
    for (; more->name && g->count < CLI_MAX_ARGS; more++) {
        g->args[g->count] = *more;
        g->args[g->count++].file_only = !is_mine;
    }
}

// clang-format off
static void add_task_flags(given *g, task *t)
{
    add(g, true, (cli_arg[]){
        {"--task", "FILE.yaml", "any of these flags, as keys without the dashes; those typed win",
         .text = &g->file, .reads = task_file_read},
        {"--env", "NAME", "a robot (hopper, walker, cheetah, minitaur) or a game (bowling, basketball)",
         .text = &t->env},
        {"--latents", "2|5", "how many physics parameters vary (default 5; Minitaur has 7, a game 2)",
         .integer = &t->param_count},
        {"--speed-limit", "M/S", "pay a built-in robot for no more speed than this",
         .real = &t->speed_limit, .low = 1e-3, .high = 1e3},
        {"--model", "FILE", "your own MuJoCo model, in place of --env; flags to --max-speed are for it",
         .text = &g->model, .is_path = true},
        MODEL_FLAGS(&g->described),
        {"--history", "N", "the policy also sees its last N observations and actions",
         .integer = &t->history, .high = ENVS_MAX_HISTORY},
        {0}});
}

static void add_algorithm_flags(given *g, bool is_mine, algorithm *a)
{
    add(g, is_mine, (cli_arg[]){
        {"--algo", NULL, "upn (default) tells the policy its physics; dr hides them; nominal trains in\n"
                         "the middle of each range; mso and pup tell it a small latent, found by\n"
                         "search or by a projection",
         .choice = &a->kind, .choices = algorithm_names},
        {"--latent-size", "N", "mso, pup: numbers in the latent (default 2)",
         .integer = &a->latent_size, .low = 1, .high = UPN_MAX_LATENT},
        {"--preset", NULL, "mso: the schedule, which the next four flags can change",
         .choice = &a->preset, .choices = preset_names},
        {"--update-worlds", "N", "mso: worlds in an update",
         .integer = &a->worlds, .low = 1, .high = 1024},
        {"--search-every", "N", "mso: updates between searches",
         .integer = &a->search_every, .low = 1},
        {"--search-episodes", "N", "mso: episodes in one world's search",
         .integer = &a->search_episodes, .low = 1, .high = 1000},
        {"--search-by", NULL, "mso: random sampling, or Bayesian optimisation",
         .choice = &a->proposer, .choices = proposer_names},
        {0}});
}

static void add_trainer_flags(given *g, bool is_mine, job *j)
{
    add(g, is_mine, (cli_arg[]){
        {"--steps", "N", "simulated steps to train for, or attempts at a game (default 4e6; from a\n"
                         "fitted policy, 1e6)",
         .count = &j->steps, .low = 1, .high = 1e12},
        {"--from", "POLICY", "train on from this policy; with no task, in its own",
         .text = &g->from, .is_path = true},
        {"--exact", NULL, "train only on the true model, and never on a cheaper one",
         .on = &g->exact},
        {"--mirror", "NAME=SIGN,..", "left and right are alike, so learn both at once. Give the signs that a mirror\n"
                                     "gives commands and clocks, as in stick=1,-1,-1,clock=-1; or `yes`, or `no`",
         .text = &g->mirror},
        {"--layers", "N,N,..", "the hidden layers; `upn check` shows the default of this and the next twelve",
         .text = &g->layers},
        {"--activation", NULL, "of the policy's hidden layers",
         .choice = &g->activation, .choices = trainer_activations},
        {"--critic-activation", NULL, "and of the critic's",
         .choice = &g->critic_activation, .choices = trainer_activations},
        {0}});
    for (int i = 0; i < TRAINER_SETTINGS; i++) {
        const trainer_setting *s = &trainer_settings[i];
        add(g, is_mine, (cli_arg[]){
            {s->flag, s->is_count ? "N" : "X", s->help, .low = s->low, .high = s->high,
             .integer = s->is_count ? &g->trainer_counts[i] : NULL,
             .real = s->is_count ? NULL : &g->trainer_reals[i]},
            {0}});
    }
}

static void add_command_flags(given *g, job *j, job_kind kind)
{
    add(g, kind == JOB_RUN, (cli_arg[]){
        PRIOR_FLAGS(&j->size),
        flags_trials(&j->trials),
        flags_searches(&j->searches),
        REALITY_FLAGS(&j->real),
        {"--replace", NULL, "replace another run's policy in the folder", .on = &j->replace},
        {0}});
    add(g, kind != JOB_CHECK, (cli_arg[]){
        {"--output", kind == JOB_RUN ? "DIR" : kind == JOB_FIT ? "FITTED.upn" : "POLICY",
         kind == JOB_RUN ? "the folder to write" : "the file to write",
         .text = &j->output, .letter = 'o', .required = kind > JOB_CHECK, .is_path = true},
        {0}});
    add(g, kind == JOB_TRAIN || kind == JOB_RUN, (cli_arg[]){
        {"--curve", "FILE.csv", "write the return and each reward term there, as training goes",
         .text = &j->task.curve, .is_path = true},
        {0}});
    add(g, true, (cli_arg[]){
        SEED_FLAG(&j->task.seed), program_threads_flag(), JSON_FLAG(&j->json), {0}});
}
// clang-format on

/* ---- From the flags to a task ---- */

static json_t *layers_json(const char *text)
{
    double widths[UPN_MAX_HIDDEN];
    cli_point_at("--layers", NULL);
    int count = cli_reals("--layers", text, widths, UPN_MAX_HIDDEN);
    json_t *layers = json_array();
    for (int l = 0; l < count; l++) {
        if (widths[l] < 1 || widths[l] > UPN_MAX_WIDTH || widths[l] != floor(widths[l]))
            cli_misuse("--layers: a width is a whole number from 1 to %d, not %g", UPN_MAX_WIDTH,
                       widths[l]);
        json_array_append_new(layers, json_integer((json_int_t)widths[l]));
    }
    cli_point_at(NULL, NULL);
    return layers;
}

/* From `stick=1,-1,-1,clock=-1`: a name starts each list of signs. */
static json_t *mirror_json(const char *text)
{
    static const char *const answers[] = {"no", "false", "yes", "true"};
    int answer = name_find(text, answers, 4);
    if (answer >= 0)
        return answer < 2 ? json_false() : json_object();

    cli_point_at("--mirror", NULL);
    json_t *all = json_object(), *signs = NULL;
    for (const char *at = text;; at++) {
        at += strspn(at, " ");
        size_t length = strcspn(at, "=, ");
        if (at[length] == '=') {
            if (json_object_setn_new(all, at, length, signs = json_array()) != 0)
                cli_misuse("--mirror: '%s' is not UTF-8 text", text);
            at += length + 1;
        }
        char *end;
        long sign = strtol(at, &end, 10);
        at = end + strspn(end, " ");
        if (!signs || (sign != 1 && sign != -1) || (*at && *at != ','))
            cli_misuse("--mirror takes yes, no, or names with signs of 1 or -1, as in "
                       "stick=1,-1,-1,clock=-1; not '%s'",
                       text);
        json_array_append_new(signs, json_integer(sign));
        if (!*at)
            break;
    }
    cli_point_at(NULL, NULL);
    return all;
}

static void choose_trainer(const given *g, json_t *trainer)
{
    if (g->exact)
        json_object_set_new(trainer, "exact", json_true());
    if (g->mirror)
        json_object_set_new(trainer, "mirror", mirror_json(g->mirror));
    if (cli_given(g->args, "--activation"))
        json_object_set_new(trainer, "activation", json_string(trainer_activations[g->activation]));
    if (cli_given(g->args, "--critic-activation"))
        json_object_set_new(trainer, "critic-activation",
                            json_string(trainer_activations[g->critic_activation]));
    if (g->layers)
        json_object_set_new(trainer, "layers", layers_json(g->layers));
    for (int i = 0; i < TRAINER_SETTINGS; i++)
        if (cli_given(g->args, trainer_settings[i].flag))
            json_object_set_new(trainer, trainer_settings[i].flag + 2,
                                trainer_settings[i].is_count ? json_integer(g->trainer_counts[i])
                                                             : json_real(g->trainer_reals[i]));
}

static bool has_rules(const model_flags *f)
{
    return f->rewards.count + f->penalties.count + f->alive.count > 0;
}

/* Loads the policy to train on from, and its task. Unless the flags give a task, that is the one. */
static void load_from(const given *g, task *t, task *old)
{
    bool in_its_own = !t->env && !(g->model && has_rules(&g->described));
    int history = t->history;
    cli_point_at("--from", NULL);
    OR_EXIT(in_its_own ? task_load_worlds(g->from, g->model, &program, &t->from, old, &why)
                       : task_read(g->from, &program, &t->from, old, &why));
    if (!t->from.policy)
        cli_misuse("--from is for robots, and %s plays a game", g->from);
    OR_EXIT(in_its_own || task_check_trained(old, g->from, &why));
    cli_point_at(NULL, NULL);

    // A task that was fitted has only a placeholder for a net, so training starts afresh.
    if (old->fitted && old->fitted->is_untrained) {
        agent_destroy(t->from);
        t->from = (agent){0};
    }

    // Tied weights cannot be had from a net that lacks them.
    if (t->from.policy && json_is_object(json_object_get(t->trainer, "mirror")) &&
        !json_is_object(json_object_get(old->trainer, "mirror"))) {
        host_note(&program, "%s was trained with no mirror, so it trains on with none", g->from);
        json_object_del(t->trainer, "mirror");
    }

    if (in_its_own)
        task_adopt(t, old);
    if (cli_given(g->args, "--history"))
        t->history = history;
    if (!cli_given(g->args, "--algo"))
        t->algo.kind = old->algo.kind;
    if (!cli_given(g->args, "--latent-size") && t->algo.kind == old->algo.kind)
        t->algo.latent_size = old->algo.latent_size;
}

/* The trainer refuses a net of another shape. One of the same shape may still mean other things. */
static void compare_interfaces(const task *t, const task *old, const char *path)
{
    if (!t->model || !old->model)
        return;
    if (!model_inputs_fit(old->model, t->model))
        host_note(&program, "warning: %s had other inputs; `upn info` lists them", path);
    if (!model_ranges_fit(old->model, t->model))
        host_note(&program, "warning: the actions of %s spanned other ranges", path);
}

/* A setting would silently undo physics of the same name that should vary. */
static void check_overlap(const json_t *description)
{
    const char *name;
    json_t *range;
    json_object_foreach (json_object_get(description, "vary"), name, range)
        if (json_object_get(json_object_get(description, "set"), name)) {
            cli_point_at("--vary", name);
            cli_misuse("--vary %s would change nothing, since --set fixes it", name);
        }
}

static void describe_model(const given *g, task *t, job_kind kind)
{
    json_t *fields = describe_flags(&g->described);
    if (!t->model && !g->model) {
        cli_point_at("--env", NULL);
        if (json_object_size(fields) > 0)
            cli_misuse("--param, --reward and the like describe a task on your own --model");
        cli_point_at(NULL, NULL);
        json_decref(fields);
        return;
    }
    if (t->param_count != TASK_USUAL_PARAMS || t->speed_limit > 0)
        cli_misuse("--latents and --speed-limit are for --env; a --model has --param and --reward");
    if (!t->model && !has_rules(&g->described) && kind != JOB_FIT && kind != JOB_CHECK)
        cli_misuse("the task has no reward: give --reward, --penalty or --alive");

    // The flags go over the defaults, or over the task that is trained on in.
    if (!t->model) {
        t->model = model_default();
        json_object_set_new(fields, "path", describe_path(g->model));
    }
    if (g->described.controls.count > 0)
        json_object_del(t->model, "interface"); // which would hold the ranges as they were
    if (t->history > 0)
        json_object_set_new(fields, "history", json_integer(t->history));
    t->history = 0;
    model_amend(t->model, fields);
    check_overlap(t->model);
    json_decref(fields);
}

void job_read_flags(job *j, job_kind kind, const cli_arg *own, int argc, char **argv)
{
    given *g = &flags_given;
    *j = (job){.task = task_default(), .steps = upn_ppo_default_config().steps};
    if (own)
        add(g, true, own);
    int first_of_task = g->count;
    add_task_flags(g, &j->task);
    int end_of_task = g->count;
    add_algorithm_flags(g, kind > JOB_FIT, &j->task.algo);
    add_trainer_flags(g, kind > JOB_FIT, j);
    add_command_flags(g, j, kind);
    cli_parse(argc, argv, g->args);

    // The output that a task's file names is training's, which these two must not replace.
    j->model = g->model;
    for (int i = 0; i < g->count; i++) {
        const cli_arg *arg = &g->args[i];
        j->has_task |=
            i >= first_of_task && i < end_of_task && arg->given && arg->text != &g->model;
        if (kind <= JOB_FIT && arg->text == &j->output && !arg->typed)
            j->output = NULL;
    }
}

void job_make_task(job *j, job_kind kind)
{
    const given *g = &flags_given;
    task *t = &j->task, old = {0};
    if (t->env && g->model)
        cli_misuse("give --env or --model, not both");
    if (!t->env && !g->model && !g->from)
        cli_misuse("--env is missing: name a robot or a game, or give your own --model or --task");

    choose_trainer(g, t->trainer);
    if (g->from && kind != JOB_IMPORT)
        load_from(g, t, &old);
    describe_model(g, t, kind);
    OR_EXIT(task_complete(t, &why));
    compare_interfaces(t, &old, g->from);
    task_free(&old);
    if (t->fitted && t->from.policy && !cli_given(g->args, "--steps"))
        j->steps = TRAIN_FITTED_STEPS;
}

void job_parse(job *j, job_kind kind, int argc, char **argv)
{
    job_read_flags(j, kind, NULL, argc, argv);
    job_make_task(j, kind);
}

void job_free(job *j)
{
    agent_destroy(j->task.from);
    task_free(&j->task);
}
