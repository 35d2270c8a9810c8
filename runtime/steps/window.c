/* Depthwise convolution and pooling. */
#include "runtime/steps/classes.h"
#include "runtime/steps/epilogue.h"
#include "runtime/steps/image.h"

static void check_window(const void *record, tn_checker *c)
{
    const tn_window_step *s = record;
    uint64_t pixels = tn_check_window(c, &s->rows, &s->columns, &s->x, s->batch, s->channels, sizeof(float));
    uint64_t taps = tn_times(s->rows.kernel, s->columns.kernel), results = tn_times(pixels, s->channels);
    tn_require(c, s->kind < TN_WINDOW_KIND_END, "its kind of window is unknown");
    tn_require(c, s->x.strides[3] == 1, "its channels are not adjacent");
    tn_require(c, !s->epilogue.residual.first.buffer, "it cannot add a residual");
    tn_check_pixels(c, &s->y, TN_WRITE, pixels, s->channels, sizeof(float));
    tn_check_epilogue(c, &s->epilogue, pixels, s->channels);
    if (s->kind == TN_WINDOW_DEPTHWISE) {
        tn_check_packed(c, s->weights, s->bias, 1, s->channels, taps);
        c->multiply_adds = tn_times(results, taps);
    }
    c->cost = tn_times(results, taps + TN_COST_MOVE);
}

static const char *run_window(const void *record, const tn_task *task)
{
    const tn_window_step *s = record;
    bool depthwise = s->kind == TN_WINDOW_DEPTHWISE;
    size_t kernel_row = (size_t)s->columns.kernel * TN_PANEL;
    tn_window_row r = {
        .row_stride = s->x.strides[1] * (ptrdiff_t)s->rows.dilation,
        .pixel_stride = s->x.strides[2],
        .channels = s->channels,
        .columns = s->columns,
        .panel_stride = s->rows.kernel * kernel_row,
        .bias = depthwise ? tn_at(task, s->bias) : NULL,
        .y_stride = s->y.stride,
        .low = s->epilogue.low,
        .high = s->epilogue.high,
    };
    tn_range lines = tn_share(task, (size_t)s->batch * s->rows.output, 1);
    for (size_t line = lines.first; line < lines.end; line++) {
        size_t first, end;
        ptrdiff_t top = (ptrdiff_t)tn_taps_inside(&s->rows, line % s->rows.output, &first, &end);
        r.x = (const float *)tn_at(task, s->x.first) + (ptrdiff_t)(line / s->rows.output) * s->x.strides[0] +
              top * s->x.strides[1];
        r.row_count = end - first;
        r.weights = depthwise ? (const float *)tn_at(task, s->weights) + first * kernel_row : NULL;
        r.y = (float *)tn_at(task, s->y.first) + line * s->columns.output * r.y_stride;
        task->kernels->window[s->kind](&r);
        tn_finish_epilogue(task, &s->epilogue, (tn_rows){r.y, s->columns.output, s->channels, (ptrdiff_t)r.y_stride},
                           0);
    }
    return NULL;
}

TN_DEFINE_STEP_CLASS(window);
