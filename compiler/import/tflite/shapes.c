/* Operators that reshape, join, split or create tensors. */
#include "compiler/base/limits.h"
#include "compiler/import/tflite/operators.h"

#include <math.h>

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
    const tn_value *list = tn_tflite_optional(op, 1);
    tn_shape shape;
    if (list && list->type.shape.rank == 1 && tn_is_integer(list->type.dtype))
        return tn_require_list(op->b, list, "the shape", &shape) ? tn_reshape(op->b, op->in[0], shape) : NULL;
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
    tn_value *x = op->in[0];
    for (int axis = shape->rank - 1; axis >= 0; axis--)
        if (list.rank ? axes >> axis & 1 : shape->dims[axis] == 1)
            x = tn_squeeze(op->b, x, axis);
    return x;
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
    if (count == 0 || x->type.shape.dims[axis] != count)
        return tn_reject(op->b, "axis %d of %s does not hold %lld parts", axis, tn_shape_text(&x->type.shape).text,
                         (long long)count);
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
    if (count == 0 || x->type.shape.dims[axis] % count != 0)
        return tn_reject(op->b, "axis %d of %s does not split into %lld equal parts", axis,
                         tn_shape_text(&x->type.shape).text, (long long)count);
    int64_t size = x->type.shape.dims[axis] / count;
    for (int64_t i = 0; i < count; i++)
        op->out[i] = tn_narrow(op->b, x, axis, i * size, size);
    return op->out[0];
}

/* A size of -1 takes what the others leave. */
tn_value *tn_tflite_split_v(tn_tflite_op *op)
{
    tn_builder *b = op->b;
    tn_value *x = op->in[0];
    const tn_value *list = tn_cast(b, op->in[1], TENON_INT32);
    int64_t count = (int64_t)op->outputs.count;
    int axis = tn_tflite_axis(b, op->in[2], x->type.shape.rank);
    if (axis < 0 || !tn_require_constant(b, list, "the list of sizes"))
        return NULL;
    if (count == 0 || tn_element_count(&list->type) != count)
        return tn_reject(b, "it needs one size for each output");

    const int32_t *sizes = list->data;
    int64_t rest = x->type.shape.dims[axis];
    for (int64_t i = 0; i < count; i++)
        rest -= sizes[i] == -1 ? 0 : sizes[i];
    int64_t start = 0;
    for (int64_t i = 0; i < count; i++) {
        int64_t size = sizes[i] == -1 ? rest : sizes[i];
        op->out[i] = tn_narrow(b, x, axis, start, size);
        if (!op->out[i])
            return NULL;
        start += size;
    }
    return start == x->type.shape.dims[axis] ? op->out[0] : tn_reject(b, "the sizes do not add up to the axis's");
}

tn_value *tn_tflite_tile(tn_tflite_op *op)
{
    tn_shape repeats;
    return tn_require_list(op->b, op->in[1], "the multiples", &repeats) ? tn_tile(op->b, op->in[0], repeats) : NULL;
}

tn_value *tn_tflite_broadcast_to(tn_tflite_op *op)
{
    tn_shape shape;
    return tn_require_list(op->b, op->in[1], "the shape", &shape) ? tn_broadcast(op->b, op->in[0], shape) : NULL;
}

tn_value *tn_tflite_broadcast_args(tn_tflite_op *op)
{
    tn_shape shapes[2];
    tn_shape result;
    for (int i = 0; i < 2; i++)
        if (!tn_require_list(op->b, op->in[i], "a shape", &shapes[i]))
            return NULL;
    if (!tn_broadcast_shapes(&shapes[0], &shapes[1], &result))
        return tn_reject(op->b, "%s and %s do not broadcast", tn_shape_text(&shapes[0]).text,
                         tn_shape_text(&shapes[1]).text);
    return tn_cast(op->b, tn_int64_list(op->b, result.dims, result.rank), op->in[0]->type.dtype);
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
    return tn_require_list(op->b, op->in[0], "the shape", &shape) ? tn_broadcast(op->b, op->in[1], shape) : NULL;
}

tn_value *tn_tflite_zeros_like(tn_tflite_op *op)
{
    return tn_broadcast(op->b, tn_scalar_like(op->b, op->in[0], 0), op->in[0]->type.shape);
}

tn_value *tn_tflite_range(tn_tflite_op *op)
{
    tn_builder *b = op->b;
    tenon_dtype dtype = op->in[0]->type.dtype;
    double start, limit, step;
    if (!tn_require_real(b, op->in[0], "the start", &start) || !tn_require_real(b, op->in[1], "the limit", &limit) ||
        !tn_require_real(b, op->in[2], "the step", &step))
        return NULL;
    /* Rounding in float decides whether a last element near the limit is there. */
    double count = dtype == TENON_FLOAT32 ? ceilf((float)(limit - start) / (float)step) : ceil((limit - start) / step);
    if (!(count >= 0 && count <= TN_MAX_TENSOR_BYTES))
        return tn_reject(b, "steps of %g do not lead from %g to %g", step, start, limit);
    tn_value *offsets = tn_mul(b, tn_iota(b, dtype, (int64_t)count), tn_reshape(b, op->in[2], TN_SCALAR));
    return tn_add(b, offsets, tn_reshape(b, op->in[0], TN_SCALAR));
}
