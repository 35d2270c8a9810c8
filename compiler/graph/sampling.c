#include "compiler/graph/sampling.h"

#include "compiler/base/limits.h"

#include <math.h>

/* One axis of a resize. */
typedef struct axis_resize {
    const tn_resize_attrs *attrs;
    int axis;
    double input_size, size;
    double scale;
} axis_resize;

bool tn_resize_keeps_axis(const tn_resize_attrs *resize, int axis, int64_t input_size)
{
    if (resize->coordinates == TN_COORDINATES_CROP && (resize->crop_start[axis] != 0 || resize->crop_end[axis] != 1))
        return false;
    return resize->size[axis] == input_size && (resize->scale[axis] == 0 || resize->scale[axis] == 1);
}

static double clamp(double x, double low, double high)
{
    return fmin(fmax(x, low), high);
}

/* Which cell is nearest can turn on the last bit. Frameworks divide by a given scale in float32, which makes 3 / 0.6f
 * exactly 5. Given only sizes they differ: TensorFlow's own mode follows TensorFlow, and the others are exact. */
static double unscale(const axis_resize *r, double position)
{
    float given = r->attrs->scale[r->axis];
    bool nearest = r->attrs->mode == TN_RESIZE_NEAREST;
    if (given != 0)
        return nearest ? (float)(position / given) : position / given;
    if (nearest && r->attrs->coordinates == TN_COORDINATES_TF_HALF_PIXEL_FOR_NN)
        return (float)position * (float)(r->input_size / r->size);
    return position * r->input_size / r->size;
}

static double crop_coordinate(const axis_resize *r, double i)
{
    double start = r->attrs->crop_start[r->axis], last = r->input_size - 1;
    double span = (r->attrs->crop_end[r->axis] - start) * last;
    return clamp(start * last + (r->size == 1 ? span / 2 : i * span / (r->size - 1)), 0, last);
}

/* A scale may give a fractional size. ONNX's own reference aligns the corners to that, but PyTorch and the runtimes
 * align them to the whole cells. */
static double input_coordinate(const axis_resize *r, double i)
{
    switch (r->attrs->coordinates) {
    case TN_COORDINATES_HALF_PIXEL:
        return unscale(r, i + 0.5) - 0.5;
    case TN_COORDINATES_HALF_PIXEL_SYMMETRIC:
        return r->input_size / 2 + unscale(r, i + 0.5 - r->size / 2) - 0.5;
    case TN_COORDINATES_PYTORCH_HALF_PIXEL:
        return r->size == 1 ? 0 : unscale(r, i + 0.5) - 0.5;
    case TN_COORDINATES_TF_HALF_PIXEL_FOR_NN:
        return unscale(r, i + 0.5);
    case TN_COORDINATES_ALIGN_CORNERS:
        return r->size == 1 ? 0 : i * (r->input_size - 1) / (r->size - 1);
    case TN_COORDINATES_ASYMMETRIC:
        return unscale(r, i);
    default:
        return crop_coordinate(r, i);
    }
}

static double round_coordinate(tn_resize_rounding rounding, double x)
{
    switch (rounding) {
    case TN_ROUND_PREFER_FLOOR:
        return ceil(x - 0.5);
    case TN_ROUND_PREFER_CEIL:
        return floor(x + 0.5);
    case TN_ROUND_FLOOR:
        return floor(x);
    default:
        return ceil(x);
    }
}

/* The triangle, or Keys' cubic. */
static double filter(const tn_resize_attrs *resize, double distance)
{
    double a = resize->cubic_coefficient;
    if (resize->mode == TN_RESIZE_LINEAR)
        return fmax(1 - distance, 0);
    if (distance <= 1)
        return ((a + 2) * distance - (a + 3)) * distance * distance + 1;
    return distance < 2 ? a * (((distance - 5) * distance + 8) * distance - 4) : 0;
}

/* Antialiasing widens the filter by as much as the axis shrinks. */
static double filter_scale(const axis_resize *r)
{
    return r->attrs->antialias && r->size > 0 ? fmin(r->scale, 1) : 1;
}

/* At a whole x one tap has no weight, yet passes on a NaN. The frameworks have it after x. */
static void fill_filter_taps(const axis_resize *r, double x, int64_t count, int32_t *positions, double *weights)
{
    double first = floor(x) + 1 - (double)count / 2, total = 0;
    for (int64_t t = 0; t < count; t++) {
        double position = first + (double)t, inside = clamp(position, 0, r->input_size - 1);
        bool excluded = r->attrs->exclude_outside && inside != position;
        positions[t] = (int32_t)inside;
        weights[t] = excluded ? 0 : filter(r->attrs, fabs(position - x) * filter_scale(r));
        total += weights[t];
    }
    for (int64_t t = 0; t < count && total != 0; t++)
        weights[t] /= total;
}

