#include "runtime/steps/compact_rows.h"

#include <math.h>
#include <string.h>

uint32_t tn_compact_kernel(const tn_compact_recurrence *formats)
{
    if (formats->product_format == TN_FORMAT_INT16)
        return formats->weight_format == TN_FORMAT_INT8 ? TN_KERNEL_INT16_BY_INT8 : TN_NO_KERNEL;
    if (formats->weight_format == TN_FORMAT_INT8)
        return TN_KERNEL_FLOAT_BY_INT8;
    return formats->weight_format == TN_FORMAT_FLOAT16 ? TN_KERNEL_FLOAT_BY_HALF : TN_NO_KERNEL;
}

static int32_t level_of(float real, const tn_levels *levels)
{
    float steps = real / levels->scale, low = levels->low, high = levels->high;
    steps = steps > low ? steps : low;
    steps = (steps < high ? steps : high) + 0x1.8p23F; /* which leaves no bits for a fraction */
    return (int32_t)(steps - 0x1.8p23F);
}

/* The levels that just cover a row. Their scale is NaN or infinite if an element is. */
static tn_levels levels_of_row(const float *row, size_t count)
{
    float largest = TN_LEAST_BLOCK_MAGNITUDE;
    for (size_t i = 0; i < count; i++)
        largest = fabsf(row[i]) > largest || isnan(row[i]) ? fabsf(row[i]) : largest;
    return (tn_levels){largest / INT16_MAX, -INT16_MAX, INT16_MAX};
}

/* Returns the scale of the int16. */
static float row_to_shorts(const tn_stored_rows *rows, const void *row, int16_t *shorts)
{
    const size_t size = tn_format_bytes(rows->format), depth = rows->depth;
    const tn_levels levels =
        size == sizeof(float) && !(rows->levels->scale > 0) ? levels_of_row(row, depth) : *rows->levels;
    if (size == sizeof(float))
        tn_write_levels(shorts, 0, row, depth, TN_FORMAT_INT16, &levels);
    else if (size == sizeof(int16_t))
        memcpy(shorts, row, depth * size);
    for (size_t i = 0; size == 1 && i < depth; i++)
        shorts[i] = (int16_t)(((const uint8_t *)row)[i] + levels.low);
    memset(shorts + depth, 0, ((size_t)tn_round_up(depth, TN_DOT_BYTES) - depth) * sizeof *shorts);
    return levels.scale;
}

static void row_to_floats(const tn_stored_rows *rows, const void *row, float *reals)
{
    const size_t size = tn_format_bytes(rows->format);
    const tn_levels levels = *rows->levels;
    if (size == sizeof(float))
        memcpy(reals, row, rows->depth * size);
    for (size_t i = 0; size < sizeof(float) && i < rows->depth; i++)
        reals[i] =
            (float)(size == 1 ? ((const uint8_t *)row)[i] + levels.low : ((const int16_t *)row)[i]) * levels.scale;
}

void tn_multiply_compact_rows(const tn_compact_product *p, tn_matrix y, const tn_stored_rows *rows, tn_matrix addend,
                              size_t columns)
{
    const bool integer = p->formats->product_format == TN_FORMAT_INT16;
    const size_t row_bytes =
        (size_t)tn_round_up(rows->depth, TN_DOT_BYTES) * (integer ? sizeof(int16_t) : sizeof(float));
    ptrdiff_t offsets[TN_MOST_COMPACT_ROWS];
    float row_scales[TN_MOST_COMPACT_ROWS];
    for (size_t m = 0; m < rows->count; m++) {
        const void *row = (const uint8_t *)rows->first + m * rows->stride * tn_format_bytes(rows->format);
        void *to = (uint8_t *)p->room + m * row_bytes;
        offsets[m] = (ptrdiff_t)(m * row_bytes);
        if (integer)
            row_scales[m] = row_to_shorts(rows, row, to);
        else
            row_to_floats(rows, row, to);
    }
    const tn_scaling scaling = {.scales = tn_at(p->task, p->weights->scales),
                                .zeros = tn_at(p->task, p->weights->zeros),
                                .filter_bytes = (size_t)tn_compact_row_bytes(p->formats->weight_format, rows->depth),
                                .blocks = 1,
                                .row_scales = row_scales};
    const tn_product product = {.a = p->room,
                                .offsets = offsets,
                                .outer_count = 1,
                                .inner_count = 1,
                                .run = rows->depth,
                                .weights = tn_at(p->task, p->weights->weights),
                                .bias = p->bias,
                                .residual = addend.first,
                                .y = y.first,
                                .residual_stride = (size_t)addend.row_stride,
                                .y_stride = (size_t)y.row_stride,
                                .column_end = columns,
                                .low = -INFINITY,
                                .high = INFINITY,
                                .scaling = &scaling};
    p->multiply(&product, rows->count, 0);
}

void tn_round_to_levels(float *reals, size_t count, const tn_levels *levels)
{
    const tn_levels own = *levels; /* a copy cannot alias the floats */
    for (size_t i = 0; own.scale > 0 && i < count; i++)
        reals[i] = (float)level_of(reals[i], &own) * own.scale;
}

void tn_write_levels(void *stored, size_t first, const float *reals, size_t count, uint32_t format,
                     const tn_levels *levels)
{
    const size_t size = tn_format_bytes(format);
    if (size == sizeof(float))
        memmove((float *)stored + first, reals, count * size);
    for (size_t i = 0; size == sizeof(int16_t) && i < count; i++)
        ((int16_t *)stored)[first + i] = (int16_t)level_of(reals[i], levels);
    for (size_t i = 0; size == 1 && i < count; i++)
        ((uint8_t *)stored)[first + i] = (uint8_t)(level_of(reals[i], levels) - levels->low);
}
