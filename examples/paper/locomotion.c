/* paper locomotion: runs whichever stages are not yet in the records, and then reports. */
#include "paper/locomotion.h"

static const plan full_plan = {
    .steps = 10000000,
    .tuning_steps = 2000000,
    .long_steps = 200000000,
    .episode_steps = 500,
    .small_prior = {100, 10},
    .large_prior = {250, 250},
    .seeds = 5,
    .seed_episodes = JUMP_START_EPISODES,
    .worlds = 30,
    .world_episodes = 20,
    .tuning_worlds = 8,
    .simulated_episodes = MAX_CASES,
    .ceiling_trials = 500,
    .held_out_worlds = 20,
};

/* Every stage in seconds. Its figures mean nothing. */
static const plan quick_plan = {
    .steps = 1000,
    .tuning_steps = 100,
    .long_steps = 5000,
    .episode_steps = 4,
    .small_prior = {8, 4},
    .large_prior = {12, 6},
    .seeds = 2,
    .seed_episodes = 2,
    .worlds = 2,
    .world_episodes = 2,
    .tuning_worlds = 1,
    .simulated_episodes = 4,
    .ceiling_trials = 25,
    .held_out_worlds = 1,
};

static const char *const setting_names[SETTINGS + 1] = {"hopper2", "hopper5",  "walker2",
                                                        "walker5", "cheetah2", "cheetah5"};

#define HOPPER5 1

static setting *open_setting(setting *s, record_places places, const plan *p, int index,
                             const char *suffix)
{
    *s = (setting){.plan = p, .task = task_default()};
    snprintf(s->name, sizeof s->name, "%s%s", setting_names[index], suffix);
    s->task.env = envs_robot_name(index / 2);
    s->task.param_count = index % 2 ? 5 : 2;
    OR_EXIT(task_complete(&s->task, &why));
    s->task.config.max_steps = p->episode_steps;
    record_open(&s->record, places, s->name,
                json_pack("{ss sI si}", "setting", s->name, "steps", (json_int_t)p->steps,
                          "episode_steps", p->episode_steps));
    return s;
}

static void close_setting(setting *s)
{
    record_close(&s->record);
    task_free(&s->task);
}

/* ---- The universal policy ---- */

static void train_policy(setting *s)
{
    if (!record_begin(&s->record, "training"))
        return;
    training trained;
    record_path file = record_beside(&s->record, ".upn");
    protocol_train(&s->task, s->plan->steps, file.text, &trained);
    record_put(&s->record, "training",
               json_pack("{sI sf so so}", "steps", (json_int_t)trained.stats.steps, "return",
                         trained.stats.recent_return, "curve_steps",
                         record_array(trained.curve_steps, trained.points), "curve_returns",
                         record_array(trained.curve_returns, trained.points)));
    checkpoint_forget(file.text, &program);
}

/* The policy and its table, each made first if it has yet to be. */
static agent load_policy(setting *s, table *returns)
{
    task recorded;
    train_policy(s);
    agent policy = protocol_load(record_beside(&s->record, ".upn").text, &recorded);
    if (recorded.env != s->task.env || recorded.param_count != s->task.param_count)
        cli_fail("%s is not a policy for %s", record_beside(&s->record, ".upn").text, s->name);
    prior_size size = s->task.param_count == 2 ? s->plan->small_prior : s->plan->large_prior;
    protocol_prior(&s->record, "prior", ".csv", policy, &s->task, size, returns);
    RECORD_STAGE(&s->record, "simulated_truth", simulate(s, policy, false));
    return policy;
}

static void run_searches(setting *s)
{
    table returns;
    agent policy = load_policy(s, &returns);
    RECORD_STAGE(&s->record, "simulated_wrong", simulate(s, policy, true));
    RECORD_STAGE(&s->record, "truth", transfer_directly(s, policy));
    RECORD_STAGE(&s->record, "readings",
                 readings_try(&returns, &returns, s->plan->held_out_worlds));
    for (int kind = 0; kind < SEARCHES; kind++)
        RECORD_STAGE(&s->record, search_names[kind],
                     transfer_search(s, policy, &returns, (search_kind)kind));
    table_free(&returns);
    agent_destroy(policy);
}

