/* With x a patch in the float graph and r the same patch in the quantised one, looks for the integer filter v that
 * brings v.r closest to w.x. Let L L' be the covariance of r, and z solve L z = cov(r, w.(x - r)). The squared error is
 * then |L'(v - w) - z|^2 plus a constant. L' is triangular, so the weights can be rounded from the last to the first,
 * each making up for those already rounded. The bias takes what is left of the mean.
 *
 * With z = 0 this is GPTQ (Frantar et al., 2022); z lets a layer repair the errors of those before it. */
#include "compiler/transform/quantize/fit.h"

#include "runtime/format/image_steps.h"

#include <math.h>
#include <stdlib.h>

#define MOST_BLOCK 320 /* deeper filters are fitted in blocks, since the work grows with the square of the depth */
#define LEAST_PATCHES 1024
#define PATCHES_PER_WEIGHT 12
#define MOST_GROUP_READS 20000 /* per depthwise filter: each is a cache line, which the next channels need again */

/* As shares of the mean variance; the second counts for each weight per patch, since few patches give a poor estimate.
 */
#define DAMPING 0.01F
#define SCARCITY_DAMPING 0.2F

/* The repair is halved when there are this many patches per weight. Patches of one sample err alike, so it takes far
 * more of them than of independent ones to tell a layer's steady error from chance. */
#define CAUTION 64

#define MOST_WEIGHT 127
#define MOST_PARTNERS 3
#define MOST_BIAS 1073741824.0 /* half of int32; the rest is for the sum */

typedef struct element {
    float variance;
    int32_t index;
} element;

typedef struct fitter {
    const tn_quantizer *q;
    tn_stage *stage;
    tn_patches patches;
    int64_t groups, filters, depth;      /* the last two are per group */
    int64_t filter_stride, depth_stride; /* of the weights */
    tn_weight_format format;
    bool takes_bytes; /* so that its pairs of weights are bounded, and its bias is an integer */
    int largest;      /* the greatest magnitude that a weight may have */
    int64_t group;    /* the one being fitted */

    float *weights;                     /* [filters][depth]: after the gains, in steps of each filter's scale */
    float *filter_scales;               /* [filters]. With blocks they are 1 */
    float *input_gains;                 /* [depth] */
    int64_t (*partners)[MOST_PARTNERS]; /* [depth] */
    float *ones, *sums;                 /* [patches] */
    double *bias;                       /* [filters], in steps of the sum */

    /* For one block of `size` elements of the patch. */
    int64_t size;
    element *order;                   /* by rising variance, so that the weights that matter most are rounded first */
    float *values, *errors;           /* [size][patches], less their means */
    float *value_means, *error_means; /* [size] */
    float *moments, *factor;          /* [size][size] */
    float *block;                     /* [filters][size] */
    float *pull, *residual;           /* [size][filters]; `pull` is z, less the rounding errors so far */
} fitter;

static bool is_depthwise(const fitter *f)
{
    return f->groups > 1 && f->depth == f->patches.taps;
}

/* The fast x86 kernels add two products in 16 bits, which is exact if the two weights' sum is within TN_PAIR_BOUND.
 * This gives the weight that they pair with `index`, or -1. With an even number of channels every runtime pairs
 * neighbouring ones; for an odd number, see largest_weight. */
static int64_t pair_of(const fitter *f, int64_t index)
{
    const tn_node *node = f->stage->node;
    int64_t taps = f->patches.taps, channels = f->depth / taps, channel = index / taps, tap = index % taps;
    if (!f->takes_bytes)
        return -1;
    if (!is_depthwise(f))
        return (channel ^ 1) < channels ? (channel ^ 1) * taps + tap : -1;
    const tn_window *w = &node->attrs.conv.window;
    int64_t columns = w->spatial > 1 ? w->kernel[w->spatial - 1] : taps;
    int64_t other = (tap / columns ^ 1) * columns + tap % columns;
    return other < taps ? other : -1;
}

