#include "compiler/graph/ports.h"

#include <inttypes.h>

/* ---- Declaring inputs ---- */

/* What the user said about one input. Either may be NULL. */
typedef struct choice {
    const tn_binding *shape, *constant;
} choice;

static void append_name(tn_buffer *list, const char *name)
{
    tn_buffer_format(list, "%s'%s'", list->size ? ", " : "", name);
}

static const char *text_of(const tn_buffer *buffer)
{
    return buffer->data ? buffer->data : "";
}

/* "1,?,?,3". With `default_batch`, an open leading dimension shows as 1. */
static void append_dims(tn_buffer *text, const tn_shape *shape, bool default_batch)
{
    if (shape->rank < 0)
        tn_buffer_format(text, "?,...");
    for (int i = 0; i < shape->rank; i++) {
        const char *comma = i ? "," : "";
        if (shape->dims[i] != TN_OPEN_DIM)
            tn_buffer_format(text, "%s%" PRId64, comma, shape->dims[i]);
        else
            tn_buffer_format(text, "%s%s", comma, i == 0 && default_batch ? "1" : "?");
    }
}

static bool index_by_name(tn_builder *b, const tn_declared_input *inputs, size_t count, choice *choices, tn_map *index)
{
    for (size_t i = 0; i < count; i++) {
        if (inputs[i].shape.rank > TN_MAX_RANK)
            tn_reject_as(b, TENON_UNSUPPORTED, "input '%s' has more than %d dimensions", inputs[i].name, TN_MAX_RANK);
        else if (tn_map_get(index, inputs[i].name))
            tn_reject(b, "two inputs are named '%s'", inputs[i].name);
        else if (!tn_map_put(index, &b->graph->arena, inputs[i].name, &choices[i]))
            tn_reject_as(b, TENON_NO_MEMORY, "out of memory");
        else
            continue;
        return false;
    }
    return true;
}

static void reject_stray(tn_builder *b, const tn_binding *binding, const tn_declared_input *inputs, size_t count)
{
    tn_buffer names = {0};
    for (size_t i = 0; i < count; i++)
        append_name(&names, inputs[i].name);
    const char *listed = count ? text_of(&names) : "none";
    if (binding->name)
        tn_reject(b, "%s names '%s', but the model's inputs are %s", binding->data ? "--constant" : "--input-shape",
                  binding->name, listed);
    else
        tn_reject(b, "--input-shape gives too many shapes: the model's inputs are %s", listed);
    tn_buffer_free(&names);
}

/* Shapes without a name go, in order, to the inputs that no binding names. */
static bool assign_bindings(tn_builder *b, const tn_declared_input *inputs, size_t count, choice *choices)
{
    tn_map index = {0};
    if (!index_by_name(b, inputs, count, choices, &index))
        return false;
    size_t binding_count = b->bindings ? b->bindings->count : 0;
    for (size_t i = 0; i < binding_count; i++) {
        const tn_binding *binding = &b->bindings->items[i];
        if (!binding->name)
            continue;
        choice *chosen = tn_map_get(&index, binding->name);
        if (!chosen) {
            reject_stray(b, binding, inputs, count);
            return false;
        }
        const tn_binding **slot = binding->data ? &chosen->constant : &chosen->shape;
        if (*slot) {
            tn_reject(b, "%s names '%s' twice", binding->data ? "--constant" : "--input-shape", binding->name);
            return false;
        }
        *slot = binding;
    }
    for (size_t i = 0, next = 0; i < binding_count; i++) {
        const tn_binding *binding = &b->bindings->items[i];
        if (binding->name)
            continue;
        while (next < count && (choices[next].shape || choices[next].constant))
            next++;
        if (next == count) {
            reject_stray(b, binding, inputs, count);
            return false;
        }
        choices[next].shape = binding;
    }
    return true;
}

