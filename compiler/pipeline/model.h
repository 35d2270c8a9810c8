/* The stages that every pipeline shares. Their errors are complete, with the prefix and the file's name. */
#ifndef TN_PIPELINE_MODEL_H
#define TN_PIPELINE_MODEL_H

#include "compiler/backend/program/program.h"
#include "compiler/import/formats.h"
#include "compiler/options/options.h"

/* Start it zeroed, and free it even after a failure. */
typedef struct tn_model {
    tn_graph graph;
    const tn_framework *framework;
    tn_goal goal;
    tn_buffer label; /* how messages name it */
} tn_model;

void tn_model_free(tn_model *model);

/* Loads a model into an optimised, verified graph, with the model options applied. */
tenon_status tn_load_model(const char *path, const tenon_options *options, tn_model *model, tenon_error *error);

/* The two halves of that. When the first refuses a model, the graph still lists its layers. */
tenon_status tn_import_model(const char *path, const tenon_options *options, tn_model *model, tenon_error *error);
tenon_status tn_optimize_model(tn_model *model, tenon_error *error);

/* Lowers the graph into an empty program, and frees the graph. */
tenon_status tn_lower_model(tn_model *model, tn_program *program, tenon_error *error);

/* Lowers the graph and writes a bundle of it. Frees the graph in between, so that the weights are never in memory
 * three times. */
tenon_status tn_bundle_model(tn_model *model, tn_buffer *bundle, tenon_error *error);

/* A bundle to be run here, of a copy of the graph as tn_graph_copy makes it. Its errors name no file. */
tenon_status tn_bundle_copy(const tn_graph *graph, const tn_value *const *values, size_t count, tenon_bytes **bundle,
                            tenon_error *error);

/* Writes a loaded model as ONNX with fixed shapes, and reports what the user should know. Rewrites the graph. */
tenon_status tn_export_model(tn_model *model, const tenon_options *options, tn_buffer *file, tenon_error *error);

/* Replaces a quantised graph with what loading its ONNX file would give, if that is the same model. */
tenon_status tn_reread_model(tn_model *model, tenon_error *error);

#endif
