/* NEON with no dot product, as on the Cortex-A53. Both sides are widened to 16 bits, which is exact for any weights. */
#include "runtime/kernels/arm/neon_tile.h"

/* The product of two bytes fits int16. */
static inline vi vi_dot(vi sums, vi bytes, vi weights, bool pairs_fit)
{
    (void)pairs_fit;
    uint16x8_t x = (uint16x8_t)bytes;
    int16x8_t w = (int16x8_t)weights;
    int16x8_t even = (int16x8_t)(x & 0xFF) * (vshlq_n_s16(w, 8) >> 8), odd = (int16x8_t)(x >> 8) * (w >> 8);
    return (vi)vpadalq_s16(vpadalq_s16((int32x4_t)sums, even), odd);
}

/* With inputs above -128, so does the sum of two. */
static inline vi dot_signed_bytes(vi sums, int8x16_t inputs, int8x16_t weights)
{
    int16x8_t low = vmull_s8(vget_low_s8(inputs), vget_low_s8(weights)), high = vmull_high_s8(inputs, weights);
    return (vi)vpadalq_s16((int32x4_t)sums, vpaddq_s16(low, high));
}

#define SIGNED_DOT_EXCESS 0
#define vi_dot_signed(sums, inputs, weights) dot_signed_bytes(sums, (int8x16_t)(inputs), (int8x16_t)(weights))

#include "runtime/kernels/generic/integer_kernels.h"

TN_SPECIALIZED int words_per_load(tile_shape shape)
{
    return shape.kind == SHORTS ? 4 : 2;
}

TN_SPECIALIZED vb prepare_inputs(tile_shape shape, vb words)
{
    return shape.kind == SHORTS ? words : (vb)vmovl_u8(vget_low_u8(words));
}

/* The load de-interleaves eight columns' groups of four weights. All rows share the widening of the weights. */
TN_SPECIALIZED void multiply_word(tile_shape shape, const vb *inputs, int word, const void *weights,
                                  vi sums[][TN_TILE_VECTORS])
{
    if (shape.kind == SHORTS) {
        multiply_shorts(shape, inputs, word, weights, sums);
        return;
    }
    TN_UNROLL
    for (int v = 0; v < shape.vectors; v += 2) {
        int8x8x4_t w = vld4_s8((const int8_t *)weights + v * BYTE_LANES);
        int16x8_t wide = vmovl_s8(w.val[0]);
        TN_UNROLL
        for (int k = 0; k < TN_DOT_BYTES; k++) {
            int16x8_t next = vmovl_s8(w.val[(k + 1) % TN_DOT_BYTES]);
            if (k + 1 < TN_DOT_BYTES)
                __asm__ volatile("" : "+w"(next)); /* widened here, a step before it is needed */
            multiply_lane(shape, inputs, word * TN_DOT_BYTES + k, wide, v, sums);
            wide = next;
        }
    }
}

/* A strip is one kernel row, in int16. Inputs have their zero point taken off as they are widened, so a row of padding
 * needs no strip. */
#define STRIP_ROWS 1
#define STRIP_VECTORS 1
#define STRIP_PIPELINED 1

#include "runtime/kernels/arm/neon_depthwise.h"

TN_SPECIALIZED void multiply_column(strip_column inputs, strip_column weights, vi *sums)
{
    __asm__ volatile("smlal %0.4s, %1.4h, %2.4h" : "+w"(sums[0]) : "w"(inputs.parts[0]), "w"(weights.parts[0]));
    __asm__ volatile("smlal2 %0.4s, %1.8h, %2.8h" : "+w"(sums[1]) : "w"(inputs.parts[0]), "w"(weights.parts[0]));
}

TN_SPECIALIZED strip *list_strips(const tn_row_group *group, size_t channel, const int32_t *weights, int kernel,
                                  uint8_t zero, strip *strips, vi *bias)
{
    /* The strip of a row of padding is overwritten by the next. */
    strip *places[TN_DOT_BYTES];
    TN_UNROLL
    for (int i = 0; i < TN_DOT_BYTES; i++) {
        places[i] = strips;
        strips->rows[0] = group->rows[i] + channel;
        strips += group->real >> 8 * i & 1;
    }
    int16x8_t total = vdupq_n_s16(0);
    TN_UNROLL
    for (int tap = 0; tap < kernel; tap++, weights += TN_PANEL) {
        int8x8x4_t w = vld4_s8((const int8_t *)weights);
        TN_UNROLL
        for (int i = 0; i < TN_DOT_BYTES; i++) {
            places[i]->taps[tap].parts[0] = (vb)vmovl_s8(w.val[i]);
            total = vaddw_s8(total, w.val[i]);
        }
    }
    multiply_column((strip_column){{(vb)vdupq_n_s16(zero)}}, (strip_column){{(vb)total}}, bias);
    return strips;
}

TN_SPECIALIZED strip_column prepare_column(const uint8x8_t *rows, uint8_t zero)
{
    return (strip_column){{(vb)vsubl_u8(rows[0], vdup_n_u8(zero))}};
}

#define wide_depthwise_row strip_depthwise_row
tn_kernel_table tn_neon_integer_kernels = {TN_INTEGER_KERNELS};
