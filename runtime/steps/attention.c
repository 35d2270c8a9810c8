/* Attention a few rows at a time, so that the scores never leave the cache. */
#include "runtime/steps/blocks.h"
#include "runtime/steps/matrices.h"

#include <math.h>

#define SCORE_ROWS 24

enum {
    RESULT,
    QUERIES,
    KEYS,
    VALUES,
    MASK,
    OPERAND_COUNT
};

/* The floats of scratch memory that each part takes. */
typedef struct attention_plan {
    uint32_t keys, values, score_row;
} attention_plan;

/* Returns their sum. */
static uint64_t plan_attention(const tn_attention_step *s, attention_plan *plan)
{
    uint64_t places = tn_round_up(s->keys, TN_PANEL), keys = tn_times(places, s->depth);
    uint64_t values = tn_times(tn_round_up(s->extent.dims[s->extent.rank - 1], TN_PANEL), s->keys);
    *plan = (attention_plan){(uint32_t)keys, (uint32_t)values, (uint32_t)places};
    return keys + values + SCORE_ROWS * places;
}

static void check_attention(const void *record, tn_checker *c)
{
    const tn_attention_step *s = record;
    if (!tn_check_extent(c, &s->extent))
        return;
    size_t last = s->extent.rank - 1;
    uint32_t rows = s->extent.dims[last - 1], width = s->extent.dims[last];
    const uint32_t sizes[OPERAND_COUNT][2] = {
        {rows, width}, {rows, s->depth}, {s->depth, s->keys}, {s->keys, width}, {rows, s->keys}};
    for (size_t i = 0; i < OPERAND_COUNT; i++) {
        tn_extent extent = s->extent;
        extent.dims[last - 1] = sizes[i][0];
        extent.dims[last] = sizes[i][1];
        tn_check_operand(c, &extent, &s->operands[i], i == RESULT ? TN_WRITE : (i == MASK ? TN_READ_OPTIONAL : TN_READ),
                         sizeof(float));
        const int32_t *strides = s->operands[i].strides;
        if (i != KEYS && i != VALUES && s->operands[i].first.buffer)
            tn_require(c, strides[last] == 1 && (i == QUERIES || strides[last - 1] >= 0),
                       "its rows are not adjacent elements");
    }
    c->found.scratch_bytes = plan_attention(s, &(attention_plan){0}) * sizeof(float);
    c->found.plan_bytes = sizeof(attention_plan);
    uint64_t scores = tn_times(tn_extent_count(&s->extent, 1), s->keys);
    c->found.multiply_adds = tn_times(scores, (uint64_t)s->depth + width);
    tn_set_work(c, tn_extent_count(&s->extent, 1), 1, c->found.multiply_adds + tn_times(scores, TN_COST_FUNCTION));
    tn_use_kernel(c, TN_KERNEL_FLOAT_PRODUCT);
    tn_use_kernel(c, TN_KERNEL_FLOAT_SOFTMAX);
    tn_use_kernel(c, TN_KERNEL_VECTOR_MUL);
}

static void prepare_attention(const void *record, tn_preparation *p)
{
    plan_attention(record, p->plan);
    p->least_piece = SCORE_ROWS;
}

static tn_matrix from_row(tn_matrix matrix, size_t row)
{
    matrix.first = matrix.first ? matrix.first + (ptrdiff_t)row * matrix.row_stride : NULL;
    return matrix;
}

static void attend(const tn_attention_step *s, const tn_task *task, const tn_matrix *m, tn_range rows)
{
    const attention_plan r = *(const attention_plan *)task->plan;
    const tn_kernel multiply = task->kernels[0], softmax = task->kernels[1], scale = task->kernels[2];
    size_t width = s->extent.dims[s->extent.rank - 1];
    float *keys = task->scratch, *values = keys + r.keys;
    const tn_matrix scores = {values + r.values, (ptrdiff_t)r.score_row, 1};
    if (!task->follows || !rows.first) { /* or they are packed already */
        tn_pack_matrix(m[KEYS], s->depth, s->keys, keys);
        tn_pack_matrix(m[VALUES], s->keys, width, values);
        /* There are fewer keys' elements to scale than scores. */
        scale.map(&(tn_plane){1, r.keys, keys, keys, &s->scale, .b_repeats = true,
                              .call = {.alpha = -INFINITY, .beta = INFINITY}});
    }
    for (size_t row = rows.first, count; row < rows.end; row += count) {
        count = tn_min(SCORE_ROWS, rows.end - row);
        tn_multiply_matrix(multiply.multiply, scores, from_row(m[QUERIES], row), keys, NULL, from_row(m[MASK], row),
                           count, s->depth, s->keys);
        softmax.softmax(scores.first, scores.first, count, s->keys, r.score_row, false);
        tn_multiply_matrix(multiply.multiply, from_row(m[RESULT], row), scores, values, NULL, (tn_matrix){0}, count,
                           s->keys, width);
    }
}

static const char *run_attention(const void *record, const tn_task *task)
{
    const tn_attention_step *s = record;
    size_t last = s->extent.rank - 1, height = s->extent.dims[last - 1];
    tn_range share = task->rows;
    while (share.first < share.end) {
        size_t first = share.first % height, count = tn_min(height - first, share.end - share.first);
        ptrdiff_t at[OPERAND_COUNT];
        tn_matrix matrices[OPERAND_COUNT] = {0};
        tn_plane_offsets(&s->extent, s->operands, OPERAND_COUNT, share.first / height, at);
        for (size_t i = 0; i < OPERAND_COUNT; i++) {
            const tn_operand *operand = &s->operands[i];
            if (operand->first.buffer)
                matrices[i] = (tn_matrix){(float *)tn_at(task, operand->first) + at[i], operand->strides[last - 1],
                                          operand->strides[last]};
        }
        attend(s, task, matrices, (tn_range){first, first + count});
        share.first += count;
    }
    return NULL;
}

TN_DEFINE_STEP_CLASS(attention, prepare_attention);
