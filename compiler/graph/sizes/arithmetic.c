/* Arithmetic on sizes. It simplifies, so that a size that is reached in two ways usually gets one token. */
#include "compiler/graph/sizes/table.h"

typedef const tn_expression *operation(tn_sizes *sizes, const tn_expression *a, const tn_expression *b);

static tn_polynomial combined(const tn_expression *a, const tn_expression *b, bool multiplies)
{
    tn_polynomial first = tn_polynomial_of(a), second = tn_polynomial_of(b), result = tn_constant_polynomial(0);
    if (!multiplies) {
        tn_add_scaled(&first, 1, &second);
        return first;
    }
    tn_add_product(&result, &first, &second);
    return result;
}

static const tn_expression *as_atom(tn_sizes *sizes, const tn_expression *x)
{
    return x->kind == TN_FORMULA_ADD && x->depth ? tn_store_atom(sizes, TN_FORMULA_MUL, x, x) : x;
}

static const tn_expression *combine(tn_sizes *sizes, const tn_expression *a, const tn_expression *b, bool multiplies)
{
    tn_polynomial p = combined(a, b, multiplies);
    if (p.too_large)
        p = combined(as_atom(sizes, a), as_atom(sizes, b), multiplies);
    return tn_store_polynomial(sizes, &p);
}

static const tn_expression *add(tn_sizes *sizes, const tn_expression *a, const tn_expression *b)
{
    return combine(sizes, a, b, false);
}

static const tn_expression *multiply(tn_sizes *sizes, const tn_expression *a, const tn_expression *b)
{
    return combine(sizes, a, b, true);
}

/* An atom that cannot vary is a number. */
static const tn_expression *atom(tn_sizes *sizes, tn_formula_kind kind, const tn_expression *a, const tn_expression *b)
{
    return tn_expression_of(sizes, tn_size_of(tn_store_atom(sizes, kind, a, b)));
}

static int64_t common_divisor(int64_t a, int64_t b)
{
    while (b) {
        int64_t remainder = a % b;
        a = b;
        b = remainder;
    }
    return a;
}

/* floor((floor(x / a) + y) / b) is floor((x + a * y) / (a * b)). */
static void merge_quotients(tn_polynomial *dividend, int64_t *divisor)
{
    for (const tn_term *term = dividend->terms; term < dividend->terms + dividend->count; term++) {
        const tn_expression *inner = term->atoms[0];
        if (term->degree != 1 || term->coefficient != 1 || inner->kind != TN_FORMULA_DIV || inner->b->depth ||
            tn_saturated_product(inner->b->range.most, *divisor) > INT32_MAX)
            continue;
        tn_polynomial merged = tn_polynomial_of(inner->a), others = *dividend;
        tn_add_term(&others, &(tn_term){-1, 1, {inner}});
        tn_add_scaled(&merged, inner->b->range.most, &others);
        if (!merged.too_large) {
            *dividend = merged;
            *divisor *= inner->b->range.most;
        }
        return;
    }
}

/* Whole multiples come out of the quotient, which is left with coefficients below the divisor, in lowest terms. */
static const tn_expression *divide_by_number(tn_sizes *sizes, tn_polynomial dividend, int64_t divisor)
{
    tn_polynomial whole = tn_constant_polynomial(0), left = whole;
    merge_quotients(&dividend, &divisor);
    int64_t common = divisor;
    for (int i = 0; i < dividend.count; i++) {
        tn_term term = dividend.terms[i];
        int64_t coefficient = tn_saturated_sum(term.coefficient, 0);
        term.coefficient = tn_floored_quotient(coefficient, divisor);
        tn_add_term(&whole, &term);
        term.coefficient = coefficient - term.coefficient * divisor;
        tn_add_term(&left, &term);
        common = term.degree ? common_divisor(common, term.coefficient) : common;
    }
    dividend = tn_constant_polynomial(0);
    for (int i = 0; i < left.count; i++) {
        left.terms[i].coefficient /= common;
        tn_add_term(&dividend, &left.terms[i]);
    }
    const tn_expression *rest =
        atom(sizes, TN_FORMULA_DIV, tn_store_polynomial(sizes, &dividend), tn_expression_of(sizes, divisor / common));
    return add(sizes, tn_store_polynomial(sizes, &whole), rest);
}

/* Whether what stays inside the quotient only falls as its atoms grow. */
static bool falls(const tn_polynomial *dividend, int64_t divisor)
{
    int signs[2] = {0};
    for (const tn_term *term = dividend->terms; term < dividend->terms + dividend->count; term++)
        signs[term->coefficient < 0] += term->degree && term->coefficient % divisor;
    return signs[1] && !signs[0];
}

/* floor(-x / d) is -floor((x + d - 1) / d), so each way to round up to a multiple gives one formula. */
static const tn_expression *divide_falling(tn_sizes *sizes, const tn_polynomial *dividend, int64_t divisor)
{
    tn_polynomial rising = tn_constant_polynomial(divisor - 1);
    tn_add_scaled(&rising, -1, dividend);
    if (rising.too_large)
        return divide_by_number(sizes, *dividend, divisor);
    return multiply(sizes, divide_by_number(sizes, rising, divisor), tn_expression_of(sizes, -1));
}

