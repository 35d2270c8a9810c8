/* What the passes share. */
#ifndef TN_PASSES_RULES_H
#define TN_PASSES_RULES_H

#include "compiler/graph/compose.h"
#include "compiler/transform/passes/passes.h"

/* A constant with at most this many elements may be copied or compared freely. */
#define TN_SMALL_CONSTANT 4096

/* Gives the replacement for a node's result, or NULL to keep the node. */
typedef tn_value *tn_value_rule(tn_builder *b, const tn_node *node);

/* Whether a node has one result, which is not always empty, and nothing quantised. Rules are offered only such nodes.
 */
bool tn_is_plain(const tn_node *node);

tenon_status tn_apply_rule(tn_graph *graph, tn_value_rule *rule, tenon_error *error);

/* For a rule that changes rounding. It sees only float32 results, and none that goes on to be floored, compared or the
 * like: floor(49 * (1 / 49)) is not floor(49 / 49). */
tenon_status tn_apply_inexact_rule(tn_graph *graph, tn_value_rule *rule, tenon_error *error);

/* The same for a rule that replaces a formula whose rounding varies between implementations anyway. It also sees the
 * results that go on to be quantised. */
tenon_status tn_apply_formula_rule(tn_graph *graph, tn_value_rule *rule, tenon_error *error);

/* Sweeps the graph and gives one flag per value id, all false; NULL when memory runs out. The caller frees it. */
bool *tn_value_flags(tn_graph *graph);

/* The same operator, attributed to the same layer, with other attributes and inputs. */
tn_value *tn_rebuild(tn_builder *b, const tn_node *node, const tn_attrs *attrs, tn_value *const *inputs);

/* Whether a run checks the node's open sizes. A rule that bypasses such a node would lose the check. */
bool tn_checks_sizes(const tn_node *node);

/* For weighing costs. */
int64_t tn_most_elements(const tn_value *value);

/* The producer of `value` if it is plain and nothing else reads the value; otherwise NULL. */
const tn_node *tn_private_producer(const tn_value *value);

/* Whether it is a large constant with several readers. A rule must not give each of them a copy of its own. */
bool tn_is_shared_constant(const tn_value *value);

bool tn_is_function(const tn_node *node, tn_function function); /* `node` may be NULL */

/* Whether `value` is a constant of one element; if so, gives it. */
bool tn_is_scalar(const tn_value *value, double *number);

/* Whether `value` is one open size as data, in a type that holds it; if so, gives it. */
bool tn_is_open_scalar(const tn_value *value, int64_t *size);

/* Whether every element of a constant is 0 or has a magnitude within these bounds. */
bool tn_magnitudes_within(const tn_value *constant, double smallest, double largest);

/* Whether a constant, broadcast against `target`, is one number or has one for each position along `axis` of `shape`,
 * which `target` is a reshape of. */
bool tn_is_per_channel(const tn_value *constant, const tn_shape *target, const tn_shape *shape, int axis);

/* Whether `node` is this function of some x and a constant that does not enlarge x. The constant may come first only
 * if the function is commutative. */
bool tn_match_constant(const tn_node *node, tn_function function, tn_value **x, tn_value **constant);

/* The same for a constant of one element. */
bool tn_match_scalar(const tn_node *node, tn_function function, tn_value **x, double *number);

#endif
