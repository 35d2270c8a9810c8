#include "runtime/kernels/x86/avx2.h"

#include "runtime/kernels/generic/float_kernels.h"

const tn_kernels tn_avx2_kernels = {FLOAT_KERNELS};
