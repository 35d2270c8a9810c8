/* Arithmetic between layers: TensorFlow's functions in Keras 2, by their names under tf, and keras.ops in Keras 3, by
 * their classes' names. */
#include "compiler/import/keras/call.h"

/* Added to a function in a variant. */
enum {
    FUNCTION_BITS = 0xff,
    SWAPPED = 0x100,
    NEGATED = 0x200,
    ON_BOOLS = 0x400
};

static tn_function function_of(const tn_keras_call *call)
{
    return (tn_function)(call->layer->type->variant & FUNCTION_BITS);
}

static tn_value *operand(const tn_keras_call *call, int index, const tn_value *like)
{
    return tn_keras_value(call, call->arguments[index], like ? like->type.dtype : 0);
}

/* Keras 3 mixes types: float wins, then the wider integer. */
static void promote(tn_builder *b, tn_value **x, tn_value **y)
{
    if (!*x || !*y || (*x)->type.dtype == (*y)->type.dtype)
        return;
    tenon_dtype first = (*x)->type.dtype, second = (*y)->type.dtype, common = TENON_INT32;
    if (tn_is_float(first) || tn_is_float(second))
        common = TENON_FLOAT32;
    else if (first == TENON_BOOL || second == TENON_BOOL)
        common = first == TENON_BOOL ? second : first;
    else if (first == TENON_INT64 || second == TENON_INT64)
        common = TENON_INT64;
    *x = tn_cast(b, *x, common);
    *y = tn_cast(b, *y, common);
}

static tn_value *unary(tn_keras_call *call, tn_value *x)
{
    return tn_unary(call->b, function_of(call),
                    call->layer->type->variant & ON_BOOLS ? tn_cast(call->b, x, TENON_BOOL) : x);
}

static tn_value *binary(tn_keras_call *call, tn_value *x)
{
    tn_builder *b = call->b;
    int variant = call->layer->type->variant;
    tn_value *y = operand(call, 1, x);

    if (variant & ON_BOOLS) {
        x = tn_cast(b, x, TENON_BOOL);
        y = tn_cast(b, y, TENON_BOOL);
    }
    promote(b, &x, &y);
    x = variant & SWAPPED ? tn_binary(b, function_of(call), y, x) : tn_binary(b, function_of(call), x, y);
    return variant & NEGATED ? tn_unary(b, TN_FN_NOT, x) : x;
}

static tn_value *floor_divide(tn_keras_call *call, tn_value *x)
{
    tn_value *y = operand(call, 1, x);

    promote(call->b, &x, &y);
    return tn_floor_div(call->b, x, y);
}

static tn_value *square(tn_keras_call *call, tn_value *x)
{
    return tn_mul(call->b, x, x);
}

static tn_value *squared_difference(tn_keras_call *call, tn_value *x)
{
    return square(call, tn_sub(call->b, x, operand(call, 1, x)));
}

static tn_value *reciprocal(tn_keras_call *call, tn_value *x)
{
    return tn_reciprocal(call->b, x);
}

static tn_value *rsqrt(tn_keras_call *call, tn_value *x)
{
    return tn_reciprocal(call->b, tn_unary(call->b, TN_FN_SQRT, x));
}

static tn_value *clip(tn_keras_call *call, tn_value *x)
{
    if (tn_json_is_number(call->arguments[1]) && tn_json_is_number(call->arguments[2]) && tn_is_float(x->type.dtype))
        return tn_clamp(call->b, x, tn_keras_real(call, "x_min", 0), tn_keras_real(call, "x_max", 0));
    return tn_binary(call->b, TN_FN_MAX, tn_binary(call->b, TN_FN_MIN, x, operand(call, 2, x)), operand(call, 1, x));
}

static tn_value *where(tn_keras_call *call, tn_value *condition)
{
    if (!call->arguments[1] || !call->arguments[2])
        return tn_refuse(call->b, "where with only a condition is not supported");
    tn_value *x = operand(call, 1, tn_keras_is_reference(call->arguments[2]) ? operand(call, 2, NULL) : NULL);
    tn_value *y = operand(call, 2, x);
    promote(call->b, &x, &y);
    return tn_select(call->b, tn_cast(call->b, condition, TENON_BOOL), x, y);
}

