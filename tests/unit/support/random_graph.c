#include "tests/unit/support/random_graph.h"

#include "compiler/graph/compose.h"

#include <math.h>

#define MAX_STEPS 14
#define MAX_ELEMENTS 6000 /* a larger result is dropped */

typedef struct generator {
    tn_builder *b;
    test_random *random;
    bool channels_last; /* what most windows use */
    tn_value *values[MAX_STEPS + 2];
    int count;
} generator;

/* Gives NULL if it does not suit x, whose rank is at least 1. */
typedef tn_value *step(generator *g, tn_value *x);

tn_value *random_constant(tn_builder *b, test_random *random, tn_shape shape, double low, double high)
{
    void *data = NULL;
    tn_value *constant = tn_blank_constant(b, TENON_FLOAT32, shape, &data);
    for (int64_t i = 0; constant && i < tn_element_count(&constant->type); i++)
        ((float *)data)[i] = (float)random_real(random, low, high);
    return constant;
}

/* No expression below draws twice, since compilers order such calls differently. */

static int pick(generator *g, int64_t low, int64_t high)
{
    return random_int(g->random, (int)low, (int)high);
}

static bool coin(generator *g)
{
    return random_chance(g->random, 0.5);
}

static int any_axis(generator *g, const tn_value *x)
{
    return pick(g, 0, x->type.shape.rank - 1);
}

static int likely_channel_axis(generator *g, const tn_value *x)
{
    if (x->type.shape.rank < 2 || random_chance(g->random, 0.2))
        return any_axis(g, x);
    return g->channels_last ? x->type.shape.rank - 1 : 1;
}

static tn_value *weights(generator *g, tn_shape shape, int64_t fan_in)
{
    double bound = sqrt(2.0 / (double)fan_in);
    return random_constant(g->b, g->random, shape, -bound, bound);
}

static tn_value *optional_vector(generator *g, int64_t size)
{
    return coin(g) ? random_constant(g->b, g->random, TN_SHAPE(size), -1, 1) : NULL;
}

/* An earlier value whose shape is x's on every axis but `free_axis`, or else x. */
static tn_value *partner(generator *g, tn_value *x, int free_axis)
{
    for (int i = 0, start = pick(g, 0, g->count - 1); i < g->count; i++) {
        tn_value *other = g->values[(start + i) % g->count];
        tn_shape shape = other->type.shape;
        if (free_axis >= 0)
            shape.dims[free_axis] = x->type.shape.dims[free_axis];
        if (other != x && tn_same_shape(&shape, &x->type.shape))
            return other;
    }
    return x;
}

/* ---- Elementwise steps ---- */

static tn_value *activate(generator *g, tn_value *x)
{
    static const tn_elementwise_attrs functions[] = {
        {TN_FN_CLAMP, 0, INFINITY},
        {TN_FN_CLAMP, 0, INFINITY},
        {TN_FN_CLAMP, 0, 6},
        {TN_FN_CLAMP, -0.5f, 0.75f},
        {TN_FN_LEAKY_RELU, 0.1f, 0},
        {TN_FN_ELU, 1, 0},
        {TN_FN_HARD_SIGMOID, 0.2f, 0.5f},
        {TN_FN_HARD_SWISH, 0, 0},
        {TN_FN_SILU, 0, 0},
        {TN_FN_GELU, 0, 0},
        {TN_FN_GELU_TANH, 0, 0},
        {TN_FN_SIGMOID, 0, 0},
        {TN_FN_TANH, 0, 0},
        {TN_FN_ERF, 0, 0},
        {TN_FN_SOFTPLUS, 0, 0},
        {TN_FN_SOFTSIGN, 0, 0},
        {TN_FN_NEG, 0, 0},
        {TN_FN_ABS, 0, 0},
        {TN_FN_SIN, 0, 0},
    };
    tn_elementwise_attrs chosen = functions[pick(g, 0, TN_COUNT(functions) - 1)];
    return tn_activation(g->b, chosen.function, x, chosen.alpha, chosen.beta);
}

