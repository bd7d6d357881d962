/* The Minitaur study's tables, in Markdown. */
#include <math.h>

#include "paper/mso.h"

static mso_source source(int arm, mso_adaptation how, int judged)
{
    return (mso_source){(mso_arm)arm, mso_adaptation_names[how], judged};
}

static void print_names(const char *corner, int worlds)
{
    printf("\n\n| %s |", corner);
    for (int world = 0; world < worlds; world++)
        printf(" %s |", envs_minitaur_world(world).name);
}

static void print_heading(const char *corner, int worlds)
{
    print_names(corner, worlds);
    protocol_print_rule(worlds);
}

static void print_row(const mso_study *s, const char *detail, mso_source from)
{
    printf("\n| %s%s |", mso_arms[from.arm].title, detail);
    for (int world = 0; world < mso_worlds(from.arm); world++) {
        spread metres = mso_over_seeds(s, from, world);
        printf(" %.2f ± %.2f |", metres.mean, metres.sd);
    }
}

static spread learned(const mso_study *s, int arm, const char *field)
{
    double values[MSO_MAX_SEEDS];
    int seeds = mso_seeds(s->plan, (mso_arm)arm);
    for (int seed = 0; seed < seeds; seed++)
        values[seed] = json_number_value(
            json_object_get(record_get(&s->runs[arm][seed].record, "learning"), field));
    return spread_of(values, seeds, 1);
}

static void print_training(const mso_study *s, int first, int end)
{
    printf("\n\n| Training | Million steps | Of those, in searches | Last training return |\n"
           "|---|---|---|---|");
    for (int arm = first; arm < end; arm++) {
        spread last = learned(s, arm, "return");
        printf("\n| %s | %.2f | %.2f | %.2f ± %.2f |", mso_arms[arm].title,
               learned(s, arm, "steps").mean / 1e6, learned(s, arm, "search_steps").mean / 1e6,
               last.mean, last.sd);
    }
}

static void print_replication(const mso_study *s)
{
    const mso_plan *p = s->plan;
    printf("\n\n### The replication\n\nMetres in 5 s: the mean over %d draws of each world, ± the "
           "sd over %d seeds. MSO searches %d episodes at random.",
           p->draws, p->replication_seeds, p->trials[MSO_LAST]);
    print_training(s, REPLICATED_DR, FAIR_DR);
    print_heading("Test", mso_worlds(REPLICATED_DR));
    print_row(s, "", mso_final(REPLICATED_DR));
    print_row(s, "", mso_final(REPLICATED_MSO));
    print_row(s, ", latent in [-2, 2]", source(REPLICATED_MSO, ADAPT_WIDE, MSO_LAST));
    print_row(s, ", random latent", source(REPLICATED_MSO, ADAPT_NOT, MSO_LAST));
}

static void print_fair_run(const mso_study *s)
{
    static const char *const searches[] = {
        [ADAPT_RANDOM] = "random search", [ADAPT_NONE] = "`none`", [ADAPT_WORLDS] = "`worlds`"};
    const mso_plan *p = s->plan;
    printf("\n\n### The fair run\n\nMetres in 5 s: the mean over %d draws of each world, ± the sd "
           "over %d seeds. A search's episodes are in brackets.",
           p->draws, p->fair_seeds);
    print_training(s, FAIR_DR, ARMS);
    print_heading("Test", MSO_WORLDS);
    print_row(s, "", mso_final(FAIR_DR));
    for (int arm = FAIR_UPN; arm < ARMS; arm++) {
        print_row(s, ", random setting", source(arm, ADAPT_NOT, MSO_LAST));
        if (arm == FAIR_UPN)
            print_row(s, ", told the truth", source(arm, ADAPT_TRUTH, MSO_LAST));
        for (int judged = 0; judged < MSO_JUDGED; judged++)
            for (int how = ADAPT_RANDOM; how <= ADAPT_WORLDS; how++) {
                if (how == ADAPT_WIDE)
                    continue;
                char detail[64];
                snprintf(detail, sizeof detail, ", %s (%d)", searches[how], p->trials[judged]);
                print_row(s, detail, source(arm, (mso_adaptation)how, judged));
            }
    }
}

/* ---- Leads ---- */

/* One source's lead over another, as the mean over the worlds from `first` up to `end`. Policies of
 * one seed meet the same draws from the same starts. The interval's parts, over seeds and over draws,
 * add as variances; the noise of single episodes is in both, so the sum errs on the wide side. */
static void print_lead(const mso_study *s, mso_source ours, mso_source theirs, int first, int end)
{
    double by_seed[MSO_MAX_SEEDS] = {0}, by_draw[MSO_MAX_DRAWS] = {0};
    int seeds = mso_seeds(s->plan, ours.arm), draws = s->plan->draws;
    for (int world = first; world < end; world++)
        for (int seed = 0; seed < seeds; seed++)
            for (int draw = 0; draw < draws; draw++) {
                double lead =
                    mso_value(s, ours, world, seed, draw) - mso_value(s, theirs, world, seed, draw);
                by_seed[seed] += lead / draws / (end - first);
                by_draw[draw] += lead / seeds / (end - first);
            }
    spread over_seeds = spread_of(by_seed, seeds, 1), over_draws = spread_of(by_draw, draws, 1);
    printf(" %+.2f ± %.2f |", over_seeds.mean,
           hypot(spread_interval(over_seeds), spread_interval(over_draws)));
}