/* On x86, two pairs that are four channels apart share the bound; see TN_LAYOUT_SMALL_QUADS.
 * That coarsens the weights by a fifth, and makes the product a fifth faster without VNNI. */
static void find_partners(const fitter *f, int64_t index, int64_t *partners)
{
    const int64_t taps = f->patches.taps, channel = index / taps;
    const bool in_quads = f->takes_bytes && f->q->settings->target->favors_quads && f->depth / taps % 8 == 0;
    partners[0] = pair_of(f, index);
    for (int i = 0; i < 2; i++)
        partners[1 + i] = in_quads ? (channel ^ (4 + i)) * taps + index % taps : -1;
}

/* Each runtime has its own way to pair the taps of an odd number of channels, so any two weights must be safe. */
static int largest_weight(const fitter *f)
{
    int64_t taps = f->patches.taps;
    if (f->format.bits == 4)
        return 7;
    return f->takes_bytes && taps > 1 && f->depth / taps % 2 && !is_depthwise(f) ? TN_PAIR_BOUND / 2 : MOST_WEIGHT;
}

static int64_t weight_place(const fitter *f, int64_t filter, int64_t index)
{
    return (f->group * f->filters + filter) * f->filter_stride + index * f->depth_stride;
}

/* Where the scale of a weight's block lies. */
static float *block_scale(const fitter *f, int64_t filter, int64_t index)
{
    const int64_t taps = f->patches.taps, block = index / taps / f->format.block * taps + index % taps,
                  blocks = (f->depth / taps + f->format.block - 1) / f->format.block * taps;
    filter += f->group * f->filters;
    return f->stage->scales +
           (f->stage->node->op == TN_OP_MATMUL ? block * f->filters + filter : filter * blocks + block);
}

static void scale_blocks(const fitter *f, int64_t filter, const float *weights)
{
    const int64_t taps = f->patches.taps, channels = f->depth / taps, block = f->format.block;
    for (int64_t first = 0; first < channels; first += block)
        for (int64_t index = first * taps; index < (first + 1) * taps; index++)
            *block_scale(f, filter, index) =
                tn_int4_scale(weights + index, channels - first < block ? channels - first : block, taps);
}

/* The bias must fit int32 for int16 input too, since other runtimes round it so. */
static float filter_scale(const fitter *f, const float *weights, double bias)
{
    float scale = fmaxf(f->stage->integer ? (float)(fabs(bias) / MOST_BIAS) : 0, TN_LEAST_WEIGHT_SCALE);
    if (f->format.bits == 4)
        return fmaxf(scale, fabsf(tn_int4_scale(weights, f->depth, 1)));
    for (int64_t i = 0; i < f->depth; i++) {
        float alone = fabsf(weights[i]) / (float)f->largest, together = fabsf(weights[i]);
        for (int p = 0; p < MOST_PARTNERS && f->partners[i][p] >= 0; p++)
            together += weights[i] * weights[f->partners[i][p]] > 0 ? fabsf(weights[f->partners[i][p]]) : 0;
        together /= TN_PAIR_BOUND;
        scale = alone > scale ? alone : scale;
        scale = together > scale ? together : scale;
    }
    return scale;
}

static void scale_filter(fitter *f, int64_t filter)
{
    const tn_node *node = f->stage->node;
    int64_t channel = f->group * f->filters + filter;
    float gain = tn_folds_gains(f->stage) ? tn_gain(tn_tensor_of(f->q, f->stage->results[0]), channel) : 1;
    float *weights = f->weights + filter * f->depth;
    for (int64_t i = 0; i < f->depth; i++)
        weights[i] = ((const float *)node->inputs[1]->data)[weight_place(f, filter, i)] * gain / f->input_gains[i];
    double bias = node->inputs[2] ? (double)((const float *)node->inputs[2]->data)[channel] * gain : 0;
    bias /= f->patches.unit;

    float scale = 1;
    if (f->format.block)
        scale_blocks(f, filter, weights);
    else
        scale = f->stage->scales[channel] = filter_scale(f, weights, bias);
    for (int64_t i = 0; i < f->depth; i++)
        weights[i] /= scale;
    f->filter_scales[filter] = scale;
    f->bias[filter] = bias / scale;
}

