/* Operators between open sizes and data: sizes, iota and measure. */
#include "compiler/graph/ops/definition.h"

static tenon_status sizes_infer(tn_inference *c)
{
    TN_TRY(tn_check_input(c, 0, "the pattern of a list of sizes", TENON_INT64, *tn_input_shape(c->node, 0)));
    return tn_check_range(c, "the number of sizes", tn_element_count(&c->results[0]), 1, TN_MAX_LISTED);
}

static tenon_status sizes_evaluate(const tn_evaluation *e)
{
    memcpy(e->results[0], e->node->attrs.sizes, tn_type_bytes(tn_input_type(e->node, 0)));
    return TENON_OK;
}

static void sizes_describe(const tn_node *node, tn_buffer *text)
{
    tn_describe_list(text, "are", node->attrs.sizes, (int)tn_element_count(tn_input_type(node, 0)));
}

const tn_op_definition tn_sizes_op = {
    .name = "sizes",
    .required_inputs = 1,
    .infer = sizes_infer,
    .evaluate = sizes_evaluate,
    .describe = sizes_describe,
    .sizes = {TN_SIZES_IN(sizes)},
};

static tenon_status iota_infer(tn_inference *c)
{
    TN_TRY(tn_check_dtype(c, "counting", c->results[0].dtype, TN_INTEGERS));
    TN_TRY(tn_check_input(c, 0, "the first number", c->results[0].dtype, TN_SCALAR));
    c->results[0].shape = TN_SHAPE(c->node->attrs.length);
    return tn_check_range(c, "the length", c->node->attrs.length, 0, TN_UNBOUNDED);
}

static tenon_status iota_evaluate(const tn_evaluation *e)
{
    tenon_dtype dtype = tn_input_type(e->node, 0)->dtype;
    uint64_t first = (uint64_t)tn_load_integer(dtype, e->inputs[0], 0);
    for (int64_t i = 0; i < e->node->attrs.length; i++)
        tn_store_integer(dtype, e->results[0], i, (int64_t)(first + (uint64_t)i));
    return TENON_OK;
}

static void iota_describe(const tn_node *node, tn_buffer *text)
{
    tn_buffer_format(text, " length=%s", tn_size_text(node->attrs.length).text);
}

const tn_op_definition tn_iota_op = {
    .name = "iota",
    .required_inputs = 1,
    .infer = iota_infer,
    .evaluate = iota_evaluate,
    .describe = iota_describe,
    .sizes = {TN_SIZES_IN(length)},
};

static tenon_status measure_infer(tn_inference *c)
{
    return tn_check_input(c, 0, "a size", TENON_INT64, TN_SCALAR);
}

static void measure_describe(const tn_node *node, tn_buffer *text)
{
    tn_buffer_format(text, " %s", tn_size_text(node->attrs.measure.variable).text);
}

const tn_op_definition tn_measure_op = {
    .name = "measure",
    .required_inputs = 1,
    .infer = measure_infer,
    .evaluate = tn_evaluate_copy,
    .describe = measure_describe,
    .sizes = {TN_SIZES_IN(measure.variable)},
};
