/* The core operators and their meaning. Everything else in a source format is built from these. Each row gives an
 * operator's number and its tn_op_definition, and whoever includes this file defines TN_OPERATOR first.
 *
 * Unless an operator says otherwise, its inputs and result share one element type. Inputs in [brackets] are optional:
 * a node holds NULL for an absent one. The attributes are in ops.h. */

TN_OPERATOR(TN_OP_ELEMENTWISE, tn_elementwise_op) /* one to three inputs, broadcast as in NumPy */
/* To bool: x != 0. Float to integer: towards zero, through int64 (uint64 for uint64), saturating there, NaN to
 * 0. Integer to narrower integer: wraps. To float: nearest, ties to even. */
TN_OPERATOR(TN_OP_CAST, tn_cast_op)
TN_OPERATOR(TN_OP_RESHAPE, tn_reshape_op)
TN_OPERATOR(TN_OP_TRANSPOSE, tn_transpose_op) /* result axis i is input axis permutation.dims[i] */
TN_OPERATOR(TN_OP_SLICE, tn_slice_op)
TN_OPERATOR(TN_OP_BROADCAST, tn_broadcast_op)
TN_OPERATOR(TN_OP_CONCAT, tn_concat_op) /* one or more inputs */
TN_OPERATOR(TN_OP_PAD, tn_pad_op)       /* x, [scalar fill, else 0] */
/* For these three, indices are int32 or int64, count from the end if negative, and are an error if out of range. */
TN_OPERATOR(TN_OP_GATHER, tn_gather_op) /* x, indices: the indices' shape replaces `axis` */
/* x, indices [..., n]: each row of n indices picks from the first n axes. */
TN_OPERATOR(TN_OP_GATHER_ND, tn_gather_nd_op)
/* x, indices [..., n], updates: a copy of x, updated in row order. */
TN_OPERATOR(TN_OP_SCATTER_ND, tn_scatter_nd_op)
/* x, weights [out, in / groups, kernel...], [bias [out]]. One to three spatial axes. Float. */
TN_OPERATOR(TN_OP_CONV, tn_conv_op)
/* x, weights [out, in / groups, kernel...], [bias [out]]. Input i and tap k add to position
 * i * stride + k * dilation of the full result. The pads crop that; a negative one extends it (with the bias). */
TN_OPERATOR(TN_OP_CONV_TRANSPOSE, tn_conv_transpose_op)
TN_OPERATOR(TN_OP_POOL, tn_pool_op) /* one to three spatial axes. Averages are float only */
/* a [..., m, k], b [..., k, n], [bias [n]]. The leading axes broadcast. Any numeric type. */
TN_OPERATOR(TN_OP_MATMUL, tn_matmul_op)
/* queries [..., m, k], keys [..., k, n], values [..., n, w], [mask]: softmax(queries keys * scale + mask) values, with
 * the softmax along n. The leading axes of the first three broadcast, and the mask broadcasts to the scores [..., m, n]
 * that have all those axes. A query whose scores are all -infinity gives NaN, unless `zero_nan_weights`. Float. */
TN_OPERATOR(TN_OP_ATTENTION, tn_attention_op)
TN_OPERATOR(TN_OP_REDUCE, tn_reduce_op)         /* reduced axes stay, with size 1 */
TN_OPERATOR(TN_OP_ARG_REDUCE, tn_arg_reduce_op) /* int64; the axis stays, with size 1. NaN is the extreme */
TN_OPERATOR(TN_OP_CUMSUM, tn_cumsum_op)
/* Gives sorted values and int64 indices; of equal values the earlier comes first. NaN is largest. */
TN_OPERATOR(TN_OP_TOP_K, tn_top_k_op)
TN_OPERATOR(TN_OP_SOFTMAX, tn_softmax_op) /* along one axis. Float */
/* x, [scale], [bias], the last two of shape [size of axis]: d / sqrt(mean(d * d) + epsilon) * scale + bias along
 * one axis, where d is x - mean(x), or x itself without `center`. Float. */
TN_OPERATOR(TN_OP_NORMALIZE, tn_normalize_op)
/* stream, a uint64 scalar that tells nodes apart: float32 numbers, uniform in [0, 1) or standard normal, which are
 * fresh each time that the node runs. It is never folded. */
TN_OPERATOR(TN_OP_RANDOM, tn_random_op)
TN_OPERATOR(TN_OP_RESIZE, tn_resize_op)       /* float, except with TN_RESIZE_NEAREST */
TN_OPERATOR(TN_OP_RECURRENT, tn_recurrent_op) /* see tn_recurrent_attrs */
TN_OPERATOR(TN_OP_SUPPRESS, tn_suppress_op)   /* non-maximum suppression: see tn_suppress_attrs */
/* x, int32 positions [n, taps] within `axis`, weights [n, taps]: position i along that axis is the weighted sum of x at
 * row i's positions. Float. Only legalising makes it, from a resize. */
TN_OPERATOR(TN_OP_RESAMPLE, tn_resample_op)

