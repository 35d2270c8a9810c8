/* The tables of graph/sampling.h as values, which are computed as the model runs if a size is open. */
#include "compiler/graph/compose.h"
#include "compiler/graph/sampling.h"

/* Known now, or computed by the graph. */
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

#include "compiler/graph/resize_formulas.h"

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
    axis_resize r = resize_along(resize, axis, of_size(b, input_size), of_size(b, resize->size[axis]),
                                 tap_count(resize, axis, input_size));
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