/* The operation is named after the activation: nn.relu6, HardSigmoid. */
static tn_value *activation(tn_keras_call *call, tn_value *x)
{
    const char *dot = strrchr(call->layer->operation, '.');

    return tn_keras_activate(call, tn_snake_case(dot ? dot + 1 : call->layer->operation).text, x);
}

static tn_value *leaky_relu(tn_keras_call *call, tn_value *x)
{
    return tn_activation(call->b, TN_FN_LEAKY_RELU, x, (float)tn_keras_real(call, "alpha", 0.2), 0);
}

static tn_value *elu(tn_keras_call *call, tn_value *x)
{
    return tn_activation(call->b, TN_FN_ELU, x, (float)tn_keras_real(call, "alpha", 1), 0);
}

static tn_value *gelu(tn_keras_call *call, tn_value *x)
{
    bool approximate = tn_keras_flag(call, "approximate", call->k->version >= TN_KERAS_3);

    return tn_unary(call->b, approximate ? TN_FN_GELU_TANH : TN_FN_GELU, x);
}

static tn_value *softmax(tn_keras_call *call, tn_value *x)
{
    if (!tn_keras_option(call, "axis") && call->k->version >= TN_KERAS_3)
        return tn_refuse(call->b, "axis=None is not supported");
    return tn_softmax(call->b, x, (int)tn_keras_integer(call, "axis", -1), call->layer->type->variant);
}

static uint32_t reduced_axes(const tn_keras_call *call, const tn_value *x)
{
    json_object *axis = tn_keras_option(call, "axis");

    return axis ? tn_keras_axes(call, axis, x) : (1u << tn_keras_rank(x)) - 1;
}

static tn_value *reduce(tn_keras_call *call, tn_value *x)
{
    tn_reduce_kind kind = (tn_reduce_kind)(call->layer->type->variant & FUNCTION_BITS);
    uint32_t axes = reduced_axes(call, x);

    if (call->layer->type->variant & ON_BOOLS)
        x = tn_cast(call->b, x, TENON_BOOL);
    else if (kind <= TN_REDUCE_PRODUCT && x->type.dtype == TENON_BOOL)
        x = tn_cast(call->b, x, TENON_INT32);
    return tn_reduce(call->b, kind, x, axes, tn_keras_flag(call, "keepdims", false));
}

/* The variant asks for the standard deviation. */
static tn_value *variance(tn_keras_call *call, tn_value *x)
{
    tn_builder *b = call->b;
    uint32_t axes = reduced_axes(call, x);
    tn_value *squares = square(call, tn_sub(b, x, tn_reduce(b, TN_REDUCE_MEAN, x, axes, true)));
    tn_value *mean = tn_reduce(b, TN_REDUCE_MEAN, squares, axes, tn_keras_flag(call, "keepdims", false));

    return call->layer->type->variant ? tn_unary(b, TN_FN_SQRT, mean) : mean;
}

static tn_value *l2_normalize(tn_keras_call *call, tn_value *x)
{
    return tn_keras_l2_normalize(call->b, x, reduced_axes(call, x), tn_keras_real(call, "epsilon", 1e-12));
}

/* With no axis, TensorFlow takes the first and Keras 3 flattens. The variant asks for the largest. */
static tn_value *arg_reduce(tn_keras_call *call, tn_value *x)
{
    bool in_3 = call->k->version >= TN_KERAS_3, keep_dims = tn_keras_flag(call, "keepdims", false);

    if (in_3 && !tn_keras_option(call, "axis"))
        return tn_refuse(call->b, "axis=None is not supported");
    x = tn_arg_reduce(call->b, x, (int)tn_keras_integer(call, "axis", 0), call->layer->type->variant, false, keep_dims);
    return tn_keras_cast_to(call, x, "output_type", in_3 ? TENON_INT32 : TENON_INT64);
}

