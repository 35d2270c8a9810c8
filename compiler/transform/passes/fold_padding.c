#include "compiler/transform/passes/rules.h"

#include <math.h>

/* False if the padding touches the batch or the channels, or may be all that the window reads. */
static bool widen(tn_window *window, const tn_pad_attrs *pad, const tn_shape *unpadded)
{
    int channel = tn_channel_axis(window), first = tn_first_spatial_axis(window);
    if (pad->before[0] || pad->after[0] || pad->before[channel] || pad->after[channel])
        return false;
    for (int i = 0; i < window->spatial; i++) {
        int64_t before = pad->before[first + i], after = pad->after[first + i];
        if ((before || after) && tn_least(unpadded->dims[first + i]) < 1)
            return false;
        window->pad_before[i] = tn_size_add(window->pad_before[i], before);
        window->pad_after[i] = tn_size_add(window->pad_after[i], after);
    }
    return true;
}

static double lower_bound(const tn_value *x)
{
    if (x->type.dtype == TENON_UINT8)
        return 0;
    const tn_node *clamp = tn_function_producer(x, TN_FN_CLAMP);
    return clamp ? fminf(clamp->attrs.elementwise.alpha, clamp->attrs.elementwise.beta) : -INFINITY;
}

/* It cannot if every position of the window has a cell of x, and no cell is below the fill. */
static bool fill_can_win(const tn_window *window, const tn_value *x, double fill)
{
    for (int i = 0; i < window->spatial; i++)
        if (window->dilation[i] != 1 || tn_most(window->pad_before[i]) >= window->kernel[i] ||
            tn_most(window->pad_after[i]) >= window->kernel[i])
            return true;
    return !(fill <= lower_bound(x));
}

static tn_value *fold(tn_builder *b, const tn_node *node)
{
    bool max_pool = node->op == TN_OP_POOL && node->attrs.pool.kind == TN_POOL_MAX;
    bool conv = tn_conv_of(node) && !tn_is_transposed_conv(node), integer = node->op == TN_OP_INT_CONV;
    const tn_node *pad = max_pool || conv ? tn_producer(node->inputs[0], TN_OP_PAD) : NULL;
    if (!pad || pad->attrs.pad.mode != TN_PAD_CONSTANT)
        return NULL;
    tn_value *x = pad->inputs[0];
    double fill = 0;
    if (tn_element_count(&x->type) == 0 || (pad->inputs[1] && !tn_is_scalar(pad->inputs[1], &fill)))
        return NULL;

    tn_attrs attrs = node->attrs;
    tn_conv_attrs *conv_attrs = integer ? &attrs.int_conv.conv : &attrs.conv;
    tn_window *window = max_pool ? &attrs.pool.window : &conv_attrs->window;
    if (!widen(window, &pad->attrs.pad, &x->type.shape))
        return NULL;
    if (max_pool)
        return fill_can_win(window, x, fill) ? NULL : tn_pool(b, x, TN_POOL_MAX, window);
    if (integer && fill == attrs.int_conv.input_zero)
        return tn_int_conv(b, x, node->inputs[1], node->inputs[2], node->inputs[3], &attrs.int_conv);
    return !integer && fill == 0 ? tn_conv(b, x, node->inputs[1], node->inputs[2], &attrs.conv) : NULL;
}

tenon_status tn_fold_padding(tn_graph *graph, tenon_error *error)
{
    return tn_apply_rule(graph, fold, error);
}
