#include "compiler/graph/sizes/table.h"

#include "compiler/base/map.h"
#include "runtime/format/checksum.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

/* A token is a mark, its table's place among those in use, its index there, and check bits. Those make sure that no
 * number from a file, or from C's arithmetic on a token, passes for one. */
#define MARK ((int64_t)5 << 60)
#define PLACE_BITS 10
#define INDEX_BITS 18
#define CHECK_BITS 32

/* Keeps the recursion over a formula shallow. */
#define MAX_DEPTH 256

struct tn_sizes {
    pthread_mutex_t lock;
    atomic_size_t holders;
    size_t place, variable_count;
    tn_arena arena;
    tn_map stored;
    TN_LIST(tn_expression *) expressions;
    tn_expression zero;
    uint64_t visits;
    _Atomic(tenon_status) failure;
};

/* Lets a size find its table, so that arithmetic on shapes needs no context. */
static _Atomic(tn_sizes *) tables[1 << PLACE_BITS];

static size_t place_of(int64_t token)
{
    return (size_t)(token >> (CHECK_BITS + INDEX_BITS)) % TN_COUNT(tables);
}

size_t tn_size_index(int64_t size)
{
    return (size_t)(size >> CHECK_BITS) % (1 << INDEX_BITS);
}

static int64_t token_for(const tn_sizes *sizes, size_t place, size_t index)
{
    const uint64_t key[] = {(uintptr_t)sizes, index};
    uint64_t fields = (place << INDEX_BITS | index) << CHECK_BITS;
    return MARK | (int64_t)(fields | tn_checksum(key, sizeof key) >> (64 - CHECK_BITS));
}

bool tn_is_token(int64_t size)
{
    const tn_sizes *sizes = tables[place_of(size)];
    return sizes && size == token_for(sizes, place_of(size), tn_size_index(size));
}

tn_sizes *tn_new_sizes(void)
{
    tn_sizes *sizes = calloc(1, sizeof *sizes);
    if (!sizes)
        return NULL;
    pthread_mutex_init(&sizes->lock, NULL);
    sizes->holders = 1;
    sizes->zero.kind = TN_FORMULA_ADD;
    for (; sizes->place < TN_COUNT(tables); sizes->place++)
        if (atomic_compare_exchange_strong(&tables[sizes->place], &(tn_sizes *){NULL}, sizes))
            return sizes;
    free(sizes);
    return NULL;
}

tn_sizes *tn_share_sizes(tn_sizes *sizes)
{
    if (sizes)
        sizes->holders++;
    return sizes;
}

void tn_release_sizes(tn_sizes *sizes)
{
    if (!sizes || --sizes->holders)
        return;
    tables[sizes->place] = NULL;
    pthread_mutex_destroy(&sizes->lock);
    tn_arena_free(&sizes->arena);
    free(sizes);
}

tenon_status tn_check_sizes(const tn_sizes *sizes, tenon_error *error)
{
    if (!sizes || sizes->failure == TENON_OK)
        return TENON_OK;
    if (sizes->failure == TENON_NO_MEMORY)
        return tn_out_of_memory(error);
    return tn_fail(error, TENON_OVER_LIMIT,
                   "the formulas for its open sizes are too many or too involved; fix some with --input-shape");
}

size_t tn_variable_count(const tn_sizes *sizes)
{
    return sizes ? sizes->variable_count : 0;
}

tn_sizes *tn_lock_sizes(int64_t a, int64_t b)
{
    if (!tn_is_open(a) && !tn_is_open(b))
        return NULL;
    tn_sizes *sizes = tables[place_of(tn_is_open(a) ? a : b)];
    pthread_mutex_lock(&sizes->lock);
    return sizes;
}

void tn_unlock_sizes(tn_sizes *sizes)
{
    pthread_mutex_unlock(&sizes->lock);
}

uint64_t tn_start_visit(tn_sizes *sizes)
{
    return ++sizes->visits;
}

static tn_expression *fail(tn_sizes *sizes, tenon_status status)
{
    if (sizes->failure == TENON_OK)
        sizes->failure = status;
    return &sizes->zero;
}

