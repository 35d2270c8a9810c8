#include "runtime/steps/classes.h"
#include "runtime/steps/epilogue.h"
#include "runtime/steps/image.h"
#include "runtime/steps/patches.h"

static void check_conv(const void *record, tn_checker *c)
{
    const tn_conv_step *s = record;
    uint64_t pixels = tn_check_conv_layout(c, &s->conv, sizeof(float), sizeof(float));
    tn_check_epilogue(c, &s->epilogue, pixels, tn_times(s->conv.groups, s->conv.group_outputs));
}

static void multiply_chunk(const void *record, const tn_task *task, tn_chunk *chunk)
{
    const tn_epilogue *epilogue = &((const tn_conv_step *)record)->epilogue;
    const float *residual = tn_at(task, epilogue->residual.first);
    tn_product *p = &chunk->product;
    p->residual_stride = epilogue->residual.stride;
    p->residual = residual ? residual + chunk->pixel * p->residual_stride + chunk->channel : NULL;
    p->low = epilogue->low;
    p->high = epilogue->high;
    tn_multiply(task->kernels->float_tiles, p, chunk->pixels, chunk->column);
    tn_finish_epilogue(task, epilogue,
                       &(tn_rows){(float *)p->y + chunk->column, chunk->pixels, chunk->columns, (ptrdiff_t)p->y_stride},
                       chunk->channel + chunk->column);
}

static const char *run_conv(const void *record, const tn_task *task)
{
    const tn_conv_step *s = record;
    tn_convolve(&(tn_convolution){&s->conv, task, sizeof(float), sizeof(float), 0, s, multiply_chunk});
    return NULL;
}

TN_DEFINE_STEP_CLASS(conv);
