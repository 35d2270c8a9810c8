/* The 8-bit kernels of C emitted for Cortex-M4, M7 and M33. Those that take the time use the dual 16-bit
 * multiply-accumulate, and the rest are the portable ones. On any other CPU all are plain C, with the same results. */
#include "runtime/kernels/arm/dsp_add.h"
#include "runtime/kernels/arm/dsp_depthwise.h"
#include "runtime/kernels/arm/dsp_tiles.h"
#include "runtime/kernels/portable/portable_integer.h"

#include "runtime/kernels/generic/integer_kernels.h"

#define wide_multiply dsp_multiply
#define wide_depthwise_row dsp_depthwise_row
#define byte_map_ADD dsp_add_bytes

#ifndef TN_STANDALONE
tn_kernel_table tn_dsp_integer_kernels = {TN_INTEGER_KERNELS};
#endif
