/* Training a robot's policy by PPO. */
#include <string.h>

#include "pipeline/train.h"

/* Before format 3, every model had the same settings, and its critic saw only what its policy did. */
static bool is_suited(const task *t)
{
    return t->model && model_format(t->model) >= 3;
}

static upn_ppo_config usual_config(const task *t)
{
    if (!is_suited(t)) {
        upn_ppo_config config = upn_ppo_default_config();
        ENVS_USE_TRAINING(&config, &t->robot->training);
        return config;
    }
    const json_t *interface = json_object_get(t->model, "interface");
    simprior_env sizes = {.obs_dim = (int)json_array_size(json_object_get(interface, "inputs")),
                          .action_dim = (int)json_array_size(json_object_get(interface, "outputs")),
                          .theta_dim = t->physics.count,
                          .max_steps = t->config.max_steps};
    return upn_ppo_config_for(&sizes, json_number_value(json_object_get(t->model, "period")));
}

upn_ppo_config train_robot_config(const task *t, long long steps, const host *h)
{
    upn_ppo_config config = usual_config(t);
    algorithm_configure(&t->algo, &config);
    if (t->from.policy)
        upn_ppo_start_from(&config, t->from.policy);

    // A fitted policy is at its best setting already, so timid steps would find nothing better.
    if (t->from.policy && t->fitted) {
        config.learning_rate *= 10.0 / 3;
        config.final_learning_rate *= 10.0 / 3;
        config.initial_log_std += 1;
    }
    trainer_configure(t->trainer, &config);
    config.mirror = mirror_for_trainer(&t->mirror);
    config.steps = steps;
    config.seed = t->seed;
    config.workers = h->workers;
    return config;
}

void train_add_aids(const task *t, envs_task *simulator, upn_ppo_config *config)
{
    config->critic_inputs = is_suited(t) ? envs_critic_inputs(simulator) : 0;
    config->critic_observe = config->critic_inputs > 0 ? envs_critic_observe : NULL;
    config->forfeit = envs_forfeit;
    bool is_exact = json_is_true(json_object_get(t->trainer, "exact"));
    config->coarse_levels = is_exact ? 0 : envs_find_coarse(simulator);
    config->coarsen = envs_coarsen;
}

train_words train_describe_level(const envs_task *simulator, int level)
{
    envs_level own = envs_describe_level(simulator, 0),
               coarse = envs_describe_level(simulator, level);
    char step[64] = "", integrator[64] = "";
    if (coarse.frame_skip != own.frame_skip)
        snprintf(step, sizeof step, "physics steps of %.3g ms for %.3g, ", 1000 * coarse.timestep,
                 1000 * own.timestep);
    if (strcmp(coarse.integrator, own.integrator) != 0)
        snprintf(integrator, sizeof integrator, "%s for %s, ", coarse.integrator, own.integrator);

    // Each part ends in a comma, and the last comma is cut off.
    train_words words = {""};
    if (level > 0)
        snprintf(words.text, sizeof words.text, "%.48s%.48s%s%s%s", step, integrator,
                 coarse.plain_contacts ? "plain contacts, " : "",
                 coarse.plain_friction ? "plain friction, " : "",
                 coarse.light_solver ? "a lighter solver, " : "");
    char *comma = strrchr(words.text, ',');
    if (comma)
        *comma = '\0';
    return words;
}

/* Nominal physics are the middle of every range, with no pushes. */
static void narrow_to_middle(envs_param *params, int count)
{
    for (envs_param *p = params; p < params + count; p++)
        p->lo = p->hi = p->kind == ENVS_PUSH ? 0 : (p->lo + p->hi) / 2;
}

static envs_task *training_simulator(const task *t, fault *why)
{
    envs_config config = t->config;
    if (t->algo.kind == ALGO_NOMINAL) {
        narrow_to_middle(config.params, config.param_count);
        narrow_to_middle(config.varied, config.varied_count);
    }
    return simulator_create(&config, why);
}

typedef struct {
    upn_ppo *ppo;
    progress bar;
    int64_t diverged; /* before this iteration */
    curve_log *curve;
} ppo_run;

static bool iterate(void *self)
{
    ppo_run *run = self;
    if (!upn_ppo_iterate(run->ppo))
        return false;
    curve_add_ppo(run->curve, run->ppo);
    upn_stats stats = upn_ppo_stats(run->ppo);
    char detail[64] = "no episode has ended yet";
    if (stats.episodes > 0)
        snprintf(detail, sizeof detail, "return %.4g%s", stats.recent_return,
                 stats.diverged > run->diverged ? ", some diverging" : "");
    run->diverged = stats.diverged;
    progress_update(&run->bar, (double)stats.steps, detail);
    return true;
}

static const void *checkpoint_bytes(void *self, size_t *size)
{
    return upn_ppo_bytes(((ppo_run *)self)->ppo, size);
}

