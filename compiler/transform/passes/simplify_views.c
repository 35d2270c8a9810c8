#include "compiler/transform/passes/permute.h"
#include "compiler/transform/passes/rules.h"

static tn_value *simplify_reshape(tn_builder *b, const tn_node *node)
{
    tn_value *x = node->inputs[0];
    const tn_node *transpose = tn_producer(x, TN_OP_TRANSPOSE);
    if (transpose && tn_keeps_order(&transpose->inputs[0]->type.shape, &transpose->attrs.permutation))
        x = transpose->inputs[0];
    if (tn_producer(x, TN_OP_RESHAPE))
        x = x->producer->inputs[0];
    return x == node->inputs[0] ? NULL : tn_reshape(b, x, node->outputs[0]->type.shape);
}

/* One that keeps the order stays a transpose unless it can join a reshape: as such it can still sink and cancel. */
static tn_value *simplify_transpose(tn_builder *b, const tn_node *node)
{
    tn_value *x = node->inputs[0];
    tn_shape permutation = node->attrs.permutation;
    if (tn_producer(x, TN_OP_TRANSPOSE)) {
        permutation = tn_chain_permutations(&x->producer->attrs.permutation, &permutation);
        x = x->producer->inputs[0];
    }
    if (tn_producer(x, TN_OP_RESHAPE) && tn_keeps_order(&x->type.shape, &permutation))
        return tn_reshape(b, x->producer->inputs[0], node->outputs[0]->type.shape);
    return x == node->inputs[0] ? NULL : tn_transpose(b, x, permutation);
}

static tn_value *simplify_slice(tn_builder *b, const tn_node *node)
{
    const tn_node *inner = tn_producer(node->inputs[0], TN_OP_SLICE);
    if (!inner || tn_checks_sizes(inner) || tn_checks_sizes(node))
        return NULL;
    const tn_slice_attrs *first = &inner->attrs.slice;
    tn_slice_attrs slice = node->attrs.slice;
    for (int axis = 0; axis < node->outputs[0]->type.shape.rank; axis++) {
        slice.start[axis] = tn_size_add(first->start[axis], tn_size_mul(slice.start[axis], first->step[axis]));
        slice.step[axis] = tn_most(slice.size[axis]) > 1 ? tn_size_mul(slice.step[axis], first->step[axis]) : 1;
    }
    /* An empty slice of a slice may start further outside the axis than one slice can. */
    tn_value *joined = tn_slice(b, inner->inputs[0], &slice);
    return tn_producer(joined, TN_OP_SLICE) && tn_checks_sizes(joined->producer) ? NULL : joined;
}

/* Counted from the start; -1 if it is always out of range. */
static int64_t gathered_position(const tn_value *indices, int64_t i, int64_t size)
{
    int64_t index = tn_load_integer(indices->type.dtype, indices->data, i);
    if (index < -tn_most(size) || index >= tn_most(size))
        return -1;
    return index < 0 ? tn_size_add(index, size) : index;
}

static tn_value *simplify_gather(tn_builder *b, const tn_node *node)
{
    tn_value *x = node->inputs[0], *indices = node->inputs[1];
    if (!indices->data)
        return NULL;
    int axis = node->attrs.axis;
    int64_t size = x->type.shape.dims[axis], count = tn_element_count(&indices->type);
    int64_t start = gathered_position(indices, 0, size);
    int64_t step = count > 1 ? tn_size_sub(gathered_position(indices, 1, size), start) : 1;
    if (step == 0 || tn_is_open(step))
        return NULL;
    for (int64_t i = 0; i < count; i++) {
        int64_t position = gathered_position(indices, i, size);
        if (position == -1 || position != tn_size_add(start, i * step))
            return NULL;
    }
    tn_slice_attrs slice = tn_whole_slice(&x->type.shape);
    slice.start[axis] = start;
    slice.step[axis] = step;
    slice.size[axis] = count;
    return tn_reshape(b, tn_slice(b, x, &slice), node->outputs[0]->type.shape);
}

static tn_value *simplify_broadcast(tn_builder *b, const tn_node *node)
{
    const tn_node *inner = tn_producer(node->inputs[0], TN_OP_BROADCAST);
    if (!inner || tn_checks_sizes(inner) || tn_checks_sizes(node))
        return NULL;
    return tn_broadcast(b, inner->inputs[0], node->outputs[0]->type.shape);
}

static tn_value *simplify(tn_builder *b, const tn_node *node)
{
    static tn_value_rule *const rules[TN_OP_COUNT] = {
        [TN_OP_RESHAPE] = simplify_reshape, [TN_OP_TRANSPOSE] = simplify_transpose, [TN_OP_SLICE] = simplify_slice,
        [TN_OP_GATHER] = simplify_gather,   [TN_OP_BROADCAST] = simplify_broadcast,
    };
    return rules[node->op] ? rules[node->op](b, node) : NULL;
}

tenon_status tn_simplify_views(tn_graph *graph, tenon_error *error)
{
    return tn_apply_rule(graph, simplify, error);
}
