#include "compiler/config/fields.h"

#include "compiler/base/file.h"
#include "compiler/base/json_size.h"
#include "compiler/base/limits.h"
#include "compiler/base/text.h"

#include <json.h>
#include <json_visit.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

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

tenon_status tn_fail_field(const tn_found *found, const char *expected, tenon_error *error)
{
    if (found->file->secret)
        return tn_fail(error, TENON_BAD_MODEL, "%s%sexpected %s", found->path, *found->path ? ": " : "", expected);
    const char *text = json_object_to_json_string_ext(found->value, JSON_C_TO_STRING_NOSLASHESCAPE);
    if (!text)
        return tn_out_of_memory(error);
    return tn_fail(error, TENON_BAD_MODEL, "%s%sexpected %s, but found %.100s", found->path, *found->path ? ": " : "",
                   expected, text);
}

/* ---- Single values ---- */

/* NULL unless the value is a string that C can hold, and not empty. */
static const char *text_of(json_object *value)
{
    const char *text = json_object_is_type(value, json_type_string) ? json_object_get_string(value) : "";
    return *text && strlen(text) == (size_t)json_object_get_string_len(value) ? text : NULL;
}

bool tn_is_empty_text(json_object *value)
{
    return json_object_is_type(value, json_type_string) && !json_object_get_string_len(value);
}

static int find_choice(const char *const *choices, const char *text)
{
    for (int i = 0; text && choices[i]; i++)
        if (tn_same_word(choices[i], text))
            return i;
    return -1;
}

tenon_status tn_read_text_field(const tn_found *found, void *target, tenon_error *error)
{
    const char *text = text_of(found->value), **copy = target;
    if (!text)
        return tn_fail_field(found, "some text in quotes", error);
    *copy = tn_arena_string(found->file->arena, text);
    return *copy ? TENON_OK : tn_out_of_memory(error);
}

tenon_status tn_read_path_field(const tn_found *found, void *target, tenon_error *error)
{
    tn_config_path *result = target;
    TN_TRY(tn_read_text_field(found, (void *)&result->path, error));
    result->field = found->path;
    result->exists = access(result->path, F_OK) == 0;
    const char *config = found->file->path, *slash = strrchr(config, '/');
    if (result->exists || result->path[0] == '/' || !slash)
        return TENON_OK;
    const char *beside = tn_arena_format(found->file->arena, "%.*s/%s", (int)(slash - config), config, result->path);
    if (!beside)
        return tn_out_of_memory(error);
    if (access(beside, F_OK) == 0)
        *result = (tn_config_path){beside, found->path, true};
    return TENON_OK;
}

tenon_status tn_require_config_path(const tn_config_path *path, tenon_error *error)
{
    if (path->exists)
        return TENON_OK;
    return tn_fail(error, TENON_IO_ERROR, "%s: cannot find '%s'%s", path->field, path->path,
                   path->path[0] == '/' ? "" : " in the working directory or beside the config file");
}

tenon_status tn_read_boolean_field(const tn_found *found, void *target, tenon_error *error)
{
    static const char *const spellings[] = {"false", "true", "no", "yes", "0", "1", NULL};
    int index = find_choice(spellings, json_object_get_string(found->value));
    if (index < 0)
        return tn_fail_field(found, "true or false", error);
    *(bool *)target = index % 2;
    return TENON_OK;
}

static tenon_status read_in_range(const tn_found *found, bool whole, double *number, tenon_error *error)
{
    const tn_field *field = found->field;
    bool numeric =
        json_object_is_type(found->value, json_type_int) || json_object_is_type(found->value, json_type_double);
    *number = numeric ? json_object_get_double(found->value) : (double)NAN;
    if (*number >= field->least && *number <= field->most && (!whole || *number == floor(*number)))
        return TENON_OK;
    char expected[96];
    (void)snprintf(expected, sizeof expected, "a %snumber from %.15g to %.15g", whole ? "whole " : "", field->least,
                   field->most);
    return tn_fail_field(found, expected, error);
}

