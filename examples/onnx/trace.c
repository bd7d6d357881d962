/* Running a graph: only the nodes that the action depends on, in the file's order. */
#include <stdlib.h>
#include <string.h>

#include "onnx/onnx.h"
#include "onnx/trace.h"

#define MAX_ATTRIBUTES 8 /* of a node */

/* A value, and where it comes from: an input, a stored constant, or a node. */
typedef struct {
    const char *name;
    const Onnx__TensorProto *stored;
    const tensor *value;
    bool is_needed;
} entry;

typedef struct {
    scratch *s;
    const char *path;
    entry *entries; /* in order of name */
    size_t count;
} names;

/* ---- Names ---- */

static int compare_entries(const void *first, const void *second)
{
    return strcmp(((const entry *)first)->name, ((const entry *)second)->name);
}

static entry *look_up(const names *n, const char *name)
{
    return bsearch(&(entry){.name = name}, n->entries, n->count, sizeof(entry), compare_entries);
}

static entry *find(const names *n, const char *name)
{
    entry *found = look_up(n, name);
    if (!found)
        scratch_fail(n->s, "it uses a value \"%.200s\" that it does not have", name);
    return found;
}

static void add_name(names *n, const char *name, const Onnx__TensorProto *stored)
{
    if (name && *name)
        n->entries[n->count++] = (entry){name, stored, NULL, false};
}

static void sort_names(names *n)
{
    qsort(n->entries, n->count, sizeof(entry), compare_entries);
    for (size_t i = 1; i < n->count; i++)
        if (compare_entries(&n->entries[i - 1], &n->entries[i]) == 0)
            scratch_fail(n->s, "two of its values are named \"%.200s\"", n->entries[i].name);
}

/* Older files list their constants among their inputs too. */
static void list_names(names *n, const Onnx__GraphProto *graph)
{
    size_t most = graph->n_initializer + graph->n_input;
    for (size_t i = 0; i < graph->n_node; i++)
        most += graph->node[i]->n_output;
    n->entries = TAKE(n->s, entry, most);
    for (size_t i = 0; i < graph->n_initializer; i++)
        add_name(n, graph->initializer[i]->name, graph->initializer[i]);
    sort_names(n);

    const names constants = *n;
    for (size_t i = 0; i < graph->n_input; i++)
        if (graph->input[i]->name && !look_up(&constants, graph->input[i]->name))
            add_name(n, graph->input[i]->name, NULL);
    for (size_t i = 0; i < graph->n_node; i++)
        for (size_t k = 0; k < graph->node[i]->n_output; k++)
            add_name(n, graph->node[i]->output[k], NULL);
    sort_names(n);
}

static const tensor *value_of(const names *n, const char *name)
{
    entry *e = find(n, name);
    if (!e->value && e->stored)
        e->value = load_tensor(n->s, e->stored, n->path);
    if (!e->value)
        scratch_fail(n->s, "it uses the value \"%.200s\" before making it", name);
    return e->value;
}

/* ---- Inputs ---- */

/* The first of several axes is the batch, and every row of it gets the same terms. */
static const tensor *unknowns(scratch *s, int rank, const int64_t *dims, int *inputs)
{
    tensor *t = tensor_make(s, rank, dims, true);
    size_t width = rank > 1 && t->count > 0 ? t->count / (size_t)dims[0] : t->count;
    if (width + (size_t)*inputs > UPN_MAX_WIDTH)
        scratch_fail(s, "it takes over %d inputs, which is the limit", UPN_MAX_WIDTH);
    for (size_t i = 0; i < t->count; i++)
        t->terms[i] = term_of(NULL, *inputs + (int)(i % width));
    *inputs += (int)width;
    return t;
}

static const tensor *declared_input(scratch *s, const Onnx__ValueInfoProto *input, int *inputs)
{
    const Onnx__TypeProto__Tensor *type =
        input->type && input->type->value_case == ONNX__TYPE_PROTO__VALUE_TENSOR_TYPE
            ? input->type->tensor_type
            : NULL;
    if (!type || !type->shape || type->shape->n_dim > MAX_RANK ||
        (type->elem_type != ONNX__TENSOR_PROTO__DATA_TYPE__FLOAT &&
         type->elem_type != ONNX__TENSOR_PROTO__DATA_TYPE__DOUBLE))
        scratch_fail(s, "its input \"%.200s\" is not 32-bit or 64-bit floats of a known shape",
                     input->name);

    int64_t dims[MAX_RANK];
    int rank = (int)type->shape->n_dim;
    for (int d = 0; d < rank; d++) {
        const Onnx__TensorShapeProto__Dimension *dim = type->shape->dim[d];
        bool is_fixed = dim->value_case == ONNX__TENSOR_SHAPE_PROTO__DIMENSION__VALUE_DIM_VALUE &&
                        dim->dim_value > 0;
        if (!is_fixed && (d > 0 || rank == 1))
            scratch_fail(s, "its input \"%.200s\" has no fixed width", input->name);
        dims[d] = is_fixed ? dim->dim_value : 1;
    }
    return unknowns(s, rank, dims, inputs);
}

