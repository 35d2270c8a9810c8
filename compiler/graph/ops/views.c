/* Operators whose result is a strided view of their input: reshape, transpose, slice and broadcast. */
#include "compiler/base/limits.h"
#include "compiler/graph/ops/definition.h"
#include "compiler/graph/ops/walk.h"

#include <inttypes.h>

static tn_strides input_strides(const tn_node *node)
{
    return tn_dense_strides(tn_input_shape(node, 0), tn_result_shape(node)->rank);
}

static tenon_status copy_view(const tn_evaluation *e, int64_t offset, tn_strides strides)
{
    const tn_shape *shape = tn_result_shape(e->node);
    size_t size = tenon_dtype_size(tn_input_type(e->node, 0)->dtype);
    tn_copy_strided(shape, size, e->results[0], tn_dense_strides(shape, shape->rank),
                    (const char *)e->inputs[0] + (size_t)offset * size, strides);
    return TENON_OK;
}

static tenon_status take_shape_attribute(tn_inference *c)
{
    c->results[0].shape = c->node->attrs.shape;
    TN_TRY(tn_check_type(&(tn_type){.dtype = c->results[0].dtype, .shape = c->results[0].shape}, c->error));
    for (int axis = 0; axis < c->results[0].shape.rank; axis++)
        TN_TRY(tn_check_range(c, "a size", c->results[0].shape.dims[axis], 0, TN_UNBOUNDED));
    return TENON_OK;
}

static void describe_shape(const tn_node *node, tn_buffer *text)
{
    tn_describe_list(text, "shape", node->attrs.shape.dims, node->attrs.shape.rank);
}

/* Where a reshape leaves an axis whole, or -1. */
static int reshaped_axis(const tn_shape *from, const tn_shape *to, int axis)
{
    for (int candidate = 0; axis >= 0 && candidate < to->rank; candidate++)
        if (to->dims[candidate] == from->dims[axis] &&
            tn_shape_product(to, 0, candidate) == tn_shape_product(from, 0, axis))
            return candidate;
    return -1;
}

static tenon_status reshape_infer(tn_inference *c)
{
    const tn_type *input = tn_input_type(c->node, 0), *result = &c->results[0];
    TN_TRY(take_shape_attribute(c));
    int64_t count = tn_element_count(input), new_count = tn_element_count(result);
    if (!tn_assume(c, "sizes disagree: the number of elements to reshape", count, new_count, new_count))
        return tn_invalid(c, "cannot reshape %s (%s elements) to %s (%s)", tn_shape_text(&input->shape).text,
                          tn_size_text(count).text, tn_shape_text(&result->shape).text, tn_size_text(new_count).text);
    return tn_move_quant_axis(c, reshaped_axis(&input->shape, &result->shape, tn_quant_axis(c->node)));
}

const tn_op_definition tn_reshape_op = {
    .name = "reshape",
    .required_inputs = 1,
    .takes_quant = true,
    .infer = reshape_infer,
    .evaluate = tn_evaluate_copy,
    .describe = describe_shape,
    .is_identity = tn_always,
    .role = tn_as_movement,
    .only_copies = tn_always,
    .sizes = {TN_SIZES_IN(shape.dims)},
};

static bool is_permutation(const tn_shape *permutation, int rank)
{
    if (permutation->rank != rank)
        return false;
    uint32_t seen = 0;
    for (int axis = 0; axis < rank; axis++)
        if (permutation->dims[axis] >= 0 && permutation->dims[axis] < rank)
            seen |= 1U << permutation->dims[axis];
    return seen == (1U << rank) - 1;
}

static tenon_status transpose_infer(tn_inference *c)
{
    const tn_shape *input = tn_input_shape(c->node, 0), *permutation = &c->node->attrs.permutation;
    if (!is_permutation(permutation, input->rank))
        return tn_invalid(c, "%s is not a permutation of the axes of shape %s", tn_shape_text(permutation).text,
                          tn_shape_text(input).text);
    for (int axis = 0; axis < input->rank; axis++) {
        c->results[0].shape.dims[axis] = input->dims[permutation->dims[axis]];
        if (permutation->dims[axis] == tn_quant_axis(c->node))
            TN_TRY(tn_move_quant_axis(c, axis));
    }
    return TENON_OK;
}

