#include "compiler/transform/passes/rules.h"

static tn_value *reduce_pool(tn_builder *b, const tn_node *node)
{
    if (node->op != TN_OP_POOL)
        return NULL;
    const tn_window *window = &node->attrs.pool.window;
    tn_value *x = node->inputs[0];
    uint32_t axes = 0;
    for (int i = 0; i < window->spatial; i++) {
        int axis = tn_first_spatial_axis(window) + i;
        int64_t size = x->type.shape.dims[axis];
        bool covered = tn_least(size) > 0 && window->dilation[i] == 1 &&
                       tn_always_at_most(tn_size_add(window->pad_before[i], size), window->kernel[i]);
        if (!covered || node->outputs[0]->type.shape.dims[axis] != 1)
            return NULL;
        axes |= 1U << axis;
    }
    return tn_reduce(b, node->attrs.pool.kind == TN_POOL_MAX ? TN_REDUCE_MAX : TN_REDUCE_MEAN, x, axes, true);
}

tenon_status tn_reduce_global_pools(tn_graph *graph, tenon_error *error)
{
    return tn_apply_rule(graph, reduce_pool, error);
}
