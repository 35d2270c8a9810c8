/* NEON's integer vector operations, except vi_dot. */
#ifndef TN_KERNELS_ARM_NEON_BYTES_H
#define TN_KERNELS_ARM_NEON_BYTES_H

#include "runtime/format/image_steps.h"
#include "runtime/kernels/arm/neon.h"

#include <stdbool.h>
#include <string.h>

typedef uint32x4_t vi;
typedef uint8x16_t vb;

#define vi_all(x) ((vi)vdupq_n_s32(x))
#define vi_load(p) ((vi)vld1q_s32(p))
#define vi_select vbslq_u32
#define vi_total(a) ((int32_t)vaddvq_u32(a))
#define vi_to_float(a) vcvtq_f32_s32((int32x4_t)(a))
#define vi_widen(p, count) vmovl_u16(vget_low_u16(vmovl_u8(load_four(p, count))))
#define vi_shift_right(a, count) ((vi)((int32x4_t)(a) >> (count)))
#define vi_load_shorts(p) vmovl_u16(vld1_u16((const uint16_t *)(p)))
#define vi_store_shorts(p, a) vst1_u16((uint16_t *)(p), vmovn_u32(a))
#define vb_as_words(a) ((vi)(a))
#define vb_all vdupq_n_u8
#define vb_widen(p, count) ((vb)vmovl_u8((count) >= 8 ? vld1_u8(p) : vget_low_u8(vb_load(p, count))))
#define vb_store_half(p, a, half) vst1_u8(p, (half) ? vget_high_u8(a) : vget_low_u8(a))
#define vb_max vmaxq_u8
#define vb_xor veorq_u8

static inline uint8x8_t load_four(const uint8_t *from, size_t count)
{
    uint32_t bits = 0;
    if (count >= sizeof bits)
        memcpy(&bits, from, sizeof bits);
    else
        while (count--)
            bits = bits << 8 | from[count];
    return (uint8x8_t)(uint32x2_t){bits, 0};
}

static inline void vb_store_quarter(uint8_t *to, size_t count, vb bytes, int quarter)
{
    uint32_t bits = ((vi)bytes)[quarter];
    if (count >= sizeof bits)
        memcpy(to, &bits, sizeof bits);
    else
        for (; count--; bits >>= 8)
            *to++ = (uint8_t)bits;
}

static inline vb vb_load(const uint8_t *from, size_t count)
{
    if (count >= sizeof(vb))
        return vld1q_u8(from);
    const uint8_t *rest = from + (count & 8);
    uint8x8_t part = load_four(rest, count & 7);
    if (count & 4)
        part = (uint8x8_t)vzip1_u32((uint32x2_t)part, (uint32x2_t)load_four(rest + 4, count & 3));
    return count & 8 ? vcombine_u8(vld1_u8(from), part) : vcombine_u8(part, vdup_n_u8(0));
}

static inline void vb_store(uint8_t *to, size_t count, vb bytes)
{
    if (count >= sizeof(vb)) {
        vst1q_u8(to, bytes);
        return;
    }
    if (count & 8) {
        vst1_u8(to, vget_low_u8(bytes));
        bytes = vextq_u8(bytes, bytes, 8);
    }
    if (count & 4) {
        vb_store_quarter(to + (count & 8), 4, bytes, 0);
        bytes = vextq_u8(bytes, bytes, 4);
    }
    vb_store_quarter(to + (count & 12), count & 3, bytes, 0);
}

/* Two bytes of each of eight words. */
static inline uint16x8_t zip_bytes(uint8x8_t first, uint8x8_t second)
{
    uint16x8_t pairs; /* the intrinsic takes whole vectors, whose upper halves GCC would first clear */
    __asm__("zip1 %0.16b, %1.16b, %2.16b" : "=w"(pairs) : "w"(first), "w"(second));
    return pairs;
}

static inline vi vi_interleave(const uint8_t *const *rows, ptrdiff_t at, size_t count)
{
    return (vi)vzip1q_u16(zip_bytes(load_four(rows[0] + at, count), load_four(rows[1] + at, count)),
                          zip_bytes(load_four(rows[2] + at, count), load_four(rows[3] + at, count)));
}

