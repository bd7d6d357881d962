/* gpbo tell --from: records the trials of a spreadsheet, all of them or none. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/hash.h"
#include "gpbo/describe.h"

#define AS_ASKED 0.01    // of each range: a row this near a pending trial is that trial
#define SAME_NUMBER 1e-9 // spreadsheets round what they save
#define LEAST_SORTED 6   // fewer values may be in order by chance, and can show no trend

// The columns that a file may have beside the free parameters'. Those of the fixed ones follow.
enum {
    VALUE,
    SCORE,
    RESULT,
    SD,
    OUTCOME,
    ORDER,
    FIXED
};

typedef struct {
    trial trial;
    int line;
    bool has_order;
    double order; // rows are told from the least to the greatest
} sheet_trial;

typedef struct {
    const study *study;
    const char *heading; // of the values, if the user gave it
    int count;
    sheet_trial *rows;
} trial_sheet;

// A parameter that is fixed needs no column, unless all are.
static bool needs_column(const study *s, int d)
{
    return s->low[d] < s->high[d] || memcmp(s->low, s->high, s->dims * sizeof *s->low) == 0;
}

/* ---- Reading a row ---- */

static const char *cell_of(const table_row *row, int extra)
{
    return row->columns[extra] < 0 ? "" : row->cells->cells[row->columns[extra]];
}

static bool read_number(const table_row *row, int extra, const char *name, double *out, fault *why)
{
    return number_parse_local(cell_of(row, extra), row->decimals->mark, out) ||
           sheet_reject_cell(row->decimals, row->cells, row->columns[extra], name, why);
}

// The one column that holds the values.
static bool find_values(const trial_sheet *sheet, const table_row *row, int *extra, fault *why)
{
    *extra = VALUE;
    if (row->columns[VALUE] >= 0)
        return true;
    if (sheet->heading)
        return FAULT(why, "the header has no column named '%s' beside the parameters",
                     sheet->heading);
    *extra = row->columns[SCORE] >= 0 ? SCORE : RESULT;
    return (row->columns[SCORE] >= 0) != (row->columns[RESULT] >= 0) ||
           FAULT(why, "name the column of values 'value', or give its heading with --column");
}

// "crashed" or "void" may stand in place of the value, or in a column of their own.
static bool read_outcome(const table_row *row, int values, trial *t, fault *why)
{
    const char *word = cell_of(row, OUTCOME);
    bool is_value = !*word || name_compare(word, "ok") == 0 || name_compare(word, "value") == 0;
    int outcome = name_find(is_value ? cell_of(row, values) : word, outcome_names, TRIAL_VOID + 1);
    if (outcome > TRIAL_VALUE) {
        t->outcome = (trial_outcome)outcome;
        return true;
    }
    if (!is_value)
        return FAULT(why, "line %d: the outcome '%.40s' is not ok, crashed or void",
                     row->cells->line, word);

    // Otherwise it is a number, perhaps with an sd.
    fault cause;
    if (!read_number(row, values, "value", &t->value, &cause))
        return FAULT(why, "%s; for a trial with no value, write crashed or void", cause.message);
    t->has_sd = *cell_of(row, SD) != '\0';
    return !t->has_sd || read_number(row, SD, "sd", &t->sd, why);
}

static bool read_setting(const study *s, const table_row *row, double *params, fault *why)
{
    const double *next = row->setting;
    for (int d = 0; d < s->dims; d++) {
        params[d] = needs_column(s, d) ? *next++ : s->low[d];
        if (*cell_of(row, FIXED + d) && !read_number(row, FIXED + d, s->names[d], &params[d], why))
            return false;
    }
    return true;
}

static bool take_row(void *context, const table_row *row, fault *why)
{
    trial_sheet *sheet = context;
    if (sheet->count == GPBO_MAX_TRIALS)
        return FAULT(why, "line %d: a study holds at most %d trials", row->cells->line,
                     GPBO_MAX_TRIALS);
    sheet_trial *to = &sheet->rows[sheet->count++];
    to->line = row->cells->line;
    to->has_order = number_parse_local(cell_of(row, ORDER), row->decimals->mark, &to->order);

    // Read it, and check it as `tell` would.
    int values;
    fault cause;
    return find_values(sheet, row, &values, why) && read_outcome(row, values, &to->trial, why) &&
           read_setting(sheet->study, row, to->trial.params, why) &&
           (search_accepts(sheet->study, &to->trial, &cause) ||
            FAULT(why, "line %d: %s", to->line, cause.message));
}

static void read_sheet(trial_sheet *sheet, const char *file)
{
    const study *s = sheet->study;
    const char *needed[STUDY_MAX_DIMS];
    const char *others[FIXED + STUDY_MAX_DIMS] = {[VALUE] =
                                                      sheet->heading ? sheet->heading : "value",
                                                  [SCORE] = "score",
                                                  [RESULT] = "result",
                                                  [SD] = "sd",
                                                  [OUTCOME] = "outcome",
                                                  [ORDER] = "trial"};
    int count = 0;
    for (int d = 0; d < s->dims; d++) {
        others[FIXED + d] = s->names[d];
        if (needs_column(s, d))
            needed[count++] = s->names[d];
    }

    fault why;
    table_visitor visitor = {others, FIXED + s->dims, take_row, sheet};
    cli_check(table_visit(file, needed, count, &visitor, &why), &why);
}

