/* The weights of steps. Constant ones stay logical, and computed ones are copied into panels by steps. */
#include "compiler/backend/lower/lowering.h"

/* Splits a view's first axis into two. */
static tn_view split_first_axis(const tn_view *view, int64_t outer, int64_t inner)
{
    tn_shape shape = TN_SHAPE(outer, inner);
    for (int axis = 1; axis < view->shape.rank; axis++)
        shape.dims[shape.rank++] = view->shape.dims[axis];
    tn_view result = *view;
    tn_view_reshape(view, shape, &result);
    return result;
}

/* `from` is [columns, depth...] and `to` is [panels, TN_PANEL, depth...]. */
static void pack_group(tn_lowering *l, const tn_view *to, const tn_view *from)
{
    int64_t whole = from->shape.dims[0] / TN_PANEL, rest = from->shape.dims[0] % TN_PANEL;
    const int64_t pieces[2][3] = {{0, whole, TN_PANEL}, {whole, 1, rest}}; /* first panel, panels, columns in each */
    for (int i = 0; i < 2; i++) {
        int64_t first = pieces[i][0], panels = pieces[i][1], columns = pieces[i][2];
        if (!panels || !columns)
            continue;
        tn_view source = tn_view_slice(*from, 0, first * TN_PANEL, 1, panels * columns);
        source = split_first_axis(&source, panels, columns);
        tn_view target = tn_view_slice(tn_view_slice(*to, 0, first, 1, panels), 1, 0, 1, columns);
        tn_copy(l, &target, &source);
    }
}

static tn_ref pack_by_steps(tn_lowering *l, tn_view weights, int64_t groups)
{
    int64_t columns = weights.shape.dims[0] / groups, panels = (columns + TN_PANEL - 1) / TN_PANEL;
    tn_shape shape = TN_SHAPE(groups * panels, TN_PANEL);
    for (int axis = 1; axis < weights.shape.rank; axis++)
        shape.dims[shape.rank++] = weights.shape.dims[axis];
    tn_view packed =
        tn_new_view(l, TN_SPACE_SHARED, weights.dtype, shape, tn_with_axes_last(tn_row_major(shape.rank), 1U << 1));
    if (columns % TN_PANEL) {
        tn_view zeros = tn_zeros(l, weights.dtype, shape);
        tn_copy(l, &packed, &zeros);
    }
    for (int64_t group = 0; group < groups; group++) {
        tn_view to = tn_view_slice(packed, 0, group * panels, 1, panels),
                from = tn_view_slice(weights, 0, group * columns, 1, columns);
        pack_group(l, &to, &from);
    }
    return tn_view_ref(l, &packed);
}

/* NULL if they are computed, or after a failure. Those with a layout of their own get the least that any
 * layout takes, until planning has chosen one. */
static tn_logical_weights *note_logical(tn_lowering *l, tn_view view, int64_t groups, bool has_own_layout)
{
    if (!tn_is_constant_view(l, &view))
        return NULL;
    int last = view.shape.rank - 1;
    tn_shape shape = TN_SHAPE(view.shape.dims[0], last ? tn_shape_product(&view.shape, 1, last) : 1,
                              last ? view.shape.dims[last] : 1);
    if (!tn_view_reshape(&view, shape, &view)) {
        view = tn_arrange(l, view, tn_row_major(last + 1), TN_FIT_DENSE);
        tn_view_reshape(&view, shape, &view);
    }
    int64_t places = groups * (int64_t)tn_round_up((uint64_t)(shape.dims[0] / groups), TN_PANEL);
    int64_t count = (has_own_layout ? shape.dims[0] : places) * shape.dims[1] * shape.dims[2];
    uint32_t buffer = tn_reserve_weights(l, view.dtype == TENON_INT16 || (view.dtype == TENON_INT8 && has_own_layout)
                                                ? count / ((int64_t)2 * TN_DOT_BYTES)
                                                : count * (int64_t)tenon_dtype_size(view.dtype) / TN_DOT_BYTES);
    tn_logical_weights *w = tn_lowering_array(l, 1, sizeof *w);
    if (l->status != TENON_OK || !tn_lowering_check(l, TN_PUSH(l->arena, &l->program->logical_weights, w)))
        return NULL;
    *w = (tn_logical_weights){l->program->contents.items[view.buffer] + tn_view_ref(l, &view).offset,
                              view.dtype,
                              groups,
                              shape.dims[0],
                              shape.dims[1],
                              shape.dims[2],
                              {view.strides[0], view.strides[1], view.strides[2]},
                              buffer,
                              has_own_layout,
                              l->layer,
                              {0}};
    return w;
}

tn_ref tn_in_panels(tn_lowering *l, tn_view weights, int64_t groups)
{
    const tn_logical_weights *logical = note_logical(l, weights, groups, false);
    return logical ? (tn_ref){logical->buffer, 0} : pack_by_steps(l, weights, groups);
}

