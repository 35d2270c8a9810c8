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
} tn_source;

/* Whether the bytes start as that format's do. ONNX has no signature, so ask about it last. */
bool tn_looks_like_keras(const uint8_t *data, size_t size);
bool tn_looks_like_tflite(const uint8_t *data, size_t size);
bool tn_looks_like_onnx(const uint8_t *data, size_t size);

void tn_import_keras(tn_builder *b, const tn_source *source);
void tn_import_tflite(tn_builder *b, const tn_source *source);
void tn_import_onnx(tn_builder *b, const tn_source *source);

#endif
