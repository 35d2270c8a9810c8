/* Finds each filter's integer weights and scale, even if the dequantised constant is reshaped or transposed before it
 * is used. Each weight is tagged with the index of its quantisation parameters, and the same views are then applied to
 * the tagged weights. */
#include "compiler/transform/passes/integers.h"

#include <math.h>

#define MAX_VIEWS 16

/* A tagged weight is entry * TAG_STEP + weight + UINT8_MAX, where the weight has lost its zero point. */
#define TAG_STEP 512

static tn_value *tag(tn_builder *scratch, const tn_value *constant)
{
    const tn_type *type = &constant->type;
    const tn_quant *quant = type->quant;
    void *data;
    tn_value *tagged = tn_blank_constant(scratch, TENON_INT32, type->shape, &data);
    int64_t count = tagged ? tn_element_count(type) : 0;
    int64_t run = quant->count == 1 ? count : tn_shape_product(&type->shape, quant->axis + 1, type->shape.rank);
    const uint8_t *bytes = constant->data;
    int32_t sign = type->dtype == TENON_INT8 ? TN_INT8_OFFSET : 0;
    for (int64_t start = 0, entry = 0; start < count; start += run, entry = entry + 1 < quant->count ? entry + 1 : 0) {
        int32_t offset = (int32_t)entry * TAG_STEP + UINT8_MAX - quant->zero_points[entry] - sign;
        for (int64_t i = start; i < start + run; i++)
            ((int32_t *)data)[i] = (bytes[i] ^ sign) + offset;
    }
    return tagged;
}

static tn_value *tagged_weights(tn_builder *scratch, const tn_value *weights, const tn_quant **quant)
{
    const tn_node *views[MAX_VIEWS];
    int count = 0;
    for (; count < MAX_VIEWS && tn_is_view(weights->producer); weights = weights->producer->inputs[0])
        views[count++] = weights->producer;
    const tn_value *constant = tn_producer(weights, TN_OP_DEQUANTIZE) ? weights->producer->inputs[0] : NULL;
    if (!constant || !constant->data || !tn_is_byte(constant->type.dtype) ||
        constant->type.quant->count > INT32_MAX / TAG_STEP)
        return NULL;
    *quant = constant->type.quant;
    tn_value *tagged = tag(scratch, constant);
    while (count-- > 0) {
        tn_value *viewed[TN_MAX_RESULTS];
        tn_add_node(scratch, views[count]->op, &views[count]->attrs, &tagged, 1, viewed);
        tagged = viewed[0];
    }
    return tagged;
}

/* False if the weights use more than one entry. */
static bool untag_filter(const int32_t *tagged, int64_t length, const tn_quant *quant, int16_t *weights,
                         struct tn_filter *filter)
{
    int32_t entry = tagged[0] / TAG_STEP;
    filter->scale = quant->scales[entry];
    for (int64_t i = 0; i < length; i++) {
        int32_t weight = tagged[i] - entry * TAG_STEP - UINT8_MAX;
        if (weight < -UINT8_MAX || weight > UINT8_MAX)
            return false;
        weights[i] = (int16_t)weight;
        filter->positive += weight > 0 ? weight : 0;
        filter->negative += weight < 0 ? weight : 0;
    }
    return true;
}

static void untag(tn_builder *b, const tn_value *tagged, const tn_quant *quant, tn_filters *filters)
{
    const tn_shape *shape = &tagged->type.shape;
    int64_t count = shape->dims[0], length = tn_shape_product(shape, 1, shape->rank);
    void *data;
    tn_value *weights = tn_blank_constant(b, TENON_INT16, *shape, &data);
    filters->each = tn_builder_array(b, (size_t)count, sizeof *filters->each);
    if (!weights || !filters->each)
        return;
    for (int64_t i = 0; i < count; i++)
        if (!untag_filter((const int32_t *)tagged->data + i * length, length, quant, (int16_t *)data + i * length,
                          &filters->each[i]))
            return;
    filters->weights = weights;
}

