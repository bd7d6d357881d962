/* What speed-up the shape of PPO's work allows on many cores: cores POLICY [ITERATIONS]
 *
 * A trainer for the policy's task is set up for each number of threads, but one thread does its work
 * and times each item. The items are then dealt out as the pool would deal them. That leaves out what
 * threads cost each other, in waking and in caches, so it is an upper bound. An item of an update is
 * the same work each time, and so brief that an interrupt can double it, so its median is taken. */
#define UPN_IMPLEMENTATION
#define UPN_NO_THREADS
#define UPN__TIMED
#include "upn.h"

#include "pipeline/simulator.h"
#include "pipeline/train.h"
#include "timing.h"

#define COUNTS 7 /* of threads: 1, 2, 4 and so on */

#define MOST_ITEMS 1024 /* in one call of the pool */
#define KEPT 101        /* of an item's latest times */

/* One of the jobs of an update. */
typedef struct {
    upn__job *job;
    int calls, items;
    double seconds[MOST_ITEMS][KEPT];
} repeated;

/* All in seconds of this thread's CPU time. */
typedef struct {
    int threads, handovers;
    repeated updates[5];
    double serial;           /* outside any job */
    double rollouts, others; /* in jobs, */
    double longest;          /* in the longest item of each, */
    double dealt;            /* and until each would end on so many threads */
} account;

static account *current;
static double reading; /* the cost of the clock */

static double cpu_seconds(void)
{
    return read_clock(CLOCK_THREAD_CPUTIME_ID);
}

/* What reading that clock adds to an interval. */
static double clock_cost(void)
{
    double gaps[1001];
    for (int i = 0; i < 1001; i++) {
        double start = cpu_seconds();
        gaps[i] = cpu_seconds() - start;
    }
    return median(gaps, 1001);
}

/* Deals out a job's items, so many times over, and returns the work in them. */
static double deal(account *a, const double *seconds, int items, int times)
{
    double busy_until[1 << (COUNTS - 1)] = {0}, longest = 0, end = 0, work = 0;
    for (int i = 0; i < items; i++) {
        // The first thread to be free takes it.
        int first = 0;
        for (int t = 0; t < a->threads; t++)
            first = busy_until[t] < busy_until[first] ? t : first;
        end = fmax(end, busy_until[first] += seconds[i]);
        longest = fmax(longest, seconds[i]);
        work += seconds[i];
    }
    a->longest += times * longest;
    a->dealt += times * end;
    return times * work;
}

static void deal_updates(account *a)
{
    double medians[MOST_ITEMS];
    for (repeated *r = a->updates; r->job; r++) {
        for (int i = 0; i < r->items; i++)
            medians[i] = median(r->seconds[i], UPN__MIN(r->calls, KEPT));
        a->others += deal(a, medians, r->items, r->calls);
    }
}

/* The place for a job's times. The list has room for an update's four, and for its own end. */
static repeated *times_of(upn__job *job)
{
    repeated *r = current->updates;
    while (r->job && r->job != job)
        r++;
    r->job = job;
    return r;
}

static void upn__do(upn__pool *pool, upn__work work)
{
    double seconds[MOST_ITEMS], began = cpu_seconds();
    if (work.count > MOST_ITEMS)
        abort();
    for (int i = 0; i < work.count; i++) {
        double start = cpu_seconds();
        work.job(work.context, work.first + i * work.stride, 0);
        seconds[i] = cpu_seconds() - start - reading;
    }

    // Episodes differ each time, and are dealt out at once.
    if (work.job == upn__rollout_job || work.job == upn__restart_episode ||
        work.job == upn__play_checked) {
        current->rollouts += deal(current, seconds, work.count, 1);
    } else {
        repeated *r = times_of(work.job);
        for (int i = 0; i < work.count; i++)
            r->seconds[i][r->calls % KEPT] = seconds[i];
        r->items = work.count;
        r->calls++;
    }
    current->handovers++;
    current->serial -= cpu_seconds() - began + reading;
    (void)pool;
}

int main(int argc, char **argv)
{
    // Make the trainers.
    reading = clock_cost();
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
    static account accounts[COUNTS], setting_up;
    for (int c = 0; c < COUNTS; c++) {
        upn_ppo_config config = train_robot_config(&t, upn_policy_describe(a.policy).steps, &h);
        train_add_aids(&t, simulator, &config);
        accounts[c].threads = config.workers.threads = 1 << c;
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

    for (int c = 0; c < COUNTS; c++)
        deal_updates(&accounts[c]);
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
