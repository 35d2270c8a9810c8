#include "compiler/graph/bounded.h"

static tn_value *integer(tn_builder *b, int64_t number)
{
    return tn_constant(b, TENON_INT64, TN_SCALAR, &number);
}

/* The running total of the kept elements says where each one's position goes in the result. The positions of the other
 * elements all go to place 0, which is then dropped. */
tn_value *tn_nonzero_positions(tn_builder *b, tn_value *x)
{
    tn_value *kept = tn_fill_spare(b, tn_cast(b, x, TENON_BOOL), tn_scalar(b, TENON_BOOL, 0));
    if (!kept)
        return NULL;
    int64_t size = tn_element_count(&kept->type);
    if (!size)
        return tn_iota(b, TENON_INT64, 0);
    kept = tn_reshape(b, kept, TN_SHAPE(size));
    tn_value *totals = tn_cumsum(b, tn_cast(b, kept, TENON_INT32), 0, false, false);
    tn_value *places = tn_select(b, kept, totals, tn_scalar(b, TENON_INT32, 0));
    tn_value *zeros = tn_broadcast(b, tn_scalar(b, TENON_INT32, 0), TN_SHAPE(size + 1));
    tn_value *positions =
        tn_scatter_nd(b, zeros, tn_unsqueeze(b, places, 1), tn_iota(b, TENON_INT32, size), TN_SCATTER_REPLACE);
    return tn_make_bounded(b, tn_cast(b, tn_narrow(b, positions, 0, 1, size), TENON_INT64), 0,
                           tn_take(b, totals, 0, -1));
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
    tn_value *quotients = tn_div(b, column, tn_int64_list(b, strides.dims, shape.rank));
    return tn_binary(b, TN_FN_FLOOR_MOD, quotients, tn_int64_list(b, shape.dims, shape.rank));
}

static tn_value *python_bound(tn_builder *b, tn_value *bound, tn_value *size)
{
    if (bound && tn_capacity_of(bound) < 0) {
        tn_value *from_end = tn_with_scalar(b, TN_FN_MAX, tn_add(b, bound, size), 0);
        bound = tn_select(b, tn_with_scalar(b, TN_FN_LESS, bound, 0), from_end, bound);
    }
    return tn_binary(b, TN_FN_MIN, bound, size);
}

/* The most entries that `size` can ask for along an axis. */
static int64_t room_for(const tn_value *size, const tn_value *x, int axis)
{
    int64_t room = tn_capacity_of(size);
    return room >= 0 && room < x->type.shape.dims[axis] ? room : x->type.shape.dims[axis];
}

tn_value *tn_bounded_slice(tn_builder *b, tn_value *x, int axis, tn_value *start, tn_value *stop)
{
    if (!x || !start || !stop)
        return NULL;
    tn_value *size = tn_size_along(b, x, axis), *count = python_bound(b, stop, size);
    tn_value *whole = tn_is_bounded_along(x, axis) ? tn_whole(x) : x;
    int64_t room = room_for(stop, x, axis);
    if (!room || tn_capacity_of(start) == 0)
        return tn_make_bounded(b, tn_narrow(b, whole, axis, 0, room), axis, count);
    start = python_bound(b, start, size);
    tn_value *positions =
        tn_with_scalar(b, TN_FN_MIN, tn_add(b, tn_iota(b, TENON_INT64, room), start), (double)room - 1);
    return tn_make_bounded(b, tn_gather(b, whole, positions, axis), axis,
                           tn_with_scalar(b, TN_FN_MAX, tn_sub(b, count, start), 0));
}

tn_value *tn_bounded_top_k(tn_builder *b, tn_value *x, int axis, tn_value *k, bool largest, tn_value **indices)
{
    *indices = NULL;
    if (!x || !k)
        return NULL;
    if (x->bound && x->bound->axis != axis)
        return k->data ? tn_top_k(b, x, axis, tn_capacity_of(k), largest, indices) : tn_refuse_bounded(b, &x, 1);
    tn_value *fits = tn_binary(b, TN_FN_AND, tn_binary(b, TN_FN_LESS_EQUAL, integer(b, 0), k),
                               tn_binary(b, TN_FN_LESS_EQUAL, k, tn_size_along(b, x, axis)));
    tn_value *values = tn_top_k(b, x, axis, room_for(k, x, axis), largest, indices);
    if (k->data) {
        *indices = tn_checked(b, tn_whole(*indices), fits);
        values = tn_checked(b, tn_whole(values), fits);
    } else {
        k = tn_checked(b, k, fits);
    }
    *indices = tn_make_bounded(b, tn_whole(*indices), axis, k);
    return tn_make_bounded(b, tn_whole(values), axis, k);
}

/* A shape with at most one size that is not constant. */
typedef struct open_shape {
    tn_shape shape;
    int axis; /* of that size, or -1 */
    tn_value *size;
} open_shape;

