#include "runtime/kernels/x86/avx512.h"

#include "runtime/kernels/generic/float_kernels.h"

const tn_kernels tn_avx512_kernels = {FLOAT_KERNELS};