/* ---- Exporters of quantisation-aware models fold the rounding of weights, and leave floats that lie on a grid ---- */

/* As a part of a filter's largest weight: a few roundings of float32. */
#define MOST_GRID_ERROR 0x1p-21

static bool lies_on_grid(const float *reals, int64_t length, int64_t step, double largest, int levels, int16_t *weights,
                         struct tn_filter *filter)
{
    const double scale = largest > 0 ? largest / levels : 1;
    double low = 0, high = 0;
    *filter = (struct tn_filter){.scale = (float)scale};
    for (int64_t i = 0; i < length; i++) {
        double level = rint(reals[i * step] / scale);
        if (!(fabs(reals[i * step] - level * scale) <= largest * MOST_GRID_ERROR))
            return false;
        low = fmin(low, level);
        high = fmax(high, level);
        weights[i] = (int16_t)level;
        *(level > 0 ? &filter->positive : &filter->negative) += weights[i];
    }
    return high - low <= UINT8_MAX && isnormal(filter->scale);
}

/* Tries the levels that the largest weight may have, the usual ones first. */
static bool find_grid(const float *reals, int64_t length, int64_t step, int16_t *weights, struct tn_filter *filter)
{
    double largest = 0;
    for (int64_t i = 0; i < length; i++)
        largest = fmax(largest, fabsf(reals[i * step]));
    for (int trial = 0; trial < UINT8_MAX - INT8_MAX / 2; trial++)
        if (lies_on_grid(reals, length, step, largest,
                         trial <= INT8_MAX / 2 ? INT8_MAX - trial : trial + 1 + INT8_MAX / 2, weights, filter))
            return true;
    return false;
}

static void recover(tn_builder *b, const tn_value *reals, tn_filters *filters)
{
    const tn_shape *own = &reals->type.shape;
    const int64_t count = own->dims[filters->dense ? own->rank - 1 : 0],
                  length = tn_element_count(&reals->type) / count;
    void *data;
    tn_value *weights = tn_blank_constant(b, TENON_INT16, filters->dense ? TN_SHAPE(count, length, 1) : *own, &data);
    filters->each = tn_builder_array(b, (size_t)count, sizeof *filters->each);
    if (!weights || !filters->each)
        return;
    for (int64_t i = 0; i < count; i++)
        if (!find_grid((const float *)reals->data + (filters->dense ? i : i * length), length,
                       filters->dense ? count : 1, (int16_t *)data + i * length, &filters->each[i]))
            return;
    filters->weights = weights;
}

/* ---- Either ---- */

static void extract(tn_builder *b, const tn_value *weights, tn_filters *filters)
{
    /* A graph of its own frees the tagged copies at once. */
    tn_graph graph = {0};
    tn_builder scratch = {.graph = &graph};
    const tn_quant *quant = NULL;
    tn_value *tagged = tagged_weights(&scratch, weights, &quant);
    if (filters->dense) {
        int64_t outputs = weights->type.shape.dims[weights->type.shape.rank - 1];
        tagged = tn_transpose(&scratch, tn_reshape(&scratch, tagged, TN_SHAPE(-1, outputs, 1)), TN_SHAPE(1, 0, 2));
    }
    if (tagged && tagged->data && quant)
        untag(b, tagged, quant, filters);
    if (scratch.status == TENON_NO_MEMORY)
        tn_reject_for_memory(b);
    tn_graph_free(&graph);
}

const tn_filters *tn_find_filters(tn_builder *b, const tn_known_filters *known, const tn_value *weights, bool dense)
{
    if (weights->id >= known->count)
        return NULL;
    tn_filters *filters = &known->items[weights->id];
    if (!filters->known || filters->dense != dense) {
        *filters = (tn_filters){.known = true, .dense = dense};
        (weights->data ? recover : extract)(b, weights, filters);
    }
    return filters->weights ? filters : NULL;
}
