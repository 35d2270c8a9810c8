/* The portable float kernels with fused multiply-adds. They are slow on a processor that lacks the instruction, so only
 * reproducible models use them. */
#include "runtime/kernels/portable/portable.h"

#define vf_fma(a, b, c) fmaf(a, b, c)

#include "runtime/kernels/generic/float_kernels.h"

tn_kernel_table tn_portable_fused_kernels = {TN_FLOAT_KERNELS};
