/* Adds to a graph, inferring types and folding constants on the way.
 *
 * A call that fails records why and returns NULL, and a call that is given NULL for a required value returns NULL.
 * So a formula is written as one expression and checked once. Check for NULL only before looking inside a value.
 * A call that would change nothing (a reshape to the same shape, say) returns its input, and one whose result is empty
 * returns a constant. An `int axis` parameter may count from the end; the axes in attribute structs may not. */
#ifndef TN_GRAPH_BUILDER_H
#define TN_GRAPH_BUILDER_H

#include "compiler/graph/graph.h"

typedef struct tn_builder {
    tn_graph *graph;
    tn_layer *layer; /* what new nodes and messages are attributed to; may be NULL */
    tenon_status status;
    tenon_error *error; /* the first failure; may be NULL */
    size_t refusal_count;
    bool has_bounds;                    /* it has made a tensor whose size depends on the data: see bounded.h */
    int open_loops;                     /* see control.h */
    const char *hint;                   /* ends the message of a failed build; may be NULL */
    const struct tn_bindings *bindings; /* see ports.h; may be NULL */
    struct tn_growth *growth;           /* see growth.h; NULL unless a file is being imported */
} tn_builder;

/* ---- Layers and failures ---- */

/* Starts a source layer: lists it in the graph and makes it the builder's. Both strings are copied. */
void tn_begin_layer(tn_builder *b, const char *name, const char *kind);

/* Records a result of the current layer under the source's name (copied), and returns `value`. */
tn_value *tn_name_result(tn_builder *b, tn_value *value, const char *name);

/* The model is malformed: fails the build, with "Kind 'name': " before the message. Returns NULL. */
TN_PRINTF(2, 3) tn_value *tn_reject(tn_builder *b, const char *format, ...);
TN_PRINTF(3, 4) tn_value *tn_reject_as(tn_builder *b, tenon_status status, const char *format, ...);
tn_value *tn_reject_for_memory(tn_builder *b);

/* The same for a model that is past a limit, which the message goes on to name. */
TN_PRINTF(3, 4) tn_value *tn_reject_over(tn_builder *b, tn_limit_id id, const char *format, ...);

static inline int64_t tn_build_limit(const tn_builder *b, tn_limit_id id)
{
    return tn_limit(&b->graph->limits, id);
}

/* Whether the build has run out of memory, passed a limit or been cancelled, so that there is no use in trying another
 * way. */
static inline bool tn_is_exhausted(const tn_builder *b)
{
    return b->status == TENON_NO_MEMORY || b->status == TENON_OVER_LIMIT || b->status == TENON_CANCELLED;
}

/* The current layer is something that Tenon does not implement. Returns NULL, but the build goes on, so that the
 * user hears of every such layer at once. */
TN_PRINTF(2, 3) tn_value *tn_refuse(tn_builder *b, const char *format, ...);

/* A warning for the user. */
TN_PRINTF(2, 3) void tn_note(tn_builder *b, const char *format, ...);

/* TENON_UNSUPPORTED with a list of the refused layers, unless there are none or the build is exhausted; else the first
 * failure, or TENON_OK. */
tenon_status tn_builder_finish(tn_builder *b);

/* Zeroed memory in the graph's arena; fails the build and returns NULL when memory runs out. */
void *tn_builder_array(tn_builder *b, size_t count, size_t item_size);
tn_value **tn_value_list(tn_builder *b, int64_t count);

/* A source's name as the graph keeps it, in UTF-8. Gives "" for NULL, and after failing the build. */
const char *tn_copy_name(tn_builder *b, const char *name);

/* The axis counted from the start, or -1 after failing the build. */
int tn_normalize_axis(tn_builder *b, int64_t axis, int rank);

/* The same for an axis of x. It is also -1 if x is NULL. */
int tn_axis_of(tn_builder *b, const tn_value *x, int64_t axis);

/* ---- Ports. Importers use tn_declare_inputs, in ports.h ---- */

