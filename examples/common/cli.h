/* The command line of both tools: commands, their arguments, and how they fail.
 *
 *     static void train(int argc, char **argv)
 *     {
 *         long long steps = 4000000;
 *         const char *output = NULL;
 *         cli_arg args[] = {
 *             {"--steps", "N", "how long to train (default 4e6)", .count = &steps, .low = 1},
 *             {"--output", "POLICY", "the file to write", .text = &output, .letter = 'o',
 *              .required = true},
 *             {0},
 *         };
 *         cli_parse(argc, argv, args);
 *     }
 *
 * Exit status: 0 done, 1 failed, 2 wrong usage. */
#ifndef COMMON_CLI_H
#define COMMON_CLI_H

#include <stddef.h>
#include <stdint.h>

#include <jansson.h>

#include "common/fault.h"

#define CLI_MAX_ARGS 80   /* in one command's table */
#define CLI_MAX_PAIRS 128 /* repeats of one NAME=VALUE flag */

/* What `--at a=1 --at b=2`, or `--at a=1 b=2`, collects. Each is split at its last '='. */
typedef struct {
    int count;
    const char *names[CLI_MAX_PAIRS], *values[CLI_MAX_PAIRS];
} cli_pairs;

/* A flag ("--steps") or a positional argument ("POLICY"). A table of them ends with {0}. */
typedef struct cli_arg {
    const char *name;
    const char *value; /* the flag's value in the help; NULL for a switch, choice or positional */
    const char *help;

    /* Set one. The variable holds the default, and is left alone unless the argument is given. */
    bool *on;
    const char **text;
    int *integer;
    long long *count;
    uint64_t *seed;
    double *real;
    int *choice; /* an index into `choices` */
    cli_pairs *pairs;
    cli_pairs *words; /* names alone, from `--see a --see b` or `--see a,b`, but not `f(a,b)` */

    const char *const *choices; /* ends with NULL */
    double low, high;           /* a number's range; `high` 0 means no upper limit */
    char letter;                /* the short form, as in -o */
    bool required;
    bool exact;   /* names that differ at all are different, as expressions are */
    bool defines; /* a pair is split at its first '=' */
    bool several; /* more words may follow, once every positional argument has been given */

    /* A file can give flags too. `reads` is called with this flag's text, after the command line. */
    void (*reads)(const char *path, struct cli_arg *args);
    bool is_path;   /* in a file, it starts from that file's folder; a word is not split */
    bool file_only; /* it belongs to another command, which may share the file */

    /* Set by cli_parse. */
    bool given, typed; /* anywhere; on the command line */
    int supplied;      /* how many of its pairs the file has named */
} cli_arg;

/* A table of commands ends with {0}. A command that returns has succeeded. */
typedef struct {
    const char *name;
    void (*run)(int argc, char **argv);
    const char *summary; /* one line */
    const char *details; /* more for the command's own --help, or NULL */
} cli_command;

/* Runs the command that argv[1] names, and checks that its output was written. */
int cli_main(const char *tool, const char *about, const cli_command *commands, int argc,
             char **argv);

/* Fills in the variables, or exits: after --help, or with wrong usage. */
void cli_parse(int argc, char **argv, cli_arg *args);
bool cli_given(const cli_arg *args, const char *name);

/* Gives a flag a value from a file, unless the command line has: `text`, or the pair `name` and
 * `text`. With neither it only notes the place, such as "task.yaml:7". All three are copied. */
void cli_supply(cli_arg *arg, const char *name, const char *text, const char *place);

/* From now on, messages start with the place in a file that gave this flag, or this one of its names
 * or words; or with no place, if there is none or `flag` is NULL. */
void cli_point_at(const char *flag, const char *item);

/* Values inside an argument. Each exits with wrong usage, naming `what`, on anything else. */
double cli_real(const char *what, const char *text);
void cli_range(const char *what, const char *text, double *low, double *high); /* LO:HI */
int cli_reals(const char *what, const char *text, double *values, int most);   /* U,U,..; count */

/* Sets values[i] for each pair that names names[i], and returns how many there were. */
int cli_assign(const char *flag, const cli_pairs *pairs, const char *const *names, int count,
               double *values);

/* To stderr, after "TOOL COMMAND: ". */
void cli_note(const char *format, ...) PRINTF_LIKE(1);
void cli_fail(const char *format, ...) PRINTF_LIKE(1) __attribute__((noreturn));   /* exit 1 */
void cli_misuse(const char *format, ...) PRINTF_LIKE(1) __attribute__((noreturn)); /* exit 2 */

/* Exits with a fault's message, at the place of the flag that it blames. */
void cli_report(const fault *why) __attribute__((noreturn));

/* The same, unless `ok`: cli_check(table_read(path, &t, &why), &why). */
static inline void cli_check(bool ok, const fault *why)
{
    if (!ok)
        cli_report(why);
}

/* calloc, or failure. */
void *cli_alloc(size_t count, size_t size) __attribute__((returns_nonnull));

/* A real, or null if it is not finite: how JSON says that there is no such number. */
json_t *cli_json_real(double value);

/* Prints `value` on one line of stdout, with reals that read back exactly, and releases it. */
void cli_print_json(json_t *value);

#endif
