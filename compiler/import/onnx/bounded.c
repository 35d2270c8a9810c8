/* Operators whose results have a size that depends on the data, and the operators that may read such results. */
#include "compiler/graph/bounded.h"
#include "compiler/import/onnx/operators.h"

/* [batch, boxes, 4] from a centre and a size to two corners. */
static tn_value *corners_of(tn_builder *b, tn_value *boxes)
{
    tn_value *centers = tn_narrow(b, boxes, 2, 0, 2);
    tn_value *halves = tn_with_scalar(b, TN_FN_MUL, tn_relu(b, tn_python_slice(b, boxes, 2, 2, INT64_MAX, 1)), 0.5);
    return tn_concat(b, (tn_value *[]){tn_sub(b, centers, halves), tn_add(b, centers, halves)}, 2, 2);
}

tn_value *tn_onnx_non_max_suppression(tn_onnx_op *op)
{
    tn_builder *b = op->b;
    tn_value **in = op->inputs;
    double overlap = 0;
    if (tn_is_uniform(in[3], &overlap) && !(overlap >= 0 && overlap <= 1))
        return tn_reject(b, "iou_threshold is %g, but must be from 0 to 1", overlap);
    tn_value *inputs[] = {tn_onnx_flag(op, "center_point_box", false) ? corners_of(b, in[0]) : in[0], in[1],
                          in[2] ? in[2] : tn_scalar(b, TENON_INT64, 0), in[3] ? in[3] : tn_scalar(b, TENON_FLOAT32, 0),
                          in[4]};
    tn_selected_boxes found = tn_suppress(b, inputs, 0);
    return tn_make_bounded(b, found.rows, 0, found.count);
}

tn_value *tn_onnx_nonzero(tn_onnx_op *op)
{
    return tn_transpose(op->b, tn_nonzero(op->b, op->inputs[0]), TN_SHAPE(1, 0));
}

tn_value *tn_onnx_compress(tn_onnx_op *op)
{
    tn_builder *b = op->b;
    tn_value *x = op->inputs[0];
    int axis = tn_onnx_has(op, "axis") ? tn_onnx_axis(op, "axis", 0, x->type.shape.rank) : 0;
    if (axis < 0 || !tn_onnx_rank(op, 1, 1, 1))
        return NULL;
    if (!tn_onnx_has(op, "axis"))
        x = tn_reshape(b, x, TN_SHAPE(-1));
    return tn_gather(b, x, tn_nonzero_positions(b, op->inputs[1]), axis);
}

/* ---- Forms of other operators, for sizes that are not constant ---- */

static tn_value *reshape(tn_onnx_op *op)
{
    if (!op->inputs[0]->bound)
        return tn_onnx_reshape(op);
    return tn_bounded_reshape(op->b, op->inputs[0], op->inputs[1], !tn_onnx_flag(op, "allowzero", false));
}

static tn_value *squeeze(tn_onnx_op *op)
{
    /* Without axes, the rank would depend on whether the count is 1. */
    bool has_axes = op->inputs[1] ? tn_element_count(&op->inputs[1]->type) : tn_onnx_ints(op, "axes").count;
    return op->inputs[0]->bound && !has_axes ? tn_refuse_bounded(op->b, op->inputs, op->input_count)
                                             : tn_onnx_squeeze(op);
}

static tn_value *softmax(tn_onnx_op *op)
{
    return op->variant == TN_ONNX_HARDMAX && op->inputs[0]->bound
               ? tn_refuse_bounded(op->b, op->inputs, op->input_count)
               : tn_onnx_softmax(op);
}

static tn_value *element_count(tn_onnx_op *op)
{
    return tn_reduce(op->b, TN_REDUCE_PRODUCT, tn_shape_of(op->b, op->inputs[0], TENON_INT64), 1, false);
}

static tn_value *expand(tn_onnx_op *op)
{
    if (!op->inputs[0]->bound && !op->inputs[1]->entries)
        return tn_onnx_expand(op);
    return tn_bounded_expand(op->b, op->inputs[0], op->inputs[1]);
}

