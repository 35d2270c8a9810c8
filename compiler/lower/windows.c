/* Convolution and pooling over one or two axes. Whatever the graph's layout, results lie with their channels last. */
#include "runtime/format/windows.h"
#include "compiler/lower/lowering.h"

/* A staged band of this size shares L2 with the weights. */
#define BAND_BYTES ((int64_t)128 * 1024)

/* Each band reads all the weights again, so it must have enough pixels to pay for that. */
#define MIN_BAND_PIXELS 192
#define THIN_BAND_ROWS 8 /* the same where RAM is scarce */

typedef struct geometry {
    uint32_t batch;
    tn_window_axis rows, columns;
    tn_image x;
} geometry;

tn_shape tn_channels_last_order(const tn_window *window)
{
    return tn_with_axes_last(tn_row_major(window->spatial + 2), 1U << tn_channel_axis(window));
}

/* An image of one row is the same in memory as one of one column, and only that can be taken a little at a time. */
static geometry stood_upright(geometry g)
{
    if (g.rows.input > 1 || g.rows.output > 1 || g.rows.kernel > 1 || g.rows.pad)
        return g;
    return (geometry){
        g.batch, g.columns, g.rows, {g.x.first, {g.x.strides[0], g.x.strides[2], g.x.strides[1], g.x.strides[3]}}};
}

/* A window with one axis runs along the rows, or along the columns if `across`. */
static geometry geometry_of(const tn_lowering *l, const tn_view *x, const tn_window *window, const tn_shape *result,
                            bool across)
{
    int channel_axis = tn_channel_axis(window);
    const tn_window_axis unit = {1, 1, 1, 1, 1, 0};
    geometry g = {(uint32_t)x->shape.dims[0], unit, unit, {.first = tn_view_ref(x)}};
    g.x.strides[0] = (int32_t)x->strides[0];
    g.x.strides[3] = x->shape.dims[channel_axis] == 1 ? 1 : (int32_t)x->strides[channel_axis];
    for (int i = 0; i < window->spatial; i++) {
        int axis = tn_first_spatial_axis(window) + i, is_columns = window->spatial == 1 ? across : i;
        *(is_columns ? &g.columns : &g.rows) = (tn_window_axis){
            .input = (uint32_t)x->shape.dims[axis],
            .output = (uint32_t)result->dims[axis],
            .kernel = (uint32_t)window->kernel[i],
            .stride = (uint32_t)window->stride[i],
            .dilation = (uint32_t)window->dilation[i],
            .pad = (uint32_t)window->pad_before[i],
        };
        g.x.strides[1 + is_columns] = (int32_t)x->strides[axis];
    }
    g = l->lean ? stood_upright(g) : g;
    if (g.columns.input == 1) /* any stride would do, but a ring is only read with a dense one */
        g.x.strides[2] = (int32_t)x->shape.dims[channel_axis];
    return g;
}

/* Each kernel row's bytes are padded to a quad, which would make a mono signal's weights and work four times larger.
 * So each window becomes a row of its own, of an image whose rows overlap. */
static void lay_windows_flat(tn_conv_layout *s)
{
    const tn_window_axis along = s->rows;
    bool signal = s->columns.input == 1 && s->columns.output == 1 && s->columns.kernel == 1 && !s->columns.pad;
    if (!signal || !tn_stays_inside(&along) || s->group_inputs >= TN_QUAD || along.kernel == 1 || along.output == 1)
        return;
    s->rows = (tn_window_axis){along.output, along.output, 1, 1, 1, 0};
    s->columns = (tn_window_axis){along.kernel, 1, along.kernel, 1, 1, 0};
    s->x.strides[2] = s->x.strides[1] * (int32_t)along.dilation;
    s->x.strides[1] *= (int32_t)along.stride;
}

static uint32_t staged_rows(const tn_target *target, const tn_conv_layout *s, int64_t element_bytes)
{
    if (tn_can_read_in_place(s, (size_t)element_bytes))
        return 0;
    if (!target->has_caches) /* a row at a time, unless a row is one pixel */
        return s->columns.output == 1 && s->rows.output >= THIN_BAND_ROWS ? THIN_BAND_ROWS : 1;
    int64_t rows = BAND_BYTES / element_bytes / (int64_t)tn_window_span(&s->columns, s->columns.output) /
                   s->group_inputs / s->rows.stride;
    int64_t least = (MIN_BAND_PIXELS + s->columns.output - 1) / s->columns.output;
    rows = rows < least ? least : rows;
    int64_t bands = (s->rows.output + rows - 1) / rows;
    return (uint32_t)((s->rows.output + bands - 1) / bands);
}

