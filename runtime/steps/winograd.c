/* Winograd convolution, float and integer: a few squares at a time are transformed, multiplied and transformed back. */
#include "runtime/steps/classes.h"
#include "runtime/steps/epilogue.h"
#include "runtime/steps/image.h"

#include <math.h>

/* The scratch memory holds, for each square, the transformed inputs and one block of products. */
typedef struct sizes {
    uint64_t points, words; /* per square; words of depth per point */
    uint64_t point_bytes, input_bytes, product_words;
} sizes;

static sizes sizes_of(const tn_winograd_layout *w, size_t element_bytes)
{
    uint64_t points = (uint64_t)(w->side + 2) * (w->side + 2), number_bytes = element_bytes == 1 ? 2 : 4;
    uint64_t point_bytes = tn_round_up(w->conv.group_inputs, TN_PANEL) * number_bytes;
    /* A spare cache line per square keeps the rows of a tile out of each other's cache sets. */
    return (sizes){points, (w->conv.group_inputs * number_bytes + 3) / 4, point_bytes,
                   points * point_bytes + TN_ALIGNMENT, points * TN_WINOGRAD_COLUMNS + TN_PANEL};
}

static uint64_t check_layout(tn_checker *c, const tn_winograd_layout *w, size_t element_bytes)
{
    const tn_conv_layout *conv = &w->conv;
    if (!tn_require(c,
                    tn_suits_winograd(conv) && (w->side == 4 || (w->side == 2 && element_bytes > 1)) && w->squares &&
                        w->squares <= TN_MAX_SQUARES,
                    "Winograd's method does not suit it"))
        return 0;
    uint64_t pixels =
        tn_check_window(c, &conv->rows, &conv->columns, &conv->x, conv->batch, conv->group_inputs, element_bytes);
    sizes size = sizes_of(w, element_bytes);
    tn_check_packed(c, conv->weights, conv->bias, 1, conv->group_outputs, size.points * size.words);
    tn_check_pixels(c, &conv->y, TN_WRITE, pixels, conv->group_outputs, element_bytes);
    c->scratch_bytes = w->squares * (size.input_bytes + size.product_words * sizeof(float));
    c->multiply_adds = tn_times(tn_times(pixels, conv->group_outputs), 9 * (uint64_t)conv->group_inputs);
    c->cost = c->multiply_adds / (element_bytes == 1 ? 6 : 3);
    c->other_cost = tn_times(tn_times(pixels, (uint64_t)conv->group_inputs + conv->group_outputs), TN_COST_FUNCTION);
    return pixels;
}

typedef struct job {
    const tn_winograd_layout *w;
    const tn_task *task;
    const tn_winograd_kernels *kernels;
    size_t element_bytes;
    const tn_epilogue *float_epilogue; /* one of these is NULL */
    const tn_int_epilogue *int_epilogue;
} job;

/* A square's first output. */
typedef struct corner {
    size_t image, row, column;
} corner;

static corner corner_of(const tn_winograd_layout *w, size_t square)
{
    size_t across = tn_divide_up(w->conv.columns.output, w->side), down = tn_divide_up(w->conv.rows.output, w->side);
    return (corner){square / across / down, square / across % down * w->side, square % across * w->side};
}

static corner next_corner(const tn_winograd_layout *w, corner at)
{
    if (at.column + w->side < w->conv.columns.output)
        return (corner){at.image, at.row, at.column + w->side};
    return at.row + w->side < w->conv.rows.output ? (corner){at.image, at.row + w->side, 0}
                                                  : (corner){at.image + 1, 0, 0};
}

static uint32_t cells_inside(tn_window_axis axis, size_t position, uint32_t side)
{
    size_t first, end;
    axis.kernel = side + 2;
    tn_taps_inside(&axis, position, &first, &end);
    return (1U << end) - (1U << first);
}

