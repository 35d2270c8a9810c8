#ifndef RUNNER_JSON_VALUE_H
#define RUNNER_JSON_VALUE_H

#include "compiler/base/buffer.h"
#include "runner/json/json.h"

typedef enum json_kind {
    JSON_OBJECT,
    JSON_ARRAY,
    JSON_STRING,
    JSON_WORD /* a number, true, false or null, kept as it is spelt */
} json_kind;

struct json_object {
    json_kind kind;
    char *key;      /* in its parent, if that is an object */
    tn_buffer text; /* of a string or a word; of anything else, as it was last printed */
    json_object **members;
    size_t count, capacity;
};

/* NULL when memory runs out. */
json_object *new_json_value(json_kind kind, const char *text, size_t length);

#endif
