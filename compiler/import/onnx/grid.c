/* Sampling an image at positions that are computed. A grid's coordinates run from -1 to 1, the last axis's first. */
#include "compiler/import/onnx/windows.h"

#include <math.h>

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

static tn_value *with_size(tn_builder *b, tn_function function, tn_value *x, int64_t size)
{
    return x ? tn_binary(b, function, x, tn_size_scalar(b, x->type.dtype, size)) : NULL;
}

static tn_value *clamp_to(tn_builder *b, tn_value *x, double low, int64_t high)
{
    return tn_is_open(high) ? with_size(b, TN_FN_MIN, tn_clamp(b, x, low, INFINITY), high)
                            : tn_clamp(b, x, low, (double)high);
}

static tn_value *reflect(tn_builder *b, tn_value *cells, int64_t size, bool align_corners)
{
    int64_t mirror = tn_size_sub(tn_size_mul(size, 2), align_corners ? 2 : 1);
    if (tn_most(size) <= 1)
        return cells;
    cells = with_size(b, TN_FN_FLOOR_MOD, cells, tn_size_max(tn_size_add(mirror, !align_corners), 1));
    return tn_binary(b, TN_FN_MIN, cells, with_size(b, TN_FN_ADD, tn_unary(b, TN_FN_NEG, cells), mirror));
}

/* For positions [batch, points, 1], in cells along an axis of this size. */
static taps axis_taps(tn_builder *b, const sampler *how, tn_value *position, int64_t size)
{
    tn_value *cells = NULL, *weights = NULL;
    if (!position)
        return (taps){0};
    if (how->mode == TN_RESIZE_NEAREST) {
        cells = tn_unary(b, TN_FN_ROUND, position);
        weights = tn_broadcast(b, tn_scalar_like(b, position, 1), position->type.shape);
    } else {
        bool cubic = how->mode == TN_RESIZE_CUBIC;
        tn_value *offsets = tn_affine(b, tn_iota(b, position->type.dtype, cubic ? 4 : 2), 1, cubic ? -1 : 0);
        cells = tn_add(b, tn_unary(b, TN_FN_FLOOR, position), offsets);
        tn_value *distance = tn_unary(b, TN_FN_ABS, tn_sub(b, position, cells));
        weights = cubic ? cubic_weights(b, distance) : tn_affine(b, distance, -1, 1);
    }
    if (how->padding == REFLECTION)
        cells = reflect(b, cells, size, how->align_corners);
    tn_value *nearest = clamp_to(b, cells, 0, tn_size_sub(size, 1));
    if (how->padding == ZEROS) {
        tn_value *inside = tn_binary(b, TN_FN_EQUAL, cells, nearest);
        weights = tn_zero_unless(b, inside, weights);
    }
    return (taps){tn_cast(b, nearest, TENON_INT64), weights};
}

/* Every pair of a tap from each. Taps run along the last axis. */
static tn_value *pair_up(tn_builder *b, tn_function function, tn_value *earlier, tn_value *later)
{
    earlier = tn_unsqueeze(b, earlier, -1);
    tn_value *pairs = tn_binary(b, function, earlier, tn_unsqueeze(b, later, -2));
    if (!pairs)
        return NULL;
    tn_shape shape = pairs->type.shape;
    shape.rank--;
    shape.dims[shape.rank - 1] *= shape.dims[shape.rank];
    return tn_reshape(b, pairs, shape);
}

/* Adds the taps along a further axis. `all` starts empty. */
static void add_axis(tn_builder *b, taps *all, taps along, int64_t size)
{
    if (all->cells) {
        along.cells = pair_up(b, TN_FN_ADD, with_size(b, TN_FN_MUL, all->cells, size), along.cells);
        along.weights = pair_up(b, TN_FN_MUL, all->weights, along.weights);
    }
    *all = along;
}

