#include "compiler/backend/lower/lowering.h"

void tn_lower_attention(tn_lowering *l, const tn_node *node)
{
    const tn_value *result = node->outputs[0], *keys = node->inputs[TN_ATTENTION_KEYS];
    tn_shape scores = result->type.shape;
    scores.dims[scores.rank - 1] = keys->type.shape.dims[keys->type.shape.rank - 1];
    const tn_shape rows = tn_row_major(scores.rank);
    tn_view views[5] = {0};
    views[1] = tn_arrange(l, tn_batched_view(l, node->inputs[TN_ATTENTION_QUERIES], scores), rows, TN_FIT_ROWS);
    views[2] = tn_batched_view(l, keys, scores);
    views[3] = tn_batched_view(l, node->inputs[TN_ATTENTION_VALUES], scores);
    if (node->inputs[TN_ATTENTION_MASK]) {
        tn_view mask = tn_view_of(l, node->inputs[TN_ATTENTION_MASK]);
        views[4] = tn_view_broadcast(&mask, scores);
        if (views[4].strides[scores.rank - 2] < 0 || !tn_view_fits(&views[4], rows, TN_FIT_ROWS))
            views[4] = tn_arrange(l, views[4], rows, TN_FIT_DENSE);
    }
    views[0] = tn_place_product(l, result);
    tn_attention_step step = {.depth = (uint32_t)views[1].shape.dims[scores.rank - 1],
                              .keys = (uint32_t)scores.dims[scores.rank - 1],
                              .scale = node->attrs.attention.scale};
    tn_describe_matrices(views, 5, &step.extent, step.operands);
    TN_EMIT(l, TN_STEP_ATTENTION, step);
}
