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

/* A tensor's values in their stored order, each time that a run computes them. */
typedef struct sighting {
    tn_tensor *tensor;
    const float *values;
    int64_t count, inner;  /* the second as in tn_tensor, for that order */
    int64_t planes, plane; /* if it is stored with its channels last: their number, and its pixels; otherwise 1 */
} sighting;

typedef struct watch watch;
typedef tenon_status observer(const watch *w, const sighting *s);

struct watch {
    tn_quantizer *q;
    observer *observe;
    size_t sample;
    tenon_status status;
};

static void take_sighting(void *user, size_t index, const tn_shape *shape, const float *values)
{
    watch *w = user;
    tn_tensor *tensor = &w->q->tensors[index];
    const int last = shape->rank - 1, axis = tn_channel_axis_of(tensor);
    sighting s = {tensor, values, tn_shape_product(shape, 0, shape->rank), 1, 1, 1};
    if (tensor->stored_channels_last) {
        s.planes = shape->dims[last];
        s.plane = tn_shape_product(shape, 1, last);
    }
    if (tensor->channels == 1)
        s.inner = s.count;
    else if (!tensor->stored_channels_last)
        s.inner = tn_is_open(tensor->inner) ? tn_shape_product(shape, axis + 1, shape->rank) : tensor->inner;
    if (w->status == TENON_OK)
        w->status = w->observe(w, &s);
}

static tenon_status observe_samples(watch *w, tn_probe *probe, const char *stage)
{
    tn_quantizer *q = w->q;
    int64_t *sums = TN_NEW(&q->arena, int64_t, q->variable_count);
    if (!sums)
        return tn_out_of_memory(q->error);
    q->host->watch(probe, take_sighting, w);
    for (; w->sample < q->used.count; w->sample++) {
        const size_t sample = q->used.items[w->sample];
        q->host->progress(q->host->user, stage, w->sample, q->used.count);
        TN_TRY(tn_load_sample(q, sample));
        tenon_status status = q->host->run(probe, q->variables, (const void *const *)q->inputs, q->error);
        if (status != TENON_OK || w->status != TENON_OK) {
            tn_prefix_error(q->error, "on calibration sample %s: ", q->samples->name(q->samples->user, sample, 0));
            return status != TENON_OK ? status : w->status;
        }
        tn_tally_sizes(q, sums, w->sample, q->used.count);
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
    bool observes = false;
    for (size_t i = 0; i < q->tensor_count; i++)
        observes |= q->tensors[i].observed;
    if (!observes)
        return q->used.count ? tn_weigh_stages(q) : TENON_OK;
    tn_probe *probe = NULL;
    tenon_status status = tn_open_whole_probe(q, TN_FORM_WATCHED, NULL, 0, 0, &probe);
    if (status == TENON_OK)
        status = observe_samples(&(watch){.q = q, .observe = observe}, probe, stage);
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

static tenon_status observe_extremes(const watch *w, const sighting *s)
{
    const tn_quantizer *q = w->q;
    tn_tensor *tensor = s->tensor;
    const float *values = s->values;
    const int64_t count = s->count, channels = tensor->channels, inner = s->inner;
    tensor->values_seen += count;
    if (!tn_all_finite(values, count)) {
        tn_set_error(q->error, TENON_BAD_DATA,
                     "its result holds NaN or infinity, which 8 bits cannot; check the sample and the preprocessing, "
                     "or name the layers that read it with --keep-float");
        tn_blame_layer(q->error, tensor->value->producer ? tensor->value->producer->layer : NULL);
        return TENON_BAD_DATA;
    }
    for (int64_t i = 0; tensor->sums && i < count; i++)
        tensor->sums[i / inner % channels] += values[i];
    for (const float *end = values + count; values < end; values += channels * inner) {
        if (inner == 1)
            widen(tensor->lows, tensor->highs, values, channels);
        for (int64_t c = 0; inner > 1 && c < channels; c++)
            widen_one(&tensor->lows[c], &tensor->highs[c], values + c * inner, inner);
    }
    return TENON_OK;
}

/* A product in a loop or a branch is not fitted to samples, but its bias can make up for its weights' mean error. */
static tenon_status visit_unfitted(tn_quantizer *q, bool (*visit)(tn_quantizer *q, tn_stage *stage, tn_tensor *input))
{
    for (tn_stage *stage = q->stages.items; stage < q->stages.items + q->stages.count; stage++) {
        tn_tensor *input =
            stage->in_region && stage->integer && stage->role == TN_ROLE_PRODUCT ? tn_subject_of(q, stage) : NULL;
        if (input && input->channels > 1 &&
            tn_channel_axis_of(input) == tn_product_channel_axis(stage->node, input->value) && !visit(q, stage, input))
            return tn_out_of_memory(q->error);
    }
    return TENON_OK;
}

static bool start_sums(tn_quantizer *q, tn_stage *stage, tn_tensor *input)
{
    (void)stage;
    return (input->sums = TN_NEW(&q->arena, double, input->channels)) != NULL;
}

static bool take_means(tn_quantizer *q, tn_stage *stage, tn_tensor *input)
{
    stage->input_means = TN_NEW(&q->arena, double, input->channels);
    for (int64_t c = 0; stage->input_means && input->values_seen && c < input->channels; c++)
        stage->input_means[c] = input->sums[c] * (double)input->channels / (double)input->values_seen;
    return stage->input_means;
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
    if (q->settings->ranges)
        return tn_take_ranges(q);
    TN_TRY(visit_unfitted(q, start_sums));
    TN_TRY(observe_watched(q, observe_extremes, "finding ranges"));
    return visit_unfitted(q, take_means);
}

bool tn_widen_unseen(tn_quantizer *q, tn_builder *b)
{
    const tn_value *first = NULL;
    for (tn_tensor *tensor = q->tensors; tensor < q->tensors + q->tensor_count && !q->settings->ranges; tensor++) {
        if (!tensor->observed || tensor->values_seen)
            continue;
        tensor->width = TN_WIDTH_FLOAT;
        tensor->float_port = tensor->integer_port;
        first = first ? first : tensor->value;
    }
    if (first)
        tn_note(b,
                "'%.200s' is empty, or is never computed, on every calibration sample, so what reads it stays in "
                "float; calibrate on samples "
                "in which the model finds something",
                first->producer ? first->producer->layer->name
                : first->name   ? first->name
                                : "");
    return first;
}

tn_range tn_channel_range(const tn_tensor *tensor, int64_t channel)
{
    float gain = tensor->gains ? tensor->gains[channel] : 1;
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

static tenon_status observe_histogram(const watch *w, const sighting *s)
{
    const tn_tensor *tensor = s->tensor;
    tn_histogram *h = tensor->histogram;
    if (!h)
        return TENON_OK;
    const float *values = s->values;
    const size_t sample = w->sample;
    uint32_t count = (uint32_t)s->count, stride = thinning_stride(w->q, count);
    uint32_t inner = (uint32_t)s->inner, channels = (uint32_t)tensor->channels;
    /* Only a tensor whose channels are traced is walked in its stored order. */
    uint32_t planes = channels == 1 ? (uint32_t)s->planes : 1, plane = planes > 1 ? (uint32_t)s->plane : 1;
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
