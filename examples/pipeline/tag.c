#include "pipeline/tag.h"

#include <stdlib.h>
#include <string.h>

#include "common/number.h"

#define SPACE " \t\r\n"
#define LONGEST_ENTITY 6

static const char escaped[] = "&<>\"'";
static const char *const entities[] = {"&amp;", "&lt;", "&gt;", "&quot;", "&apos;"};

bool tag_read(const char **text, tag *out)
{
    // Find where it starts, past any comments.
    const char *at = strchr(*text, '<');
    while (at && strncmp(at, "<!--", 4) == 0) {
        at = strstr(at, "-->");
        at = at ? strchr(at, '<') : NULL;
    }
    if (!at)
        return false;
    *out = (tag){*text, (int)(at - *text), .opens = at[1] != '/', .attributes = json_object()};

    // Its name, and then each key="value".
    at += out->opens ? 1 : 2;
    size_t length = strcspn(at, SPACE "/>");
    snprintf(out->name, sizeof out->name, "%.*s", (int)length, at);
    for (at += length; *(at += strspn(at, SPACE)) && !strchr("/>", *at);) {
        char key[64];
        snprintf(key, sizeof key, "%.*s", (int)strcspn(at, "="), at);
        at += strcspn(at, "\"");
        at += *at == '"';
        length = strcspn(at, "\"");
        json_object_set_new(out->attributes, key, json_stringn_nocheck(at, length));
        at += length + (at[length] == '"');
    }
    out->closes = !out->opens || *at == '/';
    at += strcspn(at, ">");
    *text = at + (*at == '>');
    return true;
}

void tag_write(FILE *out, const tag *t)
{
    const char *key;
    json_t *value;
    fprintf(out, "%.*s<%s%s", t->lead_length, t->lead, t->opens ? "" : "/", t->name);
    json_object_foreach (t->attributes, key, value)
        fprintf(out, " %s=\"%s\"", key, json_string_value(value));
    fputs(t->opens && t->closes ? "/>" : ">", out);
}

json_t *tag_get(const tag *t, const char *attribute)
{
    const char *raw = json_string_value(json_object_get(t->attributes, attribute));
    char *text = raw ? malloc(strlen(raw) + 1) : NULL;
    size_t length = 0;
    while (text && *raw) {
        size_t i = 0;
        while (escaped[i] && strncmp(raw, entities[i], strlen(entities[i])) != 0)
            i++;
        text[length++] = *(escaped[i] ? &escaped[i] : raw);
        raw += escaped[i] ? strlen(entities[i]) : 1;
    }
    json_t *value = text ? json_stringn_nocheck(text, length) : NULL;
    free(text);
    return value;
}

void tag_set(tag *t, const char *attribute, const char *text)
{
    char *raw = calloc(strlen(text) + 1, LONGEST_ENTITY), *end = raw;
    for (; raw && *text; text++) {
        const char *special = strchr(escaped, *text);
        if (special)
            end = stpcpy(end, entities[special - escaped]);
        else
            *end++ = *text;
    }
    json_object_set_new(t->attributes, attribute, json_string_nocheck(raw));
    free(raw);
}

void tag_set_numbers(tag *t, const char *attribute, const double *values, int count)
{
    const char *rest = json_string_value(json_object_get(t->attributes, attribute));
    rest = rest ? rest : "";
    char *text = calloc((size_t)count * sizeof(number_text) + strlen(rest) + 1, 1), *end = text;
    for (int i = 0; text && i < count; i++) {
        end += sprintf(end, "%s%s", i ? " " : "", number_format(values[i]).text);
        rest += strspn(rest, SPACE);
        rest += strcspn(rest, SPACE);
    }
    if (text)
        stpcpy(end, rest);
    json_object_set_new(t->attributes, attribute, json_string_nocheck(text));
    free(text);
}
