#include "compiler/transform/passes/passes.h"

static tenon_status run_passes(tn_graph *graph, tn_pass *const *passes, size_t count, tenon_error *error)
{
    for (size_t i = 0; i < count; i++)
        TN_TRY(passes[i](graph, error));
    return TENON_OK;
}

static tenon_status tidy(tn_graph *graph, tenon_error *error)
{
    static tn_pass *const passes[] = {tn_simplify_arithmetic, tn_simplify_views, tn_merge_duplicates};
    return run_passes(graph, passes, TN_COUNT(passes), error);
}

tenon_status tn_optimize(tn_graph *graph, tenon_error *error)
{
    static tn_pass *const passes[] = {
        tn_widen_float16,              /* first, since most rules are for float32 alone */
        tn_recognize_dynamic_rounding, /* before any part of it is simplified */
        tn_reduce_global_pools,
        tidy,
        tn_recognize_normalizations, /* before a transpose sinks into the middle of one */
        tn_sink_transposes,          /* early, since a transpose hides every pattern below */
        tidy,
        tn_fold_padding,
        tn_recognize_normalizations,
        tn_recognize_activations, /* before their constants are folded away */
        tn_merge_scales,          /* so that weights are scaled once for a whole chain */
        tn_simplify_arithmetic,
        tn_fold_output_scales,
        tn_fold_output_scales,   /* a run copies weights only once, so a chain that could not merge needs another */
        tn_recognize_embeddings, /* once their products have taken in biases and scales */
        tn_fold_input_scales,
        tn_recognize_attention, /* for the scales that found no weights */
        tidy,
    };
    tn_graph_sweep(graph);
    graph->only_rewritten = true;
    tenon_status status = run_passes(graph, passes, TN_COUNT(passes), error);
    graph->only_rewritten = false;
    return status;
}
