#include "compiler/base/json_writer.h"
#include "compiler/report/simulate/findings.h"

#include <math.h>

static void put_number(tn_json_writer *w, const char *key, double number)
{
    tn_put_real(w, key, number, 7);
}

static void open_named(tn_json_writer *w, const char *name)
{
    tn_open_json(w, NULL, '{');
    tn_put_text(w, "name", name);
}

static void put_likeness(tn_json_writer *w, const tenon_likeness *likeness)
{
    put_number(w, "sqnr_db", likeness->sqnr_db);
    put_number(w, "cosine", likeness->cosine);
}

static void put_model(tn_json_writer *w, const char *key, const tenon_findings *findings,
                      const tenon_model_finding *model)
{
    tn_open_json(w, key, '{');
    tn_put_text(w, "file", model->file);
    tn_put_count(w, "bundle_bytes", model->bundle_bytes);
    tn_put_count(w, "arena_bytes", model->arena_bytes);
    if (model->median_ms > 0)
        put_number(w, "median_ms", model->median_ms);
    if (findings->labelled)
        put_number(w, "top1", tn_fraction(model->correct, findings->samples));
    tn_close_json(w, '}');
}

static void put_layers(tn_json_writer *w, const char *key, const tenon_findings *findings, bool matched)
{
    tn_open_json(w, key, '[');
    for (size_t i = 0; i < findings->layer_count; i++) {
        const tenon_layer_finding *layer = &findings->layers[i];
        if (matched != !layer->unmatched)
            continue;
        open_named(w, layer->name);
        tn_put_text(w, "kind", layer->kind);
        tn_put_flag(w, "integer", !layer->float_reason);
        tn_put_text(w, "float_reason", layer->float_reason);
        tn_put_text(w, "reason", layer->unmatched);
        if (matched) {
            tn_put_text(w, "tensor", layer->tensor);
            put_likeness(w, &layer->likeness);
            put_number(w, "loss_db", layer->loss_db);
            put_number(w, "clipped", tn_fraction(layer->use.clipped, layer->use.count));
            tn_put_flag(w, "rescaled", layer->rescaled);
        }
        tn_close_json(w, '}');
    }
    tn_close_json(w, ']');
}

static void put_advice(tn_json_writer *w, const tenon_advice *advice, const char *option)
{
    open_named(w, advice->layer->name);
    put_number(w, "loss_db", advice->layer->loss_db);
    tn_put_text(w, "cause", advice->cause);
    tn_put_text(w, "advice", advice->text);
    tn_put_texts(w, "options", &option, option != NULL);
    tn_close_json(w, '}');
}

static void put_scores(tn_json_writer *w, const char *key, const tenon_scores *scores)
{
    tn_open_json(w, key, '{');
    put_number(w, "float", scores->original);
    put_number(w, "quantized", scores->quantized);
    tn_close_json(w, '}');
}

static void put_boxes(tn_json_writer *w, const tenon_box_findings *boxes)
{
    if (boxes->scored_samples) {
        put_scores(w, "map", &boxes->map);
        put_scores(w, "map50", &boxes->map50);
        put_number(w, "map_min_score", boxes->scored_from);
        tn_put_count(w, "scored_samples", boxes->scored_samples);
    }
    tn_open_json(w, "boxes", '{');
    tn_put_text(w, "output", boxes->output);
    put_number(w, "agreement", boxes->agreement);
    put_number(w, "min_score", boxes->min_score);
    tn_put_count(w, "float", boxes->original_boxes);
    tn_put_count(w, "quantized", boxes->quantized_boxes);
    tn_put_count(w, "pairs", boxes->pairs);
    tn_close_json(w, '}');
}

static void put_masks(tn_json_writer *w, const tenon_mask_findings *masks)
{
    if (masks->scored_samples) {
        put_scores(w, "mean_iou", &masks->labelled_iou);
        tn_put_count(w, "scored_samples", masks->scored_samples);
    }
    tn_open_json(w, "masks", '{');
    tn_put_text(w, "output", masks->output);
    put_number(w, "mean_iou", masks->mean_iou);
    put_number(w, "same_pixels", masks->same_pixels);
    tn_close_json(w, '}');
}

static void put_rows(tn_json_writer *w, const tenon_row_findings *rows)
{
    tn_put_flag(w, "embedding", rows->embedding);
    tn_open_json(w, "cosine", '{');
    tn_put_text(w, "output", rows->output);
    put_number(w, "mean", rows->mean_cosine);
    put_number(w, "worst", rows->worst_cosine);
    tn_put_text(w, "worst_sample", rows->worst_sample);
    tn_close_json(w, '}');
}

static void put_results(tn_json_writer *w, const tenon_findings *findings)
{
    if (findings->boxes)
        put_boxes(w, findings->boxes);
    if (findings->masks)
        put_masks(w, findings->masks);
    if (findings->rows)
        put_rows(w, findings->rows);
    tn_open_json(w, "most_changed", '[');
    for (size_t i = 0; i < findings->changed_count; i++) {
        open_named(w, findings->changed[i].name);
        put_number(w, "change", findings->changed[i].change);
        tn_put_text(w, "summary", findings->changed[i].summary);
        tn_close_json(w, '}');
    }
    tn_close_json(w, ']');
}

void tn_findings_json(const tenon_findings *findings, tn_buffer *json)
{
    tn_json_writer writer = {.text = json}, *w = &writer;
    tn_open_json(w, NULL, '{');
    tn_put_count(w, "samples", findings->samples);
    tn_put_texts(w, "notes", findings->notes, findings->note_count);
    put_model(w, "float", findings, &findings->original);
    put_model(w, "quantized", findings, &findings->quantized);
    if (findings->classifier)
        put_number(w, "agreement", tn_fraction(findings->agreeing, findings->samples));
    put_results(w, findings);
    if (tn_checked_exactness(findings))
        tn_put_flag(w, "bit_exact", !findings->inexact);
    else
        put_number(w, "bit_exact", NAN); /* which is written as null */
    tn_put_text(w, "difference", findings->inexact);
    tn_put_flag(w, "unquantized", findings->unquantized);
    tn_put_text(w, "isa", findings->isa);
    tn_put_count(w, "threads", findings->threads);
    tn_put_count(w, "checked_operators", findings->checked_operators);
    tn_open_json(w, "outputs", '[');
    for (size_t i = 0; i < findings->output_count; i++) {
        open_named(w, findings->outputs[i].name);
        put_likeness(w, &findings->outputs[i].likeness);
        put_number(w, "max_error", findings->outputs[i].max_error);
        tn_close_json(w, '}');
    }
    tn_close_json(w, ']');
    put_layers(w, "layers", findings, true);
    put_layers(w, "unmatched_layers", findings, false);
    tn_open_json(w, "worst_layers", '[');
    for (size_t i = 0; i < findings->worst_count; i++)
        put_advice(w, &findings->worst[i], findings->option);
    tn_close_json(w, ']');
    tn_close_json(w, '}');
}
