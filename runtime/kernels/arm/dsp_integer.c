/* The 8-bit kernels of C emitted for Cortex-M4, M7 and M33. Those that take the time use the dual 16-bit
 * multiply-accumulate, and the rest are the portable ones. On any other CPU all are plain C, with the same results. */
#include "runtime/kernels/arm/dsp_add.h"
#include "runtime/kernels/arm/dsp_depthwise.h"
#include "runtime/kernels/arm/dsp_tiles.h"
#include "runtime/kernels/portable/portable_integer.h"

#include "runtime/kernels/generic/integer_kernels.h"

const tn_integer_kernels tn_dsp_integer_kernels = {
    .tiles = {&dsp_tiles, &dsp_tiles},
    .depthwise = {dsp_depthwise_row, dsp_depthwise_row},
    .winograd = {bytes_to_points, bytes_from_points, .tiles = &short_tiles},
    .max_pool = byte_max_pool_row,
    .average_pool = byte_average_pool_row,
    .sum_rows = sum_byte_rows,
    .map = {[TN_BYTES_ADD] = dsp_add_bytes,
            LIST_BYTE_MAP(QUANTIZE) LIST_BYTE_MAP(DEQUANTIZE) LIST_BYTE_MAP(FLIP) LIST_BYTE_MAP(LOOKUP)
                LIST_BYTE_MAP(MUL)},
};
