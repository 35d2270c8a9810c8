#include "runtime/kernels/portable/portable.h"

#define vf_fma(a, b, c) ((a) * (b) + (c))

#include "runtime/kernels/generic/float_kernels.h"

static const tn_tile_set portable_tiles = {FLOAT_TILE_SET};
const tn_kernels tn_portable_kernels = {FLOAT_KERNELS(portable_tiles)};
