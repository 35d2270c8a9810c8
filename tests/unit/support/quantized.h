/* Builds quantised graphs as importers do, and checks that fusing keeps their meaning. */
#ifndef TN_TEST_QUANTIZED_H
#define TN_TEST_QUANTIZED_H

#include "tests/unit/support/windows.h"

/* Quantises `real` to int8 or uint8 over most of the range that it takes, and dequantises it. */
tn_value *calibrated(compiled_test *t, tn_value *real);

/* Quantises `real` like the tensor that `model` dequantises, and dequantises it. */
tn_value *quantized_like(compiled_test *t, tn_value *real, const tn_value *model);

/* The dequantised form of a new input, which is a float or an 8-bit port. */
tn_value *quantized_input(compiled_test *t, tn_shape shape);

/* Random dequantised 8-bit weights, perhaps with a scale for each position along `axis`. */
tn_value *quantized_weights(compiled_test *t, tn_shape shape, int axis);

/* Makes an output of a dequantised tensor, or of its integers. */
void quantized_output(compiled_test *t, tn_value *real);

/* Optimises and fuses the graph, whose outputs may then move by `steps` of their quantisation. Real results that were
 * never quantised may move by float rounding alone. */
void check_fusion(compiled_test *t, int steps);

int count_nodes(const compiled_test *t, tn_op op);
int count_float_nodes(const compiled_test *t);

#endif