static tn_value *cumsum(tn_keras_call *call, tn_value *x)
{
    if (call->k->version >= TN_KERAS_3 && !tn_keras_option(call, "axis"))
        x = tn_reshape(call->b, x, TN_SHAPE(-1));
    return tn_cumsum(call->b, x, (int)tn_keras_integer(call, "axis", 0), tn_keras_flag(call, "exclusive", false),
                     tn_keras_flag(call, "reverse", false));
}

static tn_value *matmul(tn_keras_call *call, tn_value *x)
{
    tn_builder *b = call->b;
    tn_value *y = operand(call, 1, x);

    promote(b, &x, &y);
    return tn_matmul(b, tn_keras_flag(call, "transpose_a", false) ? tn_move_axis(b, x, -1, -2) : x,
                     tn_keras_flag(call, "transpose_b", false) ? tn_move_axis(b, y, -1, -2) : y, NULL);
}

static tn_value *einsum(tn_keras_call *call, tn_value *x)
{
    tn_value *operands[3];
    int count = 0;

    (void)x;
    for (; count < 3 && call->arguments[count]; count++)
        operands[count] = tn_keras_value(call, call->arguments[count], TENON_FLOAT32);
    return tn_einsum(call->b, tn_json_text(tn_keras_option(call, "subscripts")), operands, count);
}

#define ONE .parameters = "x"
#define ONE_FLOAT .flags = TN_KERAS_FLOAT, .parameters = "x|features"
#define TWO .parameters = "x1|x x2|y"
#define REDUCTION .parameters = "x|input_tensor axis keepdims"

