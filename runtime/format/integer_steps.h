/* The steps on 8-bit activations, which are uint8. docs/int8-arithmetic.md defines their results to the bit.
 * These records and numbers are stored in bundles: add new ones, never change one. */
#ifndef TN_FORMAT_INTEGER_STEPS_H
#define TN_FORMAT_INTEGER_STEPS_H

#include "runtime/format/image_steps.h"

/* A real result r becomes round(clamp(r, low - zero, high - zero)) + zero, with ties to even, and NaN becomes low. */
typedef struct tn_byte_range {
    uint8_t zero, low, high, unused;
} tn_byte_range;

enum {
    TN_BYTES_QUANTIZE,   /* float32 a: the real result is a / multipliers[0], and the byte is then flipped */
    TN_BYTES_DEQUANTIZE, /* float32 y = ((a ^ flip) - zeros[0]) * multipliers[0] */
    TN_BYTES_FLIP,       /* y = a ^ flip */
    TN_BYTES_LOOKUP,     /* y = table[a] */
    TN_BYTES_ADD,        /* (a - zeros[0]) * multipliers[0] + (b - zeros[1]) * multipliers[1] */
    TN_BYTES_MUL,        /* (a - zeros[0]) * (b - zeros[1]) * multipliers[0] */
    TN_BYTES_END
};

typedef struct tn_byte_function {
    uint8_t kind;
    uint8_t flip; /* 128 converts between int8 and uint8 */
    uint8_t zeros[2];
    float multipliers[2];
    tn_byte_range range;
} tn_byte_function;

/* The last strides are 1, or 0 for one of a and b. */
typedef struct tn_byte_map_step {
    tn_step step;
    tn_byte_function function;
    tn_ref table; /* 256 bytes */
    tn_extent extent;
    tn_operand operands[3]; /* y, a, b */
} tn_byte_map_step;

/* Weights are int8, packed as floats are but with a quad, four steps in depth, in the place of each float. A bias is
 * int32, and already holds what the input's zero point contributes, since padding is read as that zero point. */
#define TN_QUAD 4

/* In each half of every quad, the weights have opposite signs or magnitudes that add up to at most TN_PAIR_BOUND, so
 * that a pair of products fits 16 bits. If that is untrue, results are wrong but memory is safe. */
#define TN_PAIRS_FIT 1U
#define TN_PAIR_BOUND 128
#define TN_REAL_RESULT 2U /* y is float32, and not rounded */

typedef struct tn_int_epilogue {
    uint32_t flags;
    uint32_t input_zero;
    tn_ref multipliers; /* packed as a bias: the real result is the sum times this */
    tn_byte_range range;
    tn_pixels residual;   /* if present, then y = add(y, residual) */
    tn_byte_function add; /* a TN_BYTES_ADD */
    tn_ref table;         /* if present, then y = table[y] */
} tn_int_epilogue;

/* The depth is cut into runs, each padded with zero weights to whole quads; see tn_run_taps. Unless the input is
 * staged, its channels must make whole quads. */
typedef struct tn_int_conv_step {
    tn_step step;
    tn_conv_layout conv;
    tn_ref weight_offsets; /* if present, int32 packed as a bias: added to each of that column's weights */
    tn_int_epilogue epilogue;
} tn_int_conv_step;

/* A run is a whole kernel row where its taps lie next to each other, and else one tap. */
static inline uint32_t tn_run_taps(const tn_conv_layout *conv)
{
    return conv->staged_rows && conv->columns.dilation == 1 ? conv->columns.kernel : 1;
}

/* The side is 4. Inputs are centred on 128, and weights are pairs of int16 in the place of quads. The transforms then
 * give 576 times each sum, modulo 2^32, so the result is exact while a filter's magnitudes add up to less than this. */
#define TN_WINOGRAD_CENTER 128
#define TN_WINOGRAD_WEIGHT_BOUND ((1 << 25) / TN_WINOGRAD_CENTER)

typedef struct tn_int_winograd_step {
    tn_step step;
    tn_winograd_layout winograd;
    tn_int_epilogue epilogue; /* with no real result */
} tn_int_winograd_step;

#define TN_MAX_WEIGHT_PIECES 3

/* A depthwise filter's quad is four kernel rows of one column. Its depth runs over the quads, then `pieces` int8 that
 * add up to each weight, then the kernel's columns.
 * An average's real result is (sum of x - input_zero) * (multiplier / count). A maximum is not rounded. */
typedef struct tn_int_window_step {
    tn_step step;
    tn_window_layout window;
    uint32_t pieces;
    float multiplier;
    tn_int_epilogue epilogue; /* with no real result */
} tn_int_window_step;

/* float32 y[n] = (bias[n] + sum over k of x[k] * weights[n][k]) * multipliers[n], for a layer so narrow that a panel
 * would be largely padding. The weights are plain rows of int8. */
typedef struct tn_int_dense_step {
    tn_step step;
    uint32_t depth, outputs;
    tn_ref x, y, weights, bias, multipliers;
} tn_int_dense_step;

/* float32 y = p * (1 / sum of p) along each row, where p = powers[largest x - x]. */
typedef struct tn_int_softmax_step {
    tn_step step;
    uint32_t rows, size;
    tn_ref x, y;
    tn_ref powers; /* 256 uint32 */
} tn_int_softmax_step;

#endif
