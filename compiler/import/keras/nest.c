#include "compiler/import/keras/nest.h"

#include <stdlib.h>

static bool is_entry(json_object *value)
{
    size_t count = tn_json_count(value);

    return (count == 3 || count == 4) && json_object_is_type(tn_json_item(value, 0), json_type_string) &&
           json_object_is_type(tn_json_item(value, 1), json_type_int);
}

bool tn_keras_is_reference(json_object *value)
{
    return is_entry(value) && !tn_json_is_text(tn_json_item(value, 0), "_CONSTANT_VALUE");
}

json_object *tn_keras_plain(json_object *value)
{
    return is_entry(value) && !tn_keras_is_reference(value) ? tn_json_item(value, 2) : value;
}

static int compare_keys(const void *a, const void *b)
{
    return strcmp(((const tn_keras_leaf *)a)->key, ((const tn_keras_leaf *)b)->key);
}

static void find_leaves(tn_keras *k, json_object *nest, const char *key, tn_keras_leaves *found)
{
    tn_keras_leaves members = {0};

    if (is_entry(nest)) {
        TN_KERAS_PUSH(k, found, ((tn_keras_leaf){nest, key}));
        return;
    }
    for (size_t i = 0; i < tn_json_count(nest); i++)
        find_leaves(k, tn_json_item(nest, i), NULL, found);
    if (!json_object_is_type(nest, json_type_object))
        return;
    json_object_object_foreach (nest, name, value)
        TN_KERAS_PUSH(k, &members, ((tn_keras_leaf){value, name}));
    if (members.count > 1)
        qsort(members.items, members.count, sizeof *members.items, compare_keys);
    for (size_t i = 0; i < members.count; i++)
        find_leaves(k, members.items[i].reference, members.items[i].key, found);
}

tn_keras_leaves tn_keras_leaves_of(tn_keras *k, json_object *nest)
{
    tn_keras_leaves found = {0};

    find_leaves(k, nest, NULL, &found);
    return found;
}
