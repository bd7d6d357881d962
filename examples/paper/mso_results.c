/* The Minitaur study's ways to train, and reading what they have left. */
#include "paper/mso.h"

const mso_arm_terms mso_arms[ARMS] = {
    {"replication-dr", "DR", ALGO_DR, PAGE_GREY},
    {"replication-mso", "MSO", ALGO_MSO, PAGE_ORANGE},
    {"fair-dr", "DR", ALGO_DR, PAGE_GREY},
    {"fair-upn", "Universal policy", ALGO_UPN, PAGE_BLUE},
    {"fair-pup", "SO-PUP", ALGO_PUP, PAGE_GREEN},
    {"fair-mso", "MSO", ALGO_MSO, PAGE_ORANGE},
};

int mso_seeds(const mso_plan *p, mso_arm arm)
{
    return arm < FAIR_DR ? p->replication_seeds : p->fair_seeds;
}

int mso_worlds(mso_arm arm)
{
    return arm < FAIR_DR ? MSO_WORLDS - 1 : MSO_WORLDS;
}

agent mso_policy(const mso_run *run)
{
    task t;
    record_path file = record_beside(&run->record, ".upn");
    agent a = protocol_load(file.text, &t);
    if (t.env != run->task.env || t.algo.kind != run->task.algo.kind || t.seed != run->task.seed)
        cli_fail("%s is not this study's policy", file.text);
    return a;
}

const char *const mso_adaptation_names[ADAPTATIONS] = {"unadapted", "random", "wide", "none",
                                                       "worlds",    "truth",  "fine"};

mso_source mso_final(mso_arm arm)
{
    mso_adaptation how = mso_arms[arm].algo == ALGO_DR ? ADAPT_NOT
                         : arm == REPLICATED_MSO       ? ADAPT_RANDOM
                                                       : ADAPT_WORLDS;
    return (mso_source){arm, mso_adaptation_names[how], MSO_LAST};
}

double mso_value(const mso_study *s, mso_source source, int world, int seed, int draw)
{
    return record_element(&s->runs[source.arm][seed].record, envs_minitaur_world(world).name,
                          source.field, draw, source.judged);
}

double mso_seed_mean(const mso_study *s, mso_source source, int world, int seed)
{
    double mean = 0;
    for (int draw = 0; draw < s->plan->draws; draw++)
        mean += mso_value(s, source, world, seed, draw) / s->plan->draws;
    return mean;
}

spread mso_over_seeds(const mso_study *s, mso_source source, int world)
{
    double means[MSO_MAX_SEEDS];
    int seeds = mso_seeds(s->plan, source.arm);
    for (int seed = 0; seed < seeds; seed++)
        means[seed] = mso_seed_mean(s, source, world, seed);
    return spread_of(means, seeds, 1);
}

static double total(const mso_study *s, mso_arm arm, int seed)
{
    double sum = 0;
    for (int world = 0; world < mso_worlds(arm); world++)
        sum += mso_seed_mean(s, mso_final(arm), world, seed);
    return sum;
}

int mso_best_seed(const mso_study *s, mso_arm arm)
{
    int best = 0;
    for (int seed = 1; seed < mso_seeds(s->plan, arm); seed++)
        best = total(s, arm, seed) > total(s, arm, best) ? seed : best;
    return best;
}

mso_arm mso_best_arm(const mso_study *s)
{
    double sums[ARMS] = {0};
    mso_arm best = FAIR_UPN;
    for (int arm = FAIR_UPN; arm < ARMS; arm++) {
        for (int seed = 0; seed < s->plan->fair_seeds; seed++)
            sums[arm] += total(s, (mso_arm)arm, seed);
        best = sums[arm] > sums[best] ? (mso_arm)arm : best;
    }
    return best;
}
