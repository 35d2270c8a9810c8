#include "compiler/graph/sizes/polynomial.h"

#include <string.h>

static int64_t saturated(int64_t number)
{
    return number > TN_UNBOUNDED ? TN_UNBOUNDED : (number < -TN_UNBOUNDED ? -TN_UNBOUNDED : number);
}

int64_t tn_saturated_sum(int64_t a, int64_t b)
{
    return saturated(saturated(a) + saturated(b));
}

int64_t tn_saturated_product(int64_t a, int64_t b)
{
    int64_t product;
    if (__builtin_mul_overflow(a, b, &product))
        return (a < 0) == (b < 0) ? TN_UNBOUNDED : -TN_UNBOUNDED;
    return saturated(product);
}

int64_t tn_floored_quotient(int64_t a, int64_t b)
{
    a = saturated(a);
    return b ? a / b - (a % b && (a < 0) != (b < 0)) : 0;
}

tn_polynomial tn_constant_polynomial(int64_t number)
{
    return (tn_polynomial){.count = number != 0, .terms = {{.coefficient = saturated(number)}}};
}

tn_polynomial tn_polynomial_of(const tn_expression *expression)
{
    if (expression->kind != TN_FORMULA_ADD)
        return (tn_polynomial){.count = 1, .terms = {{1, 1, {expression}}}};
    tn_polynomial p = {.count = expression->term_count};
    for (int i = 0; i < p.count; i++)
        p.terms[i] = expression->terms[i];
    return p;
}

int64_t tn_constant_term(const tn_polynomial *p)
{
    return p->count && !p->terms[p->count - 1].degree ? p->terms[p->count - 1].coefficient : 0;
}

/* Negative if a comes first. Multiplying both by one term keeps the order, which division relies on. */
static int compare_terms(const tn_term *a, const tn_term *b)
{
    if (a->degree != b->degree)
        return a->degree > b->degree ? -1 : 1;
    for (int i = 0; i < a->degree; i++)
        if (a->atoms[i] != b->atoms[i])
            return a->atoms[i]->order < b->atoms[i]->order ? -1 : 1;
    return 0;
}

void tn_add_term(tn_polynomial *p, const tn_term *term)
{
    tn_term *at = p->terms, *end = at + p->count;
    while (at < end && compare_terms(at, term) < 0)
        at++;
    if (at < end && compare_terms(at, term) == 0) {
        p->too_large |= __builtin_add_overflow(at->coefficient, term->coefficient, &at->coefficient);
        if (!at->coefficient)
            memmove(at, at + 1, (size_t)(p->terms + --p->count - at) * sizeof *at);
    } else if (p->count == TN_MAX_TERMS) {
        p->too_large |= term->coefficient != 0;
    } else if (term->coefficient) {
        memmove(at + 1, at, (size_t)(end - at) * sizeof *at);
        *at = *term;
        p->count++;
    }
}

static void add_scaled(tn_polynomial *p, const tn_term *factor, const tn_polynomial *other)
{
    p->too_large |= other->too_large;
    for (const tn_term *term = other->terms; !p->too_large && term < other->terms + other->count; term++) {
        tn_term product = {.degree = term->degree + factor->degree};
        p->too_large = product.degree > TN_MAX_DEGREE ||
                       __builtin_mul_overflow(term->coefficient, factor->coefficient, &product.coefficient);
        for (int i = 0, j = 0; !p->too_large && i + j < product.degree;) {
            bool is_first =
                j == factor->degree || (i < term->degree && term->atoms[i]->order < factor->atoms[j]->order);
            product.atoms[i + j] = is_first ? term->atoms[i] : factor->atoms[j];
            ++*(is_first ? &i : &j);
        }
        if (!p->too_large)
            tn_add_term(p, &product);
    }
}

void tn_add_scaled(tn_polynomial *p, int64_t factor, const tn_polynomial *other)
{
    add_scaled(p, &(tn_term){.coefficient = factor}, other);
}

void tn_add_product(tn_polynomial *p, const tn_polynomial *a, const tn_polynomial *b)
{
    p->too_large |= a->too_large;
    for (int i = 0; i < a->count; i++)
        add_scaled(p, &a->terms[i], b);
}

static bool divide_terms(const tn_term *dividend, const tn_term *divisor, tn_term *quotient)
{
    if (dividend->coefficient == INT64_MIN || dividend->coefficient % divisor->coefficient)
        return false;
    *quotient = (tn_term){.coefficient = dividend->coefficient / divisor->coefficient};
    int matched = 0;
    for (int i = 0; i < dividend->degree; i++) {
        if (matched < divisor->degree && dividend->atoms[i] == divisor->atoms[matched])
            matched++;
        else
            quotient->atoms[quotient->degree++] = dividend->atoms[i];
    }
    return matched == divisor->degree;
}

bool tn_divide_polynomials(const tn_polynomial *dividend, const tn_polynomial *divisor, tn_polynomial *quotient)
{
    tn_polynomial left = *dividend;
    *quotient = tn_constant_polynomial(0);
    while (left.count && !left.too_large && !quotient->too_large) {
        tn_term next;
        if (!divisor->count || !divide_terms(left.terms, divisor->terms, &next))
            return false;
        tn_add_term(quotient, &next);
        next.coefficient = -next.coefficient;
        add_scaled(&left, &next, divisor);
    }
    return !left.too_large && !quotient->too_large;
}

void tn_factor_out(const tn_polynomial *p, const tn_expression *atom, tn_polynomial *factor, tn_polynomial *rest)
{
    *factor = *rest = tn_constant_polynomial(0);
    for (int i = 0; i < p->count; i++) {
        tn_term quotient;
        if (divide_terms(&p->terms[i], &(tn_term){1, 1, {atom}}, &quotient))
            tn_add_term(factor, &quotient);
        else
            tn_add_term(rest, &p->terms[i]);
    }
}
