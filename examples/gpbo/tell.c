/* gpbo tell: records one trial. import.c records a file of them. */
#include <math.h>
#include <string.h>

#include "gpbo/describe.h"

#define NEAR_ASKED 0.1 // of each range: a setting further off is not the one that was asked for

static void parse_outcome(trial *t, const char *value, bool crashed, bool voided)
{
    if ((value != NULL) + crashed + voided != 1)
        cli_misuse("after STUDY, give exactly one of VALUE, --crashed and --void; or --from FILE");
    if (t->has_sd && !value)
        cli_misuse("--sd goes only with a VALUE");
    t->outcome = crashed ? TRIAL_CRASHED : voided ? TRIAL_VOID : TRIAL_VALUE;
    if (value && strchr(value, '='))
        cli_misuse("'%s' is not a VALUE; a setting goes after --at", value);
    if (value && !strpbrk(value, "0123456789"))
        cli_misuse("'%s' is not a finite number; a trial with no value is --crashed or --void",
                   value);
    if (value)
        t->value = cli_real("VALUE", value);
}

/* ---- Which trial it is ---- */

// "trial 3 (kp=1 kd=2), trial 4 (..)", as far as there is room.
static setting_text list_pending(const study *s)
{
    setting_text list = {""};
    for (int i = 0; i < s->pending_count; i++)
        describe_add(&list, "%strial %d (%s)", i ? ", " : "", s->pending[i].number,
                     describe_setting(s, s->pending[i].params).text);
    return list;
}

static const proposal *pending_by_number(const study *s, int number)
{
    for (int i = 0; i < s->pending_count; i++)
        if (s->pending[i].number == number)
            return &s->pending[i];
    const trial *told = study_find(s, number);
    if (told)
        cli_fail("trial %d has been told already (%s)", number, describe_outcome(told).text);
    cli_fail("trial %d is not pending; 'gpbo show' lists those that are", number);
}

// The pending trial that a result closes, when no number is given. It is NULL for a trial that was
// not asked for. With several systems at work, a wrong guess would file one's result under
// another's setting, so --at must leave no doubt.
static const proposal *pending_by_setting(const study *s, const cli_pairs *at)
{
    if (s->pending_count == 0)
        return NULL;
    if (s->pending_count == 1 && (!s->pending->shared || !at->count))
        return s->pending;

    // Go by the whole setting.
    double params[STUDY_MAX_DIMS];
    bool complete = true;
    memcpy(params, s->low, sizeof params);
    cli_assign("--at", at, s->names, s->dims, params);
    for (int d = 0; d < s->dims; d++)
        complete &= s->low[d] == s->high[d] || name_find(s->names[d], at->names, at->count) >= 0;
    if (!complete)
        cli_fail("say which trial this is, with --trial N or with every parameter after --at. "
                 "Pending: %s",
                 list_pending(s).text);
    return study_match(s, params, NEAR_ASKED);
}

// What ran: the setting asked for, or the fixed parameters, with --at written over it.
static void locate(const study *s, const cli_pairs *at, trial *t)
{
    memcpy(t->params, t->asked.exists ? t->asked.params : s->low, s->dims * sizeof *t->params);
    cli_assign("--at", at, s->names, s->dims, t->params);
    if (t->asked.exists)
        return;
    if (!at->count && s->count)
        cli_fail(
            "no trial is pending: trial %d has been told already (%s). 'gpbo ask' starts the "
            "next, 'gpbo undo' takes that one back, and --at enters one that was not asked for",
            s->trials[s->count - 1].number, describe_outcome(&s->trials[s->count - 1]).text);
    if (!at->count)
        cli_fail("no trial is pending; 'gpbo ask' first, or say what ran with --at NAME=V");

    const char *missing[STUDY_MAX_DIMS];
    int count = 0;
    for (int d = 0; d < s->dims; d++)
        if (s->low[d] < s->high[d] && name_find(s->names[d], at->names, at->count) < 0)
            missing[count++] = s->names[d];
    if (count)
        cli_fail("no trial is pending, so --at must give every parameter; it lacks: %s",
                 name_list(missing, count).text);
}

