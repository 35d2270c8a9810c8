/* What the files of this folder share. After a failure the calls still return something harmless, so a rule need not
 * check; the failure stays in `status`. */
#ifndef TN_LOWER_LOWERING_H
#define TN_LOWER_LOWERING_H

#include "compiler/graph/graph.h"
#include "compiler/lower/targets.h"
#include "compiler/lower/view.h"
#include "compiler/program/program.h"

/* What is known of one value. */
typedef struct tn_slot {
    tn_view view;
    bool ready;            /* the steps so far compute it, or nothing needs it any more */
    const tn_node *reader; /* its only reader, if it has just one */
    const tn_node *concat; /* a concatenation that it is part of, starting at `concat_start` */
    int64_t concat_start;
    struct tn_lowered_region *region; /* for the token that begins a loop or a branch */
} tn_slot;

typedef struct tn_lowering {
    tn_program *program;
    const tn_target *target;
    const tn_graph *graph;
    bool lean;                             /* speed gives way to memory */
    bool float_winograd, integer_winograd; /* whether they may be used */
    tn_arena arena;                        /* for what is not needed afterwards */
    tn_slot *slots;                        /* by value id */
    TN_LIST(uint32_t) borrowed;            /* the buffers whose contents are not the program's own */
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

/* Zeroed weights. Sets the pointer at `contents` to them, or to NULL after a failure. */
tn_ref tn_new_weights(tn_lowering *l, tenon_dtype dtype, int64_t count, void *contents);

/* Weights that stay where they are until lowering ends. */
tn_view tn_borrow(tn_lowering *l, tenon_dtype dtype, tn_shape shape, const void *data);
tn_view tn_zeros(tn_lowering *l, tenon_dtype dtype, tn_shape shape);
uint32_t tn_space_of(const tn_lowering *l, const tn_view *view);

/* Appends a copy of a record, and fills in its header. */
#define TN_EMIT(l, kind, record) tn_emit_step(l, kind, &(record).step, sizeof(record))
void tn_emit_step(tn_lowering *l, uint16_t kind, const tn_step *record, size_t bytes);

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

/* elementwise.c */
tn_lowering_rule tn_lower_elementwise, tn_lower_cast;
tn_call tn_call_of(const tn_elementwise_attrs *attrs);

/* If a vector function of one operand is all that reads *value, absorbs it and moves *value on. Else the identity. */
tn_call tn_absorb_activation(tn_lowering *l, const tn_value **value);

/* Arranges a node's first one or two inputs and places `result`, for a step that works on rows of adjacent elements. */
void tn_describe_rows(tn_lowering *l, const tn_node *node, int input_count, const tn_value *result, tn_extent *extent,
                      tn_operand *operands);

/* movement.c */
tn_lowering_rule tn_lower_reshape, tn_lower_transpose, tn_lower_slice, tn_lower_broadcast, tn_lower_concat,
    tn_lower_gather, tn_lower_gather_nd, tn_lower_scatter_nd;

/* control.c */
tn_lowering_rule tn_lower_loop_begin, tn_lower_loop_test, tn_lower_loop_end, tn_lower_if_begin, tn_lower_if_else,
    tn_lower_if_end, tn_lower_carried;

/* lines.c */
tn_lowering_rule tn_lower_reduce, tn_lower_arg_reduce, tn_lower_cumsum, tn_lower_top_k, tn_lower_softmax,
    tn_lower_normalize, tn_lower_resize, tn_lower_int_softmax, tn_lower_int_mean;

/* detection.c */
tn_lowering_rule tn_lower_suppress, tn_lower_trim;

/* windows.c, products.c */
tn_lowering_rule tn_lower_conv, tn_lower_pool, tn_lower_matmul, tn_lower_recurrent;

tn_shape tn_channels_last_order(const tn_window *window);
bool tn_is_depthwise(const tn_node *node, const tn_conv_attrs *conv);

/* All of a layout but its weights and its result. */
tn_conv_layout tn_conv_layout_of(tn_lowering *l, const tn_node *node, const tn_conv_attrs *conv);
tn_window_layout tn_window_layout_of(tn_lowering *l, const tn_node *node, const tn_window *window, uint32_t kind);

/* integers.c */
tn_lowering_rule tn_lower_quantize, tn_lower_dequantize, tn_lower_lookup, tn_lower_int_binary, tn_lower_int_conv,
    tn_lower_int_pool;
tn_int_window_step tn_average_step(const tn_int_average_attrs *average); /* all but its layout */

/* integer_weights.c: each packs an INT_CONV's constants into a step whose layout is set. */
void tn_pack_int_conv(tn_lowering *l, const tn_node *node, tn_int_conv_step *step);
void tn_pack_int_depthwise(tn_lowering *l, const tn_node *node, tn_int_window_step *step);

/* Whether an INT_CONV is one row of a dense layer, with too few filters for padding them to a panel to be cheap. */
bool tn_is_narrow_dense(const tn_node *node);
void tn_pack_int_dense(tn_lowering *l, const tn_node *node, tn_int_dense_step *step);

/* Packs the multipliers, and the bias for a kernel that reads the input's zero point as `zero`. */
tn_ref tn_pack_int_bias(tn_lowering *l, const tn_node *node, int64_t groups, int32_t zero, tn_int_epilogue *epilogue);

/* An operand of a product, with the result's leading axes. */
tn_view tn_batched_view(tn_lowering *l, const tn_value *operand, tn_shape result);

/* In the order that a following transpose gives, so that heads merge without a copy. */
tn_view tn_place_product(tn_lowering *l, const tn_value *result);

/* For steps over matrices, with the first view's shape. Only the last view may be absent. */
void tn_describe_matrices(const tn_view *views, int count, tn_extent *extent, tn_operand *operands);

/* attention.c */
tn_lowering_rule tn_lower_attention;

/* winograd.c. Whether the method is possible and faster for a convolution with this layout. If so, packs its weights.
 */
bool tn_choose_winograd(tn_lowering *l, const tn_node *node, const tn_conv_layout *conv, tn_winograd_layout *winograd);

/* ---- Weights and epilogues: weights.c, epilogue.c ---- */

/* Packs weights [groups * columns, depth...]. Weights that are computed are packed by steps. */
tn_ref tn_pack_weights(tn_lowering *l, tn_view weights, int64_t groups);

/* A bias [columns], or NULL for zeros. */
tn_view tn_bias_view(tn_lowering *l, const tn_value *bias, int64_t columns);

tn_epilogue tn_plain_epilogue(void);

/* Whether the other operand of a sum that reads `value` is ready, and lies as pixels in this order. */
bool tn_find_residual(tn_lowering *l, const tn_node *sum, const tn_value *value, tn_shape order, tn_pixels *residual);

/* Absorbs what follows a convolution or a product, then places the last result, with its channels last in `order`. */
tn_pixels tn_place_with_epilogue(tn_lowering *l, const tn_value *value, tn_shape order, bool residual_allowed,
                                 tn_epilogue *epilogue);

#endif
