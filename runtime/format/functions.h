/* Elementwise functions, with the meanings given in compiler/graph/ops.h. The numbers are stored in bundles: add new
 * ones, never change one. */
#ifndef TN_FORMAT_FUNCTIONS_H
#define TN_FORMAT_FUNCTIONS_H

#include <stdint.h>

/* Each block of 32 is one family. */
enum {
    /* One operand, with a vector kernel. */
    TN_F_IDENTITY = 0, /* in a scalar map, converts between types */
    TN_F_NEG,
    TN_F_ABS,
    TN_F_SQRT,
    TN_F_EXP,
    TN_F_TANH,
    TN_F_ERF,
    TN_F_SIGMOID,
    TN_F_SOFTSIGN,
    TN_F_CLAMP,
    TN_F_LEAKY_RELU,
    TN_F_ELU,
    TN_F_HARD_SIGMOID,
    TN_F_HARD_SWISH,
    TN_F_SILU,
    TN_F_GELU,
    TN_F_GELU_TANH,
    TN_F_SOFTPLUS,
    TN_F_VECTOR_UNARY_END,
    /* Two operands, with a vector kernel. */
    TN_F_ADD = 32,
    TN_F_SUB,
    TN_F_MUL,
    TN_F_DIV,
    TN_F_MIN,
    TN_F_MAX,
    TN_F_PRELU,
    TN_F_VECTOR_BINARY_END,
    /* One operand. */
    TN_F_SIGN = 64,
    TN_F_FLOOR,
    TN_F_CEIL,
    TN_F_ROUND,
    TN_F_LOG,
    TN_F_SIN,
    TN_F_COS,
    TN_F_TAN,
    TN_F_ASIN,
    TN_F_ACOS,
    TN_F_ATAN,
    TN_F_SINH,
    TN_F_COSH,
    TN_F_ASINH,
    TN_F_ACOSH,
    TN_F_ATANH,
    TN_F_NOT,
    TN_F_UNARY_END,
    /* Two operands. */
    TN_F_POW = 96,
    TN_F_FLOOR_MOD,
    TN_F_TRUNC_MOD,
    TN_F_AND,
    TN_F_OR,
    TN_F_XOR,
    TN_F_SHIFT_LEFT,
    TN_F_SHIFT_RIGHT,
    TN_F_EQUAL,
    TN_F_LESS,
    TN_F_LESS_EQUAL,
    TN_F_BINARY_END,
    /* Three operands. */
    TN_F_SELECT = 128
};

/* The number of operands, or 0 if there is no such function. */
static inline int tn_operand_count(uint32_t function)
{
    if (function < TN_F_VECTOR_UNARY_END || (function >= TN_F_SIGN && function < TN_F_UNARY_END))
        return 1;
    if ((function >= TN_F_ADD && function < TN_F_VECTOR_BINARY_END) ||
        (function >= TN_F_POW && function < TN_F_BINARY_END))
        return 2;
    return function == TN_F_SELECT ? 3 : 0;
}

typedef struct tn_call {
    uint32_t function;
    float alpha, beta;
} tn_call;

#endif
