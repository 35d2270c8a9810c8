/* Grouped-query attention repeats each head of its keys and values for several heads of queries, which would copy the
 * whole cache. Instead the queries' heads become [groups, repeats], and the keys and values broadcast along the second.
 */
#include "compiler/backend/lower/legalize/legalize.h"
#include "compiler/graph/rewrite.h"

#define MOST_VIEWS 6 /* between a repeat and its reader */

static int64_t product_after(const tn_shape *shape, int axis)
{
    return tn_shape_product(shape, axis + 1, shape->rank);
}

/* The axis of a transpose's or a reshape's input along which its result's `axis` moves first; -1 for none. */
static int source_axis(const tn_node *node, int axis)
{
    if (node->op == TN_OP_TRANSPOSE)
        return (int)node->attrs.permutation.dims[axis];
    const tn_shape *from = &node->inputs[0]->type.shape;
    for (int own = 0; node->op == TN_OP_RESHAPE && own < from->rank; own++)
        if (product_after(from, own) == product_after(&node->outputs[0]->type.shape, axis))
            return own;
    return -1;
}

/* Straight from what x is a reshape of, since strides may not be able to describe the shape in between. */
static tn_value *reshaped(tn_builder *b, tn_value *x, tn_shape shape)
{
    const tn_node *reshape = tn_producer(x, TN_OP_RESHAPE);
    return tn_reshape(b, reshape ? reshape->inputs[0] : x, shape);
}

/* If x is a a b b along `axis`, gives a b and sets `repeats`. Otherwise NULL. */
static tn_value *unrepeated(tn_builder *b, const tn_value *x, int axis, int views, int64_t *repeats)
{
    const tn_node *node = x->producer;
    if (!node || views > MOST_VIEWS)
        return NULL;
    tn_shape shape = x->type.shape;
    if (node->op == TN_OP_BROADCAST) {
        const tn_shape *from = &node->inputs[0]->type.shape;
        int own = axis - (shape.rank - from->rank);
        *repeats = shape.dims[axis];
        shape.dims[axis] = 1;
        bool is_repeated = (own < 0 || from->dims[own] == 1) && *repeats > 1 && !tn_is_open(*repeats);
        return is_repeated ? tn_broadcast(b, node->inputs[0], shape) : NULL;
    }
    int source = source_axis(node, axis);
    tn_value *once = source < 0 ? NULL : unrepeated(b, node->inputs[0], source, views + 1, repeats);
    if (!once || tn_size_mod(shape.dims[axis], *repeats) != 0)
        return NULL;
    shape.dims[axis] = tn_size_div(shape.dims[axis], *repeats);
    return node->op == TN_OP_TRANSPOSE ? tn_transpose(b, once, node->attrs.permutation) : reshaped(b, once, shape);
}

static int64_t heads_of(const tn_value *x)
{
    return x->type.shape.rank < 3 ? 1 : x->type.shape.dims[x->type.shape.rank - 3];
}

/* Splits the axis before the matrices into groups of `size`, unless it broadcasts. x may be NULL. */
static tn_value *in_groups(tn_builder *b, tn_value *x, int64_t size)
{
    if (!x || x->type.shape.rank < 3)
        return x;
    tn_shape shape = x->type.shape;
    int heads = shape.rank++ - 3;
    shape.dims[heads + 3] = shape.dims[heads + 2];
    shape.dims[heads + 2] = shape.dims[heads + 1];
    shape.dims[heads + 1] = shape.dims[heads] == 1 ? 1 : size;
    shape.dims[heads] = tn_size_div(shape.dims[heads], shape.dims[heads + 1]);
    return reshaped(b, x, shape);
}

/* Products count too, for the forms of attention that are not fused. */
static bool share(tn_builder *b, const tn_node *node, tn_value **results, void *context)
{
    (void)context;
    const tn_shape *shape = &node->outputs[0]->type.shape;
    if ((node->op != TN_OP_ATTENTION && node->op != TN_OP_MATMUL) || shape->rank == TN_MAX_RANK)
        return false;
    tn_value *inputs[TN_ATTENTION_INPUT_COUNT] = {0};
    int64_t group = 0;
    for (int i = TN_ATTENTION_KEYS; i <= (node->op == TN_OP_MATMUL ? TN_ATTENTION_KEYS : TN_ATTENTION_VALUES); i++) {
        const tn_value *x = node->inputs[i];
        int64_t repeats = 0;
        tn_value *once = heads_of(x) == 1 ? NULL : unrepeated(b, x, x->type.shape.rank - 3, 0, &repeats);
        /* A single head needs no groups: its repeat is only a stride of 0. */
        if (!once || once->data || heads_of(once) == 1 || heads_of(x) != heads_of(node->inputs[TN_ATTENTION_QUERIES]) ||
            (group && repeats != group))
            return false;
        group = repeats;
        inputs[i] = in_groups(b, once, 1);
    }
    const tn_value *mask = node->op == TN_OP_ATTENTION ? node->inputs[TN_ATTENTION_MASK] : NULL;
    if (mask && heads_of(mask) != 1 && heads_of(mask) != heads_of(node->outputs[0]))
        return false; /* an open size that may be either */
    for (int i = 0; i < node->input_count; i++)
        inputs[i] = inputs[i] ? inputs[i] : in_groups(b, node->inputs[i], group);
    tn_add_node(b, node->op, &node->attrs, inputs, node->input_count, results);
    results[0] = tn_reshape(b, results[0], *shape);
    return results[0] != NULL;
}

tenon_status tn_share_repeated_heads(tn_graph *graph, tenon_error *error)
{
    return tn_rewrite(graph, share, NULL, error);
}
