/* Resize, and Upsample before it. */
#include "compiler/import/onnx/operators.h"

#include <inttypes.h>
#include <math.h>

static tn_resize_attrs unchanged(const tn_value *x, tn_resize_attrs resize)
{
    for (int i = 0; i < x->type.shape.rank; i++) {
        resize.size[i] = x->type.shape.dims[i];
        resize.scale[i] = resize.crop_start[i] = 0;
        resize.crop_end[i] = 1;
    }
    return resize;
}

static tn_resize_mode read_mode(tn_onnx_op *op)
{
    static const tn_onnx_option modes[] = {
        {"nearest", TN_RESIZE_NEAREST}, {"linear", TN_RESIZE_LINEAR}, {"cubic", TN_RESIZE_CUBIC}, {0}};
    return (tn_resize_mode)tn_onnx_choice(op, "mode", modes);
}

static bool is_list_of(tn_builder *b, const tn_value *list, const char *what, int count)
{
    if (!tn_require_constant(b, list, what))
        return false;
    if (tn_element_count(&list->type) != count)
        tn_reject(b, "%s must be %d numbers, not %" PRId64, what, count, tn_element_count(&list->type));
    return tn_element_count(&list->type) == count;
}

static double item(const tn_value *list, int index)
{
    return tn_load_real(list->type.dtype, list->data, index);
}

/* In float32, as other runtimes do: 10 * 0.7f is then 7, not 6.99. A scale such as 2 or 0.75 gives a formula. */
static bool scale_size(tn_builder *b, float scale, int64_t *size)
{
    if (!(scale > 0 && scale * (float)tn_least(*size) < (float)INT32_MAX))
        return tn_reject(b, "a scale cannot be %g", scale);
    if (scale == 1)
        return true;
    tn_value *scaled = tn_with_scalar(b, TN_FN_MUL, tn_size_scalar(b, TENON_FLOAT32, *size), scale);
    return tn_read_size(b, tn_cast(b, scaled, TENON_INT64), "a scaled size", size);
}

static bool apply_scales(tn_builder *b, const tn_value *scales, const tn_shape *axes, tn_resize_attrs *resize)
{
    if (!is_list_of(b, scales, "the scales", axes->rank))
        return false;
    for (int i = 0; i < axes->rank; i++) {
        resize->scale[axes->dims[i]] = (float)item(scales, i);
        if (!scale_size(b, resize->scale[axes->dims[i]], &resize->size[axes->dims[i]]))
            return false;
    }
    return true;
}

static bool apply_sizes(tn_onnx_op *op, tn_value *list, const tn_shape *axes, tn_resize_attrs *resize)
{
    enum {
        STRETCH,
        NOT_LARGER,
        NOT_SMALLER
    };
    static const tn_onnx_option policies[] = {
        {"stretch", STRETCH}, {"not_larger", NOT_LARGER}, {"not_smaller", NOT_SMALLER}, {0}};
    tn_shape sizes;
    if (!tn_read_shape(op->b, list, "the sizes", &sizes))
        return false;
    if (sizes.rank != axes->rank)
        return tn_reject(op->b, "the sizes must be %d numbers, not %d", axes->rank, sizes.rank);
    const int64_t *from = op->inputs[0]->type.shape.dims;
    int policy = tn_onnx_choice(op, "keep_aspect_ratio_policy", policies);
    double common = NAN;
    for (int i = 0; policy != STRETCH && i < axes->rank; i++) {
        if (!tn_require_fixed(op->b, from[axes->dims[i]], "to keep the aspect ratio, the input's size") ||
            !tn_require_fixed(op->b, sizes.dims[i], "to keep the aspect ratio, the size asked for"))
            return false;
        double scale = (double)sizes.dims[i] / (double)from[axes->dims[i]];
        common = policy == NOT_LARGER ? fmin(common, scale) : fmax(common, scale);
    }
    for (int i = 0; i < axes->rank; i++) {
        if (tn_is_open(sizes.dims[i])) {
            resize->size[axes->dims[i]] = sizes.dims[i];
            continue;
        }
        double size = policy == STRETCH ? (double)sizes.dims[i] : round(common * (double)from[axes->dims[i]]);
        if (!(size >= 0 && size <= INT32_MAX))
            return tn_reject(op->b, "a size cannot be %g", size);
        resize->size[axes->dims[i]] = (int64_t)size;
        resize->scale[axes->dims[i]] = policy == STRETCH ? 0 : (float)common;
    }
    return true;
}

