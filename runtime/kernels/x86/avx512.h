/* AVX-512: 32 registers of 16 floats. */
#ifndef TN_KERNELS_X86_AVX512_H
#define TN_KERNELS_X86_AVX512_H

#include <immintrin.h>

typedef __m512 vf;
#define LANES 16

#define first_lanes(count) ((__mmask16)((1U << (count)) - 1))

#define vf_all _mm512_set1_ps
#define vf_load _mm512_loadu_ps
#define vf_store _mm512_storeu_ps
#define vf_load_part(p, n) _mm512_maskz_loadu_ps(first_lanes(n), p)
#define vf_store_part(p, n, v) _mm512_mask_storeu_ps(p, first_lanes(n), v)
#define vf_load_halves(p) _mm512_cvtph_ps(_mm256_loadu_si256((const void *)(p)))
#define vf_store_halves(p, v) _mm256_storeu_si256((void *)(p), _mm512_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT))
#define vf_fma _mm512_fmadd_ps
#define vf_fused vf_fma
#define vf_max _mm512_max_ps
#define vf_min _mm512_min_ps
#define vf_if_less(a, b, yes, no) _mm512_mask_blend_ps(_mm512_cmp_ps_mask(a, b, _CMP_LT_OQ), no, yes)
#define vf_if_nan(a, no) _mm512_mask_blend_ps(_mm512_cmp_ps_mask(a, a, _CMP_ORD_Q), a, no)
#define vf_if_equal(a, b, yes, no) _mm512_mask_blend_ps(_mm512_cmp_ps_mask(a, b, _CMP_EQ_OQ), no, yes)
#define vf_any_less(a, b) _mm512_cmp_ps_mask(a, b, _CMP_LT_OQ)
#define vf_floor(a) _mm512_roundscale_ps(a, _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC)
#define vf_round(a) _mm512_roundscale_ps(a, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC)
#define vf_flip_sign(a, b) _mm512_xor_ps(a, _mm512_and_ps(b, vf_all(-0.0F)))
#define vf_exponent _mm512_getexp_ps
#define vf_abs _mm512_abs_ps
#define vf_sqrt _mm512_sqrt_ps
#define vf_power_of_2(n) _mm512_castsi512_ps(_mm512_slli_epi32(_mm512_castps_si512((n) + vf_all(0x1p23F + 127)), 23))
#define vf_first _mm512_cvtss_f32
#define vf_swap(a, distance)                                                                                           \
    _mm512_permutexvar_ps(                                                                                             \
        _mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15) ^ _mm512_set1_epi32(distance), a)

/* Eight rows at most, because each row's pointer takes one of the 16 general registers. */
#define FLOAT_TILE_SHAPES .best_vectors = 4, .max_rows = {8, 8, 8, 6}
#define FLOAT_TILES(X) TILES_UP_TO_8(X, 1) TILES_UP_TO_8(X, 2) TILES_UP_TO_8(X, 3) TILES_UP_TO_6(X, 4)

#endif
