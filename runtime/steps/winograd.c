/* Winograd convolution, in floats or integers. The output is cut into tiles of 2x2 or 4x4 pixels. Each pass transforms
 * the inputs of a few tiles, multiplies them by the weights, and transforms the products into outputs. */
#include "runtime/steps/image.h"

#include <string.h>

typedef tn_product_step tn_winograd_step;

/* The scratch memory holds the transformed inputs of a pass's tiles, followed by one block of products for each, and
 * if the step rounds last, by the real results of one tile. */
typedef struct winograd_plan {
    tn_image_plan image;
    uint32_t side, across, down; /* the last two count tiles */
    uint32_t points, words;      /* per tile; words of depth per point */
    uint32_t point_bytes, input_bytes, product_words;
    float gains[]; /* for float input: see tn_winograd_survey */
} winograd_plan;

/* Returns the bytes of scratch memory. */
static uint64_t plan_winograd(const tn_winograd_step *s, winograd_plan *plan)
{
    uint32_t side = s->formats.layout == TN_LAYOUT_WINOGRAD_2 ? 2 : 4, points = (side + 2) * (side + 2),
             product_words = points * TN_WINOGRAD_COLUMNS + TN_PANEL;
    uint64_t point_bytes = tn_round_up(s->group_inputs, TN_PANEL) * tn_format_bytes(s->formats.weights);
    /* Each Winograd tile is one row of a register tile. A spare cache line keeps those out of each other's cache
     * sets. */
    uint64_t input_bytes = points * point_bytes + TN_ALIGNMENT;
    *plan = (winograd_plan){tn_plan_image_step(s),
                            side,
                            (uint32_t)tn_divide_up(s->columns.output, side),
                            (uint32_t)tn_divide_up(s->rows.output, side),
                            points,
                            (uint32_t)(tn_filter_bytes(s) / points / sizeof(uint32_t)),
                            (uint32_t)point_bytes,
                            (uint32_t)input_bytes,
                            product_words};
    return s->band * (input_bytes + product_words * sizeof(float)) +
           (plan->image.rounds_last ? (size_t)side * side * TN_WINOGRAD_COLUMNS * sizeof(float) : 0);
}

uint64_t tn_winograd_scratch_bytes(const tn_product_step *s)
{
    winograd_plan plan;
    return plan_winograd(s, &plan);
}

static void check_winograd(const void *record, tn_checker *c)
{
    const tn_winograd_step *s = record;
    uint64_t pixels = tn_check_image_step(c, s);
    if (!pixels || !tn_require(c, tn_suits_winograd(s) && s->band && s->band <= TN_MAX_WINOGRAD_TILES,
                               "Winograd's method does not suit it"))
        return;
    tn_require(c, s->formats.input == TN_FORMAT_UINT8 || !tn_rounds_last(s), "its result cannot be quantised");
    tn_require(c, c->buffers[s->weights.buffer].space == TN_SPACE_WEIGHTS, "its weights are not constant");
    winograd_plan plan;
    c->found.scratch_bytes = plan_winograd(s, &plan);
    c->found.plan_bytes = sizeof plan + (s->formats.input == TN_FORMAT_FLOAT32 ? plan.point_bytes : 0);
    c->found.other_cost = tn_times(tn_times(pixels, (uint64_t)s->group_inputs + s->group_outputs), TN_COST_FUNCTION);
    tn_set_work(c, (uint64_t)s->batch * plan.down * plan.across, s->group_outputs,
                c->found.multiply_adds / (plan.image.input_bytes == 1 ? 6 : 3));
}

/* Estimates the size of each input channel's weights from a sample: the first panel of filters, at the point of the
 * transform that sums a kernel's taps. */
