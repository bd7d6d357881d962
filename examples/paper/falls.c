/* paper falls: trains the Minitaur that ships, and tunes it in draws of its training world. Where
 * it still falls often, another policy trains in that draw alone, to show whether one can walk there. */
#include "paper/falls.h"

#include <math.h>

#include "paper/mso.h"

#define MOST_DRAWS 30
#define FEW_FALLS 0.1   /* as a share of a draw's episodes */
#define MANY_FALLS 0.25 /* which make it a hard draw */

/* How the policy's setting is chosen: by so many trials of `worlds`, or with none as the truth. */
#define CHOICES 3
static const struct {
    const char *stage, *title;
    int trials;
} choices[CHOICES] = {{"told", "Told the truth", 0},
                      {"early", "After 8 trials", 8},
                      {"tuned", "After 25 trials", MSO_MAX_TRIALS}};

typedef struct {
    long long steps, steps_alone;
    prior_size prior;
    int draws, episodes;
} falls_plan;

static const falls_plan full_plan = {12000000, 2000000, {64, 32}, MOST_DRAWS, 50};

/* Every stage in seconds. Its figures mean nothing. */
static const falls_plan quick_plan = {4096, 4096, {3, 3}, 2, 2};

typedef struct {
    falls_plan plan;
    record record;
    task task;
} falls_study;

typedef struct {
    char text[32];
} stage_name;

static stage_name stage_of(const char *kind, int draw)
{
    stage_name name;
    snprintf(name.text, sizeof name.text, "%s %d", kind, draw + 1);
    return name;
}

static double figure(const falls_study *s, const char *kind, int draw, const char *field)
{
    return record_number(&s->record, stage_of(kind, draw).text, field);
}

static bool is_hard(const falls_study *s, int draw)
{
    return figure(s, "tuned", draw, "falls") >= MANY_FALLS;
}

/* ---- The stages ---- */

/* Speed past 1 m/s earns nothing, as in the original. A fall costs only the metres still to come,
 * so the policy must look far ahead to fear one: over three seconds, and not the usual one. */
static task steady_task(algorithm_kind algo)
{
    task t = task_default();
    t.env = "minitaur";
    t.algo.kind = algo;
    t.speed_limit = 1;
    json_object_update_new(t.trainer, json_pack("{sf sf s[ii] ss ss}", "discount", 0.997, "gae",
                                                0.97, "layers", 128, 128, "activation", "elu",
                                                "critic-activation", "elu"));

    // Over many worlds the advantages are then noisy. With the usual updates the return stalls
    // early, and sinks in a long run.
    if (algo == ALGO_UPN)
        json_object_update_new(t.trainer,
                               json_pack("{si si si sf sf}", "batch", 32768, "minibatch", 4096,
                                         "epochs", 3, "rate", 5e-4, "entropy", 0.002));
    OR_EXIT(task_complete(&t, &why));
    return t;
}

static json_t *learn(const falls_study *s)
{
    training trained;
    record_path file = record_beside(&s->record, ".upn");
    protocol_train(&s->task, s->plan.steps, file.text, &trained);
    checkpoint_forget(file.text, &program);
    return json_pack("{sf}", "return", trained.stats.recent_return);
}

static reality draw_world(const task *t, int draw)
{
    reality real;
    double truth[ENVS_MAX_PARAMS];
    mso_draw(draw, truth);
    OR_EXIT(reality_describe(&real, t, NULL, truth, t->physics.count, &why));
    return real;
}

static uint64_t seed_of(int draw)
{
    return seed_for(1, FOR_REAL_WORLDS, draw);
}

static json_t *walk_json(score fresh)
{
    protocol_require_sound(fresh.count - fresh.diverged);
    return json_pack("{sf sf}", "metres", fresh.mean, "falls",
                     (double)(fresh.count - fresh.lasted) / fresh.count);
}

static json_t *tune_in(const falls_study *s, agent a, search_plan plan, int trials, int draw)
{
    reality real = draw_world(&s->task, draw);
    uint64_t seed = seed_of(draw);
    test_system robot;
    score fresh;
    OR_EXIT(system_open(&robot, &s->task, a, &real, &program, &why));
    if (trials == 0) {
        fresh = protocol_score(&robot, real.physical, s->plan.episodes, seed);
    } else {
        search_result found;
        plan.stage_trials[0] = trials;
        OR_EXIT(search_run(&plan, &robot, (search_seeds){seed, seed, 0}, &found, &why));
        fresh = found.stages[0].fresh;
        search_result_free(&found);
    }
    robot.close(&robot);
    return walk_json(fresh);
}

