#include "compiler/graph/sampling.h"

#include "compiler/base/limits.h"
#include "compiler/graph/compose.h"

#include <math.h>

/* ---- Reals that are known now or computed by the graph, so that each formula is written once for both ---- */

typedef struct real {
    double number;
    tn_builder *b;   /* NULL if it is that number */
    tn_value *value; /* float64, or bool after a comparison */
} real;

static real known(double number)
{
    return (real){.number = number};
}

static real computed(tn_builder *b, tn_value *value)
{
    return (real){.b = b, .value = value};
}

static real of_size(tn_builder *b, int64_t size)
{
    return tn_is_open(size) ? computed(b, tn_size_scalar(b, TENON_FLOAT64, size)) : known((double)size);
}

static tn_value *value_of(tn_builder *b, real x)
{
    return x.b ? x.value : tn_scalar(b, TENON_FLOAT64, x.number);
}

/* `result` is the function's, for when both are known. */
static real apply(tn_function function, real x, real y, double result)
{
    tn_builder *b = x.b ? x.b : y.b;
    if (!b)
        return known(result);
    tn_value *first = value_of(b, x);
    return computed(b, tn_binary(b, function, first, value_of(b, y)));
}

static real plus(real x, real y)
{
    return apply(TN_FN_ADD, x, y, x.number + y.number);
}

static real minus(real x, real y)
{
    return apply(TN_FN_SUB, x, y, x.number - y.number);
}

static real times(real x, real y)
{
    return apply(TN_FN_MUL, x, y, x.number * y.number);
}

static real over(real x, real y)
{
    return apply(TN_FN_DIV, x, y, y.b ? 0 : x.number / y.number);
}

static real at_least(real x, real low)
{
    return apply(TN_FN_MAX, x, low, fmax(x.number, low.number));
}

static real at_most(real x, real high)
{
    return apply(TN_FN_MIN, x, high, fmin(x.number, high.number));
}

static real equals(real x, real y)
{
    return apply(TN_FN_EQUAL, x, y, x.number == y.number);
}

static real below(real x, real y)
{
    return apply(TN_FN_LESS, x, y, x.number < y.number);
}

static real choose(real condition, real x, real y)
{
    tn_builder *b = condition.b;
    if (!b)
        return condition.number != 0 ? x : y;
    tn_value *first = value_of(b, x);
    return computed(b, tn_select(b, condition.value, first, value_of(b, y)));
}

static real mapped(tn_function function, double (*of_number)(double), real x)
{
    return x.b ? computed(x.b, tn_unary(x.b, function, x.value)) : known(of_number(x.number));
}

static real in_float32(real x)
{
    return x.b ? computed(x.b, tn_cast(x.b, tn_cast(x.b, x.value, TENON_FLOAT32), TENON_FLOAT64))
               : known((float)x.number);
}

/* ---- The formulas of a resize ---- */

/* One axis. */
typedef struct axis_resize {
    const tn_resize_attrs *attrs;
    int axis;
    real input_size, size, last_cell;
    int64_t taps;
} axis_resize;

bool tn_resize_keeps_axis(const tn_resize_attrs *resize, int axis, int64_t input_size)
{
    if (resize->coordinates == TN_COORDINATES_CROP && (resize->crop_start[axis] != 0 || resize->crop_end[axis] != 1))
        return false;
    return resize->size[axis] == input_size && (resize->scale[axis] == 0 || resize->scale[axis] == 1);
}

/* Antialiasing widens the filter by as much as the axis shrinks. */
static int64_t tap_count(const tn_resize_attrs *resize, int axis, int64_t input_size)
{
    if (resize->mode == TN_RESIZE_NEAREST)
        return 1;
    int64_t reach = resize->mode == TN_RESIZE_CUBIC ? 2 : 1;
    double scale = resize->scale[axis];
    if (!resize->antialias || !resize->size[axis])
        return 2 * reach;
    if (scale != 0)
        return 2 * (int64_t)fmin(ceil((double)reach / fmin(scale, 1)), TN_ANY_SIZE);
    int64_t widened = tn_size_div_up(tn_size_mul(reach, input_size), tn_size_max(resize->size[axis], 1));
    return tn_size_mul(2, tn_size_max(widened, reach));
}

/* `b` may be NULL if both sizes are fixed. */
static axis_resize resize_along(tn_builder *b, const tn_resize_attrs *resize, int axis, int64_t input_size)
{
    axis_resize r = {.attrs = resize, .axis = axis, .taps = tap_count(resize, axis, input_size)};
    r.input_size = of_size(b, input_size);
    r.size = of_size(b, resize->size[axis]);
    r.last_cell = minus(r.input_size, known(1));
    return r;
}

static real nearest_inside(const axis_resize *r, real position)
{
    return at_most(at_least(position, known(0)), r->last_cell);
}

