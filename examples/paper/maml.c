/* First-order MAML (Finn et al. 2017) over PPO. It seeks weights w that do well in a world after
 * one gradient step there. In each round, for each of a few new worlds i:
 *
 *     play with w, and find the inner step        d_i = -alpha grad L_i(w)
 *     play again with w + d_i                     these are the query samples
 *
 * Then w takes PPO's usual epochs of Adam on the sum of L_i(w + d_i) over the query samples.
 * "First-order" means that d_i is held fixed: no gradient flows through the inner step. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "paper/baseline.h"
#include "paper/fixed_world.h"
#include "paper/protocol.h"

#define WORLDS 4   /* in a round, so that the query samples are as many as one of PPO's batches */
#define EPISODES 2 /* in a rollout, or more if they end early */

/* ---- The inner step ---- */

/* The factor that turns a sum of gradients into their mean, shortened as PPO's is. */
static double mean_gain(const upn_ppo_config *config, const float *sum, int weights, int samples)
{
    double squares = 0;
    for (int i = 0; i < weights; i++)
        squares += (double)sum[i] * sum[i];
    return fmin(1.0 / samples, config->max_gradient_norm / (sqrt(squares) + 1e-12));
}

/* Plays a rollout, and takes one step of plain gradient descent on it. `knowledge` is working
 * space, and holds the trainer's new knowledge afterwards. */
static void inner_step(upn_ppo *ppo, const upn_ppo_config *config, double alpha, uint64_t seed,
                       float *knowledge)
{
    int weights = upn_ppo_knowledge_size(ppo).weights, count = config->envs * config->horizon;
    int *all = cli_alloc((size_t)count, sizeof *all);
    for (int i = 0; i < count; i++)
        all[i] = i;
    upn_ppo_collect(ppo, seed);
    upn_ppo_get_knowledge(ppo, knowledge);
    const float *gradient = upn_ppo_gradient(ppo, knowledge, all, count);
    float rate = (float)(alpha * mean_gain(config, gradient, weights, count));
    for (int i = 0; i < weights; i++)
        knowledge[i] -= rate * gradient[i];
    upn_ppo_set_knowledge(ppo, knowledge);
    free(all);
}

/* In the real world, it takes inner steps until the budget is spent. */
static upn_ppo *adapt_maml(const upn_ppo_config *config, double alpha, const float *knowledge,
                           const simprior_env *real, int64_t budget)
{
    upn_ppo_config single = baseline_on_one_robot(*config, budget, EPISODES * real->max_steps);
    upn_ppo *ppo = baseline_trainer(&single, real, knowledge);
    float *space = baseline_knowledge(ppo);
    upn_rng rng = {config->seed};
    for (int64_t spent = 0; spent < single.steps; spent += single.horizon)
        inner_step(ppo, &single, alpha, upn_rng_next(&rng), space);
    free(space);
    return ppo;
}

/* ---- The outer loop ---- */

typedef struct {
    fixed_world world;
    upn_ppo *ppo; /* holds the query samples */
    float *step;  /* d_i */
    int *order;   /* of its samples */
} member;

/* All that lasts from one round to the next, and so the checkpoint. */
typedef struct {
    char signature[96]; /* the format's version, and the run's settings */
    int64_t round, updates;
    float numbers[]; /* the knowledge, which begins with w, and then Adam's moments */
} state;

typedef struct {
    upn_ppo_config config; /* of one member */
    double alpha;
    upn_knowledge_size size;
    int samples; /* of one member */
    int64_t rounds;
    member members[WORLDS];
    state *state;
    size_t state_bytes;
    float *adapted, *gradient;
} meta_learner;

static void open_learner(meta_learner *l, const upn_ppo_config *config, double alpha,
                         const simprior_env *simulator)
{
    *l = (meta_learner){*config, alpha, .samples = EPISODES * simulator->max_steps};
    l->config.envs = EPISODES;
    l->config.horizon = simulator->max_steps;
    l->config.minibatch = config->minibatch / WORLDS;
    l->config.workers.threads = config->workers.threads > 1 ? EPISODES : 1;

    // The simulator's aids are for its own instances, and a fixed world wraps those.
    l->config.forfeit = NULL;
    l->config.coarsen = NULL;
    l->config.coarse_levels = 0;

    l->rounds = (config->steps - 1) / (2 * WORLDS * l->samples) + 1;
    for (member *m = l->members; m < l->members + WORLDS; m++) {
        m->world.simulator = *simulator;
        simprior_env env = fixed_world_env(&m->world);
        m->ppo = baseline_trainer(&l->config, &env, NULL);
        m->step = baseline_knowledge(m->ppo);
        m->order = cli_alloc((size_t)l->samples, sizeof *m->order);
    }

    const upn_ppo *first = l->members[0].ppo;
    l->size = upn_ppo_knowledge_size(first);
    l->adapted = baseline_knowledge(first);
    l->gradient = baseline_knowledge(first);
    l->state_bytes = sizeof(state) + sizeof(float) * (l->size.floats + 2 * l->size.weights);
    l->state = cli_alloc(l->state_bytes, 1);
    upn_ppo_get_knowledge(first, l->state->numbers);
    snprintf(l->state->signature, sizeof l->state->signature, "maml 1: %lld %llu %g %g %g",
             (long long)config->steps, (unsigned long long)config->seed, config->learning_rate,
             config->entropy_weight, alpha);
}

