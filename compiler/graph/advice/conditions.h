/* A branch or a loop whose condition is not a constant must be built for every case, even for one that the user never
 * meets. These record that as the cause of a failure or a refusal in it, if freezing some inputs would avoid it. Of
 * nested ones, the innermost is told. */
#ifndef TN_GRAPH_ADVICE_CONDITIONS_H
#define TN_GRAPH_ADVICE_CONDITIONS_H

#include "compiler/graph/builder_state.h"

typedef enum tn_failed_side {
    TN_FALSE_SIDE_FAILED,
    TN_TRUE_SIDE_FAILED,
    TN_SIDES_CONFLICT /* either could be built alone */
} tn_failed_side;

/* `before` is the builder as it was when the branch or the loop began. */
void tn_explain_branch(tn_builder *b, const tn_builder *before, const tn_value *condition, tn_failed_side side);
void tn_explain_loop(tn_builder *b, const tn_builder *before, const tn_value *condition);

static inline bool tn_went_wrong_since(const tn_builder *b, const tn_builder *before)
{
    return b->status != before->status || b->refusal_count > before->refusal_count;
}

#endif