/* x [batch, channels, cells] gives [batch, channels, points]. The taps go first, so that sums run over long rows. */
static tn_value *sample(tn_builder *b, tn_value *x, taps all)
{
    tn_value *samples = tn_batch_gather(b, x, tn_move_axis(b, all.cells, 2, 1), 2, 1);
    tn_value *weights = tn_unsqueeze(b, tn_move_axis(b, all.weights, 2, 1), 1);
    return tn_reduce(b, TN_REDUCE_SUM, tn_mul(b, samples, weights), 1U << 2, false);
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
    if (!tn_may_be_equal(grid_shape->dims[0], shape.dims[0]) ||
        !tn_may_be_equal(grid_shape->dims[shape.rank - 1], spatial))
        return tn_reject(b, "the grid %s does not suit the image %s", tn_shape_text(grid_shape).text,
                         tn_shape_text(&shape).text);
    sampler how = read_sampler(op);
    tn_value *x = tn_onnx_widen(b, tn_reshape(b, op->inputs[0], TN_SHAPE(shape.dims[0], shape.dims[1], -1)));
    if (!x)
        return NULL;
    tn_shape points = TN_SHAPE(shape.dims[0], tn_shape_product(grid_shape, 1, shape.rank - 1), spatial);
    tn_value *grid = tn_reshape(b, tn_cast(b, op->inputs[1], x->type.dtype), points);
    taps all = {0};
    for (int i = 0; i < spatial; i++) {
        int64_t size = shape.dims[2 + i], last = tn_size_sub(size, 1);
        tn_value *radius = tn_size_scalar(b, x->type.dtype, how.align_corners ? last : size);
        tn_value *middle = tn_with_scalar(b, TN_FN_MUL, tn_size_scalar(b, x->type.dtype, last), 0.5);
        tn_value *position = tn_narrow(b, grid, 2, spatial - 1 - i, 1);
        position = tn_add(b, tn_mul(b, position, tn_with_scalar(b, TN_FN_MUL, radius, 0.5)), middle);
        add_axis(b, &all, axis_taps(b, &how, position, size), size);
        shape.dims[2 + i] = grid_shape->dims[1 + i];
    }
    return tn_cast(b, tn_reshape(b, sample(b, x, all), shape), op->inputs[0]->type.dtype);
}

/* Where an ordinary convolution with a result of this shape reads along spatial axis i, as [taps, positions]. */
static tn_value *regular_positions(tn_builder *b, const tn_window *window, const tn_shape *result, int i,
                                   tenon_dtype dtype)
{
    int spatial = window->spatial;
    tn_shape all = {.rank = 2 * spatial};
    memcpy(all.dims, window->kernel, (size_t)spatial * sizeof(int64_t));
    memcpy(all.dims + spatial, result->dims + 2, (size_t)spatial * sizeof(int64_t));
    tn_value *tap = tn_affine(b, tn_iota(b, dtype, all.dims[i]), (double)window->dilation[i], 0);
    tap = tn_along_axis(b, tap, i, all.rank);
    tn_value *start = tn_affine(b, tn_iota(b, dtype, all.dims[spatial + i]), (double)window->stride[i], 0);
    start = with_size(b, TN_FN_SUB, start, window->pad_before[i]);
    tn_value *positions = tn_broadcast(b, tn_add(b, tap, tn_along_axis(b, start, spatial + i, all.rank)), all);
    return tn_reshape(b, positions, TN_SHAPE(tn_shape_product(&all, 0, spatial), -1));
}

