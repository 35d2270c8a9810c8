/* The format of each stage's weights, and the rounding of those that are not fitted to samples. */
#include "compiler/graph/compose.h"
#include "compiler/graph/grid.h"
#include "compiler/transform/quantize/quantizer.h"
#include "runtime/format/image_steps.h"

#include <math.h>

#define LEAST_MOVED_FRACTION 0.3F
#define LARGEST_FLOAT16 65504
#define LEAST_FLOAT16 0x1p-12F /* for the largest weight, so that most of the others are normal numbers */

/* ---- Formats ---- */

static bool is_tied_table(const tn_quantizer *q, const tn_value *table)
{
    for (size_t s = q->stages.count; s-- > 0;)
        if (q->stages.items[s].tied == table)
            return true;
    return false;
}

static bool can_round_rows(const tn_stage *stage)
{
    const tn_node *node = stage->node;
    if (stage->role != TN_ROLE_PRODUCT || node->op == TN_OP_MATMUL)
        return stage->role != TN_ROLE_TABLE;
    const tn_shape *filters = tn_input_shape(node, 1);
    return node->op == TN_OP_CONV && node->attrs.conv.groups == 1 && filters->rank <= 4 &&
           tn_shape_product(filters, 2, filters->rank) == 1;
}

/* Few weights save little, and a table that is also the last layer matters twice. A depthwise layer, or the first of an
 * image model, has too few weights in each filter for their errors to cancel. */
static bool suits_int4(const tn_quantizer *q, const tn_stage *stage)
{
    const tn_node *node = stage->node;
    if (stage->role == TN_ROLE_TABLE)
        return !is_tied_table(q, node->inputs[0]);
    const tn_shape *shape = tn_input_shape(node, 1);
    return stage->role == TN_ROLE_PRODUCT && !stage->tied && tn_may_stay_compact(node->inputs[1]) &&
           (node->op == TN_OP_MATMUL || (node->op == TN_OP_CONV && shape->rank <= 4 && shape->dims[1] > TN_DOT_BYTES));
}

static bool fits_float16(const tn_value *weights)
{
    float largest = 0;
    for (int64_t i = tn_element_count(&weights->type); i-- > 0;)
        largest = fmaxf(largest, fabsf(((const float *)weights->data)[i]));
    return largest <= LARGEST_FLOAT16 && largest >= LEAST_FLOAT16;
}

bool tn_suits_float16(const tn_stage *stage)
{
    tn_value *const *weights = stage->node->inputs + (stage->role != TN_ROLE_TABLE);
    if (stage->role == TN_ROLE_RECURRENT)
        return tn_may_stay_compact(weights[0]) && tn_may_stay_compact(weights[1]) && fits_float16(weights[0]) &&
               fits_float16(weights[1]);
    return tn_may_stay_compact(weights[0]) && fits_float16(weights[0]);
}

tn_weight_format tn_weight_format_of(const tn_quantizer *q, const tn_stage *stage)
{
    const tn_node *node = stage->node;
    const tn_shape *shape = tn_input_shape(node, stage->role != TN_ROLE_TABLE);
    const int64_t inputs = shape->dims[node->op != TN_OP_MATMUL];
    tn_weight_format format = {
        q->settings->weights == TN_WEIGHTS_FLOAT16 ? 16 : 8, 0,
        tn_subject_of(q, stage)->width == TN_WIDTH_DYNAMIC && can_round_rows(stage) &&
            tn_input_shape(node, 0)
                    ->dims[stage->role == TN_ROLE_PRODUCT ? tn_product_channel_axis(node, node->inputs[0]) : 2] ==
                inputs};
    if (q->settings->weights != TN_WEIGHTS_INT4 || !suits_int4(q, stage))
        return format;
    /* The 8-bit kernels have one scale for each filter. For the others, only a row may end in a shorter block. */
    const bool is_row = tn_shape_product(shape, 2, shape->rank) == 1;
    if (!stage->integer && inputs % TN_NIBBLE_BLOCK && !is_row && inputs % (TN_NIBBLE_BLOCK / 2))
        return format;
    format.bits = 4;
    if (!stage->integer)
        format.block = is_row || inputs % TN_NIBBLE_BLOCK == 0 ? TN_NIBBLE_BLOCK : TN_NIBBLE_BLOCK / 2;
    return format;
}

