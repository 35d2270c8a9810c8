/* Windows, and the convolutions that slide them. */
#include "compiler/import/onnx/windows.h"

#include <inttypes.h>

typedef enum auto_pad {
    EXPLICIT,
    VALID,
    SAME_UPPER,
    SAME_LOWER
} auto_pad;

static auto_pad read_auto_pad(tn_onnx_op *op)
{
    static const tn_onnx_option modes[] = {
        {"NOTSET", EXPLICIT}, {"VALID", VALID}, {"SAME_UPPER", SAME_UPPER}, {"SAME_LOWER", SAME_LOWER}, {0}};
    return (auto_pad)tn_onnx_choice(op, "auto_pad", modes);
}

/* Copies a list of `count` numbers, none below `lowest`. An empty list changes nothing. */
static bool copy_sizes(tn_builder *b, const char *name, tn_onnx_list list, int count, int64_t lowest, int64_t *sizes)
{
    if (list.count && list.count != count) {
        tn_reject(b, "%s has %" PRId64 " entries, but needs %d", name, list.count, count);
        return false;
    }
    for (int64_t i = 0; i < list.count; i++) {
        if (tn_most(list.items[i]) < lowest || tn_least(list.items[i]) > INT32_MAX) {
            tn_reject(b, "%s cannot hold %s", name, tn_size_text(list.items[i]).text);
            return false;
        }
        sizes[i] = list.items[i];
    }
    return true;
}

static bool read_sizes(tn_onnx_op *op, const char *name, int count, int64_t lowest, int64_t *sizes)
{
    return copy_sizes(op->b, name, tn_onnx_ints(op, name), count, lowest, sizes);
}

/* The strides, dilations and explicit pads. */
static bool read_steps(tn_onnx_op *op, int spatial, tn_window *window)
{
    if (spatial < 1 || spatial > TN_MAX_SPATIAL) {
        tn_refuse(op->b, "1 to %d spatial axes are supported, not %d", TN_MAX_SPATIAL, spatial);
        return false;
    }
    int64_t pads[2 * TN_MAX_SPATIAL] = {0};
    *window = tn_unit_window(spatial, false);
    if (!read_sizes(op, "strides", spatial, 1, window->stride) ||
        !read_sizes(op, "dilations", spatial, 1, window->dilation) || !read_sizes(op, "pads", 2 * spatial, 0, pads))
        return false;
    bool explicit_pads = read_auto_pad(op) == EXPLICIT;
    for (int i = 0; explicit_pads && i < spatial; i++) {
        window->pad_before[i] = pads[i];
        window->pad_after[i] = pads[spatial + i];
    }
    return true;
}

bool tn_onnx_read_bare_window(tn_onnx_op *op, const tn_value *weights, tn_window *window)
{
    int rank = op->inputs[0]->type.shape.rank;
    if (!tn_onnx_rank(op, 0, 3, TN_MAX_RANK) || !read_steps(op, rank - 2, window))
        return false;
    if (weights ? !tn_onnx_rank(op, 1, rank, rank) : !tn_onnx_require(op, "kernel_shape"))
        return false;
    size_t bytes = (size_t)window->spatial * sizeof(int64_t);
    for (int i = 0; weights && i < window->spatial; i++) {
        window->kernel[i] = weights->type.shape.dims[2 + i];
        if (!tn_require_fixed(op->b, window->kernel[i], "the kernel's size"))
            return false;
    }
    if (!read_sizes(op, "kernel_shape", window->spatial, 1, window->kernel))
        return false;
    if (!weights || memcmp(window->kernel, weights->type.shape.dims + 2, bytes) == 0)
        return true;
    tn_reject(op->b, "kernel_shape differs from the weights' shape %s", tn_shape_text(&weights->type.shape).text);
    return false;
}

bool tn_onnx_read_window(tn_onnx_op *op, const tn_value *weights, tn_window *window)
{
    auto_pad mode = read_auto_pad(op);
    return tn_onnx_read_bare_window(op, weights, window) &&
           (mode < SAME_UPPER || tn_pad_same(op->b, window, op->inputs[0], mode == SAME_LOWER));
}

int64_t tn_onnx_reach(const tn_window *window, int axis, int64_t positions)
{
    return tn_size_add(tn_size_mul(tn_size_sub(positions, 1), window->stride[axis]),
                       (window->kernel[axis] - 1) * window->dilation[axis] + 1);
}

