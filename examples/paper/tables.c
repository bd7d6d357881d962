/* The study's tables, in Markdown. */
#include <math.h>
#include <string.h>

#include "common/spread.h"
#include "paper/locomotion.h"

#define LAST (MILESTONES - 1)

typedef struct {
    const char *stage, *title;
} column;

static const column methods[] = {
    {"maml", "MAML"},
    {"dr", "DR"},
    {"memory", "DR with memory"},
    {"no_prior", "No Prior"},
    {"paper", "Policy Prior"},
    {"unfiltered", "Policy Prior, no KS filter"},
    {"best_reading", "Policy Prior, best reading"},
    {"none", "`none`"},
    {"worlds", "`worlds`"},
    {"fit", "`fit` after 1 trial"},
    {"random", "Random search"},
    {0},
};

static const column references[] = {
    {"truth", "True θ"},
    {"dr_unadapted", "DR, not trained on"},
    {"memory_unadapted", "DR with memory, not trained on"},
    {"maml_unadapted", "MAML, not trained on"},
    {0},
};

/* ---- Cells ---- */

static spread summary(sample s)
{
    return spread_of(s.values, s.count, 1);
}

static spread paired_difference(sample a, sample b)
{
    for (int i = 0; i < a.count; i++)
        a.values[i] -= b.values[i];
    return summary(a);
}

static sample jump_starts(const setting *s, const char *method, case_set cases, int milestone)
{
    return findings(s, method, "jump_start", cases, milestone);
}

static void print_difference(sample a, sample b)
{
    spread d = paired_difference(a, b);
    printf(" %+.0f ± %.0f |", d.mean, spread_interval(d));
}

/* A method's lead in each random world, as a percentage of its rival's mean. */
static sample percent_leads(sample ours, sample theirs)
{
    double whole = summary(theirs).mean;
    for (int i = 0; i < ours.count; i++)
        ours.values[i] = 100 * (ours.values[i] - theirs.values[i]) / whole;
    return ours;
}

static void add_share(sample *total, sample part, int parts)
{
    for (int i = 0; i < total->count; i++)
        total->values[i] += part.values[i] / parts;
}

/* These tables have a column for each setting. */
static void print_names(const char *corner, const setting *settings, int count)
{
    printf("| %s |", corner);
    for (int i = 0; i < count; i++)
        printf(" %s |", settings[i].name);
}

static void print_heading(const char *corner, const setting *settings, int count)
{
    print_names(corner, settings, count);
    protocol_print_rule(count);
}

/* A table of leads has one more, for all the settings together. */
static void print_heading_of_leads(const char *corner, const setting *settings, int count)
{
    print_names(corner, settings, count);
    printf(" All |");
    protocol_print_rule(count + 1);
}

/* ---- Tables ---- */

static void print_paper_row(const char *title, const char *stage, int milestone,
                            const setting *settings, int count)
{
    printf("\n| %s |", title);
    for (int i = 0; i < count; i++) {
        spread s = summary(jump_starts(&settings[i], stage, PAPER_CASES, milestone));
        printf(" %.0f ± %.0f |", s.mean, s.sd);
    }
}

static void print_table_1a(const setting *settings, int count)
{
    const plan *p = settings->plan;
    printf("### Table Ia: the paper's true θ\n\nJump start over %d fresh episodes after %d trials: "
           "the mean ± the standard deviation of %d seeds.\n\n| |",
           p->seed_episodes, TRIALS, p->seeds);
    for (const column *c = methods; c->stage; c++)
        printf(" %s |", c->title);
    protocol_print_rule((int)(sizeof methods / sizeof *methods) - 1);
    for (const setting *s = settings; s < settings + count; s++) {
        printf("\n| %s |", s->name);
        for (const column *c = methods; c->stage; c++) {
            spread cell = summary(jump_starts(s, c->stage, PAPER_CASES, LAST));
            printf(" %.0f ± %.0f |", cell.mean, cell.sd);
        }
    }

    char ceiling[64];
    snprintf(ceiling, sizeof ceiling, "Ceiling: `none` after %d trials", p->ceiling_trials);
    printf("\n\n");
    print_heading("For reference", settings, count);
    print_paper_row(ceiling, "ceiling", LAST, settings, count);
    print_paper_row("`worlds` after 5 trials", "worlds", 0, settings, count);
    for (const column *c = references; c->stage; c++)
        print_paper_row(c->title, c->stage, LAST, settings, count);
    printf("\n\n");
}