static tenon_status transpose_evaluate(const tn_evaluation *e)
{
    const tn_shape *permutation = &e->node->attrs.permutation;
    tn_strides dense = input_strides(e->node), strides = dense;
    for (int axis = 0; axis < permutation->rank; axis++)
        strides.along[axis] = dense.along[permutation->dims[axis]];
    return copy_view(e, 0, strides);
}

static void transpose_describe(const tn_node *node, tn_buffer *text)
{
    tn_describe_list(text, "permutation", node->attrs.permutation.dims, node->attrs.permutation.rank);
}

static bool transpose_is_identity(const tn_node *node)
{
    const tn_shape *input = tn_input_shape(node, 0);
    for (int axis = 0; axis < input->rank; axis++)
        if (node->attrs.permutation.dims[axis] != axis && input->dims[axis] != 1)
            return false;
    return true;
}

const tn_op_definition tn_transpose_op = {
    .name = "transpose",
    .required_inputs = 1,
    .takes_quant = true,
    .infer = transpose_infer,
    .evaluate = transpose_evaluate,
    .describe = transpose_describe,
    .is_identity = transpose_is_identity,
    .role = tn_as_movement,
    .only_copies = tn_always,
};

/* An empty slice passes if it starts at most one step outside. */
static bool open_slice_fits(tn_inference *c, int64_t start, int64_t step, int64_t size, int64_t input_size)
{
    if (step == 0 || step < -TN_MAX_TENSOR_BYTES || step > TN_MAX_TENSOR_BYTES)
        return false;
    int64_t last = tn_size_add(start, tn_size_mul(tn_size_sub(size, 1), step));
    return !size || (tn_assume(c, "the size of a slice", size, 0, TN_UNBOUNDED) &&
                     tn_assume(c, "the lowest position of a slice", step > 0 ? start : last, 0, TN_UNBOUNDED) &&
                     tn_assume(c, "the size of a sliced axis", input_size, tn_size_add(step > 0 ? last : start, 1),
                               TN_UNBOUNDED));
}

static bool slice_fits(tn_inference *c, int64_t start, int64_t step, int64_t size, int64_t input_size)
{
    if (tn_is_open(start) || tn_is_open(size) || tn_is_open(input_size))
        return open_slice_fits(c, start, step, size, input_size);
    if (size < 0 || size > input_size || start < 0 || start > input_size)
        return false;
    if (step == 0 || step < -TN_MAX_TENSOR_BYTES || step > TN_MAX_TENSOR_BYTES)
        return false;
    int64_t last = start + (size - 1) * step;
    return size == 0 || (start < input_size && last >= 0 && last < input_size);
}

static bool slice_keeps_axis(const tn_node *node, int axis)
{
    const tn_slice_attrs *slice = &node->attrs.slice;
    return slice->start[axis] == 0 && slice->size[axis] == tn_input_shape(node, 0)->dims[axis];
}

static tenon_status slice_quant(tn_inference *c, int axis)
{
    const tn_slice_attrs *slice = &c->node->attrs.slice;
    const tn_quant *whole = c->results[0].quant;
    int64_t count = slice->size[axis];
    if (tn_is_open(count) || tn_is_open(slice->start[axis]))
        return tn_move_quant_axis(c, -1);
    tn_quant *part = TN_NEW(c->arena, tn_quant, 1);
    float *scales = TN_NEW(c->arena, float, count);
    int32_t *zero_points = TN_NEW(c->arena, int32_t, count);
    if (!part || !scales || !zero_points)
        return tn_out_of_memory(c->error);
    for (int64_t i = 0; i < count; i++) {
        scales[i] = whole->scales[slice->start[axis] + i * slice->step[axis]];
        zero_points[i] = whole->zero_points[slice->start[axis] + i * slice->step[axis]];
    }
    *part = (tn_quant){count == 1 ? 0 : axis, count, scales, zero_points};
    c->results[0].quant = part;
    return TENON_OK;
}

