#include "compiler/import/keras/json.h"

#include "compiler/base/json_text.h"
#include "compiler/base/limits.h"
#include "compiler/base/text.h"
#include "compiler/graph/growth.h"

/* A nested model takes three levels, and a layer's own config a few more. */
#define MAX_JSON_DEPTH (3 * TN_MAX_NESTING + 32)

json_object *tn_json_member(json_object *object, const char *key)
{
    return json_object_is_type(object, json_type_object) ? json_object_object_get(object, key) : NULL;
}

bool tn_json_is_list(json_object *value)
{
    return json_object_is_type(value, json_type_array);
}

bool tn_json_is_number(json_object *value)
{
    return json_object_is_type(value, json_type_int) || json_object_is_type(value, json_type_double);
}

size_t tn_json_count(json_object *list)
{
    return tn_json_is_list(list) ? json_object_array_length(list) : 0;
}

json_object *tn_json_item(json_object *list, size_t index)
{
    return index < tn_json_count(list) ? json_object_array_get_idx(list, index) : NULL;
}

const char *tn_json_text(json_object *string)
{
    return json_object_is_type(string, json_type_string) ? json_object_get_string(string) : "";
}

bool tn_json_is_text(json_object *string, const char *text)
{
    return strcmp(tn_json_text(string), text) == 0;
}

bool tn_json_flag(json_object *object, const char *key, bool absent)
{
    json_object *flag = tn_json_member(object, key);

    return flag ? json_object_get_boolean(flag) : absent;
}

int tn_word_index(const char *words, const char *word)
{
    for (int index = 0; words && *words;) {
        size_t length = strcspn(words, " |");
        if (strncmp(words, word, length) == 0 && word[length] == 0)
            return index;
        index += words[length] == ' ';
        words += length + (words[length] != 0);
    }
    return -1;
}

static bool is_small_letter(char c)
{
    return c >= 'a' && c <= 'z';
}

tn_short_text tn_snake_case(const char *name)
{
    tn_short_text snake = {{0}};

    for (size_t i = 0, size = 0; name[i] && size + 2 < sizeof snake.text; i++) {
        char lower = tn_lower_case(name[i]);
        if (i > 0 && lower != name[i] && (is_small_letter(name[i - 1]) || is_small_letter(name[i + 1])))
            snake.text[size++] = '_';
        snake.text[size++] = lower;
    }
    return snake;
}

/* What a wrapper holds; NULL for any other value. */
static json_object *wrapped(json_object *value)
{
    json_object *kind = tn_json_member(value, "class_name"), *config = tn_json_member(value, "config");

    if (tn_json_is_text(kind, "__keras_tensor__"))
        return tn_json_member(config, "keras_history");
    if (tn_json_is_text(kind, "__slice__"))
        return config;
    if (tn_word_index("__tuple__ __numpy__ __tensor__ TensorShape", tn_json_text(kind)) >= 0)
        return config ? tn_json_member(config, "value") : tn_json_member(value, "items");
    return tn_json_is_text(tn_json_member(value, "type"), "ndarray") ? tn_json_member(value, "value") : NULL;
}

/* Replacing an item or a member that exists allocates nothing, so this cannot fail. */
static void unwrap_inside(json_object *value)
{
    for (size_t i = 0; i < tn_json_count(value); i++) {
        json_object *item = tn_json_item(value, i);
        unwrap_inside(item);
        if (wrapped(item))
            json_object_array_put_idx(value, i, json_object_get(wrapped(item)));
    }
    if (!json_object_is_type(value, json_type_object))
        return;
    json_object_object_foreach (value, key, member) {
        unwrap_inside(member);
        if (wrapped(member))
            json_object_object_add(value, key, json_object_get(wrapped(member)));
    }
}

/* Cut short at a NUL, two names could become one. The bytecode of a Lambda is refused later, with its layer's name. */
static bool refuse_nuls(tn_builder *b, const char *text, const char *what)
{
    static const char bytecode_key[] = "\"function\": [";
    const char *previous = "";

    for (size_t length; *text; text += length) {
        length = tn_json_token_length(text);
        if (tn_json_spells_nul(text, length) && strncmp(previous, bytecode_key, strlen(bytecode_key)) != 0) {
            tn_reject(b, "%s has a NUL in %.*s; rename it", what, length < 200 ? (int)length : 200, text);
            return false;
        }
        previous = tn_is_json_string(text) ? text : previous;
    }
    return true;
}

json_object *tn_json_parse(tn_builder *b, const char *text, const char *what)
{
    if (!tn_may_grow(b, tn_parsed_json_bytes(text)) || !refuse_nuls(b, text, what))
        return NULL;
    json_tokener *tokener = json_tokener_new_ex(MAX_JSON_DEPTH);
    if (!tokener) {
        tn_reject_for_memory(b);
        return NULL;
    }
    json_object *root = json_tokener_parse_ex(tokener, text, -1);
    enum json_tokener_error fault = json_tokener_get_error(tokener);
    json_tokener_free(tokener);

    if (fault == json_tokener_error_depth)
        tn_reject_over(b, TN_LIMIT_NESTING, "%s nests more deeply than models may", what);
    else if (!root)
        tn_reject(b, "%s is not valid JSON: %s", what, fault ? json_tokener_error_desc(fault) : "it is null");
    unwrap_inside(root);
    return root;
}
