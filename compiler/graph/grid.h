/* Quantisation as source formats state it: by tensors of scales and zero points, which may be odd or known only at run
 * time. Where a tn_quant can hold them these give TN_OP_QUANTIZE and TN_OP_DEQUANTIZE, and otherwise the same formula
 * in elementwise operators. They follow builder.h's rules. */
#ifndef TN_GRAPH_GRID_H
#define TN_GRAPH_GRID_H

#include "compiler/graph/builder.h"

/* Both tensors broadcast against the quantised one. */
typedef struct tn_grid {
    tn_value *scale; /* float32 */
    tn_value *zero;  /* integers */
} tn_grid;

/* The grid of a tensor of this rank. NULL, which is no failure, unless it is constant, varies along at most one axis,
 * and has positive normal scales. */
const tn_quant *tn_grid_quant(tn_builder *b, tn_grid grid, int rank);

/* The integer nearest to float32 x, with ties to even, in an 8- or 16-bit type. */
tn_value *tn_to_grid(tn_builder *b, tn_value *x, tenon_dtype dtype, tn_grid grid);

/* The float32 that integers stand for on this grid, whatever their type says. */
tn_value *tn_from_grid(tn_builder *b, tn_value *integers, tn_grid grid);

/* The same, always in elementwise operators, so that constants fold. */
tn_value *tn_expand_from_grid(tn_builder *b, tn_value *integers, tn_grid grid);

#endif
