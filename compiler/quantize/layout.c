/* The kernels keep a map's channels last. The quantiser looks at it in that order too, which spares a transpose. */
#include "compiler/quantize/quantizer.h"

static bool is_turned(const tn_tensor *tensor)
{
    const tn_shape *shape = &tensor->value->type.shape;
    return tensor->channels > 1 && shape->rank > 2 && shape->dims[1] == tensor->channels &&
           tn_shape_product(shape, 2, shape->rank) == tensor->inner;
}

tn_value *tn_to_stored(tn_builder *b, const tn_tensor *tensor, tn_value *value)
{
    tn_shape order = {.rank = tensor->value->type.shape.rank};
    for (int axis = 1; axis < order.rank; axis++)
        order.dims[axis] = axis + 1 < order.rank ? axis + 1 : 1;
    return is_turned(tensor) ? tn_transpose(b, value, order) : value;
}

tn_value *tn_add_stored_input(tn_builder *b, const tn_tensor *tensor, tn_type type)
{
    if (!is_turned(tensor))
        return tn_add_input(b, "", type);
    tn_shape order = {.rank = type.shape.rank};
    for (int axis = 1; axis < order.rank; axis++) {
        order.dims[axis] = axis > 1 ? axis - 1 : order.rank - 1;
        type.shape.dims[order.dims[axis]] = tensor->value->type.shape.dims[axis];
    }
    return tn_transpose(b, tn_add_input(b, "", type), order);
}

int64_t tn_stored_index(const tn_tensor *tensor, int64_t index)
{
    int64_t within = index % (tensor->channels * tensor->inner);
    return is_turned(tensor) ? index - within + within % tensor->inner * tensor->channels + within / tensor->inner
                             : index;
}

int64_t tn_stored_inner(const tn_tensor *tensor)
{
    return is_turned(tensor) ? 1 : tensor->inner;
}
