#include "compiler/base/limits.h"
#include "compiler/graph/number.h"
#include "compiler/graph/ops/definition.h"
#include "compiler/graph/ops/walk.h"
#include "compiler/graph/sampling.h"

#include <inttypes.h>
#include <math.h>

/* The size is the scaled input size, rounded one way or another. This also bounds an antialiasing filter's width. */
static bool scale_suits(float scale, int64_t input_size, int64_t size)
{
    double extent = (double)scale * (double)input_size, slack = 1e-6 * ((double)size + 1);
    return scale == 0 || (scale > 0 && extent + slack >= (double)size / 2 && extent - slack <= (double)size + 1);
}

static tenon_status check_resized_axis(tn_inference *c, int axis)
{
    const tn_resize_attrs *resize = &c->node->attrs.resize;
    int64_t input_size = tn_input_shape(c->node, 0)->dims[axis], size = resize->size[axis];
    TN_TRY(tn_check_range(c, "a resized dimension", size, 0, TN_MAX_TENSOR_BYTES));
    if (!tn_assume(c, "the size of a resized axis", input_size, tn_size_min(size, 1), TN_UNBOUNDED))
        return tn_invalid(c, "axis %d is empty, so it cannot be resized to %s", axis, tn_size_text(size).text);
    if (!tn_is_open(input_size) && !tn_is_open(size) && !scale_suits(resize->scale[axis], input_size, size))
        return tn_invalid(c, "a scale of %g does not take axis %d from %" PRId64 " to %" PRId64, resize->scale[axis],
                          axis, input_size, size);
    if (resize->coordinates == TN_COORDINATES_CROP &&
        !(isfinite(resize->crop_start[axis]) && isfinite(resize->crop_end[axis])))
        return tn_invalid(c, "the region to crop is not finite along axis %d", axis);
    if (axis == tn_quant_axis(c->node) && !tn_resize_keeps_axis(resize, axis, input_size))
        return tn_move_quant_axis(c, -1);
    return TENON_OK;
}

static tenon_status resize_infer(tn_inference *c)
{
    const tn_resize_attrs *resize = &c->node->attrs.resize;
    tn_type *result = &c->results[0];
    TN_TRY(tn_check_range(c, "the resize mode", resize->mode, 0, TN_RESIZE_CUBIC));
    TN_TRY(tn_check_range(c, "the coordinate mode", resize->coordinates, 0, TN_COORDINATES_CROP));
    TN_TRY(tn_check_range(c, "the rounding mode", resize->rounding, 0, TN_ROUND_CEIL));
    if (resize->mode != TN_RESIZE_NEAREST)
        TN_TRY(tn_check_dtype(c, "an interpolating resize", result->dtype, TN_FLOATS));
    if (resize->mode == TN_RESIZE_CUBIC && !isfinite(resize->cubic_coefficient))
        return tn_invalid(c, "the cubic coefficient is not finite");
    for (int axis = 0; axis < result->shape.rank; axis++) {
        TN_TRY(check_resized_axis(c, axis));
        result->shape.dims[axis] = resize->size[axis];
    }
    return TENON_OK;
}

static tenon_status pick_nearest(const tn_evaluation *e)
{
    const tn_shape *input = tn_input_shape(e->node, 0);
    int32_t *sources[TN_MAX_RANK];
    for (int axis = 0; axis < input->rank; axis++) {
        tn_taps taps;
        if (!tn_resize_taps(e->scratch, &e->node->attrs.resize, axis, input->dims[axis], &taps))
            return tn_out_of_memory(e->error);
        sources[axis] = taps.positions;
    }
    tn_copy_mapped(&e->node->outputs[0]->type, e->results[0], input, e->inputs[0], sources);
    return TENON_OK;
}

static tn_number *load_input(const tn_evaluation *e, int index)
{
    const tn_type *type = tn_input_type(e->node, index);
    tn_number *numbers = TN_NEW(e->scratch, tn_number, tn_element_count(type));
    if (numbers)
        tn_load_numbers(type->dtype, e->inputs[index], 0, 1, tn_element_count(type), numbers);
    return numbers;
}

