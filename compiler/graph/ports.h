/* Turns the inputs that a file declares into the graph's, by way of what the user said about them. */
#ifndef TN_GRAPH_PORTS_H
#define TN_GRAPH_PORTS_H

#include "compiler/graph/bindings.h"

/* Declares all of a model's inputs, and gives for each a graph input, or a constant if the user froze it. Open
 * sizes of one name in different inputs are one size. Fails the build, showing the option to type, on an open size that
 * has no range, on a binding that contradicts the file, and on one that names no input. */
bool tn_declare_inputs(tn_builder *b, const tn_declared_input *inputs, size_t count, tn_value **values);

/* Whether `value` is a constant. If it is not NULL either, fails the build with a message that calls it `what`, and
 * names the inputs that it depends on and the --constant option. */
bool tn_require_constant(tn_builder *b, const tn_value *value, const char *what);

/* Fails the build in the same way for a size that nothing bounds, and names --max-length too. Returns false. */
bool tn_reject_unbounded(tn_builder *b, const tn_value *value, const char *what);

/* Requires a constant, and reads its elements as integers; fails the build if there are more than TN_MAX_RANK. */
bool tn_require_list(tn_builder *b, const tn_value *value, const char *what, tn_shape *list);

/* The same for a constant of one element. */
bool tn_require_integer(tn_builder *b, const tn_value *value, const char *what, int64_t *number);
bool tn_require_real(tn_builder *b, const tn_value *value, const char *what, double *number);

#endif
