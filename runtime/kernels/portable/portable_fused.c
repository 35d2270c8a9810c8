/* Slow on a processor with no fused multiply-add, so only the float steps of quantised models use these. */
#include "runtime/kernels/portable/portable.h"

#define vf_fma(a, b, c) fmaf(a, b, c)

#include "runtime/kernels/generic/float_kernels.h"

static const tn_tile_set portable_tiles = {FLOAT_TILE_SET};
const tn_kernels tn_portable_fused_kernels = {FLOAT_KERNELS(portable_tiles)};
