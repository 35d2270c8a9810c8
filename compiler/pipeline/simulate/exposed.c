#include "compiler/pipeline/simulate/exposed.h"

/* A new build would forget a state. */
static bool can_narrow(const tn_graph *graph)
{
    return graph->sizes && !graph->states.count && !tn_graph_has(graph, TN_OP_LOOP_BEGIN) &&
           !tn_graph_has(graph, TN_OP_IF_BEGIN);
}

tenon_status tn_expose(tn_exposed *build, const tn_graph *graph, const tn_watch_list *values, uint32_t threads,
                       tn_arena *arena, tenon_error *error)
{
    size_t count = tn_variable_count(graph->sizes);
    tn_size_span *spans = TN_NEW(arena, tn_size_span, count);
    *build = (tn_exposed){graph, values, threads, can_narrow(graph) ? spans : NULL,
                          .shown = {TN_NEW(arena, const void *, values->count), TN_NEW(arena, int64_t, count)}};
    return spans && build->shown.data && build->shown.variables ? TENON_OK : tn_out_of_memory(error);
}

/* Whether the sample needs a new build. One that does leaves room to grow, in case the samples come sorted by size. */
static bool widen_spans(tn_exposed *build, const tn_simulated_model *m)
{
    size_t count = tn_variable_count(build->graph->sizes);
    int64_t *variables = build->shown.variables;
    memset(variables, 0, count * sizeof *variables);
    tn_read_input_variables(build->graph, m->shapes, variables);
    bool is_first = !build->probe.instance, is_outside = is_first;
    for (size_t v = 0; build->spans && v < count; v++) {
        if (!is_first && variables[v] <= build->spans[v].most)
            continue;
        build->spans[v] = (tn_size_span){0, variables[v] + (is_first ? 0 : variables[v] / 4)};
        is_outside = true;
    }
    return is_outside;
}

tenon_status tn_run_exposed(tn_exposed *build, const tn_simulated_model *m, tenon_error *error)
{
    const tn_watch_list *values = build->values;
    if (!values->count)
        return TENON_OK;
    if (widen_spans(build, m)) {
        tn_end_probe(&build->probe);
        TN_TRY(tn_name_failure(tn_start_probe(&build->probe, build->graph, (const tn_value *const *)values->items,
                                              values->count, build->spans, build->threads, error),
                               m->compilation.label, error));
    }
    TN_TRY(
        tn_probe_run_shaped(&build->probe, m->shapes, build->shown.variables, (const void *const *)m->inputs, error));
    for (size_t i = 0; i < values->count; i++)
        build->shown.data[i] = tn_probe_value(&build->probe, i);
    return TENON_OK;
}
