/* ONNX's spelling of each core operator. */
#ifndef TN_EXPORT_ONNX_OPERATORS_H
#define TN_EXPORT_ONNX_OPERATORS_H

#include "compiler/export/onnx/writer.h"

/* Writes a standardised node. */
void tn_write_operator(tn_writer *w, const tn_node *node);

#endif
