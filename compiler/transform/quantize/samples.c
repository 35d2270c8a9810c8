/* Screens the calibration samples before any is used. It leaves out those that hold a no-data value, such as -9999, and
 * holds some back from fitting, to check the result on. */
#include "compiler/graph/number.h"
#include "compiler/transform/quantize/quantizer.h"

#include <math.h>
#include <stdlib.h>

enum {
    FEW_SAMPLES = 10,
    HELD_OUT_SHARE = 4, /* one in so many */
    MOST_HELD_OUT = 64,
    MOST_CHECKED = 256,
    OUTLIER_SHARE = 20, /* at most one in so many */
    OUTLIER_GAP = 8,    /* times the magnitude of all the other samples */
    MARK_GAP = 32,
    LEAST_COVERAGE = 4, /* samples should span one part in so many of what pixels can */
    BLANK_VALUES = 3    /* one for each colour */
};

#define CHECK_WORK 2e10 /* by the cost model, for the samples that are checked though they were fitted on */

typedef enum sample_kind {
    ORDINARY,
    RARE,  /* far larger than the others, but it may be the very event that the model is for */
    MARKED /* it owes its size to one number, such as -9999 for missing data */
} sample_kind;

/* What the samples of one input hold. */
typedef struct input_summary {
    float *magnitudes; /* the largest of each sample */
    float low, high;
    const void *repeated; /* the first sample, while every other equals it as far as both go */
    size_t repeated_bytes;
    bool has_values;
} input_summary;

/* They have room for the upper bounds, but only the pages that a sample fills are ever touched. */
static tenon_status allocate_inputs(tn_quantizer *q)
{
    q->shapes = TN_NEW(&q->arena, tn_shape, q->graph->inputs.count);
    q->reals = q->shapes ? TN_NEW(&q->arena, float *, q->graph->inputs.count) : NULL;
    q->inputs = q->reals ? TN_NEW(&q->arena, void *, q->graph->inputs.count) : NULL;
    for (size_t i = 0; q->inputs && i < q->graph->inputs.count; i++) {
        const tn_type *type = &q->graph->inputs.items[i].value->type;
        q->inputs[i] = TN_NEW(&q->arena, char, tn_type_bytes(type));
        if (type->dtype == TENON_FLOAT32)
            q->reals[i] = q->inputs[i];
        if (type->dtype == TENON_FLOAT16)
            q->reals[i] = TN_NEW(&q->arena, float, tn_type_bytes(type) / tenon_dtype_size(TENON_FLOAT16));
        if (!q->inputs[i] || (type->dtype == TENON_FLOAT16 && !q->reals[i]))
            return tn_out_of_memory(q->error);
    }
    return q->inputs ? TENON_OK : tn_out_of_memory(q->error);
}

