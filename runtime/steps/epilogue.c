#include "runtime/steps/epilogue.h"

#include <math.h>

static tn_plane in_place(const tn_rows *rows)
{
    return (tn_plane){.rows = rows->count,
                      .columns = rows->columns,
                      .y = rows->first,
                      .a = rows->first,
                      .y_stride = rows->stride,
                      .a_stride = rows->stride};
}

void tn_activate_rows(const tn_kernels *kernels, const tn_call *activation, const tn_rows *rows)
{
    if (activation->function == TN_F_IDENTITY)
        return;
    tn_plane plane = in_place(rows);
    if (rows->stride == (ptrdiff_t)rows->columns) {
        plane.columns *= rows->count; /* one long row has only one partial vector */
        plane.rows = 1;
    }
    plane.alpha = activation->alpha;
    plane.beta = activation->beta;
    kernels->unary[activation->function](&plane);
}

void tn_finish_epilogue(const tn_task *task, const tn_epilogue *epilogue, const tn_rows *rows, size_t channel)
{
    if (!epilogue->slopes.buffer) {
        tn_activate_rows(task->kernels, &epilogue->activation, rows);
        return;
    }
    tn_plane plane = in_place(rows);
    plane.b = (const float *)tn_at(task, epilogue->slopes) + channel;
    plane.alpha = -INFINITY;
    plane.beta = INFINITY;
    task->kernels->binary[TN_F_PRELU - TN_F_ADD](&plane);
}
