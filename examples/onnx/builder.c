#include "onnx/builder.h"

#include <float.h>

/* Makes room for one more pointer in a list, which doubles whenever its count is a power of two. */
static void *grown(builder *b, void *list, size_t count)
{
    if (count & (count - 1))
        return list;
    void **longer = TAKE(b->s, void *, count ? 2 * count : 1);
    for (size_t i = 0; i < count; i++)
        longer[i] = ((void **)list)[i];
    return longer;
}

#define APPEND(b, list, item)                                                                      \
    ((b)->graph.list = grown(b, (b)->graph.list, (b)->graph.n_##list),                             \
     (b)->graph.list[(b)->graph.n_##list++] = (item))

/* A message with nothing in it. */
static void *blank(builder *b, const ProtobufCMessageDescriptor *kind)
{
    void *message = scratch_take(b->s, 1, kind->sizeof_message);
    protobuf_c_message_init(kind, message);
    return message;
}

/* ---- Inputs and outputs ---- */

static Onnx__ValueInfoProto *describe(builder *b, const char *name, int width, const char *meaning)
{
    Onnx__TensorShapeProto *shape = blank(b, &onnx__tensor_shape_proto__descriptor);
    shape->n_dim = 2;
    shape->dim = TAKE(b->s, Onnx__TensorShapeProto__Dimension *, 2);
    for (int d = 0; d < 2; d++)
        shape->dim[d] = blank(b, &onnx__tensor_shape_proto__dimension__descriptor);
    shape->dim[0]->value_case = ONNX__TENSOR_SHAPE_PROTO__DIMENSION__VALUE_DIM_PARAM;
    shape->dim[0]->dim_param = "batch";
    shape->dim[1]->value_case = ONNX__TENSOR_SHAPE_PROTO__DIMENSION__VALUE_DIM_VALUE;
    shape->dim[1]->dim_value = width;

    Onnx__TypeProto *type = blank(b, &onnx__type_proto__descriptor);
    type->value_case = ONNX__TYPE_PROTO__VALUE_TENSOR_TYPE;
    type->tensor_type = blank(b, &onnx__type_proto__tensor__descriptor);
    type->tensor_type->has_elem_type = true;
    type->tensor_type->elem_type = FLOAT;
    type->tensor_type->shape = shape;

    Onnx__ValueInfoProto *info = blank(b, &onnx__value_info_proto__descriptor);
    info->name = (char *)name;
    info->type = type;
    info->doc_string = (char *)meaning;
    return info;
}

value add_input(builder *b, const char *name, int width, const char *meaning)
{
    APPEND(b, input, describe(b, name, width, meaning));
    return (value)name;
}

void add_output(builder *b, const char *name, value x, int width, const char *meaning)
{
    APPEND(b, output, describe(b, named(b, name, x), width, meaning));
}

/* ---- Constants ---- */

/* ONNX's raw data is little-endian, as upn.h needs the processor to be. */
static value constant(builder *b, const char *name, int type, const void *numbers, int rank,
                      const int64_t *dims)
{
    Onnx__TensorProto *tensor = blank(b, &onnx__tensor_proto__descriptor);
    size_t size = type == FLOAT ? 4 : 8;
    for (int d = 0; d < rank; d++)
        size *= (size_t)dims[d];
    tensor->name = name ? (char *)name : scratch_text(b->s, "c%zu", b->graph.n_initializer);
    tensor->n_dims = (size_t)rank;
    tensor->dims = scratch_copy(b->s, dims, (size_t)rank, sizeof *dims);
    tensor->has_data_type = tensor->has_raw_data = true;
    tensor->data_type = type;
    tensor->raw_data = (ProtobufCBinaryData){size, scratch_copy(b->s, numbers, size, 1)};
    APPEND(b, initializer, tensor);
    return tensor->name;
}

value floats(builder *b, const char *name, const float *numbers, int rows, int columns)
{
    int64_t dims[] = {rows, columns};
    return constant(b, name, FLOAT, numbers, rows ? 2 : 1, rows ? dims : dims + 1);
}

value doubles(builder *b, const double *numbers, int count)
{
    return constant(b, NULL, DOUBLE, numbers, 1, (int64_t[]){count});
}

value scalar(builder *b, float number)
{
    return constant(b, NULL, FLOAT, &number, 0, NULL);
}

static value integers(builder *b, const int *numbers, int count)
{
    int64_t *wide = TAKE(b->s, int64_t, count);
    for (int i = 0; i < count; i++)
        wide[i] = numbers[i];
    return constant(b, NULL, INT64, wide, 1, (int64_t[]){count});
}

/* ---- Operators ---- */

value op3(builder *b, const char *type, value x, value y, value z)
{
    Onnx__NodeProto *node = blank(b, &onnx__node_proto__descriptor);
    value inputs[] = {x, y, z}, result = scratch_text(b->s, "v%zu", b->graph.n_node);
    node->op_type = (char *)type;
    node->n_input = z ? 3 : y ? 2 : 1;
    node->input = scratch_copy(b->s, inputs, node->n_input, sizeof *inputs);
    node->n_output = 1;
    node->output = scratch_copy(b->s, &result, 1, sizeof result);
    APPEND(b, node, node);
    return result;
}

value op2(builder *b, const char *type, value x, value y)
{
    return op3(b, type, x, y, NULL);
}

value op1(builder *b, const char *type, value x)
{
    return op3(b, type, x, NULL, NULL);
}

value with(builder *b, value result, const char *attribute, int number)
{
    Onnx__NodeProto *node = b->graph.node[b->graph.n_node - 1];
    Onnx__AttributeProto *added = blank(b, &onnx__attribute_proto__descriptor);
    added->name = (char *)attribute;
    added->has_type = added->has_i = true;
    added->type = ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__INT;
    added->i = number;
    node->attribute = grown(b, node->attribute, node->n_attribute);
    node->attribute[node->n_attribute++] = added;
    return result;
}

value named(builder *b, const char *name, value x)
{
    op1(b, "Identity", x);
    return b->graph.node[b->graph.n_node - 1]->output[0] = (value)name;
}

value cast(builder *b, value x, int type)
{
    return with(b, op1(b, "Cast", x), "to", type);
}

/* Clip takes only one pair of limits for all the columns. */
value clamp(builder *b, value x, value low, value high)
{
    return op2(b, "Min", op2(b, "Max", x, low), high);
}

value join(builder *b, value left, value right)
{
    return left && right ? with(b, op2(b, "Concat", left, right), "axis", 1) : left ? left : right;
}

value pick(builder *b, value x, const int *columns, int count)
{
    return with(b, op2(b, "Gather", x, integers(b, columns, count)), "axis", 1);
}

value slice(builder *b, value x, int first, int count)
{
    int *columns = TAKE(b->s, int, count);
    for (int i = 0; i < count; i++)
        columns[i] = first + i;
    return pick(b, x, columns, count);
}

value zeros(builder *b, value like, int width)
{
    value batch = op2(b, "Gather", op1(b, "Shape", like), integers(b, (int[]){0}, 1));
    value shape = with(b, op2(b, "Concat", batch, integers(b, &width, 1)), "axis", 0);
    return op1(b, "ConstantOfShape", shape);
}

/* A comparison with NaN is false. */
value is_finite(builder *b, value x)
{
    return op2(b, "LessOrEqual", op1(b, "Abs", x), scalar(b, FLT_MAX));
}

value count_true(builder *b, value truths)
{
    return op2(b, "ReduceSum", cast(b, truths, FLOAT), integers(b, (int[]){1}, 1));
}
