/* gpbo undo: takes back the last `tell`, or makes an earlier trial void. */
#include "gpbo/describe.h"

static void make_void(study *s, file_hold *hold, int number)
{
    trial *t = study_find(s, number);
    if (!t)
        cli_fail("there is no trial %d to undo: the last told is %d", number,
                 s->trials[s->count - 1].number);
    json_t *undone = json_trial(s, t);
    t->outcome = TRIAL_VOID;
    t->has_sd = false;
    save_study(hold, s);
    acknowledge(json_pack("{s:o, s:o}", "undone", undone, "pending", json_pending(s)));
}

static void take_back(study *s, file_hold *hold)
{
    // The trials of one file go together. What was proposed after them rested on them.
    const trial *last = &s->trials[s->count - 1], *first = last;
    while (first->joined && first > s->trials)
        first--;
    proposal withdrawn = study_withdraw(s, first->number);

    // Those that were asked for are pending again.
    fault why;
    s->count = (int)(first - s->trials);
    for (const trial *t = first; t <= last; t++)
        cli_check(!t->asked.exists || study_add_pending(s, &t->asked, &why), &why);
    save_study(hold, s);

    acknowledge(json_pack("{s:o, s:o}", "undone", json_trial(s, last), "pending", json_pending(s)));
    if (first < last)
        cli_note("took back all %d trials of the last file", (int)(last - first) + 1);
    note_withdrawn(s, &withdrawn);
    for (const trial *t = first; t <= last; t++)
        if (t->asked.exists)
            cli_note("trial %d is pending again, at %s", t->number,
                     describe_setting(s, t->asked.params).text);
}

void command_undo(int argc, char **argv)
{
    static study s;
    const char *path = NULL;
    int number = 0;
    cli_arg args[] = {
        study_argument(&path),
        {"--trial", "N", "make trial N void instead, and keep the later ones", .integer = &number,
         .low = 1},
        {0},
    };
    cli_parse(argc, argv, args);

    file_hold hold;
    lock_study(path, &hold, &s);
    if (s.count == 0)
        cli_fail("there is nothing to undo: no trial has been told");
    if (number)
        make_void(&s, &hold, number);
    else
        take_back(&s, &hold);
    study_free(&s);
}
