/* ONNX's integers carry no scale. Here those that a quantising operator gives do, so that ports can show it. */
#ifndef TN_IMPORT_ONNX_QUANTIZATION_H
#define TN_IMPORT_ONNX_QUANTIZATION_H

#include "compiler/graph/grid.h"
#include "compiler/import/onnx/operators.h"

/* Calls a handler; one that knows nothing of quantisation gets plain numbers. */
tn_value *tn_onnx_apply(tn_onnx_op *op, tn_onnx_handler *handler);

/* Calls a handler with this node's attributes and these inputs, unless one of them has failed. */
tn_value *tn_onnx_delegate(const tn_onnx_op *op, tn_onnx_handler *handler, tn_value *const *values, int count);

/* Gives each graph input that is only ever dequantised, and always alike, that scale and zero point. */
void tn_onnx_label_inputs(tn_builder *b);

/* The scale at input `first` and the optional zero point after it, as scalars if they have one element. */
tn_grid tn_onnx_grid(tn_onnx_op *op, int first);

/* Shapes scales or zero points to broadcast against x. A vector runs along `axis`. */
tn_value *tn_onnx_spread(tn_builder *b, tn_value *parameter, const tn_value *x, int64_t axis);

/* Whether x can be dequantised, and the zero point, which may be NULL, has its type; if not, fails the build. */
bool tn_onnx_check_integers(tn_builder *b, const tn_value *x, const tn_value *zero);

/* tn_to_grid, refusing the types that it does not take. */
tn_value *tn_onnx_to_grid(tn_builder *b, tn_value *x, tenon_dtype dtype, tn_grid grid);

/* Whether scales or zero points have one entry for each block of x. False if they are NULL. */
bool tn_onnx_check_blocks(tn_builder *b, const tn_value *parameter, const tn_value *x, int axis, int64_t block);

#endif
