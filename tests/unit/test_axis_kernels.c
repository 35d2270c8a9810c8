/* Compiled reductions, scans, rankings, normalisations, resizes, pads and indexing, against the evaluator. */
#include "compiler/graph/compose.h"
#include "tests/unit/support/operands.h"

#define HALF_PRECISION ((float_tolerance){.relative = 0x1p-10, .absolute = 2e-6})

/* Now and then long enough for several blocks and threads. */
static tn_shape some_shape(compiled_test *t)
{
    return one_in(t, 15) ? random_shape(t, pick(t, 1, 3), 9000) : random_shape(t, pick(t, 1, 5), 80);
}

static int some_axis(compiled_test *t, tn_shape shape)
{
    return pick(t, 0, shape.rank - 1);
}

/* Integers wrap; floats are multiples of 1, so that the order of a sum does not matter. */
static number_range summable(tenon_dtype dtype)
{
    return (number_range){.low = -3, .high = 3, .whole = true, .extreme = tn_is_float(dtype) ? 0 : 0.1};
}

SEEDED_TEST(reductions, 900)
{
    tn_reduce_kind kind = (tn_reduce_kind)(t->seed % (TN_REDUCE_MAX + 1));
    bool selects = kind == TN_REDUCE_MIN || kind == TN_REDUCE_MAX;
    tenon_dtype dtype = selects ? any_dtype(t) : numeric_dtype(t);
    number_range range = selects ? (number_range){.extreme = 0.02} : summable(dtype);
    if (kind == TN_REDUCE_PRODUCT && tn_is_float(dtype))
        range = (number_range){.low = 0.9, .high = 1.1};
    tn_shape shape = kind == TN_REDUCE_PRODUCT ? random_shape(t, pick(t, 1, 4), 40) : some_shape(t);
    tn_value *x = strided_input(t, dtype, shape, range);
    uint32_t axes = (uint32_t)pick(t, 1, (1 << shape.rank) - 1);
    placed_output(t, tn_reduce(t->b, kind, x, axes, one_in(t, 2)));
    t->tolerance = (float_tolerance){.relative = selects ? 0 : 2e-7};
}

SEEDED_TEST(long_sums_keep_their_precision, 4)
{
    tn_value *x = dense_input(t, TENON_FLOAT32, TN_SHAPE(500000, 1 + t->seed % 2), (number_range){.low = 1, .high = 2});
    plain_output(t, tn_reduce(t->b, t->seed < 2 ? TN_REDUCE_SUM : TN_REDUCE_MEAN, x, 1, false));
    t->tolerance = (float_tolerance){.relative = 3e-6};
}

SEEDED_TEST(cumulative_sums, 200)
{
    tenon_dtype dtype = numeric_dtype(t);
    tn_shape shape = some_shape(t);
    tn_value *x = strided_input(t, dtype, shape, summable(dtype));
    placed_output(t, tn_cumsum(t->b, x, some_axis(t, shape), t->seed & 1, t->seed & 2));
    t->tolerance = EXACT;
}

static tn_value *numbers_with_ties(compiled_test *t, tn_shape shape)
{
    tenon_dtype dtype = numeric_dtype(t);
    return strided_input(t, dtype, shape, (number_range){.low = -9, .high = 9, .whole = true, .extreme = 0.1});
}

SEEDED_TEST(positions_of_extremes, 300)
{
    tn_shape shape = some_shape(t);
    tn_value *x = numbers_with_ties(t, shape);
    placed_output(t, tn_arg_reduce(t->b, x, some_axis(t, shape), t->seed & 1, t->seed & 2, t->seed & 4));
}

SEEDED_TEST(top_k, 300)
{
    tn_shape shape = some_shape(t);
    int axis = some_axis(t, shape), k = pick(t, 0, (int)shape.dims[axis]);
    tn_value *indices = NULL, *values = tn_top_k(t->b, numbers_with_ties(t, shape), axis, k, t->seed & 1, &indices);
    if (t->seed % 3 != 0)
        placed_output(t, values);
    if (t->seed % 3 != 1)
        placed_output(t, indices);
    t->tolerance = EXACT;
}

SEEDED_TEST(softmax, 300)
{
    tenon_dtype dtype = one_in(t, 6) ? TENON_FLOAT16 : TENON_FLOAT32;
    tn_shape shape = some_shape(t);
    double bound = one_in(t, 4) ? 200 : 4;
    number_range range = {.low = -bound, .high = bound, .extreme = one_in(t, 4) ? 0.05 : 0};
    tn_value *x = strided_input(t, dtype, shape, range);
    placed_output(t, tn_softmax(t->b, x, some_axis(t, shape), t->seed & 1));
    t->tolerance = dtype == TENON_FLOAT16 ? HALF_PRECISION
                                          : (float_tolerance){.relative = 1e-5, .absolute = t->seed & 1 ? 1e-6 : 2e-36};
}

