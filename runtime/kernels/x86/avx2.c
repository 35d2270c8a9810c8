#include "runtime/kernels/x86/avx2.h"

#include "runtime/kernels/generic/float_kernels.h"

tn_kernel_table tn_avx2_kernels = {TN_FLOAT_KERNELS};
