/* Looks the samples over before any is used: leaves out the outliers, and holds some back from fitting. */
#include "compiler/quantize/quantizer.h"

#include <math.h>
#include <stdlib.h>

enum {
    FEW_SAMPLES = 10,
    HELD_OUT_SHARE = 4, /* one in so many */
    MOST_HELD_OUT = 64,
    OUTLIER_SHARE = 20, /* at most one in so many */
    OUTLIER_GAP = 8,    /* covering an outlier would take three bits from every other sample */
    LEAST_COVERAGE = 4, /* samples should span one part in so many of what pixels can */
    BLANK_VALUES = 3    /* one for each colour */
};

/* What the samples of one input hold. */
typedef struct input_summary {
    float *magnitudes; /* the largest of each sample */
    float low, high;
    const void *blank; /* the first sample, while it has few values and every other equals it */
} input_summary;

static tenon_status allocate_inputs(tn_quantizer *q)
{
    q->inputs = TN_NEW(&q->arena, void *, q->graph->inputs.count);
    for (size_t i = 0; q->inputs && i < q->graph->inputs.count; i++) {
        q->inputs[i] = TN_NEW(&q->arena, char, tn_type_bytes(&q->graph->inputs.items[i].value->type));
        if (!q->inputs[i])
            return tn_out_of_memory(q->error);
    }
    return q->inputs ? TENON_OK : tn_out_of_memory(q->error);
}

tenon_status tn_load_sample(tn_quantizer *q, size_t sample)
{
    if (!q->inputs)
        TN_TRY(allocate_inputs(q));
    const tn_calibration_set *samples = q->samples;
    TN_TRY(samples->read(samples->user, sample, q->inputs, q->error));
    for (size_t i = 0; i < q->graph->inputs.count; i++) {
        const tn_port *port = &q->graph->inputs.items[i];
        const tn_type *type = &port->value->type;
        if (type->dtype == TENON_FLOAT32 && !tn_all_finite(q->inputs[i], tn_element_count(type)))
            return tn_fail(q->error, TENON_BAD_DATA,
                           "%s: this calibration sample for input '%s' holds NaN or infinity; repair or remove it",
                           samples->name(samples->user, sample, i), port->name);
        if (q->rounds_samples && tn_is_integer_input(q, i))
            tn_round_values(tn_tensor_of(q, port->value), q->inputs[i], q->inputs[i]);
    }
    return TENON_OK;
}

static bool has_few_values(const float *values, int64_t count)
{
    float seen[BLANK_VALUES];
    int found = 0;
    for (int64_t i = 0; i < count; i++) {
        int place = 0;
        while (place < found && seen[place] != values[i])
            place++;
        if (place == BLANK_VALUES)
            return false;
        seen[place] = values[i];
        found += place == found;
    }
    return true;
}

static tenon_status summarize_sample(tn_quantizer *q, size_t input, size_t sample, input_summary *summary)
{
    const tn_type *type = &q->graph->inputs.items[input].value->type;
    const float *values = q->inputs[input];
    int64_t count = type->dtype == TENON_FLOAT32 ? tn_element_count(type) : 0;
    if (!count)
        return TENON_OK;
    float low = values[0], high = values[0];
    for (int64_t i = 1; i < count; i++) {
        low = values[i] < low ? values[i] : low;
        high = values[i] > high ? values[i] : high;
    }
    summary->magnitudes[sample] = fmaxf(-low, high);
    summary->low = sample ? fminf(summary->low, low) : low;
    summary->high = sample ? fmaxf(summary->high, high) : high;
    if (!sample && has_few_values(values, count)) {
        summary->blank = tn_arena_copy(&q->arena, values, tn_type_bytes(type));
        return summary->blank ? TENON_OK : tn_out_of_memory(q->error);
    }
    if (summary->blank && memcmp(summary->blank, values, tn_type_bytes(type)) != 0)
        summary->blank = NULL;
    return TENON_OK;
}

static void note_narrow_samples(tn_builder *b, const tn_port *port, const input_summary *summary)
{
    static const char advice[] = "calibrate on samples like those that the model will see";
    tn_range pixels = port->preprocess && port->value->type.dtype == TENON_FLOAT32 ? tn_pixel_range(port->preprocess)
                                                                                   : (tn_range){0, 0};
    if (summary->blank)
        tn_note(b, "every calibration sample for input '%s' is blank or constant, so other values may be clipped; %s",
                port->name, advice);
    else if ((summary->high - summary->low) * LEAST_COVERAGE < pixels.high - pixels.low)
        tn_note(b,
                "the calibration samples for input '%s' span only %.3g to %.3g, of the %.3g to %.3g that images "
                "give, so other values may be clipped; %s",
                port->name, summary->low, summary->high, pixels.low, pixels.high, advice);
}

static int compare_floats(const void *first, const void *second)
{
    float a = *(const float *)first, b = *(const float *)second;
    return (a > b) - (a < b);
}

