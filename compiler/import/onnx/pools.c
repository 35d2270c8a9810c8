/* Pools, local and global. */
#include "compiler/import/onnx/windows.h"

/* Sets the far pads that ceil_mode calls for. A last window that would start in the padding is dropped. */
static void apply_ceil_mode(tn_onnx_op *op, tn_window *window)
{
    if (!tn_onnx_flag(op, "ceil_mode", false))
        return;
    for (int i = 0; i < window->spatial; i++) {
        int64_t stride = window->stride[i], span = tn_onnx_reach(window, i, 1), pad = window->pad_after[i];
        int64_t end = tn_size_add(window->pad_before[i], op->inputs[0]->type.shape.dims[2 + i]);
        if (tn_is_open(end)) { /* the most that any size needs gives no size a window too many */
            window->pad_after[i] = tn_size_sub(tn_size_min(tn_size_add(pad, stride), tn_size_max(span, pad)), 1);
            continue;
        }
        int64_t slack = end + pad - span;
        if (slack <= -stride)
            continue; /* no window fits, which the builder reports */
        int64_t positions = (slack + stride - 1) / stride + 1;
        bool dropped = (positions - 1) * stride >= end;
        int64_t needed = tn_onnx_reach(window, i, positions - dropped) - end;
        if (!dropped || window->pad_after[i] >= needed + stride)
            window->pad_after[i] = needed > 0 ? needed : 0;
    }
}

/* Averages with the pads of `counted` taking part as zeros. */
static tn_value *average_with_pads(tn_builder *b, tn_value *x, tn_window window, const tn_window *counted)
{
    tn_pad_attrs pad = {.mode = TN_PAD_CONSTANT};
    for (int i = 0; i < window.spatial; i++) {
        pad.before[2 + i] = window.pad_before[i];
        pad.after[2 + i] = tn_size_min(counted->pad_after[i], window.pad_after[i]);
        window.pad_before[i] = 0;
        window.pad_after[i] = tn_size_sub(window.pad_after[i], pad.after[2 + i]);
    }
    return tn_pool(b, tn_pad(b, x, &pad, NULL), TN_POOL_AVERAGE, &window);
}

tn_value *tn_onnx_average_pool(tn_onnx_op *op)
{
    tn_window declared;
    if (!tn_onnx_read_window(op, NULL, &declared))
        return NULL;
    tn_window window = declared;
    apply_ceil_mode(op, &window);
    if (tn_onnx_flag(op, "count_include_pad", false))
        return average_with_pads(op->b, op->inputs[0], window, &declared);
    return tn_pool(op->b, op->inputs[0], TN_POOL_AVERAGE, &window);
}

static tn_value *magnitudes_to_the(tn_builder *b, tn_value *x, double power)
{
    return tn_with_scalar(b, TN_FN_POW, tn_unary(b, TN_FN_ABS, x), power);
}

tn_value *tn_onnx_lp_pool(tn_onnx_op *op)
{
    tn_builder *b = op->b;
    double power = (double)tn_onnx_size_or(op, "p", 2), cells = 1;
    tn_window window;
    if (power == 0 || !tn_onnx_read_window(op, NULL, &window))
        return NULL;
    apply_ceil_mode(op, &window);
    for (int i = 0; i < window.spatial; i++)
        cells *= (double)window.kernel[i];
    tn_value *mean = average_with_pads(b, magnitudes_to_the(b, op->inputs[0], power), window, &window);
    return tn_with_scalar(b, TN_FN_POW, tn_with_scalar(b, TN_FN_MUL, mean, cells), 1 / power);
}

