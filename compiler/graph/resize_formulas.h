/* The formulas of a resize, written once for numbers and for values of a graph. The including file defines the type
 * `real`, and on it known, apply, choose, mapped and in_float32. */
#ifndef TN_GRAPH_RESIZE_FORMULAS_H
#define TN_GRAPH_RESIZE_FORMULAS_H

#include "compiler/graph/ops.h"
#include "compiler/graph/size.h"

#include <math.h>

#define TN_COARSE_STEPS 256 /* see coarse_weights */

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
    return apply(TN_FN_DIV, x, y, x.number / y.number);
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

/* One axis. */
typedef struct axis_resize {
    const tn_resize_attrs *attrs;
    int axis;
    real input_size, size, last_cell;
    int64_t taps;
} axis_resize;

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

static axis_resize resize_along(const tn_resize_attrs *resize, int axis, real input_size, real size, int64_t taps)
{
    return (axis_resize){resize, axis, input_size, size, minus(input_size, known(1)), taps};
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

#endif
