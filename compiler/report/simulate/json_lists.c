#include "compiler/report/simulate/json_lists.h"

#include "compiler/base/caller.h"
#include "compiler/base/json_text.h"
#include "compiler/base/limits.h"

#include <json.h>
#include <limits.h>
#include <string.h>

static char *skip_blanks(char *text)
{
    return text + strspn(text, " \t\r\n");
}

/* The comma or the bracket after a value, or the end of the text. */
static char *skip_value(char *text)
{
    for (size_t depth = 0; *(text += strcspn(text, "\"[]{},")); text += tn_json_token_length(text)) {
        bool closes = *text == ']' || *text == '}';
        if (!depth && (closes || *text == ','))
            break;
        depth += *text == '[' || *text == '{';
        depth -= closes;
    }
    return text;
}

static tenon_status find_list(char *text, const char *key, char **list, tenon_error *error)
{
    *list = NULL;
    text = skip_blanks(text);
    if (*text != '{')
        return tn_fail(error, TENON_BAD_DATA, "this is not a JSON object with a list '%s'", key);
    do {
        char *name = skip_blanks(text + 1);
        size_t length = *name == '"' ? tn_json_token_length(name) : 0;
        char *colon = skip_blanks(name + length);
        if (*colon == ':' && length == strlen(key) + 2 && strncmp(name + 1, key, length - 2) == 0)
            *list = skip_blanks(colon + 1);
        text = skip_value(colon);
    } while (*text == ',');
    if (*text != '}' || *skip_blanks(text + 1))
        return tn_fail(error, TENON_BAD_DATA, "the JSON is truncated, or has more text after its end");
    return *list && **list == '[' ? TENON_OK : tn_fail(error, TENON_BAD_DATA, "there is no list '%s'", key);
}

static tenon_status read_item(const char *text, size_t length, const tn_json_list *list, void *user,
                              const tenon_limits *limits, tenon_error *error)
{
    if (length >= INT_MAX || tn_expands_too_far(limits, length, tn_parsed_json_bytes(text)))
        return tn_over_limit(error, limits, TN_LIMIT_EXPANDED_BYTES, "parsing it would take " TN_EXPANDS_TOO_FAR);
    json_tokener *tokener = json_tokener_new();
    if (!tokener)
        return tn_out_of_memory(error);
    json_object *item = json_tokener_parse_ex(tokener, text, (int)length + 1);
    enum json_tokener_error fault = json_tokener_get_error(tokener);
    bool is_whole = fault == json_tokener_success && json_tokener_get_parse_end(tokener) >= length;
    json_tokener_free(tokener);
    tenon_status status = is_whole ? list->read_item(user, item, error)
                                   : tn_fail(error, TENON_BAD_DATA, "this is not valid JSON: %s",
                                             fault ? json_tokener_error_desc(fault) : "a comma is missing after it");
    json_object_put(item);
    return status;
}

tenon_status tn_read_json_lists(char *text, const tn_json_list *lists, size_t count, void *user,
                                const tenon_limits *limits, tenon_error *error)
{
    for (const tn_json_list *list = lists; list < lists + count; list++) {
        char *end;
        TN_TRY(find_list(text, list->key, &end, error));
        for (size_t index = 0; (*end == '[' || *end == ',') && *skip_blanks(end + 1) != ']'; index++) {
            TN_TRY(tn_check_cancelled(limits, error));
            char *item = end + 1;
            end = skip_value(item);
            char after = *end;
            *end = '\0';
            tenon_status status = read_item(item, (size_t)(end - item), list, user, limits, error);
            *end = after;
            if (status != TENON_OK) {
                tn_prefix_error(error, "%s[%zu]: ", list->key, index);
                return status;
            }
        }
    }
    return TENON_OK;
}