/* One method's lead over another, world by world, each at its own milestone. The last cell is the
 * mean over the settings, as a share of the rival's jump start. The settings draw their worlds from
 * the same random numbers, so each world is averaged over them first. */
static void print_lead_cells(const char *method, int milestone, const char *rival,
                             int rivals_milestone, const setting *settings, int count)
{
    sample shares = {settings->plan->worlds, {0}};
    for (const setting *s = settings; s < settings + count; s++) {
        sample ours = jump_starts(s, method, RANDOM_CASES, milestone);
        sample theirs = jump_starts(s, rival, RANDOM_CASES, rivals_milestone);
        print_difference(ours, theirs);
        add_share(&shares, percent_leads(ours, theirs), count);
    }
    printf(" %+.1f ± %.1f%% |", summary(shares).mean, spread_interval(summary(shares)));
}

static void print_leads(const column *c, int milestone, const setting *settings, int count)
{
    printf("\n| %s |", c->title);
    print_lead_cells(c->stage, milestone, "no_prior", milestone, settings, count);
}

static void print_random_worlds(const setting *settings, int count)
{
    printf("### %d random true θ\n\nNo Prior's mean jump start over %d fresh episodes, and each "
           "other method's lead over it, ± the paired 95%% interval. *All* is the mean of those "
           "leads, each as a share of its rival's jump start.\n\n",
           settings->plan->worlds, settings->plan->world_episodes);
    for (int m = 0; m < MILESTONES; m++) {
        char corner[32];
        snprintf(corner, sizeof corner, "After %d trials", milestones[m]);
        print_heading_of_leads(corner, settings, count);
        printf("\n| No Prior |");
        for (const setting *s = settings; s < settings + count; s++)
            printf(" %.0f |", summary(jump_starts(s, "no_prior", RANDOM_CASES, m)).mean);
        printf(" |");
        for (const column *c = methods; c->stage; c++)
            if (strcmp(c->stage, "no_prior") != 0)
                print_leads(c, m, settings, count);
        for (const column *c = references; c->stage && m == LAST; c++)
            print_leads(c, m, settings, count);
        printf("\n\n");
    }
}

static const char *title_of(const char *stage)
{
    const column *c = methods;
    while (strcmp(c->stage, stage) != 0)
        c++;
    return c->title;
}

static void print_match(const char *method, int milestone, const char *rival, int rivals_milestone,
                        const setting *settings, int count)
{
    printf("\n| %s after %d trials, less %s after %d |", title_of(method), milestones[milestone],
           title_of(rival), milestones[rivals_milestone]);
    print_lead_cells(method, milestone, rival, rivals_milestone, settings, count);
}

static void print_head_to_head(const setting *settings, int count)
{
    print_heading_of_leads("Head to head", settings, count);
    print_match("worlds", 0, "paper", LAST, settings, count);
    printf("\n| The same, as a share of Policy Prior's |");
    for (const setting *s = settings; s < settings + count; s++)
        printf(" %.1f%% |", 100 * summary(jump_starts(s, "worlds", RANDOM_CASES, 0)).mean /
                                summary(jump_starts(s, "paper", RANDOM_CASES, LAST)).mean);
    printf(" |");
    print_match("worlds", LAST, "paper", LAST, settings, count);
    print_match("worlds", 0, "best_reading", 0, settings, count);
    print_match("worlds", 0, "none", 0, settings, count);
    print_match("worlds", LAST, "none", LAST, settings, count);
    print_match("worlds", LAST, "dr", LAST, settings, count);
    print_match("paper", LAST, "none", LAST, settings, count);
    print_match("paper", LAST, "dr", LAST, settings, count);
    printf("\n| %s, less %s after %d |", title_of("fit"), title_of("paper"), TRIALS);
    print_lead_cells("fit", 0, "paper", LAST, settings, count);
    printf("\n\n");

    print_heading("Real steps by the end", settings, count);
    for (const column *c = methods; c->stage; c++) {
        printf("\n| %s |", c->title);
        for (const setting *s = settings; s < settings + count; s++)
            printf(" %.0f |", summary(findings(s, c->stage, "steps", RANDOM_CASES, LAST)).mean);
    }
    printf("\n\n");
}

