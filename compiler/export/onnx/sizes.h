/* Open sizes as int64 tensors that the file computes. Each is written once for a graph and its subgraphs. */
#ifndef TN_EXPORT_ONNX_SIZES_H
#define TN_EXPORT_ONNX_SIZES_H

#include "compiler/export/onnx/writer.h"

/* From here on, the open sizes of `value` are read from its shape. */
void tn_offer_shape(tn_writer *w, const tn_value *value);

/* From here on, `variable` is the one element of this list. */
void tn_offer_size(tn_writer *w, int64_t variable, const char *list);

/* A list, which is an initializer if every size is a number; and one size as a scalar. */
const char *tn_write_sizes(tn_writer *w, const char *role, const int64_t *sizes, int count);
const char *tn_write_size(tn_writer *w, const char *role, int64_t size);

/* The one element of a tensor, as a list. */
const char *tn_write_as_list(tn_writer *w, const tn_value *scalar);

#endif
