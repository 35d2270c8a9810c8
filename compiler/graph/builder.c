/* The builder's bookkeeping: layers, failures, values and ports. */
#include "compiler/graph/builder.h"

#include "compiler/base/limits.h"
#include "compiler/base/text.h"
#include "compiler/graph/bounded.h"
#include "compiler/graph/growth.h"
#include "compiler/graph/storage.h"

#include <inttypes.h>

#define VALUES_PER_NODE 8 /* folded ones included */

TN_PRINTF(3, 0) static void reject_v(tn_builder *b, tenon_status status, const char *format, va_list arguments)
{
    if (b->status != TENON_OK)
        return;
    b->status = status;
    tn_set_error_v(b->error, status, format, arguments);
    tn_blame_layer(b->error, b->layer);
}

tn_value *tn_reject(tn_builder *b, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    reject_v(b, TENON_BAD_MODEL, format, arguments);
    va_end(arguments);
    return NULL;
}

tn_value *tn_reject_as(tn_builder *b, tenon_status status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    reject_v(b, status, format, arguments);
    va_end(arguments);
    return NULL;
}

tn_value *tn_reject_over(tn_builder *b, tn_limit_id id, const char *format, ...)
{
    tenon_error cause;
    va_list arguments;
    va_start(arguments, format);
    tn_set_limit_error_v(&cause, &b->graph->limits, id, format, arguments);
    va_end(arguments);
    return tn_reject_with(b, &cause);
}

tn_value *tn_reject_with(tn_builder *b, const tenon_error *cause)
{
    /* While building, the only data are the model's own constants. */
    return tn_reject_as(b, cause->status == TENON_BAD_DATA ? TENON_BAD_MODEL : cause->status, "%s", cause->message);
}

tn_value *tn_reject_for_memory(tn_builder *b)
{
    return tn_reject_as(b, TENON_NO_MEMORY, "out of memory");
}

tn_value *tn_refuse(tn_builder *b, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    if (!b->layer || b->layer == b->graph->unnamed_layer) {
        reject_v(b, TENON_UNSUPPORTED, format, arguments);
    } else if (!b->layer->refusal) {
        b->layer->refusal = tn_arena_format_v(&b->graph->arena, format, arguments);
        if (b->layer->refusal)
            b->refusal_count++;
        else
            tn_reject_for_memory(b);
    }
    va_end(arguments);
    return NULL;
}

void tn_note(tn_builder *b, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const char *text = tn_arena_format_v(&b->graph->arena, format, arguments);
    va_end(arguments);
    if (!text || !TN_PUSH(&b->graph->arena, &b->graph->notes, text))
        tn_reject_for_memory(b);
}

void *tn_builder_array(tn_builder *b, size_t count, size_t item_size)
{
    void *array = tn_arena_array(&b->graph->arena, count, item_size);
    if (!array)
        tn_reject_for_memory(b);
    return array;
}

tn_value **tn_value_list(tn_builder *b, int64_t count)
{
    return (tn_value **)tn_builder_array(b, (size_t)count, sizeof(tn_value *));
}

const char *tn_copy_name(tn_builder *b, const char *name)
{
    /* A file may use one long name any number of times. */
    if (name && (tn_is_exhausted(b) || !tn_may_grow(b, strlen(name))))
        return "";
    const char *copy = tn_utf8_copy(&b->graph->arena, name ? name : "");
    if (!copy)
        tn_reject_for_memory(b);
    return copy ? copy : "";
}

void tn_begin_layer(tn_builder *b, const char *name, const char *kind)
{
    b->layer = NULL;
    tn_layer *layer = tn_builder_array(b, 1, sizeof *layer);
    if (!layer)
        return;
    layer->name = tn_copy_name(b, name);
    layer->kind = tn_copy_name(b, kind);
    if (TN_PUSH(&b->graph->arena, &b->graph->layers, layer))
        b->layer = layer;
    else
        tn_reject_for_memory(b);
}

/* A value that passes unchanged through several layers answers to all their names, and keeps the first. */
static bool add_name(tn_builder *b, tn_value *value, const char *copied_name)
{
    if (!value->name)
        value->name = copied_name;
    return tn_map_put(&b->graph->named_values, &b->graph->arena, copied_name, value);
}

tn_value *tn_name_result(tn_builder *b, tn_value *value, const char *name)
{
    if (!value)
        return NULL;
    if (b->layer && !TN_PUSH(&b->graph->arena, &b->layer->results, value->type))
        return tn_reject_for_memory(b);
    if (name && !add_name(b, value, tn_copy_name(b, name)))
        return tn_reject_for_memory(b);
    return value;
}

