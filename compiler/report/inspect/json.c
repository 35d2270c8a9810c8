#include "compiler/base/json_writer.h"
#include "compiler/report/inspect/description.h"
#include "compiler/schema/metadata.h"

#include <float.h>

static void put_integers(tn_json_writer *w, const char *key, const int64_t *numbers, size_t count)
{
    tn_open_json(w, key, '[');
    for (size_t i = 0; i < count; i++)
        tn_put_integer(w, NULL, numbers[i]);
    tn_close_json(w, ']');
}

static void put_channel_numbers(tn_json_writer *w, const char *key, const float *numbers, const tenon_preprocess *p)
{
    tn_open_json(w, key, '[');
    for (int i = 0; i < (p->color == TENON_COLOR_GREY ? 1 : 3); i++)
        tn_put_real(w, NULL, numbers[i], TN_EXACT_DIGITS);
    tn_close_json(w, ']');
}

static void put_preprocess(tn_json_writer *w, const tenon_preprocess *p)
{
    tn_open_json(w, "preprocess", '{');
    tn_put_text(w, "layout", TN_LAYOUT_WORDS[p->channels_first != 0]);
    tn_put_text(w, "color", tn_color_word(p));
    tn_put_text(w, "fit", tn_fit_word(p));
    tn_put_text(w, "filter", tn_filter_word(p));
    put_channel_numbers(w, "pad_color", (float[]){p->pad_color[0], p->pad_color[1], p->pad_color[2]}, p);
    tn_put_count(w, "shorter_side", p->shorter_side);
    tn_put_count(w, "quarter_turns", p->quarter_turns);
    put_integers(w, "crop", (int64_t[]){p->crop_x, p->crop_y, p->crop_width, p->crop_height}, 4);
    put_channel_numbers(w, "mean", p->mean, p);
    put_channel_numbers(w, "std", p->std, p);
    tn_close_json(w, '}');
}

static void put_decoding(tn_json_writer *w, const tenon_port *port)
{
    tn_open_json(w, "boxes", '{');
    tn_put_text(w, "decoder", port->decoder);
    tn_put_real(w, "min_score", port->min_score, FLT_DIG);
    if (port->max_iou != 0)
        tn_put_real(w, "max_iou", port->max_iou, FLT_DIG);
    tn_close_json(w, '}');
}

static void put_open_sizes(tn_json_writer *w, const tenon_port *port)
{
    int64_t axes[TENON_MAX_RANK];
    size_t count = 0;
    bool has_names = false;
    for (uint32_t axis = 0; axis < port->rank; axis++) {
        has_names |= port->size_names[axis] != NULL;
        if (port->bounded_axes >> axis & 1)
            axes[count++] = axis;
    }
    if (count)
        put_integers(w, "bounded_axes", axes, count);
    if (!has_names)
        return;
    tn_open_json(w, "sizes", '[');
    for (uint32_t axis = 0; axis < port->rank; axis++) {
        if (!port->size_names[axis])
            continue;
        tn_open_json(w, NULL, '{');
        tn_put_integer(w, "axis", axis);
        tn_put_text(w, "name", port->size_names[axis]);
        if (port->bounded_axes >> axis & 1) {
            tn_put_integer(w, "least", port->least_dims[axis]);
            tn_put_integer(w, "most", port->dims[axis]);
        }
        tn_close_json(w, '}');
    }
    tn_close_json(w, ']');
}

static void put_ports(tn_json_writer *w, const char *key, const tenon_described_port *ports, size_t count,
                      const char **const *class_names)
{
    tn_open_json(w, key, '[');
    for (size_t i = 0; i < count; i++) {
        const tenon_port *port = ports[i].port;
        tn_open_json(w, NULL, '{');
        tn_put_text(w, "name", port->name);
        tn_put_text(w, "dtype", tenon_dtype_name(port->dtype));
        if (!ports[i].rank_is_open)
            put_integers(w, "shape", port->dims, port->rank);
        if (port->scale != 0) {
            tn_put_real(w, "scale", port->scale, TN_EXACT_DIGITS);
            tn_put_integer(w, "zero_point", port->zero_point);
        }
        put_open_sizes(w, port);
        if (port->preprocess)
            put_preprocess(w, port->preprocess);
        if (port->holds_boxes)
            put_decoding(w, port);
        tn_put_text(w, "alias", ports[i].alias);
        if (class_names && port->class_count)
            tn_put_texts(w, "class_names", class_names[i], port->class_count);
        tn_close_json(w, '}');
    }
    tn_close_json(w, ']');
}

