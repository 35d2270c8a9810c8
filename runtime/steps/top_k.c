/* The best k along one axis, by a heap of the best so far. An arg-max of floats needs no heap. */
#include "runtime/steps/scalar.h"

#include <math.h>

#define RANKED_SCALARS 32

/* Of two contenders, the better has the larger key, or else the larger tie. */
typedef struct contender {
    uint64_t key, tie;
} contender;

static bool can_fold_extreme(const tn_top_k_step *s)
{
    return s->dtype == TENON_FLOAT32 && s->flags & TN_TOP_NAN_FIRST;
}

static bool finds_float_extreme(const tn_top_k_step *s)
{
    return s->k == 1 && can_fold_extreme(s);
}

static void check_top_k(const void *record, tn_checker *c)
{
    const tn_top_k_step *s = record;
    size_t size = tenon_dtype_size(s->dtype);
    tn_lines result = {s->lines.outer, s->k, s->lines.inner};
    tn_require_of_sizes(c, s->k <= s->lines.size, "its count is out of range");
    tn_require(c, s->flags < TN_TOP_FLAGS_END, "its order is unknown");
    tn_check_dense(c, s->x, TN_READ, size, tn_lines_count(&s->lines));
    tn_check_dense(c, s->values, TN_WRITE_OPTIONAL, size, tn_lines_count(&result));
    tn_check_dense(c, s->indices, TN_WRITE, sizeof(int64_t), tn_lines_count(&result));
    c->found.scratch_bytes = (uint64_t)s->k * sizeof(contender);
    uint64_t cost = finds_float_extreme(s) ? TN_COST_FUNCTION : TN_COST_SCALAR;
    tn_set_work(c, tn_times(s->lines.outer, s->lines.inner), 1, tn_times(tn_lines_count(&s->lines), cost));
    if (finds_float_extreme(s) || (c->has_bounds && can_fold_extreme(s))) /* a smaller k may be 1 */
        tn_use_fold(c, &s->lines, s->flags & TN_TOP_LARGEST ? TN_FOLD_MAX : TN_FOLD_MIN);
}

#define TOP_BIT ((uint64_t)1 << 63)

/* `flip` holds the bits that turn the family's order into the order that is wanted. */
static inline uint64_t key_of(tn_widened value, bool is_real, uint64_t flip, uint64_t key_of_nan)
{
    if (!is_real)
        return value.bits ^ flip;
    uint64_t negative = 0 - (value.bits >> 63), magnitude = value.bits & ~TOP_BIT; /* both zeros get one key */
    return isnan(value.real) ? key_of_nan : ((magnitude ^ negative) - negative) ^ flip;
}

static bool is_worse(contender a, contender b)
{
    return a.key != b.key ? a.key < b.key : a.tie < b.tie;
}

/* Puts `item` in place of the root, which is the worst. */
static void replace_root(contender *heap, size_t count, contender item)
{
    size_t at = 0;
    for (size_t child = 1; child < count; at = child, child = 2 * at + 1) {
        child += child + 1 < count && is_worse(heap[child + 1], heap[child]);
        if (!is_worse(heap[child], item))
            break;
        heap[at] = heap[child];
    }
    heap[at] = item;
}

static void push(contender *heap, size_t at, contender item)
{
    for (; at && is_worse(item, heap[(at - 1) / 2]); at = (at - 1) / 2)
        heap[at] = heap[(at - 1) / 2];
    heap[at] = item;
}

