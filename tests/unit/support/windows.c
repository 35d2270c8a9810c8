#include "tests/unit/support/windows.h"

#include "compiler/graph/compose.h"

tn_window random_window(compiled_test *t, int spatial)
{
    tn_window window = tn_unit_window(spatial, one_in(t, 2));
    bool pointwise = one_in(t, 6), padded = !one_in(t, 3);
    for (int i = 0; i < spatial; i++) {
        window.kernel[i] = pointwise ? 1 : pick(t, 1, spatial == 3 ? 3 : 5);
        window.stride[i] = one_in(t, 2) ? 1 : pick(t, 2, 3);
        window.dilation[i] = one_in(t, 4) ? pick(t, 2, 3) : 1;
        window.pad_before[i] = padded ? pick(t, 0, 3) : 0;
        window.pad_after[i] = padded ? pick(t, 0, 3) : 0;
    }
    return window;
}

tn_window common_window(compiled_test *t)
{
    tn_window window = tn_unit_window(2, one_in(t, 2));
    int kernel = one_in(t, 2) ? 3 : 2 * pick(t, 0, 3) + 1, stride = one_in(t, 3) ? 2 : 1;
    bool padded = !one_in(t, 4);
    for (int i = 0; i < 2; i++) {
        window.kernel[i] = kernel;
        window.stride[i] = stride;
        window.pad_before[i] = window.pad_after[i] = padded ? kernel / 2 : 0;
    }
    return window;
}

tn_window any_window(compiled_test *t)
{
    return one_in(t, 3) ? common_window(t) : random_window(t, pick(t, 1, 3));
}

int64_t window_reach(const tn_window *window, int i)
{
    return (window->kernel[i] - 1) * window->dilation[i] + 1;
}

tn_shape image_shape(compiled_test *t, const tn_window *window, int channels, int least, int most)
{
    tn_shape shape = {window->spatial + 2, {one_in(t, 3) ? pick(t, 2, 3) : 1}};
    shape.dims[tn_channel_axis(window)] = channels;
    for (int i = 0; i < window->spatial; i++) {
        int64_t needed = window_reach(window, i) - window->pad_before[i] - window->pad_after[i];
        shape.dims[tn_first_spatial_axis(window) + i] = (needed > 1 ? needed : 1) + pick(t, least, most);
    }
    return shape;
}

tn_shape small_image(compiled_test *t, const tn_window *window, int channels)
{
    static const int spare[] = {0, 40, 12, 2};
    return image_shape(t, window, channels, 0, spare[window->spatial]);
}

tn_window planar_window(compiled_test *t)
{
    return one_in(t, 3) ? common_window(t) : random_window(t, pick(t, 1, 2));
}

tn_shape filter_shape(const tn_conv_attrs *conv, const tn_shape *image, int outputs)
{
    tn_shape filters = {image->rank, {outputs, image->dims[tn_channel_axis(&conv->window)] / conv->groups}};
    for (int i = 0; i < conv->window.spatial; i++)
        filters.dims[2 + i] = conv->window.kernel[i];
    return filters;
}

tn_shape transposed_image(compiled_test *t, tn_window *window, int channels)
{
    tn_shape image = {window->spatial + 2, {pick(t, 1, 2)}};
    image.dims[tn_channel_axis(window)] = channels;
    for (int i = 0; i < window->spatial; i++) {
        int size = pick(t, 1, window->spatial == 3 ? 3 : 6);
        int full = (int)((size - 1) * window->stride[i] + window_reach(window, i));
        image.dims[tn_first_spatial_axis(window) + i] = size;
        window->pad_before[i] = pick(t, -3, full - 1);
        window->pad_after[i] = pick(t, -3, full - 1 - (int)window->pad_before[i]);
    }
    return image;
}
