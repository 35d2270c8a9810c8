/* AVX2 without VNNI. */
#include "runtime/kernels/x86/avx2_integer.h"

/* vpmaddubsw saturates a pair's sum to 16 bits, so unless the weights rule that out both sides are widened first. */
static inline vi vi_dot(vi sums, vi bytes, vi weights, bool pairs_fit)
{
    vb x = (vb)bytes, w = (vb)weights;
    if (pairs_fit)
        return sums + (vi)_mm256_madd_epi16(_mm256_maddubs_epi16(x, w), _mm256_set1_epi16(1));
    sums += (vi)_mm256_madd_epi16(x & _mm256_set1_epi16(0xFF), _mm256_srai_epi16(_mm256_slli_epi16(w, 8), 8));
    return sums + (vi)_mm256_madd_epi16(_mm256_srli_epi16(x, 8), _mm256_srai_epi16(w, 8));
}

#define vi_dot_shorts(sums, a, b) ((sums) + (vi)_mm256_madd_epi16((vb)(a), (vb)(b)))

/* The weights' signs move onto the inputs, and a pair of products then fits 16 bits. */
#define SIGNED_DOT_EXCESS 0
#define vi_dot_signed(sums, inputs, weights)                                                                           \
    vi_dot(sums, vi_byte_magnitudes(weights), (vi)_mm256_sign_epi8((vb)(inputs), (vb)(weights)), true)

/* Smaller than the float tiles, since a dot product needs registers of its own. */
#define PAIRS_MATTER 1
#define vi_byte_magnitudes(a) ((vi)_mm256_abs_epi8((vb)(a)))
#define vi_negative_bytes(a) ((vi)_mm256_cmpgt_epi8(_mm256_setzero_si256(), (vb)(a)))
#define vi_pair_sums(bytes, weights) ((vi)_mm256_maddubs_epi16((vb)(bytes), (vb)(weights)))
#define INTEGER_TILE_SHAPES .best_vectors = 2, .max_rows = {6, 4, 3, 2}
#define INTEGER_TILES(X) TILES_UP_TO_6(X, 1) TILES_UP_TO_4(X, 2) TILES_UP_TO_3(X, 3) TILES_UP_TO_2(X, 4)

#include "runtime/kernels/generic/integer_kernels.h"
#include "runtime/kernels/x86/small_pairs.h"

#define wide_multiply split_multiply
tn_kernel_table tn_avx2_integer_kernels = {TN_INTEGER_KERNELS};
