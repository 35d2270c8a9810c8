/* What can be told about a graph's values without running it. */
#ifndef TN_SIMULATE_SURVEY_H
#define TN_SIMULATE_SURVEY_H

#include "compiler/graph/regions.h"

/* Describes a product's weights in a way that neither their layout nor 8-bit rounding changes much. */
typedef struct tn_weight_mark {
    int64_t count;
    double magnitudes, squares;
    double step; /* if one scale serves all the weights, which makes the rounding coarse; otherwise 0 */
} tn_weight_mark;

typedef TN_LIST(tn_weight_mark) tn_weight_marks;

bool tn_mark_weights(const tn_graph *graph, tn_weight_marks *marks, tn_arena *arena);

typedef struct tn_value_facts {
    bool varies;        /* it depends on an input or a state */
    int depth;          /* the most convolutions and matrix products on any path to it */
    bool reweighted;    /* the weights or factors that made it may not be the float model's */
    bool reaches_port;  /* an output follows with no product in between, which could undo a rescaling */
    bool absorbed;      /* it is only a step towards one later result of the same layer */
    bool enclosed;      /* it lies inside a loop or a branch */
    bool bent;          /* since the last product, more than a scale, a shift or a clamp was applied */
    bool feeds_curve;   /* only an activation other than a clamp reads it */
    double next_factor; /* the positive constant that it is multiplied by next, or 0 */
} tn_value_facts;

/* By value id, for a swept graph; NULL if memory runs out. `original` may be NULL. */
tn_value_facts *tn_survey(const tn_graph *graph, const tn_weight_marks *original, tn_arena *arena);

/* Whether a value lies inside a loop or a branch, where no build can show it. */
static inline bool tn_is_enclosed(const tn_value *value, const tn_graph *graph, const tn_reach *reaches)
{
    return value->producer && reaches[value->id].last < graph->nodes.count;
}

bool tn_is_product(const tn_node *node);
bool tn_only_moves(const tn_node *node);

/* Whether it multiplies by a constant or a gate that may differ from channel to channel. */
bool tn_scales_channels(const tn_node *node);

/* The one input that varies of a move, a conversion or an elementwise function; otherwise NULL. */
const tn_value *tn_sole_source(const tn_node *node, const tn_value_facts *facts);

#endif
