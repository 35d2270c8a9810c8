/* Saves passes over large maps. A gate joins the shortcut around it, and a 1x1 convolution, which treats every pixel
 * alike, changes places with nearest-neighbour upsampling. */
#include "compiler/graph/sampling.h"
#include "compiler/transform/passes/rules.h"

/* Writing an element in one pass and reading it in another takes about as long as this many multiply-adds. */
#define PASS_COST 24

/* ---- Gates ---- */

/* A gate lies between 0 and 1, so adding 1 to it loses nothing that the sum would keep. */
static bool is_gate(const tn_value *value)
{
    const tn_node *node = tn_is_view(value->producer) ? value->producer->inputs[0]->producer : value->producer;
    return tn_is_function(node, TN_FN_SIGMOID) || tn_is_function(node, TN_FN_HARD_SIGMOID);
}

/* Whether `value` has one reader, and is x times a smaller gate that is broadcast to it. */
static bool match_gated(const tn_value *value, tn_value **x, tn_value **gate)
{
    const tn_node *product = tn_private_producer(value);
    for (int side = 0; tn_is_function(product, TN_FN_MUL) && side < 2; side++) {
        *x = product->inputs[side];
        *gate = product->inputs[1 - side];
        if (is_gate(*gate) && tn_same_shape(&(*x)->type.shape, &value->type.shape) &&
            tn_most_elements(*gate) < tn_most_elements(value))
            return true;
    }
    return false;
}

/* x + x * gate = x * (1 + gate). An infinite x whose gate is 0 stays infinite, where the sum gave NaN. */
static tn_value *merge_shortcut(tn_builder *b, const tn_node *sum)
{
    tn_value *x, *gate;
    for (int side = 0; tn_is_function(sum, TN_FN_ADD) && side < 2; side++)
        if (match_gated(sum->inputs[side], &x, &gate) && x == sum->inputs[1 - side])
            return tn_mul(b, x, tn_with_scalar(b, TN_FN_ADD, gate, 1));
    return NULL;
}

tenon_status tn_fold_gates(tn_graph *graph, tenon_error *error)
{
    return tn_apply_inexact_rule(graph, merge_shortcut, error);
}

/* ---- Upsampling ---- */

/* Whether it is a 1x1 convolution whose weights may be sliced. */
static bool is_pointwise_conv(const tn_node *node)
{
    if (node->op != TN_OP_CONV || node->attrs.conv.groups != 1 || !node->inputs[1]->data ||
        tn_is_shared_constant(node->inputs[1]))
        return false;
    const tn_window *window = &node->attrs.conv.window;
    for (int i = 0; i < window->spatial; i++)
        if (window->kernel[i] != 1 || window->stride[i] != 1 || window->pad_before[i] || window->pad_after[i])
            return false;
    return true;
}

/* Whether `value` is upsampled, and convolving it beforehand saves more than a pass over the result costs. The tensor
 * that is upsampled then must be no larger than the one that is now. */
static bool is_worth_postponing(const tn_value *value, int channel_axis, int64_t filters)
{
    const tn_node *resize = tn_producer(value, TN_OP_RESIZE);
    if (!resize || resize->attrs.resize.mode != TN_RESIZE_NEAREST || !tn_is_plain(resize))
        return false;
    const tn_value *small = resize->inputs[0];
    int64_t channels = small->type.shape.dims[channel_axis], elements = tn_most_elements(value);
    return tn_resize_keeps_axis(&resize->attrs.resize, channel_axis, channels) && filters <= channels &&
           (elements - tn_most_elements(small)) / PASS_COST >= elements / channels;
}

/* The convolution's sum over the channels of `part`, which start at `first` in its input. */
static tn_value *convolve_part(tn_builder *b, const tn_node *conv, tn_value *part, int64_t first, tn_value *bias)
{
    int64_t channels = part->type.shape.dims[tn_channel_axis(&conv->attrs.conv.window)];
    return tn_conv(b, part, tn_narrow(b, conv->inputs[1], 1, first, channels), bias, &conv->attrs.conv);
}

/* conv(concat(upsample(u), v)) = upsample(conv(u)) + conv(v), and likewise without v. */
static tn_value *postpone_upsampling(tn_builder *b, const tn_node *conv)
{
    if (!is_pointwise_conv(conv))
        return NULL;
    int axis = tn_channel_axis(&conv->attrs.conv.window);
    const tn_node *concat = tn_producer(conv->inputs[0], TN_OP_CONCAT);
    int count = concat && concat->attrs.axis == axis && concat->input_count == 2 && tn_is_plain(concat) ? 2 : 1;
    tn_value *const *parts = count == 2 ? concat->inputs : conv->inputs;
    const int64_t filters = conv->inputs[1]->type.shape.dims[0], firsts[2] = {0, parts[0]->type.shape.dims[axis]};
    if (tn_is_open(firsts[1]) || tn_is_open(parts[count - 1]->type.shape.dims[axis]))
        return NULL;
    for (int i = 0; i < count; i++) {
        if (!is_worth_postponing(parts[i], axis, filters))
            continue;
        const tn_node *resize = parts[i]->producer;
        tn_attrs attrs = resize->attrs;
        attrs.resize.size[axis] = filters;
        tn_value *small = convolve_part(b, conv, resize->inputs[0], firsts[i], conv->inputs[2]);
        tn_value *large = tn_rebuild(b, resize, &attrs, &small);
        /* The second convolution comes last, so that the sum is its epilogue. */
        return count == 1 ? large : tn_add(b, convolve_part(b, conv, parts[1 - i], firsts[1 - i], NULL), large);
    }
    return NULL;
}

tenon_status tn_postpone_upsampling(tn_graph *graph, tenon_error *error)
{
    return tn_apply_inexact_rule(graph, postpone_upsampling, error);
}
