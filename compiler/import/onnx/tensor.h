/* Turns stored tensors into constants. */
#ifndef TN_IMPORT_ONNX_TENSOR_H
#define TN_IMPORT_ONNX_TENSOR_H

#include "compiler/import/import.h"
#include "compiler/schema/onnx.pb-c.h"

/* The files of external data, each read once. */
typedef struct tn_onnx_files {
    const tn_source *source;
    tn_arena arena;
    tn_map by_path;
    TN_LIST(tn_buffer *) contents;
} tn_onnx_files;

void tn_onnx_files_free(tn_onnx_files *files);

/* Whether Tenon has the element type with this number. If not, records that `what` 'name' is unsupported. */
bool tn_onnx_check_type(tn_builder *b, int64_t number, const char *what, const char *name);

tn_value *tn_onnx_tensor(tn_builder *b, tn_onnx_files *files, const Tn__Onnx__Tensor *tensor);

/* Frees the elements of a tensor that will not be read again, so that a model's weights are not held twice. */
void tn_onnx_release_tensor(Tn__Onnx__Tensor *tensor);

#endif
