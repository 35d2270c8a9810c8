/* ONNX's spelling of windows, matrix products and recurrent layers. */
#include "compiler/export/onnx/operator_writers.h"
#include "compiler/export/onnx/standard.h"
#include "compiler/graph/ops/functions.h"

/* ---- Windows ---- */

static void attach_pads(tn_writer *w, const tn_window *window)
{
    int64_t pads[2 * TN_MAX_SPATIAL], extension[TN_MAX_SPATIAL];
    bool extended = false;
    for (int i = 0; i < window->spatial; i++) {
        extension[i] = window->pad_after[i] < 0 ? -window->pad_after[i] : 0;
        pads[i] = window->pad_before[i];
        pads[window->spatial + i] = window->pad_after[i] + extension[i];
        extended |= extension[i] != 0;
    }
    tn_attach_ints(w, "pads", pads, 2 * window->spatial);
    if (extended)
        tn_attach_ints(w, "output_padding", extension, window->spatial);
}

static void attach_window(tn_writer *w, const tn_node *node)
{
    const tn_window *window = tn_window_of(node);
    bool dilated = false;
    for (int i = 0; i < window->spatial; i++)
        dilated |= window->dilation[i] != 1;
    if (window->channels_last)
        tn_reject_as(&w->b, TENON_INTERNAL_ERROR, "a channels-last window has no ONNX form");
    tn_attach_ints(w, "kernel_shape", window->kernel, window->spatial);
    tn_attach_ints(w, "strides", window->stride, window->spatial);
    const char *automatic = tn_auto_pad(&w->b, node); /* tn_standardize leaves no other open pads */
    if (automatic)
        tn_attach_text(w, "auto_pad", automatic);
    else
        attach_pads(w, window);
    if (dilated)
        tn_attach_ints(w, "dilations", window->dilation, window->spatial);
}

/* From [out, in / groups, kernel...] to [in, out / groups, kernel...]. */
static tn_value *inputs_first(tn_builder *b, tn_value *weights, int64_t groups)
{
    tn_shape shape = weights->type.shape;
    tn_shape grouped = {shape.rank + 1, {groups, shape.dims[0] / groups}}, order = {shape.rank + 1, {0, 2, 1, 3, 4, 5}};
    memcpy(grouped.dims + 2, shape.dims + 1, (size_t)(shape.rank - 1) * sizeof(int64_t));
    shape.dims[0] = groups * grouped.dims[2];
    shape.dims[1] = grouped.dims[1];
    weights = tn_dequantize_last(b, tn_reshape(b, weights, grouped));
    weights = tn_dequantize_last(b, tn_transpose(b, weights, order));
    return tn_dequantize_last(b, tn_reshape(b, weights, shape));
}

void tn_write_conv(tn_writer *w, const tn_node *node)
{
    const tn_conv_attrs *conv = &node->attrs.conv;
    bool transposed = node->op == TN_OP_CONV_TRANSPOSE;
    const char *x = tn_tensor_name(w, node->inputs[0]);
    const char *weights =
        tn_tensor_name(w, transposed ? inputs_first(&w->b, node->inputs[1], conv->groups) : node->inputs[1]);
    tn_write_final(w, transposed ? "ConvTranspose" : "Conv", TN_NAMES(x, weights, tn_tensor_name(w, node->inputs[2])));
    attach_window(w, node);
    tn_attach_int(w, "group", conv->groups);
}

void tn_write_pool(tn_writer *w, const tn_node *node)
{
    const char *op_type = node->attrs.pool.kind == TN_POOL_MAX ? "MaxPool" : "AveragePool";
    tn_write_final(w, op_type, TN_NAMES(tn_tensor_name(w, node->inputs[0])));
    attach_window(w, node);
}

/* ---- Matrix products ---- */

void tn_write_matmul(tn_writer *w, const tn_node *node)
{
    const char *x = tn_tensor_name(w, node->inputs[0]), *y = tn_tensor_name(w, node->inputs[1]);
    const char *bias = tn_tensor_name(w, node->inputs[2]);
    const tn_type *result = &node->outputs[0]->type;
    if (result->shape.rank == 2 && tn_is_float(result->dtype)) {
        tn_write_final(w, "Gemm", TN_NAMES(x, y, bias));
    } else if (!bias) {
        tn_write_final(w, "MatMul", TN_NAMES(x, y));
    } else {
        /* ONNX Runtime would make this a Gemm between two Reshape nodes, but not with a bias of more axes. */
        if (result->shape.rank > 2 && tn_misleads_onnx_runtime(node->inputs[0], w->opset))
            bias = tn_tensor_name(w, tn_dequantize_last(&w->b, tn_reshape(&w->b, node->inputs[2], TN_SHAPE(1, 1, -1))));
        const char *product = tn_step_name(w, "MatMul");
        tn_write_node(w, "MatMul", (const char *[]){x, y}, 2, TN_NAMES(product), true);
        tn_write_node(w, "Add", (const char *[]){product, bias}, 2, TN_NAMES(tn_result_name(w, 0)), false);
    }
}

