/* The windows of convolutions and pools. */
#ifndef TN_IMPORT_ONNX_WINDOWS_H
#define TN_IMPORT_ONNX_WINDOWS_H

#include "compiler/import/onnx/operators.h"

/* The padded window of a convolution or, without weights, of a pool over input 0. */
bool tn_onnx_read_window(tn_onnx_op *op, const tn_value *weights, tn_window *window);

/* A window over input 0, before automatic padding. Its kernel is that of the weights, if there are any. */
bool tn_onnx_read_bare_window(tn_onnx_op *op, const tn_value *weights, tn_window *window);

/* How many cells `positions` windows reach across. */
int64_t tn_onnx_reach(const tn_window *window, int axis, int64_t positions);

/* For each position and tap, [positions, taps], the row-major index of the cell that it reads, or a negative number
 * in the padding. */
tn_value *tn_onnx_window_cells(tn_builder *b, const tn_window *window, const int64_t *sizes);

#endif
