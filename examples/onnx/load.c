/* From an ONNX file's bytes to its messages, and from a stored tensor to its numbers. */
#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "onnx/onnx.h"
#include "onnx/trace.h"

#define TYPE(name) ONNX__TENSOR_PROTO__DATA_TYPE__##name
#define MAX_STACK 65536 /* bytes that unpacking may use */
#define BYTES_A_BYTE 16 /* of memory, for one of weights: as doubles, and then rearranged */

/* ---- Messages ---- */

typedef struct {
    scratch *s;
    uintptr_t stack; /* where unpacking began */
} unpacking;

/* Graphs can hold graphs, and protobuf-c follows them down until the stack overflows. It allocates
 * at each level, which gives a place to stop it. */
static void *take(void *context, size_t size)
{
    const unpacking *u = context;
    uintptr_t here = (uintptr_t)__builtin_frame_address(0);
    if ((here < u->stack ? u->stack - here : here - u->stack) > MAX_STACK)
        scratch_fail(u->s, "its parts are nested too deeply");
    return scratch_take(u->s, size, 1);
}

static void leave(void *context, void *pointer)
{
    (void)context, (void)pointer;
}

/* What people most often have in place of an ONNX file. */
static const char *guess_kind(const void *bytes, size_t size)
{
    static const char *const kinds[][2] = {
        {"PK\3\4",
         "it is a zip, as PyTorch and Stable-Baselines3 save them; export it to ONNX first"},
        {"\x80", "it looks like a pickle; export the net in it to ONNX first"},
        {"version https://git-lfs", "it is only a Git LFS pointer; run `git lfs pull`"}};
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++)
        if (size >= strlen(kinds[i][0]) && memcmp(bytes, kinds[i][0], strlen(kinds[i][0])) == 0)
            return kinds[i][1];
    return "it is not an ONNX file, or is cut short or damaged";
}

Onnx__ModelProto *load_model(scratch *s, const void *bytes, size_t size)
{
    unpacking u = {s, (uintptr_t)__builtin_frame_address(0)};
    scratch_allow(s, BYTES_A_BYTE * size);
    Onnx__ModelProto *model =
        onnx__model_proto__unpack(&(ProtobufCAllocator){take, leave, &u}, size, bytes);
    if (!model || !model->graph)
        scratch_fail(s, "%s", guess_kind(bytes, size));
    return model;
}

/* ---- Weights in a second file ---- */

static const char *external(const Onnx__TensorProto *stored, const char *key)
{
    for (size_t i = 0; i < stored->n_external_data; i++)
        if (stored->external_data[i]->key && strcmp(stored->external_data[i]->key, key) == 0)
            return stored->external_data[i]->value;
    return NULL;
}

/* Returns the error, or NULL. Opening does not wait, in case the file is a pipe. */
static const char *read_part(const char *path, long long offset, void *bytes, size_t size)
{
    struct stat facts;
    int file = open(path, O_RDONLY | O_NONBLOCK);
    if (file < 0)
        return strerror(errno);
    bool is_whole = fstat(file, &facts) == 0 && S_ISREG(facts.st_mode) &&
                    pread(file, bytes, size, (off_t)offset) == (ssize_t)size;
    close(file);
    return is_whole ? NULL : "it is cut short";
}

static const uint8_t *read_external(scratch *s, const Onnx__TensorProto *stored, const char *path,
                                    size_t size)
{
    const char *name = external(stored, "location"), *offset_text = external(stored, "offset");
    const char *length = external(stored, "length"), *slash = strrchr(path, '/');
    if (!name || *name == '/' || strncmp(name, "../", 3) == 0 || strstr(name, "/../"))
        scratch_fail(s, "it keeps its weights in a file outside its own folder");
    char *end = "";
    long long offset = offset_text ? strtoll(offset_text, &end, 10) : 0;
    if (*end || offset < 0 || (length && strcmp(length, scratch_text(s, "%zu", size)) != 0))
        scratch_fail(s, "its list of the weights in %.200s is damaged", name);
    if ((double)offset + (double)size > ONNX_MAX_MEGABYTES * 1e6)
        scratch_fail(s, "its weights are past the limit of %d MB", ONNX_MAX_MEGABYTES);

    uint8_t *bytes = TAKE(s, uint8_t, size);
    char *beside = scratch_text(s, "%.*s%s", slash ? (int)(slash - path + 1) : 0, path, name);
    const char *error = read_part(beside, offset, bytes, size);
    if (error)
        scratch_fail(s, "it keeps its weights in %.200s, which must lie beside it: %s", name,
                     error);
    return bytes;
}

/* ---- Tensors ---- */

/* Number i of an array of this type, which may lie at any address. */
static double number_at(const void *array, size_t i, int type, size_t width)
{
    union {
        float f32;
        double f64;
        int32_t i32;
        int64_t i64;
    } x;
    memcpy(&x, (const uint8_t *)array + i * width, width);
    return type == TYPE(FLOAT)    ? x.f32
           : type == TYPE(DOUBLE) ? x.f64
           : type == TYPE(INT32)  ? x.i32
                                  : (double)x.i64;
}

tensor *load_tensor(scratch *s, const Onnx__TensorProto *stored, const char *path)
{
    // Each type has a list of its own, or else is raw bytes.
    const char *name = stored->name ? stored->name : "";
    int type = stored->data_type;
    const struct {
        int type;
        size_t width, count;
        const void *array;
    } lists[] = {{TYPE(FLOAT), 4, stored->n_float_data, stored->float_data},
                 {TYPE(DOUBLE), 8, stored->n_double_data, stored->double_data},
                 {TYPE(INT32), 4, stored->n_int32_data, stored->int32_data},
                 {TYPE(INT64), 8, stored->n_int64_data, stored->int64_data}},
      *list = lists;
    while (list < lists + 4 && list->type != type)
        list++;
    if (list == lists + 4)
        scratch_fail(s, "its constant \"%.200s\" is %s; export it with 32-bit floats", name,
                     type == TYPE(FLOAT16) || type == TYPE(BFLOAT16) ? "of half precision"
                                                                     : "quantised, or not numbers");
    if (stored->n_dims > MAX_RANK || stored->segment)
        scratch_fail(s, "its constant \"%.200s\" has over %d axes, or is in parts", name, MAX_RANK);

    // Find the numbers.
    tensor *t = tensor_make(s, (int)stored->n_dims, stored->dims, false);
    const void *array = stored->has_raw_data ? stored->raw_data.data : list->array;
    size_t size = stored->has_raw_data ? stored->raw_data.len : list->count * list->width;
    if (stored->data_location == ONNX__TENSOR_PROTO__DATA_LOCATION__EXTERNAL) {
        size = t->count * list->width;
        array = read_external(s, stored, path, size);
    }
    if (size != t->count * list->width)
        scratch_fail(s, "its constant \"%.200s\" does not fill its shape", name);

    // An infinity may be a limit that is meant to do nothing.
    t->is_integer = type == TYPE(INT32) || type == TYPE(INT64);
    for (size_t i = 0; i < t->count; i++)
        if (isnan(t->numbers[i] = number_at(array, i, type, list->width)))
            scratch_fail(s, "its constant \"%.200s\" holds NaN, as after training has diverged",
                         name);
    return t;
}
