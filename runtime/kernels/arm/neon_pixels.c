/* Along a row, a vector holds the four sums of one result. */
#define WORD_LANES 4
#include "runtime/kernels/generic/pixels.h"

#include <arm_neon.h>

/* A lookup that widens the channels of the pixel at this byte to 32 bits. */
static inline uint8x16_t widening_of(tn_packing packing, uint32_t byte)
{
    uint32x4_t offsets = {packing.offsets[0], packing.offsets[1], packing.offsets[2], 0};
    return vreinterpretq_u8_u32(offsets + (0xFFFFFF00 + byte));
}

static inline void sum_group(const uint8_t *row, const tn_row_taps *t, size_t pairs, size_t x, int32x4_t *sums)
{
    const uint8x16_t left = widening_of(t->packing, 0), right = widening_of(t->packing, t->packing.step);
    for (size_t p = 0; p < pairs; p++, row += 2 * (size_t)t->packing.step) {
        for (size_t i = 0; i < TN_TAP_GROUP; i++) {
            uint8x16_t pair = vcombine_u8(vld1_u8(row + t->starts[x + i]), vdup_n_u8(0));
            int32x2_t weights = vld1_s32(t->weights[x / TN_TAP_GROUP * t->pair_room + p][i]);
            sums[i] = vmlaq_lane_s32(sums[i], vreinterpretq_s32_u8(vqtbl1q_u8(pair, left)), weights, 0);
            sums[i] = vmlaq_lane_s32(sums[i], vreinterpretq_s32_u8(vqtbl1q_u8(pair, right)), weights, 1);
        }
    }
}

static void filter_row(const uint8_t *row, const tn_row_taps *taps, uint32_t *pixels)
{
    const tn_row_taps t = *taps;
    for (size_t x = 0; x < t.count; x += TN_TAP_GROUP) {
        int32x4_t sums[TN_TAP_GROUP] = {{0}};
        sum_group(row, &t, t.pairs, x, sums);
        int16x8_t first = vshrn_high_n_s32(vshrn_n_s32(sums[0], 16), sums[1], 16);
        int16x8_t second = vshrn_high_n_s32(vshrn_n_s32(sums[2], 16), sums[3], 16);
        vst1q_u8((uint8_t *)(pixels + x),
                 vqrshrun_high_n_s16(vqrshrun_n_s16(first, TN_FILTER_BITS - 16), second, TN_FILTER_BITS - 16));
    }
}

static void blend_row(const uint8_t *row, const tn_row_taps *taps, int16_t *sums)
{
    const tn_row_taps t = *taps;
    for (size_t x = 0; x < t.count; x += TN_TAP_GROUP) {
        int32x4_t wide[TN_TAP_GROUP] = {{0}};
        sum_group(row, &t, 1, x, wide);
        for (size_t i = 0; i < TN_TAP_GROUP; i += 2)
            vst1q_s16(sums + 4 * (x + i), vshrn_high_n_s32(vshrn_n_s32(wide[i], 4), wide[i + 1], 4));
    }
}

const tn_pixel_kernels tn_neon_pixel_kernels = {PIXEL_KERNELS};