bool tn_is_fitted(const tn_quantizer *q, const tn_stage *stage)
{
    if (!stage->compact || stage->role != TN_ROLE_PRODUCT)
        return false;
    const bool has_samples = q->used.count && !stage->tied && !stage->in_region && !stage->shares_weights;
    return stage->integer || (has_samples && q->settings->weights != TN_WEIGHTS_FLOAT16);
}

/* ---- Rounding ---- */

static float nearest(float steps, float low, float high)
{
    const float whole = 0x1.8p23F; /* a sum with this has no fraction, and unlike rintf the loops vectorise */
    steps = steps > low ? steps : low;
    return ((steps < high ? steps : high) + whole) - whole;
}

/* The weight of the largest magnitude goes to about -8, the level that the other side lacks. Each way to round is tried
 * with the scale that suits it best. */
float tn_int4_scale(const float *weights, int64_t count, int64_t stride)
{
    enum {
        TRIALS = 8
    };
    float extreme = 0, products[TRIALS] = {0}, squares[TRIALS] = {0}, best = 0, scale = 1;
    for (int64_t i = 0; i < count * stride; i += stride)
        extreme = fabsf(weights[i]) > fabsf(extreme) ? weights[i] : extreme;
    if (fabsf(extreme) < TN_LEAST_WEIGHT_SCALE)
        return TN_LEAST_WEIGHT_SCALE;
    static const float levels[TRIALS] = {-7, -7.4F, -7.7F, -8, -8.3F, -8.6F, -9, 7};
    for (int64_t i = 0; i < count * stride; i += stride) {
        const float share = weights[i] / extreme;
        for (int trial = 0; trial < TRIALS; trial++) {
            const float level = nearest(share * levels[trial], -8, 7);
            products[trial] += level * share;
            squares[trial] += level * level;
        }
    }
    for (int trial = 0; trial < TRIALS; trial++) {
        const float explained = products[trial] * products[trial] / squares[trial];
        scale = explained > best ? products[trial] / squares[trial] : scale;
        best = fmaxf(best, explained);
    }
    return scale * extreme;
}

static float int8_scale(const float *weights, int64_t count, int64_t stride)
{
    float largest = 0;
    for (int64_t i = 0; i < count * stride; i += stride)
        largest = fabsf(weights[i]) > largest ? fabsf(weights[i]) : largest;
    return fmaxf(largest / INT8_MAX, TN_LEAST_WEIGHT_SCALE);
}

/* Inputs are seldom centred on 0, and a block's errors meet their mean as a sum. So a few weights that lie nearly
 * halfway go to the other level, until that sum is below half a step. `errors` has it for each of the `width` blocks,
 * and `left` of their weights are still to come. */
static void balance_errors(const float *weights, const float *scales, int64_t width, float left, int bits,
                           float *errors, int8_t *integers)
{
    const float high = bits == 4 ? 7 : INT8_MAX, low = bits == 4 ? -8 : -INT8_MAX;
    for (int64_t i = 0; i < width; i++) {
        const float way = errors[i] > 0 ? 1 : -1, level = (float)integers[i] + way, excess = errors[i] * way,
                    beyond = (weights[i] / scales[i] - (float)integers[i]) * way;
        const bool moves = excess > 0.5F && beyond > 0.5F - excess / left && beyond > LEAST_MOVED_FRACTION &&
                           level >= low && level <= high;
        integers[i] = (int8_t)(moves ? level : (float)integers[i]);
        errors[i] -= moves ? way : 0;
    }
}

/* Weights [outer, length, inner], in blocks along the middle axis. The scales are [outer, blocks, inner], and `errors`
 * has room for [inner]. */
