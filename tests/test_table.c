/* The table reader and writer: files as people save them, and the messages for bad ones. */
#include <stdio.h>
#include <stdlib.h>

#include "check.h"
#include "common/name.h"
#include "common/table.h"

#define COUNT(array) (sizeof(array) / sizeof *(array))

static const char *const names[] = {"friction", "foot_mass"};

static table parse(const char *text)
{
    table t;
    fault why;
    if (!table_parse(text, strlen(text), &t, &why))
        fail_msg("%s in:\n%s", why.message, text);
    return t;
}

static void assert_refused(const char *text, size_t size, const char *message)
{
    table t;
    fault why;
    if (table_parse(text, size, &t, &why))
        fail_msg("accepted, though %s", message);
    assert_contains(why.message, message);
    assert_int_equal(t.rows, 0);
}

static void saved_forms_give_the_clean_table(void **state)
{
    // NOLINTBEGIN(bugprone-suspicious-missing-comma)
    static const char *const forms[] = {
        "friction,foot_mass,world_1,world_2\n0.25,3,1277.5,-4\n0.5,12,980,1e-3\n",
        "friction,foot_mass,world_1,world_2\n0.25,3,1277.5,-4\n0.5,12,980,1e-3",
        "friction,foot_mass,world_1,world_2\r0.25,3,1277.5,-4\r0.5,12,980,1e-3\r",
        "\xef\xbb\xbf\"friction\",\"foot_mass\",\"world_1\",\"world_2\"\r\n"
        "\"0.25\",\"3\",\"1,277.5\",\"-4\"\r\n\".5\",\"+12\",\"980\",\"1E-03\"\r\n",
        "sep=;\nfriction;foot_mass;world_1;world_2\n0,25;3;1.277,5;-4\n0,5;12;980;0,001\n",
        "friction;foot_mass;world_1;world_2\n0,25;3;1\xc2\xa0"
        "277,5;\xe2\x88\x92"
        "4\n0,5;12;980;1,0E-3\n",
        "friction;foot_mass;world_1;world_2\n0.25;3;1'277.5;-4\n0.5;12;980;0.001\n",
        "friction,foot_mass,world_1,world_2\n\"0,25\",3,\"1277,5\",-4\n\"0,5\",12,980,1e-3\n",
        "friction\tfoot_mass\tworld_1\tworld_2\n0.25\t3\t1277.5\t-4\n0.5\t12\t980\t1e-3\n",
        "Friction , \"Foot\nMass\", WORLD 1, World2\n 0.25, 3, 1277.5, -4 \n0.5, 12, 980, 1e-3\n",
        "Returns of the 5\" wheel; March,,,,,\n,,,,,\nfriction,foot_mass,world_1,world_2,,\n"
        "0.25,3,1277.5,-4,,\n\n,,,,,\n0.5,12,980,1e-3,,\n,,,,,\n",
        "world_2,foot_mass,,world_1,friction\n-4,3,,1277.5,0.25\n1e-3,12,,980,0.5\n",
        "friction,foot_mass,world_1,world_2,Notes\n0.25,3,1277.5,-4,rerun\n0.5,12,980,1e-3,\n",
        ",friction,foot_mass,world_1,world_2\n0,0.25,3,1277.5,-4\n1,0.5,12,980,1e-3\n",
        "# friction,foot_mass,world_1,world_2\n0.25,3,1277.5,-4\n0.5,12,980,1e-3\n", // NumPy's
    };
    // NOLINTEND(bugprone-suspicious-missing-comma)
    const double settings[] = {0.25, 3, 0.5, 12}, returns[] = {1277.5, -4, 980, 1e-3};
    (void)state;
    for (size_t i = 0; i < COUNT(forms); i++) {
        fault why;
        table t = parse(forms[i]);
        assert_true(table_arrange(&t, names, 2, &why));
        assert_int_equal(t.rows, 2);
        assert_int_equal(t.worlds, 2);
        assert_memory_equal(t.settings, settings, sizeof settings);
        assert_memory_equal(t.returns, returns, sizeof returns);
        table_free(&t);
    }
}

