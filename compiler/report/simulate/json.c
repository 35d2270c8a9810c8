#include "compiler/base/json_writer.h"
#include "compiler/report/simulate/findings.h"

#include <math.h>

static void put_number(tn_json_writer *w, json_object *parent, const char *key, double number)
{
    tn_put_real(w, parent, key, number, 7);
}

static json_object *put_named(tn_json_writer *w, json_object *list, const char *name)
{
    json_object *object = tn_put(w, list, NULL, json_object_new_object());
    tn_put_text(w, object, "name", name);
    return object;
}

static void put_likeness(tn_json_writer *w, json_object *object, const tn_likeness *likeness)
{
    put_number(w, object, "sqnr_db", likeness->sqnr_db);
    put_number(w, object, "cosine", likeness->cosine);
}

static void put_model(tn_json_writer *w, const char *key, const tn_findings *findings, const tn_model_finding *model)
{
    json_object *object = tn_put(w, w->root, key, json_object_new_object());
    tn_put_text(w, object, "file", model->file);
    tn_put_count(w, object, "bundle_bytes", model->bundle_bytes);
    tn_put_count(w, object, "arena_bytes", model->arena_bytes);
    if (model->median_ms > 0)
        put_number(w, object, "median_ms", model->median_ms);
    if (findings->labelled)
        put_number(w, object, "top1", tn_fraction(model->correct, findings->samples));
}

static void put_layer(tn_json_writer *w, json_object *list, const tn_layer_finding *layer)
{
    json_object *object = put_named(w, list, layer->name);
    tn_put_text(w, object, "kind", layer->kind);
    tn_put_flag(w, object, "integer", !layer->float_reason);
    if (layer->float_reason)
        tn_put_text(w, object, "float_reason", layer->float_reason);
    if (layer->unmatched) {
        tn_put_text(w, object, "reason", layer->unmatched);
        return;
    }
    if (layer->tensor)
        tn_put_text(w, object, "tensor", layer->tensor);
    put_likeness(w, object, &layer->likeness);
    put_number(w, object, "loss_db", layer->loss_db);
    put_number(w, object, "clipped", tn_fraction(layer->use.clipped, layer->use.count));
    tn_put_flag(w, object, "rescaled", layer->rescaled);
}

static void put_advice(tn_json_writer *w, json_object *list, const tn_advice *advice, const char *option)
{
    json_object *object = put_named(w, list, advice->layer->name);
    put_number(w, object, "loss_db", advice->layer->loss_db);
    tn_put_text(w, object, "cause", advice->cause);
    tn_put_text(w, object, "advice", advice->text);
    json_object *options = tn_put(w, object, "options", json_object_new_array());
    if (option)
        tn_put_text(w, options, NULL, option);
}

void tn_findings_json(const tn_findings *findings, tn_buffer *json)
{
    tn_json_writer writer = {json_object_new_object(), false}, *w = &writer;
    tn_put_count(w, w->root, "samples", findings->samples);
    json_object *notes = tn_put(w, w->root, "notes", json_object_new_array());
    for (size_t i = 0; i < findings->notes.count; i++)
        tn_put_text(w, notes, NULL, findings->notes.items[i]);
    put_model(w, "float", findings, &findings->original);
    put_model(w, "quantized", findings, &findings->quantized);
    if (findings->classifier)
        put_number(w, w->root, "agreement", tn_fraction(findings->agreeing, findings->samples));
    if (tn_checked_exactness(findings))
        tn_put_flag(w, w->root, "bit_exact", !findings->inexact);
    else
        put_number(w, w->root, "bit_exact", NAN); /* which is written as null */
    if (findings->inexact)
        tn_put_text(w, w->root, "difference", findings->inexact);
    tn_put_flag(w, w->root, "unquantized", findings->unquantized);
    tn_put_text(w, w->root, "isa", findings->isa);
    tn_put_count(w, w->root, "checked_operators", findings->checked_operators);
    json_object *outputs = tn_put(w, w->root, "outputs", json_object_new_array());
    for (size_t i = 0; i < findings->outputs.count; i++) {
        const tn_output_finding *output = &findings->outputs.items[i];
        json_object *object = put_named(w, outputs, output->name);
        put_likeness(w, object, &output->likeness);
        put_number(w, object, "max_error", output->max_error);
    }
    json_object *layers = tn_put(w, w->root, "layers", json_object_new_array());
    json_object *unmatched = tn_put(w, w->root, "unmatched_layers", json_object_new_array());
    for (size_t i = 0; i < findings->layers.count; i++)
        put_layer(w, findings->layers.items[i].unmatched ? unmatched : layers, &findings->layers.items[i]);
    json_object *worst = tn_put(w, w->root, "worst_layers", json_object_new_array());
    for (size_t i = 0; i < findings->worst_count; i++)
        put_advice(w, worst, &findings->worst[i], findings->option);
    tn_finish_json(w, json);
}