static tn_value *spell_out_activation(generator *g, tn_value *x)
{
    tn_builder *b = g->b;
    switch (pick(g, 0, 4)) {
    case 0:
        return tn_mul(b, x, tn_unary(b, TN_FN_SIGMOID, x));
    case 1:
        return tn_with_scalar(b, TN_FN_DIV, tn_mul(b, x, tn_clamp(b, tn_affine(b, x, 1, 3), 0, 6)), 6);
    case 2:
        return tn_mul(b, x, tn_affine(b, tn_unary(b, TN_FN_ERF, tn_affine(b, x, M_SQRT1_2, 0)), 0.5, 0.5));
    case 3:
        return tn_with_scalar(b, TN_FN_POW, tn_unary(b, TN_FN_TANH, x), pick(g, 2, 3));
    default:
        return tn_select(b, tn_with_scalar(b, TN_FN_LESS, x, 0), tn_affine(b, x, 0.25, 0), x);
    }
}

static tn_value *combine_with_constant(generator *g, tn_value *x)
{
    static const tn_function functions[] = {TN_FN_ADD, TN_FN_SUB, TN_FN_MUL,  TN_FN_DIV,
                                            TN_FN_MIN, TN_FN_MAX, TN_FN_PRELU};
    tn_function function = functions[pick(g, 0, TN_COUNT(functions) - 1)];
    tn_shape shape = random_chance(g->random, 0.3) ? TN_SCALAR : x->type.shape;
    int channel_axis = likely_channel_axis(g, x);
    for (int axis = 0; axis < shape.rank; axis++)
        if (axis != channel_axis && random_chance(g->random, 0.85))
            shape.dims[axis] = 1;
    double sign = coin(g) ? 1 : -1;
    tn_value *constant = tn_affine(g->b, random_constant(g->b, g->random, shape, 0.6, 1.4), sign, 0);
    if (function != TN_FN_DIV && function != TN_FN_PRELU && random_chance(g->random, 0.3))
        return tn_binary(g->b, function, constant, x);
    return tn_binary(g->b, function, x, constant);
}

static tn_value *batch_norm(generator *g, tn_value *x)
{
    int axis = likely_channel_axis(g, x);
    int64_t channels = x->type.shape.dims[axis];
    tn_value *scale = optional_vector(g, channels), *bias = optional_vector(g, channels);
    tn_value *mean = random_constant(g->b, g->random, TN_SHAPE(channels), -1, 1);
    tn_value *variance = random_constant(g->b, g->random, TN_SHAPE(channels), 0.5, 2);
    return tn_batch_norm(g->b, x, axis, scale, bias, mean, variance, 1e-3);
}

static tn_value *merge(generator *g, tn_value *x)
{
    static const tn_function functions[] = {TN_FN_ADD, TN_FN_ADD, TN_FN_SUB, TN_FN_MAX, TN_FN_MIN, TN_FN_MUL};
    tn_function function = functions[pick(g, 0, TN_COUNT(functions) - 1)];
    tn_value *other = partner(g, x, -1);
    return tn_binary(g->b, function, x, function == TN_FN_MUL ? tn_unary(g->b, TN_FN_TANH, other) : other);
}

static tn_value *squeeze_and_excite(generator *g, tn_value *x)
{
    uint32_t axes = ((1U << x->type.shape.rank) - 1) & ~(1U << likely_channel_axis(g, x)) & ~1U;
    tn_value *gate = tn_unary(g->b, TN_FN_SIGMOID, tn_reduce(g->b, TN_REDUCE_MEAN, x, axes, true));
    return tn_mul(g->b, coin(g) ? tn_broadcast(g->b, gate, x->type.shape) : gate, x);
}

/* ---- Steps that move data ---- */

static tn_value *transpose(generator *g, tn_value *x)
{
    int rank = x->type.shape.rank;
    if (rank > 2 && coin(g)) {
        g->channels_last = !g->channels_last;
        return g->channels_last ? tn_move_axis(g->b, x, 1, -1) : tn_move_axis(g->b, x, -1, 1);
    }
    tn_shape permutation = {.rank = rank};
    for (int i = 0; i < rank; i++) {
        int other = pick(g, 0, i);
        permutation.dims[i] = permutation.dims[other];
        permutation.dims[other] = i;
    }
    return tn_transpose(g->b, x, permutation);
}

static tn_value *reshape(generator *g, tn_value *x)
{
    tn_shape shape = x->type.shape;
    int axis = any_axis(g, x);
    if (axis + 1 < shape.rank && coin(g)) {
        shape.dims[axis] *= shape.dims[axis + 1];
        shape.dims[axis + 1] = 1;
        return tn_squeeze(g->b, tn_reshape(g->b, x, shape), axis + 1);
    }
    x = shape.rank < 5 ? tn_unsqueeze(g->b, x, axis) : NULL;
    if (!x)
        return NULL;
    shape = x->type.shape;
    int factor = pick(g, 2, 3);
    if (shape.dims[axis + 1] % factor == 0) {
        shape.dims[axis] = factor;
        shape.dims[axis + 1] /= factor;
    }
    return tn_reshape(g->b, x, shape);
}

