/* Convolutions and matrix products with constant weights become INT_CONV. */
#include "compiler/transform/passes/integers.h"

#include <float.h>
#include <math.h>

/* A bias is rounded to the unit of the sum. That may move a quantised result by this part of a step, and a real result
 * by this part of the bias, which is what dequantising an int32 bias loses. */
#define MAX_BIAS_ERROR_IN_STEPS 0.0625
#define MAX_RELATIVE_BIAS_ERROR 0x1p-21

/* Leaves half of int32 to the products. */
#define DEAD_CHANNEL_BIAS 0x1p30

typedef struct product {
    const tn_node *node;
    tn_coded x;
    const tn_filters *filters;
    int channel_axis;
    tn_value *bias; /* float32 [filters], or NULL */
} product;

static bool match_product(tn_builder *b, const tn_known_filters *known, const tn_node *node, product *p)
{
    if (!node || (node->op != TN_OP_MATMUL && node->op != TN_OP_CONV && node->op != TN_OP_CONV_TRANSPOSE))
        return false;
    const tn_value *weights = node->inputs[1];
    const tn_window *window = tn_window_of(node);
    const tn_shape *shape = &weights->type.shape;
    if (window ? window->spatial > 2 : tn_shape_product(shape, 0, shape->rank - 2) != 1)
        return false;
    *p = (product){.node = node, .bias = tn_fold_dequantized(b, node->inputs[2])};
    p->channel_axis = window ? tn_channel_axis(window) : node->outputs[0]->type.shape.rank - 1;
    if (tn_open_axes_of(shape) || !tn_element_count(&weights->type) || !tn_match_coded(b, node->inputs[0], &p->x))
        return false;
    p->filters = tn_find_filters(b, known, weights, !window);
    return p->filters != NULL;
}

/* The constant as one number per filter, if that is how it is added to `sum`, a reshape of the product's result. */
static tn_value *as_bias(tn_builder *b, const product *p, const tn_value *sum, tn_value *constant)
{
    const tn_shape *result = &p->node->outputs[0]->type.shape;
    if (!tn_is_per_channel(constant, &sum->type.shape, result, p->channel_axis))
        return NULL;
    tn_value *vector = tn_reshape(b, tn_fold_dequantized(b, constant), TN_SHAPE(-1));
    return tn_broadcast(b, vector, TN_SHAPE(result->dims[p->channel_axis]));
}

static bool match_biased_product(tn_builder *b, const tn_known_filters *known, const tn_node *sum, product *p)
{
    int side = sum->inputs[0]->data || sum->inputs[0]->from_constants ? 0 : 1;
    tn_value *constant = sum->inputs[side], *x = sum->inputs[1 - side];
    const tn_node *node = tn_private_producer(x);
    if (node && node->op == TN_OP_RESHAPE)
        node = tn_private_producer(node->inputs[0]);
    if (!(constant->data || constant->from_constants) || !tn_same_shape(&x->type.shape, &sum->outputs[0]->type.shape) ||
        !match_product(b, known, node, p))
        return false;
    tn_value *added = as_bias(b, p, x, constant);
    p->bias = p->bias ? tn_add(b, p->bias, added) : added;
    return p->bias != NULL;
}

/* The sums of products that a filter can give. */
typedef struct sum_range {
    double least, most;
} sum_range;

static sum_range range_of(const struct tn_filter *filter, int32_t zero)
{
    return (sum_range){(double)(filter->negative * (UINT8_MAX - zero) - filter->positive * zero),
                       (double)(filter->positive * (UINT8_MAX - zero) - filter->negative * zero)};
}

static bool fits(sum_range sums, double bias)
{
    return bias + sums.most <= INT32_MAX && bias + sums.least >= INT32_MIN;
}

