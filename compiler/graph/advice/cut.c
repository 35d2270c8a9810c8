#include "compiler/graph/advice/cut.h"

#include "compiler/graph/advice/shell.h"
#include "compiler/graph/layers.h"

/* A longer list is no help to read or to type. */
#define MAX_TENSORS 8
#define MAX_LIST_BYTES 1200

/* Bounds the time taken for each tensor. */
#define MAX_CONVERSIONS 16

static bool only_converts(const tn_node *node)
{
    return tn_is_view(node) || node->op == TN_OP_CAST || node->op == TN_OP_QUANTIZE || node->op == TN_OP_DEQUANTIZE ||
           node->op == TN_OP_RELABEL;
}

/* False for a constant, and for an input that has at most been rearranged or converted. */
static bool is_computed(const tn_value *value)
{
    for (int i = 0; i < MAX_CONVERSIONS && value->producer && only_converts(value->producer); i++)
        value = value->producer->inputs[0];
    return value->producer && !value->from_constants;
}

void tn_offer_cut(tn_builder *b, const char *name, const tn_value *value)
{
    if (value && is_computed(value) &&
        !TN_PUSH(&b->graph->arena, &b->cut_points, ((tn_cut_point){tn_copy_name(b, name), value})))
        tn_reject_for_memory(b);
}

typedef struct cut {
    tn_cut_point points[MAX_TENSORS];
    size_t count;
} cut;

/* False if the option could not name the tensor. A file may give one name to several, and the last then has it. */
static bool add_point(cut *c, const tn_graph *graph, tn_cut_point point)
{
    for (size_t i = 0; i < c->count; i++)
        if (c->points[i].value == point.value)
            return true;
    if (c->count == MAX_TENSORS || !tn_can_type(point.name, ",") ||
        tn_map_get(&graph->named_values, point.name) != point.value || !tn_element_count(&point.value->type))
        return false;
    c->points[c->count++] = point;
    return true;
}

/* The outputs come first, so that a tensor which is also an output goes by that name. */
static bool find_cut(const tn_builder *b, cut *c)
{
    const tn_graph *graph = b->graph;
    for (size_t i = 0; i < graph->outputs.count; i++) {
        const char *name = graph->outputs.items[i].name;
        const tn_value *value = tn_map_get(&graph->named_values, name);
        if (value && is_computed(value) && !add_point(c, graph, (tn_cut_point){name, value}))
            return false;
    }
    for (size_t i = 0; i < b->cut_points.count; i++)
        if (!add_point(c, graph, b->cut_points.items[i]))
            return false;
    return c->count > 0;
}

void tn_advise_cut(const tn_builder *b, tn_buffer *text)
{
    /* Only an import can be cut, and not past a failure, or past a layer that might have updated a state. */
    cut c = {0};
    if (!b->bindings || b->status != TENON_OK || b->graph->states.count || !find_cut(b, &c))
        return;
    tn_buffer names = {0};
    for (size_t i = 0; i < c.count; i++)
        tn_buffer_format(&names, "%s%s", i ? "," : "", c.points[i].name);
    if (names.size <= MAX_LIST_BYTES) {
        tn_buffer_format(text, "\nTo compile only the part before %s, use --outputs ",
                         b->refusal_count == 1 ? "it" : "them");
        tn_append_shell_word(text, &names);
    }
    tn_buffer_free(&names);
}
