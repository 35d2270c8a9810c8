/* The operations between layers that combine elements along axes. They are named as in math_operations.c. */
#include "compiler/import/keras/call.h"

#include <math.h>

/* Added to a kind of reduction in a variant. */
#define ON_BOOLS 0x100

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
    tn_reduce_kind kind = (tn_reduce_kind)(call->layer->type->variant & ~ON_BOOLS);
    uint32_t axes = reduced_axes(call, x);

    if (call->layer->type->variant & ON_BOOLS)
        x = tn_cast(call->b, x, TENON_BOOL);
    else if (kind <= TN_REDUCE_PRODUCT && !tn_keras_option(call, "dtype")) /* on TensorFlow, that is all its effect */
        x = tn_keras_widen_for_total(call, x);
    return tn_reduce(call->b, kind, x, axes, tn_keras_flag(call, "keepdims", false));
}

/* The variant asks for the standard deviation. */
static tn_value *variance(tn_keras_call *call, tn_value *x)
{
    x = tn_variance(call->b, x, reduced_axes(call, x), tn_keras_flag(call, "keepdims", false));
    return call->layer->type->variant ? tn_unary(call->b, TN_FN_SQRT, x) : x;
}

static tn_value *l2_normalize(tn_keras_call *call, tn_value *x)
{
    return tn_keras_l2_normalize(call->b, x, reduced_axes(call, x), tn_keras_real(call, "epsilon", 1e-12));
}

static tn_value *log_sum_exp(tn_keras_call *call, tn_value *x)
{
    return tn_log_sum_exp(call->b, x, reduced_axes(call, x), tn_keras_flag(call, "keepdims", false));
}

/* Over several axes an order names a norm of matrices, of which only the default is that of the elements. */
static tn_value *vector_norm(const tn_keras_call *call, tn_value *x, bool keep_dims)
{
    tn_builder *b = call->b;
    json_object *option = tn_keras_option(call, "ord");
    bool euclidean = !option || tn_word_index("euclidean fro", tn_json_text(option)) >= 0;
    double order = euclidean ? 2 : json_object_get_double(option);
    uint32_t axes = reduced_axes(call, x);
    bool flattens = call->k->version < TN_KERAS_3 && !tn_keras_option(call, "axis");

    if (!(order > 0) || (!euclidean && !flattens && __builtin_popcount(axes) > 1))
        return tn_refuse(b, "a norm of order %.40s over these axes is not supported",
                         json_object_to_json_string(option));
    if (order == 2)
        return tn_unary(b, TN_FN_SQRT, tn_reduce(b, TN_REDUCE_SUM, tn_mul(b, x, x), axes, keep_dims));
    x = tn_unary(b, TN_FN_ABS, x);
    if (order == 1 || isinf(order))
        return tn_reduce(b, order == 1 ? TN_REDUCE_SUM : TN_REDUCE_MAX, x, axes, keep_dims);
    x = tn_reduce(b, TN_REDUCE_SUM, tn_with_scalar(b, TN_FN_POW, x, order), axes, keep_dims);
    return tn_with_scalar(b, TN_FN_POW, x, 1 / order);
}

static tn_value *norm(tn_keras_call *call, tn_value *x)
{
    return vector_norm(call, x, tn_keras_flag(call, "keepdims", false));
}

static tn_value *normalize(tn_keras_call *call, tn_value *x)
{
    double floor = tn_keras_real(call, "epsilon", 1e-7);

    if (tn_keras_integer(call, "ord", 2) == 2)
        return tn_keras_l2_normalize(call->b, x, reduced_axes(call, x), floor * floor);
    return tn_div(call->b, x, tn_with_scalar(call->b, TN_FN_MAX, vector_norm(call, x, true), floor));
}

static tn_value *top_k(tn_keras_call *call, tn_value *x)
{
    tn_value *indices = NULL, *values = tn_top_k(call->b, x, -1, tn_keras_extent(call, "k", 1), true, &indices);

    if (!tn_keras_flag(call, "sorted", true))
        return tn_refuse(call->b, "sorted=False leaves the order of the results open");
    tn_keras_add_result(call, tn_keras_cast_to(call, indices, "index_type", TENON_INT32), NULL);
    return values;
}

static tn_value *sort(tn_keras_call *call, tn_value *x)
{
    int axis = tn_axis_of(call->b, x, tn_keras_integer(call, "axis", -1));
    bool descending = tn_keras_choice(call, "direction", "ASCENDING DESCENDING") == 1;
    tn_value *indices = NULL;

    if (!tn_keras_option(call, "axis") && call->k->version >= TN_KERAS_3)
        return tn_refuse(call->b, "axis=None is not supported");
    return axis < 0 ? NULL : tn_top_k(call->b, x, axis, tn_keras_dim(x, axis), descending, &indices);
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
    x = tn_keras_cast_to(call, x, "dtype", x->type.dtype == TENON_BOOL ? TENON_INT32 : x->type.dtype);
    if (call->k->version >= TN_KERAS_3 && !tn_keras_option(call, "axis"))
        x = tn_reshape(call->b, x, TN_SHAPE(-1));
    return tn_cumsum(call->b, x, (int)tn_keras_integer(call, "axis", 0), tn_keras_flag(call, "exclusive", false),
                     tn_keras_flag(call, "reverse", false));
}

static tn_value *matmul(tn_keras_call *call, tn_value *x)
{
    tn_builder *b = call->b;
    tn_value *factors[] = {x, tn_keras_value(call, call->arguments[1], x->type.dtype)};

    if (!tn_keras_promote_factors(call, factors, 2))
        return NULL;
    x = factors[0];
    tn_value *y = factors[1];
    return tn_matmul(b, tn_keras_flag(call, "transpose_a", false) ? tn_move_axis(b, x, -1, -2) : x,
                     tn_keras_flag(call, "transpose_b", false) ? tn_move_axis(b, y, -1, -2) : y, NULL);
}

