/* From values to text, and back. */
#include "runner/json/value.h"

#include <stdlib.h>
#include <string.h>

/* The characters that have a short escape, and the letter of each. */
static const char escaped[] = "\"\\\b\f\n\r\t", letters[] = "\"\\bfnrt";

/* ---- Printing ---- */

static void print_string(tn_buffer *out, const char *text)
{
    tn_buffer_format(out, "\"");
    for (; *text; text++) {
        const char *special = strchr(escaped, *text);
        if (special)
            tn_buffer_format(out, "\\%c", letters[special - escaped]);
        else if ((unsigned char)*text < ' ')
            tn_buffer_format(out, "\\u%04x", (unsigned char)*text);
        else
            tn_buffer_append(out, text, 1);
    }
    tn_buffer_format(out, "\"");
}

static void print_value(tn_buffer *out, const json_object *value, int indent);

static void print_members(tn_buffer *out, const json_object *parent, const char *brackets, int indent)
{
    tn_buffer_format(out, "%c", brackets[0]);
    for (size_t i = 0; i < parent->count; i++) {
        tn_buffer_format(out, "%s\n%*s", i ? "," : "", indent + 2, "");
        if (parent->kind == JSON_OBJECT) {
            print_string(out, parent->members[i]->key);
            tn_buffer_format(out, ": ");
        }
        print_value(out, parent->members[i], indent + 2);
    }
    tn_buffer_format(out, "\n%*s%c", indent, "", brackets[1]);
}

static void print_value(tn_buffer *out, const json_object *value, int indent)
{
    if (value->kind == JSON_WORD)
        tn_buffer_format(out, "%s", json_object_get_string(value));
    else if (value->kind == JSON_STRING)
        print_string(out, json_object_get_string(value));
    else
        print_members(out, value, value->kind == JSON_OBJECT ? "{}" : "[]", indent);
}

const char *json_object_to_json_string_ext(json_object *root, int style)
{
    (void)style;
    tn_buffer_free(&root->text);
    print_value(&root->text, root, 0);
    return root->text.failed ? NULL : root->text.data;
}

/* ---- Parsing. Each function moves *at past what it has read, and gives NULL when memory runs out ---- */

static void skip_separators(const char **at)
{
    *at += strspn(*at, " \n,:");
}

/* Tenon escapes no character above U+FFFF. */
static void append_utf8(tn_buffer *out, unsigned long code)
{
    static const unsigned char first_bits[] = {0, 0xc0, 0xe0};
    int followers = (code >= 0x80) + (code >= 0x800);
    tn_buffer_format(out, "%c", (int)(first_bits[followers] | code >> 6 * followers));
    while (followers--)
        tn_buffer_format(out, "%c", (int)(0x80 | (code >> 6 * followers & 0x3f)));
}

/* What follows a backslash. */
static void parse_escape(const char **at, tn_buffer *out)
{
    char letter = *(*at)++;
    if (letter != 'u') {
        tn_buffer_append(out, &escaped[strchr(letters, letter) - letters], 1);
        return;
    }
    char digits[5] = {0};
    memcpy(digits, *at, 4);
    *at += 4;
    append_utf8(out, strtoul(digits, NULL, 16));
}

static json_object *parse_string(const char **at)
{
    json_object *string = json_object_new_string("");
    if (!string)
        return NULL;
    for (++*at; **at != '"';) {
        const char *character = (*at)++;
        if (*character == '\\')
            parse_escape(at, &string->text);
        else
            tn_buffer_append(&string->text, character, 1);
    }
    ++*at;
    if (!string->text.failed)
        return string;
    json_object_put(string);
    return NULL;
}

static json_object *parse_value(const char **at);

static bool parse_member(const char **at, json_object *parent)
{
    bool keyed = parent->kind == JSON_OBJECT;
    json_object *key = keyed ? parse_string(at) : NULL;
    json_object *value = key || !keyed ? parse_value(at) : NULL;
    bool added = value && (keyed ? json_object_object_add(parent, json_object_get_string(key), value)
                                 : json_object_array_add(parent, value)) == 0;
    if (!added)
        json_object_put(value);
    json_object_put(key);
    return added;
}

static json_object *parse_members(const char **at, json_object *parent, char end)
{
    ++*at;
    for (skip_separators(at); parent && **at != end; skip_separators(at)) {
        if (!parse_member(at, parent)) {
            json_object_put(parent);
            return NULL;
        }
    }
    ++*at;
    return parent;
}

static json_object *parse_value(const char **at)
{
    skip_separators(at);
    if (**at == '"')
        return parse_string(at);
    if (**at == '{')
        return parse_members(at, json_object_new_object(), '}');
    if (**at == '[')
        return parse_members(at, json_object_new_array(), ']');
    const char *word = *at;
    *at += strcspn(word, ",\n");
    return new_json_value(JSON_WORD, word, (size_t)(*at - word));
}

json_object *json_tokener_parse(const char *text)
{
    return parse_value(&text);
}
