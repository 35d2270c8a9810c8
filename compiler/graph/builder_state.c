#include "compiler/graph/builder_state.h"

#include "compiler/base/caller.h"

#include <inttypes.h>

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

bool tn_may_continue(tn_builder *b)
{
    if (tn_check_cancelled(&b->graph->limits, b->error) == TENON_OK)
        return true;
    /* This replaces any earlier failure, since an importer goes on after most of those to look for refusals. */
    b->status = TENON_CANCELLED;
    return false;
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

tn_sizes *tn_sizes_of(tn_builder *b)
{
    if (!b->graph->sizes)
        b->graph->sizes = tn_new_sizes();
    if (!b->graph->sizes)
        tn_reject_for_memory(b);
    return b->graph->sizes;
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
