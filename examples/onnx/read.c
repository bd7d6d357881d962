/* Reading an ONNX file: a net that was trained elsewhere, or a policy that this tool exported. */
#include <stdlib.h>
#include <string.h>

#include "common/file.h"
#include "common/name.h"
#include "onnx/onnx.h"
#include "onnx/own.h"
#include "onnx/trace.h"
#include "pipeline/import.h"

#define OLDEST_OPSET 7        /* before it, sums spread their inputs by other rules */
#define ALLOWANCE (256 << 20) /* bytes of memory, besides what a large file earns */

typedef struct {
    const void *bytes;
    size_t size;
    const char *path, *head;
    onnx_contents *out;
    json_t *own; /* the metadata of one of our exports */
} request;

static void check_version(scratch *s, const Onnx__ModelProto *model)
{
    int64_t version = 0;
    for (size_t i = 0; i < model->n_opset_import; i++) {
        const char *domain = model->opset_import[i]->domain;
        if (!domain || !*domain || strcmp(domain, "ai.onnx") == 0)
            version = model->opset_import[i]->version;
    }
    if (version < OLDEST_OPSET)
        scratch_fail(s, "its opset is %lld, and the oldest that is read is %d", (long long)version,
                     OLDEST_OPSET);
}

/* ---- A net from elsewhere ---- */

/* The one that is asked for; or else the first with the usual name of an action, or the first. */
static const char *choose_output(scratch *s, const Onnx__GraphProto *graph, const char *head)
{
    static const char *const usual[] = {"action", "actions", "continuous_actions",
                                        "deterministic_continuous_actions", "control"};
    const char **names = TAKE(s, const char *, graph->n_output);
    if (graph->n_output == 0 || graph->n_output > ONNX_MAX_NODES)
        scratch_fail(s, "it has no output, or over %d", ONNX_MAX_NODES);
    for (size_t i = 0; i < graph->n_output; i++) {
        names[i] = graph->output[i]->name ? graph->output[i]->name : "";
        if (head ? strcmp(head, names[i]) == 0
                 : name_find(names[i], usual, sizeof usual / sizeof *usual) >= 0)
            return names[i];
    }
    if (head)
        scratch_fail(s, "it has no output \"%.200s\"; there are: %s", head,
                     name_list(names, (int)graph->n_output).text);
    return names[0];
}

static void read_foreign(scratch *s, const Onnx__GraphProto *graph, const request *r)
{
    int inputs = 0;
    size_t size;
    const tensor *action =
        trace(s, graph, r->path, NULL, choose_output(s, graph, r->head), &inputs);
    const network *net = layers_read(s, action, inputs, &size);
    r->out->net = malloc(size);
    if (!r->out->net)
        scratch_fail(s, "out of memory");
    memcpy(r->out->net, net, size);
}

/* ---- One of our own ---- */

static const char *own_metadata(const Onnx__ModelProto *model)
{
    for (size_t i = 0; i < model->n_metadata_props; i++)
        if (model->metadata_props[i]->key && strcmp(model->metadata_props[i]->key, OWN_KEY) == 0)
            return model->metadata_props[i]->value;
    return NULL;
}

/* The weights come from the graph, and all that lies around the net from the record. */
static void read_own(scratch *s, const Onnx__GraphProto *graph, const request *r)
{
    int format = 0, obs_dim, theta_dim;
    json_int_t steps;
    const char *hash, *record;
    bool is_whole = json_unpack(r->own, "{si si si sI ss ss}", "format", &format, "obs_dim",
                                &obs_dim, "theta_dim", &theta_dim, "steps", &steps, "graph", &hash,
                                "record", &record) == 0;
    if (format > OWN_FORMAT)
        scratch_fail(s, "a newer simprior exported it, in format %d; this one reads up to %d",
                     format, OWN_FORMAT);
    if (!is_whole || obs_dim < 1 || obs_dim > UPN_MAX_WIDTH || theta_dim < 0 ||
        theta_dim > UPN_MAX_WIDTH)
        scratch_fail(s, "its metadata is damaged");
    if (strcmp(hash, own_hash(s, graph)) != 0)
        scratch_fail(s,
                     "more than its weights has changed since `upn export` wrote it, as after an "
                     "optimiser; import the file as it was");
    if (r->head)
        scratch_fail(s, "`upn export` wrote it, so it takes no --head");

    int inputs = obs_dim + theta_dim;
    size_t size;
    fault why;
    const tensor *action = trace(s, graph, r->path, OWN_INPUT, OWN_OUTPUT, &inputs);
    r->out->policy =
        import_as_it_is(layers_read(s, action, inputs, &size), theta_dim, steps, record, &why);
    if (!r->out->policy)
        scratch_fail(s, "%s", why.message);
}

/* ---- Either ---- */

static void read_model(scratch *s, void *context)
{
    request *r = context;
    const Onnx__ModelProto *model = load_model(s, r->bytes, r->size);
    const char *own = own_metadata(model);
    check_version(s, model);
    r->own = own ? json_loads(own, 0, NULL) : NULL;
    (own ? read_own : read_foreign)(s, model->graph, r);
}

bool onnx_parse(const void *bytes, size_t size, const char *path, const char *head,
                onnx_contents *out, fault *why)
{
    request r = {bytes, size, path, head, out, NULL};
    *out = (onnx_contents){0};
    bool ok = scratch_run(read_model, &r, ALLOWANCE, why) || fault_in(why, path);
    json_decref(r.own);
    return ok;
}

bool onnx_read(const char *path, const char *head, onnx_contents *out, fault *why)
{
    char *bytes;
    size_t size;
    *out = (onnx_contents){0};
    if (!file_read(path, (size_t)ONNX_MAX_MEGABYTES * 1000000, &bytes, &size, why))
        return false;
    bool ok = onnx_parse(bytes, size, path, head, out, why);
    free(bytes);
    return ok;
}