static tenon_status slice_infer(tn_inference *c)
{
    const tn_shape *input = tn_input_shape(c->node, 0);
    const tn_slice_attrs *slice = &c->node->attrs.slice;
    for (int axis = 0; axis < input->rank; axis++) {
        if (!slice_fits(c, slice->start[axis], slice->step[axis], slice->size[axis], input->dims[axis]))
            return tn_invalid(c, "a slice of %s elements from %s in steps of %s does not fit axis %d of shape %s",
                              tn_size_text(slice->size[axis]).text, tn_size_text(slice->start[axis]).text,
                              tn_size_text(slice->step[axis]).text, axis, tn_shape_text(input).text);
        c->results[0].shape.dims[axis] = slice->size[axis];
    }
    int quant_axis = tn_quant_axis(c->node);
    return quant_axis < 0 || slice_keeps_axis(c->node, quant_axis) ? TENON_OK : slice_quant(c, quant_axis);
}

static tenon_status slice_evaluate(const tn_evaluation *e)
{
    const tn_slice_attrs *slice = &e->node->attrs.slice;
    tn_strides strides = input_strides(e->node);
    int64_t offset = 0;
    for (int axis = 0; axis < tn_result_shape(e->node)->rank; axis++) {
        offset += slice->start[axis] * strides.along[axis];
        strides.along[axis] *= slice->step[axis];
    }
    return copy_view(e, offset, strides);
}

static void slice_describe(const tn_node *node, tn_buffer *text)
{
    int rank = tn_input_shape(node, 0)->rank;
    tn_describe_list(text, "start", node->attrs.slice.start, rank);
    tn_describe_list(text, "step", node->attrs.slice.step, rank);
    tn_describe_list(text, "size", node->attrs.slice.size, rank);
}

static bool slice_is_identity(const tn_node *node)
{
    for (int axis = 0; axis < tn_input_shape(node, 0)->rank; axis++)
        if (!slice_keeps_axis(node, axis))
            return false;
    return true;
}

static bool slice_permute(const tn_node *node, const tn_shape *to, tn_attrs *attrs)
{
    for (int i = 0; i < to->rank; i++) {
        attrs->slice.start[to->dims[i]] = node->attrs.slice.start[i];
        attrs->slice.step[to->dims[i]] = node->attrs.slice.step[i];
        attrs->slice.size[to->dims[i]] = node->attrs.slice.size[i];
    }
    return true;
}

const tn_op_definition tn_slice_op = {
    .name = "slice",
    .required_inputs = 1,
    .takes_quant = true,
    .infer = slice_infer,
    .evaluate = slice_evaluate,
    .describe = slice_describe,
    .is_identity = slice_is_identity,
    .permute = slice_permute,
    .role = tn_as_movement,
    .only_copies = tn_always,
    .sizes = {TN_SIZES_IN(slice.start), TN_SIZES_IN(slice.size)},
};

static tenon_status broadcast_infer(tn_inference *c)
{
    const tn_shape *input = tn_input_shape(c->node, 0), *target = &c->node->attrs.shape;
    TN_TRY(take_shape_attribute(c));
    TN_TRY(tn_check_broadcast(c, 0, target));
    return tn_move_quant_axis(c, tn_quant_axis(c->node) + target->rank - input->rank);
}

static tenon_status broadcast_evaluate(const tn_evaluation *e)
{
    return copy_view(e, 0, input_strides(e->node));
}

const tn_op_definition tn_broadcast_op = {
    .name = "broadcast",
    .required_inputs = 1,
    .takes_quant = true,
    .infer = broadcast_infer,
    .evaluate = broadcast_evaluate,
    .describe = describe_shape,
    .is_identity = tn_always,
    .only_copies = tn_always,
    .sizes = {TN_SIZES_IN(shape.dims)},
};
