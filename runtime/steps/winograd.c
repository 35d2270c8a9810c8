/* Winograd convolution, float and integer: a few squares at a time are transformed, multiplied and transformed back. */
#include "runtime/steps/classes.h"
#include "runtime/steps/epilogue.h"
#include "runtime/steps/image.h"

#include <math.h>
#include <string.h>

/* The scratch memory holds, for each square, the transformed inputs and one block of products. For floats, the
 * gains of the input channels follow. */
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
    c->scratch_bytes += element_bytes > 1 ? size.point_bytes : 0;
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

/* Along one axis, a square's cells that lie inside the input. */
static tn_range cells_inside(tn_window_axis axis, size_t position, uint32_t side)
{
    tn_range inside;
    axis.kernel = side + 2;
    tn_taps_inside(&axis, position, &inside.first, &inside.end);
    return inside;
}

/* The weights for one block of columns: a matrix for each point. */
typedef struct block_weights {
    const uint32_t *first;
    size_t matrix_words;
} block_weights;

static block_weights weights_of(const job *j, const sizes *size, size_t column)
{
    const tn_conv_layout *conv = &j->w->conv;
    size_t block = column / TN_WINOGRAD_COLUMNS * TN_WINOGRAD_COLUMNS;
    return (block_weights){
        (const uint32_t *)(j->task->buffers[conv->weights.buffer] + conv->weights.offset) +
            block * size->points * size->words,
        (size_t)(tn_round_up(tn_min(TN_WINOGRAD_COLUMNS, conv->group_outputs - block), TN_PANEL) * size->words)};
}

static float *gains_of(const job *j, const sizes *size)
{
    return (float *)((uint8_t *)j->task->scratch +
                     j->w->squares * (size->input_bytes + size->product_words * sizeof(float)));
}

/* A sample of the weights serves: for the first panel of outputs, the point that sums each kernel's taps. */
static void estimate_gains(const job *j, const sizes *size)
{
    const tn_conv_layout *conv = &j->w->conv;
    block_weights block = weights_of(j, size, 0);
    const float *weights = (const float *)block.first + (j->w->side + 3) * block.matrix_words;
    float *gains = memset(gains_of(j, size), 0, (size_t)size->point_bytes);
    for (size_t input = 0; input < conv->group_inputs; input++) {
        float gain = 0;
        for (size_t i = 0; i < TN_PANEL; i++)
            gain += fabsf(*weights++);
        gains[input] = gain;
    }
}

/* Along one axis, two cells inside the input, of which each of `outputs` windows holds one; false if there are none.
 * Where one cell would do, its neighbour serves too, so that a lone mark never vouches for itself. */
static bool find_witnesses(tn_range inside, size_t outputs, ptrdiff_t *cells)
{
    if (inside.first >= tn_min(inside.end, 3) || inside.end < outputs)
        return false;
    cells[0] = (ptrdiff_t)tn_min(2, inside.end - 1);
    cells[1] = outputs > 3 ? 3 : cells[0] - (cells[0] > (ptrdiff_t)inside.first);
    return true;
}

static const float *cell_of(const tn_square_input *square, ptrdiff_t row, ptrdiff_t column)
{
    return (const float *)square->x + (square->corner + row * square->row_stride + column * square->pixel_stride);
}

static bool is_even(const job *j, const sizes *size, const tn_square_input *square, corner at, tn_range rows,
                    tn_range columns)
{
    ptrdiff_t down[2], across[2];
    if (!find_witnesses(rows, tn_min(j->w->side, j->w->conv.rows.output - at.row), down) ||
        !find_witnesses(columns, tn_min(j->w->side, j->w->conv.columns.output - at.column), across))
        return false;
    return j->kernels->is_even(&(tn_square_survey){
        .x = cell_of(square, (ptrdiff_t)rows.first, (ptrdiff_t)columns.first),
        .row_stride = square->row_stride,
        .pixel_stride = square->pixel_stride,
        .rows = rows.end - rows.first,
        .columns = columns.end - columns.first,
        .channels = square->channels,
        .witnesses = {cell_of(square, down[0], across[0]), cell_of(square, down[0], across[1]),
                      cell_of(square, down[1], across[0]), cell_of(square, down[1], across[1])},
        .gains = gains_of(j, size),
    });
}

/* In place of the points, since results may overwrite the input before the last block of them is summed. */
static void keep_cells(const tn_square_input *square, uint32_t side, tn_range rows, tn_range columns)
{
    size_t across = side + 2;
    memset(square->points, 0, across * across * square->point_bytes);
    for (size_t row = rows.first; row < rows.end; row++)
        for (size_t column = columns.first; column < columns.end; column++)
            memcpy((uint8_t *)square->points + (row * across + column) * square->point_bytes,
                   cell_of(square, (ptrdiff_t)row, (ptrdiff_t)column), square->channels * sizeof(float));
}

