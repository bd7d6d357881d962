/* From a setting's record to samples of numbers. */
#include "paper/locomotion.h"

sample findings(const setting *s, const char *method, const char *field, case_set cases, int index)
{
    int first = cases == PAPER_CASES ? 0 : s->plan->seeds;
    sample found = {cases == PAPER_CASES ? s->plan->seeds : s->plan->worlds, {0}};
    for (int i = 0; i < found.count; i++)
        found.values[i] = record_element(&s->record, method, field, first + i, index);
    return found;
}

sample findings_in_simulation(const setting *s, const char *stage)
{
    sample found = {s->plan->simulated_episodes, {0}};
    record_reals(&s->record, record_get(&s->record, stage), found.values, found.count);
    return found;
}
