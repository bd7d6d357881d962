/* A study's trials, told and pending: their numbers, and which pending one a result belongs to. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "gpbo/study.h"

int study_next_number(const study *s)
{
    int last = s->pending_count ? s->pending[s->pending_count - 1].number : 0;
    for (int i = 0; i < s->count; i++)
        last = s->trials[i].number > last ? s->trials[i].number : last;
    return last + 1;
}

trial *study_find(const study *s, int number)
{
    for (int i = 0; i < s->count; i++)
        if (s->trials[i].number == number)
            return &s->trials[i];
    return NULL;
}

static void remove_pending(study *s, int i)
{
    memmove(s->pending + i, s->pending + i + 1, (--s->pending_count - i) * sizeof *s->pending);
}

bool study_add(study *s, const trial *t, fault *why)
{
    // Make room. Each pending trial has a place kept for it.
    if (s->count + (t->asked.exists ? 0 : s->pending_count) >= GPBO_MAX_TRIALS)
        return FAULT(why, "a study holds at most %d trials", GPBO_MAX_TRIALS);
    trial *grown = realloc(s->trials, (s->count + 1) * sizeof *grown);
    if (!grown)
        return FAULT(why, "out of memory");
    s->trials = grown;

    // Number it, and close the pending trial of that number.
    int number = t->asked.exists ? t->asked.number : study_next_number(s);
    s->trials[s->count] = *t;
    s->trials[s->count++].number = number;
    for (int i = s->pending_count - 1; i >= 0; i--)
        if (s->pending[i].number == number)
            remove_pending(s, i);
    return true;
}

bool study_add_pending(study *s, const proposal *p, fault *why)
{
    if (s->pending_count == GPBO_MAX_RUNNING)
        return FAULT(why, "at most %d trials can be pending", GPBO_MAX_RUNNING);
    int place = s->pending_count++;
    for (; place > 0 && s->pending[place - 1].number > p->number; place--)
        s->pending[place] = s->pending[place - 1];
    s->pending[place] = *p;
    return true;
}

proposal study_withdraw(study *s, int after)
{
    proposal withdrawn = {0};
    for (int i = s->pending_count - 1; i >= 0; i--)
        if (!s->pending[i].shared && s->pending[i].number > after) {
            withdrawn = s->pending[i];
            remove_pending(s, i);
        }
    return withdrawn;
}

double study_apart(const study *s, int d, double a, double b)
{
    bool is_log = s->kinds[d] & GPBO_LOG;
    if (a == b)
        return 0;
    if (s->low[d] == s->high[d] || (is_log && fmin(a, b) <= 0))
        return GPBO_MAX_MAGNITUDE;
    return is_log ? fabs(log(a / b)) / log(s->high[d] / s->low[d])
                  : fabs(a - b) / (s->high[d] - s->low[d]);
}

const proposal *study_match(const study *s, const double *params, double reach)
{
    // Find the nearest and the next nearest, by the parameter that differs most.
    const proposal *nearest = NULL;
    double least = GPBO_MAX_MAGNITUDE, next = least;
    for (const proposal *p = s->pending; p < s->pending + s->pending_count; p++) {
        double apart = 0;
        for (int d = 0; d < s->dims; d++)
            apart = fmax(apart, study_apart(s, d, params[d], p->params[d]));
        next = fmin(next, fmax(apart, least));
        nearest = apart < least ? p : nearest;
        least = fmin(least, apart);
    }
    return least <= reach && 2 * least < next ? nearest : NULL;
}