tn_value *tn_onnx_conv(tn_onnx_op *op)
{
    tn_conv_attrs conv = {.groups = tn_onnx_size_or(op, "group", 1)};
    if (!conv.groups || !tn_onnx_read_window(op, op->inputs[1], &conv.window))
        return NULL;
    return tn_conv(op->b, op->inputs[0], op->inputs[1], op->inputs[2], &conv);
}

tn_value *tn_onnx_causal_conv(tn_onnx_op *op)
{
    static const tn_onnx_option activations[] = {{"none", false}, {"silu", true}, {"swish", true}, {0}};
    tn_builder *b = op->b;
    tn_value *x = op->inputs[0], *past = op->inputs[3];
    if (!tn_onnx_rank(op, 0, 3, 3) || !tn_onnx_rank(op, 1, 3, 3) ||
        !tn_require_fixed_shape(b, op->inputs[1], "the weights") ||
        !tn_require_fixed(b, x->type.shape.dims[1], "the number of channels"))
        return NULL;
    const int64_t *dims = x->type.shape.dims;
    tn_conv_attrs conv = {tn_unit_window(1, false), dims[1]};
    conv.window.kernel[0] = op->inputs[1]->type.shape.dims[2];
    conv.window.dilation[0] = tn_onnx_size_or(op, "dilation", 1);
    tn_shape history = TN_SHAPE(dims[0], dims[1], tn_onnx_reach(&conv.window, 0, 1) - 1);
    past = tn_broadcast(b, past ? past : tn_scalar_like(b, x, 0), history);
    x = tn_concat(b, (tn_value *[]){past, x}, 2, 2);
    tn_onnx_set_output(op, 1, tn_narrow(b, x, 2, dims[2], history.dims[2]));
    tn_value *y = tn_conv(b, x, op->inputs[1], op->inputs[2], &conv);
    return tn_onnx_choice(op, "activation", activations) ? tn_unary(b, TN_FN_SILU, y) : y;
}

/* Turns output_padding, output_shape and auto_pad into the amounts to crop from the full result. */
static bool read_cropping(tn_onnx_op *op, tn_window *window)
{
    int64_t extra[TN_MAX_SPATIAL] = {0}, sizes[TN_MAX_SPATIAL] = {0};
    tn_onnx_list shape = tn_onnx_ints(op, "output_shape");
    if (shape.count == window->spatial + 2) /* some exporters include the batch and the channels */
        shape = (tn_onnx_list){window->spatial, shape.items + 2};
    if (!read_sizes(op, "output_padding", window->spatial, 0, extra) ||
        !copy_sizes(op->b, "output_shape", shape, window->spatial, 1, sizes))
        return false;
    auto_pad mode = read_auto_pad(op);
    for (int i = 0; i < window->spatial; i++) {
        if (!shape.count && mode < SAME_UPPER) {
            window->pad_after[i] -= extra[i];
            continue;
        }
        int64_t input = op->inputs[0]->type.shape.dims[2 + i], full = tn_onnx_reach(window, i, input);
        int64_t size = shape.count ? sizes[i] : tn_size_mul(input, window->stride[i]), spare = tn_size_sub(full, size);
        int64_t excess = tn_size_max(tn_size_add(spare, extra[i]), 0);
        window->pad_before[i] = (mode == SAME_UPPER ? tn_size_div : tn_size_div_up)(excess, 2);
        window->pad_after[i] = tn_size_sub(spare, window->pad_before[i]);
    }
    return true;
}

tn_value *tn_onnx_conv_transpose(tn_onnx_op *op)
{
    tn_builder *b = op->b;
    tn_value *weights = op->inputs[1];
    tn_conv_attrs conv = {.groups = tn_onnx_size_or(op, "group", 1)};
    if (!conv.groups || !tn_onnx_read_bare_window(op, weights, &conv.window) || !read_cropping(op, &conv.window))
        return NULL;
    /* From [in, out / groups, kernel...] to [out, in / groups, kernel...]. */
    tn_shape shape = weights->type.shape;
    int64_t in = tn_size_div(shape.dims[0], conv.groups), out = shape.dims[1];
    weights = tn_reshape(b, weights, TN_SHAPE(conv.groups, in, out, tn_shape_product(&shape, 2, shape.rank)));
    shape.dims[0] = tn_size_mul(conv.groups, out);
    shape.dims[1] = in;
    weights = tn_reshape(b, tn_transpose(b, weights, TN_SHAPE(0, 2, 1, 3)), shape);
    return tn_conv_transpose(b, op->inputs[0], weights, op->inputs[2], &conv);
}