tn_value *tn_onnx_deform_conv(tn_onnx_op *op)
{
    enum {
        X,
        WEIGHTS,
        OFFSETS,
        BIAS,
        MASK
    };
    tn_builder *b = op->b;
    tn_conv_attrs conv = {.groups = tn_onnx_size_or(op, "group", 1)};
    int64_t offset_groups = tn_onnx_size_or(op, "offset_group", 1);
    if (!conv.groups || !offset_groups || !tn_onnx_read_window(op, op->inputs[WEIGHTS], &conv.window))
        return NULL;
    /* The ordinary convolution checks the operands and gives the result's type. */
    const tn_value *plain = tn_conv(b, op->inputs[X], op->inputs[WEIGHTS], op->inputs[BIAS], &conv);
    const int64_t *dims = op->inputs[X]->type.shape.dims;
    if (!plain)
        return NULL;
    if (!tn_may_be_equal(tn_size_mod(dims[1], offset_groups), 0))
        return tn_reject(b, "the channels are not a multiple of offset_group");
    int spatial = conv.window.spatial;
    int64_t images = tn_size_mul(dims[0], offset_groups),
            kernel = tn_shape_product(&op->inputs[WEIGHTS]->type.shape, 2, 2 + spatial);
    int64_t positions = tn_shape_product(&plain->type.shape, 2, 2 + spatial);
    tn_value *offsets =
        tn_reshape(b, tn_onnx_widen(b, op->inputs[OFFSETS]), TN_SHAPE(images, kernel, spatial, positions));
    taps all = {0};
    for (int i = 0; offsets && i < spatial; i++) {
        tn_value *position = regular_positions(b, &conv.window, &plain->type.shape, i, offsets->type.dtype);
        position = tn_reshape(b, tn_add(b, position, tn_take(b, offsets, 2, i)),
                              TN_SHAPE(images, tn_size_mul(kernel, positions), 1));
        int64_t size = dims[2 + i];
        add_axis(b, &all, axis_taps(b, &(sampler){.mode = TN_RESIZE_LINEAR, .padding = ZEROS}, position, size), size);
    }
    int64_t area = tn_shape_product(&op->inputs[X]->type.shape, 2, 2 + spatial);
    tn_value *x =
        tn_reshape(b, tn_onnx_widen(b, op->inputs[X]), TN_SHAPE(images, tn_size_div(dims[1], offset_groups), area));
    tn_value *windows = tn_cast(b, sample(b, x, all), plain->type.dtype);
    if (windows && op->inputs[MASK])
        windows =
            tn_mul(b, windows, tn_reshape(b, op->inputs[MASK], TN_SHAPE(images, 1, tn_size_mul(kernel, positions))));
    windows = tn_reshape(b, windows, TN_SHAPE(dims[0], dims[1], kernel, positions));
    return tn_reshape(b, tn_filter_windows(b, windows, op->inputs[WEIGHTS], op->inputs[BIAS], conv.groups),
                      plain->type.shape);
}

tn_value *tn_onnx_affine_grid(tn_onnx_op *op)
{
    tn_builder *b = op->b;
    tn_value *theta = op->inputs[0];
    tn_shape size;
    if (!tn_onnx_rank(op, 0, 3, 3) || !tn_read_shape(b, op->inputs[1], "the size", &size))
        return NULL;
    int spatial = size.rank - 2;
    if (spatial != 2 && spatial != 3)
        return tn_reject(b, "the size must have 4 or 5 entries");
    tn_shape points = {.rank = spatial};
    memcpy(points.dims, size.dims + 2, (size_t)spatial * sizeof(int64_t));
    bool align_corners = tn_onnx_flag(op, "align_corners", false);
    tn_value *columns[TN_MAX_SPATIAL + 1];
    for (int i = 0; i < spatial; i++) {
        int64_t count = points.dims[i], gaps = align_corners ? tn_size_max(tn_size_sub(count, 1), 1) : count;
        tn_value *line = tn_affine(b, tn_onnx_widen(b, tn_iota(b, theta->type.dtype, count)), 2, !align_corners);
        line = tn_cast(b, tn_with_scalar(b, TN_FN_SUB, with_size(b, TN_FN_DIV, line, gaps), 1), theta->type.dtype);
        columns[spatial - 1 - i] = tn_broadcast(b, tn_along_axis(b, line, i, spatial), points);
    }
    columns[spatial] = tn_broadcast(b, tn_scalar_like(b, theta, 1), points);
    tn_value *homogeneous = tn_reshape(b, tn_stack(b, columns, spatial + 1, spatial), TN_SHAPE(-1, spatial + 1));
    memcpy(size.dims + 1, points.dims, (size_t)spatial * sizeof(int64_t));
    size.dims[size.rank - 1] = spatial;
    return tn_reshape(b, tn_matmul(b, homogeneous, tn_move_axis(b, theta, 2, 1), NULL), size);
}

/* RoiAlign's regions along axis 0 (down) or 1 (across). The values are [regions, 1]. */
typedef struct extent {
    tn_value *start, *length;
    int64_t bins, size;
} extent;

