#include "onnx/own.h"

#include <inttypes.h>
#include <string.h>

#include "common/hash.h"

static uint64_t hash_message(scratch *s, uint64_t hash, const ProtobufCMessage *message)
{
    uint8_t *packed = TAKE(s, uint8_t, protobuf_c_message_get_packed_size(message));
    return hash_more(hash, packed, protobuf_c_message_pack(message, packed));
}

const char *own_hash(scratch *s, const Onnx__GraphProto *graph)
{
    uint64_t hash = HASH_START;
    for (size_t i = 0; i < graph->n_node; i++)
        hash = hash_message(s, hash, &graph->node[i]->base);
    for (size_t i = 0; i < graph->n_initializer; i++) {
        const Onnx__TensorProto *constant = graph->initializer[i];
        if (!constant->name || strncmp(constant->name, OWN_NET, strlen(OWN_NET)) != 0)
            hash = hash_message(s, hash, &constant->base);
    }
    return scratch_text(s, "%016" PRIx64, hash);
}
