/* Operators that take several rounds over their input: cumulative products and sums, and determinants. */
#include "compiler/import/onnx/operators.h"

#include <inttypes.h>
#include <math.h>

#define MAX_DETERMINANT_SIZE 256

typedef tn_value *combiner(tn_builder *b, tn_value *x, tn_value *y);

/* Moves x along an axis, towards the end if `distance` is positive. */
static tn_value *shifted(tn_builder *b, tn_value *x, int axis, int64_t distance, double fill)
{
    tn_pad_attrs pad = {0};
    if (!x)
        return NULL;
    distance = tn_size_mul(tn_size_min(imaxabs(distance), x->type.shape.dims[axis]), distance < 0 ? -1 : 1);
    pad.before[axis] = distance;
    pad.after[axis] = tn_size_sub(0, distance);
    return tn_pad(b, x, &pad, tn_scalar_like(b, x, fill));
}

/* Each round doubles the number of elements that a result covers. */
static tn_value *accumulate(tn_builder *b, tn_value *x, int axis, int direction, combiner *combine, double identity)
{
    for (int64_t covered = 1; x && covered < tn_most(x->type.shape.dims[axis]); covered *= 2)
        x = combine(b, x, shifted(b, x, axis, direction * covered, identity));
    return x;
}

tn_value *tn_onnx_cumprod(tn_onnx_op *op)
{
    tn_builder *b = op->b;
    const tn_type *type = &op->inputs[0]->type;
    int64_t given = 0;
    if (!tn_require_integer(b, op->inputs[1], "the axis", &given))
        return NULL;
    int axis = tn_normalize_axis(b, given, type->shape.rank), direction = tn_onnx_flag(op, "reverse", false) ? -1 : 1;
    if (axis < 0)
        return NULL;
    /* In float64, a product of some middle elements does not overflow where the running product would not. */
    tn_value *x = tn_cast(b, op->inputs[0], tn_is_float(type->dtype) ? TENON_FLOAT64 : type->dtype);
    if (tn_onnx_flag(op, "exclusive", false) && type->shape.dims[axis])
        x = shifted(b, x, axis, direction, 1);
    return tn_cast(b, accumulate(b, x, axis, direction, tn_mul, 1), type->dtype);
}

static tn_value *log_add_exp(tn_builder *b, tn_value *x, tn_value *y)
{
    /* Equal infinities have no difference to take. */
    tn_value *equal = tn_binary(b, TN_FN_EQUAL, x, y), *larger = tn_binary(b, TN_FN_MAX, x, y);
    tn_value *gap = tn_sub(b, tn_binary(b, TN_FN_MIN, x, y), larger);
    return tn_add(b, larger, tn_unary(b, TN_FN_SOFTPLUS, tn_select(b, equal, tn_scalar_like(b, x, 0), gap)));
}

tn_value *tn_onnx_log_cumsum_exp(tn_onnx_op *op)
{
    const tn_type *type = &op->inputs[0]->type;
    int axis = tn_onnx_axis(op, "axis", 0, type->shape.rank);
    if (axis < 0)
        return NULL;
    tn_value *x = tn_onnx_widen(op->b, op->inputs[0]);
    return tn_cast(op->b, accumulate(op->b, x, axis, 1, log_add_exp, -INFINITY), type->dtype);
}

/* One round of Gaussian elimination on [batch, size, size]. Gives the minors, and the signed pivots as [batch, 1, 1].
 */
static tn_value *eliminate(tn_builder *b, tn_value *x, int64_t size, tn_value **pivots)
{
    tn_value *best = tn_arg_reduce(b, tn_unary(b, TN_FN_ABS, tn_take(b, x, 2, 0)), 1, true, false, true);
    tn_value *row = tn_batch_gather(b, x, best, 1, 1), *pivot = tn_narrow(b, row, 2, 0, 1);
    best = tn_unsqueeze(b, best, 2);
    tn_value *in_place = tn_with_scalar(b, TN_FN_EQUAL, best, 0);
    *pivots = tn_select(b, in_place, pivot, tn_unary(b, TN_FN_NEG, pivot));
    tn_value *is_best = tn_binary(b, TN_FN_EQUAL, best, tn_unsqueeze(b, tn_iota(b, TENON_INT64, size), 1));
    tn_value *others = tn_narrow(b, tn_select(b, is_best, tn_narrow(b, x, 1, 0, 1), x), 1, 1, size - 1);
    tn_value *singular = tn_with_scalar(b, TN_FN_EQUAL, pivot, 0);
    row = tn_div(b, row, tn_select(b, singular, tn_scalar_like(b, x, 1), pivot));
    return tn_narrow(b, tn_sub(b, others, tn_mul(b, tn_narrow(b, others, 2, 0, 1), row)), 2, 1, size - 1);
}

tn_value *tn_onnx_determinant(tn_onnx_op *op)
{
    tn_builder *b = op->b;
    tn_shape shape = op->inputs[0]->type.shape;
    if (!tn_onnx_rank(op, 0, 2, TN_MAX_RANK))
        return NULL;
    int64_t size = shape.dims[shape.rank - 1];
    if (!tn_require_fixed(b, size, "the size of the matrices"))
        return NULL;
    if (!tn_may_be_equal(size, shape.dims[shape.rank - 2]))
        return tn_reject(b, "the matrices of %s are not square", tn_shape_text(&shape).text);
    if (size > MAX_DETERMINANT_SIZE)
        return tn_refuse(b, "matrices of over %d rows are not supported", MAX_DETERMINANT_SIZE);
    shape.rank -= 2;
    int64_t batch = tn_shape_product(&shape, 0, shape.rank);
    tn_value *x = tn_reshape(b, tn_cast(b, op->inputs[0], TENON_FLOAT64), TN_SHAPE(batch, size, size));
    tn_value *product = tn_broadcast(b, tn_scalar(b, TENON_FLOAT64, 1), TN_SHAPE(batch, 1, 1)), *pivots = NULL;
    for (; size > 0; size--) {
        x = eliminate(b, x, size, &pivots);
        product = tn_mul(b, product, pivots);
    }
    return tn_cast(b, tn_reshape(b, product, shape), op->inputs[0]->type.dtype);
}