static void print_readings(const setting *settings, int count)
{
    const record *records[SETTINGS];
    for (int i = 0; i < count; i++)
        records[i] = &settings[i].record;
    printf("### The filter, and the best reading\n\n");
    print_heading("", settings, count);
    readings_print(records, count);
    printf("\n\n");
}

static void print_simulation(const setting *settings, int count)
{
    static const column others[] = {{"simulated_wrong", "Told a wrong θ"},
                                    {"dr_simulated", "DR"},
                                    {"memory_simulated", "DR with memory"},
                                    {"maml_simulated", "MAML"}};
    printf(
        "### In simulation\n\nThe universal policy after %.0f steps. Then its mean return over %d "
        "episodes with new physics, and the others' lead over that, ± the paired 95%% "
        "interval.\n\n",
        record_number(&settings->record, "training", "steps"), settings->plan->simulated_episodes);
    print_heading("", settings, count);
    printf("\n| Training return |");
    for (const setting *s = settings; s < settings + count; s++)
        printf(" %.0f |", record_number(&s->record, "training", "return"));
    printf("\n| Told the true θ |");
    for (const setting *s = settings; s < settings + count; s++)
        printf(" %.0f |", summary(findings_in_simulation(s, "simulated_truth")).mean);
    for (const column *c = others; c < others + sizeof others / sizeof *others; c++) {
        printf("\n| %s |", c->title);
        for (const setting *s = settings; s < settings + count; s++)
            print_difference(findings_in_simulation(s, c->stage),
                             findings_in_simulation(s, "simulated_truth"));
    }
    putchar('\n');
}

/* ---- Over the trainings ---- */

typedef struct {
    const char *method, *rival;
    int milestone, rivals_milestone;
} match;

static const match main_matches[] = {
    {"paper", "no_prior", 0, 0},      {"paper", "no_prior", LAST, LAST},
    {"unfiltered", "no_prior", 0, 0}, {"unfiltered", "no_prior", LAST, LAST},
    {"worlds", "no_prior", 0, 0},     {"worlds", "no_prior", LAST, LAST},
    {"worlds", "paper", 0, LAST},     {0},
};

/* The long run has no baselines. */
static const match baseline_matches[] = {
    {"paper", "maml", LAST, LAST},
    {"paper", "dr", LAST, LAST},
    {"paper", "memory", LAST, LAST},
    {"worlds", "memory", 0, LAST},
    {0},
};

static const setting *training_of(const setting *s, int index)
{
    return index == 0 ? s : index < TRAININGS ? s->reseeded[index - 1] : s->longer;
}

static sample leads_in(const setting *s, const match *m)
{
    return percent_leads(jump_starts(s, m->method, RANDOM_CASES, m->milestone),
                         jump_starts(s, m->rival, RANDOM_CASES, m->rivals_milestone));
}

static void print_match_title(const match *m)
{
    printf("\n| %s after %d, over %s after %d |", title_of(m->method), milestones[m->milestone],
           title_of(m->rival), milestones[m->rivals_milestone]);
}

/* The last cell's interval has two parts, which add as variances. One is over the worlds, which all
 * the trainings share. The other is over the trainings, whose variance is pooled within the
 * settings. The noise of single searches is in both, so the sum errs on the wide side. */
