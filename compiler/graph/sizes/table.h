/* Stores each formula once, and turns it into a token and back. */
#ifndef TN_GRAPH_SIZES_TABLE_H
#define TN_GRAPH_SIZES_TABLE_H

#include "compiler/graph/sizes/polynomial.h"

/* Locks the table of whichever of two sizes is open, and returns it; NULL if neither is. The other calls need that. */
tn_sizes *tn_lock_sizes(int64_t a, int64_t b);
void tn_unlock_sizes(tn_sizes *sizes);

/* After a failure, which the table remembers, these give 0. */
tn_expression *tn_expression_of(tn_sizes *sizes, int64_t size);
tn_expression *tn_store_polynomial(tn_sizes *sizes, const tn_polynomial *p);
tn_expression *tn_store_atom(tn_sizes *sizes, tn_formula_kind kind, const tn_expression *a, const tn_expression *b);

/* A number that no earlier walk over the expressions had. */
uint64_t tn_start_visit(tn_sizes *sizes);

static inline int64_t tn_size_of(const tn_expression *expression)
{
    return expression->range.least == expression->range.most ? expression->range.most : expression->token;
}

#endif
