#include "compiler/export/onnx/operator_writers.h"
#include "compiler/export/onnx/sizes.h"

/* The trips of an unrolled loop share a seed, and other runtimes would give them all the same numbers. */
static int32_t unused_seed(const tn_graph *graph, const tn_node *node)
{
    int32_t seed = node->attrs.random.seed;
    for (tn_node *const *earlier = graph->nodes.items; *earlier != node; earlier++)
        seed += (*earlier)->op == TN_OP_RANDOM && (*earlier)->attrs.random.seed == node->attrs.random.seed;
    return seed % TN_SEED_COUNT;
}

void tn_write_random(tn_writer *w, const tn_node *node)
{
    const tn_random_attrs *random = &node->attrs.random;
    const char *shape = tn_write_sizes(w, "shape", random->shape.dims, random->shape.rank);
    const char *like = tn_write_step(w, "ConstantOfShape", TN_NAMES(shape));
    tn_write_final(w, random->normal ? "RandomNormalLike" : "RandomUniformLike", TN_NAMES(like));
    if (random->seed != TN_NO_SEED)
        tn_attach_real(w, "seed", (float)unused_seed(w->b.graph, node));
}
