#include "compiler/export/onnx/operators.h"

#include "compiler/export/onnx/operator_writers.h"

static const char *input(tn_writer *w, int index)
{
    return tn_tensor_name(w, w->node->inputs[index]);
}

/* An operator whose inputs are the node's own. */
static void write_as(tn_writer *w, const char *op_type)
{
    tn_names inputs = {0};
    for (int i = 0; i < w->node->input_count; i++)
        inputs.items[inputs.count++] = input(w, i);
    tn_write_final(w, op_type, inputs);
}

/* An operator of the first input and one parameter. */
static void write_with(tn_writer *w, const char *op_type, const char *parameter)
{
    tn_write_final(w, op_type, TN_NAMES(input(w, 0), parameter));
}

/* ---- Movement ---- */

static void write_cast(tn_writer *w, const tn_node *node)
{
    write_as(w, "Cast");
    tn_attach_int(w, "to", node->attrs.dtype);
}

/* An open axis is 0 if it is the input's, and one other can be -1. */
static void write_reshape(tn_writer *w, const tn_node *node)
{
    tn_shape shape = node->attrs.shape;
    unsigned open_axes = tn_open_axes(w, node->outputs[0]), open_before = tn_open_axes(w, node->inputs[0]);
    for (int axis = 0; axis < shape.rank; axis++) {
        if ((open_axes & open_before) >> axis & 1 && shape.dims[axis] == node->inputs[0]->type.shape.dims[axis]) {
            shape.dims[axis] = 0;
            open_axes &= ~(1U << axis);
        }
    }
    for (int axis = 0; axis < shape.rank; axis++) {
        if (open_axes == 1U << axis) {
            shape.dims[axis] = -1;
            open_axes = 0;
        }
    }
    write_with(w, "Reshape", tn_write_shape(w, shape, open_axes));
}

static void write_transpose(tn_writer *w, const tn_node *node)
{
    write_as(w, "Transpose");
    tn_attach_ints(w, "perm", node->attrs.permutation.dims, node->attrs.permutation.rank);
}

static void write_slice(tn_writer *w, const tn_node *node)
{
    const tn_slice_attrs *slice = &node->attrs.slice;
    const tn_shape *shape = &node->inputs[0]->type.shape;
    int64_t starts[TN_MAX_RANK], ends[TN_MAX_RANK], axes[TN_MAX_RANK], steps[TN_MAX_RANK];
    int count = 0;
    for (int axis = 0; axis < shape->rank; axis++) {
        if (slice->size[axis] == shape->dims[axis] && slice->step[axis] == 1)
            continue;
        int64_t step = slice->size[axis] > 1 ? slice->step[axis] : 1;
        int64_t end = slice->start[axis] + (slice->size[axis] - 1) * step + (step > 0 ? 1 : -1);
        starts[count] = slice->start[axis];
        ends[count] = end < 0 ? INT64_MIN : end; /* -1 would be the last element */
        axes[count] = axis;
        steps[count++] = step;
    }
    tn_names inputs = TN_NAMES(input(w, 0));
    inputs.items[inputs.count++] = tn_write_list(w, "starts", starts, count);
    inputs.items[inputs.count++] = tn_write_list(w, "ends", ends, count);
    inputs.items[inputs.count++] = tn_write_list(w, "axes", axes, count);
    inputs.items[inputs.count++] = tn_write_list(w, "steps", steps, count);
    tn_write_final(w, "Slice", inputs);
}

static void write_broadcast(tn_writer *w, const tn_node *node)
{
    write_with(w, "Expand", tn_write_shape(w, node->attrs.shape, tn_open_axes(w, node->outputs[0])));
}

static void write_concat(tn_writer *w, const tn_node *node)
{
    const char **parts = (const char **)tn_builder_array(&w->b, (size_t)node->input_count, sizeof(char *));
    if (!parts)
        return;
    for (int i = 0; i < node->input_count; i++)
        parts[i] = input(w, i);
    tn_write_node(w, "Concat", parts, (size_t)node->input_count, TN_NAMES(tn_result_name(w, 0)), true);
    tn_attach_int(w, "axis", node->attrs.axis);
}

