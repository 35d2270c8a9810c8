/* AVX2 with FMA and F16C: 16 registers of 8 floats. */
#ifndef TN_KERNELS_X86_AVX2_H
#define TN_KERNELS_X86_AVX2_H

#include <immintrin.h>
#include <stdint.h>

typedef __m256 vf;
#define LANES 8

static inline __m256i first_lanes(size_t count)
{
    static const int32_t ramp[] = {-1, -1, -1, -1, -1, -1, -1, -1, 0, 0, 0, 0, 0, 0, 0, 0};
    return _mm256_loadu_si256((const void *)(ramp + LANES - count));
}

#define vf_all _mm256_set1_ps
#define vf_load _mm256_loadu_ps
#define vf_store _mm256_storeu_ps
#define vf_load_part(p, n) _mm256_maskload_ps(p, first_lanes(n))
#define vf_load_halves(p) _mm256_cvtph_ps(_mm_loadu_si128((const void *)(p)))
#define vf_store_halves(p, v) _mm_storeu_si128((void *)(p), _mm256_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT))
#define vf_fma _mm256_fmadd_ps
#define vf_fused vf_fma
#define vf_max _mm256_max_ps
#define vf_min _mm256_min_ps
#define vf_if_less(a, b, yes, no) _mm256_blendv_ps(no, yes, _mm256_cmp_ps(a, b, _CMP_LT_OQ))
#define vf_if_equal(a, b, yes, no) _mm256_blendv_ps(no, yes, _mm256_cmp_ps(a, b, _CMP_EQ_OQ))
#define vf_any_less(a, b) _mm256_movemask_ps(_mm256_cmp_ps(a, b, _CMP_LT_OQ))
#define vf_floor _mm256_floor_ps
#define vf_round(a) _mm256_round_ps(a, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC)
#define vf_flip_sign(a, b) _mm256_xor_ps(a, _mm256_and_ps(b, vf_all(-0.0F)))
#define vf_exponent(a) (_mm256_cvtepi32_ps(_mm256_srli_epi32(_mm256_castps_si256(a), 23)) - vf_all(127))
#define vf_abs(a) _mm256_andnot_ps(vf_all(-0.0F), a)
#define vf_sqrt _mm256_sqrt_ps
#define vf_first _mm256_cvtss_f32
#define vf_swap(a, distance)                                                                                           \
    _mm256_permutevar8x32_ps(a, _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7) ^ _mm256_set1_epi32(distance))

/* In pieces, because AMD's masked store takes dozens of cycles. */
static inline void vf_store_part(float *to, size_t count, vf value)
{
    __m128 rest = _mm256_castps256_ps128(value);
    if (count & 4) {
        _mm_storeu_ps(to, rest);
        rest = _mm256_extractf128_ps(value, 1);
    }
    if (count & 2) {
        _mm_storeu_si64(to + (count & 4), _mm_castps_si128(rest));
        rest = _mm_movehl_ps(rest, rest);
    }
    if (count & 1)
        _mm_store_ss(to + (count & 6), rest);
}

static inline vf vf_if_nan(vf a, vf no)
{
    return _mm256_blendv_ps(no, a, _mm256_cmp_ps(a, a, _CMP_UNORD_Q));
}

static inline vf vf_power_of_2(vf n)
{
    return _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_castps_si256(n + vf_all(0x1p23F + 127)), 23));
}

/* A tile needs rows * vectors registers for its sums, `vectors` for the weights, and one for an input. */
#define FLOAT_TILE_SHAPES .best_vectors = 2, .max_rows = {8, 6, 4, 2}
#define FLOAT_TILES(X) TILES_UP_TO_8(X, 1) TILES_UP_TO_6(X, 2) TILES_UP_TO_4(X, 3) TILES_UP_TO_2(X, 4)

#endif