/* ---- Nodes ---- */

static const operator_kind *kind_of(const Onnx__NodeProto *node)
{
    const operator_kind *lists[] = {shape_operators, sum_operators};
    if (node->domain && *node->domain && strcmp(node->domain, "ai.onnx") != 0)
        return NULL;
    for (int i = 0; i < 2; i++)
        for (const operator_kind *kind = lists[i]; kind->type; kind++)
            if (strcmp(kind->type, node->op_type) == 0)
                return kind;
    return NULL;
}

static void refuse_operator(const call *c)
{
    const char *type = c->node->op_type;
    if (strncmp(type, "Random", 6) == 0)
        call_refuse(c, "draws noise; export the policy's mean, as deterministic=True does");
    call_refuse(c, "is of an operator that is not read: only dense layers with tanh, ReLU, ELU or "
                   "swish between them are, and a normaliser before them");
}

/* An attribute or an input that is not understood could change what the node means. */
static void check_call(const call *c, const operator_kind *kind)
{
    const Onnx__NodeProto *node = c->node;
    if (node->n_attribute > MAX_ATTRIBUTES)
        call_refuse(c, "has too many attributes");
    for (size_t i = 0; i < node->n_attribute; i++) {
        const char *name = node->attribute[i]->name ? node->attribute[i]->name : "";
        if (strchr(name, ' ') || !strstr(kind->attributes, scratch_text(c->s, " %s ", name)))
            call_refuse(c, scratch_text(c->s, "has an attribute \"%.80s\" that is not read", name));
    }
    bool fits = node->n_input >= kind->least && node->n_input <= kind->most &&
                (node->n_output == 1 || strcmp(kind->type, "Split") == 0);
    for (size_t i = 0; fits && i < kind->least; i++)
        fits = *node->input[i];
    if (!fits)
        call_refuse(c, "has more or fewer inputs or outputs than are read");
}

static void run_node(const names *n, const Onnx__NodeProto *node)
{
    call c = {n->s, node, n->path, TAKE(n->s, const tensor *, node->n_input),
              TAKE(n->s, const tensor *, node->n_output)};
    const operator_kind *kind = kind_of(node);
    check_call(&c, kind);
    for (size_t i = 0; i < node->n_input; i++)
        c.in[i] = *node->input[i] ? value_of(n, node->input[i]) : NULL;
    kind->run(&c);
    for (size_t k = 0; k < node->n_output; k++)
        if (*node->output[k])
            find(n, node->output[k])->value = c.out[k];
}

/* Works back from the values that are needed. So a critic beside the actor may hold anything. An
 * operator that is not read is refused here, since it explains more than any later fault would. */
static bool *find_needed(const names *n, const Onnx__GraphProto *graph)
{
    bool *is_needed = TAKE(n->s, bool, graph->n_node);
    const Onnx__NodeProto *unknown = NULL;
    for (size_t i = graph->n_node; i-- > 0;) {
        const Onnx__NodeProto *node = graph->node[i];
        for (size_t k = 0; k < node->n_output; k++) {
            const entry *made = look_up(n, node->output[k]);
            is_needed[i] |= made && made->is_needed && !made->value;
        }
        if (!is_needed[i])
            continue;
        if (!node->op_type)
            scratch_fail(n->s, "one of its nodes has no operator");
        unknown = kind_of(node) ? unknown : node;
        for (size_t k = 0; k < node->n_input; k++)
            if (*node->input[k])
                find(n, node->input[k])->is_needed = true;
    }
    if (unknown)
        refuse_operator(&(call){.s = n->s, .node = unknown});
    return is_needed;
}

const tensor *trace(scratch *s, const Onnx__GraphProto *graph, const char *path, const char *start,
                    const char *end, int *inputs)
{
    names n = {.s = s, .path = path};
    if (graph->n_node > ONNX_MAX_NODES)
        scratch_fail(s, "it has %zu nodes, past the limit of %d", graph->n_node, ONNX_MAX_NODES);
    list_names(&n, graph);
    if (start)
        find(&n, start)->value = unknowns(s, 2, (int64_t[]){1, *inputs}, &(int){0});
    find(&n, end)->is_needed = true;
    bool *is_needed = find_needed(&n, graph);

    // An input that the action does not depend on is a critic's.
    for (size_t i = 0; i < graph->n_input; i++) {
        entry *input = graph->input[i]->name ? look_up(&n, graph->input[i]->name) : NULL;
        if (!start && input && input->is_needed && !input->stored)
            input->value = declared_input(s, graph->input[i], inputs);
    }
    for (size_t i = 0; i < graph->n_node; i++)
        if (is_needed[i])
            run_node(&n, graph->node[i]);
    return value_of(&n, end);
}
