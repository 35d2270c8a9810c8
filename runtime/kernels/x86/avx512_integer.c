/* AVX-512 without VNNI: the dot product is made as in avx2_integer.c. */
#include "runtime/kernels/x86/avx512_integer.h"

static inline vi vi_dot(vi sums, vi bytes, vi weights, bool pairs_fit)
{
    vb x = (vb)bytes, w = (vb)weights;
    if (pairs_fit)
        return sums + (vi)_mm512_madd_epi16(_mm512_maddubs_epi16(x, w), _mm512_set1_epi16(1));
    sums += (vi)_mm512_madd_epi16(x & _mm512_set1_epi16(0xFF), _mm512_srai_epi16(_mm512_slli_epi16(w, 8), 8));
    return sums + (vi)_mm512_madd_epi16(_mm512_srli_epi16(x, 8), _mm512_srai_epi16(w, 8));
}

#define vi_dot_shorts(sums, a, b) ((sums) + (vi)_mm512_madd_epi16((vb)(a), (vb)(b)))

#define PAIRS_MATTER 1
#define vi_byte_magnitudes(a) ((vi)_mm512_abs_epi8((vb)(a)))
#define vi_negative_bytes(a) ((vi)_mm512_movm_epi8(_mm512_movepi8_mask((vb)(a))))
#define vi_pair_sums(bytes, weights) ((vi)_mm512_maddubs_epi16((vb)(bytes), (vb)(weights)))
#define INTEGER_TILE_SHAPES .best_vectors = 4, .max_rows = {6, 6, 6, 4}
#define INTEGER_TILES(X) TILES_UP_TO_6(X, 1) TILES_UP_TO_6(X, 2) TILES_UP_TO_6(X, 3) TILES_UP_TO_4(X, 4)

#include "runtime/kernels/generic/integer_kernels.h"
#include "runtime/kernels/x86/small_pairs.h"

#define wide_multiply split_multiply
tn_kernel_table tn_avx512_integer_kernels = {TN_INTEGER_KERNELS};
