/* Operators that order the elements along an axis: arg_reduce and top_k. */
#include "compiler/graph/number.h"
#include "compiler/graph/ops/definition.h"
#include "compiler/graph/ops/walk.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#define TOP_BIT ((uint64_t)1 << 63)
#define NAN_RANK UINT64_MAX

/* A number that orders as the element does, with NaN above everything and the two zeros equal. */
static uint64_t rank_of(tenon_dtype dtype, const void *data, int64_t index)
{
    tn_number number = tn_load_number(dtype, data, index);
    uint64_t bits = (uint64_t)number.integer;
    if (!tn_is_float(dtype))
        return tn_is_signed(dtype) ? bits ^ TOP_BIT : bits;
    if (isnan(number.real))
        return NAN_RANK;
    return number.real < 0 ? ~bits : bits | TOP_BIT;
}

static tenon_status arg_reduce_infer(tn_inference *c)
{
    tn_type *result = &c->results[0];
    int axis = c->node->attrs.arg_reduce.axis;
    TN_TRY(tn_check_axis(c, axis));
    if (!tn_assume(c, "the size of an axis whose extreme is sought", result->shape.dims[axis], 1, TN_UNBOUNDED))
        return tn_invalid(c, "axis %d of shape %s is empty, so it has no extreme", axis,
                          tn_shape_text(&result->shape).text);
    result->dtype = TENON_INT64;
    result->shape.dims[axis] = 1;
    return TENON_OK;
}

static tenon_status arg_reduce_evaluate(const tn_evaluation *e)
{
    const tn_attrs *attrs = &e->node->attrs;
    const tn_type *input = tn_input_type(e->node, 0);
    tn_rows rows = tn_rows_along(&input->shape, attrs->arg_reduce.axis);
    for (int64_t row = 0; row < rows.count; row++) {
        int64_t start = tn_row_start(&rows, row), best = 0;
        uint64_t best_rank = 0;
        for (int64_t i = 0; i < rows.length; i++) {
            uint64_t rank = rank_of(input->dtype, e->inputs[0], start + i * rows.step);
            if (!attrs->arg_reduce.largest && !(rank == NAN_RANK && tn_is_float(input->dtype)))
                rank = ~rank;
            if (rank > best_rank || (rank == best_rank && attrs->arg_reduce.last)) {
                best = i;
                best_rank = rank;
            }
        }
        ((int64_t *)e->results[0])[row] = best;
    }
    return TENON_OK;
}

static void arg_reduce_describe(const tn_node *node, tn_buffer *text)
{
    tn_buffer_format(text, " %s axis=%d", node->attrs.arg_reduce.largest ? "max" : "min", node->attrs.arg_reduce.axis);
    tn_describe_flag(text, "last", node->attrs.arg_reduce.last);
}

const tn_op_definition tn_arg_reduce_op = {
    .name = "arg_reduce",
    .required_inputs = 1,
    .infer = arg_reduce_infer,
    .evaluate = arg_reduce_evaluate,
    .describe = arg_reduce_describe,
    .permute = tn_permute_axis,
    .onnx_types = TN_ONNX_COMMON,
};

static tenon_status top_k_infer(tn_inference *c)
{
    int axis = c->node->attrs.top_k.axis;
    int64_t k = c->node->attrs.top_k.k;
    TN_TRY(tn_check_axis(c, axis));
    TN_TRY(tn_check_range(c, "k", k, 0, tn_input_shape(c->node, 0)->dims[axis]));
    c->results[0].shape.dims[axis] = c->results[1].shape.dims[axis] = k;
    c->results[1].dtype = TENON_INT64;
    return TENON_OK;
}

typedef struct candidate {
    uint64_t rank;
    int64_t position;
} candidate;

static int compare_candidates(const void *first, const void *second)
{
    const candidate *a = first, *b = second;
    if (a->rank != b->rank)
        return a->rank < b->rank ? -1 : 1;
    return (a->position > b->position) - (a->position < b->position);
}

static tenon_status top_k_evaluate(const tn_evaluation *e)
{
    const tn_attrs *attrs = &e->node->attrs;
    tenon_dtype dtype = tn_input_type(e->node, 0)->dtype;
    tn_rows rows = tn_rows_along(tn_input_shape(e->node, 0), attrs->top_k.axis);
    tn_rows kept = tn_rows_along(tn_result_shape(e->node), attrs->top_k.axis);
    candidate *candidates = TN_NEW(e->scratch, candidate, rows.length);
    if (!candidates)
        return tn_out_of_memory(e->error);
    for (int64_t row = 0; row < rows.count; row++) {
        int64_t from = tn_row_start(&rows, row), to = tn_row_start(&kept, row);
        for (int64_t i = 0; i < rows.length; i++) {
            uint64_t rank = rank_of(dtype, e->inputs[0], from + i * rows.step);
            candidates[i] = (candidate){attrs->top_k.largest ? ~rank : rank, i};
        }
        qsort(candidates, (size_t)rows.length, sizeof *candidates, compare_candidates);
        for (int64_t i = 0; i < kept.length; i++) {
            tn_number value = tn_load_number(dtype, e->inputs[0], from + candidates[i].position * rows.step);
            tn_store_number(dtype, e->results[0], to + i * kept.step, value);
            ((int64_t *)e->results[1])[to + i * kept.step] = candidates[i].position;
        }
    }
    return TENON_OK;
}

static void top_k_describe(const tn_node *node, tn_buffer *text)
{
    tn_buffer_format(text, " %s axis=%d k=%s", node->attrs.top_k.largest ? "largest" : "smallest",
                     node->attrs.top_k.axis, tn_size_text(node->attrs.top_k.k).text);
}

static int top_k_result_count(const tn_node *node)
{
    (void)node;
    return 2;
}

const tn_op_definition tn_top_k_op = {
    .name = "top_k",
    .required_inputs = 1,
    .infer = top_k_infer,
    .evaluate = top_k_evaluate,
    .describe = top_k_describe,
    .result_count = top_k_result_count,
    .onnx_types = TN_ONNX_COMMON,
    .sizes = {TN_SIZES_IN(top_k.k)},
};
