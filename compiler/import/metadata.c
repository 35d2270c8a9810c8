#include "compiler/import/metadata.h"

#include "compiler/base/json_text.h"
#include "compiler/base/text.h"
#include "compiler/base/ultralytics.h"
#include "compiler/graph/growth.h"
#include "tenon/image.h"

#include <json.h>
#include <stdio.h>

void tn_add_metadata(tn_builder *b, tn_map *keys, const char *key, const char *value)
{
    tn_arena *arena = &b->graph->arena;
    tenon_metadata_entry entry = {tn_utf8_copy(arena, key), NULL};
    if (entry.key && tn_map_get(keys, entry.key))
        return;
    entry.value = tn_utf8_copy(arena, value);
    if (!entry.key || !entry.value || !tn_map_put(keys, arena, entry.key, keys) ||
        !TN_PUSH(arena, &b->graph->metadata, entry))
        tn_reject_for_memory(b);
}

void tn_add_class(tn_builder *b, tn_name_list *classes, const void *name, size_t size)
{
    if (!tn_may_grow(b, size))
        return;
    const char *bytes = size ? tn_arena_copy(&b->graph->arena, name, size) : "";
    const char *copy = bytes ? tn_utf8_copy(&b->graph->arena, bytes) : NULL;
    if (!copy || !TN_PUSH(&b->graph->arena, classes, copy))
        tn_reject_for_memory(b);
}

/* ---- Ultralytics writes its names as Python prints them, {0: 'person'}, or as JSON ---- */

static void append_as_json_string(tn_buffer *json, const char *token, size_t length)
{
    tn_buffer_format(json, "\"");
    for (const char *c = token + 1; c < token + length - 1; c++) {
        if (*c != '\\')
            tn_buffer_format(json, *c == '"' ? "\\%c" : "%c", *c);
        else if (*++c == '\'')
            tn_buffer_format(json, "'");
        else
            tn_buffer_format(json, *c == 'x' ? "\\u00" : "\\%c", *c);
    }
    tn_buffer_format(json, "\"");
}

/* A flat list or dictionary, up to its end. */
static void append_as_json(tn_buffer *json, const char *text)
{
    for (size_t length; *text; text += length) {
        size_t digits = strspn(text, "0123456789");
        length = digits ? digits : tn_json_token_length(text);
        if (tn_is_json_string(text))
            append_as_json_string(json, text, length);
        else
            tn_buffer_format(json, digits ? "\"%.*s\"" : "%.*s", (int)length, text);
        if (*text == '}' || *text == ']')
            return;
    }
}

static json_object *name_at(json_object *names, size_t index)
{
    char key[24];
    (void)snprintf(key, sizeof key, "%zu", index);
    return json_object_is_type(names, json_type_array) ? json_object_array_get_idx(names, index)
                                                       : json_object_object_get(names, key);
}

/* Leaves the list empty unless the text names each class from 0 up. */
static void read_names(tn_builder *b, const char *text, tn_name_list *classes)
{
    tn_buffer json = {0};
    append_as_json(&json, text);
    if (json.failed)
        tn_reject_for_memory(b);
    bool fits = json.data && !json.failed && tn_may_grow(b, tn_parsed_json_bytes(json.data));
    json_object *names = fits ? json_tokener_parse(json.data) : NULL;
    size_t count = json_object_is_type(names, json_type_array) ? json_object_array_length(names) : 0;
    if (json_object_is_type(names, json_type_object))
        count = (size_t)json_object_object_length(names);
    for (size_t i = 0; i < count && json_object_is_type(name_at(names, i), json_type_string); i++)
        tn_add_class(b, classes, json_object_get_string(name_at(names, i)),
                     (size_t)json_object_get_string_len(name_at(names, i)));
    if (classes->count != count)
        classes->count = 0;
    json_object_put(names);
    tn_buffer_free(&json);
}

void tn_find_ultralytics_classes(tn_builder *b)
{
    const tn_graph *graph = b->graph;
    for (size_t i = 0; i < graph->outputs.count; i++)
        if (graph->outputs.items[i].classes.count)
            return;
    const char *text = tn_ultralytics_field(graph->metadata.items, graph->metadata.count, "names");
    if (text && graph->outputs.count && b->status == TENON_OK)
        read_names(b, text, &graph->outputs.items->classes);
}

/* ---- Preprocessing ---- */

bool tn_suits_input(const tenon_preprocess *p, const tn_type *type)
{
    tn_shape largest = tn_largest_shape(&type->shape);
    for (int axis = 0; axis < largest.rank; axis++) /* any size will do for one that has no range */
        largest.dims[axis] = largest.dims[axis] < TN_ANY_SIZE ? largest.dims[axis] : 1;
    if (largest.rank == 4 && tn_least(type->shape.dims[0]) <= 1) /* an image is a batch of one */
        largest.dims[0] = 1;
    tenon_port port = {.name = "",
                       .dtype = type->dtype,
                       .rank = (uint32_t)type->shape.rank,
                       .bytes = tn_type_bytes(&(tn_type){.dtype = type->dtype, .shape = largest}),
                       .preprocess = p};
    memcpy(port.dims, largest.dims, sizeof port.dims);
    tenon_image image = {.width = TENON_MAX_IMAGE_SIDE, .height = TENON_MAX_IMAGE_SIDE};
    return tenon_image_scratch_bytes(&image, &port) != 0;
}
