/* Checks Tenon itself: the quantised model must give the same bits however it is built and run. */
#include "compiler/pipeline/simulate/simulation.h"
#include "compiler/report/simulate/exact.h"

/* A model without 8-bit activations rounds differently from one instruction set to another, and is allowed to. */
static bool must_be_exact(const tn_simulation *s)
{
    return tenon_model_describe(s->pair.quantized.build.model)->reproducible;
}

tenon_status tn_plan_exactness(tn_simulation *s, tenon_error *error)
{
    if (!must_be_exact(s))
        return TENON_OK;
    tn_arena *arena = &s->study.arena;
    for (size_t i = 0; i < s->fused.outputs.count; i++)
        if (!TN_PUSH(arena, &s->integer_values, s->fused.outputs.items[i].value))
            return tn_out_of_memory(error);
    TN_TRY(tn_list_integer_values(&s->fused, &s->integer_values, arena, error));
    return tn_expose(&s->operators, &s->fused, &s->integer_values, s->findings->threads, &s->study.arena, error);
}

static void expect_same_output(tn_simulation *s, size_t index, const void *data, const char *problem)
{
    const tn_simulated_model *m = &s->pair.quantized;
    int64_t dims[TENON_MAX_RANK];
    if (!s->findings->inexact && !tn_same_bits(tenon_model_output(m->build.model, index)->dtype,
                                               tenon_output_data(m->build.instance, m->build.model, index), data,
                                               tenon_output_shape(m->build.instance, m->build.model, index, dims)))
        s->findings->inexact = problem;
}

static tenon_status check_operators(tn_simulation *s, tenon_error *error)
{
    TN_TRY(tn_run_exposed(&s->operators, &s->pair.quantized, error));
    if (s->sample == 0)
        TN_TRY(tn_check_integer_nodes(&s->fused, &s->integer_values, &s->operators.shown, s->findings, error));
    if (s->has_float_layers) { /* which another build may join or lay out in another way, and so round otherwise */
        tn_end_probe(&s->operators.probe);
        s->operators.graph = NULL;
        return TENON_OK;
    }
    for (size_t i = 0; i < s->fused.outputs.count; i++)
        expect_same_output(s, i, s->operators.shown.data[i],
                           "the model gives other outputs when it is built to show its operators");
    return TENON_OK;
}

static tenon_status check_portable_kernels(tn_simulation *s, tenon_error *error)
{
    const tn_simulated_model *m = &s->pair.quantized;
    tenon_instance_options options = {
        .struct_size = sizeof options, .isa = "portable", .threads = s->findings->threads};
    if (strcmp(tenon_instance_isa(m->build.instance), options.isa) == 0)
        return TENON_OK;
    tenon_instance *portable;
    TN_TRY(tenon_instance_create_within(m->build.bundle, &options, &s->options->limits, &portable, error));
    tenon_status status = TENON_OK;
    for (size_t i = 0; i < m->info->input_count && status == TENON_OK; i++)
        status = tenon_set_input_shape(portable, m->build.model, i, m->shapes[i].dims, error);
    if (status == TENON_OK)
        status = tn_run_simulated(portable, m, error);
    for (size_t i = 0; i < m->info->output_count && status == TENON_OK; i++)
        expect_same_output(s, i, tenon_output_data(portable, m->build.model, i),
                           "the portable and the tuned kernels give different outputs");
    tenon_instance_destroy(portable);
    s->findings->checked_portable = true;
    return status;
}

tenon_status tn_check_exactness(tn_simulation *s, tenon_error *error)
{
    if (s->operators.graph)
        TN_TRY(check_operators(s, error));
    return s->sample == 0 && must_be_exact(s) ? check_portable_kernels(s, error) : TENON_OK;
}
