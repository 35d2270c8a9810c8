/* Gather and scatter. Indices may come from the user's data, so each is checked as it is used. */
#include "runtime/format/float16.h"
#include "runtime/steps/scalar.h"

#include <math.h>
#include <string.h>

#define FOUND_POSITIONS 64

/* For a loop whose body takes less time than its own test and jump. */
#ifdef TN_STANDALONE
#define UNROLL_BY_4
#else
#define UNROLL_BY_4 _Pragma("GCC unroll 4")
#endif

static const char out_of_range[] = "an index is out of range";

/* Returns the number of positions that the indices choose among. */
static uint64_t check_indices(tn_checker *c, const tn_indices *indices)
{
    if (!tn_require(
            c, (indices->dtype == TENON_INT32 || indices->dtype == TENON_INT64) && indices->depth <= TENON_MAX_RANK,
            "its indices have the wrong type or length"))
        return 0;
    tn_check_dense(c, indices->first, TN_READ, tenon_dtype_size(indices->dtype),
                   tn_times(indices->count, indices->depth));
    uint64_t positions = 1;
    for (size_t i = 0; i < indices->depth; i++)
        positions = tn_times(positions, indices->sizes[i]);
    return positions;
}

static size_t position_count(const tn_indices *indices)
{
    size_t positions = 1;
    for (size_t i = 0; i < indices->depth; i++)
        positions *= indices->sizes[i];
    return positions;
}

static inline bool add_indices(const void *data, bool is_narrow, size_t depth, uint64_t size, size_t count,
                               bool is_first, uint32_t *positions)
{
    UNROLL_BY_4
    for (size_t i = 0; i < count; i++) {
        uint64_t place =
            (uint64_t)(is_narrow ? ((const int32_t *)data)[i * depth] : ((const int64_t *)data)[i * depth]);
        place += size & (0 - (place >> 63)); /* if it is negative */
        if (place >= size)
            return false;
        positions[i] = (uint32_t)((is_first ? 0 : positions[i] * size) + place);
    }
    return true;
}

/* Turns some rows of indices into positions. False if one is out of range. */
static bool find_positions(const tn_indices *indices, const void *data, size_t first, size_t count, uint32_t *positions)
{
    const size_t depth = indices->depth, bytes = indices->dtype == TENON_INT32 ? sizeof(int32_t) : sizeof(int64_t);
    const uint8_t *row = (const uint8_t *)data + first * depth * bytes;
    /* Most have one axis, so its loops are specialised. */
    bool fits = bytes == sizeof(int32_t) ? add_indices(row, true, depth, indices->sizes[0], count, true, positions)
                                         : add_indices(row, false, depth, indices->sizes[0], count, true, positions);
    for (size_t axis = 1; fits && axis < depth; axis++)
        fits = add_indices(row + axis * bytes, bytes == sizeof(int32_t), depth, indices->sizes[axis], count, false,
                           positions);
    return fits;
}

/* The bytes that one row of a table in panels takes, and its number of scales. */
static size_t table_row_bytes(const tn_gather_step *s)
{
    const tn_formats formats = {TN_FORMAT_FLOAT32, (uint8_t)s->panel_format, TN_FORMAT_FLOAT32, TN_LAYOUT_PANELS};
    size_t count = (size_t)tn_round_up(s->block_bytes / sizeof(float), tn_run_unit(&formats));
    return s->panel_format == TN_FORMAT_INT4 ? count / 2 : count * tn_format_bytes(s->panel_format);
}

static size_t table_row_scales(const tn_gather_step *s)
{
    return s->scale_block ? (s->block_bytes / sizeof(float) - 1) / s->scale_block + 1 : 1;
}

