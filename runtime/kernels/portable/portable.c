#include "runtime/kernels/portable/portable.h"

#define vf_fma(a, b, c) ((a) * (b) + (c))
#define FMA_ROUNDS_TWICE

#include "runtime/kernels/generic/float_kernels.h"

tn_kernel_table tn_portable_kernels = {TN_FLOAT_KERNELS};
