/* Pads and nearest-neighbour resizes, as concatenations, broadcasts and gathers. */
#include "compiler/backend/lower/legalize/legalize.h"
#include "compiler/graph/sampling.h"

/* As a concatenation, so that the producer of x can write straight into the middle. */
static tn_value *pad_with(tn_builder *b, tn_value *x, int axis, int64_t before, int64_t after, tn_value *fill)
{
    tn_value *parts[3];
    int count = 0;
    tn_shape border = x->type.shape;
    border.dims[axis] = before;
    if (before)
        parts[count++] = tn_broadcast(b, fill, border);
    parts[count++] = x;
    border.dims[axis] = after;
    if (after)
        parts[count++] = tn_broadcast(b, fill, border);
    return tn_concat(b, parts, count, axis);
}

static tn_value *pad_from_inside(tn_builder *b, tn_value *x, int axis, int64_t before, int64_t after, tn_pad_mode mode)
{
    int64_t size = x->type.shape.dims[axis];
    void *data;
    tn_value *positions = tn_blank_constant(b, TENON_INT32, TN_SHAPE(before + size + after), &data);
    for (int64_t i = 0; positions && i < before + size + after; i++)
        ((int32_t *)data)[i] = (int32_t)tn_pad_source(mode, i - before, size);
    return tn_gather(b, x, positions, axis);
}

tn_value *tn_legalize_pad(tn_builder *b, const tn_node *node)
{
    const tn_pad_attrs *pad = &node->attrs.pad;
    tn_value *x = tn_relabel(b, node->inputs[0], NULL);
    tn_value *fill = node->inputs[1] ? tn_relabel(b, node->inputs[1], NULL) : tn_scalar_like(b, x, 0);
    for (int axis = 0; x && axis < x->type.shape.rank; axis++) {
        int64_t before = pad->before[axis], after = pad->after[axis];
        if (before || after)
            x = pad->mode == TN_PAD_CONSTANT ? pad_with(b, x, axis, before, after, fill)
                                             : pad_from_inside(b, x, axis, before, after, pad->mode);
    }
    return tn_relabel(b, x, node->outputs[0]->type.quant);
}

/* How often each position is repeated, or 0 if that is not all that happens. */
static int64_t repeat_count(const int32_t *positions, int64_t input_size, int64_t result_size)
{
    int64_t repeats = result_size % input_size ? 0 : result_size / input_size;
    for (int64_t i = 0; repeats && i < result_size; i++)
        if (positions[i] != i / repeats)
            return 0;
    return repeats;
}

/* Repeats along all the axes are one broadcast, and so one copy. */
static tn_value *repeat_axes(tn_builder *b, tn_value *x, const int64_t *repeats, tn_shape result)
{
    tn_shape split = {0}, repeated = {0};
    for (int axis = 0; x && axis < result.rank; axis++) {
        split.dims[split.rank++] = repeated.dims[repeated.rank++] = x->type.shape.dims[axis];
        if (repeats[axis] > 1) {
            split.dims[split.rank++] = 1;
            repeated.dims[repeated.rank++] = repeats[axis];
        }
    }
    return tn_reshape(b, tn_broadcast(b, tn_reshape(b, x, split), repeated), result);
}

tn_value *tn_legalize_resize(tn_builder *b, const tn_node *node)
{
    const tn_resize_attrs *resize = &node->attrs.resize;
    if (resize->mode != TN_RESIZE_NEAREST)
        return NULL;
    tn_value *x = node->inputs[0];
    const tn_shape shape = x->type.shape;
    int64_t repeats[TN_MAX_RANK] = {0};
    for (int axis = shape.rank, spare_axes = TN_MAX_RANK - shape.rank; axis--;) {
        tn_taps taps;
        if (tn_resize_keeps_axis(resize, axis, shape.dims[axis]))
            continue;
        if (!tn_resize_taps(&b->graph->arena, resize, axis, shape.dims[axis], &taps))
            return tn_reject_for_memory(b);
        repeats[axis] = spare_axes-- > 0 ? repeat_count(taps.positions, shape.dims[axis], resize->size[axis]) : 0;
        if (!repeats[axis])
            x = tn_gather(b, x, tn_constant(b, TENON_INT32, TN_SHAPE(resize->size[axis]), taps.positions), axis);
    }
    return repeat_axes(b, x, repeats, node->outputs[0]->type.shape);
}
