/* The parts of tn_standardize. Each gives a replacement for a node's result, or NULL if ONNX has the node as it is.
 * A replacement may need further replacing. */
#ifndef TN_EXPORT_ONNX_STANDARD_H
#define TN_EXPORT_ONNX_STANDARD_H

#include "compiler/graph/compose.h"

tn_value *tn_expand_function(tn_builder *b, const tn_node *node, int opset);
tn_value *tn_expand_pad(tn_builder *b, const tn_node *node, int opset);
tn_value *tn_expand_conv(tn_builder *b, const tn_node *node, int opset);
tn_value *tn_expand_pool(tn_builder *b, const tn_node *node, int opset);
tn_value *tn_expand_conv_transpose(tn_builder *b, const tn_node *node, int opset);
tn_value *tn_expand_resize(tn_builder *b, const tn_node *node, int opset);

/* These two write every result, and return whether they replaced the node. */
bool tn_expand_recurrent(tn_builder *b, const tn_node *node, tn_value **results);
bool tn_change_type(tn_builder *b, const tn_node *node, tn_value **results);

/* The auto_pad that stands for a window's open pads; NULL if they are fixed, or none does. */
const char *tn_auto_pad(tn_builder *b, const tn_node *node);

/* Whether a resize only repeats each cell. */
bool tn_repeats_cells(const tn_node *resize);

/* A resize's scale along an axis; 0 if only its size can say it. */
float tn_resize_scale(const tn_node *node, int axis);

/* Whether a reshape needs the attribute `allowzero`. */
bool tn_needs_allow_zero(const tn_node *reshape);

/* Whether tn_expand_function can write the function in an opset that lacks its operator. */
bool tn_has_formula(tn_function function);

/* ONNX's name for a recurrent layer's activation, or NULL if it has none that runtimes take. */
const char *tn_cell_activation_name(tn_cell cell, const tn_elementwise_attrs *activation);

/* Makes each quantised operand of a convolution or matrix product come straight from a dequantisation. */
tenon_status tn_arrange_dequantization(tn_graph *graph, int opset, tenon_error *error);

/* Whether it is a dequantised int8 tensor that no view may read without quantising again. From opset 21 on, ONNX
 * Runtime would add that quantisation itself, with a type that it then contradicts. */
bool tn_misleads_onnx_runtime(const tn_value *value, int opset);

/* If `value` rearranges a dequantised constant, the same numbers as a rearranged constant, dequantised; else `value`.
 */
tn_value *tn_dequantize_last(tn_builder *b, tn_value *value);

#endif