/* Which cell is nearest can turn on the last bit. Frameworks divide by a given scale in float32, which makes 3 / 0.6f
 * exactly 5. Given only sizes they differ: TensorFlow's own mode follows TensorFlow, and the others are exact. */
static real unscale(const axis_resize *r, real position)
{
    float given = r->attrs->scale[r->axis];
    bool nearest = r->attrs->mode == TN_RESIZE_NEAREST;
    if (given != 0)
        return nearest ? in_float32(over(position, known(given))) : over(position, known(given));
    if (nearest && r->attrs->coordinates == TN_COORDINATES_TF_HALF_PIXEL_FOR_NN) {
        real ratio = in_float32(over(r->input_size, r->size));
        return in_float32(times(in_float32(position), ratio));
    }
    return over(times(position, r->input_size), r->size);
}

/* Spreads the positions evenly from 0 to `span`. */
static real spread(const axis_resize *r, real i, real span)
{
    real gaps = at_least(minus(r->size, known(1)), known(1));
    return over(times(i, span), gaps);
}

static real unless_alone(const axis_resize *r, real x, real if_alone)
{
    return choose(equals(r->size, known(1)), if_alone, x);
}

static real crop_coordinate(const axis_resize *r, real i)
{
    double start = r->attrs->crop_start[r->axis];
    real span = times(known(r->attrs->crop_end[r->axis] - start), r->last_cell), middle = times(span, known(0.5));
    real offset = unless_alone(r, spread(r, i, span), middle);
    return nearest_inside(r, plus(times(known(start), r->last_cell), offset));
}

/* A scale may give a fractional size. ONNX's own reference aligns the corners to that, but PyTorch and the runtimes
 * align them to the whole cells. Every mode leaves an axis that is kept as it is. */
static real input_coordinate(const axis_resize *r, real i)
{
    const real half = known(0.5);
    switch (r->attrs->coordinates) {
    case TN_COORDINATES_HALF_PIXEL:
        return minus(unscale(r, plus(i, half)), half);
    case TN_COORDINATES_HALF_PIXEL_SYMMETRIC: {
        real middle = times(r->size, half), offset = unscale(r, minus(plus(i, half), middle));
        return minus(plus(times(r->input_size, half), offset), half);
    }
    case TN_COORDINATES_PYTORCH_HALF_PIXEL:
        return unless_alone(r, minus(unscale(r, plus(i, half)), half), known(0));
    case TN_COORDINATES_TF_HALF_PIXEL_FOR_NN: {
        real x = unscale(r, plus(i, half));
        bool may_keep = tn_resize_keeps_axis(r->attrs, r->axis, r->attrs->size[r->axis]);
        return may_keep ? choose(equals(r->size, r->input_size), i, x) : x;
    }
    case TN_COORDINATES_ALIGN_CORNERS:
        return spread(r, i, r->last_cell);
    case TN_COORDINATES_ASYMMETRIC:
        return unscale(r, i);
    default:
        return crop_coordinate(r, i);
    }
}

static real nearest_cell(const axis_resize *r, real i)
{
    real x = input_coordinate(r, i);
    tn_resize_rounding rounding = r->attrs->rounding;
    if (rounding == TN_ROUND_PREFER_FLOOR || rounding == TN_ROUND_PREFER_CEIL)
        x = plus(x, known(rounding == TN_ROUND_PREFER_CEIL ? 0.5 : -0.5));
    bool down = rounding == TN_ROUND_FLOOR || rounding == TN_ROUND_PREFER_CEIL;
    return nearest_inside(r, down ? mapped(TN_FN_FLOOR, floor, x) : mapped(TN_FN_CEIL, ceil, x));
}

/* The triangle, or Keys' cubic. */
static real filter(const tn_resize_attrs *resize, real d)
{
    if (resize->mode == TN_RESIZE_LINEAR)
        return at_least(minus(known(1), d), known(0));
    double a = resize->cubic_coefficient;
    real inner = plus(times(times(minus(times(known(a + 2), d), known(a + 3)), d), d), known(1));
    real outer = times(known(a), minus(times(plus(times(minus(d, known(5)), d), known(8)), d), known(4)));
    outer = choose(below(d, known(2)), outer, known(0));
    return choose(below(known(1), d), outer, inner);
}

static real filter_distance(const axis_resize *r, real offset)
{
    real distance = mapped(TN_FN_ABS, fabs, offset);
    if (!r->attrs->antialias)
        return distance;
    float given = r->attrs->scale[r->axis];
    return times(distance, at_most(given != 0 ? known(given) : over(r->size, r->input_size), known(1)));
}

/* Gives the weight, yet to be normalised, of the tap that lies `offset` cells after the one at or before position i.
 * At a whole coordinate one tap has no weight, yet passes on a NaN. The frameworks have it after the coordinate. */
