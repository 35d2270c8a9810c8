/* Operators that place their inputs in a larger result: concat and pad. */
#include "compiler/base/limits.h"
#include "compiler/graph/ops/definition.h"
#include "compiler/graph/ops/walk.h"
#include "compiler/graph/sampling.h"

/* Copies an input into the result, with its first element at `corner`. */
static void place(const tn_evaluation *e, int input, const int64_t *corner)
{
    const tn_type *part = tn_input_type(e->node, input);
    if (!tn_element_count(part))
        return;
    int rank = part->shape.rank;
    size_t size = tenon_dtype_size(part->dtype);
    tn_strides strides = tn_dense_strides(tn_result_shape(e->node), rank);
    int64_t offset = 0;
    for (int axis = 0; axis < rank; axis++)
        offset += corner[axis] * strides.along[axis];
    tn_copy_strided(&part->shape, size, (char *)e->results[0] + (size_t)offset * size, strides, e->inputs[input],
                    tn_dense_strides(&part->shape, rank));
}

static tenon_status concat_infer(tn_inference *c)
{
    const tn_node *node = c->node;
    const tn_type *first = tn_input_type(node, 0);
    int axis = node->attrs.axis;
    TN_TRY(tn_check_axis(c, axis));
    for (int i = 1; i < node->input_count; i++) {
        const tn_type *part = tn_input_type(node, i);
        TN_TRY(tn_check_same_dtype(c, 0, i));
        tn_shape expected = first->shape;
        expected.dims[axis] = part->shape.dims[axis];
        if (!tn_assume_shape(c, &part->shape, &expected))
            return tn_invalid(c, "shapes %s and %s cannot be concatenated along axis %d",
                              tn_shape_text(&first->shape).text, tn_shape_text(&part->shape).text, axis);
        if (!tn_same_quant(first->quant, part->quant))
            return tn_fail(c->error, TENON_UNSUPPORTED, "concatenated tensors must be quantised alike");
        for (int other = 0; other < expected.rank; other++) /* a fixed size stands for those that must equal it */
            if (other != axis && !tn_is_open(part->shape.dims[other]))
                c->results[0].shape.dims[other] = part->shape.dims[other];
        c->results[0].shape.dims[axis] = tn_size_add(c->results[0].shape.dims[axis], part->shape.dims[axis]);
    }
    return node->input_count > 1 && tn_quant_axis(node) == axis ? tn_move_quant_axis(c, -1) : TENON_OK;
}

static tenon_status concat_evaluate(const tn_evaluation *e)
{
    int axis = e->node->attrs.axis;
    int64_t corner[TN_MAX_RANK] = {0};
    for (int i = 0; i < e->node->input_count; i++) {
        place(e, i, corner);
        corner[axis] += tn_input_shape(e->node, i)->dims[axis];
    }
    return TENON_OK;
}

const tn_op_definition tn_concat_op = {
    .name = "concat",
    .required_inputs = 1,
    .variadic = true,
    .takes_quant = true,
    .infer = concat_infer,
    .evaluate = concat_evaluate,
    .describe = tn_describe_axis,
    .is_identity = tn_always,
    .permute = tn_permute_axis,
    .role = tn_as_movement,
    .only_copies = tn_always,
};

