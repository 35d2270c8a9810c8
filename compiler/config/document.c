#include "compiler/config/document.h"

#include "compiler/base/file.h"
#include "compiler/base/json_size.h"
#include "compiler/base/limits.h"

#include <json.h>
#include <json_visit.h>
#include <limits.h>
#include <math.h>
#include <string.h>

#define BYTE_ORDER_MARK "\xEF\xBB\xBF"

void tn_warn_config(const tn_config_file *file, const char *format, ...)
{
    tenon_error warning;
    va_list arguments;
    va_start(arguments, format);
    tn_set_error_v(&warning, TENON_OK, format, arguments);
    va_end(arguments);
    tn_prefix_error(&warning, "%s: ", file->path);
    if (file->on_warning)
        file->on_warning(file->warning_user, warning.message);
}

/* NOLINTNEXTLINE(readability-non-const-parameter): json-c sets the signature */
static int wipe_text(json_object *value, int flags, json_object *parent, const char *key, size_t *index, void *user)
{
    (void)flags, (void)parent, (void)key, (void)index, (void)user;
    if (json_object_is_type(value, json_type_string))
        explicit_bzero((char *)json_object_get_string(value), (size_t)json_object_get_string_len(value));
    return JSON_C_VISIT_RETURN_CONTINUE;
}

/* json-c would let a key's last value win. It has no hook for that, so this looks at the key that awaits its value. */
static const char *repeated_key(const json_tokener *tokener)
{
    const struct json_tokener_srec *level = &tokener->stack[tokener->depth];
    const char *key = level->obj_field_name;
    return key && json_object_object_get_ex(level->current, key, NULL) ? key : NULL;
}

static size_t line_at(const char *text, size_t end)
{
    size_t line = 1;
    for (size_t i = 0; i < end && text[i] && text[i + 1]; i++)
        line += text[i] == '\n';
    return line;
}

/* Pauses after each colon, which may end a key. */
static tenon_status feed(json_tokener *tokener, const char *text, json_object **root, tenon_error *error)
{
    enum json_tokener_error fault = json_tokener_continue;
    size_t end = 0;
    for (bool more = true; more && fault == json_tokener_continue;) {
        const char *colon = strchr(text + end, ':');
        more = colon && colon - text < INT_MAX;
        *root = json_tokener_parse_ex(tokener, text + end, more ? (int)(colon + 1 - (text + end)) : -1);
        fault = json_tokener_get_error(tokener);
        end += json_tokener_get_parse_end(tokener);
        if (fault == json_tokener_continue && repeated_key(tokener))
            return tn_fail(error, TENON_BAD_MODEL,
                           "line %zu: the key \"%.100s\" is given twice in one object; keep one", line_at(text, end),
                           repeated_key(tokener));
    }
    if (fault == json_tokener_success && end >= strlen(text))
        return TENON_OK;
    json_object_put(*root);
    *root = NULL;
    return tn_fail(error, TENON_BAD_MODEL, "line %zu is not valid JSON: %s", line_at(text, end),
                   fault == json_tokener_success ? "there is more text after the end" : json_tokener_error_desc(fault));
}

static tenon_status parse(const char *text, int flags, json_object **root, tenon_error *error)
{
    json_tokener *tokener = json_tokener_new();
    if (!tokener)
        return tn_out_of_memory(error);
    json_tokener_set_flags(tokener, flags);
    tenon_status status = feed(tokener, text, root, error);
    explicit_bzero(tokener->pb->buf, (size_t)tokener->pb->size); /* it holds the last strings, which may be keys */
    json_tokener_free(tokener);
    return status;
}

static tenon_status load(const tn_config_file *file, tn_buffer *contents, json_object **root, tenon_error *error)
{
    TN_TRY(tn_read_config_text(file->path, file->limits, contents, error));
    if (memchr(contents->data, 0, contents->size))
        return tn_fail(error, TENON_BAD_MODEL, "this is not JSON text in UTF-8; if it is UTF-16, save it as UTF-8");
    if (tn_expands_too_far(file->limits, contents->size, tn_parsed_json_bytes(contents->data)))
        return tn_over_limit(error, file->limits, TN_LIMIT_EXPANDED_BYTES,
                             "parsing the JSON takes " TN_EXPANDS_TOO_FAR);
    tn_buffer_format(contents, "\n"); /* ends a comment on the last line */
    if (contents->failed)
        return tn_out_of_memory(error);
    const char *text = contents->data;
    if (strncmp(text, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
        text += strlen(BYTE_ORDER_MARK);
    tenon_status strictly = parse(text, JSON_TOKENER_STRICT, root, NULL);
    if (strictly != TENON_BAD_MODEL)
        return strictly == TENON_OK ? TENON_OK : tn_out_of_memory(error);
    TN_TRY(parse(text, 0, root, error));
    tn_warn_config(file, "comments, trailing commas and the like are not standard JSON; other tools may refuse them");
    return TENON_OK;
}

tenon_status tn_load_document(const tn_config_file *file, json_object **root, tenon_error *error)
{
    tn_buffer contents = {0};
    tenon_status status = load(file, &contents, root, error);
    if (file->secret && contents.data)
        explicit_bzero(contents.data, contents.size);
    tn_buffer_free(&contents);
    return status;
}

void tn_free_document(const tn_config_file *file, json_object *root)
{
    if (file->secret)
        json_c_visit(root, 0, wipe_text, NULL);
    json_object_put(root);
}

static double plain_number(json_object *value)
{
    bool numeric = json_object_is_type(value, json_type_int) || json_object_is_type(value, json_type_double);
    return numeric ? json_object_get_double(value) : (double)NAN;
}

double tn_number_in(json_object *value)
{
    if (!json_object_is_type(value, json_type_string))
        return plain_number(value);
    const char *text = json_object_get_string(value);
    json_object *quoted = NULL;
    if (strspn(text, " +-.0123456789eE") == (size_t)json_object_get_string_len(value))
        (void)parse(text, JSON_TOKENER_STRICT, &quoted, NULL);
    double number = plain_number(quoted);
    json_object_put(quoted);
    return number;
}

bool tn_is_empty_text(json_object *value)
{
    return json_object_is_type(value, json_type_string) && !json_object_get_string_len(value);
}
