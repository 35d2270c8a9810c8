#include "compiler/graph/growth.h"

/* This is more than a plain node takes, together with its result, its layer and their names. */
#define BYTES_PER_LISTED_NODE 2048
/* Each reader of shared weights may get a copy, until equal ones are merged; an unrolled loop has hundreds. */
#define COPIES_OF_WEIGHTS 1024

bool tn_may_grow(tn_builder *b, uint64_t bytes)
{
    const tn_graph *graph = b->graph;
    const tn_growth *growth = b->growth;
    if (!growth)
        return true;
    uint64_t kept = graph->arena.bytes + (growth->scratch ? growth->scratch->bytes : 0);
    uint64_t excused = growth->listed_nodes * BYTES_PER_LISTED_NODE;
    uint64_t made = bytes + growth->deferred_bytes + graph->constant_bytes + (kept > excused ? kept - excused : 0);
    if (!tn_expands_too_far(&graph->limits, growth->stored_bytes, made))
        return true;
    tn_reject_over(b, TN_LIMIT_EXPANDED_BYTES, "the model takes " TN_EXPANDS_TOO_FAR);
    return false;
}

void tn_end_import(tn_graph *graph, const tn_growth *growth)
{
    graph->explained_bytes = graph->constant_bytes + COPIES_OF_WEIGHTS * growth->stored_bytes;
}

tenon_status tn_check_constant_bytes(const tn_graph *graph, uint64_t bytes, tenon_error *error)
{
    const tenon_limits *limits = &graph->limits;
    uint64_t explained = graph->explained_bytes;
    if (tn_exceeds(limits, TN_LIMIT_CONSTANT_BYTES, bytes))
        return tn_over_limit(error, limits, TN_LIMIT_CONSTANT_BYTES, "the model's constants take too much memory");
    if (explained && bytes > explained && tn_exceeds(limits, TN_LIMIT_EXPANDED_BYTES, bytes - explained))
        return tn_over_limit(error, limits, TN_LIMIT_EXPANDED_BYTES,
                             "the model's constants take too much memory beyond %d times the size of its file",
                             COPIES_OF_WEIGHTS);
    return TENON_OK;
}
