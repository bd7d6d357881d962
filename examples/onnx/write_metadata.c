/* An exported graph's metadata. Each value is JSON. */
#include <stdlib.h>

#include "onnx/own.h"
#include "onnx/writing.h"

#define KEYS 5

static json_t *inputs_json(const observation *seen)
{
    json_t *list = json_array();
    for (int i = 0; i < seen->input_count; i++) {
        const observation_input *input = &seen->inputs[i];
        json_array_append_new(list,
                              i < seen->measured_count
                                  ? json_pack("{ss? ss* ss*}", "name", input->name, "meaning",
                                              input->meaning, "unmeasurable", input->unmeasurable)
                                  : json_pack("{ss? ss sf sf}", "name", input->name, "meaning",
                                              "a command", "low", input->low, "high", input->high));
    }
    return list;
}

/* A policy from C may keep any bytes as its text, and JSON takes only UTF-8. */
static json_t *own_json(builder *b, const portable *p)
{
    json_t *record = json_string(p->net.environment);
    return json_pack("{si si si sI ss so}", "format", OWN_FORMAT, "obs_dim", p->net.obs_dim,
                     "theta_dim", p->net.theta_dim, "steps", (json_int_t)p->net.steps, "graph",
                     own_hash(b->s, &b->graph), "record", record ? record : json_string(""));
}

/* Takes over the value. */
static void add(builder *b, Onnx__ModelProto *model, const char *key, json_t *json)
{
    size_t size = json_dumpb(json, NULL, 0, JSON_ENCODE_ANY);
    Onnx__StringStringEntryProto *entry = TAKE(b->s, Onnx__StringStringEntryProto, 1);
    onnx__string_string_entry_proto__init(entry);
    entry->key = (char *)key;
    entry->value = TAKE(b->s, char, size + 1);
    json_dumpb(json, entry->value, size, JSON_ENCODE_ANY);
    json_decref(json);
    model->metadata_props[model->n_metadata_props++] = entry;
}

void write_metadata(builder *b, const portable *p, Onnx__ModelProto *model)
{
    model->doc_string =
        "A policy, written by simprior's `upn export`. Call it once in each `period`, "
        "in seconds. The metadata under `obs`, `theta` and `control` lists their "
        "numbers in order.";
    model->metadata_props = TAKE(b->s, Onnx__StringStringEntryProto *, KEYS);
    add(b, model, "period", p->period > 0 ? json_real(p->period) : json_null());
    add(b, model, "obs", inputs_json(p->seen));
    add(b, model, "theta", portable_params_json(p));
    add(b, model, "control", portable_controls_json(p));
    add(b, model, OWN_KEY, own_json(b, p));
}