static float remove_mean(float *values, const float *ones, int64_t count)
{
    float mean = tn_dot_floats(values, ones, count) / (float)count;
    tn_add_multiple(values, -mean, ones, count);
    return mean;
}

static int by_variance(const void *first, const void *second)
{
    const element *a = first, *b = second;
    return a->variance != b->variance ? (a->variance > b->variance) - (a->variance < b->variance) : a->index - b->index;
}

static void read_block(fitter *f, int64_t start)
{
    int64_t count = f->patches.count, taps = f->patches.taps;
    for (int64_t i = 0; i < f->size; i++) {
        int64_t index = f->group * f->depth + start + i;
        float *values = f->values + i * count, *errors = f->errors + i * count;
        tn_read_patches(&f->patches, index / taps, index % taps, f->input_gains[start + i], values, errors);
        f->value_means[i] = remove_mean(values, f->ones, count);
        f->error_means[i] = remove_mean(errors, f->ones, count);
        f->stage->input_means[index / taps] += (double)(f->value_means[i] + f->error_means[i]) * f->patches.unit /
                                               f->input_gains[start + i] / (double)taps;
        f->order[i] = (element){tn_dot_floats(values, values, count), (int32_t)i};
    }
    qsort(f->order, (size_t)f->size, sizeof *f->order, by_variance);
    for (int64_t filter = 0; filter < f->filters; filter++)
        memcpy(f->block + filter * f->size, f->weights + filter * f->depth + start, (size_t)f->size * sizeof(float));
}

/* Finds L, in the sorted order. */
static tenon_status factor_covariance(fitter *f)
{
    int64_t size = f->size;
    TN_TRY(tn_multiply_rows(f->q, f->values, f->values, size, size, f->patches.count, f->moments));
    float trace = 0;
    for (int64_t i = 0; i < size; i++) {
        for (int64_t j = 0; j <= i; j++)
            f->factor[i * size + j] = f->moments[f->order[i].index * size + f->order[j].index];
        trace += f->order[i].variance;
    }
    /* Rounding alone gives an input a variance of 1/12, so none is taken to have much less. */
    float count = (float)f->patches.count, least = f->patches.is_rounded ? count / 12 : TN_LEAST_WEIGHT_SCALE;
    tn_cholesky(f->factor, size, trace * (DAMPING / (float)size + SCARCITY_DAMPING / count) + least);
    return TENON_OK;
}

/* Finds z for every filter, in the sorted order, and shrinks it by how little the patches can tell. */
static tenon_status find_pull(fitter *f)
{
    int64_t size = f->size, filters = f->filters, count = f->patches.count;
    if (filters == 1) { /* the same two products, in the order that is cheaper for a depthwise filter */
        memset(f->sums, 0, (size_t)count * sizeof(float));
        for (int64_t i = 0; i < size; i++)
            tn_add_multiple(f->sums, f->block[i], f->errors + i * count, count);
        TN_TRY(tn_multiply_rows(f->q, f->values, f->sums, size, 1, count, f->residual));
    } else {
        TN_TRY(tn_multiply_rows(f->q, f->values, f->errors, size, size, count, f->moments));
        TN_TRY(tn_multiply_rows(f->q, f->moments, f->block, size, filters, size, f->residual));
    }
    float trust = (float)count / ((float)count + CAUTION * (float)size);
    for (int64_t i = 0; i < size; i++) {
        float *pull = f->pull + i * filters;
        for (int64_t filter = 0; filter < filters; filter++)
            pull[filter] = trust * f->residual[f->order[i].index * filters + filter];
        for (int64_t j = 0; j < i; j++)
            tn_add_multiple(pull, -f->factor[i * size + j], f->pull + j * filters, filters);
        for (int64_t filter = 0; filter < filters; filter++)
            pull[filter] /= f->factor[i * size + i];
    }
    return TENON_OK;
}

