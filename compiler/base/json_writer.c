#include "compiler/base/json_writer.h"

#include "compiler/base/text.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

/* JSON must be UTF-8, and is often shown on a terminal. */
static void append_string(tn_buffer *json, const char *text)
{
    tn_buffer_format(json, "\"");
    for (tn_character c; *text; text += c.bytes) {
        c = tn_character_at(text);
        if (!c.valid)
            tn_buffer_format(json, "\\\\x%02x", c.code);
        else if (!c.printable)
            tn_buffer_format(json, "\\u%04x", c.code);
        else if (c.code == '"' || c.code == '\\')
            tn_buffer_format(json, "\\%c", *text);
        else
            tn_buffer_append(json, text, c.bytes);
    }
    tn_buffer_format(json, "\"");
}

/* Gives the buffer, ready for the value. */
static tn_buffer *start_item(tn_json_writer *w, const char *key)
{
    if (w->depth)
        tn_buffer_format(w->text, "%s\n%*s", w->has_items ? "," : "", 2 * w->depth, "");
    w->has_items = true;
    if (key) {
        append_string(w->text, key);
        tn_buffer_format(w->text, ": ");
    }
    return w->text;
}

void tn_open_json(tn_json_writer *w, const char *key, char bracket)
{
    tn_buffer_append(start_item(w, key), &bracket, 1);
    w->depth++;
    w->has_items = false;
}

void tn_close_json(tn_json_writer *w, char bracket)
{
    w->depth--;
    tn_buffer_format(w->text, "\n%*s%c%s", 2 * w->depth, "", bracket, w->depth ? "" : "\n");
    w->has_items = true;
}

void tn_put_text(tn_json_writer *w, const char *key, const char *text)
{
    if (text)
        append_string(start_item(w, key), text);
}

void tn_put_texts(tn_json_writer *w, const char *key, const char *const *texts, size_t count)
{
    tn_open_json(w, key, '[');
    for (size_t i = 0; i < count; i++)
        tn_put_text(w, NULL, texts[i]);
    tn_close_json(w, ']');
}

void tn_put_integer(tn_json_writer *w, const char *key, int64_t number)
{
    tn_buffer_format(start_item(w, key), "%" PRId64, number);
}

void tn_put_count(tn_json_writer *w, const char *key, uint64_t count)
{
    tn_buffer_format(start_item(w, key), "%" PRIu64, count);
}

void tn_put_flag(tn_json_writer *w, const char *key, bool flag)
{
    tn_buffer_format(start_item(w, key), "%s", flag ? "true" : "false");
}

void tn_put_real(tn_json_writer *w, const char *key, double number, int digits)
{
    size_t start = start_item(w, key)->size;
    if (!isfinite(number)) {
        tn_buffer_format(w->text, "null");
        return;
    }
    tn_buffer_format(w->text, "%.*g", digits, number);
    if (!w->text->failed && !strpbrk(w->text->data + start, ".e"))
        tn_buffer_format(w->text, ".0");
}
