/* Finds the work after a convolution or product that its step can do on the way. */
#include "compiler/lower/lowering.h"

#include <math.h>

tn_epilogue tn_plain_epilogue(void)
{
    return (tn_epilogue){.low = -INFINITY, .high = INFINITY};
}

static const tn_node *reader_with(const tn_lowering *l, const tn_value *value, tn_function function)
{
    const tn_node *reader = tn_elementwise_reader(l, value);
    return reader && reader->attrs.elementwise.function == function ? reader : NULL;
}

bool tn_find_residual(tn_lowering *l, const tn_node *sum, const tn_value *value, tn_shape order, tn_pixels *residual)
{
    const tn_value *other = sum->inputs[sum->inputs[0] == value];
    if (!tn_same_shape(&sum->outputs[0]->type.shape, &value->type.shape) ||
        (!other->data && !l->slots[other->id].ready))
        return false;
    tn_view view = tn_view_of(l, other);
    view = tn_view_broadcast(&view, value->type.shape);
    if (!tn_view_fits(&view, order, TN_FIT_PIXELS))
        return false;
    *residual = tn_view_pixels(&view, order);
    return true;
}

static const tn_value *absorb_clamp(tn_lowering *l, const tn_value *value, tn_epilogue *epilogue)
{
    const tn_node *clamp = reader_with(l, value, TN_FN_CLAMP);
    if (!clamp)
        return value;
    epilogue->low = clamp->attrs.elementwise.alpha;
    epilogue->high = clamp->attrs.elementwise.beta;
    return tn_absorb(l, clamp);
}

static const tn_value *absorb_slopes(tn_lowering *l, const tn_value *value, int channel_axis, tn_epilogue *epilogue)
{
    const tn_node *prelu = reader_with(l, value, TN_FN_PRELU);
    if (!prelu || !prelu->inputs[1]->data)
        return value;
    tn_view slopes = tn_view_of(l, prelu->inputs[1]);
    slopes = tn_view_broadcast(&slopes, value->type.shape);
    for (int axis = 0; axis < slopes.shape.rank; axis++) {
        if (axis != channel_axis && slopes.strides[axis])
            return value;
        if (axis != channel_axis)
            slopes.shape.dims[axis] = 1;
    }
    slopes = tn_arrange(l, slopes, tn_row_major(slopes.shape.rank), TN_FIT_DENSE);
    epilogue->slopes = tn_view_ref(&slopes);
    return tn_absorb(l, prelu);
}

tn_pixels tn_place_with_epilogue(tn_lowering *l, const tn_value *value, tn_shape order, bool residual_allowed,
                                 tn_epilogue *epilogue)
{
    *epilogue = tn_plain_epilogue();
    const tn_node *sum = residual_allowed ? reader_with(l, value, TN_FN_ADD) : NULL;
    if (sum && tn_find_residual(l, sum, value, order, &epilogue->residual))
        value = tn_absorb(l, sum);
    value = absorb_clamp(l, value, epilogue);
    value = absorb_slopes(l, value, (int)order.dims[order.rank - 1], epilogue);
    if (!epilogue->slopes.buffer)
        epilogue->activation = tn_absorb_activation(l, &value);
    tn_view y = tn_place(l, value, order, TN_FIT_PIXELS);
    return tn_view_pixels(&y, order);
}
