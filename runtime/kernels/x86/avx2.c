#include "runtime/kernels/x86/avx2.h"

#include "runtime/kernels/generic/float_kernels.h"

const tn_tile_set tn_avx2_float_tiles = {FLOAT_TILE_SET};
const tn_kernels tn_avx2_kernels = {FLOAT_KERNELS(tn_avx2_float_tiles)};
