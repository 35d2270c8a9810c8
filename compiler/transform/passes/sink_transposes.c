/* op(transpose(x)) becomes transpose(op(x)), until the transpose meets its inverse or something that absorbs it. */
#include "compiler/graph/ops/definition.h"
#include "compiler/graph/rewrite.h"
#include "compiler/transform/passes/permute.h"

#include <stdlib.h>

static bool has_one_scale_at_most(const tn_value *value)
{
    return !value || !value->type.quant || value->type.quant->count == 1;
}

static bool may_rewrite(const tn_node *node)
{
    for (int i = 0; i < node->input_count; i++)
        if (!has_one_scale_at_most(node->inputs[i]))
            return false;
    const tn_value *result = node->outputs[0];
    return node->output_count == 1 && has_one_scale_at_most(result) && tn_element_count(&result->type) != 0;
}

static int rank_of(const tn_value *value)
{
    return value->type.shape.rank;
}

/* A transpose of x, joined with the one that x may come from. */
static tn_value *transposed(tn_builder *b, tn_value *x, tn_shape permutation)
{
    if (!x)
        return NULL;
    tn_shape shape = tn_chain_permutations(&x->type.shape, &permutation);
    if (tn_producer(x, TN_OP_TRANSPOSE)) {
        permutation = tn_chain_permutations(&x->producer->attrs.permutation, &permutation);
        x = x->producer->inputs[0];
    }
    return tn_keeps_order(&x->type.shape, &permutation) ? tn_reshape(b, x, shape) : tn_transpose(b, x, permutation);
}

static tn_shape with_rank(const tn_shape *shape, int rank)
{
    tn_shape padded = {.rank = rank};
    for (int i = 0, missing = rank - shape->rank; i < rank; i++)
        padded.dims[i] = i < missing ? 1 : shape->dims[i - missing];
    return padded;
}

/* Whether an operand can be transposed without a new node that moves data, or a second copy of large weights. */
static bool transposes_freely(const tn_value *operand, const tn_shape *permutation)
{
    const tn_node *source = tn_producer(operand, TN_OP_TRANSPOSE);
    if (source && rank_of(operand) == permutation->rank) {
        tn_shape chained = tn_chain_permutations(&source->attrs.permutation, permutation);
        return tn_keeps_order(&source->inputs[0]->type.shape, &chained);
    }
    tn_shape shape = with_rank(&operand->type.shape, permutation->rank);
    return tn_keeps_order(&shape, permutation) ||
           ((operand->data || operand->from_constants) &&
            (operand->uses <= 1 || tn_element_count(&operand->type) <= TN_SMALL_CONSTANT));
}

/* Rebuilds the node so that its result is a transpose by `permutation`. With `force`, operands get new transposes. */
static tn_value *sink_through(tn_builder *b, const tn_node *node, const tn_shape *permutation, bool force)
{
    tn_attrs attrs;
    if (!tn_permute_attrs(node, permutation, &attrs))
        return NULL;
    tn_shape inverse = tn_invert_permutation(permutation);
    for (int i = 0; i < tn_operand_inputs(node); i++)
        if (!force && !transposes_freely(node->inputs[i], &inverse))
            return NULL;

    tn_value **inputs = tn_value_list(b, node->input_count);
    if (!inputs)
        return NULL;
    for (int i = 0; i < node->input_count; i++) {
        tn_value *input = node->inputs[i];
        if (i < tn_operand_inputs(node) && rank_of(input) > 0)
            input = transposed(b, tn_reshape(b, input, with_rank(&input->type.shape, inverse.rank)), inverse);
        inputs[i] = input;
    }
    return tn_transpose(b, tn_rebuild(b, node, &attrs, inputs), *permutation);
}

