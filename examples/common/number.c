#include "common/number.h"

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define DIGITS "0123456789"
#define MINUS_SIGN "\xe2\x88\x92" /* U+2212, which documents put for a hyphen */

bool number_is_finite(double value)
{
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return (bits >> 52 & 0x7ff) != 0x7ff;
}

bool number_parse(const char *text, double *value)
{
    bool negate = strncmp(text, MINUS_SIGN, 3) == 0 && strspn(text + 3, DIGITS ".");
    if (negate)
        text += 3;

    // strtod alone would also take hexadecimal, "inf" and "nan".
    if (!*text || text[strspn(text, DIGITS "+-.eE")])
        return false;
    char *end;
    double parsed = strtod(text, &end);
    if (*end || !number_is_finite(parsed))
        return false;
    *value = negate ? -parsed : parsed;
    return true;
}

// The bytes in the thousands separator at `text`, or 0 if there is none before three digits.
static size_t separator_length(const char *text, char mark)
{
    const char *const separators[] = {mark == '.' ? "," : ".", " ",           "'", "\xc2\xa0",
                                      "\xe2\x80\xaf",          "\xe2\x80\x99"};
    for (size_t i = 0; i < sizeof separators / sizeof *separators; i++) {
        size_t length = strlen(separators[i]);
        if (strncmp(text, separators[i], length) == 0 && strspn(text + length, DIGITS) == 3)
            return length;
    }
    return 0;
}

bool number_parse_local(const char *text, char mark, double *value)
{
    char plain[400];
    if (strlen(text) >= sizeof plain)
        return false;

    // The sign and the first digits.
    size_t sign = strspn(text, "+-" MINUS_SIGN), lead = strspn(text + sign, DIGITS);
    bool may_group = lead >= 1 && lead <= 3 && text[sign] != '0';
    size_t length = sign + lead;
    memcpy(plain, text, length);
    text += length;

    // Groups of three.
    for (size_t skip; may_group && *text != mark && (skip = separator_length(text, mark));) {
        memcpy(plain + length, text + skip, 3);
        length += 3;
        text += skip + 3;
    }

    // The decimals and the exponent.
    for (; *text; text++) {
        if (*text == '.' && mark != '.')
            return false;
        plain[length++] = *text == mark ? '.' : *text;
    }
    plain[length] = '\0';
    return number_parse(plain, value);
}

number_text number_format(double value)
{
    number_text out;
    for (int digits = 15; digits <= 17; digits++) {
        snprintf(out.text, sizeof out.text, "%.*g", digits, value);
        if (strtod(out.text, NULL) == value)
            break;
    }
    return out;
}
