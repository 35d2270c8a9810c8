/* What ONNX's types cannot say about a port. */
#ifndef TN_EXPORT_ONNX_METADATA_H
#define TN_EXPORT_ONNX_METADATA_H

#include "compiler/export/onnx/writer.h"

/* Records a port's preprocessing and quantisation, if it has any, under its name in the file. */
void tn_write_port_metadata(tn_writer *w, const tn_port *port, const char *name);

/* Records the ranges of an input's open sizes, and the graph's max_length, where there are any. */
void tn_write_range_metadata(tn_writer *w, const tn_shape *shape, const char *name);

/* Adds what belongs to no port, and gives the model all of it. */
void tn_write_model_metadata(tn_writer *w, Tn__Onnx__Model *model);

/* `heads` are the file's names for the tensors that the boxes come from. */
void tn_write_box_metadata(tn_writer *w, const tn_box_rules *rules, const tn_name_list *heads, const char *name);

#endif
