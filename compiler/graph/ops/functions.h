/* The elementwise functions, on single numbers. */
#ifndef TN_GRAPH_OPS_FUNCTIONS_H
#define TN_GRAPH_OPS_FUNCTIONS_H

#include "compiler/graph/number.h"
#include "compiler/graph/ops/definition.h"

/* How many of alpha and beta it has. */
int tn_function_parameter_count(tn_function function);

/* Checks the function, its parameters, and that it takes `arity` operands of this type. */
tenon_status tn_check_function(tn_inference *c, const tn_elementwise_attrs *attrs, int arity, tenon_dtype dtype);

/* Appends its name and parameters. */
void tn_describe_function(const tn_elementwise_attrs *attrs, tn_buffer *text);

/* Replaces x[i] with the function of x[i], y[i] and z[i], as far as it has operands. Truth is the type's own 0 or 1,
 * and an integer wraps only when it is stored. An integer divisor must not be 0. */
void tn_apply_function(const tn_elementwise_attrs *attrs, tenon_dtype dtype, tn_number *x, const tn_number *y,
                       const tn_number *z, int64_t count);

/* The same for one float, and for one pair. */
double tn_activate(const tn_elementwise_attrs *attrs, double x);
tn_number tn_combine(tn_function function, tenon_dtype dtype, tn_number x, tn_number y);

#endif