static inline void vb_interleave(const uint8_t *const *rows, ptrdiff_t at, vi *words)
{
    uint8x16x4_t bytes = {
        {vld1q_u8(rows[0] + at), vld1q_u8(rows[1] + at), vld1q_u8(rows[2] + at), vld1q_u8(rows[3] + at)}};
    vst4q_u8((uint8_t *)words, bytes);
}

/* 64 entries at a time: an index outside them leaves its byte of the result alone. */
static inline vb vb_lookup(const uint8_t *table, vb bytes)
{
    vb result = vqtbl4q_u8(vld1q_u8_x4(table), bytes);
    result = vqtbx4q_u8(result, vld1q_u8_x4(table + 64), bytes - vb_all(64));
    result = vqtbx4q_u8(result, vld1q_u8_x4(table + 128), bytes - vb_all(128));
    return vqtbx4q_u8(result, vld1q_u8_x4(table + 192), bytes - vb_all(192));
}

/* The lower bound comes before converting, which would turn NaN into 0. Every later step saturates. */
static inline int16x8_t round_pair(vf first, vf second, tn_byte_range range)
{
    vf low = vf_all((float)(range.low - range.zero));
    int16x8_t both =
        vqmovn_high_s32(vqmovn_s32(vcvtnq_s32_f32(vmaxnmq_f32(first, low))), vcvtnq_s32_f32(vmaxnmq_f32(second, low)));
    return vqaddq_s16(both, vdupq_n_s16(range.zero));
}

static inline vb vb_round(const vf *reals, int vectors, tn_byte_range range)
{
    int16x8_t first = round_pair(reals[0], reals[vectors > 1], range);
    int16x8_t second = vectors > 2 ? round_pair(reals[2], reals[vectors - 1], range) : first;
    return vminq_u8(vqmovun_high_s16(vqmovun_s16(first), second), vb_all(range.high));
}

static inline uint8x8_t saturate_pair(vf first, vf second)
{
    return vqmovun_s16(vqmovn_high_s32(vqmovn_s32(vcvtnq_s32_f32(first)), vcvtnq_s32_f32(second)));
}

#define vb_store_saturated(first, second, reals)                                                                       \
    (vst1_u8(first, saturate_pair((reals)[0], (reals)[1])), vst1_u8(second, saturate_pair((reals)[2], (reals)[3])))

static inline vi vi_dot_shorts(vi sums, vi a, vi b)
{
    int16x8_t x = (int16x8_t)a, y = (int16x8_t)b;
    return sums + (vi)vpaddq_s32(vmull_s16(vget_low_s16(x), vget_low_s16(y)), vmull_high_s16(x, y));
}

/* A word's four weights, each with those of the other lanes, so that an input multiplies them by lane. */
typedef int16x8x2_t short_weights;

static inline short_weights widen_to_shorts(vi words)
{
    int8x16_t apart = vqtbl1q_s8((int8x16_t)words, (uint8x16_t){0, 4, 8, 12, 2, 6, 10, 14, 1, 5, 9, 13, 3, 7, 11, 15});
    return (short_weights){{vmovl_s8(vget_low_s8(apart)), vmovl_high_s8(apart)}};
}

#define vi_dot_four_shorts dot_four_shorts
static inline vi dot_four_shorts(vi sums, const uint8_t *from, short_weights w)
{
    int16x4_t x = vld1_s16((const int16_t *)from);
    int32x4_t total =
        vmlal_high_lane_s16(vmlal_lane_s16((int32x4_t)sums, vget_low_s16(w.val[0]), x, 0), w.val[0], x, 1);
    return (vi)vmlal_high_lane_s16(vmlal_lane_s16(total, vget_low_s16(w.val[1]), x, 2), w.val[1], x, 3);
}

#define PAIRS_MATTER 0
#define INTEGER_TILE_SHAPES FLOAT_TILE_SHAPES
#define INTEGER_TILES FLOAT_TILES

#endif
