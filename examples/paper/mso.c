/* paper mso: runs whichever stages are not yet in the records, and then reports. */
#include "paper/mso.h"

#include <stdlib.h>
#include <string.h>

static const mso_plan full_plan = {
    .replication_steps = 1000000,
    .fair_steps = 6000000,
    .replication_seeds = MSO_MAX_SEEDS,
    .fair_seeds = MSO_MAX_SEEDS,
    .search_episodes = -1,
    .prior = {64, 32},
    .draws = MSO_MAX_DRAWS,
    .trials = {8, MSO_MAX_TRIALS},
    .episodes = 5,
};

/* Every stage in seconds. Its figures mean nothing. */
static const mso_plan quick_plan = {
    .replication_steps = 2048,
    .fair_steps = 4096,
    .replication_seeds = 1,
    .fair_seeds = 1,
    .search_episodes = 1,
    .prior = {3, 3},
    .draws = 1,
    .trials = {1, 2},
    .episodes = 1,
};

/* A folder that was begun with ten draws of each world keeps the sizes that went with them. */
static void follow_folder(mso_plan *p, const char *runs)
{
    for (int i = 0; i < ARMS * MSO_MAX_SEEDS; i++) {
        char path[PATH_MAX + 64];
        snprintf(path, sizeof path, "%s/%s-%d.json", runs, mso_arms[i % ARMS].name, i / ARMS + 1);
        json_t *stages = json_load_file(path, 0, NULL);
        if (json_integer_value(json_object_get(json_object_get(stages, "plan"), "draws")) == 10) {
            p->draws = 10;
            p->fair_seeds = 3;
            p->episodes = 20;
        }
        json_decref(stages);
    }
}

static long long steps_of(const mso_run *run)
{
    return run->arm < FAIR_DR ? run->plan->replication_steps : run->plan->fair_steps;
}

static void open_run(mso_run *run, record_places places, const mso_plan *p, mso_arm arm, int seed)
{
    *run = (mso_run){p, arm, .task = task_default()};
    snprintf(run->name, sizeof run->name, "%s-%d", mso_arms[arm].name, seed);
    task *t = &run->task;
    t->env = "minitaur";
    t->seed = (uint64_t)seed;
    t->algo.kind = mso_arms[arm].algo;
    if (t->algo.kind == ALGO_MSO) {
        t->algo.preset = arm == REPLICATED_MSO ? PRESET_REPLICATION : PRESET_TUNED;
        t->algo.search_episodes = p->search_episodes;
    }
    OR_EXIT(task_complete(t, &why));
    record_open(&run->record, places, run->name,
                json_pack("{sI si}", "steps", (json_int_t)steps_of(run), "draws", p->draws));
}

/* The appendix gives DR the PPO of its MSO, with ten environments of 205 steps. */
static upn_ppo_config config_of(const mso_run *run)
{
    upn_ppo_config config = train_robot_config(&run->task, steps_of(run), &program);
    if (run->arm != REPLICATED_DR)
        return config;
    upn_ppo_config appendix = upn_mso_replication_config();
    appendix.latent.kind = UPN_LATENT_NONE;
    appendix.hide_theta = 1;
    appendix.envs = 10;
    appendix.horizon = 205;
    appendix.minibatch = 65; /* so that there are 32 */
    appendix.steps = config.steps;
    appendix.seed = config.seed;
    appendix.workers = config.workers;
    return appendix;
}

/* Each point is the mean of those in its stretch of the budget, or else the point before. */
static json_t *curve_json(const training *trained)
{
    double curve[MSO_CURVE] = {0};
    for (int k = 0, i = 0; k < MSO_CURVE; k++) {
        double end = (double)trained->stats.total_steps * (k + 1) / MSO_CURVE, sum = 0;
        int first = i;
        for (; i < trained->points && (trained->curve_steps[i] <= end || k == MSO_CURVE - 1); i++)
            sum += trained->curve_returns[i];
        curve[k] = i > first ? sum / (i - first) : curve[k > 0 ? k - 1 : 0];
    }
    return record_array(curve, MSO_CURVE);
}