static void write_pad(tn_writer *w, const tn_node *node)
{
    static const char *const modes[] = {
        [TN_PAD_CONSTANT] = "constant", [TN_PAD_EDGE] = "edge", [TN_PAD_REFLECT] = "reflect", [TN_PAD_WRAP] = "wrap"};
    int rank = node->inputs[0]->type.shape.rank;
    int64_t pads[2 * TN_MAX_RANK];
    for (int axis = 0; axis < rank; axis++) {
        pads[axis] = node->attrs.pad.before[axis];
        pads[rank + axis] = node->attrs.pad.after[axis];
    }
    const char *x = input(w, 0), *fill = input(w, 1);
    tn_write_final(w, "Pad", TN_NAMES(x, tn_write_list(w, "pads", pads, 2 * rank), fill));
    tn_attach_text(w, "mode", modes[node->attrs.pad.mode]);
}

static void write_gather(tn_writer *w, const tn_node *node)
{
    write_as(w, node->op == TN_OP_GATHER ? "Gather" : "GatherND");
    if (node->op == TN_OP_GATHER)
        tn_attach_int(w, "axis", node->attrs.axis);
}

static void write_scatter(tn_writer *w, const tn_node *node)
{
    static const char *const reductions[] = {
        [TN_SCATTER_ADD] = "add", [TN_SCATTER_MUL] = "mul", [TN_SCATTER_MIN] = "min", [TN_SCATTER_MAX] = "max"};
    write_as(w, "ScatterND");
    if (reductions[node->attrs.scatter])
        tn_attach_text(w, "reduction", reductions[node->attrs.scatter]);
}

/* Scales suit any batch, but not every ratio is a float32. */
static tn_names resize_inputs(tn_writer *w, const tn_node *node)
{
    const tn_shape *from = &node->inputs[0]->type.shape, *to = &node->outputs[0]->type.shape;
    const char *x = input(w, 0);
    float scales[TN_MAX_RANK];
    for (int axis = 0; axis < from->rank; axis++) {
        scales[axis] = (float)to->dims[axis] / (float)from->dims[axis];
        if ((double)scales[axis] * (double)from->dims[axis] != (double)to->dims[axis])
            return TN_NAMES(x, NULL, NULL, tn_write_shape(w, *to, tn_open_axes(w, node->outputs[0])));
    }
    return TN_NAMES(x, NULL, tn_write_constant(w, "scales", TENON_FLOAT32, TN_SHAPE(from->rank), scales));
}

static void write_resize(tn_writer *w, const tn_node *node)
{
    static const char *const modes[] = {
        [TN_RESIZE_NEAREST] = "nearest", [TN_RESIZE_LINEAR] = "linear", [TN_RESIZE_CUBIC] = "cubic"};
    static const char *const coordinates[] = {[TN_COORDINATES_HALF_PIXEL] = "half_pixel",
                                              [TN_COORDINATES_PYTORCH_HALF_PIXEL] = "pytorch_half_pixel",
                                              [TN_COORDINATES_ALIGN_CORNERS] = "align_corners",
                                              [TN_COORDINATES_ASYMMETRIC] = "asymmetric"};
    const tn_resize_attrs *resize = &node->attrs.resize;
    bool repeats_cells = resize->mode == TN_RESIZE_NEAREST; /* tn_standardize leaves no other nearest resize */
    tn_names inputs = resize_inputs(w, node);
    tn_write_final(w, "Resize", inputs);
    tn_attach_text(w, "mode", modes[resize->mode]);
    tn_attach_text(w, "coordinate_transformation_mode",
                   coordinates[repeats_cells ? TN_COORDINATES_ASYMMETRIC : resize->coordinates]);
    if (repeats_cells)
        tn_attach_text(w, "nearest_mode", "floor");
    if (resize->mode == TN_RESIZE_CUBIC) {
        tn_attach_real(w, "cubic_coeff_a", resize->cubic_coefficient);
        tn_attach_int(w, "exclude_outside", resize->exclude_outside);
    }
}

