/* Copying elements or taking their maximum gives the same result before dequantisation as after it, and in uint8 as in
 * int8. So such operators are rewritten to work on the bytes. */
#include "compiler/graph/ops/definition.h"
#include "compiler/graph/rewrite.h"
#include "compiler/transform/passes/integers.h"

bool tn_only_copies(const tn_node *node)
{
    const tn_op_definition *definition = tn_definition(node->op);
    return definition->only_copies && definition->only_copies(node);
}

bool tn_reduces_to_extreme(const tn_node *reduce)
{
    const tn_reduce_kind kind = reduce->attrs.reduce.kind;
    return (kind == TN_REDUCE_MAX || kind == TN_REDUCE_MIN) &&
           tn_least(tn_axes_product(tn_input_shape(reduce, 0), reduce->attrs.reduce.axes)) > 0;
}

/* Over no cells at all, a real maximum is -infinity, which no byte stands for. */
static bool picks_extremes(const tn_node *node)
{
    if (node->op == TN_OP_REDUCE)
        return tn_reduces_to_extreme(node);
    if (node->op != TN_OP_POOL || node->attrs.pool.kind != TN_POOL_MAX)
        return false;
    const tn_window *window = &node->attrs.pool.window;
    const int64_t *sizes = node->inputs[0]->type.shape.dims + tn_first_spatial_axis(window);
    for (int i = 0; i < window->spatial; i++) {
        int64_t reach = (window->kernel[i] - 1) * window->dilation[i];
        if (tn_most(window->pad_before[i]) > reach || tn_most(window->pad_after[i]) > reach ||
            (window->dilation[i] > 1 && window->dilation[i] > tn_least(sizes[i])))
            return false;
    }
    return true;
}

static bool has_fill(const tn_node *node)
{
    return node->op == TN_OP_PAD && node->attrs.pad.mode == TN_PAD_CONSTANT;
}

static bool find_fill(tn_builder *b, const tn_node *pad, double *fill)
{
    *fill = 0;
    return !pad->inputs[1] || tn_is_uniform(tn_fold_dequantized(b, pad->inputs[1]), fill);
}

static tn_value *rebuild(tn_builder *b, const tn_node *node, tn_value **inputs, tn_value *fill)
{
    for (int i = tn_operand_inputs(node); i < node->input_count; i++)
        inputs[i] = node->op == TN_OP_PAD ? fill : node->inputs[i];
    return tn_rebuild(b, node, &node->attrs, inputs);
}

tn_value *tn_copy_bytes(tn_builder *b, const tn_node *node, tn_value **inputs, const tn_byte_target *target)
{
    double fill;
    if (!has_fill(node))
        return rebuild(b, node, inputs, NULL);
    if (!find_fill(b, node, &fill))
        return NULL;
    return rebuild(b, node, inputs, tn_scalar(b, TENON_UINT8, tn_encode_number((float)fill, target)));
}

static bool fill_has_a_byte(tn_builder *b, const tn_node *pad, tn_coding coding)
{
    double fill;
    tn_byte_target target = tn_full_target(coding);
    return find_fill(b, pad, &fill) &&
           (float)(tn_encode_number((float)fill, &target) - coding.zero) * coding.scale == fill;
}

static tn_value *move_past_dequantize(tn_builder *b, const tn_node *node)
{
    tn_coding coding, other;
    if (!tn_source_coding(node->inputs[0], &coding) || (has_fill(node) && !fill_has_a_byte(b, node, coding)))
        return NULL;
    for (int i = 1; i < tn_operand_inputs(node); i++)
        if (!tn_source_coding(node->inputs[i], &other) || other.scale != coding.scale || other.zero != coding.zero)
            return NULL;
    tn_value **inputs = tn_value_list(b, node->input_count);
    if (!inputs)
        return NULL;
    for (int i = 0; i < tn_operand_inputs(node); i++)
        inputs[i] = tn_to_bytes(b, node->inputs[i]->producer->inputs[0]);
    tn_byte_target target = tn_full_target(coding);
    return tn_decode(b, tn_copy_bytes(b, node, inputs, &target), coding);
}

