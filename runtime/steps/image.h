/* What the steps over images share: their checks, and where their rows lie. */
#ifndef TN_STEPS_IMAGE_H
#define TN_STEPS_IMAGE_H

#include "runtime/format/windows.h"
#include "runtime/steps/step.h"

/* Checks the window and the input. Returns the number of output pixels. */
uint64_t tn_check_window(tn_checker *c, const tn_window_axis *rows, const tn_window_axis *columns, const tn_image *x,
                         uint32_t batch, uint64_t channels, size_t element_bytes);

/* The same for all of a window step but its weights, and sets its cost. */
uint64_t tn_check_window_layout(tn_checker *c, const tn_window_layout *window, size_t element_bytes);

void tn_check_pixels(tn_checker *c, const tn_pixels *pixels, tn_access access, uint64_t count, uint64_t channels,
                     size_t element_bytes);
void tn_check_result(tn_checker *c, const tn_pixels *y, uint64_t count, uint64_t channels, size_t element_bytes);
void tn_check_epilogue(tn_checker *c, const tn_epilogue *epilogue, uint64_t pixels, uint64_t channels);
void tn_check_int_epilogue(tn_checker *c, const tn_int_epilogue *e, bool may_be_real, uint64_t pixels,
                           uint64_t channels);

static inline const uint8_t *tn_input_row(const tn_task *task, const tn_image *x, size_t image, size_t row,
                                          size_t element_bytes)
{
    const tn_link *link = task->link;
    if (link && link->ring)
        return link->ring + row % link->ring_rows * link->ring_row_bytes;
    return (const uint8_t *)tn_at(task, x->first) +
           ((ptrdiff_t)image * x->strides[0] + (ptrdiff_t)row * x->strides[1]) * (ptrdiff_t)element_bytes;
}

/* Lines are counted over all the images. */
static inline uint8_t *tn_output_line(const tn_task *task, const tn_pixels *y, size_t line, size_t width,
                                      size_t element_bytes)
{
    if (task->link && task->link->y)
        return task->link->y;
    return (uint8_t *)tn_at(task, y->first) + line * width * y->stride * element_bytes;
}

/* The output lines that a task computes. */
tn_range tn_window_lines(const tn_task *task, const tn_window_layout *window);

/* Lists at the start of the scratch memory the input rows that a line reads, and returns which kernel rows they are.
 * If there are none, the list still starts with some row. */
tn_range tn_list_rows(const tn_task *task, const tn_window_layout *window, size_t line, size_t element_bytes);

/* The room for that list, which is the same on every machine. */
static inline uint64_t tn_row_list_bytes(const tn_window_layout *window)
{
    return (uint64_t)window->rows.kernel * sizeof(uint64_t);
}

#endif