static void select_line(const tn_top_k_step *s, const tn_task *task, size_t outer, size_t column)
{
    const void *x = tn_at(task, s->x);
    contender *heap = task->scratch;
    tn_family family = tn_family_of(s->dtype);
    size_t size = s->lines.size, inner = s->lines.inner, start = outer * size * inner + column;
    uint64_t tie_flip = s->flags & TN_TOP_LAST_FIRST ? 0 : UINT64_MAX;
    uint64_t flip =
        (s->flags & TN_TOP_LARGEST ? 0 : UINT64_MAX) ^ (family == TN_REAL || family == TN_SIGNED ? TOP_BIT : 0);
    uint64_t key_of_nan = s->flags & TN_TOP_NAN_FIRST ? UINT64_MAX : 0, least = 0; /* of a key that may enter */
    tn_widened values[RANKED_SCALARS];
    for (size_t first = 0; first < size; first += RANKED_SCALARS) {
        size_t count = tn_min(RANKED_SCALARS, size - first);
        tn_load_scalars(s->dtype, x, (ptrdiff_t)(start + first * inner), (ptrdiff_t)inner, count, values);
        for (size_t j = 0; j < count; j++) {
            contender item = {key_of(values[j], family == TN_REAL, flip, key_of_nan), (first + j) ^ tie_flip};
            if (item.key < least)
                continue;
            if (first + j < s->k)
                push(heap, first + j, item);
            else if (is_worse(heap[0], item))
                replace_root(heap, s->k, item);
            least = first + j + 1 < s->k ? 0 : heap[0].key;
        }
    }
    for (size_t rank = s->k; rank--;) {
        size_t index = (size_t)(heap[0].tie ^ tie_flip), to = (outer * s->k + rank) * inner + column;
        replace_root(heap, rank, heap[rank]);
        ((int64_t *)tn_at(task, s->indices))[to] = (int64_t)index;
        if (s->values.buffer) {
            tn_load_scalars(s->dtype, x, (ptrdiff_t)(start + index * inner), 1, 1, values);
            tn_store_scalars(s->dtype, tn_at(task, s->values), (ptrdiff_t)to, 1, 1, values);
        }
    }
}

/* The first place of `extreme` in a line, or the last. A NaN is the extreme of any line that has one. */
static size_t find_extreme(const float *x, size_t size, size_t stride, float extreme, bool last)
{
    ptrdiff_t step = last ? -(ptrdiff_t)stride : (ptrdiff_t)stride;
    size_t passed = 0;
    x += last ? (size - 1) * stride : 0;
    if (isnan(extreme))
        for (; passed < size - 1 && !isnan(*x); x += step)
            passed++;
    else
        for (; passed < size - 1 && (*x < extreme || *x > extreme); x += step)
            passed++;
    return last ? size - 1 - passed : passed;
}

/* A vector kernel finds the extremes of some lines, which are then in the cache for the search. */
static void select_float_extremes(const tn_top_k_step *s, const tn_task *task)
{
    const size_t size = s->lines.size, inner = s->lines.inner;
    float extremes[RANKED_SCALARS], *values = tn_at(task, s->values);
    int64_t *indices = tn_at(task, s->indices);
    for (size_t line = task->rows.first, count; line < task->rows.end; line += count) {
        size_t column = line % inner;
        const float *x = (const float *)(task->buffers[s->x.buffer] + s->x.offset) + (line - column) * size + column;
        count = tn_min(inner == 1 ? 1 : tn_min(RANKED_SCALARS, inner - column), task->rows.end - line);
        if (inner == 1)
            task->kernels->fold_rows(x, size, 1, extremes);
        else
            task->kernels->fold_columns(x, size, inner, count, extremes);
        for (size_t i = 0; i < count; i++) {
            size_t index = find_extreme(x + i, size, inner, extremes[i], s->flags & TN_TOP_LAST_FIRST);
            indices[line + i] = (int64_t)index;
            if (values)
                values[line + i] = x[index * inner + i];
        }
    }
}

static const char *run_top_k(const void *record, const tn_task *task)
{
    const tn_top_k_step *s = record;
    if (finds_float_extreme(s))
        select_float_extremes(s, task);
    else
        for (size_t line = task->rows.first; line < task->rows.end; line++)
            select_line(s, task, line / s->lines.inner, line % s->lines.inner);
    return NULL;
}

TN_DEFINE_STEP_CLASS(top_k);
