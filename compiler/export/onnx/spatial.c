/* Pads, windows and transposed convolutions that ONNX lacks, or that its runtimes compute differently. */
#include "compiler/export/onnx/standard.h"
#include "compiler/graph/number.h"
#include "compiler/graph/sampling.h"

/* ---- Pads ---- */

static bool is_standard_pad(const tn_pad_attrs *pad, const tn_shape *shape, int opset)
{
    if (pad->mode == TN_PAD_CONSTANT || pad->mode == TN_PAD_EDGE)
        return true;
    for (int axis = 0; axis < shape->rank; axis++)
        if (tn_always_at_most(shape->dims[axis], tn_size_max(pad->before[axis], pad->after[axis])))
            return false;
    return pad->mode == TN_PAD_REFLECT || (pad->mode == TN_PAD_WRAP && opset >= 19);
}

tn_value *tn_expand_pad(tn_builder *b, const tn_node *node, int opset)
{
    const tn_pad_attrs *pad = &node->attrs.pad;
    tn_value *x = node->inputs[0];
    const tn_shape *from = &x->type.shape, *to = &node->outputs[0]->type.shape;
    if (is_standard_pad(pad, from, opset))
        return NULL;
    for (int axis = 0; axis < from->rank; axis++)
        if (from->dims[axis] != to->dims[axis])
            x = tn_gather(b, x, tn_pad_sources(b, pad->mode, pad->before[axis], from->dims[axis], pad->after[axis]),
                          axis);
    return x;
}

/* ---- Windows. Their pads are attributes, so open ones are either automatic or a node of their own ---- */

static bool has_open_pads(const tn_window *window)
{
    bool is_open = false;
    for (int i = 0; i < window->spatial; i++)
        is_open |= tn_is_open(window->pad_before[i]) || tn_is_open(window->pad_after[i]);
    return is_open;
}

/* With a dilation, or a stride longer than the kernel, ONNX Runtime's automatic pads are not ONNX's. */
const char *tn_auto_pad(tn_builder *b, const tn_node *node)
{
    const tn_window *window = tn_window_of(node);
    bool may_be_automatic = has_open_pads(window) && node->op != TN_OP_CONV_TRANSPOSE;
    for (int i = 0; i < window->spatial; i++)
        may_be_automatic &= window->dilation[i] == 1 && window->stride[i] <= window->kernel[i];
    for (int odd_first = 0; may_be_automatic && odd_first <= 1; odd_first++) {
        tn_window same = *window;
        size_t bytes = (size_t)window->spatial * sizeof(int64_t);
        if (tn_pad_same(b, &same, node->inputs[0], odd_first) && !memcmp(same.pad_before, window->pad_before, bytes) &&
            !memcmp(same.pad_after, window->pad_after, bytes))
            return odd_first ? "SAME_LOWER" : "SAME_UPPER";
    }
    return NULL;
}

/* Takes the pads out of the window. */
static tn_value *pad_first(tn_builder *b, tn_value *x, tn_window *window, tn_value *fill)
{
    tn_pad_attrs pad = {TN_PAD_CONSTANT};
    for (int i = 0; i < window->spatial; i++) {
        pad.before[2 + i] = window->pad_before[i];
        pad.after[2 + i] = window->pad_after[i];
        window->pad_before[i] = window->pad_after[i] = 0;
    }
    return tn_pad(b, x, &pad, fill);
}

tn_value *tn_expand_conv(tn_builder *b, const tn_node *node, int opset)
{
    (void)opset;
    tn_conv_attrs conv = node->attrs.conv;
    if (!has_open_pads(&conv.window) || tn_auto_pad(b, node))
        return NULL;
    tn_value *padded = pad_first(b, node->inputs[0], &conv.window, NULL);
    return tn_conv(b, padded, node->inputs[1], node->inputs[2], &conv);
}

static tn_value *pad_then_max(tn_builder *b, tn_value *x, tn_window window)
{
    tn_number lowest = tn_lowest_number(x->type.dtype);
    tn_value *fill = tn_scalar_like(b, x, tn_is_float(x->type.dtype) ? lowest.real : (double)lowest.integer);
    tn_value *padded = pad_first(b, x, &window, fill);
    return tn_pool(b, padded, TN_POOL_MAX, &window);
}

static tn_value *window_sums(tn_builder *b, tn_value *x, const tn_window *window)
{
    if (!x)
        return NULL;
    int64_t channels = x->type.shape.dims[1];
    if (!tn_require_fixed(b, channels, "the number of channels of this kind of pool"))
        return NULL;
    tn_shape filter = {window->spatial + 2, {channels, 1}};
    memcpy(filter.dims + 2, window->kernel, (size_t)window->spatial * sizeof(int64_t));
    return tn_conv(b, x, tn_filled(b, x->type.dtype, filter, 1), NULL, &(tn_conv_attrs){*window, channels});
}

static tn_value *sum_then_divide(tn_builder *b, tn_value *x, const tn_window *window)
{
    tn_shape map = x->type.shape;
    map.dims[0] = map.dims[1] = 1;
    tn_value *ones = tn_broadcast(b, tn_scalar_like(b, x, 1), map);
    tn_value *counts = tn_with_scalar(b, TN_FN_MAX, window_sums(b, ones, window), 1);
    return tn_div(b, window_sums(b, x, window), counts);
}

/* ONNX leaves open what a window over padding alone gives. */
tn_value *tn_expand_pool(tn_builder *b, const tn_node *node, int opset)
{
    const tn_window *window = &node->attrs.pool.window;
    if (tn_auto_pad(b, node))
        return NULL;
    bool dilated = false, needs_help = has_open_pads(window);
    for (int i = 0; i < window->spatial; i++) {
        int64_t pad = tn_most(tn_size_max(window->pad_before[i], window->pad_after[i]));
        dilated |= window->dilation[i] > 1;
        needs_help |= pad >= window->kernel[i] || (pad && window->dilation[i] > 1);
    }
    if (node->attrs.pool.kind == TN_POOL_MAX)
        return needs_help ? pad_then_max(b, node->inputs[0], *window) : NULL;
    return needs_help || (dilated && opset < 19) ? sum_then_divide(b, node->inputs[0], window) : NULL;
}

/* ---- Transposed convolutions. ONNX extends the result only at its end, and by less than a stride ---- */

tn_value *tn_expand_conv_transpose(tn_builder *b, const tn_node *node, int opset)
{
    (void)opset;
    tn_conv_attrs whole = node->attrs.conv;
    tn_window *window = &whole.window;
    tn_pad_attrs pad = {TN_PAD_CONSTANT};
    bool standard = !has_open_pads(window);
    for (int i = 0; i < window->spatial; i++) {
        standard = standard && window->pad_before[i] >= 0 && -window->pad_after[i] < window->stride[i];
        pad.before[2 + i] = tn_size_mul(window->pad_before[i], -1);
        pad.after[2 + i] = tn_size_mul(window->pad_after[i], -1);
        window->pad_before[i] = window->pad_after[i] = 0;
    }
    if (standard)
        return NULL;
    tn_value *y = tn_pad(b, tn_conv_transpose(b, node->inputs[0], node->inputs[1], NULL, &whole), &pad, NULL);
    return node->inputs[2] ? tn_add(b, y, tn_along_axis(b, node->inputs[2], 1, window->spatial + 2)) : y;
}
