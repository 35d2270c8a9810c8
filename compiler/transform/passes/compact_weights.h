/* Weights that are dequantised or decompressed, and then perhaps rearranged, as the operands of one TN_OP_DECOMPRESS.
 */
#ifndef TN_PASSES_COMPACT_WEIGHTS_H
#define TN_PASSES_COMPACT_WEIGHTS_H

#include "compiler/transform/passes/rules.h"

typedef struct tn_compact {
    tn_value *stored; /* NULL if the weights have no such form */
    tn_value *scales, *zeros;
    tn_block_attrs blocks;
} tn_compact;

/* Applies the views and concatenations between the constants and `weights` to the constants. */
tn_compact tn_compact_form(tn_builder *b, const tn_value *weights);

/* Gives the products, gathers and recurrent layers whose steps can read such weights a fused DECOMPRESS. Its scales
 * have one entry for each filter, or one for each filter, tap and block of input channels. Dynamic rounding that such a
 * product can do is fused too. */
tn_pass tn_keep_weights_compact;

#endif