static tn_value *slice(generator *g, tn_value *x)
{
    static const int steps[] = {1, 1, 1, 2, -1, -2};
    int axis = any_axis(g, x), stride = steps[pick(g, 0, TN_COUNT(steps) - 1)];
    int64_t size = x->type.shape.dims[axis], first = pick(g, 0, size / 2), last = pick(g, size / 2, size - 1);
    if (stride < 0)
        return tn_python_slice(g->b, x, axis, last, first - size - 1, stride);
    return tn_python_slice(g->b, x, axis, first, last + 1, stride);
}

static tn_value *concat(generator *g, tn_value *x)
{
    int axis = likely_channel_axis(g, x);
    tn_value *parts[3] = {x, partner(g, x, axis)};
    parts[2] = activate(g, x);
    return tn_concat(g->b, parts, pick(g, 2, 3), axis);
}

static tn_value *pad(generator *g, tn_value *x)
{
    tn_pad_attrs attrs = {.mode = (tn_pad_mode)pick(g, TN_PAD_CONSTANT, TN_PAD_WRAP)};
    for (int axis = 0; axis < x->type.shape.rank; axis++) {
        if (x->type.shape.dims[axis] > 2 && coin(g)) {
            attrs.before[axis] = pick(g, 0, 2);
            attrs.after[axis] = pick(g, 0, 2);
        }
    }
    return tn_pad(g->b, x, &attrs, attrs.mode == TN_PAD_CONSTANT && coin(g) ? tn_scalar_like(g->b, x, 0.5) : NULL);
}

static tn_value *gather(generator *g, tn_value *x)
{
    int axis = any_axis(g, x), count = pick(g, 1, 4);
    int64_t indices[4];
    for (int i = 0; i < count; i++)
        indices[i] = pick(g, -x->type.shape.dims[axis], x->type.shape.dims[axis] - 1);
    return tn_gather(g->b, x, tn_int64_list(g->b, indices, count), axis);
}

static tn_value *repeat(generator *g, tn_value *x)
{
    return tn_repeat(g->b, x, any_axis(g, x), 2);
}

/* ---- Windows and products ---- */

/* Sometimes pads *x first. False if x has no spatial axes or too many. */
static bool choose_window(generator *g, tn_value **x, tn_window *window)
{
    const tn_shape *shape = &(*x)->type.shape;
    if (shape->rank < 3 || shape->rank > 2 + TN_MAX_SPATIAL)
        return false;
    *window = tn_unit_window(shape->rank - 2, g->channels_last != random_chance(g->random, 0.1));
    bool pointwise = random_chance(g->random, 0.2), pad_first = random_chance(g->random, 0.25);
    tn_pad_attrs padding = {0};
    for (int i = 0; i < window->spatial && !pointwise; i++) {
        int axis = tn_first_spatial_axis(window) + i;
        int64_t size = shape->dims[axis], kernel = pick(g, 1, size < 3 ? size : 3);
        window->kernel[i] = kernel;
        window->stride[i] = random_chance(g->random, 0.25) ? 2 : 1;
        window->dilation[i] = size >= 2 * kernel && random_chance(g->random, 0.15) ? 2 : 1;
        *(pad_first ? &padding.before[axis] : &window->pad_before[i]) = pick(g, 0, kernel / 2);
        *(pad_first ? &padding.after[axis] : &window->pad_after[i]) = pick(g, 0, kernel / 2);
    }
    *x = tn_pad(g->b, *x, &padding, NULL);
    return *x != NULL;
}

static tn_value *convolve(generator *g, tn_value *x)
{
    tn_conv_attrs conv = {.groups = 1};
    if (!choose_window(g, &x, &conv.window))
        return NULL;
    int64_t in = x->type.shape.dims[tn_channel_axis(&conv.window)], out = pick(g, 1, 20);
    if (random_chance(g->random, 0.35)) {
        conv.groups = in % 2 == 0 && coin(g) ? 2 : in;
        out = conv.groups * pick(g, 1, conv.groups == 2 ? 5 : 2);
    }
    tn_shape shape = {.rank = x->type.shape.rank, .dims = {out, in / conv.groups}};
    for (int i = 0; i < conv.window.spatial; i++)
        shape.dims[2 + i] = conv.window.kernel[i];
    tn_value *filter = weights(g, shape, tn_shape_product(&shape, 1, shape.rank)), *bias = optional_vector(g, out);
    x = (random_chance(g->random, 0.15) ? tn_conv_transpose : tn_conv)(g->b, x, filter, bias, &conv);
    if (x && random_chance(g->random, 0.4))
        x = batch_norm(g, x);
    return x && coin(g) ? activate(g, x) : x;
}

