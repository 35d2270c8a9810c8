#include "runtime/kernels/portable/portable_integer.h"

#include "runtime/kernels/generic/integer_kernels.h"

const tn_integer_kernels tn_portable_integer_kernels = {INTEGER_KERNELS};
