#include "runner/json/value.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    NUMBER_BYTES = 32
};

json_object *new_json_value(json_kind kind, const char *text, size_t length)
{
    json_object *value = calloc(1, sizeof *value);
    if (!value)
        return NULL;
    value->kind = kind;
    tn_buffer_format(&value->text, "%.*s", (int)length, text);
    if (!value->text.failed)
        return value;
    json_object_put(value);
    return NULL;
}

void json_object_put(json_object *value)
{
    if (!value)
        return;
    for (size_t i = 0; i < value->count; i++)
        json_object_put(value->members[i]);
    free(value->members);
    free(value->key);
    tn_buffer_free(&value->text);
    free(value);
}

/* ---- Building ---- */

static json_object *new_word(const char *word)
{
    return new_json_value(JSON_WORD, word, strlen(word));
}

json_object *json_object_new_object(void)
{
    return new_json_value(JSON_OBJECT, "", 0);
}

json_object *json_object_new_array(void)
{
    return new_json_value(JSON_ARRAY, "", 0);
}

json_object *json_object_new_string(const char *text)
{
    return new_json_value(JSON_STRING, text, strlen(text));
}

json_object *json_object_new_boolean(int truth)
{
    return new_word(truth ? "true" : "false");
}

json_object *json_object_new_int64(int64_t number)
{
    char word[NUMBER_BYTES];
    (void)snprintf(word, sizeof word, "%" PRId64, number);
    return new_word(word);
}

json_object *json_object_new_uint64(uint64_t number)
{
    char word[NUMBER_BYTES];
    (void)snprintf(word, sizeof word, "%" PRIu64, number);
    return new_word(word);
}

json_object *json_object_new_double_s(double number, const char *spelling)
{
    (void)number;
    return new_word(spelling);
}

int json_object_array_add(json_object *array, json_object *value)
{
    if (array->count == array->capacity) {
        size_t capacity = 2 * array->capacity + 8;
        json_object **members = realloc(array->members, capacity * sizeof *members);
        if (!members)
            return -1;
        array->members = members;
        array->capacity = capacity;
    }
    array->members[array->count++] = value;
    return 0;
}

int json_object_object_add(json_object *object, const char *key, json_object *value)
{
    value->key = strdup(key);
    return value->key ? json_object_array_add(object, value) : -1;
}

/* ---- Reading ---- */

json_object *json_object_object_get(const json_object *object, const char *key)
{
    for (size_t i = 0; object && object->kind == JSON_OBJECT && i < object->count; i++)
        if (strcmp(object->members[i]->key, key) == 0)
            return object->members[i];
    return NULL;
}

size_t json_object_array_length(const json_object *array)
{
    return array ? array->count : 0;
}

json_object *json_object_array_get_idx(const json_object *array, size_t index)
{
    return index < json_object_array_length(array) ? array->members[index] : NULL;
}

const char *json_object_get_string(const json_object *value)
{
    return value && value->text.data ? value->text.data : "";
}

int json_object_get_boolean(const json_object *value)
{
    return strcmp(json_object_get_string(value), "true") == 0;
}

int64_t json_object_get_int64(const json_object *value)
{
    return strtoll(json_object_get_string(value), NULL, 10);
}

uint64_t json_object_get_uint64(const json_object *value)
{
    return strtoull(json_object_get_string(value), NULL, 10);
}

double json_object_get_double(const json_object *value)
{
    return strtod(json_object_get_string(value), NULL);
}
