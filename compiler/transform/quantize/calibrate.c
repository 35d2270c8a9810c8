/* Runs the float graph on one sample after another, and keeps statistics whose size does not depend on their number. */
#include "compiler/graph/copy.h"
#include "compiler/transform/quantize/quantizer.h"

#include <math.h>

enum {
    LANES = 16, /* running extremes that are kept side by side, so that the loop vectorises */
    HISTOGRAM_VALUES = 1 << 20,
    LEAST_VALUES_PER_SAMPLE = 1 << 12
};

bool tn_all_finite(const float *values, int64_t count)
{
    int others = 0;
    for (int64_t i = 0; i < count; i++)
        others |= !(fabsf(values[i]) < INFINITY);
    return !others;
}

/* Takes in one sample's values of a tensor. */
typedef tenon_status observer(tn_quantizer *q, tn_tensor *tensor, const float *values, size_t sample);

static tenon_status observe_samples(tn_quantizer *q, tn_probe *probe, const tn_value *const *values, size_t count,
                                    observer *observe, const char *stage)
{
    int64_t *sums = TN_NEW(&q->arena, int64_t, q->variable_count);
    if (!sums)
        return tn_out_of_memory(q->error);
    for (size_t sample = 0; sample < q->used.count; sample++) {
        q->host->progress(q->host->user, stage, sample, q->used.count);
        TN_TRY(tn_load_sample(q, q->used.items[sample]));
        tenon_status status = q->host->run(probe, q->variables, (const void *const *)q->inputs, q->error);
        for (size_t i = 0; i < count && status == TENON_OK; i++)
            status = observe(q, tn_tensor_of(q, values[i]), q->host->value(probe, i), sample);
        if (status != TENON_OK) {
            tn_prefix_error(q->error,
                            "on calibration sample %s: ", q->samples->name(q->samples->user, q->used.items[sample], 0));
            return status;
        }
        tn_tally_sizes(q, sums, sample, q->used.count);
    }
    q->host->progress(q->host->user, stage, q->used.count, q->used.count);
    return tn_weigh_stages(q);
}

tenon_status tn_open_float_probe(const tn_quantizer *q, const tn_value *const *values, size_t count, tn_probe **probe)
{
    tn_graph copy = {0};
    tn_builder b = {.graph = &copy, .error = q->error};
    b.status = tn_graph_copy(q->graph, values, count, &copy, q->error);
    for (size_t i = 0; i < count && b.status == TENON_OK; i++)
        copy.outputs.items[i].value = tn_to_stored(&b, tn_tensor_of(q, values[i]), copy.outputs.items[i].value);
    tenon_status status = b.status == TENON_OK ? q->host->open(&copy, NULL, 0, q->spans, probe, q->error) : b.status;
    tn_graph_free(&copy);
    return status;
}

static tenon_status observe_watched(tn_quantizer *q, observer *observe, const char *stage)
{
    const tn_value **values = TN_NEW(&q->arena, const tn_value *, q->tensor_count);
    if (!values)
        return tn_out_of_memory(q->error);
    size_t count = 0;
    for (size_t i = 0; i < q->tensor_count; i++)
        if (q->tensors[i].observed)
            values[count++] = q->tensors[i].value;
    if (!count)
        return TENON_OK;
    tn_probe *probe = NULL;
    tenon_status status = tn_open_float_probe(q, values, count, &probe);
    if (status == TENON_OK)
        status = observe_samples(q, probe, values, count, observe, stage);
    q->host->close(probe);
    return status;
}

static void widen(float *restrict lows, float *restrict highs, const float *restrict values, int64_t count)
{
    for (int64_t i = 0; i < count; i++) {
        lows[i] = values[i] < lows[i] ? values[i] : lows[i];
        highs[i] = values[i] > highs[i] ? values[i] : highs[i];
    }
}

static void widen_one(float *low, float *high, const float *values, int64_t count)
{
    float lows[LANES] = {0}, highs[LANES] = {0};
    for (int64_t i = 0; i < count; i += LANES)
        widen(lows, highs, values + i, count - i < LANES ? count - i : LANES);
    for (int lane = 0; lane < LANES; lane++) {
        *low = lows[lane] < *low ? lows[lane] : *low;
        *high = highs[lane] > *high ? highs[lane] : *high;
    }
}

static tenon_status observe_extremes(tn_quantizer *q, tn_tensor *tensor, const float *values, size_t sample)
{
    (void)sample;
    int64_t count = tn_count_at(tensor->value, q->variables), channels = tensor->channels,
            inner = tn_size_at(tn_stored_inner(tensor), q->variables);
    tensor->values_seen += count;
    if (!tn_all_finite(values, count)) {
        tn_set_error(q->error, TENON_BAD_DATA,
                     "its result holds NaN or infinity, which 8 bits cannot; check the sample and the preprocessing, "
                     "or name the layers that read it with --keep-float");
        tn_blame_layer(q->error, tensor->value->producer ? tensor->value->producer->layer : NULL);
        return TENON_BAD_DATA;
    }
    for (const float *end = values + count; values < end; values += channels * inner) {
        if (inner == 1)
            widen(tensor->lows, tensor->highs, values, channels);
        for (int64_t c = 0; inner > 1 && c < channels; c++)
            widen_one(&tensor->lows[c], &tensor->highs[c], values + c * inner, inner);
    }
    return TENON_OK;
}