static bool apply_crop(tn_builder *b, const tn_value *roi, const tn_shape *axes, tn_resize_attrs *resize)
{
    if (!roi)
        tn_reject(b, "tf_crop_and_resize needs a region of interest");
    if (!roi || !is_list_of(b, roi, "the region of interest", 2 * axes->rank))
        return false;
    for (int i = 0; i < axes->rank; i++) {
        resize->crop_start[axes->dims[i]] = (float)item(roi, i);
        resize->crop_end[axes->dims[i]] = (float)item(roi, axes->rank + i);
    }
    return true;
}

/* Puts `fill` wherever a crop reads outside the input. */
static tn_value *extrapolate(tn_builder *b, tn_value *y, const tn_resize_attrs *resize, const tn_shape *from,
                             float fill)
{
    for (int axis = 0; y && axis < from->rank; axis++) {
        float start = resize->crop_start[axis], end = resize->crop_end[axis];
        if (fminf(start, end) >= 0 && fmaxf(start, end) <= 1)
            continue;
        int64_t size = resize->size[axis];
        if (!tn_require_fixed(b, from->dims[axis], "an axis that is cropped beyond its edge") ||
            !tn_require_fixed(b, size, "the size of a crop beyond the edge"))
            return NULL;
        float last = (float)(from->dims[axis] - 1);
        void *flags = NULL;
        tn_value *inside = tn_blank_constant(b, TENON_BOOL, TN_SHAPE(size), &flags);
        for (int64_t i = 0; inside && i < size; i++) {
            float position = size > 1 ? start * last + (float)i * (end - start) * last / (float)(size - 1)
                                      : (start + end) * last / 2;
            tn_store_integer(TENON_BOOL, flags, i, position >= 0 && position <= last);
        }
        y = tn_select(b, tn_along_axis(b, inside, axis, from->rank), y, tn_scalar_like(b, y, fill));
    }
    return y;
}

static tn_value *resample(tn_builder *b, tn_value *x, const tn_resize_attrs *resize)
{
    if (x && resize->mode != TN_RESIZE_NEAREST && !tn_is_float(x->type.dtype))
        return tn_refuse(b, "only the nearest mode is supported for %s", tenon_dtype_name(x->type.dtype));
    return tn_resize(b, x, resize);
}

/* The smallest input that a scale changes, not counting a single cell, which every mode only copies. */
static int64_t least_changed(float scale)
{
    return scale > 1 && scale < 1.5F ? (int64_t)ceil(1 / ((double)scale - 1) - 1e-3) : 0;
}

/* Scales so near to 1 that no size changes give the input back, in PyTorch and ONNX Runtime alike. With antialiasing,
 * that holds for each axis alone. */
static bool drop_idle_scales(tn_builder *b, const tn_shape *from, tn_resize_attrs *resize)
{
    bool same_shape = true, may_be_same = true;
    int undecided = -1;
    for (int i = 0; i < from->rank; i++) {
        bool same = resize->size[i] == from->dims[i];
        bool varies =
            tn_is_open(from->dims[i]) && tn_size_max(tn_least(from->dims[i]), 0) < least_changed(resize->scale[i]);
        same_shape &= same;
        may_be_same &= same || varies;
        undecided = varies ? i : undecided;
    }
    if (undecided >= 0 && (may_be_same || resize->antialias))
        return tn_refuse(b, "a scale of %g leaves small sizes as they are; let %s start at %" PRId64,
                         resize->scale[undecided], tn_size_text(from->dims[undecided]).text,
                         least_changed(resize->scale[undecided]));
    for (int i = 0; i < from->rank; i++)
        if (same_shape || (resize->antialias && resize->size[i] == from->dims[i]))
            resize->scale[i] = 0;
    return true;
}

static tn_value *legacy_scales(tn_onnx_op *op)
{
    if (op->version >= 9)
        return op->inputs[1] ? op->inputs[1] : tn_reject(op->b, "input 1 is missing");
    const Tn__Onnx__Attribute *scales = tn_onnx_find(op, "scales", TN__ONNX__ATTRIBUTE__KIND__REALS);
    if (!scales)
        return tn_reject(op->b, "attribute 'scales' is missing");
    return tn_constant(op->b, TENON_FLOAT32, TN_SHAPE((int64_t)scales->n_reals), scales->reals);
}

