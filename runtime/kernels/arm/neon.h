/* AArch64's NEON: 32 registers of 4 floats. */
#ifndef TN_KERNELS_ARM_NEON_H
#define TN_KERNELS_ARM_NEON_H

#include <arm_neon.h>
#include <stddef.h>

typedef float32x4_t vf;
#define LANES 4

#define vf_all vdupq_n_f32
#define vf_load vld1q_f32
#define vf_store vst1q_f32
#define vf_load_halves(p) vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(p)))
#define vf_store_halves(p, v) vst1_u16(p, vreinterpret_u16_f16(vcvt_f16_f32(v)))
#define vf_fma(a, b, c) vfmaq_f32(c, a, b)
#define vf_fused vf_fma
#define vf_if_less(a, b, yes, no) vbslq_f32(vcltq_f32(a, b), yes, no)
#define vf_if_equal(a, b, yes, no) vbslq_f32(vceqq_f32(a, b), yes, no)
#define vf_any_less(a, b) vmaxvq_u32(vcltq_f32(a, b))
#define vf_floor vrndmq_f32
#define vf_round vrndnq_f32
#define vf_flip_sign(a, b) ((vf)((uint32x4_t)(a) ^ ((uint32x4_t)(b)&vdupq_n_u32(1U << 31))))
#define vf_exponent(a) (vcvtq_f32_u32((uint32x4_t)(a) >> 23) - vf_all(127))
#define vf_abs vabsq_f32
#define vf_sqrt vsqrtq_f32
#define vf_first(a) vgetq_lane_f32(a, 0)

static inline vf vf_load_part(const float *from, size_t count)
{
    return (vf){from[0], count > 1 ? from[1] : 0, count > 2 ? from[2] : 0, 0};
}

static inline void vf_store_part(float *to, size_t count, vf value)
{
    if (count & 2) {
        vst1_f32(to, vget_low_f32(value));
        value = vextq_f32(value, value, 2);
    }
    if (count & 1)
        to[count & 2] = vf_first(value);
}

/* Not fmax and fmin, which differ from the other instruction sets on NaN and on zeros of opposite signs. */
static inline vf vf_max(vf a, vf b)
{
    return vf_if_less(b, a, a, b);
}

static inline vf vf_min(vf a, vf b)
{
    return vf_if_less(a, b, a, b);
}

static inline vf vf_if_nan(vf a, vf no)
{
    return vbslq_f32(vceqq_f32(a, a), no, a);
}

static inline vf vf_swap(vf a, int distance)
{
    return distance == 1 ? vrev64q_f32(a) : vextq_f32(a, a, 2);
}

static inline vf vf_power_of_2(vf n)
{
    return (vf)((uint32x4_t)(n + vf_all(0x1p23F + 127)) << 23);
}

/* A tile needs rows * vectors registers for its sums, `rows` for inputs, and some for weights on their way in. It is
 * never wider than a panel, and starts on one. */
#define FLOAT_TILE_SHAPES .best_vectors = 4, .max_rows = {8, 8, 6, 5}
#define FLOAT_TILES(X) TILES_UP_TO_8(X, 1) TILES_UP_TO_8(X, 2) TILES_UP_TO_6(X, 3) TILES_UP_TO_4(X, 4) X(5, 4)

#endif
