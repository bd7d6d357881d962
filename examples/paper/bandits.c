/* paper bandits: runs whichever stages are not yet in the records, and then reports. */
#include "paper/bandits.h"

static const bandit_plan full_plan = {
    .attempts = 4000000,
    .prior = {100, 9},
    .wider_prior = {.worlds = 50},
    .levels = 28,
    .truths = MAX_TRUTHS,
    .seeds = SEEDS,
    .fresh_truths = MAX_FRESH_TRUTHS,
    .held_out_worlds = 30,
    .tuning_truths = 3,
    .recipes = 6,
    .updates = 50,
    .trajectories = {6000, 1500},
    .actions = 40000,
    .blind_worlds = 60,
};

/* Every stage in seconds. Its figures mean nothing. */
static const bandit_plan quick_plan = {
    .attempts = 1200,
    .prior = {3, 3},
    .wider_prior = {3, 4},
    .levels = 2,
    .truths = 1,
    .seeds = 1,
    .fresh_truths = 1,
    .held_out_worlds = 1,
    .tuning_truths = 1,
    .recipes = 1,
    .updates = 2,
    .trajectories = {20, 20},
    .actions = 10,
    .blind_worlds = 10,
};

static const char *const game_names[GAMES + 1] = {"bowling", "basketball"};

/* The later seeds' rankers are not for users, and so stay with the records. */
static void open_study(game_study *gs, game_study *first, int seed, record_places places,
                       const bandit_plan *p, int game)
{
    *gs = (game_study){p, task_default(), .game = game, .trainings = {first}};
    first->trainings[seed - 1] = gs;
    gs->task.env = game_names[game];
    gs->task.seed = (uint64_t)seed;
    OR_EXIT(task_complete(&gs->task, &why));
    snprintf(gs->name, sizeof gs->name, seed > 1 ? "%s-seed%d" : "%s", gs->task.env, seed);
    places.policies = seed > 1 ? NULL : places.policies;
    record_open(&gs->record, places, gs->name,
                json_pack("{ss sI si}", "game", gs->task.env, "steps", (json_int_t)p->attempts,
                          "truths", p->truths));
    record_reserve(&gs->record, "-dr.upn", OUTPUT_POLICY);

    // The wider table is the one to search with, so it has the game's own name. A record that does
    // not give its table's ending is from when the paper's had that name, and keeps its files.
    const json_t *built = record_get(&gs->record, "prior");
    bool is_older = built && !json_object_get(built, "ending");
    gs->prior_ending = is_older ? ".csv" : "-nine.csv";
    gs->wider_ending = is_older ? "-wide.csv" : ".csv";
    record_reserve(&gs->record, gs->prior_ending, OUTPUT_TABLE);
    record_reserve(&gs->record, gs->wider_ending, OUTPUT_TABLE);

    for (int t = 0; t < p->truths; t++) {
        double world[2];
        bandits_world(gs, t, p->truths, world);
        gs->test_worlds[t] = bandits_open_world(gs, ENVS_TEST, world);
    }
}

static void close_study(game_study *gs)
{
    for (int t = 0; t < gs->plan->truths; t++)
        game_world_close(&gs->test_worlds[t]);
    record_close(&gs->record);
    task_free(&gs->task);
}

static void run_references(game_study *gs)
{
    record *r = &gs->record;
    RECORD_STAGE(r, "random", references_random(gs));
    if (gs->game == BASKETBALL && record_begin(r, "blind"))
        record_put(r, "blind", references_blind(gs));
    RECORD_STAGE(r, "simulator", references_simulator(gs));
    RECORD_STAGE(r, "solvable_simulated", references_solvable(gs, 1));
    RECORD_STAGE(r, "solvable_real", references_solvable(gs, ENVS_REAL_DAMPING));
}

/* Trains a ranker unless that stage is done, and loads it. */
static agent ranker_for(game_study *gs, algorithm_kind algo)
{
    const char *stage = algo == ALGO_DR ? "dr_training" : "training";
    record_path file = record_beside(&gs->record, algo == ALGO_DR ? "-dr.upn" : ".upn");
    task t = gs->task;
    t.algo.kind = algo;
    if (record_begin(&gs->record, stage)) {
        training trained;
        protocol_train(&t, gs->plan->attempts, file.text, &trained);
        record_put(&gs->record, stage,
                   json_pack("{sf sf}", "return", trained.stats.recent_return, "loss",
                             trained.curve_returns[trained.points - 1]));
        checkpoint_forget(file.text, &program);
    }
    agent a = protocol_load(file.text, &t);
    if (t.env != gs->task.env || t.algo.kind != (int)algo)
        cli_fail("%s is not this study's policy", file.text);
    return a;
}

/* The real world that a universal ranker is searched in. The system points into `damped`. */
static void open_real(test_system *real, reality *damped, const game_study *gs, agent universal)
{
    OR_EXIT(reality_describe(damped, &gs->task, "damped", NULL, 0, &why));
    OR_EXIT(system_open(real, &gs->task, universal, damped, &program, &why));
}

/* The readings need the paper's own settings, in more worlds than its nine. */
static json_t *try_readings(const game_study *gs, agent universal, const table *returns)
{
    prior held_out;
    prior_size size = {returns->rows, gs->plan->wider_prior.worlds};
    OR_EXIT(prior_build(universal, &gs->task, size, 1, "/dev/null", &program, &held_out, &why));
    json_t *result = readings_try(returns, &held_out.table, gs->plan->held_out_worlds);
    prior_free(&held_out);
    return result;
}

