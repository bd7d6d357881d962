/* The tables of the study of logged trials. Each cell compares two columns over the cases that have
 * both, so a study that was cut short still gives a fair one. */
#include <math.h>
#include <string.h>

#include "common/spread.h"
#include "paper/logged.h"
#include "pipeline/gaps.h"

/* Some of the cases: those of a range of rows, and in one world or with NULL in any. */
typedef struct {
    const record *records;
    bool tuning;
    int first, end;
    const char *world;
} selection;

static const json_t *result_in(selection s, int row, logged_column column, int index)
{
    const char *world = logged_world(&logged_rows[row], index, s.tuning);
    return !s.world || (world && strcmp(world, s.world) == 0)
               ? logged_result(&s.records[row], column, index)
               : NULL;
}

static double return_of(const json_t *result)
{
    return json_number_value(json_object_get(result, "return"));
}

/* ---- Paired comparisons ---- */

/* One column's lead over another, as a share of the size of that one's mean. */
typedef struct {
    int count;
    double ours, theirs; /* the mean returns */
    double lead, interval;
} pairing;

static pairing pair_row(selection s, int row, logged_column ours, logged_column theirs)
{
    double a[LOGGED_MOST_CASES], b[LOGGED_MOST_CASES];
    pairing p = {0};
    for (int i = 0; i < LOGGED_MOST_CASES; i++) {
        if (result_in(s, row, ours, i) && result_in(s, row, theirs, i)) {
            a[p.count] = return_of(result_in(s, row, ours, i));
            b[p.count++] = return_of(result_in(s, row, theirs, i));
        }
    }
    if (p.count == 0)
        return p;
    p.ours = spread_of(a, p.count, 1).mean;
    p.theirs = spread_of(b, p.count, 1).mean;
    p.lead = (p.ours - p.theirs) / fabs(p.theirs);

    // The error of a ratio of means is that of a - ratio * b, over b's mean.
    for (int i = 0; i < p.count; i++)
        a[i] = (a[i] - p.ours / p.theirs * b[i]) / fabs(p.theirs);
    p.interval = spread_interval(spread_of(a, p.count, 1));
    return p;
}

/* "102.3% ± 1.4 (30)". Over several rows it is the mean of their shares. */
static void print_share(selection s, logged_column ours, logged_column theirs)
{
    int rows = 0, count = 0;
    double lead = 0, squares = 0;
    for (int row = s.first; row < s.end; row++) {
        pairing p = pair_row(s, row, ours, theirs);
        rows += p.count > 0;
        count += p.count;
        lead += p.lead;
        squares += p.interval * p.interval;
    }
    if (count > rows)
        printf(" %.1f%% ± %.1f (%d) |", 100 + 100 * lead / rows, 100 * sqrt(squares) / rows, count);
    else if (count > 0)
        printf(" %.1f%% (%d) |", 100 + 100 * lead / rows, count);
    else
        printf(" |");
}

/* ---- Counts ---- */

/* "12 of 30": the cases in which a column's field is true. */
static void print_count(selection s, logged_column column, const char *field)
{
    int count = 0, all = 0;
    for (int row = s.first; row < s.end; row++) {
        for (int i = 0; i < LOGGED_MOST_CASES; i++) {
            const json_t *value = json_object_get(result_in(s, row, column, i), field);
            all += value != NULL;
            count += json_is_true(value);
        }
    }
    printf(all ? " %d of %d |" : " |", count, all);
}

/* The share of the true parameters that are within two sds of the first fit's. */
static void print_coverage(selection s)
{
    int within = 0, all = 0;
    for (int row = s.first; row < s.end; row++) {
        for (int i = 0; i < LOGGED_MOST_CASES; i++) {
            const json_t *errors = json_object_get(result_in(s, row, LOGGED_FIRST, i), "errors");
            for (size_t k = 0; k < json_array_size(errors); k++, all++)
                within += fabs(json_number_value(json_array_get(errors, k))) <= 2;
        }
    }
    printf(all ? " %.0f%% of %d |" : " |", 100.0 * within / (all ? all : 1), all);
}

/* ---- The tables ---- */

