#include "compiler/backend/lower/view.h"

#include <stdlib.h>
#include <string.h>

tn_shape tn_row_major(int rank)
{
    tn_shape order = {.rank = rank};
    for (int axis = 0; axis < rank; axis++)
        order.dims[axis] = axis;
    return order;
}

int64_t tn_magnitude(int64_t stride)
{
    return tn_runs_backwards(stride) ? -tn_least(stride) : tn_most(stride);
}

bool tn_runs_backwards(int64_t stride)
{
    return stride && tn_most(stride) <= 0;
}

/* Largest key first; equal keys keep their order. */
static tn_shape sorted_axes(int rank, const int64_t *keys)
{
    tn_shape order = {.rank = rank};
    for (int axis = 0; axis < rank; axis++) {
        int at = axis;
        for (; at && keys[order.dims[at - 1]] < keys[axis]; at--)
            order.dims[at] = order.dims[at - 1];
        order.dims[at] = axis;
    }
    return order;
}

tn_shape tn_order_of(const tn_view *view)
{
    int64_t keys[TN_MAX_RANK], previous = INT64_MAX - 1;
    for (int axis = 0; axis < view->shape.rank; axis++) {
        /* A broadcast axis follows the one before it. */
        previous = view->strides[axis] ? tn_magnitude(view->strides[axis]) : previous;
        keys[axis] = view->shape.dims[axis] == 1 ? INT64_MAX : previous;
    }
    return sorted_axes(view->shape.rank, keys);
}

tn_shape tn_with_axes_last(tn_shape order, uint32_t axes)
{
    tn_shape result = {0};
    for (uint32_t last = 0; last < 2; last++)
        for (int i = 0; i < order.rank; i++)
            if ((axes >> order.dims[i] & 1) == last)
                result.dims[result.rank++] = order.dims[i];
    return result;
}

tn_view tn_dense_view(uint32_t buffer, tenon_dtype dtype, tn_shape shape, tn_shape order)
{
    tn_view view = {.buffer = buffer, .dtype = dtype, .shape = shape};
    int64_t stride = 1;
    for (int i = shape.rank; i--;) {
        int64_t size = shape.dims[order.dims[i]];
        view.strides[order.dims[i]] = size == 1 ? 0 : stride;
        stride = tn_size_mul(stride, size);
    }
    return view;
}

static int64_t row_length(const tn_view *view, tn_shape order)
{
    return order.rank ? view->shape.dims[order.dims[order.rank - 1]] : 1;
}

int64_t tn_pixel_stride(const tn_view *view, tn_shape order)
{
    int64_t stride = row_length(view, order), expected = 0;
    bool is_first = true;
    for (int i = order.rank - 2; i >= 0; i--) {
        int64_t axis = order.dims[i];
        if (view->shape.dims[axis] == 1)
            continue;
        if (is_first)
            stride = expected = view->strides[axis];
        if (tn_runs_backwards(stride) || view->strides[axis] != expected)
            return -1;
        expected = tn_size_mul(expected, view->shape.dims[axis]);
        is_first = false;
    }
    return stride;
}

bool tn_view_fits(const tn_view *view, tn_shape order, tn_fit fit)
{
    int64_t length = row_length(view, order), stride = tn_pixel_stride(view, order);
    if (fit >= TN_FIT_ROWS && length > 1 && view->strides[order.dims[order.rank - 1]] != 1)
        return false;
    return fit < TN_FIT_PIXELS || (fit == TN_FIT_PIXELS ? stride >= 0 : stride == length);
}

bool tn_same_view(const tn_view *a, const tn_view *b)
{
    return a->buffer == b->buffer && a->offset == b->offset && tn_same_shape(&a->shape, &b->shape) &&
           memcmp(a->strides, b->strides, (size_t)a->shape.rank * sizeof a->strides[0]) == 0;
}

tn_shape tn_lines_along(const tn_shape *shape, tn_shape order, uint32_t axes)
{
    int64_t outer = 1, length = 1, inner = 1;
    for (int i = 0; i < order.rank; i++) {
        int64_t size = shape->dims[order.dims[i]];
        if (!(axes >> order.dims[i] & 1)) {
            inner = tn_size_mul(inner, size);
        } else if (size > 1 || !(axes & (axes - 1))) { /* one of several may lie anywhere if its size is 1 */
            outer = tn_size_mul(outer, inner);
            length = tn_size_mul(length, size);
            inner = 1;
        }
    }
    return TN_SHAPE(outer, length, inner);
}

tn_view tn_view_transpose(const tn_view *view, tn_shape permutation)
{
    tn_view result = *view;
    for (int axis = 0; axis < permutation.rank; axis++) {
        result.shape.dims[axis] = view->shape.dims[permutation.dims[axis]];
        result.strides[axis] = view->strides[permutation.dims[axis]];
    }
    return result;
}