static void print_leads_heading(const char *corner, int worlds)
{
    print_names(corner, worlds);
    printf(" All |");
    protocol_print_rule(worlds + 1);
}

static void print_match(const mso_study *s, mso_source ours, const char *rival, mso_source theirs)
{
    int worlds = mso_worlds(ours.arm);
    printf("\n| %s, over %s |", mso_arms[ours.arm].title, rival);
    for (int world = 0; world < worlds; world++)
        print_lead(s, ours, theirs, world, world + 1);
    print_lead(s, ours, theirs, 0, worlds);
}

static void print_leads(const mso_study *s)
{
    printf("### Leads\n\nIn metres, after a search of %d episodes, ± a 95%% interval over both "
           "seeds and draws. *All* is the mean of the worlds.",
           s->plan->trials[MSO_LAST]);
    mso_source replicated = mso_final(REPLICATED_MSO);
    print_leads_heading("The replication", mso_worlds(REPLICATED_MSO));
    print_match(s, replicated, "DR", mso_final(REPLICATED_DR));
    print_match(s, replicated, "its own random latent", source(REPLICATED_MSO, ADAPT_NOT, 0));
    print_match(s, replicated, "its own search in [-2, 2]",
                source(REPLICATED_MSO, ADAPT_WIDE, MSO_LAST));

    print_leads_heading("The fair run, with `worlds`", MSO_WORLDS);
    for (int arm = FAIR_MSO; arm > FAIR_DR; arm--)
        print_match(s, mso_final((mso_arm)arm), "DR", mso_final(FAIR_DR));
    print_match(s, mso_final(FAIR_MSO), "SO-PUP", mso_final(FAIR_PUP));
    print_match(s, mso_final(FAIR_MSO), "the universal policy", mso_final(FAIR_UPN));
    for (int arm = FAIR_MSO; arm > FAIR_DR; arm--)
        print_match(s, mso_final((mso_arm)arm), "its own random setting",
                    source(arm, ADAPT_NOT, 0));
    print_match(s, mso_final(FAIR_UPN), "itself told the truth", source(FAIR_UPN, ADAPT_TRUTH, 0));
}

/* ---- Shares and checks ---- */

/* `a` as a share of `b`, in each world and over them all. */
static void print_shares(const mso_study *s, const char *title, mso_adaptation a, int judged,
                         mso_adaptation b)
{
    printf("\n\n%s", title);
    print_heading("Share", MSO_WORLDS);
    for (int arm = FAIR_UPN; arm < ARMS; arm++) {
        double sums[2] = {0};
        char cells[128] = "", *end = cells;
        for (int world = 0; world < MSO_WORLDS; world++) {
            double top = mso_over_seeds(s, source(arm, a, judged), world).mean;
            double bottom = mso_over_seeds(s, source(arm, b, MSO_LAST), world).mean;
            end += bottom > 0.01 ? snprintf(end, 24, " %.0f%% |", 100 * top / bottom)
                                 : sprintf(end, " |");
            sums[0] += top;
            sums[1] += bottom;
        }
        printf("\n| %s", mso_arms[arm].title);
        if (sums[1] > 0.01)
            printf(": %.1f%% in all", 100 * sums[0] / sums[1]);
        printf(" |%s", cells);
    }
}

static void print_checks(const mso_study *s)
{
    printf("\n\nThe share of episodes that end without a fall; and in the training world, the "
           "metres on physics steps of 2 ms.");
    print_heading("No fall", MSO_WORLDS);
    for (int arm = FAIR_DR; arm < ARMS; arm++) {
        printf("\n| %s: %.2f m at 2 ms |", mso_arms[arm].title,
               mso_over_seeds(s, source(arm, ADAPT_FINE, 0), 0).mean);
        for (int world = 0; world < MSO_WORLDS; world++)
            printf(" %.0f%% |",
                   100 * mso_over_seeds(s, (mso_source){(mso_arm)arm, "lasted", 0}, world).mean);
    }
}

void mso_print(const mso_study *s)
{
    char title[128];
    print_leads(s);
    print_replication(s);
    print_fair_run(s);
    snprintf(title, sizeof title,
             "The setting that `worlds` finds in %d episodes, against a random one.",
             s->plan->trials[MSO_LAST]);
    print_shares(s, title, ADAPT_WORLDS, MSO_LAST, ADAPT_NOT);
    snprintf(title, sizeof title, "`worlds` after %d episodes, against `none` after %d.",
             s->plan->trials[0], s->plan->trials[MSO_LAST]);
    print_shares(s, title, ADAPT_WORLDS, 0, ADAPT_NONE);
    print_checks(s);

    mso_arm best = mso_best_arm(s);
    printf("\n\nThe best adaptive method over the four worlds is %s, and its best policy is %s.\n",
           mso_arms[best].title, s->runs[best][mso_best_seed(s, best)].name);
}
