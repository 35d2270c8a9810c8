/* What the files of this folder share. After a failure the calls still return something harmless, so a rule need not
 * check; the failure stays in `status`. */
#ifndef TN_LOWER_LOWERING_H
#define TN_LOWER_LOWERING_H

#include "compiler/backend/lower/view.h"
#include "compiler/backend/program/program.h"
#include "compiler/graph/graph.h"

/* What is known of one value. */
typedef struct tn_slot {
    tn_view view;
    bool ready;            /* the steps so far compute it, or nothing needs it any more */
    const tn_node *reader; /* its only reader, if it has just one */
    const tn_node *concat; /* a concatenation that it is part of, starting at `concat_start` */
    int64_t concat_start;
    struct tn_lowered_region *region; /* for the token that begins a loop or a branch */
    struct tn_tied_table *tied[2];    /* for a constant: its equals as a layer's weights, and as a gathered table */
} tn_slot;

typedef struct tn_lowering {
    tn_program *program;
    const tn_graph *graph;
    tn_arena *arena; /* the graph's, which lasts until the weights are packed */
    tn_slot *slots;  /* by value id */
    uint64_t weight_bytes;
    const tn_layer *layer;
    uint32_t layer_name;
    tenon_status status;
    tenon_error *error;
} tn_lowering;

typedef void tn_lowering_rule(tn_lowering *l, const tn_node *node);

TN_PRINTF(3, 4) void tn_lowering_fail(tn_lowering *l, tenon_status status, const char *format, ...);

/* Fails unless `had_memory`, and returns that. */
bool tn_lowering_check(tn_lowering *l, bool had_memory);

/* Zeroed memory that lasts until lowering ends; NULL after failing. */
void *tn_lowering_array(tn_lowering *l, size_t count, size_t item_size);

/* ---- Buffers and steps: storage.c ---- */

/* A dense view of a new buffer. Weights start as zeros. */
tn_view tn_new_view(tn_lowering *l, uint32_t space, tenon_dtype dtype, tn_shape shape, tn_shape order);
tn_view tn_new_row_major(tn_lowering *l, uint32_t space, const tn_type *type);

/* Weights that tn_pack_weights will fill. */
uint32_t tn_reserve_weights(tn_lowering *l, int64_t words);

/* Weights that stay where they are until lowering ends. */
tn_view tn_borrow(tn_lowering *l, tenon_dtype dtype, tn_shape shape, const void *data);
tn_view tn_zeros(tn_lowering *l, tenon_dtype dtype, tn_shape shape);
uint32_t tn_space_of(const tn_lowering *l, const tn_view *view);

/* Each appends a copy of a step, of the current layer. */
void tn_emit(tn_lowering *l, const tn_program_step *step);
#define TN_EMIT(l, step_kind, fields) tn_emit_fields(l, step_kind, &(fields), sizeof(fields))
void tn_emit_fields(tn_lowering *l, uint8_t kind, const void *fields, size_t bytes);

/* By a step, or at once if `to` is weights. */
void tn_copy(tn_lowering *l, const tn_view *to, const tn_view *from);

/* The view itself if it fits, or else a dense copy in that order. */
tn_view tn_arrange(tn_lowering *l, tn_view view, tn_shape order, tn_fit fit);

/* ---- Values: storage.c ---- */

/* Where a computed value or a constant is. */
tn_view tn_view_of(tn_lowering *l, const tn_value *value);
void tn_set_view(tn_lowering *l, const tn_value *value, tn_view view);

/* A value as a dense row-major array; no buffer for NULL. */
tn_ref tn_dense_ref(tn_lowering *l, const tn_value *value);

/* Chooses where a result goes: straight into its concatenation where that fits, and else into a new buffer. */
tn_view tn_place(tn_lowering *l, const tn_value *value, tn_shape order, tn_fit fit);
tn_ref tn_place_dense(tn_lowering *l, const tn_value *value, tn_shape order);

/* The only reader of a value if that is elementwise, keeps its type, and is not lowered yet; otherwise NULL. */
const tn_node *tn_elementwise_reader(const tn_lowering *l, const tn_value *value);

/* Notes that the current step computes `reader` as well, and returns the reader's result. */
const tn_value *tn_absorb(tn_lowering *l, const tn_node *reader);

/* ---- Rules ---- */

