/* What an instruction set provides. The kernels are written once, in generic/, over a few vector operations.
 *
 * A kernel touches only the elements that its formula names, and the spare places of packed weights and biases. The
 * order of its sums depends neither on how the work is split nor on the width of a vector. */
#ifndef TN_KERNELS_KERNELS_H
#define TN_KERNELS_KERNELS_H

#include "runtime/format/image_steps.h"

#include <stdbool.h>

#define TN_TILE_ROWS 8
#define TN_TILE_VECTORS 4

/* y[m][n] = clamp(bias[n] + (sum over k of a[m][k] * weights[k][n]) + residual[m][n])
 *
 * Row m of `a` is outer_count x inner_count runs of `run` adjacent elements, the first at a + offsets[m]. That lets a
 * convolution read its windows where they lie. */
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
    const struct tn_requantization *integer; /* for integer tiles; see integer_kernels.h */
} tn_product;

/* Computes `count` tiles below each other, the first at (row, column). */
typedef void tn_tile_kernel(const tn_product *product, size_t row, size_t count, size_t column);

typedef struct tn_tile_set {
    uint8_t lanes;                     /* columns per vector */
    uint8_t best_vectors;              /* the width of the fastest tile */
    uint8_t max_rows[TN_TILE_VECTORS]; /* like `tiles`, indexed by the size less 1 */
    tn_tile_kernel *tiles[TN_TILE_VECTORS][TN_TILE_ROWS];
    /* Tiles with the same results on vectors half as wide. They serve up to this many columns, if half of the last
     * vector would be idle. */
    const struct tn_tile_set *half_width;
    size_t half_width_columns;
    /* If not NULL, this takes the place of tn_multiply and of the fields above: for tiles that share some work. */
    void (*multiply)(const tn_product *product, size_t rows, size_t column);
} tn_tile_set;

/* Covers rows [0, rows) and columns [column, column_end) with tiles. `column` is a multiple of TN_PANEL. */
void tn_multiply(const tn_tile_set *set, const tn_product *product, size_t rows, size_t column);

/* One output row of a window step. Only the kernel rows that lie inside the input are given. */
typedef struct tn_window_row {
    const void *const *rows; /* column 0 of each */
    ptrdiff_t pixel_stride;
    size_t row_count, channels;
    tn_window_axis columns;
    const void *weights; /* at that first kernel row, in the first panel */
    size_t panel_stride;
    const void *bias;
    void *y;
    size_t y_stride;
    float low, high;
} tn_window_row;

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

/* The inputs under one square of a Winograd convolution, and where their transform goes: one row per point. Rows are
 * written to the end of a vector. */
typedef struct tn_square_input {
    const void *x;
    ptrdiff_t corner, row_stride, pixel_stride; /* the corner may lie outside the input */
    uint32_t rows_inside, columns_inside;       /* one bit each */
    size_t channels;
    uint8_t padding; /* for bytes */
    void *points;
    size_t point_bytes;
} tn_square_input;

/* The products for one square, TN_WINOGRAD_COLUMNS per point, and the outputs that they become. */
typedef struct tn_square_output {
    const void *points;
    size_t rows, columns, channels;
    const void *bias, *residual;
    void *y;
    size_t width; /* pixels from one row to the next */
    size_t residual_stride, y_stride;
    float low, high;
    const struct tn_requantization *integer;
} tn_square_output;

/* The float inputs under one square that lie inside the image. */
typedef struct tn_square_survey {
    const float *x;
    ptrdiff_t row_stride, pixel_stride;
    size_t rows, columns, channels;
    const float *witnesses[4]; /* pixels, of which each output's window holds one or more */
    const float *gains;        /* roughly the size of each channel's weights, to the end of a panel */
} tn_square_survey;

/* A square's float inputs as they are, row by row and padded, and the transformed weights for its first output. */
typedef struct tn_square_cells {
    const float *cells, *weights;
    size_t channels, cell_stride, point_stride;
} tn_square_cells;

typedef struct tn_winograd_kernels {
    void (*to_points)(const tn_square_input *square);
    void (*from_points)(const tn_square_output *square);
    const tn_tile_set *tiles;
    /* For floats. The transforms spread the rounding of a square's largest input over all its outputs, so a square
     * whose inputs are not of even size is summed window by window, from its cells. */
    bool (*is_even)(const tn_square_survey *square);
    void (*from_cells)(const tn_square_cells *cells, const tn_square_output *square);
} tn_winograd_kernels;

/* Rows of adjacent elements. An input that `repeats` has one element per row. */
typedef struct tn_plane {
    size_t rows, columns;
    float *y;
    const float *a, *b;
    ptrdiff_t y_stride, a_stride, b_stride;
    bool a_repeats, b_repeats; /* for binary kernels; never both */
    float alpha, beta;         /* a unary kernel's parameters; a binary kernel clamps its result to them */
} tn_plane;

typedef void tn_map_kernel(const tn_plane *plane);

/* y[i] = fold over k < size of x[k * stride + i], for i < count. */
typedef void tn_fold_columns_kernel(const float *x, size_t size, size_t stride, size_t count, float *y);
typedef float tn_fold_row_kernel(const float *x, size_t size);

typedef struct tn_kernels {
    const tn_tile_set *float_tiles;
    tn_winograd_kernels winograd_2, winograd_4;
    void (*window[TN_WINDOW_KIND_END])(const tn_window_row *row);
    tn_map_kernel *unary[TN_F_VECTOR_UNARY_END];
    tn_map_kernel *binary[TN_F_VECTOR_BINARY_END - TN_F_ADD];
    tn_fold_columns_kernel *fold_columns[TN_FOLD_PRODUCT];
    tn_fold_row_kernel *fold_row[TN_FOLD_PRODUCT];
    void (*softmax)(const float *x, float *y, size_t size, bool log);
    /* `scale` and `bias` may be NULL. */
    void (*normalize)(const float *x, float *y, size_t size, bool center, float epsilon, const float *scale,
                      const float *bias);
    /* y[i] = sum over t < taps of weights[t] * x[positions[t] * size + i], for i < size. Positions stop at `last`. */
    void (*blend)(const float *x, const uint32_t *positions, uint32_t last, const float *weights, size_t taps,
                  size_t size, float *y);
} tn_kernels;

/* All but the first fuse each multiply and add, and so give the same bits as each other. */
extern const tn_kernels tn_portable_kernels, tn_portable_fused_kernels;
#ifdef __x86_64__
extern const tn_kernels tn_avx2_kernels, tn_avx512_kernels, tn_split_avx512_kernels;
extern const tn_tile_set tn_avx2_float_tiles;
#elif defined(__aarch64__)
extern const tn_kernels tn_neon_kernels;
#endif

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
