/* Values that must be known when compiling. */
#include "compiler/graph/ports.h"

#include <inttypes.h>

static void append_sources(const tn_graph *graph, const tn_value *value, bool *reached, tn_buffer *names)
{
    reached[value->id] = true;
    for (size_t n = graph->nodes.count; n-- > 0;) {
        const tn_node *node = graph->nodes.items[n];
        bool needed = false;
        for (int i = 0; i < node->output_count; i++)
            needed |= reached[node->outputs[i]->id];
        for (int i = 0; needed && i < node->input_count; i++)
            if (node->inputs[i])
                reached[node->inputs[i]->id] = true;
    }
    for (size_t i = 0; i < graph->inputs.count; i++)
        if (reached[graph->inputs.items[i].value->id])
            tn_buffer_format(names, "%s'%s'", names->size ? ", " : "", graph->inputs.items[i].name);
}

bool tn_require_constant(tn_builder *b, const tn_value *value, const char *what)
{
    if (value && value->data)
        return true;
    /* Only the first failure is reported, so the graph is searched at most once. */
    bool *reached = value && b->status == TENON_OK ? tn_builder_array(b, b->graph->value_count, sizeof(bool)) : NULL;
    if (!reached)
        return false;

    tn_buffer names = {0};
    append_sources(b->graph, value, reached, &names);
    if (names.size)
        tn_reject_as(
            b, TENON_UNSUPPORTED,
            "%s must be known when compiling, but depends on input %s; freeze it with --constant NAME=FILE.npy", what,
            names.data);
    else
        tn_reject_as(b, TENON_UNSUPPORTED, "%s must be known when compiling, but is computed as the model runs", what);
    tn_buffer_free(&names);
    return false;
}

bool tn_require_list(tn_builder *b, const tn_value *value, const char *what, tn_shape *list)
{
    value = tn_fold_dequantized(b, (tn_value *)value);
    if (!tn_require_constant(b, value, what))
        return false;
    int64_t count = tn_element_count(&value->type);
    if (count > TN_MAX_RANK) {
        tn_reject_as(b, TENON_UNSUPPORTED, "%s has %" PRId64 " entries, and the limit is %d", what, count, TN_MAX_RANK);
        return false;
    }
    *list = (tn_shape){.rank = (int)count};
    for (int i = 0; i < list->rank; i++)
        list->dims[i] = tn_load_integer(value->type.dtype, value->data, i);
    return true;
}

static bool require_single(tn_builder *b, const tn_value *value, const char *what)
{
    if (!tn_require_constant(b, value, what))
        return false;
    if (tn_element_count(&value->type) == 1)
        return true;
    tn_reject(b, "%s must be one number, but has shape %s", what, tn_shape_text(&value->type.shape).text);
    return false;
}

bool tn_require_integer(tn_builder *b, const tn_value *value, const char *what, int64_t *number)
{
    if (!require_single(b, value, what))
        return false;
    *number = tn_load_integer(value->type.dtype, value->data, 0);
    return true;
}

bool tn_require_real(tn_builder *b, const tn_value *value, const char *what, double *number)
{
    value = tn_fold_dequantized(b, (tn_value *)value);
    if (!require_single(b, value, what))
        return false;
    *number = tn_load_real(value->type.dtype, value->data, 0);
    return true;
}
