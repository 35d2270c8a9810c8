#include "compiler/export/onnx/ports.h"

#include <inttypes.h>

typedef struct port_message {
    Tn__Onnx__Port port;
    Tn__Onnx__Type type;
    Tn__Onnx__TensorType tensor;
    Tn__Onnx__Shape shape;
    Tn__Onnx__Dimension dims[TN_MAX_RANK], *dim_list[TN_MAX_RANK];
} port_message;

Tn__Onnx__Port *tn_describe_port(tn_writer *w, const tn_value *value, const char *name)
{
    port_message *m = tn_builder_array(&w->b, 1, sizeof *m);
    if (!m)
        return NULL;
    *m = (port_message){TN__ONNX__PORT__INIT, TN__ONNX__TYPE__INIT, TN__ONNX__TENSOR_TYPE__INIT,
                        .shape = TN__ONNX__SHAPE__INIT};
    const tn_type *type = &value->type;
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
        dim->has_size = !((tn_open_axes(w, value) | tn_open_axes_of(&value->type.shape)) >> axis & 1);
        if (tn_open_axes_of(&value->type.shape) >> axis & 1)
            dim->symbol = tn_writer_text(w, "%s_count", name);
        else if (!dim->has_size)
            dim->symbol =
                dim->size == w->batch->size ? "N" : tn_writer_text(w, "%" PRId64 "*N", dim->size / w->batch->size);
    }
    return &m->port;
}
