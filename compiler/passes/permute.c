#include "compiler/passes/permute.h"

tn_shape tn_chain_permutations(const tn_shape *first, const tn_shape *second)
{
    tn_shape chained = {.rank = second->rank};
    for (int i = 0; i < second->rank; i++)
        chained.dims[i] = first->dims[second->dims[i]];
    return chained;
}

bool tn_keeps_order(const tn_shape *shape, const tn_shape *permutation)
{
    int64_t previous = -1;
    for (int i = 0; i < permutation->rank; i++) {
        int64_t axis = permutation->dims[i];
        if (shape->dims[axis] == 1)
            continue;
        if (axis < previous)
            return false;
        previous = axis;
    }
    return true;
}

tn_shape tn_invert_permutation(const tn_shape *permutation)
{
    tn_shape inverse = {.rank = permutation->rank};
    for (int i = 0; i < permutation->rank; i++)
        inverse.dims[permutation->dims[i]] = i;
    return inverse;
}

tn_shape tn_channels_last_permutation(int rank)
{
    tn_shape permutation = {.rank = rank};
    for (int i = 1; i < rank; i++)
        permutation.dims[i] = i + 1 < rank ? i + 1 : 1;
    return permutation;
}

/* ---- Attributes. Each function updates a copy of the node's; the node's axis i becomes axis to->dims[i] ---- */

typedef bool permuter(const tn_node *node, const tn_shape *to, tn_attrs *attrs);

static bool keep(const tn_node *node, const tn_shape *to, tn_attrs *attrs)
{
    (void)node, (void)to, (void)attrs;
    return true;
}

static bool move_axis(const tn_node *node, const tn_shape *to, tn_attrs *attrs)
{
    int *const axes[TN_OP_COUNT] = {
        [TN_OP_CONCAT] = &attrs->axis,
        [TN_OP_ARG_REDUCE] = &attrs->arg_reduce.axis,
        [TN_OP_CUMSUM] = &attrs->cumsum.axis,
        [TN_OP_SOFTMAX] = &attrs->softmax.axis,
        [TN_OP_NORMALIZE] = &attrs->normalize.axis,
    };
    int *axis = axes[node->op];
    *axis = (int)to->dims[*axis];
    return true;
}

static bool permute_reduce(const tn_node *node, const tn_shape *to, tn_attrs *attrs)
{
    attrs->reduce.axes = 0;
    for (int i = 0; i < to->rank; i++)
        attrs->reduce.axes |= (node->attrs.reduce.axes >> i & 1) << to->dims[i];
    return true;
}

static bool permute_slice(const tn_node *node, const tn_shape *to, tn_attrs *attrs)
{
    for (int i = 0; i < to->rank; i++) {
        attrs->slice.start[to->dims[i]] = node->attrs.slice.start[i];
        attrs->slice.step[to->dims[i]] = node->attrs.slice.step[i];
        attrs->slice.size[to->dims[i]] = node->attrs.slice.size[i];
    }
    return true;
}

static bool permute_pad(const tn_node *node, const tn_shape *to, tn_attrs *attrs)
{
    for (int i = 0; i < to->rank; i++) {
        attrs->pad.before[to->dims[i]] = node->attrs.pad.before[i];
        attrs->pad.after[to->dims[i]] = node->attrs.pad.after[i];
    }
    return true;
}

static bool permute_resize(const tn_node *node, const tn_shape *to, tn_attrs *attrs)
{
    for (int i = 0; i < to->rank; i++) {
        attrs->resize.size[to->dims[i]] = node->attrs.resize.size[i];
        attrs->resize.scale[to->dims[i]] = node->attrs.resize.scale[i];
        attrs->resize.crop_start[to->dims[i]] = node->attrs.resize.crop_start[i];
        attrs->resize.crop_end[to->dims[i]] = node->attrs.resize.crop_end[i];
    }
    return true;
}

static bool flip_window(const tn_node *node, const tn_shape *to, tn_attrs *attrs)
{
    tn_window *window = node->op == TN_OP_POOL ? &attrs->pool.window : &attrs->conv.window;
    tn_shape flip = tn_channels_last_permutation(to->rank);
    if (!window->channels_last)
        flip = tn_invert_permutation(&flip);
    window->channels_last = !window->channels_last;
    return tn_same_shape(to, &flip);
}

static permuter *const permuters[TN_OP_COUNT] = {
    [TN_OP_ELEMENTWISE] = keep,
    [TN_OP_CAST] = keep,
    [TN_OP_QUANTIZE] = keep,
    [TN_OP_DEQUANTIZE] = keep,
    [TN_OP_RELABEL] = keep,
    [TN_OP_CONCAT] = move_axis,
    [TN_OP_ARG_REDUCE] = move_axis,
    [TN_OP_CUMSUM] = move_axis,
    [TN_OP_SOFTMAX] = move_axis,
    [TN_OP_NORMALIZE] = move_axis,
    [TN_OP_REDUCE] = permute_reduce,
    [TN_OP_SLICE] = permute_slice,
    [TN_OP_PAD] = permute_pad,
    [TN_OP_RESIZE] = permute_resize,
    [TN_OP_CONV] = flip_window,
    [TN_OP_POOL] = flip_window,
    [TN_OP_CONV_TRANSPOSE] = flip_window,
};

bool tn_can_permute(const tn_node *node)
{
    return permuters[node->op] != NULL;
}

bool tn_permute_attrs(const tn_node *node, const tn_shape *permutation, tn_attrs *attrs)
{
    *attrs = node->attrs;
    return tn_can_permute(node) && permuters[node->op](node, permutation, attrs);
}

/* ---- Reshapes ---- */

static int next_long_axis(const tn_shape *shape, int axis)
{
    while (axis < shape->rank && shape->dims[axis] == 1)
        axis++;
    return axis;
}

/* For each result axis, the source axis at which its group starts. A group is a run of axes on each side of the
 * reshape with the same number of elements. */
static bool find_origins(const tn_shape *source, const tn_shape *permutation, const tn_shape *result, int *origins)
{
    tn_shape input = tn_chain_permutations(source, permutation);
    int64_t consumed = 1, produced = 1;
    int next = 0, origin = 0, previous = 0;
    for (int axis = 0; axis < result->rank; axis++) {
        bool starts_group = consumed == produced;
        produced *= result->dims[axis];
        for (; consumed < produced; starts_group = false) {
            next = next_long_axis(&input, next);
            int from = (int)permutation->dims[next];
            if (starts_group)
                origin = from;
            else if (from != next_long_axis(source, previous + 1))
                return false;
            previous = from;
            consumed *= input.dims[next++];
        }
        origins[axis] = origin;
    }
    return true;
}

bool tn_permute_reshape(const tn_shape *source, const tn_shape *permutation, const tn_shape *result, tn_shape *order)
{
    int origins[TN_MAX_RANK] = {0};
    if (!find_origins(source, permutation, result, origins))
        return false;

    /* An axis of size 1 could go anywhere. Beside the next spatial axis, it keeps a change of layout recognisable. */
    for (int axis = result->rank - 3; axis > 0; axis--)
        if (result->dims[axis] == 1 && origins[axis] == origins[0])
            origins[axis] = origins[axis + 1];

    *order = TN_SCALAR;
    for (int origin = 0; origin < TN_MAX_RANK; origin++)
        for (int axis = 0; axis < result->rank; axis++)
            if (origins[axis] == origin)
                order->dims[order->rank++] = axis;
    return true;
}
