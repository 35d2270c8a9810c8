/* ONNX's spelling of each elementwise function. */
#include "compiler/export/writer.h"

#include <math.h>

static const struct spelling {
    const char *op_type; /* NULL if tn_standardize leaves none */
    int parameters;      /* how many of alpha and beta it has */
    const char *bitwise; /* the name for integers, if that differs */
    const char *attribute, *text;
} spellings[TN_FN_COUNT] = {
    [TN_FN_NEG] = {.op_type = "Neg"},
    [TN_FN_ABS] = {.op_type = "Abs"},
    [TN_FN_SIGN] = {.op_type = "Sign"},
    [TN_FN_FLOOR] = {.op_type = "Floor"},
    [TN_FN_CEIL] = {.op_type = "Ceil"},
    [TN_FN_ROUND] = {.op_type = "Round"},
    [TN_FN_SQRT] = {.op_type = "Sqrt"},
    [TN_FN_EXP] = {.op_type = "Exp"},
    [TN_FN_LOG] = {.op_type = "Log"},
    [TN_FN_SIN] = {.op_type = "Sin"},
    [TN_FN_COS] = {.op_type = "Cos"},
    [TN_FN_TAN] = {.op_type = "Tan"},
    [TN_FN_ASIN] = {.op_type = "Asin"},
    [TN_FN_ACOS] = {.op_type = "Acos"},
    [TN_FN_ATAN] = {.op_type = "Atan"},
    [TN_FN_SINH] = {.op_type = "Sinh"},
    [TN_FN_COSH] = {.op_type = "Cosh"},
    [TN_FN_TANH] = {.op_type = "Tanh"},
    [TN_FN_ASINH] = {.op_type = "Asinh"},
    [TN_FN_ACOSH] = {.op_type = "Acosh"},
    [TN_FN_ATANH] = {.op_type = "Atanh"},
    [TN_FN_ERF] = {.op_type = "Erf"},
    [TN_FN_SIGMOID] = {.op_type = "Sigmoid"},
    [TN_FN_SOFTPLUS] = {.op_type = "Softplus"},
    [TN_FN_SOFTSIGN] = {.op_type = "Softsign"},
    [TN_FN_LEAKY_RELU] = {"LeakyRelu", .parameters = 1},
    [TN_FN_ELU] = {"Elu", .parameters = 1},
    [TN_FN_HARD_SIGMOID] = {"HardSigmoid", .parameters = 2},
    [TN_FN_HARD_SWISH] = {.op_type = "HardSwish"},
    [TN_FN_GELU] = {.op_type = "Gelu"},
    [TN_FN_GELU_TANH] = {"Gelu", .attribute = "approximate", .text = "tanh"},
    [TN_FN_NOT] = {"Not", .bitwise = "BitwiseNot"},
    [TN_FN_ADD] = {.op_type = "Add"},
    [TN_FN_SUB] = {.op_type = "Sub"},
    [TN_FN_MUL] = {.op_type = "Mul"},
    [TN_FN_DIV] = {.op_type = "Div"},
    [TN_FN_POW] = {.op_type = "Pow"},
    [TN_FN_MIN] = {.op_type = "Min"},
    [TN_FN_MAX] = {.op_type = "Max"},
    [TN_FN_FLOOR_MOD] = {.op_type = "Mod"},
    [TN_FN_TRUNC_MOD] = {.op_type = "Mod"},
    [TN_FN_PRELU] = {.op_type = "PRelu"},
    [TN_FN_AND] = {"And", .bitwise = "BitwiseAnd"},
    [TN_FN_OR] = {"Or", .bitwise = "BitwiseOr"},
    [TN_FN_XOR] = {"Xor", .bitwise = "BitwiseXor"},
    [TN_FN_SHIFT_LEFT] = {"BitShift", .attribute = "direction", .text = "LEFT"},
    [TN_FN_SHIFT_RIGHT] = {"BitShift", .attribute = "direction", .text = "RIGHT"},
    [TN_FN_EQUAL] = {.op_type = "Equal"},
    [TN_FN_LESS] = {.op_type = "Less"},
    [TN_FN_LESS_EQUAL] = {.op_type = "LessOrEqual"},
    [TN_FN_SELECT] = {.op_type = "Where"},
};

/* Infinite bounds are written too: one that is left out means the largest finite number. */
static void write_clamp(tn_writer *w, const tn_node *node)
{
    const tn_elementwise_attrs *clamp = &node->attrs.elementwise;
    tn_value *x = node->inputs[0];
    tn_names inputs = TN_NAMES(tn_tensor_name(w, x));
    bool is_relu = clamp->alpha == 0 && clamp->beta == INFINITY;
    if (!is_relu) {
        inputs.items[inputs.count++] = tn_tensor_name(w, tn_scalar_like(&w->b, x, clamp->alpha));
        inputs.items[inputs.count++] = tn_tensor_name(w, tn_scalar_like(&w->b, x, clamp->beta));
    }
    tn_write_final(w, is_relu ? "Relu" : "Clip", inputs);
}

void tn_write_function(tn_writer *w, const tn_node *node)
{
    const tn_elementwise_attrs *attrs = &node->attrs.elementwise;
    const struct spelling *spelling = &spellings[attrs->function];
    if (attrs->function == TN_FN_CLAMP) {
        write_clamp(w, node);
        return;
    }
    if (!spelling->op_type) {
        tn_reject_as(&w->b, TENON_INTERNAL_ERROR, "%s has no ONNX form", tn_function_name(attrs->function));
        return;
    }
    tn_names inputs = {0};
    for (int i = 0; i < node->input_count; i++)
        inputs.items[inputs.count++] = tn_tensor_name(w, node->inputs[i]);
    bool bitwise = spelling->bitwise && node->outputs[0]->type.dtype != TENON_BOOL;
    tn_write_final(w, bitwise ? spelling->bitwise : spelling->op_type, inputs);
    if (spelling->parameters > 0)
        tn_attach_real(w, "alpha", attrs->alpha);
    if (spelling->parameters > 1)
        tn_attach_real(w, "beta", attrs->beta);
    if (spelling->attribute)
        tn_attach_text(w, spelling->attribute, spelling->text);
    if (attrs->function == TN_FN_TRUNC_MOD)
        tn_attach_int(w, "fmod", 1);
}
