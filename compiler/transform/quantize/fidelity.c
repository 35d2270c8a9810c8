/* Runs the float model beside the quantised one, and compares what compared.c chose. */
#include "compiler/transform/quantize/check.h"

#include <stdlib.h>

#define LEARNT_SAMPLES 32

typedef struct pass {
    tn_quantizer *q;
    tn_accuracy_check *check;
    size_t count; /* of samples */
    tn_probe *exact, *quantized;
    const void **inputs; /* of the quantised model */
    size_t port;         /* an input that only the quantised model gets rounded, if there is room for it in `rounded` */
    float *rounded;
} pass;

/* Takes in a sample that the float model has just run. */
typedef tenon_status visitor(const pass *p, size_t index);

/* Each pass has its own probe, so that it starts from the initial state. */
static tenon_status visit_samples(pass *p, tn_sample_list samples, visitor *visit, const char *stage)
{
    tn_quantizer *q = p->q;
    tenon_status status = tn_open_float_probe(q, p->check->shown.items, p->check->shown.count, &p->exact);
    for (size_t i = 0; i < p->count && status == TENON_OK; i++) {
        q->host->progress(q->host->user, stage, i, p->count);
        status = tn_load_sample(q, tn_spread(samples, i, p->count));
        if (status == TENON_OK)
            status = q->host->run(p->exact, q->variables, (const void *const *)q->inputs, q->error);
        if (status == TENON_OK)
            status = visit(p, i);
    }
    q->host->close(p->exact);
    if (status == TENON_OK)
        q->host->progress(q->host->user, stage, p->count, p->count);
    return status;
}

/* The results, then the ports. */
static tn_compared_tensor *compared_at(const tn_accuracy_check *check, size_t index)
{
    return index < check->results.count ? &check->results.items[index]
                                        : &check->ports.items[index - check->results.count];
}

static const float *exact_values(const pass *p, size_t index)
{
    return p->q->host->value(p->exact, p->check->decision_count + index);
}

static void compare(const pass *p, tn_compared_tensor *compared, const float *exact, const float *quantized,
                    bool counts)
{
    for (size_t i = 0; i < compared->cuts.count; i++)
        tn_compare_columns(&compared->cuts.items[i], p->q->variables, exact, quantized, counts);
}

static void add_worst(const tn_compared_tensor *compared, tn_fidelity *fidelity)
{
    tn_noise *worst = &fidelity->noise;
    for (size_t i = 0; i < compared->cuts.count; i++) {
        tn_noise noise = tn_noise_of(&compared->cuts.items[i]);
        if (noise.overall > worst->overall)
            fidelity->worst_sample = compared->cuts.items[i].worst_place;
        *worst = (tn_noise){fmax(worst->mean, noise.mean), fmax(worst->worst_sample, noise.worst_sample),
                            fmax(worst->worst_column, noise.worst_column), fmax(worst->overall, noise.overall)};
    }
}

/* ---- The float model alone ---- */

static tenon_status learn_sample(const pass *p, size_t index)
{
    for (size_t j = 0; j < p->check->results.count + p->check->ports.count; j++) {
        tn_compared_tensor *compared = compared_at(p->check, j);
        for (size_t i = 0; i < compared->cuts.count; i++)
            tn_learn_columns(&compared->cuts.items[i], p->q->variables, exact_values(p, j), index, p->count);
    }
    return TENON_OK;
}

static tenon_status round_ports(const pass *p, size_t index)
{
    (void)index;
    for (size_t i = 0; i < p->check->ports.count; i++) {
        tn_compared_tensor *port = &p->check->ports.items[i];
        const float *exact = exact_values(p, p->check->results.count + i);
        int64_t count = tn_count_at(port->tensor->value, p->q->variables);
        float *rounded = malloc((size_t)count * sizeof *rounded + 1);
        if (!rounded)
            return tn_out_of_memory(p->q->error);
        tn_round_values(port->tensor, exact, count, rounded);
        /* The user has said that values beyond the limits do not matter. */
        for (int64_t at = count; at-- > 0;)
            if (exact[at] < port->tensor->limits.low || exact[at] > port->tensor->limits.high)
                rounded[at] = exact[at];
        compare(p, port, exact, rounded, true);
        free(rounded);
    }
    return TENON_OK;
}

/* ---- Both models ---- */