static bool is_open(const tn_shape *shape)
{
    for (int i = 1; i < shape->rank; i++)
        if (shape->dims[i] == TN_OPEN_DIM)
            return true;
    return shape->rank < 0;
}

static bool all_shapes_known(tn_builder *b, const tn_declared_input *inputs, size_t count, const choice *choices)
{
    tn_buffer names = {0}, options = {0};
    size_t open_count = 0;
    for (size_t i = 0; i < count; i++) {
        if (choices[i].shape || choices[i].constant || !is_open(&inputs[i].shape))
            continue;
        open_count++;
        append_name(&names, inputs[i].name);
        tn_buffer_format(&options, " --input-shape '%s=", inputs[i].name);
        append_dims(&options, &inputs[i].shape, true);
        tn_buffer_format(&options, "'");
    }
    if (open_count)
        tn_reject(b, "the model leaves the size of input%s %s open; add%s with a size in place of each ?",
                  open_count > 1 ? "s" : "", text_of(&names), text_of(&options));
    tn_buffer_free(&names);
    tn_buffer_free(&options);
    return open_count == 0;
}

/* Fixes the open parts of `shape` from a binding, which may be NULL. */
static bool apply_binding(tn_builder *b, const char *name, const tn_binding *binding, tn_shape *shape)
{
    if (!binding)
        return true;
    bool agrees = shape->rank < 0 || shape->rank == binding->shape.rank;
    for (int i = 0; agrees && i < shape->rank; i++)
        agrees = shape->dims[i] == TN_OPEN_DIM || shape->dims[i] == binding->shape.dims[i];
    if (agrees) {
        *shape = binding->shape;
        return true;
    }
    tn_buffer dims = {0};
    append_dims(&dims, shape, false);
    tn_reject(b, "input '%s' has shape [%s], but %s gives %s", name, text_of(&dims),
              binding->data ? "--constant" : "--input-shape", tn_shape_text(&binding->shape).text);
    tn_buffer_free(&dims);
    return false;
}

static tn_value *declare_input(tn_builder *b, const tn_declared_input *input, const choice *chosen)
{
    tn_shape shape = input->shape;
    bool open_batch = shape.rank > 0 && shape.dims[0] == TN_OPEN_DIM;
    if (!apply_binding(b, input->name, chosen->shape, &shape) ||
        !apply_binding(b, input->name, chosen->constant, &shape))
        return NULL;
    if (chosen->constant) {
        if (chosen->constant->dtype != input->dtype)
            return tn_reject(b, "input '%s' is %s, but --constant gives %s", input->name,
                             tenon_dtype_name(input->dtype), tenon_dtype_name(chosen->constant->dtype));
        return tn_constant(b, input->dtype, shape, chosen->constant->data);
    }

    if (open_batch && !chosen->shape)
        shape.dims[0] = b->bindings && b->bindings->batch ? b->bindings->batch : 1;
    for (int i = 0; i < shape.rank; i++)
        if (shape.dims[i] < 0)
            return tn_reject(b, "input '%s' cannot have the shape %s", input->name, tn_shape_text(&shape).text);
    tn_value *value = tn_add_input(b, input->name, (tn_type){input->dtype, shape, input->quant});
    if (value)
        b->graph->inputs.items[b->graph->inputs.count - 1].open_batch = open_batch;
    return value;
}

bool tn_declare_inputs(tn_builder *b, const tn_declared_input *inputs, size_t count, tn_value **values)
{
    for (size_t i = 0; i < count; i++)
        values[i] = NULL;
    choice *choices = tn_builder_array(b, count, sizeof *choices);
    if (!choices || !assign_bindings(b, inputs, count, choices) || !all_shapes_known(b, inputs, count, choices))
        return false;
    for (size_t i = 0; i < count; i++) {
        values[i] = declare_input(b, &inputs[i], &choices[i]);
        if (!values[i])
            return false;
    }
    return true;
}

/* ---- Values that must be known at compile time ---- */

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
            append_name(names, graph->inputs.items[i].name);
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
