/* Convolution and pooling over one or two axes. Whatever the graph's layout, results lie with their channels last. */
#include "compiler/backend/lower/lowering.h"
#include "compiler/graph/grid.h"

static tn_shape channels_last_order(const tn_window *window)
{
    return tn_with_axes_last(tn_row_major(window->spatial + 2), 1U << tn_channel_axis(window));
}

uint8_t tn_format_of(tenon_dtype dtype)
{
    if (dtype == TENON_INT16)
        return TN_FORMAT_INT16;
    return dtype == TENON_UINT8 ? TN_FORMAT_UINT8 : TN_FORMAT_FLOAT32;
}

tn_program_step tn_start_image_step(uint8_t kind, uint8_t fold, tenon_dtype input, tenon_dtype result)
{
    const tn_window_axis unit = {1, 1, 1, 1, 1, 0};
    tn_image_step s = {{.kind = kind},    .fold = fold,       .batch = 1,   .groups = 1,
                       .group_inputs = 1, .group_outputs = 1, .rows = unit, .columns = unit};
    s.formats.input = tn_format_of(input);
    s.formats.result = tn_format_of(result);
    return (tn_program_step){.image = s};
}

/* All but its weights and its result. With one axis, a product runs along the rows, and a window along the columns. */
static tn_program_step step_over(tn_lowering *l, const tn_node *node, const tn_window *window, uint8_t kind,
                                 uint8_t fold)
{
    const tn_type *result = &node->outputs[0]->type;
    tn_view x = tn_view_of(l, tn_stored_input(node, 0));
    if (tn_conv_of(node)) /* which an open size must equal */
        x.shape.dims[tn_channel_axis(window)] = node->inputs[1]->type.shape.dims[1] * tn_conv_of(node)->groups;
    x = tn_arrange(l, x, channels_last_order(window), kind == TN_STEP_WINDOW ? TN_FIT_ROWS : TN_FIT_ANY);
    tn_program_step step = tn_start_image_step(kind, fold, x.dtype, result->dtype);
    tn_image_step *s = &step.image;
    int channel_axis = tn_channel_axis(window);
    step.has_spatial_axes = true;
    s->batch = tn_field(l, x.shape.dims[0]);
    s->groups = tn_field(l, x.shape.dims[channel_axis]);
    s->x = (tn_image){
        tn_view_ref(l, &x),
        {(int32_t)tn_field(l, x.strides[0]), 0, 0, s->groups == 1 ? 1 : (int32_t)tn_field(l, x.strides[channel_axis])}};
    for (int i = 0; i < window->spatial; i++) {
        int axis = tn_first_spatial_axis(window) + i, is_columns = window->spatial == 1 ? kind == TN_STEP_WINDOW : i;
        *(is_columns ? &s->columns : &s->rows) = (tn_window_axis){
            .input = tn_field(l, x.shape.dims[axis]),
            .output = tn_field(l, result->shape.dims[axis]),
            .kernel = (uint32_t)window->kernel[i],
            .stride = (uint32_t)window->stride[i],
            .dilation = (uint32_t)window->dilation[i],
            .pad = tn_field(l, window->pad_before[i]),
        };
        step.may_pad |= window->pad_before[i] || window->pad_after[i];
        s->x.strides[1 + is_columns] = (int32_t)tn_field(l, x.strides[axis]);
    }
    if (s->columns.input == 1) /* any stride would do, but a ring is only read with a dense one */
        s->x.strides[2] = (int32_t)s->groups;
    return step;
}

void tn_set_average(tn_window_step *s, const tn_int_average_attrs *average)
{
    s->multiplier = average->multiplier;
    s->input_zero = (uint16_t)average->input_zero;
    s->range = tn_range_of(average->rounding);
}

