/* Tensors as a config writes them: references, inside any nesting of lists and dictionaries. */
#ifndef TN_IMPORT_KERAS_NEST_H
#define TN_IMPORT_KERAS_NEST_H

#include "compiler/import/keras/layer.h"

typedef struct tn_keras_leaf {
    json_object *reference; /* or Keras 2's entry for a literal */
    const char *key;        /* that it is directly under, or NULL */
} tn_keras_leaf;
typedef TN_LIST(tn_keras_leaf) tn_keras_leaves;

/* Whether this is a [layer, number of the call, number of the result]. */
bool tn_keras_is_reference(json_object *value);

/* Keras 2 dresses a literal first argument as a reference. Gives that literal, and any other value as it is. */
json_object *tn_keras_plain(json_object *value);

/* In Keras's order, which takes a dictionary's values by sorted key. */
tn_keras_leaves tn_keras_leaves_of(tn_keras *k, json_object *nest);

#endif
