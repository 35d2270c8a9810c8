/* AVX-512 with VNNI, whose dot product is exact for any weights. */
#include "runtime/kernels/x86/avx512_integer.h"

/* In assembly because, given the intrinsic, GCC 12 copies every sum to another register and back. */
static inline vi vi_dot(vi sums, vi bytes, vi weights, bool pairs_fit)
{
    (void)pairs_fit;
    __asm__("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(bytes), "v"(weights));
    return sums;
}

#define PAIRS_MATTER 0
#define INTEGER_TILE_SHAPES FLOAT_TILE_SHAPES
#define INTEGER_TILES FLOAT_TILES

#include "runtime/kernels/generic/integer_kernels.h"

const tn_integer_kernels tn_vnni_integer_kernels = {INTEGER_KERNELS};
