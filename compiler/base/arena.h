/* Memory that is freed all at once. A zeroed tn_arena is empty. Every function returns NULL when memory runs out. */
#ifndef TN_BASE_ARENA_H
#define TN_BASE_ARENA_H

#include "compiler/base/error.h"

#include <stdbool.h>

typedef struct tn_arena {
    struct tn_arena_chunk *chunks;
    char *next;
    size_t left;
    size_t bytes; /* taken from the heap */
} tn_arena;

/* Zeroed, and aligned for any type. A count of 0 still gives a pointer. */
void *tn_arena_array(tn_arena *arena, size_t count, size_t item_size);
#define TN_NEW(arena, type, count) ((type *)tn_arena_array(arena, (size_t)(count), sizeof(type)))

/* A copy with a zero byte after it. */
void *tn_arena_copy(tn_arena *arena, const void *data, size_t size);
char *tn_arena_string(tn_arena *arena, const char *text);
TN_PRINTF(2, 3) char *tn_arena_format(tn_arena *arena, const char *format, ...);
TN_PRINTF(2, 0) char *tn_arena_format_v(tn_arena *arena, const char *format, va_list arguments);

void tn_arena_free(tn_arena *arena);

/* A growing array in an arena. Zeroed, it is empty. */
#define TN_LIST(type)                                                                                                  \
    struct {                                                                                                           \
        type *items;                                                                                                   \
        size_t count, capacity;                                                                                        \
    }

/* Appends an item; false when memory runs out. */
#define TN_PUSH(arena, list, item)                                                                                     \
    (tn_arena_reserve(arena, &(list)->items, (list)->count, &(list)->capacity, sizeof(__typeof__(*(list)->items)))     \
         ? ((list)->items[(list)->count++] = (item), true)                                                             \
         : false)

bool tn_arena_reserve(tn_arena *arena, void *items_address, size_t count, size_t *capacity, size_t item_size);

#endif