/* ---- Along axes ---- */

static void write_reduce(tn_writer *w, const tn_node *node)
{
    static const char *const op_types[] = {[TN_REDUCE_SUM] = "ReduceSum",
                                           [TN_REDUCE_MEAN] = "ReduceMean",
                                           [TN_REDUCE_PRODUCT] = "ReduceProd",
                                           [TN_REDUCE_MIN] = "ReduceMin",
                                           [TN_REDUCE_MAX] = "ReduceMax"};
    tn_reduce_kind kind = node->attrs.reduce.kind;
    const tn_type *x = &node->inputs[0]->type;
    int64_t axes[TN_MAX_RANK];
    int count = 0;
    for (int axis = 0; axis < x->shape.rank; axis++)
        if (node->attrs.reduce.axes >> axis & 1)
            axes[count++] = axis;
    if (!count) {
        write_as(w, "Identity");
    } else if (kind == TN_REDUCE_MEAN && x->dtype == TENON_FLOAT32 && count > 1 && axes[0] == 2 &&
               count == x->shape.rank - 2) {
        write_as(w, "GlobalAveragePool"); /* which runtimes have for integers too */
    } else if (kind == TN_REDUCE_SUM || w->opset >= 18) {
        write_with(w, op_types[kind], tn_write_list(w, "axes", axes, count));
    } else {
        write_as(w, op_types[kind]);
        tn_attach_ints(w, "axes", axes, count);
    }
}

static void write_arg_reduce(tn_writer *w, const tn_node *node)
{
    write_as(w, node->attrs.arg_reduce.largest ? "ArgMax" : "ArgMin");
    tn_attach_int(w, "axis", node->attrs.arg_reduce.axis);
    tn_attach_int(w, "select_last_index", node->attrs.arg_reduce.last);
}

static void write_cumsum(tn_writer *w, const tn_node *node)
{
    write_with(w, "CumSum", tn_write_constant(w, "axis", TENON_INT64, TN_SCALAR, &(int64_t){node->attrs.cumsum.axis}));
    tn_attach_int(w, "exclusive", node->attrs.cumsum.exclusive);
    tn_attach_int(w, "reverse", node->attrs.cumsum.reverse);
}

static void write_top_k(tn_writer *w, const tn_node *node)
{
    write_with(w, "TopK", tn_write_list(w, "k", &node->attrs.top_k.k, 1));
    tn_attach_int(w, "axis", node->attrs.top_k.axis);
    tn_attach_int(w, "largest", node->attrs.top_k.largest);
}

static void write_softmax(tn_writer *w, const tn_node *node)
{
    write_as(w, node->attrs.softmax.log ? "LogSoftmax" : "Softmax");
    tn_attach_int(w, "axis", node->attrs.softmax.axis);
}

static void write_normalize(tn_writer *w, const tn_node *node)
{
    const tn_type *type = &node->inputs[0]->type;
    int axis = node->attrs.normalize.axis;
    tn_value *one = tn_scalar(&w->b, type->dtype, 1);
    const char *x = input(w, 0), *scale = input(w, 1);
    if (!scale && tn_open_axes(w, node->inputs[0]) >> axis & 1)
        scale = tn_tensor_name(w, one);
    else if (!scale)
        scale = tn_tensor_name(w, tn_broadcast(&w->b, one, TN_SHAPE(type->shape.dims[axis])));
    tn_write_final(w, "LayerNormalization", TN_NAMES(x, scale, input(w, 2)));
    tn_attach_real(w, "epsilon", node->attrs.normalize.epsilon);
}

/* ---- Quantisation ---- */