/* ---- The luck and the length of training ---- */

/* Only a stage that has yet to run reads a repeat's policy, so a finished one needs none. */
static void repeat_searches(setting *s)
{
    if (protocol_has_repeated(&s->record))
        return;
    table returns;
    agent policy = load_policy(s, &returns);
    for (const search_kind *kind = repeated_searches; *kind != SEARCHES; kind++)
        RECORD_STAGE(&s->record, search_names[*kind], transfer_search(s, policy, &returns, *kind));
    table_free(&returns);
    agent_destroy(policy);
}

#define REPEATS (SETTINGS * (TRAININGS - 1) + 1)

/* Their policies are not for users, and so stay with the records. */
static void open_repeats(setting *repeats, setting *settings, record_places places, const plan *p)
{
    static plan usual, longer;
    usual = *p;
    usual.seeds = 0;
    usual.first_milestone = MILESTONES - 1;
    longer = usual;
    longer.steps = p->long_steps;
    places.policies = NULL;
    for (int i = 0; i < SETTINGS; i++) {
        for (int seed = 2; seed <= TRAININGS; seed++) {
            char suffix[16];
            snprintf(suffix, sizeof suffix, "-seed%d", seed);
            setting *s = open_setting(repeats++, places, &usual, i, suffix);
            s->task.seed = (uint64_t)seed;
            settings[i].reseeded[seed - 2] = s;
        }
    }
    settings[HOPPER5].longer = open_setting(repeats, places, &longer, HOPPER5, "-long");
}

/* ---- The command ---- */

/* What --part can stop after, in the order that they run. */
static const char *const parts[] = {"searches", "dr", "maml", "memory", NULL};
static const baseline *const rivals[] = {&baseline_dr, &baseline_maml, &baseline_memory, NULL};

static void run_setting(setting *s, setting *hopper5, int part)
{
    run_searches(s);
    for (int b = 0; rivals[b] && b != part; b++)
        locomotion_run_rival(s, hopper5, rivals[b]);
    if (part >= 0)
        return;
    for (int t = 0; t < TRAININGS - 1; t++) {
        repeat_searches(s->reseeded[t]);
        for (int b = 0; rivals[b]; b++)
            locomotion_run_rival(s->reseeded[t], hopper5, rivals[b]);
    }
    if (s->longer)
        repeat_searches(s->longer);
}

void command_locomotion(int argc, char **argv)
{
    static setting settings[SETTINGS], repeats[REPEATS];
    static plan p;
    record_places places = {0};
    const char *page = NULL;
    long long steps = 0;
    int only = -1, part = -1;
    bool quick = false;
    cli_arg args[] = {
        record_folder_argument(&places),
        record_policies_flag(&places),
        {"--steps", "N", "to train each policy for (default 1e7; the paper's is 2e8)",
         .count = &steps, .low = 1, .high = 1e12},
        {"--quick", NULL, "run every stage at a token size", .on = &quick},
        {"--only", NULL, "run one setting", .choice = &only, .choices = setting_names},
        {"--part", NULL, "stop after the searches or a baseline, with no report", .choice = &part,
         .choices = parts},
        program_threads_flag(),
        {"--output", "PAGE.html", "the figures (default DIR/figures.html)", .text = &page,
         .letter = 'o'},
        {0},
    };
    cli_parse(argc, argv, args);
    p = quick ? quick_plan : full_plan;
    p.steps = steps ? steps : p.steps;

    record_path figures = record_prepare(places, page, "figures.html");
    for (int i = 0; i < SETTINGS; i++)
        open_setting(&settings[i], places, &p, i, "");
    open_repeats(repeats, settings, places, &p);

    int first = only < 0 ? 0 : only, count = only < 0 ? SETTINGS : 1;
    for (int i = first; i < first + count; i++)
        run_setting(&settings[i], &settings[HOPPER5], part);
    if (part < 0) {
        file_draft draft;
        tables_print(settings + first, count);
        figures_write(protocol_begin_page(&draft), settings + first, count);
        protocol_save_page(&draft, figures.text);
    }
    for (int i = 0; i < SETTINGS; i++)
        close_setting(&settings[i]);
    for (int i = 0; i < REPEATS; i++)
        close_setting(&repeats[i]);
}