static void other_cells_settle_an_ambiguous_number(void **state)
{
    static const struct {
        const char *text;
        double value;
    } cases[] = {
        {"x,world_1\n1,1.234\n", 1.234},          {"x;world_1\n1;1.234\n0,5;2\n", 1234},
        {"x;world_1\n1;1.234\n0.5;2\n", 1.234},   {"x;world_1\n1;1,234\n0,125;2\n", 1.234},
        {"x,world_1\n1,\"1,234\"\n.5,2\n", 1234}, {"x;world_1\n1;1.234.567\n", 1234567},
    };
    (void)state;
    for (size_t i = 0; i < COUNT(cases); i++) {
        table t = parse(cases[i].text);
        assert_near(t.returns[0], cases[i].value, 0);
        table_free(&t);
    }
}

static void bad_tables_name_the_place(void **state)
{
    static const char *const cases[][2] = {
        {"", "empty"},
        {"0.5,1,2\n", "no header"},
        {"x,world_1\n", "no rows below the header on line 1"},
        {"world_1,world_2\n1,2\n", "no column for a parameter"},
        {"x,world_1,world_2\n1,2,3\n\n1,2\n", "line 4 has 2 cells, but the header has 3"},
        {"x,world_1\r\n1,2\r\n0,5,2\r\n", "line 3 has 3 cells, but the header has 2"},
        {"x,world_1,world_2\n1,,3\n", "line 2, column 2 (world_1): the value is missing"},
        {"x,world_1\n1,2\nTotal,2\n", "line 3, column 1 (x): 'Total' is not a finite number"},
        {"x,world_1\n1,nan\n", "line 2, column 2 (world_1): 'nan' is not a finite"},
        {"x,world_1\n1,-inf\n", "'-inf' is not a finite"},
        {"x,world_1\n1,1e999\n", "'1e999' is not a finite"},
        {"x,world_1\n1,0x10\n", "'0x10' is not"},
        {"x,world_1\n1,12 34\n", "'12 34' is not"},
        {"x,world_1\n1,5%\n", "'5%' is not"},
        {"x,X,world_1\n1,2,3\n", "line 1, column 2: the name 'X' is a duplicate"},
        {"x,world_1,World 1\n1,2,3\n", "line 1, column 3: the name 'World 1' is a duplicate"},
        {"x,world_1,wrld_2,world_3\n1,2,3,4\n", "world_2 is missing"},
        {"x,world_0,world_1\n1,2,3\n", "numbered from 1"},
        {"x,,world_1\n1,2,3\n", "line 2, column 2: '2' is in a column with no name"},
        {"x;world_1\n1;1.234\n", "line 2, column 2: '1.234' is ambiguous"},
        {"x,world_1\n1,\"1,234\"\n", "line 2, column 2: '1,234' is ambiguous"},
        {"x;world_1\n0,5;2\n0.5;2\n", "'0.5' does not have the decimal comma of line 2"},
        {"0.1,5\nx,world_1\n0.2,6\n", "line 1 holds numbers, but the header is below it"},
        {"x,world_1\n1,\"2", "line 2: the file ends inside quotes"},
        {"gr\xf6\xdf,world_1\n1,2\n", "line 1, column 1: a name is not UTF-8"},
        {"a\x1b[2J,world_1\n1,2\n", "the name 'a [2J' holds a control character"},
    };
    (void)state;
    for (size_t i = 0; i < COUNT(cases); i++)
        assert_refused(cases[i][0], strlen(cases[i][0]), cases[i][1]);
    assert_refused("\xff\xfex\0,\0", 6, "not UTF-8");
}

// Only a cut between rows can pass, since that leaves a whole, shorter table.
static void every_cut_in_a_row_is_noticed(void **state)
{
    char text[1024] = "x,world_1,world_2\n";
    (void)state;
    for (int i = 0; i < 20; i++)
        sprintf(text + strlen(text), "0.%02d,%d.5,%d.25\n", i, 900 + i, 1200 - i);
    for (size_t size = strlen(text) - 60; text[size]; size++) {
        table t;
        fault why;
        bool between_rows = text[size] == '\n' || text[size - 1] == '\n';
        assert_int_equal(table_parse(text, size, &t, &why), between_rows);
        table_free(&t);
    }
}

