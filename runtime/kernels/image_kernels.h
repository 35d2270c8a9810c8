/* What the kernels of products and windows are given, and the list of them. The rules of kernels.h apply. */
#ifndef TN_KERNELS_IMAGE_KERNELS_H
#define TN_KERNELS_IMAGE_KERNELS_H

#include "runtime/format/image_steps.h"

/* The largest register tile: the block of a product's results whose sums a kernel keeps in registers. */
#define TN_TILE_ROWS 8
#define TN_TILE_VECTORS 4

/* The most rows that one call of an 8-bit product takes. Each row needs stack, so emitted C sets a lower limit. It is a
 * multiple of the usual register tiles' heights. */
#ifndef TN_MAX_CHUNK_PIXELS
#define TN_MAX_CHUNK_PIXELS 240
#endif

/* What each thread gives the 8-bit and compact kernels to rearrange their operands in, aligned to TN_ALIGNMENT. Only
 * those for vectors need it, so it is no part of a bundle's arena. */
#if defined __x86_64__ || defined __aarch64__
#define TN_WORKSPACE_BYTES ((size_t)56 << 10)
#else
#define TN_WORKSPACE_BYTES ((size_t)0)
#endif

/* Four more bytes of a row of inputs, for the word at `depth`. Their products are added or taken away. */
typedef struct tn_rest_word {
    uint32_t depth, bytes;
    int16_t signs[2];
} tn_rest_word;

/* How 8-bit sums become results. */
typedef struct tn_requantization {
    const float *multipliers;
    const int32_t *weight_offsets, *row_sums; /* or NULL */
    tn_byte_range range;
    bool real_result;
    bool saturates;              /* the range is 0 to 255 with a zero of 0, and no real result is beyond int32 */
    bool dense;                  /* the rows are whole words that follow each other, from offset 0 */
    uint8_t input_zero;          /* only a hint of where the inputs lie */
    const tn_rest_word *rest;    /* or NULL; see x86/small_pairs.h */
    const uint32_t *rest_starts; /* for each row, and for the end */
    void *workspace;
} tn_requantization;

/* Rows of a product's input, rounded to int8. Each holds a tn_rounded_block for each block, and then the integers, with
 * zeros up to a multiple of TN_NIBBLE_BLOCK. */
typedef struct tn_rounded_block {
    float scale;
    int32_t sum;
} tn_rounded_block;

static inline uint64_t tn_rounded_row_bytes(uint64_t depth, uint64_t block)
{
    return (depth + block - 1) / block * sizeof(tn_rounded_block) + tn_round_up(depth, TN_NIBBLE_BLOCK);
}

/* What the weights of a compact product stand for; see tn_compact_weights. Its input is not 8-bit, and its bias and its
 * results are float32. With float32 input it is a float product. Otherwise exact sums are converted to float32,
 * scaled, and added to the bias in order, before the residual:
 *
 *   int16          one sum, times the weights' scale; there are no blocks and no zeros
 *   rounded rows   one for each block of the input, times (its scale * the weights' scale) */
typedef struct tn_scaling {
    const float *scales;
    const uint8_t *zeros;    /* or NULL */
    size_t filter_bytes;     /* of one filter's weights */
    size_t block, blocks;    /* the weights that share a scale, or 0 for all; and a filter's scales */
    const float *row_scales; /* for int16: a factor for each row's scales, or NULL */
    size_t input_block;      /* for rounded rows, which lie here in place of `a` */
    uint8_t *rounded;
    void *workspace; /* or NULL */
} tn_scaling;

/* With sum[m][n] = bias[n] + (sum over k of a[m][k] * weights[k][n]),
 *   for floats, y[m][n] = clamp(sum[m][n] + residual[m][n])
 *   for bytes,  y[m][n] = round((sum[m][n] + row_sums[m] * weight_offsets[n]) * multipliers[n])
 *
 * Row m of `a` is outer_count x inner_count runs of `run` adjacent elements, the first at a + offsets[m]. That lets a
 * convolution read its windows where they lie. If the weights are in panels, a run of integers is read up to the
 * next multiple of TN_DOT_BYTES of them. */
typedef struct tn_product {
    const uint8_t *a;
    const ptrdiff_t *offsets;
    size_t outer_count, inner_count, run;
    ptrdiff_t outer_stride, inner_stride; /* like the offsets, in bytes */
    const void *weights;                  /* packed */
    const void *bias;                     /* packed, or NULL */
    const void *residual;                 /* or NULL */
    void *y;
    size_t residual_stride, y_stride;
    size_t column_end; /* columns from here on are not touched */
    float low, high;
    const tn_requantization *integer;
    const tn_scaling *scaling;
} tn_product;