static void print_leads_over_seeds(const match *m, const setting *settings, int count)
{
    sample by_world = {settings->plan->worlds, {0}};
    double variance = 0;
    print_match_title(m);
    for (const setting *s = settings; s < settings + count; s++) {
        double means[TRAININGS];
        for (int t = 0; t < TRAININGS; t++) {
            sample leads = leads_in(training_of(s, t), m);
            add_share(&by_world, leads, count * TRAININGS);
            means[t] = summary(leads).mean;
            printf(t ? ", %+.0f" : " %+.0f", means[t]);
        }
        printf(" |");
        variance += pow(spread_of(means, TRAININGS, 1).sd, 2) / count;
    }
    double over_seeds =
        spread_student(count * (TRAININGS - 1)) * sqrt(variance / count / TRAININGS);
    printf(" %+.1f ± %.1f%% |", summary(by_world).mean,
           hypot(spread_interval(summary(by_world)), over_seeds));
}

static double simulated_return(const setting *s)
{
    return summary(findings_in_simulation(s, "simulated_truth")).mean;
}

static double no_priors_return(const setting *s)
{
    return summary(jump_starts(s, "no_prior", RANDOM_CASES, LAST)).mean;
}

static double rows_kept(const setting *s)
{
    return record_number(&s->record, "paper", "kept");
}

static const struct figure {
    const char *title;
    double (*of)(const setting *);
} figures[] = {
    {"Return in simulation, told θ", simulated_return},
    {"No Prior after 20", no_priors_return},
    {"Rows that pass the filter", rows_kept},
    {0},
};

static void print_seeds(const setting *settings, int count)
{
    printf("### %d seeds of training\n\nA cell has a figure for each seed, over the %d random true "
           "θ. Leads are in percent. *All* is their mean, ± a 95%% interval over both seeds and "
           "worlds.\n\n",
           TRAININGS, settings->plan->worlds);
    print_heading_of_leads("", settings, count);
    for (const struct figure *f = figures; f->title; f++) {
        printf("\n| %s |", f->title);
        for (const setting *s = settings; s < settings + count; s++) {
            for (int t = 0; t < TRAININGS; t++)
                printf(t ? ", %.0f" : " %.0f", f->of(training_of(s, t)));
            printf(" |");
        }
        printf(" |");
    }
    for (const match *m = main_matches; m->method; m++)
        print_leads_over_seeds(m, settings, count);
    for (const match *m = baseline_matches; m->method; m++)
        print_leads_over_seeds(m, settings, count);
    printf("\n\n");
}

static void print_longer(const setting *s)
{
    printf("### Training for longer\n\nOn %s, ± the paired 95%% interval over worlds.\n\n| |",
           s->name);
    for (int t = 0; t <= TRAININGS; t++)
        printf(" %.3g million steps, seed %d |", 1e-6 * (double)training_of(s, t)->plan->steps,
               (int)training_of(s, t)->task.seed);
    protocol_print_rule(TRAININGS + 1);
    for (const struct figure *f = figures; f->title; f++) {
        printf("\n| %s |", f->title);
        for (int t = 0; t <= TRAININGS; t++)
            printf(" %.0f |", f->of(training_of(s, t)));
    }
    for (const match *m = main_matches; m->method; m++) {
        print_match_title(m);
        for (int t = 0; t <= TRAININGS; t++) {
            spread lead = summary(leads_in(training_of(s, t), m));
            printf(" %+.1f ± %.1f%% |", lead.mean, spread_interval(lead));
        }
    }
    printf("\n\n");
}

void tables_print(const setting *settings, int count)
{
    print_seeds(settings, count);
    for (const setting *s = settings; s < settings + count; s++)
        if (s->longer)
            print_longer(s);
    print_table_1a(settings, count);
    print_random_worlds(settings, count);
    print_head_to_head(settings, count);
    print_readings(settings, count);
    print_simulation(settings, count);
}
