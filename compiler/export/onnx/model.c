/* An ONNX file as a whole: its ports, the order of its nodes, and its header. */
#include "compiler/export/onnx/metadata.h"
#include "compiler/export/onnx/operators.h"
#include "compiler/export/onnx/ports.h"
#include "compiler/export/onnx/sizes.h"
#include "compiler/graph/regions.h"
#include "tenon/runtime.h"

/* Protocol Buffers' limit. */
#define MAX_FILE_BYTES INT32_MAX

/* ---- Ports ---- */

static const char *claim_port_name(tn_writer *w, const tn_port *port, const char *kind)
{
    const char *name = tn_claim_name(w, &w->tensor_names, port->name[0] ? port->name : kind);
    if (strcmp(name, port->name) != 0)
        tn_note(&w->b, "%s '%s' is called '%s', since ONNX needs distinct names", kind, port->name, name);
    tn_write_port_metadata(w, port, name);
    return name;
}

static Tn__Onnx__Port *declare_input(tn_writer *w, const tn_port *port)
{
    const char *name = claim_port_name(w, port, "input");
    tn_set_tensor_name(w, port->value, name);
    tn_write_range_metadata(w, &port->value->type.shape, name);
    return tn_describe_outer_port(w, port->value, name);
}

static Tn__Onnx__Port *declare_output(tn_writer *w, const tn_port *port)
{
    const tn_value *value = port->value;
    while (tn_producer(value, TN_OP_RELABEL))
        value = value->producer->inputs[0];
    const char *input = tn_map_get_bytes(&w->names, &value->id, sizeof value->id);
    const char *earlier = input ? input : tn_map_get_bytes(&w->port_names, &value->id, sizeof value->id);
    if (earlier && strcmp(earlier, port->name) == 0) /* one tensor may be listed twice */
        return tn_describe_outer_port(w, port->value, earlier);
    const char *name = claim_port_name(w, port, "output");
    if (!earlier)
        tn_writer_check(
            w, tn_map_put_bytes(&w->port_names, &w->b.graph->arena, &value->id, sizeof value->id, (void *)name));
    return tn_describe_outer_port(w, port->value, name);
}

/* An initializer that has an input's name is that input's default. */
static void write_initial_states(tn_writer *w)
{
    for (size_t i = 0; i < w->b.graph->states.count; i++) {
        const tn_state *state = &w->b.graph->states.items[i];
        const tn_type *type = &state->initial->type;
        double number;
        if (!tn_open_axes_of(&state->current->type.shape) && (!tn_is_uniform(state->initial, &number) || number != 0))
            tn_write_initializer(w, tn_tensor_name(w, state->current), type->dtype, &type->shape, state->initial->data);
    }
}

/* ---- Nodes ---- */

static bool dequantizes_constant(const tn_node *node)
{
    return tn_dequantizes(node) && node->inputs[0]->data;
}

/* How well a node stands for its whole layer. */
static int prominence(const tn_node *node)
{
    if (node->op == TN_OP_QUANTIZE || tn_dequantizes(node) || node->op == TN_OP_RELABEL)
        return 0;
    if (node->op == TN_OP_RESHAPE || node->op == TN_OP_TRANSPOSE || node->op == TN_OP_CAST)
        return 1;
    return tn_node_multiply_adds(node) ? 3 : 2;
}

static void choose_principals(tn_writer *w)
{
    tn_graph *graph = w->b.graph;
    for (size_t n = 0; n < graph->nodes.count; n++) {
        tn_node *node = graph->nodes.items[n];
        const tn_node *rival = tn_map_get(&w->principals, node->layer->name);
        if (!rival)
            tn_claim_name(w, &w->node_names, node->layer->name);
        if (!rival || prominence(node) > prominence(rival))
            tn_writer_check(w, tn_map_put(&w->principals, &graph->arena, node->layer->name, node));
    }
}

static void write_nodes(tn_writer *w, Tn__Onnx__Port *const *outputs)
{
    const tn_graph *graph = w->b.graph;
    choose_principals(w);
    for (size_t i = 0; i < graph->inputs.count; i++)
        tn_offer_shape(w, graph->inputs.items[i].value);
    /* Weights wait until they are read, since a reader may want them rearranged. It does that by adding nodes. */
    for (size_t n = 0, count = graph->nodes.count; n < count && w->b.status == TENON_OK && tn_may_continue(&w->b); n++)
        if (graph->nodes.items[n]->op != TN_OP_RELABEL && !dequantizes_constant(graph->nodes.items[n]))
            tn_write_operator(w, graph->nodes.items[n]);
    for (size_t i = 0; i < graph->outputs.count && w->b.status == TENON_OK; i++) {
        const char *name = tn_tensor_name(w, graph->outputs.items[i].value);
        if (name && strcmp(name, outputs[i]->name) != 0)
            tn_write_node(w, "Identity", &name, 1, TN_NAMES(outputs[i]->name), false);
    }
    tn_drop_unread_nodes(w, 0, outputs, graph->outputs.count);
}

