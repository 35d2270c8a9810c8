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

/* As tn_from_grid, for constant 8-bit weights with a constant grid, which has one entry for each block along an axis,
 * and may have no zeros. */
tn_value *tn_from_blocks(tn_builder *b, tn_value *weights, tn_grid grid, int axis, int64_t block);

/* Constant bytes as plain int8, with 128 taken off if they are uint8. */
tn_value *tn_as_int8(tn_builder *b, tn_value *bytes);

/* The float32 that float16 stands for. Large constant weights are not folded, so that they can stay compact. */
tn_value *tn_from_float16_weights(tn_builder *b, tn_value *halves);

/* The block in which to round rows of this length dynamically, for weights that have no blocks of their own. */
static inline int64_t tn_dynamic_block(int64_t length)
{
    if (length % 64 == 0)
        return 64;
    return length % 32 == 0 ? 32 : length;
}

/* Fewer weights save less by staying compact than their kernel's code takes. */
#define TN_LEAST_COMPACT_WEIGHTS 1024

static inline bool tn_may_stay_compact(const tn_value *weights)
{
    return weights->data && weights->type.shape.rank > 1 &&
           tn_element_count(&weights->type) >= TN_LEAST_COMPACT_WEIGHTS;
}

#endif
