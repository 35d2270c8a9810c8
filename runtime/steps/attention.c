/* Attention a few rows at a time, so that the scores never leave the cache. */
#include "runtime/steps/blocks.h"
#include "runtime/steps/matrices.h"

#include <math.h>
#include <string.h>

#define SCORE_ROWS 24

/* For up to this many queries, packing the keys and the values would take longer than it saves. */
#define FEW_ROWS 4
#define IN_PLACE_COST 4 /* of a multiply-add that loads its own operand */

enum {
    RESULT,
    QUERIES,
    KEYS,
    VALUES,
    MASK,
    OPERAND_COUNT
};

enum {
    SCORE_KERNEL,
    MIX_KERNEL,
    SOFTMAX_KERNEL,
    SCALE_KERNEL,
    MASK_KERNEL
};

typedef struct attention_plan {
    uint32_t keys, values, score_row; /* the floats of scratch memory that each part takes */
    uint32_t in_place;                /* the keys and the values are not packed */
} attention_plan;

static uint32_t kernel_in_place(const tn_attention_step *s, size_t operand)
{
    const int32_t *strides = s->operands[operand].strides + s->extent.rank - 2;
    return tn_row_kernel(strides[0], strides[1]);
}

/* Returns the floats of scratch memory. */
static uint64_t plan_attention(const tn_attention_step *s, attention_plan *plan)
{
    uint64_t places = tn_round_up(s->keys, TN_PANEL), keys = tn_times(places, s->depth);
    uint32_t rows = s->extent.dims[s->extent.rank - 2];
    if (rows <= FEW_ROWS && kernel_in_place(s, KEYS) && kernel_in_place(s, VALUES)) {
        *plan = (attention_plan){0, 0, (uint32_t)places, true};
        return rows * places;
    }
    uint64_t values = tn_times(tn_round_up(s->extent.dims[s->extent.rank - 1], TN_PANEL), s->keys);
    *plan = (attention_plan){(uint32_t)keys, (uint32_t)values, (uint32_t)places, false};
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
    tn_require(c, s->zero_nan_weights <= 1, "it has an unknown setting");
    attention_plan plan;
    c->found.scratch_bytes = plan_attention(s, &plan) * sizeof(float);
    c->found.plan_bytes = sizeof plan;
    uint64_t scores = tn_times(tn_extent_count(&s->extent, 1), s->keys);
    c->found.multiply_adds = tn_times(scores, (uint64_t)s->depth + width);
    tn_set_work(c, tn_extent_count(&s->extent, 1), 1,
                tn_times(c->found.multiply_adds, plan.in_place ? IN_PLACE_COST : 1) +
                    tn_times(scores, TN_COST_FUNCTION));
    tn_use_kernel(c, plan.in_place ? kernel_in_place(s, KEYS) : TN_KERNEL_FLOAT_PRODUCT);
    tn_use_kernel(c, plan.in_place ? kernel_in_place(s, VALUES) : TN_KERNEL_FLOAT_PRODUCT);
    tn_use_kernel(c, TN_KERNEL_FLOAT_SOFTMAX);
    tn_use_kernel(c, TN_KERNEL_VECTOR_MUL);
    tn_use_kernel(c, plan.in_place && s->operands[MASK].first.buffer ? TN_KERNEL_VECTOR_ADD : TN_NO_KERNEL);
    tn_may_multiply_either_way(c);
    tn_may_use_kernel(c, s->operands[MASK].first.buffer ? TN_KERNEL_VECTOR_ADD : TN_NO_KERNEL);
}

static void prepare_attention(const void *record, tn_preparation *p)
{
    attention_plan *plan = p->plan;
    plan_attention(record, plan);
    p->least_piece = plan->in_place ? 1 : SCORE_ROWS;
}

static tn_matrix from_row(tn_matrix matrix, size_t row)
{
    matrix.first = matrix.first ? matrix.first + (ptrdiff_t)row * matrix.row_stride : NULL;
    return matrix;
}

/* y = kernel(y, b), where b is one number if it repeats. */
static void update_line(tn_kernel kernel, float *y, const float *b, bool repeats, size_t count)
{
    kernel.map(&(tn_plane){1, count, y, y, b, .b_repeats = repeats, .call = {.alpha = -INFINITY, .beta = INFINITY}});
}

