/* Writes a graph as standard ONNX: tn_standardize, and then tn_write_onnx. */
#ifndef TN_EXPORT_ONNX_EXPORT_H
#define TN_EXPORT_ONNX_EXPORT_H

#include "compiler/graph/graph.h"

#define TN_OLDEST_EXPORT_OPSET 13
#define TN_NEWEST_EXPORT_OPSET 21
#define TN_BLOCKS_OPSET 21 /* the first with int4, int16 and blocks in its quantising operators */
#define TN_USUAL_EXPORT_OPSET 17

/* Rewrites an optimised, channels-first graph until it has only nodes that ONNX has too. An opset of 0 becomes the
 * usual one, or a later one if the graph needs it. States become ports, or else keep their initial values. */
tenon_status tn_standardize(tn_graph *graph, int *opset, bool state_ports, tenon_error *error);

/* Warnings go to the graph's notes. The same graph gives the same bytes. */
tenon_status tn_write_onnx(tn_graph *graph, int opset, tn_buffer *file, tenon_error *error);

#endif