static const tn_expression *divide(tn_sizes *sizes, const tn_expression *a, const tn_expression *b)
{
    tn_polynomial dividend = tn_polynomial_of(a), divisor = tn_polynomial_of(b), quotient;
    if (!divisor.count)
        return b;
    if (tn_divide_polynomials(&dividend, &divisor, &quotient))
        return tn_store_polynomial(sizes, &quotient);
    if (b->depth)
        return atom(sizes, TN_FORMULA_DIV, a, b);
    int64_t number = tn_constant_term(&divisor), sign = number < 0 ? -1 : 1;
    quotient = tn_constant_polynomial(0);
    tn_add_scaled(&quotient, sign, &dividend);
    if (quotient.too_large)
        return tn_store_polynomial(sizes, &quotient);
    return falls(&quotient, sign * number) ? divide_falling(sizes, &quotient, sign * number)
                                           : divide_by_number(sizes, quotient, sign * number);
}

static tn_size_range difference_range(const tn_expression *a, const tn_expression *b)
{
    if (a->range.most <= b->range.least || b->range.most <= a->range.least)
        return (tn_size_range){tn_saturated_sum(a->range.least, -b->range.most),
                               tn_saturated_sum(a->range.most, -b->range.least)};
    tn_polynomial difference = tn_polynomial_of(a), second = tn_polynomial_of(b);
    tn_add_scaled(&difference, -1, &second);
    return tn_polynomial_range(&difference);
}

static const tn_expression *extreme(tn_sizes *sizes, tn_formula_kind kind, const tn_expression *a,
                                    const tn_expression *b)
{
    tn_size_range difference = difference_range(a, b);
    if (difference.most <= 0 || difference.least >= 0)
        return (difference.most <= 0) == (kind == TN_FORMULA_MIN) ? a : b;
    bool swaps = a->depth == b->depth ? b->order < a->order : b->depth > a->depth;
    return swaps ? atom(sizes, kind, b, a) : atom(sizes, kind, a, b);
}

static const tn_expression *minimum(tn_sizes *sizes, const tn_expression *a, const tn_expression *b)
{
    return extreme(sizes, TN_FORMULA_MIN, a, b);
}

static const tn_expression *maximum(tn_sizes *sizes, const tn_expression *a, const tn_expression *b)
{
    return extreme(sizes, TN_FORMULA_MAX, a, b);
}

static int64_t apply(operation *operate, int64_t a, int64_t b, int64_t of_numbers)
{
    tn_sizes *sizes = tn_lock_sizes(a, b);
    if (!sizes)
        return of_numbers;
    int64_t result = tn_size_of(operate(sizes, tn_expression_of(sizes, a), tn_expression_of(sizes, b)));
    tn_unlock_sizes(sizes);
    return result;
}

int64_t tn_size_add(int64_t a, int64_t b)
{
    return apply(add, a, b, tn_saturated_sum(a, b));
}

int64_t tn_size_sub(int64_t a, int64_t b)
{
    return tn_size_add(a, tn_size_mul(b, -1));
}

int64_t tn_size_mul(int64_t a, int64_t b)
{
    return apply(multiply, a, b, tn_saturated_product(a, b));
}

int64_t tn_size_div(int64_t a, int64_t b)
{
    return apply(divide, a, b, tn_floored_quotient(a, b));
}

int64_t tn_size_div_up(int64_t a, int64_t b)
{
    return tn_size_div(tn_size_add(a, tn_size_sub(b, 1)), b);
}

int64_t tn_size_mod(int64_t a, int64_t b)
{
    return tn_size_sub(a, tn_size_mul(tn_size_div(a, b), b));
}

int64_t tn_size_min(int64_t a, int64_t b)
{
    return apply(minimum, a, b, a < b ? a : b);
}

int64_t tn_size_max(int64_t a, int64_t b)
{
    return apply(maximum, a, b, a > b ? a : b);
}

int64_t tn_size_less(int64_t a, int64_t b)
{
    if (!tn_is_open(a) && !tn_is_open(b))
        return a < b;
    if (tn_most(a) < tn_least(b) || tn_always_at_most(b, a))
        return tn_most(a) < tn_least(b);
    return tn_size_min(tn_size_max(tn_size_sub(b, a), 0), 1);
}

int64_t tn_size_select(int64_t condition, int64_t if_true, int64_t if_false)
{
    if (!tn_is_open(condition))
        return condition ? if_true : if_false;
    return tn_size_add(if_false, tn_size_mul(condition, tn_size_sub(if_true, if_false)));
}

static tn_size_range compare(int64_t a, int64_t b)
{
    tn_sizes *sizes = tn_lock_sizes(a, b);
    if (!sizes)
        return (tn_size_range){(a > b) - (a < b), (a > b) - (a < b)};
    tn_size_range range = difference_range(tn_expression_of(sizes, a), tn_expression_of(sizes, b));
    tn_unlock_sizes(sizes);
    return range;
}

bool tn_always_at_most(int64_t a, int64_t b)
{
    return a == b || compare(a, b).most <= 0;
}

bool tn_may_be_equal(int64_t a, int64_t b)
{
    tn_size_range difference = a == b ? (tn_size_range){0, 0} : compare(a, b);
    return difference.least <= 0 && difference.most >= 0;
}
