/* Turns stored tensors into constants. */
#ifndef TN_IMPORT_ONNX_TENSOR_H
#define TN_IMPORT_ONNX_TENSOR_H

#include "compiler/import/import.h"
#include "compiler/schema/onnx.pb-c.h"

/* What one import knows of its tensors. */
typedef struct tn_onnx_files {
    tn_model_file *model;
    tn_arena arena;
    tn_map by_path; /* the tn_file of external data */
    bool failed;    /* the build's first failure was one of those files */
    tn_map packed;  /* the tn_onnx_packing of widened values, by id */
} tn_onnx_files;

/* Whether Tenon has the element type with this number. If not, records that `what` 'name' is unsupported. */
bool tn_onnx_check_type(tn_builder *b, int64_t number, const char *what, const char *name);

tn_value *tn_onnx_tensor(tn_builder *b, tn_onnx_files *files, const Tn__Onnx__Tensor *tensor);

/* Integers of under 8 bits are widened as they are read, and only quantising and dequantising may then use them. */
typedef struct tn_onnx_packing {
    int number; /* of the ONNX type */
    int bits;
    tenon_dtype dtype;
} tn_onnx_packing;

/* tn_onnx_tensor, taking those types too. */
tn_value *tn_onnx_initializer(tn_builder *b, tn_onnx_files *files, const Tn__Onnx__Tensor *tensor);

/* These two give NULL for other types. */
const tn_onnx_packing *tn_onnx_packed_type(int64_t number);
const tn_onnx_packing *tn_onnx_packing_of(const tn_onnx_files *files, const tn_value *value);

tn_value *tn_onnx_mark_packed(tn_builder *b, tn_onnx_files *files, tn_value *value, const tn_onnx_packing *packing);

/* Refuses a widened value as tn_onnx_check_type would its type. */
bool tn_onnx_check_unpacked(tn_builder *b, const tn_onnx_files *files, const tn_value *value, const char *what,
                            const char *name);

/* As a dense tensor. `sparse` may be NULL or incomplete, which fails the build. */
tn_value *tn_onnx_sparse_tensor(tn_builder *b, tn_onnx_files *files, const Tn__Onnx__SparseTensor *sparse);

#endif
