/* A policy as one C99 header, for firmware. docs/firmware.md says how that is used. */
#ifndef FIRMWARE_HEADER_H
#define FIRMWARE_HEADER_H

#include <stdio.h>

#include "pipeline/portable.h"

/* Its functions' and macros' names start with the prefix. */
bool header_write(const portable *p, const char *prefix, FILE *out, fault *why);

#endif
