/* These spell out whole coordinates instead of flat offsets, so that each index is checked against its own axis. */
#include "compiler/graph/compose.h"

#include <inttypes.h>

tn_value *tn_one_hot(tn_builder *b, tn_value *indices, int64_t depth, int axis)
{
    if (!indices)
        return NULL;
    if (depth < 0)
        return tn_reject(b, "the depth is %" PRId64, depth);
    tenon_dtype dtype = indices->type.dtype == TENON_INT32 ? TENON_INT32 : TENON_INT64;
    tn_value *column = tn_unsqueeze(b, tn_cast(b, indices, dtype), axis);
    if (!column)
        return NULL;
    tn_value *positions = tn_along_axis(b, tn_iota(b, dtype, depth), axis, column->type.shape.rank);
    return tn_binary(b, TN_FN_EQUAL, column, positions);
}

/* An array of this shape in which each element is its own position along `axis`. */
static tn_value *positions_along(tn_builder *b, tenon_dtype dtype, tn_shape shape, int axis)
{
    return tn_broadcast(b, tn_along_axis(b, tn_iota(b, dtype, shape.dims[axis]), axis, shape.rank), shape);
}

static bool share_batch(tn_builder *b, const tn_shape *data, const tn_shape *indices, int batch_dims)
{
    bool shared = batch_dims >= 0 && batch_dims <= data->rank && batch_dims <= indices->rank;
    for (int axis = 0; shared && axis < batch_dims; axis++)
        shared = tn_expect_equal(b, data->dims[axis], indices->dims[axis]);
    if (!shared)
        tn_reject(b, "the input %s and the indices %s do not share %d leading dimensions", tn_shape_text(data).text,
                  tn_shape_text(indices).text, batch_dims);
    return shared;
}

static bool append_dims(tn_builder *b, tn_shape *shape, const tn_shape *source, int first, int last)
{
    if (shape->rank + last - first > TN_MAX_RANK) {
        tn_refuse(b, "the result has more than %d dimensions", TN_MAX_RANK);
        return false;
    }
    for (int axis = first; axis < last; axis++)
        shape->dims[shape->rank++] = source->dims[axis];
    return true;
}

tn_value *tn_batch_gather_nd(tn_builder *b, tn_value *x, tn_value *indices, int batch_dims)
{
    if (!x || !indices || batch_dims == 0)
        return tn_gather_nd(b, x, indices);
    const tn_shape *data = &x->type.shape, *rows = &indices->type.shape;
    if (!share_batch(b, data, rows, batch_dims))
        return NULL;
    int last = rows->rank - 1;
    if (last < batch_dims || rows->dims[last] > data->rank - batch_dims)
        return tn_reject(b, "indices of shape %s do not suit an input of shape %s with %d batch dimensions",
                         tn_shape_text(rows).text, tn_shape_text(data).text, batch_dims);

    tn_shape column = *rows;
    column.dims[last] = 1;
    tn_value *coordinates[TN_MAX_RANK];
    for (int axis = 0; axis < batch_dims; axis++)
        coordinates[axis] = positions_along(b, indices->type.dtype, column, axis);
    coordinates[batch_dims] = indices;
    return tn_gather_nd(b, x, tn_concat(b, coordinates, batch_dims + 1, last));
}

tn_value *tn_batch_gather(tn_builder *b, tn_value *x, tn_value *indices, int axis, int batch_dims)
{
    axis = tn_axis_of(b, x, axis);
    if (axis < 0 || !indices)
        return NULL;
    const tn_shape *data = &x->type.shape, *picks = &indices->type.shape;
    if (batch_dims < 0)
        batch_dims += picks->rank;
    if (batch_dims == 0)
        return tn_gather(b, x, indices, axis);
    if (batch_dims > axis)
        return tn_reject(b, "axis %d is one of the %d batch dimensions", axis, batch_dims);
    tn_shape result = {0};
    if (!share_batch(b, data, picks, batch_dims) || !append_dims(b, &result, data, 0, axis) ||
        !append_dims(b, &result, picks, batch_dims, picks->rank) ||
        !append_dims(b, &result, data, axis + 1, data->rank))
        return NULL;

    int64_t batch = tn_shape_product(data, 0, batch_dims), count = tn_shape_product(picks, batch_dims, picks->rank);
    if (batch == 1)
        return tn_reshape(b, tn_gather(b, x, tn_reshape(b, indices, TN_SHAPE(count)), axis), result);
    tn_shape merged = TN_SHAPE(batch, tn_shape_product(data, batch_dims, axis), data->dims[axis],
                               tn_shape_product(data, axis + 1, data->rank));
    x = tn_move_axis(b, tn_reshape(b, x, merged), 2, 1);
    x = tn_batch_gather_nd(b, x, tn_reshape(b, indices, TN_SHAPE(batch, count, 1)), 1);
    return tn_reshape(b, tn_move_axis(b, x, 1, 2), result);
}

/* [number of indices, rank]: each index's own position, with the index in place of the coordinate along `axis`. */
static tn_value *element_coordinates(tn_builder *b, const tn_value *x, tn_value *indices, int axis)
{
    axis = tn_axis_of(b, x, axis);
    if (axis < 0 || !indices)
        return NULL;
    const tn_shape *data = &x->type.shape, *picks = &indices->type.shape;
    bool fits = picks->rank == data->rank;
    for (int i = 0; fits && i < data->rank; i++)
        fits = i == axis || tn_size_less(data->dims[i], picks->dims[i]) != 1;
    if (!fits)
        return tn_reject(b, "indices of shape %s do not suit an input of shape %s", tn_shape_text(picks).text,
                         tn_shape_text(data).text);

    tn_value *columns[TN_MAX_RANK];
    for (int i = 0; i < data->rank; i++) {
        tn_value *coordinate = i == axis ? indices : positions_along(b, indices->type.dtype, *picks, i);
        columns[i] = tn_reshape(b, coordinate, TN_SHAPE(tn_element_count(&indices->type), 1));
    }
    return tn_concat(b, columns, data->rank, 1);
}

tn_value *tn_gather_elements(tn_builder *b, tn_value *x, tn_value *indices, int axis)
{
    tn_value *coordinates = element_coordinates(b, x, indices, axis);
    return coordinates ? tn_reshape(b, tn_gather_nd(b, x, coordinates), indices->type.shape) : NULL;
}

tn_value *tn_scatter_elements(tn_builder *b, tn_value *x, tn_value *indices, tn_value *updates, int axis,
                              tn_scatter_kind kind)
{
    tn_value *coordinates = element_coordinates(b, x, indices, axis);
    if (!coordinates || !updates)
        return NULL;
    bool agree = indices->type.shape.rank == updates->type.shape.rank;
    for (int i = 0; agree && i < indices->type.shape.rank; i++)
        agree = tn_expect_equal(b, updates->type.shape.dims[i], indices->type.shape.dims[i]);
    if (!agree)
        return tn_reject(b, "the indices have shape %s, but the updates %s", tn_shape_text(&indices->type.shape).text,
                         tn_shape_text(&updates->type.shape).text);
    return tn_scatter_nd(b, x, coordinates, tn_reshape(b, updates, TN_SHAPE(tn_element_count(&updates->type))), kind);
}
