/* Random windows, and images that suit them. */
#ifndef TN_TEST_WINDOWS_H
#define TN_TEST_WINDOWS_H

#include "tests/unit/support/operands.h"

tn_window random_window(compiled_test *t, int spatial);

/* The square windows of common networks, for which kernels have special paths. */
tn_window common_window(compiled_test *t);
tn_window any_window(compiled_test *t);
int64_t window_reach(const tn_window *window, int i);

/* Each axis has from `least` to `most` positions more than the window needs. */
tn_shape image_shape(compiled_test *t, const tn_window *window, int channels, int least, int most);
tn_shape small_image(compiled_test *t, const tn_window *window, int channels);

/* One or two axes, as integer operators have. */
tn_window planar_window(compiled_test *t);

/* The weights of a convolution over `image`. */
tn_shape filter_shape(const tn_conv_attrs *conv, const tn_shape *image, int outputs);

/* The input of a transposed convolution. Also sets the pads, which crop or extend the result. */
tn_shape transposed_image(compiled_test *t, tn_window *window, int channels);

#endif
