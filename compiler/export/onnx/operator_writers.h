/* The writers that the table in operators.c takes from other files. */
#ifndef TN_EXPORT_ONNX_OPERATOR_WRITERS_H
#define TN_EXPORT_ONNX_OPERATOR_WRITERS_H

#include "compiler/export/onnx/writer.h"

typedef void tn_operator_writer(tn_writer *w, const tn_node *node);
tn_operator_writer tn_write_function, tn_write_reshape, tn_write_slice, tn_write_broadcast, tn_write_conv,
    tn_write_pool, tn_write_matmul, tn_write_recurrent, tn_write_marker, tn_write_random, tn_write_suppress;

/* If a slice takes just the rows that a suppression selected, the name of those; otherwise NULL. */
const char *tn_selected_rows(const tn_writer *w, const tn_node *slice);

/* Inside a subgraph, writes a node that reads only constants before all the subgraphs that are open. */
tn_operator_writer tn_write_outermost;

#endif
