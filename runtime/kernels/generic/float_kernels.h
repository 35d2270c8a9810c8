/* Instantiates every float kernel for the instruction set whose file includes this one. */
#ifndef TN_KERNELS_GENERIC_FLOAT_KERNELS_H
#define TN_KERNELS_GENERIC_FLOAT_KERNELS_H

#include "runtime/kernels/generic/float_lines.h"
#include "runtime/kernels/generic/float_map.h"
#include "runtime/kernels/generic/float_tile.h"
#include "runtime/kernels/generic/float_window.h"
#include "runtime/kernels/generic/float_winograd.h"
#include "runtime/kernels/generic/float_winograd_uneven.h"

/* The fields of a tn_kernels. */
#define FLOAT_KERNELS(tiles)                                                                                           \
    .float_tiles = &(tiles), .winograd_2 = {to_points_2, from_points_2, &(tiles), is_even_2, from_cells_2},            \
    .winograd_4 = {to_points_4, from_points_4, &(tiles), is_even_4, from_cells_4},                                     \
    .window = {[TN_WINDOW_DEPTHWISE] = float_depthwise_row,                                                            \
               [TN_WINDOW_MAX] = float_max_pool_row,                                                                   \
               [TN_WINDOW_AVERAGE] = float_average_pool_row},                                                          \
    .unary = {UNARY_FUNCTIONS(LIST_UNARY)}, .binary = {BINARY_FUNCTIONS(LIST_BINARY)},                                 \
    .fold_columns = {FOLD_KINDS(LIST_FOLD_COLUMNS)}, .fold_row = {FOLD_KINDS(LIST_FOLD_ROW)},                          \
    .softmax = float_softmax, .normalize = float_normalize, .blend = float_blend

#endif