/* That of the largest operand that is a transpose; NULL if none is. */
static const tn_shape *incoming_permutation(const tn_node *node)
{
    const tn_value *largest = NULL;
    for (int i = 0; i < tn_operand_inputs(node); i++) {
        const tn_value *operand = node->inputs[i];
        if (tn_producer(operand, TN_OP_TRANSPOSE) && rank_of(operand) == rank_of(node->outputs[0]) &&
            (!largest || tn_most_elements(operand) > tn_most_elements(largest)))
            largest = operand;
    }
    return largest ? &largest->producer->attrs.permutation : NULL;
}

static tn_value *sink_through_reshape(tn_builder *b, const tn_node *node)
{
    const tn_node *transpose = tn_producer(node->inputs[0], TN_OP_TRANSPOSE);
    if (!transpose)
        return NULL;
    tn_value *x = transpose->inputs[0];
    const tn_shape *shape = &node->outputs[0]->type.shape;
    tn_shape order;
    if (!tn_permute_reshape(&x->type.shape, &transpose->attrs.permutation, shape, &order))
        return NULL;
    return tn_transpose(b, tn_reshape(b, x, tn_chain_permutations(shape, &order)), tn_invert_permutation(&order));
}

static bool is_dense_after_reshape(const tn_node *node)
{
    return node->op == TN_OP_MATMUL && tn_producer(node->inputs[0], TN_OP_RESHAPE) && node->inputs[1]->data &&
           rank_of(node->inputs[1]) == 2;
}

/* Where a flattened row holds all the axes that a transpose moves, the weights' rows are reordered instead. */
static tn_value *sink_into_weights(tn_builder *b, const tn_node *node)
{
    tn_value *rows = node->inputs[0], *weights = node->inputs[1];
    const tn_node *transpose = tn_producer(rows->producer->inputs[0], TN_OP_TRANSPOSE);
    if (!transpose || weights->uses > 1 || tn_element_count(&weights->type) == 0)
        return NULL;
    const tn_shape *permutation = &transpose->attrs.permutation, *shape = &transpose->outputs[0]->type.shape;
    int fixed = 0;
    while (fixed < shape->rank && permutation->dims[fixed] == fixed)
        fixed++;
    int64_t block = tn_shape_product(shape, fixed, shape->rank), depth = weights->type.shape.dims[0];
    int moved = shape->rank - fixed;
    if (tn_is_open(block) || depth % block != 0 || moved + 2 > TN_MAX_RANK)
        return NULL;

    tn_shape split = {.rank = moved + 2, .dims = {depth / block}}, order = {.rank = moved + 2};
    for (int i = 0; i < moved; i++) {
        split.dims[1 + i] = shape->dims[fixed + i];
        order.dims[1 + permutation->dims[fixed + i] - fixed] = 1 + i;
    }
    split.dims[moved + 1] = weights->type.shape.dims[1];
    order.dims[moved + 1] = moved + 1;
    weights = tn_reshape(b, tn_transpose(b, tn_reshape(b, weights, split), order), weights->type.shape);
    return tn_matmul(b, tn_reshape(b, transpose->inputs[0], rows->type.shape), weights, node->inputs[2]);
}

/* The steps that do not keep the permutation. */
static tn_value *absorb(tn_builder *b, const tn_node *node)
{
    if (node->op == TN_OP_TRANSPOSE && tn_producer(node->inputs[0], TN_OP_TRANSPOSE))
        return transposed(b, node->inputs[0], node->attrs.permutation);
    return is_dense_after_reshape(node) ? sink_into_weights(b, node) : NULL;
}

static bool is_line(const tn_value *value)
{
    int long_axes = 0;
    for (int i = 0; i < rank_of(value); i++)
        long_axes += value->type.shape.dims[i] != 1;
    return long_axes <= 1;
}

static void mark_operands(const tn_node *node, bool *flags)
{
    for (int i = 0; i < tn_operand_inputs(node); i++)
        flags[node->inputs[i]->id] = true;
}

/* ---- For speed. To an operator that reads it, a transpose is a free view, so it moves only if it can vanish ---- */