static void check_gather(const void *record, tn_checker *c)
{
    const tn_gather_step *s = record;
    uint64_t positions = check_indices(c, &s->indices), blocks = tn_times(s->outer, s->indices.count);
    if (!s->panel_format) {
        tn_check_dense(c, s->x, TN_READ, 1, tn_times(tn_times(s->outer, positions), s->block_bytes));
    } else if (tn_require(c, s->outer == 1 && s->block_bytes && s->block_bytes % sizeof(float) == 0,
                          "its table cannot be in panels")) {
        /* No buffer is as long as the limit, so rounding cannot wrap. */
        uint64_t rows = tn_round_up(positions < UINT32_MAX ? positions : UINT32_MAX, TN_PANEL);
        tn_check_compact_weights(c, &(tn_compact_weights){s->x, s->scales, s->zeros}, s->panel_format, rows,
                                 table_row_bytes(s), table_row_scales(s));
    }
    tn_check_dense(c, s->y, TN_WRITE, 1, tn_times(blocks, s->block_bytes));
    tn_set_work(c, blocks, 1, tn_times(blocks, s->block_bytes / sizeof(float) * TN_COST_MOVE + TN_COST_SCALAR));
}

static inline void gather_blocks(uint8_t *y, const uint8_t *x, const uint32_t *positions, size_t count, size_t block)
{
    UNROLL_BY_4
    for (size_t i = 0; i < count; i++)
        memmove(y + i * block, x + positions[i] * block, block);
}

/* `first` is the first word of a row of int8 or int4. */
static int table_integer(const uint8_t *first, size_t index, uint32_t format)
{
    const size_t pitch = TN_PANEL * sizeof(uint32_t), group = index / TN_DOT_BYTES;
    if (format == TN_FORMAT_INT8)
        return (int8_t)first[group * pitch + index % TN_DOT_BYTES];
    return (first[group / 2 * pitch + index % TN_DOT_BYTES] >> group % 2 * 4 & 15) - 8;
}

static void read_table_row(const tn_gather_step *s, const tn_task *task, size_t row, uint8_t *y)
{
    const size_t lane = row % TN_PANEL, count = s->block_bytes / sizeof(float);
    const uint8_t *panel = (const uint8_t *)tn_at(task, s->x) + (row - lane) * table_row_bytes(s),
                  *zeros = tn_at(task, s->zeros);
    const float *scales = tn_at(task, s->scales);
    size_t at = (row - lane) * table_row_scales(s) + lane;
    for (size_t i = 0, end = s->scale_block; i < count; i++) {
        if (i && i == end) {
            at += TN_PANEL;
            end += s->scale_block;
        }
        float real;
        if (scales)
            real = (float)(table_integer(panel + lane * sizeof(uint32_t), i, s->panel_format) -
                           (zeros ? zeros[at] - 128 : 0)) *
                   scales[at];
        else if (s->panel_format == TN_FORMAT_FLOAT16)
            real = tn_from_float16(((const uint16_t *)panel)[i * TN_PANEL + lane]);
        else
            real = ((const float *)panel)[i * TN_PANEL + lane];
        memcpy(y + i * sizeof real, &real, sizeof real);
    }
}

/* A few indices at a time, for every slab, so that each is checked only once. */
static const char *run_gather(const void *record, const tn_task *task)
{
    const tn_gather_step *s = record;
    const size_t block = s->block_bytes, slab = position_count(&s->indices) * block, rows = s->indices.count;
    const tn_range share = task->rows;
    const uint8_t *x = tn_at(task, s->x);
    uint8_t *y = tn_at(task, s->y);
    uint32_t positions[FOUND_POSITIONS];
    /* The share's first `rows` items hold each index that it needs. */
    for (size_t first = share.first, count; first < tn_min(share.end, share.first + rows); first += count) {
        count = tn_min(tn_min(FOUND_POSITIONS, rows - first % rows), tn_min(share.end, share.first + rows) - first);
        if (!find_positions(&s->indices, tn_at(task, s->indices.first), first % rows, count, positions))
            return out_of_range;
        for (size_t item = first, outer = first / rows; item < share.end; item += rows, outer++) {
            size_t some = tn_min(count, share.end - item);
            if (s->panel_format)
                for (size_t i = 0; i < some; i++)
                    read_table_row(s, task, positions[i], y + (item + i) * block);
            else if (block == sizeof(float)) /* a constant size needs no call */
                gather_blocks(y + item * block, x + outer * slab, positions, some, sizeof(float));
            else if (block == 1)
                gather_blocks(y + item, x + outer * slab, positions, some, 1);
            else
                gather_blocks(y + item * block, x + outer * slab, positions, some, block);
        }
    }
    return NULL;
}