static tenon_status store_result(const tn_evaluation *e, const tn_number *numbers)
{
    const tn_type *type = &e->node->outputs[0]->type;
    if (!numbers)
        return tn_out_of_memory(e->error);
    tn_store_numbers(type->dtype, e->results[0], 0, tn_element_count(type), type->dtype, numbers);
    return TENON_OK;
}

/* Returns the new data and updates `shape`; NULL when memory runs out. */
static tn_number *interpolate_axis(const tn_evaluation *e, const tn_number *from, tn_shape *shape, int axis,
                                   const tn_taps *taps)
{
    tn_rows old_rows = tn_rows_along(shape, axis);
    shape->dims[axis] = tn_result_shape(e->node)->dims[axis];
    tn_rows rows = tn_rows_along(shape, axis);
    tn_number *to = TN_NEW(e->scratch, tn_number, rows.count * rows.length);
    for (int64_t row = 0; to && row < rows.count; row++) {
        const tn_number *source = from + tn_row_start(&old_rows, row);
        tn_number *target = to + tn_row_start(&rows, row);
        for (int64_t i = 0; i < rows.length; i++)
            for (int64_t t = i * taps->count; t < (i + 1) * taps->count; t++)
                target[i * rows.step].real += taps->weights[t] * source[taps->positions[t] * rows.step].real;
    }
    return to;
}

static tenon_status resize_evaluate(const tn_evaluation *e)
{
    const tn_resize_attrs *resize = &e->node->attrs.resize;
    if (resize->mode == TN_RESIZE_NEAREST)
        return pick_nearest(e);
    const tn_type *input = tn_input_type(e->node, 0);
    tn_shape shape = input->shape;
    tn_number *numbers = load_input(e, 0);
    /* Shrinking axes go first, so that nothing on the way is larger than both the input and the result. */
    for (int growing = 0; growing <= 1; growing++) {
        for (int axis = 0; numbers && axis < shape.rank; axis++) {
            int64_t size = input->shape.dims[axis];
            if ((resize->size[axis] > size) != growing || tn_resize_keeps_axis(resize, axis, size))
                continue;
            tn_taps taps;
            if (!tn_resize_taps(e->scratch, resize, axis, size, &taps))
                return tn_out_of_memory(e->error);
            numbers = interpolate_axis(e, numbers, &shape, axis, &taps);
        }
    }
    return store_result(e, numbers);
}

static void describe_reals(tn_buffer *text, const char *name, const float *numbers, int count)
{
    tn_buffer_format(text, " %s=[", name);
    for (int i = 0; i < count; i++)
        tn_buffer_format(text, "%s%.9g", i ? "," : "", numbers[i]);
    tn_buffer_format(text, "]");
}

static void resize_describe(const tn_node *node, tn_buffer *text)
{
    static const char *const modes[] = {"nearest", "linear", "cubic"};
    static const char *const roundings[] = {"prefer_floor", "prefer_ceil", "floor", "ceil"};
    static const char *const coordinates[] = {"half_pixel",
                                              "half_pixel_symmetric",
                                              "pytorch_half_pixel",
                                              "tf_half_pixel_for_nn",
                                              "align_corners",
                                              "asymmetric",
                                              "crop"};
    const tn_resize_attrs *resize = &node->attrs.resize;
    int rank = tn_input_shape(node, 0)->rank;
    tn_buffer_format(text, " %s %s", modes[resize->mode], coordinates[resize->coordinates]);
    if (resize->mode == TN_RESIZE_NEAREST) {
        tn_buffer_format(text, " %s", roundings[resize->rounding]);
    } else {
        tn_describe_flag(text, "antialias", resize->antialias);
        tn_describe_flag(text, "exclude_outside", resize->exclude_outside);
        tn_describe_flag(text, "coarse_weights", resize->coarse_weights);
    }
    if (resize->mode == TN_RESIZE_CUBIC)
        tn_buffer_format(text, " coefficient=%.9g", resize->cubic_coefficient);
    tn_describe_list(text, "size", resize->size, rank);
    describe_reals(text, "scale", resize->scale, rank);
    if (resize->coordinates == TN_COORDINATES_CROP) {
        describe_reals(text, "start", resize->crop_start, rank);
        describe_reals(text, "end", resize->crop_end, rank);
    }
}

