/* The best k along one axis, by a heap of the best so far. With k = 1 it is an arg-max. */
#include "runtime/steps/scalar.h"

#include <math.h>

#define RANKED_SCALARS 32

/* Of two contenders, the better has the larger key, or else the larger tie. */
typedef struct contender {
    uint64_t key, tie;
} contender;

static void check_top_k(const void *record, tn_checker *c)
{
    const tn_top_k_step *s = record;
    size_t size = tenon_dtype_size(s->dtype);
    tn_lines result = {s->lines.outer, s->k, s->lines.inner};
    tn_require(c, s->k <= s->lines.size && s->flags < TN_TOP_FLAGS_END, "its count or order is out of range");
    tn_check_dense(c, s->x, TN_READ, size, tn_lines_count(&s->lines));
    tn_check_dense(c, s->values, TN_WRITE_OPTIONAL, size, tn_lines_count(&result));
    tn_check_dense(c, s->indices, TN_WRITE, sizeof(int64_t), tn_lines_count(&result));
    c->found.scratch_bytes = (uint64_t)s->k * sizeof(contender);
    tn_set_work(c, tn_times(s->lines.outer, s->lines.inner), 1, tn_times(tn_lines_count(&s->lines), TN_COST_SCALAR));
}

static uint64_t key_of(tn_widened value, tn_family family, uint32_t flags)
{
    const uint64_t sign = (uint64_t)1 << 63;
    uint64_t key = family == TN_SIGNED ? value.bits ^ sign : value.bits;
    if (family == TN_REAL) {
        if (isnan(value.real))
            return flags & TN_TOP_NAN_FIRST ? UINT64_MAX : 0;
        key = value.real < 0 ? ~value.bits : value.bits | sign;
    }
    return flags & TN_TOP_LARGEST ? key : ~key;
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
    tn_widened values[RANKED_SCALARS];
    for (size_t i = 0; i < size; i++) {
        if (i % RANKED_SCALARS == 0)
            tn_load_scalars(s->dtype, x, (ptrdiff_t)(start + i * inner), (ptrdiff_t)inner,
                            tn_min(RANKED_SCALARS, size - i), values);
        contender item = {key_of(values[i % RANKED_SCALARS], family, s->flags), i ^ tie_flip};
        if (i < s->k)
            push(heap, i, item);
        else if (is_worse(heap[0], item))
            replace_root(heap, s->k, item);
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

/* A detector asks this of every box, for its best class. */
static void select_largest_float(const tn_top_k_step *s, const tn_task *task, size_t outer, size_t column)
{
    size_t inner = s->lines.inner, best = 0;
    const float *x = (const float *)tn_at(task, s->x) + outer * s->lines.size * inner + column;
    float largest = x[0];
    for (size_t i = 1; i < s->lines.size && !isnan(largest); i++) {
        if (!(x[i * inner] <= largest)) {
            largest = x[i * inner];
            best = i;
        }
    }
    ((int64_t *)tn_at(task, s->indices))[outer * inner + column] = (int64_t)best;
    if (s->values.buffer)
        ((float *)tn_at(task, s->values))[outer * inner + column] = largest;
}

static const char *run_top_k(const void *record, const tn_task *task)
{
    const tn_top_k_step *s = record;
    bool largest_float = s->k == 1 && s->dtype == TENON_FLOAT32 && s->flags == (TN_TOP_LARGEST | TN_TOP_NAN_FIRST);
    for (size_t line = task->rows.first; line < task->rows.end; line++)
        (largest_float ? select_largest_float : select_line)(s, task, line / s->lines.inner, line % s->lines.inner);
    return NULL;
}

TN_DEFINE_STEP_CLASS(top_k);
