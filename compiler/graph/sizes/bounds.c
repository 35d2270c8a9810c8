/* The least and the most that a size can be. Intervals alone would not show that n - min(n, 300) is never negative, so
 * a few atoms are replaced by what they stand for. */
#include "compiler/graph/sizes/polynomial.h"

/* Each may double the work. */
#define MOST_SUBSTITUTIONS 4

static const tn_size_range anything = {-TN_UNBOUNDED, TN_UNBOUNDED};

static int64_t smaller(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static int64_t larger(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

static tn_size_range hull(tn_size_range a, tn_size_range b)
{
    return (tn_size_range){smaller(a.least, b.least), larger(a.most, b.most)};
}

/* A bound that has saturated stays so, whatever is added to it. */
static tn_size_range sum_range(tn_size_range a, tn_size_range b)
{
    return (tn_size_range){smaller(a.least, b.least) <= -TN_UNBOUNDED ? -TN_UNBOUNDED
                                                                      : tn_saturated_sum(a.least, b.least),
                           larger(a.most, b.most) >= TN_UNBOUNDED ? TN_UNBOUNDED : tn_saturated_sum(a.most, b.most)};
}

static tn_size_range scaled_range(tn_size_range a, int64_t factor)
{
    int64_t first = tn_saturated_product(a.least, factor), second = tn_saturated_product(a.most, factor);
    return (tn_size_range){smaller(first, second), larger(first, second)};
}

static int64_t divided_bound(int64_t bound, int64_t divisor)
{
    return bound <= -TN_UNBOUNDED || bound >= TN_UNBOUNDED ? bound : tn_floored_quotient(bound, divisor);
}

static tn_size_range quotient_range(tn_size_range a, tn_size_range b)
{
    if (b.least < 0)
        return hull(hull(a, scaled_range(a, -1)), (tn_size_range){0, 0});
    int64_t least = larger(b.least, 1), most = larger(b.most, 1);
    tn_size_range range = {divided_bound(a.least, a.least < 0 ? least : most),
                           divided_bound(a.most, a.most < 0 ? most : least)};
    return b.least ? range : hull(range, (tn_size_range){0, 0});
}

tn_size_range tn_atom_range(tn_formula_kind kind, tn_size_range a, tn_size_range b)
{
    if (kind == TN_FORMULA_MIN)
        return (tn_size_range){smaller(a.least, b.least), smaller(a.most, b.most)};
    if (kind == TN_FORMULA_MAX)
        return (tn_size_range){larger(a.least, b.least), larger(a.most, b.most)};
    return kind == TN_FORMULA_DIV ? quotient_range(a, b) : a;
}

/* In Horner's form, which is never looser than term by term. */
static tn_size_range interval_of(const tn_polynomial *p) /* NOLINT(misc-no-recursion) */
{
    if (tn_is_constant_polynomial(p))
        return scaled_range((tn_size_range){1, 1}, tn_constant_term(p));
    const tn_expression *atom = p->terms[0].atoms[0];
    tn_polynomial factor, rest;
    tn_factor_out(p, atom, &factor, &rest);
    tn_size_range multiplier = interval_of(&factor);
    return sum_range(hull(scaled_range(atom->range, multiplier.least), scaled_range(atom->range, multiplier.most)),
                     interval_of(&rest));
}

/* The deepest that is a minimum, a maximum, or a quotient by a number. NULL unless some terms may cancel. */
static const tn_expression *atom_to_substitute(const tn_polynomial *p)
{
    const tn_expression *chosen = NULL;
    bool rises = false, falls = false;
    for (const tn_term *term = p->terms; term < p->terms + p->count && term->degree; term++) {
        *(term->coefficient > 0 ? &rises : &falls) = true;
        for (int i = 0; i < term->degree; i++) {
            const tn_expression *atom = term->atoms[i];
            bool suits = atom->kind == TN_FORMULA_MIN || atom->kind == TN_FORMULA_MAX ||
                         (atom->kind == TN_FORMULA_DIV && !atom->b->depth);
            if (suits && (!chosen || atom->depth > chosen->depth))
                chosen = atom;
        }
    }
    return rises && falls ? chosen : NULL;
}

static tn_size_range range_within(const tn_polynomial *p, int substitutions);

/* Of scale * rest + factor * operand. */
static tn_size_range range_with(const tn_polynomial *rest, int64_t scale, /* NOLINT(misc-no-recursion) */
                                const tn_polynomial *factor, const tn_expression *operand, int substitutions)
{
    tn_polynomial p = tn_constant_polynomial(0), substitute = tn_polynomial_of(operand);
    tn_add_scaled(&p, scale, rest);
    tn_add_product(&p, factor, &substitute);
    return range_within(&p, substitutions);
}

static tn_size_range substituted_range(const tn_polynomial *p, /* NOLINT(misc-no-recursion) */
                                       const tn_expression *atom, int substitutions)
{
    tn_polynomial factor, rest;
    tn_factor_out(p, atom, &factor, &rest);
    tn_size_range multiplier = interval_of(&factor);
    if (atom->kind == TN_FORMULA_DIV) { /* divisor * atom is the dividend less a remainder */
        int64_t divisor = atom->b->range.most;
        tn_size_range scaled = sum_range(range_with(&rest, divisor, &factor, atom->a, substitutions),
                                         hull(scaled_range(multiplier, 1 - divisor), (tn_size_range){0, 0}));
        return (tn_size_range){-divided_bound(-scaled.least, divisor), divided_bound(scaled.most, divisor)};
    }
    tn_size_range first = range_with(&rest, 1, &factor, atom->a, substitutions),
                  second = range_with(&rest, 1, &factor, atom->b, substitutions);
    if (multiplier.least < 0 && multiplier.most > 0)
        return hull(first, second);
    bool takes_larger = (atom->kind == TN_FORMULA_MAX) == (multiplier.least >= 0);
    return tn_atom_range(takes_larger ? TN_FORMULA_MAX : TN_FORMULA_MIN, first, second);
}

static tn_size_range range_within(const tn_polynomial *p, int substitutions) /* NOLINT(misc-no-recursion) */
{
    if (p->too_large || tn_is_constant_polynomial(p))
        return p->too_large ? anything : interval_of(p);
    const tn_expression *atom = substitutions ? atom_to_substitute(p) : NULL;
    tn_size_range range = interval_of(p), refined = atom ? substituted_range(p, atom, substitutions - 1) : anything;
    /* Two bounds that have saturated at the same end do not meet there. */
    return (tn_size_range){smaller(larger(range.least, refined.least), TN_UNBOUNDED - 1),
                           larger(smaller(range.most, refined.most), 1 - TN_UNBOUNDED)};
}

tn_size_range tn_polynomial_range(const tn_polynomial *p)
{
    return range_within(p, MOST_SUBSTITUTIONS);
}
