/* Training and the prior on Hopper, against their limits: a bare mj_step loop that replays the same
 * actions, and two separate processes. All on the untuned physics, but for the last line. */
#include <mujoco/mujoco.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "envs.h"
#include "timing.h"
#include "upn.h"

enum {
    REPEATS = 7,
    WARM_STEPS = 800000,
    TIMED_STEPS = 100000,
    PRIOR_EPISODES = 256
};
enum {
    DIM = 5,
    ACTIONS = 3,
    SKIP = 4,
    LONGEST = 500,
    MOST_EPISODES = 4000
};

static simprior_env hopper, tuned;
static upn_ppo_config config;
static const void *checkpoint; /* of a policy that has learned to hop */
static size_t checkpoint_size;
static const upn_policy *policy;
static upn_error error;

/* ---- The two jobs. Each returns its steps a second. ---- */

typedef double job(const simprior_env *env, int threads);

static double training(const simprior_env *env, int threads)
{
    upn_ppo *ppo;
    config.workers.threads = threads;
    MUST(upn_ppo_resume(checkpoint, checkpoint_size, &config, env, &ppo, &error), error);
    int64_t first = upn_ppo_stats(ppo).steps;
    double start = now();
    while (upn_ppo_stats(ppo).steps < first + (int64_t)threads * TIMED_STEPS)
        upn_ppo_iterate(ppo);
    double rate = (double)(upn_ppo_stats(ppo).steps - first) / (now() - start);
    upn_ppo_destroy(ppo);
    return rate;
}

static double prior(const simprior_env *env, int threads)
{
    static double points[PRIOR_EPISODES][2][DIM];
    upn_episode episodes[PRIOR_EPISODES];
    upn_result results[PRIOR_EPISODES];
    upn_rng rng = {1};
    for (int i = 0; i < PRIOR_EPISODES; i++) {
        for (int d = 0; d < 2 * DIM; d++)
            points[i][d / DIM][d % DIM] = upn_rng_uniform(&rng);
        episodes[i] = (upn_episode){points[i][0], points[i][1], (uint64_t)i};
    }

    // in batches of 64 episodes a thread, as `upn prior` does
    upn_evaluator *evaluator;
    config.workers.threads = threads;
    MUST(upn_evaluator_create(policy, env, &config.workers, &evaluator, &error), error);
    double start = now(), steps = 0;
    for (int first = 0; first < threads * PRIOR_EPISODES; first += 64 * threads) {
        upn_evaluate(evaluator, episodes + first % PRIOR_EPISODES, 64 * threads, results);
        for (int i = 0; i < 64 * threads; i++)
            steps += results[i].steps;
    }
    double rate = steps / (now() - start);
    upn_evaluator_destroy(evaluator);
    return rate;
}

/* ---- Recording a job's episodes, and replaying them bare ---- */

typedef struct {
    double theta[DIM];
    uint64_t seed;
    int steps;
    float actions[LONGEST][ACTIONS];
} episode;

typedef struct {
    void *robot;
    episode *now;
} recorder;

static episode tape[MOST_EPISODES];
static int recorded;

static void *recorder_open(void *user)
{
    recorder *r = malloc(sizeof *r);
    r->robot = hopper.open(user);
    return r;
}

static void recorder_close(void *instance)
{
    hopper.close(((recorder *)instance)->robot);
    free(instance);
}

static void recorder_reset(void *instance, const double *theta, uint64_t seed, float *obs)
{
    recorder *r = instance;
    if (recorded == MOST_EPISODES) {
        fputs("the episodes are too short: the policy has not learned to hop\n", stderr);
        exit(1);
    }
    r->now = &tape[recorded++];
    *r->now = (episode){.seed = seed};
    memcpy(r->now->theta, theta, sizeof r->now->theta);
    hopper.reset(r->robot, theta, seed, obs);
}

static simprior_outcome recorder_step(void *instance, const float *action, float *obs,
                                      float *reward)
{
    recorder *r = instance;
    memcpy(r->now->actions[r->now->steps++], action, sizeof r->now->actions[0]);
    return hopper.step(r->robot, action, obs, reward);
}

