/* Unique: sorts the slices, and keeps the first of each run of equal ones. */
#include "compiler/graph/compose.h"
#include "compiler/import/onnx/operators.h"

/* Each element of a slice costs one sort. */
#define MAX_SLICE_ELEMENTS 64

/* A stable sort by each column, from the last. */
static tn_value *dictionary_order(tn_builder *b, tn_value *rows)
{
    const int64_t *dims = rows->type.shape.dims;
    tn_value *order = tn_iota(b, TENON_INT64, dims[0]);
    for (int64_t column = dims[1]; column-- > 0;) {
        tn_value *moves = NULL;
        tn_top_k(b, tn_gather(b, tn_take(b, rows, 1, column), order, 0), 0, dims[0], false, &moves);
        order = tn_gather(b, order, moves, 0);
    }
    return order;
}

/* 1 for each row that differs from the one before it, and otherwise 0. */
static tn_value *run_starts(tn_builder *b, tn_value *rows, int64_t count)
{
    int64_t first = tn_size_min(count, 1), others = tn_size_sub(count, first);
    tn_value *same = tn_binary(b, TN_FN_EQUAL, tn_narrow(b, rows, 0, first, others), tn_narrow(b, rows, 0, 0, others));
    tn_value *differs =
        tn_reduce(b, TN_REDUCE_MAX, tn_cast(b, tn_unary(b, TN_FN_NOT, same), TENON_INT64), 1U << 1, false);
    return tn_pad(b, differs, &(tn_pad_attrs){.before[0] = first}, tn_scalar(b, TENON_INT64, 1));
}

static tn_value *number_starts(tn_builder *b, tn_value *starts)
{
    return tn_with_scalar(b, TN_FN_SUB, tn_cumsum(b, starts, 0, false, false), 1);
}

static tn_value *spread(tn_builder *b, tn_value *numbers, tn_value *places, tn_scatter_kind kind)
{
    if (!places)
        return NULL;
    tn_value *zeros = tn_broadcast(b, tn_scalar(b, TENON_INT64, 0), places->type.shape);
    return tn_scatter_nd(b, zeros, tn_unsqueeze(b, places, 1), tn_broadcast(b, numbers, places->type.shape), kind);
}

tn_value *tn_onnx_unique(tn_onnx_op *op)
{
    tn_builder *b = op->b;
    tn_value *x = tn_onnx_has(op, "axis") ? op->inputs[0] : tn_reshape(b, op->inputs[0], TN_SHAPE(-1));
    int axis = x ? tn_onnx_axis(op, "axis", 0, x->type.shape.rank) : -1;
    if (axis < 0)
        return NULL;
    const tn_shape *shape = &x->type.shape;
    int64_t count = shape->dims[axis],
            elements = tn_axes_product(shape, tn_onnx_axes_from(0, shape->rank) ^ 1U << axis);
    if (!tn_require_fixed(b, elements, "the size of the slices to compare"))
        return NULL;
    if (!count || !elements || elements > MAX_SLICE_ELEMENTS)
        return tn_refuse(b, "it must compare slices of 1 to %d elements", MAX_SLICE_ELEMENTS);
    tn_value *rows = tn_reshape(b, tn_move_axis(b, x, axis, 0), TN_SHAPE(count, elements));
    tn_value *order = rows ? dictionary_order(b, rows) : NULL;
    tn_value *starts = run_starts(b, tn_gather(b, rows, order, 0), count);
    tn_value *firsts = tn_gather(b, order, tn_nonzero_positions(b, starts), 0);
    tn_value *inverse = spread(b, number_starts(b, starts), order, TN_SCATTER_REPLACE);
    if (!tn_onnx_flag(op, "sorted", true)) {
        starts = spread(b, starts, order, TN_SCATTER_REPLACE);
        inverse = tn_gather(b, number_starts(b, starts), tn_gather(b, firsts, inverse, 0), 0);
        firsts = tn_nonzero_positions(b, starts);
    }
    tn_value *repeats = spread(b, tn_scalar(b, TENON_INT64, 1), inverse, TN_SCATTER_ADD);
    tn_onnx_set_output(op, 1, firsts);
    tn_onnx_set_output(op, 2, inverse);
    tn_onnx_set_output(op, 3, firsts ? tn_narrow(b, repeats, 0, 0, firsts->type.shape.dims[0]) : NULL);
    return tn_gather(b, x, firsts, axis);
}
