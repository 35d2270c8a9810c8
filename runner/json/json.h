/* The calls of json-c that `bench` and `inspect` make, for a runner that has only libc. They print what json-c prints.
 * No user's file comes here: the parser reads only what the printer wrote. A NULL value reads as absent. */
#ifndef RUNNER_JSON_JSON_H
#define RUNNER_JSON_JSON_H

#include <stddef.h>
#include <stdint.h>

typedef struct json_object json_object;

/* NULL when memory runs out. */
json_object *json_object_new_object(void);
json_object *json_object_new_array(void);
json_object *json_object_new_string(const char *text);
json_object *json_object_new_boolean(int truth);
json_object *json_object_new_int64(int64_t number);
json_object *json_object_new_uint64(uint64_t number);
json_object *json_object_new_double_s(double number, const char *spelling);
#define json_object_new_int json_object_new_int64

/* With a result of 0, the parent owns the value. */
int json_object_object_add(json_object *object, const char *key, json_object *value);
int json_object_array_add(json_object *array, json_object *value);

/* Frees a value that has no parent. */
void json_object_put(json_object *value);

json_object *json_object_object_get(const json_object *object, const char *key);
json_object *json_object_array_get_idx(const json_object *array, size_t index);
size_t json_object_array_length(const json_object *array);
const char *json_object_get_string(const json_object *value);
int json_object_get_boolean(const json_object *value);
int64_t json_object_get_int64(const json_object *value);
uint64_t json_object_get_uint64(const json_object *value);
double json_object_get_double(const json_object *value);

/* There is one style, which is all three of these. */
enum {
    JSON_C_TO_STRING_SPACED = 1,
    JSON_C_TO_STRING_PRETTY = 2,
    JSON_C_TO_STRING_NOSLASHESCAPE = 4
};

/* The text of an object or an array, which owns it. NULL when memory runs out. */
const char *json_object_to_json_string_ext(json_object *root, int style);

json_object *json_tokener_parse(const char *text);

#endif