SEEDED_TEST(normalizations, 300)
{
    tn_shape shape = some_shape(t);
    int axis = some_axis(t, shape);
    tn_value *x = strided_floats(t, shape), *scale = optional_floats(t, TN_SHAPE(shape.dims[axis]));
    tn_value *bias = optional_floats(t, TN_SHAPE(shape.dims[axis]));
    placed_output(t, tn_normalize(t->b, x, axis, t->seed & 1, 0.01F, scale, bias));
}

SEEDED_TEST(resizes, 500)
{
    tn_shape shape = random_shape(t, pick(t, 1, 5), one_in(t, 15) ? 900 : 40);
    tn_resize_attrs resize = {.mode = (tn_resize_mode)(t->seed % 3), .cubic_coefficient = -0.75F};
    bool nearest = resize.mode == TN_RESIZE_NEAREST;
    resize.coordinates = (tn_resize_coordinates)pick(t, 0, TN_COORDINATES_CROP);
    resize.rounding = (tn_resize_rounding)pick(t, 0, TN_ROUND_CEIL);
    resize.antialias = !nearest && one_in(t, 3);
    resize.exclude_outside = !nearest && one_in(t, 3);
    for (int axis = 0; axis < shape.rank; axis++) {
        int size = (int)shape.dims[axis];
        resize.size[axis] = one_in(t, 4) ? pick(t, 1, 2 * size + 1) : size * (1 + one_in(t, 3));
        resize.crop_start[axis] = one_in(t, 3) ? 0.2F : 0;
        resize.crop_end[axis] = one_in(t, 3) ? 1.1F : 1;
    }
    tenon_dtype dtype = nearest ? any_dtype(t) : TENON_FLOAT32;
    placed_output(t, tn_resize(t->b, strided_input(t, dtype, shape, SMALL), &resize));
}

SEEDED_TEST(pads, 300)
{
    tenon_dtype dtype = any_dtype(t);
    tn_shape shape = random_shape(t, pick(t, 1, 4), 40);
    tn_pad_attrs pad = {.mode = (tn_pad_mode)(t->seed % (TN_PAD_WRAP + 1))};
    for (int axis = 0; axis < shape.rank; axis++) {
        pad.before[axis] = one_in(t, 2) ? pick(t, 0, 5) : 0;
        pad.after[axis] = one_in(t, 2) ? pick(t, 0, 5) : 0;
    }
    tn_value *fill = pad.mode == TN_PAD_CONSTANT && one_in(t, 2) ? any_operand(t, dtype, TN_SCALAR, SMALL) : NULL;
    placed_output(t, tn_pad(t->b, strided_input(t, dtype, shape, SMALL), &pad, fill));
    t->tolerance = EXACT;
}

/* The same elements, with the prime factors of their number dealt out afresh but in order. */
static tn_shape regrouped(compiled_test *t, tn_shape shape)
{
    tn_shape result = {1, {1}};
    for (int axis = 0; axis < shape.rank; axis++) {
        for (int64_t rest = shape.dims[axis], factor = 2; rest > 1; rest /= factor) {
            while (rest % factor)
                factor++;
            if (result.rank < TN_MAX_RANK && one_in(t, 2))
                result.dims[result.rank++] = 1;
            result.dims[result.rank - 1] *= factor;
        }
    }
    return result;
}

SEEDED_TEST(copies_and_reshapes, 500)
{
    tn_shape shape = random_shape(t, pick(t, 0, TN_MAX_RANK), 70);
    if (one_in(t, 10)) {
        shape = TN_SHAPE(2, pick(t, 30, 150), 0);
        shape.dims[2] = pick(t, 30, 150);
    }
    tn_value *x = strided_input(t, any_dtype(t), shape, (number_range){.extreme = 0.1});
    placed_output(t, one_in(t, 3) ? x : tn_reshape(t->b, x, regrouped(t, shape)));
    t->tolerance = EXACT;
}

static number_range positions_in(int64_t size)
{
    return (number_range){.low = (double)-size, .high = (double)size - 1};
}

static tenon_dtype index_dtype(const compiled_test *t)
{
    return t->seed & 1 ? TENON_INT32 : TENON_INT64;
}

