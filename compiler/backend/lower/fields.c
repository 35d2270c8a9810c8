/* Views as the fields of steps. */
#include "compiler/backend/lower/lowering.h"

tn_ref tn_view_ref(tn_lowering *l, const tn_view *view)
{
    return (tn_ref){view->buffer, tn_field(l, tn_size_mul(view->offset, (int64_t)tenon_dtype_size(view->dtype)))};
}

tn_pixels tn_view_pixels(tn_lowering *l, const tn_view *view, tn_shape order)
{
    tn_ref first = tn_view_ref(l, view);
    return (tn_pixels){first, tn_field(l, tn_pixel_stride(view, order))};
}

tn_lines tn_lines_of(tn_lowering *l, tn_shape lines)
{
    uint32_t outer = tn_field(l, lines.dims[0]), size = tn_field(l, lines.dims[1]);
    return (tn_lines){outer, size, tn_field(l, lines.dims[2])};
}

void tn_describe_axes_of(tn_lowering *l, const tn_view *views, int count, tn_extent *extent, tn_operand *operands)
{
    const tn_shape *shape = &views[0].shape;
    *extent = (tn_extent){.rank = (uint32_t)shape->rank};
    for (int axis = 0; axis < shape->rank; axis++)
        extent->dims[axis] = tn_field(l, shape->dims[axis]);
    for (int v = 0; v < count; v++) {
        operands[v] = (tn_operand){.first = tn_view_ref(l, &views[v])};
        for (int axis = 0; axis < shape->rank; axis++)
            operands[v].strides[axis] = (int32_t)tn_field(l, views[v].strides[axis]);
    }
}

void tn_describe_views(tn_lowering *l, tn_view *views, int count, tn_shape order, tn_extent *extent,
                       tn_operand *operands)
{
    tn_merge_axes(views, count, order);
    tn_describe_axes_of(l, views, count, extent, operands);
}
