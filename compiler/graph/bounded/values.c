#include "compiler/graph/advice/freeze.h"
#include "compiler/graph/bounded.h"
#include "compiler/graph/storage.h"

#define LEAST_CAPACITY 2

tn_value *tn_make_bounded(tn_builder *b, tn_value *x, int axis, tn_value *count)
{
    count = tn_list_entry(b, count, 0);
    if (!x || !count)
        return NULL;
    if (!b->bounded)
        return tn_reject_as(b, TENON_INTERNAL_ERROR, "this build cannot have sizes that depend on the data");
    if (x->bound)
        return tn_refuse(b, "the result would have two axes whose sizes depend on the data");
    int64_t capacity = x->type.shape.dims[axis];
    if (count->data || !capacity)
        return tn_narrow(b, x, axis, 0, capacity ? tn_capacity_of(count) : 0);
    if (!count->capacity || count->capacity > capacity)
        count->capacity = capacity;
    if (capacity < LEAST_CAPACITY)
        x = tn_repeat(b, x, axis, LEAST_CAPACITY);
    tn_bound *bound = tn_builder_array(b, 1, sizeof *bound);
    tn_value *padded = x && bound ? tn_new_value(b, &x->type) : NULL;
    if (!padded)
        return NULL;
    *bound = (tn_bound){x, count, axis};
    padded->bound = bound;
    return padded;
}

tn_value *tn_fill_spare(tn_builder *b, tn_value *x, tn_value *fill)
{
    if (!x || !x->bound)
        return x;
    return tn_select(b, tn_below_count(b, x, x->bound->axis, x->bound->count), x->bound->whole, fill);
}

tn_value *tn_size_along(tn_builder *b, const tn_value *x, int axis)
{
    if (!x)
        return NULL;
    return tn_is_bounded_along(x, axis) ? x->bound->count : tn_scalar(b, TENON_INT64, (double)x->type.shape.dims[axis]);
}

tn_value *tn_bounded_shape(tn_builder *b, const tn_value *x)
{
    int rank = x->type.shape.rank;
    tn_value **entries = tn_value_list(b, rank);
    for (int axis = 0; entries && axis < rank; axis++)
        entries[axis] = tn_size_along(b, x, axis);
    tn_value *shape = entries ? tn_stack(b, entries, rank, 0) : NULL;
    if (shape)
        shape->entries = entries;
    return shape;
}

tn_value *tn_checked(tn_builder *b, tn_value *x, tn_value *holds)
{
    double known = 0;
    if (tn_is_uniform(holds, &known) && known != 0)
        return x;
    return tn_gather(b, tn_unsqueeze(b, x, 0), tn_cast(b, tn_unary(b, TN_FN_NOT, holds), TENON_INT64), 0);
}

tn_value *tn_checked_equal(tn_builder *b, tn_value *count, tn_value *other)
{
    return count == other ? count : tn_checked(b, count, tn_binary(b, TN_FN_EQUAL, count, other));
}

tn_value *tn_checked_indices(tn_builder *b, tn_value *indices, tn_value *sizes)
{
    indices = tn_cast(b, indices, TENON_INT64);
    indices = tn_select(b, tn_with_scalar(b, TN_FN_LESS, indices, 0), tn_add(b, indices, sizes), indices);
    tn_value *inside = tn_binary(b, TN_FN_AND, tn_binary(b, TN_FN_LESS_EQUAL, tn_scalar(b, TENON_INT64, 0), indices),
                                 tn_binary(b, TN_FN_LESS, indices, sizes));
    return tn_select(b, inside, indices, tn_scalar(b, TENON_INT64, INT32_MAX));
}

tn_value *tn_refuse_bounded(tn_builder *b, tn_value *const *values, int count)
{
    const tn_bound *bound = NULL;
    for (int i = 0; i < count && !bound; i++)
        bound = values[i] ? values[i]->bound : NULL;
    tn_sources sources = bound ? tn_find_sources(b, bound->count, TN_SHORT_SEARCH) : (tn_sources){0};
    if (!sources.can_freeze)
        return tn_refuse(b, "it cannot be done on a tensor whose size depends on the data");
    tn_buffer text = {0};
    tn_append_source_names(&text, &sources);
    tn_buffer_format(&text, "; to fix that size, add");
    tn_append_freezing(&text, &sources, NULL);
    if (text.failed)
        tn_reject_for_memory(b);
    else
        tn_refuse(b, "it cannot be done on a tensor whose size depends on %s", text.data);
    tn_buffer_free(&text);
    return NULL;
}
