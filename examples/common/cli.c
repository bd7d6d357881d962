#include "common/cli.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <getopt.h>
#include <limits.h>
#include <math.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/name.h"
#include "common/number.h"
#include "common/version.h"

static char invocation[64];        // "gpbo tell"
static const cli_command *running; // NULL until one is chosen

/* ---- Places in a file of flags ---- */

static json_t *places;    // {"--reward": "task.yaml:7", "--reward height": "task.yaml:8"}
static json_t *copies;    // of the texts that the file gave
static const char *where; // the place that messages start with, or NULL

static char *copy_of(const char *text)
{
    copies = copies ? copies : json_array();
    json_t *copy = json_string_nocheck(text);
    if (json_array_append_new(copies, copy) != 0)
        cli_fail("out of memory");
    return (char *)json_string_value(copy);
}

static const char *place_key(const char *flag, const char *item)
{
    static char key[8192];
    snprintf(key, sizeof key, "%s%s%s", flag, item ? " " : "", item ? item : "");
    return key;
}

static void note_place(const char *flag, const char *item)
{
    places = places ? places : json_object();
    if (where)
        json_object_set_new_nocheck(places, place_key(flag, item), json_string_nocheck(where));
}

static const char *place_of(const char *flag, const char *item)
{
    return flag ? json_string_value(json_object_get(places, place_key(flag, item))) : NULL;
}

void cli_point_at(const char *flag, const char *item)
{
    where = place_of(flag, item);
}

/* ---- Messages and results ---- */

static void say(const char *format, va_list arguments)
{
    fprintf(stderr, "%s: %s%s", invocation, where ? where : "", where ? ": " : "");
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
}

void cli_note(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    say(format, arguments);
    va_end(arguments);
}

void cli_fail(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    say(format, arguments);
    va_end(arguments);
    exit(1);
}

void cli_misuse(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    say(format, arguments);
    va_end(arguments);
    fprintf(stderr, "See '%s --help'.\n", invocation);
    exit(2);
}

void cli_report(const fault *why)
{
    if (place_of(why->flag, why->item))
        cli_point_at(why->flag, why->item);
    if (why->misuse)
        cli_misuse("%s", why->message);
    cli_fail("%s", why->message);
}

void *cli_alloc(size_t count, size_t size)
{
    void *memory = calloc(count ? count : 1, size);
    if (!memory)
        cli_fail("out of memory");
    return memory;
}

// jansson has one precision for all reals, which either loses bits or prints 0.2 with 17 digits.
static void print_value(json_t *value)
{
    const char *key, *comma = "";
    size_t index;
    json_t *item;
    if (json_is_real(value)) {
        number_text real = number_format(json_real_value(value));
        printf("%s%s", real.text, strpbrk(real.text, ".e") ? "" : ".0");
    } else if (json_is_array(value)) {
        putchar('[');
        json_array_foreach(value, index, item)
        {
            fputs(index ? ", " : "", stdout);
            print_value(item);
        }
        putchar(']');
    } else if (json_is_object(value)) {
        putchar('{');
        json_object_foreach (value, key, item) {
            json_t *name = json_string(key);
            fputs(comma, stdout);
            print_value(name);
            fputs(": ", stdout);
            print_value(item);
            json_decref(name);
            comma = ", ";
        }
        putchar('}');
    } else if (json_dumpf(value, stdout, JSON_ENCODE_ANY) != 0 && !ferror(stdout)) {
        cli_fail("out of memory");
    }
}

json_t *cli_json_real(double value)
{
    return number_is_finite(value) ? json_real(value) : json_null();
}

void cli_print_json(json_t *value)
{
    if (!value)
        cli_fail("cannot put the result in JSON: a number is not finite, or text is not UTF-8");
    print_value(value);
    putchar('\n');
    json_decref(value);
}

static void flush_output(void)
{
    if (fflush(stdout) != 0 || ferror(stdout))
        cli_fail("cannot write to standard output: %s", strerror(errno));
}

/* ---- Values ---- */

double cli_real(const char *what, const char *text)
{
    double value;
    if (!number_parse(text, &value))
        cli_misuse("%s: '%s' is not a finite number%s", what, text,
                   strchr(text, ',') ? " (use a decimal point, and no commas)" : "");
    return value;
}