tn_value *tn_onnx_window_cells(tn_builder *b, const tn_window *window, const int64_t *sizes)
{
    tn_value *cells = tn_scalar(b, TENON_INT64, 0), *inside = tn_scalar(b, TENON_BOOL, 1);
    int rank = 2 * window->spatial;
    for (int i = 0; i < window->spatial; i++) {
        int64_t padded = tn_size_add(tn_size_add(window->pad_before[i], sizes[i]), window->pad_after[i]);
        int64_t slack = tn_size_sub(padded, tn_onnx_reach(window, i, 1));
        if (tn_most(slack) < 0)
            return tn_reject(b, "the window is larger than the padded image");
        tn_value *starts = tn_iota(b, TENON_INT64, tn_size_add(tn_size_div(slack, window->stride[i]), 1));
        starts = tn_sub(b, tn_with_scalar(b, TN_FN_MUL, starts, (double)window->stride[i]),
                        tn_size_scalar(b, TENON_INT64, window->pad_before[i]));
        tn_value *taps = tn_affine(b, tn_iota(b, TENON_INT64, window->kernel[i]), (double)window->dilation[i], 0);
        starts = tn_along_axis(b, starts, i, rank);
        tn_value *along = tn_add(b, starts, tn_along_axis(b, taps, window->spatial + i, rank));
        tn_value *size = tn_size_scalar(b, TENON_INT64, sizes[i]);
        tn_value *real = tn_binary(b, TN_FN_AND, tn_above(b, along, -1), tn_binary(b, TN_FN_LESS, along, size));
        inside = tn_binary(b, TN_FN_AND, inside, real);
        cells = tn_add(b, tn_mul(b, cells, size), along);
    }
    cells = tn_select(b, inside, cells, tn_scalar(b, TENON_INT64, -1));
    return cells ? tn_onnx_as_matrix(b, cells, window->spatial) : NULL;
}

tn_value *tn_onnx_col_to_image(tn_onnx_op *op)
{
    tn_builder *b = op->b;
    tn_onnx_list image, block;
    tn_window window;
    tn_shape shape = op->inputs[0]->type.shape;
    if (!tn_onnx_rank(op, 0, 3, 3) || !tn_onnx_input_sizes(op, 1, "image_shape", &image) ||
        !tn_onnx_input_ints(op, 2, "block_shape", &block) || !read_steps(op, (int)image.count, &window) ||
        !copy_sizes(b, "image_shape", image, window.spatial, 1, shape.dims + 2) ||
        !copy_sizes(b, "block_shape", block, window.spatial, 1, window.kernel))
        return NULL;
    shape.rank = 2 + window.spatial;
    tn_value *cells = tn_transpose(b, tn_onnx_window_cells(b, &window, shape.dims + 2), TN_SHAPE(1, 0));
    if (!cells)
        return NULL;
    int64_t taps = cells->type.shape.dims[0], positions = cells->type.shape.dims[1];
    if (!tn_may_be_equal(tn_size_mod(shape.dims[1], taps), 0) ||
        !tn_may_be_equal(op->inputs[0]->type.shape.dims[2], positions))
        return tn_reject(b, "the input does not hold %s blocks of %" PRId64 " cells", tn_size_text(positions).text,
                         taps);
    shape.dims[1] = tn_size_div(shape.dims[1], taps);
    tn_value *zeros = tn_broadcast(b, tn_scalar_like(b, op->inputs[0], 0), shape);
    if (!zeros)
        return NULL;
    /* The cells come first, so that one index places a whole row. What falls in the padding goes to a spare last row.
     */
    tn_value *rows = tn_transpose(b, tn_onnx_as_matrix(b, zeros, 2), TN_SHAPE(1, 0));
    rows = tn_pad(b, rows, &(tn_pad_attrs){.after[0] = 1}, NULL);
    tn_shape blocks = TN_SHAPE(tn_shape_product(&shape, 0, 2), tn_size_mul(taps, positions));
    tn_value *updates = tn_transpose(b, tn_reshape(b, op->inputs[0], blocks), TN_SHAPE(1, 0));
    rows = tn_scatter_nd(b, rows, tn_reshape(b, cells, TN_SHAPE(-1, 1)), updates, TN_SCATTER_ADD);
    return tn_reshape(b, tn_transpose(b, tn_python_slice(b, rows, 0, 0, -1, 1), TN_SHAPE(1, 0)), shape);
}
