/* The memory of handles and instances: the caller's, or one block from the heap. */
#include "runtime/loader/loader.h"
#include "runtime/platform/platform.h"

#include <string.h>

bool tn_is_zero(const void *data, size_t size)
{
    for (size_t i = 0; i < size; i++)
        if (((const uint8_t *)data)[i])
            return false;
    return true;
}

void tn_wipe(void *data, size_t size)
{
    void *(*volatile set)(void *, int, size_t) = memset;
    set(data, 0, size);
}

void *tn_bump_allocate(tn_bump_allocator *allocator, uint64_t count, size_t item_bytes)
{
    void *piece = allocator->memory ? allocator->memory + allocator->used : NULL;
    /* Multiplying by 1 saturates the total. */
    allocator->used = tn_times(allocator->used + tn_round_up(tn_times(count, item_bytes), TN_ALIGNMENT), 1);
    return piece;
}

size_t tn_bump_bytes(const tn_bump_allocator *allocator)
{
    return allocator->used < SIZE_MAX / 2 ? (size_t)allocator->used + TN_ALIGNMENT : SIZE_MAX;
}

tenon_status tn_provide_memory(void *given, size_t given_bytes, size_t needed_bytes, tn_bump_allocator *allocator,
                               void **allocation, tenon_error *error)
{
    if (given && given_bytes < needed_bytes)
        return tn_runtime_fail(error, TENON_BAD_ARGUMENT, "%zu bytes of memory were given, but %zu are needed",
                               given_bytes, needed_bytes);
    *allocation = given ? NULL : tn_allocate_arena(needed_bytes);
    uint8_t *memory = given ? given : *allocation;
    if (!memory)
        return tn_runtime_fail(error, TENON_NO_MEMORY, "out of memory: %zu bytes are needed", needed_bytes);
    memset(memory, 0, needed_bytes);
    *allocator = (tn_bump_allocator){.memory = memory + (0 - (uintptr_t)memory) % TN_ALIGNMENT};
    return TENON_OK;
}
