/* Reads the lists in a JSON object an item at a time, since json-c's tree of a whole file takes many times its size. */
#ifndef TN_SIMULATE_JSON_LISTS_H
#define TN_SIMULATE_JSON_LISTS_H

#include "compiler/base/error.h"

struct json_object;

typedef struct tn_json_list {
    const char *key;
    tenon_status (*read_item)(void *user, struct json_object *item, tenon_error *error);
} tn_json_list;

/* Reads the lists in the order given, whatever the file's. `text` is changed during the call. Messages name the item,
 * but not the file. */
tenon_status tn_read_json_lists(char *text, const tn_json_list *lists, size_t count, void *user,
                                const tenon_limits *limits, tenon_error *error);

#endif