int tn_normalize_axis(tn_builder *b, int64_t axis, int rank)
{
    if (axis >= -(int64_t)rank && axis < rank)
        return (int)(axis < 0 ? axis + rank : axis);
    tn_reject(b, "axis %" PRId64 " is out of range for a tensor with %d dimensions", axis, rank);
    return -1;
}

int tn_axis_of(tn_builder *b, const tn_value *x, int64_t axis)
{
    return x ? tn_normalize_axis(b, axis, x->type.shape.rank) : -1;
}

tn_value *tn_new_value(tn_builder *b, const tn_type *type)
{
    tenon_error cause;
    if (tn_check_type_within(type, &b->graph->limits, &cause) != TENON_OK)
        return tn_reject_with(b, &cause);
    if (b->graph->value_count >= VALUES_PER_NODE * tn_build_limit(b, TN_LIMIT_NODES))
        return tn_reject_over(b, TN_LIMIT_NODES, "the model has more than %d tensors for each node that it may have",
                              VALUES_PER_NODE);
    tn_value *value = tn_may_grow(b, 0) ? tn_builder_array(b, 1, sizeof *value) : NULL;
    if (!value)
        return NULL;
    value->type = (tn_type){.dtype = type->dtype, .shape.rank = type->shape.rank, .quant = type->quant};
    memcpy(value->type.shape.dims, type->shape.dims, (size_t)type->shape.rank * sizeof(int64_t));
    value->id = b->graph->value_count++;
    return value;
}

tn_value *tn_add_input(tn_builder *b, const char *name, tn_type type)
{
    tn_port port = {.name = tn_copy_name(b, name), .value = tn_new_value(b, &type)};
    if (!port.value)
        return NULL;
    if (!add_name(b, port.value, port.name) || !TN_PUSH(&b->graph->arena, &b->graph->inputs, port))
        return tn_reject_for_memory(b);
    return port.value;
}

/* NULL is explained by a failure or a refusal. Without either, the model would silently lose an output or an update. */
static bool is_present(tn_builder *b, const tn_value *value, const char *what, const char *name)
{
    if (!value && !b->refusal_count)
        tn_reject(b, "nothing computes %s '%s'", what, name);
    return value != NULL;
}

void tn_add_output(tn_builder *b, const char *name, tn_value *value)
{
    const tn_bound *bound = value ? value->bound : NULL;
    if (bound && !tn_element_count(&value->type))
        tn_reject_as(b, TENON_UNSUPPORTED, "the output '%s' is always empty, with a size that depends on the data",
                     name);
    else if (bound)
        tn_add_node(b, TN_OP_TRIM, &(tn_attrs){.axis = bound->axis}, (tn_value *[]){bound->whole, bound->count}, 2,
                    &value);
    tn_port port = {.name = tn_copy_name(b, name), .value = value};
    if (!is_present(b, value, "the output", port.name))
        return;
    if (TN_PUSH(&b->graph->arena, &b->graph->outputs, port))
        value->uses++;
    else
        tn_reject_for_memory(b);
}

tn_value *tn_add_state(tn_builder *b, tn_value *initial)
{
    if (!initial)
        return NULL;
    if (!initial->data)
        return tn_reject(b, "the initial value of a state must be a constant");
    tn_value *current = tn_new_value(b, &initial->type);
    if (!current)
        return NULL;
    tn_state state = {.initial = initial, .current = current, .next = current};
    if (!TN_PUSH(&b->graph->arena, &b->graph->states, state))
        return tn_reject_for_memory(b);
    current->uses++;
    return current;
}

/* States are listed in the order in which their values were made. */
static tn_state *find_state(const tn_graph *graph, const tn_value *current)
{
    size_t low = 0, high = graph->states.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        tn_state *state = &graph->states.items[middle];
        if (state->current == current)
            return state;
        if (state->current->id < current->id)
            low = middle + 1;
        else
            high = middle;
    }
    return NULL;
}

void tn_update_state(tn_builder *b, const tn_value *current, tn_value *next)
{
    if (!current || !is_present(b, next, "the update of the state", current->name ? current->name : ""))
        return;
    tn_state *state = find_state(b->graph, current);
    if (!state) {
        tn_reject(b, "an update is given for a tensor that is not a state");
    } else if (next->bound) {
        tn_reject_as(b, TENON_UNSUPPORTED, "a state cannot hold a tensor whose size depends on the data");
    } else if (!tn_same_type(&current->type, &next->type)) {
        tn_reject(b, "a state of %s cannot be updated with %s", tn_type_text(&current->type).text,
                  tn_type_text(&next->type).text);
    } else {
        state->next->uses--;
        state->next = next;
        next->uses++;
    }
}
