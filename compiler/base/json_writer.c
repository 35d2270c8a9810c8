#include "compiler/base/json_writer.h"

#include "compiler/base/text.h"

#include <math.h>
#include <string.h>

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

void tn_put_flag(tn_json_writer *w, json_object *parent, const char *key, bool flag)
{
    tn_put(w, parent, key, json_object_new_boolean(flag));
}

void tn_put_real(tn_json_writer *w, json_object *parent, const char *key, double number, int digits)
{
    tn_buffer text = {0};
    tn_buffer_format(&text, "%.*g", digits, number);
    if (!text.failed && !strpbrk(text.data, ".e"))
        tn_buffer_format(&text, ".0");
    tn_put(w, parent, key,
           text.failed ? NULL : json_object_new_double_s(number, isfinite(number) ? text.data : "null"));
    tn_buffer_free(&text);
}

/* json-c copies every byte above 126, but JSON must be UTF-8, and is often shown on a terminal. */
static void append_escaped(tn_buffer *text, const char *json)
{
    for (tn_character c; *json; json += c.bytes) {
        c = tn_character_at(json);
        if (!c.valid)
            tn_buffer_format(text, "\\\\x%02x", c.code);
        else if (!c.printable && c.code != '\n')
            tn_buffer_format(text, "\\u%04x", c.code);
        else
            tn_buffer_append(text, json, c.bytes);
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
