#include "compiler/transform/feed.h"

#include <inttypes.h>

/* What the pattern's one * stands for in a name that it matches; a pattern without one matches only itself. */
static bool matches(const char *pattern, const char *name, const char **middle, size_t *length)
{
    size_t before = strcspn(pattern, "*"), size = strlen(name);
    const char *after = pattern + before + (pattern[before] == '*');
    if (size < before + strlen(after))
        return false;
    *middle = name + before;
    *length = size - before - strlen(after);
    return (pattern[before] || !*length) && memcmp(pattern, name, before) == 0 && strcmp(after, *middle + *length) == 0;
}

static tn_port *find_input(const tn_graph *graph, const char *pattern, const char *middle, size_t length)
{
    for (size_t i = 0; i < graph->inputs.count; i++) {
        const char *own;
        size_t own_length;
        if (matches(pattern, graph->inputs.items[i].name, &own, &own_length) && own_length == length &&
            memcmp(own, middle, length) == 0)
            return &graph->inputs.items[i];
    }
    return NULL;
}

static void remove_port(tn_port *ports, size_t *count, tn_port *port)
{
    memmove(port, port + 1, (size_t)(ports + --*count - port) * sizeof *port);
}

/* A fixed state's next value is reshaped, which checks only the number of elements. That proves one open size. */
static bool can_hold(const tn_type *state, const tn_type *next)
{
    bool holds = state->dtype == next->dtype && state->shape.rank == next->shape.rank &&
                 tn_same_quant(state->quant, next->quant);
    uint32_t open_axes = tn_open_axes_of(&next->shape);
    holds = holds && (tn_open_axes_of(&state->shape) || !(open_axes & (open_axes - 1)));
    for (int axis = 0; holds && axis < state->shape.rank; axis++) {
        int64_t size = state->shape.dims[axis], next_size = next->shape.dims[axis];
        holds = tn_is_open(size) || tn_may_be_equal(size, next_size);
    }
    return holds;
}

static void make_state(tn_builder *b, tn_port *input, tn_port *output)
{
    tn_graph *graph = b->graph;
    const tn_type *type = &input->value->type;
    if (!can_hold(type, &output->value->type)) {
        tn_reject(b,
                  "--feed: output '%s' is %s, but input '%s' is %s; a state that grows needs a range, as in --size "
                  "NAME=0..511, and a pair that is no state must be left out of the pattern",
                  output->name, tn_type_text(&output->value->type).text, input->name, tn_type_text(type).text);
        return;
    }
    bool is_open = tn_open_axes_of(&type->shape);
    tn_value *next = is_open ? output->value : tn_reshape(b, output->value, type->shape);
    double zero = type->quant && type->quant->count == 1 ? type->quant->zero_points[0] : 0;
    tn_value *initial = tn_filled(b, type->dtype, is_open ? TN_SCALAR : type->shape, zero);
    tn_state state = {is_open ? initial : tn_relabel(b, initial, type->quant), input->value, next, input->name,
                      output->name};
    if (!state.initial || !next)
        return;
    if (!TN_PUSH(&graph->arena, &graph->states, state))
        tn_reject_for_memory(b);
    graph->idle_states = false;
    remove_port(graph->inputs.items, &graph->inputs.count, input);
    remove_port(graph->outputs.items, &graph->outputs.count, output);
}

static void append_names(tn_buffer *text, const char *title, const tn_port *ports, size_t count)
{
    enum {
        MOST_SHOWN = 6
    };
    tn_buffer_format(text, "%s%s", title, count ? "" : " none");
    for (size_t i = 0; i < count && i < MOST_SHOWN; i++)
        tn_buffer_format(text, "%s '%.200s'", i ? "," : "", ports[i].name);
    tn_buffer_format(text, "%s", count > MOST_SHOWN ? " and more" : "");
}

static void reject_unmatched(tn_builder *b, const tn_feed *feed)
{
    tn_buffer text = {0};
    append_names(&text, "the outputs are", b->graph->outputs.items, b->graph->outputs.count);
    append_names(&text, ", and the inputs are", b->graph->inputs.items, b->graph->inputs.count);
    if (text.failed)
        tn_reject_for_memory(b);
    else
        tn_reject(b, "--feed: no output '%s' has an input '%s' to go with it; %s", feed->output, feed->input,
                  text.data);
    tn_buffer_free(&text);
}

tenon_status tn_feed_back(tn_builder *b, const tn_feed *feed)
{
    tn_graph *graph = b->graph;
    size_t state_count = graph->states.count;
    b->layer = NULL;
    for (size_t i = 0; i < graph->outputs.count && b->status == TENON_OK;) {
        const char *middle;
        size_t length;
        tn_port *output = &graph->outputs.items[i];
        tn_port *input = matches(feed->output, output->name, &middle, &length)
                             ? find_input(graph, feed->input, middle, length)
                             : NULL;
        if (input)
            make_state(b, input, output);
        else
            i++;
    }
    if (graph->states.count == state_count)
        reject_unmatched(b, feed);
    else if (!graph->outputs.count)
        tn_reject(b, "--feed leaves the model no output");
    return b->status;
}

static bool is_size_of_an_input(const tn_graph *graph, int64_t size)
{
    for (size_t i = 0; i < graph->inputs.count; i++)
        for (int axis = 0; axis < graph->inputs.items[i].value->type.shape.rank; axis++)
            if (graph->inputs.items[i].value->type.shape.dims[axis] == size)
                return true;
    return false;
}

void tn_note_unempty_states(tn_builder *b)
{
    for (size_t i = 0; i < b->graph->states.count; i++) {
        const tn_state *state = &b->graph->states.items[i];
        for (int axis = 0; state->input_name && axis < state->current->type.shape.rank; axis++) {
            int64_t size = state->current->type.shape.dims[axis];
            if (!tn_is_open(size) || !tn_least(size) || tn_most(size) >= TN_ANY_SIZE ||
                size == state->next->type.shape.dims[axis] || is_size_of_an_input(b->graph, size))
                continue;
            tn_note(b,
                    "--feed: '%s' starts as zeros of size %" PRId64 " along axis %d; for a cache that starts empty, "
                    "give %s the range 0..%" PRId64,
                    state->input_name, tn_least(size), axis, tn_size_text(size).text, tn_most(size));
            return;
        }
    }
}
