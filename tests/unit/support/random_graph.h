/* Seeded random graphs, for comparing two ways of computing the same thing. */
#ifndef TN_TEST_RANDOM_GRAPH_H
#define TN_TEST_RANDOM_GRAPH_H

#include "compiler/graph/builder.h"
#include "tests/unit/support/random.h"

/* Adds inputs, nodes and outputs, all float32. Every step is continuous and has a small gain, so for inputs within
 * [-1, 1] rounding errors stay small beside 1 plus an output's largest magnitude. */
void build_random_graph(tn_builder *b, test_random *random);

/* A float32 constant with elements drawn from [low, high]. */
tn_value *random_constant(tn_builder *b, test_random *random, tn_shape shape, double low, double high);

#endif