/* The builder makes these three only for open sizes. */
TN_OPERATOR(TN_OP_SIZES, tn_sizes_op) /* an int64 constant, only for its shape: attrs.sizes, as data */
TN_OPERATOR(TN_OP_IOTA, tn_iota_op)   /* an integer scalar: attrs.length numbers that count up from it */
/* An int64 scalar, which sets a variable for the nodes that follow; it is an error if that is outside the variable's
 * range. Nothing reads the result, so a sweep keeps the node for as long as the variable is in use. */
TN_OPERATOR(TN_OP_MEASURE, tn_measure_op)
/* Shows float32 x to calibration, under the number attrs.length. Nothing reads the result, but no sweep removes it. */
TN_OPERATOR(TN_OP_WATCH, tn_watch_op)

/* Importers and the quantiser write a quantised operator as: dequantise, the float operator, quantise. */
/* float32 x to clamp(round(x / scale) + zero_point) in an 8- or 16-bit type, with a float32 division and ties to
 * even. NaN gives the lowest number. */
TN_OPERATOR(TN_OP_QUANTIZE, tn_quantize_op)
/* A quantised x of 8 to 32 bits to float32: (float)(x - zero_point) * scale. The builder does not fold it. */
TN_OPERATOR(TN_OP_DEQUANTIZE, tn_dequantize_op)
/* The same integers with other quantisation parameters, or with none. */
TN_OPERATOR(TN_OP_RELABEL, tn_relabel_op)
/* Constant weights, [scales], [zeros], all of one rank, to float32. The weights are float16, or else int8 that stand
 * for (float)(weight - zero) * scale, with int8 zeros and float32 scales of one shape. That broadcasts to the weights',
 * except that it has one entry for each block. The builder does not fold it. */
TN_OPERATOR(TN_OP_DECOMPRESS, tn_decompress_op)
/* Dynamic quantisation of float32 x: round(x * f) / f, where f is 127 over the largest magnitude in the element's
 * block, or over TN_LEAST_BLOCK_MAGNITUDE if that is larger. */
TN_OPERATOR(TN_OP_ROUND_BLOCKS, tn_round_blocks_op)

/* tn_fuse_integers turns those patterns into the operators below, which define integer arithmetic: every kernel
 * matches them bit for bit. They work on plain uint8, and each float32 operation in them rounds by itself. */
/* x, weights int16 [out, in / groups, kernel...], bias int32 [out], multipliers float32 [out], the last three
 * constant. The real result is (float)(bias + sum of (x - input_zero) * weight) * multiplier; the sum wraps. Each
 * filter's weights span at most 255. */
TN_OPERATOR(TN_OP_INT_CONV, tn_int_conv_op)
/* a, b, broadcast. With u = (float)(a - zeros[0]) and v = (float)(b - zeros[1]), the real result is
 * u * multipliers[0] + v * multipliers[1], or for a product u * v * multipliers[0]. */
TN_OPERATOR(TN_OP_INT_BINARY, tn_int_binary_op)
/* For both, the real result is (float)(sum of x - input_zero) * (multiplier / (float)count), over 1 to 2^23 cells.
 * A window with no real cell gives 0. */
TN_OPERATOR(TN_OP_INT_AVERAGE_POOL, tn_int_average_pool_op)
TN_OPERATOR(TN_OP_INT_MEAN, tn_int_mean_op) /* reduced axes stay, with size 1 */
/* x, powers uint32 [256] (constant), along `axis`. With p = powers[largest x - x], the result is the float32
 * (float)p * (1 / (float)(sum of p in 64 bits)). */
TN_OPERATOR(TN_OP_INT_SOFTMAX, tn_int_softmax_op)
/* x uint8 or int8, table uint8 or int8 [256] (constant): the entry for each element's byte. */
TN_OPERATOR(TN_OP_LOOKUP, tn_lookup_op)

/* Markers, which control.h builds: a loop or a branch is the nodes between them (see regions.h). All but the last
 * give a token for the next to take. Conditions are bool scalars. Passes leave markers alone.
 * tn_is_marker needs them to stay together. */
TN_OPERATOR(TN_OP_LOOP_BEGIN, tn_loop_begin_op) /* the initial values... */
/* token, condition: unless it holds, the loop ends with the values that this trip began with. */
TN_OPERATOR(TN_OP_LOOP_TEST, tn_loop_test_op)
TN_OPERATOR(TN_OP_LOOP_END, tn_loop_end_op) /* token, the next trip's values... */
TN_OPERATOR(TN_OP_IF_BEGIN, tn_if_begin_op) /* condition */
TN_OPERATOR(TN_OP_IF_ELSE, tn_if_else_op)   /* token, the results if it holds... */
TN_OPERATOR(TN_OP_IF_END, tn_if_end_op)     /* token, the results otherwise... */
/* token: value `index` of this trip, after LOOP_BEGIN, or of the results, after an end. If the shapes that are carried
 * there differ, other such nodes give its sizes to be measured, and attrs.carried has the shape that they make. */
TN_OPERATOR(TN_OP_CARRIED, tn_carried_op)
