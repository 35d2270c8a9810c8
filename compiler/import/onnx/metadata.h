/* Reads back what the ONNX writer recorded about a port. See compiler/schema/metadata.h. */
#ifndef TN_IMPORT_ONNX_METADATA_H
#define TN_IMPORT_ONNX_METADATA_H

#include "compiler/import/onnx/scope.h"

/* Also gives the graph the entries that are not Tenon's own. */
bool tn_onnx_index_metadata(tn_onnx_importer *importer, const Tn__Onnx__Model *model);

/* Gives an input the ranges that the file has for it, and the graph the file's max_length unless it has one. */
void tn_onnx_read_ranges(tn_onnx_importer *importer, tn_declared_input *input);
void tn_onnx_read_max_length(tn_onnx_importer *importer);

/* Gives the graph's inputs, which nothing has read yet, their scales and preprocessing. */
void tn_onnx_describe_inputs(tn_onnx_importer *importer);

/* Gives an output its class names, unless it has some, and the rules of its boxes. */
void tn_onnx_describe_output(tn_onnx_importer *importer, tn_port *output);

/* A port's value, with its scale if the file has one. */
tn_value *tn_onnx_with_scale(tn_onnx_importer *importer, const char *name, tn_value *value);

#endif