static tenon_status compare_sample(const pass *p, size_t index)
{
    const tn_quantizer *q = p->q;
    size_t input_count = q->graph->inputs.count;
    memcpy(p->inputs, q->inputs, input_count * sizeof *p->inputs);
    if (p->rounded) {
        const tn_value *input = q->graph->inputs.items[p->port].value;
        tn_round_values(tn_tensor_of(q, input), q->inputs[p->port], tn_count_at(input, q->variables), p->rounded);
        p->inputs[p->port] = p->rounded;
    }
    for (size_t i = 0; i < p->check->decision_count; i++)
        p->inputs[input_count + i] = q->host->value(p->exact, i);
    TN_TRY(q->host->run(p->quantized, q->variables, p->inputs, q->error));
    for (size_t j = 0; j < p->check->results.count; j++)
        compare(p, &p->check->results.items[j], exact_values(p, j), q->host->value(p->quantized, j),
                index < q->held_out_count);
    return TENON_OK;
}

static tenon_status measure(pass p, tn_form form, tn_fidelity *fidelity)
{
    tn_quantizer *q = p.q;
    const tn_accuracy_check *check = p.check;
    *fidelity = (tn_fidelity){0};
    if (!check->results.count)
        return TENON_OK;
    p.count = q->checked.count;
    p.inputs = TN_NEW(&q->arena, const void *, q->graph->inputs.count + check->decision_count);
    if (!p.inputs)
        return tn_out_of_memory(q->error);
    for (size_t j = 0; j < check->results.count; j++)
        for (size_t i = 0; i < check->results.items[j].cuts.count; i++)
            tn_clear_columns(&check->results.items[j].cuts.items[i]);
    tenon_status status = tn_open_whole_probe(q, form, check->shown.items, check->decision_count,
                                              check->decision_count + check->results.count, &p.quantized);
    if (status == TENON_OK)
        status = visit_samples(&p, q->checked, compare_sample, "checking the result");
    q->host->close(p.quantized);
    for (size_t j = 0; j < check->results.count && status == TENON_OK; j++)
        add_worst(&check->results.items[j], fidelity);
    return status;
}

tenon_status tn_measure_fidelity(tn_quantizer *q, tn_accuracy_check *check, tn_fidelity *fidelity)
{
    return measure((pass){.q = q, .check = check}, TN_FORM_PLANNED, fidelity);
}

/* ---- Ports ---- */

/* A scale that the user chose stands, however coarse it is. */
static void settle_port(tn_accuracy_check *check, tn_tensor *tensor, const tn_fidelity *rounded)
{
    tensor->float_port |= !tensor->fixed && rounded->noise.overall > tn_noise_at(TN_LEAST_FIDELITY);
    check->port_noise = fmax(check->port_noise, tensor->float_port ? 0 : rounded->noise.overall);
}

/* An input's narrow columns may not matter, so it is judged by what its rounding does to the results. */
static tenon_status check_input(tn_quantizer *q, tn_accuracy_check *check, size_t input)
{
    tn_tensor *tensor = tn_tensor_of(q, q->graph->inputs.items[input].value);
    pass p = {.q = q, .check = check, .port = input, .rounded = malloc(tn_type_bytes(&tensor->value->type))};
    tn_fidelity fidelity = {0};
    tenon_status status = p.rounded ? measure(p, TN_FORM_ORIGINAL, &fidelity) : tn_out_of_memory(q->error);
    settle_port(check, tensor, &fidelity);
    free(p.rounded);
    return status;
}

tenon_status tn_prepare_accuracy_check(tn_quantizer *q, tn_accuracy_check *check)
{
    TN_TRY(tn_choose_compared(q, check));
    pass p = {.q = q, .check = check, .count = tn_at_most(q->used.count, LEARNT_SAMPLES)};
    size_t count = check->results.count + check->ports.count;
    for (size_t j = 0; j < count; j++)
        for (size_t i = 0; i < compared_at(check, j)->cuts.count; i++)
            if (!tn_allocate_columns(&compared_at(check, j)->cuts.items[i], p.count, &q->arena))
                return tn_out_of_memory(q->error);
    if (count)
        TN_TRY(visit_samples(&p, q->used, learn_sample, "measuring outputs"));
    if (check->ports.count)
        TN_TRY(visit_samples(&p, q->used, round_ports, "rounding outputs"));
    for (size_t i = 0; i < check->ports.count; i++) {
        tn_fidelity rounded = {0};
        add_worst(&check->ports.items[i], &rounded);
        settle_port(check, tn_tensor_of(q, check->ports.items[i].tensor->value), &rounded);
    }
    for (size_t i = 0; i < q->graph->inputs.count; i++)
        if (tn_is_integer_input(q, i))
            TN_TRY(check_input(q, check, i));
    return TENON_OK;
}
