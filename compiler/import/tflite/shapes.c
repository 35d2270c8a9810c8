/* Operators that reshape, join, split or create tensors. */
#include "compiler/base/limits.h"
#include "compiler/import/tflite/operators.h"

bool tn_tflite_require_rank(tn_builder *b, const tn_value *x, int rank, const char *what)
{
    if (x && x->type.shape.rank != rank)
        tn_reject(b, "%s must have %d dimensions, not the shape %s", what, rank, tn_shape_text(&x->type.shape).text);
    return x && x->type.shape.rank == rank;
}

int tn_tflite_axis(tn_builder *b, const tn_value *axis, int rank)
{
    int64_t number;
    return tn_require_integer(b, axis, "the axis", &number) ? tn_normalize_axis(b, number, rank) : -1;
}

/* Old files give the shape as an option, in which [0] means a scalar. */
tn_value *tn_tflite_reshape(tn_tflite_op *op)
{
    enum {
        NEW_SHAPE
    };
    tn_value *list = tn_tflite_optional(op, 1);
    tn_shape shape;
    if (list && list->type.shape.rank == 1 && tn_is_integer(list->type.dtype))
        return tn_read_shape(op->b, list, "the shape", &shape) ? tn_reshape(op->b, op->in[0], shape) : NULL;
    if (!tn_tflite_read_shape(op->b, tn_flat_array(op->options, NEW_SHAPE, sizeof(int32_t)), &shape))
        return NULL;
    return tn_reshape(op->b, op->in[0], shape.rank == 1 && shape.dims[0] == 0 ? TN_SCALAR : shape);
}

tn_value *tn_tflite_squeeze(tn_tflite_op *op)
{
    enum {
        AXES
    };
    const tn_shape *shape = &op->in[0]->type.shape;
    tn_shape list;
    uint32_t axes;
    if (!tn_tflite_read_shape(op->b, tn_flat_array(op->options, AXES, sizeof(int32_t)), &list) ||
        !tn_tflite_axes(op->b, tn_int64_list(op->b, list.dims, list.rank), shape->rank, &axes))
        return NULL;
    return list.rank ? tn_squeeze_axes(op->b, op->in[0], axes) : tn_squeeze_all(op->b, op->in[0]);
}

tn_value *tn_tflite_expand_dims(tn_tflite_op *op)
{
    int axis = tn_tflite_axis(op->b, op->in[1], op->in[0]->type.shape.rank + 1);
    return axis < 0 ? NULL : tn_unsqueeze(op->b, op->in[0], axis);
}

tn_value *tn_tflite_transpose(tn_tflite_op *op)
{
    tn_shape permutation = {0};
    if (!tn_require_list(op->b, op->in[1], "the permutation", &permutation))
        return NULL;
    for (int i = 0; i < permutation.rank; i++)
        if (permutation.dims[i] < 0)
            permutation.dims[i] += permutation.rank;
    return tn_transpose(op->b, op->in[0], permutation);
}

tn_value *tn_tflite_concatenation(tn_tflite_op *op)
{
    enum {
        AXIS,
        ACTIVATION
    };
    int axis = tn_flat_int(op->options, AXIS);
    bool scalars = op->in[0]->type.shape.rank == 0;
    tn_value *joined = scalars ? tn_stack(op->b, op->in, op->count, axis) : tn_concat(op->b, op->in, op->count, axis);
    return tn_tflite_fused_clamp(op, ACTIVATION, joined);
}

tn_value *tn_tflite_pack(tn_tflite_op *op)
{
    enum {
        AXIS = 1
    };
    return tn_stack(op->b, op->in, op->count, tn_flat_int(op->options, AXIS));
}

/* x, which a run refuses unless it has this size along an axis. */
static tn_value *with_size(tn_builder *b, tn_value *x, int axis, int64_t size)
{
    tn_shape shape = x->type.shape;
    shape.dims[axis] = size;
    return tn_reshape(b, x, shape);
}

tn_value *tn_tflite_unpack(tn_tflite_op *op)
{
    enum {
        AXIS = 1
    };
    tn_value *x = op->in[0];
    int64_t count = (int64_t)op->outputs.count;
    int axis = tn_normalize_axis(op->b, tn_flat_int(op->options, AXIS), x->type.shape.rank);
    if (axis < 0)
        return NULL;
    if (count == 0 || !tn_may_be_equal(x->type.shape.dims[axis], count))
        return tn_reject(op->b, "axis %d of %s does not hold %lld parts", axis, tn_shape_text(&x->type.shape).text,
                         (long long)count);
    x = with_size(op->b, x, axis, count);
    for (int64_t i = 0; i < count; i++)
        op->out[i] = tn_take(op->b, x, axis, i);
    return op->out[0];
}

tn_value *tn_tflite_split(tn_tflite_op *op)
{
    tn_value *x = op->in[1];
    int64_t count = (int64_t)op->outputs.count;
    int axis = tn_tflite_axis(op->b, op->in[0], x->type.shape.rank);
    if (axis < 0)
        return NULL;
    int64_t size = count ? tn_size_div(x->type.shape.dims[axis], count) : 0;
    if (count == 0 || !tn_may_be_equal(x->type.shape.dims[axis], tn_size_mul(size, count)))
        return tn_reject(op->b, "axis %d of %s does not split into %lld equal parts", axis,
                         tn_shape_text(&x->type.shape).text, (long long)count);
    x = with_size(op->b, x, axis, tn_size_mul(size, count));
    for (int64_t i = 0; i < count; i++)
        op->out[i] = tn_narrow(op->b, x, axis, tn_size_mul(i, size), size);
    return op->out[0];
}

