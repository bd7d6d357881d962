/* From a setting's record to samples of numbers. */
#include "paper/locomotion.h"

sample findings(const setting *s, const char *method, const char *field, case_set cases, int index)
{
    const json_t *each_case = json_object_get(record_get(&s->record, method), field);
    int first = cases == PAPER_CASES ? 0 : s->plan->seeds;
    sample found = {cases == PAPER_CASES ? s->plan->seeds : s->plan->worlds, {0}};
    for (int i = 0; i < found.count; i++) {
        const json_t *array = json_array_get(each_case, first + i);
        double values[TRIALS];
        int size = (int)json_array_size(array), count = size >= 1 && size <= TRIALS ? size : 1;
        record_reals(&s->record, array, values, count);
        found.values[i] = values[index < count ? index : count - 1];
    }
    return found;
}

sample findings_in_simulation(const setting *s, const char *stage)
{
    sample found = {s->plan->simulated_episodes, {0}};
    record_reals(&s->record, record_get(&s->record, stage), found.values, found.count);
    return found;
}
