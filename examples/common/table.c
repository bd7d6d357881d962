/* Arranging and writing a table. table_read.c reads one. */
#include "common/table.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/name.h"
#include "common/number.h"
#include "common/sheet.h"

void table_free(table *t)
{
    for (int d = 0; d < TABLE_MAX_PARAMS; d++)
        free((char *)t->names[d]);
    free(t->settings);
    free(t->returns);
    facts_free(&t->facts);
    *t = (table){0};
}

bool table_arrange(table *t, const char *const *names, int dims, fault *why)
{
    int source[TABLE_MAX_PARAMS];
    bool same = dims == t->dims;
    for (int d = 0; same && d < dims; d++) {
        source[d] = name_find(names[d], t->names, dims);
        same = source[d] >= 0 && name_find(names[d], names, d) < 0;
    }
    if (!same)
        return FAULT(why, "the table's parameters are %s, not %s",
                     name_list(t->names, t->dims).text, name_list(names, dims).text);

    table before = *t;
    for (int d = 0; d < dims; d++)
        t->names[d] = before.names[source[d]];
    for (int i = 0; i < t->rows; i++) {
        double row[TABLE_MAX_PARAMS];
        memcpy(row, t->settings + i * dims, dims * sizeof *row);
        for (int d = 0; d < dims; d++)
            t->settings[i * dims + d] = row[source[d]];
    }
    return true;
}

void table_span(const table *t, int d, double *low, double *high)
{
    *low = *high = t->settings[d];
    for (int i = 1; i < t->rows; i++) {
        *low = fmin(*low, t->settings[i * t->dims + d]);
        *high = fmax(*high, t->settings[i * t->dims + d]);
    }
}

void table_write(FILE *out, const table *t)
{
    for (int d = 0; d < t->dims; d++) {
        fputs(d ? "," : "", out);
        sheet_write_heading(out, t->names[d]);
    }
    for (int e = 0; e < t->worlds; e++)
        fprintf(out, ",%s", facts_world_name(e).text);
    fputs(t->facts.goal ? ",notes\n" : "\n", out);

    for (int i = 0; i < t->rows; i++) {
        for (int d = 0; d < t->dims; d++)
            fprintf(out, "%s%s", d ? "," : "", number_format(t->settings[i * t->dims + d]).text);
        for (int e = 0; e < t->worlds; e++)
            fprintf(out, ",%s", number_format(t->returns[i * t->worlds + e]).text);
        if (t->facts.goal) {
            fputc(',', out);
            facts_write_note(out, &t->facts, i, t->rows, t->worlds);
        }
        fputc('\n', out);
    }
}