/* A nominal policy trains in the middle of each range, so here the ranges close on the draw. */
static json_t *learn_alone(const falls_study *s, int draw)
{
    task t = steady_task(ALGO_NOMINAL), narrow = t;
    reality real = draw_world(&t, draw);
    for (int i = 0; i < t.physics.count; i++)
        narrow.config.params[i].lo = narrow.config.params[i].hi = real.physical[i];

    char ending[32];
    snprintf(ending, sizeof ending, "-alone-%d", draw + 1);
    record_path file = record_beside(&s->record, ending);
    training trained;
    OR_EXIT(train(&narrow, s->plan.steps_alone, file.text, &program, &trained, &why));
    checkpoint_forget(file.text, &program);

    test_system robot;
    OR_EXIT(system_open(&robot, &t, trained.agent, &real, &program, &why));
    json_t *result = walk_json(protocol_score(&robot, NULL, s->plan.episodes, seed_of(draw)));
    robot.close(&robot);
    agent_destroy(trained.agent);
    task_free(&t);
    return result;
}

static void run_stages(falls_study *s)
{
    task recorded;
    table returns;
    RECORD_STAGE(&s->record, "learning", learn(s));
    record_path file = record_beside(&s->record, ".upn");
    agent a = protocol_load(file.text, &recorded);
    if (recorded.env != s->task.env || recorded.speed_limit != s->task.speed_limit)
        cli_fail("%s is not this study's policy", file.text);
    protocol_prior(&s->record, "prior", ".csv", a, &s->task, s->plan.prior, &returns);

    search_plan plan;
    gpbo_constants constants;
    protocol_plan(&plan, &constants, &s->task, &returns, SEARCH_WORLDS);
    plan.stages = 1;
    plan.episodes = s->plan.episodes;
    plan.varied_starts = true;
    for (int draw = 0; draw < s->plan.draws; draw++)
        for (int c = 0; c < CHOICES; c++)
            RECORD_STAGE(&s->record, stage_of(choices[c].stage, draw).text,
                         tune_in(s, a, plan, choices[c].trials, draw));
    for (int draw = 0; draw < s->plan.draws; draw++)
        if (is_hard(s, draw))
            RECORD_STAGE(&s->record, stage_of("alone", draw).text, learn_alone(s, draw));
    search_plan_free(&plan);
    table_free(&returns);
    agent_destroy(a);
}

/* ---- The tables ---- */

static void print_summary(const falls_study *s, const char *title, const char *kind)
{
    double metres[MOST_DRAWS], falls[MOST_DRAWS], least = INFINITY, most = -INFINITY;
    int draws = s->plan.draws, steady = 0;
    for (int draw = 0; draw < draws; draw++) {
        metres[draw] = figure(s, kind, draw, "metres");
        falls[draw] = figure(s, kind, draw, "falls");
        least = fmin(least, metres[draw]);
        most = fmax(most, metres[draw]);
        steady += falls[draw] < FEW_FALLS;
    }
    spread distance = spread_of(metres, draws, 1), fell = spread_of(falls, draws, 1);
    printf("\n| %s | %.1f%% ± %.1f | %d of %d | %.2f ± %.2f | %.2f to %.2f |", title,
           100 * fell.mean, 100 * spread_interval(fell), steady, draws, distance.mean, distance.sd,
           least, most);
}

static void print_hard_draw(const falls_study *s, int draw)
{
    reality real = draw_world(&s->task, draw);
    printf("\n| %d |", draw + 1);
    for (int i = 0; i < s->task.physics.count; i++)
        printf(" %.3f |", real.physical[i]);
    for (int is_alone = 0; is_alone <= 1; is_alone++) {
        const char *kind = is_alone ? "alone" : "tuned";
        printf(" %.0f%%, %.1f m |", 100 * figure(s, kind, draw, "falls"),
               figure(s, kind, draw, "metres"));
    }
}

static void print_tables(const falls_study *s)
{
    printf("| | Falls, ± a 95%% interval over draws | Draws with under 10%% | "
           "Metres, ± their sd over draws | Their range |");
    protocol_print_rule(4);
    for (int c = 0; c < CHOICES; c++)
        print_summary(s, choices[c].title, choices[c].stage);

    printf("\n\n| A hard draw |");
    for (int i = 0; i < s->task.physics.count; i++)
        printf(" `%s` |", s->task.config.params[i].name);
    printf(" Falls and metres after 25 trials | Trained there alone |");
    protocol_print_rule(s->task.physics.count + 2);
    for (int draw = 0; draw < s->plan.draws; draw++)
        if (is_hard(s, draw))
            print_hard_draw(s, draw);
    putchar('\n');
}

void command_falls(int argc, char **argv)
{
    static falls_study s;
    record_places places = {0};
    bool quick = false;
    cli_arg args[] = {
        record_folder_argument(&places),
        record_policies_flag(&places),
        {"--quick", NULL, "run every stage at a token size", .on = &quick},
        program_threads_flag(),
        {0},
    };
    cli_parse(argc, argv, args);
    s.plan = quick ? quick_plan : full_plan;
    s.task = steady_task(ALGO_UPN);
    record_prepare_places(places);
    record_open(&s.record, places, "minitaur",
                json_pack("{sI}", "steps", (json_int_t)s.plan.steps));
    run_stages(&s);
    print_tables(&s);
    record_close(&s.record);
    task_free(&s.task);
}
