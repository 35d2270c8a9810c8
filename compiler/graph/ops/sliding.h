/* What the operators with a sliding window share, float or integer. */
#ifndef TN_GRAPH_OPS_SLIDING_H
#define TN_GRAPH_OPS_SLIDING_H

#include "compiler/graph/number.h"
#include "compiler/graph/ops/definition.h"
#include "compiler/graph/ops/walk.h"

/* These set the result's shape. The second also checks the shape of the weights. */
tenon_status tn_infer_window(tn_inference *c);
tenon_status tn_infer_conv_shape(tn_inference *c);

void tn_describe_window(const tn_window *window, tn_buffer *text);
void tn_describe_conv(const tn_node *node, tn_buffer *text);
uint64_t tn_conv_work(const tn_node *node, const tn_type *result);
uint64_t tn_pool_work(const tn_node *node, const tn_type *result);

/* The window at one position. Operand 0 of the walk is x, from `cell`, and operand 1 is the kernel, from `tap`. */
typedef struct tn_placed_window {
    tn_walk walk;
    int64_t cell, tap;
    int64_t channel_stride; /* in x */
} tn_placed_window;

typedef tn_number tn_window_function(const tn_evaluation *e, const tn_placed_window *placed, int64_t channel);

tn_placed_window tn_place_window(const tn_node *node, int64_t batch, int64_t position);

/* Computes every element of the result. */
tenon_status tn_slide(const tn_evaluation *e, tn_window_function *compute);

#endif