static void transform_inputs(const job *j, const sizes *size, corner at, size_t count)
{
    const tn_conv_layout *conv = &j->w->conv;
    tn_square_input square = {
        .x = tn_at(j->task, conv->x.first),
        .row_stride = conv->x.strides[1],
        .pixel_stride = conv->x.strides[2],
        .channels = conv->group_inputs,
        .padding = j->int_epilogue ? (uint8_t)j->int_epilogue->input_zero : 0,
        .point_bytes = (size_t)size->point_bytes,
    };
    for (size_t i = 0; i < count; i++, at = next_corner(j->w, at)) {
        square.corner = (ptrdiff_t)at.image * conv->x.strides[0] +
                        ((ptrdiff_t)at.row - conv->rows.pad) * square.row_stride +
                        ((ptrdiff_t)at.column - conv->columns.pad) * square.pixel_stride;
        square.rows_inside = cells_inside(conv->rows, at.row, j->w->side);
        square.columns_inside = cells_inside(conv->columns, at.column, j->w->side);
        square.points = (uint8_t *)j->task->scratch + i * size->input_bytes;
        j->kernels->to_points(&square);
    }
}

static void multiply_points(const job *j, const sizes *size, size_t count, tn_range columns, uint32_t *products)
{
    const tn_conv_layout *conv = &j->w->conv;
    size_t block = columns.first / TN_WINOGRAD_COLUMNS * TN_WINOGRAD_COLUMNS;
    size_t matrix_words =
        (size_t)(tn_round_up(tn_min(TN_WINOGRAD_COLUMNS, conv->group_outputs - block), TN_PANEL) * size->words);
    const uint32_t *weights = (const uint32_t *)tn_at(j->task, conv->weights) + block * size->points * size->words;
    ptrdiff_t offsets[TN_MAX_SQUARES];
    for (size_t i = 0; i < count; i++)
        offsets[i] = (ptrdiff_t)(i * size->input_bytes);
    tn_product p = {
        .offsets = offsets,
        .outer_count = 1,
        .inner_count = 1,
        .run = (size_t)size->words * (j->int_epilogue ? TN_QUAD : 1),
        .y_stride = (size_t)size->product_words,
        .column_end = (size_t)tn_round_up(columns.end - block, j->kernels->tiles->lanes),
        .low = -INFINITY,
        .high = INFINITY,
    };
    for (size_t point = 0; point < size->points; point++) {
        p.a = (const uint8_t *)j->task->scratch + point * size->point_bytes;
        p.weights = weights + point * matrix_words;
        p.y = products + point * TN_WINOGRAD_COLUMNS;
        tn_multiply(j->kernels->tiles, &p, count, columns.first - block);
    }
}

static void finish_square(const job *j, tn_square_output *square, size_t pixel, size_t channel)
{
    const tn_pixels *y = &j->w->conv.y;
    const tn_epilogue *e = j->float_epilogue;
    square->y = (uint8_t *)tn_at(j->task, y->first) + (pixel * y->stride + channel) * j->element_bytes;
    if (e && e->residual.first.buffer)
        square->residual = (const float *)tn_at(j->task, e->residual.first) + pixel * e->residual.stride + channel;
    j->kernels->from_points(square);
    for (size_t row = 0; row < square->rows; row++) {
        tn_rows rows = {(uint8_t *)square->y + row * square->width * y->stride * j->element_bytes, square->columns,
                        square->channels, y->stride};
        if (e)
            tn_finish_epilogue(j->task, e, &rows, channel);
        else
            tn_finish_bytes(j->task, j->int_epilogue, &rows, pixel + row * square->width, channel);
    }
}

