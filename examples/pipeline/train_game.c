/* Training a ranker for Bowling or Basketball. */
#include "pipeline/train.h"

#define VALIDATION_TASKS 100 /* behind the return that training reports */

upn_dqn_config train_game_config(const task *t, long long attempts, const host *h)
{
    upn_dqn_config config = upn_dqn_default_config();
    config.updates = (attempts * config.updates - 1) / config.attempts + 1;
    config.attempts = attempts;
    config.seed = t->seed;
    config.hide_theta = t->algo.kind == ALGO_DR;
    config.workers = h->workers;
    return config;
}

typedef struct {
    upn_dqn *dqn;
    progress attempts, updates;
    curve_log *curve;
} dqn_run;

static bool iterate(void *self)
{
    dqn_run *run = self;
    if (!upn_dqn_iterate(run->dqn))
        return false;
    upn_dqn_stats stats = upn_dqn_progress(run->dqn);
    curve_add_dqn(run->curve, run->dqn, (double)stats.updates >= run->updates.total);
    char detail[64];
    if (stats.updates == 0) {
        snprintf(detail, sizeof detail, "%lld solved", (long long)stats.solved);
        progress_update(&run->attempts, (double)stats.attempts, detail);
        run->updates = progress_start(run->updates.host, "learning", 0, run->updates.total);
    } else {
        snprintf(detail, sizeof detail, "loss %.3f", stats.recent_loss);
        progress_update(&run->updates, (double)stats.updates, detail);
    }
    return true;
}

static const void *checkpoint_bytes(void *self, size_t *size)
{
    return upn_dqn_bytes(((dqn_run *)self)->dqn, size);
}

/* As train_ppo: the caller destroys the trainer. */
static bool train_dqn(const upn_dqn_config *config, const simprior_bandit *bandit, const char *path,
                      const host *h, curve_log *curve, upn_dqn **dqn, training *out, fault *why)
{
    // Start afresh, or from the checkpoint.
    upn_error error;
    checkpoint_path checkpoint = checkpoint_of(path);
    if (!output_check(checkpoint.text, OUTPUT_CHECKPOINT, why))
        return false;
    bool resume = checkpoint_exists(path, h);
    if (resume ? upn_dqn_load(checkpoint.text, config, bandit, dqn, &error)
               : upn_dqn_create(config, bandit, dqn, &error))
        return FAULT(why, "%s%s", error.message, resume ? CHECKPOINT_ADVICE : "");
    upn_dqn_stats before = upn_dqn_progress(*dqn);
    if (resume)
        host_note(h, "carrying on from attempt %lld and update %lld", (long long)before.attempts,
                  (long long)before.updates);
    if (!curve_begin(curve, before.updates, path, why))
        return false;

    // Simulate the attempts, and then learn from them.
    dqn_run run = {
        *dqn, progress_start(h, "simulating", (double)before.attempts, (double)config->attempts),
        progress_start(h, "learning", (double)before.updates, (double)config->updates), curve};
    resumable work = {&run, iterate, checkpoint_bytes, .kind = OUTPUT_CHECKPOINT};
    bool saved = checkpoint_run(&work, path, h, why);
    progress_finish(&run.updates);
    upn_dqn_stats stats = upn_dqn_progress(*dqn);
    out->seconds = progress_finish(&run.attempts);
    out->resumed_at = before.attempts;
    out->points = upn_dqn_curve(*dqn, out->curve_steps, out->curve_returns);
    out->stats = (upn_stats){.steps = stats.attempts,
                             .total_steps = stats.attempts,
                             .simulated_steps = stats.attempts,
                             .episodes = stats.attempts - stats.invalid};

    // See how it ended.
    if (work.interrupted)
        return FAULT(
            why,
            "interrupted after %lld attempts and %lld updates; the same command carries on from %s",
            (long long)stats.attempts, (long long)stats.updates, checkpoint.text);
    if (saved && upn_dqn_check(*dqn, NULL) != UPN_OK) {
        checkpoint_forget(path, h);
        return FAULT(
            why, "%lld attempts were too few to learn from, as %lld solved a task; raise --steps",
            (long long)config->attempts, (long long)stats.solved);
    }
    return saved;
}

bool train_game(const task *t, long long attempts, const char *path, const host *h, training *out,
                fault *why)
{
    envs_game *game = simulator_create_game(t->env, 1, why);
    if (!game)
        return false;
    simprior_bandit bandit = envs_bandit(game, ENVS_TRAINING);
    upn_dqn_config config = train_game_config(t, attempts, h);
    config.environment = task_record(t, path);

    // Train, measure the ranker, and keep a copy of it.
    curve_log curve = {t->curve, .host = h};
    upn_dqn *dqn = NULL;
    upn_ranker *ranker;
    upn_error error;
    score validation;
    int tasks = (int)(config.updates < VALIDATION_TASKS ? config.updates : VALIDATION_TASKS);
    bool ok = train_dqn(&config, &bandit, path, h, &curve, &dqn, out, why) &&
              game_simulate(upn_dqn_ranker(dqn), t->env, ENVS_VALIDATION, tasks, t->seed, h,
                            &validation, why) &&
              (upn_ranker_copy(upn_dqn_ranker(dqn), &ranker, &error) == UPN_OK ||
               FAULT(why, "%s", error.message));
    if (ok) {
        out->agent = agent_of_ranker(ranker);
        out->stats.recent_return = validation.mean;
    }
    upn_dqn_destroy(dqn);
    curve_end(&curve);
    envs_game_destroy(game);
    return ok;
}