void tn_lower_pool(tn_lowering *l, const tn_node *node)
{
    bool integer_mean = node->op == TN_OP_INT_AVERAGE_POOL;
    const tn_window *window = integer_mean ? &node->attrs.int_average.window : &node->attrs.pool.window;
    tn_program_step step =
        step_over(l, node, window, TN_STEP_WINDOW,
                  !integer_mean && node->attrs.pool.kind == TN_POOL_MAX ? TN_FOLD_MAX : TN_FOLD_MEAN);
    if (integer_mean)
        tn_set_average(&step.window, &node->attrs.int_average);
    else if (step.window.formats.input == TN_FORMAT_INT16)
        step.window.multiplier = tn_stored_input(node, 0)->type.quant->scales[0];
    tn_finish_image_step(l, &step, node->outputs[0], channels_last_order(window));
}

/* Weights that were uint8 with a zero point do not fit int8. A product shifts each filter into it and makes up for
 * that, and a window adds up several pieces. */
static void fit_to_int8(tn_lowering *l, tn_image_step *s, const tn_value *weights)
{
    int64_t filters = weights->type.shape.dims[0], size = tn_element_count(&weights->type) / filters;
    int32_t *offsets = tn_lowering_array(l, (size_t)filters, sizeof *offsets), any = 0, pieces = 1;
    for (int64_t filter = 0; offsets && filter < filters; filter++) {
        int low = INT8_MIN, high = INT8_MAX;
        for (const int16_t *w = (const int16_t *)weights->data + filter * size, *end = w + size; w < end; w++) {
            low = *w < low ? *w : low;
            high = *w > high ? *w : high;
        }
        any |= offsets[filter] = low < INT8_MIN ? low - INT8_MIN : high - INT8_MAX;
        while (low < INT8_MIN * pieces || high > INT8_MAX * pieces)
            pieces++;
    }
    if (s->step.kind == TN_STEP_WINDOW && pieces > TN_MAX_WEIGHT_PIECES)
        tn_lowering_fail(l, TENON_UNSUPPORTED, "its weights do not come from 8-bit numbers");
    else if (s->step.kind == TN_STEP_WINDOW)
        s->pieces = (uint8_t)pieces;
    else if (any)
        s->weight_offsets = tn_in_panels(l, tn_borrow(l, TENON_INT32, TN_SHAPE(filters), offsets), s->groups);
}

void tn_lower_conv(tn_lowering *l, const tn_node *node)
{
    const tn_int_conv_attrs *integer = node->op == TN_OP_INT_CONV ? &node->attrs.int_conv : NULL;
    const tn_conv_attrs *conv = integer ? &integer->conv : &node->attrs.conv;
    const int64_t *dims = node->inputs[1]->type.shape.dims;
    bool depthwise = conv->groups > 1 && dims[0] == conv->groups && dims[1] == 1;
    tn_program_step step = step_over(l, node, &conv->window, depthwise ? TN_STEP_WINDOW : TN_STEP_PRODUCT, TN_FOLD_SUM);
    tn_image_step *s = &step.image;
    s->groups = (uint32_t)conv->groups;
    s->group_inputs = (uint32_t)dims[1];
    s->group_outputs = (uint32_t)(dims[0] / conv->groups);
    const tn_shape order = tn_with_axes_last(tn_row_major(conv->window.spatial + 2), 1U << 1);
    if (tn_fused_producer(node->inputs[1], TN_OP_DECOMPRESS)) {
        tn_set_compact_filters(l, &step, node, order);
    } else {
        tn_view weights = tn_view_of(l, node->inputs[1]);
        tn_set_filters(l, &step, tn_view_transpose(&weights, order), node->inputs[2]);
    }
    if (integer) {
        s->input_zero = (uint16_t)integer->input_zero;
        s->range = tn_range_of(integer->rounding);
        s->multipliers = tn_in_panels(l, tn_view_of(l, node->inputs[3]), depthwise ? 1 : conv->groups);
        fit_to_int8(l, s, node->inputs[1]);
        if (!depthwise && tn_may_stay_compact(node->inputs[1]) && tn_fits_int4(node->inputs[1]))
            s->formats.weights = TN_FORMAT_INT4;
    }
    tn_finish_image_step(l, &step, node->outputs[0], channels_last_order(&conv->window));
}