static void estimate_gains(const tn_winograd_step *s, const uint8_t *packed, winograd_plan *plan)
{
    size_t matrix = (size_t)tn_round_up(tn_min(TN_WINOGRAD_COLUMNS, s->group_outputs), TN_PANEL) * plan->words;
    const float *weights = (const float *)packed + (plan->side + 3) * matrix;
    for (size_t input = 0; input < s->group_inputs; input++)
        for (size_t i = 0; i < TN_PANEL; i++)
            plan->gains[input] += fabsf(*weights++);
}

static void prepare_winograd(const void *record, tn_preparation *p)
{
    const tn_winograd_step *s = record;
    plan_winograd(s, p->plan);
    if (s->formats.input == TN_FORMAT_FLOAT32 && !p->again)
        estimate_gains(s, p->buffers[s->weights.buffer] + s->weights.offset, p->plan);
    /* Each pass over some tiles reads all the weights, so if one pass would do, threads split the weights. */
    p->splits_columns = p->rows <= s->band && p->columns >= TN_WINOGRAD_COLUMNS * p->parts;
    p->least_piece = p->splits_columns ? p->columns : s->band;
}

typedef struct job {
    const tn_winograd_step *s;
    const winograd_plan *plan;
    const tn_task *task;
    const tn_winograd_kernels *kernels;
    uint8_t *scratch;
    bool floats;
} job;

/* A tile's first output. */
typedef struct corner {
    size_t image, row, column;
} corner;

static corner corner_of(const winograd_plan *p, size_t tile)
{
    return (corner){tile / p->across / p->down, tile / p->across % p->down * p->side, tile % p->across * p->side};
}

static corner next_corner(const job *j, corner at)
{
    size_t side = j->plan->side;
    if (at.column + side < j->s->columns.output)
        return (corner){at.image, at.row, at.column + side};
    return at.row + side < j->s->rows.output ? (corner){at.image, at.row + side, 0} : (corner){at.image + 1, 0, 0};
}

/* Along one axis, a tile's cells that lie inside the input. */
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

static block_weights weights_of(const job *j, size_t column)
{
    const tn_winograd_step *s = j->s;
    size_t block = column / TN_WINOGRAD_COLUMNS * TN_WINOGRAD_COLUMNS;
    return (block_weights){
        (const uint32_t *)(j->task->buffers[s->weights.buffer] + s->weights.offset) +
            block * j->plan->points * j->plan->words,
        (size_t)(tn_round_up(tn_min(TN_WINOGRAD_COLUMNS, s->group_outputs - block), TN_PANEL) * j->plan->words)};
}

/* Along one axis, finds two cells inside the input such that each of the `outputs` windows holds one of them; false if
 * there are none. Where one cell would do, its neighbour is taken too, so that a lone outlier is never compared only
 * with itself. */
static bool find_references(tn_range inside, size_t outputs, ptrdiff_t *cells)
{
    if (inside.first >= tn_min(inside.end, 3) || inside.end < outputs)
        return false;
    cells[0] = (ptrdiff_t)tn_min(2, inside.end - 1);
    cells[1] = outputs > 3 ? 3 : cells[0] - (cells[0] > (ptrdiff_t)inside.first);
    return true;
}

static const float *cell_of(const tn_winograd_input *tile, ptrdiff_t row, ptrdiff_t column)
{
    return (const float *)tile->x + (tile->corner + row * tile->row_stride + column * tile->pixel_stride);
}

static bool is_even(const job *j, const tn_winograd_input *tile, corner at, tn_range rows, tn_range columns)
{
    ptrdiff_t down[2], across[2];
    if (!find_references(rows, tn_min(j->plan->side, j->s->rows.output - at.row), down) ||
        !find_references(columns, tn_min(j->plan->side, j->s->columns.output - at.column), across))
        return false;
    return j->kernels->is_even(&(tn_winograd_survey){
        .x = cell_of(tile, (ptrdiff_t)rows.first, (ptrdiff_t)columns.first),
        .row_stride = tile->row_stride,
        .pixel_stride = tile->pixel_stride,
        .rows = rows.end - rows.first,
        .columns = columns.end - columns.first,
        .channels = tile->channels,
        .references = {cell_of(tile, down[0], across[0]), cell_of(tile, down[0], across[1]),
                       cell_of(tile, down[1], across[0]), cell_of(tile, down[1], across[1])},
        .gains = j->plan->gains,
    });
}

