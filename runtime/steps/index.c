/* Gather and scatter. Indices may come from the user's data, so each is checked as it is used. */
#include "runtime/steps/scalar.h"

#include <string.h>

static const char out_of_range[] = "an index is out of range";

/* Returns the number of positions that the indices choose among. */
static uint64_t check_indices(tn_checker *c, const tn_indices *indices)
{
    if (!tn_require(
            c, (indices->dtype == TENON_INT32 || indices->dtype == TENON_INT64) && indices->depth <= TENON_MAX_RANK,
            "its indices have the wrong type or length"))
        return 0;
    tn_check_dense(c, indices->first, TN_READ, tenon_dtype_size(indices->dtype),
                   tn_times(indices->count, indices->depth));
    uint64_t positions = 1;
    for (size_t i = 0; i < indices->depth; i++)
        positions = tn_times(positions, indices->sizes[i]);
    return positions;
}

static size_t position_count(const tn_indices *indices)
{
    size_t positions = 1;
    for (size_t i = 0; i < indices->depth; i++)
        positions *= indices->sizes[i];
    return positions;
}

static inline bool find_position(const tn_indices *indices, const void *data, size_t row, size_t *position)
{
    *position = 0;
    for (size_t i = 0, at = row * indices->depth; i < indices->depth; i++, at++) {
        int64_t index = indices->dtype == TENON_INT32 ? ((const int32_t *)data)[at] : ((const int64_t *)data)[at];
        int64_t size = indices->sizes[i];
        if (index < -size || index >= size)
            return false;
        *position = *position * (size_t)size + (size_t)(index < 0 ? index + size : index);
    }
    return true;
}

static void check_gather(const void *record, tn_checker *c)
{
    const tn_gather_step *s = record;
    uint64_t positions = check_indices(c, &s->indices), blocks = tn_times(s->outer, s->indices.count);
    tn_check_dense(c, s->x, TN_READ, 1, tn_times(tn_times(s->outer, positions), s->block_bytes));
    tn_check_dense(c, s->y, TN_WRITE, 1, tn_times(blocks, s->block_bytes));
    tn_set_work(c, blocks, 1, tn_times(blocks, s->block_bytes / sizeof(float) * TN_COST_MOVE + TN_COST_SCALAR));
}

static const char *run_gather(const void *record, const tn_task *task)
{
    const tn_gather_step *s = record;
    const void *indices = tn_at(task, s->indices.first);
    size_t block = s->block_bytes, slab = position_count(&s->indices) * block;
    const tn_range share = task->rows;
    const uint8_t *x = (const uint8_t *)tn_at(task, s->x) + share.first / s->indices.count * slab;
    uint8_t *y = tn_at(task, s->y);
    for (size_t item = share.first, row = item % s->indices.count, position; item < share.end; item++) {
        if (!find_position(&s->indices, indices, row, &position))
            return out_of_range;
        if (block == sizeof(float)) /* a constant size needs no call */
            memmove(y + item * sizeof(float), x + position * sizeof(float), sizeof(float));
        else
            memmove(y + item * block, x + position * block, block);
        if (++row == s->indices.count) {
            row = 0;
            x += slab;
        }
    }
    return NULL;
}

static void check_scatter(const void *record, tn_checker *c)
{
    const tn_scatter_step *s = record;
    size_t size = tenon_dtype_size(s->dtype);
    tn_check_dense(c, s->y, TN_WRITE, size, tn_times(check_indices(c, &s->indices), s->block));
    tn_check_dense(c, s->updates, TN_READ, size, tn_times(s->indices.count, s->block));
    if (s->function != TN_FN_IDENTITY && tn_require(c, tn_operand_count(s->function) == 2, "its function is unknown"))
        tn_use_scalar_function(c, s->function, s->dtype);
    c->found.other_cost = tn_times(tn_times(s->indices.count, s->block), TN_COST_SCALAR);
}

static const char *run_scatter(const void *record, const tn_task *task)
{
    const tn_scatter_step *s = record;
    const uint8_t *updates = tn_at(task, s->updates);
    uint8_t *y = tn_at(task, s->y);
    size_t block = s->block, block_bytes = block * tenon_dtype_size(s->dtype);
    const char *fault = NULL;
    for (size_t row = 0, position; row < s->indices.count && !fault; row++) {
        if (!find_position(&s->indices, tn_at(task, s->indices.first), row, &position))
            return out_of_range;
        if (s->function == TN_FN_IDENTITY) {
            memmove(y + position * block_bytes, updates + row * block_bytes, block_bytes);
            continue;
        }
        for (size_t i = 0; i < block && !fault; i++) {
            tn_widened old, update;
            tn_load_scalars(s->dtype, y, (ptrdiff_t)(position * block + i), 1, 1, &old);
            tn_load_scalars(s->dtype, updates, (ptrdiff_t)(row * block + i), 1, 1, &update);
            fault = task->kernels->scalars(&tn_no_parameters, tn_family_of(s->dtype), 1, &old, &update);
            tn_store_scalars(s->dtype, y, (ptrdiff_t)(position * block + i), 1, 1, &old);
        }
    }
    return fault;
}

TN_DEFINE_STEP_CLASS(gather);
TN_DEFINE_STEP_CLASS(scatter);