static tn_value *residual_block(generator *g, tn_value *x)
{
    tn_value *y = convolve(g, x);
    if (!y)
        return NULL;
    tn_value *shortcut = tn_same_shape(&x->type.shape, &y->type.shape) ? x : activate(g, y);
    return tn_relu(g->b, tn_add(g->b, y, shortcut));
}

static tn_value *pool(generator *g, tn_value *x)
{
    tn_window window;
    if (!choose_window(g, &x, &window))
        return NULL;
    if (random_chance(g->random, 0.15)) {
        window = tn_unit_window(window.spatial, window.channels_last);
        for (int i = 0; i < window.spatial; i++)
            window.kernel[i] = x->type.shape.dims[tn_first_spatial_axis(&window) + i];
    }
    return tn_pool(g->b, x, coin(g) ? TN_POOL_MAX : TN_POOL_AVERAGE, &window);
}

static tn_value *dense(generator *g, tn_value *x)
{
    if (random_chance(g->random, 0.4))
        x = tn_reshape(g->b, x, TN_SHAPE(x->type.shape.dims[0], -1));
    if (!x)
        return NULL;
    int64_t in = x->type.shape.dims[x->type.shape.rank - 1], out = pick(g, 1, 20);
    tn_value *matrix = weights(g, TN_SHAPE(in, out), in);
    return tn_matmul(g->b, x, matrix, optional_vector(g, out));
}

static tn_value *attend(generator *g, tn_value *x)
{
    const tn_shape *shape = &x->type.shape;
    if (shape->rank < 2 || shape->dims[shape->rank - 2] > 32)
        return NULL;
    tn_value *keys = tn_move_axis(g->b, tn_unary(g->b, TN_FN_TANH, partner(g, x, -1)), -1, -2);
    tn_value *scores = tn_affine(g->b, tn_matmul(g->b, x, keys, NULL), 1 / (double)shape->dims[shape->rank - 1], 0);
    return tn_matmul(g->b, tn_softmax(g->b, scores, -1, false), x, NULL);
}

static tn_value *recur(generator *g, tn_value *x)
{
    static const int gate_counts[] = {[TN_CELL_SIMPLE] = 1, [TN_CELL_GRU] = 3, [TN_CELL_LSTM] = 4};
    if (x->type.shape.rank != 3)
        return NULL;
    tn_recurrent_attrs attrs = {.cell = (tn_cell)pick(g, TN_CELL_SIMPLE, TN_CELL_LSTM)};
    attrs.gate.function = TN_FN_SIGMOID;
    attrs.candidate.function = attrs.output.function = TN_FN_TANH;
    attrs.reverse = coin(g);
    attrs.reset_after = attrs.cell == TN_CELL_GRU && coin(g);
    int64_t in = x->type.shape.dims[2], hidden = pick(g, 1, 10), rows = gate_counts[attrs.cell] * hidden;
    tn_value *inputs[TN_RECURRENT_INPUT_COUNT] = {x}, *results[TN_MAX_RESULTS];
    inputs[TN_RECURRENT_WEIGHTS] = weights(g, TN_SHAPE(rows, in), in);
    inputs[TN_RECURRENT_RECURRENCE] = weights(g, TN_SHAPE(rows, hidden), 4 * hidden);
    inputs[TN_RECURRENT_BIAS] = optional_vector(g, rows);
    inputs[TN_RECURRENT_HIDDEN_BIAS] = optional_vector(g, rows);
    return tn_recurrent(g->b, inputs, &attrs, results) ? results[pick(g, 0, 1)] : NULL;
}

/* ---- Steps along an axis ---- */

static tn_value *reduce(generator *g, tn_value *x)
{
    static const tn_reduce_kind kinds[] = {TN_REDUCE_SUM, TN_REDUCE_MEAN, TN_REDUCE_MIN, TN_REDUCE_MAX};
    tn_reduce_kind kind = kinds[pick(g, 0, TN_COUNT(kinds) - 1)];
    uint32_t axes = 1U << any_axis(g, x);
    axes |= 1U << any_axis(g, x);
    tn_value *y = tn_reduce(g->b, kind, x, axes, x->type.shape.rank < 3 || coin(g));
    if (!y || kind != TN_REDUCE_SUM)
        return y;
    return tn_affine(g->b, y, (double)tn_element_count(&y->type) / (double)tn_element_count(&x->type), 0);
}

