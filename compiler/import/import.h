/* The importers. Each adds a model's inputs, layers and outputs through the builder, and reports failure there; the
 * caller then asks tn_builder_finish. They copy what they keep, so the source can be freed straight afterwards. */
#ifndef TN_IMPORT_IMPORT_H
#define TN_IMPORT_IMPORT_H

#include "compiler/graph/builder.h"

typedef struct tn_source {
    const uint8_t *data;
    size_t size;
    /* Appends a file that the model refers to, given its path from the model's folder. Refuses to leave that folder. */
    tenon_status (*read_beside)(void *context, const char *relative_path, tn_buffer *contents, tenon_error *error);
    void *context;
    const char *name; /* of the model's file, without its folder */
    /* Appends the names of the other files in the model's folder, each with its zero byte. */
    tenon_status (*list_beside)(void *context, tn_buffer *names, tenon_error *error);
    const char *signature; /* the key of the TFLite signature that the user chose, or NULL */
} tn_source;

/* Whether the bytes start as that format's do. ONNX has no signature, so ask about it last. */
bool tn_looks_like_keras(const uint8_t *data, size_t size);
bool tn_looks_like_tflite(const uint8_t *data, size_t size);
bool tn_looks_like_onnx(const uint8_t *data, size_t size);

void tn_import_keras(tn_builder *b, const tn_source *source);
void tn_import_tflite(tn_builder *b, const tn_source *source);
void tn_import_onnx(tn_builder *b, const tn_source *source);

/* A row of an importer's tables. Its strings last only for the visit. */
typedef struct tn_listed_operator {
    const char *name, *kind;
    bool supported;
    const char *domain; /* ONNX only, as the opsets are */
    int first_opset, last_opset;
} tn_listed_operator;

typedef void tn_operator_visitor(void *context, const tn_listed_operator *row);

void tn_list_keras_operators(tn_operator_visitor *visit, void *context);
void tn_list_tflite_operators(tn_operator_visitor *visit, void *context);
void tn_list_onnx_operators(tn_operator_visitor *visit, void *context);

#endif
