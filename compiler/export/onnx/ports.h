/* The type and shape of an input or an output of a graph or a subgraph. */
#ifndef TN_EXPORT_ONNX_PORTS_H
#define TN_EXPORT_ONNX_PORTS_H

#include "compiler/export/onnx/writer.h"

/* A size that is open, or negative, is left blank. */
Tn__Onnx__Port *tn_describe_port(tn_writer *w, const tn_type *type, const char *name);

/* For the model's own ports, whose open sizes have names. */
Tn__Onnx__Port *tn_describe_outer_port(tn_writer *w, const tn_value *value, const char *name);

#endif