static bool scale_filter(const product *p, int64_t i, const tn_byte_target *target, int32_t *bias, float *multiplier)
{
    const struct tn_filter *filter = &p->filters->each[i];
    sum_range sums = range_of(filter, p->x.coding.zero);
    double unit = (double)p->x.coding.scale * filter->scale, step = target ? target->scale : 1;
    double real = p->bias ? ((const float *)p->bias->data)[i] : 0, error = 0;
    if (target && (!fits(sums, rint(real / unit)) || unit / step < FLT_MIN)) {
        /* A dead channel: its weights are so small beside its bias that a larger unit hardly changes the result. */
        double larger = fmax(unit, fmax(fabs(real) / DEAD_CHANNEL_BIAS, 2 * step * FLT_MIN));
        error = (larger - unit) * fmax(sums.most, -sums.least);
        unit = larger;
    }
    double rounded = rint(real / unit);
    if (!tn_to_multiplier(unit / step, multiplier) || !fits(sums, rounded))
        return false;
    *bias = (int32_t)rounded;
    error += fabs(real - rounded * unit);
    return error <= fabs(real) * MAX_RELATIVE_BIAS_ERROR + (target ? step * MAX_BIAS_ERROR_IN_STEPS : 0);
}

/* A window needs a pixel to read, so rows of which there may be none become a batch. */
static tn_value *as_pixels(tn_builder *b, tn_value *rows, int64_t depth)
{
    int64_t count = tn_shape_product(&rows->type.shape, 0, rows->type.shape.rank - 1);
    return tn_reshape(b, rows, tn_least(count) > 0 ? TN_SHAPE(1, count, depth) : TN_SHAPE(count, 1, depth));
}

static tn_value *build(tn_builder *b, const product *p, const tn_byte_target *target)
{
    const tn_shape *weights = &p->filters->weights->type.shape;
    void *bias_data, *multiplier_data;
    tn_value *bias = tn_blank_constant(b, TENON_INT32, TN_SHAPE(weights->dims[0]), &bias_data);
    tn_value *multipliers = tn_blank_constant(b, TENON_FLOAT32, TN_SHAPE(weights->dims[0]), &multiplier_data);
    if (!bias || !multipliers || (p->bias && !p->bias->data))
        return NULL;
    for (int64_t i = 0; i < weights->dims[0]; i++)
        if (!scale_filter(p, i, target, (int32_t *)bias_data + i, (float *)multiplier_data + i))
            return NULL;

    bool dense = p->filters->dense;
    tn_int_conv_attrs attrs = {
        .conv = dense ? (tn_conv_attrs){tn_unit_window(1, true), 1} : p->node->attrs.conv,
        .transposed = p->node->op == TN_OP_CONV_TRANSPOSE,
        .real_result = !target,
        .input_zero = p->x.coding.zero,
        .rounding = target ? target->rounding : (tn_rounding){0, 0, UINT8_MAX},
    };
    b->layer = (tn_layer *)p->node->layer;
    tn_value *x = dense ? as_pixels(b, p->x.bytes, weights->dims[1]) : p->x.bytes;
    return tn_int_conv(b, x, p->filters->weights, bias, multipliers, &attrs);
}

tn_value *tn_fuse_product(tn_builder *b, const tn_known_filters *known, const tn_node *node,
                          const tn_byte_target *target)
{
    product p;
    if (!(tn_is_function(node, TN_FN_ADD) ? match_biased_product : match_product)(b, known, node, &p))
        return NULL;
    const tn_shape *shape = &node->outputs[0]->type.shape;
    tn_value *y = build(b, &p, target);
    if (y || target || !p.bias)
        return tn_reshape(b, y, *shape);

    /* A bias that the sum cannot hold is added to the real result. */
    const tn_shape *own = &p.node->outputs[0]->type.shape;
    tn_value *bias = tn_along_axis(b, p.bias, p.channel_axis, own->rank);
    p.bias = NULL;
    return tn_reshape(b, tn_add(b, tn_reshape(b, build(b, &p, NULL), *own), bias), *shape);
}
