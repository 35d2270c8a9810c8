#include "compiler/graph/advice/freeze.h"

#include "compiler/graph/advice/shell.h"

/* A setting is at most a pair of numbers for each axis, as pads are. */
#define MAX_SETTING_ELEMENTS ((int64_t)2 * TN_MAX_RANK)

/* The values that another depends on. */
typedef struct search {
    tn_arena arena;
    tn_map seen; /* by id */
    TN_LIST(const tn_value *) found;
    bool failed; /* memory ran out */
} search;

static bool has_seen(const search *s, const tn_value *value)
{
    return tn_map_get_bytes(&s->seen, &value->id, sizeof value->id) != NULL;
}

static void reach(search *s, const tn_value *value)
{
    if (value && !value->data && !has_seen(s, value))
        s->failed |= !tn_map_put_bytes(&s->seen, &s->arena, &value->id, sizeof value->id, s) ||
                     !TN_PUSH(&s->arena, &s->found, value);
}

/* Gives the number of inputs and states among what it finds. */
static size_t walk_back(search *s, const tn_value *start, size_t most_values)
{
    size_t ends = 0;
    reach(s, start);
    for (size_t i = 0; i < s->found.count && s->found.count <= most_values && !s->failed; i++) {
        const tn_value *value = s->found.items[i];
        for (int j = 0; value->producer && j < value->producer->input_count; j++)
            reach(s, value->producer->inputs[j]);
        ends += !value->producer;
    }
    return ends;
}

static bool holds_reals(const tn_value *value)
{
    return tn_is_float(value->type.dtype) || value->type.quant;
}

/* A list of real numbers may be the scales of a resize. But when a size or a condition is computed from such a list, or
 * from a mask, that is the model's data however short it is. */
static bool is_setting(const tn_value *input, const tn_value *wanted)
{
    int64_t count = tn_element_count(&input->type);
    if (count == 1 || count > MAX_SETTING_ELEMENTS)
        return count == 1;
    if (holds_reals(input))
        return holds_reals(wanted) && input->type.shape.rank == 1;
    return tn_is_integer(input->type.dtype) && input->type.shape.rank <= 2;
}

tn_sources tn_find_sources(tn_builder *b, const tn_value *value, size_t most_values)
{
    const tn_graph *graph = b->graph;
    search s = {0};
    size_t ends = walk_back(&s, value, most_values);
    tn_sources sources = {0};
    bool all_settings = true;
    for (size_t i = 0; i < graph->inputs.count && s.found.count <= most_values && !s.failed; i++) {
        const tn_port *input = &graph->inputs.items[i];
        if (!has_seen(&s, input->value))
            continue;
        if (sources.count < TN_MAX_SOURCES)
            sources.inputs[sources.count] = input;
        sources.count++;
        all_settings &= is_setting(input->value, value) && tn_can_type(input->name, "=");
    }
    /* If no input would be left, then one of these is the data. */
    sources.can_freeze = all_settings && sources.count > 0 && sources.count == ends &&
                         sources.count <= TN_MAX_SOURCES && sources.count < graph->inputs.count;
    if (s.failed)
        tn_reject_for_memory(b);
    tn_arena_free(&s.arena);
    return sources;
}

void tn_append_source_names(tn_buffer *text, const tn_sources *sources)
{
    tn_buffer_format(text, "input%s", sources->count > 1 ? "s" : "");
    for (size_t i = 0; i < sources->count && i < TN_MAX_SOURCES; i++)
        tn_buffer_format(text, "%s '%.200s'", i ? "," : "", sources->inputs[i]->name);
    if (sources->count > TN_MAX_SOURCES)
        tn_buffer_format(text, " and %zu more", sources->count - TN_MAX_SOURCES);
}

void tn_append_freezing(tn_buffer *text, const tn_sources *sources, const char *number)
{
    for (size_t i = 0; i < sources->count && i < TN_MAX_SOURCES; i++) {
        const tn_port *input = sources->inputs[i];
        tn_buffer word = {0};
        if (tn_element_count(&input->value->type) == 1)
            tn_buffer_format(&word, "%s=%s", input->name, number ? number : "NUMBER");
        else
            tn_buffer_format(&word, "%s=FILE.npy", input->name);
        tn_buffer_format(text, " --constant ");
        tn_append_shell_word(text, &word);
        tn_buffer_free(&word);
    }
}