void tn_set_filters(tn_lowering *l, tn_program_step *step, tn_view filters, const tn_value *bias)
{
    tn_image_step *s = &step->image;
    int64_t groups = s->step.kind == TN_STEP_WINDOW ? 1 : s->groups;
    s->formats.weights = filters.dtype == TENON_FLOAT32 ? TN_FORMAT_FLOAT32 : TN_FORMAT_INT8;
    s->formats.layout = TN_LAYOUT_PANELS;
    if (!s->weights.buffer) {
        step->filters = note_logical(l, filters, groups, true);
        s->weights = step->filters ? (tn_ref){step->filters->buffer, 0} : pack_by_steps(l, filters, groups);
    }
    s->bias = tn_in_panels(l, tn_bias_view(l, bias, filters.shape.dims[0]), groups);
}

/* ---- Weights that stay compact ---- */

uint8_t tn_compact_format(const tn_node *weights, bool may_be_int4)
{
    if (!weights->inputs[1])
        return TN_FORMAT_FLOAT16;
    return may_be_int4 && tn_fits_int4(weights->inputs[0]) ? TN_FORMAT_INT4 : TN_FORMAT_INT8;
}

/* One operand of a DECOMPRESS, as [filters, taps..., inputs or blocks]. */
static tn_view compact_part(tn_lowering *l, const tn_node *weights, int input, tn_shape order)
{
    tn_view view = tn_view_of(l, weights->inputs[input]);
    return tn_view_transpose(&view, order);
}

/* For filters with one tap, whose layout no plan changes. Equal ones, such as a tied table's, are then stored once. */
static tn_ref pack_rows(tn_lowering *l, tn_view rows, int64_t groups, tn_formats formats)
{
    tn_logical_weights *w = note_logical(l, rows, groups, false);
    if (!w)
        return (tn_ref){0};
    w->formats = formats;
    const tn_product_step s = tn_pointwise_step(w);
    if (tn_weight_bytes(&s) > TN_MAX_BUFFER_BYTES)
        tn_lowering_fail(l, TENON_OVER_LIMIT, "its weights need a buffer of more than 4 GiB");
    l->program->buffers.items[w->buffer].bytes = (uint32_t)tn_weight_bytes(&s);
    return (tn_ref){w->buffer, 0};
}

tn_compact_weights tn_compact_rows_of(tn_lowering *l, const tn_node *weights, int64_t first, int64_t count,
                                      tn_formats formats)
{
    tn_ref parts[3] = {{0}};
    for (int i = 0; i < 3 && weights->inputs[i]; i++) {
        tn_view part = tn_view_slice(tn_view_of(l, weights->inputs[i]), 0, first, 1, count);
        parts[i] = i ? tn_in_panels(l, part, 1) : pack_rows(l, part, 1, formats);
    }
    return (tn_compact_weights){parts[0], parts[1], parts[2]};
}

/* The scales of an int16 product, which take in that of its input. */
static tn_view scales_times(tn_lowering *l, const tn_value *scales, float factor)
{
    const int64_t count = tn_element_count(&scales->type);
    float *products = tn_lowering_array(l, (size_t)count, sizeof *products);
    for (int64_t i = 0; products && i < count; i++)
        products[i] = ((const float *)scales->data)[i] * factor;
    return products ? tn_borrow(l, TENON_FLOAT32, TN_SHAPE(count), products)
                    : tn_zeros(l, TENON_FLOAT32, TN_SHAPE(count));
}

void tn_set_compact_filters(tn_lowering *l, tn_program_step *step, const tn_node *node, tn_shape order)
{
    tn_image_step *s = &step->image;
    const tn_node *weights = node->inputs[1]->producer,
                  *rounding = tn_fused_producer(node->inputs[0], TN_OP_ROUND_BLOCKS);
    const bool is_window = s->step.kind == TN_STEP_WINDOW, of_shorts = s->formats.input == TN_FORMAT_INT16;
    const int64_t groups = is_window ? 1 : s->groups;
    s->formats.weights = tn_compact_format(weights, !of_shorts);
    s->formats.layout = TN_LAYOUT_PANELS;
    s->pieces = is_window;
    s->block = (uint32_t)weights->attrs.blocks.size;
    if (rounding) {
        s->formats.input = TN_FORMAT_DYNAMIC;
        s->input_block = (uint32_t)tn_round_up((uint64_t)rounding->attrs.blocks.size, tn_run_unit(&s->formats));
    }
    const tn_view filters = compact_part(l, weights, 0, order);
    if (!is_window && s->rows.kernel == 1 && s->columns.kernel == 1) {
        s->weights = pack_rows(l, filters, groups, s->formats);
    } else {
        step->filters = note_logical(l, filters, groups, true);
        s->weights.buffer = step->filters ? step->filters->buffer : 0;
    }
    s->bias = tn_in_panels(l, tn_bias_view(l, node->inputs[2], filters.shape.dims[0]), groups);
    if (of_shorts)
        s->multipliers = tn_in_panels(
            l, scales_times(l, weights->inputs[1], tn_stored_input(node, 0)->type.quant->scales[0]), groups);
    else if (weights->inputs[1])
        s->multipliers = tn_in_panels(l, compact_part(l, weights, 1, order), groups);
    if (weights->inputs[2])
        s->weight_offsets = tn_in_panels(l, compact_part(l, weights, 2, order), groups);
}

tn_view tn_bias_view(tn_lowering *l, const tn_value *bias, int64_t columns)
{
    tn_view view = bias ? tn_view_of(l, bias) : tn_zeros(l, TENON_FLOAT32, TN_SHAPE(columns));
    view.shape = TN_SHAPE(columns); /* which an open size must equal */
    return view;
}