const tn_keras_class tn_keras_math_operations[] = {
    {"Add math.add __operators__.add", binary, TN_FN_ADD, TWO},
    {"Subtract math.subtract", binary, TN_FN_SUB, TWO},
    {"Multiply math.multiply", binary, TN_FN_MUL, TWO},
    {"Divide TrueDivide math.truediv math.divide realdiv", binary, TN_FN_DIV, TN_KERAS_FLOAT, TWO},
    {"FloorDivide math.floordiv compat.v1.floor_div", floor_divide, TWO},
    {"Mod math.floormod", binary, TN_FN_FLOOR_MOD, TWO},
    {"Power math.pow", binary, TN_FN_POW, TWO},
    {"Maximum math.maximum", binary, TN_FN_MAX, TWO},
    {"Minimum math.minimum", binary, TN_FN_MIN, TWO},
    {"math.squared_difference", squared_difference, TWO},
    {"Equal math.equal __operators__.eq", binary, TN_FN_EQUAL, .parameters = "x1|x x2|y|other"},
    {"NotEqual math.not_equal __operators__.ne", binary, TN_FN_EQUAL | NEGATED, .parameters = "x1|x x2|y|other"},
    {"Less math.less", binary, TN_FN_LESS, TWO},
    {"LessEqual math.less_equal", binary, TN_FN_LESS_EQUAL, TWO},
    {"Greater math.greater", binary, TN_FN_LESS | SWAPPED, TWO},
    {"GreaterEqual math.greater_equal", binary, TN_FN_LESS_EQUAL | SWAPPED, TWO},
    {"LogicalAnd math.logical_and", binary, TN_FN_AND | ON_BOOLS, TWO},
    {"LogicalOr math.logical_or", binary, TN_FN_OR | ON_BOOLS, TWO},
    {"LogicalXor math.logical_xor", binary, TN_FN_XOR | ON_BOOLS, TWO},
    {"LogicalNot math.logical_not", unary, TN_FN_NOT | ON_BOOLS, ONE},
    {"Negative math.negative", unary, TN_FN_NEG, ONE},
    {"Abs Absolute math.abs", unary, TN_FN_ABS, ONE},
    {"Sign math.sign", unary, TN_FN_SIGN, ONE},
    {"Floor math.floor", unary, TN_FN_FLOOR, ONE_FLOAT},
    {"Ceil math.ceil", unary, TN_FN_CEIL, ONE_FLOAT},
    {"Sqrt math.sqrt", unary, TN_FN_SQRT, ONE_FLOAT},
    {"Exp math.exp", unary, TN_FN_EXP, ONE_FLOAT},
    {"Log math.log", unary, TN_FN_LOG, ONE_FLOAT},
    {"Sin math.sin", unary, TN_FN_SIN, ONE_FLOAT},
    {"Cos math.cos", unary, TN_FN_COS, ONE_FLOAT},
    {"Tan math.tan", unary, TN_FN_TAN, ONE_FLOAT},
    {"Arctan math.atan", unary, TN_FN_ATAN, ONE_FLOAT},
    {"Erf math.erf", unary, TN_FN_ERF, ONE_FLOAT},
    {"math.round", unary, TN_FN_ROUND, ONE},
    {"Square math.square", square, ONE},
    {"Reciprocal math.reciprocal", reciprocal, ONE_FLOAT},
    {"Rsqrt math.rsqrt", rsqrt, ONE_FLOAT},
    {"Clip clip_by_value", clip, .parameters = "x x_min|clip_value_min x_max|clip_value_max"},
    {"Where where", where, .parameters = "condition x1|x x2|y"},
    {"Relu Relu6 Selu Silu Sigmoid Tanh Softplus Softsign HardSigmoid HardSilu HardTanh LogSigmoid nn.relu nn.relu6 "
     "nn.elu nn.selu nn.silu nn.swish nn.softsign math.sigmoid math.tanh math.softplus math.log_sigmoid",
     activation, ONE_FLOAT},
    {"LeakyRelu nn.leaky_relu", leaky_relu, .flags = TN_KERAS_FLOAT, .parameters = "x alpha|negative_slope"},
    {"Elu", elu, .flags = TN_KERAS_FLOAT, .parameters = "x alpha"},
    {"Gelu nn.gelu", gelu, .flags = TN_KERAS_FLOAT, .parameters = "x approximate"},
    {"Softmax nn.softmax", softmax, false, TN_KERAS_FLOAT, .parameters = "x axis"},
    {"LogSoftmax nn.log_softmax", softmax, true, TN_KERAS_FLOAT, .parameters = "x axis"},
    {"Sum math.reduce_sum", reduce, TN_REDUCE_SUM, REDUCTION},
    {"Mean", reduce, TN_REDUCE_MEAN, TN_KERAS_FLOAT, REDUCTION},
    {"math.reduce_mean", reduce, TN_REDUCE_MEAN, REDUCTION},
    {"Prod math.reduce_prod", reduce, TN_REDUCE_PRODUCT, REDUCTION},
    {"Max Amax math.reduce_max", reduce, TN_REDUCE_MAX, REDUCTION},
    {"Min Amin math.reduce_min", reduce, TN_REDUCE_MIN, REDUCTION},
    {"Any math.reduce_any", reduce, TN_REDUCE_MAX | ON_BOOLS, REDUCTION},
    {"All math.reduce_all", reduce, TN_REDUCE_MIN | ON_BOOLS, REDUCTION},
    {"Var math.reduce_variance", variance, false, TN_KERAS_FLOAT, REDUCTION},
    {"Std math.reduce_std", variance, true, TN_KERAS_FLOAT, REDUCTION},
    {"math.l2_normalize", l2_normalize, .parameters = "x axis epsilon"},
    {"Argmax math.argmax", arg_reduce, true, .parameters = "x axis keepdims output_type"},
    {"Argmin math.argmin", arg_reduce, false, .parameters = "x axis keepdims output_type"},
    {"Cumsum math.cumsum", cumsum, .parameters = "x axis exclusive reverse"},
    {"Matmul linalg.matmul", matmul, .parameters = "x1 x2|b transpose_a transpose_b"},
    {"Einsum", einsum, .flags = TN_KERAS_MANY_INPUTS, .parameters = "x1 x2 x3 subscripts"},
    {0},
};
