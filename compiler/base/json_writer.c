#include "compiler/base/json_writer.h"

json_object *tn_put(tn_json_writer *w, json_object *parent, const char *key, json_object *value)
{
    if (parent && value &&
        (key ? json_object_object_add(parent, key, value) : json_object_array_add(parent, value)) == 0)
        return value;
    json_object_put(value);
    w->failed = true;
    return NULL;
}

void tn_put_text(tn_json_writer *w, json_object *parent, const char *key, const char *text)
{
    tn_put(w, parent, key, json_object_new_string(text ? text : ""));
}

void tn_put_count(tn_json_writer *w, json_object *parent, const char *key, uint64_t count)
{
    tn_put(w, parent, key, json_object_new_uint64(count));
}

void tn_finish_json(tn_json_writer *w, tn_buffer *text)
{
    const int style = JSON_C_TO_STRING_PRETTY | JSON_C_TO_STRING_SPACED | JSON_C_TO_STRING_NOSLASHESCAPE;
    const char *json = w->failed ? NULL : json_object_to_json_string_ext(w->root, style);
    if (json)
        tn_buffer_format(text, "%s\n", json);
    else
        text->failed = true;
    json_object_put(w->root);
}