/* A size of -1 takes what the others leave. */
tn_value *tn_tflite_split_v(tn_tflite_op *op)
{
    tn_builder *b = op->b;
    tn_value *x = op->in[0];
    tn_value *list = tn_cast(b, op->in[1], TENON_INT32);
    int64_t count = (int64_t)op->outputs.count;
    int axis = tn_tflite_axis(b, op->in[2], x->type.shape.rank);
    if (axis < 0 || !list)
        return NULL;
    if (count == 0 || tn_element_count(&list->type) != count)
        return tn_reject(b, "it needs one size for each output");

    int64_t *sizes = tn_builder_array(b, (size_t)count, sizeof *sizes), whole = x->type.shape.dims[axis], total = 0;
    for (int64_t i = 0; sizes && i < count; i++) {
        if (list->data)
            sizes[i] = tn_load_integer(TENON_INT32, list->data, i);
        else if (!tn_tflite_read_along(b, list, (int)i, 0, whole, &sizes[i]))
            return NULL;
        total = tn_size_add(total, sizes[i] == -1 ? 0 : sizes[i]);
    }
    if (!sizes)
        return NULL;

    int64_t rest = tn_size_sub(whole, total);
    total = 0;
    for (int64_t i = 0; i < count; i++) {
        sizes[i] = sizes[i] == -1 ? rest : sizes[i];
        total = tn_size_add(total, sizes[i]);
    }
    if (!tn_may_be_equal(total, whole))
        return tn_reject(b, "the sizes do not add up to the axis's");
    x = with_size(b, x, axis, total);
    for (int64_t i = 0, start = 0; i < count; start = tn_size_add(start, sizes[i++]))
        op->out[i] = tn_narrow(b, x, axis, start, sizes[i]);
    return op->out[0];
}

tn_value *tn_tflite_tile(tn_tflite_op *op)
{
    tn_shape repeats;
    return tn_read_shape(op->b, op->in[1], "the multiples", &repeats) ? tn_tile(op->b, op->in[0], repeats) : NULL;
}

tn_value *tn_tflite_broadcast_to(tn_tflite_op *op)
{
    tn_shape shape;
    return tn_read_shape(op->b, op->in[1], "the shape", &shape) ? tn_broadcast(op->b, op->in[0], shape) : NULL;
}

tn_value *tn_tflite_broadcast_args(tn_tflite_op *op)
{
    tn_shape shapes[2];
    tn_shape result;
    for (int i = 0; i < 2; i++)
        if (!tn_read_shape(op->b, op->in[i], "a shape", &shapes[i]))
            return NULL;
    if (!tn_broadcast_shapes(&shapes[0], &shapes[1], &result))
        return tn_reject(op->b, "%s and %s do not broadcast", tn_shape_text(&shapes[0]).text,
                         tn_shape_text(&shapes[1]).text);
    return tn_cast(op->b, tn_size_list(op->b, result.dims, result.rank), op->in[0]->type.dtype);
}

tn_value *tn_tflite_shape(tn_tflite_op *op)
{
    tenon_dtype dtype;
    return tn_tflite_output_dtype(op, 0, &dtype) ? tn_shape_of(op->b, op->in[0], dtype) : NULL;
}

tn_value *tn_tflite_rank(tn_tflite_op *op)
{
    return tn_scalar(op->b, TENON_INT32, op->in[0]->type.shape.rank);
}

tn_value *tn_tflite_fill(tn_tflite_op *op)
{
    tn_shape shape;
    return tn_read_shape(op->b, op->in[0], "the shape", &shape) ? tn_broadcast(op->b, op->in[1], shape) : NULL;
}

tn_value *tn_tflite_zeros_like(tn_tflite_op *op)
{
    return tn_broadcast(op->b, tn_scalar_like(op->b, op->in[0], 0), op->in[0]->type.shape);
}

/* In the type of its three scalars, since rounding in float decides whether a last element near the limit is there. */
static tn_value *range_length(tn_builder *b, tn_value *start, tn_value *limit, tn_value *step)
{
    if (tn_is_float(start->type.dtype))
        return tn_cast(b, tn_unary(b, TN_FN_CEIL, tn_div(b, tn_sub(b, limit, start), step)), TENON_INT64);
    step = tn_cast(b, step, TENON_INT64);
    tn_value *span = tn_sub(b, tn_cast(b, limit, TENON_INT64), tn_cast(b, start, TENON_INT64));
    tn_value *stride = tn_unary(b, TN_FN_ABS, step);
    span = tn_mul(b, span, tn_unary(b, TN_FN_SIGN, step));
    return tn_div(b, tn_add(b, span, tn_with_scalar(b, TN_FN_SUB, stride, 1)), stride);
}

tn_value *tn_tflite_range(tn_tflite_op *op)
{
    tn_builder *b = op->b;
    tn_value *start = tn_reshape(b, op->in[0], TN_SCALAR), *limit = tn_reshape(b, op->in[1], TN_SCALAR);
    tn_value *step = tn_reshape(b, op->in[2], TN_SCALAR);
    int64_t count;
    if (!start || !limit || !step)
        return NULL;
    if (step->data && tn_load_real(step->type.dtype, step->data, 0) == 0)
        return tn_reject(b, "its step is 0");
    if (!tn_read_size(b, range_length(b, start, limit, step), "the length of the range", &count))
        return NULL;
    if (count < 0 || tn_least(count) > TN_MAX_TENSOR_BYTES)
        return tn_reject(b, "its steps do not lead from its start to its limit");
    return tn_add(b, tn_mul(b, tn_iota(b, start->type.dtype, count), step), start);
}
