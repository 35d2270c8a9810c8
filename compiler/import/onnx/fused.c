/* The operators that ONNX Runtime's optimisers write in place of several standard ones. Attention is in
 * fused_attention.c. */
#include "compiler/import/onnx/operators.h"

#include <math.h>

#define DEFAULT_EPSILON 1e-12F

static tn_value *plus_optional(tn_builder *b, tn_value *x, tn_value *addend)
{
    return addend ? tn_add(b, x, addend) : x;
}

/* ---- Activations ---- */

tn_value *tn_onnx_bias_gelu(tn_onnx_op *op)
{
    return tn_unary(op->b, (tn_function)op->variant, plus_optional(op->b, op->inputs[0], op->inputs[1]));
}

tn_value *tn_onnx_quick_gelu(tn_onnx_op *op)
{
    tn_value *x = op->inputs[0];
    tn_value *scaled = tn_with_scalar(op->b, TN_FN_MUL, x, tn_onnx_float(op, "alpha", 1.702F));
    return tn_mul(op->b, x, tn_unary(op->b, TN_FN_SIGMOID, scaled));
}

static tn_value *activate(tn_onnx_op *op, tn_value *x, const float *parameters, size_t count)
{
    static const struct {
        const char *name;
        tn_function function;
        size_t parameter_count;
    } activations[] = {
        {"Clip", TN_FN_CLAMP, 2},
        {"Elu", TN_FN_ELU, 1},
        {"HardSwish", TN_FN_HARD_SWISH, 0},
        {"HardSigmoid", TN_FN_HARD_SIGMOID, 2},
        {"LeakyRelu", TN_FN_LEAKY_RELU, 1},
        {"Sigmoid", TN_FN_SIGMOID, 0},
        {"Softplus", TN_FN_SOFTPLUS, 0},
        {"Softsign", TN_FN_SOFTSIGN, 0},
        {"Tanh", TN_FN_TANH, 0},
    };
    const char *name = tn_onnx_string(op, "activation", "");
    if (!name[0])
        return x;
    if (strcmp(name, "Relu") == 0)
        return tn_relu(op->b, x);
    for (size_t i = 0; i < TN_COUNT(activations); i++) {
        size_t needed = activations[i].parameter_count;
        if (strcmp(name, activations[i].name) != 0)
            continue;
        if (count < needed)
            return tn_reject(op->b, "the activation %s lacks a parameter", name);
        return tn_activation(op->b, activations[i].function, x, needed > 0 ? parameters[0] : 0,
                             needed > 1 ? parameters[1] : 0);
    }
    return tn_refuse(op->b, "the activation '%s' is not supported", name);
}

/* ---- Products ---- */

tn_value *tn_onnx_fused_conv(tn_onnx_op *op)
{
    const Tn__Onnx__Attribute *list = tn_onnx_find(op, "activation_params", TN__ONNX__ATTRIBUTE__KIND__REALS);
    tn_value *sum = plus_optional(op->b, tn_onnx_conv(op), op->inputs[3]);
    return activate(op, sum, list ? list->reals : NULL, list ? list->n_reals : 0);
}

tn_value *tn_onnx_fused_gemm(tn_onnx_op *op)
{
    static const char *const names[] = {"activation_alpha", "activation_beta"};
    float parameters[TN_COUNT(names)] = {0};
    size_t count = 0;
    for (; count < TN_COUNT(names) && tn_onnx_has(op, names[count]); count++)
        parameters[count] = tn_onnx_float(op, names[count], 0);
    return activate(op, tn_onnx_gemm(op), parameters, count);
}

static tn_value *transposed_operand(tn_onnx_op *op, int index, const char *batch_flag, const char *matrix_flag)
{
    tn_value *x = op->inputs[index];
    bool is_vector = x->type.shape.rank < 2;
    if (tn_onnx_flag(op, batch_flag, false))
        x = tn_move_axis(op->b, x, 0, -2);
    return tn_onnx_flag(op, matrix_flag, false) && !is_vector ? tn_move_axis(op->b, x, -1, -2) : x;
}

tn_value *tn_onnx_fused_matmul(tn_onnx_op *op)
{
    tn_value *x = transposed_operand(op, 0, "transBatchA", "transA");
    tn_value *product = tn_matmul(op->b, x, transposed_operand(op, 1, "transBatchB", "transB"), NULL);
    return tn_with_scalar(op->b, TN_FN_MUL, product, tn_onnx_float(op, "alpha", 1));
}

tn_value *tn_onnx_scaled_product(tn_onnx_op *op, tn_onnx_bytes x, tn_onnx_bytes y, tn_value *bias)
{
    tn_builder *b = op->b;
    if (!x.integers || !x.scale)
        return NULL;
    if (x.zero && tn_element_count(&x.zero->type) != 1)
        return tn_refuse(b, "the first operand must have a single zero point");
    tn_onnx_op integer_op = *op;
    integer_op.inputs = (tn_value *[TN_ONNX_MAX_FIXED_INPUTS]){x.integers, y.integers, x.zero, y.zero};
    tn_value *sums = tn_cast(b, tn_onnx_real_sums(b, tn_onnx_matmul_integer(&integer_op)), x.scale->type.dtype);
    return plus_optional(b, tn_mul(b, sums, tn_mul(b, x.scale, y.scale)), bias);
}

