/* Suits a graph's open sizes to some samples, so that its memory follows them and not its upper bounds. */
#ifndef TN_TRANSFORM_NARROW_H
#define TN_TRANSFORM_NARROW_H

#include "compiler/graph/graph.h"

/* The numbers that a variable takes. */
typedef struct tn_size_span {
    int64_t least, most;
} tn_size_span;

#define TN_WHOLE_SPAN ((tn_size_span){-TN_UNBOUNDED, TN_UNBOUNDED})
#define TN_EMPTY_SPAN ((tn_size_span){TN_UNBOUNDED, -TN_UNBOUNDED})

static inline tn_size_span tn_span_with(tn_size_span span, int64_t number)
{
    return (tn_size_span){number < span.least ? number : span.least, number > span.most ? number : span.most};
}

typedef TN_LIST(tn_shape) tn_shape_list;

/* Sets each variable that is a size of an input, given a fixed shape for each input. The first to have it counts. */
void tn_read_input_variables(const tn_graph *graph, const tn_shape *shapes, int64_t *variables);

/* Builds the graph again with new variables, each within its entry of `spans`, unless a node sets it. The graph has no
 * loop, no branch and no state that grows, and the caller keeps a share of its old sizes.
 *
 * It may be part of a larger graph, whose variables no input gives. So each variable that stays open gets a further
 * input, with no elements, that only tells its number. Their shapes, in the old sizes, are added to `added`. */
tenon_status tn_narrow_sizes(tn_graph *graph, const tn_size_span *spans, tn_shape_list *added, tn_arena *arena,
                             tenon_error *error);

#endif
