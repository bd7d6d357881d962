/* The tags of the XML that MuJoCo itself writes, one at a time, so that their attributes can be
 * changed. It is no reader of XML at large. */
#ifndef PIPELINE_TAG_H
#define PIPELINE_TAG_H

#include <stdbool.h>
#include <stdio.h>

#include <jansson.h>

typedef struct {
    const char *lead; /* the white space and comments before it, */
    int lead_length;  /* which are so many bytes */
    char name[64];
    bool opens, closes; /* <a> opens, </a> closes, and <a/> does both */
    json_t *attributes; /* in their order, and still escaped */
} tag;

/* Reads the next tag, and moves `*text` past it. The caller releases its attributes. At the end of
 * the text there are none, and it returns false. */
bool tag_read(const char **text, tag *out);
void tag_write(FILE *out, const tag *t);

/* An attribute's text, or NULL; and a new one. These undo and do the escaping. The first result is
 * the caller's to release. */
json_t *tag_get(const tag *t, const char *attribute);
void tag_set(tag *t, const char *attribute, const char *text);

/* Replaces an attribute's first numbers, and keeps any that follow. They read back exactly. */
void tag_set_numbers(tag *t, const char *attribute, const double *values, int count);

#endif