static void run_training(mso_run *run)
{
    if (!record_begin(&run->record, "learning"))
        return;
    record_path file = record_beside(&run->record, ".upn");
    training trained;
    OR_EXIT(train_robot(&run->task, config_of(run), file.text, &program, &trained, &why) &&
            agent_save(trained.agent, file.text, &program, &why));
    const upn_stats *stats = &trained.stats;
    record_put(&run->record, "learning",
               json_pack("{sI sI sf sI so}", "steps", (json_int_t)stats->simulated_steps,
                         "search_steps", (json_int_t)stats->search_steps, "return",
                         stats->recent_return, "diverged", (json_int_t)stats->diverged, "curve",
                         curve_json(&trained)));
    checkpoint_forget(file.text, &program);
    agent_destroy(trained.agent);
}

static void run_stages(mso_run *run)
{
    // A run that is finished needs only its record.
    int worlds = mso_worlds(run->arm), done = 0;
    for (int world = 0; world < worlds; world++)
        done += record_get(&run->record, envs_minitaur_world(world).name) != NULL;
    if (done == worlds && record_get(&run->record, "learning"))
        return;

    run_training(run);
    agent a = mso_policy(run);
    table returns = {0};
    if (run->arm > FAIR_DR)
        protocol_prior(&run->record, "prior", ".csv", a, &run->task, run->plan->prior, &returns);
    for (int world = 0; world < worlds; world++) {
        const char *stage = envs_minitaur_world(world).name;
        RECORD_STAGE(&run->record, stage, mso_test(run, a, &returns, world));
    }
    table_free(&returns);
    agent_destroy(a);
}

static void report_on(const mso_study *s, const char *page)
{
    file_draft draft;
    mso_print(s);
    mso_draw_page(protocol_begin_page(&draft), s);
    protocol_save_page(&draft, page);
}

void command_mso(int argc, char **argv)
{
    static mso_study s;
    static mso_plan p;
    static char runs[PATH_MAX];
    record_places places = {0};
    const char *page = NULL, *only = NULL;
    long long steps = 0;
    bool quick = false;
    cli_arg args[] = {
        record_folder_argument(&places),
        {"--steps", "N", "samples for each policy of the fair run (default 6e6)", .count = &steps,
         .low = 1, .high = 1e12},
        {"--quick", NULL, "run every stage at a token size", .on = &quick},
        {"--only", "NAME", "run, with no report, those whose names hold this: fair-mso-2, say",
         .text = &only},
        program_threads_flag(),
        {"--output", "PAGE.html", "the figures (default DIR/mso.html)", .text = &page,
         .letter = 'o'},
        {0},
    };
    cli_parse(argc, argv, args);
    p = quick ? quick_plan : full_plan;
    p.fair_steps = steps ? steps : p.fair_steps;
    s.plan = &p;
    record_path figures = record_prepare(places, page, "mso.html");
    snprintf(runs, sizeof runs, "%s/mso", places.folder);
    OR_EXIT(file_make_folder(runs, &why));
    if (!quick)
        follow_folder(&p, runs);

    int chosen = 0;
    for (int arm = 0; arm < ARMS; arm++)
        for (int seed = 0; seed < mso_seeds(&p, (mso_arm)arm); seed++) {
            mso_run *run = &s.runs[arm][seed];
            open_run(run, (record_places){runs, NULL}, &p, (mso_arm)arm, seed + 1);
            if (!only || strstr(run->name, only)) {
                run_stages(run);
                chosen++;
            }
        }
    if (chosen == 0)
        cli_misuse("--only: no run's name holds '%s'; they go from replication-dr-1 to fair-mso-%d",
                   only, p.fair_seeds);
    if (!only)
        report_on(&s, figures.text);
}
