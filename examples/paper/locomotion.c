/* paper locomotion: runs whichever stages are not yet in the records, and then reports. */
#include "paper/locomotion.h"

#include <stdlib.h>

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
static void run_repeat(setting *s)
{
    static const search_kind kinds[] = {SEARCH_NO_PRIOR, SEARCH_PAPER, SEARCH_UNFILTERED,
                                        SEARCH_WORLDS};
    for (size_t k = 0; k < sizeof kinds / sizeof *kinds; k++) {
        const char *stage = search_names[kinds[k]];
        if (record_get(&s->record, stage))
            continue;
        table returns;
        agent policy = load_policy(s, &returns);
        RECORD_STAGE(&s->record, stage, transfer_search(s, policy, &returns, kinds[k]));
        table_free(&returns);
        agent_destroy(policy);
    }
}

static void run_repeats(setting *s)
{
    for (int i = 0; i < TRAININGS - 1; i++)
        run_repeat(s->reseeded[i]);
    if (s->longer)
        run_repeat(s->longer);
}

#define REPEATS (SETTINGS * (TRAININGS - 1) + 1)

/* Their policies are not for users, and so stay with the records. */
static void open_repeats(setting *repeats, setting *settings, record_places places, const plan *p)
{
    static plan usual, longer;
    usual = *p;
    usual.seeds = 0;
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

/* ---- The baselines ---- */

#define ADAPT_GAINS 3
static const double adapt_gains[ADAPT_GAINS] = {0.3, 1, 3}; /* on a recipe's adapt_rate */

typedef struct {
    char text[64];
} stage_name;

static stage_name stage_of(const baseline *b, const char *part, int number)
{
    stage_name name;
    snprintf(name.text, sizeof name.text, number ? "%s_%s_%d" : "%s_%s", b->name, part, number);
    return name;
}

static record_path file_of(const setting *s, const char *stage)
{
    char ending[80];
    snprintf(ending, sizeof ending, "-%s", stage);
    return record_beside(&s->record, ending);
}

static trained_baseline train_baseline(const setting *s, const baseline *b, const recipe *r,
                                       long long steps, uint64_t seed, const char *stage)
{
    trained_baseline p = {b, train_robot_config(&s->task, steps, &program), r->adapt_rate, NULL};
    p.config.seed = seed;
    p.config.hide_theta = 1;
    p.config.learning_rate = r->learning_rate;
    p.config.entropy_weight *= r->entropy_gain;

    envs_task *simulator;
    OR_EXIT(simulator = simulator_create(&s->task.config, &why));
    simprior_env env = envs_episodic(simulator);
    upn_ppo_config in_simulation = p.config;
    train_add_aids(&s->task, simulator, &in_simulation);
    p.knowledge = b->train(&in_simulation, r->adapt_rate, &env, file_of(s, stage).text);
    envs_destroy(simulator);
    return p;
}

/* Trains each recipe briefly, on a seed of its own, and scores it at each rate of adaptation. */
static void tune(setting *s, const baseline *b)
{
    for (int i = 0; i < BASELINE_RECIPES; i++) {
        const recipe *r = &b->recipes[i];
        stage_name stage = stage_of(b, "tuning", i + 1);
        if (!record_begin(&s->record, stage.text))
            continue;
        trained_baseline p = train_baseline(s, b, r, s->plan->tuning_steps, 101, stage.text);
        double rates[ADAPT_GAINS], scores[ADAPT_GAINS];
        for (int g = 0; g < ADAPT_GAINS; g++) {
            p.adapt_rate = rates[g] = r->adapt_rate * adapt_gains[g];
            scores[g] = transfer_for_tuning(s, &p);
        }
        record_put(&s->record, stage.text,
                   json_pack("{sf sf so so}", "learning_rate", r->learning_rate, "entropy_gain",
                             r->entropy_gain, "adapt_rates", record_array(rates, ADAPT_GAINS),
                             "returns", record_array(scores, ADAPT_GAINS)));
        checkpoint_forget(file_of(s, stage.text).text, &program);
        free(p.knowledge);
    }
}

/* The best recipe, and the best rate of adaptation for it. */
static const recipe *best_recipe(const setting *tuned, const baseline *b, double *adapt_rate)
{
    double scores[BASELINE_RECIPES * ADAPT_GAINS];
    int best = 0;
    for (int i = 0; i < BASELINE_RECIPES; i++) {
        const json_t *stage = record_get(&tuned->record, stage_of(b, "tuning", i + 1).text);
        record_reals(&tuned->record, json_object_get(stage, "returns"), scores + i * ADAPT_GAINS,
                     ADAPT_GAINS);
    }
    for (int i = 1; i < BASELINE_RECIPES * ADAPT_GAINS; i++)
        best = scores[i] > scores[best] ? i : best;
    const recipe *r = &b->recipes[best / ADAPT_GAINS];
    *adapt_rate = r->adapt_rate * adapt_gains[best % ADAPT_GAINS];
    return r;
}

/* The baselines are tuned once, on Hopper with five parameters, as upn.h's defaults were. */
static void run_baseline(setting *s, setting *hopper5, const baseline *b)
{
    tune(hopper5, b);
    if (!record_begin(&s->record, b->name))
        return;
    double adapt_rate;
    const recipe *r = best_recipe(hopper5, b, &adapt_rate);
    trained_baseline p = train_baseline(s, b, r, s->plan->steps, 1, b->name);
    p.adapt_rate = adapt_rate;

    envs_task *simulator;
    OR_EXIT(simulator = simulator_create(&s->task.config, &why));
    simprior_env env = envs_episodic(simulator);
    upn_ppo *unadapted = baseline_trainer(&p.config, &env, p.knowledge);
    agent policy = baseline_agent(unadapted);
    record_put(&s->record, stage_of(b, "simulated", 0).text, simulate(s, policy, false));
    record_put(&s->record, stage_of(b, "unadapted", 0).text, transfer_directly(s, policy));
    upn_ppo_destroy(unadapted);
    envs_destroy(simulator);

    json_t *result = transfer_baseline(s, &p);
    json_object_set_new(result, "recipe",
                        json_pack("{sf sf sf}", "learning_rate", r->learning_rate, "entropy_gain",
                                  r->entropy_gain, "adapt_rate", adapt_rate));
    record_put(&s->record, b->name, result);
    checkpoint_forget(file_of(s, b->name).text, &program);
    free(p.knowledge);
}

/* ---- The command ---- */

void command_locomotion(int argc, char **argv)
{
    static const char *const parts[] = {"searches", "dr", "maml", NULL};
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
    for (int i = first; i < first + count; i++) {
        run_searches(&settings[i]);
        if (part != 0)
            run_baseline(&settings[i], &settings[HOPPER5], &baseline_dr);
        if (part != 0 && part != 1)
            run_baseline(&settings[i], &settings[HOPPER5], &baseline_maml);
        if (part < 0)
            run_repeats(&settings[i]);
    }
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
