#include "compiler/base/json_writer.h"

#include "compiler/base/text.h"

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

/* json-c copies every byte above 127, but JSON must be UTF-8, and terminals obey U+0080 to U+009F. */
static void append_escaped(tn_buffer *text, const char *json)
{
    while (*json) {
        size_t length = tn_character_bytes(json);
        const unsigned char *bytes = (const unsigned char *)json;
        if (length == 0)
            tn_buffer_format(text, "\\\\x%02x", bytes[0]);
        else if (bytes[0] == 0xc2 && bytes[1] < 0xa0)
            tn_buffer_format(text, "\\u%04x", bytes[1]);
        else
            tn_buffer_append(text, json, length);
        json += length ? length : 1;
    }
    tn_buffer_format(text, "\n");
}

void tn_finish_json(tn_json_writer *w, tn_buffer *text)
{
    const int style = JSON_C_TO_STRING_PRETTY | JSON_C_TO_STRING_SPACED | JSON_C_TO_STRING_NOSLASHESCAPE;
    const char *json = w->failed ? NULL : json_object_to_json_string_ext(w->root, style);
    if (json)
        append_escaped(text, json);
    else
        text->failed = true;
    json_object_put(w->root);
}