tn_window_layout tn_window_layout_of(tn_lowering *l, const tn_node *node, const tn_window *window, uint32_t kind)
{
    tn_view x = tn_arrange(l, tn_view_of(l, node->inputs[0]), tn_channels_last_order(window), TN_FIT_ROWS);
    geometry g = geometry_of(l, &x, window, &node->outputs[0]->type.shape, true);
    return (tn_window_layout){.kind = kind,
                              .batch = g.batch,
                              .channels = (uint32_t)x.shape.dims[tn_channel_axis(window)],
                              .rows = g.rows,
                              .columns = g.columns,
                              .x = g.x};
}

tn_conv_layout tn_conv_layout_of(tn_lowering *l, const tn_node *node, const tn_conv_attrs *conv)
{
    const int64_t *filter_dims = node->inputs[1]->type.shape.dims;
    tn_view x = tn_view_of(l, node->inputs[0]);
    geometry g = geometry_of(l, &x, &conv->window, &node->outputs[0]->type.shape, false);
    tn_conv_layout layout = {
        .batch = g.batch,
        .groups = (uint32_t)conv->groups,
        .group_inputs = (uint32_t)filter_dims[1],
        .group_outputs = (uint32_t)(filter_dims[0] / conv->groups),
        .rows = g.rows,
        .columns = g.columns,
        .x = g.x,
    };
    if (!l->target->has_caches && x.dtype == TENON_UINT8 && layout.groups == 1)
        lay_windows_flat(&layout);
    layout.staged_rows = staged_rows(l->target, &layout, (int64_t)tenon_dtype_size(x.dtype));
    return layout;
}

bool tn_is_depthwise(const tn_node *node, const tn_conv_attrs *conv)
{
    const int64_t *filter_dims = node->inputs[1]->type.shape.dims;
    return conv->groups > 1 && filter_dims[0] == conv->groups && filter_dims[1] == 1;
}

/* [out, kernel..., in] */
static tn_view filters_of(tn_lowering *l, const tn_node *node)
{
    tn_view weights = tn_view_of(l, node->inputs[1]);
    return tn_view_transpose(&weights, tn_with_axes_last(tn_row_major(weights.shape.rank), 1U << 1));
}

static void lower_window(tn_lowering *l, const tn_node *node, const tn_window *window, uint32_t kind)
{
    tn_window_step step = {.window = tn_window_layout_of(l, node, window, kind)};
    if (kind == TN_WINDOW_DEPTHWISE) {
        step.window.weights = tn_pack_weights(l, filters_of(l, node), 1);
        step.window.bias = tn_pack_weights(l, tn_bias_view(l, node->inputs[2], step.window.channels), 1);
    }
    step.window.y = tn_place_with_epilogue(l, node->outputs[0], tn_channels_last_order(window), false, &step.epilogue);
    TN_EMIT(l, TN_STEP_WINDOW, step);
}

void tn_lower_pool(tn_lowering *l, const tn_node *node)
{
    if (node->outputs[0]->type.dtype == TENON_UINT8)
        tn_lower_int_pool(l, node);
    else
        lower_window(l, node, &node->attrs.pool.window,
                     node->attrs.pool.kind == TN_POOL_MAX ? TN_WINDOW_MAX : TN_WINDOW_AVERAGE);
}

void tn_lower_conv(tn_lowering *l, const tn_node *node)
{
    const tn_conv_attrs *conv = &node->attrs.conv;
    if (tn_is_depthwise(node, conv)) {
        lower_window(l, node, &conv->window, TN_WINDOW_DEPTHWISE);
        return;
    }
    tn_conv_step step = {.conv = tn_conv_layout_of(l, node, conv)};
    tn_winograd_step fast = {0};
    bool winograd = tn_choose_winograd(l, node, &step.conv, &fast.winograd);
    tn_conv_layout *layout = winograd ? &fast.winograd.conv : &step.conv;
    if (!winograd)
        layout->weights = tn_pack_weights(l, filters_of(l, node), conv->groups);
    layout->bias =
        tn_pack_weights(l, tn_bias_view(l, node->inputs[2], node->inputs[1]->type.shape.dims[0]), conv->groups);
    layout->y = tn_place_with_epilogue(l, node->outputs[0], tn_channels_last_order(&conv->window), true,
                                       winograd ? &fast.epilogue : &step.epilogue);
    if (winograd)
        TN_EMIT(l, TN_STEP_WINOGRAD, fast);
    else
        TN_EMIT(l, TN_STEP_CONV, step);
}
