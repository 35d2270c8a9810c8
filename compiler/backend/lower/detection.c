/* Operators whose results are filled as far as a count. */
#include "compiler/backend/lower/lowering.h"

void tn_lower_suppress(tn_lowering *l, const tn_node *node)
{
    const int64_t *dims = node->inputs[TN_SUPPRESS_SCORES]->type.shape.dims;
    tn_suppress_step step = {.batch = (uint32_t)dims[0],
                             .classes = (uint32_t)dims[1],
                             .box_count = (uint32_t)dims[2],
                             .room = (uint32_t)node->attrs.suppress.room,
                             .sigma = node->attrs.suppress.sigma};
    tn_ref *inputs[] = {&step.boxes, &step.scores, &step.most, &step.overlap, &step.floor};
    tn_ref *results[] = {&step.rows, &step.count, &step.final_scores};
    for (size_t i = 0; i < TN_COUNT(inputs); i++)
        *inputs[i] = tn_dense_ref(l, node->inputs[i]);
    for (size_t i = 0; i < TN_COUNT(results) && i < (size_t)node->output_count; i++)
        *results[i] = tn_place_dense(l, node->outputs[i], tn_row_major(node->outputs[i]->type.shape.rank));
    TN_EMIT(l, TN_STEP_SUPPRESS, step);
}

void tn_lower_trim(tn_lowering *l, const tn_node *node)
{
    const tn_type *type = &node->inputs[0]->type;
    tn_shape order = tn_row_major(type->shape.rank);
    tn_trim_step step = {.lines = tn_lines_along(&type->shape, order, 1U << node->attrs.axis)};
    step.lines.inner *= (uint32_t)tenon_dtype_size(type->dtype);
    step.x = tn_dense_ref(l, node->inputs[0]);
    step.count = tn_dense_ref(l, node->inputs[1]);
    step.y = tn_place_dense(l, node->outputs[0], order);
    TN_EMIT(l, TN_STEP_TRIM, step);
}
