/* Finds few layers to keep in float: ranks the products by the harm that each does alone, then bisects the list. */
#include "compiler/graph/copy.h"
#include "compiler/quantize/quantizer.h"

#include <math.h>
#include <stdlib.h>

enum {
    RANKING_SAMPLES = 8, /* a ranking trial is scored on twice as many, so that it cannot just learn them */
    SCORING_SAMPLES = 100
};

typedef struct candidate {
    uint32_t id; /* of the product's result */
    double sqnr;
} candidate;

typedef struct search {
    tn_quantizer base;
    tn_probe *reference;
    bool *kept_float;
    TN_LIST(candidate) candidates;
} search;

typedef struct power {
    double signal, noise;
} power;

static size_t at_most(size_t count, size_t limit)
{
    return count < limit ? count : limit;
}

static void compare(const float *exact, const float *rough, int64_t count, power *sums)
{
    for (int64_t i = 0; i < count; i++) {
        double difference = (double)exact[i] - rough[i];
        if (!isfinite(exact[i]))
            continue;
        sums->signal += (double)exact[i] * exact[i];
        sums->noise += isnan(difference) ? INFINITY : difference * difference;
    }
}

/* That of the worst float output. */
static tenon_status measure_sqnr(tn_quantizer *q, tn_probe *reference, tn_probe *probe, size_t samples, double *sqnr)
{
    const tn_graph *graph = q->graph;
    power *sums = TN_NEW(&q->arena, power, graph->outputs.count);
    if (!sums)
        return tn_out_of_memory(q->error);
    for (size_t sample = 0; sample < samples; sample++) {
        TN_TRY(tn_load_sample(q, sample, samples));
        TN_TRY(q->host->run(reference, (const void *const *)q->inputs, q->error));
        TN_TRY(q->host->run(probe, (const void *const *)q->inputs, q->error));
        for (size_t i = 0; i < graph->outputs.count; i++) {
            const tn_type *type = &graph->outputs.items[i].value->type;
            if (type->dtype == TENON_FLOAT32)
                compare(q->host->value(reference, i), q->host->value(probe, i), tn_element_count(type), &sums[i]);
        }
    }
    *sqnr = INFINITY;
    for (size_t i = 0; i < graph->outputs.count; i++)
        if (sums[i].noise > 0)
            *sqnr = fmin(*sqnr, 10 * log10(sums[i].signal / sums[i].noise));
    return TENON_OK;
}

static tenon_status run_trial(search *s, tn_quantizer *q, tn_graph *copy, tn_probe **probe)
{
    TN_TRY(tn_plan_quantization(q));
    TN_TRY(tn_graph_copy(q->graph, NULL, 0, copy, q->error));
    TN_TRY(tn_emit_graph(q, copy));
    if (!s->reference || q->graph->states.count) { /* both must start from the initial state */
        q->host->close(s->reference);
        TN_TRY(q->host->open(q->graph, NULL, 0, &s->reference, q->error));
    }
    return q->host->open(copy, NULL, 0, probe, q->error);
}

/* Quantises a copy of the graph with only the candidates from `first` up to `end` in integers. */
static tenon_status score(search *s, size_t first, size_t end, bool ranking, double *sqnr)
{
    for (size_t i = 0; i < s->candidates.count; i++)
        s->kept_float[s->candidates.items[i].id] = i < first || i >= end;
    tn_quantizer q = s->base;
    size_t scored = at_most(q.sample_count, ranking ? 2 * RANKING_SAMPLES : SCORING_SAMPLES);
    if (ranking)
        q.sample_count = at_most(q.sample_count, RANKING_SAMPLES);
    tn_graph copy = {0};
    tn_probe *probe = NULL;
    tenon_status status = run_trial(s, &q, &copy, &probe);
    if (status == TENON_OK)
        status = measure_sqnr(&q, s->reference, probe, scored, sqnr);
    q.host->close(probe);
    tn_graph_free(&copy);
    tn_arena_free(&q.arena);
    return status;
}

static int worst_first(const void *first, const void *second)
{
    const candidate *a = first, *b = second;
    return a->sqnr != b->sqnr ? (a->sqnr > b->sqnr) - (a->sqnr < b->sqnr) : (a->id > b->id) - (a->id < b->id);
}

static tenon_status find_fewest(search *s, const tn_quantize_host *host)
{
    size_t count = s->candidates.count;
    double sqnr, wanted = s->base.settings->min_sqnr;
    TN_TRY(score(s, 0, count, false, &sqnr));
    if (sqnr >= wanted || !count)
        return TENON_OK;
    for (size_t i = 0; i < count; i++) {
        host->progress(host->user, "ranking layers", i, count);
        TN_TRY(score(s, i, i + 1, true, &s->candidates.items[i].sqnr));
    }
    host->progress(host->user, "ranking layers", count, count);
    qsort(s->candidates.items, count, sizeof(candidate), worst_first);
    size_t too_few = 0, enough = count;
    while (enough - too_few > 1) {
        host->progress(host->user, "choosing layers", count - (enough - too_few), count);
        size_t middle = (too_few + enough) / 2;
        TN_TRY(score(s, middle, count, false, &sqnr));
        *(sqnr >= wanted ? &enough : &too_few) = middle;
    }
    host->progress(host->user, "choosing layers", count, count);
    for (size_t i = 0; i < count; i++)
        s->kept_float[s->candidates.items[i].id] = i < enough;
    return TENON_OK;
}

static void ignore_progress(const void *user, const char *stage, size_t done, size_t total)
{
    (void)user, (void)stage, (void)done, (void)total;
}

tenon_status tn_keep_sensitive_layers(const tn_quantizer *base, bool *kept_float)
{
    tn_quantize_host quiet = *base->host;
    quiet.progress = ignore_progress;
    tn_quantize_settings float_ports = *base->settings;
    float_ports.io_type = 0;
    search s = {.base = *base};
    s.kept_float = kept_float;
    s.base.host = &quiet;
    s.base.settings = &float_ports;
    tn_arena arena = {0};
    tenon_status status = TENON_OK;
    for (size_t n = 0; n < base->graph->nodes.count && status == TENON_OK; n++) {
        const tn_node *node = base->graph->nodes.items[n];
        candidate product = {.id = node->outputs[0]->id};
        if (!kept_float[product.id] && tn_role_of(node) == TN_ROLE_PRODUCT && !TN_PUSH(&arena, &s.candidates, product))
            status = tn_out_of_memory(base->error);
    }
    if (status == TENON_OK)
        status = find_fewest(&s, base->host);
    quiet.close(s.reference);
    tn_arena_free(&arena);
    return status;
}
