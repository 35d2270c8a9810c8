/* The JSON that describes a model. docs/commands.md lists its fields, which later releases must keep. */
#include "compiler/base/bytes.h"
#include "compiler/pipeline/model.h"
#include "compiler/report/inspect/describe_bundle.h"
#include "compiler/transform/boundary.h"

static void put_graph_ports(tn_json_writer *r, const char *key, const tn_port *ports, size_t count)
{
    json_object *list = tn_put(r, r->root, key, json_object_new_array());
    for (size_t i = 0; i < count; i++) {
        tenon_port port = tn_public_port(&ports[i]);
        json_object *object = tn_put_port(r, list, &port);
        if (ports[i].alias)
            tn_put_text(r, object, "alias", ports[i].alias);
    }
}

/* What a layer's nodes add up to. */
typedef struct tally {
    uint64_t parameters, multiply_adds;
    tn_name_list tensors; /* the source's names for the results, which --outputs takes */
} tally;

/* A constant that several layers read counts for the first. False when memory runs out. */
static bool tally_node(tally *sum, const tn_node *node, bool *counted, tn_arena *arena)
{
    sum->multiply_adds += tn_node_multiply_adds(node);
    for (int i = 0; i < node->input_count; i++) {
        const tn_value *input = node->inputs[i];
        if (input && input->data && input->type.shape.rank > 0 && !counted[input->id]) {
            counted[input->id] = true;
            sum->parameters += (uint64_t)tn_element_count(&input->type);
        }
    }
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i]->name && !TN_PUSH(arena, &sum->tensors, node->outputs[i]->name))
            return false;
    return true;
}

/* One per layer; NULL when memory runs out. */
static tally *tally_layers(const tn_graph *graph, tn_arena *arena)
{
    tally *tallies = TN_NEW(arena, tally, graph->layers.count);
    bool *counted = TN_NEW(arena, bool, graph->value_count);
    if (!tallies || !counted)
        return NULL;
    tn_map by_layer = {0};
    for (size_t i = 0; i < graph->layers.count; i++)
        if (!tn_map_put_bytes(&by_layer, arena, &graph->layers.items[i], sizeof(tn_layer *), &tallies[i]))
            return NULL;
    for (size_t i = 0; i < graph->nodes.count; i++) {
        const tn_node *node = graph->nodes.items[i];
        tally *sum = tn_map_get_bytes(&by_layer, &node->layer, sizeof(tn_layer *));
        if (sum && !tally_node(sum, node, counted, arena))
            return NULL;
    }
    return tallies;
}

/* Costs are left out where they are not known. */
typedef enum known_costs {
    NO_COSTS,
    PARAMETERS_ONLY,
    ALL_COSTS
} known_costs;

static void put_costs(tn_json_writer *r, json_object *object, const tally *sum, known_costs known)
{
    if (known != NO_COSTS)
        tn_put_count(r, object, "parameters", sum->parameters);
    if (known == ALL_COSTS)
        tn_put_count(r, object, "multiply_adds", sum->multiply_adds);
}

static void put_layer(tn_json_writer *r, json_object *list, const tn_layer *layer, const tally *sum, known_costs known)
{
    json_object *object = tn_put(r, list, NULL, json_object_new_object());
    tn_put_text(r, object, "name", layer->name);
    tn_put_text(r, object, "kind", layer->kind);
    json_object *results = tn_put(r, object, "results", json_object_new_array());
    for (size_t i = 0; i < layer->results.count; i++) {
        const tn_type *type = &layer->results.items[i];
        tn_put_type(r, tn_put(r, results, NULL, json_object_new_object()), type->dtype, type->shape.dims,
                    (size_t)type->shape.rank);
    }
    json_object *tensors = tn_put(r, object, "tensors", json_object_new_array());
    for (size_t i = 0; i < sum->tensors.count; i++)
        tn_put_text(r, tensors, NULL, sum->tensors.items[i]);
    put_costs(r, object, sum, known);
    if (layer->refusal)
        tn_put_text(r, object, "unsupported", layer->refusal);
}

static void put_layers(tn_json_writer *r, const tn_graph *graph, known_costs known)
{
    tn_arena arena = {0};
    const tally *tallies = tally_layers(graph, &arena);
    r->failed |= !tallies;
    json_object *layers = tn_put(r, r->root, "layers", json_object_new_array());
    tally total = {0};
    for (size_t i = 0; tallies && i < graph->layers.count; i++) {
        put_layer(r, layers, graph->layers.items[i], &tallies[i], known);
        total.parameters += tallies[i].parameters;
        total.multiply_adds += tallies[i].multiply_adds;
    }
    put_costs(r, r->root, &total, known);
    tn_arena_free(&arena);
}

static void put_identity(tn_json_writer *r, const tn_model *model)
{
    const tn_graph *graph = &model->graph;
    tn_put_text(r, r->root, "format", model->framework->name);
    tn_put_text(r, r->root, "name", graph->name);
    json_object *keys = graph->signatures.count ? tn_put(r, r->root, "signatures", json_object_new_array()) : NULL;
    for (size_t i = 0; i < graph->signatures.count; i++)
        tn_put_text(r, keys, NULL, graph->signatures.items[i]);
}

static void put_contents(tn_json_writer *r, const tn_graph *graph, known_costs known)
{
    put_graph_ports(r, "Outputs", graph->outputs.items, graph->outputs.count);
    put_layers(r, graph, known);
}

