#include "runtime/kernels/portable/portable_integer.h"

#include "runtime/kernels/generic/integer_kernels.h"

tn_kernel_table tn_portable_integer_kernels = {TN_INTEGER_KERNELS};
