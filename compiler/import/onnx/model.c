/* An ONNX file as a whole: its opsets, functions, inputs and outputs. */
#include "compiler/graph/lists.h"
#include "compiler/import/onnx/class_labels.h"
#include "compiler/import/onnx/metadata.h"
#include "compiler/import/onnx/quantization.h"
#include "compiler/import/onnx/scope.h"
#include "compiler/import/onnx/unpack.h"
#include "compiler/import/source.h"

#include <inttypes.h>

#define MAX_OUTPUT_ELEMENTS 256

/* Writers emit fields in order, so a model starts with a small IR version and the tag of another of its fields. */
bool tn_looks_like_onnx(const uint8_t *data, size_t size)
{
    static const uint8_t later_tags[] = {0x12, 0x1a, 0x22, 0x28, 0x32, 0x3a, 0x42};
    return size >= 3 && data[0] == 0x08 && data[1] < 0x80 && memchr(later_tags, data[2], sizeof later_tags);
}

static bool read_input(tn_builder *b, const Tn__Onnx__Port *port, tn_declared_input *input)
{
    const Tn__Onnx__TensorType *type = port->type ? port->type->tensor : NULL;
    if (!type) {
        tn_reject_as(b, TENON_UNSUPPORTED, "input '%s' is not a tensor; only tensors are supported", port->name);
        return false;
    }
    if (type->shape && type->shape->n_dims > TN_MAX_RANK) {
        tn_reject_over(b, TN_LIMIT_RANK, "input '%s' has %zu dimensions", port->name, type->shape->n_dims);
        return false;
    }
    if (!tn_onnx_check_type(b, type->element_type, "input", port->name))
        return false;
    *input = (tn_declared_input){.name = port->name, .dtype = (tenon_dtype)type->element_type, .shape.rank = -1};
    if (!type->shape)
        return true;
    input->shape.rank = (int)type->shape->n_dims;
    for (int i = 0; i < input->shape.rank; i++) {
        const Tn__Onnx__Dimension *dim = type->shape->dims[i];
        input->shape.dims[i] = dim->has_size && dim->size >= 0 ? dim->size : TN_OPEN_DIM;
        input->sizes[i].name = input->shape.dims[i] == TN_OPEN_DIM ? dim->symbol : NULL;
    }
    return true;
}

/* Inputs that cannot be declared still get their names, so that the walk can go on to list unsupported operators. */
static bool define_inputs(tn_onnx_scope *scope, const Tn__Onnx__Graph *graph)
{
    tn_onnx_importer *importer = scope->importer;
    tn_declared_input *inputs = tn_onnx_array(importer, graph->n_inputs, sizeof *inputs);
    tn_value **values = tn_onnx_array(importer, graph->n_inputs, sizeof(tn_value *));
    if (!inputs || !values)
        return false;
    size_t count = 0;
    bool usable = true;
    for (size_t i = 0; i < graph->n_inputs; i++) {
        if (tn_map_get(&scope->names, graph->inputs[i]->name))
            continue; /* older files list their weights as inputs too */
        inputs[count].name = graph->inputs[i]->name;
        usable &= read_input(importer->b, graph->inputs[i], &inputs[count]);
        tn_onnx_read_ranges(importer, &inputs[count++]);
    }
    tn_onnx_read_max_length(importer);
    if (usable) {
        bool was_sound = importer->b->status == TENON_OK;
        usable = tn_declare_inputs(importer->b, inputs, count, values);
        importer->wrong_bindings = was_sound && !usable;
    }
    tn_onnx_describe_inputs(importer);
    for (size_t i = 0; i < count; i++)
        if (!tn_onnx_define(scope, inputs[i].name, usable ? values[i] : NULL))
            return false;
    return true;
}

static bool index_functions(tn_onnx_importer *importer, const Tn__Onnx__Model *model)
{
    for (size_t i = 0; i < model->n_functions; i++) {
        Tn__Onnx__Function *function = model->functions[i];
        const char *key = tn_onnx_function_key(importer, function->domain, function->name, function->overload);
        if (!tn_onnx_put(importer, &importer->functions, key, function))
            return false;
    }
    return true;
}

static void add_tensor_output(tn_onnx_importer *importer, const Tn__Onnx__Port *port, const char *name, tn_value *value)
{
    tn_graph *graph = importer->b->graph;
    size_t index = graph->outputs.count;
    if (!value || tn_onnx_check_unpacked(importer->b, &importer->files, value, "output", name))
        tn_add_output(importer->b, name, tn_onnx_with_scale(importer, name, value));
    if (graph->outputs.count > index)
        tn_onnx_name_classes(importer, port, &graph->outputs.items[index]);
}

/* A short sequence of a fixed length gives an output for each element. */
static void add_output(const tn_onnx_scope *scope, const Tn__Onnx__Port *port)
{
    tn_onnx_importer *importer = scope->importer;
    tn_builder *b = importer->b;
    tn_value *value = tn_onnx_lookup(scope, port->name);
    int64_t length = value && value->list ? value->list->length : 0;
    if (tn_is_open(length) || length < 1 || length > MAX_OUTPUT_ELEMENTS) {
        add_tensor_output(importer, port, port->name, value);
        return;
    }
    tn_note(b, "output '%s' is a sequence, so each element is an output, from '%s.0' on", port->name, port->name);
    tn_begin_layer(b, port->name, "SequenceAt");
    for (int i = 0; i < length && tn_onnx_spend(importer, 1); i++) {
        const char *name = tn_onnx_format(importer, "%s.%d", port->name, i);
        tn_value *element = tn_list_get(b, value, tn_scalar(b, TENON_INT64, i), NULL);
        add_tensor_output(importer, port, name, tn_name_result(b, element, name));
    }
    b->layer = NULL;
}