/* Copies an uneven tile's inputs over its transform. They cannot be read from the image later, because results may
 * overwrite it before the last block of filters is summed. */
static void keep_cells(const tn_winograd_input *tile, uint32_t side, tn_range rows, tn_range columns)
{
    size_t across = side + 2;
    memset(tile->points, 0, across * across * tile->point_bytes);
    for (size_t row = rows.first; row < rows.end; row++)
        for (size_t column = columns.first; column < columns.end; column++)
            memcpy((uint8_t *)tile->points + (row * across + column) * tile->point_bytes,
                   cell_of(tile, (ptrdiff_t)row, (ptrdiff_t)column), tile->channels * sizeof(float));
}

/* Returns a bit for each tile that is uneven, and so keeps its cells. */
static uint64_t transform_inputs(const job *j, corner at, size_t count)
{
    const tn_winograd_step *s = j->s;
    tn_winograd_input tile = {
        .x = tn_at(j->task, s->x.first),
        .row_stride = s->x.strides[1],
        .pixel_stride = s->x.strides[2],
        .channels = s->group_inputs,
        .padding = (uint8_t)s->input_zero,
        .point_bytes = j->plan->point_bytes,
    };
    uint64_t uneven = 0;
    for (size_t i = 0; i < count; i++, at = next_corner(j, at)) {
        tn_range rows = cells_inside(s->rows, at.row, j->plan->side);
        tn_range columns = cells_inside(s->columns, at.column, j->plan->side);
        tile.corner = (ptrdiff_t)at.image * s->x.strides[0] + ((ptrdiff_t)at.row - s->rows.pad) * tile.row_stride +
                      ((ptrdiff_t)at.column - s->columns.pad) * tile.pixel_stride;
        tile.rows_inside = (1U << rows.end) - (1U << rows.first);
        tile.columns_inside = (1U << columns.end) - (1U << columns.first);
        tile.points = j->scratch + i * j->plan->input_bytes;
        j->kernels->to_points(&tile);
        if (j->floats && !is_even(j, &tile, at, rows, columns)) {
            keep_cells(&tile, j->plan->side, rows, columns);
            uneven |= (uint64_t)1 << i;
        }
    }
    return uneven;
}

static void multiply_points(const job *j, size_t count, tn_range columns, uint32_t *products)
{
    size_t block = columns.first / TN_WINOGRAD_COLUMNS * TN_WINOGRAD_COLUMNS;
    block_weights weights = weights_of(j, block);
    ptrdiff_t offsets[TN_MAX_WINOGRAD_TILES];
    for (size_t i = 0; i < count; i++)
        offsets[i] = (ptrdiff_t)(i * j->plan->input_bytes);
    tn_product p = {
        .offsets = offsets,
        .outer_count = 1,
        .inner_count = 1,
        .run = (size_t)j->plan->words * (j->floats ? 1 : TN_DOT_BYTES),
        .y_stride = j->plan->product_words,
        .column_end = (size_t)tn_round_up(columns.end - block, j->kernels->lanes),
        .low = -INFINITY,
        .high = INFINITY,
    };
    for (size_t point = 0; point < j->plan->points; point++) {
        p.a = j->scratch + point * j->plan->point_bytes;
        p.weights = weights.first + point * weights.matrix_words;
        p.y = products + point * TN_WINOGRAD_COLUMNS;
        j->task->kernels[TN_MAIN_KERNEL].multiply(&p, count, columns.first - block);
    }
}

