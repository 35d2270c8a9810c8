/* Slow on a processor with no fused multiply-add, so only the float steps of quantised models use these. */
#include "runtime/kernels/portable/portable.h"

#define vf_fma(a, b, c) fmaf(a, b, c)

#include "runtime/kernels/generic/float_kernels.h"

tn_kernel_table tn_portable_fused_kernels = {TN_FLOAT_KERNELS};
