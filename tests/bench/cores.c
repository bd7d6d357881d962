/* What speed-up the shape of PPO's work allows on many cores: cores POLICY [ITERATIONS]
 *
 * A trainer for the policy's task is set up for each number of threads, but one thread does its work
 * and times each item. The items are then dealt out as the pool would deal them. That leaves out what
 * threads cost each other, in waking and in caches, so it is an upper bound. */
#define UPN_IMPLEMENTATION
#define UPN_NO_THREADS
#define UPN__TIMED
#include "upn.h"

#include "pipeline/simulator.h"
#include "pipeline/train.h"
#include "timing.h"

#define COUNTS 7 /* of threads: 1, 2, 4 and so on */

/* All in seconds of this thread's CPU time. */
typedef struct {
    int threads, handovers;
    double serial;           /* outside any job */
    double rollouts, others; /* in jobs, */
    double longest;          /* in the longest item of each, */
    double dealt;            /* and until each would end on so many threads */
} account;

static account *current;

static double cpu_seconds(void)
{
    return read_clock(CLOCK_THREAD_CPUTIME_ID);
}

static void upn__do(upn__pool *pool, upn__work work)
{
    double busy_until[1 << (COUNTS - 1)] = {0}, longest = 0, end = 0, began = cpu_seconds();
    for (int i = 0; i < work.count; i++) {
        double start = cpu_seconds();
        work.job(work.context, work.first + i * work.stride, 0);
        double seconds = cpu_seconds() - start;
        *(work.job == upn__rollout_job ? &current->rollouts : &current->others) += seconds;
        longest = fmax(longest, seconds);

        // The first thread to be free takes it.
        int first = 0;
        for (int t = 0; t < current->threads; t++)
            first = busy_until[t] < busy_until[first] ? t : first;
        end = fmax(end, busy_until[first] += seconds);
    }
    current->handovers++;
    current->longest += longest;
    current->dealt += end;
    current->serial -= cpu_seconds() - began;
    (void)pool;
}

int main(int argc, char **argv)
{
    // Make the trainers.
    static task t;
    agent a;
    fault why;
    upn_error error;
    host h = {.workers = upn_default_workers()};
    if (argc < 2)
        return 2;
    MUST(!task_load(argv[1], NULL, &h, &a, &t, &why), why);
    MUST(!mirror_find(&t.config, json_object_get(t.trainer, "mirror"), &t.mirror, &why), why);
    envs_task *simulator = simulator_create(&t.config, &why);
    MUST(!simulator, why);
    simprior_env env = envs_episodic(simulator);
    upn_ppo *trainers[COUNTS];
    account accounts[COUNTS], setting_up = {.threads = 1};
    for (int c = 0; c < COUNTS; c++) {
        upn_ppo_config config = train_robot_config(&t, upn_policy_describe(a.policy).steps, &h);
        train_add_aids(&t, simulator, &config);
        accounts[c] = (account){.threads = config.workers.threads = 1 << c};
        current = &setting_up;
        MUST(upn_ppo_create(&config, &env, &trainers[c], &error), error);

        // They act as the trained policy does, and so fall no more often than in most of a run.
        MUST(upn__inherit(trainers[c], a.policy, &error), error);
        trainers[c]->machinery->checkpoint->observed = (double)config.steps;
        trainers[c]->config.learning_rate = 1e-9;
        upn__publish(trainers[c]);
    }

    // They all do the very same work, and take turns at it.
    int iterations = argc > 2 ? (int)strtol(argv[2], NULL, 10) : 20;
    for (int i = 0; i < iterations * COUNTS; i++) {
        current = &accounts[i % COUNTS];
        double start = cpu_seconds();
        upn_ppo_iterate(trainers[i % COUNTS]);
        current->serial += cpu_seconds() - start;
    }

    const account *one = accounts;
    double alone = one->serial + one->rollouts + one->others;
    printf("On one thread an iteration takes %.1f ms: %.1f%% in rollouts, %.1f%% in updates, and "
           "%.2f%% that is serial.\n\n",
           1e3 * alone / iterations, 100 * one->rollouts / alone, 100 * one->others / alone,
           100 * one->serial / alone);
    puts("| Threads | Work | Longest chain | Handovers an iteration | Speed-up allowed |");
    puts("|---|---|---|---|---|");
    for (const account *n = accounts; n < accounts + COUNTS; n++) {
        // The rollouts are the same work for all, so they tell how the machine's speed has drifted.
        double scale = one->rollouts / n->rollouts / alone;
        printf("| %d | %.0f%% | %.1f%% | %d | %.1f× |\n", n->threads,
               100 * scale * (n->serial + n->rollouts + n->others),
               100 * scale * (n->serial + n->longest), n->handovers / iterations,
               1 / (scale * (n->serial + n->dealt)));
        upn_ppo_destroy(trainers[n - accounts]);
    }
    envs_destroy(simulator);
    agent_destroy(a);
    task_free(&t);
    return 0;
}
