#include "runtime/steps/image.h"

static void check_axis(tn_checker *c, const tn_window_axis *axis)
{
    tn_require(c, axis->output && axis->kernel && axis->stride && axis->dilation, "its window has a size of 0");
    tn_require(c,
               axis->stride <= TN_MAX_ELEMENTS && axis->dilation <= TN_MAX_ELEMENTS && axis->pad <= TN_MAX_ELEMENTS &&
                   tn_window_span(axis, axis->output) <= TN_MAX_ELEMENTS,
               TN_TOO_LARGE);
}

/* Too large a number stays too large. */
static uint32_t narrowed(uint64_t number)
{
    return number < UINT32_MAX ? (uint32_t)number : UINT32_MAX;
}

uint64_t tn_check_window(tn_checker *c, const tn_window_axis *rows, const tn_window_axis *columns, const tn_image *x,
                         uint32_t batch, uint64_t channels, size_t element_bytes)
{
    check_axis(c, rows);
    check_axis(c, columns);
    const uint32_t dims[] = {batch, rows->input, columns->input, narrowed(channels)};
    if (c->x_in_ring)
        tn_require(c, !x->first.buffer, "its ring names a buffer");
    else
        tn_check_strided(c, x->first, TN_READ, element_bytes, 4, dims, x->strides);
    return tn_times(batch, tn_times(rows->output, columns->output));
}

uint64_t tn_check_window_layout(tn_checker *c, const tn_window_layout *window, size_t element_bytes)
{
    uint64_t pixels =
        tn_check_window(c, &window->rows, &window->columns, &window->x, window->batch, window->channels, element_bytes);
    uint64_t taps = tn_times(window->rows.kernel, window->columns.kernel), results = tn_times(pixels, window->channels);
    tn_require(c, window->kind < TN_WINDOW_KIND_END, "its kind of window is unknown");
    tn_require(c, window->x.strides[3] == 1, "its channels are not adjacent");
    tn_check_result(c, &window->y, pixels, window->channels, element_bytes);
    c->scratch_bytes = tn_row_list_bytes(window);
    c->multiply_adds = window->kind == TN_WINDOW_DEPTHWISE ? tn_times(results, taps) : 0;
    c->cost = tn_times(results, taps + TN_COST_MOVE) / (element_bytes == 1 ? 2 : 1);
    return pixels;
}

void tn_check_pixels(tn_checker *c, const tn_pixels *pixels, tn_access access, uint64_t count, uint64_t channels,
                     size_t element_bytes)
{
    if (!tn_require(c, pixels->stride <= TN_MAX_ELEMENTS, TN_TOO_LARGE))
        return;
    const uint32_t dims[] = {narrowed(count), narrowed(channels)};
    const int32_t strides[] = {(int32_t)pixels->stride, 1};
    tn_check_strided(c, pixels->first, access, element_bytes, 2, dims, strides);
}

void tn_check_result(tn_checker *c, const tn_pixels *y, uint64_t count, uint64_t channels, size_t element_bytes)
{
    if (c->y_in_ring)
        tn_require(
            c, !y->first.buffer && channels && y->stride == channels && tn_times(count, channels) <= TN_MAX_ELEMENTS,
            "its ring is not dense");
    else
        tn_check_pixels(c, y, TN_WRITE, count, channels, element_bytes);
}

void tn_check_epilogue(tn_checker *c, const tn_epilogue *epilogue, uint64_t pixels, uint64_t channels)
{
    tn_check_pixels(c, &epilogue->residual, TN_READ_OPTIONAL, pixels, channels, sizeof(float));
    tn_check_dense(c, epilogue->slopes, TN_READ_OPTIONAL, sizeof(float), channels);
    tn_check_activation(c, &epilogue->activation);
}

tn_range tn_window_lines(const tn_task *task, const tn_window_layout *window)
{
    if (task->link)
        return (tn_range){task->link->row, task->link->row + 1};
    return tn_share(task, (size_t)window->batch * window->rows.output, 1);
}

tn_range tn_list_rows(const tn_task *task, const tn_window_layout *window, size_t line, size_t element_bytes)
{
    const void **rows = task->scratch;
    tn_range inside;
    size_t image = window->batch > 1 ? line / window->rows.output : 0;
    size_t row = tn_taps_inside(&window->rows, line - image * window->rows.output, &inside.first, &inside.end);
    for (size_t i = 0; !i || i < inside.end - inside.first; i++, row += window->rows.dilation)
        rows[i] = tn_input_row(task, &window->x, image, row, element_bytes);
    return inside;
}
