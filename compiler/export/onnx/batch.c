/* Graphs have fixed shapes. Whether one suits every batch shows in how it differs from the same model's at another. */
#include "compiler/export/onnx/export.h"
#include "compiler/graph/builder.h"
#include "compiler/graph/sampling.h"

typedef struct matching {
    int64_t size, other_size;
    const tn_value **twins; /* by value id */
    uint8_t *open_axes;
    tn_buffer keys;
} matching;

static bool shapes_match(const matching *m, const tn_shape *shape, const tn_shape *other, uint8_t *open_axes)
{
    *open_axes = 0;
    for (int axis = 0; axis < shape->rank; axis++) {
        int64_t dim = shape->dims[axis];
        if (dim == other->dims[axis])
            continue;
        if (dim % m->size != 0 || dim / m->size * m->other_size != other->dims[axis])
            return false;
        *open_axes |= 1U << axis;
    }
    return shape->rank == other->rank;
}

static bool repeats_element(const tn_value *constant, const void *element)
{
    size_t size = tenon_dtype_size(constant->type.dtype);
    for (int64_t i = 0; i < tn_element_count(&constant->type); i++)
        if (memcmp((const char *)constant->data + (size_t)i * size, element, size) != 0)
            return false;
    return true;
}

/* A constant may grow with the batch only by repeating one number. */
static bool constants_match(const tn_value *value, const tn_value *other, bool grows)
{
    if (!grows)
        return memcmp(value->data, other->data, tn_type_bytes(&value->type)) == 0;
    return tn_element_count(&value->type) && repeats_element(value, value->data) && repeats_element(other, value->data);
}

static bool values_match(matching *m, const tn_value *value, const tn_value *other)
{
    if (!value || !other)
        return value == other;
    const tn_value *twin = m->twins[value->id];
    if (twin == other)
        return true;
    /* Equal constants may be merged in one graph and apart in the other. */
    if (twin && (!value->data || !tn_same_type(&twin->type, &other->type)))
        return false;
    m->twins[value->id] = other;
    if (value->type.dtype != other->type.dtype || !tn_same_quant(value->type.quant, other->type.quant) ||
        !value->data != !other->data ||
        !shapes_match(m, &value->type.shape, &other->type.shape, &m->open_axes[value->id]))
        return false;
    return !value->data || constants_match(value, other, m->open_axes[value->id]);
}

static bool takes_whole_axis(const tn_node *node, int axis)
{
    int64_t size = node->inputs[0]->type.shape.dims[axis];
    if (node->op == TN_OP_RESIZE)
        return tn_resize_keeps_axis(&node->attrs.resize, axis, size);
    return node->attrs.slice.size[axis] == size && node->attrs.slice.step[axis] == 1;
}

static bool attributes_match(matching *m, const tn_node *node, const tn_node *other)
{
    if (node->op == TN_OP_RESHAPE || node->op == TN_OP_BROADCAST || node->op == TN_OP_RANDOM)
        return true; /* their attribute is the result's shape */
    tn_node resized = *other;
    for (int axis = 0; axis < TN_MAX_RANK && (node->op == TN_OP_SLICE || node->op == TN_OP_RESIZE); axis++) {
        if (!(m->open_axes[node->inputs[0]->id] >> axis & 1))
            continue;
        if (!takes_whole_axis(node, axis) || !takes_whole_axis(other, axis))
            return false;
        int64_t *sizes = node->op == TN_OP_SLICE ? resized.attrs.slice.size : resized.attrs.resize.size;
        sizes[axis] = node->outputs[0]->type.shape.dims[axis];
    }
    m->keys.size = 0;
    tn_node_key(node, &m->keys);
    size_t size = m->keys.size;
    tn_node_key(&resized, &m->keys);
    return !m->keys.failed && m->keys.size == 2 * size && memcmp(m->keys.data, m->keys.data + size, size) == 0;
}

static bool nodes_match(matching *m, const tn_node *node, const tn_node *other)
{
    if (node->op != other->op || node->input_count != other->input_count || node->output_count != other->output_count)
        return false;
    for (int i = 0; i < node->input_count; i++)
        if (!values_match(m, node->inputs[i], other->inputs[i]))
            return false;
    for (int i = 0; i < node->output_count; i++)
        if (!values_match(m, node->outputs[i], other->outputs[i]))
            return false;
    return attributes_match(m, node, other);
}

static bool ports_match(matching *m, const tn_port *ports, const tn_port *others, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (!values_match(m, ports[i].value, others[i].value))
            return false;
    return true;
}

static bool graphs_match(matching *m, const tn_graph *graph, const tn_graph *other)
{
    if (graph->nodes.count != other->nodes.count || graph->inputs.count != other->inputs.count ||
        graph->outputs.count != other->outputs.count || graph->states.count != other->states.count ||
        !ports_match(m, graph->inputs.items, other->inputs.items, graph->inputs.count))
        return false;
    for (size_t n = 0; n < graph->nodes.count; n++)
        if (!nodes_match(m, graph->nodes.items[n], other->nodes.items[n]))
            return false;
    for (size_t i = 0; i < graph->states.count; i++) { /* an input's default has one shape */
        const tn_value *initial = graph->states.items[i].initial;
        double number;
        if (!values_match(m, initial, other->states.items[i].initial) ||
            (m->open_axes[initial->id] && !(tn_is_uniform(initial, &number) && number == 0)))
            return false;
    }
    return ports_match(m, graph->outputs.items, other->outputs.items, graph->outputs.count);
}

tenon_status tn_match_batches(tn_graph *graph, int64_t size, const tn_graph *other, int64_t other_size,
                              tn_open_batch *batch, tenon_error *error)
{
    matching m = {size, other_size, TN_NEW(&graph->arena, const tn_value *, graph->value_count),
                  .open_axes = TN_NEW(&graph->arena, uint8_t, graph->value_count)};
    if (!m.twins || !m.open_axes)
        return tn_out_of_memory(error);
    *batch = (tn_open_batch){size, graphs_match(&m, graph, other) ? m.open_axes : NULL, graph->value_count};
    tenon_status status = m.keys.failed ? tn_out_of_memory(error) : TENON_OK;
    tn_buffer_free(&m.keys);
    return status;
}

tn_shape tn_shape_per_sample(const tn_open_batch *batch, const tn_value *value)
{
    tn_shape shape = value->type.shape;
    for (int axis = 0; axis < shape.rank; axis++)
        if (batch->open_axes[value->id] >> axis & 1)
            shape.dims[axis] /= batch->size;
    return shape;
}