static bool resize_is_identity(const tn_node *node)
{
    const tn_shape *input = tn_input_shape(node, 0);
    for (int axis = 0; axis < input->rank; axis++)
        if (!tn_resize_keeps_axis(&node->attrs.resize, axis, input->dims[axis]))
            return false;
    return true;
}

static bool resize_permute(const tn_node *node, const tn_shape *to, tn_attrs *attrs)
{
    for (int i = 0; i < to->rank; i++) {
        attrs->resize.size[to->dims[i]] = node->attrs.resize.size[i];
        attrs->resize.scale[to->dims[i]] = node->attrs.resize.scale[i];
        attrs->resize.crop_start[to->dims[i]] = node->attrs.resize.crop_start[i];
        attrs->resize.crop_end[to->dims[i]] = node->attrs.resize.crop_end[i];
    }
    return true;
}

static bool is_nearest(const tn_node *node)
{
    return node->attrs.resize.mode == TN_RESIZE_NEAREST;
}

bool tn_resizes_linearly(const tn_node *node)
{
    const tn_resize_attrs *resize = &node->attrs.resize;
    const tn_shape *shape = tn_input_shape(node, 0);
    int resized_axes = 0;
    for (int axis = 0; axis < shape->rank; axis++)
        resized_axes += !tn_resize_keeps_axis(resize, axis, shape->dims[axis]);
    return resize->mode == TN_RESIZE_LINEAR && !resize->antialias && resized_axes <= 2;
}

static tn_role resize_role(const tn_node *node)
{
    if (is_nearest(node))
        return TN_ROLE_MOVEMENT;
    return tn_resizes_linearly(node) ? TN_ROLE_ARITHMETIC : TN_ROLE_FLOAT;
}

const tn_op_definition tn_resize_op = {
    .name = "resize",
    .required_inputs = 1,
    .takes_quant = true,
    .infer = resize_infer,
    .evaluate = resize_evaluate,
    .describe = resize_describe,
    .is_identity = resize_is_identity,
    .permute = resize_permute,
    .role = resize_role,
    .only_copies = is_nearest,
    .onnx_types = TN_ONNX_ANY & ~TN_DTYPE(FLOAT16),
    .sizes = {TN_SIZES_IN(resize.size)},
};

/* ---- One axis of a resize, with its tables as inputs ---- */

static tenon_status resample_infer(tn_inference *c)
{
    const tn_shape *table = tn_input_shape(c->node, 1);
    TN_TRY(tn_check_dtype(c, "resampling", c->results[0].dtype, TN_FLOATS));
    TN_TRY(tn_check_axis(c, c->node->attrs.axis));
    TN_TRY(tn_check_input(c, 1, "the positions", TENON_INT32, TN_SHAPE(table->dims[0], table->dims[1])));
    TN_TRY(tn_check_input(c, 2, "the weights", c->results[0].dtype, *table));
    int64_t *size = &c->results[0].shape.dims[c->node->attrs.axis];
    TN_TRY(tn_check_range(c, "the size of a resized axis", *size, tn_size_min(table->dims[0], 1), TN_UNBOUNDED));
    *size = table->dims[0];
    return TENON_OK;
}

static tenon_status resample_evaluate(const tn_evaluation *e)
{
    const tn_type *table = tn_input_type(e->node, 2);
    int64_t count = tn_element_count(table);
    tn_taps taps = {table->shape.dims[1], (int32_t *)e->inputs[1], TN_NEW(e->scratch, double, count)};
    const tn_number *numbers = taps.weights ? load_input(e, 0) : NULL;
    for (int64_t i = 0; numbers && i < count; i++)
        taps.weights[i] = tn_load_real(table->dtype, e->inputs[2], i);
    tn_shape shape = *tn_input_shape(e->node, 0);
    return store_result(e, numbers ? interpolate_axis(e, numbers, &shape, e->node->attrs.axis, &taps) : NULL);
}

const tn_op_definition tn_resample_op = {
    .name = "resample",
    .required_inputs = 3,
    .infer = resample_infer,
    .evaluate = resample_evaluate,
    .describe = tn_describe_axis,
};
