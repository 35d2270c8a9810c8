#include "compiler/backend/lower/lowering.h"

/* Each node has a position of its own, so the order of the steps does not matter. */
void tn_lower_random(tn_lowering *l, const tn_node *node)
{
    const tn_value *y = node->outputs[0];
    tn_view position = tn_new_row_major(l, TN_SPACE_OWN, &node->inputs[0]->type);
    tn_random_step step = {.normal = node->attrs.random.normal,
                           .count = tn_field(l, tn_element_count(&y->type)),
                           .stream = tn_dense_ref(l, node->inputs[0]),
                           .position = tn_view_ref(l, &position)};
    step.y = tn_place_dense(l, y, tn_row_major(y->type.shape.rank));
    tn_state_record state = {.data = step.position, .bytes = sizeof(uint64_t), .flags = TN_STATE_SEEDED};
    tn_lowering_check(l, TN_PUSH(&l->program->arena, &l->program->states, state));
    TN_EMIT(l, TN_STEP_RANDOM, step);
}
