/* The options that give open sizes. --input-shape is NAME=1,3,48,16..2048, or SageMaker Neo's DataInputConfig. */
#include "compiler/base/limits.h"
#include "compiler/config/document.h"
#include "compiler/options/setters.h"

#include <ctype.h>
#include <json.h>
#include <stdlib.h>

#define SPACES " \t\r\n"

static tenon_status malformed(tenon_error *error)
{
    return tn_fail(error, TENON_BAD_MODEL,
                   "expected whole sizes or ranges, as NAME=1,3,48,16..2048 or as JSON: '{\"NAME\": [1,3,224,224]}'");
}

static tenon_status check_range(int64_t least, int64_t most, tenon_error *error)
{
    if (least < 0)
        return malformed(error);
    if (most > TN_MAX_TENSOR_BYTES)
        return tn_fail(error, TENON_OVER_LIMIT, "a size is above the limit of %lld", (long long)TN_MAX_TENSOR_BYTES);
    if (least > most)
        return tn_fail(error, TENON_BAD_MODEL, "the range %lld..%lld ends before it starts", (long long)least,
                       (long long)most);
    return TENON_OK;
}

static tenon_status add_size(tn_binding *binding, int64_t least, int64_t most, tenon_error *error)
{
    TN_TRY(check_range(least, most, error));
    if (binding->shape.rank == TN_MAX_RANK)
        return tn_fail(error, TENON_OVER_LIMIT, "a shape may have at most %d dimensions", TN_MAX_RANK);
    binding->leeway[binding->shape.rank] = most - least;
    binding->shape.dims[binding->shape.rank++] = most;
    return TENON_OK;
}

/* 7 or 1..256, with any spaces. Returns what follows, or NULL if it is neither. */
static const char *scan_range(const char *text, int64_t *least, int64_t *most)
{
    for (int64_t *number = least;; number = most, text += strlen("..")) {
        char *end;
        text += strspn(text, SPACES);
        if (!isdigit((unsigned char)*text))
            return NULL;
        *most = *number = strtoll(text, &end, 10);
        text = end + strspn(end, SPACES);
        if (number == most || strncmp(text, "..", strlen("..")) != 0)
            return text;
    }
}

/* A NULL name binds by position. */
static tenon_status add_binding(tenon_options *options, const char *name, size_t name_length, tn_binding binding,
                                bool in_json_object, tenon_error *error)
{
    binding.name = name ? tn_arena_copy(&options->arena, name, name_length) : NULL;
    binding.in_json_object = in_json_object;
    if ((name && !binding.name) || !TN_PUSH(&options->arena, &options->shapes, binding))
        return tn_out_of_memory(error);
    return TENON_OK;
}

/* 1,3,224,224 or 1x3x224x224, bare or in brackets. No sizes make a scalar. */
static tenon_status parse_sizes(const char *text, tn_binding *shape, tenon_error *error)
{
    text += strspn(text, SPACES);
    const char *closing = *text == '[' ? "]" : *text == '(' ? ")" : "";
    text += strlen(closing);
    text += strspn(text, SPACES);
    while (isdigit((unsigned char)*text)) {
        int64_t least, most;
        text = scan_range(text, &least, &most);
        if (!text)
            return malformed(error);
        TN_TRY(add_size(shape, least, most, error));
        if (*text != ',' && *text != 'x')
            break;
        text += 1 + strspn(text + 1, SPACES);
    }
    if (strncmp(text, closing, strlen(closing)) != 0)
        return malformed(error);
    text += strlen(closing);
    return text[strspn(text, SPACES)] ? malformed(error) : TENON_OK;
}