static bool comes_from_bytes(const tn_value *integers)
{
    const tn_node *label = tn_producer(integers, TN_OP_RELABEL);
    const tn_value *plain = label ? label->inputs[0] : integers;
    return plain->type.dtype == TENON_INT8 ? tn_producer(plain, TN_OP_LOOKUP) != NULL : plain->type.quant || label;
}

static tn_value *move_integers(tn_builder *b, const tn_node *node)
{
    const tn_type *type = &node->outputs[0]->type;
    bool useful = false;
    for (int i = 0; i < tn_operand_inputs(node); i++)
        useful |= comes_from_bytes(node->inputs[i]);
    tn_value **inputs = useful ? tn_value_list(b, node->input_count) : NULL;
    if (!inputs)
        return NULL;
    for (int i = 0; i < tn_operand_inputs(node); i++)
        inputs[i] = tn_to_bytes(b, node->inputs[i]);
    tn_value *fill = NULL;
    if (has_fill(node))
        fill = tn_to_bytes(b, node->inputs[1] ? node->inputs[1] : tn_scalar(b, type->dtype, 0));
    return tn_from_bytes(b, rebuild(b, node, inputs, fill), type);
}

/* The int16 that `real` is dequantised from, if they have these parameters. */
static tn_value *shorts_of(tn_builder *b, const tn_value *real, const tn_quant *quant)
{
    bool suits = tn_comes_from_shorts(real) && tn_same_quant(real->producer->inputs[0]->type.quant, quant);
    return suits ? tn_relabel(b, real->producer->inputs[0], NULL) : NULL;
}

static tn_value *move_shorts(tn_builder *b, const tn_node *node)
{
    const tn_quant *quant = node->inputs[0]->producer->inputs[0]->type.quant;
    if (node->op == TN_OP_QUANTIZE)
        return tn_same_type(&node->outputs[0]->type, tn_input_type(node->inputs[0]->producer, 0))
                   ? node->inputs[0]->producer->inputs[0]
                   : NULL;
    double fill;
    tn_value **inputs = tn_only_copies(node) ? tn_value_list(b, node->input_count) : NULL;
    if (!inputs || (has_fill(node) && (!find_fill(b, node, &fill) || fill != 0)))
        return NULL;
    for (int i = 0; i < tn_operand_inputs(node); i++)
        if (!(inputs[i] = shorts_of(b, node->inputs[i], quant)))
            return NULL;
    return tn_dequantize(b, tn_relabel(b, rebuild(b, node, inputs, NULL), quant));
}

static tn_value *move(tn_builder *b, const tn_node *node)
{
    tn_value *x = node->inputs[0];
    const tn_type *type = &node->outputs[0]->type;
    tn_coding coding;
    tn_value *moved = tn_comes_from_shorts(x) ? move_shorts(b, node) : NULL;
    if (moved)
        return moved;
    if (node->op == TN_OP_QUANTIZE && type->dtype == TENON_INT8 && tn_coding_of(type, &coding)) {
        tn_byte_target target = tn_full_target(coding);
        return tn_from_bytes(b, tn_encode(b, x, &target), type);
    }
    if (node->op == TN_OP_DEQUANTIZE && x->type.dtype == TENON_INT8 && tn_coding_of(&x->type, &coding))
        return comes_from_bytes(x) ? tn_decode(b, tn_to_bytes(b, x), coding) : NULL;
    if (node->op == TN_OP_RELABEL && tn_producer(x, TN_OP_RELABEL))
        return tn_relabel(b, x, type->quant);
    if (!tn_only_copies(node) && !picks_extremes(node))
        return NULL;
    return tn_is_byte(type->dtype) ? move_integers(b, node) : move_past_dequantize(b, node);
}

static bool offer(tn_builder *b, const tn_node *node, tn_value **results, void *context)
{
    (void)context;
    results[0] = tn_element_count(&node->inputs[0]->type) ? move(b, node) : NULL;
    return results[0] != NULL;
}

tenon_status tn_move_bytes(tn_graph *graph, tenon_error *error)
{
    return tn_rewrite(graph, offer, NULL, error);
}
