/* Packing weights into panels. It is a strided copy, done now for constants and by steps otherwise. */
#include "compiler/lower/lowering.h"

#include <math.h>

/* Splits a view's first axis into two. */
static tn_view split_first_axis(const tn_view *view, int64_t outer, int64_t inner)
{
    tn_shape shape = TN_SHAPE(outer, inner);
    for (int axis = 1; axis < view->shape.rank; axis++)
        shape.dims[shape.rank++] = view->shape.dims[axis];
    tn_view result = *view;
    tn_view_reshape(view, shape, &result);
    return result;
}

/* `from` is [columns, depth...] and `to` is [panels, TN_PANEL, depth...]. */
static void pack_group(tn_lowering *l, const tn_view *to, const tn_view *from)
{
    int64_t whole = from->shape.dims[0] / TN_PANEL, rest = from->shape.dims[0] % TN_PANEL;
    const int64_t pieces[2][3] = {{0, whole, TN_PANEL}, {whole, 1, rest}}; /* first panel, panels, columns in each */
    for (int i = 0; i < 2; i++) {
        int64_t first = pieces[i][0], panels = pieces[i][1], columns = pieces[i][2];
        if (!panels || !columns)
            continue;
        tn_view source = tn_view_slice(*from, 0, first * TN_PANEL, 1, panels * columns);
        source = split_first_axis(&source, panels, columns);
        tn_view target = tn_view_slice(tn_view_slice(*to, 0, first, 1, panels), 1, 0, 1, columns);
        tn_copy(l, &target, &source);
    }
}

/* Subnormal weights, which decayed channels have, slow some processors a hundredfold and change no result visibly. */
static void flush_subnormals(tn_lowering *l, const tn_view *packed)
{
    float *weights = (float *)l->program->contents.items[packed->buffer];
    for (int64_t i = tn_shape_product(&packed->shape, 0, packed->shape.rank); weights && i--;)
        if (fpclassify(weights[i]) == FP_SUBNORMAL)
            weights[i] = 0;
}

tn_ref tn_pack_weights(tn_lowering *l, tn_view weights, int64_t groups)
{
    int64_t columns = weights.shape.dims[0] / groups, panels = (columns + TN_PANEL - 1) / TN_PANEL;
    tn_shape shape = TN_SHAPE(groups * panels, TN_PANEL);
    for (int axis = 1; axis < weights.shape.rank; axis++)
        shape.dims[shape.rank++] = weights.shape.dims[axis];
    bool constant = tn_space_of(l, &weights) == TN_SPACE_WEIGHTS;
    tn_view packed = tn_new_view(l, constant ? TN_SPACE_WEIGHTS : TN_SPACE_SHARED, weights.dtype, shape,
                                 tn_with_axes_last(tn_row_major(shape.rank), 1U << 1));
    if (!constant && columns % TN_PANEL) {
        tn_view zeros = tn_zeros(l, weights.dtype, shape);
        tn_copy(l, &packed, &zeros);
    }
    for (int64_t group = 0; group < groups; group++) {
        tn_view to = tn_view_slice(packed, 0, group * panels, 1, panels),
                from = tn_view_slice(weights, 0, group * columns, 1, columns);
        pack_group(l, &to, &from);
    }
    if (weights.dtype == TENON_FLOAT32)
        flush_subnormals(l, &packed);
    return tn_view_ref(&packed);
}

tn_view tn_bias_view(tn_lowering *l, const tn_value *bias, int64_t columns)
{
    return bias ? tn_view_of(l, bias) : tn_zeros(l, TENON_FLOAT32, TN_SHAPE(columns));
}
