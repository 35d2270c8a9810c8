#include "runtime/kernels/x86/avx512.h"

#include "runtime/kernels/generic/float_kernels.h"

static const tn_tile_set tiles = {FLOAT_TILE_SET, .half_width = &tn_avx2_float_tiles, .half_width_columns = 8};
const tn_kernels tn_avx512_kernels = {FLOAT_KERNELS(tiles)};

/* Where a 512-bit operation runs as two halves, three AVX2 vectors beat two of these. */
static const tn_tile_set split_tiles = {FLOAT_TILE_SET, .half_width = &tn_avx2_float_tiles, .half_width_columns = 88};
const tn_kernels tn_split_avx512_kernels = {FLOAT_KERNELS(split_tiles)};
