/* Computes a run's sizes, and fails the run if they are not allowed. */
#include "runtime/steps/sizes.h"

static void check_sizes(const void *record, tn_checker *c)
{
    const tn_sizes_step *s = record;
    uint64_t end = (uint64_t)s->first + s->count, words = sizeof(tn_size_operation) / sizeof(int64_t);
    tn_require(c, !s->unused && end <= TN_MAX_SLOTS, "it has an unknown setting");
    tn_check_dense(c, s->operations, TN_READ, sizeof(int64_t), s->count * words);
    tn_require(c, c->fault || c->buffers[s->operations.buffer].space == TN_SPACE_WEIGHTS,
               "its operations are not constant");
    tn_check_dense(c, s->source, s->source_count ? TN_READ : TN_UNUSED, sizeof(int64_t), s->source_count);
    tn_check_dense(c, s->slots, TN_WRITE, sizeof(int64_t), end);
    c->found.other_cost = tn_times(s->count, TN_COST_SCALAR);
}

void tn_check_size_operations(tn_checker *c, const tn_sizes_step *s, const tn_size_operation *operations,
                              uint64_t string_bytes)
{
    for (uint32_t i = 0; i < s->count && !c->fault; i++) {
        const tn_size_operation *o = &operations[i];
        uint32_t slot = s->first + i;
        bool reads_slots = o->kind != TN_SIZE_NUMBER && o->kind != TN_SIZE_LOAD;
        tn_require(c, o->kind < TN_SIZE_END, "an operation on sizes is unknown; a newer release of Tenon may have it");
        tn_require(c, o->kind != TN_SIZE_LOAD || (uint64_t)o->number < s->source_count,
                   "a size is loaded from outside its source");
        tn_require(c,
                   (!reads_slots || (o->a < slot && o->b < slot)) &&
                       (o->kind != TN_SIZE_REQUIRE || (uint64_t)o->number < slot),
                   "a size depends on a later one");
        tn_require(c, o->kind != TN_SIZE_REQUIRE || o->subject < string_bytes, "a name is missing");
    }
}

static int64_t add_sizes(int64_t a, int64_t b)
{
    if (b > 0)
        return a > INT64_MAX - b ? INT64_MAX : a + b;
    return a < INT64_MIN - b ? INT64_MIN : a + b;
}

static uint64_t magnitude_of_size(int64_t size)
{
    return size < 0 ? 0 - (uint64_t)size : (uint64_t)size;
}

static int64_t multiply_sizes(int64_t a, int64_t b)
{
    uint64_t x = magnitude_of_size(a), y = magnitude_of_size(b);
    if ((x | y) <= INT32_MAX || !y || x <= INT64_MAX / y)
        return a * b;
    return (a < 0) == (b < 0) ? INT64_MAX : INT64_MIN;
}

static int64_t divide_sizes(int64_t a, int64_t b)
{
    if (b == 0 || b == -1)
        return multiply_sizes(a, b);
    return a / b - (a % b && (a < 0) != (b < 0));
}

static int64_t compute_size(const tn_size_operation *o, const int64_t *slots, const int64_t *source)
{
    switch (o->kind) {
    case TN_SIZE_NUMBER:
        return o->number;
    case TN_SIZE_LOAD:
        return source[o->number];
    case TN_SIZE_ADD:
        return add_sizes(slots[o->a], slots[o->b]);
    case TN_SIZE_MUL:
        return multiply_sizes(slots[o->a], slots[o->b]);
    case TN_SIZE_DIV:
        return divide_sizes(slots[o->a], slots[o->b]);
    case TN_SIZE_MIN:
        return slots[o->a] < slots[o->b] ? slots[o->a] : slots[o->b];
    case TN_SIZE_MAX:
        return slots[o->a] > slots[o->b] ? slots[o->a] : slots[o->b];
    default:
        return slots[o->number];
    }
}

static const char *run_sizes(const void *record, const tn_task *task)
{
    const tn_sizes_step *s = record;
    const tn_size_operation *operations = tn_at(task, s->operations);
    const int64_t *source = tn_at(task, s->source);
    int64_t *slots = tn_at(task, s->slots);
    for (size_t i = 0; i < s->count; i++) {
        slots[s->first + i] = compute_size(&operations[i], slots, source);
        if (tn_is_unmet(&operations[i], slots))
            return "a size is out of range";
    }
    return NULL;
}

TN_DEFINE_STEP_CLASS(sizes);