/* The depth of an 8-bit product in panels. */
static inline size_t tn_product_words(const tn_product *p)
{
    return p->outer_count * p->inner_count * ((p->run + TN_DOT_BYTES - 1) / TN_DOT_BYTES);
}

/* Covers rows [0, rows) and columns [column, column_end). `column` is a multiple of TN_PANEL. */
typedef void tn_multiply_kernel(const tn_product *product, size_t rows, size_t column);

/* Four kernel rows of an 8-bit depthwise window. One byte from each makes up the group of four that a lane of a dot
 * product takes. */
typedef struct tn_row_group {
    const uint8_t *rows[TN_DOT_BYTES]; /* column 0 of each; one that is padding repeats some real row */
    uint32_t used, real; /* 0xFF in the byte of each row that the kernel has, and of each that is not padding either */
} tn_row_group;

/* One output row of a window step. An 8-bit depthwise kernel reads `row_groups`, and the others `rows`. */
typedef struct tn_window_row {
    const void *const *rows; /* column 0 of each kernel row that lies inside the input */
    const tn_row_group *row_groups;
    size_t count, channels; /* `count` is the length of whichever list is read */
    ptrdiff_t pixel_stride;
    tn_window_axis columns;
    const int32_t *weights, *bias; /* 32-bit words of any type. The weights start at the first row in the list */
    size_t panel_stride;
    uint8_t *y;
    size_t y_stride;
    float low, high; /* for floats; the rest is for integers */
    const float *multipliers;
    float multiplier;
    uint8_t input_zero;
    tn_byte_range range;
    /* Up to `lines` output rows have the same padding, and read their inputs `down` bytes apart. A kernel that computes
     * more than the first says how many. */
    size_t lines, *lines_done;
    ptrdiff_t down;
    void *workspace;
    bool real_result, saturates; /* as in tn_requantization */
} tn_window_row;

/* A channel's first word of weights. Each of the others is a row of a panel further on. */
static inline const int32_t *tn_channel_weights(const tn_window_row *r, size_t channel)
{
    return r->weights + channel / TN_PANEL * r->panel_stride + channel % TN_PANEL;
}

/* The taps [*first, *end) of the window at `position` that lie inside the input. Returns where tap *first lies. */
static inline size_t tn_taps_inside(const tn_window_axis *axis, size_t position, size_t *first, size_t *end)
{
    ptrdiff_t start = (ptrdiff_t)(position * axis->stride) - (ptrdiff_t)axis->pad;
    ptrdiff_t before = start < 0 ? -start : 0;
    ptrdiff_t room = (ptrdiff_t)axis->input > start ? (ptrdiff_t)axis->input - start : 0;
    if (axis->dilation > 1) {
        before = (before + axis->dilation - 1) / axis->dilation;
        room = (room + axis->dilation - 1) / axis->dilation;
    }
    *end = (size_t)room < axis->kernel ? (size_t)room : axis->kernel;
    *first = (size_t)before < *end ? (size_t)before : *end;
    return *first < *end ? (size_t)(start + before * (ptrdiff_t)axis->dilation) : 0;
}

/* A Winograd tile is a block of 2x2 or 4x4 outputs. Its "cells" are the 4x4 or 6x6 input pixels that it reads, and its
 * "points" are their transform.
 *
 * This describes one tile's cells, and where its points go. Each point is a row of channels, which is written up to the
 * end of a vector. */
typedef struct tn_winograd_input {
    const void *x;
    ptrdiff_t corner, row_stride, pixel_stride; /* the corner may lie outside the input */
    uint32_t rows_inside, columns_inside;       /* one bit each */
    size_t channels;
    uint8_t padding; /* for bytes */
    void *points;
    size_t point_bytes;
} tn_winograd_input;

/* The products for one tile, TN_WINOGRAD_COLUMNS per point, and the outputs that they become. */
typedef struct tn_winograd_output {
    const void *points;
    size_t rows, columns, channels;
    const void *bias, *residual;
    void *y;
    size_t width; /* pixels from one row to the next */
    size_t residual_stride, y_stride;
    float low, high;
    const tn_requantization *integer;
} tn_winograd_output;

/* What is_even looks at: those of a tile's float inputs that lie inside the image. */
typedef struct tn_winograd_survey {
    const float *x;
    ptrdiff_t row_stride, pixel_stride;
    size_t rows, columns, channels;
    const float *references[4]; /* pixels chosen so that each output's window holds at least one */
    const float *gains;         /* roughly the size of each channel's weights, to the end of a panel */
} tn_winograd_survey;

