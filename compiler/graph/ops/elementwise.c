/* Operators that map each element on its own: the functions, and casts. */
#include "compiler/graph/ops/functions.h"
#include "compiler/graph/ops/walk.h"

#include <math.h>

/* Elements widened at a time. */
#define CHUNK 256

static int64_t chunk_size(int64_t left)
{
    return left < CHUNK ? left : CHUNK;
}

/* The type that a function works in: the last input's, since a selection's first is its condition. */
static tenon_dtype operand_dtype(const tn_node *node)
{
    return tn_input_type(node, node->input_count - 1)->dtype;
}

static tenon_status elementwise_infer(tn_inference *c)
{
    const tn_node *node = c->node;
    tn_function function = node->attrs.elementwise.function;
    TN_TRY(tn_check_function(c, &node->attrs.elementwise, node->input_count, operand_dtype(node)));
    if (node->input_count > 1)
        TN_TRY(tn_check_same_dtype(c, node->input_count - 2, node->input_count - 1));
    if (function == TN_FN_SELECT)
        TN_TRY(tn_check_input(c, 0, "the condition", TENON_BOOL, *tn_input_shape(node, 0)));
    tn_type *result = &c->results[0];
    for (int i = 1; i < node->input_count; i++)
        if (!tn_broadcast_shapes(&result->shape, tn_input_shape(node, i), &result->shape))
            return tn_invalid(c, "shapes %s and %s cannot be broadcast together", tn_shape_text(&result->shape).text,
                              tn_shape_text(tn_input_shape(node, i)).text);
    bool compares = function == TN_FN_EQUAL || function == TN_FN_LESS || function == TN_FN_LESS_EQUAL;
    result->dtype = compares ? TENON_BOOL : operand_dtype(node);
    return TENON_OK;
}

static tenon_status check_divisors(const tn_evaluation *e)
{
    tn_function function = e->node->attrs.elementwise.function;
    tenon_dtype dtype = operand_dtype(e->node);
    if (tn_is_float(dtype) || (function != TN_FN_DIV && function != TN_FN_FLOOR_MOD && function != TN_FN_TRUNC_MOD))
        return TENON_OK;
    int64_t count = tn_element_count(tn_input_type(e->node, 1));
    for (int64_t i = 0; i < count; i++)
        if (tn_load_integer(dtype, e->inputs[1], i) == 0)
            return tn_fail(e->error, TENON_BAD_DATA, "integer division by zero");
    return TENON_OK;
}

static tenon_status elementwise_evaluate(const tn_evaluation *e)
{
    TN_TRY(check_divisors(e));
    const tn_node *node = e->node;
    const tn_type *result = &node->outputs[0]->type;
    tenon_dtype dtype = operand_dtype(node);
    tn_strides strides[TN_MAX_WALKED];
    for (int k = 0; k < node->input_count; k++)
        strides[k] = tn_dense_strides(tn_input_shape(node, k), result->shape.rank);
    tn_number operands[3][CHUNK] = {0};
    int64_t written = 0;
    for (tn_walk w = tn_walk_start(&result->shape, strides, node->input_count); !w.done; tn_walk_next(&w)) {
        for (int64_t done = 0; done < w.length; done += CHUNK) {
            int64_t count = chunk_size(w.length - done);
            for (int k = 0; k < node->input_count; k++)
                tn_load_numbers(tn_input_type(node, k)->dtype, e->inputs[k], w.offsets[k] + done * w.steps[k],
                                w.steps[k], count, operands[k]);
            tn_apply_function(&node->attrs.elementwise, dtype, operands[0], operands[1], operands[2], count);
            tn_store_numbers(result->dtype, e->results[0], written, count, dtype, operands[0]);
            written += count;
        }
    }
    return TENON_OK;
}

static void elementwise_describe(const tn_node *node, tn_buffer *text)
{
    tn_describe_function(&node->attrs.elementwise, text);
}

static bool is_unbounded_clamp(const tn_node *node)
{
    const tn_elementwise_attrs *attrs = &node->attrs.elementwise;
    return attrs->function == TN_FN_CLAMP && attrs->alpha == -INFINITY && attrs->beta == INFINITY;
}

const tn_op_definition tn_elementwise_op = {
    .name = "elementwise",
    .required_inputs = 1,
    .variadic = true,
    .infer = elementwise_infer,
    .evaluate = elementwise_evaluate,
    .describe = elementwise_describe,
    .is_identity = is_unbounded_clamp,
};

/* Of a quantised tensor, this gives the stored integers. */
static tenon_status cast_infer(tn_inference *c)
{
    c->results[0].dtype = c->node->attrs.dtype;
    c->results[0].quant = NULL;
    return TENON_OK;
}

static tenon_status cast_evaluate(const tn_evaluation *e)
{
    const tn_type *input = tn_input_type(e->node, 0);
    int64_t total = tn_element_count(input);
    tn_number numbers[CHUNK];
    for (int64_t done = 0; done < total; done += CHUNK) {
        int64_t count = chunk_size(total - done);
        tn_load_numbers(input->dtype, e->inputs[0], done, 1, count, numbers);
        tn_store_numbers(e->node->attrs.dtype, e->results[0], done, count, input->dtype, numbers);
    }
    return TENON_OK;
}

static void cast_describe(const tn_node *node, tn_buffer *text)
{
    tn_buffer_format(text, " %s", tenon_dtype_name(node->attrs.dtype));
}

const tn_op_definition tn_cast_op = {
    .name = "cast",
    .required_inputs = 1,
    .takes_quant = true,
    .infer = cast_infer,
    .evaluate = cast_evaluate,
    .describe = cast_describe,
    .is_identity = tn_always,
};