static real filter_tap(const axis_resize *r, real i, real offset, real *cell)
{
    real x = at_most(at_least(input_coordinate(r, i), known(-1)), r->input_size);
    real position = plus(mapped(TN_FN_FLOOR, floor, x), offset);
    real weight = filter(r->attrs, filter_distance(r, minus(position, x)));
    *cell = nearest_inside(r, position);
    return r->attrs->exclude_outside ? choose(equals(*cell, position), weight, known(0)) : weight;
}

static int64_t first_offset(const axis_resize *r)
{
    return tn_size_sub(1, tn_size_div(r->taps, 2));
}

static real normalized(real weight, real total)
{
    return over(weight, choose(equals(total, known(0)), known(1), total));
}

/* Of the running totals before and after a weight. Rounding those keeps the sum at 1. */
static real coarse_weight(real before, real after)
{
    const real steps = known(TN_COARSE_STEPS);
    real given = mapped(TN_FN_ROUND, rint, times(before, steps));
    return over(minus(mapped(TN_FN_ROUND, rint, times(after, steps)), given), steps);
}

/* ---- Its tables ---- */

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
    axis_resize r = resize_along(NULL, resize, axis, input_size);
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

static tn_tap_tables constant_tables(tn_builder *b, const tn_resize_attrs *resize, int axis, int64_t input_size)
{
    tn_tap_tables tables = {0};
    tn_arena arena = {0};
    tn_taps taps;
    if (tn_resize_taps(&arena, resize, axis, input_size, &taps)) {
        tables.positions = tn_constant(b, TENON_INT32, TN_SHAPE(resize->size[axis], taps.count), taps.positions);
        tables.weights = tn_constant(b, TENON_FLOAT64, TN_SHAPE(resize->size[axis], taps.count), taps.weights);
    } else {
        tn_reject_for_memory(b);
    }
    tn_arena_free(&arena);
    return tables;
}

tn_tap_tables tn_resize_tables(tn_builder *b, const tn_resize_attrs *resize, int axis, int64_t input_size)
{
    if (!tn_is_open(input_size) && !tn_is_open(resize->size[axis]))
        return constant_tables(b, resize, axis, input_size);
    axis_resize r = resize_along(b, resize, axis, input_size);
    real i = computed(b, tn_unsqueeze(b, tn_iota(b, TENON_FLOAT64, resize->size[axis]), 1));
    if (resize->mode == TN_RESIZE_NEAREST) {
        tn_value *cells = tn_cast(b, nearest_cell(&r, i).value, TENON_INT32);
        return (tn_tap_tables){.positions = tn_broadcast(b, cells, TN_SHAPE(resize->size[axis], 1))};
    }
    real first = of_size(b, first_offset(&r)), cell;
    /* A row, since the coordinate of a lone position may not depend on i. */
    real taps = computed(b, tn_unsqueeze(b, tn_iota(b, TENON_FLOAT64, r.taps), 0));
    real weights = filter_tap(&r, i, plus(taps, first), &cell);
    weights = normalized(weights, computed(b, tn_reduce(b, TN_REDUCE_SUM, weights.value, 1U << 1, true)));
    if (resize->coarse_weights) {
        real before = computed(b, tn_cumsum(b, weights.value, 1, true, false));
        weights = coarse_weight(before, plus(before, weights));
    }
    return (tn_tap_tables){tn_cast(b, cell.value, TENON_INT32), weights.value};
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
    axis_resize r = resize_along(NULL, &largest, axis, most);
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

tn_value *tn_pad_sources(tn_builder *b, tn_pad_mode mode, int64_t before, int64_t size, int64_t after)
{
    tn_value *positions = tn_iota(b, TENON_INT32, tn_size_add(size, tn_size_add(before, after)));
    positions = tn_sub(b, positions, tn_size_scalar(b, TENON_INT32, before));
    if (mode == TN_PAD_EDGE) {
        positions = tn_with_scalar(b, TN_FN_MAX, positions, 0);
        return tn_binary(b, TN_FN_MIN, positions, tn_size_scalar(b, TENON_INT32, tn_size_sub(size, 1)));
    }
    int64_t edge_repeats = mode == TN_PAD_SYMMETRIC;
    int64_t period = tn_size_max(mode == TN_PAD_WRAP ? size : tn_size_mul(2, tn_size_add(size, edge_repeats - 1)), 1);
    tn_value *phases = tn_binary(b, TN_FN_FLOOR_MOD, positions, tn_size_scalar(b, TENON_INT32, period));
    if (mode == TN_PAD_WRAP)
        return phases;
    tn_value *mirrored = tn_sub(b, tn_size_scalar(b, TENON_INT32, tn_size_sub(period, edge_repeats)), phases);
    return tn_binary(b, TN_FN_MIN, phases, mirrored);
}
