/* Short ways to state a graph test's inputs and expected values. */
#ifndef TN_TEST_GRAPH_CHECKS_H
#define TN_TEST_GRAPH_CHECKS_H

#include "compiler/graph/builder.h"
#include "tests/unit/support/test.h"

/* A test's state is a tn_builder on an empty graph. */
int graph_fixture_start(void **state);
int graph_fixture_end(void **state);
#define GRAPH_TEST(test) cmocka_unit_test_setup_teardown(test, graph_fixture_start, graph_fixture_end)

/* A list and its length. */
#define NUMBERS(...) (const double[]){__VA_ARGS__}, TN_COUNT(((const double[]){__VA_ARGS__}))

tn_value *constant_of(tn_builder *b, tenon_dtype dtype, tn_shape shape, const double *numbers, size_t count);
tn_value *input_of(tn_builder *b, tenon_dtype dtype, tn_shape shape);
#define TENSOR(b, dtype, shape, ...) constant_of(b, dtype, shape, NUMBERS(__VA_ARGS__))
#define VECTOR(b, dtype, ...) TENSOR(b, dtype, TN_SHAPE(TN_COUNT(((const double[]){__VA_ARGS__}))), __VA_ARGS__)
#define FLOATS(b, ...) VECTOR(b, TENON_FLOAT32, __VA_ARGS__)

/* These print what differs. Numbers match to one part in a million, and NaN matches NaN. */
bool has_shape(const tn_value *value, tn_shape shape);
bool has_elements(const tn_value *value, const double *expected, size_t count);
#define assert_shape(value, ...) assert_true(has_shape(value, TN_SHAPE(__VA_ARGS__)))
#define assert_elements(value, ...) assert_true(has_elements(value, NUMBERS(__VA_ARGS__)))

/* Also clears the failure, ready for the next case. */
bool was_rejected(tn_builder *b, const tn_value *value, tenon_status status, const char *words);
#define assert_rejected(b, value, status, words) assert_true(was_rejected(b, value, status, words))

#endif
