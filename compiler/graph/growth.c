#include "compiler/graph/growth.h"

/* Above what a plain node, its result, its layer and their names take. */
#define BYTES_PER_LISTED_NODE 2048

bool tn_may_grow(tn_builder *b, uint64_t bytes)
{
    const tn_graph *graph = b->graph;
    const tn_growth *growth = b->growth;
    if (!growth)
        return true;
    uint64_t kept = graph->arena.bytes + (growth->scratch ? growth->scratch->bytes : 0);
    uint64_t excused = growth->listed_nodes * BYTES_PER_LISTED_NODE;
    uint64_t made = bytes + graph->constant_bytes + (kept > excused ? kept - excused : 0);
    if (!tn_expands_too_far(&graph->limits, growth->stored_bytes, made))
        return true;
    tn_reject_over(b, TN_LIMIT_EXPANDED_BYTES, "the model takes " TN_EXPANDS_TOO_FAR);
    return false;
}
