/* Sampling an image at positions that are computed. A grid's coordinates run from -1 to 1, the last axis's first. */
#include "compiler/import/onnx/operators.h"

typedef enum padding {
    ZEROS,
    BORDER,
    REFLECTION
} padding;

typedef struct sampler {
    tn_resize_mode mode;
    padding padding;
    bool align_corners;
} sampler;

/* The cells that each point reads and their weights, both [batch, points, taps]. */
typedef struct taps {
    tn_value *cells, *weights;
} taps;

/* The cubic convolution kernel with a = -0.75, for distances up to 2. */
static tn_value *cubic_weights(tn_builder *b, tn_value *distance)
{
    tn_value *square = tn_mul(b, distance, distance);
    tn_value *inner = tn_affine(b, tn_mul(b, square, tn_affine(b, distance, 1.25, -2.25)), 1, 1);
    tn_value *outer = tn_mul(b, square, tn_affine(b, distance, -0.75, 3.75));
    outer = tn_add(b, outer, tn_affine(b, distance, -6, 3));
    return tn_select(b, tn_with_scalar(b, TN_FN_LESS, distance, 1), inner, outer);
}

static tn_value *reflect(tn_builder *b, tn_value *cells, double size, bool align_corners)
{
    double mirror = align_corners ? 2 * size - 2 : 2 * size - 1, period = align_corners ? mirror : 2 * size;
    if (size <= 1)
        return cells;
    cells = tn_with_scalar(b, TN_FN_FLOOR_MOD, cells, period);
    return tn_binary(b, TN_FN_MIN, cells, tn_affine(b, cells, -1, mirror));
}

/* For coordinates [batch, points, 1] along an axis of this size. */
static taps axis_taps(tn_builder *b, const sampler *how, tn_value *coordinates, double size)
{
    tn_value *position = tn_affine(b, coordinates, (how->align_corners ? size - 1 : size) / 2, (size - 1) / 2);
    tn_value *cells = NULL, *weights = NULL;
    if (!position)
        return (taps){0};
    if (how->mode == TN_RESIZE_NEAREST) {
        cells = tn_unary(b, TN_FN_ROUND, position);
        weights = tn_filled(b, position->type.dtype, position->type.shape, 1);
    } else {
        bool cubic = how->mode == TN_RESIZE_CUBIC;
        tn_value *offsets = tn_affine(b, tn_iota(b, position->type.dtype, cubic ? 4 : 2), 1, cubic ? -1 : 0);
        cells = tn_add(b, tn_unary(b, TN_FN_FLOOR, position), offsets);
        tn_value *distance = tn_unary(b, TN_FN_ABS, tn_sub(b, position, cells));
        weights = cubic ? cubic_weights(b, distance) : tn_affine(b, distance, -1, 1);
    }
    if (how->padding == REFLECTION)
        cells = reflect(b, cells, size, how->align_corners);
    tn_value *nearest = tn_clamp(b, cells, 0, size - 1);
    if (how->padding == ZEROS) {
        tn_value *inside = tn_binary(b, TN_FN_EQUAL, cells, nearest);
        weights = tn_select(b, inside, weights, tn_scalar_like(b, weights, 0));
    }
    return (taps){tn_cast(b, nearest, TENON_INT64), weights};
}

/* Every pair of a tap from each. */
static tn_value *pair_up(tn_builder *b, tn_function function, tn_value *earlier, tn_value *later)
{
    earlier = tn_unsqueeze(b, earlier, 3);
    tn_value *pairs = tn_binary(b, function, earlier, tn_unsqueeze(b, later, 2));
    if (!pairs)
        return NULL;
    const int64_t *dims = pairs->type.shape.dims;
    return tn_reshape(b, pairs, TN_SHAPE(dims[0], dims[1], dims[2] * dims[3]));
}

static sampler read_sampler(tn_onnx_op *op)
{
    static const tn_onnx_option modes[] = {{"linear", TN_RESIZE_LINEAR},   {"bilinear", TN_RESIZE_LINEAR},
                                           {"cubic", TN_RESIZE_CUBIC},     {"bicubic", TN_RESIZE_CUBIC},
                                           {"nearest", TN_RESIZE_NEAREST}, {0}};
    static const tn_onnx_option paddings[] = {{"zeros", ZEROS}, {"border", BORDER}, {"reflection", REFLECTION}, {0}};
    return (sampler){(tn_resize_mode)tn_onnx_choice(op, "mode", modes),
                     (padding)tn_onnx_choice(op, "padding_mode", paddings), tn_onnx_flag(op, "align_corners", false)};
}

