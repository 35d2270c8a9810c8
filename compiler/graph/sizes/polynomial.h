/* The normal form of an open size: a polynomial with whole coefficients, whose atoms are variables, quotients, minima
 * and maxima. */
#ifndef TN_GRAPH_SIZES_POLYNOMIAL_H
#define TN_GRAPH_SIZES_POLYNOMIAL_H

#include "compiler/graph/size.h"

#define TN_MAX_DEGREE 6
#define TN_MAX_TERMS 16

typedef struct tn_size_range {
    int64_t least, most;
} tn_size_range;

typedef struct tn_term {
    int64_t coefficient, degree;
    const struct tn_expression *atoms[TN_MAX_DEGREE]; /* by `order`, and then NULLs */
} tn_term;

/* Terms fall in degree, so a constant comes last. None has a coefficient of 0. */
typedef struct tn_polynomial {
    int count;
    bool too_large; /* for this struct, so that its terms mean nothing */
    tn_term terms[TN_MAX_TERMS];
} tn_polynomial;

/* Each is stored once. TN_FORMULA_ADD marks a polynomial, and the other kinds are atoms. Of those, TN_FORMULA_MUL
 * stands for the polynomial `a`, where that would make another too large. */
typedef struct tn_expression {
    tn_formula_kind kind;
    const struct tn_expression *a, *b;
    const tn_term *terms;
    int term_count, depth;
    const char *name;
    uint64_t order; /* a variable's number, or else a hash of the structure, so that it is the same in every compile */
    tn_size_range range;
    int64_t token;
    uint64_t visit; /* the last walk that reached it, and what that found */
    int64_t found;
} tn_expression;

tn_polynomial tn_constant_polynomial(int64_t number);
tn_polynomial tn_polynomial_of(const tn_expression *expression);
int64_t tn_constant_term(const tn_polynomial *p);

static inline bool tn_is_constant_polynomial(const tn_polynomial *p)
{
    return !p->count || !p->terms[0].degree;
}

void tn_add_term(tn_polynomial *p, const tn_term *term);
void tn_add_scaled(tn_polynomial *p, int64_t factor, const tn_polynomial *other);
void tn_add_product(tn_polynomial *p, const tn_polynomial *a, const tn_polynomial *b);

/* False if there is a remainder. */
bool tn_divide_polynomials(const tn_polynomial *dividend, const tn_polynomial *divisor, tn_polynomial *quotient);

/* p = rest + factor * atom, where `rest` does not have the atom. */
void tn_factor_out(const tn_polynomial *p, const tn_expression *atom, tn_polynomial *factor, tn_polynomial *rest);

/* These three saturate at TN_UNBOUNDED. The last rounds down, and gives 0 if b is 0. */
int64_t tn_saturated_sum(int64_t a, int64_t b);
int64_t tn_saturated_product(int64_t a, int64_t b);
int64_t tn_floored_quotient(int64_t a, int64_t b);

/* bounds.c */
tn_size_range tn_polynomial_range(const tn_polynomial *p);
tn_size_range tn_atom_range(tn_formula_kind kind, tn_size_range a, tn_size_range b);

#endif
