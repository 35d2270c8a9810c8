#include "compiler/export/onnx/ports.h"

/* A longer formula tells a reader nothing. */
#define LONGEST_SHOWN_FORMULA 64

typedef struct port_message {
    Tn__Onnx__Port port;
    Tn__Onnx__Type type;
    Tn__Onnx__TensorType tensor;
    Tn__Onnx__Shape shape;
    Tn__Onnx__Dimension dims[TN_MAX_RANK], *dim_list[TN_MAX_RANK];
} port_message;

Tn__Onnx__Port *tn_describe_port(tn_writer *w, const tn_type *type, const char *name)
{
    port_message *m = tn_builder_array(&w->b, 1, sizeof *m);
    if (!m)
        return NULL;
    *m = (port_message){TN__ONNX__PORT__INIT, TN__ONNX__TYPE__INIT, TN__ONNX__TENSOR_TYPE__INIT,
                        .shape = TN__ONNX__SHAPE__INIT};
    m->port.name = (char *)name;
    m->port.type = &m->type;
    m->type.tensor = &m->tensor;
    m->tensor.has_element_type = true;
    m->tensor.element_type = (int32_t)type->dtype;
    m->tensor.shape = &m->shape;
    m->shape.n_dims = (size_t)type->shape.rank;
    m->shape.dims = m->dim_list;
    for (int axis = 0; axis < type->shape.rank; axis++) {
        Tn__Onnx__Dimension *dim = m->dim_list[axis] = &m->dims[axis];
        tn__onnx__dimension__init(dim);
        dim->size = type->shape.dims[axis];
        dim->has_size = dim->size >= 0 && !tn_is_open(dim->size);
    }
    return &m->port;
}

static bool is_decided_by_data(tn_writer *w, int64_t size)
{
    const tn_graph *graph = w->b.graph;
    bool *used = tn_builder_array(&w->b, tn_variable_count(graph->sizes), sizeof *used);
    if (used)
        tn_mark_variables(size, used);
    for (size_t n = 0; used && n < graph->nodes.count; n++) {
        const tn_node *node = graph->nodes.items[n];
        if (node->op == TN_OP_MEASURE && used[tn_last_step(node->attrs.measure.variable).a])
            return true;
    }
    return false;
}

/* Runtimes take sizes of one name to be equal, so no two formulas get the same. */
static const char *name_of_size(tn_writer *w, const int64_t *size, const char *port, int axis)
{
    const char *name = tn_map_get_bytes(&w->symbols, size, sizeof *size);
    if (name)
        return name;
    tn_short_text formula = tn_size_text(*size);
    if (is_decided_by_data(w, *size))
        name = tn_writer_text(w, "%s_count", port);
    else if (strlen(formula.text) > LONGEST_SHOWN_FORMULA && !tn_last_step(*size).name)
        name = tn_writer_text(w, "%s_%d", port, axis);
    else
        name = tn_writer_text(w, "%s", formula.text);
    name = tn_claim_name(w, &w->symbol_names, name);
    tn_writer_check(w, tn_map_put_bytes(&w->symbols, &w->b.graph->arena, size, sizeof *size, (void *)name));
    return name;
}

Tn__Onnx__Port *tn_describe_outer_port(tn_writer *w, const tn_value *value, const char *name)
{
    const tn_shape *shape = &value->type.shape;
    Tn__Onnx__Port *port = tn_describe_port(w, &value->type, name);
    for (int axis = 0; port && axis < shape->rank; axis++)
        if (tn_is_open(shape->dims[axis]))
            port->type->tensor->shape->dims[axis]->symbol = (char *)name_of_size(w, &shape->dims[axis], name, axis);
    return port;
}