tn_value *tn_onnx_upsample(tn_onnx_op *op)
{
    tn_value *x = op->inputs[0];
    int rank = x->type.shape.rank;
    tn_resize_attrs resize = unchanged(
        x,
        (tn_resize_attrs){.mode = read_mode(op), .coordinates = TN_COORDINATES_ASYMMETRIC, .rounding = TN_ROUND_FLOOR});
    tn_shape axes;
    if (resize.mode == TN_RESIZE_CUBIC)
        return tn_reject(op->b, "the cubic mode needs Resize of opset 11 or later");
    if (!tn_onnx_axes(op, (tn_onnx_list){0}, rank, rank, &axes) ||
        !apply_scales(op->b, legacy_scales(op), &axes, &resize) || !drop_idle_scales(op->b, &x->type.shape, &resize))
        return NULL;
    /* The nearest mode rounds up along the axes that shrink, so those go first, on their own. */
    tn_resize_attrs shrink = unchanged(x, resize);
    shrink.rounding = TN_ROUND_CEIL;
    bool shrinks = false;
    for (int i = 0; resize.mode == TN_RESIZE_NEAREST && i < rank; i++) {
        if (resize.scale[i] > 0 && resize.scale[i] < 1) {
            shrink.size[i] = resize.size[i];
            shrink.scale[i] = resize.scale[i];
            resize.scale[i] = 1;
            shrinks = true;
        }
    }
    return resample(op->b, shrinks ? tn_resize(op->b, x, &shrink) : x, &resize);
}

static tn_resize_attrs read_sampling(tn_onnx_op *op)
{
    static const tn_onnx_option coordinates[] = {{"half_pixel", TN_COORDINATES_HALF_PIXEL},
                                                 {"half_pixel_symmetric", TN_COORDINATES_HALF_PIXEL_SYMMETRIC},
                                                 {"pytorch_half_pixel", TN_COORDINATES_PYTORCH_HALF_PIXEL},
                                                 {"tf_half_pixel_for_nn", TN_COORDINATES_TF_HALF_PIXEL_FOR_NN},
                                                 {"align_corners", TN_COORDINATES_ALIGN_CORNERS},
                                                 {"asymmetric", TN_COORDINATES_ASYMMETRIC},
                                                 {"tf_crop_and_resize", TN_COORDINATES_CROP},
                                                 {0}};
    static const tn_onnx_option roundings[] = {{"round_prefer_floor", TN_ROUND_PREFER_FLOOR},
                                               {"round_prefer_ceil", TN_ROUND_PREFER_CEIL},
                                               {"floor", TN_ROUND_FLOOR},
                                               {"ceil", TN_ROUND_CEIL},
                                               {0}};
    return (tn_resize_attrs){
        .mode = read_mode(op),
        .coordinates = (tn_resize_coordinates)tn_onnx_choice(op, "coordinate_transformation_mode", coordinates),
        .rounding = (tn_resize_rounding)tn_onnx_choice(op, "nearest_mode", roundings),
        .antialias = tn_onnx_flag(op, "antialias", false),
        .exclude_outside = tn_onnx_flag(op, "exclude_outside", false),
        .cubic_coefficient = tn_onnx_float(op, "cubic_coeff_a", -0.75F)};
}

/* An empty tensor stands for an input that is left out. */
static tn_value *given(tn_value *input)
{
    return input && tn_element_count(&input->type) ? input : NULL;
}

tn_value *tn_onnx_resize(tn_onnx_op *op)
{
    if (op->version < 11)
        return tn_onnx_upsample(op);
    tn_builder *b = op->b;
    tn_value *x = op->inputs[0];
    tn_value *scales = given(op->inputs[2]), *sizes = given(op->inputs[3]);
    tn_resize_attrs resize = unchanged(x, read_sampling(op));
    float fill = tn_onnx_float(op, "extrapolation_value", 0);
    tn_shape axes;
    if (!scales == !sizes)
        return tn_reject(b, "it needs either scales or sizes, and not both");
    if (scales)
        tn_onnx_ignore(op, "keep_aspect_ratio_policy");
    if (!tn_onnx_axes(op, tn_onnx_ints(op, "axes"), x->type.shape.rank, x->type.shape.rank, &axes) ||
        !(scales ? apply_scales(b, scales, &axes, &resize) : apply_sizes(op, sizes, &axes, &resize)) ||
        (resize.coordinates == TN_COORDINATES_CROP && !apply_crop(b, op->inputs[1], &axes, &resize)) ||
        !drop_idle_scales(b, &x->type.shape, &resize))
        return NULL;
    return extrapolate(b, resample(b, x, &resize), &resize, &x->type.shape, fill);
}