bool train_ppo(const upn_ppo_config *config, const simprior_env *env, const char *path,
               const host *h, curve_log *curve, upn_ppo **ppo, training *out, fault *why)
{
    // Start afresh, or from the checkpoint.
    upn_error error;
    checkpoint_path checkpoint = checkpoint_of(path);
    *ppo = NULL;
    if (!output_check(checkpoint.text, OUTPUT_CHECKPOINT, why))
        return false;
    bool resume = checkpoint_exists(path, h);
    if (resume ? upn_ppo_load(checkpoint.text, config, env, ppo, &error)
               : upn_ppo_create(config, env, ppo, &error))
        return FAULT(why, "%s%s", error.message, resume ? CHECKPOINT_ADVICE : "");
    upn_stats before = upn_ppo_stats(*ppo);
    if (before.steps > 0)
        host_note(h, "carrying on from step %lld", (long long)before.steps);
    if (!curve_begin(curve, before.steps, path, why))
        return false;

    // Learn.
    ppo_run run = {*ppo,
                   progress_start(h, "training", (double)before.steps, (double)before.total_steps),
                   before.diverged, curve};
    resumable work = {&run, iterate, checkpoint_bytes, .kind = OUTPUT_CHECKPOINT};
    bool saved = checkpoint_run(&work, path, h, why);
    out->seconds = progress_finish(&run.bar);
    out->resumed_at = before.simulated_steps;
    out->stats = upn_ppo_stats(*ppo);
    out->points = upn_ppo_curve(*ppo, out->curve_steps, out->curve_returns);

    // See how it ended.
    if (work.interrupted)
        return FAULT(why, "interrupted after %lld steps; the same command carries on from %s",
                     (long long)out->stats.steps, checkpoint.text);
    if (saved && upn_ppo_check(*ppo, &error) != UPN_OK) {
        checkpoint_forget(path, h);
        host_any(h, true); // no rank may leave before the leader has done that
        return FAULT(why,
                     "%s. No policy was saved; `upn check` with the same task looks for the cause",
                     error.message);
    }
    return saved;
}

/* The policy records its task, and the checkpoint is tied to that. */
static upn_ppo_config with_record(upn_ppo_config config, const task *t, const char *path)
{
    config.environment = task_record(t, path);
    config.identity = t->model ? task_identity(t, config.environment) : NULL;
    return config;
}

bool train_robot(const task *t, upn_ppo_config config, const char *path, const host *h,
                 training *out, fault *why)
{
    envs_task *simulator = training_simulator(t, why);
    if (!simulator)
        return false;
    simprior_env env = envs_episodic(simulator);
    curve_log curve = {t->curve, .host = h};
    upn_ppo *ppo = NULL;
    upn_policy *policy;
    upn_error error;
    config = with_record(config, t, path);
    train_add_aids(t, simulator, &config);
    bool ok = curve_tap_robot(&curve, &t->config, simulator, &env, &config, why) &&
              train_ppo(&config, &env, path, h, &curve, &ppo, out, why) &&
              (upn_policy_copy(upn_ppo_policy(ppo), &policy, &error) == UPN_OK ||
               FAULT(why, "%s", error.message));
    if (ok) {
        out->agent = agent_of_policy(policy);
        out->first_level = train_describe_level(simulator, config.coarse_levels);
        out->trusted_level = train_describe_level(simulator, out->stats.trusted_level);
    }
    upn_ppo_destroy(ppo);
    curve_end(&curve);
    envs_destroy(simulator);
    return ok;
}

static bool checkpoint_fits(const task *t, long long steps, const char *path, const host *h)
{
    fault ignored;
    envs_task *simulator = training_simulator(t, &ignored);
    if (!simulator)
        return false;
    simprior_env env = envs_episodic(simulator);
    upn_ppo_config config = with_record(train_robot_config(t, steps, h), t, path);
    train_add_aids(t, simulator, &config);
    upn_ppo *ppo;
    bool fits = upn_ppo_load(checkpoint_of(path).text, &config, &env, &ppo, NULL) == UPN_OK;
    upn_ppo_destroy(ppo);
    envs_destroy(simulator);
    return fits;
}

void train_follow_checkpoint(task *t, long long steps, const char *path, const host *h)
{
    if (!t->model || !checkpoint_exists(path, h) || checkpoint_fits(t, steps, path, h))
        return;
    for (int format = MODEL_FORMAT - 1; format >= 1; format--) {
        fault ignored;
        task old = *t;
        old.model = model_as_format(format, t->model, &old.config, t->kept, &ignored);
        if (old.model && checkpoint_fits(&old, steps, path, h)) {
            *t = old;
            host_note(h, "an earlier version began this run, so it keeps that version's %s",
                      format == 1 ? "inputs and ranges" : "trainer");
            return;
        }
    }
}
