#include "compiler/base/arena.h"

#include "compiler/base/plain_locale.h"

#include <stdlib.h>
#include <string.h>

#define CHUNK_BYTES ((size_t)64 * 1024)

struct tn_arena_chunk {
    struct tn_arena_chunk *next;
    max_align_t data[];
};

static char *add_chunk(tn_arena *arena, size_t size)
{
    struct tn_arena_chunk *chunk = calloc(1, sizeof *chunk + size);
    if (!chunk)
        return NULL;
    chunk->next = arena->chunks;
    arena->chunks = chunk;
    arena->bytes += size;
    return (char *)chunk->data;
}

void *tn_arena_array(tn_arena *arena, size_t count, size_t item_size)
{
    size_t size;
    if (__builtin_mul_overflow(count, item_size, &size) || size > SIZE_MAX / 2)
        return NULL;
#ifdef TN_ARENA_APART /* so that AddressSanitizer sees where each allocation ends */
    return add_chunk(arena, size);
#endif
    size = (size / _Alignof(max_align_t) + 1) * _Alignof(max_align_t);
    if (size > CHUNK_BYTES / 4)
        return add_chunk(arena, size);
    if (size > arena->left) {
        char *fresh = add_chunk(arena, CHUNK_BYTES);
        if (!fresh)
            return NULL;
        arena->next = fresh;
        arena->left = CHUNK_BYTES;
    }
    void *result = arena->next;
    arena->next += size;
    arena->left -= size;
    return result;
}

void *tn_arena_copy(tn_arena *arena, const void *data, size_t size)
{
    void *copy = size < SIZE_MAX ? tn_arena_array(arena, size + 1, 1) : NULL;
    if (copy && size)
        memcpy(copy, data, size);
    return copy;
}

char *tn_arena_string(tn_arena *arena, const char *text)
{
    return tn_arena_copy(arena, text, strlen(text));
}

char *tn_arena_format_v(tn_arena *arena, const char *format, va_list arguments)
{
    va_list measuring;
    va_copy(measuring, arguments);
    int length = tn_format_plainly(NULL, 0, format, measuring);
    va_end(measuring);
    char *text = length < 0 ? NULL : tn_arena_array(arena, (size_t)length + 1, 1);
    if (text)
        (void)tn_format_plainly(text, (size_t)length + 1, format, arguments);
    return text;
}

char *tn_arena_format(tn_arena *arena, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = tn_arena_format_v(arena, format, arguments);
    va_end(arguments);
    return text;
}

void tn_arena_free(tn_arena *arena)
{
    while (arena->chunks) {
        struct tn_arena_chunk *chunk = arena->chunks;
        arena->chunks = chunk->next;
        free(chunk);
    }
    *arena = (tn_arena){0};
}

bool tn_arena_reserve(tn_arena *arena, void *items_address, size_t count, size_t *capacity, size_t item_size)
{
    if (count < *capacity)
        return true;
    size_t larger = count < 4 ? 8 : count * 2;
    void *items = tn_arena_array(arena, larger, item_size);
    if (!items)
        return false;
    if (count) {
        void *old;
        memcpy(&old, items_address, sizeof old);
        memcpy(items, old, count * item_size);
    }
    memcpy(items_address, &items, sizeof items);
    *capacity = larger;
    return true;
}
