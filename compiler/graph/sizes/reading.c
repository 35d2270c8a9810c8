/* What an open size is made of: its bounds, its operations, its number and its text. */
#include "compiler/graph/sizes/table.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define MOST_STRETCHED_DEPTH 8

/* Of any size. Its terms and operands are only to be read with the table locked. */
static tn_expression copy_of(int64_t size)
{
    tn_sizes *sizes = tn_lock_sizes(size, size);
    if (!sizes)
        return (tn_expression){TN_FORMULA_NUMBER, .range = {size, size}};
    tn_expression copy = *tn_expression_of(sizes, size);
    tn_unlock_sizes(sizes);
    return copy;
}

int64_t tn_least(int64_t size)
{
    return tn_is_open(size) ? copy_of(size).range.least : size;
}

int64_t tn_most(int64_t size)
{
    return tn_is_open(size) ? copy_of(size).range.most : size;
}

/* Whether it is a variable, or the largest of a few, which is what broadcasting those gives. */
static bool is_made_of_variables(const tn_expression *x) /* NOLINT(misc-no-recursion) */
{
    return x->kind == TN_FORMULA_VARIABLE || (x->kind == TN_FORMULA_MAX && x->depth <= MOST_STRETCHED_DEPTH &&
                                              is_made_of_variables(x->a) && is_made_of_variables(x->b));
}

bool tn_may_stretch(int64_t size, int64_t other)
{
    if (!tn_is_open(size) || size == other)
        return false;
    tn_sizes *sizes = tn_lock_sizes(size, size);
    const tn_expression *own = tn_expression_of(sizes, size);
    bool may_be_one = own->range.least == 1 && is_made_of_variables(own);
    tn_unlock_sizes(sizes);
    tn_formula_kind kind = copy_of(other).kind;
    return may_be_one && (tn_least(other) > 1 || kind == TN_FORMULA_VARIABLE || kind == TN_FORMULA_MAX);
}

static tn_formula_step last_step_of_polynomial(tn_sizes *sizes, tn_polynomial p)
{
    tn_polynomial last = {.count = 1, .terms = {p.terms[p.count - 1]}};
    tn_term *term = p.terms;
    tn_formula_kind kind = p.count > 1 ? TN_FORMULA_ADD : TN_FORMULA_MUL;
    if (p.count > 1) {
        p.count--;
    } else if (term->coefficient != 1) {
        last = tn_constant_polynomial(term->coefficient);
        term->coefficient = 1;
    } else {
        last = tn_polynomial_of(term->atoms[--term->degree]);
        term->atoms[term->degree] = NULL;
    }
    return (tn_formula_step){kind, tn_size_of(tn_store_polynomial(sizes, &p)),
                             tn_size_of(tn_store_polynomial(sizes, &last)), NULL};
}

tn_formula_step tn_last_step(int64_t size)
{
    tn_sizes *sizes = tn_lock_sizes(size, size);
    if (!sizes)
        return (tn_formula_step){TN_FORMULA_NUMBER, size, 0, NULL};
    const tn_expression *x = tn_expression_of(sizes, size);
    x = x->kind == TN_FORMULA_MUL ? x->a : x;
    tn_formula_step step = {TN_FORMULA_NUMBER, 0, 0, NULL};
    if (x->kind == TN_FORMULA_VARIABLE)
        step = (tn_formula_step){x->kind, (int64_t)x->order, 0, x->name};
    else if (x->kind != TN_FORMULA_ADD)
        step = (tn_formula_step){x->kind, tn_size_of(x->a), tn_size_of(x->b), NULL};
    else if (x->depth)
        step = last_step_of_polynomial(sizes, tn_polynomial_of(x));
    tn_unlock_sizes(sizes);
    return step;
}

/* ---- Evaluating ---- */

typedef struct walk {
    uint64_t visit;
    const int64_t *variables; /* any may be NULL */
    bool *flags, *is_unstated;
} walk;

