#include "runtime/steps/blocks.h"
#include "runtime/steps/classes.h"
#include "runtime/steps/epilogue.h"

#include <math.h>

/* Small enough that a result is still in L1 for its activation. */
#define BLOCK_ELEMENTS 2048

static void check_map(const void *record, tn_checker *c)
{
    const tn_map_step *s = record;
    if (!tn_check_extent(c, &s->extent))
        return;
    tn_check_operand(c, &s->extent, &s->operands[0], TN_WRITE, sizeof(float));
    tn_check_operand(c, &s->extent, &s->operands[1], TN_READ, sizeof(float));
    tn_check_operand(c, &s->extent, &s->operands[2], TN_READ_OPTIONAL, sizeof(float));
    tn_check_activation(c, &s->activation);

    size_t last = s->extent.rank - 1;
    uint32_t a = (uint32_t)s->operands[1].strides[last], b = (uint32_t)s->operands[2].strides[last];
    bool binary = s->operands[2].first.buffer;
    tn_require(c, s->operands[0].strides[last] == 1 && (a | b) == 1 && (binary || a),
               "its rows are not adjacent elements");
    tn_require(c, !binary || (s->function >= TN_F_ADD && s->function < TN_F_VECTOR_BINARY_END),
               "its function is unknown");
    c->cost = tn_times(tn_extent_count(&s->extent), s->activation.function ? TN_COST_FUNCTION : TN_COST_MOVE);
}

static const char *run_map(const void *record, const tn_task *task)
{
    const tn_map_step *s = record;
    float *y = tn_at(task, s->operands[0].first);
    const float *a = tn_at(task, s->operands[1].first), *b = tn_at(task, s->operands[2].first);
    /* A binary kernel clamps by itself. */
    bool second_pass = b && s->activation.function != TN_F_CLAMP;
    tn_map_kernel *kernel =
        b ? task->kernels->binary[s->function - TN_F_ADD] : task->kernels->unary[s->activation.function];
    size_t block = second_pass && s->activation.function ? BLOCK_ELEMENTS : TN_MAX_ELEMENTS;

    tn_blocks w;
    tn_blocks_start(&w, task, &s->extent, s->operands, b ? 3 : 2, block);
    while (tn_blocks_next(&w)) {
        tn_plane plane = {
            .rows = w.rows,
            .columns = w.columns,
            .y = y + w.at[0],
            .a = a + w.at[1],
            .b = b ? b + w.at[2] : NULL,
            .y_stride = w.row_stride[0],
            .a_stride = w.row_stride[1],
            .b_stride = w.row_stride[2],
            .a_repeats = !w.column_stride[1],
            .b_repeats = !w.column_stride[2],
            .alpha = second_pass ? -INFINITY : s->activation.alpha,
            .beta = second_pass ? INFINITY : s->activation.beta,
        };
        kernel(&plane);
        if (second_pass)
            tn_activate_rows(task->kernels, &s->activation, &(tn_rows){plane.y, w.rows, w.columns, plane.y_stride});
    }
    return NULL;
}

TN_DEFINE_STEP_CLASS(map);