// `head`, then `format` with each number from 1 to `count`.
static void assert_too_large(const char *head, const char *format, int count, const char *message)
{
    char *text = malloc(64 + 16 * count);
    size_t size = sprintf(text, "%s", head);
    for (int i = 1; i <= count; i++)
        size += sprintf(text + size, format, i);
    assert_refused(text, size, message);
    free(text);
}

static void limits_are_stated(void **state)
{
    (void)state;
    assert_too_large("world_1", ",p%d", TABLE_MAX_PARAMS + 1, "more than 64 parameters");
    assert_too_large("x", ",world_%d", TABLE_MAX_WORLDS + 1, "at most 10000");
    assert_too_large("x,world_1\n", "%d,1\n", TABLE_MAX_ROWS + 1, "at most 100000 rows");
    assert_too_large("x,world_1\n1", ",%d", 20000, "line 2 has more than");
    assert_too_large("world_1,", "%d", NAME_SIZE, "longer than 127 bytes");
}

static void candidates_are_found_by_name(void **state)
{
    const char *text = "Safe settings\nnote,Foot mass,world_1,friction\n\"ok, slow\",3,,0.25\n";
    const char *lone = "friction\n0,25\n1,5\n", *lacking = "friction,mass\n1,2\n";
    table t;
    fault why;
    (void)state;
    assert_true(table_parse_candidates(text, strlen(text), names, 2, &t, &why));
    assert_true(t.rows == 1 && t.worlds == 0 && t.settings[0] == 0.25 && t.settings[1] == 3);
    table_free(&t);

    assert_true(table_parse_candidates(lone, strlen(lone), names, 1, &t, &why));
    assert_true(t.rows == 2 && t.settings[0] == 0.25 && t.settings[1] == 1.5);
    assert_false(table_arrange(&t, names + 1, 1, &why));
    assert_contains(why.message, "are friction, not foot_mass");
    table_free(&t);

    assert_false(table_parse_candidates(lacking, strlen(lacking), names, 2, &t, &why));
    assert_contains(why.message, "no column named 'foot_mass'");
}

static double any_double(uint64_t *seed)
{
    double value;
    do {
        *seed = *seed * 6364136223846793005u + 1442695040888963407u;
        memcpy(&value, seed, sizeof value);
    } while (!is_finite(value) || fabs(value) < 1e-300);
    return value;
}

static void what_is_written_reads_back_exactly(void **state)
{
    enum {
        ROWS = 200,
        DIMS = 6,
        WORLDS = 3
    };
    double settings[ROWS * DIMS], returns[ROWS * WORLDS];
    uint64_t seed = 1;
    (void)state;
    for (int i = 0; i < ROWS * DIMS; i++)
        settings[i] = any_double(&seed);
    for (int i = 0; i < ROWS * WORLDS; i++)
        returns[i] = any_double(&seed);
    table t = {ROWS,     DIMS,
               WORLDS,   {"# turns", "=1+1", "a,\"b\"", "'c", "\xce\xb8;", "mass:arm"},
               settings, returns};

    char *text;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    table_write(out, &t);
    fclose(out);
    assert_contains(text, ",'=1+1,");
    table back = parse(text);
    for (int d = 0; d < DIMS; d++)
        assert_string_equal(back.names[d], t.names[d]);
    assert_memory_equal(back.settings, settings, sizeof settings);
    assert_memory_equal(back.returns, returns, sizeof returns);
    table_free(&back);
    free(text);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(saved_forms_give_the_clean_table),
        cmocka_unit_test(other_cells_settle_an_ambiguous_number),
        cmocka_unit_test(bad_tables_name_the_place),
        cmocka_unit_test(every_cut_in_a_row_is_noticed),
        cmocka_unit_test(limits_are_stated),
        cmocka_unit_test(candidates_are_found_by_name),
        cmocka_unit_test(what_is_written_reads_back_exactly),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
