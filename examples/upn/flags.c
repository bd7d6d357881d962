#include "upn/flags.h"

cli_arg flags_trials(int *trials)
{
    *trials = 20;
    return (cli_arg){"--trials",        "N",      "real trials in a search (default 20)",
                     .integer = trials, .low = 1, .high = GPBO_MAX_TRIALS};
}

cli_arg flags_searches(int *searches)
{
    *searches = 5;
    return (cli_arg){
        "--searches",        "N",      "searches by each method, a seed each (default 5)",
        .integer = searches, .low = 1, .high = 1000};
}

void flags_reality(reality *real, const task *t, const reality_flags *flags)
{
    double truth[ENVS_MAX_PARAMS];
    cli_point_at("--truth", NULL);
    int count = flags->truth ? cli_reals("--truth", flags->truth, truth, ENVS_MAX_PARAMS) : 0;
    cli_point_at("--real", NULL);
    OR_EXIT(reality_describe(real, t, flags->effect, truth, count, &why));
    cli_point_at(NULL, NULL);
}