/* Stores the integer nearest to `wanted`, and returns what that stands for. A partner that is not rounded yet is still
 * 0. */
static float round_weight(const fitter *f, int64_t filter, int64_t index, float wanted)
{
    int8_t *integers = f->stage->weights;
    const float step = f->format.block ? *block_scale(f, filter, index) : 1;
    int low = -f->largest - (f->format.bits == 4), high = f->largest;
    int least = -TN_PAIR_BOUND, most = TN_PAIR_BOUND;
    for (int p = 0; p < MOST_PARTNERS && f->partners[index][p] >= 0; p++) {
        const int partner = integers[weight_place(f, filter, f->partners[index][p])];
        *(partner < 0 ? &least : &most) -= partner;
    }
    low = least > low ? least : low;
    high = most < high ? most : high;
    wanted /= step;
    const int8_t integer =
        (int8_t)lrintf(wanted > (float)low ? (wanted < (float)high ? wanted : (float)high) : (float)low);
    integers[weight_place(f, filter, index)] = integer;
    return (float)integer * step;
}

static void round_block(fitter *f, int64_t start)
{
    int64_t size = f->size, filters = f->filters;
    for (int64_t i = size; i-- > 0;) {
        int64_t at = f->order[i].index;
        for (int64_t filter = 0; filter < filters; filter++) {
            float weight = f->block[filter * size + at];
            f->residual[filter] =
                round_weight(f, filter, start + at, weight + f->pull[i * filters + filter] / f->factor[i * size + i]) -
                weight;
            f->bias[filter] += (double)weight * f->error_means[at] - (double)f->residual[filter] * f->value_means[at];
        }
        for (int64_t j = 0; j < i; j++)
            tn_add_multiple(f->pull + j * filters, -f->factor[i * size + j], f->residual, filters);
    }
}

/* Without samples, all that can be repaired is the mean error, and only if a range file gave the input's means. */
static void round_to_nearest(fitter *f)
{
    const double *means = f->stage->input_means;
    for (int64_t i = 0; i < f->depth; i++) {
        double mean = means ? means[(f->group * f->depth + i) / f->patches.taps] : 0;
        mean *= f->input_gains[i] / f->patches.unit;
        for (int64_t filter = 0; filter < f->filters; filter++) {
            float weight = f->weights[filter * f->depth + i];
            f->bias[filter] -= (round_weight(f, filter, i, weight) - weight) * mean;
        }
    }
}

static tenon_status fit_group(fitter *f, int64_t block_size)
{
    for (int64_t i = 0; i < f->depth; i++)
        f->input_gains[i] = tn_input_gain(f->q, f->stage, (f->group * f->depth + i) / f->patches.taps);
    for (int64_t filter = 0; filter < f->filters; filter++)
        scale_filter(f, filter);
    if (!f->patches.count)
        round_to_nearest(f);
    for (int64_t start = 0; f->patches.count && start < f->depth; start += block_size) {
        f->size = f->depth - start < block_size ? f->depth - start : block_size;
        read_block(f, start);
        TN_TRY(factor_covariance(f));
        TN_TRY(find_pull(f));
        round_block(f, start);
    }
    for (int64_t filter = 0, at = f->group * f->filters; filter < f->filters; filter++, at++) {
        f->stage->bias[at] = (int32_t)lrint(fmin(fmax(f->bias[filter], -INT32_MAX), INT32_MAX));
        f->stage->real_bias[at] = (float)(f->bias[filter] * f->filter_scales[filter] * f->patches.unit);
    }
    return TENON_OK;
}