tn_view tn_view_slice(tn_view view, int axis, int64_t start, int64_t step, int64_t size)
{
    view.offset = tn_size_add(view.offset, tn_size_mul(start, view.strides[axis]));
    view.strides[axis] = size == 1 ? 0 : tn_size_mul(view.strides[axis], step);
    view.shape.dims[axis] = size;
    return view;
}

tn_view tn_view_broadcast(const tn_view *view, tn_shape shape)
{
    tn_view result = {.buffer = view->buffer, .dtype = view->dtype, .shape = shape, .offset = view->offset};
    for (int axis = 0, to = shape.rank - view->shape.rank; axis < view->shape.rank; axis++, to++) {
        int64_t size = view->shape.dims[axis], *stride = &result.strides[to];
        *stride = view->strides[axis];
        if (tn_may_stretch(size, shape.dims[to]) || !tn_may_be_equal(size, shape.dims[to]))
            *stride = tn_may_be_equal(size, shape.dims[to]) ? tn_size_mul(*stride, tn_size_less(1, size)) : 0;
    }
    return result;
}

/* A reshape acts on groups: the shortest runs of old and of new axes that hold as many elements as each other. They
 * are found from the last axis back; a group covers the axes [first, end). */
typedef struct group {
    int old_first, old_end, new_first, new_end;
} group;

static bool previous_group(const tn_shape *old, const tn_shape *new, group *g)
{
    *g = (group){g->old_first, g->old_first, g->new_first, g->new_first};
    if (!g->new_first)
        return false;
    for (int64_t new_count = 1; g->new_first;) {
        new_count = tn_size_mul(new_count, new->dims[--g->new_first]);
        int64_t old_count = 1;
        for (g->old_first = g->old_end; old_count != new_count && g->old_first;)
            old_count = tn_size_mul(old_count, old->dims[--g->old_first]);
        if (old_count == new_count)
            break;
    }
    return true; /* open sizes that never came out equal are so in a run, all the rest together */
}

bool tn_view_reshape(const tn_view *view, tn_shape shape, tn_view *result)
{
    tn_view reshaped = {.buffer = view->buffer, .dtype = view->dtype, .shape = shape, .offset = view->offset};
    for (group g = {.old_first = view->shape.rank, .new_first = shape.rank};
         previous_group(&view->shape, &shape, &g);) {
        int64_t stride = 0, expected = 0;
        bool is_first = true;
        for (int axis = g.old_end; axis-- > g.old_first;) {
            if (view->shape.dims[axis] == 1)
                continue;
            if (is_first)
                stride = expected = view->strides[axis];
            if (view->strides[axis] != expected)
                return false;
            expected = tn_size_mul(expected, view->shape.dims[axis]);
            is_first = false;
        }
        for (int axis = g.new_end; axis-- > g.new_first; stride = tn_size_mul(stride, shape.dims[axis]))
            reshaped.strides[axis] = shape.dims[axis] == 1 ? 0 : stride;
    }
    *result = reshaped;
    return true;
}

tn_shape tn_reshaped_order(const tn_view *view, tn_shape shape)
{
    int64_t keys[TN_MAX_RANK] = {0};
    for (group g = {.old_first = view->shape.rank, .new_first = shape.rank};
         previous_group(&view->shape, &shape, &g);) {
        int64_t smallest = INT64_MAX;
        for (int axis = g.old_first; axis < g.old_end; axis++)
            if (view->strides[axis] && tn_magnitude(view->strides[axis]) < smallest)
                smallest = tn_magnitude(view->strides[axis]);
        for (int axis = g.new_first; axis < g.new_end; axis++)
            keys[axis] = smallest;
    }
    return sorted_axes(shape.rank, keys);
}

void tn_merge_axes(tn_view *views, int count, tn_shape order)
{
    /* The fastest axis of each merged run, and the run's size, from the fastest run back. */
    int64_t axes[TN_MAX_RANK], sizes[TN_MAX_RANK];
    int runs = 0;
    for (int i = order.rank; i--;) {
        int64_t axis = order.dims[i], size = views[0].shape.dims[axis];
        bool merges = runs > 0;
        for (int v = 0; v < count && merges; v++)
            merges = views[v].strides[axis] == tn_size_mul(views[v].strides[axes[runs - 1]], sizes[runs - 1]);
        if (merges) {
            sizes[runs - 1] = tn_size_mul(sizes[runs - 1], size);
        } else if (size > 1) {
            axes[runs] = axis;
            sizes[runs++] = size;
        }
    }
    tn_shape shape = {runs < 2 ? 2 : runs, {1, 1}};
    for (int run = 0; run < runs; run++)
        shape.dims[shape.rank - 1 - run] = sizes[run];
    for (int v = 0; v < count; v++) {
        tn_view merged = {views[v].buffer, views[v].dtype, shape, views[v].offset, {0, 1}};
        for (int run = 0; run < runs; run++)
            merged.strides[shape.rank - 1 - run] = views[v].strides[axes[run]];
        views[v] = merged;
    }
}
