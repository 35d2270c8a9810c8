#include "runtime/steps/epilogue.h"
#include "runtime/steps/image.h"

void tn_check_int_epilogue(tn_checker *c, const tn_int_epilogue *e, bool may_be_real, uint64_t pixels,
                           uint64_t channels)
{
    tn_require(c, e->flags <= (TN_PAIRS_FIT | TN_REAL_RESULT), "its flags are unknown");
    tn_require(c, !(e->flags & TN_REAL_RESULT) || (may_be_real && !e->residual.first.buffer && !e->table.buffer),
               "its result is not bytes");
    tn_check_pixels(c, &e->residual, TN_READ_OPTIONAL, pixels, channels, 1);
    tn_check_dense(c, e->table, TN_READ_OPTIONAL, 1, 256);
    c->quantized = true;
}

void tn_finish_bytes(const tn_task *task, const tn_int_epilogue *e, const tn_rows *rows, size_t pixel, size_t channel)
{
    if (!e->residual.first.buffer && !e->table.buffer)
        return;
    tn_byte_plane plane = {.rows = rows->count,
                           .columns = rows->columns,
                           .y = rows->first,
                           .a = rows->first,
                           .y_stride = rows->stride,
                           .a_stride = rows->stride,
                           .function = e->add};
    if (rows->stride == (ptrdiff_t)rows->columns &&
        (!e->residual.first.buffer || e->residual.stride == rows->columns)) {
        plane.columns *= rows->count; /* one long row has only one partial vector */
        plane.rows = 1;
    }
    if (e->residual.first.buffer) {
        plane.b = (const uint8_t *)tn_at(task, e->residual.first) + pixel * e->residual.stride + channel;
        plane.b_stride = e->residual.stride;
        task->integers->map[TN_BYTES_ADD](&plane);
    }
    plane.table = tn_at(task, e->table);
    if (plane.table)
        task->integers->map[TN_BYTES_LOOKUP](&plane);
}
