#include "compiler/import/onnx/metadata.h"

#include "compiler/base/json_text.h"
#include "compiler/graph/growth.h"
#include "compiler/import/metadata.h"
#include "compiler/schema/metadata.h"

#include <json.h>
#include <math.h>

/* One JSON object. Reading a field that is absent or mistyped fails the build. */
typedef struct record {
    tn_builder *b;
    const char *key;
    json_object *fields;
    int32_t version;
} record;

static void reject_field(const record *r, const char *field)
{
    tn_reject(r->b, "the metadata '%s' has no valid '%s'", r->key, field);
}

static json_object *field_of(const record *r, const char *field)
{
    json_object *value = NULL;
    json_object_object_get_ex(r->fields, field, &value);
    return value;
}

/* If the field is no list, this fails the build. */
static json_object *list_of(const record *r, const char *field)
{
    json_object *list = field_of(r, field);
    if (!json_object_is_type(list, json_type_array))
        reject_field(r, field);
    return list;
}

static json_object *item_of(const record *r, const char *field, size_t index, size_t count)
{
    json_object *list = field_of(r, field);
    bool fits = json_object_is_type(list, json_type_array) && json_object_array_length(list) == count;
    return fits ? json_object_array_get_idx(list, index) : NULL;
}

static int32_t whole(const record *r, const char *field, json_object *value, int32_t low, int32_t high)
{
    int64_t number = json_object_get_int64(value);
    if (json_object_is_type(value, json_type_int) && number >= low && number <= high)
        return (int32_t)number;
    reject_field(r, field);
    return low;
}

static float real(const record *r, const char *field, json_object *value)
{
    float number = (float)json_object_get_double(value);
    if (!(json_object_is_type(value, json_type_int) || json_object_is_type(value, json_type_double)) ||
        !isfinite(number))
        reject_field(r, field);
    return number;
}

static uint32_t word(const record *r, const char *field, const char *const *words)
{
    json_object *value = field_of(r, field);
    for (uint32_t i = 0; json_object_is_type(value, json_type_string) && words[i]; i++)
        if (strcmp(json_object_get_string(value), words[i]) == 0)
            return i;
    reject_field(r, field);
    return 0;
}

/* False if there is nothing to read. Otherwise the caller puts r->fields. */
static bool open_record(tn_onnx_importer *importer, const char *prefix, const char *name, record *r)
{
    *r = (record){importer->b, .key = tn_onnx_format(importer, "%s%s", prefix, name)};
    const char *text = tn_map_get(&importer->metadata, r->key);
    if (!text || !tn_may_grow(r->b, tn_parsed_json_bytes(text)))
        return false;
    r->fields = json_tokener_parse(text);
    r->version = whole(r, "version", field_of(r, "version"), 1, INT32_MAX);
    int32_t newest = strcmp(prefix, TN_PREPROCESS_KEY) == 0 ? TN_FILTERED_PREPROCESS_VERSION : TN_METADATA_VERSION;
    if (r->version > newest)
        tn_note(r->b, "the metadata '%s' is left out: its version, %d, needs a later Tenon", r->key, (int)r->version);
    if (r->b->status == TENON_OK && r->version <= newest)
        return true;
    json_object_put(r->fields);
    return false;
}

tn_value *tn_onnx_with_scale(tn_onnx_importer *importer, const char *name, tn_value *value)
{
    record r;
    if (!value || !open_record(importer, TN_QUANTIZATION_KEY, name, &r))
        return value;
    float scale = real(&r, "scale", field_of(&r, "scale"));
    int32_t zero_point = whole(&r, "zero_point", field_of(&r, "zero_point"), INT32_MIN, INT32_MAX);
    json_object_put(r.fields);
    return tn_relabel(r.b, value, tn_new_quant(r.b, 0, 1, &scale, &zero_point));
}

static void read_preprocess(const record *r, tenon_preprocess *p)
{
    p->struct_size = sizeof *p;
    p->channels_first = word(r, "layout", TN_LAYOUT_WORDS);
    p->color = word(r, "color", TN_COLOR_WORDS);
    p->fit = word(r, "fit", TN_FIT_WORDS);
    p->quarter_turns = (uint32_t)whole(r, "quarter_turns", field_of(r, "quarter_turns"), 0, 3);
    p->from_model_file = json_object_get_boolean(field_of(r, "from_model_file")) != 0;
    uint32_t *const crop[] = {&p->crop_x, &p->crop_y, &p->crop_width, &p->crop_height};
    for (size_t i = 0; i < TN_COUNT(crop); i++)
        *crop[i] = (uint32_t)whole(r, "crop", item_of(r, "crop", i, TN_COUNT(crop)), 0, INT32_MAX);
    for (size_t i = 0; i < 3; i++) {
        p->mean[i] = real(r, "mean", item_of(r, "mean", i, 3));
        p->std[i] = real(r, "std", item_of(r, "std", i, 3));
        if (p->std[i] == 0)
            reject_field(r, "std");
    }
    if (r->version < TN_FILTERED_PREPROCESS_VERSION)
        return;
    p->filter = word(r, "filter", TN_FILTER_WORDS);
    p->shorter_side = (uint32_t)whole(r, "shorter_side", field_of(r, "shorter_side"), 0, UINT16_MAX);
    for (size_t i = 0; i < 3; i++)
        p->pad_color[i] = (uint8_t)whole(r, "pad_color", item_of(r, "pad_color", i, 3), 0, UINT8_MAX);
}