static void record(job *work)
{
    simprior_env env = hopper;
    env.open = recorder_open, env.close = recorder_close;
    env.reset = recorder_reset, env.step = recorder_step;
    recorded = 0;
    work(&env, 1);
}

/* Only mj_step is on the clock. */
static double bare_loop(void)
{
    void *robot = hopper.open(hopper.user);
    double seconds = 0, steps = 0;
    float obs[32];
    for (const episode *e = tape; e < tape + recorded; e++) {
        hopper.reset(robot, e->theta, e->seed, obs);
        const mjModel *model = envs_model(robot);
        mjData *data = envs_data(robot);
        double start = now();
        for (int t = 0; t < e->steps; t++) {
            for (int a = 0; a < ACTIONS; a++)
                data->ctrl[a] = e->actions[t][a];
            for (int substep = 0; substep < SKIP; substep++)
                mj_step(model, data);
        }
        seconds += now() - start;
        steps += e->steps;
    }
    hopper.close(robot);
    return steps / seconds;
}

/* ---- Comparisons ---- */

static double two_processes(job *work)
{
    int channel[2];
    double theirs = 0;
    fflush(stdout);
    pid_t child = pipe(channel) == 0 ? fork() : -1;
    double mine = work(&hopper, 1);
    if (child == 0)
        _exit(write(channel[1], &mine, sizeof mine) != sizeof mine);
    if (child < 0 || read(channel[0], &theirs, sizeof theirs) != sizeof theirs)
        exit(1);
    waitpid(child, NULL, 0);
    close(channel[0]), close(channel[1]);
    return mine + theirs;
}

static void print_row(const char *what, const char *against, double *ours, double *theirs,
                      const char *target)
{
    double ratios[REPEATS];
    for (int i = 0; i < REPEATS; i++)
        ratios[i] = 100 * ours[i] / theirs[i];
    double ratio = median(ratios, REPEATS);
    printf("%-24s %7.0f  %-15s %7.0f  %5.1f%% (%.0f-%.0f)  %s\n", what, median(ours, REPEATS),
           against, median(theirs, REPEATS), ratio, ratios[0], ratios[REPEATS - 1], target);
}

static void measure(const char *name, job *work, const char *target)
{
    double one[2][REPEATS], bare[REPEATS], fast[REPEATS], threads[REPEATS], processes[REPEATS];
    record(work);
    for (int i = 0; i < REPEATS; i++) {
        bare[i] = bare_loop();
        one[0][i] = one[1][i] = work(&hopper, 1);
        fast[i] = work(&tuned, 1);
        threads[i] = work(&hopper, 2);
        processes[i] = two_processes(work);
    }
    printf("%s\n", name);
    print_row("  one thread", "bare mj_step", one[0], bare, target);
    print_row("  two threads", "two processes", threads, processes, "92%");
    print_row("  tuned physics", "untuned", fast, one[1], "");
}

static simprior_env make_hopper(int tune)
{
    envs_config robot = envs_hopper(DIM);
    envs_task *task;
    envs_error why;
    robot.lean = tune;
    MUST(envs_create(&robot, &task, &why), why);
    return envs_episodic(task);
}

int main(void)
{
    upn_ppo *warm;
    hopper = make_hopper(0);
    tuned = make_hopper(1);
    config = upn_ppo_default_config();
    config.workers.threads = 1; // so that no thread is alive at a fork
    MUST(upn_ppo_create(&config, &hopper, &warm, &error), error);
    while (upn_ppo_stats(warm).steps < WARM_STEPS)
        upn_ppo_iterate(warm);
    checkpoint = upn_ppo_bytes(warm, &checkpoint_size);
    policy = upn_ppo_policy(warm);

    printf("Hopper on MuJoCo %s, from a policy with return %.0f. Steps a second; medians of %d.\n",
           mj_versionString(), upn_ppo_stats(warm).recent_return, REPEATS);
    printf("%-24s %7s  %-15s %7s  %-15s %s\n", "", "ours", "against", "", "ratio (range)",
           "target");
    measure("Training", training, "80%");
    measure("The prior", prior, "92%");
    return 0;
}
