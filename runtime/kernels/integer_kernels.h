/* What an instruction set provides for 8-bit activations. Every kernel gives the same bits on all of them. */
#ifndef TN_KERNELS_INTEGER_KERNELS_H
#define TN_KERNELS_INTEGER_KERNELS_H

#include "runtime/format/integer_steps.h"
#include "runtime/kernels/kernels.h"

/* With this, a tn_product is
 *   sum[m][n] = bias[n] + row_sums[m] * weight_offsets[n] + (sum over k of a[m][k] * weights[k][n])
 *   y[m][n] = round(sum[m][n] * multipliers[n])
 * Each run of `a` is read on to the end of its last quad. */
typedef struct tn_requantization {
    const float *multipliers;
    const int32_t *weight_offsets, *row_sums; /* or NULL */
    tn_byte_range range;
    bool real_result;
} tn_requantization;

/* Four kernel rows of a depthwise window. */
typedef struct tn_row_quad {
    const uint8_t *rows[TN_QUAD]; /* column 0 of each; one that is padding repeats some real row */
    uint32_t real;                /* 0xFF in the byte of each row that is not padding */
} tn_row_quad;

/* One output row of an integer window step. A pool reads `rows`, and a depthwise convolution `quads`. */
typedef struct tn_int_window_row {
    const void *const *rows;
    const tn_row_quad *quads;
    size_t count; /* of the rows inside the input, or of the quads */
    ptrdiff_t pixel_stride;
    size_t channels;
    tn_window_axis columns;
    const int32_t *weights, *bias;
    const float *multipliers;
    float multiplier; /* an average's */
    uint8_t input_zero;
    tn_byte_range range;
    uint8_t *y;
    size_t y_stride;
} tn_int_window_row;

/* A channel's first quad of depthwise weights. Each of the others is a row of a panel further on. */
static inline const int32_t *tn_channel_quads(const tn_int_window_row *r, size_t channel)
{
    return r->weights + channel / TN_PANEL * r->count * r->columns.kernel * TN_PANEL + channel % TN_PANEL;
}

/* As tn_plane. The output may be one of the inputs. */
typedef struct tn_byte_plane {
    size_t rows, columns;
    void *y;
    const void *a, *b;
    ptrdiff_t y_stride, a_stride, b_stride;
    bool a_repeats, b_repeats;
    tn_byte_function function;
    const uint8_t *table;
} tn_byte_plane;

typedef struct tn_integer_kernels {
    /* These two are indexed by whether TN_PAIRS_FIT holds. */
    const tn_tile_set *tiles[2];
    void (*depthwise[2])(const tn_int_window_row *row);
    tn_winograd_kernels winograd; /* its tiles multiply int16 and give plain int32 */
    void (*max_pool)(const tn_int_window_row *row);
    void (*average_pool)(const tn_int_window_row *row);
    /* sums[m] = sum over k of a[m][k] */
    void (*sum_rows)(const tn_product *product, size_t rows, int32_t *sums);
    void (*map[TN_BYTES_END])(const tn_byte_plane *plane);
} tn_integer_kernels;

extern const tn_integer_kernels tn_portable_integer_kernels;
extern const tn_integer_kernels tn_dsp_integer_kernels; /* for the tests; emitted C picks from its kernels */
#ifdef __x86_64__
extern const tn_integer_kernels tn_avx2_integer_kernels, tn_avx512_integer_kernels, tn_vnni_integer_kernels;
#elif defined(__aarch64__)
extern const tn_integer_kernels tn_neon_integer_kernels, tn_dotprod_integer_kernels;
#endif

#endif
