/* Adds to a graph, inferring types and folding constants on the way.
 *
 * A call that fails records why and returns NULL, and a call that is given NULL for a required value returns NULL.
 * So a formula is written as one expression and checked once. Check for NULL only before looking inside a value.
 * A call that would change nothing (a reshape to the same shape, say) returns its input, and one whose result is empty
 * returns a constant. Sizes may be open (size.h). Where those must agree and may, the call succeeds and a run checks.
 * An `int axis` parameter may count from the end; the axes in attribute structs may not. */
#ifndef TN_GRAPH_BUILDER_H
#define TN_GRAPH_BUILDER_H

#include "compiler/graph/add_node.h"
#include "compiler/graph/builder_state.h"
#include "compiler/graph/constants.h"
#include "compiler/graph/interface.h"
#include "compiler/graph/layers.h"
#include "compiler/graph/refusals.h"

/* ---- Core operators, as ops.h defines them. Optional values may be NULL ---- */

tn_value *tn_unary(tn_builder *b, tn_function function, tn_value *x);
tn_value *tn_activation(tn_builder *b, tn_function function, tn_value *x, float alpha, float beta);
tn_value *tn_binary(tn_builder *b, tn_function function, tn_value *x, tn_value *y);
tn_value *tn_select(tn_builder *b, tn_value *condition, tn_value *if_true, tn_value *if_false);
tn_value *tn_cast(tn_builder *b, tn_value *x, tenon_dtype dtype);
tn_value *tn_reshape(tn_builder *b, tn_value *x, tn_shape shape); /* one dimension may be -1 */
tn_value *tn_transpose(tn_builder *b, tn_value *x, tn_shape permutation);
tn_value *tn_slice(tn_builder *b, tn_value *x, const tn_slice_attrs *slice);
tn_value *tn_broadcast(tn_builder *b, tn_value *x, tn_shape shape);
tn_value *tn_concat(tn_builder *b, tn_value *const *parts, int count, int axis);
tn_value *tn_pad(tn_builder *b, tn_value *x, const tn_pad_attrs *pad, tn_value *fill); /* negative pads crop */
tn_value *tn_gather(tn_builder *b, tn_value *x, tn_value *indices, int axis);
tn_value *tn_gather_nd(tn_builder *b, tn_value *x, tn_value *indices);
tn_value *tn_scatter_nd(tn_builder *b, tn_value *x, tn_value *indices, tn_value *updates, tn_scatter_kind kind);
/* A scatter that replaces rows, at indices that are in range and not negative. No later run needs the rows that it
 * replaces, even if this one fails, so a state can be written in place. */
tn_value *tn_write_cache(tn_builder *b, tn_value *x, tn_value *indices, tn_value *updates);
tn_value *tn_conv(tn_builder *b, tn_value *x, tn_value *weights, tn_value *bias, const tn_conv_attrs *conv);
tn_value *tn_conv_transpose(tn_builder *b, tn_value *x, tn_value *weights, tn_value *bias, const tn_conv_attrs *conv);
tn_value *tn_pool(tn_builder *b, tn_value *x, tn_pool_kind kind, const tn_window *window);
tn_value *tn_matmul(tn_builder *b, tn_value *x, tn_value *y, tn_value *bias); /* rank 1 works as in NumPy */
tn_value *tn_attention(tn_builder *b, tn_value *queries, tn_value *keys, tn_value *values, tn_value *mask,
                       tn_attention_attrs attention);
tn_value *tn_reduce(tn_builder *b, tn_reduce_kind kind, tn_value *x, uint32_t axes, bool keep_dims);
tn_value *tn_arg_reduce(tn_builder *b, tn_value *x, int axis, bool largest, bool last, bool keep_dims);
tn_value *tn_cumsum(tn_builder *b, tn_value *x, int axis, bool exclusive, bool reverse);
tn_value *tn_top_k(tn_builder *b, tn_value *x, int axis, int64_t k, bool largest, tn_value **indices);
tn_value *tn_softmax(tn_builder *b, tn_value *x, int axis, bool log);
tn_value *tn_normalize(tn_builder *b, tn_value *x, int axis, bool center, float epsilon, tn_value *scale,
                       tn_value *bias);
tn_value *tn_resize(tn_builder *b, tn_value *x, const tn_resize_attrs *resize);
bool tn_recurrent(tn_builder *b, tn_value *const inputs[TN_RECURRENT_INPUT_COUNT], const tn_recurrent_attrs *recurrent,
                  tn_value *results[TN_MAX_RESULTS]);

/* ---- Sizes as data. These are constants unless a size is open ---- */

tn_value *tn_size_list(tn_builder *b, const int64_t *sizes, int count); /* int64, of at most TN_MAX_LISTED */
tn_value *tn_size_scalar(tn_builder *b, tenon_dtype dtype, int64_t size);
tn_value *tn_iota(tn_builder *b, tenon_dtype dtype, int64_t count); /* 0, 1, ... count - 1 */

/* ---- Quantisation ---- */

/* Copies the parameters into the graph. `zero_points` may be NULL for zeros. Scales must be positive normal numbers. */
const tn_quant *tn_new_quant(tn_builder *b, int axis, int64_t count, const float *scales, const int32_t *zero_points);

tn_value *tn_quantize(tn_builder *b, tn_value *x, tenon_dtype dtype, const tn_quant *quant);
tn_value *tn_dequantize(tn_builder *b, tn_value *x);
tn_value *tn_relabel(tn_builder *b, tn_value *x, const tn_quant *quant); /* NULL gives plain integers */
tn_value *tn_decompress_weights(tn_builder *b, tn_value *weights, tn_value *scales, tn_value *zeros,
                                tn_block_attrs blocks);
tn_value *tn_round_blocks(tn_builder *b, tn_value *x, tn_block_attrs blocks);

/* ---- Integer operators ---- */

tn_value *tn_int_conv(tn_builder *b, tn_value *x, tn_value *weights, tn_value *bias, tn_value *multipliers,
                      const tn_int_conv_attrs *conv);
tn_value *tn_int_binary(tn_builder *b, tn_value *x, tn_value *y, const tn_int_binary_attrs *binary);
tn_value *tn_int_average_pool(tn_builder *b, tn_value *x, const tn_int_average_attrs *average);
tn_value *tn_int_mean(tn_builder *b, tn_value *x, const tn_int_average_attrs *average);
tn_value *tn_int_softmax(tn_builder *b, tn_value *x, tn_value *powers, int axis);
tn_value *tn_lookup(tn_builder *b, tn_value *x, tn_value *table);

#endif