tenon_status tn_read_number_field(const tn_found *found, void *target, tenon_error *error)
{
    return read_in_range(found, false, target, error);
}

tenon_status tn_read_integer_field(const tn_found *found, void *target, tenon_error *error)
{
    double number;
    TN_TRY(read_in_range(found, true, &number, error));
    *(int64_t *)target = (int64_t)number;
    return TENON_OK;
}

tenon_status tn_read_choice_field(const tn_found *found, void *target, tenon_error *error)
{
    const char *const *choices = found->field->choices;
    int index = find_choice(choices, text_of(found->value));
    if (index >= 0) {
        *(int *)target = index;
        return TENON_OK;
    }
    tn_buffer expected = {0};
    for (int i = 0; choices[i]; i++)
        tn_buffer_format(&expected, "%s\"%s\"", i == 0 ? "" : choices[i + 1] ? ", " : " or ", choices[i]);
    tenon_status status = expected.failed ? tn_out_of_memory(error) : tn_fail_field(found, expected.data, error);
    tn_buffer_free(&expected);
    return status;
}

/* ---- Objects and lists ---- */

static void warn_of_unknown_keys(const tn_found *object)
{
    json_object_iter entry;
    json_object_object_foreachC(object->value, entry)
    {
        const tn_field *field = object->field->members;
        while (field->key && strcmp(field->key, entry.key) != 0)
            field++;
        if (!field->key)
            tn_warn_config(object->file, "%s%s%.100s is not a known field, and is ignored", object->path,
                           *object->path ? "." : "", entry.key);
    }
}

tenon_status tn_read_object_field(const tn_found *found, void *target, tenon_error *error)
{
    if (!json_object_is_type(found->value, json_type_object))
        return tn_fail_field(found, "an object in { }", error);
    warn_of_unknown_keys(found);
    for (const tn_field *field = found->field->members; field->key; field++) {
        const char *path =
            tn_arena_format(found->file->arena, "%s%s%s", found->path, *found->path ? "." : "", field->key);
        if (!path)
            return tn_out_of_memory(error);
        tn_found member = {found->file, field, path, json_object_object_get(found->value, field->key)};
        if (!member.value && field->required)
            return tn_fail(error, TENON_BAD_MODEL, "%s is missing", path);
        if (member.value && field->read)
            TN_TRY(field->read(&member, (char *)target + field->offset, error));
    }
    return TENON_OK;
}

tenon_status tn_read_list_field(const tn_found *found, void *target, tenon_error *error)
{
    if (!json_object_is_type(found->value, json_type_array))
        return tn_fail_field(found, "a list in [ ]", error);
    size_t count = json_object_array_length(found->value), item_size = found->field->item_size;
    TN_LIST(char) list = {tn_arena_array(found->file->arena, count, item_size), count, count};
    if (!list.items)
        return tn_out_of_memory(error);
    for (size_t i = 0; i < count; i++) {
        tn_found item = {found->file, found->field, tn_arena_format(found->file->arena, "%s[%zu]", found->path, i),
                         json_object_array_get_idx(found->value, i)};
        if (!item.path)
            return tn_out_of_memory(error);
        TN_TRY(tn_read_object_field(&item, list.items + i * item_size, error));
    }
    memcpy(target, &list, sizeof list);
    return TENON_OK;
}

/* ---- The file ---- */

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

tenon_status tn_read_config(const tn_config_file *file, const tn_field *root, void *target, tenon_error *error)
{
    tn_buffer contents = {0};
    tn_found whole = {file, root, "", NULL};
    tenon_status status = load(file, &contents, &whole.value, error);
    if (status == TENON_OK)
        status = root->read(&whole, target, error);
    if (file->secret && contents.data) {
        json_c_visit(whole.value, 0, wipe_text, NULL);
        explicit_bzero(contents.data, contents.size);
    }
    json_object_put(whole.value);
    tn_buffer_free(&contents);
    return status;
}
