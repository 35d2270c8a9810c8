/* Operators between real numbers and the integers that stand for them. */
#include "compiler/graph/number.h"
#include "compiler/graph/ops/definition.h"

#include <inttypes.h>
#include <math.h>

static tenon_status check_storage(tn_inference *c, const tn_type *type, size_t widest)
{
    if (!type->quant)
        return tn_invalid(c, "%s needs a scale and a zero point", c->name);
    if (!tn_is_integer(type->dtype) || tenon_dtype_size(type->dtype) > widest)
        return tn_fail(c->error, TENON_UNSUPPORTED, "quantisation to %s is not supported",
                       tenon_dtype_name(type->dtype));
    for (int64_t i = 0; i < type->quant->count; i++)
        TN_TRY(tn_check_range(c, "a zero point", type->quant->zero_points[i], tn_lowest_number(type->dtype).integer,
                              tn_highest_number(type->dtype).integer));
    return TENON_OK;
}

/* How many elements in a row share their parameters. */
static int64_t run_length(const tn_type *type)
{
    return tn_shape_product(&type->shape, type->quant->count == 1 ? 0 : type->quant->axis + 1, type->shape.rank);
}

static tenon_status quantize_infer(tn_inference *c)
{
    tn_type *result = &c->results[0];
    if (result->dtype != TENON_FLOAT32)
        return tn_fail(c->error, TENON_UNSUPPORTED, "quantisation of %s is not supported",
                       tenon_dtype_name(result->dtype));
    result->dtype = c->node->attrs.quantize.dtype;
    result->quant = c->node->attrs.quantize.quant;
    return check_storage(c, result, sizeof(int16_t));
}

static tenon_status quantize_evaluate(const tn_evaluation *e)
{
    const tn_type *type = &e->node->outputs[0]->type;
    const float *x = e->inputs[0];
    float low = (float)tn_lowest_number(type->dtype).integer, high = (float)tn_highest_number(type->dtype).integer;
    int64_t count = tn_element_count(type), length = run_length(type);
    for (int64_t start = 0; start < count; start += length) {
        int64_t entry = start / length % type->quant->count;
        float scale = type->quant->scales[entry], zero = (float)type->quant->zero_points[entry];
        for (int64_t i = start; i < start + length; i++)
            tn_store_integer(type->dtype, e->results[0], i,
                             (int64_t)fminf(fmaxf(rintf(x[i] / scale) + zero, low), high));
    }
    return TENON_OK;
}

static void describe_quant(const tn_node *node, tn_buffer *text)
{
    const tn_quant *quant = node->attrs.quantize.quant;
    if (quant && quant->count != 1)
        tn_buffer_format(text, " axis=%d", quant->axis);
    for (int64_t i = 0; quant && i < quant->count; i++)
        tn_buffer_format(text, " scale=%.9g zero=%" PRId32, quant->scales[i], quant->zero_points[i]);
}

static void quantize_describe(const tn_node *node, tn_buffer *text)
{
    tn_buffer_format(text, " %s", tenon_dtype_name(node->attrs.quantize.dtype));
    describe_quant(node, text);
}

const tn_op_definition tn_quantize_op = {
    .name = "quantize",
    .required_inputs = 1,
    .infer = quantize_infer,
    .evaluate = quantize_evaluate,
    .describe = quantize_describe,
    .quantized = true,
    .permute = tn_permute_nothing,
};

static tenon_status dequantize_infer(tn_inference *c)
{
    c->results[0].dtype = TENON_FLOAT32;
    c->results[0].quant = NULL;
    return check_storage(c, tn_input_type(c->node, 0), sizeof(int32_t));
}

static tenon_status dequantize_evaluate(const tn_evaluation *e)
{
    const tn_type *type = tn_input_type(e->node, 0);
    float *result = e->results[0];
    int64_t count = tn_element_count(type), length = run_length(type);
    for (int64_t start = 0; start < count; start += length) {
        int64_t entry = start / length % type->quant->count;
        for (int64_t i = start; i < start + length; i++)
            result[i] = (float)(tn_load_integer(type->dtype, e->inputs[0], i) - type->quant->zero_points[entry]) *
                        type->quant->scales[entry];
    }
    return TENON_OK;
}

const tn_op_definition tn_dequantize_op = {
    .name = "dequantize",
    .required_inputs = 1,
    .takes_quant = true,
    .infer = dequantize_infer,
    .evaluate = dequantize_evaluate,
    .describe = tn_describe_nothing,
    .quantized = true,
    .permute = tn_permute_nothing,
};

static tenon_status relabel_infer(tn_inference *c)
{
    c->results[0].quant = c->node->attrs.quantize.quant;
    return c->results[0].quant ? check_storage(c, &c->results[0], sizeof(int32_t)) : TENON_OK;
}

const tn_op_definition tn_relabel_op = {
    .name = "relabel",
    .required_inputs = 1,
    .takes_quant = true,
    .infer = relabel_infer,
    .evaluate = tn_evaluate_copy,
    .describe = describe_quant,
    .is_identity = tn_always,
    .permute = tn_permute_nothing,
};

static tenon_status watch_infer(tn_inference *c)
{
    return tn_check_input(c, 0, "what is watched", TENON_FLOAT32, *tn_input_shape(c->node, 0));
}

static void watch_describe(const tn_node *node, tn_buffer *text)
{
    tn_buffer_format(text, " %" PRId64, node->attrs.length);
}

const tn_op_definition tn_watch_op = {
    .name = "watch",
    .required_inputs = 1,
    .infer = watch_infer,
    .evaluate = tn_evaluate_copy,
    .describe = watch_describe,
};