tenon_status tn_find_extremes(tn_quantizer *q)
{
    for (tn_tensor *tensor = q->tensors; tensor < q->tensors + q->tensor_count; tensor++) {
        if (!tensor->observed)
            continue;
        tensor->lows = TN_NEW(&q->arena, float, tensor->channels);
        tensor->highs = TN_NEW(&q->arena, float, tensor->channels);
        if (!tensor->lows || !tensor->highs)
            return tn_out_of_memory(q->error);
    }
    return q->settings->ranges ? tn_take_ranges(q) : observe_watched(q, observe_extremes, "finding ranges");
}

bool tn_widen_unseen(tn_quantizer *q, tn_builder *b)
{
    const tn_value *first = NULL;
    for (tn_tensor *tensor = q->tensors; tensor < q->tensors + q->tensor_count && !q->settings->ranges; tensor++) {
        if (!tensor->observed || tensor->values_seen)
            continue;
        tensor->wide = true;
        tensor->float_port = tensor->integer_port;
        first = first ? first : tensor->value;
    }
    if (first)
        tn_note(b,
                "'%.200s' is empty on every calibration sample, so what reads it stays in float; calibrate on samples "
                "in which the model finds something",
                first->producer ? first->producer->layer->name
                : first->name   ? first->name
                                : "");
    return first;
}

tn_range tn_channel_range(const tn_tensor *tensor, int64_t channel)
{
    float gain = tn_gain(tensor, channel);
    return (tn_range){fmaxf(tensor->lows[channel] * gain, fminf(tensor->limits.low, 0)),
                      fminf(tensor->highs[channel] * gain, fmaxf(tensor->limits.high, 0))};
}

tn_range tn_whole_range(const tn_tensor *tensor)
{
    tn_range whole = {0, 0};
    for (int64_t c = 0; c < tensor->channels; c++)
        whole = tn_join_ranges(whole, tn_channel_range(tensor, c));
    return whole;
}

static uint32_t common_divisor(uint32_t a, uint32_t b)
{
    while (b) {
        uint32_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

/* A stride through a large tensor that visits every channel and position alike: it shares no factor with the size. */
static uint32_t thinning_stride(const tn_quantizer *q, uint32_t count)
{
    uint32_t stride = (uint32_t)(count / (HISTOGRAM_VALUES / q->used.count + LEAST_VALUES_PER_SAMPLE));
    while (stride > 1 && common_divisor(count, stride) > 1)
        stride++;
    return stride > 1 ? stride : 1;
}

static tenon_status observe_histogram(tn_quantizer *q, tn_tensor *tensor, const float *values, size_t sample)
{
    tn_histogram *h = tensor->histogram;
    if (!h)
        return TENON_OK;
    uint32_t count = (uint32_t)tn_count_at(tensor->value, q->variables), stride = thinning_stride(q, count);
    uint32_t inner = (uint32_t)tn_size_at(tn_stored_inner(tensor), q->variables), channels = (uint32_t)tensor->channels;
    /* Only a tensor whose channels are traced is walked in its stored order. */
    tn_shape shape = tn_shape_at(&tensor->value->type.shape, q->variables);
    uint32_t planes = tensor->stored_channels_last && channels == 1 ? (uint32_t)shape.dims[1] : 1;
    uint32_t plane = planes > 1 ? (uint32_t)tn_shape_product(&shape, 2, shape.rank) : 1;
    double bins_per_unit = TN_HISTOGRAM_BINS / ((double)h->range.high - h->range.low);
    for (uint32_t i = (uint32_t)(sample % stride); i < count; i += stride) {
        uint32_t within = i % (planes * plane), at = i - within + within % plane * planes + within / plane;
        double value = tensor->gains ? values[i] * tensor->gains[i / inner % channels] : values[at];
        double place = (value - h->range.low) * bins_per_unit;
        int bin = place > 0 ? (int)(place < TN_HISTOGRAM_BINS ? place : TN_HISTOGRAM_BINS - 1) : 0;
        h->zeros += value == 0;
        h->counts[bin] += value != 0;
    }
    return TENON_OK;
}

tenon_status tn_fill_histograms(tn_quantizer *q)
{
    for (tn_tensor *tensor = q->tensors; tensor < q->tensors + q->tensor_count; tensor++) {
        tn_range range = tensor->quantized || tensor->integer_port ? tn_whole_range(tensor) : (tn_range){0, 0};
        if (range.low == range.high)
            continue;
        tensor->histogram = TN_NEW(&q->arena, tn_histogram, 1);
        if (!tensor->histogram)
            return tn_out_of_memory(q->error);
        tensor->histogram->range = range;
    }
    return observe_watched(q, observe_histogram, "refining ranges");
}
