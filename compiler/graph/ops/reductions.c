/* Operators that accumulate along axes: reduce and cumsum. */
#include "compiler/graph/ops/functions.h"
#include "compiler/graph/ops/walk.h"

static const struct {
    const char *name;
    unsigned dtypes;
    tn_function function;
} reduce_kinds[] = {
    [TN_REDUCE_SUM] = {"sum", TN_NUMBERS, TN_FN_ADD},         [TN_REDUCE_MEAN] = {"mean", TN_NUMBERS, TN_FN_ADD},
    [TN_REDUCE_PRODUCT] = {"product", TN_NUMBERS, TN_FN_MUL}, [TN_REDUCE_MIN] = {"min", TN_ANY_DTYPE, TN_FN_MIN},
    [TN_REDUCE_MAX] = {"max", TN_ANY_DTYPE, TN_FN_MAX},
};

static tn_number whole_number(tenon_dtype dtype, int64_t value)
{
    return tn_is_float(dtype) ? (tn_number){.real = (double)value} : (tn_number){.integer = value};
}

static tn_number identity_of(tn_reduce_kind kind, tenon_dtype dtype)
{
    if (kind == TN_REDUCE_MIN)
        return tn_highest_number(dtype);
    return kind == TN_REDUCE_MAX ? tn_lowest_number(dtype) : whole_number(dtype, kind == TN_REDUCE_PRODUCT);
}

static tenon_status reduce_infer(tn_inference *c)
{
    tn_reduce_kind kind = c->node->attrs.reduce.kind;
    TN_TRY(tn_check_range(c, "the kind of reduction", kind, 0, TN_REDUCE_MAX));
    TN_TRY(tn_check_dtype(c, reduce_kinds[kind].name, c->results[0].dtype, reduce_kinds[kind].dtypes));
    return tn_infer_reduced(c, c->node->attrs.reduce.axes);
}

static tenon_status reduce_evaluate(const tn_evaluation *e)
{
    const tn_type *input = tn_input_type(e->node, 0), *result = &e->node->outputs[0]->type;
    tn_reduce_kind kind = e->node->attrs.reduce.kind;
    tenon_dtype dtype = input->dtype;
    int64_t count = tn_element_count(result), read = 0;
    tn_number *totals = TN_NEW(e->scratch, tn_number, count);
    if (!totals)
        return tn_out_of_memory(e->error);
    for (int64_t i = 0; i < count; i++)
        totals[i] = identity_of(kind, dtype);
    tn_strides strides = tn_dense_strides(&result->shape, result->shape.rank);
    for (tn_walk w = tn_walk_start(&input->shape, &strides, 1); !w.done; tn_walk_next(&w)) {
        for (int64_t i = 0; i < w.length; i++) {
            tn_number *total = &totals[w.offsets[0] + i * w.steps[0]];
            *total =
                tn_combine(reduce_kinds[kind].function, dtype, *total, tn_load_number(dtype, e->inputs[0], read++));
        }
    }
    if (kind == TN_REDUCE_MEAN && (read || tn_is_float(dtype)))
        for (int64_t i = 0; i < count; i++)
            totals[i] = tn_combine(TN_FN_DIV, dtype, totals[i], whole_number(dtype, read / count));
    tn_store_numbers(dtype, e->results[0], 0, count, dtype, totals);
    return TENON_OK;
}

static void reduce_describe(const tn_node *node, tn_buffer *text)
{
    tn_buffer_format(text, " %s", reduce_kinds[node->attrs.reduce.kind].name);
    tn_describe_axes(text, node->attrs.reduce.axes);
}

static bool reduce_permute(const tn_node *node, const tn_shape *to, tn_attrs *attrs)
{
    attrs->reduce.axes = 0;
    for (int i = 0; i < to->rank; i++)
        attrs->reduce.axes |= (node->attrs.reduce.axes >> i & 1) << to->dims[i];
    return true;
}

static tn_role reduce_role(const tn_node *node)
{
    return node->attrs.reduce.kind == TN_REDUCE_MEAN ? TN_ROLE_ARITHMETIC : TN_ROLE_FLOAT;
}

const tn_op_definition tn_reduce_op = {
    .name = "reduce",
    .required_inputs = 1,
    .infer = reduce_infer,
    .evaluate = reduce_evaluate,
    .describe = reduce_describe,
    .is_identity = tn_always,
    .permute = reduce_permute,
    .role = reduce_role,
    .onnx_types = TN_ONNX_COMMON,
};

static tenon_status cumsum_infer(tn_inference *c)
{
    TN_TRY(tn_check_dtype(c, "a cumulative sum", c->results[0].dtype, TN_NUMBERS));
    return tn_check_axis(c, c->node->attrs.cumsum.axis);
}

static tenon_status cumsum_evaluate(const tn_evaluation *e)
{
    const tn_attrs *attrs = &e->node->attrs;
    tenon_dtype dtype = tn_input_type(e->node, 0)->dtype;
    tn_rows rows = tn_rows_along(tn_result_shape(e->node), attrs->cumsum.axis);
    for (int64_t row = 0; row < rows.count; row++) {
        int64_t start = tn_row_start(&rows, row);
        tn_number before = whole_number(dtype, 0);
        for (int64_t i = 0; i < rows.length; i++) {
            int64_t index = start + (attrs->cumsum.reverse ? rows.length - 1 - i : i) * rows.step;
            tn_number after = tn_combine(TN_FN_ADD, dtype, before, tn_load_number(dtype, e->inputs[0], index));
            tn_store_number(dtype, e->results[0], index, attrs->cumsum.exclusive ? before : after);
            before = after;
        }
    }
    return TENON_OK;
}

static void cumsum_describe(const tn_node *node, tn_buffer *text)
{
    tn_buffer_format(text, " axis=%d", node->attrs.cumsum.axis);
    tn_describe_flag(text, "exclusive", node->attrs.cumsum.exclusive);
    tn_describe_flag(text, "reverse", node->attrs.cumsum.reverse);
}

const tn_op_definition tn_cumsum_op = {
    .name = "cumsum",
    .required_inputs = 1,
    .infer = cumsum_infer,
    .evaluate = cumsum_evaluate,
    .describe = cumsum_describe,
    .permute = tn_permute_axis,
    .onnx_types = TN_ONNX_COMMON,
};
