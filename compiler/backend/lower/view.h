/* A value's place in a buffer. Transposes, slices, broadcasts and most reshapes only change the view.
 *
 * An "order" lists the axes from the slowest in memory to the fastest. */
#ifndef TN_LOWER_VIEW_H
#define TN_LOWER_VIEW_H

#include "compiler/graph/ops.h"
#include "runtime/format/image_steps.h"

typedef struct tn_view {
    uint32_t buffer; /* 0 for none */
    tenon_dtype dtype;
    tn_shape shape;
    int64_t offset, strides[TN_MAX_RANK]; /* in elements; an axis of size 1 has stride 0 */
} tn_view;

/* How closely a step needs an operand to follow an order. Each includes those before it. */
typedef enum tn_fit {
    TN_FIT_ANY,
    TN_FIT_ROWS,   /* the fastest axis has stride 1 */
    TN_FIT_PIXELS, /* the other axes count as one, with any stride that is not negative */
    TN_FIT_DENSE
} tn_fit;

tn_shape tn_row_major(int rank);
tn_shape tn_order_of(const tn_view *view); /* axes of size 1 come first */
tn_shape tn_with_axes_last(tn_shape order, uint32_t axes);

tn_view tn_dense_view(uint32_t buffer, tenon_dtype dtype, tn_shape shape, tn_shape order);
bool tn_view_fits(const tn_view *view, tn_shape order, tn_fit fit);
bool tn_same_view(const tn_view *a, const tn_view *b);

/* For comparing strides, which may be open. */
int64_t tn_magnitude(int64_t stride);
bool tn_runs_backwards(int64_t stride);

/* The one stride that steps through all axes but the fastest, or -1 if there is none. */
int64_t tn_pixel_stride(const tn_view *view, tn_shape order);

/* The sizes before, along and after the given axes, which are next to each other in the order. */
tn_shape tn_lines_along(const tn_shape *shape, tn_shape order, uint32_t axes);

tn_view tn_view_transpose(const tn_view *view, tn_shape permutation);
tn_view tn_view_slice(tn_view view, int axis, int64_t start, int64_t step, int64_t size);
tn_view tn_view_broadcast(const tn_view *view, tn_shape shape);

/* False if the elements do not lie so that strides can describe the new shape. */
bool tn_view_reshape(const tn_view *view, tn_shape shape, tn_view *result);

/* For when that fails: the order of the new shape that is nearest to how the elements lie now. */
tn_shape tn_reshaped_order(const tn_view *view, tn_shape shape);

/* Puts the axes of views of one shape in the given order, and merges those that all of them allow. At least two are
 * left. */
void tn_merge_axes(tn_view *views, int count, tn_shape order);

#endif
