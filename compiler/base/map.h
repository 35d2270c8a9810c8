/* A hash table from byte strings to pointers, in an arena. A zeroed tn_map is empty. Keys are not copied. */
#ifndef TN_BASE_MAP_H
#define TN_BASE_MAP_H

#include "compiler/base/arena.h"

#include <string.h>

typedef struct tn_map {
    struct tn_map_entry *entries;
    size_t count, capacity;
} tn_map;

/* Adds or replaces; false when memory runs out. */
bool tn_map_put_bytes(tn_map *map, tn_arena *arena, const void *key, size_t key_size, void *value);

/* NULL if the key is absent. */
void *tn_map_get_bytes(const tn_map *map, const void *key, size_t key_size);

static inline bool tn_map_put(tn_map *map, tn_arena *arena, const char *key, void *value)
{
    return tn_map_put_bytes(map, arena, key, strlen(key), value);
}

static inline void *tn_map_get(const tn_map *map, const char *key)
{
    return tn_map_get_bytes(map, key, strlen(key));
}

#endif