static void transform_outputs(const job *j, corner at, size_t count, uint64_t uneven, tn_range columns,
                              const uint32_t *products)
{
    const tn_winograd_step *s = j->s;
    const winograd_plan *plan = j->plan;
    const float *multipliers = tn_at(j->task, s->multipliers),
                *residual = plan->image.fused ? tn_at(j->task, s->epilogue[0].operand.first) : NULL;
    const tn_requantization requantization = {.multipliers = multipliers ? multipliers + columns.first : NULL,
                                              .range = s->range,
                                              .real_result = plan->image.rounds_last || plan->image.result_bytes > 1};
    const size_t width = s->columns.output, channels = columns.end - columns.first;
    float *strip = plan->image.rounds_last ? (float *)products + (size_t)s->band * plan->product_words : NULL;
    tn_winograd_output tile = {
        .channels = channels,
        .bias = (const uint32_t *)tn_at(j->task, s->bias) + columns.first,
        .width = strip ? plan->side : width,
        .residual_stride = residual ? s->epilogue[0].operand.stride : 0,
        .y_stride = strip ? channels : s->y.stride,
        .integer = &requantization,
    };
    tn_fused_bounds(s, &plan->image, &tile.low, &tile.high);
    block_weights weights = weights_of(j, columns.first);
    tn_winograd_cells cells = {
        .weights = (const float *)weights.first + columns.first % TN_WINOGRAD_COLUMNS * plan->words,
        .channels = s->group_inputs,
        .cell_stride = plan->point_bytes / sizeof(float),
        .point_stride = weights.matrix_words,
    };
    const size_t size = plan->image.result_bytes;
    uint8_t *y = (uint8_t *)tn_at(j->task, s->y.first) + columns.first * size;
    for (size_t i = 0; i < count; i++, at = next_corner(j, at)) {
        size_t pixel = (at.image * s->rows.output + at.row) * width + at.column;
        cells.cells = (const float *)(j->scratch + i * plan->input_bytes);
        tile.points = products + i * plan->product_words + columns.first % TN_WINOGRAD_COLUMNS;
        tile.rows = tn_min(plan->side, s->rows.output - at.row);
        tile.columns = tn_min(plan->side, s->columns.output - at.column);
        tile.y = strip ? (void *)strip : y + pixel * s->y.stride * size;
        tile.residual = residual ? residual + pixel * tile.residual_stride + columns.first : NULL;
        if (uneven >> i & 1)
            j->kernels->from_cells(&cells, &tile);
        else
            j->kernels->from_points(&tile);
        for (size_t row = 0; s->step.count > plan->image.fused && row < tile.rows; row++, pixel += width)
            tn_finish_epilogue(s, j->task, strip ? strip + row * plan->side * channels : NULL,
                               y + pixel * s->y.stride * size, (tn_range){pixel, pixel + tile.columns}, columns);
    }
}

static const char *run_winograd(const void *record, const tn_task *task)
{
    const tn_winograd_step *s = record;
    const job j = {s,
                   task->plan,
                   task,
                   task->kernels[TN_SECOND_KERNEL].winograd,
                   task->scratch,
                   s->formats.input == TN_FORMAT_FLOAT32};
    uint32_t *products = (uint32_t *)(j.scratch + (size_t)s->band * j.plan->input_bytes);
    for (size_t tile = task->rows.first, count; tile < task->rows.end; tile += count) {
        size_t left = task->rows.end - tile;
        count = tn_divide_up(left, tn_divide_up(left, s->band));
        corner at = corner_of(j.plan, tile);
        uint64_t uneven = transform_inputs(&j, at, count);
        for (tn_range block = {task->columns.first, 0}; block.first < task->columns.end; block.first = block.end) {
            block.end = tn_min(task->columns.end, (block.first / TN_WINOGRAD_COLUMNS + 1) * TN_WINOGRAD_COLUMNS);
            multiply_points(&j, count, block, products);
            transform_outputs(&j, at, count, uneven, block, products);
        }
    }
    return NULL;
}

TN_DEFINE_STEP_CLASS(winograd, prepare_winograd, TN_IMAGE_CLASS);
