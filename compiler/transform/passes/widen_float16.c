/* Computes a float16 model in float32, as ONNX Runtime does on a CPU. Each float16 result gets a float32 twin, which
 * is what later layers read. Numbers are rounded where they have to be float16: in an output, a state or a value that
 * a loop or a branch carries. They are also rounded where the model relies on it: in its own casts to float16, before
 * a test for infinity, and before the casts that `reads_rounded` picks. */
#include "compiler/graph/number.h"
#include "compiler/graph/ops/functions.h"
#include "compiler/graph/regions.h"
#include "compiler/graph/rewrite.h"
#include "compiler/transform/passes/integers.h"

#include <math.h>
#include <stdlib.h>

typedef struct value_facts {
    bool is_tested;           /* for infinity */
    bool is_stored;           /* in an output or a state, or carried by a loop or a branch */
    bool is_moved;            /* a node that only moves numbers gives it or reads it */
    bool has_other_readers;   /* than matrix products and convolutions */
    bool from_rounded_inputs; /* its node must not read unrounded twins */
    tn_value *twin;           /* if the value also stays as it is */
} value_facts;

typedef struct widening {
    uint32_t source_count; /* values with higher ids are made by this pass, and have no facts */
    value_facts *facts;    /* by id */
    bool rounds_inputs;    /* where the model casts them to float16 */
} widening;

static bool is_half(const tn_value *value)
{
    return value && value->type.dtype == TENON_FLOAT16;
}

/* Whether each element of the result is an element of an input. */
static bool only_moves(const tn_node *node)
{
    return tn_only_copies(node) || tn_is_function(node, TN_FN_SELECT) || tn_is_function(node, TN_FN_MIN) ||
           tn_is_function(node, TN_FN_MAX) ||
           (node->op == TN_OP_SCATTER_ND && node->attrs.scatter == TN_SCATTER_REPLACE);
}

/* ---- Which readers need rounded numbers ---- */

static bool holds_infinity(const tn_value *value)
{
    while (value->producer && tn_only_copies(value->producer))
        value = value->producer->inputs[0];
    int64_t count = value->data && tn_is_float(value->type.dtype) ? tn_element_count(&value->type) : 0;
    for (int64_t i = 0; i < count; i++)
        if (isinf(tn_load_real(value->type.dtype, value->data, i)))
            return true;
    return false;
}

/* Whether a node compares with infinity, or leads to such a comparison in a wider type. Before opset 20, IsInf takes
 * no float16, so exporters put a cast before it. */
static bool tests_for_infinity(const widening *w, const tn_node *node)
{
    if (tn_has_trait(node, TN_COMPARES))
        return holds_infinity(node->inputs[0]) || holds_infinity(node->inputs[1]);
    bool keeps_infinity = node->op == TN_OP_CAST || only_moves(node) || tn_is_function(node, TN_FN_ABS) ||
                          tn_is_function(node, TN_FN_NEG);
    return keeps_infinity && w->facts[node->outputs[0]->id].is_tested && !is_half(node->outputs[0]);
}

static void note_reader(widening *w, const tn_node *node)
{
    bool tests = tests_for_infinity(w, node), moves = only_moves(node);
    bool is_product = node->op == TN_OP_MATMUL || node->op == TN_OP_CONV || node->op == TN_OP_CONV_TRANSPOSE;
    for (int i = 0; i < node->input_count; i++) {
        if (!node->inputs[i])
            continue;
        value_facts *input = &w->facts[node->inputs[i]->id];
        input->is_tested |= tests;
        input->is_stored |= tn_is_marker(node);
        input->is_moved |= moves;
        input->has_other_readers |= !is_product;
    }
    if (moves)
        w->facts[node->outputs[0]->id].is_moved = true;
}

/* ONNX Runtime casts straight from its float32 result, unless something else needs that as float16. It moves numbers
 * as float16, which matters only to a cast to an integer, where the last bit can change the result by one. */
static bool reads_rounded(const widening *w, const tn_node *node)
{
    if (tests_for_infinity(w, node))
        return true;
    if (node->op != TN_OP_CAST)
        return false;
    const value_facts *input = &w->facts[node->inputs[0]->id];
    return input->is_stored || input->is_tested || (input->is_moved && !tn_is_float(node->attrs.dtype));
}

static void find_facts(widening *w, const tn_graph *graph)
{
    for (size_t i = 0; i < graph->outputs.count; i++)
        w->facts[graph->outputs.items[i].value->id].is_stored = true;
    for (size_t i = 0; i < graph->states.count; i++)
        w->facts[graph->states.items[i].next->id].is_stored = true;
    for (size_t n = graph->nodes.count; n-- > 0;)
        note_reader(w, graph->nodes.items[n]);
    for (size_t n = 0; n < graph->nodes.count; n++)
        if (reads_rounded(w, graph->nodes.items[n]))
            w->facts[graph->nodes.items[n]->outputs[0]->id].from_rounded_inputs = true;
}

/* ---- Rewriting ---- */

/* Whether it is the result of a layer that now computes in float32. */
static bool is_narrowed(const widening *w, const tn_value *value)
{
    return is_half(value) && value->id >= w->source_count && tn_producer(value, TN_OP_CAST);
}

