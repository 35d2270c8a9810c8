#include "compiler/export/onnx/metadata.h"

#include "compiler/schema/metadata.h"

#include <inttypes.h>

/* Nine digits identify a float32. */
static const char *channels_text(tn_writer *w, const float numbers[3])
{
    return tn_writer_text(w, "[%.9g, %.9g, %.9g]", numbers[0], numbers[1], numbers[2]);
}

static const char *preprocess_fields(tn_writer *w, const tenon_preprocess *p)
{
    return tn_writer_text(w,
                          "\"layout\": \"%s\", \"color\": \"%s\", \"crop\": [%" PRIu32 ", %" PRIu32 ", %" PRIu32
                          ", %" PRIu32 "], \"fit\": \"%s\", \"mean\": %s, \"std\": %s, \"quarter_turns\": %" PRIu32,
                          TN_LAYOUT_WORDS[p->channels_first], TN_COLOR_WORDS[p->color], p->crop_x, p->crop_y,
                          p->crop_width, p->crop_height, TN_FIT_WORDS[p->fit], channels_text(w, p->mean),
                          channels_text(w, p->std), p->quarter_turns);
}

static void add_entry(tn_writer *w, const char *prefix, const char *name, const char *fields)
{
    Tn__Onnx__Entry *entry = tn_builder_array(&w->b, 1, sizeof *entry);
    if (!entry)
        return;
    tn__onnx__entry__init(entry);
    entry->key = tn_writer_text(w, "%s%s", prefix, name);
    entry->value = tn_writer_text(w, "{\"version\": %d, %s}", TN_METADATA_VERSION, fields);
    tn_writer_check(w, TN_PUSH(&w->b.graph->arena, &w->metadata, entry));
}

void tn_write_port_metadata(tn_writer *w, const tn_port *port, const char *name)
{
    const tn_quant *quant = port->value->type.quant;
    if (port->preprocess)
        add_entry(w, TN_PREPROCESS_KEY, name, preprocess_fields(w, port->preprocess));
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

void tn_write_length_metadata(tn_writer *w)
{
    if (w->b.graph->max_length)
        add_entry(w, TN_MAX_LENGTH_KEY, "", tn_writer_text(w, "\"most\": %" PRId64, w->b.graph->max_length));
}
