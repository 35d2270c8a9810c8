#include "compiler/graph/compose.h"

#include "compiler/base/limits.h"

#include <inttypes.h>

tn_window tn_unit_window(int spatial, bool channels_last)
{
    tn_window window = {.channels_last = channels_last, .spatial = spatial};
    for (int i = 0; i < spatial && i < TN_MAX_SPATIAL; i++)
        window.kernel[i] = window.stride[i] = window.dilation[i] = 1;
    return window;
}

static bool is_extent(int64_t number)
{
    return number >= 1 && number <= TN_MAX_TENSOR_BYTES;
}

bool tn_pad_same(tn_builder *b, tn_window *window, const tn_value *x, bool odd_first)
{
    if (!x)
        return false;
    const tn_shape *shape = &x->type.shape;
    if (window->spatial < 1 || window->spatial > TN_MAX_SPATIAL || shape->rank != window->spatial + 2) {
        tn_reject(b, "a window with %d spatial axes does not suit an input of shape %s", window->spatial,
                  tn_shape_text(shape).text);
        return false;
    }
    for (int i = 0; i < window->spatial; i++) {
        int64_t kernel = window->kernel[i], stride = window->stride[i], dilation = window->dilation[i];
        if (!is_extent(kernel) || !is_extent(stride) || !is_extent(dilation)) {
            tn_reject(b,
                      "a kernel size of %" PRId64 ", stride of %" PRId64 " or dilation of %" PRId64 " is out of range",
                      kernel, stride, dilation);
            return false;
        }
        int64_t size = shape->dims[tn_first_spatial_axis(window) + i], positions = tn_size_div_up(size, stride);
        int64_t covered = tn_size_add(tn_size_mul(positions, stride), (kernel - 1) * dilation + 1 - stride);
        int64_t total = tn_size_max(tn_size_sub(covered, size), 0);
        window->pad_before[i] = (odd_first ? tn_size_div_up : tn_size_div)(total, 2);
        window->pad_after[i] = tn_size_sub(total, window->pad_before[i]);
    }
    return true;
}
