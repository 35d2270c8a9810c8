/* Gives each working buffer its offset in the arena. Buffers are placed one by one at the lowest offset that is free,
 * in several orders, and the smallest arena is kept. */
#include "compiler/backend/plan/plan.h"

#include "compiler/backend/program/overlap.h"

#include <stdlib.h>
#include <string.h>

/* Placing in any order but time's compares every pair of buffers, so it is only tried up to this many. */
#define MAX_PLACED_IN_ANY_ORDER 4096

/* In time order, each buffer is compared with those alive. Past this many, they are set aside as one block. */
#define MAX_ALIVE 1024

/* The search for a better order is capped by work, never by time, so that the result is reproducible. */
#define SEARCH_COMPARISONS 2000000
#define MAX_SEARCH_ROUNDS 500

/* A buffer, or several that each replace the one before in place. */
typedef struct item {
    uint32_t buffer;         /* the first */
    uint32_t overwritten_by; /* as in the last buffer's tn_lifetime */
    size_t first, last;
    uint64_t bytes, overlap_offset, offset;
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

/* A result that overwrites its input at an overlap offset lies below that input, so it is best placed first. */
static int latest_first(const void *left, const void *right)
{
    return -earliest_first(left, right);
}

static int largest_first(const void *left, const void *right)
{
    const item *a = left, *b = right;
    return a->bytes != b->bytes ? compare(b->bytes, a->bytes) : earliest_first(left, right);
}

static int largest_then_latest(const void *left, const void *right)
{
    const item *a = left, *b = right;
    return a->bytes != b->bytes ? compare(b->bytes, a->bytes) : latest_first(left, right);
}

/* How far above `below`'s start `above` may start. */
static uint64_t clearance(const item *below, const item *above)
{
    return above->overwritten_by == below->buffer && above->overlap_offset < below->bytes ? above->overlap_offset
                                                                                          : below->bytes;
}

/* Raises `next` to the lowest offset at which it conflicts with none of `placed`, which is sorted by offset. */
static void find_first_fit(item *next, const item *const *placed, size_t count)
{
    size_t overlapped = SIZE_MAX; /* an input that it overlaps safely, but may not once it is raised */
    for (size_t i = 0; i < count;) {
        const item *other = placed[i++];
        if (other->first > next->last || next->first > other->last ||
            next->offset >= other->offset + clearance(other, next))
            continue;
        if (next->offset + clearance(next, other) > other->offset) {
            next->offset = other->offset + clearance(other, next);
            i = overlapped < i ? overlapped : i;
            overlapped = SIZE_MAX;
        } else if (other->overwritten_by == next->buffer && overlapped == SIZE_MAX) {
            overlapped = i - 1;
        }
    }
}

/* Puts each item, in order, at the lowest offset that is free for its lifetime, and returns the size of the whole.
 * `placed` is room for a list sorted by offset. */
static uint64_t place(item *items, size_t count, bool in_time_order, const item **placed)
{
    uint64_t total = 0, block_end = 0;
    size_t placed_count = 0, block_last = 0;
    for (item *next = items; next < items + count; next++) {
        size_t kept = in_time_order ? 0 : placed_count, position = 0;
        block_end = block_last < next->first ? 0 : block_end;
        if (in_time_order && placed_count == MAX_ALIVE) {
            while (placed_count) {
                const item *other = placed[--placed_count];
                block_end = larger(block_end, other->offset + other->bytes);
                block_last = (size_t)larger(block_last, other->last);
            }
        }
        for (size_t i = kept; i < placed_count; i++)
            if (placed[i]->last >= next->first) /* or it is dead for all the later ones too */
                placed[kept++] = placed[i];
        next->offset = block_end;
        find_first_fit(next, placed, kept);
        while (position < kept && placed[position]->offset <= next->offset)
            position++;
        memmove(placed + position + 1, placed + position, (kept - position) * sizeof(const item *));
        placed[position] = next;
        placed_count = kept + 1;
        total = larger(total, next->offset + next->bytes);
    }
    return total;
}

typedef struct search {
    item *best, *trial;
    const item **placed;
    size_t count;
    uint64_t best_bytes;
} search;

/* Keeps a trial that is no worse, so that the search can cross a plateau. */
static void try_order(search *s, bool in_time_order)
{
    uint64_t bytes = place(s->trial, s->count, in_time_order, s->placed);
    if (bytes <= s->best_bytes) {
        s->best_bytes = bytes;
        memcpy(s->best, s->trial, s->count * sizeof(item));
    }
}

/* Picks an item that is live at about the same time as the one that ends highest, and places it earlier in the
 * order. */
static void promote_one(search *s, uint64_t random)
{
    item *items = memcpy(s->trial, s->best, s->count * sizeof(item));
    const item *top = items;
    while (top->offset + top->bytes < s->best_bytes)
        top++;
    size_t from = (size_t)(random % s->count);
    while (items[from].first > top->last + 1 || top->first > items[from].last + 1)
        from = (from + 1) % s->count;
    size_t to = (size_t)(random >> 32) % (from + 1);
    item moved = items[from];
    memmove(items + to + 1, items + to, (from - to) * sizeof(item));
    items[to] = moved;
}

/* Stops at `least`, which no order is expected to beat. */
static void find_best_order(search *s, uint64_t least)
{
    static int (*const orders[])(const void *, const void *) = {earliest_first, largest_first, largest_then_latest,
                                                                latest_first};
    size_t order_count = s->count <= MAX_PLACED_IN_ANY_ORDER ? TN_COUNT(orders) : 1;
    for (size_t i = 0; i < order_count && s->best_bytes > least; i++) {
        qsort(s->trial, s->count, sizeof(item), orders[i]);
        try_order(s, i == 0);
    }
    uint64_t rounds = s->count ? SEARCH_COMPARISONS / s->count / s->count : 0, random = 0;
    for (uint64_t i = 0; i < rounds && i < MAX_SEARCH_ROUNDS && s->best_bytes > least; i++) {
        random = random * 6364136223846793005U + 1442695040888963407U;
        promote_one(s, random ^ random >> 29);
        try_order(s, false);
    }
}

/* Lists the shared buffers as items, and sets `replaced_by` for those that are replaced in place. */
static size_t list_items(const tn_program *program, const tn_lifetime *lifetimes, uint32_t *replaced_by, bool *replaces,
                         item *items)
{
    for (uint32_t i = 1; i < program->buffers.count; i++) {
        if (lifetimes[i].overwritten_by && !lifetimes[i].overlap_offset && !replaces[lifetimes[i].overwritten_by]) {
            replaced_by[i] = lifetimes[i].overwritten_by;
            replaces[lifetimes[i].overwritten_by] = true;
        }
    }
    size_t count = 0;
    for (uint32_t i = 1; i < program->buffers.count; i++) {
        if (!lifetimes[i].used || program->buffers.items[i].space != TN_SPACE_SHARED || replaces[i])
            continue;
        uint32_t last = i;
        while (replaced_by[last])
            last = replaced_by[last];
        const tn_lifetime *end = &lifetimes[last];
        items[count++] = (item){i,
                                end->overlap_offset ? end->overwritten_by : 0,
                                lifetimes[i].first,
                                end->last,
                                tn_shared_room(program, i),
                                end->overlap_offset,
                                0};
    }
    return count;
}

static tenon_status place_shared(tn_program *program, const tn_lifetime *lifetimes, tn_arena *arena, tenon_error *error)
{
    size_t room = program->buffers.count;
    search s = {TN_NEW(arena, item, room), TN_NEW(arena, item, room), TN_NEW(arena, const item *, room), 0, UINT64_MAX};
    uint32_t *replaced_by = TN_NEW(arena, uint32_t, room);
    bool *replaces = TN_NEW(arena, bool, room);
    const tn_usage *usage = tn_program_usage(program, lifetimes, arena);
    if (!s.best || !s.trial || !s.placed || !replaced_by || !replaces || !usage)
        return tn_out_of_memory(error);
    uint64_t least = 0;
    for (size_t time = 0; time < program->steps.count + 2; time++)
        least = larger(least, usage[time].alive - usage[time].saved);
    s.count = list_items(program, lifetimes, replaced_by, replaces, s.trial);
    find_best_order(&s, least);
    program->shared_bytes = s.best_bytes;
    for (const item *placed = s.best; placed < s.best + s.count; placed++)
        for (uint32_t buffer = placed->buffer; buffer; buffer = replaced_by[buffer])
            program->buffers.items[buffer].offset = placed->offset;
    return TENON_OK;
}

static tenon_status plan(tn_program *program, tn_arena *arena, tenon_error *error)
{
    tn_lifetime *lifetimes;
    TN_TRY(tn_program_lifetimes(program, arena, &lifetimes, error));
    program->own_bytes = 0;
    for (size_t i = 1; i < program->buffers.count; i++) {
        tn_buffer_record *buffer = &program->buffers.items[i];
        if (!lifetimes[i].used) {
            *buffer = (tn_buffer_record){.space = buffer->space};
        } else if (buffer->space == TN_SPACE_OWN) {
            buffer->offset = program->own_bytes;
            program->own_bytes += tn_round_up(buffer->bytes, TN_ALIGNMENT);
        }
    }
    return place_shared(program, lifetimes, arena, error);
}

tenon_status tn_place_buffers(tn_program *program, tenon_error *error)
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
    TN_TRY(tn_place_buffers(program, error));
    return tn_program_verify(program, error);
}
