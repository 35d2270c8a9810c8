#include "compiler/graph/compose.h"
#include "compiler/graph/entries.h"

#include <math.h>

tn_selected_boxes tn_suppress(tn_builder *b, tn_value *const inputs[TN_SUPPRESS_INPUT_COUNT], float sigma)
{
    tn_value *scores = inputs[TN_SUPPRESS_SCORES], *operands[TN_SUPPRESS_INPUT_COUNT], *results[TN_MAX_RESULTS] = {0};
    for (int i = 0; i < TN_SUPPRESS_INPUT_COUNT; i++)
        operands[i] = i < TN_SUPPRESS_MOST ? inputs[i] : tn_reshape(b, inputs[i], TN_SCALAR);
    tn_value *most = operands[TN_SUPPRESS_MOST] = tn_cast(b, operands[TN_SUPPRESS_MOST], TENON_INT64);
    if (!scores || !most)
        return (tn_selected_boxes){0};
    const tn_entry *wanted = tn_entries_of(b, most);
    if (!wanted)
        return (tn_selected_boxes){0};
    int64_t room = tn_size_min(scores->type.shape.dims[2], (int64_t)fmin(fmax(wanted->high, 0), TN_ANY_SIZE));
    if (scores->type.shape.rank == 3 && (!room || !tn_element_count(&scores->type)))
        return (tn_selected_boxes){tn_filled(b, TENON_INT64, TN_SHAPE(0, 3), 0), tn_scalar(b, TENON_INT64, 0),
                                   tn_filled(b, TENON_FLOAT32, TN_SHAPE(0), 0)};
    tn_add_node(b, TN_OP_SUPPRESS, &(tn_attrs){.suppress = {room, sigma}}, operands, TN_SUPPRESS_INPUT_COUNT, results);
    return (tn_selected_boxes){results[0], results[1], sigma > 0 ? results[2] : tn_gather_nd(b, scores, results[0])};
}

tn_value *tn_first_rows(tn_builder *b, tn_value *x, tn_value *count)
{
    int64_t size;
    return x && tn_read_clamped(b, count, 0, 0, x->type.shape.dims[0], &size) ? tn_narrow(b, x, 0, 0, size) : NULL;
}

tn_value *tn_below_count(tn_builder *b, const tn_value *x, int axis, tn_value *count)
{
    if (!x)
        return NULL;
    tn_value *below =
        tn_binary(b, TN_FN_LESS, tn_iota(b, TENON_INT32, x->type.shape.dims[axis]), tn_cast(b, count, TENON_INT32));
    return tn_along_axis(b, below, axis, x->type.shape.rank);
}

tn_value *tn_resize_axis(tn_builder *b, tn_value *x, int axis, int64_t size, tn_value *fill)
{
    if (!x)
        return NULL;
    tn_pad_attrs pad = {.mode = TN_PAD_CONSTANT};
    pad.after[axis] = tn_size_sub(size, x->type.shape.dims[axis]);
    return tn_pad(b, x, &pad, fill);
}
