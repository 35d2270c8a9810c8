/* AVX2 with VNNI, as on Intel's N100 and recent Core CPUs. Its dot product is exact for any weights. */
#include "runtime/kernels/x86/avx2_integer.h"

static inline vi vi_dot(vi sums, vi bytes, vi weights, bool pairs_fit)
{
    (void)pairs_fit;
    return (vi)_mm256_dpbusd_avx_epi32((vb)sums, (vb)bytes, (vb)weights);
}

#define vi_dot_shorts(sums, a, b) ((vi)_mm256_dpwssd_avx_epi32((vb)(sums), (vb)(a), (vb)(b)))

#define PAIRS_MATTER 0
#define INTEGER_TILE_SHAPES FLOAT_TILE_SHAPES
#define INTEGER_TILES FLOAT_TILES

#include "runtime/kernels/generic/integer_kernels.h"

tn_kernel_table tn_avx_vnni_integer_kernels = {TN_INTEGER_KERNELS};
