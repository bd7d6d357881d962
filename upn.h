/* upn.h - learn and run universal policies. Part of simprior. MIT licence; see LICENSE in simprior.

A universal policy is one network for a whole range of physics. It sees [observation, theta],
where theta holds the physics parameters, and is trained by PPO with theta redrawn each episode
(Yu et al. 2017; Semage et al., section II-A). On a real system theta is then a knob to tune.
For a puzzle that one action solves, the policy is a ranker: a residual network that scores each
action from a picture and theta.

The papers:
    Semage, Karimpanal, Rana and Venkatesh 2022, "Fast Model-based Policy Search for Universal
    Policy Networks", https://arxiv.org/abs/2202.05843
    Coholich 2021, "Generalizing Learned Policies to Unseen Environments using Meta Strategy
    Optimization", https://jeremiahcoholich.com/publication/dl_proj/
    It replicates MSO, from Yu et al. 2020, https://arxiv.org/abs/1909.12995

To learn how it works, search for [ppo] and read on to the end of [step].

In one C or C++ file, define UPN_IMPLEMENTATION before including this one. Link with -lm -pthread.

QUICK START

    A motor of unknown polarity and strength must drive x to zero.

    ```c
    #define UPN_IMPLEMENTATION
    #include "upn.h"
    #include <stdio.h>
    #include <stdlib.h>

    typedef struct { float x, gain; } motor;

    static void *open_motor(void *user) { (void)user; return malloc(sizeof(motor)); }

    static void reset(void *instance, const double *theta, uint64_t seed, float *obs)
    {
        motor *m = (motor *)instance;
        m->gain = (float)(theta[0] - 0.5);
        obs[0] = m->x = seed % 2 ? 1.0f : -1.0f;
    }

    static simprior_outcome step(void *instance, const float *action, float *obs, float *reward)
    {
        motor *m = (motor *)instance;
        obs[0] = m->x += m->gain * action[0];
        *reward = -m->x * m->x;
        return SIMPRIOR_RUNNING;
    }

    int main(void)
    {
        simprior_env env = {1, 1, 1, 10, NULL, open_motor, free, reset, step};
        upn_ppo_config config = upn_ppo_default_config();
        upn_policy *policy;
        upn_error error;
        float obs = 1, action;
        double theta = 0.9;

        config.steps = 100000;
        if (upn_train(&config, &env, &policy, &error) != UPN_OK) {
            fprintf(stderr, "%s\n", error.message);
            return 1;
        }
        upn_act(policy, &obs, &theta, &action);
        printf("at x = 1 the policy pushes with %.2f\n", action);
        upn_policy_destroy(policy);
        return action < 0 ? 0 : 1;
    }
    ```

TRAINING

    upn_train is a loop that you can own, to show progress or to save checkpoints:

        upn_ppo_create(&config, &env, &ppo, &error);       or upn_ppo_load, to carry on
        while (upn_ppo_iterate(ppo))
            upn_ppo_stats(ppo), upn_ppo_save(ppo, "run.checkpoint", &error);
        if (upn_ppo_check(ppo, &error) == UPN_OK)
            upn_policy_save(upn_ppo_policy(ppo), "robot.upn", &error);

    Observations and rewards are normalised for you. Set `hide_theta` for domain randomisation.
    A step that reports SIMPRIOR_DIVERGED, or gives a NaN or an infinity, ends its episode. That
    never pays, whatever the rewards' sign: to PPO it is always worse than carrying on, and a
    upn_result ranks it below every sound episode. Training in which every episode diverges is
    an error, and its policy cannot be saved.

    On one machine a seed gives the same bytes with any number of threads or ranks, and with or
    without interruptions. A checkpoint needs nothing from the environment but repeatability: it
    holds the actions of each open episode, and replays them. An episode that does not repeat,
    as on another processor, starts afresh.

    For a robot, start from upn_ppo_config_for, which suits the settings to the task. With
    `critic_observe`, the critic also sees what no real robot could measure. After
    upn_ppo_start_from, training goes on from a policy. If left and right are alike, give
    `config.mirror`, and what one side learns the other knows too.

COARSE MODELS

    Most of training's time is the simulator's, and a cheaper one teaches nearly as much. Given
    `coarse_levels`, training starts on the cheapest. Three times it plays the policy there and on
    the true model, and while the returns disagree it goes a level finer. The last twentieth of
    the steps are on the true model, and the recent return is then of those alone. A run of under
    five whole episodes to each environment is all on the true model. With envs.h, one line gives
    this, the `forfeit` and the critic's inputs:

        ENVS_AID_TRAINING(&config, task);

LATENTS

    With `config.latent`, the policy is told a few learned numbers in place of the physics, so a
    search on the real system has fewer to tune. To all that runs the policy, they are its theta.

    UPN_LATENT_SEARCHED   MSO. Training draws some worlds, searches each for its best latent, and
                          updates the policy with those. upn_mso_original_config has the schedule
                          of Yu et al.; examples/mso.c plugs in gp_bo.h as the search.
    UPN_LATENT_PROJECTED  SO-PUP. A small net maps the physics to the latent. It is trained with
                          the policy, and left out of the policy's file.

    The searches' steps come out of `steps`, unless `free_searches` is set.

RUNNING A POLICY

    upn_act allocates nothing and changes nothing, so threads may share a policy. A policy in
    memory is the same bytes as its file: upn_policy_view runs one where it lies, in flash for
    example. upn_evaluate plays a list of episodes on all cores; call upn_score_diverged on its
    results before you average them.

    Give `config.ranges`, and the policy keeps theta's names and physical ranges. The policies of
    the `upn` tool have them too. To run one at a physical setting:

        upn_policy_ranges(policy, ranges, capacity, &error);
        upn_to_theta(ranges, upn_policy_describe(policy).theta_dim, setting, theta);

    upn_policy_create makes a policy of dense layers that were trained elsewhere, and
    upn_policy_describe gives any policy's layers back.

    upn_fill_table plays each of many settings in each of many worlds. That table of returns is
    what ksprior.h and gp_bo.h take as a prior; examples/hopper_pipeline.c joins them up.

RANKERS

    A simprior_bandit has tasks, each with a picture, and a list of actions. Here a bar stands in
    one of two places, and a throw must land on it in spite of a wind.

    ```c
    #define UPN_IMPLEMENTATION
    #include "upn.h"
    #include <stdio.h>

    static float throws[100];

    static void draw(const void *user, int task, float *picture)
    {
        for (int pixel = 0; pixel < 8 * 8; pixel++)
            picture[pixel] = pixel % 8 == 1 + 4 * task;
        (void)user;
    }

    static simprior_verdict attempt(const void *user, int task, int action, const double *wind)
    {
        double miss = throws[action] - 0.4 * *wind - 0.5 * task;
        (void)user;
        return miss > 0 && miss < 0.1 ? SIMPRIOR_SOLVED : SIMPRIOR_FAILED;
    }

    int main(void)
    {
        simprior_bandit bandit = {2, 100, 1, 1, 8, 1, throws, NULL, draw, NULL, attempt, NULL};
        upn_dqn_config config = upn_dqn_default_config();
        upn_ranker *ranker;
        upn_scorer *scorer;
        upn_choice best[2];
        double wind = 0.5;
        for (int i = 0; i < 100; i++)
            throws[i] = (float)i / 100;

        config.attempts = 10000;
        config.updates = 200;
        config.scenes = 2;
        if (upn_train_ranker(&config, &bandit, &ranker, NULL) != UPN_OK ||
            upn_scorer_create(ranker, &bandit, &config.workers, &scorer, NULL) != UPN_OK)
            return 1;
        upn_rank(scorer, &wind, 0, 1, best);
        printf("throw %.2f, or %.2f\n", throws[best[0].action], throws[best[1].action]);
        upn_scorer_destroy(scorer);
        upn_ranker_destroy(ranker);
        return attempt(NULL, 1, best[1].action, &wind) != SIMPRIOR_SOLVED;
    }
    ```

    upn_dqn_create, upn_dqn_iterate and upn_dqn_check give you the loop, as for PPO. A task teaches
    only if some attempt solved it and some other failed. For the paper's own net, set the config's
    shape to upn_resnet18(), its scenes to 32 and its samples to 1.

FILES

    All kinds are little-endian and start with 8 bytes of magic, then three 32-bit words: the
    format version, the file's size, and the CRC-32 of all that follows. [policy],
    [checkpoint], [ranker] and [dqn-file] give the rest. A save replaces the old file in one step,
    or leaves it alone. It follows a symbolic link, and keeps the file's permissions. upn_save
    does the same for any bytes.

MACROS

    UPN_STATIC                  make every function static
    UPN_MALLOC(n), UPN_FREE(p)  your allocator; only create, train, load, copy, fill and parallel
                                calls allocate
    UPN_NO_THREADS              no pthreads: all work runs on the calling thread
    UPN_NO_STDIO                no functions that take a path

LIMITS

    The UPN_MAX_ macros below; past them a call fails before it allocates. The processor must be
    little-endian. upn_act needs 8 * UPN_MAX_WIDTH bytes of stack; define that macro smaller on
    a small device.

SECTIONS

    [api]         declarations

  The method
    [trainer]     what PPO works with
    [ppo]         one iteration
    [collect]     collect experience, with new physics for each episode
    [advantage]   estimate how much better than expected each action was
    [clip]        the clipped objective, and the critic's loss
    [step]        a step down the gradient

  Latents in place of the physics
    [latent]      where the two kinds join the method
    [mso]         MSO: searching each world for its best latent
    [pup]         SO-PUP: a projection from the physics to a latent

  Aids to training
    [mirror]      learning left and right at once
    [privileged]  a critic that sees what the actor may not
    [from]        training on from a policy

  Common parts
    [base]        errors, memory and random numbers
    [activations]  tanh, ReLU, ELU and swish
    [mlp]         a plain network, forward and backward
    [adam]        Adam, and the limit on a gradient's length
    [frame]       the version and checksum around each file
    [settings]    knowing a checkpoint's run again

  Using a policy
    [policy]      a policy's layout, and acting
    [evaluate]    playing episodes in parallel
    [table]       the table of returns: settings by worlds
    [ranges]      theta's names and physical ranges
    [json]        the little JSON that those need

  PPO's machinery
    [config]      defaults, and checking a config
    [memory]      where the trainer's arrays lie
    [episodes]    keeping count of episodes
    [normalise]   the scales of observations and rewards
    [divergence]  what a broken simulation costs
    [shards]      sharing rollouts and gradients among workers
    [slices]      sharing the weights among threads
    [progress]    the budget, the training curve and the statistics
    [coarse]      training on a cheaper model, while the policy does as well on the true one
    [train]       creating a trainer, and running it
    [pieces]      PPO in pieces, for fine-tuning and meta-learning
    [checkpoint]  saving and resuming a trainer

  Rankers
    [layers]      convolution, normalisation, pooling and FiLM, forward and backward
    [winograd]    a wide 3 x 3 convolution, in under half the multiplications
    [resnet]      the network that scores an action from a picture and theta
    [ranker]      a ranker's file
    [rank]        ranking a task's actions
    [dqn]         training a ranker: attempts, and then updates
    [dqn-create]  that trainer's settings, memory and statistics
    [dqn-file]    its checkpoints

  The system and the processor
    [save]        atomic saves
    [files]       saving and loading each kind of file
    [threads]     a thread pool, and sharing work between processes
    [gemm]        blocked matrix multiplication
    [kernels]     portable, AVX2, AVX-512 and NEON inner loops
*/

/* ==== [api] Declarations ====================================================================== */

#ifndef UPN_H
#define UPN_H

#include <stddef.h>
#include <stdint.h>

#if !defined(UPN_STATIC)
#define UPN_API extern
#elif defined(__GNUC__)
#define UPN_API static __attribute__((unused))
#else
#define UPN_API static
#endif

#ifndef UPN_MAX_WIDTH
#define UPN_MAX_WIDTH 2048 /* units in a layer, the input and output included */
#endif
#define UPN_MAX_HIDDEN 8           /* hidden layers */
#define UPN_MAX_ENVS 65536         /* environments in a rollout */
#define UPN_MAX_STEPS 1000000      /* steps in an episode, or in one environment's rollout */
#define UPN_MAX_LATENT 64          /* numbers in a learned latent */
#define UPN_MAX_THREADS 1024       /* threads in a process */
#define UPN_MAX_TEXT 16777216      /* bytes that describe a policy's environment */
#define UPN_MAX_NAME 256           /* bytes in a parameter's name, with its closing zero */
#define UPN_MAX_CELLS 100000000    /* in a table of returns */
#define UPN_MAX_MEGABYTES 2000     /* a trainer's memory, or a file */
#define UPN_MAX_PICTURE 512        /* pixels along a picture's side */
#define UPN_MAX_STAGES 4           /* of a residual network */
#define UPN_MAX_BLOCKS 8           /* in a stage */
#define UPN_MAX_TASKS 1000000      /* of a bandit */
#define UPN_MAX_ACTIONS 100000000  /* of a bandit */
#define UPN_MAX_ATTEMPTS 300000000 /* that a ranker learns from */
#define UPN_INPUT_LIMIT 5.0f       /* standard deviations, past which an input is clipped */
#define UPN_INPUT_ABSURD 100.0f    /* and past which upn_act also counts it as bad */
#define UPN_NO_LIMIT 1e30f         /* the `input_limit` of a policy that clips no input */
#define UPN_THETA_SLACK 1e-5       /* how far rounding may take theta past its range, uncounted */
#define UPN_CURVE_POINTS 200       /* points on a training curve */

#ifdef __cplusplus
extern "C" {
#endif

#ifndef SIMPRIOR_ENV_V1
#define SIMPRIOR_ENV_V1
/* An episodic environment with physics parameters. This block is the same in upn.h and envs.h. */

typedef enum {
    SIMPRIOR_RUNNING = 0,
    SIMPRIOR_TERMINATED, /* the task ended the episode: a fall, say */
    SIMPRIOR_DIVERGED    /* the simulation broke down, so this step means nothing */
} simprior_outcome;

typedef struct {
    int obs_dim, action_dim, theta_dim;
    int max_steps; /* the time limit, which the caller of `step` enforces */
    void *user;    /* passed to `open` */

    /* Makes one instance, or returns NULL. An instance is used by one thread at a time. */
    void *(*open)(void *user);
    void (*close)(void *instance);

    /* Starts an episode. `theta` places each parameter in its range, from 0 to 1. What follows
       must depend only on `theta`, `seed` and the actions, never on earlier episodes. */
    void (*reset)(void *instance, const double *theta, uint64_t seed, float *obs);

    /* Takes one action, each element in [-1, 1]. */
    simprior_outcome (*step)(void *instance, const float *action, float *obs, float *reward);
} simprior_env;
#endif /* SIMPRIOR_ENV_V1 */

typedef enum {
    UPN_OK = 0,
    UPN_ERROR_ARGUMENT, /* a bad config field or argument */
    UPN_ERROR_MEMORY,   /* no memory, thread or environment instance to be had */
    UPN_ERROR_IO,       /* a file could not be read or written */
    UPN_ERROR_FORMAT,   /* a file is of another kind, truncated or damaged */
    UPN_ERROR_VERSION,  /* a file is newer than this header */
    UPN_ERROR_DIVERGED  /* training met nothing but divergence */
} upn_status;

/* The last argument of each call that can fail. It may be NULL. Such a call refuses any other
   NULL that it would need, and on failure sets `*out` to NULL. */
typedef struct {
    upn_status status;
    char message[256];
} upn_error;

/* ---- The easy path: train a policy from upn_ppo_default_config, and run it ---- */

typedef struct upn_policy upn_policy;
typedef struct upn_ppo_config upn_ppo_config;

UPN_API upn_status upn_train(const upn_ppo_config *config, const simprior_env *env,
                             upn_policy **out, upn_error *error);

/* Writes the policy's action, each element in [-1, 1] unless its output is UPN_OUTPUT_UNBOUNDED.
   `theta` runs from 0 to 1 over each training range. Returns the number of bad inputs, which are:
     - one that is NaN or infinite, or whose array is NULL. Its mean in training stands in for it.
     - a theta outside its range. It is held to the nearer end.
     - an observation over UPN_INPUT_ABSURD standard deviations from its mean, as in wrong units.
       A policy with a higher `input_limit` goes by that.
   An output that overflows, as only a net without tanh can, becomes 0 and counts as one too.
   With no policy or no `action` it does nothing, and returns -1. */
UPN_API int upn_act(const upn_policy *policy, const float *obs, const double *theta, float *action);

/* For the policies that come from upn_train, and from upn_policy_load, _create and _copy. */
UPN_API void upn_policy_destroy(upn_policy *policy);

/* ---- The settings of PPO (Schulman et al. 2017) ---- */

/* One element of theta, which is 0 at `low` and 1 at `high`. */
typedef struct {
    char name[UPN_MAX_NAME];
    double low, high;
} upn_range;

/* Who does the work. */
typedef struct {
    int threads;
    /* For several processes, each making the same calls. `reduce` must replace each word with
       its sum over the processes, as MPI_Allreduce does. It runs on the calling thread. */
    int rank, ranks;
    void (*reduce)(void *user, uint32_t *words, size_t count);
    void *user;
} upn_workers;

/* One process, with a thread for each core. */
UPN_API upn_workers upn_default_workers(void);

/* How an episode went. One that diverged has no return. It is given this one, which is below any
   that float rewards can add up to, so that it ranks last among episodes from anywhere. */
#define UPN_DIVERGED_RETURN (-1e45)

typedef struct {
    double total_reward;
    int32_t steps, diverged;
} upn_result;

/* For a mean or a model, which need returns of one scale. Gives each diverged episode a return
   well below the worst sound one of these, and never above 0. Returns the number of sound ones;
   if there is none, it changes nothing. */
UPN_API int upn_score_diverged(upn_result *results, int count);

/* In place of the physics, a policy can be told a few learned numbers: a latent. To everything
   that runs the policy, they are its theta, and like any theta they run from 0 to 1. */
typedef enum {
    UPN_LATENT_NONE = 0,
    UPN_LATENT_SEARCHED, /* MSO (Yu et al. 2020): each world's best latent is found by trial */
    UPN_LATENT_PROJECTED /* SO-PUP (Yu et al. 2019): a net, trained too, maps physics to latent */
} upn_latent_kind;

/* One world's search so far. */
typedef struct {
    int dim, count;
    const double *latents;     /* [count, dim] */
    const upn_result *results; /* [count], after upn_score_diverged */
    uint64_t seed;             /* the same throughout a search */
} upn_trials;

typedef struct {
    upn_latent_kind kind;
    int dim;
    int projection; /* SO-PUP: the width of that net's hidden layer */

    /* MSO: every `search_every` iterations it draws `worlds` worlds, and tries `search_episodes`
       latents in each. Then all episodes start afresh, environment e in world e % worlds. */
    int worlds, search_every, search_episodes;
    int free_searches; /* 1 leaves their steps out of the budget; they are counted all the same */

    /* The first `random_episodes` of a search try random latents, as do all if this is NULL. It
       must depend on `trials` alone, and threads call it at once. `latent` starts out random. */
    void (*propose)(void *user, const upn_trials *trials, double *latent);
    void *user;
    int random_episodes;
} upn_latent_config;

/* What follows each hidden layer of a net. */
typedef enum {
    UPN_TANH = 0,
    UPN_RELU, /* max(x, 0) */
    UPN_ELU,  /* x, or below 0, exp(x) - 1 */
    UPN_SWISH /* x / (1 + exp(-x)), also called SiLU */
} upn_activation;

/* One element of a vector's mirror image: it is `sign` times the element at `index`. That one must
   name this one in turn, with the same sign, or be this one. */
typedef struct {
    int index, sign;
} upn_twin;

/* A symmetry of the task: mirrored actions in a mirrored state give the mirrored next state, and
   the same reward. A sign is 1 or -1; or 0 for an input whose image is not known, as theta's never
   is. The nets may use such an input as they like. */
typedef struct {
    const upn_twin *obs, *action; /* [obs_dim] and [action_dim]; both NULL for no symmetry */
    const upn_twin *critic;       /* [critic_inputs], or NULL if none is known */
} upn_mirror;

struct upn_ppo_config {
    int64_t steps; /* environment steps in all, rounded up to whole iterations */
    uint64_t seed;
    int hide_theta; /* 1 for domain randomisation */
    upn_latent_config latent;

    int hidden_layers, hidden[UPN_MAX_HIDDEN]; /* of the actor, and of the critic */
    int envs, horizon;                         /* an iteration takes `horizon` steps in each env */
    int epochs, minibatch;                     /* passes over those steps; samples in an update */

    double learning_rate, final_learning_rate; /* linear from one to the other */
    double gamma, lambda;                      /* the discount, and GAE's decay */
    double clip;                               /* epsilon in the clipped objective */
    double value_weight, entropy_weight;
    double max_gradient_norm;
    double initial_log_std; /* of the exploration noise */

    const char *environment; /* any text, kept in the policy to say what it was trained on */
    upn_workers workers;

    /* If that text can change while the task does not, as a file's path can, give here the part
       that a checkpoint must match. It must outlive the trainer, and may be NULL. */
    const char *identity;

    /* [theta_dim], or NULL. The policy's text is then JSON, with these under "params" and
       `environment` under "about". */
    const upn_range *ranges;

    /* More for the critic to see, such as hidden physics or readings without noise; or 0 and NULL.
       The call follows a reset or a step, writes values[critic_inputs] in any units, and must
       change nothing. Such a critic also sees theta, where the policy is not told it. */
    int critic_inputs;
    void (*critic_observe)(void *instance, float *values);

    /* After an episode's last step: how much of that reward was a charge for ending early, as a
       number of at most 0. It may be NULL. Returns keep all of it, and PPO sees only enough that
       ending never pays. */
    double (*forfeit)(const void *instance);

    /* Cheaper models to train on, or 0 and NULL. The call moves an instance to a level, and a reset
       follows it. Level 0 is the true model, which an instance opens in, and each level up to
       `coarse_levels` is cheaper than the last. See COARSE MODELS. */
    int coarse_levels;
    void (*coarsen)(void *instance, int level);

    /* A policy to train on from, or NULL. It is copied. Its inputs, actions and `hidden` must be
       this run's. If both have ranges, the names must agree, but the ends may differ. */
    const upn_policy *from;

    upn_activation activation, critic_activation; /* of the actor, and of the critic */
    upn_mirror mirror; /* it is copied; `from` must have been trained with the same */

    /* Each element of theta is drawn evenly from within `theta_spread` of its centre, and held to
       [0, 1]. The centre, [theta_dim], is copied. With NULL and 0, theta covers its whole range. */
    const double *theta_centre;
    double theta_spread;
};

UPN_API upn_ppo_config upn_ppo_default_config(void);

/* Those defaults, suited to a robot's size and to the seconds between its actions. */
UPN_API upn_ppo_config upn_ppo_config_for(const simprior_env *env, double control_period);

/* Sets `from`, its layers and activation, and cuts the noise and the learning rate to a tenth. */
UPN_API void upn_ppo_start_from(upn_ppo_config *config, const upn_policy *policy);

/* MSO on the original's schedule, which is also the defaults with `latent.kind` set: five worlds,
   searched every 30 updates. The original proposes by Bayesian optimisation; see `propose`. */
UPN_API upn_ppo_config upn_mso_original_config(void);

/* MSO as Coholich replicated it, with the PPO of that paper's appendix: one world, searched at
   random before every update, outside the budget. */
UPN_API upn_ppo_config upn_mso_replication_config(void);

/* ---- Policies ---- */

/* How a net's output y becomes an action. PPO makes the first kind, unless it trains on from another. */
typedef enum {
    UPN_OUTPUT_CLIPPED = 0, /* y, held to [-1, 1] */
    UPN_OUTPUT_SQUASHED,    /* tanh(y) */
    UPN_OUTPUT_UNBOUNDED    /* y, for an environment that takes any number */
} upn_output;

typedef struct {
    int obs_dim, action_dim;
    int theta_dim; /* 0 if theta was hidden, or the size of a learned latent */
    int hidden_layers, hidden[UPN_MAX_HIDDEN];
    int64_t steps; /* simulated so far */

    /* These live as long as the policy. An input is (x - mean) * scale, clipped to `input_limit`.
       Each layer is weight[out, in] and then bias[out], with the activation after all but the last. */
    const char *environment; /* from the config */
    const float *mean, *scale, *layers;
    upn_activation activation;
    upn_output output;
    float input_limit; /* UPN_INPUT_LIMIT for a policy that was first trained here */
} upn_policy_info;

UPN_API upn_policy_info upn_policy_describe(const upn_policy *policy);

/* The reverse, for a net from elsewhere. All is copied. Its inputs are the observation and then
   theta, from 0 to 1. A NULL `mean` is all 0, and a NULL `scale` all 1. */
UPN_API upn_status upn_policy_create(const upn_policy_info *info, upn_policy **out,
                                     upn_error *error);

/* Writes ranges[theta_dim], or fails if the policy has none or they exceed `capacity`. A learned
   latent's are z1, z2 and so on, each from -1 to 1. */
UPN_API upn_status upn_policy_ranges(const upn_policy *policy, upn_range *ranges, int capacity,
                                     upn_error *error);

/* Turns a setting in physical units into theta. Both are [count], and may be the same array. */
UPN_API void upn_to_theta(const upn_range *ranges, int count, const double *setting, double *theta);

/* The policy as a file's contents, and back. A view checks `bytes`, which must be aligned to 4,
   and uses them in place: it needs no destroying. */
UPN_API const void *upn_policy_bytes(const upn_policy *policy, size_t *size);
UPN_API upn_status upn_policy_view(const void *bytes, size_t size, const upn_policy **out,
                                   upn_error *error);
UPN_API upn_status upn_policy_copy(const upn_policy *policy, upn_policy **out, upn_error *error);

/* ---- Evaluation ---- */

typedef struct upn_evaluator upn_evaluator;

typedef struct {
    const double *theta; /* what the policy is told: its theta_dim values */
    const double *world; /* the physics: the environment's theta_dim values */
    uint64_t seed;
} upn_episode;

/* The policy must outlive the evaluator. It acts without exploration noise. Since nothing here can
   be harmed, theta is not held to its range: a study may try what lies beyond. */
UPN_API upn_status upn_evaluator_create(const upn_policy *policy, const simprior_env *env,
                                        const upn_workers *workers, upn_evaluator **out,
                                        upn_error *error);
UPN_API void upn_evaluator_destroy(upn_evaluator *evaluator);
UPN_API void upn_evaluate(upn_evaluator *evaluator, const upn_episode *episodes, int count,
                          upn_result *results);

/* Each setting of a policy in each world (Semage et al., Algorithm 1, lines 14 to 18). */
typedef struct {
    int settings, worlds;
    const double *thetas;  /* [settings, the policy's theta_dim] */
    const double *physics; /* [worlds, the environment's theta_dim] */
    uint64_t seed;         /* gives each world one start, which all the settings share */
} upn_table;

/* Writes returns[settings, worlds]. It fails if every episode diverges. */
UPN_API upn_status upn_fill_table(upn_evaluator *evaluator, const upn_table *table, double *returns,
                                  upn_error *error);

/* Its two halves, to show progress or to resume; they trust their arguments. The first writes
   results[count], from cell `first` on, where a cell's number is setting * worlds + world. The
   second takes every cell's result, and returns how many diverged. Those are scored by
   upn_score_diverged within their world; a world with no sound cell gets the table's least. */
UPN_API void upn_play_cells(upn_evaluator *evaluator, const upn_table *table, int first, int count,
                            upn_result *results);
UPN_API int upn_score_table(const upn_result *results, int settings, int worlds, double *returns);

/* ---- Training in a loop of your own ---- */

typedef struct upn_ppo upn_ppo;

typedef struct {
    int64_t steps, total_steps; /* of the budget: spent, and in all */
    int64_t search_steps;       /* simulated in MSO's searches */
    int64_t simulated_steps;    /* in training and searches together */
    int64_t episodes, diverged; /* ended so far, and how many of those broke down */
    double recent_return; /* mean of at least the last 200; no meaning while `episodes` is 0 */
    double action_std;    /* of the exploration noise, as a geometric mean */
    int level;            /* of the model that the last iteration was on; 0 is the true one */
    int trusted_level;    /* the cheapest that has not disagreed with the true one */
    int64_t coarse_steps; /* of `steps`, on any level but 0 */
} upn_stats;

/* Both structs are copied; `env->user` must outlive the trainer. */
UPN_API upn_status upn_ppo_create(const upn_ppo_config *config, const simprior_env *env,
                                  upn_ppo **out, upn_error *error);
UPN_API void upn_ppo_destroy(upn_ppo *ppo);

/* Runs one rollout and its updates, and returns 1; or returns 0 if training was complete, or has
   failed. upn_ppo_check then tells which. */
UPN_API int upn_ppo_iterate(upn_ppo *ppo);
UPN_API upn_status upn_ppo_check(const upn_ppo *ppo, upn_error *error);

/* The policy as it stands. The trainer owns it, and changes it in upn_ppo_iterate. */
UPN_API const upn_policy *upn_ppo_policy(const upn_ppo *ppo);
UPN_API upn_stats upn_ppo_stats(const upn_ppo *ppo);

/* Writes mean return against steps, and returns the count: at most UPN_CURVE_POINTS. */
UPN_API int upn_ppo_curve(const upn_ppo *ppo, double *steps, double *returns);

/* A checkpoint in memory, valid until the next iteration, and a trainer that carries on from one.
   The config must be the one that the run began with, but for `workers`. A checkpoint that has no
   `identity` suits a config that has one if its open episodes repeat in `env`. */
UPN_API const void *upn_ppo_bytes(upn_ppo *ppo, size_t *size);
UPN_API upn_status upn_ppo_resume(const void *bytes, size_t size, const upn_ppo_config *config,
                                  const simprior_env *env, upn_ppo **out, upn_error *error);

/* ---- PPO in pieces, for fine-tuning and for learners built on it ---- */

/* A trainer's knowledge is a vector of floats. First come the `weights`, which are both nets and
   the noise, and then the normalisers. To train on in another environment, give it to a trainer
   with the same nets. These calls trust their arguments. */
typedef struct {
    int floats, weights;
} upn_knowledge_size;

UPN_API upn_knowledge_size upn_ppo_knowledge_size(const upn_ppo *ppo);
UPN_API void upn_ppo_get_knowledge(const upn_ppo *ppo, float *knowledge);
UPN_API void upn_ppo_set_knowledge(upn_ppo *ppo, const float *knowledge);

/* Gathers envs * horizon samples from new episodes. The normalisers learn; the weights do not. */
UPN_API void upn_ppo_collect(upn_ppo *ppo, uint64_t seed);

/* The gradient of PPO's loss at any `weights`, summed over the listed samples of the last rollout.
   It is valid until the trainer's next call. */
UPN_API const float *upn_ppo_gradient(upn_ppo *ppo, const float *weights, const int *samples,
                                      int count);

/* ---- Rankers: universal policies for one-shot puzzles ---- */

#ifndef SIMPRIOR_BANDIT_V1
#define SIMPRIOR_BANDIT_V1
/* Puzzles that are each solved, or not, by one action. This block is the same in upn.h and envs.h. */

typedef enum {
    SIMPRIOR_FAILED = 0,
    SIMPRIOR_SOLVED,
    SIMPRIOR_INVALID /* nothing was tried: the action is not allowed, or an argument is wrong */
} simprior_verdict;

typedef struct {
    int tasks, actions, action_dim, theta_dim;
    int size, channels;      /* of a task's square picture */
    const float *action_set; /* [actions, action_dim], each from 0 to 1 */
    const void *user;        /* passed to the calls, which any threads may make at once */

    /* Writes picture[size, size, channels], each from 0 to 1. */
    void (*draw)(const void *user, int task, float *picture);

    /* Whether an action may be tried at a task. NULL allows them all. */
    int (*allows)(const void *user, int task, int action);

    /* Tries an action. `theta` places each parameter in its range, from 0 to 1. The verdict must
       depend on the arguments alone. */
    simprior_verdict (*attempt)(const void *user, int task, int action, const double *theta);

    /* Helps a net to learn from few tasks; it may be NULL. Draws a random variant of a task, such
       as its mirror image, where scale * a + shift does about what action a does in the task
       itself. Both arrays are [action_dim], and come filled with 1 and 0. */
    void (*vary)(const void *user, int task, uint64_t seed, float *picture, float *scale,
                 float *shift);
} simprior_bandit;
#endif /* SIMPRIOR_BANDIT_V1 */

/* A ranker scores an action from a picture of the task and theta (Semage et al., Figure 7). */
typedef struct upn_ranker upn_ranker;

typedef struct {
    /* A residual network encodes the picture: a 7 x 7 convolution and a max pool, each of stride
       2, and then stages of `blocks` residual blocks. Each later stage halves the picture again. */
    int32_t stages, blocks;
    int32_t width[UPN_MAX_STAGES]; /* each stage's channels: a multiple of 8 */
    int32_t max_pool;              /* 1 pools the last stage by its maximum, and 0 by its mean */

    /* Two MLPs encode the action and theta, and their sum scales and shifts the features (FiLM). */
    int32_t encoder;    /* the width of their hidden layer */
    int32_t film_early; /* 0 after the pooling; 1 before the last stage, which is far slower */

    /* A last MLP turns the features into the log odds that the action solves the task. */
    int32_t hidden_layers, hidden[UPN_MAX_HIDDEN];
} upn_ranker_shape;

/* PHYRE's network, which the paper uses on pictures of 256 x 256. */
UPN_API upn_ranker_shape upn_resnet18(void);

typedef struct {
    upn_ranker_shape shape;
    int size, channels, action_dim;
    int theta_dim; /* 0 if theta was hidden */
    int parameters;
    int64_t attempts, updates; /* trained so far */
    const char *environment;   /* from the config; lives as long as the ranker */
} upn_ranker_info;

/* These mirror the calls on policies. */
UPN_API upn_ranker_info upn_ranker_describe(const upn_ranker *ranker);
UPN_API upn_status upn_ranker_ranges(const upn_ranker *ranker, upn_range *ranges, int capacity,
                                     upn_error *error);
UPN_API const void *upn_ranker_bytes(const upn_ranker *ranker, size_t *size);
UPN_API upn_status upn_ranker_view(const void *bytes, size_t size, const upn_ranker **out,
                                   upn_error *error);
UPN_API upn_status upn_ranker_copy(const upn_ranker *ranker, upn_ranker **out, upn_error *error);
UPN_API void upn_ranker_destroy(upn_ranker *ranker);

/* A scorer encodes each of a bandit's pictures once, and then ranks its actions at any theta. It
   never calls `attempt`. The ranker and the bandit's arrays must outlive it. */
typedef struct upn_scorer upn_scorer;

typedef struct {
    int32_t action; /* -1 once the allowed actions have run out */
    float score;    /* log odds, as if half of all attempts succeeded */
} upn_choice;

UPN_API upn_status upn_scorer_create(const upn_ranker *ranker, const simprior_bandit *bandit,
                                     const upn_workers *workers, upn_scorer **out,
                                     upn_error *error);
UPN_API void upn_scorer_destroy(upn_scorer *scorer);

/* Writes best[tasks, count]: each task's best allowed actions, in order. Task t is told the theta
   at `theta + t * stride`, so a stride of 0 tells them all the same. Theta is held to its range,
   and the middle stands in for NULL or NaN. */
UPN_API void upn_rank(upn_scorer *scorer, const double *theta, int stride, int count,
                      upn_choice *best);

/* ---- Training a ranker: the paper's DQN, whose episodes are one step long ---- */

typedef struct upn_dqn upn_dqn;

typedef struct {
    int64_t attempts; /* simulated first: each task in turn, with a random action and theta */
    int64_t updates;  /* and then learned from */
    uint64_t seed;
    int hide_theta; /* 1 for domain randomisation */

    upn_ranker_shape shape;
    int scenes, samples;  /* an update sees this many tasks, and attempts at each: half solved */
    double learning_rate; /* Adam's, which falls to 0 along a cosine */
    double weight_decay;  /* each update takes this, times the rate, off every weight */
    double theta_noise; /* the sd of the error in the theta that the net is told, while it learns */

    /* For training on in one world. Each may be NULL, and must outlive the trainer. */
    const upn_ranker *start;   /* its weights and shape, in place of new ones */
    const double *theta;       /* of every attempt */
    const upn_choice *choices; /* [attempts]: the action of each, in place of a random one */

    const char *environment; /* any text, kept in the ranker to say what it was trained on */
    upn_workers workers;
    const upn_range *ranges; /* as for PPO */
} upn_dqn_config;

typedef struct {
    int64_t attempts, solved, invalid; /* so far */
    int64_t updates;
    double recent_loss; /* cross-entropy, which is ln 2 for a guess; 0 before the first update */
} upn_dqn_stats;

/* These mirror PPO's calls. An iteration is some attempts, or once they are done, some updates. */
UPN_API upn_dqn_config upn_dqn_default_config(void);
UPN_API upn_status upn_train_ranker(const upn_dqn_config *config, const simprior_bandit *bandit,
                                    upn_ranker **out, upn_error *error);
UPN_API upn_status upn_dqn_create(const upn_dqn_config *config, const simprior_bandit *bandit,
                                  upn_dqn **out, upn_error *error);
UPN_API void upn_dqn_destroy(upn_dqn *dqn);
UPN_API int upn_dqn_iterate(upn_dqn *dqn);
UPN_API upn_status upn_dqn_check(const upn_dqn *dqn, upn_error *error);
UPN_API const upn_ranker *upn_dqn_ranker(upn_dqn *dqn); /* valid until the next iteration */
UPN_API upn_dqn_stats upn_dqn_progress(const upn_dqn *dqn);
UPN_API int upn_dqn_curve(const upn_dqn *dqn, double *updates, double *losses);
UPN_API const void *upn_dqn_bytes(upn_dqn *dqn, size_t *size);
UPN_API upn_status upn_dqn_resume(const void *bytes, size_t size, const upn_dqn_config *config,
                                  const simprior_bandit *bandit, upn_dqn **out, upn_error *error);

/* ---- Files ---- */

#ifndef UPN_NO_STDIO
typedef enum {
    UPN_SAVE_REPLACE = 0,
    UPN_SAVE_NEW,     /* fails if the file exists, even if it appears during the save */
    UPN_SAVE_LOCKED,  /* replaces, where the caller's lock keeps other writers out. It then always
                         uses one temporary name, so that what killed saves left does not pile up */
    UPN_SAVE_REHEARSE /* changes nothing, but fails if a save could not begin, as a check */
} upn_save_mode;

/* Saves any bytes. After a kill, a power cut or a failure, `path` holds the old contents or the
   new, whole. A read-only file is refused. A device or a pipe is written to, and never replaced.
   With UPN_ERROR_IO, errno holds the cause. */
UPN_API upn_status upn_save(const char *path, const void *bytes, size_t size, upn_save_mode mode,
                            upn_error *error);

UPN_API upn_status upn_policy_save(const upn_policy *policy, const char *path, upn_error *error);
UPN_API upn_status upn_policy_load(const char *path, upn_policy **out, upn_error *error);
UPN_API upn_status upn_ppo_save(upn_ppo *ppo, const char *path, upn_error *error);
UPN_API upn_status upn_ppo_load(const char *path, const upn_ppo_config *config,
                                const simprior_env *env, upn_ppo **out, upn_error *error);
UPN_API upn_status upn_ranker_save(const upn_ranker *ranker, const char *path, upn_error *error);
UPN_API upn_status upn_ranker_load(const char *path, upn_ranker **out, upn_error *error);
UPN_API upn_status upn_dqn_save(upn_dqn *dqn, const char *path, upn_error *error);
UPN_API upn_status upn_dqn_load(const char *path, const upn_dqn_config *config,
                                const simprior_bandit *bandit, upn_dqn **out, upn_error *error);
#endif

/* ---- Parts, for learners of your own. They trust their arguments. ---- */

/* Calls job(context, item, result) for each item, on all the workers. Every process then has
   results[items]. `result_bytes` must be a multiple of 4. */
UPN_API upn_status upn_parallel(const upn_workers *workers,
                                void (*job)(void *context, int item, void *result), void *context,
                                int items, void *results, size_t result_bytes, upn_error *error);

/* A stream of random numbers, named by a seed and two more numbers, such as a purpose and a
   work item. Streams with different names are independent. */
typedef struct {
    uint64_t state;
} upn_rng;

UPN_API upn_rng upn_rng_stream(uint64_t seed, uint64_t purpose, uint64_t item);
UPN_API uint64_t upn_rng_next(upn_rng *rng);
UPN_API double upn_rng_uniform(upn_rng *rng); /* in [0, 1) */
UPN_API float upn_rng_normal(upn_rng *rng);

typedef enum {
    UPN_KERNEL_PORTABLE,
    UPN_KERNEL_NEON,
    UPN_KERNEL_AVX2,
    UPN_KERNEL_AVX512,
    UPN_KERNEL_COUNT
} upn_kernel;

UPN_API upn_kernel upn_best_kernel(void);
UPN_API const char *upn_kernel_name(upn_kernel kernel); /* NULL if this processor lacks it */

/* Element (i, j) is data[i * row + j * col]. Swap the strides to transpose; a stride of 0
   repeats. */
typedef struct {
    const float *data;
    ptrdiff_t row, col;
} upn_matrix;

/* C[m, n] = A[m, k] B[k, n] + D[m, n]. D may be NULL, C itself, or one row with d_row = 0. */
typedef struct {
    int m, n, k;
    upn_matrix a, b;
    const float *d;
    ptrdiff_t d_row;
    float *c;
    ptrdiff_t c_row;
} upn_product;

UPN_API void upn_gemm(upn_kernel kernel, const upn_product *product);
UPN_API void upn_gemm_naive(const upn_product *product);

/* A network's shape: hidden layers, then a linear one. Its parameters are one vector, which
   holds weight[out, in] and bias[out] for each layer in turn. */
typedef struct {
    upn_kernel kernel;
    int layers;
    int width[UPN_MAX_HIDDEN + 2]; /* the input's, then each layer's */
    upn_activation activation;
} upn_mlp;

UPN_API upn_mlp upn_mlp_shape(int inputs, int hidden_layers, const int *hidden, int outputs);
UPN_API int upn_mlp_parameters(const upn_mlp *net);
UPN_API int upn_mlp_units(const upn_mlp *net); /* but for the input; swish ones count twice */
UPN_API void upn_mlp_init(const upn_mlp *net, float output_gain, upn_rng *rng, float *params);

/* Runs x[rows, inputs] through the net, keeping each layer's output in `tape` (rows * units
   floats). Returns y[rows, outputs], which is the end of the tape. */
UPN_API float *upn_mlp_forward(const upn_mlp *net, const float *params, upn_matrix x, int rows,
                               float *tape);

/* Once the caller has replaced y by dLoss/dy, adds dLoss/dparams to `gradient`, unless that is
   NULL. `scratch` is as large as the tape. */
UPN_API void upn_mlp_backward(const upn_mlp *net, const float *params, upn_matrix x, int rows,
                              const float *tape, float *scratch, float *gradient);

/* Adam's update number t, from 1, on gradient * gain. `moments` is 2 * count floats, at first 0. */
UPN_API void upn_adam(upn_kernel kernel, int count, float *params, const float *gradient,
                      float gain, float *moments, double learning_rate, int64_t t);

/* One step of experience, as generalised advantage estimation needs it. */
typedef struct {
    float reward, value;
    float next_value; /* of the state that follows: 0 after a fall, but not at a time limit */
    float advantage;
    int last; /* the episode ended here, for any reason */
} upn_transition;

UPN_API void upn_gae(upn_transition *steps, int count, double reward_scale, double gamma,
                     double lambda);

#ifdef __cplusplus
}
#endif
#endif /* UPN_H */

#if defined(UPN_IMPLEMENTATION) && !defined(UPN__IMPLEMENTED)
#define UPN__IMPLEMENTED

/* ==== [trainer] What PPO works with =========================================================== */

#include <math.h>
#include <string.h>

#define UPN__MIN(a, b) ((a) < (b) ? (a) : (b))
#define UPN__MAX(a, b) ((a) > (b) ? (a) : (b))
#define UPN__BLOCK 128 /* samples that go through a net together */

/* What a random stream is for. With the seed and a work item, that names the stream. */
enum {
    UPN__FOR_WEIGHTS,
    UPN__FOR_ROLLOUT,
    UPN__FOR_SHUFFLE,
    UPN__FOR_FIRST_EPISODE,
    UPN__FOR_ATTEMPT,
    UPN__FOR_TURNS,
    UPN__FOR_WORLD,
    UPN__FOR_TRIAL,
    UPN__FOR_CHECK,
    UPN__FOR_TABLE = 102
};

/* All that is learned, or the gradient of the loss by it. */
typedef struct {
    float *actor, *critic; /* the two nets' parameters */
    float *log_std;        /* [action_dim]: the size of the exploration noise */
    float *all;            /* [parameters]: the one vector that those are parts of */
} upn__weights;

/* What is kept of one step, beside its upn_transition. */
typedef struct {
    float *state;  /* s = [observation, theta], standardised: the actor's input */
    float *age;    /* of the episode: the critic's input is s, this, and any [privileged] */
    float *action; /* a [action_dim], as drawn */
    float *log_probability; /* log pi_old(a | s), less its constant */
} upn__sample;

/* An episode so far. */
typedef struct {
    uint64_t seed;
    int64_t steps;
    double total_reward, discounted_reward;
} upn__episode;

/* One of the environments that run side by side, and its open episode. */
typedef struct {
    int index;
    void *instance;
    upn__episode *episode;
    double *theta, *told; /* the physics, and the theta that the policy sees: as a rule the same */
    float *obs;           /* [obs_dim]: the latest observation */
    float *privileged;    /* [critic_inputs]: the latest that only the critic sees */
    float *actions;       /* [max_steps, action_dim]: a checkpoint replays these */
} upn__slot;

/* What a net keeps of a pass: each layer's output, and then the loss's gradient by those. */
typedef struct {
    float *tape, *scratch;
} upn__trail;

/* Up to UPN__BLOCK samples of a minibatch, and the memory to find their gradient. */
typedef struct {
    int rows;
    const int *picks; /* [rows]: their numbers in the batch */
    float *samples;   /* [rows]: copies of them, side by side */
    upn__trail actor, critic;
    float *d_log_std;      /* [rows, action_dim] */
    upn__weights gradient; /* to add to; or all NULL, if that is left to [slices] */
} upn__block;

/* How far training has come. */
typedef struct {
    int64_t iterations, updates;
} upn__clock;

struct upn_ppo {
    upn_ppo_config config;
    simprior_env env;
    upn__slot *slots; /* [envs] */
    upn__clock *done;

    // the actor gives the mean action in a state, and the critic gives the state's value V
    upn_mlp actor, critic;
    int parameters;
    upn__weights weights;
    float *gradient, *moments; /* [parameters], and Adam's [2, parameters] */
    float gradient_squares;    /* the gradient's length, squared */

    // one iteration's experience; step t of environment e is number e * horizon + t
    int batch, minibatches, sample_floats;
    float *samples;              /* [batch, sample_floats], read through upn__sample_at */
    upn_transition *transitions; /* [batch] */
    int32_t *diverged;           /* [batch]: whether the step broke the simulation */
    float *forfeits;             /* [batch]: a charge for ending early, kept out of the reward */
    int *order;                  /* [batch]: their numbers, shuffled */
    float advantage_mean, advantage_scale;

    // what only later sections need
    upn_policy *policy;
    struct upn__pool *pool;
    struct upn__latents *latents;
    upn_twin *input_twins, *action_twins; /* [the critic's inputs], [action_dim]; or NULL */
    struct upn__machinery *machinery;
};

// the method, which follows
static void upn__estimate_advantages(upn_ppo *ppo);
static void upn__shuffle(int *order, int count, upn_rng *rng);
static void upn__descend(upn_ppo *ppo, int samples, double learning_rate);

// [shards]: upn__roll_out in every slot, and the two gradients of [clip] summed, on all workers
static void upn__collect(upn_ppo *ppo);
static void upn__find_gradient(upn_ppo *ppo, const int *picks, int count);

// [slices]: upn_adam on all the weights, on all threads
static void upn__take_adam_step(upn_ppo *ppo, float gain, double learning_rate);

// [episodes] and [divergence]: the simulator, and the records that are kept of it
static double upn__draw_theta(const upn_ppo *ppo, int i, upn_rng *rng);
static void upn__reset(const upn_ppo *ppo, const upn__slot *slot);
static simprior_outcome upn__step(const simprior_env *env, void *instance, const float *action,
                                  float *obs, float *reward);
static void upn__note_state(const upn_ppo *ppo, const upn__slot *slot, int sample);
static void upn__note_step(const upn_ppo *ppo, const upn__slot *slot, int sample);
static void upn__charge_divergence(upn_ppo *ppo, double reward_scale);

// [normalise]: inputs and rewards are brought to a scale of about 1
static void upn__standardise_state(const upn_ppo *ppo, const upn__slot *slot, float *state);
static double upn__update_reward_scale(upn_ppo *ppo);
static void upn__update_normaliser(upn_ppo *ppo);

// [privileged] and [from], which do nothing unless the config asks for them
static void upn__observe_privileged(const upn_ppo *ppo, const upn__slot *slot, float *inputs);
static double upn__ease_in(const upn_ppo *ppo);

// small helpers, from [progress], [memory], [policy], [mlp], [adam] and [base]
static float upn__bound(const upn_policy *policy, float output);
static double upn__fraction_spent(const upn_ppo *ppo);
static upn__sample upn__sample_at(const upn_ppo *ppo, float *samples, int number);
static upn_matrix upn__rows(const float *data, ptrdiff_t stride);
static float *upn__mlp_single(const upn_mlp *net, const float *params, float *x, float *spare);
static float upn__gradient_gain(float squares, double samples, double limit);
static float upn__clamp(float x, float limit);
static int upn__random_below(upn_rng *rng, int count);
static int upn__piece_start(int total, int pieces, int i);

/* ==== [ppo] One iteration ===================================================================== */

/* Proximal policy optimisation (Schulman et al. 2017, Algorithm 1). The policy is a Gaussian,

       pi(a | s) = N(a; actor(s), std^2),    s = [observation, theta].

   Each iteration tries it out, and then makes the actions that did better than expected more
   likely, but not by much. upn_ppo_iterate calls this, and keeps the records. */
static void upn__iterate(upn_ppo *ppo)
{
    const upn_ppo_config *config = &ppo->config;

    // run each environment for `horizon` steps with the policy as it stands: [collect]
    upn__collect(ppo);

    // judge each action against what the critic expected: [advantage]
    upn__estimate_advantages(ppo);

    // the samples keep the inputs that the actor saw, so the inputs' scale is now free to move
    upn__update_normaliser(ppo);

    // the learning rate goes in a straight line from its first value to its last
    double spent = upn__fraction_spent(ppo);
    double rate = (1 - spent) * config->learning_rate + spent * config->final_learning_rate;

    // learn from the batch several times over, each time in a new order
    upn_rng rng = upn_rng_stream(config->seed, UPN__FOR_SHUFFLE, (uint64_t)ppo->done->iterations);
    for (int epoch = 0; epoch < config->epochs; epoch++) {
        upn__shuffle(ppo->order, ppo->batch, &rng);
        for (int m = 0; m < ppo->minibatches; m++) {
            int first = upn__piece_start(ppo->batch, ppo->minibatches, m);
            int count = upn__piece_start(ppo->batch, ppo->minibatches, m + 1) - first;

            // find the gradient of the loss on one minibatch, and go down it: [clip] and [step]
            upn__find_gradient(ppo, ppo->order + first, count);
            upn__descend(ppo, count, rate * upn__ease_in(ppo));
        }
    }
    ppo->done->iterations++;
}

/* ==== [collect] Collecting experience ========================================================= */

/* Starts an episode in new physics, theta ~ U[0, 1]. This, with theta in the state, is all that
   makes the policy universal (Semage et al., section II-A). */
static void upn__begin_episode(const upn_ppo *ppo, const upn__slot *slot, upn_rng *rng)
{
    memset(slot->episode, 0, sizeof *slot->episode);
    slot->episode->seed = upn_rng_next(rng);
    for (int i = 0; i < ppo->env.theta_dim; i++)
        slot->theta[i] = upn__draw_theta(ppo, i, rng);
    upn__reset(ppo, slot);
}

/* Writes what the nets see of an environment now. */
static void upn__observe(const upn_ppo *ppo, const upn__slot *slot, float *state, float *age)
{
    upn__standardise_state(ppo, slot, state);

    // Only the critic is told how much of the episode has gone, scaled to a variance near 1.
    // Without that it cannot foresee a deadline, such as Hopper's, and delay looks free.
    *age = 3.5f * ((float)slot->episode->steps / (float)ppo->env.max_steps - 0.5f);
    upn__observe_privileged(ppo, slot, age + 1);
}

/* Draws an action for the sample's state: a = actor(s) + std z, where z ~ N(0, 1). */
static void upn__draw_action(const upn_ppo *ppo, upn__sample sample, upn_rng *rng)
{
    // the actor gives the mean
    float x[UPN_MAX_WIDTH], spare[UPN_MAX_WIDTH];
    memcpy(x, sample.state, ppo->actor.width[0] * sizeof *x);
    const float *mean = upn__mlp_single(&ppo->actor, ppo->weights.actor, x, spare);

    // add the noise, and note how likely the result was: log pi = -sum(z^2 / 2 + log std)
    const float *log_std = ppo->weights.log_std;
    float log_probability = 0;
    for (int i = 0; i < ppo->env.action_dim; i++) {
        float z = upn_rng_normal(rng);
        sample.action[i] = mean[i] + expf(log_std[i]) * z;
        log_probability -= 0.5f * z * z + log_std[i];
    }
    *sample.log_probability = log_probability;
}

/* The critic's value V of the state that an environment is in now. */
static float upn__value_now(const upn_ppo *ppo, const upn__slot *slot)
{
    float x[UPN_MAX_WIDTH + 1], spare[UPN_MAX_WIDTH];
    float *state = x, *age = state + ppo->actor.width[0];
    upn__observe(ppo, slot, state, age);
    return *upn__mlp_single(&ppo->critic, ppo->weights.critic, x, spare);
}

/* Gives the steps from `first` to `end` their values, a block at a time since that is faster. */
static void upn__fill_values(const upn_ppo *ppo, int first, int end, float *tape)
{
    upn_transition *steps = ppo->transitions;
    for (int at = first; at < end; at += UPN__BLOCK) {
        // run the critic on a block of states
        int rows = UPN__MIN(UPN__BLOCK, end - at);
        upn_matrix x = upn__rows(upn__sample_at(ppo, ppo->samples, at).state, ppo->sample_floats);
        const float *values = upn_mlp_forward(&ppo->critic, ppo->weights.critic, x, rows, tape);

        // within an episode, one step's V(s) is the V(s') of the step before
        for (int t = at; t < at + rows; t++) {
            steps[t].value = values[t - at];
            if (t > first && !steps[t - 1].last)
                steps[t - 1].next_value = steps[t].value;
        }
    }
}

/* Runs one environment for `horizon` steps, carrying on from where the last iteration left it. */
static void upn__roll_out(const upn_ppo *ppo, const upn__slot *slot, float *tape)
{
    // this environment has its own stretch of the batch, and its own random stream
    const upn_ppo_config *config = &ppo->config;
    const simprior_env *env = &ppo->env;
    int first = slot->index * config->horizon, end = first + config->horizon;
    upn_rng rng = upn_rng_stream(config->seed, UPN__FOR_ROLLOUT,
                                 (uint64_t)ppo->done->iterations * config->envs + slot->index);

    for (int t = first; t < end; t++) {
        upn__sample sample = upn__sample_at(ppo, ppo->samples, t);
        upn_transition *step = &ppo->transitions[t];

        // look, and choose an action
        upn__observe(ppo, slot, sample.state, sample.age);
        upn__note_state(ppo, slot, t);
        upn__draw_action(ppo, sample, &rng);

        // act, within the limits of -1 and 1
        float *action = slot->actions + slot->episode->steps++ * env->action_dim;
        for (int i = 0; i < env->action_dim; i++)
            action[i] = upn__bound(ppo->policy, sample.action[i]);
        simprior_outcome outcome = upn__step(env, slot->instance, action, slot->obs, &step->reward);

        // a fall, a breakdown or the time limit ends the episode
        step->last = outcome != SIMPRIOR_RUNNING || slot->episode->steps == env->max_steps;
        ppo->diverged[t] = outcome == SIMPRIOR_DIVERGED;
        upn__note_step(ppo, slot, t);

        // a fall has no future; a time limit or the rollout's end only hides it, so ask the critic
        int cut_short = outcome == SIMPRIOR_RUNNING && (step->last || t == end - 1);
        step->next_value = cut_short ? upn__value_now(ppo, slot) : 0;

        // the next episode starts at once, in new physics
        if (step->last)
            upn__begin_episode(ppo, slot, &rng);
    }

    // with all the states known, the critic can value them together
    upn__fill_values(ppo, first, end, tape);
}

/* ==== [advantage] Estimating advantages ======================================================= */

/* An action's advantage A is how much better things went than the critic expected. Generalised
   advantage estimation (Schulman et al. 2016, equation 16) adds up the surprises that follow it:

       delta_t = r_t + gamma V(s_{t+1}) - V(s_t)
       A_t     = delta_t + gamma lambda A_{t+1},    within an episode

   A lambda of 0 trusts the critic after one step, and a lambda of 1 trusts only the rewards. */
UPN_API void upn_gae(upn_transition *steps, int count, double reward_scale, double gamma,
                     double lambda)
{
    // go backwards, since each advantage needs the next
    double advantage = 0;
    for (int t = count - 1; t >= 0; t--) {
        upn_transition *step = &steps[t];
        double delta = reward_scale * step->reward + gamma * step->next_value - step->value;
        advantage = delta + (step->last ? 0 : gamma * lambda * advantage);
        step->advantage = (float)advantage;
    }
}

/* Gives every step of the batch its advantage. */
static void upn__estimate_advantages(upn_ppo *ppo)
{
    const upn_ppo_config *config = &ppo->config;

    // scale the rewards so that values are near 1 in any task, and make breaking the simulator cost
    double reward_scale = upn__update_reward_scale(ppo);
    upn__charge_divergence(ppo, reward_scale);

    // each environment's steps are one stretch of time
    for (int e = 0; e < config->envs; e++)
        upn_gae(ppo->transitions + (size_t)e * config->horizon, config->horizon, reward_scale,
                config->gamma, config->lambda);

    // the objective will see the advantages standardised over the batch
    double sum = 0, squares = 0;
    for (int i = 0; i < ppo->batch; i++) {
        double advantage = ppo->transitions[i].advantage;
        sum += advantage;
        squares += advantage * advantage;
    }
    double mean = sum / ppo->batch, variance = UPN__MAX(squares / ppo->batch - mean * mean, 0);
    ppo->advantage_mean = (float)mean;
    ppo->advantage_scale = (float)(1 / (sqrt(variance) + 1e-8));
}

/* ==== [clip] The clipped objective, and the critic's loss ===================================== */

/* The actor's loss on one sample is (Schulman et al. 2017, equations 7 and 9)

       L = -min(r A, clip(r, 1 - epsilon, 1 + epsilon) A) - entropy_weight sum(log std)
       r = pi(a | s) / pi_old(a | s)

   So a good action is made more likely, and a bad one less, until r has moved by epsilon. The last
   term rewards noise, to keep the policy exploring. This adds a block's gradient of L. */
static void upn__actor_gradient(const upn_ppo *ppo, const upn__block *block)
{
    int actions = ppo->env.action_dim;
    const float *log_std = ppo->weights.log_std;
    float clip = (float)ppo->config.clip, entropy_weight = (float)ppo->config.entropy_weight;
    float inverse_std[UPN_MAX_WIDTH], z[UPN_MAX_WIDTH];
    for (int i = 0; i < actions; i++)
        inverse_std[i] = expf(-log_std[i]);

    // forward: the mean action in each state, by the weights as they are now
    upn_matrix x = upn__rows(upn__sample_at(ppo, block->samples, 0).state, ppo->sample_floats);
    float *mean =
        upn_mlp_forward(&ppo->actor, ppo->weights.actor, x, block->rows, block->actor.tape);

    for (int row = 0; row < block->rows; row++, mean += actions) {
        upn__sample sample = upn__sample_at(ppo, block->samples, row);
        const upn_transition *step = &ppo->transitions[block->picks[row]];
        float advantage = (step->advantage - ppo->advantage_mean) * ppo->advantage_scale;

        // r, from log pi = -sum(z^2 / 2 + log std), where z = (a - mean) / std
        float log_ratio = -*sample.log_probability;
        for (int i = 0; i < actions; i++) {
            z[i] = (sample.action[i] - mean[i]) * inverse_std[i];
            log_ratio -= 0.5f * z[i] * z[i] + log_std[i];
        }
        float ratio = expf(upn__clamp(log_ratio, 20));

        // dL/dlog pi = -r A; but where the clipped term is the smaller, the loss is flat
        int clipped = advantage > 0 ? ratio > 1 + clip : ratio < 1 - clip;
        float d_log_pi = clipped ? 0 : -ratio * advantage;

        // dlog pi/dlog std = z^2 - 1, and dlog pi/dmean = z / std; dL/dmean takes the mean's place
        for (int i = 0; i < actions; i++) {
            block->d_log_std[row * actions + i] = d_log_pi * (z[i] * z[i] - 1) - entropy_weight;
            mean[i] = d_log_pi * z[i] * inverse_std[i];
        }
    }

    // backward: from the means to the weights
    upn_mlp_backward(&ppo->actor, ppo->weights.actor, x, block->rows, block->actor.tape,
                     block->actor.scratch, block->gradient.actor);
}

/* The critic learns to foresee the return that was estimated. Its loss on one sample is

       L = value_weight (V(s) - R)^2,    R = V_old(s) + A. */
static void upn__critic_gradient(const upn_ppo *ppo, const upn__block *block)
{
    // forward: V in each state
    upn_matrix x = upn__rows(upn__sample_at(ppo, block->samples, 0).state, ppo->sample_floats);
    float *value =
        upn_mlp_forward(&ppo->critic, ppo->weights.critic, x, block->rows, block->critic.tape);

    // dL/dV takes V's place
    float weight = (float)ppo->config.value_weight;
    for (int row = 0; row < block->rows; row++) {
        const upn_transition *step = &ppo->transitions[block->picks[row]];
        value[row] = 2 * weight * (value[row] - step->value - step->advantage);
    }

    // backward: from the values to the weights
    upn_mlp_backward(&ppo->critic, ppo->weights.critic, x, block->rows, block->critic.tape,
                     block->critic.scratch, block->gradient.critic);
}

/* ==== [step] A step down the gradient ========================================================= */

/* Writes the numbers below `count` in a random order, by Fisher and Yates's shuffle. */
static void upn__shuffle(int *order, int count, upn_rng *rng)
{
    for (int i = 0; i < count; i++) {
        int j = upn__random_below(rng, i + 1);
        order[i] = order[j];
        order[j] = i;
    }
}

/* Moves the weights by one step of Adam, given the gradient summed over so many samples. */
static void upn__descend(upn_ppo *ppo, int samples, double learning_rate)
{
    // g = the mean gradient, shortened to max_gradient_norm if it is longer
    float gain = upn__gradient_gain(ppo->gradient_squares, samples, ppo->config.max_gradient_norm);

    // w -= rate mean(g) / sqrt(mean(g^2)), over recent steps; a g that is not finite is skipped
    if (gain > 0)
        upn__take_adam_step(ppo, gain, learning_rate);

    // noise that has vanished or swamped the actions would overflow the loss
    for (int i = 0; i < ppo->env.action_dim; i++)
        ppo->weights.log_std[i] = upn__clamp(ppo->weights.log_std[i], 10);
}

/* That is the whole method. Variants of it come next, and then the machinery. */

/* ==== [latent] Where latents join the method ================================================== */

/* With a latent, the theta that the policy is told is no longer the physics. MSO and SO-PUP each
   wrap the method at a few points: before an iteration, before a reset, and for SO-PUP around the
   actor's gradient. */

/* One of the worlds that MSO is training in. */
typedef struct {
    double *theta, *latent; /* its physics, and the best latent that was found for it */
} upn__world;

/* One thread's working memory for SO-PUP's net. */
typedef struct {
    float *tape, *scratch;
    float *d_state; /* [rows, inputs]: the loss's gradient by the actor's input */
} upn__pup_workspace;

typedef struct upn__latents {
    int dim; /* 0 with no latent */

    // MSO: the worlds, and the trials of the last search in each
    int world_count;       /* 0 without MSO */
    upn__world *worlds;    /* [world_count] */
    double *tried;         /* [world_count, search_episodes, dim] */
    upn_result *outcomes;  /* [world_count, search_episodes] */
    void **instances;      /* [threads], to play the trials in */
    int64_t *search_steps; /* simulated in all searches so far */

    // SO-PUP: the net from physics to latent
    upn_mlp projection;             /* with no layers, without SO-PUP */
    int projection_at;              /* where its parameters start in upn__weights.all */
    upn__pup_workspace *workspaces; /* [threads] */
} upn__latents;

// the two kinds, which follow
static int upn__search_is_due(const upn_ppo *ppo);
static void upn__search_worlds(upn_ppo *ppo);
static void upn__project(const upn_ppo *ppo, const upn__slot *slot);

/* [threads]: upn__run calls job(context, item, thread) for each of this process's items, in any
   order. If there are other processes, upn__share fetches what their items wrote to an array.
   upn__run_here does every item in this process. */
typedef struct upn__pool upn__pool;
typedef void upn__job(void *context, int item, int thread);
static void upn__run(upn__pool *pool, upn__job *job, void *context, int items);
static void upn__run_here(upn__pool *pool, upn__job *job, void *context, int items);
static void upn__share(const upn_workers *workers, void *array, size_t item_bytes, int items);

// from [episodes], [evaluate], [progress], [memory], [mlp] and [base]
static void upn__restart_episodes(upn_ppo *ppo);
static upn_result upn__play_episode(const upn_policy *policy, const simprior_env *env,
                                    void *instance, const upn_episode *episode);
static int64_t upn__steps_left(const upn_ppo *ppo);
static float *upn__physics_at(const upn_ppo *ppo, float *samples, int number);
static void upn__mlp_input_gradient(const upn_mlp *net, const float *params, int rows,
                                    const float *tape, const float *scratch, float *dx);
static double upn__hold_to_unit(const double *x);
static float upn__standardise(double x);

/* Brings the latents up to date, before an iteration. */
static void upn__refresh_latents(upn_ppo *ppo)
{
    // now and then MSO moves to new worlds
    if (upn__search_is_due(ppo)) {
        upn__search_worlds(ppo);
        upn__restart_episodes(ppo);
    }

    // SO-PUP's projection has learned since the open episodes began
    for (int e = 0; ppo->latents->projection.layers && e < ppo->config.envs; e++)
        upn__project(ppo, &ppo->slots[e]);
}

/* Gives a new episode its latent, if there is one. */
static void upn__set_latent(const upn_ppo *ppo, const upn__slot *slot)
{
    // MSO keeps to the worlds that it has searched, so it replaces the physics too
    const upn__latents *latents = ppo->latents;
    if (latents->world_count) {
        upn__world world = latents->worlds[slot->index % latents->world_count];
        memcpy(slot->theta, world.theta, ppo->env.theta_dim * sizeof(double));
        memcpy(slot->told, world.latent, latents->dim * sizeof(double));
    }
    if (latents->projection.layers)
        upn__project(ppo, slot);
}

/* ==== [mso] MSO: searching each world for its best latent ===================================== */

/* Meta strategy optimisation (Yu et al. 2020; Coholich, section 2) takes turns at two things:

       z_w = argmax_z return(policy, z, world w),  by a few trials in each of some new worlds
       PPO, with the policy told z_w in world w

   So the policy is trained with the latent that a short search finds, which is all that a real
   system will allow. The latent comes to mean whatever such a search can tell apart. */

/* The random stream of world w in this search. Its first number is the seed of its trials. */
static upn_rng upn__world_stream(const upn_ppo *ppo, int w, uint64_t *seed)
{
    uint64_t item = (uint64_t)ppo->done->iterations * ppo->latents->world_count + w;
    upn_rng rng = upn_rng_stream(ppo->config.seed, UPN__FOR_WORLD, item);
    *seed = upn_rng_next(&rng);
    return rng;
}

/* How many of a search's first trials are random. The user's `propose` chooses the rest. */
static int upn__random_episodes(const upn_latent_config *latent)
{
    return latent->propose ? UPN__MIN(latent->random_episodes, latent->search_episodes)
                           : latent->search_episodes;
}

/* Plays trial k of world w. They all start from one state, so that only the latent differs. */
static void upn__try_latent(const upn_ppo *ppo, int w, int k, int thread)
{
    const upn_latent_config *config = &ppo->config.latent;
    const upn__latents *latents = ppo->latents;
    size_t first = (size_t)w * config->search_episodes;
    double *tried = latents->tried + first * config->dim, *latent = tried + k * config->dim;
    upn_result *outcomes = latents->outcomes + first;
    uint64_t seed;
    upn__world_stream(ppo, w, &seed);

    // draw a latent at random
    upn_rng rng = upn_rng_stream(seed, UPN__FOR_TRIAL, (uint64_t)k);
    for (int i = 0; i < config->dim; i++)
        latent[i] = upn_rng_uniform(&rng);

    // after the random trials, the user's search may put another in its place
    if (k >= upn__random_episodes(config)) {
        upn_trials so_far = {config->dim, k, tried, outcomes, seed};
        upn_score_diverged(outcomes, k);
        config->propose(config->user, &so_far, latent);
    }
    for (int i = 0; i < config->dim; i++)
        latent[i] = upn__hold_to_unit(latent + i);

    // play one episode with it
    upn_episode episode = {latent, latents->worlds[w].theta, seed};
    outcomes[k] = upn__play_episode(ppo->policy, &ppo->env, latents->instances[thread], &episode);
}

/* The job of playing one trial of one world, if it is a random one. These need no order. */
static void upn__random_trial(void *context, int item, int thread)
{
    const upn_ppo *ppo = (const upn_ppo *)context;
    int episodes = ppo->config.latent.search_episodes;
    if (item % episodes < upn__random_episodes(&ppo->config.latent))
        upn__try_latent(ppo, item / episodes, item % episodes, thread);
}

/* The job of playing a world's proposed trials. Each depends on those before it. */
static void upn__proposed_trials(void *context, int w, int thread)
{
    const upn_ppo *ppo = (const upn_ppo *)context;
    const upn_latent_config *latent = &ppo->config.latent;
    for (int k = upn__random_episodes(latent); k < latent->search_episodes; k++)
        upn__try_latent(ppo, w, k, thread);
}

/* Runs one of those jobs for each item, and gives every process the trials. */
static void upn__run_trials(upn_ppo *ppo, upn__job *job, int items, size_t trials_each)
{
    const upn__latents *latents = ppo->latents;
    const upn_workers *workers = &ppo->config.workers;
    upn__run(ppo->pool, job, ppo, items);
    upn__share(workers, latents->tried, trials_each * latents->dim * sizeof(double), items);
    upn__share(workers, latents->outcomes, trials_each * sizeof(upn_result), items);
}

/* Which trial did best? If they all diverged, the one that held out longest is the best start. */
static int upn__best_trial(const upn_result *trials, int count)
{
    int best = 0;
    for (int k = 1; k < count; k++)
        if (trials[k].diverged && trials[best].diverged
                ? trials[k].steps > trials[best].steps
                : trials[k].total_reward > trials[best].total_reward)
            best = k;
    return best;
}

/* Draws new worlds, and gives each the best of the latents that it tries. */
static void upn__search_worlds(upn_ppo *ppo)
{
    const upn__latents *latents = ppo->latents;
    int worlds = latents->world_count, episodes = ppo->config.latent.search_episodes;

    // draw each world's physics
    for (int w = 0; w < worlds; w++) {
        uint64_t seed;
        upn_rng rng = upn__world_stream(ppo, w, &seed);
        for (int i = 0; i < ppo->env.theta_dim; i++)
            latents->worlds[w].theta[i] = upn__draw_theta(ppo, i, &rng);
    }

    // play the random trials, and then the proposed ones
    upn__run_trials(ppo, upn__random_trial, worlds * episodes, 1);
    upn__run_trials(ppo, upn__proposed_trials, worlds, (size_t)episodes);

    // keep each world's best latent, and count the steps that it cost
    for (int w = 0; w < worlds; w++) {
        size_t first = (size_t)w * episodes;
        upn_result *trials = latents->outcomes + first;
        upn_score_diverged(trials, episodes);
        size_t best = first + upn__best_trial(trials, episodes);
        memcpy(latents->worlds[w].latent, latents->tried + best * latents->dim,
               latents->dim * sizeof(double));
        for (int k = 0; k < episodes; k++)
            *latents->search_steps += trials[k].steps;
    }
}

/* Should this iteration begin with a search? */
static int upn__search_is_due(const upn_ppo *ppo)
{
    const upn_latent_config *latent = &ppo->config.latent;
    if (!ppo->latents->world_count || ppo->done->iterations % latent->search_every != 0)
        return 0;

    // but for the first, leave out a search that could use up the budget
    int64_t most = (int64_t)latent->worlds * latent->search_episodes * ppo->env.max_steps;
    return ppo->done->iterations == 0 || latent->free_searches ||
           most + ppo->batch <= upn__steps_left(ppo);
}

/* ==== [pup] SO-PUP: a projection from the physics to a latent ================================= */

/* Strategy optimisation with a projected universal policy (Yu et al. 2019):

       latent = (1 + tanh(projection(theta))) / 2

   The projection is a small net in front of the actor, and learns by the actor's gradient. It is no
   part of the saved policy: a real system's physics are unknown, so a search sets the latent. */

#define UPN__ROOT_3 1.7320508f /* what 1 becomes when a uniform number on [0, 1] is standardised */

/* Writes the projection's input: the physics, standardised. Without SO-PUP it writes nothing. */
static void upn__projection_input(const upn_ppo *ppo, const upn__slot *slot, float *x)
{
    for (int i = 0; i < ppo->latents->projection.width[0]; i++)
        x[i] = upn__standardise(slot->theta[i]); // NOLINT: the net has theta_dim inputs
}

/* Sets the latent that a slot's policy is told, from its physics. */
static void upn__project(const upn_ppo *ppo, const upn__slot *slot)
{
    const upn__latents *latents = ppo->latents;
    const float *params = ppo->weights.all + latents->projection_at;
    float x[UPN_MAX_WIDTH], spare[UPN_MAX_WIDTH];
    upn__projection_input(ppo, slot, x);
    const float *y = upn__mlp_single(&latents->projection, params, x, spare);
    for (int i = 0; i < latents->dim; i++)
        slot->told[i] = (1 + tanhf(y[i])) / 2; // NOLINT: the net's last layer has `dim` outputs
}

/* upn__actor_gradient, with the projection in front of the actor. */
static void upn__projected_actor_gradient(const upn_ppo *ppo, const upn__block *block, int thread)
{
    const upn__latents *latents = ppo->latents;
    const upn__pup_workspace *space = &latents->workspaces[thread];
    const float *params = ppo->weights.all + latents->projection_at;
    int rows = block->rows, dim = latents->dim, obs_dim = ppo->env.obs_dim;

    // forward: rewrite the latent in each state, since the projection has moved since it was taken
    upn_matrix physics = upn__rows(upn__physics_at(ppo, block->samples, 0), ppo->sample_floats);
    float *y = upn_mlp_forward(&latents->projection, params, physics, rows, space->tape);
    for (int row = 0; row < rows; row++) {
        float *latent = upn__sample_at(ppo, block->samples, row).state + obs_dim;
        for (int i = 0; i < dim; i++)
            latent[i] = UPN__ROOT_3 * tanhf(y[row * dim + i]);
    }

    // through the actor and its loss, and back to the actor's input
    upn__actor_gradient(ppo, block);
    upn__mlp_input_gradient(&ppo->actor, ppo->weights.actor, rows, block->actor.tape,
                            block->actor.scratch, space->d_state);

    // back through the tanh, whose slope is 1 - tanh^2; the gradient takes y's place
    for (int row = 0; row < rows; row++) {
        const float *latent = upn__sample_at(ppo, block->samples, row).state + obs_dim;
        const float *d_latent = space->d_state + row * ppo->actor.width[0] + obs_dim;
        for (int i = 0; i < dim; i++) {
            float t = latent[i] / UPN__ROOT_3;
            y[row * dim + i] = d_latent[i] * UPN__ROOT_3 * (1 - t * t);
        }
    }

    // and back through the projection
    upn_mlp_backward(&latents->projection, params, physics, rows, space->tape, space->scratch,
                     block->gradient.all + latents->projection_at);
}

/* ==== [mirror] Learning left and right at once ================================================ */

/* Where left and right are alike, the best policy is symmetric and so is the value:

       actor(mirror s) = mirror actor(s),    V(mirror s) = V(s).

   Weights can be tied so that this always holds (Abdolhosseini et al. 2019; van der Pol et al.
   2020). Hidden units come in pairs, which the mirror swaps, and

       weight[twin of unit, twin of input] = sign of unit * sign of input * weight[unit, input].

   Tie the first weights and every gradient, and Adam keeps them tied. Each sample then teaches both
   sides, and the actor is still a plain net, which costs no more to run. */

/* The twin of one of a layer's units or inputs. With no list, they are hidden units, and swap in
   pairs. An odd one out is its own twin, and so is the critic's output. */
static upn_twin upn__twin_of(const upn_twin *list, int count, int i)
{
    upn_twin pair = {(i ^ 1) < count ? i ^ 1 : i, 1};
    return list ? list[i] : pair;
}

/* Replaces a and b by the nearest values with b = sign * a. */
static void upn__tie_pair(float *a, float *b, int sign)
{
    float mean = (*a + (float)sign * *b) / 2;
    *a = mean;
    *b = (float)sign * mean;
}

/* Some units of one layer, with their weights and biases. Twins are always in the same slice. */
typedef struct {
    const upn_mlp *net;
    int layer, first, end;
    int at; /* where the layer's parameters start in upn__weights.all */
} upn__slice;

/* Ties one slice of the weights, or of their gradient. Without a mirror it does nothing. */
static void upn__tie_slice(const upn_ppo *ppo, const upn__slice *slice, float *all)
{
    // only a net's first inputs and the actor's last outputs are not hidden units
    const upn_mlp *net = slice->net;
    if (!ppo->action_twins || (net != &ppo->actor && net != &ppo->critic))
        return;
    int is_action = net == &ppo->actor && slice->layer == net->layers - 1;
    const upn_twin *inputs = slice->layer == 0 ? ppo->input_twins : NULL;
    int in = net->width[slice->layer], out = net->width[slice->layer + 1];
    float *weight = all + slice->at, *bias = weight + out * in;

    for (int unit = slice->first; unit < slice->end; unit++) {
        // each pair of units is done once
        upn_twin other = upn__twin_of(is_action ? ppo->action_twins : NULL, out, unit);
        if (other.index < unit)
            continue;
        upn__tie_pair(bias + unit, bias + other.index, other.sign);

        // the weights of an input whose image is not known stay free
        float *own = weight + unit * in, *twin = weight + other.index * in;
        for (int i = 0; i < in; i++) {
            upn_twin input = upn__twin_of(inputs, in, i);
            if (input.sign)
                upn__tie_pair(own + i, twin + input.index, other.sign * input.sign);
        }
    }
}

/* Gives twin actions the same noise, or the same gradient of it. */
static void upn__tie_noise(const upn_ppo *ppo, float *log_std)
{
    for (int i = 0; ppo->action_twins && i < ppo->env.action_dim; i++)
        upn__tie_pair(log_std + i, log_std + ppo->action_twins[i].index, 1);
}

/* Gives the normaliser's mean[count] and variance[count] the mirror image of all that it has seen.
   They are of the critic's inputs from `first` on. */
static void upn__tie_normaliser(const upn_ppo *ppo, int first, int count, double *mean,
                                double *variance)
{
    for (int i = 0; ppo->input_twins && i < count; i++) {
        upn_twin twin = ppo->input_twins[first + i];
        int j = twin.index - first;
        if (!twin.sign || j < i)
            continue;

        // pool the two; the distance between their means adds to the variance
        double gap = (mean[i] - twin.sign * mean[j]) / 2;
        variance[i] = variance[j] = (variance[i] + variance[j]) / 2 + gap * gap;
        mean[i] -= gap;
        mean[j] = twin.sign * mean[i];
    }
}

/* Lists the twins of the critic's inputs, which begin with the actor's; and those of the actions. */
static void upn__copy_mirror(upn_ppo *ppo, const upn_mirror *mirror)
{
    // the episode's age is its own image, and nothing is known of theta's
    int age = ppo->actor.width[0];
    for (int i = 0; i < ppo->critic.width[0]; i++) {
        upn_twin own = {i, i == age};
        ppo->input_twins[i] = i < ppo->env.obs_dim ? mirror->obs[i] : own;
    }

    // the critic's own inputs follow the age
    for (int i = 0; mirror->critic && i < ppo->config.critic_inputs; i++) {
        ppo->input_twins[age + 1 + i] = mirror->critic[i];
        ppo->input_twins[age + 1 + i].index += age + 1;
    }
    memcpy(ppo->action_twins, mirror->action, ppo->env.action_dim * sizeof(upn_twin));
}

/* ==== [privileged] A critic that sees what the actor may not ================================== */

/* Only the actor goes onto the robot, so the critic may see all that the simulator knows (Pinto et
   al. 2018). It then need not guess whether a step went badly because of the action, or because of
   a slippery floor or a noisy sensor, and the advantages are the less noisy for it. */

// from [normalise]
static float upn__standardise_privileged(const upn_ppo *ppo, const upn__slot *slot, int i);

/* What a typical return is worth to the critic. One that sees so much foresees nearly all of it,
   and the rest would be lost in the jitter of its weights. So it counts in finer units. */
static double upn__typical_value(const upn_ppo *ppo)
{
    return ppo->config.critic_inputs ? 8 : 1;
}

/* How many of the physics' parameters the critic needs, since the state does not hold them. */
static int upn__privileged_theta(const upn_ppo_config *config, const simprior_env *env)
{
    return config->critic_inputs && (config->hide_theta || config->latent.kind) ? env->theta_dim
                                                                                : 0;
}

/* Writes the critic's own inputs: what critic_observe gives, and then those parameters. */
static void upn__observe_privileged(const upn_ppo *ppo, const upn__slot *slot, float *inputs)
{
    const upn_ppo_config *config = &ppo->config;
    if (config->critic_inputs)
        config->critic_observe(slot->instance, slot->privileged);
    for (int i = 0; i < config->critic_inputs; i++)
        *inputs++ = upn__standardise_privileged(ppo, slot, i);
    for (int i = 0; i < upn__privileged_theta(config, &ppo->env); i++)
        *inputs++ = upn__standardise(slot->theta[i]);
}

/* ==== [from] Training on from a policy ======================================================== */

/* A policy's file has no critic, and a new critic's advantages are noise, which would undo what
   the actor knows. So the actor waits while the critic catches up, and then starts gently. */

#define UPN__CATCH_UP 10 /* iterations that the actor waits, unless the run is short */
#define UPN__EASE_IN 20  /* and then until it learns at the full rate */

// from [progress]
static int64_t upn__budget(const upn_ppo *ppo);

/* The iterations for which the actor waits: at most a fifth of the run. */
static int64_t upn__catch_up(const upn_ppo *ppo)
{
    int64_t fifth = (upn__budget(ppo) / ppo->batch + 4) / 5;
    return ppo->config.from ? UPN__MIN(UPN__CATCH_UP, fifth) : 0;
}

/* While this holds, only the critic has a gradient. */
static int upn__actor_waits(const upn_ppo *ppo)
{
    return ppo->done->iterations < upn__catch_up(ppo);
}

/* The factor on the learning rate. Adam's first steps move every weight by the whole rate, however
   little it matters. So after the wait, the rate climbs back from near 0. */
static double upn__ease_in(const upn_ppo *ppo)
{
    int64_t since = ppo->done->iterations - upn__catch_up(ppo);
    return ppo->config.from && since >= 0 ? UPN__MIN((double)(since + 1) / UPN__EASE_IN, 1) : 1;
}

/* ==== [base] Errors, memory and random numbers ================================================ */

#include <stdlib.h>

#ifndef UPN_MALLOC
#define UPN_MALLOC(size) malloc(size)
#define UPN_FREE(pointer) free(pointer)
#endif

#if defined(__BYTE_ORDER__) && __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "upn.h needs a little-endian processor"
#endif

#define UPN__QUOTE(text) #text
#define UPN__TEXT(macro) UPN__QUOTE(macro)
#define UPN__MAX_BYTES (UPN_MAX_MEGABYTES * UINT64_C(1000000))
#define UPN__LINE 64 /* bytes in a cache line */

/* Copies as much text as fits before `end`, and returns where it stopped. */
static char *upn__write_text(char *at, const char *end, const char *text)
{
    while (at < end && *text)
        *at++ = *text++;
    return at;
}

/* Reports "subject: cause", or the cause alone. No printf, so that firmware need not link one. */
static upn_status upn__fail(upn_error *error, upn_status status, const char *subject,
                            const char *cause)
{
    if (error) {
        error->status = status;
        char *at = error->message, *last = at + sizeof error->message - 1;
        if (subject)
            at = upn__write_text(upn__write_text(at, at + 100, subject), last, ": ");
        *upn__write_text(at, last, cause) = '\0';
    }
    return status;
}

/* Reports a failed allocation. */
static upn_status upn__no_memory(upn_error *error)
{
    return upn__fail(error, UPN_ERROR_MEMORY, NULL, "out of memory");
}

/* Returns an error that names the field, unless the condition holds. The next few build on it. */
#define UPN__REQUIRE(condition, field, rule)                                                       \
    do {                                                                                           \
        if (!(condition))                                                                          \
            return upn__fail(error, UPN_ERROR_ARGUMENT, field, rule);                              \
    } while (0)

#define UPN__REQUIRE_GIVEN(pointer) UPN__REQUIRE(pointer, #pointer, "must not be NULL")

/* Starts a call that makes something, so that any failure leaves NULL. */
#define UPN__CLEAR(out)                                                                            \
    do {                                                                                           \
        UPN__REQUIRE_GIVEN(out);                                                                   \
        *(out) = NULL;                                                                             \
    } while (0)

#define UPN__REQUIRE_COUNT(value, field, low, high)                                                \
    UPN__REQUIRE((value) >= (low) && (value) <= (high), field,                                     \
                 "must be from " UPN__TEXT(low) " to " UPN__TEXT(high))

#define UPN__REQUIRE_REAL(field, low, high)                                                        \
    UPN__REQUIRE(upn__within(&config->field, low, high), #field, "must be from " #low " to " #high)

#define UPN__REQUIRE_TEXT(text, field)                                                             \
    UPN__REQUIRE((text) && strlen(text) <= UPN_MAX_TEXT, field,                                    \
                 "must be text of at most " UPN__TEXT(UPN_MAX_TEXT) " bytes")
#define UPN__REQUIRE_MEMORY(bytes, fields)                                                         \
    UPN__REQUIRE((bytes) <= UPN__MAX_BYTES, fields,                                                \
                 "together need more than " UPN__TEXT(UPN_MAX_MEGABYTES) " MB")

/* These two read the exponent's bits, since -ffast-math removes isfinite. */
static int upn__finite(const double *x)
{
    uint64_t bits;
    memcpy(&bits, x, sizeof bits);
    return (bits >> 52 & 0x7ff) != 0x7ff;
}

/* Is every one of these floats finite? */
static int upn__all_finite(const float *x, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        uint32_t bits;
        memcpy(&bits, x + i, sizeof bits);
        if ((bits >> 23 & 0xff) == 0xff)
            return 0;
    }
    return 1;
}

/* Is x a finite number from `low` to `high`? */
static int upn__within(const double *x, double low, double high)
{
    return upn__finite(x) && *x >= low && *x <= high;
}

/* Holds x between -limit and limit. */
static float upn__clamp(float x, float limit)
{
    return x > limit ? limit : x < -limit ? -limit : x;
}

/* The nearest number from 0 to 1, or the middle for what is not finite. */
static double upn__hold_to_unit(const double *x)
{
    return upn__finite(x) ? UPN__MIN(UPN__MAX(*x, 0), 1) : 0.5;
}

/* From a uniform number in [0, 1] to one of mean 0 and variance 1. What is not finite gives 0. */
static float upn__standardise(double x)
{
    return upn__finite(&x) ? upn__clamp((float)((x - 0.5) * 3.4641016), UPN_INPUT_LIMIT) : 0;
}

/* Where piece i starts when `total` things are cut into near-equal pieces. */
static int upn__piece_start(int total, int pieces, int i)
{
    return (int)((int64_t)total * i / pieces);
}

/* Zeroed memory on a cache line's edge. The byte before it says how far it was moved. */
static void *upn__alloc(size_t size)
{
    unsigned char *block = (unsigned char *)UPN_MALLOC(size + UPN__LINE);
    if (!block)
        return NULL;

    // move up to the next line, by at least one byte
    size_t shift = UPN__LINE - (uintptr_t)block % UPN__LINE;
    block[shift - 1] = (unsigned char)shift;
    return memset(block + shift, 0, size);
}

/* Frees what upn__alloc gave, or nothing for NULL. */
static void upn__free(void *memory)
{
    unsigned char *start = (unsigned char *)memory;
    if (start)
        UPN_FREE(start - start[-1]);
}

/* Cuts one block into arrays. With no base it only adds up their sizes. */
typedef struct {
    char *base;
    uint64_t used;
} upn__arena;

/* Rounds a size up to whole cache lines. */
static uint64_t upn__whole_lines(uint64_t bytes)
{
    return (bytes + UPN__LINE - 1) / UPN__LINE * UPN__LINE;
}

/* The same, in floats. */
static int64_t upn__whole_lines_of_floats(int64_t floats)
{
    return (int64_t)(upn__whole_lines(sizeof(float) * (uint64_t)floats) / sizeof(float));
}

/* The arena's next array, or NULL if it has no base. */
static void *upn__take(upn__arena *arena, uint64_t bytes)
{
    void *start = arena->base ? arena->base + arena->used : NULL;
    arena->used += upn__whole_lines(bytes);
    return start;
}

#define UPN__TAKE(arena, type, count) ((type *)upn__take(arena, sizeof(type) * (uint64_t)(count)))

/* SplitMix64 (Steele et al. 2014). */
UPN_API uint64_t upn_rng_next(upn_rng *rng)
{
    uint64_t z = rng->state += UINT64_C(0x9e3779b97f4a7c15);
    z = (z ^ z >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    z = (z ^ z >> 27) * UINT64_C(0x94d049bb133111eb);
    return z ^ z >> 31;
}

/* Each of the three names is mixed into the state in turn. */
UPN_API upn_rng upn_rng_stream(uint64_t seed, uint64_t purpose, uint64_t item)
{
    upn_rng rng = {seed};
    rng.state = upn_rng_next(&rng) ^ purpose;
    rng.state = upn_rng_next(&rng) ^ item;
    rng.state = upn_rng_next(&rng);
    return rng;
}

/* The top 53 bits, which a double holds exactly, over 2^53. */
UPN_API double upn_rng_uniform(upn_rng *rng)
{
    return (double)(upn_rng_next(rng) >> 11) / 9007199254740992.0;
}

/* A whole number from 0 to count - 1. */
static int upn__random_below(upn_rng *rng, int count)
{
    return (int)((upn_rng_next(rng) >> 32) * (uint64_t)count >> 32);
}

/* Box-Muller, from two 24-bit pieces of one draw. */
UPN_API float upn_rng_normal(upn_rng *rng)
{
    uint64_t bits = upn_rng_next(rng);
    float u = (float)((bits >> 40) + 1) / 16777216, v = (float)(bits & 0xffffff) / 16777216;
    return sqrtf(-2 * logf(u)) * cosf(6.2831853f * v);
}

// the rest of what [threads] provides
static upn_status upn__check_workers(const upn_workers *workers, upn_error *error);
static upn_status upn__pool_create(const upn_workers *workers, upn__pool **out, upn_error *error);
static void upn__pool_destroy(upn__pool *pool);
static int upn__is_mine(const upn_workers *workers, int item);

/* From [kernels]: the inner loops, in one instruction set. */
typedef struct {
    float gain, rate, epsilon;
} upn__adam_step;

typedef struct {
    const char *name;
    int panel_width;
    void (*panel)(const upn_product *p); /* n <= panel_width, and b.col is 1 */
    void (*pack)(upn_matrix from, int k, int n, float *to, int to_row);
    void (*gemv)(int n, int k, const float *w, ptrdiff_t w_row, const float *x,
                 float *y); /* y[n] += w[n, k] x[k] */
    void (*tanh_forward)(int count, float *x);
    void (*tanh_backward)(int count, const float *y, float *dy);
    void (*elu_forward)(int count, float *x);
    void (*adam)(int count, float *w, const float *g, float *m, float *v, upn__adam_step step);
} upn__kernels;

static const upn__kernels *upn__kernels_for(upn_kernel kernel);

/* ==== [activations] Tanh, ReLU, ELU and swish ================================================= */

/* Tanh and ELU are in [kernels]. The rest are loops that go eight at a time, which compilers
   vectorise. */

#define UPN__ACTIVATED 64 /* values that swish takes together */

/* ReLU, y = max(x, 0). */
static void upn__relu(int count, float *x)
{
    for (; count >= 8; count -= 8, x += 8)
        for (int i = 0; i < 8; i++)
            x[i] = x[i] > 0 ? x[i] : 0;
    for (int i = 0; i < count; i++)
        x[i] = x[i] > 0 ? x[i] : 0;
}

/* Its gradient passes only where the output was above 0. */
static void upn__relu_back(int count, const float *__restrict y, float *__restrict dy)
{
    for (; count >= 8; count -= 8, y += 8, dy += 8)
        for (int i = 0; i < 8; i++) {
            float through = dy[i];
            dy[i] = y[i] > 0 ? through : 0;
        }
    for (int i = 0; i < count; i++)
        dy[i] = y[i] > 0 ? dy[i] : 0;
}

/* ELU's slope is 1 above 0, and exp(x) = y + 1 below. */
static void upn__elu_back(int count, const float *__restrict y, float *__restrict dy)
{
    for (; count >= 8; count -= 8, y += 8, dy += 8)
        for (int i = 0; i < 8; i++)
            dy[i] *= 1 + (y[i] - fabsf(y[i])) / 2;
    for (int i = 0; i < count; i++)
        dy[i] *= 1 + (y[i] - fabsf(y[i])) / 2;
}

/* Swish, y = x s, where s = 1 / (1 + exp(-x)) = (1 + tanh(x / 2)) / 2. Its output does not tell its
   slope, s + y (1 - s), so that is left in t. The count is a multiple of 8. */
static void upn__swish_eights(const upn__kernels *kernels, int count, float *__restrict x,
                              float *__restrict t)
{
    for (ptrdiff_t at = 0; at < count; at += 8)
        for (int i = 0; i < 8; i++)
            t[at + i] = x[at + i] / 2;
    kernels->tanh_forward(count, t);

    // far below 0, x would only magnify the error in the tanh
    for (; count > 0; count -= 8, t += 8, x += 8)
        for (int i = 0; i < 8; i++) {
            float s = (1 + t[i]) / 2;
            x[i] = (x[i] > -20 ? x[i] : -20) * s;
            t[i] = s + x[i] * (1 - s);
        }
}

/* Swish in place, on any count. It also writes slopes[count], unless that is NULL. */
static void upn__swish(const upn__kernels *kernels, int count, float *values, float *slopes)
{
    for (int at = 0, taken; at < count; at += taken) {
        // whole eights are done where they lie, and the last few in a padded copy
        float t[UPN__ACTIVATED], last[8] = {0};
        taken = count - at < 8 ? count - at : UPN__MIN(UPN__ACTIVATED, (count - at) / 8 * 8);
        if (taken >= 8) {
            upn__swish_eights(kernels, taken, values + at, t);
        } else {
            memcpy(last, values + at, taken * sizeof *last); // NOLINT: a tape is never NULL
            upn__swish_eights(kernels, 8, last, t);
            memcpy(values + at, last, taken * sizeof *last);
        }
        if (slopes)
            memcpy(slopes + at, t, taken * sizeof *t);
    }
}

/* Applies a net's activation in place. Only swish uses `slopes`. */
static void upn__activate(const upn_mlp *net, int count, float *values, float *slopes)
{
    const upn__kernels *kernels = upn__kernels_for(net->kernel);
    switch (net->activation) {
    case UPN_TANH: kernels->tanh_forward(count, values); break;
    case UPN_RELU: upn__relu(count, values); break;
    case UPN_ELU: kernels->elu_forward(count, values); break;
    case UPN_SWISH: upn__swish(kernels, count, values, slopes);
    }
}

/* Multiplies dy[count] by the activation's slope, given its output y. Swish's slopes follow that. */
static void upn__activate_back(const upn_mlp *net, int count, const float *y, float *dy)
{
    switch (net->activation) {
    case UPN_TANH: upn__kernels_for(net->kernel)->tanh_backward(count, y, dy); break;
    case UPN_RELU: upn__relu_back(count, y, dy); break;
    case UPN_ELU: upn__elu_back(count, y, dy); break;
    case UPN_SWISH:
        for (int i = 0; i < count; i++)
            dy[i] *= y[count + i];
    }
}

/* ==== [mlp] A plain network, forward and backward ============================================= */

/* A matrix whose rows start `stride` floats apart. */
static upn_matrix upn__rows(const float *data, ptrdiff_t stride)
{
    upn_matrix matrix = {data, stride, 1};
    return matrix;
}

/* The same numbers, with rows and columns swapped. */
static upn_matrix upn__transposed(upn_matrix a)
{
    upn_matrix matrix = {a.data, a.col, a.row};
    return matrix;
}

/* sums[n] = the sum of the rows of x[rows, n], plus start[n] if given: a product with ones. */
static void upn__sum_rows(upn_kernel kernel, upn_matrix x, int rows, int n, const float *start,
                          float *sums)
{
    const float one = 1;
    upn_product product = {1, n, rows, {&one, 0, 0}, x, start, 0, sums, n};
    upn_gemm(kernel, &product);
}

/* A tanh net with these layers, on the best kernels that the processor has. */
UPN_API upn_mlp upn_mlp_shape(int inputs, int hidden_layers, const int *hidden, int outputs)
{
    upn_mlp net = {upn_best_kernel(), hidden_layers + 1, {inputs}, UPN_TANH};
    for (int l = 0; l < hidden_layers; l++)
        net.width[l + 1] = hidden[l];
    net.width[net.layers] = outputs;
    return net;
}

/* Each unit has a weight for each input, and a bias. */
UPN_API int upn_mlp_parameters(const upn_mlp *net)
{
    int count = 0;
    for (int l = 0; l < net->layers; l++)
        count += net->width[l + 1] * (net->width[l] + 1);
    return count;
}

/* The floats that layer l keeps on a tape for each row: its outputs, and any swish's slopes. */
static int upn__taped(const upn_mlp *net, int l)
{
    return net->width[l + 1] * (net->activation == UPN_SWISH && l < net->layers - 1 ? 2 : 1);
}

/* A tape has this many floats for each row. */
UPN_API int upn_mlp_units(const upn_mlp *net)
{
    int count = 0;
    for (int l = 0; l < net->layers; l++)
        count += upn__taped(net, l);
    return count;
}

/* Each unit's weights point in a random direction, with length 1 (in the last layer, the gain). */
UPN_API void upn_mlp_init(const upn_mlp *net, float output_gain, upn_rng *rng, float *params)
{
    for (int l = 0; l < net->layers; l++) {
        int in = net->width[l], out = net->width[l + 1];
        float length = l == net->layers - 1 ? output_gain : 1;
        for (int unit = 0; unit < out; unit++, params += in) {
            // draw a direction, and scale it to that length
            float squares = 1e-12f;
            for (int i = 0; i < in; i++) {
                params[i] = upn_rng_normal(rng);
                squares += params[i] * params[i];
            }
            for (int i = 0; i < in; i++)
                params[i] *= length / sqrtf(squares);
        }

        // the biases start at 0
        memset(params, 0, out * sizeof *params);
        params += out;
    }
}

/* Layer by layer: y = activation(weight x + bias). */
UPN_API float *upn_mlp_forward(const upn_mlp *net, const float *params, upn_matrix x, int rows,
                               float *tape)
{
    for (int l = 0;; l++) {
        int in = net->width[l], out = net->width[l + 1];
        const float *weight = params, *bias = params + out * in;

        // y[rows, out] = x[rows, in] weight^T + bias
        upn_product y = {rows, out, in,   x,  upn__transposed(upn__rows(weight, in)),
                         bias, 0,   tape, out};
        upn_gemm(net->kernel, &y);

        // all layers but the last end in an activation
        if (l == net->layers - 1)
            return tape;
        upn__activate(net, rows * out, tape, tape + rows * out);

        // this layer's output is the next one's input
        x = upn__rows(tape, out);
        tape += rows * upn__taped(net, l);
        params = bias + out;
    }
}

/* Where layer l's output lies on a tape of so many rows, and its gradient in the scratch. */
static int upn__on_tape(const upn_mlp *net, int l, int rows)
{
    int at = 0;
    while (l-- > 0)
        at += rows * upn__taped(net, l);
    return at;
}

/* The gradient by layer l's output, before any activation. The last layer's is the caller's. */
static const float *upn__dy_of(const upn_mlp *net, int l, int rows, const float *tape,
                               const float *scratch)
{
    return (l == net->layers - 1 ? tape : scratch) + upn__on_tape(net, l, rows);
}

/* Once dy is known, adds to the gradient of a slice's weights and biases. */
static void upn__slice_backward(const upn__slice *slice, upn_matrix x, int rows, const float *tape,
                                const float *scratch, float *gradient)
{
    const upn_mlp *net = slice->net;
    int l = slice->layer, in = net->width[l], out = net->width[l + 1];
    int units = slice->end - slice->first;
    upn_matrix input = l > 0 ? upn__rows(tape + upn__on_tape(net, l - 1, rows), in) : x;
    upn_matrix dy = upn__rows(upn__dy_of(net, l, rows, tape, scratch) + slice->first, out);
    float *d_weight = gradient + slice->at + slice->first * in;
    float *d_bias = gradient + slice->at + out * in + slice->first;

    // d_weight[units, in] += dy^T input, and d_bias[units] += the sum of dy's rows
    upn_product dw = {units, in, rows, upn__transposed(dy), input, d_weight, in, d_weight, in};
    upn_gemm(net->kernel, &dw);
    upn__sum_rows(net->kernel, dy, rows, units, d_bias, d_bias);
}

/* The chain rule, from the last layer to the first. dy is the gradient by a layer's output. */
UPN_API void upn_mlp_backward(const upn_mlp *net, const float *params, upn_matrix x, int rows,
                              const float *tape, float *scratch, float *gradient)
{
    int at = upn_mlp_parameters(net);
    for (int l = net->layers - 1; l >= 0; l--) {
        // the gradient by this layer's own parameters
        int in = net->width[l], out = net->width[l + 1];
        at -= out * (in + 1);
        upn__slice whole = {net, l, 0, out, at};
        if (gradient)
            upn__slice_backward(&whole, x, rows, tape, scratch, gradient);
        if (l == 0)
            break;

        // dx[rows, in] = dy weight, then through the activation that made x
        int below = upn__on_tape(net, l - 1, rows);
        upn_matrix dy = upn__rows(upn__dy_of(net, l, rows, tape, scratch), out);
        upn_product dx = {rows, in, out, dy, upn__rows(params + at, in), NULL, 0, scratch + below,
                          in};
        upn_gemm(net->kernel, &dx);
        upn__activate_back(net, rows * in, tape + below, dx.c);
    }
}

/* Just after upn_mlp_backward, writes dLoss/dx[rows, inputs]. */
static void upn__mlp_input_gradient(const upn_mlp *net, const float *params, int rows,
                                    const float *tape, const float *scratch, float *dx)
{
    int in = net->width[0], out = net->width[1];
    upn_matrix dy = upn__rows(upn__dy_of(net, 0, rows, tape, scratch), out);
    upn_product product = {rows, in, out, dy, upn__rows(params, in), NULL, 0, dx, in};
    upn_gemm(net->kernel, &product);
}

/* The forward pass for one input, with no tape. It uses up `x` and `spare`, each as long
   as the widest layer, and returns the one with the output. */
static float *upn__mlp_single(const upn_mlp *net, const float *params, float *x, float *spare)
{
    const upn__kernels *kernels = upn__kernels_for(net->kernel);
    for (int l = 0; l < net->layers; l++) {
        // y = weight x + bias, and then the activation in all layers but the last
        int in = net->width[l], out = net->width[l + 1];
        float *y = spare;
        memcpy(y, params + out * in, out * sizeof *y);
        kernels->gemv(out, in, params, in, x, y);
        if (l < net->layers - 1)
            upn__activate(net, out, y, NULL);

        // the two buffers swap parts
        params += out * (in + 1);
        spare = x;
        x = y;
    }
    return x;
}

/* Weights no larger than this cannot overflow a tanh net. */
static int upn__sane_weights(const float *weights, int count)
{
    int sane = upn__all_finite(weights, (size_t)count);
    for (int i = 0; sane && i < count; i++)
        sane = fabsf(weights[i]) <= 1e15f;
    return sane;
}

/* ==== [adam] Adam, and the limit on a gradient's length ======================================= */

#define UPN__BETA1 0.9f   /* how slowly m, the mean of the gradient, forgets */
#define UPN__BETA2 0.999f /* and v, the mean of its square */

/* Kingma and Ba 2015: w -= rate m / (sqrt(v) + epsilon). Both means start at 0, and the
   corrections for that are folded into the rate and epsilon. */
static upn__adam_step upn__adam_step_at(int64_t t, float gain, double learning_rate)
{
    double first = 1 - pow(UPN__BETA1, (double)t), second = sqrt(1 - pow(UPN__BETA2, (double)t));
    upn__adam_step step = {gain, (float)(learning_rate * second / first), (float)(1e-5 * second)};
    return step;
}

UPN_API void upn_adam(upn_kernel kernel, int count, float *params, const float *gradient,
                      float gain, float *moments, double learning_rate, int64_t t)
{
    upn__kernels_for(kernel)->adam(count, params, gradient, moments, moments + count,
                                   upn__adam_step_at(t, gain, learning_rate));
}

/* The sum of the squares of x[count]. */
static float upn__squares(upn_kernel kernel, int count, const float *x)
{
    float squares = 0;
    upn__kernels_for(kernel)->gemv(1, count, x, 0, x, &squares);
    return squares;
}

/* The gain that turns a sum of gradients into their mean, shortened to `limit` if it is longer.
   It is 0 if the sum's squares are not finite. */
static float upn__gradient_gain(float squares, double samples, double limit)
{
    return upn__all_finite(&squares, 1)
               ? (float)UPN__MIN(1 / samples, limit / (sqrtf(squares) + 1e-12))
               : 0;
}

/* Could Adam have left these moments? */
static int upn__sane_moments(const float *moments, int count)
/* A mean cannot be much larger than the root of the mean square. */
{
    int sane = upn__all_finite(moments, 2 * (size_t)count);
    for (int i = 0; sane && i < count; i++) {
        double first = moments[i], second = moments[count + i];
        sane = second >= 0 && first * first <= 1e3 * second + 1e-12;
    }
    return sane;
}

/* ==== [frame] The version and checksum around each file ======================================= */

/* The first bytes of every file. */
typedef struct {
    char magic[8];
    uint32_t version, size, checksum;
} upn__frame;

/* One kind of file. */
typedef struct {
    const char *magic;
    uint32_t version;
    size_t least_size;
    const char *if_other; /* the message for a file of another kind */
} upn__format;

/* A 64-bit count in a file, which is only aligned to 4. */
typedef struct {
    uint32_t low, high;
} upn__stored_count;

/* Splits a count into its halves. */
static upn__stored_count upn__store_count(int64_t count)
{
    upn__stored_count stored = {(uint32_t)count, (uint32_t)((uint64_t)count >> 32)};
    return stored;
}

/* And joins them again. */
static int64_t upn__load_count(upn__stored_count stored)
{
    return (int64_t)((uint64_t)stored.high << 32 | stored.low);
}

/* The CRC-32 of zlib and PNG. Its tables are small enough for any stack. */
static uint32_t upn__crc32(const unsigned char *bytes, size_t size)
{
    // work out what four bits do to the remainder, once k more groups of four have followed them
    uint32_t tables[8][16], crc = 0xffffffff;
    for (uint32_t i = 0; i < 16; i++) {
        uint32_t remainder = i;
        for (int bit = 0; bit < 32; bit++) {
            remainder = remainder >> 1 ^ (remainder & 1 ? 0xedb88320 : 0);
            tables[bit / 4][i] = remainder;
        }
    }

    // divide the bytes through, four at a time
    for (uint32_t word; size >= 4; size -= 4, bytes += 4) {
        memcpy(&word, bytes, 4);
        word ^= crc;
        crc = tables[7][word & 15] ^ tables[6][word >> 4 & 15] ^ tables[5][word >> 8 & 15] ^
              tables[4][word >> 12 & 15] ^ tables[3][word >> 16 & 15] ^ tables[2][word >> 20 & 15] ^
              tables[1][word >> 24 & 15] ^ tables[0][word >> 28];
    }

    // and then the last few
    for (; size > 0; size--) {
        crc ^= *bytes++;
        crc = crc >> 8 ^ tables[1][crc & 15] ^ tables[0][crc >> 4 & 15];
    }
    return ~crc;
}

/* A file's checksum covers all that follows its frame. */
static uint32_t upn__checksum(const void *file, size_t size)
{
    return upn__crc32((const unsigned char *)file + sizeof(upn__frame), size - sizeof(upn__frame));
}

/* Fills in the frame, once the rest of the file is written. */
static void upn__seal(upn__frame *frame, const upn__format *format, size_t size)
{
    memcpy(frame->magic, format->magic, sizeof frame->magic);
    frame->version = format->version;
    frame->size = (uint32_t)size;
    frame->checksum = upn__checksum(frame, size);
}

/* A copy of the whole file, or NULL. */
static void *upn__duplicate(const upn__frame *file)
{
    void *copy = upn__alloc(file->size);
    return copy ? memcpy(copy, file, file->size) : NULL;
}

/* Reports a file whose contents make no sense. */
static upn_status upn__damaged(upn_error *error, const char *cause)
{
    return upn__fail(error, UPN_ERROR_FORMAT, "the file is damaged", cause);
}

/* Checks all that the first bytes can tell, given the size of the whole. */
static upn_status upn__check_head(const void *head, size_t size, const upn__format *format,
                                  upn_error *error)
{
    // take as much of the frame as there is
    upn__frame frame = {{0}, 0, 0, 0};
    if (size == 0)
        return upn__fail(error, UPN_ERROR_FORMAT, NULL, "the file is empty");
    memcpy(&frame, head, UPN__MIN(size, sizeof frame));

    // the kind, then the version, then the size: each gives meaning to the next
    if (memcmp(frame.magic, format->magic, UPN__MIN(size, sizeof frame.magic)) != 0)
        return upn__fail(error, UPN_ERROR_FORMAT, NULL, format->if_other);
    if (frame.version > format->version)
        return upn__fail(error, UPN_ERROR_VERSION, NULL, "the file needs a newer version of upn.h");
    if (size < format->least_size || size < frame.size)
        return upn__fail(error, UPN_ERROR_FORMAT, NULL, "the file is truncated");
    if (size > frame.size || size > UPN__MAX_BYTES || frame.version == 0)
        return upn__damaged(error, "its size or version is wrong");
    return UPN_OK;
}

/* Checks a whole file's frame, and that its contents are as they were written. */
static upn_status upn__check_frame(const void *bytes, size_t size, const upn__format *format,
                                   upn_error *error)
{
    upn__frame frame;
    UPN__REQUIRE_GIVEN(bytes);
    upn_status status = upn__check_head(bytes, size, format, error);
    if (status != UPN_OK)
        return status;
    memcpy(&frame, bytes, sizeof frame);
    if (frame.checksum != upn__checksum(bytes, size))
        return upn__damaged(error, "its checksum does not match");
    return UPN_OK;
}

/* The first check of a policy or a ranker that will be used where it lies. */
static upn_status upn__check_view(const void *bytes, size_t size, const upn__format *format,
                                  upn_error *error)
{
    UPN__REQUIRE((uintptr_t)bytes % 4 == 0, "bytes", "must be aligned to 4");
    return upn__check_frame(bytes, size, format, error);
}

/* Checks what follows its head: `floats` numbers, the first `weights` of them weights, and text. */
static upn_status upn__check_body(const void *bytes, size_t size, const upn__format *format,
                                  uint64_t floats, int weights, upn_error *error)
{
    const char *file = (const char *)bytes;
    if (size <= format->least_size + floats * sizeof(float) || file[size - 1] != '\0')
        return upn__damaged(error, "its size does not fit its net");
    if (!upn__sane_weights((const float *)(file + format->least_size), weights))
        return upn__damaged(error, "a weight is out of range");
    return UPN_OK;
}

/* ==== [settings] Knowing a checkpoint's run again ============================================= */

/* What makes two runs the same run. A trainer lists its settings in a fixed order, and a checkpoint
   keeps the values, 64 bits each. The names are for saying which one differs. */
typedef struct {
    int count;
    const char *names[32];
    uint64_t values[32];
} upn__settings;

#define UPN__DIFFERS "differs from the run that wrote the checkpoint"
#define UPN__LIST_WHOLE(list, from, field) upn__list_whole(list, #field, (uint64_t)(from)->field)
#define UPN__LIST_REAL(list, from, field) upn__list_real(list, #field, (from)->field)

/* Adds a whole number to the list. */
static void upn__list_whole(upn__settings *list, const char *name, uint64_t value)
{
    list->names[list->count] = name;
    list->values[list->count++] = value;
}

/* A real number is listed by its bits. */
static void upn__list_real(upn__settings *list, const char *name, double value)
{
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    upn__list_whole(list, name, bits);
}

/* An array is listed by its checksum, or as 0 if it is NULL. */
static void upn__list_array(upn__settings *list, const char *name, const void *array, size_t bytes)
{
    upn__list_whole(list, name,
                    array ? upn__crc32((const unsigned char *)array, bytes) + UINT64_C(1) : 0);
}

/* Writes the values into a checkpoint. */
static void upn__keep_settings(upn__settings list, uint64_t *kept)
{
    memcpy(kept, list.values, list.count * sizeof *kept);
}

/* Fails, naming the first setting that is not as the checkpoint kept it. */
static upn_status upn__match_settings(upn__settings list, const uint64_t *kept, upn_error *error)
{
    for (int i = 0; i < list.count; i++)
        UPN__REQUIRE(list.values[i] == kept[i], list.names[i], UPN__DIFFERS);
    return UPN_OK;
}

/* ==== [policy] A policy's layout, and acting ================================================== */

/* A policy is this header, then floats: the net's parameters, mean[inputs] and scale[inputs].
   Last comes the environment's text, with its closing zero. */
struct upn_policy {
    upn__frame frame;
    int32_t obs_dim, theta_dim, action_dim;
    int32_t hidden_layers, hidden[UPN_MAX_HIDDEN];
    upn__stored_count steps;
    uint32_t failed; /* 1 in a trainer that met nothing but divergence, and 0 in a file */

    // Version 2. A policy with tanh, a clipped output and the usual limit leaves these 0, and is of 1.
    uint32_t activation, output;
    float other_limit;   /* of an input, in place of UPN_INPUT_LIMIT; or 0 */
    uint32_t padding[9]; /* so that the weights start on a cache line */
};

static const upn__format upn__policy_format = {"UPN-POLI", 2, sizeof(upn_policy),
                                               "the file is not a policy"};

/* Makes a policy a whole file, of the earliest version that can hold it. */
static void upn__seal_policy(upn_policy *policy, size_t size)
{
    upn__seal(&policy->frame, &upn__policy_format, size);
    policy->frame.version = policy->activation || policy->output || policy->other_limit > 0 ? 2 : 1;
}

/* Where the parts of a policy lie. */
typedef struct {
    upn_mlp net;
    int obs_dim, inputs, action_dim;
    float *params, *mean, *scale;
    float input_limit;
    const upn_policy *head;
    char *text;
} upn__policy_parts;

/* The shape of a policy's net, whose input is the observation and then theta. */
static upn_mlp upn__policy_net(const upn_policy *policy)
{
    int hidden[UPN_MAX_HIDDEN];
    for (int l = 0; l < UPN_MAX_HIDDEN; l++)
        hidden[l] = policy->hidden[l];
    upn_mlp net = upn_mlp_shape(policy->obs_dim + policy->theta_dim, policy->hidden_layers, hidden,
                                policy->action_dim);
    net.activation = (upn_activation)policy->activation;
    return net;
}

/* The floats in a policy's file: the net's, and a mean and a scale for each input. */
static size_t upn__policy_floats(const upn_mlp *net)
{
    return (size_t)upn_mlp_parameters(net) + 2 * (size_t)net->width[0];
}

/* Finds each part of a policy. */
static upn__policy_parts upn__parts_of(const upn_policy *policy)
{
    upn__policy_parts parts;
    parts.net = upn__policy_net(policy);
    parts.obs_dim = policy->obs_dim;
    parts.inputs = parts.net.width[0];
    parts.action_dim = policy->action_dim;
    parts.params = (float *)(policy + 1);
    parts.mean = parts.params + upn_mlp_parameters(&parts.net);
    parts.scale = parts.mean + parts.inputs;
    parts.input_limit = policy->other_limit > 0 ? policy->other_limit : UPN_INPUT_LIMIT;
    parts.head = policy;
    parts.text = (char *)(parts.scale + parts.inputs);
    return parts;
}

/* The universal policy's state, s = [observation, theta], standardised. Returns how many of its
   values were missing, not finite or absurd. */
static int upn__make_input(const upn__policy_parts *policy, const float *obs, const double *theta,
                           float *input)
{
    int bad = 0;
    for (int i = 0; i < policy->inputs; i++) {
        // take the value, or its mean in training if it is missing or not finite
        int j = i - policy->obs_dim;
        int usable = j < 0 ? obs && upn__all_finite(obs + i, 1) : theta && upn__finite(theta + j);
        float value = !usable ? policy->mean[i] : j < 0 ? obs[i] : (float)theta[j];

        // measure it in standard deviations from that mean
        float deviations = (value - policy->mean[i]) * policy->scale[i];
        input[i] = upn__clamp(deviations, policy->input_limit);
        bad += !usable || fabsf(deviations) > UPN__MAX(UPN_INPUT_ABSURD, policy->input_limit);
    }
    return bad;
}

/* One element of the action, from the net's output and any noise. What is not finite gives 0. */
static float upn__bound(const upn_policy *policy, float output)
{
    if (!upn__all_finite(&output, 1))
        return 0;
    return policy->output == UPN_OUTPUT_CLIPPED    ? upn__clamp(output, 1)
           : policy->output == UPN_OUTPUT_SQUASHED ? tanhf(output)
                                                   : output;
}

/* The action for the input in x, which has room for UPN_MAX_WIDTH floats and is used up. Returns
   whether an output overflowed. */
static int upn__mean_action(const upn__policy_parts *policy, float *x, float *action)
{
    float spare[UPN_MAX_WIDTH];
    const float *mean = upn__mlp_single(&policy->net, policy->params, x, spare);
    for (int i = 0; i < policy->action_dim; i++)
        action[i] = upn__bound(policy->head, mean[i]); // NOLINT: the net has action_dim outputs
    return !upn__all_finite(mean, (size_t)policy->action_dim);
}

/* a = actor([observation, theta]), with no noise. */
UPN_API int upn_act(const upn_policy *policy, const float *obs, const double *theta, float *action)
{
    float x[UPN_MAX_WIDTH];
    if (!policy || !action)
        return -1;

    // with no theta, each of its inputs starts at the mean and counts as bad
    upn__policy_parts parts = upn__parts_of(policy);
    int bad = upn__make_input(&parts, obs, NULL, x);

    // the net has never seen a theta outside its range, and may answer one with full force
    for (int i = parts.obs_dim; theta && i < parts.inputs; i++, theta++) {
        float held = (float)upn__hold_to_unit(theta);
        x[i] = upn__clamp((held - parts.mean[i]) * parts.scale[i], parts.input_limit);
        bad -= upn__within(theta, -UPN_THETA_SLACK, 1 + UPN_THETA_SLACK);
    }
    return bad + upn__mean_action(&parts, x, action);
}

UPN_API upn_policy_info upn_policy_describe(const upn_policy *policy)
{
    // the sizes come from the header
    upn_policy_info info;
    info.obs_dim = policy->obs_dim;
    info.action_dim = policy->action_dim;
    info.theta_dim = policy->theta_dim;
    info.hidden_layers = policy->hidden_layers;
    for (int l = 0; l < UPN_MAX_HIDDEN; l++)
        info.hidden[l] = policy->hidden[l];
    info.steps = upn__load_count(policy->steps);

    // the arrays and the text are the policy's own
    upn__policy_parts parts = upn__parts_of(policy);
    info.environment = parts.text;
    info.mean = parts.mean;
    info.scale = parts.scale;
    info.layers = parts.params;
    info.activation = parts.net.activation;
    info.output = (upn_output)policy->output;
    info.input_limit = parts.input_limit;
    return info;
}

/* Is a policy's net within the limits? */
static upn_status upn__check_shape(const upn_policy *shape, upn_error *error)
{
    UPN__REQUIRE_COUNT(shape->obs_dim, "obs_dim", 1, UPN_MAX_WIDTH);
    UPN__REQUIRE_COUNT(shape->theta_dim, "theta_dim", 0, UPN_MAX_WIDTH);
    UPN__REQUIRE_COUNT(shape->obs_dim + shape->theta_dim, "obs_dim + theta_dim", 1, UPN_MAX_WIDTH);
    UPN__REQUIRE_COUNT(shape->action_dim, "action_dim", 1, UPN_MAX_WIDTH);
    UPN__REQUIRE_COUNT(shape->hidden_layers, "hidden_layers", 0, UPN_MAX_HIDDEN);
    for (int l = 0; l < shape->hidden_layers; l++)
        UPN__REQUIRE_COUNT(shape->hidden[l], "hidden", 1, UPN_MAX_WIDTH);
    UPN__REQUIRE(shape->activation <= UPN_SWISH, "activation", "is not a upn_activation");
    UPN__REQUIRE(shape->output <= UPN_OUTPUT_UNBOUNDED, "output", "is not a upn_output");
    UPN__REQUIRE(upn__all_finite(&shape->other_limit, 1) && shape->other_limit >= 0, "input_limit",
                 "must be finite, and above 0");
    return UPN_OK;
}

/* Does every input have a mean, and a scale above 0? */
static int upn__sane_normaliser(const upn__policy_parts *parts)
{
    int sane = upn__all_finite(parts->mean, 2 * (size_t)parts->inputs);
    for (int i = 0; sane && i < parts->inputs; i++)
        sane = parts->scale[i] > 0;
    return sane;
}

/* The header of the policy that `info` describes. */
static upn_policy upn__head_for(const upn_policy_info *info)
{
    upn_policy head;
    memset(&head, 0, sizeof head);
    head.obs_dim = info->obs_dim;
    head.theta_dim = info->theta_dim;
    head.action_dim = info->action_dim;
    head.hidden_layers = info->hidden_layers;
    for (int l = 0; l < info->hidden_layers && l < UPN_MAX_HIDDEN; l++)
        head.hidden[l] = info->hidden[l];
    head.steps = upn__store_count(info->steps);

    // what version 2 adds
    head.activation = (uint32_t)info->activation;
    head.output = (uint32_t)info->output;
    head.other_limit = info->input_limit == UPN_INPUT_LIMIT ? 0 : info->input_limit;
    return head;
}

UPN_API upn_status upn_policy_create(const upn_policy_info *info, upn_policy **out,
                                     upn_error *error)
{
    // check all that can be checked before there is a copy
    UPN__CLEAR(out);
    UPN__REQUIRE_GIVEN(info);
    UPN__REQUIRE_TEXT(info->environment, "environment");
    UPN__REQUIRE(info->steps >= 0, "steps", "must not be negative");
    UPN__REQUIRE(upn__all_finite(&info->input_limit, 1) && info->input_limit > 0, "input_limit",
                 "must be finite, and above 0");
    upn_policy head = upn__head_for(info);
    upn_status status = upn__check_shape(&head, error);
    if (status != UPN_OK)
        return status;
    upn_mlp net = upn__policy_net(&head);
    UPN__REQUIRE(info->layers && upn__sane_weights(info->layers, upn_mlp_parameters(&net)),
                 "layers", "must be numbers from -1e15 to 1e15");

    // copy each part to its place
    size_t text = strlen(info->environment) + 1;
    size_t size = sizeof head + upn__policy_floats(&net) * sizeof(float) + text;
    upn_policy *policy = (upn_policy *)upn__alloc(size);
    if (!policy)
        return upn__no_memory(error);
    *policy = head;
    upn__policy_parts parts = upn__parts_of(policy);
    memcpy(parts.params, info->layers, upn_mlp_parameters(&net) * sizeof(float));
    memcpy(parts.text, info->environment, text);
    for (int i = 0; i < parts.inputs; i++) {
        parts.mean[i] = info->mean ? info->mean[i] : 0;
        parts.scale[i] = info->scale ? info->scale[i] : 1;
    }

    // hand it over, if its normaliser makes sense
    if (!upn__sane_normaliser(&parts)) {
        upn__free(policy);
        return upn__fail(error, UPN_ERROR_ARGUMENT, "mean and scale",
                         "must be finite, with each scale above 0");
    }
    upn__seal_policy(policy, size);
    *out = policy;
    return UPN_OK;
}

/* Checks a policy's bytes from the outside in: the frame, the shape, and then the numbers. */
UPN_API upn_status upn_policy_view(const void *bytes, size_t size, const upn_policy **out,
                                   upn_error *error)
{
    // the frame must be whole
    UPN__CLEAR(out);
    upn_status status = upn__check_view(bytes, size, &upn__policy_format, error);
    if (status != UPN_OK)
        return status;

    // a checksum only shows that the bytes are as they were written, so check their sense too
    const upn_policy *policy = (const upn_policy *)bytes;
    upn_error cause;
    if (upn__check_shape(policy, &cause) != UPN_OK)
        return upn__fail(error, UPN_ERROR_FORMAT, "the net is past the limits", cause.message);
    upn_mlp net = upn__policy_net(policy);
    if ((status = upn__check_body(bytes, size, &upn__policy_format, upn__policy_floats(&net),
                                  upn_mlp_parameters(&net), error)))
        return status;

    upn__policy_parts parts = upn__parts_of(policy);
    if (!upn__sane_normaliser(&parts))
        return upn__damaged(error, "a weight is out of range");

    *out = policy;
    return UPN_OK;
}

/* A policy in memory is its file. */
UPN_API const void *upn_policy_bytes(const upn_policy *policy, size_t *size)
{
    *size = policy->frame.size;
    return policy;
}

/* A policy that learned nothing must not pass for one that did. */
static upn_status upn__check_trained(const upn_policy *policy, upn_error *error)
{
    UPN__REQUIRE_GIVEN(policy);
    if (policy->failed)
        return upn__fail(error, UPN_ERROR_DIVERGED, "training failed",
                         "every episode diverged, or met a reward or an observation that is NaN or "
                         "infinite");
    return UPN_OK;
}

/* One allocation holds all of a policy, so a copy of its bytes is a policy. */
UPN_API upn_status upn_policy_copy(const upn_policy *policy, upn_policy **out, upn_error *error)
{
    UPN__CLEAR(out);
    upn_status status = upn__check_trained(policy, error);
    if (status != UPN_OK)
        return status;
    *out = (upn_policy *)upn__duplicate(&policy->frame);
    return *out ? UPN_OK : upn__no_memory(error);
}

UPN_API void upn_policy_destroy(upn_policy *policy)
{
    upn__free(policy);
}

/* ==== [evaluate] Playing episodes in parallel ================================================= */

struct upn_evaluator {
    const upn_policy *policy;
    simprior_env env;
    upn_workers workers;
    upn__pool *pool;
    void *instances[UPN_MAX_THREADS]; /* one for each thread */

    // the call in progress: a list of episodes, or some cells of a table
    const upn_episode *episodes;
    const upn_table *table;
    int first_cell;
    upn_result *results;
};

/* Checks what training and evaluation both need of an environment. */
static upn_status upn__check_env(const simprior_env *env, upn_error *error)
{
    UPN__REQUIRE(env && env->open && env->close && env->reset && env->step, "env",
                 "needs open, close, reset and step");
    UPN__REQUIRE_COUNT(env->theta_dim, "theta_dim", 0, UPN_MAX_WIDTH);
    UPN__REQUIRE_COUNT(env->max_steps, "max_steps", 1, UPN_MAX_STEPS);
    return UPN_OK;
}

/* Opens one instance, or says that it could not. */
static upn_status upn__open(const simprior_env *env, void **instance, upn_error *error)
{
    *instance = env->open(env->user);
    return *instance ? UPN_OK
                     : upn__fail(error, UPN_ERROR_MEMORY, "env", "could not open an instance");
}

/* A whole episode, with no exploration. */
static upn_result upn__play_episode(const upn_policy *policy, const simprior_env *env,
                                    void *instance, const upn_episode *episode)
{
    float obs[UPN_MAX_WIDTH], x[UPN_MAX_WIDTH], action[UPN_MAX_WIDTH], reward;
    upn__policy_parts parts = upn__parts_of(policy);
    simprior_outcome outcome = SIMPRIOR_RUNNING;
    upn_result result = {0, 0, 0};

    // observe and act, until the episode ends or runs out of time
    env->reset(instance, episode->world, episode->seed, obs);
    for (; result.steps < env->max_steps && outcome == SIMPRIOR_RUNNING; result.steps++) {
        upn__make_input(&parts, obs, episode->theta, x);
        upn__mean_action(&parts, x, action);
        outcome = upn__step(env, instance, action, obs, &reward);
        result.total_reward += reward;
    }

    // what a diverged episode earned before it broke counts for nothing
    result.diverged = outcome == SIMPRIOR_DIVERGED;
    if (result.diverged)
        result.total_reward = UPN_DIVERGED_RETURN;
    return result;
}

/* A value clearly below all from `worst` to `best`, on their own scale. It is never above 0, and is
   0 only if they are all 0 or all earnings. */
static double upn__well_below(double worst, double best)
{
    return worst - UPN__MAX(fabs(worst), best - worst);
}

/* The return to give a diverged episode among `count` results that lie `stride` apart. Returns the
   number of sound ones, without which the score means nothing. */
static int upn__diverged_score(const upn_result *results, int count, int stride, double *score)
{
    // find the range of the sound returns
    int sound = 0;
    double worst = 0, best = 0;
    for (int i = 0; i < count; i++) {
        const upn_result *result = &results[(size_t)i * stride];
        if (!result->diverged) {
            worst = sound ? UPN__MIN(worst, result->total_reward) : result->total_reward;
            best = sound++ ? UPN__MAX(best, result->total_reward) : result->total_reward;
        }
    }

    // returns that are all 0 have no scale to go by
    *score = worst == 0 && best == 0 ? -1 : upn__well_below(worst, best);
    return sound;
}

/* Finds the score, and gives it to each diverged episode. */
UPN_API int upn_score_diverged(upn_result *results, int count)
{
    double score;
    int sound = results ? upn__diverged_score(results, count, 1, &score) : 0;
    for (int i = 0; sound && i < count; i++)
        if (results[i].diverged)
            results[i].total_reward = score;
    return sound;
}

/* Runs a job for each of `count` results, and gives every process all of them. */
static void upn__play_all(upn_evaluator *evaluator, upn__job *job, int count, upn_result *results)
{
    evaluator->results = results;
    upn__run(evaluator->pool, job, evaluator, count);
    upn__share(&evaluator->workers, results, sizeof *results, count);
}

/* The job of playing one episode of the list. */
static void upn__play_listed(void *context, int item, int thread)
{
    const upn_evaluator *evaluator = (const upn_evaluator *)context;
    evaluator->results[item] =
        upn__play_episode(evaluator->policy, &evaluator->env, evaluator->instances[thread],
                          &evaluator->episodes[item]);
}

/* Each episode is one item of work. */
UPN_API void upn_evaluate(upn_evaluator *evaluator, const upn_episode *episodes, int count,
                          upn_result *results)
{
    evaluator->episodes = episodes;
    upn__play_all(evaluator, upn__play_listed, count, results);
}

UPN_API upn_status upn_evaluator_create(const upn_policy *policy, const simprior_env *env,
                                        const upn_workers *workers, upn_evaluator **out,
                                        upn_error *error)
{
    upn_status status;
    UPN__CLEAR(out);

    // the environment must suit the policy
    UPN__REQUIRE(policy && workers, "policy and workers", "must not be NULL");
    if ((status = upn__check_env(env, error)) || (status = upn__check_workers(workers, error)))
        return status;
    UPN__REQUIRE(env->obs_dim == policy->obs_dim, "obs_dim", "differs from the policy's");
    UPN__REQUIRE(env->action_dim == policy->action_dim, "action_dim", "differs from the policy's");

    // each thread plays in an instance of its own
    upn_evaluator *evaluator = (upn_evaluator *)upn__alloc(sizeof *evaluator);
    if (!evaluator)
        return upn__no_memory(error);
    evaluator->policy = policy;
    evaluator->env = *env;
    evaluator->workers = *workers;
    for (int t = 0; t < workers->threads && status == UPN_OK; t++)
        status = upn__open(env, &evaluator->instances[t], error);

    // start the threads, or undo it all
    if (status != UPN_OK || (status = upn__pool_create(workers, &evaluator->pool, error))) {
        upn_evaluator_destroy(evaluator);
        return status;
    }
    *out = evaluator;
    return UPN_OK;
}

/* Stops the threads, and then closes whichever instances were opened. */
UPN_API void upn_evaluator_destroy(upn_evaluator *evaluator)
{
    if (!evaluator)
        return;
    upn__pool_destroy(evaluator->pool);
    for (int t = 0; t < evaluator->workers.threads && evaluator->instances[t]; t++)
        evaluator->env.close(evaluator->instances[t]);
    upn__free(evaluator);
}

/* ==== [table] The table of returns ============================================================ */

/* Y[n, e] is the return of the policy, told setting n, in world e (Semage et al., Algorithm 1,
   line 17). A search on the real system takes it as its prior. */

/* The job of playing one cell. */
static void upn__play_cell(void *context, int item, int thread)
{
    const upn_evaluator *evaluator = (const upn_evaluator *)context;
    const upn_table *table = evaluator->table;
    size_t cell = (size_t)evaluator->first_cell + item;
    size_t setting = cell / table->worlds, world = cell % table->worlds;

    // the start depends on the world alone, so that a column compares the settings fairly
    upn_episode episode = {NULL, NULL, upn_rng_stream(table->seed, UPN__FOR_TABLE, world).state};
    if (table->thetas)
        episode.theta = table->thetas + setting * evaluator->policy->theta_dim;
    if (table->physics)
        episode.world = table->physics + world * evaluator->env.theta_dim;
    evaluator->results[item] = upn__play_episode(evaluator->policy, &evaluator->env,
                                                 evaluator->instances[thread], &episode);
}

/* Each cell is one item of work. */
UPN_API void upn_play_cells(upn_evaluator *evaluator, const upn_table *table, int first, int count,
                            upn_result *results)
{
    evaluator->table = table;
    evaluator->first_cell = first;
    upn__play_all(evaluator, upn__play_cell, count, results);
}

/* Goes down each world's column, since returns in different worlds may differ in scale. */
UPN_API int upn_score_table(const upn_result *results, int settings, int worlds, double *returns)
{
    // a diverged cell is worse than any sound one of its world
    int cells = settings * worlds, diverged = 0, scored = 0;
    double least = UPN_DIVERGED_RETURN, score;
    for (int world = 0; world < worlds; world++) {
        int sound = upn__diverged_score(results + world, settings, worlds, &score);
        diverged += settings - sound;
        for (int cell = world; sound && cell < cells; cell += worlds) {
            returns[cell] = results[cell].diverged ? score : results[cell].total_reward;
            least = scored++ ? UPN__MIN(least, returns[cell]) : returns[cell];
        }
    }

    // a world with no sound cell gets the table's least value throughout, and so favours no setting
    for (int world = 0; world < worlds; world++)
        if (!upn__diverged_score(results + world, settings, worlds, &score))
            for (int cell = world; cell < cells; cell += worlds)
                returns[cell] = least;
    return diverged;
}

/* Are all of these numbers there, and finite? */
static int upn__all_given(const double *values, int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        if (!values || !upn__finite(values + i))
            return 0;
    return 1;
}

UPN_API upn_status upn_fill_table(upn_evaluator *evaluator, const upn_table *table, double *returns,
                                  upn_error *error)
{
    // check the table's size, and its numbers
    UPN__REQUIRE(evaluator && table && returns, "evaluator, table and returns", "must not be NULL");
    int64_t settings = table->settings, worlds = table->worlds;
    UPN__REQUIRE_COUNT(settings, "settings", 1, UPN_MAX_CELLS);
    UPN__REQUIRE_COUNT(worlds, "worlds", 1, UPN_MAX_CELLS);
    UPN__REQUIRE_COUNT(settings * worlds, "settings * worlds", 1, UPN_MAX_CELLS);
    UPN__REQUIRE(upn__all_given(table->thetas, settings * evaluator->policy->theta_dim), "thetas",
                 "must be finite numbers");
    UPN__REQUIRE(upn__all_given(table->physics, worlds * evaluator->env.theta_dim), "physics",
                 "must be finite numbers");

    // play every cell, and then score them together
    int cells = table->settings * table->worlds;
    upn_result *results = (upn_result *)upn__alloc(cells * sizeof *results);
    if (!results)
        return upn__no_memory(error);
    upn_play_cells(evaluator, table, 0, cells, results);
    int diverged = upn_score_table(results, table->settings, table->worlds, returns);
    upn__free(results);
    return diverged < cells ? UPN_OK
                            : upn__fail(error, UPN_ERROR_DIVERGED, NULL, "every episode diverged");
}

/* ==== [ranges] Theta's names and physical ranges ============================================== */

/* They are kept in the text of a policy or a ranker, as the `upn` tool keeps them:

       {"params": [{"name": "mass", "low": 2, "high": 15}, ...], "latent_size": 2, "about": "..."}

   "params" are the physics. "latent_size" is there if the policy is told a latent in their place.
   Other keys are passed over. */

/* Text being written. With nowhere to go, it is only measured. */
typedef struct {
    char *to;
    size_t length;
} upn__writer;

// from [json]
static void upn__put(upn__writer *out, const char *text);
static void upn__put_integer(upn__writer *out, int64_t value);
static void upn__put_number(upn__writer *out, double value);
static void upn__put_string(upn__writer *out, const char *text);
static const char *upn__json_first(const char *value, char bracket);
static const char *upn__json_next(const char *item);
static const char *upn__json_member(const char *object, const char *key);
static int upn__json_number(const char *value, double *number);
static int upn__json_string(const char *value, char *text, size_t room);

/* theta = (setting - low) / (high - low). */
UPN_API void upn_to_theta(const upn_range *ranges, int count, const double *setting, double *theta)
{
    for (int i = 0; i < count; i++)
        theta[i] = (setting[i] - ranges[i].low) / (ranges[i].high - ranges[i].low);
}

/* Checks the ranges that a config gives, if it gives any. */
static upn_status upn__check_ranges(const upn_range *ranges, int count, upn_error *error)
{
    for (int i = 0; ranges && i < count; i++) {
        const upn_range *range = &ranges[i];
        UPN__REQUIRE(range->name[0] && memchr(range->name, 0, sizeof range->name), "ranges",
                     "each needs a name, of under " UPN__TEXT(UPN_MAX_NAME) " bytes");
        UPN__REQUIRE(upn__within(&range->low, -1e300, 1e300) &&
                         upn__within(&range->high, -1e300, 1e300) && range->low < range->high,
                     range->name, "needs a finite range, with low below high");
    }
    return UPN_OK;
}

/* Writes the text that a new policy or ranker will keep, and returns its size with the closing
   zero. NULL just asks for the size. */
static size_t upn__write_record(char *to, const char *environment, const upn_range *ranges,
                                int count, int latent_dim)
{
    // with no ranges, it is the caller's text as it stands
    upn__writer out = {to, 0};
    if (!ranges) {
        upn__put(&out, environment);
        return out.length + 1;
    }

    // otherwise the ranges come first, and that text goes inside
    upn__put(&out, "{\"params\": [");
    for (int i = 0; i < count; i++) {
        upn__put(&out, i ? ", {\"name\": " : "{\"name\": ");
        upn__put_string(&out, ranges[i].name);
        upn__put(&out, ", \"low\": ");
        upn__put_number(&out, ranges[i].low);
        upn__put(&out, ", \"high\": ");
        upn__put_number(&out, ranges[i].high);
        upn__put(&out, "}");
    }
    upn__put(&out, "]");

    // say so if the policy is told a latent in their place
    if (latent_dim) {
        upn__put(&out, ", \"latent_size\": ");
        upn__put_integer(&out, latent_dim);
    }
    upn__put(&out, ", \"about\": ");
    upn__put_string(&out, environment);
    upn__put(&out, "}");
    return out.length + 1;
}

/* Reads a JSON array of exactly `count` ranges. Returns whether it was one. */
static int upn__read_params(const char *array, int count, upn_range *ranges)
{
    const char *item = upn__json_first(array, '[');
    for (int i = 0; i < count; i++, item = upn__json_next(item))
        if (!upn__json_string(upn__json_member(item, "name"), ranges[i].name, UPN_MAX_NAME) ||
            !upn__json_number(upn__json_member(item, "low"), &ranges[i].low) ||
            !upn__json_number(upn__json_member(item, "high"), &ranges[i].high))
            return 0;
    return !item && upn__check_ranges(ranges, count, NULL) == UPN_OK;
}

/* Writes the ranges of the `count` numbers that a net is told, from the text that it keeps. */
static upn_status upn__read_ranges(const char *record, int count, upn_range *ranges, int capacity,
                                   upn_error *error)
{
    // a policy that is told nothing has no ranges
    UPN__REQUIRE(capacity >= count, "capacity", "is less than theta_dim");
    if (count == 0)
        return UPN_OK;
    UPN__REQUIRE_GIVEN(ranges);
    memset(ranges, 0, count * sizeof *ranges);

    // a latent has no units; by custom it is shown from -1 to 1
    const char *latent = upn__json_member(record, "latent_size");
    double size;
    if (upn__json_number(latent, &size) && size == count) {
        for (int i = 0; i < count; i++) {
            upn__writer name = {ranges[i].name, 0};
            upn__put(&name, "z");
            upn__put_integer(&name, i + 1);
            ranges[i].low = -1, ranges[i].high = 1;
        }
        return UPN_OK;
    }

    // otherwise theta is the physics
    const char *params = upn__json_member(record, "params");
    if (!params)
        return upn__fail(error, UPN_ERROR_FORMAT, "ranges", "none were given in training");
    if (latent || !upn__read_params(params, count, ranges))
        return upn__fail(error, UPN_ERROR_FORMAT, "ranges",
                         "those recorded are not a name, a low and a high for each part of theta");
    return UPN_OK;
}

UPN_API upn_status upn_policy_ranges(const upn_policy *policy, upn_range *ranges, int capacity,
                                     upn_error *error)
{
    UPN__REQUIRE_GIVEN(policy);
    return upn__read_ranges(upn__parts_of(policy).text, policy->theta_dim, ranges, capacity, error);
}

/* ==== [json] The little JSON that the ranges need ============================================= */

/* No number here passes through the C library with a decimal point in it, since the locale decides
   what that looks like. Each is whole digits and a power of ten: 0.25 is written as 25e-2. */

/* ---- Writing ---- */

/* Appends text, and keeps a closing zero after it. */
static void upn__put(upn__writer *out, const char *text)
{
    size_t length = strlen(text);
    if (out->to)
        memcpy(out->to + out->length, text, length + 1);
    out->length += length;
}

/* Appends a whole number. */
static void upn__put_integer(upn__writer *out, int64_t value)
{
    // the digits come out last first
    char text[24] = {0}, *at = text + sizeof text - 1;
    for (int64_t rest = value < 0 ? -value : value; rest > 0 || !*at; rest /= 10)
        *--at = (char)('0' + rest % 10);
    if (value < 0)
        *--at = '-';
    upn__put(out, at);
}

/* Appends digits * 10^exponent. */
static void upn__put_decimal(upn__writer *out, int64_t digits, int64_t exponent)
{
    upn__put_integer(out, digits);
    if (exponent) {
        upn__put(out, "e");
        upn__put_integer(out, exponent);
    }
}

/* The double nearest to digits * 10^exponent. */
static double upn__decimal_value(int64_t digits, int64_t exponent)
{
    char text[48];
    upn__writer out = {text, 0};
    upn__put_decimal(&out, digits, exponent);
    return strtod(text, NULL);
}

#define UPN__MOST_DIGITS INT64_C(1000000000000000000) /* 18 of them, which outdo a double */

/* Appends a finite number in the fewest digits that read back as exactly it. */
static void upn__put_number(upn__writer *out, double value)
{
    double size = fabs(value);
    int64_t digits = 0, exponent = size > 0 ? (int64_t)floor(log10(size)) + 1 : 0;
    for (int places = 0; places < 18 && upn__decimal_value(digits, exponent) != size; places++) {
        // take one more place, and bisect for the least digits that reach the number
        exponent--;
        digits = 0;
        for (int64_t enough = UPN__MOST_DIGITS; digits < enough;) {
            int64_t middle = digits + (enough - digits) / 2;
            if (upn__decimal_value(middle, exponent) < size)
                digits = middle + 1;
            else
                enough = middle;
        }
    }
    upn__put_decimal(out, value < 0 ? -digits : digits, exponent);
}

/* Appends text in quotes. Quotes, backslashes and control characters go by their codes. */
static void upn__put_string(upn__writer *out, const char *text)
{
    upn__put(out, "\"");
    for (; *text; text++) {
        unsigned char c = (unsigned char)*text;
        const char *hex = "0123456789abcdef";
        char plain[] = {*text, 0}, coded[] = {'\\', 'u', '0', '0', hex[c / 16], hex[c % 16], 0};
        upn__put(out, c < ' ' || c == '"' || c == '\\' ? coded : plain);
    }
    upn__put(out, "\"");
}

/* ---- Reading. A value is known by where it starts, and NULL is one that is not there. ---- */

/* The first character from here on that is not white space. */
static const char *upn__skip_space(const char *at)
{
    return at + strspn(at, " \t\r\n");
}

/* The first item of an array or an object, which opens with this bracket. */
static const char *upn__json_first(const char *value, char bracket)
{
    value = value ? upn__skip_space(value) : NULL;
    return value && *value == bracket ? upn__skip_space(value + 1) : NULL;
}

/* The item after this one: it follows the next comma that is outside all quotes and brackets. */
static const char *upn__json_next(const char *item)
{
    int depth = 0, quoted = 0;
    for (const char *at = item; at && *at && depth >= 0; at++) {
        if (quoted && *at == '\\' && at[1])
            at++;
        else if (*at == '"')
            quoted = !quoted;
        else if (!quoted && *at == ',' && depth == 0)
            return upn__skip_space(at + 1);
        else if (!quoted)
            depth += (*at == '[' || *at == '{') - (*at == ']' || *at == '}');
    }
    return NULL;
}

/* The value that an object has under a key. */
static const char *upn__json_member(const char *object, const char *key)
{
    size_t length = strlen(key);
    for (const char *item = upn__json_first(object, '{'); item; item = upn__json_next(item))
        if (*item == '"' && strncmp(item + 1, key, length) == 0 && item[1 + length] == '"')
            return upn__json_first(item + length + 2, ':');
    return NULL;
}

/* Reads a number, to 18 digits. Returns whether the value was one. */
static int upn__json_number(const char *value, double *number)
{
    const char *at = value ? value + (*value == '-') : "";
    if (*at < '0' || *at > '9')
        return 0;

    // gather the digits, and let the exponent say where the point was
    int64_t digits = 0, exponent = 0;
    for (int past_point = 0; (*at >= '0' && *at <= '9') || (*at == '.' && !past_point); at++) {
        if (*at == '.') {
            past_point = 1;
        } else if (digits < UPN__MOST_DIGITS / 10) {
            digits = 10 * digits + (*at - '0');
            exponent -= past_point;
        } else {
            exponent += !past_point;
        }
    }

    // add the exponent that is written, if any
    long written = *at == 'e' || *at == 'E' ? strtol(at + 1, NULL, 10) : 0;
    exponent += UPN__MIN(UPN__MAX(written, -9999), 9999);
    *number = upn__decimal_value(*value == '-' ? -digits : digits, exponent);
    return 1;
}

/* Reads what follows a backslash into `to`, as up to three bytes of UTF-8. Returns how many
   characters that took, or 0 if they are no escape, or half of a surrogate pair. */
static int upn__json_escape(const char *at, char *to)
{
    // a letter stands for one character
    static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
    const char *letter = *at ? strchr(letters, *at) : NULL;
    if (letter) {
        *to = meanings[letter - letters];
        return 1;
    }

    // a u is followed by a character's code, in four hexadecimal digits
    if (*at != 'u' || strspn(at + 1, "0123456789abcdefABCDEF") < 4)
        return 0;
    char hex[] = {at[1], at[2], at[3], at[4], 0};
    long code = strtol(hex, NULL, 16);

    // in UTF-8 a first byte says how many more follow, and each of those holds six bits
    static const int first_byte[] = {0, 0xc0, 0xe0};
    int more = (code >= 0x80) + (code >= 0x800);
    *to++ = (char)(first_byte[more] | code >> 6 * more);
    while (more-- > 0)
        *to++ = (char)(0x80 | (code >> 6 * more & 0x3f));
    return code >= 0xd800 && code <= 0xdfff ? 0 : 5;
}

/* Reads a string. Returns whether the value was one, and fitted. */
static int upn__json_string(const char *value, char *text, size_t room)
{
    if (!value || *value != '"')
        return 0;
    upn__writer out = {text, 0};
    for (const char *at = value + 1; *at != '"'; at++) {
        // take one character, plain or escaped
        char character[4] = {*at, 0, 0, 0};
        int escaped = *at == '\\' ? upn__json_escape(at + 1, character) : 0;
        if (!*at || (*at == '\\' && !escaped) || out.length + strlen(character) >= room)
            return 0;
        upn__put(&out, character);
        at += escaped;
    }
    return 1;
}

/* ==== [config] Defaults, and checking a config ================================================ */

/* These were chosen on Hopper. */
UPN_API upn_ppo_config upn_ppo_default_config(void)
{
    upn_ppo_config config;
    memset(&config, 0, sizeof config);
    config.steps = 4000000;
    config.seed = 1;

    // what a latent would have, should the caller choose a kind
    config.latent.dim = 2;
    config.latent.projection = 32;
    config.latent.worlds = 5;
    config.latent.search_every = 30;
    config.latent.search_episodes = 25;
    config.latent.random_episodes = 5;

    // the nets, and the size of an iteration
    config.hidden_layers = 2;
    config.hidden[0] = config.hidden[1] = 64;
    config.envs = 32;
    config.horizon = 128;
    config.epochs = 3;
    config.minibatch = 512;

    // the optimiser, and the advantages
    config.learning_rate = 3e-3;
    config.final_learning_rate = 0;
    config.gamma = 0.995;
    config.lambda = 0.95;

    // the loss
    config.clip = 0.2;
    config.value_weight = 0.5;
    config.entropy_weight = 0.005;
    config.max_gradient_norm = 0.5;
    config.initial_log_std = -0.2;
    config.environment = "";
    config.workers = upn_default_workers();
    return config;
}

/* These were chosen on two arms, a cart-pole, a quadrotor and a quadruped: 1 to 12 actions. */
UPN_API upn_ppo_config upn_ppo_config_for(const simprior_env *env, double control_period)
{
    upn_ppo_config config = upn_ppo_default_config();
    double actions = env ? UPN__MAX(env->action_dim, 1) : 1;
    double period = upn__within(&control_period, 1e-9, 1e9) ? control_period : 0.02;

    // Each action adds noise to the return, so the more there are, the less far ahead it pays to
    // look. That is a time, whatever the steps in it. GAE trusts the critic after a fifth of it.
    double seconds = UPN__MIN(UPN__MAX(4 / actions, 0.8), 2);
    double steps = UPN__MIN(UPN__MAX(seconds / period, 10), 1000);
    config.gamma = 1 - 1 / steps;
    config.lambda = 1 - 5 / steps;

    // the noise has about the same length, however many actions share it
    config.initial_log_std = UPN__MIN(log(0.75 / sqrt(actions)), -1);

    // a robot with many joints needs wider layers, and those need more and smaller steps
    if (actions > 6) {
        config.hidden[0] = config.hidden[1] = 128;
        config.envs = 64;
        config.horizon = 32;
        config.epochs = 4;
        config.minibatch = 256;
        config.learning_rate = 1e-3;
        config.lambda = 1 - 4 / steps;
        config.entropy_weight = 0.002;

        // ELU does not flatten out as tanh does, so it learns a gait in far fewer steps. But it
        // also learns higher gains, with which a small robot is unstable under a little more delay.
        config.activation = config.critic_activation = UPN_ELU;
    }
    return config;
}

/* A trained actor has come to rely on little noise. With a beginner's it would learn to bear that
   noise, and lose its precision; and the less the noise, the smaller a safe step is. */
UPN_API void upn_ppo_start_from(upn_ppo_config *config, const upn_policy *policy)
{
    if (!config || !policy)
        return;
    config->from = policy;
    config->activation = (upn_activation)policy->activation;
    config->hidden_layers = policy->hidden_layers;
    for (int l = 0; l < UPN_MAX_HIDDEN; l++)
        config->hidden[l] = policy->hidden[l];
    config->initial_log_std -= log(10);
    config->learning_rate /= 10;
    config->final_learning_rate /= 10;
}

UPN_API upn_ppo_config upn_mso_original_config(void)
{
    upn_ppo_config config = upn_ppo_default_config();
    config.latent.kind = UPN_LATENT_SEARCHED;
    return config;
}

UPN_API upn_ppo_config upn_mso_replication_config(void)
{
    upn_ppo_config config = upn_mso_original_config();
    config.latent.worlds = config.latent.search_every = config.latent.free_searches = 1;
    config.steps = 1000000;

    // its 2048 samples of one world, in four pieces so that cores can share them
    config.envs = 4;
    config.horizon = 512;
    config.epochs = 10;
    config.minibatch = 64;
    config.learning_rate = 3e-4;
    config.gamma = 0.99;
    config.entropy_weight = 0;
    config.initial_log_std = 0;
    return config;
}

/* Checks the latent's settings, if there is a latent. */
static upn_status upn__check_latent(const upn_ppo_config *config, const simprior_env *env,
                                    upn_error *error)
{
    const upn_latent_config *latent = &config->latent;
    if (latent->kind == UPN_LATENT_NONE)
        return UPN_OK;

    // what both kinds need
    UPN__REQUIRE((unsigned)latent->kind <= UPN_LATENT_PROJECTED, "latent.kind",
                 "is not a upn_latent_kind");
    UPN__REQUIRE(!config->hide_theta, "hide_theta", "leaves no place for a latent");
    UPN__REQUIRE_COUNT(latent->dim, "latent.dim", 1, UPN_MAX_LATENT);

    // what SO-PUP needs
    if (latent->kind == UPN_LATENT_PROJECTED) {
        UPN__REQUIRE(env->theta_dim > 0, "theta_dim", "is 0, so there is nothing to project");
        UPN__REQUIRE_COUNT(latent->projection, "latent.projection", 1, UPN_MAX_WIDTH);
        return UPN_OK;
    }

    // what MSO needs
    UPN__REQUIRE(latent->worlds >= 1 && latent->worlds <= config->envs, "latent.worlds",
                 "must be from 1 to envs");
    UPN__REQUIRE(latent->search_every >= 1, "latent.search_every", "must be at least 1");
    UPN__REQUIRE_COUNT(latent->search_episodes, "latent.search_episodes", 1, 10000);
    UPN__REQUIRE(latent->random_episodes >= 0, "latent.random_episodes", "must not be negative");
    return UPN_OK;
}

/* Checks PPO's own settings. */
static upn_status upn__check_config(const upn_ppo_config *config, upn_error *error)
{
    // the counts
    UPN__REQUIRE_COUNT(config->steps, "steps", 1, 1000000000000);
    UPN__REQUIRE_COUNT(config->envs, "envs", 1, UPN_MAX_ENVS);
    UPN__REQUIRE_COUNT(config->horizon, "horizon", 1, UPN_MAX_STEPS);
    UPN__REQUIRE_COUNT((int64_t)config->envs * config->horizon, "envs * horizon", 1, 100000000);
    UPN__REQUIRE_COUNT(config->epochs, "epochs", 1, 1000);
    UPN__REQUIRE(config->minibatch >= 1, "minibatch", "must be at least 1");

    // the rates and weights
    UPN__REQUIRE_REAL(learning_rate, 0, 1);
    UPN__REQUIRE_REAL(final_learning_rate, 0, 1);
    UPN__REQUIRE_REAL(gamma, 0, 1);
    UPN__REQUIRE_REAL(lambda, 0, 1);
    UPN__REQUIRE_REAL(clip, 1e-6, 1e6);
    UPN__REQUIRE_REAL(value_weight, 0, 1e6);
    UPN__REQUIRE_REAL(entropy_weight, 0, 1e6);
    UPN__REQUIRE_REAL(max_gradient_norm, 1e-6, 1e30);
    UPN__REQUIRE_REAL(initial_log_std, -10, 2);
    UPN__REQUIRE_REAL(theta_spread, 0, 1);
    UPN__REQUIRE(config->theta_centre || config->theta_spread == 0, "theta_spread",
                 "needs a theta_centre");
    UPN__REQUIRE_TEXT(config->environment, "environment");
    return upn__check_workers(&config->workers, error);
}

/* The header of the policy that this config trains. */
static upn_policy upn__shape_for(const upn_ppo_config *config, const simprior_env *env)
{
    upn_policy shape;
    memset(&shape, 0, sizeof shape);
    shape.obs_dim = env->obs_dim;
    shape.theta_dim = config->latent.kind  ? config->latent.dim
                      : config->hide_theta ? 0
                                           : env->theta_dim;
    shape.action_dim = env->action_dim;
    shape.hidden_layers = config->hidden_layers;
    for (int l = 0; l < config->hidden_layers && l < UPN_MAX_HIDDEN; l++)
        shape.hidden[l] = config->hidden[l];
    shape.activation = (uint32_t)config->activation;

    // a policy that is trained on from keeps the bounds on its inputs and outputs
    shape.output = config->from ? config->from->output : 0;
    shape.other_limit = config->from ? config->from->other_limit : 0;
    return shape;
}

/* Checks the critic's activation, and what it is to see beside the actor's inputs. */
static upn_status upn__check_critic(const upn_ppo_config *config, const simprior_env *env,
                                    const upn_policy *shape, upn_error *error)
{
    UPN__REQUIRE_COUNT(config->critic_inputs, "critic_inputs", 0, UPN_MAX_WIDTH);
    UPN__REQUIRE_COUNT(config->coarse_levels, "coarse_levels", 0, 1000);
    UPN__REQUIRE(!config->coarse_levels || config->coarsen, "coarsen",
                 "is needed by coarse_levels");
    UPN__REQUIRE((unsigned)config->critic_activation <= UPN_SWISH, "critic_activation",
                 "is not a upn_activation");
    UPN__REQUIRE(!config->critic_inputs == !config->critic_observe, "critic_observe",
                 "must be given if critic_inputs is above 0, and only then");
    int all = shape->obs_dim + shape->theta_dim + config->critic_inputs +
              upn__privileged_theta(config, env);
    UPN__REQUIRE_COUNT(all, "obs_dim + theta_dim + critic_inputs", 1, UPN_MAX_WIDTH);
    return UPN_OK;
}

/* Checks that the policy to train on from, if any, has the shape of the one to be trained. */
static upn_status upn__check_from(const upn_ppo_config *config, const upn_policy *shape,
                                  upn_error *error)
{
    const upn_policy *from = config->from;
    if (!from)
        return UPN_OK;
    UPN__REQUIRE(!from->failed, "from", "is a policy whose training failed");
    UPN__REQUIRE(config->latent.kind != UPN_LATENT_PROJECTED, "from",
                 "cannot go with a projected latent, since a policy does not keep its projection");
    UPN__REQUIRE(from->obs_dim == shape->obs_dim, "from", "has another number of observations");
    UPN__REQUIRE(from->action_dim == shape->action_dim, "from", "has another number of actions");
    UPN__REQUIRE(from->theta_dim == shape->theta_dim, "from",
                 !from->theta_dim    ? "was told no theta, but this run's policy would be"
                 : !shape->theta_dim ? "was told theta, but this run's policy would not be"
                                     : "was told a theta of another size");
    int alike = from->hidden_layers == shape->hidden_layers;
    for (int l = 0; alike && l < shape->hidden_layers; l++)
        alike = from->hidden[l] == shape->hidden[l];
    UPN__REQUIRE(alike, "from", "has other hidden layers than the config");
    UPN__REQUIRE(from->activation == shape->activation, "from",
                 "has another activation than the config");
    return UPN_OK;
}

/* Do these twins name each other? Only if `may_be_unknown` can a sign be 0. */
static int upn__are_twins(const upn_twin *twins, int count, int may_be_unknown)
{
    for (int i = 0; twins && i < count; i++) {
        upn_twin twin = twins[i];
        if (twin.index < 0 || twin.index >= count || twins[twin.index].index != i ||
            twins[twin.index].sign != twin.sign ||
            (twin.sign != 1 && twin.sign != -1 && (twin.sign != 0 || !may_be_unknown)))
            return 0;
    }
    return 1;
}

/* Was a policy trained with these twin actions? Its last biases tell, if it has a hidden layer. */
static int upn__is_tied(const upn_policy *policy, const upn_twin *actions)
{
    const float *bias = upn__parts_of(policy).mean - policy->action_dim;
    for (int i = 0; policy->hidden_layers > 0 && i < policy->action_dim; i++)
        if (fabsf(bias[actions[i].index] - (float)actions[i].sign * bias[i]) > 1e-5f)
            return 0;
    return 1;
}

/* Checks the mirror, if there is one. */
static upn_status upn__check_mirror(const upn_ppo_config *config, const simprior_env *env,
                                    upn_error *error)
{
    const upn_mirror *mirror = &config->mirror;
    const char *rule = "must hold twins that name each other, with the same sign of 1 or -1";
    if (!mirror->obs && !mirror->action && !mirror->critic)
        return UPN_OK;
    UPN__REQUIRE(mirror->obs && mirror->action, "mirror", "needs both obs and action");
    UPN__REQUIRE(upn__are_twins(mirror->obs, env->obs_dim, 1), "mirror.obs", rule);
    UPN__REQUIRE(upn__are_twins(mirror->action, env->action_dim, 0), "mirror.action", rule);
    UPN__REQUIRE(upn__are_twins(mirror->critic, config->critic_inputs, 1), "mirror.critic", rule);
    UPN__REQUIRE(!config->from || upn__is_tied(config->from, mirror->action), "from",
                 "was not trained with this mirror");
    return UPN_OK;
}

/* Checks all that a trainer is given, but for the memory that it would need. */
static upn_status upn__check_trainer(const upn_ppo_config *config, const simprior_env *env,
                                     upn_error *error)
{
    upn_status status;
    UPN__REQUIRE_GIVEN(config);
    if ((status = upn__check_env(env, error)) || (status = upn__check_config(config, error)) ||
        (status = upn__check_latent(config, env, error)) ||
        (status = upn__check_ranges(config->ranges, env->theta_dim, error)))
        return status;
    UPN__REQUIRE(!config->theta_centre || upn__all_given(config->theta_centre, env->theta_dim),
                 "theta_centre", "must be finite numbers");
    upn_policy shape = upn__shape_for(config, env);
    if ((status = upn__check_shape(&shape, error)) ||
        (status = upn__check_critic(config, env, &shape, error)) ||
        (status = upn__check_from(config, &shape, error)))
        return status;
    return upn__check_mirror(config, env, error);
}

/* ==== [memory] Where the trainer's arrays lie ================================================= */

/* A trainer's arrays are cut from one block. Those that last from one iteration to the next come
   first, and are the checkpoint. Only this section knows the order of anything; the rest of the
   code goes by names. */

#define UPN__MAX_SHARDS 32      /* pieces of a minibatch that each have a gradient of their own */
#define UPN__STRIP 16           /* samples: where threads share a block, each takes a multiple */
#define UPN__SLICE_WEIGHTS 2048 /* about so many are in a slice */

/* Episodes that ended in some stretch of training. */
typedef struct {
    double episodes, total_reward, diverged;
} upn__tally;

/* The head of a checkpoint. */
typedef struct {
    upn__frame frame;
    uint32_t latent_kind;
    uint64_t settings[20 + UPN_MAX_HIDDEN]; /* from upn__ppo_settings */
    uint32_t task, has_identity; /* the checksum of the config's identity, or else of its text */
    upn__clock done;
    double observed;       /* observations in the normaliser */
    double return_squares; /* the sum, over all steps, of the discounted return squared */
    upn__tally curve[UPN_CURVE_POINTS];
} upn__checkpoint;

/* What follows the head in version 2, which only a run that uses one of these writes. */
typedef struct {
    uint64_t settings[6]; /* from upn__aid_settings */
} upn__aids_checkpoint;

/* What a run with coarse models adds to the end of a checkpoint. */
typedef struct {
    int32_t level;   /* that the instances are at */
    int32_t trusted; /* the cheapest level that has not disagreed */
    int64_t checks;  /* made so far */
    int64_t steps;   /* on any level but 0 */
} upn__coarse_checkpoint;

/* What MSO adds to a checkpoint, ahead of its worlds. */
typedef struct {
    uint64_t settings[5]; /* from upn__mso_settings */
    int64_t search_steps;
} upn__mso_checkpoint;

/* What one environment's rollout adds to the statistics. */
typedef struct {
    upn__tally ended;    /* its total_reward is of the sound ones alone */
    double worst_return; /* of those, and of what the diverged ones had so far; at most 0 */
    double observed, return_squares;
} upn__rollout_totals;

/* Those totals, and the sums that the normaliser needs. */
typedef struct {
    upn__rollout_totals *totals;
    double *obs_sums, *obs_squares; /* [normalised]: of obs - mean, and of its square */
} upn__rollout_summary;

typedef struct upn__machinery {
    void *memory;
    upn__policy_parts policy_parts;
    upn__block *blocks;     /* working memory: one for each thread, and for each strip */
    int own_shards, strips; /* this process's shards, and how many threads share each */

    // sizes; none depends on the workers, so neither does the order of any sum
    int64_t iterations;
    int shards, gradient_floats, slice_count;
    int normalised;            /* the observations, and then the critic_inputs */
    int critic_at, log_std_at; /* in upn__weights.all */
    size_t checkpoint_bytes, policy_bytes, episode_bytes, summary_bytes, privileged_bytes;

    // the checkpoint, with the weights and Adam's moments
    upn__checkpoint *checkpoint;
    upn__aids_checkpoint *aids;
    double *obs_mean, *obs_variance; /* [normalised]: the normaliser */
    char *episodes;                  /* [envs, episode_bytes]: what the slots point into */
    upn__mso_checkpoint *mso;
    upn__coarse_checkpoint *coarse;

    // all that is kept of config.from, which the caller is free to destroy
    uint32_t from_checksum;
    int64_t from_steps;
    double *theta_box; /* [theta_dim + 1]: a copy of config.theta_centre, and then the spread */

    // one rollout
    char *privileged;    /* [envs, privileged_bytes]: what the slots point into */
    char *summaries;     /* [envs, summary_bytes], read through upn__summary_at */
    double worst_reward; /* of its sound steps; at most 0 */
    double *own_scales;  /* [critic_inputs]: 1 over each one's standard deviation */

    // one minibatch
    const int *picks;
    int pick_count, round; /* with strips, which of its blocks each shard has come to */
    float *gradients;      /* [shards, gradient_floats] */
    upn__slice *slices;    /* [slice_count] */
    float *slice_squares;  /* [slice_count]: of the gradient */
    upn__adam_step step;

    int32_t *replayed_alike; /* [envs], on resuming */
} upn__machinery;

/* A trainer's three structs, which are allocated as one. */
typedef struct {
    upn_ppo ppo;
    upn__latents latents;
    upn__machinery machinery;
} upn__trainer;

/* Points the first of them at the other two. */
static upn_ppo *upn__link_trainer(upn__trainer *trainer)
{
    trainer->ppo.latents = &trainer->latents;
    trainer->ppo.machinery = &trainer->machinery;
    return &trainer->ppo;
}

/* A sample is one row of floats, so that a minibatch is quick to gather. */
static upn__sample upn__sample_at(const upn_ppo *ppo, float *samples, int number)
{
    upn__sample sample;
    sample.state = samples + (size_t)number * ppo->sample_floats;
    sample.age = sample.state + ppo->actor.width[0];
    sample.action = sample.state + ppo->critic.width[0];
    sample.log_probability = sample.action + ppo->env.action_dim;
    return sample;
}

/* With SO-PUP, that row ends with the projection's input. */
static float *upn__physics_at(const upn_ppo *ppo, float *samples, int number)
{
    return upn__sample_at(ppo, samples, number).log_probability + 1;
}

/* Names the parts of a vector of weights, or of its gradient. */
static upn__weights upn__weights_in(const upn_ppo *ppo, float *all)
{
    upn__weights weights;
    weights.all = weights.actor = all;
    weights.critic = all + ppo->machinery->critic_at;
    weights.log_std = all + ppo->machinery->log_std_at;
    return weights;
}

/* Environment e's summary of the last rollout. */
static upn__rollout_summary upn__summary_at(const upn_ppo *ppo, int e)
{
    const upn__machinery *m = ppo->machinery;
    upn__rollout_summary summary;
    summary.totals = (upn__rollout_totals *)(m->summaries + e * m->summary_bytes);
    summary.obs_sums = (double *)(summary.totals + 1);
    summary.obs_squares = summary.obs_sums + m->normalised;
    return summary;
}

/* Points slot e at its episode. With no latent, what the policy is told is the physics itself. */
static void upn__place_slot(upn_ppo *ppo, int e)
{
    const upn__machinery *m = ppo->machinery;
    upn__slot *slot = &ppo->slots[e];
    slot->index = e;
    slot->episode = (upn__episode *)(m->episodes + e * m->episode_bytes);
    slot->theta = (double *)(slot->episode + 1);
    slot->told = slot->theta + (ppo->latents->dim ? ppo->env.theta_dim : 0);
    slot->obs = (float *)(slot->theta + ppo->env.theta_dim + ppo->latents->dim);
    slot->actions = slot->obs + ppo->env.obs_dim;
    slot->privileged = (float *)(m->privileged + e * m->privileged_bytes);
}

/* Points MSO's world w at its place in the checkpoint. */
static void upn__place_world(upn_ppo *ppo, int w)
{
    upn__world *world = &ppo->latents->worlds[w];
    size_t doubles = (size_t)ppo->env.theta_dim + ppo->latents->dim;
    world->theta = (double *)(ppo->machinery->mso + 1) + w * doubles;
    world->latent = world->theta + ppo->env.theta_dim;
}

/* Writes the policy's text, or with NULL only measures it. */
static size_t upn__write_ppo_record(const upn_ppo *ppo, char *to)
{
    return upn__write_record(to, ppo->config.environment, ppo->config.ranges, ppo->env.theta_dim,
                             ppo->latents->dim);
}

/* Cuts every layer of the nets into slices, and returns how many there are. NULL only counts them. */
static int upn__list_slices(const upn_ppo *ppo, upn__slice *slices)
{
    const upn_mlp *nets[] = {&ppo->actor, &ppo->critic, &ppo->latents->projection};
    const int starts[] = {0, ppo->machinery->critic_at, ppo->latents->projection_at};
    int count = 0;
    for (int n = 0; n < 3; n++)
        for (int l = 0, at = starts[n]; l < nets[n]->layers; l++) {
            // units go in sixes, which suit the kernels; but a last layer's twins may lie anywhere
            int in = nets[n]->width[l], out = nets[n]->width[l + 1];
            int units = l == nets[n]->layers - 1 ? out : (UPN__SLICE_WEIGHTS / in / 6 + 1) * 6;
            for (int first = 0; first < out; first += units, count++) {
                upn__slice slice = {nets[n], l, first, UPN__MIN(first + units, out), at};
                if (slices)
                    slices[count] = slice;
            }
            at += out * (in + 1);
        }
    return count;
}

/* How many threads share each of this process's shards. The gradient is the same for any number. */
static int upn__count_strips(const upn_ppo *ppo)
{
    // SO-PUP's net has no part in this, and a layer of one unit would be summed in another order
    int can_share = !ppo->latents->projection.layers && ppo->machinery->own_shards > 0;
    for (int l = 1; l < ppo->actor.layers; l++)
        can_share &= ppo->actor.width[l] > 1;
    int wanted = can_share ? (ppo->config.workers.threads - 1) / ppo->machinery->own_shards + 1 : 1;

    // a power of two cuts a block evenly
    int strips = 1;
    while (strips < wanted && strips < UPN__BLOCK / UPN__STRIP)
        strips *= 2;
    return strips;
}

/* Works out every size, and returns 0 if one of them could not be held. */
static int upn__measure(upn_ppo *ppo, const upn_policy *shape)
{
    const upn_ppo_config *config = &ppo->config;
    const simprior_env *env = &ppo->env;
    upn__latents *latents = ppo->latents;
    upn__machinery *m = ppo->machinery;

    // the latent, if any; a projection that is left with no layers has no parameters
    latents->dim = config->latent.kind ? config->latent.dim : 0;
    latents->world_count = config->latent.kind == UPN_LATENT_SEARCHED ? config->latent.worlds : 0;
    if (config->latent.kind == UPN_LATENT_PROJECTED)
        latents->projection =
            upn_mlp_shape(env->theta_dim, 1, &config->latent.projection, latents->dim);

    // the critic is like the actor, but has one output, and also sees the age and its own inputs
    ppo->actor = ppo->critic = upn__policy_net(shape);
    ppo->critic.width[0] += 1 + config->critic_inputs + upn__privileged_theta(config, env);
    ppo->critic.width[ppo->critic.layers] = 1;
    ppo->critic.activation = config->critic_activation;
    m->normalised = env->obs_dim + config->critic_inputs;

    // the vector of weights: actor, critic, projection, log_std
    m->critic_at = (int)upn__whole_lines_of_floats(upn_mlp_parameters(&ppo->actor));
    latents->projection_at = m->critic_at + upn_mlp_parameters(&ppo->critic);
    m->log_std_at = latents->projection_at + upn_mlp_parameters(&latents->projection);
    ppo->parameters = m->log_std_at + env->action_dim;
    m->gradient_floats = (int)upn__whole_lines_of_floats(ppo->parameters);

    // the batch, and the pieces that it is cut into
    ppo->sample_floats = ppo->critic.width[0] + env->action_dim + 1 + latents->projection.width[0];
    ppo->batch = config->envs * config->horizon;
    ppo->minibatches = (ppo->batch - 1) / config->minibatch + 1;
    m->shards = UPN__MIN((ppo->batch / ppo->minibatches - 1) / UPN__BLOCK + 1, UPN__MAX_SHARDS);
    m->iterations = (config->steps - 1) / ppo->batch + 1;

    // how the work of an update is shared out
    m->slice_count = upn__list_slices(ppo, NULL);
    m->own_shards =
        (m->shards + config->workers.ranks - 1 - config->workers.rank) / config->workers.ranks;
    m->strips = upn__count_strips(ppo);

    // what each environment has, in whole cache lines so that threads do not share one
    uint64_t episode = sizeof(upn__episode) + sizeof(double) * (env->theta_dim + latents->dim) +
                       sizeof(float) * (env->obs_dim + (uint64_t)env->max_steps * env->action_dim);
    m->episode_bytes = (size_t)upn__whole_lines(episode);
    m->summary_bytes =
        (size_t)upn__whole_lines(sizeof(upn__rollout_totals) + 2 * sizeof(double) * m->normalised);
    m->privileged_bytes = (size_t)upn__whole_lines(sizeof(float) * config->critic_inputs);

    m->policy_bytes = sizeof *shape + upn__policy_floats(&ppo->actor) * sizeof(float) +
                      upn__write_ppo_record(ppo, NULL);
    return episode <= UPN__MAX_BYTES;
}

/* Places the arrays that are the checkpoint. Their order is its format. */
static void upn__lay_out_checkpoint(upn_ppo *ppo, upn__arena *arena)
{
    upn__machinery *m = ppo->machinery;
    m->checkpoint = UPN__TAKE(arena, upn__checkpoint, 1);
    if (ppo->config.critic_inputs || ppo->config.from || ppo->config.activation ||
        ppo->config.critic_activation || ppo->config.mirror.obs || ppo->config.theta_centre ||
        ppo->config.coarse_levels)
        m->aids = UPN__TAKE(arena, upn__aids_checkpoint, 1);
    ppo->weights.all = UPN__TAKE(arena, float, ppo->parameters);
    ppo->moments = UPN__TAKE(arena, float, 2 * ppo->parameters);
    m->obs_mean = UPN__TAKE(arena, double, m->normalised);
    m->obs_variance = UPN__TAKE(arena, double, m->normalised);
    m->episodes = UPN__TAKE(arena, char, (uint64_t)ppo->config.envs * m->episode_bytes);

    // MSO adds its worlds
    uint64_t world_bytes = sizeof(double) * (ppo->env.theta_dim + ppo->latents->dim);
    if (ppo->latents->world_count)
        m->mso = (upn__mso_checkpoint *)upn__take(
            arena, sizeof *m->mso + ppo->latents->world_count * world_bytes);
    if (ppo->config.coarse_levels)
        m->coarse = UPN__TAKE(arena, upn__coarse_checkpoint, 1);
    m->checkpoint_bytes = (size_t)arena->used;
}

/* Places the working memory for one block. */
static upn__block upn__take_block(const upn_ppo *ppo, upn__arena *arena)
{
    upn__block block;
    memset(&block, 0, sizeof block);
    int tape = UPN__BLOCK * UPN__MAX(upn_mlp_units(&ppo->actor), upn_mlp_units(&ppo->critic));
    block.samples = UPN__TAKE(arena, float, UPN__BLOCK * ppo->sample_floats);
    block.d_log_std = UPN__TAKE(arena, float, UPN__BLOCK * ppo->env.action_dim);

    // the critic takes over the actor's trail, unless both are needed later
    block.actor.tape = UPN__TAKE(arena, float, tape);
    block.actor.scratch = UPN__TAKE(arena, float, tape);
    block.critic = block.actor;
    if (ppo->machinery->strips > 1) {
        block.critic.tape = UPN__TAKE(arena, float, tape);
        block.critic.scratch = UPN__TAKE(arena, float, tape);
    }
    return block;
}

/* Places each thread's working memory. */
static void upn__lay_out_threads(upn_ppo *ppo, upn__arena *arena)
{
    // for the actor and the critic
    upn__machinery *m = ppo->machinery;
    int threads = ppo->config.workers.threads;
    int blocks = UPN__MAX(threads, m->strips > 1 ? m->own_shards * m->strips : 0);
    m->blocks = UPN__TAKE(arena, upn__block, blocks);
    for (int b = 0; b < blocks; b++) {
        upn__block block = upn__take_block(ppo, arena);
        if (arena->base)
            m->blocks[b] = block;
    }

    // for any latent
    upn__latents *latents = ppo->latents;
    int tape = UPN__BLOCK * upn_mlp_units(&latents->projection);
    latents->workspaces = UPN__TAKE(arena, upn__pup_workspace, threads);
    latents->instances = UPN__TAKE(arena, void *, threads);
    for (int t = 0; t < threads; t++) {
        upn__pup_workspace space;
        space.tape = UPN__TAKE(arena, float, tape);
        space.scratch = UPN__TAKE(arena, float, tape);
        space.d_state = UPN__TAKE(arena, float, tape ? UPN__BLOCK * ppo->actor.width[0] : 0);
        if (arena->base)
            latents->workspaces[t] = space;
    }
}

/* Places the trainer's arrays in `memory`, and returns their size. NULL just asks for the size. */
static uint64_t upn__lay_out(upn_ppo *ppo, void *memory)
{
    upn__arena arena = {(char *)memory, 0};
    upn__latents *latents = ppo->latents;
    upn__machinery *m = ppo->machinery;
    uint64_t envs = (uint64_t)ppo->config.envs, batch = (uint64_t)ppo->batch;
    upn__lay_out_checkpoint(ppo, &arena);
    upn__lay_out_threads(ppo, &arena);
    ppo->policy = (upn_policy *)upn__take(&arena, m->policy_bytes);

    // for each environment
    ppo->slots = UPN__TAKE(&arena, upn__slot, envs);
    m->summaries = UPN__TAKE(&arena, char, envs * m->summary_bytes);
    m->privileged = UPN__TAKE(&arena, char, envs * m->privileged_bytes);
    m->replayed_alike = UPN__TAKE(&arena, int32_t, envs);
    m->own_scales = UPN__TAKE(&arena, double, ppo->config.critic_inputs);

    // for the batch, and its gradient
    ppo->samples = UPN__TAKE(&arena, float, batch * ppo->sample_floats);
    ppo->transitions = UPN__TAKE(&arena, upn_transition, batch);
    ppo->diverged = UPN__TAKE(&arena, int32_t, batch);
    ppo->forfeits = UPN__TAKE(&arena, float, batch);
    ppo->order = UPN__TAKE(&arena, int, batch);
    m->gradients = UPN__TAKE(&arena, float, (uint64_t)m->shards * m->gradient_floats);
    ppo->gradient = UPN__TAKE(&arena, float, m->gradient_floats);
    m->slices = UPN__TAKE(&arena, upn__slice, m->slice_count);
    m->slice_squares = UPN__TAKE(&arena, float, m->slice_count);

    m->theta_box = UPN__TAKE(&arena, double, ppo->env.theta_dim + 1);

    // for a mirror, one list: the inputs' twins, and then the actions'
    if (ppo->config.mirror.obs) {
        ppo->input_twins = UPN__TAKE(&arena, upn_twin, ppo->critic.width[0] + ppo->env.action_dim);
        ppo->action_twins = memory ? ppo->input_twins + ppo->critic.width[0] : NULL;
    }

    // for MSO's searches
    uint64_t trials = (uint64_t)latents->world_count * ppo->config.latent.search_episodes;
    latents->worlds = UPN__TAKE(&arena, upn__world, latents->world_count);
    latents->tried = UPN__TAKE(&arena, double, trials * latents->dim);
    latents->outcomes = UPN__TAKE(&arena, upn_result, trials);
    return arena.used;
}

/* Once the arrays are placed, gives names to their parts. */
static void upn__name_parts(upn_ppo *ppo)
{
    upn__machinery *m = ppo->machinery;
    ppo->done = &m->checkpoint->done;
    ppo->weights = upn__weights_in(ppo, ppo->weights.all);
    ppo->latents->search_steps = m->mso ? &m->mso->search_steps : NULL;
    upn__list_slices(ppo, m->slices);
    for (int e = 0; e < ppo->config.envs; e++)
        upn__place_slot(ppo, e);
    for (int w = 0; w < ppo->latents->world_count; w++)
        upn__place_world(ppo, w);
}

/* ==== [episodes] Keeping count of episodes ==================================================== */

/* Element i of a new theta: from U[0, 1], unless the config narrows that. */
static double upn__draw_theta(const upn_ppo *ppo, int i, upn_rng *rng)
{
    double unit = upn_rng_uniform(rng);
    if (ppo->config.theta_centre)
        unit = ppo->config.theta_centre[i] + ppo->config.theta_spread * (2 * unit - 1);
    return upn__hold_to_unit(&unit);
}

/* Puts a slot's simulator at the start of its episode. */
static void upn__reset(const upn_ppo *ppo, const upn__slot *slot)
{
    upn__set_latent(ppo, slot);
    ppo->env.reset(slot->instance, slot->theta, slot->episode->seed, slot->obs);
}

/* The job of dropping environment e's episode, and beginning another. */
static void upn__restart_episode(void *context, int e, int thread)
{
    const upn_ppo *ppo = (const upn_ppo *)context;
    upn_rng rng = upn_rng_stream(ppo->config.seed, UPN__FOR_FIRST_EPISODE,
                                 (uint64_t)ppo->done->iterations * ppo->config.envs + e);
    upn__begin_episode(ppo, &ppo->slots[e], &rng);
    (void)thread;
}

/* Begins a new episode in each of this process's environments. */
static void upn__restart_episodes(upn_ppo *ppo)
{
    upn__run(ppo->pool, upn__restart_episode, ppo, ppo->config.envs);
}

/* Gives every process the open episodes of the others, so that any can save a checkpoint. */
static void upn__share_episodes(upn_ppo *ppo)
{
    const upn__machinery *m = ppo->machinery;
    upn__share(&ppo->config.workers, m->episodes, m->episode_bytes, ppo->config.envs);
}

/* Notes the state that a sample starts from. */
static void upn__note_state(const upn_ppo *ppo, const upn__slot *slot, int sample)
{
    // SO-PUP will need the physics again, to learn its projection
    upn__projection_input(ppo, slot, upn__physics_at(ppo, ppo->samples, sample));

    // the normaliser will take in the observation, if it is sound, and the critic's own inputs
    if (!upn__all_finite(slot->obs, (size_t)ppo->env.obs_dim))
        return;
    upn__rollout_summary summary = upn__summary_at(ppo, slot->index);
    const double *mean = ppo->machinery->obs_mean;
    for (int i = 0, obs_dim = ppo->env.obs_dim; i < ppo->machinery->normalised; i++) {
        const float *value = i < obs_dim ? slot->obs + i : slot->privileged + (i - obs_dim);
        double deviation = upn__all_finite(value, 1) ? *value - mean[i] : 0;
        summary.obs_sums[i] += deviation;
        summary.obs_squares[i] += deviation * deviation;
    }
    summary.totals->observed++;
}

/* Notes what came of a sample's step. */
static void upn__note_step(const upn_ppo *ppo, const upn__slot *slot, int sample)
{
    upn_transition *step = &ppo->transitions[sample];
    upn__rollout_totals *totals = upn__summary_at(ppo, slot->index).totals;
    upn__episode *episode = slot->episode;

    // the return has the whole reward; from then on any forfeit is kept apart, for [divergence]
    episode->total_reward += step->reward;
    int may_forfeit = ppo->config.forfeit && step->last && !ppo->diverged[sample];
    ppo->forfeits[sample] = may_forfeit ? (float)ppo->config.forfeit(slot->instance) : 0;
    step->reward -= ppo->forfeits[sample];

    // the discounted return sets the rewards' scale
    episode->discounted_reward = ppo->config.gamma * episode->discounted_reward + step->reward;
    totals->return_squares += episode->discounted_reward * episode->discounted_reward;
    if (!step->last)
        return;

    // count an episode that has ended; one that diverged is given its return later, in [progress]
    totals->ended.episodes++;
    totals->worst_return = UPN__MIN(totals->worst_return, episode->total_reward);
    if (ppo->diverged[sample])
        totals->ended.diverged++;
    else
        totals->ended.total_reward += episode->total_reward;
}

/* ==== [normalise] The scales of observations and rewards ====================================== */

/* Writes s = [observation, theta] as the policy would see it. */
static void upn__standardise_state(const upn_ppo *ppo, const upn__slot *slot, float *state)
{
    upn__make_input(&ppo->machinery->policy_parts, slot->obs, slot->told, state);
}

/* Works out the scales of the critic's own inputs, which stay the same for a whole rollout. */
static void upn__scale_privileged(upn_ppo *ppo)
{
    const upn__machinery *m = ppo->machinery;
    for (int i = 0; i < ppo->config.critic_inputs; i++)
        m->own_scales[i] = 1 / sqrt(m->obs_variance[ppo->env.obs_dim + i] + 1e-8);
}

/* The critic's own input i, in standard deviations from its mean. What is not finite gives 0. */
static float upn__standardise_privileged(const upn_ppo *ppo, const upn__slot *slot, int i)
{
    const upn__machinery *m = ppo->machinery;
    int at = ppo->env.obs_dim + i;
    if (!upn__all_finite(slot->privileged + i, 1))
        return 0;
    double deviations = (slot->privileged[i] - m->obs_mean[at]) * m->own_scales[i];
    return (float)UPN__MAX(UPN__MIN(deviations, UPN_INPUT_LIMIT), -UPN_INPUT_LIMIT);
}

/* Merges the rollout's observations into the running mean and variance (Chan et al. 1979). */
static void upn__update_normaliser(upn_ppo *ppo)
{
    // count the observations, old and new
    const upn__machinery *m = ppo->machinery;
    double before = m->checkpoint->observed;
    for (int e = 0; e < ppo->config.envs; e++)
        m->checkpoint->observed += upn__summary_at(ppo, e).totals->observed;

    for (int i = 0; i < m->normalised && m->checkpoint->observed > 0; i++) {
        // the normaliser of a policy that is trained on from counts as one more batch
        double inherited = ppo->config.from && i < ppo->env.obs_dim ? ppo->batch : 0;
        double old = before + inherited, all = m->checkpoint->observed + inherited;

        // sum their deviations from the old mean; those of the old observations add up to 0
        double sum = 0, squares = old * m->obs_variance[i];
        for (int e = 0; e < ppo->config.envs; e++) {
            upn__rollout_summary summary = upn__summary_at(ppo, e);
            sum += summary.obs_sums[i];
            squares += summary.obs_squares[i];
        }

        // move the mean, and take the variance about the new one
        m->obs_mean[i] += sum / all;
        m->obs_variance[i] = UPN__MAX(squares / all - (sum / all) * (sum / all), 0);
    }

    // with a mirror, twins share one scale
    int obs_dim = ppo->env.obs_dim;
    upn__tie_normaliser(ppo, 0, obs_dim, m->obs_mean, m->obs_variance);
    upn__tie_normaliser(ppo, ppo->actor.width[0] + 1, ppo->config.critic_inputs,
                        m->obs_mean + obs_dim, m->obs_variance + obs_dim);
}

/* The factor that brings an input of this variance to a scale of 1. */
static float upn__input_scale(double variance)
{
    return (float)(1 / sqrt(UPN__MIN(variance, 1e70) + 1e-8));
}

/* Makes the actor answer x, as its input i, as it used to answer gain * x + shift. */
static void upn__convert_input(upn_ppo *ppo, int i, double gain, double shift)
{
    int inputs = ppo->actor.width[0], units = ppo->actor.width[1];
    float *weight = ppo->weights.actor + i, *bias = ppo->weights.actor + units * inputs;
    for (int unit = 0; unit < units; unit++, weight += inputs) {
        bias[unit] += (float)(*weight * shift);
        *weight *= (float)gain;
    }
}

/* An actor from another run relies on the scale that it came with. So when the normaliser has moved
   from where the policy has it, this moves the first layer too, and no action changes. */
static void upn__follow_normaliser(upn_ppo *ppo)
{
    const upn__machinery *m = ppo->machinery;
    const upn__policy_parts *was = &m->policy_parts;
    for (int i = 0; i < ppo->env.obs_dim; i++) {
        // but an input that leaps was being clipped, and to follow it would swamp the others
        double gain = (double)was->scale[i] / upn__input_scale(m->obs_variance[i]);
        double shift = ((double)(float)m->obs_mean[i] - was->mean[i]) * was->scale[i];
        double limit = was->input_limit;
        upn__convert_input(ppo, i, UPN__MIN(gain, limit), UPN__MAX(UPN__MIN(shift, limit), -limit));
    }
}

/* Takes in the rollout's returns, and gives the factor for its rewards, which makes the root mean
   square of the discounted return a typical value. */
static double upn__update_reward_scale(upn_ppo *ppo)
{
    // add the new squares to those of all earlier steps
    upn__checkpoint *kept = ppo->machinery->checkpoint;
    double steps = kept->observed + ppo->batch, fresh = 0;
    for (int e = 0; e < ppo->config.envs; e++) {
        double squares = upn__summary_at(ppo, e).totals->return_squares;
        kept->return_squares += squares;
        fresh += squares;
    }

    // Costs shrink as the policy learns, and the critic's errors would come to drown them. So the
    // measure shrinks too, while new returns are under half of it.
    if (4 * fresh / ppo->batch < kept->return_squares / steps)
        kept->return_squares *= 0.8;
    return upn__typical_value(ppo) / sqrt(kept->return_squares / steps + 1e-60);
}

/* ==== [divergence] What a broken simulation costs ============================================= */

#define UPN__LONGEST_LIFETIME 10000 /* steps that a future is taken to last, where gamma is 1 */

/* Steps the environment, unless it has already broken down. A step that breaks it earns 0. */
static simprior_outcome upn__step(const simprior_env *env, void *instance, const float *action,
                                  float *obs, float *reward)
{
    simprior_outcome outcome = SIMPRIOR_DIVERGED;
    *reward = 0;

    // an observation that is not finite, as from a reset, leaves nothing to step from
    if (upn__all_finite(obs, (size_t)env->obs_dim))
        outcome = env->step(instance, action, obs, reward);

    // the step stands only if all that it gave is finite
    if (outcome != SIMPRIOR_DIVERGED && upn__all_finite(obs, (size_t)env->obs_dim) &&
        upn__all_finite(reward, 1))
        return outcome;
    *reward = 0;
    return SIMPRIOR_DIVERGED;
}

/* If diverging merely ended an episode, it would be the cheapest way out of any task of costs. So
   the step that diverges is paid min(V(s), 0), less a typical value: it loses what it stood
   to earn, keeps what it stood to pay, and is always worse than was expected. A huge fixed
   charge would also do that, but would drown the task wherever divergence cannot be helped.
   An environment's forfeit for ending early is just such a charge, so it is cut to the same. */
static void upn__charge_divergence(upn_ppo *ppo, double reward_scale)
{
    // find the range of the sound steps' rewards, and their sum
    int sound = 0;
    double worst = 0, best = 0, sum = 0;
    for (int i = 0; i < ppo->batch; i++)
        if (!ppo->diverged[i]) {
            double reward = ppo->transitions[i].reward;
            worst = sound ? UPN__MIN(worst, reward) : reward;
            best = sound++ ? UPN__MAX(best, reward) : reward;
            sum += reward;
        }
    ppo->machinery->worst_reward = UPN__MIN(worst, 0);

    // A reward r at every step is worth r / (1 - gamma). A young critic is too hopeful, so V counts
    // as no better than the mean reward's worth. Where divergence is sure, V sinks with each
    // iteration; that can stop once it is below any sound future.
    double lifetime = 1 / UPN__MAX(1 - ppo->config.gamma, 1.0 / UPN__LONGEST_LIFETIME);
    double highest = sum < 0 ? lifetime * sum / sound : 0;
    double lowest = lifetime * upn__well_below(worst, best);

    // pay each such step that much less than V, held between those two
    for (int i = 0; i < ppo->batch; i++)
        if (ppo->diverged[i] || ppo->forfeits[i] < 0) {
            upn_transition *step = &ppo->transitions[i];
            double expected = UPN__MAX(UPN__MIN(step->value / reward_scale, highest), lowest);
            step->reward += (float)UPN__MAX(expected - upn__typical_value(ppo) / reward_scale,
                                            ppo->diverged[i] ? -3e38 : ppo->forfeits[i]);
        }
}

/* ==== [shards] Sharing rollouts and gradients among workers =================================== */

/* The job of running environment e for a whole horizon, which keeps its memory in the cache. */
static void upn__rollout_job(void *context, int e, int thread)
{
    const upn_ppo *ppo = (const upn_ppo *)context;
    memset(upn__summary_at(ppo, e).totals, 0, ppo->machinery->summary_bytes);
    upn__roll_out(ppo, &ppo->slots[e], ppo->machinery->blocks[thread].critic.tape);
}

/* Fills the batch. */
static void upn__collect(upn_ppo *ppo)
{
    const upn_workers *workers = &ppo->config.workers;
    int envs = ppo->config.envs;
    size_t horizon = (size_t)ppo->config.horizon;
    upn__scale_privileged(ppo);
    upn__run(ppo->pool, upn__rollout_job, ppo, envs);

    // every process gets all of it
    upn__share(workers, ppo->samples, horizon * ppo->sample_floats * sizeof(float), envs);
    upn__share(workers, ppo->transitions, horizon * sizeof(upn_transition), envs);
    upn__share(workers, ppo->diverged, horizon * sizeof(int32_t), envs);
    upn__share(workers, ppo->forfeits, horizon * sizeof(float), envs);
    upn__share(workers, ppo->machinery->summaries, ppo->machinery->summary_bytes, envs);
    upn__share_episodes(ppo);
}

/* A minibatch is cut into shards, whatever the workers. Each has a gradient of its own, and those are
   added in a fixed order. A shard is one block of samples, or in a very large minibatch several. */

// from [slices]
static void upn__share_out_shards(upn_ppo *ppo);
static void upn__add_shards(upn_ppo *ppo);

/* One shard's gradient. */
static upn__weights upn__shard_gradient(const upn_ppo *ppo, int shard)
{
    const upn__machinery *m = ppo->machinery;
    return upn__weights_in(ppo, m->gradients + (size_t)shard * m->gradient_floats);
}

/* Points a block at the samples of a shard's block with this number. Past the last, it has none. */
static void upn__aim_block(const upn_ppo *ppo, int shard, int number, upn__block *block)
{
    const upn__machinery *m = ppo->machinery;
    int end = upn__piece_start(m->pick_count, m->shards, shard + 1);
    int at = UPN__MIN(upn__piece_start(m->pick_count, m->shards, shard) + number * UPN__BLOCK, end);
    block->rows = UPN__MIN(UPN__BLOCK, end - at);
    block->picks = m->picks + at;
}

/* Copies a block's samples side by side, and takes them through both nets and back. */
static void upn__learn_block(const upn_ppo *ppo, const upn__block *block, int thread)
{
    size_t floats = (size_t)ppo->sample_floats;
    for (int row = 0; row < block->rows; row++)
        memcpy(block->samples + row * floats, ppo->samples + block->picks[row] * floats,
               floats * sizeof(float));

    if (ppo->latents->projection.layers)
        upn__projected_actor_gradient(ppo, block, thread);
    else if (!upn__actor_waits(ppo))
        upn__actor_gradient(ppo, block);
    upn__critic_gradient(ppo, block);
}

/* After that, adds the block's part of the noise's gradient to sum[action_dim]. */
static void upn__add_noise_gradient(const upn_ppo *ppo, const upn__block *block, float *sum)
{
    int actions = ppo->env.action_dim;
    if (!upn__actor_waits(ppo))
        upn__sum_rows(ppo->actor.kernel, upn__rows(block->d_log_std, actions), block->rows, actions,
                      sum, sum);
}

/* The job of summing the loss's gradient over one shard. */
static void upn__shard_job(void *context, int shard, int thread)
{
    const upn_ppo *ppo = (const upn_ppo *)context;
    upn__block block = ppo->machinery->blocks[thread];
    block.gradient = upn__shard_gradient(ppo, shard);
    memset(block.gradient.all, 0, ppo->parameters * sizeof(float));
    for (int number = 0;; number++) {
        upn__aim_block(ppo, shard, number, &block);
        if (block.rows == 0)
            return;
        upn__learn_block(ppo, &block, thread);
        upn__add_noise_gradient(ppo, &block, block.gradient.log_std);
    }
}

/* Sets ppo->gradient to the loss's gradient, summed over the samples with these numbers. */
static void upn__find_gradient(upn_ppo *ppo, const int *picks, int count)
{
    // each of this process's shards gets a thread; or if there are more threads, several
    upn__machinery *m = ppo->machinery;
    m->picks = picks;
    m->pick_count = count;
    if (m->strips == 1)
        upn__run(ppo->pool, upn__shard_job, ppo, m->shards);
    else
        upn__share_out_shards(ppo);

    // every process adds them all up
    upn__share(&ppo->config.workers, m->gradients, m->gradient_floats * sizeof(float), m->shards);
    upn__add_shards(ppo);
}

/* ==== [slices] Sharing the weights among threads ============================================== */

/* More shards would keep more threads busy, but each costs a whole gradient to write and to add. So
   threads share a shard in two other ways, which change no sum's order:

     - by strips of samples, to go through the nets and back as far as each layer's dy;
     - by slices of a layer's units, to turn that into their weights' gradient, dy^T input.

   Adding up the shards and Adam's step are also done a piece of the weights at a time. */

#define UPN__ADAM_PIECE 2048 /* weights in a job */

/* This process's shard with that index among its own. */
static int upn__own_shard(const upn_ppo *ppo, int index)
{
    return ppo->config.workers.rank + index * ppo->config.workers.ranks;
}

/* The job of taking one strip of a shard's block through the nets. It keeps its trails. */
static void upn__strip_job(void *context, int item, int thread)
{
    const upn_ppo *ppo = (const upn_ppo *)context;
    const upn__machinery *m = ppo->machinery;
    upn__block *strip = &m->blocks[item];
    upn__aim_block(ppo, upn__own_shard(ppo, item / m->strips), m->round, strip);

    // the last strip takes any odd rows, so that the kernels treat each row as in the whole block
    int whole = strip->rows / UPN__STRIP, s = item % m->strips;
    int first = UPN__STRIP * upn__piece_start(whole, m->strips, s);
    if (s < m->strips - 1)
        strip->rows = UPN__STRIP * upn__piece_start(whole, m->strips, s + 1);
    strip->rows -= first;
    strip->picks += first;
    if (strip->rows > 0)
        upn__learn_block(ppo, strip, thread);
}

/* Where a slice's weights lie in upn__weights.all, and then its biases. */
typedef struct {
    int at[2], count[2];
} upn__stretches;

static upn__stretches upn__stretches_of(const upn__slice *slice)
{
    int in = slice->net->width[slice->layer], out = slice->net->width[slice->layer + 1];
    int units = slice->end - slice->first;
    upn__stretches s = {{slice->at + slice->first * in, slice->at + out * in + slice->first},
                        {units * in, units}};
    return s;
}

/* The job of adding all of a shard's strips to one slice of its gradient. */
static void upn__slice_job(void *context, int item, int thread)
{
    const upn_ppo *ppo = (const upn_ppo *)context;
    const upn__machinery *m = ppo->machinery;
    const upn__slice *slice = &m->slices[item / m->own_shards];
    const upn__block *strips = m->blocks + item % m->own_shards * m->strips;
    upn__weights gradient = upn__shard_gradient(ppo, upn__own_shard(ppo, item % m->own_shards));

    // the gradient starts at 0; the first slice also sees to the noise's
    upn__stretches own = upn__stretches_of(slice);
    for (int i = 0; i < 2 && m->round == 0; i++)
        memset(gradient.all + own.at[i], 0, own.count[i] * sizeof(float));
    if (slice == m->slices && m->round == 0)
        memset(gradient.log_std, 0, ppo->env.action_dim * sizeof(float));

    int is_actor = slice->net == &ppo->actor;
    for (const upn__block *strip = strips; strip < strips + m->strips; strip++) {
        if (strip->rows == 0 || (is_actor && upn__actor_waits(ppo)))
            continue;
        upn__trail trail = is_actor ? strip->actor : strip->critic;
        upn__slice_backward(slice, upn__rows(strip->samples, ppo->sample_floats), strip->rows,
                            trail.tape, trail.scratch, gradient.all);
        if (slice == m->slices)
            upn__add_noise_gradient(ppo, strip, gradient.log_std);
    }
    (void)thread;
}

/* Does what upn__shard_job would for each of this process's shards, a block of each at a time. */
static void upn__share_out_shards(upn_ppo *ppo)
{
    upn__machinery *m = ppo->machinery;
    int longest = (m->pick_count - 1) / m->shards + 1;
    for (m->round = 0; m->round * UPN__BLOCK < UPN__MAX(longest, 1); m->round++) {
        upn__run_here(ppo->pool, upn__strip_job, ppo, m->own_shards * m->strips);
        upn__run_here(ppo->pool, upn__slice_job, ppo, m->own_shards * m->slice_count);
    }
}

/* Sets `count` floats of the gradient, from `at` on, to the sum of the shards'. */
static void upn__add_stretch(const upn_ppo *ppo, int at, int count)
{
    const upn__machinery *m = ppo->machinery;
    upn__sum_rows(ppo->actor.kernel, upn__rows(m->gradients + at, m->gradient_floats), m->shards,
                  count, NULL, ppo->gradient + at);
}

/* The job of adding up one slice of the shards' gradients, tying it, and measuring it. */
static void upn__add_slice(void *context, int item, int thread)
{
    const upn_ppo *ppo = (const upn_ppo *)context;
    const upn__machinery *m = ppo->machinery;
    upn__stretches own = upn__stretches_of(&m->slices[item]);
    upn__add_stretch(ppo, own.at[0], own.count[0]);
    upn__add_stretch(ppo, own.at[1], own.count[1]);
    upn__tie_slice(ppo, &m->slices[item], ppo->gradient);
    m->slice_squares[item] =
        upn__squares(ppo->actor.kernel, own.count[0], ppo->gradient + own.at[0]) +
        upn__squares(ppo->actor.kernel, own.count[1], ppo->gradient + own.at[1]);
    (void)thread;
}

/* Sets the gradient and its squared length from the shards' gradients. */
static void upn__add_shards(upn_ppo *ppo)
{
    // the noise's part is too small to share out
    const upn__machinery *m = ppo->machinery;
    float *d_log_std = ppo->gradient + m->log_std_at;
    upn__add_stretch(ppo, m->log_std_at, ppo->env.action_dim);
    upn__tie_noise(ppo, d_log_std);
    ppo->gradient_squares = upn__squares(ppo->actor.kernel, ppo->env.action_dim, d_log_std);

    upn__run_here(ppo->pool, upn__add_slice, ppo, m->slice_count);
    for (int s = 0; s < m->slice_count; s++)
        ppo->gradient_squares += m->slice_squares[s];
}

/* The job of moving one piece of the weights. */
static void upn__adam_job(void *context, int piece, int thread)
{
    const upn_ppo *ppo = (const upn_ppo *)context;
    int at = piece * UPN__ADAM_PIECE, count = UPN__MIN(UPN__ADAM_PIECE, ppo->parameters - at);
    upn__kernels_for(ppo->actor.kernel)
        ->adam(count, ppo->weights.all + at, ppo->gradient + at, ppo->moments + at,
               ppo->moments + ppo->parameters + at, ppo->machinery->step);
    (void)thread;
}

/* Every process takes the whole step, so that all have the same weights. */
static void upn__take_adam_step(upn_ppo *ppo, float gain, double learning_rate)
{
    ppo->machinery->step = upn__adam_step_at(++ppo->done->updates, gain, learning_rate);
    upn__run_here(ppo->pool, upn__adam_job, ppo, (ppo->parameters - 1) / UPN__ADAM_PIECE + 1);
}

/* ==== [progress] The budget, the training curve and the statistics ============================ */

#define UPN__RECENT_EPISODES 200 /* at least, in the recent return */
#define UPN__HOPELESS_STEPS 4000 /* that all diverge, before training gives up */

/* The steps simulated in MSO's searches. */
static int64_t upn__search_steps(const upn_ppo *ppo)
{
    return ppo->latents->world_count ? *ppo->latents->search_steps : 0;
}

/* The steps simulated in all. */
static int64_t upn__simulated_steps(const upn_ppo *ppo)
{
    return ppo->done->iterations * ppo->batch + upn__search_steps(ppo);
}

/* The steps that training may take, rounded up to whole iterations. */
static int64_t upn__budget(const upn_ppo *ppo)
{
    return ppo->machinery->iterations * ppo->batch;
}

/* The steps that count against that. */
static int64_t upn__spent(const upn_ppo *ppo)
{
    return upn__simulated_steps(ppo) -
           (ppo->config.latent.free_searches ? upn__search_steps(ppo) : 0);
}

/* What remains of the budget. MSO's first search can take it below 0. */
static int64_t upn__steps_left(const upn_ppo *ppo)
{
    return upn__budget(ppo) - upn__spent(ppo);
}

/* From 0 at the start to 1 at the end. */
static double upn__fraction_spent(const upn_ppo *ppo)
{
    return UPN__MIN((double)upn__spent(ppo) / (double)upn__budget(ppo), 1);
}

/* Adds one tally to another. */
static void upn__add_tally(upn__tally *to, const upn__tally *more)
{
    to->episodes += more->episodes;
    to->total_reward += more->total_reward;
    to->diverged += more->diverged;
}

/* Adds the rollout's episodes to a point of the curve. */
static void upn__extend_curve(upn_ppo *ppo, upn__tally *point)
{
    // find the worst that an episode could have done, going by this rollout and the curve so far
    double worst = ppo->machinery->worst_reward * ppo->env.max_steps;
    for (int e = 0; e < ppo->config.envs; e++)
        worst = UPN__MIN(worst, upn__summary_at(ppo, e).totals->worst_return);
    for (const upn__tally *past = ppo->machinery->checkpoint->curve; past <= point; past++)
        if (past->episodes > 0)
            worst = UPN__MIN(worst, past->total_reward / past->episodes);

    // an episode that diverged counts as that
    for (int e = 0; e < ppo->config.envs; e++) {
        upn__tally ended = upn__summary_at(ppo, e).totals->ended;
        ended.total_reward += ended.diverged * worst;
        upn__add_tally(point, &ended);
    }
}

static int upn__exact_point(const upn_ppo *ppo); // from [coarse]

UPN_API upn_stats upn_ppo_stats(const upn_ppo *ppo)
{
    // add up the curve from its end; the recent part stops growing once it has enough episodes, or
    // would add a coarse model's to the true one's
    const upn__coarse_checkpoint *coarse = ppo->machinery->coarse;
    int last_coarse = coarse && coarse->steps > 0 ? upn__exact_point(ppo) - 1 : -1, is_closed = 0;
    upn__tally all = {0, 0, 0}, recent = {0, 0, 0};
    for (int point = UPN_CURVE_POINTS - 1; point >= 0; point--) {
        upn__add_tally(&all, &ppo->machinery->checkpoint->curve[point]);
        is_closed |= point == last_coarse && recent.episodes > 0;
        if (recent.episodes < UPN__RECENT_EPISODES && !is_closed)
            recent = all;
    }

    // the noise's geometric mean comes from the mean of its logarithms
    double log_std = 0;
    for (int i = 0; i < ppo->env.action_dim; i++)
        log_std += ppo->weights.log_std[i];

    upn_stats stats;
    stats.steps = upn__spent(ppo);
    stats.total_steps = upn__budget(ppo);
    stats.search_steps = upn__search_steps(ppo);
    stats.simulated_steps = upn__simulated_steps(ppo);
    stats.episodes = (int64_t)all.episodes;
    stats.diverged = (int64_t)all.diverged;
    stats.recent_return = recent.episodes > 0 ? recent.total_reward / recent.episodes : 0;
    stats.level = coarse ? coarse->level : 0;
    stats.trusted_level = coarse ? coarse->trusted : 0;
    stats.coarse_steps = coarse ? coarse->steps : 0;
    stats.action_std = exp(log_std / ppo->env.action_dim);
    return stats;
}

UPN_API int upn_ppo_curve(const upn_ppo *ppo, double *steps, double *returns)
{
    int count = 0;
    for (int point = 0; point < UPN_CURVE_POINTS; point++) {
        // each point covers an equal share of the iterations, and is left out if no episode ended
        const upn__tally *tally = &ppo->machinery->checkpoint->curve[point];
        int64_t end = ((point + 1) * ppo->machinery->iterations - 1) / UPN_CURVE_POINTS + 1;
        if (tally->episodes > 0) {
            steps[count] = (double)UPN__MIN(end * ppo->batch, upn__spent(ppo));
            returns[count++] = tally->total_reward / tally->episodes;
        }
    }
    return count;
}

/* Has training met nothing but divergence? */
static int upn__has_failed(const upn_ppo *ppo)
{
    // not if an episode has ended soundly, or too few have ended to tell
    upn_stats stats = upn_ppo_stats(ppo);
    int64_t steps_each = ppo->done->iterations * ppo->config.horizon;
    if (stats.diverged < stats.episodes || stats.diverged < ppo->config.envs)
        return 0;

    // in a short run, the sound episodes may not have had time to end
    for (int e = 0; e < ppo->config.envs; e++)
        if (ppo->slots[e].episode->steps == steps_each)
            return 0;

    // a policy may learn its way out, so wait for the end, unless not one step has been sound
    return stats.steps >= stats.total_steps ||
           stats.diverged >= UPN__MAX(steps_each * ppo->config.envs, UPN__HOPELESS_STEPS);
}

/* ==== [coarse] Training on a cheaper model ==================================================== */

/* A policy will exploit any error of its simulator that pays, and no test made beforehand can tell
   which those are. So the policy itself is the test. It plays the same episodes on the coarse model
   and on the true one, and a level is trusted only while the two agree. */

#define UPN__MOST_CHECKED 32 /* episodes in a check */

/* The points of the curve at which the checks are due. The first is early, so that little is lost. */
static const int upn__check_points[] = {UPN_CURVE_POINTS / 10, UPN_CURVE_POINTS * 3 / 10,
                                        UPN_CURVE_POINTS * 6 / 10};

/* The point of the curve from which training is on the true model. That leaves a twentieth of the
   budget, and time for each environment to finish an episode. In a short run it is 0, since the
   checks would cost more than is saved. */
static int upn__exact_point(const upn_ppo *ppo)
{
    double round = (double)ppo->config.envs * (ppo->env.max_steps + ppo->config.horizon);
    double share = UPN__MAX(round / (double)upn__budget(ppo), 0.05);
    return share > 0.2 ? 0 : (int)((1 - share) * UPN_CURVE_POINTS + 1e-9);
}

/* Moves all of this process's instances to a level. */
static void upn__move_instances(const upn_ppo *ppo, int level)
{
    level = UPN__MIN(level, ppo->config.coarse_levels);
    for (int e = 0; e < ppo->config.envs; e++)
        if (ppo->slots[e].instance)
            ppo->config.coarsen(ppo->slots[e].instance, level);
    for (int t = 0; t < ppo->config.workers.threads; t++)
        ppo->config.coarsen(ppo->latents->instances[t], level);
}

/* The episodes of one check, on one level. */
typedef struct {
    const upn_ppo *ppo;
    int level;
    upn_result *results;
} upn__check;

/* The job of playing one of them. It has the physics and the theta of an open episode. */
static void upn__play_checked(void *context, int item, int thread)
{
    const upn__check *check = (const upn__check *)context;
    const upn_ppo *ppo = check->ppo;
    const upn__slot *slot = &ppo->slots[item % ppo->config.envs];
    upn_rng rng = upn_rng_stream(slot->episode->seed, UPN__FOR_CHECK, (uint64_t)item);
    upn_episode episode = {slot->told, slot->theta, upn_rng_next(&rng)};

    // it is played on the thread's spare instance
    void *instance = ppo->latents->instances[thread];
    ppo->config.coarsen(instance, UPN__MIN(check->level, ppo->config.coarse_levels));
    check->results[item] = upn__play_episode(ppo->policy, &ppo->env, instance, &episode);
}

/* Plays them all, and gives every process the results. */
static void upn__play_check(upn_ppo *ppo, int level, int count, upn_result *results)
{
    upn__check check = {ppo, level, results};
    upn__run(ppo->pool, upn__play_checked, &check, count);
    upn__share(&ppo->config.workers, results, sizeof *results, count);
}

/* Do the returns on a coarse level, results[count ..], agree with the true ones before them? */
static int upn__returns_agree(const upn_ppo *ppo, const upn_result *played, int count)
{
    // an episode that diverged on either counts as a very poor one
    upn_result results[2 * UPN__MOST_CHECKED];
    memcpy(results, played, 2 * (size_t)count * sizeof *results);
    if (upn_score_diverged(results, 2 * count) == 0)
        return 0;

    // the mean and variance of the true returns, and of the gaps between the two
    double mean = 0, variance = 0, gap = 0, gap_variance = 0;
    for (int i = 0; i < count; i++) {
        mean += results[i].total_reward / count;
        gap += (results[count + i].total_reward - results[i].total_reward) / count;
    }
    for (int i = 0; i < count; i++) {
        double own_gap = results[count + i].total_reward - results[i].total_reward;
        variance += pow(results[i].total_reward - mean, 2) / (count - 1);
        gap_variance += pow(own_gap - gap, 2) / (count - 1);
    }

    // A gap matters if it is over a quarter of the spread between episodes, and over a share of what
    // has been gained since the first ones, or of the return if that is less. That share is smaller
    // where the coarse model pays more, which is the sign of an exploit.
    const upn__tally *first = ppo->machinery->checkpoint->curve,
                     *end = first + UPN_CURVE_POINTS - 1;
    while (first < end && first->episodes == 0)
        first++;
    double gained = mean - first->total_reward / UPN__MAX(first->episodes, 1);
    double matters =
        UPN__MAX(UPN__MIN(fabs(gained), fabs(mean)) / (gap > 0 ? 20 : 10), sqrt(variance) / 4);

    // At the first check a policy may have gained nothing yet, and end every episode alike. Then any
    // gap would matter, so a fiftieth of the return is left for the later checks to judge.
    if (ppo->machinery->coarse->checks == 0)
        matters = UPN__MAX(matters, fabs(mean) / 50);

    // and the gap must pass that by two standard errors
    return fabs(gap) <= matters + 2 * sqrt(gap_variance / count);
}

/* Goes down from the trusted level to the first that agrees with the true model. */
static void upn__check_trust(upn_ppo *ppo)
{
    // a check takes about a hundredth of the budget
    upn__coarse_checkpoint *coarse = ppo->machinery->coarse;
    int64_t affordable = upn__budget(ppo) / ppo->env.max_steps / 200;
    int count = (int)UPN__MAX(UPN__MIN(affordable, UPN__MOST_CHECKED), 8);
    upn_result results[2 * UPN__MOST_CHECKED];
    upn__play_check(ppo, 0, count, results);
    for (; coarse->trusted > 0; coarse->trusted--) {
        upn__play_check(ppo, coarse->trusted, count, results + count);
        if (upn__returns_agree(ppo, results, count))
            break;
    }

    // the spare instances may be MSO's too
    for (int t = 0; t < ppo->config.workers.threads; t++)
        ppo->config.coarsen(ppo->latents->instances[t],
                            UPN__MIN(coarse->level, ppo->config.coarse_levels));
}

/* Puts training on the right level, before an iteration that starts at this point of the curve. */
static void upn__choose_level(upn_ppo *ppo, int point)
{
    upn__coarse_checkpoint *coarse = ppo->machinery->coarse;
    if (!coarse)
        return;

    // make any check that is due
    int is_finishing = point >= upn__exact_point(ppo);
    int checks = (int)(sizeof upn__check_points / sizeof *upn__check_points);
    if (coarse->level > 0 && !is_finishing && coarse->checks < checks &&
        point >= upn__check_points[coarse->checks]) {
        upn__check_trust(ppo);
        coarse->checks++;
    }

    // an episode is all on one level, so a move starts them afresh
    int level = is_finishing ? 0 : coarse->trusted;
    if (level != coarse->level) {
        upn__move_instances(ppo, coarse->level = level);
        upn__restart_episodes(ppo);
    }
}

/* ==== [train] Creating a trainer, and running it ============================================== */

/* Rewrites the policy from the trainer's weights and normaliser. */
static void upn__publish(upn_ppo *ppo)
{
    const upn__machinery *m = ppo->machinery;
    const upn__policy_parts *parts = &m->policy_parts;
    memcpy(parts->params, ppo->weights.actor, upn_mlp_parameters(&ppo->actor) * sizeof(float));

    // each input's mean and scale; theta is uniform on [0, 1], so its own are known
    for (int i = 0; i < parts->inputs; i++) {
        double variance = i < parts->obs_dim ? m->obs_variance[i] : 1.0 / 12;
        parts->mean[i] = i < parts->obs_dim ? (float)m->obs_mean[i] : 0.5f;
        parts->scale[i] = upn__input_scale(variance);
    }

    // make it a whole file
    ppo->policy->steps = upn__store_count(m->from_steps + upn__simulated_steps(ppo));
    ppo->policy->failed = (uint32_t)upn__has_failed(ppo);
    upn__seal_policy(ppo->policy, m->policy_bytes);
}

/* Opens this process's environments, one more a thread for any trials, and the threads. */
static upn_status upn__start_workers(upn_ppo *ppo, upn_error *error)
{
    const upn_workers *workers = &ppo->config.workers;
    upn_status status = UPN_OK;
    for (int e = 0; e < ppo->config.envs && status == UPN_OK; e++)
        if (upn__is_mine(workers, e))
            status = upn__open(&ppo->env, &ppo->slots[e].instance, error);
    int has_trials = ppo->latents->world_count || ppo->config.coarse_levels;
    for (int t = 0; has_trials && t < workers->threads && status == UPN_OK; t++)
        status = upn__open(&ppo->env, &ppo->latents->instances[t], error);
    return status != UPN_OK ? status : upn__pool_create(workers, &ppo->pool, error);
}

/* Makes a trainer with all the memory, threads and instances that it will use, but no weights. */
static upn_status upn__trainer_create(const upn_ppo_config *config, const simprior_env *env,
                                      upn_ppo **out, upn_error *error)
{
    UPN__CLEAR(out);
    upn_status status = upn__check_trainer(config, env, error);
    if (status != UPN_OK)
        return status;

    // measure it on the stack, so that one too large is refused before anything is allocated
    upn_policy shape = upn__shape_for(config, env);
    upn__trainer plan;
    memset(&plan, 0, sizeof plan);
    upn_ppo *ppo = upn__link_trainer(&plan);
    ppo->config = *config;
    ppo->env = *env;
    uint64_t bytes = upn__measure(ppo, &shape) ? upn__lay_out(ppo, NULL) : UINT64_MAX;
    UPN__REQUIRE_MEMORY(bytes, "envs, horizon, hidden and max_steps");

    // allocate it, and place its arrays
    upn__trainer *trainer = (upn__trainer *)upn__alloc(sizeof *trainer);
    plan.machinery.memory = upn__alloc((size_t)bytes);
    if (!trainer || !plan.machinery.memory) {
        upn__free(trainer);
        upn__free(plan.machinery.memory);
        return upn__no_memory(error);
    }
    *trainer = plan;
    ppo = upn__link_trainer(trainer);
    upn__lay_out(ppo, ppo->machinery->memory);
    upn__name_parts(ppo);

    // the policy keeps the only copy of the caller's text and ranges
    *ppo->policy = shape;
    ppo->machinery->policy_parts = upn__parts_of(ppo->policy);
    upn__write_ppo_record(ppo, ppo->machinery->policy_parts.text);
    ppo->config.environment = ppo->machinery->policy_parts.text;
    ppo->config.ranges = NULL;
    if (config->mirror.obs)
        upn__copy_mirror(ppo, &config->mirror);
    if (config->theta_centre) {
        double *box = ppo->machinery->theta_box;
        memcpy(box, config->theta_centre, env->theta_dim * sizeof *box);
        box[env->theta_dim] = config->theta_spread;
        ppo->config.theta_centre = box;
    }
    if (config->from) {
        ppo->machinery->from_checksum = config->from->frame.checksum;
        ppo->machinery->from_steps = upn__load_count(config->from->steps) & (INT64_MAX / 2);
        ppo->config.from = ppo->policy; // from here on it only says that there was one
    }

    if ((status = upn__start_workers(ppo, error))) {
        upn_ppo_destroy(ppo);
        return status;
    }
    *out = ppo;
    return UPN_OK;
}

/* Makes the actor answer each physical setting as `from` did, though the ranges' ends have moved. */
static upn_status upn__inherit_ranges(upn_ppo *ppo, const upn_policy *from, upn_error *error)
{
    // if either policy has no ranges, theta is taken to mean what it did
    int count = from->theta_dim;
    upn_range *old = (upn_range *)upn__alloc((2 * (size_t)count + 1) * sizeof *old);
    if (!old)
        return upn__no_memory(error);
    upn_range *now = old + count;
    int known = upn_policy_ranges(from, old, count, NULL) == UPN_OK &&
                upn_policy_ranges(ppo->policy, now, count, NULL) == UPN_OK;

    upn_status status = UPN_OK;
    for (int i = 0; known && i < count && status == UPN_OK; i++) {
        // the input is theta in standard deviations, of which a range spans 2 root 3
        double width = old[i].high - old[i].low;
        double moved = (now[i].low - old[i].low + now[i].high - old[i].high) / 2;
        if (strcmp(old[i].name, now[i].name) != 0)
            status = upn__fail(error, UPN_ERROR_ARGUMENT, now[i].name,
                               "`from` was told another parameter in this one's place");
        else if (width != 0)
            upn__convert_input(ppo, from->obs_dim + i, (now[i].high - now[i].low) / width,
                               2 * UPN__ROOT_3 * moved / width);
    }
    upn__free(old);
    return status;
}

/* Takes over a policy's actor and normaliser: see [from]. */
static upn_status upn__inherit(upn_ppo *ppo, const upn_policy *from, upn_error *error)
{
    upn__policy_parts parts = upn__parts_of(from);
    memcpy(ppo->weights.actor, parts.params, upn_mlp_parameters(&ppo->actor) * sizeof(float));
    for (int i = 0; i < parts.obs_dim; i++) {
        double deviation = 1.0 / parts.scale[i], variance = deviation * deviation - 1e-8;
        ppo->machinery->obs_mean[i] = parts.mean[i];
        ppo->machinery->obs_variance[i] = UPN__MIN(UPN__MAX(variance, 0), 1e70);

        // an input that never varied still has its random first weights, and may vary now
        if (variance < 1e-14)
            upn__convert_input(ppo, i, 0, 0);
    }

    // a net from elsewhere may have had its own scale for theta
    float usual = upn__input_scale(1.0 / 12);
    for (int i = parts.obs_dim; i < parts.inputs; i++)
        upn__convert_input(ppo, i, (double)parts.scale[i] / usual,
                           (0.5 - parts.mean[i]) * parts.scale[i]);
    return upn__inherit_ranges(ppo, from, error);
}

/* A new trainer: random weights, and a first episode in each environment. */
UPN_API upn_status upn_ppo_create(const upn_ppo_config *config, const simprior_env *env,
                                  upn_ppo **out, upn_error *error)
{
    upn_status status = upn__trainer_create(config, env, out, error);
    if (status != UPN_OK || !*out)
        return status;
    upn_ppo *ppo = *out;

    // the actor starts near zero, so the first actions are nearly pure noise; so does a critic
    // with many inputs, which would be slow to unlearn a random function of them all
    upn_rng rng = upn_rng_stream(config->seed, UPN__FOR_WEIGHTS, 0);
    upn_mlp_init(&ppo->actor, 0.01f, &rng, ppo->weights.actor);
    upn_mlp_init(&ppo->critic, config->critic_inputs ? 0.01f : 1, &rng, ppo->weights.critic);
    upn_mlp_init(&ppo->latents->projection, 1, &rng,
                 ppo->weights.all + ppo->latents->projection_at);
    for (int i = 0; i < env->action_dim; i++)
        ppo->weights.log_std[i] = (float)config->initial_log_std;
    for (int s = 0; s < ppo->machinery->slice_count; s++)
        upn__tie_slice(ppo, &ppo->machinery->slices[s], ppo->weights.all);

    // until some have been seen, observations are taken as they come
    for (int i = 0; i < ppo->machinery->normalised; i++)
        ppo->machinery->obs_variance[i] = 1;

    // or else the actor and its normaliser are an earlier policy's
    if (config->from && (status = upn__inherit(ppo, config->from, error))) {
        upn_ppo_destroy(ppo);
        *out = NULL;
        return status;
    }

    if (ppo->machinery->coarse && upn__exact_point(ppo) > 0)
        ppo->machinery->coarse->trusted = config->coarse_levels;
    upn__restart_episodes(ppo);
    upn__share_episodes(ppo);
    upn__publish(ppo);
    return UPN_OK;
}

UPN_API void upn_ppo_destroy(upn_ppo *ppo)
{
    if (!ppo)
        return;

    // stop the threads, and then close whichever instances were opened
    upn__pool_destroy(ppo->pool);
    for (int e = 0; e < ppo->config.envs; e++)
        if (ppo->slots[e].instance)
            ppo->env.close(ppo->slots[e].instance);
    for (int t = 0; t < ppo->config.workers.threads; t++)
        if (ppo->latents->instances[t])
            ppo->env.close(ppo->latents->instances[t]);
    upn__free(ppo->machinery->memory);
    upn__free(ppo);
}

/* One iteration of the method, with any latent before it and the records after. */
UPN_API int upn_ppo_iterate(upn_ppo *ppo)
{
    if (!ppo || ppo->policy->failed || upn__steps_left(ppo) <= 0)
        return 0;
    int64_t spent = upn__spent(ppo), point = spent * UPN_CURVE_POINTS / upn__budget(ppo);

    // learn: [coarse], [latent] and [ppo]
    upn__choose_level(ppo, (int)point);
    upn__refresh_latents(ppo);
    upn__iterate(ppo);
    if (ppo->config.from)
        upn__follow_normaliser(ppo);

    // show the results
    if (ppo->machinery->coarse && ppo->machinery->coarse->level > 0)
        ppo->machinery->coarse->steps += upn__spent(ppo) - spent;
    upn__extend_curve(ppo, &ppo->machinery->checkpoint->curve[point]);
    upn__publish(ppo);
    return 1;
}

UPN_API upn_status upn_ppo_check(const upn_ppo *ppo, upn_error *error)
{
    UPN__REQUIRE_GIVEN(ppo);
    return upn__check_trained(ppo->policy, error);
}

UPN_API upn_status upn_train(const upn_ppo_config *config, const simprior_env *env,
                             upn_policy **out, upn_error *error)
{
    upn_ppo *ppo;
    UPN__CLEAR(out);
    upn_status status = upn_ppo_create(config, env, &ppo, error);
    if (!ppo)
        return status;

    // train to the end, and hand over a copy of the policy; the copy fails if training did
    while (upn_ppo_iterate(ppo))
        continue;
    status = upn_policy_copy(ppo->policy, out, error);
    upn_ppo_destroy(ppo);
    return status;
}

UPN_API const upn_policy *upn_ppo_policy(const upn_ppo *ppo)
{
    return ppo ? ppo->policy : NULL;
}

/* ==== [pieces] PPO in pieces ================================================================== */

/* Where the parts of a trainer's knowledge start in its vector. The weights come first. */
typedef struct {
    int obs_mean, obs_variance, observed, return_squares, end;
} upn__knowledge_layout;

/* The parts lie end to end. */
static upn__knowledge_layout upn__knowledge_layout_of(const upn_ppo *ppo)
{
    upn__knowledge_layout at;
    at.obs_mean = ppo->parameters;
    at.obs_variance = at.obs_mean + ppo->machinery->normalised;
    at.observed = at.obs_variance + ppo->machinery->normalised;
    at.return_squares = at.observed + 1;
    at.end = at.return_squares + 1;
    return at;
}

UPN_API upn_knowledge_size upn_ppo_knowledge_size(const upn_ppo *ppo)
{
    upn_knowledge_size size = {upn__knowledge_layout_of(ppo).end, ppo->parameters};
    return size;
}

UPN_API void upn_ppo_get_knowledge(const upn_ppo *ppo, float *knowledge)
{
    const upn__machinery *m = ppo->machinery;
    upn__knowledge_layout at = upn__knowledge_layout_of(ppo);
    memcpy(knowledge, ppo->weights.all, ppo->parameters * sizeof *knowledge);

    // the scales of observations and rewards, without which the weights mean nothing
    for (int i = 0; i < m->normalised; i++) {
        knowledge[at.obs_mean + i] = (float)m->obs_mean[i];
        knowledge[at.obs_variance + i] = (float)m->obs_variance[i];
    }
    knowledge[at.observed] = (float)m->checkpoint->observed;
    knowledge[at.return_squares] = (float)m->checkpoint->return_squares;
}

UPN_API void upn_ppo_set_knowledge(upn_ppo *ppo, const float *knowledge)
{
    const upn__machinery *m = ppo->machinery;
    upn__knowledge_layout at = upn__knowledge_layout_of(ppo);
    memcpy(ppo->weights.all, knowledge, ppo->parameters * sizeof *knowledge);

    // the scales that go with them
    for (int i = 0; i < m->normalised; i++) {
        m->obs_mean[i] = knowledge[at.obs_mean + i];
        m->obs_variance[i] = knowledge[at.obs_variance + i];
    }
    m->checkpoint->observed = knowledge[at.observed];
    m->checkpoint->return_squares = knowledge[at.return_squares];
    upn__publish(ppo);
}

UPN_API void upn_ppo_collect(upn_ppo *ppo, uint64_t seed)
{
    // the caller's seed stands in for the trainer's, for this rollout alone
    uint64_t own_seed = ppo->config.seed;
    ppo->config.seed = seed;
    upn__restart_episodes(ppo);

    // the first half of upn__iterate
    upn__collect(ppo);
    upn__estimate_advantages(ppo);
    upn__update_normaliser(ppo);
    ppo->config.seed = own_seed;
    upn__publish(ppo);
}

UPN_API const float *upn_ppo_gradient(upn_ppo *ppo, const float *weights, const int *samples,
                                      int count)
{
    // the caller's weights stand in for the trainer's; they are only read
    upn__weights own_weights = ppo->weights;
    ppo->weights = upn__weights_in(ppo, (float *)weights);
    upn__find_gradient(ppo, samples, count);
    ppo->weights = own_weights;
    return ppo->gradient;
}

/* ==== [checkpoint] Saving and resuming a trainer ============================================== */

/* A checkpoint is the arrays of upn__lay_out_checkpoint, each padded to 64 bytes. It holds no
   random state, since each stream is named by the seed and the iteration. */
static const upn__format upn__checkpoint_format = {"UPN-CKPT", 2, sizeof(upn__checkpoint),
                                                   "the file is not a checkpoint"};

/* The checksum of a text, without its closing zero. */
static uint32_t upn__text_checksum(const char *text)
{
    return upn__crc32((const unsigned char *)text, strlen(text));
}

/* What a checkpoint keeps, to know its task again. */
static uint32_t upn__task_checksum(const upn_ppo_config *config)
{
    return upn__text_checksum(config->identity ? config->identity : config->environment);
}

/* The settings that a resumed run must share. Their order is part of the format. */
static upn__settings upn__ppo_settings(const upn_ppo *ppo)
{
    const upn_ppo_config *config = &ppo->config;
    upn__settings list = {0, {NULL}, {0}};
    UPN__LIST_WHOLE(&list, config, steps);
    UPN__LIST_WHOLE(&list, config, seed);

    // the environment, and the nets
    UPN__LIST_WHOLE(&list, &ppo->env, obs_dim);
    UPN__LIST_WHOLE(&list, &ppo->env, action_dim);
    UPN__LIST_WHOLE(&list, &ppo->env, theta_dim);
    UPN__LIST_WHOLE(&list, &ppo->env, max_steps);
    upn__list_whole(&list, "hide_theta", config->hide_theta != 0);
    for (int l = 0; l < UPN_MAX_HIDDEN; l++)
        upn__list_whole(&list, "hidden", (uint64_t)ppo->policy->hidden[l]);

    // PPO's own
    UPN__LIST_WHOLE(&list, config, envs);
    UPN__LIST_WHOLE(&list, config, horizon);
    UPN__LIST_WHOLE(&list, config, epochs);
    UPN__LIST_WHOLE(&list, config, minibatch);
    UPN__LIST_REAL(&list, config, learning_rate);
    UPN__LIST_REAL(&list, config, final_learning_rate);
    UPN__LIST_REAL(&list, config, gamma);
    UPN__LIST_REAL(&list, config, lambda);
    UPN__LIST_REAL(&list, config, clip);
    UPN__LIST_REAL(&list, config, value_weight);
    UPN__LIST_REAL(&list, config, entropy_weight);
    UPN__LIST_REAL(&list, config, max_gradient_norm);
    UPN__LIST_REAL(&list, config, initial_log_std);
    return list;
}

#define UPN__COARSE_SETTING 5 /* its place in the list below */

/* Those of version 2. */
static upn__settings upn__aid_settings(const upn_ppo *ppo)
{
    upn__settings list = {0, {NULL}, {0}};
    UPN__LIST_WHOLE(&list, &ppo->config, critic_inputs);
    upn__list_whole(&list, "from",
                    ppo->config.from ? ppo->machinery->from_checksum + UINT64_C(1) : 0);
    upn__list_whole(&list, "activation or critic_activation",
                    (uint64_t)ppo->config.critic_activation << 32 | ppo->config.activation);
    upn__list_array(&list, "mirror", ppo->input_twins,
                    sizeof(upn_twin) * (ppo->critic.width[0] + ppo->env.action_dim));
    upn__list_array(&list, "theta_centre or theta_spread", ppo->config.theta_centre,
                    sizeof(double) * (ppo->env.theta_dim + 1));
    upn__list_whole(&list, "coarse_levels", ppo->config.coarse_levels > 0);
    return list;
}

/* And those that MSO adds. */
static upn__settings upn__mso_settings(const upn_latent_config *latent)
{
    upn__settings list = {0, {NULL}, {0}};
    UPN__LIST_WHOLE(&list, latent, worlds);
    UPN__LIST_WHOLE(&list, latent, search_every);
    UPN__LIST_WHOLE(&list, latent, search_episodes);
    UPN__LIST_WHOLE(&list, latent, free_searches);
    upn__list_whole(&list, "latent.propose or random_episodes",
                    (uint64_t)upn__random_episodes(latent));
    return list;
}

UPN_API const void *upn_ppo_bytes(upn_ppo *ppo, size_t *size)
{
    // the arrays are already in place, so only say which run they are from
    const upn__machinery *m = ppo->machinery;
    m->checkpoint->latent_kind = ppo->config.latent.kind;
    m->checkpoint->task = upn__task_checksum(&ppo->config);
    m->checkpoint->has_identity = ppo->config.identity != NULL;
    upn__keep_settings(upn__ppo_settings(ppo), m->checkpoint->settings);
    if (m->mso)
        upn__keep_settings(upn__mso_settings(&ppo->config.latent), m->mso->settings);
    if (m->aids)
        upn__keep_settings(upn__aid_settings(ppo), m->aids->settings);

    upn__seal(&m->checkpoint->frame, &upn__checkpoint_format, m->checkpoint_bytes);
    m->checkpoint->frame.version = m->aids ? 2 : 1;
    *size = m->checkpoint_bytes;
    return m->checkpoint;
}

/* Do all of these lie from 0 to 1? */
static int upn__all_in_unit(const double *values, int count)
{
    for (int i = 0; i < count; i++)
        if (!upn__within(values + i, 0, 1))
            return 0;
    return 1;
}

/* Could training have left this episode open? */
static int upn__episode_is_sane(const upn_ppo *ppo, const upn__slot *slot)
{
    const upn__episode *episode = slot->episode;
    int sane = episode->steps >= 0 && episode->steps < ppo->env.max_steps &&
               upn__within(&episode->total_reward, -1e50, 1e50) &&
               upn__within(&episode->discounted_reward, -1e50, 1e50) &&
               upn__all_in_unit(slot->theta, ppo->env.theta_dim) &&
               upn__all_in_unit(slot->told, ppo->latents->dim);
    for (int64_t i = 0; sane && i < episode->steps * ppo->env.action_dim; i++)
        sane = upn__all_finite(slot->actions + i, 1) &&
               (fabsf(slot->actions[i]) <= 1 || ppo->policy->output == UPN_OUTPUT_UNBOUNDED);
    return sane;
}

/* Could training have produced this checkpoint? */
static int upn__checkpoint_is_sane(const upn_ppo *ppo)
{
    const upn__machinery *m = ppo->machinery;
    const upn__checkpoint *kept = m->checkpoint;
    const upn__latents *latents = ppo->latents;

    // the counts, and what was learned
    int sane = kept->done.iterations >= 0 && kept->done.iterations <= m->iterations &&
               kept->done.updates >= 0 && kept->done.updates < INT64_MAX / 2 &&
               upn__sane_weights(ppo->weights.all, ppo->parameters) &&
               upn__sane_moments(ppo->moments, ppo->parameters);
    for (int i = 0; sane && i < ppo->env.action_dim; i++)
        sane = fabsf(ppo->weights.log_std[i]) <= 10;

    // the scales of observations and rewards
    sane = sane && upn__within(&kept->observed, 0, 1e15) &&
           upn__within(&kept->return_squares, 0, 1e150);
    for (int i = 0; sane && i < m->normalised; i++)
        sane = upn__within(m->obs_mean + i, -3.4e38, 3.4e38) &&
               upn__within(m->obs_variance + i, 0, 1e80);

    // the curve, and the open episodes
    for (int i = 0; sane && i < UPN_CURVE_POINTS; i++)
        sane = upn__within(&kept->curve[i].episodes, 0, 1e15) &&
               upn__within(&kept->curve[i].diverged, 0, 1e15) &&
               upn__within(&kept->curve[i].total_reward, -1e70, 1e70);
    for (int e = 0; sane && e < ppo->config.envs; e++)
        sane = upn__episode_is_sane(ppo, &ppo->slots[e]);

    // the level of coarseness
    const upn__coarse_checkpoint *coarse = m->coarse;
    sane = sane && (!coarse || (coarse->level >= 0 && coarse->trusted >= 0 && coarse->checks >= 0 &&
                                coarse->steps >= 0 && coarse->steps < INT64_MAX / 2));

    // MSO's worlds and searches
    for (int w = 0; sane && w < latents->world_count; w++)
        sane = upn__all_in_unit(latents->worlds[w].theta, ppo->env.theta_dim) &&
               upn__all_in_unit(latents->worlds[w].latent, latents->dim);
    return sane && upn__search_steps(ppo) >= 0 && upn__search_steps(ppo) < INT64_MAX / 1024;
}

/* Equal but for the rounding of another processor, or another version of an engine. */
static int upn__agree(double a, double b, double spread)
{
    return fabs(a - b) <= 1e-3 * spread;
}

/* The job of bringing environment e back to where it was. */
static void upn__replay(void *context, int e, int thread)
{
    const upn_ppo *ppo = (const upn_ppo *)context;
    const simprior_env *env = &ppo->env;
    const upn__slot *slot = &ppo->slots[e];
    float obs[UPN_MAX_WIDTH], reward;
    double total = 0, magnitude = 0;
    simprior_outcome outcome = SIMPRIOR_RUNNING;

    // take the same actions from the same start
    env->reset(slot->instance, slot->theta, slot->episode->seed, obs);
    for (int64_t t = 0; t < slot->episode->steps && outcome == SIMPRIOR_RUNNING; t++) {
        outcome = upn__step(env, slot->instance, slot->actions + t * env->action_dim, obs, &reward);
        total += reward;
        magnitude += fabsf(reward);
    }

    // note whether it came out alike, in what it earned and in what it saw last
    int alike =
        outcome == SIMPRIOR_RUNNING && upn__agree(total, slot->episode->total_reward, magnitude);
    for (int i = 0; alike && i < env->obs_dim; i++)
        alike = upn__agree(obs[i], slot->obs[i], sqrt(ppo->machinery->obs_variance[i] + 1e-8));
    ppo->machinery->replayed_alike[e] = alike;

    // only an exact repeat can carry on
    if (outcome != SIMPRIOR_RUNNING || memcmp(obs, slot->obs, env->obs_dim * sizeof *obs) != 0)
        upn__restart_episode(context, e, thread);
}

/* Replays the open episodes, and returns whether three quarters of them came out alike. */
static int upn__replay_all(upn_ppo *ppo)
{
    int envs = ppo->config.envs, alike = 0;
    upn__run(ppo->pool, upn__replay, ppo, envs);
    upn__share_episodes(ppo);
    upn__share(&ppo->config.workers, ppo->machinery->replayed_alike, sizeof(int32_t), envs);
    for (int e = 0; e < envs; e++)
        alike += ppo->machinery->replayed_alike[e];
    return 4 * alike >= 3 * envs;
}

/* The aids that a checkpoint's run had. Version 1 had none. */
static upn__aids_checkpoint upn__kept_aids(const void *bytes, size_t size)
{
    upn__frame frame;
    upn__aids_checkpoint kept;
    memcpy(&frame, bytes, sizeof frame);
    memset(&kept, 0, sizeof kept);
    size_t at = (size_t)upn__whole_lines(sizeof(upn__checkpoint));
    if (frame.version >= 2 && size >= at + sizeof kept)
        memcpy(&kept, (const char *)bytes + at, sizeof kept);
    return kept;
}

/* Fills a new trainer from a checkpoint, if that is of the same run. */
static upn_status upn__restore(upn_ppo *ppo, const void *bytes, size_t size, upn_error *error)
{
    const upn_ppo_config *config = &ppo->config;
    const upn__machinery *m = ppo->machinery;
    const upn__checkpoint *kept = m->checkpoint;
    memcpy(m->checkpoint, bytes, UPN__MIN(size, m->checkpoint_bytes));
    UPN__REQUIRE(kept->latent_kind == (uint32_t)config->latent.kind, "latent.kind", UPN__DIFFERS);

    // The task must be the same. A checkpoint that lacks the config's identity has only its whole
    // text to go by; failing that, its episodes must repeat.
    int must_repeat = 0;
    if (config->identity && !kept->has_identity)
        must_repeat = kept->task != upn__text_checksum(config->environment);
    else
        UPN__REQUIRE(kept->task == upn__task_checksum(config) &&
                         kept->has_identity == (config->identity ? 1u : 0u),
                     "environment", UPN__DIFFERS);

    // so must the settings; a latent's sizes are not kept, but show in the checkpoint's own
    upn_status status = upn__match_settings(upn__ppo_settings(ppo), kept->settings, error);
    upn__aids_checkpoint aids = upn__kept_aids(bytes, size);
    if (status || (status = upn__match_settings(upn__aid_settings(ppo), aids.settings, error)))
        return status;
    UPN__REQUIRE(!ppo->latents->dim || size == m->checkpoint_bytes,
                 "latent.dim, projection or worlds", UPN__DIFFERS);
    if (m->mso &&
        (status = upn__match_settings(upn__mso_settings(&config->latent), m->mso->settings, error)))
        return status;

    // check the contents, and bring the environments back to where they were
    if (size != m->checkpoint_bytes || !upn__checkpoint_is_sane(ppo))
        return upn__damaged(error, "it holds an impossible state");
    if (m->coarse)
        upn__move_instances(ppo, m->coarse->level);
    UPN__REQUIRE(upn__replay_all(ppo) || !must_repeat, "environment", UPN__DIFFERS);
    upn__publish(ppo);
    return UPN_OK;
}

/* A trainer that carries on from a checkpoint. */
UPN_API upn_status upn_ppo_resume(const void *bytes, size_t size, const upn_ppo_config *config,
                                  const simprior_env *env, upn_ppo **out, upn_error *error)
{
    UPN__CLEAR(out);

    // make a trainer from the config, and then fill it from the file
    upn_status status = upn__check_frame(bytes, size, &upn__checkpoint_format, error);
    upn_ppo_config exact;
    if (status == UPN_OK && config && !upn__kept_aids(bytes, size).settings[UPN__COARSE_SETTING]) {
        // a run that began with no coarse models ends with none
        exact = *config;
        exact.coarse_levels = 0;
        config = &exact;
    }
    if (status == UPN_OK)
        status = upn__trainer_create(config, env, out, error);
    if (*out && (status = upn__restore(*out, bytes, size, error))) {
        upn_ppo_destroy(*out);
        *out = NULL;
    }
    return status;
}

/* ==== [layers] Convolution, normalisation, pooling and FiLM =================================== */

/* A layer works on one picture, [size, size, channels]. Its input and output lie on a tape. Going
   back, their gradients lie at the same places on a second tape, and each layer adds to its
   input's. So a value that is used twice, as in a residual block, needs nothing more. */

#define UPN__GROUP 8 /* channels come in eights, so that compilers vectorise the loops over them */
#define UPN__MAX_CHANNELS 1024
#define UPN__PATCHES 96 /* pixels that are convolved together */

/* A square picture of some channels. */
typedef struct {
    int64_t at; /* on the tape */
    int size, channels;
} upn__tensor;

typedef enum {
    UPN__CONVOLVE,
    UPN__WINOGRAD, /* the same convolution, by another route */
    UPN__NORMALISE,
    UPN__MAX_POOL,
    UPN__MEAN_POOL
} upn__layer_kind;

/* One layer: where it reads and writes, and its settings. */
typedef struct {
    upn__layer_kind kind;
    upn__tensor in, out;
    int window, stride, padding; /* of a convolution or a max pool */
    int relu;                    /* whether a normalisation ends with one, */
    int64_t skip_at;             /* and what it adds before that; or -1 */
    int64_t params_at;           /* in the net's parameters */
    int64_t kept_at;             /* on the tape: what the layer keeps for going back */
} upn__layer;

/* What a pass through some layers works with. The last two are for going back. */
typedef struct {
    upn_kernel kernel;
    const float *params;
    float *tape, *patches;
    float *d_tape, *gradient;
} upn__pass;

/* The size of a tensor. */
static int64_t upn__floats(upn__tensor t)
{
    return (int64_t)t.size * t.size * t.channels;
}

/* sum += x, eight at a time so that compilers vectorise it. */
static void upn__add(int64_t count, const float *__restrict x, float *__restrict sum)
{
    for (; count >= UPN__GROUP; count -= UPN__GROUP, x += UPN__GROUP, sum += UPN__GROUP)
        for (int i = 0; i < UPN__GROUP; i++)
            sum[i] += x[i];
    for (int i = 0; i < count; i++)
        sum[i] += x[i];
}

/* The part of an output pixel's window that lies on the input: rows [top, bottom) and columns
   [left, right) of the window, whose corner is at input pixel `corner`. */
typedef struct {
    int corner, top, bottom, left, right;
} upn__window;

/* The window of an output pixel, cut to the input's edges. */
static upn__window upn__window_at(const upn__layer *l, int pixel)
{
    int y = pixel / l->out.size * l->stride - l->padding;
    int x = pixel % l->out.size * l->stride - l->padding;
    upn__window w = {y * l->in.size + x, UPN__MAX(-y, 0), UPN__MIN(l->window, l->in.size - y),
                     UPN__MAX(-x, 0), UPN__MIN(l->window, l->in.size - x)};
    return w;
}

/* ---- Convolution. With each window copied out as a row, it is a matrix product:
        out[pixels, channels out] = patches[pixels, window^2 * channels in] weight ---- */

/* The size of one window, with all its channels. */
static int upn__patch_floats(const upn__layer *l)
{
    return l->window * l->window * l->in.channels;
}

/* Copies the windows of `count` pixels out of x; or going `back`, adds them into it. */
static void upn__move_patches(const upn__layer *l, int first, int count, int back, float *x,
                              float *patches)
{
    ptrdiff_t channels = l->in.channels;

    // where a window hangs over the edge, it sees zeros
    if (!back)
        memset(patches, 0, sizeof *patches * count * upn__patch_floats(l));
    for (int pixel = first; pixel < first + count; pixel++, patches += upn__patch_floats(l)) {
        upn__window w = upn__window_at(l, pixel);
        ptrdiff_t run = (w.right - w.left) * channels;

        // each row of a window is one run of floats in the picture
        for (int row = w.top; row < w.bottom; row++) {
            float *source = x + (w.corner + row * l->in.size + w.left) * channels;
            float *copy = patches + (row * l->window + w.left) * channels;
            if (back)
                upn__add(run, copy, source);
            else
                memcpy(copy, source, run * sizeof *copy);
        }
    }
}

/* A few pixels at a time, so that their patches stay in the cache. */
static void upn__convolve(const upn__layer *l, const upn__pass *p)
{
    int pixels = l->out.size * l->out.size, k = upn__patch_floats(l), n = l->out.channels;
    upn_matrix patches = upn__rows(p->patches, k), weight = upn__rows(p->params + l->params_at, n);
    for (int first = 0; first < pixels; first += UPN__PATCHES) {
        int m = UPN__MIN(UPN__PATCHES, pixels - first);
        upn__move_patches(l, first, m, 0, p->tape + l->in.at, p->patches);
        upn_product y = {m, n, k, patches, weight, NULL, 0, p->tape + l->out.at + first * n, n};
        upn_gemm(p->kernel, &y);
    }
}

/* Adds to the gradients of the weights and of the input. */
static void upn__convolve_back(const upn__layer *l, const upn__pass *p)
{
    int pixels = l->out.size * l->out.size, k = upn__patch_floats(l), n = l->out.channels;
    upn_matrix patches = upn__rows(p->patches, k), weight = upn__rows(p->params + l->params_at, n);
    float *d_weight = p->gradient + l->params_at;
    for (int first = 0; first < pixels; first += UPN__PATCHES) {
        int m = UPN__MIN(UPN__PATCHES, pixels - first);
        upn_matrix dy = upn__rows(p->d_tape + l->out.at + first * n, n);

        // d_weight += patches^T dy
        upn__move_patches(l, first, m, 0, p->tape + l->in.at, p->patches);
        upn_product dw = {k, n, m, upn__transposed(patches), dy, d_weight, n, d_weight, n};
        upn_gemm(p->kernel, &dw);

        // d_patches = dy weight^T. The picture, first on the tape, needs no gradient.
        if (l->in.at > 0) {
            upn_product dx = {m, k, n, dy, upn__transposed(weight), NULL, 0, p->patches, k};
            upn_gemm(p->kernel, &dx);
            upn__move_patches(l, first, m, 1, p->d_tape + l->in.at, p->patches);
        }
    }
}

/* ---- Group normalisation (Wu and He 2018): y = gain z + bias, where z is x standardised over
        all the pixels of each eight channels. Unlike batch normalisation, it ties no picture to
        another, so threads never meet. It leaves z in place of x, and keeps each 1 / sd. ---- */

/* Every pass goes through the pixels in order, and keeps a number for each channel. This adds the
   products of one pixel's a and b to those. */
static void upn__add_products(ptrdiff_t channels, const float *__restrict a,
                              const float *__restrict b, float *__restrict sums)
{
    for (ptrdiff_t c = 0; c < channels; c += UPN__GROUP)
        for (int i = 0; i < UPN__GROUP; i++)
            sums[c + i] += a[c + i] * b[c + i];
}

/* y = gain x + bias, for one pixel. */
static void upn__rescale(ptrdiff_t channels, const float *__restrict x,
                         const float *__restrict gain, const float *__restrict bias,
                         float *__restrict y)
{
    for (ptrdiff_t c = 0; c < channels; c += UPN__GROUP)
        for (int i = 0; i < UPN__GROUP; i++)
            y[c + i] = gain[c + i] * x[c + i] + bias[c + i];
}

/* x *= gain, for one pixel. */
static void upn__multiply(ptrdiff_t channels, const float *__restrict gain, float *__restrict x)
{
    for (ptrdiff_t c = 0; c < channels; c += UPN__GROUP)
        for (int i = 0; i < UPN__GROUP; i++)
            x[c + i] *= gain[c + i];
}

/* Replaces each channel's sum over a picture by `factor` times the mean of its whole group. */
static void upn__group_means(upn__tensor t, float factor, float *sums)
{
    for (float *group = sums; group < sums + t.channels; group += UPN__GROUP) {
        float sum = 0;
        for (int i = 0; i < UPN__GROUP; i++)
            sum += group[i];
        for (int i = 0; i < UPN__GROUP; i++)
            group[i] = factor * sum / (float)(UPN__GROUP * t.size * t.size);
    }
}

/* Normalises each group, and then ends a residual block if the layer does. */
static void upn__normalise(const upn__layer *l, const upn__pass *p)
{
    int64_t channels = l->in.channels, end = upn__floats(l->in);
    const float *gain = p->params + l->params_at, *bias = gain + channels;
    float *x = p->tape + l->in.at, *y = p->tape + l->out.at;

    // find the means
    float shift[UPN__MAX_CHANNELS] = {0}, scale[UPN__MAX_CHANNELS] = {0};
    for (int64_t at = 0; at < end; at += channels)
        upn__add(channels, x + at, shift);
    upn__group_means(l->in, -1, shift);

    // take them away, and find each 1 / sd
    for (int64_t at = 0; at < end; at += channels) {
        upn__add(channels, shift, x + at);
        upn__add_products(channels, x + at, x + at, scale);
    }
    upn__group_means(l->in, 1, scale);
    for (int c = 0; c < channels; c++)
        p->tape[l->kept_at + c / UPN__GROUP] = scale[c] = 1 / sqrtf(scale[c] + 1e-5f);

    for (int64_t at = 0; at < end; at += channels) {
        // standardise, and then apply each channel's gain and bias
        upn__multiply(channels, scale, x + at);
        upn__rescale(channels, x + at, gain, bias, y + at);

        // add the block's input, and apply the activation
        if (l->skip_at >= 0)
            upn__add(channels, p->tape + l->skip_at + at, y + at);
        if (l->relu)
            upn__relu((int)channels, y + at);
    }
}

/* One pixel's dx += scale (gain dy - mean - z slope). */
static void upn__normalise_pixel_back(ptrdiff_t channels, const float *__restrict scales,
                                      const float *__restrict gain, const float *__restrict mean,
                                      const float *__restrict slope, const float *__restrict z,
                                      const float *__restrict dy, float *__restrict dx)
{
    for (ptrdiff_t c = 0; c < channels; c += UPN__GROUP, scales++)
        for (int i = 0; i < UPN__GROUP; i++)
            dx[c + i] +=
                *scales * (gain[c + i] * dy[c + i] - mean[c + i] - z[c + i] * slope[c + i]);
}

/* The same steps in reverse. With dz = gain dy, dx = (dz - mean(dz) - z mean(dz z)) / sd. */
static void upn__normalise_back(const upn__layer *l, const upn__pass *p)
{
    int64_t channels = l->in.channels, end = upn__floats(l->in);
    const float *gain = p->params + l->params_at, *z = p->tape + l->in.at;
    float *dy = p->d_tape + l->out.at, *d_gain = p->gradient + l->params_at;

    float sums[UPN__MAX_CHANNELS] = {0}, products[UPN__MAX_CHANNELS] = {0};
    for (int64_t at = 0; at < end; at += channels) {
        // back through the activation, and along the skip connection
        if (l->relu)
            upn__relu_back((int)channels, p->tape + l->out.at + at, dy + at);
        if (l->skip_at >= 0)
            upn__add(channels, dy + at, p->d_tape + l->skip_at + at);

        // for each channel, the sums of dy and of dy z
        upn__add(channels, dy + at, sums);
        upn__add_products(channels, dy + at, z + at, products);
    }

    // those are the gradients of the bias and the gain; times the gain, they are of dz and dz z
    upn__add(channels, products, d_gain);
    upn__add(channels, sums, d_gain + channels);
    upn__multiply(channels, gain, sums);
    upn__multiply(channels, gain, products);

    // take out of dz what a change of the mean or of the sd would cancel
    upn__group_means(l->in, 1, sums);
    upn__group_means(l->in, 1, products);
    for (int64_t at = 0; at < end; at += channels)
        upn__normalise_pixel_back(channels, p->tape + l->kept_at, gain, sums, products, z + at,
                                  dy + at, p->d_tape + l->in.at + at);
}

/* ---- Pooling ---- */

/* For each channel where x beats the best so far, it takes its place, and `winner` notes the pixel.
   That is done by arithmetic, so that compilers vectorise it. */
static void upn__keep_larger(int channels, float pixel, const float *__restrict x,
                             float *__restrict best, float *__restrict winner)
{
    for (; channels > 0;
         channels -= UPN__GROUP, x += UPN__GROUP, best += UPN__GROUP, winner += UPN__GROUP) {
        float wins[UPN__GROUP];
        for (int i = 0; i < UPN__GROUP; i++)
            wins[i] = x[i] > best[i] ? 1.0f : 0.0f;
        for (int i = 0; i < UPN__GROUP; i++)
            best[i] = x[i] > best[i] ? x[i] : best[i];
        for (int i = 0; i < UPN__GROUP; i++)
            winner[i] += (pixel - winner[i]) * wins[i];
    }
}

/* Each output is the largest input in its window. The layer keeps which pixel that was. */
static void upn__max_pool(const upn__layer *l, const upn__pass *p)
{
    ptrdiff_t channels = l->in.channels;
    float *y = p->tape + l->out.at;
    for (int pixel = 0; pixel < l->out.size * l->out.size; pixel++, y += channels) {
        // start from the window's first pixel
        upn__window w = upn__window_at(l, pixel);
        int first = w.corner + w.top * l->in.size + w.left;
        float *winner = p->tape + l->kept_at + pixel * channels;
        memcpy(y, p->tape + l->in.at + first * channels, channels * sizeof *y);
        for (int c = 0; c < channels; c++)
            winner[c] = (float)first;

        // let each pixel of the window try to beat it
        for (int row = w.top; row < w.bottom; row++)
            for (int at = w.corner + row * l->in.size + w.left, i = w.left; i < w.right; i++, at++)
                upn__keep_larger(l->in.channels, (float)at, p->tape + l->in.at + at * channels, y,
                                 winner);
    }
}

/* Each output's gradient goes to the input that won. */
static void upn__max_pool_back(const upn__layer *l, const upn__pass *p)
{
    ptrdiff_t channels = l->in.channels;
    const float *winner = p->tape + l->kept_at, *dy = p->d_tape + l->out.at;
    for (int64_t at = 0; at < upn__floats(l->out); at += channels)
        for (int c = 0; c < channels; c++)
            p->d_tape[l->in.at + (int)winner[at + c] * channels + c] += dy[at + c];
}

/* The mean over the whole picture, as a product with a row of 1 / pixels. */
static void upn__mean_pool(const upn__layer *l, const upn__pass *p)
{
    int pixels = l->in.size * l->in.size, channels = l->in.channels;
    const float share = 1.0f / (float)pixels;
    upn_product mean = {1,
                        channels,
                        pixels,
                        {&share, 0, 0},
                        upn__rows(p->tape + l->in.at, channels),
                        NULL,
                        0,
                        p->tape + l->out.at,
                        channels};
    upn_gemm(p->kernel, &mean);
}

/* Each pixel gets an equal share of the output's gradient. */
static void upn__mean_pool_back(const upn__layer *l, const upn__pass *p)
{
    int pixels = l->in.size * l->in.size, channels = l->in.channels;
    const float share = 1.0f / (float)pixels;
    float *dx = p->d_tape + l->in.at;
    upn_product spread = {pixels, channels, 1,  {&share, 0, 0}, upn__rows(p->d_tape + l->out.at, 0),
                          dx,     channels, dx, channels};
    upn_gemm(p->kernel, &spread);
}

// from [winograd]
static void upn__winograd(const upn__layer *l, const upn__pass *p);
static void upn__winograd_back(const upn__layer *l, const upn__pass *p);

/* Runs the layers from `first` up to `end`. */
static void upn__forward(const upn__layer *layers, int first, int end, const upn__pass *p)
{
    for (const upn__layer *l = layers + first; l < layers + end; l++)
        switch (l->kind) {
        case UPN__CONVOLVE: upn__convolve(l, p); break;
        case UPN__WINOGRAD: upn__winograd(l, p); break;
        case UPN__NORMALISE: upn__normalise(l, p); break;
        case UPN__MAX_POOL: upn__max_pool(l, p); break;
        case UPN__MEAN_POOL: upn__mean_pool(l, p); break;
        }
}

/* Runs back through the same layers, last first. */
static void upn__backward(const upn__layer *layers, int first, int end, const upn__pass *p)
{
    while (end-- > first)
        switch (layers[end].kind) {
        case UPN__CONVOLVE: upn__convolve_back(&layers[end], p); break;
        case UPN__WINOGRAD: upn__winograd_back(&layers[end], p); break;
        case UPN__NORMALISE: upn__normalise_back(&layers[end], p); break;
        case UPN__MAX_POOL: upn__max_pool_back(&layers[end], p); break;
        case UPN__MEAN_POOL: upn__mean_pool_back(&layers[end], p); break;
        }
}

/* ---- FiLM (Perez et al. 2018): y = (1 + gamma) x + beta at each pixel, where `film` holds
        gamma[channels] and then beta[channels] ---- */

/* Scales and shifts each channel of x. */
static void upn__film(upn__tensor t, const float *__restrict x, const float *__restrict film,
                      float *__restrict y)
{
    for (int pixel = 0; pixel < t.size * t.size; pixel++, x += t.channels, y += t.channels)
        for (int c = 0; c < t.channels; c += UPN__GROUP)
            for (int i = c; i < c + UPN__GROUP; i++)
                y[i] = (1 + film[i]) * x[i] + film[t.channels + i];
}

/* Adds to dx, d_gamma and d_beta. */
static void upn__film_back(upn__tensor t, const float *__restrict x, const float *__restrict film,
                           const float *__restrict dy, float *__restrict dx,
                           float *__restrict d_gamma, float *__restrict d_beta)
{
    for (int64_t at = 0; at < upn__floats(t); at += t.channels)
        for (int c = 0; c < t.channels; c += UPN__GROUP)
            for (int i = c; i < c + UPN__GROUP; i++) {
                dx[at + i] += (1 + film[i]) * dy[at + i];
                d_gamma[i] += x[at + i] * dy[at + i];
                d_beta[i] += dy[at + i];
            }
}

/* ==== [winograd] A wide 3 x 3 convolution, in under half the multiplications =================== */

/* Lavin and Gray 2016. Along one line, two outputs of a filter g[3] on inputs d[4] are

       y = A ((G g) . (B d)),

   which takes four multiplications in place of six. In a picture each matrix acts along both sides,
   so a tile of 2 x 2 outputs takes 16 in place of 36. With channels, each of those 16 is a matrix
   product. Every step is linear, so going back is the same steps transposed. */

#define UPN__TILES_TOGETHER 64

static const float upn__winograd_a[2 * 4] = {1, 1, 1, 0, 0, 1, -1, -1};
static const float upn__winograd_g[4 * 3] = {1, 0, 0, 0.5f, 0.5f, 0.5f, 0.5f, -0.5f, 0.5f, 0, 0, 1};
static const float upn__winograd_b[4 * 4] = {1, 0, -1, 0, 0, 1, 1, 0, 0, -1, 1, 0, 0, 1, 0, -1};

/* It pays where there are enough channels to share the inputs' transform, and pixels the weights'. */
static int upn__suits_winograd(const upn__layer *l)
{
    return l->window == 3 && l->stride == 1 && l->in.size >= 16 && l->in.size % 2 == 0 &&
           UPN__MIN(l->in.channels, l->out.channels) >= 64;
}

/* A row of floats for each place in a tile, or in a filter. */
typedef struct {
    float *data;
    ptrdiff_t stride;
} upn__planes;

/* The working memory: for a few tiles' inputs or outputs, and for the weights. */
typedef struct {
    upn__planes pixels, inputs, outputs; /* as in the picture, and then transformed */
    upn__planes weights, d_weights;
    int64_t floats;
} upn__winograd_space;

/* Places that in `memory`, or with NULL only measures it. */
static upn__winograd_space upn__winograd_space_in(const upn__layer *l, float *memory)
{
    upn__winograd_space space;
    upn__arena arena = {(char *)memory, 0};
    upn__planes *all[] = {&space.pixels, &space.inputs, &space.outputs, &space.weights,
                          &space.d_weights};
    for (int i = 0; i < 5; i++) {
        // a line more keeps the 16 rows out of each other's cache sets
        int in = l->in.channels, out = l->out.channels;
        all[i]->stride = 16 + (i < 3 ? UPN__TILES_TOGETHER * UPN__MAX(in, out) : in * out);
        all[i]->data = UPN__TAKE(&arena, float, 16 * all[i]->stride);
    }
    space.floats = (int64_t)(arena.used / sizeof(float));
    return space;
}

/* Applies matrix[rows, columns] along both sides of each of n squares; or going `back`, its
   transpose. The result goes to `to`, or with `adds` is added to it. */
static void upn__transform(upn_kernel kernel, const float *matrix, int rows, int columns, int back,
                           int n, upn__planes from, upn__planes to, int adds)
{
    // both sides at once is the Kronecker product of the matrix with itself
    float both[16 * 16];
    int m = rows * rows, k = columns * columns;
    for (int i = 0; i < m; i++)
        for (int j = 0; j < k; j++)
            both[i * k + j] =
                matrix[i / rows * columns + j / columns] * matrix[i % rows * columns + j % columns];

    upn_matrix a = back ? upn__transposed(upn__rows(both, k)) : upn__rows(both, k);
    upn_product product = {
        back ? k : m,          n,         back ? m : k, a,        upn__rows(from.data, from.stride),
        adds ? to.data : NULL, to.stride, to.data,      to.stride};
    upn_gemm(kernel, &product);
}

typedef enum {
    UPN__GATHER,     /* from the picture into the planes */
    UPN__SCATTER,    /* the reverse, */
    UPN__SCATTER_ADD /* or added to what is there */
} upn__tile_move;

/* Moves `count` tiles between a picture and planes. A tile's side is 2, or 4 with its border. */
static void upn__move_tiles(upn__tensor t, int side, int first, int count, upn__tile_move move,
                            float *tape, upn__planes planes)
{
    size_t bytes = t.channels * sizeof(float);
    for (int tile = 0; tile < count; tile++) {
        int top = (first + tile) / (t.size / 2) * 2 - (side - 2) / 2;
        int left = (first + tile) % (t.size / 2) * 2 - (side - 2) / 2;
        for (int place = 0; place < side * side; place++) {
            // past the picture's edge lie zeros
            int y = top + place / side, x = left + place % side;
            float *own = planes.data + place * planes.stride + tile * t.channels;
            if (y < 0 || y >= t.size || x < 0 || x >= t.size) {
                memset(own, 0, bytes);
                continue;
            }
            float *pixel = tape + t.at + (y * t.size + x) * (ptrdiff_t)t.channels;
            if (move == UPN__SCATTER_ADD)
                upn__add(t.channels, own, pixel);
            else
                memcpy(move == UPN__GATHER ? own : pixel, move == UPN__GATHER ? pixel : own, bytes);
        }
    }
}

/* One of the 16 planes, as a matrix whose rows have so many columns. */
static upn_matrix upn__plane(upn__planes planes, int i, int columns)
{
    return upn__rows(planes.data + i * planes.stride, columns);
}

/* Takes the working memory, and puts G g in it. */
static upn__winograd_space upn__begin_winograd(const upn__layer *l, const upn__pass *p)
{
    upn__winograd_space space = upn__winograd_space_in(l, p->patches);
    int n = l->in.channels * l->out.channels;
    upn__planes filters = {(float *)p->params + l->params_at, n};
    upn__transform(p->kernel, upn__winograd_g, 4, 3, 0, n, filters, space.weights, 0);
    return space;
}

/* Puts B d there too, for some tiles. */
static void upn__transform_inputs(const upn__layer *l, const upn__pass *p,
                                  const upn__winograd_space *space, int first, int count)
{
    upn__move_tiles(l->in, 4, first, count, UPN__GATHER, p->tape, space->pixels);
    upn__transform(p->kernel, upn__winograd_b, 4, 4, 0, count * l->in.channels, space->pixels,
                   space->inputs, 0);
}

static void upn__winograd(const upn__layer *l, const upn__pass *p)
{
    int tiles = l->in.size * l->in.size / 4, in = l->in.channels, out = l->out.channels;
    upn__winograd_space s = upn__begin_winograd(l, p);
    for (int first = 0; first < tiles; first += UPN__TILES_TOGETHER) {
        // in each plane, outputs[count, out] = inputs[count, in] weights[in, out]
        int count = UPN__MIN(UPN__TILES_TOGETHER, tiles - first);
        upn__transform_inputs(l, p, &s, first, count);
        for (int i = 0; i < 16; i++) {
            upn_product y = {count,
                             out,
                             in,
                             upn__plane(s.inputs, i, in),
                             upn__plane(s.weights, i, out),
                             NULL,
                             0,
                             s.outputs.data + i * s.outputs.stride,
                             out};
            upn_gemm(p->kernel, &y);
        }

        // A turns those into pixels
        upn__transform(p->kernel, upn__winograd_a, 2, 4, 0, count * out, s.outputs, s.pixels, 0);
        upn__move_tiles(l->out, 2, first, count, UPN__SCATTER, p->tape, s.pixels);
    }
}

/* Adds to the gradients of the weights and of the input. */
static void upn__winograd_back(const upn__layer *l, const upn__pass *p)
{
    int tiles = l->in.size * l->in.size / 4, in = l->in.channels, out = l->out.channels;
    upn__winograd_space s = upn__begin_winograd(l, p);
    for (int first = 0; first < tiles; first += UPN__TILES_TOGETHER) {
        // find the inputs again, and go back through A
        int count = UPN__MIN(UPN__TILES_TOGETHER, tiles - first);
        upn__transform_inputs(l, p, &s, first, count);
        upn__move_tiles(l->out, 2, first, count, UPN__GATHER, p->d_tape, s.pixels);
        upn__transform(p->kernel, upn__winograd_a, 2, 4, 1, count * out, s.pixels, s.outputs, 0);

        // in each plane, d_weights += inputs^T dy; and then dy weights^T takes the inputs' place
        for (int i = 0; i < 16; i++) {
            upn_matrix dy = upn__plane(s.outputs, i, out);
            float *sum = s.d_weights.data + i * s.d_weights.stride;
            upn_product dw = {in,    out,
                              count, upn__transposed(upn__plane(s.inputs, i, in)),
                              dy,    first > 0 ? sum : NULL,
                              out,   sum,
                              out};
            upn_product dx = {count,
                              in,
                              out,
                              dy,
                              upn__transposed(upn__plane(s.weights, i, out)),
                              NULL,
                              0,
                              s.inputs.data + i * s.inputs.stride,
                              in};
            upn_gemm(p->kernel, &dw);
            upn_gemm(p->kernel, &dx);
        }

        // back through B; neighbouring tiles overlap, so they add
        upn__transform(p->kernel, upn__winograd_b, 4, 4, 1, count * in, s.inputs, s.pixels, 0);
        upn__move_tiles(l->in, 4, first, count, UPN__SCATTER_ADD, p->d_tape, s.pixels);
    }

    // and back through G
    upn__planes d_filters = {p->gradient + l->params_at, (ptrdiff_t)in * out};
    upn__transform(p->kernel, upn__winograd_g, 4, 3, 1, in * out, s.d_weights, d_filters, 1);
}

/* ==== [resnet] The network that scores an action ============================================== */

/*     picture --> residual network --> scene --> FiLM --> (last stage) --> head --> log odds
                                                   ^
       action --> MLP --> + <-- MLP <-- theta -----'

   The scene is encoded once, and serves every action. */

/* A ranker is this header, then the net's parameters, then the environment's text and a zero. */
struct upn_ranker {
    upn__frame frame;
    int32_t size, channels, action_dim, theta_dim;
    upn_ranker_shape shape;
    upn__stored_count attempts, updates;
};

#define UPN__MAX_LAYERS (4 + UPN_MAX_STAGES * (2 + 4 * UPN_MAX_BLOCKS))

/* The net's plan: its layers, and where each keeps its parameters and its output. */
typedef struct {
    upn__layer layers[UPN__MAX_LAYERS];
    int layer_count, film_after; /* FiLM comes after this many layers */
    upn__tensor picture, scene, filmed, features;
    int rows; /* attempts that go through the rest together: one, unless FiLM follows the pooling */
    upn_mlp action, theta, head;
    int64_t action_at, theta_at, head_at, parameters; /* after the layers' own */
    int64_t tape_floats, patch_floats;
} upn__resnet;

/* Appends a layer, and makes room on the tape for its output and for `kept` floats more. */
static upn__layer *upn__append(upn__resnet *net, upn__layer_kind kind, upn__tensor in, int size,
                               int channels, int64_t kept)
{
    upn__tensor out = {net->tape_floats, size, channels};
    upn__layer layer = {kind, in, out, 0, 1, 0, 0, -1, net->parameters, out.at + upn__floats(out)};
    net->tape_floats += upn__whole_lines_of_floats(upn__floats(out) + kept);
    net->layers[net->layer_count] = layer;
    return &net->layers[net->layer_count++];
}

/* A convolution and its normalisation. */
static upn__tensor upn__append_convolution(upn__resnet *net, upn__tensor x, int channels,
                                           int window, int stride, int64_t skip_at, int relu)
{
    upn__layer *l = upn__append(net, UPN__CONVOLVE, x, (x.size - 1) / stride + 1, channels, 0);
    l->window = window, l->stride = stride, l->padding = window / 2;
    net->parameters += (int64_t)upn__patch_floats(l) * channels;
    net->patch_floats = UPN__MAX(net->patch_floats, UPN__PATCHES * upn__patch_floats(l));
    if (upn__suits_winograd(l)) {
        l->kind = UPN__WINOGRAD;
        net->patch_floats = UPN__MAX(net->patch_floats, upn__winograd_space_in(l, NULL).floats);
    }

    // the normalisation has a gain and a bias for each channel, and keeps a number for each group
    l = upn__append(net, UPN__NORMALISE, l->out, l->out.size, channels, channels / UPN__GROUP);
    l->skip_at = skip_at, l->relu = relu;
    net->parameters += 2 * channels;
    return l->out;
}

/* A max pool, which keeps a winner for each of its outputs. */
static upn__tensor upn__append_max_pool(upn__resnet *net, upn__tensor x, int window, int stride,
                                        int padding)
{
    int size = (x.size + 2 * padding - window) / stride + 1;
    upn__layer *l = upn__append(net, UPN__MAX_POOL, x, size, x.channels, size * size * x.channels);
    l->window = window, l->stride = stride, l->padding = padding;
    return l->out;
}

/* A residual block (He et al. 2016): y = relu(F(x) + x), with x projected if its shape changes. */
static upn__tensor upn__append_block(upn__resnet *net, upn__tensor x, int channels, int stride)
{
    upn__tensor skip = stride > 1 ? upn__append_convolution(net, x, channels, 1, stride, -1, 0) : x;
    upn__tensor inner = upn__append_convolution(net, x, channels, 3, stride, -1, 1);
    return upn__append_convolution(net, inner, channels, 3, 1, skip.at, 1);
}

/* Marks where FiLM comes, and makes room for `rows` scaled and shifted copies of the scene. */
static upn__tensor upn__append_film(upn__resnet *net, upn__tensor x, int rows)
{
    net->film_after = net->layer_count;
    net->rows = rows;
    net->scene = net->filmed = x;
    net->filmed.at = net->tape_floats;
    net->tape_floats += rows * upn__floats(x);
    return net->filmed;
}

/* A ReLU net, whose parameters will start at `*at`. With no inputs it is left out, and has none. */
static upn_mlp upn__append_mlp(upn__resnet *net, int inputs, int layers, const int32_t *widths,
                               int outputs, int64_t *at)
{
    int hidden[UPN_MAX_HIDDEN] = {0};
    for (int l = 0; l < layers; l++)
        hidden[l] = widths[l];
    upn_mlp mlp = upn_mlp_shape(inputs, layers, hidden, outputs);
    mlp.activation = UPN_RELU;
    *at = net->parameters;
    net->parameters += inputs > 0 ? upn_mlp_parameters(&mlp) : 0;
    return mlp;
}

/* Builds the plan from a ranker's header. */
static void upn__plan_resnet(const upn_ranker *ranker, upn__resnet *net)
{
    const upn_ranker_shape *shape = &ranker->shape;
    upn__tensor x = {0, ranker->size, ranker->channels};
    memset(net, 0, sizeof *net);
    net->picture = x;
    net->tape_floats = upn__whole_lines_of_floats(upn__floats(x));

    // the stem shrinks the picture to a quarter of its side
    x = upn__append_convolution(net, x, shape->width[0], 7, 2, -1, 1);
    x = upn__append_max_pool(net, x, 3, 2, 1);

    // each stage after the first halves it again; early FiLM comes before the last
    for (int stage = 0; stage < shape->stages; stage++) {
        if (shape->film_early && stage == shape->stages - 1)
            x = upn__append_film(net, x, 1);
        for (int block = 0; block < shape->blocks; block++)
            x = upn__append_block(net, x, shape->width[stage], stage > 0 && block == 0 ? 2 : 1);
    }

    // pool what is left to one pixel; late FiLM comes after that
    x = shape->max_pool ? upn__append_max_pool(net, x, x.size, 1, 0)
                        : upn__append(net, UPN__MEAN_POOL, x, 1, x.channels, 0)->out;
    net->features = shape->film_early ? x : upn__append_film(net, x, UPN__BLOCK);

    // each encoder gives a scale and a shift for each channel, and the head gives the log odds
    int film = 2 * net->scene.channels;
    net->action =
        upn__append_mlp(net, ranker->action_dim, 1, &shape->encoder, film, &net->action_at);
    net->theta = upn__append_mlp(net, ranker->theta_dim, 1, &shape->encoder, film, &net->theta_at);
    net->head =
        upn__append_mlp(net, x.channels, shape->hidden_layers, shape->hidden, 1, &net->head_at);
}

/* He's scale for convolutions. Each residual block starts as the identity, and FiLM near it. */
static void upn__init_resnet(const upn__resnet *net, upn_rng *rng, float *params)
{
    // convolutions get random weights; a normalisation's gain is 1, or 0 at a block's end
    for (const upn__layer *l = net->layers; l < net->layers + net->layer_count; l++) {
        float *own = params + l->params_at;
        int convolves = l->kind == UPN__CONVOLVE || l->kind == UPN__WINOGRAD;
        for (int i = 0; convolves && i < upn__patch_floats(l) * l->out.channels; i++)
            own[i] = upn_rng_normal(rng) * sqrtf(2 / (float)upn__patch_floats(l));
        for (int c = 0; l->kind == UPN__NORMALISE && c < l->out.channels; c++)
            own[c] = l->skip_at < 0 ? 1 : 0;
    }

    // the encoders and the head start with small outputs
    upn_mlp_init(&net->action, 0.5f, rng, params + net->action_at);
    if (net->theta.width[0] > 0)
        upn_mlp_init(&net->theta, 0.5f, rng, params + net->theta_at);
    upn_mlp_init(&net->head, 0.1f, rng, params + net->head_at);
}

/* One thread's working memory. */
typedef struct {
    upn__pass pass;
    float *actions, *thetas; /* [rows, action_dim] and [rows, theta_dim], standardised */
    float *scale, *shift;    /* [action_dim]: from a task's actions to those of its variant */
    float *action_tape, *theta_tape, *head_tape, *scratch;
} upn__net_workspace;

/* Cuts a workspace from the arena. Only one for `learning` has room for gradients. */
static upn__net_workspace upn__take_workspace(upn__arena *arena, const upn__resnet *net,
                                              int learning)
{
    int floats = net->rows * UPN__MAX(upn_mlp_units(&net->action), upn_mlp_units(&net->head));
    upn__net_workspace space;
    memset(&space, 0, sizeof space);
    space.pass.kernel = net->head.kernel;

    // for the residual network
    space.pass.tape = UPN__TAKE(arena, float, net->tape_floats);
    space.pass.patches = UPN__TAKE(arena, float, net->patch_floats);
    space.pass.d_tape = UPN__TAKE(arena, float, learning ? net->tape_floats : 0);

    // for the encoders' inputs
    space.actions = UPN__TAKE(arena, float, net->rows * net->action.width[0]);
    space.scale = UPN__TAKE(arena, float, net->action.width[0]);
    space.shift = UPN__TAKE(arena, float, net->action.width[0]);
    space.thetas = UPN__TAKE(arena, float, net->rows * net->theta.width[0]);

    // for the three MLPs
    space.action_tape = UPN__TAKE(arena, float, floats);
    space.theta_tape = UPN__TAKE(arena, float, floats);
    space.head_tape = UPN__TAKE(arena, float, floats);
    space.scratch = UPN__TAKE(arena, float, floats);
    return space;
}

/* Puts an action in one row of the workspace, moved to suit the picture's variant. */
static void upn__set_action(const upn__net_workspace *space, int row, const simprior_bandit *bandit,
                            int action)
{
    const float *values = bandit->action_set + (size_t)action * bandit->action_dim;
    for (int i = 0; i < bandit->action_dim; i++)
        space->actions[row * bandit->action_dim + i] =
            upn__standardise(space->scale[i] * values[i] + space->shift[i]);
}

/* Puts a theta in one row of the workspace. */
static void upn__set_theta(const upn__net_workspace *space, int row, const upn__resnet *net,
                           const double *theta)
{
    for (int i = 0; i < net->theta.width[0]; i++)
        space->thetas[row * net->theta.width[0] + i] = upn__standardise(theta[i]);
}

/* Puts a task on the tape, or given a stream, a variant of it. */
static void upn__draw_picture(const upn__resnet *net, const upn__net_workspace *space,
                              const simprior_bandit *bandit, int task, upn_rng *rng)
{
    // a variant may also change what each action means; by default it does not
    float *picture = space->pass.tape;
    for (int i = 0; i < bandit->action_dim; i++)
        space->scale[i] = 1, space->shift[i] = 0;
    if (rng && bandit->vary)
        bandit->vary(bandit->user, task, upn_rng_next(rng), picture, space->scale, space->shift);
    else
        bandit->draw(bandit->user, task, picture);

    // hold the pixels within bounds, and blank any that is not finite
    for (float *x = picture; x < picture + upn__floats(net->picture); x++)
        *x = upn__all_finite(x, 1) ? upn__clamp(*x, 1) : 0;
}

/* Scores the workspace's first `rows` actions against a scene. There is a theta for each, or one
   for all. Returns their log odds. */
static float *upn__score(const upn__resnet *net, const upn__net_workspace *space,
                         const float *scene, int rows, int thetas)
{
    const upn__pass *p = &space->pass;
    int width = 2 * net->scene.channels, theta_dim = net->theta.width[0];

    // encode the actions, and add theta's encoding: that gives FiLM's scales and shifts
    float *film =
        upn_mlp_forward(&net->action, p->params + net->action_at,
                        upn__rows(space->actions, net->action.width[0]), rows, space->action_tape);
    if (theta_dim > 0) {
        const float *more =
            upn_mlp_forward(&net->theta, p->params + net->theta_at,
                            upn__rows(space->thetas, theta_dim), thetas, space->theta_tape);
        for (int row = 0; row < rows; row++)
            upn__add(width, more + (thetas > 1 ? row * width : 0), film + row * width);
    }

    // scale and shift a copy of the scene for each action
    for (int row = 0; row < rows; row++)
        upn__film(net->scene, scene, film + row * width,
                  p->tape + net->filmed.at + row * upn__floats(net->scene));

    // run any layers that remain, and then the head
    upn__forward(net->layers, net->film_after, net->layer_count, p);
    upn_matrix features = upn__rows(p->tape + net->features.at, net->features.channels);
    return upn_mlp_forward(&net->head, p->params + net->head_at, features, rows, space->head_tape);
}

/* Once the caller has replaced the log odds by the loss's gradient, adds to the parameters'
   gradient and to the scene's. The scene is the one on the tape, and each row had its own theta. */
static void upn__score_back(const upn__resnet *net, const upn__net_workspace *space, int rows)
{
    const upn__pass *p = &space->pass;
    int channels = net->scene.channels, width = 2 * channels, theta_dim = net->theta.width[0];

    // back through the head, and through the layers after FiLM
    memset(p->d_tape + net->filmed.at, 0,
           (size_t)(net->tape_floats - net->filmed.at) * sizeof(float));
    upn_mlp_backward(&net->head, p->params + net->head_at,
                     upn__rows(p->tape + net->features.at, net->features.channels), rows,
                     space->head_tape, space->scratch, p->gradient + net->head_at);
    upn__mlp_input_gradient(&net->head, p->params + net->head_at, rows, space->head_tape,
                            space->scratch, p->d_tape + net->features.at);
    upn__backward(net->layers, net->film_after, net->layer_count, p);

    // FiLM's gradient takes the place of both encoders' outputs, which it was the sum of
    float *film = space->action_tape + rows * net->action.width[1];
    float *d_film = space->theta_tape + rows * net->theta.width[1];
    memset(d_film, 0, sizeof *d_film * rows * width);
    for (int row = 0; row < rows; row++)
        upn__film_back(net->scene, p->tape + net->scene.at, film + row * width,
                       p->d_tape + net->filmed.at + row * upn__floats(net->scene),
                       p->d_tape + net->scene.at, d_film + row * width,
                       d_film + row * width + channels);
    memcpy(film, d_film, sizeof *film * rows * width);

    // back through the two encoders
    upn_mlp_backward(&net->action, p->params + net->action_at,
                     upn__rows(space->actions, net->action.width[0]), rows, space->action_tape,
                     space->scratch, p->gradient + net->action_at);
    if (theta_dim > 0)
        upn_mlp_backward(&net->theta, p->params + net->theta_at,
                         upn__rows(space->thetas, theta_dim), rows, space->theta_tape,
                         space->scratch, p->gradient + net->theta_at);
}

/* ==== [ranker] A ranker's file ================================================================ */

static const upn__format upn__ranker_format = {"UPN-RANK", 1, sizeof(upn_ranker),
                                               "the file is not a ranker"};

/* Four stages of two blocks, with FiLM before the last. */
UPN_API upn_ranker_shape upn_resnet18(void)
{
    upn_ranker_shape shape = {4, 2, {64, 128, 256, 512}, 1, 256, 1, 0, {0}};
    return shape;
}

/* Is a ranker's net within the limits? */
static upn_status upn__check_ranker(const upn_ranker *ranker, upn_error *error)
{
    const upn_ranker_shape *shape = &ranker->shape;

    // its inputs
    UPN__REQUIRE_COUNT(ranker->size, "size", 1, UPN_MAX_PICTURE);
    UPN__REQUIRE_COUNT(ranker->channels, "channels", 1, 64);
    UPN__REQUIRE_COUNT(ranker->action_dim, "action_dim", 1, UPN_MAX_WIDTH);
    UPN__REQUIRE_COUNT(ranker->theta_dim, "theta_dim", 0, UPN_MAX_WIDTH);

    // the residual network
    UPN__REQUIRE_COUNT(shape->stages, "stages", 1, UPN_MAX_STAGES);
    UPN__REQUIRE_COUNT(shape->blocks, "blocks", 1, UPN_MAX_BLOCKS);
    for (int stage = 0; stage < shape->stages; stage++) {
        UPN__REQUIRE_COUNT(shape->width[stage], "width", 8, UPN__MAX_CHANNELS);
        UPN__REQUIRE(shape->width[stage] % UPN__GROUP == 0, "width", "must be a multiple of 8");
    }
    UPN__REQUIRE_COUNT(shape->max_pool, "max_pool", 0, 1);

    // the encoders and the head
    UPN__REQUIRE_COUNT(shape->encoder, "encoder", 1, UPN_MAX_WIDTH);
    UPN__REQUIRE_COUNT(shape->film_early, "film_early", 0, 1);
    UPN__REQUIRE_COUNT(shape->hidden_layers, "hidden_layers", 0, UPN_MAX_HIDDEN);
    for (int l = 0; l < shape->hidden_layers; l++)
        UPN__REQUIRE_COUNT(shape->hidden[l], "hidden", 1, UPN_MAX_WIDTH);
    return UPN_OK;
}

/* The parameters follow the header. */
static float *upn__ranker_params(const upn_ranker *ranker)
{
    return (float *)(ranker + 1);
}

/* The plan of the net says how many parameters there are, and so where the text starts. */
UPN_API upn_ranker_info upn_ranker_describe(const upn_ranker *ranker)
{
    upn__resnet net;
    upn__plan_resnet(ranker, &net);
    upn_ranker_info info = {ranker->shape,
                            ranker->size,
                            ranker->channels,
                            ranker->action_dim,
                            ranker->theta_dim,
                            (int)net.parameters,
                            upn__load_count(ranker->attempts),
                            upn__load_count(ranker->updates),
                            (const char *)(upn__ranker_params(ranker) + net.parameters)};
    return info;
}

UPN_API upn_status upn_ranker_ranges(const upn_ranker *ranker, upn_range *ranges, int capacity,
                                     upn_error *error)
{
    UPN__REQUIRE_GIVEN(ranker);
    return upn__read_ranges(upn_ranker_describe(ranker).environment, ranker->theta_dim, ranges,
                            capacity, error);
}

/* Checks a ranker's bytes from the outside in, as for a policy. */
UPN_API upn_status upn_ranker_view(const void *bytes, size_t size, const upn_ranker **out,
                                   upn_error *error)
{
    UPN__CLEAR(out);
    upn_status status = upn__check_view(bytes, size, &upn__ranker_format, error);
    if (status != UPN_OK)
        return status;

    // a checksum only shows that the bytes are as they were written, so check their sense too
    const upn_ranker *ranker = (const upn_ranker *)bytes;
    upn_error cause;
    upn__resnet net;
    if (upn__check_ranker(ranker, &cause) != UPN_OK)
        return upn__fail(error, UPN_ERROR_FORMAT, "the net is past the limits", cause.message);
    upn__plan_resnet(ranker, &net);
    status = upn__check_body(bytes, size, &upn__ranker_format, (uint64_t)net.parameters,
                             (int)net.parameters, error);
    *out = status == UPN_OK ? ranker : NULL;
    return status;
}

UPN_API const void *upn_ranker_bytes(const upn_ranker *ranker, size_t *size)
{
    *size = ranker->frame.size;
    return ranker;
}

UPN_API upn_status upn_ranker_copy(const upn_ranker *ranker, upn_ranker **out, upn_error *error)
{
    UPN__CLEAR(out);
    UPN__REQUIRE_GIVEN(ranker);
    *out = (upn_ranker *)upn__duplicate(&ranker->frame);
    return *out ? UPN_OK : upn__no_memory(error);
}

UPN_API void upn_ranker_destroy(upn_ranker *ranker)
{
    upn__free(ranker);
}

/* Checks what training and ranking both need of a bandit. */
static upn_status upn__check_bandit(const simprior_bandit *bandit, upn_error *error)
{
    UPN__REQUIRE(bandit && bandit->draw && bandit->action_set, "bandit",
                 "needs draw and action_set");
    UPN__REQUIRE_COUNT(bandit->tasks, "tasks", 1, UPN_MAX_TASKS);
    UPN__REQUIRE_COUNT(bandit->actions, "actions", 1, UPN_MAX_ACTIONS);
    UPN__REQUIRE_COUNT(bandit->theta_dim, "theta_dim", 0, UPN_MAX_WIDTH);
    return UPN_OK;
}

/* Can this ranker read this bandit's pictures and actions? */
static upn_status upn__check_fit(const upn_ranker *ranker, const simprior_bandit *bandit,
                                 upn_error *error)
{
    UPN__REQUIRE(bandit->size == ranker->size, "size", "differs from the ranker's");
    UPN__REQUIRE(bandit->channels == ranker->channels, "channels", "differs from the ranker's");
    UPN__REQUIRE(bandit->action_dim == ranker->action_dim, "action_dim",
                 "differs from the ranker's");
    return UPN_OK;
}

/* ==== [rank] Ranking a task's actions ========================================================= */

struct upn_scorer {
    simprior_bandit bandit;
    upn__resnet net;
    upn_workers workers;
    upn__pool *pool;
    upn__net_workspace *workspaces; /* [threads] */
    float *scenes;                  /* [tasks], encoded */

    // the call in progress
    const double *theta;
    int stride, count;
    upn_choice *best;
};

/* Places the arrays in `memory`, after the scorer itself, and returns the size of the whole. */
static uint64_t upn__lay_out_scorer(upn_scorer *s, const upn_ranker *ranker, void *memory)
{
    upn__arena arena = {(char *)memory, upn__whole_lines(sizeof *s)};
    s->scenes = UPN__TAKE(&arena, float, s->bandit.tasks *upn__floats(s->net.scene));
    s->workspaces = UPN__TAKE(&arena, upn__net_workspace, s->workers.threads);
    for (int t = 0; t < s->workers.threads; t++) {
        upn__net_workspace space = upn__take_workspace(&arena, &s->net, 0);
        space.pass.params = upn__ranker_params(ranker);

        // a scorer sees no variants, and a thread may rank a task that another one drew
        for (int i = 0; memory && i < s->bandit.action_dim; i++)
            space.scale[i] = 1;
        if (memory)
            s->workspaces[t] = space;
    }
    return arena.used;
}

/* The job of running a task's picture as far as FiLM, and keeping the scene. */
static void upn__encode_task(void *context, int task, int thread)
{
    const upn_scorer *s = (const upn_scorer *)context;
    const upn__pass *p = &s->workspaces[thread].pass;
    size_t floats = (size_t)upn__floats(s->net.scene);
    upn__draw_picture(&s->net, &s->workspaces[thread], &s->bandit, task, NULL);
    upn__forward(s->net.layers, 0, s->net.film_after, p);
    memcpy(s->scenes + task * floats, p->tape + s->net.scene.at, floats * sizeof(float));
}

UPN_API upn_status upn_scorer_create(const upn_ranker *ranker, const simprior_bandit *bandit,
                                     const upn_workers *workers, upn_scorer **out, upn_error *error)
{
    upn_status status;
    UPN__CLEAR(out);
    UPN__REQUIRE(ranker && workers, "ranker and workers", "must not be NULL");
    if ((status = upn__check_bandit(bandit, error)) ||
        (status = upn__check_fit(ranker, bandit, error)) ||
        (status = upn__check_workers(workers, error)))
        return status;

    // measure it on the stack, so that one too large is refused before anything is allocated
    upn_scorer plan;
    memset(&plan, 0, sizeof plan);
    plan.bandit = *bandit;
    plan.workers = *workers;
    upn__plan_resnet(ranker, &plan.net);
    uint64_t bytes = upn__lay_out_scorer(&plan, ranker, NULL);
    UPN__REQUIRE_MEMORY(bytes, "tasks, threads and the ranker");

    // allocate it, and start its threads
    upn_scorer *s = (upn_scorer *)upn__alloc((size_t)bytes);
    if (!s)
        return upn__no_memory(error);
    *s = plan;
    upn__lay_out_scorer(s, ranker, s);
    if ((status = upn__pool_create(workers, &s->pool, error))) {
        upn_scorer_destroy(s);
        return status;
    }

    // encode every task; each is always the same process's, so its scene need not be shared
    upn__run(s->pool, upn__encode_task, s, bandit->tasks);
    *out = s;
    return UPN_OK;
}

UPN_API void upn_scorer_destroy(upn_scorer *scorer)
{
    if (scorer)
        upn__pool_destroy(scorer->pool);
    upn__free(scorer);
}

/* Puts an action among the best[count] so far, if it belongs there. */
static void upn__insert_choice(const upn_scorer *s, int task, upn_choice next, upn_choice *best)
{
    // pass over one that has no score, is no better than the last of them, or is not allowed
    int place = s->count - 1;
    if (!upn__all_finite(&next.score, 1) ||
        (best[place].action >= 0 && next.score <= best[place].score) ||
        (s->bandit.allows && !s->bandit.allows(s->bandit.user, task, next.action)))
        return;

    // move the worse ones down; of two equal scores the earlier action stays ahead
    for (; place > 0 && (best[place - 1].action < 0 || next.score > best[place - 1].score); place--)
        best[place] = best[place - 1];
    best[place] = next;
}

/* The job of finding one task's best actions. */
static void upn__rank_task(void *context, int task, int thread)
{
    const upn_scorer *s = (const upn_scorer *)context;
    const upn__net_workspace *space = &s->workspaces[thread];
    const upn_choice none = {-1, 0};
    upn_choice *best = s->best + (size_t)task * s->count;

    // start with an empty list, and this task's theta
    for (int i = 0; i < s->count; i++)
        best[i] = none;
    for (int i = 0; i < s->net.theta.width[0]; i++)
        space->thetas[i] = upn__standardise(
            s->theta ? upn__hold_to_unit(s->theta + (size_t)task * s->stride + i) : 0.5);

    // score all the actions, a block at a time, and keep the best
    for (int first = 0; first < s->bandit.actions; first += s->net.rows) {
        int rows = UPN__MIN(s->net.rows, s->bandit.actions - first);
        for (int row = 0; row < rows; row++)
            upn__set_action(space, row, &s->bandit, first + row);
        const float *scores =
            upn__score(&s->net, space, s->scenes + task * upn__floats(s->net.scene), rows, 1);
        for (int row = 0; row < rows; row++) {
            upn_choice next = {first + row, scores[row]};
            upn__insert_choice(s, task, next, best);
        }
    }
}

UPN_API void upn_rank(upn_scorer *scorer, const double *theta, int stride, int count,
                      upn_choice *best)
{
    // leave the arguments where the jobs will find them
    scorer->theta = theta;
    scorer->stride = stride;
    scorer->count = count;
    scorer->best = best;
    if (count < 1)
        return;
    upn__run(scorer->pool, upn__rank_task, scorer, scorer->bandit.tasks);
    upn__share(&scorer->workers, best, count * sizeof *best, scorer->bandit.tasks);
}

/* ==== [dqn] Training a ranker ================================================================= */

/* An episode is one step long, so Q(s, a) is just the chance that a solves s, and Q-learning is
   classification. First the attempts are simulated. Attempt i is at task i % tasks, and its action
   and theta follow from the seed, so all that is kept of it is its verdict. Then each update takes
   a few scenes, and for each as many solved attempts as failed ones, since solutions are rare. */

#define UPN__CHUNK 64         /* attempts in a job */
#define UPN__CHUNKS 64        /* jobs in an iteration, for each process */
#define UPN__UPDATES 10       /* in an iteration */
#define UPN__DQN_SHARDS 8     /* at most: pieces of a batch whose gradients are found in parallel */
#define UPN__GRADIENT_LIMIT 1 /* on the length of the mean gradient */

/* The head of a checkpoint. After it come the weights, Adam's moments and the verdicts. */
typedef struct {
    upn__frame frame;
    uint32_t padding;
    uint64_t settings[14]; /* from upn__dqn_settings */
    int64_t attempts, updates;
    double losses[UPN_CURVE_POINTS]; /* summed over the updates of each stretch */
} upn__dqn_checkpoint;

/* The attempts at one task that had one verdict, as a stretch of the sorted attempts. */
typedef struct {
    int first, count;
} upn__attempt_list;

typedef struct {
    upn__attempt_list failed, solved;
} upn__task_attempts;

struct upn_dqn {
    upn_dqn_config config;
    simprior_bandit bandit;
    upn__resnet net;
    upn__pool *pool;
    upn__net_workspace *workspaces; /* [threads] */
    upn_ranker *ranker;
    size_t checkpoint_bytes, ranker_bytes;

    // all that lasts, in one piece: this is the checkpoint
    upn__dqn_checkpoint *checkpoint;
    float *params, *moments;
    unsigned char *verdicts; /* [attempts] */

    // the attempts, by task and verdict
    int64_t tally[3];                         /* of each verdict */
    int *sorted;                              /* [attempts]: their numbers */
    upn__task_attempts *by_task;              /* [tasks] */
    int *teaching_tasks, teaching_task_count; /* those that were both failed and solved */

    // one update
    int shards, gradient_floats;
    float *gradients, *gradient; /* [shards, gradient_floats], and their sum */
    float decay;                 /* the factor on each weight */
    upn__adam_step step;
};

/* The loss has a place after a gradient's last parameter, so that the two are summed together. */
static float *upn__loss_in(const upn_dqn *dqn, float *gradient)
{
    return gradient + dqn->net.parameters;
}

/* ---- Attempts ---- */

/* Returns the action of attempt i, and writes its theta. Both are drawn again from the seed. */
static int upn__redraw_attempt(const upn_dqn *dqn, int i, double *theta)
{
    const upn_dqn_config *config = &dqn->config;
    upn_rng rng = upn_rng_stream(config->seed, UPN__FOR_ATTEMPT, (uint64_t)i);
    for (int d = 0; d < dqn->bandit.theta_dim; d++)
        theta[d] = config->theta ? config->theta[d] : upn_rng_uniform(&rng);
    return config->choices ? config->choices[i].action
                           : upn__random_below(&rng, dqn->bandit.actions);
}

/* The job of simulating one chunk of attempts. */
static void upn__attempt_chunk(void *context, int chunk, int thread)
{
    const upn_dqn *dqn = (const upn_dqn *)context;
    const simprior_bandit *bandit = &dqn->bandit;
    double theta[UPN_MAX_WIDTH];
    int first = (int)dqn->checkpoint->attempts + chunk * UPN__CHUNK;
    for (int i = first; i < first + UPN__CHUNK && i < dqn->config.attempts; i++) {
        // an action that is not allowed is not tried, and any odd verdict counts as invalid
        int task = i % bandit->tasks, action = upn__redraw_attempt(dqn, i, theta);
        int allowed =
            action >= 0 && (!bandit->allows || bandit->allows(bandit->user, task, action));
        unsigned verdict =
            allowed ? bandit->attempt(bandit->user, task, action, theta) : SIMPRIOR_INVALID;
        dqn->verdicts[i] = (unsigned char)UPN__MIN(verdict, (unsigned)SIMPRIOR_INVALID);
    }
    (void)thread;
}

/* Appends to the sorted attempts, from place `first`, those at a task that had this verdict. */
static upn__attempt_list upn__list_attempts(upn_dqn *dqn, int task, int verdict, int first)
{
    upn__attempt_list list = {first, 0};
    for (int i = task; i < dqn->config.attempts; i += dqn->bandit.tasks)
        if (dqn->verdicts[i] == verdict)
            dqn->sorted[first + list.count++] = i;
    return list;
}

/* Counts the verdicts from attempt `first` on. Once all are in, sorts the attempts. */
static void upn__count_verdicts(upn_dqn *dqn, int64_t first)
{
    for (int64_t i = first; i < dqn->checkpoint->attempts; i++)
        dqn->tally[dqn->verdicts[i]]++;
    if (dqn->checkpoint->attempts < dqn->config.attempts)
        return;

    // list each task's failures and successes; a task can teach only if it has both
    for (int task = 0, listed = 0; task < dqn->bandit.tasks; task++) {
        upn__task_attempts *own = &dqn->by_task[task];
        own->failed = upn__list_attempts(dqn, task, SIMPRIOR_FAILED, listed);
        own->solved = upn__list_attempts(dqn, task, SIMPRIOR_SOLVED, listed + own->failed.count);
        listed += own->failed.count + own->solved.count;
        if (own->failed.count > 0 && own->solved.count > 0)
            dqn->teaching_tasks[dqn->teaching_task_count++] = task;
    }
}

/* Simulates the next few thousand attempts, on all the workers. */
static void upn__make_attempts(upn_dqn *dqn)
{
    const upn_workers *workers = &dqn->config.workers;
    int64_t first = dqn->checkpoint->attempts, left = dqn->config.attempts - first;
    int chunks = (int)UPN__MIN((left - 1) / UPN__CHUNK + 1, (int64_t)UPN__CHUNKS * workers->ranks);
    upn__run(dqn->pool, upn__attempt_chunk, dqn, chunks);
    upn__share(workers, dqn->verdicts + first, UPN__CHUNK, chunks);
    dqn->checkpoint->attempts += UPN__MIN(left, (int64_t)chunks * UPN__CHUNK);
    upn__count_verdicts(dqn, first);
}

/* ---- Updates ---- */

/* Binary cross-entropy is log(1 + e^z) - y z, at log odds z. This replaces z by its gradient. */
static float upn__cross_entropy(float *z, int solved)
/* this form of it cannot overflow; the gradient is sigmoid(z) - y */
{
    float odds = expf(-fabsf(*z)), loss = UPN__MAX(*z, 0) + log1pf(odds) - (solved ? *z : 0);
    *z = (*z > 0 ? 1 : odds) / (1 + odds) - (float)solved;
    return loss;
}

/* Adds the gradient of one scene of the batch, and returns its loss. */
static float upn__learn_scene(const upn_dqn *dqn, const upn__net_workspace *space, int scene)
{
    const upn_dqn_config *config = &dqn->config;
    const upn__resnet *net = &dqn->net;
    const upn__pass *p = &space->pass;
    uint64_t number = (uint64_t)dqn->checkpoint->updates * config->scenes + scene;
    upn_rng rng = upn_rng_stream(config->seed, UPN__FOR_SHUFFLE, number);
    upn_rng batch_rng =
        upn_rng_stream(config->seed, UPN__FOR_TURNS, (uint64_t)dqn->checkpoint->updates);

    // the tasks take turns
    int task = dqn->teaching_tasks[number % dqn->teaching_task_count];

    // encode a variant of the task's picture, once for all its samples
    upn__draw_picture(net, space, &dqn->bandit, task, &rng);
    upn__forward(net->layers, 0, net->film_after, p);
    memset(p->d_tape, 0, (size_t)net->filmed.at * sizeof(float));

    // failures and successes take turns; a coin for each batch says which of them goes first
    float loss = 0;
    double theta[UPN_MAX_WIDTH] = {0};
    int turn = scene + upn__random_below(&batch_rng, 2);
    for (int first = 0; first < config->samples; first += net->rows) {
        int rows = UPN__MIN(net->rows, config->samples - first);
        for (int row = 0; row < rows; row++) {
            // draw one of the task's attempts that had this turn's verdict
            int solved = (turn + first + row) % 2;
            upn__attempt_list list = solved ? dqn->by_task[task].solved : dqn->by_task[task].failed;
            int i = dqn->sorted[list.first + upn__random_below(&rng, list.count)];
            upn__set_action(space, row, &dqn->bandit, upn__redraw_attempt(dqn, i, theta));

            // told a blurred theta, the net favours actions that work when theta is a little off
            for (int d = 0; d < dqn->bandit.theta_dim && !config->hide_theta; d++)
                theta[d] += config->theta_noise * upn_rng_normal(&rng);
            upn__set_theta(space, row, net, theta);
        }

        // score those actions, and carry the loss's gradient back to the scene
        float *z = upn__score(net, space, p->tape + net->scene.at, rows, rows);
        for (int row = 0; row < rows; row++)
            loss += upn__cross_entropy(z + row, (turn + first + row) % 2);
        upn__score_back(net, space, rows);
    }

    // carry what they added up to back through the picture's layers
    upn__backward(net->layers, 0, net->film_after, p);
    return loss;
}

/* The job of summing the gradient and the loss over one shard of the batch's scenes. */
static void upn__learn_shard(void *context, int shard, int thread)
{
    const upn_dqn *dqn = (const upn_dqn *)context;
    upn__net_workspace space = dqn->workspaces[thread];
    space.pass.gradient = dqn->gradients + (size_t)shard * dqn->gradient_floats;
    memset(space.pass.gradient, 0, dqn->gradient_floats * sizeof(float));
    for (int scene = shard; scene < dqn->config.scenes; scene += dqn->shards)
        *upn__loss_in(dqn, space.pass.gradient) += upn__learn_scene(dqn, &space, scene);
}

/* x *= factor, eight at a time so that compilers vectorise it. */
static void upn__shrink(int count, float *x, float factor)
{
    for (; count >= UPN__GROUP; count -= UPN__GROUP, x += UPN__GROUP)
        for (int i = 0; i < UPN__GROUP; i++)
            x[i] *= factor;
    for (int i = 0; i < count; i++)
        x[i] *= factor;
}

/* The job of adding up one piece of the shards' gradients, whose last float is the loss. */
static void upn__add_piece(void *context, int piece, int thread)
{
    const upn_dqn *dqn = (const upn_dqn *)context;
    int at = piece * UPN__ADAM_PIECE;
    upn__sum_rows(dqn->net.head.kernel, upn__rows(dqn->gradients + at, dqn->gradient_floats),
                  dqn->shards, (int)UPN__MIN(UPN__ADAM_PIECE, dqn->net.parameters + 1 - at), NULL,
                  dqn->gradient + at);
    (void)thread;
}

/* The job of decaying one piece of the weights, and moving it. */
static void upn__move_piece(void *context, int piece, int thread)
{
    const upn_dqn *dqn = (const upn_dqn *)context;
    int at = piece * UPN__ADAM_PIECE,
        count = (int)UPN__MIN(UPN__ADAM_PIECE, dqn->net.parameters - at);
    upn__shrink(count, dqn->params + at, dqn->decay);
    upn__kernels_for(dqn->net.head.kernel)
        ->adam(count, dqn->params + at, dqn->gradient + at, dqn->moments + at,
               dqn->moments + dqn->net.parameters + at, dqn->step);
    (void)thread;
}

/* One step of Adam with decoupled weight decay, on one batch. */
static void upn__dqn_update(upn_dqn *dqn)
{
    const upn_dqn_config *config = &dqn->config;
    upn_kernel kernel = dqn->net.head.kernel;
    int parameters = (int)dqn->net.parameters;

    // find the batch's gradient and loss
    upn__run(dqn->pool, upn__learn_shard, dqn, dqn->shards);
    upn__share(&config->workers, dqn->gradients, dqn->gradient_floats * sizeof(float), dqn->shards);
    int pieces = parameters / UPN__ADAM_PIECE + 1;
    upn__run_here(dqn->pool, upn__add_piece, dqn, pieces);
    const float *loss = upn__loss_in(dqn, dqn->gradient);

    // the learning rate falls to 0 along half a cosine
    int64_t update = dqn->checkpoint->updates++;
    double batch = (double)config->scenes * config->samples;
    double rate = config->learning_rate *
                  (1 + cos(3.14159265358979 * (double)update / (double)config->updates)) / 2;

    // decay the weights and take a step, unless the gradient or the loss is not finite
    float gain = upn__gradient_gain(upn__squares(kernel, parameters, dqn->gradient), batch,
                                    UPN__GRADIENT_LIMIT);
    if (gain > 0 && upn__all_finite(loss, 1)) {
        dqn->decay = (float)(1 - rate * config->weight_decay);
        dqn->step = upn__adam_step_at(update + 1, gain, rate);
        upn__run_here(dqn->pool, upn__move_piece, dqn, pieces);
        dqn->checkpoint->losses[update * UPN_CURVE_POINTS / config->updates] += *loss / batch;
    }
}

/* ---- An iteration ---- */

UPN_API int upn_dqn_iterate(upn_dqn *dqn)
{
    if (!dqn)
        return 0;

    // first all the attempts
    if (dqn->checkpoint->attempts < dqn->config.attempts) {
        upn__make_attempts(dqn);
        return 1;
    }

    // then the updates, a few at a time, if there is anything to learn from
    int64_t count =
        dqn->teaching_task_count > 0 ? dqn->config.updates - dqn->checkpoint->updates : 0;
    for (int i = 0; i < UPN__MIN(count, UPN__UPDATES); i++)
        upn__dqn_update(dqn);
    return count > 0;
}

/* Training has failed if the attempts are done, and no task can teach. */
UPN_API upn_status upn_dqn_check(const upn_dqn *dqn, upn_error *error)
{
    UPN__REQUIRE_GIVEN(dqn);
    UPN__REQUIRE(dqn->checkpoint->attempts < dqn->config.attempts || dqn->teaching_task_count > 0,
                 "attempts", "too few: no task was both solved and failed");
    return UPN_OK;
}

/* ==== [dqn-create] A ranker's trainer: its settings, memory and statistics ==================== */

UPN_API upn_dqn_config upn_dqn_default_config(void)
{
    const upn_ranker_shape shape = {3, 1, {16, 32, 64}, 0, 128, 0, 3, {128, 128, 128}};
    upn_dqn_config config;
    memset(&config, 0, sizeof config);
    config.attempts = 4000000;
    config.updates = 20000;
    config.seed = 1;
    config.shape = shape;
    config.scenes = 8;
    config.samples = 128;
    config.learning_rate = 3e-3;
    config.weight_decay = 0.05;
    config.theta_noise = 0.1;
    config.environment = "";
    config.workers = upn_default_workers();
    return config;
}

/* Checks a ranker's training settings. */
static upn_status upn__check_dqn(const upn_dqn_config *config, const simprior_bandit *bandit,
                                 upn_error *error)
{
    UPN__REQUIRE_GIVEN(config);
    UPN__REQUIRE(bandit->attempt, "bandit", "needs attempt");

    // the counts
    UPN__REQUIRE_COUNT(config->attempts, "attempts", 1, UPN_MAX_ATTEMPTS);
    UPN__REQUIRE_COUNT(config->updates, "updates", 1, 1000000000000);
    UPN__REQUIRE_COUNT(config->scenes, "scenes", 1, 65536);
    UPN__REQUIRE_COUNT(config->samples, "samples", 1, 65536);
    UPN__REQUIRE(config->scenes % 2 == 0 || config->samples % 2 == 0, "scenes or samples",
                 "must be even, so that half of a batch is solved");

    // the rates, and the text
    UPN__REQUIRE_REAL(learning_rate, 0, 1);
    UPN__REQUIRE_REAL(weight_decay, 0, 1);
    UPN__REQUIRE_REAL(theta_noise, 0, 1);
    UPN__REQUIRE_TEXT(config->environment, "environment");

    // what is given for training on
    UPN__REQUIRE(!config->start ||
                     config->start->theta_dim == (config->hide_theta ? 0 : bandit->theta_dim),
                 "hide_theta or theta_dim", "differs from that of start");
    for (int d = 0; config->theta && d < bandit->theta_dim; d++)
        UPN__REQUIRE(upn__finite(config->theta + d), "theta", "must be finite");
    for (int64_t i = 0; config->choices && i < config->attempts; i++)
        UPN__REQUIRE(config->choices[i].action >= -1 && config->choices[i].action < bandit->actions,
                     "choices", "must be actions of the bandit, or -1");

    // then any ranker to start from, the ranges and the workers
    upn_status status = config->start ? upn__check_fit(config->start, bandit, error) : UPN_OK;
    if (status == UPN_OK)
        status = upn__check_ranges(config->ranges, bandit->theta_dim, error);
    return status != UPN_OK ? status : upn__check_workers(&config->workers, error);
}

/* Writes the ranker's text, or with NULL only measures it. */
static size_t upn__write_dqn_record(const upn_dqn *dqn, char *to)
{
    return upn__write_record(to, dqn->config.environment, dqn->config.ranges, dqn->bandit.theta_dim,
                             0);
}

/* Places the arrays in `memory`, after the trainer itself, and returns the size of the whole. */
static uint64_t upn__lay_out_dqn(upn_dqn *dqn, void *memory)
{
    upn__arena arena = {(char *)memory, upn__whole_lines(sizeof *dqn)};
    const upn_dqn_config *config = &dqn->config;
    int64_t parameters = dqn->net.parameters, tasks = dqn->bandit.tasks;

    // the checkpoint; the order of these is its format
    dqn->checkpoint = UPN__TAKE(&arena, upn__dqn_checkpoint, 1);
    dqn->params = UPN__TAKE(&arena, float, parameters);
    dqn->moments = UPN__TAKE(&arena, float, 2 * parameters);
    dqn->verdicts = UPN__TAKE(&arena, unsigned char, config->attempts);
    dqn->checkpoint_bytes = (size_t)(arena.used - upn__whole_lines(sizeof *dqn));

    // the ranker, and the sorted attempts
    uint64_t ranker =
        sizeof(upn_ranker) + sizeof(float) * parameters + upn__write_dqn_record(dqn, NULL);
    dqn->ranker_bytes = (size_t)ranker;
    dqn->ranker = (upn_ranker *)upn__take(&arena, ranker);
    dqn->sorted = UPN__TAKE(&arena, int, config->attempts);
    dqn->by_task = UPN__TAKE(&arena, upn__task_attempts, tasks);
    dqn->teaching_tasks = UPN__TAKE(&arena, int, tasks);

    // the gradients, and each thread's working memory
    dqn->shards = UPN__MIN(config->scenes, UPN__DQN_SHARDS);
    dqn->gradient_floats = (int)upn__whole_lines_of_floats(parameters + 1);
    dqn->gradients = UPN__TAKE(&arena, float, (uint64_t)dqn->shards * dqn->gradient_floats);
    dqn->gradient = UPN__TAKE(&arena, float, dqn->gradient_floats);
    dqn->workspaces = UPN__TAKE(&arena, upn__net_workspace, config->workers.threads);
    for (int t = 0; t < config->workers.threads; t++) {
        upn__net_workspace space = upn__take_workspace(&arena, &dqn->net, 1);
        space.pass.params = dqn->params;
        if (memory)
            dqn->workspaces[t] = space;
    }
    return arena.used;
}

/* The net takes a NaN for a blank. If that is all it would see, it would learn blind. */
static upn_status upn__check_pictures(const upn_dqn *dqn, upn_error *error)
{
    const simprior_bandit *bandit = &dqn->bandit;
    float *picture = dqn->workspaces[0].pass.tape;
    UPN__REQUIRE(upn__all_finite(bandit->action_set, (size_t)bandit->actions * bandit->action_dim),
                 "action_set", "must be finite");

    // one finite pixel in any task will do
    for (int task = 0; task < bandit->tasks; task++) {
        bandit->draw(bandit->user, task, picture);
        for (int64_t i = 0; i < upn__floats(dqn->net.picture); i++)
            if (upn__all_finite(picture + i, 1))
                return UPN_OK;
    }
    return upn__fail(error, UPN_ERROR_ARGUMENT, "draw", "gives nothing but NaN or infinity");
}

/* The header of the ranker that this config trains. */
static upn_ranker upn__ranker_for(const upn_dqn_config *config, const simprior_bandit *bandit)
{
    upn_ranker head;
    memset(&head, 0, sizeof head);
    head.size = bandit->size;
    head.channels = bandit->channels;
    head.action_dim = bandit->action_dim;
    head.theta_dim = config->hide_theta ? 0 : bandit->theta_dim;
    head.shape = config->start ? config->start->shape : config->shape;
    return head;
}

/* The checksum of an array that may be NULL. */
static uint32_t upn__crc_or_0(const void *bytes, size_t size)
{
    return bytes ? upn__crc32((const unsigned char *)bytes, size) : 0;
}

/* The settings that a resumed run must share, for a trainer that is new. Their order is part of the
   checkpoint's format. */
static upn__settings upn__dqn_settings(const upn_dqn *dqn)
{
    const upn_dqn_config *config = &dqn->config;
    const simprior_bandit *bandit = &dqn->bandit;
    upn__settings list = {0, {NULL}, {0}};
    UPN__LIST_WHOLE(&list, config, attempts);
    UPN__LIST_WHOLE(&list, config, updates);
    UPN__LIST_WHOLE(&list, config, seed);
    UPN__LIST_WHOLE(&list, bandit, tasks);
    UPN__LIST_WHOLE(&list, bandit, actions);
    UPN__LIST_WHOLE(&list, bandit, theta_dim);
    UPN__LIST_WHOLE(&list, config, scenes);
    UPN__LIST_WHOLE(&list, config, samples);
    UPN__LIST_REAL(&list, config, learning_rate);
    UPN__LIST_REAL(&list, config, weight_decay);
    UPN__LIST_REAL(&list, config, theta_noise);

    // the rest go by checksums; a ranker that has no weights yet stands for its shape and its text
    upn__list_whole(&list, "shape, hide_theta, start or environment",
                    upn__checksum(dqn->ranker, dqn->ranker_bytes) ^
                        (config->start ? config->start->frame.checksum : 0));
    upn__list_whole(&list, "theta",
                    upn__crc_or_0(config->theta, bandit->theta_dim * sizeof(double)));
    upn__list_whole(&list, "choices",
                    upn__crc_or_0(config->choices, (size_t)config->attempts * sizeof(upn_choice)));
    return list;
}

/* Gives a new trainer its weights and its settings. */
static void upn__dqn_begin(upn_dqn *dqn, const upn_ranker *head)
{
    upn_dqn_config *config = &dqn->config;

    // copy the weights to start from, or draw new ones
    upn_rng rng = upn_rng_stream(config->seed, UPN__FOR_WEIGHTS, 0);
    if (config->start)
        memcpy(dqn->params, upn__ranker_params(config->start),
               (size_t)dqn->net.parameters * sizeof(float));
    else
        upn__init_resnet(&dqn->net, &rng, dqn->params);

    // the ranker keeps the only copy of the caller's text and ranges
    char *text = (char *)(upn__ranker_params(dqn->ranker) + dqn->net.parameters);
    *dqn->ranker = *head;
    upn__write_dqn_record(dqn, text);
    config->environment = text;
    config->ranges = NULL;
    upn__keep_settings(upn__dqn_settings(dqn), dqn->checkpoint->settings);
}

/* A new trainer, with no attempts yet. */
UPN_API upn_status upn_dqn_create(const upn_dqn_config *config, const simprior_bandit *bandit,
                                  upn_dqn **out, upn_error *error)
{
    upn_status status;
    UPN__CLEAR(out);

    // check the bandit, the settings and the net
    if ((status = upn__check_bandit(bandit, error)) ||
        (status = upn__check_dqn(config, bandit, error)))
        return status;
    upn_ranker head = upn__ranker_for(config, bandit);
    if ((status = upn__check_ranker(&head, error)))
        return status;

    // measure it on the stack, so that one too large is refused before anything is allocated
    upn_dqn plan;
    memset(&plan, 0, sizeof plan);
    plan.config = *config;
    plan.bandit = *bandit;
    upn__plan_resnet(&head, &plan.net);
    uint64_t bytes = upn__lay_out_dqn(&plan, NULL);
    UPN__REQUIRE_MEMORY(bytes, "attempts, size, threads and shape");

    // allocate it, and start its threads
    upn_dqn *dqn = (upn_dqn *)upn__alloc((size_t)bytes);
    if (!dqn)
        return upn__no_memory(error);
    *dqn = plan;
    upn__lay_out_dqn(dqn, dqn);
    if ((status = upn__check_pictures(dqn, error)) ||
        (status = upn__pool_create(&config->workers, &dqn->pool, error))) {
        upn_dqn_destroy(dqn);
        return status;
    }
    upn__dqn_begin(dqn, &head);
    *out = dqn;
    return UPN_OK;
}

UPN_API void upn_dqn_destroy(upn_dqn *dqn)
{
    if (dqn)
        upn__pool_destroy(dqn->pool);
    upn__free(dqn);
}

UPN_API const upn_ranker *upn_dqn_ranker(upn_dqn *dqn)
{
    if (!dqn)
        return NULL;

    // copy in the weights and the counts as they stand, and make it a whole file
    upn_ranker *ranker = dqn->ranker;
    memcpy(upn__ranker_params(ranker), dqn->params, (size_t)dqn->net.parameters * sizeof(float));
    ranker->attempts = upn__store_count(dqn->checkpoint->attempts);
    ranker->updates = upn__store_count(dqn->checkpoint->updates);
    upn__seal(&ranker->frame, &upn__ranker_format, dqn->ranker_bytes);
    return ranker;
}

UPN_API upn_status upn_train_ranker(const upn_dqn_config *config, const simprior_bandit *bandit,
                                    upn_ranker **out, upn_error *error)
{
    upn_dqn *dqn;
    UPN__CLEAR(out);
    upn_status status = upn_dqn_create(config, bandit, &dqn, error);
    if (!dqn)
        return status;

    // train to the end, and hand over a copy of the ranker if it had anything to learn from
    while (upn_dqn_iterate(dqn))
        continue;
    if ((status = upn_dqn_check(dqn, error)) == UPN_OK)
        status = upn_ranker_copy(upn_dqn_ranker(dqn), out, error);
    upn_dqn_destroy(dqn);
    return status;
}

UPN_API int upn_dqn_curve(const upn_dqn *dqn, double *updates, double *losses)
{
    int count = 0;
    for (int64_t point = 0, start = 0; start < dqn->checkpoint->updates; point++) {
        // each point is the mean loss over an equal share of the updates
        int64_t end = ((point + 1) * dqn->config.updates - 1) / UPN_CURVE_POINTS + 1;
        end = UPN__MIN(end, dqn->checkpoint->updates);
        if (end > start) {
            updates[count] = (double)end;
            losses[count++] = dqn->checkpoint->losses[point] / (double)(end - start);
        }
        start = end;
    }
    return count;
}

UPN_API upn_dqn_stats upn_dqn_progress(const upn_dqn *dqn)
{
    // the recent loss is the curve's last point
    double updates[UPN_CURVE_POINTS], losses[UPN_CURVE_POINTS];
    int count = upn_dqn_curve(dqn, updates, losses);
    upn_dqn_stats stats = {dqn->checkpoint->attempts, dqn->tally[SIMPRIOR_SOLVED],
                           dqn->tally[SIMPRIOR_INVALID], dqn->checkpoint->updates,
                           count > 0 ? losses[count - 1] : 0};
    return stats;
}

/* ==== [dqn-file] A ranker's checkpoints ======================================================= */

static const upn__format upn__dqn_format = {"UPN-DQNC", 1, sizeof(upn__dqn_checkpoint),
                                            "the file is not a ranker's checkpoint"};

/* The arrays are already in place, so this only fills in the frame. */
UPN_API const void *upn_dqn_bytes(upn_dqn *dqn, size_t *size)
{
    upn__seal(&dqn->checkpoint->frame, &upn__dqn_format, dqn->checkpoint_bytes);
    *size = dqn->checkpoint_bytes;
    return dqn->checkpoint;
}

/* Could training have produced this checkpoint? */
static int upn__dqn_is_sane(const upn_dqn *dqn)
{
    const upn__dqn_checkpoint *kept = dqn->checkpoint;

    // attempts come in whole chunks, and updates only after the last of them
    int done = kept->attempts == dqn->config.attempts;
    int sane = (done || (kept->attempts >= 0 && kept->attempts < dqn->config.attempts &&
                         kept->attempts % UPN__CHUNK == 0)) &&
               kept->updates >= 0 && kept->updates <= (done ? dqn->config.updates : 0) &&
               upn__sane_weights(dqn->params, (int)dqn->net.parameters) &&
               upn__sane_moments(dqn->moments, (int)dqn->net.parameters);

    // each verdict is one of the three, and an attempt with no action is invalid
    for (int64_t i = 0; sane && i < kept->attempts; i++)
        sane = dqn->verdicts[i] <= SIMPRIOR_INVALID &&
               (dqn->verdicts[i] == SIMPRIOR_INVALID || !dqn->config.choices ||
                dqn->config.choices[i].action >= 0);
    for (int i = 0; sane && i < UPN_CURVE_POINTS; i++)
        sane = upn__within(kept->losses + i, 0, 1e70);
    return sane;
}

/* Fills a new trainer from a checkpoint, if that is of the same run. */
static upn_status upn__dqn_restore(upn_dqn *dqn, const void *bytes, size_t size, upn_error *error)
{
    // the settings must be the same
    memcpy(dqn->checkpoint, bytes, UPN__MIN(size, dqn->checkpoint_bytes));
    upn_status status =
        upn__match_settings(upn__dqn_settings(dqn), dqn->checkpoint->settings, error);
    if (status != UPN_OK)
        return status;

    // check the contents, and work out again what follows from the verdicts
    if (size != dqn->checkpoint_bytes || !upn__dqn_is_sane(dqn))
        return upn__damaged(error, "it holds an impossible state");
    upn__count_verdicts(dqn, 0);
    return UPN_OK;
}

UPN_API upn_status upn_dqn_resume(const void *bytes, size_t size, const upn_dqn_config *config,
                                  const simprior_bandit *bandit, upn_dqn **out, upn_error *error)
{
    UPN__CLEAR(out);

    // make a trainer from the config, and then fill it from the file
    upn_status status = upn__check_frame(bytes, size, &upn__dqn_format, error);
    if (status == UPN_OK)
        status = upn_dqn_create(config, bandit, out, error);
    if (*out && (status = upn__dqn_restore(*out, bytes, size, error))) {
        upn_dqn_destroy(*out);
        *out = NULL;
    }
    return status;
}

/* ==== [save] Atomic saves ===================================================================== */

#ifndef UPN_NO_STDIO
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/types.h>

#define UPN__MAX_PATH 4096

/* The file that a save will write. */
typedef struct {
    char path[UPN__MAX_PATH]; /* after any symbolic links */
    int folder_length;        /* of `path`, with its last slash */
    int exists;
    struct stat status;
} upn__save_target;

/* ---- What differs between systems. Those that can fail return 0, or -1 with errno set. ---- */

#ifdef _WIN32
#include <io.h>
#include <process.h>
#include <windows.h>
#define UPN__BINARY O_BINARY
#define UPN__SLASHES "/\\:"
#define upn__sync _commit

/* Gives where a link leads, or 0 if `path` is none. Only an open file can tell, so the file that a
   dangling link names is made for a moment. */
static long upn__read_link(const char *path, char *to, size_t room)
{
    DWORD attributes = GetFileAttributesA(path);
    if (attributes == INVALID_FILE_ATTRIBUTES || !(attributes & FILE_ATTRIBUTE_REPARSE_POINT))
        return 0;

    // open the file that it leads to
    HANDLE file = CreateFileA(path, 0, 0, NULL, OPEN_EXISTING, 0, NULL);
    if (file == INVALID_HANDLE_VALUE && GetLastError() == ERROR_FILE_NOT_FOUND)
        file = CreateFileA(path, DELETE, 0, NULL, OPEN_ALWAYS, FILE_FLAG_DELETE_ON_CLOSE, NULL);
    if (file == INVALID_HANDLE_VALUE)
        return errno = EACCES, -1;

    // ask for that file's own path
    DWORD length = GetFinalPathNameByHandleA(file, to, (DWORD)room, 0);
    CloseHandle(file);
    if (length == 0 || length >= room)
        return errno = ENAMETOOLONG, -1;
    return strcmp(path, to) == 0 ? 0 : (long)length;
}

/* A device or a pipe. */
static int upn__is_stream(const struct stat *file)
{
    return !S_ISREG(file->st_mode);
}

/* A new file here takes its folder's permissions. */
static void upn__copy_permissions(int file, const struct stat *old)
{
    (void)file, (void)old;
}

/* Gives the temporary file the target's name, in one step. */
static int upn__move_into_place(const char *temporary, const upn__save_target *to,
                                upn_save_mode mode)
{
    DWORD flags = MOVEFILE_WRITE_THROUGH | (mode == UPN_SAVE_NEW ? 0 : MOVEFILE_REPLACE_EXISTING);
    if (MoveFileExA(temporary, to->path, flags))
        return 0;
    errno = GetLastError() == ERROR_ALREADY_EXISTS ? EEXIST : EACCES;
    return -1;
}

#else
#include <unistd.h>
#define UPN__BINARY 0
#define UPN__SLASHES "/"
#define upn__sync fsync

/* Strict C hides these three, unless the program defines a feature-test macro. */
#if !defined(__cplusplus) && (!defined(_POSIX_C_SOURCE) || _POSIX_C_SOURCE < 200809L)
ssize_t readlink(const char *__restrict, char *__restrict, size_t);
int fchmod(int, mode_t);
int fchown(int, uid_t, gid_t);
#endif

/* Gives where a link leads, or 0 if `path` is none. */
static long upn__read_link(const char *path, char *to, size_t room)
{
    long length = (long)readlink(path, to, room - 1);
    if (length < 0)
        return errno == EINVAL || errno == ENOENT ? 0 : -1;
    to[length] = '\0';
    return length;
}

/* A device, a pipe, or the file that our own output goes to, as /dev/stdout may be. */
static int upn__is_stream(const struct stat *file)
{
    struct stat ours;
    for (int output = STDOUT_FILENO; output <= STDERR_FILENO; output++)
        if (fstat(output, &ours) == 0 && ours.st_dev == file->st_dev && ours.st_ino == file->st_ino)
            return 1;
    return !S_ISREG(file->st_mode);
}

/* As far as we may: only root can give a file away, and some file systems have no modes. If the
   group has to change, the new one gets only what everyone had. */
static void upn__copy_permissions(int file, const struct stat *old)
{
    int same_group =
        fchown(file, old->st_uid, old->st_gid) == 0 || fchown(file, (uid_t)-1, old->st_gid) == 0;
    mode_t group = same_group ? old->st_mode & 0070 : (old->st_mode & 0007) << 3;
    fchmod(file, (old->st_mode & 0707) | group);
}

/* Gives the temporary file the target's name, in one step. */
static int upn__move_into_place(const char *temporary, const upn__save_target *to,
                                upn_save_mode mode)
{
    // A new file is linked in, since link never replaces one. Otherwise, or on a file system with
    // no links such as FAT, rename it.
    if (mode == UPN_SAVE_NEW && link(temporary, to->path) == 0)
        remove(temporary);
    else if ((mode == UPN_SAVE_NEW && errno == EEXIST) || rename(temporary, to->path) != 0)
        return -1;

    // the new name lasts through a power cut once the folder is flushed too
    char name[UPN__MAX_PATH + 1];
    snprintf(name, sizeof name, "%.*s.", to->folder_length, to->path);
    int folder = open(name, O_RDONLY);
    if (folder >= 0) {
        fsync(folder);
        close(folder);
    }
    return 0;
}
#endif

/* ---- Saving. Each step returns 0 or an errno. ---- */

/* Follows links one by one, since the last may lead to a file that is not there yet. */
static int upn__follow_links(const char *path, upn__save_target *to)
{
    char next[UPN__MAX_PATH];
    to->folder_length = 0;
    for (int hops = 0; hops < 40; hops++, path = next) {
        // a relative link starts from the folder that holds it
        int start = strspn(path, UPN__SLASHES) > 0 ? 0 : to->folder_length;
        if (start + strlen(path) >= sizeof to->path)
            return ENAMETOOLONG;
        memcpy(to->path + start, path, strlen(path) + 1);

        // find where its folder ends
        to->folder_length = (int)strlen(to->path);
        while (to->folder_length > 0 && !strchr(UPN__SLASHES, to->path[to->folder_length - 1]))
            to->folder_length--;

        // stop at the first name that is no link
        long length = upn__read_link(to->path, next, sizeof next);
        if (length <= 0)
            return length < 0 ? errno : 0;
    }
    return ELOOP;
}

/* Writes all the bytes, through to the disk if they are to be `durable`, and closes the file. */
static int upn__write_and_close(int file, const char *bytes, size_t size, int durable)
{
    int failure = 0;

    // a write may take only some of the bytes, or be interrupted by a signal
    while (size > 0 && !failure) {
        long written = (long)write(file, bytes, (unsigned)UPN__MIN(size, (size_t)INT32_MAX));
        if (written > 0) {
            bytes += written;
            size -= (size_t)written;
        } else if (written == 0 || errno != EINTR) {
            failure = written == 0 ? ENOSPC : errno;
        }
    }

    // a full disk may show only when the file is flushed or closed
    if (!failure && durable && upn__sync(file) != 0)
        failure = errno;
    return close(file) != 0 && !failure ? errno : failure;
}

/* Writes a new file beside the target, and only then gives it the target's name. */
static int upn__replace(const upn__save_target *to, const char *bytes, size_t size,
                        upn_save_mode mode)
{
    // its name is one that no other save has, and is short enough for any file system
    char temporary[UPN__MAX_PATH + 256];
    int file = -1;
    for (int attempt = 0; file < 0; attempt++) {
        snprintf(temporary, sizeof temporary, "%.*s.%.200s.%d-%d.tmp", to->folder_length, to->path,
                 to->path + to->folder_length, mode == UPN_SAVE_LOCKED ? 0 : (int)getpid(),
                 attempt);
        if (mode == UPN_SAVE_LOCKED)
            remove(temporary);
        file = open(temporary, O_WRONLY | O_CREAT | O_EXCL | UPN__BINARY, to->exists ? 0600 : 0666);
        if (file < 0 && errno != EEXIST)
            return errno;
    }

    // it takes the old file's owner and mode
    if (to->exists)
        upn__copy_permissions(file, &to->status);

    // fill it and move it into place; after a failure or a rehearsal, remove it
    int rehearsal = mode == UPN_SAVE_REHEARSE;
    int failure = upn__write_and_close(file, bytes, rehearsal ? 0 : size, !rehearsal);
    if (!failure && !rehearsal && upn__move_into_place(temporary, to, mode) != 0)
        failure = errno;
    if (failure || rehearsal)
        remove(temporary);
    return failure;
}

/* Saves the bytes in the way that suits what is at `path` now. */
static int upn__save(const char *path, const char *bytes, size_t size, upn_save_mode mode)
{
    // refuse a folder, a read-only file, or any file if it must be new
    upn__save_target to;
    to.exists = stat(path, &to.status) == 0;
    if (to.exists && S_ISDIR(to.status.st_mode))
        return EISDIR;
    if (to.exists && mode == UPN_SAVE_NEW)
        return EEXIST;
    if (to.exists && access(path, W_OK) != 0)
        return errno;

    // a stream takes the bytes after all that has been printed
    if (to.exists && upn__is_stream(&to.status)) {
        if (mode == UPN_SAVE_REHEARSE)
            return 0;
        fflush(NULL);
        int stream = open(path, O_WRONLY | O_APPEND | UPN__BINARY);
        return stream < 0 ? errno : upn__write_and_close(stream, bytes, size, 0);
    }

    // a file is replaced, at the end of any links
    int failure = upn__follow_links(path, &to);
    return failure ? failure : upn__replace(&to, bytes, size, mode);
}

/* Reports the failure that errno holds. */
static upn_status upn__io_error(const char *path, upn_error *error)
{
    return upn__fail(error, UPN_ERROR_IO, path, strerror(errno));
}

/* Checks the arguments, saves, and puts any failure into words. */
UPN_API upn_status upn_save(const char *path, const void *bytes, size_t size, upn_save_mode mode,
                            upn_error *error)
{
    UPN__REQUIRE_GIVEN(path);
    UPN__REQUIRE(*path, "path", "is empty");
    UPN__REQUIRE(bytes || size == 0, "bytes", "must not be NULL");
    UPN__REQUIRE((unsigned)mode <= UPN_SAVE_REHEARSE, "mode", "is not a upn_save_mode");
    errno = upn__save(path, (const char *)bytes, size, mode);
    return errno == 0 ? UPN_OK : upn__io_error(path, error);
}

/* ==== [files] Saving and loading each kind of file ============================================ */

/* Puts the file's name in front of a message about its contents. */
static upn_status upn__in_file(const char *path, upn_status status, upn_error *error)
{
    if (status == UPN_OK || !error)
        return status;
    upn_error cause = *error;
    return upn__fail(error, status, path, cause.message);
}

/* Reads an open file whole, once its first bytes show that it is worth the memory. */
static upn_status upn__read(FILE *file, const upn__format *format, void **bytes, size_t *size,
                            upn_error *error)
{
    // read its frame, and find its size
    upn__frame head;
    long end;
    if ((fread(&head, 1, sizeof head, file) < sizeof head && ferror(file)) ||
        fseek(file, 0, SEEK_END) != 0 || (end = ftell(file)) < 0)
        return upn__io_error(NULL, error);
    *size = (size_t)end;
    upn_status status = upn__check_head(&head, *size, format, error);
    if (status != UPN_OK)
        return status;

    // read it all from the start
    *bytes = upn__alloc(*size);
    if (!*bytes)
        return upn__no_memory(error);
    rewind(file);
    if (fread(*bytes, 1, *size, file) < *size)
        return upn__fail(error, UPN_ERROR_IO, NULL, "the file could not be read to its end");
    return UPN_OK;
}

/* The caller frees `bytes`, whatever the outcome. */
static upn_status upn__load(const char *path, const upn__format *format, void **bytes, size_t *size,
                            upn_error *error)
{
    UPN__REQUIRE_GIVEN(path);
    FILE *file = fopen(path, "rb");
    if (!file)
        return upn__io_error(NULL, error);
    upn_status status = upn__read(file, format, bytes, size, error);
    fclose(file);
    return status;
}

/* A policy whose training failed is never saved. */
UPN_API upn_status upn_policy_save(const upn_policy *policy, const char *path, upn_error *error)
{
    upn_status status = upn__check_trained(policy, error);
    if (status != UPN_OK)
        return status;
    return upn_save(path, policy, policy->frame.size, UPN_SAVE_REPLACE, error);
}

UPN_API upn_status upn_policy_load(const char *path, upn_policy **out, upn_error *error)
{
    void *bytes = NULL;
    size_t size = 0;
    const upn_policy *policy = NULL;
    UPN__CLEAR(out);

    // read the file; if it passes as a policy, those bytes are the policy
    upn_status status = upn__load(path, &upn__policy_format, &bytes, &size, error);
    if (status == UPN_OK)
        status = upn_policy_view(bytes, size, &policy, error);
    if (!policy)
        upn__free(bytes);
    *out = (upn_policy *)policy;
    return upn__in_file(path, status, error);
}

UPN_API upn_status upn_ppo_save(upn_ppo *ppo, const char *path, upn_error *error)
{
    size_t size;
    UPN__REQUIRE_GIVEN(ppo);
    const void *bytes = upn_ppo_bytes(ppo, &size);
    return upn_save(path, bytes, size, UPN_SAVE_REPLACE, error);
}

UPN_API upn_status upn_ppo_load(const char *path, const upn_ppo_config *config,
                                const simprior_env *env, upn_ppo **out, upn_error *error)
{
    void *bytes = NULL;
    size_t size = 0;
    UPN__CLEAR(out);

    // read the file, and resume from its bytes
    upn_status status = upn__load(path, &upn__checkpoint_format, &bytes, &size, error);
    if (status == UPN_OK)
        status = upn_ppo_resume(bytes, size, config, env, out, error);
    upn__free(bytes);
    return upn__in_file(path, status, error);
}

UPN_API upn_status upn_ranker_save(const upn_ranker *ranker, const char *path, upn_error *error)
{
    UPN__REQUIRE_GIVEN(ranker);
    return upn_save(path, ranker, ranker->frame.size, UPN_SAVE_REPLACE, error);
}

UPN_API upn_status upn_ranker_load(const char *path, upn_ranker **out, upn_error *error)
{
    void *bytes = NULL;
    size_t size = 0;
    const upn_ranker *ranker = NULL;
    UPN__CLEAR(out);

    // read the file; if it passes as a ranker, those bytes are the ranker
    upn_status status = upn__load(path, &upn__ranker_format, &bytes, &size, error);
    if (status == UPN_OK)
        status = upn_ranker_view(bytes, size, &ranker, error);
    if (!ranker)
        upn__free(bytes);
    *out = (upn_ranker *)ranker;
    return upn__in_file(path, status, error);
}

UPN_API upn_status upn_dqn_save(upn_dqn *dqn, const char *path, upn_error *error)
{
    size_t size;
    UPN__REQUIRE_GIVEN(dqn);
    const void *bytes = upn_dqn_bytes(dqn, &size);
    return upn_save(path, bytes, size, UPN_SAVE_REPLACE, error);
}

UPN_API upn_status upn_dqn_load(const char *path, const upn_dqn_config *config,
                                const simprior_bandit *bandit, upn_dqn **out, upn_error *error)
{
    void *bytes = NULL;
    size_t size = 0;
    UPN__CLEAR(out);

    // read the file, and resume from its bytes
    upn_status status = upn__load(path, &upn__dqn_format, &bytes, &size, error);
    if (status == UPN_OK)
        status = upn_dqn_resume(bytes, size, config, bandit, out, error);
    upn__free(bytes);
    return upn__in_file(path, status, error);
}
#endif /* UPN_NO_STDIO */

/* ==== [threads] A thread pool, and sharing work between processes ============================= */

/* Checks the counts of threads and processes. */
static upn_status upn__check_workers(const upn_workers *workers, upn_error *error)
{
    UPN__REQUIRE_COUNT(workers->threads, "threads", 1, UPN_MAX_THREADS);
    UPN__REQUIRE_COUNT(workers->ranks, "ranks", 1, UPN_MAX_ENVS);
    UPN__REQUIRE(workers->rank >= 0 && workers->rank < workers->ranks, "rank",
                 "must be from 0 to ranks - 1");
    UPN__REQUIRE(workers->ranks == 1 || workers->reduce, "reduce", "is needed with several ranks");
    return UPN_OK;
}

/* The processes take the items in turn. */
static int upn__is_mine(const upn_workers *workers, int item)
{
    return item % workers->ranks == workers->rank;
}

/* Each process zeroes the items that are not its own, so the sum of the words is an exact copy. */
static void upn__share(const upn_workers *workers, void *array, size_t item_bytes, int items)
{
    if (workers->ranks == 1 || items <= 0)
        return;
    for (int item = 0; item < items; item++)
        if (!upn__is_mine(workers, item))
            memset((char *)array + item * item_bytes, 0, item_bytes);
    workers->reduce(workers->user, (uint32_t *)array, items * item_bytes / sizeof(uint32_t));
}

/* Some calls of a job: for `count` items, from `first` on and `stride` apart. */
typedef struct {
    upn__job *job;
    void *context;
    int first, stride, count;
} upn__work;

/* Makes those calls on the pool's threads, and returns when all have. */
static void upn__do(upn__pool *pool, upn__work work);

#ifdef UPN_NO_THREADS

/* With no threads, a pool is only a loop. */
struct upn__pool {
    upn_workers workers;
};

static int upn__cores(void)
{
    return 1;
}

static upn_status upn__pool_create(const upn_workers *workers, upn__pool **out, upn_error *error)
{
    *out = (upn__pool *)upn__alloc(sizeof **out);
    if (!*out)
        return upn__no_memory(error);
    (*out)->workers = *workers;
    return UPN_OK;
}

static void upn__pool_destroy(upn__pool *pool)
{
    upn__free(pool);
}

#ifndef UPN__TIMED /* by the benchmark that times each item, and has its own */
static void upn__do(upn__pool *pool, upn__work work)
{
    for (int i = 0; i < work.count; i++)
        work.job(work.context, work.first + i * work.stride, 0);
    (void)pool;
}
#endif

#else
#include <pthread.h>
#include <sched.h>
#include <unistd.h>

#define UPN__POLLS 400 /* about a tenth of a millisecond */

/* One of a pool's threads. */
typedef struct {
    upn__pool *pool;
    int index;
    pthread_t handle;
} upn__thread;

/* The caller of upn__do works too, as thread 0. Items can take a few microseconds, so threads claim
   them by an atomic addition. The lock is only for going to sleep. */
struct upn__pool {
    upn_workers workers;
    upn__thread threads[UPN_MAX_THREADS];
    int started;
    pthread_mutex_t lock;
    pthread_cond_t work_posted, work_done;
    upn__work work;
    uint64_t tickets; /* the work's count in the upper half, and the claims on it in the lower */
    int unfinished, stopping;
};

#define UPN__LOAD_ATOMIC(pointer) __atomic_load_n(pointer, __ATOMIC_ACQUIRE)

/* How many cores this machine has. */
static int upn__cores(void)
{
#ifdef _WIN32
    return pthread_num_processors_np();
#else
    return (int)sysconf(_SC_NPROCESSORS_ONLN);
#endif
}

/* Is there an item to claim? */
static int upn__has_items(upn__pool *pool)
{
    uint64_t tickets = UPN__LOAD_ATOMIC(&pool->tickets);
    return (uint32_t)tickets < tickets >> 32;
}

/* What the pool's own threads wait for. */
static int upn__is_needed(upn__pool *pool)
{
    return upn__has_items(pool) || UPN__LOAD_ATOMIC(&pool->stopping);
}

/* And what the caller waits for. */
static int upn__is_finished(upn__pool *pool)
{
    return UPN__LOAD_ATOMIC(&pool->unfinished) == 0;
}

/* Waking a sleeping thread can take as long as a shard's gradient. So the first rounds of a wait
   only offer the core to others. */
static void upn__wait(upn__pool *pool, int (*until)(upn__pool *), pthread_cond_t *event)
{
    for (int polls = 0; polls < UPN__POLLS; polls++) {
        if (until(pool))
            return;
        sched_yield();
    }
    pthread_mutex_lock(&pool->lock);
    while (!until(pool))
        pthread_cond_wait(event, &pool->lock);
    pthread_mutex_unlock(&pool->lock);
}

/* Wakes all who sleep on an event. The lock keeps this from coming between their look and their sleep. */
static void upn__wake(upn__pool *pool, pthread_cond_t *event)
{
    pthread_mutex_lock(&pool->lock);
    pthread_cond_broadcast(event);
    pthread_mutex_unlock(&pool->lock);
}

/* Takes items until none is left. */
static void upn__take_items(upn__pool *pool, int thread)
{
    while (upn__has_items(pool)) {
        // the work cannot change while a claim on it is unfinished
        uint64_t ticket = __atomic_fetch_add(&pool->tickets, 1, __ATOMIC_ACQ_REL);
        if ((uint32_t)ticket >= ticket >> 32)
            return;
        const upn__work *work = &pool->work;
        work->job(work->context, work->first + (int)(uint32_t)ticket * work->stride, thread);

        // whoever finishes the last item wakes the caller
        if (__atomic_sub_fetch(&pool->unfinished, 1, __ATOMIC_ACQ_REL) == 0 && thread > 0)
            upn__wake(pool, &pool->work_done);
    }
}

/* A thread's whole life: wait for work, and do it, until the pool stops. */
static void *upn__thread_main(void *argument)
{
    upn__thread *thread = (upn__thread *)argument;
    upn__pool *pool = thread->pool;
    while (!UPN__LOAD_ATOMIC(&pool->stopping)) {
        upn__wait(pool, upn__is_needed, &pool->work_posted);
        upn__take_items(pool, thread->index);
    }
    return NULL;
}

static void upn__do(upn__pool *pool, upn__work work)
{
    // post the work, and wake the other threads if there is more than one item
    if (work.count <= 0)
        return;
    pool->work = work;
    __atomic_store_n(&pool->unfinished, work.count, __ATOMIC_RELEASE);
    __atomic_store_n(&pool->tickets, work.count * (UINT64_C(1) << 32), __ATOMIC_RELEASE);
    if (work.count > 1 && pool->started > 1)
        upn__wake(pool, &pool->work_posted);

    // join in, and then wait for those who are still busy
    upn__take_items(pool, 0);
    upn__wait(pool, upn__is_finished, &pool->work_done);
}

/* Starts the threads, which then wait for work. */
static upn_status upn__pool_create(const upn_workers *workers, upn__pool **out, upn_error *error)
{
    // make the lock, and the two events that threads sleep on
    upn__pool *pool = (upn__pool *)upn__alloc(sizeof *pool);
    if (!pool)
        return upn__no_memory(error);
    pool->workers = *workers;
    pthread_mutex_init(&pool->lock, NULL);
    pthread_cond_init(&pool->work_posted, NULL);
    pthread_cond_init(&pool->work_done, NULL);

    // some systems' default stacks are too small for a physics engine
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 4 << 20);

    // start all but thread 0, which is the caller
    for (pool->started = 1; pool->started < workers->threads; pool->started++) {
        upn__thread *thread = &pool->threads[pool->started];
        thread->pool = pool;
        thread->index = pool->started;
        if (pthread_create(&thread->handle, &attributes, upn__thread_main, thread) != 0)
            break;
    }
    pthread_attr_destroy(&attributes);

    // if any could not be started, stop the rest
    if (pool->started < workers->threads) {
        upn__pool_destroy(pool);
        return upn__fail(error, UPN_ERROR_MEMORY, "threads", "the system refused that many");
    }
    *out = pool;
    return UPN_OK;
}

/* Stops and frees a pool, or nothing for NULL. */
static void upn__pool_destroy(upn__pool *pool)
{
    if (!pool)
        return;

    // tell the threads to stop, and wait until they have
    __atomic_store_n(&pool->stopping, 1, __ATOMIC_RELEASE);
    upn__wake(pool, &pool->work_posted);
    for (int t = 1; t < pool->started; t++)
        pthread_join(pool->threads[t].handle, NULL);
    pthread_cond_destroy(&pool->work_done);
    pthread_cond_destroy(&pool->work_posted);
    pthread_mutex_destroy(&pool->lock);
    upn__free(pool);
}
#endif /* UPN_NO_THREADS */

static void upn__run(upn__pool *pool, upn__job *job, void *context, int items)
{
    int rank = pool->workers.rank, ranks = pool->workers.ranks;
    upn__work own = {job, context, rank, ranks, items > rank ? (items - rank - 1) / ranks + 1 : 0};
    upn__do(pool, own);
}

static void upn__run_here(upn__pool *pool, upn__job *job, void *context, int items)
{
    upn__work all = {job, context, 0, 1, items};
    upn__do(pool, all);
}

/* A thread for each core, within the limits. */
UPN_API upn_workers upn_default_workers(void)
{
    int cores = upn__cores();
    upn_workers workers = {UPN__MIN(UPN__MAX(cores, 1), UPN_MAX_THREADS), 0, 1, NULL, NULL};
    return workers;
}

/* The arguments of upn_parallel. */
typedef struct {
    void (*job)(void *context, int item, void *result);
    void *context;
    char *results;
    size_t result_bytes;
} upn__parallel_call;

/* The job of calling the user's own, with its item's place in the results. */
static void upn__parallel_job(void *context, int item, int thread)
{
    const upn__parallel_call *call = (const upn__parallel_call *)context;
    call->job(call->context, item, call->results + item * call->result_bytes);
    (void)thread;
}

UPN_API upn_status upn_parallel(const upn_workers *workers,
                                void (*job)(void *context, int item, void *result), void *context,
                                int items, void *results, size_t result_bytes, upn_error *error)
{
    upn__parallel_call call = {job, context, (char *)results, result_bytes};
    upn__pool *pool;
    upn_status status;
    UPN__REQUIRE_GIVEN(workers);
    UPN__REQUIRE_GIVEN(job);
    UPN__REQUIRE(results || result_bytes == 0 || items <= 0, "results", "must not be NULL");
    UPN__REQUIRE(result_bytes % 4 == 0 || workers->ranks == 1, "result_bytes",
                 "must be a multiple of 4");

    // the pool lasts for this call alone
    if ((status = upn__check_workers(workers, error)) ||
        (status = upn__pool_create(workers, &pool, error)))
        return status;
    upn__run(pool, upn__parallel_job, &call, items);
    upn__pool_destroy(pool);
    upn__share(workers, results, result_bytes, items);
    return UPN_OK;
}

/* ==== [gemm] Blocked matrix multiplication ==================================================== */

#define UPN__PANEL_FLOATS 4096 /* a panel of B takes half of a 32 KB first-level cache */
#define UPN__PANEL_ROWS 516    /* rows of A that one panel serves; they stay in the second level */

/* The definition, which the kernels are tested against. */
UPN_API void upn_gemm_naive(const upn_product *p)
{
    for (int i = 0; i < p->m; i++)
        for (int j = 0; j < p->n; j++) {
            float sum = p->d ? p->d[i * p->d_row + j] : 0;
            for (int l = 0; l < p->k; l++)
                sum +=
                    p->a.data[i * p->a.row + l * p->a.col] * p->b.data[l * p->b.row + j * p->b.col];
            p->c[i * p->c_row + j] = sum;
        }
}

/* For a C with up to four rows, which panels would waste. Its transpose may stand in for it, so
   it has a column stride, as has D. Each element is a row of A dotted with a row of `bt`, B^T. */
static void upn__gemm_by_dots(const upn__kernels *kernels, int m, int n, int k, upn_matrix a,
                              upn_matrix bt, upn_matrix d, float *c, ptrdiff_t c_row,
                              ptrdiff_t c_col)
{
    for (int i = 0; i < m; i++)
        for (int first = 0; first < n; first += 64) {
            // find up to 64 elements of a row, and add D to them
            float dots[64] = {0};
            int count = UPN__MIN(64, n - first);
            kernels->gemv(count, k, bt.data + first * bt.row, bt.row, a.data + i * a.row, dots);
            for (int j = first; j < first + count; j++)
                c[i * c_row + j * c_col] = dots[j - first] + d.data[i * d.row + j * d.col];
        }
}

/* C is made in tall panels, a few vectors wide. A is never copied: kernels broadcast its elements
   one at a time, so any strides will do. B's panel is copied into one piece if its rows are not
   contiguous, or if it will be reused enough: spread out, it would crowd into a few cache sets. */
UPN_API void upn_gemm(upn_kernel kernel, const upn_product *p)
{
    const upn__kernels *kernels = upn__kernels_for(kernel);

    // a sum of nothing leaves only D
    if (p->k == 0) {
        upn_gemm_naive(p);
        return;
    }

    // a thin product, such as one sample's, is faster as dot products
    if (p->a.col == 1 && p->b.row == 1 && UPN__MIN(p->m, p->n) <= 4) {
        const float zero = 0;
        upn_matrix none = {&zero, 0, 0}, d = p->d ? upn__rows(p->d, p->d_row) : none;
        upn_matrix bt = upn__transposed(p->b);

        // go along whichever side is longer
        if (p->m <= p->n)
            upn__gemm_by_dots(kernels, p->m, p->n, p->k, p->a, bt, d, p->c, p->c_row, 1);
        else
            upn__gemm_by_dots(kernels, p->n, p->m, p->k, bt, p->a, upn__transposed(d), p->c, 1,
                              p->c_row);
        return;
    }

    // room for one panel of B, on a cache line's edge
    float space[UPN__PANEL_FLOATS + UPN__LINE / sizeof(float)];
    float *packed = space + (UPN__LINE - (uintptr_t)space % UPN__LINE) / sizeof(float);
    int width = kernels->panel_width, depth = UPN__PANEL_FLOATS / width;

    // cut the product into pieces that fit the caches: rows of A, a slice of k, and columns of B
    for (int i = 0; i < p->m; i += UPN__PANEL_ROWS)
        for (int l = 0; l < p->k; l += depth)
            for (int j = 0; j < p->n; j += width) {
                // narrow the product to this piece
                upn_product panel = *p;
                panel.m = UPN__MIN(UPN__PANEL_ROWS, p->m - i);
                panel.n = UPN__MIN(width, p->n - j);
                panel.k = UPN__MIN(depth, p->k - l);
                panel.a.data += i * p->a.row + l * p->a.col;
                panel.b.data += l * p->b.row + j * p->b.col;
                panel.c += i * p->c_row + j;

                // copy B's panel into one piece where that helps
                if (p->b.col != 1 || (panel.m >= 48 && p->b.row > width)) {
                    kernels->pack(panel.b, panel.k, panel.n, packed, width);
                    panel.b = upn__rows(packed, width);
                }

                // the first slice of k starts from D, and later ones from the sum so far
                if (l > 0) {
                    panel.d = panel.c;
                    panel.d_row = p->c_row;
                } else if (p->d) {
                    panel.d += i * p->d_row + j;
                }
                kernels->panel(&panel);
            }
}

/* ==== [kernels] Portable, AVX2, AVX-512 and NEON inner loops ================================== */

/* The portable kernels say what each one does; the others do the same in vectors. A `tile` holds
   a few rows of a panel of C in registers through the whole sum over k. It is inlined with
   constant sizes, so that its small loops unroll and its arrays become registers. */

#if defined(UPN__EMULATE) /* by the tests, which supply every instruction set in software */
#define UPN__UNROLL
#elif defined(__clang__)
#define UPN__UNROLL _Pragma("clang loop unroll(full)")
#elif defined(__GNUC__)
#define UPN__UNROLL _Pragma("GCC unroll 24")
#else
#define UPN__UNROLL
#endif

#if defined(__GNUC__) && !defined(UPN__EMULATE)
#define UPN__INLINE static inline __attribute__((always_inline))
#else
#define UPN__INLINE static inline
#endif

/* Covers the rows of panel `p` with tiles of six, and what is left with tiles of four or fewer. */
#define UPN__TILES(tile, ...)                                                                      \
    do {                                                                                           \
        int i = 0;                                                                                 \
        for (; p->m - i >= 6; i += 6)                                                              \
            tile(p, i, 6, __VA_ARGS__);                                                            \
        if (p->m - i >= 4)                                                                         \
            tile(p, i, 4, __VA_ARGS__), i += 4;                                                    \
        if (p->m - i == 3)                                                                         \
            tile(p, i, 3, __VA_ARGS__);                                                            \
        if (p->m - i == 2)                                                                         \
            tile(p, i, 2, __VA_ARGS__);                                                            \
        if (p->m - i == 1)                                                                         \
            tile(p, i, 1, __VA_ARGS__);                                                            \
    } while (0)

/* tanh(x) = x P(x^2) / Q(x^2), a minimax fit that is within 4e-7 in floats. Past the limit tanh
   rounds to 1. Highest power first. */
#define UPN__TANH_LIMIT 8.5f
static const float upn__tanh_p[5] = {1.43329449e-8f, 2.12993247e-5f, 3.53707481e-3f, 1.34158563e-1f,
                                     1};
static const float upn__tanh_q[5] = {8.17185508e-7f, 3.35376635e-4f, 2.60344768e-2f, 4.67491825e-1f,
                                     1};

/* ---- Portable ---- */

/* C = A B + D, for `rows` rows from row i on. */
UPN__INLINE void upn__tile_portable(const upn_product *p, int i, int rows, int cols)
{
    // start from D
    float sum[6][8];
    for (int r = 0; r < rows; r++)
        for (int j = 0; j < cols; j++)
            sum[r][j] = p->d ? p->d[(i + r) * p->d_row + j] : 0;

    // add one column of A times one row of B, k times over
    const float *a = p->a.data + i * p->a.row, *b = p->b.data;
    for (int l = 0; l < p->k; l++) {
        UPN__UNROLL
        for (int r = 0; r < rows; r++)
            for (int j = 0; j < cols; j++)
                sum[r][j] += a[r * p->a.row + l * p->a.col] * b[l * p->b.row + j];
    }

    // write C
    for (int r = 0; r < rows; r++)
        for (int j = 0; j < cols; j++)
            p->c[(i + r) * p->c_row + j] = sum[r][j];
}

/* A whole panel. One that is narrower than usual is left to the definition. */
static void upn__panel_portable(const upn_product *p)
{
    if (p->n == 8)
        UPN__TILES(upn__tile_portable, 8);
    else
        upn_gemm_naive(p);
}

/* Copies from[k, n] into rows that start `to_row` floats apart. */
static void upn__pack_portable(upn_matrix from, int k, int n, float *to, int to_row)
{
    for (int l = 0; l < k; l++)
        for (int j = 0; j < n; j++)
            to[l * to_row + j] = from.data[l * from.row + j * from.col];
}

/* y[n] += w[n, k] x[k]. */
static void upn__gemv_portable(int n, int k, const float *w, ptrdiff_t w_row, const float *x,
                               float *y)
{
    // four sums at once, since each addition waits for the one before
    for (int j = 0; j < n; j++) {
        const float *row = w + j * w_row;
        float sum[4] = {0};
        for (int l = 0; l < k / 4 * 4; l += 4)
            for (int lane = 0; lane < 4; lane++)
                sum[lane] += row[l + lane] * x[l + lane];
        for (int l = k / 4 * 4; l < k; l++)
            sum[0] += row[l] * x[l];
        y[j] += (sum[0] + sum[1]) + (sum[2] + sum[3]);
    }
}

/* That tanh, with both polynomials by Horner's rule. */
UPN__INLINE float upn__tanh_portable(float value)
{
    float x = upn__clamp(value, UPN__TANH_LIMIT), p = upn__tanh_p[0], q = upn__tanh_q[0];
    UPN__UNROLL
    for (int power = 1; power < 5; power++) {
        p = p * (x * x) + upn__tanh_p[power];
        q = q * (x * x) + upn__tanh_q[power];
    }
    return x * p / q;
}

/* tanh in place. */
static void upn__tanh_forward_portable(int count, float *values)
{
    for (int i = 0; i < count; i++)
        values[i] = upn__tanh_portable(values[i]);
}

/* ELU in place: x above 0, and below it exp(x) - 1 = 2 t / (1 - t), where t = tanh(x / 2). */
static void upn__elu_forward_portable(int count, float *values)
{
    for (int i = 0; i < count; i++) {
        float x = values[i], t = upn__tanh_portable((x > 0 ? 0 : x) / 2);
        values[i] = (x > 0 ? x : 0) + (t + t) / (1 - t);
    }
}

/* The slope of tanh is 1 - y^2. */
static void upn__tanh_backward_portable(int count, const float *y, float *dy)
{
    for (int i = 0; i < count; i++)
        dy[i] *= 1 - y[i] * y[i];
}

/* Updates the means of the gradient and of its square, and moves each weight. */
static void upn__adam_portable(int count, float *w, const float *gradient, float *m, float *v,
                               upn__adam_step step)
{
    for (int i = 0; i < count; i++) {
        float g = step.gain * gradient[i];
        m[i] += (1 - UPN__BETA1) * (g - m[i]);
        v[i] += (1 - UPN__BETA2) * (g * g - v[i]);
        w[i] -= step.rate * (m[i] / (sqrtf(v[i]) + step.epsilon));
    }
}

static const upn__kernels upn__portable = {
    "portable",
    8,
    upn__panel_portable,
    upn__pack_portable,
    upn__gemv_portable,
    upn__tanh_forward_portable,
    upn__tanh_backward_portable,
    upn__elu_forward_portable,
    upn__adam_portable,
};

#if defined(UPN__EMULATE)
#define UPN__X86
#define UPN__NEON
#define UPN__TARGET(features)
#define UPN__CPU_HAS(feature) 1
#elif defined(__GNUC__) && (defined(__x86_64__) || defined(__i386__))
#include <immintrin.h>
#define UPN__X86
#define UPN__TARGET(features) __attribute__((target(features)))
#define UPN__CPU_HAS(feature) __builtin_cpu_supports(feature)
#elif defined(__aarch64__)
#include <arm_neon.h>
#define UPN__NEON
#endif

#ifdef UPN__X86

/* ---- AVX2 with FMA: 16 registers of 8 floats ---- */

#define UPN__AVX2 UPN__TARGET("avx2,fma")

/* A mask of the first `count` lanes, which may be none or all. */
UPN__AVX2 UPN__INLINE __m256i upn__lanes_avx2(int count)
{
    return _mm256_cmpgt_epi32(_mm256_set1_epi32(count), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
}

/* If the tile is `ragged`, only some lanes of its last vector exist. */
UPN__AVX2 UPN__INLINE void upn__tile_avx2(const upn_product *p, int i, int rows, int vectors,
                                          int ragged)
{
    const __m256i lanes = upn__lanes_avx2(p->n - 8 * (vectors - 1));
    const ptrdiff_t a_row = p->a.row, a_col = p->a.col, b_row = p->b.row, c_row = p->c_row;
    const float *a = p->a.data + i * a_row, *b = p->b.data;
    float *c = p->c + i * c_row;
    __m256 sum[6][2], from_b[2];
#define UPN__LOAD(row, v)                                                                          \
    (ragged && (v) == vectors - 1 ? _mm256_maskload_ps((row) + 8 * (v), lanes)                     \
                                  : _mm256_loadu_ps((row) + 8 * (v)))

    // start from D
    UPN__UNROLL
    for (int t = 0; t < rows * vectors; t++) {
        int r = t / vectors, v = t % vectors;
        sum[r][v] = p->d ? UPN__LOAD(p->d + (i + r) * p->d_row, v) : _mm256_setzero_ps();
    }

    // add one column of A, an element to all lanes, times one row of B
    for (int l = 0, k = p->k; l < k; l++) {
        UPN__UNROLL
        for (int v = 0; v < vectors; v++)
            from_b[v] = UPN__LOAD(b + l * b_row, v);
        UPN__UNROLL
        for (int t = 0; t < rows * vectors; t++) {
            int r = t / vectors, v = t % vectors;
            sum[r][v] =
                _mm256_fmadd_ps(_mm256_set1_ps(a[r * a_row + l * a_col]), from_b[v], sum[r][v]);
        }
    }

    // write C
    UPN__UNROLL
    for (int t = 0; t < rows * vectors; t++) {
        int r = t / vectors, v = t % vectors;
        if (ragged && v == vectors - 1)
            _mm256_maskstore_ps(c + r * c_row + 8 * v, lanes, sum[r][v]);
        else
            _mm256_storeu_ps(c + r * c_row + 8 * v, sum[r][v]);
    }
#undef UPN__LOAD
}

/* A panel is one or two vectors wide. */
UPN__AVX2 static void upn__panel_avx2(const upn_product *p)
{
    if (p->n == 16)
        UPN__TILES(upn__tile_avx2, 2, 0);
    else if (p->n > 8)
        UPN__TILES(upn__tile_avx2, 2, 1);
    else
        UPN__TILES(upn__tile_avx2, 1, 1);
}

/* Turns four elements of each of eight columns into four rows. */
UPN__AVX2 UPN__INLINE void upn__transpose_avx2(const float *from, ptrdiff_t col, float *to,
                                               int to_row)
{
    // load columns j and j + 4 into the halves of one vector
    __m256 in[4];
    UPN__UNROLL
    for (int j = 0; j < 4; j++)
        in[j] = _mm256_insertf128_ps(_mm256_castps128_ps256(_mm_loadu_ps(from + j * col)),
                                     _mm_loadu_ps(from + (j + 4) * col), 1);

    // interleave them in pairs, and then in fours
    __m256 low01 = _mm256_unpacklo_ps(in[0], in[1]), low23 = _mm256_unpacklo_ps(in[2], in[3]);
    __m256 high01 = _mm256_unpackhi_ps(in[0], in[1]), high23 = _mm256_unpackhi_ps(in[2], in[3]);
    _mm256_storeu_ps(to, _mm256_shuffle_ps(low01, low23, 0x44));
    _mm256_storeu_ps(to + to_row, _mm256_shuffle_ps(low01, low23, 0xee));
    _mm256_storeu_ps(to + 2 * to_row, _mm256_shuffle_ps(high01, high23, 0x44));
    _mm256_storeu_ps(to + 3 * to_row, _mm256_shuffle_ps(high01, high23, 0xee));
}

/* Copies vectors where B lies by rows, the last under a mask, and transposes where it lies by columns. */
UPN__AVX2 static void upn__pack_avx2(upn_matrix from, int k, int n, float *to, int to_row)
{
    int done = 0, whole = n / 8 * 8;
    const __m256i lanes = upn__lanes_avx2(n - whole);
    if (from.col == 1)
        for (; done < k; done++) {
            const float *row = from.data + done * from.row;
            for (int j = 0; j < whole; j += 8)
                _mm256_storeu_ps(to + done * to_row + j, _mm256_loadu_ps(row + j));
            if (whole < n)
                _mm256_storeu_ps(to + done * to_row + whole,
                                 _mm256_maskload_ps(row + whole, lanes));
        }
    else if (n % 8 == 0 && from.row == 1)
        for (; done + 4 <= k; done += 4)
            for (int j = 0; j < n; j += 8)
                upn__transpose_avx2(from.data + done + j * from.col, from.col,
                                    to + done * to_row + j, to_row);

    // the portable code does whatever is left
    if (done < k) {
        _mm256_zeroupper();
        from.data += done * from.row;
        upn__pack_portable(from, k - done, n, to + done * to_row, to_row);
    }
}

/* The dot products of x with some rows of w, in the first lanes. */
UPN__AVX2 UPN__INLINE __m256 upn__dots_avx2(int rows, int k, const float *w, ptrdiff_t w_row,
                                            const float *x)
{
    const int whole = k / 8 * 8;
    const __m256i lanes = upn__lanes_avx2(k - whole);
    __m256 sum[8];

    // each row has a vector of sums; add the whole vectors of k, and then the rest under a mask
    UPN__UNROLL
    for (int r = 0; r < 8; r++)
        sum[r] = _mm256_setzero_ps();
    for (int l = 0; l < whole; l += 8) {
        UPN__UNROLL
        for (int r = 0; r < rows; r++)
            sum[r] =
                _mm256_fmadd_ps(_mm256_loadu_ps(w + r * w_row + l), _mm256_loadu_ps(x + l), sum[r]);
    }
    if (whole < k) {
        UPN__UNROLL
        for (int r = 0; r < rows; r++)
            sum[r] = _mm256_fmadd_ps(_mm256_maskload_ps(w + r * w_row + whole, lanes),
                                     _mm256_maskload_ps(x + whole, lanes), sum[r]);
    }

    // add across the lanes of all eight sums at once
    __m256 low = _mm256_hadd_ps(_mm256_hadd_ps(sum[0], sum[1]), _mm256_hadd_ps(sum[2], sum[3]));
    __m256 high = _mm256_hadd_ps(_mm256_hadd_ps(sum[4], sum[5]), _mm256_hadd_ps(sum[6], sum[7]));
    return _mm256_add_ps(_mm256_permute2f128_ps(low, high, 0x20),
                         _mm256_permute2f128_ps(low, high, 0x31));
}

/* Eight rows at a time, and then the rest one by one. */
UPN__AVX2 static void upn__gemv_avx2(int n, int k, const float *w, ptrdiff_t w_row, const float *x,
                                     float *y)
{
    int j = 0;
    for (; j + 8 <= n; j += 8)
        _mm256_storeu_ps(y + j, _mm256_add_ps(_mm256_loadu_ps(y + j),
                                              upn__dots_avx2(8, k, w + j * w_row, w_row, x)));
    for (; j < n; j++)
        y[j] +=
            _mm_cvtss_f32(_mm256_castps256_ps128(upn__dots_avx2(1, k, w + j * w_row, w_row, x)));
}

/* The tanh of each lane. */
UPN__AVX2 UPN__INLINE __m256 upn__tanh_avx2(__m256 x)
{
    x = _mm256_min_ps(x, _mm256_set1_ps(UPN__TANH_LIMIT));
    x = _mm256_max_ps(x, _mm256_set1_ps(-UPN__TANH_LIMIT));
    __m256 xx = _mm256_mul_ps(x, x);
    __m256 p = _mm256_set1_ps(upn__tanh_p[0]), q = _mm256_set1_ps(upn__tanh_q[0]);
    UPN__UNROLL
    for (int power = 1; power < 5; power++) {
        p = _mm256_fmadd_ps(p, xx, _mm256_set1_ps(upn__tanh_p[power]));
        q = _mm256_fmadd_ps(q, xx, _mm256_set1_ps(upn__tanh_q[power]));
    }
    return _mm256_div_ps(_mm256_mul_ps(x, p), q);
}

/* Eight values at a time. Here and below, the portable code does the last few. */
UPN__AVX2 static void upn__tanh_forward_avx2(int count, float *values)
{
    int i = 0;
    for (; i + 8 <= count; i += 8)
        _mm256_storeu_ps(values + i, upn__tanh_avx2(_mm256_loadu_ps(values + i)));
    _mm256_zeroupper();
    upn__tanh_forward_portable(count - i, values + i);
}

/* ELU, as the sum of its parts above and below 0. */
UPN__AVX2 static void upn__elu_forward_avx2(int count, float *values)
{
    int i = 0;
    for (; i + 8 <= count; i += 8) {
        __m256 x = _mm256_loadu_ps(values + i), zero = _mm256_setzero_ps();
        __m256 t = upn__tanh_avx2(_mm256_mul_ps(_mm256_min_ps(x, zero), _mm256_set1_ps(0.5f)));
        __m256 below = _mm256_div_ps(_mm256_add_ps(t, t), _mm256_sub_ps(_mm256_set1_ps(1), t));
        _mm256_storeu_ps(values + i, _mm256_add_ps(_mm256_max_ps(zero, x), below));
    }
    _mm256_zeroupper();
    upn__elu_forward_portable(count - i, values + i);
}

/* dy *= 1 - y^2. */
UPN__AVX2 static void upn__tanh_backward_avx2(int count, const float *y, float *dy)
{
    int i = 0;
    for (; i + 8 <= count; i += 8) {
        __m256 value = _mm256_loadu_ps(y + i);
        __m256 slope = _mm256_fnmadd_ps(value, value, _mm256_set1_ps(1));
        _mm256_storeu_ps(dy + i, _mm256_mul_ps(_mm256_loadu_ps(dy + i), slope));
    }
    _mm256_zeroupper();
    upn__tanh_backward_portable(count - i, y + i, dy + i);
}

/* Adam's update, eight weights at a time. */
UPN__AVX2 static void upn__adam_avx2(int count, float *w, const float *gradient, float *m, float *v,
                                     upn__adam_step step)
{
    int i = 0;
    for (; i + 8 <= count; i += 8) {
        // update the means of the gradient and of its square
        __m256 g = _mm256_mul_ps(_mm256_set1_ps(step.gain), _mm256_loadu_ps(gradient + i));
        __m256 mi = _mm256_loadu_ps(m + i), vi = _mm256_loadu_ps(v + i);
        mi = _mm256_fmadd_ps(_mm256_set1_ps(1 - UPN__BETA1), _mm256_sub_ps(g, mi), mi);
        vi = _mm256_fmadd_ps(_mm256_set1_ps(1 - UPN__BETA2), _mm256_fmsub_ps(g, g, vi), vi);

        // move the weights, and store all three
        __m256 move =
            _mm256_div_ps(mi, _mm256_add_ps(_mm256_sqrt_ps(vi), _mm256_set1_ps(step.epsilon)));
        _mm256_storeu_ps(m + i, mi);
        _mm256_storeu_ps(v + i, vi);
        _mm256_storeu_ps(w + i,
                         _mm256_fnmadd_ps(_mm256_set1_ps(step.rate), move, _mm256_loadu_ps(w + i)));
    }
    _mm256_zeroupper();
    upn__adam_portable(count - i, w + i, gradient + i, m + i, v + i, step);
}

static const upn__kernels upn__avx2 = {
    "avx2",
    16,
    upn__panel_avx2,
    upn__pack_avx2,
    upn__gemv_avx2,
    upn__tanh_forward_avx2,
    upn__tanh_backward_avx2,
    upn__elu_forward_avx2,
    upn__adam_avx2,
};

/* ---- AVX-512: 32 registers of 16 floats ---- */

#define UPN__AVX512 UPN__TARGET("avx512f,avx2,fma")

/* Masks cost next to nothing here, so a tile's last vector always has one. */
UPN__AVX512 UPN__INLINE void upn__tile_avx512(const upn_product *p, int i, int rows, int vectors)
{
    const __mmask16 lanes = (__mmask16)(0xffff >> (16 * vectors - p->n));
    const ptrdiff_t a_row = p->a.row, a_col = p->a.col, b_row = p->b.row, c_row = p->c_row;
    const float *a = p->a.data + i * a_row, *b = p->b.data;
    float *c = p->c + i * c_row;
    __m512 sum[6][4], from_b[4];
#define UPN__LANES(v) ((v) == vectors - 1 ? lanes : (__mmask16)0xffff)

    // start from D
    UPN__UNROLL
    for (int t = 0; t < rows * vectors; t++) {
        int r = t / vectors, v = t % vectors;
        sum[r][v] = p->d ? _mm512_maskz_loadu_ps(UPN__LANES(v), p->d + (i + r) * p->d_row + 16 * v)
                         : _mm512_setzero_ps();
    }

    // add one column of A, an element to all lanes, times one row of B
    for (int l = 0, k = p->k; l < k; l++) {
        UPN__UNROLL
        for (int v = 0; v < vectors; v++)
            from_b[v] = _mm512_maskz_loadu_ps(UPN__LANES(v), b + l * b_row + 16 * v);
        UPN__UNROLL
        for (int t = 0; t < rows * vectors; t++) {
            int r = t / vectors, v = t % vectors;
            sum[r][v] =
                _mm512_fmadd_ps(_mm512_set1_ps(a[r * a_row + l * a_col]), from_b[v], sum[r][v]);
        }
    }

    // write C
    UPN__UNROLL
    for (int t = 0; t < rows * vectors; t++) {
        int r = t / vectors, v = t % vectors;
        _mm512_mask_storeu_ps(c + r * c_row + 16 * v, UPN__LANES(v), sum[r][v]);
    }
#undef UPN__LANES
}

/* A panel is from one to four vectors wide. */
UPN__AVX512 static void upn__panel_avx512(const upn_product *p)
{
    switch ((p->n + 15) / 16) {
    case 1: UPN__TILES(upn__tile_avx512, 1); break;
    case 2: UPN__TILES(upn__tile_avx512, 2); break;
    case 3: UPN__TILES(upn__tile_avx512, 3); break;
    default: UPN__TILES(upn__tile_avx512, 4); break;
    }
}

/* The lesser and the greater of each lane. They are masked, since g++ 12 warns about its own
   unmasked forms. */
#define UPN__MIN_AVX512(a, b) _mm512_maskz_min_ps(0xffff, a, b)
#define UPN__MAX_AVX512(a, b) _mm512_maskz_max_ps(0xffff, a, b)

/* The tanh of each lane. */
UPN__AVX512 UPN__INLINE __m512 upn__tanh_avx512(__m512 x)
{
    x = UPN__MIN_AVX512(x, _mm512_set1_ps(UPN__TANH_LIMIT));
    x = UPN__MAX_AVX512(x, _mm512_set1_ps(-UPN__TANH_LIMIT));
    __m512 xx = _mm512_mul_ps(x, x);
    __m512 p = _mm512_set1_ps(upn__tanh_p[0]), q = _mm512_set1_ps(upn__tanh_q[0]);
    UPN__UNROLL
    for (int power = 1; power < 5; power++) {
        p = _mm512_fmadd_ps(p, xx, _mm512_set1_ps(upn__tanh_p[power]));
        q = _mm512_fmadd_ps(q, xx, _mm512_set1_ps(upn__tanh_q[power]));
    }
    return _mm512_div_ps(_mm512_mul_ps(x, p), q);
}

/* Sixteen values at a time. Here and below, AVX2 does the rest. */
UPN__AVX512 static void upn__tanh_forward_avx512(int count, float *values)
{
    int i = 0;
    for (; i + 16 <= count; i += 16)
        _mm512_storeu_ps(values + i, upn__tanh_avx512(_mm512_loadu_ps(values + i)));
    upn__tanh_forward_avx2(count - i, values + i);
}

/* ELU, as the sum of its parts above and below 0. */
UPN__AVX512 static void upn__elu_forward_avx512(int count, float *values)
{
    int i = 0;
    for (; i + 16 <= count; i += 16) {
        __m512 x = _mm512_loadu_ps(values + i), zero = _mm512_setzero_ps();
        __m512 t = upn__tanh_avx512(_mm512_mul_ps(UPN__MIN_AVX512(x, zero), _mm512_set1_ps(0.5f)));
        __m512 below = _mm512_div_ps(_mm512_add_ps(t, t), _mm512_sub_ps(_mm512_set1_ps(1), t));
        _mm512_storeu_ps(values + i, _mm512_add_ps(UPN__MAX_AVX512(zero, x), below));
    }
    upn__elu_forward_avx2(count - i, values + i);
}

/* The other loops wait on memory, so wider vectors would not help them. */
static const upn__kernels upn__avx512 = {
    "avx512",
    64,
    upn__panel_avx512,
    upn__pack_avx2,
    upn__gemv_avx2,
    upn__tanh_forward_avx512,
    upn__tanh_backward_avx2,
    upn__elu_forward_avx512,
    upn__adam_avx2,
};

#endif /* UPN__X86 */
#ifdef UPN__NEON

/* ---- NEON: 32 registers of 4 floats ---- */

/* The tile, with each row in one or four vectors. */
UPN__INLINE void upn__tile_neon(const upn_product *p, int i, int rows, int vectors)
{
    const ptrdiff_t a_row = p->a.row, a_col = p->a.col, b_row = p->b.row, c_row = p->c_row;
    const float *a = p->a.data + i * a_row, *b = p->b.data;
    float *c = p->c + i * c_row;
    float32x4_t sum[6][4], from_b[4];

    // start from D
    UPN__UNROLL
    for (int t = 0; t < rows * vectors; t++) {
        int r = t / vectors, v = t % vectors;
        sum[r][v] = p->d ? vld1q_f32(p->d + (i + r) * p->d_row + 4 * v) : vdupq_n_f32(0);
    }

    // add one column of A, an element to all lanes, times one row of B
    for (int l = 0, k = p->k; l < k; l++) {
        UPN__UNROLL
        for (int v = 0; v < vectors; v++)
            from_b[v] = vld1q_f32(b + l * b_row + 4 * v);
        UPN__UNROLL
        for (int t = 0; t < rows * vectors; t++) {
            int r = t / vectors, v = t % vectors;
            sum[r][v] = vfmaq_f32(sum[r][v], from_b[v], vdupq_n_f32(a[r * a_row + l * a_col]));
        }
    }

    // write C
    UPN__UNROLL
    for (int t = 0; t < rows * vectors; t++)
        vst1q_f32(c + t / vectors * c_row + t % vectors * 4, sum[t / vectors][t % vectors]);
}

/* NEON has no masks, so a narrow panel goes a vector at a time, and its last columns singly. */
static void upn__panel_neon(const upn_product *whole)
{
    upn_product rest = *whole, *p = &rest;
    if (p->n == 16) {
        UPN__TILES(upn__tile_neon, 4);
        return;
    }
    for (; p->n >= 4; p->n -= 4, p->b.data += 4, p->c += 4) {
        UPN__TILES(upn__tile_neon, 1);
        p->d = p->d ? p->d + 4 : NULL;
    }
    upn_gemm_naive(p);
}

/* Two sums at once for each row, since each addition waits for the one before. */
static void upn__gemv_neon(int n, int k, const float *w, ptrdiff_t w_row, const float *x, float *y)
{
    for (int j = 0; j < n; j++) {
        const float *row = w + j * w_row;
        float32x4_t even = vdupq_n_f32(0), odd = even;
        int l = 0;
        for (; l + 8 <= k; l += 8) {
            even = vfmaq_f32(even, vld1q_f32(row + l), vld1q_f32(x + l));
            odd = vfmaq_f32(odd, vld1q_f32(row + l + 4), vld1q_f32(x + l + 4));
        }

        // add across the lanes, and then the last few elements
        y[j] += vaddvq_f32(vaddq_f32(even, odd));
        for (; l < k; l++)
            y[j] += row[l] * x[l];
    }
}

/* The tanh of each lane. */
UPN__INLINE float32x4_t upn__tanh_neon(float32x4_t x)
{
    x = vminq_f32(x, vdupq_n_f32(UPN__TANH_LIMIT));
    x = vmaxq_f32(x, vdupq_n_f32(-UPN__TANH_LIMIT));
    float32x4_t xx = vmulq_f32(x, x);
    float32x4_t p = vdupq_n_f32(upn__tanh_p[0]), q = vdupq_n_f32(upn__tanh_q[0]);
    UPN__UNROLL
    for (int power = 1; power < 5; power++) {
        p = vfmaq_f32(vdupq_n_f32(upn__tanh_p[power]), p, xx);
        q = vfmaq_f32(vdupq_n_f32(upn__tanh_q[power]), q, xx);
    }
    return vdivq_f32(vmulq_f32(x, p), q);
}

/* Four values at a time. Here and below, the portable code does the last few. */
static void upn__tanh_forward_neon(int count, float *values)
{
    int i = 0;
    for (; i + 4 <= count; i += 4)
        vst1q_f32(values + i, upn__tanh_neon(vld1q_f32(values + i)));
    upn__tanh_forward_portable(count - i, values + i);
}

/* ELU, as the sum of its parts above and below 0. */
static void upn__elu_forward_neon(int count, float *values)
{
    int i = 0;
    for (; i + 4 <= count; i += 4) {
        float32x4_t x = vld1q_f32(values + i), zero = vdupq_n_f32(0);
        float32x4_t t = upn__tanh_neon(vmulq_f32(vminq_f32(x, zero), vdupq_n_f32(0.5f)));
        float32x4_t below = vdivq_f32(vaddq_f32(t, t), vsubq_f32(vdupq_n_f32(1), t));
        vst1q_f32(values + i, vaddq_f32(vmaxq_f32(zero, x), below));
    }
    upn__elu_forward_portable(count - i, values + i);
}

/* dy *= 1 - y^2. */
static void upn__tanh_backward_neon(int count, const float *y, float *dy)
{
    int i = 0;
    for (; i + 4 <= count; i += 4) {
        float32x4_t value = vld1q_f32(y + i);
        float32x4_t slope = vsubq_f32(vdupq_n_f32(1), vmulq_f32(value, value));
        vst1q_f32(dy + i, vmulq_f32(vld1q_f32(dy + i), slope));
    }
    upn__tanh_backward_portable(count - i, y + i, dy + i);
}

/* Adam's update, four weights at a time. */
static void upn__adam_neon(int count, float *w, const float *gradient, float *m, float *v,
                           upn__adam_step step)
{
    int i = 0;
    for (; i + 4 <= count; i += 4) {
        // update the means of the gradient and of its square
        float32x4_t g = vmulq_f32(vdupq_n_f32(step.gain), vld1q_f32(gradient + i));
        float32x4_t mi = vld1q_f32(m + i), vi = vld1q_f32(v + i);
        mi = vfmaq_f32(mi, vdupq_n_f32(1 - UPN__BETA1), vsubq_f32(g, mi));
        vi = vfmaq_f32(vi, vdupq_n_f32(1 - UPN__BETA2), vsubq_f32(vmulq_f32(g, g), vi));

        // move the weights, and store all three
        float32x4_t move = vdivq_f32(mi, vaddq_f32(vsqrtq_f32(vi), vdupq_n_f32(step.epsilon)));
        vst1q_f32(m + i, mi);
        vst1q_f32(v + i, vi);
        vst1q_f32(w + i, vfmaq_f32(vld1q_f32(w + i), vdupq_n_f32(-step.rate), move));
    }
    upn__adam_portable(count - i, w + i, gradient + i, m + i, v + i, step);
}

static const upn__kernels upn__neon = {
    "neon",
    16,
    upn__panel_neon,
    upn__pack_portable,
    upn__gemv_neon,
    upn__tanh_forward_neon,
    upn__tanh_backward_neon,
    upn__elu_forward_neon,
    upn__adam_neon,
};

#endif /* UPN__NEON */

/* ---- Choosing ---- */

/* The kernels asked for, or the portable ones if this processor lacks their instructions. */
static const upn__kernels *upn__kernels_for(upn_kernel kernel)
{
    // the processor is asked at run time, so one program suits any x86
#ifdef UPN__X86
    int avx2 = UPN__CPU_HAS("avx2") && UPN__CPU_HAS("fma");
    if (kernel == UPN_KERNEL_AVX512 && avx2 && UPN__CPU_HAS("avx512f"))
        return &upn__avx512;
    if (kernel == UPN_KERNEL_AVX2 && avx2)
        return &upn__avx2;
#endif

        // every 64-bit Arm has NEON
#ifdef UPN__NEON
    if (kernel == UPN_KERNEL_NEON)
        return &upn__neon;
#endif
    (void)kernel;
    return &upn__portable;
}

/* Asking for kernels that the processor lacks gives the portable ones, which is how this can tell.
   */
UPN_API const char *upn_kernel_name(upn_kernel kernel)
{
    const upn__kernels *kernels = upn__kernels_for(kernel);
    return kernels != &upn__portable || kernel == UPN_KERNEL_PORTABLE ? kernels->name : NULL;
}

/* The kernels are listed from narrowest to widest, so take the last that this processor has. */
UPN_API upn_kernel upn_best_kernel(void)
{
    int kernel = UPN_KERNEL_COUNT - 1;
    while (!upn_kernel_name((upn_kernel)kernel))
        kernel--;
    return (upn_kernel)kernel;
}

#endif /* UPN_IMPLEMENTATION */
