/* Unpacks protobuf messages. protobuf-c makes a struct of two bytes, so their cost is reckoned first. */
#ifndef TN_IMPORT_ONNX_UNPACK_H
#define TN_IMPORT_ONNX_UNPACK_H

#include "compiler/graph/builder.h"
#include "compiler/import/onnx/tensor.h"

/* Both give NULL after failing the build. The first takes what the model needs from its archive, and closes that. */
Tn__Onnx__Model *tn_onnx_unpack_model(tn_builder *b, tn_model_file *file);

/* For an attribute of a model that tn_onnx_unpack_model has accepted. */
Tn__Onnx__Graph *tn_onnx_unpack_graph(tn_builder *b, const Tn__Onnx__Attribute *attribute);

void tn_onnx_free_message(ProtobufCMessage *message);

#endif
