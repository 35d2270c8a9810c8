/* A TFLite file's inputs, outputs and state. The first subgraph is the model. */
#include "compiler/import/import.h"
#include "compiler/import/tflite/model.h"

enum {
    MODEL_VERSION = 0,
    MODEL_OPERATOR_CODES = 1,
    MODEL_SUBGRAPHS = 2,
    MODEL_BUFFERS = 4,
    MODEL_SIGNATURES = 7
};

#define SCHEMA_VERSION 3

bool tn_looks_like_tflite(const uint8_t *data, size_t size)
{
    return size >= 8 && memcmp(data + 4, "TFL3", 4) == 0;
}

static bool describe_input(tn_builder *b, const tn_tflite_tensor *tensor, tn_declared_input *input)
{
    tn_flat_vector shape = tn_flat_array(tensor->table, TN_TFLITE_TENSOR_SHAPE_SIGNATURE, sizeof(int32_t));
    if (shape.count == 0)
        shape = tn_flat_array(tensor->table, TN_TFLITE_TENSOR_SHAPE, sizeof(int32_t));
    input->name = tn_tflite_name(tensor);
    input->quant = tn_tflite_quant(b, tensor);
    return tn_tflite_dtype(b, tensor, &input->dtype) && tn_tflite_read_shape(b, shape, &input->shape);
}

/* After a failure the values stay NULL, and the operators are still looked at for what else must be refused. */
static void declare_inputs(tn_tflite_model *model, const tn_tflite_subgraph *subgraph, tn_value **values)
{
    tn_builder *b = model->b;
    tn_declared_input *inputs = tn_builder_array(b, subgraph->inputs.count, sizeof *inputs);
    if (!inputs)
        return;
    for (size_t i = 0; i < subgraph->inputs.count; i++) {
        const tn_tflite_tensor *tensor = tn_tflite_tensor_at(b, subgraph, subgraph->inputs, i);
        if (!tensor)
            return;
        if (!tn_tflite_has_dtype(tensor))
            tn_begin_layer(b, tn_tflite_name(tensor), "Input");
        if (!describe_input(b, tensor, &inputs[i]) || model->file.damaged)
            return;
    }
    tn_declare_inputs(b, inputs, subgraph->inputs.count, values);
}

static void declare_outputs(tn_builder *b, const tn_tflite_subgraph *subgraph, tn_value *const *values)
{
    if (subgraph->outputs.count == 0)
        tn_reject(b, "the model has no outputs");
    for (size_t i = 0; i < subgraph->outputs.count; i++) {
        const tn_tflite_tensor *tensor = tn_tflite_tensor_at(b, subgraph, subgraph->outputs, i);
        if (tensor)
            tn_add_output(b, tn_tflite_name(tensor), values[i]);
    }
}

static void import_model(tn_tflite_model *model)
{
    tn_builder *b = model->b;
    tn_flat_table root = tn_flat_root(&model->file);
    int32_t version = tn_flat_int(root, MODEL_VERSION);
    size_t signatures = tn_flat_tables(root, MODEL_SIGNATURES).count;
    model->codes = tn_flat_tables(root, MODEL_OPERATOR_CODES);
    model->buffers = tn_flat_tables(root, MODEL_BUFFERS);
    model->subgraph_tables = tn_flat_tables(root, MODEL_SUBGRAPHS);
    if (model->file.damaged)
        return;
    if (version != SCHEMA_VERSION) {
        tn_reject_as(b, TENON_UNSUPPORTED, "TFLite schema version %d is not supported", (int)version);
        return;
    }
    if (signatures > 1)
        tn_note(b, "the model has %zu signatures; only its primary subgraph is used", signatures);

    model->buffer_values = tn_tflite_values(model, model->buffers.count);
    model->subgraphs = tn_builder_array(b, model->subgraph_tables.count, sizeof *model->subgraphs);
    tn_tflite_subgraph *primary = model->buffer_values && model->subgraphs ? tn_tflite_subgraph_at(model, 0) : NULL;
    tn_value **inputs = primary ? tn_tflite_values(model, primary->inputs.count) : NULL;
    tn_value **outputs = inputs ? tn_tflite_values(model, primary->outputs.count) : NULL;
    if (!outputs || model->file.damaged)
        return;
    declare_inputs(model, primary, inputs);
    if (!tn_tflite_build(model, primary, inputs, outputs))
        return;
    declare_outputs(b, primary, outputs);
    for (size_t i = 0; i < model->variables.count; i++) {
        const tn_tflite_tensor *variable = model->variables.items[i];
        if (variable->state && variable->value != variable->state)
            tn_update_state(b, variable->state, variable->value);
    }
}

void tn_import_tflite(tn_builder *b, const tn_source *source)
{
    tn_tflite_model model = {.b = b, .file = {source->data, source->size, false}};
    import_model(&model);
    tn_arena_free(&model.arena);
    if (model.file.damaged) {
        /* Whatever else went wrong followed from this. */
        b->refusal_count = 0;
        b->status =
            tn_fail(b->error, TENON_BAD_MODEL, "the TFLite file is truncated or damaged; copy or export it again");
    }
}
