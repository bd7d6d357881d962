/* What a build without protobuf-c or ONNX's schema says in place of reading or writing ONNX. */
#include "onnx/onnx.h"

bool onnx_is_built(fault *why)
{
    return FAULT(why, "this upn was built without ONNX. Install protobuf-c and ONNX's schema (on "
                      "Debian: protobuf-c-compiler libprotobuf-c-dev libonnx-dev), and run make "
                      "again");
}

bool onnx_write(const portable *p, FILE *out, fault *why)
{
    (void)p, (void)out;
    return onnx_is_built(why);
}

bool onnx_read(const char *path, const char *head, onnx_contents *out, fault *why)
{
    (void)path, (void)head;
    *out = (onnx_contents){0};
    return onnx_is_built(why);
}
