/* The list of all kernels, and what each computes. Most are written once, in generic/, in terms of a few vector
 * operations. An instruction set defines those operations, and may also replace any kernel with its own.
 *
 * Unless its comment says otherwise, a kernel touches only the elements that its formula names, and the padding of
 * packed weights and biases. The order of its sums depends neither on how the work is split nor on the width of a
 * vector, and the integer kernels give the same bits on every instruction set. */
#ifndef TN_KERNELS_KERNELS_H
#define TN_KERNELS_KERNELS_H

#include "runtime/format/image_steps.h"

/* The largest register tile: the block of a product's results whose sums a kernel keeps in registers. */
#define TN_TILE_ROWS 8
#define TN_TILE_VECTORS 4

/* The most rows that one call of an 8-bit product takes. Each row needs stack, so emitted C sets a lower limit. It is a
 * multiple of the usual register tiles' heights. */
#ifndef TN_MAX_CHUNK_PIXELS
#define TN_MAX_CHUNK_PIXELS 240
#endif

/* How 8-bit sums become results. */
typedef struct tn_requantization {
    const float *multipliers;
    const int32_t *weight_offsets, *row_sums; /* or NULL */
    tn_byte_range range;
    bool real_result;
} tn_requantization;

/* With sum[m][n] = bias[n] + (sum over k of a[m][k] * weights[k][n]),
 *   for floats, y[m][n] = clamp(sum[m][n] + residual[m][n])
 *   for bytes,  y[m][n] = round((sum[m][n] + row_sums[m] * weight_offsets[n]) * multipliers[n])
 *
 * Row m of `a` is outer_count x inner_count runs of `run` adjacent elements, the first at a + offsets[m]. That lets a
 * convolution read its windows where they lie. If the weights are in panels, a run of bytes is read up to the next
 * multiple of TN_DOT_BYTES. */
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
} tn_product;

/* Computes `count` tiles below each other, the first at (row, column). */
typedef void tn_tile_kernel(const tn_product *product, size_t row, size_t count, size_t column);

typedef struct tn_tile_set {
    uint8_t lanes;                     /* columns per vector */
    uint8_t best_vectors;              /* the width of the fastest tile */
    uint8_t max_rows[TN_TILE_VECTORS]; /* like `tiles`, indexed by the size less 1 */
    tn_tile_kernel *tiles[TN_TILE_VECTORS][TN_TILE_ROWS];
} tn_tile_set;

/* Covers rows [0, rows) and columns [column, column_end). `column` is a multiple of TN_PANEL. */
typedef void tn_multiply_kernel(const tn_product *product, size_t rows, size_t column);
TN_INTERNAL void tn_multiply(const tn_tile_set *set, const tn_product *product, size_t rows, size_t column);

/* Four kernel rows of an 8-bit depthwise window. One byte from each makes up the group of four that a lane of a dot
 * product takes. */
