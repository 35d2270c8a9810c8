#include "tests/unit/support/operands.h"

#include "compiler/graph/compose.h"

#include <float.h>
#include <math.h>

const tenon_dtype all_dtypes[DTYPE_COUNT] = {TENON_FLOAT32, TENON_FLOAT16, TENON_FLOAT64, TENON_INT8,
                                             TENON_INT16,   TENON_INT32,   TENON_INT64,   TENON_UINT8,
                                             TENON_UINT16,  TENON_UINT32,  TENON_UINT64,  TENON_BOOL};

int pick(compiled_test *t, int low, int high)
{
    return random_int(&t->random, low, high);
}

bool one_in(compiled_test *t, int count)
{
    return pick(t, 1, count) == 1;
}

tenon_dtype any_dtype(compiled_test *t)
{
    return one_in(t, 2) ? TENON_FLOAT32 : all_dtypes[pick(t, 1, DTYPE_COUNT - 1)];
}

tenon_dtype numeric_dtype(compiled_test *t)
{
    return one_in(t, 2) ? TENON_FLOAT32 : all_dtypes[pick(t, 1, DTYPE_COUNT - 2)];
}

tn_shape random_shape(compiled_test *t, int rank, int longest)
{
    tn_shape shape = {.rank = rank};
    for (int axis = 0; axis < rank; axis++)
        shape.dims[axis] = pick(t, 1, rank > 4 ? 2 : 4);
    if (rank) {
        int axis = pick(t, 0, rank - 1);
        shape.dims[axis] = pick(t, 1, longest);
    }
    return shape;
}

tn_shape narrower_shape(compiled_test *t, tn_shape shape)
{
    tn_shape narrower = {0};
    for (int axis = one_in(t, 4) ? pick(t, 0, shape.rank) : 0; axis < shape.rank; axis++)
        narrower.dims[narrower.rank++] = one_in(t, 4) ? 1 : shape.dims[axis];
    return narrower;
}

/* No subnormal float32 is among them, because the runtime counts those as 0. */
static void store_extreme(compiled_test *t, tenon_dtype dtype, void *data, int64_t index)
{
    static const double reals[] = {0,   1,     0.5,   1.5,    2.5,    1e-7,   1e-30,  88,      89,       104,
                                   255, 65504, 65520, 0x1p31, 0x1p32, 0x1p63, 0x1p64, FLT_MAX, INFINITY, NAN};
    if (tn_is_float(dtype)) {
        double magnitude = reals[pick(t, 0, TN_COUNT(reals) - 1)];
        tn_store_real(dtype, data, index, one_in(t, 2) ? magnitude : -magnitude);
        return;
    }
    uint64_t bits = one_in(t, 2) ? 0 : (uint64_t)1 << ((8 << pick(t, 0, 3)) - 1);
    bits = one_in(t, 4) ? random_bits(&t->random) : bits + (uint64_t)pick(t, -1, 1);
    tn_store_integer(dtype, data, index, (int64_t)bits);
}

void *random_elements(compiled_test *t, const tn_type *type, number_range range)
{
    tenon_dtype dtype = type->dtype;
    if (range.low == 0 && range.high == 0) {
        range.high = tn_is_float(dtype) || dtype == TENON_BOOL ? 1 : 100;
        range.low = dtype == TENON_BOOL ? 0 : -range.high;
    }
    void *data = TN_NEW(&t->arena, char, tn_type_bytes(type));
    for (int64_t i = 0, count = tn_element_count(type); i < count; i++) {
        if (range.extreme > 0 && random_chance(&t->random, range.extreme))
            store_extreme(t, dtype, data, i);
        else if (range.whole || !tn_is_float(dtype))
            tn_store_integer(dtype, data, i, pick(t, (int)range.low, (int)range.high));
        else
            tn_store_real(dtype, data, i, random_real(&t->random, range.low, range.high));
        if (range.nonzero && tn_load_real(dtype, data, i) == 0)
            tn_store_real(dtype, data, i, 1);
    }
    return data;
}

tn_value *dense_input(compiled_test *t, tenon_dtype dtype, tn_shape shape, number_range range)
{
    size_t index = t->graph.inputs.count;
    tn_type type = {.dtype = dtype, .shape = shape};
    assert_true(index < MAX_TEST_PORTS);
    t->inputs[index] = random_elements(t, &type, range);
    return tn_add_input(t->b, tn_arena_format(&t->arena, "input%zu", index), type);
}