static tn_value *constant_of_shape(tn_onnx_op *op)
{
    tn_value *shape = op->inputs[0];
    op->inputs[0] = tn_int64_list(op->b, NULL, 0);
    return tn_bounded_expand(op->b, tn_onnx_constant_of_shape(op), shape);
}

static tn_value *range(tn_onnx_op *op)
{
    double start = 1, step = 0;
    tn_value *limit = op->inputs[1]->entries ? tn_list_entry(op->b, op->inputs[1], 0) : NULL;
    if (!limit || tn_capacity_of(limit) < 0 || !tn_is_uniform(op->inputs[0], &start) || start != 0 ||
        !tn_is_uniform(op->inputs[2], &step) || step != 1)
        return tn_refuse_bounded(op->b, op->inputs, op->input_count);
    return tn_make_bounded(op->b, tn_iota(op->b, op->inputs[0]->type.dtype, tn_capacity_of(limit)), 0, limit);
}

static tn_value *gather_elements(tn_onnx_op *op)
{
    int axis = tn_onnx_axis(op, "axis", 0, op->inputs[0]->type.shape.rank);
    return axis < 0 ? NULL : tn_bounded_gather_elements(op->b, op->inputs[0], op->inputs[1], axis);
}

/* The one pad that may vary fills the bounded axis up to a fixed size. */
static tn_value *pad(tn_onnx_op *op)
{
    tn_builder *b = op->b;
    tn_value *x = op->inputs[0], *pads = op->inputs[1], *fixed[2 * TN_MAX_RANK];
    if (!x->bound || !pads || !pads->entries)
        return tn_onnx_pad(op);
    int rank = x->type.shape.rank, varying = rank + x->bound->axis;
    if (op->inputs[3] || tn_element_count(&pads->type) != (int64_t)2 * rank ||
        strcmp(tn_onnx_string(op, "mode", "constant"), "constant") != 0)
        return tn_refuse_bounded(b, &x, 1);
    for (int i = 0; i < 2 * rank; i++)
        fixed[i] = i == varying ? tn_scalar(b, TENON_INT64, 0) : pads->entries[i];
    op->inputs[1] = tn_stack(b, fixed, 2 * rank, 0);
    tn_value *fill = op->inputs[2] && tn_element_count(&op->inputs[2]->type) ? op->inputs[2] : NULL;
    return tn_pad_to_fixed_size(b, tn_onnx_pad(op), pads->entries[varying], tn_reshape(b, fill, TN_SCALAR));
}

static tn_value *slice(tn_onnx_op *op)
{
    tn_builder *b = op->b;
    tn_value *x = op->inputs[0], *starts = op->inputs[1], *ends = op->inputs[2];
    tn_onnx_list list, steps;
    tn_shape axes;
    if (op->version < 10 || !starts || !ends)
        return tn_onnx_slice(op);
    int64_t count = tn_element_count(&starts->type);
    if (!tn_onnx_input_ints(op, 3, "axes", &list) || !tn_onnx_input_ints(op, 4, "steps", &steps) ||
        !tn_onnx_axes(op, list, x->type.shape.rank, count, &axes))
        return NULL;
    if (count != axes.rank || tn_element_count(&ends->type) != count || (steps.count && steps.count != count))
        return tn_reject(b, "the starts, ends, axes and steps differ in length");
    for (int i = 0; x && i < axes.rank; i++) {
        int axis = (int)axes.dims[i];
        if (steps.count && steps.items[i] != 1)
            return tn_onnx_slice(op);
        tn_value *start = tn_list_entry(b, starts, i), *end = tn_list_entry(b, ends, i);
        if (start && end && start->data && end->data && !tn_is_bounded_along(x, axis))
            x = tn_python_slice(b, x, axis, tn_load_integer(start->type.dtype, start->data, 0),
                                tn_load_integer(end->type.dtype, end->data, 0), 1);
        else
            x = tn_bounded_slice(b, x, axis, start, end);
    }
    return x;
}

