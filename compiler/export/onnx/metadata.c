#include "compiler/export/onnx/metadata.h"

#include "compiler/base/json_writer.h"
#include "compiler/schema/metadata.h"

#include <inttypes.h>

/* Nine digits identify a float32. */
static const char *channels_text(tn_writer *w, const float numbers[3])
{
    return tn_writer_text(w, "[%.9g, %.9g, %.9g]", numbers[0], numbers[1], numbers[2]);
}

static const char *preprocess_fields(tn_writer *w, const tenon_preprocess *p)
{
    return tn_writer_text(
        w,
        "\"layout\": \"%s\", \"color\": \"%s\", \"crop\": [%" PRIu32 ", %" PRIu32 ", %" PRIu32 ", %" PRIu32
        "], \"fit\": \"%s\", \"mean\": %s, \"std\": %s, \"quarter_turns\": %" PRIu32 "%s",
        TN_LAYOUT_WORDS[p->channels_first], TN_COLOR_WORDS[p->color], p->crop_x, p->crop_y, p->crop_width,
        p->crop_height, TN_FIT_WORDS[p->fit], channels_text(w, p->mean), channels_text(w, p->std), p->quarter_turns,
        p->from_model_file ? ", \"from_model_file\": true" : "");
}

static void add_pair(tn_writer *w, const char *key, const char *value)
{
    Tn__Onnx__Entry *entry = tn_builder_array(&w->b, 1, sizeof *entry);
    if (!entry)
        return;
    tn__onnx__entry__init(entry);
    entry->key = (char *)key;
    entry->value = (char *)value;
    tn_writer_check(w, TN_PUSH(&w->b.graph->arena, &w->metadata, entry));
}

static void add_version(tn_writer *w, const char *prefix, const char *name, int version, const char *fields)
{
    add_pair(w, tn_writer_text(w, "%s%s", prefix, name), tn_writer_text(w, "{\"version\": %d, %s}", version, fields));
}

static void add_entry(tn_writer *w, const char *prefix, const char *name, const char *fields)
{
    add_version(w, prefix, name, TN_METADATA_VERSION, fields);
}

static void add_preprocess(tn_writer *w, const tenon_preprocess *p, const char *name)
{
    const uint8_t *pad = p->pad_color;
    if (p->filter || p->fit == TENON_FIT_CROP_CENTER || pad[0] || pad[1] || pad[2])
        add_version(w, TN_PREPROCESS_KEY, name, TN_FILTERED_PREPROCESS_VERSION,
                    tn_writer_text(w, "%s, \"filter\": \"%s\", \"pad_color\": [%d, %d, %d], \"shorter_side\": %" PRIu32,
                                   preprocess_fields(w, p), tn_filter_word(p), pad[0], pad[1], pad[2],
                                   p->shorter_side));
    else
        add_entry(w, TN_PREPROCESS_KEY, name, preprocess_fields(w, p));
}

static void add_classes(tn_writer *w, const tn_name_list *classes, const char *name)
{
    tn_buffer list = {0};
    tn_put_texts(&(tn_json_writer){.text = &list}, "names", classes->items, classes->count);
    tn_writer_check(w, !list.failed);
    if (!list.failed)
        add_entry(w, TN_CLASSES_KEY, name, list.data);
    tn_buffer_free(&list);
}

void tn_write_box_metadata(tn_writer *w, const tn_box_rules *rules, const tn_name_list *heads, const char *name)
{
    tn_buffer fields = {0};
    tn_json_writer json = {.text = &fields};
    tn_put_text(&json, "decoder", rules->decoder);
    tn_buffer_format(&fields, ", \"min_score\": %.9g, \"max_iou\": %.9g, \"classes\": %" PRIu32 ", ", rules->min_score,
                     rules->max_iou, rules->classes);
    tn_put_texts(&json, "heads", heads->items, heads->count);
    tn_writer_check(w, !fields.failed);
    if (!fields.failed)
        add_entry(w, TN_BOXES_KEY, name, fields.data);
    tn_buffer_free(&fields);
}

void tn_write_port_metadata(tn_writer *w, const tn_port *port, const char *name)
{
    const tn_quant *quant = port->value->type.quant;
    if (port->preprocess)
        add_preprocess(w, port->preprocess, name);
    if (port->classes.count)
        add_classes(w, &port->classes, name);
    if (quant && quant->count == 1)
        add_entry(
            w, TN_QUANTIZATION_KEY, name,
            tn_writer_text(w, "\"scale\": %.9g, \"zero_point\": %" PRId32, quant->scales[0], quant->zero_points[0]));
}

/* A formula needs no range, since its name says what it follows from. */
void tn_write_range_metadata(tn_writer *w, const tn_shape *shape, const char *name)
{
    const char *ranges = "";
    for (int axis = 0; axis < shape->rank; axis++) {
        int64_t size = shape->dims[axis];
        if (tn_last_step(size).kind == TN_FORMULA_VARIABLE && tn_most(size) < TN_ANY_SIZE)
            ranges = tn_writer_text(w, "%s%s{\"axis\": %d, \"least\": %" PRId64 ", \"most\": %" PRId64 "}", ranges,
                                    *ranges ? ", " : "", axis, tn_least(size), tn_most(size));
    }
    if (*ranges)
        add_entry(w, TN_SIZES_KEY, name, tn_writer_text(w, "\"sizes\": [%s]", ranges));
}

void tn_write_model_metadata(tn_writer *w, Tn__Onnx__Model *model)
{
    const tn_graph *graph = w->b.graph;
    if (graph->max_length)
        add_entry(w, TN_MAX_LENGTH_KEY, "", tn_writer_text(w, "\"most\": %" PRId64, graph->max_length));
    for (size_t i = 0; i < graph->metadata.count; i++) {
        const tenon_metadata_entry *entry = &graph->metadata.items[i];
        if (strcmp(entry->key, TN_DOC_STRING_KEY) == 0)
            model->doc_string = (char *)entry->value;
        else if (strncmp(entry->key, TN_OWN_KEYS, strlen(TN_OWN_KEYS)) != 0)
            add_pair(w, entry->key, entry->value);
    }
    model->metadata = w->metadata.items;
    model->n_metadata = w->metadata.count;
}