static bool sink_if_useful(tn_builder *b, const tn_node *node, tn_value **results, void *context)
{
    const bool *useful = context;
    if (!may_rewrite(node))
        return false;
    results[0] = absorb(b, node);
    if (results[0] || !useful[node->outputs[0]->id])
        return results[0] != NULL;
    const tn_shape *permutation = incoming_permutation(node);
    if (node->op == TN_OP_RESHAPE)
        results[0] = sink_through_reshape(b, node);
    else if (permutation)
        results[0] = sink_through(b, node, permutation, false);
    return results[0] != NULL;
}

tenon_status tn_sink_transposes(tn_graph *graph, tenon_error *error)
{
    bool *useful = tn_value_flags(graph);
    if (!useful)
        return tn_out_of_memory(error);
    for (size_t n = graph->nodes.count; n-- > 0;) {
        const tn_node *node = graph->nodes.items[n];
        bool *result = &useful[node->outputs[0]->id];
        *result |= is_line(node->outputs[0]);
        bool passes = node->op == TN_OP_RESHAPE || tn_can_permute(node);
        if (node->op == TN_OP_TRANSPOSE || is_dense_after_reshape(node) || (*result && passes))
            mark_operands(node, useful);
    }
    tenon_status status = tn_rewrite(graph, sink_if_useful, useful, error);
    free(useful);
    return status;
}

/* ---- For export. Transposes start at the inputs that lead to a channels-last window, and sink all the way ---- */

static bool is_channels_last(const tn_node *node)
{
    const tn_window *window = tn_window_of(node);
    return window && window->channels_last;
}

static bool reads_source(const tn_node *node)
{
    for (int i = 0; i < tn_operand_inputs(node); i++) {
        const tn_value *operand = node->inputs[i];
        if (!operand->producer && !operand->data && rank_of(operand) == rank_of(node->outputs[0]))
            return true;
    }
    return false;
}

static tn_value *turn(tn_builder *b, const tn_node *node, bool leads_to_window)
{
    int rank = rank_of(node->outputs[0]);
    tn_shape to_last = tn_channels_last_permutation(rank);
    if (tn_window_of(node))
        return is_channels_last(node) ? sink_through(b, node, &to_last, true) : NULL;
    if (node->op == TN_OP_RESHAPE)
        return sink_through_reshape(b, node);
    const tn_shape *permutation = incoming_permutation(node);
    if (permutation)
        return sink_through(b, node, permutation, leads_to_window && tn_same_shape(permutation, &to_last));
    return leads_to_window && reads_source(node) ? sink_through(b, node, &to_last, true) : NULL;
}

static bool turn_channels_first(tn_builder *b, const tn_node *node, tn_value **results, void *context)
{
    const bool *leads_to_window = context;
    if (!may_rewrite(node) && !is_channels_last(node))
        return false;
    results[0] = absorb(b, node);
    if (!results[0])
        results[0] = turn(b, node, leads_to_window[node->outputs[0]->id]);
    return results[0] != NULL;
}

tenon_status tn_make_channels_first(tn_graph *graph, tenon_error *error)
{
    bool needed = false;
    for (size_t n = 0; n < graph->nodes.count; n++)
        needed |= is_channels_last(graph->nodes.items[n]);
    if (!needed)
        return TENON_OK;

    bool *leads_to_window = tn_value_flags(graph);
    if (!leads_to_window)
        return tn_out_of_memory(error);
    for (size_t n = graph->nodes.count; n-- > 0;) {
        const tn_node *node = graph->nodes.items[n];
        bool passes = tn_can_permute(node) && !tn_window_of(node);
        if (is_channels_last(node) || (passes && leads_to_window[node->outputs[0]->id]))
            mark_operands(node, leads_to_window);
    }
    tenon_status status = tn_rewrite(graph, turn_channels_first, leads_to_window, error);
    free(leads_to_window);
    TN_TRY(status);
    TN_TRY(tn_simplify_views(graph, error));
    return tn_merge_duplicates(graph, error);
}
