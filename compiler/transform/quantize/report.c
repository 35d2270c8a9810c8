/* Tells the user what the quantiser did, and what it measured. */
#include "compiler/transform/quantize/check.h"

#define MOST_NAMED 6
#define EXACT_DECIBELS 120 /* all that is left is the rounding of float32 */

static const char *plural(size_t count)
{
    return count == 1 ? "" : "s";
}

static void report_samples(const tn_quantizer *q, tn_buffer *report)
{
    size_t outliers = q->samples->count - q->used.count, skipped = q->samples->skipped_files;
    if (!q->samples->count) {
        tn_buffer_format(report, "Samples:  none, so the result was not checked; --calibration would do that\n");
        return;
    }
    tn_buffer_format(report, "Samples:  %zu used", q->used.count);
    if (q->used.count > 1)
        tn_buffer_format(report, ", %zu of them held back from fitting to check the result", q->held_out_count);
    else
        tn_buffer_format(report, ", for fitting and for checking alike, which flatters the result");
    if (outliers)
        tn_buffer_format(report, "; %zu outlier%s left out", outliers, plural(outliers));
    if (skipped)
        tn_buffer_format(report, "; %zu other file%s skipped", skipped, plural(skipped));
    tn_buffer_format(report, "\n");
}

static void describe_noise(const tn_noise *noise, tn_buffer *text)
{
    if (tn_decibels(noise->overall) > EXACT_DECIBELS) {
        tn_buffer_format(text, "as exact as the float model");
        return;
    }
    tn_buffer_format(text, "%.1f dB", tn_decibels(noise->overall));
    if (noise->worst_sample > 0)
        tn_buffer_format(text, " (worst sample %.1f dB, worst column %.1f dB)", tn_decibels(noise->worst_sample),
                         tn_decibels(noise->worst_column));
}

static void report_fidelity(const tn_quantizer *q, const tn_outcome *outcome, tn_buffer *report)
{
    const tn_quantize_settings *settings = q->settings;
    tn_buffer_format(report, "Fidelity: ");
    describe_noise(&outcome->fidelity.noise, report);
    tn_buffer_format(report, "; the %s is %g dB", settings->activations == TN_ACTIVATIONS_AUTO ? "target" : "floor",
                     outcome->target);
    if (outcome->first_noise > outcome->fidelity.noise.overall)
        tn_buffer_format(report, ", and the first attempt gave %.1f dB", tn_decibels(outcome->first_noise));
    if (outcome->port_noise > 0)
        tn_buffer_format(report, "\nPorts:    their own rounding, which is not in that figure, gives %.1f dB",
                         tn_decibels(outcome->port_noise));
    tn_buffer_format(report, "\n");
}

static bool is_layer_with_weights(const tn_stage *stage)
{
    const tn_role role = tn_role_of(stage->node);
    return role == TN_ROLE_PRODUCT || role == TN_ROLE_RECURRENT;
}

/* Layers go by the names that --keep-float takes. Only the line for float is written if it has none. */
static void report_width(const tn_quantizer *q, tn_width width, tn_buffer *report)
{
    static const char *const headings[] = {
        [TN_WIDTH_16] = "In int16:", [TN_WIDTH_DYNAMIC] = "Dynamic: ", [TN_WIDTH_FLOAT] = "In float:"};
    size_t layers = 0, count = 0;
    tn_buffer names = {0};
    for (const tn_stage *stage = q->stages.items; stage < q->stages.items + q->stages.count; stage++) {
        layers += is_layer_with_weights(stage);
        if (is_layer_with_weights(stage) && tn_stage_width(q, stage) == width && ++count <= MOST_NAMED)
            tn_buffer_format(&names, "%s'%.100s'", count > 1 ? ", " : "", stage->node->layer->name);
    }
    if (layers && (count || width == TN_WIDTH_FLOAT))
        tn_buffer_format(report, "%s %zu of the %zu convolutions and dense layers", headings[width], count, layers);
    else if (width == TN_WIDTH_FLOAT)
        tn_buffer_format(report, "In float: everything, since no convolution or dense layer has constant weights");
    if (count && count < layers)
        tn_buffer_format(report, " (%s%s)", names.data ? names.data : "", count > MOST_NAMED ? ", ..." : "");
    if (count && width != TN_WIDTH_FLOAT)
        tn_buffer_format(report, "\n");
    report->failed |= names.failed;
    tn_buffer_free(&names);
}

static void report_widths(const tn_quantizer *q, tn_buffer *report)
{
    size_t others = 0;
    for (const tn_stage *stage = q->stages.items; stage < q->stages.items + q->stages.count; stage++) {
        bool reads_wide = false;
        for (int i = 0; i < stage->node->input_count && stage->role == TN_ROLE_ARITHMETIC; i++)
            reads_wide |= tn_is_operand(stage, i) && tn_tensor_of(q, stage->node->inputs[i])->width > TN_WIDTH_16;
        others += reads_wide && tn_needs_ranges(q->settings->activations);
    }
    for (tn_width width = TN_WIDTH_16; width <= TN_WIDTH_FLOAT; width++)
        report_width(q, width, report);
    if (others)
        tn_buffer_format(report, ", and %zu smaller operation%s between them", others, plural(others));
}

