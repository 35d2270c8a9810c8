/* What ONNX's types cannot say about a port. */
#ifndef TN_EXPORT_ONNX_METADATA_H
#define TN_EXPORT_ONNX_METADATA_H

#include "compiler/export/onnx/writer.h"

/* Records a port's preprocessing and quantisation, if it has any, under its name in the file. */
void tn_write_port_metadata(tn_writer *w, const tn_port *port, const char *name);

#endif