/* ---- Recurrent layers. Their tensors have an axis for the directions, of which there is one ---- */

static const char *with_direction(tn_writer *w, tn_value *value)
{
    return tn_tensor_name(w, tn_dequantize_last(&w->b, tn_unsqueeze(&w->b, value, 0)));
}

static tn_value *joined_biases(tn_builder *b, const tn_node *node)
{
    tn_value *biases[] = {node->inputs[TN_RECURRENT_BIAS], node->inputs[TN_RECURRENT_HIDDEN_BIAS]};
    const tn_value *present = biases[0] ? biases[0] : biases[1];
    if (!present)
        return NULL;
    for (int i = 0; i < 2; i++)
        if (!biases[i])
            biases[i] = tn_filled(b, present->type.dtype, present->type.shape, 0);
    return tn_concat(b, biases, 2, 0);
}

static void attach_activations(tn_writer *w, const tn_recurrent_attrs *attrs)
{
    const tn_elementwise_attrs *all[] = {&attrs->gate, &attrs->candidate, &attrs->output};
    const char *names[3];
    float alphas[3], betas[3];
    int count = 0, alpha_count = 0, beta_count = 0;
    for (int i = attrs->cell == TN_CELL_SIMPLE; i < 2 + (attrs->cell == TN_CELL_LSTM); i++) {
        const tn_onnx_function *onnx = &tn_function_definition_of(all[i]->function)->onnx;
        names[count++] = tn_cell_activation_name(attrs->cell, all[i]);
        if (onnx->parameters[0])
            alphas[alpha_count++] = all[i]->alpha;
        if (onnx->parameters[1])
            betas[beta_count++] = all[i]->beta;
    }
    tn_attach_texts(w, "activations", names, count);
    if (alpha_count)
        tn_attach_reals(w, "activation_alpha", alphas, alpha_count);
    if (beta_count)
        tn_attach_reals(w, "activation_beta", betas, beta_count);
}

void tn_write_recurrent(tn_writer *w, const tn_node *node)
{
    static const char *const op_types[] = {[TN_CELL_SIMPLE] = "RNN", [TN_CELL_GRU] = "GRU", [TN_CELL_LSTM] = "LSTM"};
    const tn_recurrent_attrs *attrs = &node->attrs.recurrent;
    tn_value *const *in = node->inputs;
    tn_value *const directed[] = {in[TN_RECURRENT_WEIGHTS],   in[TN_RECURRENT_RECURRENCE],
                                  joined_biases(&w->b, node), NULL, /* the sequences' lengths */
                                  in[TN_RECURRENT_INITIAL_H], in[TN_RECURRENT_INITIAL_C],
                                  in[TN_RECURRENT_PEEPHOLES]};
    tn_names inputs = TN_NAMES(tn_tensor_name(w, in[TN_RECURRENT_X])), outputs = {0};
    for (size_t i = 0; i < TN_COUNT(directed); i++)
        inputs.items[inputs.count++] = with_direction(w, directed[i]);
    for (int i = 0; i < node->output_count; i++)
        outputs.items[outputs.count++] = node->outputs[i]->uses ? tn_step_name(w, op_types[attrs->cell]) : NULL;

    tn_write_node(w, op_types[attrs->cell], inputs.items, inputs.count, outputs, true);
    tn_attach_int(w, "hidden_size", node->outputs[1]->type.shape.dims[1]);
    tn_attach_text(w, "direction", attrs->reverse ? "reverse" : "forward");
    attach_activations(w, attrs);
    if (attrs->gate_clip > 0)
        tn_attach_real(w, "clip", attrs->gate_clip);
    if (attrs->cell == TN_CELL_GRU)
        tn_attach_int(w, "linear_before_reset", attrs->reset_after);

    for (int i = 0; i < node->output_count; i++) {
        if (!outputs.items[i])
            continue;
        const char *squeezed[] = {outputs.items[i], tn_write_list(w, "axes", (int64_t[]){i == 0}, 1)};
        tn_write_node(w, "Squeeze", squeezed, 2, TN_NAMES(tn_result_name(w, i)), false);
    }
}