typedef struct tn_row_group {
    const uint8_t *rows[TN_DOT_BYTES]; /* column 0 of each; one that is padding repeats some real row */
    uint32_t real;                     /* 0xFF in the byte of each row that is not padding */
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
    float low, high; /* for floats; the rest is for bytes */
    const float *multipliers;
    float multiplier;
    uint8_t input_zero;
    tn_byte_range range;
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

/* y = call(a, b), on rows of adjacent elements. The output may be one of the inputs. */
typedef struct tn_plane {
    size_t rows, columns;
    void *y;
    const void *a, *b;
    ptrdiff_t y_stride, a_stride, b_stride;
    bool a_repeats, b_repeats; /* one of two inputs may have one element per row */
    tn_call call;
} tn_plane;

typedef void tn_map_kernel(const tn_plane *plane);

/* One element of any type. The widest type of each family holds all the others. */
typedef union tn_widened {
    double real;
    int64_t whole;
    uint64_t bits;
} tn_widened;

typedef enum tn_family {
    TN_REAL,
    TN_SIGNED,
    TN_UNSIGNED,
    TN_LOGICAL
} tn_family;

/* A kernel of any signature. */
typedef union tn_kernel {
    tn_multiply_kernel *multiply;
    /* Finds the row sums, which are those of a[m][k] over k, and multiplies with them. */
    void (*with_row_sums)(tn_multiply_kernel *multiply, const tn_product *product, size_t rows, size_t column);
    const tn_winograd_kernels *winograd;
    void (*window)(const tn_window_row *row);
    tn_map_kernel *map;
    /* y[i] = fold over k < size of x[k * stride + i], for i < count. */
    void (*fold_columns)(const float *x, size_t size, size_t stride, size_t count, float *y);
    float (*fold_row)(const float *x, size_t size);
    void (*softmax)(const void *x, float *y, size_t size, bool logarithm, const uint32_t *powers);
    /* `scale` and `bias` may be NULL. */
    void (*normalize)(const float *x, float *y, size_t size, bool center, float epsilon, const float *scale,
                      const float *bias);
    /* y[i] = sum over t < taps of weights[t] * x[positions[t] * size + i], for i < size. Positions stop at `last`. */
    void (*blend)(const float *x, const uint32_t *positions, uint32_t last, const float *weights, size_t taps,
                  size_t size, float *y);
    /* a[i] = call(a[i], b[i]). Returns NULL, or what is wrong with the data. */
    const char *(*scalars)(const tn_call *call, tn_family family, size_t count, tn_widened *a, const tn_widened *b);
    const struct tn_prepared_step *step; /* a step inside a chain or a serial step */
    const char *source;                  /* for emit-c: the initialiser of any of the above */
} tn_kernel;

/* TN_KERNEL(its number's name, its member of tn_kernel, its name in each file that defines it) */
#define TN_FOLD_KERNELS(kind)                                                                                          \
    TN_KERNEL(kind##_OF_COLUMNS, fold_columns, fold_columns_##kind) TN_KERNEL(kind##_OF_ROW, fold_row, fold_row_##kind)
#define TN_VECTOR_KERNEL(name, value) TN_KERNEL(VECTOR_##name, map, map_##name)
#define TN_BYTE_KERNEL(name) TN_KERNEL(BYTES_##name, map, byte_map_##name)
#define TN_REAL_KERNEL(name, value) TN_KERNEL(REAL_##name, scalars, real_##name)
#define TN_INTEGER_KERNEL(name, value) TN_KERNEL(INTEGER_##name, scalars, integer_##name)
#define TN_FOLDS(X) X(SUM) X(MEAN) X(MIN) X(MAX)                                  /* in the order of TN_FOLD_* */
#define TN_BYTE_MAPS(X) X(QUANTIZE) X(DEQUANTIZE) X(FLIP) X(LOOKUP) X(ADD) X(MUL) /* and of TN_BYTES_* */

#define TN_FLOAT_KERNELS                                                                                               \
    TN_KERNEL(FLOAT_PRODUCT, multiply, float_multiply)                                                                 \
    TN_KERNEL(FLOAT_WINOGRAD_2, winograd, &float_winograd_2)                                                           \
    TN_KERNEL(FLOAT_WINOGRAD_4, winograd, &float_winograd_4)                                                           \
    TN_KERNEL(FLOAT_DEPTHWISE, window, float_depthwise_row)                                                            \
    TN_KERNEL(FLOAT_MAX_POOL, window, float_max_pool_row)                                                              \
    TN_KERNEL(FLOAT_AVERAGE_POOL, window, float_average_pool_row)                                                      \
    TN_KERNEL(FLOAT_SOFTMAX, softmax, float_softmax)                                                                   \
    TN_KERNEL(NORMALIZE, normalize, float_normalize)                                                                   \
    TN_KERNEL(BLEND, blend, float_blend)                                                                               \
    TN_FOLDS(TN_FOLD_KERNELS) TN_FUNCTIONS(TN_SKIP, TN_SKIP, TN_SKIP, TN_VECTOR_KERNEL)

#define TN_INTEGER_KERNELS                                                                                             \
    TN_KERNEL(BYTE_PRODUCT, multiply, wide_multiply)                                                                   \
    TN_KERNEL(PAIRED_PRODUCT, multiply, paired_multiply)                                                               \
    TN_KERNEL(ROWS_PRODUCT, multiply, multiply_plain_rows)                                                             \
    TN_KERNEL(SHORT_PRODUCT, multiply, short_multiply) /* int16 to plain int32, to the end of a vector */              \
    TN_KERNEL(WITH_ROW_SUMS, with_row_sums, multiply_with_row_sums)                                                    \
    TN_KERNEL(BYTE_WINOGRAD, winograd, &byte_winograd)                                                                 \
    TN_KERNEL(BYTE_DEPTHWISE, window, wide_depthwise_row)                                                              \
    TN_KERNEL(PAIRED_DEPTHWISE, window, paired_depthwise_row)                                                          \
    TN_KERNEL(BYTE_MAX_POOL, window, byte_max_pool_row)                                                                \
    TN_KERNEL(BYTE_AVERAGE_POOL, window, byte_average_pool_row)                                                        \
    TN_KERNEL(BYTE_SOFTMAX, softmax, byte_softmax)                                                                     \
    TN_BYTE_MAPS(TN_BYTE_KERNEL)

#define TN_SCALAR_KERNELS TN_FUNCTIONS(TN_SKIP, TN_REAL_KERNEL, TN_INTEGER_KERNEL, TN_SKIP)

#define TN_KERNEL(id, member, name) TN_KERNEL_##id,
enum {
    TN_NO_KERNEL,
    TN_FLOAT_KERNELS TN_INTEGER_KERNELS TN_SCALAR_KERNELS TN_KERNEL_COUNT
};
#undef TN_KERNEL
#define TN_KERNEL(id, member, name) [TN_KERNEL_##id] = {.member = (name)},

/* Each table holds some of the kernels, and an instruction set combines a few tables. All the float tables except
 * tn_portable_kernels fuse each multiply and add, and so give the same bits as each other. Emitted C names its kernels
 * directly, and has no table. */
typedef const tn_kernel tn_kernel_table[TN_KERNEL_COUNT];
extern tn_kernel_table tn_scalar_kernels, tn_portable_kernels, tn_portable_fused_kernels, tn_portable_integer_kernels,
    tn_avx2_kernels, tn_avx2_integer_kernels, tn_avx512_kernels, tn_split_avx512_kernels, tn_avx512_integer_kernels,
    tn_vnni_integer_kernels, tn_neon_kernels, tn_neon_integer_kernels, tn_dotprod_integer_kernels,
    tn_dsp_integer_kernels;

/* Moves on to a product's next run; false after the last. */
static inline bool tn_next_run(const tn_product *product, size_t *outer, size_t *inner)
{
    if (++*inner < product->inner_count)
        return true;
    *inner = 0;
    return ++*outer < product->outer_count;
}

static inline size_t tn_min(size_t a, size_t b)
{
    return a < b ? a : b;
}

static inline size_t tn_divide_up(size_t number, size_t divisor)
{
    return (number + divisor - 1) / divisor;
}

#endif
