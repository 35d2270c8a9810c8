/* Packing an integer convolution's weights into quads of int8. */
#include "compiler/lower/lowering.h"

#include <stdlib.h>

/* A narrow dense layer takes more instructions and some code, so it must save a quarter of a panel and this much. */
#define MOST_NARROW_FILTERS 12
#define LEAST_SAVED_BYTES 4096

typedef struct filters {
    const int16_t *weights; /* [count, size] */
    int64_t count, size, groups;
    int64_t words; /* in each, once packed */
    int8_t *packed;
} filters;

/* A filter's place in a packed bias. With `count` for the filter, the number of places. */
static int64_t place_of(const filters *f, int64_t filter)
{
    int64_t columns = f->count / f->groups;
    return filter / columns * (int64_t)tn_round_up((uint64_t)columns, TN_PANEL) + filter % columns;
}

static filters filters_of(const tn_node *node, int64_t groups, int64_t words)
{
    const tn_shape *shape = &node->inputs[1]->type.shape;
    return (filters){
        node->inputs[1]->data, shape->dims[0], tn_shape_product(shape, 1, shape->rank), groups, words, NULL};
}

static filters start_packing(tn_lowering *l, const tn_node *node, int64_t groups, int64_t words, tn_ref *packed)
{
    filters f = filters_of(node, groups, words);
    *packed = tn_new_weights(l, TENON_INT32, place_of(&f, f.count) * words, &f.packed);
    return f;
}

/* The filter's first quad. The others follow at intervals of TN_PANEL quads. */
static int8_t *first_quad(const filters *f, int64_t filter)
{
    int64_t place = place_of(f, filter);
    return f->packed + (place / TN_PANEL * f->words * TN_PANEL + place % TN_PANEL) * TN_QUAD;
}

static void put_weight(int8_t *first, int64_t word, int64_t byte, int weight)
{
    first[word * TN_PANEL * TN_QUAD + byte] = (int8_t)weight;
}

static void weight_range(const int16_t *weights, int64_t count, int *low, int *high)
{
    *low = *high = weights[0];
    for (int64_t i = 1; i < count; i++) {
        *low = weights[i] < *low ? weights[i] : *low;
        *high = weights[i] > *high ? weights[i] : *high;
    }
}

static int clamp_to_int8(int weight)
{
    return weight < INT8_MIN ? INT8_MIN : (weight > INT8_MAX ? INT8_MAX : weight);
}

tn_ref tn_pack_int_bias(tn_lowering *l, const tn_node *node, int64_t groups, int32_t zero, tn_int_epilogue *epilogue)
{
    filters f = filters_of(node, groups, 0);
    uint32_t *folded;
    tn_ref bias = tn_new_weights(l, TENON_INT32, place_of(&f, f.count), &folded);
    epilogue->multipliers = tn_pack_weights(l, tn_view_of(l, node->inputs[3]), groups);
    for (int64_t filter = 0; folded && filter < f.count; filter++) {
        uint32_t sum = 0;
        for (int64_t i = 0; i < f.size; i++)
            sum += (uint32_t)f.weights[filter * f.size + i];
        folded[place_of(&f, filter)] = ((const uint32_t *)node->inputs[2]->data)[filter] - sum * (uint32_t)zero;
    }
    return bias;
}

/* The bias, the multipliers, and whether the pairs fit. */
static void finish_packing(tn_lowering *l, const tn_node *node, const filters *f, tn_ref *bias,
                           tn_int_epilogue *epilogue)
{
    *bias = tn_pack_int_bias(l, node, f->groups, (int32_t)epilogue->input_zero, epilogue);
    if (l->status != TENON_OK)
        return;
    /* With opposite signs the sum is within the bound too. */
    bool fit = true;
    for (int64_t i = place_of(f, f->count) * f->words * TN_QUAD; fit && i; i -= 2)
        fit = abs(f->packed[i - 2] + f->packed[i - 1]) <= TN_PAIR_BOUND;
    epilogue->flags |= fit ? TN_PAIRS_FIT : 0;
}

