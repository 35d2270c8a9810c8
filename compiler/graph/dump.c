#include "compiler/graph/number.h"
#include "compiler/graph/ops/definition.h"

#include <inttypes.h>

#define MAX_SHOWN_ELEMENTS 8

static void describe(const tn_node *node, tn_buffer *key)
{
    const tn_op_definition *definition = tn_definition(node->op);
    tn_buffer_append(key, definition->name, strlen(definition->name));
    definition->describe(node, key);
}

void tn_node_key(const tn_node *node, tn_buffer *key)
{
    describe(node, key);
    /* The text of an open size may be cut short, or use a name that two variables share. */
    int64_t *places[TN_MAX_ATTRIBUTE_SIZES];
    for (int i = tn_attribute_sizes(node, places); i--;)
        if (tn_is_open(*places[i]))
            tn_buffer_format(key, " #%zu", tn_size_index(*places[i]));
}

static void dump_elements(const tn_value *value, tn_buffer *text)
{
    tenon_dtype dtype = value->type.dtype;
    tn_buffer_format(text, "{");
    for (int64_t i = 0; i < tn_element_count(&value->type); i++) {
        tn_number number = tn_load_number(dtype, value->data, i);
        const char *separator = i ? "," : "";
        if (tn_is_float(dtype))
            tn_buffer_format(text, "%s%g", separator, number.real);
        else if (tn_is_signed(dtype))
            tn_buffer_format(text, "%s%" PRId64, separator, number.integer);
        else
            tn_buffer_format(text, "%s%" PRIu64, separator, (uint64_t)number.integer);
    }
    tn_buffer_format(text, "}");
}

static void dump_typed(const tn_value *value, tn_buffer *text)
{
    tn_buffer_format(text, "%%%" PRIu32 ":%s", value->id, tn_type_text(&value->type).text);
    const tn_quant *quant = value->type.quant;
    if (quant && quant->count == 1)
        tn_buffer_format(text, "<scale=%g zero=%" PRId32 ">", quant->scales[0], quant->zero_points[0]);
    else if (quant)
        tn_buffer_format(text, "<axis=%d>", quant->axis);
}

/* A constant has no line of its own, so it is spelled out wherever it is read. */
static void dump_read(const tn_value *value, tn_buffer *text)
{
    if (!value) {
        tn_buffer_format(text, "_");
    } else if (!value->data) {
        tn_buffer_format(text, "%%%" PRIu32, value->id);
    } else {
        dump_typed(value, text);
        if (tn_element_count(&value->type) <= MAX_SHOWN_ELEMENTS)
            dump_elements(value, text);
    }
}

static void dump_node(const tn_node *node, tn_buffer *text)
{
    for (int i = 0; i < node->output_count; i++) {
        dump_typed(node->outputs[i], text);
        tn_buffer_format(text, i + 1 < node->output_count ? ", " : " = ");
    }
    describe(node, text);
    for (int i = 0; i < node->input_count; i++) {
        tn_buffer_format(text, i ? ", " : " (");
        dump_read(node->inputs[i], text);
    }
    tn_buffer_format(text, ")");
    if (*node->layer->kind)
        tn_buffer_format(text, "  # %s '%s'", node->layer->kind, node->layer->name);
    tn_buffer_format(text, "\n");
}

void tn_graph_dump(const tn_graph *graph, tn_buffer *text)
{
    for (size_t i = 0; i < graph->inputs.count; i++) {
        dump_typed(graph->inputs.items[i].value, text);
        tn_buffer_format(text, " = input '%s'\n", graph->inputs.items[i].name);
    }
    for (size_t i = 0; i < graph->states.count; i++) {
        const tn_state *state = &graph->states.items[i];
        dump_typed(state->current, text);
        tn_buffer_format(text, " = state from ");
        dump_read(state->initial, text);
        tn_buffer_format(text, " then ");
        dump_read(state->next, text);
        tn_buffer_format(text, "\n");
    }
    for (size_t i = 0; i < graph->nodes.count; i++)
        dump_node(graph->nodes.items[i], text);
    for (size_t i = 0; i < graph->outputs.count; i++) {
        tn_buffer_format(text, "output '%s' = ", graph->outputs.items[i].name);
        dump_read(graph->outputs.items[i].value, text);
        tn_buffer_format(text, "\n");
    }
}
