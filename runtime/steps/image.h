/* Checks that the steps over images share. */
#ifndef TN_STEPS_IMAGE_H
#define TN_STEPS_IMAGE_H

#include "runtime/steps/step.h"

/* How many cells, padding included, the windows at `outputs` adjacent positions span. */
static inline uint64_t tn_window_span(const tn_window_axis *axis, uint64_t outputs)
{
    return tn_times(outputs - 1, axis->stride) + tn_times(axis->kernel - 1, axis->dilation) + 1;
}

/* Checks the window and the input. Returns the number of output pixels. */
uint64_t tn_check_window(tn_checker *c, const tn_window_axis *rows, const tn_window_axis *columns, const tn_image *x,
                         uint32_t batch, uint64_t channels, size_t element_bytes);

/* The same for all of a window step but its weights, and sets its cost. */
uint64_t tn_check_window_layout(tn_checker *c, const tn_window_layout *window, size_t element_bytes);

void tn_check_pixels(tn_checker *c, const tn_pixels *pixels, tn_access access, uint64_t count, uint64_t channels,
                     size_t element_bytes);
void tn_check_epilogue(tn_checker *c, const tn_epilogue *epilogue, uint64_t pixels, uint64_t channels);

#endif