static void check_scatter(const void *record, tn_checker *c)
{
    const tn_scatter_step *s = record;
    size_t size = tenon_dtype_size(s->dtype);
    tn_check_dense(c, s->y, TN_WRITE, size, tn_times(check_indices(c, &s->indices), s->block));
    tn_check_dense(c, s->updates, TN_READ, size, tn_times(s->indices.count, s->block));
    c->found.other_cost = tn_times(tn_times(s->indices.count, s->block), TN_COST_SCALAR);
    if (s->function == TN_FN_IDENTITY || !tn_require(c, tn_operand_count(s->function) == 2, "its function is unknown"))
        return;
    uint32_t kernel = tn_map_signature(s->function).kernel;
    if (s->dtype != TENON_FLOAT32)
        tn_use_scalar_function(c, s->function, s->dtype);
    else if (tn_require(c, kernel, "its function is not defined on its type"))
        tn_use_kernel(c, kernel);
}

/* Combines one block of the result with its update. */
static const char *combine_block(const tn_scatter_step *s, const tn_task *task, void *y, const void *update)
{
    if (s->dtype == TENON_FLOAT32 && s->block == 1 && s->function == TN_FN_ADD) { /* as in a sum over a graph's edges */
        *(float *)y += *(const float *)update;
        return NULL;
    }
    if (s->dtype == TENON_FLOAT32) {
        tn_plane plane = {.rows = 1, .columns = s->block, .y = y, .a = y, .b = update};
        plane.call.alpha = -INFINITY;
        plane.call.beta = INFINITY;
        task->kernels->map(&plane);
        return NULL;
    }
    const char *fault = NULL;
    for (ptrdiff_t i = 0; i < (ptrdiff_t)s->block && !fault; i++) {
        tn_widened a, b;
        tn_load_scalars(s->dtype, y, i, 1, 1, &a);
        tn_load_scalars(s->dtype, update, i, 1, 1, &b);
        fault = task->kernels->scalars(&tn_no_parameters, tn_family_of(s->dtype), 1, &a, &b);
        tn_store_scalars(s->dtype, y, i, 1, 1, &a);
    }
    return fault;
}

static const char *run_scatter(const void *record, const tn_task *task)
{
    const tn_scatter_step *s = record;
    const uint8_t *update = tn_at(task, s->updates);
    uint8_t *y = tn_at(task, s->y);
    const size_t bytes = s->block * tenon_dtype_size(s->dtype);
    const char *fault = NULL;
    uint32_t positions[FOUND_POSITIONS];
    for (size_t first = 0; first < s->indices.count && !fault; first += FOUND_POSITIONS) {
        size_t count = tn_min(FOUND_POSITIONS, s->indices.count - first);
        if (!find_positions(&s->indices, tn_at(task, s->indices.first), first, count, positions))
            return out_of_range;
        for (size_t i = 0; i < count && !fault; i++, update += bytes) {
            if (s->function != TN_FN_IDENTITY)
                fault = combine_block(s, task, y + positions[i] * bytes, update);
            else if (bytes == sizeof(float))
                memmove(y + positions[i] * bytes, update, sizeof(float));
            else
                memmove(y + positions[i] * bytes, update, bytes);
        }
    }
    return fault;
}

TN_DEFINE_STEP_CLASS(gather);
TN_DEFINE_STEP_CLASS(scatter);