static void import_model(tn_onnx_importer *importer, const Tn__Onnx__Model *model)
{
    const Tn__Onnx__Graph *graph = model->graph;
    if (!graph || !graph->n_outputs) {
        tn_reject(importer->b, "the ONNX model has no %s", graph ? "outputs" : "graph");
        return;
    }
    if (!model->n_opsets) {
        tn_reject(importer->b, "the ONNX model names no opset; it may be truncated");
        return;
    }
    importer->b->graph->name = tn_copy_name(importer->b, graph->name);
    tn_map opsets = {0};
    tn_onnx_scope scope = {.importer = importer, .opsets = &opsets, .prefix = ""};
    if (!tn_onnx_index_opsets(importer, model->opsets, model->n_opsets, &opsets) || !index_functions(importer, model) ||
        !tn_onnx_index_metadata(importer, model) || !tn_onnx_define_initializers(&scope, graph) ||
        !define_inputs(&scope, graph) || !tn_onnx_import_nodes(&scope, graph->nodes, graph->n_nodes))
        return;
    for (size_t i = 0; i < graph->n_outputs; i++)
        add_output(&scope, graph->outputs[i]);
    tn_onnx_label_inputs(importer->b);
    tn_onnx_share_classes(importer->b->graph);
    for (size_t i = 0; i < importer->b->graph->outputs.count; i++)
        tn_onnx_describe_output(importer, &importer->b->graph->outputs.items[i]);
}

/* The release of ONNX that introduced this pair of versions. */
static const char *release_of(int64_t ir_version, int64_t opset)
{
    static const struct {
        int ir_version, opset;
        const char *name;
    } releases[] = {{3, 1, "1.0"},      {3, 5, "1.1"},      {3, 6, "1.1.2"},    {3, 7, "1.2"},      {3, 8, "1.3"},
                    {4, 9, "1.4.1"},    {5, 10, "1.5.0"},   {6, 11, "1.6.0"},   {7, 12, "1.7.0"},   {7, 13, "1.8.x"},
                    {7, 14, "1.9.0"},   {8, 15, "1.10.x"},  {8, 16, "1.11.0"},  {8, 17, "1.12.0"},  {8, 18, "1.13.x"},
                    {9, 19, "1.14.x"},  {9, 20, "1.15.0"},  {10, 21, "1.16.x"}, {10, 22, "1.17.0"}, {11, 23, "1.18.0"},
                    {12, 24, "1.19.x"}, {13, 25, "1.20.0"}, {13, 26, "1.21.0"}, {13, 27, "1.22.0"}, {14, 28, "1.23.x"},
                    {14, 29, "1.24.0"}};
    for (size_t i = 0; i < TN_COUNT(releases); i++)
        if (releases[i].ir_version == ir_version && releases[i].opset == opset)
            return releases[i].name;
    return "not found";
}

static int64_t default_opset(const Tn__Onnx__Model *model)
{
    int64_t opset = 0;
    for (size_t i = 0; i < model->n_opsets; i++)
        if (!tn_onnx_domain(model->opsets[i]->domain)[0])
            opset = model->opsets[i]->version;
    return opset;
}

static const char *describe_versions(tn_builder *b, const Tn__Onnx__Model *model)
{
    int64_t opset = default_opset(model);
    const char *text = tn_arena_format(
        &b->graph->arena,
        "Tenon follows ONNX %s (opset %d). The model's ONNX release: %s (IR version %" PRId64 ", opset %" PRId64 ").",
        release_of(TN_ONNX_NEWEST_IR, TN_ONNX_NEWEST_OPSET), TN_ONNX_NEWEST_OPSET, release_of(model->ir_version, opset),
        model->ir_version, opset);
    if (!text)
        tn_reject_for_memory(b);
    return text;
}

/* A model from a later release may look malformed only because Tenon does not know its rules. Refusals are reported
 * in place of any other failure, and scope.c judges those. */
static bool may_be_too_new(const tn_onnx_importer *importer, const Tn__Onnx__Model *model)
{
    return (model->ir_version > TN_ONNX_NEWEST_IR || default_opset(model) > TN_ONNX_NEWEST_OPSET) &&
           !importer->b->refusal_count && !importer->wrong_bindings && !importer->files.failed;
}

static void parse_file(tn_builder *b, tn_model_file *file)
{
    file->parsed = tn_onnx_unpack_model(b, file);
}

static void free_parsed(void *parsed)
{
    tn_onnx_free_message(parsed);
}

static void import_file(tn_builder *b, tn_model_file *file)
{
    const Tn__Onnx__Model *model = file->parsed;
    tn_onnx_importer importer = {.b = b, .files.model = file, .versions = describe_versions(b, model)};
    tn_count_scratch(b, &importer.arena);
    import_model(&importer, model);
    tn_count_scratch(b, NULL);
    if (may_be_too_new(&importer, model))
        b->hint = importer.versions;
    tn_arena_free(&importer.files.arena);
    tn_arena_free(&importer.arena);
}

const tn_framework tn_onnx_framework = {
    .name = "onnx",
    .title = "ONNX",
    .suffixes = {".onnx"},
    .recognize = tn_looks_like_onnx,
    .parse = parse_file,
    .free_parsed = free_parsed,
    .import = import_file,
};