tn_value *tn_add_input(tn_builder *b, const char *name, tn_type type);
void tn_add_output(tn_builder *b, const char *name, tn_value *value);

/* Returns the state's current value. Until tn_update_state is called with it, the state never changes. */
tn_value *tn_add_state(tn_builder *b, tn_value *initial);
void tn_update_state(tn_builder *b, const tn_value *current, tn_value *next);

/* ---- Constants ---- */

/* Copies `data`, which need not be aligned. */
tn_value *tn_constant(tn_builder *b, tenon_dtype dtype, tn_shape shape, const void *data);

/* Zeroed; the caller fills it through *data before using the value. */
tn_value *tn_blank_constant(tn_builder *b, tenon_dtype dtype, tn_shape shape, void **data);

tn_value *tn_scalar(tn_builder *b, tenon_dtype dtype, double number);
tn_value *tn_scalar_like(tn_builder *b, const tn_value *like, double number);
tn_value *tn_filled(tn_builder *b, tenon_dtype dtype, tn_shape shape, double number);
tn_value *tn_int64_list(tn_builder *b, const int64_t *numbers, int64_t count);
tn_value *tn_iota(tn_builder *b, tenon_dtype dtype, int64_t count); /* 0, 1, ... count - 1 */

/* Whether `value` is a constant with at least one element and all of them the same; if so, gives that number. */
bool tn_is_uniform(const tn_value *value, double *number);

/* ---- Core operators, as ops.h defines them. Optional values may be NULL ---- */

/* Any operator. Writes all its results, or NULLs and returns false. `attrs` may be NULL if it has none. */
#define TN_MAX_RESULTS 3
bool tn_add_node(tn_builder *b, tn_op op, const tn_attrs *attrs, tn_value *const *inputs, int input_count,
                 tn_value **results);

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
tn_value *tn_conv(tn_builder *b, tn_value *x, tn_value *weights, tn_value *bias, const tn_conv_attrs *conv);
tn_value *tn_conv_transpose(tn_builder *b, tn_value *x, tn_value *weights, tn_value *bias, const tn_conv_attrs *conv);
tn_value *tn_pool(tn_builder *b, tn_value *x, tn_pool_kind kind, const tn_window *window);
tn_value *tn_matmul(tn_builder *b, tn_value *x, tn_value *y, tn_value *bias); /* rank 1 works as in NumPy */
tn_value *tn_attention(tn_builder *b, tn_value *queries, tn_value *keys, tn_value *values, tn_value *mask, float scale);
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

/* ---- Quantisation ---- */

/* Copies the parameters into the graph. `zero_points` may be NULL for zeros. Scales must be positive normal numbers. */
const tn_quant *tn_new_quant(tn_builder *b, int axis, int64_t count, const float *scales, const int32_t *zero_points);

tn_value *tn_quantize(tn_builder *b, tn_value *x, tenon_dtype dtype, const tn_quant *quant);
tn_value *tn_dequantize(tn_builder *b, tn_value *x);
tn_value *tn_relabel(tn_builder *b, tn_value *x, const tn_quant *quant); /* NULL gives plain integers */

/* The numbers of a value that a few nodes compute from quantised constants, as a constant. Any other value is returned
 * as it is. */
tn_value *tn_fold_dequantized(tn_builder *b, tn_value *value);

/* ---- Integer operators ---- */

tn_value *tn_int_conv(tn_builder *b, tn_value *x, tn_value *weights, tn_value *bias, tn_value *multipliers,
                      const tn_int_conv_attrs *conv);
tn_value *tn_int_binary(tn_builder *b, tn_value *x, tn_value *y, const tn_int_binary_attrs *binary);
tn_value *tn_int_average_pool(tn_builder *b, tn_value *x, const tn_int_average_attrs *average);
tn_value *tn_int_mean(tn_builder *b, tn_value *x, const tn_int_average_attrs *average);
tn_value *tn_int_softmax(tn_builder *b, tn_value *x, tn_value *powers, int axis);
tn_value *tn_lookup(tn_builder *b, tn_value *x, tn_value *table);

#endif
