/* Work done on results while they are still in the cache. */
#ifndef TN_STEPS_EPILOGUE_H
#define TN_STEPS_EPILOGUE_H

#include "runtime/steps/step.h"

/* Rows of adjacent elements. */
typedef struct tn_rows {
    void *first;
    size_t count, columns;
    ptrdiff_t stride;
} tn_rows;

/* In place. */
void tn_activate_rows(const tn_kernels *kernels, const tn_call *activation, const tn_rows *rows);

/* The part of an epilogue after the clamp, on the channels from `channel` on. */
void tn_finish_epilogue(const tn_task *task, const tn_epilogue *epilogue, const tn_rows *rows, size_t channel);

/* The residual and the table, in place on rows of bytes. The first is this pixel's, from this channel on. */
void tn_finish_bytes(const tn_task *task, const tn_int_epilogue *e, const tn_rows *rows, size_t pixel, size_t channel);

#endif
