/* Depthwise convolution and pooling. */
#include "runtime/steps/classes.h"
#include "runtime/steps/epilogue.h"
#include "runtime/steps/image.h"

static void check_window(const void *record, tn_checker *c)
{
    const tn_window_layout *s = &((const tn_window_step *)record)->window;
    const tn_epilogue *epilogue = &((const tn_window_step *)record)->epilogue;
    uint64_t pixels = tn_check_window_layout(c, s, sizeof(float));
    tn_require(c, !epilogue->residual.first.buffer, "it cannot add a residual");
    tn_check_epilogue(c, epilogue, pixels, s->channels);
    if (s->kind == TN_WINDOW_DEPTHWISE)
        tn_check_packed(c, s->weights, s->bias, 1, s->channels, tn_times(s->rows.kernel, s->columns.kernel));
}

static const char *run_window(const void *record, const tn_task *task)
{
    const tn_window_layout *s = &((const tn_window_step *)record)->window;
    const tn_epilogue *epilogue = &((const tn_window_step *)record)->epilogue;
    bool depthwise = s->kind == TN_WINDOW_DEPTHWISE;
    size_t kernel_row = (size_t)s->columns.kernel * TN_PANEL;
    tn_window_row r = {
        .rows = task->scratch,
        .pixel_stride = s->x.strides[2],
        .channels = s->channels,
        .columns = s->columns,
        .panel_stride = s->rows.kernel * kernel_row,
        .bias = depthwise ? tn_at(task, s->bias) : NULL,
        .y_stride = s->y.stride,
        .low = epilogue->low,
        .high = epilogue->high,
    };
    tn_range lines = tn_window_lines(task, s);
    for (size_t line = lines.first; line < lines.end; line++) {
        tn_range inside = tn_list_rows(task, s, line, sizeof(float));
        r.row_count = inside.end - inside.first;
        r.weights = depthwise ? (const float *)tn_at(task, s->weights) + inside.first * kernel_row : NULL;
        r.y = tn_output_line(task, &s->y, line, s->columns.output, sizeof(float));
        task->kernels->window[s->kind](&r);
        tn_finish_epilogue(task, epilogue, &(tn_rows){r.y, s->columns.output, s->channels, (ptrdiff_t)r.y_stride}, 0);
    }
    return NULL;
}

TN_DEFINE_STEP_CLASS(window);
