/* The kernels keep a map's channels last. The quantiser looks at it in that order too, which spares a transpose. */
#include "compiler/graph/compose.h"
#include "compiler/quantize/quantizer.h"

static bool is_turned(const tn_tensor *tensor)
{
    const tn_shape *shape = &tensor->value->type.shape;
    return tensor->channels > 1 && shape->rank > 2 && shape->dims[1] == tensor->channels &&
           tn_shape_product(shape, 2, shape->rank) == tensor->inner;
}

tn_value *tn_to_stored(tn_builder *b, const tn_tensor *tensor, tn_value *value)
{
    return is_turned(tensor) ? tn_move_axis(b, value, 1, -1) : value;
}

tn_value *tn_add_stored_input(tn_builder *b, const tn_tensor *tensor, tn_type type)
{
    if (!is_turned(tensor))
        return tn_add_input(b, "", type);
    for (int axis = 2; axis < type.shape.rank; axis++)
        type.shape.dims[axis - 1] = type.shape.dims[axis];
    type.shape.dims[type.shape.rank - 1] = tensor->channels;
    return tn_move_axis(b, tn_add_input(b, "", type), -1, 1);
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
