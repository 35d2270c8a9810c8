/* Instantiates every integer kernel for the instruction set whose file includes this one. */
#ifndef TN_KERNELS_GENERIC_INTEGER_KERNELS_H
#define TN_KERNELS_GENERIC_INTEGER_KERNELS_H

#include "runtime/kernels/generic/integer_map.h"
#include "runtime/kernels/generic/integer_tile.h"
#include "runtime/kernels/generic/integer_window.h"
#include "runtime/kernels/generic/integer_winograd.h"

/* The fields of a tn_integer_kernels. */
#define INTEGER_KERNELS INTEGER_KERNELS_WITH(wide_tiles, paired_tiles, wide_depthwise_row, paired_depthwise_row)
#define INTEGER_KERNELS_WITH(wide, paired, wide_depthwise, paired_depthwise)                                           \
    .tiles = {&(wide), &(paired)}, .depthwise = {wide_depthwise, paired_depthwise},                                    \
    .winograd = {bytes_to_points, bytes_from_points, .tiles = &short_tiles}, .max_pool = byte_max_pool_row,            \
    .average_pool = byte_average_pool_row, .sum_rows = sum_byte_rows, .map = {BYTE_MAPS(LIST_BYTE_MAP)}

#endif