static void print_runner_cells(selection s)
{
    print_share(s, LOGGED_FIRST, LOGGED_RIVAL);
    print_share(s, LOGGED_FIFTH, LOGGED_WORLDS);
    print_share(s, LOGGED_TUNED, LOGGED_RIVAL);
    print_share(s, LOGGED_TUNED, LOGGED_FIRST);
}

static void print_finding_cells(selection s)
{
    print_coverage(s);
    print_count(s, LOGGED_FIRST, "explained");
    print_count(s, LOGGED_FIFTH, "overruled");
    print_count(s, LOGGED_TUNED, "kept");
}

static selection rows_of(selection s, logged_kind first, logged_kind last)
{
    for (s.first = 0; logged_rows[s.first].kind < first; s.first++)
        continue;
    for (s.end = s.first; s.end < LOGGED_ROWS && logged_rows[s.end].kind <= last; s.end++)
        continue;
    return s;
}

/* A line for each row of those kinds. */
static void print_lines(selection s, logged_kind kind, void (*print_cells)(selection))
{
    selection rows = rows_of(s, kind, kind);
    for (s.first = rows.first; s.first < rows.end; s.first++) {
        const logged_row *row = &logged_rows[s.first];
        s.end = s.first + 1;
        printf("\n| %s%s%s |", row->robot, kind == ROW_ROBOT ? "" : ", ",
               kind == ROW_GAPS    ? "gaps"
               : kind == ROW_ROBOT ? ""
                                   : row->world);
        print_cells(s);
    }
}

/* Hopper, Walker and Cheetah: each in the two kinds of world, and all three in each world. */
static void print_runners(selection s, void (*print_cells)(selection))
{
    for (logged_kind kind = ROW_DAMPED; kind <= ROW_GAPS; kind++) {
        print_lines(s, kind, print_cells);
        printf("\n| **All three, %s** |", kind == ROW_GAPS ? "gaps" : "damped");
        print_cells(rows_of(s, kind, kind));
    }
    selection gaps = rows_of(s, ROW_GAPS, ROW_GAPS);
    for (int i = 0; i < (s.tuning ? GAPS - GAPS_REPORTED : GAPS_REPORTED); i++) {
        gaps.world = logged_world(&logged_rows[gaps.first], i, s.tuning);
        printf("\n| All three, `%s` |", gaps.world);
        print_cells(gaps);
    }
    printf("\n| **All** |");
    print_cells(rows_of(s, ROW_DAMPED, ROW_GAPS));
}

static void print_other_cells(selection s)
{
    logged_column rival = logged_rows[s.first].kind == ROW_ROBOT ? LOGGED_WORLDS : LOGGED_RIVAL;
    pairing p = pair_row(s, s.first, LOGGED_FIRST, rival);
    printf(p.count ? " %.5g | %.5g |" : " | |", p.ours, p.theirs);
    print_share(s, LOGGED_FIRST, rival);
    print_coverage(s);
    print_count(s, LOGGED_FIRST, "explained");
}

void logged_print(const record *records, bool tuning)
{
    selection all = {records, tuning, .end = LOGGED_ROWS};
    puts("Jump start as a share of the rival's, ± a paired 95% interval, with the number of true "
         "thetas.\n");
    printf(
        "| | `fit` 1, over `paper` 20 | `fit` 5, over `worlds` 5 | Trained on, over `paper` 20 | "
        "Trained on, over `fit` 1 |");
    protocol_print_rule(4);
    print_runners(all, print_runner_cells);

    printf("\n\n| | True parameters within two sds | First logs explained | Overruled after 5 | "
           "Training kept |");
    protocol_print_rule(4);
    print_runners(all, print_finding_cells);

    puts("\n\nThe Minitaur has 2 trials against `none`'s 25, and the others 1 against `worlds`' "
         "5.\n");
    printf("| | `fit` | Its rival | Share | Within two sds | Explained |");
    protocol_print_rule(5);
    print_lines(all, ROW_MINITAUR, print_other_cells);
    print_lines(all, ROW_ROBOT, print_other_cells);
    putchar('\n');
}