/* The magnitude that only outliers pass: a few samples that lie far beyond all the others, as a no-data mark does. */
static float outlier_bound(const float *sorted, size_t count)
{
    size_t most = count < FEW_SAMPLES ? 0 : (count + OUTLIER_SHARE - 1) / OUTLIER_SHARE;
    for (size_t first = count - most; first < count; first++)
        if (sorted[first - 1] > 0 && sorted[first] > OUTLIER_GAP * sorted[first - 1])
            return sorted[first - 1];
    return INFINITY;
}

static tenon_status mark_outliers(tn_quantizer *q, tn_builder *b, size_t input, const float *magnitudes, bool *outliers)
{
    const tn_port *port = &q->graph->inputs.items[input];
    size_t count = q->samples->count, found = 0, first = 0;
    if (port->preprocess || tn_tensor_of(q, port->value)->whole_numbers)
        return TENON_OK; /* a bright picture among dark ones, or a rare token, is as valid as the rest */
    float *sorted = tn_arena_copy(&q->arena, magnitudes, count * sizeof *sorted);
    if (!sorted)
        return tn_out_of_memory(q->error);
    qsort(sorted, count, sizeof *sorted, compare_floats);
    float bound = outlier_bound(sorted, count);
    for (size_t sample = 0; sample < count; sample++) {
        if (magnitudes[sample] <= bound)
            continue;
        outliers[sample] = true;
        first = found++ ? first : sample;
    }
    if (found)
        tn_note(b,
                "input '%s' stays within %.3g of zero, but for %zu calibration sample%s that reach%s %.3g, such as "
                "%s; the ranges leave such outliers out, so the model clips them",
                port->name, bound, found, found > 1 ? "s" : "", found > 1 ? "" : "es", sorted[count - 1],
                q->samples->name(q->samples->user, first, input));
    return TENON_OK;
}

static tenon_status share_out(tn_quantizer *q, const bool *outliers)
{
    tn_sample_list *lists[] = {&q->typical, &q->fitting, &q->held_out};
    for (size_t i = 0; i < TN_COUNT(lists); i++) {
        lists[i]->items = TN_NEW(&q->arena, size_t, q->samples->count);
        if (!lists[i]->items)
            return tn_out_of_memory(q->error);
    }
    for (size_t sample = 0; sample < q->samples->count; sample++)
        if (!outliers[sample])
            q->typical.items[q->typical.count++] = sample;
    uint64_t count = q->typical.count, held = tn_at_most((count + HELD_OUT_SHARE - 1) / HELD_OUT_SHARE, MOST_HELD_OUT);
    for (uint64_t i = 0; i < count; i++) {
        /* One from each stretch of the list, at a place that moves, in case the samples' kinds come round in turn. */
        uint64_t stretch = q->held_out.count, start = stretch * count / held, end = (stretch + 1) * count / held;
        bool is_held = stretch < held && i == end - 1 - stretch % (end - start);
        if (is_held)
            q->held_out.items[q->held_out.count++] = q->typical.items[i];
        if (!is_held || count == 1)
            q->fitting.items[q->fitting.count++] = q->typical.items[i];
    }
    return TENON_OK;
}

tenon_status tn_screen_samples(tn_quantizer *q, tn_builder *b)
{
    size_t count = q->samples->count, inputs = q->graph->inputs.count;
    if (!count)
        return TENON_OK;
    input_summary *summaries = TN_NEW(&q->arena, input_summary, inputs);
    float *magnitudes = TN_NEW(&q->arena, float, inputs *count);
    bool *outliers = TN_NEW(&q->arena, bool, count);
    if (!summaries || !magnitudes || !outliers)
        return tn_out_of_memory(q->error);
    for (size_t i = 0; i < inputs; i++)
        summaries[i].magnitudes = magnitudes + i * count;
    for (size_t sample = 0; sample < count; sample++) {
        q->host->progress(q->host->user, "reading samples", sample, count);
        TN_TRY(tn_load_sample(q, sample));
        for (size_t i = 0; i < inputs; i++)
            TN_TRY(summarize_sample(q, i, sample, &summaries[i]));
    }
    q->host->progress(q->host->user, "reading samples", count, count);
    if (count < FEW_SAMPLES)
        tn_note(b, "%zu calibration sample%s too few to show what the model will see; about 100 are enough", count,
                count > 1 ? "s are" : " is");
    for (size_t i = 0; i < inputs; i++) {
        if (!q->settings->ranges) /* or else the samples set no range */
            note_narrow_samples(b, &q->graph->inputs.items[i], &summaries[i]);
        TN_TRY(mark_outliers(q, b, i, summaries[i].magnitudes, outliers));
    }
    if (!memchr(outliers, false, count)) /* with many inputs, each sample may be an outlier of one */
        memset(outliers, 0, count);
    return share_out(q, outliers);
}