static tenon_status add_json_shape(tenon_options *options, const char *name, const json_object *sizes,
                                   tenon_error *error)
{
    if (!json_object_is_type(sizes, json_type_array))
        return malformed(error);
    tn_binding shape = {0};
    for (size_t i = 0; i < json_object_array_length(sizes); i++) {
        const json_object *size = json_object_array_get_idx(sizes, i);
        int64_t least = json_object_get_int64(size), most = least;
        const char *rest = json_object_is_type(size, json_type_int) ? "" : NULL;
        if (json_object_is_type(size, json_type_string) && strstr(json_object_get_string((json_object *)size), ".."))
            rest = scan_range(json_object_get_string((json_object *)size), &least, &most);
        if (!rest || *rest)
            return malformed(error);
        TN_TRY(add_size(&shape, least, most, error));
    }
    return add_binding(options, name, name ? strlen(name) : 0, shape, name != NULL, error);
}

static tenon_status add_json_shapes(tenon_options *options, json_object *root, tenon_error *error)
{
    if (json_object_is_type(root, json_type_object)) {
        json_object_object_foreach (root, name, sizes)
            TN_TRY(add_json_shape(options, name, sizes, error));
        return TENON_OK;
    }
    if (!json_object_is_type(json_object_array_get_idx(root, 0), json_type_array))
        return add_json_shape(options, NULL, root, error);
    for (size_t i = 0; i < json_object_array_length(root); i++)
        TN_TRY(add_json_shape(options, NULL, json_object_array_get_idx(root, i), error));
    return TENON_OK;
}

/* json-c also reads the single quotes that Neo's manual prints. */
static tenon_status parse_json(tenon_options *options, const char *text, tenon_error *error)
{
    json_tokener *tokener = json_tokener_new();
    if (!tokener)
        return tn_out_of_memory(error);
    json_object *root = json_tokener_parse_ex(tokener, text, -1);
    bool whole = root && json_tokener_get_parse_end(tokener) >= strlen(text);
    tenon_status status = whole ? tn_refuse_repeated_keys(text, error) : malformed(error);
    if (status == TENON_OK)
        status = add_json_shapes(options, root, error);
    json_object_put(root);
    json_tokener_free(tokener);
    return status;
}

tenon_status tn_set_input_shape(tenon_options *options, const char *text, tenon_error *error)
{
    text += strspn(text, SPACES);
    if (*text == '{' || *text == '[')
        return parse_json(options, text, error);
    const char *equals = strrchr(text, '=');
    if (!*text || equals == text)
        return malformed(error);
    tn_binding shape = {0};
    TN_TRY(parse_sizes(equals ? equals + 1 : text, &shape, error));
    return add_binding(options, equals ? text : NULL, equals ? (size_t)(equals - text) : 0, shape, false, error);
}

tenon_status tn_set_size(tenon_options *options, const char *text, tenon_error *error)
{
    const char *equals = strrchr(text, '=');
    tn_named_size size = {0};
    const char *rest = equals && equals > text ? scan_range(equals + 1, &size.least, &size.most) : NULL;
    if (!rest || *rest)
        return tn_fail(error, TENON_BAD_MODEL, "expected NAME=N or NAME=MIN..MAX");
    TN_TRY(check_range(size.least, size.most, error));
    size.name = tn_arena_copy(&options->arena, text, (size_t)(equals - text));
    for (size_t i = 0; size.name && i < options->sizes.count; i++)
        if (strcmp(options->sizes.items[i].name, size.name) == 0)
            return tn_fail(error, TENON_BAD_MODEL, "'%s' is given twice", size.name);
    return size.name && TN_PUSH(&options->arena, &options->sizes, size) ? TENON_OK : tn_out_of_memory(error);
}

tenon_status tn_set_max_length(tenon_options *options, const char *text, tenon_error *error)
{
    int64_t least;
    const char *rest = scan_range(text, &least, &options->max_length);
    if (!rest || *rest || least != options->max_length || !least || least > TN_ANY_SIZE)
        return tn_fail(error, TENON_BAD_MODEL, "expected a number from 1 to %d", TN_ANY_SIZE);
    return TENON_OK;
}