static void put_graph(tn_json_writer *r, const tn_graph *graph)
{
    put_graph_ports(r, "Inputs", graph->inputs.items, graph->inputs.count);
    put_contents(r, graph, ALL_COSTS);
}

/* Only compiling tells whether a model compiles, and how much memory it then needs. */
static tenon_status put_compiled_memory(tn_json_writer *r, tn_model *model, tenon_error *error)
{
    TN_TRY(tn_optimize_model(model, error));
    tn_buffer bytes = {0};
    tenon_bundle *bundle = NULL;
    tenon_status status = tn_bundle_model(model, &bytes, error);
    if (status == TENON_OK)
        status = tenon_bundle_open_memory(bytes.data, bytes.size, NULL, &bundle, error);
    if (status == TENON_OK)
        tn_put_memory(r, bundle, tenon_bundle_model(bundle, 0));
    tenon_bundle_close(bundle);
    tn_buffer_free(&bytes);
    return status;
}

/* ---- Models with open sizes ---- */

static void open_differences(tn_shape *shape, const tn_shape *other)
{
    for (int i = 0; i < shape->rank; i++)
        if (shape->rank != other->rank || shape->dims[i] != other->dims[i])
            shape->dims[i] = TN_OPEN_DIM;
}

/* Marks as open the sizes of results and outputs that `other` does not share. False if the two differ in more. */
static bool open_changed_sizes(tn_graph *graph, const tn_graph *other)
{
    if (graph->layers.count != other->layers.count || graph->outputs.count != other->outputs.count)
        return false;
    for (size_t i = 0; i < graph->layers.count; i++) {
        tn_layer *layer = graph->layers.items[i];
        const tn_layer *twin = other->layers.items[i];
        if (layer->results.count != twin->results.count)
            return false;
        for (size_t n = 0; n < layer->results.count; n++)
            open_differences(&layer->results.items[n].shape, &twin->results.items[n].shape);
    }
    for (size_t i = 0; i < graph->outputs.count; i++)
        open_differences(&graph->outputs.items[i].value->type.shape, &other->outputs.items[i].value->type.shape);
    return true;
}

static bool import_at_size(tn_json_writer *r, const char *path, const tenon_options *options, int64_t size,
                           tn_model *model)
{
    tenon_options quiet = *options;
    quiet.on_warning = NULL;
    quiet.open_size = size;
    tenon_error ignored; /* the model does not work at this size */
    tenon_status status = tn_import_model(path, &quiet, model, &ignored);
    r->failed |= status == TENON_NO_MEMORY;
    return (status == TENON_OK || status == TENON_UNSUPPORTED) && model->graph.inputs.count > 0;
}

/* Shapes are static, so the model is built at two sizes that most strides divide, to see which dimensions follow. */
static void put_unsized_graph(tn_json_writer *r, const char *path, const tenon_options *options, const tn_graph *graph)
{
    json_object *inputs = tn_put(r, r->root, "Inputs", json_object_new_array());
    for (size_t i = 0; i < graph->unsized_inputs.count; i++) {
        const tn_declared_input *input = &graph->unsized_inputs.items[i];
        tenon_port port = {.name = input->name, .dtype = input->dtype};
        port.rank = input->shape.rank < 0 ? 0 : (uint32_t)input->shape.rank;
        memcpy(port.dims, input->shape.dims, sizeof port.dims);
        json_object *object = tn_put_port(r, inputs, &port);
        if (object && input->shape.rank < 0)
            json_object_object_del(object, "shape");
        if (input->alias)
            tn_put_text(r, object, "alias", input->alias);
    }
    tn_model small = {0}, large = {0};
    bool built = import_at_size(r, path, options, 256, &small) && import_at_size(r, path, options, 640, &large) &&
                 open_changed_sizes(&small.graph, &large.graph);
    put_contents(r, built ? &small.graph : graph, built ? PARAMETERS_ONLY : NO_COSTS);
    tn_model_free(&small);
    tn_model_free(&large);
}

static tenon_status inspect(const char *path, const tenon_options *options, tn_model *model, tn_json_writer *r,
                            tenon_error *error)
{
    tenon_status status = tn_import_model(path, options, model, error);
    bool unsized = model->graph.unsized_inputs.count > 0 && status != TENON_NO_MEMORY;
    if (status != TENON_OK && !unsized && (status != TENON_UNSUPPORTED || model->graph.layers.count == 0))
        return status;
    put_identity(r, model);
    if (unsized)
        put_unsized_graph(r, path, options, &model->graph);
    else
        put_graph(r, &model->graph);
    if (status == TENON_OK)
        status = put_compiled_memory(r, model, error);
    tn_put_flag(r, r->root, "compiles", status == TENON_OK);
    if (!unsized && status != TENON_UNSUPPORTED && status != TENON_OVER_LIMIT)
        return status;
    tn_put_text(r, r->root, "problem", error->message);
    return TENON_OK;
}

tenon_status tenon_inspect(const char *model_path, const tenon_options *options, tenon_bytes **json, tenon_error *error)
{
    tenon_error own_error; /* the report quotes the message */
    tn_model model = {0};
    tn_json_writer r = {json_object_new_object(), false};
    tenon_status status = inspect(model_path, tn_options_or_defaults(options), &model, &r, error ? error : &own_error);
    tn_model_free(&model);
    return tn_deliver_report(status, &r, json, error);
}