static void put_costs(tn_json_writer *w, int64_t parameters, int64_t multiply_adds)
{
    if (parameters >= 0)
        tn_put_integer(w, "parameters", parameters);
    if (multiply_adds >= 0)
        tn_put_integer(w, "multiply_adds", multiply_adds);
}

static void put_layers(tn_json_writer *w, const tenon_description *d)
{
    tn_open_json(w, "layers", '[');
    for (const tenon_described_layer *layer = d->layers; layer < d->layers + d->layer_count; layer++) {
        tn_open_json(w, NULL, '{');
        tn_put_text(w, "name", layer->name);
        tn_put_text(w, "kind", layer->kind);
        tn_open_json(w, "results", '[');
        for (size_t i = 0; i < layer->result_count; i++) {
            tn_open_json(w, NULL, '{');
            tn_put_text(w, "dtype", tenon_dtype_name(layer->results[i].dtype));
            put_integers(w, "shape", layer->results[i].dims, layer->results[i].rank);
            tn_close_json(w, '}');
        }
        tn_close_json(w, ']');
        tn_put_texts(w, "tensors", layer->tensors, layer->tensor_count);
        put_costs(w, layer->parameters, layer->multiply_adds);
        tn_put_text(w, "unsupported", layer->unsupported);
        tn_close_json(w, '}');
    }
    tn_close_json(w, ']');
    put_costs(w, d->parameters, d->multiply_adds);
    tn_put_flag(w, "compiles", !d->problem);
    tn_put_text(w, "problem", d->problem);
}

static void put_bundle(tn_json_writer *w, const tenon_description *d)
{
    tn_open_json(w, "Models", '[');
    for (size_t i = 0; i < d->bundle->model_count; i++) {
        tn_open_json(w, NULL, '{');
        tn_put_count(w, "id", d->models[i].id);
        tn_put_count(w, "version", d->models[i].version);
        tn_put_text(w, "name", d->models[i].name);
        tn_put_flag(w, "dedicated_outputs", d->models[i].dedicated_outputs);
        tn_close_json(w, '}');
    }
    tn_close_json(w, ']');
    tn_put_flag(w, "compressed", d->bundle->compressed != 0);
    tn_put_flag(w, "encrypted", d->bundle->encrypted != 0);
    if (d->bundle->has_load_address)
        tn_put_count(w, "load_address", d->bundle->load_address);
    tn_put_count(w, "file_bytes", d->bundle->file_bytes);
    tn_put_count(w, "plain_bytes", d->bundle->plain_bytes);
    tn_put_count(w, "bundle_arena_bytes", d->bundle_arena_bytes);
}

static void put_memory(tn_json_writer *w, const tenon_description *d)
{
    tn_put_text(w, "target", d->target);
    tn_put_flag(w, "reproducible", d->reproducible);
    tn_put_count(w, "steps", d->step_count);
    tn_put_count(w, "arena_bytes", d->arena_bytes);
    tn_put_count(w, "weight_bytes", d->weight_bytes);
    tn_put_count(w, "flash_bytes", d->flash_bytes);
    if (!d->peak_bytes)
        return;
    tn_open_json(w, "peak", '{');
    tn_put_count(w, "step", d->peak_step);
    tn_put_text(w, "kind", d->peak_kind);
    tn_put_text(w, "layer", d->peak_layer);
    tn_put_count(w, "bytes", d->peak_bytes);
    tn_close_json(w, '}');
}

void tn_description_json(const tenon_description *d, tn_buffer *json)
{
    tn_json_writer w = {.text = json};
    tn_open_json(&w, NULL, '{');
    tn_put_text(&w, "format", d->format);
    tn_put_text(&w, "name", d->name);
    if (d->signature_count)
        tn_put_texts(&w, "signatures", d->signatures, d->signature_count);
    put_ports(&w, "Inputs", d->inputs, d->input_count, NULL);
    put_ports(&w, "Outputs", d->outputs, d->output_count, d->class_names);
    tn_open_json(&w, "metadata", '{');
    for (size_t i = 0; i < d->metadata_count; i++)
        tn_put_text(&w, d->metadata[i].key, d->metadata[i].value);
    tn_close_json(&w, '}');
    (d->bundle ? put_bundle : put_layers)(&w, d);
    if (!d->problem)
        put_memory(&w, d);
    tn_close_json(&w, '}');
}