/* X(OPERATOR, name): tn_lower_NAME lowers it. Legalising leaves none of the other operators. */
#define TN_LOWERING_RULES(X)                                                                                           \
    X(ELEMENTWISE, elementwise)                                                                                        \
    X(CAST, cast)                                                                                                      \
    X(RESHAPE, reshape)                                                                                                \
    X(TRANSPOSE, transpose)                                                                                            \
    X(SLICE, slice)                                                                                                    \
    X(BROADCAST, broadcast)                                                                                            \
    X(CONCAT, concat)                                                                                                  \
    X(GATHER, gather)                                                                                                  \
    X(GATHER_ND, gather_nd)                                                                                            \
    X(SCATTER_ND, scatter_nd)                                                                                          \
    X(CONV, conv)                                                                                                      \
    X(POOL, pool)                                                                                                      \
    X(MATMUL, matmul)                                                                                                  \
    X(ATTENTION, attention)                                                                                            \
    X(REDUCE, reduce)                                                                                                  \
    X(ARG_REDUCE, arg_reduce)                                                                                          \
    X(CUMSUM, cumsum)                                                                                                  \
    X(TOP_K, top_k)                                                                                                    \
    X(SOFTMAX, softmax)                                                                                                \
    X(NORMALIZE, normalize)                                                                                            \
    X(RANDOM, random)                                                                                                  \
    X(RESIZE, resize)                                                                                                  \
    X(RECURRENT, recurrent)                                                                                            \
    X(SUPPRESS, suppress)                                                                                              \
    X(TRIM, trim)                                                                                                      \
    X(QUANTIZE, quantize)                                                                                              \
    X(DEQUANTIZE, quantize)                                                                                            \
    X(RELABEL, reshape)                                                                                                \
    X(INT_CONV, conv)                                                                                                  \
    X(INT_BINARY, int_binary)                                                                                          \
    X(INT_AVERAGE_POOL, pool)                                                                                          \
    X(INT_MEAN, int_mean)                                                                                              \
    X(INT_SOFTMAX, softmax)                                                                                            \
    X(LOOKUP, lookup)                                                                                                  \
    X(LOOP_BEGIN, loop_begin)                                                                                          \
    X(LOOP_TEST, loop_test)                                                                                            \
    X(LOOP_END, loop_end)                                                                                              \
    X(IF_BEGIN, if_begin)                                                                                              \
    X(IF_ELSE, if_else)                                                                                                \
    X(IF_END, if_end)                                                                                                  \
    X(CARRIED, carried)

#define TN_DECLARE_RULE(OPERATOR, name) tn_lowering_rule tn_lower_##name;
TN_LOWERING_RULES(TN_DECLARE_RULE)

/* ---- Functions: elementwise.c ---- */

tn_call tn_call_of(const tn_elementwise_attrs *attrs);
tn_call tn_byte_call_of(const tn_int_binary_attrs *binary, bool swapped); /* only a sum may be swapped */
tn_byte_range tn_range_of(tn_rounding rounding);
bool tn_is_activation(tn_function function); /* it has one operand, and a vector kernel */

/* If such a function is all that reads *value, absorbs it, moves *value on, sets the call and returns true. */
bool tn_absorb_activation(tn_lowering *l, const tn_value **value, tn_call *call);

/* The same for a clamp, which becomes the bounds of the call. */
void tn_absorb_clamp(tn_lowering *l, const tn_value **value, tn_call *call);

/* ---- Tied embeddings: tied_tables.c ---- */

void tn_find_tied_tables(tn_lowering *l);

/* The panels that hold both the table of a gather and the weights of a dense layer, given either node. No buffer if
 * the node's constant is not tied. */
tn_ref tn_tied_panels(tn_lowering *l, const tn_node *node);

/* ---- Products and windows: windows.c, weights.c, epilogue.c, products.c ---- */

/* Over one pixel of one channel, with no weights. */
tn_program_step tn_start_image_step(uint8_t kind, uint8_t fold, tenon_dtype input, tenon_dtype result);
void tn_set_average(tn_window_step *s, const tn_int_average_attrs *average);

/* Gives a step whose groups are set its filters [filters, taps..., inputs], and a bias, which may be NULL. A step
 * that names its weights already has the filters there, in panels. */
void tn_set_filters(tn_lowering *l, tn_program_step *step, tn_view filters, const tn_value *bias);

/* A buffer with weights [groups * columns, depth...] in panels. Those that are computed are packed by steps. */
tn_ref tn_in_panels(tn_lowering *l, tn_view weights, int64_t groups);

/* A bias [columns], or NULL for zeros. */
tn_view tn_bias_view(tn_lowering *l, const tn_value *bias, int64_t columns);

/* Absorbs what follows `value` as an epilogue, places the last result with its channels last in `order`, and emits. */
void tn_finish_image_step(tn_lowering *l, tn_program_step *step, const tn_value *value, tn_shape order);

/* An operand of a product, with the result's leading axes. */
tn_view tn_batched_view(tn_lowering *l, const tn_value *operand, tn_shape result);

/* In the order that a following transpose gives, so that heads merge without a copy. */
tn_view tn_place_product(tn_lowering *l, const tn_value *result);

/* For steps over matrices, with the first view's shape. Only the last view may be absent. */
void tn_describe_matrices(const tn_view *views, int count, tn_extent *extent, tn_operand *operands);

#endif