static void attach_preprocess(tn_onnx_importer *importer, tn_port *input)
{
    record r;
    if (!open_record(importer, TN_PREPROCESS_KEY, input->name, &r))
        return;
    tenon_preprocess *preprocess = tn_builder_array(r.b, 1, sizeof *preprocess);
    if (preprocess)
        read_preprocess(&r, preprocess);
    json_object_put(r.fields);
    if (r.b->status == TENON_OK && tn_suits_input(preprocess, &input->value->type))
        input->preprocess = preprocess;
    else
        tn_note(r.b, "the metadata '%s' is left out: it does not suit %s", r.key,
                tn_type_text(&input->value->type).text);
}

void tn_onnx_read_ranges(tn_onnx_importer *importer, tn_declared_input *input)
{
    record r;
    if (!open_record(importer, TN_SIZES_KEY, input->name, &r))
        return;
    json_object *list = list_of(&r, "sizes");
    tn_declared_input ranged = *input;
    bool fits = true;
    for (size_t i = 0; r.b->status == TENON_OK && i < json_object_array_length(list); i++) {
        record item = {r.b, r.key, .fields = json_object_array_get_idx(list, i)};
        int32_t axis = whole(&item, "axis", field_of(&item, "axis"), 0, TN_MAX_RANK - 1);
        int32_t least = whole(&item, "least", field_of(&item, "least"), 0, TN_ANY_SIZE);
        ranged.sizes[axis].least = least;
        ranged.sizes[axis].most = whole(&item, "most", field_of(&item, "most"), least ? least : 1, TN_ANY_SIZE);
        fits &= axis < input->shape.rank;
    }
    json_object_put(r.fields);
    if (fits)
        *input = ranged;
    else
        tn_note(r.b, "the metadata '%s' is left out: it names an axis that the input lacks", r.key);
}

void tn_onnx_read_max_length(tn_onnx_importer *importer)
{
    record r;
    if (!open_record(importer, TN_MAX_LENGTH_KEY, "", &r))
        return;
    int32_t most = whole(&r, "most", field_of(&r, "most"), 1, TN_ANY_SIZE);
    json_object_put(r.fields);
    if (!r.b->graph->max_length)
        r.b->graph->max_length = most;
}

bool tn_onnx_index_metadata(tn_onnx_importer *importer, const Tn__Onnx__Model *model)
{
    tn_map keys = {0};
    for (size_t i = 0; i < model->n_metadata; i++) {
        const Tn__Onnx__Entry *entry = model->metadata[i];
        if (strncmp(entry->key, TN_OWN_KEYS, strlen(TN_OWN_KEYS)) != 0)
            tn_add_metadata(importer->b, &keys, entry->key, entry->value);
        else if (!tn_onnx_put(importer, &importer->metadata, entry->key, entry->value))
            return false;
    }
    if (model->doc_string && model->doc_string[0])
        tn_add_metadata(importer->b, &keys, TN_DOC_STRING_KEY, model->doc_string);
    return true;
}

static void read_texts(const record *r, const char *field, tn_name_list *texts)
{
    json_object *list = list_of(r, field);
    for (size_t i = 0; r->b->status == TENON_OK && i < json_object_array_length(list); i++) {
        json_object *text = json_object_array_get_idx(list, i);
        if (json_object_is_type(text, json_type_string))
            tn_add_class(r->b, texts, json_object_get_string(text), strlen(json_object_get_string(text)));
        else
            reject_field(r, field);
    }
}

static void read_boxes(const record *r, tn_port *output)
{
    const tn_type *type = &output->value->type;
    const int64_t *dims = type->shape.dims;
    if (type->dtype != TENON_FLOAT32 || type->shape.rank != 3 || tn_is_open(dims[1]) || dims[1] < 1 || dims[2] != 6) {
        tn_note(r->b, "the metadata '%s' is left out: it does not suit %s", r->key, tn_type_text(type).text);
        return;
    }
    tn_box_rules *rules = tn_builder_array(r->b, 1, sizeof *rules);
    if (!rules)
        return;
    if (!json_object_is_type(field_of(r, "decoder"), json_type_string))
        reject_field(r, "decoder");
    rules->decoder = tn_copy_name(r->b, json_object_get_string(field_of(r, "decoder")));
    rules->min_score = real(r, "min_score", field_of(r, "min_score"));
    rules->max_iou = real(r, "max_iou", field_of(r, "max_iou"));
    rules->classes = (uint32_t)whole(r, "classes", field_of(r, "classes"), 0, INT32_MAX);
    read_texts(r, "heads", &rules->heads);
    output->boxes = rules;
}

void tn_onnx_describe_output(tn_onnx_importer *importer, tn_port *output)
{
    record r;
    if (!output->classes.count && open_record(importer, TN_CLASSES_KEY, output->name, &r)) {
        read_texts(&r, "names", &output->classes);
        json_object_put(r.fields);
    }
    if (open_record(importer, TN_BOXES_KEY, output->name, &r)) {
        read_boxes(&r, output);
        json_object_put(r.fields);
    }
}

void tn_onnx_describe_inputs(tn_onnx_importer *importer)
{
    for (size_t i = 0; i < importer->b->graph->inputs.count; i++) {
        tn_port *input = &importer->b->graph->inputs.items[i];
        const tn_value *labelled =
            tn_onnx_with_scale(importer, input->name, input->value); /* built only for its checked type */
        if (labelled)
            input->value->type.quant = labelled->type.quant;
        attach_preprocess(importer, input);
    }
}
