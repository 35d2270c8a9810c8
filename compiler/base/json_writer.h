/* Builds JSON. Memory is checked once, at the end. */
#ifndef TN_BASE_JSON_WRITER_H
#define TN_BASE_JSON_WRITER_H

#include "compiler/base/buffer.h"

#include <json.h>

typedef struct tn_json_writer {
    json_object *root;
    bool failed;
} tn_json_writer;

/* Adds a field to an object, or with a NULL key an item to an array. Returns the value, or NULL. */
json_object *tn_put(tn_json_writer *w, json_object *parent, const char *key, json_object *value);
void tn_put_text(tn_json_writer *w, json_object *parent, const char *key, const char *text);
void tn_put_count(tn_json_writer *w, json_object *parent, const char *key, uint64_t count);
void tn_put_flag(tn_json_writer *w, json_object *parent, const char *key, bool flag);

/* With a point or an exponent even if it is whole. JSON has no NaN or infinity, so those become null. */
#define TN_EXACT_DIGITS 17
void tn_put_real(tn_json_writer *w, json_object *parent, const char *key, double number, int digits);

/* Appends the text, or marks the buffer as failed, and frees the tree. */
void tn_finish_json(tn_json_writer *w, tn_buffer *text);

#endif