static void close_learner(meta_learner *l)
{
    for (member *m = l->members; m < l->members + WORLDS; m++) {
        upn_ppo_destroy(m->ppo);
        free(m->step);
        free(m->order);
    }
    free(l->adapted);
    free(l->gradient);
    free(l->state);
}

/* Draws a world, finds its inner step, and gathers its query samples. */
static void visit_world(meta_learner *l, member *m, upn_rng *rng)
{
    float *w = l->state->numbers;
    int weights = l->size.weights;
    for (int d = 0; d < m->world.simulator.theta_dim; d++)
        m->world.physics[d] = upn_rng_uniform(rng);
    upn_ppo_set_knowledge(m->ppo, w);
    inner_step(m->ppo, &l->config, l->alpha, upn_rng_next(rng), l->adapted);
    for (int i = 0; i < weights; i++)
        m->step[i] = l->adapted[i] - w[i];
    upn_ppo_collect(m->ppo, upn_rng_next(rng));

    // The normalisers learn from every world.
    upn_ppo_get_knowledge(m->ppo, l->adapted);
    memcpy(w + weights, l->adapted + weights, sizeof *w * (l->size.floats - weights));
}

/* One Adam step, on `count` samples from each world. */
static void outer_step(meta_learner *l, int first, int count)
{
    float *w = l->state->numbers;
    int weights = l->size.weights;
    memset(l->gradient, 0, sizeof *l->gradient * weights);
    for (const member *m = l->members; m < l->members + WORLDS; m++) {
        for (int i = 0; i < weights; i++)
            l->adapted[i] = w[i] + m->step[i];
        const float *gradient = upn_ppo_gradient(m->ppo, l->adapted, m->order + first, count);
        for (int i = 0; i < weights; i++)
            l->gradient[i] += gradient[i];
    }
    double rate = l->config.learning_rate * (1 - (double)l->state->round / (double)l->rounds);
    double gain = mean_gain(&l->config, l->gradient, weights, WORLDS * count);
    upn_adam(upn_best_kernel(), weights, w, l->gradient, (float)gain, w + l->size.floats, rate,
             ++l->state->updates);
}

static void shuffle(int *order, int count, upn_rng *rng)
{
    for (int i = 0; i < count; i++) {
        int j = (int)(upn_rng_uniform(rng) * (i + 1));
        order[i] = order[j];
        order[j] = i;
    }
}

static void play_round(meta_learner *l)
{
    upn_rng rng = upn_rng_stream(l->config.seed, FOR_STUDIES, (uint64_t)l->state->round);
    for (member *m = l->members; m < l->members + WORLDS; m++)
        visit_world(l, m, &rng);

    int minibatches = (l->samples - 1) / l->config.minibatch + 1, count = l->samples / minibatches;
    for (int epoch = 0; epoch < l->config.epochs; epoch++) {
        for (member *m = l->members; m < l->members + WORLDS; m++)
            shuffle(m->order, l->samples, &rng);
        for (int b = 0; b < minibatches; b++)
            outer_step(l, b * count, count);
    }
    l->state->round++;
}

static void resume(meta_learner *l, const char *path)
{
    char *bytes;
    size_t size;
    OR_EXIT(file_read(path, 1 << 26, &bytes, &size, &why));
    bool ours = size == l->state_bytes && strcmp(bytes, l->state->signature) == 0;
    if (ours)
        memcpy(l->state, bytes, size);
    free(bytes);
    if (!ours || l->state->round < 0 || l->state->round > l->rounds)
        cli_fail("%s is not from this run of MAML; to start afresh, delete that file", path);
}

static float *train_maml(const upn_ppo_config *config, double alpha, const simprior_env *simulator,
                         const char *path)
{
    meta_learner l;
    checkpoint_path checkpoint = checkpoint_of(path);
    open_learner(&l, config, alpha, simulator);
    if (checkpoint_exists(path, &program))
        resume(&l, checkpoint.text);

    progress bar = progress_start(&program, "training", (double)l.state->round, (double)l.rounds);
    while (l.state->round < l.rounds) {
        play_round(&l);
        progress_update(&bar, (double)l.state->round, "");
        if (l.state->round % 50 == 0 || l.state->round == l.rounds)
            OR_EXIT(output_save(checkpoint.text, OUTPUT_CHECKPOINT, l.state, l.state_bytes, &why));
    }
    progress_finish(&bar);

    upn_ppo_set_knowledge(l.members[0].ppo, l.state->numbers);
    float *knowledge = baseline_knowledge(l.members[0].ppo);
    close_learner(&l);
    return knowledge;
}

const baseline baseline_maml = {
    "maml",
    {{3e-3, 1, 0.01, 0}, {3e-3, 0.2, 0.01, 0}, {3e-3, 0.2, 0.05, 0}, {1e-3, 0.2, 0.01, 0}},
    train_maml,
    adapt_maml,
};