static tn_value *twin_of(tn_builder *b, widening *w, tn_value *value)
{
    if (is_narrowed(w, value))
        return value->producer->inputs[0];
    if (value->id >= w->source_count)
        return tn_cast(b, value, TENON_FLOAT32);
    value_facts *facts = &w->facts[value->id];
    tn_value *twin = facts->twin ? facts->twin : tn_cast(b, value, TENON_FLOAT32);
    if (twin && twin->data) /* any other cast belongs to the region that it is made in */
        facts->twin = twin;
    return twin;
}

/* Reports and the quantiser's options know a tensor by its name. */
static tn_value *named_after(tn_value *twin, const tn_value *value)
{
    if (twin && !twin->name)
        twin->name = value->name;
    return twin;
}

/* Whether one of the model's own casts to float16 has to round. Bytes fit exactly. ONNX Runtime also skips a cast that
 * only products read, and keeping that one would part a softmax from the rest of attention. */
static bool must_round(const widening *w, const tn_node *cast)
{
    const tn_value *x = cast->inputs[0];
    const value_facts *result = &w->facts[cast->outputs[0]->id];
    bool is_exact = x->type.dtype == TENON_BOOL || x->type.dtype == TENON_INT8 || x->type.dtype == TENON_UINT8;
    return !is_exact && (x->producer || w->rounds_inputs) && (result->has_other_readers || result->is_stored);
}

/* A cast that is kept reads or gives numbers that really are float16. */
static tn_value *widen_cast(tn_builder *b, widening *w, const tn_node *node)
{
    tn_value *x = node->inputs[0], *result = node->outputs[0];
    if (is_narrowed(w, x))
        return w->facts[result->id].from_rounded_inputs ? NULL : tn_cast(b, twin_of(b, w, x), result->type.dtype);
    if (is_half(result) && !must_round(w, node))
        return tn_cast(b, tn_cast(b, x, TENON_FLOAT32), TENON_FLOAT16);
    return NULL;
}

/* The same node in float32. */
static bool build_twins(tn_builder *b, widening *w, const tn_node *node, tn_value **twins)
{
    bool rounded = w->facts[node->outputs[0]->id].from_rounded_inputs;
    tn_value **inputs = tn_value_list(b, node->input_count);
    for (int i = 0; inputs && i < node->input_count; i++) {
        tn_value *x = inputs[i] = node->inputs[i];
        if (is_half(x))
            inputs[i] = rounded && !x->data ? tn_cast(b, x, TENON_FLOAT32) : twin_of(b, w, x);
    }
    return inputs && tn_add_node(b, node->op, &node->attrs, inputs, node->input_count, twins);
}

static bool widen(tn_builder *b, const tn_node *node, tn_value **results, void *context)
{
    widening *w = context;
    if (node->op == TN_OP_CAST) {
        results[0] = widen_cast(b, w, node);
        return results[0] != NULL;
    }
    bool reads_halves = false, reads_narrowed = false, reads_kept = false, reads_twins = false;
    for (int i = 0; i < node->input_count; i++) {
        const tn_value *x = node->inputs[i];
        bool is_kept = is_half(x) && !x->data && x->id < w->source_count;
        reads_halves |= is_half(x);
        reads_narrowed |= is_narrowed(w, x);
        reads_kept |= is_kept;
        reads_twins |= is_kept && w->facts[x->id].twin;
    }
    if (!reads_halves || node->op == TN_OP_DECOMPRESS)
        return false;
    /* A copy of numbers that really are float16 needs no twin, so a table of embeddings keeps its size. */
    if (tn_only_copies(node) && !reads_narrowed && !reads_twins)
        return false;
    if (!build_twins(b, w, node, results))
        return false;
    /* A node that moves such numbers among others, as in adding a row to a cache, stays for the readers that need
     * float16. The rest read its twin, and whichever of the two nothing reads is swept away. */
    if (only_moves(node) && reads_kept) {
        w->facts[node->outputs[0]->id].twin = named_after(results[0], node->outputs[0]);
        return false;
    }
    for (int i = 0; i < node->output_count; i++)
        results[i] = tn_cast(b, named_after(results[i], node->outputs[i]), node->outputs[i]->type.dtype);
    return true;
}

static bool has_halves(const tn_graph *graph)
{
    for (size_t n = 0; n < graph->nodes.count; n++) {
        const tn_node *node = graph->nodes.items[n];
        for (int i = 0; i < node->input_count; i++)
            if (is_half(node->inputs[i]))
                return true;
    }
    return false;
}

static tenon_status widen_graph(tn_graph *graph, bool rounds_inputs, tenon_error *error)
{
    tn_ensure_swept(graph);
    if (!has_halves(graph))
        return TENON_OK;
    widening w = {graph->value_count, calloc((size_t)graph->value_count + 1, sizeof(value_facts)), rounds_inputs};
    if (!w.facts)
        return tn_out_of_memory(error);
    find_facts(&w, graph);
    tenon_status status = tn_rewrite(graph, widen, &w, error);
    free(w.facts);
    return status;
}

tenon_status tn_widen_float16(tn_graph *graph, tenon_error *error)
{
    return widen_graph(graph, true, error);
}

tenon_status tn_widen_float16_from_inputs(tn_graph *graph, tenon_error *error)
{
    return widen_graph(graph, false, error);
}