void tn_pack_int_conv(tn_lowering *l, const tn_node *node, tn_int_conv_step *step)
{
    tn_conv_layout *conv = &step->conv;
    int64_t taps = (int64_t)conv->rows.kernel * conv->columns.kernel, inputs = conv->group_inputs;
    int64_t run_taps = tn_run_taps(conv), run_words = (run_taps * inputs + TN_QUAD - 1) / TN_QUAD;
    filters f = start_packing(l, node, conv->groups, taps / run_taps * run_words, &conv->weights);
    int32_t *offsets = NULL;
    for (int64_t filter = 0; filter < f.count && l->status == TENON_OK; filter++) {
        const int16_t *weights = f.weights + filter * f.size;
        /* Weights that were uint8 with a zero point are shifted into int8, and the kernel makes up for it. */
        int low, high;
        weight_range(weights, f.size, &low, &high);
        int offset = low < INT8_MIN ? low - INT8_MIN : high - clamp_to_int8(high);
        if (offset && !offsets)
            step->weight_offsets = tn_new_weights(l, TENON_INT32, place_of(&f, f.count), &offsets);
        if (offsets)
            offsets[place_of(&f, filter)] = offset;
        int8_t *first = first_quad(&f, filter);
        for (int64_t tap = 0; tap < taps; tap++) {
            int64_t depth = tap / run_taps * run_words * TN_QUAD + tap % run_taps * inputs;
            for (int64_t input = 0; input < inputs; input++, depth++)
                put_weight(first, depth / TN_QUAD, depth % TN_QUAD, weights[input * taps + tap] - offset);
        }
    }
    finish_packing(l, node, &f, &conv->bias, &step->epilogue);
}

bool tn_is_narrow_dense(const tn_node *node)
{
    const tn_conv_attrs *conv = &node->attrs.int_conv.conv;
    filters f = filters_of(node, 1, 0);
    bool covers_input = conv->groups == 1 && tn_element_count(&node->inputs[0]->type) == f.size;
    for (int axis = 0; axis < conv->window.spatial; axis++)
        covers_input &= !conv->window.pad_before[axis] && !conv->window.pad_after[axis];
    if (!covers_input || f.count > MOST_NARROW_FILTERS || (TN_PANEL - f.count) * f.size < LEAST_SAVED_BYTES)
        return false;
    int low, high;
    weight_range(f.weights, f.count * f.size, &low, &high);
    return low >= INT8_MIN && high <= INT8_MAX;
}

void tn_pack_int_dense(tn_lowering *l, const tn_node *node, tn_int_dense_step *step)
{
    filters f = filters_of(node, 1, 0);
    int64_t inputs = node->inputs[1]->type.shape.dims[1], taps = f.size / inputs;
    step->depth = (uint32_t)f.size;
    step->outputs = (uint32_t)f.count;
    step->weights = tn_new_weights(l, TENON_INT8, f.count * f.size, &f.packed);
    for (int64_t i = 0; f.packed && i < f.count * f.size; i++) {
        int64_t depth = i % f.size; /* its channel is fastest, as in the input */
        f.packed[i] = (int8_t)f.weights[i - depth + depth % inputs * taps + depth / inputs];
    }
    tn_int_epilogue epilogue;
    step->bias = tn_pack_int_bias(l, node, 1, node->attrs.int_conv.input_zero, &epilogue);
    step->multipliers = epilogue.multipliers;
}

void tn_pack_int_depthwise(tn_lowering *l, const tn_node *node, tn_int_window_step *step)
{
    tn_window_layout *window = &step->window;
    int low, high;
    weight_range(node->inputs[1]->data, tn_element_count(&node->inputs[1]->type), &low, &high);
    int64_t pieces = 1, width = window->columns.kernel;
    while (low < INT8_MIN * pieces || high > INT8_MAX * pieces)
        pieces++;
    if (pieces > TN_MAX_WEIGHT_PIECES)
        tn_lowering_fail(l, TENON_UNSUPPORTED, "its weights do not come from 8-bit numbers");
    step->pieces = (uint32_t)pieces;
    filters f = start_packing(l, node, 1, ((int64_t)window->rows.kernel + TN_QUAD - 1) / TN_QUAD * pieces * width,
                              &window->weights);
    for (int64_t i = 0; i < f.count * f.size && l->status == TENON_OK; i++) {
        int64_t row = i % f.size / width, column = i % width;
        for (int piece = 0, rest = f.weights[i]; piece < pieces; piece++, rest -= clamp_to_int8(rest))
            put_weight(first_quad(&f, i / f.size), (row / TN_QUAD * pieces + piece) * width + column, row % TN_QUAD,
                       clamp_to_int8(rest));
    }
    finish_packing(l, node, &f, &window->bias, &step->epilogue);
}