// The number in the first `length` bytes of `text`.
static double real_in(const char *what, const char *text, size_t length)
{
    size_t blanks = strspn(text, " ");
    char part[128];
    while (length > blanks && text[length - 1] == ' ')
        length--;
    if (length >= sizeof part)
        cli_misuse("%s: '%s' is too long for a number", what, text);
    snprintf(part, sizeof part, "%.*s", (int)(length - blanks), text + blanks);
    return cli_real(what, part);
}

void cli_range(const char *what, const char *text, double *low, double *high)
{
    const char *colon = strchr(text, ':');
    if (!colon)
        cli_misuse("%s: '%s' is not a range LO:HI", what, text);
    *low = real_in(what, text, colon - text);
    *high = real_in(what, colon + 1, strlen(colon + 1));
    if (*low > *high)
        cli_misuse("%s: in '%s' the low end is above the high end", what, text);
}

int cli_reals(const char *what, const char *text, double *values, int most)
{
    for (int count = 0; count < most;) {
        size_t length = strcspn(text, ",");
        values[count++] = real_in(what, text, length);
        if (!text[length])
            return count;
        text += length + 1;
    }
    cli_misuse("%s takes at most %d values", what, most);
}

int cli_assign(const char *flag, const cli_pairs *pairs, const char *const *names, int count,
               double *values)
{
    for (int i = 0; i < pairs->count; i++) {
        const char *name = pairs->names[i];
        int index = name_find(name, names, count);
        if (index < 0 && strchr(name, '='))
            cli_misuse("%s: put a space between one NAME=VALUE and the next", flag);
        if (index < 0)
            cli_misuse("%s: no parameter is named '%s'; there are: %s", flag, name,
                       name_list(names, count).text);
        values[index] = cli_real(name, pairs->values[i]);
    }
    return pairs->count;
}

static double ranged(const cli_arg *arg, const char *text, double most)
{
    double value = cli_real(arg->name, text), high = arg->high != 0 ? arg->high : most;
    if (value < arg->low)
        cli_misuse("%s must be at least %.15g, not %s", arg->name, arg->low, text);
    if (value > high)
        cli_misuse("%s must be at most %.15g, not %s", arg->name, high, text);
    return value;
}

static long long whole(const cli_arg *arg, const char *text, double most)
{
    double value = ranged(arg, text, most);
    if (value != floor(value))
        cli_misuse("%s must be a whole number, not %s", arg->name, text);
    return (long long)value;
}

// All 64 bits, which a double cannot hold.
static uint64_t seed(const cli_arg *arg, const char *text)
{
    char *end;
    errno = 0;
    uint64_t value = strtoull(text, &end, 10);
    if (!isdigit((unsigned char)*text) || *end)
        return whole(arg, text, 1e15);
    if (errno)
        cli_misuse("%s must be below 2^64, not %s", arg->name, text);
    return value;
}

static int choice(const cli_arg *arg, const char *text)
{
    int count = 0;
    while (arg->choices[count])
        count++;
    int index = name_find(text, arg->choices, count);
    if (index < 0)
        cli_misuse("%s: '%s' is not one of: %s", arg->name, text,
                   name_list(arg->choices, count).text);
    return index;
}

static int find_pair(const cli_arg *arg, const char *name)
{
    for (int i = 0; i < arg->pairs->count; i++)
        if ((arg->exact ? strcmp : name_compare)(name, arg->pairs->names[i]) == 0)
            return i;
    return -1;
}

static void append(const cli_arg *arg, cli_pairs *list, const char *name, const char *value)
{
    if (list->count == CLI_MAX_PAIRS)
        cli_misuse("%s takes at most %d values", arg->name, CLI_MAX_PAIRS);
    list->names[list->count] = name;
    list->values[list->count++] = value;
    note_place(arg->name, name);
}

// Cuts NAME=VALUE in two, and returns the value.
static char *split_pair(const cli_arg *arg, char *text)
{
    char *equals = arg->defines ? strchr(text, '=') : strrchr(text, '=');
    if (!equals || equals == text)
        cli_misuse("%s takes %s, with no spaces, not '%s'", arg->name, arg->value, text);
    *equals = '\0';

    // People put spaces around the = of an expression.
    for (char *c = equals - 1; arg->exact && c > text && *c == ' '; c--)
        *c = '\0';
    return equals + 1 + (arg->exact ? strspn(equals + 1, " ") : 0);
}