static tn_value *top_k(tn_onnx_op *op)
{
    tn_builder *b = op->b;
    int axis = tn_onnx_axis(op, "axis", -1, op->inputs[0]->type.shape.rank);
    if (op->version >= 10 && (!op->inputs[1] || tn_element_count(&op->inputs[1]->type) != 1))
        return tn_reject(b, "K must be one number");
    tn_value *k = op->version < 10 ? tn_scalar(b, TENON_INT64, (double)tn_onnx_size(op, "k")) : op->inputs[1];
    if (axis < 0)
        return NULL;
    tn_onnx_ignore(op, "sorted");
    tn_value *indices = NULL;
    tn_value *values =
        tn_bounded_top_k(b, op->inputs[0], axis, tn_list_entry(b, k, 0), tn_onnx_flag(op, "largest", true), &indices);
    tn_onnx_set_output(op, 1, indices);
    return values;
}

/* The handlers that may be given a padded tensor. One that would mistake its capacity for its size has a `form`, which
 * is called in its place. */
static const struct {
    tn_onnx_handler *handler, *form;
} readers[] = {
    {tn_onnx_reshape, reshape},
    {tn_onnx_squeeze, squeeze},
    {tn_onnx_element_count, element_count},
    {tn_onnx_expand, expand},
    {tn_onnx_constant_of_shape, constant_of_shape},
    {tn_onnx_range, range},
    {tn_onnx_gather_elements, gather_elements},
    {tn_onnx_pad, pad},
    {tn_onnx_slice, slice},
    {tn_onnx_top_k, top_k},
    {tn_onnx_non_max_suppression, NULL},
    {tn_onnx_nonzero, NULL},
    {tn_onnx_compress, NULL},
    {tn_onnx_shape, NULL},
    {tn_onnx_unary, NULL},
    {tn_onnx_binary, NULL},
    {tn_onnx_swapped_binary, NULL},
    {tn_onnx_variadic, NULL},
    {tn_onnx_pow, NULL},
    {tn_onnx_mod, NULL},
    {tn_onnx_reciprocal, NULL},
    {tn_onnx_where, NULL},
    {tn_onnx_cast, NULL},
    {tn_onnx_cast_like, NULL},
    {tn_onnx_identity, NULL},
    {tn_onnx_clip, NULL},
    {tn_onnx_relu, NULL},
    {tn_onnx_quantize_linear, NULL},
    {tn_onnx_dequantize_linear, NULL},
    {tn_onnx_unsqueeze, NULL},
    {tn_onnx_flatten, NULL},
    {tn_onnx_transpose, NULL},
    {tn_onnx_concat, NULL},
    {tn_onnx_split, NULL},
    {tn_onnx_gather, NULL},
    {tn_onnx_gather_nd, NULL},
    {tn_onnx_scatter_nd, NULL},
    {tn_onnx_reduce, NULL},
    {tn_onnx_arg_reduce, NULL},
    {tn_onnx_cumsum, NULL},
    {tn_onnx_softmax, softmax},
    {tn_onnx_matmul, NULL},
};

static bool has_varying_size(const tn_onnx_op *op, tn_onnx_handler *handler)
{
    for (int i = 0; i < op->input_count; i++) {
        const tn_value *x = op->inputs[i];
        bool sets_size = (handler == tn_onnx_top_k && i == 1) || (handler == tn_onnx_slice && (i == 1 || i == 2));
        if (x && (x->bound || x->entries || (sets_size && !x->data)))
            return true;
    }
    return false;
}

tn_value *tn_onnx_apply_to_sizes(tn_onnx_op *op, tn_onnx_handler *handler)
{
    tn_allow_bounded(op->b);
    if (!has_varying_size(op, handler))
        return handler(op);
    for (size_t i = 0; i < TN_COUNT(readers); i++)
        if (readers[i].handler == handler)
            return readers[i].form ? readers[i].form(op) : handler(op);
    return tn_any_bounded(op->inputs, op->input_count) ? tn_refuse_bounded(op->b, op->inputs, op->input_count)
                                                       : handler(op);
}