tenon_status tn_load_sample(tn_quantizer *q, size_t sample)
{
    if (!q->inputs)
        TN_TRY(allocate_inputs(q));
    const tn_calibration_set *samples = q->samples;
    TN_TRY(samples->read(samples->user, sample, q->inputs, q->shapes, q->error));
    TN_TRY(tn_take_sizes(q, sample));
    for (size_t i = 0; i < q->graph->inputs.count; i++) {
        const tn_port *port = &q->graph->inputs.items[i];
        const tn_type *type = &port->value->type;
        int64_t count = tn_count_at(port->value, q->variables);
        for (int64_t j = 0; type->dtype == TENON_FLOAT16 && j < count; j++)
            q->reals[i][j] = (float)tn_load_real(TENON_FLOAT16, q->inputs[i], j);
        if (q->reals[i] && !tn_all_finite(q->reals[i], count))
            return tn_fail(q->error, TENON_BAD_DATA,
                           "%s: this calibration sample for input '%s' holds NaN or infinity; repair or remove it",
                           samples->name(samples->user, sample, i), port->name);
        if (q->rounds_samples && tn_is_integer_input(q, i))
            tn_round_values(tn_tensor_of(q, port->value), q->inputs[i], count, q->inputs[i]);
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
    const float *values = q->reals[input];
    int64_t count = values ? tn_count_at(q->graph->inputs.items[input].value, q->variables) : 0;
    size_t bytes = (size_t)count * sizeof *values;
    if (!count)
        return TENON_OK;
    float low = values[0], high = values[0];
    for (int64_t i = 1; i < count; i++) {
        low = values[i] < low ? values[i] : low;
        high = values[i] > high ? values[i] : high;
    }
    summary->magnitudes[sample] = fmaxf(-low, high);
    bool is_first = !summary->has_values;
    summary->has_values = true;
    summary->low = is_first ? low : fminf(summary->low, low);
    summary->high = is_first ? high : fmaxf(summary->high, high);
    if (is_first && (q->samples->count > 1 || has_few_values(values, count))) {
        summary->repeated = tn_arena_copy(&q->arena, values, bytes);
        summary->repeated_bytes = bytes;
        return summary->repeated ? TENON_OK : tn_out_of_memory(q->error);
    }
    if (summary->repeated && memcmp(summary->repeated, values, tn_at_most(bytes, summary->repeated_bytes)) != 0)
        summary->repeated = NULL;
    return TENON_OK;
}

static void note_narrow_samples(tn_builder *b, const tn_port *port, const input_summary *summary)
{
    static const char advice[] = "calibrate on samples like those that the model will see";
    bool is_screened = port->value->type.dtype == TENON_FLOAT32 || port->value->type.dtype == TENON_FLOAT16;
    tn_range pixels = port->preprocess && is_screened ? tn_pixel_range(port->preprocess) : (tn_range){0, 0};
    if (summary->repeated)
        tn_note(b,
                "every calibration sample for input '%s' is blank or constant, or the same, so other values may be "
                "clipped; %s",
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

/* The magnitude that only outliers pass: a few samples that lie far beyond all the others. */
static float outlier_bound(const float *sorted, size_t count)
{
    size_t most = count < FEW_SAMPLES ? 0 : (count + OUTLIER_SHARE - 1) / OUTLIER_SHARE;
    for (size_t first = count - most; first < count; first++)
        if (sorted[first - 1] > 0 && sorted[first] > OUTLIER_GAP * sorted[first - 1])
            return sorted[first - 1];
    return INFINITY;
}

/* A real event passes through many values on its way up. */
static bool holds_mark(const float *values, int64_t count, float bound, float magnitude)
{
    for (int64_t i = 0; i < count; i++)
        if (fabsf(values[i]) > OUTLIER_GAP * bound && fabsf(values[i]) != magnitude)
            return false;
    return magnitude > MARK_GAP * bound;
}

static tenon_status find_outliers(tn_quantizer *q, tn_builder *b, size_t input, const float *magnitudes,
                                  sample_kind *kinds)
{
    const tn_port *port = &q->graph->inputs.items[input];
    size_t count = q->samples->count, marked = 0, first = 0;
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
        TN_TRY(tn_load_sample(q, sample));
        bool is_marked = holds_mark(q->reals[input], tn_count_at(port->value, q->variables), bound, magnitudes[sample]);
        kinds[sample] = is_marked || kinds[sample] == MARKED ? MARKED : RARE;
        first = is_marked && !marked++ ? sample : first;
    }
    if (marked)
        tn_note(b,
                "%s holds a number of size %.4g for input '%s', where other samples stay within %.3g; it is taken to "
                "mark missing data, so the ranges leave such samples out and the model clips such values",
                q->samples->name(q->samples->user, first, input), magnitudes[first], port->name, bound);
    return TENON_OK;
}

static void append(tn_sample_list *list, size_t sample)
{
    list->items[list->count++] = sample;
}

/* Rare samples would sway the fitting, and the check needs them most. */
static void hold_out(tn_quantizer *q, const sample_kind *kinds)
{
    uint64_t count = q->used.count, held = tn_at_most((count + HELD_OUT_SHARE - 1) / HELD_OUT_SHARE, MOST_HELD_OUT);
    for (uint64_t i = 0, stretch = 0; i < count; i++) {
        /* One from each stretch of the list, at a place that moves, in case the samples' kinds come round in turn. */
        uint64_t start = stretch * count / held, end = (stretch + 1) * count / held;
        bool is_chosen = stretch < held && i == end - 1 - stretch % (end - start);
        size_t sample = q->used.items[i];
        bool is_held = is_chosen || (kinds[sample] == RARE && q->checked.count < MOST_HELD_OUT);
        stretch += is_chosen;
        if (is_held)
            append(&q->checked, sample);
        if ((!is_held && kinds[sample] == ORDINARY) || count == 1)
            append(&q->fitting, sample);
    }
    q->held_out_count = q->checked.count;
}

static tenon_status share_out(tn_quantizer *q, const sample_kind *kinds)
{
    tn_sample_list *lists[] = {&q->used, &q->fitting, &q->checked};
    for (size_t i = 0; i < TN_COUNT(lists); i++) {
        lists[i]->items = TN_NEW(&q->arena, size_t, q->samples->count + 1);
        if (!lists[i]->items)
            return tn_out_of_memory(q->error);
    }
    for (size_t sample = 0; sample < q->samples->count; sample++)
        if (kinds[sample] != MARKED)
            append(&q->used, sample);
    hold_out(q, kinds);
    size_t more = tn_at_most((size_t)fmin(CHECK_WORK / tn_float_run_cost(q), MOST_CHECKED), q->fitting.count);
    for (size_t i = 0; i < more; i++)
        append(&q->checked, tn_spread(q->fitting, i, more));
    return TENON_OK;
}

tenon_status tn_screen_samples(tn_quantizer *q, tn_builder *b)
{
    TN_TRY(tn_start_sizes(q));
    size_t count = q->samples->count, inputs = q->graph->inputs.count;
    if (!count)
        return TENON_OK;
    input_summary *summaries = TN_NEW(&q->arena, input_summary, inputs);
    float *magnitudes = TN_NEW(&q->arena, float, inputs *count);
    sample_kind *kinds = TN_NEW(&q->arena, sample_kind, count);
    int64_t *sums = TN_NEW(&q->arena, int64_t, q->variable_count);
    if (!summaries || !magnitudes || !kinds || !sums)
        return tn_out_of_memory(q->error);
    for (size_t i = 0; i < inputs; i++)
        summaries[i].magnitudes = magnitudes + i * count;
    for (size_t sample = 0; sample < count; sample++) {
        q->host->progress(q->host->user, "reading samples", sample, count);
        TN_TRY(tn_load_sample(q, sample));
        TN_TRY(tn_check_conditions(q, sample));
        tn_tally_sizes(q, sums, sample, count);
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
        TN_TRY(find_outliers(q, b, i, summaries[i].magnitudes, kinds));
    }
    size_t ordinary = 0;
    for (size_t sample = 0; sample < count; sample++)
        ordinary += kinds[sample] == ORDINARY;
    if (ordinary < count / 2) /* with many inputs, each sample may be an outlier of one */
        memset(kinds, 0, count * sizeof *kinds);
    TN_TRY(tn_weigh_stages(q));
    return share_out(q, kinds);
}
