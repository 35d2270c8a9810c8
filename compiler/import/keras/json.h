/* Keras's JSON. The readers accept NULL and any type, so that a chain of them is checked once. */
#ifndef TN_IMPORT_KERAS_JSON_H
#define TN_IMPORT_KERAS_JSON_H

#include "compiler/graph/builder.h"

#include <json.h>

/* Parses, and unwraps the objects in which Keras serialises Python's values: tuples, shapes and arrays become lists,
 * a slice becomes {start, stop, step}, and a symbolic tensor its [layer, node, output]. The caller frees the result
 * with json_object_put. NULL after failing the build with a message that calls the text `what`. */
json_object *tn_json_parse(tn_builder *b, const char *text, const char *what);

json_object *tn_json_member(json_object *object, const char *key);
size_t tn_json_count(json_object *list);
json_object *tn_json_item(json_object *list, size_t index);
const char *tn_json_text(json_object *string); /* "" for anything else */
bool tn_json_is_text(json_object *string, const char *text);
bool tn_json_is_list(json_object *value);
bool tn_json_is_number(json_object *value);
bool tn_json_flag(json_object *object, const char *key, bool absent);

/* The position of `word` in a list such as "x|input axis", where bars join other names for one position; or -1. */
int tn_word_index(const char *words, const char *word);

/* Keras's rule: "Conv2DTranspose" gives "conv2d_transpose". */
tn_short_text tn_snake_case(const char *name);

#endif
