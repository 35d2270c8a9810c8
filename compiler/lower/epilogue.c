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

static const tn_value *absorb_residual(tn_lowering *l, const tn_value *value, tn_shape order, tn_epilogue *epilogue)
{
    const tn_node *add = reader_with(l, value, TN_FN_ADD);
    const tn_value *other = add ? add->inputs[add->inputs[0] == value] : NULL;
    if (!other || (!other->data && !l->slots[other->id].ready))
        return value;
    tn_view residual = tn_view_of(l, other);
    residual = tn_view_broadcast(&residual, value->type.shape);
    if (!tn_view_fits(&residual, order, TN_FIT_PIXELS))
        return value;
    epilogue->residual = tn_view_pixels(&residual, order);
    return tn_absorb(l, add);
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
    if (residual_allowed)
        value = absorb_residual(l, value, order, epilogue);
    value = absorb_clamp(l, value, epilogue);
    value = absorb_slopes(l, value, (int)order.dims[order.rank - 1], epilogue);
    if (!epilogue->slopes.buffer)
        epilogue->activation = tn_absorb_activation(l, &value);
    tn_view y = tn_place(l, value, order, TN_FIT_PIXELS);
    return tn_view_pixels(&y, order);
}
