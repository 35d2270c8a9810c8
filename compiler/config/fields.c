#include "compiler/config/fields.h"

#include "compiler/base/buffer.h"
#include "compiler/base/text.h"

#include <json.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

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

/* Spaces around the text do not count. */
static int find_choice(const char *const *choices, const char *text)
{
    text = text ? text + strspn(text, " ") : "";
    for (int i = 0; choices[i]; i++) {
        size_t length = strlen(choices[i]);
        if (tn_same_letters(choices[i], text, length) && !text[length + strspn(text + length, " ")])
            return i;
    }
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
    *number = tn_number_in(found->value);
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

tenon_status tn_read_config(const tn_config_file *file, const tn_field *root, void *target, tenon_error *error)
{
    tn_found whole = {file, root, "", NULL};
    TN_TRY(tn_load_document(file, &whole.value, error));
    tenon_status status = root->read(&whole, target, error);
    tn_free_document(file, whole.value);
    return status;
}
