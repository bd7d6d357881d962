/* Policies to and from ONNX, by protobuf-c and ONNX's own schema. docs/exchange.md is the manual.
 * A build without those two has absent.c in place of the rest of this folder. */
#ifndef ONNX_ONNX_H
#define ONNX_ONNX_H

#include "pipeline/network.h"
#include "pipeline/portable.h"

#define ONNX_MAX_MEGABYTES 200 /* of a file, and of a file of weights beside it */
#define ONNX_MAX_NODES 100000

/* Fails, and names what to install, in a build that cannot read or write ONNX. */
bool onnx_is_built(fault *why);

bool onnx_write(const portable *p, FILE *out, fault *why);

/* What a file holds. Free both, even after a failure. */
typedef struct {
    network *net;       /* one that was trained elsewhere; */
    upn_policy *policy; /* or one that onnx_write wrote, with its record */
} onnx_contents;

/* `head` names the output that is the action, or is NULL for the usual choice. The second takes a
 * file's bytes, and uses `path` only to find any weights beside it. */
bool onnx_read(const char *path, const char *head, onnx_contents *out, fault *why);
bool onnx_parse(const void *bytes, size_t size, const char *path, const char *head,
                onnx_contents *out, fault *why);

#endif
