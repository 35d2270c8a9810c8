/* The importers. Each adds a model's inputs, layers and outputs through the builder, and reports failure there. They
 * copy or share what they keep and leave the parsed model as it was, so a graph may outlive its file, and a file give
 * many. */
#ifndef TN_IMPORT_IMPORT_H
#define TN_IMPORT_IMPORT_H

#include "compiler/graph/builder.h"

typedef struct tn_model_file tn_model_file; /* see source.h */

typedef struct tn_framework {
    const char *name, *title;
    const char *suffixes[4];                             /* ended by NULL */
    bool (*recognize)(const uint8_t *data, size_t size); /* whether the bytes start as this format's do */
    /* Sets file->parsed, which then needs the file's bytes no more. NULL for a format that is read in place. */
    void (*parse)(tn_builder *b, tn_model_file *file);
    void (*free_parsed)(void *parsed);
    void (*import)(tn_builder *b, tn_model_file *file);
} tn_framework;

extern const tn_framework tn_keras_framework, tn_tflite_framework, tn_onnx_framework;

bool tn_looks_like_onnx(const uint8_t *data, size_t size);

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
