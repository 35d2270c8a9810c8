#include "compiler/export/onnx/operators.h"

#include "compiler/export/onnx/operator_writers.h"
#include "compiler/export/onnx/sizes.h"
#include "compiler/export/onnx/standard.h"
#include "compiler/graph/entries.h"
#include "compiler/graph/grid.h"
#include "compiler/graph/ops/definition.h"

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

static void write_transpose(tn_writer *w, const tn_node *node)
{
    write_as(w, "Transpose");
    tn_attach_ints(w, "perm", node->attrs.permutation.dims, node->attrs.permutation.rank);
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
    tn_write_final(w, "Pad", TN_NAMES(x, tn_write_sizes(w, "pads", pads, 2 * rank), fill));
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

static tn_names resize_inputs(tn_writer *w, const tn_node *node)
{
    const tn_shape *to = &node->outputs[0]->type.shape;
    const char *x = input(w, 0);
    float scales[TN_MAX_RANK];
    for (int axis = 0; axis < to->rank; axis++) {
        scales[axis] = tn_resize_scale(node, axis);
        if (scales[axis] == 0)
            return TN_NAMES(x, NULL, NULL, tn_write_sizes(w, "shape", to->dims, to->rank));
    }
    return TN_NAMES(x, NULL, tn_write_constant(w, "scales", TENON_FLOAT32, TN_SHAPE(to->rank), scales));
}

static void write_resize(tn_writer *w, const tn_node *node)
{
    static const char *const modes[] = {
        [TN_RESIZE_NEAREST] = "nearest", [TN_RESIZE_LINEAR] = "linear", [TN_RESIZE_CUBIC] = "cubic"};
    static const char *const coordinates[] = {[TN_COORDINATES_HALF_PIXEL] = "half_pixel",
                                              [TN_COORDINATES_PYTORCH_HALF_PIXEL] = "pytorch_half_pixel",
                                              [TN_COORDINATES_ALIGN_CORNERS] = "align_corners",
                                              [TN_COORDINATES_ASYMMETRIC] = "asymmetric"};
    static const char *const roundings[] = {[TN_ROUND_PREFER_FLOOR] = "round_prefer_floor",
                                            [TN_ROUND_PREFER_CEIL] = "round_prefer_ceil",
                                            [TN_ROUND_FLOOR] = "floor",
                                            [TN_ROUND_CEIL] = "ceil"};
    const tn_resize_attrs *resize = &node->attrs.resize;
    bool repeats_cells = tn_repeats_cells(node);
    tn_names inputs = resize_inputs(w, node);
    tn_write_final(w, "Resize", inputs);
    tn_attach_text(w, "mode", modes[resize->mode]);
    tn_attach_text(w, "coordinate_transformation_mode",
                   coordinates[repeats_cells ? TN_COORDINATES_ASYMMETRIC : resize->coordinates]);
    if (resize->mode == TN_RESIZE_NEAREST)
        tn_attach_text(w, "nearest_mode", roundings[repeats_cells ? TN_ROUND_FLOOR : resize->rounding]);
    if (resize->mode == TN_RESIZE_CUBIC) {
        tn_attach_real(w, "cubic_coeff_a", resize->cubic_coefficient);
        tn_attach_int(w, "exclude_outside", resize->exclude_outside);
    }
}

/* ---- Between sizes and data ---- */

static void write_size_list(tn_writer *w, const tn_node *node)
{
    const tn_type *type = &node->outputs[0]->type;
    const char *list = tn_write_sizes(w, "sizes", node->attrs.sizes, (int)tn_element_count(type));
    if (type->shape.rank == 1)
        tn_set_tensor_name(w, node->outputs[0], list);
    else
        tn_write_final(w, "Reshape", TN_NAMES(list, tn_write_list(w, "shape", type->shape.dims, type->shape.rank)));
}

static void write_iota(tn_writer *w, const tn_node *node)
{
    tenon_dtype dtype = node->outputs[0]->type.dtype;
    const char *first = input(w, 0), *end = tn_write_size(w, "length", node->attrs.length);
    double start;
    if (dtype != TENON_INT64) {
        end = tn_write_step(w, "Cast", TN_NAMES(end));
        tn_attach_int(w, "to", dtype);
    }
    if (!tn_is_uniform(node->inputs[0], &start) || start != 0)
        end = tn_write_step(w, "Add", TN_NAMES(first, end));
    tn_write_final(w, "Range", TN_NAMES(first, end, tn_tensor_name(w, tn_scalar(&w->b, dtype, 1))));
}

/* A negative number in a shape means something else, so it must fail the run, as it does in Tenon. ONNX has no
 * assertion, but an index of -2 or less is outside a list of one element. */
static const char *refuse_negative(tn_writer *w, const char *list)
{
    const char *negative = tn_write_step(w, "Min", TN_NAMES(list, tn_write_list(w, "size", (int64_t[]){0}, 1)));
    const char *index = tn_write_step(w, "Add", TN_NAMES(negative, negative));
    return tn_write_step(w, "Gather", TN_NAMES(list, index));
}

static void write_measure(tn_writer *w, const tn_node *node)
{
    const int64_t *variable = &node->attrs.measure.variable;
    const char *list = tn_write_as_list(w, node->inputs[0]);
    const tn_entry *known = tn_entries_of(&w->b, node->inputs[0]);
    bool is_unchecked = known && known->low < 0 && tn_least(*variable) >= 0 && node->attrs.measure.is_capped &&
                        !tn_producer(node->inputs[0], TN_OP_CARRIED);
    tn_offer_size(w, *variable, is_unchecked ? refuse_negative(w, list) : list);
    tn_writer_check(w, tn_map_put_bytes(&w->measured, &w->b.graph->arena, variable, sizeof *variable, node->inputs[0]));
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
    write_with(w, "TopK", tn_write_sizes(w, "k", &node->attrs.top_k.k, 1));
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
    if (!scale)
        scale = tn_tensor_name(w, tn_broadcast(&w->b, one, TN_SHAPE(type->shape.dims[axis])));
    tn_write_final(w, "LayerNormalization", TN_NAMES(x, scale, input(w, 2)));
    tn_attach_real(w, "epsilon", node->attrs.normalize.epsilon);
}

/* ---- Quantisation ---- */

/* Weights that fit are written as int4 where the opset has it. */
static bool takes_int4(const tn_writer *w, const tn_value *weights)
{
    return w->opset >= TN_BLOCKS_OPSET && tn_may_stay_compact(weights) && weights->type.dtype == TENON_INT8 &&
           tn_fits_int4(weights);
}

static void write_quantization(tn_writer *w, const tn_node *node)
{
    bool quantizes = node->op == TN_OP_QUANTIZE;
    const tn_type *type = quantizes ? &node->outputs[0]->type : &node->inputs[0]->type;
    const tn_quant *quant = type->quant;
    tn_shape shape = quant->count == 1 ? TN_SCALAR : TN_SHAPE(quant->count);
    bool is_int4 = !quantizes && takes_int4(w, node->inputs[0]);
    for (int64_t i = 0; i < quant->count; i++)
        is_int4 &= !quant->zero_points[i];
    const char *x = is_int4 ? tn_write_int4(w, "weights", node->inputs[0]) : input(w, 0);
    const char *scales = tn_write_constant(w, "scale", TENON_FLOAT32, shape, quant->scales);
    void *zeros = tn_builder_array(&w->b, (size_t)quant->count, tenon_dtype_size(type->dtype));
    if (!zeros)
        return;
    for (int64_t i = 0; i < quant->count; i++)
        tn_store_integer(type->dtype, zeros, i, quant->zero_points[i]);
    /* ONNX Runtime can make int8 weights unsigned, and then fails if another node has the same zero point. */
    bool is_private = node->inputs[0]->data && type->dtype == TENON_INT8;
    const char *zero_point = NULL;
    if (!is_private)
        zero_point = tn_write_constant(w, "zero_point", type->dtype, shape, zeros);
    else if (!is_int4)
        tn_write_initializer(w, zero_point = tn_step_name(w, "zero_point"), type->dtype, &shape, zeros);
    tn_write_final(w, quantizes ? "QuantizeLinear" : "DequantizeLinear", TN_NAMES(x, scales, zero_point));
    if (quant->count != 1)
        tn_attach_int(w, "axis", quant->axis);
}

/* ONNX has no scales that broadcast, but a block may be as long as its axis. */
static void write_decompression(tn_writer *w, const tn_node *node)
{
    if (!node->inputs[1]) {
        tn_write_final(w, "Cast", TN_NAMES(input(w, 0)));
        tn_attach_int(w, "to", TENON_FLOAT32);
        return;
    }
    tn_block_attrs blocks = node->attrs.blocks;
    tn_shape shape = *tn_input_shape(node, 0);
    const tn_shape *own = tn_input_shape(node, 1);
    for (int axis = 0; !node->attrs.blocks.size && axis < shape.rank; axis++)
        if (own->dims[axis] == 1 && shape.dims[axis] > blocks.size)
            blocks = (tn_block_attrs){.axis = axis, .size = shape.dims[axis]};
    shape.dims[blocks.axis] = own->dims[blocks.axis];
    const tn_value *zeros = tn_broadcast(&w->b, node->inputs[2], shape);
    const bool is_int4 = takes_int4(w, node->inputs[0]) && (!zeros || tn_fits_int4(zeros));
    const char *weights = is_int4 ? tn_write_int4(w, "weights", node->inputs[0]) : input(w, 0),
               *scales = tn_tensor_name(w, tn_broadcast(&w->b, node->inputs[1], shape));
    tn_write_final(
        w, "DequantizeLinear",
        TN_NAMES(weights, scales, zeros && is_int4 ? tn_write_int4(w, "zero_point", zeros) : tn_tensor_name(w, zeros)));
    tn_attach_int(w, "axis", blocks.axis);
    tn_attach_int(w, "block_size", blocks.size ? blocks.size : 1);
}

/* RELABEL needs no node, and the integer operators come only after tn_fuse_integers. */
static tn_operator_writer *const writers[TN_OP_COUNT] = {
    [TN_OP_ELEMENTWISE] = tn_write_function,
    [TN_OP_CAST] = write_cast,
    [TN_OP_RESHAPE] = tn_write_reshape,
    [TN_OP_TRANSPOSE] = write_transpose,
    [TN_OP_SLICE] = tn_write_slice,
    [TN_OP_BROADCAST] = tn_write_broadcast,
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
    [TN_OP_SIZES] = write_size_list,
    [TN_OP_IOTA] = write_iota,
    [TN_OP_MEASURE] = write_measure,
    [TN_OP_QUANTIZE] = write_quantization,
    [TN_OP_DEQUANTIZE] = write_quantization,
    [TN_OP_DECOMPRESS] = write_decompression,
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
    /* ONNX Runtime does not load a subgraph that dequantises the outer graph's initializers for a product. */
    if (w->subgraph && tn_dequantizes(node) && node->inputs[0]->data) {
        tn_write_outermost(w, node);
        return;
    }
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
