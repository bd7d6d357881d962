/* Real numbers as text. The tools stay in the "C" locale. */
#ifndef COMMON_NUMBER_H
#define COMMON_NUMBER_H

#include <stdbool.h>

/* By the bits, since -ffast-math removes isfinite. */
bool number_is_finite(double value);

/* Reads all of `text` as a finite decimal number, such as -1.5 or 4e6. */
bool number_parse(const char *text, double *value);

/* The same as a spreadsheet shows it: `mark` ('.' or ',') comes before the decimals, and the other
 * of the two, a space or an apostrophe may group the thousands. */
bool number_parse_local(const char *text, char mark, double *value);

/* Short text that reads back as exactly `value`: printf("%s", number_format(x).text). */
typedef struct {
    char text[32];
} number_text;
number_text number_format(double value);

#endif