static void write_quantization(tn_writer *w, const tn_node *node)
{
    bool quantizes = node->op == TN_OP_QUANTIZE;
    const tn_type *type = quantizes ? &node->outputs[0]->type : &node->inputs[0]->type;
    const tn_quant *quant = type->quant;
    tn_shape shape = quant->count == 1 ? TN_SCALAR : TN_SHAPE(quant->count);
    const char *x = input(w, 0), *scales = tn_write_constant(w, "scale", TENON_FLOAT32, shape, quant->scales);
    void *zeros = tn_builder_array(&w->b, (size_t)quant->count, tenon_dtype_size(type->dtype));
    if (!zeros)
        return;
    for (int64_t i = 0; i < quant->count; i++)
        tn_store_integer(type->dtype, zeros, i, quant->zero_points[i]);
    /* ONNX Runtime can make int8 weights unsigned, and then fails if another node has the same zero point. */
    bool is_private = node->inputs[0]->data && type->dtype == TENON_INT8;
    const char *zero_point =
        is_private ? tn_step_name(w, "zero_point") : tn_write_constant(w, "zero_point", type->dtype, shape, zeros);
    if (is_private)
        tn_write_initializer(w, zero_point, type->dtype, &shape, zeros);
    tn_write_final(w, quantizes ? "QuantizeLinear" : "DequantizeLinear", TN_NAMES(x, scales, zero_point));
    if (quant->count != 1)
        tn_attach_int(w, "axis", quant->axis);
}

/* RELABEL needs no node, and the integer operators come only after tn_fuse_integers. */
static tn_operator_writer *const writers[TN_OP_COUNT] = {
    [TN_OP_ELEMENTWISE] = tn_write_function,
    [TN_OP_CAST] = write_cast,
    [TN_OP_RESHAPE] = write_reshape,
    [TN_OP_TRANSPOSE] = write_transpose,
    [TN_OP_SLICE] = write_slice,
    [TN_OP_BROADCAST] = write_broadcast,
    [TN_OP_CONCAT] = write_concat,
    [TN_OP_PAD] = write_pad,
    [TN_OP_GATHER] = write_gather,
    [TN_OP_GATHER_ND] = write_gather,
    [TN_OP_SCATTER_ND] = write_scatter,
    [TN_OP_CONV] = tn_write_conv,
    [TN_OP_CONV_TRANSPOSE] = tn_write_conv,
    [TN_OP_POOL] = tn_write_pool,
    [TN_OP_MATMUL] = tn_write_matmul,
    [TN_OP_REDUCE] = write_reduce,
    [TN_OP_ARG_REDUCE] = write_arg_reduce,
    [TN_OP_CUMSUM] = write_cumsum,
    [TN_OP_TOP_K] = write_top_k,
    [TN_OP_SOFTMAX] = write_softmax,
    [TN_OP_NORMALIZE] = write_normalize,
    [TN_OP_RANDOM] = tn_write_random,
    [TN_OP_RESIZE] = write_resize,
    [TN_OP_RECURRENT] = tn_write_recurrent,
    [TN_OP_SUPPRESS] = tn_write_suppress,
    [TN_OP_QUANTIZE] = write_quantization,
    [TN_OP_DEQUANTIZE] = write_quantization,
    [TN_OP_LOOP_BEGIN] = tn_write_marker,
    [TN_OP_LOOP_TEST] = tn_write_marker,
    [TN_OP_LOOP_END] = tn_write_marker,
    [TN_OP_IF_BEGIN] = tn_write_marker,
    [TN_OP_IF_ELSE] = tn_write_marker,
    [TN_OP_IF_END] = tn_write_marker,
    [TN_OP_CARRIED] = tn_write_marker,
};

void tn_write_operator(tn_writer *w, const tn_node *node)
{
    const tn_node *reader = w->node;
    tn_layer *readers_layer = w->b.layer;
    w->node = node;
    w->b.layer = (tn_layer *)node->layer;
    if (writers[node->op])
        writers[node->op](w, node);
    else
        tn_reject_as(&w->b, TENON_INTERNAL_ERROR, "%s has no ONNX form", tn_op_name(node->op));
    w->node = reader;
    w->b.layer = readers_layer;
}