/* A variable has no key. */
static tn_expression *store(tn_sizes *sizes, tn_expression expression, const void *key, size_t key_bytes)
{
    if (expression.depth > MAX_DEPTH || sizes->expressions.count >> INDEX_BITS)
        return fail(sizes, TENON_OVER_LIMIT);
    expression.token = token_for(sizes, sizes->place, sizes->expressions.count);
    tn_expression *copy = tn_arena_copy(&sizes->arena, &expression, sizeof expression);
    const void *kept = key ? tn_arena_copy(&sizes->arena, key, key_bytes) : "";
    if (!copy || !kept || !TN_PUSH(&sizes->arena, &sizes->expressions, copy) ||
        (key && !tn_map_put_bytes(&sizes->stored, &sizes->arena, kept, key_bytes, copy)))
        return fail(sizes, TENON_NO_MEMORY);
    copy->terms = kept;
    return copy;
}

int64_t tn_new_variable(tn_sizes *sizes, const char *name, int64_t least, int64_t most)
{
    if (least >= most)
        return least;
    pthread_mutex_lock(&sizes->lock);
    tn_expression variable = {TN_FORMULA_VARIABLE, .depth = 1, .name = tn_arena_string(&sizes->arena, name),
                              .order = sizes->variable_count++, .range = {least, most}};
    int64_t size = tn_size_of(variable.name ? store(sizes, variable, NULL, 0) : fail(sizes, TENON_NO_MEMORY));
    pthread_mutex_unlock(&sizes->lock);
    return size;
}

static uint64_t mixed(uint64_t order, uint64_t part)
{
    const uint64_t both[] = {order, part};
    return tn_checksum(both, sizeof both) | (uint64_t)1 << 63; /* after the variables */
}

tn_expression *tn_store_polynomial(tn_sizes *sizes, const tn_polynomial *p)
{
    if (p->too_large)
        return fail(sizes, TENON_OVER_LIMIT);
    if (!p->count)
        return &sizes->zero;
    if (p->count == 1 && p->terms[0].degree == 1 && p->terms[0].coefficient == 1)
        return (tn_expression *)p->terms[0].atoms[0];
    size_t key_bytes = (size_t)p->count * sizeof(tn_term);
    tn_expression *earlier = tn_map_get_bytes(&sizes->stored, p->terms, key_bytes);
    if (earlier)
        return earlier;
    tn_expression sum = {TN_FORMULA_ADD, .term_count = p->count, .range = tn_polynomial_range(p)};
    for (const tn_term *term = p->terms; term < p->terms + p->count; term++) {
        sum.order = mixed(sum.order, (uint64_t)term->coefficient);
        for (int i = 0; i < term->degree; i++) {
            sum.order = mixed(sum.order, term->atoms[i]->order);
            sum.depth = term->atoms[i]->depth >= sum.depth ? term->atoms[i]->depth + 1 : sum.depth;
        }
    }
    return store(sizes, sum, p->terms, key_bytes);
}

tn_expression *tn_store_atom(tn_sizes *sizes, tn_formula_kind kind, const tn_expression *a, const tn_expression *b)
{
    const uintptr_t key[] = {kind, (uintptr_t)a, (uintptr_t)b};
    tn_expression *earlier = tn_map_get_bytes(&sizes->stored, key, sizeof key);
    if (earlier)
        return earlier;
    tn_expression atom = {kind,
                          a,
                          b,
                          .depth = 1 + (a->depth > b->depth ? a->depth : b->depth),
                          .order = mixed(mixed(kind, a->order), b->order),
                          .range = tn_atom_range(kind, a->range, b->range)};
    return store(sizes, atom, key, sizeof key);
}

tn_expression *tn_expression_of(tn_sizes *sizes, int64_t size)
{
    if (!tn_is_open(size)) {
        tn_polynomial number = tn_constant_polynomial(size);
        return tn_store_polynomial(sizes, &number);
    }
    bool is_ours = place_of(size) == sizes->place && tn_size_index(size) < sizes->expressions.count;
    return is_ours ? sizes->expressions.items[tn_size_index(size)] : fail(sizes, TENON_INTERNAL_ERROR);
}
