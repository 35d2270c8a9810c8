#include "compiler/graph/ops/definition.h"
#include "compiler/graph/ops/walk.h"

static tn_shape leading_axes(const tn_shape *shape)
{
    tn_shape leading = *shape;
    leading.rank -= 2;
    return leading;
}

static int64_t last_size(const tn_shape *shape)
{
    return shape->dims[shape->rank - 1];
}

static tenon_status matmul_infer(tn_inference *c)
{
    const tn_shape *a = tn_input_shape(c->node, 0), *b = tn_input_shape(c->node, 1);
    tn_type *result = &c->results[0];
    TN_TRY(tn_check_dtype(c, "a matrix product", result->dtype, TN_NUMBERS));
    TN_TRY(tn_check_same_dtype(c, 0, 1));
    tn_shape a_leading = leading_axes(a), b_leading = leading_axes(b);
    const char *fault = NULL;
    if (a->rank < 2 || b->rank < 2)
        fault = "both must be matrices";
    else if (!tn_assume_equal(c, last_size(a), b->dims[b->rank - 2]))
        fault = "the inner sizes differ";
    else if (!tn_broadcast_shapes(&a_leading, &b_leading, &result->shape) ||
             !tn_assume_broadcast(c, &a_leading, &result->shape) || !tn_assume_broadcast(c, &b_leading, &result->shape))
        fault = "the leading axes cannot be broadcast together";
    if (fault)
        return tn_invalid(c, "cannot multiply %s by %s: %s", tn_shape_text(a).text, tn_shape_text(b).text, fault);
    result->shape.dims[result->shape.rank++] = a->dims[a->rank - 2];
    result->shape.dims[result->shape.rank++] = last_size(b);
    return tn_check_input(c, 2, "the bias", result->dtype, TN_SHAPE(last_size(b)));
}

static void store_product(const tn_evaluation *e, int64_t index, tn_vector row, tn_vector column, int64_t bias_index)
{
    tenon_dtype dtype = tn_input_type(e->node, 0)->dtype;
    int64_t depth = last_size(tn_input_shape(e->node, 0));
    bool biased = e->node->inputs[2] != NULL;
    if (tn_is_float(dtype)) {
        double bias = biased ? tn_load_real(dtype, e->inputs[2], bias_index) : 0;
        tn_store_real(dtype, e->results[0], index, tn_dot(dtype, row, column, depth) + bias);
        return;
    }
    uint64_t sum = biased ? (uint64_t)tn_load_integer(dtype, e->inputs[2], bias_index) : 0;
    for (int64_t k = 0; k < depth; k++)
        sum += (uint64_t)tn_load_integer(dtype, row.data, row.start + k * row.step) *
               (uint64_t)tn_load_integer(dtype, column.data, column.start + k * column.step);
    tn_store_integer(dtype, e->results[0], index, (int64_t)sum);
}

static tenon_status matmul_evaluate(const tn_evaluation *e)
{
    const tn_shape *shape = tn_result_shape(e->node);
    int rank = shape->rank;
    /* Where each result element's row of a, column of b and bias start. */
    tn_strides strides[3] = {tn_dense_strides(tn_input_shape(e->node, 0), rank),
                             tn_dense_strides(tn_input_shape(e->node, 1), rank)};
    strides[0].along[rank - 1] = strides[1].along[rank - 2] = 0;
    strides[2].along[rank - 1] = 1;
    int64_t index = 0;
    for (tn_walk w = tn_walk_start(shape, strides, 3); !w.done; tn_walk_next(&w)) {
        for (int64_t i = 0; i < w.length; i++) {
            TN_TRY(tn_check_cancelled(e->limits, e->error));
            tn_vector row = {e->inputs[0], w.offsets[0] + i * w.steps[0], 1};
            tn_vector column = {e->inputs[1], w.offsets[1] + i * w.steps[1], last_size(shape)};
            store_product(e, index++, row, column, w.offsets[2] + i * w.steps[2]);
        }
    }
    return TENON_OK;
}

static uint64_t matmul_work(const tn_node *node, const tn_type *result)
{
    return (uint64_t)(tn_element_count(result) * last_size(tn_input_shape(node, 0)));
}

const tn_op_definition tn_matmul_op = {
    .name = "matmul",
    .required_inputs = 2,
    .optional_inputs = 1,
    .infer = matmul_infer,
    .evaluate = matmul_evaluate,
    .describe = tn_describe_nothing,
    .work = matmul_work,
    .multiplies = true,
    .inexact = true,
    .role = tn_as_product,
    .onnx_types = TN_ONNX_COMMON,
};