static bool read_shape(tn_builder *b, tn_value *list, open_shape *result)
{
    if (!list)
        return false;
    int64_t rank = tn_element_count(&list->type);
    *result = (open_shape){.shape.rank = rank > TN_MAX_RANK ? TN_MAX_RANK : (int)rank, .axis = -1};
    for (int axis = 0; axis < result->shape.rank; axis++) {
        tn_value *size = tn_list_entry(b, list, axis);
        if (!size)
            return false;
        if (rank > TN_MAX_RANK || (!size->data && result->size)) {
            tn_refuse(b, "a shape may have %d sizes, of which one may depend on the data", TN_MAX_RANK);
            return false;
        }
        result->shape.dims[axis] = size->data ? tn_load_integer(size->type.dtype, size->data, 0) : 1;
        if (!size->data) {
            result->axis = axis;
            result->size = size;
        }
    }
    return true;
}

tn_value *tn_bounded_expand(tn_builder *b, tn_value *x, tn_value *shape)
{
    open_shape given;
    if (!x || !read_shape(b, shape, &given))
        return NULL;
    if (given.size && tn_capacity_of(given.size) < 0)
        return tn_refuse(b, "nothing limits the size of its result, which depends on the data");
    if (given.size)
        given.shape.dims[given.axis] = tn_capacity_of(given.size);
    /* Selecting applies the rules for broadcasting, and computes the result whatever the type. */
    tn_value *everywhere = tn_broadcast(b, tn_scalar(b, TENON_BOOL, 1), given.shape);
    return tn_select(b, given.size ? tn_make_bounded(b, everywhere, given.axis, given.size) : everywhere, x, x);
}

tn_value *tn_bounded_reshape(tn_builder *b, tn_value *x, tn_value *shape, bool zero_copies)
{
    open_shape to;
    if (!read_shape(b, shape, &to))
        return NULL;
    const tn_shape *from = &x->type.shape;
    int old_axis = x->bound->axis, inferred = -1;
    for (int axis = 0; axis < to.shape.rank; axis++) {
        inferred = to.shape.dims[axis] == -1 ? axis : inferred;
        if (!zero_copies || to.shape.dims[axis] || axis >= from->rank)
            continue;
        if (axis == old_axis && to.size)
            return tn_refuse_bounded(b, &x, 1);
        to.shape.dims[axis] = from->dims[axis];
        if (axis == old_axis)
            to = (open_shape){to.shape, axis, x->bound->count};
    }
    int64_t old_row = tn_shape_product(from, old_axis + 1, from->rank);
    int axis = to.size ? to.axis : inferred;
    if (to.size)
        to.shape.dims[axis] = inferred >= 0 || !old_row ? from->dims[old_axis] : -1;
    tn_value *whole = axis >= 0 ? tn_reshape(b, tn_whole(x), to.shape) : tn_refuse_bounded(b, &x, 1);
    if (!whole)
        return NULL;
    if (tn_shape_product(&whole->type.shape, 0, axis) != tn_shape_product(from, 0, old_axis))
        return tn_refuse_bounded(b, &x, 1);
    int64_t row = tn_shape_product(&whole->type.shape, axis + 1, to.shape.rank);
    tn_value *count = x->bound->count;
    if (row != old_row) {
        tn_value *elements = tn_mul(b, count, integer(b, old_row));
        tn_value *left_over = tn_binary(b, TN_FN_FLOOR_MOD, elements, integer(b, row));
        count = tn_checked(b, tn_div(b, elements, integer(b, row)), tn_with_scalar(b, TN_FN_EQUAL, left_over, 0));
    }
    return tn_make_bounded(b, whole, axis, to.size ? tn_checked_equal(b, count, to.size) : count);
}

tn_value *tn_pad_to_fixed_size(tn_builder *b, tn_value *x, tn_value *amount, tn_value *fill)
{
    const tn_node *difference = tn_function_producer(amount, TN_FN_SUB);
    if (!x || !difference || !difference->inputs[0]->data || tn_capacity_of(difference->inputs[0]) < 0)
        return x && amount ? tn_refuse_bounded(b, &x, 1) : NULL;
    int axis = x->bound->axis;
    int64_t size = tn_capacity_of(difference->inputs[0]);
    tn_value *count = tn_checked_equal(b, x->bound->count, difference->inputs[1]);
    tn_value *whole = tn_resize_axis(b, tn_whole(x), axis, size, NULL);
    return tn_select(b, tn_below_count(b, whole, axis, count), whole, fill ? fill : tn_scalar_like(b, x, 0));
}

tn_value *tn_bounded_gather_elements(tn_builder *b, tn_value *x, tn_value *indices, int axis)
{
    if ((x->bound && x->bound->axis != axis) || (indices->bound && indices->bound->axis != axis))
        return tn_refuse_bounded(b, (tn_value *[]){x, indices}, 2);
    tn_value *safe = tn_fill_spare(b, tn_checked_indices(b, indices, tn_size_along(b, x, axis)), integer(b, 0));
    tn_value *picked = tn_gather_elements(b, tn_whole(x), safe, axis);
    return indices->bound ? tn_make_bounded(b, picked, axis, indices->bound->count) : picked;
}
