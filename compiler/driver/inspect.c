/* The JSON that describes a model or a bundle. docs/commands.md lists its fields, which later releases must keep. */
#include "compiler/base/json_writer.h"
#include "compiler/driver/boundary.h"
#include "compiler/driver/bytes.h"
#include "compiler/driver/model.h"

static tenon_status deliver_report(tenon_status status, tn_json_writer *r, tenon_bytes **json, tenon_error *error)
{
    tn_buffer text = {0};
    tn_finish_json(r, &text);
    return tn_deliver(status, &text, json, error);
}

/* ---- Ports ---- */

static void put_type(tn_json_writer *r, json_object *object, tenon_dtype dtype, const int64_t *dims, size_t rank)
{
    tn_put_text(r, object, "dtype", tenon_dtype_name(dtype));
    json_object *shape = tn_put(r, object, "shape", json_object_new_array());
    for (size_t axis = 0; axis < rank; axis++)
        tn_put(r, shape, NULL, json_object_new_int64(dims[axis]));
}

static void put_channel_numbers(tn_json_writer *r, json_object *object, const char *key, const float *numbers,
                                int count)
{
    json_object *list = tn_put(r, object, key, json_object_new_array());
    for (int i = 0; i < count; i++)
        tn_put(r, list, NULL, json_object_new_double(numbers[i]));
}

static void put_preprocess(tn_json_writer *r, json_object *port, const tenon_preprocess *preprocess)
{
    static const char *const colors[] = {"rgb", "bgr", "grey"};
    static const char *const fits[] = {"stretch", "pad_end", "pad_center"};
    json_object *object = tn_put(r, port, "preprocess", json_object_new_object());
    int channels = preprocess->color == TENON_COLOR_GREY ? 1 : 3;
    tn_put_text(r, object, "layout", preprocess->channels_first ? "nchw" : "nhwc");
    tn_put_text(r, object, "color", preprocess->color < TN_COUNT(colors) ? colors[preprocess->color] : "unknown");
    tn_put_text(r, object, "fit", preprocess->fit < TN_COUNT(fits) ? fits[preprocess->fit] : "unknown");
    put_channel_numbers(r, object, "mean", preprocess->mean, channels);
    put_channel_numbers(r, object, "std", preprocess->std, channels);
}

static json_object *put_port(tn_json_writer *r, json_object *list, const tenon_port *port)
{
    json_object *object = tn_put(r, list, NULL, json_object_new_object());
    tn_put_text(r, object, "name", port->name);
    put_type(r, object, port->dtype, port->dims, port->rank);
    if (port->scale != 0) {
        tn_put(r, object, "scale", json_object_new_double(port->scale));
        tn_put(r, object, "zero_point", json_object_new_int(port->zero_point));
    }
    json_object *bounded = port->bounded_axes ? tn_put(r, object, "bounded_axes", json_object_new_array()) : NULL;
    for (uint32_t axis = 0; axis < port->rank; axis++)
        if (port->bounded_axes >> axis & 1)
            tn_put_count(r, bounded, NULL, axis);
    if (port->preprocess)
        put_preprocess(r, object, port->preprocess);
    return object;
}

static void put_graph_ports(tn_json_writer *r, const char *key, const tn_port *ports, size_t count)
{
    json_object *list = tn_put(r, r->root, key, json_object_new_array());
    for (size_t i = 0; i < count; i++) {
        tenon_port port = tn_public_port(&ports[i]);
        json_object *object = put_port(r, list, &port);
        if (ports[i].alias)
            tn_put_text(r, object, "alias", ports[i].alias);
    }
}

/* ---- Bundles ---- */

static void put_memory(tn_json_writer *r, const tenon_model_info *info)
{
    tn_put_count(r, r->root, "steps", info->step_count);
    tn_put_count(r, r->root, "arena_bytes", info->arena_bytes);
    tn_put_count(r, r->root, "weight_bytes", info->weight_bytes);
}

tenon_status tenon_inspect_bundle(const tenon_bundle *bundle, const tenon_model *model, tenon_bytes **json,
                                  tenon_error *error)
{
    tn_json_writer r = {json_object_new_object(), false};
    const tenon_model_info *info = tenon_model_describe(model);
    tn_put_text(&r, r.root, "format", "tenon");
    tn_put_text(&r, r.root, "name", info->name);
    json_object *inputs = tn_put(&r, r.root, "Inputs", json_object_new_array());
    for (size_t i = 0; i < info->input_count; i++)
        put_port(&r, inputs, tenon_model_input(model, i));
    json_object *outputs = tn_put(&r, r.root, "Outputs", json_object_new_array());
    for (size_t i = 0; i < info->output_count; i++)
        put_port(&r, outputs, tenon_model_output(model, i));
    json_object *models = tn_put(&r, r.root, "Models", json_object_new_array());
    for (size_t i = 0; i < tenon_bundle_model_count(bundle); i++) {
        const tenon_model_info *listed = tenon_model_describe(tenon_bundle_model(bundle, i));
        json_object *object = tn_put(&r, models, NULL, json_object_new_object());
        tn_put_count(&r, object, "id", listed->id);
        tn_put_count(&r, object, "version", listed->version);
        tn_put_text(&r, object, "name", listed->name);
        tn_put(&r, object, "dedicated_outputs", json_object_new_boolean(listed->dedicated_outputs != 0));
    }
    const tenon_bundle_info *packing = tenon_bundle_describe(bundle);
    tn_put(&r, r.root, "compressed", json_object_new_boolean(packing->compressed != 0));
    tn_put(&r, r.root, "encrypted", json_object_new_boolean(packing->encrypted != 0));
    if (packing->has_load_address)
        tn_put_count(&r, r.root, "load_address", packing->load_address);
    tn_put_count(&r, r.root, "file_bytes", packing->file_bytes);
    tn_put_count(&r, r.root, "plain_bytes", packing->plain_bytes);
    put_memory(&r, info);
    return deliver_report(TENON_OK, &r, json, error);
}

/* ---- Models ---- */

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
        put_type(r, tn_put(r, results, NULL, json_object_new_object()), type->dtype, type->shape.dims,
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
        put_memory(r, tenon_model_describe(tenon_bundle_model(bundle, 0)));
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

static bool import_at_size(const char *path, const tenon_options *options, int64_t size, tn_model *model)
{
    tenon_options quiet = *options;
    quiet.on_warning = NULL;
    quiet.open_size = size;
    tenon_error ignored; /* the model does not work at this size */
    tenon_status status = tn_import_model(path, &quiet, model, &ignored);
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
        json_object *object = put_port(r, inputs, &port);
        if (object && input->shape.rank < 0)
            json_object_object_del(object, "shape");
        if (input->alias)
            tn_put_text(r, object, "alias", input->alias);
    }
    tn_model small = {0}, large = {0};
    bool built = import_at_size(path, options, 256, &small) && import_at_size(path, options, 640, &large) &&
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
    tn_put(r, r->root, "compiles", json_object_new_boolean(status == TENON_OK));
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
    return deliver_report(status, &r, json, error);
}
