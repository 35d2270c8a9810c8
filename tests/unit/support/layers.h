/* Random layers over channels-last images, in float32 or in bytes, for tests of whole networks. */
#ifndef TN_TEST_LAYERS_H
#define TN_TEST_LAYERS_H

#include "tests/unit/support/windows.h"

int count_steps(const compiled_test *t, const char *name);

tn_window square_window(compiled_test *t, int kernel, int stride, int most_pad);
tn_value *float_conv(compiled_test *t, tn_value *x, tn_conv_attrs conv, int outputs);

/* With weights in `range`, and a bias that centres the results for inputs whose mean is `mean`. */
tn_value *integer_conv(compiled_test *t, tn_value *x, tn_conv_attrs conv, int outputs, const int range[2], int mean);

/* A new input of bytes from `low` up. The test becomes exact. */
tn_value *bytes_from(compiled_test *t, tn_shape shape, int low);

/* The sum with a new input. */
tn_value *plus_bytes(compiled_test *t, tn_value *x);

/* A convolution to this many channels, a depthwise one, or a pool. */
tn_value *random_layer(compiled_test *t, tn_value *x, int channels);

#endif