static tenon_status pad_infer(tn_inference *c)
{
    const tn_type *input = tn_input_type(c->node, 0);
    const tn_pad_attrs *pad = &c->node->attrs.pad;
    TN_TRY(tn_check_range(c, "the padding mode", pad->mode, 0, TN_PAD_WRAP));
    TN_TRY(tn_check_input(c, 1, "the fill value", input->dtype, TN_SCALAR));
    const tn_value *fill = c->node->inputs[1];
    if (fill && fill->type.quant && !tn_same_quant(fill->type.quant, input->quant))
        return tn_fail(c->error, TENON_UNSUPPORTED, "the fill value must be quantised like the padded tensor");
    for (int axis = 0; axis < input->shape.rank; axis++) {
        TN_TRY(tn_check_range(c, "a pad", pad->before[axis], 0, TN_MAX_TENSOR_BYTES));
        TN_TRY(tn_check_range(c, "a pad", pad->after[axis], 0, TN_MAX_TENSOR_BYTES));
        int64_t added = tn_size_add(pad->before[axis], pad->after[axis]);
        if (added && pad->mode != TN_PAD_CONSTANT &&
            !tn_assume(c, "the size of a padded axis", input->shape.dims[axis], 1, TN_UNBOUNDED))
            return tn_invalid(c, "axis %d of shape %s is empty, so it can only be padded with a constant", axis,
                              tn_shape_text(&input->shape).text);
        if (added && axis == tn_quant_axis(c->node))
            return tn_move_quant_axis(c, -1);
        c->results[0].shape.dims[axis] = tn_size_add(input->shape.dims[axis], added);
    }
    return TENON_OK;
}

static tenon_status pad_with_constant(const tn_evaluation *e)
{
    static const int64_t zero = 0;
    const tn_type *result = &e->node->outputs[0]->type;
    tn_copy_strided(&result->shape, tenon_dtype_size(result->dtype), e->results[0],
                    tn_dense_strides(&result->shape, result->shape.rank), e->node->inputs[1] ? e->inputs[1] : &zero,
                    (tn_strides){{0}});
    place(e, 0, e->node->attrs.pad.before);
    return TENON_OK;
}

static tenon_status pad_evaluate(const tn_evaluation *e)
{
    const tn_pad_attrs *pad = &e->node->attrs.pad;
    if (pad->mode == TN_PAD_CONSTANT)
        return pad_with_constant(e);
    const tn_shape *input = tn_input_shape(e->node, 0), *shape = tn_result_shape(e->node);
    int32_t *sources[TN_MAX_RANK];
    for (int axis = 0; axis < shape->rank; axis++) {
        sources[axis] = TN_NEW(e->scratch, int32_t, shape->dims[axis]);
        if (!sources[axis])
            return tn_out_of_memory(e->error);
        for (int64_t i = 0; i < shape->dims[axis]; i++)
            sources[axis][i] = (int32_t)tn_pad_source(pad->mode, i - pad->before[axis], input->dims[axis]);
    }
    tn_copy_mapped(&e->node->outputs[0]->type, e->results[0], input, e->inputs[0], sources);
    return TENON_OK;
}

static void pad_describe(const tn_node *node, tn_buffer *text)
{
    static const char *const modes[] = {"constant", "edge", "reflect", "symmetric", "wrap"};
    int rank = tn_input_shape(node, 0)->rank;
    tn_buffer_format(text, " %s", modes[node->attrs.pad.mode]);
    tn_describe_list(text, "before", node->attrs.pad.before, rank);
    tn_describe_list(text, "after", node->attrs.pad.after, rank);
}

static bool pad_permute(const tn_node *node, const tn_shape *to, tn_attrs *attrs)
{
    for (int i = 0; i < to->rank; i++) {
        attrs->pad.before[to->dims[i]] = node->attrs.pad.before[i];
        attrs->pad.after[to->dims[i]] = node->attrs.pad.after[i];
    }
    return true;
}

static tn_role pad_role(const tn_node *node)
{
    double fill = 0;
    return !node->inputs[1] || (tn_is_uniform(node->inputs[1], &fill) && fill == 0) ? TN_ROLE_MOVEMENT : TN_ROLE_FLOAT;
}

const tn_op_definition tn_pad_op = {
    .name = "pad",
    .required_inputs = 1,
    .optional_inputs = 1,
    .takes_quant = true,
    .infer = pad_infer,
    .evaluate = pad_evaluate,
    .describe = pad_describe,
    .is_identity = tn_always,
    .permute = pad_permute,
    .role = pad_role,
    .only_copies = tn_always,
    .onnx_types = TN_ONNX_WIDE | TN_ONNX_BYTES,
    .sizes = {TN_SIZES_IN(pad.before), TN_SIZES_IN(pad.after)},
};