static tn_value *softmax(generator *g, tn_value *x)
{
    int axis = likely_channel_axis(g, x);
    return tn_softmax(g->b, x, axis, random_chance(g->random, 0.25));
}

static tn_value *normalize(generator *g, tn_value *x)
{
    int axis = likely_channel_axis(g, x);
    int64_t size = x->type.shape.dims[axis];
    tn_value *scale = optional_vector(g, size), *bias = optional_vector(g, size);
    return tn_normalize(g->b, x, axis, coin(g), 0.1f, scale, bias);
}

static tn_value *accumulate(generator *g, tn_value *x)
{
    int axis = any_axis(g, x);
    bool exclusive = coin(g), reverse = coin(g);
    return tn_affine(g->b, tn_cumsum(g->b, x, axis, exclusive, reverse), 1 / (double)x->type.shape.dims[axis], 0);
}

static tn_value *resize(generator *g, tn_value *x)
{
    static const tn_resize_coordinates coordinates[] = {TN_COORDINATES_HALF_PIXEL, TN_COORDINATES_ALIGN_CORNERS,
                                                        TN_COORDINATES_ASYMMETRIC};
    tn_resize_attrs attrs = {.mode = (tn_resize_mode)pick(g, TN_RESIZE_NEAREST, TN_RESIZE_CUBIC)};
    attrs.coordinates = coordinates[pick(g, 0, TN_COUNT(coordinates) - 1)];
    attrs.cubic_coefficient = -0.75f;
    int channel_axis = likely_channel_axis(g, x);
    for (int axis = 0; axis < x->type.shape.rank; axis++) {
        int64_t size = x->type.shape.dims[axis];
        attrs.size[axis] = axis == 0 || axis == channel_axis ? size : pick(g, (size + 1) / 2, 2 * size);
    }
    return tn_resize(g->b, x, &attrs);
}

/* ---- The graph ---- */

static void add_inputs(generator *g)
{
    static const int ranks[] = {2, 3, 3, 4, 4, 4, 4, 5};
    tn_type type = {.dtype = TENON_FLOAT32, .shape.rank = ranks[pick(g, 0, TN_COUNT(ranks) - 1)]};
    type.shape.dims[0] = random_chance(g->random, 0.7) ? 1 : pick(g, 2, 3);
    for (int axis = 1; axis < type.shape.rank; axis++)
        type.shape.dims[axis] = pick(g, 1, type.shape.rank == 5 ? 6 : 12);
    g->values[g->count++] = tn_add_input(g->b, "x", type);
    if (random_chance(g->random, 0.25))
        g->values[g->count++] = tn_add_input(g->b, "y", type);
}

void build_random_graph(tn_builder *b, test_random *random)
{
    static step *const steps[] = {
        activate,
        spell_out_activation,
        combine_with_constant,
        combine_with_constant,
        batch_norm,
        merge,
        merge,
        squeeze_and_excite,
        transpose,
        transpose,
        transpose,
        reshape,
        slice,
        slice,
        concat,
        concat,
        pad,
        gather,
        repeat,
        convolve,
        convolve,
        convolve,
        convolve,
        residual_block,
        pool,
        pool,
        dense,
        dense,
        attend,
        recur,
        reduce,
        softmax,
        normalize,
        accumulate,
        resize,
    };

    generator g = {.b = b, .random = random, .channels_last = random_chance(random, 0.5)};
    add_inputs(&g);
    for (int left = pick(&g, 2, MAX_STEPS); left > 0 && b->status == TENON_OK; left--) {
        tn_value *x = g.values[random_chance(random, 0.8) ? g.count - 1 : pick(&g, 0, g.count - 1)];
        tn_value *y = steps[pick(&g, 0, TN_COUNT(steps) - 1)](&g, x);
        if (y && y != x && tn_element_count(&y->type) <= MAX_ELEMENTS)
            g.values[g.count++] = y;
    }
    int outputs = pick(&g, 1, 3);
    tn_add_output(b, "last", g.values[g.count - 1]);
    for (int i = 1; i < outputs; i++)
        tn_add_output(b, i == 1 ? "second" : "third", g.values[pick(&g, g.count / 2, g.count - 1)]);
}
