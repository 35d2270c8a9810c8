/* Operators that draw random numbers. */
#include "compiler/import/onnx/operators.h"

static int32_t seed_of(tn_onnx_op *op)
{
    double seed = tn_onnx_float(op, "seed", TN_NO_SEED);
    if (!tn_onnx_has(op, "seed"))
        return TN_NO_SEED;
    if (seed >= 0 && seed < TN_SEED_COUNT && seed == (int32_t)seed)
        return (int32_t)seed;
    uint64_t bits;
    memcpy(&bits, &seed, sizeof bits);
    return tn_short_seed(bits);
}

/* With an input, it is one of the operators whose names end in Like. */
tn_value *tn_onnx_random(tn_onnx_op *op)
{
    tn_builder *b = op->b;
    const tn_value *like = op->inputs[0];
    tn_shape shape = like ? like->type.shape : TN_SCALAR;
    if (!like) {
        tn_onnx_list list = tn_onnx_ints(op, "shape");
        if (!tn_onnx_require(op, "shape") ||
            !tn_require_list(b, tn_int64_list(b, list.items, list.count), "the shape", &shape))
            return NULL;
    }
    tenon_dtype dtype = tn_onnx_dtype(op, "dtype", like ? like->type.dtype : TENON_FLOAT32);
    if (!tn_is_float(dtype))
        return tn_reject(b, "the result must have a float type");
    bool normal = op->variant == TN_ONNX_NORMAL;
    double offset = tn_onnx_float(op, normal ? "mean" : "low", 0);
    double scale = normal ? tn_onnx_float(op, "scale", 1) : tn_onnx_float(op, "high", 1) - offset;
    return tn_cast(b, tn_affine(b, tn_random(b, shape, normal, seed_of(op)), scale, offset), dtype);
}

tn_value *tn_onnx_bernoulli(tn_onnx_op *op)
{
    tn_builder *b = op->b;
    tn_value *chances = op->inputs[0], *drawn = tn_random(b, chances->type.shape, false, seed_of(op));
    tn_value *ones = tn_binary(b, TN_FN_LESS, drawn, tn_cast(b, chances, TENON_FLOAT32));
    return tn_cast(b, ones, tn_onnx_dtype(op, "dtype", chances->type.dtype));
}

tn_value *tn_onnx_multinomial(tn_onnx_op *op)
{
    int64_t draws = tn_onnx_size_or(op, "sample_size", 1);
    tenon_dtype dtype = tn_onnx_dtype(op, "dtype", TENON_INT32);
    return tn_multinomial(op->b, op->inputs[0], draws, dtype, seed_of(op));
}
