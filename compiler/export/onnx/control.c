/* Loops and branches as ONNX's Loop and If. A Loop tests after each trip, not before it, so its body holds the test
 * and then an If that either takes the trip or passes the values on. */
#include "compiler/export/onnx/operator_writers.h"
#include "compiler/export/onnx/ports.h"
#include "compiler/export/onnx/sizes.h"
#include "compiler/graph/regions.h"

/* A subgraph that is being written. Its nodes are the writer's, from `first_node` on. */
typedef struct tn_open_subgraph {
    struct tn_open_subgraph *outer;
    size_t first_node, first_local;
    const char *condition;    /* of the If that it belongs to */
    const char **variables;   /* of a loop's body: the counter, the condition, then the carried values */
    tn_carried initial;       /* of a loop's body, and of the branch that ends the loop */
    ProtobufCBinaryData then; /* of an else branch: the other one */
} subgraph;

/* What ONNX passes to a body before the carried values. */
static const tn_type counter = {.dtype = TENON_INT64}, truth = {.dtype = TENON_BOOL};
#define LEADING_INPUTS 2

/* The names of `leading` further tensors, and then of carried values. */
static const char **new_names(tn_writer *w, int leading, tn_carried carried)
{
    return (const char **)tn_builder_array(&w->b, (size_t)leading + (size_t)carried.count, sizeof(char *));
}

static const char **fresh_names(tn_writer *w, const char *role, int leading, tn_carried carried)
{
    const char **names = new_names(w, leading, carried);
    for (int i = 0; names && i < leading + carried.count; i++)
        names[i] = tn_step_name(w, role);
    return names;
}

static const char **names_of(tn_writer *w, int leading, tn_carried carried)
{
    const char **names = new_names(w, leading, carried);
    for (int i = 0; names && i < carried.count; i++)
        names[leading + i] = tn_tensor_name(w, carried.values[i]);
    return names;
}

/* A loop may begin with other sizes than its trips give. */
static tn_type carried_type(const subgraph *owner, tn_carried carried, int index)
{
    tn_type type = carried.values[index]->type;
    for (int axis = 0; owner->initial.count && axis < type.shape.rank; axis++)
        if (type.shape.dims[axis] != owner->initial.values[index]->type.shape.dims[axis])
            type.shape.dims[axis] = -1;
    return type;
}

static Tn__Onnx__Port **describe_ports(tn_writer *w, const char *const *names, int leading, tn_carried carried)
{
    int count = leading + carried.count;
    Tn__Onnx__Port **ports = (Tn__Onnx__Port **)tn_builder_array(&w->b, (size_t)count, sizeof(Tn__Onnx__Port *));
    for (int i = 0; names && ports && i < count; i++) {
        tn_type type = i >= leading       ? carried_type(w->subgraph, carried, i - leading)
                       : i == leading - 1 ? truth
                                          : counter;
        ports[i] = tn_describe_port(w, &type, names[i]);
    }
    return ports;
}

static subgraph *open_subgraph(tn_writer *w, subgraph contents)
{
    subgraph *opened = tn_builder_array(&w->b, 1, sizeof *opened);
    if (!opened)
        return NULL;
    *opened = contents;
    opened->outer = w->subgraph;
    opened->first_node = w->nodes.count;
    opened->first_local = w->locals.count;
    return w->subgraph = opened;
}

/* Takes the innermost subgraph's nodes from the writer, and packs them. A body gives its condition first. */
static ProtobufCBinaryData close_subgraph(tn_writer *w, const char **results, tn_carried carried)
{
    const subgraph *closed = w->subgraph;
    int leading = closed->variables != NULL;
    const char **outputs = new_names(w, leading, carried);
    for (int i = 0; results && outputs && i < leading + carried.count; i++)
        outputs[i] = tn_write_step(w, "Identity", TN_NAMES(results[i]));
    Tn__Onnx__Graph graph = TN__ONNX__GRAPH__INIT;
    graph.name = (char *)tn_step_name(w, leading ? "body" : "branch");
    graph.outputs = describe_ports(w, outputs, leading, carried);
    graph.n_outputs = (size_t)leading + (size_t)carried.count;
    tn_drop_unread_nodes(w, closed->first_node, graph.outputs, graph.n_outputs);
    graph.nodes = w->nodes.items + closed->first_node;
    graph.n_nodes = w->nodes.count - closed->first_node;
    if (closed->variables) {
        graph.inputs = describe_ports(w, closed->variables, LEADING_INPUTS, carried);
        graph.n_inputs = LEADING_INPUTS + (size_t)carried.count;
    }
    /* What was written on demand inside must be written again if it is needed outside. */
    while (w->locals.count > closed->first_local) {
        tn_name_key key = w->locals.items[--w->locals.count];
        tn_writer_check(w, tn_map_put_bytes(&w->names, &w->b.graph->arena, key.data, key.size, NULL));
    }
    w->nodes.count = closed->first_node;
    w->subgraph = closed->outer;
    if (w->b.status != TENON_OK)
        return (ProtobufCBinaryData){0};
    uint8_t *bytes = tn_builder_array(&w->b, tn__onnx__graph__get_packed_size(&graph), 1);
    return (ProtobufCBinaryData){bytes ? tn__onnx__graph__pack(&graph, bytes) : 0, bytes};
}