/* Rounding the running total keeps the sum at 1. */
static void coarsen(double *weights, int64_t count)
{
    double total = 0, given = 0;
    for (int64_t t = 0; t < count; t++) {
        total += weights[t];
        weights[t] = rint(total * TN_COARSE_STEPS) / TN_COARSE_STEPS - given;
        given += weights[t];
    }
}

static axis_resize resize_along(const tn_resize_attrs *resize, int axis, int64_t input_size)
{
    float given = resize->scale[axis];
    axis_resize r = {
        .attrs = resize, .axis = axis, .input_size = (double)input_size, .size = (double)resize->size[axis]};
    r.scale = given != 0 ? given : r.size / fmax(r.input_size, 1);
    return r;
}

static int64_t tap_count(const axis_resize *r)
{
    tn_resize_mode mode = r->attrs->mode;
    return mode == TN_RESIZE_NEAREST ? 1 : 2 * (int64_t)ceil((mode == TN_RESIZE_CUBIC ? 2 : 1) / filter_scale(r));
}

uint64_t tn_resize_table_bytes(const tn_resize_attrs *resize, const tn_shape *input)
{
    uint64_t taps = 0;
    for (int axis = 0; axis < input->rank; axis++) {
        axis_resize r = resize_along(resize, axis, input->dims[axis]);
        if (!tn_resize_keeps_axis(resize, axis, input->dims[axis]))
            taps += (uint64_t)(resize->size[axis] * tap_count(&r));
    }
    return taps * (sizeof(int32_t) + sizeof(double));
}

bool tn_resize_taps(tn_arena *arena, const tn_resize_attrs *resize, int axis, int64_t input_size, tn_taps *taps)
{
    int64_t size = resize->size[axis];
    axis_resize r = resize_along(resize, axis, input_size);
    bool nearest = resize->mode == TN_RESIZE_NEAREST, kept = tn_resize_keeps_axis(resize, axis, input_size);
    taps->count = tap_count(&r);
    taps->positions = TN_NEW(arena, int32_t, size * taps->count);
    taps->weights = TN_NEW(arena, double, size * taps->count);
    if (!taps->positions || !taps->weights)
        return false;
    for (int64_t i = 0; i < size; i++) {
        double x = kept ? (double)i : clamp(input_coordinate(&r, (double)i), -1, r.input_size);
        if (nearest) {
            taps->positions[i] = (int32_t)clamp(round_coordinate(resize->rounding, x), 0, r.input_size - 1);
            taps->weights[i] = 1;
        } else {
            fill_filter_taps(&r, x, taps->count, taps->positions + i * taps->count, taps->weights + i * taps->count);
            if (resize->coarse_weights)
                coarsen(taps->weights + i * taps->count, taps->count);
        }
    }
    return true;
}

/* Where the ratio alone decides the coordinates, what holds at the largest size holds at the others. */
int64_t tn_resize_repeats(const tn_resize_attrs *resize, int axis, int64_t input_size)
{
    int64_t repeats = tn_size_div(resize->size[axis], input_size), most = tn_most(input_size);
    if (tn_is_open(repeats) || tn_size_mul(repeats, input_size) != resize->size[axis])
        return 0;
    bool by_ratio = resize->coordinates != TN_COORDINATES_ALIGN_CORNERS && resize->coordinates != TN_COORDINATES_CROP;
    if (tn_is_open(input_size) && (!by_ratio || tn_size_mul(most, repeats) > TN_MAX_TENSOR_BYTES))
        return 0;
    tn_resize_attrs largest = *resize;
    largest.size[axis] = most * repeats;
    axis_resize r = resize_along(&largest, axis, most);
    for (int64_t i = 0; i < most * repeats; i++)
        if (clamp(round_coordinate(resize->rounding, input_coordinate(&r, (double)i)), 0, r.input_size - 1) !=
            (double)(i / repeats))
            return 0;
    return repeats;
}

static int64_t wrap(int64_t position, int64_t period)
{
    return (position % period + period) % period;
}

int64_t tn_pad_source(tn_pad_mode mode, int64_t position, int64_t size)
{
    if (position >= 0 && position < size)
        return position;
    if (mode == TN_PAD_CONSTANT || size == 0)
        return -1;
    if (mode == TN_PAD_EDGE || size == 1)
        return position < 0 ? 0 : size - 1;
    if (mode == TN_PAD_WRAP)
        return wrap(position, size);
    int64_t edge_repeats = mode == TN_PAD_SYMMETRIC;
    int64_t period = 2 * (size - 1 + edge_repeats), phase = wrap(position, period);
    return phase < size ? phase : period - edge_repeats - phase;
}
