#include "compiler/graph/compose.h"

/* The running total of the kept elements says where each one's position goes in the result. The positions of the other
 * elements all go to place 0, which is then dropped. */
tn_value *tn_nonzero_positions(tn_builder *b, tn_value *x)
{
    tn_value *kept = tn_reshape(b, tn_cast(b, x, TENON_BOOL), TN_SHAPE(-1));
    tn_value *ones = tn_cast(b, kept, TENON_INT32), *zero = tn_scalar(b, TENON_INT32, 0);
    int64_t count;
    if (!tn_read_size(b, tn_reduce(b, TN_REDUCE_SUM, ones, 1, false), "the number of nonzero elements", &count))
        return NULL;
    tn_value *places = tn_select(b, kept, tn_cumsum(b, ones, 0, false, false), zero);
    tn_value *positions =
        tn_scatter_nd(b, tn_broadcast(b, zero, TN_SHAPE(tn_size_add(count, 1))), tn_unsqueeze(b, places, 1),
                      tn_iota(b, TENON_INT32, kept->type.shape.dims[0]), TN_SCATTER_REPLACE);
    return tn_cast(b, tn_narrow(b, positions, 0, 1, count), TENON_INT64);
}

tn_value *tn_nonzero(tn_builder *b, tn_value *x)
{
    tn_value *column = tn_unsqueeze(b, tn_nonzero_positions(b, x), 1);
    if (!column || x->type.shape.rank == 1)
        return column;
    tn_shape shape = x->type.shape, strides = shape;
    if (!shape.rank)
        return tn_refuse(b, "a scalar has no coordinates to give");
    for (int axis = 0; axis < shape.rank; axis++)
        strides.dims[axis] = tn_shape_product(&shape, axis + 1, shape.rank);
    tn_value *quotients = tn_div(b, column, tn_size_list(b, strides.dims, shape.rank));
    return tn_binary(b, TN_FN_FLOOR_MOD, quotients, tn_size_list(b, shape.dims, shape.rank));
}
