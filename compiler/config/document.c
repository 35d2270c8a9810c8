#include "compiler/config/document.h"

#include "compiler/base/file.h"
#include "compiler/base/json_text.h"
#include "compiler/base/limits.h"
#include "compiler/base/text.h"

#include <json.h>
#include <json_visit.h>
#include <math.h>
#include <string.h>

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

static size_t line_at(const char *text, size_t end)
{
    size_t line = 1;
    for (size_t i = 0; i < end && text[i] && text[i + 1]; i++)
        line += text[i] == '\n';
    return line;
}

/* The tokener's buffer keeps the last strings, which may be keys, until a longer one is read over them. */
static void overwrite_strings(json_tokener *tokener, size_t length)
{
    json_tokener_reset(tokener);
    for (size_t i = 0; i < length && i < (size_t)4 * TN_MAX_KEY_BYTES; i++)
        json_tokener_parse_ex(tokener, i ? " " : "\"", 1);
}

/* A number ends only at the character after it, so `length` should count the zero byte if there is no other. */
static tenon_status parse(const char *text, size_t length, int flags, bool secret, json_object **root,
                          tenon_error *error)
{
    json_tokener *tokener = json_tokener_new();
    if (!tokener)
        return tn_out_of_memory(error);
    json_tokener_set_flags(tokener, flags);
    *root = json_tokener_parse_ex(tokener, text, (int)length);
    enum json_tokener_error fault = json_tokener_get_error(tokener);
    size_t end = json_tokener_get_parse_end(tokener);
    if (secret)
        overwrite_strings(tokener, length);
    json_tokener_free(tokener);
    if (fault == json_tokener_success && end >= strnlen(text, length))
        return TENON_OK;
    json_object_put(*root);
    *root = NULL;
    return tn_fail(error, TENON_BAD_MODEL, "line %zu is not valid JSON: %s", line_at(text, end),
                   fault == json_tokener_success ? "there is more text after the end" : json_tokener_error_desc(fault));
}

/* json-c misses the end of a comment that closes with two stars, and would drop the fields up to the next comment. */
static void blank_comments(char *text)
{
    for (size_t length; *text; text += length) {
        length = tn_json_token_length(text);
        for (size_t i = 0; length > 1 && !tn_is_json_string(text) && i < length; i++)
            text[i] = text[i] == '\n' ? '\n' : ' ';
    }
}

static tenon_status add_key(json_object *seen, const char *text, size_t at, tenon_error *error)
{
    size_t length = tn_json_token_length(text + at);
    if (tn_json_spells_nul(text + at, length))
        return tn_fail(error, TENON_BAD_MODEL, "line %zu: a key holds \\u0000", line_at(text, at));
    json_object *string = NULL;
    TN_TRY(parse(text + at, length, 0, false, &string, error));
    const char *key = json_object_get_string(string);
    tenon_status status = TENON_OK;
    if (key && json_object_object_get_ex(seen, key, NULL))
        status = tn_fail(error, TENON_BAD_MODEL, "line %zu: the key \"%.100s\" is given twice in one object; keep one",
                         line_at(text, at), key);
    else if (!key || json_object_object_add(seen, key, NULL) != 0)
        status = tn_out_of_memory(error);
    json_object_put(string);
    return status;
}

/* json-c lets a key's last value win, and has no hook for that. This moves *at past the end of the object that it is
 * in, through a text that json-c has accepted. */
static tenon_status refuse_repeated_keys(const char *text, size_t *at, tenon_error *error)
{
    json_object *seen = json_object_new_object();
    tenon_status status = seen ? TENON_OK : tn_out_of_memory(error);
    for (size_t last_string = 0; status == TENON_OK && text[*at];) {
        const char *token = text + *at;
        last_string = tn_is_json_string(token) ? *at : last_string;
        *at += tn_json_token_length(token);
        if (*token == '}')
            break;
        if (*token == '{')
            status = refuse_repeated_keys(text, at, error);
        else if (*token == ':')
            status = add_key(seen, text, last_string, error);
    }
    json_object_put(seen);
    return status;
}

tenon_status tn_refuse_repeated_keys(const char *text, tenon_error *error)
{
    size_t at = 0;
    return refuse_repeated_keys(text, &at, error);
}

static tenon_status load(const tn_config_file *file, tn_buffer *contents, json_object **root, tenon_error *error)
{
    TN_TRY(tn_read_config_text(file->path, file->limits, contents, error));
    if (memchr(contents->data, 0, contents->size))
        return tn_fail(error, TENON_BAD_MODEL, "this is not JSON text in UTF-8; if it is UTF-16, save it as UTF-8");
    if (tn_expands_too_far(file->limits, contents->size, tn_parsed_json_bytes(contents->data)))
        return tn_over_limit(error, file->limits, TN_LIMIT_EXPANDED_BYTES,
                             "parsing the JSON takes " TN_EXPANDS_TOO_FAR);
    char *text = contents->data + tn_mark_bytes(contents->data);
    size_t length = strlen(text) + 1;
    tenon_status strictly = parse(text, length, JSON_TOKENER_STRICT, file->secret, root, NULL);
    if (strictly == TENON_NO_MEMORY)
        return tn_out_of_memory(error);
    if (strictly != TENON_OK) {
        blank_comments(text);
        TN_TRY(parse(text, length, 0, file->secret, root, error));
        tn_warn_config(file,
                       "comments, trailing commas and the like are not standard JSON; other tools may refuse them");
    }
    return tn_refuse_repeated_keys(text, error);
}

tenon_status tn_load_document(const tn_config_file *file, json_object **root, tenon_error *error)
{
    *root = NULL;
    tn_buffer contents = {0};
    tenon_status status = load(file, &contents, root, error);
    if (status != TENON_OK) {
        tn_free_document(file, *root);
        *root = NULL;
    }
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
        (void)parse(text, strlen(text) + 1, JSON_TOKENER_STRICT, false, &quoted, NULL);
    double number = plain_number(quoted);
    json_object_put(quoted);
    return number;
}

bool tn_is_empty_text(json_object *value)
{
    return json_object_is_type(value, json_type_string) && !json_object_get_string_len(value);
}