static void scores_to_weights(const tn_attention_step *s, const tn_task *task, tn_matrix scores, size_t rows)
{
    task->kernels[SOFTMAX_KERNEL].softmax(scores.first, scores.first, rows, s->keys, (size_t)scores.row_stride, false);
    for (size_t row = 0; s->zero_nan_weights && row < rows; row++) {
        float *weights = scores.first + (ptrdiff_t)row * scores.row_stride;
        if (isnan(weights[0])) /* then so is the whole row */
            memset(weights, 0, s->keys * sizeof *weights);
    }
}

static void attend_in_place(const tn_attention_step *s, const tn_task *task, const tn_matrix *m, tn_range rows)
{
    const attention_plan *plan = task->plan;
    const tn_kernel *kernels = task->kernels;
    const tn_matrix scores = {task->scratch, (ptrdiff_t)plan->score_row, 1};
    for (size_t row = rows.first; row < rows.end; row++) {
        float *line = from_row(scores, row - rows.first).first;
        tn_multiply_row(kernels[SCORE_KERNEL], line, from_row(m[QUERIES], row).first, m[KEYS], s->depth, s->keys);
        update_line(kernels[SCALE_KERNEL], line, &s->scale, true, s->keys);
        if (m[MASK].first)
            update_line(kernels[MASK_KERNEL], line, from_row(m[MASK], row).first, false, s->keys);
    }
    scores_to_weights(s, task, scores, rows.end - rows.first);
    for (size_t row = rows.first; row < rows.end; row++)
        tn_multiply_row(kernels[MIX_KERNEL], from_row(m[RESULT], row).first, from_row(scores, row - rows.first).first,
                        m[VALUES], s->keys, s->extent.dims[s->extent.rank - 1]);
}

static void attend_packed(const tn_attention_step *s, const tn_task *task, const tn_matrix *m, tn_range rows,
                          bool packed_already)
{
    const attention_plan r = *(const attention_plan *)task->plan;
    const tn_kernel *kernels = task->kernels;
    size_t width = s->extent.dims[s->extent.rank - 1];
    float *keys = task->scratch, *values = keys + r.keys;
    const tn_matrix scores = {values + r.values, (ptrdiff_t)r.score_row, 1};
    if (!packed_already) {
        tn_pack_matrix(m[KEYS], s->depth, s->keys, keys);
        tn_pack_matrix(m[VALUES], s->keys, width, values);
        update_line(kernels[SCALE_KERNEL], keys, &s->scale, true, r.keys); /* they have fewer elements than scores */
    }
    for (size_t row = rows.first, count; row < rows.end; row += count) {
        count = tn_min(SCORE_ROWS, rows.end - row);
        tn_multiply_matrix(kernels[SCORE_KERNEL].multiply, scores, from_row(m[QUERIES], row), keys, NULL,
                           from_row(m[MASK], row), count, s->depth, s->keys);
        scores_to_weights(s, task, scores, count);
        tn_multiply_matrix(kernels[MIX_KERNEL].multiply, from_row(m[RESULT], row), scores, values, NULL, (tn_matrix){0},
                           count, s->keys, width);
    }
}

static const char *run_attention(const void *record, const tn_task *task)
{
    const tn_attention_step *s = record;
    size_t last = s->extent.rank - 1, height = s->extent.dims[last - 1];
    const attention_plan *plan = task->plan;
    tn_range share = task->rows;
    const float *last_keys = NULL, *last_values = NULL; /* the heads of a group share theirs */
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
        if (plan->in_place)
            attend_in_place(s, task, matrices, (tn_range){first, first + count});
        else
            attend_packed(s, task, matrices, (tn_range){first, first + count},
                          (task->follows && first) ||
                              (matrices[KEYS].first == last_keys && matrices[VALUES].first == last_values));
        last_keys = matrices[KEYS].first;
        last_values = matrices[VALUES].first;
        share.first += count;
    }
    return NULL;
}

TN_DEFINE_STEP_CLASS(attention, prepare_attention);