static bool read_extent(tn_onnx_op *op, int axis, extent *e)
{
    static const tn_onnx_option shifts[] = {{"half_pixel", true}, {"output_half_pixel", false}, {0}};
    tn_builder *b = op->b;
    const char *bins_name = axis ? "output_width" : "output_height";
    e->bins = tn_onnx_size_or(op, bins_name, 1);
    e->size = op->inputs[0]->type.shape.dims[2 + axis];
    bool shifted = op->version >= 16 && tn_onnx_choice(op, "coordinate_transformation_mode", shifts);
    tn_value *corners =
        tn_affine(b, tn_onnx_widen(b, op->inputs[1]), tn_onnx_float(op, "spatial_scale", 1), shifted ? -0.5 : 0);
    e->start = tn_narrow(b, corners, 1, 1 - axis, 1);
    e->length = tn_sub(b, tn_narrow(b, corners, 1, 3 - axis, 1), e->start);
    e->length = shifted ? e->length : tn_with_scalar(b, TN_FN_MAX, e->length, 1);
    return e->bins && e->length;
}

/* Two taps for each position, along a new last axis. A position more than a cell outside the image weighs nothing. */
static taps edge_taps(tn_builder *b, tn_value *position, int64_t size)
{
    position = tn_unsqueeze(b, position, -1);
    taps along = axis_taps(b, &(sampler){.mode = TN_RESIZE_LINEAR, .padding = BORDER}, position, size);
    tn_value *inside = tn_binary(b, TN_FN_EQUAL, position, clamp_to(b, position, -1, size));
    along.weights = tn_select(b, inside, along.weights, tn_scalar_like(b, position, 0));
    return along;
}

/* As [regions, rows, columns, samples * 2], with 1 for the other axis. */
static taps region_taps(tn_onnx_op *op, int axis, int64_t samples)
{
    tn_builder *b = op->b;
    extent e;
    if (!read_extent(op, axis, &e))
        return (taps){0};
    double step = 1 / (double)(e.bins * samples);
    tn_value *fractions = tn_affine(b, tn_iota(b, e.start->type.dtype, e.bins * samples), step, step / 2);
    taps along = edge_taps(b, tn_add(b, e.start, tn_mul(b, e.length, fractions)), e.size);
    tn_shape shape = TN_SHAPE(e.start->type.shape.dims[0], axis ? 1 : e.bins, axis ? e.bins : 1, samples * 2);
    along.cells = tn_reshape(b, along.cells, shape);
    along.weights = tn_reshape(b, along.weights, shape);
    return along;
}

/* Each cell's weight in each bin, as [regions, 1, bins, size], when a bin has ceil(its length) samples. That count has
 * no bound, but the samples are over half a cell apart, so only about 2 * size of them can fall on the image. */
static tn_value *adaptive_weights(tn_onnx_op *op, int axis)
{
    tn_builder *b = op->b;
    extent e;
    if (!read_extent(op, axis, &e))
        return NULL;
    tenon_dtype dtype = e.start->type.dtype;
    tn_value *bin = tn_unsqueeze(b, tn_with_scalar(b, TN_FN_DIV, e.length, (double)e.bins), 2);
    tn_value *count = tn_unary(b, TN_FN_CEIL, bin), *divisor = tn_with_scalar(b, TN_FN_MAX, count, 1);
    tn_value *start = tn_mul(b, bin, tn_unsqueeze(b, tn_iota(b, dtype, e.bins), 1));
    start = tn_add(b, start, tn_unsqueeze(b, e.start, 2));
    tn_value *spacing = tn_div(b, bin, divisor), *distance = tn_affine(b, start, -1, -2);
    tn_value *skipped = tn_unary(b, TN_FN_FLOOR, tn_div(b, distance, tn_with_scalar(b, TN_FN_MAX, spacing, 0.5)));
    skipped = tn_binary(b, TN_FN_MIN, tn_relu(b, skipped), tn_affine(b, divisor, 1, -1));
    int64_t samples = tn_size_add(tn_size_mul(e.size, 2), 8);
    tn_value *index = tn_add(b, skipped, tn_iota(b, dtype, samples));
    tn_value *position = tn_add(b, start, tn_mul(b, tn_affine(b, index, 1, 0.5), spacing));
    taps along = edge_taps(b, position, e.size);
    tn_value *share = tn_div(b, tn_cast(b, tn_binary(b, TN_FN_LESS, index, count), dtype), divisor);
    int64_t regions = e.start->type.shape.dims[0];
    tn_shape flat = TN_SHAPE(regions, 1, e.bins, tn_size_mul(samples, 2));
    tn_value *weights = tn_reshape(b, tn_mul(b, along.weights, tn_unsqueeze(b, share, 3)), flat);
    tn_value *zeros = tn_broadcast(b, tn_scalar(b, dtype, 0), TN_SHAPE(regions, 1, e.bins, e.size));
    return tn_scatter_elements(b, zeros, tn_reshape(b, along.cells, flat), weights, 3, TN_SCATTER_ADD);
}