static int64_t evaluate(const walk *w, const tn_expression *x) /* NOLINT(misc-no-recursion) */
{
    if (x->visit == w->visit)
        return x->found;
    int64_t a = x->a ? evaluate(w, x->a) : 0, b = x->b ? evaluate(w, x->b) : 0, result = a;
    for (int i = 0; i < x->term_count; i++) {
        int64_t product = x->terms[i].coefficient;
        for (int j = 0; j < x->terms[i].degree; j++)
            product = tn_saturated_product(product, evaluate(w, x->terms[i].atoms[j]));
        result = tn_saturated_sum(result, product);
    }
    if (x->kind == TN_FORMULA_VARIABLE && w->is_unstated)
        *w->is_unstated |= x->range.most >= TN_ANY_SIZE;
    else if (x->kind == TN_FORMULA_VARIABLE && w->flags)
        w->flags[x->order] = true;
    else if (x->kind == TN_FORMULA_VARIABLE && w->variables)
        result = w->variables[x->order];
    else if (x->kind == TN_FORMULA_DIV)
        result = tn_floored_quotient(a, b);
    else if (x->kind == TN_FORMULA_MIN || x->kind == TN_FORMULA_MAX)
        result = (a < b) == (x->kind == TN_FORMULA_MIN) ? a : b;
    ((tn_expression *)x)->visit = w->visit;
    return ((tn_expression *)x)->found = result;
}

static int64_t walk_over(int64_t size, walk w)
{
    tn_sizes *sizes = tn_lock_sizes(size, size);
    if (!sizes)
        return size;
    w.visit = tn_start_visit(sizes);
    int64_t result = evaluate(&w, tn_expression_of(sizes, size));
    tn_unlock_sizes(sizes);
    return result;
}

int64_t tn_size_at(int64_t size, const int64_t *variables)
{
    return walk_over(size, (walk){.variables = variables});
}

void tn_mark_variables(int64_t size, bool *flags) /* NOLINT(readability-non-const-parameter) */
{
    walk_over(size, (walk){.flags = flags});
}

bool tn_is_unstated(int64_t size)
{
    bool is_unstated = false;
    walk_over(size, (walk){.is_unstated = &is_unstated});
    return is_unstated;
}

/* ---- Text ---- */

typedef struct writer {
    tn_short_text written;
    size_t used;
} writer;

static bool is_full(const writer *w)
{
    return w->used >= sizeof w->written.text - sizeof "...";
}

static void put(writer *w, const char *text)
{
    for (; *text && !is_full(w); text++)
        w->written.text[w->used++] = *text;
}

static void put_expression(writer *w, const tn_expression *x, bool as_factor);

static void put_term(writer *w, const tn_term *term, bool is_first) /* NOLINT(misc-no-recursion) */
{
    bool is_negative = term->coefficient < 0;
    uint64_t magnitude = is_negative ? 0 - (uint64_t)term->coefficient : (uint64_t)term->coefficient;
    char digits[24];
    (void)snprintf(digits, sizeof digits, "%" PRIu64, magnitude);
    put(w, is_first ? (is_negative ? "-" : "") : (is_negative ? " - " : " + "));
    bool shows_number = magnitude != 1 || !term->degree;
    put(w, shows_number ? digits : "");
    for (int i = 0; i < term->degree; i++) {
        put(w, i || shows_number ? "*" : "");
        put_expression(w, term->atoms[i], true);
    }
}

static void put_expression(writer *w, const tn_expression *x, bool as_factor) /* NOLINT(misc-no-recursion) */
{
    if (is_full(w))
        return;
    if (x->kind == TN_FORMULA_VARIABLE) {
        put(w, x->name);
    } else if (x->kind == TN_FORMULA_MUL) {
        put_expression(w, x->a, true);
    } else if (x->kind == TN_FORMULA_ADD) {
        bool encloses = as_factor && x->depth;
        put(w, encloses ? "(" : (x->term_count ? "" : "0"));
        for (int i = 0; i < x->term_count; i++)
            put_term(w, &x->terms[i], i == 0);
        put(w, encloses ? ")" : "");
    } else {
        bool divides = x->kind == TN_FORMULA_DIV;
        put(w, divides ? "floor(" : (x->kind == TN_FORMULA_MIN ? "min(" : "max("));
        put_expression(w, x->a, divides);
        put(w, divides ? "/" : ", ");
        put_expression(w, x->b, divides);
        put(w, ")");
    }
}

tn_short_text tn_size_text(int64_t size)
{
    writer w = {0};
    tn_sizes *sizes = tn_lock_sizes(size, size);
    if (!sizes) {
        (void)snprintf(w.written.text, sizeof w.written.text, "%" PRId64, size);
        return w.written;
    }
    put_expression(&w, tn_expression_of(sizes, size), false);
    tn_unlock_sizes(sizes);
    if (is_full(&w)) {
        while (w.used && (w.written.text[--w.used] & 0xC0) == 0x80) /* so that no character is cut in two */
            continue;
        memcpy(w.written.text + w.used, "...", sizeof "...");
    }
    return w.written;
}