static void run_searches(game_study *gs, table *returns)
{
    record *r = &gs->record;
    agent universal = ranker_for(gs, ALGO_UPN);
    table wider;
    prior_size usual = gs->plan->wider_prior;
    OR_EXIT(prior_complete_size(&usual, &gs->task, &why));
    protocol_prior(r, "prior", gs->prior_ending, universal, &gs->task, gs->plan->prior, returns);
    protocol_prior(r, "wider_prior", gs->wider_ending, universal, &gs->task, usual, &wider);
    RECORD_STAGE(r, "readings", try_readings(gs, universal, returns));

    reality damped;
    test_system real;
    open_real(&real, &damped, gs, universal);
    RECORD_STAGE(r, "truth", bandits_tell_truth(gs, &real));
    for (int kind = 0; kind <= SEARCH_WORLDS; kind++)
        RECORD_STAGE(r, search_names[kind], bandits_search(gs, &real, returns, (search_kind)kind));
    RECORD_STAGE(r, "wider_worlds", bandits_search(gs, &real, &wider, SEARCH_WORLDS));
    RECORD_STAGE(r, "fresh_paper", bandits_search_fresh(gs, &real, returns, SEARCH_PAPER, TRIALS));
    RECORD_STAGE(r, "fresh_worlds",
                 bandits_search_fresh(gs, &real, &wider, SEARCH_WORLDS, TRIALS / 2));
    table_free(&wider);
    real.close(&real);
    agent_destroy(universal);
}

/* Only a stage that has yet to run reads a later seed's rankers, so a finished one needs none. */
static void repeat_searches(game_study *gs)
{
    record *r = &gs->record;
    if (protocol_has_repeated(r))
        return;
    agent universal = ranker_for(gs, ALGO_UPN);
    table returns;
    reality damped;
    test_system real;
    protocol_prior(r, "prior", gs->prior_ending, universal, &gs->task, gs->plan->prior, &returns);
    open_real(&real, &damped, gs, universal);
    for (const search_kind *kind = repeated_searches; *kind != SEARCHES; kind++)
        RECORD_STAGE(r, search_names[*kind], bandits_search(gs, &real, &returns, *kind));
    real.close(&real);
    table_free(&returns);
    agent_destroy(universal);
}

/* Each ranker is tuned for itself: a rate of training on that suits one can ruin another. */
static void run_rival(game_study *gs, algorithm_kind algo, const char *tuning, const char *stage)
{
    record *r = &gs->record;
    if (record_get(r, tuning) && record_get(r, stage))
        return;
    agent a = ranker_for(gs, algo);
    rival who = {a.ranker, algo == ALGO_UPN};
    RECORD_STAGE(r, tuning, rivals_tune(gs, who));
    RECORD_STAGE(r, stage, rivals_transfer(gs, who, record_get(r, tuning)));
    agent_destroy(a);
}

static void run_methods(game_study *first, table *returns)
{
    for (int t = 0; t < TRAININGS; t++) {
        game_study *gs = first->trainings[t];
        if (gs == first)
            run_searches(gs, returns);
        else
            repeat_searches(gs);
        run_rival(gs, ALGO_UPN, "estimated_tuning", "estimated");
        run_rival(gs, ALGO_DR, "dr_tuning", "dr");
    }
}

void command_bandits(int argc, char **argv)
{
    static game_study studies[TRAININGS][GAMES];
    static bandit_plan p;
    record_places places = {0};
    const char *page = NULL;
    long long attempts = 0;
    int only = -1;
    bool quick = false, references = false;
    cli_arg args[] = {
        record_folder_argument(&places),
        record_policies_flag(&places),
        {"--steps", "N", "attempts to train each ranker on (default 4e6)", .count = &attempts,
         .low = 1, .high = UPN_MAX_ATTEMPTS},
        {"--quick", NULL, "run every stage at a token size", .on = &quick},
        {"--only", NULL, "run one game", .choice = &only, .choices = game_names},
        {"--references", NULL, "stop after the stages that need no net, with no report",
         .on = &references},
        program_threads_flag(),
        {"--output", "PAGE.html", "the figures (default DIR/bandits.html)", .text = &page,
         .letter = 'o'},
        {0},
    };
    cli_parse(argc, argv, args);
    p = quick ? quick_plan : full_plan;
    p.attempts = attempts ? attempts : p.attempts;
    record_path figures = record_prepare(places, page, "bandits.html");

    int count = only < 0 ? GAMES : 1;
    table priors[GAMES] = {{0}};
    for (int i = 0; i < count; i++)
        for (int t = 0; t < TRAININGS; t++)
            open_study(&studies[t][i], &studies[0][i], t + 1, places, &p, only < 0 ? i : only);
    for (int i = 0; i < count; i++) {
        run_references(&studies[0][i]);
        if (!references)
            run_methods(&studies[0][i], &priors[i]);
    }
    if (!references) {
        file_draft draft;
        bandits_print(studies[0], count);
        bandits_draw(protocol_begin_page(&draft), studies[0], priors, count);
        protocol_save_page(&draft, figures.text);
    }
    for (int i = 0; i < count; i++) {
        table_free(&priors[i]);
        for (int t = 0; t < TRAININGS; t++)
            close_study(&studies[t][i]);
    }
}
