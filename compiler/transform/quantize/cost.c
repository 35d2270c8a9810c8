/* A rough model of a run's time. It is the same for every target, and never a clock, so that results repeat. */
#include "compiler/transform/quantize/quantizer.h"

/* In 8-bit multiply-adds of a large product. */
typedef struct prices {
    double multiply_add, depthwise_multiply_add;
    double weight;  /* to fetch one, which is most of what a dense layer does */
    double element; /* to read or write one */
} prices;

static const prices float_prices = {2.5, 8, 16, 16}, integer_prices = {1, 8, 4, 6};

#define CONVERSION_PRICE 16 /* of an element, between float and 8 bits */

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
    if (stage->role == TN_ROLE_PRODUCT)
        cost += price->weight * (double)tn_element_count(&node->inputs[1]->type);
    return cost;
}

double tn_float_cost(const tn_quantizer *q, const tn_stage *stage)
{
    return stage_cost(q, stage, &float_prices);
}

double tn_float_run_cost(const tn_quantizer *q)
{
    double cost = 1;
    for (size_t s = 0; s < q->stages.count; s++)
        cost += tn_float_cost(q, &q->stages.items[s]);
    return cost;
}

double tn_run_cost(const tn_quantizer *q)
{
    double cost = 0;
    for (const tn_stage *stage = q->stages.items; stage < q->stages.items + q->stages.count; stage++) {
        cost += stage_cost(q, stage, stage->integer ? &integer_prices : &float_prices);
        for (int i = 0; i < stage->node->input_count; i++) {
            const tn_value *input = stage->node->inputs[i];
            if (tn_is_variable(input) && tn_is_only_quantized(tn_tensor_of(q, input)) != stage->integer)
                cost += CONVERSION_PRICE * tn_tensor_of(q, input)->usual_elements;
        }
    }
    return cost;
}
