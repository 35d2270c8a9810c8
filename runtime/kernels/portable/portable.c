#include "runtime/kernels/portable/portable.h"

#define vf_fma(a, b, c) ((a) * (b) + (c))

#include "runtime/kernels/generic/float_kernels.h"

const tn_kernels tn_portable_kernels = {FLOAT_KERNELS};