/* Where the user chose a format, or the weights are all that is rounded. */
static void report_weights(const tn_quantizer *q, tn_buffer *report)
{
    static const char *const names[] = {"int4", "int8", "float16", "float32"};
    double counts[TN_COUNT(names)] = {0}, total = 0;
    for (const tn_stage *stage = q->stages.items; stage < q->stages.items + q->stages.count; stage++) {
        const tn_role role = tn_role_of(stage->node);
        if (!is_layer_with_weights(stage) && role != TN_ROLE_TABLE)
            continue;
        double count = (double)tn_element_count(tn_input_type(stage->node, role != TN_ROLE_TABLE));
        count += role == TN_ROLE_RECURRENT
                     ? (double)tn_element_count(tn_input_type(stage->node, TN_RECURRENT_RECURRENCE))
                     : 0;
        count = stage->tied && stage->compact && !tn_is_fitted(q, stage) ? 0 : count;
        counts[stage->compact ? (size_t)tn_weight_format_of(q, stage).bits / 8 : TN_COUNT(names) - 1] += count;
        total += count;
    }
    const char *separator = "Weights:  ";
    for (size_t i = 0; i < TN_COUNT(names); i++) {
        if (counts[i] <= 0)
            continue;
        tn_buffer_format(report, "%s%.3g%% in %s", separator, 100 * counts[i] / total, names[i]);
        separator = ", ";
    }
    if (total > 0)
        tn_buffer_format(report, "\n");
}

static void note_float_port(tn_builder *b, const tn_quantizer *q, const char *kind, const tn_port *port)
{
    const tn_tensor *tensor = tn_tensor_of(q, port->value);
    if (port->value->type.dtype == TENON_FLOAT32 && tensor->whole_numbers)
        tn_note(b, "%s '%s' holds whole numbers or is compared exactly, so it stays float32", kind, port->name);
    else if (port->value->type.dtype == TENON_FLOAT32 && tensor->has_count)
        tn_note(b, "%s '%s' has a size that the data decide, so it stays float32", kind, port->name);
    else if (port->value->type.dtype == TENON_FLOAT32 && tn_must_stay_exact(tensor))
        tn_note(b, "%s '%s' decides a size or follows from sizes alone, so it stays float32", kind, port->name);
    else if (tensor->float_port && (tensor->values_seen || q->settings->ranges || !tensor->observed))
        tn_note(b, "%s '%s' holds values of unlike ranges, which one 8-bit scale cannot serve, so it stays float32",
                kind, port->name);
}

static void note_float_ports(const tn_quantizer *q, tn_builder *b)
{
    for (size_t i = 0; q->settings->input_type && i < q->graph->inputs.count; i++)
        note_float_port(b, q, "input", &q->graph->inputs.items[i]);
    for (size_t i = 0; q->settings->output_type && i < q->graph->outputs.count; i++)
        note_float_port(b, q, "output", &q->graph->outputs.items[i]);
}

void tn_report_outcome(const tn_quantizer *q, const tn_outcome *outcome, tn_builder *b, tn_buffer *report)
{
    note_float_ports(q, b);
    report_samples(q, report);
    if (q->used.count)
        report_fidelity(q, outcome, report);
    if (q->settings->weights || !tn_needs_ranges(q->settings->activations))
        report_weights(q, report);
    report_widths(q, report);
}

static void name_culprit(const tn_quantizer *q, const tn_float_candidates *candidates, tn_buffer *text)
{
    size_t worst = 0;
    for (size_t i = 1; i < candidates->count; i++)
        worst = candidates->items[i].sensitivity > candidates->items[worst].sensitivity ? i : worst;
    const tn_tensor *tensor = q->tensors, *const end = q->tensors + q->tensor_count;
    while (tensor < end && tensor->candidate != worst + 1)
        tensor++;
    if (tensor == end || candidates->items[worst].sensitivity <= 0)
        return;
    const tn_value *value = tensor->value;
    tn_buffer_format(text, ". The most harm comes from rounding %s",
                     tensor->quantized || value->data ? "" : "the weights that read ");
    if (value->data)
        tn_buffer_format(text, "the table of '%.200s'",
                         q->stages.items[candidates->items[worst].first_stage].node->layer->name);
    else if (value->producer)
        tn_buffer_format(text, "the result of '%.200s'", value->producer->layer->name);
    else
        tn_buffer_format(text, "the input '%.200s'", value->name ? value->name : "");
    if (tensor->quantized)
        tn_buffer_format(text, " in steps of %.3g, with the weights that read it", tn_step_of(tensor));
}

tenon_status tn_refuse_outcome(const tn_quantizer *q, const tn_outcome *outcome, const tn_float_candidates *candidates)
{
    tn_buffer text = {0};
    describe_noise(&outcome->fidelity.noise, &text);
    tn_buffer_format(&text, ", below the floor of %g dB", outcome->target);
    name_culprit(q, candidates, &text);
    const bool by_weights = q->settings->weights > TN_WEIGHTS_INT8;
    tenon_status status = text.failed ? tn_out_of_memory(q->error)
                                      : tn_fail(q->error, TENON_BAD_MODEL,
                                                "with %s%s the fidelity is only %s. Leave that option out, "
                                                "so that such tensors are widened, or accept less with --min-sqnr",
                                                by_weights ? "--weights " : "--activations ",
                                                by_weights ? tn_weights_names[q->settings->weights - 1]
                                                           : tn_activations_names[q->settings->activations],
                                                text.data);
    tn_buffer_free(&text);
    return status;
}