/* Returns a bit for each square that is uneven, and so keeps its cells. */
static uint64_t transform_inputs(const job *j, const sizes *size, corner at, size_t count)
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
    uint64_t uneven = 0;
    for (size_t i = 0; i < count; i++, at = next_corner(j->w, at)) {
        tn_range rows = cells_inside(conv->rows, at.row, j->w->side);
        tn_range columns = cells_inside(conv->columns, at.column, j->w->side);
        square.corner = (ptrdiff_t)at.image * conv->x.strides[0] +
                        ((ptrdiff_t)at.row - conv->rows.pad) * square.row_stride +
                        ((ptrdiff_t)at.column - conv->columns.pad) * square.pixel_stride;
        square.rows_inside = (1U << rows.end) - (1U << rows.first);
        square.columns_inside = (1U << columns.end) - (1U << columns.first);
        square.points = (uint8_t *)j->task->scratch + i * size->input_bytes;
        j->kernels->to_points(&square);
        if (j->float_epilogue && !is_even(j, size, &square, at, rows, columns)) {
            keep_cells(&square, j->w->side, rows, columns);
            uneven |= (uint64_t)1 << i;
        }
    }
    return uneven;
}

static void multiply_points(const job *j, const sizes *size, size_t count, tn_range columns, uint32_t *products)
{
    size_t block = columns.first / TN_WINOGRAD_COLUMNS * TN_WINOGRAD_COLUMNS;
    block_weights weights = weights_of(j, size, block);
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
        p.weights = weights.first + point * weights.matrix_words;
        p.y = products + point * TN_WINOGRAD_COLUMNS;
        tn_multiply(j->kernels->tiles, &p, count, columns.first - block);
    }
}

/* `cells` is NULL unless the square is uneven. */
static void finish_square(const job *j, const tn_square_cells *cells, tn_square_output *square, size_t pixel,
                          size_t channel)
{
    const tn_pixels *y = &j->w->conv.y;
    const tn_epilogue *e = j->float_epilogue;
    square->y = (uint8_t *)tn_at(j->task, y->first) + (pixel * y->stride + channel) * j->element_bytes;
    if (e && e->residual.first.buffer)
        square->residual = (const float *)tn_at(j->task, e->residual.first) + pixel * e->residual.stride + channel;
    if (cells)
        j->kernels->from_cells(cells, square);
    else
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

static void transform_outputs(const job *j, const sizes *size, corner at, size_t count, uint64_t uneven,
                              tn_range columns, const uint32_t *products)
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
    block_weights weights = weights_of(j, size, columns.first);
    tn_square_cells cells = {
        .weights = (const float *)weights.first + columns.first % TN_WINOGRAD_COLUMNS * size->words,
        .channels = conv->group_inputs,
        .cell_stride = (size_t)size->point_bytes / sizeof(float),
        .point_stride = weights.matrix_words,
    };
    for (size_t i = 0; i < count; i++, at = next_corner(j->w, at)) {
        cells.cells = (const float *)((const uint8_t *)j->task->scratch + i * size->input_bytes);
        square.points = products + i * size->product_words + columns.first % TN_WINOGRAD_COLUMNS;
        square.rows = tn_min(j->w->side, conv->rows.output - at.row);
        square.columns = tn_min(j->w->side, conv->columns.output - at.column);
        finish_square(j, uneven >> i & 1 ? &cells : NULL, &square,
                      (at.image * conv->rows.output + at.row) * square.width + at.column, columns.first);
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

    if (j->float_epilogue)
        estimate_gains(j, &size);
    uint32_t *products = (uint32_t *)((uint8_t *)j->task->scratch + w->squares * size.input_bytes);
    for (size_t count; squares.first < squares.end; squares.first += count) {
        size_t left = squares.end - squares.first;
        count = tn_divide_up(left, tn_divide_up(left, w->squares));
        corner at = corner_of(w, squares.first);
        uint64_t uneven = transform_inputs(j, &size, at, count);
        for (tn_range block = {columns.first, 0}; block.first < columns.end; block.first = block.end) {
            block.end = tn_min(columns.end, (block.first / TN_WINOGRAD_COLUMNS + 1) * TN_WINOGRAD_COLUMNS);
            multiply_points(j, &size, count, block, products);
            transform_outputs(j, &size, at, count, uneven, block, products);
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