/* ---- The order in which the trials ran ---- */

static int by_order(const void *left, const void *right)
{
    const sheet_trial *a = left, *b = right;
    return a->order != b->order ? (a->order > b->order) - (a->order < b->order) : a->line - b->line;
}

// Whether the column `trial` gives each row a number of its own.
static bool is_numbered(const trial_sheet *sheet)
{
    for (int i = 0; i < sheet->count; i++) {
        if (!sheet->rows[i].has_order)
            return false;
        for (int j = 0; j < i; j++)
            if (sheet->rows[j].order == sheet->rows[i].order)
                return false;
    }
    return true;
}

static bool is_sorted_by_value(const trial_sheet *sheet)
{
    const trial *before = NULL;
    int values = 0;
    bool rises = false, falls = false;
    for (int i = 0; i < sheet->count; i++) {
        const trial *t = &sheet->rows[i].trial;
        if (t->outcome != TRIAL_VALUE)
            continue;
        rises |= before && t->value > before->value;
        falls |= before && t->value < before->value;
        before = t;
        values++;
    }
    return values >= LEAST_SORTED && rises != falls;
}

// Rows ran in the order of their numbers, or else in the file's. But rows that someone has sorted
// by value would pass for a steep trend, so those are shuffled. Returns whether they were.
static bool put_in_order(trial_sheet *sheet)
{
    bool numbered = is_numbered(sheet);
    bool shuffled = !numbered && !sheet->study->steady && is_sorted_by_value(sheet);
    uint64_t hash = HASH_START;
    for (int i = 0; i < sheet->count && !numbered; i++) {
        hash = hash_more(hash, "a shuffle", sizeof "a shuffle");
        sheet->rows[i].order = shuffled ? (double)(hash >> 32) : i;
    }
    qsort(sheet->rows, sheet->count, sizeof *sheet->rows, by_order);
    return shuffled;
}

/* ---- Telling ---- */

static bool is_same_number(double a, double b)
{
    return fabs(a - b) <= SAME_NUMBER * fmax(fabs(a), fabs(b));
}

static bool is_same_trial(const study *s, const trial *a, const trial *b)
{
    bool same = a->outcome == b->outcome && is_same_number(a->value, b->value);
    for (int d = 0; same && d < s->dims; d++)
        same = is_same_number(a->params[d], b->params[d]);
    return same;
}

// Drops each row that the study has already. One trial answers for one row, so that a file which
// has grown by a true repeat still adds it.
static void drop_known_rows(trial_sheet *sheet)
{
    const study *s = sheet->study;
    bool used[GPBO_MAX_TRIALS] = {false};
    int kept = 0;
    for (int i = 0; i < sheet->count; i++) {
        int t = 0;
        while (t < s->count && (used[t] || !is_same_trial(s, &sheet->rows[i].trial, &s->trials[t])))
            t++;
        if (t < s->count)
            used[t] = true;
        else
            sheet->rows[kept++] = sheet->rows[i];
    }
    sheet->count = kept;
}

// Adds the rows. One that ran a pending trial's setting closes it.
static void add_rows(study *s, trial_sheet *sheet)
{
    for (int i = 0; i < sheet->count; i++) {
        fault why;
        trial *t = &sheet->rows[i].trial;
        const proposal *asked = study_match(s, t->params, AS_ASKED);
        if (asked)
            t->asked = *asked;
        t->joined = i > 0;
        cli_check(study_add(s, t, &why), &why);
    }
}

void import_trials(const char *path, const char *file, const char *heading, bool again)
{
    // Read and check every row, before anything changes.
    static study s;
    static sheet_trial rows[GPBO_MAX_TRIALS];
    file_hold hold;
    lock_study(path, &hold, &s);
    trial_sheet sheet = {&s, heading, 0, rows};
    read_sheet(&sheet, file);
    bool shuffled = put_in_order(&sheet);

    // Add those that are new, in one save.
    int read = sheet.count;
    if (!again)
        drop_known_rows(&sheet);
    add_rows(&s, &sheet);
    save_study(&hold, &s);

    acknowledge(json_pack("{s:i, s:i}", "told", sheet.count, "skipped", read - sheet.count));
    if (sheet.count < read)
        cli_note("skipped %d of the %d rows of %s, which the study has already; if they really "
                 "ran again, %sadd --again",
                 read - sheet.count, read, file, sheet.count ? "'gpbo undo' and " : "");
    if (shuffled && sheet.count > 0)
        cli_note("%s is sorted by value, which would pass for a trend, so its rows were told in a "
                 "random order; a column 'trial' can number them in the order that they ran",
                 file);
    query_goal(path, &s);
    study_free(&s);
}