static void add_pair(const cli_arg *arg, char *text)
{
    const char *value = split_pair(arg, text);
    if (find_pair(arg, text) >= 0)
        cli_misuse("%s names '%s' twice", arg->name, text);
    append(arg, arg->pairs, text, value);
}

// The bytes before the first comma that is outside brackets and quotes.
static size_t word_length(const char *text)
{
    const char *c = text;
    for (int depth = 0; *c && (*c != ',' || depth > 0); c++) {
        depth += (*c == '(' || *c == '[') - (*c == ')' || *c == ']');
        if (*c == '\'' && strchr(c + 1, '\''))
            c = strchr(c + 1, '\'');
    }
    return (size_t)(c - text);
}

static void add_words(const cli_arg *arg, char *text)
{
    while (*(text += strspn(text, ", "))) {
        char *word = text;
        text += word_length(text);
        if (*text)
            *text++ = '\0';
        append(arg, arg->words, word, NULL);
    }
}

static void store(cli_arg *arg, char *text)
{
    if (arg->given && !arg->pairs && !arg->words)
        cli_misuse("%s is given twice", arg->name);
    arg->given = true;
    if (arg->on)
        *arg->on = true;
    else if (!*text)
        cli_misuse("%s is empty", arg->name);
    else if (arg->text)
        *arg->text = text;
    else if (arg->integer)
        *arg->integer = (int)whole(arg, text, INT_MAX);
    else if (arg->count)
        *arg->count = whole(arg, text, 1e15);
    else if (arg->seed)
        *arg->seed = seed(arg, text);
    else if (arg->real)
        *arg->real = ranged(arg, text, 1e300);
    else if (arg->choice)
        *arg->choice = choice(arg, text);
    else if (arg->words && arg->is_path)
        append(arg, arg->words, text, NULL);
    else if (arg->words)
        add_words(arg, text);
    else if (arg->pairs)
        add_pair(arg, text);
}

/* ---- Values from a file ---- */

// The file's pairs come first, in its order. One that was also typed has the typed value.
static void supply_pair(cli_arg *arg, const char *name, const char *value)
{
    cli_pairs *pairs = arg->pairs;
    int at = find_pair(arg, name);
    if (at >= 0 && at < arg->supplied)
        cli_misuse("%s names '%s' twice", arg->name, name);
    if (at < 0) {
        at = pairs->count;
        append(arg, pairs, name, value);
    }
    name = pairs->names[at];
    value = pairs->values[at];
    for (; at > arg->supplied; at--) {
        pairs->names[at] = pairs->names[at - 1];
        pairs->values[at] = pairs->values[at - 1];
    }
    pairs->names[at] = name;
    pairs->values[at] = value;
    arg->supplied++;
    arg->given = true;
}

static bool is_yes(const cli_arg *arg, const char *text)
{
    static const char *const words[] = {"false", "true", "no", "yes", "off", "on", "0", "1"};
    int index = name_find(text, words, 8);
    if (index < 0)
        cli_misuse("%s is true or false, not '%s'", arg->name, text);
    return index % 2;
}

void cli_supply(cli_arg *arg, const char *name, const char *text, const char *place)
{
    if (arg->typed && !arg->pairs)
        return;
    where = place;
    char *copy = text ? copy_of(text) : NULL;
    if (!text)
        note_place(arg->name, NULL);
    else if (arg->pairs && name)
        supply_pair(arg, copy_of(name), copy);
    else if (arg->pairs)
        supply_pair(arg, copy, split_pair(arg, copy));
    else if (!arg->on || is_yes(arg, text))
        store(arg, copy);
    where = NULL;
}

/* ---- Help ---- */

static bool is_flag(const cli_arg *arg)
{
    return arg->name[0] == '-';
}

static bool is_option(const cli_arg *arg)
{
    return is_flag(arg) && !arg->file_only;
}

// Prints "--steps N" or "--algo upn|dr", and returns its width.
static int print_form(const cli_arg *arg)
{
    int width = printf("%s", arg->name);
    if (arg->value)
        return width + printf(" %s%s", arg->value, arg->pairs || arg->several ? " .." : "");
    for (int i = 0; arg->choices && arg->choices[i]; i++)
        width += printf("%c%s", i ? '|' : ' ', arg->choices[i]);
    return width;
}

