/* Rewrites the forms that no step computes into ones that some step does, which keeps the runtime small. */
#ifndef TN_LOWER_LEGALIZE_LEGALIZE_H
#define TN_LOWER_LEGALIZE_LEGALIZE_H

#include "compiler/graph/compose.h"

tenon_status tn_legalize(tn_graph *graph, tenon_error *error);

/* The last parts of tn_legalize. They rely on the rest: every softmax is float32, and only dense layers have a bias. */
tenon_status tn_fuse_attention(tn_graph *graph, tenon_error *error);
tenon_status tn_share_repeated_heads(tn_graph *graph, tenon_error *error);

/* For a legal graph: computes large 8-bit resizes in slices, with the same bits in less memory. */
tenon_status tn_slice_resizes(tn_graph *graph, tenon_error *error);

/* Whether a MATMUL has one constant float32 matrix on its right, and so runs as a 1x1 convolution. */
bool tn_is_dense_layer(const tn_node *node);

/* Each gives a node's replacement, or NULL to keep it. */
typedef tn_value *tn_legalizer(tn_builder *b, const tn_node *node);
tn_legalizer tn_legalize_conv, tn_legalize_conv_transpose, tn_legalize_pool, tn_legalize_pad, tn_legalize_resize,
    tn_legalize_attention, tn_legalize_quantize, tn_legalize_dequantize, tn_legalize_indexing;
tn_legalizer tn_double_conv, tn_double_pool, tn_double_softmax, tn_double_resample;

/* A plain convolution in the arithmetic of `node`. `per_filter` holds its bias, and its multipliers if it has them. */
tn_value *tn_conv_like(tn_builder *b, const tn_node *node, tn_value *x, tn_value *weights, tn_value *const *per_filter,
                       const tn_conv_attrs *conv);

#endif