static bool allocate_scratch(fitter *f, tn_arena *arena, int64_t size)
{
    int64_t count = f->patches.count;
    const struct {
        float **array;
        int64_t length;
    } arrays[] = {
        {&f->weights, f->filters * f->depth},
        {&f->filter_scales, f->filters},
        {&f->input_gains, f->depth},
        {&f->ones, count},
        {&f->values, size * count},
        {&f->errors, size * count},
        {&f->value_means, size},
        {&f->error_means, size},
        {&f->moments, size * size},
        {&f->factor, size * size},
        {&f->block, f->filters * size},
        {&f->sums, count},
        {&f->pull, size * f->filters},
        {&f->residual, size * f->filters},
    };
    for (size_t i = 0; i < TN_COUNT(arrays); i++) {
        *arrays[i].array = TN_NEW(arena, float, arrays[i].length);
        if (!*arrays[i].array)
            return false;
    }
    f->bias = TN_NEW(arena, double, f->filters);
    f->order = TN_NEW(arena, element, size);
    f->partners = (void *)TN_NEW(arena, int64_t, f->depth * MOST_PARTNERS);
    return f->bias && f->order && f->partners;
}

static tenon_status fit_groups(fitter *f, const tn_recording *recording, tn_arena *scratch)
{
    int64_t blocks = (f->depth + MOST_BLOCK - 1) / MOST_BLOCK, block_size = (f->depth + blocks - 1) / blocks;
    int64_t wanted = LEAST_PATCHES + PATCHES_PER_WEIGHT * block_size;
    int64_t cached = MOST_GROUP_READS / block_size, least = PATCHES_PER_WEIGHT * block_size;
    if (f->filters == 1 && f->groups > 1 && wanted > cached)
        wanted = cached > least ? cached : least;
    if (!tn_pick_patches(f->q, f->stage, recording, wanted, scratch, &f->patches) ||
        !allocate_scratch(f, scratch, block_size))
        return tn_out_of_memory(f->q->error);
    for (int64_t i = 0; i < f->patches.count; i++)
        f->ones[i] = 1;
    f->largest = largest_weight(f);
    for (int64_t i = 0; i < f->depth; i++)
        find_partners(f, i, f->partners[i]);
    for (f->group = 0; f->group < f->groups; f->group++)
        TN_TRY(fit_group(f, block_size));
    return TENON_OK;
}

tenon_status tn_fit_product(tn_quantizer *q, tn_stage *stage, const tn_recording *recording)
{
    const tn_type *weights = &stage->node->inputs[1]->type;
    bool dense = stage->node->op == TN_OP_MATMUL;
    int64_t channels = weights->shape.dims[dense], depth = tn_element_count(weights) / channels;
    int64_t groups = dense ? 1 : stage->node->attrs.conv.groups;
    const tn_weight_format format = tn_weight_format_of(q, stage);
    if (!stage->weights) {
        stage->weights = TN_NEW(&q->arena, int8_t, channels * depth);
        stage->scales = TN_NEW(&q->arena, float, format.block ? channels *(depth / format.block + 1) : channels);
        stage->real_bias = TN_NEW(&q->arena, float, channels);
        stage->bias = TN_NEW(&q->arena, int32_t, channels);
    }
    if (recording->count)
        stage->input_means = TN_NEW(&q->arena, double, tn_input_channels(stage->node));
    if (!stage->weights || !stage->scales || !stage->bias || !stage->real_bias ||
        (recording->count && !stage->input_means))
        return tn_out_of_memory(q->error);
    memset(stage->weights, 0, (size_t)(channels * depth)); /* it may have been fitted before */
    fitter f = {.q = q,
                .stage = stage,
                .format = format,
                .takes_bytes = stage->integer && !tn_subject_of(q, stage)->is_short,
                .groups = groups,
                .filters = channels / groups,
                .depth = depth,
                .filter_stride = dense ? 1 : depth,
                .depth_stride = dense ? channels : 1};
    tn_arena scratch = {0};
    tenon_status status = fit_groups(&f, recording, &scratch);
    tn_arena_free(&scratch);
    return status;
}