/* The option is two lists of axes to sum over, or a count: the last ones of x and the first ones of y. */
static tn_shape summed_axes(const tn_keras_call *call, int side)
{
    json_object *option = tn_keras_option(call, "axes");

    if (tn_json_is_list(option))
        return tn_keras_integers(call, tn_json_item(option, side), "axes");
    int64_t count = tn_keras_integer(call, "axes", 2);
    tn_shape axes = {0};
    for (; axes.rank < count && axes.rank < TN_MAX_RANK; axes.rank++)
        axes.dims[axes.rank] = side ? axes.rank : axes.rank - count;
    return axes;
}

static tn_value *tensordot(tn_keras_call *call, tn_value *x)
{
    tn_value *y = tn_keras_second_operand(call, &x), *operands[] = {x, y};
    char terms[2][TN_MAX_RANK + 1] = {"", ""}, kept[2 * TN_MAX_RANK + 1] = "";
    size_t kept_count = 0;

    if (summed_axes(call, 0).rank != summed_axes(call, 1).rank)
        return tn_reject(call->b, "it must sum over as many axes of each operand");
    for (int side = 0; side < 2 && x && y; side++) {
        tn_shape summed = summed_axes(call, side);
        for (int i = 0; i < summed.rank; i++) {
            int axis = tn_axis_of(call->b, operands[side], summed.dims[i]);
            if (axis < 0)
                return NULL;
            terms[side][axis] = (char)('A' + i);
        }
        for (int axis = 0; axis < tn_keras_rank(operands[side]); axis++)
            if (!terms[side][axis])
                kept[kept_count++] = terms[side][axis] = (char)('a' + side * TN_MAX_RANK + axis);
    }
    return tn_einsum(call->b, tn_keras_format(call->k, "%s,%s->%s", terms[0], terms[1], kept), operands, 2);
}

static tn_value *einsum(tn_keras_call *call, tn_value *x)
{
    tn_value *operands[3];
    int count = 0;

    (void)x;
    if (call->k->version < TN_KERAS_3)
        return tn_refuse(call->b, "Keras 2 does not save the operands of tf.einsum; use tf.matmul or EinsumDense");
    for (; count < 3 && call->arguments[count]; count++)
        operands[count] = tn_keras_value(call, call->arguments[count], TENON_FLOAT32);
    if (!tn_keras_promote_factors(call, operands, (size_t)count))
        return NULL;
    return tn_einsum(call->b, tn_json_text(tn_keras_option(call, "subscripts")), operands, count);
}

#define REDUCTION .parameters = "x|input_tensor axis keepdims"

const tn_keras_class tn_keras_axis_operations[] = {
    {"Softmax nn.softmax", softmax, false, TN_KERAS_FLOAT, .parameters = "x axis"},
    {"LogSoftmax nn.log_softmax", softmax, true, TN_KERAS_FLOAT, .parameters = "x axis"},
    {"Sum math.reduce_sum", reduce, TN_REDUCE_SUM, REDUCTION},
    {"Mean", reduce, TN_REDUCE_MEAN, TN_KERAS_FLOAT, REDUCTION},
    {"math.reduce_mean", reduce, TN_REDUCE_MEAN, REDUCTION},
    {"Prod math.reduce_prod", reduce, TN_REDUCE_PRODUCT, .parameters = "x|input_tensor axis keepdims dtype"},
    {"Max Amax math.reduce_max", reduce, TN_REDUCE_MAX, REDUCTION},
    {"Min Amin math.reduce_min", reduce, TN_REDUCE_MIN, REDUCTION},
    {"Any math.reduce_any", reduce, TN_REDUCE_MAX | ON_BOOLS, REDUCTION},
    {"All math.reduce_all", reduce, TN_REDUCE_MIN | ON_BOOLS, REDUCTION},
    {"Var math.reduce_variance", variance, false, TN_KERAS_FLOAT, REDUCTION},
    {"Std math.reduce_std", variance, true, TN_KERAS_FLOAT, REDUCTION},
    {"math.l2_normalize", l2_normalize, .parameters = "x axis epsilon"},
    {"Logsumexp math.reduce_logsumexp", log_sum_exp, .flags = TN_KERAS_FLOAT, REDUCTION},
    {"Norm norm compat.v1.norm", norm, .flags = TN_KERAS_FLOAT, .parameters = "x ord axis keepdims"},
    {"Normalize", normalize, .flags = TN_KERAS_FLOAT, .parameters = "x axis ord|order epsilon"},
    {"TopK math.top_k", top_k, .options = "is_stable", .parameters = "x k sorted index_type"},
    {"Sort sort", sort, .parameters = "x axis direction"},
    {"Argmax math.argmax", arg_reduce, true, .parameters = "x axis keepdims output_type"},
    {"Argmin math.argmin", arg_reduce, false, .parameters = "x axis keepdims output_type"},
    {"Cumsum math.cumsum", cumsum, .parameters = "x axis exclusive reverse dtype"},
    {"Matmul linalg.matmul", matmul, .parameters = "x1 x2|b transpose_a transpose_b"},
    {"Tensordot tensordot", tensordot, .parameters = "x1 x2|b axes"},
    {"Einsum einsum", einsum, .flags = TN_KERAS_MANY_INPUTS, .parameters = "x1 x2 x3 subscripts"},
    {0},
};
