/* The kernels store a feature map with its channels last. The quantiser reads it in that "stored order" too, which
 * saves a transpose. */
#include "compiler/graph/compose.h"
#include "compiler/transform/quantize/quantizer.h"

static bool has_channels_second(const tn_tensor *tensor)
{
    const tn_shape *shape = &tensor->value->type.shape;
    return shape->dims[1] == tensor->channels && tn_shape_product(shape, 2, shape->rank) == tensor->inner;
}

void tn_choose_layouts(tn_quantizer *q)
{
    for (const tn_stage *stage = q->stages.items; stage < q->stages.items + q->stages.count; stage++) {
        const tn_node *node = stage->node;
        tn_tensor *result = tn_tensor_of(q, stage->results[0]);
        const tn_type *type = &result->value->type;
        bool keeps_layout = node->op == TN_OP_ELEMENTWISE || node->op == TN_OP_CONCAT || node->op == TN_OP_SLICE ||
                            node->op == TN_OP_RESIZE || node->op == TN_OP_PAD;
        bool is_map = tn_window_of(node) && !tn_window_of(node)->channels_last;
        for (int i = 0; keeps_layout && i < node->input_count; i++)
            is_map |= tn_is_variable(node->inputs[i]) && tn_tensor_of(q, node->inputs[i])->stored_channels_last;
        result->stored_channels_last = type->dtype == TENON_FLOAT32 && type->shape.rank > 2 && tn_element_count(type) &&
                                       (result->channels > 1 ? has_channels_second(result) : is_map);
    }
}

tn_value *tn_to_stored(tn_builder *b, const tn_tensor *tensor, tn_value *value)
{
    return tensor->stored_channels_last ? tn_move_axis(b, value, 1, -1) : value;
}

tn_value *tn_add_stored_input(tn_builder *b, const tn_tensor *tensor, tn_type type)
{
    if (!tensor->stored_channels_last)
        return tn_add_input(b, "", type);
    for (int axis = 1; axis < type.shape.rank; axis++)
        type.shape.dims[axis] = tensor->value->type.shape.dims[axis + 1 < type.shape.rank ? axis + 1 : 1];
    return tn_move_axis(b, tn_add_input(b, "", type), -1, 1);
}

int64_t tn_stored_index(const tn_tensor *tensor, const tn_shape *shape, int64_t index)
{
    if (!tensor->stored_channels_last)
        return index;
    int64_t channels = shape->dims[1], inner = tn_shape_product(shape, 2, shape->rank);
    int64_t within = index % (channels * inner);
    return index - within + within % inner * channels + within / inner;
}

int64_t tn_stored_stride(const tn_tensor *tensor, int axis)
{
    const tn_shape *shape = &tensor->value->type.shape;
    int64_t stride = tn_shape_product(shape, axis + 1, shape->rank);
    if (!tensor->stored_channels_last || axis == 0)
        return stride;
    return axis == 1 ? 1 : tn_size_mul(stride, shape->dims[1]);
}
