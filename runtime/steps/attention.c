/* Attention a few rows at a time, so that the scores never leave the cache. */
#include "runtime/steps/blocks.h"
#include "runtime/steps/classes.h"
#include "runtime/steps/matrices.h"

#include <math.h>

#define SCORE_ROWS 24

enum {
    Y,
    QUERIES,
    KEYS,
    VALUES,
    MASK,
    OPERAND_COUNT
};

/* The floats of scratch memory that each part takes. */
typedef struct room {
    uint64_t keys, values, score_row;
} room;

static room room_for(const tn_attention_step *s)
{
    uint64_t places = tn_round_up(s->keys, TN_PANEL), width = tn_round_up(s->extent.dims[s->extent.rank - 1], TN_PANEL);
    return (room){tn_times(places, s->depth), tn_times(width, s->keys), places};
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
        tn_check_operand(c, &extent, &s->operands[i], i == Y ? TN_WRITE : (i == MASK ? TN_READ_OPTIONAL : TN_READ),
                         sizeof(float));
        const int32_t *strides = s->operands[i].strides;
        if (i != KEYS && i != VALUES && s->operands[i].first.buffer)
            tn_require(c, strides[last] == 1 && (i == QUERIES || strides[last - 1] >= 0),
                       "its rows are not adjacent elements");
    }
    room r = room_for(s);
    c->scratch_bytes = (r.keys + r.values + SCORE_ROWS * r.score_row) * sizeof(float);
    uint64_t scores = width ? tn_times(tn_extent_count(&s->extent) / width, s->keys) : 0;
    c->multiply_adds = tn_times(scores, (uint64_t)s->depth + width);
    c->cost = c->multiply_adds + tn_times(scores, TN_COST_FUNCTION);
}

static tn_matrix from_row(tn_matrix matrix, size_t row)
{
    matrix.first = matrix.first ? matrix.first + (ptrdiff_t)row * matrix.row_stride : NULL;
    return matrix;
}

static void attend(const tn_attention_step *s, const tn_task *task, const tn_matrix *m, tn_range rows)
{
    const room r = room_for(s);
    size_t width = s->extent.dims[s->extent.rank - 1];
    float *keys = task->scratch, *values = keys + r.keys;
    const tn_matrix scores = {values + r.values, (ptrdiff_t)r.score_row, 1};
    tn_pack_matrix(m[KEYS], s->depth, s->keys, keys);
    tn_pack_matrix(m[VALUES], s->keys, width, values);
    /* There are fewer keys' elements to scale than scores. */
    task->kernels->binary[TN_F_MUL - TN_F_ADD](&(tn_plane){.rows = 1,
                                                           .columns = (size_t)r.keys,
                                                           .y = keys,
                                                           .a = keys,
                                                           .b = &s->scale,
                                                           .b_repeats = true,
                                                           .alpha = -INFINITY,
                                                           .beta = INFINITY});
    for (size_t row = rows.first, count; row < rows.end; row += count) {
        count = tn_min(SCORE_ROWS, rows.end - row);
        tn_multiply_matrix(task, scores, from_row(m[QUERIES], row), keys, from_row(m[MASK], row), count, s->depth,
                           s->keys);
        for (size_t i = 0; i < count; i++)
            task->kernels->softmax(from_row(scores, i).first, from_row(scores, i).first, s->keys, false);
        tn_multiply_matrix(task, from_row(m[Y], row), scores, values, (tn_matrix){0}, count, s->keys, width);
    }
}

static const char *run_attention(const void *record, const tn_task *task)
{
    const tn_attention_step *s = record;
    size_t last = s->extent.rank - 1, height = s->extent.dims[last - 1];
    tn_range share = tn_share(task, (size_t)tn_extent_count(&s->extent) / s->extent.dims[last], 1);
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

TN_DEFINE_STEP_CLASS(attention);