/* A node with any number of outputs. Returns their names, after room for `leading` others. */
static const char **write_holder(tn_writer *w, const char *op_type, const char *const *inputs, size_t input_count,
                                 int leading, tn_carried carried)
{
    const char **outputs = fresh_names(w, op_type, leading, carried);
    if (!inputs || !outputs)
        return NULL;
    tn_write_node(w, op_type, inputs, input_count, (tn_names){0}, false);
    if (w->b.status != TENON_OK)
        return NULL;
    Tn__Onnx__Node *node = w->nodes.items[w->nodes.count - 1];
    node->outputs = (char **)outputs + leading;
    node->n_outputs = (size_t)carried.count;
    return outputs;
}

static void end_then(tn_writer *w, tn_carried carried, tn_carried initial)
{
    const char *condition = w->subgraph->condition;
    ProtobufCBinaryData then = close_subgraph(w, names_of(w, 0, carried), carried);
    open_subgraph(w, (subgraph){.condition = condition, .initial = initial, .then = then});
}

static const char **end_else(tn_writer *w, const char **results, int leading, tn_carried carried)
{
    const subgraph *branch = w->subgraph;
    ProtobufCBinaryData otherwise = close_subgraph(w, results, carried);
    const char **outputs = write_holder(w, "If", &branch->condition, 1, leading, carried);
    tn_attach_graph(w, "then_branch", branch->then);
    tn_attach_graph(w, "else_branch", otherwise);
    return outputs;
}

static void begin_loop(tn_writer *w, const tn_node *node)
{
    const char **variables = fresh_names(w, "carried", LEADING_INPUTS, tn_carried_by(node));
    if (variables && open_subgraph(w, (subgraph){.variables = variables, .initial = tn_carried_by(node)}))
        w->carried = variables + LEADING_INPUTS;
}

static void end_loop(tn_writer *w, const tn_node *node)
{
    tn_carried carried = tn_carried_by(node);
    const subgraph *trip = w->subgraph;
    end_then(w, carried, trip->outer->initial);
    const char **next =
        w->b.status == TENON_OK ? end_else(w, trip->outer->variables + LEADING_INPUTS, 1, carried) : NULL;
    if (!next)
        return;
    next[0] = trip->condition;
    ProtobufCBinaryData body = close_subgraph(w, next, carried);
    const char **inputs = names_of(w, LEADING_INPUTS, tn_carried_by(tn_first_marker(node)));
    if (inputs)
        inputs[1] = tn_write_constant(w, "true", TENON_BOOL, TN_SCALAR, &(uint8_t){1});
    w->carried = write_holder(w, "Loop", inputs, LEADING_INPUTS + (size_t)carried.count, 0, carried);
    tn_attach_graph(w, "body", body);
}

static void receive(tn_writer *w, const tn_node *node)
{
    const char *value = w->carried[node->attrs.carried.index];
    int axis = node->attrs.carried.size_axis - 1;
    if (axis < 0) {
        tn_set_tensor_name(w, node->outputs[0], value);
        return;
    }
    const char *shape = tn_write_step(w, "Shape", TN_NAMES(value));
    tn_write_final(w, "Gather", TN_NAMES(shape, tn_write_size(w, "axis", axis)));
}

void tn_write_marker(tn_writer *w, const tn_node *node)
{
    switch (node->op) {
    case TN_OP_LOOP_BEGIN:
        begin_loop(w, node);
        break;
    case TN_OP_LOOP_TEST:
    case TN_OP_IF_BEGIN:
        open_subgraph(w, (subgraph){.condition = tn_tensor_name(w, node->inputs[node->input_count - 1])});
        break;
    case TN_OP_LOOP_END:
        end_loop(w, node);
        break;
    case TN_OP_IF_ELSE:
        end_then(w, tn_carried_by(node), (tn_carried){0});
        break;
    case TN_OP_IF_END:
        w->carried = end_else(w, names_of(w, 0, tn_carried_by(node)), 0, tn_carried_by(node));
        break;
    default:
        receive(w, node);
    }
}

void tn_write_outermost(tn_writer *w, const tn_node *node)
{
    subgraph *const innermost = w->subgraph, *outermost = innermost;
    while (outermost->outer)
        outermost = outermost->outer;
    size_t written = w->nodes.count;
    w->subgraph = NULL;
    w->write_operator(w, node);
    w->subgraph = innermost;
    for (; written < w->nodes.count; written++) {
        Tn__Onnx__Node **place = w->nodes.items + outermost->first_node, *moved = w->nodes.items[written];
        memmove((void *)(place + 1), (void *)place, (written - outermost->first_node) * sizeof(Tn__Onnx__Node *));
        *place = moved;
        for (subgraph *open = innermost; open; open = open->outer)
            open->first_node++;
    }
}
