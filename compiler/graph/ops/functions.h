/* What the compiler knows about each elementwise function. */
#ifndef TN_GRAPH_OPS_FUNCTIONS_H
#define TN_GRAPH_OPS_FUNCTIONS_H

#include "compiler/graph/number.h"
#include "compiler/graph/ops/definition.h"

typedef struct tn_real_operands {
    double x, y, alpha, beta;
} tn_real_operands;

/* Widened to 64 bits, and unsigned so that they wrap. */
typedef struct tn_integer_operands {
    uint64_t x, y;
    bool is_signed, is_bool;
} tn_integer_operands;

typedef enum tn_function_trait {
    TN_COMMUTES = 1 << 0,         /* so passes look for a constant on either side */
    TN_COMPARES = 1 << 1,         /* the result is bool */
    TN_DIVIDES = 1 << 2,          /* an integer 0 as the second operand is an error */
    TN_HAS_STEPS = 1 << 3,        /* the last bit of an operand can decide the result, as in floor */
    TN_INEXACT = 1 << 4,          /* its rounding varies between implementations */
    TN_PASSES_GAIN = 1 << 5,      /* a positive factor on every operand is the same factor on the result */
    TN_HAS_INT_BINARY = 1 << 6,   /* TN_OP_INT_BINARY computes it in 8 bits */
    TN_SCALES_OR_SHIFTS = 1 << 7, /* given a constant operand */
    TN_CLAMPS = 1 << 8            /* by its parameters, or given a constant operand */
} tn_function_trait;

typedef struct tn_interval {
    float low, high;
} tn_interval;

/* Whether ONNX's recurrent operators take a function as an activation. */
typedef enum tn_cell_use {
    TN_IN_NO_CELL,
    TN_IN_GATED_CELLS,
    TN_IN_ANY_CELL
} tn_cell_use;

typedef struct tn_onnx_function {
    const char *op_type;          /* NULL if there is only a formula, in export/onnx/formulas.c */
    unsigned types;               /* a TN_ONNX_ set; the others are cast */
    const char *parameters[2];    /* the attributes that hold alpha and beta */
    const char *attribute, *text; /* one more attribute, which is the integer 1 if it has no text */
    const char *bitwise;          /* the operator for integers, if op_type is for bool alone */
    tn_cell_use cells;
    int opset; /* if set, the first that has op_type, which then replaces any formula */
} tn_onnx_function;

typedef struct tn_function_definition {
    const char *name;
    unsigned dtypes;
    int parameters; /* how many of alpha and beta it has */

    /* The reference. */
    double (*library)(double); /* in place of `real`, where libm has the function */
    double (*real)(const tn_real_operands *);
    uint64_t (*integer)(const tn_integer_operands *);

    unsigned traits;
    /* If set, the quantiser makes it an 8-bit table, and may take it to be flat outside this span. */
    tn_interval table;
    tn_interval (*table_for)(const tn_elementwise_attrs *attrs); /* in place of `table`, where the parameters decide */
    tn_onnx_function onnx;
} tn_function_definition;

const tn_function_definition *tn_function_definition_of(tn_function function);

/* False for a node that is not elementwise. */
bool tn_has_trait(const tn_node *node, tn_function_trait trait);

/* Whether the node is a function that becomes an 8-bit table; if so, gives its span. */
bool tn_table_span(const tn_node *node, tn_interval *span);

/* How many of alpha and beta it has; 0 for a number that is no function's. */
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