/* ---- Slips ---- */

static void query_setting(const study *s, const trial *t)
{
    if (!t->asked.exists && s->pending_count > 0)
        cli_note("that is not the setting of one pending trial, so none is closed; if one should "
                 "be, 'gpbo undo' and give --trial N");
    for (int d = 0; d < s->dims; d++) {
        number_text ran = describe_param(s, d, t->params[d]);
        if (t->params[d] < s->low[d] || t->params[d] > s->high[d])
            cli_note("%s=%s is outside its range; if that is a slip, 'gpbo undo'", s->names[d],
                     ran.text);
        else if (t->asked.exists &&
                 study_apart(s, d, t->params[d], t->asked.params[d]) > NEAR_ASKED)
            cli_note("%s=%s is far from the %s asked for; if that is a slip, 'gpbo undo'",
                     s->names[d], ran.text, describe_param(s, d, t->asked.params[d]).text);
    }
}

// A lost decimal point or sign puts a value far from those before it.
static void query_value(const study *s, const trial *t)
{
    double low = 0, high = 0;
    int count = 0;
    for (const trial *other = s->trials; other < t; other++)
        if (other->outcome == TRIAL_VALUE) {
            low = count ? fmin(low, other->value) : other->value;
            high = count++ ? fmax(high, other->value) : other->value;
        }
    double reach = fmax(5 * (high - low), fmax(fabs(low), fabs(high)));
    if (t->outcome == TRIAL_VALUE && count >= 3 && reach > 0 &&
        (t->value < low - reach || t->value > high + reach))
        cli_note("%g is far from the earlier values (%g to %g); if that is a slip, 'gpbo undo'",
                 t->value, low, high);
}

/* ---- The command ---- */

static void tell_one(const char *path, trial *t, int number, const cli_pairs *at)
{
    static study s;
    file_hold hold;
    fault why;
    lock_study(path, &hold, &s);
    const proposal *asked = number ? pending_by_number(&s, number) : pending_by_setting(&s, at);
    if (asked)
        t->asked = *asked;
    locate(&s, at, t);
    cli_check(search_accepts(&s, t, &why) && study_add(&s, t, &why), &why);
    save_study(&hold, &s);

    const trial *told = &s.trials[s.count - 1];
    acknowledge(json_trial(&s, told));
    query_setting(&s, told);
    query_value(&s, told);
    query_goal(path, &s);
    study_free(&s);
}

void command_tell(int argc, char **argv)
{
    const char *path = NULL, *value = NULL, *file = NULL, *heading = NULL;
    bool crashed = false, voided = false, again = false;
    int number = 0;
    cli_pairs at = {0};
    trial t = {0};
    cli_arg args[] = {
        study_argument(&path),
        {"VALUE", NULL, "what the trial returned; it may be negative", .text = &value},
        {"--crashed", NULL, "no value, and the setting is to blame: steer away", .on = &crashed},
        {"--void", NULL, "no value, and the setting is not to blame", .on = &voided},
        {"--at", "NAME=V", "what really ran, where it was not what was asked", .pairs = &at},
        {"--sd", "S", "the standard deviation of VALUE, if you know it", .real = &t.sd},
        {"--trial", "N", "which trial it is, where several are pending", .integer = &number,
         .low = 1},
        {"--from", "TRIALS.csv", "many trials, one to a row: all of them or none", .text = &file},
        {"--column", "HEADING", "that file's column of values (default: value, score or result)",
         .text = &heading},
        {"--again", NULL, "record even those of its rows that the study has already", .on = &again},
        {0},
    };
    cli_parse(argc, argv, args);
    t.has_sd = cli_given(args, "--sd");
    if (file && (value || crashed || voided || at.count || t.has_sd || number))
        cli_misuse("with --from, the file gives each trial's setting and outcome");
    if (!file && (heading || again))
        cli_misuse("--column and --again go only with --from");

    if (file) {
        import_trials(path, file, heading, again);
    } else {
        parse_outcome(&t, value, crashed, voided);
        tell_one(path, &t, number, &at);
    }
}