/* The first `default_count` are inputs' defaults. */
static void drop_unread_initializers(tn_writer *w, size_t default_count)
{
    size_t count = w->initializers.count;
    w->initializers.count = default_count;
    for (size_t i = default_count; i < count && w->b.status == TENON_OK; i++)
        if (tn_map_get(&w->read_names, w->initializers.items[i]->name))
            w->initializers.items[w->initializers.count++] = w->initializers.items[i];
}

/* A detector's heads keep their names, so that the file can be cut there again, but they are not its outputs. */
static void hide_heads(tn_writer *w, Tn__Onnx__Graph *message)
{
    const tn_port *ports = w->b.graph->outputs.items;
    const size_t count = w->b.status == TENON_OK ? message->n_outputs : 0;
    tn_name_list heads = {0};
    for (size_t i = 0; i < count; i++)
        if (ports[i].is_head)
            tn_writer_check(w, TN_PUSH(&w->b.graph->arena, &heads, message->outputs[i]->name));
    message->n_outputs = 0;
    for (size_t i = 0; i < count; i++) {
        if (ports[i].boxes)
            tn_write_box_metadata(w, ports[i].boxes, &heads, message->outputs[i]->name);
        if (!ports[i].is_head)
            message->outputs[message->n_outputs++] = message->outputs[i];
    }
}

static void write_graph(tn_writer *w, Tn__Onnx__Graph *message)
{
    const tn_graph *graph = w->b.graph;
    message->name = graph->name && graph->name[0] ? (char *)graph->name : "model";
    message->inputs = (Tn__Onnx__Port **)tn_builder_array(&w->b, graph->inputs.count, sizeof(Tn__Onnx__Port *));
    message->outputs = (Tn__Onnx__Port **)tn_builder_array(&w->b, graph->outputs.count, sizeof(Tn__Onnx__Port *));
    if (!message->inputs || !message->outputs)
        return;
    for (size_t i = 0; i < graph->inputs.count; i++)
        message->inputs[message->n_inputs++] = declare_input(w, &graph->inputs.items[i]);
    for (size_t i = 0; i < graph->outputs.count; i++)
        message->outputs[message->n_outputs++] = declare_output(w, &graph->outputs.items[i]);
    write_initial_states(w);
    size_t default_count = w->initializers.count;
    write_nodes(w, message->outputs);
    hide_heads(w, message);
    drop_unread_initializers(w, default_count);
    message->nodes = w->nodes.items;
    message->n_nodes = w->nodes.count;
    message->initializers = w->initializers.items;
    message->n_initializers = w->initializers.count;
}

/* ---- The file ---- */

/* The oldest that has the opset, so that older runtimes can read the file. */
static int ir_version_of(int opset)
{
    static const int first_opsets[] = {15, 19, 21};
    int version = 7;
    for (size_t i = 0; i < TN_COUNT(first_opsets); i++)
        version += opset >= first_opsets[i];
    return version;
}

tenon_status tn_write_onnx(tn_graph *graph, int opset, tn_buffer *file, tenon_error *error)
{
    TN_TRY(tn_check_regions(graph, error));
    tn_writer w = {.b = {.graph = graph, .error = error}, .opset = opset, .write_operator = tn_write_operator};
    Tn__Onnx__Graph contents = TN__ONNX__GRAPH__INIT;
    Tn__Onnx__Model model = TN__ONNX__MODEL__INIT;
    write_graph(&w, &contents);
    tn_write_model_metadata(&w, &model);
    TN_TRY(w.b.status);
    TN_TRY(tn_check_sizes(graph->sizes, error));

    Tn__Onnx__Opset version = TN__ONNX__OPSET__INIT, *versions = &version;
    version.has_version = true;
    version.version = opset;
    model.has_ir_version = true;
    model.ir_version = ir_version_of(opset);
    model.producer_name = "tenon";
    model.producer_version = (char *)tenon_version();
    model.graph = &contents;
    model.opsets = &versions;
    model.n_opsets = 1;

    size_t size = tn__onnx__model__get_packed_size(&model);
    if (size > MAX_FILE_BYTES)
        return tn_fail(error, TENON_OVER_LIMIT, "the ONNX file would have %zu bytes; the format's limit is 2 GiB",
                       size);
    uint8_t *bytes = tn_buffer_extend(file, size);
    if (!bytes)
        return tn_out_of_memory(error);
    tn__onnx__model__pack(&model, bytes);
    return TENON_OK;
}
