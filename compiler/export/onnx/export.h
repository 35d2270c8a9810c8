/* Writes a graph as standard ONNX: tn_standardize, optionally tn_match_batches, and then tn_write_onnx. */
#ifndef TN_EXPORT_ONNX_EXPORT_H
#define TN_EXPORT_ONNX_EXPORT_H

#include "compiler/graph/graph.h"

#define TN_OLDEST_EXPORT_OPSET 13
#define TN_NEWEST_EXPORT_OPSET 21
#define TN_USUAL_EXPORT_OPSET 17

/* Rewrites an optimised, channels-first graph until it has only nodes that ONNX has too. An opset of 0 becomes the
 * usual one, or a later one if the graph needs it. States become ports, or else keep their initial values. */
tenon_status tn_standardize(tn_graph *graph, int *opset, bool state_ports, tenon_error *error);

/* Which dimensions of a graph grow with its batch. */
typedef struct tn_open_batch {
    int64_t size;             /* the batch at which the graph was built */
    const uint8_t *open_axes; /* by value id: bit i is set if axis i is proportional to the batch */
    uint32_t value_count;
} tn_open_batch;

/* Compares two standardised graphs of one model at different batch sizes. If they differ only in dimensions that are
 * proportional to the batch, fills `batch` for the first; otherwise its `open_axes` is NULL. */
tenon_status tn_match_batches(tn_graph *graph, int64_t size, const tn_graph *other, int64_t other_size,
                              tn_open_batch *batch, tenon_error *error);

/* The shape that `value` has at a batch of 1. */
tn_shape tn_shape_per_sample(const tn_open_batch *batch, const tn_value *value);

/* `batch` is NULL if every shape is fixed. Warnings go to the graph's notes. The same graph gives the same bytes. */
tenon_status tn_write_onnx(tn_graph *graph, int opset, const tn_open_batch *batch, tn_buffer *file, tenon_error *error);

#endif