static void round_blocks(const float *weights, const int64_t dims[3], int64_t block, int bits, int8_t *integers,
                         float *scales, float *errors)
{
    const float high = bits == 4 ? 7 : INT8_MAX, low = bits == 4 ? -8 : -INT8_MAX;
    const int64_t width = dims[2];
    for (int64_t outer = 0; outer < dims[0]; outer++) {
        for (int64_t first = 0; first < dims[1]; first += block, scales += width) {
            const int64_t count = dims[1] - first < block ? dims[1] - first : block,
                          start = (outer * dims[1] + first) * width;
            for (int64_t i = 0; i < width; i++) {
                scales[i] = (bits == 4 ? tn_int4_scale : int8_scale)(weights + start + i, count, width);
                errors[i] = 0;
            }
            for (int64_t at = start; at < start + count * width; at += width) {
                for (int64_t i = 0; i < width; i++) {
                    const float steps = weights[at + i] / scales[i], level = nearest(steps, low, high);
                    integers[at + i] = (int8_t)level;
                    errors[i] += steps - level;
                }
            }
            for (int64_t left = count, at = start; left; left--, at += width)
                balance_errors(weights + at, scales, width, (float)left, bits, errors, integers + at);
        }
    }
}

static tn_shape shape_of_scales(tn_shape shape, bool dense, int64_t block)
{
    if (!block)
        return TN_SHAPE(shape.dims[dense]);
    shape.dims[!dense] = (shape.dims[!dense] + block - 1) / block;
    return shape;
}

tn_value *tn_emit_integers(tn_builder *b, tn_value *integers, const float *scales, bool dense, int64_t block)
{
    if (!integers)
        return NULL;
    const tn_shape shape = shape_of_scales(integers->type.shape, dense, block);
    if (block)
        return tn_from_blocks(b, integers, (tn_grid){tn_constant(b, TENON_FLOAT32, shape, scales), NULL}, !dense,
                              block);
    return tn_dequantize(
        b, tn_relabel(b, integers, tn_new_quant(b, dense && shape.dims[0] > 1, shape.dims[0], scales, NULL)));
}

static tn_value *emit_rounded(tn_builder *b, const tn_value *weights, bool dense, tn_weight_format format)
{
    if (format.bits == 16)
        return tn_from_float16_weights(
            b, tn_cast(b, tn_constant(b, TENON_FLOAT32, weights->type.shape, weights->data), TENON_FLOAT16));
    const tn_shape *shape = &weights->type.shape, scales_shape = shape_of_scales(*shape, dense, format.block);
    const int64_t taps = format.block ? tn_shape_product(shape, 2, shape->rank) : 1;
    int64_t dims[] = {shape->dims[0], tn_shape_product(shape, 1, shape->rank) / taps, taps};
    if (dense)
        memcpy(dims, (const int64_t[]){1, shape->dims[0], shape->dims[1]}, sizeof dims);
    void *data;
    tn_value *integers = tn_blank_constant(b, TENON_INT8, *shape, &data);
    float *scales = tn_builder_array(b, (size_t)tn_shape_product(&scales_shape, 0, scales_shape.rank), sizeof *scales);
    float *errors = tn_builder_array(b, (size_t)dims[2], sizeof *errors);
    if (!integers || !scales || !errors)
        return NULL;
    round_blocks(weights->data, dims, format.block ? format.block : dims[1], format.bits, data, scales, errors);
    return tn_emit_integers(b, integers, scales, dense, format.block);
}

tn_value *tn_emit_rounded_weights(const tn_quantizer *q, tn_builder *b, const tn_stage *stage, int input)
{
    const tn_value *weights = stage->tied ? stage->tied : stage->node->inputs[input];
    const tn_weight_format format = tn_weight_format_of(q, stage);
    const bool dense = stage->node->op == TN_OP_MATMUL && !stage->tied;
    int64_t key[4 + TN_MAX_RANK] = {(int64_t)(intptr_t)weights->data, dense, format.bits, format.block};
    memcpy(key + 4, weights->type.shape.dims, (size_t)weights->type.shape.rank * sizeof *key);
    tn_value *rounded = tn_map_get_bytes(q->shared_weights, key, sizeof key);
    if (!rounded) {
        rounded = emit_rounded(b, weights, dense, format);
        const void *kept = tn_arena_copy(&b->graph->arena, key, sizeof key);
        if (rounded && (!kept || !tn_map_put_bytes(q->shared_weights, &b->graph->arena, kept, sizeof key, rounded)))
            return tn_reject_for_memory(b);
    }
    return stage->tied ? tn_transpose(b, rounded, TN_SHAPE(1, 0)) : rounded;
}