/* A tile's float inputs as they are, row by row and padded, and the transformed weights for its first output. */
typedef struct tn_winograd_cells {
    const float *cells, *weights;
    size_t channels, cell_stride, point_stride;
} tn_winograd_cells;

typedef struct tn_winograd_kernels {
    size_t lanes;
    void (*to_points)(const tn_winograd_input *tile);
    void (*from_points)(const tn_winograd_output *tile);
    /* These two are for floats. The transforms spread the rounding error of a tile's largest input over all its
     * outputs. A tile is "uneven" if that input is far larger than its reference pixels, or is huge or NaN. Its windows
     * are then summed directly, from its cells. */
    bool (*is_even)(const tn_winograd_survey *tile);
    void (*from_cells)(const tn_winograd_cells *cells, const tn_winograd_output *tile);
} tn_winograd_kernels;

/* A place among a product's runs, and the bytes from the first run to this one. */
typedef struct tn_run {
    size_t outer, inner;
    ptrdiff_t start;
} tn_run;

/* False after the last. */
static inline bool tn_next_run(const tn_product *p, tn_run *run)
{
    run->start += p->inner_stride;
    if (++run->inner < p->inner_count)
        return true;
    run->inner = 0;
    run->start = (ptrdiff_t)++run->outer * p->outer_stride;
    return run->outer < p->outer_count;
}

#define TN_FLOAT_IMAGE_KERNELS                                                                                         \
    TN_KERNEL(FLOAT_PRODUCT, multiply, float_multiply)                                                                 \
    TN_KERNEL(FLOAT_BY_HALF, multiply, multiply_by_halves)                                                             \
    TN_KERNEL(FLOAT_BY_INT8, multiply, multiply_by_bytes)                                                              \
    TN_KERNEL(FLOAT_BY_INT4, multiply, multiply_by_nibbles)                                                            \
    TN_KERNEL(FLOAT_WINOGRAD_2, winograd, &float_winograd_2)                                                           \
    TN_KERNEL(FLOAT_WINOGRAD_4, winograd, &float_winograd_4)                                                           \
    TN_KERNEL(FLOAT_DEPTHWISE, window, float_depthwise_row)                                                            \
    TN_KERNEL(FLOAT_MAX_POOL, window, float_max_pool_row)                                                              \
    TN_KERNEL(FLOAT_AVERAGE_POOL, window, float_average_pool_row)

#define TN_INTEGER_IMAGE_KERNELS                                                                                       \
    TN_KERNEL(BYTE_PRODUCT, multiply, wide_multiply)                                                                   \
    TN_KERNEL(PAIRED_PRODUCT, multiply, paired_multiply)                                                               \
    TN_KERNEL(QUAD_PRODUCT, multiply, quad_multiply)                                                                   \
    TN_KERNEL(ROWS_PRODUCT, multiply, multiply_plain_rows)                                                             \
    TN_KERNEL(SHORT_PRODUCT, multiply, short_multiply) /* int16 to plain int32, to the end of a vector */              \
    TN_KERNEL(WITH_ROW_SUMS, with_row_sums, multiply_with_row_sums)                                                    \
    TN_KERNEL(INT16_BY_INT8, multiply, multiply_shorts_by_bytes)                                                       \
    TN_KERNEL(ROUND_ROWS, multiply, round_rows) /* fills scaling->rounded */                                           \
    TN_KERNEL(ROUNDED_BY_INT8, multiply, multiply_rounded_by_bytes)                                                    \
    TN_KERNEL(ROUNDED_BY_INT4, multiply, multiply_rounded_by_nibbles)                                                  \
    TN_KERNEL(SHORT_DEPTHWISE, window, short_depthwise_row)                                                            \
    TN_KERNEL(SHORT_MAX_POOL, window, short_max_pool_row)                                                              \
    TN_KERNEL(SHORT_AVERAGE_POOL, window, short_average_pool_row)                                                      \
    TN_KERNEL(BYTE_WINOGRAD, winograd, &byte_winograd)                                                                 \
    TN_KERNEL(BYTE_DEPTHWISE, window, wide_depthwise_row)                                                              \
    TN_KERNEL(PAIRED_DEPTHWISE, window, paired_depthwise_row)                                                          \
    TN_KERNEL(UNROUNDED_PAIRED_DEPTHWISE, window, unrounded_paired_depthwise_row)                                      \
    TN_KERNEL(UNROUNDED_DEPTHWISE, window, unrounded_depthwise_row)                                                    \
    TN_KERNEL(BYTE_MAX_POOL, window, byte_max_pool_row)                                                                \
    TN_KERNEL(BYTE_AVERAGE_POOL, window, byte_average_pool_row)

#endif