tn_value *tn_onnx_matmul_integer_to_float(tn_onnx_op *op)
{
    tn_value **in = op->inputs;
    return tn_onnx_scaled_product(op, (tn_onnx_bytes){in[0], in[2], in[4]}, (tn_onnx_bytes){in[1], in[3], in[5]},
                                  in[6]);
}

tn_value *tn_onnx_dynamic_quantize_matmul(tn_onnx_op *op)
{
    tn_value **in = op->inputs, *results[3] = {0};
    tn_onnx_op quantize_op = *op;
    quantize_op.outputs = results;
    quantize_op.output_count = TN_COUNT(results);
    quantize_op.output_names = (char *[]){"integers", "scale", "zero"};
    tn_value *integers = tn_relabel(op->b, tn_onnx_dynamic_quantize(&quantize_op), NULL);
    return tn_onnx_scaled_product(op, (tn_onnx_bytes){integers, results[1], results[2]},
                                  (tn_onnx_bytes){in[1], in[2], in[3]}, in[4]);
}

/* ---- Normalisation ---- */

tn_value *tn_onnx_skip_layer_norm(tn_onnx_op *op)
{
    tn_builder *b = op->b;
    bool center = op->variant == TN_ONNX_CENTERED;
    tn_value *shift = center ? op->inputs[3] : NULL, *bias = op->inputs[center ? 4 : 3];
    /* The bias goes first, so that it can join the product that the input comes from. */
    tn_value *sum = tn_add(b, plus_optional(b, op->inputs[0], bias), op->inputs[1]);
    tn_onnx_set_output(op, 3, sum);
    return tn_normalize(b, sum, -1, center, tn_onnx_float(op, "epsilon", DEFAULT_EPSILON), op->inputs[2], shift);
}

enum {
    WORD_IDS,
    SEGMENT_IDS,
    WORDS,
    POSITIONS,
    SEGMENTS,
    GAMMA,
    BETA,
    MASK,
    POSITION_IDS,
    /* The quantised form has instead a scale for each of WORDS to BETA, and then a zero point for each. */
    FIRST_SCALE = POSITION_IDS,
    FIRST_ZERO = FIRST_SCALE + MASK - WORDS
};

/* A weight as real numbers: all of it, or the rows that `ids` picks. */
static tn_value *embedding_weight(tn_onnx_op *op, int index, tn_value *ids)
{
    tn_builder *b = op->b;
    tn_value *x = ids ? tn_gather(b, op->inputs[index], ids, 0) : op->inputs[index];
    if (op->variant != TN_ONNX_QUANTIZED_WEIGHTS)
        return x;
    int zero_index = FIRST_ZERO + index - WORDS;
    tn_value *zero = zero_index < op->input_count ? op->inputs[zero_index] : NULL;
    tn_value *scale = op->inputs[FIRST_SCALE + index - WORDS];
    if (!scale || !zero)
        return tn_reject(b, "input %d lacks its scale or its zero point", index);
    x = tn_cast(b, x, TENON_FLOAT32);
    return tn_mul(b, tn_sub(b, x, tn_cast(b, zero, TENON_FLOAT32)), scale);
}

static tn_value *word_counts(tn_onnx_op *op)
{
    tn_builder *b = op->b;
    if (!op->inputs[MASK])
        return tn_broadcast(b, tn_scalar(b, TENON_INT32, 0), TN_SHAPE(op->inputs[WORD_IDS]->type.shape.dims[0]));
    tn_value *is_word = tn_with_scalar(b, TN_FN_EQUAL, op->inputs[MASK], 1);
    return tn_reduce(b, TN_REDUCE_SUM, tn_cast(b, is_word, TENON_INT32), 1U << 1, false);
}

tn_value *tn_onnx_embed_layer_norm(tn_onnx_op *op)
{
    tn_builder *b = op->b;
    tn_value **in = op->inputs;
    if (!in[WORDS] || !in[POSITIONS] || !in[GAMMA] || !in[BETA] || !in[SEGMENT_IDS] != !in[SEGMENTS])
        return tn_reject(b, "one of its inputs is missing");
    for (int i = WORD_IDS; i <= MASK; i++)
        if (i != GAMMA && i != BETA && !tn_onnx_rank(op, i, 2, 2))
            return NULL;
    tn_value *positions = op->variant == TN_ONNX_QUANTIZED_WEIGHTS ? NULL : in[POSITION_IDS];
    if (!positions)
        positions = tn_iota(b, TENON_INT32, in[WORD_IDS]->type.shape.dims[1]);
    tn_value *sum = embedding_weight(op, WORDS, in[WORD_IDS]);
    sum = tn_add(b, sum, embedding_weight(op, POSITIONS, positions));
    if (in[SEGMENTS])
        sum = tn_add(b, sum, embedding_weight(op, SEGMENTS, in[SEGMENT_IDS]));
    tn_onnx_ignore(op, "mask_index_type"); /* it serves only shape inference */
    tn_onnx_set_output(op, 1, word_counts(op));
    tn_onnx_set_output(op, 2, sum);
    tn_value *gamma = embedding_weight(op, GAMMA, NULL), *beta = embedding_weight(op, BETA, NULL);
    return tn_normalize(b, sum, -1, true, tn_onnx_float(op, "epsilon", DEFAULT_EPSILON), gamma, beta);
}