tn_value *strided_input(compiled_test *t, tenon_dtype dtype, tn_shape shape, number_range range)
{
    tn_shape permutation = {.rank = shape.rank}, stored = {.rank = shape.rank};
    bool transposed = one_in(t, 2), sliced = one_in(t, 2);
    for (int axis = 0; axis < shape.rank; axis++) {
        int other = transposed ? pick(t, 0, axis) : axis;
        permutation.dims[axis] = permutation.dims[other];
        permutation.dims[other] = axis;
    }
    tn_slice_attrs slice = {0};
    for (int axis = 0; axis < shape.rank; axis++) {
        bool cut = sliced && shape.dims[axis] && one_in(t, 2);
        int64_t size = cut && one_in(t, 6) ? 1 : shape.dims[axis];
        int64_t step = cut && one_in(t, 3) ? 2 : 1, margin = cut ? pick(t, 0, 2) : 0;
        bool reversed = cut && one_in(t, 3);
        slice.size[axis] = size;
        slice.step[axis] = reversed ? -step : step;
        slice.start[axis] = margin + (reversed ? (size - 1) * step : 0);
        stored.dims[permutation.dims[axis]] = margin + (size - 1) * step + 1 + (cut && one_in(t, 2));
    }
    tn_value *x = tn_transpose(t->b, dense_input(t, dtype, stored, range), permutation);
    return tn_broadcast(t->b, tn_slice(t->b, x, &slice), shape);
}

tn_value *strided_floats(compiled_test *t, tn_shape shape)
{
    return strided_input(t, TENON_FLOAT32, shape, SMALL);
}

tn_value *any_operand(compiled_test *t, tenon_dtype dtype, tn_shape shape, number_range range)
{
    if (one_in(t, 3))
        return strided_input(t, dtype, shape, range);
    tn_type type = {.dtype = dtype, .shape = one_in(t, 8) ? TN_SCALAR : shape};
    return tn_broadcast(t->b, tn_constant(t->b, dtype, type.shape, random_elements(t, &type, range)), shape);
}

tn_value *optional_floats(compiled_test *t, tn_shape shape)
{
    return one_in(t, 3) ? NULL : any_operand(t, TENON_FLOAT32, shape, SMALL);
}

void plain_output(compiled_test *t, tn_value *value)
{
    tn_add_output(t->b, tn_arena_format(&t->arena, "output%zu", t->graph.outputs.count), value);
}

static tn_value *surround(compiled_test *t, tn_value *value)
{
    tn_shape shape = value->type.shape;
    int axis = pick(t, 0, shape.rank - 1);
    if (one_in(t, 2)) {
        tn_pad_attrs pad = {0};
        pad.before[axis] = pick(t, 0, 2);
        pad.after[pick(t, 0, shape.rank - 1)] = 1;
        return tn_pad(t->b, value, &pad, NULL);
    }
    shape.dims[axis] = pick(t, 1, 3);
    /* A neighbour that is computed in its place shows up a step that writes past its own. */
    tn_value *other = strided_input(t, value->type.dtype, shape, SMALL);
    tn_value *parts[] = {tn_binary(t->b, TN_FN_MAX, other, other), value, other, value};
    int first = pick(t, 0, 1), count = pick(t, 2, 3);
    return tn_concat(t->b, parts + first, count, axis);
}

void placed_output(compiled_test *t, tn_value *value)
{
    for (int depth = 0; depth < 2 && value && value->type.shape.rank && one_in(t, 2); depth++)
        value = surround(t, value);
    plain_output(t, value);
}

tn_elementwise_attrs random_activation(compiled_test *t)
{
    static const tn_elementwise_attrs choices[] = {
        {TN_FN_NEG, 0, 0},     {TN_FN_ABS, 0, 0},        {TN_FN_TANH, 0, 0},         {TN_FN_ERF, 0, 0},
        {TN_FN_SIGMOID, 0, 0}, {TN_FN_SOFTSIGN, 0, 0},   {TN_FN_CLAMP, 0, INFINITY}, {TN_FN_LEAKY_RELU, 0.1F, 0},
        {TN_FN_ELU, 0.7F, 0},  {TN_FN_HARD_SWISH, 0, 0}, {TN_FN_SILU, 0, 0},         {TN_FN_HARD_SIGMOID, 0.2F, 0.5F},
        {TN_FN_GELU, 0, 0},    {TN_FN_GELU_TANH, 0, 0},  {TN_FN_SOFTPLUS, 0, 0},
    };
    return choices[pick(t, 0, TN_COUNT(choices) - 1)];
}

tn_value *random_epilogue(compiled_test *t, tn_value *x, int channel_axis)
{
    if (!x)
        return NULL;
    tn_shape shape = x->type.shape;
    if (one_in(t, 2)) {
        tn_value *residual = strided_floats(t, one_in(t, 3) ? narrower_shape(t, shape) : shape);
        x = one_in(t, 2) ? tn_add(t->b, x, residual) : tn_add(t->b, residual, x);
    }
    if (one_in(t, 3))
        x = tn_activation(t->b, TN_FN_CLAMP, x, -1, one_in(t, 2) ? 1.5F : INFINITY);
    if (one_in(t, 3)) {
        int axis = one_in(t, 4) ? pick(t, 0, shape.rank - 1) : channel_axis;
        tn_value *slopes = any_operand(t, TENON_FLOAT32, TN_SHAPE(shape.dims[axis]), SMALL);
        x = tn_binary(t->b, TN_FN_PRELU, x, tn_along_axis(t->b, slopes, axis, shape.rank));
    }
    tn_elementwise_attrs f = random_activation(t);
    return one_in(t, 3) ? tn_activation(t->b, f.function, x, f.alpha, f.beta) : x;
}
