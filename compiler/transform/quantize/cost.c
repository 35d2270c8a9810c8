/* A rough model of a run's time on the target. It is never a clock, so that results repeat. */
#include "compiler/transform/quantize/quantizer.h"

/* In 8-bit multiply-adds of a large product, for a stage whose input has some width. */
typedef struct prices {
    double multiply_add, depthwise_multiply_add;
    double weight;  /* to fetch one, which is most of what a dense layer does */
    double element; /* to read or write one */
} prices;

#define CONVERSION_PRICE 8 /* of an element, between float and integers */

static const prices desktop_float = {2.5, 8, 16, 16};

/* Where memory is scarce, its bytes are part of the price. */
static prices prices_of(const tn_target *target, tn_width width)
{
    static const prices scarce[TN_WIDTH_COUNT] = {{1, 3, 4, 8}, {1.7, 5, 4, 20}, {2.5, 6, 4, 48}, {3.5, 6, 64, 40}};
    if (target->scarce_memory)
        return scarce[width];
    const double float_price = 4.5 / target->int8_cost;
    const prices vectors[TN_WIDTH_COUNT] = {
        {1, 4, 4, 8}, {float_price * target->int16_cost / 2, 12, 4, 12}, {1.5, 4, 4, 24}, {float_price, 4, 16, 12}};
    return vectors[width];
}

tenon_status tn_weigh_stages(tn_quantizer *q)
{
    for (tn_tensor *tensor = q->tensors; tensor < q->tensors + q->tensor_count; tensor++)
        tensor->usual_elements = tensor->value ? (double)tn_count_at(tensor->value, q->usual) : 0;
    for (tn_stage *stage = q->stages.items; stage < q->stages.items + q->stages.count; stage++) {
        tn_arena arena = {0};
        const tn_node *node = tn_node_at(stage->node, q->usual, &arena);
        stage->usual_multiply_adds = node ? (double)tn_node_multiply_adds(node) : 0;
        tn_arena_free(&arena);
        if (!node)
            return tn_out_of_memory(q->error);
    }
    return TENON_OK;
}

static double stage_cost(const tn_quantizer *q, const tn_stage *stage, const prices *price)
{
    const tn_node *node = stage->node;
    if (node->op == TN_OP_RESHAPE)
        return 0;
    const tn_conv_attrs *conv = tn_conv_of(node);
    bool depthwise = conv && conv->groups > 1 && node->inputs[1]->type.shape.dims[1] == 1;
    double cost = stage->usual_multiply_adds * (depthwise ? price->depthwise_multiply_add : price->multiply_add);
    cost += price->element * tn_tensor_of(q, node->outputs[0])->usual_elements;
    for (int i = 0; tn_has_weights(stage) && i < node->input_count; i++)
        cost += node->inputs[i] && node->inputs[i]->data
                    ? price->weight * (double)tn_element_count(&node->inputs[i]->type)
                    : 0;
    return cost;
}

double tn_float_cost(const tn_quantizer *q, const tn_stage *stage)
{
    return stage_cost(q, stage, &desktop_float);
}

double tn_float_run_cost(const tn_quantizer *q)
{
    double cost = 1;
    for (size_t s = 0; s < q->stages.count; s++)
        cost += tn_float_cost(q, &q->stages.items[s]);
    return cost;
}

static prices stage_prices(const tn_quantizer *q, const tn_stage *stage)
{
    const tn_target *target = q->settings->target;
    const tn_width width = tn_stage_width(q, stage);
    prices price = prices_of(target, width);
    price.weight = prices_of(target, stage->compact ? TN_WIDTH_8 : TN_WIDTH_FLOAT).weight;
    /* Only 8 bits have arithmetic of their own. In 16, it converts to float and back. */
    price.element += width == TN_WIDTH_16 && stage->role == TN_ROLE_ARITHMETIC ? 2 * CONVERSION_PRICE : 0;
    return price;
}

double tn_run_cost(const tn_quantizer *q)
{
    double cost = 0;
    for (const tn_stage *stage = q->stages.items; stage < q->stages.items + q->stages.count; stage++) {
        const prices price = stage_prices(q, stage);
        cost += stage_cost(q, stage, &price);
        for (int i = 0; i < stage->node->input_count; i++) {
            const tn_tensor *input = tn_is_operand(stage, i) ? tn_tensor_of(q, stage->node->inputs[i]) : NULL;
            if (input && tn_is_only_quantized(input) != stage->integer)
                cost += CONVERSION_PRICE * input->usual_elements;
        }
    }
    return cost;
}
