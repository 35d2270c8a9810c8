#include "compiler/graph/sampling.h"

#include "compiler/base/limits.h"

typedef struct real {
    double number;
} real;

static real known(double number)
{
    return (real){number};
}

static real apply(tn_function function, real x, real y, double result)
{
    (void)function, (void)x, (void)y;
    return known(result);
}

static real choose(real condition, real x, real y)
{
    return condition.number != 0 ? x : y;
}

static real mapped(tn_function function, double (*of_number)(double), real x)
{
    (void)function;
    return known(of_number(x.number));
}

static real in_float32(real x)
{
    return known((float)x.number);
}

#include "compiler/graph/resize_formulas.h"

/* ---- Resizes ---- */

static axis_resize fixed_axis(const tn_resize_attrs *resize, int axis, int64_t input_size)
{
    return resize_along(resize, axis, known((double)input_size), known((double)resize->size[axis]),
                        tap_count(resize, axis, input_size));
}

bool tn_resize_keeps_axis(const tn_resize_attrs *resize, int axis, int64_t input_size)
{
    if (resize->coordinates == TN_COORDINATES_CROP && (resize->crop_start[axis] != 0 || resize->crop_end[axis] != 1))
        return false;
    return resize->size[axis] == input_size && (resize->scale[axis] == 0 || resize->scale[axis] == 1);
}

uint64_t tn_resize_table_bytes(const tn_resize_attrs *resize, const tn_shape *input)
{
    uint64_t taps = 0;
    for (int axis = 0; axis < input->rank; axis++)
        if (!tn_resize_keeps_axis(resize, axis, input->dims[axis]))
            taps += (uint64_t)(resize->size[axis] * tap_count(resize, axis, input->dims[axis]));
    return taps * (sizeof(int32_t) + sizeof(double));
}

static void fill_filter_taps(const axis_resize *r, real i, int32_t *positions, double *weights)
{
    double first = (double)first_offset(r), total = 0, running = 0;
    for (int64_t t = 0; t < r->taps; t++) {
        real cell;
        weights[t] = filter_tap(r, i, known(first + (double)t), &cell).number;
        positions[t] = (int32_t)cell.number;
        total += weights[t];
    }
    for (int64_t t = 0; t < r->taps; t++) {
        double weight = normalized(known(weights[t]), known(total)).number;
        weights[t] = r->attrs->coarse_weights ? coarse_weight(known(running), known(running + weight)).number : weight;
        running += weight;
    }
}

bool tn_resize_taps(tn_arena *arena, const tn_resize_attrs *resize, int axis, int64_t input_size, tn_taps *taps)
{
    int64_t size = resize->size[axis];
    axis_resize r = fixed_axis(resize, axis, input_size);
    taps->count = r.taps;
    taps->positions = TN_NEW(arena, int32_t, size * r.taps);
    taps->weights = TN_NEW(arena, double, size *r.taps);
    if (!taps->positions || !taps->weights)
        return false;
    bool kept = tn_resize_keeps_axis(resize, axis, input_size);
    for (int64_t i = 0; i < size; i++) {
        if (resize->mode == TN_RESIZE_NEAREST) {
            taps->positions[i] = (int32_t)(kept ? (double)i : nearest_cell(&r, known((double)i)).number);
            taps->weights[i] = 1;
        } else {
            fill_filter_taps(&r, known((double)i), taps->positions + i * r.taps, taps->weights + i * r.taps);
        }
    }
    return true;
}

/* What holds at the largest size holds at the others. The ratio alone decides most coordinates, and with aligned
 * corners they stray further from the repeated cell as the size grows. */
int64_t tn_resize_repeats(const tn_resize_attrs *resize, int axis, int64_t input_size)
{
    int64_t repeats = tn_size_div(resize->size[axis], input_size), most = tn_most(input_size);
    if (tn_is_open(repeats) || tn_size_mul(repeats, input_size) != resize->size[axis])
        return 0;
    bool crops = resize->coordinates == TN_COORDINATES_CROP;
    if (tn_is_open(input_size) && (crops || tn_size_mul(most, repeats) > TN_MAX_TENSOR_BYTES))
        return 0;
    tn_resize_attrs largest = *resize;
    largest.size[axis] = most * repeats;
    axis_resize r = fixed_axis(&largest, axis, most);
    for (int64_t i = 0; i < most * repeats; i++)
        if ((int64_t)nearest_cell(&r, known((double)i)).number != i / repeats)
            return 0;
    return repeats;
}

/* ---- Pads ---- */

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
