#include "compiler/base/map.h"

struct tn_map_entry {
    const void *key;
    size_t key_size;
    uint64_t hash;
    void *value;
};

/* Eight bytes at a time, because whole weight tensors are used as keys. */
static uint64_t hash_bytes(const unsigned char *bytes, size_t size)
{
    uint64_t hash = size;
    for (size_t at = 0; at < size; at += 8) {
        uint64_t word = 0;
        if (size - at >= 8)
            memcpy(&word, bytes + at, 8);
        else
            memcpy(&word, bytes + at, size - at);
        hash = (hash ^ word) * 0x9E3779B97F4A7C15U;
        hash ^= hash >> 32;
    }
    hash *= 0x9E3779B97F4A7C15U;
    return hash >> 32;
}

static struct tn_map_entry *find_slot(const tn_map *map, const void *key, size_t key_size, uint64_t hash)
{
    for (size_t at = (size_t)hash;; at++) {
        struct tn_map_entry *entry = &map->entries[at & (map->capacity - 1)];
        if (!entry->key ||
            (entry->hash == hash && entry->key_size == key_size && memcmp(entry->key, key, key_size) == 0))
            return entry;
    }
}

static bool grow(tn_map *map, tn_arena *arena)
{
    tn_map larger = {.count = map->count, .capacity = map->capacity ? map->capacity * 2 : 16};
    larger.entries = TN_NEW(arena, struct tn_map_entry, larger.capacity);
    if (!larger.entries)
        return false;
    for (size_t i = 0; i < map->capacity; i++) {
        const struct tn_map_entry *entry = &map->entries[i];
        if (entry->key)
            *find_slot(&larger, entry->key, entry->key_size, entry->hash) = *entry;
    }
    *map = larger;
    return true;
}

bool tn_map_put_bytes(tn_map *map, tn_arena *arena, const void *key, size_t key_size, void *value)
{
    if (map->count * 2 >= map->capacity && !grow(map, arena))
        return false;
    uint64_t hash = hash_bytes(key, key_size);
    struct tn_map_entry *entry = find_slot(map, key, key_size, hash);
    map->count += !entry->key;
    *entry = (struct tn_map_entry){key, key_size, hash, value};
    return true;
}

void *tn_map_get_bytes(const tn_map *map, const void *key, size_t key_size)
{
    return map->capacity ? find_slot(map, key, key_size, hash_bytes(key, key_size))->value : NULL;
}
