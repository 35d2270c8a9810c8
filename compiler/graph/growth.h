/* Holds what a build takes to the limits on constants and on expansion. */
#ifndef TN_GRAPH_GROWTH_H
#define TN_GRAPH_GROWTH_H

#include "compiler/graph/builder_state.h"

/* The accounts of one import. They lie outside the builder, since a roll-back gives no memory back. */
typedef struct tn_growth {
    uint64_t stored_bytes;   /* read from disk or from the caller: the model, and the files that it needs */
    uint64_t listed_nodes;   /* that a file spells out so briefly that its size does not explain their memory */
    uint64_t deferred_bytes; /* of the tables that later stages will make for the nodes so far */
    const tn_arena *scratch; /* the importer's own memory, or NULL */
    tn_map folds;            /* large results by what they were folded from, in the graph's arena */
} tn_growth;

/* Whether the build may take this much more memory; if not, it fails. */
bool tn_may_grow(tn_builder *b, uint64_t bytes);

/* Notes how many bytes of constants the model's files can explain in the later stages. */
void tn_end_import(tn_graph *graph, const tn_growth *growth);

/* Whether the graph's constants, or its packed weights, may take this much in all. */
tenon_status tn_check_constant_bytes(const tn_graph *graph, uint64_t bytes, tenon_error *error);

/* Counts an importer's arena from now on; NULL ends that. */
static inline void tn_count_scratch(tn_builder *b, const tn_arena *scratch)
{
    if (b->growth)
        b->growth->scratch = scratch;
}

#endif
