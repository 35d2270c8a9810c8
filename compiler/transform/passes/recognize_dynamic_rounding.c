/* ONNX has no operator for dynamic quantisation in blocks, so a file holds the formula of tn_unroll_round_blocks. */
#include "compiler/graph/ops/definition.h"
#include "compiler/transform/passes/rules.h"
#include "runtime/format/image_steps.h"

#include <math.h>

/* The reduction over x that `factor` follows from, or NULL. */
static const tn_node *largest_magnitude(const tn_value *factor, const tn_value *x)
{
    const tn_node *ratio = tn_function_producer(factor, TN_FN_DIV);
    const tn_node *floor = ratio ? tn_function_producer(ratio->inputs[1], TN_FN_CLAMP) : NULL;
    const tn_node *largest = floor ? tn_producer(floor->inputs[0], TN_OP_REDUCE) : NULL;
    const tn_node *magnitude = largest ? tn_function_producer(largest->inputs[0], TN_FN_ABS) : NULL;
    double levels;
    bool matches = magnitude && magnitude->inputs[0] == x && largest->attrs.reduce.kind == TN_REDUCE_MAX &&
                   floor->attrs.elementwise.alpha == TN_LEAST_BLOCK_MAGNITUDE &&
                   floor->attrs.elementwise.beta == INFINITY && tn_is_scalar(ratio->inputs[0], &levels) &&
                   levels == INT8_MAX;
    return matches ? largest : NULL;
}

static tn_value *recognize_formula(tn_builder *b, const tn_node *node)
{
    const tn_node *round = tn_function_producer(node->inputs[0], TN_FN_ROUND);
    const tn_node *scaled = round ? tn_function_producer(round->inputs[0], TN_FN_MUL) : NULL;
    if (!scaled || scaled->inputs[1] != node->inputs[1])
        return NULL;
    tn_value *x = scaled->inputs[0];
    const tn_node *largest = largest_magnitude(node->inputs[1], x);
    const tn_shape *shape = &x->type.shape;
    for (int axis = 0; largest && x->type.dtype == TENON_FLOAT32 && axis < shape->rank; axis++)
        if (largest->attrs.reduce.axes == 1U << axis && !tn_is_open(shape->dims[axis]))
            return tn_round_blocks(b, x, (tn_block_attrs){.axis = axis, .size = shape->dims[axis]});
    return NULL;
}

/* Blocks that are an axis of their own go back into the axis that they were split from. */
static tn_value *join_blocks(tn_builder *b, const tn_node *reshape)
{
    const tn_node *round = tn_producer(reshape->inputs[0], TN_OP_ROUND_BLOCKS);
    const tn_shape *split = &reshape->inputs[0]->type.shape, *whole = &reshape->outputs[0]->type.shape;
    const int axis = round ? round->attrs.blocks.axis - 1 : -1;
    if (axis < 0 || split->rank != whole->rank + 1 || round->attrs.blocks.size != split->dims[axis + 1] ||
        tn_is_open(whole->dims[axis]) || whole->dims[axis] != tn_shape_product(split, axis, axis + 2) ||
        tn_shape_product(whole, 0, axis) != tn_shape_product(split, 0, axis))
        return NULL;
    const tn_node *splitter = tn_producer(round->inputs[0], TN_OP_RESHAPE);
    tn_value *x = splitter ? splitter->inputs[0] : round->inputs[0];
    return tn_round_blocks(b, tn_reshape(b, x, *whole),
                           (tn_block_attrs){.axis = axis, .size = round->attrs.blocks.size});
}

/* Zeros that fill up the last block change nothing in it. */
static tn_value *drop_padding(tn_builder *b, const tn_node *slice)
{
    const tn_node *round = tn_producer(slice->inputs[0], TN_OP_ROUND_BLOCKS);
    const tn_node *pad = round ? tn_producer(round->inputs[0], TN_OP_PAD) : NULL;
    double fill = 0;
    bool matches = pad && pad->attrs.pad.mode == TN_PAD_CONSTANT &&
                   tn_same_shape(tn_input_shape(pad, 0), tn_result_shape(slice)) &&
                   (!pad->inputs[1] || tn_is_scalar(pad->inputs[1], &fill)) && fill == 0;
    for (int axis = 0; matches && axis < tn_result_shape(slice)->rank; axis++)
        matches = !pad->attrs.pad.before[axis] && !slice->attrs.slice.start[axis] && slice->attrs.slice.step[axis] == 1;
    return matches ? tn_round_blocks(b, pad->inputs[0], round->attrs.blocks) : NULL;
}

static tn_value *recognize(tn_builder *b, const tn_node *node)
{
    if (node->op == TN_OP_SLICE)
        return drop_padding(b, node);
    if (node->op == TN_OP_RESHAPE)
        return join_blocks(b, node);
    return tn_is_function(node, TN_FN_DIV) ? recognize_formula(b, node) : NULL;
}

tenon_status tn_recognize_dynamic_rounding(tn_graph *graph, tenon_error *error)
{
    return tn_apply_rule(graph, recognize, error);
}