static void transform_outputs(const job *j, const sizes *size, corner at, size_t count, tn_range columns,
                              const uint32_t *products)
{
    const tn_conv_layout *conv = &j->w->conv;
    tn_requantization requantization = {0};
    tn_square_output square = {
        .channels = columns.end - columns.first,
        .bias = (const uint32_t *)tn_at(j->task, conv->bias) + columns.first,
        .width = conv->columns.output,
        .y_stride = conv->y.stride,
        .integer = &requantization,
    };
    if (j->float_epilogue) {
        square.residual_stride = j->float_epilogue->residual.stride;
        square.low = j->float_epilogue->low;
        square.high = j->float_epilogue->high;
    } else {
        requantization.multipliers = (const float *)tn_at(j->task, j->int_epilogue->multipliers) + columns.first;
        requantization.range = j->int_epilogue->range;
    }
    for (size_t i = 0; i < count; i++, at = next_corner(j->w, at)) {
        square.points = products + i * size->product_words + columns.first % TN_WINOGRAD_COLUMNS;
        square.rows = tn_min(j->w->side, conv->rows.output - at.row);
        square.columns = tn_min(j->w->side, conv->columns.output - at.column);
        finish_square(j, &square, (at.image * conv->rows.output + at.row) * square.width + at.column, columns.first);
    }
}

static void convolve(const job *j)
{
    const tn_winograd_layout *w = j->w;
    const sizes size = sizes_of(w, j->element_bytes);
    tn_range squares = {0, w->conv.batch * tn_divide_up(w->conv.rows.output, w->side) *
                               tn_divide_up(w->conv.columns.output, w->side)};
    tn_range columns = {0, w->conv.group_outputs};
    /* Each pass over some squares reads all the weights, so if one pass would do, threads split the weights. */
    if (squares.end <= w->squares && columns.end >= TN_WINOGRAD_COLUMNS * j->task->parts)
        columns = tn_share(j->task, columns.end, TN_PANEL);
    else
        squares = tn_share(j->task, squares.end, 1);

    uint32_t *products = (uint32_t *)((uint8_t *)j->task->scratch + w->squares * size.input_bytes);
    for (size_t count; squares.first < squares.end; squares.first += count) {
        size_t left = squares.end - squares.first;
        count = tn_divide_up(left, tn_divide_up(left, w->squares));
        corner at = corner_of(w, squares.first);
        transform_inputs(j, &size, at, count);
        for (tn_range block = {columns.first, 0}; block.first < columns.end; block.first = block.end) {
            block.end = tn_min(columns.end, (block.first / TN_WINOGRAD_COLUMNS + 1) * TN_WINOGRAD_COLUMNS);
            multiply_points(j, &size, count, block, products);
            transform_outputs(j, &size, at, count, block, products);
        }
    }
}

static void check_winograd(const void *record, tn_checker *c)
{
    const tn_winograd_step *s = record;
    tn_check_epilogue(c, &s->epilogue, check_layout(c, &s->winograd, sizeof(float)), s->winograd.conv.group_outputs);
}

static const char *run_winograd(const void *record, const tn_task *task)
{
    const tn_winograd_step *s = record;
    convolve(&(job){&s->winograd, task, s->winograd.side == 2 ? &task->kernels->winograd_2 : &task->kernels->winograd_4,
                    sizeof(float), &s->epilogue, NULL});
    return NULL;
}

static void check_int_winograd(const void *record, tn_checker *c)
{
    const tn_int_winograd_step *s = record;
    uint32_t channels = s->winograd.conv.group_outputs;
    tn_check_int_epilogue(c, &s->epilogue, false, check_layout(c, &s->winograd, 1), channels);
    tn_check_dense(c, s->epilogue.multipliers, TN_READ, sizeof(float), tn_round_up(channels, TN_PANEL));
}

static const char *run_int_winograd(const void *record, const tn_task *task)
{
    const tn_int_winograd_step *s = record;
    convolve(&(job){&s->winograd, task, &task->integers->winograd, 1, NULL, &s->epilogue});
    return NULL;
}

TN_DEFINE_STEP_CLASS(winograd);
TN_DEFINE_STEP_CLASS(int_winograd);
