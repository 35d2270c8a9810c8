#include "compiler/backend/lower/lowering.h"

void tn_lower_suppress(tn_lowering *l, const tn_node *node)
{
    const int64_t *dims = node->inputs[TN_SUPPRESS_SCORES]->type.shape.dims;
    tn_suppress_step step = {.batch = tn_field(l, dims[0]),
                             .classes = tn_field(l, dims[1]),
                             .box_count = tn_field(l, dims[2]),
                             .room = tn_field(l, node->attrs.suppress.room),
                             .sigma = node->attrs.suppress.sigma};
    tn_ref *inputs[] = {&step.boxes, &step.scores, &step.most, &step.overlap, &step.floor};
    tn_ref *results[] = {&step.rows, &step.count, &step.final_scores};
    for (size_t i = 0; i < TN_COUNT(inputs); i++)
        *inputs[i] = tn_dense_ref(l, node->inputs[i]);
    for (size_t i = 0; i < TN_COUNT(results) && i < (size_t)node->output_count; i++)
        *results[i] = tn_place_dense(l, node->outputs[i], tn_row_major(node->outputs[i]->type.shape.rank));
    tn_fill_if_empty(l, tn_view_of(l, node->outputs[1]), node->outputs[0]->type.shape.dims[0], &(int64_t){0});
    TN_EMIT(l, TN_STEP_SUPPRESS, step);
}