static void print_command_help(const cli_arg *args)
{
    enum {
        HELP_COLUMN = 26
    };
    bool has_options = false;
    printf("Usage: %s", invocation);
    for (const cli_arg *arg = args; arg->name; arg++) {
        if (arg->required) {
            putchar(' ');
            print_form(arg);
        } else if (is_flag(arg)) {
            has_options = true;
        } else {
            printf(" [%s]", arg->name);
        }
    }
    printf("%s\n\n%s\n\n", has_options ? " [OPTIONS]" : "", running->summary);

    for (const cli_arg *arg = args; arg->name; arg++) {
        if (arg->file_only)
            continue;
        int width = arg->letter ? printf("  -%c, ", arg->letter) : printf("  ");
        width += print_form(arg);
        if (width + 2 > HELP_COLUMN) {
            putchar('\n');
            width = 0;
        }
        for (const char *line = arg->help; *line; line += *line == '\n', width = 0) {
            int length = (int)strcspn(line, "\n");
            printf("%*s%.*s\n", HELP_COLUMN - width, "", length, line);
            line += length;
        }
    }
    if (running->details)
        printf("\n%s\n", running->details);
}

static void print_tool_help(FILE *out, const char *about, const cli_command *commands)
{
    fprintf(out, "Usage: %s COMMAND ...\n\n%s\n\n", invocation, about);
    for (const cli_command *command = commands; command->name; command++)
        fprintf(out, "  %-8s %s\n", command->name, command->summary);
    fprintf(out, "\n'%s COMMAND --help' describes a command.\n", invocation);
}

/* ---- Parsing ---- */

enum {
    POSITIONAL = 1,
    FIRST_FLAG = 256
}; // what getopt_long returns; args[i] is FIRST_FLAG + i

// The table as getopt_long wants it.
typedef struct {
    struct option names[CLI_MAX_ARGS + 2];
    char letters[2 * CLI_MAX_ARGS + 4];
} getopt_table;

static getopt_table translate(const cli_arg *args)
{
    // "-" keeps the arguments in order, and ":" leaves the messages to us.
    getopt_table table = {{{"help", no_argument, NULL, 'h'}}, "-:h"};
    struct option *name = table.names + 1;
    char *letter = table.letters + strlen(table.letters);
    for (int i = 0; i < CLI_MAX_ARGS && args[i].name; i++) {
        if (args[i].file_only)
            continue;
        if (is_flag(&args[i]))
            *name++ = (struct option){args[i].name + 2, !args[i].on, NULL, FIRST_FLAG + i};
        if (args[i].letter)
            *letter++ = args[i].letter;
        if (args[i].letter && !args[i].on)
            *letter++ = ':';
    }
    return table;
}

static cli_arg *flag_for(cli_arg *args, int code)
{
    for (int i = 0; args[i].name; i++)
        if (code == FIRST_FLAG + i || (code && code == args[i].letter))
            return &args[i];
    return NULL;
}

static cli_arg *next_positional(cli_arg *args)
{
    for (cli_arg *arg = args; arg->name; arg++)
        if (!is_flag(arg) && !arg->given)
            return arg;
    return NULL;
}

static void store_positional(cli_arg *args, char *text)
{
    // The last one may take all the words that are left.
    cli_arg *arg = next_positional(args);
    for (cli_arg *last = args; !arg && last->name; last++)
        arg = !is_flag(last) && last->several ? last : NULL;
    if (!arg)
        cli_misuse("unexpected argument '%s'", text);
    store(arg, text);
}

static void reject_flag(const cli_arg *args, const char *word)
{
    enum {
        FEW_FLAGS = 20 // that a message can list
    };
    const char *flags[CLI_MAX_ARGS + 1];
    int count = 0;
    for (const cli_arg *arg = args; arg->name; arg++)
        if (is_option(arg))
            flags[count++] = arg->name;
    flags[count++] = "--help";
    name_text near = name_list_near(word, flags, count);
    if (*near.text && count > FEW_FLAGS)
        cli_misuse("unknown option '%s'; did you mean %s?", word, near.text);
    cli_misuse("unknown option '%s'; there are: %s", word, name_list(flags, count).text);
}

// Also "-inf" and "-1,5", so that their message is about the number.
static bool looks_negative(const char *word)
{
    char *end;
    (void)strtod(word, &end);
    return word[0] == '-' && end != word;
}

