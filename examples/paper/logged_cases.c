/* The rows of the study of logged trials, the world of each case, and where its results are kept. */
#include "paper/logged.h"
#include "pipeline/gaps.h"

// clang-format off
#define TRAINED(file) "trained/" file ".upn", "trained/" file ".csv"
#define OWN(name) name, name, "robots/" name "/policy.upn", "robots/" name "/prior.csv", ROW_ROBOT, NULL

const logged_row logged_rows[] = {
    {"hopper-damped", "Hopper", TRAINED("hopper5"), ROW_DAMPED, "damped"},
    {"walker-damped", "Walker", TRAINED("walker5"), ROW_DAMPED, "damped"},
    {"cheetah-damped", "Cheetah", TRAINED("cheetah5"), ROW_DAMPED, "damped"},
    {"hopper-gaps", "Hopper", TRAINED("hopper5"), ROW_GAPS, NULL},
    {"walker-gaps", "Walker", TRAINED("walker5"), ROW_GAPS, NULL},
    {"cheetah-gaps", "Cheetah", TRAINED("cheetah5"), ROW_GAPS, NULL},
    {"minitaur-slope", "Minitaur", TRAINED("minitaur"), ROW_MINITAUR, "slope"},
    {"minitaur-weak", "Minitaur", TRAINED("minitaur"), ROW_MINITAUR, "weak"},
    {OWN("reacher")},
    {OWN("quadrotor")},
    {OWN("quadruped")},
};
// clang-format on

const char *const logged_column_names[] = {"rival", "worlds", "first", "fifth", "tuned", NULL};

bool logged_has_column(const logged_row *row, logged_column column)
{
    if (row->kind < ROW_MINITAUR)
        return true;
    return column == LOGGED_FIRST ||
           column == (row->kind == ROW_MINITAUR ? LOGGED_RIVAL : LOGGED_WORLDS);
}

const char *logged_world(const logged_row *row, int index, bool tuning)
{
    // No world that is reported on is tuned on.
    if (row->kind == ROW_GAPS)
        return gap_at(tuning ? GAPS_REPORTED + index % (GAPS - GAPS_REPORTED)
                             : index % GAPS_REPORTED)
            ->name;
    if (tuning && row->kind == ROW_DAMPED)
        return index % 2 ? "weak" : "sticky";
    return tuning && row->kind == ROW_MINITAUR ? "extended" : row->world;
}

logged_stage_name logged_stage(logged_column column, int index)
{
    logged_stage_name name;
    snprintf(name.text, sizeof name.text, "%s %d", logged_column_names[column], index + 1);
    return name;
}

const json_t *logged_result(const record *r, logged_column column, int index)
{
    return record_get(r, logged_stage(column, index).text);
}