SEEDED_TEST(gathers, 300)
{
    tn_shape shape = some_shape(t), picks = random_shape(t, pick(t, 0, 2), 6);
    int axis = some_axis(t, shape);
    tn_value *x = any_operand(t, any_dtype(t), shape, SMALL);
    placed_output(t, tn_gather(t->b, x, strided_input(t, index_dtype(t), picks, positions_in(shape.dims[axis])), axis));
    t->tolerance = EXACT;
}

/* [rows..., depth] */
static tn_value *index_rows(compiled_test *t, tn_shape rows, const tn_shape *target, int depth)
{
    tn_value *columns[TN_MAX_RANK];
    rows.dims[rows.rank++] = 1;
    for (int i = 0; i < depth; i++)
        columns[i] = any_operand(t, index_dtype(t), rows, positions_in(target->dims[i]));
    return tn_concat(t->b, columns, depth, -1);
}

SEEDED_TEST(gathers_and_scatters_by_rows, 400)
{
    tn_scatter_kind kind = (tn_scatter_kind)(t->seed % (TN_SCATTER_MAX + 1));
    tenon_dtype dtype = kind == TN_SCATTER_REPLACE ? any_dtype(t) : numeric_dtype(t);
    tn_shape shape = random_shape(t, pick(t, 1, 4), 90), rows = random_shape(t, pick(t, 0, 2), 5);
    tn_value *x = strided_input(t, dtype, shape, summable(dtype));
    tn_value *indices = index_rows(t, rows, &shape, pick(t, 1, shape.rank)), *picked = tn_gather_nd(t->b, x, indices);
    tn_value *updates = any_operand(t, dtype, picked->type.shape, summable(dtype));
    placed_output(t, tn_scatter_nd(t->b, x, indices, updates, kind));
    placed_output(t, picked);
    t->tolerance = EXACT;
}

/* Now and then an index is wrong for its own axis, though the flat offset that it would give is in range. */
SEEDED_TEST(gathers_and_scatters_by_elements, 200)
{
    tn_shape shape = random_shape(t, pick(t, 1, 4), 90), picks = shape;
    int axis = pick(t, 0, shape.rank - 1);
    for (int i = 0; i < shape.rank; i++)
        picks.dims[i] = pick(t, 1, (int)shape.dims[i] + (i == axis ? 5 : 0));
    tenon_dtype dtype = numeric_dtype(t), index_type = index_dtype(t);
    tn_value *indices = dense_input(t, index_type, picks, positions_in(shape.dims[axis]));
    tn_value *x = strided_input(t, dtype, shape, summable(dtype));
    placed_output(t, t->seed % 2 ? tn_gather_elements(t->b, x, indices, axis)
                                 : tn_scatter_elements(t->b, x, indices, any_operand(t, dtype, picks, summable(dtype)),
                                                       axis, (tn_scatter_kind)pick(t, 0, TN_SCATTER_MAX)));
    if (one_in(t, 5)) {
        tn_store_integer(index_type, t->inputs[0], 0, shape.dims[axis]);
        t->run_failure = "index";
    }
    t->tolerance = EXACT;
}

SEEDED_TEST(an_index_out_of_range_is_an_error, 30)
{
    static const int64_t wrong[] = {5, -6, INT32_MAX, INT32_MIN, INT64_MIN};
    int64_t index = wrong[t->seed % TN_COUNT(wrong)];
    tenon_dtype dtype = index == INT64_MIN ? TENON_INT64 : index_dtype(t);
    tn_value *indices = dense_input(t, dtype, TN_SHAPE(300, 1), positions_in(5));
    tn_store_integer(dtype, t->inputs[0], pick(t, 0, 299), index);
    tn_value *x = strided_floats(t, TN_SHAPE(5, 90));
    if (t->seed % 3 == 0)
        plain_output(t, tn_scatter_nd(t->b, x, indices, strided_floats(t, TN_SHAPE(300, 90)), TN_SCATTER_ADD));
    else
        plain_output(t, t->seed % 3 == 1 ? tn_gather(t->b, x, indices, 0) : tn_gather_nd(t->b, x, indices));
    t->run_failure = "index";
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reductions),
        cmocka_unit_test(long_sums_keep_their_precision),
        cmocka_unit_test(cumulative_sums),
        cmocka_unit_test(positions_of_extremes),
        cmocka_unit_test(top_k),
        cmocka_unit_test(softmax),
        cmocka_unit_test(normalizations),
        cmocka_unit_test(resizes),
        cmocka_unit_test(pads),
        cmocka_unit_test(copies_and_reshapes),
        cmocka_unit_test(gathers),
        cmocka_unit_test(gathers_and_scatters_by_rows),
        cmocka_unit_test(gathers_and_scatters_by_elements),
        cmocka_unit_test(an_index_out_of_range_is_an_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