/* Where in x each maximum is: the first cell of its window that holds it. */
static tn_value *maxima_indices(tn_builder *b, tn_value *x, tn_value *maxima, const tn_window *window,
                                bool column_major)
{
    const tn_shape *shape = &x->type.shape;
    int64_t planes = tn_shape_product(shape, 0, 2), area = tn_shape_product(shape, 2, shape->rank);
    tn_value *cells = tn_onnx_window_cells(b, window, shape->dims + 2);
    tn_value *candidates = tn_gather(b, tn_onnx_as_matrix(b, x, 2), cells, 1);
    tn_value *lower = tn_binary(b, TN_FN_LESS, candidates, tn_unsqueeze(b, tn_onnx_as_matrix(b, maxima, 2), 2));
    tn_value *losing = tn_binary(b, TN_FN_OR, lower, tn_with_scalar(b, TN_FN_LESS, cells, 0));
    tn_value *last = tn_size_scalar(b, TENON_INT64, tn_size_sub(area, 1));
    tn_value *indices = tn_reduce(b, TN_REDUCE_MIN, tn_select(b, losing, last, cells), 1U << 2, false);
    if (column_major) {
        tn_shape reversed = {.rank = window->spatial}, back = reversed;
        for (int i = 0; i < window->spatial; i++) {
            back.dims[i] = window->spatial - 1 - i;
            reversed.dims[i] = shape->dims[2 + back.dims[i]];
        }
        tn_value *numbering = tn_transpose(b, tn_reshape(b, tn_iota(b, TENON_INT64, area), reversed), back);
        indices = tn_gather(b, tn_reshape(b, numbering, TN_SHAPE(area)), indices, 0);
    }
    tn_value *plane_starts = tn_mul(b, tn_iota(b, TENON_INT64, planes), tn_size_scalar(b, TENON_INT64, area));
    return tn_reshape(b, tn_add(b, indices, tn_unsqueeze(b, plane_starts, 1)), maxima->type.shape);
}

tn_value *tn_onnx_max_pool(tn_onnx_op *op)
{
    tn_window window;
    if (!tn_onnx_read_window(op, NULL, &window))
        return NULL;
    apply_ceil_mode(op, &window);
    bool column_major = tn_onnx_flag(op, "storage_order", false);
    tn_value *maxima = tn_pool(op->b, op->inputs[0], TN_POOL_MAX, &window);
    if (maxima && tn_onnx_wants(op, 1))
        op->outputs[1] = maxima_indices(op->b, op->inputs[0], maxima, &window, column_major);
    return maxima;
}

tn_value *tn_onnx_max_unpool(tn_onnx_op *op)
{
    tn_builder *b = op->b;
    tn_value *x = op->inputs[0];
    tn_shape shape = x->type.shape, given;
    tn_window window;
    if (!tn_onnx_read_bare_window(op, NULL, &window))
        return NULL;
    for (int i = 0; i < window.spatial; i++)
        shape.dims[2 + i] =
            tn_size_sub(tn_onnx_reach(&window, i, shape.dims[2 + i]), window.pad_before[i] + window.pad_after[i]);
    if (op->inputs[2] && !tn_read_shape(b, op->inputs[2], "output_shape", &given))
        return NULL;
    /* ONNX's reference and ONNX Runtime disagree on which of the two shapes the indices then refer to. */
    if (op->inputs[2] && !tn_same_shape(&given, &shape))
        return tn_refuse(b, "an output_shape other than %s is not supported", tn_shape_text(&shape).text);
    tn_value *zeros = tn_reshape(b, tn_broadcast(b, tn_scalar_like(b, x, 0), shape), TN_SHAPE(-1));
    tn_value *indices = tn_reshape(b, op->inputs[1], TN_SHAPE(-1, 1));
    return tn_reshape(b, tn_scatter_nd(b, zeros, indices, tn_reshape(b, x, TN_SHAPE(-1)), TN_SCATTER_REPLACE), shape);
}

static tn_value *reduce_spatial(tn_onnx_op *op, tn_reduce_kind kind, tn_value *x)
{
    if (!tn_onnx_rank(op, 0, 2, TN_MAX_RANK))
        return NULL;
    return tn_reduce(op->b, kind, x, tn_onnx_axes_from(2, op->inputs[0]->type.shape.rank), true);
}

tn_value *tn_onnx_global_pool(tn_onnx_op *op)
{
    return reduce_spatial(op, (tn_reduce_kind)op->variant, op->inputs[0]);
}

tn_value *tn_onnx_global_lp_pool(tn_onnx_op *op)
{
    double power = (double)tn_onnx_size_or(op, "p", 2);
    if (power == 0)
        return NULL;
    tn_value *sum = reduce_spatial(op, TN_REDUCE_SUM, magnitudes_to_the(op->b, op->inputs[0], power));
    return tn_with_scalar(op->b, TN_FN_POW, sum, 1 / power);
}