// Takes the flag that getopt_long has just read from `word`, and any further pairs after it.
static void store_flag(cli_arg *args, int code, const char *word, int argc, char **argv)
{
    cli_arg *arg = flag_for(args, code == ':' || code == '?' ? optopt : code);
    if (!arg)
        reject_flag(args, word);
    else if (code == '?')
        cli_misuse("%s takes no value", arg->name);
    else if (code == ':' || (!arg->on && strncmp(optarg, "--", 2) == 0))
        cli_misuse("%s needs a value", arg->name);
    else if (arg->letter && strcmp(word, arg->name + 1) == 0) // -output is not -o utput
        cli_misuse("%s has two hyphens", arg->name);
    else
        store(arg, optarg);
    while (arg && arg->pairs && optind < argc && *argv[optind] != '-' && strchr(argv[optind], '='))
        store(arg, argv[optind++]);

    // A word may start with a sign, as "-x" does, but a flag starts with two. A path may not.
    while (arg && arg->several && optind < argc && !next_positional(args) &&
           strncmp(argv[optind], "--", arg->is_path ? 1 : 2) != 0 &&
           strcmp(argv[optind], "-h") != 0)
        store(arg, argv[optind++]);
}

void cli_parse(int argc, char **argv, cli_arg *args)
{
    getopt_table table = translate(args);
    while (optind < argc) {
        char *word = argv[optind];
        if (looks_negative(word)) {
            store_positional(args, argv[optind++]);
            continue;
        }
        int code = getopt_long(argc, argv, table.letters, table.names, NULL);
        if (code == -1)
            break;
        if (code == 'h') {
            print_command_help(args);
            flush_output();
            exit(0);
        }
        if (code == POSITIONAL)
            store_positional(args, word);
        else
            store_flag(args, code, word, argc, argv);
    }

    // What follows "--".
    while (optind < argc)
        store_positional(args, argv[optind++]);

    // A file fills in what was not typed.
    for (cli_arg *arg = args; arg->name; arg++)
        arg->typed = arg->given;
    for (const cli_arg *arg = args; arg->name; arg++)
        if (arg->reads && arg->typed)
            arg->reads(*arg->text, args);
    for (const cli_arg *arg = args; arg->name; arg++)
        if (arg->required && !arg->given)
            cli_misuse("%s is missing: %s", arg->name, arg->help);
}

bool cli_given(const cli_arg *args, const char *name)
{
    while (args->name && strcmp(args->name, name) != 0)
        args++;
    return args->given;
}

static const cli_command *find_command(const cli_command *commands, const char *name)
{
    const char *names[CLI_MAX_ARGS];
    int count = 0;
    for (; commands[count].name; count++)
        names[count] = commands[count].name;
    int index = name_find(name, names, count);
    if (index < 0)
        cli_misuse("unknown command '%s'; there are: %s", name, name_list(names, count).text);
    return &commands[index];
}

// Were stderr closed, the next file opened would take its place, and messages would land in it.
static void occupy_standard_streams(void)
{
    for (int stream = 0; stream <= 2; stream++)
        if (fcntl(stream, F_GETFD) < 0 && open("/dev/null", O_RDONLY) < 0)
            exit(1);
}

int cli_main(const char *tool, const char *about, const cli_command *commands, int argc,
             char **argv)
{
    snprintf(invocation, sizeof invocation, "%s", tool);
    occupy_standard_streams();
    signal(SIGXFSZ, SIG_IGN); // so that a write past a quota fails with a message
    if (argc < 2) {
        print_tool_help(stderr, about, commands);
        return 2;
    }

    bool help = !strcmp(argv[1], "--help") || !strcmp(argv[1], "-h") || !strcmp(argv[1], "help");
    if (help && argc == 2) {
        print_tool_help(stdout, about, commands);
    } else if (!strcmp(argv[1], "--version")) {
        printf("%s (simprior) %s\n", tool, SIMPRIOR_VERSION);
    } else {
        running = find_command(commands, argv[help ? 2 : 1]);
        snprintf(invocation, sizeof invocation, "%s %s", tool, running->name);
        if (help)
            running->run(2, (char *[]){argv[2], "--help", NULL});
        else
            running->run(argc - 1, argv + 1);
    }
    flush_output();
    return 0;
}
