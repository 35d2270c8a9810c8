/* The rules about windows that the compiler follows and the loader checks. */
#ifndef TN_FORMAT_WINDOWS_H
#define TN_FORMAT_WINDOWS_H

#include "runtime/format/integer_steps.h"

/* How many cells, padding included, the windows at `outputs` adjacent positions span. */
static inline uint64_t tn_window_span(const tn_window_axis *axis, uint64_t outputs)
{
    return tn_times(outputs - 1, axis->stride) + tn_times(axis->kernel - 1, axis->dilation) + 1;
}

static inline bool tn_stays_inside(const tn_window_axis *axis)
{
    return !axis->pad && tn_window_span(axis, axis->output) <= axis->input;
}

/* If not, the input must be staged. */
static inline bool tn_can_read_in_place(const tn_conv_layout *conv, size_t element_bytes)
{
    return tn_stays_inside(&conv->rows) && tn_stays_inside(&conv->columns) && conv->x.strides[3] == 1 &&
           (uint64_t)conv->group_inputs * element_bytes % TN_QUAD == 0;
}

static inline bool tn_has_three_adjacent_taps(const tn_window_axis *axis)
{
    return axis->kernel == 3 && axis->stride == 1 && axis->dilation == 1;
}

static inline bool tn_suits_winograd(const tn_conv_layout *conv)
{
    return tn_has_three_adjacent_taps(&conv->rows) && tn_has_three_adjacent_taps(&conv->columns) && conv->groups == 1 &&
           conv->x.strides[3] == 1;
}

#endif