static tn_value *adaptive_roi_align(tn_onnx_op *op)
{
    tn_builder *b = op->b;
    tn_value *images = tn_gather(b, tn_onnx_widen(b, op->inputs[0]), op->inputs[2], 0);
    tn_value *rows = tn_matmul(b, adaptive_weights(op, 0), images, NULL);
    tn_value *y = tn_matmul(b, rows, tn_move_axis(b, adaptive_weights(op, 1), 3, 2), NULL);
    return tn_cast(b, y, op->inputs[0]->type.dtype);
}

/* The weighted sum of the rows of `pixels` over the taps, which are axis 3. It takes a few taps at a time, since all of
 * them would need many times the result's memory. */
static tn_value *sum_taps(tn_builder *b, tn_value *pixels, taps all)
{
    const int64_t most_rounds = 16, count = all.cells ? all.cells->type.shape.dims[3] : 0;
    const int64_t share = tn_size_div_up(count, most_rounds);
    tn_value *sum = NULL;
    for (int64_t first = 0; first < count; first += share) {
        tn_value *picked = tn_gather(b, pixels, tn_python_slice(b, all.cells, 3, first, first + share, 1), 0);
        tn_value *weights = tn_unsqueeze(b, tn_python_slice(b, all.weights, 3, first, first + share, 1), -1);
        tn_value *part = tn_reduce(b, TN_REDUCE_SUM, tn_mul(b, picked, weights), 1U << 3, false);
        sum = first ? tn_add(b, sum, part) : part;
    }
    return sum;
}

tn_value *tn_onnx_roi_align(tn_onnx_op *op)
{
    /* ONNX's reference and ONNX Runtime disagree on what the mode "max" computes. */
    static const tn_onnx_option modes[] = {{"avg", 0}, {0}};
    tn_builder *b = op->b;
    const int64_t *dims = op->inputs[0]->type.shape.dims;
    if (!tn_onnx_rank(op, 0, 4, 4) || !tn_onnx_rank(op, 1, 2, 2) || !tn_onnx_rank(op, 2, 1, 1))
        return NULL;
    tn_onnx_choice(op, "mode", modes);
    if (tn_onnx_int(op, "sampling_ratio", 0) == 0)
        return adaptive_roi_align(op);
    int64_t samples = tn_onnx_size(op, "sampling_ratio");
    if (!samples)
        return NULL;
    taps down = region_taps(op, 0, samples), across = region_taps(op, 1, samples);
    tn_value *images = with_size(b, TN_FN_MUL, tn_along_axis(b, op->inputs[2], 0, 4), dims[2]);
    tn_value *rows = with_size(b, TN_FN_MUL, tn_add(b, images, down.cells), dims[3]);
    taps all = {pair_up(b, TN_FN_ADD, rows, across.cells), pair_up(b, TN_FN_MUL, down.weights, across.weights)};
    tn_value *pixels = tn_reshape(b, tn_move_axis(b, tn_onnx_widen(b, op->inputs[0]), 1, 3), TN_SHAPE(-1, dims[1]));
    tn_value *y = tn_with_scalar(b, TN_FN_DIV, sum_taps(b, pixels, all), (double)(samples * samples));
    return tn_cast(b, tn_move_axis(b, y, 3, 1), op->inputs[0]->type.dtype);
}
