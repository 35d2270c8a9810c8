#include "compiler/backend/lower/lowering.h"

/* Whether `shape` is `whole` with the axis before its matrices split in two. */
static bool splits_heads(const tn_shape *shape, const tn_shape *whole)
{
    int heads = whole->rank - 3;
    if (heads < 0 || shape->rank != whole->rank + 1)
        return false;
    for (int axis = 0; axis < whole->rank; axis++)
        if (axis != heads && whole->dims[axis] != shape->dims[axis + (axis > heads)])
            return false;
    return true;
}

/* Groups of heads that are joined again go where the joined result is best placed. */
static tn_view place_heads(tn_lowering *l, const tn_value *result)
{
    const tn_node *reader = l->slots[result->id].reader;
    if (!reader || reader->op != TN_OP_RESHAPE || !splits_heads(&result->type.shape, &reader->outputs[0]->type.shape))
        return tn_place_product(l, result);
    tn_view joined = tn_place_product(l, reader->outputs[0]), view = joined;
    tn_view_reshape(&joined, result->type.shape, &view);
    return view;
}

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
        views[4] = tn_broadcast_view_of(l, node->inputs[TN_ATTENTION_MASK], scores);
        if (tn_runs_backwards(views[4].strides[scores.rank - 2]) || !tn_view_fits(&views[4], rows, TN_FIT_ROWS))
            views[4] = tn_arrange(l, views[4], rows, TN_FIT_DENSE);
    }
    views[0] = place_heads(l, result);
    tn_fill_if_empty(l, views[0], scores.dims[scores.rank - 1], &(float){0});
    tn_attention_step step = {.depth = tn_field(l, views[1].shape.dims[scores.rank - 1]),
                              .keys = tn_field(l, scores.dims[scores.rank - 1]),
                              .scale = node->attrs.attention.scale,
                              .zero_nan_weights = node->attrs.attention.zero_nan_weights};
    tn_describe_matrices(l, views, 5, &step.extent, step.operands);
    TN_EMIT(l, TN_STEP_ATTENTION, step);
}
