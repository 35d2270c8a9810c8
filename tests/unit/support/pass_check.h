/* Small graphs for tests, and checks that a pass keeps what they compute. */
#ifndef TN_TEST_PASS_CHECK_H
#define TN_TEST_PASS_CHECK_H

#include "compiler/graph/compose.h"
#include "compiler/transform/passes/passes.h"
#include "tests/unit/support/random_graph.h"
#include "tests/unit/support/test.h"

typedef struct pass_test {
    tn_graph graph;
    tn_builder builder;
    tenon_error error;
    test_random random;
} pass_test;

/* Starts an empty graph. */
tn_builder *begin_pass_test(pass_test *t);

/* Each call adds an input. Inputs are filled from [-1, 1], or with small whole numbers. */
tn_value *typed_input(pass_test *t, tenon_dtype dtype, tn_shape shape);
tn_value *float_input(pass_test *t, tn_shape shape);

/* A float32 constant with elements from [0.5, 1.5]. */
tn_value *some_constant(pass_test *t, tn_shape shape);

/* With random weights and bias. */
tn_value *some_conv(pass_test *t, tn_value *x, int64_t channels, int64_t groups, tn_window window);

/* Checks that the build failed with these words, and frees the graph. */
void expect_failure(pass_test *t, const char *words);

/* Runs the pass and the verifier, and compares the evaluator's outputs before and after. */
void check_pass(pass_test *t, tn_pass *pass);

/* Makes `result` an output, checks the pass, compares the nodes that remain with the list, and frees the graph.
 * The list holds operators, and FN(name) for an elementwise function. */
#define FN(name) (TN_OP_COUNT + TN_FN_##name)
#define EXPECT_NODES(t, pass, result, ...) expect_nodes(t, pass, result, (const int[]){__VA_ARGS__, -1}, __LINE__)
void expect_nodes(pass_test *t, tn_pass *pass, tn_value *result, const int *kinds, int line);

#endif
