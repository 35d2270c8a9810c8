/* The random operator, with the seed 0. docs/bundle-format.md defines its numbers. */
#include "compiler/graph/ops/definition.h"

#include <math.h>

#define INCREMENT 0x9E3779B97F4A7C15U

static tenon_status random_infer(tn_inference *c)
{
    c->results[0] = (tn_type){.dtype = TENON_FLOAT32, .shape = c->node->attrs.random.shape};
    return tn_check_input(c, 0, "the stream", TENON_UINT64, TN_SCALAR);
}

static uint64_t mix(uint64_t x)
{
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9U;
    x = (x ^ x >> 27) * 0x94D049BB133111EBU;
    return x ^ x >> 31;
}

static tenon_status random_evaluate(const tn_evaluation *e)
{
    uint64_t key = mix(mix((e->repetition + 1) * INCREMENT) + *(const uint64_t *)e->inputs[0]);
    for (int64_t i = 0, count = tn_element_count(&e->node->outputs[0]->type); i < count; i++) {
        uint64_t bits = mix(key + (uint64_t)(i / 2 + 1) * INCREMENT);
        double u = (double)(bits >> 40) * 0x1p-24, v = (double)(bits >> 8 & 0xFFFFFF) * 0x1p-24, y = i % 2 ? v : u;
        double angle = 2 * M_PI * (v - 0.125);
        if (e->node->attrs.random.normal)
            y = sqrt(-2 * log(u + 0x1p-24)) * (i % 2 ? sin(angle) : cos(angle));
        ((float *)e->results[0])[i] = (float)y;
    }
    return TENON_OK;
}

static void random_describe(const tn_node *node, tn_buffer *text)
{
    tn_describe_flag(text, "normal", node->attrs.random.normal);
    tn_describe_list(text, "shape", node->attrs.random.shape.dims, node->attrs.random.shape.rank);
}

const tn_op_definition tn_random_op = {
    .name = "random",
    .required_inputs = 1,
    .infer = random_infer,
    .evaluate = random_evaluate,
    .describe = random_describe,
    .sizes = {TN_SIZES_IN(random.shape.dims)},
};
