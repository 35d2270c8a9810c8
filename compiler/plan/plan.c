#include "compiler/plan/plan.h"

#include <stdlib.h>
#include <string.h>

/* Placing by size compares every pair of buffers, so it is only tried up to this many. */
#define MAX_PLACED_BY_SIZE 4096

/* In time order, each buffer is compared with those alive. Past this many, they are set aside as one block. */
#define MAX_ALIVE 1024

typedef struct item {
    size_t buffer, first, last;
    uint64_t bytes, offset;
} item;

static int compare(uint64_t a, uint64_t b)
{
    return (a > b) - (a < b);
}

static uint64_t larger(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

static int earliest_first(const void *left, const void *right)
{
    const item *a = left, *b = right;
    return a->first != b->first ? compare(a->first, b->first) : compare(a->buffer, b->buffer);
}

static int largest_first(const void *left, const void *right)
{
    const item *a = left, *b = right;
    return a->bytes != b->bytes ? compare(b->bytes, a->bytes) : earliest_first(left, right);
}

/* Puts each item, in order, at the lowest offset that is free for its lifetime, and returns the size of the whole.
 * `placed` is room for a list sorted by offset. */
static uint64_t place(item *items, size_t count, bool in_time_order, const item **placed)
{
    uint64_t total = 0, block_end = 0;
    size_t placed_count = 0, block_last = 0;
    for (item *next = items; next < items + count; next++) {
        size_t kept = 0, position = 0;
        block_end = block_last < next->first ? 0 : block_end;
        if (in_time_order && placed_count == MAX_ALIVE) {
            while (placed_count) {
                const item *other = placed[--placed_count];
                block_end = larger(block_end, other->offset + other->bytes);
                block_last = (size_t)larger(block_last, other->last);
            }
        }
        next->offset = block_end;
        for (size_t i = 0; i < placed_count; i++) {
            const item *other = placed[i];
            if (in_time_order && other->last < next->first)
                continue; /* it is dead for all the later ones too */
            placed[kept++] = other;
            bool same_time = other->first <= next->last && next->first <= other->last;
            if (same_time && other->offset < next->offset + next->bytes && next->offset < other->offset + other->bytes)
                next->offset = other->offset + other->bytes;
        }
        while (position < kept && placed[position]->offset <= next->offset)
            position++;
        memmove(placed + position + 1, placed + position, (kept - position) * sizeof(const item *));
        placed[position] = next;
        placed_count = kept + 1;
        total = larger(total, next->offset + next->bytes);
    }
    return total;
}

static tenon_status plan(tn_program *program, tn_arena *arena, tenon_error *error)
{
    tn_lifetime *lifetimes;
    TN_TRY(tn_program_lifetimes(program, arena, &lifetimes, error));
    item *items = TN_NEW(arena, item, program->buffers.count);
    const item **placed = TN_NEW(arena, const item *, program->buffers.count);
    if (!items || !placed)
        return tn_out_of_memory(error);

    size_t count = 0;
    program->own_bytes = 0;
    for (size_t i = 1; i < program->buffers.count; i++) {
        tn_buffer_record *buffer = &program->buffers.items[i];
        uint64_t bytes = tn_round_up(buffer->bytes, TN_ALIGNMENT);
        if (!lifetimes[i].used) {
            buffer->bytes = 0;
        } else if (buffer->space == TN_SPACE_SHARED) {
            items[count++] = (item){i, lifetimes[i].first, lifetimes[i].last, bytes, 0};
        } else if (buffer->space == TN_SPACE_OWN) {
            buffer->offset = program->own_bytes;
            program->own_bytes += bytes;
        }
    }

    program->shared_bytes = UINT64_MAX;
    for (int by_size = 0; by_size <= (count <= MAX_PLACED_BY_SIZE); by_size++) {
        qsort(items, count, sizeof *items, by_size ? largest_first : earliest_first);
        uint64_t total = place(items, count, !by_size, placed);
        if (total >= program->shared_bytes)
            continue;
        program->shared_bytes = total;
        for (size_t i = 0; i < count; i++)
            program->buffers.items[items[i].buffer].offset = items[i].offset;
    }
    return TENON_OK;
}

tenon_status tn_plan_memory(tn_program *program, tenon_error *error)
{
    tn_arena arena = {0};
    tenon_status status = plan(program, &arena, error);
    tn_arena_free(&arena);
    return status;
}

tenon_status tn_dedicate_outputs(tn_program *program, tenon_error *error)
{
    for (size_t i = 0; i < program->outputs.count; i++) {
        const tn_port_record *output = &program->outputs.items[i];
        program->buffers.items[output->data.buffer].space = TN_SPACE_OWN;
        if (output->bounded_axes)
            program->buffers.items[output->sizes.buffer].space = TN_SPACE_OWN;
    }
    program->dedicated_outputs = true;
    TN_TRY(tn_plan_memory(program, error));
    return tn_program_verify(program, error);
}