tn_value *tn_onnx_grid_sample(tn_onnx_op *op)
{
    tn_builder *b = op->b;
    tn_shape shape = op->inputs[0]->type.shape;
    const tn_shape *grid_shape = &op->inputs[1]->type.shape;
    int spatial = shape.rank - 2;
    if (!tn_onnx_rank(op, 0, 3, 2 + TN_MAX_SPATIAL) || !tn_onnx_rank(op, 1, shape.rank, shape.rank))
        return NULL;
    if (grid_shape->dims[0] != shape.dims[0] || grid_shape->dims[shape.rank - 1] != spatial)
        return tn_reject(b, "the grid %s does not suit the image %s", tn_shape_text(grid_shape).text,
                         tn_shape_text(&shape).text);
    sampler how = read_sampler(op);
    tn_value *x = tn_onnx_widen(b, tn_reshape(b, op->inputs[0], TN_SHAPE(shape.dims[0], shape.dims[1], -1)));
    if (!x)
        return NULL;
    tn_value *grid = tn_reshape(b, tn_cast(b, op->inputs[1], x->type.dtype), TN_SHAPE(shape.dims[0], -1, spatial));
    taps all = {0};
    for (int i = 0; i < spatial; i++) {
        double size = (double)shape.dims[2 + i];
        taps along = axis_taps(b, &how, tn_narrow(b, grid, 2, spatial - 1 - i, 1), size);
        all.cells = i ? pair_up(b, TN_FN_ADD, tn_with_scalar(b, TN_FN_MUL, all.cells, size), along.cells) : along.cells;
        all.weights = i ? pair_up(b, TN_FN_MUL, all.weights, along.weights) : along.weights;
        shape.dims[2 + i] = grid_shape->dims[1 + i];
    }
    tn_value *samples = tn_batch_gather(b, x, all.cells, 2, 1);
    tn_value *y = tn_reduce(b, TN_REDUCE_SUM, tn_mul(b, samples, tn_unsqueeze(b, all.weights, 1)), 1U << 3, false);
    return tn_cast(b, tn_reshape(b, y, shape), op->inputs[0]->type.dtype);
}

tn_value *tn_onnx_affine_grid(tn_onnx_op *op)
{
    tn_builder *b = op->b;
    tn_value *theta = op->inputs[0];
    tn_shape size;
    if (!tn_onnx_rank(op, 0, 3, 3) || !tn_require_list(b, op->inputs[1], "the size", &size))
        return NULL;
    int spatial = size.rank - 2;
    if (spatial != 2 && spatial != 3)
        return tn_reject(b, "the size must have 4 or 5 entries");
    tn_shape points = {.rank = spatial};
    memcpy(points.dims, size.dims + 2, (size_t)spatial * sizeof(int64_t));
    bool align_corners = tn_onnx_flag(op, "align_corners", false);
    tn_value *columns[TN_MAX_SPATIAL + 1];
    for (int i = 0; i < spatial; i++) {
        double count = (double)points.dims[i], step = 2 / (align_corners && count > 1 ? count - 1 : count);
        tn_value *line = tn_iota(b, theta->type.dtype, points.dims[i]);
        line = tn_affine(b, line, step, align_corners ? -1 : step / 2 - 1);
        columns[spatial - 1 - i] = tn_broadcast(b, tn_along_axis(b, line, i, spatial), points);
    }
    columns[spatial] = tn_filled(b, theta->type.dtype, points, 1);
    tn_value *homogeneous = tn_reshape(b, tn_stack(b, columns, spatial + 1, spatial), TN_SHAPE(-1, spatial + 1));
    memcpy(size.dims + 1, points.dims, (size_t)spatial * sizeof(int64_t));
    size.dims[size.rank - 1] = spatial;
    return tn_reshape(b, tn_matmul(b, homogeneous, tn_move_axis(b, theta, 2, 1), NULL), size);
}
