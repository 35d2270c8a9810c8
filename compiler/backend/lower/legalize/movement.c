/* Pads and resizes, as concatenations, broadcasts, gathers and weighted sums; and indices as offsets. */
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

tn_value *tn_legalize_pad(tn_builder *b, const tn_node *node)
{
    const tn_pad_attrs *pad = &node->attrs.pad;
    tn_value *x = tn_relabel(b, node->inputs[0], NULL);
    tn_value *fill = node->inputs[1] ? tn_relabel(b, node->inputs[1], NULL) : tn_scalar_like(b, x, 0);
    for (int axis = 0; x && axis < x->type.shape.rank; axis++) {
        int64_t before = pad->before[axis], after = pad->after[axis];
        if (before || after)
            x = pad->mode == TN_PAD_CONSTANT
                    ? pad_with(b, x, axis, before, after, fill)
                    : tn_gather(b, x, tn_pad_sources(b, pad->mode, before, x->type.shape.dims[axis], after), axis);
    }
    return tn_relabel(b, x, node->outputs[0]->type.quant);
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

static tn_value *pick_nearest(tn_builder *b, const tn_node *node)
{
    const tn_resize_attrs *resize = &node->attrs.resize;
    tn_value *x = node->inputs[0];
    const tn_shape shape = x->type.shape;
    int64_t repeats[TN_MAX_RANK] = {0};
    for (int axis = shape.rank, spare_axes = TN_MAX_RANK - shape.rank; axis--;) {
        if (tn_resize_keeps_axis(resize, axis, shape.dims[axis]))
            continue;
        repeats[axis] = spare_axes-- > 0 ? tn_resize_repeats(resize, axis, shape.dims[axis]) : 0;
        if (!repeats[axis])
            x = tn_gather(b, x, tn_squeeze(b, tn_resize_tables(b, resize, axis, shape.dims[axis]).positions, 1), axis);
    }
    return repeat_axes(b, x, repeats, node->outputs[0]->type.shape);
}

/* One axis at a time, from the last: its pass costs the most per element, and sees the fewest when enlarging. */
tn_value *tn_legalize_resize(tn_builder *b, const tn_node *node)
{
    const tn_resize_attrs *resize = &node->attrs.resize;
    if (resize->mode == TN_RESIZE_NEAREST)
        return pick_nearest(b, node);
    tn_value *x = node->inputs[0];
    const tn_type type = x->type;
    for (int axis = type.shape.rank; axis--;) {
        if (tn_resize_keeps_axis(resize, axis, type.shape.dims[axis]))
            continue;
        tn_tap_tables tables = tn_resize_tables(b, resize, axis, type.shape.dims[axis]);
        tn_value *inputs[] = {x, tables.positions, tn_cast(b, tables.weights, type.dtype)};
        tn_add_node(b, TN_OP_RESAMPLE, &(tn_attrs){.axis = axis}, inputs, TN_COUNT(inputs), &x);
    }
    return x;
}

/* Adds a column of constant coordinates to the offsets. False if one is out of range, for the run to report. */
static bool add_coordinates(int32_t *offsets, const tn_value *column, int64_t size, int64_t stride)
{
    for (int64_t i = 0, count = tn_element_count(&column->type); i < count; i++) {
        int64_t coordinate = tn_load_integer(column->type.dtype, column->data, i);
        if (coordinate < 0 || coordinate >= size)
            return false;
        offsets[i] += (int32_t)(coordinate * stride);
    }
    return true;
}

/* Indexing by elements spells out whole coordinates, of which only one is computed. Gives their offsets in the leading
 * axes of `shape`, or NULL for any other indices. A table scales that coordinate, and so checks it against its axis. */
static tn_value *flat_offsets(tn_builder *b, const tn_value *indices, const tn_shape *shape)
{
    const tn_node *columns = tn_producer(indices, TN_OP_CONCAT);
    if (!columns || indices->type.shape.rank != 2 || columns->attrs.axis != 1 || tn_open_axes_of(shape) ||
        columns->input_count != indices->type.shape.dims[1] || tn_shape_product(shape, 0, shape->rank) > INT32_MAX)
        return NULL;
    int64_t count = indices->type.shape.dims[0];
    int depth = columns->input_count, computed = 0, constants = 0;
    for (int i = 0; i < depth; i++) {
        constants += columns->inputs[i]->data && tn_element_count(&columns->inputs[i]->type) == count;
        computed = columns->inputs[i]->data ? computed : i;
    }
    if (!constants || constants != depth - 1)
        return NULL;
    if (shape->dims[computed] > count) /* the table would be larger than a column that it saves */
        return NULL;
    void *data;
    tn_value *offsets = tn_blank_constant(b, TENON_INT32, TN_SHAPE(count, 1), &data);
    if (!offsets)
        return NULL;
    for (int i = 0; i < depth; i++)
        if (i != computed &&
            !add_coordinates(data, columns->inputs[i], shape->dims[i], tn_shape_product(shape, i + 1, depth)))
            return NULL;
    tn_value *table = tn_with_scalar(b, TN_FN_MUL, tn_iota(b, TENON_INT32, shape->dims[computed]),
                                     (double)tn_shape_product(shape, computed + 1, depth));
    return tn_add(b, tn_gather(b, table, columns->inputs[computed], 0), offsets);
}

tn_value *tn_legalize_indexing(tn_builder *b, const tn_node *node)
{
    const tn_type *type = &node->inputs[0]->type;
    tn_value *offsets = type->quant ? NULL : flat_offsets(b, node->inputs[1], &type->shape);
    if (!offsets)
        return NULL;
    int64_t block = tn_shape_product(&type->shape, (int)node->inputs[1]->type.shape.dims[1], type->shape.rank);
    tn_value *x = tn_reshape(b, node->inputs[0], TN_SHAPE(-1, block));
    x = node->op == TN_OP_GATHER_ND
            ? tn_gather_nd(b, x, offsets)
            : tn_scatter_nd(b, x, offsets, tn_reshape(b, node->inputs[2], TN_SHAPE(-1, block)), node->attrs.scatter);
    return tn_reshape(b, x, node->outputs[0]->type.shape);
}
